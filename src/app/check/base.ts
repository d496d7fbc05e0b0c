// The commit that `check --base` compares with, and which of today's workspaces is which of that commit's.
import { valueOf } from '../../core/fact.js';
import { UsageError } from '../../core/errors.js';
import { childOf } from '../../core/paths.js';
import { shellWord } from '../../core/prose.js';
import { filesOfCommit } from '../../engine/commit-files.js';
import { askGit } from '../../engine/git-checkout.js';
import { discoverEstate } from '../../estate/discover.js';
import type { Estate } from '../../estate/estate.js';
import { LOCK_FILE, type Workspace } from '../../estate/workspace.js';
import { Snapshot } from '../../tree/snapshot.js';
import { openEstateAt } from '../estate-at-commit.js';
import type { OpenedEstate } from '../open-estate.js';

export interface Base extends Pick<OpenedEstate, 'estate' | 'settings'> {
  readonly commit: string;
  /** By a workspace's present path: what it was at the base, perhaps under another path. */
  readonly earlier: ReadonlyMap<string, Workspace>;
  /** The paths of the workspaces that were added since. */
  readonly added: ReadonlySet<string>;
}

export const FETCH_HISTORY =
  'This clone is shallow. Run "git fetch --unshallow", or set fetch-depth: 0 for actions/checkout, or GIT_DEPTH: 0 in GitLab.';

export async function isShallow({ snapshot, invocation }: OpenedEstate): Promise<boolean> {
  const answer = await askGit(snapshot.root, invocation.env, ['rev-parse', '--is-shallow-repository']);
  return valueOf(answer)?.toString().trim() === 'true';
}

/** Where the branch left `ref`. What was merged into `ref` since is not this branch's doing. */
async function mergeBaseOf(opened: OpenedEstate, ref: string): Promise<string> {
  const { snapshot, invocation } = opened;
  const git = (...args: string[]): ReturnType<typeof askGit> => askGit(snapshot.root, invocation.env, args);
  const base = await git('merge-base', '--end-of-options', ref, 'HEAD');
  if (base.kind === 'found') return base.value.toString().trim();

  const refuse = (cause: string): UsageError => new UsageError(`--base ${shellWord(ref)}: ${cause}`);
  const head = await git('rev-parse', '--verify', 'HEAD');
  if (head.kind !== 'found') {
    const [cause = ''] = head.reason.split('\n');
    throw refuse(`git has no commit for ${snapshot.root} (${cause}). Run in a clone, or leave --base out.`);
  }
  const known = await git('rev-parse', '--verify', '--end-of-options', `${ref}^{commit}`);
  const [cause, advice] =
    known.kind === 'found'
      ? ['it shares no history with HEAD here.', 'Name the branch that this one will be merged into.']
      : ['this clone has no such commit, branch or tag.', 'Fetch it; in CI a branch is named like origin/main.'];
  throw refuse(`${cause} ${(await isShallow(opened)) ? FETCH_HISTORY : advice}`);
}

export async function openBase(opened: OpenedEstate, ref: string): Promise<Base> {
  const commit = await mergeBaseOf(opened, ref);
  const { estate, settings } = await estateAt(opened, commit);
  const before = new Map(estate.workspaces.map((workspace) => [workspace.path, workspace]));
  const present = new Set(opened.estate.workspaces.map(({ path }) => path));
  // A directory can also come to count as a workspace through a lock file, or a `.terraform` that git does not have.
  const directories = new Set(estate.directories);
  const appeared = opened.estate.workspaces.filter(
    ({ path, kind, backend }) =>
      !before.has(path) && (!directories.has(path) || kind === 'terragrunt' || backend !== undefined),
  );
  const gone = estate.workspaces.filter(({ path }) => !present.has(path));
  const renamed = renamesAmong(
    contentsOf(estate, appeared.length > 0 ? gone : []),
    contentsOf(opened.estate, gone.length > 0 ? appeared : []),
  );
  return {
    commit,
    estate,
    settings,
    earlier: new Map([...[...before].filter(([path]) => present.has(path)), ...renamed]),
    added: new Set(appeared.map(({ path }) => path).filter((path) => !renamed.has(path))),
  };
}

async function estateAt(opened: OpenedEstate, commit: string): Promise<Pick<OpenedEstate, 'estate' | 'settings'>> {
  const { invocation, settings, snapshot, estate } = opened;
  try {
    return await openEstateAt({ ...invocation, choices: { ...invocation.choices, target: settings.target } }, commit);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    // A change that mends a broken tofu-migrate.toml must be able to pass.
    const tree = new Snapshot(snapshot.root, false, await filesOfCommit(snapshot.root, commit, invocation.env));
    return { settings, estate: discoverEstate(tree, settings, estate.automationReaders, estate.dataDirectory) };
  }
}

interface WorkspaceLines {
  readonly workspace: Workspace;
  readonly lines: ReadonlySet<string>;
}

/** The lines of their own configuration. Locks and `.tofu` files are left out: those are what may have changed. */
function contentsOf({ tree }: Estate, workspaces: readonly Workspace[]): WorkspaceLines[] {
  return workspaces.map((workspace) => {
    const lines = tree
      .filesIn(workspace.path)
      .filter((name) => name !== LOCK_FILE && /\.(tf|tfvars|hcl)(\.json)?$/.test(name))
      .flatMap((name) => valueOf(tree.read(childOf(workspace.path, name)))?.text.split('\n') ?? []);
    return { workspace, lines: new Set(lines.map((line) => line.trim()).filter((line) => /["=]/.test(line))) };
  });
}

/** As for git, half of the lines make a rename. git itself is no help, since it does not see files before they are added. */
function renamesAmong(gone: readonly WorkspaceLines[], appeared: readonly WorkspaceLines[]): Map<string, Workspace> {
  const pairs = appeared.flatMap((to) =>
    gone.flatMap((from) => {
      let common = 0;
      for (const line of from.lines) if (to.lines.has(line)) common += 1;
      const likeness = common / Math.max(from.lines.size, to.lines.size, 1);
      if (likeness < 0.5) return [];
      // Terragrunt units often have the same text, and then their paths have to tell.
      const names = to.workspace.path.split('/');
      const sameNames = from.workspace.path.split('/').filter((name) => names.includes(name)).length;
      return { from: from.workspace, to: to.workspace.path, likeness, sameNames };
    }),
  );
  const renamed = new Map<string, Workspace>();
  const taken = new Set<Workspace>();
  for (const { from, to } of pairs.sort((a, b) => b.likeness - a.likeness || b.sameNames - a.sameNames)) {
    if (renamed.has(to) || taken.has(from)) continue;
    renamed.set(to, from);
    taken.add(from);
  }
  return renamed;
}
