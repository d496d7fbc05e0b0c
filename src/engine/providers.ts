// The providers of a run: each is unpacked once for each engine, and checked by the `init` of each session.
import fs from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { codeOf } from '../core/errors.js';
import { rename } from '../core/rename.js';
import { parseNative } from '../hcl/native.js';
import { blocksOf, stringAttribute } from '../hcl/query.js';
import type { Driver, WorkspaceCopy } from './driver.js';
import { moduleManifestIn } from './module-manifest.js';
import { linkOrCopy, stampOf } from './private-copy.js';
import type { ProcessResult } from './subprocess.js';

const LOCK_FILE = '.terraform.lock.hcl';

interface LockedProvider {
  readonly address: string;
  readonly version: string;
}

export function lockedProvidersIn(directory: string): LockedProvider[] {
  const path = join(directory, LOCK_FILE);
  const isFile = fs.statSync(path, { throwIfNoEntry: false })?.isFile();
  const lock = parseNative(isFile ? new TextDecoder().decode(fs.readFileSync(path)) : '');
  return (lock.ok ? blocksOf(lock.body, 'provider', 1) : []).map(({ labels, body }) => ({
    address: labels.join(),
    version: stringAttribute(body, 'version') ?? '',
  }));
}

/** `HOST/NAMESPACE/TYPE/VERSION`, as in a plugin cache. A lock file is the estate's text, so it may hold any path. */
const RELEASE = /^(\w[\w.:+-]*\/){3}\w[\w.+-]*$/;

/** Where the file system refuses, the engine installs and hashes as it would without us. */
function ifPossible(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
  }
}

function releasesIn(directory: string): string[] {
  let releases: string[] = [];
  ifPossible(() => (releases = lockedProvidersIn(directory).map(({ address, version }) => `${address}/${version}`)));
  return releases.filter((release) => RELEASE.test(release));
}

function linkPackage(target: string, path: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  linkOrCopy(target, path);
}

function makeReadOnly(directory: string): void {
  // Some releases of Node cannot delete a read-only file there.
  if (process.platform === 'win32') return;
  for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) makeReadOnly(path);
    else if (entry.isFile()) fs.chmodSync(path, fs.statSync(path).mode & ~0o222);
  }
}

/**
 * The first `init` that needs a provider installs it as the CLI configuration says, and the package then moves here.
 * Later sessions find it linked into their `.terraform`, where `init` checks it against their own lock file. On a
 * mismatch, `init` installs into the lane's plugin cache and replaces the link, so no engine ever writes here.
 *
 * Nothing is kept for the other engine or a later run: that would hide a mirror which cannot serve the package.
 */
export class SharedProviders {
  /** By engine and release: the platform's name, and the unpacked package. */
  private readonly packages = new Map<string, { readonly platform: string; readonly path: string }>();
  /** By engine and release: the end of the first `init` that needed it. */
  private readonly firstInits = new Map<string, Promise<unknown>>();

  /** `scratch` is the run's private directory. A session waits for another's `init` for at most `waitMilliseconds`. */
  constructor(
    private readonly scratch: string,
    private readonly waitMilliseconds: number,
  ) {}

  /** For a driver that runs the engine in the workspace's own directory. */
  sharing(driver: Driver, pluginCache: string): Driver {
    return {
      ...driver,
      run: (workspace, args, options) => {
        const run = (): Promise<ProcessResult> => driver.run(workspace, args, options);
        return args[0] === 'init' ? this.init(workspace, pluginCache, run) : run();
      },
    };
  }

  private init(workspace: WorkspaceCopy, cache: string, run: () => Promise<ProcessResult>): Promise<ProcessResult> {
    const { engine, directory } = workspace;
    const releases = releasesIn(directory);
    const keys = releases.map((release) => `${engine}/${release}`);
    const earlier = keys.flatMap((key) => this.firstInits.get(key) ?? []);
    const result = this.waitFor(earlier).then(async () => {
      for (const release of releases) ifPossible(this.link.bind(this, workspace, release));
      const ran = await run();
      for (const release of ran.ok ? releasesIn(directory) : [])
        ifPossible(this.keep.bind(this, workspace, cache, release));
      return ran;
    });
    for (const key of keys) if (!this.firstInits.has(key)) this.firstInits.set(key, result);
    return result;
  }

