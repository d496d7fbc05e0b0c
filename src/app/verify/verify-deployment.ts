// The verdict on one deployment.
import type { Deployment } from '../../core/deployment.js';
import type { Fact } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import type { Engine } from '../../engine/driver.js';
import { covers, type PlanArguments } from '../../engine/plans/arguments.js';
import { changesIn, differencesBetween, type Difference } from '../../engine/plans/compare.js';
import { NO_CHANGE, type PlanEntry } from '../../engine/plans/summary.js';
import { observe, type Observation } from '../../engine/plans/observe.js';
import type { Replacements } from '../../engine/private-copy.js';
import type { OpenSession } from '../../engine/runner.js';
import type { Session } from '../../engine/session.js';
import type { DeploymentResult } from '../../plan/result.js';
import { STEM } from '../../steps/encryption/generate-block.js';
import { deploymentResult, explanationOf } from '../deployments/inventory.js';

export interface PlanRequest {
  readonly engine: Engine;
  readonly files: Replacements;
  readonly deployment: Deployment;
  /** Makes this side's plan in place of the usual session, where its state is a copy. */
  readonly plan?: (() => Promise<Fact<Observation>>) | undefined;
}

type Verification = Omit<DeploymentResult, 'workspace' | 'cliWorkspace'>;

/** What the releases of tofu say in the encryption file when its key provider, or its variable, was not supplied. */
const LACKS_KEY = /undeclared key provider|Unsupported attribute|Unable to compute static value|No value for required/i;
const NO_KEY =
  'Its state is set up for encryption, and tofu was not given the key. Run eval "$(tofu-migrate encrypt env)" in this shell, and verify again.';

function unverified(reason: string): Verification {
  const errors = reason.split(/^(?=Error: )/m);
  const lacksKey = errors.some((error) => error.includes(`${STEM}.`) && LACKS_KEY.test(error));
  return { result: 'unverified', ...explanationOf(lacksKey ? NO_KEY : reason) };
}

