// A Terraform version number is never carried across: wherever it is defined, it becomes the target.
import { groupBy } from '../../core/collections.js';
import { replace, spliceInto, type Edit } from '../../core/edit.js';
import { lineEnd, lineStart } from '../../core/range.js';
import type { Definition } from '../../estate/automation/index.js';
import { sourceOf } from '../../estate/automation/job-text.js';
import type { Job, Variable } from '../../estate/automation/model.js';
import { fallbackIn, keyOf, referenceIn } from '../../estate/automation/variables.js';
import { keepOnly, overwrite } from '../../formats/data-edit.js';
import { entryOf, itemsAt } from '../../formats/data.js';
import { slice, type Passage } from '../../formats/passage.js';
import type { Scope } from './site.js';

export interface Retargeted {
  readonly edits: readonly Edit[];
  /** The other jobs that read a definition which changes. */
  readonly ties: readonly Job[];
}

export const VERSION_FILE_NAME = /\.terraform-version\b/;

const MAX_INDIRECTION = 6;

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
  const fallback = fallbackIn(version);
  const isOpen = open.includes(`${path} ${key}`) || open.length > MAX_INDIRECTION;
  const definitions = (isOpen ? [] : scope.automation.definitionsOf(job, key)).filter(
    ({ variable }) => variable.value.text !== '',
  );
  const values = definitions.some(isCompared) ? undefined : shrunk(definitions);
  if (!values) return undefined;
  const parts = values.kept.map(({ job: owner, variable }): Retargeted | undefined => {
    const inner = retarget(scope, owner, variable.value, [...open, `${path} ${key}`]);
    return inner && { edits: inner.edits, ties: [...inner.ties, ...readersOf(owner, variable)] };
  });
  if (fallback) parts.push(retarget(scope, job, fallback, open));
  if (parts.length === 0 || parts.includes(undefined)) return undefined;
  return {
    edits: [...values.edits, ...parts.flatMap((part) => part?.edits ?? [])],
    ties: parts.flatMap((part) => part?.ties ?? []),
  };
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

/** Two equal values in a matrix are an error, so a list of versions shrinks to one. Undefined if it cannot. */
function shrunk(definitions: readonly Definition[]): { kept: Definition[]; edits: Edit[] } | undefined {
  const kept: Definition[] = [];
  const edits: Edit[] = [];
  const lists = groupBy(definitions, ({ job, variable }) =>
    variable.item ? `${job.file.path} ${variable.item.list}` : variable,
  );
  for (const list of lists.values()) {
    const named = list.filter(({ variable }) => variable.item?.isNamed);
    const chosen = named[0] ?? list[0];
    if (!chosen || named.some(({ variable }) => variable.value.start !== chosen.variable.value.start)) return undefined;
    kept.push(chosen);
    const items = list.flatMap(({ variable }) => variable.item?.written ?? []);
    if (chosen.variable.item)
      edits.push(...spliceInto(chosen.job.file.path, keepOnly(items, chosen.variable.item.written)));
  }
  return { kept, edits };
}

/** Whether a condition or a matrix's `exclude` depends on the number, and would select other jobs after a change. */
function isCompared({ job, variable: { key, name } }: Definition): boolean {
  const excluded = itemsAt(job.node, 'strategy', 'matrix', 'exclude');
  if (key.startsWith('matrix__') && excluded.some((entry) => entryOf(entry, name.text))) return true;
  const comparisons = job.file.text.matchAll(/\b(?:matrix|env|inputs)\.[\w.-]+(?=\s*(?:[!=]=|,)\s*'v?\d)/g);
  return Array.from(comparisons).some(([path]) => keyOf(path) === key);
}

function readersOf({ file }: Job, { name, value }: Variable): Job[] {
  return file.jobs.filter(
    (job) =>
      job.variables.some((variable) => variable.value.start === value.start) && sourceOf(job).includes(name.text),
  );
}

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
