import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathsNamedIn } from '#src/app/verify/named-files.js';
import { nameOfDeployment } from '#src/core/deployment.js';
import { moduleRepository } from '../support/modules.js';
import { describeInFull } from '../support/programs.js';
import { MAIN, Sandbox } from '../support/sandbox.js';

const SECRET = 'canary-7be21c';
const RECORDS = '.tofu-migrate/verified';
const ROOT = 'provider "terraform" {}\nterraform {\n  required_version = "~> 1.5.0"\n}\n';
const holding = (input, more = '') => `${ROOT}resource "terraform_data" "a" { input = ${input} }\n${more}`;
const reading = (path) =>
  `data "terraform_remote_state" "other" {\n  backend = "local"\n  config = { path = ${path} }\n}\n`;

/** Both engines run behind a script that notes each command, and that runs `hook.sh` before a plan. */
async function applied(test, files, workspaces, { prepare, program = 'terraform' } = {}) {
  const sandbox = await Sandbox.create(files);
  for (const name of ['terraform', 'tofu']) {
    const real = sandbox.install(test, name);
    rmSync(join(sandbox.bin, name));
    const script = `#!/bin/sh
echo "$1" >> "$HOME/commands"
[ "$1" = plan ] && [ -f "$HOME/hook.sh" ] && . "$HOME/hook.sh"
exec ${real} "$@"\n`;
    writeFileSync(join(sandbox.bin, name), script, { mode: 0o755 });
  }
  await prepare?.(sandbox);
  sandbox.apply = (cwd, ...args) =>
    sandbox.must(program, ['apply', '-auto-approve', ...args], {
      cwd,
      env: { TG_TF_PATH: join(sandbox.bin, 'terraform') },
    });
  for (const cwd of workspaces) {
    if (program === 'terraform') await sandbox.must(program, ['init'], { cwd });
    await sandbox.apply(cwd);
  }
  return sandbox;
}

/** By deployment: `kept`, or else its result and why it was planned again. */
async function resumed(sandbox, args = [], env = {}) {
  const { deployments } = await sandbox.json(['verify', '--resume', ...args], { env });
  return Object.fromEntries(
    deployments.map((each) => [
      nameOfDeployment(each),
      each.provedAt ? 'kept' : [each.result, each.repeated].filter(Boolean).join(': '),
    ]),
  );
}

const reportAs = async (sandbox, format) => (await sandbox.cli(['verify', '--resume', '--format', format])).stdout;

const changed = (what) => `identical: ${what} since it was proved.`;
const FILES = changed('Its files changed');
const never = (why) => `identical: Its proof could not be kept, because ${why}.`;

function commandsOf(sandbox) {
  const path = join(sandbox.home, 'commands');
  const commands = readFileSync(path, 'utf8').split('\n');
  writeFileSync(path, '');
  return commands;
}

describe('verify --resume', () => {
  it('keeps the proved, plans the repaired, and says so in every format', async function () {
    const main = holding('var.token', 'variable "token" { sensitive = true }\n');
    const sandbox = await applied(this, { 'app/main.tf': main, 'db/main.tf': holding('1') }, ['app', 'db'], {
      prepare: ({ env }) => (env.TF_VAR_token = SECRET),
    });
    sandbox.write({ 'db/more.tf': 'variable "size" {}\n' });
    assert.deepEqual(await resumed(sandbox), { app: 'identical', db: 'unverified' });

    sandbox.env.TF_VAR_size = '2';
    sandbox.write({ 'db/more.tf': 'variable "size" { type = number }\n', 'README.md': 'New.\n' });
    const { stdout, exitCode } = await sandbox.cli(['verify', '--resume']);
    assert.equal(exitCode, 0, stdout);
    assert.match(stdout, /^identical {3}app {2}kept, proved on [\d-]{10} at \d\d:\d\d UTC\nidentical {3}db\n\n/);
    assert.match(stdout, /1 result was kept/);

    commandsOf(sandbox);
    for (const format of ['markdown', 'html'])
      assert.match(await reportAs(sandbox, format), /2 results were kept from earlier[^]*Kept: it was proved on/);
    assert.ok(!commandsOf(sandbox).includes('plan'));

    const stored = readdirSync(sandbox.path(RECORDS)).map((name) => sandbox.read(`${RECORDS}/${name}`));
    const { lineage } = JSON.parse(sandbox.read('app/terraform.tfstate'));
    assert.equal(stored.length, 2);
    for (const secret of [SECRET, lineage]) assert.ok(!stored.join().includes(secret));
    assert.deepEqual(await resumed(sandbox, [], { TF_VAR_token: 'another' }), {
      app: changed('The environment changed'),
      db: 'kept',
    });

    // The serial stays as it was.
    sandbox.env.TF_VAR_token = 'another';
    sandbox.write({ 'db/terraform.tfstate': sandbox.read('db/terraform.tfstate').replace('terraform_data', 'typo') });
    const [{ toolExecutionNotifications }] = JSON.parse(await reportAs(sandbox, 'sarif')).runs[0].invocations;
    const [app, db] = toolExecutionNotifications.map(({ level, message }) => `${level}: ${message.text}`);
    assert.match(app, /^note: app is identical\..* Kept: it was proved on/);
    assert.match(db, /^error: db is unverified\..* Planned again\. Its state was written/);
  });

  it('finds the paths that a text may name', () => {
    const named = (text) => [...new Set(pathsNamedIn(text))];
    assert.deepEqual(named('filename = "${path.module}/../my files/a.zip"'), ['../my files/a.zip', '../my']);
    assert.deepEqual(named('x = "../../envs/${var.env}.json"\ny = fileset(".", "../all/*.json")'), [
      '../../envs',
      '../all',
    ]);
    assert.deepEqual(named('chart: ../charts/app\r\nkey = "~/.ssh/id.pub"'), ['../charts/app', '~/.ssh/id.pub']);
    assert.deepEqual(named('# ../a\nmodule "a" {\n  source = "../a"\n}\nb = f(list...)\nc = "wait..."'), []);
  });
});

