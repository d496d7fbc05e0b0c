// One run through the steps, for one assumption about which workspaces move.
import { valueOf } from '../core/fact.js';
import type { Finding } from '../core/finding.js';
import { directoryOf } from '../core/paths.js';
import { positionOf, type Position } from '../core/range.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import { viewOf } from '../estate/module.js';
import { atOrigin } from '../estate/terragrunt/generated-files.js';
import type { Workspace } from '../estate/workspace.js';
import { hardLinks } from '../steps/hard-links.js';
import { readable } from '../steps/readable.js';
import type { PinnedVersion, RunnerPlace, Step, StepContext, StepResult } from '../steps/step.js';
import { Overlay } from '../tree/overlay.js';
import type { Snapshot } from '../tree/snapshot.js';
import { mergedEdits } from './edit-checks.js';
import type { FactStore } from './facts.js';
import { outcomeDecider } from './outcome.js';
import type { PlannedFinding, WorkspaceRunner } from './plan.js';
import { reuse } from './reuse.js';

export interface PassInput extends Pick<StepContext, 'hosted' | 'leavesHcp'> {
  readonly snapshot: Snapshot;
  readonly estate: Estate;
  readonly settings: Settings;
  readonly facts: FactStore;
  readonly steps: readonly Step[];
  /** Steps that were not selected, and may only warn. */
  readonly skipped: readonly Step[];
  readonly moving: readonly Workspace[];
  /** Selected directories that no workspace reads. */
  readonly unused: readonly string[];
  readonly staying: ReadonlySet<string>;
  /** Whether the run leaves out a workspace that is still on Terraform. */
  readonly isPartial?: boolean;
  /** By workspace, before this run. */
  readonly engines?: ReadonlyMap<string, { readonly engine: string }>;
}

export interface Pass {
  readonly overlay: Overlay;
  readonly findings: readonly PlannedFinding[];
  readonly versions: readonly PinnedVersion[];
  readonly minimumVersions: ReadonlyMap<string, string>;
  readonly runners: readonly (WorkspaceRunner & Pick<RunnerPlace, 'workspaces'>)[];
}

export async function runPass(input: PassInput): Promise<Pass> {
  const { estate: original, settings, facts, moving, staying } = input;
  const moves = new Set(moving.map(({ path }) => path));
  const unused = new Set(input.unused);
  const directories = original.directories.filter(
    (directory) => unused.has(directory) || original.readersOf(directory).some((reader) => moves.has(reader)),
  );
  const leftOut = new Set(
    original.directories.filter((path) => original.readersOf(path).length === 0 && !unused.has(path)),
  );
  const decide = outcomeDecider(original, settings, staying);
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
    isOnOpenTofu: (workspace) => moves.has(workspace) || input.engines?.get(workspace)?.engine === 'opentofu',
    isPartial: input.isPartial ?? false,
    runners: [],
    hosted: input.hosted,
    leavesHcp: input.leavesHcp,
    outcomeOf: (finding) => decide(atOrigin(context.estate, finding), overlay).outcome,
    reuse: (key, workspaces, compute) => reuse(input, overlay, key, workspaces, compute),
  };

  /** Adds the outcome. Findings about workspaces that do not move are dropped, except those of `leftover` rules. */
  const planned = (found: Finding, step: Step): PlannedFinding[] => {
    const finding = atOrigin(context.estate, found);
    const workspaces = finding.workspaces ?? original.readersOf(finding.file);
    const relevant =
      workspaces.length > 0
        ? workspaces.some((workspace) => moves.has(workspace))
        : finding.workspaces !== undefined || !leftOut.has(directoryOf(finding.file));
    if (!relevant && !finding.rule.leftover) return [];
    const { outcome, notice, revised } = decide(finding, overlay);
    const blocks = finding.severity === 'error' && outcome !== 'fixed' && outcome !== 'waived';
    const position = positionOnDisk(finding, overlay);
    return [
      { ...finding, ...revised, step: step.name, position, workspaces, outcome, blocks, seenIn: overlay },
      ...(notice ? planned(notice, step) : []),
    ];
  };

  let findings: PlannedFinding[] = [];
  let versions: PinnedVersion[] = [];
  const minimumVersions = new Map<string, string>();
  let runners: Pass['runners'] = [];
  const noteRunners = (result: StepResult): void => {
    runners = runners.concat(
      (result.runners ?? []).map((place) => ({ ...place, line: positionOnDisk(place, overlay)?.line ?? null })),
    );
  };

  for (const step of [readable, ...input.steps, hardLinks]) {
    const result = await facts.settle(() => step.run(context));
    const decided = result.findings.flatMap((found) => planned(found, step));
    findings = findings.concat(decided);
    versions = versions.concat(result.versions ?? []);
    noteRunners(result);
    result.minimumVersions?.forEach((version, workspace) => minimumVersions.set(workspace, version));
    const fixed = decided.filter(({ outcome }) => outcome === 'fixed');
    const edited = overlay.with(mergedEdits(overlay, fixed));
    if (edited !== overlay) context = { ...context, estate: original.over(edited) };
    if (result.runners) context = { ...context, runners: result.runners };
    overlay = edited;
  }
  for (const step of input.skipped) {
    const said = await facts.settle(() => step.whenSkipped?.(context) ?? []);
    const result = 'findings' in said ? said : { findings: said };
    findings = findings.concat(result.findings.flatMap((found) => planned(found, step)));
    noteRunners(result);
  }
  return { overlay, findings, versions, minimumVersions, runners };
}

function positionOnDisk({ file, offset }: Pick<Finding, 'file' | 'offset'>, tree: Overlay): Position | undefined {
  if (offset === undefined) return undefined;
  const text = (valueOf(tree.base.read(file)) ?? valueOf(tree.read(file)))?.text;
  return text === undefined ? undefined : positionOf(text, tree.offsetOnDisk(file, offset));
}
