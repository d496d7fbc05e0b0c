// Finds a recorded move's places again, and unlocks the sources that the files still point at.
import { shownBackendConfig, type Deployment } from '../../core/deployment.js';
import { maskSecrets } from '../../core/secrets.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateLocationsOf } from '../../estate/deployments/graph.js';
import { withEngines } from '../deployments/engines.js';
import { reopen, type EncryptOperation } from '../encrypt/operation.js';
import { HcpEstate } from '../hcp/workspaces.js';
import type { OpenedEstate } from '../open-estate.js';
import { nameOfAddress, typeOf, type StatePlace } from './places.js';
import { strandedLocks, updateRecord, type MoveRecord, type RecordedPlace } from './records.js';
import { sourceOf } from './source.js';

export function recordedPlace({ address, engine, deployment }: StatePlace): RecordedPlace {
  const { cliWorkspace, varFiles, hcp } = deployment;
  const hosted = hcp && { host: hcp.host, organization: hcp.organization, name: hcp.name };
  return { address, engine, cliWorkspace, backendConfig: shownBackendConfig(deployment), varFiles, hcp: hosted };
}

/** A record holds no secret setting, so the estate's own deployment is taken where there is one. */
export function placeFromRecord(
  operation: EncryptOperation,
  files: StatePlace['files'],
  workspace: string,
  { address, engine, cliWorkspace, backendConfig, varFiles }: RecordedPlace,
): StatePlace {
  const { estate, settings } = operation.opened;
  const alike = deploymentsOf(estate, settings).filter(
    (each) => each.workspace === workspace && shownBackendConfig(each).join() === backendConfig.join(),
  );
  const bare: Deployment = { workspace, cliWorkspace, backendConfig, varFiles, variables: [], origin: 'engine' };
  const known = alike.find((each) => each.varFiles.join() === varFiles.join()) ?? bare;
  return { operation, files, address, engine, deployment: { ...known, cliWorkspace } };
}

function pointsAtDestination({ estate, settings }: OpenedEstate, { workspace, from, to }: MoveRecord): boolean {
  if (typeOf(from) !== typeOf(to))
    return estate.workspaces.find(({ path }) => path === workspace)?.backend === typeOf(to);
  const own = deploymentsOf(estate, settings).filter((each) => each.workspace === workspace);
  // CLI workspaces that only the backend lists are not among these.
  const inBoth = own.flatMap((each) => [from, to].map(({ cliWorkspace }) => ({ ...each, cliWorkspace })));
  const addresses = stateLocationsOf(estate, inBoth).map(({ address }) => nameOfAddress(address));
  return addresses.includes(to.address) && !addresses.includes(from.address);
}

export interface Unlocked {
  readonly unlocked: readonly string[];
  /** A sentence for each source that is still locked. */
  readonly failures: readonly string[];
}

/** Removes our locks from the states that have not moved after all: they failed, a run was killed, or they were rolled back. */
export async function unlockStranded(earlier: EncryptOperation): Promise<Unlocked> {
  const { root } = earlier.opened.snapshot;
  const records = strandedLocks(root);
  const [unlocked, failures]: [string[], string[]] = [[], []];
  if (records.length === 0) return { unlocked, failures };
  const operation = await reopen(earlier);
  const { opened, network, task } = operation;
  const hcp = new HcpEstate(opened, network);
  await task('Unlocking', (progress) =>
    withEngines(opened, progress, (runner) =>
      runner.each(
        records,
        ({ from }) => from.address,
        async (record, open) => {
          const { workspace, from } = record;
          // Someone else has finished the move, and their files were merged.
          if (pointsAtDestination(opened, record)) {
            updateRecord(root, record, { lock: undefined, lockedElsewhere: undefined });
            return;
          }
          if (record.lockedElsewhere) {
            updateRecord(root, record, { lock: undefined, lockedElsewhere: undefined });
            failures.push(
              `${from.address} stays locked, since a move in another checkout locked it. If that move was merged, take its changes. If it was given up, unlock the workspace in HCP.`,
            );
            return;
          }
          const outcome = await sourceOf(hcp, placeFromRecord(operation, new Map(), workspace, from), record).unlock(
            open,
          );
          if (outcome.kind === 'found') unlocked.push(...(outcome.value ? [from.address] : []));
          else
            failures.push(
              maskSecrets(`${from.address} is still locked; run this again to unlock it. ${outcome.reason}`),
            );
        },
      ),
    ),
  );
  return { unlocked: unlocked.sort(), failures: failures.sort() };
}
