// The values of HCL expressions, as far as they can be known without running anything.
import { compareText } from '../core/collections.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { MAX_NESTING_DEPTH } from '../core/limits.js';
import type { Range } from '../core/range.js';

export type HclValue =
  string | TemplateString | number | boolean | null | readonly HclValue[] | HclObject | UnknownValue;

/**
 * An `opaque` value exists when the real program runs. With the other causes that program fails too, so `try` takes its
 * next argument.
 */
type UnknownCause = 'opaque' | 'invalid' | 'missing' | 'cycle';

export class UnknownValue {
  constructor(
    readonly reason: string,
    readonly cause: UnknownCause = 'opaque',
  ) {}
}

export const valueTooLarge = (limit: string): UnknownValue =>
  new UnknownValue(`it is too large to evaluate, past the limit of ${limit}`);

export const MAX_VALUES = 1_000_000;
export const TOO_MANY_VALUES = valueTooLarge(`${MAX_VALUES} values`);
const TOO_LARGE = new UnknownValue('it is too large to evaluate');

/** Where a piece of literal text was written. */
export interface TextOrigin extends Range {
  readonly file: string;
  readonly form: 'quoted' | 'heredoc' | 'json' | 'raw';
  /** The same object for neighbouring pieces of one template, with no `%{ }` directive between them. */
  readonly run: object;
}

export interface StringPiece {
  readonly text: string | UnknownValue;
  readonly origin?: TextOrigin;
}

/** A string that remembers where its pieces were written, so that they can be edited there. Some may be unknown. */
export class TemplateString {
  constructor(readonly pieces: readonly StringPiece[]) {}
}

type LazyValue = HclValue | (() => HclValue);

/** An object or a map. A field may be computed on first use. */
export class HclObject {
  private readonly entries: Map<string, LazyValue>;

  /** `lookUp` computes the fields of an object such as `var`, which is never iterated. */
  constructor(
    entries: Iterable<readonly [string, LazyValue]> = [],
    private readonly lookUp?: (name: string) => HclValue,
  ) {
    this.entries = new Map(entries);
  }

  /** In the order that HCL iterates. */
  get names(): string[] {
    return [...this.entries.keys()].sort(compareText);
  }

  get(name: string): HclValue | undefined {
    const entry = this.entries.has(name) ? this.entries.get(name) : this.lookUp?.bind(undefined, name);
    if (typeof entry !== 'function') return entry;
    this.entries.set(name, new UnknownValue(`${name} is defined in terms of itself`, 'cycle'));
    const value = entry();
    this.entries.set(name, value);
    return value;
  }

  pairs(): [string, HclValue][] {
    return this.names.map((name) => [name, this.get(name) ?? null]);
  }
}

// One error object is thrown every time, because capturing a stack would cost more than the evaluation.
const STOP = Object.assign(new Error('An unknown value was used outside attempt()'), { value: TOO_LARGE });

/** Ends the nearest `attempt`, which then gives this unknown. */
export function stop(value: UnknownValue): never {
  STOP.value = value;
  throw STOP;
}

export function invalid(reason: string): never {
  stop(new UnknownValue(reason, 'invalid'));
}

export function attempt<T>(compute: () => T): T | UnknownValue {
  try {
    return compute();
  } catch (error) {
    if (error === STOP) return STOP.value;
    // The stack ran out, or a string or list grew past what can be held.
    if (error instanceof RangeError) return TOO_LARGE;
    throw error;
  }
}

export function fails(value: HclValue | undefined): value is UnknownValue & { cause: Exclude<UnknownCause, 'opaque'> } {
  return value instanceof UnknownValue && value.cause !== 'opaque';
}

export function isList(value: HclValue | undefined): value is readonly HclValue[] {
  return Array.isArray(value);
}

const sets = new WeakSet<readonly HclValue[]>();

/** A set iterates in order, with each element as its own key. */
export function setOf(items: readonly HclValue[]): readonly HclValue[] {
  const distinct = [...new Map(items.map((item) => [JSON.stringify(asData(item)), known(item)])).values()];
  distinct.sort((a, b) => {
    if (typeof a === 'number' && typeof b === 'number') return a - b;
    return typeof a === 'string' && typeof b === 'string' ? compareText(a, b) : 0;
  });
  sets.add(distinct);
  return distinct;
}

export function keysAndValuesOf(value: HclValue): [HclValue, HclValue][] {
  const collection = known(value);
  if (collection instanceof HclObject) return collection.pairs();
  const list = asList(collection);
  return list.map((item, index) => [sets.has(list) ? item : index, item]);
}

