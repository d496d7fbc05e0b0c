// What a migration changed, told from everything else that happened to the files: by the journal, or by git alone.
import { posix } from 'node:path';
import { loadContent, type Journal } from '../../apply/journal.js';
import { undoableEntries } from '../../apply/rollback.js';
import { memoize, remember } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { isGuardFile } from '../../core/guard-files.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import type { Progress } from '../../core/progress.js';
import { filesOfCommit } from '../../engine/commit-files.js';
import { parentsOfMatches, stepsSince, type GitStep } from '../../engine/git-steps.js';
import { enginesOf, stillOnTerraform } from '../../plan/engines.js';
import { MIGRATION_STEPS } from '../../steps/index.js';
import { runnerHeld } from '../../steps/pipelines/decide.js';
import { contentOf, type Content } from '../../tree/change.js';
import { DISK, type FileSystem } from '../../tree/file-system.js';
import { mergeThreeWay, pickChanges } from '../../tree/merge.js';
import type { Snapshot } from '../../tree/snapshot.js';
import type { OpenedEstate } from '../open-estate.js';
import { estateIn, replan, type Replan } from './replan.js';
import { isLockFile, isTofuLock, sameLines, latin1Of, undoFile, withText, type PastChange } from './undo-file.js';

export interface History {
  /** By each file's path today, oldest first. */
  readonly changes: ReadonlyMap<string, readonly PastChange[]>;
  /** The workspaces that it moved. Any other on OpenTofu was there before, or has never been on Terraform. */
  readonly moved: ReadonlySet<string>;
  /** The OpenTofu version that it moved them to, if that shows. */
  readonly target: string | undefined;
  /** Where the user finds the old text of a file. */
  readonly oldText: string;
}

export function historyOfRuns(root: string, runs: readonly Journal[], moved: ReadonlySet<string>): History {
  const changes = new Map<string, PastChange[]>();
  for (const journal of runs) {
    for (const entry of undoableEntries(journal)) {
      const [before, after] = [loadContent(root, journal, entry.before), loadContent(root, journal, entry.after)];
      remember(changes, entry.file, () => []).push({ ...entry, before, after });
    }
  }
  return { changes, moved, target: runs.at(-1)?.target, oldText: '"git log -p FILE" shows both' };
}

interface EstateAtCommit extends OpenedEstate {
  /** Undefined for the files on disk. */
  readonly commit: string | undefined;
  readonly files: FileSystem;
  readonly staying: ReadonlySet<string>;
}

/** A step with none of these words in its changes is no part of a migration, and is not planned. */
const MIGRATION_WORDS = /tofu|terraform_binary|required_version|terraform.version|registry\.terraform\.io/i;

/**
 * Git does not say which lines of a commit are the migration's, and a squash merge mixes them with others. So the
 * migration is planned again on the files before each commit, and the lines that both change are the migration's.
 * With `until`, `opened` is the estate at that commit.
 */
