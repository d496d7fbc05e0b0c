import { messageOf } from '../../core/errors.js';
import { found, unknown, type Fact } from '../../core/fact.js';
import { listRefs } from '../../engine/git.js';
import type { Lookup, Network } from '../network.js';

/** Commits by the full name of a branch or tag. */
export type Refs = ReadonlyMap<string, string>;

export function refusedOffline(network: Network, repository: string): string | undefined {
  return network.offline && !repository.startsWith('file:') ? 'git is not run, because of --offline' : undefined;
}

export function repositoryRefs(repository: string): Lookup<Refs> {
  const key = `git refs ${repository}`;
  return {
    key,
    resolve: (network) =>
      network.once(key, async (): Promise<Fact<Refs>> => {
        const refusal = refusedOffline(network, repository);
        if (refusal !== undefined) return unknown(refusal);
        try {
          return found(await listRefs(network.env, repository));
        } catch (error) {
          return unknown(messageOf(error));
        }
      }),
  };
}

/** As `git checkout` in a fresh clone would read it: a tag before a branch. */
export function commitOf(refs: Refs, ref: string): string | undefined {
  return refs.get(`refs/tags/${ref}`) ?? refs.get(`refs/heads/${ref}`) ?? refs.get(ref);
}

export function tagsIn(refs: Refs): [name: string, commit: string][] {
  const prefix = 'refs/tags/';
  return [...refs].flatMap(([name, commit]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), commit]] : []));
}
