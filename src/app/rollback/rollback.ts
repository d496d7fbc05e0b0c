// The rollback command. It checks everything before it writes anything, and restores states before files.
import { applyChanges, refuseStalePlan } from '../../apply/apply.js';
import {
  amendJournal,
  discardRun,
  isInterrupted,
  readJournals,
  refuseInterrupted,
  saveJournal,
  type Journal,
  type JournalEntry,
} from '../../apply/journal.js';
import { finishInterrupted, revertedEntries, ROLLBACK, undoableEntries, undoEntries } from '../../apply/rollback.js';
import { withRunLock } from '../../apply/run-lock.js';
import { notAtStart, type Swap } from '../../apply/swap.js';
import { sortedUnique } from '../../core/collections.js';
import { Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { filesOfCommit } from '../../engine/commit-files.js';
import type { Workspace } from '../../estate/workspace.js';
import { readableDiffs } from '../../plan/diff.js';
import { emptyResult, type ChangeResult } from '../../plan/result.js';
import type { RollbackResult, RunSummary, StateRollback } from '../../report/rollback.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { readLock } from '../../steps/locks/lock-file.js';
import { BINARY } from '../../steps/terragrunt/binary.js';
import { changeOf } from '../../tree/change.js';
import { DISK } from '../../tree/file-system.js';
import { runsRemotely } from '../deployments/engines.js';
import { refuseToStrandStates } from '../encrypt/rollback-guard.js';
import { MOVE_STATE } from '../move-state/records.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import {
  chooseTakeBack,
  chooseUndo,
  nothingToRestore,
  recordedMigration,
  restoresNothing,
  takenBackAfter,
  type Undo,
} from './choose-run.js';
import { historyInGit, historyOfRuns } from './history.js';
import { checkWayBack, movesOf, refuseToRelocate, relocatedBetween, unlockSources } from './moved-states.js';
import { estateIn } from './replan.js';
import { inspectStates, restoreStates, type InspectedState } from './states.js';
import { planTakeBack, unpinnedNotes, type TakeBack } from './take-back.js';
import { latin1Of } from './undo-file.js';

/** It has either `undo`, which puts back the files of one run, or `takeBack`. */
export interface RollbackPlan {
  readonly undo?: Undo | undefined;
  readonly takeBack?: TakeBack & { readonly run: string | undefined };
  /** The workspaces to decrypt first. The plan is made again once they are, and until then omits their states. */
  readonly encrypted?: readonly string[];
  readonly states: readonly InspectedState[];
}

export interface RollbackOptions {
  readonly run?: string | undefined;
  readonly base?: string | undefined;
  readonly state: boolean;
}

function summaryOf(journal: Journal, reverted: number, back: ReadonlySet<string>): RunSummary {
  const { id, command, target, startedAt, entries } = journal;
  const workspaces = sortedUnique(entries.flatMap((entry) => entry.workspaces));
  const undone = entries.filter((entry) => entry.undone).length;
  const gone = command === ROLLBACK ? 0 : workspaces.filter((path) => back.has(path)).length;
  const isWhole = undone === entries.length || (gone > 0 && gone === workspaces.length);
  const settled = undone + gone === 0 ? 'applied' : isWhole ? 'rolled back' : 'partly rolled back';
  return {
    id,
    command,
    target,
    startedAt,
    status: isInterrupted(journal) ? 'interrupted' : settled,
    files: entries.length,
    revertedFiles: reverted > 0 ? reverted : undefined,
    workspaces,
  };
}

export function runsIn(root: string): RunSummary[] {
  return readJournals(root).map((journal, _, journals) =>
    summaryOf(
      journal,
      isInterrupted(journal) ? 0 : revertedEntries(root, journal, journals).length,
      takenBackAfter(journals, journal),
    ),
  );
}

/** Only the flags narrow a rollback. `include` in tofu-migrate.toml may have changed since the run. */
function selectionByFlags({ settings, invocation: { choices } }: OpenedEstate): (path: string) => boolean {
  return selectionOf({ ...settings, include: choices.include ?? [], exclude: choices.exclude ?? [] });
}

