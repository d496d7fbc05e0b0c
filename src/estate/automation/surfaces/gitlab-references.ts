// GitLab's `!reference [job, key]`: like an alias, but it may point forwards, or into an included file.
import { nodeAt, scalarsAt, type DataNode, type Scalar } from '../../../formats/data.js';
import { replaced } from '../../../formats/passage.js';

/** GitLab's own limit. */
const MAX_NESTING = 10;

export interface References {
  /** The jobs named so far that this file does not define. */
  readonly elsewhere: ReadonlySet<string>;
  /** What a node stands for. Undefined if that is in another file. */
  readonly follow: (node: DataNode | undefined) => DataNode | undefined;
  /** The lines of a script. A list that is named twice counts once. */
  readonly linesOf: (script: DataNode | undefined) => Scalar[];
  /** A mapping of variables. A value from another file reads as an unknown variable. */
  readonly withValues: (variables: DataNode | undefined) => DataNode | undefined;
}

export function referencesIn(root: DataNode | undefined): References {
  const elsewhere = new Set<string>();
  const follow = (node: DataNode | undefined, depth = 0): DataNode | undefined => {
    if (node?.tag !== '!reference') return node;
    const [job = '', ...keys] = scalarsAt(node).map(({ text }) => text);
    if (!nodeAt(root, job)) elsewhere.add(job);
    return depth < MAX_NESTING ? follow(nodeAt(root, job, ...keys), depth + 1) : undefined;
  };
  const linesOf = (script: DataNode | undefined): Scalar[] => {
    const lines: Scalar[] = [];
    const seen = new Set<DataNode>();
    for (const pending = [script]; pending.length > 0;) {
      const node = follow(pending.pop());
      if (node?.kind === 'scalar') lines.push(node);
      if (node?.kind !== 'list' || seen.has(node)) continue;
      seen.add(node);
      for (const item of node.items.toReversed()) pending.push(item);
    }
    return lines;
  };
  const unknownIn = (reference: DataNode): DataNode => {
    const [job] = scalarsAt(reference);
    return job ? { ...job, ...replaced(job, /.+/g, () => '${_}') } : reference;
  };
  const withValues = (variables: DataNode | undefined): DataNode | undefined => {
    const node = follow(variables);
    if (node?.kind !== 'mapping') return node;
    const entries = node.entries.map((entry) => ({ ...entry, value: follow(entry.value) ?? unknownIn(entry.value) }));
    return { ...node, entries };
  };
  return { elsewhere, follow: (node) => follow(node), linesOf, withValues };
}
