// Who moves first, and why: as a graph with a column for each wave, and in words.
import { groupBy, groupsOf, remember, uniqueBy } from '../../core/collections.js';
import { count } from '../../core/prose.js';
import type { Result } from '../../plan/result.js';
import { pathIn } from '../names.js';
import { waveLabel } from '../waves.js';
import { listMarkup } from './blocks.js';
import { fragmentOf, type Links } from './links.js';
import { markup, type Markup } from './markup.js';
import type { Category } from './workspaces.js';

const [WIDTH, HEIGHT, COLUMN, ROW, TOP, MARGIN] = [216, 26, 280, 36, 54, 16];
const LONGEST_LABEL = 28;
/** In a column, workspaces without a dependency become one box past this many. */
const MOST_LOOSE = 6;
/** More columns would shrink past reading, so they scroll. */
const MOST_TO_FIT = 5;

/** `from` reads the state of `to`. */
interface Edge {
  readonly from: string;
  readonly to: string;
}

interface Point {
  readonly x: number;
  readonly y: number;
}

function label(name: string): string {
  const characters = Array.from(name);
  return characters.length > LONGEST_LABEL ? `…${characters.slice(1 - LONGEST_LABEL).join('')}` : name;
}

function box({ x, y }: Point, tone: string, text: string, title: string): Markup {
  return markup`<g class="node ${tone}" transform="translate(${x} ${y})"><title>${title}</title><rect width="${WIDTH}" height="${HEIGHT}" rx="6"/><text x="9" y="17">${text}</text></g>`;
}

/** From left to right, or within a column. Past other columns it runs between their rows, to touch no box. */
function curve(from: Point, to: Point): string {
  const [start, end] = [from.x + WIDTH, to.x + (to.x > from.x ? 0 : WIDTH)];
  const reach = (COLUMN - WIDTH) / 2;
  const [y1, y2, lane] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2, from.y + (HEIGHT + ROW) / 2];
  const arrival = `${end + (to.x > from.x ? -reach : reach)} ${y2} ${end} ${y2}`;
  if (to.x - from.x <= COLUMN) return `M${start} ${y1}C${start + reach} ${y1} ${arrival}`;
  const departure = `M${start} ${y1}C${start + reach} ${y1} ${start + reach} ${lane} ${start + 2 * reach} ${lane}`;
  return `${departure}H${end - 2 * reach}C${end - reach} ${lane} ${arrival}`;
}

/** Workspaces that are connected, directly or not, each cluster in an order that keeps neighbours close. */
function clustersOf(edges: readonly Edge[]): string[][] {
  const neighbours = new Map<string, string[]>();
  for (const { from, to } of edges) {
    remember(neighbours, from, () => []).push(to);
    remember(neighbours, to, () => []).push(from);
  }
  const seen = new Set<string>();
  const clusters = [...neighbours.keys()].map((first) => {
    if (seen.has(first)) return [];
    // A set's iteration reaches what is added meanwhile.
    const cluster = new Set([first]);
    for (const name of cluster) {
      seen.add(name);
      for (const next of neighbours.get(name) ?? []) cluster.add(next);
    }
    return [...cluster];
  });
  return clusters.filter(({ length }) => length > 0);
}

interface Node {
  readonly name: string;
  readonly standing: Category;
  /** 0 once it has moved, then its wave, and Infinity if it stays. */
  readonly rank: number;
  readonly heading: string;
}

function nodesOf(standings: readonly Category[]): Node[] {
  return standings.flatMap((standing) =>
    [...standing.members].map((workspace): Node => {
      const { path, engine, status, wave } = workspace;
      const node = { name: pathIn(workspace, path), standing };
      if (engine === 'opentofu') return { ...node, rank: 0, heading: 'Already moved' };
      if (wave === undefined || status === 'blocked' || status === 'failed')
        return { ...node, rank: Infinity, heading: 'Not moving' };
      return { ...node, rank: wave, heading: `Wave ${waveLabel(workspace)}` };
    }),
  );
}

type GraphColumn = readonly [Node, ...Node[]];

/** Outside the waves, only the workspaces that bear on the order are shown. */
function sizeOf(members: GraphColumn): string {
  const [{ rank }] = members;
  return rank === 0 || rank === Infinity ? `${members.length} with a dependency` : count(members.length, 'workspace');
}

