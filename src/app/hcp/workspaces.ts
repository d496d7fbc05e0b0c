// The HCP workspaces behind an estate's deployments. It asks the API with GETs alone, and runs no engine.
import pMap from 'p-map';
import { backendType } from '../../core/backends.js';
import { groupBy, groupsOf, memoize, uniqueBy } from '../../core/collections.js';
import { backendKeyOf, DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { LOCAL_REGISTRY } from '../../core/addresses.js';
import { setting } from '../../core/environment.js';
import { Refusal } from '../../core/errors.js';
import { absent, found, unknown, valueOf, type Fact } from '../../core/fact.js';
import type { HcpAddress, HcpSettings, HostedDeployment } from '../../core/hcp.js';
import { childOf, joinPath } from '../../core/paths.js';
import type { Progress } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { askGit } from '../../engine/git-checkout.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import type { Workspace } from '../../estate/workspace.js';
import { repositoryAt } from '../../forge/origin.js';
import { tokenVariableOf } from '../../hcp/api.js';
import { HcpClient } from '../../hcp/client.js';
import { openNetwork, type Network } from '../../registry/network.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { asRunBy } from './run-inputs.js';
import { hostOf, selectorOf, type Selector } from './selector.js';

const CONCURRENT_WORKSPACES = 4;

/** A state that a block or a VCS link leads to. */
interface MatchedState {
  readonly cliWorkspace: string;
  readonly settings: Fact<HcpSettings>;
}

/** One backend configuration of a workspace. Without a block it has neither selector nor matches. */
interface HostedBackend {
  readonly key: string;
  readonly workspace: Workspace;
  readonly selector: Selector | undefined;
  readonly matches: Fact<MatchedState[]> | undefined;
}

type Organization = Pick<Selector, 'host' | 'organization' | 'token'>;

const knownDeployments = memoize(({ estate, settings }: OpenedEstate) =>
  groupBy(deploymentsOf(estate, settings), ({ workspace }) => workspace),
);

/** The organizations that the estate's blocks and the environment name. */
const organizationsOf = memoize((opened: OpenedEstate): readonly Organization[] => {
  const {
    estate,
    invocation: { env },
  } = opened;
  const blocks = estate.workspaces
    .filter(({ backend }) => backendType(backend).hosted)
    .flatMap((workspace) =>
      (knownDeployments(opened).get(workspace.path) ?? []).flatMap(
        (deployment) => valueOf(selectorOf(estate, workspace, deployment, env)) ?? [],
      ),
    );
  const [host, organization] = [hostOf(setting(env, 'TF_CLOUD_HOSTNAME')), setting(env, 'TF_CLOUD_ORGANIZATION')];
  return [...blocks, ...(host && organization ? [{ host, organization }] : [])];
});

/** What `localterraform.com` stands for, if that is the same in all of the estate. */
export function soleHostOf(opened: OpenedEstate): string | undefined {
  const hosts = new Set(organizationsOf(opened).map(({ host }) => host));
  return hosts.size === 1 ? [...hosts][0] : undefined;
}

/** Lends the HCP side of an estate. Its connections close when `use` ends. */
export async function withHcp<T>(
  opened: OpenedEstate,
  progress: Progress,
  use: (hcp: HcpEstate) => Promise<T>,
): Promise<T> {
  const { snapshot, invocation, settings } = opened;
  const network = await openNetwork({
    root: snapshot.root,
    env: invocation.env,
    offline: settings.offline,
    progress,
    ownHost: soleHostOf(opened),
  });
  try {
    return await use(new HcpEstate(opened, network));
  } finally {
    await network.close();
  }
}

export class HcpEstate {
  private readonly clients = new Map<string, HcpClient>();

  constructor(
    private readonly opened: OpenedEstate,
    readonly network: Network,
  ) {}

  /** The hosted deployments of some workspaces, by default the selected ones, in the order of their paths. */
  async deployments(paths?: readonly string[]): Promise<HostedDeployment[]> {
    const { estate, settings } = this.opened;
    const chosen = paths ? Set.prototype.has.bind(new Set(paths)) : selectionOf(settings);
    const workspaces = estate.workspaces.filter((each) => chosen(each.path) && this.mayBeHosted(each));
    if (workspaces.every(({ backend }) => backend === undefined) && organizationsOf(this.opened).length === 0)
      return [];
    const listings = new Map<string, string[]>();
    const backends = workspaces.flatMap((workspace) =>
      groupsOf(knownDeployments(this.opened).get(workspace.path) ?? [], backendKeyOf).map((group) => ({
        workspace,
        group,
      })),
    );
    const resolve = async ({ workspace, group }: (typeof backends)[number]): Promise<HostedBackend> => {
      const key = backendKeyOf(group[0]);
      const selector = workspace.backend === undefined ? undefined : this.selectorOf(workspace, group[0]);
      const matches = selector?.kind === 'found' ? await this.matchesOf(selector.value, group) : selector;
      const names = matches?.kind === 'found' ? matches.value.map(({ cliWorkspace }) => cliWorkspace) : [];
      if (names.length > 0) listings.set(key, names);
      return { key, workspace, selector: selector && valueOf(selector), matches };
    };
    const resolved = await pMap(backends, resolve, { concurrency: CONCURRENT_WORKSPACES });
    const paired = groupBy(deploymentsOf(estate, settings, listings), backendKeyOf);

    let done = 0;
    const describe = async (workspace: Workspace): Promise<HostedDeployment[]> => {
      const own = resolved.filter((each) => each.workspace === workspace);
      const byBlock = own.flatMap(({ key, selector, matches }) =>
        matches
          ? (paired.get(key) ?? []).map((each) => this.hosted(each, selector, settingsFor(each, selector, matches)))
          : [],
      );
      const all = uniqueBy(await Promise.all(byBlock), ({ deployment, hcp }) =>
        hcp.kind === 'found' ? JSON.stringify([hcp.value.id, deployment.varFiles]) : deployment,
      );
      // While a block's own states are not known, any linked workspace may be one of them.
      const linked = all.some(({ hcp }) => hcp.kind === 'unknown') ? found([]) : await this.linkedTo(workspace);
      const [first] = knownDeployments(this.opened).get(workspace.path) ?? [];
      if (first && all.length === 0 && linked.kind !== 'found')
        all.push({ deployment: first, selectedBy: 'vcs', hcp: linked });
      for (const each of valueOf(linked) ?? []) {
        if (!first || all.some(({ hcp }) => valueOf(hcp)?.id === each.id)) continue;
        const bare = { backendConfig: [], varFiles: [], variables: [], openVariables: undefined, doubt: undefined };
        const deployment = { ...first, ...bare, cliWorkspace: each.name, origin: 'engine' };
        all.push({ ...(await this.hosted(deployment, undefined, found(each))), selectedBy: 'vcs' });
      }
      if (all.length > 0)
        this.network.progress({ message: 'Reading HCP workspaces', done: ++done, total: workspaces.length });
      return all;
    };
    return (await pMap(workspaces, describe, { concurrency: CONCURRENT_WORKSPACES })).flat();
  }

  /** The client that found a workspace of `deployments`, with the same token. */
  clientFor({ host, organization }: Omit<HcpAddress, 'name'>): HcpClient {
    const client = this.clients.get(`${host}/${organization}`);
    if (!client) throw new Refusal(`No workspace of ${organization} on ${host} has been read in this run.`);
    return client;
  }

  /** For any organization, such as one that no block names any more. It takes a block's token, or else the CLI's. */
  async connect({ host, organization, token }: Organization): Promise<Fact<HcpClient>> {
    const known = token === undefined ? this.clients.get(`${host}/${organization}`) : undefined;
    const client = known
      ? found(known)
      : await HcpClient.connect(this.network, host, token ?? this.blockTokenFor({ host, organization }));
    if (client.kind === 'found') this.clients.set(`${host}/${organization}`, client.value);
    return client;
  }

  /** The variables that give an engine what HCP's runs have: a token for their own host, under both its names. */
  async tokensFor(workspace: Organization): Promise<NodeJS.ProcessEnv> {
    const { credentials } = await this.network.authorized(workspace.host);
    const token = credentials?.authorization?.replace('Bearer ', '') ?? this.blockTokenFor(workspace);
    return { [tokenVariableOf(workspace.host)]: token, [tokenVariableOf(LOCAL_REGISTRY)]: token };
  }

  private blockTokenFor({ host, organization }: Organization): string | undefined {
    const same = organizationsOf(this.opened).filter(
      (each) => each.host === host && each.organization === organization,
    );
    return same.find(({ token }) => token)?.token;
  }

  private selectorOf(workspace: Workspace, deployment: Deployment): Fact<Selector> {
    return selectorOf(this.opened.estate, workspace, deployment, this.opened.invocation.env);
  }

  /** A directory with no backend and no state of its own may be run from a VCS link. */
  private mayBeHosted({ path, kind, backend }: Workspace): boolean {
    if (backend !== undefined) return backendType(backend).hosted === true;
    const states = ['terraform.tfstate', 'terraform.tfstate.d'];
    return kind === 'terraform' && !states.some((name) => this.opened.estate.tree.exists(childOf(path, name)));
  }

  private async matchesOf(selector: Selector, group: readonly Deployment[]): Promise<Fact<MatchedState[]>> {
    const { type, organization, name, prefix, tags, project } = selector;
    const connected = await this.connect(selector);
    if (connected.kind !== 'found') return connected;
    const client = connected.value;
    const named = [...new Set(group.map(({ cliWorkspace }) => cliWorkspace))];
    if (name !== undefined) {
      const settings = await client.settings(organization, name);
      return found(named.map((cliWorkspace) => ({ cliWorkspace, settings })));
    }
    if (prefix === undefined && tags === undefined) {
      const stated = named.filter((each) => each !== DEFAULT_CLI_WORKSPACE);
      const names = stated.length > 0 ? stated : [setting(this.opened.invocation.env, 'TF_WORKSPACE') ?? []].flat();
      if (type === 'remote') return unknown('its backend has neither a workspace name nor a prefix');
      if (names.length === 0) return unknown('its cloud block has neither a name nor tags; set TF_WORKSPACE');
      const read = async (each: string): Promise<MatchedState> => ({
        cliWorkspace: each,
        settings: await client.settings(organization, each),
      });
      return found(await Promise.all(names.map(read)));
    }
    const listed = await client.list(organization, tags);
    if (listed.kind !== 'found') return listed;
    const matches: MatchedState[] = [];
    for (const each of listed.value.filter((candidate) => candidate.name.startsWith(prefix ?? ''))) {
      const within = project === undefined ? undefined : await client.projectOf(each);
      if (within?.kind === 'unknown') return within;
      if (within?.kind !== 'found' || within.value === project)
        matches.push({ cliWorkspace: each.name.slice(prefix?.length ?? 0), settings: found(each) });
    }
    return found(matches);
  }

  private async hosted(
    deployment: Deployment,
    selector: Selector | undefined,
    settings: Fact<HcpSettings>,
  ): Promise<HostedDeployment> {
    const selectedBy = selector?.tags ? 'tags' : selector?.prefix === undefined ? 'name' : 'prefix';
    if (settings.kind !== 'found') return { deployment, selectedBy, hcp: settings };
    const client = (selector && valueOf(await this.connect(selector))) ?? this.clientFor(settings.value);
    const described = await client.describe(settings.value);
    const terraformWorkspace = terraformWorkspaceOf(settings.value, selector, deployment);
    const workspace = { ...described, terraformWorkspace };
    return {
      deployment: asRunBy(workspace, deployment, this.opened.invocation.env),
      selectedBy,
      hcp: found(workspace),
    };
  }

  /** The HCP workspaces whose VCS link and working directory name a directory, in the organizations that the estate names. */
  private async linkedTo({ path }: Workspace): Promise<Fact<HcpSettings[]>> {
    const { snapshot, invocation } = this.opened;
    const { env } = invocation;
    const byDirectory = await this.network.once('hcp links', async () => {
      const named = organizationsOf(this.opened);
      const git = async (...args: string[]): Promise<string | undefined> =>
        named.length === 0 ? undefined : valueOf(await askGit(snapshot.root, env, args))?.toString();
      const origin = repositoryAt((await git('config', '--get', 'remote.origin.url'))?.trim() ?? '');
      const prefix = (await git('rev-parse', '--show-prefix'))?.trim() ?? '';
      const linked: HcpSettings[] = [];
      let failure: string | undefined;
      for (const each of origin ? uniqueBy(named, (one) => `${one.host}/${one.organization}`) : []) {
        const listed = await valueOf(await this.connect(each))?.list(each.organization);
        if (listed && listed.kind !== 'found') failure ??= listed.reason;
        const isOurs = ({ vcs }: HcpSettings): boolean =>
          vcs !== undefined && origin?.toLowerCase().endsWith(`/${vcs.identifier.toLowerCase()}`) === true;
        linked.push(...((listed && valueOf(listed)) ?? []).filter(isOurs));
      }
      return { prefix, failure, linked: groupBy(linked, ({ workingDirectory }) => workingDirectory) };
    });
    const own = byDirectory.linked.get(joinPath('.', byDirectory.prefix, path)) ?? [];
    return own.length === 0 && byDirectory.failure !== undefined ? unknown(byDirectory.failure) : found(own);
  }
}

function settingsFor(
  { cliWorkspace }: Deployment,
  selector: Selector | undefined,
  matches: Fact<MatchedState[]>,
): Fact<HcpSettings> {
  if (matches.kind !== 'found') return matches;
  const match = matches.value.find((each) => each.cliWorkspace === cliWorkspace);
  if (match) return match.settings;
  const { organization = '', tags, prefix = '', project } = selector ?? {};
  const name = cliWorkspace === DEFAULT_CLI_WORKSPACE ? '' : ` ${prefix}${cliWorkspace}`;
  const wanted = tags ? `the tags ${listOf(tags)}` : `the prefix ${prefix}`;
  const within = project === undefined ? '' : ` in the project ${project}`;
  return absent(`${organization} has no workspace${name} with ${wanted}${within} that the token may read`);
}

/** A remote run has the full name, but `default` before Terraform 1.1. A local one has the CLI workspace. */
function terraformWorkspaceOf(
  { name, executionMode, terraformVersion = '' }: HcpSettings,
  selector: Selector | undefined,
  { cliWorkspace }: Deployment,
): string {
  if (executionMode !== 'local') return /^[~>= ]*(0|1\.0)\./.test(terraformVersion) ? DEFAULT_CLI_WORKSPACE : name;
  if (selector?.type !== 'remote') return name;
  return selector.name === undefined ? cliWorkspace : DEFAULT_CLI_WORKSPACE;
}
