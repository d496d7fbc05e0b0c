// The report of a scan, a migration or a check as one page.
import type { Result, WorkspaceResult } from '../../plan/result.js';
import { causesIn, type ReportBlock, type Section, type Tone } from '../document.js';
import { groupFindings } from '../groups.js';
import { pathIn, workspacesOf } from '../names.js';
import { outlineOf } from '../outline.js';
import { driftOf } from '../tables.js';
import { isMigration, isWaiting, STATUSES, unconfirmedIn } from '../verdict.js';
import { driftingRows } from './blocks.js';
import { orderMarkup } from './graph.js';
import { findingGroupsIn, findingKeyOf, Links, showing } from './links.js';
import { choiceOf, pageOf, tileOf, withoutLocalPaths, type PageSection, type Tile } from './page.js';
import { waveCategories, workspacesMarkup, type Category } from './workspaces.js';

const STANDINGS = {
  moved: ['on OpenTofu', 'good'],
  migrated: ['migrated', 'good'],
  ready: ['ready', 'good'],
  unconfirmed: ['unconfirmed', 'caution'],
  terraform: ['on Terraform', 'quiet'],
  mixed: ['mixed', 'caution'],
  waiting: ['waiting', 'caution'],
  blocked: ['blocked', 'bad'],
  failed: ['failed', 'bad'],
  skipped: ['not in this run', 'quiet'],
} as const satisfies Record<string, readonly [string, Tone]>;

/** Each workspace is in one of them, and they are counted as the verdict counts. */
function standingsOf(result: Result): Category[] {
  const unconfirmed = new Set(isMigration(result) && !result.applied ? unconfirmedIn(result) : []);
  const standingOf = (workspace: WorkspaceResult): keyof typeof STANDINGS => {
    const { status, engine = 'terraform' } = workspace;
    if (status === 'skipped') return isWaiting(workspace) ? 'waiting' : status;
    if (result.command === 'check') return engine === 'opentofu' ? 'moved' : engine;
    if (status === 'blocked' || status === 'failed') return status;
    if (isMigration(result) && engine === 'opentofu') return 'moved';
    return unconfirmed.has(workspace) ? 'unconfirmed' : status;
  };
  return Object.entries(STANDINGS).map(([tag, [label, tone]]) => ({
    tag,
    label,
    tone,
    members: new Set(result.workspaces.filter((each) => standingOf(each) === tag)),
  }));
}

/** A workspace on either engine can fail the check. */
function failingIn({ findings, workspaces }: Result): Category {
  const paths = new Set(findings.filter(({ blocks }) => blocks).flatMap(workspacesOf));
  const members = new Set(workspaces.filter((each) => paths.has(pathIn(each, each.path))));
  return { tag: 'failing', label: 'failing the check', tone: 'bad', members };
}

/** The other formats only count these. Here each needs an address. */
function unlisted({ findings, waived }: Result, sections: readonly Section[]): Section[] {
  const entries = findingGroupsIn(sections).flatMap((group) => group.entries);
  const listed = new Set(entries.flatMap((entry) => entry.findings ?? []).map(findingKeyOf));
  const rest = findings.filter((finding) => !listed.has(findingKeyOf(finding)));
  const all = [
    {
      id: 'held',
      title: 'Held back',
      groups: groupFindings(
        rest.filter(({ outcome }) => outcome === 'held'),
        'fix',
      ),
    },
    { id: 'other', title: 'Other findings', groups: groupFindings(rest.filter(({ outcome }) => outcome !== 'held')) },
    { id: 'waived', title: 'Waived', groups: groupFindings(waived.map((each) => ({ ...each, severity: 'note' }))) },
  ];
  return all.flatMap(({ id, title, groups }) =>
    groups.length > 0 ? { id, title, blocks: [{ kind: 'findings' as const, groups }] } : [],
  );
}

