// The states that one estate reads and another stores.
import { resolve } from 'node:path';
import type { StateAddress } from '../../core/backends.js';
import { groupBy, sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../../core/deployment.js';
import { joinPath } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { maskSecrets } from '../../core/secrets.js';
import { isKnown, maySame } from '../../estate/backend.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateLocationsOf, stateReadsOf } from '../../estate/deployments/graph.js';
import type { Member } from './fleet.js';

export interface FleetWorkspace {
  readonly member: Member;
  readonly workspace: string;
}

export interface StateLink {
  readonly reader: FleetWorkspace;
  readonly producer: FleetWorkspace;
  /** As the reader's `StateRead` has it. */
  readonly address: string;
}

export function nameOfPlace({ member, workspace }: FleetWorkspace): string {
  return joinPath(member.name, workspace);
}

/** A relative path means another file in each checkout, and Terragrunt starts it in its cache. */
function identityOf({ member, workspace }: FleetWorkspace, address: StateAddress): string | undefined {
  if (!isKnown(address)) return undefined;
  const [type, path = ''] = address;
  if (type !== 'local') return JSON.stringify(address);
  const file = resolve(member.home, path);
  return member.opened.estate.unitAt(workspace) && file !== path ? undefined : file;
}

export interface StateLinks {
  readonly links: readonly StateLink[];
  /** Where an address is not known in full, or fits several estates. They order nothing, but encryption heeds them. */
  readonly possible: readonly StateLink[];
  /** They tell of the reads that fit states in several estates. */
  readonly notes: readonly string[];
}

export function stateLinksOf(members: readonly Member[]): StateLinks {
  const all = members.map((member) => {
    const { estate, settings } = member.opened;
    return { member, estate, deployments: deploymentsOf(estate, settings) };
  });
  const reads = all.flatMap(({ member, estate, deployments }) =>
    stateReadsOf(estate, deployments)
      .filter(({ resolution }) => resolution !== 'resolved')
      .map((read) => ({ ...read, place: { member, workspace: read.reader } })),
  );
  const stored = (reads.length > 0 ? all : []).flatMap(({ member, estate, deployments }) =>
    stateLocationsOf(estate, deployments).map((each) => ({ ...each, member, workspace: each.deployment.workspace })),
  );
  const byAddress = groupBy(stored, (each) => identityOf(each, each.address));
  const links: StateLink[] = [];
  const possible: StateLink[] = [];
  const notes: string[] = [];
  for (const { place: reader, location, cliWorkspace, address } of reads) {
    const identity = identityOf(reader, location);
    const linksTo = (states: typeof stored): StateLink[] =>
      states.flatMap(({ member, workspace }) =>
        member === reader.member ? [] : { reader, producer: { member, workspace }, address },
      );
    const named = (each: (typeof stored)[number]): StateAddress =>
      each.namedAddress.map((part) => part?.replace('*', () => cliWorkspace));
    // A reader may name a CLI workspace that no file of its producer does.
    const isNamed = (each: (typeof stored)[number]): boolean => identity === identityOf(each, named(each));
    const isDefault = cliWorkspace === DEFAULT_CLI_WORKSPACE;
    const exact = linksTo(
      identity === undefined ? [] : (byAddress.get(identity) ?? (isDefault ? [] : stored.filter(isNamed))),
    );
    if (exact.length === 0) {
      // A local state is rarely read from another checkout, and its path says nothing until it is resolved.
      const mayFit = (each: (typeof stored)[number]): boolean =>
        ![location[0], each.address[0]].includes('local') &&
        (maySame(location, each.address) || (!isDefault && maySame(location, named(each))));
      possible.push(...linksTo(stored.filter(mayFit)));
    } else if (new Set(exact.map(({ producer }) => producer.member)).size > 1) {
      const names = listOf(sortedUnique(exact.map(({ producer }) => nameOfPlace(producer))));
      notes.push(
        `${nameOfPlace(reader)} reads ${maskSecrets(address)}, which ${names} all store. So the read orders nothing, and gets the key of each.`,
      );
      possible.push(...exact);
    } else links.push(...exact);
  }
  const distinct = (some: readonly StateLink[]): StateLink[] =>
    uniqueBy(some, (each) => [nameOfPlace(each.reader), nameOfPlace(each.producer), each.address].join('\0'));
  return { links: distinct(links), possible: distinct(possible), notes: sortedUnique(notes) };
}
