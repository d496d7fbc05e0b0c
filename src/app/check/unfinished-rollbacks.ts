// Tells a rollback from a switch by hand, where no lock file does: it plans the rollback on the base's files, and looks
// for those changes in today's.
import { Refusal } from '../../core/errors.js';
import { SILENT } from '../../core/progress.js';
import { listOf } from '../../core/prose.js';
import { filesOfCommit } from '../../engine/commit-files.js';
import { enginesOf } from '../../plan/engines.js';
import type { Content, FileChange } from '../../tree/change.js';
import { mergeThreeWay } from '../../tree/merge.js';
import { commitBeforeMove, contentIn, historyInGit } from '../rollback/history.js';
import { estateIn } from '../rollback/replan.js';
import { planTakeBack } from '../rollback/take-back.js';
import { isLockFile, latin1Of } from '../rollback/undo-file.js';
import type { Base } from './base.js';
import type { Gate } from './gate.js';

const NEVER = 'git has no commit in which it was on Terraform';
const TERRAFORM_BINARY = /^terraform_binary\s*=\s*"terraform"/;

/** The reason for each of `returned`, paths at the base, that is not rolled back. Undefined if the rollback refuses. */
export async function unfinishedRollbacks(
  gate: Gate,
  base: Base,
  returned: readonly string[],
): Promise<Map<string, string> | undefined> {
  const start = await commitBeforeMove(gate, base.commit, returned);
  if (start === undefined) return new Map(returned.map((path) => [path, NEVER]));
  const files = await filesOfCommit(gate.snapshot.root, base.commit, gate.invocation.env);
  const then = estateIn(gate, files);
  const history = await historyInGit(then, start, SILENT, base.commit);
  let changes;
  try {
    ({ changes } = await planTakeBack(then, history, (path) => returned.includes(path), { files }));
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
  const after = estateIn(gate, files, new Map(changes.map((change) => [change.file, change.after]))).estate;
  // The rollback then tells the user to add terraform_binary.
  const isUnpinned = returned.some((path) => after.unitAt(path) && !after.unitAt(path)?.binary);
  const missing = changes.filter((change) => !isMade(change, contentIn(gate, change.file), isUnpinned));

  const engines = enginesOf(then);
  const placesOf = (path: string): string[] =>
    engines.get(path)?.evidence.map(({ file, line }) => `${file}:${line ?? ''}`) ?? [];
  const ofMoved = new Set([...history.moved].flatMap(placesOf));
  return new Map(
    returned.flatMap((path): [string, string][] => {
      // One that was added later goes back with the runner or root file that it shares with those that moved.
      if (!history.moved.has(path) && !placesOf(path).every((place) => ofMoved.has(place))) return [[path, NEVER]];
      const left = missing.filter(({ workspaces }) => workspaces.includes(path)).map(({ file }) => file);
      return left.length > 0 ? [[path, `that would also change ${listOf(left)}`]] : [];
    }),
  );
}

/** Whether a file has the change, among any others. One that is gone holds nothing of the move. */
function isMade({ file, before, after }: FileChange, now: Content | undefined, mayPin: boolean): boolean {
  if (!now || isLockFile(file)) return true;
  if (!after) return false;
  const linesOf = (content: Content | undefined): string =>
    latin1Of(content)
      .split(/\r?\n/)
      .filter((line) => line.trim() !== '' && !(mayPin && TERRAFORM_BINARY.test(line)))
      .map((line) => `${line}\n`)
      .join('');
  const merge = mergeThreeWay(linesOf(before), linesOf(now), linesOf(after));
  return merge.kind === 'merged' && merge.content === linesOf(now);
}
