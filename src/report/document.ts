// What a report says, apart from how text, Markdown and HTML show it. No string here is escaped yet.
import type { Severity } from '../core/finding.js';
import type { ChangeResult, FindingResult } from '../plan/result.js';

export type Tone = 'good' | 'bad' | 'caution' | 'info' | 'quiet' | 'strong';

export interface Sentence {
  readonly text: string;
  readonly tone?: Tone | undefined;
}

/**
 * Where `text` cuts a list short, `whole` is all of it and `brief` is shorter still. With `share`, from 0 to 1, `text`
 * is a progress bar.
 */
export type Cell = string | (Sentence & { readonly whole?: string; readonly brief?: string; readonly share?: number });

export interface Table {
  readonly kind: 'table';
  readonly head: readonly string[];
  /** The most important first, since a long table may be cut short. */
  readonly rows: readonly (readonly Cell[])[];
  /** A format that lists every workspace anyway leaves this table out. */
  readonly ofWorkspaces?: boolean;
  /** The sentences before it say what matters, so a long report may leave it out. */
  readonly isSummedUp?: boolean;
  /** How many rows a terminal shows, if fewer than usual. */
  readonly most?: number;
}

export interface Suggestion {
  readonly command: string;
  readonly purpose: string;
}

/** One cause, however many places it shows in. */
export interface FindingEntry {
  readonly text: string;
  readonly places: readonly string[];
  /** Of the first place. */
  readonly excerpt: string | undefined;
  /** The findings that it stands for. An entry about deployments has none. */
  readonly findings?: readonly FindingResult[];
  /** Where `text` sums up several messages: an entry for each. */
  readonly parts?: readonly FindingEntry[];
}

export interface FindingGroup {
  readonly rule: string;
  readonly title: string;
  readonly label: Severity | 'fix' | 'one-way' | 'passed';
  /** "140 workspaces", or "3 places in 2 workspaces". */
  readonly extent: string;
  readonly entries: readonly FindingEntry[];
  /** What the reader can do. */
  readonly advice: readonly string[];
}

export type ReportBlock =
  | ({ readonly kind: 'paragraph'; readonly whole?: string } & Sentence)
  | { readonly kind: 'heading'; readonly text: string }
  | { readonly kind: 'findings'; readonly groups: readonly FindingGroup[] }
  | { readonly kind: 'diffs'; readonly changes: readonly ChangeResult[] }
  | { readonly kind: 'commands'; readonly commands: readonly Suggestion[] }
  | { readonly kind: 'snippet'; readonly lines: readonly string[] }
  | { readonly kind: 'steps'; readonly steps: readonly string[] }
  | Table;

export interface Section {
  readonly id: string;
  readonly title: string;
  readonly blocks: readonly ReportBlock[];
}

export interface Verdict extends Sentence {
  /** The cause that blocks the most workspaces, as a sentence, and the rule that reports it. */
  readonly reason?: { readonly text: string; readonly rule: string } | undefined;
}

export interface Report {
  readonly title: string;
  readonly subtitle: string;
  readonly verdict: Verdict;
  readonly sections: readonly Section[];
  /** What to run now. */
  readonly next: readonly Suggestion[];
}

export function paragraph(text: string, tone?: Tone): ReportBlock {
  return { kind: 'paragraph', text, tone };
}

/** About two screens. A report that would be longer, apart from its diffs, shortens its sections. */
export const MOST_LINES = 80;

const WEIGHTS: Partial<Record<string, number>> = {
  blockers: 4,
  deployments: 4,
  closing: 4,
  confirm: 3,
  hcp: 3,
  'one-way': 3,
  manual: 2,
  leftovers: 2,
  notes: 0,
  advice: 0,
};

/** The sections of the least weight are shortened first. */
export function weightOf({ id }: Section): number {
  return WEIGHTS[id] ?? 1;
}

/** How many causes the sections list. This is the number that a summary gives for them. */
export function causesIn(sections: readonly Section[]): number {
  return sections
    .flatMap(({ blocks }) => blocks)
    .flatMap((block) => (block.kind === 'findings' ? block.groups : []))
    .reduce((sum, { entries }) => sum + entries.length, 0);
}

export function textOfCell(cell: Cell): string {
  return typeof cell === 'string' ? cell : cell.text;
}

/** The first `most` items and the number left out. One item is never left out: saying so would take its place. */
export function firstOf<T>(items: readonly T[], most: number): [readonly T[], number] {
  return items.length <= most + 1 ? [items, 0] : [items.slice(0, most), items.length - most];
}
