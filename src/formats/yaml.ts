// YAML, as a tree with ranges and as plain values.
import * as Yaml from 'yaml';
import { memoize } from '../core/collections.js';
import { messageOf } from '../core/errors.js';
import { found, unknown, type Fact } from '../core/fact.js';
import { MAX_NESTING_DEPTH, MAX_YAML_ALIASES, MAX_YAML_TOKENS, TOO_DEEP } from '../core/limits.js';
import { nextLineStart, type Range } from '../core/range.js';
import { itemsAt, type Data, type DataNode, type Entry, type Mapping, type Scalar } from './data.js';
import { decoded, passageAt, slice, type Passage } from './passage.js';

/** Throws past a limit, before the library has spent its time and memory on the text. */
export function yamlDocumentsIn(
  text: string,
  options: Yaml.ParseOptions & Yaml.DocumentOptions & Yaml.SchemaOptions,
): Yaml.Document.Parsed[] {
  // Only a long text can have too many tokens, so only that is read twice.
  if (text.length > MAX_YAML_TOKENS / 2) refuseManyTokens(text);
  return Array.from(new Yaml.Composer(options).compose(boundedSyntaxOf(text)));
}

function refuseManyTokens(text: string): void {
  const tokens = new Yaml.Lexer().lex(text);
  for (let count = 0; !tokens.next().done; count++) {
    if (count > MAX_YAML_TOKENS) throw new Error(`It is longer than the limit of ${MAX_YAML_TOKENS} YAML tokens`);
  }
}

function boundedSyntaxOf(text: string): Yaml.CST.Token[] {
  const syntax: Yaml.CST.Token[] = [];
  const parser = new Yaml.Parser();
  let aliases = 0;
  let previous = '';
  for (const token of new Yaml.Lexer().lex(text)) {
    if (token.startsWith('*') && previous !== Yaml.CST.SCALAR && ++aliases > MAX_YAML_ALIASES)
      throw new Error(`It has more than the limit of ${MAX_YAML_ALIASES} aliases`);
    if (parser.stack.length > MAX_NESTING_DEPTH) throw new Error(TOO_DEEP);
    previous = token;
    for (const whole of parser.next(token)) syntax.push(whole);
  }
  return [...syntax, ...parser.end()];
}

/** The plain values of each document in a YAML text, with anchors and merges resolved. */
export function readYamlValues(text: string): Fact<unknown[]> {
  try {
    const documents = yamlDocumentsIn(text, { merge: true, uniqueKeys: false, logLevel: 'silent' });
    const [error] = documents.flatMap((document) => document.errors);
    if (error) return unknown(error.message);
    return found(documents.map((document): unknown => document.toJS({ maxAliasCount: MAX_YAML_ALIASES })));
  } catch (error) {
    return unknown(messageOf(error));
  }
}

export const YAML_FILE = /\.ya?ml$/;

/** How many nodes a document may gain through its aliases. */
const MAX_EXPANSION = MAX_YAML_ALIASES * 100;

/** How far before a list's first item its anchor and tag are looked for. */
const PROPERTIES_REACH = 500;

export function parseYaml(text: string): Data {
  return parseYamlIn(passageAt(text));
}

/** Remembered for as long as the file is not edited. */
export const parseYamlFile = memoize(({ text }: { readonly text: string }): Data => parseYaml(text));

/** YAML that stands inside another file, such as a string in Helm values. */
export function parseYamlIn(source: Passage): Data {
  try {
    const parsed = yamlDocumentsIn(source.text, { schema: 'failsafe', uniqueKeys: false, logLevel: 'silent' });
    const [error] = parsed.flatMap((document) => document.errors);
    if (error)
      return { documents: [], problem: { message: error.message, offset: source.rangeOf(...error.pos).start } };
    return { documents: parsed.map(({ contents }) => converter(source)(contents, 0)) };
  } catch (error) {
    return { documents: [], problem: { message: messageOf(error), offset: source.start } };
  }
}

/**
 * For tests by pattern, before any parsing: the text without anchors and tags, and with the first word of each
 * anchored scalar in place of its aliases.
 */
