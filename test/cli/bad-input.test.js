import assert from 'node:assert/strict';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

const ROOT = 'terraform {\n  backend "s3" {}\n}\n';

describe('bad input on the command line', () => {
  const cases = [
    ['a missing path', ['scan', 'nowhere'], /nowhere does not exist/],
    ['a file for a path', ['scan', 'app/main.tf'], /is a file/],
    ['an empty directory', ['scan', '../tmp'], /holds no Terraform or Terragrunt configuration/],
    ['a target that never existed', ['scan', '--target', '1.5.7'], /--target: OpenTofu 1.5.7 was never released/],
    ['an unknown flag', ['scan', '--nope'], /--nope/],
    ['a pattern that matches nothing', ['scan', '--include', 'ap'], /"ap" matches nothing/],
    ['a question without a terminal', ['migrate'], /--yes.*--dry-run/],
  ];
  for (const [name, args, message] of cases) {
    it(`exits 2 on ${name}, with a message and no stack trace`, async () => {
      const sandbox = await Sandbox.create({ 'app/main.tf': ROOT });
      const result = await sandbox.json(args);
      assert.deepEqual([result.exitCode, result.schemaVersion], [2, 1]);
      assert.match(result.error.message, message);
      assert.match(result.stderr, message);
      assert.doesNotMatch(result.stderr, /^\s+at /m);
    });
  }

  it('takes comma lists of paths, and points out an exclusion that matches nothing', async () => {
    const sandbox = await Sandbox.create(
      Object.fromEntries(['a', 'b', 'c', 'a,c'].map((name) => [`${name}/main.tf`, ROOT])),
    );
    sandbox.write({ 'policy/cost.sentinel': '' });
    const excluding = async (pattern) => {
      const { workspaces, stderr } = await sandbox.json(['scan', '--exclude', pattern]);
      return [workspaces.filter(({ status }) => status === 'skipped').map(({ path }) => path), stderr.split(',')[0]];
    };
    assert.deepEqual(await excluding('a, b'), [['a', 'b'], '']);
    assert.deepEqual(await excluding('c,{a,b}'), [['a', 'b', 'c'], '']);
    assert.deepEqual(await excluding('a,c'), [['a,c'], '']);
    assert.deepEqual(await excluding('policy'), [[], '']);
    assert.deepEqual(await excluding('a,d'), [['a'], 'The exclude pattern "d" matches nothing']);
  });

  it('blocks only the workspace whose file does not parse, and shows where', async () => {
    const sandbox = await Sandbox.create({
      'good/main.tf': ROOT,
      'bad/main.tf': `${ROOT}locals {\n  a = 1 b = 2\n}\n`,
    });
    const result = await sandbox.json(['migrate', '--yes']);
    assert.equal(result.exitCode, 1);
    assert.deepEqual(
      result.workspaces.map(({ status }) => status),
      ['blocked', 'migrated'],
    );
    assert.match((await sandbox.cli(['scan'])).stdout, /bad\/main.tf:5:9[^]*5 \| {3}a = 1 b = 2\n\s+\| {9}\^/);
  });
});

describe('tofu-migrate.toml', () => {
  const settingsWith = async (toml, flags) =>
    (await open(await Sandbox.create({ 'main.tf': ROOT, 'tofu-migrate.toml': toml }), { target: undefined, ...flags }))
      .settings;

  const mistakes = [
    ['target = 1.11', /toml: target: expected text in quotes/],
    ['target = "latest"', /toml: target: "latest" is not an OpenTofu version/],
    ['modules = "some"', /modules: expected one of explicit, all, none/],
    ['platfroms = []', /platfroms: unknown key/],
    ['tofu = "./evil"', /tofu: unknown key. This file cannot name a program/],
    ['steps = ["lock"]', /steps: there is no step "lock"/],
    ['ignore = ["parse-eror"]', /ignore: there is no rule "parse-eror". Did you mean parse-error/],
    ['[[module]]\naddress = "a/b/c"\nrepository = "r"\ntag = "v"', /module\[1\].tag: must hold \{version\}/],
    ['version = 2', /version: this tofu-migrate reads version 1/],
    ['version = "1"', /version: expected a whole number, without quotes/],
    ['workspaces = ["gone"]', /workspaces: gone holds no configuration/],
    ['a = \n', /not valid TOML.*row 1/],
  ];
  for (const [toml, message] of mistakes) {
    it(`names the key in ${JSON.stringify(toml)}`, () => assert.rejects(settingsWith(toml), { exitCode: 2, message }));
  }

  it('points out a deployment whose workspace is gone', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': ROOT,
      'tofu-migrate.toml': '[[deployment]]\nworkspace = "gone"',
    });
    const { exitCode, stderr } = await sandbox.cli(['scan']);
    assert.equal(exitCode, 0);
    assert.match(stderr, /deployment.workspace: gone holds no configuration/);
  });

  it('reads past a comment that a lone carriage return ends', async () => {
    assert.equal((await settingsWith('# ours\rmodules = "all"\r')).modules, 'all');
  });

  it('takes what people type, and lets flags win', async () => {
    const toml =
      '\ufeff# Windows\r\ntarget = " v1.10 "\r\nmodules = "all"\r\nplatforms = ["linux/amd64, Darwin-aarch64"]\r\n';
    const { target, targetOrigin, platforms, modules } = await settingsWith(toml, { modules: 'none' });
    assert.deepEqual(
      [target, targetOrigin, platforms, modules],
      ['1.10.10', 'config', ['linux_amd64', 'darwin_arm64'], 'none'],
    );
  });

  it('falls back to the installed tofu for a target, and then to the newest tested release', async function () {
    const sandbox = await Sandbox.create({ 'main.tf': ROOT });
    const origin = async () => (await open(sandbox, { target: undefined })).settings.targetOrigin;
    assert.equal(await origin(), 'default');
    sandbox.install(this, 'tofu');
    assert.equal(await origin(), 'installed');
  });
});
