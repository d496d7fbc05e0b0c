// Where `init` has put a workspace's modules and providers, and which modules it recorded there.
import { win32 } from 'node:path';
import { parseModuleSource } from '../core/addresses.js';
import { groupBy, memoize, remember } from '../core/collections.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { parseJsonAs } from '../core/json.js';
import { lazySchema } from '../core/lazy.js';
import { childOf, joinPath, leavesEstate } from '../core/paths.js';
import type { TextFile } from '../tree/text-file.js';
import type { Estate } from './estate.js';
import type { ModuleCall } from './module-calls.js';
import { cachedDirectoriesOf } from './terragrunt/working-directory.js';

const DEFAULT_NAME = '.terraform';

interface DataDirectory {
  readonly path: string;
  /** As the engine was given it. The paths in its `modules.json` begin with this. */
  readonly name: string;
  /** Where the engine ran. */
  readonly runsIn: string;
  /**
   * Lower is more trustworthy. A Terragrunt cache keeps a copy for each place that the checkout has been at, and those
   * rank the same.
   */
  readonly rank: number;
  /** Other workspaces use it too, so it holds whatever the last of them installed. */
  readonly shared: boolean;
}

/** A path as an engine that runs in `directory` reads it. */
function pathFrom(directory: string, written: string): string {
  // Windows's test takes the absolute paths of both kinds of system.
  return win32.isAbsolute(written) ? joinPath('', written) : joinPath(directory, written);
}

const usersOf = memoize(({ workspaces, dataDirectory = DEFAULT_NAME }: Estate) =>
  groupBy(workspaces, ({ path }) => pathFrom(path, dataDirectory)),
);

/**
 * The data directories that exist, the most trustworthy first. `TF_DATA_DIR` comes before `.terraform`, because people
 * set it to keep tofu's downloads apart from Terraform's.
 */
export function dataDirectoriesOf(estate: Estate, workspace: string): DataDirectory[] {
  const { tree, dataDirectory } = estate;
  const unit = estate.unitAt(workspace);
  const directories: DataDirectory[] = [];
  let rank = 0;
  for (const places of [unit ? cachedDirectoriesOf(tree, unit) : [], [workspace]]) {
    for (const name of dataDirectory === undefined ? [DEFAULT_NAME] : new Set([dataDirectory, DEFAULT_NAME])) {
      for (const runsIn of places) {
        const path = name === DEFAULT_NAME ? childOf(runsIn, name) : pathFrom(runsIn, name);
        if (!tree.exists(path)) continue;
        const shared = name !== DEFAULT_NAME && (usersOf(estate).get(path)?.length ?? 0) > 1;
        directories.push({ path, name, runsIn, rank, shared });
      }
      rank++;
    }
  }
  return directories;
}

const NONE = absent('no modules are installed');
const SHARED = unknown(
  'TF_DATA_DIR names one directory for several workspaces, and its record does not say whose it is',
);

/** A line of `modules.json`, the only record of which module versions are in use. */
export interface ModuleRecord {
  /** With the registry's host, for a registry module. */
  readonly source: string;
  readonly version: string | undefined;
  readonly directory: string;
}

/** By `installationKeyOf` the calls that lead to the module. */
type InstalledModules = ReadonlyMap<string, ModuleRecord>;

export function installationKeyOf(chain: readonly ModuleCall[]): string {
  return chain.map(({ key }) => key).join('.');
}

const keysAboveRemote = memoize((installed: InstalledModules) => {
  const keys = new Set<string>();
  for (const [key, { source }] of installed) {
    if (parseModuleSource(source).kind === 'local') continue;
    for (let dot = key.indexOf('.'); dot !== -1; dot = key.indexOf('.', dot + 1)) keys.add(key.slice(0, dot));
  }
  return keys;
});

/**
 * Whether a remote module is installed somewhere below the call with this key. `init` installs a copy for each path of
 * calls, and the copies may differ. Below any other call, a module is the same whichever path leads to it.
 */
export function hasInstalledBelow(installed: InstalledModules | undefined, key: string): boolean {
  return installed !== undefined && keysAboveRemote(installed).has(key);
}

function manifestIn({ path }: DataDirectory): string {
  return childOf(path, 'modules/modules.json');
}

/** The first data directory that has a `modules.json`, and its other copies in a Terragrunt cache. */
function recordsOf(estate: Estate, workspace: string): DataDirectory[] {
  const all = dataDirectoriesOf(estate, workspace).filter((data) => estate.tree.exists(manifestIn(data)));
  const best = all.find(({ shared }) => !shared) ?? all[0];
  return all.filter(({ rank }) => rank === best?.rank);
}

/** The data directory whose installed modules the plan used, relative to the workspace. */
export function moduleHomeOf(estate: Estate, workspace: string): string | undefined {
  return recordsOf(estate, workspace).find(({ runsIn, shared }) => runsIn === workspace && !shared)?.name;
}

/** The file to name in a finding about an unusable `modules.json`. */
export function manifestOf(estate: Estate, workspace: string): string {
  const [first] = recordsOf(estate, workspace);
  return first && !leavesEstate(first.path) ? manifestIn(first) : workspace;
}

export function installedModulesOf(estate: Estate, workspace: string): Fact<InstalledModules> {
  const [first = NONE, ...others] = recordsOf(estate, workspace).map((data) => {
    if (data.shared) return SHARED;
    const file = estate.tree.read(manifestIn(data));
    return file.kind === 'found' ? remember(parsed, file.value, () => parseManifest(file.value, data.runsIn)) : file;
  });
  if (others.length === 0) return first;
  const merged = new Map<string, ModuleRecord>();
  for (const copy of [first, ...others]) {
    if (copy.kind !== 'found') return copy;
    for (const [key, record] of copy.value) {
      const { source, version } = remember(merged, key, () => record);
      if (version !== record.version || source !== record.source)
        return unknown(`the copies in the unit's cache disagree about module.${key}, and none is known to be current`);
    }
  }
  return found(merged);
}

const parsed = new WeakMap<TextFile, Fact<InstalledModules>>();

const manifestSchema = lazySchema((z) => {
  const record = z.object({ Key: z.string(), Source: z.string(), Dir: z.string(), Version: z.string().catch('') });
  const incomplete = z.object({}).transform(() => null);
  return z.object({ Modules: z.array(record.or(incomplete)).nullable() });
});

function parseManifest({ text }: TextFile, runsIn: string): Fact<InstalledModules> {
  const manifest = parseJsonAs(manifestSchema(), text);
  if (!manifest) return unknown('it is not the JSON that "init" writes');
  const modules = new Map<string, ModuleRecord>();
  for (const { Key, Source, Version, Dir } of manifest.Modules?.filter((record) => record !== null) ?? []) {
    modules.set(Key, { source: Source, version: Version || undefined, directory: pathFrom(runsIn, Dir) });
  }
  return found(modules);
}
