// Rehearses a move on copies in a private directory. It locks nothing, and writes to no backend.
import { join, sep } from 'node:path';
import { backendType } from '../../core/backends.js';
import { uniqueBy } from '../../core/collections.js';
import { unknown } from '../../core/fact.js';
import { listOf } from '../../core/prose.js';
import { createScratch, removeScratch } from '../../engine/runner.js';
import { keysOf } from '../../steps/encryption/read-block.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { namesWorkspace } from '../../steps/move-state/destination.js';
import { checkKeys } from '../encrypt/key-check.js';
import { comparePlans } from './compare-plans.js';
import {
  accessOf,
  checkDestination,
  copyTo,
  engineProblem,
  isEmptyState,
  openPlace,
  sizeProblem,
  typeOf,
} from './places.js';
import type { Destination, MovePlan } from './plan.js';
import { moveRecordOf } from './records.js';
import { type MoveRun, moveKeyOf, movingWorkspacesOf } from './run.js';

/** Gives the plan for the workspaces that passed. */
export function rehearseMove(run: MoveRun): Promise<MovePlan> {
  const scratch = createScratch();
  return run
    .untilAllPass(async (planned) => {
      await checkKey(run, planned);
      const known = run.excluded.size;
      const copies = await run.plan(inScratch(run.options.destination, scratch), movingWorkspacesOf(planned));
      await inspect(run, planned, copies);
      if (run.excluded.size === known) await comparePlans(run, 'Rehearsing', copies, planned.plan);
    })
    .finally(() => {
      removeScratch(scratch);
    });
}

async function checkKey(run: MoveRun, planned: MovePlan): Promise<void> {
  const places = uniqueBy(planned.moves, ({ deployment }) => deployment.workspace).map((move) =>
    run.destinationOf(planned, move),
  );
  const [first] = places;
  if (!first || !run.options.encrypts) return;
  const accesses = (await Promise.all(places.map(accessOf))).filter((access) => access !== undefined);
  const keyIn = (path: string): ReturnType<typeof keysOf>[number] | undefined =>
    keysOf(encryptionConfigAt(planned.after.estate, path)?.encryption?.state)[0];
  const { findings, firstUses } = await checkKeys(first.operation, accesses, [], keyIn);
  run.firstUses = firstUses;
  for (const { severity, workspaces = [], message } of findings)
    for (const path of severity === 'error' ? workspaces : []) run.exclude(path, message);
}

/** Reads each source, looks at its destination, and makes the copy for the rehearsal. It locks nothing. */
async function inspect(run: MoveRun, planned: MovePlan, copies: MovePlan): Promise<void> {
  const { root } = run.operation.opened.snapshot;
  const due = run.transfersOf(planned).filter(({ move }) => !run.rehearsed.has(moveKeyOf(move)));
  const copyOf = new Map(copies.moves.map((move) => [moveKeyOf(move), move]));
  if (due.length === 0) return;
  await run.withRunner('Reading states', (runner) =>
    run.eachState(runner, due, async ({ move, identity, source, to }, open) => {
      const unable = engineProblem(to);
      if (unable !== undefined) return unknown(unable);
      const state = await source.read(open);
      if (state.kind !== 'found') return state;
      const { value } = state;
      if (backendType(typeOf(to)).initOnlyReads) {
        const { digests } = moveRecordOf(root, identity);
        const seen = await openPlace(open, to, false, (session) => checkDestination(session, to, value, digests));
        if (seen.kind === 'unknown') return seen;
      } else {
        const problem = value && sizeProblem(to, { config: {} }, value);
        if (problem !== undefined) return unknown(problem);
        run.unseen.add(typeOf(to));
      }
      const copy = copyOf.get(moveKeyOf(move));
      const why = copies.plan.findings.find(
        ({ blocks, workspaces }) => blocks && workspaces.includes(identity.workspace),
      );
      if (!copy) return unknown(`Its move cannot be rehearsed on a local copy. ${why?.message ?? ''}`);
      const dropped = await copyTo(open, run.destinationOf(copies, copy), value, []);
      if (dropped.kind !== 'found') return dropped;
      if (dropped.value.length > 0)
        run.notes.add(
          `${to.engine} does not know ${listOf(dropped.value)} in the state of ${identity.from.address}, and drops that from the copy.`,
        );
      run.rehearsed.set(
        moveKeyOf(move),
        value && { lineage: value.lineage, serial: value.serial, isEmpty: isEmptyState(value) },
      );
      return dropped;
    }),
  );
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
