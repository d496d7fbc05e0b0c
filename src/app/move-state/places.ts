// A place where an ordinary backend stores a state, as some files of the estate reach it: reading it, and copying to it.
import { dirname, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { backendType, missingLock, type StateAddress } from '../../core/backends.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { makeDirectory } from '../../core/make-directory.js';
import { listOf } from '../../core/prose.js';
import type { Engine } from '../../engine/driver.js';
import { engineMessage } from '../../engine/engine-message.js';
import type { Replacements } from '../../engine/private-copy.js';
import { pullStored, type PulledState } from '../../engine/pulled-state.js';
import type { OpenSession } from '../../engine/runner.js';
import type { ResolvedBackend, Session, SessionRequest } from '../../engine/session.js';
import { describeAddress } from '../../estate/backend.js';
import { deliveredEnvironment } from '../../state/key-environment.js';
import { probeWithMethod } from '../../state/probe.js';
import { encrypts } from '../../steps/encryption/read-block.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import type { EncryptOperation } from '../encrypt/operation.js';
import { encryptedSize } from '../encrypt/preflight.js';
import { accessTo, resolvedKeyOf, type StateAccess } from '../encrypt/state-access.js';
import { digestOf, withSerial } from './content.js';

export interface StatePlace {
  /** Its estate is the one that `files` make. */
  readonly operation: EncryptOperation;
  readonly files: Replacements;
  readonly deployment: Deployment;
  readonly engine: Engine;
  /** For people. It starts with the backend's type and a colon. */
  readonly address: string;
}

const LOCK_TIMEOUT = '-lock-timeout=60s';
const EMPTY_STATE = JSON.stringify({ version: 4, serial: 1, lineage: 'empty', outputs: {}, resources: [] });

/** Where the server's name may hold a password, the rest still tells its states apart. */
export function nameOfAddress(address: StateAddress): string {
  const described = describeAddress(address);
  return described.includes(':') ? described : `${described}:${address.slice(2).join('/')}`;
}

export function typeOf({ address }: Pick<StatePlace, 'address'>): string {
  return address.replace(/:.*/s, '');
}

/** The keys of its workspace. Each comes from its recorded source, or from this shell. */
export async function accessOf({
  operation,
  deployment,
  files,
}: Omit<StatePlace, 'address'>): Promise<StateAccess | undefined> {
  const config = encryptionConfigAt(operation.opened.estate, deployment.workspace);
  return config && accessTo(operation, config, new Map(), files);
}

export function isEncrypted({ operation, deployment }: StatePlace): boolean {
  return encrypts(encryptionConfigAt(operation.opened.estate, deployment.workspace)?.encryption?.state);
}

/** Terraform does not read the file with the encryption block, so it would store plaintext and read that back happily. */
export function engineProblem(place: StatePlace): string | undefined {
  return place.engine === 'terraform' && isEncrypted(place)
    ? 'Nothing shows that OpenTofu runs it, and Terraform cannot encrypt a state. Run "migrate --accept move-unrecorded" first, or leave out --key.'
    : undefined;
}

/** A request that reaches the state and little else. */
export async function requestFor(place: Omit<StatePlace, 'address'>): Promise<SessionRequest> {
  const { operation, deployment, files, engine } = place;
  const { estate } = operation.opened;
  const { env, initEnv } = (await accessOf(place))?.request ?? {};
  // The files are cut down as tofu reads them, and a .tofu file may hide the one with Terraform's backend.
  if (engine === 'terraform' && estate.tree.entriesIn(deployment.workspace).some((name) => name.includes('.tofu')))
    return { engine, files, backendOnly: true };
  return { ...backendOnlyRequest(estate, deployment.workspace, { files, encryption: true }), engine, env, initEnv };
}

/** Absent when the backend has no such CLI workspace. */
export async function openPlace<T>(
  open: OpenSession,
  place: StatePlace,
  live: boolean,
  use: (session: Session) => Promise<Fact<T>>,
): Promise<Fact<T>> {
  const deployment = { ...place.deployment, doubt: undefined };
  return open(deployment, { ...(await requestFor(place)), live }, async (session) =>
    session.backend.type === typeOf(place)
      ? use(session)
      : unknown(
          `${place.engine} init chose the ${session.backend.type} backend, and not ${place.address}. Look for an override file.`,
        ),
  );
}

export function isEmptyState({ resources, outputs }: PulledState): boolean {
  return resources.length === 0 && Object.keys(outputs).length === 0;
}

/** Why nothing would keep two runs from writing this state at once. */
export function lockProblem({ operation, address }: StatePlace, backend: ResolvedBackend): string | undefined {
  const missing = missingLock(backend, operation.opened.invocation.env);
  return missing === undefined || operation.options.freeze
    ? undefined
    : `${address} does not lock. Set ${missing} in its backend, or stop every runner and pass --freeze.`;
}

export function sizeProblem(
  place: StatePlace,
  { config }: Pick<ResolvedBackend, 'config'>,
  state: PulledState,
): string | undefined {
  const limit = backendType(typeOf(place)).sizeLimit?.(config);
  if (!limit || limit.beyond !== undefined) return undefined;
  const plain = limit.gzip ? gzipSync(Buffer.concat(state.chunks)).length : state.size;
  const size = isEncrypted(place) ? encryptedSize(state.size, limit) : plain;
  const kib = (bytes: number): string => `${Math.round(bytes / 1024).toLocaleString('en')} KiB`;
  return size > limit.bytes
    ? `Its state would take about ${kib(size)} at ${place.address}. ${limit.holder} holds ${kib(limit.bytes)}. Choose another backend, or split the workspace.`
    : undefined;
}

/** The start of the reason when the destination holds the same state with other content. */
export const HOLDS_ANOTHER_VERSION = 'The destination holds another version of this state';

/**
 * What is stored at a destination, if it may be written over: nothing, this very content, or a copy of ours that nobody
 * has changed. `ours` are the digests of those copies.
 */
export async function checkDestination(
  session: Session,
  place: StatePlace,
  state: PulledState | undefined,
  ours: readonly string[],
): Promise<Fact<PulledState | undefined>> {
  const problem = lockProblem(place, session.backend) ?? (state && sizeProblem(place, session.backend, state));
  if (problem !== undefined) return unknown(problem);
  const stored = await pullStored(session);
  if (stored.kind === 'unknown') return unknown(`${place.address} cannot be read: ${stored.reason}`);
  if (stored.kind === 'absent' || isEmptyState(stored.value)) return found(valueOf(stored));
  const { lineage, serial } = stored.value;
  if (!state || lineage !== state.lineage)
    return unknown(
      `${place.address} is in use: it holds another state, with lineage ${lineage}. Choose another place in the --to file.`,
    );
  return [...ours, digestOf(state)].includes(digestOf(stored.value))
    ? stored
    : unknown(
        `${HOLDS_ANOTHER_VERSION}: serial ${serial} at ${place.address}, and ${state.serial} at the source. If it was moved from another checkout or branch, take that change. Otherwise compare the two, and remove the copy yourself or choose another place.`,
      );
}

async function createCliWorkspace(open: OpenSession, place: StatePlace): Promise<Fact<true>> {
  const { deployment, operation, engine } = place;
  const inDefault = { ...place, deployment: { ...deployment, cliWorkspace: DEFAULT_CLI_WORKSPACE } };
  return openPlace(open, inDefault, false, async (session) => {
    const { type, config } = session.backend;
    if (type === 'local') {
      // The engine would make the directory in the private copy.
      const parent = typeof config.workspace_dir === 'string' ? config.workspace_dir : 'terraform.tfstate.d';
      makeDirectory(resolve(operation.opened.snapshot.root, deployment.workspace, parent, deployment.cliWorkspace));
      return found(true);
    }
    const env = deliveredEnvironment((await accessOf(place))?.resolvedKeys ?? [], operation.options.iterations);
    const ran = await session.run(['workspace', 'new', LOCK_TIMEOUT, deployment.cliWorkspace], { env });
    return ran.ok ? found(true) : unknown(`${engine} workspace new failed:\n${engineMessage(ran)}`);
  });
}

/**
 * Pushes a state, reads it back and compares. Without a state it only makes sure of the place. `beforePush` is the last
 * step before the write. Gives the fields of the state that the engine dropped.
 */
export async function copyTo(
  open: OpenSession,
  place: StatePlace,
  state: PulledState | undefined,
  ours: readonly string[],
  beforePush: () => void = () => undefined,
): Promise<Fact<string[]>> {
  const { operation, engine, address } = place;
  const problem = engineProblem(place);
  if (problem !== undefined) return unknown(problem);
  const access = await accessOf(place);
  const missing = access && resolvedKeyOf(access, access.expected)?.missing;
  if (missing !== undefined) return unknown(`Its state cannot be encrypted, because ${missing}.`);

  const push = async (session: Session): Promise<Fact<string[]>> => {
    const stored = await checkDestination(session, place, state, ours);
    if (stored.kind !== 'found') return stored;
    if (!state) return found([]);
    if (session.localStateFile !== undefined) makeDirectory(dirname(session.localStateFile));
    beforePush();
    // The engine refuses to put a state over one with the same or a higher serial.
    const input = withSerial(state, Math.max(state.serial, (stored.value?.serial ?? -1) + 1));
    const env = deliveredEnvironment(access?.resolvedKeys ?? [], operation.options.iterations);
    // The first state that a remote backend stores gets a new lineage, whatever is pushed. One over an empty state does not.
    const isFirst = stored.value === undefined && session.localStateFile === undefined;
    for (const each of isFirst ? [EMPTY_STATE, input] : [input]) {
      const pushed = await session.run(['state', 'push', LOCK_TIMEOUT, '-'], { env, input: each });
      if (!pushed.ok) return unknown(`${engine} state push to ${address} failed:\n${engineMessage(pushed)}`);
    }

    const read = await pullStored(session);
    if (read.kind !== 'found') return unknown(`The copy at ${address} cannot be read back: ${read.reason}`);
    const flaws = [
      read.value.lineage !== state.lineage && 'lineage',
      read.value.serial < state.serial && 'serial',
      (read.value.resources.length !== state.resources.length || digestOf(read.value) !== digestOf(state)) && 'content',
    ].filter((flaw) => flaw !== false);
    if (flaws.length > 0) return unknown(`The copy at ${address} differs from the source in its ${listOf(flaws)}.`);
    const method = access?.config.encryption?.state?.chain[0]?.address;
    if (access && method !== undefined && isEncrypted(place)) {
      const probed = await probeWithMethod(session, access.resolvedKeys, method);
      if (probed.kind !== 'opened') return unknown(`The copy at ${address} is not stored under its key.`);
    }
    return found([...state.fields].filter((name) => !read.value.fields.has(name)).sort());
  };
  const first = await openPlace(open, place, true, push);
  if (first.kind !== 'absent') return first;
  const created = await createCliWorkspace(open, place);
  return created.kind === 'found' ? openPlace(open, place, true, push) : created;
}
