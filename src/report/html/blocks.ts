// The HTML of each kind of block. What the filter can find has `data-words`, and a row among those has `data-kind`.
import { groupBy } from '../../core/collections.js';
import { count } from '../../core/prose.js';
import type { ChangeResult } from '../../plan/result.js';
import { firstOf, type Cell, type FindingEntry, type FindingGroup, type ReportBlock, type Table } from '../document.js';
import { diffLines, groupDiffs, LABELS, tallyOf, type DiffGroup } from '../groups.js';
import { pathIn, workspacesOf } from '../names.js';
import { fragmentOf, type Links, type FindingPlace } from './links.js';
import { markup, type Markup } from './markup.js';

const LINE_CLASSES: Partial<Record<string, string>> = { '+': 'added', '-': 'removed', '@': 'hunk' };

export function blockMarkup(block: ReportBlock, links: Links): Markup {
  switch (block.kind) {
    case 'paragraph':
      return markup`<p class="${block.tone}">${block.whole ?? block.text}</p>`;
    case 'heading':
      return markup`<h3>${block.text}</h3>`;
    case 'findings':
      return markup`<div class="card">${block.groups.map((group) => groupMarkup(group, links))}</div>`;
    case 'diffs': {
      const changes = groupBy(block.changes, (change) => pathIn(change, change.file));
      return markup`<div class="card">${groupDiffs(block.changes, true).map((group) => diffMarkup(group, changes, links))}</div>`;
    }
    case 'commands':
      return markup`${block.commands.map(({ command, purpose }) => markup`<p><code class="command">${command}</code> ${purpose}</p>`)}`;
    case 'steps':
      return markup`<ol>${block.steps.map((step) => markup`<li>${step}</li>`)}</ol>`;
    case 'snippet':
      return markup`<pre class="excerpt">${block.lines.join('\n')}</pre>`;
    case 'table':
      return tableMarkup(block, links);
  }
}

/** In the table of versions, only a version that changes is in red. */
export function driftingRows({ head, rows }: Table): Table['rows'] {
  const after = head.indexOf('After');
  return rows.filter(({ [after]: cell }) => typeof cell === 'object' && cell.tone === 'bad');
}

/** A phone shows a row as a card, so each cell carries its heading. */
export function tableMarkup(table: Table, links: Links): Markup {
  const drifting = new Set(driftingRows(table));
  const headings = table.head.map((name) => markup`<th scope="col">${name}</th>`);
  const rows = table.rows.map((row) => {
    const cells = row.map((cell, column) => cellMarkup(cell, table.head[column] ?? '', links));
    return markup`<tr data-words data-kind="table row"${drifting.has(row) && markup` data-tags="drift"`}>${cells}</tr>`;
  });
  return markup`<div class="card"><table><thead><tr>${headings}</tr></thead><tbody>${rows}</tbody></table></div>`;
}

function cellMarkup(cell: Cell, heading: string, links: Links): Markup {
  const { text, tone, whole = text, share } = typeof cell === 'string' ? { text: cell } : cell;
  const content =
    share !== undefined
      ? markup`<progress value="${share.toFixed(3)}" aria-label="${heading}"></progress>`
      : whole.length > text.length
        ? markup`<details class="more"><summary>${text}</summary>${whole}</details>`
        : heading === 'Workspace'
          ? links.toWorkspace(text)
          : text;
  return markup`<td${tone && markup` class="${tone}"`} data-label="${heading}">${content}</td>`;
}

/** A list whose tail is folded. */
export function listMarkup(items: readonly Markup[], most: number, more = 'more'): Markup {
  const [shown, left] = firstOf(items, most);
  const rest =
    left > 0 &&
    markup`<details class="more"><summary>and ${left} ${more}</summary><ul>${items.slice(-left)}</ul></details>`;
  return markup`<ul>${shown}</ul>${rest}`;
}

export function selfLink(id: string, name: string): Markup {
  return markup`<a class="self" href="#${id}" aria-label="Link to ${name}">link</a>`;
}

