import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readFiles } from '../support/files.js';
import { Hcp } from '../support/hcp.js';
import { inFull, needProgram } from '../support/programs.js';
import { Registry } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';
import { offerTfeProvider } from '../support/tfe-provider.js';

const root = (block) => `terraform {\n  ${block}\n}\n`;
const declared = (...names) => names.map((name) => `variable "${name}" {\n  default = "default"\n}\n`).join('');
const shown = (expression) => `output "seen" {\n  value = ${expression}\n}\n`;

/** A state whose one output has this value, so that a plan is empty only if it works out the same. */
const stateWith = (value) => ({
  version: 4,
  terraform_version: '1.5.7',
  serial: 3,
  lineage: 'c2a7c7d4-0000-4000-8000-000000000000',
  outputs: { seen: { value, type: 'string' } },
  resources: [],
});

describe('verify, with states in HCP', () => {
  let sandbox, hcp;
  beforeEach(async function () {
    sandbox = await Sandbox.create();
    for (const engine of ['tofu', 'terraform']) sandbox.install(this, engine);
    hcp = await Hcp.start(this, sandbox);
  });
  afterEach(async () => {
    await hcp?.close();
    assert.deepEqual(hcp?.writes() ?? [], []);
  });

  /** Each deployment as its name and result, with what is pending or the reason. */
  const verify = async (args = [], env = {}) => {
    const { deployments, stderr } = await sandbox.json(['verify', ...args], { env });
    assert.ok(deployments, stderr);
    return deployments.map(({ hcpWorkspace, workspace, result, pending = [], reason, detail }) =>
      [hcpWorkspace ?? workspace, result, ...pending, reason, detail].filter(Boolean).join(' '),
    );
  };

  it('plans each state behind a name, tags and a prefix with the terraform.workspace of its runs', async () => {
    const body = shown('terraform.workspace');
    sandbox.write({
      'app/main.tf': root(hcp.remote({ name: 'app' })) + body,
      'db/main.tf': root(hcp.remote({ prefix: 'db-' })) + body,
      'web/main.tf': root(hcp.cloud({ tags: ['web'] })) + body,
    });
    hcp.addWorkspace('app', { state: stateWith('app'), lock: { reason: 'held' } });
    hcp.addWorkspace('db-dev', { state: stateWith('dev'), executionMode: 'local' });
    hcp.addWorkspace('db-prod', { state: stateWith('db-prod') });
    hcp.addWorkspace('web-a', { state: stateWith('drifted'), tags: ['web'] });
    const before = sandbox.files();
    assert.deepEqual(await verify(), [
      'acme/app identical',
      'acme/db-dev identical',
      'acme/db-prod identical',
      'acme/web-a identical output.seen',
    ]);
    assert.deepEqual(sandbox.files(), before);
  });

  it("gives both engines HCP's variables at HCP's precedence", async () => {
    const names = ['auto', 'own', 'given', 'forced', 'by_env', 'in_args', 'TFC_WORKSPACE_NAME'];
    const all = `join(" ", [${names.map((name) => `var.${name}`).join(', ')}, var.list[1]])`;
    sandbox.write({
      'main.tf': root(hcp.cloud({ name: 'app' })) + declared(...names, 'list') + shown(all),
      'a.auto.tfvars': 'auto = "file"\nown = "file"\n',
      'env/prod.tfvars': 'in_args = "prod"\n',
      'env/dev.tfvars': 'in_args = "dev"\n',
    });
    hcp.addWorkspace('app', {
      state: stateWith('file ${hcp}"\\ argument priority env prod app b'),
      variables: [
        { key: 'own', value: '${hcp}"\\' },
        { key: 'given', value: 'hcp' },
        { key: 'forced', value: 'hcp' },
        { key: 'list', value: '["a", "b"] # two', hcl: true },
        { key: 'undeclared', sensitive: true },
        { key: 'TF_VAR_by_env', value: 'env', category: 'env' },
        { key: 'TF_CLI_ARGS_plan', value: '-var-file "env/prod.tfvars" -parallelism=5', category: 'env' },
      ],
    });
    hcp.variableSets = [
      { name: 'all', global: true, variables: { own: 'set' } },
      { name: 'rules', global: true, priority: true, variables: { forced: 'priority' } },
    ];
    assert.deepEqual(await verify(['--', '-var=given=argument', '-var=forced=argument']), ['acme/app identical']);
  });

  inFull('plans again with --resume, since a variable may have changed there', async () => {
    sandbox.write({ 'main.tf': root(hcp.cloud({ name: 'app' })) + declared('size') + shown('var.size') });
    hcp.addWorkspace('app', { state: stateWith('small') });
    const resumeWith = (size) => {
      hcp.variableSets = [{ name: 'all', global: true, variables: { size } }];
      return verify(['--resume']);
    };
    assert.deepEqual(await resumeWith('small'), ['acme/app identical']);
    assert.deepEqual(await resumeWith('large'), ['acme/app identical output.seen']);
  });

  inFull('names the sensitive values, and is unverified until they are supplied', async () => {
    sandbox.write({
      'main.tf': root(hcp.cloud({ name: 'app' })) + declared('password', 'pin') + shown('"${var.password} ${var.pin}"'),
      'a.auto.tfvars': 'password = "placeholder"\n',
    });
    const secret = (key, category) => ({ key, category, sensitive: true });
    const variables = [secret('password'), secret('pin'), secret('API_KEY', 'env')];
    hcp.addWorkspace('app', { state: stateWith('hunter2 1234'), variables });
    assert.match((await verify())[0], /unverified .*variables password and pin\..*environment variable API_KEY\./);
    const env = { TF_VAR_password: 'hunter2', API_KEY: '' };
    assert.match((await verify([], env))[0], /unverified .*sensitive variable pin\. [^.]*\.$/);
    writeFileSync(join(sandbox.root, 'secrets.tfvars'), '\uFEFFpin = "1234" \r\n');
    assert.deepEqual(await verify(['--', `-var-file=${sandbox.root}/secrets.tfvars`], env), ['acme/app identical']);
  });

  inFull('passes on no environment variable that could start a program or redirect credentials', async () => {
    sandbox.write({ 'main.tf': root(hcp.cloud({ name: 'app' })) + shown('"x"') });
    const env = { AWS_REGION: 'eu-west-1', GIT_SSH_COMMAND: 'false', VAULT_ADDR: hcp.url, TF_LOG: 'trace' };
    const variables = Object.entries(env).map(([key, value]) => ({ key, value, category: 'env' }));
    hcp.addWorkspace('app', { state: stateWith('x'), variables });
    assert.match(
      (await verify())[0],
      /unverified .*variables GIT_SSH_COMMAND and VAULT_ADDR\b.*Set each in this shell/,
    );

    const [log, spy] = ['env.log', 'spy'].map((name) => join(sandbox.root, name));
    writeFileSync(spy, `#!/bin/sh\n[ "$1" = plan ] && env > '${log}'\nexec tofu "$@"\n`, { mode: 0o755 });
    const own = { GIT_SSH_COMMAND: '', VAULT_ADDR: 'mine' };
    assert.deepEqual(await verify(['--tofu-only', '--tofu', spy], own), ['acme/app identical']);
    const seen = readFileSync(log, 'utf8').split('\n');
    assert.deepEqual(seen.filter((line) => line.split('=')[0] in env).sort(), [
      'AWS_REGION=eu-west-1',
      'VAULT_ADDR=mine',
    ]);
  });

  inFull("keeps the token, a download's address and HCP's values out of an engine's message", async () => {
    sandbox.write({ 'main.tf': root(hcp.cloud({ name: 'app' })) + declared('plain', 'list', 'extra', 'hidden') });
    const variables = [
      { key: 'plain', value: 'value-1' },
      { key: 'list', value: '[{ name = "value-2" }]', hcl: true },
      { key: 'TF_CLI_ARGS_plan', value: '-var extra=value-3', category: 'env' },
      { key: 'hidden', sensitive: true },
    ];
    const [{ secret }] = hcp.addWorkspace('app', { state: stateWith('x'), variables }).versions;
    // The error of a provider or a reader may hold any of them.
    const [spy, said] = [
      join(sandbox.root, 'spy'),
      `Error: no value-1, value-2, value-3, value-4, ${hcp.token} at ${hcp.url}/v1/object/${secret}`,
    ];
    writeFileSync(spy, `#!/bin/sh\n[ "$1" = plan ] && echo '${said}' >&2 && exit 1\nexec tofu "$@"\n`, { mode: 0o755 });
    const [result] = await verify(['--tofu-only', '--tofu', spy], { TF_VAR_hidden: 'value-4' });
    assert.match(result, /Error: no (\*{8},? ){5}at \S+\/v1\/object\/\*{8}$/);
  });

  it('creates no workspace for a block or a reader that names a missing one, even by a computed name', async () => {
    const reading = (name) => hcp.reader('r', name) + shown('data.terraform_remote_state.r.outputs.seen');
    sandbox.write({
      'missing/main.tf': root(hcp.cloud({ name: 'typo' })),
      'plain/main.tf': root('backend "local" {}') + reading('lower("GONE")'),
      'plain/terraform.tfstate': JSON.stringify(stateWith('x')),
      'reader/main.tf': root(hcp.cloud({ name: 'reader' })) + reading('lower("NET")'),
    });
    hcp.addWorkspace('net', { state: stateWith('10.0.0.0/16') });
    hcp.addWorkspace('reader', { state: stateWith('10.0.0.0/16') });
    const [plain, missing, reader] = await verify();
    assert.match(missing, /^missing unverified .*404 for the workspace acme\/typo/);
    assert.match(plain, /^plain unverified .*it was not\s+created/s);
    assert.equal(reader, 'acme/reader identical');
  });

  inFull('resolves localterraform.com and private modules, with a token in credentials.tfrc.json', async () => {
    const call = (name, host) => `module "${name}" {\n  source = "${host}/acme/word/null"\n  version = "1.0.0"\n}\n`;
    const body = call('a', 'localterraform.com') + call('b', hcp.host) + shown('"${module.a.text} ${module.b.text}"');
    sandbox.write({ 'main.tf': root(hcp.cloud({ name: 'app' })) + body });
    hcp.addModule('word', 'null', { '1.0.0': { 'main.tf': 'output "text" {\n  value = "hi"\n}\n' } });
    hcp.addWorkspace('app', { state: stateWith('hi hi') });
    mkdirSync(join(sandbox.home, '.terraform.d'));
    const credentials = { credentials: { [hcp.host]: { token: hcp.token } }, disable_checkpoint: true };
    writeFileSync(join(sandbox.home, '.terraform.d/credentials.tfrc.json'), JSON.stringify(credentials));
    writeFileSync(join(sandbox.home, '.terraformrc'), sandbox.registry.cliConfig());
    assert.deepEqual(await verify([], { TF_CLI_CONFIG_FILE: undefined }), ['acme/app identical']);
  });

  it('is unverified without a state, without the variables, and with a key of its own', async () => {
    sandbox.write({ 'main.tf': root(hcp.remote({ prefix: 'app-' })) });
    hcp.addWorkspace('app-empty');
    hcp.addWorkspace('app-hyok', { state: stateWith('x'), holdYourOwnKey: true });
    const { id } = hcp.addWorkspace('app-shut', { state: stateWith('x') });
    hcp.forbidden = [new RegExp(`${id}/vars$`)];
    const [empty, hyok, shut] = await verify();
    assert.match(empty, /unverified .*may have none yet/);
    assert.match(hyok, /unverified .*HYOK/);
    assert.match(shut, /unverified Its variables in HCP could not be read: .*404/);
  });

  inFull(
    'starts no run for a workspace whose old files were for HCP, and reads through the relay for its readers',
    async () => {
      const reading = (block) =>
        root('backend "local" {}') + block + shown('data.terraform_remote_state.r.outputs.seen');
      const local =
        'data "terraform_remote_state" "r" {\n  backend = "local"\n  config = { path = "../app/terraform.tfstate" }\n}\n';
      sandbox.write({
        'app/main.tf': root(hcp.cloud({ name: 'app' })) + shown('"x"'),
        'reader/main.tf': reading(hcp.reader('r', '"gone"')),
      });
      hcp.addWorkspace('app', { state: stateWith('x') });
      for (const command of ['init --quiet', 'add .', '-c user.name=T -c user.email=t@example.com commit -qm HCP'])
        await sandbox.must('git', command.split(' '));
      sandbox.write({ 'app/main.tf': root('backend "local" {}') + shown('"x"'), 'reader/main.tf': reading(local) });
      for (const path of ['app', 'reader'])
        sandbox.write({ [`${path}/terraform.tfstate`]: JSON.stringify(stateWith('x')) });
      const [app] = (await sandbox.json(['verify', '--base', 'HEAD'])).deployments.filter(
        ({ workspace }) => workspace === 'app',
      );
      assert.deepEqual([app.result, app.claim], ['identical', 'empty-plan']);
      assert.match(app.notes[0], /its state has left/);
      assert.ok(hcp.requests.some(({ path }) => path.endsWith('/gone')));
    },
  );

  inFull('plans a Terragrunt unit, a tfe_outputs reader and a provider from a private registry', async function () {
    sandbox.install(this, 'terragrunt');
    await offerTfeProvider(this, sandbox);
    // A host with a token is relayed too, and this one gives its downloads relative addresses.
    const registry = await Registry.start({
      key: readFileSync(join(sandbox.root, 'tls.key')),
      cert: readFileSync(sandbox.env.SSL_CERT_FILE),
    });
    const host = new URL(registry.url).host;
    await registry.addProvider('acme/null', '3.2.4', {
      hosts: [host],
      binary: needProgram(this, 'terraform-provider-null'),
    });
    registry.routes.set('/.well-known/terraform.json', { 'providers.v1': `/${host}/providers/` });
    for (const reply of registry.routes.values()) reply.download_url &&= reply.download_url.replace(registry.url, '');
    sandbox.cliConfig += `credentials "${host}" {\n  token = "for-the-registry"\n}\n`;

    const generated = `generate "backend" {\n  path = "backend.tf"\n  if_exists = "overwrite"\n  contents = <<EOT\n${root(hcp.remote({ name: 'unit' }))}EOT\n}\n`;
    const outputs = `provider "tfe" {\n  hostname = "${hcp.host}"\n}\ndata "tfe_outputs" "unit" {\n  organization = "acme"\n  workspace = "unit"\n}\n`;
    sandbox.write({
      'reader/main.tf':
        root(hcp.cloud({ name: 'reader' })) +
        root(`required_providers {\n  null = { source = "${host}/acme/null" }\n}`) +
        outputs +
        shown('data.tfe_outputs.unit.nonsensitive_values.seen'),
      'unit/terragrunt.hcl': generated,
      'unit/main.tf': declared('size') + shown('"${terraform.workspace} ${var.size}"'),
    });
    hcp.addWorkspace('unit', { state: stateWith('unit large'), variables: { size: 'large' } });
    hcp.addWorkspace('reader', { state: stateWith('unit large') });
    try {
      assert.deepEqual(await verify(), ['acme/reader identical', 'acme/unit identical']);
      const tokens = registry.requests.flatMap(({ headers }) => headers.authorization ?? []);
      assert.deepEqual([...new Set(tokens)], ['Bearer for-the-registry']);
    } finally {
      await registry.close();
    }
  });

  inFull('plans a workspace that only a VCS link or TF_WORKSPACE names', async () => {
    const body = declared('size') + shown('"${terraform.workspace} ${var.size}"');
    sandbox.write({ 'bare/main.tf': root('cloud {}') + body, 'net/main.tf': body, 'net/.terraform.lock.hcl': '' });
    const variables = { size: 'large' };
    hcp.addWorkspace('chosen', { state: stateWith('chosen large'), variables });
    const link = { vcs: { identifier: 'acme/infra' }, workingDirectory: 'net' };
    hcp.addWorkspace('linked', { state: stateWith('linked large'), variables, ...link });
    for (const command of ['init --quiet', 'remote add origin https://git.example/acme/infra'])
      await sandbox.must('git', command.split(' '));
    const env = { TF_CLOUD_HOSTNAME: hcp.host, TF_CLOUD_ORGANIZATION: 'acme', TF_WORKSPACE: 'chosen' };
    assert.deepEqual(await verify([], env), ['acme/chosen identical', 'acme/linked identical']);
  });

  inFull('lets Terragrunt read a dependency there, and create none', async function () {
    sandbox.install(this, 'terragrunt');
    for (const name of ['net', 'typo']) {
      sandbox.write({
        [`${name}/terragrunt.hcl`]: '',
        [`${name}/main.tf`]: root(hcp.remote({ name })) + shown('"x"'),
        [`uses-${name}/terragrunt.hcl`]: `dependency "d" {\n  config_path = "../${name}"\n}\ninputs = { size = dependency.d.outputs.seen }\n`,
        [`uses-${name}/main.tf`]: root(hcp.remote({ name: `uses-${name}` })) + declared('size') + shown('var.size'),
      });
      hcp.addWorkspace(`uses-${name}`, { state: stateWith('x'), executionMode: 'local' });
    }
    hcp.addWorkspace('net', { state: stateWith('x'), executionMode: 'local' });
    const [net, typo] = (await verify()).filter((line) => line.startsWith('acme/uses-')).sort();
    assert.equal(net, 'acme/uses-net identical');
    assert.match(typo, /^acme\/uses-typo unverified .*it was not\s+created/s);
  });

  inFull('proves a batch, stores no value, and starts no engine on a block in any later command', async () => {
    const value = 'a-value-that-no-file-holds';
    sandbox.write({
      'app/main.tf': root(hcp.cloud({ name: 'app' })) + declared('size') + shown('var.size'),
      'typo/main.tf': root(hcp.remote({ name: 'typo' })),
    });
    const [{ secret }] = hcp.addWorkspace('app', { state: stateWith(value), variables: { size: value } }).versions;
    const env = { PASSPHRASE: 'a passphrase of some length' };
    const run = async (command) =>
      (await sandbox.cli([...command.split(' '), '--yes'], { env })).all.replace(/\s+/g, ' ');
    const batch = await run('batch --verify --accept move-unrecorded');
    assert.match(batch, /1 of 2 workspaces is migrated/);
    assert.match(batch, /404 for the workspace acme\/typo/);
    assert.match(batch, /HCP Terraform no longer runs app,.* Merge the wave/);
    assert.match(await run('encrypt enable --key env:PASSPHRASE'), /"move-state --key".*Nothing was changed/);
    assert.match(await run('rollback --state'), /app cannot go back/);
    assert.match(await run('status --probe'), /2 states: 2 unknown/);
    assert.match(await run('doctor --write-probe'), /remote of typo: Not probed/);
    // Both engines ask for this at every init.
    assert.ok(!hcp.requests.some(({ path }) => path.endsWith('/entitlement-set')));
    const written = [
      batch,
      ...Object.values({ ...sandbox.files(), ...readFiles(sandbox.path('.tofu-migrate')) }),
    ].join();
    for (const hidden of [value, secret, hcp.token]) assert.ok(!written.includes(hidden), hidden);
  });

  inFull('lets no other command create a workspace, even behind a file that git ignores', async () => {
    sandbox.write({
      '.gitignore': 'backend.tf\n',
      'hidden/main.tf': 'resource "terraform_data" "a" {}\n',
      'hidden/.terraform.lock.hcl': '',
      'hidden/backend.tf': root(hcp.remote({ name: 'unseen-a' })),
      'named/main.tf': root(hcp.cloud({ name: 'unseen-b' })),
    });
    await sandbox.must('git', ['init', '--quiet']);
    const env = { TOFU_MIGRATE_PASSPHRASE: 'a passphrase of some length' };
    for (const command of ['doctor --write-probe', 'status --probe', 'encrypt status', 'rollback --state', 'verify'])
      assert.notEqual((await sandbox.cli([...command.split(' '), '--yes'], { env })).exitCode, 2, command);
    assert.ok(hcp.requests.some(({ path }) => path.endsWith('/unseen-a')));
    assert.deepEqual([...hcp.workspaces.keys()], []);
  });
});
