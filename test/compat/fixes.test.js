import assert from 'node:assert/strict';
import { Sandbox } from '../support/sandbox.js';
import { BACKEND, brief, migrate, migrated, scanned } from './estate.js';

const REMOVED = 'removed {\n  from = a.b\n\n  lifecycle {\n    destroy = false\n  }\n}\n';

describe('compatibility fixes', () => {
  it('never strips destroy = false from the file that Terraform reads', async () => {
    const files = await migrated({ 'main.tf': REMOVED }, { target: '1.9.1' });
    assert.deepEqual(files, { 'main.tf': REMOVED, 'main.tofu': 'removed {\n  from = a.b\n}\n' });
  });

  it('offers no twin to a target that would not read it', async () => {
    const [{ fix, clearedBy }] = (await scanned({ 'main.tf': REMOVED }, { target: '1.7.10' })).findings;
    assert.deepEqual([fix, clearedBy], [undefined, '1.10.0']);
  });

  it('writes no twin that git would ignore', async () => {
    const files = { '.gitignore': '*.tofu\n', 'main.tf': REMOVED, 'main.tofu': '# Mine.\n' };
    assert.deepEqual(await migrated(files, { target: '1.9.1' }), files);
  });

  it('writes destroy = true only when asked', async () => {
    const files = { 'main.tf': 'removed {\n  from = a.b\n}\n' };
    assert.deepEqual(await migrated(files), files);
    assert.match(
      (await migrated(files, { accept: ['removed-default'] }))['main.tf'],
      /lifecycle \{\n {4}destroy = true\n {2}\}/,
    );
  });

  it('writes no twin in which a removed block would pass for one meant for OpenTofu', async () => {
    const files = {
      'app/main.tf': BACKEND,
      'modules/a/main.tf': 'removed {\n  from = a.b\n}\n\nvariable "a" {\n  const = true\n}\n',
    };
    assert.deepEqual(await migrated(files), files);
    const accepted = await migrated(files, { accept: ['removed-default'] });
    assert.match(accepted['modules/a/main.tofu'], /destroy = true/);
  });

  it('keeps a waived fix out of a twin', async () => {
    const kept = 'variable "a" {\n  # tofu-migrate: ignore const-variable\n  const = true\n}\n';
    const files = await migrated({ 'main.tf': `${kept}variable "b" {\n  const = true\n}\n` });
    assert.equal(files['main.tofu'], `${kept}variable "b" {\n}\n`);
  });

  it('keeps the BOM, line endings and foreign bytes, in a twin too', async () => {
    const text = (lines) => `\xef\xbb\xbf# caf\xe9\r\nvariable "a" {\r\n${lines}}`;
    const before = text('  default    = 1\r\n  deprecated = "Old."\r\n') + '\r\nvariable "b" {\r\n  const = true\r\n}';
    const after = text('  default = 1\r\n  # deprecated = "Old."\r\n');
    const files = await migrated({ 'main.tf': Buffer.from(before, 'latin1') }, { target: '1.9.1' });
    assert.equal(files['main.tf'], `${after}\r\nvariable "b" {\r\n  const = true\r\n}`);
    assert.equal(files['main.tofu'], `${after}\r\nvariable "b" {\r\n}`);
  });

  it('comments out every line of a deprecation in a heredoc', async () => {
    const files = await migrated(
      { 'main.tf': 'variable "a" {\n  deprecated = <<-T\n    Old.\n  T\n}\n' },
      { target: '1.9.1' },
    );
    assert.equal(files['main.tf'], 'variable "a" {\n  # deprecated = <<-T\n  #   Old.\n  # T\n}\n');
  });

  it('combines fixes to neighbouring arguments', async () => {
    const files = {
      'main.tf':
        'terraform {\n  backend "azurerm" {\n    key                  = "k"\n    lookup_blob_endpoint = false\n  }\n}\n' +
        'output "o" {\n  type       = list(string)\n  deprecated = "Old."\n  value      = list(element(list("a"), 0))\n}\n' +
        'variable "v" {\n  type       = "string"\n  deprecated = "Old." # why\n}\n',
    };
    const sandbox = await Sandbox.create(files);
    const choices = { target: '1.9.1', accept: ['output-type'] };
    await migrate(sandbox, choices);
    assert.doesNotMatch(sandbox.read('main.tofu'), /lookup_blob|list\(string|^ *deprecated|\blist\(|"string"/m);
    assert.deepEqual(brief(await migrate(sandbox, choices)), ['warning tofu-twin main.tofu']);
  });

  it('leaves the prefix of a type that is a keyword', async () => {
    const { findings } = await scanned({ 'main.tf': 'moved {\n  from = resource.data.a\n  to = resource.data.b\n}\n' });
    assert.deepEqual(
      findings.map(({ fix }) => fix),
      [undefined, undefined],
    );
  });

  it('asks before it names a host that the environment may be choosing', async () => {
    const [{ outcome }] = (await scanned({ 'main.tf': 'terraform {\n  cloud {}\n}\n' })).findings;
    assert.equal(outcome, 'offered');
  });

  it('asks too when any file of the estate names TF_CLOUD_HOSTNAME', async () => {
    const files = { 'a/main.tf': 'terraform {\n  cloud {\n    organization = "o"\n  }\n}\n' };
    const outcomeWith = async (more) => (await scanned({ ...files, ...more })).findings[0].outcome;
    assert.equal(await outcomeWith({}), 'fixed');
    assert.equal(await outcomeWith({ '.envrc': 'export TF_CLOUD_HOSTNAME=tfe.example\n' }), 'offered');
  });

  const CLOUD = { 'main.tf': 'terraform {\n  cloud {\n    organization = "o"\n  }\n}\n' };

  it('says that the host which it adds would override TF_CLOUD_HOSTNAME', async () => {
    const [{ message, fix }] = (await scanned(CLOUD)).findings;
    assert.match(message, /set TF_CLOUD_HOSTNAME, waive/);
    assert.match(fix.summary, /wins over TF_CLOUD_HOSTNAME/);
  });

  it('takes the host from its own environment, and writes it only when asked', async () => {
    const sandbox = await Sandbox.create(CLOUD);
    sandbox.env.TF_CLOUD_HOSTNAME = 'https://me:hunter2@tfe.example';
    const { findings } = await migrate(sandbox, { accept: ['cloud-hostname'] });
    assert.doesNotMatch(JSON.stringify(findings.map(({ message, fix }) => [message, fix])), /hunter2/);
    sandbox.env.TF_CLOUD_HOSTNAME = 'tfe.example';
    assert.equal(brief(await migrate(sandbox))[0], 'warning cloud-hostname main.tf:2');
    assert.deepEqual(sandbox.files(), CLOUD);
    await migrate(sandbox, { accept: ['cloud-hostname'] });
    assert.match(sandbox.read('main.tf'), /hostname += "tfe\.example"/);
  });

  it('adds the host to the settings of a remote state', async () => {
    const reader = (config) =>
      `data "terraform_remote_state" "r" {\n  backend = "remote"\n  config = {\n${config}  }\n}\n`;
    const files = await migrated({ 'main.tf': reader('    organization = "o"\n') });
    assert.equal(files['main.tf'], reader('    organization = "o"\n    hostname     = "app.terraform.io"\n'));
  });

  it('edits a command inside a workflow, across a continued line', async () => {
    const workflow = (command) => `on: push\njobs:\n  a:\n    steps:\n      - run: |\n          ${command}\n`;
    const path = '.github/workflows/a.yml';
    const before = workflow('terraform test \\\n            -parallelism 4 -no-color');
    assert.equal((await migrated({ 'main.tf': BACKEND, [path]: before }))[path], workflow('terraform test -no-color'));
  });

  it('never drops -invoke', async () => {
    const files = { 'main.tf': BACKEND, 'run.sh': 'terraform apply -invoke=action.a.b\n' };
    assert.deepEqual(await migrated(files), files);
  });
});
