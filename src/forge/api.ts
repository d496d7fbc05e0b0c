// Requests to a forge's API: the token, paging, rate limits, redirects and errors, which all forges share.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { Refusal } from '../core/errors.js';
import { LONGEST_COMPLAINT } from '../core/limits.js';
import { shortened } from '../core/prose.js';
import { MASK } from '../core/secrets.js';
import { REDIRECTS, secondsToWait, type Http, type Reply } from '../http/client.js';
import { NetworkFailure } from '../http/failure.js';
import type { Origin } from './origin.js';

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH';
type Query = Readonly<Record<string, string | number>>;

/** A longer wait is left to the next scheduled run. */
const MAX_WAIT_SECONDS = 300;
/** GitHub asks for this when it names no time. */
const DEFAULT_WAIT_SECONDS = 60;
const MAX_ATTEMPTS = 6;
const MAX_PAGES = 1000;

export class ForgeFailure extends Refusal {
  constructor(
    message: string,
    /** Missing when the forge did not judge the request: it was not reached, or it limits the rate. */
    readonly status?: number,
  ) {
    super(message);
  }
}

/** For `catch`: these statuses give undefined. */
export function unlessStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ForgeFailure && statuses.includes(error.status ?? 0)) return undefined;
    throw error;
  };
}

/** A body that is null is empty. */
export const bodyText = z
  .string()
  .nullish()
  .transform((text) => text ?? '');

export interface Connection {
  readonly origin: Origin;
  readonly http: Http;
  /** Tells the user of a wait. */
  readonly onWait: (message: string) => void;
}

interface ApiDialect {
  /** The API's address, without a slash at the end. */
  readonly root: string;
  /** What stands before the token in `Authorization`. */
  readonly scheme: 'Bearer' | 'token';
  /** What the token must be allowed. */
  readonly permissions: string;
  readonly millisecondsBetweenWrites?: number;
}

/** Undefined when the reply is not about a rate limit. */
function secondsOfLimit(reply: Reply): number | undefined {
  if (reply.status !== 429 && reply.status !== 403) return undefined;
  const [after, reset] = [reply.header('retry-after'), Number(reply.header('x-ratelimit-reset'))];
  if (after !== undefined) return secondsToWait(after);
  if (reply.header('x-ratelimit-remaining') === '0' && reset > 0) return Math.max(1, reset - Date.now() / 1000);
  return reply.status === 429 || /rate limit/i.test(reply.body.toString()) ? DEFAULT_WAIT_SECONDS : undefined;
}

function jsonIn({ body }: Reply): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

const complaint = z.object({ message: z.unknown(), error: z.unknown(), errors: z.unknown() }).partial();

export class Api {
  private readonly root: URL;
  private nextWrite = 0;

  constructor(
    private readonly connection: Connection,
    private readonly dialect: ApiDialect,
  ) {
    this.root = new URL(dialect.root);
  }

  async get<T>(path: string, schema: z.ZodType<T>, query: Query = {}): Promise<T> {
    return this.checked(jsonIn(await this.send('GET', this.urlOf(path, query))), schema);
  }

  async write<T>(method: Method, path: string, body: object, schema: z.ZodType<T>): Promise<T> {
    return this.checked(jsonIn(await this.send(method, this.urlOf(path, {}), JSON.stringify(body))), schema);
  }

  list<T>(path: string, item: z.ZodType<T>, query: Query): Promise<T[]> {
    return this.pages(item, async (page) => {
      const reply = await this.send('GET', this.urlOf(path, { ...query, page }));
      // GitLab's own header, for where a proxy drops `Link`.
      return {
        data: jsonIn(reply),
        headers: { link: reply.header('x-next-page') ? 'rel=next' : reply.header('link') },
      };
    });
  }

