// What the status report says, and its text and Markdown. html/status-page.ts adds figures to the same sections.
import { compareText, groupBy, groupsOf, sortedUnique } from '../core/collections.js';
import { count, listOf } from '../core/prose.js';
import type { DeploymentResult, HistoryResult, StatusResult, Totals, WorkspaceResult } from '../plan/result.js';
import {
  firstOf,
  paragraph,
  textOfCell,
  type Cell,
  type Report,
  type ReportBlock,
  type Section,
  type Sentence,
  type Table,
  type Tone,
} from './document.js';
import { fleetSection } from './fleet.js';
import { groupFindings } from './groups.js';
import { joined, paint, prose, type TextStyle } from './layout.js';
import { markdownOf } from './markdown.js';
import { deploymentName, pathIn, placeOf, workspacesOf } from './names.js';
import { tableOf } from './tables.js';
import { blocksLines } from './text.js';
import { targetsOf } from './verdict.js';

type EngineOfResult = NonNullable<WorkspaceResult['engine']>;
type Group = StatusResult['progress']['waves'][number];

export const ENGINE_NAMES: Record<EngineOfResult, string> = {
  opentofu: 'OpenTofu',
  mixed: 'mixed',
  terraform: 'Terraform',
};
const ENGINE_TONES: Record<EngineOfResult, Tone> = { opentofu: 'good', mixed: 'bad', terraform: 'quiet' };

/** With these, the text for 1,000 workspaces fits two screens. */
const MOST = { groups: 6, trouble: 3, workspaces: 15, commands: 5 };
const BAR_WIDTH = 16;

export function shownIn({ workspaces }: StatusResult): WorkspaceResult[] {
  return workspaces.filter(({ status }) => status !== 'skipped');
}

/** Never 100% before the last workspace has moved. */
export function percentOf({ opentofu, workspaces }: Pick<Totals, 'opentofu' | 'workspaces'>): string {
  return `${workspaces === 0 ? 0 : Math.floor((100 * opentofu) / workspaces)}%`;
}

export function statusVerdict({ progress: { total } }: StatusResult): Sentence {
  const { workspaces, opentofu, mixed, blocked } = total;
  if (workspaces === 0) return { text: 'There is no workspace to report on.', tone: 'caution' };
  const moved =
    workspaces === 1
      ? `The workspace is ${opentofu === 1 ? '' : 'not yet '}on OpenTofu.`
      : opentofu === workspaces
        ? `All ${workspaces} workspaces are on OpenTofu.`
        : `${opentofu} of ${workspaces} workspaces ${opentofu === 1 ? 'is' : 'are'} on OpenTofu (${percentOf(total)}).`;
  const trouble = [
    ...(mixed > 0 ? [`${count(mixed, 'is', 'are')} mixed`] : []),
    ...(blocked > 0 ? [`${count(blocked, 'is', 'are')} blocked`] : []),
  ];
  if (trouble.length > 0) return { text: `${moved} ${listOf(trouble)}.`, tone: 'caution' };
  return { text: moved, tone: opentofu === workspaces ? 'good' : 'strong' };
}

function caveats(result: StatusResult): ReportBlock[] {
  const shown = shownIn(result);
  const { encrypted } = result.progress.total;
  const fallback = shown.filter(({ encryption }) => encryption === 'fallback').length;
  const unconfirmed = shown.filter((each) => each.engine === 'opentofu' && each.unconfirmed?.length).length;
  const skipped = result.workspaces.filter(({ status }) => status === 'skipped');
  const unmoved = skipped.filter(({ engine }) => engine !== 'opentofu').length;
  const [notes, more] = firstOf(result.notes ?? [], MOST.trouble);
  const sentences = [
    encrypted > 0 &&
      `Encryption is configured in ${count(encrypted, 'workspace')}${fallback > 0 ? `; ${count(fallback, 'still accepts', 'still accept')} plaintext` : ''}.`,
    unconfirmed > 0 &&
      `For ${count(unconfirmed, 'workspace')} on OpenTofu, a runner or a module could not be checked; "scan" lists them.`,
    skipped.length > 0 &&
      `The include and exclude patterns leave out ${count(skipped.length, 'more workspace')}, of which ${count(unmoved, 'has', 'have')} not moved.`,
    ...notes,
    more > 0 && `The JSON report has ${more} more such notes.`,
  ];
  return sentences.flatMap((text) => (text === false ? [] : paragraph(text)));
}

