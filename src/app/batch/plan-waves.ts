// What each wave changes. A wave's files come from planning all the waves up to it against the untouched estate. So the
// estate works after every wave, and ends with the same bytes as after one `migrate`.
import { groupBy, sortedUnique } from '../../core/collections.js';
import { shellWord } from '../../core/prose.js';
import { enginesOf, stillOnTerraform } from '../../plan/engines.js';
import type { Plan, PlannedChange, PlannedFinding, PlannedWorkspace } from '../../plan/plan.js';
import { asApplied, type Result } from '../../plan/result.js';
import { renderText } from '../../report/text.js';
import { changeOf } from '../../tree/change.js';
import { planMigration, type Order } from '../migration.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import type { PlanWithResult, RehearsalOptions } from '../prepare-migration.js';
import { cutoverOf } from './cutover.js';
import type { WaveToWrite } from './record.js';
import { resultForShare } from './shards.js';

const COMMIT_STYLE = { color: false, width: 72, part: 'commit' } as const;

export interface PlannedWave extends WaveToWrite {
  readonly cutover: NonNullable<Result['cutovers']>[number];
}

/** The workspaces with edits of their own wave's. One that has moved may still get some, such as its encryption. */
function editedIn({ findings, workspaces }: Plan, { waves }: Order): Set<string> {
  const moved = new Set(workspaces.filter(({ engine }) => engine === 'opentofu').map(({ path }) => path));
  const servedBy = ({ step, workspaces: served }: PlannedFinding): readonly string[] => {
    if (step !== 'encryption' && new Set(served.map((path) => waves.get(path))).size > 1) return [];
    return step === 'pipelines' ? served.filter((path) => !moved.has(path)) : served;
  };
  return new Set(findings.filter(({ outcome }) => outcome === 'fixed').flatMap(servedBy));
}

/** In order, the waves in which a workspace moves. One in which none does gets none of the shared edits either. */
export function wavesAtWork(plan: Plan, order: Order, selection: WaveSelection): number[] {
  const edited = editedIn(plan, order);
  const due = plan.workspaces.filter(
    ({ path, status, engine }) =>
      status === 'ready' && !selection.isDone(path) && (engine !== 'opentofu' || edited.has(path)),
  );
  return [...new Set(due.flatMap(({ path }) => order.waves.get(path) ?? []))].sort((a, b) => a - b);
}

