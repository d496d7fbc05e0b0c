// Keeps two runs from writing at once. Each creates a lock file of its own and then looks for others, so a run never
// has to remove the lock of one that is alive.
import fs from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { messageOf, Refusal } from '../core/errors.js';
import { directoryOf } from '../core/paths.js';
import { ownMark, processMarked } from '../engine/process-mark.js';
import { isRepository, OWN_DIRECTORY } from '../tree/walk.js';
import { ownDirectory, ownEntries } from './disk.js';
import { isInterrupted, readJournals } from './journal.js';

const FOLDER = 'locks';

interface RunLock {
  readonly file: string;
  readonly owner: string;
  readonly isStale: boolean;
}

const held = new Set<string>();

// Windows soon gives an ended process's id to another. So there a run also keeps its lock open, and shares it with nobody.
const KEEPS_OPEN = process.platform === 'win32';
const UV_FS_O_EXLOCK = 0x10000000;

function canBeOpened(file: string): boolean {
  try {
    fs.closeSync(fs.openSync(file, 'r'));
    return true;
  } catch {
    return false;
  }
}

function otherLocks(root: string): RunLock[] {
  return ownEntries(root, FOLDER).flatMap((name) => {
    const marked = name === ownMark() ? undefined : processMarked(name);
    if (!marked) return [];
    const { pid, host, state } = marked;
    const file = join(root, OWN_DIRECTORY, FOLDER, name);
    // A lock with our own process id was left by an earlier process that had the same id.
    const isIdReused = state === 'running' && (pid === process.pid || (KEEPS_OPEN && canBeOpened(file)));
    const isStale = state === 'ended' || isIdReused;
    return [{ file, owner: `process ${pid} on ${host}`, isStale }];
  });
}

/** The locks of other runs that may be alive. One from another machine or container cannot be checked, so it counts. */
export function otherRuns(root: string): RunLock[] {
  return otherLocks(root).filter(({ isStale }) => !isStale);
}

function acquire(root: string): { file: string; descriptor: number | undefined } {
  try {
    const file = join(ownDirectory(root, FOLDER), ownMark());
    fs.rmSync(file, { force: true });
    fs.writeFileSync(file, '', { flag: 'wx', mode: 0o600 });
    return { file, descriptor: KEEPS_OPEN ? fs.openSync(file, fs.constants.O_RDWR | UV_FS_O_EXLOCK) : undefined };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(`Cannot write to ${join(root, OWN_DIRECTORY)}: ${messageOf(error)}. Nothing was changed.`);
  }
}

function release(file: string): void {
  try {
    fs.rmSync(file, { force: true });
  } catch {
    // The lock of a process that has ended stops nobody, so this must not hide how the work went.
  }
}

function refuseIfLocked(lock: RunLock | undefined, place: string): void {
  if (!lock) return;
  throw new Refusal(
    `Another tofu-migrate (${lock.owner}) is changing ${place}. Wait for it, or delete ${lock.file} if it is gone.`,
  );
}

/** The other directories in which a run could write these files: those above the root, and those on the way to a file. */
function overlappingEstates(root: string, files: readonly string[]): string[] {
  const above: string[] = [];
  for (let path = root; !isRepository(path) && dirname(path) !== path; path = dirname(path)) above.push(dirname(path));
  const below = new Set(['.']);
  for (const file of files) {
    for (let path = directoryOf(file); !below.has(path); path = directoryOf(path)) below.add(path);
  }
  below.delete('.');
  return [...above, ...[...below].map((path) => join(root, path))].filter((path) =>
    fs.existsSync(join(path, OWN_DIRECTORY, FOLDER)),
  );
}

/**
 * Refuses to write files that a run on a parent or child directory is writing, or with `interrupted`, has left half
 * written. Call it with the lock held: of two runs, at least one then sees the other.
 */
export function refuseOverlappingRuns(root: string, files: readonly string[], { interrupted = false } = {}): void {
  const ours = new Set(files);
  for (const estate of overlappingEstates(root, files)) {
    refuseIfLocked(otherRuns(estate)[0], estate);
    const run = (interrupted ? readJournals(estate) : []).find(
      (journal) =>
        isInterrupted(journal) && journal.entries.some((entry) => ours.has(pathIn(root, estate, entry.file))),
    );
    if (!run) continue;
    throw new Refusal(
      `Run ${run.id} in ${estate} was interrupted while it changed the same files. Run "migrate" there to finish it, or "rollback" to undo it.`,
    );
  }
}

function pathIn(root: string, estate: string, file: string): string {
  return relative(root, join(estate, file)).split(sep).join('/');
}

/** Does `work` as the only writer in the estate. Calls may nest. */
export async function withRunLock<T>(root: string, work: () => T | Promise<T>): Promise<T> {
  if (held.has(root)) return work();
  const { file, descriptor } = acquire(root);
  held.add(root);
  try {
    const others = otherLocks(root);
    refuseIfLocked(
      others.find(({ isStale }) => !isStale),
      'this estate',
    );
    // A stale lock would look alive again once its process id is reused.
    for (const stale of others) release(stale.file);
    return await work();
  } finally {
    held.delete(root);
    if (descriptor !== undefined) fs.closeSync(descriptor);
    release(file);
  }
}
