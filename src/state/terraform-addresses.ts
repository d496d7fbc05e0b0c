// The provider addresses in a state that OpenTofu wrote, and how they are changed back for Terraform.
import { isDeepStrictEqual } from 'node:util';
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../core/addresses.js';
import { sortedUnique } from '../core/collections.js';
import { found, unknown, type Fact } from '../core/fact.js';
import { engineMessage } from '../engine/engine-message.js';
import { pullOutline } from '../engine/pulled-state.js';
import type { Session } from '../engine/session.js';
import type { StateOutline } from '../engine/state-outline.js';

/** As `HOST/NAMESPACE/TYPE`. */
export function providersIn({ resources }: StateOutline): string[] {
  const written = resources.map(({ provider, instances }) => provider ?? instances[0]?.provider ?? '');
  return sortedUnique(written.flatMap((provider) => /provider\["([^"]+)"\]/.exec(provider)?.[1] ?? []));
}

/** The providers with an OpenTofu address, as `NAMESPACE/TYPE`. Terraform would install their newest versions from there. */
export function rewrittenProviders(state: StateOutline): string[] {
  const prefix = `${OPENTOFU_REGISTRY}/`;
  return providersIn(state).flatMap((source) => (source.startsWith(prefix) ? [source.slice(prefix.length)] : []));
}

const WITH_INSTANCE_KEY = /provider\["[^"]+"\]\.[^.[]+\[/;

/** The resources that use provider `for_each`. Terraform cannot parse their provider, and silently drops them. */
export function resourcesWithProviderInstances({ resources }: StateOutline): string[] {
  return resources
    .filter(
      ({ provider = '', instances }) =>
        WITH_INSTANCE_KEY.test(provider) || instances.some((instance) => instance.provider),
    )
    .map(({ module, mode, type, name }) => [module, mode === 'data' && mode, type, name].filter(Boolean).join('.'));
}

function withoutProviders({ lineage, outputs, digests }: StateOutline): unknown {
  return { lineage, outputs, resources: digests.resources };
}

/** PostgreSQL briefly takes a lock that its states share, so two of our own rewrites can meet. */
const LOCK_TIMEOUT = '-lock-timeout=5s';

/** Goes through the engine and its lock, then reads the state back to see that nothing else changed. */
export async function restoreProviderAddresses(session: Session, state: StateOutline): Promise<Fact<StateOutline>> {
  for (const provider of rewrittenProviders(state)) {
    const addresses = [OPENTOFU_REGISTRY, TERRAFORM_REGISTRY].map((host) => `${host}/${provider}`);
    const ran = await session.run([
      'state',
      'replace-provider',
      '-no-color',
      '-auto-approve',
      LOCK_TIMEOUT,
      ...addresses,
    ]);
    if (!ran.ok) return unknown(`tofu state replace-provider failed:\n${engineMessage(ran)}`);
  }
  const stored = await pullOutline(session);
  if (stored.kind !== 'found') return unknown(`The state cannot be read back. ${stored.reason}`);
  const intact = isDeepStrictEqual(withoutProviders(state), withoutProviders(stored.value));
  if (intact && rewrittenProviders(stored.value).length === 0) return found(stored.value);
  return unknown('The state changed in other ways meanwhile. Stop whatever applies it, and run this again.');
}
