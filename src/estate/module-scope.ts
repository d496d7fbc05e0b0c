// The scope of a module as one deployment runs it: its variables, its locals, its path and the CLI workspace.
// Resources, data sources and the outputs of modules are unknown, because only a plan gives them.
import { memoize, remember } from '../core/collections.js';
import type { Deployment } from '../core/deployment.js';
import { joinPath } from '../core/paths.js';
import { textOf } from '../core/range.js';
import type { Attribute, Expression } from '../hcl/ast.js';
import { convert, evaluate, MAX_EVALUATION_STEPS, type EvaluationScope } from '../hcl/evaluate.js';
import { attributeOf, blocksOf, booleanOf } from '../hcl/query.js';
import {
  attempt,
  fails,
  HclObject,
  piecesOf,
  TemplateString,
  UnknownValue,
  type HclValue,
  type StringPiece,
} from '../hcl/value.js';
import { automationOf, union } from './automation/index.js';
import { isParsed, readDocument, type Document } from './document.js';
import type { Estate } from './estate.js';
import { configurationOf, type Module } from './module.js';

export const UNKNOWN = new UnknownValue('it is only known when the engine runs');

/** `path.cwd` depends on the checkout. It can start a path in a template, but to `basename` and the like it is unknown. */
const WORKING_DIRECTORY: StringPiece = { text: UNKNOWN };

export const localsOf = memoize((module: Module): ReadonlyMap<string, Attribute> => {
  const blocks = configurationOf(module).flatMap(({ body }) => blocksOf(body, 'locals'));
  return new Map(blocks.flatMap(({ body }) => body.attributes.map((local) => [local.name, local] as const)));
});

const variableBlocksOf = memoize((module: Module) =>
  configurationOf(module).flatMap(({ body }) => blocksOf(body, 'variable', 1)),
);

export class ModuleScope implements EvaluationScope {
  /** Nothing is edited through these values, so they need not say where they were written. */
  readonly file = '';
  readonly budget = { steps: MAX_EVALUATION_STEPS };
  private locals: HclObject | undefined;
  private variables: HclObject | undefined;

  constructor(
    readonly module: Module,
    readonly cliWorkspace: string,
    /** `path.module`: the module's directory, relative to the workspace. */
    readonly path: () => string,
    /** What the caller or the deployment gives a variable. Undefined leaves it at its default. */
    private readonly input: (name: string) => HclValue | undefined,
  ) {}

  variable(name: string): HclValue {
    switch (name) {
      case 'local':
        return (this.locals ??= namedValues((local) => this.evaluate(localsOf(this.module).get(local)?.value)));
      case 'var':
        return (this.variables ??= namedValues((variable) => this.inputVariable(variable)));
      case 'path':
        return new HclObject(
          Object.entries({ module: this.path, root: '.', cwd: new TemplateString([WORKING_DIRECTORY]) }),
        );
      case 'terraform':
      case 'tofu':
        return namedValues((attribute) => (attribute === 'workspace' ? this.cliWorkspace : undefined));
      default:
        return UNKNOWN;
    }
  }

  /** `file()` and the like are not evaluated for a module. */
  call(): undefined {
    return undefined;
  }

  evaluate(expression: Expression | undefined): HclValue | undefined {
    return expression && evaluate(expression, this);
  }

  private inputVariable(name: string): HclValue | undefined {
    // An override file replaces a declaration argument by argument.
    const blocks = variableBlocksOf(this.module).filter(({ labels }) => labels[0] === name);
    const declared = (argument: string): Expression | undefined =>
      blocks.flatMap(({ body }) => attributeOf(body, argument) ?? []).at(-1)?.value;
    const given = this.input(name);
    const takesDefault = given === undefined || (given === null && booleanOf(declared('nullable')) === false);
    const [value, type] = [takesDefault ? this.evaluate(declared('default')) : given, declared('type')];
    return value === undefined || !type ? value : attempt(() => convert(value, type, this));
  }
}

/** `try(local.x, …)` does not catch an error in the definition of `local.x`, so here such a value is merely unknown. */
function namedValues(valueOf: (name: string) => HclValue | undefined): HclObject {
  return new HclObject([], (name) => {
    const value = valueOf(name);
    return value === undefined || fails(value) ? UNKNOWN : value;
  });
}