  /** The other `init` may hang on its backend, which must not use up this deployment's time. */
  private async waitFor(inits: readonly Promise<unknown>[]): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, this.waitMilliseconds)));
    await Promise.race([Promise.allSettled(inits), late]);
    clearTimeout(timer);
  }

  private link({ engine, directory }: WorkspaceCopy, release: string): void {
    const shared = this.packages.get(`${engine}/${release}`);
    if (shared) linkPackage(shared.path, join(directory, '.terraform', 'providers', release, shared.platform));
  }

  private keep({ engine, directory }: WorkspaceCopy, cache: string, release: string): void {
    const key = `${engine}/${release}`;
    if (this.packages.has(key)) return;
    const installed = join(directory, '.terraform', 'providers', release);
    // tofu keeps a `.lock` file beside the package.
    const platform = fs.readdirSync(installed).find((name) => !name.includes('.'));
    if (platform === undefined) return;
    const [cached, inUse] = [join(cache, release, platform), join(installed, platform)];
    if (fs.lstatSync(cached).isSymbolicLink()) {
      // It lies unpacked in a mirror. One inside the private copy does not last.
      const path = fs.realpathSync(cached);
      if (!path.startsWith(this.scratch + sep)) this.packages.set(key, { platform, path });
      return;
    }
    const path = join(fs.mkdtempSync(join(this.scratch, 'provider')), platform);
    rename(cached, path);
    // Where symlinks are not allowed, the engine made itself a copy.
    if (fs.lstatSync(inUse).isSymbolicLink()) {
      fs.unlinkSync(inUse);
      linkPackage(path, inUse);
    }
    makeReadOnly(path);
    this.packages.set(key, { platform, path });
  }
}

/** Of every file below a directory, through links. */
function stampsBelow(path: string): string[] {
  const real = fs.realpathSync(path);
  if (!fs.statSync(real).isDirectory()) return [`${path} ${stampOf(real)}`];
  return fs.readdirSync(path).flatMap((name) => stampsBelow(join(path, name)));
}

/** It changes with the lock file, and with any file of an installed provider. */
function stampOfProviders({ directory }: WorkspaceCopy): string {
  const stamps = stampsBelow(join(directory, '.terraform', 'providers'));
  return [fs.readFileSync(join(directory, LOCK_FILE), 'utf8'), ...stamps].join('\n');
}

/** By its name, or with all else in a directory, as `fileset` and `archive_file` do. */
const READS_LOCK_FILE = /\.lock\.hcl|\b(fileset|source_dir)\b/;

/** Whether the configuration may read the lock file itself, and would then plan from another text than the real one. */
function mayReadLockFile({ directory }: WorkspaceCopy): boolean {
  const modules = new Set([directory, ...moduleManifestIn(directory).map(({ Dir }) => resolve(directory, Dir))]);
  return [...modules]
    .filter((module) => fs.existsSync(module))
    .flatMap((module) => fs.readdirSync(module).map((name) => join(module, name)))
    .filter(
      (path) => /\.(tf|tofu|tfvars)(\.json)?$/.test(path) && fs.statSync(path, { throwIfNoEntry: false })?.isFile(),
    )
    .some((path) => READS_LOCK_FILE.test(fs.readFileSync(path, 'utf8')));
}

const RELIES_ON_INIT = new Set(['plan', 'show', 'state', 'workspace', 'output']);

/**
 * Every command that opens the backend hashes all providers again, and `plan` does it four times, which takes seconds
 * for a large one. So for as long as the providers and the lock file are as `init` checked them, these commands see the
 * lock file's versions without its hashes. The driver serves one session.
 */
export function hashingOnce(driver: Driver): Driver {
  let checked: string | undefined;
  let running = 0;
  let restore: (() => void) | undefined;
  const showHashes = (): void => {
    restore?.();
    restore = undefined;
  };
  const hideHashes = (workspace: WorkspaceCopy): void => {
    if (checked === undefined || checked !== stampOfProviders(workspace)) return;
    const { directory, scratch } = workspace;
    const locked = lockedProvidersIn(directory);
    // It is moved and not overwritten, since it may be a link to a real file.
    const [path, aside] = [join(directory, LOCK_FILE), join(scratch, LOCK_FILE)];
    rename(path, aside);
    restore = () => {
      rename(aside, path);
    };
    const blocks = locked.map(({ address, version }) => `provider "${address}" {\n  version = "${version}"\n}\n`);
    fs.writeFileSync(path, blocks.join(''));
  };
  const run: Driver['run'] = async (workspace, args, options) => {
    const [command = ''] = args;
    if (!RELIES_ON_INIT.has(command)) showHashes();
    else if (running === 0) ifPossible(hideHashes.bind(undefined, workspace));
    running++;
    try {
      const ran = await driver.run(workspace, args, options);
      if (command === 'init') {
        checked = undefined;
        ifPossible(() => (checked = ran.ok && !mayReadLockFile(workspace) ? stampOfProviders(workspace) : undefined));
      }
      return ran;
    } finally {
      if (--running === 0) showHashes();
    }
  };
  return { ...driver, run };
}
