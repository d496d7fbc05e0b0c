// Probes what is stored for every deployment of some workspaces. It writes nothing.
import fs from 'node:fs';
import { backendType } from '../../core/backends.js';
import { groupBy, uniqueBy } from '../../core/collections.js';
import {
  backendKeyOf,
  DEFAULT_CLI_WORKSPACE,
  nameOfState,
  stateKeyOf,
  type Deployment,
} from '../../core/deployment.js';
import { Refusal } from '../../core/errors.js';
import { found, valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { atLeast } from '../../core/version.js';
import { requireEngine } from '../../engine/programs.js';
import { pullOutline } from '../../engine/pulled-state.js';
import type { EngineRunner, OpenSession } from '../../engine/runner.js';
import type { ResolvedBackend, Session } from '../../engine/session.js';
import type { StateOutline } from '../../engine/state-outline.js';
import { deploymentsOf, distinctStates } from '../../estate/deployments/discover.js';
import { fingerprintOf, probeResultOf, probeWithMethod, type ProbeResult } from '../../state/probe.js';
import { providersIn } from '../../state/terraform-addresses.js';
import { isUnencrypted, keyAddress, type EncryptionKey } from '../../steps/encryption/read-block.js';
import { OLDEST_TARGET } from '../../steps/encryption/refusals.js';
import { listDeployments, runsRemotely, withEngines } from '../deployments/engines.js';
import { recordOf, type BackupRecord } from './backups.js';
import type { EncryptOperation } from './operation.js';
import { resolvedKeyOf, type StateAccess } from './state-access.js';

type StoredForm = Pick<StateProbe, 'result' | 'key' | 'reason'>;

export async function probeStates(
  operation: EncryptOperation,
  accesses: readonly StateAccess[],
): Promise<StateProbe[]> {
  if (accesses.length === 0) return [];
  const { opened, task } = operation;
  if (operation.withoutTofu) {
    const paths = new Set(accesses.map(({ config }) => config.workspace.path));
    const reason = `Probing needs OpenTofu ${OLDEST_TARGET} or later, which is not installed here.`;
    return distinctStates(deploymentsOf(opened.estate, opened.settings))
      .filter(({ workspace }) => paths.has(workspace))
      .map((deployment) => ({ deployment, result: 'unknown', reason }));
  }
  const version = await requireEngine('tofu', opened.invocation);
  if (version !== undefined && !atLeast(version, OLDEST_TARGET)) {
    throw new Refusal(
      `This needs OpenTofu ${OLDEST_TARGET} or later, and tofu is ${version}. Name another with --tofu.`,
    );
  }
  return task('Probing states', (progress) =>
    withEngines(opened, progress, async (runner) => {
      const states = await statesOf(operation, runner, accesses);
      const probes = await runner.each(
        states,
        ({ deployment }) => nameOfState(deployment),
        (state, open) => probeState(operation, state, open),
      );
      return probes.filter(({ result }, at) => result !== 'absent' || !states[at]?.unlisted);
    }),
  );
}

type SessionProbe = Omit<StateProbe, 'deployment'>;

interface ListedState {
  readonly access: StateAccess;
  readonly deployment: Deployment;
  readonly unlisted: boolean;
  /** From the session that listed its backend, if that was the very session that it needs. */
  readonly probed: SessionProbe | undefined;
}

function sessionKeyOf(deployment: Deployment): string {
  return JSON.stringify([stateKeyOf(deployment), deployment.varFiles, deployment.variables]);
}

async function statesOf(
  operation: EncryptOperation,
  runner: EngineRunner,
  accesses: readonly StateAccess[],
): Promise<ListedState[]> {
  const byPath = new Map(accesses.map((access) => [access.config.workspace.path, access]));
  const probed = new Map<string, SessionProbe>();
  const deployments = await listDeployments(
    operation.opened,
    runner,
    [...byPath.keys()],
    (path) => byPath.get(path)?.request ?? { engine: 'tofu' },
    undefined,
    async (session) => {
      const access = byPath.get(session.deployment.workspace);
      if (access) probed.set(sessionKeyOf(session.deployment), await probeIn(operation, access, session));
    },
  );
  const statesIn = groupBy(distinctStates(deployments), ({ workspace }) => workspace);
  return accesses.flatMap((access) => {
    const listed = statesIn.get(access.config.workspace.path) ?? [];
    const keys = new Set(listed.map(stateKeyOf));
    // An unused default workspace is left off the list, and a state that has been emptied or deleted looks like one.
    const defaults = uniqueBy(listed, backendKeyOf)
      .map((deployment) => ({ ...deployment, cliWorkspace: DEFAULT_CLI_WORKSPACE }))
      .filter((deployment) => !keys.has(stateKeyOf(deployment)));
    return [...defaults, ...listed].map((deployment) => ({
      access,
      deployment,
      unlisted: defaults.includes(deployment),
      probed: deployment.doubt?.about === 'backend' ? undefined : probed.get(sessionKeyOf(deployment)),
    }));
  });
}

async function probeIn(
  { opened, options }: EncryptOperation,
  access: StateAccess,
  session: Session,
): Promise<SessionProbe> {
  const { deployment, backend, localStateFile } = session;
  const { state, ...form } = await storedFormIn(access, session);
  const isPending = recordOf(opened.snapshot.root, deployment)?.pending;
  const isWanted = isPending || backendType(backend.type).sizeLimit !== undefined || options.listProviders;
  const content = isWanted ? (state ?? valueOf(await pullOutline(session))) : undefined;
  const fingerprint = content && isPending ? fingerprintOf(content) : undefined;
  const providers = content && providersIn(content);
  return { ...form, backend, localStateFile, fingerprint, plaintextBytes: content?.size, providers };
}

async function probeState(
  operation: EncryptOperation,
  { access, deployment, probed }: ListedState,
  open: OpenSession,
): Promise<StateProbe> {
  const { workspace } = access.config;
  if (runsRemotely(workspace))
    return {
      deployment,
      result: 'unknown',
      reason: `The ${workspace.backend ?? ''} backend cannot be encrypted, so it is not probed.`,
    };
  const record = recordOf(operation.opened.snapshot.root, deployment);
  const looked = probed
    ? found(probed)
    : await open(deployment, access.request, async (session) => found(await probeIn(operation, access, session)));
  // `init` opens the default state, and Terragrunt those of a unit's dependencies, so its complaint may be about another.
  const isOwn = deployment.cliWorkspace === DEFAULT_CLI_WORKSPACE && !workspace.dependsOn?.length;
  const probe: StateProbe =
    looked.kind === 'found'
      ? { deployment, ...looked.value }
      : { deployment, ...storedFormOf(access, isOwn || looked.kind === 'absent' ? probeResultOf(looked) : looked) };
  const reason = probe.result === 'absent' ? signOfLoss(probe, record) : undefined;
  return reason === undefined ? probe : { ...probe, result: 'unknown', reason };
}

/** Why a state that the engine calls absent may rather be lost. */
function signOfLoss({ localStateFile }: StateProbe, record: BackupRecord | undefined): string | undefined {
  const way = record
    ? `Restore it; a copy from before its last rewrite is in ${record.file}.`
    : 'Restore it, or delete the file if no state belongs there.';
  if (localStateFile !== undefined && fs.statSync(localStateFile, { throwIfNoEntry: false })?.size === 0) {
    return `The state file is empty, which OpenTofu takes for no state at all. ${way}`;
  }
  return (
    record && `A state was stored here and is gone. ${way} If it was deleted on purpose, delete ${record.file}.json.`
  );
}

async function storedFormIn(access: StateAccess, session: Session): Promise<StoredForm & { state?: StateOutline }> {
  const { config, expected, resolvedKeys } = access;
  const methods = (config.encryption?.state?.chain ?? []).filter(({ key }) => key);
  if (methods.length === 0) {
    if (config.encryption?.state?.chain.some((method) => !isUnencrypted(method))) {
      return { result: 'unknown', reason: 'The code does not say plainly which method and key encrypt the state.' };
    }
    const pulled = probeResultOf(await pullOutline(session));
    return pulled.kind === 'opened' ? { result: 'plaintext', state: pulled.state } : storedFormOf(access, pulled);
  }
  for (const { address = '', key } of methods.toSorted(
    (a, b) => Number(b.key === expected) - Number(a.key === expected),
  )) {
    const probed = await probeWithMethod(session, resolvedKeys, address);
    if (probed.kind === 'other-key') continue;
    if (probed.kind !== 'opened') return storedFormOf(access, probed);
    if (key === expected) return { result: 'encrypted', key, state: probed.state };
    return {
      result: 'other-key',
      key,
      state: probed.state,
      reason: `It is under the key "${key?.name ?? ''}", not "${expected?.name ?? ''}".`,
    };
  }
  return storedFormOf(access, { kind: 'other-key' });
}

function storedFormOf(access: StateAccess, probed: ProbeResult): StoredForm {
  if (probed.kind === 'unknown') return { result: 'unknown', reason: probed.reason };
  if (probed.kind !== 'other-key') return { result: probed.kind === 'opened' ? 'encrypted' : probed.kind };
  const { expected } = access;
  if (!expected)
    return { result: 'other-key', reason: 'It is ciphertext, and the workspace configures no key for it.' };
  const missing = resolvedKeyOf(access, expected)?.missing;
  if (missing !== undefined) return { result: 'unknown', reason: `It is ciphertext, and ${missing}.` };
  return { result: 'other-key', reason: `It is ciphertext that the key "${expected.name}" does not open.` };
}

export const stateNotReady: Rule = {
  id: 'encryption-state',
  severity: 'error',
  title: 'A stored state is not what this operation needs',
  reason: 'Changing the configuration over a state that it cannot open locks everyone out of that state.',
  example: 'encrypt finalize, while the CLI workspace "staging" is still plaintext',
  remedy: 'See "encrypt status", clear the cause that it names, and run the command again.',
};

export interface StateProbe {
  readonly deployment: Deployment;
  /** `encrypted` means under the key that was expected. */
  readonly result: 'plaintext' | 'encrypted' | 'other-key' | 'absent' | 'unknown';
  /** The key of the state block that opens it, expected or not. */
  readonly key?: EncryptionKey | undefined;
  readonly reason?: string | undefined;
  readonly backend?: ResolvedBackend | undefined;
  readonly localStateFile?: string | undefined;
  /** Of its content, taken only when its last rewrite was never proved. */
  readonly fingerprint?: string | undefined;
  /** Measured only where the backend has a size limit. */
  readonly plaintextBytes?: number | undefined;
  /** Their addresses as stored. With `listProviders`, absent only if the state did not open. */
  readonly providers?: readonly string[] | undefined;
}

/** The configuration rejects this plaintext state, so `init` failed, and the other CLI workspaces were never listed. */
export function hidesCliWorkspaces({ result, deployment }: StateProbe): boolean {
  return result === 'plaintext' && deployment.doubt?.about === 'backend';
}

export function isUnder({ key }: StateProbe, wanted: EncryptionKey | undefined): boolean {
  return key !== undefined && wanted !== undefined && keyAddress(key) === keyAddress(wanted);
}

/** Ciphertext that none of its workspace's keys opens. */
export function opensWithNoKey({ result, key }: Pick<StateProbe, 'result' | 'key'>): boolean {
  return result === 'other-key' && !key;
}

export function byWorkspace(probes: readonly StateProbe[]): (path: string) => readonly StateProbe[] {
  const groups = groupBy(probes, ({ deployment }) => deployment.workspace);
  return (path) => groups.get(path) ?? [];
}
