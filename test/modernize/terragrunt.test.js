import assert from 'node:assert/strict';
import { fixturePath, readFiles } from '../support/files.js';
import { assertLeftAlone, rewritten } from './support.js';

const include = (path) => `include "root" {\n  path = ${path}\n}\n`;
const LIVE = {
  '.terragrunt-version': '0.79.3\n',
  'live/terragrunt.hcl': 'inputs = {}\n',
  'live/eu/app/terragrunt.hcl': include('find_in_parent_folders()'),
  'live/eu/app/main.tf': '',
};
const script = (text) => ({ 'run.sh': `#!/bin/sh\n${text}\n` });

describe('terragrunt-cli', () => {
  const RULE = 'terragrunt-cli';

  it('rewrites a whole estate together with its root', async () => {
    const after = await rewritten('modernize/terragrunt/before', `${RULE},terragrunt-root`);
    assert.deepEqual(after, readFiles(fixturePath('modernize/terragrunt/after')));
  });

  it('gives each command line its current form', async () => {
    const lines = [
      ['plan-all', 'run --all plan'],
      ['apply-all -auto-approve', 'run --all -- apply -auto-approve'],
      ['run-all apply -auto-approve --terragrunt-non-interactive', 'apply --all -auto-approve --non-interactive'],
      ['run-all --terragrunt-parallelism 2 plan -out=a', 'run --all --parallelism 2 -- plan -out=a'],
      ['run-all "$ACTION" --terragrunt-tfpath=tofu', 'run --all "$ACTION" --tf-path=tofu'],
      ['run-all plan "$@"', 'plan --all "$@"'],
      ['--terragrunt-working-dir plan-all plan', '--working-dir plan-all plan'],
      ['run-all providers lock -platform=linux_amd64', 'run --all -- providers lock -platform=linux_amd64'],
      ['workspace list', 'run -- workspace list'],
      ['render-json --terragrunt-json-out a.json', 'render --json --write --out a.json'],
      ['run --all -- plan -out=a', 'run --all -- plan -out=a'],
    ];
    const side = (index) => script(lines.map((pair) => `terragrunt ${pair[index]}`).join('\n'));
    assert.equal((await rewritten({ ...LIVE, ...side(0) }, RULE))['run.sh'], side(1)['run.sh']);
  });

  it('renames variables where they are set and read, but not secrets or names of other tools', async () => {
    const workflow = (role, download) =>
      `on: push\nenv:\n  TERRAGRUNT_VERSION: 0.79.3\n  ${role}: \${{ secrets.TERRAGRUNT_IAM_ROLE }}\n  ${download}: /tmp/a\njobs:\n  plan:\n    steps:\n      - run: mkdir $${download} && terragrunt plan\n`;
    const path = '.github/workflows/plan.yml';
    const after = await rewritten({ ...LIVE, [path]: workflow('TERRAGRUNT_IAM_ROLE', 'TERRAGRUNT_DOWNLOAD') }, RULE);
    assert.equal(after[path], workflow('TG_IAM_ASSUME_ROLE', 'TG_DOWNLOAD_DIR'));
  });

  it('renames flags alone for a release that lacks run', async () => {
    const files = { ...LIVE, ...script('terragrunt run-all plan --terragrunt-no-color') };
    assert.match((await rewritten(files, RULE, { terragruntVersion: '0.75.0' }))['run.sh'], /run-all plan --no-color/);
  });

  const hooks = (...commands) => ({
    'live/terragrunt.hcl': `terraform {\n${commands.map((each, index) => `  before_hook "h${index}" {\n    execute = ${each}\n  }\n`).join('')}}\n`,
  });

  it('rewrites the commands in hooks and run_cmd', async () => {
    const commands = [
      ['["terragrunt", "hclfmt", "--terragrunt-check"]', '["terragrunt", "hcl", "format", "--check"]'],
      ['["terragrunt", "plan", "--terragrunt-config=${local.a}"]', '["terragrunt", "plan", "--config=${local.a}"]'],
      [
        '["sh", "-c", "cd \\"${get_repo_root()}\\" && echo $${A}\\nterragrunt run-all plan -out=a"]',
        '["sh", "-c", "cd \\"${get_repo_root()}\\" && echo $${A}\\nterragrunt run --all -- plan -out=a"]',
      ],
      [
        '["sh", "-c", <<-E\n  ls\n  terragrunt plan-all\n  E\n]',
        '["sh", "-c", <<-E\n  ls\n  terragrunt run --all plan\n  E\n]',
      ],
      [
        '["echo", run_cmd("--terragrunt-quiet", "terragrunt", "output", "--terragrunt-working-dir", local.a)]',
        '["echo", run_cmd("--terragrunt-quiet", "terragrunt", "output", "--working-dir", local.a)]',
      ],
      ['["echo", "terragrunt plan-all"]', '["echo", "terragrunt plan-all"]'],
    ];
    const side = (index) => hooks(...commands.map((pair) => pair[index]));
    const after = await rewritten({ ...LIVE, ...side(0) }, RULE);
    assert.equal(after['live/terragrunt.hcl'], side(1)['live/terragrunt.hcl']);
  });

  const SET = 'export TERRAGRUNT_SOURCE_UPDATE=true\nterragrunt plan';
  for (const [what, files, reason] of [
    ['an old pin', { '.terragrunt-version': '0.67.16', ...script(`${SET}\nterragrunt plan-all`) }, /says 0\.67\.16/],
    [
      'one unit with an old pin',
      { 'live/eu/.terragrunt-version': '0.67.16', ...script('terragrunt plan-all') },
      /0\.67\.16/,
    ],
    [
      'an unknown version',
      { '.terragrunt-version': 'latest', ...script('terragrunt plan-all') },
      /--terragrunt-version/,
    ],
    ['a flag with no successor', script('terragrunt plan-all --terragrunt-include-module-prefix'), /no successor/],
    ['a flag that the new command lacks', script('terragrunt hclfmt --terragrunt-source-update'), /may not take/],
    [
      'a command in a variable',
      script('TG="terragrunt run-all"\n$TG plan\n$TG apply -lock=false'),
      /stands in a variable/,
    ],
    [
      'a hook that an expression completes',
      hooks('concat(["terragrunt", "plan-all"], local.a)'),
      /puts the command together/,
    ],
    ['a hook whose command is computed', hooks('["terragrunt", "run-all", local.a]'), /cannot be seen/],
    ['a variable that a hook sets', hooks('["env", "TERRAGRUNT_SOURCE=a", "terragrunt", "plan"]'), /a hook sets it/],
    [
      'a hook that a unit with an old pin includes',
      { 'live/eu/.terragrunt-version': '0.67.16', ...hooks('["terragrunt", "hclfmt"]') },
      /0\.67\.16/,
    ],
    ['a list of words', { Dockerfile: 'FROM a\nCMD ["terragrunt", "plan-all"]\n' }, /given as a list/],
    ['a variable set from outside', script('export TERRAGRUNT_SOURCE=${TERRAGRUNT_SOURCE:-a}'), /old name/],
    [
      'a variable that a unit reads',
      { ...script(SET), 'live/a.hcl': 'a = get_env("TERRAGRUNT_SOURCE_UPDATE")\n' },
      /live\/a\.hcl names it/,
    ],
    ['a variable set under both names', script(`export TG_SOURCE_UPDATE=true\n${SET}`), /already/],
    ['a negated variable that is computed', script('export TERRAGRUNT_AUTO_INIT=$1'), /opposite/],
  ]) {
    it(`leaves alone ${what}`, () => assertLeftAlone({ ...LIVE, ...files }, RULE, reason));
  }
});

