// State locks that an engine command meets or leaves behind: whose they are, and the commands that remove them.
// We never remove one ourselves, since we cannot be sure that its holder has ended.
import fs from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { backendType } from '../core/backends.js';
import { DEFAULT_CLI_WORKSPACE, shownBackendConfig } from '../core/deployment.js';
import { shellWord } from '../core/prose.js';
import type { Driver, RunOptions, WorkspaceCopy } from './driver.js';
import { backendIn } from './session.js';
import type { ProcessResult } from './subprocess.js';

export interface LockWatch {
  /** The workspace's real directory, where the user will run the commands that we give. */
  readonly directory: string;
  readonly throughTerragrunt: boolean;
  /** Whether the engine's `state` commands take variables. */
  readonly evaluatesEarly: boolean;
  /** Told of each lock that is left, with a message whose first line stands alone. */
  onLeft(message: string): void;
}

interface LockHolder {
  readonly id: string;
  readonly who?: string | undefined;
  readonly operation?: string | undefined;
  readonly created?: Date | undefined;
}

/** The second form comes from `init`, which locks while it creates an empty state. */
const NOT_ACQUIRED = /Error acquiring the state lock|failed to lock/i;
/** The engines print this and still exit 0. */
const NOT_RELEASED = /Error releasing the state lock/;

/** The engines cannot show a lock. This asks for it, and then finds no such provider and writes nothing. */
export const LOCK_PROBE = [
  '-no-color',
  '-auto-approve',
  'tofu-migrate.invalid/no/such',
  'tofu-migrate.invalid/no/other',
];

function takesLock(args: readonly string[]): boolean {
  const writesState = args[0] === 'state' && (args[1] === 'push' || args[1] === 'replace-provider');
  return writesState || args.some((word) => /^--?lock($|=(?!false$))/.test(word));
}

/** The lock in an engine's error, if the error tells of one. A backend that is merely unreachable gives none. */
export function holderIn(stderr: string): LockHolder | undefined {
  const text = stripVTControlCharacters(stderr).replace(/^│ ?/gm, '');
  const field = (name: string): string | undefined =>
    new RegExp(`Lock Info:[^]*? ${name}: *(.*)`).exec(text)?.[1]?.trim() || undefined;
  // For an http backend, Terraform 1.5 describes its own request under "Lock Info", and gives the holder's id here.
  const id = /already\s+locked:\s+ID=(\S+)/.exec(text)?.[1] ?? field('ID');
  if (id === undefined || /already\s+locked,\s+failed/.test(text)) return undefined;
  if (id !== field('ID')) return { id };
  const created = new Date((field('Created') ?? '').replace(/ [A-Z]+$/, ''));
  return { id, who: field('Who'), operation: field('Operation'), created: created.getTime() > 0 ? created : undefined };
}

function describeHolder({ id, who, operation, created }: LockHolder): string {
  const since = created && ` since ${created.toISOString().replace(/\.\d+/, '')}`;
  return `The lock's id is ${id}${who ? `; ${who} holds it${operation ? ` for ${operation}` : ''}${since ?? ''}` : ''}.`;
}

/** Commands for the user. `force-unlock` acts on whatever state the last `init` there chose. */
function unlockCommands(
  { deployment, engine }: WorkspaceCopy,
  { directory, throughTerragrunt }: LockWatch,
  id: string,
): string[] {
  const { cliWorkspace, backendVariables } = deployment;
  const select = cliWorkspace === DEFAULT_CLI_WORKSPACE ? '' : `TF_WORKSPACE=${shellWord(cliWorkspace)} `;
  if (deployment.destination !== undefined)
    return [`${engine} init`, `${select}${engine} force-unlock ${shellWord(id)}`];
  if (throughTerragrunt) return [`${select}terragrunt force-unlock ${shellWord(id)}`];

  // An `init` by the other engine would choose new provider versions, so the lock file decides and stays as it is.
  const lockFile = join(directory, '.terraform.lock.hcl');
  const locked = fs.existsSync(lockFile) ? fs.readFileSync(lockFile, 'utf8') : undefined;
  const isTerraform = locked?.includes('"registry.terraform.io/') && !locked.includes('"registry.opentofu.org/');
  const variables = isTerraform ? [] : (backendVariables?.files ?? []).map((file) => `-var-file=${file}`);
  const command = (...words: string[]): string =>
    [isTerraform ? 'terraform' : 'tofu', ...words.map(shellWord)].join(' ');
  const backend = shownBackendConfig(deployment).map((entry) => `-backend-config=${entry}`);
  return [
    command('init', '-reconfigure', ...(locked === undefined ? [] : ['-lockfile=readonly']), ...backend, ...variables),
    select + command('force-unlock', ...variables, id),
  ];
}

