// Git for Windows checks files out with CRLF, and commits them with LF.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { git } from '../batch/estate.js';
import { ESTATE, repository } from '../rollback/estate.js';

const TARGET = '--target 1.10.6';

/** Writes every file anew, as a clone or a switch of branches does. */
async function checkOut(sandbox) {
  for (const file of Object.keys(sandbox.files())) rmSync(sandbox.path(file));
  await git(sandbox, ['checkout', '--', '.']);
}

async function crlfCheckout() {
  const sandbox = await repository(ESTATE);
  await git(sandbox, ['config', 'core.autocrlf', 'true']);
  await checkOut(sandbox);
  assert.match(sandbox.read('a/main.tf'), /\r\n/);
  return sandbox;
}

describe('a checkout with core.autocrlf', () => {
  it('keeps CRLF, passes "check --base", and goes back with "rollback --base"', async () => {
    const sandbox = await crlfCheckout();
    const before = sandbox.files();
    await sandbox.succeed(`migrate ${TARGET} --include a --guard`);
    for (const file of Object.keys(before)) assert.doesNotMatch(sandbox.files()[file] ?? '', /(?<!\r)\n/, file);
    await sandbox.share();
    await checkOut(sandbox);
    await sandbox.succeed(`check ${TARGET} --base start`);

    await sandbox.succeed('rollback --base start');
    assert.deepEqual(sandbox.files(), before);
    // The lock file is the one that git had, but for its line endings.
    const { findings } = await sandbox.succeed(`check ${TARGET} --base HEAD`);
    assert.deepEqual(
      findings.filter(({ rule }) => rule === 'back-on-terraform').map(({ blocks }) => blocks),
      [false],
    );
  });

  it('rolls back by the journal after git has given the new files CRLF', async () => {
    const sandbox = await crlfCheckout();
    const before = sandbox.files();
    await sandbox.succeed(`migrate ${TARGET} --guard`);
    await git(sandbox, ['add', '-A']);
    await checkOut(sandbox);
    await sandbox.succeed('rollback');
    assert.deepEqual(sandbox.files(), before);
  });
});
