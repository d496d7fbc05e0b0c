// One file that stands for all of an engine's CLI configuration, since TF_CLI_CONFIG_FILE can name only one.
import { textOf } from '../../core/range.js';
import { cliConfigOf, type ConfigFile } from './config.js';
import { itemsOf, type Hcl1Item, type Hcl1Value } from './hcl1.js';

const quoted = (text: string): string => JSON.stringify(text);

function printedValue(value: Hcl1Value, text: string): string {
  if (value.kind === 'list') return `[${value.values.map((each) => printedValue(each, text)).join(', ')}]`;
  if (value.kind === 'object') return `{\n${value.items.map((each) => printedItem(each, text)).join('')}}`;
  return text[value.start] === '"' ? quoted(value.text) : value.text;
}

/** An item of a JSON file in the native syntax, where a list of objects is a repeated block. */
function printedItem({ key, value }: Hcl1Item, text: string): string {
  const values = value.kind === 'list' && value.values.every(({ kind }) => kind === 'object') ? value.values : [value];
  return values
    .map((each) => `${quoted(key)} ${each.kind === 'object' ? '' : '= '}${printedValue(each, text)}\n`)
    .join('');
}

/** `hosts` take the place of the files' `host` blocks for the same hosts. The text holds the files' tokens. */
export function combinedConfig(
  files: readonly ConfigFile[],
  hosts: ReadonlyMap<string, ReadonlyMap<string, string>>,
): string {
  const own = cliConfigOf(files, {});
  const all = new Map([...[...own.hosts].map(([host, { services }]) => [host, services] as const), ...hosts]);
  return [
    ...files.flatMap(({ root, text }) =>
      itemsOf(root)
        .filter(({ key }) => key !== 'host' && key !== 'credentials')
        .map((item) => (/^\s*\{/.test(text) ? printedItem(item, text) : `${textOf(text, item)}\n`)),
    ),
    ...[...own.tokens].map(([host, { value }]) => `credentials ${quoted(host)} {\n  token = ${quoted(value)}\n}\n`),
    ...[...all].map(([host, services]) => {
      const lines = [...services].map(([id, url]) => `    ${quoted(id)} = ${quoted(url)}\n`);
      return `host ${quoted(host)} {\n  services = {\n${lines.join('')}  }\n}\n`;
    }),
  ].join('');
}
