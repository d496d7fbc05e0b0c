// A server on loopback that stands between the engines and one host, and passes GETs alone. It holds no token: the
// engine sends its own, which goes on to that host and to no other.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../core/errors.js';
import { NetworkFailure } from '../http/failure.js';
import type { Network } from '../registry/network.js';
import { apiAddressOf } from './api.js';

/** The tfe provider takes this path for granted, whatever discovery says. */
const API_PATH = '/api/v2/';
const API_SERVICES = ['state.v2', 'tfe.v2', 'tfe.v2.1', 'tfe.v2.2'];
/** A `host` block replaces discovery whole, so these have to come this way too. */
const REGISTRY_SERVICES = ['modules.v1', 'providers.v1'] as const;
const PASSED_UP = ['accept', 'content-type', 'user-agent', 'x-terraform-version', 'terraform-version'];
const PASSED_DOWN = [
  ...['content-type', 'retry-after', 'x-ratelimit-limit', 'x-ratelimit-reset'],
  ...['tfp-api-version', 'tfp-appname', 'x-tfe-version', 'x-tfe-current-version'],
];
const REFUSED =
  'tofu-migrate lets an engine only read from this service. The workspace does not exist, or the token may not read it, and it was not created.';

type RelayReply = [status: number, headers: Record<string, string>, body: Buffer | string];

function failure(status: number, detail: string): RelayReply {
  const errors = [{ status: String(status), title: 'Stopped by tofu-migrate', detail }];
  return [status, { 'content-type': 'application/vnd.api+json' }, JSON.stringify({ errors })];
}

export class ReadOnlyRelay {
  private constructor(
    private readonly server: Server,
    private readonly origin: string,
  ) {}

  /** It asks nothing of the host until an engine does. */
  static async start(network: Network, host: string): Promise<ReadOnlyRelay> {
    const server = createServer((request, response) => {
      void answer(network, host, request.resume())
        // The engines would retry a 5xx for minutes.
        .catch((error: unknown) => failure(421, messageOf(error)))
        .then(([status, headers, body]) => response.writeHead(status, headers).end(body));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return new ReadOnlyRelay(server, `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  }

  /** For the `services` of a `host` block. */
  get api(): [string, string][] {
    return API_SERVICES.map((id) => [id, this.origin + API_PATH]);
  }

  get registry(): [string, string][] {
    return REGISTRY_SERVICES.map((id) => [id, `${this.origin}/${id}/`]);
  }

  async close(): Promise<void> {
    this.server.close().closeAllConnections();
    await once(this.server, 'close');
  }
}

async function answer(
  network: Network,
  host: string,
  { method, url = '', headers }: IncomingMessage,
): Promise<RelayReply> {
  if (method !== 'GET') return failure(403, REFUSED);
  const service = REGISTRY_SERVICES.find((id) => url.startsWith(`/${id}/`));
  const base = await (service ? network.serviceUrl(host, service) : apiAddressOf(network, host));
  if (base.kind !== 'found') throw new NetworkFailure(base.reason);
  const prefix = service ? `/${service}/` : API_PATH;
  const target = new URL(url.startsWith(prefix) ? `./${url.slice(prefix.length)}` : url, base.value);
  if (target.origin !== base.value.origin) return failure(400, `That is no address of ${host}.`);

  const reply = await network.http.send(target, {
    headers: Object.fromEntries(PASSED_UP.flatMap((name) => (headers[name] ? [[name, String(headers[name])]] : []))),
    credentials: headers.authorization === undefined ? undefined : { authorization: headers.authorization },
    // The engines wait out a rate limit themselves.
    retries: 0,
  });
  // A registry may give a download's address relative to its own.
  const absolute = (link: string): string => (/^\.{0,2}\//.test(link) ? new URL(link, reply.url).href : link);
  const passed = [...PASSED_DOWN, 'x-terraform-get'].flatMap((name): [string, string][] => {
    const value = reply.header(name);
    return value === undefined ? [] : [[name, name === 'x-terraform-get' ? absolute(value) : value]];
  });
  const withAbsoluteLinks = (key: string, value: unknown): unknown => {
    if (typeof value !== 'string') return value;
    return key === 'location' ? absolute(value) : key.endsWith('_url') ? new URL(value, reply.url).href : value;
  };
  const hasLinks = service && reply.status === 200 && url.includes('/download') && /^\s*\{/.test(reply.body.toString());
  const body = hasLinks ? JSON.stringify(JSON.parse(reply.body.toString(), withAbsoluteLinks)) : reply.body;
  return [reply.status, Object.fromEntries(passed), body];
}
