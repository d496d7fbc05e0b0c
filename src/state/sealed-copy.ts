// A copy of a state that is never plaintext on disk. The engine opens it as the state of an empty module.
import { createHash, pbkdf2 } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { memoize, remember } from '../core/collections.js';
import { found, unknown, type Fact } from '../core/fact.js';
import { parseJsonAs } from '../core/json.js';
import { lazySchema } from '../core/lazy.js';
import { rename } from '../core/rename.js';
import type { RunOptions } from '../engine/driver.js';
import { engineMessage } from '../engine/engine-message.js';
import { cleanEnvironment } from '../engine/programs.js';
import { pullOutline } from '../engine/pulled-state.js';
import { createScratch, removeScratch } from '../engine/runner.js';
import { stateOutlineOf, type StateOutline } from '../engine/state-outline.js';
import { runSubprocess, type ProcessResult } from '../engine/subprocess.js';
import { deliveredEnvironment, readingEnvironment, type KeyProviderValues } from './key-environment.js';
import { fingerprintOf } from './probe.js';
import { decrypted, encrypted, envelopeOf, writeChunks, type DataKey, type StateText } from './state-file.js';

/** All that it takes to use a key away from its workspace. */
export interface Seal {
  readonly tofu: string;
  readonly env: NodeJS.ProcessEnv;
  readonly key: KeyProviderValues;
  /** The text of its hand-written `key_provider` block, where the settings that we hold are not enough. */
  readonly declaration: string | undefined;
  readonly iterations: number | undefined;
  readonly timeoutMilliseconds?: number;
}

const STATE_FILE = 'terraform.tfstate';
const TIMEOUT_MILLISECONDS = 600_000;

function underKey({ type, name }: KeyProviderValues, overPlaintext = false): object {
  const method = { aes_gcm: { copy: { keys: `\${key_provider.${type}.${name}}` } } };
  const state = { method: 'method.aes_gcm.copy' };
  if (!overPlaintext) return { method, state: { ...state, enforced: true } };
  const fallback = { method: 'method.unencrypted.scratch' };
  return { method: { ...method, unencrypted: { scratch: {} } }, state: { ...state, fallback } };
}

type RunEngine = (args: readonly string[], options?: RunOptions) => Promise<ProcessResult>;

async function inEmptyModule<T>(
  seal: Seal,
  parent: string,
  use: (file: string, run: RunEngine) => Promise<T>,
): Promise<T> {
  const cwd = fs.mkdtempSync(join(parent, 'sealing-'));
  const run: RunEngine = (args, { env: keys, input, onOutput } = {}) => {
    const env = { ...cleanEnvironment(seal.env), ...keys };
    const signal = AbortSignal.timeout(seal.timeoutMilliseconds ?? TIMEOUT_MILLISECONDS);
    return runSubprocess({ program: seal.tofu, args, cwd, env, input, onOutput, signal, neverKill: false });
  };
  try {
    if (seal.declaration)
      fs.writeFileSync(join(cwd, 'key.tofu'), `terraform {\nencryption {\n${seal.declaration}\n}\n}\n`);
    return await use(join(cwd, STATE_FILE), run);
  } finally {
    fs.rmSync(cwd, { recursive: true, force: true });
  }
}

async function push(seal: Seal, file: string, run: RunEngine, { chunks }: StateText): Promise<Fact<DataKey['meta']>> {
  const configuration = underKey(seal.key, fs.existsSync(file));
  const env = deliveredEnvironment([{ ...seal.key, declared: false }], seal.iterations, configuration);
  const ran = await run(['state', 'push', '-'], { env, input: chunks });
  if (!ran.ok) return unknown(engineMessage(ran));
  const envelope = fs.existsSync(file) && envelopeOf(file);
  return envelope ? found(envelope.meta) : unknown('The engine wrote no ciphertext.');
}

function pull(seal: Seal, run: RunEngine): Promise<Fact<StateOutline>> {
  return pullOutline({ engine: 'tofu', run }, readingEnvironment([seal.key], underKey(seal.key)));
}

/** What a sealed copy holds, as the engine opens it. It works in a directory beside the copy. */
export function unseal(seal: Seal, path: string): Promise<Fact<StateOutline>> {
  return inEmptyModule(seal, dirname(path), (file, run) => {
    fs.copyFileSync(path, file, fs.constants.COPYFILE_FICLONE);
    return pull(seal, run);
  });
}

