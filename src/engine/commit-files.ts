// The estate's files at a commit, as a checkout would give them, read without touching the work tree.
import { UsageError } from '../core/errors.js';
import type { Content } from '../tree/change.js';
import { askGit } from './checkout-git.js';
import type { Replacements } from './private-copy.js';

export interface CommitDifferences {
  /** What the commit has where the work tree differs; undefined for a file that was added since. */
  readonly changed: Replacements;
  readonly committed: ReadonlySet<string>;
  /** Neither tracked nor ignored. */
  readonly untracked: readonly string[];
}

const LINK_MODE = '120000';

export async function differencesFromCommit(
  root: string,
  ref: string,
  env: NodeJS.ProcessEnv,
): Promise<CommitDifferences> {
  const git = async (...args: string[]): Promise<Buffer> => {
    const answer = await askGit(root, env, args);
    if (answer.kind === 'found') return answer.value;
    const [cause = ''] = answer.reason.split('\n');
    const advice = 'Give a commit, branch or tag that this clone has; a shallow clone may lack it.';
    throw new UsageError(`--base ${ref}: git cannot read it (${cause}). ${advice}`);
  };
  const listed = async (...args: string[]): Promise<string[]> =>
    (await git(...args)).toString().split('\0').slice(0, -1);

  const commit = (await git('rev-parse', '--verify', '--end-of-options', `${ref}^{commit}`)).toString().trim();
  const entries = new Map(
    (await listed('ls-tree', '-r', '-z', commit)).map((line) => {
      const [mode = '', type] = line.split(/[ \t]/);
      return [line.slice(line.indexOf('\t') + 1), { mode, type }] as const;
    }),
  );
  const changed = new Map<string, Content | undefined>();
  for (const file of await listed(
    'diff',
    '--name-only',
    '-z',
    '--no-renames',
    '--relative',
    '--ignore-submodules',
    commit,
    '--',
  )) {
    const entry = entries.get(file);
    if (entry && entry.type !== 'blob') continue;
    const bytes = entry && (await git('cat-file', '--filters', `${commit}:./${file}`));
    changed.set(file, bytes && { bytes, mode: parseInt(entry.mode, 8) & 0o777, link: entry.mode === LINK_MODE });
  }
  const untracked = await listed('ls-files', '--others', '--exclude-standard', '-z');
  return { changed, committed: new Set(entries.keys()), untracked };
}
