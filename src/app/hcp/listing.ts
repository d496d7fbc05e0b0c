// What a dry run learns from HCP: for the steps, and for the result.
import { groupBy, uniqueBy } from '../../core/collections.js';
import { found, valueOf, type Fact } from '../../core/fact.js';
import type { HostedDeployment } from '../../core/hcp.js';
import { maskSecrets } from '../../core/secrets.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import type { HcpResult } from '../../plan/result.js';
import type { Network } from '../../registry/network.js';
import type { OpenedEstate } from '../open-estate.js';
import { HcpEstate } from './workspaces.js';

/** Plans that share a store read each workspace once. */
async function hostedAmong(
  opened: OpenedEstate,
  facts: FactStore,
  paths: readonly string[],
): Promise<Fact<HostedDeployment[]>> {
  const resolve = async (network: Network): Promise<Fact<HostedDeployment[]>> => {
    const known = await network.once('hcp deployments', () => Promise.resolve(new Map<string, HostedDeployment[]>()));
    const fresh = paths.filter((path) => !known.has(path));
    const read = groupBy(await new HcpEstate(opened, network).deployments(fresh), (each) => each.deployment.workspace);
    for (const path of fresh) known.set(path, read.get(path) ?? []);
    return found(paths.flatMap((path) => known.get(path) ?? []));
  };
  return facts.settle(() => facts.get({ key: JSON.stringify(['hcp', ...paths]), resolve }));
}

/** Makes a plan whose steps and workspaces know what HCP says of the selected ones. */
export async function planWithHcp(
  opened: OpenedEstate,
  facts: FactStore,
  selects: (path: string) => boolean,
  make: (hosted: readonly HostedDeployment[] | undefined) => Promise<Plan>,
): Promise<Plan> {
  const paths = opened.estate.workspaces.map(({ path }) => path).filter(selects);
  const hosted = valueOf(await hostedAmong(opened, facts, paths));
  const plan = await make(hosted);
  const byPath = groupBy(hosted ?? [], ({ deployment }) => deployment.workspace);
  const workspaces = plan.workspaces.map((workspace) => {
    const own = byPath.get(workspace.path);
    return own ? { ...workspace, hcp: uniqueBy(own.map(hcpResult), (each) => each.id ?? each.reason) } : workspace;
  });
  return { ...plan, workspaces, hosted };
}

/** It holds no value of a variable. */
export function hcpResult({ deployment: { cliWorkspace }, selectedBy, hcp }: HostedDeployment): HcpResult {
  if (hcp.kind !== 'found') return { cliWorkspace, selectedBy, reason: maskSecrets(hcp.reason) };
  const { projectId, project, variables, queuedRuns, policies, runTasks, lock, ...rest } = hcp.value;
  const { inboundTriggers, outboundTriggers, consumers, runsOnlyTerraform, ...settings } = rest;
  const unread: { part: string; reason: string }[] = [];
  const read = <T>(part: string, fact: Fact<T>): T | undefined => {
    if (fact.kind === 'unknown') unread.push({ part, reason: maskSecrets(fact.reason) });
    return valueOf(fact);
  };
  return {
    cliWorkspace,
    selectedBy,
    ...settings,
    project: read('project', project),
    lock: lock && { holder: lock.holder, reason: lock.reason && maskSecrets(lock.reason) },
    variables: read('variables', variables)?.map(({ value, overrides, ...variable }) => ({
      ...variable,
      overrides: overrides.map((set) => set ?? null),
    })),
    queuedRuns: read('queuedRuns', queuedRuns),
    policies: read('policies', policies),
    runTasks: read('runTasks', runTasks),
    inboundTriggers: read('inboundTriggers', inboundTriggers),
    outboundTriggers: read('outboundTriggers', outboundTriggers),
    consumers: read('consumers', consumers),
    unread,
  };
}