/** The selected workspaces, without those that only other runs moved: their files stay as they are. */
function workspacesGoingBack(opened: OpenedEstate, undo: Undo | undefined): string[] {
  const { estate, settings, snapshot } = opened;
  const [byFlags, bySettings] = [selectionByFlags(opened), selectionOf(settings)];
  const served = (journal: Journal): string[] => undoableEntries(journal).flatMap(({ workspaces }) => workspaces);
  const own = new Set(undo && served(undo.journal));
  const journals = readJournals(snapshot.root);
  const moved = new Set(
    journals.flatMap((journal) => {
      const back = takenBackAfter(journals, journal);
      return journal.command === ROLLBACK ? [] : served(journal).filter((path) => !back.has(path));
    }),
  );
  const everMoved = new Set(journals.flatMap(({ entries }) => entries.flatMap(({ workspaces }) => workspaces)));
  // Reading a unit's state runs its whole configuration, which may reject tofu if it never moved. A remote backend's
  // state would be refused in any case.
  const neverLeft = (workspace: Workspace): boolean =>
    (workspace.kind === 'terragrunt' || runsRemotely(workspace)) &&
    journals.length > 0 &&
    !everMoved.has(workspace.path) &&
    valueOf(readLock(estate.tree, workspace))?.writtenByTofu !== true;
  return estate.workspaces
    .filter((workspace) => !neverLeft(workspace))
    .map(({ path }) => path)
    .filter((path) => (everMoved.has(path) ? byFlags(path) : bySettings(path)))
    .filter((path) => own.has(path) || !moved.has(path));
}

export async function planRollback(
  opened: OpenedEstate,
  options: RollbackOptions,
  progress: Progress,
): Promise<RollbackPlan> {
  const { run, state } = options;
  const takeBack = await chooseWorkspaces(opened, options, progress);
  if (takeBack) {
    const encrypted = takeBack.workspaces.filter((path) => isEncrypted(opened, path));
    if (encrypted.length > 0 && !state) {
      throw new Refusal(
        `Terraform cannot read the encrypted states of ${listOf(encrypted)}, so nothing was changed. Add --state, which decrypts them on the way back.`,
      );
    }
    refuseToRelocate(opened, swapsOf(takeBack));
    if (encrypted.length === 0) await refuseToStrandStates(opened, swapsOf(takeBack), progress);
    const plain = takeBack.workspaces.filter((path) => !encrypted.includes(path));
    const states = state && plain.length > 0 ? await inspectStates(opened, plain, progress) : [];
    return { takeBack, encrypted, states };
  }
  const { root } = opened.snapshot;
  const undo = chooseUndo(root, run, selectionByFlags(opened));
  if (restoresNothing(undo) && !state) throw nothingToRestore(root, undo, selectionByFlags(opened));
  if (undo?.journal.command === MOVE_STATE && !restoresNothing(undo)) {
    // The sources were never written, so no state needs restoring.
    await refuseToStrandStates(opened, undo.swaps, progress, await checkWayBack(opened, undo, progress));
    return { undo, states: [] };
  }
  if (undo) await refuseToStrandStates(opened, undo.swaps, progress);
  const states = state ? await inspectStates(opened, workspacesGoingBack(opened, undo), progress) : [];
  return { undo: undo && { ...undo, notes: [...undo.notes, ...notesOnUnits(opened, undo.swaps)] }, states };
}

function notesOnUnits(opened: OpenedEstate, swaps: readonly Swap[]): string[] {
  if (!swaps.some(({ from }) => latin1Of(from).includes(BINARY))) return [];
  const after = estateIn(opened, DISK, new Map(swaps.map(({ file, to }) => [file, to])));
  return unpinnedNotes(opened.estate, after.estate);
}

function isEncrypted({ estate }: OpenedEstate, workspace: string): boolean {
  return encryptionConfigAt(estate, workspace)?.encryption?.state !== undefined;
}

function swapsOf({ changes }: TakeBack): Swap[] {
  return changes.map(({ file, before, after }) => ({ file, from: before, to: after }));
}

