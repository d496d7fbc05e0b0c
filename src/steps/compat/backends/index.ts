// Checks backend blocks, backend files, `-backend-config` values and `terraform_remote_state` against the target.
import { memoize, remember } from '../../../core/collections.js';
import type { Rule } from '../../../core/finding.js';
import { automationOf } from '../../../estate/automation/index.js';
import { backendOf } from '../../../estate/backend.js';
import type { Estate } from '../../../estate/estate.js';
import { configurationOf, type Module } from '../../../estate/module.js';
import { generatedModuleOf, isGeneratedPath } from '../../../estate/terragrunt/generated-files.js';
import type { Block } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, itemOf, keyOf, stringAttribute, stringOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';
import type { Tree } from '../../../tree/tree.js';
import { workspacesRunBy } from '../../command-lines.js';
import type { StepContext } from '../../step.js';
import {
  findingAt,
  inFile,
  unsupported,
  type CompatFinding,
  type FileFinding,
  type FileScope,
  type ModuleUse,
  type RuleSet,
} from '../rule-set.js';
import { tofuFeature } from '../rules/features.js';
import {
  backendArgumentFindings,
  DIFFERENCE_RULES,
  environmentFindings,
  mayHaveCheckedArguments,
  sentinelFindings,
  backendSettingsIn,
  typeFindings,
} from './differences.js';
import { remoteExecutionFindings } from './hosted.js';
import { cloudHostname, missingHostname, remoteWithoutHostname } from './hostname.js';
import { partialConfigurationsOf, partialFileAt, type PartialConfiguration } from './partial.js';
import { checksumFindings, s3Checksum, type S3Workspace } from './s3-checksum.js';

export const backendVariables: Rule = {
  id: 'backend-variables',
  severity: 'note',
  advisory: true,
  title: 'OpenTofu allows variables in a backend block',
  reason:
    'Terraform does not allow them, which is why many estates pass -backend-config. From 1.8 a backend block may use variables and locals.',
  example: 'terraform {\n  backend "s3" {\n    key = "${var.environment}/app.tfstate"\n  }\n}',
  remedy:
    'Nothing has to change. Once you no longer need to go back to Terraform, "tofu-migrate modernize --accept backend-variables" moves -backend-config values into var files and patches the callers. Every command that opens the state then needs the var file. Credentials stay out of it.',
};

export const backendRules: RuleSet = {
  rules: [...DIFFERENCE_RULES, cloudHostname, s3Checksum, backendVariables],
  blocks: { data: remoteStateFindings },
  files: [{ pattern: /\.sentinel$|(^|\/)sentinel\.hcl$/, check: sentinelFindings }],
  estate: backendFindings,
};

const workspacesByVariable = memoize((_estate: Estate) => new Map<string, ReadonlySet<string>>());

/** The workspaces for which some job sets an environment variable. */
function workspacesGiven(estate: Estate, name: string): ReadonlySet<string> {
  return remember(workspacesByVariable(estate), name, () => {
    const jobs = automationOf(estate).jobs.filter(({ variables }) => variables.some(({ key }) => key === name));
    return new Set(jobs.flatMap((job) => workspacesRunBy(estate, job)));
  });
}

const blockFindings = memoize((module: Module): readonly CompatFinding[] => {
  const backend = backendOf(module);
  if (!backend) return [];
  const { type, block, document } = backend;
  // In a generated file a reference stands for a value that Terragrunt fills in.
  const variable = isGeneratedPath(document.path)
    ? undefined
    : expressionsIn(block.body).find(({ kind }) => kind === 'variable');
  const onlyTofu = 'OpenTofu allows this variable in a backend block; Terraform never did.';
  return [
    ...typeFindings(type, block),
    ...(mayHaveCheckedArguments(type, document, block.body)
      ? backendArgumentFindings(type, backendSettingsIn(block.body))
      : []),
    ...(variable
      ? [
          unsupported(tofuFeature, variable, 'A variable in a backend block', { needs: 'earlyEvaluation' }),
          findingAt(backendVariables, variable, onlyTofu, { since: 'earlyEvaluation' }),
        ]
      : []),
  ];
});

const backendFiles = memoize((tree: Tree) => tree.files.filter((path) => path.endsWith('.tfbackend')));

