// Several estates that are migrated as one: how they depend on each other, and the order that follows.
import { compareText, groupBy, memoize, sortedUnique, uniqueBy } from '../../core/collections.js';
import { ExplainedError } from '../../core/errors.js';
import { directoryOf, isWithin } from '../../core/paths.js';
import { Interrupted } from '../../engine/runner.js';
import { automationOf } from '../../estate/automation/index.js';
import type { Estate } from '../../estate/estate.js';
import { withFleet, type FleetView, type SharedPipeline } from '../../estate/fleet.js';
import { directoriesCalledBy, reachableFrom } from '../../estate/module-calls.js';
import { stillOnTerraform } from '../../plan/engines.js';
import { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import { makePlan } from '../../plan/planner.js';
import type { Result } from '../../plan/result.js';
import { cyclesOf } from '../../plan/waves.js';
import { MIGRATION_STEPS } from '../../steps/index.js';
import type { Step } from '../../steps/step.js';
import { estateRoot } from '../../tree/snapshot.js';
import { estateNameOf, readEstate, type Invocation, type OpenedEstate } from '../open-estate.js';
import { sharedUsesOf, checkoutOriginOf, type SharedUse, type SharedUses, type CheckoutOrigin } from './shared-uses.js';
import { nameOfPlace, stateLinksOf, type FleetWorkspace, type StateLink, type StateLinks } from './state-links.js';

export interface Member {
  /** As results name it. */
  readonly name: string;
  /** The user's directory. `opened` may be in a temporary clone. */
  readonly home: string;
  readonly opened: OpenedEstate;
  readonly source: (CheckoutOrigin & { readonly isTop: boolean }) | undefined;
}

/** `path` is where to read the files, if not in the user's directory. Undefined for an estate that cannot be read. */
export async function readMember(invocation: Invocation, path = invocation.path): Promise<Member | undefined> {
  try {
    const home = estateRoot(invocation.path);
    const opened = await readEstate({ ...invocation, path });
    return { name: estateNameOf(invocation), home, opened, source: await checkoutOriginOf(home, invocation.env) };
  } catch (error) {
    // The command opens it again, and reports why.
    if (error instanceof ExplainedError && !(error instanceof Interrupted)) return undefined;
    throw error;
  }
}

export interface ViewOptions {
  /** Treat the changes to the shared pipelines as made, although their files do not have them yet. */
  readonly assumesChanges?: boolean;
  /** The estates as they will be, where the caller is about to change them. */
  readonly upcoming?: ReadonlyMap<Member, Estate>;
}

export class Fleet {
  private readonly staying = new Map<Member, ReadonlySet<string>>();

  readonly links: readonly StateLink[];
  /** Those, and the reads that may be: a key that a workspace does not need is harmless, and a missing one is not. */
  readonly keyLinks: readonly StateLink[];
  readonly notes: readonly string[];
  readonly uses: readonly SharedUse[];
  private readonly calledFiles: SharedUses['calledFiles'];

  private constructor(
    readonly members: readonly Member[],
    private readonly unread: readonly string[],
    { links, possible, notes }: StateLinks,
    { uses, calledFiles }: SharedUses,
  ) {
    [this.links, this.keyLinks, this.notes] = [links, [...links, ...possible], notes];
    [this.uses, this.calledFiles] = [uses, calledFiles];
  }

  static async read(invocations: readonly Invocation[]): Promise<Fleet> {
    const members: Member[] = [];
    for (const invocation of invocations) members.push(...[(await readMember(invocation)) ?? []].flat());
    return Fleet.of(members, invocations);
  }

  /** `listed` also has the estates that could not be read. */
  static async of(members: readonly Member[], listed: readonly Invocation[] = []): Promise<Fleet> {
    const unread = listed.map(estateNameOf).filter((name) => !members.some((member) => member.name === name));
    const fleet = new Fleet(members, unread, stateLinksOf(members), await sharedUsesOf(members));
    for (const member of new Set([
      ...fleet.keyLinks.map(({ reader }) => reader.member),
      ...fleet.uses.map(({ caller }) => caller),
    ])) {
      const opened = fleet.open(member);
      fleet.staying.set(member, await stillOnTerraform(opened, opened.estate.workspaces));
    }
    return fleet;
  }

  memberFor(invocation: Invocation): Member | undefined {
    return this.members.find(({ name }) => name === estateNameOf(invocation));
  }

  /** Known for readers and callers. */
  stays({ member, workspace }: FleetWorkspace): boolean {
    return this.staying.get(member)?.has(workspace) ?? false;
  }

  isShared(member: Member | undefined): boolean {
    return this.uses.some(({ shared }) => shared === member);
  }

  /** It has no workspace, and is either called by the others or holds pipelines and nothing that could be migrated. */
  isOnlyShared(member: Member | undefined): boolean {
    if (member?.opened.estate.workspaces.length !== 0) return false;
    const { estate } = member.opened;
    return this.isShared(member) || (estate.directories.length === 0 && automationOf(estate).files.length > 0);
  }

  /** If that leaves none, all are kept, so that opening them says what is wrong. */
  withWorkspaces(invocations: readonly Invocation[]): readonly Invocation[] {
    const some = invocations.filter((each) => !this.isOnlyShared(this.memberFor(each)));
    return some.length > 0 ? some : invocations;
  }

  /** Readers before the estates whose states they read, and otherwise as given. */
  inOrder<T extends Invocation>(invocations: readonly T[]): T[] {
    const edges = this.links.map(({ reader, producer }) => ({ from: reader.member.name, to: producer.member.name }));
    const linked = cyclesOf(edges.toSorted((a, b) => compareText(a.from, b.from) || compareText(a.to, b.to))).flat();
    const queue = linked.flatMap((name) => invocations.filter((each) => estateNameOf(each) === name));
    return invocations.map((each) => (linked.includes(estateNameOf(each)) ? (queue.shift() ?? each) : each));
  }

  /** The member's estate, knowing of the others. */
  open(member: Member, options?: ViewOptions): OpenedEstate {
    return { ...member.opened, estate: withFleet(member.opened.estate, this.viewOf(member, options)) };
  }

  /** The invocation with which a command opens that estate itself. */
  inform(invocation: Invocation, options?: ViewOptions, member = this.memberFor(invocation)): Invocation {
    return member ? { ...invocation, fleet: this.viewOf(member, options) } : invocation;
  }

  private viewOf(member: Member, { assumesChanges, upcoming }: ViewOptions = {}): FleetView {
    const asSeen = ({ pipeline, path }: SharedUse): [string, SharedPipeline][] => {
      if (!pipeline) return [];
      if (assumesChanges || !pipeline.change || pipeline.engine !== 'choice') return [[pipeline.key, pipeline]];
      const obstacle = `${path} in ${pipeline.repository} has no engine input yet. "batch" with both repositories adds one.`;
      return [[pipeline.key, { ...pipeline, engine: 'terraform', obstacle }]];
    };
    const modules = this.uses.filter(({ shared, pipeline }) => shared === member && !pipeline);
    const reads = this.keyLinks.filter(({ reader }) => reader.member === member);
    const certain = new Set(this.links);
    return {
      pipelines: new Map(this.uses.filter(({ caller }) => caller === member).flatMap(asSeen)),
      calledFiles: this.calledFiles.get(member) ?? new Set(),
      unread: this.unread,
      usersOf: (file) =>
        sortedUnique(
          modules
            .filter((use) => directoriesOf(use).has(directoryOf(file)))
            .flatMap((use) => this.stayingIn(use).map(nameOfPlace)),
        ),
      readersOf: (workspace) =>
        this.keyLinks
          .filter(({ producer }) => producer.member === member && producer.workspace === workspace)
          .map((link) => ({
            estate: link.reader.member.opened.estate,
            workspace: link.reader.workspace,
            name: nameOfPlace(link.reader),
            isOnTerraform: this.stays(link.reader),
            isCertain: certain.has(link),
          })),
      producersOf: (workspace) =>
        reads
          .filter(({ reader }) => reader.workspace === workspace)
          .map(({ producer }) => ({
            estate: upcoming?.get(producer.member) ?? producer.member.opened.estate,
            workspace: producer.workspace,
          })),
      isSettled: (address) => !upcoming && reads.some((link) => link.address === address && certain.has(link)),
    };
  }

  stayingIn({ caller: member, workspaces }: SharedUse): FleetWorkspace[] {
    return workspaces.map((workspace) => ({ member, workspace })).filter((place) => this.stays(place));
  }

  /** What a shared repository needs before its callers can move. It moves none of the repository's own workspaces. */
  planShared(member: Member, facts = new FactStore()): Promise<Plan> {
    const { snapshot, estate, settings } = this.open(member);
    const offered = this.uses.filter(({ shared }) => shared === member);
    const findings = uniqueBy(
      offered.flatMap(({ pipeline }) => pipeline?.change ?? []),
      ({ file }) => file,
    );
    const pipelines: Step = { name: 'pipelines', rules: [], run: () => ({ findings }) };
    const forModules = MIGRATION_STEPS.filter(({ name }) => name === 'sources' || name === 'compat');
    const selected = new Set<string>(settings.steps);
    const steps = [...forModules, pipelines].filter(({ name }) => selected.has(name));
    const modules = new Set(offered.flatMap((use) => (use.pipeline ? [] : [...directoriesOf(use)])));
    const own = new Set(estate.workspaces.map(({ path }) => path));
    const selects = (path: string): boolean => own.size === 0 || (modules.has(path) && !own.has(path));
    return makePlan({ snapshot, estate, settings, facts, steps, skipped: [], selects });
  }

  /** Whether the plan of its shared repository has a change that this use must wait for, or that its pin keeps out. */
  static needs(use: SharedUse, { findings }: Plan): boolean {
    if (use.pipeline) return use.pipeline.engine === 'terraform' || (use.pin === undefined && !!use.pipeline.change);
    return findings.some(
      ({ severity, outcome, file }) =>
        severity === 'error' && outcome !== 'waived' && directoriesOf(use).has(directoryOf(file)),
    );
  }

  /** Undefined when the estates have nothing to do with each other. */
  async describe(): Promise<Result['fleet']> {
    const unused = this.members
      .filter((member) => this.isOnlyShared(member) && !this.isShared(member))
      .map(({ name, source }) =>
        source?.isTop
          ? `${name} has no workspace, and none of the others is seen to run Terraform through ${source.path}.`
          : `${name} has no workspace, and is not the top of a clone with an origin, by which its callers are found.`,
      );
    const notes = [...this.notes, ...unused];
    if (this.links.length + this.uses.length + notes.length === 0) return undefined;
    const shared = [];
    for (const [member, uses] of groupBy(this.uses, (use) => use.shared)) {
      const plan = await this.planShared(member);
      const due = uses.filter((use) => Fleet.needs(use, plan) && this.stayingIn(use).length > 0);
      const namesIn = (some: readonly SharedUse[]): string[] =>
        sortedUnique(
          some.flatMap(({ caller, workspaces }) =>
            workspaces.map((workspace) => nameOfPlace({ member: caller, workspace })),
          ),
        );
      shared.push({
        estate: member.name,
        repository: member.source?.path ?? '',
        callers: namesIn(uses),
        heldBack: sortedUnique(due.flatMap((use) => this.stayingIn(use).map(nameOfPlace))),
        needsChange: plan.findings.some(({ outcome }) => outcome === 'fixed'),
        pins: sortedUnique(due.flatMap(({ pin }) => pin ?? [])),
      });
    }
    const reads = this.links.map(({ reader, producer }) => ({ from: nameOfPlace(reader), to: nameOfPlace(producer) }));
    return {
      shared: shared.sort((a, b) => b.heldBack.length - a.heldBack.length || compareText(a.estate, b.estate)),
      reads: uniqueBy(reads, ({ from, to }) => `${from}\0${to}`).sort(
        (a, b) => compareText(a.from, b.from) || compareText(a.to, b.to),
      ),
      notes,
    };
  }
}

/** A module and those that it calls in its own repository. */
const directoriesOf = memoize(({ shared, path }: SharedUse): Set<string> => {
  const { estate } = shared.opened;
  return reachableFrom(isWithin('.', path) ? [path] : [], (directory) =>
    directoriesCalledBy(estate.tree, estate.moduleAt(directory, 'tofu')),
  );
});
