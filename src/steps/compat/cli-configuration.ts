// CLI configuration files that are kept in the estate.
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import type { Rule } from '../../core/finding.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import { isParsed, readDocument } from '../../estate/document.js';
import { blocksOf } from '../../hcl/query.js';
import type { Tree } from '../../tree/tree.js';
import { sighting, type Sighting } from './sighting.js';

export const cliConfiguration: Rule = {
  id: 'cli-configuration',
  severity: 'warning',
  title: 'CLI settings that OpenTofu will not use',
  reason:
    'A .tofurc hides the .terraformrc beside it. Credentials for registry.terraform.io are not sent to registry.opentofu.org, where OpenTofu looks by default.',
  example: 'credentials "registry.terraform.io" {\n  token = "..."\n}',
  remedy:
    'Keep every setting in the one file that OpenTofu reads. Add credentials for registry.opentofu.org if a proxy needs them.',
};

export const CLI_CONFIGURATION = /(^|\/)(\.terraformrc|terraform\.rc|\.tofurc|tofu\.rc)$|\.tfrc$/;

export function cliConfigurationSightings(tree: Tree, file: string): Sighting[] {
  const preferred = { '.terraformrc': '.tofurc', 'terraform.rc': 'tofu.rc' }[nameOf(file)];
  if (preferred !== undefined && tree.exists(childOf(directoryOf(file), preferred))) {
    return [sighting(cliConfiguration, undefined, `OpenTofu reads the ${preferred} beside this file instead.`)];
  }
  const document = readDocument(tree, file);
  if (!isParsed(document)) {
    // The engines read these files as HCL 1, which allows more, so this is no parse error.
    const { text, problem } = document;
    const mayMatter = problem.offset === undefined || text.includes(TERRAFORM_REGISTRY);
    const message = `${problem.message}. So its credentials were not checked.`;
    return mayMatter ? [sighting(cliConfiguration, undefined, message)] : [];
  }
  const credentials = blocksOf(document.body, 'credentials', 1);
  const hosts = credentials.map(({ labels }) => labels[0]);
  if (hosts.includes(OPENTOFU_REGISTRY)) return [];
  const message = `These credentials are for ${TERRAFORM_REGISTRY}, which OpenTofu does not ask by default.`;
  return credentials
    .filter(({ labels }) => labels[0] === TERRAFORM_REGISTRY)
    .map((block) => sighting(cliConfiguration, block, message));
}
