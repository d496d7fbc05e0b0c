// The place that a state leaves, on HCP or on an ordinary backend: reading it, locking it, and unlocking it again.
import { backendType } from '../../core/backends.js';
import { Refusal } from '../../core/errors.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { nameOfHcpWorkspace, type HcpAddress, type HcpLock, type HcpSettings } from '../../core/hcp.js';
import { lazySchema } from '../../core/lazy.js';
import { engineMessage } from '../../engine/engine-message.js';
import { holdLock, lockOn } from '../../engine/held-lock.js';
import { ifApplied, pullStored, type PulledState } from '../../engine/pulled-state.js';
import type { OpenSession } from '../../engine/runner.js';
import type { Session } from '../../engine/session.js';
import { stateOutlineOf } from '../../engine/state-outline.js';
import { route } from '../../hcp/api.js';
import { HcpLockHeld, type HcpClient } from '../../hcp/client.js';
import type { HcpEstate } from '../hcp/workspaces.js';
import { lockProblem, openPlace, requestFor, typeOf, type StatePlace } from './places.js';
import { moveRecordOf, updateRecord, type MoveIdentity } from './records.js';

/** Found and undefined where it is certain that there is no state yet. */
export type SourceState = Fact<PulledState | undefined>;

export interface StateSource {
  /** It takes no lock, and refuses a source that is known not to be lockable. */
  read(open: OpenSession): Promise<SourceState>;
  /**
   * Locks it, unless our lock is there, and lends what it holds then. A lock that can outlive its holder is recorded,
   * and stays until `unlock`. Any other ends with `use`.
   */
  whileLocked<T>(open: OpenSession, use: (state: PulledState | undefined) => Promise<Fact<T>>): Promise<Fact<T>>;
  /** Removes the recorded lock if it is there, and never another's. Gives whether it was there. */
  unlock(open: OpenSession): Promise<Fact<boolean>>;
}

export function sourceOf(hcp: HcpEstate, place: StatePlace, move: MoveIdentity): StateSource {
  const { root } = place.operation.opened.snapshot;
  const recorded: RecordedLock = {
    get: () => moveRecordOf(root, move).lock,
    set: (lock) => updateRecord(root, move, { lock }),
  };
  return move.from.hcp
    ? hostedSource(hcp, move.from.hcp, lockReasonOf(move), recorded)
    : ordinarySource(place, recorded);
}

interface RecordedLock {
  get(): string | undefined;
  set(lock: string | undefined): unknown;
}

/** Whoever meets the lock in HCP reads this. */
export function lockReasonOf({ to }: MoveIdentity): string {
  return `Moved to ${to.address} by tofu-migrate move-state`;
}

export function isLockOfMove(reason: string): boolean {
  return /^Moved to .+ by tofu-migrate move-state$/.test(reason);
}

const stateLinkSchema = lazySchema((z) =>
  z.object({ relationships: z.object({ 'current-state-version': z.object({ data: z.unknown() }).optional() }) }),
);

async function hostedState(client: HcpClient, workspace: HcpSettings): Promise<SourceState> {
  const name = nameOfHcpWorkspace(workspace);
  const state = await client.state(workspace);
  if (state.kind === 'unknown') return unknown(`Its state cannot be read: ${state.reason}.`);
  if (state.kind === 'found') {
    const chunks = [state.value.bytes];
    const outline = stateOutlineOf(chunks);
    return outline ? found({ ...outline, chunks }) : unknown(`The download of the state of ${name} is no state.`);
  }
  // A 404 also means forbidden. Only the workspace itself says whether it has a state.
  const own = await client.api.one(`the workspace ${name}`, route`workspaces/${workspace.id}`, stateLinkSchema());
  return valueOf(own)?.relationships['current-state-version']?.data === null
    ? found(undefined)
    : unknown(
        `${workspace.host} answered 404 for the state of ${name}, and does not say that there is none. A 404 also means forbidden: use a user or team token that may read state versions.`,
      );
}

