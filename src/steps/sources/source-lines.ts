// The `source` lines that name a registry module: which workspaces use each, at which version, and how to edit it.
import { formatRegistryModule, parseModuleSource, type RegistryModule } from '../../core/addresses.js';
import { groupBy, groupsOf, memoize, remember, sortedUnique } from '../../core/collections.js';
import { spliceInto, type Edit } from '../../core/edit.js';
import { found, valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type FindingDetails, type Rule } from '../../core/finding.js';
import { directoryOf, joinPath } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { compareVersions } from '../../core/version.js';
import type { Estate } from '../../estate/estate.js';
import { hasInstalledBelow, installationKeyOf, installedModulesOf } from '../../estate/installed-modules.js';
import {
  callsOf,
  placeOfCall,
  testCallsOf,
  versionArgumentsOf,
  type Argument,
  type ModuleCall,
} from '../../estate/module-calls.js';
import type { Module, View } from '../../estate/module.js';
import { atOrigin } from '../../estate/terragrunt/generated-files.js';
import { moduleDirectoryOf, withUnitFiles } from '../../estate/terragrunt/working-directory.js';
import type { Workspace } from '../../estate/workspace.js';
import { editBody, type BodyChange } from '../../hcl/edit.js';
import { stringOf } from '../../hcl/query.js';
import { installationFor, type Installation } from '../module-tree.js';
import type { StepContext } from '../step.js';
import {
  constraintOf,
  pinnedVersionIn,
  isSameModule,
  newestForTerraform,
  type RegistryContext,
  type RegistryModuleSource,
} from './registry.js';

export interface SourceUse {
  /** Workspaces that link to one file each have a call of their own, and may override its version. */
  readonly call: ModuleCall;
  /** Undefined for a call that no workspace reaches. */
  readonly workspace: string | undefined;
  readonly installation: Installation | undefined;
}

export interface SourceLine {
  readonly call: ModuleCall;
  /** Includes the workspaces that are not selected, since an edit reaches them too. */
  readonly uses: readonly SourceUse[];
}

/** The calls in the directories that this run looks at. */
export function callsIn({ estate, view, directories, moving }: StepContext): ModuleCall[] {
  // A unit's root has generated files, which no directory holds.
  const roots = moving.filter(({ kind }) => kind === 'terragrunt').map((unit) => ownRootOf(estate, unit, view));
  const modules = [...directories.map((directory) => estate.moduleAt(directory, view)), ...roots];
  return modules.flatMap(withTestCalls);
}

function withTestCalls(module: Module): readonly ModuleCall[] {
  return module.tests.length === 0 ? callsOf(module) : [...callsOf(module), ...testCallsOf(module)];
}

/** Includes sources that are built from an expression, since they may name a registry. */
export function sourceLinesOf(context: StepContext, calls: readonly ModuleCall[]): SourceLine[] {
  const lines = new Map<string, SourceLine>();
  for (const call of calls.filter(mayNameRegistry)) {
    const key = keysIn(context.estate)(call);
    const uses = usesByKey(context).get(key) ?? [{ call, workspace: undefined, installation: undefined }];
    remember(lines, key, () => ({ call, uses }));
  }
  return [...lines.values()];
}

/** A call that shares a `version` line with this one through a symlink, but whose source an override file replaces. */
export function sharingVersionWith(context: StepContext, line: SourceLine): ModuleCall | undefined {
  const { estate } = context;
  const lineOf = ({ document, attribute }: Argument): string =>
    writtenAt(estate, { file: document.path, offset: attribute.start });
  const all = usesByKey(context);
  const readers = remember(versionReaders, all, () => {
    const byLine = new Map<string, Map<string, ModuleCall>>();
    for (const [key, uses] of all) {
      for (const call of new Set(uses.map((use) => use.call))) {
        if (call.version) remember(byLine, lineOf(call.version), () => new Map()).set(key, call);
      }
    }
    return byLine;
  });
  const own = keysIn(estate)(line.call);
  return callsAt(line)
    .flatMap(versionArgumentsOf)
    .flatMap((version) => [...(readers.get(lineOf(version)) ?? [])])
    .find(([key]) => key !== own)?.[1];
}

