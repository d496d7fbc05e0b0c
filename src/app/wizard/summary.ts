// The one screen before the write: what moves, what stays and why, and what is one-way.
import { groupBy, groupsOf, sortedUnique } from '../../core/collections.js';
import { count, listOf } from '../../core/prose.js';
import type { ChangeResult, Result, WorkspaceResult } from '../../plan/result.js';
import { caveatsOf } from '../../report/caveats.js';
import { firstOf, type Tone } from '../../report/document.js';
import { hcpSentence } from '../../report/hcp.js';
import { joined, paint, prose, WIDEST_PROSE, wrap, type TextStyle } from '../../report/layout.js';
import { printableLine } from '../../report/printable.js';
import { findingsToConfirm, verdictOf } from '../../report/verdict.js';
import { clipped } from '../../ui/prompts.js';

type Row = readonly [label: string, text: string, tone?: Tone];

const LABEL_WIDTH = 10;
const MOST_CAUSES = 2;

const KINDS: Partial<Record<string, string>> = {
  compat: 'code',
  locks: 'lock files',
};

/** By the step that makes them. A file that several steps edit is of each kind. */
export function changesByKind({ changes, findings }: Result): Map<string, ChangeResult[]> {
  const kindOf = new Map(
    findings.filter(({ outcome }) => outcome === 'fixed').map(({ rule, step }) => [rule, KINDS[step] ?? step]),
  );
  const pairs = changes.flatMap((change) =>
    sortedUnique(change.rules.map((rule) => kindOf.get(rule) ?? rule)).map((kind) => ({ kind, change })),
  );
  return new Map(
    [...groupBy(pairs, ({ kind }) => kind)].map(([kind, same]) => [kind, same.map(({ change }) => change)]),
  );
}

export function movingIn({ workspaces }: Result): WorkspaceResult[] {
  return workspaces.filter(({ status, engine }) => status === 'ready' && engine !== 'opentofu');
}

/** What restoring the files will not undo. */
export function oneWayIn({ findings }: Result): string[] {
  return [...new Set(findings.flatMap(({ outcome, oneWay }) => (outcome === 'fixed' && oneWay) || []))];
}

function shownPath(path: string): string {
  return path === '.' ? 'the top directory' : path;
}

/** The cause follows, so a long list is only counted. */
function named(paths: readonly string[]): string {
  const list = listOf(paths.map(shownPath));
  return paths.length === 1 || (paths.length <= 3 && list.length <= 32) ? list : count(paths.length, 'workspace');
}

function pathsOf(workspaces: readonly WorkspaceResult[]): string[] {
  return workspaces.map(({ path }) => path);
}

function staysRows({ workspaces, findings }: Result, wave: string | undefined): Row[] {
  const blocked = groupsOf(
    findings.filter(({ blocks }) => blocks),
    ({ rule }) => rule,
  ).map((same) => ({
    paths: sortedUnique(same.flatMap((each) => (each.workspaces.length > 0 ? each.workspaces : each.file))),
    why: `${same[0].title} [${same[0].rule}]`,
  }));
  const leftOut = groupsOf(
    workspaces.filter(({ reason }) => reason !== undefined),
    ({ status, reason }) => (status === 'failed' ? reason : status),
  ).map((same) => ({
    paths: pathsOf(same),
    why: same.length > 1 && same[0].status !== 'failed' ? 'They wait for readers of their states.' : same[0].reason,
  }));
  const causes = [...leftOut, ...blocked.sort((a, b) => b.paths.length - a.paths.length)];
  const [shown, more] = firstOf(causes, MOST_CAUSES);
  const others = workspaces.filter((each) => each.status === 'skipped' && !each.reason && each.engine !== 'opentofu');
  const rows = shown.map(({ paths, why = '' }): Row => ['Stays', `${named(paths)}: ${why}`, 'bad']);
  if (more > 0) rows.push(['Stays', `… and ${more} more causes, in the report`, 'bad']);
  if (others.length > 0)
    rows.push(['Stays', `${named(pathsOf(others))}: ${wave === undefined ? 'not selected' : `not in wave ${wave}`}`]);
  return rows.length > 0 ? rows : [['Stays', 'Nothing']];
}

function changesRow(result: Result): Row {
  const kinds = [...changesByKind(result).keys()];
  return ['Changes', kinds.length > 0 ? `${count(result.changes.length, 'file')}: ${listOf(kinds, 8)}` : 'No file'];
}

