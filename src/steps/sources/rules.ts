import type { Rule } from '../../core/finding.js';

const PINNED_CALL = 'module "vpc" {\n  source  = "registry.terraform.io/acme/vpc/aws"\n  version = "1.2.0"\n}';
const RANGED_CALL = 'module "vpc" {\n  source  = "acme/vpc/aws"\n  version = "~> 1.2"\n}';

export const moduleSource: Rule = {
  id: 'module-source',
  severity: 'warning',
  title: 'A registry module becomes a git source',
  reason:
    "A source that names registry.terraform.io keeps tofu on HashiCorp's registry. The git source that a registry gives for the version in use has the same code, and works with both engines.",
  example: PINNED_CALL,
  remedy:
    'Let the fix go in; --modules chooses which modules it covers. It needs --accept module-source when the workspaces that share a call use different versions, or when the installed module differs from what the git source has.',
};

export const moduleRangePinned: Rule = {
  id: 'module-range-pinned',
  severity: 'warning',
  title: 'A version range becomes a pin',
  reason:
    'A git source names one version. Without an installed module to go by, the newest match is taken, as a fresh "terraform init" would. It is a note when the installed version decided.',
  example: RANGED_CALL,
  remedy:
    'Check the version. For another, pin it, or run where the modules are installed. From now on, upgrade by changing the ref.',
};

export const moduleUnresolved: Rule = {
  id: 'module-unresolved',
  severity: 'error',
  title: "A module's git source cannot be worked out",
  reason: 'No repository, tag or version is guessed, so the block stays as it was.',
  example: PINNED_CALL.replace('1.2.0', '99.0.0'),
  remedy:
    'Correct the source or the version, make the registry reachable, or name the repository in a [[module]] table of tofu-migrate.toml. --modules none leaves every registry source alone.',
};

export const moduleArchive: Rule = {
  id: 'module-archive',
  severity: 'warning',
  title: 'A module has no git equivalent',
  reason:
    'Its registry serves an archive and names no repository, so it stays a registry module. tofu can install it as it is.',
  example: PINNED_CALL.replace('registry.terraform.io', 'app.terraform.io'),
  remedy: 'Keep the registry and its token, or name the repository in a [[module]] table of tofu-migrate.toml.',
};

export const moduleHost: Rule = {
  id: 'module-host',
  severity: 'warning',
  title: "A module source names HashiCorp's registry",
  reason:
    'tofu contacts the host that a source names. Without the host, each engine asks its own registry. It is a note when it is only an alternative to the git source. A source that an override file replaces gets no fix.',
  example: PINNED_CALL,
  remedy: 'Drop the host with --accept module-host, which then takes the place of the git source.',
};

export const moduleMissing: Rule = {
  id: 'module-missing',
  severity: 'error',
  title: 'The OpenTofu registry lacks a module version',
  reason:
    'A source without a host means the registry of the engine that reads it, so "tofu init" would fail, or install other code.',
  example: RANGED_CALL,
  remedy: 'Use the git source with --accept module-missing, or submit the module at github.com/opentofu/registry.',
};

export const moduleUnchecked: Rule = {
  id: 'module-unchecked',
  severity: 'warning',
  title: 'A module could not be checked',
  reason:
    'It is not known whether tofu will find the module, which version it will install, or whether a git source has the code that is installed.',
  example: RANGED_CALL,
  remedy: 'Make the registry or repository reachable and run again, or check with "tofu get".',
};

export const moduleDrift: Rule = {
  id: 'module-drift',
  severity: 'warning',
  title: '"tofu init" would change a module\'s version',
  reason:
    "Lock files do not cover modules. tofu discards what Terraform installed, because the registry's host differs, and takes the newest match.",
  example: RANGED_CALL,
  remedy: 'Pin the installed version with --accept module-drift. Inside a remote module, pin it there.',
};

export const moduleNestedRegistry: Rule = {
  id: 'module-nested-registry',
  severity: 'warning',
  title: "A remote module uses HashiCorp's registry",
  reason:
    'It names registry.terraform.io for a module or a provider, so tofu still contacts that host. Its files are not in the estate.',
  example: 'module "app" {\n  source = "git::https://example.com/app.git?ref=v1.0.0"\n}',
  remedy: "Migrate the module's own repository, release it, and move the ref to that release.",
};

export const moduleUnread: Rule = {
  id: 'module-unread',
  severity: 'warning',
  title: 'A called module was not read',
  reason:
    'Its required_version, providers and calls are unchecked. It is a note in scan, which reads only what is installed.',
  example: 'module "app" {\n  source = "s3::https://s3.amazonaws.com/modules/app.zip"\n}',
  remedy: 'Run "migrate --dry-run", which fetches git and HTTP sources, or install it with "terraform get".',
};

export const manifestDamaged: Rule = {
  id: 'module-manifest',
  severity: 'warning',
  title: 'The record of installed modules cannot be read',
  reason:
    'It is the only record of which versions ranges stand for, so they are taken as a fresh init would take them.',
  example: '.terraform/modules/modules.json is empty.',
  remedy:
    'Restore the file, delete the stale copies in .terragrunt-cache, or pin the versions that are in use. With a TF_DATA_DIR that workspaces share, run in one workspace at a time.',
};

export const providerHost: Rule = {
  id: 'provider-host',
  severity: 'warning',
  title: "A provider source names HashiCorp's registry",
  reason:
    'tofu contacts the host that a source names, and takes the short and the long source for two providers. So the host goes from a whole module tree or from none of it, and only when the OpenTofu registry has the locked version.',
  example: 'required_providers {\n  aws = { source = "registry.terraform.io/hashicorp/aws" }\n}',
  remedy:
    'Let the fix go in. When a module of the tree could not be read, install it or let it be fetched; if you know that it does not name the host, use --accept provider-host.',
};

export const providerSplit: Rule = {
  id: 'provider-split',
  severity: 'error',
  title: 'A module would lose its provider configuration',
  reason:
    'To Terraform, a source with registry.terraform.io and one without are the same provider. To tofu they are two, so a provider block for one does not reach a module that uses the other. That module would run with an empty configuration: the default account and region.',
  example:
    '# main.tf\nprovider "aws" {\n  region = "eu-west-1"\n}\n\n# A module that it calls\nrequired_providers {\n  aws = { source = "registry.terraform.io/hashicorp/aws" }\n}',
  remedy:
    'Write the source the same way in every module of the workspace. The provider-host or module-nested-registry finding says why the host could not be dropped.',
};

export const SOURCE_RULES: readonly Rule[] = [
  moduleSource,
  moduleRangePinned,
  moduleUnresolved,
  moduleArchive,
  moduleHost,
  moduleMissing,
  moduleUnchecked,
  moduleDrift,
  moduleNestedRegistry,
  moduleUnread,
  manifestDamaged,
  providerHost,
  providerSplit,
];
