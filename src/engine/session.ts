// One deployment, initialised in a private copy, with its CLI workspace selected.
import fs from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { backendType } from '../core/backends.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../core/deployment.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { lazySchema } from '../core/lazy.js';
import { listOf } from '../core/prose.js';
import { rename } from '../core/rename.js';
import {
  initArguments,
  variableArguments,
  type Driver,
  type Engine,
  type RunOptions,
  type WorkspaceCopy,
} from './driver.js';
import { engineMessage, secretsAmong, type EngineRun } from './engine-message.js';
import type { PrivateCopy, Replacements } from './private-copy.js';
import type { ProcessResult } from './subprocess.js';
import { withVariablesInFiles } from './variable-files.js';

export interface SessionRequest {
  readonly engine: Engine;
  /** By default the engine sees the files on disk. */
  readonly files?: Replacements | undefined;
  /** Laid over the clean environment. Undefined removes a variable. */
  readonly env?: NodeJS.ProcessEnv | undefined;
  /** Laid over `env` for `init` alone. */
  readonly initEnv?: NodeJS.ProcessEnv | undefined;
  /** A local state is the real file and not a copy, and the engine is never killed. For sessions that write or lock. */
  readonly live?: boolean | undefined;
  /** Go on when `init` reached the backend but could not install providers or modules. */
  readonly backendOnly?: boolean | undefined;
  /** Download no provider. For files that require none, since `init` still wants those that the state names. */
  readonly withoutProviders?: boolean | undefined;
  /** Ask the backend for its CLI workspaces even for the default one, which is there without asking. */
  readonly listsCliWorkspaces?: boolean | undefined;
  /** More `-var` and `-var-file` arguments, which OpenTofu needs as early as `init`. */
  readonly variableArguments?: readonly string[] | undefined;
}

export interface Session {
  readonly deployment: Deployment;
  readonly engine: Engine;
  readonly backend: ResolvedBackend;
  /** It holds the selected one. With `listsCliWorkspaces`, it is every CLI workspace that the backend lists. */
  readonly cliWorkspaces: readonly string[];
  /** Where the engine runs. */
  readonly directory: string;
  /** A private directory for plan files, deleted when the session ends. */
  readonly scratch: string;
  /** The real file's absolute path, with the local backend. It may not exist. */
  readonly localStateFile: string | undefined;
  /** Runs an engine command. OpenTofu's `state`, `workspace`, `show` and `output` get the deployment's variables. */
  run(args: readonly string[], options?: RunOptions): Promise<EngineRun>;
  flawIn(plan: ProcessResult): string | undefined;
  /** Puts real paths in place of the copy's. */
  unmask(text: string): string;
}

/** The backend as `init` resolved it. It may hold credentials. */
export interface ResolvedBackend {
  readonly type: string;
  /** What is not set is null or missing. */
  readonly config: Readonly<Record<string, unknown>>;
}

const initRecordSchema = lazySchema((z) =>
  z.object({ backend: z.object({ type: z.string(), config: z.record(z.string(), z.unknown()) }).optional() }),
);

/** The backend that `init` recorded. It records none for a workspace without a backend block. */
export function backendIn(directory: string): ResolvedBackend {
  const file = join(directory, '.terraform', 'terraform.tfstate');
  const record = fs.existsSync(file) ? initRecordSchema().parse(JSON.parse(fs.readFileSync(file, 'utf8'))) : {};
  return record.backend ?? { type: 'local', config: {} };
}

function pathIn(directory: string, setting: unknown, byDefault: string): string {
  return resolve(directory, typeof setting === 'string' ? setting : byDefault);
}

/** Where the local backend keeps the CLI workspaces other than the default one. */
function cliWorkspacesIn(directory: string, { config }: ResolvedBackend): string {
  return pathIn(directory, config.workspace_dir, 'terraform.tfstate.d');
}

function localStateIn(directory: string, backend: ResolvedBackend, cliWorkspace: string): string | undefined {
  if (backend.type !== 'local') return undefined;
  return cliWorkspace === DEFAULT_CLI_WORKSPACE
    ? pathIn(directory, backend.config.path, 'terraform.tfstate')
    : join(cliWorkspacesIn(directory, backend), cliWorkspace, 'terraform.tfstate');
}

const NAMED_AFTER_PATH =
  'Its state is named after the absolute path of its directory, so it cannot be found from a private copy. Name it after the relative path, as path_relative_to_include() does.';

/** Whether the state's address holds the copy's path, in whose random part no real address can share. */
function namesCopy({ type, config }: ResolvedBackend, { scratch }: WorkspaceCopy): boolean {
  const settings = Object.keys(backendType(type).location);
  return JSON.stringify(settings.map((name) => config[name])).includes(basename(dirname(scratch)));
}

/**
 * A first `init` that finds a state in a default local place offers to migrate it into the backend, and fails without an
 * answer. Such a state is a leftover, or belongs to a `local` backend, and must not move. So it is hidden from `init`.
 */
async function withoutLocalStates(directory: string, work: () => Promise<ProcessResult>): Promise<ProcessResult> {
  const paths = ['terraform.tfstate', 'terraform.tfstate.d'].map((name) => join(directory, name));
  const present = paths.filter((path) => fs.existsSync(path));
  for (const path of present) rename(path, `${path}.aside`);
  try {
    return await work();
  } finally {
    for (const path of present) {
      fs.rmSync(path, { recursive: true, force: true });
      rename(`${path}.aside`, path);
    }
  }
}