/** Undefined when the rollback is about one run, and not about workspaces. */
async function chooseWorkspaces(
  opened: OpenedEstate,
  { run, base, state }: RollbackOptions,
  progress: Progress,
): Promise<RollbackPlan['takeBack']> {
  const { root } = opened.snapshot;
  const selects = selectionByFlags(opened);
  if (base !== undefined) {
    refuseInterrupted(readJournals(root));
    const history = await historyInGit(opened, base, progress);
    const plan = await planTakeBack(opened, history, selects, { alsoThoseBack: state });
    const notes = [...plan.notes, ...(await notesOnMoves(opened, base, selects))];
    if (plan.changes.length > 0 || (state && plan.workspaces.length > 0)) return { ...plan, notes, run: undefined };
    const cause = [...history.moved].some(selects)
      ? 'The files are already as Terraform needs them. For states alone, add --state.'
      : `None of these workspaces has moved to OpenTofu since ${base}. Give a commit from before the migration.`;
    throw new Refusal([cause, ...notes].join('\n'));
  }
  const chosen = chooseTakeBack(root, {
    run,
    selects,
    isPartial: !opened.estate.workspaces.every(({ path }) => selects(path)),
    decrypts: state ? (path) => isEncrypted(opened, path) : undefined,
  });
  if (!chosen) return undefined;
  const { runs, moved } = recordedMigration(root);
  const going = new Set(chosen.workspaces);
  const plan = await planTakeBack(opened, historyOfRuns(root, runs, moved), (path) => going.has(path));
  return { ...plan, run: chosen.run.id };
}

async function notesOnMoves(opened: OpenedEstate, base: string, selects: (path: string) => boolean): Promise<string[]> {
  const then = estateIn(opened, await filesOfCommit(opened.snapshot.root, base, opened.invocation.env));
  const relocated = relocatedBetween(opened, then).filter(selects);
  const note = `The states of ${listOf(relocated)} have moved to another backend since ${base}, and stay there. Do not restore the old backend with git: its copy may be out of date. "rollback" checks that, in the checkout where "move-state" ran.`;
  return relocated.length > 0 ? [note] : [];
}

export function isStopped(states: readonly StateRollback[]): boolean {
  return states.some(({ state }) => state === 'refused' || state === 'failed');
}

function changesOf({ undo, takeBack }: RollbackPlan, { estate }: OpenedEstate): ChangeResult[] {
  const [entries, swaps] = takeBack ? [takeBack.changes, swapsOf(takeBack)] : [undo?.entries ?? [], undo?.swaps ?? []];
  const diffOf = readableDiffs(estate);
  const byFile = new Map(entries.map((entry) => [entry.file, entry]));
  return swaps.flatMap(({ file, from, to }) => {
    const change = changeOf(file, from, to);
    const { rules = [], workspaces = [] } = byFile.get(file) ?? {};
    return change ? [{ file, action: change.action, ...diffOf(change), rules, workspaces }] : [];
  });
}

function remainingAfter(root: string, { undo, takeBack }: RollbackPlan): RollbackResult['remaining'] {
  const going = new Set(undo?.entries.map(({ file }) => file));
  return readJournals(root).flatMap((journal, _, journals) => {
    const { id, command, entries } = journal;
    const reverted = new Set(revertedEntries(root, journal, journals));
    const isGone = (entry: JournalEntry): boolean =>
      entry.undone || reverted.has(entry) || (id === undo?.journal.id && going.has(entry.file));
    if (command === ROLLBACK || entries.every(isGone)) return [];
    const taken = new Set([...takenBackAfter(journals, journal), ...(takeBack?.workspaces ?? [])]);
    const back = new Set(entries.filter(isGone).flatMap(({ workspaces }) => workspaces));
    const workspaces = sortedUnique(entries.flatMap((entry) => entry.workspaces)).filter((path) => !back.has(path));
    const left = workspaces.filter((path) => command === 'modernize' || !taken.has(path));
    return taken.size > 0 && left.length === 0 ? [] : [{ run: id, command, workspaces: left }];
  });
}

