import { createHash } from 'node:crypto';
import { relative, resolve, sep } from 'node:path';
import { compareText, groupBy, remember } from '../core/collections.js';
import { codeOf, messageOf, UsageError } from '../core/errors.js';
import { absent, unknown, type Fact } from '../core/fact.js';
import { MAX_FILE_BYTES, MAX_STATE_BYTES } from '../core/limits.js';
import { childOf, directoryOf, foldName, leavesEstate, nameOf } from '../core/paths.js';
import { DISK, type FileSystem } from './file-system.js';
import { decode, encode, type TextFile } from './text-file.js';
import type { Tree } from './tree.js';
import { isDirectory, isDirectoryIn, isRepository, walk, type Listing } from './walk.js';

const NOTHING: Listing = { entries: [], files: [] };

/** Every path that a snapshot listed, with a hash of the text if the file was read. It can be stored and compared later. */
export type Fingerprint = readonly (readonly [path: string, hash: string | null])[];

/** The real path of the directory that a command was given. */
export function estateRoot(path: string): string {
  let root: string;
  try {
    root = DISK.realPath(path);
  } catch (error) {
    const cause = codeOf(error) === 'ENOENT' ? 'does not exist' : `cannot be opened (${messageOf(error)})`;
    throw new UsageError(`${path} ${cause}. Give the directory that holds your Terraform code.`);
  }
  if (!isDirectory(root)) throw new UsageError(`${path} is a file. Give the directory that holds it.`);
  return root;
}

/** The disk as it was when each file was first read. */
export class Snapshot implements Tree {
  readonly files: readonly string[];
  readonly unlisted: ReadonlyMap<string, string>;
  readonly repositories: readonly string[];
  readonly hardLinked = new Set<string>();
  private readonly walked: ReadonlyMap<string, Listing>;
  private readonly probed = new Map<string, Listing>();
  private readonly links: ReadonlySet<string>;
  /** The walked paths that are no links. */
  private readonly real: ReadonlySet<string>;
  private readonly linksByTarget: ReadonlyMap<string, readonly string[]>;
  private readonly realPaths = new Map<string, string>();
  private readonly folded = new Map<readonly string[], ReadonlySet<string>>();
  private readonly reads = new Map<string, Fact<TextFile>>();
  private whole: Snapshot | undefined;

  constructor(
    readonly root: string,
    entersRepositories = false,
    private readonly fileSystem: FileSystem = DISK,
  ) {
    const { directories, links, unlisted, repositories } = walk(root, entersRepositories, fileSystem);
    this.repositories = repositories;
    this.walked = directories;
    this.unlisted = unlisted;
    this.links = new Set(links);
    this.files = [...directories]
      .flatMap(([directory, { files }]) => files.map((name) => childOf(directory, name)))
      .sort(compareText);
    this.real = new Set([...directories.keys(), ...this.files.filter((path) => !this.links.has(path))]);
    this.linksByTarget = groupBy(links, (link) => this.realPath(link));
  }

  filesIn(directory: string): readonly string[] {
    return this.listing(directory).files;
  }

  entriesIn(directory: string): readonly string[] {
    return this.listing(directory).entries;
  }

  exists(path: string): boolean {
    const name = nameOf(path);
    if (name === '.' || name === '..') return isDirectoryIn(this.fileSystem, resolve(this.root, path));
    const entries = this.entriesIn(directoryOf(path));
    return entries.includes(name) || this.opensAs(path, entries);
  }

  ignores(path: string): boolean {
    // The walk has not been in a directory that is yet to be made, or in an ignored one. The rules above it decide.
    for (let directory = directoryOf(path); ; directory = directoryOf(directory)) {
      const ignores = this.walked.get(directory)?.ignores;
      if (ignores) return ignores(path);
      if (directory === '.' || !this.ownsDirectory(directory) || this.isLink(directory)) return false;
    }
  }

  read(path: string): Fact<TextFile> {
    return remember(this.reads, path, () => this.readFromDisk(path));
  }

  realPath(path: string): string {
    if (this.real.has(path)) return path;
    if (this.exists(path)) return remember(this.realPaths, path, () => this.followLinks(path));
    return this.inRealDirectory(path);
  }

  isOutside(path: string): boolean {
    return !this.ownsDirectory(directoryOf(this.realPath(path)));
  }

  /** Whether a real directory belongs to this estate. The walk skips ignored ones, and they may be repositories too. */
  ownsDirectory(directory: string): boolean {
    if (directory === '.' || this.walked.has(directory)) return true;
    if (directory === '' || leavesEstate(directory) || isRepository(resolve(this.root, directory))) return false;
    return this.ownsDirectory(directoryOf(directory));
  }

  aliasesOf(path: string): readonly string[] {
    const real = this.realPath(path);
    return [...new Set([real, ...(this.linksByTarget.get(real) ?? []), path])];
  }

