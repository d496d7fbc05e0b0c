// `batch --save-waves` and the wizard: propose waves for the workspaces that have none, and write them down.
import { groupBy } from '../../core/collections.js';
import type { DeclaredWave } from '../../core/settings.js';
import { codeOwnersOf } from '../../estate/code-owners.js';
import { mergeResults } from '../../plan/merge.js';
import type { Plan } from '../../plan/plan.js';
import { inEstate, resultOf, type Result } from '../../plan/result.js';
import { constraintsOf } from '../../plan/wave-constraints.js';
import { proposeWaves } from '../../plan/wave-proposal.js';
import { inventoryOf } from '../deployments/inventory.js';
import { describePlan, orderOf, refuseWaveConflicts, scanEstate } from '../migration.js';
import { estateNameOf, openEstate, selectionOf, type Invocation } from '../open-estate.js';
import type { PlanWithResult } from '../prepare-migration.js';
import type { Choices } from '../settings.js';
import { changesToSave, saveChoices } from '../wizard/save-choices.js';

/** All the tables that the file would have, and a result that shows them. */
export function proposalFor(plan: Plan): { waves: DeclaredWave[]; result: Result } {
  const { estate, settings } = plan;
  const { deployments, dependencies } = inventoryOf(estate, settings);
  const deployed = groupBy(deployments, ({ workspace }) => workspace);
  const projects = groupBy(estate.atlantisProjects, ({ directory }) => directory);
  const waves = proposeWaves({
    saved: settings.waves,
    workspaces: estate.workspaces.map(({ path }) => path),
    selects: selectionOf(settings),
    constraints: constraintsOf(plan),
    dependencies: dependencies.filter(({ resolved }) => resolved),
    namesOf: (path) => [
      ...(projects.get(path) ?? []).flatMap(({ name }) => name ?? []),
      ...(deployed.get(path) ?? []).flatMap(({ cliWorkspace, varFiles = [] }) => [cliWorkspace, ...varFiles]),
    ],
    ownersOf: codeOwnersOf(estate.tree),
    size: settings.waveSize,
  });
  const proposed = { ...plan, settings: { ...settings, waves } };
  const order = orderOf(proposed);
  refuseWaveConflicts(order);
  const savedWaves = waves.map(({ name, include }, at) => ({
    name,
    added: include.slice(settings.waves[at]?.include.length ?? 0),
    isNew: at >= settings.waves.length,
  }));
  return {
    waves,
    result: {
      ...describePlan('scan', { ...proposed, findings: [], versions: [], changes: [] }, order),
      command: 'batch',
      savedWaves,
    },
  };
}

/** With the edit of the configuration file as their only change. */
export function withConfigChanges({ plan, result }: PlanWithResult, choices: Choices): PlanWithResult {
  const changes = changesToSave(plan.overlay.base, choices).map((each) => ({ ...each, rules: [], workspaces: [] }));
  const saving = { ...plan, findings: [], changes };
  return { plan: saving, result: { ...result, changes: resultOf('batch', saving).changes } };
}

export async function saveWaves(invocations: readonly Invocation[], dryRun: boolean): Promise<Result> {
  // Every estate is checked before any is written.
  const proposals = [];
  const fleet = invocations.length > 1 ? await (await import('../fleet/fleet.js')).Fleet.read(invocations) : undefined;
  for (const invocation of fleet?.withWorkspaces(invocations) ?? invocations) {
    const opened = await openEstate(fleet?.inform(invocation, { assumesChanges: true }) ?? invocation);
    const plan = await scanEstate(opened);
    const { waves, result } = proposalFor(plan);
    const shown = { ...withConfigChanges({ plan, result }, { waves }).result, applied: !dryRun };
    const named = invocations.length > 1 ? inEstate(shown, estateNameOf(invocation)) : shown;
    proposals.push({ snapshot: opened.snapshot, waves, result: named });
  }
  if (!dryRun) for (const { snapshot, waves } of proposals) await saveChoices(snapshot, { waves });
  return mergeResults(proposals.map(({ result }) => result));
}
