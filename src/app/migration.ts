// A migration from start to end: plan it, put it in waves, check that the plan still holds, and write it.
import { applyChanges, refuseStalePlan } from '../apply/apply.js';
import { isInterrupted, readJournals } from '../apply/journal.js';
import { finishInterrupted } from '../apply/rollback.js';
import { backendType } from '../core/backends.js';
import { sortedUnique } from '../core/collections.js';
import { Refusal } from '../core/errors.js';
import { nameOf } from '../core/paths.js';
import type { Progress } from '../core/progress.js';
import { CONFIG_FILE, type Settings } from '../core/settings.js';
import { discoverEstate } from '../estate/discover.js';
import { isConfigurationFile } from '../estate/module.js';
import { unitsBoundTogether } from '../estate/terragrunt/graph.js';
import { leftMixedAmong } from '../plan/engines.js';
import { FactStore } from '../plan/facts.js';
import type { Plan } from '../plan/plan.js';
import { makePlan, type PlanInput } from '../plan/planner.js';
import { recordMove, unrecordedAmong } from '../plan/record-move.js';
import { asApplied, resultOf, type Result, type WorkspaceResult } from '../plan/result.js';
import { conflictsIn, constraintsOf, type WaveConflict } from '../plan/wave-constraints.js';
import { declaredWavesOf, wavesOf } from '../plan/waves.js';
import { MIGRATION_STEPS } from '../steps/index.js';
import { runnerGroupsOf } from '../steps/pipelines/groups.js';
import { AUTOMATION_READERS } from '../steps/pipelines/systems/index.js';
import { estateRoot, Snapshot } from '../tree/snapshot.js';
import { OWN_DIRECTORY } from '../tree/walk.js';
import { notice } from '../ui/terminal.js';
import { inventoryOf } from './deployments/inventory.js';
import { MOVE_STATE } from './move-state/records.js';
import { selectionOf, type OpenedEstate } from './open-estate.js';

/** Opens the network for `use`. Plans that share the store make each look-up once. */
export async function withFacts<T>(
  opened: OpenedEstate,
  progress: Progress,
  use: (facts: FactStore) => Promise<T>,
): Promise<T> {
  const { snapshot, settings, invocation } = opened;
  const ownHost = mayUseHcp(opened) ? (await import('./hcp/workspaces.js')).soleHostOf(opened) : undefined;
  const { openNetwork } = await import('../registry/network.js');
  const network = await openNetwork({
    root: snapshot.root,
    env: invocation.env,
    offline: settings.offline,
    progress,
    ownHost,
  });
  try {
    return await use(new FactStore(network));
  } finally {
    await network.close();
  }
}

function inputOf({ snapshot, estate, settings }: Omit<OpenedEstate, 'invocation'>, facts: FactStore): PlanInput {
  const selected = new Set<string>([...settings.steps, 'clean-up', 'guard']);
  const steps = [...MIGRATION_STEPS.filter(({ name }) => selected.has(name)), recordMove];
  const skipped = MIGRATION_STEPS.filter(({ name }) => !selected.has(name));
  return { snapshot, estate, settings, facts, steps, skipped, selects: selectionOf(settings) };
}

/** Without `facts`, nothing is looked up. */
export async function planMigration(
  opened: OpenedEstate,
  facts = new FactStore(),
  selects = selectionOf(opened.settings),
  onTerraform?: ReadonlySet<string>,
): Promise<Plan> {
  const input = { ...inputOf(opened, facts), selects, onTerraform };
  if (!facts.available || !opened.settings.steps.includes('compat') || !mayUseHcp(opened)) return makePlan(input);
  const { planWithHcp } = await import('./hcp/listing.js');
  return planWithHcp(opened, facts, selects, (hosted) => makePlan({ ...input, hosted }));
}

/** The same files, for a caller that reports no warnings, and so need not wait for HCP. */
export function planFiles(opened: OpenedEstate, facts: FactStore, selects: (path: string) => boolean): Promise<Plan> {
  return makePlan({ ...inputOf(opened, facts), selects });
}

function mayUseHcp({ estate, invocation }: OpenedEstate): boolean {
  return !!invocation.env.TF_CLOUD_ORGANIZATION || estate.workspaces.some(({ backend }) => backendType(backend).hosted);
}

/** The findings alone, with no look-up and no change. */
export function scanEstate(opened: Omit<OpenedEstate, 'invocation'>): Promise<Plan> {
  return makePlan({ ...inputOf(opened, new FactStore()), findingsOnly: true });
}

/** How a plan's workspaces depend on each other, and the order that follows. */
export interface Order extends Pick<Result, 'deployments' | 'dependencies'> {
  /** With `[[wave]]` tables, it lacks the workspaces that none of them includes. */
  readonly waves: ReadonlyMap<string, number>;
  /** The name of each `[[wave]]` table, by its number. Empty when the waves are computed. */
  readonly names: ReadonlyMap<number, string>;
  /** Where the `[[wave]]` tables part workspaces that cannot be parted. */
  readonly conflicts: readonly WaveConflict[];
}

