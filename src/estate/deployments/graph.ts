// Where each workspace stores its states, and which others read them through `terraform_remote_state` or `tfe_outputs`.
import { backendType, type StateAddress } from '../../core/backends.js';
import { groupBy, memoize, remember, sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { valueOf } from '../../core/fact.js';
import { joinPath } from '../../core/paths.js';
import type { Block } from '../../hcl/ast.js';
import { evaluate, withVariables, type EvaluationScope } from '../../hcl/evaluate.js';
import { attributeOf, blocksOf, stringAttribute } from '../../hcl/query.js';
import {
  asNumber,
  asString,
  attempt,
  keysAndValuesOf,
  fromData,
  HclObject,
  isList,
  isSameValue,
  UnknownValue,
  type HclValue,
} from '../../hcl/value.js';
import { addressOf } from '../../hcl/walk.js';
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
import type { Document } from '../document.js';
import type { Estate } from '../estate.js';
import { hasInstalledBelow, installedModulesOf } from '../installed-modules.js';
import { callsOf } from '../module-calls.js';
import { ModuleScope, rootScope, settingText, UNKNOWN } from '../module-scope.js';
import { configurationOf, type Module, type View } from '../module.js';
import { generatedModuleOf } from '../terragrunt/generated-files.js';
import { hostedProducersOf, hostedStateOf, partialName, type HostedState, type PartialName } from './hosted-names.js';

/** One `terraform_remote_state` or `tfe_outputs` block, as one workspace evaluates it. */
export interface StateRead {
  readonly reader: string;
  /** `tfe_outputs` asks HCP Terraform for the outputs, and never opens the state. */
  readonly opensState: boolean;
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

export const READER_TYPES = /terraform_remote_state|tfe_outputs/;

const readsIn = memoize((module: Module) => {
  const reads: { document: Document; block: Block }[] = [];
  for (const document of configurationOf(module)) {
    const { text, body } = document;
    if (!READER_TYPES.test(text)) continue;
    // A `check` block may hold a data source of its own.
    for (const within of [body, ...blocksOf(body, 'check', 1).map((check) => check.body)]) {
      for (const block of [...blocksOf(within, 'data', 2), ...blocksOf(within, 'ephemeral', 2)]) {
        if (/^(terraform_remote_state|tfe_outputs)$/.test(block.labels[0] ?? '')) reads.push({ document, block });
      }
    }
  }
  return reads;
});

const MOST_INSTANCES = 200;

/** A scope for each instance of a block. Where they are not known, one in which `each` and `count` are unknown. */
function instancesOf({ body }: Block, scope: ModuleScope): EvaluationScope[] {
  const [count, forEach] = ['count', 'for_each'].map((name) => scope.evaluate(attributeOf(body, name)?.value));
  if (count === undefined && forEach === undefined) return [scope];
  const symbols = attempt((): [string, Record<string, HclValue>][] =>
    forEach === undefined
      ? Array.from({ length: Math.min(asNumber(count), MOST_INSTANCES + 1) }, (_, index) => ['count', { index }])
      : keysAndValuesOf(forEach).map(([key, value]) => ['each', { key: isList(forEach) ? value : key, value }]),
  );
  if (symbols instanceof UnknownValue || symbols.length > MOST_INSTANCES) return [scope];
  return symbols.map(([name, fields]) =>
    withVariables(scope, new Map([[name, new HclObject(Object.entries(fields))]])),
  );
}

function valueIn(scope: EvaluationScope, { body }: Block, name: string): HclValue | undefined {
  const attribute = attributeOf(body, name);
  return attribute && evaluate(attribute.value, scope);
}

/** What the reads in a module and below it took from its caller, by variable. */
type Taken = Map<string, HclValue | undefined>;

/** No variable has this name. */
const MODULE_PATH = 'path.module';

/**
 * The root module's scope, and those of the local and installed modules below it that read a state. A call is passed
 * over if an earlier one gave the same module the same values for all that its reads use. Past the limit, a module's
 * variables are unknown, so that a read may be unresolved but is never missed.
 */
function scopesFrom(estate: Estate, workspace: string, root: ModuleScope, options: ReadOptions): ModuleScope[] {
  const { view = 'tofu', fetched } = options;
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
      const module =
        fetched?.(key + name) ??
        (directory === undefined ? undefined : estate.moduleAt(estate.tree.realPath(directory), view));
      if (!module || above.has(module) || (readsIn(module).length === 0 && callsOf(module).length === 0)) continue;

      const path = (): string => (local ? joinPath(scope.path(), local) : `.terraform/modules/${key}${name}`);
      const instances = instancesOf(block, scope);
      for (const instance of instances.length > 0 ? instances : [scope]) {
        const evaluated = calls < MOST_EVALUATED_CALLS;
        const values: Taken = new Map();
        const given = (input: string): HclValue | undefined =>
          remember(values, input, () => {
            if (input === MODULE_PATH) return path();
            return evaluated ? valueIn(instance, block, input) : UNKNOWN;
          });
        const earlier = hasInstalledBelow(installed, key + name) ? [] : remember(visits, module, () => []);
        if (earlier.some((taken) => [...taken].every(([input, value]) => isSameValue(value, given(input))))) continue;

        calls++;
        const taken: Taken = new Map();
        const take = (input: string): HclValue | undefined => remember(taken, input, () => given(input));
        const inner = new ModuleScope(module, scope.cliWorkspace, () => asString(take(MODULE_PATH)), take);
        for (const read of readsIn(module)) {
          for (const each of [inner, ...instancesOf(read.block, inner)])
            for (const { value } of read.block.body.attributes) evaluate(value, each);
        }
        if (readsIn(module).length > 0) reached.push({ scope: inner, depth: above.size });
        visitCalls(inner, `${key}${name}.`);
        earlier.push(taken);
      }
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

/** One instance of a reader block, before it is matched with a state. */
export interface ReadInstance {
  readonly reader: string;
  readonly module: Module;
  readonly document: Document;
  readonly block: Block;
  readonly scope: EvaluationScope;
  /** Its `count` is 0 or its `for_each` empty, in this deployment. */
  readonly isOff: boolean;
  readonly address: StateAddress;
  readonly cliWorkspace: string | undefined;
  /** For a state in HCP Terraform: the host if it is written, and what is known of the workspace's name. */
  readonly hosted?: { readonly host: string | undefined; readonly name: PartialName };
}

interface ReadOptions {
  readonly view?: View;
  /** Remote modules that are not installed, by their key in `modules.json`. */
  readonly fetched?: (key: string) => Module | undefined;
}

const organizationsIn = memoize((estate: Estate) =>
  sortedUnique(
    estate.workspaces.flatMap(({ path, backend }) => {
      const block = backendType(backend).hosted && backendOf(estate.moduleAt(path, 'tofu'))?.block;
      return (block && stringAttribute(block.body, 'organization')) ?? [];
    }),
  ),
);

/** The block's own organization, or else its provider's, its workspace's, or the estate's only one. */
function outputsReadBy(
  estate: Estate,
  block: Block,
  scope: EvaluationScope,
  root: ModuleScope,
): Pick<ReadInstance, 'address' | 'hosted'> {
  const named = attributeOf(block.body, 'provider')?.value;
  const alias = named && addressOf(named)?.[1];
  const provider = configurationOf(root.module)
    .flatMap(({ body }) => blocksOf(body, 'provider', 1))
    .findLast(({ labels, body }) => labels[0] === 'tfe' && stringAttribute(body, 'alias') === alias);
  const own = backendOf(root.module)?.block;
  const [only, other] = organizationsIn(estate);
  const organization =
    valueIn(scope, block, 'organization') ??
    (provider && valueIn(root, provider, 'organization')) ??
    (own && valueIn(root, own, 'organization')) ??
    (other === undefined ? only : undefined);
  const name = valueIn(scope, block, 'workspace');
  return {
    address: ['remote', settingText(organization), settingText(name)],
    hosted: { host: provider && settingText(valueIn(root, provider, 'hostname')), name: partialName(name) },
  };
}

function stateReadBy(
  reader: string,
  block: Block,
  scope: EvaluationScope,
): Pick<ReadInstance, 'address' | 'cliWorkspace' | 'hosted'> {
  const [backend, config, workspace] = ['backend', 'config', 'workspace'].map((name) => valueIn(scope, block, name));
  const type = settingText(backend);
  const settings = config === undefined ? new Map<string, string>() : settingsOfObject(type ?? '', config);
  const cliWorkspace = workspace === undefined ? DEFAULT_CLI_WORKSPACE : settingText(workspace);
  const address = stateAddress(type, settings, cliWorkspace, reader);
  if (address[0] !== 'remote') return { address, cliWorkspace };
  const field = (object: HclValue | undefined, key: string): HclValue | undefined =>
    object instanceof HclObject ? object.get(key) : object && UNKNOWN;
  const [name, prefix] = ['name', 'prefix'].map((key) => field(field(config, 'workspaces'), key));
  const parts = name
    ? partialName(name)
    : [...partialName(prefix ?? ''), ...partialName(workspace ?? DEFAULT_CLI_WORKSPACE)];
  return { address, cliWorkspace, hosted: { host: settingText(field(config, 'hostname')), name: parts } };
}

/** Every instance of every reader block that one deployment runs. */
export function readInstancesOf(
  estate: Estate,
  reader: string,
  root: ModuleScope,
  options: ReadOptions = {},
): ReadInstance[] {
  return scopesFrom(estate, reader, root, options).flatMap((outer) =>
    readsIn(outer.module).flatMap(({ document, block }) => {
      const instances = instancesOf(block, outer);
      return (instances.length > 0 ? instances : [outer]).map((scope): ReadInstance => {
        const common = { reader, module: outer.module, document, block, scope, isOff: instances.length === 0 };
        return block.labels[0] === 'tfe_outputs'
          ? { ...common, cliWorkspace: DEFAULT_CLI_WORKSPACE, ...outputsReadBy(estate, block, scope, root) }
          : { ...common, ...stateReadBy(reader, block, scope) };
      });
    }),
  );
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
  const reads = rooted.flatMap(({ deployment, root }) =>
    root ? readInstancesOf(estate, deployment.workspace, root) : [],
  );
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
  let hostedStates: HostedState[] | undefined;
  const resolved = reads.map((read): StateRead => {
    const { reader, document, block, address, hosted, cliWorkspace = DEFAULT_CLI_WORKSPACE } = read;
    const key = JSON.stringify(address);
    const answer = remember(answers, key + JSON.stringify(hosted?.name ?? []), () => {
      if (hosted) {
        hostedStates ??= rooted.flatMap(({ deployment, root }) => {
          const backend = root && backendOf(root.module);
          if (!root || !backend || !backendType(backend.type).hosted) return [];
          const given = settingsFrom(estate.tree, deployment.workspace, backend.type, deployment.backendConfig);
          return hostedStateOf(
            deployment,
            backend,
            given,
            addressStoredBy(estate, deployment, root, deployment.cliWorkspace),
          );
        });
        const shown = `remote:${address[1] ?? '?'}/${hosted.name.map((part) => part ?? '?').join('')}`;
        return { ...hostedProducersOf(hostedStates, address[1], hosted.name), address: shown };
      }
      // A reader may name a CLI workspace that no file of its producer does.
      const named = (): Map<string, WorkspaceState[]> => remember(byName, cliWorkspace, () => storedIn(cliWorkspace));
      const exact = isKnown(address) ? (stored.get(key) ?? named().get(key)) : undefined;
      const others = (): WorkspaceState[] => (isKnown(address) ? vague : [...states, ...[...named().values()].flat()]);
      const possible = exact ?? others().filter((state) => maySame(address, state.address));
      const producers = sortedUnique(possible.map(({ workspace }) => workspace));
      // Both sides leave the server to the environment, as with PG_CONN_STR, and agree on all the rest.
      const isOnlyFit = address[0] === 'pg' && isKnown(address.slice(2)) && producers.length === 1 && stored.has(key);
      const resolution: StateRead['resolution'] =
        exact || isOnlyFit ? 'resolved' : isKnown(address) && producers.length === 0 ? 'outside' : 'unresolved';
      return { resolution, producers, address: describeAddress(address) };
    });
    return {
      reader,
      opensState: block.labels[0] !== 'tfe_outputs',
      file: document.path,
      offset: block.start,
      resolution: answer.resolution,
      producers: answer.producers,
      address: answer.address,
      location: address,
      cliWorkspace,
    };
  });
  return uniqueBy(resolved, ({ reader, file, offset, address }) => `${reader}\0${file}\0${offset}\0${address}`);
}
