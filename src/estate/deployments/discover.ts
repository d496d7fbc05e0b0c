// Pairs each workspace with its backend configurations, CLI workspaces and var files.
import { compareText, groupBy, sortedUnique, uniqueBy } from '../../core/collections.js';
import { backendKeyOf, DEFAULT_CLI_WORKSPACE, stateKeyOf, type Deployment, type Doubt } from '../../core/deployment.js';
import { childOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { CONFIG_FILE, type Settings } from '../../core/settings.js';
import {
  backendOf,
  isWrittenOut,
  missingKeys,
  problemInBackendFiles,
  settingsFrom,
  writtenSettings,
  type Backend,
} from '../backend.js';
import type { Estate } from '../estate.js';
import type { Workspace } from '../workspace.js';
import {
  argumentFilesIn,
  bareCandidate,
  DECLARE_DEPLOYMENT,
  withVarFileCandidates,
  type DeploymentCandidate,
} from './candidates.js';
import { statedCandidates } from './from-automation.js';

/** The CLI workspaces that engines have listed, by `backendKeyOf`. */
type Listings = ReadonlyMap<string, readonly string[]>;

const LOCAL_STATES = 'terraform.tfstate.d';

/** Every workspace has at least one deployment. Without `listings`, CLI workspaces that no file names are missing. */
export function deploymentsOf(
  estate: Estate,
  settings: Pick<Settings, 'deployments'>,
  listings: Listings = new Map(),
): Deployment[] {
  const stated = statedCandidates(estate, settings.deployments);
  return estate.workspaces.flatMap((workspace) => {
    const own = stated.get(workspace.path) ?? [];
    const sole = listings.size === 0 && soleDeployment(estate, workspace, own);
    if (sole) return sole;
    const candidates = withVarFileCandidates(estate, workspace, withBackends(estate, workspace, own), isDeclared(own));
    const groups = [...groupBy(candidates, backendKeyOf)].sort(([a], [b]) => compareText(a, b));
    const paired = groups.flatMap(([key, group]) => inCliWorkspaces(estate, workspace, group, listings.get(key)));
    return withUnnamedVarFiles(estate, workspace, paired);
  });
}

/** One deployment for each state, for work that does not depend on variables. */
export function distinctStates(deployments: readonly Deployment[]): Deployment[] {
  return uniqueBy(deployments, stateKeyOf);
}

function isDeclared(candidates: readonly DeploymentCandidate[]): boolean {
  return candidates.some(({ origin }) => origin === CONFIG_FILE);
}

/**
 * A shortcut for the usual workspace, with one state and no backend or var files. It keeps a scan of thousands fast.
 */
function soleDeployment(
  estate: Estate,
  workspace: Workspace,
  stated: readonly DeploymentCandidate[],
): Deployment | undefined {
  const { path } = workspace;
  if (stated.length > 1 || argumentFilesIn(estate).has(path)) return undefined;
  const backend = blockOf(estate, workspace);
  if (backend && (!isWrittenOut(backend) || missingKeys(backend.type, writtenSettings(backend)).length > 0))
    return undefined;
  if (estate.tree.entriesIn(path).includes(LOCAL_STATES)) return undefined;
  const candidate = stated[0] ?? bareCandidate(path, backend?.document.path ?? path);
  if (candidate.doubt || candidate.backendConfig.length > 0) return undefined;
  const { origin, cliWorkspace = DEFAULT_CLI_WORKSPACE, varFiles, variables, openVariables } = candidate;
  return { workspace: path, origin, cliWorkspace, backendConfig: [], varFiles, variables, openVariables };
}

/** A unit's backend comes from Terragrunt. */
function blockOf(estate: Estate, { path, kind, backend }: Workspace): Backend | undefined {
  return kind === 'terraform' && backend ? backendOf(estate.moduleAt(path, 'tofu')) : undefined;
}

/** Adds a candidate for each backend file that no script names, and marks those whose backend is still incomplete. */
function withBackends(
  estate: Estate,
  workspace: Workspace,
  stated: readonly DeploymentCandidate[],
): DeploymentCandidate[] {
  const { path } = workspace;
  const backend = blockOf(estate, workspace);
  const orBare = (candidates: readonly DeploymentCandidate[]): DeploymentCandidate[] =>
    candidates.length > 0 ? [...candidates] : [bareCandidate(path, backend?.document.path ?? path)];
  if (!backend || isDeclared(stated)) return orBare(stated);

  const inBlock = writtenSettings(backend);
  const lacking = (config: readonly string[]): string[] =>
    missingKeys(backend.type, inBlock, settingsFrom(estate.tree, path, backend.type, config));
  const named = new Set(stated.flatMap(({ backendConfig }) => backendConfig));
  // A file that is named like a backend file stays in the list when it is unreadable, so that it gets reported.
  const locatesState = (file: string): boolean =>
    settingsFrom(estate.tree, path, backend.type, [file]).size > 0 ||
    (/\.(tfbackend|hcl|tfvars)$/.test(file) && problemInBackendFiles(estate.tree, path, [file]) !== undefined);
  const files = (argumentFilesIn(estate).get(path)?.backendFiles ?? []).filter(
    (file) => !named.has(file) && locatesState(file),
  );
  const unnamed = files.map((file) => bareCandidate(path, childOf(path, file), [file]));

  const isComplete = lacking([]).length === 0 && inBlock.size > 0;
  const configured = [...stated, ...unnamed].filter(({ backendConfig }) => backendConfig.length > 0);
  const [only, ...others] = groupBy(configured, backendKeyOf).values();
  const candidates = (isComplete ? orBare(stated) : stated).flatMap((candidate) => {
    if (isComplete || !only || candidate.backendConfig.length > 0 || candidate.doubt?.about === 'backend')
      return [candidate];
    // This command relies on an init somewhere else. If there is just one backend configuration, it must be that one.
    return others.length === 0 ? [{ ...candidate, backendConfig: only[0]?.backendConfig ?? [] }] : [];
  });
  return orBare([...candidates, ...unnamed]).map((candidate) => {
    const missing = candidate.doubt?.about === 'backend' ? [] : lacking(candidate.backendConfig);
    if (missing.length === 0) return candidate;
    const fault = problemInBackendFiles(estate.tree, path, candidate.backendConfig);
    const cause =
      fault === undefined
        ? `no backend file or script supplies the rest. ${DECLARE_DEPLOYMENT}`
        : `its settings are not known. ${fault}. Correct or restore the file.`;
    const reason = `The ${backend.type} backend lacks ${listOf(missing)}, and ${cause}`;
    return { ...candidate, doubt: { about: 'backend', reason, candidates: [] } };
  });
}

type PairedDeployment = Deployment & Pick<DeploymentCandidate, 'namesVarFiles'>;

function inCliWorkspaces(
  { tree }: Estate,
  { path, backend = 'local' }: Workspace,
  group: readonly DeploymentCandidate[],
  listed: readonly string[] | undefined,
): PairedDeployment[] {
  // What other scripts say of this backend is then only a part of its states.
  const { origin, doubt: pastLimit } = group.find(({ isPastLimit }) => isPastLimit) ?? {};
  if (origin) return [{ ...bareCandidate(path, origin), cliWorkspace: DEFAULT_CLI_WORKSPACE, doubt: pastLimit }];
  const directory = childOf(path, LOCAL_STATES);
  const stored = backend === 'local' && tree.exists(directory) ? tree.entriesIn(directory) : [];
  const onDisk = stored.filter((name) => !name.startsWith('.'));
  const named = group.flatMap(({ cliWorkspace, tentative }) => (tentative && listed ? [] : (cliWorkspace ?? [])));
  const hasDefault = onDisk.length > 0 ? tree.exists(childOf(path, 'terraform.tfstate')) : named.length < group.length;
  const names = sortedUnique([...named, ...(listed ?? [...onDisk, ...(hasDefault ? [DEFAULT_CLI_WORKSPACE] : [])])]);

  return names.flatMap((cliWorkspace) => {
    const fitting = group.filter((candidate) => (candidate.cliWorkspace ?? cliWorkspace) === cliWorkspace);
    const withVarFiles = fitting.filter(({ namesVarFiles }) => namesVarFiles);
    const exact = withVarFiles.filter((candidate) => candidate.cliWorkspace !== undefined);
    const unnamed = group.slice(0, 1).map(({ backendConfig, backendVariables, variables, doubt }) => ({
      ...bareCandidate(path, listed ? 'engine' : directory, [...backendConfig]),
      ...(backendVariables && { backendVariables, varFiles: backendVariables.files, variables }),
      doubt: doubt?.about === 'backend' ? doubt : undefined,
    }));
    const chosen = [exact, withVarFiles, fitting.slice(0, 1)].find((candidates) => candidates.length > 0) ?? unnamed;
    const deployments = chosen.map(({ tentative, ...candidate }) => ({ ...candidate, cliWorkspace }));
    const certain = deployments.filter(({ doubt }) => !doubt);
    return uniqueBy(certain.length > 0 ? certain : deployments, ({ varFiles }) => varFiles.join('\0'));
  });
}

/**
 * Pairs a workspace's only var file with its only state. With more of either, the user has to say which go together.
 */
function withUnnamedVarFiles(
  estate: Estate,
  { path, kind }: Workspace,
  paired: readonly PairedDeployment[],
): Deployment[] {
  const forBackend = new Set(
    paired.flatMap(({ backendConfig, backendVariables }) => [...backendConfig, ...(backendVariables?.files ?? [])]),
  );
  const loose = kind === 'terraform' ? (argumentFilesIn(estate).get(path)?.varFiles ?? []) : [];
  const candidates = loose.filter((file) => !forBackend.has(file));
  return paired.map(({ namesVarFiles, ...deployment }) => {
    if (namesVarFiles || deployment.doubt || candidates.length === 0) return deployment;
    if (candidates.length === 1 && paired.length === 1)
      return { ...deployment, varFiles: [...deployment.varFiles, ...candidates] };
    const reason = `No file says which of ${listOf(candidates)} this state is planned with. ${DECLARE_DEPLOYMENT}`;
    const doubt: Doubt = { about: 'variables', reason, candidates };
    return { ...deployment, doubt };
  });
}
