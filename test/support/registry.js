// A provider and module registry on loopback, with signed releases, that answers for any host name.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { cached, zipOf } from './archives.js';

export const TERRAFORM_HOST = 'registry.terraform.io';
export const OPENTOFU_HOST = 'registry.opentofu.org';
const PUBLIC_HOSTS = [TERRAFORM_HOST, OPENTOFU_HOST];

export const THIS_PLATFORM = `${process.platform.replace('win32', 'windows')}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
const PLATFORMS = [...new Set(['linux_amd64', 'darwin_arm64', THIS_PLATFORM])];

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

const SIGNED_ON = new Date(2024, 0, 2);

/** The `expired` key was good for a week after it signed. */
async function signingKey(name) {
  const openpgp = await import('openpgp');
  const options = { type: 'rsa', rsaBits: 2048, userIDs: [{ name: 'Test registry' }], date: new Date(2024, 0, 1) };
  const keyExpirationTime = name === 'expired' ? 7 * 24 * 3600 : 0;
  const generate = async () => (await openpgp.generateKey({ ...options, keyExpirationTime })).privateKey;
  return openpgp.readPrivateKey({ armoredKey: (await cached(`${name}-key.asc`, generate)).toString() });
}

async function sign(bytes, key) {
  const openpgp = await import('openpgp');
  const message = await openpgp.createMessage({ binary: bytes });
  return Buffer.from(
    await openpgp.sign({ message, signingKeys: key, date: SIGNED_ON, detached: true, format: 'binary' }),
  );
}

/** The two public registries serve their own builds of `hashicorp/*`, and the author's archives for the rest. */
async function packageOf({ host, source, version, platform, binary }) {
  const [namespace, type] = source.split('/');
  const name = `terraform-provider-${type}_v${version}`;
  const build = `${namespace === 'hashicorp' ? host : namespace}-${platform}`;
  if (binary && platform === THIS_PLATFORM) {
    return {
      archive: await cached(`${name}-${build}.zip`, () => zipOf({ [name]: readFileSync(binary), BUILD: build })),
    };
  }
  const content = `${source} ${version} ${build}`;
  const h1 = `h1:${createHash('sha256')
    .update(`${sha256(content)}  ${name}\n`)
    .digest('base64')}`;
  return { archive: await zipOf({ [name]: content }), h1 };
}

export class Registry {
  /** Every request so far, as `{ method, path, headers }`. */
  requests = [];
  /** By path: a buffer, a JSON value, or a `(request, response)` function. */
  routes = new Map();
  hosts = new Set(PUBLIC_HOSTS);
  /** `(request, response)` functions that come first, and return true when they have answered. */
  interceptors = [];

  /** With `tls`, a key and a certificate, it speaks HTTPS. */
  static async start(tls) {
    const registry = new Registry();
    const answer = (request, response) => registry.#answer(request, response);
    registry.server = tls ? createSecureServer(tls, answer) : createServer(answer);
    await once(registry.server.listen(0, '127.0.0.1'), 'listening');
    registry.url = `${tls ? 'https' : 'http'}://127.0.0.1:${registry.server.address().port}`;
    return registry;
  }

  close() {
    this.server.closeAllConnections();
    return new Promise((resolve) => this.server.close(resolve));
  }

  /** `host` blocks that send every engine, and us, here. */
  cliConfig() {
    const services = (host) =>
      ['providers', 'modules'].map((kind) => `    "${kind}.v1" = "${this.url}/${host}/${kind}/"\n`);
    return [...this.hosts]
      .map((host) => `host "${host}" {\n  services = {\n${services(host).join('')}  }\n}\n`)
      .join('');
  }

