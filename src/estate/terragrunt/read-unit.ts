import { blocksOf, attributeOf } from '../../hcl/query.js';
import type { Tree } from '../../tree/tree.js';
import { isParsed, type Document } from '../document.js';
import { ConfigFile, type StackValues } from './config-file.js';
import { dependenciesOf } from './dependencies.js';
import { evaluate } from './evaluate.js';
import { UNIT_FILE } from './functions.js';
import { generatedBy } from './generations.js';
import { guessAmong, guessIn } from './guesses.js';
import { Reading } from './reading.js';
import { settingOf } from './settings.js';
import { parseUnitSource } from './source.js';
import type { Guess, Unit, UnitProblem } from './unit.js';
import { asString, Unknown } from './value.js';

/** Where a unit is, before anything in it has been read. */
export interface UnitLocation extends Pick<Unit, 'path' | 'file' | 'stack'> {
  readonly values?: StackValues | undefined;
  /** Set when a default decides which file a stack copies, or where to. */
  readonly guess?: Guess | undefined;
  /** The stack files that lead to it. */
  readonly stackFiles?: readonly string[];
}

const NOTHING_SET = {
  documents: [],
  includes: [],
  problems: [],
  source: undefined,
  binary: undefined,
  engineConstraint: undefined,
  terragruntConstraint: undefined,
  remoteState: undefined,
  generations: [],
  dependencies: [],
  guesses: {},
  evaluate: () => null,
};

export function readUnit(tree: Tree, location: UnitLocation, parseGenerated: Unit['parseGenerated']): Unit {
  const { path, file, stack, stackFiles = [] } = location;
  const reading = new Reading(tree);
  for (const each of stackFiles) reading.read(each);
  const document = reading.document(file);
  if (!isParsed(document)) {
    readLikelyParents(reading, path, document.text);
    return { path, file, stack, parseGenerated, reads: reading.files, broken: reading.broken, ...NOTHING_SET };
  }

  const unit = configOf(reading, document, location);
  const layers = unit.layers.map((each) => ({ file: each, body: each.document.body }));
  const terraform = layers.flatMap((layer) =>
    blocksOf(layer.body, 'terraform').map(({ body }) => ({ file: layer.file, body })),
  );
  const problems = problemsOf(unit);
  if (problems.length > 0) readLikelyParents(reading, path, document.text);
  const { generations, remoteState } = generatedBy(unit);
  return {
    path,
    file,
    stack,
    problems,
    generations,
    remoteState,
    source: settingOf(terraform, 'source', (value) => parseUnitSource(asString(value), reading, path)),
    binary: settingOf(layers, 'terraform_binary', asString),
    engineConstraint: settingOf(layers, 'terraform_version_constraint', asString),
    terragruntConstraint: settingOf(layers, 'terragrunt_version_constraint', asString),
    dependencies: dependenciesOf(unit),
    guesses: {
      include: location.guess ?? unit.includes.map(({ block }) => guessIn(unit, block.body, 'path')).find(Boolean),
      source: guessAmong(terraform, 'source'),
      binary: guessAmong(layers, 'terraform_binary'),
      engineConstraint: guessAmong(layers, 'terraform_version_constraint'),
    },
    parseGenerated,
    evaluate: evaluatorFor(tree, document, location),
    documents: layers.map((layer) => layer.file.document),
    includes: unit.includes.flatMap((include) => (include.path instanceof Unknown ? [] : [include.path])),
    reads: reading.files,
    broken: reading.broken,
  };
}

/** A unit that cannot be followed stays on Terraform, and the files that it probably includes must keep working for it. */
function readLikelyParents(reading: Reading, unit: string, text: string): void {
  const named = [...text.matchAll(/[\w-]{1,100}\.hcl\b/g)].map(([name]) => name);
  for (const name of new Set(['root.hcl', UNIT_FILE, ...named])) {
    const nearest = reading.nearestAbove(unit, [name]);
    if (nearest !== undefined) reading.read(nearest);
  }
}

function configOf(reading: Reading, document: Document, { path, values }: UnitLocation): ConfigFile {
  const place = { reading, directory: path, unit: path, chain: [document.path], configs: new Map(), values };
  return new ConfigFile(document, place);
}

/** It starts afresh each time, since it is seldom asked, and every unit would otherwise keep all its locals. */
function evaluatorFor(tree: Tree, document: Document, location: UnitLocation): Unit['evaluate'] {
  return (from, expression) => {
    const unit = configOf(new Reading(tree), document, location);
    return evaluate(expression, (unit.layers.find((file) => file.document === from) ?? unit).scope);
  };
}

function problemsOf(unit: ConfigFile): UnitProblem[] {
  const problem = (file: ConfigFile, offset: number, { reason }: Unknown, guess: Guess | undefined): UnitProblem => ({
    file: file.document.path,
    offset,
    reason: guess ? `${reason} (${guess.reason}, whose default was taken)` : reason,
  });
  const unfollowed = unit.includes.flatMap(({ block, target }) =>
    target instanceof Unknown ? problem(unit, block.start, target, guessIn(unit, block.body, 'path')) : [],
  );
  if (unfollowed.length > 0) return unfollowed;
  return unit.layers.flatMap((file) => {
    const failing = file.failingLocal();
    if (!failing) return [];
    return blocksOf(file.document.body, 'locals').flatMap(({ body }) => {
      const attribute = attributeOf(body, failing.name);
      return attribute ? problem(file, attribute.start, failing.value, guessIn(file, body, failing.name)) : [];
    });
  });
}