/** As much of a workspace's root module as the estate holds: a unit's source may be remote, or a generated file unknown. */
export function ownRootOf(estate: Estate, { path }: Workspace, view: View): Module {
  const unit = estate.unitAt(path);
  if (!unit) return estate.moduleAt(path, view);
  const source = estate.moduleAt(moduleDirectoryOf(unit) ?? directoryOf(unit.file), view);
  return valueOf(withUnitFiles(estate, unit, source, view)) ?? source;
}

function mayNameRegistry({ source, target }: ModuleCall): boolean {
  return source !== undefined && (target === undefined || target.kind === 'registry');
}

/** A key for a place in the real file, whether it is reached through a symlink or a file that Terragrunt generates. */
export function writtenAt(estate: Estate, place: { readonly file: string; readonly offset: number }): string {
  const { file, offset } = atOrigin(estate, { ...place, message: '' });
  return `${offset} ${estate.tree.realPath(file)}`;
}

/** Memoised, since the calls of a shared module are visited once for each workspace. */
const keysIn = memoize((estate: Estate) =>
  memoize(
    (call: ModuleCall) => `${stringOf(call.source?.attribute.value) ?? ''} ${writtenAt(estate, placeOfCall(call))}`,
  ),
);

type UsesByKey = ReadonlyMap<string, readonly SourceUse[]>;

const usesByView = memoize((_estate: Estate) => new Map<View, UsesByKey>());
/** For each `version` line, one call for each `source` line that it applies to. */
const versionReaders = new WeakMap<UsesByKey, ReadonlyMap<string, ReadonlyMap<string, ModuleCall>>>();

function usesByKey({ estate, view }: StepContext): UsesByKey {
  return remember(usesByView(estate), view, () => usesIn(estate, view));
}

function usesIn(estate: Estate, view: View): Map<string, SourceUse[]> {
  const uses = new Map<string, SourceUse[]>();
  for (const workspace of estate.workspaces) {
    const installed = valueOf(installedModulesOf(estate, workspace.path));
    const visited = new Set<Module>();
    const visit = (module: Module, above: readonly ModuleCall[]): void => {
      for (const call of above.length === 0 ? withTestCalls(module) : callsOf(module)) {
        const chain = [...above, call];
        if (call.target?.kind === 'local' && !above.includes(call)) {
          const called = estate.moduleAt(estate.tree.realPath(joinPath(module.directory, call.target.path)), view);
          if (!installed || !hasInstalledBelow(installed, installationKeyOf(chain))) {
            if (visited.has(called)) continue;
            visited.add(called);
          }
          visit(called, chain);
        } else if (mayNameRegistry(call)) {
          const installation = installed && installationFor(call, installed.get(installationKeyOf(chain)));
          remember(uses, keysIn(estate)(call), () => []).push({ call, workspace: workspace.path, installation });
        }
      }
    };
    visit(ownRootOf(estate, workspace, view), []);
  }
  return uses;
}

/** What becomes of one `source` line. */
export interface SourceResult {
  readonly findings: readonly Finding[];
  /** The version that it is pinned to, if a fix that does so goes in. */
  readonly pinned?: string | undefined;
  /** The findings already say why the module cannot be read. */
  readonly unavailable?: boolean;
}

export function findingOnLine(
  { call }: SourceLine,
  rule: Rule,
  details: Omit<FindingDetails, 'file' | 'offset'>,
): Finding {
  return finding(rule, { ...placeOfCall(call), ...details });
}

/** `version`, if the finding's fix goes in. */
export function pinnedBy(context: StepContext, found: Finding, version: string): string | undefined {
  return context.outcomeOf(found) === 'fixed' ? version : undefined;
}

export interface VersionInUse {
  readonly version: string;
  readonly origin: 'pin' | 'installed' | 'newest';
  /** A sentence, when the workspaces that share the call use several versions. `version` is then the newest. */
  readonly disagreement: string | undefined;
  /** Whether pinning it is known to change nothing for any of them. */
  readonly unanimous: boolean;
}

export function pinOf({ call }: Pick<SourceUse, 'call'>): string | undefined {
  const constraint = valueOf(constraintOf(call));
  return constraint === undefined ? undefined : pinnedVersionIn(constraint);
}

/** The installed version, or else the pinned one. */
export function versionBefore(use: SourceUse): string | undefined {
  return use.installation?.version ?? pinOf(use);
}

