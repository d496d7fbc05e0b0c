// The result of a move, as rehearsed or as done.
import { groupBy, sortedUnique } from '../../core/collections.js';
import { resultOf } from '../../plan/result.js';
import type { MoveResult, StateMoveResult } from '../../report/move-state.js';
import { deliveryInstructions } from '../encrypt/instructions.js';
import { backupKeyFile } from './backup.js';
import { isEncrypted } from './places.js';
import type { MovePlan } from './plan.js';
import { MOVE_STATE, moveRecordOf } from './records.js';
import { type MoveRun, movingWorkspacesOf } from './run.js';

export function resultOfMove(run: MoveRun, planned: MovePlan, isDone: boolean): MoveResult {
  const { plan, arrived, after } = planned;
  const { snapshot, invocation } = run.operation.opened;
  const moving = movingWorkspacesOf(planned);
  const moves = [...run.considered].map(([key, { identity, to }]): StateMoveResult => {
    const { workspace, from } = identity;
    const record = isDone && moving.has(workspace) ? moveRecordOf(snapshot.root, identity) : undefined;
    return {
      workspace,
      cliWorkspace: identity.to.cliWorkspace,
      backendConfig: [...identity.to.backendConfig],
      varFiles: [...identity.to.varFiles],
      engine: identity.to.engine,
      from: from.address,
      to: to.address,
      status: !moving.has(workspace) ? 'stays' : isDone ? 'moved' : 'due',
      serial: run.rehearsed.get(key)?.serial,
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
      ...run.excluded.get(each.path),
    })),
    deployments: run.deployments.flatMap((each) => run.verdicts.get(each)?.result ?? []),
    moves: [...groupBy(moves, ({ workspace }) => workspace)]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, own]) => own),
    notes: [
      ...run.notes,
      ...[...(isDone ? [] : run.unseen)].map(
        (type) =>
          `The destination was not looked at, since "init" would write to a ${type} backend. It is checked before each push.`,
      ),
      ...(hasOwnBackup
        ? [`The backups in .tofu-migrate/sealed are encrypted with the passphrase in ${backupKeyFile(invocation.env)}.`]
        : []),
    ],
    next: run.options.encrypts && isDone ? deliveryInstructions(after.estate, encrypted, 'finalize') : [],
  };
}
