// What every HTML page has: its heading, summary figures, navigation and filter, around its sections.
import { createHash } from 'node:crypto';
import { homedir } from 'node:os';
import { posix, win32 } from 'node:path';
import type { Result } from '../../plan/result.js';
import type { Report, Section, Tone } from '../document.js';
import { SCRIPT, STYLE } from './assets.js';
import { blockMarkup } from './blocks.js';
import { fragmentOf, link, showing, type Links } from './links.js';
import { markup, Markup } from './markup.js';
import type { Category } from './workspaces.js';

const SHORT_TITLES: Partial<Record<string, string>> = {
  verdict: 'Summary',
  blockers: 'Blockers',
  confirm: 'To confirm',
  changes: 'Changes',
  'one-way': 'One-way',
  manual: 'By hand',
  notes: 'Notes',
  advice: 'Advice',
  leftovers: 'Still on Terraform',
  keys: 'Keys',
  cutover: 'Cutover',
  undo: 'Undo',
  dependencies: 'Order',
  mixed: 'Mixed',
  states: 'States',
};

export interface PageSection extends Section {
  /** Follows the blocks. */
  readonly figure?: Markup;
}

/** `address` leads to what it counts. */
export interface Tile {
  readonly figure: number | string;
  readonly label: string;
  readonly tone: Tone;
  readonly address: string;
}

export interface Page extends Pick<Report, 'title' | 'subtitle' | 'verdict'> {
  /** The first is the summary, which starts with the verdict. */
  readonly sections: readonly PageSection[];
  /** The shares of the summary's bar. */
  readonly bar: readonly { readonly size: number; readonly tone: string }[];
  readonly tiles: readonly Tile[];
  /** What the filter offers to show. */
  readonly choices: readonly { readonly tag: string; readonly label: string; readonly size: number }[];
}

export function tileOf({ tag, label, tone, members }: Category): Tile {
  return { figure: members.size, label, tone, address: showing(tag) };
}

export function choiceOf({ tag, label, members }: Category): Page['choices'][number] {
  return { tag, label, size: members.size };
}

/**
 * A page is sent on, so it names an estate by its place in its repository, never by where it was on someone's disk.
 * `root` is the estate, unless the result names several. Diffs and excerpts stay exact.
 */