export function orderOf(plan: Plan): Order {
  const { estate, settings, workspaces, findings } = plan;
  const inventory = inventoryOf(estate, settings, plan.hosted);
  const names = new Map(settings.waves.map(({ name }, at) => [at + 1, name]));
  if (names.size > 0) {
    const paths = workspaces.map(({ path }) => path);
    const declared = declaredWavesOf(settings.waves, paths);
    return { ...inventory, names, waves: declared, conflicts: conflictsIn(constraintsOf(plan), declared, names) };
  }
  const waves = wavesOf({
    // Blocked workspaces keep their place, so that clearing a blocker renumbers nothing.
    workspaces: workspaces.filter(({ status }) => status !== 'skipped').map(({ path }) => path),
    reads: inventory.dependencies.filter(({ resolved }) => resolved),
    together: [
      ...(settings.steps.includes('pipelines') ? runnerGroupsOf(estate, settings) : []),
      ...(settings.steps.includes('terragrunt') ? unitsBoundTogether(estate) : []),
    ],
    sharingEdits: findings
      .filter(({ outcome, severity, fix }) => outcome === 'fixed' && severity === 'error' && !fix?.bothEngines)
      .map((finding) => finding.workspaces),
    size: settings.waveSize,
  });
  return { ...inventory, names, waves, conflicts: [] };
}

export function refuseWaveConflicts({ conflicts }: Order): void {
  if (conflicts.length === 0) return;
  const lines = conflicts.flatMap(({ message, mend }) => [message, `  ${mend}`]);
  throw new Refusal([`The waves in ${CONFIG_FILE} cannot work, so nothing was written.`, ...lines].join('\n'));
}

/** A migration's result, with its deployments, dependencies and waves. */
export function describePlan(command: string, plan: Plan, order = orderOf(plan)): Result {
  const { waves, names, conflicts, ...inventory } = order;
  const selected = selectionOf(plan.settings);
  const ready = command === 'scan' ? [] : plan.workspaces.filter(({ status }) => status === 'ready');
  const after = plan.estate.over(plan.overlay);
  const unrecorded = unrecordedAmong(ready, plan.estate, after, plan.settings);
  const leftMixed = leftMixedAmong(ready, after, plan.settings);
  const workspaces = plan.workspaces.map((workspace): WorkspaceResult => ({
    ...workspace,
    wave: workspace.status === 'blocked' && names.size === 0 ? undefined : waves.get(workspace.path),
    waveName: names.get(waves.get(workspace.path) ?? 0),
    inNoWave:
      (names.size > 0 && !waves.has(workspace.path) && workspace.engine !== 'opentofu' && selected(workspace.path)) ||
      undefined,
    unrecorded: unrecorded.get(workspace.path) === 'terraform' || undefined,
    leftMixed: leftMixed.get(workspace.path),
    stillOnTerraform: (workspace.status === 'skipped' && plan.staying.has(workspace.path)) || undefined,
  }));
  return {
    ...resultOf(command, plan),
    ...inventory,
    workspaces,
    ...(conflicts.length > 0 && { waveConflicts: conflicts }),
  };
}

const SETTINGS_FILE = /\.(hcl|tfvars|tfbackend)(\.json)?$/;

function isAlwaysRead(path: string): boolean {
  return path === CONFIG_FILE || isConfigurationFile(nameOf(path)) || SETTINGS_FILE.test(path);
}

/**
 * Of the paths that changed, those that matter: configuration, and any file that had a finding or has one now. A log
 * or a saved report does not.
 */
export async function changesThatMatter(
  now: Snapshot,
  changed: readonly string[],
  settings: Settings,
  earlierFindings: readonly { readonly file: string }[],
): Promise<string[]> {
  const paths = sortedUnique(changed).filter((path) => nameOf(path) !== OWN_DIRECTORY);
  const reported = new Set(earlierFindings.map(({ file }) => file));
  const certain = paths.filter((path) => isAlwaysRead(path) || reported.has(path));
  if (certain.length > 0 || paths.length === 0) return certain;
  const { findings } = await scanEstate({
    snapshot: now,
    settings,
    estate: discoverEstate(now, settings, AUTOMATION_READERS),
  });
  const found = new Set(findings.map(({ file }) => file));
  return paths.filter((path) => found.has(path));
}

/** `applyChanges` notices edits to the files that were read, when it has something to write. This notices the rest. */
export async function refuseIfStale({ overlay: { base }, settings, findings, changes }: Plan): Promise<void> {
  const now = new Snapshot(base.root);
  const changed = [...now.addedOrRemoved(base.listedPaths()), ...(changes.length > 0 ? [] : base.changedSinceRead())];
  refuseStalePlan(await changesThatMatter(now, changed, settings, findings));
}

/** Finishes a run that was killed half-way, since a plan cannot start from its files. A dry run only warns of it. */
export async function settleInterrupted(path: string, dryRun: boolean): Promise<void> {
  const root = estateRoot(path);
  const run = dryRun ? readJournals(root).find(isInterrupted) : await finishInterrupted(root);
  if (!run) return;
  notice(
    dryRun
      ? `Run ${run.id} was interrupted, so some of its files are changed and some are not. "migrate" finishes it, and "rollback" undoes it.`
      : `Finished run ${run.id}, which was interrupted.`,
  );
  if (!dryRun && run.command === MOVE_STATE)
    notice(
      'Its states have moved. Commit and merge its files now: until then, other checkouts use the old copies. If it encrypted them, first give the runners the key, which "tofu-migrate encrypt env" prints.',
    );
}

/** Writes a plan through the journal, and gives the result of the run. */
export async function applyPlan(command: string, plan: Plan, result = resultOf(command, plan)): Promise<Result> {
  await refuseIfStale(plan);
  const journal = await applyChanges(plan.overlay.base, plan.changes, { command, target: plan.settings.target });
  return asApplied(result, journal?.id);
}
