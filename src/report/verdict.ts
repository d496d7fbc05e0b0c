// The answer in one sentence.
import { groupBy, groupsOf, uniqueBy } from '../core/collections.js';
import { count, listOf } from '../core/prose.js';
import { compareVersions } from '../core/version.js';
import { supports } from '../core/releases.js';
import type { Result } from '../plan/result-schema.js';
import { hasBlockers, type FindingResult, type WorkspaceResult } from '../plan/result.js';
import { checkVerdict } from './check.js';
import { type Sentence, type Tone, type Verdict } from './document.js';
import { countCauses, isOffline } from './groups.js';
import { pathIn, workspacesOf } from './names.js';
import { savedWavesVerdict } from './waves.js';
import { isSetBack, requestsVerdict } from './pull-requests.js';

type ResultStatus = WorkspaceResult['status'];

/** The most urgent first. */
export const STATUSES: readonly ResultStatus[] = ['failed', 'blocked', 'ready', 'migrated', 'skipped'];

export const STATUS_TONES: Record<ResultStatus, Tone> = {
  ready: 'good',
  migrated: 'good',
  blocked: 'bad',
  failed: 'bad',
  skipped: 'quiet',
};

const ORIGINS: Record<Result['targetOrigin'], string> = {
  flag: 'The target was chosen with --target, or in the wizard.',
  config: 'The target comes from tofu-migrate.toml.',
  installed: 'The target is the version of the installed tofu.',
  default: 'The target is the newest tested release; choose another with --target.',
};

/** Other commands, such as `lock`, change files without moving a workspace. */
export function isMigration({ command }: Result): boolean {
  return ['scan', 'migrate', 'batch'].includes(command);
}

export function tally({ workspaces }: Result): Record<ResultStatus, number> {
  const counts = { ready: 0, migrated: 0, blocked: 0, failed: 0, skipped: 0 };
  for (const { status } of workspaces) counts[status]++;
  return counts;
}

/** It was selected, and another workspace's failure or delay keeps it back. */
export function isWaiting({ status, reason }: WorkspaceResult): boolean {
  return status === 'skipped' && reason !== undefined;
}

function unprovenIn({ deployments }: Result): number {
  return deployments.filter(({ result }) => result === 'different' || result === 'unverified').length;
}

/** Whether the result calls for exit code 1. */
export function hasTrouble(result: Result): boolean {
  if (result.pullRequests?.some(isSetBack)) return true;
  const { blocked, failed } = tally(result);
  const setBack =
    blocked + failed + unprovenIn(result) > 0 || (isMigration(result) && result.workspaces.some(isWaiting));
  return setBack || hasBlockers(result) || result.missingShards !== undefined;
}

export function targetsOf({ target, estates }: Result): string[] {
  return estates ? [...new Set(estates.map((estate) => estate.target))].sort(compareVersions) : [target];
}

export function targetOriginOf(result: Result): string {
  const origins = new Set((result.estates ?? [result]).map(({ targetOrigin }) => targetOrigin));
  const [origin] = origins.size === 1 ? origins : [];
  return origin ? ORIGINS[origin] : 'Each estate has its own target.';
}

export function verdictOf(result: Result): Verdict {
  if (result.command === 'check') return checkVerdict(result);
  if (result.savedWaves) return savedWavesVerdict(result);
  if (result.pullRequests) return requestsVerdict(result);
  const { text, tone } = isMigration(result) ? migrationVerdict(result) : otherVerdict(result);
  const missing = result.missingShards;
  const reason = mainReasonOf(result);
  if (!missing) return { text, tone, ...(reason && { reason }) };
  const lack = `${missing.length === 1 ? 'shard' : 'shards'} ${listOf(missing.map(String))}`;
  return { text: `Incomplete: this report lacks ${lack}.`, tone: 'bad' };
}

