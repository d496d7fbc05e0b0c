// Deployments and the graph as results show them. Nothing is run.
import { compareText, uniqueBy } from '../../core/collections.js';
import { shownBackendConfig, type Deployment } from '../../core/deployment.js';
import { nameOfHcpWorkspace, type HostedDeployment } from '../../core/hcp.js';
import { maskSecrets } from '../../core/secrets.js';
import type { Settings } from '../../core/settings.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateReadsOf } from '../../estate/deployments/graph.js';
import type { Estate } from '../../estate/estate.js';
import type { DependencyResult, DeploymentResult, Result } from '../../plan/result.js';

export function deploymentResult(deployment: Deployment): DeploymentResult {
  const { workspace, cliWorkspace, varFiles, origin, doubt, hcp } = deployment;
  return {
    workspace,
    cliWorkspace,
    backendConfig: shownBackendConfig(deployment),
    varFiles,
    origin,
    ...(hcp && { hcpWorkspace: nameOfHcpWorkspace(hcp) }),
    reason: doubt?.reason,
  };
}

/** The first line of a failure is our sentence. The rest is the engine's own message, which may quote a credential. */
export function explanationOf(failure: string): Pick<DeploymentResult, 'reason' | 'detail'> {
  const [first = '', ...rest] = failure.split('\n');
  return { reason: maskSecrets(first).replace(/:$/, '.'), detail: maskSecrets(rest.join('\n')) || undefined };
}

/** What HCP lists is shown in place of what the files say. It adds no dependency, so that a scan numbers waves alike. */
export function inventoryOf(
  estate: Estate,
  settings: Settings,
  hosted: readonly HostedDeployment[] = [],
): Pick<Result, 'deployments' | 'dependencies'> {
  const deployments = deploymentsOf(estate, settings);
  const edges = stateReadsOf(estate, deployments).flatMap(({ reader, resolution, producers, address }) =>
    resolution === 'resolved'
      ? producers.filter((to) => to !== reader).map((to): DependencyResult => ({ from: reader, to, resolved: true }))
      : [{ from: reader, to: maskSecrets(address), resolved: false }],
  );
  const units = estate.workspaces.flatMap(({ path: from, dependsOn = [] }) =>
    dependsOn.map((to): DependencyResult => ({ from, to, resolved: estate.unitAt(to) !== undefined })),
  );
  const dependencies = uniqueBy([...units, ...edges], ({ from, to }) => `${from}\0${to}`).sort(
    (a, b) => compareText(a.from, b.from) || compareText(a.to, b.to),
  );
  const listed = new Set(hosted.map(({ deployment }) => deployment.workspace));
  const shown = [
    ...deployments.filter(({ workspace }) => !listed.has(workspace)),
    ...hosted.map((each) => each.deployment),
  ];
  if (hosted.length > 0) shown.sort((a, b) => compareText(a.workspace, b.workspace));
  return { deployments: shown.map(deploymentResult), dependencies };
}
