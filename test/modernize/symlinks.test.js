import assert from 'node:assert/strict';
import { mkdirSync, renameSync, symlinkSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { fixturePath, readFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { assertLeftAlone, rewritten } from './support.js';

function link(sandbox, path, target) {
  symlinkSync(relative(dirname(sandbox.path(path)), sandbox.path(target)), sandbox.path(path));
}

describe('modernize on symlinked files', () => {
  for (const [name, rules] of [
    ['backend-variables', 'backend-variables'],
    ['provider-for-each', 'provider-for-each'],
    ['terragrunt', 'terragrunt-cli,terragrunt-root'],
  ]) {
    it(`gives the same ${rules} through links as in plain files`, async () => {
      const sandbox = await Sandbox.create(`modernize/${name}/before`);
      const expected = readFiles(fixturePath('modernize', name, 'after'));
      const kept = Object.keys(sandbox.files()).filter((path) => path in expected);
      mkdirSync(sandbox.path('store'));
      for (const [index, path] of kept.entries()) {
        renameSync(sandbox.path(path), sandbox.path(`store/${index}`));
        link(sandbox, path, `store/${index}`);
      }
      const after = await rewritten(sandbox, rules);
      for (const [path, text] of Object.entries(expected)) assert.equal(sandbox.read(path), text, path);
      for (const path of kept) assert.match(after[path], /^-> /, path);
    });
  }

  it('follows a provider into a file that a directory of shared files only stores', async () => {
    const block = (alias) => `provider "aws" {\n  alias  = "${alias}"\n  region = "${alias}-1"\n}\n`;
    const sandbox = await Sandbox.create({
      'a/main.tf': block('eu') + block('us'),
      'shared/bucket.tf': 'resource "aws_s3_bucket" "a" {\n  provider = aws.us\n}\n',
    });
    link(sandbox, 'a/bucket.tf', 'shared/bucket.tf');
    assert.match((await rewritten(sandbox, 'provider-for-each'))['shared/bucket.tf'], /by_region\["us"\]/);
  });

  async function sharingMakefile(recipe, files) {
    const sandbox = await Sandbox.create({ 'shared/rules': `plan:\n\t${recipe}\n`, ...files });
    for (const name of ['a', 'b']) link(sandbox, `${name}/Makefile`, 'shared/rules');
    return sandbox;
  }

  it('leaves a shared caller alone when one of its backends cannot be rewritten', async () => {
    const main = 'terraform {\n  backend "local" {}\n}\n';
    const sandbox = await sharingMakefile('tofu init -backend-config=x.tfbackend', {
      'a/main.tf': main,
      'a/x.tfbackend': 'path = "a"\n',
      'b/main.tf': `${main}variable "backend_path" {}\n`,
      'b/x.tfbackend': 'path = "b"\n',
    });
    await assertLeftAlone(sandbox, 'backend-variables', /backend_path exists/);
  });

  it('leaves a shared command alone when one of its units has an old Terragrunt', async () => {
    const unit = (name, version) => ({
      [`${name}/terragrunt.hcl`]: '',
      [`${name}/main.tf`]: '',
      [`${name}/.terragrunt-version`]: version,
    });
    const sandbox = await sharingMakefile('terragrunt hclfmt', { ...unit('a', '0.79.3'), ...unit('b', '0.67.16') });
    await assertLeftAlone(sandbox, 'terragrunt-cli', /0\.67\.16/);
  });

  it('says why it does not rename a file that is a link', async () => {
    const sandbox = await Sandbox.create({
      'a/main.tf': 'terraform {\n  backend "local" {}\n}\n',
      'shared/state': 'path = "a"\n',
    });
    link(sandbox, 'a/x.tfbackend', 'shared/state');
    await assertLeftAlone(sandbox, 'backend-variables', /shared by a symlink/);
  });
});
