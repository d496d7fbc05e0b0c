import { inTextOrder, type Splice } from '../core/edit.js';
import type { Range } from '../core/range.js';

/**
 * Text as a program receives it, with the way back to where it stands in the file. Quotes, escapes and indentation
 * may lie between the two, so `text` need not equal the file's slice from `start` to `end`.
 */
export interface Passage extends Range {
  readonly text: string;
  /** Where a part of `text` stands in the file. */
  rangeOf(from: number, to: number): Range;
}

export function passageAt(fileText: string, start = 0, end = fileText.length): Passage {
  return {
    text: fileText.slice(start, end),
    start,
    end,
    rangeOf: (from, to) => ({ start: start + from, end: start + to }),
  };
}

export function slice(passage: Passage, start: number, end = passage.text.length): Passage {
  const inFile = passage.rangeOf(start, end);
  return {
    start: inFile.start,
    end: inFile.end,
    text: passage.text.slice(start, end),
    rangeOf: (from, to) => passage.rangeOf(start + from, start + to),
  };
}

/** The part of a derived text from `at` up to the next piece, and the range of the source that it comes from. */
interface Piece extends Range {
  readonly at: number;
  /** Its characters pair off with the source's. Otherwise each of them stands for the whole range. */
  readonly isCopy: boolean;
}

/** The last piece that starts at or before an offset. */
function pieceAt(pieces: readonly Piece[], offset: number): Piece {
  let low = 0;
  for (let high = pieces.length; high - low > 1;) {
    const middle = (low + high) >>> 1;
    if ((pieces[middle]?.at ?? 0) <= offset) low = middle;
    else high = middle;
  }
  return pieces[low] ?? { at: 0, start: 0, end: 0, isCopy: false };
}

function rangeThrough(source: Passage, pieces: readonly Piece[], length: number, from: number, to: number): Range {
  const endOf = (offset: number): number => {
    const piece = pieceAt(pieces, offset);
    return piece.isCopy ? piece.start + offset - piece.at + 1 : piece.end;
  };
  const first = pieceAt(pieces, from);
  const start = from >= length ? endOf(length - 1) : first.start + (first.isCopy ? from - first.at : 0);
  return source.rangeOf(start, to > from && to <= length ? endOf(to - 1) : start);
}

/** The passage with splices applied. What a splice inserts maps back to all that it replaced. */
export function rewritten(passage: Passage, splices: readonly Splice[]): Passage {
  if (splices.length === 0) return passage;
  const pieces: Piece[] = [];
  let text = '';
  let copied = 0;
  const add = (part: string, start: number, end: number, isCopy: boolean): void => {
    if (part !== '') pieces.push({ at: text.length, start, end, isCopy });
    text += part;
  };
  for (const splice of inTextOrder(splices)) {
    add(passage.text.slice(copied, splice.start), copied, splice.start, true);
    add(splice.text, splice.start, splice.end, false);
    copied = splice.end;
  }
  add(passage.text.slice(copied), copied, passage.text.length, true);
  const rangeOf = (from: number, to: number): Range => rangeThrough(passage, pieces, text.length, from, to);
  const { start, end } = rangeOf(0, text.length);
  return { start, end, text, rangeOf };
}

/** Like `String.replace` with a global pattern. */
export function replaced(passage: Passage, pattern: RegExp, by: (match: RegExpExecArray) => string): Passage {
  if (passage.text.search(pattern) === -1) return passage;
  const splices = Array.from(passage.text.matchAll(pattern), (match) => ({
    start: match.index,
    end: match.index + match[0].length,
    text: by(match),
  }));
  return rewritten(passage, splices);
}

/** Every match of a global pattern. */
export function matchesIn(passage: Passage, pattern: RegExp): Passage[] {
  // Most searches find nothing, and `matchAll` copies its pattern each time.
  if (passage.text.search(pattern) === -1) return [];
  return Array.from(passage.text.matchAll(pattern), ({ index, 0: text }) => slice(passage, index, index + text.length));
}

/** The named groups of the first match. The pattern needs the `d` flag. */
export function groupsIn(passage: Passage, pattern: RegExp): Partial<Record<string, Passage>> | undefined {
  const match = pattern.exec(passage.text);
  if (!match) return undefined;
  const groups = Object.entries<[number, number] | undefined>(match.indices?.groups ?? {});
  return Object.fromEntries(groups.flatMap(([name, span]) => (span ? [[name, slice(passage, ...span)]] : [])));
}

/** In each style of string: an escaped blank, another escape, or a run of characters that stand for themselves. */
const TOKENS = {
  raw: /(?<run>\S(?:[^\r\n]*\S)?)/g,
  doubled: /''|(?<run>[^\s']+)/g,
  escaped: /(?<blank>\\[\snrtvf_LP])|\\(?:x[\dA-Fa-f]{2}|u[\dA-Fa-f]{4}|U[\dA-Fa-f]{8}|.)|(?<run>[^\s\\]+)/g,
};

/**
 * A string that a parser has decoded from `source`. Folding and indentation change only blanks, so the other
 * characters of the two pair off in order.
 */
export function decoded(source: Passage, text: string, style: keyof typeof TOKENS): Passage {
  if (source.text === text) return source;
  let pieces: Piece[] | undefined;
  const rangeOf = (from: number, to: number): Range =>
    rangeThrough(source, (pieces ??= pairedOff(source.text, text, TOKENS[style])), text.length, from, to);
  return { start: source.start, end: source.end, text, rangeOf };
}

function pairedOff(written: string, text: string, tokens: RegExp): Piece[] {
  const pieces: Piece[] = [{ at: 0, start: 0, end: 0, isCopy: false }];
  const filled = /\S/g;
  for (const { 0: token, index: start, groups } of written.matchAll(tokens)) {
    const isCopy = groups?.run !== undefined;
    if (!isCopy && (groups?.blank !== undefined || isEncodedBlank(token))) continue;
    const next = filled.exec(text)?.index;
    if (next === undefined) break;
    const end = start + token.length;
    filled.lastIndex = next + (isCopy ? token.length : /^\\U(?!0000)/.test(token) ? 2 : 1);
    pieces.push({ at: next, start, end, isCopy }, { at: filled.lastIndex, start: end, end, isCopy: false });
  }
  return pieces;
}

function isEncodedBlank(escape: string): boolean {
  return escape.length > 2 && /\s/.test(String.fromCodePoint(parseInt(escape.slice(2), 16)));
}

/** Several passages of one file as one, each on its own line. */
export function asLines(lines: readonly Passage[]): Passage {
  const text = lines.map((line) => line.text).join('\n');
  const locate = (from: number, length: number): Range => {
    let offset = from;
    for (const line of lines) {
      if (offset <= line.text.length) return line.rangeOf(offset, Math.min(offset + length, line.text.length));
      offset -= line.text.length + 1;
    }
    return { start: 0, end: 0 };
  };
  const rangeOf = (from: number, to: number): Range =>
    to > from ? { start: locate(from, 1).start, end: locate(to - 1, 1).end } : locate(from, 0);
  return { ...rangeOf(0, text.length), text, rangeOf };
}
