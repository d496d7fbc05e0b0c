import assert from 'node:assert/strict';
import fs, { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PrivateCopy } from '#src/engine/private-copy.js';
import { readFiles, writeFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';

const LOCK = '.terraform.lock.hcl';

describe('a private copy', () => {
  let sandbox, copy;
  const read = (file) => readFileSync(join(copy.root, file), 'utf8');

  beforeEach(async () => {
    sandbox = await Sandbox.create({ 'a/main.tf': '', [`a/${LOCK}`]: '# mine\n', 'b/main.tf': '' });
    symlinkSync(`../a/${LOCK}`, sandbox.path(`b/${LOCK}`));
    copy = new PrivateCopy(sandbox.estate, join(sandbox.tmp, 'copy'), sandbox.tmp);
  });

  it('does not show one workspace what an engine wrote in the last', () => {
    copy.prepare('a', new Map());
    writeFileSync(join(copy.root, 'a', LOCK), '# rewritten by init\n');
    copy.prepare('b', new Map());
    assert.deepEqual([read(`b/${LOCK}`), sandbox.read(`a/${LOCK}`)], ['# mine\n', '# mine\n']);
  });

  it('keeps a replaced file whose directory is not on disk', () => {
    const files = new Map([['a/old/main.tf', { bytes: Buffer.from('# old\n'), mode: 0o644, link: false }]]);
    for (const workspace of ['a', 'a', 'b']) {
      copy.prepare(workspace, files);
      assert.equal(read('a/old/main.tf'), '# old\n');
    }
  });

  it('is as new after a refresh, for which it copies only what changed on either side', () => {
    sandbox.write({ 'c/kept.tf': '', 'c/gone.tf': '' });
    copy.refresh();
    const kept = fs.statSync(join(copy.root, 'c/kept.tf'), { bigint: true });
    copy.prepare('a', new Map([['b/main.tf', { bytes: Buffer.from('# old\n'), mode: 0o644, link: false }]]));
    assert.ok(copy.linkToOriginal(join(copy.root, 'a/terraform.tfstate')));
    writeFiles(copy.root, { [`a/${LOCK}`]: '# MINE\n', 'c/.terraform/x': '', 'new/x': '', '../stray/x': '' });
    sandbox.write({ 'a/main.tf': '# edited\n', 'a/terraform.tfstate': '{}' });
    fs.rmSync(sandbox.path('c/gone.tf'));

    copy.refresh();
    const listing = (root) => fs.readdirSync(root, { recursive: true }).sort();
    assert.deepEqual([listing(copy.root), readFiles(copy.root)], [listing(sandbox.estate), sandbox.files()]);
    assert.ok(fs.lstatSync(join(copy.root, 'a/terraform.tfstate')).isFile());
    assert.equal(fs.existsSync(join(copy.root, '../stray')), false);
    assert.equal(fs.statSync(join(copy.root, 'c/kept.tf'), { bigint: true }).ctimeNs, kept.ctimeNs);
  });

  it('deletes nothing through a link that has taken the place of one of its directories', () => {
    const before = sandbox.files();
    sandbox.write({ 'a/.terraform/environment': 'blue' });
    for (const name of ['a', '.']) {
      fs.rmSync(join(copy.root, name), { recursive: true });
      symlinkSync(sandbox.path(name), join(copy.root, name));
      copy.refresh();
      assert.equal(fs.realpathSync(join(copy.root, 'a')), join(copy.root, 'a'));
    }
    assert.deepEqual([sandbox.read('a/.terraform/environment'), readFiles(copy.root)], ['blue', before]);
  });

  /** Makes a new copy while one call of the file system fails with `code`. */
  function copyWhile(name, code, fails) {
    const real = fs[name];
    fs[name] = (...args) => {
      if (fails(...args)) throw Object.assign(new Error(code), { code });
      return real(...args);
    };
    try {
      copy.remove();
      copy = new PrivateCopy(sandbox.estate, join(sandbox.tmp, 'copy'), sandbox.tmp);
      return copy.linkToOriginal(join(copy.root, 'a/terraform.tfstate'));
    } finally {
      fs[name] = real;
    }
  }

  it('keeps linked files and directories where only junctions are allowed, as on Windows', () => {
    symlinkSync('../a', sandbox.path('b/shared'));
    const canWriteState = copyWhile('symlinkSync', 'EPERM', (target, path, type) => type !== 'junction');
    assert.deepEqual([read(`b/${LOCK}`), read(`b/shared/${LOCK}`), canWriteState], ['# mine\n', '# mine\n', false]);
    assert.equal(fs.realpathSync(join(copy.root, 'b/shared')), join(copy.root, 'a'));
  });

  it('leaves a file that it may not read for the engine to stumble on', () => {
    copyWhile('copyFileSync', 'EACCES', (from) => from === sandbox.path('a/main.tf'));
    assert.equal(fs.realpathSync(join(copy.root, 'a/main.tf')), sandbox.path('a/main.tf'));
  });

  it('keeps an absolute link from the journal inside the copy', () => {
    copy.prepare('b', new Map([['b/old', { bytes: Buffer.from(sandbox.path('a')), mode: 0o777, link: true }]]));
    assert.equal(fs.realpathSync(join(copy.root, 'b/old')), join(copy.root, 'a'));
  });

  it('replaces nothing through a link that leaves the estate', () => {
    writeFileSync(join(sandbox.home, 'main.tf'), '# outside\n');
    symlinkSync(sandbox.home, join(copy.root, 'out'));
    assert.throws(() => copy.prepare('a', new Map([['out/main.tf', undefined]])), /not a project file/);
    assert.equal(readFileSync(join(sandbox.home, 'main.tf'), 'utf8'), '# outside\n');
  });
});
