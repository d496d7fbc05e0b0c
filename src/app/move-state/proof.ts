// Compares a deployment's plan from before the move with its plan afterwards.
import type { Deployment } from '../../core/deployment.js';
import { found, type Fact } from '../../core/fact.js';
import type { PlanArguments } from '../../engine/plans/arguments.js';
import { observe, type Observation } from '../../engine/plans/observe.js';
import type { OpenSession } from '../../engine/runner.js';
import type { DeploymentResult } from '../../plan/result.js';
import { onStateCopy } from '../hcp/state-copy.js';
import { copyOfHcpState } from '../hcp/verify.js';
import type { HcpEstate } from '../hcp/workspaces.js';
import { verifyDeployment } from '../verify/verify-deployment.js';
import { accessOf, type StatePlace } from './places.js';

type Side = Omit<StatePlace, 'address'>;

/** HCP's runs get these, and the runs that follow will not. */
const ONLY_IN_HCP = /^(TF_VAR_|TFC_|ATLAS_)/;

export class Prover {
  /** The first plan of each deployment with its old files, which serves the rehearsal and the last check. */
  private readonly oldPlans = new Map<Deployment, Observation>();

  constructor(
    private readonly hcp: HcpEstate,
    private readonly args: PlanArguments,
  ) {}

  /** A side whose deployment has `hcp` is planned on a copy of that state, with the inputs of HCP's runs. */
  async compare(open: OpenSession, before: Side, after: Side, tofuOnly: boolean): Promise<DeploymentResult> {
    const { deployment, operation } = before;
    const { args } = this;
    const copy =
      deployment.hcp && (await copyOfHcpState(operation.opened, this.hcp, deployment, deployment.hcp, args.variables));
    const inputs = copy?.kind === 'found' ? copy.value.inputs : undefined;
    const kept = Object.entries(inputs?.env ?? {}).filter(([name]) => !ONLY_IN_HCP.test(name));
    const plan = async (side: Side): Promise<Fact<Observation>> => {
      if (copy && copy.kind !== 'found') return copy;
      const { engine, files } = side;
      const env = { ...Object.fromEntries(kept), ...(await accessOf(side))?.request.env };
      const opening = copy && side.deployment.hcp ? onStateCopy(open, copy.value) : open;
      const request = { engine, files, env, variableArguments: args.variables };
      const seen = await opening(side.deployment, request, (session) => observe(session, args));
      // A push raises the serial. That the source has not been written is checked under its lock.
      return seen.kind === 'found' && seen.value.state
        ? found({ ...seen.value, state: { ...seen.value.state, serial: 0 } })
        : seen;
    };

    let known = this.oldPlans.get(deployment);
    const wasKnown = known !== undefined;
    const planOld = async (): Promise<Fact<Observation>> => {
      const seen = known ? found(known) : await plan(before);
      known = undefined;
      if (seen.kind === 'found') this.oldPlans.set(deployment, seen.value);
      return seen;
    };
    const sides = {
      before: tofuOnly ? undefined : { ...before, plan: planOld },
      after: { ...after, plan: () => plan(after) },
    };
    const first = await verifyDeployment(open, deployment, sides, args);
    // The infrastructure may have changed since the old plan was made.
    const result =
      wasKnown && first.result === 'different' ? await verifyDeployment(open, deployment, sides, args) : first;
    return { ...result, notes: [...(result.notes ?? []), ...(inputs?.notes ?? [])] };
  }
}