/** Plans the first `most` of the waves that have these numbers. The last of all takes whatever `plan` has left. */
export async function wavesToWrite(
  { plan, result }: PlanWithResult,
  { opened, facts, order, progress }: RehearsalOptions,
  hasFile: (file: string) => boolean,
  numbers: readonly number[],
  most = Infinity,
): Promise<PlannedWave[]> {
  const readyIn = ({ workspaces }: Plan): string[] =>
    workspaces.filter(({ status }) => status === 'ready').map(({ path }) => path);
  const waveOf = new Map(readyIn(plan).map((path) => [path, order.waves.get(path) ?? 0]));
  // Shards would each write the files that exist only between two waves.
  const finalFiles = new Set(plan.changes.map(({ file }) => file));
  const isOurs = ({ file }: PlannedChange): boolean => hasFile(file) && (!result.shard || finalFiles.has(file));
  const onTerraform = await stillOnTerraform(opened, numbers.length > 1 ? opened.estate.workspaces : []);
  const waves: PlannedWave[] = [];
  let written: Plan['changes'] = [];
  const moved = new Set([...waveOf].flatMap(([path, wave]) => (numbers.includes(wave) ? [] : path)));
  for (const [done, number] of numbers.entries()) {
    if (waves.length >= most) break;
    const name = order.names.get(number);
    progress({ message: `Planning wave ${name ?? number}`, done, total: numbers.length });
    const isLast = number === numbers.at(-1);
    const upTo = isLast
      ? plan
      : await planMigration(
          opened,
          facts,
          (path) => moved.has(path) || (waveOf.get(path) ?? Infinity) <= number,
          onTerraform,
        );
    // One that is blocked for as long as a later wave stays, moves with that wave.
    const moving = readyIn(upTo).filter((path) => !moved.has(path));
    if (moving.length === 0 && !isLast) continue;
    for (const path of moving) moved.add(path);
    const all = changesBetween(written, upTo.changes);
    written = upTo.changes;
    if (all.length === 0) continue;
    const steps = cutoverOf({ plan: upTo, moving, files: new Set(all.map(({ file }) => file)) }, order);
    const cutover = { wave: number, waveName: name, workspaces: moving, steps };
    const changes = all.filter(isOurs);
    const [files, members] = [new Set(changes.map(({ file }) => file)), new Set(moving)];
    const share = resultForShare(result, {
      hasWorkspace: (path) => members.has(path),
      hasFile: (file) => files.has(file),
      hasRest: isLast,
    });
    const report = renderText(
      asApplied({ ...share, cutovers: moving.length > 0 ? [cutover] : [] }, undefined),
      COMMIT_STYLE,
    );
    const message = `Move wave ${name ?? number} to OpenTofu ${result.target}\n\n${report}`;
    waves.push({ number, name, changes, message, cutover });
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

/** Which workspaces a batch takes, given how far the earlier waves have come. */
export interface WaveSelection {
  /** The workspaces to plan. Those that are done are included, so that the last wave finishes the files that they share. */
  readonly selects: (path: string) => boolean;
  /** It is not in the batch's waves, and has moved. */
  readonly isDone: (path: string) => boolean;
  /** Adds which workspaces wait. */
  readonly explained: (result: Result) => Result;
}

/** A reader in another estate, which this run has left on Terraform. */
export interface ForeignWait {
  readonly reason: string;
  /** It was to move in this run, and failed or was held back. */
  readonly hasFailed: boolean;
  readonly waveName: string | undefined;
}

export function lastWaveOf({ waves, names }: Order): number {
  return [...waves.values()].reduce((a, b) => Math.max(a, b), Math.max(1, names.size));
}

/** The number of the wave that `--wave` names, if the estate has it. */
export function waveNumberOf(order: Order, written: string): number | undefined {
  const named = [...order.names].find(([, name]) => name === written)?.[0];
  const number = named ?? (/^\d+$/.test(written) ? Number(written) : 0);
  return number >= 1 && number <= lastWaveOf(order) ? number : undefined;
}

/** `whole` plans every selected workspace. Without `wave`, the batch takes those that are in any wave. */
export async function selectWaves(
  opened: OpenedEstate,
  whole: Plan,
  order: Order,
  wave: number | undefined,
  waitsElsewhere: ReadonlyMap<string, readonly ForeignWait[]> = new Map(),
): Promise<WaveSelection> {
  const selected = selectionOf(opened.settings);
  const [last, isWorkspace] = [lastWaveOf(order), new Set(whole.workspaces.map(({ path }) => path))];
  // Directories that no workspace reads go with the last wave.
  const waveOf = (path: string): number | undefined => (isWorkspace.has(path) ? order.waves.get(path) : last);
  const takes = (path: string): boolean => (wave === undefined ? waveOf(path) !== undefined : waveOf(path) === wave);
  const isEarlier = (path: string): boolean => (waveOf(path) ?? Infinity) < (wave ?? 0);
  const others = whole.workspaces.filter(
    ({ path, status, engine }) => status === 'ready' && !takes(path) && (isEarlier(path) || engine === 'opentofu'),
  );
  const [engines, edited] = [enginesOf(opened), editedIn(whole, order)];
  // With some --steps a workspace never moves whole, and waiting for it would never end.
  const fixable = new Set(whole.findings.flatMap(({ outcome, workspaces }) => (outcome === 'fixed' ? workspaces : [])));
  const open = new Set(others.map(({ path }) => path).filter((path) => fixable.has(path)));
  const staying = await stillOnTerraform(
    opened,
    opened.estate.workspaces.filter(({ path }) => open.has(path)),
  );
  // Where no file of its own shows an engine, all that tells is whether edits are still due, in shared files too.
  const hasToMove = ({ path, engine }: PlannedWorkspace): boolean =>
    engine !== 'opentofu' &&
    (edited.has(path) || staying.has(path) || !engines.get(path)?.evidence.every(({ shared }) => shared));
  const done = new Set(others.filter((each) => !hasToMove(each) && !edited.has(each.path)).map(({ path }) => path));
  const pending = new Set(others.filter((each) => hasToMove(each) && fixable.has(each.path)).map(({ path }) => path));

  // Those who wrote [[wave]] tables chose the order, and only encryption makes it more than a precaution.
  const waitsForReaders = order.names.size === 0 || opened.settings.steps.includes('encryption');
  const reasons = new Map<string, string>();
  const reads = groupBy(
    order.dependencies.filter(({ resolved }) => resolved),
    ({ from }) => from,
  );
  // A set's iteration reaches what is added meanwhile, and so producers at any distance.
  const waiting = new Set(waitsForReaders ? pending : []);
  const numbers = new Map([...order.names].map(([number, name]) => [name, number]));
  // A failure holds a state back all the same, unless the tables put its reader later.
  const heeds = (readerWave: number | undefined, path: string): boolean =>
    waitsForReaders || (readerWave ?? 0) <= (waveOf(path) ?? Infinity);
  for (const { path, status, engine } of whole.workspaces) {
    const reason = waitsElsewhere
      .get(path)
      ?.find(
        ({ hasFailed, waveName = '' }) => (waitsForReaders || hasFailed) && heeds(numbers.get(waveName), path),
      )?.reason;
    if (reason === undefined || status !== 'ready' || engine === 'opentofu' || !takes(path)) continue;
    waiting.add(path);
    reasons.set(path, reason);
  }
  for (const reader of waiting) {
    for (const { to } of reads.get(reader) ?? []) {
      if (!takes(to) || waiting.has(to) || !heeds(waveOf(reader), to)) continue;
      waiting.add(to);
      const first = order.names.get(waveOf(reader) ?? 0) ?? String(waveOf(reader));
      const remedy = pending.has(reader) ? ` and has not moved: run --wave ${shellWord(first)} first` : '';
      reasons.set(to, `It waits for ${reader}, which reads its state${remedy}.`);
    }
  }
  return {
    selects: (path) => done.has(path) || (selected(path) && takes(path) && !waiting.has(path)),
    isDone: (path) => done.has(path),
    explained: (result) => ({
      ...result,
      workspaces: result.workspaces.map((each) => ({ ...each, reason: reasons.get(each.path) ?? each.reason })),
    }),
  };
}
