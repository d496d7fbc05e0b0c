// What the registries and the `[[module]]` tables say about a registry module: its versions, and the git source of each.
// No repository or tag is guessed.
import {
  formatRegistryModule,
  OPENTOFU_REGISTRY,
  parseModuleSource,
  TERRAFORM_REGISTRY,
  type RegistryModule,
} from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import { absent, found, PENDING, unknown, type Absent, type Fact, type Unknown } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { CONFIG_FILE, type ModuleMapping, type Settings } from '../../core/settings.js';
import { allows, compareVersions, parseVersion, parseVersionConstraint } from '../../core/version.js';
import type { ModuleCall } from '../../estate/module-calls.js';
import { stringOf } from '../../hcl/query.js';
import {
  formatGitLocation,
  isCommit,
  hostOfLocation,
  parseLocation,
  within,
  type GitLocation,
  type Location,
} from '../../registry/modules/location.js';
import { moduleLocation, moduleVersions } from '../../registry/modules/protocol.js';
import { commitOf, repositoryRefs, tagsIn } from '../../registry/modules/refs.js';
import type { StepContext } from '../step.js';

export type RegistryContext = Pick<StepContext, 'facts' | 'settings'>;

export function isRewritten({ modules }: Settings, { host }: RegistryModule): boolean {
  return modules === 'all' || (modules === 'explicit' && host === TERRAFORM_REGISTRY);
}

/** The two public registries list the same modules. Any other host has its own. */
export function isPublic({ host }: RegistryModule): boolean {
  return host === undefined || host === TERRAFORM_REGISTRY || host === OPENTOFU_REGISTRY;
}

export function isSameModule(a: RegistryModule, b: RegistryModule): boolean {
  const identity = (address: RegistryModule): string =>
    formatRegistryModule(isPublic(address) ? { ...address, host: undefined } : address).toLowerCase();
  return identity(a) === identity(b);
}

export function mappingFor({ moduleMappings }: Settings, address: RegistryModule): ModuleMapping | undefined {
  return moduleMappings.find((mapping) => {
    const mapped = parseModuleSource(mapping.address);
    return mapped.kind === 'registry' && isSameModule(mapped.address, address);
  });
}

function repositoryAt(written: string, origin: string): Fact<GitLocation> {
  const location = parseLocation(`git::${written.replace(/^git::/, '')}`);
  if (location.kind === 'found' && location.value.kind === 'git') return found(location.value);
  return unknown(
    `${origin} in ${CONFIG_FILE} is refused, because ${location.kind === 'found' ? 'it is not git' : location.reason}`,
  );
}

function mappedLocation(settings: Settings, mapping: ModuleMapping, version: string): Fact<GitLocation> {
  const ref = encodeURIComponent(mapping.tag.replaceAll('{version}', version));
  const written = `${mapping.repository}${mapping.repository.includes('?') ? '&' : '?'}ref=${ref}`;
  const location = repositoryAt(written, `the [[module]] table for ${mapping.address}`);
  return location.kind === 'found' ? redirected(settings, location.value) : location;
}

