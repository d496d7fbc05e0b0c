// Replaces files' content by renaming. A file always holds either its old or its new content, so a repeat is safe.
import fs from 'node:fs';
import { dirname } from 'node:path';
import { sameContent, type Content } from '../tree/change.js';
import { clearStaged, commitStaged, flushAll, projectPath, readContent, stage, stagedPath } from './disk.js';

export interface Swap {
  readonly file: string;
  readonly from: Content | undefined;
  readonly to: Content | undefined;
}

export function reversed({ file, from, to }: Swap): Swap {
  return { file, from: to, to: from };
}

/** The files that hold neither the old nor the new content: someone has edited them. */
export function editedElsewhere(root: string, swaps: readonly Swap[]): string[] {
  return swaps.flatMap(({ file, from, to }) => {
    const current = readContent(projectPath(root, file));
    return sameContent(current, from) || sameContent(current, to) ? [] : [file];
  });
}

/** The files that do not hold what their swap starts from. */
export function notAtStart(root: string, swaps: readonly Omit<Swap, 'to'>[]): string[] {
  return swaps.flatMap(({ file, from }) => (sameContent(readContent(projectPath(root, file)), from) ? [] : [file]));
}

/**
 * Writes everything beside its place first, so that a full disk is met before any file has changed. `onSwapped` is
 * called for each file that this call really changes.
 */
export async function swapFiles(root: string, swaps: readonly Swap[], onSwapped?: (swap: Swap) => void): Promise<void> {
  const all = swaps.map((swap) => ({ ...swap, path: projectPath(root, swap.file) }));
  const due = all.filter(({ path, to }) => !sameContent(readContent(path), to));
  for (const { path, to } of all) clearStaged(path, to);
  const staged = new Set<string>();
  try {
    for (const { path, to } of due) {
      if (!to) continue;
      staged.add(path);
      stage(path, to, false);
    }
    await flushAll(due.filter(({ to }) => to && !to.link).map(({ path }) => stagedPath(path)));
    for (const swap of due) {
      const { file, path, from, to } = swap;
      // Staging a large estate takes seconds, in which an editor or git may have written the file.
      if (!sameContent(readContent(path), from)) throw new Error(`another program changed ${file} meanwhile`);
      if (to) commitStaged(path);
      else fs.unlinkSync(path);
      staged.delete(path);
      onSwapped?.(swap);
    }
    await flushAll(new Set(due.map(({ path }) => dirname(path))));
  } finally {
    for (const path of staged) fs.rmSync(stagedPath(path), { force: true });
  }
}
