// One piece of text is seen once for each symlink to its file, and for each workspace that reads it.
import { groupBy, sortedUnique, uniqueBy } from '../../core/collections.js';
import type { Tree } from '../../tree/tree.js';
import { editsOf, Obstacle, type Opportunity } from './rewrite.js';

/** Equal for one place in one file, by whichever path it is reached. */
export function placeKeyOf(tree: Tree, file: string, offset = 0): string {
  return `${offset} ${tree.realPath(file)}`;
}

/** One opportunity for each place. An edit there reaches everyone, so one obstacle stops it for all. */
export function oncePerPlace(tree: Tree, opportunities: readonly Opportunity[]): Opportunity[] {
  const places = groupBy(opportunities, ({ file, offset }) => placeKeyOf(tree, file, offset));
  return [...places.values()].flatMap((same) => {
    const workspaces = sortedUnique(same.flatMap((each) => each.workspaces));
    const first =
      same.find(({ outcome }) => outcome instanceof Obstacle) ?? same.find(({ outcome }) => outcome) ?? same[0];
    if (!first) return [];
    const { outcome } = first;
    if (!outcome || outcome instanceof Obstacle) return { ...first, workspaces };
    const edits = uniqueBy(same.flatMap(editsOf), (edit) => JSON.stringify(edit));
    return { ...first, workspaces, outcome: { summary: outcome.summary, edits } };
  });
}
