// Which key each workspace moves from and to, and what its files say at each stage.
import { UsageError } from '../../core/errors.js';
import { keyNameOf, type KeySource } from '../../state/key-source.js';
import {
  comesFrom,
  encrypts,
  keysOf,
  unencryptedLast,
  type Key,
  type Method,
  type Protection,
} from '../../steps/encryption/configuration.js';
import { keyFor, methodFor } from '../../steps/encryption/layout.js';
import type { Placement } from '../../steps/encryption/placement.js';
import { changing } from '../../steps/encryption/proposal.js';
import type { Intent } from '../../steps/encryption/reconcile.js';
import { bindingOf, keyMeantBy, type Bindings } from './access.js';

export interface Rotation {
  readonly placement: Placement;
  readonly from: Key | undefined;
  readonly to: Key;
  /** What the new key does in the files as they are. */
  readonly stage: 'absent' | 'reads' | 'writes';
  readonly bindings: Bindings;
}

function stateKeysOf({ encryption }: Placement): Key[] {
  return keysOf(encryption?.state);
}

/**
 * People keep the current key in one variable and move the old one out of it, so a source may name several in turn.
 * Keys that only read other states do not count: a reader's own state should get the name that its producer's got.
 */
function unusedName(source: KeySource, placements: readonly Placement[]): string {
  const base = keyNameOf(source);
  const names = placements.flatMap(stateKeysOf).map(({ name }) => name);
  const turns = names.filter((name) => name.startsWith(base)).map((name) => Number(name.slice(base.length + 1) || 1));
  return turns.length === 0 ? base : `${base}_${Math.max(...turns) + 1}`;
}

/** A workspace that has finished this rotation is left out. `given` is where the old key is now. */
export function rotationsOf(
  encrypting: readonly Placement[],
  source: KeySource,
  given: KeySource | undefined,
): Rotation[] {
  const hasFinished = (placement: Placement): boolean =>
    !given && stateKeysOf(placement).length > 0 && stateKeysOf(placement).every((key) => comesFrom(key, source));
  const due = encrypting.filter((placement) => !hasFinished(placement));
  if (due.length === 0 || given?.text === source.text) {
    throw new UsageError(
      `${source.text} is the current key. Keep the new one in a place of its own: the old one is still needed. Name that with --key.`,
    );
  }
  const newKeyIn = (placement: Placement): Key | undefined => {
    const keys = stateKeysOf(placement);
    return keys.length > 1 ? keys.find((key) => comesFrom(key, source)) : undefined;
  };
  const fresh = keyFor(source, due.map(newKeyIn).find((key) => key)?.name ?? unusedName(source, due));
  return due.map((placement) => {
    const [keys, named] = [stateKeysOf(placement), newKeyIn(placement)];
    const from = keyMeantBy(
      given,
      keys.filter((key) => key !== named),
    );
    const to = named ?? fresh;
    const stage = !named ? 'absent' : named === keys[0] ? 'writes' : 'reads';
    return { placement, from, to, stage, bindings: bindingOf(given, from).set(to.name, source) };
  });
}

/** With `fallbackOnly` the new key goes behind the old ones, unless it writes already. */
export function intentOf(
  { placement, from, to, stage }: Rotation,
  given: KeySource | undefined,
  fallbackOnly: boolean,
): Intent {
  const isNew = ({ key }: Method): boolean => key?.name === to.name;
  const upcoming = fallbackOnly && stage !== 'writes';
  const method = { ...(placement.encryption?.methods.find(isNew) ?? methodFor(to)), key: { ...to, upcoming } };
  // The old key's source is recorded again, since the user may have moved it. A key that was next before is given up.
  const asOld = ({ address, key }: Method): Method => ({
    address,
    key: key && { ...key, upcoming: false, source: (key === from ? given : undefined) ?? key.source },
  });
  return changing(placement, (current): Protection => {
    if (!encrypts(current)) return current;
    const others = current.chain.filter((each) => !isNew(each)).map(asOld);
    return { ...current, chain: upcoming ? unencryptedLast([...others, method]) : [method, ...others] };
  });
}