  /** `Link` only says whether there is more. Its address is the one that the forge believes it has, which may be another host. */
  async pages<T>(
    item: z.ZodType<T>,
    read: (page: number) => Promise<{ data: unknown; headers: { link?: string | undefined } }>,
  ): Promise<T[]> {
    const items: T[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      const { data, headers } = await read(page);
      items.push(...this.checked(data, z.array(item)));
      if (!/rel="?next\b/.test(headers.link ?? '')) return items;
    }
    throw new ForgeFailure(`A list at ${this.root.host} has more than ${MAX_PAGES} pages, so it was not read.`);
  }

  checked<T>(data: unknown, schema: z.ZodType<T>): T {
    const parsed = schema.safeParse(data);
    if (parsed.success) return parsed.data;
    throw new ForgeFailure(
      `${this.dialect.root} does not answer as ${this.connection.origin.kind} does. Check --forge and --forge-url, and that no login page is in the way.`,
    );
  }

  /** Gives a successful reply, or throws. */
  async send(method: Method, start: URL, body?: string, headers: Record<string, string> = {}): Promise<Reply> {
    let url = start;
    for (let attempt = 1; ; attempt++) {
      // A renamed repository redirects within its forge.
      if (url.origin !== this.root.origin) {
        throw new ForgeFailure(
          `${this.root.origin} redirects to ${url.origin}, where the token is not sent. If the repository has moved, correct the address of origin.`,
        );
      }
      const reply = await this.sendOnce(method, url, body, headers);
      if (reply.status < 300) return reply;
      const location = REDIRECTS.has(reply.status) ? reply.header('location') : undefined;
      const wait = secondsOfLimit(reply);
      if (attempt < MAX_ATTEMPTS && location !== undefined && URL.canParse(location, url.href)) {
        url = new URL(location, url);
      } else if (attempt < MAX_ATTEMPTS && wait !== undefined && wait <= MAX_WAIT_SECONDS) {
        this.connection.onWait(`Waiting ${Math.ceil(wait)} s for the rate limit of ${url.host}`);
        await sleep(wait * 1000);
      } else if (wait === undefined) throw this.failure(method, reply);
      else {
        throw new ForgeFailure(
          `${url.host} limits the rate of requests, and asks for a wait of ${Math.ceil(wait)} s. Run the command again after that; it goes on where it stopped.`,
        );
      }
    }
  }

  private async sendOnce(method: Method, url: URL, body: string | undefined, headers: object): Promise<Reply> {
    const { http, origin } = this.connection;
    if (method !== 'GET') await sleep(Math.max(0, this.nextWrite - Date.now()));
    try {
      return await http.send(url, {
        method,
        headers: { accept: 'application/json', 'content-type': 'application/json', ...headers },
        credentials: origin.token === undefined ? {} : { authorization: `${this.dialect.scheme} ${origin.token}` },
        ...(body !== undefined && { body }),
        // A write that broke off may have been carried out.
        retries: method === 'GET' ? undefined : 0,
        followRedirects: false,
      });
    } catch (error) {
      throw error instanceof NetworkFailure ? new ForgeFailure(`The forge gave no answer: ${error.message}.`) : error;
    } finally {
      if (method !== 'GET') this.nextWrite = Date.now() + (this.dialect.millisecondsBetweenWrites ?? 0);
    }
  }

  private urlOf(path: string, query: Query): URL {
    const url = new URL(this.dialect.root + path);
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
    return url;
  }

  private failure(method: Method, reply: Reply): ForgeFailure {
    const { token, tokenVariable, kind } = this.connection.origin;
    const { status, url } = reply;
    const words = Object.values(complaint.safeParse(jsonIn(reply)).data ?? {})
      .flatMap((part) => (!part ? [] : typeof part === 'string' ? part : JSON.stringify(part)))
      .join(' ');
    const said = shortened(token === undefined ? words : words.replaceAll(token, MASK), LONGEST_COMPLAINT);
    const allowed = `Check that ${tokenVariable} has ${this.dialect.permissions}`;
    const subPath = kind === 'gitlab' ? ' If GitLab is under a sub-path, give its address with --forge-url.' : '';
    const advice: Record<number, string> = {
      401: `Check that ${tokenVariable} is current, and is for this host.`,
      403: `${allowed}.`,
      404: `${allowed}, and that its account can see the repository.${subPath}`,
    };
    const next = token === undefined && status in advice ? `Set ${tokenVariable}.` : advice[status];
    return new ForgeFailure(
      `${url.host} answered ${status} to ${method} ${url.pathname}${said && ` (${said})`}. ${next ?? 'Run the command again once that is cleared.'}`,
      status,
    );
  }
}
