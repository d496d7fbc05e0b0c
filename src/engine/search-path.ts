import fs from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

function isRunnable(path: string): boolean {
  try {
    fs.accessSync(path, fs.constants.X_OK);
    return fs.statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Windows adds the extension itself, and starts nothing without one. Elsewhere, as under WSL, `tofu.exe` is not `tofu`. */
function fileNameOf(program: string, platform: NodeJS.Platform): string {
  return platform === 'win32' && !/\.(exe|com)$/i.test(program) ? `${program}.exe` : program;
}

/** Every file that a program's name could mean. The first is the one that runs. */
export function installationsOf(program: string, env: NodeJS.ProcessEnv, platform = process.platform): string[] {
  const name = fileNameOf(program, platform);
  if (isAbsolute(name)) return [name].filter(isRunnable);
  const searchPath = env.PATH ?? Object.entries(env).find(([key]) => key.toUpperCase() === 'PATH')?.[1] ?? '';
  const directories = searchPath.split(delimiter).map((directory) => directory.replace(/^"(.*)"$/, '$1'));
  return [...new Set(directories.filter(isAbsolute))].map((directory) => join(directory, name)).filter(isRunnable);
}

/** What to start for a program. Given a bare name, Windows would look in the working directory, which is the estate's. */
export function fileToRun(program: string, env: NodeJS.ProcessEnv, platform = process.platform): string {
  if (platform !== 'win32') return program;
  // A path that cannot exist makes a missing program fail as it does elsewhere.
  return installationsOf(program, env, platform)[0] ?? join(process.execPath, 'missing');
}
