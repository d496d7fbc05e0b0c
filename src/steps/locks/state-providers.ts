import { OPENTOFU_REGISTRY, parseProviderSource, type ProviderAddress } from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { childOf } from '../../core/paths.js';
import { backendOf } from '../../estate/backend.js';
import type { Module } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import { fieldAt, listAt, parseJson, textAt } from '../../registry/json.js';
import type { TextFile } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { isBuiltIn } from './requirements.js';

const providersIn = memoize(({ text }: TextFile): ProviderAddress[] | undefined => {
  if (text.trim() === '') return [];
  const state = parseJson(text);
  // An encrypted state has no list of resources.
  if (fieldAt(state, 'resources') === undefined) return undefined;
  const sources = listAt(state, 'resources').flatMap(
    (resource) => /provider\["([^"]+)"\]/.exec(textAt(resource, 'provider') ?? '')?.[1] ?? [],
  );
  return [...new Set(sources)]
    .flatMap((source) => parseProviderSource(source, OPENTOFU_REGISTRY) ?? [])
    .filter((provider) => !isBuiltIn(provider));
});

/** The providers of the workspace's states. Undefined unless every state is a readable file in its default place. */
export function stateProviders(tree: Tree, { path, kind }: Workspace, root: Module): ProviderAddress[] | undefined {
  if (kind !== 'terraform' || backendOf(root)) return undefined;
  const others = childOf(path, 'terraform.tfstate.d');
  const directories = [
    path,
    ...(tree.exists(others) ? tree.entriesIn(others).map((name) => childOf(others, name)) : []),
  ];
  const lists = directories
    .map((directory) => childOf(directory, 'terraform.tfstate'))
    .filter((state) => tree.exists(state))
    .map((state) => {
      const file = valueOf(tree.read(state));
      return file && providersIn(file);
    });
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}
