import assert from 'node:assert/strict';
import { describePlan } from '#src/app/migration.js';
import { nextRunnerToConfirm } from '#src/app/wizard/review.js';
import { resultSchema } from '#src/plan/result-schema.js';
import { renderHtml } from '#src/report/html/report-page.js';
import { outlineOf } from '#src/report/outline.js';
import { Hcp } from '../support/hcp.js';
import { plan, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

const root = (block) => `terraform {\n  ${block}\n}\n`;
const VALUE = 'a-value-that-no-report-shows';

describe('a dry run, with states in HCP', () => {
  let sandbox, hcp;
  beforeEach(async function () {
    sandbox = await Sandbox.create();
    hcp = await Hcp.start(this, sandbox);
    sandbox.write({
      'app/main.tf': root(hcp.cloud({ tags: ['app'] })),
      'app/dev.tfvars': '',
      'app/prod.tfvars': '',
      'net/main.tf': root(hcp.remote({ name: 'net' })),
    });
    const vcs = { identifier: 'acme/infra', branch: '<b>main</b>' };
    hcp.addWorkspace('app-dev', { tags: ['app'], executionMode: 'local' });
    hcp.addWorkspace('app-prod', { tags: ['app'], executionMode: 'agent', variables: { size: VALUE }, vcs });
    hcp.addWorkspace('net', { executionMode: 'local', triggeredBy: ['app-prod'] });
    hcp.variableSets = [{ name: 'defaults', workspaces: ['app-prod'], variables: { size: VALUE } }];
  });
  afterEach(async () => {
    await hcp?.close();
    assert.deepEqual(hcp?.writes() ?? [], []);
  });

  const dryRun = async (choices) => describePlan('migrate', await plan(sandbox, choices));
  const unconfirmedIn = ({ workspaces }) =>
    workspaces.flatMap(({ path, unconfirmed }) => unconfirmed.map(({ rule }) => `${path} ${rule}`));
  const nextOf = (result) => outlineOf(result).next.map(({ command }) => command);

  it('gives a plain yes only where every run is local, and points to move-state', async () => {
    const result = await dryRun();
    assert.deepEqual(unconfirmedIn(result), ['app remote-execution']);
    assert.match(outlineOf(result).verdict.text, /^Not confirmed\. 1 of 2/);
    assert.match(nextOf(result)[0], /^tofu-migrate move-state .*--to BACKEND_FILE --dry-run$/);

    hcp.workspaces.get('app-prod').executionMode = 'local';
    const local = await dryRun();
    assert.match(outlineOf(local).verdict.text, /^Yes\./);
    assert.doesNotMatch(nextOf(local).join(), /move-state/);
  });

  it('does not take the word of a [[runner]] table for the runs of HCP, which has only Terraform', async () => {
    for (const path of ['**', 'app', 'app/main.tf']) {
      const planned = await plan(sandbox, { runners: [{ path, engine: 'opentofu' }] });
      assert.deepEqual(unconfirmedIn(describePlan('migrate', planned)), ['app remote-execution'], path);
    }
    assert.equal(
      nextRunnerToConfirm(await plan(sandbox), () => false),
      undefined,
    );
  });

  it('asks for the engine of another service, and holds only its own workspace for Terraform', async () => {
    hcp.appName = 'Another';
    const [{ file: path }] = nextRunnerToConfirm(await plan(sandbox), () => false);
    assert.deepEqual(unconfirmedIn(await dryRun({ runners: [{ path, engine: 'opentofu' }] })), []);
    const { workspaces } = await dryRun({ runners: [{ path, engine: 'terraform' }] });
    assert.deepEqual(
      workspaces.map((each) => `${each.path} ${each.status}`),
      ['app blocked', 'net ready'],
    );
  });

  it('does not confirm a workspace whose mode is unknown, and says why', async () => {
    hcp.forbidden = [/workspaces\/net$/];
    hcp.workspaces.get('app-prod').attributes = { 'execution-mode': 'new-kind' };
    const result = await dryRun();
    assert.deepEqual(unconfirmedIn(result), ['app remote-execution', 'net remote-execution']);
    assert.match(result.findings.at(-1).message, /404 for the workspace acme\/net/);
  });

  it('asks nothing in a scan, offline, or about a workspace that is left out', async () => {
    for (const result of [await scan(sandbox), await dryRun({ offline: true })])
      assert.deepEqual(unconfirmedIn(result), ['app remote-execution', 'net remote-execution']);
    assert.deepEqual(hcp.requests, []);
    await dryRun({ include: ['net'] });
    assert.ok(!hcp.requests.some(({ query }) => query['search[tags]']));
  });

  it('lists the states in place of a guess, and names what could not be read', async () => {
    hcp.forbidden = [/policy-sets$/];
    const result = await dryRun();
    resultSchema.parse(JSON.parse(JSON.stringify(result)));
    // A run from a VCS link takes no var file, so only the other state leaves that open.
    assert.deepEqual(
      result.deployments.map(({ hcpWorkspace, reason }) => [hcpWorkspace, reason !== undefined]),
      [
        ['acme/app-dev', true],
        ['acme/app-prod', false],
        ['acme/net', false],
      ],
    );
    const { variables, policies, unread, outboundTriggers } = result.workspaces[0].hcp[1];
    assert.deepEqual([variables[0].key, variables[0].overrides, outboundTriggers], ['size', ['defaults'], ['net']]);
    assert.deepEqual([policies, unread.map(({ part }) => part)], [undefined, ['policies']]);
    const page = renderHtml(result);
    assert.match(page, /The policies of app-dev, app-prod and net could not be read/);
    assert.match(page, /branch &lt;b&gt;main/);
    for (const output of [page, JSON.stringify(result)]) assert.ok(!output.includes(VALUE));
  });

  it('prints them for migrate and batch, without any value', async () => {
    const flags = ['--dry-run', '--target', '1.11.5'];
    const text = await sandbox.cli(['migrate', ...flags]);
    const markdown = await sandbox.cli(['batch', ...flags, '--format', 'markdown']);
    assert.match((await sandbox.cli(['scan'])).stdout, /app +unconfirmed +cloud/);
    assert.match(text.stdout, /app-prod +app +Default Project +on an agent +1\.5\.7/);
    assert.match(markdown.stdout, /\| size \| input \| workspace, over set defaults \| app-prod \|/);
    for (const { all } of [text, markdown]) assert.ok(!all.includes(VALUE) && !all.includes(hcp.token));
  });

  it('puts a tfe_outputs reader in a wave before its producer, without asking', async () => {
    const reader = (label, name) => `data "tfe_outputs" "${label}" {\n  workspace = "${name}"\n}\n`;
    sandbox.write({
      'db/main.tf': root(hcp.remote({ prefix: 'db-' })) + reader('by_name', 'net'),
      'web/main.tf': root(hcp.cloud({ name: 'web' })) + reader('by_prefix', 'db-${var.env}') + 'variable "env" {}\n',
      'net/tags.tf': reader('by_tags', 'app-prod'),
    });
    const { dependencies, workspaces } = await sandbox.json(['scan']);
    assert.deepEqual(
      dependencies.map(({ from, to, resolved }) => `${from} ${to} ${resolved}`),
      ['db net true', 'net app true', 'web db true'],
    );
    assert.deepEqual(Object.fromEntries(workspaces.map(({ path, wave }) => [path, wave])), {
      web: 1,
      db: 2,
      net: 3,
      app: 4,
    });
    assert.deepEqual(hcp.requests, []);
  });

  it('does not confirm a directory that only a VCS link runs, or may run', async () => {
    sandbox.write({ 'dns/main.tf': 'provider "terraform" {}\n', 'dns/.terraform.lock.hcl': '' });
    await sandbox.must('git', ['init', '--quiet']);
    await sandbox.must('git', ['remote', 'add', 'origin', 'https://git.example/acme/infra']);
    const only = { include: ['dns'] };
    assert.deepEqual(unconfirmedIn(await dryRun(only)), []);
    hcp.addWorkspace('dns', { vcs: { identifier: 'acme/infra' }, workingDirectory: 'dns' });
    assert.deepEqual(unconfirmedIn(await dryRun(only)), ['dns remote-execution']);
    hcp.forbidden = [/acme\/workspaces$/];
    assert.deepEqual(unconfirmedIn(await dryRun(only)), ['dns remote-execution']);
  });
});