/** What a rollback would do. */
export function rollbackResult(opened: OpenedEstate, plan: RollbackPlan): RollbackResult {
  const { undo, takeBack, encrypted = [], states } = plan;
  const notes = takeBack?.notes ?? undo?.notes ?? [];
  const { settings, snapshot } = opened;
  const selects = selectionByFlags(opened);
  const going = new Set(undo?.entries.flatMap(({ workspaces }) => workspaces));
  const movedBack = (undo?.journal.command === MOVE_STATE ? movesOf(snapshot.root, undo.journal) : [])
    .filter(({ workspace }) => going.has(workspace))
    .map(({ workspace, from, to }) => ({ workspace, from: from.address, to: to.address }));
  return {
    ...emptyResult('rollback', settings),
    movedBack: movedBack.length > 0 ? movedBack : undefined,
    run: restoresNothing(undo) ? takeBack?.run : undo?.journal.id,
    goingBack: takeBack?.workspaces,
    decrypted: encrypted.length > 0 ? encrypted : undefined,
    notes: notes.length > 0 ? notes : undefined,
    reverted: undo && undo.reverted.length > 0 ? undo.reverted.map(({ file }) => file) : undefined,
    changes: changesOf(plan, opened),
    held: (undo?.held ?? []).map(({ file, workspaces }) => ({
      file,
      workspaces: workspaces.filter((path) => !selects(path)),
    })),
    deployments: states.map(({ report }) => report),
    remaining: remainingAfter(snapshot.root, plan),
    runs: runsIn(snapshot.root),
  };
}

export function applyRollback(opened: OpenedEstate, plan: RollbackPlan, progress: Progress): Promise<RollbackResult> {
  const { root } = opened.snapshot;
  const { undo, takeBack, states } = plan;
  return withRunLock(root, async () => {
    const planned = rollbackResult(opened, plan);
    const current = readJournals(root).find(({ id }) => id === undo?.journal.id);
    if (JSON.stringify(current) !== JSON.stringify(undo?.journal)) {
      throw new Refusal('Another rollback ran meanwhile. Nothing was changed; run the command again.');
    }
    // The question may have waited for long, and a branch may have been switched meanwhile.
    if (undo && !isInterrupted(undo.journal)) refuseStalePlan(notAtStart(root, undo.swaps));
    if (takeBack) refuseStalePlan(notAtStart(root, swapsOf(takeBack)));
    if (undo && planned.movedBack) await checkWayBack(opened, undo, progress);
    const deployments = states.length > 0 ? await restoreStates(opened, states, progress) : [];
    if (isStopped(deployments)) return { ...planned, deployments };
    if (undo && undo.entries.length > 0) {
      const edited = undo.merged.map(({ file, from, to }) => ({ file, before: to, after: from }));
      const journal = amendJournal(root, undo.journal, edited);
      const files = new Set(undo.entries.map(({ file }) => file));
      await undoEntries(
        root,
        journal,
        journal.entries.filter(({ file }) => files.has(file)),
      );
    }
    const written = takeBack && (await writeTakeBack(root, takeBack));
    const { failures } = await unlockSources(opened, progress);
    const leftLocked = failures.length > 0 ? failures : undefined;
    return { ...planned, run: planned.run ?? written, applied: true, deployments, leftLocked, runs: runsIn(root) };
  });
}

/** Gives the id of the new run, if it is kept. */
async function writeTakeBack(root: string, { changes, target }: TakeBack): Promise<string | undefined> {
  // The states are back by now, so only an edit to a file that is written may stop it.
  const journal = await applyChanges({ root, changedSinceRead: () => [] }, changes, { command: ROLLBACK, target });
  return closeMigration(root) ? undefined : journal?.id;
}

/** When no recorded workspace is left on OpenTofu, the runs that moved them count as rolled back. */
function closeMigration(root: string): boolean {
  const { runs, moved } = recordedMigration(root);
  if (runs.length === 0 || moved.size > 0) return false;
  for (const run of runs) {
    const entries = run.entries.map((entry) => ({ ...entry, undone: true }));
    if (run.command === ROLLBACK) discardRun(root, run.id);
    else saveJournal(root, { ...run, entries, status: 'rolled-back' });
  }
  return true;
}

/** Finishes a step of the way back that was killed while it wrote files. Gives the run's id if that was the last step. */
export async function finishWayBack(root: string, { run, state }: RollbackOptions): Promise<string | undefined> {
  const killed = run === undefined ? readJournals(root).find(({ status }) => status === 'applying') : undefined;
  if (killed?.command !== ROLLBACK && !(state && killed?.command === 'encrypt disable')) return undefined;
  return withRunLock(root, async () => {
    await finishInterrupted(root);
    if (killed.command !== ROLLBACK) return undefined;
    closeMigration(root);
    return killed.id;
  });
}
