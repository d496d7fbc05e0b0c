import { sortedUnique } from '../../core/collections.js';
import { pathMatcher } from '../../core/globs.js';
import { directoryOf, isWithin } from '../../core/paths.js';

interface Globs {
  readonly include: string[];
  readonly exclude: string[];
}

/** Short `--include` and `--exclude` lists that choose just these workspaces. */
export function globsChoosing(chosen: readonly string[], all: readonly string[]): Globs {
  const picked = new Set(chosen);
  const others = all.filter((path) => !picked.has(path));
  const include = widened(chosen, others);
  // A pattern covers what lies below it, so workspaces nested in a chosen one are named too.
  const nested = others.filter((path) => include.some((directory) => directory !== '.' && isWithin(directory, path)));
  const exclude = widened(nested, chosen).map((path) =>
    chosen.some((each) => isWithin(path, each)) ? alone(path) : path,
  );
  const [included, excluded] = [pathMatcher(include), pathMatcher(exclude)];
  // A name such as `[ab]` is also a glob, which matches other names.
  const exact = all.every((path) => (included(path) && !excluded(path)) === picked.has(path));
  return exact ? { include, exclude } : { include: chosen.map(alone), exclude: [] };
}

/** The pattern for a directory without what lies below it. */
function alone(path: string): string {
  return path === '.' ? path : `${path}/.`;
}

/** Each path, or the highest directory above it that holds none of `others`. */
function widened(paths: readonly string[], others: readonly string[]): string[] {
  const mixed = new Set(['.']);
  for (const other of others) for (let path = other; !mixed.has(path); path = directoryOf(path)) mixed.add(path);
  const highest = (path: string): string => (mixed.has(directoryOf(path)) ? path : highest(directoryOf(path)));
  return sortedUnique(paths.map(highest));
}
