// A result must describe the disk as it is now, whatever git, an editor or another run did in between.
import assert from 'node:assert/strict';
import fs, { existsSync, linkSync, rmSync } from 'node:fs';
import { applyChanges } from '#src/apply/apply.js';
import { batchEstate, commitAll, faulty, git, pathsWith, PINNED } from '../batch/estate.js';
import { MAIN, Sandbox } from '../support/sandbox.js';
import { layOut, sampleChanges } from './sample.js';

const BATCH = ['batch', '--wave-size', '1'];
const BROKEN = 'locals {\n';

async function repository(files = { 'a/main.tf': PINNED, 'b/main.tf': PINNED }) {
  const sandbox = await Sandbox.create(files);
  await commitAll(sandbox);
  return sandbox;
}

describe('batch --resume', () => {
  let sandbox;
  beforeEach(async () => {
    sandbox = await repository({ 'a/main.tf': PINNED, 'b/main.tf': PINNED, 'c/main.tf': PINNED, 'c/more.tf': '' });
    const { stderr } = await sandbox.cli(BATCH, { env: faulty('interrupt:10') });
    assert.match(stderr, /Written: wave 1 /);
  });

  it('refuses while a written wave is stashed, and goes on once it is back', async () => {
    await git(sandbox, ['stash']);
    const stashed = sandbox.files();
    const refused = await sandbox.json([...BATCH, '--resume']);
    assert.deepEqual([refused.exitCode, refused.workspaces, sandbox.files()], [1, [], stashed]);
    assert.match(refused.error.message, /^a\/main\.tf changed after the batch stopped[^]*without --resume/);
    await git(sandbox, ['stash', 'pop']);
    assert.deepEqual(pathsWith('migrated', await sandbox.json([...BATCH, '--resume'])), ['a', 'b', 'c']);
  });

  it('refuses after a change to anything that it planned from', async () => {
    const changes = [
      ['c/broken.tf', BROKEN],
      ['new/main.tf', PINNED],
      ['deploy.sh', 'cd c && terraform apply\n'],
      ['c/more.tf', BROKEN],
    ];
    for (const [file, text] of changes) {
      sandbox.write({ [file]: text });
      assert.match((await sandbox.json([...BATCH, '--resume'])).error?.message ?? '', new RegExp(`^${file} changed`));
      if (file !== 'c/more.tf') rmSync(sandbox.path(file));
    }
    const planned = await sandbox.json(BATCH);
    assert.deepEqual([pathsWith('migrated', planned), pathsWith('blocked', planned)], [['a', 'b'], ['c']]);
  });

  it('does not finish a killed wave once an earlier one has been taken back', async () => {
    await sandbox.cli([...BATCH, '--resume'], { env: faulty('kill:6') });
    assert.match((await sandbox.cli(['rollback', '--list'])).stdout, /0002-\w+ +batch +interrupted/);
    await git(sandbox, ['restore', '.']);
    const restored = sandbox.files();
    assert.deepEqual([(await sandbox.json([...BATCH, '--resume'])).exitCode, sandbox.files()], [1, restored]);
  });

  it('goes on after a log or a report was saved in the estate', async () => {
    sandbox.write({ 'batch.log': 'Interrupted.\n', 'result.json': '', 'a/.main.tf.swp': '' });
    assert.deepEqual(pathsWith('migrated', await sandbox.json([...BATCH, '--resume'])), ['a', 'b', 'c']);
  });
});

describe('a file that appears while a command plans', () => {
  for (const command of [['migrate', '--yes'], ['batch'], ['lock']]) {
    it(`stops ${command[0]} before it writes`, async () => {
      const sandbox = await batchEstate(1);
      const before = sandbox.files();
      sandbox.registry.interceptors.push(() => sandbox.write({ 'envs/base/new.tf': BROKEN, 'notes.txt': '' }));
      const { error } = await sandbox.json(command);
      assert.match(error?.message ?? '', /^envs\/base\/new\.tf changed after the plan was made/);
      assert.deepEqual(sandbox.files(), { ...before, 'envs/base/new.tf': BROKEN, 'notes.txt': '' });
    });
  }
});

