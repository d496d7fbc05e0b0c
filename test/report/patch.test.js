import assert from 'node:assert/strict';
import { statSync, symlinkSync } from 'node:fs';
import fc from 'fast-check';
import { renderPatch, renderSavedPatch } from '#src/report/patch.js';
import { Sandbox } from '../support/sandbox.js';
import { WINDOWS } from '../support/windows.js';
import { change, content, fileChange, result } from './samples.js';

const present = (pairs) => Object.fromEntries(pairs.filter(([, text]) => text !== undefined));

describe('patches, under git apply', () => {
  const line = fc.constantFrom('a\n', 'b\n', 'c\r\n', '\n', '-- x\n', '++ y\n', '\\ z\n', '@@\n', 'é\n', 'd', 'e\r');
  const lines = fc.array(line, { maxLength: 40, size: 'max' });
  const edited = fc.tuple(
    lines,
    fc.array(fc.tuple(fc.nat(40), fc.nat(2), fc.array(line, { maxLength: 2 })), { maxLength: 4 }),
  );
  const names = ['f', 'with space', 'Übung/設定', ...(WINDOWS ? [] : ['quo"te\\', 'tab\tand space'])];
  const cases = fc
    .sample(edited, { seed: 7, numRuns: 400 })
    .map(([old, edits]) => [
      old.join(''),
      edits.reduce((now, [at, gone, added]) => now.toSpliced(at, gone, ...added), old).join(''),
    ])
    .concat([
      [undefined, 'new\n'],
      ['gone', undefined],
      [undefined, ''],
      ['', undefined],
      ['', 'a'],
      ['a', ''],
    ])
    .filter(([before, after]) => before !== after)
    .map(([before, after], index) => ({ file: `${names[index % names.length]}${index}`, before, after }));

  for (const [source, patch] of Object.entries({
    plan: () =>
      renderPatch(
        cases.map(({ file, before, after }) => fileChange(file, content(before), content(after))),
        '.',
      ),
    'saved result': () =>
      renderSavedPatch(result({ changes: cases.map(({ file, before, after }) => change(file, before, after)) }), '.'),
  })) {
    it(`gives the exact bytes of seeded edits, from a ${source}`, async () => {
      const sandbox = await Sandbox.create(present(cases.map(({ file, before }) => [file, before])));
      await sandbox.must('git', ['apply', '--whitespace=nowarn'], { input: patch() });
      const expected = present(cases.map(({ file, after }) => [file, after && Buffer.from(after).toString('latin1')]));
      assert.deepEqual(sandbox.files(), expected);
    });
  }

  it('keeps foreign bytes, and handles links and executables', async () => {
    const legacy = (version) => Buffer.from(`# \xcf\xf0\xe8\n${version}\n`, 'latin1');
    const sandbox = await Sandbox.create({ legacy: legacy(1) });
    for (const name of ['link', 'was-link']) symlinkSync('legacy', sandbox.path(name));
    const link = content('legacy', { link: true });
    const changes = [
      fileChange('legacy', content(legacy(1)), content(legacy(2))),
      fileChange('link', link, undefined),
      fileChange('was-link', link, content('file\n')),
      fileChange('run.sh', undefined, content('true\n', { mode: 0o755 })),
    ];
    await sandbox.must('git', ['apply'], { input: renderPatch(changes, '.') });
    assert.deepEqual(sandbox.files(), {
      legacy: legacy(2).toString('latin1'),
      'was-link': 'file\n',
      'run.sh': 'true\n',
    });
    assert.ok(statSync(sandbox.path('run.sh')).mode & 0o100);
  });

  it('is refused from results that each change one file in their own way', () => {
    const changes = [change('atlantis.yaml', 'a\nb\n', 'A\nb\n'), change('atlantis.yaml', 'a\nb\n', 'a\nB\n')];
    assert.throws(() => renderSavedPatch(result({ changes }), '.'), /each change atlantis\.yaml/);
  });

  it('is refused from a saved result that lost bytes', () => {
    const changes = [change('a.tf', 'token = "x"\n', ''), change('b.tf', Buffer.from([0xe9]), '')];
    assert.throws(() => renderSavedPatch(result({ changes }), '.'), /exact bytes of a\.tf and b\.tf/);
  });
});
