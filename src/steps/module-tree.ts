// Every module that a workspace runs: local, installed in `.terraform`, or fetched into the cache.
import { isAbsolute, resolve, sep } from 'node:path';
import { OPENTOFU_REGISTRY, parseModuleSource, TERRAFORM_REGISTRY } from '../core/addresses.js';
import { memoize, remember } from '../core/collections.js';
import { absent, found, PENDING, unknown, valueOf, type Fact } from '../core/fact.js';
import { childOf, directoryOf, joinPath } from '../core/paths.js';
import type { Settings } from '../core/settings.js';
import { compareVersions } from '../core/version.js';
import type { Estate } from '../estate/estate.js';
import {
  hasInstalledBelow,
  installationKeyOf,
  installedModulesOf,
  type ModuleRecord,
} from '../estate/installed-modules.js';
import { callsOf, placeOfCall, testCallsOf, type ModuleCall } from '../estate/module-calls.js';
import type { Module } from '../estate/module.js';
import { withUnitFiles } from '../estate/terragrunt/working-directory.js';
import type { Workspace } from '../estate/workspace.js';
import { downloadedPackage } from '../registry/modules/download.js';
import { parseLocation, type Location } from '../registry/modules/location.js';
import { describeMissing, type Tree } from '../tree/tree.js';
import {
  constraintOf,
  pinnedVersionIn,
  gitSourceOf,
  installerAdmits,
  isSameModule,
  locationOf,
  newestAt,
  type RegistryModuleSource,
} from './sources/registry.js';
import type { StepContext } from './step.js';

export interface ReachedModule extends CalledModule {
  /** The calls that lead to it from the root; empty for the root itself. */
  readonly chain: readonly ModuleCall[];
  /** Installed or fetched, so not ours to edit. Its findings go at `entryOf(chain)`. A unit may add files of its own. */
  readonly remote: boolean;
  /** Reached through a `run` block of one of the root's test files. */
  readonly forTests: boolean;
  /** The modules that it calls. Past `MOST_PATHS`, their chains are those of an earlier path to this module. */
  readonly below: ReachedModule[];
}

/**
 * Modules that each call the next one twice have more paths than could be listed. A module's calls are followed along
 * this many paths, which is enough to check them all: another path would only repeat the findings under a new name.
 */
export const MOST_PATHS = 100;

interface UnreadModule {
  readonly chain: readonly ModuleCall[];
  readonly reason: string;
}

export interface ModuleTree {
  readonly modules: readonly ReachedModule[];
  readonly unread: readonly UnreadModule[];
  /** The first call past `MOST_PATHS`. */
  readonly pastLimit?: readonly ModuleCall[] | undefined;
}

/**
 * Every module that a workspace runs, at any depth, as the target sees them. Those that are not installed, or not as
 * they are called, are fetched. `pins` are the versions that calls are about to be pinned to.
 */
export function moduleTreeOf(
  context: StepContext,
  workspace: Workspace,
  pins?: ReadonlyMap<ModuleCall, string>,
): ModuleTree {
  const { estate, settings, facts } = context;
  if (facts.available || pins?.size) return walk(context, workspace, pins);
  return remember(scanned(settings)(estate), workspace, () => walk(context, workspace));
}

/** Without look-ups, a tree depends on the files and settings alone, and three steps ask for it. */
const scanned = memoize((_settings: Settings) => memoize((_estate: Estate) => new Map<Workspace, ModuleTree>()));

