import assert from 'node:assert/strict';
import { rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Minio } from '../support/minio.js';
import { FULL, versionsToTest } from '../support/programs.js';
import { OPENTOFU_HOST } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';

const PLAIN = 'terraform {\n  required_version = "~> 1.5.0"\n}\nresource "null_resource" "a" {}\n';

const FOR_EACH = `provider "null" {
  alias    = "each"
  for_each = toset(["eu", "us"])
}
resource "null_resource" "regional" {
  for_each = toset(["eu"])
  provider = null.each[each.key]
}
`;

const ENCRYPTED = `terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "a passphrase for this test"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
  }
}
resource "terraform_data" "a" {}
`;

for (const version of versionsToTest('tofu')) {
  describe(`rollback of states, with tofu ${version}`, () => {
    let sandbox, original;
    const apply = async (engine, cwd) => {
      await sandbox.must(engine, ['init'], { cwd });
      await sandbox.must(engine, ['apply', '-auto-approve'], { cwd });
    };

    before(async function () {
      sandbox = await Sandbox.create({ 'plain/main.tf': PLAIN });
      sandbox.install(this, 'terraform');
      sandbox.install(this, 'tofu', version);
      await sandbox.offerProvider(this, 'null', '3.2.4');
      await apply('terraform', 'plain');
      original = sandbox.files();
      assert.equal((await sandbox.json(['migrate', '--yes'])).exitCode, 0);
      sandbox.write({ 'regional/main.tf': FOR_EACH, 'secret/main.tf': ENCRYPTED });
      for (const workspace of ['plain', 'regional', 'secret']) await apply('tofu', workspace);
    });

    it('refuses an encrypted state and provider for_each, with the way out, and changes nothing', async () => {
      const before = sandbox.files();
      const { exitCode, applied, deployments } = await sandbox.json(['rollback', '--state', '--yes']);
      assert.deepEqual(
        [exitCode, applied, ...deployments.map(({ state }) => state)],
        [1, false, 'due', 'refused', 'refused'],
      );
      assert.match(deployments[1].reason, /silently drop null_resource\.regional.*one provider block for each alias/);
      assert.match(deployments[2].reason, /encrypt disable/);
      assert.deepEqual(sandbox.files(), before);
    });

    it('puts back a local state that the engine leaves cut short, and keeps the files on OpenTofu', async function () {
      const [before, real] = [sandbox.files(), sandbox.install(this, 'tofu', version)];
      const tearing = `#!/bin/sh\n[ "$2" != replace-provider ] && exec '${real}' "$@"\nprintf '{"version": 4,' >terraform.tfstate\nexit 1\n`;
      rmSync(join(sandbox.bin, 'tofu'));
      writeFileSync(join(sandbox.bin, 'tofu'), tearing, { mode: 0o755 });
      const { exitCode, deployments } = await sandbox.json(['rollback', '--state', '--yes', '--include', 'plain']);
      sandbox.install(this, 'tofu', version);
      assert.deepEqual([exitCode, deployments[0].state, sandbox.files()], [1, 'failed', before]);
    });

    it('restores a local state after the files have gone back, and Terraform plans clean', async () => {
      assert.equal((await sandbox.json(['rollback', '--yes'])).exitCode, 0);
      const stored = sandbox.read('plain/terraform.tfstate');
      sandbox.registry.interceptors.push(
        (request, response) => request.url.startsWith(`/${OPENTOFU_HOST}`) && !!response.writeHead(403).end(),
      );
      assert.notEqual((await sandbox.run('terraform', ['init', '-lockfile=readonly'], { cwd: 'plain' })).exitCode, 0);

      const rollback = () => sandbox.json(['rollback', '--state', '--yes', '--include', 'plain']);
      const [{ state, backup }] = (await rollback()).deployments;
      assert.deepEqual(
        [state, sandbox.read(backup), statSync(sandbox.path(backup)).mode & 0o077],
        ['restored', stored, 0],
      );
      await sandbox.must('terraform', ['init', '-lockfile=readonly'], { cwd: 'plain' });
      await sandbox.must('terraform', ['plan', '-detailed-exitcode'], { cwd: 'plain' });
      assert.equal(sandbox.files()['plain/.terraform.lock.hcl'], original['plain/.terraform.lock.hcl']);
      assert.equal((await rollback()).deployments[0].state, 'unchanged');
    });
  });
}

if (FULL) {
  describe('a state that is locked', () => {
    let minio;
    after(() => minio?.close());

    it('is not restored, keeps its files on OpenTofu, and goes back once it is free', async function () {
      minio = await Minio.start(this);
      const backend = `terraform {\n  backend "s3" {\n${minio.settings()}key = "app"\nuse_lockfile = true\n  }\n}\n`;
      const sandbox = await Sandbox.create({ 'main.tf': PLAIN + backend });
      Object.assign(sandbox.env, minio.env);
      sandbox.install(this, 'tofu');
      await sandbox.offerProvider(this, 'null', '3.2.4');
      assert.equal((await sandbox.json(['migrate', '--yes', '--steps', 'compat'])).exitCode, 0);
      await sandbox.must('tofu', ['init']);
      await sandbox.must('tofu', ['apply', '-auto-approve']);
      await minio.put('app.tflock', JSON.stringify({ ID: 'held', Who: 'another run' }));

      const before = [sandbox.files(), await minio.get('app')];
      const { exitCode, deployments } = await sandbox.json(['rollback', '--state', '--yes']);
      assert.deepEqual([exitCode, deployments[0].state], [1, 'failed']);
      assert.match(deployments[0].detail, /state lock/);
      assert.deepEqual([sandbox.files(), await minio.get('app')], before);

      await minio.delete('app.tflock');
      assert.equal((await sandbox.json(['rollback', '--state', '--yes'])).deployments[0].state, 'restored');
      assert.equal(sandbox.read('main.tf'), PLAIN + backend);
    });
  });
}