function placeMarkup({ id, text, findings }: FindingPlace, links: Links): Markup {
  const [first] = findings;
  const name = first ? links.toDiff(pathIn(first, first.file), text) : markup`<code>${text}</code>`;
  const workspaces = [...new Set(findings.flatMap(workspacesOf))];
  return rowMarkup(id, first ? 'finding' : 'deployment', name, text, workspaces, links);
}

/** One place of a finding, or one file of a diff. */
function rowMarkup(
  id: string,
  kind: string,
  label: Markup,
  words: string,
  workspaces: readonly string[],
  links: Links,
): Markup {
  const [only] = workspaces;
  const where =
    only !== undefined && (workspaces.length > 1 ? `${workspaces.length} workspaces` : links.toWorkspace(only));
  return markup`<li id="${id}" data-kind="${kind}" data-words="${links.wordsOf(workspaces)}">${label}${where && markup` in ${where}`} ${selfLink(id, words)}</li>`;
}

function entryMarkup(entry: FindingEntry, links: Links): Markup {
  const places = links.placesOf(entry).map((place) => placeMarkup(place, links));
  const excerpt = entry.excerpt && markup`<pre class="excerpt">${entry.excerpt}</pre>`;
  return markup`<li data-words="${entry.text}">${entry.text}<div class="places">${listMarkup(places, 3)}</div>${excerpt}</li>`;
}

/** Of the messages that have one cause, the first stands for all until the rest is unfolded. */
function causeMarkup(entry: FindingEntry, links: Links): Markup {
  const parts = entry.parts?.map((part) => entryMarkup(part, links));
  if (!parts) return entryMarkup(entry, links);
  return markup`<li data-words>${listMarkup(parts, 1, 'more with this cause')}</li>`;
}

function groupMarkup(group: FindingGroup, links: Links): Markup {
  const { rule, title, label, extent, entries, advice } = group;
  const summary = markup`<span class="badge ${LABELS[label].tone}">${label}</span> <b>${title}</b> <code>${rule}</code> <span class="aside">${entries.length > 1 && `${entries.length} ${label === 'fix' ? 'kinds' : 'causes'} · `}${extent}</span>`;
  const causes = entries.map((entry) => causeMarkup(entry, links));
  const body = markup`${listMarkup(causes, 5, 'more like these')}${advice.map((text) => markup`<p class="advice">${text}</p>`)}`;
  const open = (label === 'error' || label === 'one-way') && ' open';
  return markup`<details class="fold" id="${links.idOf(group)}" data-words="${rule} ${title}"${open}><summary>${summary}</summary><div class="body">${body}</div></details>`;
}

/** Neighbouring lines of one kind share an element, which keeps a page of a thousand diffs light. */
function diffMarkup(group: DiffGroup, changes: ReadonlyMap<string, readonly ChangeResult[]>, links: Links): Markup {
  const runs: { kind: string | undefined; lines: string[] }[] = [];
  for (const line of diffLines(group, true)) {
    const [kind, last] = [LINE_CLASSES[line.charAt(0)], runs.at(-1)];
    if (last && last.kind === kind) last.lines.push(line);
    else runs.push({ kind, lines: [line] });
  }
  const { file, others } = group;
  const same =
    others.length > 0 && markup`<span class="quiet">and the same in ${count(others.length, 'more file')}</span>`;
  const summary = markup`<code class="file">${file}</code> ${same} <span class="aside">${tallyOf(group)}</span>`;
  const files = [file, ...others].map((name) => {
    const own = changes.get(name) ?? [];
    const label = markup`<code>${name}</code> ${[...new Set(own.flatMap(({ rules }) => rules))].join(', ')}`;
    const workspaces = own.flatMap((change) => change.workspaces.map((path) => pathIn(change, path)));
    return rowMarkup(links.claim(fragmentOf('diff', name)), 'file', label, name, workspaces, links);
  });
  const lines = runs.map((run) => markup`<span class="${run.kind}">${run.lines.join('\n')}</span>`);
  return markup`<details class="fold" data-words><summary>${summary}</summary><pre class="diff"><code>${lines}</code></pre><div class="body places">${listMarkup(files, 3)}</div></details>`;
}
