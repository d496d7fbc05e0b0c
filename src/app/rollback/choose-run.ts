// Which run a rollback undoes, and which of its files.
import { projectPath, readContent } from '../../apply/disk.js';
import { isInterrupted, loadContent, readJournals, type Journal, type JournalEntry } from '../../apply/journal.js';
import {
  isOnDisk,
  planUndo,
  ROLLBACK,
  sameStored,
  undoableEntries,
  workspacesChangedOnDisk,
} from '../../apply/rollback.js';
import type { Swap } from '../../apply/swap.js';
import { groupBy } from '../../core/collections.js';
import { Refusal, UsageError } from '../../core/errors.js';
import { listOf } from '../../core/prose.js';
import { sameContent } from '../../tree/change.js';
import { MOVE_STATE } from '../move-state/records.js';
import { isLockFile, isTofuLock, refuseConflicts, undoFile, undoLock } from './undo-file.js';

export interface Undo {
  readonly journal: Journal;
  readonly entries: readonly JournalEntry[];
  readonly swaps: readonly Swap[];
  /** Those of `swaps` that keep an edit made after the run. */
  readonly merged: readonly Swap[];
  readonly notes: readonly string[];
  /** Files that serve a chosen workspace, but also one that stays on OpenTofu. */
  readonly held: readonly JournalEntry[];
  /** Files that are already as they were before the run. They stay in the journal, since a branch or a stash may have them. */
  readonly reverted: readonly JournalEntry[];
}

type Selects = (path: string) => boolean;

function selectEntries(journal: Journal, selects: Selects): Pick<Undo, 'entries' | 'held'> {
  const standing = undoableEntries(journal);
  const wentBack = new Set(journal.entries.flatMap(({ undone, workspaces }) => (undone ? workspaces : [])));
  const goesBack = ({ file, workspaces, undone }: JournalEntry): boolean =>
    undone ||
    (workspaces.length === 0 ? selects(file) : workspaces.every((path) => selects(path) || wentBack.has(path)));
  return {
    entries: standing.filter(goesBack),
    held: standing.filter((entry) => !goesBack(entry) && entry.workspaces.some(selects)),
  };
}

function runNamed(journals: readonly Journal[], written: string): Journal {
  const name = written.trim();
  const journal = journals.find(({ id }) => id === name || (/^\d+$/.test(name) && parseInt(id) === Number(name)));
  if (journal) return journal;
  const known =
    journals.length > 0 ? `The runs are ${listOf(journals.map(({ id }) => id).reverse())}.` : 'None is recorded.';
  throw new UsageError(`--run: there is no run "${written}". ${known}`);
}

type RunOnDisk = Omit<Undo, 'swaps' | 'merged' | 'notes'>;

/**
 * What is on disk of a run's selected files. The journal does not follow git, so after a stash or a checkout it
 * describes other files than these.
 */
function runOnDisk(root: string, journals: readonly Journal[], journal: Journal, selects: Selects): RunOnDisk {
  const { entries, held } = selectEntries(journal, selects);
  if (isInterrupted(journal)) return { journal, entries, held, reverted: [] };
  const isReverted = (entry: JournalEntry): boolean => isOnDisk(root, entry, 'before');
  const reverted = new Set([...entries, ...held].filter(isReverted));
  const rest = {
    entries: entries.filter((each) => !reverted.has(each)),
    held: held.filter((each) => !reverted.has(each)),
  };
  // A file that one wave creates and the next deletes is missing both after the batch and on a branch without it.
  const earlier = groupBy(journals.slice(0, journals.indexOf(journal)).flatMap(undoableEntries), ({ file }) => file);
  const provesNothing = ({ file, after }: JournalEntry): boolean =>
    earlier.get(file)?.some(({ before }) => sameStored(before, after)) ?? false;
  return reverted.size > 0 && [...rest.entries, ...rest.held].every(provesNothing)
    ? { journal, entries: [], held: [], reverted: [...entries, ...held] }
    : { journal, ...rest, reverted: [...reverted] };
}

function hasFilesOnDisk({ entries, held }: RunOnDisk): boolean {
  return entries.length + held.length > 0;
}

/** Files that were rolled back and have returned, as when another branch still has the migration. */
function returnedEntries(root: string, journal: Journal, selects: Selects): JournalEntry[] {
  if (isInterrupted(journal)) return [];
  const undone = journal.entries.filter(
    ({ file, undone, workspaces }) => undone && (workspaces.length === 0 ? selects(file) : workspaces.every(selects)),
  );
  const isBack = undone.some((entry) => entry.after && isOnDisk(root, entry, 'after'));
  return isBack ? undone.filter((entry) => !isOnDisk(root, entry, 'before')) : [];
}

