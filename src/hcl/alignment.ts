// `tofu fmt` lines up the `=` signs, and then the trailing comments, of consecutive lines.
import { applySplices, inTextOrder, offsetBefore, type Splice } from '../core/edit.js';
import { lineStart, nextLineStart, type Range } from '../core/range.js';
import type { Body } from './ast.js';
import { parseNative } from './native.js';
import { expressionsIn } from './walk.js';

/** A parsed file. An estate's `Document` is one. */
export interface AlignedText {
  readonly text: string;
  readonly body: Body;
  readonly comments: readonly Range[];
}

/** The spaces before something that is lined up, and the width of the line before them. */
interface Padding extends Range {
  readonly column: number;
}

/** What the gaps of one run of lines should hold. */
type Column = readonly Splice[];

/**
 * The splices, and those that line up again what they disturb. Lines that were not lined up before are left so.
 * The splices must not overlap.
 */
export function keepAligned(source: AlignedText, splices: readonly Splice[]): Splice[] {
  if (source.body.syntax === 'json' || splices.length === 0) return [...splices];
  const region = regionAround(source, splices);
  const before = source.text.slice(region.start, region.end);
  const local = shifted(inTextOrder(splices), -region.start);
  const after = applySplices(before, local);
  const ragged = new Set(
    columnsOf(before)
      .filter((column) => column.some((gap) => differs(before, gap)))
      .flatMap((column) => column.map(({ end }) => end)),
  );
  const padding = columnsOf(after)
    .filter((column) => !column.some(({ end }) => ragged.has(offsetBefore(end, local))))
    .flatMap((column) => column.filter((gap) => differs(after, gap)));
  return shifted(composed(local, after, padding), region.start);
}

/** The top-level block that holds every splice, so that many edits to one file do not each parse all of it. */
function regionAround({ text, body }: AlignedText, splices: readonly Splice[]): Range {
  const block = body.blocks.find((each) => splices.every(({ start, end }) => each.start < start && end < each.end));
  const whole = { start: 0, end: text.length };
  if (!block) return whole;
  const region = { start: lineStart(text, block.start), end: nextLineStart(text, block.end) };
  const edges = text.slice(region.start, block.start) + text.slice(block.end, region.end);
  return edges.trim() === '' ? region : whole;
}

function shifted(splices: readonly Splice[], by: number): Splice[] {
  return splices.map(({ start, end, text }) => ({ start: start + by, end: end + by, text }));
}

function differs(text: string, gap: Splice): boolean {
  return text.slice(gap.start, gap.end) !== gap.text;
}

function columnsOf(text: string): Column[] {
  const lines = [...(masked(text) ?? '').matchAll(/^(?!$(?![\r\n]))[^\r\n]*(?:\r?\n|$)/gm)];
  const gapBefore = (line: RegExpExecArray, at: number): Padding | undefined => {
    const lead = line[0].slice(0, Math.max(at, 0)).trimEnd().length;
    const start = line.index + lead;
    return lead === 0 ? undefined : { start, end: line.index + at, column: widthOf(text.slice(line.index, start)) };
  };
  const signs = lines.map((line) => gapBefore(line, assignmentIn(line[0])));
  const signColumns = linedUp(signs);
  const growth = new Map(signColumns.flat().map((gap) => [gap.start, gap.text.length - (gap.end - gap.start)]));
  const comments = lines.map((line, at) => {
    const gap = gapBefore(line, line[0].indexOf('#'));
    return gap && { ...gap, column: gap.column + (growth.get(signs[at]?.start ?? -1) ?? 0) };
  });
  return [...signColumns, ...linedUp(comments)];
}

/** The text with strings and comments blotted out, so that only its structure shows. A line comment becomes `#`s. */
function masked(text: string): string | undefined {
  const parsed = parseNative(text);
  if (!parsed.ok) return undefined;
  const strings = expressionsIn(parsed.body).filter(({ kind }) => kind === 'template');
  const blots: Splice[] = [];
  for (const { start, end } of inTextOrder([...strings, ...parsed.comments])) {
    if (start < (blots.at(-1)?.end ?? 0)) continue;
    const written = text.slice(start, end).replace(/\r?\n?$/, '');
    blots.push({
      start,
      end: start + written.length,
      text: (/^(#|\/\/)/.test(written) ? '#' : '_').repeat(written.length),
    });
  }
  // Block labels are the only strings left.
  return applySplices(text, blots).replace(/"(?:[^"\\]|\\.)*"/g, (label) => '_'.repeat(label.length));
}

/** Where the line's first `=` is, unless its value goes on to another line. */
function assignmentIn(line: string): number {
  const at = line.search(/(?<![=!<>])=(?![=>])/);
  const value = line.slice(at);
  return at !== -1 && value.split(/[([{]/).length === value.split(/[)\]}]/).length ? at : -1;
}

function widthOf(text: string): number {
  return /^[\t -~]*$/.test(text) ? text.length : [...new Intl.Segmenter().segment(text)].length;
}

function linedUp(gaps: readonly (Padding | undefined)[]): Column[] {
  const runs: Padding[][] = [[]];
  for (const gap of gaps) {
    if (gap) runs.at(-1)?.push(gap);
    else runs.push([]);
  }
  return runs.map((run) => {
    const widest = run.reduce((most, { column }) => Math.max(most, column), 0);
    return run.map(({ start, end, column }) => ({ start, end, text: ' '.repeat(widest - column + 1) }));
  });
}

/** One round of splices with the effect of `first`, which gave `middle`, followed by `second`. */
function composed(first: readonly Splice[], middle: string, second: readonly Splice[]): Splice[] {
  let growth = 0;
  const landed = first.map(({ start, end, text }) => {
    const grows = text.length - (end - start);
    growth += grows;
    return { start: start + growth - grows, end: end + growth, grows, later: [] as Splice[] };
  });
  const clusters: typeof landed = [];
  for (const next of inTextOrder([...landed, ...second.map((gap) => ({ ...gap, grows: 0, later: [gap] }))])) {
    const last = clusters.at(-1);
    if (!last || next.start > last.end) clusters.push({ ...next });
    else {
      last.end = Math.max(last.end, next.end);
      last.grows += next.grows;
      last.later = [...last.later, ...next.later];
    }
  }
  growth = 0;
  return clusters.map(({ start, end, grows, later }) => {
    growth += grows;
    const text = applySplices(middle.slice(start, end), shifted(later, -start));
    return { start: start - growth + grows, end: end - growth, text };
  });
}
