// On macOS, /tmp and /var are symlinks, and there is no /proc.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { commitAll, pathsWith, PINNED } from '../batch/estate.js';
import { Sandbox } from '../support/sandbox.js';

const TARGET = ['--target', '1.11.5'];

/** The estate, the home and the temporary directory are all reached through one link. */
async function likeMac(files) {
  const sandbox = await Sandbox.create(files);
  const link = join(sandbox.root, 'var');
  symlinkSync('.', link);
  Object.assign(sandbox.env, {
    NODE_OPTIONS: `--import=${new URL('../support/mac-disk.js', import.meta.url).href}`,
    TMPDIR: `${link}/tmp/`,
    HOME: `${link}/home`,
    XDG_CACHE_HOME: `${link}/home/cache`,
    PWD: `${link}/estate`,
  });
  return Object.assign(sandbox, { ask: (command, ...args) => sandbox.json([command, `${link}/estate`, ...args]) });
}

describe('with directories behind a symlink, and no /proc', () => {
  it('commits a wave, checks it against the base, and takes it back', async () => {
    const sandbox = await likeMac({ 'app/main.tf': PINNED, 'app/.terraform-version': '1.5.7\n' });
    await commitAll(sandbox);
    const before = sandbox.files();
    const moved = await sandbox.ask('batch', ...TARGET, '--offline', '--yes', '--git-branch', 'move');
    assert.deepEqual(pathsWith('migrated', moved), ['app']);
    assert.equal((await sandbox.ask('check', ...TARGET, '--offline', '--base', 'HEAD~1')).exitCode, 0);
    assert.equal((await sandbox.ask('rollback', '--base', 'HEAD~1', '--yes')).exitCode, 0);
    assert.deepEqual([sandbox.files(), readdirSync(sandbox.tmp)], [before, []]);
  });

  it("refuses at a live run's lock, and clears that of one that has ended", async () => {
    const sandbox = await likeMac({ 'app/main.tf': PINNED });
    const { pid: ended } = spawnSync(process.execPath, ['--version']);
    const locks = sandbox.path('.tofu-migrate', 'locks');
    mkdirSync(locks, { recursive: true });
    const migrate = () => sandbox.ask('migrate', ...TARGET, '--offline', '--yes');
    writeFileSync(join(locks, `${ended}@${hostname()}`), '');
    assert.deepEqual([(await migrate()).exitCode, readdirSync(locks)], [0, []]);
    sandbox.write({ 'other/main.tf': PINNED });
    writeFileSync(join(locks, `${process.pid}@${hostname()}`), '');
    assert.match((await migrate()).error.message, new RegExp(`Another tofu-migrate \\(process ${process.pid} `));
  });

  it('verifies with the real engines in its private copy, and leaves nothing behind', async function () {
    const sandbox = await likeMac({
      'app/main.tf': `${PINNED}module "it" {\n  source = "../modules/it"\n}\n`,
      'modules/it/main.tf': 'resource "terraform_data" "it" {}\n',
    });
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('terraform', args, { cwd: 'app' });
    await sandbox.ask('migrate', '--offline', '--yes');
    const before = sandbox.files();
    const { exitCode, deployments } = await sandbox.ask('verify');
    assert.deepEqual([exitCode, deployments.length], [0, 1]);
    assert.deepEqual([sandbox.files(), readdirSync(sandbox.tmp)], [before, []]);
  });
});
