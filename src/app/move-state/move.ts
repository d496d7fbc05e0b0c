// `move-state` from start to end. A workspace that fails at any step is left out, with those that are bound to it, and
// the files are planned again for the others. Files are written last, so until then every source is the live state.
import { UsageError } from '../../core/errors.js';
import { nameOfHcpWorkspace } from '../../core/hcp.js';
import { SILENT } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { requireEngine } from '../../engine/programs.js';
import type { MoveResult } from '../../report/move-state.js';
import { prepareKey, refuseOverriddenState, withOperation, type ShowProgress } from '../encrypt/operation.js';
import { withFacts } from '../migration.js';
import type { OpenedEstate } from '../open-estate.js';
import { carryOut } from './carry-out.js';
import { chooseWave, findStates } from './find-states.js';
import { readMoves, strandedLocks } from './records.js';
import { rehearseMove } from './rehearsal.js';
import { resultOfMove } from './result.js';
import { hasWork, MoveRun, type MoveOptions } from './run.js';
import { isLockOfMove } from './source.js';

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
  noteMovesElsewhere(run);
  if (given && options.encrypts) for (const note of await prepareKey(operation, given)) run.notes.add(note);

  const planned = await rehearseMove(run);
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
    carryOut: hasWork(planned) || left.length > 0 ? () => carryOut(run, planned) : undefined,
  };
}

/** Such a lock is taken over, since the other checkout may be gone. But its move may also have been merged. */
function noteMovesElsewhere({ deployments, operation, notes }: MoveRun): void {
  const ours = new Set(readMoves(operation.opened.snapshot.root).flatMap(({ lock }) => lock ?? []));
  const names = deployments.flatMap(({ hcp }) => {
    const reason = hcp?.lock?.reason ?? '';
    return hcp && isLockOfMove(reason) && !ours.has(reason) ? nameOfHcpWorkspace(hcp) : [];
  });
  if (names.length > 0)
    notes.add(
      `A move in another checkout has locked ${listOf([...new Set(names)])}. If it was finished there, take its changes in place of these: readers here use the old copies.`,
    );
}
