import assert from 'node:assert/strict';
import { inventoryOf } from '#src/app/deployments/inventory.js';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { named, planned, prefixed, S3, S3_BY_PATH, tagged, written } from './files.js';

const outputs = (name, more = '', label = 'net') =>
  `data "tfe_outputs" "${label}" {\n${more}  workspace = ${name}\n}\n`;
const remote = (workspaces, more = '') =>
  `data "terraform_remote_state" "net" {\n${more}  backend = "remote"\n  config = {\n    hostname     = "tfe.example.com"\n    organization = "acme"\n    workspaces   = { ${workspaces} }\n  }\n}\n`;
const output = (value) => `output "o" {\n  value = ${value}\n}\n`;
const ENV = 'variable "env" {}\n';
const NET = { net: { 'net-dev': {}, 'net-prod': {} } };
const APPS = { app: { 'app-dev': { variables: { env: 'dev' } }, 'app-prod': { variables: { env: 'prod' } } } };

async function edgesIn(sandbox) {
  const { estate, settings } = await open(sandbox);
  return inventoryOf(estate, settings).dependencies.map(
    ({ from, to, resolved }) => `${from} ${resolved ? '>' : '?'} ${to}`,
  );
}

/** `net` moves, and `app` stays in HCP. */
function readBy(code, files = {}, options = {}) {
  const all = { 'net/main.tf': tagged('net'), 'app/main.tf': tagged('app') + ENV, 'app/read.tf': code, ...files };
  return planned(all, { ...NET, ...APPS }, { only: ['net'], ...options });
}

describe('tfe_outputs as a dependency', () => {
  it('finds producers by name, prefix and tag, without the network', async () => {
    const sandbox = await Sandbox.create({
      'one/main.tf': named('GitHub'),
      'dns/main.tf': prefixed('zones-'),
      'net/main.tf': tagged('vpc'),
      'a/main.tf': named('a') + outputs('"github"').replace('data', 'ephemeral'),
      'b/main.tf': named('b') + ENV + outputs('"zones-${var.env}"'),
      'c/main.tf': named('c') + ENV + outputs('"vpc-${var.env}"') + outputs('"vpc-peering-prod"', '', 'other'),
      'd/main.tf': named('d') + outputs('each.key', '  for_each = toset(["a", "b"])\n'),
      'e/main.tf': `${named('e')}provider "tfe" {\n  organization = "rival"\n}\n${outputs('"a"')}`,
      'f/main.tf': `provider "tfe" {}\n${ENV}${outputs('var.env')}${remote('name = "prod-net"')}`,
    });
    assert.deepEqual(await edgesIn(sandbox), [
      ...['a > one', 'b > dns', 'c > net', 'c ? remote:acme/vpc-peering-prod', 'd > a', 'd > b'],
      ...['e ? remote:rival/a', 'f > net', 'f ? remote:acme/?'],
    ]);
  });
});

