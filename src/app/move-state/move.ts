// `move-state` from start to end. A workspace that fails at any step is left out, with those that are bound to it, and
// the files are planned again for the others. Files are written last, so until then every source is the live state.
import { join, sep } from 'node:path';
import { nextRunId } from '../../apply/journal.js';
import { withRunLock } from '../../apply/run-lock.js';
import { backendType } from '../../core/backends.js';
import { groupBy, memoize, sortedUnique, uniqueBy } from '../../core/collections.js';
import { nameOfDeployment, stateKeyOf, type Deployment } from '../../core/deployment.js';
import { UsageError } from '../../core/errors.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { nameOf } from '../../core/paths.js';
import { SILENT } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { maskSecrets } from '../../core/secrets.js';
import type { Engine } from '../../engine/driver.js';
import { withInterruptsHeld } from '../../engine/interrupts.js';
import { parsePlanArguments } from '../../engine/plans/arguments.js';
import { requireEngine } from '../../engine/programs.js';
import type { PulledState } from '../../engine/pulled-state.js';
import { createScratch, removeScratch, type EngineRunner, type OpenSession } from '../../engine/runner.js';
import type { SessionRequest } from '../../engine/session.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { isConfigurationFile } from '../../estate/module.js';
import { lockFileOf } from '../../estate/workspace.js';
import { engineOfLock, enginesOf } from '../../plan/engines.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import { asApplied, resultOf, type DeploymentResult } from '../../plan/result.js';
import type { MoveResult, StateMoveResult } from '../../report/move-state.js';
import { keysOf } from '../../steps/encryption/read-block.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { namesWorkspace } from '../../steps/move-state/destination.js';
import { chosenWave } from '../batch/estate-batch.js';
import { listDeployments, runsRemotely, withEngines } from '../deployments/engines.js';
import { deliveryInstructions } from '../encrypt/instructions.js';
import { checkKeys, type FirstUse } from '../encrypt/key-check.js';
import { saveKeyRecord } from '../encrypt/key-records.js';
import {
  prepareKey,
  refuseOverriddenState,
  withOperation,
  type EncryptOperation,
  type EncryptOptions,
  type ShowProgress,
} from '../encrypt/operation.js';
import { HcpEstate } from '../hcp/workspaces.js';
import { applyPlan, orderOf, refuseConflicts, refuseIfStale, scanEstate, withFacts } from '../migration.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { editKeysOf } from '../prepare-migration.js';
import { backUp, backupKeyFile } from './backup.js';
import { digestOf } from './content.js';
import {
  accessOf,
  checkDestination,
  copyTo,
  HOLDS_ANOTHER_VERSION,
  isEmpty,
  isEncrypted,
  nameOfAddress,
  openPlace,
  requestFor,
  sizeProblem,
  typeOf,
  type Place,
} from './places.js';
import { planMove, type Destination, type MovePlan, type StateMove } from './plan.js';
import { Prover } from './proof.js';
import { MOVE_STATE, nameOfMove, recordOf, strandedLocks, updateRecord, type MoveIdentity } from './records.js';
import { lockReasonOf, sourceOf, type Source } from './source.js';
import { recordedPlace, unlockStranded, type Unlocked } from './unlock.js';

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

/** A move that has been rehearsed. Nothing has been locked or written. */
export interface PreparedMove {
  readonly preview: MoveResult;
  /** Passphrases that nothing but the user can confirm. */
  readonly toConfirm: readonly { readonly origin: string; readonly passphrase: string }[];
  /** Undefined when there is nothing to do. */
  readonly carryOut: (() => Promise<MoveResult>) | undefined;
}

/** Rehearses a move and lends it, to be shown, confirmed and carried out. Call `settleInterrupted` before `openEstate`. */
export function withPreparedMove<T>(
  opened: OpenedEstate,
  options: MoveOptions,
  task: ShowProgress,
  use: (prepared: PreparedMove) => Promise<T>,
): Promise<T> {
  return withOperation(opened, options, task, (operation) =>
    withFacts(opened, SILENT, async (facts) => use(await new Move(operation, options, facts).prepare())),
  );
}

/** One state on its way. */
interface Transfer {
  readonly move: StateMove;
  readonly identity: MoveIdentity;
  readonly source: Source;
  readonly to: Place;
}

