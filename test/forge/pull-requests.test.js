import assert from 'node:assert/strict';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { requestText, withHold } from '#src/report/pull-request-body.js';
import { parse } from 'yaml';
import { batchEstate, commitAll, git } from '../batch/estate.js';
import { PROJECT_ROOT, readFiles, writeFiles } from '../support/files.js';
import { inFull, needProgram } from '../support/programs.js';
import { MAIN, Sandbox } from '../support/sandbox.js';
import { skipOnWindows } from '../support/windows.js';
import { pullRequests, waves, workspace } from './estate.js';
import { GitHub, GitLab, TOKEN } from './stand-in.js';

const THREE = {
  ...workspace('app', 'base'),
  ...workspace('dns'),
  ...workspace('base'),
  ...waves('app', 'dns', 'base'),
};

describe('batch --pull-requests', () => {
  let sandbox, server;
  afterEach(() => server?.close().finally(() => (server = undefined)));

  async function host(files, StandIn = GitLab, subPath = '') {
    sandbox = files instanceof Sandbox ? files : await Sandbox.create(files);
    await commitAll(sandbox);
    server = await StandIn.start(subPath);
    await server.host(sandbox);
  }
  const run = (...args) => pullRequests(sandbox, server.kind, server.env, ...args);
  const remote = (...args) => git(sandbox, ['--git-dir', server.bare, ...args]);
  const refs = () => remote('for-each-ref');
  const requestOf = (wave) => server.items.findLast(({ branch }) => branch === `tofu-migrate/wave-${wave}`);

  /** As a colleague would, from a clone of their own. */
  async function inClone(branch, work) {
    const cwd = '../colleague';
    rmSync(sandbox.path(cwd), { recursive: true, force: true });
    await git(sandbox, ['clone', '-q', '-b', branch, server.bare, sandbox.path(cwd)]);
    await work((...args) => git(sandbox, args, cwd), sandbox.path(cwd));
    await sandbox.must('git', ['push', '-qf', 'origin', branch], { cwd });
  }
  const commit = (branch, files, ...flags) =>
    inClone(branch, async (inside, root) => {
      writeFiles(root, files);
      await inside('add', '.');
      await inside('commit', '-q', ...(flags.length > 0 ? flags : ['-m', 'Edit']));
    });
  async function merge(request) {
    await inClone('main', (inside) => inside('merge', '-q', '--no-ff', '--no-edit', `origin/${request.branch}`));
    request.state = 'merged';
  }

  /** Puts a git before the real one that notes how it is run. */
  function watchGit() {
    skipOnWindows('shell');
    const log = join(sandbox.root, 'git.log');
    const script = `#!/bin/sh\necho "$* | \${TOFU_MIGRATE_GIT_PASSWORD:+login}" >> ${log}\ncat "$GIT_DIR/config" >> ${log} 2>/dev/null\nexec /usr/bin/git "$@"\n`;
    writeFileSync(join(sandbox.bin, 'git'), script, { mode: 0o755 });
    return () => readFileSync(log, 'utf8');
  }

  it('opens the waves that wait for nothing, leaves the checkout alone, and then changes nothing', async () => {
    await host({ ...THREE, CODEOWNERS: '/app/ @alice @acme/apps\n' });
    await git(sandbox, ['config', '--global', 'credential.helper', 'store']);
    const forModules = `url.${server.site.replace('//', '//job:read-only@')}/.insteadOf`;
    await git(sandbox, ['config', '--global', forModules, `${server.site}/`]);
    await git(sandbox, ['switch', '-qc', 'mine']);
    sandbox.write({ 'app/main.tf': 'not even HCL {', 'staged.txt': 'x' });
    await git(sandbox, ['add', 'staged.txt']);
    const checkout = () => [sandbox.files(), readFiles(sandbox.path('.git'))];
    const [before, log] = [checkout(), watchGit()];

    const first = await run();
    assert.deepEqual([first.waves, first.exitCode], [['app open open', 'dns open open', 'base waiting'], 0]);
    assert.equal(first.pullRequests[2].reason, 'It waits for wave app, where app reads the state of base.');
    assert.deepEqual(checkout(), before);
    assert.deepEqual(
      readdirSync(sandbox.tmp).filter((name) => name.includes('clone')),
      [],
    );
    assert.ok(![log(), JSON.stringify(first)].some((text) => text.includes(TOKEN)));
    assert.ok(!existsSync(join(sandbox.home, '.git-credentials')));
    for (const line of log().match(/.*\| login$/gm)) assert.match(line, / (fetch|push) /);

    assert.match(await remote('diff', '--name-only', 'main', 'tofu-migrate/wave-app'), /^(app\/.*\n?)+$/);
    const { title, body, base, reviewers } = requestOf('app');
    assert.deepEqual([title, base, reviewers], ['Move wave app to OpenTofu 1.11.5', 'main', ['alice']]);
    assert.match(first.pullRequests[0].reason, /Ask @acme\/apps for a review yourself/);
    for (const part of [
      /\| app \| `@alice` `@acme\/apps` \|/,
      /No provider or module version changes/,
      /without `--verify`/,
      /Nothing is unconfirmed/,
      /Merge the wave/,
    ])
      assert.match(body, part);
    assert.ok(body.includes(`rollback --base ${await remote('rev-parse', 'main')} --include app`));

    const [pushed, written] = [await refs(), server.writes.length];
    assert.deepEqual((await run()).waves, ['app open', 'dns open', 'base waiting']);
    assert.deepEqual([await refs(), server.writes.length], [pushed, written]);
  });

  it('lists in a dry run what it would open, up to --max-open', async () => {
    await host(THREE);
    const before = await refs();
    const args = ['batch', '--pull-requests', '--forge', 'gitlab', '--dry-run', '--max-open', '1'];
    const { stdout } = await sandbox.cli(args, { env: server.env });
    assert.match(stdout, /app +ready +would open/);
    assert.match(stdout, /dns: It waits for room: --max-open allows 1 open request\./);
    assert.deepEqual([await refs(), server.writes], [before, []]);
  });

  it('says that the token may not edit workflows, and opens the other waves', async () => {
    skipOnWindows('shell');
    const workflow =
      'on: push\njobs:\n  plan:\n    runs-on: ubuntu-latest\n    steps:\n      - uses: hashicorp/setup-terraform@v3\n      - run: terraform -chdir=app plan\n';
    await host({ ...THREE, '.github/workflows/app.yml': workflow }, GitHub);
    const hook = join(server.bare, 'hooks/update');
    const refusal =
      'refusing to allow a GitHub App to create or update workflow `.github/workflows/app.yml` without `workflows` permission';
    writeFiles(server.bare, {
      'hooks/update': `#!/bin/sh\ngit diff --quiet main $3 -- .github && exit\necho '${refusal}'\nexit 1\n`,
    });
    chmodSync(hook, 0o755);
    const { waves, exitCode, pullRequests } = await run();
    assert.deepEqual([waves, exitCode], [['app failed', 'dns open open', 'base waiting'], 1]);
    assert.match(
      pullRequests[0].reason,
      /^GITHUB_TOKEN may not edit workflows, and this wave changes \.github\/workflows\/app\.yml\./,
    );
  });

  it('refuses before it asks any server when the forge or the token is not given', async () => {
    await host(THREE);
    const unnamed = await sandbox.cli(['batch', '--pull-requests'], { env: server.env });
    assert.deepEqual([unnamed.exitCode, /--forge github/.test(unnamed.stderr)], [2, true], unnamed.stderr);
    const wrong = await pullRequests(sandbox, 'gitea', server.env);
    assert.deepEqual([wrong.exitCode, /^Set GITEA_TOKEN/.test(wrong.waves)], [2, true]);
    assert.deepEqual(server.calls, []);
  });

  inFull('makes a stale branch again, and leaves alone one that a person has added to or amended', async () => {
    await host({ ...THREE, ...workspace('web'), ...waves('app', 'dns', 'web') }, GitHub);
    await run();
    requestOf('app').title = `OPS-1: ${requestOf('app').title}`;
    await commit('tofu-migrate/wave-dns', { 'dns/notes.txt': 'mine' });
    await commit('tofu-migrate/wave-web', { 'web/notes.txt': 'mine' }, '--amend', '--no-edit');
    await commit('main', { 'app/more.tf': 'locals {}\n' });
    const theirs = () => remote('rev-parse', 'tofu-migrate/wave-dns', 'tofu-migrate/wave-web');
    const before = await theirs();
    const { waves: states, pullRequests } = await run();
    assert.deepEqual(states, ['app open update', 'dns open', 'web open']);
    assert.deepEqual(
      pullRequests.map(({ edited }) => edited),
      [undefined, true, true],
    );
    assert.equal(await remote('rev-parse', 'tofu-migrate/wave-app^'), await remote('rev-parse', 'main'));
    assert.deepEqual([await theirs(), server.items.length], [before, 3]);
    assert.match(requestOf('app').title, /^OPS-1: Move wave app/);
  });

  inFull(
    'never pushes to a branch of that name which is not its own, even one that appears during the run',
    async () => {
      await host(THREE);
      await remote('branch', 'tofu-migrate/wave-app', 'main');
      server.faults.push(async (call) => {
        if (call.endsWith('merge_requests')) await remote('branch', '-f', 'tofu-migrate/wave-dns', 'main');
      });
      const { waves, exitCode, pullRequests } = await run();
      assert.deepEqual([waves, exitCode], [['app blocked', 'dns failed', 'base waiting'], 1]);
      assert.match(pullRequests[1].reason, /changed during this run/);
      assert.equal(new Set((await remote('for-each-ref', '--format=%(objectname)')).split('\n')).size, 1);
    },
  );

  inFull('goes on after a crash between push and request, and after a reply that was lost', async () => {
    await host(THREE);
    const child = sandbox.cli(['batch', '--pull-requests', '--forge', 'gitlab'], { env: server.env });
    server.faults.push((call) =>
      call.startsWith('POST') && child.kill('SIGKILL') ? { status: 500, json: {} } : undefined,
    );
    assert.equal((await child).signal, 'SIGKILL');
    const pushed = await remote('rev-parse', 'tofu-migrate/wave-app');
    server.faults = [];
    server.failOnce(/^POST/, { status: 502, json: {} }, true);
    assert.deepEqual((await run()).waves, ['app open open', 'dns open open', 'base waiting']);
    assert.deepEqual([await remote('rev-parse', 'tofu-migrate/wave-app'), server.items.length], [pushed, 2]);
  });

  inFull('warns in a request whose wave is now blocked, and closes one whose wave is gone', async () => {
    await host(THREE);
    await run();
    await commit('main', { 'app/broken.tf': 'locals {', ...waves('app', 'base') });
    assert.deepEqual((await run()).waves, ['app blocked hold', 'base open open', 'tofu-migrate/wave-dns done close']);
    assert.match(requestOf('app').body, /^> ⚠️ \*\*Do not merge this\.\*\* Blocked: app\./);
    await commit('main', { 'app/broken.tf': 'locals {}', ...waves('app', 'dns', 'base') });
    assert.deepEqual((await run()).waves, ['app open update', 'dns open open', 'base waiting hold']);
    assert.doesNotMatch(requestOf('app').body, /Do not merge/);
  });

  inFull('warns in a request that "Update branch" has touched, for as long as its wave cannot go', async () => {
    await host({ ...THREE, ...waves('base') });
    await run();
    await commit('main', { 'base/broken.tf': 'locals {' });
    await inClone('tofu-migrate/wave-base', (inside) => inside('merge', '-q', '--no-edit', 'origin/main'));
    const theirs = await remote('rev-parse', 'tofu-migrate/wave-base');
    assert.deepEqual((await run()).waves, ['base blocked hold']);
    await commit('main', { 'base/broken.tf': 'locals {}', ...waves('app', 'base') });
    assert.deepEqual((await run()).waves, ['app open open', 'base waiting hold']);
    await merge(requestOf('app'));
    assert.deepEqual((await run()).waves, ['app merged', 'base open update']);
    assert.doesNotMatch(requestOf('base').body, /Do not merge/);
    assert.equal(await remote('rev-parse', 'tofu-migrate/wave-base'), theirs);
    requestOf('base').body = withHold(requestOf('base').body, '--verify did not pass for base.');
    assert.deepEqual((await run()).waves, ['app merged', 'base open']);
  });

  inFull('leaves alone the waves that a flag leaves out, and closes one that the file excludes', async () => {
    await host(THREE);
    await run();
    assert.deepEqual((await run('--include', 'dns')).waves, ['app open', 'dns open', 'base waiting']);
    await commit('main', { 'tofu-migrate.toml': `exclude = ["dns"]\n${THREE['tofu-migrate.toml']}` });
    assert.deepEqual((await run('--wave', 'dns')).waves, ['dns done close']);
    assert.match(requestOf('dns').body, /tofu-migrate\.toml on main excludes/);
  });

  inFull('keeps to a refusal after the request was tried again, and after the wave is renamed', async () => {
    await host({ ...THREE, ...waves('dns') });
    await run();
    const request = requestOf('dns');
    request.title += ' [Retry]';
    await run();
    request.state = 'closed';
    await commit('main', { 'tofu-migrate.toml': waves('dns')['tofu-migrate.toml'].replace('"dns"', '"edge"') });
    assert.deepEqual((await run()).waves, ['edge declined']);
    request.title += ' [retry]';
    assert.deepEqual((await run()).waves, ['edge open open']);
  });

  inFull('asks each owner once, also after a crash and when the owners change', async () => {
    await host({ ...THREE, ...waves('app'), CODEOWNERS: '/app/ @alice\n' });
    const child = sandbox.cli(['batch', '--pull-requests', '--forge', 'gitlab'], { env: server.env });
    server.faults.push((call) => call.endsWith('/users') && child.kill('SIGKILL') && { status: 500, json: {} });
    await child;
    server.faults = [];
    assert.equal(requestOf('app').reviewers, undefined);
    await run();
    assert.deepEqual(requestOf('app').reviewers, ['alice']);
    // She hands the review to Bob.
    requestOf('app').reviewers = ['bob'];
    server.users.push('carol');
    await commit('main', { CODEOWNERS: '/app/ @alice @carol\n' });
    await run();
    assert.deepEqual(requestOf('app').reviewers, ['bob', 'carol']);
  });

  inFull('does not keep the proof of another commit, after a run that ended before it edited the body', async () => {
    await host({ ...THREE, ...waves('app') });
    await run();
    requestOf('app').body += '\n<!-- tofu-migrate: verified -->';
    assert.deepEqual((await run()).waves, ['app open']);
    await commit('main', { 'app/more.tf': 'locals {}\n' });
    server.failOnce(/^PUT/, { status: 502, json: {} });
    assert.deepEqual((await run()).waves, ['app failed']);
    assert.deepEqual((await run()).waves, ['app open update']);
    assert.doesNotMatch(requestOf('app').body, /tofu-migrate: verified/);
  });

  inFull('names the pipelines that it cannot switch, from an estate below the top of the repository', async () => {
    await host({
      ...Object.fromEntries(Object.entries(THREE).map(([path, text]) => [`infra/${path}`, text])),
      'atlantis.yaml': 'version: 3\nprojects:\n  - dir: infra/dns\n',
      '.gitlab-ci.yml': 'plan:\n  script: terraform -chdir=infra/dns plan\n',
      'web/build.sh': 'make\n',
    });
    const { stderr } = await run('infra', '--wave', 'dns');
    for (const text of [stderr, server.items[0].body])
      assert.match(text, /nothing is switched in \.gitlab-ci\.yml and atlantis\.yaml\./);
    assert.doesNotMatch(server.items[0].body, /Nothing is unconfirmed/);
  });

  inFull('makes room for an earlier wave that an open request has come to wait for', async () => {
    await host({ ...THREE, ...waves('base') });
    await run('--max-open', '1');
    await commit('main', waves('app', 'base'));
    assert.deepEqual((await run('--max-open', '1')).waves, ['app open open', 'base waiting hold']);
  });

  inFull('passes over a wave that fails --verify, although the next shares a file with it', async function () {
    const main = (more) =>
      `terraform {\n  required_version = "~> 1.5.0"\n  backend "local" {}\n}\nresource "terraform_data" "a" {}\n${more}`;
    const atlantis = `version: 3\nprojects:\n${['a', 'b'].map((dir) => `  - dir: ${dir}\n    terraform_version: v1.5.7\n`).join('')}`;
    const files = { 'a/main.tf': main('variable "unset" {}\n'), 'b/main.tf': main(''), 'atlantis.yaml': atlantis };
    await host({ ...files, ...waves('a', 'b') });
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('terraform', args, { cwd: 'b' });
    assert.deepEqual((await run('--dry-run')).waves, ['a ready open', 'b waiting']);
    const { waves: states, exitCode } = await run('--verify');
    assert.deepEqual([states, exitCode], [['a blocked', 'b open open'], 1]);
  });

  inFull('does not hold a request for a workspace that --verify had left out of it', async function () {
    const main =
      'terraform {\n  required_version = "~> 1.5.0"\n  backend "local" {}\n}\nresource "terraform_data" "a" {}\n';
    const config = 'target = "1.11.5"\n[[wave]]\nname = "both"\ninclude = ["a", "b"]\n';
    await host({ 'a/main.tf': `${main}variable "unset" {}\n`, 'b/main.tf': main, 'tofu-migrate.toml': config });
    for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
    for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('terraform', args, { cwd: 'b' });
    assert.deepEqual((await run('--verify')).waves, ['both open open']);
    assert.deepEqual((await run('--verify')).waves, ['both open']);
  });

  inFull('warns in a request that a person has pushed to, when only one of its workspaces is blocked', async () => {
    await host({ ...THREE, 'tofu-migrate.toml': 'target = "1.11.5"\n[[wave]]\nname = "all"\ninclude = ["*"]\n' });
    await run();
    await commit('tofu-migrate/wave-all', { 'notes.txt': 'mine' });
    await commit('main', { 'dns/broken.tf': 'locals {' });
    assert.deepEqual((await run()).waves, ['all blocked hold']);
  });

  inFull('clears what two merged branches left behind, in a last request', async () => {
    await host('clean-up/merged');
    const last = async () => (await run('--target', '1.11.5')).waves.at(-1);
    assert.equal(await last(), 'tofu-migrate/clean-up open open');
    assert.deepEqual(
      server.items.map(({ title }) => title),
      ['Finish the move to OpenTofu 1.11.5'],
    );
    await merge(server.items[0]);
    assert.doesNotMatch(await remote('ls-tree', '-r', '--name-only', 'main'), /version_override/);
    assert.equal(await last(), 'tofu-migrate/clean-up merged');
  });

  inFull('commits what git would: modes, line ends and odd names, and no ignored file', async () => {
    await host(
      await batchEstate(1, {
        '.gitattributes': '*.tf text eol=crlf\n',
        '.gitignore': '.opentofu-version\n',
        '.terraform-version': '1.5.7\n',
        ':ö [x] "y"/main.tf': workspace('odd')['odd/main.tf'],
      }),
    );
    chmodSync(sandbox.path('envs/base/main.tf'), 0o755);
    for (const args of [
      ['commit', '-qam', 'Mode'],
      ['push', '-q', server.bare, 'main'],
    ])
      await git(sandbox, args);
    const { changes } = await run('--target', '1.11.5');
    assert.ok(changes.some(({ file }) => file.startsWith(':ö')));
    await sandbox.must(process.execPath, [MAIN, 'batch', '--target', '1.11.5']);
    await git(sandbox, ['add', '.']);
    assert.equal(await remote('rev-parse', 'tofu-migrate/wave-1^{tree}'), await git(sandbox, ['write-tree']));
  });

  inFull('removes its clone when it is interrupted', async () => {
    await host(THREE);
    const child = sandbox.cli(['batch', '--pull-requests', '--forge', 'gitlab'], { env: server.env });
    const clones = () => readdirSync(sandbox.tmp).filter((name) => name.includes('clone')).length;
    let during;
    server.faults.push((call) => {
      if (call.startsWith('POST')) [during] = [clones(), child.kill('SIGINT')];
    });
    await child;
    assert.deepEqual([during, clones()], [1, 0]);
  });

  inFull('prints a command that goes back after the merge', async () => {
    await host(THREE);
    const before = sandbox.files();
    await run('--wave', 'dns');
    await merge(requestOf('dns'));
    await git(sandbox, ['pull', '-q', server.bare, 'main']);
    assert.notDeepEqual(sandbox.files(), before);
    const [, command] = /^tofu-migrate (rollback .*?) +#/m.exec(requestOf('dns').body);
    await sandbox.must('sh', ['-ec', `node "${MAIN}" ${command} --yes`]);
    assert.equal(await git(sandbox, ['diff', 'HEAD^']), '');
  });

  inFull('takes waves that share a file one at a time, until nothing is left to migrate', async () => {
    await host(await batchEstate(3));
    const flags = ['--wave-size', '1', '--target', '1.11.5'];
    const first = await run(...flags);
    assert.deepEqual(first.waves, ['1 open open', '2 waiting', '3 waiting']);
    assert.match(first.pullRequests[1].reason, /waits for wave 1, which also changes atlantis\.yaml/);
    for (let open; (open = server.items.find(({ state }) => state === 'open')); await run(...flags)) await merge(open);
    assert.deepEqual((await run(...flags)).waves.slice(0, 3), ['1 merged', '2 merged', '3 merged']);
    await git(sandbox, ['pull', '-q', server.bare, 'main']);
    const { changes, workspaces } = await sandbox.json(['migrate', '--dry-run', '--target', '1.11.5']);
    assert.deepEqual([changes, workspaces.map(({ engine }) => engine)], [[], Array(3).fill('opentofu')]);
  });

  inFull(
    'reports what --verify saw with the local states, and keeps that when a later run does not verify',
    async function () {
      const main =
        'terraform {\n  required_version = "~> 1.5.0"\n  backend "local" {}\n}\nvariable "size" {}\nresource "terraform_data" "a" {\n  input = var.size\n}\n';
      await host({ 'app/main.tf': main, ...waves('app'), '.gitignore': '.terraform\n*.tfstate\n*.tfvars\n' });
      sandbox.write({ 'app/terraform.tfvars': 'size = 1\n' });
      for (const engine of ['terraform', 'tofu']) sandbox.install(this, engine);
      for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('terraform', args, { cwd: 'app' });
      const { deployments } = await run('--verify');
      assert.deepEqual(
        deployments.map(({ result, pending = [] }) => [result, pending]),
        [['identical', []]],
      );
      assert.doesNotMatch(await remote('ls-tree', '-r', '--name-only', 'tofu-migrate/wave-app'), /tfvars|tfstate/);
      for (const flags of [['--verify'], []]) assert.deepEqual((await run(...flags)).waves, ['app open']);
      assert.match(requestOf('app').body, /Both engines plan the same/);
      rmSync(sandbox.path('app/terraform.tfvars'));
      assert.deepEqual((await run('--verify')).waves, ['app blocked hold']);
    },
  );

  inFull('keeps the token from the engines, and leaves them one of their own', async function () {
    const main = 'terraform {\n  required_version = "~> 1.5.0"\n  backend "local" {}\n}\n';
    await host({ 'app/main.tf': main, ...waves('app') });
    const log = join(sandbox.root, 'engines.log');
    for (const engine of ['terraform', 'tofu']) {
      const script = `#!/bin/sh\nenv >> ${log}\nexec ${needProgram(this, engine)} "$@"\n`;
      writeFileSync(join(sandbox.bin, engine), script, { mode: 0o755 });
    }
    await run('--verify', '--dry-run');
    const env = { ...server.env, GITLAB_TOKEN: 'for-the-provider', TOFU_MIGRATE_GITLAB_TOKEN: TOKEN };
    assert.equal((await pullRequests(sandbox, 'gitlab', env, '--verify', '--dry-run')).error, undefined);
    assert.match(readFileSync(log, 'utf8'), /^GITLAB_TOKEN=for-the-provider$/m);
    assert.ok(!readFileSync(log, 'utf8').includes(TOKEN));
  });

  inFull('follows insteadOf to a forge under a sub-path, from an estate below the top of the repository', async () => {
    await host(
      Object.fromEntries(Object.entries(THREE).map(([path, text]) => [`infra/${path}`, text])),
      GitLab,
      '/lab',
    );
    await git(sandbox, ['remote', 'set-url', 'origin', 'lab:acme/infra.git']);
    await git(sandbox, ['config', `url.${server.site}/.insteadOf`, 'lab:']);
    assert.match((await run('infra')).waves, /under a sub-path, give its address with --forge-url/);
    assert.deepEqual((await run('infra', '--forge-url', server.site, '--wave', 'dns')).waves, ['dns open open']);
    assert.match(await remote('diff', '--name-only', 'main', 'tofu-migrate/infra/wave-dns'), /^infra\/dns\/main\.tf$/m);
  });

  inFull('pushes over ssh with the keys of the user, and not with the token', async () => {
    await host(THREE);
    await git(sandbox, ['remote', 'set-url', 'origin', 'git@127.0.0.1:acme/infra.git']);
    const ssh = `#!/bin/sh\n[ -z "$TOFU_MIGRATE_GIT_PASSWORD" ] || exit 1\nfor last; do :; done\ncd ${server.projects} && unset GIT_DIR GIT_WORK_TREE && exec sh -c "$last"\n`;
    writeFileSync(join(sandbox.bin, 'ssh'), ssh, { mode: 0o755 });
    const env = { ...server.env, GIT_ALLOW_PROTOCOL: 'ssh' };
    const { waves } = await pullRequests(sandbox, 'gitlab', env, '--forge-url', server.site, '--wave', 'app');
    assert.deepEqual(waves, ['app open open']);
  });

  inFull('does not give the token to a server that git is redirected to', async () => {
    await host(THREE);
    const other = await GitLab.start();
    [other.projects, server.gitMovedTo] = [server.projects, other.site];
    const { waves } = await run().finally(() => other.close());
    assert.match(waves, /Cannot fetch main of acme\/infra.*could not read Username/);
  });

  inFull('uses the origin of each estate, and goes on when one fails', async () => {
    const inside = (name) => Object.entries(THREE).map(([path, text]) => [`${name}/${path}`, text]);
    sandbox = await Sandbox.create(Object.fromEntries([...inside('one'), ...inside('two')]));
    const hub = await GitHub.start();
    server = await GitLab.start();
    for (const [name, forge] of Object.entries({ one: hub, two: server })) {
      await commitAll(sandbox, name);
      await forge.host(sandbox, name);
    }
    assert.match((await run('one', 'two').finally(() => hub.close())).waves, /GITLAB_TOKEN would go to both/);
    await git(sandbox, ['remote', 'set-url', 'origin', `${server.site}/acme/missing.git`], 'one');
    const { pullRequests, exitCode } = await run('one', 'two');
    assert.deepEqual(
      [exitCode, pullRequests.map(({ estate, state }) => `${estate} ${state}`)],
      [1, ['one failed', 'two open', 'two open', 'two waiting']],
    );
  });

  describe('in the manual', () => {
    const page = () => readFileSync(join(PROJECT_ROOT, 'docs/pull-requests.md'), 'utf8');
    const pipelines = () => [...page().matchAll(/^```yaml\r?\n([^]*?)^```/gm)].map(([, text]) => text);

    it('has a workflow that actionlint accepts', async function () {
      const actionlint = needProgram(this, 'actionlint');
      sandbox = await Sandbox.create({ 'migrate.yml': pipelines()[0] });
      await sandbox.must(actionlint, ['-shellcheck=', '-pyflakes=', 'migrate.yml']);
    });

    inFull("has a GitLab job that opens requests from a runner's checkout", async () => {
      await host(THREE);
      await git(sandbox, ['remote', 'set-url', 'origin', server.gitUrl.replace('//', '//gitlab-ci-token:job@')]);
      await git(sandbox, ['checkout', '-q', '--detach']);
      rmSync(join(sandbox.home, '.gitconfig'));
      const script = parse(pipelines()[1])
        .opentofu.script.join('\n')
        .replaceAll(/^tofu-migrate/gm, `node "${MAIN}"`);
      await sandbox.must('sh', ['-ec', script], { env: { ...server.env, CI_SERVER_URL: server.site } });
      assert.equal(await remote('log', '-1', '--format=%an', requestOf('dns').branch), 'tofu-migrate');
      assert.match(server.items.find(({ branch }) => !branch).body, /^\| dns \| open \|/m);
    });

    inFull('shows what the command prints', async () => {
      await host(THREE);
      const { stdout } = await sandbox.cli(['batch', '--pull-requests', '--forge', 'gitlab'], { env: server.env });
      const [, sample] = /```console\n\$ .*\n([^]*?)```/.exec(page());
      assert.equal(`${stdout.replaceAll(server.site, 'https://gitlab.com')}\n`, sample);
    });
  });
});