describe('runs on a directory and on its child', () => {
  for (const [first, second] of [
    ['.', 'envs'],
    ['envs', '.'],
  ]) {
    it(`refuses to write in ${second} while a run holds ${first}`, async () => {
      const sandbox = await batchEstate(1, { 'modules/shared/main.tf': '' });
      const before = sandbox.files();
      const arrived = new Promise((resolve) => sandbox.registry.interceptors.push(() => (resolve(), true)));
      const holder = sandbox.cli(['batch', first]);
      await arrived;
      const { error } = await sandbox.json(['migrate', second, '--yes', '--steps', 'compat']);
      holder.kill('SIGKILL');
      await holder;
      assert.match(error?.message ?? '', /^Another tofu-migrate \(process \d+ .* is changing (\/|C:\\)/);
      assert.deepEqual(sandbox.files(), before);
    });
  }

  it('does not write over a run that was killed in the other directory', async () => {
    const sandbox = await Sandbox.create({ 'envs/a/main.tf': PINNED });
    await sandbox.cli(['migrate', 'envs', '--yes'], { env: faulty('kill:8') });
    const { error } = await sandbox.json(['migrate', '--yes']);
    assert.match(error?.message ?? '', /^Run 0001-\w+ in \S+envs was interrupted/);
  });

  for (const theirs of ['# new\n# b\n', '# mine\n']) {
    it(`leaves ${JSON.stringify(theirs)} in a file that someone else wrote during the run`, async () => {
      const sandbox = await Sandbox.create();
      layOut(sandbox);
      const before = sandbox.files();
      const { renameSync } = fs;
      fs.renameSync = (from, to) => {
        renameSync(from, to);
        if (to !== sandbox.path('b/created')) return;
        sandbox.write({ 'b/main.tf': theirs });
        rmSync(sandbox.path('b/.main.tf.tofu-migrate-new'));
      };
      const applied = applyChanges(...sampleChanges(sandbox.estate)).finally(() => (fs.renameSync = renameSync));
      await assert.rejects(applied, /Writing failed/);
      assert.deepEqual(sandbox.files(), { ...before, 'b/main.tf': theirs });
    });
  }
});

describe('rollback, when git has moved the files', () => {
  const rollback = (sandbox, ...args) => sandbox.json(['rollback', '--yes', ...args]);

  it('refuses on a branch without the migration, and still works on the branch with it', async () => {
    const sandbox = await repository();
    const before = sandbox.files();
    await sandbox.json(['batch', '--git-branch', 'opentofu']);
    await git(sandbox, ['switch', '-']);
    assert.match((await rollback(sandbox)).error?.message ?? '', /changes of run 0001-\w+ are not on disk/);
    assert.match((await sandbox.cli(['rollback', '--list'])).stdout, /applied; 2 not on disk/);
    await git(sandbox, ['switch', 'opentofu']);
    assert.deepEqual([(await rollback(sandbox)).changes.length, sandbox.files()], [2, before]);
  });

  it('restores what is on disk, and keeps the way back for what is stashed', async () => {
    const sandbox = await repository();
    const before = sandbox.files();
    await sandbox.json(['migrate', '--yes']);
    await git(sandbox, ['stash', 'push', 'a']);
    const { changes, reverted, remaining } = await rollback(sandbox);
    assert.deepEqual([changes.map(({ file }) => file), reverted, remaining], [['b/main.tf'], ['a/main.tf'], []]);
    await git(sandbox, ['stash', 'pop']);
    assert.deepEqual([(await rollback(sandbox)).exitCode, sandbox.files()], [0, before]);
  });

  it('undoes a run a second time when it is named, and its changes have come back', async () => {
    const sandbox = await repository();
    const before = sandbox.files();
    await sandbox.json(['batch', '--git-branch', 'opentofu']);
    await rollback(sandbox);
    await git(sandbox, ['restore', '.']);
    assert.match((await rollback(sandbox)).error.message, /undo them with --run 1\./);
    assert.deepEqual([(await rollback(sandbox, '--run', '1')).exitCode, sandbox.files()], [0, before]);
  });
});

describe('another repository inside the estate', () => {
  const calling = 'terraform {\n  backend "local" {}\n}\nmodule "m" {\n  source = "../sub/module"\n}\n';

  it('is named and left alone, be it a submodule, a worktree or a clone', async () => {
    const sandbox = await repository({ 'a/main.tf': PINNED });
    await git(sandbox, ['submodule', 'add', sandbox.estate, 'sub']);
    await git(sandbox, ['commit', '-m', 'Add a submodule']);
    await git(sandbox, ['worktree', 'add', 'tree']);
    await git(sandbox, ['clone', '.', 'clone']);
    const before = sandbox.files();
    const result = await sandbox.json(['batch', '--git-branch', 'opentofu']);
    assert.deepEqual(sandbox.files(), { ...before, 'a/main.tf': sandbox.read('a/main.tf') });
    assert.deepEqual(pathsWith('migrated', result), ['a']);
    const named = result.findings.filter(({ rule }) => rule === 'nested-repository').map(({ file }) => file);
    assert.deepEqual(named, ['clone', 'sub', 'tree']);
    assert.match((await sandbox.cli(['rollback', '--list'])).stderr, /left alone: clone, sub and tree\./);
    assert.deepEqual(pathsWith('migrated', await sandbox.json(['migrate', 'sub', '--yes'])), ['a']);
  });

  it('blocks a workspace that needs an edit in it, through a module call or a symlink', async () => {
    const sandbox = await Sandbox.create({
      'calls/main.tf': calling,
      'links/main.tf': 'terraform {\n  backend "local" {}\n}\n',
      'sub/module/versions.tf': 'terraform {\n  required_version = "~> 1.5.0"\n}\n',
    });
    fs.symlinkSync('../sub/module/versions.tf', sandbox.path('links/versions.tf'));
    await git(sandbox, ['init', 'sub']);
    const before = sandbox.files();
    const result = await sandbox.json(['migrate', '--yes']);
    assert.deepEqual([pathsWith('blocked', result), sandbox.files()], [['calls', 'links'], before]);
    assert.match(result.findings.find(({ rule }) => rule === 'file-held').message, /in another repository/);
  });
});

describe('unusual files and streams', () => {
  it('migrates and restores a file whose name is as long as the system allows', async () => {
    const sandbox = await Sandbox.create({ [`a/${'x'.repeat(240)}.tf`]: PINNED, [`b/${'é'.repeat(126)}.tf`]: PINNED });
    const before = sandbox.files();
    assert.deepEqual(pathsWith('migrated', await sandbox.json(['migrate', '--yes'])), ['a', 'b']);
    assert.deepEqual([(await sandbox.json(['rollback', '--yes'])).exitCode, sandbox.files()], [0, before]);
  });

  it('warns, in the dry run already, that an edit splits a hard link', async () => {
    const sandbox = await Sandbox.create({ 'a/main.tf': PINNED, 'a/untouched.tf': '' });
    for (const name of ['main.tf', 'untouched.tf']) linkSync(sandbox.path('a', name), sandbox.path('..', name));
    const { findings } = await sandbox.json(['migrate', '--dry-run']);
    assert.deepEqual(
      findings.filter(({ rule }) => rule === 'hard-link').map(({ file }) => file),
      ['a/main.tf'],
    );
  });

  it('explains a full disk under stdout, and says that the files were written', async function () {
    if (!existsSync('/dev/full')) this.skip();
    const sandbox = await Sandbox.create({ 'a/main.tf': PINNED });
    const full = (args) => sandbox.run('sh', ['-c', `node "$0" ${args} >/dev/full`, MAIN]);
    for (const args of ['scan --json', 'explain', '--help']) {
      const { exitCode, stderr } = await full(args);
      assert.deepEqual([exitCode, stderr.replace(/^Error: Cannot write .*stdout: ENOSPC.*/, '')], [1, ''], args);
    }
    assert.match((await full('migrate --yes')).stderr, /ENOSPC.*The command did change files.*run 0001-\w+ stands\.$/);
  });
});
