import assert from 'node:assert/strict';
import fs, { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PrivateCopy } from '#src/engine/private-copy.js';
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