function scratchState(serial = 2): StateText {
  const outputs = { test: { value: true, type: 'bool' } };
  const state = { serial, lineage: 'scratch' };
  // OpenTofu 1.9 knows a plaintext state by its terraform_version.
  const text = JSON.stringify({ version: 4, terraform_version: '1.9.0', ...state, outputs, resources: [] });
  return { ...state, chunks: [Buffer.from(text)] };
}

const derivationSchema = lazySchema((z) =>
  z.object({
    salt: z.string(),
    iterations: z.number(),
    hash_function: z.enum(['sha256', 'sha512']),
    key_length: z.literal([16, 24, 32]),
  }),
);

/**
 * The engine derives a key from the passphrase each time it starts. So it encrypts one scratch state, and we derive the
 * same key from what it recorded: the salt and the cost are its own. We use that key only if the engine then opens what
 * we encrypt with it.
 */
function deriveKey(seal: Seal, passphrase: string, parent: string): Promise<DataKey | undefined> {
  return inEmptyModule(seal, parent, async (file, run) => {
    // Where it finds no state to replace, the engine derives the key three times.
    writeChunks(file, scratchState(1).chunks);
    const meta = await push(seal, file, run, scratchState());
    if (meta.kind !== 'found') return undefined;
    const derivation = parseJsonAs(derivationSchema(), Buffer.from(Object.values(meta.value)[0] ?? '', 'base64'));
    if (!derivation) return undefined;
    const { salt, iterations, key_length: length, hash_function: hash } = derivation;
    // The engine normalises every string of its configuration.
    const secret = passphrase.normalize('NFC');
    const bytes = await promisify(pbkdf2)(secret, Buffer.from(salt, 'base64'), iterations, length, hash);
    const key = { bytes, meta: meta.value };
    fs.rmSync(file);
    writeChunks(file, encrypted(key, scratchState()));
    const opened = await pull(seal, run);
    return opened.kind === 'found' && opened.value.lineage === scratchState().lineage ? key : undefined;
  });
}

/** By a command's environment, so that they last no longer than the command. */
const derivedKeys = memoize<NodeJS.ProcessEnv, Map<string, Promise<DataKey | undefined>>>(() => new Map());

/** Undefined where only the engine can make the key, as from a KMS. */
async function dataKeyOf(seal: Seal, parent: string): Promise<DataKey | undefined> {
  const { type, name, settings } = seal.key;
  const { passphrase } = settings;
  if (type !== 'pbkdf2' || passphrase === undefined || seal.declaration !== undefined) return undefined;
  const identity = JSON.stringify([name, settings, seal.iterations]);
  return remember(derivedKeys(seal.env), identity, () => deriveKey(seal, passphrase, parent));
}

function hashOf(chunks: Iterable<Buffer>): string {
  const hash = createHash('sha256');
  for (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
}

/** Writes a local state file that holds this state under the key. An earlier one is replaced only once this has been read back. */
export async function writeSealedCopy(seal: Seal, path: string, state: StateText): Promise<Fact<string>> {
  const key = await dataKeyOf(seal, dirname(path));
  return inEmptyModule(seal, dirname(path), async (file, run) => {
    let isSame: boolean;
    if (key) {
      writeChunks(file, encrypted(key, state));
      isSame = hashOf(decrypted(key, file)) === hashOf(state.chunks);
    } else {
      const pushed = await push(seal, file, run, state);
      if (pushed.kind !== 'found') return pushed;
      fs.chmodSync(file, 0o600);
      fs.appendFileSync(file, '', { flush: true });
      const [read, given] = [await pull(seal, run), stateOutlineOf(state.chunks)];
      if (read.kind !== 'found') return unknown(`What was written does not open.\n${read.reason}`);
      isSame = given !== undefined && fingerprintOf(read.value) === fingerprintOf(given);
    }
    if (!isSame) return unknown('What was read back differs from the state.');
    rename(file, path);
    return found(path);
  });
}

/** Encrypts a scratch state with the key and opens it again, outside the estate. */
export async function roundTrip(seal: Seal): Promise<Fact<StateOutline>> {
  // A cloud's SDK would go on retrying a service that it cannot reach.
  const brief = { ...seal, timeoutMilliseconds: 60_000 };
  const scratch = createScratch();
  try {
    return await inEmptyModule(brief, scratch, async (file, run) => {
      const pushed = await push(brief, file, run, scratchState());
      return pushed.kind === 'found' ? pull(brief, run) : pushed;
    });
  } finally {
    removeScratch(scratch);
  }
}
