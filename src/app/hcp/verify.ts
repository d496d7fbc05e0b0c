// How `verify` treats a deployment whose state HCP keeps: it plans a downloaded copy, with the inputs of HCP's runs.
import { isDeepStrictEqual } from 'node:util';
import { backendType } from '../../core/backends.js';
import { memoize } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import type { HcpWorkspace } from '../../core/hcp.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import { SILENT, type Progress } from '../../core/progress.js';
import { allows, parseVersionConstraint } from '../../core/version.js';
import type { Engine } from '../../engine/driver.js';
import { parsePlanArguments } from '../../engine/plans/arguments.js';
import type { Replacements } from '../../engine/private-copy.js';
import { installedVersion } from '../../engine/programs.js';
import type { OpenSession } from '../../engine/runner.js';
import { backendOf } from '../../estate/backend.js';
import { parseDocument } from '../../estate/document.js';
import { isConfigurationFile, moduleOf } from '../../estate/module.js';
import type { DeploymentResult } from '../../plan/result.js';
import { deploymentResult, explanationOf } from '../deployments/inventory.js';
import type { OpenedEstate } from '../open-estate.js';
import type { Comparison } from '../verify/comparison.js';
import { runInputsOf } from './run-inputs.js';
import { selectorOf } from './selector.js';
import { onStateCopy, type StateCopy } from './state-copy.js';
import { withHcp, type HcpEstate } from './workspaces.js';

const PLANNED_HERE =
  "It was planned on this machine, on a copy of its state and with HCP's variables. HCP's own runs still use Terraform.";
const PLANNED_ON_COPY = 'It was planned on a copy of its state in HCP.';
const ELSEWHERE = 'Its new files would not name the same HCP workspace as the old ones, or that cannot be shown.';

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

/** Both plans are made on one copy, so they cannot show that the new files would reach another state. */
function namesSameWorkspace(
  { estate, invocation }: OpenedEstate,
  deployment: Deployment,
  comparison: Comparison,
): boolean {
  const after = {
    ...comparison.newRevisionOf(deployment.workspace),
    deployment: comparison.afterOf?.(deployment) ?? deployment,
  };
  const workspace = estate.workspaces.find(({ path }) => path === deployment.workspace);
  const [old, now] = [{ estate, deployment }, after].map(
    (side) => workspace && valueOf(selectorOf(side.estate, workspace, side.deployment, invocation.env)),
  );
  return isDeepStrictEqual(old, now);
}

const terraformVersionOf = memoize(({ invocation }: OpenedEstate) =>
  installedVersion('terraform', invocation.programs.terraform, invocation.env),
);

/** Runs `compare` with sessions on a copy of the state. */
export async function verifyHosted(
  opened: OpenedEstate,
  deployment: Deployment,
  workspace: HcpWorkspace,
  comparison: Comparison,
  open: OpenSession,
  compare: (open: OpenSession) => Promise<DeploymentResult>,
): Promise<DeploymentResult> {
  const given = parsePlanArguments(comparison.engineArguments ?? []).variables;
  const obstacle =
    deployment.doubt?.reason ?? (namesSameWorkspace(opened, deployment, comparison) ? undefined : ELSEWHERE);
  const copy =
    obstacle === undefined
      ? await withHcp(opened, SILENT, (hcp) => copyOfHcpState(opened, hcp, deployment, workspace, given))
      : unknown(obstacle);
  if (copy.kind !== 'found')
    return { ...deploymentResult(deployment), result: 'unverified', ...explanationOf(copy.reason) };
  const engines = new Set<Engine>();
  const onCopy = onStateCopy(open, copy.value);
  const result = await compare((each, request, use) => {
    engines.add(request.engine);
    return onCopy(each, request, use);
  });
  const { executionMode, terraformVersion: theirs = '' } = workspace;
  const isRemote = executionMode !== 'local';
  const ours = isRemote && engines.has('terraform') ? valueOf(await terraformVersionOf(opened)) : undefined;
  const constraint = parseVersionConstraint(theirs);
  const notes = [
    ...(result.result === 'unverified' ? [] : [isRemote ? PLANNED_HERE : PLANNED_ON_COPY]),
    ...(ours && constraint && !allows(constraint, ours)
      ? [`HCP runs Terraform ${theirs}, but ${ours} was used here; name the other with --terraform.`]
      : []),
    ...(copy.value.inputs?.notes ?? []),
  ];
  return { ...result, notes: [...(result.notes ?? []), ...notes] };
}

/** Whether a workspace's old files keep its state in HCP. They cannot be planned once the state has moved. */
export function wasHosted(oldFiles: Replacements, workspace: string): boolean {
  const documents = [...oldFiles].flatMap(([path, content]) =>
    content && directoryOf(path) === workspace && isConfigurationFile(nameOf(path))
      ? parseDocument(path, new TextDecoder().decode(content.bytes))
      : [],
  );
  return backendType(backendOf(moduleOf(workspace, documents))?.type).hosted === true;
}

export const LEFT_HCP = 'Its old files are for HCP, which its state has left, so OpenTofu alone was asked.';
