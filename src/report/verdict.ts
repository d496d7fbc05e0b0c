// The answer in one sentence, and what qualifies it.
import { groupBy, groupsOf, uniqueBy } from '../core/collections.js';
import { count, listOf } from '../core/prose.js';
import { NEWEST_KNOWN } from '../core/releases.js';
import { compareVersions } from '../core/version.js';
import { supports } from '../core/releases.js';
import type { Result } from '../plan/result-schema.js';
import { hasBlockers, type FindingResult, type WorkspaceResult } from '../plan/result.js';
import { checkVerdict } from './check.js';
import { describeKept } from './deployments.js';
import { paragraph, type ReportBlock, type Sentence, type Tone, type Verdict } from './document.js';
import { countCauses, isOffline } from './groups.js';
import { pathIn, workspacesOf } from './names.js';
import { byWave, savedWavesVerdict, waveLabel, waveProblems } from './waves.js';
import { isSetBack, requestsVerdict } from './pull-requests.js';

type Status = WorkspaceResult['status'];

/** The most urgent first. */
export const STATUSES: readonly Status[] = ['failed', 'blocked', 'ready', 'migrated', 'skipped'];

export const STATUS_TONES: Record<Status, Tone> = {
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

export function tally({ workspaces }: Result): Record<Status, number> {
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
  const movedWith = (...statuses: Status[]): number =>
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

/** What a reader must know before trusting the verdict. */
export function caveatsOf(result: Result): ReportBlock[] {
  const unknown = targetsOf(result).filter((target) => compareVersions(target, NEWEST_KNOWN) > 0);
  const newerTerraform = result.findings.filter(({ rule }) => rule === 'unknown-terraform');
  const leftOut = result.workspaces.filter(({ status, reason }) => status === 'skipped' && !reason);
  const [left, moved] = [leftOut.length, leftOut.filter(({ engine }) => engine === 'opentofu').length];
  const which = moved < left ? `${moved} of them` : left === 1 ? 'It' : 'They';
  const earlier = moved > 0 && isMigration(result) ? ` ${which} ${moved === 1 ? 'has' : 'have'} already moved.` : '';
  const { shard, waived } = result;
  const waivedRules = listOf([...new Set(waived.map(({ rule }) => rule))]);
  const kept = describeKept(result.deployments);
  return [
    ...(kept === undefined ? [] : [paragraph(kept)]),
    ...unknown.map((target) =>
      paragraph(
        `OpenTofu ${target} is newer than ${NEWEST_KNOWN}, the newest release that this tofu-migrate knows. What changed since then is not checked.`,
        'caution',
      ),
    ),
    ...[...new Set(newerTerraform.map(({ message }) => message))].map((message) => paragraph(message, 'caution')),
    ...(isMigration(result)
      ? [
          ...waveProblems(result),
          ...enginesInDoubt(result),
          ...runByHand(result),
          ...wavesBehind(result),
          ...readersBehind(result),
        ]
      : []),
    ...(result.command === 'scan'
      ? [paragraph('A scan looks nothing up: providers and modules are checked in a dry run.')]
      : []),
    ...(shard
      ? [paragraph(`This is shard ${shard.index} of ${shard.count}; tofu-migrate report merges the shards.`)]
      : []),
    ...(left > 0
      ? [paragraph(`${count(left, 'other workspace is', 'other workspaces are')} not part of this run.${earlier}`)]
      : []),
    ...(waived.length > 0
      ? [paragraph(`${count(waived.length, 'finding is', 'findings are')} waived: ${waivedRules}.`)]
      : []),
  ];
}

/** The workspaces whose files choose both engines, and those whose files will not show the move. */
function enginesInDoubt({ workspaces, applied, findings }: Result): ReportBlock[] {
  const names = (some: readonly WorkspaceResult[]): string =>
    listOf(
      some.map((each) => pathIn(each, each.path)),
      3,
    );
  const mixed = workspaces.filter(({ engine, status }) => engine === 'mixed' && !(applied && status === 'migrated'));
  const [first] = mixed;
  const placeOf = (engine: string): string => {
    const place = first?.engineEvidence?.find((each) => each.engine === engine);
    return first && place ? `${pathIn(first, place.file)}${place.line === null ? '' : `:${place.line}`}` : 'one file';
  };
  const unrecorded = workspaces.filter((each) => each.unrecorded && each.status !== 'failed' && !isWaiting(each));
  const isIgnored = findings.some(({ rule, outcome }) => rule === 'move-unrecorded' && outcome === 'open');
  const left = workspaces.filter(({ leftMixed, status }) => leftMixed && (status === 'ready' || status === 'migrated'));
  const held = left.flatMap(({ leftMixed: at, ...each }) =>
    at ? `${pathIn(each, at.file)}${at.line === null ? '' : `:${at.line}`}` : [],
  );
  return [
    ...(left.length > 0
      ? [
          paragraph(
            `Do not merge yet: this leaves ${names(left)} on both engines, and "check" fails. Terraform is still chosen in ${listOf([...new Set(held)], 3)}.`,
            'bad',
          ),
        ]
      : []),
    ...(first
      ? [
          paragraph(
            `${names(mixed)} ${mixed.length === 1 ? 'is' : 'are'} on both engines today: ${placeOf('opentofu')} is for OpenTofu, and ${placeOf('terraform')} for Terraform.`,
            'caution',
          ),
        ]
      : []),
    ...(unrecorded.length > 0
      ? [
          paragraph(
            `No file shows that ${names(unrecorded)} ${applied ? 'moved' : 'will have moved'}, so later runs will count ${unrecorded.length === 1 ? 'it' : 'them'} as on Terraform. To record the move, ${isIgnored ? 'add !.opentofu-version to .gitignore and run this again' : 'migrate with --accept move-unrecorded'}, or give the workspace's path in a [[runner]] table.`,
          ),
        ]
      : []),
  ];
}

/** A pipeline that lives wholly in another repository leaves no trace in this one. */
function runByHand({ workspaces }: Result): ReportBlock[] {
  const moving = workspaces.filter(({ status }) => status === 'ready' || status === 'migrated');
  const without = moving.filter(({ runners, unconfirmed }) => runners?.length === 0 && unconfirmed?.length === 0);
  if (without.length === 0) return [];
  const names = listOf(
    without.map((each) => pathIn(each, each.path)),
    3,
  );
  return [
    paragraph(
      `No job or script here runs ${names}, so we take it that people do. If a pipeline elsewhere does, switch it too.`,
    ),
  ];
}

function wavesBehind({ workspaces }: Result): ReportBlock[] {
  const inRun = workspaces.filter((each) => each.status !== 'skipped' || isWaiting(each));
  const first = inRun.reduce((lowest, { wave = Infinity }) => Math.min(lowest, wave), Infinity);
  const behind = workspaces.filter(({ stillOnTerraform, wave = Infinity }) => stillOnTerraform && wave < first);
  if (behind.length === 0 || first === Infinity) return [];
  const waves = byWave(behind).map(([each]) => waveLabel(each));
  const names = behind.map((each) => pathIn(each, each.path));
  const subject = waves.length === 1 ? `Wave ${listOf(waves)} is` : `Waves ${listOf(waves)} are`;
  return [paragraph(`${subject} not done. Still on Terraform: ${listOf(names, 3)}.`, 'caution')];
}

function readersBehind({ workspaces, dependencies }: Result): ReportBlock[] {
  const namesOf = (some: readonly WorkspaceResult[]): Set<string> =>
    new Set(some.map((each) => pathIn(each, each.path)));
  const staying = namesOf(
    workspaces.filter(
      (each) => each.status === 'blocked' || each.status === 'failed' || isWaiting(each) || each.stillOnTerraform,
    ),
  );
  if (staying.size === 0) return [];
  // [[wave]] tables choose such an order on purpose, and the wave's cutover says what it asks for.
  const moving = namesOf(
    workspaces.filter(
      ({ status, waveName }) => (status === 'ready' || status === 'migrated') && waveName === undefined,
    ),
  );
  const pairs = dependencies
    .filter((each) => each.resolved && staying.has(pathIn(each, each.from)) && moving.has(pathIn(each, each.to)))
    .map((each) => `${pathIn(each, each.from)} reads ${pathIn(each, each.to)}`);
  if (pairs.length === 0) return [];
  return [
    paragraph(
      `Terraform will go on reading state that OpenTofu writes, which is not assured to work: ${listOf(pairs, 3)}. Move the readers before tofu applies there.`,
      'caution',
    ),
  ];
}

/** Names the lowest target that clears the most blockers, if any target clears one. */
export function betterTargetFor({ findings, target }: Result): ReportBlock[] {
  const blockers = findings.filter(({ blocks }) => blocks);
  const cleared = new Set(blockers.filter(({ clearedBy }) => clearedBy && compareVersions(clearedBy, target) > 0));
  const lowest = [...new Set([...cleared].flatMap(({ clearedBy }) => clearedBy ?? []))].sort(compareVersions).at(-1);
  if (lowest === undefined) return [];
  const stuck = new Set(blockers.filter((finding) => !cleared.has(finding)).flatMap(workspacesOf));
  const freed = new Set([...cleared].flatMap(workspacesOf).filter((path) => !stuck.has(path))).size;
  const [all, left] = [countCauses(blockers), countCauses(blockers.filter((finding) => !cleared.has(finding)))];
  const share =
    left > 0
      ? `${countCauses([...cleared])} of the ${all} blockers`
      : all === 1
        ? 'this blocker'
        : 'all of these blockers';
  const gain = freed > 0 ? `, and frees ${count(freed, 'workspace')}` : '';
  return [paragraph(`--target ${lowest} is the lowest that clears ${share}${gain}.`, 'info')];
}
