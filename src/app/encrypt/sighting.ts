// What a probe found stored for one deployment.
import { groupBy } from '../../core/collections.js';
import { nameOfDeployment, type Deployment } from '../../core/deployment.js';
import type { ResolvedBackend } from '../../engine/session.js';
import { keyAddress, type Key } from '../../steps/encryption/configuration.js';

export interface Sighting {
  readonly deployment: Deployment;
  /** `encrypted` means under the key that was expected. */
  readonly result: 'plaintext' | 'encrypted' | 'other-key' | 'absent' | 'unknown';
  /** The key of the state block that opens it, expected or not. */
  readonly key?: Key | undefined;
  readonly reason?: string | undefined;
  readonly backend?: ResolvedBackend | undefined;
  readonly localStateFile?: string | undefined;
  /** Of its content, taken only when its last rewrite was never proved. */
  readonly fingerprint?: string | undefined;
}

/** Var files belong to it only where they choose the backend. */
export function nameOfState(deployment: Deployment): string {
  return nameOfDeployment({ ...deployment, varFiles: deployment.backendVariables?.files });
}

/** The configuration rejects this plaintext state, so `init` failed, and the other CLI workspaces were never listed. */
export function hidesOthers({ result, deployment }: Sighting): boolean {
  return result === 'plaintext' && deployment.doubt?.about === 'backend';
}

export function isUnder({ key }: Sighting, wanted: Key | undefined): boolean {
  return key !== undefined && wanted !== undefined && keyAddress(key) === keyAddress(wanted);
}

/** Ciphertext that none of its workspace's keys opens. */
export function fitsNoKey({ result, key }: Pick<Sighting, 'result' | 'key'>): boolean {
  return result === 'other-key' && !key;
}

export function byWorkspace(sightings: readonly Sighting[]): (path: string) => readonly Sighting[] {
  const groups = groupBy(sightings, ({ deployment }) => deployment.workspace);
  return (path) => groups.get(path) ?? [];
}
