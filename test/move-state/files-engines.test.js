// Rewritten readers, planned by the real engines against states that Terraform applied with the old readers.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { Hcp } from '../support/hcp.js';
import { HttpBackend } from '../support/http-backend.js';
import { describeInFull } from '../support/programs.js';
import { offerTfeProvider } from '../support/tfe-provider.js';
import { afresh, assertMoved, moveTo, root, sandboxWithEngines } from './estate.js';

const NET = `variable "env" {}
output "id" {
  value = "vpc-\${var.env}"
}
output "zones" {
  value = ["a", "b"]
}
output "password" {
  value     = "secret-of-\${var.env}"
  sensitive = true
}
`;

const USES = {
  plain: 'data.tfe_outputs.net.nonsensitive_values.id',
  marked: 'data.tfe_outputs.net.values.id',
  secret: 'data.tfe_outputs.net.values["password"]',
  unmarked: 'nonsensitive(data.tfe_outputs.net.values.id)',
  unmarked_secret: 'nonsensitive(data.tfe_outputs.net.values.password)',
  whole: 'data.tfe_outputs.net.values',
  looked_up: 'lookup(data.tfe_outputs.net.nonsensitive_values, "absent", "none")',
  tried: 'try(data.tfe_outputs.net.values.absent, "none")',
  each: '{ for env, net in data.tfe_outputs.all : env => [net.values.id, net.nonsensitive_values.id] }',
  splat: 'data.tfe_outputs.counted[*].values.id',
  plain_splat: 'data.tfe_outputs.counted[*].nonsensitive_values.id',
  old_splat: 'data.tfe_outputs.counted.*.values.id',
  first: 'data.tfe_outputs.counted.*.values.id[0]',
  aliased: '[local.net.id, lookup(local.net, "id", ""), local.all.password]',
  shared: '[for each in module.shared : each.id]',
  json: 'local.from_json',
  overridden: 'local.overridden',
  state: 'data.terraform_remote_state.state.outputs.id',
  state_secret: 'data.terraform_remote_state.state.outputs.password',
};

const outputs = (label, name, more = '') =>
  `data "tfe_outputs" "${label}" {\n${more}  organization = "acme"\n  workspace    = ${name}\n}\n`;

const appFiles = (hcp) => ({
  'app/main.tf': [
    `variable "env" {}\nprovider "tfe" {\n  hostname = "${hcp.host}"\n}\nlocals {\n  overridden = ""\n}\n`,
    outputs('net', '"net-${var.env}"'),
    outputs('all', '"net-${each.key}"', '  for_each = toset(["dev", "prod"])\n'),
    outputs('counted', '"net-${["dev", "prod"][count.index]}"', '  count = 2\n'),
    'locals {\n  net = data.tfe_outputs.net.nonsensitive_values\n  all = data.tfe_outputs.net.values\n}\n',
    hcp.reader('state', '"net-${var.env}"'),
    'module "shared" {\n  for_each = toset(["dev", "prod"])\n  source   = "../shared"\n  env      = each.key\n}\n',
    'resource "terraform_data" "zone" {\n  for_each = toset(data.tfe_outputs.net.nonsensitive_values.zones)\n}\n',
    ...Object.entries(USES).map(([name, use]) => `resource "terraform_data" "${name}" {\n  input = ${use}\n}\n`),
  ].join('\n'),
  'app/override.tf': 'locals {\n  overridden = data.tfe_outputs.net.values.id\n}\n',
  'app/more.tf.json': JSON.stringify({
    data: { tfe_outputs: { json: { organization: 'acme', workspace: 'net-${var.env}' } } },
    locals: { from_json: '${data.tfe_outputs.json.values["id"]}-${data.tfe_outputs.json.nonsensitive_values.id}' },
  }),
  'shared/main.tf': `variable "env" {}\n${outputs('net', '"net-${var.env}"')}output "id" {\n  value = data.tfe_outputs.net.nonsensitive_values.id\n}\n`,
});

describeInFull('move-state: rewritten readers with the real engines', () => {
  let sandbox, hcp, http, command;
  const applied = async (cwd, env) => {
    await sandbox.must('terraform', ['init'], { cwd });
    await sandbox.must('terraform', ['apply', '-auto-approve', `-var=env=${env}`], { cwd });
    const state = sandbox.read(`${cwd}/terraform.tfstate`);
    for (const name of ['terraform.tfstate', '.terraform'])
      rmSync(sandbox.path(cwd, name), { recursive: true, force: true });
    return { state, variables: { env } };
  };
  const start = async (test, terraform) => {
    sandbox = await sandboxWithEngines(test, terraform);
    [hcp, http] = [await Hcp.start(test, sandbox), await HttpBackend.start()];
    Object.assign(sandbox.env, http.env);
    await offerTfeProvider(test, sandbox);
    sandbox.write({ 'net/main.tf': NET, ...appFiles(hcp) });
    for (const env of ['dev', 'prod'])
      hcp.addWorkspace(`net-${env}`, { tags: ['net'], ...(await applied('net', env)) });
    hcp.addWorkspace('app', await applied('app', 'prod'));
    sandbox.write({
      'net/cloud.tf': root(hcp.cloud({ tags: ['net'] })),
      'app/cloud.tf': root(hcp.cloud({ name: 'app' })),
    });
    command = [...moveTo(sandbox, http.backend('{workspace}')), '--yes'];
  };
  afterEach(() => Promise.all([hcp?.close(), http?.close()]));

  const assertEmpty = async (engine, args = [], env = {}) => {
    const plan = ['plan', '-no-color', '-input=false', '-lock=false', '-detailed-exitcode', ...args];
    const { exitCode, all } = await afresh(sandbox, engine, 'app', plan, { env });
    assert.equal(exitCode, 0, all);
  };

  it('keeps each value and its mark in a reader that stays on Terraform', async function () {
    await start(this, '1.5.7');
    assertMoved(await sandbox.json([...command, '--include', 'net']));
    await assertEmpty('terraform', ['-var=env=prod'], { TF_FORCE_LOCAL_BACKEND: '1' });
  });

  it('rewrites the module of a Terragrunt unit, whose inputs name the state', async function () {
    await start(this, '1.5.7');
    sandbox.install(this, 'terragrunt');
    rmSync(sandbox.path('app'), { recursive: true });
    const state = `remote_state {\n  backend = "local"\n  config  = { path = "${sandbox.root}/unit.tfstate" }\n}\n`;
    sandbox.write({
      'live/terragrunt.hcl': `terraform_binary = "terraform"\nterraform {\n  source = "../unit"\n}\n${state}inputs = { env = "prod" }\n`,
      'unit/main.tf': `${root('backend "local" {}')}variable "env" {}\n${hcp.reader('state', '"net-${var.env}"')}resource "terraform_data" "it" {\n  input = ${USES.state}\n}\n`,
    });
    await sandbox.must('terragrunt', ['apply', '-auto-approve'], { cwd: 'live' });
    assertMoved(await sandbox.json([...command, '--include', 'net']));
    await hcp.close();
    await sandbox.must('terragrunt', ['plan', '-detailed-exitcode'], { cwd: 'live' });
  });

  it('rewrites a reader that left in an earlier wave, and then needs HCP no more', async function () {
    await start(this, '1.15.5');
    for (const wave of ['1', '2']) assertMoved(await sandbox.json([...command, '--wave', wave]));
    await hcp.close();
    await assertEmpty('tofu');
  });
});
