// The shape that a dependency's outputs must have for a unit's references to evaluate.
import { remember } from '../../core/collections.js';
import { textOf } from '../../core/range.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { attempt, Fields, isList, known, Unknown, type Value } from '../../estate/terragrunt/value.js';
import type { Body, Expression } from '../../hcl/ast.js';
import type { Value as NewValue } from '../../hcl/edit.js';
import { childrenOf } from '../../hcl/walk.js';

export interface Shape {
  kind: 'string' | 'number' | 'bool' | 'list' | 'map';
  /** For a list: every element has one shape, and there are `length` of them. */
  element?: Shape;
  length: number;
  readonly fields: Map<string, Shape>;
}

export const newShape = (kind: Shape['kind'] = 'string'): Shape => ({ kind, length: 0, fields: new Map() });

const MAX_MOCK_ELEMENTS = 64;

/** What functions take, by position. The last stands for any further argument. */
const PARAMETERS = new Map<string, readonly Shape['kind'][]>([
  ...'alltrue anytrue coalescelist compact concat distinct flatten length one reverse setunion sort tolist toset zipmap'
    .split(' ')
    .map((name): [string, Shape['kind'][]] => [name, ['list']]),
  ...'keys merge tomap values'.split(' ').map((name): [string, Shape['kind'][]] => [name, ['map']]),
  ['contains', ['list', 'string']],
  ['element', ['list', 'number']],
  ['join', ['string', 'list']],
  ['lookup', ['map', 'string']],
  ['slice', ['list', 'number']],
  ['tonumber', ['number']],
]);

interface Nest {
  readonly expression: Expression;
  readonly around?: Nest;
}

/** For each use of the variable `dependency`: that, then each expression around it, innermost first. */
function referencesIn(body: Body, text: string): Expression[][] {
  const references: Expression[][] = [];
  const mentioning = body.attributes.filter((attribute) => textOf(text, attribute).includes('outputs'));
  const pending = mentioning.map(({ value }): Nest => ({ expression: value })).reverse();
  for (let nest = pending.pop(); nest; nest = pending.pop()) {
    const { expression } = nest;
    // What `try` and `can` guard does not fail.
    if (expression.kind === 'call' && (expression.name === 'try' || expression.name === 'can')) continue;
    for (const child of childrenOf(expression).toReversed()) pending.push({ expression: child, around: nest });
    if (expression.kind !== 'variable' || expression.name !== 'dependency') continue;
    const reference: Expression[] = [];
    for (let each: Nest | undefined = nest; each; each = each.around) reference.push(each.expression);
    references.push(reference);
  }
  return [...references, ...body.blocks.flatMap((block) => referencesIn(block.body, text))];
}

/** Adds what a unit refers to in each dependency to the shape that `shapeOf` gives for its name. */
export function addReferences(unit: Unit, shapeOf: (dependency: string) => Shape | undefined): void {
  for (const document of unit.documents) {
    const constant = (expression: Expression | undefined): unknown =>
      expression && attempt(() => known(unit.evaluate(document, expression)));
    const keyOf = (step: Expression | undefined): unknown =>
      step?.kind === 'get' ? step.name : step?.kind === 'index' ? constant(step.key) : undefined;
    for (const nest of document.text.includes('outputs') ? referencesIn(document.body, document.text) : []) {
      const name = keyOf(nest[1]);
      const shape = typeof name === 'string' && keyOf(nest[2]) === 'outputs' ? shapeOf(name) : undefined;
      if (shape) descend(shape, nest.slice(2), constant);
    }
  }
}

function descend(
  shape: Shape,
  [inner, outer, ...rest]: readonly Expression[],
  constant: (expression: Expression | undefined) => unknown,
): void {
  if (!inner || !outer) return;
  const into = (key: unknown): void => {
    const next = memberOf(shape, key);
    if (next) descend(next, [outer, ...rest], constant);
  };
  const become = (kind: Shape['kind']): void => {
    if (shape.kind === 'string') shape.kind = kind;
  };
  if (outer.kind === 'get') into(outer.name);
  else if (outer.kind === 'splat') {
    // The steps after it apply to each element, and whatever encloses them applies to the list.
    const end = rest.findIndex(({ kind }) => kind !== 'get' && kind !== 'index' && kind !== 'splat');
    descend(memberOf(shape, 0) ?? shape, [outer, ...(end === -1 ? rest : rest.slice(0, end))], constant);
  } else if (outer.kind === 'index' && outer.target === inner) into(constant(outer.key));
  else if (outer.kind === 'parentheses') descend(shape, [outer, ...rest], constant);
  else if (outer.kind === 'for' && outer.collection === inner) become(outer.keyName === undefined ? 'list' : 'map');
  else if (outer.kind === 'conditional' && outer.condition === inner) become('bool');
  else if (outer.kind === 'unary') become(outer.operator === '!' ? 'bool' : 'number');
  else if (outer.kind === 'binary' && !/[=!]=/.test(outer.operator))
    become(/[&|]/.test(outer.operator) ? 'bool' : 'number');
  else if (outer.kind === 'call') {
    const parameters = PARAMETERS.get(outer.name);
    const position = outer.args.indexOf(inner);
    become(parameters?.[position] ?? parameters?.at(-1) ?? 'string');
    if (position !== 0) return;
    if (outer.name === 'element') into(0);
    else if (outer.name === 'lookup' && outer.args.length === 2) into(constant(outer.args[1]));
    else if (outer.name === 'slice') memberOf(shape, Number(constant(outer.args[2])) - 1);
  }
}

function memberOf(shape: Shape, key: unknown): Shape | undefined {
  if (typeof key === 'number' && key >= 0 && key < MAX_MOCK_ELEMENTS) {
    shape.kind = 'list';
    shape.length = Math.max(shape.length, key + 1);
    return (shape.element ??= newShape());
  }
  shape.kind = shape.kind === 'list' ? 'list' : 'map';
  return typeof key === 'string' ? remember(shape.fields, key, () => newShape()) : undefined;
}

export function mockOf(shape: Shape, name: string): NewValue {
  switch (shape.kind) {
    case 'string':
      return `mock-${name}`;
    case 'number':
      return 1;
    case 'bool':
      return false;
    case 'list':
      return Array.from({ length: shape.length }, () => mockOf(shape.element ?? newShape(), name));
    case 'map':
      return Object.fromEntries([...shape.fields].map(([key, field]) => [key, mockOf(field, key)]));
  }
}

/** The references that these mocks would fail, as `a.b[0]`. */
export function lacking(shape: Shape, mock: Value | undefined, path = ''): string[] {
  if (mock === undefined) return [path];
  if (mock instanceof Unknown) return [];
  if (shape.element) {
    const last = isList(mock) ? mock[shape.length - 1] : undefined;
    return lacking(shape.element, last, `${path}[${shape.length - 1}]`);
  }
  return [...shape.fields].flatMap(([key, field]) =>
    lacking(field, mock instanceof Fields ? mock.get(key) : undefined, path === '' ? key : `${path}.${key}`),
  );
}
