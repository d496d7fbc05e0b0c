// Where tofu looks for its configuration and for providers that were put in place by hand.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { delimiter, join, relative, resolve, sep } from 'node:path';
import { compareText } from '../../core/collections.js';
import { homeOf, setting } from '../../core/environment.js';
import { leavesEstate } from '../../core/paths.js';
import { isDirectory } from '../../tree/walk.js';

const WINDOWS = process.platform === 'win32';

export function namesIn(directory: string): string[] {
  return isDirectory(directory) ? readdirSync(directory).sort(compareText) : [];
}

/** An existing file's path relative to the estate, if it lies there. */
export function pathInEstate(root: string, file: string): string | undefined {
  const path = relative(root, realpathSync(file)).split(sep).join('/');
  return leavesEstate(path) ? undefined : path;
}

function ownDirectory(env: NodeJS.ProcessEnv): string {
  return WINDOWS ? join(env.APPDATA ?? homeOf(env), 'terraform.d') : join(homeOf(env), '.terraform.d');
}

function under(base: string | undefined, ...names: string[]): string[] {
  return base ? [join(base, ...names)] : [];
}

/** The file that the environment names, which replaces all the others. */
export function namedConfigFile(env: NodeJS.ProcessEnv): string | undefined {
  const named = setting(env, 'TF_CLI_CONFIG_FILE', 'TERRAFORM_CONFIG');
  return named && resolve(named);
}

/** The files that exist, in the order in which they are merged. */
export function configFiles(env: NodeJS.ProcessEnv, engine: 'tofu' | 'terraform' = 'tofu'): string[] {
  const named = namedConfigFile(env);
  if (named) return existsSync(named) ? [named] : [];
  const candidates = WINDOWS
    ? [...under(env.APPDATA, 'tofu.rc'), ...under(env.APPDATA, 'terraform.rc')]
    : [
        join(homeOf(env), '.tofurc'),
        join(homeOf(env), '.terraformrc'),
        ...under(env.XDG_CONFIG_HOME, 'opentofu', 'tofurc'),
      ];
  const isRead = (path: string): boolean => engine === 'tofu' || !/tofu(\.?rc)?$/.test(path);
  const directories = [ownDirectory(env), ...under(env.XDG_CONFIG_HOME, 'opentofu')]
    .filter(isRead)
    .filter(isDirectory)
    .slice(0, 1);
  const merged = directories.flatMap((directory) => namesIn(directory).map((name) => join(directory, name)));
  return [
    ...candidates.filter(isRead).filter(existsSync).slice(0, 1),
    ...merged.filter((path) => /\.tfrc(\.json)?$/.test(path)),
  ];
}

/** The user's own plugin directories, which hold credentials programs too. */
export function pluginDirectories(env: NodeJS.ProcessEnv): string[] {
  return [join(ownDirectory(env), 'plugins'), ...under(env.XDG_DATA_HOME, 'opentofu', 'plugins')];
}

/** What tofu treats as filesystem mirrors when there is no `provider_installation` block. */
export function impliedMirrors(env: NodeJS.ProcessEnv): string[] {
  return [...pluginDirectories(env), ...systemDirectories(env).map((base) => join(base, 'plugins'))].filter(
    isDirectory,
  );
}

function systemDirectories(env: NodeJS.ProcessEnv): string[] {
  if (WINDOWS) return under(env.APPDATA, 'HashiCorp', 'Terraform');
  if (process.platform === 'darwin') {
    return [homeOf(env), '/'].map((base) => join(base, 'Library', 'Application Support', 'io.terraform'));
  }
  const own = setting(env, 'XDG_DATA_HOME') ?? join(homeOf(env), '.local', 'share');
  const shared = setting(env, 'XDG_DATA_DIRS')?.split(delimiter) ?? ['/usr/local/share', '/usr/share'];
  return [own, ...shared].map((base) => join(base, 'terraform'));
}
