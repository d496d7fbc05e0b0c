import assert from 'node:assert/strict';
import { plan as planMigration } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { Terminal } from '../support/terminal.js';
import { planRewrite } from './support.js';

const TARGET = ['--target', '1.11.5'];
const STATE = 'terraform {\n  backend "s3" {\n    bucket = "a"\n    key = "a"\n    dynamodb_table = "a"\n  }\n}\n';
const provider = (alias) => `provider "aws" {\n  alias  = "${alias}"\n  region = "${alias}-1"\n}\n`;
const ESTATE = { 'a/main.tf': STATE, 'b/main.tf': provider('eu') + provider('us') };

describe('modernize', () => {
  it('only lists what is not accepted, even with --yes', async () => {
    const sandbox = await Sandbox.create(ESTATE);
    const { findings, exitCode } = await sandbox.json(['modernize', '--yes', ...TARGET]);
    assert.equal(exitCode, 0);
    assert.deepEqual(
      findings.map(({ rule, outcome }) => `${rule} ${outcome}`),
      ['s3-lockfile offered', 'provider-for-each offered'],
    );
    assert.deepEqual(sandbox.files(), ESTATE);
  });

  it('writes what the dry run showed, and makes no edit of a migration', async () => {
    const old = `${STATE}terraform {\n  required_version = "1.5.7"\n}\n`;
    const sandbox = await Sandbox.create({ ...ESTATE, 'c/main.tf': old });
    const run = (flag) => sandbox.json(['modernize', '--accept', 's3-lockfile', flag, ...TARGET]);
    const dry = await run('--dry-run');
    assert.equal(sandbox.read('a/main.tf'), STATE);
    const real = await run('--yes');
    assert.deepEqual(real.changes, dry.changes);
    assert.deepEqual(
      real.changes.map(({ file }) => file),
      ['a/main.tf'],
    );
    assert.equal(real.workspaces[2].status, 'skipped');
  });

  it('never rides along with a migration', async () => {
    const accept = ['s3-lockfile', 'provider-for-each', 'backend-variables'];
    const files = { ...ESTATE, 'a/other.tfbackend': 'key = "b"\n' };
    const { changes } = await planMigration(await Sandbox.create(files), {
      accept,
      steps: ['compat', 'terragrunt', 'pipelines'],
    });
    assert.deepEqual(changes, []);
  });

  it('refuses a rule that is no rewrite, and to ask without a terminal', async () => {
    const sandbox = await Sandbox.create(ESTATE);
    const foreign = await sandbox.cli(['modernize', '--accept', 'required-version', '--yes', ...TARGET]);
    assert.deepEqual([foreign.exitCode, /not a rewrite/.test(foreign.stderr)], [2, true]);
    const silent = await sandbox.cli(['modernize', ...TARGET]);
    assert.deepEqual([silent.exitCode, /no terminal/.test(silent.stderr)], [2, true]);
  });

  it('blocks a workspace that does not parse, and goes on with the others', async () => {
    const sandbox = await Sandbox.create({
      ...ESTATE,
      'b/broken.tf': 'locals {\n',
      'c/terragrunt.hcl': 'inputs = {\n',
    });
    const { result } = await planRewrite(sandbox, 's3-lockfile,provider-for-each');
    assert.deepEqual(
      result.workspaces.map(({ status }) => status),
      ['ready', 'blocked', 'blocked'],
    );
    assert.deepEqual(
      result.changes.map(({ file }) => file),
      ['a/main.tf'],
    );
  });

  it('notes long -target lists, with no fix', async () => {
    const shell = (text) => `#!/bin/sh\n${text}\n`;
    const sandbox = await Sandbox.create({
      ...ESTATE,
      'long.sh': shell(`tofu plan ${[...'abcde'].map((name) => `-target=module.${name}`).join(' ')}`),
      'loop.sh': shell('for each in $(tofu state list); do\n  ALL="$ALL -target=$each"\ndone\ntofu plan $ALL'),
      'pipe.sh': shell('tofu plan $(tofu state list | grep -v slow | sed "s/^/-target=/")'),
      'short.sh': shell('tofu plan -target=module.a'),
    });
    const notesFor = async (target) =>
      (await planRewrite(sandbox, 's3-lockfile', { target })).result.findings.filter(
        ({ rule }) => rule === 'exclude-flag',
      );
    assert.deepEqual(
      (await notesFor('1.9.1')).map(({ file, fix }) => [file, fix]),
      [
        ['long.sh', null],
        ['loop.sh', null],
        ['pipe.sh', null],
      ],
    );
    assert.deepEqual(await notesFor('1.8.5'), []);
  });

  it('asks about each rewrite, and says what is one-way first', async function () {
    const sandbox = await Sandbox.create(ESTATE);
    const terminal = await Terminal.start(this, sandbox, ['modernize', ...TARGET, '--terragrunt-version', '1.0.6']);
    try {
      await terminal.answer(/One-way:[^]*silently[^]*What about provider-for-each/, 'Down', 'Enter');
      await terminal.answer(/What about s3-lockfile/, 'Enter');
      await terminal.answer(/Write 1 file/, 'y', 'Enter');
      const { text, exitCode } = await terminal.finish();
      assert.equal(exitCode, 0);
      assert.match(
        text,
        /^ {2}tofu-migrate modernize --target 1.11.5 --terragrunt-version 1.0.6 --accept provider-for-each --yes *$/m,
      );
    } finally {
      await terminal.close();
    }
    assert.match(sandbox.read('b/main.tf'), /for_each/);
    assert.equal(sandbox.read('a/main.tf'), STATE);
  });
});
