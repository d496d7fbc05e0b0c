import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import pMap from 'p-map';
import { formatProvider } from '../../core/addresses.js';
import { sortedUnique } from '../../core/collections.js';
import { UsageError } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { ARRIVED, supports } from '../../core/releases.js';
import { emptyResult } from '../../plan/result.js';
import { installationBlock, type MirrorDestination } from '../../registry/destinations/destination.js';
import { directoryDestination } from '../../registry/destinations/directory.js';
import { ociDestination } from '../../registry/destinations/oci.js';
import { openNetwork, type Network } from '../../registry/network.js';
import { parseOciAddress } from '../../registry/oci/repository.js';
import type { MirroredPackage, MirrorResult } from '../../report/mirror.js';
import { isDirectory } from '../../tree/walk.js';
import type { OpenedEstate } from '../open-estate.js';
import { copyRelease, type CopyContext } from './copy-release.js';
import { lockedReleases, type LockedRelease } from './locked-releases.js';

const CONCURRENT_RELEASES = 4;
const OCI = /^oci:\/\//i;

function destinationOf(network: Network, written: string): MirrorDestination {
  if (OCI.test(written)) {
    const prefix = written.replace(OCI, '').replace(/\/+$/, '');
    if (parseOciAddress(prefix)) return ociDestination(network, prefix);
    // What was written is not repeated, since it may hold a password.
    throw new UsageError(
      '--to: write a registry as oci://HOST/PREFIX, in lower case and with no tag. For credentials, use "docker login" or an oci_credentials block.',
    );
  }
  if (written === '' || written.includes('://'))
    throw new UsageError('--to: give a directory, or a registry as oci://HOST/PREFIX.');
  if (existsSync(written) && !isDirectory(written))
    throw new UsageError(`--to: ${written} is a file. Give a directory.`);
  return directoryDestination(resolve(written));
}

async function copyAll(
  context: CopyContext,
  releases: readonly LockedRelease[],
): Promise<{ packages: MirroredPackage[]; warnings: string[] }> {
  let done = 0;
  const copy = async (release: LockedRelease): ReturnType<typeof copyRelease> => {
    const message = `Copying ${formatProvider(release.provider)} ${release.version}`;
    context.network.progress({ message, done, total: releases.length });
    const copied = await copyRelease(context, release);
    done++;
    return copied;
  };
  const all = await pMap(releases, copy, { concurrency: context.settings.concurrency ?? CONCURRENT_RELEASES });
  return { packages: all.flatMap(({ packages }) => packages), warnings: all.flatMap(({ warnings }) => warnings) };
}

/** Copies every locked provider to a directory or an OCI registry. One that fails does not stop the others. */
export async function mirrorProviders(
  opened: OpenedEstate,
  to: string,
  dryRun: boolean,
  progress: Progress,
): Promise<MirrorResult> {
  const { snapshot, settings, invocation } = opened;
  const network = await openNetwork({ root: snapshot.root, env: invocation.env, offline: settings.offline, progress });
  try {
    const destination = destinationOf(network, to.trim());
    const locked = lockedReleases(opened);
    const { packages, warnings } = await copyAll({ network, destination, settings, dryRun }, locked.releases);
    if (OCI.test(to.trim()) && !supports(settings.target, 'ociMirror')) {
      warnings.push(`OCI mirrors need OpenTofu ${ARRIVED.ociMirror}, and the target is ${settings.target}.`);
    }
    const hosts = sortedUnique(locked.releases.map(({ provider }) => provider.host));
    const reasons = (wanted: string): string[] => [
      ...new Set(packages.flatMap(({ status, reason }) => (status === wanted ? (reason ?? []) : []))),
    ];
    return {
      ...emptyResult('mirror', settings),
      applied: !dryRun,
      mirror: {
        destination: destination.label,
        packages,
        errors: [...locked.errors, ...reasons('failed')],
        warnings: [...locked.warnings, ...warnings, ...reasons('unpublished')],
        configuration: hosts.length > 0 ? installationBlock(destination, hosts) : null,
      },
    };
  } finally {
    await network.close();
  }
}
