import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { missingLock } from '#src/core/backends.js';
import { SILENT } from '#src/core/progress.js';
import { openNetwork } from '#src/registry/network.js';
import { keyNameOf, parseKeySource } from '#src/state/key-source.js';
import { Sandbox } from '../support/sandbox.js';
import { Vault } from '../support/vault.js';
import { backend, CANARY, isEncrypted, Lifecycle, plainState, results } from './estate.js';

const source = (text) => parseKeySource(text, '--key');

describe('key sources', () => {
  it('gives each service the settings that its key provider requires', () => {
    const arn = 'arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab';
    const name = 'projects/p/locations/global/keyRings/r/cryptoKeys/k';
    const azure = { vault_uri: 'https://states.vault.azure.net', vault_key_name: 'tofu', key_length: 32 };
    const expected = {
      'openbao:tofu': { key_name: 'tofu' },
      'openbao:team/transit/tofu': { key_name: 'tofu', transit_engine_path: '/team/transit' },
      [`aws-kms:${arn}`]: { kms_key_id: arn, key_spec: 'AES_256', region: 'eu-west-1' },
      'aws-kms:us-gov-west-1/alias/tofu': { kms_key_id: 'alias/tofu', key_spec: 'AES_256', region: 'us-gov-west-1' },
      [`gcp-kms:${name}`]: { kms_encryption_key: name, key_length: 32 },
      'azure-vault:states/tofu': azure,
      'azure-vault:https://states.vault.azure.net/keys/tofu': azure,
    };
    for (const [text, settings] of Object.entries(expected)) assert.deepEqual(source(text).settings, settings);
  });

  it('lets no source name a host or climb out of its mount, and never repeats what was written', () => {
    const refused = [
      'hunter2-typed-by-mistake',
      'env:hunter2 is the value',
      'vault:https://hunter2.example/secret#field',
      'vault:secret/../sys/hunter2#field',
      'vault:secret/hunter2',
      'openbao:https://hunter2.example/key',
      'aws-kms:hunter2.example/key',
      'azure-vault:https://hunter2.example/keys/k',
      'azure-vault:https://v.vault.azure.net.hunter2.example/keys/k',
      'file:hunter2\nterraform {}',
    ];
    for (const text of refused)
      assert.throws(
        () => source(text),
        ({ exitCode, message }) => exitCode === 2 && !message.includes('hunter2'),
        text,
      );
  });

  it('names a key after its source alone', () => {
    // States record these names, so a change here would lock them out.
    assert.equal(keyNameOf(source(' env:PASS ')), 'env_pass_908b0a96');
    const names = ['env:A_B', 'env:a_b', 'file:a/b', 'file:a-b', 'file:ключ', 'vault:a/b#c'].map((text) =>
      keyNameOf(source(text)),
    );
    assert.equal(new Set(names).size, names.length);
    for (const name of names) assert.match(name, /^[a-z]\w+$/);
  });
});

describe('rewriting states', () => {
  it('knows which backends lock', () => {
    const missing = (type, config) => missingLock({ type, config }, {});
    assert.deepEqual(
      [
        missing('s3', { use_lockfile: false }),
        missing('s3', { dynamodb_table: 'locks' }),
        missing('http', {}),
        missing('consul', { lock: false }),
        missing('gcs', {}),
      ],
      ['dynamodb_table or use_lockfile', undefined, 'lock_address', 'lock = true', undefined],
    );
  });
});

describe('encrypt env', () => {
  it('survives a shell, and prints a bare value without a newline', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': backend('local'), key: CANARY });
    const args = ['encrypt', 'env', '--key', 'file:key', '--key-delivery', 'variable'];
    const { stdout: script } = await sandbox.cli(args);
    const [, name] = /^export (TF_VAR_\w+)=/.exec(script);
    assert.equal((await sandbox.must('sh', [], { input: `${script}\nprintf %s "$${name}"` })).stdout, CANARY);
    assert.equal((await sandbox.cli([...args, '--value', name], { stripFinalNewline: false })).stdout, CANARY);
  });

  it('survives fish', async function () {
    const sandbox = await Sandbox.create({ 'main.tf': backend('local'), key: `${CANARY} \\' (x) \\` });
    sandbox.install(this, 'fish');
    const args = ['encrypt', 'env', '--key', 'file:key', '--key-delivery', 'variable', '--shell', 'fish'];
    const { stdout: script } = await sandbox.cli(args);
    const [, name] = /^set -gx (TF_VAR_\w+) /.exec(script);
    sandbox.write({ '../script': script });
    const { stdout } = await sandbox.must('fish', ['--no-config', '-c', `source ../script; printf %s "$${name}"`]);
    assert.equal(stdout, sandbox.read('key'));
  });
});

