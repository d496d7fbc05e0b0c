// A key's name comes from its source, so only a stored state can tell that the value behind the source has changed.
import { uniqueBy } from '../../core/collections.js';
import { keysOf } from '../../steps/encryption/configuration.js';
import { placementOf, type Placement } from '../../steps/encryption/placement.js';
import { holdingOf, type Access } from './access.js';
import { allRecords } from './backups.js';
import type { Operation } from './operation.js';
import { fitsNoKey, type Sighting } from './sighting.js';

export function firstSourceOf({ encryption }: Placement): string | undefined {
  return keysOf(encryption?.state)[0]?.source?.text;
}

/** Those that are finalized, then those that were rewritten from here. Any other may still be plaintext. */
export function likelyEncrypted({ opened }: Operation, placements: readonly Placement[]): Placement[] {
  const rewritten = new Set(allRecords(opened.snapshot.root).map(({ workspace }) => workspace));
  return [
    ...placements.filter(({ encryption }) => encryption?.state?.enforced),
    ...placements.filter(({ workspace }) => rewritten.has(workspace.path)),
  ];
}

export function onePerSource(placements: readonly Placement[]): Placement[] {
  return uniqueBy(placements, firstSourceOf).filter((placement) => firstSourceOf(placement) !== undefined);
}

/** For each of these sources, a workspace beyond `chosen` that writes with it. */
export function witnessesFor(
  operation: Operation,
  sources: readonly (string | undefined)[],
  chosen: readonly Placement[],
): Placement[] {
  const { estate } = operation.opened;
  const [wanted, taken] = [new Set(sources), new Set(chosen)];
  const users = estate.workspaces
    .map((workspace) => placementOf(estate, workspace))
    .filter((placement) => !taken.has(placement) && wanted.has(firstSourceOf(placement)));
  return onePerSource([...likelyEncrypted(operation, users), ...users]);
}

/** The workspaces that have all their keys at hand, and a state that none of them opens. */
export function lockedOut(accesses: readonly Access[], sightings: readonly Sighting[]): Access[] {
  const shut = new Set(sightings.filter(fitsNoKey).map(({ deployment }) => deployment.workspace));
  return accesses.filter(
    (access) =>
      shut.has(access.placement.workspace.path) &&
      keysOf(access.placement.encryption?.state).every((key) => holdingOf(access, key)?.missing === undefined),
  );
}
