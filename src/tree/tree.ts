import type { Fact } from '../core/fact.js';
import { childOf, foldName } from '../core/paths.js';
import type { TextFile } from './text-file.js';

/** The estate's files, read only. A path may climb out with `..`, for modules that live elsewhere. */
export interface Tree {
  /** The estate's real, absolute path. */
  readonly root: string;
  /** Every file that is neither ignored by git nor generated, sorted. */
  readonly files: readonly string[];
  /** Directories that could not be listed, with the reason. */
  readonly unlisted: ReadonlyMap<string, string>;
  /** Submodules, worktrees and clones inside the estate. Each is an estate of its own, so `files` leaves it out. */
  readonly repositories: readonly string[];
  /** The files read so far that have more than one hard link. */
  readonly hardLinked: ReadonlySet<string>;
  /** The names of a directory's files. Ignored ones are left out, unless the whole directory is ignored or generated. */
  filesIn(directory: string): readonly string[];
  /** The names of everything in a directory, ignored or not. */
  entriesIn(directory: string): readonly string[];
  /** Whether a file or directory exists, ignored or not. Where the disk ignores case, so does this. */
  exists(path: string): boolean;
  /** Whether git would ignore a file at this path, were it there. */
  ignores(path: string): boolean;
  /** The same object each time, so that results can be remembered by it. */
  read(path: string): Fact<TextFile>;
  /** The path with every symlink followed, and spelled as its directory lists it. It may leave the estate. */
  realPath(path: string): string;
  /** Whether a path, with its symlinks followed, leads out of the estate or into another repository. It is never written. */
  isOutside(path: string): boolean;
  /** Every path by which the estate reaches this file. */
  aliasesOf(path: string): readonly string[];
  /** The files on disk with those of `repositories` among them, to see who else uses something. Never edit by it. */
  withRepositories(): Tree;
}

/** The path of what exists under names that differ from these in case or Unicode form alone. */
function otherSpellingOf(tree: Tree, path: string): string | undefined {
  let spelled = '.';
  for (const name of path.split('/')) {
    const names = name === '..' ? [name] : tree.entriesIn(spelled);
    const listed = names.includes(name) ? name : names.find((each) => foldName(each) === foldName(name));
    if (listed === undefined) return undefined;
    spelled = childOf(spelled, listed);
  }
  return spelled === path ? undefined : spelled;
}

/** Says that a path does not exist, and why it may have worked on someone's laptop. */
export function describeMissing(tree: Tree, path: string): string {
  const other = otherSpellingOf(tree, path);
  if (other === undefined) return `${path} does not exist`;
  const difference = other.normalize() === path.normalize() ? 'the Unicode form of its accents' : 'case';
  return `${path} does not exist; ${other} does, and differs only in ${difference}`;
}
