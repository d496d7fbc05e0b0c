// Checks a key before it encrypts anything. A plaintext state cannot reveal a mistyped passphrase or a key that does
// not exist, so the evidence has to come from other states, from the record of the key's first use, or from the user.
import { groupBy } from '../../core/collections.js';
import type { Finding, Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { problemWithPassphrase } from '../../state/passphrase.js';
import { roundTrip } from '../../state/sealed-copy.js';
import {
  comesFrom,
  keyAddress,
  keysOf,
  passphraseInCode,
  type EncryptionKey,
} from '../../steps/encryption/read-block.js';
import { findingFor, weakPassphrase } from '../../steps/encryption/refusals.js';
import { encryptionConfigOf, type EncryptionConfig } from '../../steps/encryption/workspace-config.js';
import { fitsKeyRecord, keyRecordFile, wasGivenUp } from './key-records.js';
import type { ResolvedKey } from './keyring.js';
import type { EncryptOperation } from './operation.js';
import { byWorkspace, isUnder, opensWithNoKey, probeStates, stateNotReady, type StateProbe } from './probe-states.js';
import { accessTo, resolvedKeyOf, sealOf, withKey, type StateAccess } from './state-access.js';

export const unusableKey: Rule = {
  id: 'encryption-key-unusable',
  severity: 'error',
  title: 'The key cannot encrypt a state',
  reason: 'Every plan fails once the configuration names a key that does not exist or is disabled.',
  example: 'encrypt enable --key aws-kms:us-east-1/alias/typo --config-only',
  remedy: "Correct the key's name, or create the key.",
};

export const unprovedKey: Rule = {
  id: 'encryption-key-unproved',
  severity: 'error',
  title: 'Nothing shows that the passphrase is the right one',
  reason:
    'An unencrypted state cannot reveal a mistyped passphrase, and the states that could are out of reach or do not open with it.',
  example: 'encrypt enable --include dev, without credentials for the only state that is encrypted so far',
  remedy:
    'Run the command where those states can be read. If you know that the passphrase is right, pass --ignore encryption-key-unproved.',
};

export const notChecked: Rule = {
  id: 'encryption-not-checked',
  severity: 'warning',
  title: 'A key or a state was not checked',
  reason:
    'Whoever writes the configuration may lack access to the key or the states. If the key is wrong, or a state will not fit its backend, runs fail once the files are merged.',
  example: 'encrypt enable --key vault:secret/tofu#passphrase --config-only, without VAULT_ADDR',
  remedy: 'Before you merge, run the same command with --dry-run where the key and the states can be reached.',
};

/** A key that no state and no record has confirmed. */
export interface FirstUse {
  readonly key: ResolvedKey;
  readonly workspaces: readonly string[];
  /** Whether it comes from the environment, where a typing error would not show. The user has to confirm it. */
  readonly typed: boolean;
}

export interface KeyCheck {
  readonly findings: readonly Finding[];
  readonly firstUses: readonly FirstUse[];
}

/** A workspace, and the key that it is about to write with. */
interface KeyUse {
  readonly access: StateAccess;
  readonly key: ResolvedKey;
}

interface KeyProblem {
  readonly rule: Rule;
  readonly message: string;
}

export async function checkKeys(
  operation: EncryptOperation,
  accesses: readonly StateAccess[],
  probes: readonly StateProbe[],
  newKeyOf: (workspace: string) => EncryptionKey | undefined,
): Promise<KeyCheck> {
  const probesOf = byWorkspace(probes);
  const uses: KeyUse[] = [];
  for (const access of accesses) {
    const key = newKeyOf(pathOf(access));
    if (key)
      uses.push({
        access,
        key: resolvedKeyOf(access, key) ?? (await operation.keyring.resolve(key, access.config)),
      });
  }
  const [findings, firstUses]: [Finding[], FirstUse[]] = [[], []];
  // Hand-written keys share names such as "main", so a key is known by its value too.
  for (const group of groupBy(uses, ({ key }) => JSON.stringify([keyAddress(key), key.settings])).values()) {
    const pending = group.filter(({ access, key }) => {
      const own = probesOf(pathOf(access));
      // A workspace with a state that does not open is refused for that already.
      return !own.some(opensWithNoKey) && (own.length === 0 || !own.every((probe) => isUnder(probe, key.key)));
    });
    const [first] = pending;
    if (!first) continue;
    const { problem, isFirstUse } = await checkKey(operation, first, group, probesOf);
    for (const use of pending) {
      const found = contradictionInCode(use) ?? problem;
      if (found) findings.push(findingFor(use.access.config, found.rule, found.message));
    }
    const workspaces = pending.map(({ access }) => pathOf(access));
    if (isFirstUse) firstUses.push({ key: first.key, workspaces, typed: isTyped(first.key) });
  }
  return { findings, firstUses };
}

function pathOf({ config }: StateAccess): string {
  return config.workspace.path;
}

function isTyped({ origin, settings }: ResolvedKey): boolean {
  return settings.passphrase !== undefined && /^(env:|TF_)/.test(origin ?? '');
}

function contradictionInCode({ access, key: { key, variable, settings, missing } }: KeyUse): KeyProblem | undefined {
  const inCode = variable === undefined ? passphraseInCode(key, access.config.module) : undefined;
  return inCode === undefined || missing !== undefined || inCode === settings.passphrase
    ? undefined
    : { rule: stateNotReady, message: 'The key given is not the passphrase that stands in its code.' };
}

/** `group` are all the selected workspaces with this very key. */
async function checkKey(
  operation: EncryptOperation,
  use: KeyUse,
  group: readonly KeyUse[],
  probesOf: (workspace: string) => readonly StateProbe[],
): Promise<{ problem?: KeyProblem | undefined; isFirstUse?: boolean }> {
  const { opened, options } = operation;
  const { key } = use;
  if (key.missing !== undefined) {
    if (options.dryRun && options.generateKey) return {};
    return options.configOnly
      ? { problem: { rule: notChecked, message: `The key was not checked, because ${key.missing}.` } }
      : { problem: { rule: stateNotReady, message: `Its states cannot be encrypted, because ${key.missing}.` } };
  }
  const selected = group.map(({ access }) => access);
  const own = evidenceIn(selected, probesOf, key);
  if (key.settings.passphrase === undefined) return { problem: own.opens ? undefined : await tryKey(operation, use) };
  // The code holds this passphrase, so nobody can have mistyped it here.
  if (key.origin === undefined) return {};

  const others = otherUsersOf(operation, key, new Set(selected.map(pathOf)));
  const elsewhere = await askStates(operation, key, own.opens && !key.key.source ? [] : others);
  const opens = own.opens || elsewhere.opens;
  const [refusing] = [...own.refusing, ...(key.key.source ? elsewhere.refusing : [])];
  if (refusing !== undefined) {
    const message = `The key in ${key.origin} does not open ${refusing}, which uses it too. Give the same passphrase, or another source for another key.`;
    return { problem: { rule: stateNotReady, message } };
  }
  // A key that is in use must stay usable: "encrypt rotate", the way to leave it, needs every state encrypted.
  if (opens) return {};
  const problem = await doubtAbout(operation, use);
  if (problem) return { problem };

  const { root } = opened.snapshot;
  const configured = [...selected.map(({ config }) => config), ...others]
    .filter(({ encryption }) => keysOf(encryption?.state).some((each) => keyAddress(each) === keyAddress(key)))
    .map(({ workspace }) => workspace.path);
  const fits = configured.length > 0 || !wasGivenUp(root, key) ? await fitsKeyRecord(root, key) : undefined;
  if (fits !== undefined) return { problem: fits ? undefined : { rule: stateNotReady, message: notAsRecorded(key) } };

  const unreached = [...own.unreached.filter((path) => configured.includes(path)), ...elsewhere.unreached];
  const silent = [...elsewhere.refusing, ...unreached];
  if (silent.length === 0 || !isTyped(key) || opened.settings.ignore.includes(unprovedKey.id))
    return { isFirstUse: true };
  const cause =
    elsewhere.refusing.length > 0
      ? `It does not open ${listOf(elsewhere.refusing)}, where a key has the same name`
      : `The states of ${listOf(unreached)} may be under this key, and cannot be read from here`;
  const doubt = `Nothing shows that the passphrase in ${key.origin} is right. ${cause}.`;
  // This is no first use: its record would vouch for the passphrase when a later run rewrites states.
  if (options.configOnly) return { problem: { rule: notChecked, message: doubt } };
  const message = `${doubt} If you are sure of it, pass --ignore ${unprovedKey.id}.`;
  return { problem: { rule: unprovedKey, message } };
}

export function notAsRecorded(key: ResolvedKey): string {
  return `The passphrase in ${key.origin ?? ''} is not the one that the key "${key.name}" was set up with, and runners may have that one. Correct it. If no runner and no state has the first one any more, delete ${keyRecordFile(key)}.`;
}

/** What the states of some workspaces say about a passphrase. */
interface KeyEvidence {
  readonly opens: boolean;
  /** The workspaces with a state that none of their keys opens. */
  readonly refusing: readonly string[];
  readonly unreached: readonly string[];
}

function evidenceIn(
  accesses: readonly StateAccess[],
  probesOf: (workspace: string) => readonly StateProbe[],
  key: ResolvedKey,
): KeyEvidence {
  const where = (test: (probe: StateProbe, access: StateAccess) => boolean): string[] =>
    accesses.filter((access) => probesOf(pathOf(access)).some((probe) => test(probe, access))).map(pathOf);
  const hasEveryKey = (access: StateAccess): boolean => {
    const keys = keysOf(access.config.encryption?.state);
    return keys.some((each) => isSameKey(each, key)) && keys.every((each) => !resolvedKeyOf(access, each)?.missing);
  };
  return {
    opens:
      where(
        (probe, access) =>
          resolvedKeyOf(access, probe.key)?.settings.passphrase === key.settings.passphrase &&
          probe.key !== undefined &&
          isSameKey(probe.key, key),
      ).length > 0,
    refusing: where((probe, access) => opensWithNoKey(probe) && hasEveryKey(access)),
    unreached: where((probe, access) => probe.result === 'unknown' || (opensWithNoKey(probe) && !hasEveryKey(access))),
  };
}

/** A runner has one value for each name, and reads one value from each source. */
function isSameKey(candidate: EncryptionKey, { key }: ResolvedKey): boolean {
  return keyAddress(candidate) === keyAddress(key) || (key.source !== undefined && comesFrom(candidate, key.source));
}

/** The workspaces beyond `known` whose states may be under this key: any apply there may have encrypted one. */
export function otherUsersOf(
  { opened: { estate } }: EncryptOperation,
  key: ResolvedKey,
  known: ReadonlySet<string>,
): EncryptionConfig[] {
  return estate.workspaces
    .filter(({ path }) => !known.has(path))
    .map((workspace) => encryptionConfigOf(estate, workspace))
    .filter(({ encryption, module }) =>
      keysOf(encryption?.state).some((each) => isSameKey(each, key) && passphraseInCode(each, module) === undefined),
    );
}

/** Probes the states of these workspaces with this passphrase. */
export async function askStates(
  operation: EncryptOperation,
  key: ResolvedKey,
  configs: readonly EncryptionConfig[],
): Promise<KeyEvidence> {
  const accesses = await Promise.all(
    configs.map(async (config) => withKey(operation, await accessTo(operation, config, new Map()), key)),
  );
  return evidenceIn(accesses, byWorkspace(await probeStates(operation, accesses)), key);
}

/** For a passphrase that has opened no state. */
async function doubtAbout(
  { given, keyring }: EncryptOperation,
  { key: resolved }: KeyUse,
): Promise<KeyProblem | undefined> {
  const { key, origin = '', settings } = resolved;
  if (given?.text === origin && key.source && !comesFrom(key, given)) {
    const same = (await keyring.fetch(key.source)).kind === 'found' && !(await keyring.differ(given, key.source));
    const message = `Its key comes from ${key.source.text}, and the one given is not known to be the same. Leave out --key, or use "encrypt rotate".`;
    if (!same) return { rule: stateNotReady, message };
  }
  if (keyring.contradicts(resolved)) {
    const message = `The environment of this shell gives tofu another passphrase for the key "${key.name}", and runners may have that one. Correct it, or unset it.`;
    return { rule: stateNotReady, message };
  }
  const problem = problemWithPassphrase(String(settings.passphrase), origin);
  return problem === undefined ? undefined : { rule: weakPassphrase, message: problem };
}

/** What AWS, Google, Azure and a transit engine answer for a key that is missing or cannot be used at all. */
const NO_SUCH_KEY =
  /NotFoundException|DisabledException|KMSInvalidState|InvalidKeyUsage|code = (NotFound|FailedPrecondition)|KeyNotFound|KeyDisabled|encryption key not found|no handler for route/;

/** For a key that tofu fetches itself, as from a KMS. */
async function tryKey(operation: EncryptOperation, { access, key }: KeyUse): Promise<KeyProblem | undefined> {
  const tried = await roundTrip(sealOf(operation, access, key));
  if (tried.kind === 'found') return undefined;
  const name = key.origin ?? `"${key.name}"`;
  const said = tried.reason.replace(/\s+/g, ' ');
  if (NO_SUCH_KEY.test(said) || !operation.options.configOnly)
    return { rule: unusableKey, message: `The key ${name} cannot encrypt a scratch state. tofu said: ${said}` };
  return {
    rule: notChecked,
    message: `The key ${name} was not checked, because it cannot be used from here. tofu said: ${said}`,
  };
}
