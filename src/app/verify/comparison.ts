// Plans every deployment of some workspaces twice, and compares.
import { groupBy } from '../../core/collections.js';
import { nameOfDeployment, type Deployment } from '../../core/deployment.js';
import type { Fact } from '../../core/fact.js';
import { joinPath } from '../../core/paths.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import type { Engine } from '../../engine/driver.js';
import { parsePlanArguments } from '../../engine/plans/arguments.js';
import type { Replacements } from '../../engine/private-copy.js';
import { requireEngine } from '../../engine/programs.js';
import type { OpenSession } from '../../engine/runner.js';
import type { Estate } from '../../estate/estate.js';
import type { DeploymentResult } from '../../plan/result.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import { listDeployments, withEngines } from '../deployments/engines.js';
import { hostedToCompare, LEFT_HCP, verifyHosted, wasHosted } from '../hcp/verify.js';
import type { OpenedEstate } from '../open-estate.js';
import type { CarriedEdits, LaterEdits } from './later-edits.js';
import type { Proofs } from './resume.js';
import { verifyDeployment, type PlanListener } from './verify-deployment.js';

export interface VerifyOptions {
  /** The engine that plans the old files. By default, Terraform. */
  readonly before?: Engine | undefined;
  /** Plan the new files alone, and require an empty plan. */
  readonly tofuOnly?: boolean | undefined;
  /** As they follow `--`. */
  readonly engineArguments?: readonly string[] | undefined;
  /** How a deployment is run with the new files, where they change that. */
  readonly afterOf?: ((deployment: Deployment) => Deployment) | undefined;
  /** Told of each deployment as soon as it is compared. */
  readonly onResult?: ((result: DeploymentResult) => void) | undefined;
}

/** The estate at one time: how it reads, and how its files differ from those on disk. */
export interface Revision {
  readonly estate: Estate;
  readonly files: Replacements;
}

export interface Comparison extends VerifyOptions {
  readonly workspaces: readonly string[];
  readonly oldFiles: Replacements;
  /** Asked when the plans do not agree, since an ordinary edit may be the cause. */
  readonly laterEdits?: LaterEdits | undefined;
  newRevisionOf(workspace: string): Revision;
  /** By workspace: why there is no use in planning it. */
  readonly obstacles: ReadonlyMap<string, string>;
  /** Records each result, and may keep an earlier one. */
  readonly proofs?: Proofs | undefined;
}

/** Refuses bad arguments and missing engines before any work is done. Gives the version of the tofu that will run. */
export async function checkEngines({ invocation }: OpenedEstate, options: VerifyOptions): Promise<string | undefined> {
  parsePlanArguments(options.engineArguments ?? []);
  const version = await requireEngine('tofu', invocation);
  if (!options.tofuOnly && options.before !== 'tofu') {
    await requireEngine('terraform', invocation, ' Without it, --tofu-only checks that OpenTofu plans no change.');
  }
  return version;
}

export async function deploymentsToCompare(
  opened: OpenedEstate,
  comparison: Comparison,
  progress: Progress,
): Promise<Deployment[]> {
  const { workspaces, obstacles, afterOf, oldFiles } = comparison;
  const hosted = await hostedToCompare(
    opened,
    workspaces.filter((path) => !obstacles.has(path)),
    progress,
  );
  const others = workspaces.filter((path) => !hosted.some(({ workspace }) => workspace === path));
  const { variables, varFiles } = parsePlanArguments(comparison.engineArguments ?? []);
  const listed = await withEngines(opened, progress, (runner) =>
    listDeployments(
      opened,
      runner,
      others,
      (workspace) => {
        // Deployments say how the old files are run, which suits the new ones only when nothing maps them.
        const { estate, files } = afterOf
          ? { estate: opened.estate, files: oldFiles }
          : comparison.newRevisionOf(workspace);
        return { ...backendOnlyRequest(estate, workspace, { files, encryption: true }), variableArguments: variables };
      },
      obstacles,
      comparison.proofs?.onListed,
    ),
  );
  return withGivenVarFiles([...listed, ...hosted], varFiles);
}

