// The files of a commit, read from git's objects as if they were checked out. Nothing is written, and no filter runs.
import { spawnSync } from 'node:child_process';
import { basename, dirname, extname, isAbsolute, join, parse, resolve, sep } from 'node:path';
import { remember } from '../core/collections.js';
import { Refusal, UsageError } from '../core/errors.js';
import { found, type Fact } from '../core/fact.js';
import { MAX_FILE_BYTES } from '../core/limits.js';
import {
  DISK,
  NOT_A_FILE,
  tooLarge,
  type DirectoryEntry,
  type FileBytes,
  type FileSystem,
} from '../tree/file-system.js';
import { askGit, gitEnvironment, NO_HOOKS } from './git-checkout.js';
import { gitFile } from './programs.js';

const MODES = { directory: '040000', link: '120000', submodule: '160000' };
const MAX_LINKS = 40;

class TreeEntry implements DirectoryEntry {
  readonly children: TreeEntry[] = [];

  constructor(
    readonly name: string,
    readonly mode: string,
    readonly id = '',
    readonly size = 0,
  ) {}

  isFile(): boolean {
    return this.mode.startsWith('100');
  }

  isDirectory(): boolean {
    return this.mode === MODES.directory || this.mode === MODES.submodule;
  }

  isSymbolicLink(): boolean {
    return this.mode === MODES.link;
  }
}

/** By object id. Commits share most of their files, so a series of them reads each file once. */
const blobs = new Map<string, Buffer>();

function systemError(code: string, path: string): Error {
  return Object.assign(new Error(`${code}: ${path}`), { code });
}

/** What a commit does not hold comes from the disk: `.git`, submodules, and all that is outside the repository. */
class CommitFiles implements FileSystem {
  private readonly entries = new Map<string, TreeEntry>();

  /** `listing` is what `ls-tree -r -t -l -z` prints. */
  constructor(
    private readonly top: string,
    estate: string,
    listing: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    this.entries.set(top, new TreeEntry(basename(top), MODES.directory));
    this.add(join(top, '.git'), MODES.submodule);
    for (const [, mode = '', id, size, path = ''] of listing.matchAll(/(\d+) \w+ (\w+) +(\S+)\t([^\0]+)\0/g)) {
      this.add(join(top, path), mode, id, Number(size));
    }
    // An estate that is younger than the commit is empty there.
    if (!this.entries.has(estate)) this.add(estate, MODES.directory);
  }

  list(directory: string): DirectoryEntry[] {
    const [real, entry] = this.follow(directory);
    if (entry && !entry.isDirectory()) throw systemError('ENOTDIR', directory);
    return entry ? [...entry.children] : DISK.list(real);
  }

  realPath(path: string): string {
    return this.follow(path)[0];
  }

  isDirectory(path: string): boolean {
    const [real, entry] = this.follow(path);
    return entry ? entry.isDirectory() : DISK.isDirectory(real);
  }

  read(path: string, limit: number): Fact<FileBytes> {
    const [real, entry] = this.follow(path);
    if (!entry) return DISK.read(real, limit);
    if (!entry.isFile()) return NOT_A_FILE;
    if (entry.size > limit) return tooLarge(limit);
    return found({ bytes: this.bytesOf(entry), mode: parseInt(entry.mode, 8) & 0o777, hardLinked: false });
  }

  private add(path: string, mode: string, id?: string, size?: number): TreeEntry {
    const entry = new TreeEntry(basename(path), mode, id, size);
    (this.entries.get(dirname(path)) ?? this.add(dirname(path), MODES.directory)).children.push(entry);
    this.entries.set(path, entry);
    return entry;
  }

  /** The real path, and its entry unless it is to be read from the disk. */
  private follow(written: string, links = 0): [string, TreeEntry | undefined] {
    const path = resolve(written);
    const direct = this.entries.get(path);
    if (direct && !direct.isSymbolicLink()) return [path, direct.mode === MODES.submodule ? undefined : direct];
    if (path === parse(path).root || !path.startsWith(this.top + sep)) return [DISK.realPath(path), undefined];
    const [directory, parent] = this.follow(dirname(path), links);
    const real = join(directory, basename(path));
    if (!parent && !this.entries.has(real)) return [DISK.realPath(real), undefined];
    const entry = this.entries.get(real);
    if (!entry) throw systemError('ENOENT', path);
    if (!entry.isSymbolicLink()) return this.follow(real, links);
    if (links >= MAX_LINKS) throw systemError('ELOOP', path);
    const target = this.bytesOf(entry).toString();
    return this.follow(isAbsolute(target) ? target : join(directory, target), links + 1);
  }

  /** Steps read synchronously, and starting git takes longer than reading. So one file brings others of its kind. */
  private bytesOf(wanted: TreeEntry): Buffer {
    return remember(blobs, wanted.id, () => {
      const kind = extname(wanted.name);
      const batch = new Map([[wanted.id, wanted.size]]);
      let room = MAX_FILE_BYTES;
      for (const entry of this.entries.values()) {
        if (entry.isDirectory() || entry.size > room || extname(entry.name) !== kind) continue;
        if (blobs.has(entry.id) || batch.has(entry.id)) continue;
        batch.set(entry.id, entry.size);
        room -= entry.size;
      }
      const git = gitFile(this.env);
      if (git === undefined) throw new Refusal('git is not installed.');
      const { stdout, stderr } = spawnSync(git, [...NO_HOOKS, 'cat-file', '--batch'], {
        cwd: this.top,
        env: gitEnvironment(this.env),
        input: `${[...batch.keys()].join('\n')}\n`,
        maxBuffer: Infinity,
      });
      let at = 0;
      for (const [id, size] of batch) {
        const header = `${id} blob ${size}\n`;
        if (stdout.toString('latin1', at, at + header.length) !== header) {
          throw new Refusal(`git cannot read the object ${id}: ${stderr.toString().trim()}`);
        }
        at += header.length;
        blobs.set(id, stdout.subarray(at, at + size));
        at += size + 1;
      }
      return blobs.get(wanted.id) ?? Buffer.alloc(0);
    });
  }
}

/** The whole repository that holds `root`, as of a commit, at the paths of the checkout. */
export async function filesOfCommit(root: string, ref: string, env: NodeJS.ProcessEnv): Promise<FileSystem> {
  const git = async (...args: string[]): Promise<string> => {
    const answer = await askGit(root, env, args);
    if (answer.kind === 'found') return answer.value.toString();
    throw new UsageError(`git cannot read ${ref} (${answer.reason.split('\n')[0] ?? ''}).`);
  };
  const [up, listing] = await Promise.all([
    git('rev-parse', '--show-cdup'),
    git('ls-tree', '-r', '-t', '-l', '-z', '--full-tree', '--end-of-options', ref),
  ]);
  return new CommitFiles(resolve(root, up.trim()), root, listing, env);
}
