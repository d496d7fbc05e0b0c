// HCP's variables that are not sensitive become var files.
import { uniqueBy } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import { insert, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { runVariablesOf, variablesInRuns, type HcpVariable, type HcpWorkspace } from '../../core/hcp.js';
import { childOf, joinPath } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { lineEndingAt } from '../../core/range.js';
import { maskSecrets, namesSecret } from '../../core/secrets.js';
import { backendOf } from '../../estate/backend.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { AUTO_LOADED, isSetByPipeline } from '../../estate/module-scope.js';
import { configurationOf } from '../../estate/module.js';
import type { Block, Expression } from '../../hcl/ast.js';
import type { EvaluationScope } from '../../hcl/evaluate.js';
import { parseNative } from '../../hcl/native.js';
import { Code, printItems, type NewAttribute } from '../../hcl/print.js';
import { attributeOf, blocksOf, booleanOf, keyOf, stringOf } from '../../hcl/query.js';
import { expressionsIn } from '../../hcl/walk.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';
import type { Layout, StateMove } from './layout.js';

export const moveVariables: Rule = {
  id: 'move-variables',
  severity: 'error',
  title: "HCP's variables go to a var file",
  reason:
    'Away from HCP Terraform nothing supplies them, and a variable with a default would silently take it. A workspace with one state gets a file that the engine loads by itself, after the others. With several states, each gets a file to pass with -var-file.',
  example: 'The workspace app-prod sets instance_count = 3, and its variable block has default = 1.',
  remedy: 'Commit the files with the move. It cannot be waived.',
};

export const moveVariableLost: Rule = {
  id: 'move-variable-lost',
  severity: 'error',
  title: 'A variable would get another value after the move',
  reason:
    'Its value could not be read from HCP Terraform, or a var file cannot keep the order in which values win today.',
  example: "A pipeline sets TF_VAR_size. That beats HCP's value for size, and would lose to a var file.",
  remedy: 'Remove the value that loses, in HCP or in the pipeline.',
};

export const moveSecret: Rule = {
  id: 'move-secret',
  severity: 'warning',
  title: 'A secret variable stays behind in HCP Terraform',
  reason:
    'The API never gives a sensitive value. A value that looks like a secret, by its name, its shape or sensitive = true in the code, is not written to a file either.',
  example: 'The workspace app-prod has the sensitive variable db_password.',
  remedy:
    "Put each value in the new runner's secret store, and set it as TF_VAR_NAME, or under its own name for an environment variable.",
};

/** For expressions that may name nothing. */
export const CONSTANTS: EvaluationScope = {
  file: '',
  get budget() {
    return { steps: 100_000 };
  },
  variable: () => undefined,
  call: () => undefined,
};

const TF_VAR = 'TF_VAR_';

export interface ExportedVariables {
  readonly written: readonly (NewAttribute & { readonly source: HcpVariable })[];
  /** Input variables that are sensitive, or look it. */
  readonly secret: readonly string[];
  /** Those of `secret` that nothing marks as sensitive. */
  readonly suspected: readonly string[];
  /** Those marked as HCL whose value is not one expression. */
  readonly broken: readonly string[];
}

function namesIn(tree: Tree, workspace: string, files: readonly string[]): Set<string> {
  const documents = files.map((file) => readDocument(tree, joinPath(workspace, file))).filter(isParsed);
  return new Set(documents.flatMap(({ body }) => body.attributes.map(({ name }) => name)));
}

function autoLoadedIn(tree: Tree, workspace: string): string[] {
  return tree.entriesIn(workspace).filter((name) => AUTO_LOADED.some((pattern) => pattern.test(name)));
}

/** The engines read `TF_VAR_x` as HCL, unless the variable has no type or a primitive one. */
function takesHcl(declarations: readonly Block[]): boolean {
  const type = declarations.flatMap(({ body }) => attributeOf(body, 'type') ?? []).at(-1)?.value;
  const name = type?.kind === 'variable' ? type.name : stringOf(type);
  return type !== undefined && !/^(string|number|bool)$/.test(name ?? '');
}

function holdsNoText(value: Expression): boolean {
  if (value.kind === 'tuple') return value.items.every(holdsNoText);
  if (value.kind === 'object') return value.items.every((item) => holdsNoText(item.value));
  return value.kind === 'literal';
}

function holdsSecret(name: string, value: string, asHcl: boolean): boolean {
  if (/^("?)(true|false|\d{0,4})\1$/.test(value)) return false;
  const parsed = asHcl ? parseNative(`x = ${value}\n`) : undefined;
  const whole = parsed?.ok ? parsed.body.attributes[0]?.value : undefined;
  // Such as token_limits = { small = 90000 }.
  const isTable = whole !== undefined && whole.kind !== 'literal' && holdsNoText(whole);
  if ((namesSecret(name) && !isTable) || maskSecrets(value) !== value) return true;
  return (parsed?.ok ? expressionsIn(parsed.body) : []).some(
    (each) =>
      each.kind === 'object' &&
      each.items.some((item) => namesSecret(keyOf(item) ?? '') && item.value.kind === 'template'),
  );
}

/** Of the variables that a run is given, those that the code declares and that win today. */
export function exportedVariables(
  estate: Estate,
  { workspace, varFiles }: Deployment,
  hcp: HcpWorkspace,
): ExportedVariables {
  const { tree } = estate;
  const blocks = configurationOf(estate.moduleAt(workspace, 'tofu')).flatMap(({ body }) =>
    blocksOf(body, 'variable', 1),
  );
  const plain = {
    category: 'env',
    hcl: false,
    sensitive: false,
    set: undefined,
    priority: false,
    overrides: [],
  } as const;
  const all: HcpVariable[] = [
    ...(valueOf(variablesInRuns(hcp)) ?? []),
    ...[...runVariablesOf(hcp)].map(([name, value]) => ({ ...plain, key: TF_VAR + name, value })),
  ];
  const [passed, inFiles] = [
    namesIn(tree, workspace, varFiles),
    namesIn(tree, workspace, autoLoadedIn(tree, workspace)),
  ];
  const inputs = uniqueBy(
    [
      ...all.filter(({ category }) => category === 'terraform').map((source) => ({ name: source.key, source })),
      // In the environment of a run, it loses to every file.
      ...all
        .filter(({ category, key }) => category === 'env' && key.startsWith(TF_VAR))
        .map((source) => ({ name: source.key.slice(TF_VAR.length), source }))
        .filter(({ name }) => !inFiles.has(name) && !passed.has(name)),
    ],
    ({ name }) => name,
  ).filter(({ name, source }) => source.priority || !passed.has(name));

  const [written, secret, broken]: [ExportedVariables['written'][number][], string[], string[]] = [[], [], []];
  const suspected: string[] = [];
  for (const { name, source } of inputs) {
    const declarations = blocks.filter(({ labels }) => labels[0] === name);
    if (declarations.length === 0) continue;
    const { value } = source;
    const asHcl = source.category === 'env' ? takesHcl(declarations) : source.hcl;
    const isMarked = declarations.some(({ body }) =>
      ['sensitive', 'ephemeral'].some((mark) => booleanOf(attributeOf(body, mark)?.value)),
    );
    if (value === undefined || isMarked) secret.push(name);
    else if (holdsSecret(name, value, asHcl)) suspected.push(name);
    else if (!asHcl) written.push({ name, value, source });
    else {
      const code = value.trim().replaceAll('\r\n', '\n');
      const parsed = parseNative(`x = ${code}\n`);
      if (parsed.ok && parsed.body.attributes.length === 1 && parsed.body.blocks.length === 0)
        written.push({ name, value: new Code(code), source });
      else broken.push(name);
    }
  }
  return { written, secret: [...secret, ...suspected], suspected, broken };
}

/** `stem` is given where the directory has several states. The name is that of no file yet. */
export function varFileFor(
  { tree }: Estate,
  { workspace, varFiles }: Deployment,
  hcp: HcpWorkspace | undefined,
  stem: string | undefined,
): string {
  const mustBePassed =
    varFiles.length > 0 && (hcp ? valueOf(variablesInRuns(hcp)) : undefined)?.some(({ priority }) => priority);
  if (stem !== undefined || mustBePassed) {
    let name = stem ?? 'hcp';
    while (tree.exists(joinPath(workspace, `${name}.tfvars`))) name += '.hcp';
    return `${name}.tfvars`;
  }
  // These files are loaded in the order of their names, and the last value wins.
  const last =
    autoLoadedIn(tree, workspace)
      .filter((name) => name.includes('.auto.'))
      .sort()
      .at(-1) ?? '';
  const prefix = last.replace(/\.auto\..*/, '');
  return (
    ['hcp', 'zz-hcp'].map((name) => `${name}.auto.tfvars`).find((name) => name > last) ?? `${prefix}_hcp.auto.tfvars`
  );
}

/** Many repositories ignore `*.tfvars`. A runner without these files would plan with other values, so they are let in. */
export function committable(tree: Tree, workspace: string, files: readonly string[]): Edit[] {
  const ignored = files.filter((file) => tree.ignores(file));
  if (ignored.length === 0) return [];
  const file = childOf(workspace, '.gitignore');
  const text = valueOf(tree.read(file))?.text;
  const names = ignored.map((path) => (workspace === '.' ? path : path.slice(workspace.length + 1)));
  // git does not look inside a folder that it ignores. Whatever else is in there may be secret, and stays ignored.
  const folder = ['!/env/', '/env/*'];
  const opensFolder =
    names.some((name) => name.startsWith('env/')) &&
    tree.ignores(childOf(workspace, 'env/.keep')) &&
    !folder.every((line) => text?.split(/\r?\n/).includes(line));
  const ending = lineEndingAt(text ?? '', 0);
  const lines = [...(opensFolder ? folder : []), ...names.map((name) => `!/${name}`)]
    .map((line) => line + ending)
    .join('');
  if (text === undefined) return [{ kind: 'write', file, text: lines }];
  return [insert(file, text.length, (text === '' || text.endsWith('\n') ? '' : ending) + lines)];
}

/** Where a finding about a workspace's place in HCP stands: at its backend block, as the first step sees it. */
export function placeOfBackend({ estate }: StepContext, path: string): Pick<Finding, 'file' | 'offset' | 'workspaces'> {
  const backend = backendOf(estate.moduleAt(path, 'tofu'));
  return { file: backend?.document.path ?? path, offset: backend?.block.start, workspaces: [path] };
}

function stateFindings(context: StepContext, { deployment, hcp }: StateMove): Finding[] {
  if (!hcp) return [];
  const { original } = context;
  const place = placeOfBackend(context, deployment.workspace);
  const variables = variablesInRuns(hcp);
  const refuse = (message: string): Finding =>
    finding(moveVariableLost, { ...place, message: `${hcp.name}: ${message}`, remedy: '' });
  if (variables.kind !== 'found')
    return [
      refuse(
        `its variables could not be read (${variables.reason}), so defaults would take their place. Use a token that may read them.`,
      ),
    ];
  const { written, secret, suspected, broken } = exportedVariables(original, deployment, hcp);
  const environment = variables.value.filter(
    ({ category, key, sensitive }) => category === 'env' && sensitive && !key.startsWith(TF_VAR),
  );
  const secrets = [...secret.map((name) => TF_VAR + name), ...environment.map(({ key }) => key)];
  const doubt =
    suspected.length > 0
      ? ` Left out only for looking like a secret: ${listOf(suspected, 50)}. What is no secret can go in a var file after the move.`
      : '';
  const isPassed = (name: string): boolean =>
    deployment.variables.some((setting) => setting.startsWith(`${name}=`)) ||
    deployment.openVariables?.includes(name) === true;
  const hidden = namesIn(original.tree, deployment.workspace, autoLoadedIn(original.tree, deployment.workspace));
  return [
    ...broken.map((name) =>
      refuse(`the variable ${name} is marked as HCL, and is not one expression. Correct it in HCP Terraform.`),
    ),
    ...written.flatMap(({ name, source }) => {
      if (source.priority && isPassed(name))
        return refuse(
          `the priority set ${source.set ?? ''} beats the -var option for ${name} in ${deployment.origin}, and a var file would not. Remove that option.`,
        );
      return !source.priority && isSetByPipeline(original, deployment.workspace, name)
        ? refuse(
            `a pipeline's ${TF_VAR}${name} beats HCP's value, and would lose to a var file. Remove one of the two.`,
          )
        : [];
    }),
    ...secret
      .filter((name) => hidden.has(name))
      .map((name) =>
        refuse(
          `the secret ${name} beats the value in a var file of the workspace, and ${TF_VAR}${name} would not. Remove it from that file.`,
        ),
      ),
    ...(secrets.length > 0
      ? [finding(moveSecret, { ...place, message: `${hcp.name}: the runner must set ${listOf(secrets, 50)}.${doubt}` })]
      : []),
  ];
}

export function variableFindings(context: StepContext, { moves }: Layout): Finding[] {
  return context.moving.flatMap(({ path }) => {
    const states = moves.get(path)?.states ?? [];
    const files = uniqueBy(states, ({ varFile }) => varFile).flatMap(({ deployment, hcp, varFile }) => {
      if (!hcp || varFile === undefined) return [];
      const heading = `# The variables of the HCP Terraform workspace ${JSON.stringify(hcp.name)}.\n`;
      const text = heading + printItems(exportedVariables(context.original, deployment, hcp).written);
      return [{ kind: 'write', file: joinPath(path, varFile), text } as const];
    });
    const names = files.map(({ file }) => file);
    const exported = finding(moveVariables, {
      ...placeOfBackend(context, path),
      message: 'HCP Terraform supplies variables to its runs.',
      fix: {
        safety: 'safe',
        bothEngines: true,
        summary: `Write ${listOf(names, 3)}`,
        edits: [...files, ...committable(context.estate.tree, path, names)],
      },
    });
    return [...(files.length > 0 ? [exported] : []), ...states.flatMap((state) => stateFindings(context, state))];
  });
}
