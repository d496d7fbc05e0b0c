// Works out the strings that say where a state is, from literals, locals, variables and the CLI workspace.
import { memoize } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import { joinPath } from '../../core/paths.js';
import type { Expression } from '../../hcl/ast.js';
import { attributeOf, blocksOf, itemOf, stringOf, withoutParentheses } from '../../hcl/query.js';
import { referenceOf } from '../../hcl/walk.js';
import type { Tree } from '../../tree/tree.js';
import { isParsed, readDocument } from '../document.js';
import { configurationOf, type Module } from '../module.js';

export interface Scope {
  readonly module: Module;
  readonly cliWorkspace: string;
  /** The module's directory, relative to the workspace. */
  path(): string;
  variable(name: string): Bound | undefined;
}

/** An expression, with the scope that its references belong to. */
export interface Bound {
  readonly expression: Expression;
  readonly scope: Scope;
}

const MOST_STEPS = 1000;

export const localsOf = memoize((module: Module) => {
  const blocks = configurationOf(module).flatMap(({ body }) => blocksOf(body, 'locals'));
  return new Map(blocks.flatMap(({ body }) => body.attributes.map(({ name, value }) => [name, value] as const)));
});

export function defaultOf(scope: Scope, name: string): Bound | undefined {
  const declarations = configurationOf(scope.module).flatMap(({ body }) => blocksOf(body, 'variable', 1));
  const declared = declarations.findLast(({ labels, body }) => labels[0] === name && attributeOf(body, 'default'));
  const expression = declared && attributeOf(declared.body, 'default')?.value;
  return expression && { expression, scope };
}

export function rootScope(tree: Tree, module: Module, deployment: Deployment): Scope {
  const { workspace, cliWorkspace, varFiles, variables, doubt } = deployment;
  const valueIn = (files: readonly string[], name: string): Expression | undefined =>
    files
      .map((file) => readDocument(tree, joinPath(workspace, file)))
      .filter(isParsed)
      .flatMap(({ body }) => attributeOf(body, name)?.value ?? [])
      .at(-1);
  const isBroken = (file: string): boolean => {
    const document = readDocument(tree, joinPath(workspace, file));
    return !isParsed(document) && tree.exists(document.path);
  };
  const scope: Scope = {
    module,
    path: () => '.',
    cliWorkspace,
    variable: (name) => {
      const open =
        variables.some((setting) => setting.startsWith(`${name}=`)) ||
        deployment.openVariables?.includes(name) === true ||
        valueIn(doubt?.candidates ?? [], name);
      if (open) return undefined;
      const names = tree.entriesIn(workspace);
      const unasked = [/^terraform\.tfvars(\.json)?$/, /\.auto\.tfvars(\.json)?$/].flatMap((pattern) =>
        names.filter((file) => pattern.test(file)),
      );
      const files = [...unasked, ...varFiles];
      if (files.some(isBroken)) return undefined;
      const expression = valueIn(files, name);
      return expression ? { expression, scope } : defaultOf(scope, name);
    },
  };
  return scope;
}

interface Budget {
  steps: number;
}

/** Follows references to the expression that gives the value. The budget ends cycles among locals. */
export function followed(bound: Bound, budget: Budget = { steps: MOST_STEPS }): Bound | undefined {
  const expression = withoutParentheses(bound.expression);
  const { scope } = bound;
  if (budget.steps-- <= 0) return undefined;
  const [only, ...rest] = expression.kind === 'template' ? expression.parts : [];
  if (only?.kind === 'interpolation' && rest.length === 0)
    return followed({ expression: only.expression, scope }, budget);
  const [root, name, ...keys] = referenceOf(expression) ?? [];
  if (typeof name !== 'string' || (root !== 'local' && root !== 'var')) return { expression, scope };
  const local = localsOf(scope.module).get(name);
  let current = root === 'var' ? scope.variable(name) : local && { expression: local, scope };
  for (const key of keys) {
    const object = current && followed(current, budget);
    const item = itemOf(object?.expression, String(key));
    current = object && item && { expression: item.value, scope: object.scope };
  }
  return current && followed(current, budget);
}

/** Undefined for anything that takes a function, a resource or an unset variable to work out. */
export function constantOf(bound: Bound, budget: Budget = { steps: MOST_STEPS }): string | undefined {
  const plain = stringOf(bound.expression);
  if (plain !== undefined) return plain;
  const { expression, scope } = followed(bound, budget) ?? {};
  if (!expression || !scope) return undefined;
  if (expression.kind === 'literal') return expression.value === null ? undefined : String(expression.value);
  if (expression.kind === 'template') {
    const parts = expression.parts.map((part) => {
      if (part.kind === 'text') return part.value;
      return part.kind === 'interpolation' ? constantOf({ expression: part.expression, scope }, budget) : undefined;
    });
    return parts.includes(undefined) ? undefined : parts.join('');
  }
  const reference = referenceOf(expression)?.join('.');
  if (reference === 'terraform.workspace' || reference === 'tofu.workspace') return scope.cliWorkspace;
  if (reference === 'path.root' || reference === 'path.cwd') return '.';
  return reference === 'path.module' ? scope.path() : undefined;
}
