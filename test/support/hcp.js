// A stand-in for HCP Terraform, with TLS on loopback. No real server can be installed, so its replies follow
// HashiCorp's published API description. It starts no runs.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { zipOf } from './archives.js';
import { trustedCertificate } from './certificate.js';

const USER = { id: 'user-test', type: 'users' };
const CREATED = '2024-01-01T00:00:00.000Z';
const TITLES = { 400: 'bad request', 401: 'unauthorized', 404: 'not found', 409: 'conflict', 429: 'Too many requests' };

const failure = (status, detail, headers) => [
  status,
  { errors: [{ status: String(status), title: TITLES[status] ?? 'error', ...(detail && { detail }) }] },
  headers,
];
const one = (type, id) => ({ data: id === undefined ? null : { id, type } });
const many = (type, ids = []) => ({ data: ids.map((id) => ({ id, type })) });
const projectId = (name) => `prj-${Buffer.from(name).toString('hex')}`;
const workspaceId = (name) => `ws-${createHash('sha256').update(name).digest('hex').slice(0, 16)}`;

/** Variables are `{ key: value }`, or a list of `{ key, value, category, hcl, sensitive }`. */
function variablesOf(owner, given = []) {
  const list = Array.isArray(given) ? given : Object.entries(given).map(([key, value]) => ({ key, value }));
  return list.map(({ key, value = '', category = 'terraform', hcl = false, sensitive = false }, at) => ({
    id: `var-${owner}-${at}`,
    type: 'vars',
    attributes: { key, value: sensitive ? null : value, category, hcl, sensitive },
  }));
}

export class Hcp {
  organization = 'acme';
  token = 'hcp-test-token';
  appName = 'HCP Terraform';
  /** Every request so far, as `{ method, path, query, headers, body, status }`. */
  requests = [];
  /** By name. Change a workspace's fields as you like; `addWorkspace` lists them. */
  workspaces = new Map();
  /** `{ name, variables, global, priority, workspaces, projects, ownedByProject }`, with names in the lists. */
  variableSets = [];
  /** `{ name, kind, global, workspaces, projects, excluded }`. */
  policySets = [];
  /** `{ name, enforcement, global, workspaces }`. */
  runTasks = [];
  /** The most items in a page, whatever is asked for. */
  pageSize = 100;
  /** Requests a second, beyond which it answers 429. The real limit is 30. */
  rateLimit = 1000;
  /** Patterns of `METHOD /api/v2/...` that the token may not use, and that get 404. */
  forbidden = [];
  /** It is awaited with each request before it is served. A status, or `[status, body, headers]`, is the answer. */
  intercept = () => undefined;
  #modules = new Map();
  #downloads = new Map();
  #recent = [];

