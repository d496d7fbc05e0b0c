// A temporary clone of origin, in which commits are made and pushed. The user's checkout is only read.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { onExit } from 'signal-exit';
import { Refusal, UsageError } from '../core/errors.js';
import { valueOf } from '../core/fact.js';
import { sha256 } from '../core/hash.js';
import { LONGEST_COMPLAINT } from '../core/limits.js';
import { shortened } from '../core/prose.js';
import { MASK, maskSecrets } from '../core/secrets.js';
import type { FileChange } from '../tree/change.js';
import { askGit } from './git-checkout.js';
import { environmentFor, loginAt } from './git.js';

/** What the clone takes from the checkout's own configuration. Not `http.extraHeader`, where CI keeps another token. */
const INHERITED = String.raw`^(user\.|gpg\.|commit\.gpgsign$|core\.sshcommand$|http\.(.*\.)?(ssl[a-z]*|proxy)$)`;
/** Plans need these, and they are often kept out of git. */
const LOCAL_INPUTS = ['*.tfvars', '*.tfvars.json', '*.tfbackend', '*.tfstate'];
const CACHES = ['.terraform', '.terragrunt-cache', '.tofu-migrate', 'node_modules'];
const TRAILER = 'Tofu-Migrate-Checksum';
const TRACKING = 'refs/remotes/origin/';

export interface Checkout {
  readonly top: string;
  /** The estate's place in it: empty, or ending in a slash. */
  readonly prefix: string;
  /** As git would use them, after `insteadOf`, `pushInsteadOf` and `pushurl`. */
  readonly fetchUrl: string;
  readonly pushUrl: string;
  readonly settings: readonly (readonly [key: string, value: string])[];
}

export async function readCheckout(root: string, env: NodeJS.ProcessEnv): Promise<Checkout> {
  const line = async (...args: string[]): Promise<string> => {
    const answer = await askGit(root, env, args);
    if (answer.kind === 'found') return answer.value.toString().replace(/\r?\n$/, '');
    throw new UsageError(
      `${root} must be in a git clone that has a remote named origin (${answer.reason.split('\n')[0] ?? ''}).`,
    );
  };
  const local = await askGit(root, env, ['config', '--local', '--includes', '-z', '--get-regexp', INHERITED]);
  const entries = (valueOf(local)?.toString() ?? '').split('\0').slice(0, -1);
  return {
    top: await line('rev-parse', '--show-toplevel'),
    prefix: await line('rev-parse', '--show-prefix'),
    fetchUrl: await line('remote', 'get-url', 'origin'),
    pushUrl: await line('remote', 'get-url', '--push', 'origin'),
    settings: entries.map((entry) => {
      const [key = '', ...value] = entry.split('\n');
      return [key, value.length > 0 ? value.join('\n') : 'true'];
    }),
  };
}

export interface RemoteAccess {
  readonly fetchUrl: string;
  readonly pushUrl: string;
  /** For an http address. Over ssh, the user's keys apply. */
  readonly login: { readonly user: string; readonly password: string } | undefined;
}

export interface RemoteBranch {
  readonly commit: string;
  readonly tree: string;
  readonly parent: string | undefined;
  /** It ends in a commit of ours, as we made it. */
  readonly isOwn: boolean;
}

/** A commit on top lacks it, and an amended or rebased one no longer matches it, whoever its author claims to be. */
function checksumOf(branch: string, tree: string, parent: string | undefined): string {
  return `${TRAILER}: ${sha256([branch, tree, parent].join(' ')).slice(0, 32)}`;
}

export class Clone {
  /** It has the checkout's name, from which Terragrunt files may take a state's key. */
  readonly top: string;
  /** The commit of the base branch, once it is fetched. */
  base = '';
  private readonly env: NodeJS.ProcessEnv;
  private readonly forget: () => void;

