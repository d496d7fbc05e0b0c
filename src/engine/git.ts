// git as a reader of remote repositories. Nothing is checked out, so no hook, filter or submodule can run.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unescape } from 'node:querystring';
import type * as Execa from 'execa';
import { lazyLibrary } from '../core/lazy.js';
import { LONGEST_COMPLAINT, MAX_STATE_BYTES } from '../core/limits.js';
import { shortened } from '../core/prose.js';
import { gitFile } from './programs.js';

const loadExeca = lazyLibrary<typeof Execa>('execa');

const TRANSPORTS = ['https', 'http', 'ssh', 'git', 'file'];
const TIMEOUT_MS = 300_000;

/** A commit hook exports these, and they would point git back at the estate's repository. */
const REPOSITORY_VARIABLE =
  /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX|SHALLOW_FILE)$/i;

export const NEEDS_LOGIN = /could not read (Username|Password)|Authentication failed|returned error: 40[13]/;
const TOKEN = /(?=[a-z]*\d)[a-z\d]{16,}/i;
const LOGIN_HELPER = `!f() { printf 'username=%s\\npassword=%s\\n' "$TOFU_MIGRATE_GIT_USER" "$TOFU_MIGRATE_GIT_PASSWORD"; }; f`;

type Git = (args: readonly string[], input?: string) => Promise<Buffer>;

interface Remote {
  readonly url: string;
  readonly settings: readonly string[];
  readonly env: NodeJS.ProcessEnv;
}

/** Other users can read a process's arguments, so a password or token in the URL reaches git through its environment. */
function remoteOf(repository: string): Remote {
  const [, scheme = '', user = '', password, host = '', path = ''] =
    /^(https?:\/\/)([^/:@]*)(?::([^/@]*))?@([^/]*)(.*)$/i.exec(repository) ?? [];
  if (password === undefined && !TOKEN.test(user)) return { url: repository, settings: [], env: {} };
  return { url: scheme + host + path, ...loginAt(scheme + host, unescape(user), unescape(password ?? '')) };
}

/** Gives git a login for one site, and not for one that it redirects to. */
export function loginAt(site: string, user: string, password: string): Omit<Remote, 'url'> {
  return {
    // The empty value turns off the user's own helpers, which would store this login.
    settings: ['credential.helper=', `credential.${site}.helper=${LOGIN_HELPER}`],
    env: { TOFU_MIGRATE_GIT_USER: user, TOFU_MIGRATE_GIT_PASSWORD: password },
  };
}

export function environmentFor(env: NodeJS.ProcessEnv, directory: string): NodeJS.ProcessEnv {
  const allowed = env.GIT_ALLOW_PROTOCOL?.split(':') ?? TRANSPORTS;
  return {
    // Many fetches run at once, so neither git nor ssh may ask on the terminal.
    SSH_ASKPASS: 'false',
    SSH_ASKPASS_REQUIRE: 'force',
    GIT_HTTP_LOW_SPEED_LIMIT: '1024',
    GIT_HTTP_LOW_SPEED_TIME: '60',
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !REPOSITORY_VARIABLE.test(name))),
    GIT_DIR: directory,
    GIT_ALLOW_PROTOCOL: TRANSPORTS.filter((name) => allowed.includes(name)).join(':'),
    GIT_TERMINAL_PROMPT: '0',
    GIT_NO_LAZY_FETCH: '1',
    LC_ALL: 'C',
  };
}

