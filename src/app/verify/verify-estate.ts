// Chooses the old and the new files to compare. A migrated workspace is compared with its files from before the
// migration; any other with the files that its migration would write.
import pMap from 'p-map';
import { readJournals, refuseInterrupted } from '../../apply/journal.js';
import { workspacesChangedOnDisk } from '../../apply/rollback.js';
import { sortedUnique } from '../../core/collections.js';
import { UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { FIRST_RELEASE } from '../../core/releases.js';
import { enginesOf, UNTOUCHED, type EngineReport } from '../../plan/engines.js';
import type { Plan } from '../../plan/plan.js';
import { emptyResult, type DeploymentResult, type Result, type WorkspaceResult } from '../../plan/result.js';
import { firstOf } from '../../report/document.js';
import { DISK } from '../../tree/file-system.js';
import { runsRemotely } from '../deployments/engines.js';
import { wasHosted } from '../hcp/verify.js';
import { planFiles, withFacts } from '../migration.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { relocatedBetween } from '../rollback/moved-states.js';
import { estateIn } from '../rollback/replan.js';
import {
  checkEngines,
  compareDeployments,
  deploymentsToCompare,
  type Comparison,
  type Revision,
  type VerifyOptions,
} from './comparison.js';
import { commitThatMoved, laterEditsOf } from './later-edits.js';
import { filesAtCommit, filesBeforeRuns, lackingOldLock, runsSinceMoves } from './old-files.js';
import { openProofs } from './resume.js';

export interface EstateComparison extends Comparison {
  /** The workspaces whose new files are planned, and not yet written. */
  readonly rehearsed: ReadonlySet<string>;
  readonly blocked: ReadonlySet<string>;
  readonly engines: ReadonlyMap<string, EngineReport>;
}

const MOST_BLOCKERS = 5;
const MOVED_EARLIER = 'It moved earlier, so OpenTofu made both plans.';

function blockersIn({ workspaces, findings }: Plan): Map<string, string> {
  const blockers = findings.filter(({ blocks }) => blocks);
  const blocked = workspaces.filter(({ status }) => status === 'blocked');
  return new Map(
    blocked.map(({ path }) => {
      const own = blockers.filter((finding) => finding.workspaces.includes(path));
      const rules = listOf(sortedUnique(own.map(({ rule }) => rule.id)));
      const all = sortedUnique(own.map(({ file, message }) => `${file}: ${message}`));
      const [shown, left] = firstOf(all, MOST_BLOCKERS);
      const messages = left > 0 ? [...shown, `… and ${left} more`] : shown;
      return [path, [`Its migration is blocked by ${rules}; see "migrate --dry-run".`, ...messages].join('\n')];
    }),
  );
}

export async function comparisonFor(
  opened: OpenedEstate,
  options: VerifyOptions & { readonly base?: string | undefined },
  progress: Progress,
): Promise<EstateComparison> {
  const { estate, settings, snapshot, invocation } = opened;
  const workspaces = estate.workspaces.map(({ path }) => path).filter(selectionOf(settings));
  if (workspaces.length === 0) {
    throw new UsageError('No workspace is selected, so there is nothing to verify. "scan" lists the workspaces.');
  }
  refuseInterrupted(readJournals(snapshot.root));
  const { base, tofuOnly } = options;
  const oldFiles =
    base === undefined ? filesBeforeRuns(snapshot.root) : await filesAtCommit(snapshot.root, base, invocation.env);

  const engines = enginesOf(opened);
  const written = workspacesChangedOnDisk(snapshot.root, runsSinceMoves(snapshot.root));
  const withoutOldFiles = lackingOldLock(estate, workspaces, oldFiles);
  const unmoved = new Set(
    workspaces.filter((path) => base === undefined && !written.has(path) && !withoutOldFiles.has(path)),
  );
  const selects = (path: string): boolean => unmoved.has(path);
  const plan =
    unmoved.size > 0 ? await withFacts(opened, progress, (facts) => planFiles(opened, facts, selects)) : undefined;
  const onDisk: Revision = { estate, files: new Map() };
  const planned = plan ? revisionAfter(plan) : onDisk;
  const blockers = plan ? blockersIn(plan) : new Map<string, string>();
  const changed = new Set(plan?.changes.flatMap((change) => change.workspaces));
  const obstacles = tofuOnly ? [] : await withCommitsNamed(opened, withoutOldFiles);
  // It has no later commit on Terraform, so OpenTofu alone is asked, as in the checkout where it moved.
  const hasLeftHcp = (path: string): boolean =>
    wasHosted(oldFiles, path) && estate.workspaces.some((each) => each.path === path && !runsRemotely(each));
  const relocated = (
    base === undefined || tofuOnly ? [] : relocatedBetween(opened, estateIn(opened, DISK, oldFiles))
  ).filter((path) => !hasLeftHcp(path));
  const frozen = `Its state has moved to another backend since ${base ?? ''}, so the old files would plan an old copy. Give --base a later commit, or use --tofu-only.`;
  return {
    ...options,
    workspaces,
    oldFiles,
    engines,
    laterEdits: laterEditsOf(opened, oldFiles, base),
    newRevisionOf: (workspace) => (unmoved.has(workspace) ? planned : onDisk),
    obstacles: new Map([...blockers, ...obstacles, ...relocated.map((path) => [path, frozen] as const)]),
    rehearsed: new Set([...unmoved].filter((path) => engines.get(path)?.engine !== 'opentofu' || changed.has(path))),
    blocked: new Set(blockers.keys()),
  };
}

/** Adds the `--base` that would do, where git shows it. */
function withCommitsNamed(opened: OpenedEstate, reasons: ReadonlyMap<string, string>): Promise<[string, string][]> {
  const named = async ([path, reason]: [string, string]): Promise<[string, string]> => {
    const commit = valueOf(await commitThatMoved(opened, path))?.slice(0, 12);
    return [path, commit ? `${reason} It moved in ${commit}, so "--base ${commit}~1" will do.` : reason];
  };
  return pMap(reasons, named, { concurrency: 4 });
}

export function verificationResult(
  { estate, settings }: OpenedEstate,
  { workspaces, rehearsed, blocked, engines }: EstateComparison,
  deployments: readonly DeploymentResult[],
): Result {
  const selected = new Set(workspaces);
  const failed = new Set(deployments.filter(({ result }) => result !== 'identical').map(({ workspace }) => workspace));
  const statusOf = (path: string): WorkspaceResult['status'] => {
    if (!selected.has(path)) return 'skipped';
    if (failed.has(path)) return blocked.has(path) ? 'blocked' : 'failed';
    return rehearsed.has(path) ? 'ready' : 'migrated';
  };
  return {
    ...emptyResult('verify', settings),
    workspaces: estate.workspaces.map((each) => {
      const { engine, evidence: engineEvidence } = engines.get(each.path) ?? UNTOUCHED;
      return { ...each, status: statusOf(each.path), engine, engineEvidence, minimumVersion: FIRST_RELEASE };
    }),
    deployments,
  };
}

function revisionAfter({ estate, overlay, changes }: Plan): Revision {
  return { estate: estate.over(overlay), files: new Map(changes.map(({ file, after }) => [file, after])) };
}

interface RehearseOptions extends VerifyOptions {
  readonly workspaces?: readonly string[] | undefined;
  /** When it is set, either way, the results are recorded. */
  readonly resume?: boolean | undefined;
}

/**
 * Verifies a plan before anything is written: by default, every workspace that it finds ready. Terraform is given the
 * files from before any earlier run; tofu, as the old engine, is given those on disk. For a workspace that has moved and
 * left no old lock in this checkout, the old engine is tofu.
 */
export async function rehearse(
  opened: OpenedEstate,
  plan: Plan,
  progress: Progress,
  options: RehearseOptions = {},
): Promise<DeploymentResult[]> {
  const ready = plan.workspaces.filter(({ status }) => status === 'ready').map(({ path }) => path);
  const { workspaces = ready } = options;
  if (workspaces.length === 0) return [];
  await checkEngines(opened, options);
  const revision = revisionAfter(plan);
  const usesTerraform = options.before !== 'tofu' && !options.tofuOnly;
  const oldFiles = usesTerraform ? filesBeforeRuns(opened.snapshot.root) : new Map<string, undefined>();
  const obstacles = lackingOldLock(opened.estate, usesTerraform ? workspaces : [], oldFiles);
  const moved = new Set(
    plan.workspaces.filter(({ path, engine }) => engine === 'opentofu' && obstacles.has(path)).map(({ path }) => path),
  );
  const chosen = {
    ...options,
    workspaces: workspaces.filter((path) => !moved.has(path)),
    oldFiles,
    laterEdits: usesTerraform ? laterEditsOf(opened, oldFiles) : undefined,
    newRevisionOf: () => revision,
    obstacles,
  };
  const proofs = options.resume === undefined ? undefined : openProofs(opened, chosen, options.resume);
  const comparison = { ...chosen, proofs };
  const deployments = comparison.workspaces.length > 0 ? await deploymentsToCompare(opened, comparison, progress) : [];
  const results = await compareDeployments(opened, comparison, deployments, progress);
  const onTofu = await rehearse(opened, plan, progress, { ...options, before: 'tofu', workspaces: [...moved] });
  return [...results, ...onTofu.map((each) => ({ ...each, notes: [...(each.notes ?? []), MOVED_EARLIER] }))];
}