/** What the rehearsal saw at a source. */
type Rehearsed = Pick<PulledState, 'lineage' | 'serial'> & { readonly isEmpty: boolean };

interface Exclusion {
  readonly status: 'failed' | 'skipped';
  readonly reason: string;
}

const NO_FILES = new Map<string, undefined>();

function keyOf({ deployment }: Pick<StateMove, 'deployment'>): string {
  return stateKeyOf(deployment) + (deployment.hcp?.id ?? '');
}

class Move {
  private readonly hcp: HcpEstate;
  private readonly prover: Prover;
  private readonly engines = new Map<string, Engine>();
  private readonly excluded = new Map<string, Exclusion>();
  /** By `keyOf`. Undefined where there is no state yet. */
  private readonly rehearsed = new Map<string, Rehearsed | undefined>();
  private readonly considered = new Map<string, Transfer>();
  private readonly verdicts = new Map<Deployment, { readonly edits: string; readonly result: DeploymentResult }>();
  /** By `nameOfMove`: the destination has gone on from an earlier copy. */
  private readonly inUse = new Set<string>();
  private readonly notes = new Set<string>();
  private deployments: readonly Deployment[] = [];
  private firstUses: readonly FirstUse[] = [];
  private selects: (path: string) => boolean;

  constructor(
    private readonly operation: EncryptOperation,
    private readonly options: MoveOptions,
    private readonly facts: FactStore,
  ) {
    this.hcp = new HcpEstate(operation.opened, operation.network);
    this.prover = new Prover(this.hcp, parsePlanArguments(options.engineArguments ?? []));
    this.selects = selectionOf(operation.opened.settings);
  }

  async prepare(): Promise<PreparedMove> {
    const { operation, options } = this;
    const { opened, given } = operation;
    refuseOverriddenState(operation);
    if (!given && (options.encrypts || options.generateKey))
      throw new UsageError('Encryption needs a key. Say where it is with --key.');
    await requireEngine('tofu', opened.invocation);
    await this.chooseWave();
    await this.findStates();
    if (given && options.encrypts) for (const note of await prepareKey(operation, given)) this.notes.add(note);

    const scratch = createScratch();
    const rehearse = async (planned: MovePlan): Promise<void> => {
      const known = this.excluded.size;
      const copies = await this.plan(inScratch(options.destination, scratch), pathsOf(planned));
      await this.inspect(planned, copies);
      if (this.excluded.size === known) await this.compare('Rehearsing', copies, planned.plan);
    };
    const planned = await this.untilAllPass(async (each) => {
      await this.checkKey(each);
      await rehearse(each);
    }).finally(() => {
      removeScratch(scratch);
    });
    const toConfirm = this.firstUses
      .filter(({ typed }) => typed && planned.moves.length > 0)
      .map(({ key }) => ({ origin: key.origin ?? '', passphrase: String(key.settings.passphrase) }));
    const stranded = strandedLocks(opened.snapshot.root);
    const left = stranded.map(({ from }) => from.address);
    const preview = this.resultOf(planned, false);
    const resuming = `An earlier run was interrupted, and may have left ${listOf(left)} locked. This command finishes that move, or unlocks what cannot move.`;
    return {
      preview: left.length > 0 ? { ...preview, notes: [resuming, ...preview.notes] } : preview,
      toConfirm,
      carryOut: planned.moves.length + left.length > 0 ? () => this.carryOut(planned) : undefined,
    };
  }

  private async chooseWave(): Promise<void> {
    const { opened } = this.operation;
    if (this.options.wave === undefined) return;
    const order = orderOf(await scanEstate(opened));
    refuseConflicts(order);
    const [wave, selected] = [chosenWave(order, this.options.wave, false), this.selects];
    this.selects = (path) => selected(path) && order.waves.get(path) === wave;
  }

