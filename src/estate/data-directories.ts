// Where `init` has put a workspace's modules and providers.
import { win32 } from 'node:path';
import { groupBy, memoize } from '../core/collections.js';
import { childOf, joinPath } from '../core/paths.js';
import type { Estate } from './estate.js';
import { cachedDirectoriesOf } from './terragrunt/cache.js';

const DEFAULT_NAME = '.terraform';

export interface DataDirectory {
  readonly path: string;
  /** As the engine was given it, and so as the paths in its records begin. */
  readonly name: string;
  /** Where the engine ran. */
  readonly runsIn: string;
  /** Equal for the copies in a Terragrunt cache, which keeps one for each place that the checkout has been at. */
  readonly rank: number;
  /** Other workspaces use it too, so it holds whatever the last of them installed. */
  readonly shared: boolean;
}

/** A path as an engine that runs in `directory` reads it. */
export function pathFrom(directory: string, written: string): string {
  // Windows's test takes the absolute paths of both kinds of system.
  return win32.isAbsolute(written) ? joinPath('', written) : joinPath(directory, written);
}

const usersOf = memoize(({ workspaces, dataDirectory = DEFAULT_NAME }: Estate) =>
  groupBy(workspaces, ({ path }) => pathFrom(path, dataDirectory)),
);

/**
 * Those that exist, the most telling first. `.terraform` follows `TF_DATA_DIR`, which people set in order to keep
 * tofu's downloads apart from those that Terraform has left.
 */
export function dataDirectoriesOf(estate: Estate, workspace: string): DataDirectory[] {
  const { tree, dataDirectory } = estate;
  const unit = estate.unitAt(workspace);
  const directories: DataDirectory[] = [];
  let rank = 0;
  for (const places of [unit ? cachedDirectoriesOf(tree, unit) : [], [workspace]]) {
    for (const name of dataDirectory === undefined ? [DEFAULT_NAME] : new Set([dataDirectory, DEFAULT_NAME])) {
      for (const runsIn of places) {
        const path = name === DEFAULT_NAME ? childOf(runsIn, name) : pathFrom(runsIn, name);
        if (!tree.exists(path)) continue;
        const shared = name !== DEFAULT_NAME && (usersOf(estate).get(path)?.length ?? 0) > 1;
        directories.push({ path, name, runsIn, rank, shared });
      }
      rank++;
    }
  }
  return directories;
}
