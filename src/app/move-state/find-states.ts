// Which states a move is about, and which engine runs each of them today.
import { UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { requireEngine } from '../../engine/programs.js';
import type { SessionRequest } from '../../engine/session.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { lockFileOf } from '../../estate/workspace.js';
import { engineOfLock, enginesOf } from '../../plan/engines.js';
import { chosenWave } from '../batch/estate-batch.js';
import { listDeployments, runsRemotely, withEngines } from '../deployments/engines.js';
import { orderOf, refuseWaveConflicts, scanEstate } from '../migration.js';
import { requestFor } from './places.js';
import type { MoveRun } from './run.js';

export async function chooseWave(run: MoveRun): Promise<void> {
  const { opened } = run.operation;
  if (run.options.wave === undefined) return;
  const order = orderOf(await scanEstate(opened));
  refuseWaveConflicts(order);
  const [wave, selected] = [chosenWave(order, run.options.wave, false), run.selects];
  run.selects = (path) => selected(path) && order.waves.get(path) === wave;
}

/** Every deployment of the estate. HCP is asked about all, since any may be a reader; backends only about the selected. */
export async function findStates(run: MoveRun): Promise<void> {
  const { opened, task } = run.operation;
  const { estate, settings } = opened;
  const reports = enginesOf(opened);
  for (const workspace of estate.workspaces) {
    // The other engine would not keep to the lock file.
    const locked = engineOfLock(valueOf(estate.tree.read(lockFileOf(workspace)))?.text);
    const engine = locked ?? reports.get(workspace.path)?.engine;
    run.engines.set(workspace.path, engine === 'terraform' ? 'terraform' : 'tofu');
  }
  const paths = estate.workspaces.map(({ path }) => path);
  const selected = estate.workspaces.filter(({ path }) => run.selects(path));
  if (selected.length === 0)
    throw new UsageError('No workspace is selected, so there is no state to move. "scan" lists the workspaces.');
  if (selected.some((each) => run.engineOf(each.path) === 'terraform' && !(run.options.tofuOnly && runsRemotely(each))))
    await requireEngine('terraform', opened.invocation, ' For workspaces on HCP, --tofu-only does without it.');

  await task('Finding states', async (progress) => {
    const hosted = await run.hcp.deployments(paths);
    for (const { deployment, hcp } of hosted) {
      const reason =
        hcp.kind !== 'found'
          ? `Its HCP workspace cannot be read: ${hcp.reason}.`
          : hcp.value.holdYourOwnKey &&
            `The state of ${hcp.value.name} is encrypted with the organization's own key (HYOK), so it cannot be downloaded. Move it by hand.`;
      if (reason && run.selects(deployment.workspace))
        run.excluded.set(deployment.workspace, { status: 'failed', reason });
    }
    const isHosted = new Set(hosted.map(({ deployment }) => deployment.workspace));
    const known = deploymentsOf(estate, settings).filter(({ workspace }) => !isHosted.has(workspace));
    const requests = new Map<string, SessionRequest>();
    for (const deployment of known) {
      if (run.selects(deployment.workspace) && !estate.unitAt(deployment.workspace))
        requests.set(deployment.workspace, await requestFor(run.before(deployment)));
    }
    const listed = await withEngines(opened, progress, (runner) =>
      listDeployments(opened, runner, [...requests.keys()], (path) => requests.get(path) ?? { engine: 'tofu' }),
    );
    const others = known.filter(({ workspace }) => !requests.has(workspace));
    run.deployments = [...hosted.map(({ deployment }) => deployment), ...listed, ...others];
  });
}
