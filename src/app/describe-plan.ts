import { unitsBoundTogether } from '../estate/terragrunt/graph.js';
import type { Plan } from '../plan/plan.js';
import { resultOf, type Result, type WorkspaceResult } from '../plan/result.js';
import { wavesOf } from '../plan/waves.js';
import { runnerGroupsOf } from '../steps/pipelines/groups.js';
import { inventoryOf } from './deployments/inventory.js';

/** How a plan's workspaces depend on each other, and the order that follows. */
export interface Order extends Pick<Result, 'deployments' | 'dependencies'> {
  readonly waves: ReadonlyMap<string, number>;
}

export function orderOf({ estate, settings, workspaces, findings }: Plan): Order {
  const inventory = inventoryOf(estate, settings);
  const waves = wavesOf({
    // Blocked workspaces keep their place, so that clearing a blocker renumbers nothing.
    workspaces: workspaces.filter(({ status }) => status !== 'skipped').map(({ path }) => path),
    reads: inventory.dependencies.filter(({ resolved }) => resolved),
    together: [
      ...(settings.steps.includes('pipelines') ? runnerGroupsOf(estate, settings) : []),
      ...(settings.steps.includes('terragrunt') ? unitsBoundTogether(estate) : []),
    ],
    sharingEdits: findings
      .filter(({ outcome, severity, fix }) => outcome === 'fixed' && severity === 'error' && !fix?.bothEngines)
      .map((finding) => finding.workspaces),
    size: settings.waveSize,
  });
  return { ...inventory, waves };
}

/** A migration's result, with its deployments, dependencies and waves. */
export function describePlan(command: string, plan: Plan, { waves, ...inventory } = orderOf(plan)): Result {
  const workspaces = plan.workspaces.map((workspace): WorkspaceResult => ({
    ...workspace,
    wave: workspace.status === 'blocked' ? undefined : waves.get(workspace.path),
    stillOnTerraform: (workspace.status === 'skipped' && plan.staying.has(workspace.path)) || undefined,
  }));
  return { ...resultOf(command, plan), ...inventory, workspaces };
}
