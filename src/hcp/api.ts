// Requests to the API of HCP Terraform or Terraform Enterprise: discovery, the token, paging, rate limits and errors.
import { setTimeout as sleep } from 'node:timers/promises';
import { domainToASCII } from 'node:url';
import type { ZodType } from 'zod';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { parseJsonAs } from '../core/json.js';
import { lazySchema } from '../core/lazy.js';
import { MAX_STATE_BYTES } from '../core/limits.js';
import { LONGEST_COMPLAINT } from '../core/limits.js';
import { shortened } from '../core/prose.js';
import { maskSecrets } from '../core/secrets.js';
import { secondsToWait, type Http, type HttpRequest, type Reply } from '../http/client.js';
import { NetworkFailure } from '../http/failure.js';
import type { Network } from '../registry/network.js';

const PAGE_SIZE = 100;
const MOST_PAGES = 1000;
/** As often as HashiCorp's own client tries after a 429. */
const MOST_WAITS = 30;
const MOST_RETRIES = 4;
const LONGEST_WAIT_SECONDS = 60;
/** The limit is the user's and not the token's, so some is left for the user's other work. */
const SHARE_OF_LIMIT = 2 / 3;
const JSON_API = 'application/vnd.api+json';

export const MAY_BE_FORBIDDEN = 'A 404 also means that the token may not read it';

const errorsSchema = lazySchema((z) =>
  z.object({
    errors: z.array(z.union([z.string(), z.object({ title: z.string().nullish(), detail: z.string().nullish() })])),
  }),
);
/** HashiCorp's client reads `meta.pagination`. For some lists, its OpenAPI file has `meta` itself, or only `links`. */
const pageSchema = lazySchema((z) => {
  const pagination = z.object({ 'next-page': z.number().nullish() });
  return z.object({
    data: z.array(z.unknown()),
    meta: pagination.extend({ pagination: pagination.optional() }).optional(),
    links: z.object({ next: z.string().nullish() }).optional(),
  });
});
const documentSchema = lazySchema((z) => z.object({ data: z.unknown() }));

/** Encodes each value, so that a name from the estate stays one segment: route`workspaces/${id}`. */
export function route(parts: TemplateStringsArray, ...values: readonly string[]): string {
  // A URL takes "." and "..", even encoded, for directions.
  const segments = values.map((value) => (/^\.*$/.test(value) ? `%20${value}` : encodeURIComponent(value)));
  return String.raw({ raw: parts }, ...segments);
}

/** The variable from which the engines take a host's token. */
export function tokenVariableOf(host: string): string {
  return `TF_TOKEN_${host.replaceAll('-', '__').replaceAll('.', '_')}`;
}

/** Discovery may name any address, and a token goes only to its own host, or where the user's `host` block says. */
export async function apiAddressOf(network: Network, host: string): Promise<Fact<URL>> {
  const base = await network.serviceUrl(host, 'tfe.v2');
  if (base.kind !== 'found') return unknown(base.reason);
  const isOwn = base.value.origin === `https://${host.replace(/^[^:]+/, (name) => domainToASCII(name))}`;
  if (isOwn || network.cliConfig().hosts.has(host)) return base;
  return unknown(
    `${host} says that its API is at ${base.value.origin}, and its token goes to no other host; if that is right, name the address as "tfe.v2" in a host block of the CLI configuration`,
  );
}

export type HcpQuery = Readonly<Record<string, string>>;

export class HcpApi {
  /** What the service calls itself, once it has answered. */
  appName = '';
  private interval = 0;
  private nextTurn = 0;

  private constructor(
    private readonly http: Http,
    readonly host: string,
    readonly base: URL,
    private readonly credentials: HttpRequest['credentials'],
  ) {}

  /** `token` is the block's, which wins over the CLI's. Without any token, the host is not asked at all. */
  static async connect(network: Network, host: string, token?: string): Promise<Fact<HcpApi>> {
    if (network.offline) return unknown(`${host} is not asked, because of --offline`);
    try {
      const { credentials } = token
        ? { credentials: { authorization: `Bearer ${token.trim()}` } }
        : await network.authorized(host);
      if (!credentials)
        return unknown(`there is no token for ${host}; run "terraform login ${host}", or set ${tokenVariableOf(host)}`);
      if (!/^[ -~]+$/.test(credentials.authorization ?? ''))
        return unknown(`the token for ${host} has a line break or another character that no token has; copy it again`);
      const base = await apiAddressOf(network, host);
      return base.kind === 'found' ? found(new HcpApi(network.http, host, base.value, credentials)) : base;
    } catch (error) {
      return unknown(reasonOf(error));
    }
  }

  /** Waits for its turn, and tries again after a 429. A GET is also repeated after a fault of the server or the line. */
  async send(url: URL, body?: object, repeatOn: readonly number[] = []): Promise<Reply> {
    const request: HttpRequest = {
      ...(body && { method: 'POST', body: JSON.stringify(body), followRedirects: false }),
      headers: { accept: JSON_API, 'content-type': JSON_API },
      credentials: this.credentialsFor(url),
      retries: 0,
    };
    for (let waits = 0, retries = 0; ;) {
      await this.turn();
      let seconds = 0.1 * 3 ** retries;
      try {
        const reply = await this.http.send(url, request);
        this.appName = reply.header('tfp-appname') ?? this.appName;
        const limit = Number(reply.header('x-ratelimit-limit'));
        if (limit > 0) this.interval = 1000 / (limit * SHARE_OF_LIMIT);
        const asked = Number(reply.header('x-ratelimit-reset')) || secondsToWait(reply.header('retry-after'));
        if (reply.status === 429) {
          if (++waits >= MOST_WAITS || asked > LONGEST_WAIT_SECONDS) return reply;
          seconds = asked || 1;
        } else if (!(body ? repeatOn.includes(reply.status) : reply.status >= 500) || retries++ >= MOST_RETRIES)
          return reply;
      } catch (error) {
        if (body || !(error instanceof NetworkFailure && error.transient) || retries++ >= MOST_RETRIES / 2) throw error;
      }
      await sleep(1000 * seconds * (1 + Math.random() / 4));
    }
  }

