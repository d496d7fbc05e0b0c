import { OPENTOFU_REGISTRY } from '../core/addresses.js';
import { compareText, groupBy, groupsOf, remember } from '../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../core/deployment.js';
import { count, listOf } from '../core/prose.js';
import { compareVersions } from '../core/version.js';
import type { Result, VersionResult, WorkspaceResult } from '../plan/result.js';
import { paragraph, textOfCell, type Cell, type ReportBlock, type Table } from './document.js';
import { deploymentName, pathIn, workspacesOf } from './names.js';
import { isWaiting, STATUS_TONES, STATUSES } from './verdict.js';
import { byWave } from './waves.js';

/** How many workspaces a cell names. */
const SAMPLE = 6;

/** A column that is empty in every row is left out. */
export function tableOf(head: readonly string[], rows: readonly (readonly Cell[])[]): Table {
  const used = head.map((_, column) => rows.some((row) => textOfCell(row[column] ?? '') !== ''));
  const kept = <T>(row: readonly T[]): T[] => row.filter((_, column) => used[column]);
  return { kind: 'table', head: kept(head), rows: rows.map(kept) };
}

function listCell(items: readonly string[], most: number): Cell {
  return items.length === 0 ? '' : { text: listOf(items, most), whole: items.join(', '), brief: listOf(items, 1) };
}

export interface WorkspaceRow extends WorkspaceResult {
  readonly name: string;
  readonly deployments: readonly string[];
  /** Its reason, or the rules that block it. */
  readonly why: string;
  /** The lowest release that runs it. Empty if it was not checked, or if no target would free it. */
  readonly needs: string;
}

/** The most urgent first. */
export function workspaceRows({ workspaces, findings, deployments }: Result): WorkspaceRow[] {
  const blockers = new Map<string, Set<string>>();
  for (const finding of findings.filter(({ blocks }) => blocks)) {
    for (const name of workspacesOf(finding)) remember(blockers, name, () => new Set()).add(finding.rule);
  }
  const stuck = new Set(findings.filter(({ blocks, clearedBy }) => blocks && !clearedBy).flatMap(workspacesOf));
  const deployed = groupBy(deployments, (deployment) => pathIn(deployment, deployment.workspace));
  return workspaces
    .map((workspace) => {
      const name = pathIn(workspace, workspace.path);
      const why = workspace.reason ?? [...(blockers.get(name) ?? [])].join(', ');
      const needs = workspace.status === 'skipped' || stuck.has(name) ? '' : workspace.minimumVersion;
      return { ...workspace, name, deployments: (deployed.get(name) ?? []).map(deploymentName), why, needs };
    })
    .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
}

function statusCell(workspace: WorkspaceResult): Cell {
  const { status, unconfirmed = [] } = workspace;
  if (status === 'ready' && unconfirmed.length > 0) return { text: 'unconfirmed', tone: 'caution' };
  return isWaiting(workspace) ? { text: 'waiting', tone: 'caution' } : { text: status, tone: STATUS_TONES[status] };
}

export function inventory(result: Result): ReportBlock[] {
  const rows = workspaceRows(result);
  if (rows.length === 0) return [];
  const kinds = [...groupBy(rows, ({ kind }) => kind)].map(([kind, { length }]) =>
    count(length, kind === 'terragrunt' ? 'Terragrunt unit' : 'root module'),
  );
  const deployments = result.deployments.length > 0 ? `, with ${count(result.deployments.length, 'deployment')}` : '';
  const deployed = rows.some((row) => row.deployments.some((name) => name !== DEFAULT_CLI_WORKSPACE));
  const table = tableOf(
    ['Workspace', 'Status', 'Kind', 'Backend', 'Needs', 'Deployments'],
    rows.map((row) => [
      row.name,
      statusCell(row),
      kinds.length > 1 ? row.kind : '',
      row.backend ?? '',
      row.needs && `${row.needs.replace(/\.0$/, '')}+`,
      deployed ? listCell(row.deployments, 3) : '',
    ]),
  );
  return [paragraph(`${listOf(kinds)}${deployments}.`), { ...table, ofWorkspaces: true, isSummedUp: true }];
}

/** The workspaces that do not move, and why. Those that stay for the same reason share a row. */
export function notMovingTable(result: Result): ReportBlock[] {
  const rows = workspaceRows(result).filter(
    ({ status, reason }) => status === 'blocked' || status === 'failed' || reason,
  );
  const table = tableOf(
    ['Workspace', 'Status', 'Why'],
    groupsOf(rows, ({ status, why }) => `${status} ${why}`).map((same) => [
      listCell(
        same.map(({ name }) => name),
        SAMPLE,
      ),
      statusCell(same[0]),
      same[0].why,
    ]),
  );
  // The blockers are listed above it, but any other reason is told here alone.
  const isSummedUp = rows.every(({ reason }) => reason === undefined);
  return rows.length === 0 ? [] : [{ ...table, ofWorkspaces: true, isSummedUp }];
}

