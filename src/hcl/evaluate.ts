// Evaluates HCL expressions in a scope: that of a module, or of a Terragrunt file. Whatever cannot be computed is an
// `UnknownValue` with its reason. Nothing here throws or runs a program.
import { remember } from '../core/collections.js';
import { MAX_FILE_BYTES } from '../core/limits.js';
import type {
  Binary,
  Call,
  Conditional,
  Expression,
  ForClause,
  ForExpression,
  GetAttribute,
  Index,
  Splat,
  Template,
  TemplatePart,
  TemplateText,
} from './ast.js';
import { LIBRARY } from './functions.js';
import { parseLoneExpression } from './native.js';
import { keyOf, stringOf } from './query.js';
import {
  asBoolean,
  asList,
  asNumber,
  asObject,
  asString,
  attempt,
  keysAndValuesOf,
  equal,
  fails,
  HclObject,
  invalid,
  isList,
  known,
  setOf,
  stop,
  TemplateString,
  valueTooLarge,
  UnknownValue,
  type HclValue,
  type StringPiece,
  type TextOrigin,
} from './value.js';

export interface EvaluationScope {
  /** The file that the expression stands in. */
  readonly file: string;
  /** Shared by everything that is evaluated for one unit or module. */
  readonly budget: { steps: number };
  variable(name: string): HclValue | undefined;
  /** The scope's own functions, such as those that read files. Undefined for any other name. */
  call(name: string, args: readonly HclValue[]): HclValue | undefined;
}

export const MAX_EVALUATION_STEPS = 500_000;
const TOO_MANY_STEPS = valueTooLarge(`${MAX_EVALUATION_STEPS} steps`);
const TOO_LONG = valueTooLarge(`${MAX_FILE_BYTES / 2 ** 20} MiB for a string`);

export function evaluate(expression: Expression, scope: EvaluationScope): HclValue {
  if (--scope.budget.steps < 0) return TOO_MANY_STEPS;
  return attempt(() => compute(expression, scope));
}

/** An unknown element leaves the rest of a collection usable, but a failing one fails it. */
function element(expression: Expression, scope: EvaluationScope): HclValue {
  const value = evaluate(expression, scope);
  return fails(value) ? stop(value) : value;
}

function compute(expression: Expression, scope: EvaluationScope): HclValue {
  switch (expression.kind) {
    case 'literal':
      return expression.value;
    case 'template':
      return template(expression, scope);
    case 'variable': {
      const value = scope.variable(expression.name);
      return value === undefined ? invalid(`there is no variable named ${expression.name}`) : value;
    }
    case 'get':
    case 'index':
    case 'splat':
      return traversal(expression, scope);
    case 'call':
      return call(expression, scope);
    case 'tuple':
      return expression.items.map((item) => element(item, scope));
    case 'object':
      return new HclObject(
        expression.items.map(({ key, value }) => [
          key.kind === 'variable' ? key.name : asString(evaluate(key, scope)),
          element(value, scope),
        ]),
      );
    case 'for':
      return comprehension(expression, scope);
    case 'conditional':
      return conditional(expression, scope);
    case 'binary':
      return binary(expression, scope);
    case 'unary': {
      const operand = evaluate(expression.operand, scope);
      return expression.operator === '!' ? !asBoolean(operand) : 0 - asNumber(operand);
    }
    case 'parentheses':
      return evaluate(expression.inner, scope);
  }
}

/** Every unit keeps the text that it generates, so the literal pieces of a shared file are made once. */
const literals = new WeakMap<TemplatePart, StringPiece>();

function template({ parts, style }: Template, scope: EvaluationScope): HclValue {
  const [only] = parts;
  if (parts.length === 1 && only?.kind === 'interpolation') return evaluate(only.expression, scope);
  if (parts.length === 1 && only?.kind === 'text') return new TemplateString([pieceOf(only, parts, style, scope)]);
  return render(parts, style, scope);
}

function pieceOf(
  { value, start, end }: TemplateText,
  run: object,
  form: TextOrigin['form'],
  { file }: EvaluationScope,
): StringPiece {
  return { text: value, origin: { file, start, end, form, run } };
}

