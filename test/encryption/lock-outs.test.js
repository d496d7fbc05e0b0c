import assert from 'node:assert/strict';
import { Moto } from '../support/moto.js';
import { inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { backend, CONFIGURATION, isEncrypted, Lifecycle, plainState, PRODUCER, reader, results } from './estate.js';

const LOCAL = backend('local');
const PASS = 'a-passphrase-of-some-length';
const s3 = (key, more = '') => backend('s3', `bucket = "states"\nkey = "${key}"\nregion = "eu-west-1"\n${more}`);
const TERRAFORM_LOCK =
  '# This file is maintained automatically by "terraform init".\nprovider "registry.terraform.io/hashicorp/null" {\n  version = "3.2.4"\n}\n';

async function migrate(sandbox, flags = '--dry-run', key = 'env:PASS') {
  const args = ['migrate', '--steps', 'encryption', '--target', '1.11.5', '--key', key, '--yes'];
  return sandbox.json([...args, ...flags.split(' ').filter(Boolean)], { env: { PASS } });
}

const dryRun = async (files, ...rest) => migrate(await Sandbox.create(files), ...rest);

/** The findings of one rule, as `SEVERITY FILE:LINE WORKSPACES`. */
function found({ findings }, rule) {
  return findings
    .filter((each) => each.rule === `encryption-${rule}`)
    .map(({ severity, file, line, workspaces }) => `${severity} ${file}:${line} ${workspaces}`);
}

const changed = ({ changes }) => changes.map(({ file }) => file);

describe('a second folder with the same state', () => {
  const TWINS = { 'a/main.tf': s3('net.tfstate'), 'b/main.tf': s3('net.tfstate'), 'c/main.tf': s3('c.tfstate') };

  it('refuses the one that is selected alone, unless the rule is waived', async () => {
    const result = await dryRun(TWINS, '--dry-run --exclude b');
    assert.deepEqual(found(result, 'shared-state'), ['error a/main.tf:2 a']);
    assert.match(JSON.stringify(result), /s3:states\/net.tfstate, is also that of b, which would be locked out/);
    assert.deepEqual([result.exitCode, changed(result)], [1, [`c/${CONFIGURATION}`]]);
    assert.equal(changed(await dryRun(TWINS, '--dry-run --exclude b --ignore encryption-shared-state')).length, 2);
  });

  it('names both when they get the key together, and refuses both when one is blocked', async () => {
    const together = await dryRun(TWINS);
    assert.deepEqual(found(together, 'shared-state'), ['warning a/main.tf:2 a', 'warning b/main.tf:2 b']);
    assert.equal(changed(together).length, 3);
    assert.deepEqual(changed(await dryRun({ ...TWINS, 'b/broken.tf': 'resource {' })), [`c/${CONFIGURATION}`]);
  });

  it('sees it through backend files and Terragrunt, and only warns where the server or the prefix differs', async () => {
    const unit = (generate) =>
      `terraform {\n  source = "git::https://example.com/m.git"\n}\nremote_state {\n  backend = "s3"\n${generate}  config = { bucket = "states", key = "net.tfstate" }\n}\n`;
    const cases = [
      ['error', { 'b/main.tf': backend('s3'), 'b/prod.tfbackend': 'bucket = "states"\nkey = "net.tfstate"\n' }],
      ['error', { 'b/terragrunt.hcl': unit('') }],
      ['error', { 'b/terragrunt.hcl': unit('generate = { path = "backend.tf", if_exists = "overwrite" }\n') }],
      ['warning', { 'b/main.tf': s3('net.tfstate', 'endpoint = "https://minio.example"\n') }],
      ['warning', { 'b/main.tf': s3('net.tfstate', 'workspace_key_prefix = "b"\n') }],
    ];
    for (const [severity, files] of cases) {
      const result = await dryRun({ 'a/main.tf': s3('net.tfstate'), ...files }, '--dry-run --include a');
      assert.deepEqual(found(result, 'shared-state'), [`${severity} a/main.tf:2 a`], JSON.stringify(files));
    }
  });

  inFull('keeps both folders working through enable and rotate', async function () {
    const estate = await Lifecycle.create(this, {
      'a/main.tf': LOCAL,
      'a/terraform.tfstate': plainState('a', {}),
      'b/main.tf': backend('local', 'path = "../a/terraform.tfstate"\n'),
    });
    const { sandbox } = estate;
    Object.assign(sandbox.env, { PASS, NEW: `${PASS}-2` });
    const refuses = async (words) => {
      const before = sandbox.files();
      assert.deepEqual(found(await estate.encrypt(words, { exitCode: 1 }), 'shared-state'), ['error a/main.tf:2 a']);
      assert.deepEqual(sandbox.files(), before);
    };
    await refuses('enable --key env:PASS --include a');
    await refuses('enable --key env:PASS --include a --config-only --dry-run');
    assert.deepEqual(results(await estate.encrypt('enable --key env:PASS')), { a: 'encrypted', b: 'encrypted' });
    await refuses('rotate --new-key env:NEW --include a --config-only');
    const { env } = await estate.encrypt('env');
    for (const cwd of ['a', 'b']) await estate.expectCleanPlan('tofu', cwd, env);
  });
});

describe('a reader in a nested repository', () => {
  const READER = reader('s3', 'bucket = "states"\nkey = "net.tfstate"\n');
  const FILES = {
    'net/main.tf': s3('net.tfstate'),
    'other/main.tf': s3('other.tfstate'),
    'team/.git': 'gitdir: ../.git/modules/team\n',
    'team/app/main.tf': READER + s3('app.tfstate'),
  };

  it('refuses the producer until that repository has the key, and is never edited from outside', async () => {
    const sandbox = await Sandbox.create(FILES);
    const refused = await migrate(sandbox);
    assert.deepEqual(found(refused, 'nested-reader'), ['error team/app/main.tf:1 net']);
    assert.deepEqual(changed(refused), [`other/${CONFIGURATION}`]);
    const both = [`net/${CONFIGURATION}`, `other/${CONFIGURATION}`];
    assert.deepEqual(changed(await migrate(sandbox, '--dry-run --ignore encryption-nested-reader')), both);

    await migrate(sandbox, 'team');
    const allowed = await migrate(sandbox);
    assert.deepEqual([found(allowed, 'nested-reader'), changed(allowed)], [[], both]);
  });

  it('only warns of a worktree, and names a script there too', async () => {
    const result = await dryRun({
      ...FILES,
      'team/net/main.tf': s3('net.tfstate'),
      'team/ip.sh': 'aws s3 cp s3://states/other.tfstate - | jq .outputs\n',
    });
    assert.deepEqual(found(result, 'nested-reader'), ['warning team/app/main.tf:1 net']);
    assert.deepEqual(found(result, 'direct-reader'), ['error team/ip.sh:1 other']);
  });
});

describe('a reader below more than 2,000 module calls', () => {
  const call = (name, source, path = 'var.path') => `module "${name}" {\n  source = "${source}"\n  path = ${path}\n}\n`;
  const others = Array.from({ length: 2000 }, (_, at) => call(`m${at}`, '../modules/outer', `"${at}.tfstate"`));
  const DEEP = {
    'network/main.tf': LOCAL + PRODUCER,
    'app/main.tf': `${LOCAL}variable "path" {\n  default = "../network/terraform.tfstate"\n}\n${others.join('')}${call('last', '../modules/outer')}`,
    'modules/outer/main.tf': `variable "path" {}\n${call('inner', '../inner')}`,
    'modules/inner/main.tf': `variable "path" {}\n${reader('local', 'path = var.path\n')}`,
  };

  it('gets the key', async () => {
    const result = await dryRun(DEEP, '--dry-run --include network');
    assert.deepEqual(changed(result), [`app/${CONFIGURATION}`, `network/${CONFIGURATION}`]);
  });

  it('refuses the producer while it is on Terraform', async () => {
    const result = await dryRun({ ...DEEP, 'app/.terraform.lock.hcl': TERRAFORM_LOCK }, '--dry-run --include network');
    assert.deepEqual([found(result, 'unresolved-reader'), changed(result)], [['error network/main.tf:2 network'], []]);
  });
});

describe('scripts and tools that read a state directly', () => {
  const ESTATE = {
    'infra/main.tf': LOCAL,
    'net/main.tf': s3('net/terraform.tfstate'),
    'gcp/main.tf': backend('gcs', 'bucket = "gstates"\nprefix = "prod"\n'),
    'az/main.tf': backend('azurerm', 'storage_account_name = "acct"\ncontainer_name = "blobs"\nkey = "az.state"\n'),
    'kv/main.tf': backend('consul', 'path = "tofu/kv"\n'),
    'k8s/main.tf': backend('kubernetes', 'secret_suffix = "apps"\n'),
    'web/main.tf': backend('http', 'address = "https://states.example/web"\n'),
  };
  const READERS = {
    'jq.sh': ['jq -r .outputs.address.value infra/terraform.tfstate', 'error', 'infra'],
    'bin/cat.sh': ['cat "../infra/terraform.tfstate" \\\r\n  | jq .outputs', 'error', 'infra'],
    'read.ps1': ['Get-Content .\\infra\\terraform.tfstate | ConvertFrom-Json', 'error', 'infra'],
    'hosts.py': ['state = json.load(open("infra/terraform.tfstate"))', 'error', 'infra'],
    'az/ids.tf': ['locals { ids = jsondecode(file("../infra/terraform.tfstate")) }', 'error', 'infra'],
    's3.sh': ['aws s3 cp s3://states/net/terraform.tfstate - | jq .outputs', 'error', 'net'],
    'gs.sh': ['gsutil cat gs://gstates/prod/default.tfstate | jq .', 'error', 'gcp'],
    'consul.sh': ['consul kv get tofu/kv | jq .outputs', 'error', 'kv'],
    'curl.sh': ['curl -s https://states.example/web | jq .outputs', 'error', 'web'],
    'api.sh': ['aws s3api get-object --bucket states --key net/terraform.tfstate out', 'warning', 'net'],
    'named.sh': ['aws s3 cp s3://states/env:/blue/net/terraform.tfstate .', 'warning', 'net'],
    'bucket.sh': ['aws s3 cp "s3://$BUCKET/${STACK}/terraform.tfstate" - | jq .', 'warning', 'net'],
    'root.sh': ['jq .outputs "$(git rev-parse --show-toplevel)/infra/terraform.tfstate"', 'warning', 'infra'],
    'cd.sh': ['cd infra && jq .outputs terraform.tfstate', 'warning', 'infra'],
    'serial.sh': ['jq .serial infra/terraform.tfstate', 'warning', 'infra'],
    'blob.sh': ['az storage blob download -c blobs -n az.state', 'warning', 'az'],
    'secret.sh': ['kubectl get secret tfstate-default-apps -o json', 'warning', 'k8s'],
    'deploy/ecspresso.yml': ['path: ../infra/terraform.tfstate', 'warning', 'infra'],
    'inventory.yml': ['plugin: cloud.terraform.terraform_provider', 'warning', 'az,gcp,infra,k8s,kv,net,web'],
  };

  it('names each one, and refuses where a command parses that very state', async () => {
    const files = Object.fromEntries(Object.entries(READERS).map(([file, [text]]) => [file, `${text}\n`]));
    const result = await dryRun({ ...ESTATE, ...files });
    const expected = Object.entries(READERS).map(([file, [, severity, paths]]) => `${severity} ${file}:1 ${paths}`);
    assert.deepEqual(found(result, 'direct-reader').sort(), expected.sort());
    assert.deepEqual(changed(result), [`az/${CONFIGURATION}`, `k8s/${CONFIGURATION}`]);
  });

  it('is silent on what names a state without reading it, and on states that are not selected', async () => {
    const result = await dryRun(
      {
        ...ESTATE,
        '.gitignore': 'terraform.tfstate\n',
        'README.md': 'jq . infra/terraform.tfstate\n',
        'az/read.tf': 'data "aws_region" "r" {}\n' + reader('s3', 'bucket = "states"\nkey = "net/terraform.tfstate"\n'),
        'policy.json': '{ "Resource": "arn:aws:s3:::states/net/terraform.tfstate" }\n',
        'ci.sh': [
          '# jq . infra/terraform.tfstate',
          'rm -f infra/terraform.tfstate',
          'aws s3 cp app.zip "s3://$BUCKET/$KEY"',
          '[ -f infra/terraform.tfstate ] || exit',
          'tofu output -state=infra/terraform.tfstate -json | jq .',
          'tofu init -backend-config="bucket=states" -backend-config="key=net/terraform.tfstate"',
          'tofu state pull > terraform.tfstate',
          'jq . infra/terraform.tfstate.backup',
          'aws s3 cp s3://elsewhere/net/terraform.tfstate - | jq .',
          'gsutil cat gs://gstates/prod/default.tfstate | jq .',
        ].join('\n'),
      },
      '--dry-run --exclude gcp',
    );
    assert.deepEqual([found(result, 'direct-reader'), changed(result).length], [[], 6]);
  });

  it('takes a state that is fetched for one whose address the code does not give', async () => {
    const files = { ...ESTATE, 'partial/main.tf': backend('s3'), 'x.sh': 'aws s3 cp s3://other/x.tfstate - | jq .\n' };
    assert.deepEqual(found(await dryRun(files), 'direct-reader'), ['warning x.sh:1 partial']);
  });

  inFull('stops encrypt enable before a script prints null, and only warns once that is waived', async function () {
    const estate = await Lifecycle.create(this, {
      'infra/main.tf': LOCAL,
      'infra/terraform.tfstate': plainState('a'),
      'ssh.sh': `#!/bin/sh\n${READERS['jq.sh'][0]}\n`,
      'deploy/ecspresso.yml': 'plugins:\n  - name: tfstate\n    config:\n      path: ../infra/terraform.tfstate\n',
    });
    const { sandbox } = estate;
    Object.assign(sandbox.env, { PASS, NEW: `${PASS}-2` });
    const named = (severity) => ['warning deploy/ecspresso.yml:4 infra', `${severity} ssh.sh:2 infra`];
    const before = sandbox.files();
    assert.deepEqual(
      found(await estate.encrypt('enable --key env:PASS', { exitCode: 1 }), 'direct-reader'),
      named('error'),
    );
    assert.deepEqual(sandbox.files(), before);
    const waived = await estate.encrypt('enable --key env:PASS --ignore encryption-direct-reader');
    assert.deepEqual(found(waived, 'direct-reader'), named('warning'));
    assert.ok(isEncrypted(sandbox.read('infra/terraform.tfstate')));
    const rotation = await estate.encrypt('rotate --new-key env:NEW --dry-run');
    assert.deepEqual(found(rotation, 'direct-reader'), named('warning'));
  });
});

describe('a key that its own state manages', () => {
  const resource = (type, name) => `resource "${type}" "k" {\n  name = ${name}\n}\n`;
  const KEYS = {
    'aws-kms:eu-west-1/alias/tofu': ['aws_kms_alias', '"alias/tofu"'],
    'aws-kms:arn:aws:kms:eu-west-1:111122223333:alias/tofu': ['aws_kms_alias', '"alias/${var.name}"'],
    'gcp-kms:projects/p/locations/l/keyRings/r/cryptoKeys/tofu': ['google_kms_crypto_key', '"tofu"'],
    'azure-vault:states/tofu': ['azurerm_key_vault_key', '"tofu"'],
    'openbao:tofu': ['vault_transit_secret_backend_key', '"tofu"'],
  };
  for (const [key, [type, name]] of Object.entries(KEYS)) {
    it(`warns of ${key}`, async () => {
      const files = {
        'keys/main.tf': `${LOCAL}module "m" {\n  source = "../m"\n}\n`,
        'm/main.tf': resource(type, name),
        'other/main.tf': LOCAL + resource(type, '"other"'),
      };
      assert.deepEqual(found(await dryRun(files, '--dry-run', key), 'key-in-own-state'), ['warning m/main.tf:1 keys']);
    });
  }

  it('looks for a key id in a local state, and cannot rule it out for a remote one', async () => {
    const key = 'resource "aws_kms_key" "k" {}\n';
    const state = (id, indent = 2) =>
      JSON.stringify({ resources: [{ instances: [{ attributes: { key_id: id } }] }] }, null, indent);
    const files = {
      'own/main.tf': key + LOCAL,
      'own/terraform.tfstate': state('1234abcd'),
      'compact/main.tf': key + LOCAL,
      'compact/terraform.tfstate': state('1234abcd', 0),
      'other/main.tf': key + LOCAL,
      'other/terraform.tfstate': state('5678'),
      'remote/main.tf': key + s3('remote'),
    };
    assert.deepEqual(found(await dryRun(files, '--dry-run', 'aws-kms:eu-west-1/1234abcd'), 'key-in-own-state'), [
      'warning compact/main.tf:1 compact',
      'warning own/main.tf:1 own',
      'warning remote/main.tf:1 remote',
    ]);
  });
});

describe('hand-written blocks that lock a reader out', () => {
  const encryption = (variable, more = '') => `variable "${variable}" {}
terraform {
  encryption {
    key_provider "pbkdf2" "main" {
      passphrase = var.${variable}
    }
    method "aes_gcm" "main" {
      keys = key_provider.pbkdf2.main
    }
    state {
      method = method.aes_gcm.main
    }
${more}  }
}
`;
  const scan = async (files) => (await Sandbox.create(files)).json(['scan', '--target', '1.11.5']);

  it('warns when a reader and its producer give one key name different passphrases', async () => {
    const files = (variable) => ({
      'net/main.tf': LOCAL + encryption('net_pass'),
      'app/main.tf':
        LOCAL + encryption(variable, 'remote_state_data_sources {\ndefault {\nmethod = method.aes_gcm.main\n}\n}\n'),
      'app/read.tf': reader('local', 'path = "../net/terraform.tfstate"\n'),
    });
    assert.deepEqual(found(await scan(files('app_pass')), 'key-mismatch'), ['warning app/read.tf:1 app,net']);
    assert.deepEqual(found(await scan(files('net_pass')), 'key-mismatch'), []);
  });

  it('warns when Terragrunt would read encrypted outputs without the block', async () => {
    const include = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';
    const files = (setting) => ({
      'root.hcl': `remote_state {\n  backend = "local"\n  config = {}\n${setting}}\n`,
      'net/terragrunt.hcl': include,
      'net/main.tf': LOCAL + encryption('pass'),
      'app/terragrunt.hcl': `${include}dependency "net" {\n  config_path = "../net"\n}\n`,
      'app/main.tf': LOCAL,
    });
    assert.deepEqual(found(await scan(files('')), 'dependency-optimization'), ['warning root.hcl:1 app,net']);
    const off = files('disable_dependency_optimization = true\n');
    assert.deepEqual(found(await scan(off), 'dependency-optimization'), []);
  });
});

describe('signing in to a key service', () => {
  const AZURE = 'azure-vault:states/tofu';
  const providerFor = async (sandbox, ...flags) => {
    const { env } = await sandbox.json(['encrypt', 'env', ...flags]);
    return Object.entries(JSON.parse(env.TF_ENCRYPTION).key_provider.azure_vault);
  };

  // No engine runs in these two: with use_msi it would ask the machine's metadata service.
  it('records the options, hands them to runners, and keeps the name of the key', async () => {
    const sandbox = await Sandbox.create({ 'a/main.tf': LOCAL, 'b/main.tf': LOCAL });
    // The name that the key has without options.
    const name = 'azure_vault_states_tofu_593d92db';
    const key = { vault_uri: 'https://states.vault.azure.net', vault_key_name: 'tofu', key_length: 32 };
    assert.equal((await migrate(sandbox, '--include a', `${AZURE}?use_msi=true`)).exitCode, 0);
    await migrate(sandbox, '--include b', AZURE);
    for (const path of ['a', 'b'])
      assert.ok(sandbox.read(`${path}/${CONFIGURATION}`).includes(`# Key ${name} comes from ${AZURE}?use_msi=true\n`));
    assert.deepEqual(await providerFor(sandbox), [[name, { ...key, use_msi: true }]]);
    assert.deepEqual(await providerFor(sandbox, '--key', AZURE), [[name, { ...key, use_msi: true }]]);
    assert.deepEqual(await providerFor(sandbox, '--key', `${AZURE}?default_credentials`), [[name, key]]);
  });

  it('changes the options of a key that is configured already, in the comment and the block', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': LOCAL });
    await migrate(sandbox, '--key-delivery variable', `${AZURE}?use_aks_workload_identity=true`);
    const before = sandbox.read(CONFIGURATION);
    assert.match(before, /use_aks_workload_identity = true/);
    await migrate(sandbox, '', `${AZURE}?use_oidc=true`);
    const words = (text) => text.replace(/ +/g, ' ');
    assert.equal(words(sandbox.read(CONFIGURATION)), words(before.replaceAll('use_aks_workload_identity', 'use_oidc')));
  });

  it('takes no option that names a host or holds a secret', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': LOCAL });
    for (const key of [
      `${AZURE}?use_oidc=true&oidc_request_url=https://hunter2.example`,
      `${AZURE}?msi_endpoint=http://hunter2.example`,
      `${AZURE}?client_secret=hunter2`,
      `${AZURE}?client_id=hunter2`,
      'aws-kms:eu-west-1/alias/tofu?profile=${hunter2}',
      'gcp-kms:projects/p/locations/l/keyRings/r/cryptoKeys/k?credentials=hunter2.json',
      'openbao:tofu?address=https://hunter2.example',
    ]) {
      const { exitCode, all } = await sandbox.cli(['encrypt', 'env', '--key', key]);
      assert.deepEqual([exitCode, all.includes('hunter2'), /after\s+"\?"/i.test(all)], [2, false, true], all);
    }
  });

  inFull('opens a state with a profile and a role that were added later, on moto', async function () {
    const moto = await Moto.start(this);
    try {
      await moto.createKey('tofu');
      const estate = await Lifecycle.create(this, { 'main.tf': LOCAL, 'terraform.tfstate': plainState('a', {}) });
      const { sandbox } = estate;
      Object.assign(sandbox.env, moto.env, { AWS_ENDPOINT_URL_STS: moto.url, AWS_ENDPOINT_URL_IAM: moto.url });
      const key = 'aws-kms:us-east-1/alias/tofu';
      await estate.encrypt(`enable --key ${key}`);
      sandbox.write({ '../home/.aws/credentials': '[ci]\naws_access_key_id = ci\naws_secret_access_key = ci\n' });
      Object.assign(sandbox.env, { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined });
      await estate.encrypt(`enable --key ${key}?profile=ci&assume_role=arn:aws:iam::123456789012:role/tofu`);
      const { env } = await estate.encrypt('env');
      assert.match(env.TF_ENCRYPTION, /"profile":"ci","assume_role":\{"role_arn":/);
      await estate.expectCleanPlan('tofu', '.', env);
    } finally {
      await moto.close();
    }
  });
});
