// Splices that change YAML and JSON mappings in the style that they are written in.
import type { Splice } from '../core/edit.js';
import { indentationAt, lineEnd, lineEndingAt, lineStart, nextLineStart, type Range } from '../core/range.js';
import {
  entryOf,
  extentOf,
  isAliasAt,
  isBlank,
  placeOfItem,
  type DataNode,
  type Entry,
  type List,
  type Mapping,
} from './data.js';
import type { Passage } from './passage.js';

/** A key, and its value as YAML. A nested list of pairs is a mapping. */
export type Pair = readonly [key: string, value: string | readonly Pair[]];

/** Replaces a passage, but for the line break that ends a block scalar. */
export function overwrite(passage: Passage, text: string): Splice {
  return { ...passage.rangeOf(0, passage.text.trimEnd().length), text: isBlank(passage) ? ` ${text}` : text };
}

/** Gives the mapping itself these values, leaving alone any anchor that it takes them from now. */
export function setEntries(text: string, mapping: Mapping, pairs: readonly Pair[], after?: string): Splice[] {
  const own = (key: string): Entry | undefined => {
    const entry = entryOf(mapping, key);
    return entry?.merged ? undefined : entry;
  };
  const changed = pairs.flatMap(([key, value]) => {
    const entry = own(key);
    return entry ? setValue(entry, inOneLine(value)) : [];
  });
  const missing = pairs.filter(([key]) => !own(key));
  const neighbour = pairs.map(([key]) => key).findLast(own) ?? after;
  return [...changed, ...addEntries(text, mapping, missing, neighbour)];
}

/** Sets one value in the mapping under `section`, which may be missing or blank. */
export function setInSection(text: string, owner: Mapping, section: string, pair: Pair, after?: string): Splice[] {
  const existing = entryOf(owner, section)?.value;
  return existing?.kind === 'mapping'
    ? setEntries(text, existing, [pair])
    : setEntries(text, owner, [[section, [pair]]], after);
}

function setValue({ value, alias }: Entry, wanted: string): Splice[] {
  if (!alias && value.kind === 'scalar') return value.text === wanted ? [] : [overwrite(value, wanted)];
  const { start, end } = alias ?? value;
  return [{ start, end, text: wanted }];
}

/** Adds entries after the one named, or else after the last. */
export function addEntries(text: string, mapping: Mapping, pairs: readonly Pair[], after?: string): Splice[] {
  if (pairs.length === 0) return [];
  if (mapping.flow) {
    const at = mapping.start + 1 + (/^\s*/.exec(text.slice(mapping.start + 1, mapping.end))?.[0].length ?? 0);
    return [{ start: at, end: at, text: inBraces(pairs) + (mapping.entries.length > 0 ? ', ' : '') }];
  }
  const own = mapping.entries.filter(({ merged }) => !merged);
  const neighbour = own.find(({ key }) => key.text === after) ?? own.at(-1);
  // The first key may follow dashes, and may have quotes or an anchor of its own.
  const firstLine = text.slice(lineStart(text, mapping.start), lineEnd(text, mapping.start));
  const column = /^[ \t]*(?:-[ \t]+)*/.exec(firstLine)?.[0].length ?? 0;
  const at = endOfBlock(text, neighbour ? endOfEntry(neighbour) - 1 : mapping.start, column);
  const lines = inLines(pairs, ' '.repeat(column));
  return [{ start: at, end: at, text: lines.map((line) => lineEndingAt(text, at) + line).join('') }];
}

/** Adds a property, written on one line, at the end of a JSON object. */
export function addProperty(text: string, { start, entries }: Mapping, property: string): Splice {
  const last = entries.at(-1);
  if (!last) return { start: start + 1, end: start + 1, text: ` ${property} ` };
  return afterComma(text, start, { start: last.key.start, end: extentOf(last.value).end }, property);
}

/** Adds an item, written on one line, at the end of a list. */
export function addItem(text: string, list: List, item: string): Splice {
  if (list.flow) {
    if (list.items.length > 0) return afterComma(text, list.start, placeOfItem(list, list.items.length - 1), item);
    return { start: list.start + 1, end: list.start + 1, text: item };
  }
  const column = list.start - lineStart(text, list.start);
  const at = endOfBlock(text, endOfNode(list) - 1, column);
  return { start: at, end: at, text: `${lineEndingAt(text, at)}${' '.repeat(column)}- ${item}` };
}

/** Deletes all of a list's items but one. Each is given as all that is written for it. */
export function keepOnly(items: readonly Range[], kept: Range): Splice[] {
  const start = Math.min(...items.map((item) => item.start));
  const end = Math.max(...items.map((item) => item.end));
  return [
    { start, end: kept.start, text: '' },
    { start: kept.end, end, text: '' },
  ].filter((splice) => splice.start < splice.end);
}

/** The whole lines of an item in a block list. */
export function linesOfItem(text: string, list: List, index: number): Range {
  const column = list.start - lineStart(text, list.start);
  let start = lineStart(text, placeOfItem(list, index).start);
  while (start > list.start && text[start + column] !== '-') start = lineStart(text, start - 1);
  return { start, end: nextLineStart(text, endOfBlock(text, endOfItem(list, index) - 1, column + 1)) };
}

/** The newcomer has a line to itself if the last member of the brackets or braces at `opening` has. */
function afterComma(text: string, opening: number, last: Range, member: string): Splice {
  const gap =
    lineStart(text, last.start) > opening ? lineEndingAt(text, last.end) + indentationAt(text, last.start) : ' ';
  return { start: last.end, end: last.end, text: `,${gap}${member}` };
}

/** Where the last value in a node ends. Indentation cannot tell: a bracket may close in the column of its key. */
function endOfNode(node: DataNode): number {
  if (node.kind === 'scalar') return node.rangeOf(0, node.text.trimEnd().length).end;
  if (node.flow) return node.end;
  if (node.kind === 'list') return endOfItem(node, node.items.length - 1);
  const last = node.entries.findLast(({ merged }) => !merged);
  return last ? endOfEntry(last) : node.start + 1;
}

function endOfEntry({ value, alias }: Entry): number {
  return alias?.end ?? endOfNode(value);
}

function endOfItem(list: List, index: number): number {
  const item = list.items[index];
  return item && !isAliasAt(list, index) ? endOfNode(item) : placeOfItem(list, index).end;
}

/** The end of the last line that belongs to what starts at `offset`. A list may stand in its key's column. */
function endOfBlock(text: string, offset: number, column: number): number {
  let end = lineEnd(text, offset);
  for (let at = nextLineStart(text, offset); at < text.length; at = nextLineStart(text, at)) {
    const line = text.slice(at, lineEnd(text, at));
    const indent = line.search(/\S/);
    if (indent === -1 || line[indent] === '#') continue;
    if (indent < column || (indent === column && !/^\s*-(\s|$)/.test(line))) break;
    end = at + line.length;
  }
  return end;
}

function inLines(pairs: readonly Pair[], indent: string): string[] {
  return pairs.flatMap(([key, value]) =>
    typeof value === 'string' ? [`${indent}${key}: ${value}`] : [`${indent}${key}:`, ...inLines(value, `${indent}  `)],
  );
}

function inBraces(pairs: readonly Pair[]): string {
  return pairs.map(([key, value]) => `${key}: ${inOneLine(value)}`).join(', ');
}

function inOneLine(value: Pair[1]): string {
  return typeof value === 'string' ? value : `{ ${inBraces(value)} }`;
}
