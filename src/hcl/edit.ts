// Changes to a body or an object as splices, in either syntax. Comments stay, and so does `tofu fmt`'s alignment.
import { applySplices, inTextOrder, type Splice } from '../core/edit.js';
import { indentationAt, lineEnd, lineEndingAt, lineStart, nextLineStart, type Range } from '../core/range.js';
import { keepAligned, type AlignedText } from './alignment.js';
import type { Attribute, Block, Body, Expression, ObjectExpression, ObjectItem } from './ast.js';
import {
  isBlock,
  jsonItems,
  jsonValue,
  nativeItems,
  nativeKey,
  nativeValue,
  type Json,
  type NewAttribute,
  type NewBlock,
  type NewItem,
  type NewValue,
} from './print.js';
import { attributeOf, bodyOfObject, itemOf } from './query.js';

export { keepAligned, type AlignedText as Source } from './alignment.js';
export { Code, printItems, type NewBlock, type NewItem, type NewValue } from './print.js';

export type BodyChange =
  /** Replaces the value, or adds the attribute. `comment` trails a replaced value, where native syntax has room. */
  | { readonly set: string; readonly value: NewValue; readonly comment?: string | undefined }
  | { readonly rename: Attribute | ObjectItem; readonly to: string }
  | { readonly remove: Attribute | ObjectItem | Block }
  | { readonly add: NewBlock };

/**
 * Makes changes to the direct members of a file's body, a block's body or an object. Give all the changes to one
 * body in one call: the alignment and the commas of each depend on the others.
 */
export function editBody(
  source: AlignedText,
  target: Body | ObjectExpression,
  changes: readonly BodyChange[],
): Splice[] {
  const { text } = source;
  const json = source.body.syntax === 'json' ? ('syntax' in target ? target : bodyOfObject(target)) : undefined;
  const removed = changes.flatMap((change) => ('remove' in change ? [change.remove] : []));
  const blocks = changes.flatMap((change) => ('add' in change ? [change.add] : []));
  const attributes: NewAttribute[] = [];
  const splices: Splice[] = [];
  for (const change of changes) {
    if ('rename' in change) {
      const { start, end } = 'key' in change.rename ? change.rename.key : change.rename.nameRange;
      splices.push({ start, end, text: json ? JSON.stringify(change.to) : nativeKey(change.to) });
    } else if ('set' in change) {
      const member = 'syntax' in target ? attributeOf(target, change.set) : itemOf(target, change.set);
      if (!member) attributes.push({ name: change.set, value: change.value });
      else if (json) splices.push(over(member.value, indentedJson(text, json, jsonValue(change.value))));
      else splices.push(...replaceNative(text, member.value, change.value, change.comment));
    }
  }
  if (json) return [...splices, ...editJson(text, json, removed, [...attributes, ...blocks])];
  const structural =
    attributes.length + blocks.length > 0
      ? addNative(source, containerOf(source, target), removed, { attributes, blocks })
      : removeNative(text, removed);
  return keepAligned(source, [...splices, ...structural]);
}

function over({ start, end }: Range, text: string): Splice {
  return { start, end, text };
}

