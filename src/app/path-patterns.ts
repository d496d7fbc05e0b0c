// The patterns of `--include` and `--exclude`, as people type and mistype them.
import { UsageError } from '../core/errors.js';
import { pathMatcher } from '../core/globs.js';
import { joinPath } from '../core/paths.js';
import { listOf } from '../core/prose.js';
import type { Settings } from '../core/settings.js';
import type { Tree } from '../tree/tree.js';
import { noticeOnce } from '../ui/terminal.js';

type Patterns = Pick<Settings, 'include' | 'exclude'>;

const COMMA_OUTSIDE_BRACES = /,(?![^{]*\})/;

/** `a, b` is a list of two, unless the estate really has such a name. */
export function withListsSplit<T extends Patterns>(settings: T, tree: Tree): T {
  const split = (glob: string): string[] => {
    const parts = glob.split(COMMA_OUTSIDE_BRACES).flatMap((part) => part.trim() || []);
    const whole = parts.length === 0 || parts[0] === glob;
    return whole || tree.exists(joinPath('.', glob)) || tree.files.some(pathMatcher([glob])) ? [glob] : parts;
  };
  return { ...settings, include: settings.include.flatMap(split), exclude: settings.exclude.flatMap(split) };
}

/** An exclusion that matches nothing is only pointed out, since one pattern may serve several estates. */
export function checkPatterns({ include, exclude }: Patterns, paths: readonly string[], tree: Tree): void {
  const matchesNothing = (glob: string): boolean => !paths.some(pathMatcher([glob]));
  const hint = (): string => `Paths are relative to the estate: ${listOf([...new Set(paths)], 3)}.`;
  const unmatched = include.find(matchesNothing);
  if (unmatched !== undefined) throw new UsageError(`The include pattern "${unmatched}" matches nothing. ${hint()}`);
  for (const glob of exclude) {
    if (!matchesNothing(glob) || tree.files.some(pathMatcher([glob]))) continue;
    noticeOnce(`The exclude pattern "${glob}" matches nothing, so it leaves nothing out. ${hint()}`);
  }
}
