// Runs engines on deployments, a bounded number at once, without touching the user's files.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pMap from 'p-map';
import { remember } from '../core/collections.js';
import { nameOfDeployment, type Deployment } from '../core/deployment.js';
import { codeOf, messageOf, Refusal } from '../core/errors.js';
import { unknown, type Fact } from '../core/fact.js';
import type { Progress } from '../core/progress.js';
import { supports } from '../core/releases.js';
import type { Programs } from '../core/settings.js';
import { directDriver, type Driver, type WorkspaceCopy } from './driver.js';
import { PrivateCopy, type Replacements } from './private-copy.js';
import { ownMark, processMarked } from './process-mark.js';
import { cleanEnvironment, installedVersion } from './programs.js';
import { hashingOnce, SharedProviders } from './providers.js';
import { startSession, type Session, type SessionRequest } from './session.js';
import { watchingLocks } from './state-lock.js';
import { runSubprocess, STOP_SIGNALS } from './subprocess.js';

export interface RunnerOptions {
  /** The estate's real, absolute path. */
  readonly root: string;
  /** The data directory with a workspace's installed modules. By default `.terraform`. */
  readonly moduleHomeOf?: (workspace: string) => string | undefined;
  readonly programs: Programs;
  readonly env: NodeJS.ProcessEnv;
  readonly concurrency: number;
  /** For each item, however many sessions it opens. */
  readonly timeoutSeconds: number;
  readonly progress: Progress;
  driverFor(workspace: string): Driver;
}

/**
 * Lends a session for the length of `use`. Unknown when the engine cannot start one, and absent when the CLI workspace
 * does not exist. Open one at a time: they all run at the same path, so that `path.cwd` is the same in each.
 */
export type OpenSession = <T>(
  deployment: Deployment,
  request: SessionRequest,
  use: (session: Session) => Promise<Fact<T>>,
) => Promise<Fact<T>>;

export interface EngineRunner {
  /** Works through items in order, several at once. After an interrupt it waits for the engines, then refuses. */
  each<Item, Outcome>(
    items: readonly Item[],
    describe: (item: Item) => string,
    work: (item: Item, open: OpenSession) => Promise<Outcome>,
  ): Promise<Outcome[]>;
}

export class Interrupted extends Refusal {
  constructor(leftLocks: readonly string[]) {
    super(['Interrupted. Every engine that was running has ended.', ...leftLocks].join('\n'));
  }
}

/** One of the `--concurrency` slots. Two engines cannot safely share a plugin cache, so each slot has its own. */
interface Lane {
  readonly directory: string;
  copy?: PrivateCopy | undefined;
  /** The last session may have changed anything in the copy. */
  isStale?: boolean;
}

const ON_DISK: Replacements = new Map();
const LOCK_CHECK_MILLISECONDS = 60_000;
const LONGEST_TIMER = 2 ** 31 - 1;

class LaneRunner implements EngineRunner {
  readonly interrupt = new AbortController();
  private readonly running = new Set<AbortController>();
  private readonly idle: Lane[] = [];
  private readonly leftLocks: string[] = [];
  private readonly providers: SharedProviders;
  private readonly drivers = new Map<string, Driver>();
  private tofuVersion: Promise<Fact<string>> | undefined;

  constructor(
    private readonly options: RunnerOptions,
    private readonly scratch: string,
  ) {
    const tenthOfTimeout = options.timeoutSeconds * 100;
    this.providers = new SharedProviders(scratch, Math.min(tenthOfTimeout, LONGEST_TIMER));
  }

  readonly stop = (): void => {
    this.options.progress({ message: 'Interrupted; waiting for the engines to end in good order' });
    this.interrupt.abort();
    for (const item of this.running) item.abort(new Error('It was interrupted.'));
  };

