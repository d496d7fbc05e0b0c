// Holds a state's lock. The engines have no command for that, but `plan` locks before it asks for a missing variable,
// and then waits. `console` would not do: Terraform 1.15 holds no lock while it waits there.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { engineMessage } from './engine-message.js';
import { cleanEnvironment, launchOf } from './programs.js';
import type { Session } from './session.js';
import { holderIn, LOCK_PROBE } from './state-lock.js';

export interface HeldLock {
  /** Ends the engine in good order, and so unlocks. The same happens if this process is killed. */
  release(): Promise<void>;
  /** Kills the engine, so that the lock stays, in a backend whose locks outlive their holders. */
  leave(): Promise<void>;
}

export interface SeenLock {
  /** Undefined where the backend does not say. */
  readonly id: string | undefined;
  /** Whose it is, and how to remove it. */
  readonly advice: string;
}

/** No answer can be a value of this type, so the plan never starts. */
const QUESTION = 'variable "tofu_migrate_lock" {\n  type = list(string)\n}\n';
const POLL_MILLISECONDS = 25;
const LONGEST_WAIT_MILLISECONDS = 120_000;

/** Absent when nobody holds the lock. Asking takes it for a moment. */
export async function lockOn(session: Session): Promise<Fact<SeenLock>> {
  const ran = await session.run(['state', 'replace-provider', ...LOCK_PROBE]);
  if (ran.ok) return absent('It is not locked.');
  const start = ran.stderr.search(/Error: Error acquiring the state lock/);
  const [advice, id] = [ran.stderr.slice(0, Math.max(0, start)).trim(), holderIn(ran.stderr)?.id];
  return id === undefined && advice === ''
    ? unknown(`${session.engine} cannot take the state's lock:\n${engineMessage(ran)}`)
    : found({ id, advice });
}

/** The session must be live, and stay open until the lock is released or left. */
export async function holdLock(session: Session, program: string, given: NodeJS.ProcessEnv): Promise<Fact<HeldLock>> {
  const { deployment, directory, engine, scratch } = session;
  fs.writeFileSync(join(directory, 'tofu_migrate_lock.tf'), QUESTION);
  const variables = deployment.variables.map((each) => each.split(/=(.*)/s, 2));
  const env = {
    ...cleanEnvironment(given),
    ...Object.fromEntries(variables.map(([name = '', value]) => [`TF_VAR_${name}`, value])),
    TF_INPUT: undefined,
  };
  const args = ['plan', '-input=true', '-no-color', ...deployment.varFiles.map((file) => `-var-file=${file}`)];
  const launch = launchOf(program, args, env);
  if (launch.kind !== 'found') return unknown(`${program} cannot be run: ${launch.reason}.`);
  // A file, because an engine that prints to a closed pipe dies without unlocking.
  const log = join(scratch, 'lock.log');
  const output = fs.openSync(log, 'w', 0o600);
  const child = spawn(launch.value.file, launch.value.args, {
    windowsVerbatimArguments: launch.value.windowsVerbatimArguments,
    cwd: directory,
    env,
    stdio: ['pipe', output, output],
    detached: process.platform !== 'win32',
  });
  fs.closeSync(output);
  const ended = new Promise<true>((resolve) => {
    for (const event of ['exit', 'error']) child.once(event, resolve.bind(undefined, true));
  });
  const end = async (kill: boolean): Promise<void> => {
    // The whole group, since a version manager's shim may stand between us and the engine.
    if (kill && child.pid !== undefined && child.exitCode === null)
      process.kill(process.platform === 'win32' ? child.pid : -child.pid, 'SIGKILL');
    if (kill) await ended;
    child.stdin?.destroy();
    await ended;
  };
  let waited = 0;
  for (; waited < LONGEST_WAIT_MILLISECONDS; waited += POLL_MILLISECONDS) {
    if (await Promise.race([ended, sleep(POLL_MILLISECONDS, false)])) break;
    if (fs.readFileSync(log, 'utf8').includes('Enter a value'))
      return found({ release: () => end(false), leave: () => end(true) });
  }
  await end(false);
  const stderr = session.unmask(fs.readFileSync(log, 'utf8'));
  const late = waited < LONGEST_WAIT_MILLISECONDS ? '' : ` within ${LONGEST_WAIT_MILLISECONDS / 1000} seconds`;
  return unknown(
    `${engine} could not lock the state${late}:\n${engineMessage({ ok: false, exitCode: 1, stdout: '', stderr })}`,
  );
}
