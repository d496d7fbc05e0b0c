// How a kind of workspace reaches the engine: directly, or through Terragrunt.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { needsHiding, type Deployment } from '../core/deployment.js';
import type { Programs } from '../core/settings.js';
import { quote } from '../hcl/quote.js';
import type { ProcessResult } from './subprocess.js';

export type Engine = 'terraform' | 'tofu';

export interface RunOptions {
  /** Laid over the session's environment. Undefined removes a variable. */
  readonly env?: NodeJS.ProcessEnv | undefined;
  readonly input?: string | Iterable<Buffer> | undefined;
  /** Takes standard output as it comes, in place of `stdout`. Not for a command that takes the lock. */
  readonly onOutput?: ((chunk: Buffer) => void) | undefined;
  /** The command takes the state lock, so it must be left to end by itself. */
  readonly holdsLock?: boolean | undefined;
  /** Run it even after Ctrl-C or the time-out. For the short check on a lock. */
  readonly despiteInterrupt?: boolean | undefined;
}

/** A workspace in a private copy of the estate. */
export interface WorkspaceCopy {
  readonly deployment: Deployment;
  readonly engine: Engine;
  readonly programs: Programs;
  /** The copy's root, and the workspace in it. Both are absolute. */
  readonly root: string;
  readonly directory: string;
  /** A private directory that is deleted when the session ends. */
  readonly scratch: string;
  /** What `execute` passes on. */
  readonly env: NodeJS.ProcessEnv;
  /** Runs a program in `directory`, under the session's time-out and interrupt. */
  execute(program: string, args: readonly string[], options?: RunOptions): Promise<ProcessResult>;
}

export interface Driver {
  /** Runs one engine command, `init` included. Standard output must be the engine's alone. */
  run(workspace: WorkspaceCopy, args: readonly string[], options?: RunOptions): Promise<ProcessResult>;
  /** Where the engine runs, and keeps `.terraform`. It is asked after `init`. */
  workingDirectory(workspace: WorkspaceCopy): string;
  /** A sentence on why a plan that succeeded proves nothing, such as that it was made from mock outputs. */
  flawIn?(plan: ProcessResult): string | undefined;
  /** It writes outside the workspace's own directory, so each session needs the whole copy refreshed. */
  readonly needsFreshCopy?: boolean;
  /** The root module may not be there until `init` has run. */
  readonly fetchesModule?: boolean;
}

export const directDriver: Driver = {
  run: (workspace, args, options) => workspace.execute(workspace.programs[workspace.engine], args, options),
  workingDirectory: (workspace) => workspace.directory,
};

/** The backend settings that may hold a secret and are not strings. The engines parse their values as HCL. */
const OBJECT_SETTING = /^(headers|assume_role(_with_web_identity)?|endpoints|shared_credentials_files)$/;

/** The arguments of `init`. It never migrates a state, and a secret setting goes in a file instead of the argument list. */
export function initArguments({ deployment, scratch }: WorkspaceCopy): string[] {
  const settings = deployment.backendConfig.map((entry, index) => {
    if (!entry.includes('=') || !needsHiding(entry)) return entry;
    const file = join(scratch, `${index}.tfbackend`);
    const [key = '', value = ''] = entry.split(/=(.*)/s);
    writeFileSync(file, `${key} = ${OBJECT_SETTING.test(key) ? value : quote(value)}\n`, { mode: 0o600 });
    return file;
  });
  const backend = settings.map((entry) => `-backend-config=${entry}`);
  return ['init', '-input=false', '-no-color', '-reconfigure', ...backend];
}

export function variableArguments({ varFiles, variables }: Deployment): string[] {
  return [...varFiles.map((file) => `-var-file=${file}`), ...variables.map((setting) => `-var=${setting}`)];
}