function hostedSource(hcp: HcpEstate, address: HcpAddress, reason: string, recorded: RecordedLock): StateSource {
  // An older Terraform Enterprise does not give the reason back.
  const isOurs = (lock: HcpLock): boolean =>
    lock.reason === undefined ? recorded.get() !== undefined && lock.holder?.kind !== 'run' : lock.reason === reason;
  const withWorkspace = async <T>(use: (client: HcpClient, now: HcpSettings) => Promise<Fact<T>>): Promise<Fact<T>> => {
    const client = await hcp.connect(address);
    const now = client.kind === 'found' ? await client.value.settings(address.organization, address.name) : client;
    if (now.kind !== 'found' || client.kind !== 'found')
      return unknown(`Its HCP workspace cannot be read: ${now.kind === 'found' ? '' : now.reason}.`);
    try {
      return await use(client.value, now.value);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return unknown(error.message);
    }
  };
  const heldByAnother = (now: HcpSettings): Fact<never> | undefined => {
    if (!now.lock || isOurs(now.lock)) return undefined;
    const { reason: other = '' } = now.lock;
    return unknown(
      isLockOfMove(other)
        ? `${nameOfHcpWorkspace(now)} is locked for a move to another place (${other}). If that move was finished, take its changes, and do not unlock the old copy. If it was interrupted in this checkout, run this again once it is unlocked, which any run but a dry run does.`
        : new HcpLockHeld(now, now.lock).message,
    );
  };
  return {
    read: () => withWorkspace(async (client, now) => heldByAnother(now) ?? hostedState(client, now)),
    whileLocked: (_open, use) =>
      withWorkspace(async (client, now) => {
        const held = heldByAnother(now);
        if (held) return held;
        if (!now.lock) {
          // Before the request, whose answer may be lost.
          recorded.set(reason);
          await client.lock(now, reason).catch((error: unknown) => {
            if (error instanceof HcpLockHeld) recorded.set(undefined);
            throw error;
          });
        }
        const state = await hostedState(client, now);
        return state.kind === 'found' ? use(state.value) : state;
      }),
    unlock: () =>
      withWorkspace(async (client, now) => {
        const isThere = now.lock !== undefined && isOurs(now.lock);
        if (isThere) await client.unlock(now);
        recorded.set(undefined);
        return found(isThere);
      }),
  };
}

function ordinarySource(place: StatePlace, recorded: RecordedLock): StateSource {
  const { operation, engine, address } = place;
  const { programs, env } = operation.opened.invocation;
  const { selfReleasingLock, expiringLock } = backendType(typeOf(place));
  const stateIn = async (session: Session): Promise<SourceState> => {
    const state = ifApplied(await pullStored(session));
    return state.kind === 'absent' ? found(undefined) : state;
  };
  const read = async (open: OpenSession): Promise<SourceState> => {
    const state = await openPlace(open, place, false, async (session) => {
      const problem = lockProblem(place, session.backend);
      return problem === undefined ? stateIn(session) : unknown(problem);
    });
    return state.kind === 'absent' ? found(undefined) : state;
  };

  async function whileLocked<T>(
    open: OpenSession,
    use: (state: PulledState | undefined) => Promise<Fact<T>>,
  ): Promise<Fact<T>> {
    const outcome = await openPlace(open, place, true, async (session): Promise<Fact<T>> => {
      const lend = async (): Promise<Fact<T>> => {
        const state = await stateIn(session);
        return state.kind === 'found' ? use(state.value) : state;
      };
      const seen = await lockOn(session);
      if (seen.kind === 'unknown') return seen;
      if (seen.kind === 'found') {
        const isOurs = seen.value.id !== undefined && seen.value.id === recorded.get();
        return isOurs
          ? lend()
          : unknown(`${address} is locked. Wait for that work to end, and run again.\n${seen.value.advice}`);
      }
      const held = await holdLock(session, programs[engine], { ...env, ...(await requestFor(place)).env });
      if (held.kind !== 'found') return held;
      try {
        const ours = await lockOn(session);
        if (ours.kind !== 'found' && !operation.options.freeze)
          return unknown(`${address} could not be locked. Stop every runner, and pass --freeze.\n${ours.reason}`);
        const id = selfReleasingLock === undefined && !expiringLock ? valueOf(ours)?.id : undefined;
        recorded.set(id);
        if (id !== undefined) await held.value.leave();
        return await lend();
      } finally {
        await held.value.release();
      }
    });
    // Its CLI workspace does not exist, and locking would create it.
    return outcome.kind === 'absent' ? use(undefined) : outcome;
  }

  const unlock = (open: OpenSession): Promise<Fact<boolean>> =>
    openPlace(open, place, true, async (session) => {
      const [seen, id] = [await lockOn(session), recorded.get()];
      if (seen.kind === 'unknown') return seen;
      const isThere = id !== undefined && valueOf(seen)?.id === id;
      if (isThere) {
        const variables = engine === 'tofu' ? (session.deployment.backendVariables?.files ?? []) : [];
        const ran = await session.run(['force-unlock', '-force', ...variables.map((file) => `-var-file=${file}`), id]);
        if (!ran.ok) return unknown(`${engine} force-unlock ${id} failed:\n${engineMessage(ran)}`);
      }
      recorded.set(undefined);
      return found(isThere);
    });
  return { read, whileLocked, unlock };
}
