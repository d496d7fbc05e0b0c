// `--wave N`: which workspaces it takes, given how far the earlier waves have come.
import { groupBy } from '../../core/collections.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import type { Result } from '../../plan/result.js';
import type { Order } from '../describe-plan.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { planMigration } from '../plan-migration.js';

export interface SingleWave {
  /** What to plan. It takes in the workspaces that are done, so that they hold back no file that they share. */
  readonly selects: (path: string) => boolean;
  readonly isDone: (path: string) => boolean;
  /** Adds who waits, and who is behind. */
  readonly explained: (result: Result) => Result;
}

export function lastWaveOf({ waves }: Order): number {
  return [...waves.values()].reduce((a, b) => Math.max(a, b), 1);
}

export async function singleWave(
  opened: OpenedEstate,
  facts: FactStore,
  order: Order,
  wave: number,
): Promise<SingleWave> {
  const last = lastWaveOf(order);
  // Directories that no workspace reads go with the last wave.
  const waveOf = (path: string): number => order.waves.get(path) ?? last;
  const earlier = new Set([...order.waves.keys()].filter((path) => waveOf(path) < wave));
  const { pending, done } =
    earlier.size > 0
      ? progressIn(await planMigration(opened, facts, (path) => earlier.has(path)), waveOf)
      : { pending: earlier, done: earlier };

  const reasons = new Map<string, string>();
  const reads = groupBy(
    order.dependencies.filter(({ resolved }) => resolved),
    ({ from }) => from,
  );
  // A set's iteration reaches what is added meanwhile, and so producers at any distance.
  const waiting = new Set(pending);
  for (const reader of waiting) {
    for (const { to } of reads.get(reader) ?? []) {
      if (order.waves.get(to) !== wave || waiting.has(to)) continue;
      waiting.add(to);
      const remedy = pending.has(reader) ? ` and has not moved: run --wave ${waveOf(reader)} first` : '';
      reasons.set(to, `It waits for ${reader}, which reads its state${remedy}.`);
    }
  }

  const selected = selectionOf(opened.settings);
  return {
    selects: (path) => done.has(path) || (selected(path) && waveOf(path) === wave && !waiting.has(path)),
    isDone: (path) => done.has(path),
    explained: (result) => ({
      ...result,
      workspaces: result.workspaces.map((each) => ({
        ...each,
        reason: reasons.get(each.path) ?? each.reason,
        stillOnTerraform: earlier.has(each.path) ? !done.has(each.path) || undefined : each.stillOnTerraform,
      })),
    }),
  };
}

/**
 * From a plan of the earlier waves: the workspaces that their own wave would still change, and those that it would not.
 * A blocked one is neither. An edit that several waves share does not count, since no one of them need make it.
 */
function progressIn(
  { workspaces, findings }: Plan,
  waveOf: (path: string) => number,
): { pending: Set<string>; done: Set<string> } {
  const edited = new Set(
    findings
      .filter((finding) => finding.outcome === 'fixed' && new Set(finding.workspaces.map(waveOf)).size === 1)
      .flatMap((finding) => finding.workspaces),
  );
  const ready = workspaces.filter(({ status }) => status === 'ready').map(({ path }) => path);
  return {
    pending: new Set(ready.filter((path) => edited.has(path))),
    done: new Set(ready.filter((path) => !edited.has(path))),
  };
}
