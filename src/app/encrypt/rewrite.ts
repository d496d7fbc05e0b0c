// Stores states again under their workspaces' first method: pull, back up, push with the next serial, prove.
import { groupBy } from '../../core/collections.js';
import { nameOfState } from '../../core/deployment.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { engineMessage } from '../../engine/engine-message.js';
import { pullOutline, pullStored } from '../../engine/pulled-state.js';
import type { Session, SessionRequest } from '../../engine/session.js';
import type { StateOutline } from '../../engine/state-outline.js';
import { wavesOf } from '../../plan/waves.js';
import { deliveredEnvironment, readingEnvironment, type KeyProviderValues } from '../../state/key-environment.js';
import { fingerprintOf, probeResultOf, probeWithMethod, withNextSerial, type ProbeResult } from '../../state/probe.js';
import { encrypts, isUnencrypted, keysOf } from '../../steps/encryption/read-block.js';
import { stateReadersOf } from '../../steps/encryption/state-readers.js';
import { withEngines } from '../deployments/engines.js';
import { backUp, originalOf, saveRecord } from './backups.js';
import type { EncryptOperation } from './operation.js';
import type { StateProbe } from './probe-states.js';
import { restoreIfTorn } from './recovery.js';
import { resolvedKeyOf, sealOf, type StateAccess } from './state-access.js';

const ATTEMPTS = 3;
const LOCK_TIMEOUT_SECONDS = 60;
const NEEDS_PLAIN_KEY =
  'A backup is made with the key_provider block alone; if that refers to anything else, give its key with --key.';
const LOCKED = /Error acquiring the state lock/;
const OVERTAKEN = /over\s+newer\s+state|same\s+serial/;

export interface Rewritten extends StateProbe {
  /** The backup, once the rewrite has been proved. Without one, `reason` says what went wrong. */
  readonly backup: string | undefined;
  /** The backend refused the state in its new form, and still has the old one. */
  readonly rejected?: boolean;
}

/** Readers go first, so that no plaintext state is left holding the outputs of an encrypted one. */
export function rewriteAll(
  operation: EncryptOperation,
  accesses: readonly StateAccess[],
  due: readonly StateProbe[],
): Promise<Rewritten[]> {
  if (due.length === 0) return Promise.resolve([]);
  const { opened, task } = operation;
  const byPath = new Map(accesses.map((access) => [access.config.workspace.path, access]));
  const stateReaders = stateReadersOf(opened);
  const workspaces = [...byPath.keys()];
  const reads = workspaces.flatMap((to) =>
    [...stateReaders.readersOf(to), ...stateReaders.dependantsOf(to)].map((from) => ({ from, to })),
  );
  const waves = wavesOf({ workspaces, reads, together: [], sharingEdits: [] });
  const levels = [...groupBy(due, ({ deployment }) => waves.get(deployment.workspace) ?? 0)].sort(([a], [b]) => a - b);
  return task('Rewriting states', (progress) =>
    withEngines(opened, progress, async (runner) => {
      const done: Rewritten[] = [];
      for (const [, level] of levels) {
        const outcomes = await runner.each(
          level,
          ({ deployment }) => nameOfState(deployment),
          async (before, open): Promise<Rewritten> => {
            const access = byPath.get(before.deployment.workspace);
            const outcome = access
              ? await open(before.deployment, liveRequest(access), (session) => rewrite(operation, access, session))
              : unknown('Its workspace is no longer there.');
            return outcome.kind === 'found'
              ? { ...before, ...outcome.value }
              : { ...before, result: 'unknown', key: undefined, reason: outcome.reason, backup: undefined };
          },
        );
        done.push(...outcomes);
      }
      return done;
    }),
  );
}

type RewriteOutcome = Pick<Rewritten, 'backup' | 'rejected'> & Partial<Pick<Rewritten, 'result' | 'key' | 'reason'>>;

/** A failure that left the state as it was. */
function untouched(reason: string): Fact<RewriteOutcome> {
  return found({ backup: undefined, reason });
}

/**
 * Each time it starts, the engine derives a key for saved plans and one for data sources, besides the state's. A
 * rewrite uses neither, so they are turned off for all but its first pull, which loads the configuration as it is written.
 */
function withoutOtherKeys({ config: { encryption } }: StateAccess): object {
  const unused = { method: 'method.unencrypted.tofu_migrate_unused' };
  // Enforcement cannot be lifted, and a block that has an unencrypted fallback is not enforced.
  const targets = {
    ...(encryption?.plan?.chain.some(isUnencrypted) && { plan: unused }),
    ...(encryption?.readers && { remote_state_data_sources: { default: unused } }),
  };
  return Object.keys(targets).length > 0 ? { method: { unencrypted: { tofu_migrate_unused: {} } }, ...targets } : {};
}

/** Terragrunt hands a session's environment to the unit's dependencies too, whose plans may be enforced. */
function liveRequest(access: StateAccess): SessionRequest {
  const rest = access.config.workspace.kind === 'terraform' ? withoutOtherKeys(access) : {};
  // The state has been probed, so `init` has none to create.
  return { ...access.request, live: true, env: readingEnvironment(access.resolvedKeys, rest), initEnv: undefined };
}

