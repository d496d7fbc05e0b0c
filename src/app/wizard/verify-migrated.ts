import type { Progress } from '../../core/progress.js';
import type { DeploymentResult } from '../../plan/result.js';
import { stopIfInterrupted } from '../../ui/interrupts.js';
import { openEstate, type Invocation } from '../open-estate.js';
import { checkEngines, compareDeployments, deploymentsToCompare } from '../verify/comparison.js';
import { comparisonFor } from '../verify/verify-estate.js';

/** What `verify` would say of these workspaces, from the files as they are now. */
export async function verifyMigrated(
  invocation: Invocation,
  workspaces: readonly string[],
  progress: Progress,
): Promise<DeploymentResult[]> {
  const opened = await openEstate(invocation);
  await checkEngines(opened, {});
  const comparison = { ...(await comparisonFor(opened, {}, progress)), workspaces };
  stopIfInterrupted();
  const deployments = await deploymentsToCompare(opened, comparison, progress);
  stopIfInterrupted();
  return compareDeployments(opened, comparison, deployments, progress);
}
