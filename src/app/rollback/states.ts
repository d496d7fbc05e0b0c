// `rollback --state`: gives states Terraform's provider addresses again.
// It runs tofu, because Terraform would silently leave out the resources that it cannot read.
import fs from 'node:fs';
import { join } from 'node:path';
import { ownDirectory, syncDirectory, writePrivate } from '../../apply/disk.js';
import { nameOfDeployment, stateKeyOf, type Deployment } from '../../core/deployment.js';
import { messageOf } from '../../core/errors.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { sha256 } from '../../core/hash.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { pullState, type PulledState } from '../../engine/pulled-state.js';
import type { OpenSession } from '../../engine/runner.js';
import type { Session, SessionRequest } from '../../engine/session.js';
import { requireEngine } from '../../engine/programs.js';
import { distinctStates } from '../../estate/deployments/discover.js';
import { enginesOf } from '../../plan/engines.js';
import type { StateRollback } from '../../report/rollback.js';
import { encryptionFailureIn } from '../../state/ciphertext.js';
import {
  resourcesWithProviderInstances,
  restoreProviderAddresses,
  rewrittenProviders,
} from '../../state/terraform-addresses.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import { listDeployments, runsRemotely, withEngines } from '../deployments/engines.js';
import { deploymentResult, explanationOf } from '../deployments/inventory.js';
import type { OpenedEstate } from '../open-estate.js';
import { replan } from './replan.js';

export interface InspectedState {
  readonly deployment: Deployment;
  readonly report: StateRollback;
}

export const STATE_BACKUPS = 'state-rollbacks';

const ENCRYPTED =
  'The state is encrypted, and Terraform cannot read it. Run "tofu-migrate encrypt disable" first, or add --base with a commit from before the migration.';

const REMOTE =
  'Its state is kept by HCP Terraform or another remote service, which is not reached from here. If tofu has applied there, run "tofu state replace-provider" yourself; then roll back its files without --state.';

/** The sessions get no key, so an encrypted state fails to open and is refused. */
async function requestsFor(
  opened: OpenedEstate,
  workspaces: readonly string[],
): Promise<(workspace: string) => SessionRequest> {
  const { estate } = opened;
  // If a unit's files were rolled back already, tofu may fail their version constraint. It gets migrated files.
  const engines = enginesOf(opened);
  const back = new Set(workspaces.filter((path) => estate.unitAt(path) && engines.get(path)?.engine === 'terraform'));
  const moves = (path: string): boolean => back.has(path) || engines.get(path)?.engine !== 'terraform';
  const planned = back.size > 0 ? (await replan(opened, moves, {})).files : [];
  const migrated = new Map([...planned].map(([file, { after }]) => [file, after]));
  return (workspace) =>
    backendOnlyRequest(estate, workspace, { files: back.has(workspace) ? migrated : new Map(), encryption: false });
}

/** Pulls a state, and refuses one that Terraform would lose resources from. */
async function pullUsable(session: Session): Promise<Fact<PulledState>> {
  const state = await pullState(session);
  const lost = state.kind === 'found' ? resourcesWithProviderInstances(state.value) : [];
  if (lost.length === 0) return state;
  return unknown(
    `Terraform would silently drop ${listOf(lost)} from the state, because of provider for_each. Go back to one provider block for each alias, run "tofu apply", and try again.`,
  );
}

function reportOf(
  deployment: Deployment,
  fact: Fact<Pick<StateRollback, 'state' | 'providers' | 'backup'>>,
  failure: 'refused' | 'failed',
): StateRollback {
  const identity = { ...deploymentResult(deployment), reason: undefined };
  if (fact.kind === 'found') return { ...identity, ...fact.value };
  if (fact.kind === 'absent') return { ...identity, state: 'absent', providers: [] };
  const explanation = explanationOf(encryptionFailureIn(fact.reason) ? ENCRYPTED : fact.reason);
  return { ...identity, state: failure, providers: [], ...explanation };
}

