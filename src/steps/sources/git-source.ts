// From a registry module at one version to the git source with the same code. No repository or tag is guessed.
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, type RegistryModule } from '../../core/addresses.js';
import { absent, found, PENDING, unknown, type Absent, type Fact, type Unknown } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { compareVersions } from '../../core/version.js';
import {
  formatGitLocation,
  isCommit,
  originOf,
  within,
  type GitLocation,
  type Location,
} from '../../registry/modules/location.js';
import { moduleLocation, moduleVersions } from '../../registry/modules/protocol.js';
import { commitOf, repositoryRefs, tagsIn } from '../../registry/modules/refs.js';
import { isPublic, mappedLocation, mappingFor, redirected, type Asker } from './mapping.js';

export interface RegistrySource {
  readonly address: RegistryModule;
  readonly subdirectory: string;
}

export type GitSource =
  /** `comment` is the version, when the ref does not show it. */
  | { readonly kind: 'git'; readonly source: string; readonly comment: string | undefined }
  | { readonly kind: 'archive'; readonly origin: string };

/** From a mapping, else the OpenTofu registry, else the registry that the source names. */
export function locationOf(asker: Asker, { address, subdirectory }: RegistrySource, version: string): Fact<Location> {
  const mapping = mappingFor(asker.settings, address);
  const location = mapping ? mappedLocation(asker.settings, mapping, version) : registered(asker, address, version);
  return location.kind === 'found' ? within(location.value, subdirectory) : location;
}

function registered(asker: Asker, address: RegistryModule, version: string): Fact<Location> {
  const named = address.host ?? TERRAFORM_REGISTRY;
  const failures: (Absent | Unknown)[] = [];
  for (const host of new Set(isPublic(address) ? [OPENTOFU_REGISTRY, named] : [named])) {
    const location = publishedAt(asker, host, address, version);
    if (location === PENDING) return location;
    if (location.kind !== 'found') failures.push(location);
    else return location.value.kind === 'git' ? redirected(asker.settings, location.value) : location;
  }
  const reason = [...new Set(failures.map((failure) => failure.reason))].join(', and ');
  return failures.every(({ kind }) => kind === 'absent') ? absent(reason) : unknown(reason);
}

function publishedAt({ facts }: Asker, host: string, address: RegistryModule, version: string): Fact<Location> {
  const location = facts.get(moduleLocation(host, address, version));
  if (location.kind !== 'absent') return location;
  const versions = facts.get(moduleVersions(host, address));
  if (versions.kind !== 'found') return versions.kind === 'absent' || versions === PENDING ? versions : location;
  // A pin on 2.1.0 also stands for 2.1.0+build.
  const published = versions.value.find((each) => compareVersions(each, version) === 0);
  return published === undefined ? location : facts.get(moduleLocation(host, address, published));
}

export function gitSourceOf(asker: Asker, source: RegistrySource, version: string): Fact<GitSource> {
  const location = locationOf(asker, source, version);
  if (location.kind !== 'found') return location;
  if (location.value.kind === 'other') return found({ kind: 'archive', origin: originOf(location.value) });
  if (location.value.secret) return unknown('its location holds a credential, which must not be written to a file');
  const mapped = mappingFor(asker.settings, source.address) !== undefined;
  const ref = chosenRef(asker, location.value, version, mapped);
  if (ref.kind !== 'found') return ref;
  const written = formatGitLocation({ ...location.value, ref: ref.value });
  return found({ kind: 'git', source: written, comment: isCommit(ref.value) ? version : undefined });
}

function chosenRef({ facts, settings }: Asker, location: GitLocation, version: string, mapped: boolean): Fact<string> {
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