function adviceOn(holder: LockHolder, copy: WorkspaceCopy, watch: LockWatch, startedAt: Date): string {
  // An SDK that loses the reply to its request for the lock asks again, and is then refused by its own lock.
  const isOurs = holder.who?.endsWith(`@${hostname()}`) && holder.created && holder.created >= startedAt;
  const { workspace, destination } = copy.deployment;
  const own = workspace === '.' ? "the estate's directory" : workspace;
  const place =
    destination === undefined
      ? own
      : `an empty directory whose main.tf has only the backend block of --to, filled in for ${destination} (the files in ${own} still name the source)`;
  return [
    describeHolder(holder),
    ...(isOurs ? ['It was taken on this machine while this command ran, so it is most likely its own.'] : []),
    `Once you are sure that its holder has ended, run this in ${place}:`,
    ...unlockCommands(copy, watch, holder.id),
  ].join('\n');
}

/** A driver whose errors begin with what to do about a lock, and which looks for a lock after any doubtful end. */
export function watchingLocks(driver: Driver, watch: LockWatch): Driver {
  const run = async (
    workspace: WorkspaceCopy,
    args: readonly string[],
    options?: RunOptions,
  ): Promise<ProcessResult> => {
    const { engine } = workspace;
    const startedAt = new Date();
    const holdsLock = takesLock(args);
    const result = await driver.run(workspace, args, { ...options, holdsLock });
    const { ok, stderr } = result;
    const [isRefused, isUnreleased] = [!ok && NOT_ACQUIRED.test(stderr), NOT_RELEASED.test(stderr)];
    if (!isRefused && !isUnreleased && (ok || !holdsLock)) return result;

    const withAdvice = (advice: string): ProcessResult => ({ ...result, stderr: `${advice}\n${stderr}` });
    // A failed `init` records no backend.
    const afterInit = args[0] === 'init' ? undefined : backendIn(driver.workingDirectory(workspace)).type;
    const selfReleasing = backendType(afterInit ?? (stderr.includes('in Postgres') ? 'pg' : '')).selfReleasingLock;
    if (isRefused) {
      const holder = holderIn(stderr);
      return holder ? withAdvice(selfReleasing ?? adviceOn(holder, workspace, watch, startedAt)) : result;
    }
    if (selfReleasing !== undefined) return result;

    const variables = watch.evaluatesEarly ? args.filter((word) => /^-var(-file)?=/.test(word)) : [];
    const probe = await driver.run(workspace, ['state', 'replace-provider', ...variables, ...LOCK_PROBE], {
      env: options?.env,
      holdsLock: true,
      despiteInterrupt: true,
    });
    const holder = holderIn(probe.stderr);
    const isUnknown = NOT_RELEASED.test(probe.stderr) || (isUnreleased && NOT_ACQUIRED.test(probe.stderr));
    if (!holder && !isUnknown) return result;
    const command = [engine, ...args.slice(0, args[0] === 'state' ? 2 : 1)].join(' ');
    const message = [
      `${command} ${ok ? 'did its work' : 'failed'}, and ${holder ? 'left' : 'may have left'} the state locked.`,
      holder
        ? adviceOn(holder, workspace, watch, startedAt)
        : 'The backend does not say what the lock is. Run this again once it answers, to get the command that removes it.',
    ].join('\n');
    watch.onLeft(message);
    return withAdvice(message);
  };
  return { ...driver, run };
}
