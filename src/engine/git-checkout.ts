// Runs git in the user's own checkout: to list what is uncommitted, to commit a wave, and to read an earlier commit.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type * as Execa from 'execa';
import { Refusal, UsageError } from '../core/errors.js';
import { found, unknown, type Fact } from '../core/fact.js';
import { lazyLibrary } from '../core/lazy.js';
import { MAX_STATE_BYTES } from '../core/limits.js';
import type { Content } from '../tree/change.js';
import type { Replacements } from './private-copy.js';
import { gitFile } from './programs.js';

// A checkout's configuration can name programs to run, and a hook could change the files that we commit.
export const NO_HOOKS = ['-c', 'core.fsmonitor=false', '-c', 'core.hooksPath=/dev/null', '--no-optional-locks'];

const loadExeca = lazyLibrary<typeof Execa>('execa');

/** A hook in a linked worktree is given GIT_DIR, with which git would take the estate for the repository's root. */
export function gitEnvironment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return env.GIT_WORK_TREE === undefined ? { ...env, GIT_DIR: undefined } : env;
}

/** What git prints, or its own message when it fails. */
export async function askGit(
  root: string,
  env: NodeJS.ProcessEnv,
  args: readonly string[],
  input: string | Buffer = '',
): Promise<Fact<Buffer>> {
  const file = gitFile(env);
  if (file === undefined) return unknown('git is not installed');
  const result = await loadExeca().execa(file, [...NO_HOOKS, ...args], {
    cwd: root,
    env: gitEnvironment(env),
    extendEnv: false,
    input,
    encoding: 'buffer',
    stripFinalNewline: false,
    maxBuffer: MAX_STATE_BYTES,
    reject: false,
    // A git that is killed half-way through a commit leaves index.lock behind.
    cleanup: false,
  });
  if (!result.failed) return found(Buffer.from(result.stdout));
  if (result.code === 'ENOENT') return unknown('git is not installed');
  return unknown(Buffer.from(result.stderr).toString().trim() || (result.shortMessage ?? 'git failed'));
}

export class WorkTree {
  constructor(
    private readonly root: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** The files in the estate that differ from the last commit, untracked ones included. Unknown outside a repository. */
  async uncommitted(): Promise<Fact<string[]>> {
    const prefix = await this.ask(['rev-parse', '--show-prefix']);
    if (prefix.kind !== 'found') return prefix;
    const status = await this.ask(['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all', '.']);
    if (status.kind !== 'found') return status;
    const skip = '?? '.length + prefix.value.replace(/\n$/, '').length;
    return found(status.value.split('\0').flatMap((line) => (line ? [line.slice(skip)] : [])));
  }

  /** Refuses now what would fail later, when files have been written. */
  async checkBranch(branch: string): Promise<void> {
    const prepare = `Cannot commit to the branch "${branch}"`;
    await this.must(['rev-parse', '--show-toplevel'], prepare);
    await this.must(['check-ref-format', '--branch', branch], prepare);
    await this.must(['var', 'GIT_COMMITTER_IDENT'], prepare);
    const exists = await this.ask(['show-ref', '--verify', `refs/heads/${branch}`]);
    if (exists.kind === 'found' && !(await this.isOn(branch))) {
      throw new Refusal(`The branch "${branch}" exists already. Switch to it first, or choose another name.`);
    }
  }

  /** Commits those of `files` that have changed, and nothing else that may be staged. */
  async commit(branch: string, files: readonly string[], message: string): Promise<void> {
    const failed = `Committing to "${branch}" failed; clear the cause and run again with --resume`;
    const ours = new Set(files);
    const status = await this.uncommitted();
    if (status.kind !== 'found') throw new Refusal(`${failed}: ${status.reason}`);
    const paths = status.value.filter((file) => ours.has(file));
    if (paths.length === 0) return;
    if (!(await this.isOn(branch))) await this.must(['switch', '--create', branch], failed);
    const list = paths.join('\0');
    await this.must(['update-index', '--add', '--remove', '-z', '--stdin'], failed, list);
    // Both the message and the list can outgrow a command line, and only one of them can come from stdin.
    const messageFile = join(mkdtempSync(join(tmpdir(), 'tofu-migrate-')), 'message');
    try {
      writeFileSync(messageFile, message);
      const only = ['--only', '--pathspec-from-file=-', '--pathspec-file-nul'];
      await this.must(
        ['--literal-pathspecs', 'commit', '--cleanup=whitespace', '--file', messageFile, ...only],
        failed,
        list,
      );
    } finally {
      rmSync(dirname(messageFile), { recursive: true });
    }
  }

  private async isOn(branch: string): Promise<boolean> {
    const current = await this.ask(['branch', '--show-current']);
    return current.kind === 'found' && current.value.trim() === branch;
  }

  private async must(args: readonly string[], failure: string, input?: string): Promise<void> {
    const answer = await this.ask(args, input);
    if (answer.kind !== 'found') throw new Refusal(`${failure}: ${answer.reason}`);
  }

  private async ask(args: readonly string[], input?: string): Promise<Fact<string>> {
    const answer = await askGit(this.root, this.env, args, input);
    return answer.kind === 'found' ? found(answer.value.toString()) : answer;
  }
}

export interface CommitDifferences {
  /** What the commit has where the work tree differs; undefined for a file that was added since. */
  readonly changed: Replacements;
  readonly committed: ReadonlySet<string>;
  /** Neither tracked nor ignored. */
  readonly untracked: readonly string[];
}

const LINK_MODE = '120000';

/** How the files at a commit differ from those on disk. It reads them as a checkout would, without touching the work tree. */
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