function walk(context: StepContext, workspace: Workspace, pins?: ReadonlyMap<ModuleCall, string>): ModuleTree {
  const { estate, view, facts } = context;
  const fetched = remoteRootOf(context, workspace);
  const root = fetched ?? estate.rootModuleOf(workspace, view);
  if (root.kind !== 'found') return { modules: [], unread: [{ chain: [], reason: root.reason }] };
  const installed = valueOf(installedModulesOf(estate, workspace.path));
  const remote = fetched !== undefined;
  const top: ReachedModule = {
    module: root.value,
    chain: [],
    remote,
    forTests: false,
    installState: 'kept',
    below: [],
  };
  const modules = [top];
  const unread: UnreadModule[] = [];
  const followed = new Map<Module, Map<string, ReachedModule[]>>();
  let pastLimit: ModuleTree['pastLimit'];

  const reach = (parent: ReachedModule, call: ModuleCall, chain: readonly ModuleCall[]): Fact<CalledModule> => {
    const { installState } = parent;
    if (parent.chain.includes(call)) return unknown('it calls itself');
    if (call.target?.kind === 'local') {
      const directory = localDirectory(estate.tree, parent.module, call.target.path);
      if (estate.tree.entriesIn(directory).length > 0 || estate.tree.exists(directory))
        return found({ module: estate.moduleAt(directory, view), installState });
      return absent(parent.remote ? `${call.target.path} does not exist` : describeMissing(estate.tree, directory));
    }
    const record = installState === 'none' ? undefined : installed?.get(installationKeyOf(chain));
    if (!record && !facts.available && call.target?.kind === 'registry') return unknown(NOT_INSTALLED);
    const called = calledModule(context, { call, record, installState, pinned: pins?.get(call) });
    return called.kind === 'found' || facts.available || !call.target ? called : unknown(NOT_INSTALLED);
  };
  const follow = (parent: ReachedModule, call: ModuleCall, forTests: boolean): void => {
    const chain = [...parent.chain, call];
    const called = reach(parent, call, chain);
    if (called.kind !== 'found') {
      unread.push({ chain, reason: called.reason });
      return;
    }
    const { module, installState } = called.value;
    const remote = parent.remote || call.target?.kind !== 'local';
    const isAlike =
      callsOf(module).length > 0 && !(installed && hasInstalledBelow(installed, installationKeyOf(chain)));
    const ways = isAlike ? remember(followed, module, () => new Map()) : undefined;
    const earlier = ways ? remember(ways, [installState, remote, forTests].join(), () => []) : [];
    const model = earlier.length < MOST_PATHS ? undefined : earlier[0];
    const reached = { module, installState, chain, remote, forTests, below: model?.below ?? [] };
    modules.push(reached);
    parent.below.push(reached);
    if (model) pastLimit ??= chain;
    else for (const next of callsOf(module)) follow(reached, next, forTests);
    // Counted only now, so that a loop of calls is followed until it closes.
    earlier.push(reached);
  };

  for (const call of callsOf(top.module)) follow(top, call, false);
  for (const call of testCallsOf(top.module)) follow(top, call, true);
  const nearestFirst = (a: Pick<UnreadModule, 'chain'>, b: typeof a): number => a.chain.length - b.chain.length;
  return { modules: modules.sort(nearestFirst), unread: unread.sort(nearestFirst), pastLimit };
}

/** A fetched package keeps its absolute path, and may be newer than the tree's listing of the directory above it. */
function localDirectory(tree: Tree, caller: Module, path: string): string {
  const directory = joinPath(caller.directory, path);
  return isAbsolute(directory) ? directory : tree.realPath(directory);
}

/** Where to report what a chain reaches: the last `source` line on the way that stands in the estate's own files. */
export function callSiteOf(
  { estate }: StepContext,
  workspace: Workspace,
  chain: readonly ModuleCall[],
): { readonly file: string; readonly offset?: number } {
  const source = estate.unitAt(workspace.path)?.source;
  const last = chain.find(({ target }) => target?.kind !== 'local') ?? chain.at(-1);
  const call = source && valueOf(source.value)?.kind !== 'local' ? undefined : last;
  if (call) return placeOfCall(call);
  return source ? { file: source.document.path, offset: source.attribute.start } : { file: workspace.path };
}

/** Whether a file of a reached module is not the estate's. */
export function isRemoteFile({ remote, chain, module }: ReachedModule, path: string): boolean {
  return remote && (chain.length > 0 || directoryOf(path) === module.directory);
}

