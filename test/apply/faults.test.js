// Every call that changes the disk is made to fail in turn, in a run and in its rollback.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { applyChanges } from '#src/apply/apply.js';
import { readJournals } from '#src/apply/journal.js';
import { finishInterrupted, undoEntries } from '#src/apply/rollback.js';
import { Refusal } from '#src/core/errors.js';
import { Sandbox } from '../support/sandbox.js';
import { layOut, sampleChanges, undoLastRun } from './sample.js';

const ALLOCATING = ['writeFileSync', 'renameSync', 'symlinkSync', 'mkdirSync', 'fsyncSync'];
const CALLS = [...ALLOCATING, 'chmodSync', 'rmSync', 'unlinkSync'];

/** Whether a call fails, by how many calls ago the fault began. After a crash not even a clean-up reaches the disk. */
const FAULTS = {
  'a crash': (since) => since >= 0,
  'a full disk': (since, name) => since >= 0 && ALLOCATING.includes(name),
  'one failed call': (since) => since === 0,
};

/** Gives the number of calls, and what `work` threw. */
async function withFault(fails, at, work) {
  const real = Object.fromEntries(CALLS.map((name) => [name, fs[name]]));
  let [calls, depth] = [0, 0];
  for (const name of CALLS) {
    fs[name] = (...args) => {
      const since = depth === 0 ? ++calls - at : -1;
      depth++;
      try {
        if (!fails(since, name)) return real[name](...args);
        if (since === 0 && name === 'writeFileSync') real[name](args[0], Buffer.from(args[1]).subarray(0, 3), args[2]);
        throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
      } finally {
        depth--;
      }
    };
  }
  const error = await work()
    .then(
      () => undefined,
      (thrown) => thrown,
    )
    .finally(() => Object.assign(fs, real));
  return { calls, error };
}

describe('a fault at any point', () => {
  let sandbox, before, after;
  const apply = () => applyChanges(...sampleChanges(sandbox.estate));
  const undo = () => undoLastRun(sandbox.estate);
  const onDisk = () =>
    Object.entries(sandbox.files()).map(([file, text]) => [file, text, fs.lstatSync(sandbox.path(file)).mode]);
  const reset = () => {
    fs.rmSync(sandbox.estate, { recursive: true });
    layOut(sandbox);
  };

  beforeEach(async () => {
    sandbox = await Sandbox.create();
    reset();
    before = onDisk();
    await apply();
    after = onDisk();
  });

  /** `check` is given the call's number, and what was thrown. */
  async function atEachCall(fails, prepare, work, check) {
    for (let at = 1; ; at++) {
      reset();
      await prepare();
      const { calls, error } = await withFault(fails, at, work);
      if (calls < at) return assert.ok(at > 15, `only ${calls} calls were seen`);
      if (error) assert.ok(error instanceof Refusal, error.stack);
      await check(`at call ${at}`, error);
    }
  }

  for (const [name, fails] of Object.entries(FAULTS)) {
    it(`leaves a run that meets ${name} to be rolled back, and tells the truth`, () =>
      atEachCall(
        fails,
        () => {},
        apply,
        async (place, error) => {
          if (!error) assert.deepEqual(onDisk(), after, place);
          else if (/Nothing was changed|as it was/.test(error.message)) assert.deepEqual(onDisk(), before, place);
          await undo();
          assert.deepEqual(onDisk(), before, place);
        },
      ));

    it(`leaves a rollback that meets ${name} to be run again`, () =>
      atEachCall(fails, apply, undo, async (place, error) => {
        if (error) await undo();
        assert.deepEqual(onDisk(), before, place);
      }));
  }

  it('lets a run that crashed be finished', () =>
    atEachCall(
      FAULTS['a crash'],
      () => {},
      apply,
      async (place) => {
        await finishInterrupted(sandbox.estate);
        assert.deepEqual(onDisk(), readJournals(sandbox.estate).length > 0 ? after : before, place);
      },
    ));

  it('finishes a rollback that crashed without touching what an earlier one gave back', () => {
    const undoOnly = (chosen) => {
      const [journal] = readJournals(sandbox.estate);
      const entries = journal.entries.filter(({ file }) => chosen(file));
      return undoEntries(sandbox.estate, journal, entries);
    };
    const prepare = async () => {
      await apply();
      await undoOnly((file) => file === 'b/main.tf');
      sandbox.write({ 'b/main.tf': '# new\n# b\n' });
    };
    return atEachCall(
      FAULTS['a crash'],
      prepare,
      () => undoOnly((file) => file !== 'b/main.tf'),
      async (place) => {
        await finishInterrupted(sandbox.estate);
        assert.equal(sandbox.read('b/main.tf'), '# new\n# b\n', place);
      },
    );
  });
});
