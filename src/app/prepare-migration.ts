// Plans a migration, and then leaves out the workspaces that fail their rehearsal, those that must wait for them, and
// those that come after --max-failures is reached.
import { createHash } from 'node:crypto';
import { groupBy, remember } from '../core/collections.js';
import type { Progress } from '../core/progress.js';
import { count } from '../core/prose.js';
import { isShownToHaveMoved } from '../plan/engines.js';
import type { FactStore } from '../plan/facts.js';
import type { Plan } from '../plan/plan.js';
import type { DeploymentResult, Result } from '../plan/result.js';
import { encryptionConfiguration } from '../steps/encryption/fixes.js';
import { describePlan, orderOf, planMigration, withFacts, type Order } from './migration.js';
import { selectionOf, type OpenedEstate } from './open-estate.js';

interface VerifyRequest {
  readonly tofuOnly: boolean;
  readonly engineArguments: readonly string[];
  /** By workspace, what shards found. With these, no engine is run. */
  readonly saved?: ReadonlyMap<string, readonly DeploymentResult[]>;
  readonly onResult?: (result: DeploymentResult) => void;
  /** When it is set, each result is recorded. When it is true, those that still hold are kept. */
  readonly resume?: boolean;
}

export interface RehearsalOptions {
  readonly opened: OpenedEstate;
  readonly facts: FactStore;
  readonly order: Order;
  readonly progress: Progress;
  /** The workspaces that the plan was made for. */
  readonly selects: (path: string) => boolean;
  /** The workspaces that this shard rehearses. By default, all. */
  readonly owns?: (path: string) => boolean;
  readonly verify?: VerifyRequest | undefined;
  /** How many more workspaces may be blocked or fail. */
  readonly allowance?: number;
}

interface Exclusion {
  readonly status: 'failed' | 'skipped';
  readonly reason: string;
}

export interface PlanWithResult {
  readonly plan: Plan;
  readonly result: Result;
}

/** Rehearsals in one go: enough to keep the engines busy. */
const REHEARSALS_AT_ONCE = 24;

export async function excludeFailures(
  command: string,
  first: Plan,
  rehearsal: RehearsalOptions,
): Promise<PlanWithResult> {
  const { opened, facts, order, selects } = rehearsal;
  const exclusions = new Exclusions(rehearsal);
  let plan = first;
  // Leaving a workspace out can change the shared files of others, which are then rehearsed again.
  while (await exclusions.excludeMore(plan)) {
    plan = await planMigration(opened, facts, (path) => selects(path) && !exclusions.excluded.has(path));
  }
  const result = describePlan(command, plan, order);
  const workspaces = result.workspaces.map((workspace) => ({
    ...workspace,
    ...exclusions.excluded.get(workspace.path),
  }));
  const deployments = [...groupBy(result.deployments, ({ workspace }) => workspace)].flatMap(
    ([workspace, listed]) => exclusions.rehearsed.get(workspace) ?? listed,
  );
  return { plan, result: { ...result, workspaces, deployments, ...(await keyDeliveryOf(plan)) } };
}

const NOT_CHECKED =
  'The key and the states were not checked. First run "tofu-migrate encrypt enable --config-only" where both can be reached: it tries the key, records a new passphrase, and checks that each state will still fit its backend.';

/** Once the encryption configuration is merged, a runner without the key can no longer plan. */
async function keyDeliveryOf({ estate, overlay, findings }: Plan): Promise<Pick<Result, 'keyDelivery'>> {
  const encrypting = findings
    .filter(({ rule, outcome }) => rule === encryptionConfiguration && outcome === 'fixed')
    .flatMap(({ workspaces }) => workspaces);
  if (encrypting.length === 0) return {};
  const { deliveryInstructions } = await import('./encrypt/instructions.js');
  return { keyDelivery: [{ lines: [NOT_CHECKED, ...deliveryInstructions(estate.over(overlay), encrypting)] }] };
}

class Exclusions {
  readonly excluded = new Map<string, Exclusion>();
  readonly rehearsed = new Map<string, readonly DeploymentResult[]>();
  /** By the edits that were tried, so that nothing is rehearsed twice. */
  private readonly verdicts = new Map<string, readonly DeploymentResult[]>();
  private readonly reads: ReadonlyMap<string, Order['dependencies']>;

  constructor(private readonly rehearsal: RehearsalOptions) {
    const { dependencies, waves } = rehearsal.order;
    // [[wave]] tables may put a producer before its reader, and then it does not wait for it.
    this.reads = groupBy(
      dependencies.filter(
        ({ resolved, from, to }) => resolved && (waves.get(from) ?? 0) <= (waves.get(to) ?? Infinity),
      ),
      ({ from }) => from,
    );
  }

