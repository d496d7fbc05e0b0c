import type { Edit } from './edit.js';

export const STEP_NAMES = ['compat', 'sources', 'locks', 'terragrunt', 'pipelines', 'encryption'] as const;
export type StepName = (typeof STEP_NAMES)[number];

export type Severity = 'error' | 'warning' | 'note';

/** What `explain` and the rules page show. */
export interface Rule {
  readonly id: string;
  /** The usual severity. `reason` says when a finding has another. */
  readonly severity: Severity;
  readonly title: string;
  readonly reason: string;
  readonly example: string;
  readonly remedy: string;
  /** Its open findings are places that still run Terraform, or might. Reports list them last. */
  readonly leftover?: boolean;
  /** It holds for either engine, so the migration does not need it. Reports list it apart. */
  readonly advisory?: boolean;
  /** Its open warnings say that something was not shown, so the verdict on their workspaces is no plain yes. */
  readonly unconfirms?: boolean;
  /** Its fix removes what only a half-moved estate needed. It never shows that a workspace has yet to move. */
  readonly cleanUp?: boolean;
  /** It asks which engine a runner uses, so a `[[runner]]` table for the file answers it. */
  readonly isAboutRunner?: boolean;
}

/** Edits that go in together or not at all. A `review` fix waits for `--accept`. */
export interface Fix {
  readonly safety: 'safe' | 'review';
  readonly summary: string;
  /** Empty when the edits depend on look-ups that this run does not make, as in `scan`. */
  readonly edits: readonly Edit[];
  /** The edited files keep working for workspaces that stay on Terraform, so those do not hold the fix back. */
  readonly bothEngines?: boolean;
  /** What restoring the files will not undo. */
  readonly oneWay?: string;
}

export interface Finding {
  readonly rule: Rule;
  readonly severity: Severity;
  readonly file: string;
  /** An offset into the file as the step saw it, with the edits of earlier steps. */
  readonly offset?: number | undefined;
  readonly message: string;
  readonly excerpt?: string | undefined;
  /** What to do in this case, where the rule's remedy would not fit. Empty if the message says it all. */
  readonly remedy?: string | undefined;
  readonly fix?: Fix | undefined;
  /** The lowest target on which it would not be an error. */
  readonly clearedBy?: string | undefined;
  /** The workspaces that it concerns, and would block. By default, those that read `file`. */
  readonly workspaces?: readonly string[] | undefined;
  /** Overrides the rule's `unconfirms`. */
  readonly unconfirms?: boolean | undefined;
  /** False where the engine is known, so that no `[[runner]]` table answers it. */
  readonly isAboutRunner?: false | undefined;
}

export function asksForEngine({ rule, isAboutRunner }: Finding): boolean {
  return isAboutRunner ?? rule.isAboutRunner === true;
}

/**
 * What the planner does with a finding.
 *
 * - `fixed`: its fix is in the plan.
 * - `waived`: the user told us to ignore it, so its fix is left out.
 * - `offered`: it has a `review` fix that was not accepted.
 * - `held`: its fix would break a workspace that stays on Terraform, or write a file that we must not.
 * - `open`: it has no fix.
 */
export type Outcome = 'fixed' | 'waived' | 'offered' | 'held' | 'open';

export type FindingDetails = Omit<Finding, 'rule' | 'severity'> & { readonly severity?: Severity | undefined };

export function finding(rule: Rule, details: FindingDetails): Finding {
  return { ...details, rule, severity: details.severity ?? rule.severity };
}

/** The same rule, for a finding whose fix only cleans up. The id stays, so that waivers of it still apply. */
export function asCleanUp(rule: Rule): Rule {
  return { ...rule, cleanUp: true };
}

/** Whether a finding that stays open leaves its workspaces unconfirmed. */
export function unconfirms(found: Finding): boolean {
  return found.unconfirms ?? (found.rule.unconfirms === true && found.severity === 'warning');
}