/** None beside a key whose block is in the code, since that may be chained to any other. */
function keysOnlyReading(access: StateAccess): readonly KeyProviderValues[] {
  const [writing] = access.config.encryption?.state?.chain ?? [];
  if (writing && isUnencrypted(writing)) return access.resolvedKeys;
  const own = resolvedKeyOf(access, writing?.key);
  return own && !own.key.block ? access.resolvedKeys.filter((key) => key !== own) : [];
}

async function rewrite(
  operation: EncryptOperation,
  access: StateAccess,
  session: Session,
): Promise<Fact<RewriteOutcome>> {
  const { opened, options } = operation;
  const { root } = opened.snapshot;
  const methodChain = access.config.encryption?.state;
  const [key] = keysOf(methodChain);
  const resolved = resolvedKeyOf(access, key);
  if (!resolved || resolved.missing !== undefined)
    return untouched(`It was left as it is, because ${resolved?.missing ?? 'no key is configured'}.`);
  const seal = sealOf(operation, access, resolved);
  const push = ['state', 'push', `-lock-timeout=${options.lockTimeout ?? LOCK_TIMEOUT_SECONDS}s`, '-'];
  const env = deliveredEnvironment(
    access.resolvedKeys,
    options.iterations,
    withoutOtherKeys(access),
    keysOnlyReading(access),
  );

  for (let attempt = 1; ; attempt++) {
    const before = await pullStored(session, access.request.env);
    if (before.kind !== 'found') return unknown(before.reason);
    const backup = await backUp(root, session.deployment, before.value, seal, session.localStateFile);
    if (backup.kind !== 'found') {
      const hint = seal.declaration === undefined ? '' : ` ${NEEDS_PLAIN_KEY}`;
      return untouched(`It was left as it is, because there is no backup of it.${hint}\n${backup.reason}`);
    }
    const { record, dropped } = backup.value;
    // The state's key is delivered as runners get it, so what is written is what they can read.
    const pushed = await session.run(push, { env, input: withNextSerial(before.value) });
    if (!pushed.ok && OVERTAKEN.test(pushed.stderr) && attempt < ATTEMPTS) continue;
    // Whoever holds the lock may be halfway through a write of their own.
    if (!pushed.ok && !LOCKED.test(pushed.stderr) && (await restoreIfTorn(root, record, seal))) {
      return unknown(
        `The write broke off, and the state file was restored from its backup. Run this again.\n${engineMessage(pushed)}`,
      );
    }

    const after = await storedAsWanted(access, session);
    const kept = `Its backup is ${record.file}.`;
    if (after.kind === 'opened' && sameContent(after.state, before.value, pushed.ok)) {
      saveRecord(root, { ...record, pending: false });
      const stored = encrypts(methodChain)
        ? ({ result: 'encrypted', key } as const)
        : ({ result: 'plaintext', key: undefined } as const);
      const loss = `OpenTofu does not know ${listOf(dropped.map((name) => `"${name}"`))}, and dropped that. The file as it was is kept in ${originalOf(record.file)}.`;
      return found({ ...stored, reason: dropped.length > 0 ? loss : undefined, backup: record.file });
    }
    if (pushed.ok) return unknown(`It was rewritten, but ${disproof(after)}. ${kept}`);
    if (after.kind === 'unknown' || after.kind === 'absent')
      return unknown(`tofu state push failed, and the state cannot be read now. ${kept}\n${engineMessage(pushed)}`);
    saveRecord(root, { ...record, pending: false });
    const rejected = !LOCKED.test(pushed.stderr) && !OVERTAKEN.test(pushed.stderr);
    const reason = `It was left as it is, because tofu state push failed:\n${engineMessage(pushed)}`;
    return found({ backup: undefined, rejected, reason });
  }
}

/** `opened` only if it is stored in the form that the first method writes. */
async function storedAsWanted(access: StateAccess, session: Session): Promise<ProbeResult> {
  const methodChain = access.config.encryption?.state;
  const method = methodChain?.chain.find(({ key }) => key)?.address ?? '';
  const probed = await probeWithMethod(session, access.resolvedKeys, method, withoutOtherKeys(access));
  if (encrypts(methodChain)) return probed;
  if (probed.kind === 'plaintext') return probeResultOf(await pullOutline(session));
  return probed.kind === 'opened' ? { kind: 'other-key' } : probed;
}

/** When our push was turned away, whoever wrote instead may have changed the content as well as the form. */
function sameContent(after: StateOutline, before: StateOutline, pushed: boolean): boolean {
  return pushed
    ? after.serial > before.serial && fingerprintOf(after) === fingerprintOf(before)
    : after.lineage === before.lineage;
}

function disproof(probed: ProbeResult): string {
  if (probed.kind === 'opened')
    return 'its content is not what was pushed; unless another run wrote it just now, restore it';
  if (probed.kind === 'unknown') return `the result cannot be read (${probed.reason})`;
  return {
    plaintext: 'it is plaintext',
    'other-key': 'it is not in the form that was asked for',
    absent: 'it is gone',
  }[probed.kind];
}
