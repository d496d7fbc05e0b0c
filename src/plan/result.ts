// Builds the JSON document that commands print. Only its type is imported from the schema, so zod is not loaded.
import { compareText, remember, uniqueBy } from '../core/collections.js';
import { valueOf } from '../core/fact.js';
import { shortened } from '../core/prose.js';
import { positionOf } from '../core/range.js';
import { maskSecrets } from '../core/secrets.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import { readableDiffs } from './diff.js';
import type { Plan, PlannedFinding } from './plan.js';
import type { Result } from './result-schema.js';
import { maskFile, sensitiveVariablesOf } from './secrets.js';

export const SCHEMA_VERSION = 1;

const LONGEST_EXCERPT = 120;

export type { Result };
export type WorkspaceResult = Result['workspaces'][number];
export type FindingResult = Result['findings'][number];
export type ChangeResult = Result['changes'][number];
export type VersionResult = Result['versions'][number];
export type DependencyResult = Result['dependencies'][number];
export type DeploymentResult = Result['deployments'][number];
export type PullRequestResult = NonNullable<Result['pullRequests']>[number];
export type CheckoutResult = NonNullable<Result['checkouts']>[number];
export type HcpResult = NonNullable<WorkspaceResult['hcp']>[number];
export type RuleResult = Result['rules'][number];
/** `index` counts from 1. */
export type Shard = NonNullable<Result['shard']>;
export type StatusResult = Result & { readonly progress: NonNullable<Result['progress']> };
export type Totals = StatusResult['progress']['total'];
export type HistoryResult = NonNullable<StatusResult['progress']['history']>[number];
export type InEstate = Pick<WorkspaceResult, 'estate'>;

export function emptyResult(command: string, { target, targetOrigin }: Settings): Result {
  const nothing = {
    workspaces: [],
    findings: [],
    waived: [],
    changes: [],
    versions: [],
    dependencies: [],
    deployments: [],
  };
  return { schemaVersion: SCHEMA_VERSION, command, target, targetOrigin, applied: false, ...nothing, rules: [] };
}

export function resultOf(command: string, plan: Plan): Result {
  const diffOf = readableDiffs(plan.estate);
  // Most workspaces have the same messages and addresses.
  const known = new Map<string, string>();
  const mask = (text: string): string => remember(known, text, () => maskSecrets(text));
  const shown = (finding: PlannedFinding): FindingResult => findingResult(finding, plan.estate, mask);
  return {
    ...emptyResult(command, plan.settings),
    workspaces: plan.workspaces,
    findings: plan.findings.filter(({ outcome }) => outcome !== 'waived').map(shown),
    waived: plan.findings.filter(({ outcome }) => outcome === 'waived').map(shown),
    changes: plan.changes.map((change) => {
      const { file, action, rules, workspaces } = change;
      return { file, action, ...diffOf(change), rules, workspaces };
    }),
    versions: plan.versions.map((version) => ({ ...version, address: mask(version.address) })),
    rules: uniqueBy(plan.findings, ({ rule }) => rule.id)
      .map(({ rule: { id, severity, title, reason, remedy } }) => ({ id, severity, title, reason, remedy }))
      .sort((a, b) => compareText(a.id, b.id)),
  };
}

/** The result once its plan has been written. `run` is undefined when there was nothing to write. */
export function asApplied(result: Result, run: string | undefined): Result {
  const workspaces = result.workspaces.map((workspace): WorkspaceResult =>
    workspace.status === 'ready' ? { ...workspace, status: 'migrated' } : workspace,
  );
  return { ...result, applied: true, run, workspaces };
}

/** Names the estate on every entry, so that the result can be merged with those of other estates. */
export function inEstate(result: Result, estate: string): Result {
  const named = <T extends InEstate>(entries: readonly T[]): T[] => entries.map((entry) => ({ estate, ...entry }));
  return {
    ...result,
    estates: [{ estate, target: result.target, targetOrigin: result.targetOrigin, run: result.run }],
    workspaces: named(result.workspaces),
    findings: named(result.findings),
    waived: named(result.waived),
    changes: named(result.changes),
    versions: named(result.versions),
    dependencies: named(result.dependencies),
    deployments: named(result.deployments),
    ...(result.waveConflicts && { waveConflicts: named(result.waveConflicts) }),
    ...(result.checkouts && { checkouts: named(result.checkouts) }),
    ...(result.cutovers && { cutovers: named(result.cutovers) }),
    ...(result.shardInputs && { shardInputs: named(result.shardInputs) }),
    ...(result.savedWaves && { savedWaves: named(result.savedWaves) }),
    ...(result.pullRequests && { pullRequests: named(result.pullRequests) }),
    ...(result.keyDelivery && { keyDelivery: named(result.keyDelivery) }),
  };
}

export function hasBlockers({ findings }: Result): boolean {
  return findings.some(({ blocks }) => blocks);
}

/** An excerpt is a cut of one line, and the name that gives a secret away may lie outside the cut. */
function maskedExcerpt({ file, excerpt, offset, seenIn }: PlannedFinding, estate: Estate): string | undefined {
  if (excerpt === undefined) return undefined;
  const text = offset === undefined ? undefined : valueOf(seenIn.read(file))?.text;
  if (offset === undefined || text === undefined) return maskSecrets(excerpt);
  const lines = text.split('\n');
  const { line } = positionOf(text, offset);
  const masked = maskFile(file, text, sensitiveVariablesOf(estate)).split('\n')[line - 1] ?? '';
  // Masking moves the columns, so the caret goes.
  return masked === lines[line - 1] ? excerpt : `${line} | ${shortened(masked.trimEnd(), LONGEST_EXCERPT)}`;
}

function findingResult(finding: PlannedFinding, estate: Estate, mask: (text: string) => string): FindingResult {
  const { rule, severity, file, position, message, fix, clearedBy, step, outcome, blocks } = finding;
  return {
    rule: rule.id,
    title: rule.title,
    severity,
    file,
    line: position?.line ?? null,
    column: position?.column ?? null,
    message: mask(message),
    excerpt: maskedExcerpt(finding, estate),
    fix: fix?.safety ?? null,
    fixSummary: fix && mask(fix.summary),
    oneWay: fix?.oneWay && mask(fix.oneWay),
    clearedBy,
    remedy: finding.remedy && mask(finding.remedy),
    leftover: rule.leftover,
    advisory: rule.advisory,
    cleanUp: rule.cleanUp,
    step,
    outcome,
    blocks,
    workspaces: finding.workspaces,
  };
}
