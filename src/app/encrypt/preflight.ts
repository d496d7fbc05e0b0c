// The checks that `enable`, `rotate` and `disable` make before they write a file or a state. A dry run and
// --config-only make them too: once the files are merged, the next apply does what a rewrite would have done.
import { backendType, missingLock, type SizeLimit } from '../../core/backends.js';
import { nameOfState } from '../../core/deployment.js';
import { valueOf } from '../../core/fact.js';
import type { Finding, Rule } from '../../core/finding.js';
import { atLeast } from '../../core/version.js';
import { installedVersion } from '../../engine/programs.js';
import { encrypts, type EncryptionKey } from '../../steps/encryption/read-block.js';
import { findingFor, OLDEST_TARGET } from '../../steps/encryption/refusals.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { checkKeys, notChecked, type KeyCheck } from './key-check.js';
import type { EncryptOperation } from './operation.js';
import { stateNotReady, type StateProbe } from './probe-states.js';
import type { StateAccess } from './state-access.js';

export const noLocking: Rule = {
  id: 'encryption-no-locking',
  severity: 'error',
  title: 'The backend does not lock',
  reason: 'A run that is under way while the state is rewritten would lose its write, or put plaintext back.',
  example: 'backend "s3" { … }, with neither dynamodb_table nor use_lockfile',
  remedy: 'Turn locking on, or stop every runner and say so with --freeze.',
};

export const stateSize: Rule = {
  id: 'encryption-state-size',
  severity: 'error',
  title: 'The encrypted state would not fit its backend',
  reason:
    'Ciphertext does not compress. An apply that cannot save its state leaves resources that no state records. From 80% of the limit, this is a warning.',
  example: 'backend "kubernetes", with a state of 1.2 MB that is 57 KB once compressed',
  remedy: 'Move the state to a backend without that limit, or split the workspace.',
};

const CLOSE_TO_LIMIT = 0.8;

export interface PreflightRequest {
  readonly accesses: readonly StateAccess[];
  /** Every state of those workspaces. */
  readonly probes: readonly StateProbe[];
  /** The states that the command cannot start from, and what to do about each. */
  readonly unfit: readonly StateProbe[];
  readonly remedy?: (probe: StateProbe) => string;
  /** The states that this run would rewrite. */
  readonly due: readonly StateProbe[];
  /** The key that a workspace is to write with. Undefined for plaintext. */
  readonly newKeyOf: (workspace: string) => EncryptionKey | undefined;
}

export async function preflight(operation: EncryptOperation, request: PreflightRequest): Promise<KeyCheck> {
  const { accesses, probes, unfit, remedy, due, newKeyOf } = request;
  const keys = await checkKeys(operation, accesses, probes, newKeyOf);
  const encrypting = probes.filter(({ deployment }) => newKeyOf(deployment.workspace));
  const unreached = encrypting.filter((probe) => probe.result === 'unknown' && !unfit.includes(probe));
  const findings = [
    ...stateRefusals(operation, unfit, remedy),
    ...due.flatMap((probe) => lockRefusal(operation, probe)),
    ...encrypting.flatMap((probe) => sizeFinding(operation, probe)),
    ...unreached.flatMap((probe) => {
      const message = `The state of ${nameOfState(probe.deployment)} was not checked, because it cannot be read from here.`;
      return aboutState(operation, probe, notChecked, message);
    }),
    ...keys.findings,
  ];
  return { ...keys, findings };
}

/** Whether tofu can probe states here. Whoever only writes the configuration need not have it. */
export async function hasUsableTofu({ opened: { invocation } }: EncryptOperation): Promise<boolean> {
  const { programs, env, path } = invocation;
  const version = valueOf(await installedVersion('tofu', programs.tofu, env, path));
  return version !== undefined && atLeast(version, OLDEST_TARGET);
}

function aboutState({ opened }: EncryptOperation, { deployment }: StateProbe, rule: Rule, message: string): Finding[] {
  const config = encryptionConfigAt(opened.estate, deployment.workspace);
  return config ? [findingFor(config, rule, message)] : [];
}

const FORMS = {
  plaintext: 'is plaintext',
  encrypted: 'is encrypted',
  'other-key': 'is under another key',
  absent: 'does not exist',
  unknown: 'cannot be checked',
};

/** Refuses each of these states by name. */
export function stateRefusals(
  operation: EncryptOperation,
  probes: readonly StateProbe[],
  remedy: (probe: StateProbe) => string = () => '',
): Finding[] {
  return probes.flatMap((probe) => {
    const { deployment, result, reason = '' } = probe;
    const words = [
      `The state of ${nameOfState(deployment)} ${FORMS[result]}.`,
      reason.includes('\n') ? '' : reason,
      remedy(probe),
    ];
    return aboutState(operation, probe, stateNotReady, words.filter((part) => part !== '').join(' '));
  });
}

function lockRefusal(operation: EncryptOperation, probe: StateProbe): Finding[] {
  const { backend } = probe;
  const missing = backend && missingLock(backend, operation.opened.invocation.env);
  if (!backend || missing === undefined || operation.options.freeze) return [];
  const message = `The ${backend.type} backend does not lock. Set ${missing}, or stop every runner and pass --freeze.`;
  return aboutState(operation, probe, noLocking, message);
}

/** AES-GCM's nonce and tag. */
const CIPHER_OVERHEAD = 28;
/** The serial, the lineage and the key provider's record, which is largest for a KMS. */
const ENVELOPE = 1024;
/** gzip gives back most of what base64 adds to random bytes, and nothing more. */
const GZIP_OF_BASE64 = 0.76;

/** The bytes that the backend would have to store, rounded up. */
export function encryptedSize(plaintextBytes: number, { gzip }: SizeLimit): number {
  const base64 = ((plaintextBytes + CIPHER_OVERHEAD) * 4) / 3;
  return Math.ceil(base64 * (gzip ? GZIP_OF_BASE64 : 1)) + ENVELOPE;
}

function sizeFinding(operation: EncryptOperation, probe: StateProbe): Finding[] {
  const { deployment, backend, plaintextBytes, result } = probe;
  const limit = backend && backendType(backend.type).sizeLimit?.(backend.config);
  if (!limit || plaintextBytes === undefined) return [];
  const size = encryptedSize(plaintextBytes, limit);
  if (size < limit.bytes * CLOSE_TO_LIMIT) return [];
  // A state that is stored as ciphertext already has shown that it fits.
  const refused = size > limit.bytes && limit.beyond === undefined && result === 'plaintext';
  const { encryption } = encryptionConfigAt(operation.opened.estate, deployment.workspace) ?? {};
  const first = encrypts(encryption?.state)
    ? 'Its files ask for encryption already, so run "encrypt disable" there before anyone applies. Then move'
    : 'Move';
  const outcome = refused
    ? `The next apply could not save it. ${first} it to another backend, or split the workspace`
    : (limit.beyond ?? 'Once the state outgrows that, an apply cannot save it');
  const kib = (bytes: number): string => `${Math.round(bytes / 1024).toLocaleString('en')} KiB`;
  const message = `Encrypted, the state of ${nameOfState(deployment)} takes about ${kib(size)}. ${limit.holder} holds ${kib(limit.bytes)}. ${outcome}.`;
  return aboutState(operation, probe, { ...stateSize, severity: refused ? 'error' : 'warning' }, message);
}
