import { compareText, groupBy, groupsOf, remember, sortedUnique } from '../core/collections.js';
import { unconfirms } from '../core/finding.js';
import { directoryOf } from '../core/paths.js';
import { FIRST_RELEASE } from '../core/releases.js';
import type { Estate } from '../estate/estate.js';
import { isGuarded } from '../estate/guards.js';
import type { PinnedVersion } from '../steps/step.js';
import { assertEditsParse } from './edit-checks.js';
import { enginesOf, holdsSharedFiles, stillOnTerraform, UNTOUCHED, type EngineReport } from './engines.js';
import { runPass, type Pass, type PassInput } from './pass.js';
import type { Plan, PlannedChange, PlannedFinding, PlannedWorkspace } from './plan.js';

export interface PlanInput extends Omit<PassInput, 'moving' | 'unused' | 'staying'> {
  /** Asked of each workspace, and of each directory with configuration that no workspace reads. */
  readonly selects: (path: string) => boolean;
  /** For a scan, which neither shows nor writes a change: `changes` stays empty. */
  readonly findingsOnly?: boolean;
  /** What `stillOnTerraform` says of all workspaces, from a caller that plans many selections of one estate. */
  readonly onTerraform?: ReadonlySet<string> | undefined;
  /** Selected workspaces whose engine the steps do not change. Those on Terraform stay there. */
  readonly keepsEngine?: (path: string) => boolean;
}

/**
 * Plans as if everything selected could move, takes out what turns out to be blocked, and plans again: a workspace
 * that stays can hold a shared file, and so block others.
 */
export async function makePlan(input: PlanInput): Promise<Plan> {
  const { estate, settings, selects } = input;
  let moving = estate.workspaces.filter(({ path }) => selects(path));
  let unused = estate.directories.filter((path) => estate.readersOf(path).length === 0 && selects(path));
  const unselected = estate.workspaces.filter(({ path }) => !selects(path) || input.keepsEngine?.(path));
  const onTerraform = input.onTerraform ?? (await stillOnTerraform(input, unselected));
  const engines = enginesOf(input);
  const reportOn = (path: string): EngineReport => engines.get(path) ?? UNTOUCHED;
  const staying = new Set(
    unselected.map(({ path }) => path).filter((path) => onTerraform.has(path) && holdsSharedFiles(reportOn(path))),
  );
  const isPartial = staying.size > 0;
  const blocked = new Set<string>();
  const earlier: Pass[] = [];

  for (;;) {
    const pass = await runPass({ ...input, moving, unused, staying: new Set(staying), engines, isPartial });
    const stopped = new Set(pass.findings.filter(({ blocks }) => blocks).flatMap(blockedBy));
    const newlyBlocked = [...moving.map(({ path }) => path), ...unused].filter((path) => stopped.has(path));
    if (newlyBlocked.length > 0) {
      for (const path of newlyBlocked) blocked.add(path);
      for (const { path } of moving) if (stopped.has(path) && reportOn(path).engine !== 'opentofu') staying.add(path);
      moving = moving.filter(({ path }) => !stopped.has(path));
      unused = unused.filter((path) => !stopped.has(path));
      earlier.push(partAbout(pass, estate, new Set(newlyBlocked)));
      continue;
    }
    const changes = input.findingsOnly ? [] : changesOf(pass, new Set(moving.map(({ path }) => path)));
    assertEditsParse(pass.overlay, changes);
    const minimumVersions = new Map([...earlier, pass].flatMap((each) => [...each.minimumVersions]));
    const findings = distinct([pass, ...earlier].flatMap((each) => each.findings));
    const runners = byWorkspace(
      pass.runners.toSorted((a, b) => compareText(a.file, b.file) || (a.line ?? 0) - (b.line ?? 0)),
      ({ file, line, engine }) => ({ file, line, engine }),
    );
    const unconfirmed = byWorkspace(
      findings.filter((found) => unconfirms(found) && found.outcome !== 'fixed' && found.outcome !== 'waived'),
      ({ rule, file }) => ({ rule: rule.id, file }),
    );
    const workspaces = estate.workspaces.map((workspace): PlannedWorkspace => ({
      ...workspace,
      status: blocked.has(workspace.path) ? 'blocked' : selects(workspace.path) ? 'ready' : 'skipped',
      engine: reportOn(workspace.path).engine,
      engineEvidence: reportOn(workspace.path).evidence,
      minimumVersion: minimumVersions.get(workspace.path) ?? FIRST_RELEASE,
      runners: runners.get(workspace.path) ?? [],
      unconfirmed: unconfirmed.get(workspace.path) ?? [],
      ...(isGuarded(estate, pass.overlay, workspace) && { guarded: true }),
    }));
    const versions = [...earlier, pass].flatMap((each) => each.versions).sort(inVersionOrder);
    return { settings, estate, overlay: pass.overlay, workspaces, staying, findings, changes, versions };
  }
}

