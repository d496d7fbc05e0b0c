// The file given to `--to`: one backend block, with `{workspace}` and `{path}` to tell the states apart.
import { BACKENDS, backendType } from '../../core/backends.js';
import { UsageError } from '../../core/errors.js';
import { listOf } from '../../core/prose.js';
import { positionOf, type Range } from '../../core/range.js';
import { maskSecrets, namesSecret } from '../../core/secrets.js';
import { missingKeys, type BackendSettings } from '../../estate/backend.js';
import { isParsed, parseDocument } from '../../estate/document.js';
import type { Block, Body, Expression } from '../../hcl/ast.js';
import { isBlock, type NewItem, type NewValue } from '../../hcl/print.js';
import { blocksOf, keyOf, stringOf, withoutParentheses } from '../../hcl/query.js';

export interface Destination {
  /** As the user named it. */
  readonly file: string;
  readonly type: string;
  /** Constants. Their strings may hold the placeholders. */
  readonly items: readonly NewItem[];
}

export const PLACEHOLDER = /\{(workspace|path)\}/g;
const EXAMPLE = 'backend "s3" { … key = "{workspace}/terraform.tfstate" }';

export function parseDestination(file: string, text: string): Destination {
  const document = parseDocument(file.toLowerCase(), text);
  const fault = (at: Partial<Range>, message: string): UsageError =>
    new UsageError(`${file}${at.start === undefined ? '' : `:${positionOf(text, at.start).line}`}: ${message}`);
  if (!isParsed(document)) {
    const hint = /(?<!")\{(workspace|path)\}\s*$/m.test(text) ? ' A placeholder stands inside a quoted string.' : '';
    throw fault({ start: document.problem.offset ?? 0 }, document.problem.message.replace(/\.?$/, '.') + hint);
  }
  const bodies = [document.body, ...blocksOf(document.body, 'terraform').map(({ body }) => body)];
  const [block, other] = bodies.flatMap((body) => [...blocksOf(body, 'backend', 1), ...blocksOf(body, 'cloud')]);
  if (!block) throw fault({}, `it holds no backend block. Write the new one there, such as ${EXAMPLE}.`);
  if (other) throw fault(other, 'it holds a second backend block. Keep the one that the states should move to.');
  const type = block.type === 'cloud' ? 'cloud' : (block.labels[0] ?? '');
  if (!BACKENDS.has(type) || backendType(type).hosted) {
    const types = [...BACKENDS].flatMap(([name, { hosted }]) => (hosted ? [] : [name]));
    throw fault(block, `states cannot be moved to ${JSON.stringify(type)}. The backends are ${listOf(types, 20)}.`);
  }

  const constantOf = (name: string, written: Expression, isInSecret = false): NewValue => {
    const value = withoutParentheses(written);
    const isSecret = isInSecret || isSecretArgument(type, name);
    if (value.kind === 'literal') return value.value;
    if (value.kind === 'tuple') return value.items.map((item) => constantOf(name, item, isSecret));
    if (value.kind === 'object')
      return Object.fromEntries(
        value.items.map((item) => {
          const key = keyOf(item);
          if (key === undefined) throw fault(item, `a key in ${name} is not a constant. Write it out.`);
          return [key, constantOf(key, item.value, isSecret)];
        }),
      );
    const constant = stringOf(value);
    if (constant === undefined)
      throw fault(value, `${name} is not a constant. Write it out; {workspace} and {path} take no "$" before them.`);
    const stray = constant.replace(PLACEHOLDER, '').match(/\{\s*[\w.-]+\s*\}/);
    if (stray) throw fault(value, `${stray[0]} is no placeholder. They are {workspace} and {path}.`);
    if ((isSecret && !/^(true|false|)$/.test(constant)) || maskSecrets(constant) !== constant)
      throw fault(
        value,
        `${name} holds a secret, which would be written to every workspace and reader. Leave it out, and give it to the engines through the environment.`,
      );
    return constant;
  };
  const itemsOf = ({ attributes, blocks }: Body): NewItem[] => [
    ...attributes.map(({ name, value }) => ({ name, value: constantOf(name, value) })),
    ...blocks.map(({ type: name, body }: Block) => ({ type: name, items: itemsOf(body) })),
  ];
  const items = itemsOf(block.body);
  const missing = missingKeys(type, new Map([...locationIn(type, items)].filter(([, value]) => value?.trim())));
  if (missing.length > 0)
    throw fault(block, `the ${type} backend lacks ${listOf(missing)}, so it does not say where a state goes.`);
  return { file, type, items };
}

/** A connection string is needed to find the state, and is a secret only when it holds a password. */
function isSecretArgument(type: string, name: string): boolean {
  const { location, secretArguments = [] } = backendType(type);
  if (name in location) return false;
  return namesSecret(name) || name === 'client_certificate' || secretArguments.some((part) => name.includes(part));
}

export function locationIn(type: string, items: readonly NewItem[]): BackendSettings {
  const { location } = backendType(type);
  return new Map(
    items.flatMap((item) =>
      !isBlock(item) && item.name in location && item.value !== null && typeof item.value !== 'object'
        ? [[item.name, String(item.value)] as const]
        : [],
    ),
  );
}

export function mapStrings(value: NewValue, change: (text: string) => NewValue): NewValue {
  if (typeof value === 'string') return change(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item: NewValue) => mapStrings(item, change));
  return Object.fromEntries(
    Object.entries(value).map(([key, each]: [string, NewValue]) => [key, mapStrings(each, change)]),
  );
}

/** At the estate's root there is no path, so `{path}/` goes, and `{path}` in any other place reads `root`. */
export function withPath(text: string, path: string): string {
  return path === '.'
    ? text.replace(/(?<=^|\/)\{path\}\//g, '').replaceAll('{path}', 'root')
    : text.replaceAll('{path}', () => path);
}

/** The block's contents for one state. */
export function filled(items: readonly NewItem[], name: string, path: string): NewItem[] {
  const fill = (text: string): string =>
    text
      .split('{workspace}')
      .map((part) => withPath(part, path))
      .join(name);
  return items.map((item) =>
    isBlock(item)
      ? { ...item, items: filled(item.items, name, path) }
      : { ...item, value: mapStrings(item.value, fill) },
  );
}

export function namesWorkspace(item: NewItem): boolean {
  return JSON.stringify(item).includes('{workspace}');
}