/** Lends git in an empty repository of its own, where only the user's and the system's configuration apply. */
async function withGit<T>(
  env: NodeJS.ProcessEnv,
  repository: string,
  use: (git: Git, url: string) => Promise<T>,
): Promise<T> {
  const { execa } = loadExeca();
  const file = gitFile(env);
  if (file === undefined) throw new Error('git is not installed');
  const directory = await mkdtemp(join(tmpdir(), 'tofu-migrate-git-'));
  const remote = remoteOf(repository);
  const settings = [`core.hooksPath=${join(directory, 'none')}`, 'gc.auto=0', ...remote.settings];
  const git: Git = async (args, input = '') => {
    const result = await execa(file, [...settings.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: directory,
      env: { ...environmentFor(env, directory), ...remote.env },
      extendEnv: false,
      input,
      encoding: 'buffer',
      stripFinalNewline: false,
      maxBuffer: MAX_STATE_BYTES,
      timeout: TIMEOUT_MS,
      reject: false,
    });
    if (!result.failed) return Buffer.from(result.stdout);
    if (result.code === 'ENOENT') throw new Error('git is not installed');
    if (result.timedOut) throw new Error(`git took more than ${TIMEOUT_MS / 1000} seconds`);
    throw new Error(complaintIn(Buffer.from(result.stderr).toString()));
  };
  try {
    await git(['init', '--bare', '--quiet', '--template=']);
    return await use(git, remote.url);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

function complaintIn(stderr: string): string {
  if (NEEDS_LOGIN.test(stderr))
    return 'the git server wants a login, or refused the one that it got; give git a current one through a credential helper or ~/.netrc';
  const [line = 'it gave no reason'] = stderr.split('\n').filter((each) => /\w/.test(each) && !/^warning/i.test(each));
  const withoutCredentials = line.replace(/\/\/[^/@\s]+@/g, '//').replace(/^(fatal|error|remote): /, '');
  return `git failed (${shortened(withoutCredentials.trim().replace(/\.$/, ''), LONGEST_COMPLAINT)})`;
}

/** Every branch and tag by its full name, and `HEAD`, with the commit that it ends at. */
export async function listRefs(env: NodeJS.ProcessEnv, repository: string): Promise<Map<string, string>> {
  const listing = await withGit(env, repository, (git, url) =>
    git(['ls-remote', '--', url, 'HEAD', 'refs/heads/*', 'refs/tags/*']),
  );
  // An annotated tag is followed by a line with `^{}`, which gives its commit.
  const lines = listing.toString().matchAll(/^([\da-f]+)\t(\S+?)(?:\^\{\})?$/gm);
  return new Map([...lines].map(([, commit = '', name = '']) => [name, commit]));
}

/** The wanted files of a commit, by path. Undefined when the repository has no such commit. */
export function readCommit(
  env: NodeJS.ProcessEnv,
  { repository, commit }: { readonly repository: string; readonly commit: string },
  isWanted: (path: string) => boolean,
): Promise<Map<string, Buffer> | undefined> {
  return withGit(env, repository, async (git, url) => {
    const fetch = ['fetch', '--quiet', '--no-tags', '--no-recurse-submodules', '--no-auto-maintenance'];
    // A short commit cannot be asked for, some servers give out only what a ref names, and a dumb one knows no depth.
    await git([...fetch, '--depth=1', '--', url, commit]).catch(() =>
      git([...fetch, '--', url, '+refs/heads/*:refs/heads/*', '+refs/tags/*:refs/tags/*']),
    );
    if (!/ tree \d+$/m.test((await git(['cat-file', '--batch-check'], `${commit}^{tree}\n`)).toString()))
      return undefined;
    const paths = (await git(['ls-tree', '-r', '-z', '--name-only', commit])).toString().split('\0');
    return readFiles(
      git,
      commit,
      paths.filter((path) => !/[\r\n]/.test(path) && isWanted(path)),
    );
  });
}

/** A symlink within the repository reads as its target. */
async function readFiles(git: Git, commit: string, paths: readonly string[]): Promise<Map<string, Buffer>> {
  const request = paths.map((path) => `${commit}:${path}\n`).join('');
  const output = await git(['cat-file', '--batch', '--follow-symlinks'], request);
  const files = new Map<string, Buffer>();
  let offset = 0;
  for (const path of paths) {
    const start = output.indexOf('\n', offset) + 1;
    const [, type, size] = /(\w+) (\d+)\n$/.exec(output.toString('utf8', offset, start)) ?? [];
    offset = size === undefined ? start : start + Number(size) + 1;
    if (type === 'blob') files.set(path, output.subarray(start, offset - 1));
  }
  return files;
}
