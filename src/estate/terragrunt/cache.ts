import { valueOf } from '../../core/fact.js';
import { childOf, isWithin, joinPath } from '../../core/paths.js';
import type { Tree } from '../../tree/tree.js';
import { CACHE_DIRECTORY } from './generated-files.js';
import { isAbsolute } from './reading.js';
import { factOf } from './settings.js';
import type { Unit } from './unit.js';
import { asFields, asString } from './value.js';

/** The directories in a unit's cache where an engine has run. Terragrunt names them after hashes of two paths. */
export function cachedDirectoriesOf(tree: Tree, { path, source }: Unit): string[] {
  const cache = childOf(path, CACHE_DIRECTORY);
  if (!tree.exists(cache)) return [];
  const below = (directory: string): string[] => tree.entriesIn(directory).map((name) => childOf(directory, name));
  const subdirectory = source?.value.kind === 'found' ? source.value.value.subdirectory : '';
  return below(cache)
    .flatMap(below)
    .map((copy) => joinPath(copy, subdirectory))
    .filter((directory) => tree.exists(directory));
}

/** Local states in the cache, other than the copies that Terragrunt makes of those beside the unit. */
export function cachedStatesOf(tree: Tree, unit: Unit): string[] {
  const directories = cachedDirectoriesOf(tree, unit);
  if (directories.length === 0) return [];
  const { remoteState } = unit;
  const configured = remoteState && valueOf(factOf(() => asString(asFields(remoteState.config).get('path'))));
  const storedOutside = configured !== undefined && isAbsolute(configured);
  const isCopy = (directory: string, name: string): boolean => {
    if (!tree.exists(joinPath(unit.path, name))) return false;
    if (storedOutside && !name.includes('/')) return true;
    const [cached, own] = [directory, unit.path].map((place) => valueOf(tree.read(joinPath(place, name)))?.text);
    return cached !== undefined && cached === own;
  };
  return directories.flatMap((directory) => {
    const names = tree.entriesIn(directory).flatMap((name) => {
      if (!name.endsWith('.tfstate.d')) return name.endsWith('.tfstate') ? name : [];
      return tree
        .entriesIn(childOf(directory, name))
        .map((cliWorkspace) => `${name}/${cliWorkspace}/terraform.tfstate`);
    });
    if (configured !== undefined && !storedOutside) names.push(joinPath('.', configured));
    return [...new Set(names)]
      .filter((name) => tree.exists(joinPath(directory, name)) && !isCopy(directory, name))
      .map((name) => joinPath(directory, name))
      .filter((path) => isWithin(childOf(unit.path, CACHE_DIRECTORY), path));
  });
}
