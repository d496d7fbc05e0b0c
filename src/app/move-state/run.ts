// One run of `move-state`: the places of each state, what is known of it so far, and the workspaces that were left out.
import { backendType } from '../../core/backends.js';
import { memoize, uniqueBy } from '../../core/collections.js';
import { stateKeyOf, type Deployment } from '../../core/deployment.js';
import type { Fact } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { maskSecrets } from '../../core/secrets.js';
import type { Engine } from '../../engine/driver.js';
import { parsePlanArguments } from '../../engine/plans/arguments.js';
import type { PulledState } from '../../engine/pulled-state.js';
import type { EngineRunner, OpenSession } from '../../engine/runner.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import type { DeploymentResult } from '../../plan/result.js';
import { moveAtlantis } from '../../steps/move-state/atlantis.js';
import { withEngines } from '../deployments/engines.js';
import type { FirstUse } from '../encrypt/key-check.js';
import type { EncryptOperation, EncryptOptions } from '../encrypt/operation.js';
import { HcpEstate } from '../hcp/workspaces.js';
import { selectionOf } from '../open-estate.js';
import { HOLDS_ANOTHER_VERSION, nameOfAddress, type StatePlace } from './places.js';
import { planMove, type Destination, type MovePlan, type StateMove } from './plan.js';
import { Prover } from './proof.js';
import { nameOfMove, type MoveIdentity } from './records.js';
import { sourceOf, type StateSource } from './source.js';
import { recordedPlace } from './unlock.js';

export interface MoveOptions extends Pick<EncryptOptions, 'dryRun' | 'freeze' | 'generateKey' | 'iterations'> {
  readonly destination: Destination;
  /** Encrypt with the key of the settings. */
  readonly encrypts?: boolean | undefined;
  readonly wave?: string | undefined;
  /** For a workspace that leaves HCP: plan with OpenTofu alone, and require an empty plan. */
  readonly tofuOnly?: boolean | undefined;
  /** Go on although a reader that stays cannot be planned from here. */
  readonly unverifiedReaders?: boolean | undefined;
  /** As they follow `--`. */
  readonly engineArguments?: readonly string[] | undefined;
}

/** One state on its way. */
export interface Transfer {
  readonly move: StateMove;
  readonly identity: MoveIdentity;
  readonly source: StateSource;
  readonly to: StatePlace;
}

/** What the rehearsal saw at a source. */
type Rehearsed = Pick<PulledState, 'lineage' | 'serial'> & { readonly isEmpty: boolean };

interface ReasonToStay {
  readonly status: 'failed' | 'skipped';
  readonly reason: string;
}

const NO_FILES = new Map<string, undefined>();

export function moveKeyOf({ deployment }: Pick<StateMove, 'deployment'>): string {
  return stateKeyOf(deployment) + (deployment.hcp?.id ?? '');
}

export class MoveRun {
  readonly hcp: HcpEstate;
  readonly prover: Prover;
  readonly engines = new Map<string, Engine>();
  readonly excluded = new Map<string, ReasonToStay>();
  /** By `keyOf`. Undefined where there is no state yet. */
  readonly rehearsed = new Map<string, Rehearsed | undefined>();
  readonly considered = new Map<string, Transfer>();
  readonly verdicts = new Map<Deployment, { readonly edits: string; readonly result: DeploymentResult }>();
  /** By `nameOfMove`: the destination has gone on from an earlier copy. */
  readonly inUse = new Set<string>();
  readonly notes = new Set<string>();
  /** The types of the destinations that the rehearsal could not look at. */
  readonly unseen = new Set<string>();
  deployments: readonly Deployment[] = [];
  firstUses: readonly FirstUse[] = [];
  selects: (path: string) => boolean;

  constructor(
    readonly operation: EncryptOperation,
    readonly options: MoveOptions,
    private readonly facts: FactStore,
  ) {
    this.hcp = new HcpEstate(operation.opened, operation.network);
    this.prover = new Prover(this.hcp, parsePlanArguments(options.engineArguments ?? []));
    this.selects = selectionOf(operation.opened.settings);
  }

  engineOf(workspace: string): Engine {
    return this.engines.get(workspace) ?? 'tofu';
  }

  before(deployment: Deployment): Omit<StatePlace, 'address'> {
    return { operation: this.operation, files: NO_FILES, deployment, engine: this.engineOf(deployment.workspace) };
  }

