// OpenTofu drops the fields of a state that it does not know, such as those that a newer Terraform writes.
import { sortedUnique } from '../core/collections.js';
import { stateOutlineOf, type StateOutline } from '../engine/state-outline.js';
import { chunksOf, envelopeOf } from './state-file.js';

/** The fields that are in a stored state file, but missing from what `state pull` printed for it. */
export function droppedFields(stateFile: string, pulled: StateOutline): string[] {
  if (envelopeOf(stateFile)) return [];
  const stored = stateOutlineOf(chunksOf(stateFile))?.fields ?? [];
  return sortedUnique([...stored].filter((name) => !pulled.fields.has(name)));
}
