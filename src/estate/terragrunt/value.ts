// The values of Terragrunt expressions, as far as they can be known without running anything.
import { compareText } from '../../core/collections.js';
import { MAX_NESTING_DEPTH } from '../../core/limits.js';
import type { Range } from '../../core/range.js';

export type Value = string | Text | number | boolean | null | readonly Value[] | Fields | Unknown;

/** `opaque` has a value when Terragrunt runs. With the other causes Terragrunt fails too, so `try` passes over them. */
export type Cause = 'opaque' | 'invalid' | 'missing' | 'cycle';

export class Unknown {
  constructor(
    readonly reason: string,
    readonly cause: Cause = 'opaque',
  ) {}
}

export class EnvironmentValue extends Unknown {
  constructor(readonly variable: string) {
    super(`it depends on the environment variable ${variable}`);
  }
}

export const tooLarge = (limit: string): Unknown =>
  new Unknown(`it is too large to evaluate, past the limit of ${limit}`);

export const MAX_VALUES = 1_000_000;
export const TOO_MANY_VALUES = tooLarge(`${MAX_VALUES} values`);
const TOO_LARGE = new Unknown('it is too large to evaluate');

/** Where literal text was written. */
export interface Origin extends Range {
  readonly file: string;
  readonly form: 'quoted' | 'heredoc' | 'json' | 'raw';
  /** The same for pieces of one template that no directive divides. */
  readonly run: object;
}

export interface Piece {
  readonly text: string | Unknown;
  readonly origin?: Origin;
}

/** A string that remembers where its pieces were written, so that they can be edited there. Some may be unknown. */
export class Text {
  constructor(readonly pieces: readonly Piece[]) {}
}

type Entry = Value | (() => Value);

/** An object or a map. A field may be computed on first use. */
export class Fields {
  private readonly entries: Map<string, Entry>;

  constructor(entries: Iterable<readonly [string, Entry]> = []) {
    this.entries = new Map(entries);
  }

  /** In the order that HCL iterates. */
  get names(): string[] {
    return [...this.entries.keys()].sort(compareText);
  }

  get(name: string): Value | undefined {
    const entry = this.entries.get(name);
    if (typeof entry !== 'function') return entry;
    this.entries.set(name, new Unknown(`${name} is defined in terms of itself`, 'cycle'));
    const value = entry();
    this.entries.set(name, value);
    return value;
  }

  pairs(): [string, Value][] {
    return this.names.map((name) => [name, this.get(name) ?? null]);
  }
}

// One object serves every stop: they are common, and capturing a stack for each costs more than the evaluation.
const STOP = Object.assign(new Error('An unknown value was used outside attempt()'), { value: TOO_LARGE });

/** Ends the nearest `attempt`, which then gives this unknown. */
export function stop(value: Unknown): never {
  STOP.value = value;
  throw STOP;
}

export function invalid(reason: string): never {
  stop(new Unknown(reason, 'invalid'));
}

export function attempt<T>(compute: () => T): T | Unknown {
  try {
    return compute();
  } catch (error) {
    if (error === STOP) return STOP.value;
    // The stack ran out, or a string or list grew past what can be held.
    if (error instanceof RangeError) return TOO_LARGE;
    throw error;
  }
}

export function fails(value: Value | undefined): value is Unknown & { cause: Exclude<Cause, 'opaque'> } {
  return value instanceof Unknown && value.cause !== 'opaque';
}

export function isList(value: Value | undefined): value is readonly Value[] {
  return Array.isArray(value);
}

const sets = new WeakSet<readonly Value[]>();

/** A set iterates in order, with each element as its own key. */
export function setOf(items: readonly Value[]): readonly Value[] {
  const distinct = [...new Map(items.map((item) => [JSON.stringify(asData(item)), known(item)])).values()];
  distinct.sort((a, b) => {
    if (typeof a === 'number' && typeof b === 'number') return a - b;
    return typeof a === 'string' && typeof b === 'string' ? compareText(a, b) : 0;
  });
  sets.add(distinct);
  return distinct;
}

export function entriesOf(value: Value): [Value, Value][] {
  const collection = known(value);
  if (collection instanceof Fields) return collection.pairs();
  const list = asList(collection);
  return list.map((item, index) => [sets.has(list) ? item : index, item]);
}

// Each of these converts as HCL does, and stops at what is unknown or of the wrong type.

export function known(value: Value | undefined): Exclude<Value, Text | Unknown> {
  if (value === undefined) return invalid('an argument is missing');
  if (value instanceof Unknown) return stop(value);
  if (!(value instanceof Text)) return value;
  let whole = '';
  for (const { text } of value.pieces) whole += typeof text === 'string' ? text : stop(text);
  return whole;
}

export function asString(value: Value | undefined): string {
  const plain = known(value);
  return typeof plain === 'object' ? invalid('a string is required') : String(plain);
}

export function asNumber(value: Value | undefined): number {
  const plain = known(value);
  if (typeof plain === 'string' && /^[-+]?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(plain)) return Number(plain);
  return typeof plain === 'number' ? plain : invalid('a number is required');
}

export function asBoolean(value: Value | undefined): boolean {
  const plain = known(value);
  if (plain === true || plain === 'true') return true;
  return plain === false || plain === 'false' ? false : invalid('a bool is required');
}

export function asList(value: Value | undefined): readonly Value[] {
  const plain = known(value);
  return isList(plain) ? plain : invalid('a list is required');
}

export function asFields(value: Value | undefined): Fields {
  const plain = known(value);
  return plain instanceof Fields ? plain : invalid('a map is required');
}

/** As `JSON.parse` would give it. Lists may share their elements, so a small expression can stand for a vast value. */
export function asData(value: Value | undefined, left = { values: MAX_VALUES }): unknown {
  if (left.values-- === 0) stop(TOO_MANY_VALUES);
  const plain = known(value);
  if (isList(plain)) return plain.map((item) => asData(item, left));
  if (!(plain instanceof Fields)) return plain;
  return Object.fromEntries(plain.pairs().map(([name, item]) => [name, asData(item, left)]));
}

/** YAML's aliases share their values too, and may hold themselves. */
export function fromData(data: unknown, left = { values: MAX_VALUES }, depth = 0): Value {
  if (left.values-- === 0) stop(TOO_MANY_VALUES);
  if (typeof data === 'string' || typeof data === 'number' || typeof data === 'boolean') return data;
  if (typeof data !== 'object' || data === null) return null;
  if (depth === MAX_NESTING_DEPTH) stop(tooLarge(`${MAX_NESTING_DEPTH} levels of nesting`));
  if (Array.isArray(data)) return data.map((item) => fromData(item, left, depth + 1));
  return new Fields(Object.entries(data).map(([name, item]) => [name, fromData(item, left, depth + 1)]));
}

export function equal(a: Value | undefined, b: Value | undefined): boolean {
  return JSON.stringify(asData(a)) === JSON.stringify(asData(b));
}
