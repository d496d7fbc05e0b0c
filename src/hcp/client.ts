// What tofu-migrate asks of HCP Terraform. It reads, locks and unlocks; it has no call that creates or deletes.
import { compareText, groupsOf, remember, sortedUnique } from '../core/collections.js';
import { Refusal } from '../core/errors.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import {
  HASHICORP_HOST,
  nameOfHcpWorkspace,
  type HcpLock,
  type HcpModule,
  type HcpSettings,
  type HcpVariable,
  type HcpWorkspace,
} from '../core/hcp.js';
import { parseJsonAs } from '../core/json.js';
import { joinPath } from '../core/paths.js';
import type { Reply } from '../http/client.js';
import type { Network } from '../registry/network.js';
import { HcpApi, MAY_BE_FORBIDDEN, reasonOf, route } from './api.js';
import { replies, type ReplyOf } from './replies.js';

export interface HcpStateVersion {
  readonly id: string;
  readonly serial: number;
  /** The release that wrote it. */
  readonly terraformVersion: string | undefined;
}

export interface HcpState extends HcpStateVersion {
  readonly lineage: string;
  /** As it is stored. It holds secrets. */
  readonly bytes: Buffer;
}

type Identity = Pick<HcpSettings, 'id' | 'organization' | 'name'>;

/** The workspace was locked already. `lock` is undefined if it could not be read, or has gone since. */
export class HcpLockHeld extends Refusal {
  constructor(
    workspace: Identity,
    readonly lock: HcpLock | undefined,
  ) {
    super(
      `The HCP workspace ${nameOfHcpWorkspace(workspace)} is ${describeLock(lock)}. Wait for that work to end, or have its holder unlock it, and run again.`,
    );
  }
}

export function describeLock(lock: HcpLock | undefined): string {
  const holder = lock?.holder ? ` by the ${lock.holder.kind} ${lock.holder.id}` : '';
  return `locked${holder}${lock?.reason ? ` (${lock.reason})` : ''}`;
}

const HASHICORP_APP = /^(HCP Terraform|Terraform (Cloud|Enterprise))/;
const ENDED_RUN = /^(applied|discarded|errored|(force_)?canceled|planned_and_finished|assess(ing|ed))$/;
const UNFINISHED_RUNS = { 'filter[status_group]': 'non_final' };
const LOCK_HOLDERS = new Map<string, 'user' | 'team' | 'run'>([
  ['users', 'user'],
  ['teams', 'team'],
  ['runs', 'run'],
]);

function mapped<T, U>(fact: Fact<T>, change: (value: T) => U): Fact<U> {
  return fact.kind === 'found' ? found(change(fact.value)) : fact;
}

function holds(related: { data?: { id: string }[] | null | undefined } | null | undefined, id?: string): boolean {
  return related?.data?.some((each) => each.id === id) === true;
}

export class HcpClient {
  /** What several workspaces share is asked once. */
  private readonly shared = new Map<string, Promise<unknown>>();

  private constructor(readonly api: HcpApi) {}

  /** One for each host and token of a run. `token` is the block's. */
  static connect(network: Network, host: string, token?: string): Promise<Fact<HcpClient>> {
    return network.once(`hcp ${host} ${token ?? ''}`, async () =>
      mapped(await HcpApi.connect(network, host, token), (api) => new HcpClient(api)),
    );
  }

  /** Read afresh each time. Absent on a 404, which may also mean forbidden. */
  async settings(organization: string, name: string): Promise<Fact<HcpSettings>> {
    const path = route`organizations/${organization}/workspaces/${name}`;
    const reply = await this.api.one(`the workspace ${organization}/${name}`, path, replies().workspace);
    return mapped(reply, (each) => this.settingsFrom(organization, each));
  }

