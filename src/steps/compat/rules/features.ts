// Features of later OpenTofu releases, Terraform experiments, and provider requirements that only Terraform takes.
import type { Rule } from '../../../core/finding.js';
import type { Block, Expression } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, itemOf, stringOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';
import { findingAt, unsupported, type CompatFinding, type RuleSet } from '../rule-set.js';

export const tofuFeature: Rule = {
  id: 'newer-tofu-feature',
  severity: 'error',
  title: 'The configuration needs a later OpenTofu than the target',
  reason:
    "The configuration uses something that OpenTofu gained after the target: state encryption (1.7), variables in a module's source or a backend (1.8), for_each on a provider (1.9), lifecycle.enabled (1.11) or the language block (1.12).",
  example: 'language {\n  compatible_with {\n    opentofu = ">= 1.12"\n  }\n}',
  remedy: 'Raise the target to the release that the finding names.',
};

const experiment: Rule = {
  id: 'experiment',
  severity: 'error',
  title: 'OpenTofu rejects Terraform experiments',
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
  reason:
    'Terraform allows variables and locals in required_providers from 1.17. OpenTofu takes them in backends and module sources, but not here.',
  example:
    'terraform {\n  required_providers {\n    aws = { source = "hashicorp/aws", version = var.aws_version }\n  }\n}',
  remedy: 'Write the constraint as a literal, and let the lock file choose the exact version.',
};

const providerNamespace: Rule = {
  id: 'provider-namespace',
  severity: 'error',
  title: "An underscore in a provider's namespace",
  reason:
    'Terraform allows one from 1.16. OpenTofu rejects it up to 1.12.6. Later patches were not read, and none is known to take it.',
  example: 'terraform {\n  required_providers {\n    acme = { source = "registry.example.com/my_org/acme" }\n  }\n}',
  remedy:
    'Publish the provider under a namespace without one, and move to it with Terraform first: change the source, and run state replace-provider. If tofu init accepts the address on your target, waive the rule.',
};

export const featureRules: RuleSet = {
  rules: [tofuFeature, experiment, providerVersionVariable, providerNamespace],
  blocks: {
    terraform: terraformFindings,
    language: (block) => [unsupported(tofuFeature, block, 'The language block', { needs: 'languageBlock' })],
    provider: providerBlockFindings,
    resource: enabledFindings,
    module: (block) => [...enabledFindings(block), ...variableSourceFindings(block)],
  },
  functions: {
    defaults: (call) => [
      unsupported(experiment, call, 'defaults()', {
        instead: 'write optional(TYPE, DEFAULT) in the type of the variable',
      }),
    ],
  },
};

function variableSourceFindings({ body }: Block): CompatFinding[] {
  return body.attributes
    .filter((each) => (each.name === 'source' || each.name === 'version') && firstReferenceIn(each.value))
    .map((each) =>
      unsupported(tofuFeature, each, `A variable in a module's ${each.name}`, { needs: 'earlyEvaluation' }),
    );
}

function enabledFindings({ body }: Block): CompatFinding[] {
  return blocksOf(body, 'lifecycle')
    .flatMap((lifecycle) => attributeOf(lifecycle.body, 'enabled') ?? [])
    .map((enabled) => unsupported(tofuFeature, enabled, 'lifecycle.enabled', { needs: 'enabledArgument' }));
}

function terraformFindings({ body }: Block): CompatFinding[] {
  const experiments = attributeOf(body, 'experiments');
  const requirements = blocksOf(body, 'required_providers').flatMap((block) => block.body.attributes);
  return [
    ...(experiments
      ? [unsupported(experiment, experiments, 'The experiments argument', { instead: 'remove it' })]
      : []),
    ...blocksOf(body, 'state_store', 1).map((block) =>
      unsupported(experiment, block, 'The state_store block', { instead: 'use a backend block' }),
    ),
    ...blocksOf(body, 'encryption').map((block) =>
      unsupported(tofuFeature, block, 'State encryption', { needs: 'stateEncryption' }),
    ),
    ...requirements.flatMap(({ value }) =>
      value.kind === 'object'
        ? (['version', 'source'] as const).flatMap((key) => variableIn(itemOf(value, key)?.value, key))
        : variableIn(value, 'version'),
    ),
    ...requirements.flatMap(({ value }) => {
      const source = value.kind === 'object' ? itemOf(value, 'source')?.value : undefined;
      const namespace = stringOf(source)?.split('/').at(-2);
      if (!namespace?.includes('_')) return [];
      const instead =
        'publish the provider under a namespace without an underscore, or waive this if your tofu, newer than 1.12.6, accepts it';
      return unsupported(providerNamespace, source, `The provider namespace ${namespace}`, { instead });
    }),
  ];
}

export function providerBlockFindings({ body }: Block): CompatFinding[] {
  const forEach = attributeOf(body, 'for_each');
  return [
    ...(forEach ? [unsupported(tofuFeature, forEach, 'for_each on a provider', { needs: 'providerForEach' })] : []),
    ...variableIn(attributeOf(body, 'version')?.value, 'version'),
  ];
}

function variableIn(value: Expression | undefined, key: 'version' | 'source'): CompatFinding[] {
  if (!value || !firstReferenceIn(value)) return [];
  const message = `OpenTofu does not allow a variable or a local in a provider's ${key}. Write it as a literal.`;
  return [findingAt(providerVersionVariable, value, message)];
}

/** The first reference in a value that Terraform wants constant. Nearly all are plain strings, which need no walk. */
export function firstReferenceIn(value: Expression): Expression | undefined {
  return stringOf(value) === undefined ? expressionsIn(value).find(({ kind }) => kind === 'variable') : undefined;
}
