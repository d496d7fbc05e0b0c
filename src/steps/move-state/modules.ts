// Modules of HCP's private registry become git sources, where HCP names the repository and that has the version's tag.
import { formatRegistryModule, type RegistryModule } from '../../core/addresses.js';
import { replace } from '../../core/edit.js';
import { absent, found, PENDING, valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import type { HcpModule } from '../../core/hcp.js';
import { CONFIG_FILE, type ModuleMapping } from '../../core/settings.js';
import { callsOf, placeOfCall } from '../../estate/module-calls.js';
import { HcpClient } from '../../hcp/client.js';
import { commitOf, repositoryRefs } from '../../registry/modules/refs.js';
import type { Lookup } from '../../registry/network.js';
import { describeChain, callSiteOf, moduleTreeOf } from '../module-tree.js';
import { mappingFor } from '../sources/registry.js';
import { callsIn, findingOnLine, sourceLinesOf, versionInUse, type SourceLine } from '../sources/source-lines.js';
import { rewriteToGit } from '../sources/to-git.js';
import type { StepContext } from '../step.js';
import type { EstateState, Layout } from './layout.js';

/** Stands for the host of the workspace's own `cloud` block or `remote` backend. */
export const LOCAL_HOST = 'localterraform.com';

export const moveLocalHost: Rule = {
  id: 'move-localterraform',
  severity: 'error',
  title: 'A source names localterraform.com',
  reason:
    'That name stands for the host of the cloud block or remote backend, so it stops working when the block goes.',
  example: 'module "vpc" {\n  source  = "localterraform.com/acme/vpc/aws"\n  version = "1.2.0"\n}',
  remedy:
    'In a module call of the estate, the fix writes the host. In a remote module, release a version that names the host or a git source.',
};

export const moveModule: Rule = {
  id: 'move-private-module',
  severity: 'warning',
  title: "A module stays in HCP's private registry",
  reason:
    'move-state writes a git source when HCP names the repository of the module, and that has a tag for the version in use. It guesses neither. A module that stays needs the registry, and a token on every runner.',
  example: 'module "vpc" {\n  source  = "app.terraform.io/acme/vpc/aws"\n  version = "1.2.0"\n}',
  remedy: `Before you close the organization, name the repository in a [[module]] table of ${CONFIG_FILE}, and run "migrate --modules all".`,
};

type Hosts = (workspace: string) => string | undefined;

export function hostsIn(states: readonly EstateState[]): Hosts {
  const hosts = new Map(
    states.flatMap(({ deployment, hcp }) => (hcp ? [[deployment.workspace, hcp.host] as const] : [])),
  );
  return (workspace) => hosts.get(workspace);
}

export function localHostFindings({ estate, directories, moving }: StepContext, hostOf: Hosts): Finding[] {
  const modules = new Set(
    directories.flatMap((path) => [estate.moduleAt(path, 'tofu'), estate.moduleAt(path, 'terraform')]),
  );
  return [...modules].flatMap(callsOf).flatMap((call) => {
    const { source, target } = call;
    if (!source || target?.kind !== 'registry' || target.address.host !== LOCAL_HOST) return [];
    const readers = estate.readersOf(source.document.path);
    const workspaces = readers.filter((reader) => moving.some(({ path }) => path === reader));
    const [host, other] = new Set(readers.flatMap((reader) => hostOf(reader) ?? []));
    if (host === undefined) return [];
    const { value } = source.attribute;
    const start = value.start + source.document.text.slice(value.start, value.end).toLowerCase().indexOf(LOCAL_HOST);
    const subject = formatRegistryModule(target.address);
    if (other !== undefined || !host.includes('.')) {
      const why =
        other === undefined ? `${host} has no dot, and cannot stand in a source` : `it means both ${host} and ${other}`;
      return finding(moveLocalHost, {
        ...placeOfCall(call),
        workspaces,
        message: `${subject}: ${why}.`,
        remedy: 'Write its git source.',
      });
    }
    const edits = [replace(source.document.path, { start, end: start + LOCAL_HOST.length }, host)];
    const fix = { safety: 'safe', bothEngines: true, summary: `Name ${host}`, edits } as const;
    // The edit suits a workspace that stays too, so it binds none to another.
    return workspaces.map((path) =>
      finding(moveLocalHost, {
        ...placeOfCall(call),
        workspaces: [path],
        message: `${subject}: it needs the old backend.`,
        fix,
      }),
    );
  });
}

function describedModule({ host = '', namespace, name, system }: RegistryModule): Lookup<HcpModule> {
  return {
    key: `hcp module ${host}/${namespace}/${name}/${system}`,
    async resolve(network) {
      const client = await HcpClient.connect(network, host);
      return client.kind === 'found' ? client.value.module(namespace, name, system) : client;
    },
  };
}

/** HCP publishes a tag with or without a `v`, so the repository is asked which one it has. */
function mappingFromHcp({ facts }: StepContext, address: RegistryModule, version: string): Fact<ModuleMapping> {
  const module = facts.get(describedModule(address));
  if (module.kind !== 'found') return module;
  const { url, branch, tagPrefix = '', directory } = module.value.repository ?? {};
  if (url === undefined) return absent('HCP names no repository for it');
  if (branch) return absent(`its versions are published from the branch ${branch}, and have no tags`);
  const repository = url.endsWith('.git') ? url : `${url}.git`;
  const refs = facts.get(repositoryRefs(repository));
  if (refs.kind !== 'found') return refs;
  const tags = [`${tagPrefix}v`, tagPrefix].filter((start) => commitOf(refs.value, start + version) !== undefined);
  const [start] = tags;
  if (start === undefined) return absent(`${repository} has no tag for ${version}`);
  if (new Set(tags.map((each) => commitOf(refs.value, each + version))).size > 1)
    return absent(`${repository} has two tags for ${version}, at different commits`);
  const inside = directory?.replace(/^[./]+|\/$/g, '');
  return found({
    address: formatRegistryModule(address),
    repository: inside ? `${repository}//${inside}` : repository,
    tag: `${start}{version}`,
  });
}

function toGit(context: StepContext, line: SourceLine, isLeft: (workspace: string) => boolean): readonly Finding[] {
  const { target } = line.call;
  if (target?.kind !== 'registry') return [];
  const { address } = target;
  const { settings, estate } = context;
  const stays = (reason: string, remedy?: string): Finding[] => [
    findingOnLine(line, moveModule, { message: `${formatRegistryModule(address)}: ${reason}.`, remedy }),
  ];
  const left = estate.readersOf(placeOfCall(line.call).file).find(isLeft);
  if (left !== undefined)
    return stays(
      `${left} calls it too, from runs in HCP that may not reach the repository`,
      'It changes when its last caller moves.',
    );
  const declared = mappingFor(settings, address) ?? mappingFor(settings, { ...address, host: LOCAL_HOST });
  const inUse = declared ? undefined : versionInUse(context, line, address);
  let mapping: Fact<ModuleMapping> | undefined =
    declared && found({ ...declared, address: formatRegistryModule(address) });
  if (inUse) mapping = inUse.kind === 'found' ? mappingFromHcp(context, address, inUse.value.version) : inUse;
  if (!mapping || mapping === PENDING) return [];
  if (mapping.kind !== 'found') return stays(mapping.reason);
  const result = valueOf(
    rewriteToGit({ ...context, settings: { ...settings, moduleMappings: [mapping.value] } }, line, target),
  );
  const version = inUse && valueOf(inUse)?.version;
  // With a range, a repository may have a newer tag than the registry has published.
  return version !== undefined && result?.pinned !== undefined && result.pinned !== version
    ? stays(`the registry gives ${version}, and the newest matching tag is ${result.pinned}`, `Pin it to ${version}.`)
    : (result?.findings ?? []);
}

export function privateModuleFindings(context: StepContext, layout: Layout): Finding[] {
  const hostOf = hostsIn(layout.states);
  const leaving = context.moving.filter(({ path }) => hostOf(path) !== undefined);
  const hosts = new Set(leaving.map(({ path }) => hostOf(path)));
  const hosted = new Set(
    layout.states.flatMap(({ deployment, from }) => (from[0] === 'remote' ? [deployment.workspace] : [])),
  );
  const isLeft = (workspace: string): boolean =>
    hosted.has(workspace) && !leaving.some(({ path }) => path === workspace);
  const lines = sourceLinesOf(context, callsIn(context)).filter(
    ({ call: { target } }) => target?.kind === 'registry' && hosts.has(target.address.host),
  );
  const nested = leaving.flatMap((workspace) => {
    const { modules, unread } = moduleTreeOf(context, workspace);
    return [...modules, ...unread].flatMap(({ chain }) => {
      const target = chain.at(-1)?.target;
      const isNested = chain.slice(0, -1).some((call) => call.target?.kind !== 'local');
      if (
        !isNested ||
        target?.kind !== 'registry' ||
        (target.address.host !== LOCAL_HOST && !hosts.has(target.address.host))
      )
        return [];
      const message = `${formatRegistryModule(target.address)}: ${describeChain(chain.slice(0, -1))} calls it, and is not part of this estate.`;
      const rule = target.address.host === LOCAL_HOST ? moveLocalHost : moveModule;
      const remedy = 'Release a version of that module that names a git source.';
      return finding(rule, { ...callSiteOf(context, workspace, chain), workspaces: [workspace.path], message, remedy });
    });
  });
  return [
    ...(context.settings.modules === 'none' ? [] : lines.flatMap((line) => toGit(context, line, isLeft))),
    ...nested,
  ];
}
