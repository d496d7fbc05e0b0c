// A job's part of its file, with what it takes from elsewhere through aliases.
import { memoize } from '../../core/collections.js';
import { textOf, type Range } from '../../core/range.js';
import { nodesIn, type DataNode } from '../../formats/data.js';
import type { Job } from './model.js';

const rangesOf = memoize(({ file, node }: Job): Range[] => {
  if (!node) return [];
  if (!/[\s[{,]\*\w/.test(file.text)) return [node];
  const borrowed = (each: DataNode): Range[] => [
    ...(each.isAliased ? [each] : []),
    ...(each.kind === 'mapping' ? (each.bases ?? []) : []),
  ];
  return [...new Set([node, ...nodesIn(node).flatMap(borrowed)])];
});

/** All the text of a job, for plain searches. */
export const sourceOf = memoize((job: Job): string => {
  const passages = [...job.scripts.map(({ text }) => text), ...job.images];
  return [...rangesOf(job).map((range) => textOf(job.file.text, range)), ...passages.map(({ text }) => text)].join(
    '\n',
  );
});

/** Whether the job's node reaches into a range of its file. */
export function declares(job: Job, { start, end }: Range): boolean {
  return rangesOf(job).some((range) => range.start < end && start < range.end);
}
