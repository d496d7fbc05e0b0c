// Keeps every engine that we start from writing to HCP. Both create a workspace that they do not find: at `init`, and
// for a `terraform_remote_state` whose name may only be known while planning. So they get a CLI configuration that
// sends the API through a relay.
import fs from 'node:fs';
import { join } from 'node:path';
import { LOCAL_REGISTRY } from '../../core/addresses.js';
import { memoize, remember, sortedUnique } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import { UsageError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { HASHICORP_HOST } from '../../core/hcp.js';
import { childOf, nameOf } from '../../core/paths.js';
import { SILENT } from '../../core/progress.js';
import type { Engine } from '../../engine/driver.js';
import type { Replacements } from '../../engine/private-copy.js';
import { createScratch, removeScratch, type EngineRunner, type OpenSession } from '../../engine/runner.js';
import type { SessionRequest } from '../../engine/session.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { ReadOnlyRelay } from '../../hcp/relay.js';
import { combinedConfig } from '../../registry/cli-config/combined.js';
import { readCliConfig, type CliConfig } from '../../registry/cli-config/config.js';
import { openNetwork, type Network } from '../../registry/network.js';
import type { Content } from '../../tree/change.js';
import type { OpenedEstate } from '../open-estate.js';
import { DEFAULT_HOST, hostOf } from './selector.js';

const USES_HCP = /"remote"|\bcloud"?\s*[{:]|tfe_outputs|localterraform\.com/;
const HOSTNAME = /\bhostname"?\s*[=:]\s*"([\w-]+[.:][\w.:-]+)"/g;

/** The host names in a file that may use HCP, with Terraform's default. Empty for any other file. */
function hostsIn(text: string): string[] {
  if (!USES_HCP.test(text)) return [];
  return [DEFAULT_HOST, ...[...text.matchAll(HOSTNAME)].flatMap(([, host]) => hostOf(host) ?? [])];
}

const mayNameHost = (path: string): boolean => path.endsWith('.hcl') || isConfigurationFile(nameOf(path));

/** Files that git ignores count too, since a backend is often kept in one. */
const hostsOnDisk = memoize(({ tree, directories }: Estate): string[] => {
  const entries = directories.flatMap((path) => tree.entriesIn(path).map((name) => childOf(path, name)));
  const files = new Set([...entries, ...tree.files].filter(mayNameHost));
  return sortedUnique([...files].flatMap((file) => hostsIn(valueOf(tree.read(file))?.text ?? '')));
});

const hostsInContent = memoize(({ bytes }: Content) => hostsIn(bytes.toString()));

/** The files from before a move still name HCP when those on disk no longer do. */
const hostsInReplacements = memoize((files: Replacements): string[] =>
  sortedUnique([...files].flatMap(([path, content]) => (content && mayNameHost(path) ? hostsInContent(content) : []))),
);

/** The relays of one runner, and the CLI configurations that lead to them. Each is made when a session first needs it. */
class Relays {
  private readonly relays = new Map<string, Promise<ReadOnlyRelay>>();
  private readonly written = new Map<string, Promise<string>>();
  private readonly configs = new Map<Engine, CliConfig>();
  private network: Promise<Network> | undefined;
  private scratch: string | undefined;

  constructor(private readonly opened: OpenedEstate) {}

  /** The file for TF_CLI_CONFIG_FILE. Undefined when there is no host to relay. */
  async configFor({ hcp }: Deployment, { engine, files }: SessionRequest): Promise<string | undefined> {
    const { estate, invocation } = this.opened;
    const given = ['TF_CLOUD_HOSTNAME', 'TFE_HOSTNAME'].flatMap((name) => hostOf(invocation.env[name] ?? '') ?? []);
    const named = [
      ...hostsOnDisk(estate),
      ...(files ? hostsInReplacements(files) : []),
      ...given,
      ...(hcp ? [hcp.host] : []),
    ];
    let config: CliConfig;
    try {
      config = remember(this.configs, engine, () => readCliConfig(invocation.env, engine));
    } catch (error) {
      // The engines only warn of a broken configuration, so it need not stop an estate that has no use for a relay.
      if (error instanceof UsageError && named.length === 0) return undefined;
      throw error;
    }
    // An engine needs a token to create anything, so relaying the hosts that have one covers a computed host name.
    // Where no file uses HCP, only a downloaded module could, and other hosts than HashiCorp's are taken for registries.
    const withToken = [...config.tokens.keys(), ...(config.credentialsHelper ? [DEFAULT_HOST] : [])];
    const hosts = sortedUnique([
      ...named,
      ...withToken.filter((host) => named.length > 0 || HASHICORP_HOST.test(host)),
    ]);
    if (hosts.length === 0) return undefined;
    const name = `${this.written.size}.tfrc`;
    return remember(this.written, JSON.stringify([engine, hcp?.host, hosts]), () =>
      this.write(name, config, hosts, hcp?.host),
    );
  }

  async close(): Promise<void> {
    if (this.scratch !== undefined) removeScratch(this.scratch);
    for (const relay of await Promise.allSettled(this.relays.values()))
      if (relay.status === 'fulfilled') await relay.value.close();
    await (await this.network)?.close();
  }

  /** `own` is the host that `localterraform.com` stands for. */
  private async write(name: string, config: CliConfig, hosts: readonly string[], own?: string): Promise<string> {
    const { snapshot, invocation } = this.opened;
    this.network ??= openNetwork({ root: snapshot.root, env: invocation.env, offline: false, progress: SILENT });
    const network = await this.network;
    const relayed = new Map<string, Map<string, string>>();
    for (const host of hosts.filter((each) => each !== LOCAL_REGISTRY)) {
      const relay = await remember(this.relays, host, () => ReadOnlyRelay.start(network, host));
      const services = new Map([...(config.hosts.get(host)?.services ?? relay.registry), ...relay.api]);
      relayed.set(host, services);
      if (host === own) relayed.set(LOCAL_REGISTRY, services);
    }
    const path = join((this.scratch ??= createScratch()), name);
    fs.writeFileSync(path, combinedConfig(config.files, relayed), { mode: 0o600 });
    return path;
  }
}

/** Lends a runner whose engines can only read from HCP. */
export async function withReadOnlyHcp<T>(
  opened: OpenedEstate,
  runner: EngineRunner,
  use: (runner: EngineRunner) => Promise<T>,
): Promise<T> {
  const relays = new Relays(opened);
  const guarded =
    (open: OpenSession): OpenSession =>
    async (deployment, request, work) => {
      const file = await relays.configFor(deployment, request);
      return open(deployment, file ? { ...request, env: { ...request.env, TF_CLI_CONFIG_FILE: file } } : request, work);
    };
  try {
    return await use({
      each: (items, describe, work) => runner.each(items, describe, (item, open) => work(item, guarded(open))),
    });
  } finally {
    await relays.close();
  }
}