  /**
   * With `binary`, this platform's archive holds a real provider; otherwise archives only install and hash.
   * `archives` gives ready zips by platform. `key` is `signing`, `expired`, `stranger` (signed by one that is not
   * listed) or `none`. `advertise` adds the `packages` table. Gives the last host's `{ archive, h1, zh }` by platform.
   */
  async addProvider(source, version, options = {}) {
    const { hosts = PUBLIC_HOSTS, platforms = PLATFORMS, binary, archives, key = 'signing', advertise } = options;
    const listed = await signingKey(key === 'expired' ? key : 'signing');
    const signer = key === 'stranger' ? await signingKey(key) : listed;
    const keys = key === 'none' ? [] : [{ key_id: listed.getKeyID().toHex(), ascii_armor: listed.toPublic().armor() }];
    const stem = `terraform-provider-${source.split('/')[1]}_${version}`;
    const built = {};
    for (const host of hosts) {
      this.hosts.add(host);
      const files = `/${host}/files/${source}`;
      const targets = platforms.map((platform) => ({ os: platform.split('_')[0], arch: platform.split('_')[1] }));
      const sums = [`${sha256(stem)}  ${stem}_manifest.json\n`];
      const packages = {};
      for (const { os, arch } of targets) {
        const platform = `${os}_${arch}`;
        const filename = `${stem}_${platform}.zip`;
        const { archive, h1 } = archives
          ? { archive: archives[platform] }
          : await packageOf({ host, source, version, platform, binary });
        const shasum = sha256(archive);
        built[platform] = { archive, h1, zh: `zh:${shasum}` };
        packages[platform] = { hashes: [`zh:${shasum}`, h1], package_size: archive.length };
        sums.push(`${shasum}  ${filename}\n`);
        this.routes.set(`${files}/${filename}`, archive);
        this.routes.set(`/${host}/providers/${source}/${version}/download/${os}/${arch}`, {
          protocols: ['5.0'],
          os,
          arch,
          filename,
          shasum,
          download_url: `${this.url}${files}/${filename}`,
          shasums_url: `${this.url}${files}/${stem}_SHA256SUMS`,
          shasums_signature_url: `${this.url}${files}/${stem}_SHA256SUMS.sig`,
          signing_keys: { gpg_public_keys: keys },
          ...(advertise && { packages }),
        });
      }
      const document = Buffer.from(sums.join(''));
      this.routes.set(`${files}/${stem}_SHA256SUMS`, document);
      this.routes.set(`${files}/${stem}_SHA256SUMS.sig`, await sign(document, signer));
      const list = `/${host}/providers/${source}/versions`;
      const earlier = (this.routes.get(list)?.versions ?? []).filter((each) => each.version !== version);
      this.routes.set(list, { versions: [...earlier, { version, protocols: ['5.0'], platforms: targets }] });
    }
    return built;
  }

  /** As the public registries do, OpenTofu's replies in JSON and the others with a header, unless `reply` says otherwise. */
  addModule(source, version, location, { hosts = PUBLIC_HOSTS, reply } = {}) {
    for (const host of hosts) {
      this.hosts.add(host);
      const list = `/${host}/modules/${source}/versions`;
      const earlier = this.routes.get(list)?.modules[0].versions ?? [];
      this.routes.set(list, { modules: [{ versions: [...earlier, { version }] }] });
      const inJson = (reply ?? (host === OPENTOFU_HOST ? 'json' : 'header')) === 'json';
      const withHeader = (request, response) => response.writeHead(204, { 'X-Terraform-Get': location }).end();
      this.routes.set(`/${host}/modules/${source}/${version}/download`, inJson ? { location } : withHeader);
    }
  }

  #answer(request, response) {
    const path = decodeURIComponent(new URL(request.url, this.url).pathname);
    this.requests.push({ method: request.method, path, headers: request.headers });
    if (this.interceptors.some((intercept) => intercept(request, response))) return;
    const route = this.routes.get(path);
    if (route === undefined) response.writeHead(404).end();
    else if (typeof route === 'function') route(request, response);
    else if (Buffer.isBuffer(route)) response.writeHead(200, { 'content-length': route.length }).end(route);
    else response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(route));
  }
}
