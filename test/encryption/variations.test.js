import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { Minio } from '../support/minio.js';
import { inFull } from '../support/programs.js';
import { Terminal } from '../support/terminal.js';
import {
  backend,
  CANARY,
  CONFIGURATION,
  isEncrypted,
  Lifecycle,
  plainState,
  reader,
  refusals,
  results,
  SECRET,
} from './estate.js';

function handWritten(passphrase, state) {
  return `variable "passphrase" {
  default = null
}

terraform {
  encryption {
    # Agreed with the security team.
    key_provider "pbkdf2" "main" {
      passphrase = ${passphrase}
      iterations = 200000
    }

    method "aes_gcm" "main" {
      keys = key_provider.pbkdf2.main
    }

    state {
${state}
    }
  }
}
`;
}

const LOCAL = backend('local');
const NO_FALLBACK = '      method = method.aes_gcm.main # the only key';

describe('the lifecycle beyond the default configuration', () => {
  inFull('derives the key of a backup as the hand-written block derives that of the state', async function () {
    const cost = 'iterations = 700000\n      salt_length = 48\n      hash_function = "sha256"';
    const keys = handWritten('var.passphrase', NO_FALLBACK).replace('iterations = 200000', cost);
    const { sandbox } = await Lifecycle.create(this, { 'keys.tofu': keys, 'terraform.tfstate': plainState('a') });
    sandbox.env.TF_VAR_passphrase = CANARY;
    const { deployments } = await sandbox.json(['encrypt', 'enable', '--yes']);
    for (const file of ['terraform.tfstate', deployments[0].backup]) {
      const [meta] = Object.values(JSON.parse(sandbox.read(file)).meta);
      const { iterations, salt, hash_function: hash } = JSON.parse(atob(meta));
      assert.deepEqual([iterations, atob(salt).length, hash], [700_000, 48, 'sha256'], file);
    }
    sandbox.write({ 'terraform.tfstate': sandbox.read(deployments[0].backup) });
    assert.match((await sandbox.must('tofu', ['state', 'pull'])).stdout, new RegExp(SECRET));
  });

  inFull(
    'rescues a hand-written block that locks its plaintext state out, and finalizes it in place',
    async function () {
      const files = { 'keys.tofu': handWritten('var.passphrase', NO_FALLBACK), 'terraform.tfstate': plainState('a') };
      const estate = await Lifecycle.create(this, files);
      const { sandbox } = estate;
      sandbox.env.TF_VAR_passphrase = CANARY;
      assert.deepEqual(results(await estate.encrypt('enable')), { '.': 'encrypted' });
      await estate.encrypt('finalize');
      const enforced = '      method   = method.aes_gcm.main # the only key\n      enforced = true';
      assert.equal(sandbox.read('keys.tofu'), handWritten('var.passphrase', enforced));
      assert.ok(!existsSync(sandbox.path(CONFIGURATION)));
      assert.match((await sandbox.must('tofu', ['state', 'pull'])).stdout, new RegExp(SECRET));
    },
  );

  inFull(
    'rescues remote states from such a block in one run, with the lock check that any other gets',
    async function () {
      const minio = await Minio.start(this);
      try {
        const s3 = (more) => ({ 'main.tf': backend('s3', `${minio.settings()}key = "a.tfstate"\n${more}`) });
        const estate = await Lifecycle.create(this, {
          ...s3(''),
          'keys.tofu': handWritten('var.passphrase', NO_FALLBACK),
        });
        const { sandbox } = estate;
        Object.assign(sandbox.env, minio.env, { TF_VAR_passphrase: CANARY });
        const objects = ['a.tfstate', 'env:/blue/a.tfstate'];
        for (const key of objects) await minio.put(key, plainState(key));

        const before = sandbox.files();
        assert.match(refusals(await estate.encrypt('enable', { exitCode: 1 })), /^encryption-no-locking/);
        assert.deepEqual(sandbox.files(), before);
        sandbox.write(s3('use_lockfile = true\n'));
        assert.deepEqual(results(await estate.encrypt('enable')), { '.': 'encrypted', './blue': 'encrypted' });
        for (const key of objects) assert.ok(isEncrypted(await minio.get(key)));
      } finally {
        await minio.close();
      }
    },
  );

  const PADDED = `${CANARY} `;
  const IN_SHELL = {
    TF_VAR_passphrase: PADDED,
    TF_ENCRYPTION: 'key_provider "pbkdf2" "main" {\n  passphrase = "long-enough-but-for-this\\n"\n}\n',
  };
  for (const [variable, value] of Object.entries(IN_SHELL)) {
    it(`refuses whitespace around a hand-written key's passphrase in ${variable}`, async function () {
      const files = { 'keys.tofu': handWritten('var.passphrase', NO_FALLBACK), 'terraform.tfstate': plainState('a') };
      const estate = await Lifecycle.create(this, files);
      const refused = await estate.encrypt('enable', { exitCode: 1, env: { [variable]: value } });
      assert.match(refusals(refused), new RegExp(`^encryption-passphrase: The passphrase in ${variable} has leading`));
      assert.deepEqual(estate.sandbox.files(), files);
    });
  }

  inFull('goes on with such a passphrase where a state is under it already', async function () {
    const files = { 'keys.tofu': handWritten('var.passphrase', NO_FALLBACK) };
    const estate = await Lifecycle.create(this, {
      ...files,
      'terraform.tfstate.d/blue/terraform.tfstate': plainState('b'),
    });
    estate.sandbox.env.TF_VAR_passphrase = PADDED;
    await estate.sandbox.must('tofu', ['state', 'push', '-'], { input: plainState('a') });
    assert.deepEqual(results(await estate.encrypt('enable')), { '.': 'encrypted', './blue': 'encrypted' });
  });

  inFull('writes under the alias that TF_ENCRYPTION gives a key, also when --key names its value', async function () {
    const code = handWritten('', NO_FALLBACK).replace(/key_provider "[^}]*\}/, '');
    const estate = await Lifecycle.create(this, { 'keys.tofu': code, 'terraform.tfstate': plainState('a') });
    const main = { passphrase: 'the-first-passphrase', encrypted_metadata_alias: 'team' };
    const TF_ENCRYPTION = JSON.stringify({ key_provider: { pbkdf2: { main } } });
    Object.assign(estate.sandbox.env, { KEY: main.passphrase, TF_ENCRYPTION });
    await estate.encrypt('enable --key env:KEY');
    assert.match((await estate.sandbox.must('tofu', ['state', 'pull'])).stdout, new RegExp(SECRET));
  });

  it('prints no environment that would need two values under one name', async function () {
    const code = (source) => `# Key main comes from ${source}\n${LOCAL}${handWritten('var.passphrase', NO_FALLBACK)}`;
    const estate = await Lifecycle.create(this, { 'a/main.tf': code('env:A'), 'b/main.tf': code('env:B') });
    const { error } = await estate.encrypt('env', { exitCode: 2, env: { A: CANARY, B: `${CANARY}!` } });
    assert.match(error.message, /two keys named "main", from env:A and env:B/);
    const { env } = await estate.encrypt('env', { env: { A: CANARY, B: CANARY } });
    assert.equal(env.TF_VAR_passphrase, CANARY);
  });

  inFull('rotates a passphrase out of the code without printing it', async function () {
    const files = {
      'keys.tofu': handWritten('"hunter2-hunter2-hunter2"', NO_FALLBACK),
      'terraform.tfstate': plainState('a'),
    };
    const estate = await Lifecycle.create(this, files);
    estate.sandbox.env.KEY = CANARY;
    assert.match(
      refusals(await estate.encrypt('enable --key env:KEY', { exitCode: 1 })),
      /not the passphrase that stands in its code/,
    );
    for (const words of ['enable', 'rotate --new-key env:KEY', 'finalize']) await estate.encrypt(words);
    assert.doesNotMatch(estate.sandbox.read('keys.tofu') + estate.printed, /hunter2/);
    const { env } = await estate.encrypt('env');
    assert.match((await estate.sandbox.must('tofu', ['state', 'pull'], { env })).stdout, new RegExp(SECRET));
  });

  inFull('delivers the key in a variable, and gives a source that is used again a new name', async function () {
    const estate = await Lifecycle.create(this, { 'main.tf': '', 'terraform.tfstate': plainState('a') });
    const { sandbox } = estate;
    await estate.encrypt('enable --key env:KEY --key-delivery variable', { env: { KEY: 'the-first-passphrase' } });
    Object.assign(sandbox.env, { OLD: 'the-first-passphrase', KEY: CANARY });
    await estate.encrypt('rotate --key env:OLD --new-key env:KEY');
    await estate.encrypt('finalize');
    const { env } = await estate.encrypt('env');
    const variables = Object.entries(env).filter(([name]) => name.startsWith('TF_VAR_'));
    assert.match(variables.join(' '), /^TF_VAR_passphrase_env_key_\w{8}_2,canary/);
    assert.equal(sandbox.read(CONFIGURATION).match(/^variable/gm).length, 1);
    assert.match(
      (await sandbox.must('tofu', ['state', 'pull'], { env: Object.fromEntries(variables) })).stdout,
      new RegExp(SECRET),
    );
  });

  it('does not encrypt under a hand-written key that a reader lacks', async function () {
    const estate = await Lifecycle.create(this, {
      'network/keys.tofu': handWritten('var.passphrase', NO_FALLBACK),
      'network/terraform.tfstate': plainState('a'),
      'app/main.tf': backend('local') + reader('local', 'path = "../network/terraform.tfstate"\n'),
    });
    const refused = await estate.encrypt('enable --include network', { exitCode: 1 });
    assert.match(refusals(refused), /^encryption-reader-without-key: .* in app\.$/);
  });

  inFull(
    'drops an old key from a workspace with remote modules, and keeps reading plaintext for them',
    async function () {
      const files = {
        'main.tf': 'module "m" {\n  source = "git::file:///nowhere"\n}\n',
        'terraform.tfstate': plainState('a'),
      };
      const estate = await Lifecycle.create(this, files);
      Object.assign(estate.sandbox.env, { OLD: 'the-first-passphrase', NEW: CANARY });
      for (const words of ['enable --key env:OLD', 'rotate --new-key env:NEW', 'finalize']) await estate.encrypt(words);
      const text = estate.sandbox.read(CONFIGURATION);
      assert.doesNotMatch(text, /OLD/i);
      assert.match(text, /default \{\s+method = \S+env_new\w+\s+fallback \{\s+method = method.unencrypted/);
      assert.equal(text.match(/fallback/g).length, 1);
    },
  );

  it('says that it is one-way, and goes on only when the word is typed', async function () {
    const { sandbox } = await Lifecycle.create(this, { 'main.tf': backend('local') });
    const args = ['encrypt', 'enable', '--key', 'env:KEY', '--config-only'];
    assert.equal((await sandbox.cli(args)).exitCode, 2);
    for (const [word, exitCode] of [
      ['y', 1],
      ['encrypt', 0],
    ]) {
      const terminal = await Terminal.start(this, sandbox, args);
      await terminal.answer(/Terraform cannot read a state[^]*to go on/, word, 'Enter');
      assert.equal((await terminal.finish()).exitCode, exitCode);
      assert.equal(existsSync(sandbox.path(CONFIGURATION)), exitCode === 0);
    }
  });

  inFull(
    'rolls the configuration back while the state is plaintext, and the migration once it is so again',
    async function () {
      const files = {
        'main.tf': 'terraform {\n  required_version = "= 1.5.7"\n}\n',
        'terraform.tfstate': plainState('a'),
      };
      const estate = await Lifecycle.create(this, files);
      const { sandbox } = estate;
      assert.match(
        refusals(await estate.encrypt('enable --key env:KEY --config-only', { exitCode: 1 })),
        /has not moved to OpenTofu/,
      );
      assert.equal((await sandbox.cli(['migrate', '--yes'])).exitCode, 0);
      const { next } = await estate.encrypt('enable --key env:KEY --config-only');
      assert.ok(next.includes('    TF_ENCRYPTION: ${{ secrets.TF_ENCRYPTION }}'));
      assert.equal((await sandbox.cli(['rollback', '--yes'])).exitCode, 0);
      assert.ok(!existsSync(sandbox.path(CONFIGURATION)));

      sandbox.env.KEY = CANARY;
      await estate.encrypt('enable --key env:KEY');
      assert.ok(isEncrypted(sandbox.read('terraform.tfstate')));
      await estate.encrypt('disable');
      assert.equal((await sandbox.cli(['rollback', '--yes'])).exitCode, 0);
      assert.deepEqual(Object.keys(sandbox.files()), Object.keys(files));
      assert.equal(sandbox.read('main.tf'), files['main.tf']);
    },
  );
});