export function render(
  parts: readonly TemplatePart[],
  form: TextOrigin['form'],
  scope: EvaluationScope,
): TemplateString {
  const pieces: StringPiece[] = [];
  let length = 0;
  const add = (piece: StringPiece): void => {
    length += typeof piece.text === 'string' ? piece.text.length : 0;
    if (--scope.budget.steps < 0) stop(TOO_MANY_STEPS);
    if (length > MAX_FILE_BYTES) stop(TOO_LONG);
    pieces.push(fails(piece.text) ? stop(piece.text) : piece);
  };
  const addPart = (part: TemplatePart, run: object, inner: EvaluationScope): void => {
    if (part.kind === 'text') {
      add(remember(literals, part, () => pieceOf(part, run, form, scope)));
    } else if (part.kind === 'interpolation') {
      const value = evaluate(part.expression, inner);
      if (value instanceof TemplateString) value.pieces.forEach(add);
      else add({ text: value instanceof UnknownValue ? value : asString(value) });
    } else if (part.kind === 'if-directive') {
      addAll(asBoolean(evaluate(part.condition, inner)) ? part.whenTrue : part.whenFalse, inner);
    } else for (const each of iterations(part, inner)) addAll(part.parts, each);
  };
  const addAll = (run: readonly TemplatePart[], inner: EvaluationScope): void => {
    for (const part of run) {
      const outcome = attempt(() => {
        addPart(part, run, inner);
      });
      if (outcome) add({ text: outcome });
    }
  };
  addAll(parts, scope);
  // An array that was pushed to keeps spare room.
  return new TemplateString(pieces.slice());
}

type TraversalStep = GetAttribute | Index | Splat;

function traversal(expression: TraversalStep, scope: EvaluationScope): HclValue {
  const steps: TraversalStep[] = [];
  let start: Expression = expression;
  for (; start.kind === 'get' || start.kind === 'index' || start.kind === 'splat'; start = start.target) {
    steps.unshift(start);
  }
  return follow(evaluate(start, scope), steps, scope);
}

function follow(value: HclValue, [step, ...rest]: readonly TraversalStep[], scope: EvaluationScope): HclValue {
  if (!step || value instanceof UnknownValue) return value;
  if (step.kind !== 'splat') {
    return follow(member(value, step.kind === 'get' ? step.name : evaluate(step.key, scope)), rest, scope);
  }
  // After `.*`, only attribute names apply to each element.
  const end = step.full ? -1 : rest.findIndex(({ kind }) => kind !== 'get');
  const each = end === -1 ? rest : rest.slice(0, end);
  const items = value === null ? [] : isList(value) ? value : [value];
  const results = items.map((item) => follow(item, each, scope));
  return follow(results, rest.slice(each.length), scope);
}

function member(target: HclValue, key: HclValue): HclValue {
  const value = isList(target) ? target[asNumber(key)] : asObject(target).get(asString(key));
  return value === undefined ? invalid(`there is no element ${asString(key)}`) : value;
}

function call({ name, args, expandsLast }: Call, scope: EvaluationScope): HclValue {
  if (name === 'try' || name === 'can') {
    for (const argument of args) {
      const value = evaluate(argument, scope);
      if (fails(value)) continue;
      return name === 'try' || value instanceof UnknownValue ? value : true;
    }
    return name === 'can' ? false : invalid('no argument of try succeeded');
  }
  const values = args.map((argument) => element(argument, scope));
  if (expandsLast) values.push(...asList(values.pop()));
  const pure = LIBRARY.get(name);
  const result = pure ? pure(...values) : scope.call(name, values);
  if (result === undefined) return new UnknownValue(`${name}() is not evaluated`);
  if (isList(result)) scope.budget.steps -= result.length;
  if (scope.budget.steps < 0) return TOO_MANY_STEPS;
  return typeof result === 'string' && result.length > MAX_FILE_BYTES ? TOO_LONG : result;
}

export function withVariables(
  scope: EvaluationScope,
  variables: ReadonlyMap<string | undefined, HclValue>,
): EvaluationScope {
  return {
    file: scope.file,
    budget: scope.budget,
    call: (name, args) => scope.call(name, args),
    variable: (name) => (variables.has(name) ? variables.get(name) : scope.variable(name)),
  };
}

function iterations({ collection, keyName, valueName }: ForClause, scope: EvaluationScope): EvaluationScope[] {
  const entries = keysAndValuesOf(evaluate(collection, scope));
  if ((scope.budget.steps -= entries.length) < 0) stop(TOO_MANY_STEPS);
  return entries.map(([key, value]) =>
    withVariables(scope, new Map<string | undefined, HclValue>().set(keyName, key).set(valueName, value)),
  );
}