export function describeChain(chain: readonly ModuleCall[]): string {
  if (chain.length === 0) return 'terraform.source';
  return chain.map(({ name }) => `module.${name}`).join('.');
}

/**
 * What `tofu init` does with the installed copy of a module.
 *
 * - `kept`: it leaves the copy alone.
 * - `replaced`: it installs the same code again, and chooses anew the versions of the modules that this one calls.
 * - `none`: the installed copy is missing or is other code, so `modules.json` says nothing about its calls.
 */
type InstallState = 'kept' | 'replaced' | 'none';

interface CalledModule {
  readonly module: Module;
  readonly installState: InstallState;
}

interface RemoteCall {
  readonly call: ModuleCall;
  readonly record: ModuleRecord | undefined;
  /** That of the calling module. */
  readonly installState: InstallState;
  /** The version that a fix is about to pin it to. */
  readonly pinned: string | undefined;
}

/** The installed copy if it is the module that the target gets, and otherwise a fetched one. */
function calledModule(context: StepContext, remote: RemoteCall): Fact<CalledModule> {
  const { target, source } = remote.call;
  if (target?.kind === 'registry') return fromRegistry(context, remote, target);
  if (target?.kind === 'remote') return fromAddress(context, remote, target.url);
  return unknown(source ? 'its source is built from an expression' : 'it has no source');
}

function installedCopy({ estate, view }: StepContext, { record }: RemoteCall): Module | undefined {
  return record && estate.tree.exists(record.directory) ? estate.moduleAt(record.directory, view) : undefined;
}

function withInstallState(module: Fact<Module>, installState: InstallState): Fact<CalledModule> {
  return module.kind === 'found' ? found({ module: module.value, installState }) : module;
}

function fromRegistry(context: StepContext, remote: RemoteCall, source: RegistryModuleSource): Fact<CalledModule> {
  const constraint = constraintOf(remote.call);
  if (constraint.kind !== 'found') return constraint;
  const host = source.address.host ?? OPENTOFU_REGISTRY;
  const installation = installationFor(remote.call, remote.record);
  const kept = remote.installState === 'kept' && remote.pinned === undefined && installation?.host === host;
  const known = remote.pinned ?? (kept ? installation.version : pinnedVersionIn(constraint.value));
  const picked = known === undefined ? newestAt(context, host, source.address, constraint.value) : found(known);
  // Where the registry cannot say what tofu would pick, assume the installed version.
  const version = picked.kind !== 'found' && picked !== PENDING && installation ? found(installation.version) : picked;
  if (version.kind !== 'found') return version;
  const same = installation !== undefined && compareVersions(installation.version, version.value) === 0;
  const copy = same ? installedCopy(context, remote) : undefined;
  const module = copy ? found(copy) : fetchedModule(context, locationOf(context, source, version.value));
  return withInstallState(module, same ? (kept ? 'kept' : 'replaced') : 'none');
}

function fromAddress(context: StepContext, remote: RemoteCall, url: string): Fact<CalledModule> {
  const { record } = remote;
  let installState: InstallState = record && isSameAddress(url, record.source) ? remote.installState : 'none';
  const recorded = record && parseModuleSource(record.source);
  if (recorded?.kind === 'registry' && record?.version !== undefined) {
    // The call may be our own rewrite of the registry module that is installed.
    const rewrite = gitSourceOf(context, recorded, record.version);
    if (rewrite === PENDING) return PENDING;
    if (rewrite.kind === 'found' && rewrite.value.kind === 'git' && rewrite.value.source === url)
      installState = 'replaced';
  }
  const copy = installState === 'none' ? undefined : installedCopy(context, remote);
  return withInstallState(copy ? found(copy) : remoteModuleOf(context, url), installState);
}

/** The reason for a module that `scan` would have to fetch. */
export const NOT_INSTALLED = 'it is not installed';

