// Which providers a lock file must hold, and at which versions. No version that is locked ever changes here.
import { formatProvider, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { PENDING, valueOf } from '../../core/fact.js';
import type { Finding } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { compareVersions } from '../../core/version.js';
import { providerVersions } from '../../registry/providers/lookups.js';
import { admits, parseProviderConstraint, printConstraints, type Term } from './constraints.js';
import { installedPackages } from './installed.js';
import type { LockEntry } from './lock-file.js';
import type { LockSite } from './lock-site.js';
import type { Needs, Origin } from './needs.js';
import { lockConflict, lockEntryAdded, lockEntryUnused, lockTwoVersions, providerUnavailable } from './rules.js';

/** A provider that the lock must hold. */
export interface Wanted {
  readonly provider: ProviderAddress;
  readonly terms: readonly Term[];
  /** Undefined when no configuration names it. */
  readonly origin: Origin | undefined;
  /** The entry that locks it today, perhaps under Terraform's host. */
  readonly old: LockEntry | undefined;
}

export interface Pin extends Wanted {
  readonly version: string;
}

export function underTofu(provider: ProviderAddress): ProviderAddress {
  return provider.host === TERRAFORM_REGISTRY ? { ...provider, host: OPENTOFU_REGISTRY } : provider;
}

export function wantedIn(
  site: LockSite,
  { configured, inState, unread }: Needs,
): { wanted: Wanted[]; findings: Finding[] } {
  const lock = valueOf(site.lock);
  const entries = new Map(lock?.entries.map((entry) => [formatProvider(entry.provider), entry]));
  const findings: Finding[] = [];
  const wanted = new Map<string, Wanted>();
  // As tofu reads a state: Terraform's host means ours, unless the configuration spells it out.
  const translated = (provider: ProviderAddress): ProviderAddress =>
    configured.has(formatProvider(provider)) ? provider : underTofu(provider);

  const oldEntryOf = (provider: ProviderAddress): LockEntry | undefined => {
    const own = entries.get(formatProvider(provider));
    // An earlier run may have moved the entry without seeing the module that names Terraform's host.
    if (provider.host === TERRAFORM_REGISTRY) return own ?? entries.get(formatProvider(underTofu(provider)));
    const name = formatProvider({ ...provider, host: TERRAFORM_REGISTRY });
    const terraforms = provider.host === OPENTOFU_REGISTRY ? entries.get(name) : undefined;
    if (!own || !terraforms) return own ?? terraforms;
    if (own.version === terraforms.version || configured.has(name)) return own;
    const twins = `${name} is locked at ${terraforms.version}, and its OpenTofu twin at ${own.version}.`;
    if (unread.length > 0 && lock?.writtenByTofu) {
      const message = `${twins} Both are kept, because a module that may name Terraform's host could not be read.`;
      findings.push(site.finding(lockTwoVersions, { offset: own.offset, message }));
      return own;
    }
    // `tofu providers lock` leaves both, and `tofu init` would have removed one: so only Terraform's has run.
    const message = `${twins} Terraform's version is kept.`;
    findings.push(site.finding(lockTwoVersions, { offset: own.offset, message }));
    return terraforms;
  };

  const want = (provider: ProviderAddress, terms: readonly Term[] = [], origin?: Origin): void => {
    if (wanted.has(formatProvider(provider))) return;
    const old = oldEntryOf(provider);
    const earlier = unread.length > 0 && old ? (parseProviderConstraint(old.constraints ?? '') ?? []) : [];
    wanted.set(formatProvider(provider), { provider, terms: [...earlier, ...terms], origin, old });
  };

  for (const { provider, terms, origin } of configured.values()) want(provider, terms, origin);
  for (const provider of inState ?? []) want(translated(provider));
  for (const { provider: written, offset } of entries.values()) {
    // In a lock of tofu's own, Terraform's host is there because some module names it.
    const provider = unread.length > 0 && lock?.writtenByTofu ? written : translated(written);
    if (wanted.has(formatProvider(provider))) continue;
    if (unread.length > 0 || !inState) want(provider);
    if (unread.length > 0) continue;
    const message = inState
      ? `Neither the configuration nor the state uses ${formatProvider(written)}, so its entry is removed, as "tofu init" would remove it.`
      : `The configuration does not use ${formatProvider(provider)}. Its entry is kept, because the state may. If it does not, a read-only init fails until a plain "tofu init" has removed the entry.`;
    findings.push(site.finding(lockEntryUnused, { offset, message }));
  }
  return { wanted: [...wanted.values()], findings };
}

/** Gives each provider its version. `pins` is short of `wanted` when one has none, or none yet. */
export function pinsOf(site: LockSite, wanted: readonly Wanted[]): { pins: Pin[]; findings: Finding[] } {
  const { facts, estate } = site.context;
  const findings: Finding[] = [];

  const versionOf = ({ provider, terms, origin, old }: Wanted): string | undefined => {
    if (old && (terms.length === 0 || admits(terms, old.version))) return old.version;
    const name = formatProvider(provider);
    const constraints = `"${printConstraints(terms) ?? ''}"`;
    if (old) {
      const message = `${name} is locked at ${old.version}, which the constraints ${constraints} do not allow. Settle that under Terraform first, with "terraform init -upgrade" or wider constraints.`;
      findings.push(site.finding(lockConflict, { offset: old.offset, message }));
      return undefined;
    }
    const newest = (versions: readonly string[]): string | undefined =>
      versions
        .filter((version) => admits(terms, version))
        .sort(compareVersions)
        .at(-1);
    const added = (version: string, why: string): string => {
      const message = `${name} was not locked, and is now locked at ${version}, ${why}.`;
      findings.push(
        site.finding(lockEntryAdded, { message, severity: site.lock.kind === 'found' ? 'warning' : 'note' }),
      );
      return version;
    };
    const installed = newest(installedPackages(estate, site.sharers, provider).map(({ version }) => version));
    if (installed) return added(installed, 'the version that is installed');
    const listed = facts.get(providerVersions(provider, site.directory));
    if (listed === PENDING || !facts.available) return undefined;
    const chosen = newest(valueOf(listed) ?? []);
    if (chosen) return added(chosen, 'the newest version that its constraints allow');
    const message =
      listed.kind === 'found'
        ? `No version of ${name} meets ${constraints}; the newest on offer are ${listOf(listed.value.slice(-3))}.`
        : `${listed.kind === 'absent' ? '' : `The versions of ${name} cannot be listed: `}${listed.reason}.`;
    findings.push(unavailable(site, origin, message));
    return undefined;
  };

  const pins = wanted.flatMap((each) => {
    const version = versionOf(each);
    return version === undefined ? [] : [{ ...each, version }];
  });
  return { pins, findings };
}

/** Reported where the provider is asked for. */
export function unavailable(site: LockSite, origin: Origin | undefined, message: string): Finding {
  const place = origin && { file: origin.file, offset: origin.offset };
  return site.finding(providerUnavailable, { ...place, message: message + (origin?.through ?? '') });
}
