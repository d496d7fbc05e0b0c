import { sortedUnique } from '../core/collections.js';
import { messageOf, Refusal } from '../core/errors.js';
import { listOf } from '../core/prose.js';
import type { Snapshot } from '../tree/snapshot.js';
import {
  beginJournal,
  discardRun,
  nextRunId,
  readJournals,
  refuseInterrupted,
  saveJournal,
  type AttributedChange,
  type Journal,
  type RunDescription,
} from './journal.js';
import { uninterrupted } from './uninterrupted.js';
import { withRunLock } from './run-lock.js';
import { editedElsewhere, reversed, swapFiles, type Swap } from './swap.js';

/** Writes a plan's changes, all or none. `snapshot` is what the plan was made from. Undefined when there are none. */
export async function applyChanges(
  snapshot: Pick<Snapshot, 'root' | 'changedSinceRead'>,
  changes: readonly AttributedChange[],
  run: RunDescription,
): Promise<Journal | undefined> {
  if (changes.length === 0) return undefined;
  const { root } = snapshot;
  return withRunLock(root, () => {
    refuseInterrupted(readJournals(root));
    const swaps = changes.map(({ file, before, after }): Swap => ({ file, from: before, to: after }));
    const stale = sortedUnique([...snapshot.changedSinceRead(), ...editedElsewhere(root, swaps)]);
    if (stale.length > 0) {
      throw new Refusal(
        `${listOf(stale)} changed after the plan was made. Nothing was written; run the command again.`,
      );
    }
    const id = nextRunId(root);
    return uninterrupted(async () => {
      try {
        const journal = beginJournal(root, id, run, changes);
        await swapFiles(root, swaps);
        return saveJournal(root, { ...journal, status: 'applied' });
      } catch (error) {
        throw new Refusal(`Writing failed: ${messageOf(error)}. ${await abandon(root, id, swaps)}`);
      }
    });
  });
}

async function abandon(root: string, id: string, swaps: readonly Swap[]): Promise<string> {
  try {
    await swapFiles(root, swaps.map(reversed));
    discardRun(root, id);
    return 'Every file is as it was. Clear the cause and run the command again.';
  } catch {
    return 'Some files have changed, and their backups are safe. Clear the cause, then run "migrate" to finish or "rollback" to undo.';
  }
}
