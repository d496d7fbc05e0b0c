// Drops `registry.terraform.io/` from provider sources. tofu treats a source with the host and one without as two
// providers, so the host is dropped from all modules of a workspace or from none. That extends to every workspace that
// shares a module with it.
import {
  formatProvider,
  OPENTOFU_REGISTRY,
  parseProviderSource,
  TERRAFORM_REGISTRY,
  type ProviderAddress,
} from '../../core/addresses.js';
import { groupBy, memoize, remember } from '../../core/collections.js';
import { spliceInto, type Splice } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import { textOf } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import { configurationOf, type Module } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import { keepAligned } from '../../hcl/edit.js';
import { blocksOf, itemOf, stringOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import { providerVersions } from '../../registry/providers/lookups.js';
import { readLock, type ParsedLock } from '../locks/lock-file.js';
import { requiredProvidersIn, requirementsOf, sourceNamed } from '../locks/requirements.js';
import { describeChain, callSiteOf, isRemoteFile, type ModuleTree, type ReachedModule } from '../module-tree.js';
import type { StepContext } from '../step.js';
import { moduleNestedRegistry } from './remote-modules.js';
import { ownRootOf, writtenAt } from './source-lines.js';

export const providerHost: Rule = {
  id: 'provider-host',
  severity: 'warning',
  title: "A provider source names HashiCorp's registry",
  reason:
    'tofu contacts the host that a source names, and treats a source with the host and one without as two providers. So the host is dropped from all the modules of a workspace or from none, and only when the OpenTofu registry has the locked version. It also stays where tofu has locked the provider at one version with the host and at another without.',
  example: 'required_providers {\n  aws = { source = "registry.terraform.io/hashicorp/aws" }\n}',
  remedy:
    'migrate drops the host. If a called module could not be read, install it or run without --offline. If you know that it does not name the host, use --accept provider-host.',
};

export const providerSplit: Rule = {
  id: 'provider-split',
  severity: 'error',
  title: 'A module would lose its provider configuration',
  reason:
    'To Terraform, a source with registry.terraform.io and one without are the same provider. To tofu they are two, so a provider block for one does not reach a module that uses the other. That module would run with an empty configuration: the default account and region. This is only a warning when tofu has already locked the provider under both hosts, at two versions.',
  example:
    '# main.tf\nprovider "aws" {\n  region = "eu-west-1"\n}\n\n# A module that it calls\nrequired_providers {\n  aws = { source = "registry.terraform.io/hashicorp/aws" }\n}',
  remedy:
    'Write the source the same way in every module of the workspace. The provider-host or module-nested-registry finding says why the host could not be dropped.',
};

/** Sources of one provider that must change together. Groups are joined as in a union-find. */
interface ProviderGroup {
  /** Any one of them. */
  readonly source: HostedSource;
  joined?: ProviderGroup;
  /** Why the host must stay. */
  obstacle?: string | undefined;
  /** Why it is not certain that the host can go. */
  doubt?: string | undefined;
}

interface GroupedSource {
  readonly source: HostedSource;
  readonly group: ProviderGroup;
}

function rootOf(group: ProviderGroup): ProviderGroup {
  let root = group;
  while (root.joined) root = root.joined;
  if (root !== group) group.joined = root;
  return root;
}

function join(kept: ProviderGroup, other: ProviderGroup): void {
  const [root, absorbed] = [rootOf(kept), rootOf(other)];
  if (root === absorbed) return;
  root.obstacle ??= absorbed.obstacle;
  root.doubt ??= absorbed.doubt;
  absorbed.joined = root;
}

export function providerFindings(context: StepContext, trees: ReadonlyMap<Workspace, ModuleTree>): Finding[] {
  const { estate, view, facts } = context;
  const entries = new Map<string, GroupedSource>();
  const entryFor = (source: HostedSource, group: () => ProviderGroup): GroupedSource => {
    const key = `${source.name} ${writtenAt(estate, { file: source.document.path, offset: source.offset })}`;
    return remember(entries, key, () => ({ source, group: group() }));
  };
  const nested: Finding[] = [];
  const knownModules = modulesOfUnreadRoots(context, trees);
  const hosted: [Workspace, ModuleTree, ReadonlyMap<string, ProviderGroup>][] = [];

  for (const [workspace, tree] of trees) {
    const groups = new Map<string, ProviderGroup>();
    for (const reached of knownModules.get(workspace.path) ?? tree.modules) {
      for (const source of hostedSourcesIn(reached.module)) {
        const { name, document } = source;
        const group = remember(groups, name, () => ({
          source,
          obstacle: lockedTwice(context, workspace, tree, source.name) ?? unlisted(context, source, workspace),
          doubt: facts.available ? doubtAbout(workspace, tree) : undefined,
        }));
        if (isRemoteFile(reached, document.path)) {
          const chain = describeChain(reached.chain);
          const message = `${chain} requires ${TERRAFORM_REGISTRY}/${name}, which keeps tofu on HashiCorp's registry.`;
          const place = callSiteOf(context, workspace, reached.chain);
          nested.push(finding(moduleNestedRegistry, { ...place, message, workspaces: [workspace.path] }));
          rootOf(group).obstacle ??=
            `${chain} of ${workspace.path} names the host too, and tofu would see two providers`;
          continue;
        }
        rootOf(group).obstacle ??= uneditable(context, source);
        join(entryFor(source, () => group).group, group);
      }
    }
    if (groups.size > 0) hosted.push([workspace, tree, groups]);
  }
  for (const source of context.directories.flatMap((directory) => hostedSourcesIn(estate.moduleAt(directory, view)))) {
    entryFor(source, () => ({ source, obstacle: unlisted(context, source, undefined) ?? uneditable(context, source) }));
  }
  const notMoving = new Map(estate.workspaces.filter((each) => !trees.has(each)).map((each) => [each.path, each]));
  for (const { source, group } of entries.values()) {
    // Terraform reads both sources alike, but a workspace that is on tofu already would lose its locked provider.
    const moved = estate.readersOf(source.document.path).find((path) => {
      const lock = lockOf(context, notMoving.get(path));
      return lock?.writtenByTofu && lockedVersion(lock, source) !== undefined;
    });
    if (moved !== undefined)
      rootOf(group).obstacle ??= `${moved} has locked it there for tofu, and is not part of this run`;
  }
  const byFile = groupBy(entries.values(), ({ source }) => estate.tree.realPath(source.document.path));
  const split = hosted.flatMap(([workspace, tree, groups]) =>
    [...groups].flatMap(([name, group]) =>
      dropsHost(context, group) ? [] : splitFindings(context, workspace, tree, name),
    ),
  );
  return [...nested, ...split, ...[...byFile.values()].flatMap((inFile) => findingsIn(context, inFile))];
}

/** For each workspace whose root could not be read, the modules of the estate that it is known to run. */
function modulesOfUnreadRoots(
  { estate, view, directories }: StepContext,
  trees: ReadonlyMap<Workspace, ModuleTree>,
): Map<string, ReachedModule[]> {
  const knownModule = (module: Module): ReachedModule => ({
    module,
    chain: [],
    remote: false,
    forTests: false,
    installState: 'none',
    below: [],
  });
  const rootless = [...trees.keys()].filter((workspace) => trees.get(workspace)?.modules.length === 0);
  const knownModules = new Map(
    rootless.map((workspace) => [workspace.path, [knownModule(ownRootOf(estate, workspace, view))]]),
  );
  for (const directory of knownModules.size > 0 ? directories : []) {
    for (const reader of estate.readersOf(directory))
      knownModules.get(reader)?.push(knownModule(estate.moduleAt(directory, view)));
  }
  return knownModules;
}

function doubtAbout({ path }: Workspace, { modules, unread }: ModuleTree): string | undefined {
  const { chain } = unread[0] ?? modules.find(({ remote, module }) => remote && module.broken.length > 0) ?? {};
  return chain && `${describeChain(chain)} of ${path} was not read, and may name the host too`;
}

/** Why this source cannot be edited, if it cannot. */
function uneditable(context: StepContext, source: HostedSource): string | undefined {
  const { path } = source.document;
  if (context.estate.tree.isOutside(path)) return `${path} names the host too, and is outside the estate`;
  if (wouldFix(context, source, 'safe')) return undefined;
  return `in ${path} it is waived or generated, and tofu would see two providers`;
}

function wouldFix(
  context: StepContext,
  { document, offset, withoutHost }: HostedSource,
  safety: Fix['safety'],
): boolean {
  const fix: Fix = { safety, summary: '', edits: spliceInto(document.path, [withoutHost]), bothEngines: true };
  return context.outcomeOf(finding(providerHost, { file: document.path, offset, message: '', fix })) === 'fixed';
}

function dropsHost(context: StepContext, group: ProviderGroup): boolean {
  const { source, obstacle, doubt } = rootOf(group);
  return !obstacle && (!doubt || wouldFix(context, source, 'review'));
}

function lockOf({ estate }: StepContext, workspace: Workspace | undefined): ParsedLock | undefined {
  return workspace && valueOf(readLock(estate.tree, workspace));
}

function lockedVersion(lock: ParsedLock | undefined, { provider }: HostedSource): string | undefined {
  return lock?.entries.find((entry) => formatProvider(entry.provider) === formatProvider(provider))?.version;
}

/**
 * A workspace on tofu may use a provider under both hosts, at two versions. Dropping the host would leave one version
 * for all its resources. A `registry.opentofu.org` entry that no module uses is just left over, and is no obstacle.
 */
function lockedTwice(context: StepContext, workspace: Workspace, tree: ModuleTree, name: string): string | undefined {
  const lock = lockOf(context, workspace);
  const [hosted, short] = [TERRAFORM_REGISTRY, OPENTOFU_REGISTRY].map(
    (host) => lock?.entries.find(({ provider }) => formatProvider(provider) === `${host}/${name}`)?.version,
  );
  if (!lock?.writtenByTofu || hosted === undefined || short === undefined || hosted === short) return undefined;
  if (tree.unread.length === 0 && !tree.modules.some(({ module }) => requires(module, `${OPENTOFU_REGISTRY}/${name}`)))
    return undefined;
  return `tofu has locked it for ${workspace.path} at ${hosted} with the host and at ${short} without, so dropping the host would change a version. Bring both to one version first`;
}

function requires(module: Module, address: string): boolean {
  return requirementsOf(module).some((each) => 'provider' in each && formatProvider(each.provider) === address);
}

/** Why tofu may not find the locked version in its own registry. `scan` cannot ask, and assumes that it will. */
function unlisted(context: StepContext, source: HostedSource, workspace: Workspace | undefined): string | undefined {
  const { facts } = context;
  if (!facts.available) return undefined;
  const versions = facts.get(providerVersions({ ...source.provider, host: OPENTOFU_REGISTRY }));
  if (versions.kind !== 'found') return versions.reason;
  const locked = lockedVersion(lockOf(context, workspace), source);
  if (locked === undefined || versions.value.includes(locked)) return undefined;
  return `the OpenTofu registry lacks ${locked}, which ${workspace?.path ?? ''} has locked`;
}

function findingsIn(context: StepContext, entries: readonly GroupedSource[]): Finding[] {
  const goesIn = ({ group }: GroupedSource): boolean => dropsHost(context, group);
  return entries.map((entry) => {
    const { document, offset, name } = entry.source;
    const { obstacle, doubt } = rootOf(entry.group);
    const place = { file: document.path, offset };
    const state = `${TERRAFORM_REGISTRY}/${name} keeps tofu on HashiCorp's registry`;
    if (obstacle) return finding(providerHost, { ...place, message: `${state}, and the host stays: ${obstacle}.` });
    // Comments on neighbouring lines are lined up together, so the fixes of one file carry the same edits.
    const splices = (goesIn(entry) ? entries.filter(goesIn) : [entry]).map(({ source }) => source.withoutHost);
    const edits = spliceInto(document.path, keepAligned(document, splices));
    // To Terraform, the short source means the same provider.
    const fix: Fix = { safety: doubt ? 'review' : 'safe', summary: `Write ${name}`, edits, bothEngines: true };
    return finding(providerHost, {
      ...place,
      message: doubt
        ? `${state}, but ${doubt}. Install that module, or let it be fetched, and run again.`
        : `${state}.`,
      fix,
    });
  });
}

/** Most files do not match, and need not be parsed. A `\u` escape could spell the host too. */
const MAY_NAME_HOST = /terraform\.io|\\u/i;

interface HostedSource {
  readonly document: Document;
  readonly offset: number;
  readonly provider: ProviderAddress;
  /** `NAMESPACE/TYPE`. */
  readonly name: string;
  readonly withoutHost: Splice;
}

const hostedSourcesIn = memoize((module: Module): readonly HostedSource[] =>
  configurationOf(module)
    .filter(({ text }) => text.includes('required_providers') && MAY_NAME_HOST.test(text))
    .flatMap(hostedIn),
);

const hostedIn = memoize((document: Document): HostedSource[] =>
  requiredProvidersIn(document).flatMap(({ value }): HostedSource[] => {
    const item = itemOf(value, 'source');
    const written = stringOf(item?.value) ?? '';
    const provider = parseProviderSource(written, OPENTOFU_REGISTRY);
    if (!item || provider?.host !== TERRAFORM_REGISTRY) return [];
    const { start, end } = item.value;
    const host = written.slice(0, written.indexOf('/') + 1);
    // Only the host is touched where possible, since Terragrunt may put the rest together for each unit.
    const withoutHost = textOf(document.text, item.value).startsWith(`"${host}`)
      ? { start: start + 1, end: start + 1 + host.length, text: '' }
      : { start, end, text: quote(written.slice(host.length), document.body.syntax) };
    return [{ document, offset: item.start, provider, name: `${provider.namespace}/${provider.type}`, withoutHost }];
  }),
);

interface ProviderConfiguration {
  readonly host: string;
  readonly file: string;
  readonly offset: number;
}

/** The first `provider` block for `name`, which is `NAMESPACE/TYPE`, that sets anything. */
function configurationIn(module: Module, name: string): ProviderConfiguration | undefined {
  for (const document of configurationOf(module)) {
    for (const { labels, body, start } of blocksOf(document.body, 'provider', 1)) {
      const provider = parseProviderSource(sourceNamed(module, labels[0] ?? ''), OPENTOFU_REGISTRY);
      if (
        provider &&
        `${provider.namespace}/${provider.type}` === name &&
        body.attributes.length + body.blocks.length > 0
      )
        return { host: provider.host, file: document.path, offset: start };
    }
  }
  return undefined;
}

/** Where the host of `name` stays in some modules and not in others, a provider block no longer reaches them all. */
function splitFindings(context: StepContext, workspace: Workspace, tree: ModuleTree, name: string): Finding[] {
  const blockIn = memoize((module: Module) => configurationIn(module, name));
  /** The modules that these lead to, themselves included, which no provider block with this host serves. */
  const unserved = (starts: readonly ReachedModule[], host: string): Set<ReachedModule> => {
    const isUnserved = ({ module, forTests }: ReachedModule): boolean => !forTests && blockIn(module)?.host !== host;
    const reached = new Set(starts.filter(isUnserved));
    for (const { below } of reached) for (const child of below.filter(isUnserved)) reached.add(child);
    return reached;
  };
  const fromRoot = new Map<string, Set<ReachedModule>>();
  return tree.modules.flatMap((parent) => {
    const configuration = blockIn(parent.module);
    if (configuration?.host !== OPENTOFU_REGISTRY && configuration?.host !== TERRAFORM_REGISTRY) return [];
    const other = configuration.host === OPENTOFU_REGISTRY ? TERRAFORM_REGISTRY : OPENTOFU_REGISTRY;
    if (!remember(fromRoot, other, () => unserved(tree.modules.slice(0, 1), other)).has(parent)) return [];
    const cutOff = [...unserved(parent.below, other)].find((child) => requires(child.module, `${other}/${name}`));
    if (!cutOff) return [];
    const { file, offset } = configuration;
    const place = isRemoteFile(parent, file) ? callSiteOf(context, workspace, parent.chain) : { file, offset };
    const [here, there] =
      other === TERRAFORM_REGISTRY ? [name, `${other}/${name}`] : [`${TERRAFORM_REGISTRY}/${name}`, name];
    const message = `With tofu, the configuration of ${here} would not reach ${describeChain(cutOff.chain)}, which requires ${there}. Write the source the same way in both.`;
    // A workspace that tofu has locked under both hosts runs this way already, so migrating it takes nothing away.
    const onTofu = lockedTwice(context, workspace, tree, name) !== undefined;
    const details = onTofu ? ({ severity: 'warning', unconfirms: true } as const) : {};
    return [finding(providerSplit, { ...place, ...details, message, workspaces: [workspace.path] })];
  });
}