  /** The sandbox then trusts it and has its token. `test` is mocha's `this`. Call `close` in an `after` hook. */
  static async start(test, sandbox) {
    const hcp = new Hcp();
    const existing = sandbox.env.SSL_CERT_FILE;
    const { key, cert } = existing?.endsWith('tls.crt')
      ? { key: readFileSync(existing.replace(/crt$/, 'key')), cert: readFileSync(existing) }
      : await trustedCertificate(test, sandbox);
    hcp.server = createServer({ key, cert }, (request, response) => hcp.#serve(request, response));
    await once(hcp.server.listen(0, '127.0.0.1').unref(), 'listening');
    // A module's address needs a host with a dot.
    hcp.host = `127.0.0.1:${hcp.server.address().port}`;
    hcp.url = `https://${hcp.host}`;
    sandbox.cliConfig += `credentials "${hcp.host}" {\n  token = "${hcp.token}"\n}\n`;
    return hcp;
  }

  close() {
    this.server.closeAllConnections();
    return new Promise((resolve) => this.server.close(resolve));
  }

  /** For inside `terraform {}`: `cloud({ name })` or `cloud({ tags, project })`. */
  cloud(workspaces) {
    return `cloud ${this.#settings(workspaces)}`;
  }

  /** `remote({ name })` or `remote({ prefix })`. */
  remote(workspaces) {
    return `backend "remote" ${this.#settings(workspaces)}`;
  }

  /** A `terraform_remote_state` block. `name` is an HCL expression, such as `"network"` with its quotes. */
  reader(label, name) {
    const config = `hostname     = "${this.host}"\n    organization = "${this.organization}"\n    workspaces   = { name = ${name} }`;
    return `data "terraform_remote_state" "${label}" {\n  backend = "remote"\n  config = {\n    ${config}\n  }\n}\n`;
  }

  /**
   * `state` is a state's text, bytes or parsed value, and `stateFile` the path of one. `triggeredBy` and `consumers` are
   * names, `runs` are statuses, `lock` is `{ reason, by: { id, type } }`, `vcs` is `{ identifier, branch }`, `tags` are
   * names or `key=value`, and `attributes` are laid over those of the reply.
   */
  addWorkspace(name, { state, stateFile, ...settings } = {}) {
    const workspace = {
      id: workspaceId(name),
      name,
      executionMode: 'remote',
      terraformVersion: '1.5.7',
      workingDirectory: '',
      project: 'Default Project',
      ...{ tags: [], variables: [], triggeredBy: [], consumers: [], runs: [], attributes: {}, versions: [] },
      ...settings,
    };
    this.workspaces.set(name, workspace);
    if (state ?? stateFile) this.setState(name, state ?? readFileSync(stateFile));
    return workspace;
  }

  /** Adds a state version, as an apply would. */
  setState(name, state) {
    const bytes = Buffer.from(typeof state === 'string' || Buffer.isBuffer(state) ? state : JSON.stringify(state));
    const secret = randomBytes(24).toString('base64url');
    this.#downloads.set(secret, bytes);
    this.workspaces.get(name).versions.push({ id: `sv-${this.#downloads.size}`, bytes, secret, status: 'finalized' });
  }

  /** The current state, parsed. Undefined if there is none. */
  state(name) {
    const version = this.workspaces.get(name).versions.at(-1);
    return version && JSON.parse(version.bytes);
  }

  /**
   * A module of the private registry, at `HOST/acme/NAME/PROVIDER`. `versions` maps each version to its files. `vcs` is
   * `{ identifier, url, branch, tagPrefix, directory }`; without it the module counts as uploaded.
   */
  addModule(name, provider, versions, vcs) {
    this.#modules.set(`${name}/${provider}`, { name, provider, versions, vcs });
  }

  /** The requests that could change something, as `METHOD path`. */
  writes() {
    return this.requests
      .filter(({ method }) => !/^(GET|HEAD)$/.test(method))
      .map(({ method, path }) => `${method} ${path}`);
  }

  #settings(workspaces) {
    const lines = Object.entries(workspaces).map(([key, value]) => `      ${key} = ${JSON.stringify(value)}\n`);
    return `{\n    hostname     = "${this.host}"\n    organization = "${this.organization}"\n    workspaces {\n${lines.join('')}    }\n  }`;
  }

  async #serve(request, response) {
    const url = new URL(request.url, this.url);
    const { method, headers } = request;
    const query = Object.fromEntries(url.searchParams);
    const seen = { method, path: url.pathname, query, headers, body: await text(request).catch(() => '') };
    this.requests.push(seen);
    const given = await this.intercept(seen);
    const [status, body, more] =
      typeof given === 'number' ? failure(given) : Array.isArray(given) ? given : await this.#answer(seen);
    seen.status = status;
    const isApi = seen.path.startsWith('/api/v2/');
    response.writeHead(status, {
      'content-type': isApi ? 'application/vnd.api+json' : 'application/json',
      ...(isApi && { 'tfp-api-version': '2.6', 'tfp-appname': this.appName, 'x-ratelimit-limit': this.rateLimit }),
      ...more,
    });
    response.end(body === undefined || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  }

