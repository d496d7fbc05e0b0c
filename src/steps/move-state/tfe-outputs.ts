// Turns the name of a `tfe_outputs` block, and every reference to it, into those of a `terraform_remote_state`.
import { memoize, uniqueBy } from '../../core/collections.js';
import { insert, replace, type Edit } from '../../core/edit.js';
import { positionOf, type Range } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import { configurationOf, type Module } from '../../estate/module.js';
import type { Block, Expression } from '../../hcl/ast.js';
import { blocksOf } from '../../hcl/query.js';
import { childrenOf, expressionsIn, referenceOf } from '../../hcl/walk.js';

const [OLD, NEW] = ['tfe_outputs', 'terraform_remote_state'];

/** The edits, or why there are none. `modules` are those that hold the block, which links may share. */
export function outputsToRemoteState(modules: readonly Module[], document: Document, block: Block): Edit[] | string {
  const name = block.labels[1] ?? '';
  if (block.type === 'ephemeral')
    return "terraform_remote_state would store the values in the reader's state, which an ephemeral block avoids. Take them from a secret store, or make it a data block";
  const documents = uniqueBy(modules.flatMap(configurationOf), ({ path }) => path);
  const labelsIn = ({ body }: Document): (readonly string[])[] => blocksOf(body, 'data', 2).map(({ labels }) => labels);
  if (documents.flatMap(labelsIn).some(([type, other]) => type === NEW && other === name))
    return `data.${NEW}.${name} exists already. Rename one of the two`;
  const isJson = document.body.syntax === 'json';
  if (isJson && labelsIn(document).filter(([type]) => type === OLD || type === NEW).length > 1)
    return 'its JSON file holds other readers under the same key. Give it a file of its own';
  const mention = new RegExp(`\\bdata\\.${OLD}\\.${name.replace(/\W/g, '\\$&')}(?![\\w-])`, 'g');
  const test = modules.flatMap(({ tests }) => tests).find(({ text }) => text.search(mention) !== -1);
  if (test) return `${test.path} names it, and expects its attributes. Take it out of that test`;

  const label = isJson
    ? document.text.lastIndexOf(`"${OLD}"`, block.start) + 1
    : document.text.indexOf(OLD, block.start);
  const edits = [replace(document.path, { start: label, end: label + OLD.length }, NEW)];
  for (const each of documents.filter(({ text }) => text.includes(OLD))) {
    const own = referenceEdits(each, name, mention, modules);
    if (typeof own === 'string') return own;
    edits.push(...own);
  }
  return edits;
}

const usesIn = memoize(({ body }: Document) => {
  const all = expressionsIn(body);
  const parents = new Map(all.flatMap((parent) => childrenOf(parent).map((child) => [child, parent] as const)));
  const stepAfter = (node: Expression): Expression | undefined => {
    const parent = parents.get(node);
    return parent && 'target' in parent && parent.target === node ? parent : undefined;
  };
  /** Whether one attribute is taken from the object. */
  const picksOne = (node: Expression): boolean => {
    const [step, user] = [stepAfter(node), parents.get(node)];
    return step ? step.kind !== 'splat' : user?.kind === 'call' && user.name === 'lookup' && user.args[0] === node;
  };
  const referencesTo = (address: string): Expression[] =>
    all.filter((node) => node.kind === 'get' && referenceOf(node)?.join('.') === address);
  return { all, parents, stepAfter, picksOne, referencesTo };
});

/** Whether `value` is that of a local, from which every use takes one attribute. */
function isOnlyPickedFrom(modules: readonly Module[], { body }: Document, value: Expression): boolean {
  const local = blocksOf(body, 'locals')
    .flatMap((block) => block.body.attributes)
    .find((attribute) => attribute.value === value);
  return (
    local !== undefined &&
    modules
      .flatMap(configurationOf)
      .map(usesIn)
      .every(({ referencesTo, picksOne }) => referencesTo(`local.${local.name}`).every(picksOne))
  );
}

function referenceEdits(
  document: Document,
  name: string,
  mention: RegExp,
  modules: readonly Module[],
): Edit[] | string {
  const { path, text, body } = document;
  const { all, parents, stepAfter, picksOne, referencesTo } = usesIn(document);
  const isWithin = (outer: Range, { start, end }: Range): boolean => outer.start <= start && end <= outer.end;
  const edits: Edit[] = [];
  const refusal = ({ start }: Range, what: string): string => `${path}:${positionOf(text, start).line} ${what}`;

  /** `node` stands for the block or its instances. */
  const follow = (node: Expression): string | undefined => {
    const [step, parent] = [stepAfter(node), parents.get(node)];
    if (step && step.kind !== 'get') return follow(step);
    if (step?.kind === 'get') {
      if (!/^(nonsensitive_)?values$/.test(step.name))
        return refusal(step, `uses .${step.name}, which ${NEW} lacks. Write the value out`);
      let last: Expression = step;
      let isList = node.kind === 'splat';
      for (let next = stepAfter(last); next; next = stepAfter(last)) {
        // After `.*`, an index in brackets takes one element of the whole list.
        if (node.kind === 'splat' && !node.full && next.kind === 'index' && text[next.end - 1] === ']') isList = false;
        last = next;
      }
      const isPicked = picksOne(step) || (!isList && isOnlyPickedFrom(modules, document, step));
      if (step.name !== 'values' && !isPicked)
        return refusal(
          step,
          'takes all of .nonsensitive_values, and .outputs would add the sensitive ones. Name the outputs that it needs',
        );
      edits.push(replace(path, { start: step.end - step.name.length, end: step.end }, 'outputs'));
      // The provider marks all of `values`. A splat marks each element and not the list, and a plan shows the difference.
      const [before, after] = isList ? ['[for value in ', ' : sensitive(value)]'] : ['sensitive(', ')'];
      if (step.name === 'values') edits.push(insert(path, step.start, before), insert(path, last.end, after));
      return undefined;
    }
    if (parent?.kind === 'for' && parent.collection === node) {
      const uses = all.filter(
        (each) => each.kind === 'variable' && each.name === parent.valueName && isWithin(parent, each),
      );
      return uses.map(follow).find((problem) => problem !== undefined);
    }
    const isCounted = parent?.kind === 'call' && /^(length|keys)$/.test(parent.name);
    const isOrdering =
      parent?.kind === 'tuple' && /\bdepends_on\s*=\s*$/.test(text.slice(Math.max(0, parent.start - 80), parent.start));
    return isCounted || isOrdering
      ? undefined
      : refusal(node, 'passes the whole block on. Use its .values or .nonsensitive_values there');
  };

  for (const node of referencesTo(`data.${OLD}.${name}`)) {
    const at = text.indexOf(OLD, node.start);
    edits.push(replace(path, { start: at, end: at + OLD.length }, NEW));
    const problem = follow(node);
    if (problem !== undefined) return problem;
  }
  // JSON writes the addresses in depends_on as plain strings.
  for (const { index } of body.syntax === 'json' ? text.matchAll(mention) : []) {
    const start = index + 'data.'.length;
    if (text[index - 1] === '"') edits.push(replace(path, { start, end: start + OLD.length }, NEW));
  }
  return edits;
}