export async function compareDeployments(
  opened: OpenedEstate,
  comparison: Comparison,
  deployments: readonly Deployment[],
  progress: Progress,
): Promise<DeploymentResult[]> {
  const { before: engine = 'terraform', tofuOnly, oldFiles, afterOf, laterEdits, proofs } = comparison;
  const args = parsePlanArguments(comparison.engineArguments ?? []);
  const prove = async (
    deployment: Deployment,
    open: OpenSession,
    listener?: PlanListener,
  ): Promise<DeploymentResult> => {
    const { files } = comparison.newRevisionOf(deployment.workspace);
    const hasLeftHcp = !tofuOnly && !deployment.hcp && !deployment.doubt && wasHosted(oldFiles, deployment.workspace);
    const before = tofuOnly || hasLeftHcp ? undefined : { engine, files: oldFiles, deployment };
    const after = { engine: 'tofu', files, deployment: afterOf?.(deployment) ?? deployment } as const;
    // The second lane would only wait while the first unpacks Terraform's providers, so it unpacks OpenTofu's meanwhile.
    const afterFirst = deployment === deployments[1] && opened.settings.concurrency !== 1;
    const first = await verifyDeployment(open, deployment, { before, after, afterFirst }, args, listener);
    if (hasLeftHcp) return { ...first, notes: [...(first.notes ?? []), LEFT_HCP] };
    if (!before || !laterEdits || deployment.doubt || first.result === 'identical') return first;
    return withLaterEdits(first, await laterEdits(deployment.workspace), (carried) =>
      verifyDeployment(open, deployment, { before: { ...before, files: carried }, after }, args, listener),
    );
  };
  return withEngines(opened, progress, (runner) =>
    runner.each(
      deployments,
      (deployment) => `${proofs?.resume ? 'Checking' : 'Planning'} ${nameOfDeployment(deployment)}`,
      async (deployment, open) => {
        // A hosted deployment is always planned afresh: no record would notice a change of HCP's variables.
        const result = await (deployment.hcp
          ? verifyHosted(opened, deployment, deployment.hcp, comparison, open, (onCopy) => prove(deployment, onCopy))
          : proofs
            ? proofs.resultOf(deployment, deployments, open, (listener) => prove(deployment, open, listener))
            : prove(deployment, open));
        comparison.onResult?.(result);
        return result;
      },
    ),
  );
}

/** The old files lack whatever was edited since, so a first result that is not `identical` may be about that edit. */
async function withLaterEdits(
  first: DeploymentResult,
  edits: Fact<CarriedEdits>,
  compareWith: (files: Replacements) => Promise<DeploymentResult>,
): Promise<DeploymentResult> {
  if (edits.kind === 'absent') return first;
  if (edits.kind === 'unknown') {
    if (first.result !== 'different') return { ...first, notes: [...(first.notes ?? []), edits.reason] };
    const unproven = { claim: undefined, differences: undefined, pending: undefined };
    return { ...first, ...unproven, result: 'unverified', reason: edits.reason };
  }
  const second = await compareWith(edits.value.files);
  const note = `Both engines were given the edits to ${listOf(edits.value.edited, 3)} that are no part of the move.`;
  const advice = second.result === 'unverified' ? ' If they need OpenTofu, use --tofu-only.' : '';
  return { ...second, notes: [...(second.notes ?? []), note + advice] };
}

/**
 * When the estate does not say which var file a state takes, a `-var-file` after `--` can settle it. That argument goes
 * to every state of the workspace, so it cannot choose between files for several states. A file that is not among the
 * candidates, such as one of secrets, settles nothing.
 */
function withGivenVarFiles(deployments: readonly Deployment[], varFiles: readonly string[]): Deployment[] {
  const given = new Set(varFiles.map((file) => joinPath('.', file)));
  const byWorkspace = groupBy(deployments, ({ workspace }) => workspace);
  return deployments.map((deployment) => {
    if (deployment.doubt?.about !== 'variables' || given.size === 0) return deployment;
    const { candidates } = deployment.doubt;
    const named = candidates.filter((file) => given.has(file)).length;
    const alone = byWorkspace.get(deployment.workspace)?.length === 1;
    const answered = named > 0 ? alone || named === candidates.length : alone && candidates.length === 0;
    return answered ? { ...deployment, doubt: undefined } : deployment;
  });
}
