import type { Edit } from '../../core/edit.js';
import type { Feature } from '../../core/features.js';
import type { Rule } from '../../core/finding.js';
import type { StepContext } from '../step.js';

/** Something that a rewrite applies to, or nearly does. */
export interface Opportunity {
  readonly file: string;
  readonly offset?: number | undefined;
  /** What is there, as a sentence. */
  readonly message: string;
  /** Those that it concerns, beside the readers of the files that it edits. */
  readonly workspaces: readonly string[];
  /** Absent for a plain note. */
  readonly outcome?: Proposal | Obstacle | undefined;
}

export interface Proposal {
  readonly summary: string;
  readonly edits: readonly Edit[];
}

/** Why something is left alone. It completes "Left alone, because …". */
export class Obstacle {
  constructor(readonly reason: string) {}
}

export function editsOf({ outcome }: Opportunity): readonly Edit[] {
  return !outcome || outcome instanceof Obstacle ? [] : outcome.edits;
}

export interface Rewrite {
  readonly rule: Rule;
  /** Absent when the result works with either engine. */
  readonly needs?: Feature;
  readonly oneWay?: string;
  find(context: StepContext): Opportunity[];
}
