// The backup of a state that moves. It is always ciphertext: under the workspace's key, or else under one of this user's.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { ownDirectory } from '../../apply/disk.js';
import { homeOf, setting } from '../../core/environment.js';
import { messageOf } from '../../core/errors.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { makeDirectory } from '../../core/make-directory.js';
import type { PulledState } from '../../engine/pulled-state.js';
import { LEAST_ITERATIONS } from '../../state/key-environment.js';
import { writeSealedCopy, type Seal } from '../../state/sealed-copy.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';
import { resolvedKeyOf, sealOf } from '../encrypt/state-access.js';
import { accessOf, type StatePlace } from './places.js';
import { nameOfMove, type MoveIdentity } from './records.js';

const FOLDER = 'sealed';

/** Outside the estate, so that a copy of the checkout gives no state away, and outside the cache, which may be cleared. */
export function backupKeyFile(env: NodeJS.ProcessEnv): string {
  return join(setting(env, 'XDG_STATE_HOME') ?? join(homeOf(env), '.local', 'state'), 'tofu-migrate', 'backup.key');
}

function ownPassphrase(env: NodeJS.ProcessEnv): string {
  const file = backupKeyFile(env);
  if (!fs.statSync(file, { throwIfNoEntry: false })?.size) {
    makeDirectory(dirname(file), 0o700);
    fs.appendFileSync(file, randomBytes(32).toString('hex'), { mode: 0o600, flush: true });
  }
  return fs.readFileSync(file, 'utf8').trim();
}

async function sealFor(destination: StatePlace): Promise<Seal> {
  const { operation } = destination;
  const access = await accessOf(destination);
  const resolved = access && resolvedKeyOf(access, access.expected);
  if (access && resolved && resolved.missing === undefined) return sealOf(operation, access, resolved);
  const { programs, env } = operation.opened.invocation;
  const settings = { passphrase: ownPassphrase(env) };
  const key = { type: 'pbkdf2', name: 'backup', settings, declared: false, variable: undefined };
  return { tofu: programs.tofu, env, key, declaration: undefined, iterations: LEAST_ITERATIONS };
}

/** Gives its path in the estate, once it has been read back. */
export async function backUpMovingState(
  destination: StatePlace,
  move: MoveIdentity,
  state: PulledState,
): Promise<Fact<string>> {
  const name = `moved-${nameOfMove(move)}.tfstate`;
  let reason: string;
  try {
    const path = join(ownDirectory(destination.operation.opened.snapshot.root, FOLDER), name);
    const written = await writeSealedCopy(await sealFor(destination), path, state);
    if (written.kind === 'found') return found(`${OWN_DIRECTORY}/${FOLDER}/${name}`);
    reason = written.reason;
  } catch (error) {
    reason = messageOf(error);
  }
  return unknown(`Its state was not copied, because the backup failed:\n${reason}`);
}