/** A bar is neither empty once something has moved, nor full before everything has. */
function bar({ opentofu, workspaces }: Pick<Totals, 'opentofu' | 'workspaces'>): Cell {
  const share = workspaces === 0 ? 0 : opentofu / workspaces;
  const filled = share === 0 ? 0 : Math.max(1, Math.floor(share * BAR_WIDTH));
  return { text: '█'.repeat(filled) + '░'.repeat(BAR_WIDTH - filled), tone: filled > 0 ? 'good' : 'quiet', share };
}

function amount(value: number, tone?: Tone): Cell {
  return value === 0 ? '' : { text: String(value), tone };
}

function tableIfAny(head: readonly string[], rows: readonly (readonly Cell[])[], most: number): Table[] {
  return rows.length === 0 ? [] : [{ ...tableOf(head, rows), most }];
}

/** Where the list may be cut short, finished groups come last. */
function totalsTable(noun: string, groups: readonly Group[], unnamed: string, whole: boolean): Table[] {
  if (groups.every(({ name }) => name === null)) return [];
  const isDone = ({ opentofu, workspaces }: Group): number => Number(opentofu === workspaces);
  const isCut = !whole && groups.length > MOST.groups + 1;
  const rows = (isCut ? groups.toSorted((a, b) => isDone(a) - isDone(b)) : groups).map((group) => [
    group.name ?? unnamed,
    bar(group),
    `${group.opentofu} of ${group.workspaces}`,
    amount(group.mixed, 'bad'),
    amount(group.blocked, 'bad'),
    amount(group.encrypted),
  ]);
  return tableIfAny([noun, 'Progress', 'Moved', 'Mixed', 'Blocked', 'Encrypted'], rows, MOST.groups);
}

function names(all: readonly string[]): Cell {
  return { text: listOf(all, 2), whole: listOf(all, Infinity) };
}

function mixedBlocks(result: StatusResult): ReportBlock[] {
  const rows = shownIn(result)
    .filter(({ engine }) => engine === 'mixed')
    .map((workspace) => [
      pathIn(workspace, workspace.path),
      ...['opentofu', 'terraform'].map((chosen) =>
        names(
          (workspace.engineEvidence ?? [])
            .filter(({ engine }) => engine === chosen)
            .map(({ file, line }) => pathIn(workspace, file) + (line === null ? '' : `:${line}`)),
        ),
      ),
    ]);
  if (rows.length === 0) return [];
  return [
    ...tableIfAny(['Workspace', 'OpenTofu in', 'Terraform in'], rows, MOST.trouble),
    paragraph('The files choose both engines, so the wrong one may run. Mend this before the next apply.', 'quiet'),
  ];
}

function blockersTable({ findings }: StatusResult): Table[] {
  const rows = groupsOf(findings, ({ rule }) => rule)
    .map((same) => ({ first: same[0], stopped: sortedUnique(same.flatMap(workspacesOf)) }))
    .sort((a, b) => b.stopped.length - a.stopped.length)
    .map(({ first, stopped }) => [first.title, first.rule, stopped.length > 0 ? names(stopped) : placeOf(first)]);
  return tableIfAny(['Cause', 'Rule', 'Blocks'], rows, MOST.trouble);
}

/** What a probed state shows, beside what the files of its workspace say. */
function remarksOn(state: DeploymentResult, workspace: WorkspaceResult | undefined): string[] {
  const { appliedBy, result, reason = '' } = state;
  const isOutOfReach = result === 'unknown' && state.detail !== undefined && workspace?.engine === 'terraform';
  return [
    appliedBy === 'terraform' && workspace?.engine === 'opentofu' && 'It has moved, but tofu has not applied it yet.',
    appliedBy === 'opentofu' && workspace?.engine === 'terraform' && 'It has not moved, but tofu has applied it.',
    result === 'plaintext' && workspace?.encryption !== 'none' && 'Its code encrypts, but the state is plaintext.',
    reason !== '' && (isOutOfReach ? `It has not moved, and tofu cannot read its state. ${reason}` : reason),
  ].filter((remark) => remark !== false);
}

