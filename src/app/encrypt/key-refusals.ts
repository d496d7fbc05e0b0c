// A plaintext state takes any passphrase, so the one that is about to encrypt it has to be checked in other ways.
import type { Finding } from '../../core/finding.js';
import { keyNameOf } from '../../state/key-source.js';
import { problemWithPassphrase } from '../../state/passphrase.js';
import { comesFrom, keysOf, passphraseInCode } from '../../steps/encryption/configuration.js';
import { about } from '../../steps/encryption/refusals.js';
import { stateNotReady, weakPassphrase } from '../../steps/encryption/rules.js';
import { holdingOf, type Access } from './access.js';
import type { Holding } from './keyring.js';
import type { Operation } from './operation.js';
import { byWorkspace, fitsNoKey, type Sighting } from './sighting.js';

/** `seen` are the states of all the accesses, and `due` those that are to be rewritten. */
export async function keyRefusals(
  operation: Operation,
  accesses: readonly Access[],
  seen: readonly Sighting[],
  due: readonly Sighting[],
): Promise<Finding[]> {
  const { given } = operation;
  const [sightingsOf, dueIn] = [byWorkspace(seen), byWorkspace(due)];
  const failedIn = new Map(
    accesses.flatMap(({ placement: { workspace }, expected }) =>
      expected && sightingsOf(workspace.path).some(fitsNoKey) ? [[expected.name, workspace.path] as const] : [],
    ),
  );
  // Hand-written keys share names such as "main", so one that has opened a state is known by its value too.
  const identityOf = ({ name, settings }: Holding): string => JSON.stringify([name, settings.passphrase]);
  const proved = new Set(
    accesses
      .flatMap((access) =>
        sightingsOf(access.placement.workspace.path).flatMap(({ key }) => holdingOf(access, key) ?? []),
      )
      .map(identityOf),
  );

  const refusalOf = async (access: Access): Promise<Finding | undefined> => {
    const { placement } = access;
    const refusal = (message: string): Finding => about(placement, stateNotReady, message);
    const holding = holdingOf(access, keysOf(placement.encryption?.state)[0]);
    if (holding?.missing !== undefined) return refusal(`Its states cannot be encrypted, because ${holding.missing}.`);
    const name = holding?.name ?? (given && keyNameOf(given)) ?? '';
    const other = failedIn.get(name);
    if (other !== undefined) {
      return refusal(
        `The key "${name}" does not open ${other}, which uses it too. Give the same passphrase, or another source for another key.`,
      );
    }
    if (!holding) return undefined;
    const inCode = holding.variable === undefined ? passphraseInCode(holding.key, placement.module) : undefined;
    if (inCode !== undefined && inCode !== holding.settings.passphrase) {
      return refusal('The key given is not the passphrase that stands in its code.');
    }
    // A key that is in use must stay usable: "encrypt rotate", the way to leave it, needs every state encrypted.
    return proved.has(identityOf(holding)) ? undefined : doubtAbout(operation, access, holding);
  };

  const rewriting = accesses.filter(({ placement }) => dueIn(placement.workspace.path).length > 0);
  return (await Promise.all(rewriting.map(refusalOf))).filter((refusal) => refusal !== undefined);
}

/** For a key that has opened no state. */
async function doubtAbout(
  { given, keyring }: Operation,
  { placement, expected }: Access,
  holding: Holding,
): Promise<Finding | undefined> {
  const { key, origin, settings } = holding;
  if (given && key === expected && key.source && !comesFrom(key, given)) {
    const same = (await keyring.fetch(key.source)).kind === 'found' && !(await keyring.differ(given, key.source));
    const message = `Its key comes from ${key.source.text}, and the one given is not known to be the same. Leave out --key, or use "encrypt rotate".`;
    if (!same) return about(placement, stateNotReady, message);
  }
  if (keyring.contradicts(holding)) {
    const message = `The environment of this shell gives tofu another passphrase for the key "${key.name}", and runners may have that one. Correct it, or unset it.`;
    return about(placement, stateNotReady, message);
  }
  if (origin === undefined || settings.passphrase === undefined) return undefined;
  const problem = problemWithPassphrase(String(settings.passphrase), origin);
  return problem === undefined ? undefined : about(placement, weakPassphrase, problem);
}
