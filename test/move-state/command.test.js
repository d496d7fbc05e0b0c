import assert from 'node:assert/strict';
import { readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Hcp } from '../support/hcp.js';
import { HttpBackend } from '../support/http-backend.js';
import { Kubernetes } from '../support/kubernetes.js';
import { Minio } from '../support/minio.js';
import { describeInFull } from '../support/programs.js';
import { Postgres } from '../support/postgres.js';
import { Sandbox } from '../support/sandbox.js';
import { Terminal } from '../support/terminal.js';
import {
  afresh,
  assertMoved,
  assertPlansEmpty,
  followSteps,
  holding,
  moveTo,
  PASSPHRASE,
  projectFiles,
  reasonFor,
  root,
  s3,
  sandboxWithEngines,
  SECRET,
  stateHolding,
} from './estate.js';

const FAULT = new URL('../support/disk-fault.js', import.meta.url).href;
const READ = 'data.terraform_remote_state.network.outputs.id';

describe('move-state, from HCP', () => {
  let sandbox, hcp;
  const servers = [];
  const start = async (starting) => {
    const server = await starting;
    servers.push(server);
    Object.assign(sandbox.env, server.env);
    return server;
  };
  beforeEach(async function () {
    sandbox = await sandboxWithEngines(this);
    hcp = await start(Hcp.start(this, sandbox));
  });
  afterEach(() => Promise.all(servers.splice(0).map((server) => server.close())));

  const add = async (name, settings = {}) => {
    sandbox.write({ [`${name}/main.tf`]: root(hcp.cloud({ name })) + holding('"vpc-1"') });
    return hcp.addWorkspace(name, { state: await stateHolding(sandbox, 'vpc-1'), ...settings });
  };
  const addWithReader = async () => {
    await add('network');
    await add('app');
    sandbox.write({
      'app/main.tf': root(hcp.remote({ name: 'app' })) + hcp.reader('network', '"network"') + holding(READ),
    });
  };
  const locked = () => [...hcp.workspaces.values()].filter(({ lock }) => lock).map(({ name }) => name);
  const statuses = ({ moves }) => moves.map(({ workspace, status }) => `${workspace} ${status}`);

  it('moves a state and its reader to S3, and leaves the sources locked', async function () {
    const minio = await start(Minio.start(this));
    await addWithReader();
    const result = await sandbox.json([...moveTo(sandbox, s3(minio, '{workspace}.tfstate')), '--yes']);
    assertMoved(result);
    assert.deepEqual(
      result.moves.map(({ from, to, sourceLocked }) => [from, to, sourceLocked]),
      ['app', 'network'].map((name) => [`remote:acme/${name}`, `s3:states/${name}.tfstate`, true]),
    );
    assert.deepEqual(
      result.deployments.map((each) => each.result),
      ['identical', 'identical'],
    );
    const [copy, source] = [JSON.parse(await minio.get('network.tfstate')), hcp.state('network')];
    assert.deepEqual([copy.lineage, copy.outputs], [source.lineage, source.outputs]);
    assert.deepEqual(copy.resources[0].instances[0].attributes, source.resources[0].instances[0].attributes);
    assert.ok(hcp.writes().every((write) => write.endsWith('/actions/lock')));
    assert.deepEqual(locked(), ['network', 'app']);
    for (const [file, text] of Object.entries(sandbox.files()))
      assert.ok(!text.includes(`"${SECRET}"`) || !file.endsWith('.tfstate'), file);
    assert.match(sandbox.read(result.moves[0].backup), /encrypted_data/);
    assert.deepEqual(readdirSync(sandbox.tmp), []);
    await hcp.close();
    await assertPlansEmpty(sandbox, 'tofu', 'app');
  });

  describeInFull('in full', () => {
    let http, command;
    beforeEach(async () => {
      http = await start(HttpBackend.start());
      command = [...moveTo(sandbox, http.backend('{workspace}')), '--yes'];
    });
    const apply = async (path, value) => {
      sandbox.write({ [`${path}/more.tf`]: `output "more" {\n  value = "${value}"\n}\n` });
      assert.equal((await afresh(sandbox, 'tofu', path, ['apply', '-auto-approve'])).exitCode, 0);
    };

    it('writes nothing anywhere in a dry run', async () => {
      await addWithReader();
      const before = sandbox.files();
      const methods = new Set();
      http.intercept = ({ method }) => void methods.add(method);
      const { stdout, exitCode } = await sandbox.cli([...command, '--dry-run']);
      assert.equal(exitCode, 0, stdout);
      assert.match(stdout, /^2 states can move/);
      assert.deepEqual([sandbox.files(), hcp.writes(), [...methods]], [before, [], ['GET']]);
    });

    it('moves the states behind tags and a prefix to PostgreSQL, with their variables', async function () {
      const postgres = await start(Postgres.start(this));
      sandbox.write({
        'web/main.tf': root(hcp.cloud({ tags: ['web'] })) + holding('terraform.workspace'),
        'db/main.tf': `${root(hcp.remote({ prefix: 'db-' }))}variable "size" {}\n${holding('var.size')}`,
      });
      for (const name of ['web-a', 'web-b'])
        hcp.addWorkspace(name, { tags: ['web'], state: await stateHolding(sandbox, name) });
      for (const size of ['dev', 'prod'])
        hcp.addWorkspace(`db-${size}`, { variables: { size }, state: await stateHolding(sandbox, size) });
      const move = [...moveTo(sandbox, postgres.backend('{path}')), '--yes'];
      assert.match((await sandbox.json([...move, '--dry-run'])).notes.join(), /was not looked at/);
      assert.equal(await postgres.query("select count(*) from pg_namespace where nspname in ('web', 'db')"), '0');
      const result = await sandbox.json(move);
      assertMoved(result);
      assert.equal(JSON.parse(await postgres.get('web', 'web-b')).lineage, hcp.state('web-b').lineage);
      await assertPlansEmpty(sandbox, 'tofu', 'web', { env: { TF_WORKSPACE: 'web-b' } });
      const verified = await sandbox.json(['verify', '--tofu-only']);
      assert.deepEqual(
        verified.deployments.map((each) => each.result),
        Array(4).fill('identical'),
      );
      const again = await sandbox.cli(move);
      assert.deepEqual(
        [again.exitCode, again.stdout.split('\n')[0]],
        [0, 'Every selected state is at the destination already.'],
      );
    });

    it('never stores plaintext with --key, and gives the reader the key', async function () {
      const minio = await start(Minio.start(this));
      await addWithReader();
      sandbox.env.PASSPHRASE = PASSPHRASE;
      const before = projectFiles(sandbox);
      const key = ['--key', 'env:PASSPHRASE', '--iterations', '200000', '--yes'];
      const result = await sandbox.json([...moveTo(sandbox, s3(minio, '{workspace}.tfstate')), ...key]);
      assertMoved(result);
      const stored = readdirSync(join(minio.directory, 'data', 'states'), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'latin1'));
      assert.ok(stored.some((text) => text.includes('encrypted_data')));
      assert.ok(!stored.some((text) => text.includes(SECRET) || text.includes('"resources"')));
      const { stdout } = await sandbox.cli(['encrypt', 'env', '--value', 'TF_ENCRYPTION']);
      await assertPlansEmpty(sandbox, 'tofu', 'app', { env: { TF_ENCRYPTION: stdout } });
      const enabled = await sandbox.json(['encrypt', 'enable', '--dry-run', ...key]);
      assert.deepEqual(
        [enabled.changes, enabled.deployments.map((each) => each.result)],
        [[], ['encrypted', 'encrypted']],
      );
      const back = await sandbox.json(['rollback', '--yes']);
      assert.equal(back.exitCode, 0, back.error?.message);
      assert.deepEqual([projectFiles(sandbox), locked()], [before, []]);
    });

    it('never stores plaintext with --key in PostgreSQL, where init and a new CLI workspace write too', async function () {
      const postgres = await start(Postgres.start(this));
      sandbox.write({ 'web/main.tf': root(hcp.cloud({ tags: ['web'] })) + holding('terraform.workspace') });
      hcp.addWorkspace('web-a', { tags: ['web'], state: await stateHolding(sandbox, 'web-a') });
      const key = ['--key', 'env:PASSPHRASE', '--iterations', '200000', '--yes'];
      assertMoved(
        await sandbox.json([...moveTo(sandbox, postgres.backend('{path}')), ...key], { env: { PASSPHRASE } }),
      );
      // The write-ahead log has every row that there has been.
      const log = readFileSync(join(postgres.directory, 'data', 'pg_wal', '000000010000000000000001'), 'latin1');
      assert.deepEqual(
        ['encrypted_data', SECRET, 'terraform_version'].map((text) => log.includes(text)),
        [true, false, false],
      );
    });

    it('derives the key as chosen for the empty state that init stores in Kubernetes', async function () {
      const kubernetes = await start(Kubernetes.start(this));
      sandbox.write({ 'web/main.tf': root(hcp.cloud({ tags: ['web'] })) + holding('terraform.workspace') });
      hcp.addWorkspace('web-a', { tags: ['web'], state: await stateHolding(sandbox, 'web-a') });
      const key = ['--key', 'env:PASSPHRASE', '--iterations', '210000', '--yes'];
      assertMoved(await sandbox.json([...moveTo(sandbox, kubernetes.backend('web')), ...key], { env: { PASSPHRASE } }));
      // Nothing replaces the default workspace's state, so a cheaper one would be the place to guess the passphrase.
      const derivations = Object.values(JSON.parse(gunzipSync(await kubernetes.get('web'))).meta).map((meta) =>
        JSON.parse(atob(meta)),
      );
      assert.deepEqual(
        derivations.map(({ iterations, hash_function: hash }) => `${iterations} ${hash}`),
        ['210000 sha512'],
      );
    });

    it('refuses --key while HCP still runs a reader', async () => {
      await addWithReader();
      const env = { PASSPHRASE };
      const result = await sandbox.json([...command, '--include', 'network', '--key', 'env:PASSPHRASE'], { env });
      assert.deepEqual([result.exitCode, statuses(result), locked(), http.states.size], [1, ['network stays'], [], 0]);
    });

    it('leaves out each state that cannot move, says why, and moves the others', async () => {
      await add('good');
      await add('new', { state: undefined });
      await add('busy', { lock: { by: { id: 'run-7', type: 'runs' } } });
      await add('own-key', { holdYourOwnKey: true });
      await add('taken');
      await add('secret', { variables: [{ key: 'token', sensitive: true }] });
      sandbox.write({
        'secret/variables.tf': 'variable "token" {}\n',
        'gone/main.tf': root(hcp.cloud({ name: 'gone' })),
      });
      hcp.forbidden = [new RegExp(`${(await add('forbidden')).id}/current-state-version`)];
      const other = await stateHolding(sandbox, 'other');
      http.states.set('taken', other);
      const before = projectFiles(sandbox);
      const result = await sandbox.json(command);
      assert.equal(result.exitCode, 1);
      assert.match(reasonFor(result, 'busy'), /locked by the run run-7/);
      assert.match(reasonFor(result, 'own-key'), /HYOK/);
      assert.match(reasonFor(result, 'taken'), /is in use: it holds another state/);
      assert.match(reasonFor(result, 'forbidden'), /404 also means forbidden/);
      assert.match(reasonFor(result, 'gone'), /404/);
      assert.match(
        result.deployments.find(({ workspace }) => workspace === 'secret').reason,
        /sensitive variable token/,
      );
      assert.deepEqual(
        statuses(result).filter((each) => each.endsWith('moved')),
        ['good moved', 'new moved'],
      );
      assert.deepEqual([[...http.states.keys()].sort(), http.get('taken')], [['good', 'taken'], other]);
      assert.deepEqual(locked(), ['good', 'new', 'busy']);
      assert.ok(!hcp.workspaces.has('gone'));
      for (const [file, text] of Object.entries(before))
        if (!/^(good|new)\//.test(file)) assert.equal(sandbox.read(file), text);
    });

    it('unlocks a state whose push fails, and moves its reader with the old address', async () => {
      await addWithReader();
      http.intercept = ({ method, name }) => (method === 'POST' && name === 'network' ? 403 : undefined);
      const result = await sandbox.json(command);
      assert.match(reasonFor(result, 'network'), /state push to http:.* failed/);
      assert.deepEqual([result.exitCode, statuses(result), locked()], [1, ['app moved', 'network stays'], ['app']]);
      assert.match(sandbox.read('app/main.tf'), /backend = "remote"/);
      http.intercept = () => undefined;
      assertMoved(await sandbox.json(command));
      assert.doesNotMatch(sandbox.read('app/main.tf'), /"remote"/);
    });

    it('notices a state that was written after the rehearsal, and a copy that reads back differently', async () => {
      const { id } = await add('racing');
      await add('mangled');
      hcp.intercept = ({ path }) => {
        if (path.endsWith(`${id}/actions/lock`)) hcp.setState('racing', { ...hcp.state('racing'), serial: 9 });
      };
      http.intercept = ({ method, name, body }) => {
        if (method !== 'POST') return undefined;
        http.states.set(name, body.replaceAll('vpc-1', 'vpc-2'));
        return 200;
      };
      const before = projectFiles(sandbox);
      const result = await sandbox.json(command);
      assert.match(reasonFor(result, 'racing'), /written after the rehearsal.* now has serial 9/);
      assert.match(reasonFor(result, 'mangled'), /differs from the source in its content/);
      assert.deepEqual([projectFiles(sandbox), locked(), http.get('racing')], [before, [], undefined]);
    });

    it('locks nothing when a file was edited while it asked', async function () {
      await add('network');
      const terminal = await Terminal.start(this, sandbox, command.slice(0, -1));
      await terminal.waitFor(/write the files\?/);
      sandbox.write({ 'network/main.tf': `${sandbox.read('network/main.tf')}# edited\n` });
      await terminal.answer(/write the files\?/, 'y', 'Enter');
      assert.match((await terminal.finish()).text, /network\/main.tf changed after the plan was made/);
      assert.deepEqual([hcp.writes(), http.states.size], [[], 0]);
    });

    it('waits out a 429, and reports one that does not end and a token that may not lock', async () => {
      await add('network');
      const limited = (wait) => [429, { errors: [{ status: '429' }] }, { 'x-ratelimit-reset': wait }];
      hcp.intercept = ({ path }) => (path.endsWith('/actions/lock') ? limited('3600') : undefined);
      assert.match(reasonFor(await sandbox.json(command), 'network'), /Cannot lock .*(429|rate)/);
      hcp.intercept = ({ path }) => (path.endsWith('/actions/lock') ? 404 : undefined);
      const forbidden = await sandbox.json(command);
      assert.match(reasonFor(forbidden, 'network'), /Cannot lock .*404/);
      assert.deepEqual([forbidden.notes, locked(), http.states.size], [[], [], 0]);
      let left = 2;
      hcp.intercept = ({ path }) => (path.endsWith('/actions/lock') && left-- > 0 ? limited('0.1') : undefined);
      assertMoved(await sandbox.json(command));
    });

    it('moves a workspace that migrate has edited, one wave at a time, and verify then leaves HCP alone', async () => {
      await add('dev');
      await add('prod');
      const waves = ['dev', 'prod'].map((name) => `[[wave]]\nname = "${name}"\ninclude = ["${name}"]\n`);
      sandbox.write({ 'tofu-migrate.toml': waves.join('\n') });
      assert.match((await sandbox.cli(['status'])).stdout, /tofu-migrate move-state --to FILE --dry-run/);
      await sandbox.json(['migrate', '--yes', '--include', 'dev']);
      assert.equal((await sandbox.json([...command, '--wave', 'qa'])).exitCode, 2);
      const result = await sandbox.json([...command, '--wave', 'dev']);
      assertMoved(result);
      assert.deepEqual([statuses(result), locked()], [['dev moved'], ['dev']]);
      const verified = await sandbox.json(['verify', '--include', 'dev']);
      assert.deepEqual(
        verified.deployments.map((each) => each.result),
        ['identical'],
      );
      assert.ok(!hcp.requests.some(({ path }) => path.includes('configuration-versions')));
    });

    it('rolls back, moves again over its own copy, and refuses with steps that work once the copy has advanced', async function () {
      await add('network');
      await sandbox.offerProvider(this, 'null', '3.2.4');
      const before = projectFiles(sandbox);
      assertMoved(await sandbox.json(command));
      const back = await sandbox.json(['rollback', '--yes']);
      assert.deepEqual([back.exitCode, back.movedBack.length, projectFiles(sandbox), locked()], [0, 1, before, []]);

      const state = hcp.state('network');
      const outputs = { ...state.outputs, more: { value: 'a', type: 'string' } };
      hcp.setState('network', { ...state, serial: state.serial + 1, outputs });
      sandbox.write({ 'network/more.tf': 'output "more" {\n  value = "a"\n}\n' });
      assertMoved(await sandbox.json(command));
      assert.equal(JSON.parse(http.get('network')).outputs.more.value, 'a');

      sandbox.write({ 'network/null.tf': 'resource "null_resource" "new" {}\n' });
      await apply('network', 'b');
      const moved = projectFiles(sandbox);
      const refused = await sandbox.json(['rollback', '--yes']);
      assert.match(refused.error.message, /has changed since the move[^]*discard the queued runs of network/);
      assert.deepEqual([refused.exitCode, projectFiles(sandbox), locked()], [1, moved, ['network']]);
      hcp.workspaces.get('network').lock = undefined;
      await followSteps(sandbox, refused, 'network', before, { skip: /replace-provider/ });
      const halfway = await sandbox.json(['rollback', '--yes']);
      assert.match(halfway.error.message, /is current, but has OpenTofu's provider addresses/);
      await followSteps(sandbox, halfway, 'network', before);
      assert.equal((await sandbox.json(['rollback', '--yes'])).exitCode, 0);
      assert.deepEqual([sandbox.read('network/main.tf'), locked()], [before['network/main.tf'], []]);
      await assertPlansEmpty(sandbox, 'terraform', 'network', { env: { TF_FORCE_LOCAL_BACKEND: '1' } });
    });

    it('does not point another clone at the frozen copy', async () => {
      await add('network');
      const git = (...args) => sandbox.must('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args]);
      await git('init', '-q');
      await git('add', '.');
      await git('commit', '-qm', 'Before');
      assertMoved(await sandbox.json(command));
      await git('add', '.');
      await git('commit', '-qm', 'Move');
      await git('clone', '-q', '.', '../clone');
      const clone = { cwd: '../clone' };
      hcp.requests.length = 0;
      const [{ result, claim }] = (await sandbox.json(['verify', '--base', 'HEAD~1'], clone)).deployments;
      assert.deepEqual([result, claim, hcp.requests], ['identical', 'empty-plan', []]);
      const { all } = await sandbox.cli(['rollback', '--base', 'HEAD~1', '--yes'], clone);
      assert.match(all.replace(/\s+/g, ' '), /have moved to another backend since HEAD~1, and stay there/);
      assert.match(sandbox.read('../clone/network/main.tf'), /backend "http"/);

      // A branch from before the move must not take the live copy for its own, nor unlock the source.
      await apply('network', 'b');
      await git('-C', '../clone', 'checkout', '-qf', 'HEAD~1');
      const live = http.get('network');
      assert.match(reasonFor(await sandbox.json(command, clone), 'network'), /another version of this state/);
      assert.deepEqual([http.get('network'), locked()], [live, ['network']]);
    });

    describe('after a kill', () => {
      const points = {
        'the source is locked': ({ path }) => path?.endsWith('current-state-version') && locked().length > 0,
        'the lock is asked for': ({ path }) => path?.endsWith('/actions/lock'),
        'the push begins': ({ method }) => method === 'LOCK',
        'the push is under way': ({ method, name }) => method === 'POST' && name !== undefined,
        'the copy is made over an empty state': ({ method, name }) => method === 'LOCK' && http.states.has(name),
        'the copy is read back': ({ method, name }) =>
          method === 'GET' && http.get(name)?.includes(SECRET) && http.held.size === 0,
        'the sources are checked again': ({ path }) => path?.endsWith('/workspaces/network') && http.states.size > 0,
      };
      const killWhen = async (args, matches, signal = 'SIGKILL') => {
        const running = sandbox.cli(args);
        let isDone = false;
        hcp.intercept = http.intercept = (request) => {
          if (!isDone && matches(request)) isDone = running.kill(signal);
        };
        const ended = await running;
        hcp.intercept = http.intercept = () => undefined;
        assert.ok(isDone, ended.all);
        // An engine that was pushing outlives the command, and ends by itself.
        for (let tries = 0; tries < 600 && (tries < 10 || http.held.size > 0); tries++)
          await new Promise((resolve) => setTimeout(resolve, 100));
        return ended;
      };

      for (const [point, matches] of Object.entries(points)) {
        it(`finishes when it is run again: ${point}`, async () => {
          await add('network');
          const before = projectFiles(sandbox);
          await killWhen(command, matches);
          assert.deepEqual(projectFiles(sandbox), before);
          assertMoved(await sandbox.json(command));
          assert.deepEqual(
            [JSON.parse(http.get('network')).lineage, locked()],
            [hcp.state('network').lineage, ['network']],
          );
        });
      }

      it('finishes or is undone after a kill at each write to its records, its backup and its journal', async function () {
        this.timeout(1_800_000);
        await add('network');
        const before = projectFiles(sandbox);
        const { lineage } = hcp.state('network');
        let at = 1;
        for (; ; at++) {
          const env = { NODE_OPTIONS: `--import=${FAULT}`, DISK_FAULT: `kill:${at}` };
          const { exitCode, signal, all } = await sandbox.cli(command, { env });
          if (exitCode === 0) break;
          assert.equal(signal, 'SIGKILL', all);
          // Each file is written and then renamed, so every second kill would meet only one of the two.
          if (at % 3 !== 0) {
            const again = await sandbox.cli(command);
            assert.equal(again.exitCode, 0, `at write ${at}: ${again.all}`);
            assert.deepEqual([JSON.parse(http.get('network')).lineage, locked()], [lineage, ['network']]);
            assert.match(sandbox.read('network/main.tf'), /backend "http"/);
            if (again.all.includes('Finished run')) assert.match(again.all, /Commit and merge/);
          }
          await sandbox.cli(['rollback', '--yes']);
          assert.deepEqual([projectFiles(sandbox), locked()], [before, []], `at write ${at}`);
          http.states.clear();
          rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
        }
        assert.ok(at > 15);
      });

      it('copies again what was applied at the source in between, and keeps an edit', async () => {
        await add('network');
        await killWhen(command, points['the copy is read back']);
        hcp.workspaces.get('network').lock = undefined;
        const state = hcp.state('network');
        const outputs = { ...state.outputs, more: { value: 'a', type: 'string' } };
        hcp.setState('network', { ...state, serial: state.serial + 1, outputs });
        sandbox.write({ 'network/main.tf': `${sandbox.read('network/main.tf')}output "more" {\n  value = "a"\n}\n` });
        assertMoved(await sandbox.json(command));
        assert.deepEqual([JSON.parse(http.get('network')).outputs, locked()], [outputs, ['network']]);
        await assertPlansEmpty(sandbox, 'tofu', 'network');
      });

      it('is undone by rollback, and so is a rollback that is killed', async () => {
        await add('network');
        const before = projectFiles(sandbox);
        await killWhen(command, points['the push is under way']);
        assert.match((await sandbox.cli(['rollback', '--yes'])).stdout, /Unlocked remote:acme\/network/);
        assert.deepEqual(locked(), []);
        assertMoved(await sandbox.json(command));
        await killWhen(['rollback', '--yes'], ({ path }) => path?.endsWith('/workspaces/network'));
        assert.deepEqual([projectFiles(sandbox), locked()], [before, ['network']]);
        assert.equal((await sandbox.cli(['rollback', '--yes'])).exitCode, 0);
        assert.deepEqual(locked(), []);
      });

      it('unlocks at once after Ctrl-C', async () => {
        await add('network');
        const before = projectFiles(sandbox);
        const { stderr } = await killWhen(command, points['the copy is read back'], 'SIGINT');
        assert.match(stderr, /Interrupted[^]*No state has moved. Unlocked again: remote:acme\/network/);
        assert.deepEqual([projectFiles(sandbox), locked()], [before, []]);
      });
    });
  });
});

describeInFull('move-state, between ordinary backends', () => {
  let sandbox, http;
  const servers = [];
  const start = async (starting) => {
    const server = await starting;
    servers.push(server);
    Object.assign(sandbox.env, server.env);
    return server;
  };
  beforeEach(async function () {
    sandbox = await sandboxWithEngines(this);
    http = await start(HttpBackend.start());
  });
  afterEach(() => Promise.all(servers.splice(0).map((server) => server.close())));

  const applied = async (engine, path, block, body = holding('"vpc-1"')) => {
    sandbox.write({ [`${path}/main.tf`]: root(block) + body });
    if (engine === 'tofu') sandbox.write({ [`${path}/.opentofu-version`]: '1.11.5\n' });
    assert.equal((await afresh(sandbox, engine, path, ['apply', '-auto-approve'])).exitCode, 0);
  };

  for (const version of ['1.5.7', '1.15.5']) {
    it(`keeps Terraform ${version}, leaves a lock on the source, and rewrites a reader that stays`, async function () {
      sandbox.install(this, 'terraform', version);
      await applied('terraform', 'network', http.backend('old'));
      const reader = `data "terraform_remote_state" "network" {\n  backend = "http"\n  config = { address = "${http.url}/old" }\n}\n`;
      await applied('terraform', 'app', http.backend('app'), reader + holding(READ));
      const [before, old] = [projectFiles(sandbox), http.get('old')];
      const command = [...moveTo(sandbox, http.backend('new-{path}')), '--include', 'network', '--yes'];
      const result = await sandbox.json(command);
      assertMoved(result);
      assert.deepEqual(result.deployments.map((each) => `${each.workspace} ${each.result}`).sort(), [
        'app identical',
        'network identical',
      ]);
      assert.deepEqual([[...http.held.keys()], http.get('old'), result.moves[0].sourceLocked], [['old'], old, true]);
      assert.equal(JSON.parse(http.get('new-network')).terraform_version, version);
      assert.match(sandbox.read('app/main.tf'), /new-network/);
      await assertPlansEmpty(sandbox, 'terraform', 'network');
      const back = await sandbox.json(['rollback', '--yes']);
      assert.deepEqual(
        [back.exitCode, back.leftLocked, projectFiles(sandbox), http.locks()],
        [0, undefined, before, []],
      );
    });
  }

  it('refuses --key for a workspace on Terraform, a held lock, and a backend that does not lock', async () => {
    await applied('terraform', 'network', http.backend('old'));
    const command = [...moveTo(sandbox, http.backend('new')), '--yes'];
    const keyed = await sandbox.json([...command, '--key', 'env:PASSPHRASE'], { env: { PASSPHRASE } });
    assert.match(reasonFor(keyed, 'network'), /Terraform cannot encrypt a state/);
    sandbox.write({ 'network/.terraform-version': '1.5.7\n' });
    const pinned = await sandbox.json([...command, '--key', 'env:PASSPHRASE'], { env: { PASSPHRASE } });
    assert.ok(pinned.findings.some(({ blocks, message }) => blocks && /has not moved to OpenTofu/.test(message)));
    assert.equal(http.get('new'), undefined);
    http.held.set('old', JSON.stringify({ ID: 'theirs' }));
    assert.match(reasonFor(await sandbox.json(command), 'network'), /is locked[^]*theirs/);
    assert.deepEqual(http.locks(), ['theirs']);
    http.held.clear();
    const open = [...moveTo(sandbox, `backend "http" {\n  address = "${http.url}/new"\n}\n`), '--yes'];
    assert.match(reasonFor(await sandbox.json(open), 'network'), /does not lock. Set lock_address/);
    assert.equal(http.get('new'), undefined);
    assertMoved(await sandbox.json([...open, '--freeze']));
  });

  for (const engine of ['terraform', 'tofu']) {
    it(`gives commands that remove a lock which ${engine} left at the destination, and then finishes`, async () => {
      await applied(engine, 'network', http.backend('old'));
      const command = [...moveTo(sandbox, http.backend('new')), '--yes'];
      http.intercept = ({ method, name }) =>
        method === 'UNLOCK' && name === 'new' && http.get('new')?.includes(SECRET) && 403;
      const reason = reasonFor(await sandbox.json(command), 'network');
      http.intercept = () => undefined;
      assert.deepEqual([...http.held.keys()], ['new']);

      // In network, the commands would reach the source.
      assert.match(reason, /run this in an empty directory[^]*block of --to, filled in for http:\S+\/new/);
      sandbox.write({ '../empty/main.tf': root(http.backend('new')) });
      for (const line of reason.match(new RegExp(`^${engine} (init|force-unlock)\\b.*`, 'gm')))
        await sandbox.must('sh', ['-c', line], { cwd: '../empty', input: 'yes\n' });
      assert.deepEqual(http.locks(), []);
      assertMoved(await sandbox.json(command));
      await assertPlansEmpty(sandbox, engine, 'network');
    });
  }

  it('finds its own lock on S3 again after a kill, and keeps writers out', async function () {
    const minio = await start(Minio.start(this));
    await applied('tofu', 'network', s3(minio, 'old.tfstate'));
    sandbox.write({ '../old/main.tf': sandbox.read('network/main.tf') });
    const command = [...moveTo(sandbox, http.backend('new')), '--yes'];
    const running = sandbox.cli(command);
    http.intercept = ({ method }) => void (method === 'UNLOCK' && running.kill('SIGKILL'));
    assert.equal((await running).signal, 'SIGKILL');
    http.intercept = () => undefined;
    const lock = await minio.get('old.tfstate.tflock');
    assertMoved(await sandbox.json(command));
    assert.ok(lock && lock === (await minio.get('old.tfstate.tflock')));
    assert.match(
      (await afresh(sandbox, 'tofu', '../old', ['apply', '-auto-approve'])).all,
      /Error acquiring the state lock/,
    );
    assert.equal((await sandbox.json(['rollback', '--yes'])).exitCode, 0);
    assert.equal(await minio.get('old.tfstate.tflock'), undefined);
  });

  for (const [kind, block] of Object.entries({ local: () => '', http: () => http.backend('old') })) {
    it(`gives steps that take a state back to the ${kind} backend after an apply`, async () => {
      await applied('tofu', 'network', block());
      const committed = projectFiles(sandbox);
      delete committed['network/terraform.tfstate'];
      assertMoved(await sandbox.json([...moveTo(sandbox, http.backend('new')), '--yes']));
      sandbox.write({ 'network/more.tf': 'resource "terraform_data" "more" {}\n' });
      const [file, aside] = [sandbox.path('network/terraform.tfstate'), sandbox.path('../aside')];
      // "init" would offer to copy the old file again.
      if (kind === 'local') renameSync(file, aside);
      assert.equal((await afresh(sandbox, 'tofu', 'network', ['apply', '-auto-approve'])).exitCode, 0);
      const refused = await sandbox.json(['rollback', '--yes']);
      await followSteps(sandbox, refused, 'network', committed);
      if (kind === 'local') {
        assert.match(refused.error.message, /Copy network\/terraform.tfstate from that checkout to this one/);
        renameSync(sandbox.path('../old/network/terraform.tfstate'), file);
      }
      assert.deepEqual([(await sandbox.json(['rollback', '--yes'])).exitCode, http.locks()], [0, []]);
      await assertPlansEmpty(sandbox, 'tofu', 'network');
    });
  }

  it('keeps the source locked when someone has finished a killed move by hand', async () => {
    await applied('tofu', 'network', http.backend('old'));
    const running = sandbox.cli([...moveTo(sandbox, http.backend('new')), '--yes']);
    http.intercept = ({ method }) => void (method === 'POST' && running.kill('SIGKILL'));
    assert.equal((await running).signal, 'SIGKILL');
    http.intercept = () => undefined;
    sandbox.write({ 'network/main.tf': root(http.backend('new')) + holding('"vpc-1"') });
    assert.match((await sandbox.cli(['rollback', '--yes'])).stdout, /Nothing was unlocked/);
    assert.ok(http.held.has('old'));
    assert.deepEqual((await sandbox.json(['status'])).notes, []);
  });

  it('gives no steps that would overwrite a source that has changed too', async () => {
    await applied('tofu', 'network', http.backend('old'));
    assertMoved(await sandbox.json([...moveTo(sandbox, http.backend('new')), '--yes']));
    for (const name of ['old', 'new']) http.states.set(name, http.get(name).replaceAll('vpc-1', name));
    const { error } = await sandbox.json(['rollback', '--yes']);
    assert.match(error.message, /have both changed since the move/);
    assert.doesNotMatch(error.message, /state push/);
  });

  it('holds a PostgreSQL state while it is copied, and says that no lock stays', async function () {
    const postgres = await start(Postgres.start(this));
    await applied('tofu', 'network', postgres.backend('old'));
    let held;
    http.intercept = async ({ method }) => void (method === 'POST' && (held = await postgres.locks()));
    const { stdout, exitCode } = await sandbox.cli([...moveTo(sandbox, http.backend('new')), '--yes']);
    assert.equal(exitCode, 0, stdout);
    assert.deepEqual([held.length, await postgres.locks()], [1, []]);
    assert.match(stdout.replace(/\s+/g, ' '), /^Moved 1 state.* No lock stays on pg:old.*Take away write access/);
  });

  it('moves local states with their CLI workspaces, and an encrypted one stays encrypted', async function () {
    const minio = await start(Minio.start(this));
    await applied('tofu', 'app', '', holding('terraform.workspace'));
    await sandbox.must('tofu', ['workspace', 'new', 'blue'], { cwd: 'app' });
    await sandbox.must('tofu', ['apply', '-auto-approve'], { cwd: 'app' });
    sandbox.env.PASSPHRASE = PASSPHRASE;
    const cheap = ['--iterations', '200000', '--yes'];
    assert.equal((await sandbox.json(['encrypt', 'enable', '--key', 'env:PASSPHRASE', ...cheap])).exitCode, 0);
    const command = [...moveTo(sandbox, s3(minio, '{path}.tfstate')), ...cheap];
    assert.equal((await sandbox.json(command, { env: { PASSPHRASE: undefined } })).exitCode, 1);
    assert.deepEqual(await minio.versions(), []);
    const result = await sandbox.json(command);
    assertMoved(result);
    assert.deepEqual(
      result.moves.map(({ sourceLocked, encrypted }) => [sourceLocked, encrypted]),
      Array(2).fill([false, true]),
    );
    for (const key of ['app.tfstate', 'env:/blue/app.tfstate']) assert.match(await minio.get(key), /encrypted_data/);
  });
});

describe('move-state usage', () => {
  it('names a --to file that is missing, and asks before it goes ahead', async () => {
    const sandbox = await Sandbox.create({ 'main.tf': root('backend "local" {}') });
    const missing = await sandbox.json(['move-state', '--to', 'none.hcl', '--yes']);
    assert.deepEqual([missing.exitCode, /none\.hcl cannot be read/.test(missing.error.message)], [2, true]);
    const asking = await sandbox.json(moveTo(sandbox, 'backend "local" {\n  path = "new.tfstate"\n}\n'));
    assert.deepEqual([asking.exitCode, /--yes/.test(asking.error.message)], [2, true]);
  });
});