  withRepositories(): Tree {
    return (this.whole ??= new Snapshot(this.root, true, this.fileSystem));
  }

  isLink(path: string): boolean {
    return this.links.has(path);
  }

  /** The files that no longer hold what was read from them. */
  changedSinceRead(): string[] {
    const changed = [...this.reads].filter(([path, then]) => {
      const now = this.readFromDisk(path);
      return then.kind === 'found' && now.kind === 'found'
        ? !encode(then.value).equals(encode(now.value))
        : then.kind !== now.kind;
    });
    return changed.map(([path]) => path).sort(compareText);
  }

  /** The real paths of everything in the directories listed so far, ignored by git or not. */
  listedPaths(): string[] {
    return [...this.walked, ...this.probed].flatMap(([directory, { entries }]) => {
      const real = this.realPath(directory);
      return entries.map((name) => childOf(real, name));
    });
  }

  /** The paths that are on disk now and not among `earlier`, or the reverse. */
  addedOrRemoved(earlier: readonly string[]): string[] {
    for (const directory of new Set(earlier.map(directoryOf))) this.listing(directory);
    const [then, now] = [new Set(earlier), new Set(this.listedPaths())];
    return [...[...now].filter((path) => !then.has(path)), ...earlier.filter((path) => !now.has(path))];
  }

  fingerprint(): Fingerprint {
    const read = new Set([...this.reads.keys()].map((path) => this.realPath(path)));
    return [...new Set(this.listedPaths())].map((path) => [path, read.has(path) ? this.hashOf(path) : null]);
  }

  /** The paths that were added, removed or edited since another snapshot gave this fingerprint. */
  differencesFrom(earlier: Fingerprint): string[] {
    const edited = earlier.filter(([path, hash]) => hash !== null && hash !== this.hashOf(path));
    return [...this.addedOrRemoved(earlier.map(([path]) => path)), ...edited.map(([path]) => path)];
  }

  private hashOf(path: string): string {
    const read = this.read(path);
    return read.kind === 'found' ? createHash('sha256').update(read.value.text).digest('base64') : read.kind;
  }

  /** Changes when anything read so far does. */
  digest(): string {
    const hash = createHash('sha256');
    for (const [path, read] of [...this.reads].sort(([a], [b]) => compareText(a, b))) {
      hash.update(JSON.stringify([path, read.kind === 'found' && read.value.text]));
      if (read.kind === 'found' && read.value.bytes) hash.update(read.value.bytes);
    }
    return hash.digest('hex');
  }

  /** Whether this disk takes the path for one of `entries` that is spelled otherwise. It then acts like a link to it. */
  private opensAs(path: string, entries: readonly string[]): boolean {
    if (entries.length === 0) return false;
    if (!remember(this.folded, entries, () => new Set(entries.map(foldName))).has(foldName(nameOf(path)))) return false;
    try {
      this.fileSystem.realPath(resolve(this.root, path));
      return true;
    } catch {
      return false;
    }
  }

  private followLinks(path: string): string {
    try {
      return (
        relative(this.root, this.fileSystem.realPath(resolve(this.root, path)))
          .split(sep)
          .join('/') || '.'
      );
    } catch {
      return this.inRealDirectory(path);
    }
  }

  /** For a path that does not exist yet, or is a dangling link: only its directory can be followed. */
  private inRealDirectory(path: string): string {
    return path.lastIndexOf('/') > 0 ? childOf(this.realPath(directoryOf(path)), nameOf(path)) : path;
  }

  private listing(directory: string): Listing {
    const known = this.walked.get(directory) ?? this.probed.get(directory);
    if (known) return known;
    if (!leavesEstate(directory) && directory !== '.' && !this.exists(directory)) return NOTHING;
    return remember(this.probed, directory, () => this.probe(directory));
  }

  private probe(directory: string): Listing {
    try {
      const entries = this.fileSystem.list(resolve(this.root, directory));
      const namesOf = (some: typeof entries): string[] => some.map((entry) => entry.name).sort(compareText);
      return { entries: namesOf(entries), files: namesOf(entries.filter((entry) => !entry.isDirectory())) };
    } catch {
      return NOTHING;
    }
  }

  private readFromDisk(path: string): Fact<TextFile> {
    try {
      const limit = path.includes('.tfstate') ? MAX_STATE_BYTES : MAX_FILE_BYTES;
      const file = this.fileSystem.read(resolve(this.root, path), limit);
      if (file.kind !== 'found') return file;
      if (file.value.hardLinked) this.hardLinked.add(path);
      return decode(path, file.value.bytes, file.value.mode);
    } catch (error) {
      const code = codeOf(error);
      if (code !== 'ENOENT' && code !== 'ENOTDIR')
        return unknown(`the system refused to read it (${code ?? messageOf(error)})`);
      return absent(this.links.has(path) ? 'it is a symlink to a file that does not exist' : 'it does not exist');
    }
  }
}