  /** Every deployment of the estate. HCP is asked about all, since any may be a reader; backends only about the selected. */
  private async findStates(): Promise<void> {
    const { opened, task } = this.operation;
    const { estate, settings } = opened;
    const reports = await enginesOf(opened);
    for (const workspace of estate.workspaces) {
      // The other engine would not keep to the lock file.
      const locked = engineOfLock(valueOf(estate.tree.read(lockFileOf(workspace)))?.text);
      const engine = locked ?? reports.get(workspace.path)?.engine;
      this.engines.set(workspace.path, engine === 'terraform' ? 'terraform' : 'tofu');
    }
    const paths = estate.workspaces.map(({ path }) => path);
    const selected = estate.workspaces.filter(({ path }) => this.selects(path));
    if (selected.length === 0)
      throw new UsageError('No workspace is selected, so there is no state to move. "scan" lists the workspaces.');
    if (
      selected.some(
        (each) => this.engineOf(each.path) === 'terraform' && !(this.options.tofuOnly && runsRemotely(each)),
      )
    )
      await requireEngine('terraform', opened.invocation, ' For workspaces on HCP, --tofu-only does without it.');

    await task('Finding states', async (progress) => {
      const hosted = await this.hcp.deployments(paths);
      for (const { deployment, hcp } of hosted) {
        const reason =
          hcp.kind !== 'found'
            ? `Its HCP workspace cannot be read: ${hcp.reason}.`
            : hcp.value.holdYourOwnKey &&
              `The state of ${hcp.value.name} is encrypted with the organization's own key (HYOK), so it cannot be downloaded. Move it by hand.`;
        if (reason && this.selects(deployment.workspace))
          this.excluded.set(deployment.workspace, { status: 'failed', reason });
      }
      const isHosted = new Set(hosted.map(({ deployment }) => deployment.workspace));
      const known = deploymentsOf(estate, settings).filter(({ workspace }) => !isHosted.has(workspace));
      const requests = new Map<string, SessionRequest>();
      for (const deployment of known) {
        if (this.selects(deployment.workspace) && !estate.unitAt(deployment.workspace))
          requests.set(deployment.workspace, await requestFor(this.before(deployment)));
      }
      const listed = await withEngines(opened, progress, (runner) =>
        listDeployments(opened, runner, [...requests.keys()], (path) => requests.get(path) ?? { engine: 'tofu' }),
      );
      const others = known.filter(({ workspace }) => !requests.has(workspace));
      this.deployments = [...hosted.map(({ deployment }) => deployment), ...listed, ...others];
    });
  }

  private engineOf(workspace: string): Engine {
    return this.engines.get(workspace) ?? 'tofu';
  }

  private before(deployment: Deployment): Omit<Place, 'address'> {
    return { operation: this.operation, files: NO_FILES, deployment, engine: this.engineOf(deployment.workspace) };
  }

  private after({ plan, after, migrated }: MovePlan, deployment: Deployment): Omit<Place, 'address'> {
    return {
      operation: { ...this.operation, opened: { ...this.operation.opened, ...after } },
      files: filesOf(plan),
      deployment,
      engine: migrated.has(deployment.workspace) ? 'tofu' : this.engineOf(deployment.workspace),
    };
  }

  private destinationOf(planned: MovePlan, { after, address }: StateMove): Place {
    return { ...this.after(planned, { ...after, hcp: undefined }), address: nameOfAddress(address) };
  }

  private transfersOf(planned: MovePlan, moves = planned.moves): Transfer[] {
    return uniqueBy(moves, keyOf).map((move) => {
      const from = { ...this.before(move.deployment), address: nameOfAddress(move.from) };
      const to = this.destinationOf(planned, move);
      const identity = { workspace: move.deployment.workspace, from: recordedPlace(from), to: recordedPlace(to) };
      return { move, identity, source: sourceOf(this.hcp, from, identity), to };
    });
  }

  private plan(destination: Destination, only?: ReadonlySet<string>): Promise<MovePlan> {
    return planMove(this.operation.opened, this.facts, {
      destination,
      states: this.deployments.map((deployment) => ({ deployment, hcp: deployment.hcp })),
      selects: (path) => only?.has(path) ?? (this.selects(path) && !this.excluded.has(path)),
      encrypts: only === undefined && this.options.encrypts === true,
    });
  }

