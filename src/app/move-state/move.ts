// `move-state` from start to end. A workspace that fails at any step is left out, with those that are bound to it, and
// the files are planned again for the others. Files are written last, so until then every source is the live state.
import { UsageError } from '../../core/errors.js';
import { SILENT } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { requireEngine } from '../../engine/programs.js';
import type { MoveResult } from '../../report/move-state.js';
import { prepareKey, refuseOverriddenState, withOperation, type ShowProgress } from '../encrypt/operation.js';
import { withFacts } from '../migration.js';
import type { OpenedEstate } from '../open-estate.js';
import { carryOut } from './carry-out.js';
import { chooseWave, findStates } from './find-states.js';
import { strandedLocks } from './records.js';
import { rehearse } from './rehearsal.js';
import { resultOfMove } from './result.js';
import { MoveRun, type MoveOptions } from './run.js';

export type { MoveOptions };

/** A move that has been rehearsed. Nothing has been locked or written. */
export interface PreparedMove {
  readonly preview: MoveResult;
  /** Passphrases that nothing but the user can confirm. */
  readonly toConfirm: readonly { readonly origin: string; readonly passphrase: string }[];
  /** Undefined when there is nothing to do. */
  readonly carryOut: (() => Promise<MoveResult>) | undefined;
}

/** Rehearses a move and lends it, to be shown, confirmed and carried out. Call `settleInterrupted` before `openEstate`. */
export function withPreparedMove<T>(
  opened: OpenedEstate,
  options: MoveOptions,
  task: ShowProgress,
  use: (prepared: PreparedMove) => Promise<T>,
): Promise<T> {
  return withOperation(opened, options, task, (operation) =>
    withFacts(opened, SILENT, async (facts) => use(await prepare(new MoveRun(operation, options, facts)))),
  );
}

async function prepare(run: MoveRun): Promise<PreparedMove> {
  const { operation, options } = run;
  const { opened, given } = operation;
  refuseOverriddenState(operation);
  if (!given && (options.encrypts || options.generateKey))
    throw new UsageError('Encryption needs a key. Say where it is with --key.');
  await requireEngine('tofu', opened.invocation);
  await chooseWave(run);
  await findStates(run);
  if (given && options.encrypts) for (const note of await prepareKey(operation, given)) run.notes.add(note);

  const planned = await rehearse(run);
  const toConfirm = run.firstUses
    .filter(({ typed }) => typed && planned.moves.length > 0)
    .map(({ key }) => ({ origin: key.origin ?? '', passphrase: String(key.settings.passphrase) }));
  const stranded = strandedLocks(opened.snapshot.root);
  const left = stranded.map(({ from }) => from.address);
  const preview = resultOfMove(run, planned, false);
  const resuming = `An earlier run was interrupted, and may have left ${listOf(left)} locked. This command finishes that move, or unlocks what cannot move.`;
  return {
    preview: left.length > 0 ? { ...preview, notes: [resuming, ...preview.notes] } : preview,
    toConfirm,
    carryOut: planned.moves.length + left.length > 0 ? () => carryOut(run, planned) : undefined,
  };
}