export function withoutLocalPaths<T extends Result>(result: T, root?: string): T {
  const { checkouts = [], estates = [], progress } = result;
  const names = new Map<string, string>();
  const given = [
    ...estates.map(({ estate }) => estate),
    ...(progress?.estates ?? []).flatMap(({ name }) => name ?? []),
  ];
  const own = checkouts[0]?.directory ?? '.';
  for (const path of new Set(given.filter((each) => win32.isAbsolute(each) || each.startsWith('../')))) {
    const checkout = checkouts.find(({ estate }) => estate === path);
    const name = checkout ? posix.join(posix.basename(checkout.repository), checkout.directory) : win32.basename(path);
    const isTaken = given.includes(name) || [...names.values()].includes(name);
    names.set(path, estates.length === 0 ? own : isTaken ? `${name}-${names.size + 1}` : name);
  }
  if (root !== undefined && estates.length === 0) names.set(root, own);
  if (!names.has(homedir())) names.set(homedir(), '~');
  const paths = [...names.keys()].filter(({ length }) => length > 1).sort((a, b) => b.length - a.length);
  const literals = paths.map((path) => path.replace(/[^\w/]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\w./-])(?:${literals.join('|')})(?![\\w-]|\\.\\w)`, 'g');
  const rename = (key: string, value: unknown): unknown =>
    typeof value === 'string' && key !== 'diff' && key !== 'excerpt'
      ? value.replace(pattern, (path) => names.get(path) ?? '')
      : value;
  const renamed = paths.length === 0 ? result : (JSON.parse(JSON.stringify(result, rename)) as T);
  // What is still absolute names a program, a key or a list.
  const words = renamed.arguments?.map((word) => word.replace(/^(\w{2,}:)?(?:[/~\\]|[A-Z]:[/\\]).*/s, '$1PATH'));
  return { ...renamed, ...(words && { arguments: words }) };
}

function checkoutsMarkup({ checkouts = [] }: Result): Markup {
  const lines = checkouts.map(
    ({ repository, directory, commit, date }) =>
      markup`<p><b>${repository}</b>${directory !== '.' && markup` in <code>${directory}</code>`}${commit && markup` at commit <code>${commit.slice(0, 12)}</code>`}, reported on <time>${date}</time></p>`,
  );
  if (lines.length <= 2) return markup`${lines}`;
  return markup`<details class="more"><summary>${lines.length} checkouts, the last on ${checkouts
    .map(({ date }) => date)
    .sort()
    .at(-1)}</summary>${lines}</details>`;
}

function summaryMarkup(
  { verdict: { text, tone, reason }, sections: [summary], bar, tiles }: Page,
  links: Links,
): Markup {
  let end = 0;
  const shares = bar.map(
    (share) =>
      markup`<rect class="${share.tone}" x="${(end += share.size) - share.size}" width="${share.size}" height="1"/>`,
  );
  const cards = tiles.map(({ figure, label, tone: own, address }) =>
    figure === 0
      ? markup`<div class="card"><b>0</b> ${label}</div>`
      : markup`<a class="card" href="#${address}"><b class="${own}">${figure}</b> ${label}</a>`,
  );
  const said = [text, reason?.text];
  const rest = summary?.blocks.filter((block) => block.kind !== 'paragraph' || !said.includes(block.text));
  return markup`<section id="verdict"><h2>${summary?.title}</h2><p class="verdict ${tone}">${text}</p>
${reason && markup`<p class="reason">${link(fragmentOf('rule', reason.rule), reason.text)}</p>`}
${end > 0 && markup`<svg class="bar" viewBox="0 0 ${end} 1" preserveAspectRatio="none" aria-hidden="true">${shares}</svg>`}
<div class="tiles">${cards}</div>${rest?.map((block) => blockMarkup(block, links))}</section>`;
}

const UNFOLD = markup`<button class="unfold" type="button">Unfold all</button>`;

function sectionMarkup({ id, title, blocks, figure }: PageSection, links: Links): Markup {
  const body = markup`${blocks.map((block) => blockMarkup(block, links))}${figure}`;
  return markup`<section id="${id}"><header><h2>${title}</h2>${body.text.includes('<details') && UNFOLD}</header>${body}</section>\n`;
}

function hashOf(source: string): string {
  return `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
}

/** One file that loads nothing. Its policy lets no script or style run but its own. */
export function pageOf(result: Result, page: Page, links: Links): string {
  const { title, subtitle, sections, choices } = page;
  const repositories = [...new Set(result.checkouts?.map(({ repository }) => repository))];
  const options = choices
    .filter(({ size }) => size > 0)
    .map(({ tag, label, size }) => markup`<option value="${tag}">${label} (${size})</option>`);
  // The short titles are those of a migration's questions.
  const short = result.command === 'check' ? { verdict: 'Summary' } : SHORT_TITLES;
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; style-src ${hashOf(STYLE)}; script-src ${hashOf(SCRIPT)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}${repositories.length === 1 && ` · ${repositories.join()}`}</title>
<style>${new Markup(STYLE)}</style>
</head>
<body>
<header><h1>${title}</h1>${checkoutsMarkup(result)}<p class="quiet">${subtitle}</p></header>
<main>
${summaryMarkup(page, links)}
<div id="filter"></div>
<div class="tools">
<nav aria-label="Sections">${sections.map(({ id, title: full }) => link(id, short[id] ?? full))}</nav>
<div class="filters" role="search">
<input id="search" type="search" autocomplete="off" placeholder="Filter by path, file, rule or owner" aria-label="Filter by path, file, rule or owner">
<select id="show" autocomplete="off" aria-label="Show"><option value="">everything</option>${options}</select>
${UNFOLD}<p id="matches"><output id="shown"></output> <a href="#filter" id="clear" hidden>Clear the filter</a></p></div>
</div>
<div id="sections">
${sections.slice(1).map((section) => sectionMarkup(section, links))}</div>
</main>
<script>${new Markup(SCRIPT)}</script>
</body>
</html>
`.text;
}
