import { remember } from '../../core/collections.js';
import { spliceInto, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { textOf } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import type { Dependency, Unit } from '../../estate/terragrunt/unit.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import type { Block, Body, Expression } from '../../hcl/ast.js';
import { editBody, type BodyChange, type NewValue } from '../../hcl/edit.js';
import { attributeOf, itemOf, stringOf } from '../../hcl/query.js';
import { attempt, HclObject, isList, known, UnknownValue, type HclValue } from '../../hcl/value.js';
import { childrenOf } from '../../hcl/walk.js';
import type { TerragruntContext } from './context.js';

const ALLOWED = 'mock_outputs_allowed_terraform_commands';

export const mocksMissing: Rule = {
  id: 'terragrunt-mock-outputs',
  severity: 'warning',
  advisory: true,
  title: 'Validation fails on the outputs of a dependency',
  reason:
    'Before Terragrunt 1.0.1, "hcl validate" fetches no outputs and reports "Unsupported attribute" unless mocks are allowed for it. Every version reports mocks that lack a key. This happens with either engine.',
  example:
    'dependency "network" {\n  config_path = "../network"\n}\n\ninputs = {\n  subnet = dependency.network.outputs.subnets[0]\n}',
  remedy: `A review fix adds mock_outputs in the shape of the references, allowed for validation alone.`,
};

export const mocksApplied: Rule = {
  id: 'terragrunt-mock-apply',
  severity: 'warning',
  advisory: true,
  title: 'apply can use mock outputs',
  reason:
    'Without an allow-list, applying a unit whose dependency has no outputs yet puts the mock values into real infrastructure.',
  example: 'dependency "network" {\n  config_path  = "../network"\n  mock_outputs = { vpc_id = "mock" }\n}',
  remedy: `A review fix sets ${ALLOWED} to commands that change nothing.`,
};

/** One `dependency` block, and what all the units that inherit it need from it. */
interface MockedDependency {
  readonly dependency: Dependency;
  readonly units: string[];
  readonly shape: OutputShape;
  /** The command names that this Terragrunt may use for validation. */
  readonly validators: Set<string>;
  /** The commands that must be allowed to use mocks. Empty when this Terragrunt validates without mocks. */
  readonly needed: Set<string>;
}

export function mockOutputs({ estate, settings, movingUnits }: TerragruntContext): Finding[] {
  const byBlock = new Map<Block, MockedDependency>();
  for (const unit of movingUnits.filter(({ dependencies }) => dependencies.length > 0)) {
    const version = terragruntVersionOf(estate, settings, unit.path);
    const renamed = hasArrived(version, 'hclValidate');
    const needsMocks = hasArrived(version, 'validatesWithoutMocks') !== true;
    const own = new Map<string, MockedDependency>();
    for (const dependency of unit.dependencies) {
      if (dependency.name === undefined || !dependency.enabled || own.has(dependency.name)) continue;
      const mocked = remember(byBlock, dependency.mocks?.block ?? dependency.block, () => ({
        dependency,
        units: [],
        shape: newShape('map'),
        validators: new Set<string>(),
        needed: new Set<string>(),
      }));
      mocked.units.push(unit.path);
      mocked.validators.add('validate');
      if (renamed !== true) mocked.validators.add('hclvalidate');
      if (needsMocks) mocked.needed.add(renamed === false ? 'hclvalidate' : 'validate');
      own.set(dependency.name, mocked);
    }
    addReferences(unit, (name) => own.get(name)?.shape);
  }
  return [...byBlock.values()].flatMap((mocked) => [...missingFinding(mocked), ...applyFinding(mocked)]);
}

function review(summary: string, edits: readonly Edit[] | undefined): Fix | undefined {
  return edits && { safety: 'review', summary, edits, bothEngines: true };
}

function bodyEdits(document: Document, target: Parameters<typeof editBody>[1], changes: readonly BodyChange[]): Edit[] {
  return changes.length === 0 ? [] : spliceInto(document.path, editBody(document, target, changes));
}

function commandsOf({ mockCommands }: Dependency): readonly string[] | undefined {
  return mockCommands ? valueOf(mockCommands.value) : [];
}

/** One edit serves both rules, so that accepting both of them gives no overlap. */
function allowListEdits({ dependency, validators, needed }: MockedDependency): Edit[] | undefined {
  const { mocks, mockCommands, skipsOutputs } = dependency;
  const commands = commandsOf(dependency);
  if (!mocks || !commands || skipsOutputs) return undefined;
  const kept = commands.length === 0 ? ['init', 'plan'] : commands.filter((command) => command !== 'apply');
  const value = [
    ...new Set([...kept, ...(commands.length === 0 || needed.size > 0 || kept.length === 0 ? validators : [])]),
  ];
  if (value.join() === commands.join()) return [];
  const written = mockCommands?.attribute.value;
  const isPlain = !written || (written.kind === 'tuple' && written.items.every((item) => stringOf(item) !== undefined));
  const isBeside = mockCommands?.attribute === attributeOf(mocks.block.body, ALLOWED);
  return isPlain && isBeside ? bodyEdits(mocks.document, mocks.block.body, [{ set: ALLOWED, value }]) : undefined;
}

function missingFinding(mocked: MockedDependency): Finding[] {
  const { dependency, units: workspaces, shape, validators, needed } = mocked;
  const { name = '', mocks } = dependency;
  if (shape.fields.size === 0) return [];
  const { document, block } = mocks ?? dependency;
  const report = (problem: string, fix: Fix | undefined): Finding[] => {
    const message = `Validation fails with "Unsupported attribute", because dependency "${name}" ${problem}.`;
    return [finding(mocksMissing, { file: document.path, offset: block.start, message, workspaces, fix })];
  };
  const absent = missingMocks(shape, mocks?.value);
  if (hasLongList(shape) && absent.length > 0 && (mocks || needed.size > 0))
    return report(`lacks mocks, and no list of more than ${MAX_MOCK_ELEMENTS} elements is made up for it`, undefined);
  if (!mocks) {
    if (needed.size === 0) return [];
    const changes = [
      { set: 'mock_outputs', value: mockOf(shape, name) },
      { set: ALLOWED, value: [...validators] },
    ];
    const fix = review('Add mock outputs, for validation alone.', bodyEdits(document, block.body, changes));
    return report('has no mock_outputs', fix);
  }
  const allowList = allowListEdits(mocked);
  if (absent.length > 0) {
    const additions = additionsTo(document, attributeOf(block.body, 'mock_outputs')?.value, shape, absent);
    const edits = additions && allowList && [...additions, ...allowList];
    return report(`has no mock for ${listOf(absent)}`, review('Add the missing mocks, with an allow-list.', edits));
  }
  const commands = commandsOf(dependency) ?? [];
  const barred = commands.length === 0 ? [] : [...needed].filter((command) => !commands.includes(command));
  if (barred.length === 0) return [];
  return report(`does not allow its mocks for ${listOf(barred)}`, review('Allow them for validation.', allowList));
}

/** Undefined unless each of the `absent` references can be added to an object that is written out. */
function additionsTo(
  document: Document,
  mock: Expression | undefined,
  shape: OutputShape,
  absent: readonly string[],
): Edit[] | undefined {
  if (mock?.kind !== 'object') return undefined;
  const changes: BodyChange[] = [];
  const edits: Edit[] = [];
  for (const [key, field] of shape.fields) {
    const below = absent.flatMap((path) => (path.startsWith(`${key}.`) ? [path.slice(key.length + 1)] : []));
    if (absent.some((path) => path.startsWith(`${key}[`))) return undefined;
    if (absent.includes(key)) changes.push({ set: key, value: mockOf(field, key) });
    if (below.length === 0) continue;
    const inner = additionsTo(document, itemOf(mock, key)?.value, field, below);
    if (!inner) return undefined;
    edits.push(...inner);
  }
  return [...edits, ...bodyEdits(document, mock, changes)];
}

function applyFinding(mocked: MockedDependency): Finding[] {
  const { name = '', mocks, mergesMocks, skipsOutputs } = mocked.dependency;
  const commands = commandsOf(mocked.dependency);
  if (!mocks || !commands || (commands.length > 0 && !commands.includes('apply'))) return [];
  const when = skipsOutputs
    ? 'always, because of skip_outputs'
    : mergesMocks
      ? 'for any output that its state lacks'
      : 'while it has no outputs';
  return [
    finding(mocksApplied, {
      file: mocks.document.path,
      offset: mocks.block.start,
      message: `apply takes the mocks of dependency "${name}" ${when}.`,
      workspaces: mocked.units,
      fix: review('Allow them only for commands that change nothing.', allowListEdits(mocked)),
    }),
  ];
}

interface OutputShape {
  kind: 'string' | 'number' | 'bool' | 'list' | 'map';
  /** For a list: every element has one shape, and there are `length` of them. */
  element?: OutputShape;
  length: number;
  readonly fields: Map<string, OutputShape>;
}

const newShape = (kind: OutputShape['kind'] = 'string'): OutputShape => ({ kind, length: 0, fields: new Map() });

const MAX_MOCK_ELEMENTS = 64;

function hasLongList({ length, element, fields }: OutputShape): boolean {
  return length > MAX_MOCK_ELEMENTS || [...(element ? [element] : []), ...fields.values()].some(hasLongList);
}

/** What functions take, by position. The last stands for any further argument. */
const PARAMETERS = new Map<string, readonly OutputShape['kind'][]>([
  ...'alltrue anytrue coalescelist compact concat distinct flatten length one reverse setunion sort tolist toset zipmap'
    .split(' ')
    .map((name): [string, OutputShape['kind'][]] => [name, ['list']]),
  ...'keys merge tomap values'.split(' ').map((name): [string, OutputShape['kind'][]] => [name, ['map']]),
  ['contains', ['list', 'string']],
  ['element', ['list', 'number']],
  ['join', ['string', 'list']],
  ['lookup', ['map', 'string']],
  ['slice', ['list', 'number']],
  ['tonumber', ['number']],
]);

interface NestedExpression {
  readonly expression: Expression;
  readonly around?: NestedExpression;
}

/** For each use of the variable `dependency`: that, then each expression around it, innermost first. */
function referencesIn(body: Body, text: string): Expression[][] {
  const references: Expression[][] = [];
  const mentioning = body.attributes.filter((attribute) => textOf(text, attribute).includes('outputs'));
  const pending = mentioning.map(({ value }): NestedExpression => ({ expression: value })).reverse();
  for (let nest = pending.pop(); nest; nest = pending.pop()) {
    const { expression } = nest;
    // What `try` and `can` guard does not fail.
    if (expression.kind === 'call' && (expression.name === 'try' || expression.name === 'can')) continue;
    for (const child of childrenOf(expression).toReversed()) pending.push({ expression: child, around: nest });
    if (expression.kind !== 'variable' || expression.name !== 'dependency') continue;
    const reference: Expression[] = [];
    for (let each: NestedExpression | undefined = nest; each; each = each.around) reference.push(each.expression);
    references.push(reference);
  }
  return [...references, ...body.blocks.flatMap((block) => referencesIn(block.body, text))];
}

/** Adds what a unit refers to in each dependency to the shape that `shapeOf` gives for its name. */
function addReferences(unit: Unit, shapeOf: (dependency: string) => OutputShape | undefined): void {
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
  shape: OutputShape,
  [inner, outer, ...rest]: readonly Expression[],
  constant: (expression: Expression | undefined) => unknown,
): void {
  if (!inner || !outer) return;
  const into = (key: unknown): void => {
    const next = memberOf(shape, key);
    if (next) descend(next, [outer, ...rest], constant);
  };
  const become = (kind: OutputShape['kind']): void => {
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

function memberOf(shape: OutputShape, key: unknown): OutputShape | undefined {
  if (typeof key === 'number' && key >= 0) {
    shape.kind = 'list';
    shape.length = Math.max(shape.length, key + 1);
    return (shape.element ??= newShape());
  }
  shape.kind = shape.kind === 'list' ? 'list' : 'map';
  return typeof key === 'string' ? remember(shape.fields, key, () => newShape()) : undefined;
}

function mockOf(shape: OutputShape, name: string): NewValue {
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
function missingMocks(shape: OutputShape, mock: HclValue | undefined, path = ''): string[] {
  if (mock === undefined) return [path];
  if (mock instanceof UnknownValue) return [];
  if (shape.element) {
    const last = isList(mock) ? mock[shape.length - 1] : undefined;
    return missingMocks(shape.element, last, `${path}[${shape.length - 1}]`);
  }
  return [...shape.fields].flatMap(([key, field]) =>
    missingMocks(field, mock instanceof HclObject ? mock.get(key) : undefined, path === '' ? key : `${path}.${key}`),
  );
}