function tilesOf(result: Result, sections: readonly Section[], standings: readonly Category[], drift: number): Tile[] {
  const { command, applied, changes, versions } = result;
  const causes = (id: string, label: string, tone: Tone): Tile => {
    return { figure: causesIn(sections.filter((each) => each.id === id)), label, tone, address: id };
  };
  const always =
    command === 'check' ? ['moved'] : isMigration(result) ? [applied ? 'migrated' : 'ready', 'blocked'] : [];
  const workspaces = standings
    .filter(({ tag, members }) => always.includes(tag) || (members.size > 0 && tag !== 'skipped'))
    .map(tileOf);
  if (command === 'check')
    return [
      causes('blockers', 'to mend before merging', 'bad'),
      causes('manual', 'to look at', 'caution'),
      ...workspaces,
    ];
  const isUnknown = versions.some((version) => driftOf(version) === 'unknown');
  const files: Tile = {
    figure: changes.length,
    label: `${changes.length === 1 ? 'file' : 'files'} ${applied ? 'changed' : 'to change'}`,
    tone: 'strong',
    address: 'diffs',
  };
  const drifting: Tile = {
    figure: drift,
    label: `${isUnknown ? 'known ' : ''}version ${drift === 1 ? 'change' : 'changes'}`,
    tone: 'bad',
    address: showing('drift'),
  };
  const has = (id: string): boolean => sections.some((each) => each.id === id);
  return [
    ...workspaces,
    ...(has('diffs') ? [files] : []),
    ...(has('changes') && command !== 'scan' && versions.length > 0 ? [drifting] : []),
    ...[
      causes('one-way', 'one-way', 'caution'),
      causes('manual', 'to look at by hand', 'strong'),
      causes('leftovers', 'may still run Terraform', 'strong'),
    ].filter(({ figure }) => figure !== 0),
  ];
}

/** `root` is where the estate is on this machine, which the page leaves out. Its commands run at the repository's top. */
export function renderHtml(found: Result, root?: string): string {
  const result = withoutLocalPaths(found, root);
  const outline = outlineOf(result, result.estates ? '.' : result.checkouts?.[0]?.directory);
  const next: ReportBlock[] =
    outline.next.length > 0
      ? [
          { kind: 'heading', text: 'Next' },
          { kind: 'commands', commands: outline.next },
        ]
      : [];
  // The list of all workspaces takes the place of the inventory, and of tables that list some.
  const outlined = outline.sections
    .map((section) => ({
      ...section,
      blocks: [
        ...section.blocks.filter((block) => !(block.kind === 'table' && block.ofWorkspaces)),
        ...(section.id === 'verdict' ? next : []),
      ],
    }))
    .filter(({ id, blocks }) => id !== 'inventory' && blocks.length > 0);
  const diffs = outlined.filter(({ id }) => id === 'diffs');
  const told = [...outlined.filter(({ id }) => id !== 'diffs'), ...unlisted(result, outlined)];
  const links = new Links(result.workspaces, [...told, ...diffs]);

  const [standings, waves] = [standingsOf(result), waveCategories(result.workspaces)];
  const badges = result.command === 'check' ? [...standings, failingIn(result)] : standings;
  const workspaces = result.workspaces.toSorted((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
  const order = isMigration(result) ? orderMarkup(result, standings, links) : undefined;
  const list = workspacesMarkup(result, workspaces, badges, waves, links);
  const sections: PageSection[] = [
    ...told,
    ...(order ? [{ id: 'dependencies', title: 'Who moves first, and why?', blocks: [], figure: order }] : []),
    ...(workspaces.length > 0 ? [{ id: 'workspaces', title: 'Workspaces', blocks: [], figure: list }] : []),
    ...diffs,
  ];
  const drift = told
    .flatMap(({ blocks }) => blocks)
    .flatMap((block) => (block.kind === 'table' ? driftingRows(block) : [])).length;
  const bar = standings.map(({ members, tone }) => ({ size: members.size, tone: tone === 'quiet' ? 'waiting' : tone }));
  const choices = [...[...badges, ...waves].map(choiceOf), { tag: 'drift', label: 'version changes', size: drift }];
  return pageOf(result, { ...outline, sections, bar, choices, tiles: tilesOf(result, sections, badges, drift) }, links);
}
