import assert from 'node:assert/strict';
import { inventoryOf } from '#src/app/deployments/inventory.js';
import { backendKeyOf, nameOfDeployment } from '#src/core/deployment.js';
import { deploymentsOf, distinctStates } from '#src/estate/deployments/discover.js';
import { stateReadsOf } from '#src/estate/deployments/graph.js';
import { open } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';

const backend = (body = '', type = 's3') => `terraform {\n  backend "${type}" {\n${body}\n  }\n}\n`;
const stored = (key) => `bucket = "b"\nkey = "${key}"\n`;

const WHOLE = { 'app/main.tf': backend(stored('app')), 'app/env/dev.tfvars': '', 'app/env/prod.tfvars': '' };
const PARTIAL = {
  ...WHOLE,
  'app/main.tf': backend(),
  'app/env/dev.tfbackend': stored('dev'),
  'app/env/prod.tfbackend': stored('prod'),
};
const BY_VARIABLES = {
  ...WHOLE,
  'app/main.tf': `${backend('bucket = "b"\nkey = local.key')}variable "name" {}\nlocals { key = "\${var.name}/app" }\n`,
  'app/env/dev.backend.tfvars': 'name = "dev"',
  'app/env/prod.backend.tfvars': 'name = "prod"',
};
const PAIRED = ['app (env/dev.tfbackend, env/dev.tfvars)', 'app (env/prod.tfbackend, env/prod.tfvars)'];
const UNPAIRED = ['app (env/dev.tfbackend) ?variables', 'app (env/prod.tfbackend) ?variables'];

const script = (...lines) => ({ 'app/deploy.sh': `#!/bin/sh\n${lines.join('\n')}\n` });
const workflow = (matrix, ...commands) => ({
  '.github/workflows/plan.yml': `on: push\njobs:\n  plan:\n    strategy:\n      matrix: ${matrix}\n    steps:\n${commands.map((command) => `      - run: ${command}\n`).join('')}`,
});

async function estateOf(files) {
  const sandbox = await Sandbox.create(files);
  return open(sandbox);
}

async function named(files, listed) {
  const { estate, settings } = await estateOf(files);
  const listings = new Map(listed && [[backendKeyOf({ workspace: 'app', backendConfig: [] }), listed]]);
  return deploymentsOf(estate, settings, listings).map(
    (each) => nameOfDeployment(each) + (each.doubt ? ` ?${each.doubt.about}` : ''),
  );
}

