// A generated Terragrunt estate in the shape of real ones: one root, settings by folder, shared modules and Atlantis.
import { lockOf } from '../test/locks/estate.js';
import { fillEstate, PINS, times } from './estate.js';

/** Each region of each environment has one unit for each shared module. */
const PER_REGION = 20;
const REGIONS = ['eu-west-1', 'us-east-1'];

const ROOT = `locals {
  common      = yamldecode(file(find_in_parent_folders("common.yaml")))
  environment = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals
  region      = read_terragrunt_config(find_in_parent_folders("region.hcl")).locals.name
  tags        = merge(local.common.tags, local.environment.tags, { Unit = basename(get_terragrunt_dir()) })
}

terraform_version_constraint = "~> 1.5.0"

remote_state {
  backend = "s3"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite_terragrunt"
  }
  config = {
    bucket         = "\${get_env("BUCKET_PREFIX", "")}\${local.common.company}-\${local.environment.name}-states"
    key            = "\${path_relative_to_include()}/terraform.tfstate"
    region         = local.region
    encrypt        = true
    dynamodb_table = "locks"
  }
}

generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite_terragrunt"
  contents  = <<-EOF
    provider "cloud" {
      region   = "\${local.region}"
      accounts = ["\${local.environment.account}"]

      default_tags {
        tags = \${jsonencode(local.tags)}
      }
    }
  EOF
}

generate "engine" {
  path      = "engine.tf"
  if_exists = "overwrite_terragrunt"
  contents  = <<-EOF
    terraform {
      required_version = "~> 1.5.0"
    }
  EOF
}

inputs = {
  region = local.region
  tags   = local.tags
}
`;

const environment = (name, index) => `locals {
  name    = "${name}"
  account = "${100_000_000_000 + index}"
  tags    = { Environment = local.name }
}
`;

const dependency = (name, position) => `
dependency "${name}" {
  config_path  = "../service-${position}"
  mock_outputs = { queue_0 = ["mock"] }

  mock_outputs_allowed_terraform_commands = ["validate", "plan"]
}
`;

function unit(position) {
  const needs = Object.entries({ base: 0, upstream: Math.floor(position / 2) }).slice(0, Math.min(position, 2));
  const prefixes = needs.map(([name]) => `dependency.${name}.outputs.queue_0[0]`);
  return `include "root" {
  path = find_in_parent_folders("root.hcl")
}

terraform {
  source = "\${dirname(find_in_parent_folders("root.hcl"))}/modules//module-${position}"
}
${needs.map((need) => dependency(...need)).join('')}
inputs = {
  settings_0 = {
    main = { enabled = true, days = ${position + 1}, prefix = join("-", [${prefixes.join(', ')}]) }
  }
}
`;
}

const WORKFLOW = `workflows:
  terragrunt:
    plan:
      steps:
        - env:
            name: TG_TF_PATH
            command: 'echo "terraform\${ATLANTIS_TERRAFORM_VERSION}"'
        - run: terragrunt plan -input=false -out $PLANFILE
    apply:
      steps:
        - run: terragrunt apply -input=false $PLANFILE
`;

/** Writes `size` units, all of which can move, and offers their providers in the sandbox's registry. */
export async function fillTerragruntEstate(sandbox, size) {
  // With no workspaces, that leaves the providers, the shared modules and the version file.
  await fillEstate(sandbox, 0);
  const files = {};
  const projects = times(size, (index) => {
    const [group, position] = [Math.floor(index / PER_REGION), index % PER_REGION];
    const [number, region] = [Math.floor(group / REGIONS.length), REGIONS[group % REGIONS.length]];
    const name = `env-${number}`;
    const path = `live/${name}/${region}/service-${position}`;
    files[`live/${name}/env.hcl`] = environment(name, number);
    files[`live/${name}/${region}/region.hcl`] = `locals {\n  name = "${region}"\n}\n`;
    files[`${path}/terragrunt.hcl`] = unit(position);
    files[`${path}/.terraform.lock.hcl`] = lockOf(PINS, 'terraform');
    return `  - dir: ${path}\n    workflow: terragrunt\n    terraform_version: v1.5.7\n`;
  });
  sandbox.write({
    ...files,
    'root.hcl': ROOT,
    'live/common.yaml': 'company: acme\ntags:\n  ManagedBy: terragrunt\n',
    '.gitignore': '.terragrunt-cache/\n.terraform/\n*.tfstate\n',
    '.terragrunt-version': '0.79.3\n',
    'atlantis.yaml': `version: 3\nprojects:\n${projects.join('')}${WORKFLOW}`,
  });
}
