// The `terraform`, `language` and `provider` blocks. Backends have their own folder.
import type { Rule } from '../../../core/finding.js';
import type { Block, Body, Expression } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, itemOf } from '../../../hcl/query.js';
import { lacking, sighting, type Sighting } from '../sighting.js';
import { referenceIn } from './references.js';

export const tofuFeature: Rule = {
  id: 'newer-tofu-feature',
  severity: 'error',
  title: 'A feature of a later OpenTofu',
  reason:
    "The configuration uses something that OpenTofu gained after the target: state encryption (1.7), variables in a module's source or a backend (1.8), for_each on a provider (1.9), lifecycle.enabled (1.11) or the language block (1.12).",
  example: 'language {\n  compatible_with {\n    opentofu = ">= 1.12"\n  }\n}',
  remedy: 'Raise the target to the release that the finding names.',
};

export const experiment: Rule = {
  id: 'experiment',
  severity: 'error',
  title: 'A Terraform experiment',
  reason:
    'OpenTofu rejects the experiments argument, state_store blocks, and the defaults() function of the optional-attributes experiment.',
  example: 'terraform {\n  experiments = [module_variable_optional_attrs]\n}',
  remedy:
    'Write optional(TYPE, DEFAULT) in place of defaults(), and remove the experiments argument. Use a backend in place of state_store.',
};

export const providerVersionVariable: Rule = {
  id: 'provider-version-variable',
  severity: 'error',
  title: "A variable in a provider's version or source",
  reason: 'Neither engine allows one. OpenTofu takes variables in backends and module sources, but not here.',
  example:
    'terraform {\n  required_providers {\n    aws = { source = "hashicorp/aws", version = var.aws_version }\n  }\n}',
  remedy: 'Write the constraint as a literal, and let the lock file choose the exact version.',
};

export const SETTINGS_RULES = [tofuFeature, experiment, providerVersionVariable];

export function languageBlock(block: Block): Sighting[] {
  return [lacking(tofuFeature, block, 'The language block', { needs: 'languageBlock' })];
}

export function enabledSightings(lifecycle: Body): Sighting[] {
  const enabled = attributeOf(lifecycle, 'enabled');
  return enabled ? [lacking(tofuFeature, enabled, 'lifecycle.enabled', { needs: 'enabledArgument' })] : [];
}

export function terraformSightings({ body }: Block): Sighting[] {
  const experiments = attributeOf(body, 'experiments');
  const requirements = blocksOf(body, 'required_providers').flatMap((block) => block.body.attributes);
  return [
    ...(experiments ? [lacking(experiment, experiments, 'The experiments argument')] : []),
    ...blocksOf(body, 'state_store', 1).map((block) => lacking(experiment, block, 'The state_store block')),
    ...blocksOf(body, 'encryption').map((block) =>
      lacking(tofuFeature, block, 'State encryption', { needs: 'stateEncryption' }),
    ),
    ...requirements.flatMap(({ value }) =>
      value.kind === 'object'
        ? (['version', 'source'] as const).flatMap((key) => variableIn(itemOf(value, key)?.value, key))
        : variableIn(value, 'version'),
    ),
  ];
}

export function providerSightings({ body }: Block): Sighting[] {
  const forEach = attributeOf(body, 'for_each');
  return [
    ...(forEach ? [lacking(tofuFeature, forEach, 'for_each on a provider', { needs: 'providerForEach' })] : []),
    ...variableIn(attributeOf(body, 'version')?.value, 'version'),
  ];
}

function variableIn(value: Expression | undefined, key: 'version' | 'source'): Sighting[] {
  if (!value || !referenceIn(value)) return [];
  const message = `Neither Terraform nor OpenTofu allows a variable in a provider's ${key}.`;
  return [sighting(providerVersionVariable, value, message)];
}