describe('finding deployments', () => {
  const cases = {
    'gives a plain workspace one': [
      { 'app/main.tf': backend(stored('app')), 'app/terraform.tfvars': '', 'app/example.tfvars': '' },
      ['app'],
    ],
    'pairs a lone state with a lone var file': [
      { 'app/main.tf': backend(stored('app')), 'app/prod.tfvars': '' },
      ['app (prod.tfvars)'],
    ],
    'does not pair files by their names': [PARTIAL, UNPAIRED],
    'takes test for the name of an environment': [
      { ...PARTIAL, 'app/env/test.tfbackend': stored('test'), 'app/tests/mock.tfbackend': stored('mock') },
      [...UNPAIRED, 'app (env/test.tfbackend) ?variables'],
    ],
    'does not take a var file for the only one beside that of a test environment': [
      { 'app/main.tf': backend(stored('app')), 'app/prod.tfvars': '', 'app/test.tfvars': '' },
      ['app ?variables'],
    ],
    'keeps a state whose backend file cannot be read': [
      { ...PARTIAL, 'app/env/prod.tfbackend': Buffer.from(`\ufeff${stored('prod')}`, 'utf16le') },
      [UNPAIRED[0], 'app (env/prod.tfbackend) ?backend'],
    ],
    'keeps a state whose var file does not parse': [
      { ...BY_VARIABLES, 'app/env/prod.backend.tfvars': 'name = "prod' },
      ['app (env/prod.backend.tfvars) ?variables', 'app (env/dev.backend.tfvars) ?variables'],
    ],
    'marks a partial backend that nothing completes': [{ 'app/main.tf': backend('bucket = "b"') }, ['app ?backend']],
    'sees the CLI workspaces of a local backend': [
      { 'app/main.tf': '', 'app/terraform.tfstate.d/blue/terraform.tfstate': '{}' },
      ['app (blue)'],
    ],
    'follows a variable through a script': [
      {
        ...PARTIAL,
        ...script(
          'ENV=$1',
          'terraform init -backend-config "./env/$ENV.tfbackend"',
          'terraform plan -var-file=env/${ENV}.tfvars',
        ),
      },
      PAIRED,
    ],
    'follows a script that names each in turn': [
      {
        ...PARTIAL,
        ...script(
          ...['dev', 'prod'].flatMap((env) => [
            `terraform init -backend-config=env/${env}.tfbackend`,
            `terraform plan -var-file=env/${env}.tfvars`,
          ]),
        ),
      },
      PAIRED,
    ],
    'does not pair the branches of two conditions': [
      {
        ...PARTIAL,
        ...script(
          'if [ "$1" ]; then terraform init -backend-config=env/dev.tfbackend; else terraform init -backend-config=env/prod.tfbackend; fi',
          'if [ "$1" ]; then terraform plan -var-file=env/dev.tfvars; else terraform plan -var-file=env/prod.tfvars; fi',
        ),
      },
      UNPAIRED,
    ],
    "joins a Makefile's init and plan": [
      {
        ...PARTIAL,
        'app/Makefile':
          'ENV ?= dev\ninit:\n\tterraform init -backend-config=env/$(ENV).tfbackend\nplan: init\n\tterraform plan -var-file=env/$(ENV).tfvars\n',
      },
      PAIRED,
    ],
    'reads a matrix, and leaves out credentials from secrets': [
      {
        ...WHOLE,
        'app/main.tf': backend('bucket = "b"'),
        ...workflow(
          '{ env: [dev, prod] }',
          'terraform -chdir=app init -backend-config=key=${{ matrix.env }} -backend-config=secret_key=${{ secrets.KEY }}',
          'terraform -chdir=app plan -var-file=env/${{ matrix.env }}.tfvars',
        ),
      },
      ['app (key=dev, env/dev.tfvars)', 'app (key=prod, env/prod.tfvars)'],
    ],
    'does not cross two lists of a matrix': [
      {
        ...PARTIAL,
        ...workflow(
          '{ include: [{ a: dev, b: dev }, { a: prod, b: prod }] }',
          'terraform -chdir=app init -backend-config=env/${{ matrix.a }}.tfbackend',
          'terraform -chdir=app plan -var-file=env/${{ matrix.b }}.tfvars',
        ),
      },
      UNPAIRED,
    ],
    'keeps a value with the directory that it chose': [
      {
        'dev/main.tf': backend('bucket = "b"'),
        'prod/main.tf': backend('bucket = "b"'),
        ...workflow(
          '{ env: [dev, prod] }',
          'terraform -chdir=${{ matrix.env }} init -backend-config=key=${{ matrix.env }}',
        ),
      },
      ['dev (key=dev)', 'prod (key=prod)'],
    ],
    'does not give every directory of a pattern the CLI workspace of one': [
      {
        'envs/a/main.tf': backend(stored('a')),
        ...workflow('{}', 'terraform -chdir=envs/$NAME workspace select a-dev'),
      },
      ['envs/a'],
    ],
    'takes each var file that a backend uses for a state': [
      BY_VARIABLES,
      ['app (env/dev.backend.tfvars) ?variables', 'app (env/prod.backend.tfvars) ?variables'],
    ],
    'pairs the var files of init with those of plan': [
      {
        ...BY_VARIABLES,
        ...script(
          'tofu init -var-file=env/$1.backend.tfvars',
          'tofu plan -var-file=env/$1.backend.tfvars -var-file=env/$1.tfvars',
        ),
      },
      ['app (env/dev.backend.tfvars, env/dev.tfvars)', 'app (env/prod.backend.tfvars, env/prod.tfvars)'],
    ],
    'marks a backend whose variable is set at run time': [
      { 'app/main.tf': BY_VARIABLES['app/main.tf'], ...script('tofu init -var name=$1') },
      ['app ?backend'],
    ],
    'marks a backend that is worked out at run time': [
      { 'app/main.tf': backend('bucket = "b"'), ...script('terraform init -backend-config="key=$(whoami)"') },
      ['app ?backend'],
    ],
    'hides a credential that is written out': [
      { 'app/main.tf': backend(stored('app')), ...script('terraform init -backend-config=secret_key=hunter2') },
      ['app (secret_key=(hidden))'],
    ],
    'reads Atlantis projects with their own var files': [
      {
        ...WHOLE,
        'atlantis.yaml': 'version: 3\nprojects:\n  - { dir: app, workspace: dev }\n  - { dir: app, workspace: prod }\n',
      },
      ['app (dev, env/dev.tfvars)', 'app (prod, env/prod.tfvars)'],
    ],
    'reads the arguments of an Atlantis workflow': [
      {
        ...PARTIAL,
        'atlantis.yaml': `version: 3
projects:
  - { name: dev, dir: app, workflow: each }
  - { name: prod, dir: app, workflow: each }
workflows:
  each:
    plan:
      steps:
        - init: { extra_args: ["-backend-config=env/$PROJECT_NAME.tfbackend"] }
        - plan: { extra_args: ["-var-file", "env/$PROJECT_NAME.tfvars"] }
`,
      },
      PAIRED,
    ],
    'hears the configuration file alone where it speaks': [
      {
        ...PARTIAL,
        'tofu-migrate.toml':
          '[[deployment]]\nworkspace = "app"\nbackend_config = ["env/dev.tfbackend"]\nvar_files = ["env/prod.tfvars"]\n',
      },
      ['app (env/dev.tfbackend, env/prod.tfvars)'],
    ],
  };
  for (const [title, [files, expected]] of Object.entries(cases)) {
    it(title, async () => assert.deepEqual(await named(files), expected));
  }

  it('tells states apart by var files only where the backend uses them', async () => {
    const plans = script('tofu plan -var-file=env/dev.backend.tfvars', 'tofu plan -var-file=env/prod.backend.tfvars');
    const statesOf = async (files) => {
      const { estate, settings } = await estateOf({ ...BY_VARIABLES, ...plans, ...files });
      return distinctStates(deploymentsOf(estate, settings)).length;
    };
    assert.deepEqual(
      [await statesOf({}), await statesOf(WHOLE), await statesOf({ 'app/env/dev.backend.tfvars': 'name = "prod"' })],
      [2, 1, 1],
    );
  });

  it('names a backend file that a script gives and that is not there', async () => {
    const { estate, settings } = await estateOf({
      'app/main.tf': backend(),
      ...script('terraform init -backend-config=made.hcl'),
    });
    assert.match(deploymentsOf(estate, settings)[0].doubt.reason, /app\/made\.hcl: .*does not exist/);
  });

  it('keeps the variables that a script spells out, and names the others', async () => {
    const { estate, settings } = await estateOf({
      ...WHOLE,
      ...script('terraform plan -var-file=env/dev.tfvars -var size=1 -var "tag=$SHA"'),
    });
    const [{ varFiles, variables, openVariables }] = deploymentsOf(estate, settings);
    assert.deepEqual([varFiles, variables, openVariables], [['env/dev.tfvars'], ['size=1'], ['tag']]);
  });

  it('lets the backend say which of the CLI workspaces that a script allows exist', async () => {
    const files = {
      ...WHOLE,
      ...script(
        'terraform workspace select "$1" || terraform workspace new "$1"',
        'terraform plan -var-file="env/$1.tfvars"',
      ),
    };
    assert.deepEqual(await named(files), ['app (dev, env/dev.tfvars)', 'app (prod, env/prod.tfvars)']);
    assert.deepEqual(await named(files, ['old', 'prod']), ['app (old) ?variables', 'app (prod, env/prod.tfvars)']);
  });
});