  /** Those that the token sees, by name. `tags` are all required. One with a value is written `key=value`. */
  list(organization: string, tags: readonly string[] = []): Promise<Fact<HcpSettings[]>> {
    return this.once(['workspaces', organization, ...tags], async () => {
      const names = tags.filter((tag) => !tag.includes('='));
      const pairs = tags
        .filter((tag) => tag.includes('='))
        .flatMap((tag, at) => {
          const [key = '', value = ''] = tag.split(/=(.*)/s);
          return Object.entries({ [`filter[tagged][${at}][key]`]: key, [`filter[tagged][${at}][value]`]: value });
        });
      const query = { ...(names.length > 0 && { 'search[tags]': names.join() }), ...Object.fromEntries(pairs) };
      const path = route`organizations/${organization}/workspaces`;
      const listed = await this.api.all(`the workspaces of ${organization}`, path, replies().workspace, query);
      return mapped(listed, (all) =>
        all.map((each) => this.settingsFrom(organization, each)).sort((a, b) => compareText(a.name, b.name)),
      );
    });
  }

  /** The name of a workspace's project. */
  async projectOf({ projectId: id, organization }: HcpSettings): Promise<Fact<string>> {
    if (id === undefined) return absent('the server has no projects');
    const reply = await this.once(['project', id], () =>
      this.api.one(`a project of ${organization}`, route`projects/${id}`, replies().named),
    );
    return reply.kind === 'found' ? found(reply.value.attributes.name) : unknown(reply.reason);
  }

  /** Everything else about a workspace. */
  describe(settings: HcpSettings): Promise<Omit<HcpWorkspace, 'terraformWorkspace'>> {
    return this.once(['workspace', settings.id], async () => {
      const [project, queuedRuns, variables, policies, runTasks, inboundTriggers, outboundTriggers, consumers] =
        await Promise.all([
          this.projectOf(settings),
          this.queuedRuns(settings),
          this.variables(settings),
          this.policies(settings),
          this.runTasks(settings),
          this.triggers(settings, 'inbound'),
          this.triggers(settings, 'outbound'),
          this.consumers(settings),
        ]);
      const details = { queuedRuns, variables, policies, runTasks, inboundTriggers, outboundTriggers, consumers };
      return { ...settings, project, ...details };
    });
  }

  /** Read afresh each time. */
  async queuedRuns(workspace: Identity): Promise<HcpWorkspace['queuedRuns']> {
    const path = route`workspaces/${workspace.id}/runs`;
    const runs = await this.api.all(partOf('runs', workspace), path, replies().run, UNFINISHED_RUNS);
    return mapped(runs, (all) =>
      all.flatMap(({ id, attributes: { status } }) => (ENDED_RUN.test(status) ? [] : { id, status })),
    );
  }

  /** Read afresh each time. Absent on a 404: there is no state yet, or the token may not read it. */
  async stateVersion(workspace: Identity): Promise<Fact<HcpStateVersion>> {
    return mapped(await this.currentVersion(workspace), versionFrom);
  }

  /** Downloads the current state. It works while the workspace is locked. Absent as for `stateVersion`. */
  async state(workspace: Identity): Promise<Fact<HcpState>> {
    const what = partOf('state', workspace);
    const version = await this.currentVersion(workspace);
    if (version.kind !== 'found') return version;
    const { attributes } = version.value;
    if (attributes['encrypted-state-download-url'])
      return unknown(`${what} is encrypted with the organization's own key (HYOK), so it cannot be read from here`);
    const address = attributes['hosted-state-download-url'];
    if (!address) return unknown(`${this.api.host} gave no address for ${what}; the token must be allowed to read it`);
    const bytes = await this.api.download(what, address);
    if (bytes.kind !== 'found') return bytes;
    const state = parseJsonAs(replies().state, bytes.value);
    if (!state) return unknown(`the download of ${what} is not a plain state; it may be encrypted, or cut short`);
    if (state.serial !== attributes.serial)
      return unknown(`the download of ${what} has serial ${state.serial}, but the API says ${attributes.serial}`);
    return found({ ...versionFrom(version.value), lineage: state.lineage, bytes: bytes.value });
  }

