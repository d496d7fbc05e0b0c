import assert from 'node:assert/strict';
import { cpSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { readFiles, writeFiles } from '../support/files.js';
import { FULL } from '../support/programs.js';
import { sample } from '../support/property.js';
import { Sandbox } from '../support/sandbox.js';
import { ownSignal } from '../support/windows.js';
import { batchEstate, commitAll, faulty, git, pathsWith } from './estate.js';

function copyOf(sandbox, name) {
  cpSync(sandbox.estate, join(sandbox.root, name), { recursive: true });
  return `../${name}`;
}

describe('batch', () => {
  it('migrates 139 of 140 workspaces when one is broken, to the bytes of its dry run and of migrate', async () => {
    const sandbox = await batchEstate(140, { 'envs/app077/broken.tf': 'locals {\n' });
    const single = copyOf(sandbox, 'single');
    const dryRun = await sandbox.json(['batch', '--wave-size', '50', '--dry-run']);
    assert.equal(existsSync(sandbox.path('.tofu-migrate')), false);
    const result = await sandbox.json(['batch', '--wave-size', '50']);
    assert.deepEqual(
      [result.exitCode, pathsWith('migrated', result).length, pathsWith('blocked', result)],
      [1, 139, ['envs/app077']],
    );
    assert.deepEqual([result.workspaces.at(-1).wave, result.waveRuns.length], [4, 4]);
    assert.deepEqual(result.changes, dryRun.changes);
    await sandbox.json(['migrate', single, '--yes']);
    assert.deepEqual(sandbox.files(), readFiles(sandbox.path(single)));
  });

  it('keeps its wave numbers while they are applied one at a time', async () => {
    const sandbox = await batchEstate(4);
    const migrated = [];
    for (const wave of ['1', '2', '3'])
      migrated.push(pathsWith('migrated', await sandbox.json(['batch', '--wave-size', '2', '--wave', wave])));
    assert.deepEqual(migrated, [['envs/app001', 'envs/app002'], ['envs/app003'], ['envs/base']]);
    assert.deepEqual((await sandbox.json(['migrate', '--dry-run'])).changes, []);
    assert.match((await sandbox.json(['batch', '--wave', '9'])).error.message, /no wave 9/);
    assert.equal(existsSync(sandbox.path('.tofu-migrate/batch.json')), false);
  });

  it('with --wave, holds a producer until its readers have moved, and says which waves are behind', async () => {
    const sandbox = await batchEstate(3);
    const before = sandbox.files();
    const wave = (number) => sandbox.cli(['batch', '--wave-size', '1', '--wave', number]);
    const said = ({ stdout }) => stdout.replace(/\s+/g, ' ');
    const early = await wave('3');
    assert.deepEqual([early.exitCode, sandbox.files()], [1, before]);
    assert.match(said(early), /Waves 1 and 2 are not done.*waits for envs\/app001.*run --wave 1 first/);
    const second = await wave('2');
    assert.equal(second.exitCode, 0);
    assert.match(said(second), /is migrated\. Wave 1 is not done\. Still on Terraform: envs\/app001\./);
    await wave('1');
    const last = await wave('3');
    assert.equal(last.exitCode, 0);
    assert.doesNotMatch(said(last), /not done|waits|go on reading/);
  });

  it('with --wave, lets a producer pass a blocked reader, and warns of it', async () => {
    const sandbox = await batchEstate(2, { 'envs/app001/broken.tf': '{' });
    const { stdout } = await sandbox.cli(['batch', '--wave', '2']);
    assert.match(stdout.replace(/\s+/g, ' '), /is migrated.*not assured to work: envs\/app001 reads envs\/base\./);
  });

  it('warns, like migrate, when the selection leaves a reader behind, and only then', async () => {
    const sandbox = await batchEstate(2);
    const producer = async () => (await sandbox.cli(['migrate', '--dry-run', '--include', 'envs/base'])).stdout;
    assert.match(await producer(), /go on reading/);
    await sandbox.cli(['batch', '--wave', '1']);
    assert.doesNotMatch(await producer(), /go on reading/);
  });

  it('ends with the bytes of migrate when waves that share files are applied one at a time', async () => {
    const main = 'terraform {\n  required_version = "~> 1.5.0"\n  backend "local" {}\n}\n';
    const sandbox = await Sandbox.create({ 'a/main.tf': main, 'b/main.tf': main, '.terraform-version': '1.5.7\n' });
    const single = copyOf(sandbox, 'single');
    await sandbox.json(['migrate', single, '--yes']);
    for (const [wave, path] of ['a', 'b'].entries()) {
      const result = await sandbox.json(['batch', '--wave-size', '1', '--wave', String(wave + 1)]);
      assert.deepEqual([pathsWith('migrated', result), result.waveRuns.length], [[path], 1]);
    }
    assert.deepEqual(sandbox.files(), readFiles(sandbox.path(single)));
  });

  it('with --wave, does not fail an estate that has fewer waves than another', async () => {
    const sandbox = await batchEstate(2);
    writeFiles(sandbox.root, { 'small/main.tf': 'terraform {\n  backend "local" {}\n}\n' });
    const result = await sandbox.json(['batch', '.', '../small', '--wave', '2', '--dry-run']);
    assert.deepEqual(pathsWith('failed', result), []);
  });

  it('stops after the current wave on Ctrl-C or a full disk, and tells what is written and what to do', async () => {
    const sandbox = await batchEstate(3);
    const args = ['batch', '--wave-size', '1'];
    const whole = copyOf(sandbox, 'whole');
    await sandbox.json([...args, whole]);
    for (const [fault, signal] of [
      ['interrupt:12', ownSignal('SIGINT')],
      ['full:30', undefined],
    ]) {
      const path = copyOf(sandbox, fault.split(':')[0]);
      const stopped = await sandbox.cli([...args, path], { env: faulty(fault) });
      assert.equal(stopped.signal, signal);
      assert.match(stopped.stderr, /Written: wave 1 \(\d files\)\. Still to write: waves 2 and 3 .*\n.*--resume/);
      assert.match((await sandbox.cli([...args, path, '--resume'])).stdout, new RegExp(`rollback ${path} `));
      assert.deepEqual(readFiles(sandbox.path(path)), readFiles(sandbox.path(whole)));
    }
  });

  it('starts no further estate after Ctrl-C, and names those that are finished', async () => {
    const sandbox = await batchEstate(1);
    const [before, second] = [sandbox.files(), copyOf(sandbox, 'second')];
    const { signal, stderr } = await sandbox.cli(['batch', '../estate', second], { env: faulty('interrupt:12') });
    assert.deepEqual([signal, readFiles(sandbox.path(second))], [ownSignal('SIGINT'), before]);
    assert.match(stderr, /has finished \.\.\/estate\. Repeat the command with --resume/);
  });

  it('stops at --max-failures', async () => {
    const sandbox = await batchEstate(4, { 'envs/app002/broken.tf': '{' });
    const result = await sandbox.json(['batch', '--max-failures', '1']);
    assert.deepEqual(
      result.workspaces.map(({ status }) => status),
      ['migrated', 'blocked', 'skipped', 'skipped'],
    );
    assert.match(result.workspaces[3].reason, /stopped after 1 failure/);
    assert.match(sandbox.read('envs/base/main.tf'), /~> 1.5.0/);
  });

  it('resumes after SIGKILL at any write, to the bytes and commits of an unbroken run', async function () {
    this.timeout(600_000);
    const sandbox = await batchEstate(3);
    await commitAll(sandbox);
    const args = ['batch', '--wave-size', '1', '--git-branch', 'opentofu'];
    const history = (cwd) => git(sandbox, ['log', '--format=%s %T'], cwd);
    const whole = copyOf(sandbox, 'whole');
    const expected = await sandbox.json(args, { cwd: whole });
    const points = FULL
      ? Array.from({ length: 25 }, (_, at) => 1 + 2 * at)
      : sample(fc.noBias(fc.integer({ min: 1, max: 49 })), 5);
    for (const at of points) {
      const cwd = copyOf(sandbox, 'killed');
      const killed = await sandbox.cli(args, { cwd, env: faulty(`kill:${at}`) });
      assert.equal(killed.signal, ownSignal('SIGKILL'), `at write ${at}`);
      const resumed = await sandbox.json([...args, '--resume'], { cwd });
      assert.equal(resumed.exitCode, 0, `at write ${at}: ${resumed.error?.message}`);
      assert.deepEqual([resumed.workspaces, resumed.changes], [expected.workspaces, expected.changes]);
      assert.deepEqual(readFiles(sandbox.path(cwd)), readFiles(sandbox.path(whole)), `at write ${at}`);
      assert.equal(await history(cwd), await history(whole));
      rmSync(sandbox.path(cwd), { recursive: true });
    }
  });

  it('refuses a second run while the first is at work', async () => {
    const sandbox = await batchEstate(2);
    const arrived = new Promise((resolve) => sandbox.registry.interceptors.push(() => (resolve(), true)));
    const first = sandbox.cli(['batch']);
    await arrived;
    const second = await sandbox.json(['batch']);
    assert.equal(second.exitCode, 1);
    assert.match(second.error.message, /Another tofu-migrate/);
    first.kill('SIGKILL');
    await first;
    sandbox.registry.interceptors.length = 0;
    assert.equal((await sandbox.json(['batch', '--resume'])).exitCode, 0);
  });

  it('refuses to resume without the flags that limited the interrupted batch', async () => {
    const sandbox = await batchEstate(3);
    const before = sandbox.files();
    const arrived = new Promise((resolve) => sandbox.registry.interceptors.push(() => (resolve(), true)));
    const first = sandbox.cli(['batch', '--include', 'envs/app001', '--concurrency', '1']);
    await arrived;
    first.kill('SIGKILL');
    await first;
    sandbox.registry.interceptors.length = 0;
    const bare = await sandbox.json(['batch', '--resume']);
    assert.deepEqual([bare.exitCode, sandbox.files()], [2, before]);
    assert.match(bare.error.message, /was run with --include envs\/app001\. Repeat/);
    const resumed = await sandbox.json(['batch', '--resume', '--include=envs/app001']);
    assert.deepEqual(pathsWith('migrated', resumed), ['envs/app001']);
    assert.match(resumed.stderr, /^Writing wave 1 \(0\/1\)$/m);
  });

  it('tells what runners need once it has set up encryption, also through merged shards', async () => {
    const main = 'terraform {\n  backend "local" {}\n}\n';
    const sandbox = await Sandbox.create({ 'a/main.tf': main, 'b/main.tf': main });
    const flags = ['--steps', 'encryption', '--key', 'env:PASSPHRASE'];
    const snippet = /^ *env:\n +TF_ENCRYPTION: \$\{\{ secrets\.TF_ENCRYPTION \}\}$/gm;
    const migrated = await sandbox.cli(['migrate', copyOf(sandbox, 'single'), '--yes', ...flags]);
    assert.equal(migrated.stdout.match(snippet).length, 1);
    for (const shard of ['1', '2']) {
      await sandbox.cli(['batch', ...flags, '--shard', `${shard}/2`, '--out', `../${shard}.json`], {
        cwd: copyOf(sandbox, shard),
      });
    }
    const merged = await sandbox.cli(['report', '../1.json', '../2.json', '--format', 'markdown']);
    assert.equal(merged.stdout.match(snippet).length, 1);
  });

  it('commits each wave with its report, and nothing of the user', async () => {
    const sandbox = await batchEstate(2, { '.gitignore': 'envs/base/.terraform.lock.hcl\n', 'notes.txt': 'old\n' });
    await commitAll(sandbox);
    sandbox.write({ 'notes.txt': 'staged\n', 'envs/base/main.tf': `${sandbox.read('envs/base/main.tf')}# mine\n` });
    await git(sandbox, ['add', 'notes.txt']);
    assert.match(
      (await sandbox.json(['batch', '--git-branch', 'opentofu'])).error.message,
      /envs\/base\/main.tf must be committed/,
    );
    await git(sandbox, ['restore', 'envs/base/main.tf']);
    assert.equal((await sandbox.json(['batch', '--git-branch', 'opentofu'])).exitCode, 0);
    assert.equal(
      await git(sandbox, ['log', '--format=%s', 'opentofu']),
      'Move wave 2 to OpenTofu 1.11.5\nMove wave 1 to OpenTofu 1.11.5\nStart',
    );
    assert.match(await git(sandbox, ['log', '-1', '--format=%b', 'HEAD~']), /What changed\?[^]*envs\/app001/);
    assert.equal(await git(sandbox, ['status', '--short']), 'M  notes.txt');
  });

  it('splits into shards that share no file, and that merge to the unsharded report', async () => {
    const sandbox = await batchEstate(5, {
      'envs/app003/broken.tf': '{',
      'library/main.tf': 'terraform {\n  required_version = "1.5.7"\n}\n',
    });
    const [before, written] = [sandbox.files(), {}];
    for (const shard of ['1', '2', '3']) {
      // Outside git, a result names its repository after the directory.
      const cwd = copyOf(sandbox, `${shard}/estate`);
      await sandbox.cli(['batch', '--shard', `${shard}/3`, '--json', '--out', `../../${shard}.json`], { cwd });
      for (const [file, content] of Object.entries(readFiles(sandbox.path(cwd))).filter(
        ([path, text]) => before[path] !== text,
      )) {
        assert.equal(written[file], undefined, file);
        written[file] = content;
      }
    }
    const report = (result) => ({ ...result, run: undefined, waveRuns: undefined, stderr: undefined });
    assert.deepEqual(
      report(await sandbox.json(['report', '../1.json', '../2.json', '../3.json'])),
      report(await sandbox.json(['batch'])),
    );
    assert.deepEqual({ ...before, ...written }, sandbox.files());
    assert.equal((await sandbox.json(['batch', '--shard', '0/3'])).exitCode, 2);
  });

  it('takes many estates from a list, names them, and lets one fail alone', async () => {
    const sandbox = await batchEstate(1);
    copyOf(sandbox, 'second');
    writeFiles(sandbox.root, { 'list.txt': '# repositories\restate\r\nmissing\r\n\r\nsecond/\r\n' });
    const result = await sandbox.json(['batch', '--from-file', 'list.txt'], { cwd: '..' });
    assert.deepEqual(
      result.workspaces.map(({ estate, status }) => `${estate} ${status}`),
      ['estate migrated', 'missing failed', 'second migrated'],
    );
    assert.equal(result.exitCode, 1);
    assert.match(result.workspaces[1].reason, /missing does not exist/);
  });

  it('with --verify in a fresh checkout, does not let a reader that has moved hold up its producer', async function () {
    const sandbox = await Sandbox.create({
      'producer/main.tf': 'terraform {\n  required_version = "~> 1.5.0"\n}\noutput "a" {\n  value = 1\n}\n',
      'reader/main.tf':
        'data "terraform_remote_state" "p" {\n  backend = "local"\n  config  = { path = "../producer/terraform.tfstate" }\n}\nterraform {\n  required_providers {\n    tiny = { source = "acme/tiny" }\n  }\n}\n',
      'reader/.terraform.lock.hcl': 'provider "registry.terraform.io/acme/tiny" {\n  version = "1.0.0"\n}\n',
    });
    await sandbox.registry.addProvider('acme/tiny', '1.0.0');
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    await sandbox.must('terraform', ['apply', '-auto-approve'], { cwd: 'producer' });
    assert.deepEqual(pathsWith('migrated', await sandbox.json(['batch', '--wave', '1'])), ['reader']);
    rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
    const result = await sandbox.json(['batch', '--verify']);
    assert.deepEqual(
      [result.exitCode, result.changes.map(({ file }) => file), result.deployments.map((each) => each.result)],
      [0, ['producer/main.tf'], ['identical', undefined]],
    );
  });

  it('with --verify leaves out a workspace that differs, and the producer that it reads', async function () {
    const pinned = (body) => `terraform {\n  required_version = "~> 1.5.0"\n}\n${body}`;
    const sandbox = await Sandbox.create({
      'same/main.tf': pinned('resource "terraform_data" "a" {}\n'),
      'producer/main.tf': pinned('output "a" {\n  value = 1\n}\n'),
      'reader/main.tf': pinned(
        'data "terraform_remote_state" "p" {\n  backend = "local"\n  config  = { path = "../producer/terraform.tfstate" }\n}\nresource "terraform_data" "a" {}\n',
      ),
      'reader/extra.tofu': 'resource "terraform_data" "b" {}\n',
    });
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    for (const cwd of ['same', 'producer', 'reader'])
      await sandbox.must('terraform', ['apply', '-auto-approve'], { cwd });
    const rehearsed = await sandbox.json(['migrate', '--verify', '--dry-run']);
    const result = await sandbox.json(['batch', '--verify']);
    assert.deepEqual(
      result.workspaces.map(({ path, status }) => `${path} ${status}`),
      ['producer skipped', 'reader failed', 'same migrated'],
    );
    assert.deepEqual([result.exitCode, result.changes.map(({ file }) => file)], [1, ['same/main.tf']]);
    assert.match(result.workspaces[0].reason, /waits for reader/);
    assert.deepEqual(
      result.deployments.map((each) => each.result),
      [undefined, 'different', 'identical'],
    );
    assert.deepEqual([rehearsed.exitCode, rehearsed.changes], [1, result.changes]);
  });
});
