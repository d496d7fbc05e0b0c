import assert from 'node:assert/strict';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runnerGroupsOf } from '#src/steps/pipelines/groups.js';
import { open } from '../support/plan.js';
import { BLOCKED_PROD, estateWith, migrate, migrated, planIn, SETUP, workflow, WORKFLOW } from './estates.js';

const SHARED = { [WORKFLOW]: workflow({ both: [SETUP, planIn('envs/dev'), planIn('envs/prod')] }) };
const SEPARATE = { [WORKFLOW]: workflow({ dev: [SETUP, planIn('envs/dev')], prod: [SETUP, planIn('envs/prod')] }) };
const UNKNOWN_ACTION = 'uses: acme/action-terraform@v3\nwith:\n  terraform_version: 1.5.7';
const DEV = { include: ['envs/dev'] };

describe('a workspace moves with its runners', () => {
  it('is blocked when its job also runs a workspace that stays, and is told the ways out', async () => {
    const { changed, status, open: found, leftovers } = await migrated({ ...SHARED, ...BLOCKED_PROD });
    assert.deepEqual([changed, status], [[], { 'envs/dev': 'blocked', 'envs/prod': 'blocked' }]);
    const [held, ...others] = found('runner-held');
    assert.deepEqual([held.severity, held.workspaces, held.fix.safety, others], ['error', ['envs/dev'], 'review', []]);
    assert.match(
      held.message,
      /envs\/prod stays on Terraform.*per workspace.*--accept runner-held.*--ignore runner-held/,
    );
    assert.deepEqual(
      leftovers,
      [6, 9, 10].map((line) => `${WORKFLOW}:${line} pipeline-held`),
    );
  });

  it('is not held by an unknown action that follows the calls, or stands beside a known installer', async () => {
    const jobs = { dev: [planIn('envs/dev'), UNKNOWN_ACTION], prod: [SETUP, UNKNOWN_ACTION, planIn('envs/prod')] };
    const { status, open: found } = await migrated({ [WORKFLOW]: workflow(jobs) });
    assert.deepEqual([status, found('terraform-mention').length], [{ 'envs/dev': 'ready', 'envs/prod': 'ready' }, 2]);
  });

  it('switches the whole job when that is accepted', async () => {
    const { status, read, leftovers } = await migrated({ ...SHARED, ...BLOCKED_PROD }, { accept: ['runner-held'] });
    assert.deepEqual([status['envs/dev'], leftovers], ['ready', []]);
    assert.doesNotMatch(read(WORKFLOW), /terraform/);
  });

  it('moves without the job when that is waived', async () => {
    const { status, changed } = await migrated(SHARED, { ...DEV, ignore: ['runner-held'] });
    assert.deepEqual([status['envs/dev'], changed], ['ready', []]);
  });

  for (const step of ['locks', 'pipelines']) {
    it(`is only warned when ${step} runs alone`, async () => {
      const { status, changed, open: found } = await migrated(SHARED, { ...DEV, steps: [step] });
      assert.deepEqual([status['envs/dev'], changed], ['ready', []]);
      assert.deepEqual(
        found('runner-held').map(({ severity, workspaces }) => [severity, workspaces]),
        [['warning', ['envs/dev']]],
      );
    });
  }

  it('is only warned when nothing shows which workspaces a script runs', async () => {
    const { status, changed, open: found } = await migrated({ 'plan.sh': 'cd "$1"\nterraform plan\n' }, DEV);
    assert.deepEqual([status['envs/dev'], changed, found('runner-held')[0].severity], ['ready', [], 'warning']);
  });

  it('is not held by a job that only formats', async () => {
    const { status, open: found } = await migrated(
      { [WORKFLOW]: workflow({ fmt: [SETUP, 'run: terraform fmt -recursive'] }) },
      DEV,
    );
    assert.deepEqual([status['envs/dev'], found('runner-held')], ['ready', []]);
  });

  for (const [name, text] of [
    ['Makefile', 'plan:\n\tterraform plan\n'],
    ['plan.sh', 'terraform plan\n'],
  ]) {
    it(`is blocked when it shares a linked ${name} with one that stays`, async () => {
      const sandbox = await estateWith({ [`shared/${name}`]: text });
      for (const env of ['dev', 'prod']) symlinkSync(`../../shared/${name}`, sandbox.path(`envs/${env}/${name}`));
      const { changed, status } = await migrate(sandbox, DEV);
      assert.deepEqual([changed, status['envs/dev']], [[], 'blocked']);
    });
  }

  it('follows a job through Make and a script to the directory that it plans', async () => {
    const { open: found } = await migrated({
      [WORKFLOW]: workflow({ plan: ['run: sudo apt-get install terraform', 'run: make plan ENV=dev'] }),
      Makefile: 'plan:\n\t./bin/plan envs/$(ENV)\n',
      'bin/plan': '#!/bin/sh\ncd "$1" && terraform plan\n',
    });
    assert.deepEqual(
      found('runner-held').map(({ workspaces }) => workspaces),
      [['envs/dev']],
    );
    assert.deepEqual(
      found('pipeline-held').map(({ file }) => file),
      ['bin/plan'],
    );
  });
});

