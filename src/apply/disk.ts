// Durable writes that stay inside the estate.
import fs from 'node:fs';
import { basename, dirname, join, relative, sep } from 'node:path';
import pMap from 'p-map';
import { codeOf, messageOf, Refusal } from '../core/errors.js';
import { sha256 } from '../core/hash.js';
import { makeDirectory } from '../core/make-directory.js';
import { leavesEstate } from '../core/paths.js';
import { rename } from '../core/rename.js';
import { sameContent, type Content } from '../tree/change.js';
import { OWN_DIRECTORY, STAGED_SUFFIX } from '../tree/walk.js';

// Windows flushes a file only through the handle that writes it, and a directory not at all.
const ON_WINDOWS = process.platform === 'win32';
const FLUSHES_AT_ONCE = 32;
const MAX_NAME_BYTES = 255;

function isMissing(error: unknown): boolean {
  return codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR';
}

/** The names that lead from the estate's root to a path, with every link above it followed. */
function realNames(root: string, path: string): string[] {
  let existing = dirname(path);
  while (!fs.lstatSync(existing, { throwIfNoEntry: false })) existing = dirname(existing);
  // The native call also undoes another spelling of a name, such as GIT~1 on Windows.
  const real = join(fs.realpathSync.native(existing), relative(existing, path));
  return relative(fs.realpathSync.native(root), real).split(sep);
}

/**
 * The absolute path of a project file, with every symlink above it resolved. A journal may come from an untrusted
 * checkout, where one entry could redirect a symlink or a staged file that another entry's path goes through.
 */
export function projectPath(root: string, file: string): string {
  let names: string[];
  try {
    names = realNames(root, join(root, file));
  } catch (error) {
    throw new Refusal(`Refusing to write ${file}: its directory cannot be reached (${messageOf(error)}).`);
  }
  const isReserved = (name: string): boolean =>
    name === '.git' || name === OWN_DIRECTORY || name.endsWith(STAGED_SUFFIX);
  if (leavesEstate(file) || leavesEstate(names.join('/')) || names.some((name) => isReserved(name.toLowerCase()))) {
    throw new Refusal(`Refusing to write ${file}: it is not a project file inside the estate.`);
  }
  return join(root, ...names);
}

/** Reads a file or a symlink itself. A pipe or a device is refused, because reading it might never end. */
export function readContent(path: string): Content | undefined {
  try {
    const stats = fs.lstatSync(path);
    if (stats.isSymbolicLink()) return { bytes: Buffer.from(fs.readlinkSync(path)), mode: 0o777, link: true };
    if (stats.isFile()) return { bytes: fs.readFileSync(path), mode: stats.mode & 0o7777, link: false };
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw unreadable(path, error);
  }
  throw new Refusal(`${path} is no longer a regular file. Move it away and run again.`);
}

function unreadable(path: string, error: unknown): Refusal {
  const advice = codeOf(error) === 'EACCES' ? 'Run as the user who owns it' : 'Clear the cause and run again';
  return new Refusal(`${path} cannot be read (${codeOf(error) ?? messageOf(error)}). ${advice}.`);
}

/** Beside the file, so that renaming is atomic; hidden, so that no engine reads it. */
export function stagedPath(path: string): string {
  const name = `.${basename(path)}${STAGED_SUFFIX}`;
  const fits = Buffer.byteLength(name) <= MAX_NAME_BYTES;
  return join(dirname(path), fits ? name : `.${sha256(Buffer.from(name))}${STAGED_SUFFIX}`);
}

/** With `flush` false, the caller hands the staged path to `flushAll`. */
export function stage(path: string, content: Content, flush = true): void {
  const staged = stagedPath(path);
  makeDirectory(dirname(path));
  fs.rmSync(staged, { force: true });
  if (content.link) {
    fs.symlinkSync(content.bytes, staged);
    return;
  }
  fs.writeFileSync(staged, content.bytes, { flag: 'wx', mode: 0o600, flush: flush || ON_WINDOWS });
  keepOwner(path, staged);
  fs.chmodSync(staged, content.mode);
}

