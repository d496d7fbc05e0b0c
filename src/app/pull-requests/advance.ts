// Takes one estate's migration a step on: decides which waves can go now, and gives each of those its request.
import { resolve } from 'node:path';
import { memoize, sortedUnique } from '../../core/collections.js';
import { Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { stopIfInterrupted, wasInterrupted } from '../../engine/interrupts.js';
import { Interrupted } from '../../engine/runner.js';
import { ForgeFailure } from '../../forge/api.js';
import type { FactStore } from '../../plan/facts.js';
import { mergeResults } from '../../plan/merge.js';
import type { PullRequestResult, Result } from '../../plan/result.js';
import { isHeldByVerify, mayMove, requestText, withNotes } from '../../report/pull-request-body.js';
import { isWaiting } from '../../report/verdict.js';
import { planWave } from '../batch/estate-batch.js';
import { waveNumberOf } from '../batch/plan-waves.js';
import { verifiedByShards } from '../batch/shards.js';
import { describePlan, refuseWaveConflicts, withFacts } from '../migration.js';
import { openEstate, selectionOf, type OpenedEstate } from '../open-estate.js';
import { excludeFailures, type PlanWithResult, type RehearsalOptions } from '../prepare-migration.js';
import type { SavedResult } from '../saved-results.js';
import { Publisher, type PublishOutcome } from './publish.js';
import type { ForgeRepository } from './repository.js';
import { identityOf, readWaves, standingOf, type Wave, type Waves } from './waves.js';

export interface AdvanceOptions {
  readonly dryRun: boolean;
  readonly verify: RehearsalOptions['verify'];
  /** Only this wave is touched, by its name or number. An estate that lacks it has no request in the result. */
  readonly wave: string | undefined;
  /** The results that stand in for `verify`. */
  readonly fromShards?: readonly SavedResult[] | undefined;
  readonly maxOpen: number;
  /** For a dry run that only reports: a request stays on hold for what an earlier `--verify` found. */
  readonly keepsHolds?: boolean;
  /** Why a wave must wait for something outside its estate, as a sentence, if it must. */
  readonly waitsFor?: ((wave: Wave) => string | undefined) | undefined;
}

export async function advancePullRequests(
  repository: ForgeRepository,
  options: AdvanceOptions,
  progress: Progress,
): Promise<Result> {
  if (options.verify ?? options.fromShards) await repository.clone.copyLocalInputs();
  const opened = await openEstate(repository.invocation);
  return withFacts(opened, progress, async (facts) => {
    const listed = await readWaves(repository, opened, facts);
    refuseWaveConflicts(listed.order);
    const verify = await verificationOf(repository, opened, listed, options);
    return new Round(repository, opened, facts, listed, { ...options, verify }, progress).run();
  });
}

async function verificationOf(
  { checkout }: ForgeRepository,
  opened: OpenedEstate,
  { plan, order }: Waves,
  { verify, fromShards, wave }: AdvanceOptions,
): Promise<AdvanceOptions['verify']> {
  const number = wave === undefined ? undefined : waveNumberOf(order, wave);
  // An estate that lacks the wave has nothing to do.
  if (!fromShards || (wave !== undefined && number === undefined)) return verify;
  return verifiedByShards(fromShards, {
    opened,
    root: resolve(checkout.top, checkout.prefix),
    whole: plan,
    wave: number,
  });
}

const isOpen = ({ request }: Pick<Wave, 'request'>): boolean => request?.state === 'open';
const nameOf = ({ name, number }: Wave): string => (number ? `wave ${name ?? number}` : 'the clean-up');

/** Every wave is planned alone against the default branch, so that the estate works whichever request is merged first. */
class Round {
  private readonly publisher: Publisher;
  /** The waves that have nothing left to change. */
  private readonly finished: Set<Wave>;
  /** Those of which nothing passes `--verify`. They keep no file from a later wave. */
  private readonly stuck = new Set<Wave>();
  private readonly proposed: Result[] = [];
  private open: number;
  /** The forge is down, or limits the rate, so that no later wave would fare better. */
  private isOutage = false;

  constructor(
    private readonly repository: ForgeRepository,
    private readonly opened: OpenedEstate,
    private readonly facts: FactStore,
    private readonly listed: Waves,
    private readonly options: AdvanceOptions,
    private readonly progress: Progress,
  ) {
    this.publisher = new Publisher(repository, options.dryRun);
    this.finished = new Set(listed.waves.filter(({ pending }) => pending.length === 0));
    this.open = [...listed.waves, listed.cleanUp, ...listed.former].filter(isOpen).length;
  }

  async run(): Promise<Result> {
    const { plan, order, waves, cleanUp, former, staying } = this.listed;
    const only = this.options.wave;
    const chosen = only === undefined ? waves : waves.filter(({ number }) => number === waveNumberOf(order, only));
    const gone: PullRequestResult[] = [];
    for (const each of only === undefined ? former.filter(isOpen) : []) {
      const outcome = await this.attempt(() => this.publisher.withdraw(each, 'The plan no longer has this wave.'));
      gone.push({ branch: each.branch, state: 'open', workspaces: [], owners: [], ...outcome });
    }
    // Those that need no request go first, since closing one makes room for another.
    const outcomes = new Map<Wave, PublishOutcome>();
    for (const wave of new Set([...chosen.filter((each) => this.finished.has(each)), ...chosen]))
      outcomes.set(wave, await this.attempt(() => (this.finished.has(wave) ? this.settle(wave) : this.move(wave))));

    const settled = new Set([...this.finished].flatMap(({ pending }) => pending));
    const isDue = plan.changes.length > 0 && [...staying].every((path) => settled.has(path));
    if (only === undefined && (isDue || (cleanUp.request && !this.isNarrowed())))
      outcomes.set(cleanUp, await this.attempt(() => (isDue ? this.move(cleanUp) : this.settle(cleanUp))));

    const shown = [...chosen, cleanUp].filter((wave) => outcomes.has(wave));
    const whole = describePlan('batch', plan, order);
    const { workspaces, deployments, changes } = mergeResults([{ ...whole, changes: [] }, ...this.proposed]);
    const pullRequests = [...shown.map((wave) => ({ ...standingOf(wave), ...outcomes.get(wave) })), ...gone];
    return { ...whole, applied: !this.options.dryRun, workspaces, deployments, changes, pullRequests };
  }

  /** One wave's failure does not stop the others. */
  private async attempt(work: () => Promise<PublishOutcome>): Promise<PublishOutcome> {
    stopIfInterrupted();
    if (this.isOutage) return { reason: 'It was not looked at, after the failure above.' };
    try {
      const outcome = await work();
      if (outcome.action === 'open') this.open++;
      if (outcome.action === 'close') this.open--;
      return outcome;
    } catch (error) {
      if (!(error instanceof Refusal) || error instanceof Interrupted || wasInterrupted()) throw error;
      if (error instanceof ForgeFailure && error.status === undefined) this.isOutage = true;
      return { state: 'failed', reason: error.message };
    }
  }

  /** For a wave that has nothing to change. */
  private async settle(wave: Wave): Promise<PublishOutcome> {
    if (wave.blocked.length > 0) return this.stop(wave, 'blocked', `Blocked: ${listOf(wave.blocked, 3)}.`);
    const selects = selectionOf(this.opened.settings);
    const isLeftOut = wave.workspaces.some((path) => this.listed.staying.has(path) && !selects(path));
    // One person's flags must not close another team's request.
    if (isLeftOut && this.isNarrowed())
      return { state: isOpen(wave) ? 'open' : 'waiting', reason: '--include or --exclude leaves it out of this run.' };
    const { state, number, url } = standingOf({ ...wave, pending: [] });
    const { defaultBranch } = this.repository.forge;
    const reason = isLeftOut
      ? `${CONFIG_FILE} on ${defaultBranch} excludes what is left of it.`
      : `It has nothing left to change on ${defaultBranch}.`;
    return { state, number, url, ...(await this.publisher.withdraw(wave, reason)) };
  }

  private isNarrowed(): boolean {
    const { include = [], exclude = [] } = this.opened.invocation.choices;
    return include.length + exclude.length > 0;
  }

  /** The warning also goes on a branch that someone has pushed to, as "Update branch" does: it is no safer to merge. */
  private async stop(wave: Wave, state: 'waiting' | 'blocked', reason: string): Promise<PublishOutcome> {
    return { state, reason, ...(await this.publisher.hold(wave, reason)) };
  }

  private async move(wave: Wave): Promise<PublishOutcome> {
    const { request, remote, branch } = wave;
    const { verify, maxOpen, waitsFor } = this.options;
    if (request?.state === 'closed') {
      const reason = 'To go on, reopen its request, or put [retry] in the title.';
      return { state: 'declined', number: request.number, url: request.url, reason };
    }
    const isInRequest = (path: string): boolean => request?.state === 'open' && mayMove(request.body, path);
    if (this.options.keepsHolds && request?.state === 'open' && isHeldByVerify(request.body))
      return { state: 'blocked', reason: 'Its request is on hold, because --verify did not pass.' };
    const before = waitsFor?.(wave) ?? this.readerBefore(wave);
    if (remote && !remote.isOwn) {
      const blocked = wave.blocked.filter(isInRequest);
      if (blocked.length > 0) return this.settle({ ...wave, blocked });
      if (before !== undefined && isOpen(wave)) return this.stop(wave, 'waiting', before);
      // Deleting a branch closes its request, which would then count as declined.
      const first = isOpen(wave) ? "put [retry] in the request's title, and " : '';
      const reason = `Someone else has pushed to ${branch}, so it is left alone. To have it made again, ${first}delete the branch.`;
      // Such a branch is not verified again.
      const lifted = isHeldByVerify(request?.body ?? '') ? {} : await this.publisher.hold(wave, undefined);
      return { state: isOpen(wave) ? 'open' : 'blocked', edited: true, reason, ...lifted };
    }
    const waiting = before ?? (await this.sharerBefore(wave, this.likelyFilesOf(wave)));
    if (waiting !== undefined) return this.stop(wave, 'waiting', waiting);
    // A request that has come to wait for an earlier wave must not take that wave's room.
    const overtaken = this.unfinished().filter((each) => isOpen(each) && this.readerBefore(each)).length;
    if (!isOpen(wave) && this.open - overtaken >= maxOpen)
      return { state: 'waiting', reason: `It waits for room: --max-open allows ${count(maxOpen, 'open request')}.` };

    const draft = await this.drafted(wave);
    const held =
      draft.result.workspaces.find(isWaiting)?.reason ?? (await this.sharerBefore(wave, await this.filesOf(wave)));
    if (held !== undefined) return this.stop(wave, 'waiting', held);
    const { plan, result } = verify && draft.plan.changes.length > 0 ? await this.planned(wave, verify) : draft;
    const having = (...statuses: string[]): string[] =>
      result.workspaces.filter(({ status }) => statuses.includes(status)).map(({ path }) => path);
    const tree = await this.repository.clone.treeWith(plan.changes);
    const failed = having('failed');
    // Expired credentials must not take workspaces out of a request that is under review.
    const isUnsure = result.deployments.some((each) => each.result === 'unverified' && isInRequest(each.workspace));
    if (failed.length > 0 && (tree === undefined || isUnsure)) {
      this.proposed.push({ ...result, changes: [] });
      if (!isOpen(wave)) this.stuck.add(wave);
      return this.stop(wave, 'blocked', `--verify did not pass for ${listOf(failed, 3)}.`);
    }
    if (tree === undefined) {
      const blocked = having('blocked');
      if (blocked.length === 0) this.finished.add(wave);
      return this.settle({ ...wave, blocked });
    }
    this.proposed.push(result);
    this.progress({ message: `Proposing ${nameOf(wave)}` });
    const { clone, forge, checkout, unread } = this.repository;
    const { ownersOf } = this.listed;
    const moving = wave.number === undefined ? plan.changes.flatMap((each) => each.workspaces) : having('ready');
    const { title, body } = requestText(result, {
      wave: wave.name ?? wave.number?.toString(),
      estate: checkout.prefix.slice(0, -1) || '.',
      base: clone.base,
      clone: clone.top,
      ownersOf,
      limit: forge.bodyLimit,
      unread,
    });
    const text = { title, body: withNotes(body, 'workspaces', [identityOf(wave)]) };
    return this.publisher.propose(wave, { ...text, tree, reviewers: sortedUnique(moving.flatMap(ownersOf)) });
  }

  private readerBefore(wave: Wave): string | undefined {
    const own = new Set(wave.pending);
    const reads = this.listed.order.dependencies.filter(({ resolved, to }) => resolved && own.has(to));
    for (const other of this.unfinished().filter((each) => this.comesBefore(each, wave))) {
      const read = reads.find(({ from }) => other.pending.includes(from));
      if (read) return `It waits for ${nameOf(other)}, where ${read.from} reads the state of ${read.to}.`;
    }
    return undefined;
  }

  /** A request that is open keeps its files, also against an earlier wave that has only now become ready. */
  private async sharerBefore(wave: Wave, files: ReadonlySet<string>): Promise<string | undefined> {
    const goesFirst = (other: Wave): boolean =>
      isOpen(other) === isOpen(wave) ? this.comesBefore(other, wave) : isOpen(other) && !this.readerBefore(other);
    for (const other of this.unfinished().filter((each) => !this.stuck.has(each) && goesFirst(each))) {
      const shared = [...(await this.filesOf(other))].filter((file) => files.has(file));
      if (shared.length > 0) return `It waits for ${nameOf(other)}, which also changes ${listOf(shared, 2)}.`;
    }
    return undefined;
  }

  private unfinished(): Wave[] {
    return this.listed.waves.filter((wave) => !this.finished.has(wave));
  }

  private comesBefore(a: Wave, b: Wave): boolean {
    return (a.number ?? Infinity) < (b.number ?? Infinity);
  }

  /** From the plan of the whole estate, which spares most waves that must wait a plan of their own. */
  private likelyFilesOf({ pending }: Wave): Set<string> {
    const own = new Set(pending);
    const changes = this.listed.plan.changes.filter(({ workspaces }) => workspaces.some((path) => own.has(path)));
    return new Set(changes.map(({ file }) => file));
  }

  private async filesOf(wave: Wave): Promise<Set<string>> {
    return new Set((await this.drafted(wave)).plan.changes.map(({ file }) => file));
  }

  private readonly drafted = memoize((wave: Wave) => this.planned(wave, undefined));

  private planned({ number, name }: Wave, verify: AdvanceOptions['verify']): Promise<PlanWithResult> {
    const { opened, facts, progress } = this;
    if (number !== undefined) return planWave(opened, facts, name ?? String(number), progress, verify);
    const { plan, order } = this.listed;
    return excludeFailures('batch', plan, {
      opened,
      facts,
      order,
      progress,
      verify,
      selects: selectionOf(opened.settings),
    });
  }
}