describe('a partial migration', () => {
  it('switches only the job of the workspace that moves, and the rest later', async () => {
    const { sandbox, read, open: found } = await migrated(SEPARATE, DEV);
    assert.match(
      read(WORKFLOW),
      /setup-opentofu[^]*tofu -chdir=envs\/dev[^]*setup-terraform[^]*terraform -chdir=envs\/prod/,
    );
    assert.deepEqual(
      found('pipeline-held').map(({ workspaces }) => workspaces),
      [['envs/prod'], ['envs/prod']],
    );
    assert.deepEqual((await migrate(sandbox, DEV)).changed, []);
    await migrate(sandbox);
    assert.doesNotMatch(read(WORKFLOW), /terraform/);
  });

  it('leaves a version variable to the job that stays', async () => {
    const setup = SETUP.replace('1.5.7', '${{ env.VERSION }}');
    const text = workflow(
      { dev: [setup, planIn('envs/dev')], prod: [setup, planIn('envs/prod')] },
      'env:\n  VERSION: 1.5.7\n',
    );
    const { read } = await migrated({ [WORKFLOW]: text }, DEV);
    assert.match(
      read(WORKFLOW),
      /VERSION: 1\.5\.7[^]*tofu_version: 1\.11\.5[^]*terraform_version: \$\{\{ env\.VERSION/,
    );
  });

  it('switches Make targets one by one', async () => {
    const { read } = await migrated(
      { Makefile: 'all: dev prod\ndev:\n\tterraform -chdir=envs/dev plan\nprod:\n\tcd envs/prod; terraform plan\n' },
      DEV,
    );
    assert.match(read('Makefile'), /tofu -chdir=envs\/dev plan\nprod:\n\tcd envs\/prod; terraform plan/);
  });

  it('pins both engines until the last workspace moves', async () => {
    const pins = {
      '.terraform-version': '1.5.7\n',
      '.tool-versions': 'terraform 1.5.7\n',
      'mise.toml': '[tools]\nterraform = "1.5.7"\n',
    };
    const { sandbox, read, status } = await migrated(pins, DEV);
    assert.equal(status['envs/dev'], 'ready');
    assert.deepEqual(['.terraform-version', '.opentofu-version', '.tool-versions', 'mise.toml'].map(read), [
      '1.5.7\n',
      '1.11.5\n',
      'terraform 1.5.7\nopentofu 1.11.5\n',
      '[tools]\nterraform = "1.5.7"\nopentofu = "1.11.5"\n',
    ]);
    assert.deepEqual((await migrate(sandbox, DEV)).changed, []);
    await migrate(sandbox);
    assert.deepEqual(['.tool-versions', 'mise.toml'].map(read), [
      'opentofu 1.11.5\n',
      '[tools]\nopentofu = "1.11.5"\n',
    ]);
    assert.equal(sandbox.files()['.terraform-version'], undefined);
  });

  it('installs both engines for Terragrunt while a unit stays', async () => {
    const text = workflow({ all: [SETUP, 'run: terragrunt run-all plan\nworking-directory: envs'] });
    const { sandbox, read, status } = await migrated({ [WORKFLOW]: text, '.terraform-version': '1.5.7\n' }, DEV);
    assert.equal(status['envs/dev'], 'ready');
    assert.match(read(WORKFLOW), /setup-opentofu@v2\n {8}with:\n {10}tofu_version: 1\.11\.5\n {6}- uses: hashicorp/);
    assert.deepEqual((await migrate(sandbox, DEV)).changed, []);
    await migrate(sandbox);
    assert.equal(
      read(WORKFLOW),
      text
        .replace('hashicorp/setup-terraform@v3', 'opentofu/setup-opentofu@v2')
        .replace('terraform_version: 1.5.7', 'tofu_version: 1.11.5'),
    );
  });
});

describe('an installer and its callers', () => {
  const CALL = 'terraform -chdir=envs/dev plan';
  const HELD_BY = {
    'a package': [
      'manual-installer',
      { [WORKFLOW]: workflow({ a: ['run: sudo apt-get install -y terraform=1.5.7-1', `run: ${CALL}`] }) },
    ],
    'a cloned tfenv': [
      'manual-installer',
      { 'ci.sh': `git clone https://github.com/tfutils/tfenv.git\ntfenv install\n${CALL}\n` },
    ],
    'the removal of an old release': [
      'manual-installer',
      { 'ci.sh': `tfenv install\ntfenv uninstall 1.4.0\n${CALL}\n` },
    ],
    'a pinned hash': [
      'manual-installer',
      {
        'ci.sh': `wget https://releases.hashicorp.com/terraform/1.5.7/terraform_1.5.7_linux_amd64.zip\necho "${'a'.repeat(64)} x" | sha256sum -c\n${CALL}\n`,
      },
    ],
    'a mirrored image': [
      'manual-installer',
      { '.gitlab-ci.yml': `plan:\n  image: harbor.example.com/hub/hashicorp/terraform:1.5.7\n  script: ${CALL}\n` },
    ],
    'an image of the root file': [
      'manual-installer',
      {
        '.gitlab-ci.yml': 'include: ci/plan.yml\nimage: alpine/terragrunt\n',
        'ci/plan.yml': `plan:\n  script: ${CALL}\n`,
      },
    ],
    'an image that the estate builds': [
      'manual-installer',
      {
        'ci/Dockerfile': 'FROM debian\nRUN apt-get install terraform\n',
        'build.sh': 'docker build -t registry.example.com/terraform-ci:1 ci\n',
        '.gitlab-ci.yml': `plan:\n  image: registry.example.com/terraform-ci:1\n  script: ${CALL}\n`,
      },
    ],
    'a GitLab template': [
      'manual-installer',
      {
        '.gitlab-ci.yml':
          'include:\n  - template: Terraform/Base.gitlab-ci.yml\nvariables:\n  TF_ROOT: ${CI_PROJECT_DIR}/envs/dev\nbuild:\n  extends: .terraform:build\n',
      },
    ],
    'a CircleCI orb': [
      'manual-installer',
      {
        '.circleci/config.yml': `orbs:\n  tf: circleci/terraform@3.2\njobs:\n  plan:\n    steps:\n      - tf/install\n      - run: ${CALL}\n`,
      },
    ],
    'an Azure task': [
      'manual-installer',
      { 'azure-pipelines.yml': `steps:\n  - task: TerraformInstaller@1\n  - script: ${CALL}\n` },
    ],
    'a Bitbucket pipe': [
      'manual-installer',
      {
        'bitbucket-pipelines.yml': `pipelines:\n  default:\n    - step:\n        script:\n          - pipe: acme/terraform-pipe:1\n          - ${CALL}\n`,
      },
    ],
    'a Buildkite plugin': [
      'manual-installer',
      { '.buildkite/pipeline.yml': `steps:\n  - command: ${CALL}\n    plugins:\n      - acme/terraform#v1: {}\n` },
    ],
    'a Jenkins tool': [
      'manual-installer',
      {
        Jenkinsfile: `pipeline {\n  tools { terraform 'tf-1.5' }\n  stages { stage('a') { steps { sh '${CALL}' } } }\n}\n`,
      },
    ],
    'a dflook action pinned by commit': [
      'manual-installer',
      { [WORKFLOW]: workflow({ a: [`uses: dflook/terraform-plan@${'a'.repeat(40)}\nwith:\n  path: envs/dev`] }) },
    ],
    'a job that installs both engines': [
      'manual-installer',
      { [WORKFLOW]: workflow({ a: [SETUP, 'uses: opentofu/setup-opentofu@v2', `run: ${CALL}`] }) },
    ],
    'a call inside a version expression': ['manual-caller', { 'ci.sh': `tfenv use "$(terraform version)"\n${CALL}\n` }],
    'an unknown wrapper': [
      'manual-caller',
      { [WORKFLOW]: workflow({ a: [SETUP, `run: ${CALL}`, 'run: with-secrets prod terraform apply'] }) },
    ],
    'a variable that is a path too': [
      'manual-caller',
      { 'ci.sh': 'TOOL=terraform\nls "$TOOL/modules"\n$TOOL -chdir=envs/dev plan\n' },
    ],
    'a variable that chooses the engine': [
      'manual-caller',
      { 'ci.sh': 'for engine in terraform tofu; do $engine -chdir=envs/dev plan; done\n' },
    ],
    'an old pre-commit hook': [
      'manual-caller',
      {
        [WORKFLOW]: workflow({ a: [SETUP, `run: ${CALL} && pre-commit run -a`] }),
        '.pre-commit-config.yaml':
          'repos:\n  - repo: https://github.com/antonbabenko/pre-commit-terraform\n    rev: v1.86.0\n    hooks:\n      - id: terraform_fmt\n',
      },
    ],
    'an unknown action that is given a version, before a call': [
      'manual-installer',
      { [WORKFLOW]: workflow({ a: [UNKNOWN_ACTION, `run: ${CALL}`] }) },
    ],
    'a program that starts terraform': [
      'terraform-mention',
      {
        [WORKFLOW]: workflow({ a: [SETUP, `run: ${CALL} && python3 tools/check.py`] }),
        'tools/check.py': 'subprocess.run(["terraform", "show"])\n',
      },
    ],
    'a script that does not parse': [
      'pipeline-unreadable',
      {
        [WORKFLOW]: workflow({ a: [SETUP, `run: ${CALL} && ./apply.sh`] }),
        'apply.sh': 'if true; then\n  terraform apply\n',
      },
    ],
  };
  for (const [cause, [rule, files]] of Object.entries(HELD_BY)) {
    it(`are held together by ${cause}`, async () => {
      const { changed, status, open: found } = await migrated(files);
      assert.deepEqual([changed, found(rule).length, status['envs/dev']], [[], 1, 'blocked']);
    });
  }

  it('are held together when one of them is waived', async () => {
    const { changed, open: found } = await migrated(SHARED, { ignore: ['terraform-command'] });
    assert.deepEqual(changed, []);
    assert.match(found('runner-held')[0].message, /ci\.yml:9 is waived/);
  });

  it('switch once a doubtful call is waived', async () => {
    const files = { 'ci.sh': `${CALL}\n# tofu-migrate: ignore manual-caller\nnotify terraform plan\n` };
    assert.match((await migrated(files)).read('ci.sh'), /^tofu -chdir[^]*notify terraform plan/);
  });

  it('switch with a warning when the installer is out of sight', async () => {
    const { read, open: found } = await migrated({
      '.gitlab-ci.yml': `plan:\n  image: registry.example.com/ci:1\n  script: ${CALL}\n`,
    });
    assert.match(read('.gitlab-ci.yml'), /script: tofu /);
    assert.deepEqual(
      found('installer-unseen').map(({ workspaces }) => workspaces),
      [['envs/dev']],
    );
  });

  it('include the variable by which a job names the program to a script', async () => {
    const { read } = await migrated({
      [WORKFLOW]: workflow({ a: [SETUP, 'run: make plan ENGINE=terraform'] }),
      Makefile: 'plan:\n\t$(ENGINE) plan\n',
    });
    assert.match(read(WORKFLOW), /make plan ENGINE=tofu/);
  });

  it('are held when a script lies outside the estate', async () => {
    const sandbox = await estateWith({ [WORKFLOW]: workflow({ a: [SETUP, 'run: ./plan.sh'] }) });
    writeFileSync(join(sandbox.root, 'plan.sh'), `${CALL}\n`);
    symlinkSync('../plan.sh', sandbox.path('plan.sh'));
    const { changed, open: found } = await migrate(sandbox);
    assert.deepEqual(changed, []);
    assert.match(found('manual-caller')[0].message, /outside the estate/);
  });
});

describe('the groups that have to move together', () => {
  const groupsIn = async (sandbox) => {
    const { estate, settings } = await open(sandbox);
    return runnerGroupsOf(estate, settings);
  };
  const CASES = {
    'one job for both': [SHARED, [['envs/dev', 'envs/prod']]],
    'one image for two jobs': [
      {
        '.gitlab-ci.yml':
          'image: hashicorp/terraform\na:\n  script: terraform -chdir=envs/dev plan\nb:\n  script: terraform -chdir=envs/prod plan\n',
      },
      [['envs/dev', 'envs/prod']],
    ],
    'a job each': [SEPARATE, []],
    'Atlantis projects that share an anchor and a workflow': ['atlantis', []],
  };
  for (const [name, [files, groups]] of Object.entries(CASES)) {
    it(`are the same before and after, with ${name}`, async () => {
      const sandbox = await estateWith(files);
      assert.deepEqual(await groupsIn(sandbox), groups);
      assert.notEqual((await migrate(sandbox)).changed.length, 0);
      assert.deepEqual(await groupsIn(sandbox), groups);
    });
  }
});
