import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { renderStatusHtml } from '#src/report/html/status-page.js';
import { renderStatus, renderStatusMarkdown } from '#src/report/status.js';
import { Browser } from '../report/browser.js';
import { PROJECT_ROOT } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { skipOnWindows } from '../support/windows.js';
import { commit, encrypting, on, statusOf, waves } from './estate.js';

const STYLE = { color: false, width: 100 };
const onTerraformInAtlantis = (...paths) => ({
  'atlantis.yaml': `version: 3\nprojects:\n${paths.map((path) => `  - dir: ${path}\n    terraform_distribution: terraform\n`).join('')}`,
});
const HALF_WAY = {
  ...on('tofu', 'dev/a', 'dev/b', 'dev/c', 'prod/mixed'),
  ...on('terraform', 'prod/a', 'prod/broken', 'stray'),
  ...encrypting('dev/a', { fallback: false }),
  ...encrypting('dev/b', { fallback: true }),
  ...onTerraformInAtlantis('prod/mixed'),
  ...waves({ dev: ['dev'], 'the rest': ['prod'] }),
  'prod/broken/bad.tf': 'resource {',
  '.github/CODEOWNERS': '/dev/ @org/dev\n/prod/ @org/dev @org/sre\n',
};

const counts = (groups) => groups.map(({ name, opentofu, workspaces }) => `${name} ${opentofu}/${workspaces}`);