/** Why a plan that succeeded says nothing about real infrastructure. */
function whyNoProof(seen: Observation, { targets, excludes }: PlanArguments): string | undefined {
  if (seen.state === undefined || (seen.state.isEmpty && changesIn(seen).length > 0)) {
    return 'The state is empty, so a plan proves nothing. Check its backend configuration and CLI workspace, or exclude a workspace that was never applied.';
  }
  const coversNothing = ![...seen.entries.values()].some(({ kind }) => kind === 'resource');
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

/** Such an update is no difference, but whoever expects an empty plan afterwards must hear of it. */
function notesOnMarks({ entries }: Observation): string[] {
  const marked = [...entries.values()].flatMap(({ changesMarks, address }) => (changesMarks ? address : []));
  return marked.length > 0
    ? [
        `The next plan will not be empty: it updates ${listOf(marked)}, only to change which values are marked sensitive.`,
      ]
    : [];
}

/** Even an address that matches nothing makes OpenTofu drop the outputs that depend on no resource. */
function kindsCutBy(excludes: readonly string[], seen: Observation): PlanEntry['kind'][] {
  if (excludes.length === 0) return [];
  return excludes.some((address) => matches(seen, address)) ? ['resource', 'output'] : ['output'];
}

function verdictOn(differences: readonly Difference[], notes: readonly string[]): Verification {
  return { result: differences.length === 0 ? 'identical' : 'different', differences, notes };
}

type RunPlan = (side: PlanRequest) => Promise<Fact<Observation>>;

async function verifyEmptyPlan(runPlan: RunPlan, side: PlanRequest, args: PlanArguments): Promise<Verification> {
  const seen = await runPlan(side);
  if (seen.kind !== 'found') return unverified(seen.reason);
  const noProof = whyNoProof(seen.value, args);
  if (noProof !== undefined) return unverified(noProof);
  const notes = [...unmatched(seen.value, args), ...notesOnMarks(seen.value)];
  const changedByPath = [...seen.value.entries.values()].flatMap(({ action, pending, address }) =>
    action !== NO_CHANGE && !pending ? [address] : [],
  );
  if (changedByPath.length > 0) {
    notes.push(
      `The private copy's path shows as a change in ${listOf(changedByPath)}, so what is known only after an apply was not checked there.`,
    );
  }
  return { ...verdictOn(changesIn(seen.value), notes), claim: 'empty-plan' };
}

const STATE_MOVED = 'The state was written between the two plans. Verify again when no apply is running.';

function wasWritten({ state: first }: Observation, { state: second }: Observation): boolean {
  return first?.lineage === second?.lineage && first?.serial !== second?.serial;
}

async function verifySamePlan(
  runPlan: RunPlan,
  before: PlanRequest,
  after: PlanRequest,
  args: PlanArguments,
  afterFirst: boolean,
): Promise<Verification> {
  const early = afterFirst ? await runPlan(after) : undefined;
  const old = await runPlan(before);
  if (old.kind !== 'found') return unverified(old.reason);
  const noProofBefore = whyNoProof(old.value, args);
  if (noProofBefore !== undefined) return unverified(noProofBefore);
  const now = early ?? (await runPlan(after));
  if (now.kind !== 'found') return unverified(now.reason);
  if (wasWritten(old.value, now.value)) return unverified(STATE_MOVED);

  const partial = before.engine === 'tofu' ? [] : kindsCutBy(args.excludes, old.value);
  const notes = [...unmatched(old.value, args), ...notesOnMarks(now.value)];
  let differences = differencesBetween(old.value, now.value, { partial });
  const noProof = differences.length === 0 ? whyNoProof(now.value, args) : undefined;
  if (noProof !== undefined) return unverified(noProof);
  // A value that is read afresh for each plan, such as a token or the time, differs under one engine too.
  if (differences.some((difference) => difference.before === difference.after)) {
    const again = await runPlan(before);
    if (again.kind !== 'found') return unverified(again.reason);
    if (wasWritten(old.value, again.value)) return unverified(STATE_MOVED);
    const unstable = differencesBetween(old.value, again.value, { partial: [] }).map(({ address }) => address);
    if (unstable.length > 0)
      notes.push(`Values that change with every plan were not compared, in ${listOf(unstable)}.`);
    differences = differencesBetween(old.value, now.value, { partial, repeat: again.value });
  }
  const left = [...old.value.entries.values()].flatMap(({ kind, address }) =>
    partial.includes(kind) && !now.value.entries.has(address) ? [address] : [],
  );
  if (left.length > 0) notes.push(`-exclude left ${listOf(left)} out of the comparison.`);
  const differing = new Set(differences.map(({ address }) => address));
  const pending = changesIn(now.value).flatMap(({ address }) => (differing.has(address) ? [] : [address]));
  return { ...verdictOn(differences, notes), claim: 'same-plan', pending };
}

/** Told of each plan, while its files are there. */
export interface PlanListener {
  /** True if it needs what the plan's data sources read. */
  onInitialised(session: Session): boolean;
  onPlanned(session: Session, seen: Observation, files: Replacements): void;
}

interface Sides {
  /** Without it, the claim is the weaker one: that the plan is empty. */
  readonly before: PlanRequest | undefined;
  readonly after: PlanRequest;
  /** The order of the two plans, which does not change the verdict. */
  readonly afterFirst?: boolean;
}

export async function verifyDeployment(
  open: OpenSession,
  deployment: Deployment,
  sides: Sides,
  args: PlanArguments,
  listener?: PlanListener,
): Promise<DeploymentResult> {
  const { doubt, origin, openVariables = [] } = deployment;
  if (doubt) return { ...deploymentResult(deployment), ...unverified(doubt.reason) };
  const runPlan: RunPlan = ({ engine, files, deployment: run, plan }) =>
    plan?.() ??
    open(run, { engine, files, variableArguments: args.variables }, async (session) => {
      const seen = await observe(session, args, listener?.onInitialised(session));
      if (seen.kind === 'found') listener?.onPlanned(session, seen.value, files);
      return seen;
    });
  const { before, after, afterFirst = false } = sides;
  const verdict = await (before
    ? verifySamePlan(runPlan, before, after, args, afterFirst)
    : verifyEmptyPlan(runPlan, after, args));
  const unset = openVariables.filter((name) => !args.variables.some((word) => word.startsWith(`-var=${name}=`)));
  const caveat = `${origin} sets ${listOf(unset)} as it runs. This plan used TF_VAR_NAME or the variable's default instead.`;
  const notes = unset.length > 0 ? [...(verdict.notes ?? []), caveat] : verdict.notes;
  return { ...deploymentResult(deployment), reason: undefined, ...verdict, notes };
}
