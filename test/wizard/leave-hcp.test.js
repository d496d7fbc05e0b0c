import assert from 'node:assert/strict';
import { assertPlansEmpty, holding, PASSPHRASE, root, sandboxWithEngines, stateHolding } from '../move-state/estate.js';
import { writeFiles } from '../support/files.js';
import { Hcp } from '../support/hcp.js';
import { HttpBackend } from '../support/http-backend.js';
import { describeInFull } from '../support/programs.js';
import { Terminal } from '../support/terminal.js';

const LEAVE = '2 workspaces use HCP Terraform. Leave it?';
const READ = 'data.terraform_remote_state.network.outputs.id';

describeInFull('the wizard, with states in HCP', () => {
  let sandbox, hcp, http, terminal;
  beforeEach(async function () {
    sandbox = await sandboxWithEngines(this);
    [hcp, http] = [await Hcp.start(this, sandbox), await HttpBackend.start()];
    Object.assign(sandbox.env, hcp.env, http.env);
    for (const name of ['network', 'app']) hcp.addWorkspace(name, { state: await stateHolding(sandbox, 'vpc-1') });
    sandbox.write({
      'network/main.tf': root(hcp.cloud({ name: 'network' })) + holding('"vpc-1"'),
      'app/main.tf': root(hcp.cloud({ name: 'app' })) + hcp.reader('network', '"network"') + holding(READ),
      'plain/main.tf': root(http.backend('plain')) + holding('"other"'),
    });
    writeFiles(sandbox.root, { 'backend.hcl': http.backend('{workspace}') });
  });
  afterEach(() => Promise.all([terminal?.close(), hcp?.close(), http?.close()]));

  const start = (test) => Terminal.start(test, sandbox, ['migrate', '--target', '1.11.5']);
  const locked = () => [...hcp.workspaces.values()].filter(({ lock }) => lock).map(({ name }) => name);

  it('moves those states and no other, after a wrong file name, and prints the command', async function () {
    const plain = sandbox.read('plain/main.tf');
    terminal = await start(this);
    await terminal.choose(LEAVE, 'Yes');
    await terminal.choose('Which workspaces?', 'All 2');
    await terminal.answer(/The file:/, 'x', 'Enter');
    await terminal.answer(/x cannot be read: it does not exist/, 'BSpace', '../backend.hcl', 'Enter');
    await terminal.answer(/Atlantis projects/, 'y', 'Enter');
    await terminal.answer(/never holds plaintext/, 'Enter');
    await terminal.waitFor(/Lock 2 states/);
    assert.deepEqual(hcp.writes(), []);
    await terminal.answer(/Lock 2 states/, 'y', 'Enter');
    const { text, exitCode } = await terminal.finish();
    assert.equal(exitCode, 0, text);
    assert.match(
      text,
      /tofu-migrate move-state --to \.\.\/backend\.hcl --target 1\.11\.5 --include app --include network --accept move-atlantis --yes/,
    );
    assert.match(sandbox.read('atlantis.yaml'), /dir: app\n/);
    assert.deepEqual(locked(), ['network', 'app']);
    assert.equal(sandbox.read('plain/main.tf'), plain);
    await assertPlansEmpty(sandbox, 'tofu', 'app');
  });

  it('moves one wave, encrypted', async function () {
    sandbox.env.TOFU_STATE_PASSPHRASE = PASSPHRASE;
    terminal = await start(this);
    await terminal.choose(LEAVE, 'Yes');
    await terminal.choose('Which workspaces?', 'The next wave');
    await terminal.answer(/The file:/, '../backend.hcl', 'Enter');
    await terminal.answer(/Atlantis projects/, 'Enter');
    await terminal.answer(/never holds plaintext/, 'y', 'Enter');
    await terminal.answer(/Type "encrypt"/, 'encrypt', 'Enter');
    await terminal.answer(/Key source/, 'Enter');
    await terminal.answer(/paste the passphrase/, PASSPHRASE, 'Enter');
    await terminal.answer(/Lock 1 state/, 'y', 'Enter');
    const { text, exitCode } = await terminal.finish();
    assert.equal(exitCode, 0, text);
    assert.deepEqual(locked(), ['app']);
    assert.match(http.get('app'), /encrypted_data/);
  });

  it('proves a migration when the states stay, and still does not call it ready', async function () {
    sandbox.write({ 'app/.terraform-version': '1.5.7\n' });
    terminal = await start(this);
    await terminal.choose(LEAVE, 'Not now');
    await terminal.choose('Which workspaces?', 'All 3');
    await terminal.answer(/Create lock files/, 'Enter');
    await terminal.answer(/Switch it to tofu/, 'Enter');
    await terminal.answer(/state encryption/, 'Enter');
    await terminal.answer(/own runs would[^]*Add a guard/, 'n', 'Enter');
    await terminal.choose('What now?', 'Prove it first');
    await terminal.choose('What about plain?', 'Leave it out');
    await terminal.choose('What now?', 'Write');
    const { text } = await terminal.finish();
    assert.doesNotMatch(text, /Which engine does/);
    assert.match(text, /identical +app[^]*will go on using Terraform[^]*tofu-migrate move-state/);
    assert.deepEqual(hcp.writes(), []);
  });
});
