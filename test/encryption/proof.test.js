import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { inFull } from '../support/programs.js';
import { backend, CANARY, CONFIGURATION, isEncrypted, Lifecycle, plainState, refusals, results } from './estate.js';

function stateWith(instance, provider = 'terraform.io/builtin/terraform') {
  const resource = {
    mode: 'managed',
    type: 'terraform_data',
    name: 'a',
    provider: `provider["${provider}"]`,
    instances: [{ schema_version: 0, attributes: { id: 'a' }, ...instance }],
  };
  return JSON.stringify({ ...JSON.parse(plainState('a')), resources: [resource] });
}

function workspaces(...names) {
  return Object.fromEntries(
    names.flatMap((name) => [
      [`${name}/main.tf`, ''],
      [`${name}/terraform.tfstate`, plainState(name)],
    ]),
  );
}

describe('what the lifecycle takes for proof', () => {
  it('starts the engine seven times for a state, and needs none of its providers', async function () {
    const estate = await Lifecycle.create(this, {
      'app/main.tf': backend('local'),
      'app/terraform.tfstate': stateWith({}, 'registry.opentofu.org/hashicorp/null'),
    });
    estate.hook('[ "${PWD##*/}" = app ] && echo "$1 $2" >> "$STARTS"');
    const env = { KEY: CANARY, STARTS: `${estate.calls}-in-app` };
    assert.deepEqual(results(await estate.encrypt('enable --key env:KEY', { env })), { app: 'encrypted' });
    assert.deepEqual(readFileSync(env.STARTS, 'utf8').replace(/ -.*/g, '').trim().split('\n'), [
      ...['init', 'workspace list', 'state pull'],
      ...['init', 'state pull', 'state push', 'state pull'],
    ]);
  });

  it('keeps the fallback of a workspace whose state it cannot see', async function () {
    const estate = await Lifecycle.create(this, { 'main.tf': backend('local') });
    const { sandbox } = estate;
    sandbox.env.KEY = CANARY;
    await estate.encrypt('enable --key env:KEY --config-only');
    // The session that lists the backend probes its state too.
    assert.equal(readFileSync(estate.calls, 'utf8').match(/^init /gm).length, 1);
    const before = sandbox.read(CONFIGURATION);
    const { findings } = await estate.encrypt('finalize');
    assert.match(findings[0].message, /No state was found, so the fallbacks stay/);
    assert.equal(sandbox.read(CONFIGURATION), before);
  });

  inFull('keeps a backup of each state that a variable of the backend chooses', async function () {
    const estate = await Lifecycle.create(this, {
      'main.tf': `variable "stage" {}\n${backend('local', 'path = "${var.stage}.tfstate"\n')}`,
      'ci.sh': 'tofu plan -var stage=dev\ntofu plan -var stage=prod\n',
      'dev.tfstate': plainState('dev'),
      'prod.tfstate': plainState('prod'),
    });
    const { deployments } = await estate.encrypt('enable --key env:KEY', { env: { KEY: CANARY } });
    const lineages = deployments.map(({ backup }) => JSON.parse(estate.sandbox.read(backup)).lineage);
    assert.deepEqual(lineages.sort(), ['dev', 'prod']);
  });

  it('knows a plaintext copy as PowerShell or jq saves it', async function () {
    const { lineage, outputs, ...rest } = JSON.parse(plainState('a'));
    const estate = await Lifecycle.create(this, {
      'main.tf': 'provider "terraform" {}\n',
      'bom.json': `\uFEFF${plainState('a')}`,
      'runs/sorted.json': JSON.stringify({ lineage, outputs, ...rest }),
      'settings.json': '{ "version": 4, "outputs": {} }',
      'utf16.json': Buffer.from(`\uFEFF${plainState('a')}`, 'utf16le'),
    });
    const { plaintextCopies } = await estate.encrypt('status');
    assert.deepEqual(
      plaintextCopies.map(({ place }) => place),
      ['bom.json', 'runs/sorted.json', 'utf16.json'],
    );
  });

  it('knows a plaintext copy whose signs come late, and says which JSON is too large to tell', async function () {
    const padding = 'x'.repeat(5000);
    const sorted = { check_results: [padding], ...JSON.parse(plainState('a')) };
    const plan = { configuration: { padding }, format_version: '1.2', planned_values: {}, terraform_version: '1.5.7' };
    const large = 'x'.repeat(16 * 2 ** 20);
    const estate = await Lifecycle.create(this, {
      'main.tf': 'provider "terraform" {}\n',
      'catalogue.json': JSON.stringify({ padding, tables: [{ lineage: 'orders', outputs: [] }] }),
      'encrypted.tfstate': JSON.stringify({ serial: 1, lineage: 'a', meta: {}, encrypted_data: large }),
      'large.json': JSON.stringify({ large }),
      'large.log': large + large,
      'plan.json': JSON.stringify(plan),
      'sorted.json': JSON.stringify(sorted),
      'utf16.json': Buffer.from(`\uFEFF${JSON.stringify(sorted)}`, 'utf16le'),
    });
    const { plaintextCopies } = await estate.encrypt('status');
    assert.deepEqual(
      plaintextCopies.map(({ place, kind, checked }) => [place, kind, checked]),
      [
        ['large.json', 'backup', false],
        ['plan.json', 'saved-plan', true],
        ['sorted.json', 'backup', true],
        ['utf16.json', 'backup', true],
      ],
    );
    assert.match(plaintextCopies[0].detail, /over 16 MiB/);
  });

  inFull('keeps the very bytes of a local state that has fields which tofu drops', async function () {
    const original = stateWith({ from_the_future: { id: 'only-in-the-original' } });
    const estate = await Lifecycle.create(this, { 'main.tf': '', 'terraform.tfstate': original });
    const { sandbox } = estate;
    sandbox.env.KEY = CANARY;
    const { deployments } = await estate.encrypt('enable --key env:KEY');
    const [, kept] = /does not know "from_the_future".* kept in (\S+)\.$/.exec(deployments[0].reason);
    assert.ok(isEncrypted(sandbox.read(kept)));
    assert.deepEqual(estate.filesHolding('only-in-the-original'), []);
    const { env } = await estate.encrypt('env');
    const { stdout } = await sandbox.must('tofu', ['output', `-state=${kept}`, '-raw', 'original'], { env });
    assert.equal(Buffer.from(stdout, 'base64').toString(), original);
  });

  inFull('does not encrypt with another passphrase than the one that the shell gives tofu', async function () {
    const estate = await Lifecycle.create(this, workspaces('app'));
    estate.sandbox.env.KEY = CANARY;
    await estate.encrypt('enable --key env:KEY --config-only');
    const { env } = await estate.encrypt('env');
    const refused = await estate.encrypt('enable', { exitCode: 1, env: { ...env, KEY: `${CANARY}!` } });
    assert.match(refusals(refused), /this shell gives tofu another passphrase/);
    await estate.encrypt('enable --dry-run', { env });
  });

  inFull('notices that the value behind a source has changed, in enable, rotate and env', async function () {
    const estate = await Lifecycle.create(this, workspaces('a', 'b', 'c'));
    const { sandbox } = estate;
    Object.assign(sandbox.env, { KEY: CANARY, OLD: CANARY });
    const changed = { exitCode: 1, env: { KEY: 'a-value-that-came-later' } };
    await estate.encrypt('enable --key env:KEY --config-only');
    await estate.encrypt('enable --include b');
    // The first of the others is still plaintext, and can tell nothing.
    assert.match(refusals(await estate.encrypt('enable --include c', changed)), /does not open b/);
    assert.match(
      refusals(await estate.encrypt('rotate --key env:OLD --new-key env:KEY --include c', changed)),
      /env:KEY does not open b/,
    );

    const store = ['encrypt', 'env', '--value', 'TF_ENCRYPTION'];
    const { exitCode, stdout, stderr } = await sandbox.cli(store, { env: changed.env });
    assert.deepEqual([exitCode, stdout], [1, '']);
    assert.match(stderr, /does\s+not\s+open\s+b\b/);
    assert.match((await sandbox.cli(store)).stdout, /^\{"key_provider".*canary-7Qx/);
  });

  inFull('removes no key while a plaintext state keeps the other CLI workspaces from being listed', async function () {
    const estate = await Lifecycle.create(this, {
      'main.tf': backend('local', 'workspace_dir = "states"\n'),
      'states/blue/terraform.tfstate': plainState('blue'),
    });
    const { sandbox } = estate;
    sandbox.env.KEY = CANARY;
    assert.deepEqual(results(await estate.encrypt('enable --key env:KEY')), { './blue': 'encrypted' });
    await estate.encrypt('finalize');
    sandbox.write({ 'terraform.tfstate': plainState('restored') });
    const before = sandbox.files();
    assert.match(refusals(await estate.encrypt('disable', { exitCode: 1 })), /cannot be listed/);
    assert.deepEqual(sandbox.files(), before);
  });
});