/** An exact pin, else what is installed, else the newest match. */
export function versionInUse(
  context: RegistryContext,
  { uses }: SourceLine,
  address: RegistryModule,
): Fact<VersionInUse> {
  const users: { version: string; use: SourceUse }[] = [];
  let origin: VersionInUse['origin'] = 'pin';
  let unanimous = true;
  for (const group of groupsOf(uses, ({ call }) => valueOf(constraintOf(call)))) {
    const known = group.flatMap((use) => {
      const version = versionBefore(use);
      return version === undefined ? [] : [{ version, use }];
    });
    if (origin === 'pin' && known.some(({ use }) => pinOf(use) === undefined)) origin = 'installed';
    unanimous &&= known.length === 0 || known.length === group.length;
    for (const user of known) users.push(user);
    for (const use of known.length === 0 ? group : []) {
      const constraint = constraintOf(use.call);
      const newest = constraint.kind === 'found' ? newestForTerraform(context, address, constraint.value) : constraint;
      if (newest.kind !== 'found') return newest;
      users.push({ version: newest.value, use });
      origin = 'newest';
    }
  }
  const byVersion = [...groupBy(users, ({ version }) => version)].sort(([a], [b]) => compareVersions(a, b));
  const accounts = byVersion.map(
    ([version, group]) => `${version} in ${listOf(sortedUnique(group.flatMap(({ use }) => use.workspace ?? [])), 3)}`,
  );
  const disagreement = accounts.length > 1 ? `Its callers use different versions: ${accounts.join('; ')}.` : undefined;
  return found({ version: byVersion.at(-1)?.[0] ?? '', origin, disagreement, unanimous: unanimous && !disagreement });
}

type ArgumentChange = readonly [where: Argument, change: BodyChange];

function editsOf(changes: readonly ArgumentChange[]): Edit[] {
  return groupsOf(changes, ([{ block }]) => block).flatMap((group) => {
    const [[{ document, block }]] = group;
    const inBlock = group.map(([, change]) => change);
    return spliceInto(document.path, editBody(document, block.body, inBlock));
  });
}

function callsAt({ uses }: SourceLine): ModuleCall[] {
  return [...new Set(uses.map(({ call }) => call))];
}

/** Undefined for a `version`, and for a source that is not a registry address. */
export function registrySourceOf({ attribute }: Argument): RegistryModuleSource | undefined {
  const target = attribute.name === 'source' ? parseModuleSource(stringOf(attribute.value) ?? '') : undefined;
  return target?.kind === 'registry' ? target : undefined;
}

export function isSameSource(a: RegistryModuleSource | undefined, b: RegistryModuleSource): boolean {
  return a !== undefined && isSameModule(a.address, b.address) && a.subdirectory === b.subdirectory;
}

/** Includes the sources that an override file replaces. */
function sourcesNaming(line: SourceLine, wanted: RegistryModuleSource): Argument[] {
  return callsAt(line)
    .flatMap(({ source, hidden }) => (source ? [source, ...hidden] : hidden))
    .filter((argument) => isSameSource(registrySourceOf(argument), wanted));
}

/** A `version` beside a git source is an error, so one that an override file hides must go too. */
export function toGitSource(
  line: SourceLine,
  from: RegistryModuleSource,
  source: string,
  comment: string | undefined,
): Edit[] {
  return editsOf([
    ...sourcesNaming(line, from).map((argument): ArgumentChange => [
      argument,
      { set: 'source', value: source, comment },
    ]),
    ...callsAt(line)
      .flatMap(versionArgumentsOf)
      .map((argument): ArgumentChange => [argument, { remove: argument.attribute }]),
  ]);
}

/** Keeps it a registry module, but without its host, at an exact version, or both. */
export function inRegistry(
  line: SourceLine,
  { hostless, pin }: { readonly hostless?: RegistryModuleSource; readonly pin?: string | undefined },
): Edit[] {
  const pins = callsAt(line).flatMap(({ source, version = source }): ArgumentChange[] =>
    version && pin !== undefined ? [[version, { set: 'version', value: pin }]] : [],
  );
  if (!hostless) return editsOf(pins);
  const address = formatRegistryModule({ ...hostless.address, host: undefined });
  const value = address + (hostless.subdirectory && `//${hostless.subdirectory}`);
  const sources = sourcesNaming(line, hostless).map((argument): ArgumentChange => [argument, { set: 'source', value }]);
  return editsOf([...sources, ...pins]);
}