  /** Plans, and checks the plan, until a check excludes nothing more. */
  private async untilAllPass(check: (planned: MovePlan) => Promise<void>, first?: MovePlan): Promise<MovePlan> {
    for (let given = first; ; given = undefined) {
      const planned = given ?? (await this.operation.task('Planning', () => this.plan(this.options.destination)));
      for (const each of this.transfersOf(planned, [...planned.moves, ...planned.held]))
        this.considered.set(keyOf(each.move), each);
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

  private exclude(workspace: string, reason: string, status: Exclusion['status'] = 'failed'): void {
    if (!this.excluded.has(workspace)) this.excluded.set(workspace, { status, reason: maskSecrets(reason) });
  }

  private withRunner<T>(title: string, use: (runner: EngineRunner) => Promise<T>): Promise<T> {
    const { opened, task } = this.operation;
    return task(title, (progress) => withEngines(opened, progress, use));
  }

  /** Excludes the workspace of each state for which `work` fails, and then skips its other states. */
  private async eachState(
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

  private async checkKey(planned: MovePlan): Promise<void> {
    const places = uniqueBy(planned.moves, ({ deployment }) => deployment.workspace).map((move) =>
      this.destinationOf(planned, move),
    );
    const [first] = places;
    if (!first || !this.options.encrypts) return;
    const accesses = (await Promise.all(places.map(accessOf))).filter((access) => access !== undefined);
    const keyIn = (path: string) => keysOf(encryptionConfigAt(planned.after.estate, path)?.encryption?.state)[0];
    const { findings, firstUses } = await checkKeys(first.operation, accesses, [], keyIn);
    this.firstUses = firstUses;
    for (const { severity, workspaces = [], message } of findings)
      for (const path of severity === 'error' ? workspaces : []) this.exclude(path, message);
  }

  /** Reads each source, looks at its destination, and makes the copy for the rehearsal. It locks nothing. */
  private async inspect(planned: MovePlan, copies: MovePlan): Promise<void> {
    const { root } = this.operation.opened.snapshot;
    const due = this.transfersOf(planned).filter(({ move }) => !this.rehearsed.has(keyOf(move)));
    const copyOf = new Map(copies.moves.map((move) => [keyOf(move), move]));
    if (due.length === 0) return;
    await this.withRunner('Reading states', (runner) =>
      this.eachState(runner, due, async ({ move, identity, source, to }, open) => {
        const state = await source.read(open);
        if (state.kind !== 'found') return state;
        const { value } = state;
        if (backendType(typeOf(to)).initOnlyReads) {
          const { digests } = recordOf(root, identity);
          const seen = await openPlace(open, to, false, (session) => checkDestination(session, to, value, digests));
          if (seen.kind === 'unknown') return seen;
        } else {
          const problem = value && sizeProblem(to, { config: {} }, value);
          if (problem !== undefined) return unknown(problem);
          this.notes.add(UNSEEN.replace('TYPE', typeOf(to)));
        }
        const copy = copyOf.get(keyOf(move));
        const why = copies.plan.findings.find(
          ({ blocks, workspaces }) => blocks && workspaces.includes(identity.workspace),
        );
        if (!copy) return unknown(`Its move cannot be rehearsed on a local copy. ${why?.message ?? ''}`);
        const dropped = await copyTo(open, this.destinationOf(copies, copy), value, []);
        if (dropped.kind !== 'found') return dropped;
        if (dropped.value.length > 0)
          this.notes.add(
            `${to.engine} does not know ${listOf(dropped.value)} in the state of ${identity.from.address}, and drops that from the copy.`,
          );
        this.rehearsed.set(
          keyOf(move),
          value && { lineage: value.lineage, serial: value.serial, isEmpty: isEmpty(value) },
        );
        return dropped;
      }),
    );
  }

  /** Plans what moves, and the readers whose files change with it, with `planned`'s files. `real` is what will be written. */
  private async compare(title: string, planned: MovePlan, real: Plan): Promise<void> {
    const moving = pathsOf(planned);
    const producersOf = new Map<string, string[]>();
    for (const { file, rules, workspaces } of real.changes) {
      if (!isConfigurationFile(nameOf(file)) || !rules.some((rule) => rule.startsWith('move-'))) continue;
      for (const reader of real.estate.readersOf(file).filter((path) => !moving.has(path)))
        producersOf.set(reader, [...(producersOf.get(reader) ?? []), ...workspaces]);
    }
    const pairs = [
      // A plan of an empty state proves nothing.
      ...planned.moves
        .filter((move) => this.rehearsed.get(keyOf(move))?.isEmpty === false)
        .map((move) => ({ deployment: move.deployment, after: this.destinationOf(planned, move) })),
      ...this.deployments
        .filter(({ workspace }) => producersOf.has(workspace))
        .map((deployment) => ({ deployment, after: this.after(planned, deployment) })),
    ];
    const keys = editKeysOf(planned.plan);
    const editsOf = ({ workspace }: Deployment): string => title + (keys.get(workspace) ?? '');
    const due = pairs.filter(({ deployment }) => this.verdicts.get(deployment)?.edits !== editsOf(deployment));
    await this.withRunner(title, (runner) =>
      runner.each(
        due,
        ({ deployment }) => nameOfDeployment(deployment),
        async ({ deployment, after }, open) => {
          const tofuOnly = this.options.tofuOnly === true && planned.migrated.has(deployment.workspace);
          const result = await this.prover.compare(open, this.before(deployment), after, tofuOnly);
          this.verdicts.set(deployment, { edits: editsOf(deployment), result });
        },
      ),
    );
    for (const { deployment } of pairs) {
      const { workspace } = deployment;
      const verdict = this.verdicts.get(deployment)?.result.result;
      if (verdict === 'identical') continue;
      const outcome = verdict === 'different' ? 'differs after the move' : 'could not be compared';
      if (moving.has(workspace)) this.exclude(workspace, `Its plan ${outcome}.`);
      else if (verdict === 'different' || !this.options.unverifiedReaders) {
        const way = verdict === 'different' ? '' : ' To go on without that proof, pass --unverified-readers.';
        const producers = producersOf.get(workspace) ?? [];
        for (const path of producers.length > 0 ? producers : moving)
          this.exclude(path, `The plan of ${workspace}, whose files change with it, ${outcome}.${way}`);
      }
    }
  }

  private carryOut(first: MovePlan): Promise<MoveResult> {
    const { operation } = this;
    const { root } = operation.opened.snapshot;
    return withRunLock(root, async () => {
      await refuseIfStale(first.plan);
      const interrupted = strandedLocks(root);
      const unlock = (): Promise<Unlocked> => {
        // Someone has taken over the copy of a run that was killed, so its source must not be opened to writers again.
        for (const record of interrupted.filter((each) => this.inUse.has(nameOfMove(each))))
          updateRecord(root, record, { lock: undefined });
        return unlockStranded(operation);
      };
      const copied = new Set<string>();
      let result: MoveResult;
      try {
        const planned = await this.untilAllPass(async (each) => {
          const known = this.excluded.size;
          const transfers = this.transfersOf(each);
          await this.copy(transfers.filter(({ move }) => !copied.has(keyOf(move))));
          for (const { move } of transfers) copied.add(keyOf(move));
          if (this.excluded.size === known) await this.compare('Planning at the destination', each, each.plan);
          // A lock that ends with its holder has been off since the copy, and any other may have been forced.
          if (this.excluded.size === known)
            await this.withRunner('Checking the sources again', (runner) =>
              this.eachState(runner, transfers, ({ move, source }, open) =>
                source.whileLocked(open, (state) => Promise.resolve(this.unchanged(move, state))),
              ),
            );
        }, first);
        result = await withInterruptsHeld(() => this.write(planned));
      } catch (error) {
        const { failures } = await unlock();
        if (error instanceof Error) error.message = [error.message, ...failures].join('\n');
        throw error;
      }
      const { failures, unlocked } = await unlock();
      const notes = unlocked.length > 0 ? [`Unlocked again: ${listOf(unlocked)}.`, ...result.notes] : result.notes;
      return { ...result, notes, leftLocked: failures.length > 0 ? failures : undefined };
    });
  }

  private unchanged(move: StateMove, state: PulledState | undefined): Fact<true> {
    const seen = this.rehearsed.get(keyOf(move));
    const serialOf = (each: Pick<PulledState, 'serial'> | undefined): string =>
      each ? `serial ${each.serial}` : 'no state';
    return seen?.serial === state?.serial && seen?.lineage === state?.lineage
      ? found(true)
      : unknown(
          `Its state was written after the rehearsal: ${nameOfAddress(move.from)} had ${serialOf(seen)}, and now has ${serialOf(state)}. Run this again.`,
        );
  }

  private async copy(transfers: readonly Transfer[]): Promise<void> {
    if (transfers.length === 0) return;
    const { opened } = this.operation;
    const { root } = opened.snapshot;
    // A lane has one session at a time, and the source's stays open while the destination's is.
    await withEngines(opened, SILENT, (second) =>
      this.withRunner('Copying states', (runner) =>
        this.eachState(runner, transfers, ({ move, identity, source, to }, open) =>
          source.whileLocked(open, async (state): Promise<Fact<unknown>> => {
            const same = this.unchanged(move, state);
            if (same.kind !== 'found') return same;
            const backup = state && (await backUp(to, identity, state));
            if (backup && backup.kind !== 'found') return backup;
            const { digests } = updateRecord(root, identity, { backup: backup?.value });
            const note = (): void => {
              const digest = state ? [digestOf(state)] : [];
              updateRecord(root, identity, { digests: [...digests.filter((each) => each !== digest[0]), ...digest] });
            };
            const [outcome] = await second.each([to], String, (place, other) =>
              copyTo(other, place, state, digests, note),
            );
            return outcome ?? unknown('It was interrupted.');
          }),
        ),
      ),
    );
  }

  private async write(planned: MovePlan): Promise<MoveResult> {
    const { root } = this.operation.opened.snapshot;
    if (planned.moves.length === 0) return this.resultOf(planned, false);
    for (const { key } of this.firstUses) await saveKeyRecord(root, key);
    const run = parseInt(nextRunId(root));
    for (const { identity } of this.transfersOf(planned))
      updateRecord(root, identity, { run, ...(identity.from.hcp && { lock: lockReasonOf(identity) }) });
    const written = await applyPlan(MOVE_STATE, planned.plan);
    const result = this.resultOf(planned, true);
    return { ...result, applied: true, run: written.run, workspaces: asApplied(result, written.run).workspaces };
  }

  private resultOf(planned: MovePlan, isDone: boolean): MoveResult {
    const { plan, arrived, after } = planned;
    const { snapshot, invocation } = this.operation.opened;
    const moving = pathsOf(planned);
    const moves = [...this.considered].map(([key, { identity, to }]): StateMoveResult => {
      const { workspace, from } = identity;
      const record = isDone && moving.has(workspace) ? recordOf(snapshot.root, identity) : undefined;
      return {
        workspace,
        cliWorkspace: identity.to.cliWorkspace,
        from: from.address,
        to: to.address,
        status: !moving.has(workspace) ? 'stays' : isDone ? 'moved' : 'due',
        serial: this.rehearsed.get(key)?.serial,
        encrypted: isEncrypted(to) || undefined,
        sourceLocked: record && record.lock !== undefined,
        backup: record?.backup,
      };
    });
    const encrypted = sortedUnique(
      moves.flatMap((each) => (each.encrypted && each.status !== 'stays' ? each.workspace : [])),
    );
    const base = resultOf(MOVE_STATE, plan);
    const arrival = { reason: 'It is at the destination already.' };
    const hasOwnBackup = moves.some((each) => each.backup !== undefined && !each.encrypted);
    return {
      ...base,
      workspaces: base.workspaces.map((each) => ({
        ...each,
        ...(arrived.includes(each.path) && arrival),
        ...this.excluded.get(each.path),
      })),
      deployments: this.deployments.flatMap((each) => this.verdicts.get(each)?.result ?? []),
      moves: [...groupBy(moves, ({ workspace }) => workspace)]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .flatMap(([, own]) => own),
      notes: [
        ...[...this.notes].filter((note) => !isDone || !note.includes(UNSEEN.slice(-30))),
        ...(hasOwnBackup
          ? [
              `The backups in .tofu-migrate/sealed are encrypted with the passphrase in ${backupKeyFile(invocation.env)}.`,
            ]
          : []),
      ],
      next: this.options.encrypts && isDone ? deliveryInstructions(after.estate, encrypted, 'finalize') : [],
    };
  }
}

const UNSEEN =
  'The destination was not looked at, since "init" would write to a TYPE backend. It is checked before each push.';

const filesOf = memoize(({ changes }: Plan) => new Map(changes.map(({ file, after }) => [file, after])));

function pathsOf({ moves }: MovePlan): Set<string> {
  return new Set(moves.map(({ deployment }) => deployment.workspace));
}

/**
 * A local backend in a private directory, for the rehearsal. Planning the move to it rewrites the readers too, so that
 * they read the copies. It tells states apart as the real one does, which keeps their CLI workspaces the same.
 */
function inScratch({ file, items }: Destination, scratch: string): Destination {
  const place = join(scratch, '{path}', items.some(namesWorkspace) ? '{workspace}' : 'state').replaceAll(sep, '/');
  const settings = { path: `${place}.tfstate`, workspace_dir: `${place}.d` };
  return { file, type: 'local', items: Object.entries(settings).map(([name, value]) => ({ name, value })) };
}
