import type { Rule } from '../../../core/finding.js';
import type { Range } from '../../../core/range.js';
import type { Block, Body, GetAttribute } from '../../../hcl/ast.js';
import { attributeOf, isNull } from '../../../hcl/query.js';
import { lacking, type Sighting } from '../sighting.js';

const ephemeralValues: Rule = {
  id: 'ephemeral-values',
  severity: 'error',
  title: 'Ephemeral values need OpenTofu 1.11',
  reason:
    'Older releases reject ephemeral resources, the ephemeral argument of variables and outputs, ephemeralasnull() and terraform.applying.',
  example: 'ephemeral "random_password" "db" {\n  length = 16\n}',
  remedy: 'Target 1.11 or later. Do not strip the markers: the secrets would then be written to the state.',
};

const writeOnlyArgument: Rule = {
  id: 'write-only-argument',
  severity: 'error',
  title: 'Write-only arguments need OpenTofu 1.11',
  reason:
    "Only the provider's schema says which arguments are write-only. A name that ends in _wo is an error when its _wo_version stands beside it, and a warning otherwise.",
  example: 'resource "aws_db_instance" "main" {\n  password_wo         = var.password\n  password_wo_version = 1\n}',
  remedy: 'Target 1.11 or later.',
};

export const EPHEMERAL_RULES = [ephemeralValues, writeOnlyArgument];

export function ephemeralUse(at: Range, subject: string): Sighting {
  return lacking(ephemeralValues, at, subject, { needs: 'ephemeralValues' });
}

export function ephemeralBlock(block: Block): Sighting[] {
  return [ephemeralUse(block, 'An ephemeral resource')];
}

export function applyingSightings(node: GetAttribute): Sighting[] {
  const { target } = node;
  return target.kind === 'variable' && target.name === 'terraform' ? [ephemeralUse(node, 'terraform.applying')] : [];
}

export function writeOnlySightings(body: Body, found: Sighting[] = []): Sighting[] {
  for (const attribute of body.attributes) {
    const { name } = attribute;
    if (!name.endsWith('_wo') || isNull(attribute.value)) continue;
    const severity = attributeOf(body, `${name}_version`) ? 'error' : 'warning';
    found.push(
      lacking(writeOnlyArgument, attribute, `The write-only argument ${name}`, { needs: 'ephemeralValues', severity }),
    );
  }
  for (const block of body.blocks) writeOnlySightings(block.body, found);
  return found;
}