export function withoutAnchors(text: string): string {
  if (!/(?:^|[\s[{,])[&!*][\w!]/.test(text)) return text;
  const anchored = text.matchAll(/&([\w.-]+)[ \t]+(?:!\S+[ \t]+)?([^\s#,[\]{}]{1,200})/g);
  const words = new Map(Array.from(anchored, ([, name, word]) => [name, word]));
  return text
    .replace(/([:-][ \t]+|(?:^|[[{,])[ \t]*)(?:[&!][\w!./-]+(?:[ \t]+|$)){1,2}/gm, '$1')
    .replace(/\*([\w.-]+)/g, (alias, name: string) => words.get(name) ?? alias);
}

type Convert = (node: Yaml.ParsedNode | null, depth: number, at?: number) => DataNode;

function converter(source: Passage): Convert {
  const anchors = new Map<string, { node: DataNode; size: number }>();
  let size = 0;
  let expansion = 0;

  const fresh = (node: Exclude<Yaml.ParsedNode, Yaml.Alias.Parsed>, depth: number): DataNode => {
    if (Yaml.isScalar(node)) return scalarOf(source, node);
    const { start, end } = source.rangeOf(node.range[0], node.range[1]);
    const flow = node.flow === true;
    if (!Yaml.isMap(node)) {
      const items = node.items.map((item) => convert(item, depth + 1));
      return { kind: 'list', start, end, flow, items, places: placesOf(source, node.items) };
    }
    const entries: Entry[] = [];
    for (const { key, value } of node.items) {
      const name = convert(key, depth + 1);
      const content = convert(value, depth + 1, key.range[1]);
      const alias = Yaml.isAlias(value) ? source.rangeOf(value.range[0], value.range[1]) : undefined;
      if (name.kind === 'scalar') entries.push({ key: name, value: content, alias });
    }
    const mapping: Mapping = { kind: 'mapping', start, end, flow, entries };
    return entries.some(({ key }) => key.text === '<<') ? { ...mapping, ...withMerges(entries) } : mapping;
  };

  const convert: Convert = (node, depth, at = 0) => {
    if (depth > MAX_NESTING_DEPTH) throw new Error(TOO_DEEP);
    if (!node) return asScalar(slice(source, at, at), 'plain');
    if (Yaml.isAlias(node)) {
      const anchor = anchors.get(node.source);
      if (!anchor) throw new Error(`The alias *${node.source} has no anchor before it`);
      size += anchor.size;
      expansion += anchor.size;
      if (expansion > MAX_EXPANSION) throw new Error(`Its aliases expand past the limit of ${MAX_EXPANSION} values`);
      return Object.assign(anchor.node, { isAliased: true });
    }
    const before = size++;
    const converted = fresh(node, depth);
    if (node.tag?.startsWith('!')) Object.assign(converted, { tag: node.tag });
    if (node.anchor) anchors.set(node.anchor, { node: converted, size: size - before });
    return converted;
  };
  return convert;
}

function placesOf(source: Passage, items: readonly Yaml.ParsedNode[]): Map<number, Range> | undefined {
  let places: Map<number, Range> | undefined;
  items.forEach((item, index) => {
    if (!Yaml.isAlias(item) && item.anchor === undefined && item.tag === undefined) return;
    const [start, end] = item.range;
    const before = source.text.slice(items[index - 1]?.range[1] ?? Math.max(0, start - PROPERTIES_REACH), start);
    const properties = /(?:[&!][^\s,[\]{}]*(?:\s|#.*\n)*){1,2}$/.exec(before)?.[0] ?? '';
    (places ??= new Map()).set(index, source.rangeOf(start - properties.length, end));
  });
  return places;
}

function withMerges(written: Entry[]): Pick<Mapping, 'entries' | 'bases'> {
  const own = written.filter(({ key }) => key.text !== '<<');
  const taken = new Set(own.map(({ key }) => key.text));
  const bases = written
    .flatMap(({ key, value }) => (key.text === '<<' ? itemsAt(value) : []))
    .filter((base) => base.kind === 'mapping');
  const merged = bases
    .flatMap(({ entries }) => entries)
    .filter(({ key }) => !taken.has(key.text) && taken.add(key.text));
  return {
    entries: [...own, ...merged.map((entry) => ({ ...entry, merged: true }))],
    bases: [...new Set(bases.flatMap((base) => [base, ...(base.bases ?? [])]))],
  };
}

/** Nodes are written out field by field, because V8 is slow to add fields to an object that a spread has made. */
function asScalar(passage: Passage, style: Scalar['style']): Scalar {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- a passage's `rangeOf` is a closure
  const { start, end, text, rangeOf } = passage;
  return { start, end, text, rangeOf, kind: 'scalar', style };
}

function scalarOf(whole: Passage, { range: [start, end], type, source }: Yaml.Scalar.Parsed): Scalar {
  if (type === 'QUOTE_DOUBLE' || type === 'QUOTE_SINGLE') {
    const inside = decoded(slice(whole, start + 1, end - 1), source, type === 'QUOTE_DOUBLE' ? 'escaped' : 'doubled');
    return asScalar(inside, 'quoted');
  }
  if (start === end) {
    // A value that is filled in later belongs right after the colon, whatever blanks and comment follow.
    let at = start;
    while (whole.text[at - 1] === ' ' || whole.text[at - 1] === '\t') at--;
    return asScalar(slice(whole, at, at), 'plain');
  }
  const block = type === 'BLOCK_FOLDED' || type === 'BLOCK_LITERAL';
  const body = slice(whole, block ? Math.min(nextLineStart(whole.text, start), end) : start, end);
  return asScalar(decoded(body, source, 'raw'), block ? 'block' : 'plain');
}
