// Each wave of an estate with its branch and its request. Nothing here writes.
import { groupBy, sortedUnique } from '../../core/collections.js';
import type { RemoteBranch } from '../../engine/git-clone.js';
import { codeOwnersOf } from '../../estate/code-owners.js';
import type { PullRequest } from '../../forge/forge.js';
import type { PullRequestResult } from '../../plan/result.js';
import { stillOnTerraform } from '../../plan/engines.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import { hasNote } from '../../report/pull-request-body.js';
import { orderOf, planMigration, type Order } from '../migration.js';
import type { OpenedEstate } from '../open-estate.js';
import { slugOf, type ForgeRepository } from './repository.js';

/** We put the first in the title of a request that we close. A person puts the second there to get a new one. */
export const WITHDRAWN = '[withdrawn]';
const RETRY = '[retry]';

/** For a request that is open, so that closing it counts as declining it again. */
export function withoutTags(title: string): string {
  return title.replace(/\s*\[(withdrawn|retry)\]/gi, '').trim();
}

/** It stays the same when the wave gets another name or number. */
export function identityOf({ workspaces }: Pick<Wave, 'workspaces'>): string {
  return JSON.stringify(workspaces.toSorted());
}

export interface BranchRequest {
  readonly branch: string;
  /** Missing when origin has no such branch. */
  readonly remote: RemoteBranch | undefined;
  /** The open request from it, or else the newest that still counts. One that is `closed` was declined. */
  readonly request: PullRequest | undefined;
}

export interface Wave extends BranchRequest {
  /** Missing for the clean-up, which comes last. */
  readonly number: number | undefined;
  /** Of its `[[wave]]` table. */
  readonly name: string | undefined;
  readonly workspaces: readonly string[];
  /** Those of them that can move, and have not on the default branch. */
  readonly pending: readonly string[];
  readonly blocked: readonly string[];
  readonly owners: readonly string[];
}

export interface Waves {
  /** Of all that is left to do on the default branch. */
  readonly plan: Plan;
  readonly order: Order;
  /** The workspaces that have not moved there, in a wave or not. */
  readonly staying: ReadonlySet<string>;
  readonly waves: readonly Wave[];
  readonly cleanUp: Wave;
  /** Branches of waves that the plan no longer has. */
  readonly former: readonly BranchRequest[];
  readonly ownersOf: (workspace: string) => readonly string[];
}

export async function requestOn({ forge, branches }: ForgeRepository, branch: string): Promise<BranchRequest> {
  const all = await forge.requestsFrom(branch);
  const [newest] = all;
  const isVoid =
    newest?.state === 'closed' && [WITHDRAWN, RETRY].some((tag) => newest.title.toLowerCase().includes(tag));
  const request = all.find(({ state }) => state === 'open') ?? (isVoid ? undefined : newest);
  return { branch, remote: branches.get(branch), request };
}

/** `opened` is the estate in the repository's clone. Without `facts`, nothing is looked up, as in a scan. */
export async function readWaves(repository: ForgeRepository, opened: OpenedEstate, facts?: FactStore): Promise<Waves> {
  const { branchPrefix, branches } = repository;
  const plan = await planMigration(opened, facts);
  const order = orderOf(plan);
  const staying = await stillOnTerraform(opened, opened.estate.workspaces);
  const ownersOf = codeOwnersOf(opened.snapshot);
  const members = groupBy(plan.workspaces, ({ path }) => order.waves.get(path));
  const waves: Wave[] = [];
  for (const number of [...new Set(order.waves.values())].sort((a, b) => a - b)) {
    const name = order.names.get(number);
    const own = members.get(number) ?? [];
    const workspaces = own.map(({ path }) => path);
    const having = (status: string): string[] => own.filter((each) => each.status === status).map(({ path }) => path);
    waves.push({
      ...(await requestOn(repository, `${branchPrefix}wave-${slugOf(name ?? String(number))}`)),
      number,
      name,
      workspaces,
      pending: having('ready').filter((path) => staying.has(path)),
      blocked: having('blocked'),
      owners: sortedUnique(workspaces.flatMap(ownersOf)),
    });
  }
  const nothing = { number: undefined, name: undefined, workspaces: [], pending: [], blocked: [], owners: [] };
  const cleanUp = { ...(await requestOn(repository, `${branchPrefix}clean-up`)), ...nothing };
  const former: BranchRequest[] = [];
  for (const branch of branches.keys()) {
    const isWave = /^wave-[^/]+$/.test(branch.slice(branchPrefix.length));
    if (isWave && !waves.some((wave) => wave.branch === branch)) former.push(await requestOn(repository, branch));
  }
  // A new name does not take back a team's refusal.
  const declined = former.flatMap(({ request }) => (request?.state === 'closed' ? request : []));
  const renamed = (wave: Wave): Wave => ({
    ...wave,
    request: wave.request ?? declined.find(({ body }) => hasNote(body, 'workspaces', identityOf(wave))),
  });
  return { plan, order, staying, waves: waves.map(renamed), cleanUp, former, ownersOf };
}

/** A wave as it stands, before a run does anything. `ready` here only says that it has no request yet. */
export function standingOf(wave: Wave): PullRequestResult {
  const { number, name, branch, workspaces, pending, blocked, owners, remote } = wave;
  const hasWork = pending.length > 0;
  // What a merged request left behind, or what was reverted since, needs a new one.
  const request = hasWork && wave.request?.state === 'merged' ? undefined : wave.request;
  const without = hasWork ? 'ready' : blocked.length > 0 ? 'blocked' : request?.state === 'merged' ? 'merged' : 'done';
  const state = request?.state === 'open' ? 'open' : hasWork && request ? 'declined' : without;
  return {
    wave: number,
    waveName: name,
    branch,
    state,
    ...(request && state !== 'done' && { number: request.number, url: request.url }),
    ...(state === 'open' && remote?.isOwn === false && { edited: true }),
    workspaces,
    owners,
  };
}
