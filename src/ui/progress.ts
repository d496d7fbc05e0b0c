import type { Progress, ProgressEvent } from '../core/progress.js';
import { printable } from '../report/printable.js';
import { notice } from './terminal.js';

const QUIET_MILLISECONDS = 2000;

/** Describes events, with the time left once the pace is known. */
export function describer(): (event: ProgressEvent) => string {
  let began = Date.now();
  let last: { done: number; total: number } | undefined;
  return ({ message, done, total }) => {
    if (done === undefined || total === undefined) return message;
    // A new count begins, and the pace of the one before says nothing of it.
    if (last ? total !== last.total || done < last.done : done === 0) began = Date.now();
    last = { done, total };
    const seconds = Math.round((((Date.now() - began) / done) * (total - done)) / 1000);
    const left = seconds >= 120 ? `${Math.round(seconds / 60)} min` : `${seconds} s`;
    return `${message} (${done}/${total}${done > 0 && seconds >= 2 ? `, about ${left} left` : ''})`;
  };
}

/** A pseudo-terminal that was never sized reports 0. The spinner is drawn on stderr, and wrapped to the width of stdout. */
function canRedraw(): boolean {
  const { stdout, stderr, env } = process;
  const isSized = [stderr.columns, stderr.rows, stdout.columns].every((size) => size !== 0);
  return stderr.isTTY && isSized && !env.CI && env.TERM !== 'dumb';
}

/** Shows work on stderr: a live line in a terminal, and plain ones elsewhere, now and then or also at every stage. */
export async function withProgress<T>(
  title: string,
  work: (progress: Progress) => Promise<T>,
  plainLines: 'now and then' | 'every stage' = 'now and then',
  afterwards: 'keep' | 'clear' = 'keep',
): Promise<T> {
  const describe = describer();
  if (!canRedraw()) {
    let shown = Date.now();
    let stage: string | undefined;
    return work((event) => {
      const line = describe(event);
      const begins = plainLines === 'every stage' && event.total !== undefined && event.message !== stage;
      if (!begins && Date.now() - shown < QUIET_MILLISECONDS) return;
      [shown, stage] = [Date.now(), event.message];
      notice(line);
    });
  }
  const { showTask } = await import('./live-task.js');
  return showTask(title, afterwards === 'clear', (update) =>
    work((event) => {
      update(printable(describe(event)));
    }),
  );
}
