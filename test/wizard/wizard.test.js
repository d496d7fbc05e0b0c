import assert from 'node:assert/strict';
import fc from 'fast-check';
import { selectionOf } from '#src/app/open-estate.js';
import { globsChoosing } from '#src/app/wizard/questions.js';
import { saveChoices, withTopLevelKeys } from '#src/app/wizard/save-choices.js';
import { batchEstate, faulty, PINNED as ROOT_MODULE } from '../batch/estate.js';
import { open } from '../support/plan.js';
import { inFull } from '../support/programs.js';
import { seeded } from '../support/property.js';
import { Sandbox } from '../support/sandbox.js';
import { Terminal } from '../support/terminal.js';
import { ownSignal } from '../support/windows.js';

const PINNED = 'terraform {\n  required_version = "~> 1.5.0"\n}\nresource "terraform_data" "a" {}\n';

describe('the wizard, in a pseudo-terminal', () => {
  let terminal;
  afterEach(() => terminal?.close());

  async function takeDefaults() {
    for (const question of [
      /Which OpenTofu/,
      /Which workspaces/,
      /Where does tofu run/,
      /to tofu\? \(Y/,
      /Atlantis server's version, or/,
      /state encryption\?/,
    ]) {
      await terminal.answer(question, 'Enter');
    }
  }

  it('proposes waves, saves them with the answers, and migrates nothing', async function () {
    const sandbox = await Sandbox.create({ 'prod/main.tf': ROOT_MODULE, 'dev/main.tf': ROOT_MODULE });
    const before = sandbox.files();
    terminal = await Terminal.start(this, sandbox, ['migrate', '--target', '1.11.5', '--steps', 'compat']);
    await terminal.answer(/Which workspaces/, 'Down', 'Down', 'Enter');
    await terminal.answer(/most workspaces in one wave/, '5', 'Enter');
    await terminal.answer(/1 +dev +1 +dev\n +2 +production[^]*Save this/, 'y', 'Enter');
    const { text, exitCode } = await terminal.finish();
    assert.equal(exitCode, 0, text);
    assert.match(text, /tofu-migrate batch --wave dev --dry-run[^]*tofu-migrate batch --save-waves .*--wave-size 5/);
    const { 'tofu-migrate.toml': saved, ...others } = sandbox.files();
    assert.deepEqual(others, before);
    assert.match(saved, /^version = 1\nwave_size = 5\n\n\[\[wave\]\]\nname = "dev"\n[^]*name = "production"/);
  });

  inFull(
    'migrates the workspaces searched for among 500, saves the answers, and prints a command that does the same',
    async function () {
      const sandbox = await batchEstate(500);
      await sandbox.must('git', ['init', '-q']);
      const before = sandbox.files();
      terminal = await Terminal.start(this, sandbox, ['migrate', '--tofu', 'absent-tofu', '--concurrency', '3']);
      await terminal.answer(
        /^Workspaces +500.*\nLock files +500\nModules.*\nPipelines +1 file.*\nBlockers +none[^]*Uncommitted changes[^]*Which OpenTofu/m,
        'Enter',
      );
      await terminal.answer(/Which workspaces/, 'Down', 'Enter');
      await terminal.answer(/0 of 500 chosen/, 'app42');
      await terminal.answer(/All matches \(10\)/, 'Down', 'Down', 'Space', 'Down', 'Space');
      await terminal.answer(/2 of 500 chosen/, 'Enter');
      for (const question of [/Where does tofu run/, /to tofu\? \(Y/]) await terminal.answer(question, 'Enter');
      await terminal.answer(/Atlantis server's version, or/, '0.35', 'Enter');
      await terminal.answer(/state encryption\?/, 'Enter');
      await terminal.choose('What now?', 'Write');
      await terminal.answer(/"include" limits every later command[^]*Save these answers/, 'y', 'Enter');
      const { text, exitCode } = await terminal.finish();
      assert.equal(exitCode, 0, text);
      assert.match(text, /What changed\?[^]*tofu-migrate rollback/);

      const { 'tofu-migrate.toml': saved, ...migrated } = sandbox.files();
      assert.equal(
        saved,
        'version = 1\ntarget = "1.11.5"\ninclude = ["envs/app420", "envs/app421"]\natlantis_version = "0.35.0"\n',
      );
      assert.match(text, /^ {2}tofu-migrate migrate --tofu absent-tofu --concurrency 3 .*--yes/m);
      assert.match(migrated['envs/app421/.terraform.lock.hcl'], /registry.opentofu.org/);
      await sandbox.cli(['rollback', '--yes']);
      sandbox.write({ 'tofu-migrate.toml': '' });
      assert.deepEqual(sandbox.files(), { ...before, 'tofu-migrate.toml': '' });
      await sandbox.cli(/^ {2}tofu-migrate (migrate .*--yes)/m.exec(text)[1].split(' '));
      assert.deepEqual(sandbox.files(), { ...migrated, 'tofu-migrate.toml': '' });
    },
  );

  it('writes nothing when it is declined', async function () {
    const sandbox = await batchEstate(2);
    const before = sandbox.files();
    terminal = await Terminal.start(this, sandbox, ['migrate'], 120);
    await takeDefaults();
    await terminal.choose('What now?', 'Quit');
    await terminal.answer(/Save these answers/, 'Enter');
    const { text, exitCode } = await terminal.finish();
    assert.deepEqual([exitCode, sandbox.files()], [0, before]);
    assert.match(text, /Nothing was written\.\s+The same without questions/);
  });

  it('still tells how to undo the run when the answers cannot be saved', async function () {
    const sandbox = await Sandbox.create({ 'main.tf': PINNED, 'terraform.tfstate': '', 'tofu-migrate.toml': '' });
    terminal = await Terminal.start(this, sandbox, ['migrate', '--steps', 'compat']);
    await terminal.answer(/Which OpenTofu/, 'Enter');
    await terminal.choose('What now?', 'Write');
    await terminal.waitFor(/Save these answers/);
    sandbox.write({ 'tofu-migrate.toml': '# mine\n' });
    await terminal.answer(/Save these answers/, 'y', 'Enter');
    assert.match((await terminal.finish()).text, /not saved[^]*How to undo it/);
    assert.equal(sandbox.read('tofu-migrate.toml'), '# mine\n');
  });

  const interruptions = {
    'the first question': () => terminal.answer(/Which OpenTofu/, 'C-c'),
    'the workspace list': async () => {
      await terminal.answer(/Which OpenTofu/, 'Enter');
      await terminal.answer(/Which workspaces/, 'Down', 'Enter');
      await terminal.answer(/0 of 2 chosen/, 'C-c');
    },
    'a download': async (sandbox) => {
      sandbox.registry.interceptors.push(() => true);
      await takeDefaults();
      await terminal.answer(/Planning/, 'C-c');
    },
    'the confirmation': async () => {
      await takeDefaults();
      await terminal.answer(/What now\?/, 'C-c');
    },
  };
  for (const [moment, interrupt] of Object.entries(interruptions)) {
    it(`leaves the estate whole on Ctrl-C at ${moment}`, async function () {
      const sandbox = await batchEstate(2);
      const before = sandbox.files();
      terminal = await Terminal.start(this, sandbox, ['migrate']);
      await interrupt(sandbox);
      await terminal.waitFor(/exit code/);
      assert.equal((await terminal.tmux('display', '-p', '#{cursor_flag}')).stdout, '1');
      const { text, exitCode } = await terminal.finish();
      assert.notEqual(exitCode, 0);
      assert.doesNotMatch(text, /^\s+at |fault in tofu-migrate/m);
      assert.deepEqual(sandbox.files(), before);
    });
  }

  it('finishes the write on Ctrl-C, asks nothing more, and tells what it wrote', async function () {
    const sandbox = await Sandbox.create({ 'main.tf': PINNED, 'terraform.tfstate': '' });
    Object.assign(sandbox.env, faulty('interrupt:5'));
    terminal = await Terminal.start(this, sandbox, ['migrate', '--steps', 'compat']);
    await terminal.answer(/Which OpenTofu/, 'Enter');
    await terminal.choose('What now?', 'Write');
    const { text, exitCode } = await terminal.finish();
    assert.match(text, /The workspace is migrated[^]*How to undo it/);
    assert.equal(exitCode, 130);
    assert.doesNotMatch(sandbox.read('main.tf'), /"~> 1\.5\.0"/);
  });

  it('saves a rule that was accepted in an answer, beside those of the file and not those of flags', async function () {
    const sandbox = await Sandbox.create({
      'main.tf': 'removed {\n  from = terraform_data.old\n}\n',
      'tofu-migrate.toml': 'accept = ["file-held"]\n',
    });
    const flags = ['--steps', 'compat', '--target', '1.11.5', '--accept', 'required-version'];
    terminal = await Terminal.start(this, sandbox, ['migrate', ...flags]);
    await terminal.answer(/Apply this fix/, 'Down', 'Enter');
    await terminal.choose('What now?', 'Quit');
    await terminal.answer(/Save these answers/, 'y', 'Enter');
    assert.match((await terminal.finish()).text, /--accept required-version --accept removed/);
    assert.match(sandbox.read('tofu-migrate.toml'), /^accept = \["file-held", "removed[\w-]+"\]$/m);
  });

  inFull('walks through a blocker, shows its review fix, and verifies with the real engines', async function () {
    const sandbox = await Sandbox.create({ 'main.tf': PINNED });
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    await sandbox.must('terraform', ['apply', '-auto-approve']);
    sandbox.write({ 'gone/main.tf': 'removed {\n  from = terraform_data.old\n}\n' });
    terminal = await Terminal.start(this, sandbox, ['migrate', '--target', '1.11.5', '--no-create-locks']);
    await terminal.answer(/state encryption\?/, 'Enter');
    await terminal.answer(/\+ +destroy = true[^]*Apply this fix/, 'Down', 'Enter');
    await terminal.choose('What now?', 'Prove it first');
    await terminal.choose('What now?', 'Write 2 files');
    await terminal.answer(/Save these answers/, 'C-c');
    const { text, exitCode } = await terminal.finish();
    assert.equal(exitCode, 0, text);
    assert.match(text, /identical[^]*--accept removed[\w-]+/);
    assert.match(sandbox.read('gone/main.tf'), /destroy = true/);
  });

  it('sets up encryption only after the word is typed', async function () {
    for (const [typed, written] of [
      ['yes', false],
      ['encrypt', true],
    ]) {
      const sandbox = await Sandbox.create({ 'main.tf': PINNED, 'terraform.tfstate': '' });
      terminal = await Terminal.start(this, sandbox, ['migrate', '--target', '1.11.5', '--no-create-locks']);
      await terminal.answer(/state encryption\?/, 'y', 'Enter');
      await terminal.answer(/one-way[^]*Type "encrypt"/, typed, 'Enter');
      if (written) await terminal.answer(/Key source/, 'Enter');
      await terminal.choose('What now?', 'Write');
      if (written) {
        await terminal.answer(/all the same\?/, 'y', 'Enter');
        await terminal.answer(/Save these answers/, 'C-c');
      }
      const { text } = await terminal.finish();
      assert.match(text, /How to undo it/);
      assert.equal(/^One-way: [^]*all the same[^]*secrets\.TF_ENCRYPTION/m.test(text), written);
      assert.equal(
        Object.values(sandbox.files()).some((content) => content.includes('method.unencrypted')),
        written,
      );
    }
  });
});

describe('migrate --yes', () => {
  it('finishes the write on Ctrl-C, reports it, and then ends by the signal', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': PINNED, 'terraform.tfstate': '' });
    const { stdout, signal } = await sandbox.cli(['migrate', '--yes'], { env: faulty('interrupt:5') });
    assert.match(stdout, /The workspace is migrated[^]*How to undo it/);
    assert.equal(signal, ownSignal('SIGINT'));
  });
});

describe("the wizard's answers", () => {
  it('name a whole directory where they can', () => {
    const all = ['.', 'a/1', 'a/2', 'b', 'b/inner', 'c/1', 'c/2'];
    assert.deepEqual(globsChoosing(['.', 'a/1', 'a/2', 'b', 'c/2'], all), {
      include: ['.', 'a', 'b', 'c/2'],
      exclude: ['b/inner'],
    });
  });

  it('choose just what was ticked, however workspaces nest and whatever their names', () => {
    assert.deepEqual(globsChoosing(['b', 'b/x/y'], ['a', 'b', 'b/x', 'b/x/y']), {
      include: ['b', 'b/x/y'],
      exclude: ['b/x/.'],
    });
    const name = fc.constantFrom('a', 'b', '[ab]', '*', '!a', '(a)', '{a,b}');
    const path = fc.array(name, { maxLength: 3 }).map((names) => names.join('/') || '.');
    const ticks = fc.uniqueArray(fc.tuple(path, fc.boolean()), { selector: ([each]) => each, minLength: 1 });
    const property = fc.property(ticks, (given) => {
      const all = given.map(([each]) => each);
      const chosen = all.filter((_, at) => at === 0 || given[at][1]);
      assert.deepEqual(all.filter(selectionOf(globsChoosing(chosen, all))), chosen);
    });
    fc.assert(property, seeded(1000));
  });

  it('are refused, with the next step, by a file that only a lenient parser reads', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': PINNED,
      'tofu-migrate.toml': '# ours\rversion = 1\roffline = true\r',
    });
    const { snapshot } = await open(sandbox);
    await assert.rejects(saveChoices(snapshot, { target: '1.9.1' }), { exitCode: 1, message: /Add them by hand/ });
  });

  it('are saved around what the file already says', () => {
    const file = '# ours\r\ntarget = "1.9" # pinned\r\n\r\n[[waive]]\r\nrule = "a"\r\n';
    assert.equal(
      withTopLevelKeys(file, { target: '1.11.5', steps: ['locks'] }),
      '# ours\r\ntarget = "1.11.5" # pinned\r\nsteps = ["locks"]\r\n\r\n[[waive]]\r\nrule = "a"\r\n',
    );
  });
});
