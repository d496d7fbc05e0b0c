import assert from 'node:assert/strict';
import { withHcp } from '#src/app/hcp/workspaces.js';
import { SILENT } from '#src/core/progress.js';
import { HcpLockHeld } from '#src/hcp/client.js';
import { Hcp } from '../support/hcp.js';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

const STATE = { version: 4, terraform_version: '1.5.7', serial: 7, lineage: 'abc', outputs: {}, resources: [] };
const root = (block) => `terraform {\n  ${block}\n}\n`;

describe('reading HCP workspaces', () => {
  let sandbox, hcp;
  beforeEach(async function () {
    sandbox = await Sandbox.create();
    hcp = await Hcp.start(this, sandbox);
  });
  afterEach(() => hcp?.close());

  const using = async (use, choices) => withHcp(await open(sandbox, choices), SILENT, use);
  const read = (choices) => using((estate) => estate.deployments(), choices);
  const rows = (all) =>
    all.map(({ deployment, selectedBy, hcp: { value, reason } }) =>
      [deployment.workspace, deployment.cliWorkspace, selectedBy, value?.name ?? reason, value?.terraformWorkspace]
        .join(' ')
        .trim(),
    );
  /** One workspace, `app`, that a block names. */
  const app = (settings) => {
    sandbox.write({ 'app/main.tf': root(hcp.cloud({ name: 'app' })) });
    return hcp.addWorkspace('app', settings);
  };
  const withApp = (use) =>
    using(async (estate) => {
      const [{ hcp: workspace }] = await estate.deployments();
      return use(estate.clientFor(workspace.value), workspace.value);
    });

  it('finds each state behind a name, tags and a prefix, across pages, with GETs alone', async () => {
    hcp.pageSize = 2;
    app();
    for (const name of ['web-a', 'web-b', 'web-c']) hcp.addWorkspace(name, { tags: ['web'], project: 'Shop' });
    hcp.addWorkspace('web-elsewhere', { tags: ['web'] });
    hcp.addWorkspace('db-prod');
    hcp.addWorkspace('db-dev', { executionMode: 'local' });
    hcp.addWorkspace('db-old', { terraformVersion: '1.0.11' });
    hcp.addWorkspace('olddb-x');
    hcp.addWorkspace('dns', { executionMode: 'local' });
    sandbox.write({
      'web/main.tf': root(hcp.cloud({ tags: ['web'], project: 'Shop' })),
      'db/main.tf': root(hcp.remote({ prefix: 'db-' })),
      'dns/main.tf': root(hcp.remote({ name: 'dns' })),
    });
    assert.deepEqual(rows(await read()), [
      'app default name app app',
      'db dev prefix db-dev dev',
      'db old prefix db-old default',
      'db prod prefix db-prod db-prod',
      'dns default name dns default',
      'web web-a tags web-a web-a',
      'web web-b tags web-b web-b',
      'web web-c tags web-c web-c',
    ]);
    assert.deepEqual(hcp.writes(), []);
  });

  it('counts TF_CLOUD_*, TF_WORKSPACE and backend files, and lets the block win', async () => {
    app();
    hcp.addWorkspace('bare');
    hcp.addWorkspace('partial');
    const file = `\uFEFFhostname = "${hcp.host}"\r\norganization = "acme" \r\nworkspaces { name = "partial" }\r\n`;
    sandbox.write({
      'bare/main.tf': root('cloud {}'),
      'partial/main.tf': root('backend "remote" {}'),
      'partial/prod.tfbackend': file,
    });
    Object.assign(sandbox.env, { TF_CLOUD_HOSTNAME: hcp.host, TF_CLOUD_ORGANIZATION: 'acme', TF_WORKSPACE: 'bare' });
    assert.deepEqual(rows(await read()), [
      'app default name app app',
      'bare bare name bare bare',
      'partial default name partial partial',
    ]);
  });

  it('matches a VCS-driven workspace to a directory with no block', async () => {
    app();
    sandbox.write({ 'net/main.tf': 'provider "null" {}\n', 'net/.terraform.lock.hcl': '' });
    hcp.addWorkspace('net-prod', { vcs: { identifier: 'Acme/infra' }, workingDirectory: '/net/' });
    hcp.addWorkspace('stranger', { vcs: { identifier: 'acme/other-infra' }, workingDirectory: 'net' });
    await sandbox.must('git', ['init', '--quiet']);
    await sandbox.must('git', ['remote', 'add', 'origin', 'git@git.example:acme/infra.git']);
    assert.deepEqual(rows(await read()), ['app default name app app', 'net net-prod vcs net-prod net-prod']);
  });

  it('gives each variable the value that wins in HCP', async () => {
    const sets = [
      { name: 'priority global', priority: true, global: true },
      { name: 'priority by project', priority: true, projects: ['P'] },
      { name: 'priority by workspace', priority: true, workspaces: ['app'] },
      { name: 'priority of project, by project', priority: true, ownedByProject: true, projects: ['P'] },
      { name: 'priority of project, by workspace', priority: true, ownedByProject: true, workspaces: ['app'] },
      { name: undefined },
      { name: 'of project, by workspace', ownedByProject: true, workspaces: ['app'] },
      { name: 'of project, by project', ownedByProject: true, projects: ['P'] },
      { name: 'by workspace', workspaces: ['app'] },
      { name: 'by project', projects: ['P'] },
      { name: 'global A', global: true },
      { name: 'global B', global: true },
    ].map((set) => ({ ...set, variables: { size: String(set.name) } }));
    app({ project: 'P', variables: [{ key: 'size' }, { key: 'size', category: 'env', sensitive: true }] });
    hcp.variableSets = sets.filter(({ name }) => name).reverse();
    const [size, env] = (await read())[0].hcp.value.variables.value;
    assert.deepEqual([size.value, size.priority], ['priority global', true]);
    assert.deepEqual(
      [size.set, ...size.overrides],
      sets.map(({ name }) => name),
    );
    assert.deepEqual([env.category, env.sensitive, env.value], ['env', true, undefined]);
  });

  it('reads runs, policies, tasks, triggers and consumers, and calls what is forbidden unknown', async () => {
    app({ runs: ['applied', 'pending'], triggeredBy: ['net'], consumers: ['web'] });
    hcp.addWorkspace('web', { triggeredBy: ['app'] });
    hcp.policySets = [{ name: 'all', global: true }, { name: 'not', global: true, excluded: ['app'] }, { name: 'no' }];
    hcp.runTasks = [{ name: 'scan', workspaces: ['app'] }, { name: 'every', global: true }, { name: 'no' }];
    hcp.forbidden = [/varsets$/];
    const seen = (await read())[0].hcp.value;
    assert.deepEqual(seen.queuedRuns.value, [{ id: 'run-1', status: 'pending' }]);
    assert.deepEqual(seen.policies.value, [{ name: 'all', kind: 'sentinel' }]);
    assert.deepEqual(
      seen.runTasks.value.map(({ name }) => name),
      ['scan', 'every'],
    );
    const links = [seen.inboundTriggers, seen.outboundTriggers, seen.consumers];
    assert.deepEqual(
      links.map(({ value }) => value),
      [['net'], ['web'], ['web']],
    );
    assert.equal(seen.variables.kind, 'unknown');
    assert.match(seen.variables.reason, /404 for the variable sets of acme\/app.*token may not read it/);
  });

  it('reads every page of a list, in each form that the API description gives', async () => {
    app();
    hcp.variableSets = [{ name: 'all', global: true }];
    const forms = [{ meta: { 'next-page': 2 } }, { links: { next: `${hcp.url}/second` } }];
    for (const form of forms) {
      hcp.intercept = ({ path, query: { 'page[number]': number } }) => {
        const data = [{ id: number, attributes: { key: `on_${number}`, category: 'terraform' } }];
        return path.endsWith('/relationships/vars') && [200, { data, ...(number === '1' && form) }];
      };
      const keys = (await read())[0].hcp.value.variables.value.map(({ key }) => key);
      assert.deepEqual(keys, ['on_1', 'on_2']);
    }
  });

  it('waits out a 429 and a 503, and explains a limit that does not lift', async () => {
    app();
    const faults = [[429, {}, { 'x-ratelimit-reset': '0.02' }], 503];
    hcp.intercept = ({ path }) => (path.endsWith('/app') ? faults.shift() : undefined);
    assert.deepEqual(rows(await read()), ['app default name app app']);
    hcp.intercept = ({ path }) => path.endsWith('/app') && [429, {}, { 'x-ratelimit-reset': '0.001' }];
    assert.match(rows(await read())[0], /answered 429 .* share one rate limit/);
  });

  it('says what is wrong with a token, and asks nothing without one or offline', async () => {
    app();
    assert.match(rows(await read({ offline: true }))[0], /because of --offline/);
    sandbox.cliConfig = '';
    assert.match(rows(await read())[0], /no token for 127.*terraform login/);
    assert.deepEqual(hcp.requests, []);
    sandbox.env[`TF_TOKEN_${hcp.host.replaceAll('.', '_')}`] = 'wrong';
    assert.match(rows(await read())[0], /401 .* refused the token/);
    sandbox.write({ 'app/main.tf': root(hcp.cloud({ name: 'app' }).replace('{', `{\n token = "${hcp.token}"`)) });
    assert.deepEqual(rows(await read()), ['app default name app app']);
  });

  it('sends the token to no other host, and keeps the address of a state out of messages', async function () {
    app({ state: STATE });
    const other = await Hcp.start(this, sandbox);
    const attributes = { serial: 7, 'hosted-state-download-url': `${other.url}/v1/object/short` };
    hcp.intercept = ({ path }) => path.endsWith('state-version') && [200, { data: { id: 'sv', attributes } }];
    other.intercept = () => 403;
    const { reason } = await withApp((client, workspace) => client.state(workspace));
    assert.match(reason, /answered 403 to the download/);
    assert.doesNotMatch(reason, /short/);
    hcp.intercept = ({ path }) => path.endsWith('.json') && [200, { 'tfe.v2': `${other.url}/api/v2/` }];
    assert.match(rows(await read())[0], /its token goes to no other host/);
    assert.deepEqual(
      other.requests.map(({ headers }) => headers.authorization),
      [undefined],
    );
    await other.close();
  });

  it('downloads the state as it is stored, once it is finalized', async () => {
    const workspace = app();
    await withApp(async (client, seen) => {
      assert.equal((await client.state(seen)).kind, 'absent');
      hcp.setState('app', STATE);
      const { bytes, serial, lineage } = (await client.state(seen)).value;
      assert.deepEqual([bytes.toString(), serial, lineage], [JSON.stringify(STATE), 7, 'abc']);
      workspace.versions[0].status = 'pending';
      assert.match((await client.state(seen)).reason, /not finalized/);
    });
  });

  it("locks with a reason, and never takes or removes another's lock", async () => {
    const workspace = app();
    await withApp(async (client, seen) => {
      await client.lock(seen, 'moved');
      assert.equal((await client.settings('acme', 'app')).value.lock.reason, 'moved');
      const faults = [503];
      hcp.intercept = () => faults.shift();
      await client.unlock(seen);
      assert.equal(workspace.lock, undefined);
      await client.unlock(seen);
      workspace.lock = { by: { type: 'runs', id: 'run-9' } };
      await assert.rejects(client.lock(seen, 'moved'), /acme\/app is locked by the run run-9/);
      await assert.rejects(client.unlock(seen), HcpLockHeld);
      hcp.forbidden = [/^POST/];
      await assert.rejects(client.lock(seen, 'moved'), /404 also means that the token may not lock it/);
    });
  });
});
