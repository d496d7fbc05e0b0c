// Keeps every engine that we start from writing to HCP. Both create a workspace that they do not find: at `init`, and
// for a `terraform_remote_state` whose name may only be known while planning. So they get a CLI configuration that
// sends the API through a relay.
import fs from 'node:fs';
import { join } from 'node:path';
import { LOCAL_REGISTRY } from '../../core/addresses.js';
import { memoize, remember, sortedUnique } from '../../core/collections.js';
import { setting } from '../../core/environment.js';
import { UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { childOf } from '../../core/paths.js';
import { SILENT } from '../../core/progress.js';
import type { Engine } from '../../engine/driver.js';
import { createScratch, removeScratch, type EngineRunner, type OpenSession } from '../../engine/runner.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { ReadOnlyRelay } from '../../hcp/relay.js';
import { combinedConfig } from '../../registry/cli-config/combined.js';
import { cliConfigOf, readConfigFile, type ConfigFile } from '../../registry/cli-config/config.js';
import { configFiles } from '../../registry/cli-config/locations.js';
import { openNetwork } from '../../registry/network.js';
import type { OpenedEstate } from '../open-estate.js';
import { DEFAULT_HOST, hostOf } from './selector.js';

const HASHICORP_HOST = /^app\.(\w+\.)?terraform\.io$/;
const USES_HCP = /"remote"|\bcloud"?\s*[{:]|tfe_outputs|localterraform\.com/;
const HOSTNAME = /\bhostname"?\s*[=:]\s*"([\w-]+[.:][\w.:-]+)"/g;

/** The host names in the files that may use HCP, ignored files included. Undefined if none may. */
const hostsNamedIn = memoize(({ tree, directories }: Estate): string[] | undefined => {
  const files = [
    ...directories.flatMap((path) =>
      tree
        .entriesIn(path)
        .filter(isConfigurationFile)
        .map((name) => childOf(path, name)),
    ),
    ...tree.files.filter((path) => path.endsWith('.hcl')),
  ];
  const texts = files.map((file) => valueOf(tree.read(file))?.text ?? '').filter((text) => USES_HCP.test(text));
  if (texts.length === 0) return undefined;
  return texts.flatMap((text) => [...text.matchAll(HOSTNAME)].flatMap(([, host]) => hostOf(host) ?? []));
});

/**
 * An engine needs a token to create anything, so the hosts that have one are those to relay. Where no file of the
 * estate uses HCP, only a module could, and other hosts than HashiCorp's are taken for registries.
 */
function hostsToRelay({ estate, invocation: { env } }: OpenedEstate, configs: readonly ConfigFile[][]): string[] {
  const parsed = configs.map((files) => cliConfigOf(files, env));
  const withToken = parsed.flatMap(({ tokens, credentialsHelper }) => [
    ...tokens.keys(),
    ...(credentialsHelper ? [DEFAULT_HOST] : []),
  ]);
  const named = hostsNamedIn(estate);
  const given = ['TF_CLOUD_HOSTNAME', 'TFE_HOSTNAME'].flatMap((name) => (env[name] && hostOf(env[name])) ?? []);
  const hosts =
    (named ?? setting(env, 'TF_CLOUD_ORGANIZATION', 'TF_CLOUD_HOSTNAME'))
      ? [DEFAULT_HOST, ...withToken, ...given, ...(named ?? [])]
      : withToken.filter((host) => HASHICORP_HOST.test(host));
  return sortedUnique(hosts).filter((host) => host !== '' && host !== LOCAL_REGISTRY);
}

/** Lends a runner whose engines can only read from HCP. A deployment's `hcp` says what `localterraform.com` stands for. */
export async function withReadOnlyHcp<T>(
  opened: OpenedEstate,
  runner: EngineRunner,
  use: (runner: EngineRunner) => Promise<T>,
): Promise<T> {
  const { env } = opened.invocation;
  const filesOf = (engine: Engine): ConfigFile[] => configFiles(env, engine).map(readConfigFile);
  let configs: Record<Engine, ConfigFile[]>;
  let hosts: string[];
  try {
    configs = { terraform: filesOf('terraform'), tofu: filesOf('tofu') };
    hosts = hostsToRelay(opened, Object.values(configs));
  } catch (error) {
    // The engines only warn of a broken configuration, so it need not stop an estate that has no use for the relay.
    if (error instanceof UsageError && !hostsNamedIn(opened.estate)) return use(runner);
    throw error;
  }
  if (hosts.length === 0) return use(runner);

  const network = await openNetwork({ root: opened.snapshot.root, env, offline: false, progress: SILENT });
  const relays = new Map<string, Promise<ReadOnlyRelay>>();
  const written = new Map<string, Promise<string>>();
  const scratch = createScratch();
  const write = async (engine: Engine, own: string | undefined, path: string): Promise<string> => {
    const blocks = cliConfigOf(configs[engine], {}).hosts;
    const relayed = new Map<string, Map<string, string>>();
    for (const host of own === undefined ? hosts : [...hosts, own]) {
      const relay = await remember(relays, host, () => ReadOnlyRelay.start(network, host));
      const services = new Map([...(blocks.get(host)?.services ?? relay.registry), ...relay.api]);
      relayed.set(host, services);
      if (host === own) relayed.set(LOCAL_REGISTRY, services);
    }
    fs.writeFileSync(path, combinedConfig(configs[engine], relayed), { mode: 0o600 });
    return path;
  };
  const guarded =
    (open: OpenSession): OpenSession =>
    async (deployment, request, work) => {
      const [{ engine }, own] = [request, deployment.hcp?.host];
      const path = join(scratch, `${written.size}.tfrc`);
      const file = await remember(written, `${engine} ${own ?? ''}`, () => write(engine, own, path));
      return open(deployment, { ...request, env: { ...request.env, TF_CLI_CONFIG_FILE: file } }, work);
    };
  try {
    return await use({
      each: (items, describe, work) => runner.each(items, describe, (item, open) => work(item, guarded(open))),
    });
  } finally {
    removeScratch(scratch);
    for (const relay of await Promise.allSettled(relays.values()))
      if (relay.status === 'fulfilled') await relay.value.close();
    await network.close();
  }
}
