// One tree with ranges for YAML, JSON and TOML.
import { memoize } from '../core/collections.js';
import type { Range } from '../core/range.js';
import type { Passage } from './passage.js';

/** What YAML writes before a node. Neither is part of its range. */
interface Properties {
  /** Such as `!Ref`. The standard tags, which leave a value as it reads, are not given. */
  readonly tag?: string | undefined;
  /** It has an anchor, which some alias names. */
  readonly isAliased?: boolean;
}

/** Any scalar, as text. Its range leaves out the quotes. */
export interface Scalar extends Passage, Properties {
  readonly kind: 'scalar';
  readonly style: 'plain' | 'quoted' | 'block';
}

export interface Entry {
  readonly key: Scalar;
  readonly value: DataNode;
  /** Where the alias stands, if the value is given by one. */
  readonly alias?: Range | undefined;
  /** It comes from another mapping, through `<<`. */
  readonly merged?: boolean;
}

export interface Mapping extends Range, Properties {
  readonly kind: 'mapping';
  readonly entries: readonly Entry[];
  /** The mappings that it merges, at any depth. */
  readonly bases?: readonly Mapping[];
  /** Written in braces. */
  readonly flow: boolean;
}

export interface List extends Range, Properties {
  readonly kind: 'list';
  readonly items: readonly DataNode[];
  /** By index: where an item stands that is an alias, or has an anchor or a tag. See `placeOfItem`. */
  readonly places?: ReadonlyMap<number, Range> | undefined;
  /** Written in brackets. */
  readonly flow: boolean;
}

/** An alias is the very node that it names, so an edit through it lands on the anchor. */
export type DataNode = Scalar | Mapping | List;

export interface Problem {
  readonly message: string;
  readonly offset: number;
}

export interface Data {
  /** Empty when there is a problem. */
  readonly documents: readonly DataNode[];
  readonly problem?: Problem | undefined;
}

export function entriesOf(node: DataNode | undefined): readonly Entry[] {
  return node?.kind === 'mapping' ? node.entries : [];
}

export function entryOf(node: DataNode | undefined, key: string): Entry | undefined {
  return node?.kind === 'mapping' ? node.entries.find((entry) => entry.key.text === key) : undefined;
}

export function nodeAt(node: DataNode | undefined, ...keys: string[]): DataNode | undefined {
  let found = node;
  for (const key of keys) found = entryOf(found, key)?.value;
  return found;
}

export function scalarAt(node: DataNode | undefined, ...keys: string[]): Scalar | undefined {
  const found = nodeAt(node, ...keys);
  return found?.kind === 'scalar' ? found : undefined;
}

/** The items of a list, with nested lists flattened. Anything else counts as a list of one. */
export function itemsAt(node: DataNode | undefined, ...keys: string[]): DataNode[] {
  const found = nodeAt(node, ...keys);
  return found?.kind === 'list' ? found.items.flatMap((item) => itemsAt(item)) : found ? [found] : [];
}

export function scalarsAt(node: DataNode | undefined, ...keys: string[]): Scalar[] {
  return itemsAt(node, ...keys).filter((item) => item.kind === 'scalar');
}

/** Every node at or below a node, each once. Keys are left out. */
export function nodesIn(node: DataNode | undefined): DataNode[] {
  const reached = new Set(node ? [node] : []);
  for (const each of reached) {
    if (each.kind === 'mapping') for (const { value } of each.entries) reached.add(value);
    if (each.kind === 'list') for (const item of each.items) reached.add(item);
  }
  return [...reached];
}

const mappingsBelow = memoize((node: DataNode) => nodesIn(node).filter((each) => each.kind === 'mapping'));

export function mappingsIn(node: DataNode | undefined): readonly Mapping[] {
  return node ? mappingsBelow(node) : [];
}

/** A node's range, with its quotes. */
export function extentOf(node: DataNode): Range {
  const quote = node.kind === 'scalar' && node.style === 'quoted' ? 1 : 0;
  return { start: node.start - quote, end: node.end + quote };
}

/** All that is written in the list for one of its items. */
export function placeOfItem(list: List, index: number): Range {
  return list.places?.get(index) ?? extentOf(list.items[index] ?? list);
}

/** An anchor always comes before its aliases. */
export function isAliasAt(list: List, index: number): boolean {
  return (list.items[index] ?? list).start < placeOfItem(list, index).start;
}

/** A key or a dash with nothing after it. */
export function isBlank(node: Passage | DataNode | undefined): boolean {
  return node !== undefined && 'style' in node && node.style === 'plain' && node.text === '';
}
