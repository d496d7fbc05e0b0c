import { isAbsolute } from 'node:path';
import { memoize, remember } from '../core/collections.js';
import { absent, found, unknown, valueOf, type Fact } from '../core/fact.js';
import { directoryOf, joinPath } from '../core/paths.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import { installationKeyOf, installedModulesOf } from '../estate/installed-modules.js';
import { callsOf, placeOf, testCallsOf, type ModuleCall } from '../estate/module-calls.js';
import type { Module } from '../estate/module.js';
import type { Workspace } from '../estate/workspace.js';
import type { Tree } from '../tree/tree.js';
import { calledModule, type CalledModule } from './sources/called-module.js';
import { NOT_INSTALLED, remoteRootOf } from './sources/remote-module.js';
import type { StepContext } from './step.js';

export interface ReachedModule extends CalledModule {
  /** The calls that lead to it from the root; empty for the root itself. */
  readonly chain: readonly ModuleCall[];
  /** Installed or fetched, so not ours to edit. Report at `entryOf` its chain. A unit's own files may lie over it. */
  readonly remote: boolean;
  /** Reached through a `run` block of one of the root's test files. */
  readonly forTests: boolean;
}

export interface UnreadModule {
  readonly chain: readonly ModuleCall[];
  readonly reason: string;
}

export interface ModuleTree {
  readonly modules: readonly ReachedModule[];
  readonly unread: readonly UnreadModule[];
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
  const modules: ReachedModule[] = [
    { module: root.value, chain: [], remote: fetched !== undefined, forTests: false, standing: 'kept' },
  ];
  const unread: UnreadModule[] = [];

  const reach = (parent: ReachedModule, call: ModuleCall, chain: readonly ModuleCall[]): Fact<CalledModule> => {
    const { standing } = parent;
    if (parent.chain.includes(call)) return unknown('it calls itself');
    if (call.target?.kind === 'local') {
      const directory = localDirectory(estate.tree, parent.module, call.target.path);
      if (estate.tree.entriesIn(directory).length > 0 || estate.tree.exists(directory))
        return found({ module: estate.moduleAt(directory, view), standing });
      return absent(`${parent.remote ? call.target.path : directory} does not exist`);
    }
    const record = standing === 'none' ? undefined : installed?.get(installationKeyOf(chain));
    if (!record && !facts.available && call.target?.kind === 'registry') return unknown(NOT_INSTALLED);
    const called = calledModule(context, { call, record, standing, pinned: pins?.get(call) });
    return called.kind === 'found' || facts.available || !call.target ? called : unknown(NOT_INSTALLED);
  };
  const follow = (parent: ReachedModule, call: ModuleCall, forTests: boolean): void => {
    const chain = [...parent.chain, call];
    const called = reach(parent, call, chain);
    if (called.kind !== 'found') unread.push({ chain, reason: called.reason });
    else modules.push({ ...called.value, chain, remote: parent.remote || call.target?.kind !== 'local', forTests });
  };

  for (const reached of modules) {
    for (const call of callsOf(reached.module)) follow(reached, call, reached.forTests);
    if (reached.chain.length === 0) for (const call of testCallsOf(reached.module)) follow(reached, call, true);
  }
  return { modules, unread };
}

/** A fetched package keeps its absolute path, and may be newer than the tree's listing of the directory above it. */
function localDirectory(tree: Tree, caller: Module, path: string): string {
  const directory = joinPath(caller.directory, path);
  return isAbsolute(directory) ? directory : tree.realPath(directory);
}

/** Where to report what a chain reaches: the last `source` line on the way that stands in the estate's own files. */
export function entryOf(
  { estate }: StepContext,
  workspace: Workspace,
  chain: readonly ModuleCall[],
): { readonly file: string; readonly offset?: number } {
  const source = estate.unitAt(workspace.path)?.source;
  const last = chain.find(({ target }) => target?.kind !== 'local') ?? chain.at(-1);
  const call = source && valueOf(source.value)?.kind !== 'local' ? undefined : last;
  if (call) return placeOf(call);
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
