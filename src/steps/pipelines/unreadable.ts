// Files that might run or select Terraform, and that we cannot read or parse. None is skipped in silence.
import { groupBy, memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Finding, Rule } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { lineEnd, lineStart } from '../../core/range.js';
import { ENGINE_ARGUMENT } from '../../estate/automation/commands.js';
import { mayBeAutomation } from '../../estate/automation/files.js';
import { literalTailOf } from '../../estate/automation/directories.js';
import type { Automation } from '../../estate/automation/index.js';
import type { AutomationFile, Job } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import type { DataNode } from '../../formats/data.js';
import { matchesIn, passageAt } from '../../formats/passage.js';
import { parseYamlFile } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import { isSearched, mentionsIn, PROSE_LINE, UNICODE_SPACE } from './mentions.js';
import { jobFindingAt, type PipelineContext, type PipelineFinding, type System } from './system.js';

export const unreadablePipeline: Rule = {
  id: 'pipeline-unreadable',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  isAboutRunner: true,
  title: 'A file that might run Terraform cannot be read or parsed',
  reason:
    'A file that is not readable text, or that does not parse, is neither checked nor changed. Helm templates and UTF-16 scripts are examples. A line with a non-breaking space is not understood either.',
  example: '{{- if .Values.plan }}\ncommand: terraform plan\n{{- end }}',
  remedy: 'Correct the cause that the message names and migrate again, or switch the file to OpenTofu by hand.',
};

const SETS_AN_ENGINE = /terraform_version|default-?_?tf[-_]?version/i;
const COMMAND_LINE = new RegExp(`\\bterraform +${ENGINE_ARGUMENT}`);

export const unreadableFiles: System = {
  rules: [unreadablePipeline],
  find({ automation, estate }) {
    const toolVersions = estate.tree.files
      .filter((path) => /(^|\/)\.tool-versions$/.test(path))
      .flatMap((path) => valueOf(estate.tree.read(path)) ?? []);
    // A job that lost its Terraform would fail in the file that we could not switch.
    const withCallers = (found: PipelineFinding): PipelineFinding => ({
      ...found,
      changesWith: [...found.changesWith, ...jobsRunning(automation, found.file, estate)],
    });
    return [
      ...automation.files.flatMap((file) =>
        findParseProblems(file).map((found) => (file.problem ? withCallers(found) : found)),
      ),
      ...findUnreadableFiles(estate).map(withCallers),
      // PowerShell does split words at these spaces.
      ...[...automation.files.filter(({ kind }) => kind !== 'powershell'), ...toolVersions].flatMap(findUnicodeSpaces),
    ];
  },
};

/** Programs that run a file which they are given. */
const INTERPRETER =
  /^(\.|source|python[\d.]*|node|tsx|ruby|perl|go|uv|poetry|pipenv|g?awk|g?sed|jq|ansible-playbook|make|task|just)$/;

/** By file name: the paths that jobs run, give to an interpreter or refer to. */
const pathsRunIn = memoize(({ jobs }: Automation) => {
  const paths = jobs.flatMap((job) =>
    [
      ...job.commands.flatMap(({ program, words }) =>
        (INTERPRETER.test(program) ? words : [words[0]]).map(({ text }) => text),
      ),
      ...job.calls.flatMap(({ file }) => file ?? []),
    ].map((path) => ({ job, path: literalTailOf(path).replace(/^(\.\.?\/)+/, '') })),
  );
  return groupBy(paths, ({ path }) => nameOf(path));
});

/** The jobs that name a file, whether or not it can be read. With `estate`, those that run it through `make` and the like too. */
export function jobsRunning(automation: Automation, file: string, estate?: Estate): Job[] {
  const programs = (estate?.automationReaders ?? []).flatMap(({ taskRunner }) =>
    taskRunner?.files.includes(nameOf(file)) ? taskRunner.programs : [],
  );
  const named = (name: string): readonly { job: Job; path: string }[] => pathsRunIn(automation).get(name) ?? [];
  const direct = named(nameOf(file)).filter(({ path }) => `/${file}`.endsWith(`/${path}`));
  return [...direct, ...programs.flatMap(named)].map(({ job }) => job);
}

