// Turns the differences between the engines that `core/backends.ts` lists into findings.
import { backendType, TERRAFORM_ONLY_BACKENDS, type BackendType } from '../../../core/backends.js';
import { memoize } from '../../../core/collections.js';
import type { Rule } from '../../../core/finding.js';
import { textOf, type Range } from '../../../core/range.js';
import type { Backend } from '../../../estate/backend.js';
import type { Document } from '../../../estate/document.js';
import type { Attribute, Block, Body, Expression, ObjectExpression, ObjectItem } from '../../../hcl/ast.js';
import { attributeOf, booleanOf, keyOf } from '../../../hcl/query.js';
import { findingAt, removal, unsupported, wayOut, type CompatFinding, type CompatFix } from '../rule-set.js';
import { remoteExecution } from './hosted.js';

const missingBackend: Rule = {
  id: 'backend-type',
  severity: 'error',
  title: 'OpenTofu does not have this backend',
  reason:
    'OpenTofu has no oci backend, nor those that Terraform had removed by 1.3: artifactory, atlas, azure, etcd, etcdv3, manta and swift.',
  example: 'terraform {\n  backend "oci" {}\n}',
  remedy: 'Move the state to another backend with the Terraform that you run today, using init -migrate-state.',
};

const backendBehaviour: Rule = {
  id: 'backend-behaviour',
  severity: 'warning',
  title: 'A backend behaves differently in OpenTofu',
  reason:
    'The kubernetes backend reads a single secret, so a state that Terraform has split into several is unreadable. From 1.10 the pg backend takes other locks than Terraform. From 1.7 the profile of an S3 backend wins over AWS_ACCESS_KEY_ID, as in Terraform 1.7 and unlike Terraform 1.5.',
  example: 'terraform {\n  backend "pg" {}\n}',
  remedy:
    'Look for secrets whose names end in -part-N, and move such a state elsewhere with Terraform. Move all the workspaces of one database together. Check that the profile is the identity that you want to use.',
};

const backendArgument: Rule = {
  id: 'backend-argument',
  severity: 'error',
  title: 'The target rejects a backend argument',
  reason:
    'The two engines accept different backend arguments. The check covers backend blocks, backend configuration files, -backend-config values and terraform_remote_state.',
  example: 'terraform {\n  backend "s3" {\n    use_lockfile = true\n  }\n}',
  remedy:
    'Choose a newer target, or configure the backend without the argument. The fix removes lookup_blob_endpoint = false. Do not strip use_lockfile, which would turn locking off. Check which AWS identity is used before you accept the removal of use_legacy_workflow.',
};

const backendArgumentIgnored: Rule = {
  id: 'backend-argument-ignored',
  severity: 'error',
  title: 'The target silently ignores a backend argument',
  reason:
    "OpenTofu leaves assume_role.source_identity out of its STS request, and from 1.11 ignores azurerm's endpoint and msi_endpoint. It ignores endpoints.sso too, which matters only with SSO credentials, so that is a warning.",
  example: 'assume_role = {\n  role_arn        = "arn:aws:iam::123456789012:role/state"\n  source_identity = "ci"\n}',
  remedy:
    'Assume the role before OpenTofu starts, or check that no trust policy needs the source identity. On Azure, use metadata_host and the MSI_ENDPOINT variable, then run init -reconfigure.',
};

const backendArgumentDeprecated: Rule = {
  id: 'backend-argument-deprecated',
  severity: 'note',
  advisory: true,
  title: 'An S3 backend argument is deprecated',
  reason: 'OpenTofu accepts the top-level role_arn and endpoint, with a warning.',
  example: 'terraform {\n  backend "s3" {\n    role_arn = "arn:aws:iam::123456789012:role/state"\n  }\n}',
  remedy: 'Nothing has to change. After the migration, move them into assume_role and endpoints.',
};

/** One argument of a backend: from a block, a file, an object or a command line. */
export interface BackendSetting {
  /** With dots for nested ones, as in `assume_role.source_identity`. */
  readonly name: string;
  readonly start: number;
  readonly value?: Expression | undefined;
  /** Absent where it cannot be edited. */
  readonly place?: { readonly of: Body | ObjectExpression; readonly member: Attribute | ObjectItem | Block };
}

