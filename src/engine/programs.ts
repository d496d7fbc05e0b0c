// The installed programs: which file a name runs, which variables an engine inherits, and which version it is.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, isAbsolute, join, resolve as resolvePath } from 'node:path';
import { memoize } from '../core/collections.js';
import { codeOf, UsageError } from '../core/errors.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import type { Programs } from '../core/settings.js';

function isRunnable(path: string): boolean {
  try {
    fs.accessSync(path, fs.constants.X_OK);
    return fs.statSync(path).isFile();
  } catch {
    return false;
  }
}

const BATCH_FILE = /\.(cmd|bat)$/i;

/** Windows adds the extension itself, and starts nothing without one. Elsewhere, as under WSL, `tofu.exe` is not `tofu`. */
function fileNamesOf(program: string, platform: NodeJS.Platform): string[] {
  if (platform !== 'win32' || /\.(exe|com|cmd|bat)$/i.test(program)) return [program];
  return ['exe', 'bat', 'cmd'].map((extension) => `${program}.${extension}`);
}

/** A copy of the environment on Windows keeps each name as it was written, such as `Path`. */
function variableIn(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name] ?? Object.entries(env).find(([key]) => key.toUpperCase() === name)?.[1];
}

/** Every file that a program's name could mean. The first is the one that runs. */
export function installationsOf(program: string, env: NodeJS.ProcessEnv, platform = process.platform): string[] {
  const names = fileNamesOf(program, platform);
  if (isAbsolute(program)) return names.filter(isRunnable);
  const directories = (variableIn(env, 'PATH') ?? '').split(delimiter).map((each) => each.replace(/^"(.*)"$/, '$1'));
  return [...new Set(directories.filter(isAbsolute))]
    .flatMap((directory) => names.map((name) => join(directory, name)))
    .filter(isRunnable);
}

export interface Launch {
  readonly file: string;
  readonly args: readonly string[];
  readonly windowsVerbatimArguments: boolean;
}

/**
 * What to start for a program. Given a bare name, Windows would look in the working directory, which is the estate's.
 * A batch file runs through cmd.exe, where quotes keep most characters text. An argument with any other is refused.
 */
export function launchOf(
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv,
  platform = process.platform,
): Fact<Launch> {
  const file = platform === 'win32' ? installationsOf(program, env, platform)[0] : program;
  if (file === undefined) return absent('it was not found');
  if (platform !== 'win32' || !BATCH_FILE.test(file)) return found({ file, args, windowsVerbatimArguments: false });
  if ([file, ...args].some((word) => /["%!\r\n]/.test(word))) {
    return unknown(
      `${file} is a batch file, which would change an argument that holds ", %, ! or a line break; use the .exe file`,
    );
  }
  // The program behind the batch file would take a last backslash to escape the quote.
  const line = [file, ...args].map((word) => `"${word.replace(/\\+$/, '$&$&')}"`).join(' ');
  const cmd = join(variableIn(process.env, 'SYSTEMROOT') ?? 'C:\\Windows', 'System32', 'cmd.exe');
  return found({ file: cmd, args: ['/d', '/v:off', '/s', '/c', `"${line}"`], windowsVerbatimArguments: true });
}

/** The file of git, whose arguments no batch file could pass on. Undefined when Windows has none. */
export function gitFile(env: NodeJS.ProcessEnv, platform = process.platform): string | undefined {
  return platform === 'win32' ? installationsOf('git.exe', env, platform)[0] : 'git';
}

// Each of these could send an engine to another state, make it write one, or put secrets in a log.
const WITHHELD =
  /^(TF_(WORKSPACE|DATA_DIR|CLI_ARGS(_.+)?|LOG(_.+)?|TEMP_LOG_PATH|REATTACH_PROVIDERS|PLUGIN_CACHE_(DIR|MAY_BREAK_DEPENDENCY_LOCK_FILE))|PWD|OLDPWD)$/i;

/** The engine settings in an environment that our runs do not inherit. */
export function withheldFrom(env: NodeJS.ProcessEnv): string[] {
  return Object.keys(env).filter((name) => name.startsWith('TF_') && WITHHELD.test(name));
}

/** Keeps credentials, `TF_VAR_*`, `TF_ENCRYPTION` and the CLI configuration. */
export function cleanEnvironment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(env).filter(([name]) => !WITHHELD.test(name));
  return { ...Object.fromEntries(kept), TF_IN_AUTOMATION: '1', TF_INPUT: '0', CHECKPOINT_DISABLE: '1' };
}

const BANNERS = { tofu: 'OpenTofu', terraform: 'Terraform', terragrunt: 'terragrunt version' } as const;

const versionsFoundWith = memoize((_env: NodeJS.ProcessEnv) => new Map<string, Fact<string>>());

/** By default it runs outside the estate, where a version manager's shim finds no pin file to act on. */
export async function installedVersion(
  name: keyof Programs,
  program: string,
  env: NodeJS.ProcessEnv,
  cwd = tmpdir(),
): Promise<Fact<string>> {
  const [known, key] = [versionsFoundWith(env), JSON.stringify([name, program, resolvePath(cwd)])];
  const version = known.get(key) ?? (await askVersion(name, program, env, cwd));
  if (version.kind === 'found') known.set(key, version);
  return version;
}

/** Every scan asks this, and loading execa takes longer than most scans, so it uses Node's own `execFile`. */
function askVersion(name: keyof Programs, program: string, env: NodeJS.ProcessEnv, cwd: string): Promise<Fact<string>> {
  const launch = launchOf(program, [name === 'terragrunt' ? '--version' : 'version'], env);
  if (launch.kind !== 'found') return Promise.resolve(launch);
  const { file, args, windowsVerbatimArguments } = launch.value;
  const options = { cwd, env: cleanEnvironment(env), timeout: 60_000, windowsVerbatimArguments };
  return new Promise((resolve) => {
    execFile(file, args, options, (error, stdout, stderr) => {
      const version = new RegExp(`^${BANNERS[name]} v?(\\d+\\.\\d+\\.\\d+)`, 'm').exec(stdout)?.[1];
      const [said = ''] = (stdout.trim() || stderr.trim() || (error?.message ?? 'nothing')).split(/\r?\n/);
      if (version) resolve(found(version));
      else if (codeOf(error) === 'ENOENT') resolve(absent('it was not found'));
      else resolve(unknown(`asked for its version, it said "${said}"`));
    });
  });
}

/** Refuses a missing engine. Also refuses a `terraform` that is really OpenTofu, or the reverse: we would compare an engine with itself. */
export async function requireEngine(
  name: 'tofu' | 'terraform',
  { programs, env, path }: { readonly programs: Programs; readonly env: NodeJS.ProcessEnv; readonly path: string },
  alternative = '',
): Promise<string | undefined> {
  const version = await installedVersion(name, programs[name], env, path);
  if (version.kind === 'found') return version.value;
  // A version manager's shim may know which version to run only in a workspace.
  if (version.kind === 'unknown' && !/"(OpenTofu|Terraform) v|EACCES/.test(version.reason)) return undefined;
  throw new UsageError(
    `${programs[name]} cannot serve as ${BANNERS[name]}: ${version.reason}. Install it, or give its path with --${name}.${alternative}`,
  );
}
