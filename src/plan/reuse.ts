// A batch plans each workspace again for every later wave. What it costs to plan one is paid once.
import { memoize, remember } from '../core/collections.js';
import { valueOf } from '../core/fact.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import type { Workspace } from '../estate/workspace.js';
import type { Overlay } from '../tree/overlay.js';
import type { FactStore } from './facts.js';

interface Computed {
  readonly edits: readonly (string | undefined)[];
  readonly value: unknown;
}

const computedWith = memoize((_facts: FactStore) =>
  memoize((_estate: Estate) => memoize((_settings: Settings) => new Map<string, Computed>())),
);

/** By workspace, the path and the new text of each edited file that it reads. */
const editsReadIn = memoize((estate: Estate) =>
  memoize((overlay: Overlay) => {
    const edits = new Map<string, (string | undefined)[]>();
    for (const path of overlay.editedPaths()) {
      const text = valueOf(overlay.read(path))?.text;
      for (const reader of estate.readersOf(path)) remember(edits, reader, () => []).push(path, text);
    }
    return edits;
  }),
);

/** See `StepContext.reuse`. `estate` is the one on disk. */
export function reuse<T>(
  { facts, estate, settings }: { readonly facts: FactStore; readonly estate: Estate; readonly settings: Settings },
  overlay: Overlay,
  key: string,
  workspaces: readonly Workspace[],
  compute: () => T,
): T {
  // A scan plans once.
  if (!facts.available) return compute();
  const computed = computedWith(facts)(estate)(settings);
  const edits = workspaces.flatMap(({ path }) => editsReadIn(estate)(overlay).get(path) ?? []);
  const known = computed.get(key);
  if (known?.edits.length === edits.length && known.edits.every((each, at) => each === edits[at]))
    return known.value as T;
  const value = compute();
  if (facts.isSettled) computed.set(key, { edits, value });
  return value;
}
