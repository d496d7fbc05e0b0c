// Takes workspaces back to Terraform, and leaves the estate as if only the others had moved.
import { projectPath, readContent } from '../../apply/disk.js';
import type { AttributedChange } from '../../apply/journal.js';
import { compareText, groupBy, remember, sortedUnique } from '../../core/collections.js';
import { Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { listOf, shellWord } from '../../core/prose.js';
import { positionOf } from '../../core/range.js';
import { allows } from '../../core/version.js';
import type { Estate } from '../../estate/estate.js';
import { unitsBoundTogether } from '../../estate/terragrunt/graph.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import { enginesOf, stillOnTerraform, type EngineEvidence } from '../../plan/engines.js';
import type { PlannedFinding } from '../../plan/plan.js';
import { pinsOf } from '../../steps/compat/required-version.js';
import { stateReadersOf } from '../../steps/encryption/state-readers.js';
import { encryptionModeOf } from '../../steps/encryption/workspace-config.js';
import { runnerHeld } from '../../steps/pipelines/decide.js';
import { changeOf, sameContent, type Content } from '../../tree/change.js';
import { DISK } from '../../tree/file-system.js';
import { mergeThreeWay, pickChanges } from '../../tree/merge.js';
import type { OpenedEstate } from '../open-estate.js';
import { contentIn, type History } from './history.js';
import { estateIn, replan } from './replan.js';
import { isLockFile, refuseConflicts, latin1Of, undoFile, undoLock, withText, type UndoneFile } from './undo-file.js';

export interface TakeBack {
  readonly workspaces: readonly string[];
  readonly changes: readonly AttributedChange[];
  readonly notes: readonly string[];
  readonly target: string;
}

/** Stands for the Terraform that a workspace would run, where no other workspace shows which that is. */
const LAST_OPEN_TERRAFORM = '1.5.7';

const placeOf = ({ file, line }: Pick<EngineEvidence, 'file' | 'line'>): string =>
  line === null ? file : `${file}:${line}`;

/**
 * It takes the whole migration out of the files in memory, and plans it again twice: for all that have moved, and for
 * those that stay on OpenTofu. Files in which the two plans differ, and those of the chosen workspaces, take the second.
 * `alsoThoseBack` includes workspaces whose files went back earlier, since their states may not have. `files` are
 * those of `opened`.
 */
export async function planTakeBack(
  opened: OpenedEstate,
  history: History,
  selects: (workspace: string) => boolean,
  { alsoThoseBack = true, files: source = DISK } = {},
): Promise<TakeBack> {
  const { estate, settings, snapshot } = opened;
  const engines = enginesOf(opened);
  const unmoved = await stillOnTerraform(opened, estate.workspaces);
  const moved = estate.workspaces.filter(({ path }) =>
    engines.get(path)?.engine === 'terraform' ? history.moved.has(path) && !unmoved.has(path) : true,
  );
  const onDisk = new Map<string, Content | undefined>();
  const now = (file: string): Content | undefined =>
    remember(onDisk, file, () =>
      source === DISK ? readContent(projectPath(snapshot.root, file)) : contentIn(opened, file),
    );
  const lockOf = (workspace: Workspace): string => snapshot.realPath(lockFileOf(workspace));

  const undone = new Map<string, UndoneFile>();
  for (const [file, past] of history.changes) if (!isLockFile(file)) undone.set(file, undoFile(file, now(file), past));
  const withLocksOf = (workspaces: readonly Workspace[]): Map<string, UndoneFile> => {
    const locks = workspaces.map(lockOf).filter((file) => !snapshot.isOutside(file));
    const old = locks.map((file) => [file, undoLock(file, now(file), history.changes.get(file) ?? [])] as const);
    return new Map([...undone, ...old]);
  };
  const estateWith = (files: ReadonlyMap<string, Pick<UndoneFile, 'content'>>): OpenedEstate =>
    estateIn(opened, source, new Map([...files].map(([file, { content }]) => [file, content])));

  const isChosen = ({ path }: Workspace): boolean => selects(path);
  const newcomers = moved.filter((workspace) => isChosen(workspace) && !history.moved.has(workspace.path));
  const tied = tiesToOpenTofu(() => estateWith(withLocksOf(moved)), newcomers, history.moved);
  const going = estate.workspaces.filter(
    (each) =>
      isChosen(each) &&
      !tied.has(each.path) &&
      (moved.includes(each) || (alsoThoseBack && history.moved.has(each.path))),
  );
  const workspaces = going.map(({ path }) => path);
  const goes = new Set(workspaces);
  const others = new Set(moved.map(({ path }) => path).filter((path) => !goes.has(path)));
  const notes = [...tied].map(
    ([path, places]) =>
      `${path} stays on OpenTofu: this history has no Terraform form of ${listOf(places)}. Write that for Terraform and run this again, or give --base an earlier commit.`,
  );
  const isGuessed = settings.targetOrigin === 'installed' || settings.targetOrigin === 'default';
  const target = (isGuessed ? history.target : undefined) ?? settings.target;
  if (going.length === 0) return { workspaces, changes: [], notes, target };

  const old = withLocksOf(going);
  const servedBy = (file: string): string[] => [
    ...estate.readersOf(file),
    ...(history.changes.get(file) ?? []).flatMap((change) => change.workspaces),
  ];
  const concerns = (file: string): boolean => others.size === 0 || servedBy(file).some((path) => goes.has(path));
  refuseConflicts(
    [...old].flatMap(([file, { conflicts }]) => (concerns(file) || servedBy(file).length === 0 ? conflicts : [])),
    history.oldText,
  );

  const result = new Map<string, Pick<UndoneFile, 'content' | 'notes'>>([...old].filter(([file]) => concerns(file)));
  if (others.size > 0) {
    const before = estateWith(old);
    const rules = new Set([...history.changes.values()].flat().flatMap((change) => change.rules));
    rules.delete(runnerHeld.id);
    const choices = { target, accept: [...settings.accept, ...rules], guard: rules.has('guard') };
    const all = await replan(before, (path) => others.has(path) || goes.has(path), choices);
    const rest = await replan(before, (path) => others.has(path), choices);

    const bound = boundTo(opened, goes, others, heldBy(all.findings, rest.findings));
    for (let known = 0; known < bound.size;) {
      known = bound.size;
      const { findings } = await replan(before, (path) => others.has(path) && !bound.has(path), choices);
      const more = boundTo(opened, new Set([...goes, ...bound.keys()]), others, heldBy(all.findings, findings));
      for (const [path, reason] of more) if (!bound.has(path)) bound.set(path, reason);
    }
    refuseAlone(workspaces, bound, notes);

    for (const file of new Set([...old.keys(), ...all.files.keys(), ...rest.files.keys()])) {
      if (isLockFile(file)) continue;
      const start = old.has(file) ? old.get(file)?.content : now(file);
      const [whole, part] = [all, rest].map(({ files }) => (files.has(file) ? files.get(file)?.after : start));
      // What a migration of the others would still have to change is not this command's business.
      if (sameContent(whole, part) && !(old.has(file) && concerns(file))) continue;
      // Guards are only kept, never added.
      if (!now(file) && !start && rest.files.get(file)?.rules.includes('guard')) continue;
      const isShared = servedBy(file).some((path) => others.has(path));
      result.set(file, { content: isShared ? withUnplanned(start, now(file), part) : part });
    }
  }

  const after = estateWith(result);
  const enginesAfter = enginesOf(after);
  const weakened = moved.filter(
    (workspace) =>
      others.has(workspace.path) &&
      (encryptionModeOf(estate, workspace) !== encryptionModeOf(after.estate, workspace) ||
        (engines.get(workspace.path)?.engine === 'opentofu' &&
          enginesAfter.get(workspace.path)?.evidence.some(({ engine, shared }) => engine === 'terraform' && !shared))),
  );
  refuseAlone(workspaces, new Map(weakened.map(({ path }) => [path, 'their files cannot be told apart'])), notes);
  const left = workspaces.flatMap((path) => enginesAfter.get(path)?.evidence.filter(selectsOpenTofu) ?? []);
  const places = (isShared: boolean): string[] =>
    sortedUnique(left.filter(({ shared = false }) => shared === isShared).map(placeOf));
  if (places(false).length > 0) {
    throw new Refusal(
      [
        'These places would still choose OpenTofu for a workspace that goes back, so nothing was changed:',
        ...places(false).map((place) => `  ${place}`),
        'No recorded migration wrote them. Change them for Terraform, or give --base a commit from before they came.',
      ].join('\n'),
    );
  }
  if (others.size === 0 && places(true).length > 0) {
    notes.push(`OpenTofu is still named in ${listOf(places(true), 20)}, which the migration did not write.`);
  }

  notes.push(...unpinnedNotes(estate, after.estate, goes));

  const changes = [...result].flatMap(([file, { content }]) => {
    const change = changeOf(file, now(file), content);
    const rules = sortedUnique((history.changes.get(file) ?? []).flatMap((each) => each.rules));
    return change
      ? { ...change, rules, workspaces: sortedUnique(servedBy(file)).filter((path) => goes.has(path)) }
      : [];
  });
  // The journal must name everyone who went back, also a workspace that only a shared runner had moved.
  const named = new Set(changes.flatMap((change) => change.workspaces));
  changes[0]?.workspaces.push(...workspaces.filter((path) => !named.has(path)));
  notes.push(...[...result.values()].flatMap((each) => each.notes ?? []));
  return { workspaces, changes: changes.sort((a, b) => compareText(a.file, b.file)), notes, target };
}

/** By now tofu is installed on the runners, so the old files no longer mean what they did. */
export function unpinnedNotes(now: Estate, after: Estate, going: ReadonlySet<string> = new Set()): string[] {
  const units = after.workspaces.flatMap(({ path }) => {
    const unit = after.unitAt(path);
    return unit && !unit.binary && (going.has(path) || now.unitAt(path)?.binary) ? { path, unit } : [];
  });
  if (units.length === 0) return [];
  const files = sortedUnique(units.map(({ unit }) => unit.documents[0]?.path ?? unit.file));
  return [
    `As before the migration, no terraform_binary is set for ${listOf(units.map(({ path }) => path))}. Terragrunt then runs tofu wherever that is installed, and tofu ignores Terraform's lock files. Before you merge, add terraform_binary = "terraform" to ${listOf(files)}, or remove tofu from the runners.`,
  ];
}

/** Encryption is taken off in a step of its own. */
function selectsOpenTofu({ engine, kind }: EngineEvidence): boolean {
  return engine === 'opentofu' && kind !== 'encryption';
}

/** By workspace, the places that were written for OpenTofu from the start, and that Terraform would fail on. */
function tiesToOpenTofu(
  openUnmigrated: () => OpenedEstate,
  workspaces: readonly Workspace[],
  migrated: ReadonlySet<string>,
): Map<string, string[]> {
  if (workspaces.length === 0) return new Map();
  const opened = openUnmigrated();
  const { estate } = opened;
  const engines = enginesOf(opened);
  const pins = (workspace: Workspace): ReturnType<typeof pinsOf> => {
    const module = valueOf(estate.rootModuleOf(workspace, 'terraform'));
    return module ? pinsOf(module) : [];
  };
  const proven = new Set(
    estate.workspaces.flatMap((each) => (migrated.has(each.path) ? pins(each) : [])).map(({ written }) => written),
  );
  const ties = workspaces.map((workspace) => {
    const evidence = engines.get(workspace.path)?.evidence ?? [];
    const rejecting = pins(workspace)
      .filter(({ written, constraint }) => !proven.has(written) && !allows(constraint, LAST_OPEN_TERRAFORM))
      .map(({ document: { path, text }, attribute }) => ({ file: path, line: positionOf(text, attribute.start).line }));
    const own = evidence.filter((each) => selectsOpenTofu(each) && (!each.shared || each.kind === 'code'));
    return [workspace.path, [...own, ...rejecting].map(placeOf)] as [string, string[]];
  });
  return new Map(ties.filter(([, places]) => places.length > 0));
}

/** The findings that stop a workspace only because another stays on Terraform. */
function heldBy(whenAllMove: readonly PlannedFinding[], findings: readonly PlannedFinding[]): PlannedFinding[] {
  const stops = ({ rule, blocks, outcome }: PlannedFinding): boolean =>
    blocks || (rule === runnerHeld && outcome !== 'fixed' && outcome !== 'waived');
  const keyOf = ({ rule, file }: PlannedFinding): string => `${rule.id} ${file}`;
  const anyway = new Set(whenAllMove.filter(stops).map(keyOf));
  return findings.filter((found) => stops(found) && !anyway.has(keyOf(found)));
}

/** Those of `others` that cannot stay on OpenTofu without `going`, each with the reason. */
function boundTo(
  opened: OpenedEstate,
  going: ReadonlySet<string>,
  others: ReadonlySet<string>,
  held: readonly PlannedFinding[],
): Map<string, string> {
  const { estate, snapshot } = opened;
  const bound = new Map<string, string>();
  const bind = (paths: readonly string[], reason: string): void => {
    for (const path of paths) if (others.has(path) && !going.has(path) && !bound.has(path)) bound.set(path, reason);
  };
  const bindGroup = (paths: readonly string[], reason: string): void => {
    if (paths.some((path) => going.has(path))) bind(paths, reason);
  };
  for (const [file, group] of groupBy(estate.workspaces, (each) => snapshot.realPath(lockFileOf(each)))) {
    const paths = group.map(({ path }) => path);
    bindGroup(paths, `they share ${file}`);
  }
  for (const pair of unitsBoundTogether(estate)) bindGroup(pair, 'Terragrunt runs one engine on both');
  const encrypted = estate.workspaces.filter((workspace) => encryptionModeOf(estate, workspace) !== 'none');
  for (const { path } of encrypted) {
    const isRead = stateReadersOf(opened)
      .readersOf(path)
      .some((reader) => going.has(reader));
    if (isRead) bind([path], 'its state is encrypted, and Terraform would have to read it');
  }
  for (const { rule, file, position, workspaces } of held) {
    const place = placeOf({ file, line: position?.line ?? null });
    bind(
      workspaces,
      rule === runnerHeld ? `one runner plans them all (${place})` : `${place} cannot suit both engines`,
    );
  }
  return bound;
}

function refuseAlone(going: readonly string[], bound: ReadonlyMap<string, string>, notes: readonly string[]): void {
  if (bound.size === 0) return;
  const paths = sortedUnique([...bound.keys()]);
  const reasons = groupBy(paths, (path) => bound.get(path));
  throw new Refusal(
    [
      `${listOf(going)} cannot go back alone, so nothing was changed. These must go too:`,
      ...[...reasons].map(([reason = '', group]) => `  ${group.join(', ')}: ${reason}`),
      ...notes,
      `To take them along, add ${paths.map((path) => `--include ${shellWord(path)}`).join(' ')}`,
    ].join('\n'),
  );
}

const MODULE_SOURCE = /^\s*((source|version)\s*=.*)?$/;

/** An offline plan has neither git sources nor encryption, and the workspaces that stay on OpenTofu keep theirs. */
function withUnplanned(
  start: Content | undefined,
  now: Content | undefined,
  planned: Content | undefined,
): Content | undefined {
  if (!start && latin1Of(now).includes('encryption {')) return now;
  if (!start || !now || !planned) return planned;
  const kept = pickChanges(latin1Of(start), latin1Of(now), (removed, added) =>
    [...removed, ...added].every((line) => MODULE_SOURCE.test(line)) && [...removed, ...added].join('').trim() !== ''
      ? added
      : added.some((line) => line.includes('state_encryption'))
        ? added
        : undefined,
  );
  const merge = mergeThreeWay(latin1Of(start), latin1Of(planned), kept);
  return merge.kind === 'merged' ? withText(planned, merge.content) : planned;
}