export async function historyInGit(
  opened: OpenedEstate,
  ref: string,
  progress: Progress,
  until?: string,
): Promise<History> {
  const { snapshot, invocation, settings } = opened;
  const steps = await stepsSince(snapshot.root, ref, invocation.env, MIGRATION_WORDS, until);
  let changes = new Map<string, PastChange[]>();
  let moved = new Set<string>();
  let target: string | undefined;
  let latest: EstateAtCommit | undefined;
  const open = async (commit: string | undefined): Promise<EstateAtCommit> => {
    const files = commit === undefined ? DISK : await filesOfCommit(snapshot.root, commit, invocation.env);
    const at = estateIn(opened, files);
    return { ...at, commit, files, staying: await stillOnTerraform(at, at.estate.workspaces) };
  };

  for (const [done, step] of steps.entries()) {
    if (!step.matches && step.renames.size === 0) continue;
    progress({ message: 'Reading the commits', done, total: steps.length });
    const from = latest?.commit === step.from ? latest : await open(step.from);
    const to = (latest = await open(step.to));
    const renamed = renamesIn(step, to);
    const present = new Set(to.estate.workspaces.map(({ path }) => path));
    const moves = (path: string): boolean => present.has(renamed(path)) && !to.staying.has(renamed(path));
    const paths = from.estate.workspaces.map(({ path }) => path);
    const arrivals = paths.filter((path) => moves(path) && from.staying.has(path));
    for (const path of arrivals) moved.add(path);

    const found = new Map<string, MatchedChange>();
    const consider = ({ files }: Replan, others: ReadonlyMap<string, Content | undefined> = new Map()): void => {
      for (const file of new Set([...files.keys(), ...others.keys()])) {
        const planned = files.get(file) ?? { after: others.get(file), rules: [], workspaces: [] };
        const [before, actual] = [contentIn(from, file), contentIn(to, renamed(file))];
        const match = matchOf({ ...planned, before }, actual, arrivals.length > 0, settings.target);
        if (match && match.score > (found.get(file)?.score ?? -Infinity)) found.set(file, match);
      }
    };
    const isExplained = (): boolean => {
      const exact = new Set([...found].flatMap(([file, { score }]) => (score === Infinity ? renamed(file) : [])));
      return step.files.every((file) => isLockFile(file) || exact.has(file));
    };
    if (step.matches) {
      // The flags of that day are not known, so each guess is tried.
      const plain = { withUnused: true, guard: true };
      const accepting = { ...plain, accept: REVIEWED };
      consider(await replan(from, moves, plain));
      if (!isExplained()) consider(await replan(from, moves, accepting));
      // A branch was planned without the waves that were merged meanwhile.
      if (!isExplained() && arrivals.length > 0) consider(await replan(from, (path) => arrivals.includes(path), plain));
      // A move that left no record shows only in the edits to the workspace's own files.
      const [edited, engines] = [new Set(step.files.map(directoryOf)), enginesOf(to)];
      const mayHaveMoved = (path: string): boolean =>
        edited.has(path) && !moves(path) && engines.get(path)?.evidence.every(({ shared }) => shared) === true;
      if (!isExplained() && paths.some(mayHaveMoved))
        consider(await replan(from, (path) => moves(path) || mayHaveMoved(path), plain));
      if (!isExplained() && changes.size > 0) {
        // A batch plans every wave from the first files, and so does a rollback of some workspaces.
        const old = new Map(
          [...changes].flatMap(([file, past]) => {
            const now = contentIn(from, file);
            if (!isLockFile(file)) return [[file, undoFile(file, now, past).content] as const];
            return moves(directoryOf(file)) ? [] : [[file, past.at(-1)?.before] as const];
          }),
        );
        const first = estateIn(opened, from.files, old);
        for (const file of old.keys()) if (isLockFile(file)) old.delete(file);
        consider(await replan(first, moves, plain), old);
        if (!isExplained()) consider(await replan(first, moves, accepting), old);
      }
    }

    const oldPaths = new Map(from.snapshot.files.map((file) => [renamed(file), file]));
    for (const path of step.matches ? step.files : []) {
      const file = oldPaths.get(path) ?? path;
      const [before, actual] = [contentIn(from, file), contentIn(to, path)];
      const known = found.get(file);
      const change = known?.change ?? { before, after: before, rules: [], workspaces: [] };
      if (isLockFile(file)) {
        const isMove = !isTofuLock(before) && isTofuLock(actual) && (before ?? arrivals.includes(directoryOf(file)));
        if (isMove) found.set(file, { score: 0, change: { ...change, after: actual } });
      } else if ([before, actual].some((side) => isGuardFile(nameOf(file), () => latin1Of(side)))) {
        // A merge may bring the guard of a unit that has moved on the other side, which no plan would write.
        if (!sameLines(before, actual)) found.set(file, { score: 0, change: { ...change, after: actual } });
      } else if (before && actual && change.after && known?.score !== Infinity) {
        const byHand = pickChanges(latin1Of(before), latin1Of(actual), engineSwapped);
        const both = mergeThreeWay(latin1Of(before), latin1Of(change.after), byHand);
        if (byHand === latin1Of(before) || both.kind === 'conflict') continue;
        found.set(file, { ...known, score: 0, change: { ...change, after: withText(before, both.content) } });
      }
    }
    for (const [file, match] of found) {
      remember(changes, file, () => []).push(match.change);
      target = match.target ?? target;
      for (const path of match.change.workspaces) if (from.staying.has(path)) moved.add(path);
    }
    moved = new Set([...moved].map(renamed));
    changes = new Map(
      [...changes].map(([file, past]) => [
        renamed(file),
        past.map((change) => ({ ...change, workspaces: change.workspaces.map(renamed) })),
      ]),
    );
    for (const file of changes.keys()) if (!existsIn(to, directoryOf(file))) changes.delete(file);
  }
  // What was deleted since stays deleted.
  for (const [file, past] of changes) {
    const isDeleted = past.at(-1)?.after !== undefined && !snapshot.exists(file);
    if (isDeleted || !existsIn(opened, directoryOf(file))) changes.delete(file);
  }
  return { changes, moved, target, oldText: `"git diff ${ref} -- FILE" shows that` };
}

/** The last commit up to `commit` in which these workspaces had not moved, or none had. */
export async function commitBeforeMove(
  opened: OpenedEstate,
  commit: string,
  workspaces: readonly string[],
): Promise<string | undefined> {
  const { snapshot, invocation } = opened;
  for (const parent of await parentsOfMatches(snapshot.root, commit, invocation.env, MIGRATION_WORDS)) {
    const engines = enginesOf(estateIn(opened, await filesOfCommit(snapshot.root, parent, invocation.env)));
    const isBefore = (path: string): boolean => engines.get(path)?.engine === 'terraform';
    if (workspaces.every(isBefore) || [...engines.keys()].every(isBefore)) return parent;
  }
  return undefined;
}

const REVIEWED = MIGRATION_STEPS.flatMap(({ rules }) =>
  rules.filter((rule) => rule !== runnerHeld).map(({ id }) => id),
);