  constructor(
    private readonly checkout: Checkout,
    private readonly remote: RemoteAccess,
    private readonly userEnv: NodeJS.ProcessEnv,
  ) {
    const home = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'tofu-migrate-clone-')));
    this.top = join(home, basename(checkout.top) || 'repository');
    fs.mkdirSync(this.top);
    this.forget = onExit(() => {
      this.remove();
    });
    // A proxy's password may be among the settings, so they are neither arguments nor written down.
    const first = Number(userEnv.GIT_CONFIG_COUNT) || 0;
    const settings = [...checkout.settings, ['gc.auto', '0'], ['maintenance.auto', 'false']];
    this.env = {
      ...environmentFor(userEnv, join(this.top, '.git')),
      GIT_WORK_TREE: this.top,
      GIT_LFS_SKIP_SMUDGE: '1',
      GIT_CONFIG_COUNT: String(first + settings.length),
    };
    for (const [at, [key, value]] of settings.entries())
      Object.assign(this.env, { [`GIT_CONFIG_KEY_${first + at}`]: key, [`GIT_CONFIG_VALUE_${first + at}`]: value });
  }

  remove(): void {
    this.forget();
    fs.rmSync(dirname(this.top), { recursive: true, force: true });
  }

  /** Checks out the last commit of `base`, and gives the branches whose names start with `prefix`. */
  async fetch(base: string, prefix: string): Promise<Map<string, RemoteBranch>> {
    await this.git(['init', '--quiet', '--template=']);
    const wanted = [base, `${prefix}*`].map((name) => `+refs/heads/${name}:${TRACKING}${name}`);
    const options = ['--quiet', '--depth=1', '--no-tags', '--no-recurse-submodules'];
    await this.reach(this.remote.fetchUrl, ['fetch', ...options], wanted);
    this.base = await this.git(['rev-parse', '--verify', TRACKING + base]);
    await this.git(['checkout', '--quiet', '--detach', '--no-recurse-submodules', this.base]);
    const branches = new Map<string, RemoteBranch>();
    const listed = await this.git(['for-each-ref', '--format=%(objectname) %(refname)', TRACKING]);
    for (const [commit = '', ref = ''] of listed.split('\n').map((line) => line.split(' '))) {
      const name = ref.slice(TRACKING.length);
      // Other commands hide the parents of a shallow commit.
      const text = await this.git(['cat-file', 'commit', commit]);
      const [, tree = '', parent, another] = /^tree (\w+)\n(?:parent (\w+)\n)?(parent )?/.exec(text) ?? [];
      const isOwn = another === undefined && text.includes(checksumOf(name, tree, parent));
      if (name !== base) branches.set(name, { commit, tree, parent, isOwn });
    }
    return branches;
  }

  /** Whether origin's `branch` has left the commit that was fetched as the base. */
  async hasMoved(branch: string): Promise<boolean> {
    return !(await this.reach(this.remote.fetchUrl, ['ls-remote'], [`refs/heads/${branch}`])).includes(this.base);
  }

  /** The committed files that are not in the estate, by their paths in the repository. */
  async filesOutside(): Promise<string[]> {
    const { prefix } = this.checkout;
    const listed = prefix === '' ? [] : (await this.git(['ls-files', '-z'])).split('\0').slice(0, -1);
    return listed.filter((path) => !path.startsWith(prefix));
  }

  /** Copies the var files, backend settings and local states that the checkout has and git does not. */
  async copyLocalInputs(): Promise<void> {
    const args = ['ls-files', '--others', '-z', ...CACHES.map((name) => `--exclude=${name}`), '--', ...LOCAL_INPUTS];
    const listed = valueOf(await askGit(this.checkout.top, this.userEnv, args))?.toString() ?? '';
    for (const file of listed.split('\0').slice(0, -1)) {
      const [from, to] = [join(this.checkout.top, file), join(this.top, file)];
      let inner = dirname(to);
      while (!fs.existsSync(inner)) inner = dirname(inner);
      // A committed link could lead out of the clone.
      if (fs.realpathSync(inner) !== inner || fs.lstatSync(to, { throwIfNoEntry: false })) continue;
      if (!fs.statSync(from, { throwIfNoEntry: false })?.isFile()) continue;
      fs.mkdirSync(dirname(to), { recursive: true });
      fs.copyFileSync(from, to);
    }
  }

  /**
   * The base's tree with these changes, except to files that git ignores. Undefined when that is the base's own tree.
   * The clone's files stay as they are, so that every wave is planned from the base.
   */
  async treeWith(changes: readonly FileChange[]): Promise<string | undefined> {
    const index = { GIT_INDEX_FILE: join(this.top, '.git', 'wave-index') };
    const listing = (await this.git(['ls-files', '--stage', '-z'])).split('\0');
    const modes = new Map(listing.map((line) => [line.slice(line.indexOf('\t') + 1), line.slice(0, 6)]));
    const byPath = new Map(changes.map((change) => [`${this.checkout.prefix}${change.file}`, change]));
    const asked = [...byPath.keys()].map((path) => `./${path}\0`).join('');
    // It fails when none is ignored.
    const ignored = valueOf(await askGit(this.top, this.env, ['check-ignore', '-z', '--stdin'], asked));
    for (const path of ignored?.toString().split('\0') ?? []) byPath.delete(path.slice('./'.length));
    const entries: string[] = [];
    for (const [path, { before, after }] of byPath) {
      if (!after) entries.push(`0 ${'0'.repeat(this.base.length)}\t${path}\0`);
      else {
        const blob = await this.git(
          ['hash-object', '-w', '--stdin', after.link ? '--no-filters' : `--path=${path}`],
          after.bytes,
        );
        // Not every file system keeps a mode.
        const kept = before?.link === after.link ? modes.get(path) : undefined;
        entries.push(
          `${kept ?? (after.link ? '120000' : after.mode & 0o100 ? '100755' : '100644')} ${blob}\t${path}\0`,
        );
      }
    }
    await this.git(['read-tree', this.base], '', index);
    await this.git(['update-index', '-z', '--index-info'], entries.join(''), index);
    const tree = await this.git(['write-tree'], '', index);
    return tree === (await this.git(['rev-parse', `${this.base}^{tree}`])) ? undefined : tree;
  }

  /** Makes `branch` one commit on the base. It fails if the branch is no longer at `expected`, or no longer absent. */
  async push(branch: string, tree: string, subject: string, expected = ''): Promise<void> {
    const ask = async (...args: string[]): Promise<string | undefined> =>
      valueOf(await askGit(this.top, this.env, args))?.toString();
    // A CI job seldom has an identity, and git would make one up from the machine's name.
    const isNamed = await ask('-c', 'user.useConfigOnly=true', 'var', 'GIT_COMMITTER_IDENT');
    const identity = isNamed ? [] : ['-c', 'user.name=tofu-migrate', '-c', 'user.email=tofu-migrate@noreply.invalid'];
    const signs = (await ask('config', '--type=bool', 'commit.gpgsign'))?.trim() === 'true';
    const commit = await this.git(
      [...identity, 'commit-tree', ...(signs ? ['-S'] : []), '-p', this.base, tree],
      `${subject}\n\n${checksumOf(branch, tree, this.base)}\n`,
    );
    const options = ['--quiet', '--no-follow-tags', '--recurse-submodules=no'];
    const ref = `refs/heads/${branch}`;
    await this.reach(
      this.remote.pushUrl,
      ['push', ...options, `--force-with-lease=${ref}:${expected}`],
      [`${commit}:${ref}`],
    );
  }

  /** Only the commands that talk to the server get the login. */
  private reach(url: string, command: readonly string[], refs: readonly string[]): Promise<string> {
    const { login } = this.remote;
    const given = login && /^https?:/.test(url) ? loginAt(new URL(url).origin, login.user, login.password) : undefined;
    // The address is rewritten already. A second time could put back the login that CI jobs add for private modules.
    const asItIs = ['insteadOf', 'pushInsteadOf'].map((key) => `url.${url}.${key}=${url}`);
    const settings = [...asItIs, ...(given?.settings ?? [])].flatMap((setting) => ['-c', setting]);
    return this.git([...settings, ...command, '--', url, ...refs], '', given?.env);
  }

  private async git(
    args: readonly string[],
    input: string | Buffer = '',
    more: NodeJS.ProcessEnv = {},
  ): Promise<string> {
    const answer = await askGit(this.top, { ...this.env, ...more }, args, input);
    if (answer.kind === 'found') return answer.value.toString().replace(/\n$/, '');
    const password = this.remote.login?.password;
    const said = password === undefined ? answer.reason : answer.reason.replaceAll(password, MASK);
    const lines = said.split('\n').filter((line) => /\w/.test(line) && !/^(hint|warning):/.test(line));
    throw new Refusal(
      `git failed: ${shortened(maskSecrets(lines.join(' ')).replace(/\s+/g, ' ').trim(), LONGEST_COMPLAINT)}`,
    );
  }
}