/** The commands that evaluate the backend or module sources without planning, and how many words name each. */
const COMMAND_WORDS: Readonly<Record<string, number>> = { init: 1, show: 1, output: 1, state: 2, workspace: 2 };
const PAST_THE_BACKEND = /Initializing the backend[^]*Initializing (provider plugins|modules)/;
const AT_THE_PROVIDERS = /^Initializing provider plugins/m;

/** Absent when the backend has no such CLI workspace: selecting it would create it. */
export async function startSession(
  workspace: WorkspaceCopy,
  driver: Driver,
  copy: PrivateCopy,
  request: SessionRequest & { readonly evaluatesEarly: boolean },
): Promise<Fact<Session>> {
  const { deployment, engine } = workspace;
  const early = request.evaluatesEarly ? [...variableArguments(deployment), ...(request.variableArguments ?? [])] : [];
  const run = async (args: readonly string[], options?: RunOptions): Promise<EngineRun> => {
    const words = COMMAND_WORDS[args[0] ?? ''];
    const all = words === undefined ? args : args.toSpliced(words, 0, ...early);
    const isFetched = args[0] !== 'init' || !driver.fetchesModule;
    const moduleDirectory = (): string | undefined => (isFetched ? driver.workingDirectory(workspace) : undefined);
    const ran = await driver.run(workspace, withVariablesInFiles(all, workspace, moduleDirectory), options);
    const env = Object.entries({ ...workspace.env, ...options?.env }).map(([name, value = '']) => `${name}=${value}`);
    const secrets = ran.ok ? [] : secretsAmong([...all, ...deployment.backendConfig, ...env]);
    return { ...ran, stderr: copy.unmask(ran.stderr), secrets };
  };
  const failure = (command: string, ran: ProcessResult): Fact<Session> =>
    unknown(`${engine} ${command} failed:\n${engineMessage(ran)}`);

  const initialise = (): Promise<ProcessResult> =>
    run([...initArguments(workspace), ...(request.withoutProviders ? [`-plugin-dir=${workspace.scratch}`] : [])], {
      env: request.initEnv,
    });
  let init = await initialise();
  if (!init.ok && /state\s+migration/.test(init.stderr))
    init = await withoutLocalStates(workspace.directory, initialise);
  // A first `init` empties a local state that the backend names by another path, and Terragrunt runs one in each
  // dependency before it reads the outputs there. A second `init` leaves it alone, and gets one dependency further.
  for (const restored = new Set<string>(); ;) {
    const emptied = copy.emptiedStates();
    for (const path of emptied) copy.copyAgain(path);
    if (init.ok || emptied.every((path) => restored.has(path))) break;
    for (const path of emptied) restored.add(path);
    init = await initialise();
  }
  if (!init.ok && !(request.backendOnly && PAST_THE_BACKEND.test(init.stdout))) return failure('init', init);

  const directory = driver.workingDirectory(workspace);
  const backend = backendIn(directory);
  const localState = localStateIn(directory, backend, deployment.cliWorkspace);
  // The copy leaves some folders out, which would make a state in one of them look absent.
  if (localState !== undefined)
    for (const path of [cliWorkspacesIn(directory, backend), localState]) copy.copyAgain(path);
  else if (namesCopy(backend, workspace)) return unknown(NAMED_AFTER_PATH);

  // `init` turns to providers only once it has read the state. If it failed earlier, or what it printed may be from a
  // unit's dependency, the listing is what shows that the backend was reached.
  const isReached = init.ok || (request.withoutProviders === true && AT_THE_PROVIDERS.test(init.stdout));
  const needsListing =
    request.listsCliWorkspaces === true ||
    !isReached ||
    deployment.cliWorkspace !== DEFAULT_CLI_WORKSPACE ||
    backendType(backend.type).hosted === true;
  const listing = needsListing ? await run(['workspace', 'list']) : undefined;
  if (listing && !listing.ok && !/workspaces not supported/i.test(listing.stderr)) {
    return init.ok ? failure('workspace list', listing) : failure('init', init);
  }
  const listed = [...(listing?.stdout ?? '').matchAll(/^[* ] (\S+)\r?$/gm)].map(([, name = '']) => name);
  const cliWorkspaces = listed.length > 0 ? listed : [DEFAULT_CLI_WORKSPACE];
  if (!cliWorkspaces.includes(deployment.cliWorkspace)) {
    return absent(`The backend has no CLI workspace "${deployment.cliWorkspace}", only ${listOf(cliWorkspaces)}.`);
  }

  // A file and not TF_WORKSPACE, which Terragrunt would pass on to the unit's dependencies.
  fs.mkdirSync(join(directory, '.terraform'), { recursive: true });
  fs.writeFileSync(join(directory, '.terraform', 'environment'), deployment.cliWorkspace);
  if (request.live && localState?.split(sep).includes('.terragrunt-cache')) {
    return unknown(
      'Its local state lies inside .terragrunt-cache, which is not kept. Give the unit a backend with an absolute path first.',
    );
  }
  if (localState !== undefined && request.live && !copy.linkToOriginal(localState)) {
    return unknown(
      'Writing a local state needs a symlink, which this system refuses. On Windows, turn on Developer Mode.',
    );
  }
  return found({
    deployment,
    engine,
    backend,
    cliWorkspaces,
    directory,
    scratch: workspace.scratch,
    localStateFile: localState && copy.originalOf(localState),
    run,
    flawIn: (plan) => driver.flawIn?.(plan),
    unmask: (text) => copy.unmask(text),
  });
}
