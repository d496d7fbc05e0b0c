// Which workspaces read which states. One that may read a state is treated as if it does, because a key that it does
// not need is harmless and a missing one is not.
import { groupBy, remember, sortedUnique } from '../../core/collections.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateReadsOf, type StateRead } from '../../estate/deployments/graph.js';
import type { Estate } from '../../estate/estate.js';
import { callsOf, directoriesCalledBy, reachableFrom } from '../../estate/module-calls.js';
import type { Module } from '../../estate/module.js';
import type { StepContext } from '../step.js';
import { encryptionConfigAt } from './workspace-config.js';

export type EstateAndSettings = Pick<StepContext, 'estate' | 'settings'>;

export interface StateReaders {
  /** Its `terraform_remote_state` blocks. */
  readsBy(reader: string): readonly StateRead[];
  /** The blocks that read it, or may. */
  readsOf(producer: string): readonly StateRead[];
  producersOf(reader: string): string[];
  readersOf(producer: string): string[];
  /** The Terragrunt units that depend on it. They read through its own configuration, and so need no block. */
  dependantsOf(unit: string): readonly string[];
  /** Whether it reads a state that is not known to be one of the estate's. */
  readsElsewhere(reader: string): boolean;
  /** Whether it runs remote modules, which may hold readers that we have not seen. */
  runsUnseenCode(reader: string): boolean;
}

const known = new WeakMap<Estate, StateReaders>();

export function stateReadersOf({ estate, settings }: EstateAndSettings): StateReaders {
  return remember(known, estate, () => {
    const reads = stateReadsOf(estate, deploymentsOf(estate, settings)).filter(({ opensState }) => opensState);
    const byReader = groupBy(reads, ({ reader }) => reader);
    const byProducer = new Map<string, StateRead[]>();
    for (const read of reads)
      for (const producer of read.producers) remember(byProducer, producer, () => []).push(read);
    const dependants = new Map<string, string[]>();
    for (const { path, dependsOn = [] } of estate.workspaces) {
      for (const unit of dependsOn) remember(dependants, unit, () => []).push(path);
    }
    const readsBy = (reader: string): StateRead[] => byReader.get(reader) ?? [];
    const readsOf = (producer: string): StateRead[] => byProducer.get(producer) ?? [];
    return {
      readsBy,
      readsOf,
      producersOf: (reader) => sortedUnique(readsBy(reader).flatMap(({ producers }) => producers)),
      readersOf: (producer) => sortedUnique(readsOf(producer).map(({ reader }) => reader)),
      dependantsOf: (unit) => dependants.get(unit) ?? [],
      readsElsewhere: (reader) =>
        readsBy(reader).some(
          ({ resolution, address }) => resolution !== 'resolved' && !estate.fleet?.isSettled(address),
        ),
      runsUnseenCode: (reader) => runsUnseenCode(estate, reader),
    };
  });
}

/** A root module and the local modules below it. */
export function modulesRunBy(estate: Estate, root: Module | undefined): Module[] {
  if (!root) return [];
  const calledBy = (directory: string): string[] =>
    directoriesCalledBy(estate.tree, estate.moduleAt(directory, 'tofu'));
  const called = [...reachableFrom(directoriesCalledBy(estate.tree, root), calledBy)];
  return [root, ...called.map((directory) => estate.moduleAt(directory, 'tofu'))];
}

function runsUnseenCode(estate: Estate, workspace: string): boolean {
  const modules = modulesRunBy(estate, encryptionConfigAt(estate, workspace)?.module);
  return (
    modules.length === 0 || modules.some((module) => callsOf(module).some(({ target }) => target?.kind !== 'local'))
  );
}
