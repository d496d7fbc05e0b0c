// Asks the engine what is really stored.
import { compareText } from '../core/collections.js';
import type { Fact } from '../core/fact.js';
import { sha256 } from '../core/hash.js';
import { pullOutline, type PulledState } from '../engine/pulled-state.js';
import type { Session } from '../engine/session.js';
import type { StateOutline } from '../engine/state-outline.js';
import { encryptionFailureIn } from './ciphertext.js';
import { readingEnvironment, type KeyProviderValues } from './key-environment.js';

export { pullStored } from '../engine/pulled-state.js';

export type ProbeResult =
  | { readonly kind: 'opened'; readonly state: StateOutline }
  | { readonly kind: 'plaintext' | 'other-key' | 'absent' }
  | { readonly kind: 'unknown'; readonly reason: string };

export function probeResultOf(pulled: Fact<StateOutline>): ProbeResult {
  if (pulled.kind === 'found') return { kind: 'opened', state: pulled.value };
  if (pulled.kind === 'absent') return { kind: 'absent' };
  const failure = encryptionFailureIn(pulled.reason);
  return failure ? { kind: failure === 'plaintext' ? failure : 'other-key' } : pulled;
}

/** `opened` means that it is stored under this method and no other. Merging cannot remove a fallback, but can replace it. */
export async function probeWithMethod(
  session: Session,
  keys: readonly KeyProviderValues[],
  method: string,
  rest = {},
): Promise<ProbeResult> {
  const probed = probeResultOf(
    await pullOutline(session, readingEnvironment(keys, { ...rest, state: { method, fallback: { method } } })),
  );
  // From 1.10 on the fallback is set up only once the method has failed to decrypt, and is then found to repeat it.
  return probed.kind === 'unknown' && /Duplicate\s+metadata\s+key/.test(probed.reason) ? { kind: 'other-key' } : probed;
}

/** Equal for states with the same lineage and content. A rewrite changes the serial, the version and the order of checks. */
export function fingerprintOf({ digests, resources }: StateOutline): string {
  const content = Object.entries(digests).filter(([field]) => field !== 'serial' && field !== 'terraform_version');
  const providers = resources.map(({ provider }) => provider);
  return sha256(JSON.stringify([content.sort(([a], [b]) => compareText(a, b)), providers]));
}

/** The state's text with the next serial. The engine writes the serial before anything that could hold the same word. */
export function withNextSerial({ chunks }: Pick<PulledState, 'chunks'>): Buffer[] {
  let [head, taken] = ['', 0];
  while (taken < chunks.length && !/"serial":\s*\d+\D/.test(head)) head += chunks[taken++]?.toString('latin1') ?? '';
  const next = head.replace(/(?<="serial":\s*)\d+/, (serial) => String(BigInt(serial) + 1n));
  return [Buffer.from(next, 'latin1'), ...chunks.slice(taken)];
}