function backendFindings(context: StepContext, uses: ReadonlyMap<Module, readonly ModuleUse[]>): FileFinding[] {
  const { estate, original, moving, directories, view } = context;
  const found: FileFinding[] = [];
  const users = new Map<PartialConfiguration, Map<string, string[]>>();
  const use = (partial: PartialConfiguration, type: string): string[] =>
    remember(
      remember(users, partial, () => new Map()),
      type,
      () => [],
    );
  /** The backend blocks that get a hostname from outside, for some workspace at least. */
  const hostnameGiven = new Set<string>();
  const onS3: S3Workspace[] = [];
  const modules = new Set(directories.map((directory) => estate.moduleAt(directory, view)));

  for (const workspace of moving) {
    const { path } = workspace;
    const unit = estate.unitAt(path);
    const generated = unit && generatedModuleOf(unit);
    const written = generated && backendOf(generated);
    if (written) modules.add(generated);
    const root = written ? undefined : estate.rootModuleOf(workspace, view);
    const backend = written ?? (root?.kind === 'found' ? backendOf(root.value) : undefined);
    found.push(...remoteExecutionFindings(context, workspace, backend));
    if (!backend && workspace.kind === 'terraform') continue;
    const partials = partialConfigurationsOf(context, workspace, written !== undefined);
    for (const partial of partials) use(partial, partial.type ?? backend?.type ?? '').push(path);
    if ((backend?.type ?? workspace.backend) === 's3') {
      const hasEndpointVariable = workspacesGiven(original, 'AWS_S3_ENDPOINT').has(path);
      onS3.push({ workspace, backend, partials, hasEndpointVariable });
    }
    if (!backend) continue;

    const { type, block, document } = backend;
    const isSet = (name: string): boolean => workspacesGiven(original, name).has(path);
    const supplied = partials.some(({ settings }) => settings.some(({ name }) => name === 'hostname'));
    if (type === 'cloud' ? isSet('TF_CLOUD_HOSTNAME') : supplied) hostnameGiven.add(document.path);
    const findings = environmentFindings(backend, isSet);
    if (workspace.kind === 'terraform' && partials.some(({ settings }) => settings.length > 0)) {
      const message = 'This backend is completed with -backend-config. OpenTofu can also take variables in the block.';
      findings.push(findingAt(backendVariables, block, message, { since: 'earlyEvaluation' }));
    }
    found.push(...inFile(document.path, findings, [path]));
  }

  for (const module of modules) {
    const backend = backendOf(module);
    if (!backend) continue;
    const { document } = backend;
    const findings = [
      ...blockFindings(module),
      ...(hostnameGiven.has(document.path) ? [] : missingHostname(context, backend)),
    ];
    if (findings.length === 0) continue;
    // The engines ignore the backend of a called module.
    const callers = onlyCallersAmong(uses.get(module) ?? []);
    const workspaces =
      callers.size > 0 ? estate.readersOf(document.path).filter((path) => !callers.has(path)) : undefined;
    if (workspaces?.length !== 0) found.push(...inFile(document, findings, workspaces));
  }
  for (const [partial, byType] of users) {
    for (const [type, workspaces] of byType) found.push(...partialFindings(partial, type, workspaces));
  }
  return [...found, ...checksumFindings(context, onS3), ...unclaimedFiles(context, users)];
}

function onlyCallersAmong(uses: readonly ModuleUse[]): Set<string> {
  const callers = new Set(uses.map(({ workspace }) => workspace.path));
  for (const { workspace, call } of uses) if (!call) callers.delete(workspace.path);
  return callers;
}

/** `*.tfbackend` files outside every workspace. Their backend type comes from the name, or is the estate's only one. */
function unclaimedFiles(
  { estate, original, settings }: StepContext,
  claimed: ReadonlyMap<PartialConfiguration, unknown>,
): FileFinding[] {
  // In a run on some of the workspaces, such a file may well belong to the others.
  if (settings.include.length + settings.exclude.length > 0) return [];
  const inUse = new Set(original.workspaces.flatMap(({ backend = 'local' }) => (backend === 'local' ? [] : backend)));
  const [only] = inUse.size === 1 ? inUse : [];
  return backendFiles(original.tree)
    .filter((path) => estate.readersOf(path).length === 0)
    .flatMap((path) => partialFileAt(estate.tree, path))
    .filter((partial) => !claimed.has(partial))
    .flatMap((partial) => partialFindings(partial, partial.type ?? only ?? '', []));
}

function partialFindings(
  { file, document, settings, problem }: PartialConfiguration,
  type: string,
  workspaces: readonly string[],
): FileFinding[] {
  return inFile(document ?? file, problem ? [problem] : backendArgumentFindings(type, settings), workspaces);
}

function backendReadBy({ labels, body }: Block): string | undefined {
  return labels[0] === 'terraform_remote_state' ? stringAttribute(body, 'backend') : undefined;
}

function remoteStateFindings(block: Block, { document }: FileScope): CompatFinding[] {
  const type = backendReadBy(block);
  if (type === undefined) return [];
  if (type !== 'remote' && !mayHaveCheckedArguments(type, document, block.body)) return typeFindings(type, block, true);
  const config = attributeOf(block.body, 'config')?.value;
  if (config?.kind !== 'object') return typeFindings(type, block, true);
  const lacksHost = type === 'remote' && config.items.every((item) => (keyOf(item) ?? 'hostname') !== 'hostname');
  return [
    ...typeFindings(type, block, true),
    ...backendArgumentFindings(type, backendSettingsIn(config)),
    ...(lacksHost ? [remoteWithoutHostname(block, config)] : []),
  ];
}

/** The state files that a module reads from disk, relative to the workspace. */
export const localStatesReadBy = memoize((module: Module): readonly string[] =>
  configurationOf(module)
    .filter(({ body, text }) => body.syntax === 'json' || text.includes('terraform_remote_state'))
    .flatMap(({ body }) => blocksOf(body, 'data', 2))
    .filter((block) => backendReadBy(block) === 'local')
    .flatMap(({ body }) => stringOf(itemOf(attributeOf(body, 'config')?.value, 'path')?.value) ?? []),
);
