import assert from 'node:assert/strict';
import { deploymentsOf, distinctStates } from '#src/estate/deployments/discover.js';
import { fixturePath, readFiles } from '../support/files.js';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { assertLeftAlone, rewritten } from './support.js';

const backend = (lines) => `terraform {\n  backend "s3" {\n${lines.map((line) => `    ${line}\n`).join('')}  }\n}\n`;
const APP = {
  'app/main.tf': backend(['bucket = "states"', 'region = "eu-west-1"']),
  'app/dev.tfbackend': 'key = "dev"\n',
  'app/prod.tfbackend': 'key     = "prod"\nregion  = "us-east-1"\nencrypt = true\n',
};
const script = (...lines) => ({ 'run.sh': ['#!/bin/sh', 'cd "$(dirname "$0")/app"', ...lines, ''].join('\n') });
const INIT = 'tofu init -backend-config=$1.tfbackend';

describe('backend-variables', () => {
  const RULE = 'backend-variables';

  it('moves files and flags into var files, and patches the callers', async () => {
    const sandbox = await Sandbox.create(`modernize/${RULE}/before`);
    assert.deepEqual(await rewritten(sandbox, RULE), readFiles(fixturePath('modernize', RULE, 'after')));
    const { estate, settings } = await open(sandbox);
    assert.equal(distinctStates(deploymentsOf(estate, settings)).length, 3);
  });

  it('gives a default only to what some deployment leaves to the block', async () => {
    const main = (await rewritten(APP, RULE))['app/main.tf'];
    assert.match(main, /"backend_encrypt" \{[^}]*= bool\n +default += null\n/);
    assert.match(main, /"backend_key" \{[^}]*= string\n\}/);
    assert.match(main, /"backend_region" \{[^}]*default += "eu-west-1"\n/);
  });

  it('passes computed flags with -var, and leaves credentials where they are', async () => {
    const init = '  tofu init -backend-config "key=$env/app" -backend-config="secret_key=$SECRET"';
    const files = {
      'app/main.tf': APP['app/main.tf'],
      ...script('for env in dev prod; do', init, '  tofu plan', 'done'),
    };
    const after = await rewritten(files, RULE);
    assert.match(
      after['run.sh'],
      /init -var "backend_key=\$env\/app" -backend-config="secret_key=\$SECRET"\n {2}tofu plan -var "backend_key=\$env\/app"\n/,
    );
    assert.deepEqual(Object.keys(after), ['app/main.tf', 'run.sh']);
    assert.doesNotMatch(after['app/main.tf'], /secret/);
  });

  it('collects literal flags that span lines', async () => {
    const init =
      'tofu init \\\n  -backend-config="key=a" \\\n  -backend-config=access_key=AKIA \\\n  -backend-config=\'encrypt=true\'';
    const after = await rewritten({ 'app/main.tf': APP['app/main.tf'], ...script(init) }, RULE);
    assert.match(
      after['run.sh'],
      /init \\\n {2}-var-file=a\.backend\.tfvars \\\n {2}-backend-config=access_key=AKIA\n$/,
    );
    assert.equal(after['app/a.backend.tfvars'], 'backend_encrypt = "true"\nbackend_key     = "a"\n');
  });

  it('patches a GitHub matrix with CRLF endings', async () => {
    const workflow = (init, plan) =>
      `on: push\njobs:\n  plan:\n    strategy:\n      matrix: { env: [dev, prod] }\n    defaults:\n      run: { working-directory: app }\n    steps:\n      - run: tofu init ${init}\n      - run: tofu validate\n      - run: |\n          tofu plan${plan}\n`.replaceAll(
        '\n',
        '\r\n',
      );
    const path = '.github/workflows/plan.yml';
    const after = await rewritten(
      { ...APP, [path]: workflow('-backend-config=${{ matrix.env }}.tfbackend', '') },
      RULE,
    );
    const flag = '-var-file=${{ matrix.env }}.backend.tfvars';
    assert.equal(after[path], workflow(flag, ` ${flag}`));
  });

  const atlantis = (project = '') => ({
    'atlantis.yaml': `version: 3
projects:
${['dev', 'prod'].map((name) => `  - { name: ${name}, dir: app, workflow: ${name}, terraform_distribution: opentofu, terraform_version: v1.11.5${project} }`).join('\n')}
workflows:
  dev:
    plan:
      steps:
        - init:
            extra_args: [-backend-config=dev.tfbackend]
        - plan
  prod:
    plan:
      steps:
        - init:
            extra_args: ["-backend-config=prod.tfbackend"]
        - plan:
            extra_args:
              - -lock=false
`,
  });

  it("patches Atlantis's built-in steps", async () => {
    const after = (await rewritten({ ...APP, ...atlantis() }, RULE))['atlantis.yaml'];
    assert.match(
      after,
      /\[-var-file=dev\.backend\.tfvars\]\n +- plan: \{ extra_args: \["-var-file=dev\.backend\.tfvars"\] \}\n/,
    );
    assert.match(after, /- -lock=false\n {14}- "-var-file=prod\.backend\.tfvars"\n$/);
  });

  it('patches declared deployments', async () => {
    const tables = (dev, prod) =>
      `[[deployment]]\nworkspace = "app"\n${dev}\n\n[[deployment]]\nworkspace = "app"\n${prod}\n`;
    const config = tables(
      'backend_config = ["dev.tfbackend"]',
      'var_files = ["a.tfvars"]\nbackend_config = ["prod.tfbackend"]',
    );
    const after = await rewritten({ ...APP, 'app/a.tfvars': '', 'tofu-migrate.toml': config }, RULE);
    const expected = tables(
      'var_files = ["dev.backend.tfvars"]',
      'var_files = ["a.tfvars", "prod.backend.tfvars"]\nbackend_config = []',
    );
    assert.equal(after['tofu-migrate.toml'], expected);
  });

  const BOTH = {
    'common.hcl': 'bucket = "states"\n',
    'a/main.tf': backend(['key = "a"']),
    'b/main.tf': backend(['key = "b"']),
    'run.sh':
      '#!/bin/sh\ncd "$(dirname "$0")"\nfor dir in a b; do\n  tofu -chdir=$dir init -backend-config=../common.hcl\n  tofu -chdir=$dir plan\ndone\n',
  };

  it('rewrites workspaces that share a file together, or not at all', async () => {
    await assertLeftAlone(BOTH, RULE, /b is affected too/, { include: ['a'] });
    const after = await rewritten(BOTH, RULE);
    assert.match(after['run.sh'], /plan -var-file=\.\.\/common\.state\.tfvars/);
    for (const name of ['a', 'b']) assert.match(after[`${name}/main.tf`], /bucket = var\.backend_bucket/);
  });

  const branches = [
    'if [ "$1" ]; then',
    'tofu init -backend-config=dev.tfbackend',
    'else',
    'tofu init -backend-config=prod.tfbackend',
    'fi',
  ];
  for (const [what, files, reason, choices] of [
    ['an older target', {}, /needs OpenTofu 1\.8\.0/, { target: '1.7.3' }],
    ['a caller that runs Terraform', script(INIT.replace('tofu', 'terraform')), /still on Terraform/],
    ['a credential', { 'app/dev.tfbackend': 'key = "dev"\nsecret_key = "hunter2"\n' }, /credential, secret_key/],
    [
      'a nested credential',
      { 'app/dev.tfbackend': 'key = "dev"\nassume_role_with_web_identity = { web_identity_token = "a" }\n' },
      /credential/,
    ],
    ["Consul's login", { 'app/dev.tfbackend': 'key = "dev"\nhttp_auth = "a:b"\n' }, /credential, http_auth/],
    [
      'HTTP headers',
      { 'app/dev.tfbackend': 'key = "dev"\nheaders = { Authorization = "a" }\n' },
      /credential, headers/,
    ],
    ['var files that git would ignore', { '.gitignore': '*.tfvars\n' }, /add "!\*\.backend\.tfvars"/],
    ['a name that is taken', { 'app/v.tf': 'variable "backend_key" {}\n' }, /backend_key exists/],
    [
      'a broken backend file',
      { 'app/dev.tfbackend': 'key =\n', ...script(INIT) },
      /dev\.tfbackend is missing or does not parse|not all of its states are known/,
    ],
    ['a plan whose init is elsewhere', script('tofu plan'), /run\.sh:3 opens the state/],
    ['a plan after either of two inits', script(...branches, 'tofu plan'), /run\.sh:8 opens the state/],
    [
      'a plan outside the function of its init',
      script('start() {', INIT, '}', 'start dev', 'tofu plan'),
      /may not see/,
    ],
    [
      'a plan that lacks the variable of an earlier step',
      {
        '.github/workflows/a.yml':
          'on: push\njobs:\n  a:\n    steps:\n      - env: { NAME: dev }\n        run: tofu -chdir=app init -backend-config=$NAME.tfbackend\n      - run: tofu -chdir=app plan\n',
      },
      /may not see/,
    ],
    [
      'two files of one new name',
      { 'app/backend.hcl': 'key = "a"\n', 'app/backend.conf': 'key = "b"\n' },
      /both become/,
    ],
    [
      'a workflow on the Atlantis server',
      { 'atlantis.yaml': atlantis()['atlantis.yaml'].replace(/^workflows:[^]*/m, '') },
      /not in the estate/,
    ],
    ['settings in a variable', script('ARGS="-backend-config=dev.tfbackend"', 'tofu init $ARGS'), /run\.sh/],
    ['TF_CLI_ARGS', script('export TF_CLI_ARGS_init=-backend-config=dev.tfbackend', 'tofu init'), /run\.sh/],
    [
      'a caller in another language',
      { 'deploy.py': 'run(["tofu", "init", "-backend-config=dev.tfbackend"])\n' },
      /deploy\.py/,
    ],
    [
      'a backend file that a script writes',
      {
        'app/backend.hcl': 'key = "a"\n',
        ...script('cp "/etc/$1" backend.hcl', 'tofu init -backend-config=backend.hcl'),
      },
      /run\.sh mentions/,
    ],
    ...[
      ['xargs', script('xargs -I NAME tofu init -backend-config=key=env/NAME <names')],
      ...['#{Name}#', '%NAME%', '__NAME__'].map((token) => [
        token,
        script(`tofu init -backend-config="key=a/${token}"`),
      ]),
      ['Groovy', { Jenkinsfile: "node { sh 'tofu -chdir=app init -backend-config=key=env/' + params.NAME }\n" }],
    ].map(([what, files]) => [`a value that ${what} completes`, files, /replacing or joining text/]),
    ['a new variable that the environment sets', script('export TF_VAR_backend_region=a', INIT), /run\.sh mentions/],
    [
      'a new variable that a var file sets',
      { 'app/terraform.tfvars': 'backend_region = "a"\n' },
      /sets backend_region/,
    ],
    [
      'a list of words',
      { Dockerfile: 'FROM a\nCMD ["tofu", "-chdir=app", "init", "-backend-config=key=a", "-backend-config=acl=b"]\n' },
      /as a list/,
    ],
    ['a block in an override file', { 'app/override.tf': APP['app/main.tf'] }, /override file/],
    ['a CLI workspace that Atlantis selects', atlantis(', workspace: blue'), /select a CLI workspace/],
  ]) {
    it(`leaves alone ${what}`, () => assertLeftAlone({ ...APP, ...files }, RULE, reason, choices));
  }

  const unit = (text, more) => ({ 'app/main.tf': backend([]), 'app/terragrunt.hcl': text, ...more });
  for (const [what, files, reason] of [
    ['remote_state', unit('remote_state {\n  backend = "s3"\n  config = { key = "a" }\n}\n'), /for each unit/],
    [
      'a generated backend',
      unit(`generate "b" {\n  path = "main.tf"\n  if_exists = "overwrite"\n  contents = <<E\n${backend([])}E\n}\n`),
      /for each unit/,
    ],
    [
      "a unit's extra_arguments",
      unit(
        'terraform {\n  extra_arguments "a" {\n    commands = ["init"]\n    arguments = ["-backend-config=key=a"]\n  }\n}\n',
      ),
      /runs the engine by itself/,
    ],
    ["a unit's script", unit('', script('terragrunt init -backend-config=key=a')), /runs the engine by itself/],
    [
      'the remote backend',
      { 'main.tf': 'terraform {\n  backend "remote" {}\n}\n', 'a.tfbackend': 'hostname = "h"\norganization = "o"\n' },
      /remote backend are compared on a copy/,
    ],
  ]) {
    it(`says why it leaves ${what} alone`, () => assertLeftAlone(files, RULE, reason));
  }
});

