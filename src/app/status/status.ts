// How far a migration has come, in one estate or several. This gathers the data; report/status.ts words it.
import { join } from 'node:path';
import { groupBy, sortedUnique, uniqueBy } from '../../core/collections.js';
import { UsageError } from '../../core/errors.js';
import { found } from '../../core/fact.js';
import { listOf, shellWord } from '../../core/prose.js';
import { readCodeOwners } from '../../estate/code-owners.js';
import { mergeResults } from '../../plan/merge.js';
import type { Plan } from '../../plan/plan.js';
import { inEstate, resultOf, type HistoryResult, type Result, type StatusResult } from '../../plan/result.js';
import type { Suggestion } from '../../report/document.js';
import { pathIn } from '../../report/names.js';
import { estateRoot } from '../../tree/snapshot.js';
import type { ShowProgress } from '../encrypt/operation.js';
import { orderOf, scanEstate } from '../migration.js';
import { strandedLocks } from '../move-state/records.js';
import {
  estateNameOf,
  openEstate,
  selectionOf,
  settingsOf,
  type Invocation,
  type OpenedEstate,
} from '../open-estate.js';
import { isOnlyCleanUpLeft, nextCommands } from './next-commands.js';
import { encryptionInUse, progressOf } from './totals.js';

export interface StatusOptions {
  readonly probe?: boolean | undefined;
  readonly history?: boolean | undefined;
  readonly task: ShowProgress;
}

interface EstateStatus {
  readonly name: string;
  readonly result: Result;
  readonly next: readonly Suggestion[];
  readonly history: HistoryResult | undefined;
}

export async function readStatus(invocations: readonly Invocation[], options: StatusOptions): Promise<StatusResult> {
  const distinct = uniqueBy(invocations, ({ path }) => estateRoot(path));
  const estates: EstateStatus[] = [];
  const seen = new Map<string, string>();
  const fleet = distinct.length > 1 ? await (await import('../fleet/fleet.js')).Fleet.read(distinct) : undefined;
  for (const invocation of fleet?.withWorkspaces(distinct) ?? distinct) {
    const status = await statusOfEstate(
      fleet?.inform(invocation, { assumesChanges: true }) ?? invocation,
      options,
    ).catch((error: unknown) => {
      throw error instanceof UsageError && distinct.length > 1
        ? new UsageError(`${invocation.path}: ${error.message}`)
        : error;
    });
    if (distinct.length > 1) refuseOverlap(seen, status, estateRoot(invocation.path));
    estates.push(status);
  }
  const [only] = distinct.length === 1 ? estates : [];
  const result = only?.result ?? mergeResults(estates.map((each) => inEstate(each.result, each.name)));
  const history = estates.flatMap((each) =>
    each.history ? [{ estate: only ? undefined : each.name, ...each.history }] : [],
  );
  const described = await fleet?.describe();
  const isLinked = described !== undefined && described.shared.length + described.reads.length > 0;
  // By itself, an estate would neither wait for the others nor give their readers a key.
  const together = (suggestion: Suggestion, name: string): Suggestion => {
    const paths = distinct.map((each) => shellWord(estateNameOf(each).replace(/^-/, './-'))).join(' ');
    const [, start, rest = ''] = /^(tofu-migrate (?:batch|encrypt \w+))(.*)$/s.exec(suggestion.command) ?? [];
    if (!isLinked || start === undefined || rest.includes('--save-waves')) return suggestion;
    const own = name === '.' ? '' : ` ${shellWord(name.replace(/^-/, './-'))}`;
    const purpose = suggestion.purpose.replace(/: \d+ workspaces?$/, '');
    return { command: `${start} ${paths}${rest.slice(own.length)}`, purpose };
  };
  const order = (fleet?.inOrder(distinct) ?? distinct).map(estateNameOf);
  const progress = {
    ...progressOf(
      result.workspaces,
      estates.map(({ name }) => name),
    ),
    // Each estate's most urgent command comes before the second of any.
    next: uniqueBy(
      estates
        .toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name))
        .flatMap(({ name, next }) => next.map((each, rank) => ({ each: together(each, name), rank })))
        .sort((a, b) => a.rank - b.rank)
        .map(({ each }) => each),
      ({ command }) => command,
    ),
    history: options.history ? history : undefined,
  };
  const notes = estates.flatMap(({ name, result: { notes = [] } }) =>
    notes.map((note) => (only ? note : `${name}: ${note}`)),
  );
  return { ...result, notes, progress, ...(described && { fleet: described }) };
}

