import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs, {
  chmodSync,
  rmSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import { applyChanges } from '#src/apply/apply.js';
import { beginJournal, readJournals, saveJournal } from '#src/apply/journal.js';
import { finishInterrupted, undoEntries } from '#src/apply/rollback.js';
import { ownMark } from '#src/engine/process-mark.js';
import { inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { ownSignal, WINDOWS } from '../support/windows.js';
import { layOut, sampleChanges, undoLastRun } from './sample.js';

const FAULT = new URL('../support/disk-fault.js', import.meta.url).href;
const WRITER = fileURLToPath(new URL('write-sample.js', import.meta.url));

async function sampleEstate() {
  const sandbox = await Sandbox.create();
  layOut(sandbox);
  return sandbox;
}

const apply = (sandbox) => applyChanges(...sampleChanges(sandbox.estate));
const modeOf = (sandbox, path) => statSync(sandbox.path(path)).mode & 0o777;
const undo = (sandbox) => undoLastRun(sandbox.estate);
const plain = (text) => ({ bytes: Buffer.from(text), mode: 0o644, link: false });
const link = (target) => ({ ...plain(target), link: true });

/** A journal as a checkout may bring one along. Each entry is a file, and what it holds before and after. */
function recordRun(sandbox, status, ...entries) {
  const changes = entries.map(([path, before, after]) => ({ file: path, before, after, rules: [], workspaces: [] }));
  const journal = beginJournal(sandbox.estate, '0001-brought', { command: 'migrate', target: '1.11.5' }, changes);
  return saveJournal(sandbox.estate, { ...journal, status });
}

describe('the journalled apply', () => {
  let before, after;

  it('keeps modes, hides its backups from git and from others, and undoes every byte', async () => {
    const sandbox = await sampleEstate();
    before = sandbox.files();
    await apply(sandbox);
    after = sandbox.files();
    assert.deepEqual(after, {
      'a/main.tf': '# new\r\n# a\r\n',
      'b/created': '1.11.5\n',
      'b/input.tf': '# read only\n',
      'b/main.tf': '# new\n# b\n',
    });
    assert.deepEqual(
      [modeOf(sandbox, 'a/main.tf'), modeOf(sandbox, '.tofu-migrate')],
      [0o444, WINDOWS ? 0o666 : 0o700],
    );
    await sandbox.must('git', ['init', '-q']);
    assert.doesNotMatch((await sandbox.must('git', ['status', '--short'])).stdout, /tofu-migrate/);
    await undo(sandbox);
    assert.deepEqual([sandbox.files(), modeOf(sandbox, 'gone')], [before, WINDOWS ? 0o666 : 0o750]);
  });

  for (const file of ['a/main.tf', 'b/input.tf', 'b/created']) {
    it(`writes nothing when ${file} changes after the plan`, async () => {
      const sandbox = await sampleEstate();
      const planned = sampleChanges(sandbox.estate);
      chmodSync(sandbox.path('a/main.tf'), 0o644);
      sandbox.write({ [file]: '# edited\n' });
      await assert.rejects(applyChanges(...planned), new RegExp(`${file}.* changed after the plan was made`));
      assert.deepEqual(sandbox.files(), { ...before, [file]: '# edited\n' });
    });
  }

  inFull('can be finished or undone after the process is killed at any write', async () => {
    let at = 1;
    for (; ; at++) {
      const sandbox = await sampleEstate();
      const run = await sandbox.run(process.execPath, ['--import', FAULT, WRITER], {
        env: { DISK_FAULT: `kill:${at}` },
      });
      if (run.exitCode === 0) break;
      if (at % 2 === 0 && (await finishInterrupted(sandbox.estate))) assert.deepEqual(sandbox.files(), after);
      await undo(sandbox);
      assert.deepEqual(sandbox.files(), before, `at write ${at}`);
      await apply(sandbox);
      assert.deepEqual(sandbox.files(), after, `at write ${at}`);
    }
    assert.ok(at > 15);
  });

  it('finishes its writes before Ctrl-C takes effect', async () => {
    const sandbox = await sampleEstate();
    const env = { DISK_FAULT: 'interrupt:14' };
    const { signal } = await sandbox.run(process.execPath, ['--import', FAULT, WRITER], { env });
    assert.deepEqual(
      [signal, sandbox.files(), readJournals(sandbox.estate)[0].status],
      [ownSignal('SIGINT'), after, 'applied'],
    );
  });

  it('does not undo part of a run that was interrupted, which would leave the rest counted as written', async () => {
    const sandbox = await sampleEstate();
    const journal = recordRun(sandbox, 'applying', ['one', undefined, plain('1')], ['two', undefined, plain('2')]);
    await assert.rejects(undoEntries(sandbox.estate, journal, journal.entries.slice(1)), /cannot go back in part/);
    assert.equal(readJournals(sandbox.estate)[0].status, 'applying');
  });

  it('names a backup, a journal or a file that is something else now', async () => {
    const sandbox = await sampleEstate();
    const { id, entries } = await apply(sandbox);
    const places = [
      'b/main.tf',
      `.tofu-migrate/runs/${id}/blobs/${entries[0].before.sha256}`,
      `.tofu-migrate/runs/${id}/journal.json`,
    ];
    for (const place of places) {
      rmSync(sandbox.path(place));
      mkdirSync(sandbox.path(place));
      await assert.rejects(undo(sandbox), {
        exitCode: 1,
        message: new RegExp(`${place.replaceAll('/', '.')} is no longer a regular file`),
      });
    }
  });

  it('does not take a journal that is closed to this user for none', async () => {
    const sandbox = await sampleEstate();
    await apply(sandbox);
    // Modes close nothing to root, which tests may run as.
    const { readdirSync: real } = fs;
    fs.readdirSync = () => {
      throw Object.assign(new Error('permission denied'), { code: 'EACCES' });
    };
    try {
      assert.throws(() => readJournals(sandbox.estate), /EACCES.*Run as the user who owns it/);
    } finally {
      fs.readdirSync = real;
    }
  });

  it('refuses to undo a file that was edited since, or from a damaged backup', async () => {
    const sandbox = await sampleEstate();
    const { id } = await apply(sandbox);
    sandbox.write({ 'b/main.tf': '# mine\n' });
    await assert.rejects(undo(sandbox), /b\/main.tf changed after run/);
    sandbox.write({ 'b/main.tf': after['b/main.tf'] });
    const blobs = `.tofu-migrate/runs/${id}/blobs`;
    sandbox.write({ [`${blobs}/${readdirSync(sandbox.path(blobs))[0]}`]: 'damaged' });
    await assert.rejects(undo(sandbox), /missing or damaged/);
    assert.deepEqual(sandbox.files(), after);
  });

  for (const file of ['../home/outside', 'escape/outside', '.git/hooks/pre-commit']) {
    it(`refuses a journal entry for ${file}`, async () => {
      const sandbox = await sampleEstate();
      const { id } = await apply(sandbox);
      symlinkSync(sandbox.home, sandbox.path('escape'));
      const path = sandbox.path('.tofu-migrate/runs', id, 'journal.json');
      writeFileSync(path, readFileSync(path, 'utf8').replace('"gone"', JSON.stringify(file)));
      await assert.rejects(undo(sandbox), /not a project file inside the estate/);
      assert.deepEqual(readdirSync(sandbox.home), []);
    });
  }

  it('writes nothing through a link that another entry of the journal makes', async () => {
    const STAGED = '.way.tofu-migrate-new';
    const cases = {
      'a link that is pointed elsewhere': ['b', 'way/input.tf', plain('# read only\n'), undefined],
      'a staged link': [undefined, `${STAGED}/input.tf`, undefined, plain('# brought\n')],
      'a link to a staged link': [undefined, 'dangling/input.tf', undefined, plain('# brought\n')],
    };
    for (const [name, [target, ...entry]] of Object.entries(cases)) {
      const sandbox = await sampleEstate();
      const outside = `${sandbox.home}/input.tf`;
      writeFileSync(outside, '# outside\n');
      symlinkSync(STAGED, sandbox.path('dangling'));
      if (target) symlinkSync(target, sandbox.path('way'));
      recordRun(sandbox, 'applying', ['way', target && link(target), link(sandbox.home)], entry);
      await finishInterrupted(sandbox.estate).catch((error) => assert.match(error.message, /Refusing to write/, name));
      assert.deepEqual([readdirSync(sandbox.home), readFileSync(outside, 'utf8')], [['input.tf'], '# outside\n'], name);
    }
  });

  it('does not keep its journal behind a symlink', async () => {
    const sandbox = await sampleEstate();
    symlinkSync(sandbox.home, sandbox.path('.tofu-migrate'));
    await assert.rejects(apply(sandbox), /must be a plain directory/);
    assert.deepEqual([sandbox.files(), readdirSync(sandbox.home)], [before, []]);
  });

  it('waits for a run that is alive or cannot be checked, and clears the claim of one that has ended', async () => {
    const { pid: ended } = spawnSync(process.execPath, ['--version']);
    const here = (pid) => ownMark().replace(/^\d+/, pid);
    const claimed = async (mark) => {
      const sandbox = await sampleEstate();
      sandbox.write({ [`.tofu-migrate/locks/${mark}`]: '' });
      return sandbox;
    };
    const inContainer = (pid) => `${pid}@${hostname()}@1`;
    // On Windows a run that is alive keeps its lock open, so these are of a program that has since got the id.
    const ofLiveProcess = [here(process.ppid), `${process.ppid}@${hostname()}`];
    const [alive, reused] = process.platform === 'win32' ? [[], ofLiveProcess] : [ofLiveProcess, []];
    for (const mark of [...alive, `${ended}@elsewhere`, inContainer(ended), inContainer(process.pid)]) {
      const sandbox = await claimed(mark);
      await assert.rejects(apply(sandbox), /Another tofu-migrate \(process \d+/, mark);
      assert.deepEqual([sandbox.files(), readdirSync(sandbox.path('.tofu-migrate/locks'))], [before, [mark]]);
    }
    for (const mark of [here(ended), `${ended}@${hostname()}`, here(process.pid), ...reused]) {
      const sandbox = await claimed(mark);
      await apply(sandbox);
      assert.deepEqual([sandbox.files(), readdirSync(sandbox.path('.tofu-migrate/locks'))], [after, []]);
    }
  });
});
