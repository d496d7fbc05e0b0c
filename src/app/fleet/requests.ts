// What `--pull-requests` adds for a fleet: the request of a shared repository, and the waits between repositories.
import { sortedUnique } from '../../core/collections.js';
import { ExplainedError, Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import type { Settings } from '../../core/settings.js';
import { wasInterrupted } from '../../engine/interrupts.js';
import { Interrupted } from '../../engine/runner.js';
import { codeOwnersOf } from '../../estate/code-owners.js';
import { mergeResults } from '../../plan/merge.js';
import type { Plan } from '../../plan/plan.js';
import { emptyResult, inEstate, resultOf, type PullRequestResult, type Result } from '../../plan/result.js';
import { cyclesOf, type WaveEdge } from '../../plan/waves.js';
import { sharedRequestBody } from '../../report/pull-request-body.js';
import { orderOf, planMigration, withFacts, type Order } from '../migration.js';
import { estateNameOf } from '../open-estate.js';
import { advancePullRequests, type AdvanceOptions } from '../pull-requests/advance.js';
import { Publisher, type PublishOutcome } from '../pull-requests/publish.js';
import { withRepository, type Located, type ForgeRepository } from '../pull-requests/repository.js';
import { requestOn, type Wave } from '../pull-requests/waves.js';
import { sharedTitle } from './batch.js';
import { Fleet, readMember, type Member } from './fleet.js';
import { nameOfPlace, type FleetWorkspace, type StateLink } from './state-links.js';

interface Standing {
  readonly order: Order;
  /** The workspaces that can move, and have not on the default branch. */
  readonly pending: ReadonlySet<string>;
}

/** All the default branches are fetched first, since each repository's waves depend on what the others have merged. */
export function advanceFleet(
  estates: readonly Located[],
  options: AdvanceOptions,
  flagged: Settings,
  progress: Progress,
): Promise<Result> {
  const fetched = new Map<Located, ForgeRepository | ExplainedError>();
  const progressOf =
    ({ invocation }: Located): Progress =>
    (event) => {
      progress({ ...event, message: `${estateNameOf(invocation)}: ${event.message}` });
    };
  const explained = (error: unknown): ExplainedError => {
    if (error instanceof ExplainedError && !(error instanceof Interrupted) && !wasInterrupted()) return error;
    throw error;
  };
  const fetchFrom = async (at: number): Promise<Result> => {
    const located = estates[at];
    if (!located) return advanceAll();
    try {
      return await withRepository(located, progressOf(located), (repository) => {
        fetched.set(located, repository);
        return fetchFrom(at + 1);
      });
    } catch (error) {
      if (fetched.has(located)) throw error;
      fetched.set(located, explained(error));
      return fetchFrom(at + 1);
    }
  };
  const advanceAll = async (): Promise<Result> => {
    const members = new Map<Located, Member>();
    for (const [located, repository] of fetched) {
      // Of a repository that cannot be reached, the checkout still tells who must wait for it.
      const reached = repository instanceof ExplainedError ? undefined : repository;
      const member = await readMember(located.invocation, reached?.invocation.path);
      const defaultBranch = reached?.forge.defaultBranch ?? member?.source?.defaultBranch ?? '';
      if (member) members.set(located, { ...member, source: member.source && { ...member.source, defaultBranch } });
    }
    const fleet = await Fleet.of(
      [...members.values()],
      estates.map(({ invocation }) => invocation),
    );
    const unreached = [...members].flatMap(([located, member]) =>
      fetched.get(located) instanceof ExplainedError ? member : [],
    );
    const requests = await FleetRequests.of(fleet, new Set(unreached));
    const results: Result[] = [];
    const attempt = async (located: Located, work: (repository: ForgeRepository) => Promise<Result>): Promise<void> => {
      const repository = fetched.get(located);
      const outcome =
        !repository || repository instanceof ExplainedError ? repository : await work(repository).catch(explained);
      const failed = ({ message }: Error): Result => ({
        ...emptyResult('batch', flagged),
        applied: !options.dryRun,
        pullRequests: [{ state: 'failed', reason: message, workspaces: [], owners: [] }],
      });
      if (outcome)
        results.push(
          inEstate(outcome instanceof ExplainedError ? failed(outcome) : outcome, estateNameOf(located.invocation)),
        );
    };
    for (const [located, member] of members) {
      const isReported = fetched.get(located) instanceof ExplainedError && !fleet.isOnlyShared(member);
      if (fleet.isShared(member) && !isReported)
        await attempt(located, (repository) =>
          requests.propose(member, repository, options.dryRun, progressOf(located)),
        );
    }
    for (const located of estates) {
      const member = members.get(located);
      if (fleet.isOnlyShared(member)) continue;
      await attempt(located, (repository) => {
        const invocation = member
          ? fleet.inform(repository.invocation, { assumesChanges: true }, member)
          : repository.invocation;
        const waitsFor = member && ((wave: Wave) => requests.waitsFor(member, wave));
        return advancePullRequests({ ...repository, invocation }, { ...options, waitsFor }, progressOf(located));
      });
    }
    const described = await fleet.describe();
    const nothing = { ...emptyResult('batch', flagged), pullRequests: [] };
    return { ...mergeResults(results.length > 0 ? results : [nothing]), ...(described && { fleet: described }) };
  };
  return fetchFrom(0);
}

class FleetRequests {
  /** The shared repositories whose change is not on their default branch, each with its plan and its request. */
  private readonly unmerged = new Map<Member, { plan: Plan; request: PullRequestResult | undefined }>();

  private constructor(
    private readonly fleet: Fleet,
    private readonly waits: readonly StateLink[],
    private readonly unreached: ReadonlySet<Member>,
  ) {}

  static async of(fleet: Fleet, unreached: ReadonlySet<Member>): Promise<FleetRequests> {
    const standings = new Map<Member, Standing>();
    for (const member of new Set(fleet.links.flatMap(({ reader, producer }) => [reader.member, producer.member]))) {
      const plan = await planMigration(fleet.open(member, { assumesChanges: true }));
      const ready = plan.workspaces.filter(
        ({ status, path }) => status === 'ready' && fleet.stays({ member, workspace: path }),
      );
      standings.set(member, { order: orderOf(plan), pending: new Set(ready.map(({ path }) => path)) });
    }
    const requests = new FleetRequests(fleet, waitsAmong(fleet.links, standings), unreached);
    // Until `propose` knows better.
    for (const member of fleet.members.filter((each) => fleet.isShared(each)))
      requests.unmerged.set(member, { plan: await fleet.planShared(member), request: undefined });
    return requests;
  }

  /** The request that goes before those of all callers. It does not count towards `--max-open`. */
  async propose(member: Member, repository: ForgeRepository, dryRun: boolean, progress: Progress): Promise<Result> {
    const plan = await withFacts(member.opened, progress, (facts) => this.fleet.planShared(member, facts));
    const result = { ...resultOf('batch', plan), workspaces: [], applied: !dryRun };
    const slot = await requestOn(repository, `${repository.branchPrefix}shared`);
    const { branch, request, remote } = slot;
    const owners = sortedUnique(plan.changes.flatMap(({ file }) => codeOwnersOf(member.opened.snapshot)(file)));
    const publisher = new Publisher(repository, dryRun);
    const known = request && { number: request.number, url: request.url };
    const act = async (): Promise<PublishOutcome> => {
      const tree = await repository.clone.treeWith(plan.changes);
      if (tree === undefined) {
        const closed = await publisher.withdraw(
          slot,
          `It has nothing left to change on ${repository.forge.defaultBranch}.`,
        );
        const blocked = sortedUnique(plan.findings.flatMap(({ blocks, file }) => (blocks ? file : [])));
        if (blocked.length > 0) return { ...closed, state: 'blocked', reason: `Blocked: ${listOf(blocked, 3)}.` };
        return request?.state === 'merged' ? { ...known, state: 'merged' } : { ...closed, state: 'done' };
      }
      if (request?.state === 'closed')
        return {
          ...known,
          state: 'declined',
          reason: 'Its callers wait. Reopen its request, or put [retry] in the title.',
        };
      const open = request?.state === 'open' ? known : undefined;
      if (remote && !remote.isOwn) {
        const reason = `Someone else has pushed to ${branch}, so it is left alone.`;
        return { ...open, state: open ? 'open' : 'blocked', edited: true, reason };
      }
      const callers = sortedUnique(
        this.fleet.uses.flatMap(({ shared, caller }) => (shared === member ? (caller.source?.path ?? []) : [])),
      );
      const title = sharedTitle(result.target);
      const body = sharedRequestBody({ ...result, applied: false }, title, callers, repository.forge.bodyLimit);
      return { ...open, ...(await publisher.propose(slot, { title, body, tree, reviewers: owners })) };
    };
    const outcome = await act().catch((error: unknown): PublishOutcome => {
      if (!(error instanceof Refusal) || error instanceof Interrupted) throw error;
      return { state: 'failed', reason: error.message };
    });
    const entry: PullRequestResult = { branch, state: 'open', workspaces: [], owners, ...outcome };
    this.unmerged.set(member, { plan, request: entry });
    return { ...result, pullRequests: [entry] };
  }

  waitsFor(member: Member, { pending }: Wave): string | undefined {
    for (const use of this.fleet.uses) {
      const shared = this.unmerged.get(use.shared);
      if (use.caller !== member || use.pin !== undefined || !shared) continue;
      if (!use.workspaces.some((path) => pending.includes(path))) continue;
      // Its checkout may have a change that was never merged.
      if (this.unreached.has(use.shared))
        return `It waits for ${use.shared.source?.path ?? use.shared.name}, which it uses and which could not be reached.`;
      if (!Fleet.needs(use, shared.plan)) continue;
      const number = shared.request?.number === undefined ? '' : ` (request ${shared.request.number} there)`;
      return `It waits for the change to ${use.shared.source?.path ?? use.shared.name}${number}, whose ${use.pipeline ? 'pipeline' : 'module'} it uses.`;
    }
    const link = this.waits.find(({ producer }) => producer.member === member && pending.includes(producer.workspace));
    return link && `It waits for ${nameOfPlace(link.reader)}, which reads the state of ${link.producer.workspace}.`;
  }
}

/**
 * The links whose producer waits for its reader's merge. That is a precaution, so it yields to `[[wave]]` tables that
 * put the reader's wave later, and to a ring of waves in which none could start.
 */
function waitsAmong(links: readonly StateLink[], standings: ReadonlyMap<Member, Standing>): StateLink[] {
  const waveOf = ({ member, workspace }: FleetWorkspace): number | undefined =>
    standings.get(member)?.order.waves.get(workspace);
  const isPlannedLater = ({ reader, producer }: StateLink): boolean => {
    const name = standings.get(reader.member)?.order.names.get(waveOf(reader) ?? 0);
    const tables = [...(standings.get(producer.member)?.order.names ?? [])];
    return tables.some(([number, each]) => each === name && number > (waveOf(producer) ?? Infinity));
  };
  const due = links.filter(
    (link) =>
      standings.get(link.reader.member)?.pending.has(link.reader.workspace) &&
      waveOf(link.reader) !== undefined &&
      !isPlannedLater(link),
  );
  const nodeOf = (place: FleetWorkspace): string => `${place.member.name}\0${waveOf(place) ?? 0}`;
  // Within a repository, a wave may wait for any earlier one.
  const inner = [...standings].flatMap(([{ name }, { order }]): WaveEdge[] => {
    const nodes = [...new Set(order.waves.values())].sort((a, b) => a - b).map((number) => `${name}\0${number}`);
    return nodes.slice(1).map((to, at) => ({ from: nodes[at] ?? to, to }));
  });
  const rings = cyclesOf([
    ...inner,
    ...due.map(({ reader, producer }) => ({ from: nodeOf(reader), to: nodeOf(producer) })),
  ]);
  return due.filter(
    ({ reader, producer }) => !rings.some((ring) => ring.includes(nodeOf(reader)) && ring.includes(nodeOf(producer))),
  );
}
