// Asks each registry and mirror for the providers that the estate has locked.
import pMap from 'p-map';
import { formatProvider, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { groupsOf, sortedUnique } from '../../core/collections.js';
import { messageOf } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { count, listOf } from '../../core/prose.js';
import type { Estate } from '../../estate/estate.js';
import type { Network } from '../../registry/network.js';
import { isOutOfReach } from '../../registry/providers/find.js';
import { sourcesFor } from '../../registry/providers/sources.js';
import { checksIn, type DoctorCheck } from '../../report/doctor.js';
import { readLock } from '../../steps/locks/lock-file.js';

interface Wanted {
  readonly provider: ProviderAddress;
  readonly versions: readonly string[];
  readonly directory: string;
}

/** Something to ask for in an estate that has locked nothing. Not listing it is an answer too. */
const PROBE: Wanted = {
  provider: { host: OPENTOFU_REGISTRY, namespace: 'hashicorp', type: 'null' },
  versions: [],
  directory: '.',
};

const check = checksIn('providers');

function lockedIn({ tree, workspaces }: Estate): Wanted[] {
  const entries = workspaces.flatMap((workspace) =>
    (valueOf(readLock(tree, workspace))?.entries ?? []).map(({ provider, version }) => {
      const host = provider.host === TERRAFORM_REGISTRY ? OPENTOFU_REGISTRY : provider.host;
      return { provider: { ...provider, host }, version, directory: workspace.path };
    }),
  );
  return groupsOf(entries, ({ provider }) => formatProvider(provider)).map((same) => ({
    ...same[0],
    versions: sortedUnique(same.map(({ version }) => version)),
  }));
}

export async function providerSourceChecks(estate: Estate, network: Network): Promise<DoctorCheck[]> {
  const locked = lockedIn(estate);
  const bySource = new Map<string, DoctorCheck>();

  const lacking = async ({ provider, versions, directory }: Wanted): Promise<DoctorCheck[]> => {
    const offered = new Set<string>();
    let heardAll = true;
    for (const source of sourcesFor(network, provider, directory)) {
      const { label } = source;
      if (isOutOfReach(network, source))
        bySource.set(label, check('note', label, 'It was not asked, because of --offline.'));
      if ((bySource.get(label)?.status ?? 'ok') !== 'ok') {
        heardAll = false;
        continue;
      }
      try {
        for (const version of await source.versions(provider)) offered.add(version);
        if (!bySource.has(label)) bySource.set(label, check('ok', label, 'It answers.'));
      } catch (error) {
        heardAll = false;
        bySource.set(label, check('problem', label, `It cannot be used: ${messageOf(error)}.`));
      }
    }
    const missing = heardAll ? versions.filter((version) => !offered.has(version)) : [];
    if (missing.length === 0) return [];
    const message = `No source that tofu would use offers ${listOf(missing)}, which the estate has locked. Add it to the mirror; "tofu-migrate mirror" can copy it.`;
    return [check('problem', formatProvider(provider), message)];
  };

  const gaps = (await pMap(locked.length > 0 ? locked : [PROBE], lacking, { concurrency: 8 })).flat();
  const sources = sortedUnique(bySource.keys()).flatMap((label) => bySource.get(label) ?? []);
  const isComplete = locked.length > 0 && gaps.length === 0 && sources.every(({ status }) => status === 'ok');
  const complete = check('ok', count(locked.length, 'locked provider'), 'Every locked version is on offer to tofu.');
  return [...sources, ...gaps, ...(isComplete ? [complete] : [])];
}
