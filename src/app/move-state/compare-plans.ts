// Which deployments a move must prove, and which workspaces stay when a proof fails.
import { nameOfDeployment, type Deployment } from '../../core/deployment.js';
import { nameOf } from '../../core/paths.js';
import { isConfigurationFile } from '../../estate/module.js';
import type { Plan } from '../../plan/plan.js';
import { editKeysOf } from '../prepare-migration.js';
import type { MovePlan } from './plan.js';
import { type MoveRun, moveKeyOf, movingWorkspacesOf } from './run.js';

/** Plans what moves, and the readers whose files change with it, with `planned`'s files. `real` is what will be written. */
export async function comparePlans(run: MoveRun, title: string, planned: MovePlan, real: Plan): Promise<void> {
  const moving = movingWorkspacesOf(planned);
  const producersOf = new Map<string, string[]>();
  for (const { file, rules, workspaces } of real.changes) {
    if (!isConfigurationFile(nameOf(file)) || !rules.some((rule) => rule.startsWith('move-'))) continue;
    for (const reader of real.estate.readersOf(file).filter((path) => !moving.has(path)))
      producersOf.set(reader, [...(producersOf.get(reader) ?? []), ...workspaces]);
  }
  const pairs = [
    // A plan of an empty state proves nothing.
    ...planned.moves
      .filter((move) => run.rehearsed.get(moveKeyOf(move))?.isEmpty === false)
      .map((move) => ({ deployment: move.deployment, after: run.destinationOf(planned, move) })),
    ...run.deployments
      .filter(({ workspace }) => producersOf.has(workspace))
      .map((deployment) => ({ deployment, after: run.after(planned, deployment) })),
  ];
  const keys = editKeysOf(planned.plan);
  const editsOf = ({ workspace }: Deployment): string => title + (keys.get(workspace) ?? '');
  const due = pairs.filter(({ deployment }) => run.verdicts.get(deployment)?.edits !== editsOf(deployment));
  await run.withRunner(title, (runner) =>
    runner.each(
      due,
      ({ deployment }) => nameOfDeployment(deployment),
      async ({ deployment, after }, open) => {
        const tofuOnly = run.options.tofuOnly === true && planned.migrated.has(deployment.workspace);
        const result = await run.prover.compare(open, run.before(deployment), after, tofuOnly);
        run.verdicts.set(deployment, { edits: editsOf(deployment), result });
      },
    ),
  );
  for (const { deployment } of pairs) {
    const { workspace } = deployment;
    const verdict = run.verdicts.get(deployment)?.result.result;
    if (verdict === 'identical') continue;
    const outcome = verdict === 'different' ? 'differs after the move' : 'could not be compared';
    if (moving.has(workspace)) run.exclude(workspace, `Its plan ${outcome}.`);
    else if (verdict === 'different' || !run.options.unverifiedReaders) {
      const way = verdict === 'different' ? '' : ' To go on without that proof, pass --unverified-readers.';
      const producers = producersOf.get(workspace) ?? [];
      for (const path of producers.length > 0 ? producers : moving)
        run.exclude(path, `The plan of ${workspace}, whose files change with it, ${outcome}.${way}`);
    }
  }
}
