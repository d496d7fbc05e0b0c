import type { Finding } from '../core/finding.js';
import { pathMatcher } from '../core/globs.js';
import { joinPath } from '../core/paths.js';
import { lineStart } from '../core/range.js';
import type { Settings } from '../core/settings.js';
import type { Tree } from '../tree/tree.js';

const WAIVING_COMMENT = /^\s*(?:#|\/\/|\/\*)\s*tofu-migrate:\s*ignore\s+([\w-]+(?:\s*,\s*[\w-]+)*)/;

/** A finding is waived by `--ignore`, by rule and path in the configuration file, or by a comment on the line above. */
export function waiverCheck({ ignore, waivers }: Settings): (finding: Finding, tree: Tree) => boolean {
  const byPath = waivers.map(({ rule, path }) => ({
    rule,
    matches: pathMatcher([joinPath('.', path) === '.' ? '**' : path]),
  }));
  return (finding, tree) =>
    ignore.includes(finding.rule.id) ||
    byPath.some(({ rule, matches }) => rule === finding.rule.id && matches(finding.file)) ||
    rulesWaivedAbove(finding, tree).includes(finding.rule.id);
}

function rulesWaivedAbove({ file, offset }: Finding, tree: Tree): string[] {
  const read = offset === undefined ? undefined : tree.read(file);
  if (offset === undefined || read?.kind !== 'found') return [];
  const { text } = read.value;
  const end = lineStart(text, offset);
  const above = end === 0 ? '' : text.slice(lineStart(text, end - 1), end);
  return WAIVING_COMMENT.exec(above)?.[1]?.split(/\s*,\s*/) ?? [];
}