/**
 * The last run that changed a selected workspace and is not rolled back. If git has taken all of it away, it is still
 * the one: going on to an earlier run would undo something that the user did not mean.
 */
function lastRun(root: string, journals: readonly Journal[], selects: Selects): RunOnDisk | undefined {
  for (const journal of withoutTakenBack(journals).toReversed()) {
    const onDisk = runOnDisk(root, journals, journal, selects);
    const isUntouched = onDisk.reverted.length > 0 && !journal.entries.some(({ undone }) => undone);
    if (hasFilesOnDisk(onDisk) || isUntouched) return onDisk;
  }
  return undefined;
}

/** A run that is named may also be rolled back a second time. */
function namedRun(root: string, journals: readonly Journal[], name: string, selects: Selects): RunOnDisk | undefined {
  const journal = runNamed(journals, name);
  const onDisk = runOnDisk(root, journals, journal, selects);
  const entries = [...onDisk.entries, ...returnedEntries(root, journal, selects)];
  return entries.length + onDisk.held.length + onDisk.reverted.length > 0 ? { ...onDisk, entries } : undefined;
}

/** The chosen run, or else the last that changed a selected workspace. Undefined when all of it is rolled back. */
export function chooseUndo(root: string, run: string | undefined, selects: Selects): Undo | undefined {
  const journals = readJournals(root);
  const chosen = run === undefined ? lastRun(root, journals, selects) : namedRun(root, journals, run, selects);
  if (!chosen) return undefined;
  const { journal, entries } = chosen;
  const files = new Set(entries.map(({ file }) => file));
  for (const later of journals.slice(journals.indexOf(journal) + 1).reverse()) {
    const again = undoableEntries(later)
      .filter((entry) => files.has(entry.file) && (isInterrupted(later) || !isOnDisk(root, entry, 'before')))
      .map(({ file }) => file);
    if (again.length > 0)
      throw new Refusal(`Run ${later.id} changed ${listOf(again)} again. Roll that run back first.`);
  }
  return { ...chosen, ...swapsOf(root, journal, entries) };
}

function swapsOf(
  root: string,
  journal: Journal,
  entries: readonly JournalEntry[],
): Pick<Undo, 'swaps' | 'merged' | 'notes'> {
  const isEdited = (entry: JournalEntry): boolean => !isInterrupted(journal) && !isOnDisk(root, entry, 'after');
  const edited = new Set(entries.filter(isEdited));
  const undone = [...edited].map((entry) => {
    const { file } = entry;
    const [before, after] = [loadContent(root, journal, entry.before), loadContent(root, journal, entry.after)];
    const from = readContent(projectPath(root, file));
    const undo = from && isLockFile(file) && !isTofuLock(before) && isTofuLock(after) ? undoLock : undoFile;
    return { file, from, ...undo(file, from, [{ ...entry, before, after }]) };
  });
  refuseConflicts(
    undone.flatMap(({ conflicts }) => conflicts),
    '"git log -p FILE" shows both',
  );
  const merged = undone.map(({ file, from, content }) => ({ file, from, to: content }));
  const exact = planUndo(
    root,
    journal,
    entries.filter((entry) => !edited.has(entry)),
  );
  if (merged.length > 0 && exact.length === 0 && merged.every(({ from, to }) => sameContent(from, to)))
    throw new Refusal(notOnDisk(journal));
  return { swaps: [...exact, ...merged], merged, notes: undone.flatMap(({ notes = [] }) => notes) };
}

function notOnDisk({ id, command }: Journal): string {
  const locks =
    command === MOVE_STATE
      ? ' If they are gone for good, unlock the old states yourself: .tofu-migrate/moves names each lock.'
      : '';
  return `The changes of run ${id} are not on disk, so nothing was rolled back. If they are on another branch or in a stash, bring them back and run this again.${locks}`;
}

const moves = ({ command }: Journal): boolean => command === 'migrate' || command === 'batch';
const servedBy = (journal: Journal): string[] => undoableEntries(journal).flatMap(({ workspaces }) => workspaces);

/** The workspaces that later runs took back to Terraform. */
export function takenBackAfter(journals: readonly Journal[], journal: Journal): Set<string> {
  const later = journals.slice(journals.indexOf(journal) + 1);
  return new Set(later.filter(({ command }) => command === ROLLBACK).flatMap(servedBy));
}

