import { memoize, remember } from '../../../core/collections.js';
import type { Rule } from '../../../core/finding.js';
import { backendOf } from '../../../estate/backend.js';
import type { Module } from '../../../estate/module.js';
import { generatedModuleOf, isGeneratedPath } from '../../../estate/terragrunt/generated-files.js';
import { attributeOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';
import type { Tree } from '../../../tree/tree.js';
import type { StepContext } from '../../step.js';
import type { Use } from '../inputs.js';
import { tofuFeature } from '../language/settings.js';
import { backendEnvironmentOf } from '../scripts/index.js';
import { lacking, sighting, type Observation, type Sighting } from '../sighting.js';
import { argumentSightings, mayHaveCheckedArguments } from './arguments.js';
import { missingHostname } from './hostname.js';
import { partialConfigurationsOf, partialFileAt, type PartialConfiguration } from './partial.js';
import { settingsOf } from './settings.js';
import { ownerSightings, profileSighting, readerSightings } from './types.js';

export const backendVariables: Rule = {
  id: 'backend-variables',
  severity: 'note',
  title: 'OpenTofu allows variables in a backend block',
  reason:
    'Terraform never did, which is why many estates pass -backend-config. From 1.8 a backend block may use variables and locals.',
  example: 'terraform {\n  backend "s3" {\n    key = "${var.environment}/app.tfstate"\n  }\n}',
  remedy:
    'Nothing has to change. Once no way back to Terraform is needed, "tofu-migrate modernize --accept backend-variables" moves -backend-config values into var files and patches the callers. Every command that opens the state then needs the var file. Credentials stay out of it.',
};

const blockSightings = memoize((module: Module): readonly Sighting[] => {
  const backend = backendOf(module);
  if (!backend) return [];
  const { type, block, document } = backend;
  // In a generated file a reference stands for a value that Terragrunt fills in.
  const variable = isGeneratedPath(document.path)
    ? undefined
    : expressionsIn(block.body).find(({ kind }) => kind === 'variable');
  const onlyTofu = 'OpenTofu allows this variable in a backend block; Terraform never did.';
  return [
    ...readerSightings(type, block),
    ...ownerSightings(type, block),
    ...(mayHaveCheckedArguments(type, document, block.body) ? argumentSightings(type, settingsOf(block.body)) : []),
    ...(variable
      ? [
          lacking(tofuFeature, variable, 'A variable in a backend block', { needs: 'earlyEvaluation' }),
          sighting(backendVariables, variable, onlyTofu, { since: 'earlyEvaluation' }),
        ]
      : []),
  ];
});

const backendFiles = memoize((tree: Tree) => tree.files.filter((path) => path.endsWith('.tfbackend')));

export function backendObservations(context: StepContext, uses: ReadonlyMap<Module, readonly Use[]>): Observation[] {
  const { estate, original, moving, directories, view } = context;
  const found: Observation[] = [];
  const users = new Map<PartialConfiguration, Map<string, string[]>>();
  const use = (partial: PartialConfiguration, type: string): string[] =>
    remember(
      remember(users, partial, () => new Map()),
      type,
      () => [],
    );
  /** The backend blocks that get a hostname from outside, for some workspace at least. */
  const hosted = new Set<string>();
  const modules = new Set(directories.map((directory) => estate.moduleAt(directory, view)));

  for (const workspace of moving) {
    const { path } = workspace;
    const unit = estate.unitAt(path);
    const generated = unit && generatedModuleOf(unit);
    const written = generated && backendOf(generated);
    if (written) modules.add(generated);
    const root = written ? undefined : estate.rootModuleOf(workspace, view);
    const backend = written ?? (root?.kind === 'found' ? backendOf(root.value) : undefined);
    if (!backend && workspace.kind === 'terraform') continue;
    const partials = partialConfigurationsOf(context, workspace, written !== undefined);
    for (const partial of partials) use(partial, partial.type ?? backend?.type ?? '').push(path);
    if (!backend) continue;

    const { type, block, document } = backend;
    const isSet = (name: string): boolean => backendEnvironmentOf(original).get(name)?.has(path) === true;
    const supplied = partials.some(({ settings }) => settings.some(({ name }) => name === 'hostname'));
    if (type === 'cloud' ? isSet('TF_CLOUD_HOSTNAME') : supplied) hosted.add(document.path);
    const profile = type === 's3' ? attributeOf(block.body, 'profile') : undefined;
    const sightings = profile && isSet('AWS_ACCESS_KEY_ID') ? [profileSighting(profile)] : [];
    if (workspace.kind === 'terraform' && partials.some(({ settings }) => settings.length > 0)) {
      const message = 'This backend is completed with -backend-config. OpenTofu can also take variables in the block.';
      sightings.push(sighting(backendVariables, block, message, { since: 'earlyEvaluation' }));
    }
    if (sightings.length > 0) found.push({ file: document.path, sightings, workspaces: [path] });
  }

  for (const module of modules) {
    const backend = backendOf(module);
    if (!backend) continue;
    const { document } = backend;
    const sightings = [
      ...blockSightings(module),
      ...(hosted.has(document.path) ? [] : missingHostname(context, backend)),
    ];
    if (sightings.length === 0) continue;
    // The engines ignore the backend of a called module.
    const callers = mereCallersAmong(uses.get(module) ?? []);
    const workspaces =
      callers.size > 0 ? estate.readersOf(document.path).filter((path) => !callers.has(path)) : undefined;
    if (workspaces?.length !== 0) found.push({ file: document.path, document, sightings, workspaces });
  }
  for (const [partial, byType] of users) {
    for (const [type, workspaces] of byType) found.push(partialObservation(partial, type, workspaces));
  }
  return [...found, ...unclaimedFiles(context, users)];
}

function mereCallersAmong(uses: readonly Use[]): Set<string> {
  const callers = new Set(uses.map(({ workspace }) => workspace.path));
  for (const { workspace, call } of uses) if (!call) callers.delete(workspace.path);
  return callers;
}

/** `*.tfbackend` files that lie apart from every workspace. Their name tells the backend, or else the estate's only one. */
function unclaimedFiles(
  { estate, original, settings }: StepContext,
  claimed: ReadonlyMap<PartialConfiguration, unknown>,
): Observation[] {
  // In a run on some of the workspaces, such a file may well belong to the others.
  if (settings.include.length + settings.exclude.length > 0) return [];
  const inUse = new Set(original.workspaces.flatMap(({ backend = 'local' }) => (backend === 'local' ? [] : backend)));
  const [only] = inUse.size === 1 ? inUse : [];
  return backendFiles(original.tree)
    .filter((path) => estate.readersOf(path).length === 0)
    .flatMap((path) => partialFileAt(estate.tree, path))
    .filter((partial) => !claimed.has(partial))
    .map((partial) => partialObservation(partial, partial.type ?? only ?? '', []));
}

function partialObservation(
  { file, document, settings, problem }: PartialConfiguration,
  type: string,
  workspaces: readonly string[],
): Observation {
  return { file, document, workspaces, sightings: problem ? [problem] : argumentSightings(type, settings) };
}
