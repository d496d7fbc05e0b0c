// One run through the steps, for one assumption about which workspaces move.
import { valueOf } from '../core/fact.js';
import type { Finding } from '../core/finding.js';
import { directoryOf } from '../core/paths.js';
import { positionOf, type Position } from '../core/range.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import { viewOf } from '../estate/module.js';
import { atOrigin } from '../estate/terragrunt/origin.js';
import type { Workspace } from '../estate/workspace.js';
import { readable } from '../steps/readable.js';
import type { PinnedVersion, Step, StepContext } from '../steps/step.js';
import { Overlay } from '../tree/overlay.js';
import type { Snapshot } from '../tree/snapshot.js';
import { mergedEdits } from './conflicts.js';
import type { FactStore } from './facts.js';
import { heldFinding, reasonToHold } from './holds.js';
import type { Outcome, PlannedFinding } from './plan.js';
import { waiverCheck } from './waivers.js';

export interface PassInput {
  readonly snapshot: Snapshot;
  readonly estate: Estate;
  readonly settings: Settings;
  readonly facts: FactStore;
  readonly steps: readonly Step[];
  /** Steps that were not selected, and may only warn. */
  readonly skipped: readonly Step[];
  readonly moving: readonly Workspace[];
  /** Selected directories that no workspace reads. */
  readonly unread: readonly string[];
  readonly staying: ReadonlySet<string>;
}

export interface Pass {
  readonly overlay: Overlay;
  readonly findings: readonly PlannedFinding[];
  readonly versions: readonly PinnedVersion[];
  readonly minimumVersions: ReadonlyMap<string, string>;
}

export async function runPass(input: PassInput): Promise<Pass> {
  const { estate: original, settings, facts, moving, staying } = input;
  const moves = new Set(moving.map(({ path }) => path));
  const unread = new Set(input.unread);
  const directories = original.directories.filter(
    (directory) => unread.has(directory) || original.readersOf(directory).some((reader) => moves.has(reader)),
  );
  const isWaived = waiverCheck(settings);
  const judge = judgeOf(input, moves, unread, isWaived);
  let overlay = new Overlay(input.snapshot);
  let context: StepContext = {
    estate: original,
    original,
    settings,
    view: viewOf(settings.target),
    facts,
    moving,
    directories,
    stays: (workspace) => staying.has(workspace),
    waives: (finding) => isWaived(finding, overlay),
  };
  let findings: PlannedFinding[] = [];
  let versions: PinnedVersion[] = [];
  const minimumVersions = new Map<string, string>();

  for (const step of [readable, ...input.steps]) {
    const result = await facts.settle(() => step.run(context));
    const judged = result.findings.flatMap((found) => judge(atOrigin(context.estate, found), step, overlay));
    findings = findings.concat(judged);
    versions = versions.concat(result.versions ?? []);
    result.minimumVersions?.forEach((version, workspace) => minimumVersions.set(workspace, version));
    const fixed = judged.filter(({ outcome }) => outcome === 'fixed');
    const edited = overlay.with(mergedEdits(overlay, fixed));
    if (edited !== overlay) context = { ...context, estate: original.over(edited) };
    overlay = edited;
  }
  for (const step of input.skipped) {
    const warnings = await facts.settle(() => step.whenSkipped?.(context) ?? []);
    findings = findings.concat(warnings.flatMap((found) => judge(atOrigin(context.estate, found), step, overlay)));
  }
  return { overlay, findings, versions, minimumVersions };
}

type Judge = (finding: Finding, step: Step, tree: Overlay) => PlannedFinding[];

/** Decides what becomes of a finding. One that concerns only what does not move is dropped, unless it is a leftover. */
function judgeOf(
  { estate, settings, staying }: PassInput,
  moves: ReadonlySet<string>,
  unread: ReadonlySet<string>,
  isWaived: (finding: Finding, tree: Overlay) => boolean,
): Judge {
  const leftOut = new Set(
    estate.directories.filter((path) => estate.readersOf(path).length === 0 && !unread.has(path)),
  );

  const judge: Judge = (finding, step, tree) => {
    const workspaces = finding.workspaces ?? estate.readersOf(finding.file);
    const relevant =
      workspaces.length > 0
        ? workspaces.some((workspace) => moves.has(workspace))
        : finding.workspaces !== undefined || !leftOut.has(directoryOf(finding.file));
    if (!relevant && !finding.rule.leftover) return [];
    const planned = (outcome: Outcome): PlannedFinding => ({
      ...finding,
      step: step.name,
      position: positionOnDisk(finding, tree),
      workspaces,
      outcome,
      blocks: finding.severity === 'error' && outcome !== 'fixed' && outcome !== 'waived',
      seenIn: tree,
    });
    const { fix } = finding;
    if (isWaived(finding, tree)) return [planned('waived')];
    if (!fix) return [planned('open')];
    if (fix.safety === 'review' && !settings.accept.includes(finding.rule.id)) return [planned('offered')];
    const affected = workspaces.filter((workspace) => staying.has(workspace));
    const reason = reasonToHold(fix, affected, tree);
    return reason ? [planned('held'), ...judge(heldFinding(finding, reason), step, tree)] : [planned('fixed')];
  };
  return judge;
}

function positionOnDisk({ file, offset }: Finding, tree: Overlay): Position | undefined {
  if (offset === undefined) return undefined;
  const text = (valueOf(tree.base.read(file)) ?? valueOf(tree.read(file)))?.text;
  return text === undefined ? undefined : positionOf(text, tree.offsetOnDisk(file, offset));
}
