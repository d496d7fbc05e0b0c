// Where each workspace stores its states, and which others read them through `terraform_remote_state`.
import { backendType, type StateAddress } from '../../core/backends.js';
import { groupBy, memoize, remember, sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { valueOf } from '../../core/fact.js';
import { joinPath } from '../../core/paths.js';
import type { Block } from '../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import { attempt, fromData, asString, HclObject, isSameValue, type HclValue } from '../../hcl/value.js';
import {
  backendOf,
  describeAddress,
  isKnown,
  isWrittenOut,
  maySame,
  settingsFrom,
  settingsIn,
  stateAddress,
  writtenSettings,
  type Backend,
  type BackendSettings,
} from '../backend.js';
import type { Estate } from '../estate.js';
import { hasInstalledBelow, installedModulesOf } from '../installed-modules.js';
import { callsOf } from '../module-calls.js';
import { ModuleScope, rootScope, settingText, UNKNOWN } from '../module-scope.js';
import { configurationOf, type Module } from '../module.js';
import { generatedModuleOf } from '../terragrunt/generated-files.js';

/** One `terraform_remote_state` block, as one workspace evaluates it. */
export interface StateRead {
  readonly reader: string;
  /**
   * - `resolved`: `producers` store that state.
   * - `outside`: its address is known, and no workspace here can be storing it.
   * - `unresolved`: an address on one side is not known, and any of `producers` might store it.
   */
  readonly resolution: 'resolved' | 'outside' | 'unresolved';
  readonly producers: readonly string[];
  /** For people, as in `s3:bucket/key`, with `?` for what is not known. */
  readonly address: string;
  /** The same, to compare with the states of other estates. */
  readonly location: StateAddress;
  readonly cliWorkspace: string;
  readonly file: string;
  readonly offset: number;
}

interface WorkspaceState {
  readonly workspace: string;
  readonly address: StateAddress;
}

/** Nested calls that each give other arguments multiply, so only this many are evaluated with their arguments. */
const MOST_EVALUATED_CALLS = 2000;

const readsIn = memoize((module: Module) => {
  const reads: { path: string; block: Block }[] = [];
  for (const { path, text, body } of configurationOf(module)) {
    if (!text.includes('terraform_remote_state')) continue;
    // A `check` block may hold a data source of its own.
    for (const within of [body, ...blocksOf(body, 'check', 1).map((check) => check.body)]) {
      for (const block of blocksOf(within, 'data', 2)) {
        if (block.labels[0] === 'terraform_remote_state') reads.push({ path, block });
      }
    }
  }
  return reads;
});

/** What the reads in a module and below it took from its caller, by variable. */
type Taken = Map<string, HclValue | undefined>;

/** No variable has this name. */
const MODULE_PATH = 'path.module';

/**
 * The root module's scope, and those of the local and installed modules below it that read a state. A call is passed
 * over if an earlier one gave the same module the same values for all that its reads use. Past the limit, a module's
 * variables are unknown, so that a read may be unresolved but is never missed.
 */
function scopesFrom(estate: Estate, workspace: string, root: ModuleScope): ModuleScope[] {
  const reached = [{ scope: root, depth: 0 }];
  const visits = new Map<Module, Taken[]>();
  const above = new Set<Module>();
  const installed = callsOf(root.module).length > 0 ? valueOf(installedModulesOf(estate, workspace)) : undefined;
  let calls = 0;
  const visitCalls = (scope: ModuleScope, key: string): void => {
    above.add(scope.module);
    for (const { name, block, target } of callsOf(scope.module)) {
      const local = target?.kind === 'local' ? target.path : undefined;
      const directory = local ? joinPath(scope.module.directory, local) : installed?.get(key + name)?.directory;
      if (directory === undefined) continue;
      const module = estate.moduleAt(estate.tree.realPath(directory), 'tofu');
      if (above.has(module) || (readsIn(module).length === 0 && callsOf(module).length === 0)) continue;

      const evaluated = calls < MOST_EVALUATED_CALLS;
      const path = (): string => (local ? joinPath(scope.path(), local) : `.terraform/modules/${key}${name}`);
      const values: Taken = new Map();
      const given = (input: string): HclValue | undefined =>
        remember(values, input, () => {
          if (input === MODULE_PATH) return path();
          return evaluated ? scope.evaluate(attributeOf(block.body, input)?.value) : UNKNOWN;
        });
      const earlier = hasInstalledBelow(installed, key + name) ? [] : remember(visits, module, () => []);
      if (earlier.some((taken) => [...taken].every(([input, value]) => isSameValue(value, given(input))))) continue;

      calls++;
      const taken: Taken = new Map();
      const take = (input: string): HclValue | undefined => remember(taken, input, () => given(input));
      const inner = new ModuleScope(module, scope.cliWorkspace, () => asString(take(MODULE_PATH)), take);
      for (const read of readsIn(module)) for (const { value } of read.block.body.attributes) inner.evaluate(value);
      if (readsIn(module).length > 0) reached.push({ scope: inner, depth: above.size });
      visitCalls(inner, `${key}${name}.`);
      earlier.push(taken);
    }
    above.delete(scope.module);
  };
  visitCalls(root, '');
  return reached.sort((a, b) => a.depth - b.depth).map(({ scope }) => scope);
}

function settingsOfObject(type: string, config: HclValue): BackendSettings | undefined {
  if (!(config instanceof HclObject)) return undefined;
  const settings = new Map<string, string | undefined>();
  for (const key of Object.keys(backendType(type).location)) {
    const [name = '', nested] = key.split('.');
    const outer = config.get(name);
    const value = nested !== undefined && outer instanceof HclObject ? outer.get(nested) : outer;
    if (value !== undefined) settings.set(key, settingText(value));
  }
  return settings;
}

interface UnmatchedRead extends Pick<StateRead, 'reader' | 'file' | 'offset'> {
  readonly address: StateAddress;
  readonly cliWorkspace: string | undefined;
}

function readOf(reader: string, file: string, { body, start: offset }: Block, scope: ModuleScope): UnmatchedRead {
  const [backend, config, workspace] = ['backend', 'config', 'workspace'].map((name) =>
    scope.evaluate(attributeOf(body, name)?.value),
  );
  const type = settingText(backend);
  const settings = config === undefined ? new Map<string, string>() : settingsOfObject(type ?? '', config);
  const cliWorkspace = workspace === undefined ? DEFAULT_CLI_WORKSPACE : settingText(workspace);
  return { reader, file, offset, cliWorkspace, address: stateAddress(type, settings, cliWorkspace, reader) };
}

/** The state that a `terraform_remote_state` block names, from its arguments as a plan shows them. */
export function addressReadBy(
  reader: string,
  { backend, config, workspace }: Partial<Record<'backend' | 'config' | 'workspace', unknown>>,
): StateAddress {
  const type = typeof backend === 'string' ? backend : undefined;
  const settings = settingsOfObject(
    type ?? '',
    attempt(() => fromData(config ?? {})),
  );
  return stateAddress(type, settings, typeof workspace === 'string' ? workspace : DEFAULT_CLI_WORKSPACE, reader);
}

/** Where a deployment's state is stored. */
function addressStoredBy(
  { tree }: Estate,
  deployment: Deployment,
  scope: ModuleScope,
  cliWorkspace: string,
): StateAddress {
  const { workspace, backendConfig } = deployment;
  const backend = backendOf(scope.module);
  const type = backend?.type ?? 'local';
  let settings: BackendSettings = backend ? writtenSettings(backend) : new Map();
  if (backend && !isWrittenOut(backend))
    settings = settingsIn(type, backend.block.body, (expression) => settingText(scope.evaluate(expression)));
  if (backendConfig.length > 0)
    settings = new Map([...settings, ...settingsFrom(tree, workspace, type, backendConfig)]);
  return stateAddress(type, settings, cliWorkspace, workspace);
}

/** One deployment's state, as far as the code says where it is. */
export interface StateLocation {
  readonly deployment: Deployment;
  readonly address: StateAddress;
  /** The address of any named CLI workspace in the same backend, with `*` for the name. */
  readonly namedAddress: StateAddress;
  /** The backend block, generated or not. */
  readonly backend: Backend | undefined;
}

export function stateLocationsOf(estate: Estate, deployments: readonly Deployment[]): StateLocation[] {
  const workspaces = new Map(estate.workspaces.map((workspace) => [workspace.path, workspace]));
  return deployments.map((deployment) => {
    const [workspace, unit] = [workspaces.get(deployment.workspace), estate.unitAt(deployment.workspace)];
    const root = workspace && valueOf(estate.rootModuleOf(workspace, 'tofu'));
    // With a remote source there is no module to read, but a generated backend can still be seen.
    const module = root ?? (unit && generatedModuleOf(unit));
    const backend = module && backendOf(module);
    const addressIn = (cliWorkspace: string): StateAddress => {
      const scope = module && (root ?? backend) && rootScope(estate, module, deployment);
      const inCode = scope ? addressStoredBy(estate, deployment, scope, cliWorkspace) : [undefined];
      if (isKnown(inCode) || !unit?.remoteState) return inCode;
      // Without `generate`, Terragrunt passes these settings to init.
      const [type, config] = [valueOf(unit.remoteState.backend), unit.remoteState.config];
      return stateAddress(type, settingsOfObject(type ?? '', config), cliWorkspace, deployment.workspace);
    };
    return { deployment, backend, address: addressIn(deployment.cliWorkspace), namedAddress: addressIn('*') };
  });
}

export function stateReadsOf(estate: Estate, deployments: readonly Deployment[]): StateRead[] {
  const workspaces = new Map(estate.workspaces.map((workspace) => [workspace.path, workspace]));
  const rooted = deployments.map((deployment) => {
    const workspace = workspaces.get(deployment.workspace);
    const module = workspace && valueOf(estate.rootModuleOf(workspace, 'tofu'));
    return { deployment, root: module && rootScope(estate, module, deployment) };
  });
  const reads: UnmatchedRead[] = [];
  for (const { deployment, root } of rooted) {
    for (const scope of root ? scopesFrom(estate, deployment.workspace, root) : []) {
      for (const { path, block } of readsIn(scope.module)) reads.push(readOf(deployment.workspace, path, block, scope));
    }
  }
  if (reads.length === 0) return [];

  const storedIn = (named?: string): Map<string, WorkspaceState[]> => {
    const states = rooted.map(({ deployment, root }) => ({
      workspace: deployment.workspace,
      address: root ? addressStoredBy(estate, deployment, root, named ?? deployment.cliWorkspace) : [undefined],
    }));
    return groupBy(states, ({ address }) => JSON.stringify(address));
  };
  const stored = storedIn();
  const states = [...stored.values()].flat();
  const vague = states.filter(({ address }) => !isKnown(address));
  const byName = new Map<string, Map<string, WorkspaceState[]>>();
  const answers = new Map<string, Pick<StateRead, 'resolution' | 'producers' | 'address'>>();
  const resolved = reads.map(({ reader, file, offset, address, cliWorkspace = DEFAULT_CLI_WORKSPACE }): StateRead => {
    const key = JSON.stringify(address);
    const answer = remember(answers, key, () => {
      // A reader may name a CLI workspace that no file of its producer does.
      const named = (): Map<string, WorkspaceState[]> => remember(byName, cliWorkspace, () => storedIn(cliWorkspace));
      const exact = isKnown(address) ? (stored.get(key) ?? named().get(key)) : undefined;
      const others = (): WorkspaceState[] => (isKnown(address) ? vague : [...states, ...[...named().values()].flat()]);
      const possible = exact ?? others().filter((state) => maySame(address, state.address));
      const producers = sortedUnique(possible.map(({ workspace }) => workspace));
      const resolution: StateRead['resolution'] = exact
        ? 'resolved'
        : isKnown(address) && producers.length === 0
          ? 'outside'
          : 'unresolved';
      return { resolution, producers, address: describeAddress(address) };
    });
    return {
      reader,
      file,
      offset,
      resolution: answer.resolution,
      producers: answer.producers,
      address: answer.address,
      location: address,
      cliWorkspace,
    };
  });
  return uniqueBy(resolved, ({ reader, file, offset, address }) => `${reader}\0${file}\0${offset}\0${address}`);
}
