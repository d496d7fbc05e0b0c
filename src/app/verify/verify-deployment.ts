// The verdict on one deployment.
import type { Deployment } from '../../core/deployment.js';
import type { Fact } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import type { Engine } from '../../engine/driver.js';
import { covers, type PlanArguments } from '../../engine/plans/arguments.js';
import { changesIn, differencesBetween, type Difference } from '../../engine/plans/compare.js';
import { NO_CHANGE, type Intent } from '../../engine/plans/intent.js';
import { observe, type Observation } from '../../engine/plans/observe.js';
import type { Replacements } from '../../engine/private-copy.js';
import type { OpenSession } from '../../engine/runner.js';
import type { DeploymentResult } from '../../plan/result.js';
import { deploymentResult, explanationOf } from '../deployments/inventory.js';

export interface Side {
  readonly engine: Engine;
  readonly files: Replacements;
  readonly deployment: Deployment;
}

type Verdict = Omit<DeploymentResult, 'workspace' | 'cliWorkspace'>;

function withoutProof(reason: string): Verdict {
  return { result: 'unverified', ...explanationOf(reason) };
}

/** Why a plan that succeeded says nothing about real infrastructure. */
function hollowness(seen: Observation, { targets, excludes }: PlanArguments): string | undefined {
  if (seen.state === undefined || (seen.state.isEmpty && changesIn(seen).length > 0)) {
    return 'The state is empty, so a plan proves nothing. Check its backend configuration and CLI workspace, or exclude a workspace that was never applied.';
  }
  const coversNothing = ![...seen.intents.values()].some(({ kind }) => kind === 'resource');
  if (targets.length > 0 && coversNothing)
    return `-target ${listOf(targets)} matches no resource here, so nothing was compared.`;
  return excludes.length > 0 && coversNothing
    ? '-exclude leaves no resource here, so nothing was compared.'
    : undefined;
}

function matches({ addresses }: Observation, address: string): boolean {
  return addresses.some((instance) => covers(address, instance));
}

function unmatched(seen: Observation, { targets, excludes }: PlanArguments): string[] {
  const notes = (option: string, given: readonly string[]): string[] =>
    given.filter((address) => !matches(seen, address)).map((address) => `${option}=${address} matches nothing here.`);
  return [...notes('-target', targets), ...notes('-exclude', excludes)];
}

/** Even an address that matches nothing makes OpenTofu drop the outputs that depend on no resource. */
function kindsCutBy(excludes: readonly string[], seen: Observation): Intent['kind'][] {
  if (excludes.length === 0) return [];
  return excludes.some((address) => matches(seen, address)) ? ['resource', 'output'] : ['output'];
}

function verdictOn(differences: readonly Difference[], notes: readonly string[]): Verdict {
  return { result: differences.length === 0 ? 'identical' : 'different', differences, notes };
}

type Look = (side: Side) => Promise<Fact<Observation>>;

async function judgeAlone(look: Look, side: Side, args: PlanArguments): Promise<Verdict> {
  const seen = await look(side);
  if (seen.kind !== 'found') return withoutProof(seen.reason);
  const hollow = hollowness(seen.value, args);
  if (hollow !== undefined) return withoutProof(hollow);
  const notes = unmatched(seen.value, args);
  const excused = [...seen.value.intents.values()].flatMap(({ action, pending, address }) =>
    action !== NO_CHANGE && !pending ? [address] : [],
  );
  if (excused.length > 0) {
    notes.push(
      `The private copy's path shows as a change in ${listOf(excused)}, so what is known only after an apply was not checked there.`,
    );
  }
  return { ...verdictOn(changesIn(seen.value), notes), claim: 'empty-plan' };
}

const STATE_MOVED = 'The state was written between the two plans. Verify again when no apply is running.';

function wasWritten({ state: first }: Observation, { state: second }: Observation): boolean {
  return first?.lineage === second?.lineage && first?.serial !== second?.serial;
}

async function judgePair(look: Look, before: Side, after: Side, args: PlanArguments): Promise<Verdict> {
  const old = await look(before);
  if (old.kind !== 'found') return withoutProof(old.reason);
  const hollowBefore = hollowness(old.value, args);
  if (hollowBefore !== undefined) return withoutProof(hollowBefore);
  const now = await look(after);
  if (now.kind !== 'found') return withoutProof(now.reason);
  if (wasWritten(old.value, now.value)) return withoutProof(STATE_MOVED);

  const partial = before.engine === 'tofu' ? [] : kindsCutBy(args.excludes, old.value);
  const notes = unmatched(old.value, args);
  let differences = differencesBetween(old.value, now.value, { partial });
  const hollow = differences.length === 0 ? hollowness(now.value, args) : undefined;
  if (hollow !== undefined) return withoutProof(hollow);
  // A value that is read afresh for each plan, such as a token or the time, differs under one engine too.
  if (differences.some((difference) => difference.before === difference.after)) {
    const again = await look(before);
    if (again.kind !== 'found') return withoutProof(again.reason);
    if (wasWritten(old.value, again.value)) return withoutProof(STATE_MOVED);
    const unsteady = differencesBetween(old.value, again.value, { partial: [] }).map(({ address }) => address);
    if (unsteady.length > 0)
      notes.push(`Values that change with every plan were not compared, in ${listOf(unsteady)}.`);
    differences = differencesBetween(old.value, now.value, { partial, repeat: again.value });
  }
  const left = [...old.value.intents.values()].flatMap(({ kind, address }) =>
    partial.includes(kind) && !now.value.intents.has(address) ? [address] : [],
  );
  if (left.length > 0) notes.push(`-exclude left ${listOf(left)} out of the comparison.`);
  const differing = new Set(differences.map(({ address }) => address));
  const pending = changesIn(now.value).flatMap(({ address }) => (differing.has(address) ? [] : [address]));
  return { ...verdictOn(differences, notes), claim: 'same-plan', pending };
}

/** Without `before`, the claim is the weaker one: that the plan is empty. */
export async function verifyDeployment(
  open: OpenSession,
  deployment: Deployment,
  sides: { readonly before: Side | undefined; readonly after: Side },
  args: PlanArguments,
): Promise<DeploymentResult> {
  const { doubt, origin, openVariables = [] } = deployment;
  if (doubt) return { ...deploymentResult(deployment), ...withoutProof(doubt.reason) };
  const look: Look = ({ engine, files, deployment: run }) =>
    open(run, { engine, files, variableArguments: args.variables }, (session) => observe(session, args));
  const { before, after } = sides;
  const verdict = await (before ? judgePair(look, before, after, args) : judgeAlone(look, after, args));
  const unset = openVariables.filter((name) => !args.variables.some((word) => word.startsWith(`-var=${name}=`)));
  const caveat = `${origin} sets ${listOf(unset)} as it runs. Here, TF_VAR_ or the default stood in.`;
  const notes = unset.length > 0 ? [...(verdict.notes ?? []), caveat] : verdict.notes;
  return { ...deploymentResult(deployment), reason: undefined, ...verdict, notes };
}