  async each<Item, Outcome>(
    items: readonly Item[],
    describe: (item: Item) => string,
    work: (item: Item, open: OpenSession) => Promise<Outcome>,
  ): Promise<Outcome[]> {
    const { concurrency, progress } = this.options;
    const outcomes: Outcome[] = [];
    const faults: unknown[] = [];
    let done = 0;
    // An error is thrown only once the other items have ended, since their engines still need their copies.
    const attempt = async (item: Item, index: number): Promise<void> => {
      if (this.interrupt.signal.aborted || faults.length > 0) return;
      progress({ message: describe(item), done, total: items.length });
      try {
        outcomes[index] = await this.inLane((open) => work(item, open));
      } catch (error) {
        faults.push(error);
      }
      done++;
    };
    await pMap(items, attempt, { concurrency });
    if (this.interrupt.signal.aborted) throw new Interrupted(this.leftLocks);
    if (faults.length > 0) throw faults[0];
    return outcomes;
  }

  private async inLane<T>(work: (open: OpenSession) => Promise<T>): Promise<T> {
    const { timeoutSeconds } = this.options;
    const lane = this.idle.pop() ?? { directory: fs.mkdtempSync(join(this.scratch, 'lane')) };
    const limit = new AbortController();
    const late = new Error(`It timed out after ${timeoutSeconds} s; allow more with --timeout.`);
    const timer = setTimeout(limit.abort.bind(limit, late), Math.min(timeoutSeconds * 1000, LONGEST_TIMER));
    this.running.add(limit);
    try {
      return await work((deployment, request, use) => this.open(lane, limit.signal, deployment, request, use));
    } finally {
      clearTimeout(timer);
      this.running.delete(limit);
      this.idle.push(lane);
    }
  }

  private async open<T>(
    lane: Lane,
    signal: AbortSignal,
    deployment: Deployment,
    request: SessionRequest,
    use: (session: Session) => Promise<Fact<T>>,
  ): Promise<Fact<T>> {
    if (deployment.doubt?.about === 'backend') return unknown(deployment.doubt.reason);
    const driver = remember(this.drivers, deployment.workspace, () => this.options.driverFor(deployment.workspace));
    const scratch = fs.mkdtempSync(join(lane.directory, 'session'));
    try {
      // A live session may read local states that other lanes have written since.
      if (driver.needsFreshCopy || request.live) lane.isStale = true;
      const copy = this.prepareCopy(lane, deployment.workspace, request.files ?? ON_DISK);
      const plugins = join(lane.directory, `plugins-${request.engine}`);
      fs.mkdirSync(plugins, { recursive: true });
      const env = { ...cleanEnvironment(this.options.env), TF_PLUGIN_CACHE_DIR: plugins, ...request.env };
      const directory = join(copy.root, deployment.workspace);
      const execute: WorkspaceCopy['execute'] = (program, args, options = {}) =>
        runSubprocess({
          program,
          args,
          cwd: directory,
          env: { ...env, ...options.env },
          input: options.input,
          onOutput: options.onOutput,
          signal: options.despiteInterrupt ? AbortSignal.timeout(LOCK_CHECK_MILLISECONDS) : signal,
          neverKill: request.live === true || options.holdsLock === true,
          outputDirectory: options.holdsLock ? scratch : undefined,
        });
      const { engine } = request;
      const { programs } = this.options;
      const workspaceCopy: WorkspaceCopy = {
        deployment,
        engine,
        programs,
        root: copy.root,
        directory,
        scratch,
        env,
        execute,
      };
      const evaluatesEarly = engine === 'tofu' && (await this.evaluatesEarly());
      let leftLock: string | undefined;
      // Terragrunt chooses the engine's directory, runs `init` in dependencies too, and copies lock files about.
      const throughTerragrunt = driver !== directDriver;
      const sparing = throughTerragrunt ? driver : hashingOnce(this.providers.sharing(driver, plugins));
      const watched = watchingLocks(sparing, {
        directory: join(this.options.root, deployment.workspace),
        throughTerragrunt,
        evaluatesEarly,
        onLeft: (message) => {
          leftLock = message;
          this.leftLocks.push(`${nameOfDeployment(deployment)}: ${message}`);
        },
      });
      const session = await startSession(workspaceCopy, watched, copy, { ...request, evaluatesEarly });
      const outcome = session.kind === 'found' ? await use(session.value) : session;
      return withLeftLock(outcome.kind === 'unknown' ? unknown(copy.explained(outcome.reason)) : outcome, leftLock);
    } finally {
      fs.rmSync(scratch, { recursive: true, force: true });
      // A live session links to the real state. The next session, which may be read-only, must not inherit that link.
      if (driver.needsFreshCopy || request.live) lane.isStale = true;
    }
  }

