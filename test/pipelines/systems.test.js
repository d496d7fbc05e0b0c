import assert from 'node:assert/strict';
import { chmodSync, readdirSync } from 'node:fs';
import { zipOf } from '../support/archives.js';
import { fixturePath, readFiles } from '../support/files.js';
import { FULL, needProgram, versionsToTest } from '../support/programs.js';
import { estateWith, migrate, migrated } from './estates.js';

const FIXTURES = readdirSync(fixturePath('pipelines')).filter((name) => name !== 'estate');
const CHOICES = { accept: ['spacelift-stack'] };
const fixture = (...names) => readFiles(fixturePath('pipelines', ...names));
const mapTexts = (files, change) =>
  Object.fromEntries(Object.entries(files).map(([path, text]) => [path, change(text, path)]));
const bytesOf = (files) => mapTexts(files, (text) => Buffer.from(text, 'latin1'));

const FORMS = {
  'CRLF line endings': (text) => text.replaceAll('\n', '\r\n'),
  'a BOM': (text, path) => (path.endsWith('.opentofu-version') ? text : `\xef\xbb\xbf${text}`),
  'no final newline': (text, path) => (path.endsWith('.opentofu-version') ? text : text.trimEnd()),
  'Windows-1251 comments': (text, path) =>
    /\.(ya?ml|toml|sh)$|Makefile|Dockerfile/.test(path) ? `${text}# \xef\xeb\xe0\xed\n` : text,
};

describe('each CI system and tool', () => {
  for (const name of FIXTURES) {
    it(`switches ${name}, leaves nothing over, and changes nothing the second time`, async () => {
      const first = await migrated(name, CHOICES);
      assert.deepEqual(first.sandbox.files(), { ...fixture('estate'), ...fixture(name, 'after') });
      assert.deepEqual(first.leftovers, []);
      const second = await migrate(first.sandbox, CHOICES);
      assert.deepEqual([second.changed, second.leftovers], [[], []]);
    });
  }

  for (const [form, change] of Object.entries(FORMS)) {
    it(`gives the same result for files with ${form}, and keeps their form`, async () => {
      for (const name of FULL || form.startsWith('CRLF') ? FIXTURES : ['atlantis', 'scripts']) {
        const { sandbox } = await migrated(bytesOf(mapTexts(fixture(name, 'before'), change)), CHOICES);
        assert.deepEqual(sandbox.files(), { ...fixture('estate'), ...mapTexts(fixture(name, 'after'), change) });
      }
    });
  }
});

describe('patched pipelines under the real tools', () => {
  it('actionlint accepts the workflows', async function () {
    const actionlint = needProgram(this, 'actionlint');
    for (const name of ['github', 'platforms']) {
      const { sandbox, changed } = await migrated(name, CHOICES);
      await sandbox.must('git', ['init', '--quiet']);
      const workflows = changed.filter((file) => file.startsWith('.github/workflows/'));
      assert.notEqual(workflows.length, 0);
      await sandbox.must(actionlint, ['-shellcheck=', '-pyflakes=', ...workflows]);
    }
  });

  it('bash accepts the scripts', async function () {
    const bash = needProgram(this, 'bash');
    for (const name of ['scripts', 'docker', 'version-managers', 'atlantis-server']) {
      const { sandbox, changed } = await migrated(name);
      const scripts = changed.filter((file) => /\.sh$|^bin\//.test(file));
      assert.notEqual(scripts.length, 0);
      for (const script of scripts) await sandbox.must(bash, ['-n', script]);
    }
  });

  for (const version of versionsToTest('tofu')) {
    it(`a script and a Makefile run with tofu ${version} alone`, async function () {
      const make = needProgram(this, 'make');
      const sandbox = await estateWith('scripts');
      sandbox.install(this, 'tofu', version);
      chmodSync(sandbox.path('bin/deploy'), 0o755);
      const before = await sandbox.run(sandbox.path('bin/deploy'), []);
      assert.match(before.stderr, /terraform is missing/);

      await migrate(sandbox, { target: version });
      const { stdout } = await sandbox.must(sandbox.path('bin/deploy'), []);
      assert.match(stdout, /terraform says hello from dev default$/m);
      assert.match(stdout, new RegExp(`^terraform is now OpenTofu v${version}$`, 'm'));
      const dry = await sandbox.must(make, ['-n', 'plan', 'validate']);
      assert.match(dry.stdout, /^tofu -chdir=envs\/dev init/m);
      assert.match((await sandbox.must(make, ['plan', 'validate'])).stdout, /No changes/);
    });
  }

  it('a patched download fetches, unpacks and places the binary', async function () {
    const bash = needProgram(this, 'bash');
    needProgram(this, 'unzip');
    const script = [
      'set -e',
      'VERSION=1.5.7',
      'curl -s -o terraform.zip "https://releases.hashicorp.com/terraform/$VERSION/terraform_${VERSION}_linux_amd64.zip"',
      'unzip -q terraform.zip',
      'chmod +x terraform && mv terraform "$HOME/../bin/terraform"',
      'terraform version',
    ];
    const { sandbox } = await migrated({ 'install.sh': script.join('\n'), 'README.md': 'Ours.\n' });
    // GitHub cannot be reached from a test, so a function stands in for curl.
    sandbox.write({ 'release.zip': await zipOf({ tofu: '#!/bin/sh\necho unpacked\n', 'README.md': 'Theirs.\n' }) });
    const curl = 'curl() { echo "$@"; cp release.zip terraform.zip; }';
    const { stdout } = await sandbox.must(bash, ['-c', `${curl}; source install.sh`]);
    const address = 'https://github.com/opentofu/opentofu/releases/download/v1.11.5/tofu_1.11.5_linux_amd64.zip';
    assert.equal(stdout, `-L -s -o terraform.zip ${address}\nunpacked`);
    assert.equal(sandbox.read('README.md'), 'Ours.\n');
  });
});

describe('a YAML file with an unusual name', () => {
  const padding = (indent) => Array.from({ length: 500 }, (_, at) => `${indent}NAME_${at}: value\n`).join('');
  const FILES = [
    ['a GitLab job', `plan:\n  variables:\n${padding('    ')}\n  script:\n    - ENGINE -chdir=envs/dev plan\n`, 'tofu'],
    [
      'an Atlantis workflow',
      `workflows:\n${padding('  # ')}  ours:\n    plan:\n      steps:\n        - run: ENGINE plan\n`,
      '${ATLANTIS_TERRAFORM_DISTRIBUTION}${ATLANTIS_TERRAFORM_VERSION}',
    ],
  ];
  for (const [kind, text, switched] of FILES) {
    it(`is read as ${kind}, however far down its commands are`, async () => {
      const { read } = await migrated({ 'ci/ours.yaml': text.replace('ENGINE', 'terraform') });
      assert.equal(read('ci/ours.yaml'), text.replace('ENGINE', switched));
    });
  }
});
