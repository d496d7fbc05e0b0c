// A state in a file, plaintext or encrypted. It is read and written in pieces, since it may be hundreds of megabytes.
import { createCipheriv, createDecipheriv, randomBytes, type CipherGCMTypes } from 'node:crypto';
import fs from 'node:fs';
import { parseJsonAs } from '../core/json.js';
import { lazySchema } from '../core/lazy.js';
import { stateOutlineOf } from '../engine/state-outline.js';

/** Whole groups of base64, both before and after encoding. */
const CHUNK_BYTES = 12 * 5000;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const AFTER_DATA = '","encryption_version":"v0"}';

/** All but the last have the same size. */
export function* chunksOf(path: string, start = 0, end = Infinity): Generator<Buffer> {
  const descriptor = fs.openSync(path, 'r');
  try {
    for (let at = start; at < end; at += CHUNK_BYTES) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - at));
      let [filled, read] = [0, 0];
      do filled += read = fs.readSync(descriptor, chunk, filled, chunk.length - filled, at + filled);
      while (read > 0 && filled < chunk.length);
      if (filled > 0) yield chunk.subarray(0, filled);
      if (read === 0) return;
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

/** A new private file, flushed to the disk. */
export function writeChunks(path: string, chunks: Iterable<Buffer | string>): void {
  const descriptor = fs.openSync(path, 'wx', 0o600);
  try {
    for (const chunk of chunks) fs.writeFileSync(descriptor, chunk);
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

export function* base64Of(chunks: Iterable<Buffer>): Generator<string> {
  let rest: Buffer = Buffer.alloc(0);
  for (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    const whole = bytes.length - (bytes.length % 3);
    yield bytes.toString('base64', 0, whole);
    rest = bytes.subarray(whole);
  }
  yield rest.toString('base64');
}

/** What stands before the data in an encrypted state. */
export interface Envelope {
  /** What each key provider needs in order to make its key again, in base64, by the name that it is recorded under. */
  readonly meta: Readonly<Record<string, string>>;
  readonly dataOffset: number;
}

const headSchema = lazySchema((z) => z.object({ meta: z.record(z.string(), z.string()).catch({}) }));

/** Undefined for a file that is not an encrypted state. */
export function envelopeOf(path: string): Envelope | undefined {
  const [first] = chunksOf(path);
  const head = /^[^]*?"encrypted_data"\s*:\s*"/.exec(first?.toString('latin1') ?? '')?.[0];
  // An attribute of that name lies deeper, so one brace does not close it.
  const parsed = head && parseJsonAs(headSchema(), Buffer.from(`${head}"}`, 'latin1'));
  return parsed ? { meta: parsed.meta, dataOffset: head.length } : undefined;
}

/** Empty, or the start of a state with no end. */
export function isTruncated(path: string): boolean {
  const [first] = chunksOf(path);
  if (!first) return true;
  if (first.toString('latin1', 0, 1) !== '{') return false;
  const envelope = envelopeOf(path);
  if (!envelope) return stateOutlineOf(chunksOf(path)) === undefined;
  const [last = ''] = chunksOf(path, Math.max(envelope.dataOffset, fs.statSync(path).size - CHUNK_BYTES));
  return !last.toString().trimEnd().endsWith('}');
}

/** A key for OpenTofu's `aes_gcm` method, and the record from which its key provider makes it. */
export interface DataKey {
  readonly bytes: Buffer;
  readonly meta: Envelope['meta'];
}

function cipherFor({ bytes }: DataKey): CipherGCMTypes {
  return `aes-${bytes.length * 8}-gcm` as CipherGCMTypes;
}

/** The text of a state, in pieces that can be read more than once. */
export interface StateText {
  readonly serial: number;
  readonly lineage: string;
  readonly chunks: Iterable<Buffer>;
}

/** The text of an encrypted state file, as OpenTofu writes it. */
export function* encrypted(key: DataKey, { serial, lineage, chunks }: StateText): Generator<string> {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(cipherFor(key), key.bytes, nonce);
  function* data(): Generator<Buffer> {
    yield nonce;
    for (const chunk of chunks) yield cipher.update(chunk);
    yield cipher.final();
    yield cipher.getAuthTag();
  }
  yield JSON.stringify({ serial, lineage, meta: key.meta, encrypted_data: '' }).slice(0, -'"}'.length);
  yield* base64Of(data());
  yield AFTER_DATA;
}

/** The state in a file that `encrypted` wrote. If the file is damaged, it throws, at the latest after the last piece. */
export function* decrypted(key: DataKey, path: string): Generator<Buffer> {
  const envelope = envelopeOf(path);
  const end = fs.statSync(path).size - AFTER_DATA.length;
  const [after] = chunksOf(path, Math.max(0, end));
  if (!envelope || after?.toString() !== AFTER_DATA || JSON.stringify(envelope.meta) !== JSON.stringify(key.meta))
    throw new Error('It is not the encrypted state that was written.');
  const start = envelope.dataOffset + (NONCE_BYTES / 3) * 4;
  const [nonce = ''] = chunksOf(path, envelope.dataOffset, start);
  const decipher = createDecipheriv(cipherFor(key), key.bytes, Buffer.from(nonce.toString(), 'base64'));
  let tag: Buffer = Buffer.alloc(0);
  for (const chunk of chunksOf(path, start, end)) {
    const bytes = Buffer.concat([tag, Buffer.from(chunk.toString('latin1'), 'base64')]);
    yield decipher.update(bytes.subarray(0, -TAG_BYTES));
    tag = bytes.subarray(-TAG_BYTES);
  }
  yield decipher.setAuthTag(tag).final();
}
