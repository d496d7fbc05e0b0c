import assert from 'node:assert/strict';
import { parse } from 'yaml';
import { withHcp } from '#src/app/hcp/workspaces.js';
import { applyPlan, withFacts } from '#src/app/migration.js';
import { planMove } from '#src/app/move-state/plan.js';
import { SILENT } from '#src/core/progress.js';
import { parseDestination } from '#src/steps/move-state/destination.js';
import { Hcp } from '../support/hcp.js';
import { moduleRepository, serveRepositories } from '../support/modules.js';
import { open, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { named, planIn, planned, S3, tagged, written } from './files.js';

const declare = (...names) => names.map((name) => `variable "${name}" {}\n`).join('');
const withVariables = (code, variables, files, fields) =>
  planned({ 'app/main.tf': named('app') + code, ...files }, { app: { app: { variables, ...fields } } });

describe('move-state: variables', () => {
  it('exports values intact, after the files that they beat, as OpenTofu reads them', async function () {
    const variables = {
      text: 'say "${hi}"\n%{x}\\',
      sizes: { value: '{\n  a = [1, 2] # kept\n  b = <<T\n  x\nT\n}', hcl: true },
      TF_VAR_zones: { value: '["a"]', category: 'env' },
      TF_VAR_loses: { value: 'hcp', category: 'env' },
      undeclared: 'x',
    };
    const code = `${declare('text', 'sizes', 'loses', 'TFC_WORKSPACE_NAME')}variable "zones" {\n  type = list(string)\n}\n`;
    const files = { 'app/zzz.auto.tfvars': 'text = "old"\nloses = "file"\n', '.gitignore': '*.tfvars\n' };
    const move = await withVariables(code, variables, files);
    assert.equal(move.text('app/.gitignore'), '!/zzz_hcp.auto.tfvars\n');
    assert.doesNotMatch(move.text('app/zzz_hcp.auto.tfvars'), /undeclared/);
    await written(move);
    const { sandbox } = move;
    sandbox.install(this, 'tofu');
    sandbox.write({ 'app/main.tf': code });
    const input = 'base64encode(jsonencode([var.text, var.sizes, var.zones, var.loses, var.TFC_WORKSPACE_NAME]))';
    const { stdout } = await sandbox.must('tofu', ['console'], { cwd: 'app', input });
    assert.deepEqual(JSON.parse(atob(JSON.parse(stdout))), [
      variables.text,
      { a: [1, 2], b: '  x\n' },
      ['a'],
      'file',
      'app',
    ]);
  });

  it('writes no secret, and names each', async () => {
    const variables = {
      hidden: { sensitive: true },
      db_password: 'hunter2',
      url: 'https://me:hunter2@example.com',
      nested: { value: '{ api_token = "hunter2" }', hcl: true },
      marked: 'hunter2',
      token_limits: { value: '{ small = 90000 }', hcl: true },
      tokens: { value: '{ ci = "hunter2" }', hcl: true },
      rotate_secrets: { value: '"true"', hcl: true },
      AWS_SECRET_ACCESS_KEY: { category: 'env', sensitive: true },
    };
    const move = await withVariables(
      `${declare('hidden', 'db_password', 'url', 'nested', 'token_limits', 'tokens', 'rotate_secrets')}variable "marked" {\n  sensitive = true\n}\n`,
      variables,
    );
    assert.match(
      move.text('app/hcp.auto.tfvars'),
      /\.\ntoken_limits += \{ small = 90000 \}\nrotate_secrets = "true"\n$/,
    );
    assert.doesNotMatch(
      move.changed.map(move.text).join() + move.plan.findings.map(({ message }) => message).join(),
      /hunter2/,
    );
    assert.deepEqual(move.said('move-secret'), [
      'app: the runner must set TF_VAR_hidden, TF_VAR_marked, TF_VAR_db_password, TF_VAR_url, TF_VAR_nested, TF_VAR_tokens and AWS_SECRET_ACCESS_KEY. Left out only for looking like a secret: db_password, url, nested and tokens. What is no secret can go in a var file after the move.',
    ]);
  });

  it("lets a -var-file beat HCP's value, unless a priority set gives it", async () => {
    const table = 'version = 1\n\n[[deployment]]\nworkspace = "app"\nvar_files = ["own.tfvars"]\n';
    const files = { 'app/own.tfvars': 'a = "own"\nb = "own"\n', 'tofu-migrate.toml': table };
    const move = await withVariables(declare('a', 'b'), { a: 'hcp', b: { value: 'hcp', priority: true } }, files);
    assert.deepEqual(move.moves[0].after.varFiles, ['own.tfvars', 'hcp.tfvars']);
    assert.match(move.text('app/hcp.tfvars'), /\.\nb = "hcp"\n$/);
    assert.equal(move.text('tofu-migrate.toml'), table.replace('"]', '", "hcp.tfvars"]'));
    await written(move);
  });

  it('exports nothing with local execution, and refuses what it cannot keep', async () => {
    assert.equal(
      (await withVariables(declare('a'), { a: 'x' }, {}, { executionMode: 'local' })).moves[0].varFile,
      undefined,
    );
    assert.match(
      (await withVariables('', { kind: 'unknown', reason: 'forbidden' })).blockers,
      /could not be read \(forbidden\)/,
    );
    assert.match(
      (await withVariables(declare('a'), { a: { value: '1\nb = 2', hcl: true } })).blockers,
      /is not one expression/,
    );
    const script = { 'plan.sh': '#!/bin/sh\ncd app\nexport TF_VAR_a=1\nterraform plan\n' };
    assert.match((await withVariables(declare('a'), { a: 'x' }, script)).blockers, /TF_VAR_a beats HCP's value/);
  });
});

describe('move-state: what stays behind', () => {
  it('lists each kind under its rule', async () => {
    const code = `${declare('TFC_RUN_ID', 'tfc_aws_dynamic_credentials')}resource "tfe_team" "a" {}\nterraform {\n  required_providers {\n    own = { source = "tfe.example.com/acme/own" }\n  }\n}\n`;
    const variables = {
      AWS_REGION: { value: 'x', category: 'env' },
      TFC_AWS_PROVIDER_AUTH: { value: 'true', category: 'env' },
    };
    const { said } = await withVariables(
      code,
      variables,
      {},
      {
        policies: [{ name: 'tags', kind: 'sentinel' }],
        runTasks: { kind: 'unknown', reason: 'it is forbidden' },
        outboundTriggers: ['billing'],
        consumers: ['billing'],
        queuedRuns: [{ id: 'run-1', status: 'pending' }],
        vcs: { identifier: 'acme/infra', triggerPatterns: [] },
        autoDestroy: { afterInactivity: '14d' },
      },
    );
    const expected = {
      environment: /must set AWS_REGION\./,
      'dynamic-credentials': /TFC_AWS_PROVIDER_AUTH.*var\.tfc_aws_dynamic_credentials/,
      'run-variable': /^var\.TFC_RUN_ID/,
      policy: /tags \(sentinel\).*run tasks could not be read/,
      trigger: /starts runs of billing \(not in this estate\)/,
      'reader-unseen': /billing may read its state/,
      'still-active': /acme\/infra.*after 14d.*run-1/,
      'private-provider': /tfe\.example\.com\/acme\/own/,
      'tfe-resource': /1 block of tfe_team/,
    };
    for (const [id, pattern] of Object.entries(expected)) assert.match(said(`move-${id}`).join(' '), pattern);
  });
});

describe('move-state: files that git would ignore', () => {
  for (const pattern of ['*.tfvars', '*.tfbackend', 'env/', '**/env/*']) {
    it(`lets those of a new folder in, and nothing else, under ${pattern}`, async () => {
      const files = { 'app/main.tf': tagged('app') + declare('size'), '.gitignore': `${pattern}\n` };
      const apps = { 'app-dev': { variables: { size: 's' } }, 'app-prod': { variables: { size: 'l' } } };
      const move = await planned(files, { app: apps });
      await written(move);
      const own = ['app/env/own.tfbackend', 'app/env/own.tfvars'];
      move.sandbox.write(Object.fromEntries(own.map((file) => [file, ''])));
      await move.sandbox.must('git', ['init', '-q']);
      const { stdout } = await move.sandbox.must('git', ['check-ignore', ...move.changed, ...own]);
      const hidden = own.filter((file) => !pattern.startsWith('*.') || file.endsWith(pattern.slice(1)));
      assert.deepEqual(stdout.split('\n'), hidden);
    });
  }
});

describe('move-state: a later wave', () => {
  it('knows the readers and triggers that have moved before it', async () => {
    const net = { net: { consumers: ['app', 'stranger'], outboundTriggers: ['app'] } };
    const files = { 'net/main.tf': named('net'), 'shop/main.tf': named('app') };
    const first = await planned(files, { net, shop: { app: {} } }, { only: ['shop'] });
    await written(first);
    const { said } = await planIn(first.sandbox, { net });
    assert.match(said('move-reader-unseen').join(), /^net: stranger may read/);
    assert.deepEqual(said('move-trigger'), ['net: it starts runs of app.']);
  });
});

describe('move-state: atlantis.yaml', () => {
  const files = {
    'net/main.tf': named('net'),
    'app/main.tf': `${tagged('app')}${declare('size')}data "tfe_outputs" "net" {\n  workspace = "net"\n}\nmodule "m" {\n  source = "../shared"\n}\n`,
    'shared/main.tf': '',
  };
  const apps = { 'app-dev': { variables: { size: 's' } }, 'app-prod': { inboundTriggers: ['app-dev'] } };
  const hosted = { net: { net: {} }, app: apps };
  const accept = ['move-atlantis'];

  it('is only offered, and two waves give what one run does', async () => {
    assert.equal((await planned(files, hosted)).text('atlantis.yaml'), undefined);
    const whole = await planned(files, hosted, { accept });
    const { projects, workflows } = parse(whole.text('atlantis.yaml'));
    assert.deepEqual(
      projects.map((each) => [each.name, each.execution_order_group, each.terraform_distribution]),
      [
        ['net', 0, 'opentofu'],
        ['app-dev', 1, 'opentofu'],
        ['app-prod', 2, 'opentofu'],
      ],
    );
    assert.ok(projects[1].autoplan.when_modified.includes('../shared/**'));
    assert.deepEqual(workflows['app-dev'].plan.steps, [
      { init: { extra_args: ['-reconfigure', '-backend-config=env/app-dev.tfbackend'] } },
      { plan: { extra_args: ['-var-file=env/app-dev.tfvars'] } },
    ]);
    await written(whole);
    assert.deepEqual((await scan(whole.sandbox)).changes, []);

    const first = await planned(files, hosted, { accept, only: ['net'] });
    await written(first);
    const second = await planIn(first.sandbox, { app: apps }, { accept });
    assert.equal(second.text('atlantis.yaml'), whole.text('atlantis.yaml'));
  });

  it('adds to a file of any plain shape', async () => {
    const shapes = [
      'version: 3',
      'version: 3\r\nprojects: [] # none\r\nworkflows: {}\r\n',
      'version: 3\nworkflows:\n    old:\n        plan: {steps: [init]}\nprojects:\n- dir: old\n# end\n',
      'version: 3\nprojects: [{ dir: old }]\n',
    ];
    for (const text of shapes) {
      const { projects, workflows } = parse(
        (await planned({ ...files, 'atlantis.yaml': text }, hosted, { accept })).text('atlantis.yaml'),
      );
      assert.deepEqual(
        projects.slice(-3).map(({ name }) => name),
        ['net', 'app-dev', 'app-prod'],
        text,
      );
      assert.deepEqual(Object.keys(workflows).slice(-2), ['app-dev', 'app-prod']);
    }
  });
});

describe('move-state: private modules', () => {
  it('become git sources at the tag that exists, and otherwise stay', async function () {
    const sandbox = await Sandbox.create();
    const hcp = await Hcp.start(this, sandbox);
    const release = (version) => ({ 'main.tf': `output "version" {\n  value = "${version}"\n}\n` });
    await moduleRepository(sandbox, 'vpc.git', { 'v1.0.0': release('1.0.0'), '1.1.0': release('1.1.0') });
    const url = `${serveRepositories(sandbox, 'git')}/vpc`;
    const versions = Object.fromEntries(['1.0.0', '1.1.0', '2.0.0'].map((version) => [version, release(version)]));
    hcp.addModule('vpc', 'aws', versions, { identifier: 'acme/vpc', url });
    hcp.addModule('uploaded', 'aws', versions);
    hcp.addWorkspace('app');
    const call = (label, source, version) =>
      `module "${label}" {\n  source  = "${source}/aws"\n  version = "${version}"\n}\n`;
    const calls = [
      call('a', 'localterraform.com/acme/vpc', '1.0.0'),
      call('b', `${hcp.host}/acme/vpc`, '~> 1.0'),
      call('c', `${hcp.host}/acme/vpc`, '2.0.0'),
      call('d', 'localterraform.com/acme/uploaded', '1.0.0'),
    ];
    sandbox.write({ 'main.tf': `terraform {\n  ${hcp.cloud({ name: 'app' })}\n}\n${calls.join('')}` });
    const opened = await open(sandbox);
    const listed = await withHcp(opened, SILENT, (estate) => estate.deployments());
    const states = listed.map(({ deployment, hcp: { value } }) => ({ deployment, hcp: value }));
    const { plan, moves } = await withFacts(opened, SILENT, (facts) =>
      planMove(opened, facts, { destination: parseDestination('to.tf', S3), states }),
    );
    await applyPlan('move-state', plan);
    await hcp.close();
    assert.deepEqual(sandbox.read('main.tf').match(/(?<=source +=).*/g), [
      ` "git::${url}.git?ref=v1.0.0"`,
      ` "git::${url}.git?ref=1.1.0"`,
      ` "${hcp.host}/acme/vpc/aws"`,
      ` "${hcp.host}/acme/uploaded/aws"`,
    ]);
    const staying = plan.findings.filter(({ rule }) => rule.id === 'move-private-module').map(({ message }) => message);
    assert.match(staying.join(' '), /has no tag for 2\.0\.0.*HCP names no repository/);
    assert.deepEqual([moves[0].after.cliWorkspace, hcp.writes()], ['default', []]);
  });
});