  private prepareCopy(lane: Lane, workspace: string, files: Replacements): PrivateCopy {
    try {
      const { root, moduleHomeOf } = this.options;
      if (lane.isStale) lane.copy?.refresh();
      lane.isStale = false;
      lane.copy ??= new PrivateCopy(root, join(lane.directory, 'copy'), this.scratch);
      lane.copy.prepare(workspace, files, moduleHomeOf?.(workspace));
      return lane.copy;
    } catch (error) {
      throw codeOf(error) === undefined ? error : noRoom(error);
    }
  }

  private async evaluatesEarly(): Promise<boolean> {
    const { programs, env } = this.options;
    const version = await (this.tofuVersion ??= installedVersion('tofu', programs.tofu, env));
    return version.kind !== 'found' || supports(version.value, 'earlyEvaluation');
  }
}

/** A lock that is left stops the next apply, so the session has failed, whatever else it did. */
function withLeftLock<T>(outcome: Fact<T>, leftLock: string | undefined): Fact<T> {
  if (leftLock === undefined) return outcome;
  if (outcome.kind === 'found') return unknown(leftLock);
  const [summary = ''] = leftLock.split('\n');
  if (outcome.reason.includes(summary)) return outcome;
  // A later command of the session met the lock, and has given its id already.
  const isExplained = outcome.reason.includes('force-unlock');
  return unknown(`${isExplained ? summary : leftLock}\n${outcome.reason}`);
}

// Engines work in a scratch directory. It holds plan files, and so secrets, so one that a killed run left is removed.
const PREFIX = 'tofu-migrate-';
const OWNER = 'owner';

function isAbandoned(directory: string): boolean {
  try {
    if (!fs.lstatSync(directory).isDirectory()) return false;
    return processMarked(fs.readFileSync(join(directory, OWNER), 'utf8'))?.state === 'ended';
  } catch {
    // It is another user's, or not a scratch directory at all.
    return false;
  }
}

/** The scratch directories of runs that are known to have ended. */
export function abandonedScratch(): string[] {
  try {
    const ours = fs.readdirSync(tmpdir()).filter((name) => name.startsWith(PREFIX));
    return ours.map((name) => join(tmpdir(), name)).filter(isAbandoned);
  } catch {
    // A temporary directory may be writable and yet not be listed.
    return [];
  }
}

/** The owner file is removed last, so that the next run finishes a removal that was cut short. */
export function removeScratch(directory: string): void {
  const names = fs.existsSync(directory) ? fs.readdirSync(directory).filter((name) => name !== OWNER) : [];
  for (const name of [...names, '']) fs.rmSync(join(directory, name), { recursive: true, force: true });
}

/** Gives its real path. */
export function createScratch(): string {
  for (const directory of abandonedScratch()) {
    try {
      removeScratch(directory);
    } catch {
      // It is no reason to stop this run, and `doctor` goes on naming it.
    }
  }
  const directory = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), PREFIX)));
  fs.writeFileSync(join(directory, OWNER), ownMark());
  return directory;
}

function noRoom(error: unknown): Refusal {
  return new Refusal(
    `Cannot make a private copy of the estate in ${tmpdir()}: ${messageOf(error)}. Set TMPDIR to a directory with room.`,
  );
}

/** Lends a runner. Its copies, plan files and plugin caches are private, and are deleted however `use` ends. */
export async function withRunner<T>(options: RunnerOptions, use: (runner: EngineRunner) => Promise<T>): Promise<T> {
  let scratch: string;
  try {
    scratch = createScratch();
  } catch (error) {
    throw noRoom(error);
  }
  const runner = new LaneRunner(options, scratch);
  for (const signal of STOP_SIGNALS) process.on(signal, runner.stop);
  try {
    return await use(runner);
  } finally {
    removeScratch(scratch);
    for (const signal of STOP_SIGNALS) process.off(signal, runner.stop);
  }
}
