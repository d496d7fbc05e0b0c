// The configuration files that a unit generates, parsed like any other.
import { memoize } from '../../core/collections.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { childOf } from '../../core/paths.js';
import type { Attribute, Block, Body } from '../../hcl/ast.js';
import { blocksOf } from '../../hcl/query.js';
import { isParsed, parseDocument, type BrokenDocument, type Document } from '../document.js';
import { isConfigurationFile, moduleOf, type Module } from '../module.js';
import type { Generation, Unit } from './unit.js';
import type { Piece, Unknown } from './value.js';

export const CACHE_DIRECTORY = '.terragrunt-cache';

/** Stands for a value that is not known, as a reference that nothing takes for a constant. */
const PLACEHOLDER = 'terragrunt.unknown';

interface Span extends Piece {
  readonly text: string;
  /** What the text stands for. */
  readonly unknown?: Unknown;
}

export interface GeneratedFile {
  readonly generation: Generation;
  /** Its path is `UNIT/.terragrunt-cache/NAME`, where no real file is. */
  readonly document: Fact<Document>;
  /** The document's text, piece by piece. */
  readonly spans: readonly Span[];
}

export function isGeneratedPath(path: string): boolean {
  return unitGenerating(path) !== undefined;
}

export function unitGenerating(path: string): string | undefined {
  const match = path.includes(CACHE_DIRECTORY) ? /^(?:(.*)\/)?\.terragrunt-cache\/[^/]+$/.exec(path) : null;
  return match ? (match[1] ?? '.') : undefined;
}

/** An edit of a shared file seldom changes what its units generate. Then the document stays, with all that steps know of it. */
export function generatedTextParser(): Unit['parseGenerated'] {
  const parsed = new Map<string, (Document | BrokenDocument)[]>();
  return (path, text) => {
    const earlier = parsed.get(path) ?? [];
    const same = earlier.find((document) => document.text === text);
    if (same) return same;
    const document = parseDocument(path, text);
    parsed.set(path, earlier.concat(document));
    return document;
  };
}

/** Those that the engine reads, and those of which that cannot be told. */
export const generatedFilesOf = memoize((unit: Unit): readonly GeneratedFile[] =>
  unit.generations.flatMap((generation) => generatedFileOf(unit, generation, generation.contents) ?? []),
);

/** The generated files alone, without the source that they are laid over. */
export const generatedModuleOf = memoize((unit: Unit): Module =>
  moduleOf(
    unit.path,
    generatedFilesOf(unit).flatMap(({ document }) => valueOf(document) ?? []),
  ),
);

/** Undefined for a file that is no configuration. */
export function generatedFileOf(
  unit: Unit,
  generation: Generation,
  contents: readonly Piece[],
): GeneratedFile | undefined {
  const { name } = generation;
  if (name.kind !== 'found') return { generation, document: unknown(name.reason), spans: [] };
  const fileName = name.value.replace(/^\.\//, '');
  if (fileName.includes('/') || !isConfigurationFile(fileName)) return undefined;
  const spans = spansOf(contents);
  const text = spans.map((span) => span.text).join('');
  const parsed = unit.parseGenerated(`${childOf(unit.path, CACHE_DIRECTORY)}/${fileName}`, text);
  if (isParsed(parsed)) return { generation, document: found(parsed), spans };
  const hole = spans.find((span) => span.unknown)?.unknown;
  return { generation, document: unknown(hole?.reason ?? `it does not parse: ${parsed.problem.message}`), spans };
}

function spansOf(pieces: readonly Piece[]): readonly Span[] {
  if (pieces.every((piece): piece is Span => typeof piece.text === 'string')) return pieces;
  let inString = false;
  return pieces.map((piece) => {
    const { text } = piece;
    if (typeof text !== 'string') return { text: inString ? `\${${PLACEHOLDER}}` : PLACEHOLDER, unknown: text };
    for (const [sign] of text.matchAll(/\\.|["\n]/g)) {
      if (sign.length === 1) inString = sign === '"' && !inString;
    }
    return piece as Span;
  });
}

/** Why a version or a source in the file is not known, if one is not. */
export function unknownRequirementIn({ document, spans }: GeneratedFile): string | undefined {
  if (document.kind !== 'found') return document.reason;
  if (!spans.some((span) => span.unknown)) return undefined;
  const requirements = requirementsIn(document.value.body);
  let offset = 0;
  for (const { text, unknown: value } of spans) {
    if (value && requirements.some(({ start, end }) => start <= offset && offset < end)) return value.reason;
    offset += text.length;
  }
  return undefined;
}

function requirementsIn(body: Body): Attribute[] {
  const settings = blocksOf(body, 'terraform');
  const named = (blocks: readonly Block[], ...names: string[]): Attribute[] =>
    blocks.flatMap((block) => block.body.attributes.filter(({ name }) => names.includes(name)));
  return [
    ...named(settings, 'required_version'),
    ...settings
      .flatMap((block) => blocksOf(block.body, 'required_providers'))
      .flatMap((block) => block.body.attributes),
    ...named(blocksOf(body, 'module', 1), 'source', 'version'),
    ...named(blocksOf(body, 'provider', 1), 'version'),
  ];
}
