// Tells units from the root and shared files that are named like them.
import { compareText, remember } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import type { Tree } from '../../tree/tree.js';
import { isConfigurationFile } from '../module.js';
import { LOCK_FILE } from '../workspace.js';
import { includeBlocksOf } from './config-file.js';
import { UNIT_FILES } from './functions.js';
import { generatedTextParser } from './generated-files.js';
import { readUnit, type UnitLocation } from './read-unit.js';
import { expandStacks, STACK_FILE, type Stacks } from './stacks.js';
import type { Unit } from './unit.js';

export interface FoundUnits {
  /** Sorted by path. */
  readonly units: readonly Unit[];
  readonly stacks: Pick<Stacks, 'unread' | 'broken' | 'copied'>;
  /** Gives a reader for a tree with edits. A unit whose files are the same is the same object. */
  over(tree: Tree): (path: string) => Unit | undefined;
}

export function findUnits(tree: Tree): FoundUnits {
  const named = tree.files.filter((path) => path.includes('terragrunt.'));
  const stacks = expandStacks(
    tree,
    named.filter((path) => nameOf(path) === STACK_FILE),
  );
  const locations = new Map<string, UnitLocation>();
  // Sorted, so the JSON file, which Terragrunt prefers, comes last.
  for (const file of named.filter((path) => UNIT_FILES.includes(nameOf(path)) && !stacks.copied.has(path))) {
    locations.set(directoryOf(file), { path: directoryOf(file), file, stack: undefined });
  }
  for (const location of stacks.units) locations.set(location.path, location);

  const parseGenerated = generatedTextParser();
  const candidates = [...locations.values()].map((location) => readUnit(tree, location, parseGenerated));
  const shared = new Set(candidates.flatMap(({ file, reads }) => [...reads.keys()].filter((path) => path !== file)));
  const included = new Set(candidates.flatMap(({ includes }) => includes));
  const isUnit = (unit: Unit): boolean => {
    if (unit.stack !== undefined || tree.filesIn(unit.path).some(isConfigurationFile)) return true;
    const troubled = unit.problems.length > 0 && unit.documents.some(({ body }) => includeBlocksOf(body).length > 0);
    // An included file that has an include of its own may be one half of a cycle, which must be reported.
    if (included.has(unit.file)) return troubled;
    if (unit.source !== undefined || unit.includes.length > 0) return true;
    // Its `generate` blocks may write all of its configuration.
    const wasRun = unit.generations.length > 0 && tree.exists(childOf(unit.path, LOCK_FILE));
    return wasRun || ((troubled || unit.broken.length > 0) && !shared.has(unit.file));
  };
  const units = candidates.filter(isUnit).sort((a, b) => compareText(a.path, b.path));
  const versions = new Map(units.map((unit) => [unit.path, [unit]]));

  const over = (current: Tree): ((path: string) => Unit | undefined) => {
    const answers = new Map<string, Unit | undefined>();
    const isCurrent = ({ reads }: Unit): boolean =>
      current === tree || [...reads].every(([path, file]) => valueOf(current.read(path))?.text === file?.text);
    return (path) =>
      remember(answers, path, () => {
        const [seen, location] = [versions.get(path), locations.get(path)];
        if (!seen || !location) return undefined;
        return seen.find(isCurrent) ?? seen[seen.push(readUnit(current, location, parseGenerated)) - 1];
      });
  };
  return { units, stacks, over };
}
