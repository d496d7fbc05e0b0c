// Engines rewrite lock files, and data sources write archives, so they run in a copy of the estate.
import fs from 'node:fs';
import { basename, dirname, isAbsolute, join, parse, relative, resolve, sep } from 'node:path';
import { codeOf, Refusal } from '../core/errors.js';
import { isGuardFile } from '../core/guard-files.js';
import { leavesEstate } from '../core/paths.js';
import type { Content } from '../tree/change.js';
import { isDirectory, OWN_DIRECTORY } from '../tree/walk.js';

/** Files as they are to be seen in place of those on disk, by path. Undefined means that there is none. */
export type Replacements = ReadonlyMap<string, Content | undefined>;

const LEFT_OUT = new Set(['.terraform', '.terragrunt-cache', OWN_DIRECTORY]);
const LINKED = new Set(['.git', 'node_modules']);
const SETTINGS_FILE = /\.(tfvars|tfvars\.json|tfbackend|hcl)$/;
const MOST_NEIGHBOURS = 1000;
const COARSEST_TICK_MILLISECONDS = 2000;

function contains(directory: string, path: string): boolean {
  return !leavesEstate(relative(directory, path).split(sep).join('/'));
}

/** False where the system allows no symlink, as Windows does without Developer Mode. */
function symlink(target: string, path: string, type: 'file' | 'dir'): boolean {
  try {
    fs.symlinkSync(target, path, type);
    return true;
  } catch (error) {
    if (codeOf(error) === 'EPERM') return false;
    throw error;
  }
}

/** A link to read through. `real` is what it stands for on disk. Leaving it out would hide files from both engines. */
export function linkOrCopy(target: string, path: string, real = target): void {
  if (symlink(target, path, isDirectory(real) ? 'dir' : 'file')) return;
  // A junction needs no privilege.
  if (isDirectory(real)) fs.symlinkSync(resolve(dirname(path), target), path, 'junction');
  else if (fs.statSync(real, { throwIfNoEntry: false })?.isFile()) fs.copyFileSync(real, path);
}

/** A file that cannot be read is linked, so that the engine says so, and does not plan without it. */
function copyFile(from: string, to: string): void {
  try {
    fs.copyFileSync(from, to, fs.constants.COPYFILE_FICLONE);
  } catch (error) {
    if (codeOf(error) !== 'EACCES' || !symlink(from, to, 'file')) throw error;
  }
}