/** Of the rules that block, the one that concerns the most workspaces. */
export function mainReasonOf({ findings }: Result): Verdict['reason'] {
  const blockers = findings.filter(({ blocks }) => blocks);
  const ranked = groupsOf(blockers, (found) => (isOffline(found) ? '--offline' : found.rule))
    .map((same) => ({ first: same[0], size: new Set(same.flatMap(workspacesOf)).size }))
    .sort((a, b) => b.size - a.size);
  const [main] = ranked;
  if (!main) return undefined;
  const { first, size } = main;
  const why = isOffline(first) ? `${first.title}, because of --offline` : first.title;
  const lead = ranked.length === 1 ? 'Reason' : `Main reason${size > 0 ? `, in ${count(size, 'workspace')}` : ''}`;
  return { rule: first.rule, text: `${lead}: ${why}.` };
}

function migrationVerdict(result: Result): Sentence {
  const { ready, migrated, blocked, failed } = tally(result);
  const waiting = result.workspaces.filter(isWaiting).length;
  const [moving, total] = [result.applied ? migrated : ready + migrated, ready + migrated + blocked + failed + waiting];
  const unproven = unprovenIn(result);
  const be = (amount: number): string => (amount === 1 ? 'is' : 'are');
  const movedWith = (...statuses: ResultStatus[]): number =>
    result.workspaces.filter(({ engine, status }) => engine === 'opentofu' && statuses.includes(status)).length;
  const [moved, relapsed] = [movedWith('ready', 'migrated'), movedWith('blocked')];
  const since = relapsed === 0 ? '' : relapsed === blocked ? ' after moving' : ` (${relapsed} after moving)`;
  const outside = countCauses(result.findings.filter(({ blocks, workspaces }) => blocks && workspaces.length === 0));
  const troubles = [
    ...(blocked > 0 ? [`${blocked} ${be(blocked)} blocked${since}`] : []),
    ...(failed > 0 ? [`${failed} failed`] : []),
    ...(waiting > 0 ? [`${waiting} ${be(waiting)} waiting`] : []),
    ...(unproven > 0 ? [`${count(unproven, 'deployment')} did not pass verification`] : []),
    ...(outside > 0 ? [`${count(outside, 'blocker stands', 'blockers stand')} outside any workspace`] : []),
  ];
  if (total === 0) {
    const none = result.workspaces.length === 0 ? 'There is no workspace here' : 'No workspace is selected';
    return hasBlockers(result)
      ? { text: `${none}, and the configuration has blockers.`, tone: 'bad' }
      : { text: `${none}, and nothing blocks.`, tone: 'good' };
  }
  const done = result.applied ? 'migrated' : 'ready';
  const open = unconfirmedIn(result);
  const sure = result.applied ? moving : moving - open.length;
  const share = (some: number): string =>
    some === total
      ? total === 1
        ? 'The workspace'
        : `All ${total} workspaces`
      : `${some} of ${count(total, 'workspace')}`;
  const state = `${share(sure)} ${be(sure === 0 ? total : sure)} ${done}`;
  const needs = `${open.length === 1 ? 'needs' : 'need'} you to confirm ${count(thingsToConfirm(result), 'thing')}`;
  const fresh = moving - moved - (result.applied ? 0 : open.filter(({ engine }) => engine !== 'opentofu').length);
  const others = moved + fresh < total ? `${fresh} more` : fresh === 1 ? 'the other one' : `the other ${fresh}`;
  const twice = open.filter(({ engine }) => engine === 'opentofu').length;
  const clauses =
    moved > 0
      ? [
          `${share(moved)} ${result.applied ? 'had' : moved === 1 ? 'has' : 'have'} already moved`,
          ...(fresh > 0 ? [`${others} ${be(fresh)} ${result.applied ? 'now ' : ''}${done}`] : []),
          ...(open.length > 0 ? [`${open.length} ${needs}${twice > 0 ? ` (${twice} after moving)` : ''}`] : []),
        ]
      : open.length === 0
        ? [state]
        : sure === 0
          ? [`${count(open.length, 'workspace')} ${needs}`]
          : [
              state,
              `${open.length} ${result.applied ? (open.length === total ? 'still' : 'of them') : 'more'} ${needs}`,
            ];
  if (troubles.length === 0 && open.length === 0)
    return { text: `${result.applied ? '' : 'Yes. '}${clauses.join('; ')}.`, tone: 'good' };
  const answer = result.applied
    ? ''
    : troubles.length === 0
      ? 'Not confirmed. '
      : moving > 0
        ? 'Partly. '
        : 'Not yet. ';
  const text = `${answer}${[...clauses, ...(troubles.length > 0 ? [listOf(troubles)] : [])].join('; ')}.`;
  return { text, tone: moving > 0 ? 'caution' : 'bad' };
}