function graphMarkup(columns: readonly GraphColumn[], edges: readonly Edge[]): Markup {
  const linked = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const ids = new Map(columns.flat().map(({ name }, index) => [name, index]));
  const columnOf = new Map(columns.flatMap((members, column) => members.map(({ name }) => [name, column] as const)));
  const at = (column: number, row: number): Point => ({ x: MARGIN + column * COLUMN, y: TOP + row * ROW });
  const points = new Map<string, Point>();
  // Each cluster has rows of its own, so its arrows cross no other's.
  let free = 0;
  for (const cluster of clustersOf(edges)) {
    const stacks = [...groupBy(cluster, (name) => columnOf.get(name) ?? 0)];
    for (const [column, names] of stacks) names.forEach((name, row) => points.set(name, at(column, free + row)));
    free += Math.max(...stacks.map(([, { length }]) => length));
  }
  let tallest = free;
  const firstWave = columns.findIndex(([{ rank }]) => rank > 0);
  const nodes = columns.map((members, column) => {
    const loose = members.filter(({ name }) => !linked.has(name));
    const crowded = loose.length > MOST_LOOSE;
    if (!crowded) loose.forEach(({ name }, row) => points.set(name, at(column, free + row)));
    tallest = Math.max(tallest, free + (crowded ? 1 : loose.length));
    const boxes = members.map(({ name, standing }) => {
      const point = points.get(name);
      const title = `${name}: ${standing.label}`;
      return (
        point &&
        markup`<a href="#${fragmentOf('workspace', name)}" data-node="${ids.get(name)}">${box(point, standing.tone, label(name), title)}</a>`
      );
    });
    const crowd = crowded && box(at(column, free), 'quiet', `${loose.length} independent`, 'No dependency is known');
    const [{ rank, heading }, { x }] = [members[0], at(column, 0)];
    const turn = rank === 0 || rank === Infinity ? '' : column === firstWave ? 'moves first · ' : 'then · ';
    return markup`<text class="wave" x="${x}" y="24">${label(heading)}</text><text class="turn" x="${x}" y="42">${turn}${sizeOf(members)}</text>${boxes}${crowd}`;
  });
  const arrows = edges.map(({ from, to }) => {
    const [reader, read] = [points.get(from), points.get(to)];
    if (!reader || !read) return false;
    const kind = reader.x === read.x ? 'together' : reader.x < read.x ? 'before' : 'against';
    return markup`<path class="${kind}" d="${kind === 'against' ? curve(read, reader) : curve(reader, read)}" data-from="${ids.get(from)}" data-to="${ids.get(to)}"/>`;
  });
  const marker = markup`<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" markerUnits="userSpaceOnUse" orient="auto"><polygon points="0,0 8,4 0,8"/></marker>`;
  const [width, height] = [columns.length * COLUMN - MARGIN, TOP + tallest * ROW + MARGIN];
  const isAgainst = edges.some(({ from, to }) => (columnOf.get(from) ?? 0) > (columnOf.get(to) ?? 0));
  const legend = markup`<p class="quiet">Time runs from left to right, and an arrow means “moves before”. ${isAgainst && 'A dashed arrow leads to a reader that is left on Terraform. '}A line without a head joins two that move together.</p>`;
  return markup`<div class="drawing">${edges.length > 0 && legend}<div class="card scrolls" tabindex="0" role="group" aria-label="Graph of the waves"><svg id="graph"${columns.length <= MOST_TO_FIT && markup` class="fits"`} width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">${marker}${arrows}${nodes}</svg></div></div>`;
}

/** How a reader's move relates to that of a workspace whose state it reads. */
function relationOf(reader: Node, read: Node): { readonly verb: string; readonly isAgainst: boolean } {
  if (reader.rank > read.rank)
    return { verb: reader.rank === Infinity ? 'stays on Terraform, unlike' : 'moves after', isAgainst: true };
  const verb = reader.rank === 0 ? 'has moved before' : reader.rank < read.rank ? 'moves before' : 'moves with';
  return { verb, isAgainst: false };
}

function wordsMarkup(columns: readonly GraphColumn[], edges: readonly Edge[], links: Links): Markup {
  const nodes = new Map(columns.flat().map((node) => [node.name, node]));
  const readsOf = groupBy(edges, ({ from }) => from);
  const items = columns.map((members) => {
    const lines = members.flatMap((reader) => {
      const reads = (readsOf.get(reader.name) ?? [])
        .flatMap(({ to }) => nodes.get(to) ?? [])
        .map((read) => ({ read, ...relationOf(reader, read) }));
      return groupsOf(reads, ({ verb }) => verb).map((same) => {
        const { verb, isAgainst } = same[0];
        const others = same.map(({ read }, at) => markup`${at > 0 && ', '}${links.toWorkspace(read.name)}`);
        const risk = isAgainst && markup` <span class="caution">Terraform will read what OpenTofu writes.</span>`;
        return markup`<li data-kind="dependency" data-words="${links.wordsOf([reader.name])}">${links.toWorkspace(reader.name)} ${verb} ${others}, whose state it reads.${risk}</li>`;
      });
    });
    const names = members.map(({ name }, at) => markup`${at > 0 && ', '}${links.toWorkspace(name)}`);
    const who =
      members.length > MOST_LOOSE
        ? markup`<details class="more"><summary>${sizeOf(members)}</summary>${names}</details>`
        : names;
    return markup`<li data-words><b>${members[0].heading}:</b> ${who}${lines.length > 0 && listMarkup(lines, 3)}</li>`;
  });
  return markup`<ol class="order">${items}</ol>`;
}

/** Undefined when there is neither an order nor a dependency to show. */
export function orderMarkup(
  { dependencies }: Result,
  standings: readonly Category[],
  links: Links,
): Markup | undefined {
  const nodes = nodesOf(standings);
  const ranks = new Map(nodes.map(({ name, rank }) => [name, rank]));
  const isInWave = (name: string): boolean => ![0, Infinity].includes(ranks.get(name) ?? 0);
  const edges = uniqueBy(
    dependencies
      .filter(({ resolved }) => resolved)
      .map((each): Edge => ({ from: pathIn(each, each.from), to: pathIn(each, each.to) }))
      .filter(({ from, to }) => from !== to && ranks.has(from) && ranks.has(to))
      // Two that both stay, or have both moved, have no order.
      .filter(({ from, to }) => isInWave(from) || ranks.get(from) !== ranks.get(to)),
    ({ from, to }) => `${from}\0${to}`,
  );
  const linked = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const drawn = nodes.filter(({ name }) => isInWave(name) || linked.has(name));
  const columns = groupsOf(drawn, ({ rank, heading }) => `${rank} ${heading}`).sort(([a], [b]) => a.rank - b.rank);
  if (edges.length === 0 && columns.length < 2) return undefined;
  const why =
    edges.length > 0
      ? 'A workspace should move before those whose state it reads: OpenTofu reads what Terraform wrote, but Terraform is not assured to read what OpenTofu writes.'
      : "No workspace that moves is known to read another's state, or to have its own read.";
  return markup`<p>${why}</p>${graphMarkup(columns, edges)}${wordsMarkup(columns, edges, links)}`;
}
