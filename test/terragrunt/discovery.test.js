import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { inventoryOf } from '#src/app/deployments/inventory.js';
import { generatedFilesOf } from '#src/estate/terragrunt/generated-files.js';
import { inDependencyOrder } from '#src/estate/terragrunt/graph.js';
import { hasArrived, terragruntVersionOf } from '#src/estate/terragrunt/version.js';
import { open } from '../support/plan.js';
import { versionsToTest } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { terragruntIn } from './real.js';

const estateOf = async (files) => (await open(await Sandbox.create(files))).estate;
const pathsIn = ({ workspaces }) => workspaces.map(({ path }) => path);

describe('discovering Terragrunt units', () => {
  for (const version of versionsToTest('terragrunt')) {
    for (const fixture of ['graph', 'live']) {
      it(`finds the units and edges of ${fixture} that Terragrunt ${version} finds`, async function () {
        const sandbox = await Sandbox.create(`terragrunt/${fixture}`);
        sandbox.install(this, 'tofu');
        const { stdout, all, exitCode } = await terragruntIn(sandbox, this, version).graph();
        assert.equal(exitCode, 0, all);
        const named = (path) => relative(sandbox.estate, resolve(sandbox.estate, path));
        const theirs = [...stdout.matchAll(/"(.*?)" -> "(.*?)"/g)].map(([, from, to]) => `${named(from)} ${named(to)}`);
        // Some releases list a root that is named terragrunt.hcl, though it has nothing to run.
        const nodes = [...stdout.matchAll(/^\s*"([^"]*)" ;/gm)].map(([, path]) => named(path));
        const { estate, settings } = await open(sandbox);
        const ours = inventoryOf(estate, settings).dependencies.map(({ from, to }) => `${from} ${to}`);
        assert.ok(ours.length >= 3);
        assert.deepEqual(ours.sort(), [...new Set(theirs)].sort());
        assert.deepEqual(pathsIn(estate), nodes.filter((path) => path !== 'legacy').sort());
      });
    }

    it(`reads the source and generated text that Terragrunt ${version} renders`, async function () {
      const sandbox = await Sandbox.create('terragrunt/graph');
      sandbox.install(this, 'tofu');
      const out = join(sandbox.tmp, 'rendered.json');
      const { all, exitCode } = await terragruntIn(sandbox, this, version).render('apps/vpc', out);
      assert.equal(exitCode, 0, all);
      const rendered = JSON.parse(readFileSync(out, 'utf8'));
      const unit = (await open(sandbox)).estate.unitAt('apps/vpc');
      assert.equal(unit.source.value.value.written, rendered.terraform.source);
      assert.equal(generatedFilesOf(unit)[0].document.value.text, rendered.generate.name.contents);
    });
  }

  it('gives a unit its module with its generated files, and knows who reads what', async () => {
    const estate = await estateOf('terragrunt/live');
    const workspace = estate.workspaces.find(({ path }) => path === 'dev/app');
    assert.deepEqual([workspace.kind, workspace.backend, workspace.dependsOn], ['terragrunt', 's3', ['dev/network']]);
    const { directory, primary } = estate.rootModuleOf(workspace, 'tofu').value;
    assert.equal(directory, 'modules/app');
    assert.deepEqual(
      primary.map(({ path }) => path),
      ['dev/app/.terragrunt-cache/backend.tf', 'modules/app/main.tf', 'dev/app/.terragrunt-cache/provider.tf'],
    );
    assert.match(primary[0].text, /key = "dev\/app\/terraform.tfstate"/);
    assert.deepEqual(estate.readersOf('root.hcl'), pathsIn(estate));
    assert.deepEqual(estate.readersOf('dev/env.hcl'), ['dev/app', 'dev/network']);
    assert.deepEqual(estate.readersOf('modules/app/main.tf'), ['dev/app', 'prod/app', 'stage/app']);
    assert.deepEqual(
      inDependencyOrder(['dev/app', 'dev/network'], estate.workspaces, (path) => path),
      ['dev/network', 'dev/app'],
    );
  });

  it('takes neither a root with a source nor a module with an empty backend for a workspace', async () => {
    const estate = await estateOf({
      'terragrunt.hcl': 'terraform {\n  source = "${get_parent_terragrunt_dir()}//module"\n}\n',
      'module/main.tf': 'terraform {\n  backend "s3" {}\n}\nprovider "aws" {}\n',
      'module/.terraform.lock.hcl': '',
      'one/terragrunt.hcl': 'include {\n  path = find_in_parent_folders()\n}\n',
      'one/.terragrunt-cache/a/b/terragrunt.hcl': 'terraform {\n  source = "."\n}\n',
    });
    assert.deepEqual(pathsIn(estate), ['one']);
    assert.equal(estate.workspaces[0].lockFile, 'module/.terraform.lock.hcl');
  });

  it('takes for a unit one that has been run and generates all of its configuration', async () => {
    const text = 'generate "main" {\n  path     = "main.tf"\n  contents = "provider \\"null\\" {}"\n}\n';
    const estate = await estateOf({ 'a/terragrunt.hcl': text, 'a/.terraform.lock.hcl': '', 'b/terragrunt.hcl': text });
    assert.deepEqual(pathsIn(estate), ['a']);
  });

  it('never runs a command, and keeps what is known around an unknown value', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': '',
      'terragrunt.hcl': `locals {
  region = run_cmd("touch", "ran")
}
terraform_binary = sops_decrypt_file("secrets.yaml")
generate "p" {
  path     = "p.tf"
  contents = "provider \\"aws\\" {\\n region = \\"\${local.region}\\"\\n id = \${get_aws_account_id()}\\n}\\n"
}
`,
    });
    const unit = (await open(sandbox)).estate.unitAt('.');
    assert.match(unit.binary.value.reason, /sops_decrypt_file, which is never executed/);
    assert.equal(
      generatedFilesOf(unit)[0].document.value.text,
      'provider "aws" {\n region = "${terragrunt.unknown}"\n id = terragrunt.unknown\n}\n',
    );
    assert.deepEqual(Object.keys(sandbox.files()), ['main.tf', 'terragrunt.hcl']);
  });

  it('expands nested stacks into units, with their values', async () => {
    const estate = await estateOf({
      'live/terragrunt.stack.hcl':
        'stack "eu" {\n  source = "../catalog/stack"\n  path = "eu"\n  values = { module = "db" }\n}\n',
      'catalog/stack/terragrunt.stack.hcl':
        'unit "db" {\n  source = "${find_in_parent_folders("catalog")}/unit"\n  path = "db"\n  values = values\n}\n',
      'catalog/unit/terragrunt.hcl':
        'terraform {\n  source = "${find_in_parent_folders("modules")}//${values.module}"\n}\n',
      'catalog/unit/.terraform.lock.hcl': '',
      'modules/db/main.tf': '',
    });
    assert.deepEqual(pathsIn(estate), ['live/.terragrunt-stack/eu/.terragrunt-stack/db']);
    assert.equal(estate.workspaces[0].lockFile, 'catalog/unit/.terraform.lock.hcl');
    assert.deepEqual(estate.readersOf('modules/db/main.tf'), pathsIn(estate));
  });

  describe('the Terragrunt version', () => {
    const workflow = (line) => `on: push\njobs:\n  a:\n    steps:\n      - run: terragrunt plan\n        ${line}\n`;
    const versionIn = async (files, terragruntVersion) => {
      const estate = await estateOf({ 'a/main.tf': '', 'a/terragrunt.hcl': '', ...files });
      return terragruntVersionOf(estate, { terragruntVersion }, 'a');
    };
    for (const [name, files, expected] of [
      ['the nearest pin file', { '.terragrunt-version': '0.50.0', 'a/.terragrunt-version': 'v0.67.16\r\n' }, '0.67.16'],
      ['.tool-versions', { '.tool-versions': 'terraform 1.5.7\nterragrunt 0.79.3\n' }, '0.79.3'],
      ['mise', { 'mise.toml': '[tools]\n"aqua:gruntwork-io/terragrunt" = "1.0.6"\n' }, '1.0.6'],
      ['a pipeline', { '.github/workflows/a.yml': workflow("env: { TG_VERSION: '0.58.1' }") }, '0.58.1'],
      ['an image', { Dockerfile: 'FROM alpine\nARG TERRAGRUNT_VERSION=v0.72.0\nRUN terragrunt --version\n' }, '0.72.0'],
      ['a constraint', { 'a/terragrunt.hcl': 'terragrunt_version_constraint = "~> 0.67.0"\n' }, '0.67.0'],
    ]) {
      it(`comes from ${name}`, async () => assert.equal((await versionIn(files)).value.lowest, expected));
    }

    it('lets the flag win, and leaves open what a range or a disagreement leaves open', async () => {
      assert.equal((await versionIn({ '.terragrunt-version': '0.50.0' }, '1.0.6')).value.lowest, '1.0.6');
      const range = await versionIn({ 'a/terragrunt.hcl': 'terragrunt_version_constraint = ">= 0.60, < 1.0"\n' });
      assert.deepEqual(
        ['openTofu', 'shortVariableNames', 'validatesWithoutMocks'].map((change) => hasArrived(range, change)),
        [true, undefined, false],
      );
      const disputed = await versionIn({
        '.github/workflows/a.yml': workflow('env: { TG_VERSION: 0.58.1 }'),
        '.github/workflows/b.yml': workflow('env: { TG_VERSION: 1.0.0 }'),
      });
      assert.deepEqual(disputed, { kind: 'unknown', reason: 'the pipelines name 0.58.1 and 1.0.0' });
    });
  });
});