/** Lists the distinct entries of each workspace, in the order of the items. */
function byWorkspace<Item extends { readonly workspaces: readonly string[] }, Entry>(
  items: readonly Item[],
  entryOf: (item: Item) => Entry,
): Map<string, Entry[]> {
  const lists = new Map<string, Entry[]>();
  for (const same of groupsOf(items, (item) => JSON.stringify(entryOf(item)))) {
    const entry = entryOf(same[0]);
    for (const { workspaces } of same) {
      for (const path of workspaces) {
        const list = remember(lists, path, () => []);
        if (list.at(-1) !== entry) list.push(entry);
      }
    }
  }
  return lists;
}

/** What a blocker stops: its workspaces, or else the directory that it stands in. */
function blockedBy({ workspaces, file }: PlannedFinding): readonly string[] {
  return workspaces.length > 0 ? workspaces : [directoryOf(file)];
}

/** The part of a pass that is about the workspaces it blocked. Later passes report only leftovers for them. */
function partAbout(pass: Pass, estate: Estate, blocked: ReadonlySet<string>): Pass {
  const concerned = ({ workspaces, file }: PlannedFinding): readonly string[] =>
    workspaces.length > 0 ? workspaces : [directoryOf(file), ...estate.readersOf(file)];
  const findings = pass.findings
    .filter(
      (finding) => (finding.blocks || !finding.rule.leftover) && concerned(finding).some((owner) => blocked.has(owner)),
    )
    .map((finding): PlannedFinding => (finding.outcome === 'fixed' ? { ...finding, outcome: 'held' } : finding));
  const versions = pass.versions
    .filter(({ workspace }) => blocked.has(workspace))
    .map((version) => ({ ...version, after: version.before }));
  return { ...pass, findings, versions };
}

/** Sorts the findings and merges repeats. Of several equal ones, one that blocks is kept. */
function distinct(findings: readonly PlannedFinding[]): PlannedFinding[] {
  const groups = groupBy(findings, ({ rule, file, position, message }) =>
    [rule.id, file, position?.line, position?.column, message].join('\0'),
  );
  return [...groups.values()]
    .flatMap((group) => {
      const first = group.find(({ blocks }) => blocks) ?? group[0];
      if (!first || group.length === 1) return group;
      return [{ ...first, workspaces: sortedUnique(group.flatMap(({ workspaces }) => workspaces)) }];
    })
    .sort(
      (a, b) =>
        compareText(a.file, b.file) ||
        (a.position?.line ?? 0) - (b.position?.line ?? 0) ||
        compareText(a.rule.id, b.rule.id) ||
        compareText(a.message, b.message),
    );
}

function inVersionOrder(a: PinnedVersion, b: PinnedVersion): number {
  return compareText(a.workspace, b.workspace) || compareText(a.kind, b.kind) || compareText(a.address, b.address);
}

function changesOf({ overlay, findings }: Pass, moving: ReadonlySet<string>): PlannedChange[] {
  const causes = new Map<string, Set<PlannedFinding>>();
  for (const finding of findings) {
    for (const edit of finding.outcome === 'fixed' ? (finding.fix?.edits ?? []) : []) {
      remember(causes, overlay.pathEditedBy(edit), () => new Set()).add(finding);
    }
  }
  return overlay.changes().map((change) => {
    const fixes = [...(causes.get(change.file) ?? [])];
    return {
      ...change,
      rules: sortedUnique(fixes.map(({ rule }) => rule.id)),
      workspaces: sortedUnique(fixes.flatMap(({ workspaces }) => workspaces)).filter((path) => moving.has(path)),
    };
  });
}
