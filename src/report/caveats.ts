// What qualifies a verdict.
import { count, listOf } from '../core/prose.js';
import { NEWEST_KNOWN } from '../core/releases.js';
import { compareVersions } from '../core/version.js';
import type { Result } from '../plan/result-schema.js';
import { type WorkspaceResult } from '../plan/result.js';
import { describeKept } from './deployments.js';
import { paragraph, type ReportBlock } from './document.js';
import { countCauses } from './groups.js';
import { pathIn, workspacesOf } from './names.js';
import { byWave, waveLabel, waveProblems } from './waves.js';
import { isMigration, isWaiting, targetsOf } from './verdict.js';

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
