// Where a snapshot gets its files: the disk, or a commit that stands in for it.
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  realpathSync,
  statSync,
} from 'node:fs';
import { parse, sep } from 'node:path';
import { found, unknown, type Fact } from '../core/fact.js';

export interface DirectoryEntry {
  readonly name: string;
  isFile(): boolean;
  isDirectory(): boolean;
  isSymbolicLink(): boolean;
}

export interface FileBytes {
  readonly bytes: Buffer;
  readonly mode: number;
  readonly hardLinked: boolean;
}

/** Paths are absolute, and links are followed. A path that cannot be reached throws, with the system's error code. */
export interface FileSystem {
  list(directory: string): DirectoryEntry[];
  /** Spelled as `list` spells each name, also where the disk accepts other spellings. */
  realPath(path: string): string;
  isDirectory(path: string): boolean;
  read(path: string, limit: number): Fact<FileBytes>;
}

export const NOT_A_FILE = unknown('it is not a regular file');

export function tooLarge(limit: number): Fact<never> {
  return unknown(`it is larger than the limit of ${limit / 2 ** 20} MiB`);
}

const NOT_ASCII = /[^ -~]/;

/**
 * macOS may store an accent apart from its letter, and opens the file by either form. Git there commits the composed
 * form, so that is the name in the repository and on every other machine.
 */
function composed(directory: string, name: string): string {
  const whole = NOT_ASCII.test(name) ? name.normalize() : name;
  if (whole === name) return name;
  const [stored, other] = [name, whole].map(
    (each) => lstatSync(`${directory}/${each}`, { bigint: true, throwIfNoEntry: false })?.ino,
  );
  return stored !== undefined && stored === other ? whole : name;
}

/** Only the native call corrects the case of a name. But it also puts a share's name in place of its drive letter. */
function realPath(path: string): string {
  const followed = realpathSync(path);
  let real = followed;
  try {
    const native = realpathSync.native(followed);
    if (parse(native).root.toUpperCase() === parse(followed).root.toUpperCase()) real = native;
  } catch {
    // Some RAM disks and virtual drives of Windows do not answer it.
  }
  if (!NOT_ASCII.test(real)) return real;
  return real.split(sep).reduce((directory, name) => directory + sep + composed(directory, name));
}

export const DISK: FileSystem = {
  list(directory) {
    const entries = readdirSync(directory, { withFileTypes: true });
    for (const entry of entries) entry.name = composed(directory, entry.name);
    return entries;
  },
  realPath,
  isDirectory: (path) => statSync(path).isDirectory(),
  read(path, limit) {
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const stats = fstatSync(descriptor);
      if (!stats.isFile()) return NOT_A_FILE;
      if (stats.size > limit) return tooLarge(limit);
      return found({
        bytes: readWhole(descriptor, stats.size),
        mode: stats.mode & 0o7777,
        hardLinked: stats.nlink > 1,
      });
    } finally {
      closeSync(descriptor);
    }
  },
};

/** `readFileSync` would ask for the size again. A network file system may give a file in pieces. */
function readWhole(descriptor: number, size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  for (let filled = 0; filled < size;) {
    const read = readSync(descriptor, bytes, filled, size - filled, filled);
    if (read === 0) return bytes.subarray(0, filled);
    filled += read;
  }
  return bytes;
}