function comprehension(expression: ForExpression, scope: EvaluationScope): HclValue {
  const { key, value, condition, grouped } = expression;
  const kept = iterations(expression, scope).filter((each) => !condition || asBoolean(evaluate(condition, each)));
  if (!key) return kept.map((each) => element(value, each));
  const groups = new Map<string, HclValue[]>();
  for (const each of kept) remember(groups, asString(evaluate(key, each)), () => []).push(element(value, each));
  return new HclObject(
    [...groups].map(([name, values]) => {
      if (grouped) return [name, values];
      return values.length === 1 ? [name, values[0] ?? null] : invalid(`the key ${name} is produced twice`);
    }),
  );
}

function conditional({ condition, whenTrue, whenFalse }: Conditional, scope: EvaluationScope): HclValue {
  const [taken, other] = asBoolean(evaluate(condition, scope)) ? [whenTrue, whenFalse] : [whenFalse, whenTrue];
  const value = evaluate(taken, scope);
  if (typeof value !== 'number' && typeof value !== 'boolean') return value;
  // Both results are converted to one type.
  const alternative = evaluate(other, scope);
  return typeof alternative === 'string' || alternative instanceof TemplateString ? String(value) : value;
}

function binary({ operator, left, right }: Binary, scope: EvaluationScope): HclValue {
  const [a, b] = [evaluate(left, scope), evaluate(right, scope)];
  if (operator === '==' || operator === '!=') {
    const same = a === null || b === null ? known(a) === known(b) : equal(a, b);
    return same === (operator === '==');
  }
  if (operator === '&&' || operator === '||') {
    const [first, second] = [asBoolean(a), asBoolean(b)];
    return operator === '&&' ? first && second : first || second;
  }
  const result = ARITHMETIC[operator](asNumber(a), asNumber(b));
  // HCL's numbers have far more digits than ours.
  const exact = typeof result === 'boolean' || Number.isSafeInteger(result * 1024);
  return exact ? result : new UnknownValue('the result is not a number that can be computed exactly');
}

const ARITHMETIC = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
} satisfies Record<string, (a: number, b: number) => number | boolean>;

const PRIMITIVE_TYPES = new Map<string, (value: HclValue) => HclValue>([
  ['string', (value) => (value instanceof TemplateString ? value : asString(value))],
  ['number', asNumber],
  ['bool', asBoolean],
]);

/** Converts a value to a variable's `type`, as the engines do: `1` may become `"1"`, and optional attributes appear. */
export function convert(value: HclValue, type: Expression, scope: EvaluationScope): HclValue {
  if (value === null || value instanceof UnknownValue) return value;
  const into = (item: HclValue, inner: Expression | undefined): HclValue =>
    inner ? attempt(() => convert(item, inner, scope)) : item;
  // JSON syntax and Terraform 0.11 quote the type.
  const quoted = stringOf(type);
  if (quoted !== undefined) {
    const parsed = parseLoneExpression(quoted);
    return parsed.ok ? into(value, parsed.expression) : invalid('the type does not parse');
  }
  if (type.kind === 'parentheses') return into(value, type.inner);
  if (type.kind === 'variable') return PRIMITIVE_TYPES.get(type.name)?.(value) ?? value;
  if (type.kind !== 'call') return invalid('this is not a type');
  const [inner] = type.args;
  if (type.name === 'list' || type.name === 'set' || type.name === 'tuple') {
    const items = asList(value).map((item, at) => into(item, inner?.kind === 'tuple' ? inner.items[at] : inner));
    return type.name === 'set' ? setOf(items) : items;
  }
  const object = asObject(value);
  if (inner?.kind !== 'object') return new HclObject(object.pairs().map(([key, item]) => [key, into(item, inner)]));
  return new HclObject(
    inner.items.map((item) => {
      const [key = '', declared] = [keyOf(item), item.value];
      const [itemType, byDefault] =
        declared.kind === 'call' && declared.name === 'optional' ? declared.args : [declared];
      return [key, into(object.get(key) ?? (byDefault ? evaluate(byDefault, scope) : null), itemType)];
    }),
  );
}