describe('status', () => {
  it('says to run migrate when only the clean-up is left, and no longer once it has run', async () => {
    const widened = 'required_version = ">= 1.5.0, < 1.12.0" /* tofu-migrate: widened from "~> 1.5.0" */';
    const sandbox = await Sandbox.create({
      'a/main.tf': `terraform {\n  ${widened}\n  backend "local" {}\n}\n`,
      'a/.opentofu-version': '1.11.5\n',
    });
    const advice = /^ +tofu-migrate migrate .* cleans up what only a half-moved estate needed$/m;
    const before = renderStatus(await statusOf(sandbox), { ...STYLE, width: 300 });
    assert.match(before, /Only the clean-up is left: run "migrate" to clean up\./);
    assert.match(before, advice);
    const { findings } = await sandbox.json(['migrate', '--yes', '--target', '1.11.5']);
    assert.deepEqual(
      findings.flatMap(({ outcome, cleanUp }) => (outcome === 'fixed' ? cleanUp : [])),
      [true],
    );
    assert.doesNotMatch(renderStatus(await statusOf(sandbox), STYLE), /clean|tofu-migrate migrate/);
  });

  it('does not propose a migrate that would move the workspaces which --include hides', async () => {
    const sandbox = await Sandbox.create({ ...on('tofu', 'dev'), ...on('terraform', 'prod') });
    const { progress } = await sandbox.json(['status', '--include', 'dev']);
    assert.deepEqual(
      progress.next.filter(({ command }) => command.startsWith('tofu-migrate migrate')),
      [],
    );
  });

  it('does not count inherited encryption for a unit that has not moved, today or in the history', async () => {
    const block = encrypting('.', { fallback: false })['./state_encryption.tofu'];
    const unit = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';
    const sandbox = await Sandbox.create({
      'root.hcl': `generate "inherited_state_encryption" {\n  path = "state_encryption.tofu"\n  if_exists = "overwrite_terragrunt"\n  contents = <<-EOT\n${block}EOT\n}\n`,
      ...{ ...on('tofu', 'moved'), 'moved/terragrunt.hcl': unit },
      ...{ 'new/main.tf': '', 'new/terragrunt.hcl': unit, 'new/.terraform-version': '1.5.7\n' },
      ...{ ...on('terraform', 'old'), 'old/terragrunt.hcl': `${unit}terraform_binary = "terraform"\n` },
    });
    await commit(sandbox, '2026-10-01');
    const { workspaces, progress } = await statusOf(sandbox, { history: true });
    assert.deepEqual(
      workspaces.map(({ path, engine, encryption }) => `${path} ${engine} ${encryption}`),
      ['moved opentofu enforced', 'new terraform none', 'old terraform none'],
    );
    assert.deepEqual([progress.total.encrypted, progress.history[0].commits[0].encrypted], [1, 1]);
  });

  it('gives the engine, wave, owners, encryption and blockers of each workspace, in the published schema', async () => {
    const sandbox = await Sandbox.create(HALF_WAY);
    await commit(sandbox, '2026-10-01');
    const before = sandbox.files();
    const { exitCode, stderr, ...result } = await sandbox.json(['status', '--history']);
    assert.equal(exitCode, 0, stderr);
    assert.deepEqual(
      result.workspaces.map((each) => [
        each.path,
        each.engine,
        each.waveName,
        each.owners,
        each.encryption,
        each.blockers,
      ]),
      [
        ['dev/a', 'opentofu', 'dev', ['@org/dev'], 'enforced', []],
        ['dev/b', 'opentofu', 'dev', ['@org/dev'], 'fallback', []],
        ['dev/c', 'opentofu', 'dev', ['@org/dev'], 'none', []],
        ['prod/a', 'terraform', 'the rest', ['@org/dev', '@org/sre'], 'none', []],
        ['prod/broken', 'terraform', 'the rest', ['@org/dev', '@org/sre'], 'none', ['parse-error']],
        ['prod/mixed', 'mixed', 'the rest', ['@org/dev', '@org/sre'], 'none', []],
        ['stray', 'terraform', undefined, [], 'none', []],
      ],
    );
    const { total, waves: byWave, teams, next } = result.progress;
    assert.deepEqual(total, { workspaces: 7, opentofu: 3, mixed: 1, terraform: 3, encrypted: 2, blocked: 1 });
    assert.deepEqual(counts(byWave), ['dev 3/3', 'the rest 0/3', 'null 0/1']);
    assert.deepEqual(counts(teams), ['@org/dev 3/6', '@org/sre 0/3', 'null 0/1']);
    assert.deepEqual(
      next.map(({ command }) => command.replace('tofu-migrate ', '')),
      ['migrate --include prod/mixed', "batch --wave 'the rest'", 'batch --save-waves', 'scan', 'check'],
    );
    const validate = new Ajv().compile(
      JSON.parse(readFileSync(join(PROJECT_ROOT, 'schema/result.schema.json'), 'utf8')),
    );
    assert.ok(validate(result), JSON.stringify(validate.errors));
    assert.deepEqual(sandbox.files(), before);
  });

  it('proposes the next step at each stage', async () => {
    const sandbox = await Sandbox.create();
    const nextAfter = async (files) => {
      sandbox.write(files);
      const { next } = (await statusOf(sandbox)).progress;
      return next.map(({ command }) => command.replace(/^tofu-migrate | (?:\w:)?\/\S+| --target \S+/g, '')).join('; ');
    };
    assert.equal(await nextAfter(on('terraform', 'a', 'b')), 'batch --save-waves; batch --wave 1');
    assert.equal(await nextAfter({ ...waves({ x: ['b'], y: ['a'] }) }), 'batch --wave x');
    assert.equal(await nextAfter(on('tofu', 'b')), 'batch --wave y; check');
    assert.equal(await nextAfter(on('tofu', 'a')), 'encrypt enable --key SOURCE; check');
    const both = (fallback) => ({ ...encrypting('a', { fallback }), ...encrypting('b', { fallback }) });
    assert.equal(await nextAfter(both(true)), 'encrypt finalize; check');
    assert.equal(await nextAfter(both(false)), 'check');
    assert.equal(await nextAfter({ '.terraform-version': '1.5.7\n' }), 'migrate; check');
  });

  it('proposes no encryption while a runner is unconfirmed', async () => {
    const job =
      'on: push\njobs:\n  a:\n    uses: acme/ci/.github/workflows/terraform.yml@v1\n    with:\n      dir: a\n';
    const { next } = (await statusOf(await Sandbox.create({ ...on('tofu', 'a'), '.github/workflows/a.yml': job })))
      .progress;
    assert.deepEqual(
      next.map(({ command }) => command.split(' ')[1]),
      ['scan', 'check'],
    );
    assert.equal(next[0].purpose, 'says how to confirm 1 runner, before you encrypt');
  });

  it('narrows the view with --include, and keeps the numbers of the waves', async () => {
    const sandbox = await Sandbox.create({ ...on('tofu', 'a'), ...on('terraform', 'b', 'c') });
    const { stdout } = await sandbox.cli(['status', '--include', 'c', '--wave-size', '1']);
    assert.match(stdout, /leave out 2 more workspaces, of which 1 has not moved/);
    assert.match(stdout, /^ {2}c +Terraform +3 +none$/m);
    assert.match(stdout, /batch --wave 3 --wave-size 1 /);
  });

  it('gives one view of several estates, and counts each once', async () => {
    const sandbox = await Sandbox.create({
      ...on('tofu', 'one/a', 'two words/a'),
      ...on('terraform', 'two words/b'),
      'list.txt': '\ufeff# Ours\r\ntwo words \r\none/\r\n',
    });
    const { workspaces, progress } = await sandbox.json(['status', 'one', '--from-file', 'list.txt']);
    assert.deepEqual(
      workspaces.map(({ estate, path }) => `${estate}:${path}`),
      ['one:a', 'two words:a', 'two words:b'],
    );
    assert.deepEqual(counts(progress.estates), ['one 1/1', 'two words 1/2']);
    assert.ok(progress.next.some(({ command }) => command === "tofu-migrate batch 'two words' --wave 1"));
  });

  it('exits 2 on bad usage', async () => {
    const sandbox = await Sandbox.create(on('tofu', 'one/a'));
    for (const [args, message] of [
      [['.', 'one'], /\. and one both hold one\/a/],
      [['one', 'nowhere'], /nowhere does not exist/],
      [['--out', 'status.sarif'], /status has no sarif report/],
    ]) {
      const { exitCode, stderr } = await sandbox.cli(['status', ...args]);
      assert.equal(exitCode, 2);
      assert.match(stderr, message);
    }
  });

  it('keeps the text to two screens unless --verbose', async () => {
    const paths = Array.from({ length: 60 }, (_, at) => `team-${at % 20}/w${at}`);
    const teams = paths.slice(0, 20).map((path) => path.split('/')[0]);
    const sandbox = await Sandbox.create({
      ...on('tofu', ...paths.slice(0, 30)),
      ...on('terraform', ...paths.slice(30)),
      ...onTerraformInAtlantis(...paths.slice(20, 30)),
      ...Object.fromEntries(paths.slice(50).map((path) => [`${path}/bad.tf`, '{'])),
      ...waves(Object.fromEntries(teams.map((team) => [team, [team]]))),
      CODEOWNERS: teams.map((team) => `/${team}/ @org/${team}\n`).join(''),
    });
    const result = await statusOf(sandbox);
    const text = renderStatus(result, STYLE);
    assert.ok(text.split('\n').length <= 60, text);
    assert.match(text, /20 of 60 workspaces are on OpenTofu \(33%\)\. 10 are mixed and 10 are blocked\./);
    const whole = renderStatus(result, { ...STYLE, verbose: true });
    for (const path of paths) assert.match(whole, new RegExp(`^  ${path} +(OpenTofu|Terraform|mixed) `, 'm'));
  });

  describe('with names that look like markup', () => {
    const NAME = '<img src=x onerror=alert(1)>';
    let [sandbox, result] = [];
    before(async () => {
      skipOnWindows('names');
      sandbox = await Sandbox.create({
        ...on('terraform', NAME, 'b'),
        ...waves({ [NAME]: [NAME] }),
        CODEOWNERS: '* @<b>',
      });
      await commit(sandbox, '2026-10-01');
      await commit(sandbox, '2026-10-11', on('tofu', 'b'));
      result = await statusOf(sandbox, { history: true });
    });

    it('writes Markdown that mentions nobody and holds no tag', () => {
      const markdown = renderStatusMarkdown(result);
      assert.match(markdown, /\| `@<b>` \| █{8}░{8} \| 1 of 2 \|/);
      assert.doesNotMatch(markdown.replace(/```[^]*?```|`.*?`/g, ''), /[<@]/);
    });

    it('writes a page that draws the history, filters, and fits a phone', async function () {
      sandbox.write({ 'status.html': renderStatusHtml(result) });
      const browser = await Browser.start(this, sandbox.home);
      try {
        await browser.send('Emulation.setDeviceMetricsOverride', {
          width: 390,
          height: 800,
          deviceScaleFactor: 1,
          mobile: false,
        });
        await browser.open(sandbox.path('status.html'));
        const all = (selector, value) =>
          browser.evaluate(`[...document.querySelectorAll('${selector}')].map((each) => ${value})`);
        assert.deepEqual(await all('.chart title', 'each.textContent'), [
          '2026-10-01: 0 of 2 on OpenTofu',
          '2026-10-11: 1 of 2 on OpenTofu',
        ]);
        assert.deepEqual(await all('#teams progress', 'each.value'), [0.5]);
        await all('#show', "Object.assign(each, { value: 'terraform' }).dispatchEvent(new Event('input'))");
        assert.deepEqual(await browser.visible('#workspaces .file'), [NAME]);
        assert.deepEqual(await all('html', 'each.scrollWidth <= 390'), [true]);
        assert.deepEqual(browser.incidents, []);
      } finally {
        await browser.close();
      }
    });
  });
});
