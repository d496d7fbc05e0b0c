// The batch in one estate: plan and rehearse everything, record the outcome, and only then write, wave by wave.
import { resolve } from 'node:path';
import { refuseStalePlan } from '../../apply/apply.js';
import { readJournals } from '../../apply/journal.js';
import { undoableEntries } from '../../apply/rollback.js';
import { withRunLock } from '../../apply/run-lock.js';
import { ExplainedError, Refusal, UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { pathMatcher } from '../../core/globs.js';
import type { Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { WorkTree } from '../../engine/git-checkout.js';
import { Interrupted } from '../../engine/runner.js';
import type { FactStore } from '../../plan/facts.js';
import type { DeploymentResult, Shard } from '../../plan/result.js';
import { estateRoot } from '../../tree/snapshot.js';
import { notice, noticeOnce } from '../../ui/terminal.js';
import {
  orderOf,
  planMigration,
  refuseWaveConflicts,
  refuseIfStale,
  settleInterrupted,
  withFacts,
  type Order,
} from '../migration.js';
import { openEstate, type Invocation, type OpenedEstate } from '../open-estate.js';
import { excludeFailures, type PlanWithResult, type RehearsalOptions } from '../prepare-migration.js';
import type { SavedResult } from '../saved-results.js';
import { lastWaveOf, selectWaves, waveNumberOf, wavesAtWork, wavesToWrite, type ForeignWait } from './plan-waves.js';
import { discardBatchRecord, readBatchRecord, saveBatchRecord, type BatchRecord, type WaveToWrite } from './record.js';
import { inputsOf, resultForShare, shareOfShard, verifiedByShards, withShardWarnings } from './shards.js';
import { resumeWaves, writeWaves } from './write-waves.js';

export interface BatchOptions {
  /** The flags that shape the batch, as they were typed. */
  readonly flags: readonly string[];
  readonly dryRun: boolean;
  readonly resume: boolean;
  readonly verify: RehearsalOptions['verify'];
  /** A wave's name or number. */
  readonly wave: string | undefined;
  readonly shard: Shard | undefined;
  /** The results that stand in for `verify`. */
  readonly fromShards?: readonly SavedResult[] | undefined;
  readonly branch: string | undefined;
}

interface EstateJob {
  readonly invocation: Invocation;
  readonly options: BatchOptions;
  /** Its place among several estates, counting from 0. Undefined when it is the only one. */
  readonly position: number | undefined;
  /** How many workspaces were blocked or failed in the estates before this one. */
  readonly failures: number;
  /** Why a workspace must wait for a reader of its state in another estate. */
  readonly waits?: ReadonlyMap<string, readonly ForeignWait[]>;
  readonly progress: Progress;
}

/** `waves` are those that change files. A dry run plans only the first, since each takes a plan of its own. */
export type PlannedBatchWaves = PlanWithResult & { readonly waves: readonly WaveToWrite[] };

/** Plans one wave, by its name or number, against the files as they are. Nothing is written. */
export function planWave(
  opened: OpenedEstate,
  facts: FactStore,
  wave: string,
  progress: Progress,
  verify?: BatchOptions['verify'],
): Promise<PlannedBatchWaves> {
  const options = { flags: [], dryRun: true, resume: false, verify, wave, shard: undefined, branch: undefined };
  return decide({ invocation: opened.invocation, options, position: undefined, failures: 0, progress }, opened, facts);
}

/** A resumed batch has no plan: it writes what was recorded. */
export async function batchEstate(job: EstateJob): Promise<Pick<PlanWithResult, 'result'> & Partial<PlanWithResult>> {
  const { invocation, options, progress } = job;
  if (options.dryRun) {
    await settleInterrupted(invocation.path, true);
    const opened = await openEstate(invocation);
    return withFacts(opened, progress, (facts) => decide(job, opened, facts));
  }
  const root = estateRoot(invocation.path);
  return withRunLock(root, async () => {
    const record = options.resume ? readBatchRecord(root) : undefined;
    if (record?.decided) return { result: await resumeWaves(root, invocation, record.decided, progress) };
    await settleInterrupted(root, false);
    const opened = await openEstate(invocation);
    if (options.branch !== undefined) await new WorkTree(root, invocation.env).checkBranch(options.branch);
    saveBatchRecord(root, startOf(options));
    const compared: unknown[] = [];
    const verify = options.verify && {
      ...options.verify,
      resume: record !== undefined,
      onResult: (result: DeploymentResult) => compared.push(result),
    };
    const recording = { ...job, options: { ...options, verify } };
    const { plan, result, waves } = await planWaves(recording, opened).catch((error: unknown) => {
      // A batch that was refused before it had verified anything leaves nothing to resume.
      const turnedDown = error instanceof ExplainedError && !(error instanceof Interrupted);
      if (turnedDown && compared.length === 0) discardBatchRecord(root);
      throw error;
    });
    const fingerprint = opened.snapshot.fingerprint();
    const decided = { branch: options.branch, runsBefore: readJournals(root).length, fingerprint, waves, result };
    saveBatchRecord(root, { ...startOf(options), decided });
    return { plan, result: await writeWaves(root, invocation, decided, progress) };
  });
}

function startOf({ flags }: BatchOptions): BatchRecord {
  return { formatVersion: 1, flags };
}

/** A batch that stopped before its first write is planned again. Without its --verify or --include, that would migrate too much. */
export function refuseOtherFlags(path: string, { flags }: BatchOptions): void {
  const record = readBatchRecord(path);
  const missing = record && !record.decided ? record.flags.filter((flag) => !flags.includes(flag)) : [];
  if (missing.length === 0) return;
  throw new UsageError(
    `The interrupted batch in ${resolve(path)} was run with ${missing.join(' ')}. Repeat its command with --resume, or leave out --resume to start a new batch.`,
  );
}

async function planWaves(job: EstateJob, opened: OpenedEstate): Promise<PlannedBatchWaves> {
  const { snapshot, invocation } = opened;
  const planned = await withFacts(opened, job.progress, (facts) => decide(job, opened, facts));
  if (job.options.branch !== undefined) {
    const ours = new Set(planned.waves.flatMap(({ changes }) => changes.map(({ file }) => file)));
    const uncommitted = valueOf(await new WorkTree(snapshot.root, invocation.env).uncommitted()) ?? [];
    const edited = uncommitted.filter((file) => ours.has(file));
    if (edited.length > 0) {
      throw new Refusal(
        `${listOf(edited)} must be committed or stashed first, or your edits would go into a wave's commit. Nothing was written.`,
      );
    }
    const migrated = new Set(
      readJournals(snapshot.root)
        .flatMap(undoableEntries)
        .map(({ file }) => file),
    );
    const left = uncommitted.filter((file) => migrated.has(file));
    if (left.length > 0)
      notice(`An earlier run changed ${listOf(left)}. This batch does not commit that; commit it yourself.`);
  }
  refuseStalePlan(snapshot.changedSinceRead());
  await refuseIfStale(planned.plan);
  return planned;
}

async function decide(
  { options, position, failures, progress, waits }: EstateJob,
  opened: OpenedEstate,
  facts: FactStore,
): Promise<PlannedBatchWaves> {
  const { settings } = opened;
  const { shard, fromShards } = options;
  const whole = await planMigration(opened, facts);
  const order = orderOf(whole);
  refuseWaveConflicts(order);
  pointOutUnusedSettings(opened);
  const wave = options.wave === undefined ? undefined : chosenWave(order, options.wave, position !== undefined);
  const verify = fromShards ? await verifiedByShards(fromShards, { opened, whole, wave }) : options.verify;
  const recorded = shard && {
    shardInputs: [{ ...(await inputsOf(opened, whole, wave)), verified: verify !== undefined }],
  };
  const selection = await selectWaves(opened, whole, order, wave, waits);
  const { selects, isDone, explained } = selection;
  const isWhole =
    wave === undefined && whole.workspaces.every(({ path, status }) => status === 'skipped' || selects(path));
  const common = isWhole ? whole : await planMigration(opened, facts, selects);
  const dealt = shareOfShard(common, shard ?? { index: 1, count: 1 }, position ?? 0);
  const share = { ...dealt, hasWorkspace: (path: string) => dealt.hasWorkspace(path) && !isDone(path) };
  const rehearsal: RehearsalOptions = {
    opened,
    facts,
    order,
    progress,
    selects,
    verify,
    owns: share.hasWorkspace,
    allowance: (settings.maxFailures ?? Infinity) - failures,
  };
  const rehearsed = await excludeFailures('batch', common, rehearsal);
  // A repository of modules has no workspace to move, and its one wave changes the modules.
  const hasWorkspaces = whole.workspaces.some(({ status }) => status !== 'skipped');
  const numbers = hasWorkspaces ? wavesAtWork(rehearsed.plan, order, selection) : [wave ?? 1];
  const { plan, result: full } = numbers.length > 0 ? rehearsed : withoutChanges(rehearsed);
  const result = { ...withShardWarnings(resultForShare(explained(full), share), common, share), shard };
  const waves = await wavesToWrite({ plan, result }, rehearsal, share.hasFile, numbers, options.dryRun ? 1 : Infinity);
  const cutovers = waves.map(({ cutover }) => cutover).filter(({ workspaces }) => workspaces.length > 0);
  return {
    plan: { ...plan, changes: plan.changes.filter(({ file }) => share.hasFile(file)) },
    result: { ...result, ...recorded, ...(cutovers.length > 0 && { cutovers }) },
    waves: waves.filter(({ changes }) => changes.length > 0),
  };
}

/** Among several estates, one that lacks the wave merely has nothing to do. */
export function chosenWave(order: Order, written: string, isOneOfSeveral: boolean): number {
  const [number, last] = [waveNumberOf(order, written), lastWaveOf(order)];
  if (number !== undefined || isOneOfSeveral) return number ?? last + 1;
  const known =
    order.names.size > 0
      ? `The waves in ${CONFIG_FILE} are ${listOf([...order.names.values()], 20)}.`
      : `This estate has ${count(last, 'wave')}.${/^\d+$/.test(written) ? '' : ' To name them, run --save-waves.'}`;
  throw new UsageError(`--wave: there is no wave ${written}. ${known}`);
}

function pointOutUnusedSettings({ invocation, settings, estate }: OpenedEstate): void {
  if (settings.waves.length > 0 && invocation.choices.waveSize !== undefined)
    noticeOnce(`--wave-size has no effect here, because ${CONFIG_FILE} names the waves.`);
  const paths = new Set(estate.workspaces.map(({ path }) => path));
  for (const { name, include } of settings.waves) {
    for (const pattern of include.filter((each) => !paths.has(each) && ![...paths].some(pathMatcher([each]))))
      noticeOnce(`${CONFIG_FILE}: wave "${name}": "${pattern}" matches no workspace. Correct or remove it.`);
  }
}

/** For a batch in which nothing moves. The shared edits that it would make wait for a wave that needs them. */
function withoutChanges({ plan, result }: PlanWithResult): PlanWithResult {
  if (plan.changes.length > 0 && plan.workspaces.every(({ engine }) => engine === 'opentofu'))
    notice(
      'Every workspace has moved, so the batch writes nothing. "tofu-migrate migrate" makes the edits that are left.',
    );
  const findings = result.findings.filter(({ outcome }) => outcome !== 'fixed');
  return { plan: { ...plan, changes: [] }, result: { ...result, changes: [], findings } };
}