describe("a request's body", () => {
  const context = { wave: 'a', estate: '.', base: 'abc', clone: '/clone', ownersOf: () => ['@team'], limit: 65_536 };
  const resultOf = (paths, more) => ({
    ...{ command: 'batch', target: '1.11.5', targetOrigin: 'flag', applied: false },
    ...{ findings: [], waived: [], changes: [], versions: [], dependencies: [], deployments: [], rules: [] },
    workspaces: paths.map((path) => ({ path, status: 'ready' })),
    ...more,
  });

  it('keeps names from the estate as text', () => {
    const paths = [
      '@everyone',
      '<img src=x>',
      'a|b',
      '/merge',
      'x\n/merge',
      'fixes #1',
      '<!-- tofu-migrate: verified -->',
    ];
    const { title, body } = requestText(resultOf(paths), { ...context, wave: '@all fixes #1 [skip ci]' });
    assert.equal(title, 'Move wave -all fixes -1 -skip ci- to OpenTofu 1.11.5');
    const prose = withHold(body, paths.join(' ')).replaceAll(/^```[^]*?^```|`[^`\n]+`/gm, '');
    assert.doesNotMatch(prose, /@|<img|^\/|#1|a\|b \||<!-- tofu-migrate: verified/m);
    assert.equal(withHold(withHold(body, 'Why.')), body);
  });

  it('does not claim that versions stay when one changes or is not known', () => {
    const bodyWith = (before, after) =>
      requestText(
        resultOf(['a'], { versions: [{ workspace: 'a', kind: 'module', address: 'm', before, after }] }),
        context,
      ).body;
    assert.match(bodyWith('1.0.0', '1.0.0'), /No provider or module version changes/);
    for (const body of [bodyWith('1.0.0', '2.0.0'), bodyWith(undefined, '2.0.0')])
      assert.doesNotMatch(body, /No provider or module version changes/);
  });

  it('fits the limit, and still says how to go back', () => {
    const paths = Array.from({ length: 3000 }, (_, at) => `${'ü'.repeat(100)}/${at}`);
    const keyDelivery = [{ lines: paths.map((path) => `  ${path}`) }];
    for (const [size, more] of [[3000], [1000], [3000, { keyDelivery }]]) {
      const body = withHold(requestText(resultOf(paths.slice(0, size), more), context).body, '&'.repeat(5000));
      assert.ok(Buffer.byteLength(body) <= context.limit, `${Buffer.byteLength(body)} bytes`);
      assert.match(body, new RegExp(`This moves ${size} workspaces[^]*How to go back`));
    }
  });
});
