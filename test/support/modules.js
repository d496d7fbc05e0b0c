// Module repositories on this machine, and what an engine installed from them.
import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { writeFiles } from './files.js';

/** A repository with a commit and an annotated tag for each entry of `releases`, which maps tags to files. */
export async function moduleRepository(sandbox, name, releases) {
  const directory = join(sandbox.root, 'repositories', name);
  mkdirSync(directory, { recursive: true });
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
  const git = async (...args) => (await sandbox.must('git', ['-C', directory, ...identity, ...args])).stdout;
  await git('init', '--quiet', '--initial-branch=main');
  const commits = {};
  for (const [tag, files] of Object.entries(releases)) {
    writeFiles(directory, files);
    await git('add', '--all');
    await git('commit', '--quiet', '--message', tag);
    await git('tag', '--annotate', '--message', tag, tag);
    commits[tag] = await git('rev-parse', 'HEAD');
  }
  return { url: pathToFileURL(directory).href, directory, commits, git };
}

/**
 * Serves the sandbox's repositories through `git http-backend`, at the URL that it gives. With `login`, as
 * `USER:PASSWORD`, it asks for that.
 */
export function serveRepositories(sandbox, prefix, login) {
  sandbox.env.GIT_ALLOW_PROTOCOL = 'file:http';
  sandbox.registry.interceptors.push((request, response) => {
    const { pathname, search } = new URL(request.url, sandbox.registry.url);
    if (!pathname.startsWith(`/${prefix}/`)) return false;
    if (login && request.headers.authorization !== `Basic ${btoa(login)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
    const env = {
      ...sandbox.env,
      GIT_PROJECT_ROOT: join(sandbox.root, 'repositories'),
      GIT_HTTP_EXPORT_ALL: '1',
      GIT_PROTOCOL: request.headers['git-protocol'],
      PATH_INFO: pathname.slice(prefix.length + 1),
      QUERY_STRING: search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'],
      HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    };
    const backend = execFile('git', ['http-backend'], { env, encoding: 'buffer' }, (_, output) => {
      const end = output.indexOf('\r\n\r\n');
      const lines = output.toString('latin1', 0, end).split('\r\n');
      const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
      response.writeHead(parseInt(Status, 10), headers).end(output.subarray(end + 4));
    });
    return request.pipe(backend.stdin.on('error', () => {}));
  });
  return `${sandbox.registry.url}/${prefix}`;
}

/** By key, the text of each module that the last `init` or `get` installed in a workspace. */
export function installedContents(sandbox, workspace = '.') {
  const { Modules } = JSON.parse(sandbox.read(join(workspace, '.terraform/modules/modules.json')));
  const textOf = (directory) =>
    readdirSync(directory)
      .filter((name) => name.endsWith('.tf'))
      .map((name) => readFileSync(join(directory, name), 'utf8'))
      .join('');
  const fetched = Modules.filter(({ Dir }) => Dir.startsWith('.terraform'));
  return Object.fromEntries(fetched.map(({ Key, Dir }) => [Key, textOf(sandbox.path(workspace, Dir))]));
}
