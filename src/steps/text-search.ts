// A text search of the whole estate, for uses of a name that none of our parsers would see.
import { valueOf } from '../core/fact.js';
import { lineStart, type Range } from '../core/range.js';
import type { Tree } from '../tree/tree.js';
import { findUnreadableFiles, unreadablePipeline } from './pipelines/unreadable.js';
import type { Step } from './step.js';

export interface TextMatch extends Range {
  readonly file: string;
  /** The whole file. */
  readonly text: string;
}

const NOT_SEARCHED =
  /\.(md|mdx|rst|adoc|txt|png|jpe?g|gif|svg|pdf|zip|gz|tfstate)$|(^|\/)(\.\w*ignore|\.gitattributes|CODEOWNERS)$/i;

/** Names the scripts and settings that the search cannot read. In a migration, the pipelines step does this. */
export const unsearchedFiles: Step = {
  name: 'read',
  rules: [unreadablePipeline],
  run: ({ estate }) => ({ findings: findUnreadableFiles(estate) }),
};

/** The matches of a global pattern outside prose and comment lines. A file that symlinks share counts once. */
export function searchEstate(tree: Tree, pattern: RegExp): TextMatch[] {
  const files = new Set(tree.files.filter((path) => !NOT_SEARCHED.test(path)).map((path) => tree.realPath(path)));
  return [...files].flatMap((file) => {
    const text = valueOf(tree.read(file))?.text ?? '';
    return [...text.matchAll(pattern)]
      .filter(({ index }) => !/^\s*(#|\/\/)/.test(text.slice(lineStart(text, index), index)))
      .map(({ index, 0: match }) => ({ file, text, start: index, end: index + match.length }));
  });
}
