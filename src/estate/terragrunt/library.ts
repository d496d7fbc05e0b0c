// The string and collection functions that Terragrunt takes from Terraform. Any other function is an unknown value.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { compareText } from '../../core/collections.js';
import { jsondecode, yamldecode } from './decoding.js';
import {
  asBoolean,
  asData,
  asFields,
  asList,
  asNumber,
  asString,
  equal,
  Fields,
  fromData,
  invalid,
  isList,
  known,
  MAX_VALUES,
  setOf,
  stop,
  TOO_MANY_VALUES,
  Unknown,
  type Value,
} from './value.js';

type Implementation = (...args: Value[]) => Value;

const MAX_RANGE = 1024;

const onStrings =
  (compute: (...args: string[]) => Value): Implementation =>
  (...args) =>
    args.length < compute.length ? invalid('an argument is missing') : compute(...args.map(asString));

const digest = (algorithm: string): Implementation =>
  onStrings((text) => createHash(algorithm).update(text).digest('hex'));

const characters = (text: string): string[] => Array.from(text);

const orNull =
  (convert: Implementation): Implementation =>
  (value) =>
    known(value) === null ? null : convert(value);

function patternOf(source: string, flags = ''): RegExp {
  // Go's patterns run in linear time; ours would not with a repeated group that itself repeats or branches.
  if (/\([^)]*[*+}|][^)]*\)+[*+{]|\[\[:|\\[AzpPQ]/.test(source)) stop(new Unknown('its pattern is not evaluated'));
  try {
    return new RegExp(source.replaceAll('(?P<', '(?<'), flags);
  } catch {
    return stop(new Unknown('its pattern is not evaluated'));
  }
}

function captures(match: RegExpExecArray): Value {
  return fromData(match.groups ? { ...match.groups } : match.length > 1 ? match.slice(1) : match[0]);
}

function replace(text: string, search: string, replacement: string): string {
  if (search.length < 2 || !search.startsWith('/') || !search.endsWith('/')) {
    return text.replaceAll(search, () => replacement);
  }
  let result = '';
  let copied = 0;
  for (const match of text.matchAll(patternOf(search.slice(1, -1), 'g'))) {
    // Go passes over an empty match that touches the one before.
    if (match[0] === '' && match.index === copied && copied > 0) continue;
    const expanded = replacement.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_whole, braced?: string, bare?: string) => {
      const name = braced ?? bare;
      return name === undefined ? '$' : (match[Number(name)] ?? match.groups?.[name] ?? '');
    });
    result += text.slice(copied, match.index) + expanded;
    copied = match.index + match[0].length;
  }
  return result + text.slice(copied);
}

function format(pattern: Value, ...args: Value[]): string {
  let next = 0;
  return asString(pattern).replace(/%(0\d\d?)?(.?)/gs, (verb, width: string | undefined, letter: string) => {
    if (verb === '%%') return '%';
    if (letter === 'd') return String(asNumber(args[next++])).padStart(Number(width ?? 0), '0');
    if (verb === '%q') return jsonencode(asString(args[next++]));
    if (verb === '%s') return asString(args[next++]);
    if (verb !== '%v') return stop(new Unknown(`the verb ${verb} of format() is not evaluated`));
    const value = known(args[next++]);
    return typeof value === 'object' ? jsonencode(value) : String(value);
  });
}