function stateBlocks(result: StatusResult): ReportBlock[] {
  const { deployments } = result;
  if (deployments.length === 0) return [];
  const workspaces = new Map(result.workspaces.map((each) => [pathIn(each, each.path), each]));
  const remarks = deployments.flatMap((state) => {
    const [path, variant] = [pathIn(state, state.workspace), deploymentName(state)];
    const name = variant === 'default' ? path : `${path} (${variant})`;
    return remarksOn(state, workspaces.get(path)).map((remark) => ({ remark, name }));
  });
  const rows = [...groupBy(remarks, ({ remark }) => remark)].map(([remark, same]) => [
    names(same.map(({ name }) => name)),
    remark,
  ]);
  const tally = (key: 'appliedBy' | 'result', words: Record<string, string>): string =>
    Object.entries(words)
      .map(([value, word]) => [deployments.filter((each) => each[key] === value).length, word] as const)
      .flatMap(([states, word]) => (states > 0 ? `${states} ${word}` : []))
      .join(', ');
  const stored = tally('result', {
    encrypted: 'encrypted',
    plaintext: 'plaintext',
    'other-key': 'under another key',
    absent: 'not created yet',
    unknown: 'unknown',
  });
  const applied = tally('appliedBy', { opentofu: 'by OpenTofu', terraform: 'by Terraform', unknown: 'unknown' });
  return [
    paragraph(`${count(deployments.length, 'state')}: ${stored}.${applied && ` Last applied: ${applied}.`}`),
    ...tableIfAny(['State', 'Remark'], rows, MOST.groups),
  ];
}

/** Those that need attention first, and then in the order of the waves. */
export function inReportOrder(workspaces: readonly WorkspaceResult[]): WorkspaceResult[] {
  const urgency = ({ engine, status }: WorkspaceResult): number =>
    engine === 'mixed' ? 0 : status === 'blocked' ? 1 : 2;
  const place = ({ wave }: WorkspaceResult): number => wave ?? Number.MAX_VALUE;
  return workspaces.toSorted((a, b) => urgency(a) - urgency(b) || place(a) - place(b));
}

function workspacesTable(workspaces: readonly WorkspaceResult[]): Table[] {
  const rows = workspaces.map((workspace): Cell[] => {
    const { path, engine = 'terraform', wave, waveName, owners = [], encryption = '', blockers = [] } = workspace;
    return [
      pathIn(workspace, path),
      { text: ENGINE_NAMES[engine], tone: ENGINE_TONES[engine] },
      waveName ?? wave?.toString() ?? '',
      owners.join(' '),
      encryption,
      { text: blockers.join(', '), tone: 'bad' },
    ];
  });
  return tableIfAny(['Workspace', 'Engine', 'Wave', 'Owners', 'Encryption', 'Blocked by'], rows, MOST.workspaces);
}

export function dayOf(time: string | number): string {
  return new Date(time).toISOString().slice(0, 'YYYY-MM-DD'.length);
}

export type Moment = Omit<HistoryResult['commits'][number], 'commit'>;

/**
 * The totals of all estates at each sampled commit that changed them, and at the last. Of the time before the first
 * workspace moved, only the last moment is kept.
 */
export function timelineOf(histories: readonly HistoryResult[]): Moment[] {
  const latest = new Map<HistoryResult, Moment>();
  const keys = ['workspaces', 'opentofu', 'mixed', 'terraform', 'encrypted'] as const;
  const moments = histories
    .flatMap((history) => history.commits.map((sample) => ({ history, sample })))
    .sort((a, b) => compareText(a.sample.date, b.sample.date))
    .map(({ history, sample }): Moment => {
      latest.set(history, sample);
      const sum = (key: (typeof keys)[number]): number =>
        [...latest.values()].reduce((all, each) => all + each[key], 0);
      return { ...sample, ...Object.fromEntries(keys.map((key) => [key, sum(key)])) };
    });
  const first = moments.findIndex(({ opentofu, mixed }) => opentofu + mixed > 0);
  return moments
    .slice(Math.max(0, first - 1))
    .filter((moment, at, all) => at === all.length - 1 || keys.some((key) => moment[key] !== all[at - 1]?.[key]));
}

