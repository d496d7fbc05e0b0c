import { formatProvider } from '../../core/addresses.js';
import { ExplainedError, messageOf } from '../../core/errors.js';
import { count, listOf } from '../../core/prose.js';
import type { Settings } from '../../core/settings.js';
import type { MirrorDestination } from '../../registry/destinations/destination.js';
import type { Network } from '../../registry/network.js';
import { hashesOf, withArchive } from '../../registry/providers/archive.js';
import { registrySource } from '../../registry/providers/direct.js';
import { isOutOfReach, locateAt, problemWith, whyMissing } from '../../registry/providers/find.js';
import {
  describePackage,
  UntrustedPackage,
  type LocatedPackage,
  type PackageId,
  type ProviderSource,
} from '../../registry/providers/source.js';
import { sourcesFor } from '../../registry/providers/sources.js';
import type { MirroredPackage } from '../../report/mirror.js';
import { isH1 } from '../../steps/locks/lock-file.js';
import { requestedPlatforms } from '../../steps/locks/platforms.js';
import type { LockedRelease } from './locked-releases.js';

export interface CopyContext {
  readonly network: Network;
  readonly destination: MirrorDestination;
  readonly settings: Settings;
  readonly dryRun: boolean;
}

type CopyResult = Pick<MirroredPackage, 'status' | 'reason'>;

/** Once the mirror is configured it may be the only source, and then it is filled from the provider's own registry. */
function sourcesToCopyFrom(
  { network, destination }: CopyContext,
  { provider, locks }: LockedRelease,
): ProviderSource[] {
  const others = sourcesFor(network, provider, locks[0]?.workspace).filter(
    (source) => !destination.is(source, provider),
  );
  return others.length > 0 ? others : [registrySource(network, provider.host)];
}

async function locate(
  network: Network,
  sources: readonly ProviderSource[],
  id: PackageId,
): Promise<LocatedPackage | undefined> {
  const local = sources.filter((source) => !isOutOfReach(network, source));
  // With --offline a remote source can only fail, so it is tried last.
  for (const source of new Set([...local, ...sources])) {
    const located = await locateAt(network, source, id);
    if (located) return located;
  }
  return undefined;
}

/** The platforms beyond `requested` that the source's hashes show to be locked. */
async function furtherPlatforms(
  context: CopyContext,
  release: LockedRelease,
  requested: readonly string[],
): Promise<string[]> {
  const { provider, version, locks } = release;
  const locked = new Set(locks.flatMap(({ h1 }) => h1));
  const advertised = new Map<string, readonly string[]>();
  for (const platform of requested) {
    // A source that fails here has failed for the requested packages too, or is not needed for them.
    const located = await locate(context.network, sourcesToCopyFrom(context, release), {
      provider,
      version,
      platform,
    }).catch(() => undefined);
    for (const entry of Object.entries(located?.offer.advertised ?? {})) advertised.set(...entry);
  }
  return [...advertised]
    .filter(([platform, hashes]) => !requested.includes(platform) && hashes.some((hash) => locked.has(hash)))
    .map(([platform]) => platform);
}

/** The lock files that would make tofu reject a package with these hashes. */
function locksRejecting({ locks }: LockedRelease, hashes: readonly string[]): string[] {
  if (hashes.every(isH1)) return [];
  return locks
    .filter(({ complete }) => complete && !hashes.some((hash) => complete.includes(hash)))
    .map(({ file }) => file);
}

async function fetchInto(context: CopyContext, release: LockedRelease, id: PackageId): Promise<CopyResult> {
  const { network, destination, settings, dryRun } = context;
  const sources = sourcesToCopyFrom(context, release);
  const located = await locate(network, sources, id);
  if (!located) {
    const { problem, message } = await whyMissing(network, sources, id);
    return {
      status: problem === 'platform-missing' && settings.platforms.length === 0 ? 'unpublished' : 'failed',
      reason: message,
    };
  }
  if (dryRun) return { status: 'missing' };
  return withArchive(network, located, async (archive) => {
    const files = locksRejecting(release, hashesOf(archive.contents));
    if (files.length > 0)
      throw new UntrustedPackage(`its hash is not in ${listOf(files)}; ask its publisher why it has changed`);
    return destination.put(id, archive).then(
      (): CopyResult => ({ status: 'copied' }),
      (error: unknown) => destinationFailure(destination, error),
    );
  });
}

function destinationFailure({ label }: MirrorDestination, error: unknown): CopyResult {
  if (error instanceof ExplainedError) throw error;
  return { status: 'failed', reason: `${label} cannot be filled: ${messageOf(error)}.` };
}

async function copyPackage(context: CopyContext, release: LockedRelease, platform: string): Promise<CopyResult> {
  const { destination } = context;
  const id = { provider: release.provider, version: release.version, platform };
  let present: readonly string[] | undefined;
  try {
    present = await destination.hashesOf(id);
  } catch (error) {
    return destinationFailure(destination, error);
  }
  if (!present)
    return fetchInto(context, release, id).catch((error: unknown) => ({
      status: 'failed',
      reason: problemWith(id, error).message,
    }));
  const files = locksRejecting(release, present);
  if (files.length === 0) return { status: 'present' };
  const reason = `${destination.label} holds another build of ${describePackage(id)} than is locked in ${listOf(files)}. Others may depend on it, so it is left; remove it and run again.`;
  return { status: 'failed', reason };
}

/** Copies a release for the requested platforms, and by default also for those that its lock files are seen to cover. */
export async function copyRelease(
  context: CopyContext,
  release: LockedRelease,
): Promise<{ packages: MirroredPackage[]; warnings: string[] }> {
  const { settings, destination } = context;
  const { version, locks } = release;
  const provider = formatProvider(release.provider);
  const packages: MirroredPackage[] = [];
  const copy = async (platforms: readonly string[]): Promise<void> => {
    for (const platform of platforms)
      packages.push({ provider, version, platform, ...(await copyPackage(context, release, platform)) });
  };
  const requested = requestedPlatforms(settings);
  await copy(requested);
  const locked = new Set(settings.platforms.length > 0 ? [] : locks.flatMap(({ h1 }) => h1));
  // A mirror that looks complete is confirmed without its source, which may be out of reach.
  const complete = locked.size <= requested.length && packages.every(({ status }) => status === 'present');
  if (locked.size > 0 && !complete) await copy(await furtherPlatforms(context, release, requested));
  const copied = packages.filter(({ status }) => status === 'copied');
  if (copied.length > 0)
    await destination.publish?.(release.provider, version).catch((error: unknown) => {
      for (const each of copied) Object.assign(each, destinationFailure(destination, error));
    });

  if (packages.every(({ status }) => status === 'unpublished'))
    return { packages: packages.map((each) => ({ ...each, status: 'failed' })), warnings: [] };
  const served = packages.filter(({ status }) => status !== 'unpublished').map(({ platform }) => platform);
  const widest = locks.reduce((most, { h1 }) => Math.max(most, h1.length), 0);
  const warning = `${provider} ${version} is locked for ${count(widest, 'platform')}, and is mirrored for ${listOf(served)}. Name them all with --platform.`;
  return { packages, warnings: locked.size > 0 && widest > served.length ? [warning] : [] };
}
