// A Terraform version number is never carried across: wherever it is defined, it becomes the target.
import { memoize } from '../../core/collections.js';
import { replace, type Edit } from '../../core/edit.js';
import { lineEnd, lineStart, type Range } from '../../core/range.js';
import type { Job, Variable } from '../../estate/automation/model.js';
import { referenceIn } from '../../estate/automation/variables.js';
import { overwrite } from '../../formats/data-edit.js';
import { groupsIn, slice, type Passage } from '../../formats/passage.js';
import type { Scope } from './site.js';

export interface Retargeted {
  readonly edits: readonly Edit[];
  /** The other jobs that read a definition which changes. */
  readonly ties: readonly Job[];
}

export const VERSION_FILE_NAME = /\.terraform-version\b/;

const MAX_INDIRECTION = 6;
const BETWEEN_ITEMS = /^["']?[\s,]*(#.*\s+)*-?\s*["']?$/;

/** The edits after which `version` gives the target. Undefined if its value comes from where we cannot follow. */
export function retarget(
  scope: Scope,
  job: Job,
  version: Passage,
  open: readonly string[] = [],
): Retargeted | undefined {
  const { path, text } = job.file;
  const written = version.text.trim();
  if (VERSION_FILE_NAME.test(written)) return { edits: [], ties: [] };
  if (!/[$`]/.test(written)) {
    const pinned = overwrite(/^v\d/.test(written) ? slice(version, 1) : version, scope.settings.target);
    return { edits: [replace(path, pinned, pinned.text), ...renovateHintAt(path, text, pinned.start)], ties: [] };
  }
  const key = referenceIn(written.replace(/^v/, ''));
  if (key === undefined) return undefined;
  const fallback = groupsIn(version, /^v?\$\{\w+:?[-=](?<value>.+)\}$/ds)?.value;
  const isOpen = open.includes(`${path} ${key}`) || open.length > MAX_INDIRECTION;
  const definitions = (isOpen ? [] : scope.automation.definitionsOf(job, key)).filter(
    ({ variable }) => variable.value.text !== '',
  );
  const parts = definitions.map(({ job: owner, variable }, index): Retargeted | undefined => {
    const earlier = definitions[index - 1];
    const repeated =
      earlier?.job === owner ? asRepeat(owner.file.text, earlier.variable.value, variable.value) : undefined;
    // Two equal values in a matrix are an error, so a list of versions shrinks to one.
    if (repeated) return { edits: [replace(owner.file.path, repeated, '')], ties: [] };
    const inner = retarget(scope, owner, variable.value, [...open, `${path} ${key}`]);
    return inner && { edits: inner.edits, ties: [...inner.ties, ...readersOf(owner, variable)] };
  });
  if (fallback) parts.push(retarget(scope, job, fallback, open));
  if (parts.length === 0 || parts.includes(undefined)) return undefined;
  return { edits: parts.flatMap((part) => part?.edits ?? []), ties: parts.flatMap((part) => part?.ties ?? []) };
}

/** Like `retarget`, but an expression that cannot be followed, or must not change, is replaced by the number. */
export function pin(scope: Scope, job: Job, version: Passage): Retargeted {
  const { text, ...range } = overwrite(version, scope.settings.target);
  const followed = retarget(scope, job, version);
  // While some workspace stays, the other readers of a shared definition may be serving it.
  const isShared =
    followed?.ties.some((other) => other !== job) && scope.estate.workspaces.some(({ path }) => scope.stays(path));
  return followed && !isShared ? followed : { edits: [replace(job.file.path, range, text)], ties: [] };
}

/** What to delete when `value` is the list item that follows `earlier`. */
function asRepeat(text: string, earlier: Range, value: Range): Range | undefined {
  if (value.start <= earlier.end || !BETWEEN_ITEMS.test(text.slice(earlier.end, value.start))) return undefined;
  const pastQuote = (offset: number): number => offset + (/["']/.test(text[offset] ?? '') ? 1 : 0);
  return { start: pastQuote(earlier.end), end: pastQuote(value.end) };
}

function readersOf({ file }: Job, { name, value }: Variable): Job[] {
  return file.jobs.filter(
    (job) =>
      job.variables.some((variable) => variable.value.start === value.start) && sourceOf(job).includes(name.text),
  );
}

/** All the text of a job, for plain searches. */
export const sourceOf = memoize(({ file, node, scripts, images }: Job): string => {
  const parts = [...scripts.map(({ text }) => text), ...images].map(({ text }) => text);
  return [node ? file.text.slice(node.start, node.end) : '', ...parts].join('\n');
});

/** Renovate would otherwise raise the number to Terraform's newest. Its comment stands on the line or above it. */
export function renovateHintAt(file: string, text: string, offset: number): Edit[] {
  const line = lineStart(text, offset);
  const above = line === 0 ? 0 : lineStart(text, line - 1);
  const from = /^\s*(#|\/\/)/.test(text.slice(above, line)) ? above : line;
  const hints = text
    .slice(from, lineEnd(text, offset))
    .matchAll(/(?<=(?:depName|packageName)=)hashicorp\/terraform(?![\w-])/g);
  return Array.from(hints, ({ index, 0: name }) =>
    replace(file, { start: from + index, end: from + index + name.length }, 'opentofu/opentofu'),
  );
}
