// Delays Ctrl-C and other signals while files are being written, and until the user has been told what was written.
import { Refusal } from '../core/errors.js';
import { STOP_SIGNALS } from './subprocess.js';

// SIGHUP is not held until the report, because with the terminal closed nobody would read it.
const HELD_SIGNALS = ['SIGINT', 'SIGTERM'] as const;

let held = false;

/** Whether a signal is being held, so that no further work should begin. */
export function wasInterrupted(): boolean {
  return held;
}

export function stopIfInterrupted(): void {
  if (held) throw new Refusal('Interrupted.');
}

/**
 * Holds Ctrl-C or a termination until the command has printed its report, so that the user learns what was written.
 * The process then ends by that signal, so that a calling script stops too.
 */
export async function withInterruptsHeld<T>(work: () => Promise<T>): Promise<T> {
  let holding = false;
  const hold = (signal: NodeJS.Signals): void => {
    if (held) return;
    held = holding = true;
    process.once('exit', () => {
      // The prompts leave listeners too, and any would swallow it.
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    });
  };
  for (const signal of HELD_SIGNALS) process.on(signal, hold);
  return work().finally(() => {
    if (!holding) for (const signal of HELD_SIGNALS) process.off(signal, hold);
  });
}

/** Holds any stop signal, a closed terminal included, only until `work` ends. It keeps a set of writes together. */
export async function uninterrupted<T>(work: () => Promise<T>): Promise<T> {
  let received: NodeJS.Signals | undefined;
  const defer = (signal: NodeJS.Signals): void => {
    received = signal;
  };
  for (const signal of STOP_SIGNALS) process.on(signal, defer);
  try {
    return await work();
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, defer);
    if (received) raise(received);
  }
}

/** On Windows `kill` ends the process without calling its listeners, and cannot send the SIGHUP of a closed console. */
function raise(signal: NodeJS.Signals): void {
  if (process.platform !== 'win32') process.kill(process.pid, signal);
  else if (!process.emit(signal, signal)) process.kill(process.pid, 'SIGTERM');
}
