// The list of all workspaces. Each unfolds to its findings, runners and diffs.
import { groupBy, groupsOf, remember, uniqueBy } from '../../core/collections.js';
import { count } from '../../core/prose.js';
import type { FindingResult, Result, WorkspaceResult } from '../../plan/result.js';
import { firstOf, type Tone } from '../document.js';
import { deploymentName, pathIn, placeOf } from '../names.js';
import { ENGINE_NAMES } from '../status.js';
import { byWave, waveLabel } from '../waves.js';
import { listMarkup, selfLink } from './blocks.js';
import { fragmentOf, link, searching, type Links } from './links.js';
import { markup, type Markup } from './markup.js';

/** A set of workspaces that a tile counts, and that the filter shows. */
export interface Category {
  readonly tag: string;
  readonly label: string;
  readonly tone: Tone;
  readonly members: ReadonlySet<WorkspaceResult>;
}

/** A wave's name is the estate's text, so its tag is its place in the order. */
export function waveCategories(workspaces: readonly WorkspaceResult[]): Category[] {
  return byWave(workspaces).map((members, at) => ({
    tag: `wave-${at + 1}`,
    label: `wave ${waveLabel(members[0])}`,
    tone: 'strong',
    members: new Set(members),
  }));
}

const TOPICS = ['Blockers', 'Warnings', 'Fixes', 'Notes', 'Waived'] as const;

function topicOf({ blocks, outcome, severity, advisory }: FindingResult): (typeof TOPICS)[number] {
  if (blocks) return 'Blockers';
  if (outcome === 'waived') return 'Waived';
  if (outcome === 'fixed' || outcome === 'held') return 'Fixes';
  return advisory || severity === 'note' ? 'Notes' : 'Warnings';
}

function byWorkspace<T extends Pick<FindingResult, 'estate' | 'workspaces'>>(entries: readonly T[]): Map<string, T[]> {
  const index = new Map<string, T[]>();
  for (const entry of entries)
    for (const path of entry.workspaces) remember(index, pathIn(entry, path), () => []).push(entry);
  return index;
}

/** `badges` say where a workspace stands. The filter can also choose it by the `others`. */
export function workspacesMarkup(
  result: Result,
  workspaces: readonly WorkspaceResult[],
  badges: readonly Category[],
  others: readonly Category[],
  links: Links,
): Markup {
  const [findings, changes] = [byWorkspace([...result.findings, ...result.waived]), byWorkspace(result.changes)];
  const deployments = groupBy(result.deployments, (each) => pathIn(each, each.workspace));
  const reads = groupBy(result.dependencies, (each) => pathIn(each, each.from));
  const readers = groupBy(result.dependencies, (each) => pathIn(each, each.to));
  const list = (term: string, items: readonly Markup[] = []): Markup | false =>
    items.length > 0 &&
    markup`<dt>${term}</dt><dd${term.startsWith('Read') && markup` class="others"`}>${listMarkup(
      items.map((item) => markup`<li>${item}</li>`),
      8,
    )}</dd>`;
  const fact = (term: string, text: string | undefined): Markup | false =>
    Boolean(text) && markup`<dt>${term}</dt><dd>${text}</dd>`;
  /** A shared pipeline may have hundreds of findings, each in every workspace, so the filter lists the rest. */
  const ruleLine = (same: readonly [FindingResult, ...FindingResult[]], workspace: string): Markup => {
    const [first] = same;
    const [shown, left] = firstOf(uniqueBy(same, placeOf), 3);
    const places = shown.map((found, at) => markup`${at > 0 && ', '}${links.toPlace(found)}`);
    const rest = left > 0 && markup` and ${link(searching(`${first.rule} ${workspace}`), `${left} more`)}`;
    return markup`${links.toFinding(first)}${first.outcome === 'held' && ' (fix held back)'} <span class="quiet">${first.rule}: ${places}${rest}</span>`;
  };

  const folds = workspaces.map((workspace) => {
    const { path, kind, backend, reason, owners = [], runners = [], encryption, wave } = workspace;
    const name = pathIn(workspace, path);
    const id = fragmentOf('workspace', name);
    const isIn = ({ members }: Category): boolean => members.has(workspace);
    const rules = groupsOf(findings.get(name) ?? [], (found) => `${topicOf(found)} ${found.rule} ${found.outcome}`);
    const topics = groupBy(rules, ([first]) => topicOf(first));
    const files = (changes.get(name) ?? []).map((change) => links.toDiff(pathIn(change, change.file)));
    const why = reason ?? [...new Set(topics.get('Blockers')?.map(([{ title }]) => title))].join('; ');
    const warnings = topics.get('Warnings')?.length ?? 0;
    const asides = [
      wave !== undefined && `wave ${waveLabel(workspace)}`,
      owners.join(' '),
      warnings > 0 && count(warnings, 'warning'),
      files.length > 0 && count(files.length, 'diff'),
    ];
    const marks = badges.filter(isIn).map(({ tone, label }) => markup`<span class="badge ${tone}">${label}</span> `);
    const summary = markup`<code class="file">${name}</code> ${marks}<span class="aside">${asides.filter(Boolean).join(' · ')}</span> ${why && markup`<span class="why">${why}</span>`}`;
    const runnerLines = runners.map(({ file, line, engine }) => {
      const place = pathIn(workspace, file);
      return markup`${links.toDiff(place, line === null ? place : `${place}:${line}`)} ${engine === 'unknown' ? 'engine unknown' : `with ${ENGINE_NAMES[engine]}`}`;
    });
    const body = [
      TOPICS.map((topic) =>
        list(
          topic,
          topics.get(topic)?.map((same) => ruleLine(same, name)),
        ),
      ),
      list('Runners', runnerLines),
      list('Diffs', files),
      list(
        'Reads',
        reads.get(name)?.map((each) => (each.resolved ? links.toWorkspace(pathIn(each, each.to)) : markup`${each.to}`)),
      ),
      list(
        'Read by',
        readers.get(name)?.flatMap((each) => (each.resolved ? links.toWorkspace(pathIn(each, each.from)) : [])),
      ),
      list(
        'Deployments',
        deployments
          .get(name)
          ?.map(
            (each) => markup`${deploymentName(each)}${each.result && `: ${each.result}`}${each.provedAt && ' (kept)'}`,
          ),
      ),
      fact(
        'Kind',
        `${kind === 'terragrunt' ? 'Terragrunt unit' : 'Root module'}${backend ? `, ${backend} backend` : ''}`,
      ),
      fact('Needs', ['ready', 'migrated'].includes(workspace.status) ? `OpenTofu ${workspace.minimumVersion}` : ''),
      fact('Encryption', encryption),
    ];
    const tags = [...badges, ...others].filter(isIn).map(({ tag }) => tag);
    return markup`<details class="fold" id="${id}" data-kind="workspace" data-words data-tags="${tags.join(' ')}"><summary>${summary}</summary><div class="body"><dl>${body}</dl>${selfLink(id, name)}</div></details>\n`;
  });
  return markup`<div class="card">${folds}</div>`;
}
