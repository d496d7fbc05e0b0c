// Our commands, in a seeded order with what people do in between. Each report is checked against the files themselves.
import assert from 'node:assert/strict';
import { appendFileSync, rmSync } from 'node:fs';
import fc from 'fast-check';
import { commitAll, faulty, pathsWith, PINNED } from '../batch/estate.js';
import { FULL } from '../support/programs.js';
import { sample } from '../support/property.js';
import { Sandbox } from '../support/sandbox.js';
import { WINDOWS } from '../support/windows.js';

const WORKSPACES = ['a', 'b', 'c'];
const BATCH = ['batch', '--wave-size', '1'];
const COMMANDS = {
  migrate: ['migrate', '--yes'],
  batch: BATCH,
  resume: [...BATCH, '--resume'],
  rollback: ['rollback', '--yes'],
};

/** Git may refuse, as for a pop with no stash. A conflict is resolved in favour of the files as they were committed. */
const ACTS = {
  nothing: () => {},
  stash: (sandbox) => sandbox.run('git', ['stash']),
  pop: async (sandbox) => {
    if (/CONFLICT/.test((await sandbox.run('git', ['stash', 'pop'])).all))
      await sandbox.run('git', ['reset', '--hard']);
  },
  checkout: (sandbox) => sandbox.run('git', ['commit', '-am', 'Work']).then(() => sandbox.run('git', ['switch', '-'])),
  edit: (sandbox, workspace, step) => appendFileSync(sandbox.path(workspace, 'main.tf'), `# mine ${step}\n`),
  break: (sandbox, workspace, step) => sandbox.write({ [`${workspace}/broken.tf`]: `# mine ${step}\nlocals {\n` }),
  mend: (sandbox, workspace) => rmSync(sandbox.path(workspace, 'broken.tf'), { force: true }),
};

const choice = (...values) => fc.noBias(fc.constantFrom(...values));
const write = (min, max) => fc.noBias(fc.integer({ min, max }));
const step = (command, fault) =>
  fc.record({ command, fault, act: choice(...Object.keys(ACTS)), workspace: choice(...WORKSPACES) });
const fault = fc.tuple(choice('kill', 'interrupt'), write(7, 22)).map((parts) => parts.join(':'));
const anyCommand = choice(...Object.keys(COMMANDS));

/** Most faults of this kind need a command that was stopped or has written, so each story begins with one. */
const story = fc
  .tuple(
    fc.oneof(step(choice('batch'), fault), step(choice('batch', 'migrate'), fc.option(fault))),
    step(choice('resume', 'rollback'), fc.constant(null)),
    fc.array(step(anyCommand, fc.option(fault, { freq: 2 })), { minLength: 2, maxLength: 5 }),
  )
  .map((parts) => parts.flat());

const projectFiles = (sandbox) =>
  Object.fromEntries(Object.entries(sandbox.files()).filter(([file]) => !file.endsWith('.tofu-migrate-new')));
const usersLines = (files) =>
  Object.entries(files).flatMap(([file, text]) => (text.match(/^# mine .*/gm) ?? []).map((line) => `${file} ${line}`));
const isPinned = (files, workspace) => files[`${workspace}/main.tf`].includes('"~> 1.5.0"');

function checkReport(command, result, { before, after, wasKilled }) {
  const changed = Object.keys({ ...before, ...after }).filter((file) => before[file] !== after[file]);
  const reported = result.changes.map(({ file }) => file);
  for (const path of pathsWith('migrated', result)) {
    assert.ok(!isPinned(after, path) && !(`${path}/broken.tf` in after), `${path} is not migrated`);
  }
  for (const path of pathsWith('blocked', result)) assert.ok(`${path}/broken.tf` in after, `${path} is not blocked`);
  if (command === 'rollback') {
    for (const file of reported) assert.ok(isPinned(after, file.split('/')[0]), `${file} was not restored`);
  } else if (!result.error) assert.equal(result.workspaces.length, WORKSPACES.length);
  // After a kill, a command first finishes that run. A resumed batch also reports the waves that it wrote before.
  if (wasKilled) return;
  if (command === 'resume') for (const file of changed) assert.ok(reported.includes(file), `${file} is not reported`);
  else assert.deepEqual(reported.toSorted(), changed.toSorted());
  if (command === 'rollback' && !result.error) assert.notDeepEqual(changed, [], 'a run was used up for nothing');
}

describe('commands, interleaved with git, edits and kills', () => {
  for (const steps of sample(story, FULL ? 40 : 3)) {
    const told = steps.map(({ command, fault, act }) => `${command}${fault ? ` (${fault})` : ''}, ${act}`).join(', ');
    it(`reports the truth and loses nothing: ${told}`, async () => {
      const sandbox = await Sandbox.create(Object.fromEntries(WORKSPACES.map((path) => [`${path}/main.tf`, PINNED])));
      await commitAll(sandbox);
      await sandbox.must('git', ['switch', '--create', 'work']);
      let wasKilled = false;
      for (const [index, { command, fault, act, workspace }] of steps.entries()) {
        const before = projectFiles(sandbox);
        const run = await sandbox.cli([...COMMANDS[command], '--json'], { env: fault ? faulty(fault) : {} });
        const after = projectFiles(sandbox);
        assert.doesNotMatch(run.stderr, /fault in tofu-migrate/);
        assert.deepEqual(usersLines(after), usersLines(before), `step ${index + 1}`);
        // Windows does not report the signal by which a process ended itself.
        const signal = WINDOWS && fault && run.exitCode === 1 ? (run.stdout ? 'SIGINT' : 'SIGKILL') : run.signal;
        if (signal === 'SIGKILL') wasKilled = true;
        else if (run.stdout !== '') {
          const result = JSON.parse(run.stdout);
          // A batch that Ctrl-C stops names its written waves in the error, and lists no changes.
          const isPartial = signal === 'SIGINT' && result.error !== undefined;
          checkReport(command, result, { before, after, wasKilled: wasKilled || isPartial });
          if (!result.error) wasKilled = false;
        }
        await ACTS[act](sandbox, workspace, index);
      }
    });
  }
});
