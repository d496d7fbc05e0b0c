// From evaluated values to what a `Unit` holds.
import { absent, found, unknown, type Fact } from '../../core/fact.js';
import type { Body } from '../../hcl/ast.js';
import { attributeOf } from '../../hcl/query.js';
import type { ConfigFile } from './config-file.js';
import { evaluate } from './evaluate.js';
import type { Setting } from './unit.js';
import { asBoolean, asString, attempt, fails, Text, Unknown, type Piece, type Value } from './value.js';

/** `absent` where Terragrunt would fail too, and `unknown` where only we cannot tell. */
export function factOf<T>(compute: () => T): Fact<T> {
  const value = attempt(compute);
  if (!(value instanceof Unknown)) return found(value);
  return fails(value) ? absent(value.reason) : unknown(value.reason);
}

export function piecesOf(value: Value | undefined): readonly Piece[] {
  return value instanceof Text ? value.pieces : [{ text: attempt(() => asString(value)) }];
}

/** Undefined when it is not set or not known. */
export function flagOf(value: Value | undefined): boolean | undefined {
  const flag = value === undefined ? undefined : attempt(() => asBoolean(value));
  return flag instanceof Unknown ? undefined : flag;
}

export interface Layer {
  readonly file: ConfigFile;
  readonly body: Body;
}

/** To Terragrunt, null and the empty string are no value. */
export function setsNothing(value: Value | undefined): boolean {
  return value instanceof Text ? value.pieces.every(({ text }) => text === '') : (value ?? '') === '';
}

/** The attribute in the strongest layer that sets it. */
export function settingOf<T>(
  layers: readonly Layer[],
  name: string,
  read: (value: Value) => T,
): Setting<T> | undefined {
  for (const { file, body } of layers.toReversed()) {
    const attribute = attributeOf(body, name);
    const value = attribute ? evaluate(attribute.value, file.scope) : null;
    if (!attribute || setsNothing(value)) continue;
    return { document: file.document, attribute, value: factOf(() => read(value)) };
  }
  return undefined;
}
