// Anchors, aliases, merge keys and tags, on whatever is read or edited.
import assert from 'node:assert/strict';
import { parse } from 'yaml';
import { migrate, migrated, planIn, SETUP, workflow, WORKFLOW } from './estates.js';

const DEV = { include: ['envs/dev'] };
const valuesOf = (text) => parse(text, { merge: true });

/** The text after a migration, which a second one must leave alone. */
async function after(file, text, choices, others = {}) {
  const { sandbox, read } = await migrated({ [file]: text, ...others }, choices);
  assert.deepEqual((await migrate(sandbox, choices)).changed, []);
  return read(file);
}

describe('a file that is known by its content', () => {
  const release = (chart, top = '') =>
    `${top}spec:\n  chart:\n    spec:\n      chart: ${chart}\n  values:\n    replicas: 1\n`;
  const CHARTS = {
    'an anchor': release('&a atlantis'),
    'a tag': release('!!str "atlantis"'),
    'an alias': release('*app', 'metadata:\n  name: &app atlantis\n'),
  };
  for (const [form, text] of Object.entries(CHARTS)) {
    it(`is recognised through ${form}`, async () => {
      assert.equal(valuesOf(await after('release.yaml', text)).spec.values.defaultTFDistribution, 'opentofu');
    });
  }

  it('is recognised when its stages are aliases', async () => {
    const text = 'x: &stage\n  steps:\n    - run: terraform plan\nworkflows:\n  default:\n    plan: *stage\n';
    assert.match(await after('server.yaml', text), /run: \$\{ATLANTIS_TERRAFORM_DISTRIBUTION\}/);
  });

  it('is searched for calls behind an anchor', async () => {
    const { leftovers } = await migrated({ 'site.yml': '- tasks:\n    - shell: &output terraform output\n' });
    assert.deepEqual(leftovers, ['site.yml:2 terraform-mention']);
  });
});

describe('a matrix of versions', () => {
  const matrix = (list, top = '', more = '') =>
    workflow({ a: [SETUP.replace('1.5.7', '${{ matrix.tf }}') + more] }, top).replace(
      '    steps:',
      `    strategy:\n      matrix:\n        tf:${list}\n    steps:`,
    );
  const LISTS = {
    'anchors in brackets': [' [&a 1.5.7, &b "1.6.6"]', ' [&a 1.11.5]'],
    'anchors and tags in a block': ['\n          - &a 1.5.7\n          - !!str &b 1.6.6', '\n          - &a 1.11.5'],
    aliases: [' [*a, *b]', ' [*a]', 'env: { A: &a 1.5.7, B: &b 1.6.6 }\n'],
    'an anchor that is used below': [
      ' [&a 1.4.0, &b 1.5.7, 1.6.6]\n        include: [{ newest: *b }]',
      ' [&b 1.11.5]\n        include: [{ newest: *b }]',
    ],
  };
  for (const [form, [list, shrunk, top]] of Object.entries(LISTS)) {
    it(`shrinks to one with ${form}`, async () => {
      const text = await after(WORKFLOW, matrix(list, top));
      assert.equal(/tf:([^]*)\n {4}steps/.exec(text)[1], shrunk);
      assert.deepEqual(valuesOf(text).jobs.a.strategy.matrix.tf, ['1.11.5']);
    });
  }

  const KEPT = {
    'two of its anchors are used': [' [&a 1.5.7, &b 1.6.6]\n        include: [{ old: *a, new: *b }]'],
    'it has exclusions': [' [1.5.7, 1.6.6]\n        os: [a, b]\n        exclude: [{ tf: 1.5.7, os: b }]'],
    'a condition names a number': [' [1.5.7, 1.6.6]', "\nif: matrix.tf == '1.5.7'"],
  };
  for (const [cause, [list, more]] of Object.entries(KEPT)) {
    it(`stays when ${cause}, and the installer gets the number`, async () => {
      const text = await after(WORKFLOW, matrix(list, '', more));
      assert.ok(text.includes(`tf:${list}\n`));
      assert.equal(valuesOf(text).jobs.a.steps[0].with.tofu_version, '1.11.5');
    });
  }
});

describe('a list that gains an item', () => {
  const hook = (args, top = '') =>
    `${top}repos:\n  - repo: https://github.com/antonbabenko/pre-commit-terraform\n    rev: v1.96.0\n    hooks:\n      - id: terraform_fmt\n        args:${args}\n`;
  const ARGS = {
    'ends in an alias': [hook(' [-a, *x]', 'x: &x -x\n'), ['-a', '-x']],
    'ends in an anchored, quoted item': [hook(' &all [&x "-x"]'), ['-x']],
    'is a block with an anchor': [hook(' &all\n          - -a\n          - *x', 'x: &x -x\n'), ['-a', '-x']],
    'is blank': [hook(' # none yet'), []],
  };
  for (const [form, [text, before]] of Object.entries(ARGS)) {
    it(`keeps the others when it ${form}`, async () => {
      const { args } = valuesOf(await after('.pre-commit-config.yaml', text)).repos[0].hooks[0];
      assert.deepEqual(args, [...before, '--hook-config=--tf-path=tofu']);
    });
  }
});

