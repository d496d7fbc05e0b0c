// Locks, copies and proves each rehearsed state, writes the files, and unlocks whatever did not move.
import { refuseStalePlan } from '../../apply/apply.js';
import { nextRunId } from '../../apply/journal.js';
import { withRunLock } from '../../apply/run-lock.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { SILENT } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { withInterruptsHeld } from '../../engine/interrupts.js';
import type { PulledState } from '../../engine/pulled-state.js';
import { asApplied } from '../../plan/result.js';
import type { MoveResult } from '../../report/move-state.js';
import { withEngines } from '../deployments/engines.js';
import { saveKeyRecord } from '../encrypt/key-records.js';
import { applyPlan, refuseIfStale } from '../migration.js';
import { backUpMovingState } from './backup.js';
import { comparePlans } from './compare-plans.js';
import { digestOf } from './content.js';
import { copyTo, nameOfAddress } from './places.js';
import type { MovePlan, StateMove } from './plan.js';
import { MOVE_STATE, moveRecordOf, nameOfMove, strandedLocks, updateRecord } from './records.js';
import { resultOfMove } from './result.js';
import { hasWork, type MoveRun, moveKeyOf, type Transfer } from './run.js';
import { lockReasonOf } from './source.js';
import { unlockStranded, type Unlocked } from './unlock.js';

export function carryOut(run: MoveRun, first: MovePlan): Promise<MoveResult> {
  const { operation } = run;
  const { root } = operation.opened.snapshot;
  return withRunLock(root, async () => {
    // The question may have waited for long, and nothing should be locked for a plan that cannot be written.
    refuseStalePlan(first.plan.overlay.base.changedSinceRead());
    await refuseIfStale(first.plan);
    const interrupted = strandedLocks(root);
    const unlock = (): Promise<Unlocked> => {
      // Someone has taken over the copy of a run that was killed, so its source must not be opened to writers again.
      for (const record of interrupted.filter((each) => run.inUse.has(nameOfMove(each))))
        updateRecord(root, record, { lock: undefined });
      return unlockStranded(operation);
    };
    const copied = new Set<string>();
    let result: MoveResult;
    try {
      const planned = await run.untilAllPass(async (each) => {
        const known = run.excluded.size;
        const transfers = run.transfersOf(each);
        await copy(
          run,
          transfers.filter(({ move }) => !copied.has(moveKeyOf(move))),
        );
        for (const { move } of transfers) copied.add(moveKeyOf(move));
        if (run.excluded.size === known) await comparePlans(run, 'Planning at the destination', each, each.plan);
        // A lock that ends with its holder has been off since the copy, and any other may have been forced.
        if (run.excluded.size === known)
          await run.withRunner(
            'Checking the sources again',
            (runner) =>
              run.eachState(runner, transfers, ({ move, source }, open) =>
                source.whileLocked(open, (state) => Promise.resolve(unchanged(run, move, state))),
              ),
            transfers,
          );
      }, first);
      result = await withInterruptsHeld(() => write(run, planned));
    } catch (error) {
      const { failures, unlocked } = await unlock();
      const undone = `No state has moved. Unlocked again: ${listOf(unlocked)}. The next run replaces any copy that was pushed.`;
      if (error instanceof Error)
        error.message = [error.message, ...(unlocked.length > 0 ? [undone] : []), ...failures].join('\n');
      throw error;
    }
    const { failures, unlocked } = await unlock();
    const notes = unlocked.length > 0 ? [`Unlocked again: ${listOf(unlocked)}.`, ...result.notes] : result.notes;
    return { ...result, notes, leftLocked: failures.length > 0 ? failures : undefined };
  });
}

function unchanged(run: MoveRun, move: StateMove, state: PulledState | undefined): Fact<true> {
  const seen = run.rehearsed.get(moveKeyOf(move));
  const serialOf = (each: Pick<PulledState, 'serial'> | undefined): string =>
    each ? `serial ${each.serial}` : 'no state';
  return seen?.serial === state?.serial && seen?.lineage === state?.lineage
    ? found(true)
    : unknown(
        `Its state was written after the rehearsal: ${nameOfAddress(move.from)} had ${serialOf(seen)}, and now has ${serialOf(state)}. Run this again.`,
      );
}

async function copy(run: MoveRun, transfers: readonly Transfer[]): Promise<void> {
  if (transfers.length === 0) return;
  const { opened } = run.operation;
  const { root } = opened.snapshot;
  // A lane has one session at a time, and the source's stays open while the destination's is.
  await withEngines(opened, SILENT, (second) =>
    run.withRunner(
      'Copying states',
      (runner) =>
        run.eachState(runner, transfers, ({ move, identity, source, to }, open) =>
          source.whileLocked(open, async (state): Promise<Fact<unknown>> => {
            const same = unchanged(run, move, state);
            if (same.kind !== 'found') return same;
            const backup = state && (await backUpMovingState(to, identity, state));
            if (backup && backup.kind !== 'found') return backup;
            const { digests } = updateRecord(root, identity, { backup: backup?.value });
            const note = (): void => {
              const digest = state ? [digestOf(state)] : [];
              updateRecord(root, identity, { digests: [...digests.filter((each) => each !== digest[0]), ...digest] });
            };
            const [outcome] = await second.each([to], String, (place, other) =>
              copyTo(other, place, state, digests, note),
            );
            return outcome ?? unknown('It was interrupted.');
          }),
        ),
      transfers,
    ),
  );
}

async function write(run: MoveRun, planned: MovePlan): Promise<MoveResult> {
  const { root } = run.operation.opened.snapshot;
  if (!hasWork(planned)) return resultOfMove(run, planned, false);
  for (const { key } of planned.moves.length > 0 ? run.firstUses : []) await saveKeyRecord(root, key);
  const number = parseInt(nextRunId(root));
  for (const { identity, move } of run.transfersOf(planned)) {
    const hosted = move.hcp && { lock: lockReasonOf(identity), atlantis: planned.atlantisOffers.get(move.hcp.id) };
    const isTakenOver = hosted && moveRecordOf(root, identity).lock === undefined;
    updateRecord(root, identity, { run: number, ...hosted, ...(isTakenOver && { lockedElsewhere: true }) });
  }
  const written = await applyPlan(MOVE_STATE, planned.plan);
  const result = resultOfMove(run, planned, true);
  return { ...result, applied: true, run: written.run, workspaces: asApplied(result, written.run).workspaces };
}
