// The pipelines and modules that one estate takes from another, followed to the ref that the caller names.
import { memoize, remember, sortedUnique } from '../../core/collections.js';
import { ExplainedError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { joinPath } from '../../core/paths.js';
import { askGit } from '../../engine/git-checkout.js';
import { automationOf } from '../../estate/automation/index.js';
import { externalCallsIn } from '../../estate/automation/model.js';
import { withFleet, type SharedPipeline } from '../../estate/fleet.js';
import { callsOf } from '../../estate/module-calls.js';
import { parseLocation } from '../../registry/modules/location.js';
import { modulesRunBy } from '../../steps/encryption/state-readers.js';
import { keyOfCall, repositoryCallOf, type RepositoryCall } from '../../steps/pipelines/shared-callers.js';
import { filesRunBy, readSharedPipeline, type PipelineReading } from '../../steps/pipelines/shared-pipeline.js';
import { externalCallsOf } from '../../steps/pipelines/unseen.js';
import { openEstateAt } from '../estate-at-commit.js';
import type { OpenedEstate } from '../open-estate.js';
import type { Member } from './fleet.js';

/** Where a checkout comes from. */
export interface CheckoutOrigin {
  readonly host: string;
  /** `owner/name`, after any sub-path of the forge. */
  readonly path: string;
  readonly defaultBranch: string;
}

export interface SharedUse {
  readonly caller: Member;
  readonly workspaces: readonly string[];
  readonly shared: Member;
  /** The pipeline's file, or the module's directory. */
  readonly path: string;
  /** The tag, commit or other branch that the caller names. A change to the default branch does not reach it. */
  readonly pin: string | undefined;
  /** Missing for a module. */
  readonly pipeline?: (SharedPipeline & PipelineReading & { readonly key: string }) | undefined;
}

export interface SharedUses {
  readonly uses: readonly SharedUse[];
  /** The files that the others run in each repository, also through calls that are not followed. */
  readonly calledFiles: ReadonlyMap<Member, ReadonlySet<string>>;
}

function hostAndPathOf(address: string): Omit<CheckoutOrigin, 'defaultBranch'> | undefined {
  const url = address.includes('://') ? address : `ssh://${address.replace(/:\/?/, '/')}`;
  if (!URL.canParse(url)) return undefined;
  const { hostname, pathname } = new URL(url);
  return { host: hostname.toLowerCase(), path: pathname.replace(/^\/+|(\.git)?\/*$/g, '').toLowerCase() };
}

async function gitLine(root: string, env: NodeJS.ProcessEnv, ...args: string[]): Promise<string | undefined> {
  return valueOf(await askGit(root, env, args))
    ?.toString()
    .trim();
}

/** Undefined without an origin, and for a directory below the top, from which the paths in calls do not start. */
export async function checkoutOriginOf(
  root: string,
  env: NodeJS.ProcessEnv,
): Promise<(CheckoutOrigin & { isTop: boolean }) | undefined> {
  const address = hostAndPathOf((await gitLine(root, env, 'config', '--get', 'remote.origin.url')) ?? '');
  if (!address?.path) return undefined;
  const head = await gitLine(root, env, 'symbolic-ref', '--short', 'refs/remotes/origin/HEAD');
  const names = await gitLine(root, env, 'branch', '--list', '--format=%(refname:short)', 'main', 'master');
  const defaultBranch = head?.replace(/^origin\//, '') ?? (names === 'master' ? 'master' : 'main');
  return { ...address, defaultBranch, isTop: (await gitLine(root, env, 'rev-parse', '--show-prefix')) === '' };
}

function pinOf({ source }: Member, ref: string | undefined): string | undefined {
  return ref === 'HEAD' || ref?.replace(/^refs\/heads\//, '') === source?.defaultBranch ? undefined : ref;
}

const versionsOf = memoize((_member: Member) => new Map<string, Promise<OpenedEstate | undefined>>());

/** From the user's checkout, which has the tags and the history. */
function openAt(member: Member, ref: string): Promise<OpenedEstate | undefined> {
  const { invocation, settings } = member.opened;
  return remember(versionsOf(member), ref, async () => {
    for (const name of [
      `refs/tags/${ref}`,
      `refs/remotes/origin/${ref}`,
      ...(/^[\da-f]{7,}$/.test(ref) ? [ref] : []),
    ]) {
      const commit = await gitLine(member.home, invocation.env, 'rev-parse', '--verify', '-q', `${name}^{commit}`);
      if (!commit) continue;
      const at = { ...invocation, path: member.home, choices: { target: settings.target } };
      return openEstateAt(at, commit).catch((error: unknown) => {
        if (error instanceof ExplainedError) return undefined;
        throw error;
      });
    }
    return undefined;
  });
}

const readingsOf = memoize((_opened: OpenedEstate) => new Map<string, PipelineReading | undefined>());

function read(opened: OpenedEstate, path: string): { file: string; reading: PipelineReading | undefined } {
  const { estate, settings } = opened;
  const actions = ['action.yml', 'action.yaml'].map((name) => joinPath(path, name));
  const file = /\.ya?ml$/.test(path) ? joinPath('.', path) : (actions.find((each) => estate.tree.exists(each)) ?? path);
  return { file, reading: remember(readingsOf(opened), file, () => readSharedPipeline(estate, settings, file)) };
}

async function followPipeline(shared: Member, call: RepositoryCall): Promise<Omit<SharedUse, 'caller' | 'workspaces'>> {
  const { repository, path } = call;
  const [pin, key] = [pinOf(shared, call.ref), keyOfCall(call)];
  const { file, reading: latest } = read(shared.opened, path);
  const use = { shared, path: file, pin };
  if (pin === undefined) return { ...use, pipeline: latest && { ...latest, repository, key } };
  const old = await openAt(shared, pin);
  const pinned = old ? read(old, path).reading : latest;
  if (!pinned) return use;
  if (old && pinned.engine !== 'terraform' && !pinned.change)
    return { ...use, pipeline: { ...pinned, repository, key } };
  const obstacle = old
    ? `It is pinned to ${pin}, which has no engine input. Once ${repository} has one, release it and raise the pin.`
    : `It is pinned to ${pin}, which the checkout ${shared.name} lacks. Run "git fetch --tags --prune" there, with the whole history.`;
  // The default branch still gets its change, so that there is something to release.
  const stuck = { engine: 'terraform', obstacle: latest?.obstacle ?? obstacle, change: latest?.change } as const;
  return { ...use, pipeline: { ...pinned, ...stuck, repository, key } };
}

async function pipelineUsesBy(
  caller: Member,
  others: readonly Member[],
  calledFiles: Map<Member, Set<string>>,
): Promise<SharedUse[]> {
  const { estate, settings } = caller.opened;
  const automation = automationOf(estate);
  const followed = [];
  for (const file of automation.files) {
    for (const external of externalCallsIn(file)) {
      const call = repositoryCallOf(file, external);
      // A call names no host, and means the caller's own forge.
      const [shared, another] = others.filter(
        ({ source }) =>
          source?.host === (caller.source ?? source)?.host &&
          `/${source?.path ?? ''}`.endsWith(`/${call?.repository.toLowerCase() ?? '?'}`) &&
          (file.kind === 'github' || source?.path === call?.repository.toLowerCase()),
      );
      const use = call && shared && !another ? await followPipeline(shared, call) : undefined;
      if (use) {
        const files = remember(calledFiles, use.shared, () => new Set<string>());
        for (const path of filesRunBy(use.shared.opened.estate, use.path)) files.add(path);
      }
      if (use?.pipeline) followed.push({ ...use, pipeline: use.pipeline, external });
    }
  }
  if (followed.length === 0) return [];
  const pipelines = new Map(followed.map(({ pipeline }) => [pipeline.key, pipeline]));
  const nothing = (): [] => [];
  const view = { usersOf: nothing, readersOf: nothing, producersOf: nothing, isSettled: () => false };
  const informed = withFleet(estate, { ...view, pipelines, calledFiles: new Set(), unread: [] });
  const calls = externalCallsOf({ estate: informed, settings, automation, stays: () => false });
  return followed.map(({ external, ...use }) => {
    const job = automation.jobs.find(
      ({ file, node }) =>
        externalCallsIn(file).includes(external) &&
        node &&
        node.start <= external.target.start &&
        external.target.start < node.end,
    );
    // An action that only installs the engine serves whatever its job runs.
    const inJob = (): string[] =>
      (job ? automation.reachOf(job) : [])
        .flatMap(({ commands }) => commands.filter(({ program }) => /^(terraform|terragrunt|tofu)$/.test(program)))
        .flatMap((command) => automation.workspacesRunBy(command).possible);
    const workspaces = calls.find(({ call }) => call === external)?.workspaces ?? sortedUnique(inJob());
    return { ...use, caller, workspaces };
  });
}

function moduleUsesBy(caller: Member, others: readonly Member[]): SharedUse[] {
  const { estate } = caller.opened;
  return estate.workspaces.flatMap((workspace) => {
    const unit = estate.unitAt(workspace.path)?.source;
    const ofUnit = unit && valueOf(unit.value);
    const addresses = [
      ...(ofUnit?.kind === 'remote' ? [ofUnit.written] : []),
      ...modulesRunBy(estate, valueOf(estate.rootModuleOf(workspace, 'tofu')))
        .flatMap((module) => callsOf(module))
        .flatMap(({ target }) => (target?.kind === 'remote' ? target.url : [])),
    ];
    return addresses.flatMap((address): SharedUse | [] => {
      const location = valueOf(parseLocation(address));
      if (location?.kind !== 'git') return [];
      const { host, path } = hostAndPathOf(location.repository) ?? {};
      const shared = others.find(({ source }) => source && source.host === host && source.path === path);
      if (!shared) return [];
      const pin = pinOf(shared, location.ref);
      return { caller, shared, workspaces: [workspace.path], path: location.subdirectory || '.', pin };
    });
  });
}

export async function sharedUsesOf(members: readonly Member[]): Promise<SharedUses> {
  const uses: SharedUse[] = [];
  const calledFiles = new Map<Member, Set<string>>();
  for (const caller of members) {
    const others = members.filter((each) => each !== caller && each.source?.isTop);
    if (others.length > 0)
      uses.push(...(await pipelineUsesBy(caller, others, calledFiles)), ...moduleUsesBy(caller, others));
  }
  return { uses, calledFiles };
}
