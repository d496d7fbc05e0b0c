// State files on disk. Nothing from them but addresses is ever shown, since they hold secrets.
import { TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import type { Rule } from '../../core/finding.js';
import { childOf, joinPath } from '../../core/paths.js';
import { backendOf } from '../../estate/backend.js';
import type { Module } from '../../estate/module.js';
import { stringAttribute } from '../../hcl/query.js';
import type { TextFile } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { localStatesReadBy } from './backends/remote-state.js';
import { sighting, type Observation, type Sighting } from './sighting.js';

const stateEphemeralCheck: Rule = {
  id: 'state-ephemeral-check',
  severity: 'error',
  title: 'A state records a check of an ephemeral resource',
  reason: 'Before 1.11, OpenTofu cannot read such a state at all, not even through terraform_remote_state.',
  example: '"check_results": [{ "config_addr": "ephemeral.random_password.db" }]',
  remedy: 'Target 1.11 or later, or delete the ephemeral block and apply once with Terraform.',
};

const stateLegacyProvider: Rule = {
  id: 'state-legacy-provider',
  severity: 'error',
  title: 'A state was last written by Terraform 0.12 or older',
  reason: 'Its providers have no source address, and OpenTofu cannot work one out.',
  example: '"provider": "provider.aws"',
  remedy: 'Apply once with Terraform 0.13.',
};

const stateUnreadable: Rule = {
  id: 'state-unreadable',
  severity: 'warning',
  title: 'A state file could not be checked',
  reason: 'The file cannot be read, or is not JSON, so it is not known whether the target can use it.',
  example: '<<<<<<< HEAD\n{ "version": 4,',
  remedy: 'Check that "terraform state list" works there, or restore the file from terraform.tfstate.backup.',
};

const stateAddresses: Rule = {
  id: 'state-addresses',
  severity: 'note',
  title: 'The first apply rewrites provider addresses in the state',
  reason:
    'OpenTofu reads registry.terraform.io as registry.opentofu.org, and writes that back. Terraform would then look for the providers there.',
  example: '"provider": "provider[\\"registry.terraform.io/hashicorp/aws\\"]"',
  remedy: 'Nothing has to change. To go back, use rollback --state.',
};

const stateIdentity: Rule = {
  id: 'state-identity',
  severity: 'note',
  title: 'Resource identities are dropped from the state',
  reason: 'Before 1.12, OpenTofu loads a state that has them, and writes it back without. Plans do not change.',
  example: '"identity": { "bucket": "logs" }',
  remedy: 'Keep a backup of the state if anything else reads the identities.',
};

export const STATE_RULES = [stateEphemeralCheck, stateLegacyProvider, stateUnreadable, stateAddresses, stateIdentity];

export const ADDRESSES_REWRITTEN = sighting(
  stateAddresses,
  undefined,
  'The first apply with OpenTofu rewrites the provider addresses in the state to registry.opentofu.org.',
);

function unreadable(reason: string): Sighting {
  return sighting(stateUnreadable, undefined, `This state was not checked, because ${reason}.`);
}

function fieldOf(value: unknown, key: string): unknown {
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>)[key] : undefined;
}

function listAt(value: unknown, key: string): unknown[] {
  const list = fieldOf(value, key);
  return Array.isArray(list) ? list : [];
}

const EPHEMERAL = /^(module\.[^.]+\.)*ephemeral\./;
// The built-in provider needs no source.
const LEGACY_PROVIDER = /^(module\.[^.]+\.)*provider(\.|\["[^/]+\/-\/)(?!terraform\b(?!-))/;

const sightingsIn = memoize(({ text }: TextFile): readonly Sighting[] => {
  if (text.trim() === '') return [];
  let state: unknown;
  try {
    state = JSON.parse(text);
  } catch {
    // The parser's message would quote the state.
    return [unreadable('it is not valid JSON')];
  }
  const resources = listAt(state, 'resources');
  const before012 = listAt(state, 'modules').flatMap(
    (each) => Object.values(fieldOf(each, 'resources') ?? {}) as unknown[],
  );
  const providers = [...resources, ...before012].map((resource) => String(fieldOf(resource, 'provider')));
  const found: Sighting[] = [];
  if (listAt(state, 'check_results').some((check) => EPHEMERAL.test(String(fieldOf(check, 'config_addr'))))) {
    const message = 'This state records a check of an ephemeral resource, so OpenTofu before 1.11 cannot read it.';
    found.push(sighting(stateEphemeralCheck, undefined, message, { needs: 'ephemeralValues' }));
  }
  if (providers.some((provider) => LEGACY_PROVIDER.test(provider))) {
    const message = 'This state names providers as Terraform 0.12 did. Apply once with Terraform 0.13 first.';
    found.push(sighting(stateLegacyProvider, undefined, message));
  } else if (providers.some((provider) => provider.includes(`"${TERRAFORM_REGISTRY}/`)))
    found.push(ADDRESSES_REWRITTEN);
  if (resources.some((resource) => listAt(resource, 'instances').some((instance) => fieldOf(instance, 'identity')))) {
    const message = 'OpenTofu drops the resource identities in this state when it writes it.';
    found.push(sighting(stateIdentity, undefined, message, { needs: 'resourceIdentity' }));
  }
  return found;
});

function ownStates(tree: Tree, workspace: string, root: Module): string[] {
  const backend = backendOf(root);
  if (backend && backend.type !== 'local') return [];
  const pathOf = (setting: string, byDefault: string): string => {
    const written = backend && stringAttribute(backend.block.body, setting);
    return written === undefined ? childOf(workspace, byDefault) : joinPath(workspace, written);
  };
  const others = pathOf('workspace_dir', 'terraform.tfstate.d');
  const names = tree.exists(others) ? tree.entriesIn(others) : [];
  return [
    pathOf('path', 'terraform.tfstate'),
    ...names.map((name) => childOf(childOf(others, name), 'terraform.tfstate')),
  ];
}

export function stateObservations(tree: Tree, workspace: string, root: Module): Observation[] {
  const observe = (file: string, concerns: (each: Sighting) => boolean): Observation[] => {
    const read = tree.exists(file) ? tree.read(file) : undefined;
    if (!read || read.kind === 'absent') return [];
    const sightings = read.kind === 'found' ? sightingsIn(read.value) : [unreadable(read.reason)];
    return [{ file, sightings: sightings.filter(concerns), workspaces: [workspace] }];
  };
  return [
    ...ownStates(tree, workspace, root).flatMap((file) => observe(file, () => true)),
    // A reader takes only the outputs, so nothing matters to it but whether the state loads.
    ...localStatesReadBy(root).flatMap((path) =>
      observe(joinPath(workspace, path), ({ rule }) => rule === stateEphemeralCheck),
    ),
  ];
}