describe('a mapping that gains an entry', () => {
  const CONFIGS = {
    'a bracket that closes in its column': 'repo-allowlist: a/b\nlist: [\n  a,\n]\n',
    'an anchored key': '&key repo-allowlist: a/b\n',
    'a last value that is an alias': 'x: &x 1\nrepo-allowlist: a/b\ny: *x\n',
    'a block scalar that ends like a comment': 'repo-allowlist: a/b\nnote: |\n  a\n  # b\n',
    'a blank version': 'repo-allowlist: a/b\ndefault-tf-version: # later\n',
    'a blank version with an anchor': 'repo-allowlist: a/b\ndefault-tf-version: &v\n',
  };
  for (const [form, text] of Object.entries(CONFIGS)) {
    it(`keeps the others with ${form}`, async () => {
      assert.deepEqual(valuesOf(await after('config.yaml', text)), {
        ...valuesOf(text),
        'default-tf-distribution': 'opentofu',
        'default-tf-version': '1.11.5',
      });
    });
  }

  it('fills a blank key in place of repeating it', async () => {
    const text = await after(
      'atlantis.yaml',
      'projects:\n  - dir: envs/dev\n    autoplan:\n',
      {},
      { 'envs/dev/x.tofu': '' },
    );
    assert.equal(valuesOf(text).projects[0].autoplan.when_modified.at(-1), '**/*.tofu*');
  });
});

describe("an Atlantis project's distribution", () => {
  const enginesIn = (text) =>
    valuesOf(text).projects.map((project) => `${project.terraform_distribution} ${project.terraform_version}`);

  it('stays for a project that takes it by alias', async () => {
    const project = (name, distribution) =>
      `  - dir: envs/${name}\n    terraform_distribution: ${distribution}\n    terraform_version: 1.5.7\n`;
    const text = `projects:\n${project('dev', '&engine terraform')}${project('prod', '*engine')}`;
    assert.deepEqual(enginesIn(await after('atlantis.yaml', text, DEV)), ['opentofu 1.11.5', 'terraform 1.5.7']);
  });

  it('changes when it is merged from another mapping than the version', async () => {
    const text =
      'a: &a { terraform_distribution: terraform }\nb: &b { terraform_version: 1.5.7 }\nprojects:\n  - <<: [*a, *b]\n    dir: envs/dev\n';
    assert.deepEqual(enginesIn(await after('atlantis.yaml', text)), ['opentofu 1.11.5']);
  });
});

describe('a GitHub step that is shared', () => {
  const actionsIn = (text) =>
    Object.values(valuesOf(text).jobs).map(({ steps }) => steps.flatMap(({ uses }) => uses ?? []).join());

  it('gets OpenTofu beside it in each job that runs Terragrunt', async () => {
    const run = 'run: terragrunt run-all plan\nworking-directory: envs';
    const text = workflow({ a: [`&setup\n${SETUP}`, run], b: ['*setup', run] });
    const both = 'opentofu/setup-opentofu@v2,hashicorp/setup-terraform@v3';
    assert.deepEqual(actionsIn(await after(WORKFLOW, text, DEV)), [both, both]);
  });

  it('is not deleted while an alias names it', async () => {
    const [tofu, run] = ['uses: opentofu/setup-opentofu@v2', 'run: terragrunt plan\nworking-directory: envs/dev'];
    const text = workflow({ a: [tofu, `&setup\n${SETUP}`, run], b: [tofu, '*setup', run] });
    const { changed, open, status } = await migrated({ [WORKFLOW]: text });
    assert.deepEqual([changed, status['envs/dev']], [[], 'ready']);
    assert.match(open('pipeline-held')[0].message, /Remove the step/);
  });

  it("does not rename another action's inputs", async () => {
    const steps = [SETUP.replace('with:', 'with: &inputs'), 'uses: ./report\nwith: *inputs', planIn('envs/dev')];
    const { changed, open } = await migrated({ [WORKFLOW]: workflow({ a: steps }) });
    assert.deepEqual(changed, []);
    assert.match(open('manual-installer')[0].message, /shares its inputs with \.\/report/);
  });
});

describe('a scalar that means more than it reads', () => {
  const CASES = {
    [WORKFLOW]: [workflow({ a: [SETUP, 'name: &line terraform plan\nrun: *line'] }), /the value of "name"/],
    'values.yaml': ['orgAllowlist: a/b\ndefaultTFVersion: !Ref Version\n', /comes from !Ref/],
  };
  for (const [file, [text, message]] of Object.entries(CASES)) {
    it(`is left to the user in ${file}`, async () => {
      const { changed, open } = await migrated({ [file]: text });
      assert.deepEqual(changed, []);
      assert.match(open('manual-caller')[0].message, message);
    });
  }
});

describe("GitLab's !reference", () => {
  const FILE = '.gitlab-ci.yml';
  const job = (version) =>
    `plan:\n  image: hashicorp/terraform:$V\n  variables:\n    V: ${version}\n  script: terraform plan\n`;

  it('leads to the version', async () => {
    const text = `${job('!reference [.pins, variables, TF]')}.pins:\n  variables:\n    TF: 1.5.7\n`;
    assert.match(
      await after(FILE, text),
      /opentofu:\$V\n.*\n {4}V: !reference \[\.pins, variables, TF\][^]*TF: 1\.11\.5/,
    );
  });

  it('stays whole when the version is in another file', async () => {
    const text = await after(FILE, job('!reference [.pins, variables, TF]'));
    assert.match(text, /opentofu:1\.11\.5\n.*\n {4}V: !reference \[\.pins, variables, TF\]\n/);
  });

  it('ties a job to the image that it names', async () => {
    const text =
      '.base:\n  image: alpine/terragrunt\nplan:\n  image: !reference [.base, image]\n  script: terraform plan\n';
    assert.deepEqual((await migrated({ [FILE]: text })).changed, []);
  });

  it('ends when it names itself', async () => {
    const text = 'plan:\n  script:\n    - !reference [plan, script]\n    - terraform plan\n';
    assert.equal(await after(FILE, text), text.replace('terraform', 'tofu'));
  });
});
