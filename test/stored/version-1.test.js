// What a release stores, every later one opens. The samples were written by an earlier build: never write them anew.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { readConfigFile } from '#src/app/config-file.js';
import { recordOf } from '#src/app/encrypt/backups.js';
import { readMoves } from '#src/app/move-state/records.js';
import { withoutUnset } from '#src/app/settings.js';
import { VerifyRecord } from '#src/app/verify/record.js';
import { encryptionModeOf } from '#src/steps/encryption/workspace-config.js';
import { Snapshot } from '#src/tree/snapshot.js';
import { Lifecycle, refusals, results } from '../encryption/estate.js';
import { fixturePath, readFiles } from '../support/files.js';
import { plan } from '../support/plan.js';
import { inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';

const BEFORE = readFiles(fixturePath('stored/unmigrated'));
const AFTER = readFiles(fixturePath('stored/applied'));
const TARGET = ['--target', '1.11.5'];
const KEY = 'a passphrase for the stored samples alone';

async function succeeded(sandbox, args) {
  const result = await sandbox.json(args);
  assert.equal(result.exitCode, 0, JSON.stringify(result));
  return result;
}

describe('files of version 1', () => {
  it('reads every key of a configuration', () => {
    assert.deepEqual(withoutUnset(readConfigFile(new Snapshot(fixturePath('stored')))), {
      target: '1.9.1',
      steps: ['compat', 'locks'],
      include: ['app', 'network'],
      exclude: ['legacy/**'],
      ignore: ['remote-execution'],
      accept: ['module-host'],
      workspaces: ['network'],
      platforms: ['linux_arm64'],
      hashes: 'registry',
      createLocks: true,
      modules: 'all',
      moduleRef: 'commit',
      gitSsh: true,
      key: 'env:KEY',
      keyDelivery: 'variable',
      atlantisVersion: '0.35.0',
      terragruntVersion: '0.79.3',
      offline: true,
      failOn: 'warning',
      concurrency: 2,
      timeout: 600,
      waveSize: 20,
      maxFailures: 3,
      waivers: [{ rule: 'required-version', path: 'network', reason: 'It is retired next month.' }],
      moduleMappings: [
        { address: 'acme/vpc/aws', repository: 'https://git.example.com/acme/vpc.git', tag: 'v{version}' },
      ],
      gitRewrites: [{ from: 'https://github.com/', to: 'https://git.example.com/github/' }],
      deployments: [
        { workspace: 'app', cliWorkspace: 'blue', backendConfig: ['path=blue.tfstate'], varFiles: ['blue.tfvars'] },
      ],
    });
  });

  it('scans by a configuration', async () => {
    const sandbox = await Sandbox.create('stored/unmigrated');
    sandbox.write({ 'tofu-migrate.toml': readFileSync(fixturePath('stored/tofu-migrate.toml')) });
    const { target, waived } = await sandbox.json(['scan']);
    assert.deepEqual([target, waived.map(({ file }) => file)], ['1.9.1', ['network/main.tf']]);
  });

  for (const status of ['applied', 'applying', 'rolling-back']) {
    it(`rolls back a run that is ${status}`, async () => {
      const sandbox = await Sandbox.create(`stored/${status}`);
      await succeeded(sandbox, ['rollback', '--yes']);
      assert.deepEqual(sandbox.files(), BEFORE);
    });
  }

  for (const status of ['applying', 'rolling-back']) {
    it(`finishes a run that is ${status} before it migrates`, async () => {
      const sandbox = await Sandbox.create(`stored/${status}`);
      const { stderr, changes } = await succeeded(sandbox, ['migrate', '--yes', ...TARGET]);
      assert.match(stderr, /Finished run 0001-/);
      assert.deepEqual([changes.length, sandbox.files()], [status === 'applying' ? 0 : 2, AFTER]);
    });
  }

  it('reads the record of a proof, with its key alone', async () => {
    const sandbox = await Sandbox.create('stored/verified');
    const app = { workspace: 'app', cliWorkspace: 'default', backendConfig: [], varFiles: [] };
    const { value } = new VerifyRecord(sandbox.estate, { XDG_CACHE_HOME: sandbox.path('cache') }).read(app);
    assert.deepEqual([value.deployment, value.proof.claim], ['app', 'same-plan']);
    assert.match(new VerifyRecord(sandbox.estate, sandbox.env).read(app).reason, /from another user/);
  });

  it('resumes a batch at its second wave, and reports on both', async () => {
    const sandbox = await Sandbox.create('stored/batch');
    const { workspaces, waveRuns } = await succeeded(sandbox, ['batch', '--resume', ...TARGET]);
    assert.deepEqual(
      workspaces.map(({ path, status, wave }) => `${path} ${status} ${wave}`),
      ['app migrated 1', 'network migrated 2'],
    );
    assert.deepEqual([waveRuns.length, sandbox.files()], [2, AFTER]);
    assert.ok(!existsSync(sandbox.path('.tofu-migrate/batch.json')));
  });

  it('compares the estate with the fingerprint of a batch', async () => {
    const sandbox = await Sandbox.create('stored/batch-fingerprint');
    sandbox.write({ 'app/new.tf': '' });
    assert.match((await sandbox.json(['batch', '--resume', ...TARGET])).error.message, /^app\/new\.tf changed/);
    rmSync(sandbox.path('app/new.tf'));
    await succeeded(sandbox, ['batch', '--resume', ...TARGET]);
    assert.deepEqual(sandbox.files(), AFTER);
  });

  it("checks a passphrase against its key's record", async () => {
    const sandbox = await Sandbox.create('stored/key-record');
    const enable = (KEY) =>
      sandbox.json(['encrypt', 'enable', '--config-only', '--dry-run', ...TARGET], { env: { KEY } });
    const { exitCode, notes } = await enable(KEY);
    assert.deepEqual([exitCode, notes], [0, []]);
    assert.match(refusals(await enable(`${KEY}!`)), /not the one that the key "env_key_a5b470c0" was set up with/);
  });

  it("reads the sign-in options in a key's comment", async () => {
    const { env } = await succeeded(await Sandbox.create('stored/sign-in'), ['encrypt', 'env']);
    const key = JSON.parse(env.TF_ENCRYPTION).key_provider.azure_vault.azure_vault_states_tofu_593d92db;
    assert.deepEqual([key.use_oidc, key.client_id], [true, '00000000-0000-0000-0000-000000000001']);
  });

  it("reads the encryption that units inherit, beside a unit's own block, and has nothing to change", async () => {
    const sandbox = await Sandbox.create('stored/inherited');
    sandbox.env.KEY = KEY;
    const { estate, changes } = await plan(sandbox, { steps: ['encryption'], key: 'env:KEY' });
    const modes = estate.workspaces.map((each) => `${each.path} ${encryptionModeOf(estate, each)}`);
    assert.deepEqual([modes, changes], [['app fallback', 'legacy fallback', 'network fallback'], []]);
    const { env } = await succeeded(sandbox, ['encrypt', 'env']);
    assert.deepEqual(Object.keys(JSON.parse(env.TF_ENCRYPTION).key_provider.pbkdf2), ['env_key_a5b470c0']);
  });

  it('reports a saved result, and loses none of its fields', async () => {
    const file = fixturePath('stored/result.json');
    const sandbox = await Sandbox.create();
    const { stdout } = await sandbox.cli(['report', file, '--json']);
    assert.deepEqual(JSON.parse(stdout), JSON.parse(readFileSync(file, 'utf8')));
    assert.match((await sandbox.cli(['report', file])).stdout, /app\/main\.tf:2 and network\/main\.tf:2/);
  });

  it('finds the lock of a move that was killed', async () => {
    const sandbox = await Sandbox.create('stored/moving');
    assert.match((await succeeded(sandbox, ['status'])).notes[0], /may have left .*remote:acme\/network locked/);
    assert.match((await succeeded(sandbox, ['rollback', '--dry-run'])).notes[0], /would unlock .*remote:acme\/network/);
  });

  it("rolls back a move by its record's digest, and opens its backup", async function () {
    const sandbox = await Sandbox.create('stored/moved');
    sandbox.install(this, 'tofu');
    // Only the digest can now show that the copy is as it was pushed.
    const { lineage } = JSON.parse(sandbox.read('app/old.tfstate'));
    rmSync(sandbox.path('app/old.tfstate'));
    const [{ backup }] = readMoves(sandbox.estate);
    const { movedBack } = await succeeded(sandbox, ['rollback', '--yes']);
    assert.deepEqual(movedBack, [{ workspace: 'app', from: 'local:app/old.tfstate', to: 'local:app/new.tfstate' }]);
    sandbox.write({ '../opened/terraform.tfstate': sandbox.read(backup) });
    const TF_ENCRYPTION = `key_provider "pbkdf2" "backup" { passphrase = "${sandbox.read('backup.key')}" }
      method "aes_gcm" "backup" { keys = key_provider.pbkdf2.backup }
      state { method = method.aes_gcm.backup }`;
    const { stdout } = await sandbox.must('tofu', ['state', 'pull'], { cwd: '../opened', env: { TF_ENCRYPTION } });
    assert.equal(JSON.parse(stdout).lineage, lineage);
  });

  it('restores a torn state from its sealed backup', async function () {
    const estate = await Lifecycle.create(this, 'stored/sealed');
    const { sandbox } = estate;
    sandbox.env.KEY = KEY;
    sandbox.write({ 'app/prod.tfstate': '' });
    assert.match((await estate.encrypt('disable')).notes[0], /has been restored/);
    const { lineage, outputs } = JSON.parse(sandbox.read('app/prod.tfstate'));
    assert.deepEqual([lineage, outputs.name.value], ['prod-lineage', 'prod']);
  });

  inFull('settles a rewrite that was interrupted', async function () {
    const estate = await Lifecycle.create(this, 'stored/sealed');
    estate.sandbox.env.KEY = KEY;
    await estate.encrypt('enable');
    const status = await estate.encrypt('status');
    assert.deepEqual([results(status), status.notes], [{ app: 'encrypted' }, []]);
  });

  describe('the record of a sealed backup', () => {
    const chosen = { backendVariables: { files: ['prod.tfvars'], identity: 'prod' } };
    const given = (...backendConfig) => ({ backendConfig });

    async function isFound(name, deployment, fields) {
      const record = JSON.stringify({ formatVersion: 1, workspace: 'app', lineage: 'a', pending: false, ...fields });
      const { estate } = await Sandbox.create({ [`.tofu-migrate/sealed/${name}.tfstate.json`]: record });
      const plain = { workspace: 'app', cliWorkspace: 'default', backendConfig: [], varFiles: [], variables: [] };
      return recordOf(estate, { ...plain, ...deployment }) !== undefined;
    }

    for (const [name, deployment] of [
      ['root-cdb4ee2aea69', { workspace: '.' }],
      ['app-a172cedcae47', chosen],
      [
        'app-blue-prod-tfbackend-access_key-hidden-ce8edda7f651',
        { cliWorkspace: 'blue', ...given('prod.tfbackend', 'access_key=hunter2') },
      ],
      ['app-conn_str-hidden-c08f182e45d1', given('conn_str=postgres://me:hunter2@db.example.com/prod')],
      ['app-secret_suffix-hidden-49af1c3c151b', given('secret_suffix=prod')],
      [
        'app-address-https-example-com-state-name-prod-5dcf086687e4',
        given('address=https://example.com/state?name=prod'),
      ],
      ['app-prod-tfvars-47962f9d9467', chosen],
      ['app-conn_str-hidden-425acb1280ba', given('conn_str=postgres://me:changed@db.example.com/prod')],
      ['app-address-hidden-748e26ae8aaa', given('address=https://example.com/state?name=prod&token=changed')],
    ]) {
      it(`is found as ${name}`, async () => {
        assert.ok(await isFound(name, deployment));
      });
    }

    it('is not taken for that of another state', async () => {
      assert.ok(!(await isFound('app-a172cedcae47', chosen, { state: 'app' })));
      assert.ok(
        !(await isFound('app-address-hidden-748e26ae8aaa', given('address=https://example.com/state?name=dev'))),
      );
    });
  });
});
