import { applyChanges } from '../../apply/apply.js';
import type { Decided, WaveToWrite } from '../../apply/batch-record.js';
import { readJournals } from '../../apply/journal.js';
import { ExplainedError, Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { WorkTree } from '../../engine/work-tree.js';
import { asApplied, type Result } from '../../plan/result.js';
import { stopIfInterrupted, wasInterrupted, withInterruptsHeld } from '../../ui/interrupts.js';

/**
 * Writes and commits the waves that are still due. Each is one run, so the journal tells how far the batch got.
 * Ctrl-C stops it after the wave in hand.
 */
export async function writeWaves(
  root: string,
  env: NodeJS.ProcessEnv,
  decided: Decided,
  progress: Progress,
): Promise<Result> {
  const { branch, runsBefore, waves } = decided;
  const result = decided.result as Result;
  const runs = runsSince(root, runsBefore);
  const write = async ({ changes }: WaveToWrite): Promise<void> => {
    const toWrite = changes.map(({ before, after, ...change }) => ({ ...change, before, after }));
    const run = { command: 'batch', target: result.target };
    const journal = await applyChanges({ root, changedSinceRead: () => [] }, toWrite, run);
    if (journal) runs.push(journal.id);
  };
  const commit = async ({ changes, message }: WaveToWrite): Promise<void> => {
    const files = changes.map(({ file }) => file);
    if (branch !== undefined) await new WorkTree(root, env).commit(branch, files, message);
  };
  try {
    await withInterruptsHeld(async () => {
      for (const [done, wave] of waves.entries()) {
        // The last wave that was written may still lack its commit.
        if (done < runs.length - 1) continue;
        stopIfInterrupted();
        progress({ message: `Writing wave ${wave.number}`, done, total: waves.length });
        if (done === runs.length) await write(wave);
        await commit(wave);
      }
    });
  } catch (error) {
    if (!(error instanceof ExplainedError)) throw error;
    // Ctrl-C reaches git too, whose complaint would only confuse.
    throw new Refusal(`${wasInterrupted() ? 'Interrupted.' : error.message}\n${standingOf(waves, runs.length)}`);
  }
  return { ...asApplied(result, runs.at(-1)), waveRuns: runs };
}

function runsSince(root: string, runsBefore: number): string[] {
  const journals = readJournals(root).slice(runsBefore);
  const foreign = journals.find(({ command, entries }) => command !== 'batch' || entries.some(({ undone }) => undone));
  if (!foreign) return journals.map(({ id }) => id);
  throw new Refusal(
    `Run ${foreign.id} was made or undone after the batch stopped. Run without --resume to plan again.`,
  );
}

function standingOf(waves: readonly WaveToWrite[], written: number): string {
  const describe = (some: readonly WaveToWrite[]): string => {
    const files = new Set(some.flatMap(({ changes }) => changes.map(({ file }) => file)));
    const numbers = listOf(some.map(({ number }) => String(number)));
    return some.length === 0
      ? 'nothing'
      : `${some.length === 1 ? 'wave' : 'waves'} ${numbers} (${count(files.size, 'file')})`;
  };
  return [
    `Written: ${describe(waves.slice(0, written))}. Still to write: ${describe(waves.slice(written))}.`,
    'Repeat the command with --resume to finish, or without it to plan the rest again.',
    ...(written > 0 ? ['"tofu-migrate rollback" undoes one wave at a time, the last first.'] : []),
  ].join('\n');
}