/** Puts what was staged in the file's place. */
export function commitStaged(path: string): void {
  // Windows renames nothing over a read-only file. The staged one has that mode already.
  const old = ON_WINDOWS ? fs.lstatSync(path, { throwIfNoEntry: false }) : undefined;
  if (old?.isFile()) fs.chmodSync(path, 0o666);
  try {
    rename(stagedPath(path), path);
  } catch (error) {
    if (old?.isFile()) fs.chmodSync(path, old.mode);
    throw error;
  }
}

/**
 * Removes what a killed run staged for a file that is to hold `content`. On Windows that run may have ended inside
 * `commitStaged`, and left a read-only file writable.
 */
export function clearStaged(path: string, content: Content | undefined): void {
  const staged = stagedPath(path);
  if (ON_WINDOWS && content && fs.existsSync(staged) && sameContent(readContent(path), content)) {
    fs.chmodSync(path, content.mode);
  }
  fs.rmSync(staged, { force: true });
}

/** When we run as root, as in a container, the new file must still belong to the old one's owner. */
function keepOwner(path: string, staged: string): void {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = fs.lstatSync(path, { throwIfNoEntry: false }) ?? fs.statSync(dirname(path));
  try {
    fs.chownSync(staged, uid, gid);
  } catch (error) {
    // Some mounts have no owners to set.
    if (codeOf(error) !== 'EPERM' && codeOf(error) !== 'EINVAL') throw error;
  }
}

/** Replaces one of our own files, whole or not at all. */
export function writePrivate(path: string, bytes: Buffer | string): void {
  const staged = stagedPath(path);
  fs.rmSync(staged, { force: true });
  fs.writeFileSync(staged, bytes, { flag: 'wx', mode: 0o600, flush: true });
  rename(staged, path);
}

/** Some network and shared folders cannot flush a directory. */
function unlessUnsupported(error: unknown): void {
  if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error;
}

/** Makes the renames in a directory survive a power cut. */
export function syncDirectory(path: string): void {
  if (ON_WINDOWS) return;
  const descriptor = fs.openSync(path, 'r');
  try {
    fs.fsyncSync(descriptor);
  } catch (error) {
    unlessUnsupported(error);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Flushes files and directories side by side, which lets the filesystem commit them together. */
export async function flushAll(paths: Iterable<string>): Promise<void> {
  const flush = async (path: string): Promise<void> => {
    const handle = await fs.promises.open(path, 'r');
    await handle
      .sync()
      .catch(unlessUnsupported)
      .finally(() => handle.close());
  };
  if (!ON_WINDOWS) await pMap(paths, flush, { concurrency: FLUSHES_AT_ONCE });
}

/** A directory under `.tofu-migrate/`, made private and ignored by git on first use. */
export function ownDirectory(root: string, ...names: string[]): string {
  let path = root;
  for (const name of [OWN_DIRECTORY, ...names]) {
    path = join(path, name);
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) continue;
    if (stats) throw new Refusal(`${path} must be a plain directory. Remove it and run again.`);
    makeDirectory(path, 0o700);
    // A power cut must not keep the changed files and lose the folder of their backups.
    syncDirectory(dirname(path));
  }
  const ignoreFile = join(root, OWN_DIRECTORY, '.gitignore');
  if (!fs.existsSync(ignoreFile)) writePrivate(ignoreFile, '*\n');
  return path;
}

/** The names in a directory under `.tofu-migrate/`. A directory that this user may not read is an error. */
export function ownEntries(root: string, ...names: string[]): string[] {
  const path = join(root, OWN_DIRECTORY, ...names);
  try {
    return fs.readdirSync(path);
  } catch (error) {
    if (isMissing(error)) return [];
    throw unreadable(path, error);
  }
}

/** A file under `.tofu-migrate/`. We make no link there, so a link reads as its target's name, which is no valid file. */
export function readOwnFile(root: string, ...names: string[]): Buffer | undefined {
  return readContent(join(root, OWN_DIRECTORY, ...names))?.bytes;
}