// Each of these converts as HCL does, and stops at what is unknown or of the wrong type.

export function known(value: HclValue | undefined): Exclude<HclValue, TemplateString | UnknownValue> {
  if (value === undefined) return invalid('an argument is missing');
  if (value instanceof UnknownValue) return stop(value);
  if (!(value instanceof TemplateString)) return value;
  let whole = '';
  for (const { text } of value.pieces) whole += typeof text === 'string' ? text : stop(text);
  return whole;
}

export function asString(value: HclValue | undefined): string {
  const plain = known(value);
  return typeof plain === 'object' ? invalid('a string is required') : String(plain);
}

export function asNumber(value: HclValue | undefined): number {
  const plain = known(value);
  if (typeof plain === 'string' && /^[-+]?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(plain)) return Number(plain);
  return typeof plain === 'number' ? plain : invalid('a number is required');
}

export function asBoolean(value: HclValue | undefined): boolean {
  const plain = known(value);
  if (plain === true || plain === 'true') return true;
  return plain === false || plain === 'false' ? false : invalid('a bool is required');
}

export function asList(value: HclValue | undefined): readonly HclValue[] {
  const plain = known(value);
  return isList(plain) ? plain : invalid('a list is required');
}

export function asObject(value: HclValue | undefined): HclObject {
  const plain = known(value);
  return plain instanceof HclObject ? plain : invalid('a map is required');
}

/** As `JSON.parse` would give it. Lists may share their elements, so a small expression can stand for a vast value. */
export function asData(value: HclValue | undefined, left = { values: MAX_VALUES }): unknown {
  if (left.values-- === 0) stop(TOO_MANY_VALUES);
  const plain = known(value);
  if (isList(plain)) return plain.map((item) => asData(item, left));
  if (!(plain instanceof HclObject)) return plain;
  return Object.fromEntries(plain.pairs().map(([name, item]) => [name, asData(item, left)]));
}

/** YAML's aliases share their values too, and may hold themselves. */
export function fromData(data: unknown, left = { values: MAX_VALUES }, depth = 0): HclValue {
  if (left.values-- === 0) stop(TOO_MANY_VALUES);
  if (typeof data === 'string' || typeof data === 'number' || typeof data === 'boolean') return data;
  if (typeof data !== 'object' || data === null) return null;
  if (depth === MAX_NESTING_DEPTH) stop(valueTooLarge(`${MAX_NESTING_DEPTH} levels of nesting`));
  if (Array.isArray(data)) return data.map((item) => fromData(item, left, depth + 1));
  return new HclObject(Object.entries(data).map(([name, item]) => [name, fromData(item, left, depth + 1)]));
}

export function equal(a: HclValue | undefined, b: HclValue | undefined): boolean {
  return JSON.stringify(asData(a)) === JSON.stringify(asData(b));
}

/** Whether no expression can tell two values apart. It may say no of large values that are the same. */
export function isSameValue(a: HclValue | undefined, b: HclValue | undefined, left = { values: MAX_VALUES }): boolean {
  if (a === b) return true;
  if (left.values-- <= 0) return false;
  const allSame = (first: readonly HclValue[], second: readonly HclValue[]): boolean =>
    first.length === second.length && first.every((item, at) => isSameValue(item, second[at], left));
  if (a instanceof UnknownValue) return b instanceof UnknownValue && a.cause === b.cause;
  if (isList(a)) return isList(b) && sets.has(a) === sets.has(b) && allSame(a, b);
  if (a instanceof HclObject) return b instanceof HclObject && allSame(a.pairs(), b.pairs());
  if (!(a instanceof TemplateString && b instanceof TemplateString)) return false;
  return allSame(
    a.pieces.map(({ text }) => text),
    b.pieces.map(({ text }) => text),
  );
}

/** `absent` where the real program would fail too, and `unknown` where only we cannot work it out. */
export function factOf<T>(compute: () => T): Fact<T> {
  const value = attempt(compute);
  if (!(value instanceof UnknownValue)) return found(value);
  return fails(value) ? absent(value.reason) : unknown(value.reason);
}

export function piecesOf(value: HclValue | undefined): readonly StringPiece[] {
  return value instanceof TemplateString ? value.pieces : [{ text: attempt(() => asString(value)) }];
}

/** A bool, or undefined when it is not set or not known. */
export function flagOf(value: HclValue | undefined): boolean | undefined {
  const flag = value === undefined ? undefined : attempt(() => asBoolean(value));
  return flag instanceof UnknownValue ? undefined : flag;
}