function isPlainDirectory(path: string): boolean {
  return fs.lstatSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/** A directory that is closed to us, or a file that has just gone, is so for the engine too. */
function whereReadable(work: () => void): void {
  try {
    work();
  } catch (error) {
    const code = codeOf(error);
    if (code !== 'EACCES' && code !== 'EPERM' && code !== 'ENOENT') throw error;
  }
}

/** It changes with any write to the file, or to its mode, and when another file takes its place. */
export function stampOf(path: string): string {
  const { ino, size, mtimeMs, ctimeMs } = fs.lstatSync(path, { throwIfNoEntry: false }) ?? {};
  return [ino, size, mtimeMs, ctimeMs].join();
}

export class PrivateCopy {
  /** It ends in the estate's whole path, so that names taken from directories, and paths with `..`, still hold. */
  readonly root: string;
  private replaced: Replacements = new Map();
  private visited: string | undefined;
  /** The nearest directory above the estate whose entries are not linked. */
  private crowded: string | undefined;
  /** The copies of local states in their default place. */
  private readonly states = new Set<string>();
  /** By path in the copy: the stamps of the original and of its copy, when that was made. */
  private readonly stamps = new Map<string, readonly [original: string, copy: string]>();

  /** `scratch` is never copied, in case it lies inside the estate. */
  constructor(
    private readonly source: string,
    private readonly home: string,
    private readonly scratch: string,
  ) {
    this.root = this.mirrorOf(source);
    this.refresh();
  }

  /** Makes it what a new copy would be, and copies only the files that changed on either side. */
  refresh(): void {
    // Through a link on the way to the root, real files would be deleted.
    if (!fs.existsSync(this.root) || fs.realpathSync(this.root) !== this.root) this.remove();
    fs.mkdirSync(this.root, { recursive: true });
    for (let inner = this.source; dirname(inner) !== inner; inner = dirname(inner)) this.linkNeighbours(inner);
    this.refreshDirectory(this.source, this.root);
    this.replaced = new Map();
    this.visited = undefined;
  }

  /** Adds to an engine's complaint about a missing file that this copy may be the cause. */
  explained(reason: string): string {
    if (this.crowded === undefined || !/not exist|no such file|no file exists|cannot find/i.test(reason)) return reason;
    return `${reason}\nThe engines run in a copy of the estate, which lacks what is in ${this.crowded}, because that has more than the limit of ${MOST_NEIGHBOURS} entries. If the file is there, move it into the estate.`;
  }

  /** Undoes what the last run did and what was replaced for it, then lays these replacements over. */
  prepare(workspace: string, replacements: Replacements, moduleHome = '.terraform'): void {
    const directory = join(this.root, workspace);
    // A unit of a Terragrunt stack has no directory until the stack is generated.
    fs.mkdirSync(directory, { recursive: true });
    // The last workspace too: its lock file was rewritten, and this one's may be a link to it.
    const touched = [...new Set([this.visited ?? workspace, workspace])];
    for (const each of touched) this.reset(each);
    this.visited = workspace;
    const same = replacements === this.replaced;
    if (!same) for (const file of this.replaced.keys()) this.restore(file);
    for (const [file, content] of replacements) {
      if (!same || touched.some((each) => contains(join(this.root, each), join(this.root, file))))
        this.replace(file, content);
    }
    this.replaced = replacements;
    this.copyInstalledModules(workspace, moduleHome);
  }

  /** The real path that a path in the copy stands for. */
  originalOf(path: string): string {
    return contains(this.home, path) ? join(parse(this.source).root, relative(this.home, path)) : path;
  }

  /** Makes writes to a file of the copy reach the real one. False where the system allows no symlink. */
  linkToOriginal(path: string): boolean {
    fs.mkdirSync(dirname(path), { recursive: true });
    if (!contains(this.home, fs.realpathSync(dirname(path)))) return true;
    fs.rmSync(path, { force: true });
    return symlink(this.originalOf(path), path, 'file');
  }

  /** Copies a file or a directory again, also from a folder that is left out. Nothing happens where there is no original. */
  copyAgain(path: string): void {
    const original = this.originalOf(path);
    if (original === path || !fs.existsSync(original)) return;
    fs.mkdirSync(dirname(path), { recursive: true });
    // Beyond a link lie the real files.
    if (!contains(this.home, fs.realpathSync(dirname(path)))) return;
    fs.rmSync(path, { recursive: true, force: true });
    if (isDirectory(original)) this.copyDirectory(original, path);
    else copyFile(original, path);
  }

  /** The local states that are empty in the copy, and not on disk. */
  emptiedStates(): string[] {
    const sizeOf = (path: string): number | undefined => fs.lstatSync(path, { throwIfNoEntry: false })?.size;
    return [...this.states].filter((path) => sizeOf(path) === 0 && sizeOf(this.originalOf(path)));
  }

  /** Puts real paths in place of the copy's. */
  unmask(text: string): string {
    const real = parse(this.source).root;
    const slashed = (path: string): string => path.replaceAll(sep, '/');
    return text.replaceAll(this.home + sep, real).replaceAll(`${slashed(this.home)}/`, slashed(real));
  }

  remove(): void {
    fs.rmSync(this.home, { recursive: true, force: true });
  }

  /** They are the only record of the versions in use. Our engines always look for them in `.terraform`. */
  private copyInstalledModules(workspace: string, home: string): void {
    const written = join(home, 'modules');
    const [from, to] = [resolve(this.source, workspace, written), join(this.root, workspace, '.terraform', 'modules')];
    if (!fs.existsSync(from)) return;
    this.copyDirectory(from, to);
    const manifest = join(to, 'modules.json');
    if (!fs.lstatSync(manifest, { throwIfNoEntry: false })?.isFile()) return;
    const field = (directory: string): string => `"Dir":"${directory.replaceAll(sep, '/')}/`;
    const text = fs.readFileSync(manifest, 'utf8').replaceAll(field(written), field('.terraform/modules'));
    fs.rmSync(manifest);
    fs.writeFileSync(manifest, text);
  }

  private mirrorOf(path: string): string {
    return join(this.home, relative(parse(path).root, path));
  }

  /** A journal may come from an untrusted checkout, and a link in the copy may lead to real files. */
  private writable(file: string): string {
    const path = join(this.root, file);
    let existing = dirname(path);
    while (!fs.existsSync(existing)) existing = dirname(existing);
    if (path === this.root || !contains(this.root, fs.realpathSync(existing))) {
      throw new Refusal(`${file} is not a project file inside the estate.`);
    }
    fs.rmSync(path, { recursive: true, force: true });
    fs.mkdirSync(dirname(path), { recursive: true });
    return path;
  }

  private reset(workspace: string): void {
    const [directory, original] = [join(this.root, workspace), join(this.source, workspace)];
    const names = new Set([directory, original].flatMap((path) => (fs.existsSync(path) ? fs.readdirSync(path) : [])));
    const own = [...names].filter((name) => name === 'terraform.tfstate.d' || !isPlainDirectory(join(original, name)));
    for (const name of [...own, ...LEFT_OUT]) this.restore(join(workspace, name));
  }

  private restore(file: string): void {
    const path = this.writable(file);
    const stats = fs.lstatSync(join(this.source, file), { throwIfNoEntry: false });
    if (stats) this.copyEntry(join(this.source, file), path, stats);
  }

  private replace(file: string, content: Content | undefined): void {
    const path = this.writable(file);
    if (isGuardFile(basename(file), () => content?.bytes.toString())) return;
    if (content?.link) this.copyLink(join(this.source, file), path, content.bytes.toString());
    else if (content) fs.writeFileSync(path, content.bytes, { mode: content.mode });
  }

  private copyDirectory(from: string, to: string): void {
    fs.mkdirSync(to, { recursive: true });
    for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
      this.copyEntry(join(from, entry.name), join(to, entry.name), entry);
    }
  }

  private refreshDirectory(from: string, to: string): void {
    const originals = new Map(fs.readdirSync(from, { withFileTypes: true }).map((entry) => [entry.name, entry]));
    for (const entry of fs.readdirSync(to, { withFileTypes: true })) {
      const { name } = entry;
      const [original, path] = [join(from, name), join(to, name)];
      const isCopied = !LEFT_OUT.has(name) && !LINKED.has(name) && original !== this.scratch;
      if (entry.isDirectory() && originals.get(name)?.isDirectory() && isCopied) {
        whereReadable(() => {
          this.refreshDirectory(original, path);
        });
      } else if (!entry.isFile() || !this.isCurrent(original, path)) {
        fs.rmSync(path, { recursive: true, force: true });
        continue;
      }
      originals.delete(name);
    }
    for (const [name, entry] of originals) this.copyEntry(join(from, name), join(to, name), entry);
  }

  private isCurrent(from: string, to: string): boolean {
    const [original, copy] = this.stamps.get(to) ?? [];
    return copy === stampOf(to) && original === stampOf(from);
  }

  private copyStamped(from: string, to: string): void {
    const original = stampOf(from);
    copyFile(from, to);
    // Otherwise a write within the same tick of the file system's clock could leave the stamp as it is.
    const earlier = new Date(Date.now() - COARSEST_TICK_MILLISECONDS);
    fs.lutimesSync(to, earlier, earlier);
    this.stamps.set(to, [original, stampOf(to)]);
  }

  private copyEntry(from: string, to: string, kind: fs.Dirent | fs.Stats): void {
    if (LEFT_OUT.has(basename(from)) || from === this.scratch) return;
    if (basename(from) === 'terraform.tfstate') this.states.add(to);
    whereReadable(() => {
      // Here we choose the engine on purpose, as when Terraform plans the old files of a workspace that has moved.
      if (kind.isFile() && isGuardFile(basename(from), () => fs.readFileSync(from, 'utf8'))) return;
      if (LINKED.has(basename(from))) linkOrCopy(from, to);
      else if (kind.isDirectory()) this.copyDirectory(from, to);
      else if (kind.isFile()) this.copyStamped(from, to);
      else if (kind.isSymbolicLink()) this.copyLink(from, to, fs.readlinkSync(from));
    });
  }

  /** An absolute link into the estate must lead into the copy, or an engine would write through it. */
  private copyLink(from: string, to: string, target: string): void {
    const inCopy = isAbsolute(target) && contains(this.source, target) ? this.mirrorOf(target) : target;
    linkOrCopy(inCopy, to, resolve(dirname(from), target));
  }

  /** Modules and var files may live beside the estate or above it. */
  private linkNeighbours(inner: string): void {
    const linked = new Set([basename(inner)]);
    const parent = this.mirrorOf(dirname(inner));
    for (const entry of fs.readdirSync(parent, { withFileTypes: true })) {
      const path = join(parent, entry.name);
      if (entry.isSymbolicLink() && fs.readlinkSync(path) === this.originalOf(path)) linked.add(entry.name);
      else if (!linked.has(entry.name)) fs.rmSync(path, { recursive: true, force: true });
    }
    whereReadable(() => {
      const names = fs.readdirSync(dirname(inner));
      if (names.length > MOST_NEIGHBOURS) {
        this.crowded ??= dirname(inner);
        return;
      }
      for (const path of names.map((name) => join(dirname(inner), name))) {
        if (linked.has(basename(path)) || path === this.scratch) continue;
        whereReadable(() => {
          // Without symlinks a file is copied, which is right for a var file but not for all that a home holds.
          if (isDirectory(path) || SETTINGS_FILE.test(path)) linkOrCopy(path, this.mirrorOf(path));
          else symlink(path, this.mirrorOf(path), 'file');
        });
      }
    });
  }
}