  urlOf(path: string, query: HcpQuery = {}): URL {
    const url = new URL(path, this.base);
    url.search = new URLSearchParams(query).toString();
    return url;
  }

  /** `what` is a noun for messages, such as "the variables of acme/app". A 404 is absent. */
  async one<T>(what: string, path: string, schema: ZodType<T>): Promise<Fact<T>> {
    const document = await this.get(what, this.urlOf(path), documentSchema());
    if (document.kind !== 'found') return document;
    const parsed = schema.safeParse(document.value.data);
    return parsed.success ? found(parsed.data) : this.unreadable(what);
  }

  /** Every page. A 404 is unknown, since a list that the token may not read is not an empty one. */
  async all<T>(what: string, path: string, schema: ZodType<T>, query: HcpQuery = {}): Promise<Fact<T[]>> {
    const items: T[] = [];
    for (let number = 1; ;) {
      const url = this.urlOf(path, { ...query, 'page[number]': String(number), 'page[size]': String(PAGE_SIZE) });
      const page = await this.get(what, url, pageSchema());
      if (page.kind !== 'found') return unknown(page.reason);
      const parsed = schema.array().safeParse(page.value.data);
      if (!parsed.success) break;
      items.push(...parsed.data);
      const { meta, links } = page.value;
      const next = (meta?.pagination ?? meta)?.['next-page'] ?? (links?.next ? number + 1 : undefined);
      if (!next) return found(items);
      if (next <= number) break;
      if (next > MOST_PAGES) return unknown(`${this.host} gave ${what} in more than the limit of ${MOST_PAGES} pages`);
      number = next;
    }
    return this.unreadable(what);
  }

  /** Whoever has the address can read the state, so no message holds more of it than the host. */
  async download(what: string, address: string): Promise<Fact<Buffer>> {
    const url = URL.canParse(address, this.base.href) ? new URL(address, this.base) : undefined;
    if (!url || (url.protocol !== 'https:' && url.origin !== this.base.origin))
      return unknown(`${this.host} gave no HTTPS address for ${what}`);
    try {
      await this.turn();
      const request = { credentials: this.credentialsFor(url), archive: true, retries: MOST_RETRIES };
      return await this.http.stream(url, request, async ({ status, url: last }, body) => {
        if (status !== 200) return unknown(`${last.host} answered ${status} to the download of ${what}; run again`);
        const chunks: Buffer[] = [];
        let size = 0;
        for await (const chunk of body) {
          if ((size += chunk.length) > MAX_STATE_BYTES) return unknown(`${what} is over ${MAX_STATE_BYTES >> 20} MiB`);
          chunks.push(chunk);
        }
        return found(Buffer.concat(chunks));
      });
    } catch (error) {
      return unknown(`${what} could not be downloaded: ${reasonOf(error).replace(/(https?:\/\/[^\s/]+)\S*/g, '$1')}`);
    }
  }

  /** A clause on a status that the caller has no use for, with the next step. */
  explain(what: string, { status, body }: Reply): string {
    const [first] = parseJsonAs(errorsSchema(), body)?.errors ?? [];
    const said = typeof first === 'string' ? first : (first?.detail ?? first?.title);
    const advice: Readonly<Record<number, string>> = {
      401: `. It refused the token; run "terraform login ${this.host}", or correct ${tokenVariableOf(this.host)}`,
      403: '. The token may not do that; use the token of a user or a team that may',
      404: `. ${MAY_BE_FORBIDDEN}; check the name, and use the token of a user or a team with access`,
      429: '. All the tokens of a user share one rate limit; run again when less else is using it',
    };
    const detail = said ? ` (${shortened(maskSecrets(said).replace(/\s+/g, ' '), LONGEST_COMPLAINT)})` : '';
    return `${this.host} answered ${status} for ${what}${advice[status] ?? detail + (status >= 500 ? '; try again later' : '')}`;
  }

  private credentialsFor(url: URL): HttpRequest['credentials'] {
    return url.origin === this.base.origin ? this.credentials : undefined;
  }

  private async turn(): Promise<void> {
    const wait = this.nextTurn - Date.now();
    this.nextTurn = Math.max(this.nextTurn, Date.now()) + this.interval;
    if (wait > 0) await sleep(wait);
  }

  private async get<T>(what: string, url: URL, schema: ZodType<T>): Promise<Fact<T>> {
    try {
      const reply = await this.send(url);
      if (reply.status !== 200) return (reply.status === 404 ? absent : unknown)(this.explain(what, reply));
      const parsed = parseJsonAs(schema, reply.body);
      return parsed === undefined ? this.unreadable(what) : found(parsed);
    } catch (error) {
      return unknown(reasonOf(error));
    }
  }

  private unreadable(what: string): Fact<never> {
    return unknown(`${this.host} gave ${what} in a form that we do not know; check that no login page is in the way`);
  }
}

/** Any other error is a bug, and is thrown on. */
export function reasonOf(error: unknown): string {
  if (error instanceof NetworkFailure) return error.message;
  throw error;
}