/** After the first `[[git_rewrite]]` that matches, and then the change to ssh. */
function redirected({ gitRewrites, gitSsh }: Settings, location: GitLocation): Fact<GitLocation> {
  let { repository, secret } = location;
  const rewrite = gitRewrites
    .map(({ from, to }) => ({ from: from.replace(/^git::/, ''), to }))
    .find(({ from }) => repository.startsWith(from));
  if (rewrite) {
    const mirrored = repositoryAt(
      rewrite.to + repository.slice(rewrite.from.length),
      'the URL from a [[git_rewrite]] table',
    );
    if (mirrored.kind !== 'found') return mirrored;
    repository = mirrored.value.repository;
    secret ||= mirrored.value.secret;
  }
  // The https port is dropped, since ssh listens on another.
  if (gitSsh) repository = repository.replace(/^https:\/\/([^/:@]+)(:\d+)?\//, 'ssh://git@$1/');
  return found({ ...location, repository, secret });
}

/** What a call without a `version` accepts. */
export const ANY_VERSION = '>= 0';

/** Unknown when it is not a constant that the engines accept. */
export const constraintOf = memoize((call: ModuleCall): Fact<string> => {
  const value = call.version?.attribute.value;
  if (!value || (value.kind === 'literal' && value.value === null)) return found(ANY_VERSION);
  const written = value.kind === 'literal' ? String(value.value) : stringOf(value);
  if (written === undefined) return unknown('its version is built from an expression');
  return parseVersionConstraint(written)
    ? found(written)
    : unknown(`${JSON.stringify(written)} is not a version constraint`);
});

export function installerAdmits(constraint: string, version: string): boolean {
  const terms = parseVersionConstraint(constraint) ?? [];
  // The module installer takes a prerelease only when it is asked for by name.
  const named = terms.some(({ operator }) => operator === '=');
  return allows(terms, version) && (named || !parseVersion(version)?.prerelease);
}

/** The one version that a constraint admits, in the form that registries use: `v1.2` is 1.2.0. */
export function pinnedVersionIn(constraint: string): string | undefined {
  const exact = parseVersionConstraint(constraint)?.find(({ operator }) => operator === '=')?.version;
  if (!exact) return undefined;
  const numbers = [...exact.parts, 0, 0].slice(0, Math.max(3, exact.parts.findLastIndex((part) => part > 0) + 1));
  const version = numbers.join('.') + (exact.prerelease && `-${exact.prerelease}`);
  return installerAdmits(constraint, version) ? version + (/\+[\w.-]+/.exec(constraint)?.[0] ?? '') : undefined;
}

function newestMatch(versions: Fact<readonly string[]>, constraint: string, place: string): Fact<string> {
  if (versions.kind !== 'found') return versions;
  const newest = versions.value
    .filter((version) => installerAdmits(constraint, version))
    .sort(compareVersions)
    .at(-1);
  return newest === undefined ? absent(`${place} has no version that matches ${constraint}`) : found(newest);
}

export function newestAt(
  { facts }: RegistryContext,
  host: string,
  address: RegistryModule,
  constraint: string,
): Fact<string> {
  return newestMatch(facts.get(moduleVersions(host, address)), constraint, host);
}

/** What a fresh `terraform init` would pick. A mapped module's tags stand in for its registry. */
export function newestForTerraform(
  context: RegistryContext,
  address: RegistryModule,
  constraint: string,
): Fact<string> {
  const mapping = mappingFor(context.settings, address);
  if (mapping) {
    const location = mappedLocation(context.settings, mapping, '0');
    const refs = location.kind === 'found' ? context.facts.get(repositoryRefs(location.value.repository)) : location;
    if (refs.kind !== 'found') return refs;
    const [prefix = '', suffix = ''] = mapping.tag.split('{version}');
    const versions = tagsIn(refs.value)
      .filter(([tag]) => tag.startsWith(prefix) && tag.endsWith(suffix))
      .map(([tag]) => tag.slice(prefix.length, tag.length - suffix.length))
      .filter((version) => /^\d+\.\d+\.\d+/.test(version));
    return newestMatch(found(versions), constraint, 'the mapped repository');
  }
  const named = newestAt(context, address.host ?? TERRAFORM_REGISTRY, address, constraint);
  if (named.kind !== 'unknown' || named === PENDING || !isPublic(address)) return named;
  // Both public registries list the tags of the same repository, and many users can reach only one.
  const other = newestAt(context, OPENTOFU_REGISTRY, address, constraint);
  return other.kind === 'found' || other === PENDING ? other : named;
}

export interface RegistryModuleSource {
  readonly address: RegistryModule;
  readonly subdirectory: string;
}

export type GitSource =
  /** `comment` is the version, when the ref does not show it. */
  | { readonly kind: 'git'; readonly source: string; readonly comment: string | undefined }
  | { readonly kind: 'archive'; readonly origin: string };

/** From a mapping, else the OpenTofu registry, else the registry that the source names. */
export function locationOf(
  context: RegistryContext,
  { address, subdirectory }: RegistryModuleSource,
  version: string,
): Fact<Location> {
  const mapping = mappingFor(context.settings, address);
  const location = mapping
    ? mappedLocation(context.settings, mapping, version)
    : locationInRegistries(context, address, version);
  return location.kind === 'found' ? within(location.value, subdirectory) : location;
}

function locationInRegistries(context: RegistryContext, address: RegistryModule, version: string): Fact<Location> {
  const named = address.host ?? TERRAFORM_REGISTRY;
  const failures: (Absent | Unknown)[] = [];
  for (const host of new Set(isPublic(address) ? [OPENTOFU_REGISTRY, named] : [named])) {
    const location = publishedAt(context, host, address, version);
    if (location === PENDING) return location;
    if (location.kind !== 'found') failures.push(location);
    else return location.value.kind === 'git' ? redirected(context.settings, location.value) : location;
  }
  const reason = [...new Set(failures.map((failure) => failure.reason))].join(', and ');
  return failures.every(({ kind }) => kind === 'absent') ? absent(reason) : unknown(reason);
}

function publishedAt(
  { facts, settings }: RegistryContext,
  host: string,
  address: RegistryModule,
  version: string,
): Fact<Location> {
  const location = facts.get(moduleLocation(host, address, version, settings.target));
  if (location.kind !== 'absent') return location;
  const versions = facts.get(moduleVersions(host, address));
  if (versions.kind !== 'found') return versions.kind === 'absent' || versions === PENDING ? versions : location;
  // A pin on 2.1.0 also stands for 2.1.0+build.
  const published = versions.value.find((each) => compareVersions(each, version) === 0);
  return published === undefined ? location : facts.get(moduleLocation(host, address, published, settings.target));
}

export function gitSourceOf(context: RegistryContext, source: RegistryModuleSource, version: string): Fact<GitSource> {
  const location = locationOf(context, source, version);
  if (location.kind !== 'found') return location;
  if (location.value.kind === 'other') return found({ kind: 'archive', origin: hostOfLocation(location.value) });
  if (location.value.secret) return unknown('its location holds a credential, which must not be written to a file');
  const mapped = mappingFor(context.settings, source.address) !== undefined;
  const ref = chosenRef(context, location.value, version, mapped);
  if (ref.kind !== 'found') return ref;
  const written = formatGitLocation({ ...location.value, ref: ref.value });
  return found({ kind: 'git', source: written, comment: isCommit(ref.value) ? version : undefined });
}

function chosenRef(
  { facts, settings }: RegistryContext,
  location: GitLocation,
  version: string,
  mapped: boolean,
): Fact<string> {
  const { ref, repository } = location;
  if (ref === undefined) return unknown(`its location, ${repository}, names no tag or commit`);
  const converts = settings.moduleRef === (isCommit(ref) ? 'tag' : 'commit');
  if (!converts && !mapped) return found(ref);
  const refs = facts.get(repositoryRefs(repository));
  if (refs === PENDING) return PENDING;
  // A mapping is for people without a network too, so its tag is checked only when that is possible.
  if (refs.kind !== 'found')
    return converts ? unknown(`the refs of ${repository} cannot be listed: ${refs.reason}`) : found(ref);
  if (!isCommit(ref)) {
    const commit = commitOf(refs.value, ref) ?? [...refs.value.values()].find((each) => each.startsWith(ref));
    return commit === undefined ? absent(`${repository} has no tag ${ref}`) : found(converts ? commit : ref);
  }
  const tags = tagsIn(refs.value).flatMap(([tag, commit]) => (commit === ref.toLowerCase() ? [tag] : []));
  // A tag such as `v1` or `latest` points here today, and elsewhere after the next release.
  const tag = tags.find((each) => each.endsWith(version) && !/[\d.]$/.test(each.slice(0, -version.length)));
  if (tag !== undefined) return found(tag);
  const others = tags.length > 0 ? ` (only ${listOf(tags)})` : '';
  return absent(`no tag of that version in ${repository} points at the published commit ${ref}${others}`);
}
