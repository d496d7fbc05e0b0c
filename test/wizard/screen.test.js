import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { stageOf } from '#src/app/wizard/overview.js';
import { renderSummary } from '#src/app/wizard/summary.js';
import { describePlan, planMigration, scanEstate } from '#src/app/migration.js';
import { batchEstate, commitAll, PINNED } from '../batch/estate.js';
import { open } from '../support/plan.js';
import { describeInFull, inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { WINDOWS } from '../support/windows.js';
import { Terminal } from '../support/terminal.js';

const TARGET = ['--target', '1.11.5'];
const COMPAT = [...TARGET, '--steps', 'compat'];
const REMOVED = 'removed {\n  from = terraform_data.old\n}\n';
const NOW = 'What now?';
const wave = (name, path) => `[[wave]]\nname = "${name}"\ninclude = ["${path}"]\n`;

/** The files that a run of these flags leaves, from the same start. */
async function filesAfter(sandbox, before, args) {
  const other = await Sandbox.create(before);
  other.registry.cliConfig = () => sandbox.registry.cliConfig();
  await other.cli(args);
  return other.files();
}

const sameCommand = (text) => /^ {2}tofu-migrate (.*--yes)$/m.exec(text)[1].split(' ');

describe("the wizard's summary", () => {
  it('gives every row a line on the smallest screen, however many causes there are', async () => {
    const blockers = [
      REMOVED,
      'resource "a_b" "c" {\n  provisioner "chef" {}\n}\n',
      'action "a_b" "c" {}\n',
      'terraform {\n  experiments = [x]\n}\n',
      'resource {\n',
    ];
    const sandbox = await Sandbox.create({
      ...Object.fromEntries(blockers.map((text, at) => [`b${at}/main.tf`, PINNED + text])),
      ...Object.fromEntries(blockers.map((_, at) => [`b${at}/terraform.tfstate`, ''])),
      [`${'日本語'.repeat(20)}${WINDOWS ? '' : '\u001b[2J'}/main.tf`]: PINNED,
      'later/main.tf': PINNED,
    });
    const opened = await open(sandbox, { steps: ['compat'], exclude: ['later'] });
    const result = describePlan('migrate', await planMigration(opened));
    const text = renderSummary(result, undefined, { color: false, width: 80 }, 14);
    assert.ok(text.split('\n').length <= 15, text);
    assert.match(text, /^Moves +1 workspace[^]*^Stays [^]*… and \d more causes[^]*later: not selected\nChanges/m);
    assert.match(text, /^One-way +Nothing.*\nProof +None/m);
    assert.ok(!text.includes('\u001b'));
    for (const line of text.split('\n')) assert.ok(line.replace(/[日本語]/g, 'xx').length <= 80, line);
  });

  it('proposes the first wave that can move, and none whose tables batch refuses', async () => {
    const config = wave('one', 'a') + wave('two', 'b');
    const sandbox = await Sandbox.create({
      'a/main.tf': PINNED + REMOVED,
      'b/main.tf': PINNED,
      'tofu-migrate.toml': config,
    });
    const nextWave = async () => stageOf(await scanEstate(await open(sandbox))).nextWave;
    assert.deepEqual(await nextWave(), { name: 'two', workspaces: ['b'] });
    const steps =
      '      - uses: hashicorp/setup-terraform@v3\n      - run: terraform -chdir=a apply\n      - run: terraform -chdir=b apply\n';
    sandbox.write({
      'a/main.tf': PINNED,
      '.github/workflows/a.yml': `on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n${steps}`,
    });
    assert.equal(await nextWave(), undefined);
  });
});

describe('the wizard, on a screen of 80 by 24', () => {
  let terminal;
  afterEach(() => terminal?.close());
  const start = async (test, sandbox, flags) => {
    terminal = await Terminal.start(test, sandbox, ['migrate', ...flags], 80, 24);
  };
  const write = async () => {
    await terminal.choose(NOW, 'Write');
    if (/Save these answers/.test(await terminal.waitFor(/Save these answers|^exit code/m)))
      await terminal.answer(/Save these answers/, 'Enter');
    return terminal.finish();
  };
  /** Gives what the pager shows first, and closes it. */
  const paged = async () => {
    await terminal.waitFor(/q to go back/);
    const screen = await terminal.screen();
    await terminal.answer(/q to go back/, 'q');
    return screen;
  };

  for (const [size, test] of [
    [3, it],
    [500, inFull],
  ]) {
    test(`shows ${size} workspaces at once, pages their diffs, and writes a changed answer`, async function () {
      const sandbox = await batchEstate(size, { 'envs/app001/gone.tf': REMOVED });
      sandbox.install(this, 'less');
      const before = sandbox.files();
      await start(this, sandbox, [...TARGET, '--platform', 'linux_amd64', '--atlantis-version', '0.35']);
      await terminal.choose('Which workspaces?', 'All');
      await terminal.answer(/to tofu\? \(Y/, 'Enter');
      await terminal.answer(/state encryption\?/, 'Enter');
      await terminal.choose('What about removed-default?', 'Leave 1 workspace');
      await terminal.waitFor(/❯ Prove it first/);
      const screen = await terminal.screen();
      assert.match(screen, new RegExp(`^Partly\\.[^]*^Moves +${size - 1} workspaces`, 'm'));
      assert.match(screen, /^Stays +envs\/app001: A removed block[^]*^One-way +Nothing[^]*Quit without/m);
      assert.ok((await terminal.text()).split('\n').length < 80);

      await terminal.choose(NOW, 'Read the diffs');
      await terminal.pick('Read what?', 'Diffs of pipelines');
      assert.deepEqual((await paged()).match(/^── \S+/gm), ['── atlantis.yaml']);
      await terminal.choose('Read what?', 'Diffs of one workspace');
      await terminal.answer(/\? Which workspace\?/, 'base');
      await terminal.answer(/❯ envs\/base/, 'Enter');
      await terminal.answer(/q to go back/, '/── envs', 'Enter');
      assert.match(await terminal.waitFor(/── envs\//), /^── envs\/base\/.terraform.lock.hcl/m);
      await paged();
      await terminal.choose('Read what?', 'The diff of one file');
      await terminal.answer(/\? Which file\?/, 'app002/main');
      await terminal.answer(/❯ envs\/app002\/main.tf/, 'Enter');
      assert.match(await paged(), /^── envs\/app002\/main.tf[^]*\+ {2}required_version/);
      await terminal.choose('Read what?', 'Back');
      assert.deepEqual(sandbox.files(), before);

      await terminal.choose(NOW, 'Change an answer');
      await terminal.choose('Which answer?', 'removed-default');
      await terminal.choose('What about removed-default?', 'Apply this fix');
      await terminal.waitFor(new RegExp(`^Moves +${size} workspaces.*\\n(.*\\n)?Stays +Nothing`, 'm'));
      const { text, exitCode } = await write();
      assert.equal(exitCode, 0, text);
      assert.match(sandbox.read('envs/app001/gone.tf'), /destroy = true/);
      assert.deepEqual(sandbox.files(), await filesAfter(sandbox, before, sameCommand(text)));
    });
  }

  it('goes on half-way with the next wave, and writes what batch writes', async function () {
    const config = `target = "1.11.5"\nsteps = ["compat"]\n${wave('dev', 'a')}${wave('stage', 'b')}${wave('prod', 'c')}`;
    const sandbox = await Sandbox.create({
      ...Object.fromEntries(['a', 'b', 'c'].map((name) => [`${name}/main.tf`, PINNED])),
      'a/.opentofu-version': '1.11.5\n',
      'a/main.tf': PINNED.replace('1.5.0', '1.11.5'),
      'tofu-migrate.toml': config,
    });
    const before = sandbox.files();
    await start(this, sandbox, []);
    await terminal.waitFor(/^Status +1 of 3 workspaces.*\nWaves done +dev\nWaves to go +stage \(0 of 1\) and prod/m);
    await terminal.choose('Which workspaces?', 'The next wave: stage');
    await terminal.waitFor(/^Moves +1 workspace of wave stage.*: b\nStays +c: not in wave stage/m);
    const { text } = await write();
    assert.match(text, /Cutover/);
    assert.deepEqual(sameCommand(text), ['batch', '--wave', 'stage', '--yes']);
    assert.notEqual(sandbox.read('b/main.tf'), PINNED);
    assert.deepEqual(sandbox.files(), await filesAfter(sandbox, before, sameCommand(text)));
  });

  describeInFull('does what each answer says:', () => {
    const MODULE = 'module "a" {\n  source  = "registry.terraform.io/acme/net/aws"\n  version = "1.2.0"\n}\n';
    for (const [modules, answer, source] of [
      ['Those that name', 'Keep the fix of module-source', /"git::https:/],
      ['Those that name', 'Apply this fix', /"acme\/net\/aws"/],
      ['None', 'Leave it as it is', /"registry.terraform.io\/acme\/net\/aws"/],
      ['All', undefined, /"git::https:/],
    ]) {
      it(`modules "${modules}", then "${answer ?? 'nothing'}"`, async function () {
        const sandbox = await Sandbox.create({ 'main.tf': PINNED + MODULE });
        sandbox.registry.addModule('acme/net/aws', '1.2.0', 'git::https://git.invalid/acme/net?ref=v1.2.0');
        await start(this, sandbox, [...TARGET, '--steps', 'compat,sources', '--no-guard']);
        await terminal.choose('Which registry modules', modules);
        if (answer) await terminal.choose('What about module-host?', answer);
        await write();
        assert.match(sandbox.read('main.tf'), source);
      });
    }

    for (const [answer, pin, hasFix] of [
      ['Leave 1 workspace', /1\.5\.0/, false],
      ['Apply this fix', /1\.11\.5/, true],
      ['Waive it and move anyway', /1\.11\.5/, false],
    ]) {
      it(`a blocker, "${answer}"`, async function () {
        const sandbox = await Sandbox.create({ 'a/main.tf': PINNED + REMOVED, 'b/main.tf': PINNED });
        await start(this, sandbox, COMPAT);
        await terminal.choose('Which workspaces?', 'All');
        await terminal.choose('What about removed-default?', answer);
        await write();
        assert.match(sandbox.read('a/main.tf'), pin);
        assert.equal(sandbox.read('a/main.tf').includes('destroy = true'), hasFix);
      });
    }

    for (const isWhole of [true, false]) {
      it(`the fix of the Atlantis server is ${isWhole ? 'written' : 'not offered in a partial move'}`, async function () {
        const sandbox = await batchEstate(2, { 'values.yaml': 'orgAllowlist: github.com/example/*\n' });
        const flags = ['--steps', 'compat,pipelines', '--atlantis-version', '0.35', '--no-guard'];
        await start(this, sandbox, [...TARGET, ...flags, '--include', isWhole ? 'envs' : 'envs/app001']);
        if (isWhole) await terminal.choose('What about atlantis-server?', 'Apply this fix');
        const { text } = await write();
        assert.equal(text.includes('What about atlantis-server'), isWhole);
        assert.equal(sandbox.read('values.yaml').includes('opentofu'), isWhole);
      });
    }

    for (const [answer, moves] of [
      ['OpenTofu', true],
      ['Terraform', false],
      ['Neither', true],
      ['I do not know', true],
    ]) {
      it(`a runner that cannot be read, "${answer}"`, async function () {
        const job =
          'on: push\njobs:\n  a:\n    uses: acme/ci/.github/workflows/terraform.yml@v1\n    with:\n      dir: a\n';
        const sandbox = await batchEstate(1, { '.github/workflows/a.yml': job.replace('dir: a', 'dir: envs/base') });
        const flags = ['--steps', 'compat,locks,pipelines', '--platform', 'linux_amd64', '--atlantis-version', '0.35'];
        await start(this, sandbox, [...TARGET, ...flags, '--no-guard']);
        await terminal.choose('Which engine does', answer);
        if (answer !== 'I do not know') await terminal.answer(/How do you know/, 'Enter');
        if (moves) await write();
        else {
          await terminal.choose('What about', 'Leave 1 workspace');
          assert.match(await terminal.waitFor(/Quit without/), /^Moves +No workspace/m);
        }
        assert.equal(sandbox.read('envs/base/.terraform.lock.hcl').includes('opentofu'), moves);
      });
    }

    it('lock files, platforms, and pipelines taken back after encryption was chosen', async function () {
      const sandbox = await batchEstate(2);
      rmSync(sandbox.path('envs/base/.terraform.lock.hcl'));
      const before = sandbox.files();
      await start(this, sandbox, [...TARGET, '--include', 'envs', '--atlantis-version', '0.35', '--no-guard']);
      await terminal.answer(/Create lock files/, 'y', 'Enter');
      await terminal.answer(/Where does tofu run/, 'Down', 'Space', 'Enter');
      await terminal.answer(/to tofu\? \(Y/, 'Enter');
      await terminal.answer(/state encryption\?/, 'y', 'Enter');
      await terminal.answer(/Type "encrypt"/, 'encrypt', 'Enter');
      await terminal.answer(/Key source/, 'Enter');
      await terminal.choose(NOW, 'Change an answer');
      await terminal.choose('Which answer?', 'Switch pipelines: yes');
      await terminal.answer(/to tofu\? \(Y/, 'n', 'Enter');
      await terminal.waitFor(/\? What (now|about)/);
      if (/\? What about/.test(await terminal.screen())) await terminal.choose('What about', 'Leave');
      await terminal.choose(NOW, 'Write');
      await terminal.answer(/all the same\?/, 'y', 'Enter');
      await terminal.answer(/Save these answers/, 'Enter');
      const { text } = await terminal.finish();
      assert.equal(sandbox.read('atlantis.yaml'), before['atlantis.yaml']);
      assert.equal(sandbox.read('envs/base/.terraform.lock.hcl').match(/"h1:/g).length, 1);
      assert.ok(Object.values(sandbox.files()).some((content) => content.includes('method.unencrypted')));
      assert.deepEqual(sandbox.files(), await filesAfter(sandbox, before, sameCommand(text)));
    });

    it('plans again when a blocker is mended meanwhile, and prints diffs where there is no pager', async function () {
      const sandbox = await Sandbox.create({ 'a/main.tf': PINNED + REMOVED, 'b/main.tf': PINNED });
      sandbox.env.PAGER = 'absent-pager';
      await start(this, sandbox, COMPAT);
      await terminal.choose('Which workspaces?', 'All');
      await terminal.choose('What about removed-default?', 'Leave');
      await terminal.choose(NOW, 'Read the diffs');
      await terminal.choose('Read what?', 'All diffs');
      await terminal.waitFor(/── b\/main.tf/);
      await terminal.choose('Read what?', 'Back');
      await terminal.waitFor(/\? What now/);
      sandbox.write({ 'a/main.tf': PINNED });
      await terminal.choose(NOW, 'Write 1 file');
      await terminal.waitFor(/Files have changed[^]*Write 2 files/);
      assert.equal(sandbox.read('b/main.tf'), PINNED);
      assert.equal((await write()).exitCode, 0);
      assert.match(sandbox.read('a/main.tf'), /1\.11\.5/);
    });

    it('finishes the workspaces that are on both engines, and does not save that choice', async function () {
      const sandbox = await batchEstate(2);
      const before = sandbox.files();
      const flags = [...TARGET, '--platform', 'linux_amd64', '--atlantis-version', '0.35'];
      await sandbox.cli(['migrate', '--yes', '--include', 'envs/app001', ...flags]);
      const moved = sandbox.files();
      sandbox.write({ 'atlantis.yaml': before['atlantis.yaml'] });
      await start(this, sandbox, flags);
      await terminal.choose('Which workspaces?', 'Those that are on both engines');
      await terminal.answer(/to tofu\? \(Y/, 'Enter');
      assert.doesNotMatch((await write()).text, /Save these answers/);
      assert.deepEqual(sandbox.files(), moved);

      await start(this, sandbox, [...flags, '--include', 'envs/app001']);
      await terminal.waitFor(/^Left out +1 more has not moved[^]*❯ Nothing for now/m);
    });

    it('asks about a runner that is unconfirmed before it proposes encryption', async function () {
      const job =
        'on: push\njobs:\n  a:\n    uses: acme/ci/.github/workflows/terraform.yml@v1\n    with:\n      dir: a\n';
      const files = { 'a/main.tf': 'terraform {\n  backend "local" {}\n}\n', 'a/.opentofu-version': '1.11.5\n' };
      await start(this, await Sandbox.create({ ...files, '.github/workflows/a.yml': job }), TARGET);
      assert.match(
        await terminal.waitFor(/Encrypt the states/),
        /^Confirm +\.github\/workflows\/a\.yml might still run Terraform$[^]*^❯ Go through the questions/m,
      );
      await terminal.answer(/What comes next/, 'Enter');
      await terminal.answer(/Create lock files/, 'Enter');
      await terminal.waitFor(/Which engine does/);
    });

    it('says why there is no proof without the engines, and goes on', async function () {
      const sandbox = await Sandbox.create({ 'main.tf': PINNED });
      await start(this, sandbox, [...COMPAT, '--tofu', 'absent-tofu']);
      await terminal.choose(NOW, 'Prove it first');
      await terminal.waitFor(/Not verified\.[^]*absent-tofu[^]*Proof +None/);
      assert.doesNotMatch(sameCommand((await write()).text).join(' '), /--verify/);
    });
  });

  describeInFull('with the real engines', () => {
    async function applied(test, files) {
      const sandbox = await Sandbox.create(files);
      for (const engine of ['terraform', 'tofu']) sandbox.install(test, engine);
      for (const cwd of Object.keys(files).map((file) => file.split('/')[0])) {
        await sandbox.must('terraform', ['init'], { cwd });
        await sandbox.must('terraform', ['apply', '-auto-approve'], { cwd });
      }
      return sandbox;
    }
    const DATA = `${PINNED}resource "terraform_data" "a" {\n  input = 1\n}\n`;

    for (const [answer, moves] of [
      ['Leave it out', false],
      ['Move it anyway', true],
    ]) {
      it(`shows each result before the write, and follows "${answer}"`, async function () {
        const sandbox = await applied(this, { 'a/main.tf': DATA, 'b/main.tf': DATA });
        // Only OpenTofu reads this file.
        sandbox.write({ 'b/more.tofu': 'resource "terraform_data" "more" {}\n' });
        const before = sandbox.files();
        await start(this, sandbox, [...COMPAT, '--include', '*']);
        await terminal.choose(NOW, 'Prove it first');
        const asked = await terminal.waitFor(/\? What about b\?/);
        assert.match(asked, /^identical +a\s*$/m);
        assert.match(asked, /^different +b\s+terraform_data.more/m);
        assert.deepEqual(sandbox.files(), before);
        await terminal.choose('What about b?', answer);
        await terminal.waitFor(/^Proof +1 identical, 1 different/m);
        const { text, exitCode } = await write();
        assert.deepEqual([exitCode, text.includes('--verify')], [1, !moves]);
        assert.deepEqual([sandbox.read('a/main.tf') !== DATA, sandbox.read('b/main.tf') !== DATA], [true, moves]);
      });
    }

    it('proves one wave, and no workspace of the next', async function () {
      const sandbox = await applied(this, { 'a/main.tf': DATA, 'b/main.tf': DATA });
      sandbox.write({ 'tofu-migrate.toml': wave('dev', 'a') + wave('prod', 'b') });
      await start(this, sandbox, [...COMPAT, '--verify']);
      await terminal.choose('Which workspaces?', 'The next wave: dev');
      await terminal.waitFor(/^Proof +1 identical$/m);
      const { text, exitCode } = await write();
      assert.deepEqual([exitCode, text.match(/^identical +\S+/gm)], [0, ['identical   a']]);
      assert.match(sameCommand(text).join(' '), /^batch --wave dev .*--verify/);
      assert.deepEqual([sandbox.read('a/main.tf') === DATA, sandbox.read('b/main.tf')], [false, DATA]);
    });

    it('proposes the clean-up after the last move, then encryption, and then its end', async function () {
      const sandbox = await applied(this, { 'a/main.tf': DATA });
      sandbox.write({ '.terraform-version': '1.5.7\n', 'tofu-migrate.toml': 'target = "1.11.5"\n' });
      await commitAll(sandbox);
      await sandbox.cli(['migrate', '--yes']);
      sandbox.write({ '.terraform-version': '1.5.7\n', 'a/.opentofu-version': '1.11.5\n' });
      await start(this, sandbox, []);
      await terminal.choose('What comes next?', 'Clean up');
      await write();
      assert.equal(sandbox.files()['.terraform-version'], undefined);

      sandbox.env.TOFU_STATE_PASSPHRASE = 'a passphrase of the tests alone';
      await start(this, sandbox, []);
      await terminal.choose('What comes next?', 'Encrypt the states');
      await terminal.answer(/Key source/, 'Enter');
      await terminal.answer(/paste the passphrase/, sandbox.env.TOFU_STATE_PASSPHRASE, 'Enter');
      await terminal.answer(/Type "encrypt"/, 'encrypt', 'Enter');
      const { text, exitCode } = await terminal.finish();
      assert.equal(exitCode, 0, text);
      assert.match(sandbox.read('a/terraform.tfstate'), /encrypted_data/);

      await start(this, sandbox, []);
      await terminal.choose('What comes next?', 'Stop accepting plaintext');
      await terminal.answer(/\(y\/N\)/, 'y', 'Enter');
      assert.equal((await terminal.finish()).exitCode, 0);
      assert.ok(Object.values(sandbox.files()).some((content) => /enforced += true/.test(content)));
    });
  });
});
