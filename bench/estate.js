// A generated estate in the shape of real ones: five files a workspace, shared modules, remote states and Atlantis.
import { lockOf } from '../test/locks/estate.js';

export const PINS = { 'acme/cloud': '5.31.0', 'acme/names': '3.6.3' };
const MODULES = 20;
const PER_TEAM = 20;

export const times = (amount, make) => Array.from({ length: amount }, (_, index) => make(index));

const REQUIRED_PROVIDERS = `  required_providers {
    cloud = {
      source  = "acme/cloud"
      version = "~> 5.0"
    }
    names = {
      source  = "acme/names"
      version = ">= 3.0"
    }
  }`;

const resource = (name, index) => `
# The ${name} queue, number ${index}.
resource "cloud_queue" "queue_${index}" {
  for_each = { for key, value in var.settings_${index % 6} : key => value if value.enabled }

  name      = "\${var.settings_0["main"].prefix}-${name}-\${each.key}"
  retention = each.value.days > 7 ? each.value.days * 86400 : 604800
  tags      = merge(local.tags, { Name = format("%s-%02d", each.key, ${index}) })

  dynamic "alarm" {
    for_each = lookup(each.value, "alarms", [])
    content {
      threshold = alarm.value
    }
  }
}
`;

const VARIABLES = times(
  6,
  (index) => `variable "settings_${index}" {
  description = "The queues of group ${index}, by name"
  type        = map(object({ enabled = bool, days = number, prefix = optional(string) }))
  default     = {}
}
`,
).join('\n');

const OUTPUTS = times(
  4,
  (index) => `output "queue_${index}" {\n  value = values(cloud_queue.queue_${index})[*].id\n}\n`,
).join('\n');

function configuration(directory, name, versions, calls) {
  const main = `locals {\n  tags = { Service = "${name}" }\n}\n${calls}${times(8, (index) => resource(name, index)).join('')}`;
  const files = { 'versions.tf': versions, 'main.tf': main, 'variables.tf': VARIABLES, 'outputs.tf': OUTPUTS };
  return Object.entries(files).map(([file, text]) => [`${directory}/${file}`, text]);
}

export const pathOf = (index) => `team-${Math.floor(index / PER_TEAM)}/service-${index}`;

function workspace(index) {
  const path = pathOf(index);
  const state = (key) => `    bucket = "states"\n    key    = "${key}"\n    region = "eu-west-1"\n`;
  const versions = `terraform {\n  required_version = "~> 1.5.0"\n\n${REQUIRED_PROVIDERS}\n\n  backend "s3" {\n${state(path)}  }\n}\n`;
  const call = `\nmodule "shared" {\n  source = "../../modules/module-${index % MODULES}"\n}\n`;
  const base = index - (index % PER_TEAM);
  const read = `\ndata "terraform_remote_state" "base" {\n  backend = "s3"\n  config = {\n${state(pathOf(base))}  }\n}\n`;
  const files = configuration(path, `service-${index}`, versions, call + (index === base ? '' : read));
  return [...files, [`${path}/.terraform.lock.hcl`, lockOf(PINS, 'terraform')]];
}

export async function fillEstate(sandbox, size) {
  for (const [source, version] of Object.entries(PINS)) await sandbox.registry.addProvider(source, version);
  const module = (index) =>
    configuration(`modules/module-${index}`, 'shared', `terraform {\n${REQUIRED_PROVIDERS}\n}\n`, '');
  const projects = times(size, (index) => `  - dir: ${pathOf(index)}\n    terraform_version: v1.5.7\n`);
  sandbox.write({
    ...Object.fromEntries([...times(MODULES, module), ...times(size, workspace)].flat()),
    '.gitignore': '.terraform/\n*.tfstate\n*.tfstate.*\ncrash.log\n',
    '.terraform-version': '1.5.7\n',
    'atlantis.yaml': `version: 3\nprojects:\n${projects.join('')}`,
  });
}