/** The workspaces that move although something about them was not shown. */
export function unconfirmedIn({ workspaces }: Result): WorkspaceResult[] {
  return workspaces.filter(
    ({ status, unconfirmed = [] }) => (status === 'ready' || status === 'migrated') && unconfirmed.length > 0,
  );
}

/**
 * The workspaces that something unconfirmed might run with Terraform, and that have no guard and could get one. A
 * `guard` finding says why one was refused. A guard does nothing about a module, provider or lock that was not checked.
 */
export function unguardedIn(result: Result): WorkspaceResult[] {
  const refused = new Set(
    result.findings
      .filter(({ rule }) => rule === 'guard')
      .flatMap(({ estate, workspaces }) => workspaces.map((path) => [estate, path].join('\0'))),
  );
  const unchecked = new Set(
    result.findings
      .filter(({ step, rule }) => step === 'sources' || step === 'locks' || rule === 'terragrunt-source')
      .map(({ rule }) => rule),
  );
  const targetOf = (estate: string | undefined): string =>
    result.estates?.find((each) => each.estate === estate)?.target ?? result.target;
  return unconfirmedIn(result).filter(
    ({ estate, path, guarded, unconfirmed = [] }) =>
      !guarded &&
      unconfirmed.some(({ rule }) => !unchecked.has(rule)) &&
      supports(targetOf(estate), 'tofuFiles') &&
      !refused.has([estate, path].join('\0')),
  );
}

/** The findings behind the `unconfirmed` entries of the workspaces that move. */
export function findingsToConfirm(result: Result): FindingResult[] {
  const keyOf = (estate: string | undefined, path: string, { rule, file }: { rule: string; file: string }): string =>
    [estate, path, rule, file].join('\0');
  const open = new Set(
    unconfirmedIn(result).flatMap(({ estate, path, unconfirmed = [] }) =>
      unconfirmed.map((entry) => keyOf(estate, path, entry)),
    ),
  );
  return (open.size > 0 ? result.findings : []).filter(
    (found) =>
      !found.blocks &&
      found.outcome !== 'fixed' &&
      found.workspaces.some((path) => open.has(keyOf(found.estate, path, found))),
  );
}

/** A runner's file is one thing to confirm, and so are all files with its cause. Any other rule is one thing. */
function thingsToConfirm(result: Result): number {
  const findings = findingsToConfirm(result);
  const runners = uniqueBy(
    findings.filter(({ step }) => step === 'pipelines'),
    (found) => pathIn(found, found.file),
  );
  // An unread module is reported at its call, and again at the lock file.
  const others = findings
    .filter(({ step }) => step !== 'pipelines')
    .map(({ rule }) => rule.replace('lock-module-unread', 'module-unread'));
  return countCauses(runners) + new Set(others).size;
}

function otherVerdict(result: Result): Sentence {
  const { blocked, failed } = tally(result);
  const checked = groupBy(
    result.deployments.flatMap((each) => each.result ?? []),
    (outcome) => outcome,
  );
  const files = result.changes.length === 0 ? 'No file' : count(result.changes.length, 'file');
  const sentences = [
    checked.size > 0 && `Deployments: ${listOf([...checked].map(([outcome, { length }]) => `${length} ${outcome}`))}.`,
    (checked.size === 0 || result.changes.length > 0) && `${files} ${result.applied ? 'changed' : 'would change'}.`,
    blocked > 0 && `${count(blocked, 'workspace is', 'workspaces are')} blocked.`,
    failed > 0 && `${count(failed, 'workspace')} failed.`,
  ];
  return { text: sentences.filter(Boolean).join(' '), tone: hasTrouble(result) ? 'bad' : 'good' };
}
