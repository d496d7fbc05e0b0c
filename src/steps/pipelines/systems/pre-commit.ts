import type { Rule } from '../../../core/finding.js';
import { lineEnd } from '../../../core/range.js';
import { atLeast } from '../../../core/version.js';
import { ANYWHERE } from '../../../estate/automation/directories.js';
import type { AutomationReader, Job } from '../../../estate/automation/model.js';
import { addItem, overwrite, setEntries } from '../../../formats/data-edit.js';
import { itemsAt, nodeAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { matchesIn } from '../../../formats/passage.js';
import { parseYaml } from '../../../formats/yaml.js';
import { jobFindingAt, fixIn, manualCall, overwriteAll, type PipelineFinding, type System } from '../system.js';

const preCommitHook: Rule = {
  id: 'pre-commit-hook',
  severity: 'warning',
  title: 'A pre-commit hook runs Terraform',
  reason: 'pre-commit-terraform prefers terraform whenever it is installed, and its validate hook runs init.',
  example: '- id: terraform_validate',
  remedy: 'The fix adds --hook-config=--tf-path=tofu, which needs pre-commit-terraform 1.90.0. Hook ids are kept.',
};

const ARGUMENT = '--hook-config=--tf-path=tofu';
const TF_PATH_SINCE = '1.90.0';

/** Each repository of hooks is a job. */
const reader: AutomationReader = {
  kind: 'pre-commit',
  paths: /(?:^|\/)\.pre-commit-config\.ya?ml$/,
  parse: parseYaml,
  isRunByHand: true,
  taskRunner: { programs: ['pre-commit'], files: ['.pre-commit-config.yaml'], fileFlag: /^(-c|--config)$/ },
  jobsIn: ({ documents: [root] }) =>
    itemsAt(root, 'repos').map((repo) => ({
      names: [],
      offset: repo.start,
      node: repo,
      start: ANYWHERE,
      scripts: itemsAt(repo, 'hooks').flatMap((hook) => scalarsAt(hook, 'entry').map((text) => ({ text }))),
    })),
};

export const preCommit: System = {
  readers: [reader],
  rules: [preCommitHook],
  find: ({ automation, settings }) =>
    automation.jobs.filter(({ file }) => file.kind === reader.kind).flatMap((job) => findHooks(job, settings.target)),
};

function findHooks(job: Job, target: string): PipelineFinding[] {
  const { path, text } = job.file;
  const repository = scalarAt(job.node, 'repo')?.text ?? '';
  if (repository === 'local') return [];
  const rev = scalarAt(job.node, 'rev');
  // A frozen revision keeps its tag in a comment.
  const release = rev && /\bv?(\d+\.\d+\.\d+)/.exec(text.slice(rev.start, lineEnd(text, rev.start)))?.[1];
  return itemsAt(job.node, 'hooks').flatMap((hook) => {
    const id = scalarAt(hook, 'id');
    if (!id || hook.kind !== 'mapping' || !/^terraform[_-](fmt|validate|providers_lock)$/.test(id.text)) return [];
    const byHand = (message: string): PipelineFinding => manualCall(job, id.start, message);
    if (!/\/pre-commit-terraform(\.git)?\/?$/.test(repository))
      return byHand("This hook runs terraform. Use its repository's OpenTofu hook, or pre-commit-terraform.");
    const given = scalarsAt(hook, 'args');
    const [binary] = given.flatMap((argument) => matchesIn(argument, /(?<=--tf-path=).*/g));
    if (binary?.text.includes('tofu')) return [];
    if (release !== undefined && !atLeast(release, TF_PATH_SINCE))
      return byHand(`Raise rev to v${TF_PATH_SINCE} or later, the first release that can run tofu.`);
    const list = nodeAt(hook, 'args');
    const splices = binary
      ? [overwrite(binary, 'tofu')]
      : list?.kind === 'list'
        ? [addItem(text, list, ARGUMENT)]
        : setEntries(text, hook, [['args', `[${ARGUMENT}]`]], 'id');
    const fix = fixIn(path, 'Run tofu', [...splices, ...overwriteAll(given, /(?<=--tool-version=).*/g, target)]);
    return jobFindingAt(job, preCommitHook, id.start, 'This hook runs terraform when it is installed.', { fix });
  });
}
