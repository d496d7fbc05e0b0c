// What can be told about encryption without a key: from a stored file, and from an engine's complaint.
import { parseJsonAs } from '../core/json.js';
import { lazySchema } from '../core/lazy.js';

const envelopeSchema = lazySchema((z) =>
  z.object({ encrypted_data: z.string(), meta: z.record(z.string(), z.unknown()).catch({}) }),
);

/** The names under which an encrypted state or plan records its key providers. Undefined for anything else. */
export function keysRecordedIn(text: string): string[] | undefined {
  if (!text.includes('"encryption_version"')) return undefined;
  const envelope = parseJsonAs(envelopeSchema(), text);
  return envelope && Object.keys(envelope.meta);
}

/**
 * - `plaintext`: the configuration allows ciphertext alone.
 * - `ciphertext`: the configuration has no key at all.
 * - `other-key`: it has keys, and none fits.
 */
export type EncryptionFailure = 'plaintext' | 'ciphertext' | 'other-key';

const COMPLAINTS: readonly (readonly [RegExp, EncryptionFailure])[] = [
  [/encountered unencrypted payload/, 'plaintext'],
  [/This state file is encrypted/, 'ciphertext'],
  [/message authentication failed|no decryption key available/, 'other-key'],
];

/** The engine wraps these inside other errors, folds them to the terminal's width and draws a bar beside them. */
export function encryptionFailureIn(output: string): EncryptionFailure | undefined {
  const flat = output.replace(/[\s│]+/g, ' ');
  return COMPLAINTS.find(([pattern]) => pattern.test(flat))?.[1];
}