/** How a batch ended: a row for each estate. */
export function totalsTable({ workspaces }: Result): Table {
  const rowOf = (name: string, group: readonly WorkspaceResult[]): Cell[] => [
    name,
    ...(['migrated', 'blocked', 'failed', 'skipped'] as const).map((status): Cell => {
      const amount = group.filter((each) => (each.status === 'ready' ? 'skipped' : each.status) === status).length;
      return { text: String(amount), tone: amount === 0 ? 'quiet' : STATUS_TONES[status] };
    }),
  ];
  const estates = [...groupBy(workspaces, ({ estate }) => estate ?? '')];
  const total = estates.length > 1 ? [rowOf('All', workspaces)] : [];
  return tableOf(
    ['Estate', 'Migrated', 'Blocked', 'Failed', 'Not run'],
    [...total, ...estates.map(([name, group]) => rowOf(name, group))],
  );
}

/** Only two known versions can be said to differ, or to be the same. */
export function driftOf({ before, after }: VersionResult): 'changed' | 'unknown' | 'same' {
  if (before === undefined || after === undefined) return 'unknown';
  return before === after ? 'same' : 'changed';
}

export function versionsTable({ versions }: Result): ReportBlock[] {
  if (versions.length === 0) return [];
  const groups = groupsOf(versions, ({ kind, address, before, after }) =>
    JSON.stringify([kind, address, before, after]),
  )
    .map((group) => ({
      ...group[0],
      drift: driftOf(group[0]),
      users: new Set(group.map((each) => pathIn(each, each.workspace))).size,
    }))
    .sort(
      (a, b) =>
        Number(b.drift === 'changed') - Number(a.drift === 'changed') ||
        compareText(b.kind, a.kind) ||
        compareText(a.address, b.address) ||
        compareVersions(a.before ?? '', b.before ?? ''),
    );
  const amount = (drift: string): number => groups.filter((group) => group.drift === drift).length;
  const [changed, unknown, same] = [amount('changed'), amount('unknown'), amount('same')];
  const tones = { changed: 'bad', unknown: 'caution', same: 'good' } as const;
  const shownAddress = ({ kind, address }: VersionResult): string =>
    kind === 'provider' ? address.replace(`${OPENTOFU_REGISTRY}/`, '') : address;
  const rows = groups
    .filter(({ before, after }) => (before ?? after) !== undefined)
    .map((group): Cell[] => [
      shownAddress(group),
      group.kind,
      group.before ?? { text: 'unknown', tone: 'caution' },
      { text: group.after ?? 'unknown', tone: group.after === undefined ? 'caution' : tones[group.drift] },
      String(group.users),
    ]);
  const floating = [...new Set(groups.filter(({ drift }) => drift === 'unknown').map(shownAddress))];
  const doubt = (most: number): string =>
    `${count(unknown, 'version is', 'versions are')} not pinned or not known, so drift cannot be ruled out there: ${listOf(floating, most)}.`;
  return [
    { kind: 'heading', text: 'Providers and modules' },
    ...(changed > 0 ? [paragraph(`Drift: ${count(changed, 'version changes', 'versions change')}.`, 'bad')] : []),
    ...(changed === 0 && same > 0
      ? [paragraph(`Zero drift: ${count(same, 'pinned version stays', 'pinned versions stay')} the same.`, 'good')]
      : []),
    ...(unknown > 0 ? [{ kind: 'paragraph', text: doubt(3), whole: doubt(Infinity), tone: 'caution' } as const] : []),
    ...(rows.length > 0
      ? [{ ...tableOf(['Address', 'Kind', 'Before', 'After', 'Workspaces'], rows), isSummedUp: changed === 0 }]
      : []),
  ];
}

export function wavesTable({ workspaces, dependencies }: Result): ReportBlock[] {
  const moving = workspaces.filter(({ wave }) => wave !== undefined);
  const waves = byWave(moving);
  const isNamed = moving.some(({ waveName }) => waveName !== undefined);
  if (moving.length < (isNamed ? 1 : 2)) return [];
  const rows = waves.map((group) => [
    String(group[0].wave),
    group[0].waveName ?? '',
    String(group.length),
    listCell(
      group.map((each) => pathIn(each, each.path)),
      SAMPLE,
    ),
  ]);
  const unresolved = [
    ...new Set(dependencies.filter(({ resolved }) => !resolved).map((each) => pathIn(each, each.from))),
  ];
  return [
    { kind: 'heading', text: 'Order of waves' },
    ...(waves.length > 1 && !isNamed ? [paragraph('A workspace moves before those whose state it reads.')] : []),
    tableOf(['Wave', 'Name', 'Size', 'Workspaces'], rows),
    ...(unresolved.length > 0
      ? [
          paragraph(
            `The order leaves out state that could not be traced to a workspace, read by ${listOf(unresolved, 3)}.`,
            'caution',
          ),
        ]
      : []),
  ];
}
