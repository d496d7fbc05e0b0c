// What a user does once states have left HCP.
import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { parse } from 'yaml';
import { Hcp } from '../support/hcp.js';
import { HttpBackend } from '../support/http-backend.js';
import { describeInFull } from '../support/programs.js';
import { afresh, assertMoved, holding, moveTo, reasonFor, root, sandboxWithEngines, stateHolding } from './estate.js';

describeInFull('after move-state', () => {
  let sandbox, hcp, http, move;
  beforeEach(async function () {
    sandbox = await sandboxWithEngines(this);
    [hcp, http] = [await Hcp.start(this, sandbox), await HttpBackend.start()];
    Object.assign(sandbox.env, http.env);
    hcp.addWorkspace('network', { state: await stateHolding(sandbox, 'vpc-1') });
    sandbox.write({ 'network/main.tf': root(hcp.cloud({ name: 'network' })) + holding('"vpc-1"') });
    move = [...moveTo(sandbox, http.backend('{workspace}')), '--yes'];
  });
  afterEach(() => Promise.all([hcp?.close(), http?.close()]));

  it('writes the Atlantis projects of earlier waves, and a rollback takes back the file alone', async () => {
    hcp.addWorkspace('app', { triggeredBy: ['network'] });
    sandbox.write({ 'app/main.tf': root(hcp.cloud({ name: 'app' })) });
    const accepting = [...move, '--accept', 'move-atlantis'];
    const projects = () =>
      parse(sandbox.read('atlantis.yaml')).projects.map((each) => `${each.name} ${each.execution_order_group}`);
    const { stdout } = await sandbox.cli([...move, '--include', 'app']);
    assert.match(stdout, /run this command again in this checkout, with --accept\s+move-atlantis/);

    const again = await sandbox.cli([...accepting, '--include', 'app']);
    assert.match(again.stdout, /^Every selected state is at the destination already\. Changed 1 file\./, again.all);
    assert.deepEqual(projects(), ['app 1']);
    assert.equal((await sandbox.cli(['rollback', '--yes'])).exitCode, 0);
    assert.ok(!existsSync(sandbox.path('atlantis.yaml')));
    assert.ok(hcp.workspaces.get('app').lock && sandbox.read('app/main.tf').includes('backend "http"'));

    assertMoved(await sandbox.json(accepting));
    assert.deepEqual(projects(), ['network 0', 'app 1']);
    assert.deepEqual((await sandbox.json(accepting)).changes, []);
  });

  it('says that the next plan changes sensitivity marks, where it does', async () => {
    const marked = sandbox.read('network/main.tf').replace(/("a-secret[^"]*")/, 'sensitive($1)');
    sandbox.write({ 'network/main.tf': marked });
    const { stdout, all } = await sandbox.cli(move);
    assert.match(stdout, /^Moved 1 state[^]*The next plan will not be empty: it updates terraform_data\.it,/, all);
    assert.equal((await afresh(sandbox, 'tofu', 'network', ['plan', '-detailed-exitcode'])).exitCode, 2);
  });

  it('tells a checkout from before the move that another has made it', async () => {
    const old = { 'network/main.tf': sandbox.read('network/main.tf') };
    assert.doesNotMatch((await sandbox.cli(move)).stdout, /another checkout has/);
    rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
    sandbox.write(old);
    const { notes } = await sandbox.json([...move, '--dry-run']);
    assert.match(notes.join(), /A move in another checkout has locked acme\/network\./);
    const elsewhere = await sandbox.json([...moveTo(sandbox, http.backend('other-{workspace}')), '--yes']);
    assert.match(reasonFor(elsewhere, 'network'), /locked for a move to another place.*do not unlock the old copy/);
    assert.ok(hcp.workspaces.get('network').lock);
  });

  it('never unlocks a source that another checkout has moved', async () => {
    const old = { 'network/main.tf': sandbox.read('network/main.tf') };
    assertMoved(await sandbox.json(move));
    rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
    sandbox.write(old);
    assertMoved(await sandbox.json(move));
    const back = await sandbox.json(['rollback', '--yes']);
    assert.match(back.leftLocked.join(), /network stays locked, since a move in another checkout/);
    assert.deepEqual([back.exitCode, sandbox.read('network/main.tf')], [1, old['network/main.tf']]);
    assert.ok(hcp.workspaces.get('network').lock);

    hcp.workspaces.get('network').lock = undefined;
    assertMoved(await sandbox.json(move));
    assert.equal((await sandbox.cli(['rollback', '--yes'])).exitCode, 0);
    assert.ok(!hcp.workspaces.get('network').lock);
  });

  it('does not verify against a commit that names an earlier ordinary backend', async () => {
    const git = (...args) => sandbox.must('git', ['-c', 'user.name=test', '-c', 'user.email=test@localhost', ...args]);
    assertMoved(await sandbox.json(move));
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Start']]) await git(...args);
    assertMoved(await sandbox.json([...moveTo(sandbox, http.backend('second')), '--yes']));
    const { deployments } = await sandbox.json(['verify', '--base', 'HEAD']);
    assert.match(deployments[0].reason, /moved to another backend since HEAD/);
  });
});