function replaceNative(text: string, old: Expression, value: NewValue, comment: string | undefined): Splice[] {
  const written = nativeValue(value, indentationAt(text, old.start), indentStepOf(text));
  const splice = over(old, written.replace(/\r?\n/g, lineEndingAt(text, old.start)));
  const rest = text.slice(old.end, lineEnd(text, old.end));
  const [, gap] = /^(\s*)(?:#|\/\/|$)/.exec(rest) ?? [];
  if (comment === undefined || gap === undefined) return [splice];
  // Before a comment that is there already, because tools read the first word of such a comment as the version.
  const start = gap === rest ? old.end : old.end + gap.length;
  return [splice, { start, end: start, text: gap === rest ? ` # ${comment}` : `# ${comment} ` }];
}

function containerOf(source: AlignedText, target: Body | ObjectExpression): ItemContainer {
  const { start, end } = target;
  if (!('syntax' in target)) return { kind: 'object', start, end, attributes: target.items, blocks: [] };
  return { ...target, kind: target === source.body ? 'file' : 'block' };
}

/** A file, a block's braces or an object's, and what stands in it. */
interface ItemContainer extends Range {
  readonly kind: 'file' | 'block' | 'object';
  readonly attributes: readonly Range[];
  readonly blocks: readonly Range[];
}

interface Additions {
  readonly attributes: readonly NewAttribute[];
  readonly blocks: readonly NewBlock[];
}

export function indentStepOf(text: string): string {
  return /\{\r?\n\t/.test(text) ? '\t' : (/^\S.*\{\r?\n( +)\S/m.exec(text)?.[1] ?? '  ');
}

/** Takes whole lines where nothing else stands on them. A comment beside an item stays. */
function removeNative(text: string, items: readonly Range[]): Splice[] {
  const lines: Range[] = [];
  const inline: Range[] = [];
  const splices: Splice[] = [];
  for (const item of inTextOrder(items)) {
    const start = lineStart(text, item.start);
    const rest = text.slice(item.end, lineEnd(text, item.end));
    const trail = /^\s*,?\s*/.exec(rest)?.[0] ?? '';
    const last = lines.at(-1);
    if (text.slice(start, item.start).trim() !== '' || !/^(#|\/[/*]|$)/.test(rest.slice(trail.length)))
      inline.push(item);
    else if (trail !== rest) splices.push({ start: item.start, end: item.end + trail.length, text: '' });
    else if (last && text.slice(last.end, start).trim() === '')
      lines[lines.length - 1] = { start: last.start, end: nextLineStart(text, item.end) };
    else lines.push({ start, end: nextLineStart(text, item.end) });
  }
  return [...splices, ...withCommas(text, inline), ...lines.map((run) => withSpareBlankLine(text, run))];
}

function withSpareBlankLine(text: string, { start, end }: Range): Splice {
  const previous = start === 0 ? 0 : lineStart(text, start - 1);
  const above = text.slice(previous, start).trim();
  const below = text.slice(end, nextLineStart(text, end)).trim();
  if (start > 0 && above === '' && (below === '' || below.startsWith('}'))) return { start: previous, end, text: '' };
  const first = start === 0 || above.endsWith('{');
  return { start, end: first && below === '' ? nextLineStart(text, end) : end, text: '' };
}

/** Attributes go after the last attribute that stays, and blocks after everything. */
function addNative(
  source: AlignedText,
  container: ItemContainer,
  removed: readonly Range[],
  added: Additions,
): Splice[] {
  const { text } = source;
  const step = indentStepOf(text);
  const outer = indentationAt(text, container.start);
  const indent = container.kind === 'file' ? '' : outer + step;
  const stays = (item: Range): boolean => !removed.some(({ start }) => start === item.start);
  const kept = inTextOrder([...container.attributes, ...container.blocks].filter(stays));
  const all = [...added.attributes, ...added.blocks];
  const at = (start: number, lines: string, end = start): Splice => {
    return { start, end, text: lines.replace(/\r?\n/g, lineEndingAt(text, Math.max(start - 1, 0))) };
  };

  const closer = container.end - 1;
  if (container.kind !== 'file' && text.slice(lineStart(text, closer), closer).trim() !== '') {
    // The closing brace shares its line, so the container is spread over lines first.
    const last = kept.at(-1);
    if (container.kind === 'object' && last) {
      const pairs = added.attributes.map((item) => `, ${nativeItems([item], outer, step).trim()}`);
      return [at(last.end, pairs.join('')), ...removeNative(text, removed)];
    }
    const lines = `${last && added.attributes.length === 0 ? '\n' : ''}${nativeItems(all, indent, step)}${outer}`;
    const inner = text.slice(container.start + 1, closer);
    if (inner.trim() === '' || removed.length > 0) return [at(container.start + 1, `\n${lines}`, closer)];
    return [
      at(container.start + 1, `\n${indent}`, closer - inner.trimStart().length),
      at(container.start + 1 + inner.trimEnd().length, `\n${lines}`, closer),
    ];
  }

  const below = (item: Range | undefined, lines: string): Splice => {
    const top = container.kind === 'file' ? text.length : container.start;
    const start = lineAfter(source, item?.end ?? top);
    const unended = start > 0 && text[start - 1] !== '\n' && !removed.some(({ end }) => end === text.length);
    return at(start, unended ? `\n${lines.slice(0, -1)}` : lines);
  };
  const splices: Splice[] = [];
  const lastAttribute = container.attributes.findLast(stays);
  if (added.attributes.length > 0) {
    const lines = nativeItems(added.attributes, indent, step);
    const spaced = !lastAttribute && kept.length > 0 && container.kind !== 'file';
    splices.push(below(lastAttribute, spaced ? `${lines}\n` : lines));
  }
  if (added.blocks.length > 0) {
    const gap = kept.length > 0 || added.attributes.length > 0 ? '\n' : '';
    splices.push(below(kept.at(-1), gap + nativeItems(added.blocks, indent, step)));
  }
  return [...splices, ...removeNative(text, removed)];
}

/** The start of the next line that no comment runs into. */
function lineAfter(source: AlignedText, offset: number): number {
  const next = nextLineStart(source.text, offset);
  const comment = source.comments.find(({ start, end }) => offset <= start && start < next && next < end);
  return comment ? lineAfter(source, comment.end) : next;
}

interface JsonMember extends Range {
  readonly value: Expression;
}

/** Each run of members goes with the comma after it, or else with the one before it. */
function withCommas(text: string, members: readonly Range[]): Splice[] {
  const runs: Range[] = [];
  for (const { start, end } of inTextOrder(members)) {
    const last = runs.at(-1);
    if (last && text.slice(last.end, start).trim() === ',') runs[runs.length - 1] = { start: last.start, end };
    else runs.push({ start, end });
  }
  return runs.map(({ start, end }) => {
    const [before, after] = [text.slice(0, start).trimEnd(), text.slice(end).trimStart()];
    const next = text.length - after.length;
    if (after.startsWith(',')) return { start, end: text.length - after.slice(1).trimStart().length, text: '' };
    if (before.endsWith(',')) return { start: before.length - 1, end, text: '' };
    return /[{[]$/.test(before) && /^[}\]]/.test(after)
      ? { start: before.length, end: next, text: '' }
      : { start, end, text: '' };
  });
}

/** An object of labels may not be empty, so it goes with its last block. */
function emptied(members: readonly JsonMember[], removed: readonly Range[]): Range[] {
  return members.flatMap((member): Range[] => {
    const inside = removed.filter(({ start, end }) => member.start <= start && end <= member.end);
    if (inside.length === 0) return [];
    if (inside.some(({ start }) => start === member.start)) return [member];
    const { value } = member;
    const children =
      value.kind === 'tuple'
        ? value.items.map((item) => ({ start: item.start, end: item.end, value: item }))
        : value.kind === 'object'
          ? value.items
          : [];
    const gone = emptied(children, inside);
    return children.every((child) => gone.includes(child)) ? [member] : gone;
  });
}

/** JSON text for a place inside `body`: on one line if the body is. */
export function indentedJson(text: string, body: Body, value: Json): string {
  const { lead, step } = layoutOf(text, body);
  return JSON.stringify(value, undefined, step).replaceAll('\n', lead);
}

function layoutOf(text: string, body: Body): { lead: string; step: string; close: string } {
  const inner = text.slice(body.start + 1, body.end - 1);
  const spread = inner.trim() === '' ? text.trim().includes('\n') : inner.includes('\n');
  if (!spread) return { lead: '', step: '', close: '' };
  const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? '  ';
  const close = lineEndingAt(text, body.start) + indentationAt(text, body.start);
  return { lead: close + step, step, close };
}

function editJson(text: string, body: Body, removed: readonly Range[], added: readonly NewItem[]): Splice[] {
  const gone = emptied(body.attributes, removed);
  const kept = body.attributes.filter((attribute) => !gone.includes(attribute));
  const splices = withCommas(text, gone);
  const own: NewItem[] = [];
  const nested = new Map<Body, NewBlock[]>();
  for (const item of added) {
    // A labelled block joins the others of its type: most JSON tools would drop a repeated key.
    const [label, ...labels] = isBlock(item) ? (item.labels ?? []) : [];
    const sibling = isBlock(item) ? attributeOf(body, item.type) : undefined;
    const untouched = sibling && !gone.some(({ start, end }) => sibling.start <= start && end <= sibling.end);
    if (isBlock(item) && label !== undefined && untouched && sibling.value.kind === 'object') {
      const inner = bodyOfObject(sibling.value);
      nested.set(inner, [...(nested.get(inner) ?? []), { type: label, labels, items: item.items }]);
    } else own.push(item);
  }
  for (const [inner, blocks] of nested) splices.push(...editJson(text, inner, [], blocks));
  if (own.length === 0) return splices;

  const { lead, close } = layoutOf(text, body);
  const members = Object.entries(jsonItems(own))
    .map(([key, value]) => `${lead}${JSON.stringify(key)}: ${indentedJson(text, body, value)}`)
    .join(',');
  const last = kept.at(-1);
  if (last) return [{ start: last.end, end: last.end, text: `,${members}` }, ...splices];
  const inner = { start: body.start + 1, end: body.end - 1 };
  const comments = applySplices(text.slice(0, inner.end), splices).slice(inner.start).trimEnd();
  return [{ ...inner, text: `${comments === '' ? '' : `${comments},`}${members}${close}` }];
}
