const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/**
 * For work that writes files, whose user must still learn what was written. Ctrl-C or a termination only aborts `stop`.
 * The command then goes on to its report, and the process ends by that signal afterwards, so that a calling script stops.
 */
export async function withInterruptsHeld<T>(work: (stop: AbortSignal) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  const release = (): void => {
    for (const signal of SIGNALS) process.off(signal, hold);
  };
  const hold = (signal: NodeJS.Signals): void => {
    if (stop.signal.aborted) return;
    stop.abort();
    process.once('exit', () => {
      release();
      process.kill(process.pid, signal);
    });
  };
  for (const signal of SIGNALS) process.on(signal, hold);
  try {
    return await work(stop.signal);
  } finally {
    if (!stop.signal.aborted) release();
  }
}
