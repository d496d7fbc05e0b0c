// A workspace of HCP Terraform or Terraform Enterprise, as its API describes it.
import type { Deployment } from './deployment.js';
import { found, type Fact } from './fact.js';

export const HASHICORP_HOST = /^app\.(\w+\.)?terraform\.io$/;

export interface HcpAddress {
  /** With the port, unless that is 443. */
  readonly host: string;
  readonly organization: string;
  readonly name: string;
}

/** The variable that wins for its key and category. */
export interface HcpVariable {
  readonly key: string;
  readonly category: 'terraform' | 'env';
  /** The value is an HCL expression, and not a string. */
  readonly hcl: boolean;
  readonly sensitive: boolean;
  /** Undefined for a sensitive one, which the API never gives. It may be a secret all the same: never show it. */
  readonly value: string | undefined;
  /** The variable set that it comes from. Undefined for the workspace's own. */
  readonly set: string | undefined;
  /** A priority set beats `-var` and `-var-file` too. The others beat only `*.auto.tfvars` and `terraform.tfvars`. */
  readonly priority: boolean;
  /** The sets whose value for the same key loses, strongest first. Undefined stands for the workspace's own. */
  readonly overrides: readonly (string | undefined)[];
}

export interface HcpLock {
  /** Undefined where the API does not say. */
  readonly holder: { readonly kind: 'user' | 'team' | 'run'; readonly id: string } | undefined;
  readonly reason: string | undefined;
}

export interface HcpVcsLink {
  /** Such as `acme/infrastructure`. */
  readonly identifier: string;
  /** Undefined for the repository's default branch. */
  readonly branch: string | undefined;
  /** Globs from the top of the repository. A trigger prefix is given as one. */
  readonly triggerPatterns: readonly string[];
}

/** What one request tells of a workspace. */
export interface HcpSettings extends HcpAddress {
  readonly id: string;
  /** The service is HashiCorp's, and not another with the same API, which might run OpenTofu. */
  readonly runsOnlyTerraform: boolean;
  readonly projectId: string | undefined;
  readonly tags: readonly string[];
  readonly executionMode: 'remote' | 'agent' | 'local' | 'unknown';
  /** A version, a constraint or `latest`. */
  readonly terraformVersion: string | undefined;
  /** From the top of the repository, which is `.`. */
  readonly workingDirectory: string;
  readonly vcs: HcpVcsLink | undefined;
  readonly autoApply: boolean;
  /** A time, a period without activity such as `14d`, or both. Undefined when it is off. */
  readonly autoDestroy: { readonly at: string | undefined; readonly afterInactivity: string | undefined } | undefined;
  /** Undefined when it is not locked. */
  readonly lock: HcpLock | undefined;
  /** Its states are encrypted with the organization's own key, so they cannot be downloaded as they are. */
  readonly holdYourOwnKey: boolean;
  /** Who may read its state, beside `consumers`. */
  readonly sharedWith: 'organization' | 'project' | undefined;
}

/** What could not be read is unknown, with the reason. It is never given as empty. */
export interface HcpWorkspace extends HcpSettings {
  /** Its name. Absent on a server that has no projects. */
  readonly project: Fact<string>;
  /** The value of `terraform.workspace` in the runs that apply it today. */
  readonly terraformWorkspace: string;
  /** Those that have not ended. */
  readonly queuedRuns: Fact<readonly { readonly id: string; readonly status: string }[]>;
  /** Sorted by category and key. With local execution no run is given them: see `variablesInRuns`. */
  readonly variables: Fact<readonly HcpVariable[]>;
  /** The policy sets that apply to it. */
  readonly policies: Fact<readonly { readonly name: string; readonly kind: string }[]>;
  readonly runTasks: Fact<readonly { readonly name: string; readonly enforcement: string | undefined }[]>;
  /** The workspaces after whose applies it runs, by name. */
  readonly inboundTriggers: Fact<readonly string[]>;
  /** The workspaces that run after its applies. */
  readonly outboundTriggers: Fact<readonly string[]>;
  /** The workspaces that may read its state, as far as the token sees. Not asked, and empty, if all of the organization may. */
  readonly consumers: Fact<readonly string[]>;
}

/** A deployment whose state HCP keeps. Several that differ in their var files may share one HCP workspace. */
export interface HostedDeployment {
  /** Its `cliWorkspace` is the HCP workspace's name with `tags` and `vcs`, and that name less the prefix with `prefix`. */
  readonly deployment: Deployment;
  /** What picks the HCP workspace. With `vcs` no block does: the HCP workspace is linked to this directory. */
  readonly selectedBy: 'name' | 'tags' | 'prefix' | 'vcs';
  /** Absent when the API does not show it. If tags or a prefix could not be listed, one unknown stands for all. */
  readonly hcp: Fact<HcpWorkspace>;
}

/** A module of an organization's private registry. */
export interface HcpModule {
  readonly namespace: string;
  readonly name: string;
  readonly provider: string;
  readonly versions: readonly string[];
  /** Undefined for a module that was uploaded, and has no repository. */
  readonly repository:
    | {
        readonly identifier: string;
        /** Its web address, where the API gives one. */
        readonly url: string | undefined;
        /** Set when versions are published from a branch, and so have no tags. */
        readonly branch: string | undefined;
        readonly tagPrefix: string | undefined;
        readonly directory: string | undefined;
      }
    | undefined;
}

/** For messages: `acme/app-prod`. */
export function nameOfHcpWorkspace({ organization, name }: Omit<HcpAddress, 'host'>): string {
  return `${organization}/${name}`;
}

/** With local execution HCP only stores the state, and its variables reach no plan. */
export function variablesInRuns({ executionMode, variables }: HcpWorkspace): HcpWorkspace['variables'] {
  return executionMode === 'local' ? found([]) : variables;
}

/** Those of HCP's own variables that are the same in every run. */
export function runVariablesOf(workspace: HcpWorkspace): Map<string, string> {
  const { name, project, executionMode } = workspace;
  const slug = nameOfHcpWorkspace(workspace);
  const values = {
    ...{ TFC_WORKSPACE_NAME: name, TFC_WORKSPACE_SLUG: slug, ATLAS_WORKSPACE_NAME: name, ATLAS_WORKSPACE_SLUG: slug },
    ...(project.kind === 'found' && { TFC_PROJECT_NAME: project.value }),
  };
  return new Map(executionMode === 'local' ? [] : Object.entries(values));
}
