import assert from 'node:assert/strict';
import { inFull, versionsToTest } from '../support/programs.js';
import { CANARY, CONFIGURATION, Lifecycle, plainState, reader, refusals, results, SECRET } from './estate.js';

const KEYS = { OLD: 'the-first-passphrase', NEW: CANARY };
const ROTATE = 'rotate --new-key env:NEW';
/** It makes a workspace of a directory with no state, and unlike a backend needs no `init`. */
const PROVIDER = 'provider "terraform" {}\n';

async function configured(test, files, version) {
  const estate = await Lifecycle.create(test, files, version);
  Object.assign(estate.sandbox.env, KEYS);
  await estate.encrypt('enable --key env:OLD --config-only');
  return estate;
}

/** The methods of the state block, without the hashes in their names. */
function chainIn(text) {
  const [state] = /^ {4}state \{[^]*?^ {4}\}/m.exec(text);
  return [...state.matchAll(/method\.\w+\.(env_[a-z]+|plaintext)/g)].map(([, name]) => name);
}

function warnings({ findings }) {
  return findings.filter(({ severity }) => severity === 'warning').map(({ message }) => message);
}

describe('rotating a key', () => {
  it('lets the new key only read at first, and warns when that stage is left out', async function () {
    const estate = await configured(this, { 'main.tf': PROVIDER });
    const { sandbox } = estate;
    assert.match(warnings(await estate.encrypt(`${ROTATE} --dry-run`)).join(), /begin with --fallback-only/);

    assert.deepEqual(warnings(await estate.encrypt(`${ROTATE} --fallback-only`)), []);
    assert.deepEqual(chainIn(sandbox.read(CONFIGURATION)), ['env_old', 'env_new', 'plaintext']);
    assert.deepEqual((await estate.encrypt(`${ROTATE} --fallback-only`)).changes, []);

    assert.deepEqual(warnings(await estate.encrypt(`${ROTATE} --config-only`)), []);
    assert.deepEqual(chainIn(sandbox.read(CONFIGURATION)), ['env_new', 'env_old', 'plaintext']);
    assert.doesNotMatch(sandbox.read(CONFIGURATION), /is next/);
  });

  for (const version of versionsToTest('tofu')) {
    inFull(`locks out no checkout that is one merge behind, with tofu ${version}`, async function () {
      this.timeout(600_000);
      const estate = await configured(
        this,
        {
          'network/main.tf': '',
          'network/terraform.tfstate': plainState('network', { name: { value: SECRET, type: 'string' } }),
          'app/main.tf': PROVIDER + reader('local', 'path = "../network/terraform.tfstate"\n'),
        },
        version,
      );
      const { sandbox } = estate;
      const checkout = async () => ({
        files: Object.fromEntries(Object.entries(sandbox.files()).filter(([file]) => file.endsWith(CONFIGURATION))),
        env: (await estate.encrypt('env')).env,
      });
      const expectToRead = async ({ files, env }) => {
        const current = await checkout();
        sandbox.write(files);
        assert.match((await sandbox.must('tofu', ['plan'], { cwd: 'app', env })).stdout, new RegExp(SECRET));
        assert.match(
          (await sandbox.must('tofu', ['state', 'pull'], { cwd: 'network', env })).stdout,
          new RegExp(SECRET),
        );
        sandbox.write(current.files);
      };
      await estate.encrypt('enable');
      const first = await checkout();

      const stored = sandbox.read('network/terraform.tfstate');
      await estate.encrypt(`${ROTATE} --fallback-only`);
      assert.equal(sandbox.read('network/terraform.tfstate'), stored);
      const { env } = await checkout();
      // A runner writes with the files of this stage.
      await sandbox.must('tofu', ['state', 'push', '-'], {
        cwd: 'network',
        env,
        input: plainState('network', { name: { value: SECRET, type: 'string' } }).replace('"serial": 3', '"serial": 9'),
      });
      await expectToRead(first);

      assert.match((await estate.encrypt('status')).next.join(), /^Run "tofu-migrate encrypt rotate"/);
      assert.match(warnings(await estate.encrypt('finalize')).join(), /"env_new_\w+" stays as a fallback/);
      assert.deepEqual(chainIn(sandbox.read(`network/${CONFIGURATION}`)), ['env_old', 'env_new']);
      const second = await checkout();

      assert.deepEqual(results(await estate.encrypt(ROTATE)), { app: 'absent', network: 'encrypted' });
      // Only keys that encrypt nothing are derived the cheap way.
      const { meta } = JSON.parse(sandbox.read('network/terraform.tfstate'));
      const [, record] = Object.entries(meta).find(([name]) => name.includes('env_new'));
      assert.equal(JSON.parse(atob(record)).hash_function, 'sha512');
      await expectToRead(second);
      await estate.encrypt('finalize');
      assert.deepEqual(chainIn(sandbox.read(`network/${CONFIGURATION}`)), ['env_new']);
    });
  }

  inFull('goes wave by wave, and names the workspaces whose remote modules may lack the key', async function () {
    this.timeout(600_000);
    const estate = await configured(this, {
      'a/main.tf': '',
      'a/terraform.tfstate': plainState('a'),
      'b/main.tf': 'module "m" {\n  source = "git::file:///nowhere"\n}\n',
      'b/terraform.tfstate': plainState('b'),
    });
    await estate.encrypt('enable');
    await estate.encrypt(`${ROTATE} --fallback-only --include a`);
    assert.match(warnings(await estate.encrypt(`${ROTATE} --include a`)).join(), /^Remote modules may read .* from b,/);
    await estate.encrypt('finalize --include a');
    assert.deepEqual(results(await estate.encrypt(ROTATE)), { b: 'encrypted' });
    await estate.encrypt('finalize');
    assert.match((await estate.encrypt(ROTATE, { exitCode: 2 })).error.message, /is the current key/);
  });

  inFull('knows its new key again in JSON syntax, which cannot record a source', async function () {
    const encryption = {
      method: { aes_gcm: { main: { keys: '${key_provider.pbkdf2.main}' } } },
      state: { method: 'method.aes_gcm.main' },
    };
    const estate = await Lifecycle.create(this, {
      'keys.tofu.json': JSON.stringify({ terraform: { encryption } }, undefined, 2),
      'terraform.tfstate': plainState('a'),
    });
    Object.assign(estate.sandbox.env, KEYS);
    await estate.encrypt('enable --key env:OLD');
    await estate.encrypt(`${ROTATE} --key env:OLD --fallback-only`);
    assert.match(refusals(await estate.encrypt('finalize --key env:NEW', { exitCode: 1 })), /is under another key/);
    assert.deepEqual(results(await estate.encrypt(`${ROTATE} --key env:OLD`)), { '.': 'encrypted' });
    await estate.encrypt('finalize --key env:NEW');
    const { env } = await estate.encrypt('env --key env:NEW');
    assert.match((await estate.sandbox.must('tofu', ['state', 'pull'], { env })).stdout, new RegExp(SECRET));
  });
});
