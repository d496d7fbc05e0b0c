import assert from 'node:assert/strict';
import { readDestination } from '#src/app/move-state/plan.js';
import { parseDestination } from '#src/steps/move-state/destination.js';
import { scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { named, planIn, planned, prefixed, S3, S3_BY_PATH, tagged, written } from './files.js';

const s3Block = (key) =>
  `terraform {\n  backend "s3" {\n    bucket       = "states"\n${key ? `    key          = "${key}"\n` : ''}    region       = "eu-west-1"\n    use_lockfile = true\n  }\n}\n`;
const ONE = { app: { 'app-prod': {} } };
const TWO = { app: { 'app-dev': {}, 'app-prod': {} } };
const USES_NAME = 'output "name" {\n  value = terraform.workspace\n}\n';
const PARTIAL = 'terraform {\n  backend "consul" {}\n}\n';
const workflow = (steps, job = '') =>
  `on: push\njobs:\n  plan:\n    runs-on: ubuntu-latest\n${job}    defaults:\n      run:\n        working-directory: app\n    steps:\n      - uses: hashicorp/setup-terraform@v3\n${steps.map((step) => `      - run: ${step}\n`).join('')}`;

describe('move-state: the --to file', () => {
  const faults = {
    'bucket = "b"\n': /to\.tf: it holds no backend block/,
    [S3 + S3]: /to\.tf:7: it holds a second backend block/,
    [named('x')]: /cannot be moved to "cloud"/,
    'backend "s4" {}': /cannot be moved to "s4"\. The backends are local, s3/,
    'backend "s3" {\n  bucket = "b"\n}': /lacks key/,
    [S3.replace('{workspace}', '${workspace}')]: /to\.tf:3: key is not a constant/,
    [S3.replace('{workspace}', '{name}')]: /\{name\} is no placeholder/,
    [S3.replace('region', 'secret_key')]: /to\.tf:4: secret_key holds a secret/,
    'backend "pg" {\n  conn_str = "postgres://me:hunter2@db/states"\n}': /^(?!.*hunter2).*conn_str holds a secret/,
    'backend "pg" {\n  conn_str = "host=db password=hunter2"\n}': /conn_str holds a secret/,
    'backend "s3" {\n': /to\.tf:\d: /,
  };
  for (const [text, message] of Object.entries(faults))
    it(`is refused with ${message.source}`, () => assert.throws(() => parseDestination('to.tf', text), message));

  it('reads the same inside terraform {}, with a BOM and CRLF, and as JSON', async () => {
    const json = {
      backend: { s3: { bucket: 'states', key: '{workspace}.tfstate', region: 'eu-west-1', use_lockfile: true } },
    };
    const sandbox = await Sandbox.create({
      'a.tf': `\ufeffterraform {  \n${S3}}`.replaceAll('\n', '\r\n'),
      'b.tf.json': JSON.stringify({ terraform: json }),
      'c.tf': Buffer.from(S3, 'utf16le'),
    });
    for (const file of ['a.tf', 'b.tf.json'])
      assert.deepEqual(readDestination(sandbox.path(file)).items, parseDestination('to.tf', S3).items);
    assert.throws(() => readDestination(sandbox.path('c.tf')), /save it as UTF-8/);
    assert.throws(() => readDestination(sandbox.path('d.tf')), /does not exist/);
  });

  it('takes an empty setting for a missing one, and .JSON for JSON', () => {
    const text = JSON.stringify({ backend: { s3: { bucket: '', key: 'k' } } });
    assert.throws(() => parseDestination('TO.JSON', text), /TO\.JSON:1: the s3 backend lacks bucket/);
  });

  it('may not be a file that the engines read', async () => {
    const sandbox = await Sandbox.create({ 'app/main.tf': named('app'), 's3.tf': S3, 's3.hcl': S3 });
    const from = (name) => planIn(sandbox, { app: { app: {} } }, { toFile: sandbox.path(name), only: ['app'] });
    await assert.rejects(from('s3.tf'), /s3\.tf is in the estate, where the engines read it as configuration/);
    assert.equal((await from('s3.hcl')).moves.length, 1);
  });

  it('may not put two states at one address, or one where another is', async () => {
    const fixed = S3.replace('{workspace}', 'all');
    const files = { 'a/main.tf': named('a'), 'b/main.tf': named('b') };
    await assert.rejects(
      planned(files, { a: { a: {} }, b: { b: {} } }, { to: fixed }),
      /a \(acme\/a\) and b \(acme\/b\) would both be stored at s3:states\/all\.tfstate\. Put \{workspace\} or \{path\} in key/,
    );
    await assert.rejects(
      planned({ ...files, 'b/main.tf': s3Block('a.tfstate') }, { a: { a: {} } }, { only: ['a'] }),
      /would be stored at s3:states\/a\.tfstate, which is the state of b/,
    );
  });
});

describe('move-state: the backend', () => {
  it('replaces a cloud block, and the workspace is then on OpenTofu', async () => {
    const move = await planned({ 'app/main.tf': named('app-prod') }, ONE);
    assert.equal(move.text('app/main.tf'), s3Block('app-prod.tfstate'));
    assert.deepEqual(move.moves[0].address, ['s3', 'states', 'app-prod.tfstate']);
    await written(move);
    const after = await scan(move.sandbox);
    assert.deepEqual([after.workspaces[0].engine, after.changes], ['opentofu', []]);
  });

  it('keeps comments, tabs and CRLF', async () => {
    const text = 'terraform {\r\n\tcloud {\r\n\t\t# ask the platform team\r\n\t\torganization = "acme"\r\n\t}\r\n}\r\n';
    const move = await planned({ 'app/main.tf': text }, ONE, {
      to: 'backend "pg" {\n  schema_name = "{workspace}"\n}',
    });
    assert.equal(
      move.text('app/main.tf'),
      'terraform {\r\n\t# ask the platform team\r\n\tbackend "pg" {\r\n\t\tschema_name = "app-prod"\r\n\t}\r\n}\r\n',
    );
  });

  it('gives several states a backend file each, or CLI workspaces without {workspace}', async () => {
    const move = await planned({ 'app/main.tf': tagged('app') }, TWO);
    assert.equal(move.text('app/main.tf'), s3Block());
    assert.equal(move.text('app/env/app-dev.tfbackend'), 'key = "app-dev.tfstate"\n');
    await written(move);

    const hosted = { app: { 'app-dev': { cli: 'dev' }, 'app-prod': { cli: 'prod' } } };
    const byPath = await planned(
      { 'app/main.tf': prefixed('app-'), 'tofu-migrate.toml': '# ours\nversion = 1' },
      hosted,
      { to: S3_BY_PATH },
    );
    assert.deepEqual(
      byPath.moves.map(({ address }) => address[2]),
      ['env:/dev/app.tfstate', 'env:/prod/app.tfstate'],
    );
    assert.match(
      byPath.text('tofu-migrate.toml'),
      /^# ours\nversion = 1\n\n\[\[deployment\]\]\nworkspace = "app"\ncli_workspace = "dev"\n\n/,
    );
    await written(byPath, S3_BY_PATH);
  });

  it('keeps terraform.workspace where a module uses it, or could not be read', async () => {
    for (const source of ['../module', 'git::https://example.com/unseen.git']) {
      const main = `${named('app-prod')}module "m" {\n  source = "${source}"\n}\n`;
      const move = await planned({ 'app/main.tf': main, 'module/main.tf': USES_NAME }, ONE);
      assert.equal(move.moves[0].after.cliWorkspace, 'app-prod');
      await written(move);
    }
    const http = await planned({ 'app/main.tf': named('app-prod') + USES_NAME }, ONE, {
      to: 'backend "http" {\n  address = "https://example.com/{workspace}"\n}',
    });
    assert.match(http.blockers, /needs the CLI workspace app-prod, and the http backend has none/);
  });

  it('rewrites override files, .tofu twins and JSON', async () => {
    const json = JSON.stringify(
      { terraform: { cloud: { organization: 'acme' }, required_version: '>= 1' } },
      undefined,
      2,
    );
    const move = await planned(
      { 'app/main.tf': named('old'), 'app/main.tofu': named('old'), 'app/override.tf.json': json },
      ONE,
    );
    assert.equal(move.text('app/main.tofu'), s3Block('app-prod.tfstate'));
    assert.equal(move.text('app/main.tf') ?? s3Block('app-prod.tfstate'), s3Block('app-prod.tfstate'));
    const { terraform } = JSON.parse(move.text('app/override.tf.json'));
    assert.deepEqual(
      [Object.keys(terraform), terraform.backend.s3.key],
      [['backend', 'required_version'], 'app-prod.tfstate'],
    );
    await written(move);
  });

  it('keeps a name from HCP as text', async () => {
    const name = '../"${x}{path}$&';
    const move = await planned(
      { 'app/main.tf': tagged('app') },
      { app: { [name]: {}, no: {} } },
      { accept: ['move-atlantis'] },
    );
    assert.equal(move.text('app/env/x-path.tfbackend'), 'key = "../\\"$${x}{path}$&.tfstate"\n');
    assert.match(move.text('atlantis.yaml'), /- name: "no"/);
  });

  it('moves a local state, and leaves its workspace on Terraform', async () => {
    const main = 'terraform {\n  required_version = "1.5.7"\n}\n';
    const move = await planned(
      { 'app/main.tf': main, 'app/terraform.tfstate': '{}', 'new/main.tf': named('new') },
      { new: { new: {} } },
    );
    assert.match(move.text('app/main.tf'), /required_version = "1.5.7"\n\n {2}backend "s3" \{[^}]*"app.tfstate"/);
    assert.deepEqual([...move.migrated], ['new']);
    assert.deepEqual(
      move.changed.filter((file) => file.startsWith('app/')),
      ['app/main.tf'],
    );
    await written(move);
  });

  it("is refused by the migration's blockers, for Terragrunt, and when waived", async () => {
    const stack = await planned({ 'app/main.tf': `${named('app-prod')}action "a_b" "c" {}\n` }, ONE);
    assert.deepEqual([stack.blocked, stack.changed, stack.held.length], [['app'], [], 1]);
    const unit = 'remote_state {\n  backend = "consul"\n  config = { path = "a" }\n}\n';
    assert.match(
      (await planned({ 'app/terragrunt.hcl': unit, 'app/main.tf': PARTIAL })).blockers,
      /Terragrunt gives this unit its backend/,
    );
    await assert.rejects(
      planned({ 'app/main.tf': named('app-prod') }, ONE, { ignore: ['move-backend'] }),
      /cannot be waived/,
    );
  });

  it('refuses a key for a workspace that stays on Terraform', async () => {
    const sandbox = await Sandbox.create({
      'app/main.tf': 'terraform {\n  backend "local" {}\n}\n',
      'app/.terraform-version': '1.5.7\n',
    });
    sandbox.env.KEY = 'correct horse battery staple 42';
    const move = await planIn(sandbox, {}, { key: 'env:KEY', encrypts: true });
    assert.deepEqual(
      [move.said('move-plaintext'), move.changed],
      [['It runs on Terraform, which cannot read an encrypted state.'], []],
    );
  });

  it('adds encryption for a key, also to a reader that moves with it', async () => {
    const reader = 'data "tfe_outputs" "app" {\n  workspace = "app-prod"\n}\n';
    const sandbox = await Sandbox.create({ 'app/main.tf': named('app-prod'), 'web/main.tf': named('web') + reader });
    sandbox.env.KEY = 'correct horse battery staple 42';
    const hosted = { ...ONE, web: { web: {} } };
    const move = await planIn(sandbox, hosted, { key: 'env:KEY', encrypts: true });
    assert.equal(move.blockers, '');
    const encrypted = move.changed.filter((file) => /encryption \{/.test(move.text(file) ?? ''));
    assert.deepEqual(
      encrypted.map((file) => file.split('/')[0]),
      ['app', 'web'],
    );
    assert.match(move.text(encrypted[1]), /remote_state_data_sources/);
    assert.deepEqual((await planIn(sandbox, hosted, { key: 'env:KEY', encrypts: true, only: ['app'] })).blocked, [
      'app',
    ]);
  });
});

describe('move-state: pipelines', () => {
  const FILE = '.github/workflows/plan.yml';

  it('rewrites the backend files that a pipeline passes, and takes out its other options', async () => {
    const script =
      '#!/bin/sh\ncd app\nterraform init \\\n  -backend-config="$1.tfbackend" \\\n  -backend-config "address=consul:8500" -input=false\nterraform plan\n';
    const move = await planned({
      'app/main.tf': PARTIAL,
      'app/dev.tfbackend': 'path = "dev"\n',
      'app/prod.tfbackend': 'path = "prod"\n',
      'plan.sh': script,
    });
    assert.equal(move.text('app/prod.tfbackend'), 'key = "app-prod.tfstate"\n');
    assert.equal(move.text('plan.sh'), script.replace(' \\\n  -backend-config "address=consul:8500"', ''));
    await written(move);
  });

  it('takes out the settings of a single state, and refuses where it cannot', async () => {
    const move = await planned({
      'app/main.tf': PARTIAL,
      [FILE]: workflow(['terraform init -backend-config="path=app"', 'terraform plan']),
    });
    assert.equal(move.text(FILE), workflow(['terraform init', 'terraform plan']));
    await written(move);
    const hidden = workflow(
      ['terraform init', 'terraform plan'],
      '    env:\n      TF_CLI_ARGS_init: -backend-config=path=app\n',
    );
    assert.match(
      (await planned({ 'app/main.tf': PARTIAL, [FILE]: hidden })).blockers,
      /would not run it on its new state/,
    );
  });

  it('passes the new files in a job that sets TF_WORKSPACE', async () => {
    const job =
      '    strategy:\n      matrix:\n        name: [app-dev, app-prod]\n    env:\n      TF_WORKSPACE: ${{ matrix.name }}\n      TF_CLOUD_PROJECT: core\n';
    const files = {
      'app/main.tf': `${tagged('app')}variable "size" {}\n`,
      [FILE]: workflow(['terraform init', 'terraform plan -out=p', 'terraform apply p'], job),
    };
    const hosted = { app: { 'app-dev': { variables: { size: 's' } }, 'app-prod': { variables: { size: 'l' } } } };
    const move = await planned(files, hosted);
    assert.equal(move.blockers, '');
    assert.match(
      move.text(FILE),
      /tofu init -backend-config=env\/\$TF_WORKSPACE\.tfbackend\n.*tofu plan -var-file=env\/\$TF_WORKSPACE\.tfvars -out=p\n.*tofu apply p\n/,
    );
    assert.match(move.said('move-cloud-setting')[0], /^TF_CLOUD_PROJECT/);
    await written(move);
  });

  it('is not held by a script that only reads outputs', async () => {
    const hosted = { app: { 'app-dev': {}, 'app-prod': {} } };
    const withScript = (line) =>
      planned({ 'app/main.tf': tagged('app'), 'tools/run.sh': `#!/bin/sh\n${line}\n` }, hosted);
    assert.equal((await withScript('IDS=$(terraform output -json ids)')).blockers, '');
    assert.match(
      (await withScript('terraform apply\nterraform output')).blockers,
      /this file would not run it on its new state/,
    );
  });

  it('refuses a job that would miss the CLI workspace, until that is waived', async () => {
    const files = {
      'app/main.tf': named('app-prod') + USES_NAME,
      [FILE]: workflow(['terraform init', 'terraform plan']),
    };
    assert.match((await planned(files, ONE)).blockers, /It must run "init" and "plan" with TF_WORKSPACE=app-prod/);
    await written(await planned(files, ONE, { ignore: ['move-runner'] }));
  });
});