  /** The outputs of the current state, without their values. */
  async outputs(workspace: Identity): Promise<Fact<{ name: string; sensitive: boolean }[]>> {
    const path = route`workspaces/${workspace.id}/current-state-version-outputs`;
    const outputs = await this.api.all(partOf('outputs', workspace), path, replies().output);
    return mapped(outputs, (all) => all.map(({ attributes }) => attributes));
  }

  /** A module of the private registry, whose namespace is its organization. */
  module(organization: string, name: string, provider: string): Promise<Fact<HcpModule>> {
    return this.once(['module', organization, name, provider], async () => {
      const path = route`organizations/${organization}/registry-modules/private/${organization}/${name}/${provider}`;
      const reply = await this.api.one(`the module ${organization}/${name}/${provider}`, path, replies().module);
      return mapped(reply, ({ attributes: { 'vcs-repo': vcs, 'version-statuses': versions, ...address } }) => ({
        ...address,
        versions: (versions ?? []).filter(({ status = 'ok' }) => status === 'ok').map(({ version }) => version),
        repository: vcs
          ? {
              identifier: vcs.identifier,
              url: vcs['repository-http-url'],
              branch: vcs.branch,
              tagPrefix: vcs['tag-prefix'],
              directory: vcs['source-directory'],
            }
          : undefined,
      }));
    });
  }

  /** Throws `HcpLockHeld` if anyone holds the lock, this token included, and a Refusal for any other failure. */
  async lock(workspace: Identity, reason: string): Promise<void> {
    const reply = await this.act('lock', workspace, { reason });
    if (reply.status === 409) throw await this.lockHeld(workspace);
  }

  /** Does nothing if it is not locked. Throws `HcpLockHeld` for another's lock, which is never forced. */
  async unlock(workspace: Identity): Promise<void> {
    if ((await this.act('unlock', workspace, {})).status !== 409) return;
    const now = await this.settings(workspace.organization, workspace.name);
    if (now.kind !== 'found' || now.value.lock) throw await this.lockHeld(workspace);
  }

  private async act(action: 'lock' | 'unlock', workspace: Identity, body: object): Promise<Reply> {
    const url = this.api.urlOf(route`workspaces/${workspace.id}/actions/${action}`);
    const failed = `Cannot ${action} the HCP workspace ${nameOfHcpWorkspace(workspace)}`;
    // An unlock gets 503 while a state version is being finalized.
    const reply = await this.api.send(url, body, action === 'unlock' ? [503] : []).catch((error: unknown) => {
      throw new Refusal(`${failed}: ${reasonOf(error)}. The request may have arrived, so look at its lock.`);
    });
    if (reply.status === 200 || reply.status === 409) return reply;
    const reason = this.api.explain(`the ${action}`, reply).replace('may not read it', `may not ${action} it`);
    throw new Refusal(`${failed}: ${reason}.`);
  }

  private async lockHeld(workspace: Identity): Promise<HcpLockHeld> {
    const now = await this.settings(workspace.organization, workspace.name);
    return new HcpLockHeld(workspace, now.kind === 'found' ? now.value.lock : undefined);
  }

  private async currentVersion(workspace: Identity): Promise<Fact<ReplyOf<'stateVersion'>>> {
    const what = partOf('state', workspace);
    const path = route`workspaces/${workspace.id}/current-state-version`;
    const version = await this.api.one(what, path, replies().stateVersion);
    if (version.kind === 'absent')
      return absent(`${this.api.host} answered 404 for ${what}, so it may have none yet. ${MAY_BE_FORBIDDEN}`);
    if (version.kind === 'unknown') return version;
    const { status = 'finalized' } = version.value.attributes;
    return status === 'finalized' ? version : unknown(`${what} is ${status}, and not finalized; try again later`);
  }

