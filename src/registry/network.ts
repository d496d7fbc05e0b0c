import { LOCAL_REGISTRY } from '../core/addresses.js';
import { remember } from '../core/collections.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { lazySchema } from '../core/lazy.js';
import type { Progress } from '../core/progress.js';
import { Cache, cacheDirectoryOf } from './cache.js';
import { corrected } from './cli-config/advice.js';
import { cliConfigOf, readCliConfig, type CliConfig } from './cli-config/config.js';
import { tokenFromHelper } from './cli-config/credentials-program.js';
import { itemsNamed, textIn } from './cli-config/hcl1.js';
import { pathInEstate } from './cli-config/locations.js';
import { Http, type HttpPolicy, type HttpRequest } from '../http/client.js';
import { tokenInServiceUrl } from '../http/redact.js';

export interface NetworkOptions {
  /** The estate's absolute path. */
  readonly root: string;
  readonly env: NodeJS.ProcessEnv;
  readonly offline: boolean;
  readonly progress: Progress;
  /** What `localterraform.com` stands for. */
  readonly ownHost?: string | undefined;
}

/** What look-ups share for the length of a run. */
export interface Network extends NetworkOptions {
  /** Refuses every request when `offline`. */
  readonly http: Http;
  readonly cache: Cache;
  /** Read on first use, with a file of the estate as the migration will leave it. Throws a UsageError when tofu would reject it. */
  cliConfig(): CliConfig;
  /** The base URL of a service, from a `host` block or from the host itself. */
  serviceUrl(host: string, service: 'providers.v1' | 'modules.v1' | 'tfe.v2'): Promise<Fact<URL>>;
  /** A request that carries the host's token, if it has one. For that host's API alone, never for a download. */
  authorized(host: string): Promise<HttpRequest>;
  /** Runs `work` the first time that a key is given, and shares its result for the rest of the run. */
  once<T>(key: string, work: () => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/** Something that a step needs from outside the estate. Look-ups with the same key are made once in a run. */
export interface Lookup<T> {
  readonly key: string;
  resolve(network: Network): Promise<Fact<T>>;
}

export function openNetwork(options: NetworkOptions): Promise<Network> {
  const { env, offline } = options;
  const started = new Map<string, Promise<unknown>>();
  let config: CliConfig | undefined;
  let policy: HttpPolicy | undefined;
  const cliConfig = (): CliConfig => (config ??= configAfterMigration(options));
  const http = new Http({ env, offline, policy: () => (policy ??= policyOf(cliConfig(), env)) });
  const real = (host: string): string =>
    host === LOCAL_REGISTRY && !cliConfig().hosts.has(host) ? (options.ownHost ?? host) : host;
  const network: Network = {
    ...options,
    http,
    cache: new Cache(cacheDirectoryOf(env)),
    cliConfig,
    async serviceUrl(host, service) {
      const url = await discover(network, real(host), service);
      // tofu supplies a missing slash for modules. For providers it does not, and the last segment is lost.
      if (url.kind === 'found' && service !== 'providers.v1')
        url.value.pathname = url.value.pathname.replace(/\/?$/, '/');
      return url;
    },
    authorized: (host) =>
      network.once(`token ${host}`, async () => {
        const token =
          cliConfig().tokens.get(real(host))?.value ?? (await tokenFromHelper(cliConfig(), real(host), env));
        return token ? { credentials: { authorization: `Bearer ${token.trim()}` } } : {};
      }),
    once: <T>(key: string, work: () => Promise<T>) => remember(started, key, work) as Promise<T>,
    close: () => http.close(),
  };
  return Promise.resolve(network);
}

function configAfterMigration({ root, env }: NetworkOptions): CliConfig {
  const { files } = readCliConfig(env);
  return cliConfigOf(
    files.map((file) => (pathInEstate(root, file.path) ? corrected(file, files) : file)),
    env,
  );
}

function policyOf({ files, hosts }: CliConfig, env: NodeJS.ProcessEnv): HttpPolicy {
  const block = files.flatMap(({ root }) => itemsNamed(root, 'registry_protocols')).at(-1)?.value;
  const number = (variable: string, argument: string, least: number): number | undefined =>
    [env[variable], textIn(block, argument)].map((text) => parseInt(text ?? '', 10)).find((value) => value >= least);
  return {
    retries: number('TF_REGISTRY_DISCOVERY_RETRY', 'retry_count', 0),
    timeoutSeconds: number('TF_REGISTRY_CLIENT_TIMEOUT', 'request_timeout_seconds', 1),
    secrets: [...hosts.values()].flatMap(({ services }) =>
      [...services.values()].flatMap((url) => tokenInServiceUrl(url) ?? []),
    ),
  };
}

// Other services, such as `login.v1`, are objects.
const servicesSchema = lazySchema((z) => z.record(z.string(), z.string().optional().catch(undefined)).catch({}));

async function discover(network: Network, host: string, service: string): Promise<Fact<URL>> {
  const wellKnown = `https://${host}/.well-known/terraform.json`;
  const block = network.cliConfig().hosts.get(host);
  if (block) {
    // A host block replaces discovery whole, so a service that it leaves out does not exist.
    return baseUrl(
      block.services.get(service),
      wellKnown,
      `the host block for ${host} in ${block.file} gives no URL for ${service}`,
    );
  }
  if (host === LOCAL_REGISTRY)
    return unknown(
      `${host} stands for the host of a cloud block or remote backend, and the estate names none or several`,
    );
  const reply = await network.once(`discovery ${host}`, async () =>
    network.http.json(wellKnown, await network.authorized(host)),
  );
  const expected = service === 'tfe.v2' ? 'HCP Terraform or Terraform Enterprise' : 'a registry';
  if (reply.kind === 'absent') return unknown(`${host} is not ${expected}: ${reply.reason}`);
  if (reply.kind === 'unknown') return reply;
  const services = servicesSchema().parse(reply.value.json);
  return baseUrl(services[service], reply.value.url.href, `${host} does not offer ${service}`);
}

function baseUrl(written: string | undefined, relativeTo: string, otherwise: string): Fact<URL> {
  if (written === undefined || !URL.canParse(written, relativeTo)) return absent(otherwise);
  return found(new URL(written, relativeTo));
}
