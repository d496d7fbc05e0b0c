// `terraform` as a command, in the scripts of any system.
import { memoize } from '../../core/collections.js';
import type { Rule } from '../../core/finding.js';
import { joinPath } from '../../core/paths.js';
import { textOf } from '../../core/range.js';
import { isEngineArgument, programOf, STARTS_COMMAND_LINE, takesProse } from '../../estate/automation/commands.js';
import { literalTailOf } from '../../estate/automation/directories.js';
import { textOfJob, type Command, type Job } from '../../estate/automation/model.js';
import { referenceIn } from '../../estate/automation/variables.js';
import { overwrite } from '../../formats/data-edit.js';
import { groupsIn, type Passage } from '../../formats/passage.js';
import { jobFindingAt, fixIn, manualCall, type PipelineContext, type PipelineFinding, type System } from './system.js';

export const terraformCommand: Rule = {
  id: 'terraform-command',
  severity: 'warning',
  title: 'A script or pipeline runs terraform',
  reason:
    'OpenTofu installs no terraform alias. If Terraform runs in a migrated workspace, it upgrades every provider.',
  example: 'cd envs/dev && terraform plan',
  remedy: 'The fix changes only the command word. Names, paths, comments and messages are kept.',
};

export const terraformCommands: System = {
  rules: [terraformCommand],
  find: (context) =>
    context.automation.jobs.flatMap((job) => {
      const calls = job.isAtlantisWorkflow ? [] : job.commands.filter((command) => isTerraform(context, command));
      return [
        ...calls.map((call) => findSharedVariable(context, call) ?? switchCommand(job, call.words[0])),
        ...findInheritedPrograms(context, job),
        ...findWrappedCalls(job),
      ];
    }),
};

/** `./terraform` may be the estate's own wrapper script, which is patched from within. */
export function isTerraform({ estate: { tree }, automation }: PipelineContext, command: Command): boolean {
  if (command.program !== 'terraform' || command.via.includes('image')) return false;
  const { text } = command.words[0];
  if (!text.includes('/') || text.startsWith('/')) return true;
  const places = [...automation.directoriesOf(command), '.'].map((directory) =>
    joinPath(directory, literalTailOf(text)),
  );
  return !places.some((path) => tree.read(path).kind === 'found');
}

export function switchCommand(job: Job, word: Passage): PipelineFinding {
  const { name, suffix } = groupsIn(word, /(?<name>^\/bin\/terraform|terraform)(?<suffix>[^/]*?)(\.exe)?$/di) ?? {};
  const splice = name && overwrite(name, 'tofu');
  if (!splice || suffix?.text || textOf(job.file.text, splice).toLowerCase() !== name.text)
    return manualCall(
      job,
      word.start,
      'This runs a particular Terraform binary. Install OpenTofu beside it, and run that.',
    );
  const fix = fixIn(job.file.path, 'Run tofu', [splice]);
  return jobFindingAt(job, terraformCommand, splice.start, 'This runs terraform.', { fix });
}

/** A variable that holds the command cannot be changed if it is also part of a path, or chooses between the engines. */
function findSharedVariable({ automation }: PipelineContext, command: Command): PipelineFinding | undefined {
  const {
    job,
    words: [word],
    through,
  } = command;
  const key = through.at(-1);
  if (key === undefined) return undefined;
  if (automation.definitionsOf(job, key).some(({ variable }) => variable.value.text === 'tofu')) {
    const message =
      'This variable chooses between terraform and tofu. Remove the Terraform choice when you no longer need it.';
    return manualCall(job, word.start, message);
  }
  const inPath = new RegExp(String.raw`/\$\{?${key}\b|\$\{?${key}\}?/|^(-chdir=)?\$\{?${key}\}?$`);
  const namesPath = ({ route, words }: Command): boolean =>
    route.some((text) => inPath.test(text)) ||
    words.slice(1).some(({ text }) => /^-chdir|\//.test(text) && inPath.test(text));
  const message =
    'This variable is both the command and part of a path. Give the command a variable of its own, set to tofu.';
  return job.file.jobs.some(({ commands }) => commands.some(namesPath))
    ? manualCall(job, word.start, message)
    : undefined;
}

/** A job may tell the script or the Make target that it runs which program to use. */
function findInheritedPrograms({ automation }: PipelineContext, job: Job): PipelineFinding[] {
  const keys = new Set<string>();
  for (const { through, via, words } of job.commands) {
    for (const key of [...through, via.includes('image') ? undefined : referenceIn(words[0].text)])
      if (key !== undefined) keys.add(key);
  }
  return [...keys]
    .flatMap((key) => automation.definitionsOf(job, key))
    .filter(({ job: owner, variable }) => owner.file !== job.file && programOf(variable.value) === 'terraform')
    .map(({ job: owner, variable }) => ({ ...switchCommand(owner, variable.value), changesWith: [job, owner] }));
}

/** Commands that are passed to a program which we do not know, or kept in a variable that we do not see run. */
const findWrappedCalls = memoize((job: Job): PipelineFinding[] => {
  if (!job.file.text.includes('terraform')) return [];
  const starts = job.commands.map(({ words }) => words[0].start);
  const isUnseen = ({ start, end }: Passage): boolean => !starts.some((each) => start <= each && each < end);
  const isLine = ({ text }: Passage): boolean =>
    STARTS_COMMAND_LINE.test(text) && /terraform +\S+( +-|\s*&&|\s*$)/.test(text);
  const isCall = (word: Passage, next: Passage | undefined): boolean =>
    word.text === 'terraform' && isEngineArgument(next) && !/^-*v/.test(next?.text ?? '');
  const passed = job.commands.flatMap(({ program, words }) => {
    if (takesProse(program)) return [];
    const word = words.find((each, index) => (isCall(each, words[index + 1]) || isLine(each)) && isUnseen(each));
    const message = `This passes a terraform command to ${program}, which may or may not run it. If it does, write tofu there.`;
    return word ? manualCall(job, word.start, message) : [];
  });
  const kept = job.variables.filter(
    ({ key, value, isScript }) =>
      !isScript && /cmd|command/i.test(key) && isLine(value) && isUnseen(value) && textOfJob(job).includes(key),
  );
  const message = 'This variable holds a terraform command. If it is run, write tofu there.';
  return [...passed, ...kept.map(({ value }) => manualCall(job, value.start, message))];
});
