// Directories as scripts write them, turned into paths in the estate. `*` stands for what cannot be known.
import { directoryOf, joinPath } from '../../core/paths.js';

export const ANYWHERE = '*';

/** Marks a path that is relative to the estate's root. No real path contains this character. */
export const ROOT = '\0';
const MAX_ALTERNATIVES = 500;
/** Variables that each hold the last one twice double in length. */
const MAX_VALUE_LENGTH = 10_000;
const TOO_MANY = `${MAX_ALTERNATIVES} possible values`;
const EXPANSION =
  /\$\{(\w+)(?:[^{}]|\{[^{}]*\})*\}|\$(\w+|[@*])|\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`|\{\}/;

/** Notes that a limit was passed, and gives the one value that stands for all. */
type UnknownPast = (limit: string) => readonly string[];

/** The texts that `text` may expand to. `lookUp` gives a variable's expanded values, or nothing if it has none. */
export function expand(
  text: string,
  file: string,
  lookUp: (key: string) => readonly string[],
  unknownPast: UnknownPast,
): string[] {
  const match = EXPANSION.exec(text);
  if (!match) return [text];
  const key = match[1] ?? match[2];
  const known = key === undefined ? [] : lookUp(key);
  let heads = known.length > 0 ? known : [builtIn(key ?? match[0], file)];
  const tails = expand(text.slice(match.index + match[0].length), file, lookUp, unknownPast);
  if (heads.length * tails.length > MAX_ALTERNATIVES) heads = unknownPast(TOO_MANY);
  else if (heads.some((head) => head.length > MAX_VALUE_LENGTH)) heads = unknownPast(`${MAX_VALUE_LENGTH} characters`);
  return [...new Set(heads.flatMap((head) => tails.map((tail) => text.slice(0, match.index) + head + tail)))];
}

/** The shell idioms for the repository's root, the working directory and the script's own directory. */
function builtIn(written: string, file: string): string {
  if (written.includes('rev-parse --show-toplevel')) return ROOT;
  if (/^(PWD|CURDIR|\$\( ?pwd\))$/.test(written)) return '.';
  if (!/dirname.*(\$\{?0|BASH_SOURCE)/s.test(written)) return ANYWHERE;
  return `${ROOT}/${directoryOf(file)}${/(?:\/\.\.)+/.exec(written)?.[0] ?? ''}`;
}

/** The part of a path after its last directory with a variable in it: `bin/x.sh` of `$ROOT/bin/x.sh`. */
export function literalTailOf(path: string): string {
  const expansion = path.slice(0, path.lastIndexOf('/') + 1).search(/[$})][^$})]*$/);
  return expansion === -1 ? path : path.slice(path.indexOf('/', expansion) + 1);
}

/** Where changing to each of `steps` from each of `directories` leads. */
export function changeDirectories(
  directories: readonly string[],
  steps: readonly string[],
  unknownPast: UnknownPast,
): string[] {
  const from = directories.length * steps.length > MAX_ALTERNATIVES ? unknownPast(TOO_MANY) : directories;
  const reached = steps.flatMap((step) => {
    if (step.startsWith(ROOT)) return [joinPath('.', `.${step.slice(1)}`)];
    if (/^[/~]/.test(step)) return [ANYWHERE];
    // An unknown start may be absolute, and what lies above an unknown directory is unknown too.
    if (step.startsWith('*') && !step.startsWith('*/') && step !== '*') return [step];
    return from.map((directory) =>
      directory.endsWith('*') && step.startsWith('..') ? ANYWHERE : joinPath(directory, step),
    );
  });
  return [...new Set(reached)];
}

export function matcherOf(pattern: string): (path: string) => boolean {
  const source = pattern
    .replace(/[.+?^${}()|[\]\\]/g, '\\$&')
    .replace(/^(\*\/)+/, '(?:\0/)?')
    .replace(/\*+|\0/g, '.*');
  const expression = new RegExp(`^${source}$`, 's');
  return (path) => expression.test(path);
}