  async #answer(request) {
    const { method, path, headers } = request;
    if (path === '/.well-known/terraform.json') {
      const api = Object.fromEntries(['state.v2', 'tfe.v2', 'tfe.v2.1', 'tfe.v2.2'].map((id) => [id, '/api/v2/']));
      return [200, { 'modules.v1': '/api/registry/v1/modules/', ...api }];
    }
    // As at HashiCorp's archivist, the address is all that a download needs.
    const object = this.#downloads.get(/^\/v1\/object\/([\w-]+)/.exec(path)?.[1]);
    if (object) return [200, object];
    const now = Date.now();
    this.#recent = this.#recent.filter((time) => time > now - 1000);
    if (this.#recent.length >= this.rateLimit) {
      const reset = String((this.#recent[0] + 1000 - now) / 1000);
      return failure(429, "You have exceeded the API's rate limit.", { 'x-ratelimit-reset': reset });
    }
    this.#recent.push(now);
    if (path === '/api/v2/ping') return [204];
    if (headers.authorization !== `Bearer ${this.token}`) return failure(401);
    if (this.forbidden.some((pattern) => pattern.test(`${method} ${path}`))) return failure(404);
    const [, api, version, kind, id, ...rest] = path.split('/').map(decodeURIComponent);
    if (version === 'registry') return (await this.#registry(rest)) ?? failure(404);
    if (api !== 'api' || version !== 'v2') return failure(404);
    return this.#route(request, kind, id, rest.join('/')) ?? failure(404);
  }

  #route(request, kind, id, rest) {
    const all = [...this.workspaces.values()];
    if (kind === 'organizations' && id === this.organization) return this.#ofOrganization(request, rest);
    const workspace = kind === 'workspaces' && all.find((each) => each.id === id);
    if (workspace) return this.#ofWorkspace(request, workspace, rest);
    if (request.method !== 'GET') return undefined;
    if (kind === 'account') return [200, { data: { ...USER, attributes: { username: 'test' } } }];
    const project = kind === 'projects' && this.#projects().find((each) => each.id === id);
    if (project) return [200, { data: project }];
    const set = kind === 'varsets' && this.variableSets[Number(id.slice('varset-'.length))];
    if (set && rest === 'relationships/vars') return this.#page(request, variablesOf(id, set.variables));
    const output = kind === 'state-version-outputs' && all.flatMap(outputsOf).find((each) => each.id === id);
    return output ? [200, { data: output }] : undefined;
  }

  #ofOrganization(request, rest) {
    const { method, query, body } = request;
    const [collection, ...names] = rest.split('/');
    if (collection === 'workspaces' && names.length === 1) {
      const workspace = this.workspaces.get(names[0]);
      return workspace && this.#ofWorkspace(request, workspace, '');
    }
    if (collection === 'registry-modules' && names.length > 0) {
      const module = this.#modules.get(names.slice(2).join('/'));
      return module && [200, { data: this.#module(module) }];
    }
    const scope = ({ workspaces, projects }) => ({
      workspaces: many('workspaces', workspaces?.map(workspaceId)),
      projects: many('projects', projects?.map(projectId)),
    });
    switch (`${method} ${rest}`) {
      case 'GET entitlement-set': {
        const attributes = { operations: true, 'state-storage': true, 'private-module-registry': true };
        return [200, { data: { id: 'org-test', type: 'entitlement-sets', attributes } }];
      }
      case 'GET projects':
        return this.#page(
          request,
          this.#projects().filter(({ attributes: { name } }) => (query['filter[names]'] ?? name) === name),
        );
      case 'GET workspaces': {
        const pairs = Object.keys(query)
          .filter((key) => /^filter\[tagged\]\[\d+\]\[key\]$/.test(key))
          .map((key) => [query[key], query[key.replace(/key\]$/, 'value]')]].filter(Boolean).join('='));
        const tags = [...(query['search[tags]']?.split(',') ?? []), ...pairs];
        const listed = [...this.workspaces.values()].filter(
          ({ name, project, tags: own }) =>
            tags.every((tag) => own.includes(tag)) &&
            name.includes(query['search[name]'] ?? '') &&
            (query['filter[project][id]'] ?? projectId(project)) === projectId(project),
        );
        return this.#page(
          request,
          listed.map((each) => this.#workspace(each)),
        );
      }
      case 'POST workspaces': {
        const { name } = JSON.parse(body).data.attributes;
        if (this.workspaces.has(name)) return failure(422, 'Name has already been taken');
        return [201, { data: this.#workspace(this.addWorkspace(name)) }];
      }
      case 'GET policy-sets':
        return this.#page(
          request,
          this.policySets.map(({ name, kind = 'sentinel', global = false, excluded, ...set }, at) => ({
            id: `polset-${at}`,
            type: 'policy-sets',
            attributes: { name, kind, global },
            relationships: { ...scope(set), 'workspace-exclusions': many('workspaces', excluded?.map(workspaceId)) },
          })),
        );
      case 'GET tasks':
        return this.#page(
          request,
          this.runTasks.map(({ name, global = false, enforcement = 'mandatory' }, at) => ({
            id: `task-${at}`,
            type: 'tasks',
            attributes: { name, 'global-configuration': { enabled: global, 'enforcement-level': enforcement } },
          })),
        );
      case 'GET registry-modules':
        return this.#page(
          request,
          [...this.#modules.values()].map((each) => this.#module(each)),
        );
    }
  }

