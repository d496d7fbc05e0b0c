import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { LOCK, workspace } from '../locks/estate.js';
import { zipOf } from '../support/archives.js';
import { MAIN, Sandbox } from '../support/sandbox.js';
import { skipOnWindows } from '../support/windows.js';

const PRELOAD = new URL('../support/removed-directory.js', import.meta.url).href;

describe('a directory that cannot be made', () => {
  let sandbox;

  beforeEach(async () => {
    skipOnWindows('Windows cannot remove a working directory');
    sandbox = await Sandbox.create(workspace('a', { 'acme/tiny': '1.0.0' }));
    await sandbox.registry.addProvider('acme/tiny', '1.0.0');
  });

  /** The time-out only ends a run that hangs, which would otherwise outlive the test. */
  function inRemovedDirectory([command, ...flags], env) {
    mkdirSync(join(sandbox.root, 'gone'));
    const args = ['--import', PRELOAD, MAIN, command, sandbox.estate, ...flags];
    return sandbox.run(process.execPath, args, { cwd: '../gone', env, timeout: 60_000, killSignal: 'SIGKILL' });
  }

  it('fails mirror --to, and is named', async () => {
    const { exitCode, stdout } = await inRemovedDirectory(['mirror', '--to', 'new/mirror', '--json']);
    assert.equal(exitCode, 1);
    assert.match(JSON.parse(stdout).mirror.errors.join(), /new\/mirror cannot be filled: ENOENT.*mkdir 'new'/);
  });

  it('fails --out, and is named', async () => {
    const { exitCode, stderr } = await inRemovedDirectory(['scan', '--out', 'new/report.json']);
    assert.equal(exitCode, 2);
    assert.match(stderr, /new\/report\.json/);
  });

  it('does not stop lock when it is the cache', async () => {
    const { exitCode, all } = await inRemovedDirectory(['lock', '--yes'], { XDG_CACHE_HOME: 'cache' });
    assert.equal(exitCode, 0, all);
    assert.match(sandbox.read(`a/${LOCK}`), /registry\.opentofu\.org\/acme\/tiny/);
  });

  it('leaves a module unread when it is the cache, and is named', async () => {
    const archive = await zipOf({ 'main.tf': '' });
    sandbox.registry.routes.set('/net.zip', (request, response) => response.end(archive));
    sandbox.write({ 'a/net.tf': `module "net" {\n  source = "${sandbox.registry.url}/net.zip"\n}\n` });
    const { stdout } = await inRemovedDirectory(['migrate', '--dry-run', '--json'], { XDG_CACHE_HOME: 'cache' });
    assert.match(stdout, /"module-unread"[^]*ENOENT.*mkdir 'cache'/);
  });
});
