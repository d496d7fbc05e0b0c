// One repository of an OCI registry. A request that is challenged with 401 logs in, and is made again.
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { basicAuthorization, type HttpRequest, type Reply, type ReplyHead } from '../../http/client.js';
import { NetworkFailure } from '../../http/failure.js';
import type { Network } from '../network.js';
import { ignoredLoginAdvice, ociCredentials } from './credentials.js';

type Credentials = HttpRequest['credentials'];

const NAME_PART = '[a-z\\d]+(?:(?:[._]|__|-+)[a-z\\d]+)*';
const ADDRESS = new RegExp(`^([\\w.-]+(?::\\d+)?)((?:/${NAME_PART})*)$`);

const tokenSchema = lazySchema((z) => z.object({ token: z.string().nullish(), access_token: z.string().nullish() }));

const errorsSchema = lazySchema((z) =>
  z.object({ errors: z.array(z.object({ code: z.string().regex(/^\w{1,40}$/) })) }),
);

/** Splits `HOST/PATH`. The path may be empty. */
export function parseOciAddress(address: string): { host: string; path: string } | undefined {
  const [, host, path = ''] = ADDRESS.exec(address) ?? [];
  return host === undefined || !URL.canParse(`https://${host}`) ? undefined : { host, path: path.slice(1) };
}

export class OciRepository {
  private readonly base: URL;
  private login: Promise<Credentials> = Promise.resolve(undefined);

  private constructor(
    private readonly network: Network,
    private readonly host: string,
    private readonly path: string,
    private readonly actions: string,
  ) {
    this.base = new URL(`https://${host}/v2/${path}/`);
  }

  /** Callers that open the same address share one login. */
  static open(network: Network, address: string, actions: 'pull' | 'pull,push'): Promise<OciRepository> {
    return network.once(`repository ${address} ${actions}`, () => {
      const parsed = parseOciAddress(address);
      if (!parsed?.path)
        throw new NetworkFailure(`${address} is not the address of an OCI repository; check repository_template`);
      return Promise.resolve(new OciRepository(network, parsed.host, parsed.path, actions));
    });
  }

  /** Undefined for 404, once `onMissing` has seen its error codes. Any other status that is no success is thrown. */
  async send(
    link: string | URL,
    request: HttpRequest = {},
    onMissing?: (codes: string[]) => void,
  ): Promise<Reply | undefined> {
    const url = new URL(link, this.base);
    const reply = await this.authenticated(url, async (credentials) => {
      const answer = await this.network.http.send(url, { ...request, credentials });
      return [answer, answer];
    });
    if (reply.status < 300) return reply;
    const codes = parseJsonAs(errorsSchema(), reply.body)?.errors.map(({ code }) => code) ?? [];
    if (reply.status !== 404) throw this.failure(reply, codes);
    onMissing?.(codes);
    return undefined;
  }

  async stream<T>(
    link: string,
    request: HttpRequest,
    consume: (head: ReplyHead, body: AsyncIterable<Buffer>) => Promise<T>,
  ): Promise<T> {
    const url = new URL(link, this.base);
    const result = await this.authenticated(url, (credentials) =>
      this.network.http.stream(url, { ...request, credentials }, async (head, body) => [
        head,
        head.status === 200 ? { value: await consume(head, body) } : head,
      ]),
    );
    if ('value' in result) return result.value;
    throw this.failure(result);
  }

  /** Makes the request again after a challenge, which also comes when a token runs out. */
  private async authenticated<T>(url: URL, attempt: (credentials: Credentials) => Promise<[ReplyHead, T]>): Promise<T> {
    // An upload may be sent on to a storage host, which must not see the registry's credentials.
    if (url.origin !== this.base.origin) return (await attempt(undefined))[1];
    const used = this.login;
    const [head, result] = await attempt(await used);
    if (head.status !== 401 || head.url.origin !== url.origin) return result;
    if (this.login === used) this.login = this.answer(head.header('www-authenticate') ?? '');
    const credentials = await this.login;
    return credentials ? (await attempt(credentials))[1] : result;
  }

  private async answer(challenge: string): Promise<Credentials> {
    const { network, host, path } = this;
    const { username, password, accessToken, refreshToken } =
      (await ociCredentials(network.cliConfig(), network.env, host, path, this.actions !== 'pull')) ?? {};
    const basic = password === undefined ? undefined : basicAuthorization(username ?? '', password);
    if (!/^bearer\b/i.test(challenge)) return basic;
    if (accessToken) return { authorization: `Bearer ${accessToken}` };
    const parameter = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = parameter('realm');
    if (!realm.startsWith('https://') || !URL.canParse(realm)) {
      throw new NetworkFailure(
        `${host} names no HTTPS address for its token service, so no credentials are sent; check its external URL`,
      );
    }
    const query = new URLSearchParams({ service: parameter('service'), scope: `repository:${path}:${this.actions}` });
    const url = new URL(realm);
    let request: HttpRequest = { credentials: basic };
    if (refreshToken) {
      const grant = new URLSearchParams({
        grant_type: 'refresh_token',
        refresh_token: refreshToken,
        client_id: 'tofu-migrate',
      });
      const headers = { 'content-type': 'application/x-www-form-urlencoded' };
      request = { method: 'POST', headers, body: `${query.toString()}&${grant.toString()}`, followRedirects: false };
    } else for (const [name, value] of query) url.searchParams.set(name, value);
    const reply = await network.http.send(url, request);
    const json = parseJsonAs(tokenSchema(), reply.body);
    const token = json?.token ?? json?.access_token;
    if (reply.status !== 200 || !token) throw this.failure(reply);
    return { authorization: `Bearer ${token}` };
  }

  private failure(head: ReplyHead, codes: readonly string[] = []): NetworkFailure {
    const { status } = head;
    if (status !== 401 && status !== 403) {
      const said = codes.length > 0 ? ` (${codes.join(', ')})` : '';
      // Harbor's answer when a tag that one of its rules protects is pushed again.
      const advice =
        status === 412 && this.actions !== 'pull' ? '; if the tag is immutable, lift that rule to add a platform' : '';
      return new NetworkFailure(this.network.http.failure(head).message + said + advice);
    }
    const advice = this.actions === 'pull' ? ignoredLoginAdvice(this.network.env) : '';
    const action = this.actions === 'pull' ? 'pull from' : 'push to';
    return new NetworkFailure(
      `${this.host} answered ${status} ${status === 401 ? 'Unauthorized' : 'Forbidden'}; give an account that may ${action} ${this.path}, with "docker login" or an oci_credentials block${advice}`,
    );
  }
}