describe('terragrunt-root', () => {
  const RULE = 'terragrunt-root';

  it('follows the name into shared files, the root itself and pipelines, also on Terraform', async () => {
    const files = (name, argument) => ({
      [`live/${name}`]: `terraform_binary = "terraform"\r\nlocals {\r\n  top = dirname(find_in_parent_folders(${argument}))\r\n}\r\n`,
      'common/app.hcl': `locals {\n  root = find_in_parent_folders("${name}")\n}\n`,
      'live/eu/app/terragrunt.hcl': `${include(`"../../${name}"`)}include "app" {\n  path = "../../../common/app.hcl"\n}\nlocals {\n  db = "../db/terragrunt.hcl"\n}\n`,
      'live/eu/app/main.tf': '',
      'atlantis.yaml': `version: 3\nprojects:\n  - dir: live/eu/app\n    autoplan:\n      when_modified: [terragrunt.hcl, ../../${name}]\n`,
      ...script(`cat live/${name} live/eu/app/terragrunt.hcl`),
    });
    assert.deepEqual(await rewritten(files('terragrunt.hcl', ''), RULE), files('root.hcl', '"root.hcl"'));
  });

  for (const [what, files, reason] of [
    ['a name that is taken', { 'live/root.hcl': '' }, /exists already/],
    ['a nearer root.hcl', { 'live/eu/root.hcl': '' }, /would find live\/eu\/root\.hcl first/],
    ['a root that is a unit', { 'live/main.tf': '' }, /a unit itself/],
    ['a name in a local', { 'live/eu/a.hcl': 'locals {\n  name = "terragrunt.hcl"\n}\n' }, /live\/eu\/a\.hcl may lead/],
    ['a caller that does not parse', { 'live/eu/a.hcl': 'a = find_in_parent_folders(\n' }, /does not parse/],
  ]) {
    it(`leaves alone ${what}`, () => assertLeftAlone({ ...LIVE, ...files }, RULE, reason));
  }
});