/** A run that took workspaces back is only undone by name, and a run whose workspaces it took is undone already. */
function withoutTakenBack(journals: readonly Journal[]): Journal[] {
  return journals.filter((journal) => {
    if (isInterrupted(journal)) return true;
    const back = takenBackAfter(journals, journal);
    const isSpent = back.size > 0 && servedBy(journal).every((path) => back.has(path));
    return journal.command !== ROLLBACK && !(isSpent && journal.command !== 'modernize');
  });
}

export interface Migration {
  /** The runs that moved workspaces or took some back, oldest first. */
  readonly runs: readonly Journal[];
  /** The workspaces that they leave on OpenTofu. */
  readonly moved: ReadonlySet<string>;
}

export function recordedMigration(root: string, journals = readJournals(root)): Migration {
  const standing = journals.filter((journal) => undoableEntries(journal).length > 0);
  const first = standing.findIndex(moves);
  const runs = (first === -1 ? [] : standing.slice(first)).filter(
    (journal) => moves(journal) || journal.command === ROLLBACK || journal.command === 'lock',
  );
  const moved = workspacesChangedOnDisk(
    root,
    runs.filter(({ command }) => command !== 'lock'),
  );
  return { runs, moved };
}

interface Request {
  readonly run: string | undefined;
  readonly selects: Selects;
  /** Whether the selection leaves out some workspace. */
  readonly isPartial: boolean;
  /** Whether a workspace is to be decrypted on the way. */
  readonly decrypts: ((workspace: string) => boolean) | undefined;
}

/** The workspaces to take back to Terraform, where putting back the files of one run would not do that. */
export function chooseTakeBack(root: string, request: Request): { run: Journal; workspaces: string[] } | undefined {
  const { selects, isPartial, decrypts } = request;
  const journals = readJournals(root);
  if (journals.some(isInterrupted)) return undefined;
  const { runs, moved } = recordedMigration(root, journals);
  const selected = [...moved].filter(selects);
  const movedBy = (run: Journal): string[] => {
    const served = new Set(servedBy(run));
    return selected.filter((path) => served.has(path));
  };
  const last = runs.findLast((run) => moves(run) && movedBy(run).length > 0);
  if (!last) return undefined;
  const isDecrypting = decrypts && (selected.some(decrypts) || journals.at(-1)?.command === 'encrypt disable');
  if (request.run === undefined && isDecrypting) return { run: last, workspaces: selected };

  const concerns = (run: Journal): boolean =>
    moves(run) ? movedBy(run).length > 0 || servedBy(run).length === 0 : servedBy(run).some(selects);
  const candidates = withoutTakenBack(journals).filter((run) => undoableEntries(run).length > 0);
  const run = request.run === undefined ? candidates.findLast(concerns) : runNamed(journals, request.run);
  if (!run || !moves(run)) return undefined;
  if (isPartial && request.run === undefined) return { run: last, workspaces: selected };
  const isShared = selectEntries(run, selects).held.length > 0 || takenBackAfter(journals, run).size > 0;
  const workspaces = movedBy(run);
  return workspaces.length > 0 && (isShared || (decrypts && workspaces.some(decrypts)))
    ? { run, workspaces }
    : undefined;
}

export function restoresNothing(undo: Undo | undefined): boolean {
  return !undo || !hasFilesOnDisk(undo);
}

/** Why there is no file to restore, and what to do instead. */
export function nothingToRestore(root: string, undo: Undo | undefined, selects: Selects): Refusal {
  const journals = readJournals(root);
  const cause = undo
    ? notOnDisk(undo.journal)
    : journals.length === 0
      ? `No run is recorded in ${root}. Journals stay in the checkout that was migrated; elsewhere, name a commit from before the migration with --base.`
      : 'Nothing is left to roll back for these workspaces; "rollback --list" shows the runs. For a migration from another checkout, name a commit from before it with --base.';
  const other = withoutTakenBack(journals).findLast(
    (journal) =>
      hasFilesOnDisk(runOnDisk(root, journals, journal, selects)) || returnedEntries(root, journal, selects).length > 0,
  );
  const advice = other
    ? ` The changes of run ${other.id} are on disk: undo them with --run ${parseInt(other.id)}.`
    : '';
  return new Refusal(`${cause}${advice} For states alone, add --state.`);
}
