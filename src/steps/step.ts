import type { Fact } from '../core/fact.js';
import type { Finding, Outcome, Rule } from '../core/finding.js';
import type { HostedDeployment } from '../core/hcp.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import type { View } from '../estate/module.js';
import type { Workspace } from '../estate/workspace.js';
import type { Lookup } from '../registry/network.js';

export interface Facts {
  /** False in `scan`, where every look-up is unknown. A fix that needs one is then announced without edits. */
  readonly available: boolean;
  /**
   * The answer if the look-up has been made; otherwise `PENDING`, and the step runs again once it has. A pending
   * answer is not a failure, so do not try a fallback because of it.
   */
  get<T>(lookup: Lookup<T>): Fact<T>;
}

export interface StepContext {
  /** With the edits of the steps before this one. */
  readonly estate: Estate;
  /** As it is on disk. */
  readonly original: Estate;
  readonly settings: Settings;
  /** The files that the target reads. */
  readonly view: View;
  readonly facts: Facts;
  /** The selected workspaces that nothing has blocked so far. */
  readonly moving: readonly Workspace[];
  /** The directories with configuration to look at: those that a moving workspace reads, and selected ones that none reads. */
  readonly directories: readonly string[];
  /** Whether a workspace is still on Terraform after this run. False for one that an earlier run migrated. */
  stays(workspace: string): boolean;
  /** Whether it moves in this run or has moved earlier. One whose files suit either engine neither stays nor is. */
  isOnOpenTofu(workspace: string): boolean;
  /** Whether the run leaves out a workspace that is still on Terraform. Another branch may be moving that one. */
  readonly isPartial: boolean;
  /** What the steps before this one found to run each workspace. */
  readonly runners: readonly RunnerPlace[];
  /** What HCP says of the selected workspaces. Undefined when it was not asked. */
  readonly hosted?: readonly HostedDeployment[] | undefined;
  /** Whether this run takes a workspace out of HCP, so that it does not matter who runs it there. */
  readonly leavesHcp?: ((workspace: string) => boolean) | undefined;
  /** What the planner will do with a finding. Only a step whose fixes depend on each other needs to ask. */
  outcomeOf(finding: Finding): Outcome;
  /**
   * What an earlier plan computed under this key, if the files that these workspaces read were the same there. So
   * `compute` may depend on those files, the settings and facts, and not on who moves or stays.
   */
  reuse<T>(key: string, workspaces: readonly Workspace[], compute: () => T): T;
}

/** A provider or module version before and after the step. Undefined where it floats or is unknown. */
export interface PinnedVersion {
  readonly workspace: string;
  readonly kind: 'provider' | 'module';
  readonly address: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

/** A job, script or setting that runs workspaces, with the engine that it uses once the plan is written. */
export interface RunnerPlace {
  readonly file: string;
  readonly offset: number | undefined;
  readonly engine: 'terraform' | 'opentofu' | 'unknown';
  readonly workspaces: readonly string[];
}

export interface StepResult {
  readonly findings: readonly Finding[];
  readonly versions?: readonly PinnedVersion[];
  readonly runners?: readonly RunnerPlace[];
  /** By workspace: the lowest OpenTofu release that has everything it uses. */
  readonly minimumVersions?: ReadonlyMap<string, string>;
}

/** Pure: it reads its context, and runs again whenever look-ups arrive or a workspace turns out to be blocked. */
export interface Step {
  readonly name: string;
  readonly rules: readonly Rule[];
  run(context: StepContext): StepResult;
  /** What to warn of when other steps run without this one. */
  whenSkipped?(context: StepContext): readonly Finding[] | StepResult;
}
