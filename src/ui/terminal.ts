import { UsageError } from '../core/errors.js';
import { printable } from '../report/printable.js';

export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Refuses to go on when a question is due and nobody can answer it. */
export function requireTerminal(alternatives = '--yes to go ahead, or --dry-run to look first'): void {
  if (!canAsk()) throw new UsageError(`There is no terminal to ask questions in. Pass ${alternatives}.`);
}

/** A line for the person watching. Results go to stdout; this does not. */
export function notice(message: string): void {
  process.stderr.write(`${printable(message)}\n`);
}

const noticed = new Set<string>();

/** For remarks on an estate, which some commands open again after they have changed it. */
export function noticeOnce(message: string): void {
  if (!noticed.has(message)) notice(message);
  noticed.add(message);
}
