// The files as Terraform knew them.
import { loadContent, readJournals, type Journal } from '../../apply/journal.js';
import { undoableEntries } from '../../apply/rollback.js';
import { valueOf } from '../../core/fact.js';
import { nameOf } from '../../core/paths.js';
import { differencesFromCommit } from '../../engine/git-checkout.js';
import type { Replacements } from '../../engine/private-copy.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { lockFileOf } from '../../estate/workspace.js';
import { engineOfLock } from '../../plan/engines.js';
import type { Content } from '../../tree/change.js';
import { MOVE_STATE } from '../move-state/records.js';

/**
 * The runs, as far as their old files can still be planned. Those from before a `move-state` name a copy of the state
 * that is frozen, or a service that would start a run of its own.
 */
export function runsSinceMoves(root: string): Journal[] {
  return readJournals(root).flatMap((journal, at, all) => {
    if (journal.command === MOVE_STATE) return [];
    const moves = all.slice(at).filter(({ command }) => command === MOVE_STATE);
    const moved = new Set(moves.flatMap(undoableEntries).map(({ file }) => file));
    return { ...journal, entries: journal.entries.filter(({ file }) => !moved.has(file)) };
  });
}

/** Each file as it was before the first run that changed it and still stands. */
export function filesBeforeRuns(root: string): Replacements {
  const files = new Map<string, Content | undefined>();
  for (const journal of runsSinceMoves(root)) {
    for (const { file, before } of undoableEntries(journal)) {
      if (!files.has(file)) files.set(file, loadContent(root, journal, before));
    }
  }
  return files;
}

/** What git never had, such as a var file or an ignored lock, comes from the journal or stays as it is. */
export async function filesAtCommit(root: string, ref: string, env: NodeJS.ProcessEnv): Promise<Replacements> {
  const { changed, committed, untracked } = await differencesFromCommit(root, ref, env);
  const added = untracked.filter((file) => isConfigurationFile(nameOf(file)) && !committed.has(file));
  return new Map([
    ...[...filesBeforeRuns(root)].filter(([file]) => !committed.has(file)),
    ...added.map((file) => [file, undefined] as const),
    // Both engines must read the same state, even where it is committed. Packages are not copied.
    ...[...changed].filter(([file]) => !/\.tfstate$|(^|\/)node_modules\//.test(file)),
  ]);
}

const NO_OLD_FILES =
  'Its lock file is already for OpenTofu, and there is no record of the one before. Name a commit from before the migration with "verify --base", or use --tofu-only.';

/**
 * The workspaces whose old files hold OpenTofu's lock. With it, Terraform would take the newest of every provider, which
 * is not what it ever ran.
 */
export function lackingOldLock(
  { tree, workspaces }: Estate,
  paths: readonly string[],
  oldFiles: Replacements,
): Map<string, string> {
  const chosen = new Set(paths);
  const moved = workspaces.filter((workspace) => {
    if (!chosen.has(workspace.path)) return false;
    const path = tree.realPath(lockFileOf(workspace));
    const text = (oldFiles.has(path) ? oldFiles.get(path)?.bytes.toString() : valueOf(tree.read(path))?.text) ?? '';
    return engineOfLock(text) === 'opentofu' && text.includes('provider "');
  });
  return new Map(moved.map(({ path }) => [path, NO_OLD_FILES]));
}