export function backendSettingsIn(of: Body | ObjectExpression, prefix = ''): BackendSetting[] {
  const members =
    'syntax' in of
      ? of.attributes.map((member) => ({ key: member.name, member }))
      : of.items.map((member) => ({ key: keyOf(member) ?? '', member }));
  const own = members.flatMap(({ key, member }): BackendSetting[] => {
    const { start, value } = member;
    // JSON may write a nested block as a list of one.
    const inner = value.kind === 'tuple' ? value.items[0] : value;
    const nested = inner?.kind === 'object' && prefix === '' ? backendSettingsIn(inner, `${key}.`) : [];
    return [{ name: prefix + key, start, value, place: { of, member } }, ...nested];
  });
  const blocks = 'syntax' in of ? of.blocks : [];
  return [...own, ...blocks.flatMap((block) => backendSettingsIn(block.body, `${prefix}${block.type}.`))];
}

export const DIFFERENCE_RULES = [
  missingBackend,
  backendBehaviour,
  remoteExecution,
  backendArgument,
  backendArgumentIgnored,
  backendArgumentDeprecated,
];

/** For a backend block, or with `isReader` for a `terraform_remote_state`. */
export function typeFindings(type: string, at: Range, isReader = false): CompatFinding[] {
  if (TERRAFORM_ONLY_BACKENDS.has(type))
    return [
      unsupported(missingBackend, at, `The ${type} backend`, {
        instead: 'move the state to another backend first, with "terraform init -migrate-state"',
      }),
    ];
  return (backendType(type).warnings ?? [])
    .filter(({ when, affectsReaders }) => !when && (!isReader || affectsReaders))
    .map(({ message, since, remedy = '' }) => findingAt(backendBehaviour, at, message, { since, remedy }));
}

/** The warnings that depend on an environment variable. `isSet` tells whether a pipeline sets one for the workspace. */
export function environmentFindings({ type, block }: Backend, isSet: (name: string) => boolean): CompatFinding[] {
  return (backendType(type).warnings ?? []).flatMap(({ when, message, since, remedy = '' }) => {
    const argument = when && attributeOf(block.body, when.argument);
    return argument && isSet(when.variable) ? findingAt(backendBehaviour, argument, message, { since, remedy }) : [];
  });
}

/** Most backends set nothing that is checked, which their text shows before any value is parsed. JSON may hold escapes. */
export function mayHaveCheckedArguments(type: string, { text }: Document, body: Body): boolean {
  return body.syntax === 'json' || checkedNamesOf(backendType(type))?.test(textOf(text, body)) === true;
}

const checkedNamesOf = memoize(
  ({ arguments: checked }: BackendType) =>
    checked &&
    new RegExp(
      Object.keys(checked)
        .map((name) => name.split('.').at(-1))
        .join('|'),
    ),
);

const ARGUMENT_RULES = {
  rejected: backendArgument,
  ignored: backendArgumentIgnored,
  deprecated: backendArgumentDeprecated,
};

export function backendArgumentFindings(type: string, settings: readonly BackendSetting[]): CompatFinding[] {
  const checked = backendType(type).arguments ?? {};
  return settings.flatMap((setting) => {
    const { name, value, place } = setting;
    const difference = Object.hasOwn(checked, name) ? checked[name] : undefined;
    if (!difference) return [];
    const { kind, message, onlyWith, onlyAsMap, remove, remedy = '', ...conditions } = difference;
    if (onlyWith !== undefined && !settings.some((other) => other.name === onlyWith)) return [];
    if (onlyAsMap && value?.kind !== 'object') return [];
    const safety = remove === 'after review' ? 'review' : remove && booleanOf(value) === false ? 'safe' : undefined;
    const fix: CompatFix | undefined = place && safety && { ...removal(place.of, place.member, 'Remove it'), safety };
    const [rule, subject, details] = [
      ARGUMENT_RULES[kind],
      `The ${type} backend's ${name}`,
      { ...conditions, remedy, fix },
    ];
    // Without use_lockfile, for one, the state would not be locked at all.
    const instead = conditions.needs ? 'configure the backend another way' : 'configure the backend without it';
    if (message === undefined) return unsupported(rule, setting, subject, { ...details, instead });
    const advice = kind === 'deprecated' ? '' : ` ${wayOut(conditions.needs, instead)}`;
    return findingAt(rule, setting, `${subject} ${message}.${advice}`, details);
  });
}

export function sentinelFindings(): CompatFinding[] {
  return [
    findingAt(
      remoteExecution,
      undefined,
      "Sentinel policies are enforced only by HashiCorp's service, not by OpenTofu.",
    ),
  ];
}