describe('Vault', () => {
  let vault, sandbox;
  const withNetwork = async (env, use) => {
    const network = await openNetwork({
      root: sandbox.estate,
      env: { ...sandbox.env, ...vault.env, ...env },
      offline: false,
      progress: SILENT,
    });
    return use(network).finally(() => network.close());
  };
  const read = (text, env) => withNetwork(env, (network) => source(text).read(network));
  const generate = (text) => withNetwork({}, (network) => source(text).generate(network));

  before(async function () {
    [vault, sandbox] = [await Vault.start(this), await Sandbox.create()];
    await vault.call('POST', 'sys/mounts/team/old', { type: 'kv' });
    await vault.call('POST', 'team/old/tofu', { passphrase: 'in version 1' });
    await vault.call('POST', 'secret/data/a%20b/tofu', { data: { passphrase: CANARY } });
  });

  after(() => vault?.close());

  it('reads KV versions 1 and 2, with a token that may read that one secret', async () => {
    assert.equal((await read('vault:team/old/tofu#passphrase')).value, 'in version 1');
    await vault.call('PUT', 'sys/policies/acl/narrow', {
      policy: 'path "secret/data/a b/tofu" { capabilities = ["read"] }',
    });
    const { auth } = await vault.call('POST', 'auth/token/create', { policies: ['narrow'] });
    writeFileSync(join(sandbox.home, '.vault-token'), `${auth.client_token}\n`);
    assert.equal((await read('vault:secret/a b/tofu#passphrase', { VAULT_TOKEN: undefined })).value, CANARY);
    assert.match((await read('vault:team/old/tofu#passphrase', { VAULT_TOKEN: undefined })).reason, /denies access/);
  });

  it('says why a key cannot be read', async () => {
    const reason = async (text, env) => (await read(text, env)).reason;
    assert.match(await reason('vault:secret/none#f'), /no secret at secret\/none$/);
    assert.match(await reason('vault:secret/data/a b/tofu#passphrase'), /leave out "data\/"/);
    assert.match(await reason('vault:secret/a b/tofu#other'), /no text field "other"/);
    assert.match(await reason('vault:secret/none#f', { VAULT_CACERT: undefined }), /not trusted.*VAULT_CACERT/);
    assert.match(await reason('vault:secret/none#f', { VAULT_ADDR: undefined }), /VAULT_ADDR is not set/);
  });

  it('creates a key once, and never over another secret or a deleted one', async () => {
    for (const text of ['vault:secret/new#passphrase', 'vault:team/old/new#passphrase']) {
      assert.equal(await generate(text), true);
      const { value } = await read(text);
      assert.match(value, /^[\w-]{43}$/);
      assert.equal(await generate(text.replace('passphrase', 'second')), false);
      assert.equal((await read(text)).value, value);
    }
    await vault.call('DELETE', 'secret/data/new');
    await assert.rejects(generate('vault:secret/new#passphrase'), /has been deleted.*undelete/);
  });

  // The free edition ignores the header, so a server of our own has to look at it.
  it('sends the namespace', async () => {
    const server = createServer(({ headers, url }, response) => {
      const mount = { path: 'team/kv/', options: { version: '2' } };
      response.end(
        JSON.stringify({
          data: url.includes('/sys/') ? mount : { data: { f: `${headers['x-vault-namespace']} ${url}` } },
        }),
      );
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const env = { VAULT_ADDR: `http://127.0.0.1:${server.address().port}/`, VAULT_NAMESPACE: 'team' };
    const { value } = await read('vault:kv/tofu#f', env).finally(() => server.close());
    assert.equal(value, 'team /v1/kv/data/tofu');
  });

  it('encrypts with a transit key through the openbao provider', async function () {
    await vault.call('POST', 'sys/mounts/keys', { type: 'transit' });
    await vault.call('POST', 'keys/keys/tofu', {});
    const estate = await Lifecycle.create(this, { 'main.tf': '', 'terraform.tfstate': plainState('a') });
    Object.assign(estate.sandbox.env, vault.env);
    assert.deepEqual(results(await estate.encrypt('enable --key openbao:keys/tofu')), { '.': 'encrypted' });
    const text = estate.sandbox.read('terraform.tfstate');
    assert.ok(isEncrypted(text) && text.includes('key_provider.openbao.'));
  });
});