const directoriesOf = memoize(({ files }: Snapshot) => {
  const directories = new Set(['.']);
  for (const file of files) {
    for (let path = directoryOf(file); !directories.has(path); path = directoryOf(path)) directories.add(path);
  }
  return directories;
});

/** By its files, since a checkout keeps the directory of a deleted workspace for as long as it holds ignored ones. */
function existsIn({ snapshot }: OpenedEstate, directory: string): boolean {
  return directoriesOf(snapshot).has(directory);
}

export function contentIn({ snapshot }: OpenedEstate, file: string): Content | undefined {
  if (!snapshot.isLink(file)) return contentOf(valueOf(snapshot.read(file)));
  return { bytes: Buffer.from(posix.relative(directoryOf(file), snapshot.realPath(file))), mode: 0o777, link: true };
}

/**
 * Gives the new path of a file or directory. Many workspaces have identical files, which git may pair wrongly, so a
 * directory that is gone went where most of its files did. That also places the files that the migration deleted.
 */
function renamesIn({ renames }: GitStep, after: OpenedEstate): (path: string) => string {
  const votes = new Map<string, string[]>();
  for (const [old, now] of renames) {
    for (let [a, b] = [old, now]; a !== '.' && nameOf(a) === nameOf(b);) {
      [a, b] = [directoryOf(a), directoryOf(b)];
      if (!existsIn(after, a)) remember(votes, a, () => []).push(b);
    }
  }
  const directories = new Map(
    [...votes].map(([old, all]) => {
      const support = (one: string): number => all.filter((each) => each === one).length;
      return [old, all.toSorted((a, b) => support(b) - support(a))[0]];
    }),
  );
  return (path) => {
    const [directory, file] = [directories.get(directoryOf(path)), renames.get(path)];
    const sibling = directory === undefined ? undefined : childOf(directory, nameOf(path));
    if (sibling !== undefined && after.snapshot.exists(sibling)) return sibling;
    // A file that took tofu's name was replaced by the migration, not renamed.
    const isRenamed = file !== undefined && /tofu/.test(nameOf(file)) === /tofu/.test(nameOf(path));
    return directories.get(path) ?? (isRenamed ? file : sibling) ?? path;
  };
}

interface MatchedChange {
  readonly change: PastChange;
  /** Infinite when the planned change is all that happened to the file. */
  readonly score: number;
  readonly target?: string | undefined;
}

const VERSION = /\d+(?:\.\d+)+/g;
const withoutVersions = (text: string): string => text.replace(VERSION, '#').replaceAll('\r\n', '\n');

/** The part of a planned change that really happened, perhaps with another OpenTofu version. */
function matchOf(
  planned: PastChange,
  actual: Content | undefined,
  isWave: boolean,
  target: string,
): MatchedChange | undefined {
  const { before, after } = planned;
  if (sameLines(before, actual) || sameLines(before, after)) return undefined;
  if (!after || !actual) return after === actual ? { change: planned, score: Infinity } : undefined;

  const [removed, added] = [new Set<string>(), new Map<string, string[]>()];
  pickChanges(latin1Of(before), latin1Of(actual), (gone, lines) => {
    for (const line of gone) removed.add(line);
    for (const line of lines) remember(added, withoutVersions(line), () => []).push(line);
    return undefined;
  });
  let score = 0;
  let seen: string | undefined;
  const asWritten = (line: string): string[] => {
    const alike = added.get(withoutVersions(line)) ?? [];
    const [written] = alike.includes(line) ? [line] : alike;
    seen = written?.match(VERSION)?.[line.match(VERSION)?.indexOf(target) ?? -1] ?? seen;
    return written === undefined ? [] : [written];
  };
  const text = pickChanges(latin1Of(before), latin1Of(after), (gone, lines) => {
    const written = lines.flatMap(asWritten);
    if (written.length === lines.length && gone.every((line) => removed.has(line))) {
      score += 1;
      return written;
    }
    // The line was migrated and edited at once. Undoing the planned change then conflicts, as it should.
    if (!isWave || !(before ? gone.some((line) => line.trim() !== '' && removed.has(line)) : true)) return undefined;
    score -= 1;
    return lines;
  });
  if (text === latin1Of(before)) return undefined;
  const content = withText(actual, text);
  const isAll = sameLines(content, actual);
  return { change: { ...planned, after: isAll ? actual : content }, score: isAll ? Infinity : score, target: seen };
}

/** Picks the lines in which someone only wrote tofu for terraform, or chose it for a unit. */
function engineSwapped(removed: readonly string[], added: readonly string[]): readonly string[] | undefined {
  const [old, now] = [removed.join('\n').toLowerCase(), added.join('\n').toLowerCase()];
  if (old.trim() === '' && /^terraform_binary *= *"tofu"$/.test(now.trim())) return added;
  return old !== now && now.replace(/(open)?tofu/g, 'terraform') === old ? added : undefined;
}
