// The default of a `get_env` or a `feature` stands in for a value that only the user's machines know.
import type { Attribute, Body } from '../../hcl/ast.js';
import { attributeOf, stringOf } from '../../hcl/query.js';
import type { ConfigFile } from './config-file.js';
import { evaluate } from './evaluate.js';
import { setsNothing, type Layer } from './settings.js';
import type { Guess } from './unit.js';
import { asData, attempt, EnvironmentValue, fails, Unknown } from './value.js';

/** Undefined unless the attribute has a value, or fails, only because a default was taken. Ask after evaluating it. */
export function guessIn(file: ConfigFile, body: Body, name: string): Guess | undefined {
  const attribute = attributeOf(body, name);
  if (!attribute || !file.place.reading.tookDefault || stringOf(attribute.value) !== undefined) return undefined;
  const unknown = opaqueIn(file.withoutDefaults, attribute);
  if (!unknown || opaqueIn(file, attribute)) return undefined;
  const variable = unknown instanceof EnvironmentValue ? unknown.variable : undefined;
  return { file: file.document.path, offset: attribute.start, reason: unknown.reason, variable };
}

function opaqueIn({ scope }: ConfigFile, { value }: Attribute): Unknown | undefined {
  const data = attempt(() => asData(evaluate(value, scope)));
  return data instanceof Unknown && !fails(data) ? data : undefined;
}

/** The same for a setting of several layers. One that sets nothing by default may still win when Terragrunt runs. */
export function guessAmong(layers: readonly Layer[], name: string): Guess | undefined {
  for (const { file, body } of layers.toReversed()) {
    if (!file.place.reading.tookDefault) break;
    const guess = guessIn(file, body, name);
    if (guess || !setsNothing(file.valueOf(body, name))) return guess;
  }
  return undefined;
}
