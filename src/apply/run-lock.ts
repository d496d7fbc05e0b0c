// Each run announces itself with a file of its own and then looks for others, so no run ever removes a live claim.
import fs from 'node:fs';
import { join } from 'node:path';
import { messageOf, Refusal } from '../core/errors.js';
import { ownMark, processMarked } from '../engine/process-mark.js';
import { OWN_DIRECTORY } from '../tree/walk.js';
import { ownDirectory, ownEntries } from './disk.js';

const FOLDER = 'locks';

interface Claim {
  readonly file: string;
  readonly owner: string;
  readonly isStale: boolean;
}

const held = new Set<string>();

function otherClaims(root: string): Claim[] {
  return ownEntries(root, FOLDER).flatMap((name) => {
    const marked = name === ownMark() ? undefined : processMarked(name);
    if (!marked) return [];
    const { pid, host, state } = marked;
    // A claim with our own number was left by a process that had it before us.
    const isStale = state === 'ended' || (state === 'running' && pid === process.pid);
    return [{ file: join(root, OWN_DIRECTORY, FOLDER, name), owner: `process ${pid} on ${host}`, isStale }];
  });
}

/** The claims of other runs that may be alive. One from another machine or container cannot be checked, so it counts. */
export function otherRuns(root: string): Claim[] {
  return otherClaims(root).filter(({ isStale }) => !isStale);
}

function claim(root: string): string {
  try {
    const file = join(ownDirectory(root, FOLDER), ownMark());
    fs.rmSync(file, { force: true });
    fs.writeFileSync(file, '', { flag: 'wx', mode: 0o600 });
    return file;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(`Cannot write to ${join(root, OWN_DIRECTORY)}: ${messageOf(error)}. Nothing was changed.`);
  }
}

function release(file: string): void {
  try {
    fs.rmSync(file, { force: true });
  } catch {
    // The claim of a process that has ended stops nobody, so this must not hide how the work went.
  }
}

/** Does `work` as the only writer in the estate. Calls may nest. */
export async function withRunLock<T>(root: string, work: () => T | Promise<T>): Promise<T> {
  if (held.has(root)) return work();
  const file = claim(root);
  held.add(root);
  try {
    const others = otherClaims(root);
    const live = others.find(({ isStale }) => !isStale);
    if (live) {
      throw new Refusal(
        `Another tofu-migrate (${live.owner}) is changing this estate. Wait for it, or delete ${live.file} if it is gone.`,
      );
    }
    // Their process numbers will be given out again.
    for (const stale of others) release(stale.file);
    return await work();
  } finally {
    held.delete(root);
    release(file);
  }
}
