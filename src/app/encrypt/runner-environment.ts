// All that tofu needs in its environment to open the selected workspaces' states.
import { isDeepStrictEqual } from 'node:util';
import { Refusal, UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { atLeast } from '../../core/version.js';
import { installedVersion } from '../../engine/version.js';
import { deliveredEnvironment } from '../../state/key-environment.js';
import type { KeySource } from '../../state/key-source.js';
import { comesFrom, keyAddress, keysOf, type Key } from '../../steps/encryption/configuration.js';
import { NO_KEY } from '../../steps/encryption/index.js';
import { keyFor, variableFor } from '../../steps/encryption/layout.js';
import type { Placement } from '../../steps/encryption/placement.js';
import { OLDEST_TARGET } from '../../steps/encryption/refusals.js';
import { accessTo, bindingOf, holdingsOf, type Bindings } from './access.js';
import type { Holding } from './keyring.js';
import { selectedIn, type Operation } from './operation.js';
import { survey } from './survey.js';
import { firstSourceOf, likelyEncrypted, lockedOut, onePerSource } from './witnesses.js';

/** Undefined when the source is a key that no file names yet: runners need it before those files are merged. */
async function keyStoodFor(
  { keyring }: Operation,
  given: KeySource,
  selected: readonly Placement[],
): Promise<Key | undefined> {
  const recorded = selected.flatMap(({ encryption }) => encryption?.keys ?? []).find((key) => comesFrom(key, given));
  if (recorded) return recorded;
  const firsts = new Map(
    selected.flatMap(({ encryption }) => keysOf(encryption?.state).slice(0, 1)).map((key) => [key.name, key]),
  );
  const [only, ...others] = firsts.values();
  if (others.length > 0) {
    throw new UsageError(
      `The selected workspaces use several keys (${listOf([...firsts.keys()])}), and ${given.text} could be any. Choose with --include, or leave out --key.`,
    );
  }
  return only?.source && (await keyring.differ(given, only.source)) ? undefined : only;
}

/** A value that is stored for runners replaces what may be the last copy of the right one. Without tofu it is not tried. */
async function refuseChangedKeys(
  operation: Operation,
  selected: readonly Placement[],
  bindings: Bindings,
): Promise<void> {
  const { programs, env, path } = operation.opened.invocation;
  const witnesses = onePerSource(likelyEncrypted(operation, selected));
  const version = witnesses.length > 0 ? valueOf(await installedVersion('tofu', programs.tofu, env, path)) : undefined;
  if (version === undefined || !atLeast(version, OLDEST_TARGET)) return;
  const accesses = await Promise.all(witnesses.map((placement) => accessTo(operation, placement, bindings)));
  const [shut] = lockedOut(accesses, await survey(operation, accesses));
  if (!shut) return;
  throw new Refusal(
    `Nothing was printed, because the key "${shut.expected?.name ?? ''}" does not open ${shut.placement.workspace.path}. If the value in ${firstSourceOf(shut.placement) ?? ''} has changed, put the old one back; "encrypt rotate" moves to a new one.`,
  );
}

/** An environment has room for one value under each name, and the other workspace would be locked out. */
function refuseTwoValues(first: Holding | undefined, second: Holding): void {
  if (first?.origin === undefined || second.origin === undefined) return;
  if (isDeepStrictEqual(first.settings, second.settings)) return;
  throw new UsageError(
    `The selected workspaces have two keys named "${second.name}", from ${first.origin} and ${second.origin}, and one environment cannot hold both. Choose with --include.`,
  );
}

export async function runnerEnvironment(operation: Operation, forStore: boolean): Promise<Record<string, string>> {
  const { opened, keyring, given, options } = operation;
  const selected = selectedIn(operation);
  if (given) await keyring.requireSound(given);
  const known = given && (await keyStoodFor(operation, given, selected));
  const holdings = new Map<string, Holding>();
  for (const placement of selected) {
    for (const holding of await holdingsOf(opened.estate, keyring, placement, bindingOf(given, known))) {
      // One key may reach some workspaces through a variable and others through TF_ENCRYPTION.
      const slot = [keyAddress(holding), holding.declared, holding.variable].join();
      refuseTwoValues(holdings.get(slot), holding);
      holdings.set(slot, holding);
    }
  }
  if (given && !known) {
    const key = keyFor(given);
    const declared = opened.settings.keyDelivery === 'variable';
    holdings.set(keyAddress(key), {
      ...(await keyring.hold(key, { module: undefined }, given)),
      declared,
      variable: declared ? variableFor(key) : undefined,
    });
  }
  if (holdings.size === 0) throw new UsageError(NO_KEY);
  const missing = [...holdings.values()].find((holding) => holding.missing !== undefined)?.missing;
  if (missing !== undefined) throw new Refusal(`Nothing was printed, because ${missing}.`);
  if (forStore) await refuseChangedKeys(operation, selected, bindingOf(given, known));
  const env = deliveredEnvironment(
    [...holdings.values()].sort((a, b) => Number(b.declared) - Number(a.declared)),
    options.iterations,
  );
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
  );
}