/** `seen` gives the estate that holds each workspace so far. */
function refuseOverlap(seen: Map<string, string>, { name, result }: EstateStatus, root: string): void {
  for (const { path } of result.workspaces) {
    const other = seen.get(join(root, path));
    if (other !== undefined) {
      const workspace = pathIn({ estate: name }, path);
      throw new UsageError(`${other} and ${name} both hold ${workspace}, which would count twice. Give one of them.`);
    }
    seen.set(join(root, path), name);
  }
}

async function statusOfEstate(invocation: Invocation, options: StatusOptions): Promise<EstateStatus> {
  const opened = await openEstate(invocation);
  const name = estateNameOf(invocation);
  const plan = await scanWithoutSelectionFlags(opened);
  const described = describeStatus(plan, selectionOf(opened.settings));
  const deployments = options.probe
    ? await (await import('./probe.js')).probeDeployments(opened, described, options.task)
    : [];
  const locked = strandedLocks(opened.snapshot.root).map(({ from }) => from.address);
  const cutShort = `A move has not ended, and may have left ${listOf(locked)} locked. Run "move-state" again to finish it, or "rollback" to unlock.`;
  const result = {
    ...described,
    deployments,
    ...(locked.length > 0 && { notes: [cutShort, ...(described.notes ?? [])] }),
  };
  const history = options.history
    ? await options.task(`Reading the history of ${name}`, async (progress) =>
        (await import('./history.js')).historyOf(opened, progress),
      )
    : undefined;
  return { name, result, history, next: nextCommands(name, result, plan) };
}

/** The flags only narrow the view. In a plan, they would hold shared files back and renumber the waves. */
async function scanWithoutSelectionFlags(opened: OpenedEstate): Promise<Plan> {
  const { invocation, snapshot, settings } = opened;
  const { include, exclude, ...choices } = invocation.choices;
  if (!include && !exclude) return scanEstate(opened);
  const whole = await settingsOf({ ...invocation, choices }, snapshot, () => Promise.resolve(found(settings.target)));
  return scanEstate({ ...opened, settings: whole });
}

/** Of the findings, only the blockers are kept. */
export function describeStatus(plan: Plan, selects: (path: string) => boolean): Result {
  const { estate } = plan;
  const { waves, names, dependencies, conflicts } = orderOf(plan);
  const { ownersOf, problems } = readCodeOwners(estate.tree);
  const findings = plan.findings.filter(
    ({ blocks, workspaces }) => blocks && (workspaces.length === 0 || workspaces.some(selects)),
  );
  const blockers = groupBy(
    findings.flatMap(({ rule, workspaces }) => workspaces.map((path) => ({ path, rule: rule.id }))),
    ({ path }) => path,
  );
  const workspaces = plan.workspaces.map((workspace) => {
    const { path, status } = workspace;
    return {
      ...workspace,
      status: !selects(path) ? ('skipped' as const) : status === 'skipped' ? ('ready' as const) : status,
      wave: waves.get(path),
      waveName: names.get(waves.get(path) ?? 0),
      owners: ownersOf(path),
      encryption: encryptionInUse(estate, workspace, workspace.engine),
      blockers: sortedUnique((blockers.get(path) ?? []).map(({ rule }) => rule)),
    };
  });
  const notes = [
    ...conflicts.map(({ message, mend }) => `batch refuses these waves. ${message} ${mend}`),
    ...problems,
    ...(isOnlyCleanUpLeft(plan) ? ['Only the clean-up is left: run "migrate" to clean up.'] : []),
  ];
  return { ...resultOf('status', { ...plan, findings, versions: [] }), workspaces, dependencies, notes };
}
