// Restoring files does not move a state back, so a rollback must not point anything at a copy that is out of date.
import type { Swap } from '../../apply/swap.js';
import { readJournals, type Journal } from '../../apply/journal.js';
import { withRunLock } from '../../apply/run-lock.js';
import { groupBy, sortedUnique } from '../../core/collections.js';
import { Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { pullStored } from '../../engine/pulled-state.js';
import type { OpenSession } from '../../engine/runner.js';
import { maySame } from '../../estate/backend.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateLocationsOf, stateReadsOf, type StateLocation, type StateRead } from '../../estate/deployments/graph.js';
import { DISK } from '../../tree/file-system.js';
import { withEngines } from '../deployments/engines.js';
import { withOperation, type EncryptOperation } from '../encrypt/operation.js';
import { HcpEstate } from '../hcp/workspaces.js';
import { digestOf } from '../move-state/content.js';
import { isEmptyState, openPlace, type StatePlace } from '../move-state/places.js';
import { readMoves, runOf, strandedLocks, type MoveRecord } from '../move-state/records.js';
import { sourceOf } from '../move-state/source.js';
import { placeFromRecord, unlockStranded, type Unlocked } from '../move-state/unlock.js';
import type { OpenedEstate } from '../open-estate.js';
import type { Undo } from './choose-run.js';
import { estateIn } from './replan.js';
import { stepsBack } from './steps-back.js';

/** The workspaces whose states are stored in one place by these files, and in another by those. */
export function relocatedBetween(one: OpenedEstate, other: OpenedEstate): string[] {
  const placesIn = ({ estate, settings }: OpenedEstate): Map<string, StateLocation[]> =>
    groupBy(stateLocationsOf(estate, deploymentsOf(estate, settings)), ({ deployment }) => deployment.workspace);
  const others = placesIn(other);
  return [...placesIn(one)].flatMap(([path, places]) => {
    const isSame = others.get(path)?.some((a) => places.some((b) => maySame(a.address, b.address)));
    return isSame === false ? [path] : [];
  });
}

function filesAt(swaps: readonly Swap[], side: 'from' | 'to'): StatePlace['files'] {
  return new Map(swaps.map((swap) => [swap.file, swap[side]]));
}

/** For a way back that knows nothing of moves, such as one through git. */
export function refuseToRelocate(opened: OpenedEstate, swaps: readonly Swap[]): void {
  const relocated = relocatedBetween(opened, estateIn(opened, DISK, filesAt(swaps, 'to')));
  if (relocated.length === 0) return;
  throw new Refusal(
    `This would point ${listOf(relocated)} at an earlier backend, whose copy of the state may be out of date. Nothing was changed. Leave them out with --exclude, or run "rollback" in the checkout where "move-state" ran.`,
  );
}

function withKeys<T>(
  opened: OpenedEstate,
  progress: Progress,
  use: (operation: EncryptOperation) => Promise<T>,
): Promise<T> {
  return withOperation(opened, { freeze: true }, (_title, work) => work(progress), use);
}

export function movesOf(root: string, journal: Journal): MoveRecord[] {
  const journals = readJournals(root);
  return readMoves(root).filter((record) => runOf(record, journals)?.id === journal.id);
}

/** Refuses to undo a move unless each source still has what its destination has. Gives the workspaces that go back. */
export async function checkWayBack(opened: OpenedEstate, undo: Undo, progress: Progress): Promise<Set<string>> {
  const { journal, entries, swaps, held } = undo;
  const going = new Set(entries.flatMap(({ workspaces }) => workspaces));
  const records = movesOf(opened.snapshot.root, journal).filter(({ workspace }) => going.has(workspace));
  const [now, then] = [filesAt(swaps, 'from'), filesAt(swaps, 'to')];
  const [moved, back] = [estateIn(opened, DISK, now), estateIn(opened, DISK, then)];
  const unrecorded = relocatedBetween(moved, back).filter(
    (path) => !records.some(({ workspace }) => workspace === path),
  );
  if (unrecorded.length > 0)
    throw new Refusal(
      `.tofu-migrate/moves has no record of ${listOf(unrecorded)}, so nothing shows that the old state is still current. Nothing was changed. Compare the two states, then restore the files with git and unlock the old state yourself.`,
    );
  refuseToPart(moved, back, going, held);

  const problems = await withKeys(opened, progress, (operation) => {
    const hcp = new HcpEstate(back, operation.network);
    const problemWith = async (record: MoveRecord, open: OpenSession): Promise<string[]> => {
      const { workspace, from, to, digests } = record;
      const destination = placeFromRecord({ ...operation, opened: moved }, now, workspace, to);
      const stored = await openPlace(open, destination, false, pullStored);
      if (stored.kind === 'unknown') return [`${to.address} cannot be read, so it may have changed: ${stored.reason}`];
      if (stored.kind === 'absent' || (isEmptyState(stored.value) && digests.length === 0)) return [];
      if (digestOf(stored.value) === digests.at(-1)) return [];
      const old = await sourceOf(
        hcp,
        placeFromRecord({ ...operation, opened: back }, then, workspace, from),
        record,
      ).read(open);
      return old.kind === 'found'
        ? stepsBack(record, stored.value, old.value)
        : [`${workspace}: ${to.address} has changed since the move, and ${from.address} cannot be read. ${old.reason}`];
    };
    return withEngines(opened, progress, (runner) =>
      runner.each(records, ({ to }) => `Reading ${to.address}`, problemWith),
    );
  });
  if (problems.flat().length > 0)
    throw new Refusal(
      [
        'This rollback could point files at a state that is out of date, so nothing was changed.',
        ...problems.flat(),
      ].join('\n'),
    );
  return going;
}

function refuseToPart(moved: OpenedEstate, back: OpenedEstate, going: ReadonlySet<string>, held: Undo['held']): void {
  const bound = held.filter(
    ({ file, rules }) => /\.(tf|tofu)(\.json)?$/.test(file) && rules.some((id) => id.startsWith('move-')),
  );
  if (bound.length > 0) {
    const workspaces = sortedUnique(bound.flatMap((entry) => entry.workspaces));
    throw new Refusal(
      `${listOf(workspaces, Infinity)} moved together, and ${listOf(bound.map(({ file }) => file))} changed for them all. Nothing was changed. Include them all.`,
    );
  }
  const readsIn = ({ estate, settings }: OpenedEstate): StateRead[] =>
    stateReadsOf(estate, deploymentsOf(estate, settings));
  const places = new Set(
    readsIn(moved).flatMap(({ resolution, producers, address }) =>
      resolution === 'resolved' && producers.some((path) => going.has(path)) ? address : [],
    ),
  );
  const left = readsIn(back).filter(({ resolution, address }) => resolution === 'outside' && places.has(address));
  if (left.length > 0)
    throw new Refusal(
      `${listOf(sortedUnique(left.map(({ file }) => file)))} would go on reading ${listOf(sortedUnique(left.map(({ address }) => address)))}, which would no longer be the live state. Nothing was changed. Point that reader at the old place, or roll back the later run that changed it.`,
    );
}

/** After the files have gone back, and for a move or a rollback that was killed. */
export function unlockSources(opened: OpenedEstate, progress: Progress): Promise<Unlocked> {
  const { root } = opened.snapshot;
  if (strandedLocks(root).length === 0) return Promise.resolve({ unlocked: [], failures: [] });
  return withRunLock(root, () => withKeys(opened, progress, unlockStranded));
}