function versionsRows(result: Result): Row[] {
  const moving = new Set(pathsOf(movingIn(result)));
  const versions = result.versions.filter(({ workspace }) => moving.has(workspace));
  const distinct = (test: (before?: string, after?: string) => boolean): number =>
    new Set(versions.flatMap(({ address, before, after }) => (test(before, after) ? `${address} ${before ?? ''}` : [])))
      .size;
  const same = distinct((before, after) => before !== undefined && before === after);
  const changed = distinct((before, after) => before !== undefined && after !== undefined && before !== after);
  const open = distinct((before, after) => before === undefined || after === undefined);
  const parts = [
    ...(changed > 0 ? [count(changed, 'pinned version changes', 'pinned versions change')] : []),
    ...(same > 0 ? [`${count(same, 'pinned version stays', 'pinned versions stay')} the same`] : []),
    ...(open > 0 ? [`${count(open, 'is', 'are')} not pinned today, or unknown`] : []),
  ];
  return parts.length > 0 ? [['Versions', parts.join('; '), changed + open > 0 ? 'caution' : 'good']] : [];
}

function proofRow({ deployments }: Result): Row {
  const results = groupBy(
    deployments.flatMap(({ result }) => result ?? []),
    (result) => result,
  );
  if (results.size === 0) return ['Proof', 'None yet: the plans have not been compared', 'caution'];
  const totals = [...results].map(([result, { length }]) => `${length} ${result}`).join(', ');
  const weaker = deployments.some(({ claim }) => claim === 'empty-plan') ? ', by OpenTofu alone' : '';
  return ['Proof', totals + weaker, results.size === 1 && results.has('identical') ? 'good' : 'bad'];
}

function rowsOf(result: Result, wave: string | undefined): Row[] {
  const moving = pathsOf(movingIn(result));
  const to = `${wave === undefined ? '' : ` of wave ${wave}`} to OpenTofu ${result.target}`;
  const titles = new Map(findingsToConfirm(result).map(({ rule, title }) => [rule, title]));
  // An unread module is reported at its call, and again at the lock file.
  if (titles.has('module-unread')) titles.delete('lock-module-unread');
  const cautions = caveatsOf(result).flatMap((block) =>
    block.kind === 'paragraph' && (block.tone === 'caution' || block.tone === 'bad') ? block.text : [],
  );
  const waived = sortedUnique(result.waived.map(({ rule }) => rule));
  const careful = [...cautions, ...(waived.length > 0 ? [`Waived: ${listOf(waived)}.`] : [])];
  const oneWay = oneWayIn(result);
  const ifAny = (label: string, text: string): Row[] => (text === '' ? [] : [[label, text, 'caution']]);
  return [
    moving.length > 0
      ? ['Moves', `${count(moving.length, 'workspace')}${to}: ${listOf(moving.map(shownPath), 3)}`, 'good']
      : ['Moves', 'No workspace'],
    ...staysRows(result, wave),
    changesRow(result),
    ...versionsRows(result),
    ...ifAny('HCP', hcpSentence(result)),
    ...ifAny('Confirm', [...titles.values()].join('; ')),
    ...ifAny('Careful', careful.join(' ')),
    oneWay.length > 0
      ? ['One-way', oneWay.join(' '), 'caution']
      : ['One-way', 'Nothing: only files are written, and "rollback" restores them'],
    proofRow(result),
  ];
}

/** Every row has a line. Those that need more share what is left of `height`, and the report has the rest. */
export function renderSummary(result: Result, wave: string | undefined, style: TextStyle, height: number): string {
  const verdict = verdictOf(result);
  const head = [...prose(printableLine(verdict.text), verdict.tone, style), ''];
  const width = Math.min(style.width, WIDEST_PROSE) - LABEL_WIDTH;
  const rows = rowsOf(result, wave).map(([label, text, tone]) => ({
    label,
    tone,
    lines: wrap(printableLine(text), width),
    room: 1,
  }));
  let spare = height - head.length - rows.length;
  for (const room of [2, 3, 4]) for (const row of rows) if (row.lines.length >= room && spare-- > 0) row.room = room;
  const body = rows.flatMap(({ label, tone, lines, room }, at) =>
    [...lines.slice(0, room - 1), lines.slice(room - 1).join(' ')].map((line, index) => {
      const heading = index === 0 && label !== rows[at - 1]?.label ? label : '';
      return paint(heading.padEnd(LABEL_WIDTH), 'strong', style) + paint(clipped(line, width), tone, style);
    }),
  );
  return joined([...head, ...body]);
}