/** Reads every state of these workspaces, and writes nothing. */
export async function inspectStates(
  opened: OpenedEstate,
  workspaces: readonly string[],
  progress: Progress,
): Promise<InspectedState[]> {
  await requireEngine('tofu', opened.invocation);
  const requestFor = await requestsFor(opened, workspaces);
  const remote = new Map(opened.estate.workspaces.filter(runsRemotely).map(({ path }) => [path, REMOTE]));
  return withEngines(opened, progress, async (runner) => {
    const states = distinctStates(await listDeployments(opened, runner, workspaces, requestFor, remote));
    return runner.each(
      states,
      (deployment) => `Reading the state of ${nameOfDeployment(deployment)}`,
      async (deployment, open) => {
        const pulled = await open(deployment, requestFor(deployment.workspace), pullUsable);
        if (pulled.kind !== 'found') return { deployment, report: reportOf(deployment, pulled, 'refused') };
        const providers = rewrittenProviders(pulled.value);
        const state = providers.length > 0 ? 'due' : 'unchanged';
        return { deployment, report: reportOf(deployment, found({ state, providers }), 'refused') };
      },
    );
  });
}

/** A local state is copied as it is, since pulling one stamps it and drops fields. Gives the backup's path in the estate. */
function backUp(root: string, folder: string, { deployment, localStateFile }: Session, state: PulledState): string {
  const label = `${deployment.workspace}-${deployment.cliWorkspace}`.replace(/[^\w-]+/g, '_').slice(-100);
  const name = `${label}-${sha256(Buffer.from(stateKeyOf(deployment))).slice(0, 8)}.tfstate`;
  const bytes = localStateFile === undefined ? Buffer.concat(state.chunks) : fs.readFileSync(localStateFile);
  const directory = ownDirectory(root, STATE_BACKUPS, folder);
  writePrivate(join(directory, name), bytes);
  syncDirectory(directory);
  if (!fs.readFileSync(join(directory, name)).equals(bytes)) throw new Error('it reads back differently');
  return `${OWN_DIRECTORY}/${STATE_BACKUPS}/${folder}/${name}`;
}

const anyObject = lazySchema((z) => z.object({}));

/**
 * The engine empties a local state before it writes it, so a full disk can leave it truncated. This restores it from the
 * backup, and gives the reason if it cannot.
 */
function restoreIfTruncated(stateFile: string, backup: string): string | undefined {
  try {
    // In place, which keeps its mode and its owner.
    if (!parseJsonAs(anyObject(), fs.readFileSync(stateFile)))
      fs.writeFileSync(stateFile, fs.readFileSync(backup), { flush: true });
    return undefined;
  } catch (error) {
    return `${stateFile} may be truncated, and could not be restored (${messageOf(error)}). Copy ${backup} over it.`;
  }
}

async function restoreOne(
  root: string,
  folder: string,
  deployment: Deployment,
  request: SessionRequest,
  open: OpenSession,
): Promise<StateRollback> {
  let backup: string | undefined;
  const outcome = await open(deployment, { ...request, live: true }, async (session) => {
    const state = await pullUsable(session);
    if (state.kind !== 'found') return unknown(state.reason);
    try {
      backup = backUp(root, folder, session, state.value);
    } catch (error) {
      return unknown(`The state was left alone, because its backup failed: ${messageOf(error)}.`);
    }
    const restored = await restoreProviderAddresses(session, state.value);
    const { localStateFile } = session;
    if (restored.kind !== 'found' && localStateFile !== undefined) {
      const lost = restoreIfTruncated(localStateFile, join(root, backup));
      if (lost !== undefined) return unknown(lost);
    }
    return restored.kind === 'found'
      ? found({ state: 'restored' as const, providers: rewrittenProviders(state.value) })
      : restored;
  });
  return { ...reportOf(deployment, outcome, 'failed'), backup };
}

/** Backs up and rewrites the states that are due. Each succeeds or fails alone, and doing it again is safe. */
export async function restoreStates(
  opened: OpenedEstate,
  states: readonly InspectedState[],
  progress: Progress,
): Promise<StateRollback[]> {
  const folder = new Date().toISOString().replace(/[-:.]/g, '');
  const requestFor = await requestsFor(
    opened,
    states.map(({ deployment }) => deployment.workspace),
  );
  return withEngines(opened, progress, (runner) =>
    runner.each(
      states,
      ({ deployment }) => `Restoring the state of ${nameOfDeployment(deployment)}`,
      async ({ deployment, report }, open) =>
        report.state === 'due'
          ? restoreOne(opened.snapshot.root, folder, deployment, requestFor(deployment.workspace), open)
          : report,
    ),
  );
}
