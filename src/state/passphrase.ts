import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { codeOf, messageOf } from '../core/errors.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import type { Lookup, Network } from '../registry/network.js';
import type { KeySource, ServiceSource } from './key-source.js';

type PassphraseSource = Exclude<KeySource, ServiceSource>;

const LEAST_BYTES = 16;
// It has to fit in one environment variable on every system.
const MOST_BYTES = 4096;

/** Reads it afresh on every call. A reason is a clause, and never holds any of the value. */
export async function fetchPassphrase(network: Network, source: PassphraseSource): Promise<Fact<string>> {
  switch (source.kind) {
    case 'env': {
      const value = network.env[source.variable];
      return value
        ? found(value)
        : absent(`the environment variable ${source.variable} is ${value === '' ? 'empty' : 'not set'}`);
    }
    case 'file':
      return fromFile(existsSync(source.path) ? source.path : resolve(network.root, source.path));
    case 'vault':
      return (await import('./vault.js')).readFromVault(network, source);
  }
}

function fromFile(path: string): Fact<string> {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) return unknown(`${path} is not a regular file`);
    if (stats.size > MOST_BYTES) return unknown(`${path} is over ${MOST_BYTES} bytes, too long for a passphrase`);
    const bytes = readFileSync(path);
    if (isUtf8(bytes) && !bytes.includes(0)) return found(bytes.toString());
    return unknown(`${path} is not UTF-8 text; UTF-16 and raw bytes cannot be a passphrase`);
  } catch (error) {
    return codeOf(error) === 'ENOENT' ? absent(`${path} does not exist`) : unknown(messageOf(error));
  }
}

/** A whole sentence on why this must not be used, if it must not. `place` is a key source or a variable's name. */
export function problemWithPassphrase(passphrase: string, place: string): string | undefined {
  const subject = `The passphrase in ${place}`;
  if (passphrase !== passphrase.trim()) {
    const remedy = place.startsWith('file:')
      ? 'Write the file with printf %s, without a final newline or a BOM.'
      : 'Remove it.';
    return `${subject} has leading or trailing whitespace. Some runners would strip it, and so have another key. ${remedy}`;
  }
  if (/\p{Cc}/u.test(passphrase)) return `${subject} holds a line break or a control character. Use one line of text.`;
  const bytes = Buffer.byteLength(passphrase);
  if (bytes > MOST_BYTES) return `${subject} is over ${MOST_BYTES} bytes. Use a shorter one.`;
  return bytes < LEAST_BYTES ? `${subject} is too short: OpenTofu needs at least ${LEAST_BYTES} bytes.` : undefined;
}

/** For steps, which must never hold the value. It finds a problem only in a passphrase that can be read from here. */
export function passphraseProblem(source: PassphraseSource): Lookup<string | undefined> {
  return {
    key: `passphrase ${source.text}`,
    async resolve(network) {
      const fetched = await fetchPassphrase(network, source);
      return fetched.kind === 'found' ? found(problemWithPassphrase(fetched.value, source.text)) : fetched;
    },
  };
}
