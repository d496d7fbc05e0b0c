// `expansion`, which repeats a `dependency`, `unit` or `stack` block for each element of `for_each`, or `count` times.
import type { Block } from '../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import {
  asNumber,
  asString,
  attempt,
  keysAndValuesOf,
  HclObject,
  stop,
  valueTooLarge,
  UnknownValue,
  type HclValue,
} from '../../hcl/value.js';
import { defaultAssumedIn } from './attributes.js';
import { NestedFile, type TerragruntFile } from './scope.js';
import type { AssumedDefault } from './unit.js';

const MAX_INSTANCES = 10_000;

export interface Instance {
  /** Undefined for a block without `expansion`, or one whose elements are not known. */
  readonly key: string | undefined;
  /** Has `each` or `count` in its scope. */
  readonly file: TerragruntFile;
  /** Set when a default decides which instances there are. */
  readonly assumed: AssumedDefault | undefined;
}

/** Where the elements are not known there is one instance, and its `each` or `count` is unknown. */
export function instancesOf(file: TerragruntFile, { body }: Block): Instance[] {
  const [expansion] = blocksOf(body, 'expansion');
  if (!expansion) return [{ key: undefined, file, assumed: undefined }];
  const counts = attributeOf(expansion.body, 'count') !== undefined;
  const [argument, variable] = counts ? ['count', 'count'] : ['for_each', 'each'];
  const elements = attempt(() => elementsOf(file.valueOf(expansion.body, argument) ?? null, counts));
  const assumed = defaultAssumedIn(file, expansion.body, argument);
  const instance = (key: string | undefined, value: HclValue): Instance => ({
    key,
    file: new NestedFile(file, new Map([[variable, value]])),
    assumed,
  });
  if (elements instanceof UnknownValue) return [instance(undefined, elements)];
  // An empty default says nothing about what the runners get.
  if (elements.length === 0 && assumed) return [instance(undefined, new UnknownValue(assumed.reason))];
  return elements.map(([key, value]) => instance(key, value));
}

function elementsOf(value: HclValue, counts: boolean): [string, HclObject][] {
  const entries = counts ? [] : keysAndValuesOf(value);
  const length = counts ? asNumber(value) : entries.length;
  if (length > MAX_INSTANCES) stop(valueTooLarge(`${MAX_INSTANCES} instances`));
  if (counts) return Array.from({ length }, (_, index) => [String(index), new HclObject([['index', index]])]);
  return entries.map(([key, element]) => [
    asString(key),
    new HclObject([
      ['key', asString(key)],
      ['value', element],
    ]),
  ]);
}
