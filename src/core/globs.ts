import picomatch from 'picomatch';
import { directoryOf, joinPath } from './paths.js';

/** Matches a path that one of the globs names, or that lies below one. `.` and `a/b/.` name that directory alone. */
export function pathMatcher(written: readonly string[]): (path: string) => boolean {
  // A keyboard and a Mac's tab completion give different bytes for one accented letter.
  const globs = written.map((glob) => glob.normalize());
  const isExact = (glob: string): boolean => /[/\\]\.$/.test(glob) || joinPath('.', glob) === '.';
  const exact = new Set(globs.filter(isExact).map((glob) => joinPath('.', glob)));
  const patterns = globs.filter((glob) => !isExact(glob)).map((glob) => joinPath('.', glob));
  // Real directory names hold glob characters too, such as `[id]` or `(old)`.
  const literal = new Set(patterns);
  const isBelowLiteral = (path: string): boolean =>
    literal.has(path) || (path.includes('/') && isBelowLiteral(directoryOf(path)));
  const matches = picomatch(
    patterns.flatMap((pattern) => [pattern, `${pattern}/**`]),
    { dot: true },
  );
  return (listed) => {
    const path = listed.normalize();
    return exact.has(path) || isBelowLiteral(path) || matches(path) || (path === '.' && literal.has('**'));
  };
}

/** For waivers and runners, where `.` means the whole estate. */
export function subtreeMatcher(globs: readonly string[]): (path: string) => boolean {
  return pathMatcher(globs.map((glob) => (joinPath('.', glob) === '.' ? '**' : glob)));
}
