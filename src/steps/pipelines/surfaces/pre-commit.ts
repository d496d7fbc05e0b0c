import type { Rule } from '../../../core/finding.js';
import { lineEnd } from '../../../core/range.js';
import { atLeast } from '../../../core/version.js';
import type { Job } from '../../../estate/automation/model.js';
import { addItem, overwrite, setEntries } from '../../../formats/data-edit.js';
import { itemsAt, nodeAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { matchesIn } from '../../../formats/passage.js';
import { manualCaller } from '../rules.js';
import { patchOf, siteIn, type Patcher, type Site } from '../site.js';

const preCommitHook: Rule = {
  id: 'pre-commit-hook',
  severity: 'warning',
  title: 'A pre-commit hook runs Terraform',
  reason: 'pre-commit-terraform prefers terraform whenever it is installed, and its validate hook runs init.',
  example: '- id: terraform_validate',
  remedy: 'The fix adds --hook-config=--tf-path=tofu, which needs pre-commit-terraform 1.90.0. Hook ids stay.',
};

const ARGUMENT = '--hook-config=--tf-path=tofu';
const TF_PATH_SINCE = '1.90.0';

export const preCommit: Patcher = {
  rules: [preCommitHook],
  sitesIn: ({ automation, settings }) =>
    automation.jobs.filter(({ file }) => file.kind === 'pre-commit').flatMap((job) => sitesOf(job, settings.target)),
};

function sitesOf(job: Job, target: string): Site[] {
  const { path, text } = job.file;
  const repository = scalarAt(job.node, 'repo')?.text ?? '';
  const rev = scalarAt(job.node, 'rev');
  // A frozen revision keeps its tag in a comment.
  const release = rev && /\bv?(\d+\.\d+\.\d+)/.exec(text.slice(rev.start, lineEnd(text, rev.start)))?.[1];
  return itemsAt(job.node, 'hooks').flatMap((hook): Site[] => {
    const id = scalarAt(hook, 'id');
    if (
      !id ||
      hook.kind !== 'mapping' ||
      repository === 'local' ||
      !/^terraform[_-](fmt|validate|providers_lock)$/.test(id.text)
    )
      return [];
    const byHand = (message: string): Site[] => [siteIn(job, manualCaller, id.start, { message })];
    if (!/\/pre-commit-terraform(\.git)?\/?$/.test(repository))
      return byHand("This hook runs terraform. Use its repository's OpenTofu hook, or pre-commit-terraform.");
    const given = scalarsAt(hook, 'args');
    const binary = given.flatMap((argument) => matchesIn(argument, /(?<=--tf-path=).*/g))[0];
    if (binary?.text.includes('tofu')) return [];
    if (release !== undefined && !atLeast(release, TF_PATH_SINCE))
      return byHand(`Raise rev to v${TF_PATH_SINCE} or later, the first release that can run tofu.`);
    const list = nodeAt(hook, 'args');
    const splices = [
      ...(binary
        ? [overwrite(binary, 'tofu')]
        : list?.kind === 'list'
          ? [addItem(text, list, ARGUMENT)]
          : setEntries(text, hook, [['args', `[${ARGUMENT}]`]], 'id')),
      ...given
        .flatMap((argument) => matchesIn(argument, /(?<=--tool-version=).*/g))
        .map((version) => overwrite(version, target)),
    ];
    return [
      siteIn(job, preCommitHook, id.start, {
        message: 'This hook runs terraform when it is installed.',
        patch: patchOf(path, 'Run tofu', splices),
      }),
    ];
  });
}
