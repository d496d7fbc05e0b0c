import { groupBy, remember } from '../../core/collections.js';
import type { Document } from '../../estate/document.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import type { Fleet } from './fleet.js';

type Written = { readonly document: Document; readonly value: string | undefined } | undefined;

/**
 * Where a setting can be replaced for a unit: where it is written, if it has one value for all who take it from there,
 * and else in the unit's own file. Undefined when units share even that, as those of a stack do, or when it would
 * override another file that the unit may include.
 */
export function hostsFor(fleet: Fleet, settingOf: (unit: Unit) => Written): (unit: Unit) => Document | undefined {
  const { tree } = fleet.context.estate;
  const takers = groupBy(fleet.all, (unit) => tree.realPath(settingOf(unit)?.document.path ?? unit.file));
  const owners = groupBy(fleet.all, ({ file }) => tree.realPath(file));
  const verdicts = new Map<readonly Unit[], boolean>();
  const agree = (groups: Map<string, Unit[]>, { path }: Document): boolean => {
    const units = groups.get(tree.realPath(path)) ?? [];
    const isUniform = (): boolean => new Set(units.map((unit) => settingOf(unit)?.value)).size === 1;
    return !fleet.isOutside(path) && remember(verdicts, units, isUniform);
  };
  return (unit) => {
    const [written, own] = [settingOf(unit)?.document, unit.documents.at(-1)];
    if (written && agree(takers, written)) return written;
    return own && !unit.guesses.include && agree(owners, own) ? own : undefined;
  };
}
