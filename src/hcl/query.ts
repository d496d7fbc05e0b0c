// One way to ask about native and JSON syntax.
import { memoize } from '../core/collections.js';
import type { Attribute, Block, Body, Expression, ObjectExpression, ObjectItem } from './ast.js';

export function attributeOf(body: Body, name: string): Attribute | undefined {
  return body.attributes.find((attribute) => attribute.name === name);
}

/** The blocks of one type. JSON cannot tell labels from arguments, so say how many labels that type takes. */
export function blocksOf(body: Body, type: string, labelCount = 0): Block[] {
  if (body.syntax === 'native') return body.blocks.filter((block) => block.type === type);
  return body.attributes
    .filter((attribute) => attribute.name === type)
    .flatMap((attribute) => jsonBlocks(type, [], labelCount, attribute.start, attribute.value));
}

function jsonBlocks(type: string, labels: string[], labelCount: number, start: number, value: Expression): Block[] {
  if (value.kind === 'tuple')
    return value.items.flatMap((item) => jsonBlocks(type, labels, labelCount, item.start, item));
  if (value.kind !== 'object') return [];
  const body = bodyOfObject(value);
  if (labels.length === labelCount) return [{ start, end: value.end, type, labels, body }];
  return body.attributes.flatMap((label) =>
    jsonBlocks(type, [...labels, label.name], labelCount, label.start, label.value),
  );
}

/** A JSON object read as a body. A property named `//` is a comment. */
export const bodyOfObject = memoize((object: ObjectExpression): Body => {
  const attributes = object.items.flatMap(({ start, end, key, value }) => {
    const name = stringOf(key);
    return name === undefined || name === '//' ? [] : [{ start, end, name, nameRange: key, value }];
  });
  return { syntax: 'json', start: object.start, end: object.end, attributes, blocks: [] };
});

export function withoutParentheses(expression: Expression): Expression {
  return expression.kind === 'parentheses' ? withoutParentheses(expression.inner) : expression;
}

/** The value of a string that holds no template sequence. */
export function stringOf(expression: Expression | undefined): string | undefined {
  const inner = expression && withoutParentheses(expression);
  if (inner?.kind !== 'template') return undefined;
  let value = '';
  for (const part of inner.parts) {
    if (part.kind !== 'text') return undefined;
    value += part.value;
  }
  return value;
}

export function stringAttribute(body: Body, name: string): string | undefined {
  return stringOf(attributeOf(body, name)?.value);
}

/** The value of a constant bool. The engines convert "true" and "false" too. */
export function booleanOf(expression: Expression | undefined): boolean | undefined {
  const inner = expression && withoutParentheses(expression);
  const value = inner?.kind === 'literal' ? inner.value : stringOf(inner);
  if (value === true || value === 'true') return true;
  return value === false || value === 'false' ? false : undefined;
}

export function isNull(expression: Expression | undefined): boolean {
  const inner = expression && withoutParentheses(expression);
  return inner?.kind === 'literal' && inner.value === null;
}

/** An object item's key, when it is a bare name or a constant string. */
export function keyOf(item: ObjectItem): string | undefined {
  if (item.key.kind === 'variable') return item.key.name;
  return item.key.kind === 'literal' ? String(item.key.value) : stringOf(item.key);
}

export function itemOf(expression: Expression | undefined, key: string): ObjectItem | undefined {
  return expression?.kind === 'object' ? expression.items.findLast((item) => keyOf(item) === key) : undefined;
}
