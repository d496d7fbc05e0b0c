// Runs engines on an estate: the runner, each workspace's driver, and the deployments that the backends list.
import { availableParallelism } from 'node:os';
import { backendType } from '../../core/backends.js';
import { memoize, uniqueBy } from '../../core/collections.js';
import { backendKeyOf, DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { found, valueOf } from '../../core/fact.js';
import { childOf, directoryOf, leavesEstate, nameOf } from '../../core/paths.js';
import type { Progress } from '../../core/progress.js';
import { directDriver, type Driver } from '../../engine/driver.js';
import { ifApplied, pullOutline } from '../../engine/pulled-state.js';
import { withRunner, type EngineRunner } from '../../engine/runner.js';
import type { Session, SessionRequest } from '../../engine/session.js';
import { asksForCredentials, terragruntDriver } from '../../engine/terragrunt-driver.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import type { Estate } from '../../estate/estate.js';
import { moduleHomeOf } from '../../estate/installed-modules.js';
import { inDependencyOrder } from '../../estate/terragrunt/graph.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { cachedStatesOf } from '../../estate/terragrunt/working-directory.js';
import type { Workspace } from '../../estate/workspace.js';
import { attributeOf } from '../../hcl/query.js';
import { withReadOnlyHcp } from '../hcp/read-only.js';
import type { OpenedEstate } from '../open-estate.js';
import { hasIgnoredConfiguration } from './backend-only.js';

const DEFAULT_CONCURRENCY = 4;
const DEFAULT_TIMEOUT_SECONDS = 30 * 60;

/** Any unit may be the dependency of another, so one that keeps its cache elsewhere decides for all. */
const cachesOutside = memoize((estate: Estate): boolean =>
  estate.workspaces.some(
    ({ path, dependsOn = [] }) =>
      dependsOn.some(leavesEstate) ||
      estate.unitAt(path)?.documents.some(({ body }) => attributeOf(body, 'download_dir')),
  ),
);

/** Whether Terragrunt gives a unit's engine credentials or variables. */
export function getsEnvironmentFromTerragrunt({ documents }: Unit, env: NodeJS.ProcessEnv): boolean {
  return documents.some(({ text }) => /\b(iam_role|env_vars)\b/.test(text)) || asksForCredentials(env);
}

function driverFor({ estate }: OpenedEstate, workspace: string): Driver {
  const unit = estate.unitAt(workspace);
  if (!unit) return directDriver;
  return terragruntDriver({
    fileName: nameOf(unit.file),
    includes: unit.includes,
    stack: unit.stack && directoryOf(unit.stack),
    subdirectory: (unit.source && valueOf(unit.source.value))?.subdirectory ?? '',
    hasDependencies: [...unit.reads.values()].some((file) => /\bdependency\b/.test(file?.text ?? '')),
    suppliesEnvironment: getsEnvironmentFromTerragrunt(unit, {}),
    cachesOutside: cachesOutside(estate),
    stateInCache: cachedStatesOf(estate.tree, unit)[0],
  });
}

/** Lends a runner for an estate, set up from its flags and configuration. */
export function withEngines<T>(
  opened: OpenedEstate,
  progress: Progress,
  use: (runner: EngineRunner) => Promise<T>,
): Promise<T> {
  const { invocation, settings, snapshot } = opened;
  return withRunner(
    {
      root: snapshot.root,
      moduleHomeOf: (workspace) => moduleHomeOf(opened.estate, workspace),
      programs: invocation.programs,
      env: invocation.env,
      concurrency: settings.concurrency ?? Math.min(DEFAULT_CONCURRENCY, availableParallelism()),
      timeoutSeconds: settings.timeout ?? DEFAULT_TIMEOUT_SECONDS,
      progress,
      driverFor: (workspace) => driverFor(opened, workspace),
    },
    (runner) => withReadOnlyHcp(opened, runner, use),
  );
}

export function runsRemotely({ backend }: Workspace): boolean {
  return backendType(backend).hosted === true;
}

/**
 * The deployments of some workspaces, with the CLI workspaces that their backends list. If a backend cannot be listed,
 * its deployments get the reason as their `doubt`, so that the list is not taken for complete. `obstacles` gives such a
 * reason for workspaces whose backend is not to be asked.
 */
export async function listDeployments(
  { estate, settings }: OpenedEstate,
  runner: EngineRunner,
  workspaces: readonly string[],
  request: SessionRequest | ((workspace: string) => SessionRequest),
  obstacles: ReadonlyMap<string, string> = new Map(),
  onListed?: (session: Session) => Promise<void>,
): Promise<Deployment[]> {
  const chosen = new Set(workspaces);
  const needsAsking = (workspace: Workspace): boolean =>
    workspace.kind !== 'terraform' ||
    workspace.backend !== undefined ||
    hasIgnoredConfiguration(estate.tree, workspace.path) ||
    estate.tree.exists(childOf(workspace.path, 'terraform.tfstate.d'));
  const asked = new Set(
    estate.workspaces
      .filter((each) => chosen.has(each.path) && needsAsking(each) && !runsRemotely(each))
      .map(({ path }) => path),
  );
  const known = deploymentsOf(estate, settings).filter(
    ({ workspace }) => asked.has(workspace) && !obstacles.has(workspace),
  );
  const backends = uniqueBy(known, backendKeyOf);

  const listings = new Map<string, readonly string[]>();
  const failures = new Map<string, string>();
  await runner.each(
    backends,
    ({ workspace }) => `Listing the states of ${workspace}`,
    async (deployment, open) => {
      const inDefault = { ...deployment, cliWorkspace: DEFAULT_CLI_WORKSPACE };
      const own = typeof request === 'function' ? request(deployment.workspace) : request;
      const listing = { ...own, live: false, backendOnly: true, listsCliWorkspaces: true };
      const listed = await open(inDefault, listing, async (session) => {
        // Every backend lists `default`, even where people only ever use the others.
        const others = session.cliWorkspaces.filter((name) => name !== DEFAULT_CLI_WORKSPACE);
        const unused = others.length > 0 && ifApplied(await pullOutline(session)).kind === 'absent';
        await onListed?.(session);
        return found(unused ? others : session.cliWorkspaces);
      });
      if (listed.kind === 'found') listings.set(backendKeyOf(deployment), listed.value);
      else failures.set(backendKeyOf(deployment), listed.reason);
    },
  );
  const all = deploymentsOf(estate, settings, listings);
  return inDependencyOrder(all, estate.workspaces, ({ workspace }) => workspace)
    .filter(({ workspace }) => chosen.has(workspace))
    .map((deployment) => {
      const reason = obstacles.get(deployment.workspace) ?? failures.get(backendKeyOf(deployment));
      return reason === undefined ? deployment : { ...deployment, doubt: { about: 'backend', reason, candidates: [] } };
    });
}
