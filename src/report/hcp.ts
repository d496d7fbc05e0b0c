// What a dry run read from HCP Terraform.
import { compareText, groupsOf, sortedUnique } from '../core/collections.js';
import { count, listOf } from '../core/prose.js';
import type { HcpResult, Result } from '../plan/result.js';
import { paragraph, textOfCell, type Cell, type ReportBlock } from './document.js';
import { pathIn } from './names.js';

type Listed = HcpResult & { readonly path: string; readonly label: string };

const MODES = { remote: 'remote', agent: 'on an agent', local: 'local', unknown: 'unknown' };
const PARTS: Readonly<Record<string, string>> = {
  queuedRuns: 'runs',
  runTasks: 'run tasks',
  inboundTriggers: 'run triggers',
  outboundTriggers: 'run triggers',
};

function listedIn({ workspaces }: Result): Listed[] {
  const all = workspaces.flatMap((each) => (each.hcp ?? []).map((hcp) => ({ ...hcp, path: pathIn(each, each.path) })));
  const isOneOrganization = new Set(all.flatMap(({ organization }) => organization ?? [])).size <= 1;
  return all.map((each) => ({
    ...each,
    label: `${isOneOrganization ? '' : `${each.organization ?? ''}/`}${each.name ?? ''}`,
  }));
}

function namesCell(members: readonly Listed[]): Cell {
  const names = sortedUnique(members.map(({ label }) => label));
  return { text: listOf(names, 3), whole: listOf(names, Infinity), brief: count(names.length, 'workspace') };
}

/** One row for each different entry, with the HCP workspaces that have it. */
function rowsOf(listed: readonly Listed[], entriesOf: (each: Listed) => string[][]): Cell[][] {
  const all = listed.flatMap((member) => entriesOf(member).map((cells) => ({ member, cells })));
  return groupsOf(all, ({ cells }) => JSON.stringify(cells)).map((same) => [
    ...same[0].cells,
    namesCell(same.map(({ member }) => member)),
  ]);
}

function variableEntries({ variables = [], executionMode }: Listed): string[][] {
  const from = (set: string | null | undefined): string => (set ? `set ${set}` : 'workspace');
  return variables.map(({ key, category, sensitive, set, priority, overrides }) => [
    key,
    [
      category === 'env' ? 'environment' : 'input',
      ...(sensitive ? ['sensitive'] : []),
      ...(executionMode === 'local' ? ['unused'] : []),
    ].join(', '),
    `${priority ? 'priority ' : ''}${from(set)}${overrides.length > 0 ? `, over ${listOf(overrides.map(from))}` : ''}`,
  ]);
}

/** What can act by itself comes first. */
function settingsOf(each: Listed): [name: string, value: string | false | undefined][] {
  const { autoDestroy, lock, vcs, queuedRuns = [], sharedWith } = each;
  const all = (names: readonly string[] = []): string => listOf(names, Infinity);
  const entries = {
    'Auto-destroy': all([
      ...(autoDestroy?.at ? [`at ${autoDestroy.at}`] : []),
      ...(autoDestroy?.afterInactivity ? [`after ${autoDestroy.afterInactivity} without a run`] : []),
    ]),
    'Queued runs': queuedRuns.length > 0 && all(sortedUnique(queuedRuns.map(({ status }) => status))),
    Locked:
      lock && [lock.holder ? `by a ${lock.holder.kind}` : 'yes', ...(lock.reason ? [lock.reason] : [])].join(': '),
    'Own key (HYOK)': each.holdYourOwnKey && 'the state cannot be downloaded',
    'Auto-apply': each.autoApply && 'on',
    'VCS link': vcs && `${vcs.identifier}${vcs.branch ? `, branch ${vcs.branch}` : ''}`,
    'Trigger patterns': all(vcs?.triggerPatterns),
    'Runs after': all(each.inboundTriggers),
    Triggers: all(each.outboundTriggers),
    'May be read by': all([...(sharedWith ? [`the whole ${sharedWith}`] : []), ...(each.consumers ?? [])]),
    Policies: all(each.policies?.map(({ name, kind }) => `${name} (${kind})`)),
    'Run tasks': all(each.runTasks?.map(({ name }) => name)),
  };
  return Object.entries(entries);
}

/** Empty when no state was read there. */
export function hcpSentence(result: Result): string {
  const listed = listedIn(result).filter(({ name }) => name !== undefined);
  const remote = listed.filter(({ executionMode }) => executionMode === 'remote' || executionMode === 'agent').length;
  const share =
    remote < listed.length ? `the plans of ${remote || 'none'}` : remote === 1 ? 'its plans' : 'their plans';
  return listed.length === 0 ? '' : `HCP keeps ${count(listed.length, 'state')}, and runs ${share}.`;
}

export function hcpBlocks(result: Result): ReportBlock[] {
  // The reason for one that was not read is in its finding.
  const listed = listedIn(result).filter(({ name }) => name !== undefined);
  const [first] = listed;
  if (!first) return [];
  const variables = rowsOf(listed, variableEntries).sort(([a = ''], [b = '']) =>
    compareText(textOfCell(a), textOfCell(b)),
  );
  const settings = settingsOf(first).flatMap((_, at) =>
    rowsOf(listed, (each) => {
      const [name = '', value] = settingsOf(each)[at] ?? [];
      return value ? [[name, value]] : [];
    }),
  );
  const unread = groupsOf(
    listed.flatMap(({ unread = [], label }) =>
      unread.map((each) => ({ ...each, label, part: PARTS[each.part] ?? each.part })),
    ),
    ({ part }) => part,
  );
  const table = (head: string[], rows: Cell[][]): ReportBlock[] =>
    rows.length > 0 ? [{ kind: 'table', head, rows }] : [];
  return [
    paragraph(`${hcpSentence(result)} It was only read. The values of variables are not shown.`),
    ...unread.map((same) =>
      paragraph(
        `The ${same[0].part} of ${listOf(sortedUnique(same.map(({ label }) => label)), 3)} could not be read: ${same[0].reason}.`,
        'caution',
      ),
    ),
    ...table(
      ['HCP workspace', 'Directory', 'Project', 'Runs', 'Terraform'],
      listed.map(({ label, path, project = '', executionMode = 'unknown', terraformVersion = '' }) => [
        label,
        path,
        project,
        { text: MODES[executionMode], tone: executionMode === 'local' ? 'good' : 'caution' },
        terraformVersion,
      ]),
    ),
    ...table(['Variable', 'Kind', 'From', 'In'], variables),
    ...table(['Setting', 'Value', 'In'], settings),
  ];
}
