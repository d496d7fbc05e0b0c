// What `enable`, `rotate` and `disable` share: edit the files first, so that both forms open, then rewrite the states.
import { withRunLock } from '../../apply/run-lock.js';
import type { Plan } from '../../plan/plan.js';
import { resultOf } from '../../plan/result.js';
import type { EncryptionResult } from '../../report/encryption.js';
import { placementAt } from '../../steps/encryption/placement.js';
import { applyPlan } from '../apply-plan.js';
import { accessTo, type Access, type Bindings } from './access.js';
import { readyIn } from './change.js';
import { afresh, type Operation } from './operation.js';
import { encryptionResult, type Prepared } from './outcome.js';
import { settleUnproved } from './recovery.js';
import { rewriteAll } from './rewrite.js';
import type { Sighting } from './sighting.js';

export interface Transition {
  readonly command: string;
  readonly plan: Plan;
  readonly sightings: readonly Sighting[];
  /** Those to rewrite, if their workspace is not refused. */
  readonly due: readonly Sighting[];
  readonly notes: readonly string[];
  bindingsOf?(workspace: string): Bindings | undefined;
  /** Completes the result, still as the estate's only writer. `operation` has the files as they are by then. */
  conclude(result: EncryptionResult, operation: Operation): EncryptionResult | Promise<EncryptionResult>;
}

export function prepareTransition(operation: Operation, transition: Transition): Prepared {
  const { command, plan, sightings, notes } = transition;
  const { root } = operation.opened.snapshot;
  const ready = readyIn(plan);
  const due = transition.due.filter(({ deployment }) => ready.has(deployment.workspace));
  const preview = encryptionResult(resultOf(command, plan), { sightings, due, notes });
  if (ready.size === 0) return { preview, carryOut: undefined };

  const carryOut = (): Promise<EncryptionResult> =>
    withRunLock(root, async () => {
      const settled = await settleUnproved(operation, sightings);
      const applied = await applyPlan(command, plan);
      const edited = { ...(await afresh(operation)), keyring: operation.keyring };
      const accesses: Access[] = [];
      for (const path of new Set(due.map(({ deployment }) => deployment.workspace))) {
        const placement = placementAt(edited.opened.estate, path);
        if (placement) accesses.push(await accessTo(edited, placement, transition.bindingsOf?.(path)));
      }
      const rewritten = await rewriteAll(edited, accesses, due);
      return transition.conclude(
        encryptionResult(applied, { sightings, rewritten, notes: [...settled, ...notes] }),
        edited,
      );
    });
  return { preview, carryOut };
}

export function succeededIn({ workspaces }: EncryptionResult): string[] {
  return workspaces.filter(({ status }) => status === 'migrated').map(({ path }) => path);
}