  #ofWorkspace(request, workspace, rest) {
    const { method, query, body } = request;
    const { id, name, project, lock, versions } = workspace;
    const itself = () => [200, { data: this.#workspace(workspace) }];
    const holder = lock?.by ?? USER;
    switch (`${method} ${rest}`) {
      case 'GET ':
        return itself();
      case 'PATCH ':
        Object.assign(workspace.attributes, JSON.parse(body).data.attributes);
        return itself();
      case 'POST actions/lock':
        if (lock) return failure(409, 'Unable to lock workspace. The workspace is already locked.');
        workspace.lock = { reason: JSON.parse(body || '{}').reason };
        return itself();
      case 'POST actions/unlock': {
        if (!lock) return failure(409, 'Unable to unlock workspace. The workspace is already unlocked.');
        const kind = { users: 'User', teams: 'Team', runs: 'Run' }[holder.type];
        if (holder.id !== USER.id) return failure(409, `The workspace is locked by ${kind} ${holder.id}.`);
        workspace.lock = undefined;
        return itself();
      }
      case 'POST state-versions': {
        if (!lock || holder.id !== USER.id) return failure(409, 'The workspace must be locked by this user.');
        const { state } = JSON.parse(body).data.attributes;
        // The engines then send the state in the request itself.
        if (!state) return failure(422, 'param is missing or the value is empty: state');
        this.setState(name, Buffer.from(state, 'base64'));
        return [201, { data: this.#stateVersion(versions.at(-1)) }];
      }
      case 'GET current-state-version':
        return versions.length > 0 ? [200, { data: this.#stateVersion(versions.at(-1)) }] : undefined;
      case 'GET current-state-version-outputs': {
        const hidden = (each) => ({ ...each, attributes: { ...each.attributes, value: null } });
        const outputs = outputsOf(workspace).map((each) => (each.attributes.sensitive ? hidden(each) : each));
        return versions.length > 0 ? this.#page(request, outputs) : undefined;
      }
      case 'GET vars':
        return [200, { data: variablesOf(id, workspace.variables) }];
      case 'GET varsets': {
        const sets = this.variableSets.flatMap((set, at) => {
          const { global = false, priority = false, workspaces = [], projects = [] } = set;
          if (!global && !workspaces.includes(name) && !projects.includes(project)) return [];
          const relationships = {
            parent: set.ownedByProject ? one('projects', projectId(project)) : one('organizations', this.organization),
            workspaces: many('workspaces', workspaces.map(workspaceId)),
            projects: many('projects', projects.map(projectId)),
          };
          const attributes = { name: set.name, global, priority };
          return { id: `varset-${at}`, type: 'varsets', attributes, relationships };
        });
        return this.#page(request, sets);
      }
      case 'GET runs':
        return this.#page(
          request,
          workspace.runs.map((status, at) => ({ id: `run-${at}`, type: 'runs', attributes: { status } })),
        );
      case 'GET tasks': {
        const attached = this.runTasks.flatMap(({ workspaces = [], enforcement = 'mandatory' }, at) => {
          const task = {
            id: `wstask-${at}`,
            type: 'workspace-tasks',
            attributes: { 'enforcement-level': enforcement },
          };
          return workspaces.includes(name) ? { ...task, relationships: { task: one('tasks', `task-${at}`) } } : [];
        });
        return this.#page(request, attached);
      }
      case 'GET run-triggers': {
        const side = { inbound: 'workspace-name', outbound: 'sourceable-name' }[query['filter[run-trigger][type]']];
        if (!side) return failure(400, 'Required parameter filter[run-trigger][type] is missing');
        const triggers = [...this.workspaces.values()].flatMap((target) =>
          target.triggeredBy.map((source) => ({
            id: `rt-${source}-${target.name}`,
            type: 'run-triggers',
            attributes: { 'workspace-name': target.name, 'sourceable-name': source, 'created-at': CREATED },
          })),
        );
        return this.#page(
          request,
          triggers.filter(({ attributes }) => attributes[side] === name),
        );
      }
      case 'GET relationships/remote-state-consumers':
        return this.#page(
          request,
          workspace.consumers.map((each) => ({
            id: workspaceId(each),
            type: 'workspaces',
            attributes: { name: each },
          })),
        );
    }
  }

  async #registry([organization, name, provider, version, action]) {
    const module = organization === this.organization && this.#modules.get(`${name}/${provider}`);
    if (!module) return undefined;
    if (version === 'versions')
      return [200, { modules: [{ versions: Object.keys(module.versions).map((each) => ({ version: each })) }] }];
    if (action !== 'download' || !module.versions[version]) return undefined;
    const secret = randomBytes(24).toString('base64url');
    this.#downloads.set(secret, await zipOf(module.versions[version]));
    return [204, undefined, { 'x-terraform-get': `${this.url}/v1/object/${secret}.zip` }];
  }

  #page({ query }, items) {
    const size = Math.min(Number(query['page[size]'] ?? 20), this.pageSize);
    const number = Number(query['page[number]'] ?? 1);
    const pages = Math.max(1, Math.ceil(items.length / size));
    const pagination = {
      'current-page': number,
      'page-size': size,
      'prev-page': number > 1 ? number - 1 : null,
      'next-page': number < pages ? number + 1 : null,
      'total-pages': pages,
      'total-count': items.length,
    };
    return [200, { data: items.slice((number - 1) * size, number * size), meta: { pagination } }];
  }

