import { STOP_SIGNALS } from '../engine/subprocess.js';

/** Lets `work` finish before Ctrl-C, a termination or a closed terminal takes effect. */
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
    // Windows reports a closed console as SIGHUP, but cannot send one.
    if (received)
      process.kill(process.pid, process.platform === 'win32' && received === 'SIGHUP' ? 'SIGTERM' : received);
  }
}
