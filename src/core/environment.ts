import { homedir } from 'node:os';

/** The value of the first of these environment variables that is set and not empty. */
export function setting(env: NodeJS.ProcessEnv, ...names: string[]): string | undefined {
  return names.map((name) => env[name]).find((value) => value !== undefined && value !== '');
}

export function homeOf(env: NodeJS.ProcessEnv): string {
  return setting(env, process.platform === 'win32' ? 'USERPROFILE' : 'HOME') ?? homedir();
}

/** Without `SHELL`, oclif starts PowerShell twice on Windows to learn the shell's name. This stands in until a command starts. */
export const NO_SHELL = 'tofu-migrate-no-shell';