describe('the graph of remote states', () => {
  const reads = (name, config, more = '') =>
    `data "terraform_remote_state" "${name}" {\n  backend = "s3"\n  config = ${config}\n  ${more}\n}\n`;

  it('does not fall back on a default that a broken var file may replace', async () => {
    const { estate, settings } = await estateOf({
      'dev/main.tf': backend(stored('dev')),
      'app/main.tf': `${backend(stored('app'))}variable "env" { default = "dev" }\n${reads('net', '{ bucket = "b", key = var.env }')}`,
      'app/terraform.tfvars': 'env = "prod',
    });
    assert.deepEqual(inventoryOf(estate, settings).dependencies, [{ from: 'app', to: 's3:b/?', resolved: false }]);
  });

  it('resolves what it can, and marks the rest', async () => {
    const { estate, settings } = await estateOf({
      'net/main.tf': backend('bucket = "b"'),
      'net/prod.tfbackend': 'key = "prod/net"',
      'dns/main.tf': backend(stored('dns')),
      'keys/main.tf': backend('', 'local'),
      'app/terraform.tfvars': 'env = "prod"',
      'app/main.tf': [
        backend(stored('app')),
        'variable "env" { default = "dev" }\nlocals {\n  loop = local.loop\n  dns = { bucket = "b", key = "dns" }\n}\n',
        'module "lookup" {\n  source = "../lookup"\n  env = var.env\n}\n',
        reads('dns', 'local.dns', 'workspace = "blue"'),
        reads('foreign', '{ bucket = "theirs", key = "x" }'),
        reads('vague', '{ bucket = "b", key = local.loop }'),
        'data "terraform_remote_state" "keys" {\n  backend = "local"\n  config = { path = "${path.module}/../keys/terraform.tfstate" }\n}\n',
      ].join(''),
      'lookup/main.tf': `variable "env" {}\n${reads('net', '{ bucket = "b", key = "${var.env}/net" }')}`,
    });
    assert.deepEqual(
      stateReadsOf(estate, deploymentsOf(estate, settings)).map(({ resolution, address, producers }) => [
        resolution,
        address,
        ...producers,
      ]),
      [
        ['resolved', 's3:b/env:/blue/dns', 'dns'],
        ['outside', 's3:theirs/x'],
        ['unresolved', 's3:b/?', 'app', 'dns', 'net'],
        ['resolved', 'local:keys/terraform.tfstate', 'keys'],
        ['resolved', 's3:b/prod/net', 'net'],
      ],
    );
    assert.deepEqual(
      inventoryOf(estate, settings).dependencies.map(({ to, resolved }) => `${to} ${resolved}`),
      ['dns true', 'keys true', 'net true', 's3:b/? false', 's3:theirs/x false'],
    );
  });
});
