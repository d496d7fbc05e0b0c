// Estates in which each level uses the next one twice. Their size follows the depth, and their paths double with it.
const levels = (depth, make) => Object.assign({}, ...Array.from({ length: depth }, (_, level) => make(level)));
const lines = (depth, make) => Array.from({ length: depth }, (_, level) => `${make(level)}\n`).join('');
const twice = (make) => ['a', 'b'].map(make).join('');

const ROOT = 'terraform {\n  backend "s3" {\n    bucket = "states"\n    key    = "app"\n  }\n}\n';
const APP = { 'app/main.tf': ROOT };
export const call = (name, source, more = '') => `module "${name}" {\n  source = "${source}"\n${more}}\n`;
export const read = (key) =>
  `data "terraform_remote_state" "base" {\n  backend = "s3"\n  config  = { bucket = "states", key = ${key} }\n}\n`;

/** `m0` to `mDEPTH` in a directory. `last` is the code of the last, and `given` gives a call's arguments. */
export function modules(directory, depth, last, given = () => '') {
  const variables = 'variable "key" {\n  default = "base"\n}\nvariable "name" {\n  default = ""\n}\n';
  return {
    ...levels(depth, (level) => ({
      [`${directory}/m${level}/main.tf`]: variables + twice((name) => call(name, `../m${level + 1}`, given(name))),
    })),
    [`${directory}/m${depth}/main.tf`]: variables + last,
  };
}

const local = (depth, last, given) => ({
  'app/main.tf': ROOT + call('top', '../modules/m0'),
  ...modules('modules', depth, last, given),
});

const REMOTE = 'git::https://git.invalid/modules.git//m0?ref=v1';
const job = (steps) => `    runs-on: ubuntu-latest\n    steps:\n${steps}`;
const doubled = (depth, assign) => lines(depth, (level) => assign(`V${level + 1}`, `V${level}`));

