// How `verify` treats a deployment whose state HCP keeps: it plans a downloaded copy, with the inputs of HCP's runs.
import type { Deployment } from '../../core/deployment.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { nameOfHcpWorkspace, type HcpWorkspace } from '../../core/hcp.js';
import { SILENT, type Progress } from '../../core/progress.js';
import type { OpenSession } from '../../engine/runner.js';
import type { DeploymentResult } from '../../plan/result.js';
import { deploymentResult, explanationOf } from '../deployments/inventory.js';
import type { OpenedEstate } from '../open-estate.js';
import { runInputsOf } from './run-inputs.js';
import { onStateCopy, type StateCopy } from './state-copy.js';
import { withHcp, type HcpEstate } from './workspaces.js';

/** The hosted deployments of some workspaces. One that could not be read has the reason as its doubt. */
export async function hostedToCompare(
  opened: OpenedEstate,
  workspaces: readonly string[],
  progress: Progress,
): Promise<Deployment[]> {
  return (await withHcp(opened, progress, (hcp) => hcp.deployments(workspaces))).map(({ deployment, hcp }) => {
    if (hcp.kind === 'found') return deployment;
    const reason = `Its state is kept by HCP Terraform or another remote service, and could not be read: ${hcp.reason}.`;
    return { ...deployment, doubt: { about: 'backend', reason, candidates: [] } };
  });
}

/**
 * The current state of an HCP workspace with the inputs of its runs, for `onStateCopy`. Unknown, in whole sentences,
 * while a value is lacking or the state cannot be read. `given` are the user's `-var=` and `-var-file=` arguments.
 */
export async function copyOfHcpState(
  opened: OpenedEstate,
  hcp: HcpEstate,
  deployment: Deployment,
  workspace: HcpWorkspace,
  given: readonly string[] = [],
): Promise<Fact<StateCopy>> {
  if (workspace.holdYourOwnKey)
    return unknown("Its state is encrypted with the organization's own key (HYOK), so it cannot be planned here.");
  const inputs = runInputsOf(opened, deployment, workspace, given);
  if (inputs.kind !== 'found') return inputs;
  const client = await hcp.connect(workspace);
  const state = client.kind === 'found' ? await client.value.state(workspace) : client;
  if (state.kind !== 'found') return unknown(`Its state could not be read: ${state.reason}.`);
  const env = { ...inputs.value.env, ...(await hcp.tokensFor(workspace)) };
  return found({
    state: state.value.bytes,
    cliWorkspace: workspace.terraformWorkspace,
    inputs: { ...inputs.value, env },
  });
}

/** Runs `compare` with sessions on a copy of the state. */
export async function verifyHosted(
  opened: OpenedEstate,
  deployment: Deployment,
  workspace: HcpWorkspace,
  { open, given }: { readonly open: OpenSession; readonly given: readonly string[] },
  compare: (open: OpenSession) => Promise<DeploymentResult>,
): Promise<DeploymentResult> {
  const copy = deployment.doubt
    ? unknown(deployment.doubt.reason)
    : await withHcp(opened, SILENT, (hcp) => copyOfHcpState(opened, hcp, deployment, workspace, given));
  const hcpWorkspace = nameOfHcpWorkspace(workspace);
  if (copy.kind !== 'found')
    return { ...deploymentResult(deployment), hcpWorkspace, result: 'unverified', ...explanationOf(copy.reason) };
  const result = await compare(onStateCopy(open, copy.value));
  const where =
    workspace.executionMode === 'local'
      ? 'It was planned on a copy of its state in HCP.'
      : "It was planned on this machine, on a copy of its state and with HCP's variables. HCP's own runs still use Terraform.";
  return { ...result, hcpWorkspace, notes: [...(result.notes ?? []), where, ...(copy.value.inputs?.notes ?? [])] };
}