function findParseProblems(file: AutomationFile): PipelineFinding[] {
  const { path, text, problem, jobs, kind } = file;
  if (!problem) return jobs.flatMap(findUnparsedScript);
  const code = text.replace(/^\s*#.*/gm, '');
  const isSuspect =
    kind === 'atlantis' || mentionsIn(file).length > 0 || SETS_AN_ENGINE.test(code) || COMMAND_LINE.test(code);
  return isSuspect ? [unparsedFile(path, problem, jobs)] : [];
}

function findUnparsedScript(job: Job): PipelineFinding[] {
  if (!job.problem || !job.scripts.some(({ text }) => COMMAND_LINE.test(text.text))) return [];
  const message = `This script seems to run Terraform. Its job is not changed, because the script does not parse: ${job.problem.message}.`;
  return [jobFindingAt(job, unreadablePipeline, job.problem.offset, message)];
}

export function unparsedFile(
  file: string,
  problem: Pick<Finding, 'offset' | 'message'>,
  jobs: readonly Job[] = [],
): PipelineFinding {
  const message = `This file seems to run Terraform. It is not changed, because it does not parse: ${problem.message.replace(/\.$/, '')}.`;
  return jobFindingAt(file, unreadablePipeline, problem.offset ?? 0, message, { changesWith: jobs });
}

function unreadableFile(file: string, reason: string): PipelineFinding {
  return jobFindingAt(file, unreadablePipeline, 0, `This file might run Terraform, and cannot be read: ${reason}.`);
}

/** Every file that we would have read or searched, had it been text. */
export function findUnreadableFiles(estate: Estate): PipelineFinding[] {
  // Modules, lock files and Terragrunt's files have rules of their own for this.
  const isReportedElsewhere = (file: string): boolean =>
    /\.tf$|(^|\/)(\.terraform\.lock|terragrunt(\.stack)?)\.hcl$/.test(file) ||
    estate.readersOf(file).some((path) => estate.unitAt(path)?.reads.has(file));
  return estate.tree.files.flatMap((file) => {
    // A saved plan is a zip archive, and by convention has no extension.
    if (file.endsWith('tfplan')) return [];
    const read = isSearched(file) || mayBeAutomation(estate, file) ? estate.tree.read(file) : undefined;
    return read?.kind === 'unknown' && !isReportedElsewhere(file) ? unreadableFile(file, read.reason) : [];
  });
}

/** Shells, Docker and asdf do not split words at such a space, and neither do our readers. */
function findUnicodeSpaces({ path, text }: Pick<TextFile, 'path' | 'text'>): PipelineFinding[] {
  const lines = new Set(matchesIn(passageAt(text), UNICODE_SPACE).map(({ start }) => lineStart(text, start)));
  return [...lines].flatMap((start) => {
    const line = text.slice(start, lineEnd(text, start));
    // In a comment or a quoted message the space is harmless.
    const code = line.replace(/"[^"]*"|'[^']*'|(?<=^| )#.*/g, (prose) => '_'.repeat(prose.length));
    const column = code.search(UNICODE_SPACE);
    if (column === -1 || PROSE_LINE.test(line) || !/terraform|tofu|tfenv|TERRAFORM|TF_VERSION/.test(line)) return [];
    const name = `U+${line.charCodeAt(column).toString(16).toUpperCase().padStart(4, '0')}`;
    const message = `This line has a non-breaking or other Unicode space (${name}), so it may not be read as it looks. Replace it with a plain space and run again.`;
    return jobFindingAt(path, unreadablePipeline, start + column, message);
  });
}

/** Checks the settings files at `paths`, which select the engine without running commands. Reports unreadable ones. */
export function findInFiles(
  { estate: { tree } }: PipelineContext,
  paths: RegExp,
  find: (source: TextFile) => PipelineFinding[],
): PipelineFinding[] {
  return tree.files
    .filter((path) => paths.test(path))
    .flatMap((path) => {
      const source = tree.read(path);
      if (source.kind === 'unknown') return unreadableFile(path, source.reason);
      return source.kind === 'found' ? find(source.value) : [];
    });
}

/** The same for YAML files. Also reports those that do not parse. */
export function findInYamlFiles(
  context: PipelineContext,
  paths: RegExp,
  find: (context: PipelineContext, source: TextFile, root: DataNode | undefined) => PipelineFinding[],
): PipelineFinding[] {
  return findInFiles(context, paths, (source) => {
    const { documents, problem } = parseYamlFile(source);
    return problem ? [unparsedFile(source.path, problem)] : find(context, source, documents[0]);
  });
}