describe('move-state: readers', () => {
  it('rewrites tfe_outputs with an interpolated name, in a workspace that stays', async () => {
    const uses =
      'locals {\n  a = data.tfe_outputs.net.nonsensitive_values.id\n  b = "x${data.tfe_outputs.net.values["key"][0]}"\n}\n';
    const move = await readBy(outputs('"net-${var.env}"', '  organization = "acme"\n') + uses);
    assert.equal(
      move.text('app/read.tf'),
      `data "terraform_remote_state" "net" {
  backend = "s3"
  config = {
    bucket = "states"
    key    = "net-\${var.env}.tfstate"
    region = "eu-west-1"
  }
}
locals {
  a = data.terraform_remote_state.net.outputs.id
  b = "x\${sensitive(data.terraform_remote_state.net.outputs["key"][0])}"
}
`,
    );
    assert.match(
      move.said('move-reader-access')[0],
      /app \(acme\/app-dev\): it stays in HCP Terraform, so its runs need read credentials for the s3/,
    );
    assert.deepEqual(move.said('move-tfe-provider'), [
      'app: once its readers are rewritten, it needs the tfe provider only until its next apply.',
    ]);
    await written(move);
  });

  it('follows count, for_each, splats and for expressions', async () => {
    const code =
      outputs('"net-${each.key}"', '  for_each = toset(["dev", "prod"])\n') +
      outputs('"net-prod"', '  count = var.env == "prod" ? 1 : 0\n', 'p') +
      output(
        '[{ for k, v in data.tfe_outputs.net : k => v.values.id }, data.tfe_outputs.p[*].values.id]\n  depends_on = [data.tfe_outputs.p]',
      );
    const text = (await readBy(code, {}, { to: S3_BY_PATH })).text('app/read.tf');
    assert.match(text, /workspace += "net-\$\{each\.key\}"\n[^]*key += "net\.tfstate"/);
    assert.ok(
      text.includes(
        'k => sensitive(v.outputs.id) }, [for value in data.terraform_remote_state.p[*].outputs.id : sensitive(value)]]',
      ),
      text,
    );
    assert.doesNotMatch(text, /tfe_outputs/);
  });

  it('rewrites terraform_remote_state by prefix, in a shared module and in JSON, and the graph holds afterwards', async () => {
    const json = {
      data: { tfe_outputs: { j: { workspace: 'net-${var.env}' } } },
      output: { j: { value: '${data.tfe_outputs.j.nonsensitive_values.id}', depends_on: ['data.tfe_outputs.j'] } },
    };
    const files = {
      'shared/main.tf': ENV + remote('prefix = "net-"', '  workspace = var.env\n'),
      'app/more.tf.json': JSON.stringify(json),
    };
    const move = await readBy(
      'module "m" {\n  for_each = toset([var.env])\n  source = "../shared"\n  env = each.key\n}\n',
      files,
      { only: ['app', 'net'] },
    );
    assert.match(move.text('shared/main.tf'), /backend = "s3"[^]*key += "net-\$\{var\.env\}\.tfstate"/);
    assert.doesNotMatch(move.text('shared/main.tf'), /workspace/);
    const { data, output: values } = JSON.parse(move.text('app/more.tf.json'));
    assert.equal(data.terraform_remote_state.j.config.key, '${"net-${var.env}.tfstate"}');
    assert.deepEqual(values.j, {
      value: '${data.terraform_remote_state.j.outputs.id}',
      depends_on: ['data.terraform_remote_state.j'],
    });
    await written(move);
    assert.deepEqual(await edgesIn(move.sandbox), ['app > net']);
  });

  it('binds producers that one block reads, and looks their addresses up', async () => {
    const files = {
      'a/main.tf': named('one'),
      'b/main.tf': named('two'),
      'c/main.tf': named('c') + outputs('each.key', '  for_each = toset(["one", "two"])\n'),
    };
    const hosted = { a: { one: {} }, b: { two: {} }, c: { c: {} } };
    const move = await planned(files, hosted, { to: S3_BY_PATH });
    assert.deepEqual(move.together, [['a', 'b'], ['c']]);
    assert.ok(move.text('c/main.tf').includes('{ "one" = "a.tfstate", "two" = "b.tfstate" }[each.key]'));
    assert.match(
      (await planned(files, hosted, { only: ['a'] })).blockers,
      /reads both a and b, which does not move in this run/,
    );
  });

  it('lets the key and the CLI workspace follow a computed name that has one value so far', async () => {
    const files = {
      'net/main.tf': prefixed('net-') + output('terraform.workspace'),
      'app/main.tf': named('app') + ENV + remote('prefix = "net-"', '  workspace = var.env\n'),
    };
    const hosted = { net: { 'net-prod': { cli: 'prod' } }, app: { app: { variables: { env: 'prod' } } } };
    const text = (await planned(files, hosted, { to: S3.replace('states', 'prod-states') })).text('app/main.tf');
    assert.match(
      text,
      /workspace += "net-\$\{var\.env\}"\n[^]*bucket = "prod-states"\n +key += "net-\$\{var\.env\}\.tfstate"/,
    );
  });

  it('rewrites readers between ordinary backends', async () => {
    const reader =
      'provider "random" {}\ndata "terraform_remote_state" "net" {\n  backend = "local"\n  config = { path = "../net/terraform.tfstate" }\n}\n';
    const files = { 'net/main.tf': output('1'), 'net/terraform.tfstate': '{}', 'app/main.tf': reader };
    const [pg, local] = [
      'backend "pg" {\n  schema_name = "{workspace}"\n}',
      'backend "local" {\n  path = "../../states/{path}.tfstate"\n}',
    ];
    assert.match(
      (await planned(files, {}, { to: local, only: ['net'] })).text('app/main.tf'),
      /path = "\.\.\/\.\.\/states\/net\.tfstate"/,
    );
    const move = await planned(files, {}, { to: pg });
    await written(move, pg);
    assert.deepEqual(await edgesIn(move.sandbox), ['app > net']);
  });

  const held = {
    'may read the state of net': `variable "other" {}\n${outputs('"net-${var.other}"')}`,
    'a state that is not among those that move': outputs('each.key', '  for_each = toset(["net-dev", "elsewhere"])\n'),
    'app/read.tf:5 takes all of .nonsensitive_values':
      outputs('"net-dev"') + output('data.tfe_outputs.net.nonsensitive_values'),
    'app/read.tf:5 takes all': `${outputs('"net-dev"')}locals {\n  net = data.tfe_outputs.net.nonsensitive_values\n}\n${output('[local.net.id, keys(local.net)]')}`,
    'uses .id': outputs('"net-dev"') + output('data.tfe_outputs.net.id'),
    'passes the whole block on': outputs('"net-dev"') + output('data.tfe_outputs.net'),
    'an ephemeral block avoids': outputs('"net-dev"').replace('data', 'ephemeral'),
    'exists already': outputs('"net-dev"') + remote('name = "elsewhere"'),
    'This file may read a state that moves': 'data "tfe_outputs" "net" {',
  };
  for (const [reason, code] of Object.entries(held)) {
    it(`holds the producer: ${reason}`, async () => {
      const move = await readBy(code);
      assert.deepEqual([move.blocked, move.changed], [['net'], []]);
      assert.ok(move.blockers.includes(reason), move.blockers);
    });
  }

  it("says so when a reader's name is unknown because HCP did not give its variables", async () => {
    const files = { 'net/main.tf': tagged('net'), 'app/main.tf': tagged('app') + ENV + outputs('"net-${var.env}"') };
    assert.match(
      (await planned(files, NET, { only: ['net'] })).blockers,
      /in app is not known, because its variables could not be read/,
    );
  });

  it('follows a local that names all outputs, where each use takes one', async () => {
    const alias = 'locals {\n  net = data.tfe_outputs.net.nonsensitive_values\n}\n';
    const move = await readBy(outputs('"net-dev"') + alias, { 'app/use.tf': output('local.net["id"]') });
    assert.match(move.text('app/read.tf'), /net = data\.terraform_remote_state\.net\.outputs\n/);
  });

  it('holds the producer when an override file changes the reader', async () => {
    const move = await readBy(outputs('"net-dev"'), { 'app/override.tf': outputs('"net-prod"') });
    assert.deepEqual([move.blocked, move.changed], [['net'], []]);
    assert.match(move.blockers, /an override file changes it/);
  });

  it('is not held by a name that cannot fit, or by a reader that is waived', async () => {
    const waived = `# tofu-migrate: ignore move-reader\n${outputs('var.other', '', 'any')}`;
    const move = await readBy(`variable "other" {}\n${outputs('"dns-${var.other}"')}${waived}`);
    assert.deepEqual([move.blocked, move.changed.includes('app/read.tf')], [[], false]);
  });

  it("is held by a reader whose Terraform rejects the backend's arguments", async () => {
    const to = S3_BY_PATH.replace('use_lockfile', 'use_path_style');
    assert.match(
      (await readBy(outputs('"net-dev"'), {}, { to })).blockers,
      /runs Terraform 1\.5\.7, and needs Terraform 1\.6 or later to take use_path_style/,
    );
  });
});