  after({ plan, after, migrated }: MovePlan, deployment: Deployment): Omit<StatePlace, 'address'> {
    return {
      operation: { ...this.operation, opened: { ...this.operation.opened, ...after } },
      files: filesOf(plan),
      deployment,
      engine: migrated.has(deployment.workspace) ? 'tofu' : this.engineOf(deployment.workspace),
    };
  }

  destinationOf(planned: MovePlan, { after, address }: StateMove): StatePlace {
    const destination = nameOfAddress(address);
    return { ...this.after(planned, { ...after, hcp: undefined, destination }), address: destination };
  }

  transfersOf(planned: MovePlan, moves = planned.moves): Transfer[] {
    return uniqueBy(moves, moveKeyOf).map((move) => {
      const from = { ...this.before(move.deployment), address: nameOfAddress(move.from) };
      const to = this.destinationOf(planned, move);
      const identity = { workspace: move.deployment.workspace, from: recordedPlace(from), to: recordedPlace(to) };
      return { move, identity, source: sourceOf(this.hcp, from, identity), to };
    });
  }

  plan(destination: Destination, only?: ReadonlySet<string>): Promise<MovePlan> {
    return planMove(this.operation.opened, this.facts, {
      destination,
      states: this.deployments.map((deployment) => ({ deployment, hcp: deployment.hcp })),
      selects: (path) => only?.has(path) ?? (this.selects(path) && !this.excluded.has(path)),
      encrypts: only === undefined && this.options.encrypts === true,
    });
  }

  /** Plans, and checks the plan, until a check excludes nothing more. */
  async untilAllPass(check: (planned: MovePlan) => Promise<void>, first?: MovePlan): Promise<MovePlan> {
    for (let given = first; ; given = undefined) {
      const planned = given ?? (await this.operation.task('Planning', () => this.plan(this.options.destination)));
      for (const each of this.transfersOf(planned, [...planned.moves, ...planned.held]))
        this.considered.set(moveKeyOf(each.move), each);
      const known = this.excluded.size;
      if (planned.moves.length > 0) await check(planned);
      if (this.excluded.size === known) return planned;
      for (const group of planned.together) {
        const failed = group.filter((path) => this.excluded.has(path));
        const reason = `It moves together with ${listOf(failed)}, which stays.`;
        if (failed.length > 0) for (const path of group) this.exclude(path, reason, 'skipped');
      }
    }
  }

  exclude(workspace: string, reason: string, status: ReasonToStay['status'] = 'failed'): void {
    if (!this.excluded.has(workspace)) this.excluded.set(workspace, { status, reason: maskSecrets(reason) });
  }

  /** `locking` are the states that `use` locks or creates. */
  withRunner<T>(
    title: string,
    use: (runner: EngineRunner) => Promise<T>,
    locking: readonly Transfer[] = [],
  ): Promise<T> {
    const { opened, task } = this.operation;
    const takeTurns = locking.some(({ move }) =>
      [move.from, move.address].some(([type]) => backendType(type).sharesLock),
    );
    const settings = takeTurns ? { ...opened.settings, concurrency: 1 } : opened.settings;
    return task(title, (progress) => withEngines({ ...opened, settings }, progress, use));
  }

  /** Excludes the workspace of each state for which `work` fails, and then skips its other states. */
  async eachState(
    runner: EngineRunner,
    transfers: readonly Transfer[],
    work: (transfer: Transfer, open: OpenSession) => Promise<Fact<unknown>>,
  ): Promise<void> {
    await runner.each(
      transfers,
      ({ identity }) => identity.from.address,
      async (transfer, open) => {
        const { identity } = transfer;
        if (this.excluded.has(identity.workspace)) return;
        const outcome = await work(transfer, open);
        if (outcome.kind === 'found') return;
        this.exclude(identity.workspace, outcome.reason);
        if (outcome.reason.startsWith(HOLDS_ANOTHER_VERSION)) this.inUse.add(nameOfMove(identity));
      },
    );
  }
}

const filesOf = memoize(({ changes }: Plan) => new Map(changes.map(({ file, after }) => [file, after])));

export function movingWorkspacesOf({ moves }: MovePlan): Set<string> {
  return new Set(moves.map(({ deployment }) => deployment.workspace));
}

/** Where no state moves, it may still add the Atlantis projects of earlier moves. */
export function hasWork({ moves, plan: { changes } }: MovePlan): boolean {
  return moves.length > 0 || (changes.length > 0 && changes.every(({ rules }) => rules.join() === moveAtlantis.id));
}
