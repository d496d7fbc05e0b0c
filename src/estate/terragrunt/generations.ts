// `generate` and `remote_state`, each of which may be written as a block or as an attribute.
import { valueOf } from '../../core/fact.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import type { ConfigFile } from './config-file.js';
import { factOf, flagOf, piecesOf } from './settings.js';
import type { Declaration, Generation, RemoteState } from './unit.js';
import { asFields, asString, attempt, Fields, isList, known, Unknown, type Piece, type Value } from './value.js';

interface Declared extends Omit<Declaration, 'document'> {
  readonly file: ConfigFile;
  readonly label: string;
  readonly fields: Value;
}

/** A guess at where a state lives could hide who reads it, so there a default is never taken. */
const LOCATES_STATE = /\bbackend\s+"|terraform_remote_state/;
const STATES_REQUIREMENT = /version|required_providers|\bmodule\b/;

type Type = 'generate' | 'remote_state';

function declarationsOf(file: ConfigFile, type: Type): Declared[] {
  const { document } = file;
  const blocks = blocksOf(document.body, type, type === 'generate' ? 1 : 0).map((block) => ({
    file,
    block,
    offset: block.start,
    label: block.labels[0] ?? type,
    fields: file.fieldsOf([block.body]),
  }));
  const attribute = attributeOf(document.body, type);
  if (!attribute || blocks.length > 0) return blocks;
  const value = file.valueOf(document.body, type) ?? null;
  if (value === null) return [];
  const entries = type === 'generate' && value instanceof Fields ? value.pairs() : [[type, value] as const];
  return entries.map(([label, fields]) => ({ file, block: undefined, offset: attribute.start, label, fields }));
}

/** One field with every default unknown. Ask after evaluating it. */
function fieldWithoutDefaults({ file, label, fields }: Declared, type: Type, name: string): Value | undefined {
  if (!file.place.reading.tookDefault) return fieldOf(fields, name);
  const all = declarationsOf(file.withoutDefaults, type);
  // An attribute that is unknown as a whole has no labels.
  return fieldOf((all.find((each) => each.label === label) ?? all[0])?.fields, name);
}

function fieldOf(fields: Value | undefined, name: string): Value | undefined {
  return fields instanceof Fields ? fields.get(name) : fields instanceof Unknown ? fields : undefined;
}

function generationOf(
  { file: { document }, offset, block, label, fields }: Declared,
  contents: readonly Piece[],
  withoutDefaults?: readonly Piece[],
): Generation {
  return {
    document,
    offset,
    block,
    label,
    name: factOf(() => asString(fieldOf(fields, 'path'))),
    overwrites: valueOf(factOf(() => asString(fieldOf(fields, 'if_exists')))) !== 'skip',
    contents,
    withoutDefaults,
  };
}

function generatedFile(declared: Declared): Generation {
  const contents = piecesOf(fieldOf(declared.fields, 'contents'));
  const mentions = (pattern: RegExp): boolean =>
    contents.some(({ text }) => typeof text === 'string' && pattern.test(text));
  if (!mentions(LOCATES_STATE) && !mentions(STATES_REQUIREMENT)) return generationOf(declared, contents);
  const certain = piecesOf(fieldWithoutDefaults(declared, 'generate', 'contents'));
  const unknowns = (pieces: readonly Piece[]): string =>
    pieces.flatMap(({ text }) => (typeof text === 'string' ? [] : text.reason)).join();
  if (unknowns(certain) === unknowns(contents)) return generationOf(declared, contents);
  return mentions(LOCATES_STATE) ? generationOf(declared, certain) : generationOf(declared, contents, certain);
}

export function generatedBy(unit: ConfigFile): { generations: Generation[]; remoteState: RemoteState | undefined } {
  const { layers } = unit;
  const byLabel = new Map(layers.flatMap((file) => declarationsOf(file, 'generate')).map((each) => [each.label, each]));
  const generations = [...byLabel.values()]
    .filter(({ fields }) => flagOf(fieldOf(fields, 'disable')) !== true)
    .map(generatedFile);

  const declared = layers.flatMap((file) => declarationsOf(file, 'remote_state')).at(-1);
  if (!declared) return { generations, remoteState: undefined };
  const { file, offset, block, fields } = declared;
  const remoteState: RemoteState = {
    document: file.document,
    offset,
    block,
    backend: factOf(() => asString(fieldOf(fields, 'backend'))),
    config: fieldOf(fields, 'config') ?? new Fields(),
    encrypts: fields instanceof Fields && (fields.get('encryption') ?? null) !== null,
    optimized: flagOf(fieldOf(fields, 'disable_dependency_optimization')) !== true,
  };
  const generate = fieldOf(fields, 'generate');
  if (generate instanceof Fields && remoteState.backend.kind === 'found') {
    generations.push(generationOf({ ...declared, fields: generate }, backendFile(remoteState.backend.value, declared)));
  }
  return { generations, remoteState };
}

/** The backend's simple settings, which are the ones that tell which state it is. */
function backendFile(type: string, declared: Declared): Piece[] {
  const settings = attempt(() => asFields(fieldOf(declared.fields, 'config')).pairs());
  const certain = fieldWithoutDefaults(declared, 'remote_state', 'config');
  const pieces: Piece[] = [];
  let texts = [`terraform {\n  backend ${quote(type)} {\n`];
  for (const [name, value] of settings instanceof Unknown ? [] : settings) {
    if (!/^[a-z_]\w*$/i.test(name) || value === null || value instanceof Fields || isList(value)) continue;
    const plain = attempt(() => known(fieldOf(certain, name)));
    texts.push(`    ${name} = `);
    if (plain instanceof Unknown) {
      pieces.push({ text: texts.join('') }, { text: plain });
      texts = ['\n'];
    } else texts.push(typeof plain === 'string' ? quote(plain) : JSON.stringify(plain), '\n');
  }
  return pieces.concat({ text: [...texts, '  }\n}\n'].join('') });
}
