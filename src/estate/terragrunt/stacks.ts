// A `terragrunt.stack.hcl` stands for the units that Terragrunt copies into `.terragrunt-stack`.
import { childOf, directoryOf, joinPath } from '../../core/paths.js';
import type { Body } from '../../hcl/ast.js';
import { blocksOf } from '../../hcl/query.js';
import type { Tree } from '../../tree/tree.js';
import { isParsed, type BrokenDocument } from '../document.js';
import { ConfigFile, type StackValues } from './config-file.js';
import { UNIT_FILE } from './functions.js';
import { guessIn } from './guesses.js';
import type { UnitLocation } from './read-unit.js';
import { Reading } from './reading.js';
import { flagOf } from './settings.js';
import { parseUnitSource } from './source.js';
import type { Guess } from './unit.js';
import { asString, attempt, invalid, stop, Unknown } from './value.js';

export const STACK_FILE = 'terragrunt.stack.hcl';

/** A `unit` or `stack` block whose files cannot be read here. */
export interface UnreadStackPart {
  readonly file: string;
  readonly offset: number;
  readonly reason: string;
}

export interface Stacks {
  readonly units: UnitLocation[];
  /** The unit files that stacks copy, which are patterns and no units themselves. */
  readonly copied: Set<string>;
  readonly unread: UnreadStackPart[];
  readonly broken: BrokenDocument[];
}

export function expandStacks(tree: Tree, files: readonly string[]): Stacks {
  const each = files.map((file) => ({ file, ...expandStack(tree, file) }));
  const copied = new Set(each.flatMap((stack) => [...stack.copied].filter((file) => file !== stack.file)));
  const tops = each.filter(({ file, unread }) => !copied.has(file) || unread.some(({ reason }) => reason === LOOP));
  return {
    copied,
    units: tops.flatMap(({ units }) => units),
    unread: tops.flatMap(({ unread }) => unread),
    broken: tops.flatMap(({ broken }) => broken),
  };
}

const LOOP = 'the stack contains itself';

function valuesIn(stack: ConfigFile, body: Body): StackValues | undefined {
  const byDefault = stack.valueOf(body, 'values');
  if (byDefault === undefined) return undefined;
  const { tookDefault } = stack.place.reading;
  return { byDefault, withoutDefaults: tookDefault ? stack.withoutDefaults.valueOf(body, 'values') : undefined };
}

function expandStack(tree: Tree, top: string): Stacks {
  const stacks: Stacks = { units: [], copied: new Set(), unread: [], broken: [] };
  const reading = new Reading(tree);
  const expand = (
    file: string,
    directory: string,
    chain: readonly string[],
    values?: StackValues,
    above?: Guess,
  ): void => {
    const document = reading.document(file);
    if (!isParsed(document)) {
      stacks.broken.push(document);
      return;
    }
    const stack = new ConfigFile(document, { reading, directory, unit: directory, chain, configs: new Map(), values });
    for (const { type, body, start } of ['unit', 'stack'].flatMap((each) => blocksOf(document.body, each, 1))) {
      const outcome = attempt(() => {
        const source = parseUnitSource(asString(stack.valueOf(body, 'source')), reading, directory);
        if (source.kind !== 'local') stop(new Unknown('its source is remote'));
        const copied = childOf(source.directory, type === 'unit' ? UNIT_FILE : STACK_FILE);
        if (!tree.exists(copied)) invalid(`${copied} does not exist`);
        if (chain.includes(copied)) invalid(LOOP);
        stacks.copied.add(copied);
        const hidden = flagOf(stack.valueOf(body, 'no_dot_terragrunt_stack')) ? '.' : '.terragrunt-stack';
        const path = joinPath(directory, hidden, asString(stack.valueOf(body, 'path')));
        const given = valuesIn(stack, body);
        const guess = above ?? guessIn(stack, body, 'source') ?? guessIn(stack, body, 'path');
        if (type === 'stack') expand(copied, path, [...chain, copied], given, guess);
        else stacks.units.push({ path, file: copied, stack: top, values: given, guess, stackFiles: chain });
      });
      if (outcome) stacks.unread.push({ file, offset: start, reason: outcome.reason });
    }
  };
  expand(top, directoryOf(top), [top]);
  return stacks;
}