/** `source` is a git or archive address. */
function remoteModuleOf(context: StepContext, source: string): Fact<Module> {
  const location = parseLocation(source);
  if (location.kind === 'found') return fetchedModule(context, location);
  return unknown(`its source is refused, because ${location.reason}`);
}

/** The root module of a Terragrunt unit whose source is not on this disk. Undefined for any other workspace. */
export function remoteRootOf(context: StepContext, workspace: Workspace): Fact<Module> | undefined {
  const unit = context.estate.unitAt(workspace.path);
  const source = unit?.source && valueOf(unit.source.value);
  if (!unit || !source || source.kind === 'local' || unit.broken.length + unit.problems.length > 0) return undefined;
  if (!context.facts.available) return unknown(NOT_INSTALLED);
  let module: Fact<Module> = unknown('its source names no exact version');
  if (source.kind === 'remote') module = remoteModuleOf(context, source.written);
  else {
    const version = pinnedVersionIn(source.version ?? '');
    if (version !== undefined) module = fetchedModule(context, locationOf(context, source, version));
    else if (source.hasVersionAttribute) {
      const newest = newestAt(context, source.address.host ?? OPENTOFU_REGISTRY, source.address, source.version ?? '');
      module = newest.kind === 'found' ? fetchedModule(context, locationOf(context, source, newest.value)) : newest;
    }
  }
  return module.kind === 'found' ? withUnitFiles(context.estate, unit, module.value, context.view) : module;
}

export function fetchedModule({ estate, facts, view }: StepContext, location: Fact<Location>): Fact<Module> {
  if (location.kind !== 'found') return location;
  const { value } = location;
  const root = value.kind === 'other' && isAbsolute(value.url) ? found(value.url) : facts.get(downloadedPackage(value));
  if (root.kind !== 'found') return root;
  // The tree lists an absolute path afresh. A cache inside the estate was listed before this package was in it.
  let directory = resolve(root.value).split(sep).join('/');
  for (const part of value.subdirectory.split('/').filter((each) => each !== '')) {
    // `*` steps into the only directory of an archive.
    const entries = estate.tree.entriesIn(directory);
    directory = childOf(directory, part === '*' && entries.length === 1 ? entries.join('') : part);
  }
  if (estate.tree.entriesIn(directory).length > 0) return found(estate.moduleAt(directory, view));
  return absent(`its package has no configuration${value.subdirectory && ` in ${value.subdirectory}`}`);
}

export interface Installation {
  readonly version: string;
  /** The registry that it came from. An engine that would ask another one installs it again. */
  readonly host: string;
  readonly directory: string;
}

/** Undefined unless the record is of what the call asks for: `modules.json` may be older than the code. */
export function installationFor(call: ModuleCall, record: ModuleRecord | undefined): Installation | undefined {
  if (call.target?.kind !== 'registry' || record?.version === undefined) return undefined;
  const [recorded, constraint] = [parseModuleSource(record.source), valueOf(constraintOf(call))];
  if (recorded.kind !== 'registry' || constraint === undefined) return undefined;
  const matches =
    isSameModule(recorded.address, call.target.address) &&
    joinPath('.', recorded.subdirectory) === joinPath('.', call.target.subdirectory) &&
    installerAdmits(constraint, record.version);
  const { version, directory } = record;
  return matches ? { version, directory, host: recorded.address.host ?? TERRAFORM_REGISTRY } : undefined;
}

/** The engines record a shorthand in its long form. */
function isSameAddress(written: string, recorded: string): boolean {
  const identity = (address: string): string => {
    const location = valueOf(parseLocation(address));
    if (!location) return address;
    const where = location.kind === 'git' ? `${location.repository} ${location.ref ?? ''}` : location.url;
    return `${where.replace(/^(s3|gcs)::(https:\/\/)?|^file:\/\//, '')} ${location.subdirectory}`;
  };
  return written === recorded || identity(written) === identity(recorded);
}