  /** Rehearses wave by wave. True when that excluded another workspace, so that the plan must be made again. */
  async excludeMore(plan: Plan): Promise<boolean> {
    const { order, owns = () => true, verify, allowance = Infinity, opened, progress } = this.rehearsal;
    const known = this.excluded.size;
    const waveOf = (path: string): number => order.waves.get(path) ?? 0;
    const due = plan.workspaces
      .filter(({ path, status }) => owns(path) && (status !== 'skipped' || this.excluded.has(path)))
      .sort((a, b) => waveOf(a.path) - waveOf(b.path));
    const moving = new Set(plan.workspaces.filter(({ status }) => status === 'ready').map(({ path }) => path));
    const keys = verify ? editKeysOf(plan) : new Map<string, string>();
    const atOnce = allowance === Infinity ? REHEARSALS_AT_ONCE : verify ? (opened.settings.concurrency ?? 2) : 1;
    let [failures, done] = [0, 0];

    for (const [wave, members] of groupBy(due, ({ path }) => waveOf(path))) {
      while (members.length > 0) {
        const chunk = members.splice(0, atOnce);
        const ready = chunk.map(({ path }) => path).filter((path) => moving.has(path) && !this.excluded.has(path));
        if (failures >= allowance) {
          const reason = `The batch stopped after ${count(opened.settings.maxFailures ?? allowance, 'failure')}.`;
          for (const path of ready) this.excluded.set(path, { status: 'skipped', reason });
        } else if (verify) {
          const unseen = await this.rehearse(plan, ready, keys, ({ message }) => {
            progress({ message: `Wave ${wave}: ${message}`, done, total: due.length });
          });
          this.holdProducers(moving);
          // A shard does not verify what waits for one of its own failures, and that is the better reason.
          for (const path of unseen.filter((each) => !this.excluded.has(each)))
            this.excluded.set(path, { status: 'failed', reason: 'No shard verified it.' });
          if (unseen.length > 0) this.holdProducers(moving);
        }
        done += chunk.length;
        failures += chunk.filter(
          ({ path, status }) => status === 'blocked' || this.excluded.get(path)?.status === 'failed',
        ).length;
      }
    }
    return this.excluded.size > known;
  }

  /** Gives the workspaces that the saved results lack. */
  private async rehearse(
    plan: Plan,
    ready: readonly string[],
    keys: ReadonlyMap<string, string>,
    progress: Progress,
  ): Promise<string[]> {
    const { opened, verify } = this.rehearsal;
    const keyOf = (path: string): string => `${path} ${keys.get(path) ?? ''}`;
    // One that moved earlier, and that this plan leaves alone, has nothing to rehearse. It must not hold up its producers.
    const moved = new Set(plan.workspaces.filter(isShownToHaveMoved).map(({ path }) => path));
    const paths = ready.filter((path) => verify?.tofuOnly === true || keys.has(path) || !moved.has(path));
    const saved = verify?.saved;
    const workspaces = saved ? [] : paths.filter((path) => !this.verdicts.has(keyOf(path)));
    if (workspaces.length > 0) {
      const { rehearse } = await import('./verify/verify-estate.js');
      const results = groupBy(
        await rehearse(opened, plan, progress, { ...verify, workspaces }),
        ({ workspace }) => workspace,
      );
      for (const path of workspaces) this.verdicts.set(keyOf(path), results.get(path) ?? []);
    }
    for (const path of paths) {
      const results = saved ? saved.get(path) : this.verdicts.get(keyOf(path));
      if (!results) continue;
      this.rehearsed.set(path, results);
      if (results.length > 0 && results.every(({ result }) => result === 'identical')) continue;
      const differs = results.some(({ result }) => result === 'different');
      const reason = differs ? "OpenTofu's plan differs from Terraform's." : 'Its plans could not be compared.';
      this.excluded.set(path, { status: 'failed', reason });
    }
    return paths.filter((path) => saved?.has(path) === false);
  }

  /** A map's iterator also visits what is added meanwhile, so this reaches producers at any distance. */
  private holdProducers(moving: ReadonlySet<string>): void {
    for (const reader of this.excluded.keys()) {
      for (const { to } of this.reads.get(reader) ?? []) {
        if (!moving.has(to) || this.excluded.has(to)) continue;
        this.excluded.set(to, { status: 'skipped', reason: `It waits for ${reader}, which reads its state.` });
      }
    }
  }
}

/** By workspace, a hash of the plan's edits to the files that it reads. */
export function editKeysOf({ changes, estate }: Plan): Map<string, string> {
  const hashes = new Map<string, ReturnType<typeof createHash>>();
  for (const { file, after } of changes) {
    for (const reader of estate.readersOf(file)) {
      remember(hashes, reader, () => createHash('sha256'))
        .update(`${file}\0`)
        .update(after?.bytes ?? '');
    }
  }
  return new Map([...hashes].map(([reader, hash]) => [reader, hash.digest('hex')]));
}

/** The plan behind `migrate`, without the workspaces that fail their rehearsal if one is asked for. */
export function prepareMigration(
  opened: OpenedEstate,
  verify: RehearsalOptions['verify'],
  progress: Progress,
): Promise<PlanWithResult> {
  return withFacts(opened, progress, async (facts) => {
    const plan = await planMigration(opened, facts);
    const selects = selectionOf(opened.settings);
    return excludeFailures('migrate', plan, { opened, facts, verify, progress, selects, order: orderOf(plan) });
  });
}
