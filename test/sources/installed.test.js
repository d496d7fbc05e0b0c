// What is installed decides the version, and is what a git source is held against.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { writeFiles } from '../support/files.js';
import { moduleRepository } from '../support/modules.js';
import { versionsToTest } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { terragruntIn } from '../terragrunt/real.js';
import { BACKEND, call, manifest, planned, TF } from './estates.js';

const SOURCE = `${TF}/acme/net/aws`;
const MODULES = '.terraform/modules';

async function estate() {
  const sandbox = await Sandbox.create();
  const net = await moduleRepository(sandbox, 'net', {
    'v1.2.0': { 'main.tf': '# 1.2.0\n' },
    'v1.9.0': { 'main.tf': '# 1.9.0\n' },
  });
  const publish = (version, ref = `v${version}`) =>
    sandbox.registry.addModule('acme/net/aws', version, `git::${net.url}?ref=${ref}`);
  return { sandbox, net, publish };
}

describe('the installed copy', () => {
  it('makes the fix a review one when the tag has moved, but not for its line endings', async () => {
    const { sandbox, net, publish } = await estate();
    publish('1.2.0');
    sandbox.write({
      'main.tf': BACKEND + call('net', SOURCE, '1.2.0'),
      [`${MODULES}/modules.json`]: manifest(['net', SOURCE, '1.2.0']),
      [`${MODULES}/net/main.tf`]: '# 1.2.0\r\n',
    });
    assert.equal((await planned(sandbox)).changes.length, 1);
    await net.git('tag', '--force', 'moved', net.commits['v1.9.0']);
    publish('1.2.0', 'moved');
    const result = await planned(sandbox);
    assert.deepEqual(result.changes, []);
    assert.equal(result.of('module-source')[0].fix, 'review');
    assert.match(result.of('module-source')[0].message, /has other code than is installed/);
  });

  it('is not replaced by a tag or a commit that the repository lacks', async () => {
    const { sandbox, publish } = await estate();
    sandbox.write({ 'main.tf': BACKEND + call('net', SOURCE, '2.0.0') });
    for (const [ref, reason] of [
      ['v2.0.0', /has no branch or tag v2\.0\.0/],
      ['a'.repeat(40), /has no commit a{40}/],
    ]) {
      publish('2.0.0', ref);
      const result = await planned(sandbox);
      assert.deepEqual([result.changes, result.status('.')], [[], 'blocked']);
      assert.match(result.of('module-unresolved')[0].message, reason);
    }
  });
});

describe('TF_DATA_DIR', () => {
  async function installedIn(test, dataDirectory) {
    const { sandbox, publish } = await estate();
    sandbox.install(test, 'terraform');
    sandbox.write({ 'a/main.tf': BACKEND + call('net', SOURCE, '~> 1.2') });
    sandbox.env.TF_DATA_DIR = dataDirectory(sandbox);
    publish('1.2.0');
    await sandbox.must('terraform', ['get'], { cwd: 'a' });
    publish('1.9.0');
    return sandbox;
  }

  it('is followed from the workspace, and .terraform serves while it is empty', async function () {
    const sandbox = await installedIn(this, () => './build/tf/');
    assert.match((await planned(sandbox)).after('a/main.tf'), /ref=v1\.2\.0/);
    sandbox.write({ [`a/${MODULES}/modules.json`]: manifest(['net', SOURCE, '1.9.0']) });
    assert.match((await planned(sandbox)).after('a/main.tf'), /ref=v1\.2\.0/);
    sandbox.env.TF_DATA_DIR = '.tofu';
    assert.deepEqual(
      (await planned(sandbox)).versions.map(({ before }) => before),
      ['1.9.0'],
    );
  });

  it('is followed to an absolute path for one workspace, and reported when several share it', async function () {
    const sandbox = await installedIn(this, ({ tmp }) => join(tmp, 'data'));
    assert.match((await planned(sandbox)).after('a/main.tf'), /ref=v1\.2\.0/);
    writeFiles(sandbox.tmp, { 'data/modules/net/main.tf': '# edited\n' });
    assert.match((await planned(sandbox)).of('module-source')[0].message, /has other code than is installed in a/);
    sandbox.write({ 'b/main.tf': BACKEND });
    assert.match((await planned(sandbox)).of('module-manifest')[0].message, /TF_DATA_DIR names one directory/);
  });
});

describe('modules in a Terragrunt cache', () => {
  for (const version of versionsToTest('terragrunt')) {
    it(`keep the versions that Terragrunt ${version} installed, for a local and a remote source`, async function () {
      const { sandbox, publish } = await estate();
      const terraform = sandbox.install(this, 'terraform');
      const terragrunt = terragruntIn(sandbox, this, version);
      const app = await moduleRepository(sandbox, 'app', { v1: { 'app/main.tf': '' } });
      const ranged = (name) => call(name, SOURCE, '~> 1.2');
      const unit = (source) => `terraform_binary = "${terraform}"\nterraform {\n  source = "${source}"\n}\n`;
      const generate = `generate "g" {\n  path      = "g.tf"\n  if_exists = "overwrite"\n  contents  = <<EOF\n${ranged('made')}EOF\n}\n`;
      sandbox.write({
        'modules/app/main.tf': ranged('net'),
        'local/terragrunt.hcl': unit('../modules//app'),
        'remote/terragrunt.hcl': unit(`git::${app.url}//app?ref=v1`) + generate,
        'remote/own.tf': ranged('own'),
      });
      publish('1.2.0');
      for (const cwd of ['local', 'remote']) {
        const { exitCode, all } = await terragrunt.engine(cwd, ['init']);
        assert.equal(exitCode, 0, all);
      }
      publish('1.9.0');
      const result = await planned(sandbox);
      for (const file of ['modules/app/main.tf', 'remote/own.tf', 'remote/terragrunt.hcl'])
        assert.match(result.after(file), /net\?ref=v1\.2\.0"/, file);
    });
  }

  it('count when several copies agree, and are reported when they do not', async () => {
    const { sandbox, publish } = await estate();
    for (const version of ['1.2.0', '1.9.0']) publish(version);
    const copy = (name, version) => ({
      [`a/.terragrunt-cache/${name}/x/${MODULES}/modules.json`]: manifest(['net', SOURCE, version]),
    });
    sandbox.write({
      'a/terragrunt.hcl': '',
      'a/main.tf': call('net', SOURCE, '~> 1.2'),
      'a/.terragrunt-cache/empty/x/main.tf': '',
      ...copy('one', '1.2.0'),
      ...copy('two', '1.2.0'),
    });
    assert.match((await planned(sandbox)).after('a/main.tf'), /ref=v1\.2\.0/);
    sandbox.write(copy('two', '1.9.0'));
    assert.match((await planned(sandbox)).of('module-manifest')[0].message, /disagree about module\.net/);
  });
});
