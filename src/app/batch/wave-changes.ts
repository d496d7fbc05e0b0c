// Each wave's files come from planning all the waves up to it against the untouched estate. So the estate works after
// every wave, and ends with the very bytes that one `migrate`, or the dry run, gives.
import type { WaveToWrite } from '../../apply/batch-record.js';
import { sortedUnique } from '../../core/collections.js';
import type { Plan, PlannedChange } from '../../plan/plan.js';
import { asApplied } from '../../plan/result.js';
import { stillOnTerraform } from '../../plan/still-on-terraform.js';
import { renderText } from '../../report/text.js';
import { changeOf } from '../../tree/change.js';
import { planMigration } from '../plan-migration.js';
import type { Screened, Screening } from '../screen-plan.js';
import { partOf } from './result-part.js';

const COMMIT_STYLE = { color: false, width: 72, part: 'commit' } as const;

/** The waves before `first` count as part of it. */
export async function wavesToWrite(
  { plan, result }: Screened,
  { opened, facts, order, progress }: Screening,
  hasFile: (file: string) => boolean,
  first = 1,
): Promise<WaveToWrite[]> {
  const moving = plan.workspaces.filter(({ status }) => status === 'ready');
  const waveOf = new Map(moving.map(({ path }) => [path, Math.max(first, order.waves.get(path) ?? first)]));
  const numbers = waveOf.size > 0 ? [...new Set(waveOf.values())].sort((a, b) => a - b) : [first];
  const finalFiles = new Set(plan.changes.map(({ file }) => file));
  const onTerraform = await stillOnTerraform(opened, numbers.length > 1 ? opened.estate.workspaces : []);
  const waves: WaveToWrite[] = [];
  let written: Plan['changes'] = [];
  for (const [done, number] of numbers.entries()) {
    progress({ message: `Planning wave ${number}`, done, total: numbers.length });
    const isLast = number === numbers.at(-1);
    const upTo = isLast
      ? plan
      : await planMigration(opened, facts, (path) => (waveOf.get(path) ?? Infinity) <= number, onTerraform);
    // Shards would each write the files that exist only between two waves.
    const due = upTo.changes.filter(({ file }) => hasFile(file) && (!result.shard || finalFiles.has(file)));
    const changes = changesBetween(written, due);
    written = due;
    const files = new Set(changes.map(({ file }) => file));
    const part = partOf(result, {
      hasWorkspace: (path) => waveOf.get(path) === number,
      hasFile: (file) => files.has(file),
      hasRest: isLast,
    });
    const report = renderText(asApplied(part, undefined), COMMIT_STYLE);
    if (changes.length > 0)
      waves.push({ number, changes, message: `Move wave ${number} to OpenTofu ${result.target}\n\n${report}` });
  }
  return waves;
}

/** From one plan's files to another's. Both were made from the same snapshot. */
function changesBetween(earlier: readonly PlannedChange[], later: readonly PlannedChange[]): PlannedChange[] {
  const [from, to] = [
    new Map(earlier.map((each) => [each.file, each])),
    new Map(later.map((each) => [each.file, each])),
  ];
  return sortedUnique([...from.keys(), ...to.keys()]).flatMap((file): PlannedChange[] => {
    const [was, will] = [from.get(file), to.get(file)];
    const before = was ? was.after : will?.before;
    const after = will ? will.after : was?.before;
    const [cause, change] = [will ?? was, changeOf(file, before, after)];
    return cause && change ? [{ ...cause, ...change }] : [];
  });
}