export const DOUBLING = {
  'local modules': (depth) => local(depth, 'resource "terraform_data" "last" {}\n'),
  'modules that end in a registry module': (depth) => local(depth, call('vpc', 'acme/vpc/cloud')),
  'modules that end in a read of a state': (depth) =>
    local(depth, read('var.key'), (name) => `  key = var.key\n  name = "\${var.name}${name}"\n`),
  'modules that end in a loop': (depth) => local(depth, call('again', '../m0')),
  'installed modules': (depth) => ({
    'app/main.tf': ROOT + call('top', REMOTE),
    'app/.terraform/modules/modules.json': JSON.stringify({
      Modules: [{ Key: 'top', Source: REMOTE, Dir: '.terraform/modules/top/m0' }],
    }),
    ...modules('app/.terraform/modules/top', depth, read('"base"')),
  }),
  locals: (depth) => ({
    'app/main.tf': `${ROOT}${read(`local.V${depth}`)}locals {\n  V0 = "k"\n${doubled(depth, (to, from) => `  ${to} = coalesce(local.${from}, local.${from})`)}}\n`,
  }),
  'Terragrunt dependencies': (depth) =>
    levels(depth, (level) => {
      const dependency = (name) => `dependency "${name}" {\n  config_path = "../${name}${level + 1}"\n}\n`;
      const unit = (name) => ({
        [`${name}${level}/terragrunt.hcl`]: level + 1 < depth ? twice(dependency) : '',
        [`${name}${level}/main.tf`]: 'output "id" {\n  value = 1\n}\n',
      });
      return { ...unit('a'), ...unit('b') };
    }),
  'Terragrunt files that read each other': (depth) => ({
    ...APP,
    'app/terragrunt.hcl': 'include "root" {\n  path = "../c0.hcl"\n}\ninputs = { key = "k" }\n',
    ...levels(depth + 1, (level) => {
      const next = (name) => `  ${name} = read_terragrunt_config(find_in_parent_folders("c${level + 1}.hcl"))\n`;
      return {
        [`c${level}.hcl`]: `locals {\n${level < depth ? twice(next) : ''}}\n`.replaceAll(
          'find_in_parent_folders',
          level ? 'abspath' : '$&',
        ),
      };
    }),
  }),
  scripts: (depth) => ({
    ...APP,
    ...levels(depth, (level) => ({ [`bin/s${level}.sh`]: twice(() => `./bin/s${level + 1}.sh "$1"\n`) })),
    [`bin/s${depth}.sh`]: 'cd app\nterraform init\nterraform plan -var-file="$1"\n',
  }),
  'shell functions': (depth) => ({
    ...APP,
    'deploy.sh': `f0() { terraform -chdir=app plan; }\n${lines(depth, (level) => `f${level + 1}() { f${level}; f${level}; }`)}f${depth}\n`,
  }),
  'shell variables': (depth) => ({
    ...APP,
    'deploy.sh': `V0=x\n${doubled(depth, (to, from) => `${to}="$${from}$${from}"`)}cd app\nterraform init\nterraform plan -var-file="$V${depth}"\n`,
  }),
  'variables with two values': (depth) => ({
    ...APP,
    'deploy.sh': `V0=terraform\n${doubled(depth, (to, from) => `${to}=$${from}\n${to}="$${from}"`)}cd app\n$V${depth} plan\n`,
  }),
  'Make targets': (depth) => ({
    ...APP,
    Makefile: `${lines(depth, (level) => twice((name) => `${name}${level}: a${level + 1} b${level + 1}\n\t$(MAKE) a${level + 1}\n`))}a${depth} b${depth}:\n\tterraform -chdir=app plan\n`,
  }),
  'Make variables': (depth) => ({
    ...APP,
    Makefile: `V0 = x\n${doubled(depth, (to, from) => `${to} = $(${from})$(${from})`)}plan:\n\tterraform -chdir=app plan -var-file=$(V${depth})\n`,
  }),
  'composite actions': (depth) => {
    const action = (steps) => `inputs:\n  dir: {}\n  version: {}\nruns:\n  using: composite\n  steps:\n${steps}`;
    const use = (level, dir, version) =>
      `      - uses: ./.github/actions/a${level}\n        with:\n          dir: ${dir}\n          version: ${version}\n`;
    return {
      ...APP,
      '.github/workflows/plan.yml': `on: push\njobs:\n  plan:\n${job(use(0, 'app', '1.5.7'))}`,
      ...levels(depth, (level) => ({
        [`.github/actions/a${level}/action.yml`]: action(
          twice(() => use(level + 1, '${{ inputs.dir }}', '${{ inputs.version }}')),
        ),
      })),
      [`.github/actions/a${depth}/action.yml`]: action(LAST_STEPS),
    };
  },
  'reusable workflows': (depth) => {
    const called =
      'on:\n  workflow_call:\n    inputs:\n      dir: { type: string }\n      version: { type: string }\njobs:\n';
    const use = (name, level, dir, version) =>
      `  ${name}:\n    uses: ./.github/workflows/w${level}.yml\n    with:\n      dir: ${dir}\n      version: ${version}\n`;
    return {
      ...APP,
      '.github/workflows/plan.yml': `on: push\njobs:\n${use('plan', 0, 'app', '1.5.7')}`,
      ...levels(depth, (level) => ({
        [`.github/workflows/w${level}.yml`]:
          called + twice((name) => use(name, level + 1, '${{ inputs.dir }}', '${{ inputs.version }}')),
      })),
      [`.github/workflows/w${depth}.yml`]: `${called}  plan:\n${job(LAST_STEPS)}`,
    };
  },
  'GitLab jobs': (depth) => ({
    ...APP,
    '.gitlab-ci.yml': `.a0: &a0\n  script: [terraform -chdir=app plan]\n.b0: *a0\n${lines(depth, (level) => twice((name) => `.${name}${level + 1}:\n  extends: [.a${level}, .b${level}]\n`))}plan:\n  extends: .a${depth}\n`,
  }),
};

const LAST_STEPS = `      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_version: \${{ inputs.version }}
      - run: terraform plan
        shell: bash
        working-directory: \${{ inputs.dir }}
`;