  private async variables(workspace: HcpSettings): Promise<HcpWorkspace['variables']> {
    const { id } = workspace;
    const [own, sets] = await Promise.all([
      this.api.all(partOf('variables', workspace), route`workspaces/${id}/vars`, replies().variable),
      this.api.all(partOf('variable sets', workspace), route`workspaces/${id}/varsets`, replies().variableSet),
    ]);
    if (own.kind !== 'found') return own;
    if (sets.kind !== 'found') return sets;
    const sources: VariableSource[] = [{ set: undefined, variables: own.value }];
    for (const set of sets.value) {
      const path = route`varsets/${set.id}/relationships/vars`;
      const variables = await this.once(['set', set.id], () =>
        this.api.all(`the variable set ${set.attributes.name}`, path, replies().variable),
      );
      if (variables.kind !== 'found') return variables;
      sources.push({ set, variables: variables.value });
    }
    return found(byPrecedence(id, sources));
  }

  private async policies({ id, organization, projectId }: HcpSettings): Promise<HcpWorkspace['policies']> {
    const path = route`organizations/${organization}/policy-sets`;
    const sets = await this.once(['policies', organization], () =>
      this.api.all(`the policy sets of ${organization}`, path, replies().policySet),
    );
    // One that goes by tags is listed, since it may apply.
    const applies = ({ attributes, relationships: to }: ReplyOf<'policySet'>): boolean =>
      !holds(to?.['workspace-exclusions'], id) &&
      (holds(to?.workspaces, id) ||
        (!holds(to?.['project-exclusions'], projectId) &&
          (attributes.global || attributes['scoping-type'] === 'tag' || holds(to?.projects, projectId))));
    return mapped(sets, (all) =>
      all.filter(applies).map(({ attributes: { name, kind = 'sentinel' } }) => ({ name, kind })),
    );
  }

  private async runTasks(workspace: HcpSettings): Promise<HcpWorkspace['runTasks']> {
    const { id, organization } = workspace;
    const [own, all] = await Promise.all([
      this.api.all(partOf('run tasks', workspace), route`workspaces/${id}/tasks`, replies().workspaceTask),
      this.once(['tasks', organization], () =>
        this.api.all(`the run tasks of ${organization}`, route`organizations/${organization}/tasks`, replies().task),
      ),
    ]);
    if (own.kind !== 'found') return own;
    // Only the organization's list has the names, and the tasks that apply to every workspace.
    return mapped(all, (tasks) =>
      tasks.flatMap(({ id: task, attributes: { name, 'global-configuration': global } }) => {
        const attached = own.value.find(({ relationships }) => relationships?.task?.data?.id === task)?.attributes;
        const setting = attached ?? (global?.enabled ? global : undefined);
        return setting ? { name, enforcement: setting['enforcement-level'] } : [];
      }),
    );
  }

  private async triggers(workspace: Identity, direction: 'inbound' | 'outbound'): Promise<Fact<string[]>> {
    const path = route`workspaces/${workspace.id}/run-triggers`;
    const query = { 'filter[run-trigger][type]': direction };
    const triggers = await this.api.all(partOf('run triggers', workspace), path, replies().trigger, query);
    const other = direction === 'inbound' ? 'sourceable-name' : 'workspace-name';
    return mapped(triggers, (all) => sortedUnique(all.map(({ attributes }) => attributes[other])));
  }

  private async consumers(workspace: HcpSettings): Promise<Fact<string[]>> {
    if (workspace.sharedWith === 'organization') return found([]);
    const path = route`workspaces/${workspace.id}/relationships/remote-state-consumers`;
    const consumers = await this.api.all(partOf('consumers', workspace), path, replies().named);
    return mapped(consumers, (all) => sortedUnique(all.map(({ attributes }) => attributes.name)));
  }