function historyBlocks({ progress: { history = [] } }: StatusResult): ReportBlock[] {
  const rows = timelineOf(history)
    .reverse()
    .map((moment) => [
      dayOf(moment.date),
      bar(moment),
      `${moment.opentofu} of ${moment.workspaces}`,
      amount(moment.mixed, 'bad'),
      amount(moment.encrypted),
    ]);
  const gaps = groupsOf(history, ({ reason }) => reason).flatMap((same) => {
    const [{ reason }, estates] = [same[0], same.flatMap(({ estate }) => estate ?? [])];
    return reason === undefined
      ? []
      : paragraph(estates.length > 0 ? `${listOf(estates)}: ${reason}` : reason, 'caution');
  });
  return [...tableIfAny(['Date', 'Progress', 'Moved', 'Mixed', 'Encrypted'], rows, MOST.groups), ...gaps];
}

/** With `whole`, nothing is left out to save room. */
export function statusOutline(result: StatusResult, whole: boolean): Report {
  const { waves, teams, estates, next } = result.progress;
  const verdict = statusVerdict(result);
  const findings: ReportBlock[] = [
    { kind: 'findings', groups: groupFindings(result.findings, 'problem', result.rules) },
  ];
  const commands = whole ? next : next.slice(0, MOST.commands);
  const sections: Section[] = [
    { id: 'verdict', title: 'How far are we?', blocks: [paragraph(verdict.text, verdict.tone), ...caveats(result)] },
    { id: 'history', title: 'Over time', blocks: historyBlocks(result) },
    { id: 'estates', title: 'By estate', blocks: estates.length > 1 ? totalsTable('Estate', estates, '', whole) : [] },
    fleetSection(result),
    { id: 'waves', title: 'By wave', blocks: totalsTable('Wave', waves, '(no wave)', whole) },
    { id: 'teams', title: 'By team', blocks: totalsTable('Team', teams, '(no owner)', whole) },
    { id: 'mixed', title: 'What is mixed?', blocks: mixedBlocks(result) },
    {
      id: 'blockers',
      title: 'What is blocked?',
      blocks: whole && result.findings.length > 0 ? findings : blockersTable(result),
    },
    { id: 'states', title: 'What do the states say?', blocks: stateBlocks(result) },
    { id: 'workspaces', title: 'Workspaces', blocks: workspacesTable(inReportOrder(shownIn(result))) },
    { id: 'next', title: 'Next', blocks: commands.length > 0 ? [{ kind: 'commands', commands }] : [] },
  ];
  const last = timelineOf(result.progress.history ?? []).at(-1);
  const source =
    result.deployments.length > 0 ? 'From the files and the states.' : 'From the files; no state was read.';
  return {
    title: `Status of the move to OpenTofu ${listOf(targetsOf(result))}`,
    subtitle: last ? `${source} The last commit is from ${dayOf(last.date)}.` : source,
    verdict,
    sections: sections.filter(({ blocks }) => blocks.length > 0),
    next: commands,
  };
}

export function renderStatus(result: StatusResult, style: TextStyle): string {
  const { title, subtitle, verdict, sections } = statusOutline(result, style.verbose ?? false);
  const { total } = result.progress;
  const unlisted = paragraph(
    `--verbose lists all ${total.workspaces}, each with its engine, wave and owners.`,
    'quiet',
  );
  const lines = sections.flatMap(({ id, title: heading, blocks }) => [
    '',
    paint(heading, 'strong', style),
    ...(id === 'verdict' ? [`  ${paint(textOfCell(bar(total)), 'good', style)} ${percentOf(total)}`] : []),
    ...blocksLines(
      id === 'workspaces' && total.workspaces > MOST.workspaces && !style.verbose ? [unlisted] : blocks,
      style,
    ),
  ]);
  // The end is what stays on the screen.
  const again = lines.length > 30 ? ['', ...prose(verdict.text, verdict.tone, style)] : [];
  return joined([...prose(title, 'strong', style), ...prose(subtitle, 'quiet', style), ...lines, ...again]);
}

export function renderStatusMarkdown(result: StatusResult): string {
  return markdownOf(statusOutline(result, true));
}
