// Where each state goes, and how its workspace is run afterwards: CLI workspace, backend file and var file.
import { backendType, type StateAddress } from '../../core/backends.js';
import { groupBy, groupsOf, uniqueBy } from '../../core/collections.js';
import {
  backendKeyOf,
  DEFAULT_CLI_WORKSPACE,
  nameOfState,
  stateKeyOf,
  type Deployment,
} from '../../core/deployment.js';
import { UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { nameOfHcpWorkspace, variablesInRuns, type HcpWorkspace } from '../../core/hcp.js';
import { isWithin, joinPath, nameOf } from '../../core/paths.js';
import { describeAddress, isKnown, stateAddress } from '../../estate/backend.js';
import { statedCandidates } from '../../estate/deployments/from-automation.js';
import { stateLocationsOf, type StateLocation } from '../../estate/deployments/graph.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { evaluate } from '../../hcl/evaluate.js';
import { isBlock, type NewItem } from '../../hcl/print.js';
import { asData, attempt } from '../../hcl/value.js';
import { filled, locationIn, namesWorkspace, withPath, type Destination } from './destination.js';
import { CONSTANTS, exportedVariables, varFileFor } from './variables.js';

export interface EstateState {
  readonly deployment: Deployment;
  /** Where HCP Terraform stores the state. */
  readonly hcp?: HcpWorkspace | undefined;
}

export interface StateMove extends EstateState {
  /** What `{workspace}` stands for. */
  readonly name: string;
  readonly from: StateAddress;
  readonly after: Deployment;
  readonly address: StateAddress;
  /** All settings of its new backend. */
  readonly items: readonly NewItem[];
  /** The file that holds the settings which its workspace's block leaves out, relative to the workspace. */
  readonly backendFile: string | undefined;
  /** The file that its HCP variables go to, relative to the workspace. */
  readonly varFile: string | undefined;
}

/** The states of one directory share a backend block, so they move together. */
export interface WorkspaceMove {
  readonly path: string;
  readonly states: readonly StateMove[];
  /** Whether the setting at this place among a state's `items` goes in its backend file. */
  readonly inFile: readonly boolean[];
  /** Why it cannot move. */
  readonly obstacle: string | undefined;
}

export interface Layout {
  readonly destination: Destination;
  /** Every state of the estate, moving or not. */
  readonly states: readonly (EstateState & { readonly from: StateAddress })[];
  readonly moves: ReadonlyMap<string, WorkspaceMove>;
  /** The selected workspaces whose states are at the destination already. */
  readonly arrived: readonly string[];
}

interface LayoutInput {
  readonly estate: Estate;
  readonly destination: Destination;
  readonly states: readonly EstateState[];
  readonly selects: (path: string) => boolean;
  /** Whether a workspace's code uses `terraform.workspace`, or may. */
  readonly usesName: (path: string) => boolean;
}

type LocatedState = EstateState & { readonly from: StateAddress; readonly location: StateLocation };

export function layOut(input: LayoutInput): Layout {
  const { estate, destination, selects } = input;
  const locations = stateLocationsOf(
    estate,
    input.states.map(({ deployment }) => deployment),
  );
  const states = locations.map((location, at): LocatedState => {
    const hcp = input.states[at]?.hcp;
    const from = hcp ? ['remote', hcp.organization, hcp.name] : location.address;
    return { deployment: location.deployment, hcp, from, location };
  });
  const users = groupBy(
    uniqueBy(states, ({ deployment }) => backendKeyOf(deployment)).flatMap(({ deployment }) =>
      backendFilesOf(deployment).map((file) => estate.tree.realPath(joinPath(deployment.workspace, file))),
    ),
    (file) => file,
  );
  const moves = new Map<string, WorkspaceMove>();
  const arrived: string[] = [];
  for (const [path, own] of groupBy(states, ({ deployment }) => deployment.workspace)) {
    if (!selects(path)) continue;
    if (own.every((state) => isAtDestination(estate, destination, state))) arrived.push(path);
    else
      moves.set(
        path,
        moveOf(input, path, own, (file) => isWithin(path, file) && users.get(file)?.length === 1),
      );
  }
  const layout = { destination, states, moves, arrived };
  refuseCollisions(layout);
  return layout;
}

function backendFilesOf({ backendConfig }: Deployment): string[] {
  return backendConfig.filter((entry) => !entry.includes('='));
}

/** Whether a state of the estate lies where the HCP workspace of this name would go, as after an earlier wave. */
export function hasMovedEarlier({ destination: { type, items }, states }: Layout, name: string): boolean {
  return (
    items.some(namesWorkspace) &&
    states.some(({ deployment: { workspace, cliWorkspace }, from }) => {
      if (from[0] !== type || !isKnown(from)) return false;
      const wanted = stateAddress(type, locationIn(type, filled(items, name, workspace)), cliWorkspace, workspace);
      return wanted.join('\0') === from.join('\0');
    })
  );
}

/** Any name may stand for `{workspace}` here: once a state has left HCP, only its address tells what it was called. */
function isAtDestination(
  { tree }: Estate,
  { type, items }: Destination,
  { deployment, hcp, location }: LocatedState,
): boolean {
  const { workspace, cliWorkspace } = deployment;
  if (hcp || location.address[0] !== type || deployment.doubt?.about === 'backend') return false;
  const wanted = stateAddress(type, locationIn(type, filled(items, '\0', workspace)), cliWorkspace, workspace);
  const patternOf = (text: string): RegExp =>
    new RegExp(`^${text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll('\0', '[^/]+')}$`);
  const fits = (part: string | undefined, at: number): boolean =>
    part === location.address[at] || (part !== undefined && patternOf(part).test(location.address[at] ?? ''));
  const documents = backendFilesOf(deployment).map((file) => readDocument(tree, joinPath(workspace, file)));
  const written = [location.backend?.block, ...documents.filter(isParsed)].flatMap(
    (each) => each?.body.attributes ?? [],
  );
  const sameServer = (name: string): boolean => {
    const now = written.findLast((attribute) => attribute.name === name)?.value;
    const then = items.find((item) => !isBlock(item) && item.name === name);
    const data = now && attempt(() => asData(evaluate(now, CONSTANTS)));
    const sorted = (value: unknown): string =>
      JSON.stringify(value instanceof Object ? Object.entries(value).sort() : value);
    return sorted(data) === sorted(then && !isBlock(then) ? then.value : undefined);
  };
  const { serverArguments = [], location: keys } = backendType(type);
  return wanted.every(fits) && serverArguments.filter((name) => !(name in keys)).every(sameServer);
}

/** A name from outside, as part of a file's name. */
function fileSafe(name: string): string {
  return name.replace(/[^\w-]+/g, '-').replace(/^-+|-+$/g, '') || 'state';
}

/** HCP's name, or else the directory's, with what tells its backend configurations apart. */
function nameFor({ deployment, hcp }: EstateState, isOneOfSeveral: boolean): string {
  if (hcp) return hcp.name;
  const { workspace, backendConfig, backendVariables } = deployment;
  const directory = nameOf(withPath('{path}', workspace));
  const file = backendFilesOf(deployment).at(-1) ?? backendVariables?.files.at(-1);
  const [stem = ''] = nameOf(file ?? '').split('.');
  const inline = backendConfig.findLast((entry) => /^(key|prefix|path|schema_name|secret_suffix)=/.test(entry));
  const detail =
    file && /^backend$/i.test(stem) ? nameOf(joinPath(file, '..')) : stem || inline?.replace(/^\w+=|\.tfstate$/g, '');
  return isOneOfSeveral && detail ? `${directory}-${fileSafe(detail)}` : directory;
}

function moveOf(
  { estate, destination, usesName }: LayoutInput,
  path: string,
  own: readonly LocatedState[],
  isOwnFile: (file: string) => boolean,
): WorkspaceMove {
  const { type, items: template } = destination;
  const { tree } = estate;
  const isHosted = own.some(({ hcp }) => hcp);
  const backends = groupsOf(own, ({ deployment, hcp }) => hcp?.id ?? backendKeyOf(deployment));
  const isSeveral = backends.length > 1;
  const byName = template.some(namesWorkspace);
  // A file that pipelines already pass keeps its name, so that their lines go on working.
  const keptFileOf = (deployment: Deployment): string | undefined =>
    backendFilesOf(deployment).findLast((file) => isOwnFile(tree.realPath(joinPath(path, file))));
  const keepsFiles = !isHosted && own.every(({ deployment }) => keptFileOf(deployment) !== undefined);
  const hasFiles = keepsFiles || (isSeveral && byName);
  const inFile = template.map(
    (item) => hasFiles && (byName ? namesWorkspace(item) : !isBlock(item) && item.name in backendType(type).location),
  );
  const selected = new Set(
    statedCandidates(estate, [])
      .get(path)
      ?.map(({ cliWorkspace }) => cliWorkspace),
  );
  const exports = own.some(
    ({ hcp, deployment }) => hcp && exportedVariables(estate, deployment, hcp).written.length > 0,
  );

  const states = own.map(({ deployment, hcp, from }): StateMove => {
    const name = nameFor({ deployment, hcp }, isSeveral);
    let { cliWorkspace } = deployment;
    if (hcp && usesName(path)) cliWorkspace = hcp.terraformWorkspace;
    else if (hcp && isSeveral && !byName && cliWorkspace === DEFAULT_CLI_WORKSPACE) cliWorkspace = hcp.name;
    else if (hcp && (!isSeveral || byName) && !selected.has(cliWorkspace)) cliWorkspace = DEFAULT_CLI_WORKSPACE;
    // Files are named after the CLI workspace where there is one, so that a pipeline can build their names from it.
    const stem = `env/${fileSafe(hcp && cliWorkspace !== DEFAULT_CLI_WORKSPACE ? cliWorkspace : name)}`;
    const backendFile = keepsFiles ? keptFileOf(deployment) : hasFiles ? `${stem}.tfbackend` : undefined;
    const varFile = exports ? varFileFor(estate, deployment, hcp, isSeveral ? stem : undefined) : undefined;
    const passed = varFile === undefined || varFile.endsWith('.auto.tfvars') ? [] : [varFile];
    const beatsOthers = (hcp ? valueOf(variablesInRuns(hcp)) : undefined)?.some(({ priority }) => priority);
    const after: Deployment = {
      ...deployment,
      cliWorkspace,
      backendConfig: backendFile === undefined ? [] : [backendFile],
      varFiles: beatsOthers ? [...deployment.varFiles, ...passed] : [...passed, ...deployment.varFiles],
      backendVariables: undefined,
      hcp: undefined,
    };
    const items = filled(template, name, path);
    const address = stateAddress(type, locationIn(type, items), cliWorkspace, path);
    return { deployment, hcp, from, name, after, address, items, backendFile, varFile };
  });
  const taken = keepsFiles
    ? undefined
    : states.find(({ backendFile }) => backendFile !== undefined && tree.exists(joinPath(path, backendFile)));
  const obstacle =
    obstacleIn(estate, destination, states) ??
    (taken &&
      `${joinPath(path, taken.backendFile ?? '')} exists, and the new settings would go there. Rename that file.`);
  return { path, states, inFile, obstacle };
}

function obstacleIn(estate: Estate, { type }: Destination, states: readonly StateMove[]): string | undefined {
  for (const { deployment, hcp, from, after } of states) {
    if (estate.unitAt(deployment.workspace))
      return 'Terragrunt gives this unit its backend, from settings that other units may share. Change its remote_state or generate block by hand, and move the state with "terragrunt backend migrate".';
    if (!hcp && from[0] === 'remote')
      return 'Its workspace was not found in HCP Terraform, so its state cannot be read.';
    if (!hcp && deployment.doubt?.about === 'backend') return deployment.doubt.reason;
    if (backendType(type).hasNoWorkspaces && after.cliWorkspace !== DEFAULT_CLI_WORKSPACE)
      return `It needs the CLI workspace ${after.cliWorkspace}, and the ${type} backend has none. Choose another backend${hcp ? ', or put {workspace} in the address and stop using terraform.workspace' : ''}.`;
  }
  return undefined;
}

export function nameOfSource({ deployment, hcp }: EstateState): string {
  return hcp ? `${deployment.workspace} (${nameOfHcpWorkspace(hcp)})` : nameOfState(deployment);
}

function sourceKeyOf({ deployment, hcp }: EstateState): string {
  return hcp ? `${deployment.workspace}\0${hcp.id}` : stateKeyOf(deployment);
}

function refuseCollisions({ destination: { file, type, items }, states, moves }: Layout): void {
  const moving = uniqueBy(
    [...moves.values()].flatMap((move) => (move.obstacle === undefined ? move.states : [])),
    sourceKeyOf,
  );
  const used = groupBy(
    states.filter(({ from }) => isKnown(from) || backendType(from[0]).readsEnvironment),
    ({ from }) => JSON.stringify(from),
  );
  const argument = Object.keys(backendType(type).location).find((name) =>
    /key|prefix|path|schema|suffix|address/.test(name),
  );
  const lacking = ['{workspace}', '{path}'].filter((name) => !JSON.stringify(items).includes(name));
  const mend = `${lacking.length > 0 ? `Put ${lacking.join(' or ')} in` : 'Change'} ${argument ?? 'the address'}.`;
  for (const [first, second] of groupsOf(moving, ({ address }) => JSON.stringify(address))) {
    const place = describeAddress(first.address);
    if (second && isKnown(first.from) && JSON.stringify(first.from) === JSON.stringify(second.from))
      throw new UsageError(
        `${nameOfSource(first)} and ${nameOfSource(second)} share one state. Leave one directory out with --exclude, and give it the new backend by hand.`,
      );
    if (second)
      throw new UsageError(
        `${file}: ${nameOfSource(first)} and ${nameOfSource(second)} would both be stored at ${place}. ${mend}`,
      );
    const owner = used.get(JSON.stringify(first.address))?.find((state) => sourceKeyOf(state) !== sourceKeyOf(first));
    if (owner)
      throw new UsageError(
        `${file}: ${nameOfSource(first)} would be stored at ${place}, which is the state of ${nameOfSource(owner)}. ${mend}`,
      );
  }
}
