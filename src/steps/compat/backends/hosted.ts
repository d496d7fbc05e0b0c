// Whether HCP Terraform runs a workspace's plans. If it does, it chooses the engine, whatever the files say.
import { backendType } from '../../../core/backends.js';
import { groupBy, memoize, sortedUnique } from '../../../core/collections.js';
import type { Rule } from '../../../core/finding.js';
import type { HostedDeployment } from '../../../core/hcp.js';
import type { Backend } from '../../../estate/backend.js';
import { configurationOf } from '../../../estate/module.js';
import type { Workspace } from '../../../estate/workspace.js';
import type { StepContext } from '../../step.js';
import { findingAt, inFile, type FileFinding } from '../rule-set.js';

export const remoteExecution: Rule = {
  id: 'remote-execution',
  severity: 'warning',
  unconfirms: true,
  isAboutRunner: true,
  title: 'A service runs the plans or enforces policies',
  reason:
    "With remote execution the service chooses the engine, whichever one starts the run. HCP Terraform runs only Terraform, which ignores OpenTofu's lock file and may upgrade providers. A dry run asks the API for the execution mode; a scan cannot. Leaving the service ends the enforcement of Sentinel policies.",
  example: 'terraform {\n  cloud {\n    hostname     = "app.terraform.io"\n    organization = "acme"\n  }\n}',
  remedy:
    'Leave the service with "tofu-migrate move-state", which also migrates the files. Or use local execution or a service that runs OpenTofu. Port the policies first.',
};

const MAY_BE_REMOTE =
  'If this workspace uses remote execution, the service chooses the engine and may go on running Terraform.';

const byWorkspace = memoize((hosted: readonly HostedDeployment[]) =>
  groupBy(hosted, ({ deployment }) => deployment.workspace),
);

const IS_REMOTE =
  'HCP runs its plans, and will go on using Terraform, which ignores the new lock file and may upgrade providers. Do not merge its migration while that is so.';

const IS_REMOTE_ELSEWHERE =
  'The service runs its plans, and chooses the engine. If that is OpenTofu, record it in a [[runner]] table. Terraform would ignore the new lock file, and may upgrade providers.';

/** The report's table has the names, so that one cause is one message for all workspaces. */
function messagesFor({ hcp }: HostedDeployment): string[] {
  if (hcp.kind !== 'found') return [`${MAY_BE_REMOTE} Its execution mode could not be read: ${hcp.reason}.`];
  const { executionMode, runsOnlyTerraform } = hcp.value;
  if (executionMode === 'unknown') return [`${MAY_BE_REMOTE} The service does not say.`];
  if (executionMode === 'local') return [];
  return [runsOnlyTerraform ? IS_REMOTE : IS_REMOTE_ELSEWHERE];
}

export function remoteExecutionFindings(
  { estate, view, hosted, leavesHcp }: StepContext,
  { path }: Workspace,
  backend: Backend | undefined,
): FileFinding[] {
  const own = hosted && byWorkspace(hosted).get(path);
  if (leavesHcp?.(path) || (!own && !backendType(backend?.type).hosted)) return [];
  // A VCS link needs no block.
  const document = backend?.document ?? configurationOf(estate.moduleAt(path, view))[0];
  const messages = own ? sortedUnique(own.flatMap(messagesFor)) : [MAY_BE_REMOTE];
  const findings = messages.map((message) => ({
    ...findingAt(remoteExecution, backend?.block ?? { start: 0 }, message),
    ...(message === IS_REMOTE && ({ isAboutRunner: false } as const)),
  }));
  return document ? inFile(document, findings, [path]) : [];
}
