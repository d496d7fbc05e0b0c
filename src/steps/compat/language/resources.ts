import type { Rule } from '../../../core/finding.js';
import type { Block, Body } from '../../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../../hcl/query.js';
import { lacking, type Sighting } from '../sighting.js';
import { writeOnlySightings } from './ephemeral.js';
import { wildcardSightings } from './old-syntax.js';
import { provisionerSightings } from './provisioners.js';
import { enabledSightings } from './settings.js';

const actions: Rule = {
  id: 'actions',
  severity: 'error',
  title: 'Terraform actions',
  reason: 'OpenTofu has no action blocks and no lifecycle.action_trigger.',
  example: 'action "aws_lambda_invoke" "warm" {\n  config {\n    function_name = "warm"\n  }\n}',
  remedy: 'Do the work in a provisioner or in a step of the pipeline.',
};

const lifecycleDestroy: Rule = {
  id: 'lifecycle-destroy',
  severity: 'error',
  title: 'lifecycle.destroy on a resource needs OpenTofu 1.12',
  reason: 'Older releases reject it. From 1.12, OpenTofu also records the setting in the state.',
  example: 'resource "aws_s3_bucket" "logs" {\n  lifecycle {\n    destroy = false\n  }\n}',
  remedy: 'Target 1.12 or later. Do not strip it: the object could then be destroyed.',
};

const terraformDataStore: Rule = {
  id: 'terraform-data-store',
  severity: 'error',
  title: 'terraform_data has a store block',
  reason: "OpenTofu's terraform_data has only input and triggers_replace.",
  example: 'resource "terraform_data" "token" {\n  store {\n    input = var.token\n  }\n}',
  remedy: 'Keep the value in a secret store, or in input if it may be in the state.',
};

export const RESOURCE_RULES = [actions, lifecycleDestroy, terraformDataStore];

export function actionBlock(block: Block): Sighting[] {
  return [lacking(actions, block, 'An action block')];
}

const CHECKED_BLOCKS = new Set(['lifecycle', 'store', 'provisioner']);

export function resourceSightings({ body, labels }: Block): Sighting[] {
  if (body.syntax === 'native' && !body.blocks.some(({ type }) => CHECKED_BLOCKS.has(type)))
    return writeOnlySightings(body);
  const stores = labels[0] === 'terraform_data' ? blocksOf(body, 'store') : [];
  return [
    ...blocksOf(body, 'lifecycle').flatMap((lifecycle) => lifecycleSightings(lifecycle.body)),
    ...stores.map((store) => lacking(terraformDataStore, store, 'The store block of terraform_data')),
    ...provisionerSightings(body),
    ...writeOnlySightings(body),
  ];
}

function lifecycleSightings(lifecycle: Body): Sighting[] {
  const destroy = attributeOf(lifecycle, 'destroy');
  return [
    ...(destroy ? [lacking(lifecycleDestroy, destroy, 'lifecycle.destroy', { needs: 'lifecycleDestroy' })] : []),
    ...blocksOf(lifecycle, 'action_trigger').map((trigger) => lacking(actions, trigger, 'An action_trigger block')),
    ...wildcardSightings(lifecycle),
    ...enabledSightings(lifecycle),
  ];
}
