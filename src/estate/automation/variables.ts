import {
  entriesOf,
  isAliasAt,
  itemsAt,
  nodeAt,
  placeOfItem,
  scalarAt,
  scalarsAt,
  type DataNode,
  type List,
} from '../../formats/data.js';
import { groupsIn, replaced, type Passage } from '../../formats/passage.js';
import { wordsIn } from '../../formats/shell.js';
import type { ListValue, Variable } from './model.js';

/** `${{ x }}` of GitHub and Azure, `{{ .x }}` of Task and just, `<< x >>` of CircleCI and `$[[ x ]]` of GitLab. */
const TEMPLATES = {
  dollar: /\$\{\{(.*?)\}\}/gs,
  braces: /\{\{(.*?)\}\}/gs,
  angles: /<<\s*((?:parameters|pipeline)\.[\w.-]+)\s*>>/g,
  brackets: /\$\[\[(.*?)\]\]/g,
};

export type TemplateStyle = keyof typeof TEMPLATES;

/** The name by which scripts refer to a dotted template path. */
export function shellNameOf(path: string): string {
  return path
    .replace(/^((env|variables)?|github\.event(?=\.inputs))\./, '')
    .replaceAll('.', '__')
    .replace(/\W/g, '_');
}

/** Turns template expressions into shell variables, so that the shell parser can read the scripts of every system. */
export function untemplated(passage: Passage, style: TemplateStyle | undefined): Passage {
  if (!style) return passage;
  return replaced(passage, TEMPLATES[style], ([, expression = '']) => {
    const path = /^\s*([A-Za-z_.][\w.-]*)\s*$/.exec(expression)?.[1];
    return `\${${path === undefined ? '_' : shellNameOf(path)}}`;
  });
}

/** `NAME=value` as one word. */
export function assignmentIn(word: Passage): Variable[] {
  const { name, value } = groupsIn(word, /^(?<name>[A-Za-z_]\w*)=(?<value>.*)$/ds) ?? {};
  return name && value ? [{ key: name.text, name, value }] : [];
}

/** Reads `NAME: value`, `- NAME=value` and `- { name: NAME, value: value }`. A list of values gives one variable each. */
export function variablesIn(node: DataNode | undefined, style?: TemplateStyle, prefix = ''): Variable[] {
  const variable = (name: Passage, value: Passage): Variable => ({
    key: shellNameOf(prefix + name.text),
    name,
    value: untemplated(value, style),
  });
  if (node?.kind === 'list') {
    return itemsAt(node).flatMap((item) => {
      if (item.kind === 'scalar') return assignmentIn(untemplated(item, style));
      const [name, value] = [scalarAt(item, 'name'), scalarAt(item, 'value') ?? scalarAt(item, 'default')];
      return name && value ? [{ ...variable(name, value), isDefault: !scalarAt(item, 'value') }] : [];
    });
  }
  return entriesOf(node).flatMap(({ key, value }) => {
    const given = [value, nodeAt(value, 'options')].flatMap((values): Variable[] =>
      values?.kind === 'list'
        ? values.items.flatMap((item, index) =>
            item.kind === 'scalar'
              ? { ...variable(key, item), item: itemAt(values, index) }
              : scalarsAt(item).map((each) => variable(key, each)),
          )
        : scalarsAt(values).map((each) => variable(key, each)),
    );
    const fallback = scalarAt(value, 'default') ?? scalarAt(value, 'value');
    const defaults = fallback ? [{ ...variable(key, fallback), isDefault: given.length === 0 }] : [];
    return [...given, ...defaults];
  });
}

function itemAt(list: List, index: number): ListValue {
  const isNamed = list.items[index]?.isAliased === true && !isAliasAt(list, index);
  return { list: list.start, written: placeOfItem(list, index), isNamed };
}

/** The default in `${NAME:-default}`. */
export function fallbackIn(reference: Passage): Passage | undefined {
  return groupsIn(reference, /^v?\$\{\w+:?[-=](?<value>.+)\}$/ds)?.value;
}

/** The words of a container's `command` or `args`: a list, or one line to split. */
export function argumentsIn(node: DataNode | undefined, style?: TemplateStyle): readonly Passage[] {
  if (node?.kind === 'scalar') return wordsIn(untemplated(node, style));
  return scalarsAt(node).map((word) => untemplated(word, style));
}

/** The variable, if the text is one reference and nothing else. */
export function referenceIn(text: string): string | undefined {
  const match = /^\$(?:(\w+)|\{(\w+)(?:\[[@*]\]|:?[-=?].*)?\})$/s.exec(text);
  return match?.[1] ?? match?.[2];
}