describeInFull('what verify --resume repeats', () => {
  it('plans again whatever reads a changed file, and nothing else', async function () {
    const files = {
      'calls/main.tf': holding('1', 'module "m" { source = "../modules/m" }\n'),
      'modules/m/main.tf': 'module "n" { source = "../n" }\n',
      'modules/n/main.tf': 'output "text" { value = file("${path.module}/../../shared/n.txt") }\n',
      'reads/main.tf': holding('[file("../calls/data.txt"), fileexists("../shared/maybe")]'),
      'linked/main.tf': holding('file("${path.module}/${var.name}")', 'variable "name" {}\n'),
      'linked/terraform.tfvars': 'name = "../shared/by-variable.txt"\n',
      'calls/data.txt': '1',
      'shared/n.txt': '1',
      'shared/by-variable.txt': '1',
      'shared/common.tf.in': '# 1\n',
    };
    const sandbox = await applied(this, files, ['calls', 'reads', 'linked'], {
      prepare: (box) => symlinkSync('../shared/common.tf.in', box.path('linked/common.tf')),
    });
    await sandbox.cli(['verify']);
    for (const [file, ...readers] of [
      ['shared/n.txt', 'calls'],
      ['modules/n/override.tf', 'calls'],
      ['calls/data.txt', 'calls', 'reads'],
      ['shared/maybe', 'reads'],
      ['shared/by-variable.txt', 'linked'],
      ['shared/common.tf.in', 'linked'],
      ['linked/a.auto.tfvars', 'linked'],
      ['linked/verify.log'],
    ]) {
      sandbox.write({ [file]: '# 2\n' });
      const expected = ['calls', 'linked', 'reads'].map((name) => [name, readers.includes(name) ? FILES : 'kept']);
      assert.deepEqual(await resumed(sandbox), Object.fromEntries(expected), file);
    }
  });

  it('sees configuration that is named like a state, and what a template or a var file of any name leads to', async function () {
    const nested = 'text = "${file("../shared/nested.txt")}"\n';
    const template = (path) => holding(`templatefile("\${path.module}/${path}", {})`);
    const files = {
      'named/main.tf': holding('var.size', 'variable "size" {}\n'),
      'named/remote.tfstate.tf': '# 1\n',
      'named/prod.tfstate.auto.tfvars': 'size = 1\n',
      'job/main.tf': template('job.nomad.hcl'),
      'job/job.nomad.hcl': nested,
      'pages/main.tf': template('pages/${lower("A")}.md'),
      'pages/pages/a.md': nested,
      'given/main.tf': holding('file("${path.module}/${var.name}")', 'variable "name" { default = "main.tf" }\n'),
      'given/README.md': nested,
      'given/prod.vars': 'name = "../shared/given.txt"\n',
      'shared/nested.txt': '1',
      'shared/given.txt': '1',
    };
    const sandbox = await applied(this, files, ['named', 'job', 'pages', 'given']);
    const given = ['--include', 'given', '--', '-var-file=prod.vars'];
    await sandbox.cli(['verify', '--exclude', 'given']);
    await sandbox.cli(['verify', ...given]);
    assert.deepEqual(await resumed(sandbox, given), { given: 'kept' });
    sandbox.write({ 'shared/nested.txt': '2', 'shared/given.txt': '2', 'named/remote.tfstate.tf': '# 2\n' });
    assert.deepEqual(
      { ...(await resumed(sandbox, ['--exclude', 'given'])), ...(await resumed(sandbox, given)) },
      {
        given: FILES,
        job: never('job/job.nomad.hcl reads further files'),
        named: FILES,
        pages: never('pages/pages/a.md reads further files'),
      },
    );
    sandbox.write({ 'named/prod.tfstate.auto.tfvars': 'size = 2\n' });
    assert.deepEqual(await resumed(sandbox, ['--include', 'named']), { named: FILES });
  });

  it('sees modules and files that lie outside the estate', async function () {
    const files = {
      'beside/main.tf': holding('1', 'module "m" { source = "../../library/m" }\n'),
      'linked/main.tf': holding('1', 'module "m" { source = "../link" }\n'),
      '../library/m/main.tf': 'output "text" { value = file("${path.module}/../m.txt") }\n',
      '../library/m.txt': '1',
      '../library/n/main.tf': 'module "o" { source = "../o" }\n',
      '../library/o/main.tf': '# 1\n',
    };
    const sandbox = await applied(this, files, ['beside', 'linked'], {
      prepare: (box) => symlinkSync(join(box.root, 'library/n'), box.path('link')),
    });
    // As in a fresh checkout. The engine then records a module by where its links lead.
    rmSync(sandbox.path('beside/.terraform'), { recursive: true });
    await sandbox.cli(['verify']);
    for (const [reader, file] of [
      ['beside', 'm/more.tf'],
      ['beside', 'm.txt'],
      ['linked', 'n/more.tf'],
      ['linked', 'o/main.tf'],
    ]) {
      sandbox.write({ [`../library/${file}`]: '# 2\n' });
      assert.deepEqual(await resumed(sandbox), { beside: 'kept', linked: 'kept', [reader]: FILES }, file);
    }
  });

  it('sees that a link on the way to a module leads elsewhere', async function () {
    const files = {
      'app/main.tf': holding('1', 'module "m" { source = "../modules/current/m" }\n'),
      'modules/v1/m/main.tf': '# 1\n',
      'modules/v2/m/main.tf': '# 2\n',
    };
    const sandbox = await applied(this, files, ['app'], {
      prepare: (box) => symlinkSync('v1', box.path('modules/current')),
    });
    await sandbox.cli(['verify', '--include', 'app']);
    assert.deepEqual(await resumed(sandbox, ['--include', 'app']), { app: 'kept' });
    rmSync(sandbox.path('modules/current'));
    symlinkSync('v2', sandbox.path('modules/current'));
    assert.deepEqual(await resumed(sandbox, ['--include', 'app']), { app: FILES });
  });

  it('goes by the state, the arguments, the environment and the engines', async function () {
    const sandbox = await applied(this, { 'app/main.tf': holding('1') }, ['app']);
    const check = async (expected, ...how) => assert.deepEqual(await resumed(sandbox, ...how), { app: expected });
    Object.assign(sandbox.env, { AWS_ACCESS_KEY_ID: 'a', AWS_SESSION_TOKEN: 'a' });
    await check('identical');
    await check('kept', [], { AWS_ACCESS_KEY_ID: 'b', AWS_SESSION_TOKEN: 'b', TERM: 'vt100', TF_VAR_unused: '1' });
    await sandbox.must(process.execPath, [MAIN, 'migrate', '--yes']);
    await check('kept');

    const state = JSON.parse(sandbox.read('app/terraform.tfstate'));
    for (const other of [{ serial: 9 }, { serial: 9, lineage: 'another' }]) {
      sandbox.write({ 'app/terraform.tfstate': JSON.stringify({ ...state, ...other }) });
      await check(changed('Its state was written'));
    }
    sandbox.env.AWS_REGION = 'eu-west-1';
    await check('identical: The environment changed since it was proved: AWS_REGION.');
    writeFileSync(join(sandbox.bin, 'tofu'), '# Upgraded.\n', { flag: 'a' });
    await check(changed('An engine, Terragrunt or tofu-migrate changed'));
    await check(changed('Its arguments changed'), ['--', '-target=terraform_data.a']);
    await check(changed('Its arguments changed'));
    await check(changed('An engine, Terragrunt or tofu-migrate changed'), ['--tofu-only']);
    await check(changed('An engine, Terragrunt or tofu-migrate changed'));

    sandbox.write({ 'app/more.tofu': 'resource "terraform_data" "b" {}\n' });
    await check(FILES);
    await check('kept');
    sandbox.write({ 'app/override.tofu': 'resource "terraform_data" "a" { input = 2 }\n' });
    await check('different: Its files changed since it was proved.');
    await check('different');
  });

  it('follows the outputs of the states that a plan read', async function () {
    const output = (value) => holding('1', `output "id" { value = { b = ${value}, a = [1] } }\n`);
    const files = {
      'net/main.tf': output(1),
      // Only the plan knows this address.
      'app/main.tf': holding(
        'data.terraform_remote_state.other.outputs.id',
        reading('format("%s/net/terraform.tfstate", dirname(path.cwd) != "" ? base64decode("Li4=") : "")'),
      ),
      'far/main.tf': holding('1', reading('"elsewhere.tfstate"')),
    };
    const sandbox = await applied(this, files, ['net', 'app']);
    cpSync(sandbox.path('net/terraform.tfstate'), sandbox.path('far/elsewhere.tfstate'));
    await sandbox.apply('far');
    await sandbox.cli(['verify']);
    assert.deepEqual(await resumed(sandbox), {
      app: 'kept',
      net: 'kept',
      far: never('data.terraform_remote_state.other reads a state that is not known to be in this estate'),
    });
    sandbox.write({ 'net/main.tf': output(2) });
    assert.deepEqual(await resumed(sandbox, ['--include', 'app']), { app: 'kept' });
    await sandbox.apply('net');
    assert.deepEqual(await resumed(sandbox, ['--include', 'app']), { app: changed('A state that it reads changed') });
  });

  it('never keeps a proof whose inputs it cannot tell', async function () {
    const files = {
      'computed/main.tf': holding('file(lower("MAIN.TF")) != ""'),
      'template/main.tf': holding('templatefile("a.tpl", {}) != ""'),
      'template/a.tpl': '${file("main.tf")}',
      'floats/main.tf': `${ROOT}resource "random_pet" "a" {}\n`,
      'locked/main.tf': `${ROOT}resource "random_pet" "a" {}\n`,
    };
    const sandbox = await applied(this, files, ['computed', 'template', 'floats', 'locked', 'branch', 'tag'], {
      prepare: async (box) => {
        await box.offerProvider(this, 'random', '3.6.3');
        const { url } = await moduleRepository(box, 'm', { 'v1.0.0': { 'main.tf': 'output "a" { value = 1 }\n' } });
        const call = (ref) => holding('1', `module "m" { source = "git::${url}${ref}" }\n`);
        box.write({ 'branch/main.tf': call(''), 'tag/main.tf': call('?ref=v1.0.0') });
      },
    });
    rmSync(sandbox.path('floats/.terraform.lock.hcl'));
    await sandbox.cli(['verify']);
    assert.deepEqual(await resumed(sandbox), {
      branch: never('the version of module "m" is not fixed'),
      computed: never('main.tf reads a file whose path is computed'),
      floats: never('no lock file fixes the version of hashicorp/random'),
      locked: 'kept',
      tag: 'kept',
      template: never('template/a.tpl reads further files'),
    });
  });

  for (const signal of ['SIGINT', 'SIGKILL']) {
    it(`goes on after ${signal}`, async function () {
      const sandbox = await applied(this, { 'a/main.tf': holding('1'), 'b/main.tf': holding('1') }, ['a', 'b']);
      const [hook, reached] = ['hook.sh', 'reached'].map((name) => join(sandbox.home, name));
      writeFileSync(hook, 'case "$PWD" in */b) touch "$HOME/reached"; sleep 2; exit 1;; esac\n');
      const running = sandbox.cli(['verify', '--concurrency', '1']);
      while (!existsSync(reached)) await sleep(20);
      running.kill(signal);
      const { stderr } = await running;
      if (signal === 'SIGINT') assert.match(stderr, /Repeat the command with --resume/);
      rmSync(hook);
      assert.deepEqual(await resumed(sandbox), { a: 'kept', b: 'identical' });
    });
  }

  it('lets a batch that was killed keep the proofs that still hold, and only those', async function () {
    const files = Object.fromEntries(['a', 'b', 'c'].map((name) => [`${name}/main.tf`, holding('1')]));
    const sandbox = await applied(this, files, ['a', 'b', 'c']);
    const [hook, reached] = ['hook.sh', 'reached'].map((name) => join(sandbox.home, name));
    writeFileSync(hook, 'case "$PWD" in */c) touch "$HOME/reached"; sleep 2; exit 1;; esac\n');
    const args = ['batch', '--verify', '--concurrency', '1', '--resume'];
    const running = sandbox.cli(args);
    while (!existsSync(reached)) await sleep(20);
    running.kill('SIGKILL');
    await running;
    rmSync(hook);
    await sandbox.apply('b', '-replace=terraform_data.a');
    const { deployments, exitCode } = await sandbox.json(args);
    assert.deepEqual(
      [exitCode, ...deployments.map(({ provedAt, repeated }) => (provedAt ? 'kept' : repeated))],
      [0, 'kept', 'Its state was written since it was proved.', undefined],
    );
  });

  it('trusts no edit made during the run, no yes that a no has followed, and no foreign record', async function () {
    const sandbox = await applied(this, { 'app/main.tf': holding('1') }, ['app']);
    const check = async (expected) => assert.match((await resumed(sandbox)).app, expected);
    const hook = join(sandbox.home, 'hook.sh');
    writeFileSync(hook, `echo '# edited' >> ${sandbox.path('app/main.tf')}\n`);
    await sandbox.cli(['verify']);
    rmSync(hook);
    await check(/because app\/main\.tf changed while verify ran/);
    await check(/^kept$/);

    writeFileSync(hook, 'exit 1\n');
    assert.equal((await sandbox.cli(['verify'])).exitCode, 1);
    rmSync(hook);
    await check(/^identical$/);

    const [name] = readdirSync(sandbox.path(RECORDS));
    const edit = (change) => sandbox.write({ [`${RECORDS}/${name}`]: change(sandbox.read(`${RECORDS}/${name}`)) });
    edit((text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`);
    await check(/^kept$/);
    edit((text) => text.slice(0, 100));
    await check(new RegExp(`^identical: Its record, ${RECORDS}/${name}, is damaged`));
    edit((text) => text.replace('"formatVersion": 1', '"formatVersion": 2'));
    await check(/is from a newer version/);
    edit((text) => text.replace('"provedAt": "2', '"provedAt": "3'));
    await check(/was edited, or is from another user/);

    rmSync(sandbox.path(RECORDS), { recursive: true });
    sandbox.write({ [RECORDS]: '' });
    const { exitCode, stderr } = await sandbox.cli(['verify', '--resume']);
    assert.equal(exitCode, 0);
    assert.match(stderr, /Results cannot be recorded/);
  });

  it('follows what Terragrunt includes, reads and depends on', async function () {
    const unit = (more = '') =>
      `include "root" { path = find_in_parent_folders("root.hcl") }\nterraform { source = "\${get_repo_root()}/modules//m" }\n${more}`;
    const files = {
      'root.hcl': `remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "\${get_repo_root()}/states/\${basename(get_terragrunt_dir())}.tfstate" }
}
locals { env = read_terragrunt_config(find_in_parent_folders("env.hcl")) }
inputs = { size = local.env.locals.size }\n`,
      'env.hcl': 'locals { size = 1 }\n',
      'modules/m/main.tf':
        'variable "size" {}\nresource "terraform_data" "a" { input = var.size }\noutput "id" { value = var.size }\n',
      'one/net/terragrunt.hcl': unit(),
      'one/app/terragrunt.hcl': unit(
        'dependency "net" { config_path = "../net" }\ninputs = { size = dependency.net.outputs.id }\n',
      ),
      'two/db/terragrunt.hcl': unit('inputs = { size = file("${get_repo_root()}/size.txt") }\n'),
      'size.txt': '1',
    };
    const sandbox = await applied(this, files, ['one/net', 'one/app', 'two/db'], {
      program: 'terragrunt',
      prepare: async (box) => {
        box.install(this, 'terragrunt');
        mkdirSync(box.path('states'));
        await box.must('git', ['init', '-q']);
      },
    });
    const check = async (net, app, db) =>
      assert.deepEqual(await resumed(sandbox), { 'one/net': net, 'one/app': app, 'two/db': db });
    await check('identical', 'identical', 'identical');
    sandbox.write({ 'size.txt': '2' });
    await check('kept', 'kept', FILES);
    sandbox.write({ 'one/env.hcl': files['env.hcl'] });
    await check(FILES, FILES, 'kept');
    await sandbox.apply('one/net', '-replace=terraform_data.a');
    sandbox.write({
      'two/db/terragrunt.hcl': unit('inputs = { size = run_cmd("--terragrunt-quiet", "echo", "1") }\n'),
    });
    assert.deepEqual(await resumed(sandbox), {
      'one/net': changed('Its state was written'),
      'one/app': changed('A state that it reads changed'),
      'two/db': 'identical: Its proof cannot be checked, because two/db/terragrunt.hcl runs a command.',
    });
  });
});