describe('s3-lockfile', () => {
  const RULE = 's3-lockfile';
  const STATE = ['bucket         = "states"', 'key            = "app"', 'dynamodb_table = "locks"'];

  it('adds the setting, and then says when the table can go', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': backend(STATE) });
    assert.equal((await rewritten(sandbox, RULE))['main.tf'], backend([...STATE, 'use_lockfile   = true']));
    await assertLeftAlone(sandbox, RULE, /Remove dynamodb_table once every branch and runner/);
  });

  it('follows the table into a backend file, and from there into its var file', async () => {
    const files = { ...APP, 'app/dev.tfbackend': 'key = "dev"\ndynamodb_table = "locks"\n' };
    const after = await rewritten(files, `${RULE},backend-variables`);
    assert.match(after['app/dev.backend.tfvars'], /backend_use_lockfile += true/);
    assert.doesNotMatch(after['app/prod.backend.tfvars'], /lockfile/);
  });

  const ON_TOFU = 'terraform_binary = "tofu"\n';
  const units = (root) => ({
    'root.hcl': ON_TOFU + root,
    ...Object.fromEntries(
      ['a', 'b'].flatMap((name) => [
        [`${name}/terragrunt.hcl`, 'include {\n  path = find_in_parent_folders("root.hcl")\n}\n'],
        [`${name}/main.tf`, ''],
      ]),
    ),
  });
  const remoteState = (config) => `remote_state {\n  backend = "s3"\n  config = ${config}\n}\n`;
  const CONFIG = `{\n${STATE.map((line) => `    ${line}\n`).join('')}  }`;

  for (const [what, root] of Object.entries({
    remote_state: remoteState(CONFIG),
    'a generated block': `generate "backend" {\n  path = "backend.tf"\n  if_exists = "overwrite"\n  contents = <<EOF\n${backend(STATE)}EOF\n}\n`,
  })) {
    it(`edits ${what} once for all its units`, async () => {
      const after = await rewritten(units(root), RULE);
      assert.equal(after['root.hcl'], ON_TOFU + root.replace('"locks"\n', '$&    use_lockfile   = true\n'));
    });
  }

  for (const [what, files, reason, choices] of [
    ['an older target', { 'main.tf': backend(STATE) }, /needs OpenTofu 1\.10\.0/, { target: '1.9.1' }],
    ['a lock file that is turned off', { 'main.tf': backend([...STATE, 'use_lockfile = false']) }, /not to true/],
    ['a computed config', units(remoteState(`merge(${CONFIG}, {})`)), /put together by an expression/],
    [
      'a root that a unit on Terraform shares',
      {
        ...units(remoteState(CONFIG)),
        'b/terragrunt.hcl': `${units('')['b/terragrunt.hcl']}terraform_binary = "terraform"\n`,
      },
      /b is still on Terraform/,
    ],
  ]) {
    it(`leaves alone ${what}`, () => assertLeftAlone(files, RULE, reason, choices));
  }
});
