import assert from 'node:assert/strict';
import { applyPlan, describePlan } from '#src/app/migration.js';
import { enginesOf } from '#src/plan/engines.js';
import { caveatsOf } from '#src/report/caveats.js';
import { verdictOf } from '#src/report/verdict.js';
import { open, scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

const LOCAL = 'terraform {\n  backend "local" {}\n}\n';
const PINNED = 'terraform {\n  required_version = "1.5.7"\n  backend "local" {}\n}\n';
const lockOf = (program) => `# This file is maintained automatically by "${program} init".\n`;
const job = (...steps) =>
  `on: push\njobs:\n  j:\n    runs-on: ubuntu-latest\n    steps:\n${steps.map((step) => `      - ${step}\n`).join('')}`;
const atlantis = (more = '') => `version: 3\nprojects:\n  - dir: a\n${more}  - dir: b\n`;
const WORKFLOW = '.github/workflows/ci.yml';
const TWO = { 'a/main.tf': LOCAL, 'b/main.tf': LOCAL };
const MOVED = { ...TWO, 'a/.terraform.lock.hcl': lockOf('tofu'), 'b/.terraform.lock.hcl': lockOf('terraform') };
const UNITS = {
  'root.hcl': 'terraform_version_constraint = "= 1.5.7"\n',
  ...Object.fromEntries(
    ['a', 'b'].flatMap((name) => [
      [`${name}/terragrunt.hcl`, 'include {\n  path = find_in_parent_folders("root.hcl")\n}\n'],
      [`${name}/main.tf`, ''],
    ]),
  ),
};

async function enginesIn(sandbox, choices) {
  return [...enginesOf(await open(sandbox, choices)).values()].map(({ engine }) => engine).join(' ');
}

/** These estates need no look-up. */
async function migrate(sandbox, choices) {
  const plan = await scan(sandbox, choices);
  return applyPlan('migrate', plan, describePlan('migrate', plan));
}

const sentencesOf = (result) => JSON.stringify(caveatsOf(result));

describe('the engine of a workspace', () => {
  for (const [what, files, expected] of [
    ['no evidence', TWO, 'terraform terraform'],
    ['locks', MOVED, 'opentofu terraform'],
    [
      'a lock with a BOM and CRLF',
      { ...TWO, 'a/.terraform.lock.hcl': `\uFEFF${lockOf('tofu').replace('\n', '\r\n')}` },
      'opentofu terraform',
    ],
    ['locks that git ignores', { ...MOVED, '.gitignore': '.terraform.lock.hcl\n' }, 'terraform terraform'],
    ['a pin of its own', { ...TWO, 'a/.opentofu-version': '1.11.5\n' }, 'opentofu terraform'],
    ['a pin for the estate', { ...TWO, '.tool-versions': 'opentofu 1.11.5\n' }, 'opentofu opentofu'],
    ['a Terraform lock below that pin', { ...MOVED, '.opentofu-version': '1.11.5\n' }, 'opentofu terraform'],
    ['a Terraform pin for the estate', { ...MOVED, '.terraform-version': '1.5.7\n' }, 'opentofu terraform'],
    [
      'a Terraform pin in a moved workspace',
      { ...MOVED, 'a/mise.toml': '[tools]\nterraform = "1.5.7"\n' },
      'mixed terraform',
    ],
    [
      'a Terraform pin beside its own',
      { ...TWO, 'a/.opentofu-version': '1.11.5\n', 'a/.terraform-version': '1.5.7\n' },
      'mixed terraform',
    ],
    [
      'a job that applies with Terraform',
      { ...MOVED, [WORKFLOW]: job('run: terraform -chdir=a apply') },
      'mixed terraform',
    ],
    [
      'an action that does',
      { ...MOVED, [WORKFLOW]: job('{ uses: dflook/terraform-apply@v2, with: { path: a } }') },
      'mixed terraform',
    ],
    [
      'a job that only checks',
      {
        ...MOVED,
        [WORKFLOW]: job('run: cd a && terraform fmt && terraform init -backend=false && terraform validate'),
      },
      'opentofu terraform',
    ],
    [
      'a script that may run any workspace',
      { ...MOVED, 'run.sh': '#!/bin/sh\nterraform -chdir="$1" plan\n' },
      'opentofu terraform',
    ],
    [
      'a job that runs tofu on a Terraform lock',
      { ...MOVED, [WORKFLOW]: job('run: tofu -chdir=b plan') },
      'opentofu mixed',
    ],
    [
      'a table for an Atlantis server elsewhere',
      {
        ...MOVED,
        'atlantis.yaml': atlantis(),
        'tofu-migrate.toml': '[[runner]]\npath = "atlantis.yaml"\nengine = "opentofu"\n',
      },
      'opentofu terraform',
    ],
    ['an Atlantis project left on Terraform', { ...MOVED, 'atlantis.yaml': atlantis() }, 'mixed terraform'],
    [
      'an Atlantis distribution',
      { ...TWO, 'atlantis.yaml': atlantis('    terraform_distribution: opentofu\n') },
      'opentofu terraform',
    ],
    [
      "the default of Atlantis's server",
      {
        ...TWO,
        'atlantis.yaml': atlantis(),
        'values.yaml': 'orgAllowlist: x\ndefaultTFDistribution: opentofu\ndefaultTFVersion: 1.11.5\n',
      },
      'opentofu opentofu',
    ],
    [
      'a runner table',
      { ...TWO, 'tofu-migrate.toml': '[[runner]]\npath = "a"\nengine = "opentofu"\n' },
      'opentofu terraform',
    ],
    [
      'a table written before the move',
      { ...TWO, 'tofu-migrate.toml': '[[runner]]\npath = "."\nengine = "opentofu"\n' },
      'terraform terraform',
    ],
    [
      'a table that names Terraform',
      { ...MOVED, 'tofu-migrate.toml': '[[runner]]\npath = "a"\nengine = "terraform"\n' },
      'mixed terraform',
    ],
    [
      'an encrypted state',
      { ...TWO, 'a/e.tofu': 'terraform {\n  encryption {\n    state {\n      enforced = true\n    }\n  }\n}\n' },
      'opentofu terraform',
    ],
    ['only .tofu files', { 'a/main.tofu': LOCAL, 'b/main.tf': LOCAL, 'b/main.tofu': LOCAL }, 'opentofu terraform'],
    [
      'a variable that overrides terraform_binary',
      {
        ...UNITS,
        'root.hcl': 'terraform_binary = "tofu"\n',
        [WORKFLOW]: job('run: cd a && TG_TF_PATH=terraform terragrunt apply'),
      },
      'mixed opentofu',
    ],
  ]) {
    it(`follows from ${what}`, async () => assert.equal(await enginesIn(await Sandbox.create(files)), expected));
  }

  it('names the places, whatever the run selects', async () => {
    const sandbox = await Sandbox.create({ ...MOVED, [WORKFLOW]: job('run: terraform -chdir=a apply') });
    for (const choices of [{}, { include: ['b'] }, { steps: ['compat'] }, { accept: ['runner-held'] }]) {
      const plan = await scan(sandbox, choices);
      assert.deepEqual(plan.workspaces[0].engineEvidence, [
        { engine: 'terraform', kind: 'runner', file: WORKFLOW, line: 6 },
        { engine: 'opentofu', kind: 'lock', file: 'a/.terraform.lock.hcl', line: null },
      ]);
      assert.match(sentencesOf(describePlan('scan', plan)), /a is on both engines today: .*ci\.yml:6 for Terraform/);
    }
  });

  const setUp = (name) => job('uses: hashicorp/setup-terraform@v3', `run: cd ${name} && terraform apply`);
  const fromPin = (name) => job('uses: asdf-vm/actions/install@v3', `run: cd ${name} && terraform apply`);
  for (const [what, files, choices] of [
    ['Atlantis and a pin for the estate', { ...TWO, 'atlantis.yaml': atlantis(), '.terraform-version': '1.5.7\n' }],
    [
      'a job each, and one that formats',
      {
        ...TWO,
        '.github/workflows/a.yml': setUp('a'),
        '.github/workflows/b.yml': setUp('b'),
        [WORKFLOW]: job('uses: hashicorp/setup-terraform@v3', 'run: terraform fmt -recursive'),
      },
    ],
    [
      'pins that jobs read',
      {
        ...TWO,
        'a/.tool-versions': 'terraform 1.5.7\n',
        'b/.tool-versions': 'terraform 1.5.7\n',
        '.github/workflows/a.yml': fromPin('a'),
        '.github/workflows/b.yml': fromPin('b'),
      },
    ],
    [
      'units under one root and one job',
      { ...UNITS, [WORKFLOW]: job('uses: hashicorp/setup-terraform@v3', 'run: terragrunt run-all apply') },
    ],
    ['guards', TWO, { guard: true }],
    ['nothing but an accepted record', TWO, { accept: ['move-unrecorded'] }],
    ['nothing but named waves', { ...TWO, 'tofu-migrate.toml': '[[wave]]\nname = "all"\ninclude = ["a", "b"]\n' }],
  ]) {
    it(`is never mixed on the way, with ${what}`, async () => {
      const sandbox = await Sandbox.create(files);
      const seen = [await enginesIn(sandbox)];
      for (const path of ['a', 'b']) {
        await migrate(sandbox, { ...choices, include: [path] });
        seen.push(await enginesIn(sandbox));
      }
      assert.deepEqual(seen, ['terraform terraform', 'opentofu terraform', 'opentofu opentofu']);
    });
  }

  it('says how to record a move that leaves no trace, and writes nothing unasked', async () => {
    const sandbox = await Sandbox.create(TWO);
    const plain = await migrate(sandbox);
    assert.deepEqual([plain.changes, await enginesIn(sandbox)], [[], 'terraform terraform']);
    assert.match(sentencesOf(plain), /No file shows that a and b moved.*--accept move-unrecorded/);
    const recorded = await migrate(sandbox, { accept: ['move-unrecorded'] });
    assert.equal(sandbox.read('a/.opentofu-version'), '1.11.5\n');
    assert.doesNotMatch(sentencesOf(recorded), /No file shows/);
    assert.deepEqual((await migrate(sandbox, { accept: ['move-unrecorded'] })).changes, []);
  });

  it('says so when git would ignore the record', async () => {
    const sandbox = await Sandbox.create({ ...TWO, '.gitignore': '.*\n' });
    const result = await migrate(sandbox, { accept: ['move-unrecorded'] });
    assert.match(sentencesOf(result), /To record the move, add !\.opentofu-version to \.gitignore/);
  });

  it('is counted in the verdict, and survives a blocker', async () => {
    const sandbox = await Sandbox.create({ 'a/main.tf': PINNED, 'b/main.tf': PINNED, 'c/main.tf': PINNED });
    const choices = { accept: ['move-unrecorded'] };
    const scanned = async () => verdictOf(describePlan('scan', await scan(sandbox))).text;
    assert.equal(await scanned(), 'Yes. All 3 workspaces are ready.');
    await migrate(sandbox, { ...choices, include: ['a'] });
    assert.equal(await scanned(), 'Yes. 1 of 3 workspaces has already moved; the other 2 are ready.');
    assert.equal(
      verdictOf(await migrate(sandbox, choices)).text,
      '1 of 3 workspaces had already moved; the other 2 are now migrated.',
    );
    assert.equal(await scanned(), 'Yes. All 3 workspaces have already moved.');
    sandbox.write({ 'a/broken.tf': 'resource {' });
    assert.equal(await scanned(), 'Partly. 2 of 3 workspaces have already moved; 1 is blocked after moving.');
    assert.deepEqual((await scan(sandbox)).staying, new Set());
  });
});