  private settingsFrom(organization: string, { id, attributes, relationships }: ReplyOf<'workspace'>): HcpSettings {
    const { 'vcs-repo': vcs, 'auto-destroy-at': at, 'auto-destroy-activity-duration': afterInactivity } = attributes;
    const mode = attributes['execution-mode'] ?? { true: 'remote', false: 'local' }[String(attributes.operations)];
    const holder = relationships?.['locked-by']?.data;
    const kind = holder && LOCK_HOLDERS.get(holder.type);
    const inRepository = (path = '.'): string => joinPath('.', path.replace(/^\/+/, ''));
    const prefixes = attributes['trigger-prefixes'].map((prefix) => `${inRepository(prefix)}/**/*`);
    return {
      host: this.api.host,
      organization,
      name: attributes.name,
      id,
      runsOnlyTerraform: HASHICORP_HOST.test(this.api.host) || HASHICORP_APP.test(this.api.appName),
      projectId: relationships?.project?.data?.id,
      tags: attributes['tag-names'],
      executionMode: mode === 'remote' || mode === 'agent' || mode === 'local' ? mode : 'unknown',
      terraformVersion: attributes['terraform-version'],
      workingDirectory: inRepository(attributes['working-directory']),
      vcs: vcs ? { ...vcs, triggerPatterns: [...attributes['trigger-patterns'], ...prefixes] } : undefined,
      autoApply: attributes['auto-apply'],
      autoDestroy: (at ?? afterInactivity) ? { at, afterInactivity } : undefined,
      lock: attributes.locked
        ? { holder: kind ? { kind, id: holder.id } : undefined, reason: attributes['locked-reason'] }
        : undefined,
      holdYourOwnKey: attributes['hyok-enabled'],
      sharedWith: attributes['global-remote-state']
        ? 'organization'
        : attributes['project-remote-state']
          ? 'project'
          : undefined,
    };
  }

  private once<T>(key: readonly string[], work: () => Promise<T>): Promise<T> {
    return remember(this.shared, JSON.stringify(key), work) as Promise<T>;
  }
}

function partOf(part: string, workspace: Identity): string {
  return `the ${part} of ${nameOfHcpWorkspace(workspace)}`;
}

function versionFrom({ id, attributes }: ReplyOf<'stateVersion'>): HcpStateVersion {
  return { id, serial: attributes.serial, terraformVersion: attributes['terraform-version'] };
}

interface VariableSource {
  /** Undefined for the workspace's own variables. */
  readonly set: ReplyOf<'variableSet'> | undefined;
  readonly variables: readonly ReplyOf<'variable'>[];
}

/**
 * Lower wins. Among ordinary sets the narrowest wins, and the workspace beats them all. Priority sets beat the
 * workspace, and among them the widest wins.
 */
function rankOf(workspace: string, { set }: VariableSource): number {
  if (!set) return 0;
  const { attributes, relationships } = set;
  const owner = relationships?.parent?.data?.type === 'projects' ? 1 : 3;
  const width = attributes.global ? 5 : owner + Number(!holds(relationships?.workspaces, workspace));
  return attributes.priority ? -width : width;
}

function byPrecedence(workspace: string, sources: readonly VariableSource[]): HcpVariable[] {
  const nameOf = ({ set }: VariableSource): string => set?.attributes.name ?? '';
  const all = sources
    .toSorted((a, b) => rankOf(workspace, a) - rankOf(workspace, b) || compareText(nameOf(a), nameOf(b)))
    .flatMap(({ set, variables }) =>
      variables.flatMap(({ attributes: { key, category, hcl, sensitive, value = '' } }) => {
        if (category !== 'terraform' && category !== 'env') return [];
        const from = { set: set?.attributes.name, priority: set?.attributes.priority === true };
        return { key, category, hcl, sensitive, value: sensitive ? undefined : value, ...from } as const;
      }),
    );
  return groupsOf(all, ({ category, key }) => `${category} ${key}`)
    .map(([winner, ...losers]) => ({ ...winner, overrides: losers.map(({ set }) => set) }))
    .sort((a, b) => compareText(b.category, a.category) || compareText(a.key, b.key));
}
