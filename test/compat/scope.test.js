import assert from 'node:assert/strict';
import { scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { BACKEND, brief, scanned } from './estate.js';

const statusOf = ({ workspaces }) => workspaces.map(({ status }) => status);
const caller = (inputs = '') => `${BACKEND}module "m" {\n  source = "../m"\n${inputs}}\n`;

describe('whom a compatibility finding concerns', () => {
  it('gives each workspace the lowest release that has all it uses, through its modules too', async () => {
    const result = await scanned({
      'a/main.tf': BACKEND,
      'b/main.tf': 'terraform {\n  backend "s3" {\n    use_lockfile = true\n  }\n}\n',
      'c/main.tf': caller(),
      'd/main.tf': `${BACKEND}import {\n  id = provider::a::b()\n}\nephemeral "a" "b" {}\n`,
      'e/main.tf': `${BACKEND}action "a" "b" {}\n`,
      'm/main.tf': 'ephemeral "a" "b" {}\n',
    });
    const minimums = result.workspaces.map(({ minimumVersion }) => minimumVersion);
    assert.deepEqual(minimums, ['1.6.0', '1.10.0', '1.11.0', '1.11.6', '1.6.0']);
    assert.deepEqual(
      result.findings.map(({ clearedBy }) => clearedBy),
      ['1.11.6', undefined],
    );
  });

  it('blocks only the workspace that a script runs', async () => {
    const files = { 'a/main.tf': BACKEND, 'b/main.tf': BACKEND, Makefile: 'list:\n\tterraform -chdir=b modules\n' };
    assert.deepEqual(statusOf(await scanned(files)), ['ready', 'blocked']);
  });

  it("does not let a called module's tests block its callers", async () => {
    const result = await scanned({ 'a/main.tf': caller(), 'm/main.tf': '', 'm/a.tftest.hcl': 'variable "v" {}\n' });
    assert.deepEqual([brief(result), statusOf(result)], [['error test-syntax m/a.tftest.hcl:1'], ['ready']]);
  });

  it("does not let a called module's backend block its callers, since tofu ignores it", async function () {
    const sandbox = await Sandbox.create({
      'a/main.tf': caller(),
      'm/main.tf': 'terraform {\n  backend "oci" {}\n}\n',
    });
    assert.deepEqual(statusOf(await scan(sandbox, { steps: ['compat'] })), ['ready', 'blocked']);
    sandbox.install(this, 'tofu');
    await sandbox.must('tofu', ['init'], { cwd: 'a' });
    await sandbox.must('tofu', ['plan'], { cwd: 'a' });
  });

  it('does not let a stack block the workspace above it, nor a run that leaves it out', async () => {
    const files = { 'main.tf': BACKEND, 'stack/a.tfdeploy.hcl': '' };
    const result = await scanned(files);
    assert.deepEqual([brief(result), statusOf(result)], [['error stacks stack/a.tfdeploy.hcl'], ['ready']]);
    assert.deepEqual(brief(await scanned(files, { exclude: ['stack'] })), []);
  });

  it('takes a null guard for an error only where the variable stays null', async () => {
    const guarded = 'variable "v" {\n  default = null\n}\nlocals {\n  a = var.v != null && var.v.on\n}\n';
    const severity = async (files) => (await scanned(files, { target: '1.9.1' })).findings.map((each) => each.severity);
    assert.deepEqual(await severity({ 'a/main.tf': caller(), 'm/main.tf': guarded }), ['error']);
    assert.deepEqual(await severity({ 'a/main.tf': caller('  v = {}\n'), 'm/main.tf': guarded }), ['warning']);
    assert.deepEqual(await severity({ 'main.tf': BACKEND + guarded, 'terraform.tfvars': 'v = {}\n' }), ['warning']);
    const root = { 'a/main.tf': BACKEND + guarded, 'vars/a.tfvars': 'v = {}\n' };
    const run = (line) => severity({ ...root, 'a/run.sh': `#!/bin/sh\n${line}\n` });
    assert.deepEqual(await run('terraform plan -var other=1'), ['error']);
    for (const given of ['-var v={}', '-var "v=$1"', '-var-file=../vars/a.tfvars'])
      assert.deepEqual(await run(`terraform plan ${given}`), ['warning'], given);
    assert.deepEqual(await run('export TF_VAR_v={}\nterraform plan'), ['warning']);
    assert.deepEqual(await severity({ ...root, 'a/terraform.tfvars': '\0GITCRYPT\0' }), ['warning']);
  });

  it('shows nothing of a state that it cannot parse', async () => {
    const { findings } = await scanned({ 'main.tf': '', 'terraform.tfstate': '{"password": hunter2}' });
    assert.deepEqual(
      findings.map(({ message, excerpt }) => [message, excerpt]),
      [['This state was not checked, because it is not valid JSON.', undefined]],
    );
  });

  it('checks the state that a directory reads, though nothing marks it as a workspace', async () => {
    const planned = await scanned('compat/state-check-ephemeral-remote-reader', { target: '1.9.1' });
    assert.deepEqual(brief(planned), ['error state-ephemeral-check upstream.tfstate']);
  });
});
