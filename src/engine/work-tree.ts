// What is uncommitted in the user's checkout, and commits to it.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Refusal } from '../core/errors.js';
import { found, type Fact } from '../core/fact.js';
import { askGit } from './checkout-git.js';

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
