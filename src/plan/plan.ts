import type { Finding, Outcome } from '../core/finding.js';
import type { HostedDeployment } from '../core/hcp.js';
import type { Position } from '../core/range.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import type { Workspace } from '../estate/workspace.js';
import type { PinnedVersion, RunnerPlace } from '../steps/step.js';
import type { FileChange } from '../tree/change.js';
import type { Overlay } from '../tree/overlay.js';
import type { EngineEvidence, WorkspaceEngine } from './engines.js';
import type { HcpResult } from './result.js';

export interface PlannedFinding extends Finding {
  readonly step: string;
  /** In the file on disk. */
  readonly position: Position | undefined;
  readonly workspaces: readonly string[];
  readonly outcome: Outcome;
  readonly blocks: boolean;
  /** The tree that its fix's offsets refer to. */
  readonly seenIn: Overlay;
}

export type WorkspaceStatus = 'ready' | 'blocked' | 'migrated' | 'failed' | 'skipped';

export interface WorkspaceRunner extends Pick<RunnerPlace, 'file' | 'engine'> {
  /** In the file on disk. */
  readonly line: number | null;
}

export interface PlannedWorkspace extends Workspace {
  readonly status: WorkspaceStatus;
  /** What runs it on disk, before the plan. */
  readonly engine: WorkspaceEngine;
  readonly engineEvidence: readonly EngineEvidence[];
  readonly minimumVersion: string;
  readonly runners: readonly WorkspaceRunner[];
  /** The open findings that keep its verdict from being a plain yes. */
  readonly unconfirmed: readonly { readonly rule: string; readonly file: string }[];
  /** A guard stops Terraform there, once the plan is written. */
  readonly guarded?: true;
  readonly hcp?: readonly HcpResult[];
}

export interface PlannedChange extends FileChange {
  readonly rules: readonly string[];
  /** The moving workspaces that it is made for. Others may read the file too. */
  readonly workspaces: readonly string[];
}

export interface Plan {
  readonly settings: Settings;
  readonly estate: Estate;
  /** The estate's files as they will be. */
  readonly overlay: Overlay;
  readonly workspaces: readonly PlannedWorkspace[];
  /** The workspaces that are still on Terraform after this plan, selected or not. */
  readonly staying: ReadonlySet<string>;
  readonly findings: readonly PlannedFinding[];
  readonly changes: readonly PlannedChange[];
  readonly versions: readonly PinnedVersion[];
  /** The deployments that HCP's API gave, where it was asked. */
  readonly hosted?: readonly HostedDeployment[] | undefined;
}