/** A value as the string that a backend is given, or undefined if it is not known. `path.cwd` counts as the workspace. */
export function settingText(value: HclValue | undefined): string | undefined {
  const texts = piecesOf(value).map((piece) => (piece === WORKING_DIRECTORY ? '.' : piece.text));
  return texts.every((text) => typeof text === 'string') ? texts.join('') : undefined;
}

/** The var files that the engines load unasked, weakest first. */
export const AUTO_LOADED = [/^terraform\.tfvars(\.json)?$/, /\.auto\.tfvars(\.json)?$/];

/**
 * Variables come from the strongest of what a runner has `supplied`, `-var`, the var files, `TF_VAR_NAME`, and the
 * `inputs` of a Terragrunt unit.
 */
export function rootScope(
  estate: Estate,
  module: Module,
  deployment: Deployment,
  supplied?: (name: string) => HclValue | undefined,
): ModuleScope {
  const input = (name: string): HclValue | undefined => {
    const fromRunner = supplied?.(name);
    if (fromRunner !== undefined) return fromRunner;
    const { tree } = estate;
    const { workspace, varFiles, variables, openVariables = [], doubt } = deployment;
    const read = (files: readonly string[]): ReturnType<typeof readDocument>[] =>
      files.map((file) => readDocument(tree, joinPath(workspace, file)));
    const lastIn = (files: ReturnType<typeof read>): Attribute | undefined =>
      files.flatMap((file) => (isParsed(file) ? (attributeOf(file.body, name) ?? []) : [])).at(-1);
    const names = tree.entriesIn(workspace);
    const files = read([...AUTO_LOADED.flatMap((pattern) => names.filter((file) => pattern.test(file))), ...varFiles]);
    const isUnknown =
      // A value given with `-var` may be a secret, and addresses are shown.
      variables.some((setting) => setting.startsWith(`${name}=`)) ||
      openVariables.includes(name) ||
      lastIn(read(doubt?.candidates ?? [])) !== undefined ||
      files.some((file) => !isParsed(file) && tree.exists(file.path));
    if (isUnknown) return UNKNOWN;
    const [attribute, unit] = [lastIn(files), estate.unitAt(workspace)];
    if (unit?.documents.some(passesVariables)) return UNKNOWN;
    if (attribute) return scope.evaluate(attribute.value);
    return isSetByPipeline(estate, workspace, name) ? UNKNOWN : unit?.input(name);
  };
  const scope = new ModuleScope(module, deployment.cliWorkspace, () => '.', input);
  return scope;
}

/** For each variable that scripts or pipelines set as `TF_VAR_NAME`, the workspaces that each such job may run. */
const environmentVariablesOf = memoize((estate: Estate) => {
  const automation = automationOf(estate);
  const variables = new Map<string, Set<string>>();
  for (const job of automation.jobs) {
    // A step may also write the variable to a file for later steps, such as $GITHUB_ENV.
    const written = job.scripts.flatMap(({ text }) => text.text.match(/\bTF_VAR_\w+(?==)/g) ?? []);
    const keys = [...job.variables.map(({ key }) => key), ...written].filter((key) => key.startsWith('TF_VAR_'));
    if (keys.length === 0) continue;
    const runs = automation
      .reachOf(job)
      .flatMap(({ commands }) => commands.filter(({ program }) => /^(terraform|tofu|terragrunt)$/.test(program)))
      .map((command) => automation.workspacesRunBy(command).possible);
    // Without a command of its own, the job hands its variables to an action, to Atlantis or to whatever sources it.
    const handedTo = job.isAtlantisWorkflow ? automation.workspacesRunAt(job, []).possible : undefined;
    const workspaces = runs.length > 0 ? union(runs) : (handedTo ?? estate.workspaces.map(({ path }) => path));
    for (const key of keys) {
      const set = remember(variables, key.slice('TF_VAR_'.length), () => new Set<string>());
      for (const workspace of workspaces) set.add(workspace);
    }
  }
  return variables;
});

export function isSetByPipeline(estate: Estate, workspace: string, name: string): boolean {
  return environmentVariablesOf(estate).get(name)?.has(workspace) === true;
}

/** Whether a Terragrunt file's `extra_arguments` may set any variable. */
function passesVariables({ text, body }: Document): boolean {
  const blocks = blocksOf(body, 'terraform').flatMap((block) => blocksOf(block.body, 'extra_arguments', 1));
  return blocks.some((block) => /-var\b|_var_files|TF_VAR_/.test(textOf(text, block)));
}
