// tfupdate rewrites version constraints and lock files. It starts no engine, but follows Terraform's releases and registry.
import type { Splice } from '../../../core/edit.js';
import { finding, type Rule } from '../../../core/finding.js';
import type { Command, Job } from '../../../estate/automation/model.js';
import { overwrite } from '../../../formats/data-edit.js';
import { itemsAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { matchesIn, type Passage } from '../../../formats/passage.js';
import { environmentOf, setForCommand } from '../installers.js';
import { jobFindingAt, fixIn, mayRun, type PipelineContext, type PipelineFinding, type System } from '../system.js';
import { toolRequired } from '../versions.js';

const tfupdateSource: Rule = {
  id: 'tfupdate-source',
  severity: 'warning',
  leftover: true,
  title: "tfupdate follows Terraform's releases or registry",
  reason:
    '"tfupdate terraform" writes a Terraform version into required_version, and "tfupdate lock" writes lock entries for registry.terraform.io, which OpenTofu does not use.',
  example: 'tfupdate lock --platform=linux_amd64 .',
  remedy:
    'The fix uses "tfupdate opentofu", and sets TFREGISTRY_BASE_URL for "tfupdate lock". Both need tfupdate 0.9.0 or later.',
};

const VARIABLE = 'TFREGISTRY_BASE_URL';
const REGISTRY = 'https://registry.opentofu.org/';

export const tfupdate: System = {
  rules: [tfupdateSource],
  find: (context) => [
    ...context.automation.commands
      .filter(({ program }) => program === 'tfupdate')
      .flatMap((command) => findUse(context, command.job, command.words.slice(1), command)),
    ...context.automation.jobs
      .filter(({ file }) => file.kind === 'pre-commit')
      .flatMap((job) =>
        itemsAt(job.node, 'hooks')
          .filter((hook) => scalarAt(hook, 'id')?.text === 'tfupdate')
          .map((hook) => scalarsAt(hook, 'args').flatMap((each) => matchesIn(each, /(?<=^--args=|\s)\S+/g)))
          .flatMap((words) => findUse(context, job, words)),
      ),
  ],
};

/** `words` are tfupdate's arguments. A pre-commit hook has no `command`. */
function findUse(context: PipelineContext, job: Job, words: readonly Passage[], command?: Command): PipelineFinding[] {
  const { automation } = context;
  const [verb] = words;
  if (!verb) return [];
  const { path: file } = job.file;
  const runs = command && mayRun(automation.workspacesRunAt(job, command.route, true).possible);
  const report = (problem: string, instruction: string, splices: Splice[] | undefined): PipelineFinding[] => {
    if (!splices) return [jobFindingAt(file, tfupdateSource, verb.start, `${problem} ${instruction}`, { runs })];
    const message = 'Install tfupdate 0.9.0 or later wherever this runs. Older releases do not know OpenTofu.';
    const warnings = [finding(toolRequired, { file, offset: verb.start, message })];
    const fix = fixIn(file, 'Have tfupdate follow OpenTofu', splices);
    return [jobFindingAt(job, tfupdateSource, verb.start, problem, { runs, fix, warnings })];
  };
  if (verb.text === 'terraform') {
    const hasVersion = words.some(({ text }) => /^(-v|--version)/.test(text));
    return report(
      "This sets required_version from Terraform's releases.",
      'Use "tfupdate opentofu" (0.9.0 or later), with an OpenTofu version.',
      hasVersion ? undefined : [overwrite(verb, 'opentofu')],
    );
  }
  const defined = command ? environmentOf(context, command, VARIABLE) : [];
  if (verb.text !== 'lock' || defined.some(({ variable }) => !variable.value.text.includes('registry.terraform.io')))
    return [];
  return report(
    "This writes lock files from Terraform's registry.",
    `Set ${VARIABLE}=${REGISTRY} for it (tfupdate 0.9.0 or later).`,
    command && defined.length === 0 ? setForCommand(command, VARIABLE, REGISTRY) : undefined,
  );
}