  #projects() {
    const names = new Set([...this.workspaces.values()].map(({ project }) => project));
    return [...names].map((name) => ({ id: projectId(name), type: 'projects', attributes: { name } }));
  }

  #workspace({ id, name, project, lock, vcs, executionMode, versions, ...workspace }) {
    return {
      id,
      type: 'workspaces',
      attributes: {
        name,
        'created-at': CREATED,
        'execution-mode': executionMode,
        operations: executionMode !== 'local',
        'terraform-version': workspace.terraformVersion,
        'working-directory': workspace.workingDirectory,
        'tag-names': workspace.tags.filter((tag) => !tag.includes('=')),
        'vcs-repo': vcs ? { branch: '', ...vcs } : null,
        'trigger-patterns': workspace.triggerPatterns ?? [],
        'trigger-prefixes': [],
        'auto-apply': workspace.autoApply ?? false,
        'auto-destroy-at': workspace.autoDestroyAt ?? null,
        'auto-destroy-activity-duration': null,
        'global-remote-state': false,
        'hyok-enabled': workspace.holdYourOwnKey ?? false,
        locked: lock !== undefined,
        'locked-reason': lock?.reason ?? '',
        permissions: { 'can-queue-run': true, 'can-lock': true, 'can-unlock': true, 'can-read-state-versions': true },
        ...workspace.attributes,
      },
      relationships: {
        organization: one('organizations', this.organization),
        project: one('projects', projectId(project)),
        'current-state-version': one('state-versions', versions.at(-1)?.id),
        ...(lock && { 'locked-by': { data: lock.by ?? USER } }),
      },
    };
  }

  #stateVersion({ id, bytes, secret, status }) {
    const { serial, lineage, terraform_version: version } = JSON.parse(bytes);
    const attributes = { serial, lineage, status, size: bytes.length, 'terraform-version': version };
    const download = { 'hosted-state-download-url': `${this.url}/v1/object/${secret}`, 'resources-processed': true };
    return { id, type: 'state-versions', attributes: { ...attributes, ...download, 'created-at': CREATED } };
  }

  #module({ name, provider, versions, vcs }) {
    const repository = vcs && {
      identifier: vcs.identifier,
      'repository-http-url': vcs.url,
      branch: vcs.branch ?? '',
      tags: !vcs.branch,
      'tag-prefix': vcs.tagPrefix ?? null,
      'source-directory': vcs.directory ?? null,
    };
    const attributes = {
      name,
      provider,
      namespace: this.organization,
      'registry-name': 'private',
      status: 'setup_complete',
      'publishing-mechanism': vcs ? (vcs.branch ? 'branch' : 'git_tag') : 'non_vcs',
      'version-statuses': Object.keys(versions).map((version) => ({ version, status: 'ok' })),
      'vcs-repo': repository,
    };
    return { id: `mod-${name}-${provider}`, type: 'registry-modules', attributes };
  }
}

function outputsOf({ id, versions }) {
  const { outputs = {} } = JSON.parse(versions.at(-1)?.bytes ?? '{}');
  return Object.entries(outputs).map(([name, { value, type, sensitive = false }]) => ({
    id: `wsout-${id}-${name}`,
    type: 'state-version-outputs',
    attributes: { name, sensitive, value, type: Array.isArray(value) ? 'array' : typeof value, 'detailed-type': type },
  }));
}
