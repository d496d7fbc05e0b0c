// Splits the command line that was typed, and writes one that repeats a run.
import type { Choices } from '../app/settings.js';
import { UsageError } from '../core/errors.js';
import { shellWord } from '../core/prose.js';
import { FLAG_OF } from './flags.js';

/** Splits a command's arguments at `--`: what follows is for the engine. */
export function splitEngineArguments(argv: readonly string[]): { own: string[]; engineArguments: string[] } {
  const at = argv.includes('--') ? argv.indexOf('--') : argv.length;
  return { own: argv.slice(0, at), engineArguments: argv.slice(at + 1) };
}

interface Token {
  readonly flag?: string;
  readonly input: string;
}

/** They change how a run is shown or started, and not what it plans. */
const NOT_REPEATED = ['dry-run', 'yes', 'resume', 'json', 'format', 'out', 'verbose'];

/**
 * The `arguments` of a result, from oclif's tokens. Paths are kept only where there are several estates, since a
 * report names a single one as its reader would. The engine's arguments may be secret, so they are not recorded.
 */
export function argumentsOf(
  { raw, flags }: { readonly raw: readonly Token[]; readonly flags: Readonly<Record<string, unknown>> },
  engineArguments: readonly string[],
  several = false,
): string[] {
  const words = raw.flatMap(({ flag, input }) => {
    if (flag === undefined) return [];
    if (NOT_REPEATED.includes(flag) || (flag === 'from-file' && !several)) return [];
    return typeof flags[flag] === 'boolean' ? [`--${flags[flag] ? '' : 'no-'}${flag}`] : [`--${flag}`, input];
  });
  const paths = raw.flatMap(({ flag, input }) => (several && flag === undefined ? [input] : []));
  return [...paths, ...words, ...(engineArguments.length > 0 ? ['--', 'ARGUMENTS'] : [])];
}

/** What `--verify` asks for, if it was given. */
export function rehearsalOf(
  flags: { readonly verify: boolean; readonly 'tofu-only': boolean },
  engineArguments: readonly string[],
): { tofuOnly: boolean; engineArguments: readonly string[] } | undefined {
  if (flags.verify) return { tofuOnly: flags['tofu-only'], engineArguments };
  if (engineArguments.length > 0)
    throw new UsageError('Arguments after "--" go to the engine, which only runs with --verify.');
  return undefined;
}

/** The flags behind these choices. */
export function flagsOf(choices: Choices): Record<string, unknown> {
  const flags = Object.entries(FLAG_OF).map(([key, flag]) => [flag, choices[key as keyof Choices]] as const);
  return { ...Object.fromEntries(flags), runner: choices.runners?.map(({ path, engine }) => `${path}=${engine}`) };
}

/** One entry for each value. A switch that is false is written `--no-`. */
function flagWords(flags: Readonly<Record<string, unknown>>): [flag: string, value?: string][] {
  return Object.entries(flags).flatMap(([flag, value]): [string, string?][] => {
    if (value === undefined) return [];
    if (typeof value === 'boolean') return [[value ? `--${flag}` : `--no-${flag}`]];
    const values = [value].flat().map(String);
    return (flag === 'steps' ? [values.join(',')] : values).map((each) => [`--${flag}`, each]);
  });
}

/** Flags as they would be typed. */
export function writtenFlags(flags: Readonly<Record<string, unknown>>): string[] {
  return flagWords(flags).map(([flag, value]) => (value === undefined ? flag : `${flag} ${shellWord(value)}`));
}

/** Flags as arguments for another command of ours. */
export function argvOf(flags: Readonly<Record<string, unknown>>): string[] {
  return flagWords(flags).map((words) => words.join('='));
}

/** The command that makes these choices without a question. It stays on one line, so that it can be copied. */
export function commandLineOf(
  command: string,
  path: string,
  flags: Readonly<Record<string, unknown>>,
  engineArguments: readonly string[],
): string {
  const place = path === '.' ? [] : [shellWord(path)];
  const after = engineArguments.length > 0 ? ['--', ...engineArguments.map(shellWord)] : [];
  return ['tofu-migrate', command, ...place, ...writtenFlags(flags), '--yes', ...after].join(' ');
}