function jsonencode(value: Value): string {
  asData(value);
  const encode = (item: Value): string => {
    const plain = known(item);
    if (isList(plain)) return `[${plain.map(encode).join(',')}]`;
    if (!(plain instanceof Fields)) return JSON.stringify(plain);
    const members = plain.pairs().map(([name, each]) => `${JSON.stringify(name)}:${encode(each)}`);
    return `{${members.join(',')}}`;
  };
  return encode(value).replace(
    /[<>&\u2028\u2029]/g,
    (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function flatten(list: readonly Value[]): Value[] {
  const flat: Value[] = [];
  const pending = list.toReversed();
  for (let item = pending.pop(), visits = 0; item !== undefined; item = pending.pop()) {
    if (item instanceof Unknown) stop(item);
    if (++visits > MAX_VALUES) stop(TOO_MANY_VALUES);
    if (isList(item)) pending.push(...item.toReversed());
    else flat.push(item);
  }
  return flat;
}

function range(...args: Value[]): Value {
  const [start = 0, end = 0, step = end < start ? -1 : 1] = (args.length === 1 ? [0, ...args] : args).map(asNumber);
  const length = Math.ceil((end - start) / step);
  if (!(length >= 0 && length <= MAX_RANGE)) invalid(`range() gives at most ${MAX_RANGE} values`);
  return Array.from({ length }, (_item, index) => start + index * step);
}

function trim(text: string, cut: string): string {
  const all = characters(text);
  const kept = (character: string): boolean => !cut.includes(character);
  return all.slice(Math.max(0, all.findIndex(kept)), all.findLastIndex(kept) + 1).join('');
}

const required = (value: Value | undefined, reason: string): Value => (value === undefined ? invalid(reason) : value);

const FUNCTIONS: Record<string, Implementation> = {
  abs: (value) => Math.abs(asNumber(value)),
  alltrue: (list) => asList(list).map(asBoolean).every(Boolean),
  anytrue: (list) => asList(list).map(asBoolean).some(Boolean),
  base64decode: onStrings((text) => Buffer.from(text, 'base64').toString()),
  base64encode: onStrings((text) => Buffer.from(text).toString('base64')),
  basename: onStrings((path) => posix.basename(path) || (path === '' ? '.' : '/')),
  ceil: (value) => Math.ceil(asNumber(value)),
  chomp: onStrings((text) => text.slice(0, text.split('').findLastIndex((sign) => !'\r\n'.includes(sign)) + 1)),
  coalesce: (...values) =>
    values.find((value) => known(value) !== null && known(value) !== '') ?? invalid('every argument is empty'),
  coalescelist: (...lists) => lists.find((list) => asList(list).length > 0) ?? invalid('every argument is empty'),
  compact: (list) => asList(list).flatMap((item) => (item === null || asString(item) === '' ? [] : [asString(item)])),
  concat: (...lists) => lists.flatMap(asList),
  contains: (list, value) => asList(list).some((item) => equal(item, value)),
  dirname: onStrings((path) => posix.join(path.slice(0, path.lastIndexOf('/') + 1), '.').replace(/(?<=.)\/$/, '')),
  distinct: (list) => [...new Map(asList(list).map((item) => [jsonencode(item), item])).values()],
  element: (list, index) => required(asList(list)[asNumber(index) % asList(list).length], 'there is no such element'),
  endswith: onStrings((text, end) => text.endsWith(end)),
  flatten: (list) => flatten(asList(list)),
  floor: (value) => Math.floor(asNumber(value)),
  format,
  formatlist: (pattern, ...args) =>
    (args.map(known).find(isList) ?? [null]).map((_item, index) =>
      format(pattern, ...args.map((each) => (isList(each) ? required(each[index], 'the lists differ') : each))),
    ),
  indent: (width, text) => asString(text).replaceAll('\n', `\n${' '.repeat(asNumber(width))}`),
  index: (list, value) => {
    const index = asList(list).findIndex((item) => equal(item, value));
    return index === -1 ? invalid('the list does not hold the value') : index;
  },
  join: (separator, ...lists) => lists.flatMap(asList).map(asString).join(asString(separator)),
  jsondecode,
  jsonencode,
  keys: (map) => asFields(map).names,
  length: (value) => {
    const plain = known(value);
    if (plain instanceof Fields) return plain.names.length;
    return typeof plain === 'string' ? characters(plain).length : asList(plain).length;
  },
  lookup: (map, key, fallback) => {
    const value = asFields(map).get(asString(key));
    return value === undefined ? required(fallback, `there is no element ${asString(key)}`) : value;
  },
  lower: onStrings((text) => text.toLowerCase()),
  max: (first, ...rest) => Math.max(asNumber(first), ...rest.map(asNumber)),
  md5: digest('md5'),
  merge: (...maps) => new Fields(maps.flatMap((map) => (map === null ? [] : asFields(map).pairs()))),
  min: (first, ...rest) => Math.min(asNumber(first), ...rest.map(asNumber)),
  one: (list) => (asList(list).length > 1 ? invalid('the list has several elements') : (asList(list)[0] ?? null)),
  range,
  regex: onStrings((pattern, text) => captures(patternOf(pattern).exec(text) ?? invalid('the pattern does not match'))),
  regexall: onStrings((pattern, text) => [...text.matchAll(patternOf(pattern, 'g'))].map(captures)),
  replace: onStrings(replace),
  reverse: (list) => asList(list).toReversed(),
  setunion: (...lists) => setOf(lists.flatMap(asList)),
  sha1: digest('sha1'),
  sha256: digest('sha256'),
  slice: (list, start, end) => {
    const [items, from, to] = [asList(list), asNumber(start), asNumber(end)];
    return from < 0 || from > to || to > items.length ? invalid('the slice is out of range') : items.slice(from, to);
  },
  sort: (list) => asList(list).map(asString).sort(compareText),
  split: onStrings((separator, text) => (separator === '' ? characters(text) : text.split(separator))),
  startswith: onStrings((text, start) => text.startsWith(start)),
  strcontains: onStrings((text, part) => text.includes(part)),
  substr: (text, offset, length) => {
    const rest = characters(asString(text)).slice(asNumber(offset));
    return (asNumber(length) < 0 ? rest : rest.slice(0, asNumber(length))).join('');
  },
  title: onStrings((text) => text.replace(/(?<![\p{L}\p{N}_])\p{L}/gu, (letter) => letter.toUpperCase())),
  tobool: orNull(asBoolean),
  tolist: orNull((list) => [...asList(list)]),
  tomap: orNull(asFields),
  tonumber: orNull(asNumber),
  toset: orNull((list) => setOf(asList(list))),
  tostring: orNull(asString),
  trim: onStrings(trim),
  trimprefix: onStrings((text, start) => (text.startsWith(start) ? text.slice(start.length) : text)),
  trimspace: onStrings((text) => text.trim()),
  trimsuffix: onStrings((text, end) => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  upper: onStrings((text) => text.toUpperCase()),
  values: (map) =>
    asFields(map)
      .pairs()
      .map(([, value]) => value),
  yamldecode,
  zipmap: (keys, values) =>
    new Fields(asList(keys).map((key, index) => [asString(key), required(asList(values)[index], 'the lists differ')])),
};

export const LIBRARY: ReadonlyMap<string, Implementation> = new Map(Object.entries(FUNCTIONS));
