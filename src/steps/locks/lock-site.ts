import { groupBy } from '../../core/collections.js';
import { PENDING, valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type FindingDetails, type Rule } from '../../core/finding.js';
import { childOf, leavesEstate } from '../../core/paths.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import { LOCAL_PLUGINS, mirrorsAreRelative } from '../../registry/providers/sources.js';
import type { StepContext } from '../step.js';
import { readLock, type Lock } from './lock-file.js';

/** One lock file, with every workspace that reads it: they may share it through symlinks. */
export interface LockSite {
  readonly context: StepContext;
  readonly file: string;
  readonly sharers: readonly Workspace[];
  readonly lock: Fact<Lock>;
  /** Where tofu runs, when that decides which mirrors it sees. Otherwise all workspaces share their look-ups. */
  readonly directory: string | undefined;
  /** A finding about this file, and about all its workspaces. */
  finding(rule: Rule, details: Partial<FindingDetails> & Pick<FindingDetails, 'message'>): Finding;
}

/** The lock files, present or not, of the workspaces that move. None until the CLI configuration has been read. */
export function lockSitesOf(context: StepContext): LockSite[] {
  const { estate, original, moving, facts } = context;
  const { tree } = estate;
  if (moving.length === 0) return [];
  const relative = facts.get(mirrorsAreRelative);
  if (relative === PENDING) return [];
  const moves = new Set(moving.map(({ path }) => path));
  const byFile = groupBy(estate.workspaces, (workspace) => tree.realPath(lockFileOf(workspace)));
  return [...byFile].flatMap(([real, sharers]): LockSite[] => {
    const first = sharers.find(({ path }) => moves.has(path));
    if (!first) return [];
    const file = leavesEstate(real) ? lockFileOf(first) : real;
    const workspaces = sharers.map(({ path }) => path);
    const ownMirror = valueOf(relative) === true || original.tree.exists(childOf(first.path, LOCAL_PLUGINS));
    return [
      {
        context,
        file,
        sharers,
        lock: readLock(tree, first),
        directory: ownMirror ? first.path : undefined,
        finding: (rule, details) => finding(rule, { file, workspaces, ...details }),
      },
    ];
  });
}
