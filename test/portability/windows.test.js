// What only Windows does. D: and \\server\share are made by scripts/test-windows.js.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { closeSync, copyFileSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { applyPlan } from '#src/app/migration.js';
import { askGit } from '#src/engine/git-checkout.js';
import { runSubprocess } from '#src/engine/subprocess.js';
import { readCliConfig } from '#src/registry/cli-config/config.js';
import { ociCredentials } from '#src/registry/oci/credentials.js';
import { commitAll, pathsWith, PINNED } from '../batch/estate.js';
import { UNITS } from '../rollback/estate.js';
import { copyFixture, readFiles, writeFiles } from '../support/files.js';
import { plan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { describeOnWindows } from '../support/windows.js';

const TARGET = ['--target', '1.11.5'];
const WRITE = [...TARGET, '--offline', '--yes'];
const filesOf = ({ changes }) => changes.map(({ file }) => file);

describeOnWindows('an estate on Windows', () => {
  const ESTATE = {
    ...UNITS,
    'envs/dev/main.tf': `${PINNED}module "net" {\n  source = "..\\\\..\\\\modules\\\\net"\n}\n`,
    'envs/prod/main.tf': PINNED,
    'modules/net/main.tf': 'terraform {\n  required_version = "= 1.5.7"\n}\n',
  };
  let expected;
  before(async () => {
    expected = await (await Sandbox.create(ESTATE)).json(['migrate', ...WRITE]);
    assert.deepEqual(pathsWith('migrated', expected), ['envs/dev', 'envs/prod', 'live/x', 'live/y']);
    assert.ok(filesOf(expected).includes('modules/net/main.tf') && filesOf(expected).includes('live/root.hcl'));
  });

  for (const [place, parent, spell] of [
    ['another drive', 'D:\\', (path) => `${path}\\`],
    ['a drive with a lower-case letter and forward slashes', 'D:\\', (path) => `d:/${path.slice(3)}`],
    ['a network share', '\\\\server\\share\\', (path) => path],
    ['a long-path prefix', 'D:\\', (path) => `\\\\?\\${path}`],
  ]) {
    it(`migrates and goes back on ${place}, with forward slashes in JSON and the journal`, async () => {
      const sandbox = await Sandbox.create();
      const root = mkdtempSync(`${parent}my estate `);
      writeFiles(root, ESTATE);
      const result = await sandbox.json(['migrate', spell(root), ...WRITE]);
      assert.deepEqual(
        [result.error, result.findings, result.changes],
        [undefined, expected.findings, expected.changes],
      );
      const [run] = readdirSync(join(root, '.tofu-migrate/runs'));
      const journal = JSON.parse(readFileSync(join(root, '.tofu-migrate/runs', run, 'journal.json')));
      assert.deepEqual(
        journal.entries.map(({ file }) => file),
        filesOf(expected),
      );
      assert.equal((await sandbox.json(['rollback', root, '--yes'])).exitCode, 0);
      assert.deepEqual(readFiles(root), ESTATE);
      rmSync(root, { recursive: true });
    });
  }

  it('takes backslashes in PATH, flags, globs and tofu-migrate.toml', async () => {
    const config = String.raw`exclude = ['live\*']
workspaces = ['envs\dev']
[[wave]]
name = "first"
include = ['.\envs\dev\']
`;
    const inInfra = Object.entries({ ...ESTATE, 'tofu-migrate.toml': config });
    const sandbox = await Sandbox.create(Object.fromEntries(inInfra.map(([file, text]) => [`my/infra/${file}`, text])));
    const flags = ['--include', 'envs\\*', '--wave', 'first', '--out', '..\\result.json'];
    const { exitCode, all } = await sandbox.cli(['batch', '.\\my\\infra\\', ...WRITE, ...flags]);
    assert.equal(exitCode, 0, all);
    const result = JSON.parse(sandbox.read('../result.json'));
    assert.deepEqual(pathsWith('migrated', result), ['envs/dev']);
    assert.ok(filesOf(result).includes('modules/net/main.tf'));
  });

  it('is compared with a commit through a lower-case drive letter', async () => {
    const sandbox = await Sandbox.create({ 'infra/app/main.tf': PINNED, 'infra/app/.terraform-version': '1.5.7\n' });
    await commitAll(sandbox);
    const path = sandbox.path('infra').replace(/^./, (letter) => letter.toLowerCase());
    assert.equal((await sandbox.json(['check', path, ...TARGET, '--offline', '--base', 'HEAD'])).exitCode, 0);
  });

  it('finds its mirror in %APPDATA%\\terraform.rc, and keeps its cache in %LOCALAPPDATA%', async () => {
    const sandbox = await Sandbox.create('demo');
    const mirror = mkdtempSync('D:\\mirror');
    copyFixture('demo/provider-mirror', mirror);
    const block = `provider_installation {\r\n  filesystem_mirror {\r\n    path = ${JSON.stringify(mirror)}\r\n  }\r\n}\r\n`;
    const env = { TF_CLI_CONFIG_FILE: undefined, XDG_CACHE_HOME: undefined };
    const locks = async () => filesOf(await sandbox.json(['migrate', '--offline', '--dry-run'], { env }));
    assert.ok(!(await locks()).includes('network/.terraform.lock.hcl'));
    writeFiles(sandbox.env.APPDATA, { 'terraform.rc': block });
    assert.ok((await locks()).includes('network/.terraform.lock.hcl'));
    assert.notDeepEqual(readFiles(join(sandbox.env.LOCALAPPDATA, 'tofu-migrate')), {});
  });
});

describeOnWindows('a program on Windows', () => {
  const ECHO = `console.log(process.argv[2] === 'version' ? 'OpenTofu v1.10.3' : JSON.stringify(process.argv.slice(2)));`;
  const TEXT = ['a b', 'x&echo no>made', 'a|b', '^(x)', '<in', 'C:\\my dir\\', '', '-var=a=b;c,d'];
  const RISKY = ['%PATH%', 'say "hi" & exit', 'two\nlines', '!PATH!'];
  let sandbox, shims;
  const run = (program, args, Path) => {
    const env = { ...sandbox.env, Path };
    const { signal } = new AbortController();
    return runSubprocess({ program, args, cwd: sandbox.estate, env, signal, neverKill: false });
  };

  before(async () => {
    sandbox = await Sandbox.create({ 'main.tf': PINNED, 'echo.cjs': ECHO, 'terraform.cmd': '@echo planted\r\n' });
    delete sandbox.env.PATH;
    shims = join(sandbox.root, 'my shims');
    writeFiles(shims, { 'tofu.cmd': `@"${process.execPath}" "${sandbox.path('echo.cjs')}" %*\r\n` });
    copyFileSync(process.execPath, join(sandbox.bin, 'tofu.exe'));
  });

  it('is found as an .exe on Path, and gets any argument as it is', async () => {
    const { stdout } = await run('tofu', ['echo.cjs', ...TEXT, ...RISKY], `${sandbox.bin};${shims}`);
    assert.deepEqual(JSON.parse(stdout), [...TEXT, ...RISKY]);
  });

  it('is found as a .cmd file, whose arguments stay text', async () => {
    const before = sandbox.files();
    const { stdout, stderr } = await run('tofu', TEXT, `"${shims}";${sandbox.bin}`);
    assert.deepEqual([stdout.trim(), stderr, sandbox.files()], [JSON.stringify(TEXT), '', before]);
  });

  it('is not started as a .cmd file with an argument that cmd.exe would change', async () => {
    for (const argument of RISKY) {
      const { ok, stderr } = await run('tofu', [argument], shims);
      assert.deepEqual([ok, /tofu\.cmd is a batch file.*use the \.exe/.test(stderr)], [false, true]);
      assert.ok(!stderr.includes(argument));
    }
  });

  it('is never taken from the estate', async () => {
    assert.match((await run('terraform', [], `.;${shims}`)).stderr, /it was not found/);
  });

  it('sets the target from Path or --tofu', async () => {
    const onPath = await sandbox.json(['scan'], { env: { Path: shims } });
    const named = await sandbox.json(['scan', '--tofu', '..\\my shims\\tofu']);
    assert.deepEqual([onPath.target, named.target], ['1.10.3', '1.10.3']);
  });

  it('gives OCI credentials as a .cmd helper, as gcloud installs it', async () => {
    const answer = '@echo {"Username":"%~1","Secret":"s"}\r\n';
    writeFiles(shims, { 'docker-credential-ring.cmd': answer });
    writeFiles(sandbox.home, { '.docker/config.json': '{"credsStore":"ring"}' });
    const env = { ...sandbox.env, Path: shims };
    const { username, password } = await ociCredentials(readCliConfig(env), env, 'a.example', 'x');
    assert.deepEqual([username, password], ['get', 's']);
  });

  it('is said to be missing when it is git', async () => {
    assert.equal((await askGit(sandbox.estate, { Path: shims }, ['status'])).reason, 'git is not installed');
  });
});

describeOnWindows('a file that another program has open', () => {
  const FILES = { 'a/main.tf': PINNED, 'b/main.tf': PINNED };

  it('is replaced once it is closed', async () => {
    const sandbox = await Sandbox.create(FILES);
    const planned = await plan(sandbox, { offline: true });
    // It lets go a moment after the file before it was replaced, so the first attempt fails.
    const holder = new Worker(
      `const fs = require('node:fs'), { parentPort, workerData: [first, held] } = require('node:worker_threads');
      const [{ ino }, descriptor] = [fs.statSync(first), fs.openSync(held, 'r')];
      parentPort.postMessage('open');
      const timer = setInterval(() => {
        if (fs.statSync(first).ino === ino) return;
        clearInterval(timer);
        setTimeout(() => fs.closeSync(descriptor), 200);
      }, 20);`,
      { eval: true, workerData: [sandbox.path('a/main.tf'), sandbox.path('b/main.tf')] },
    );
    await once(holder, 'message');
    await applyPlan('migrate', planned).finally(() => holder.terminate());
    assert.notEqual(sandbox.read('b/main.tf'), PINNED);
  });

  it('is named if it stays open, and no file is left changed', async () => {
    const sandbox = await Sandbox.create(FILES);
    const descriptor = openSync(sandbox.path('b/main.tf'), 'r');
    const { exitCode, error } = await sandbox.json(['migrate', ...WRITE]);
    closeSync(descriptor);
    assert.match(error.message, /b\\main\.tf cannot be replaced: another program has it open.*is as it was/);
    assert.deepEqual([exitCode, sandbox.files()], [1, FILES]);
    assert.deepEqual(filesOf(await sandbox.json(['migrate', ...WRITE])), Object.keys(FILES));
  });
});
