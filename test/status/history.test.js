import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { MAX_SAMPLED_COMMITS } from '#src/core/limits.js';
import { timelineOf } from '#src/report/status.js';
import { Sandbox } from '../support/sandbox.js';
import { commit, encrypting, on, statusOf } from './estate.js';

const historyOf = async (sandbox, options) =>
  (await statusOf(sandbox, { history: true, ...options })).progress.history[0];
const described = (moments) =>
  moments.map(
    ({ date, opentofu, workspaces, encrypted }) => `${date.slice(0, 10)} ${opentofu}/${workspaces} ${encrypted}`,
  );

describe('the history in status', () => {
  let sandbox;
  before(async () => {
    sandbox = await Sandbox.create();
    await commit(sandbox, '2026-09-01', on('tofu', 'elsewhere'));
    await commit(sandbox, '2026-10-01', on('terraform', 'infra/a', 'infra/b'));
    await commit(sandbox, '2026-10-02', { 'infra/tofu-migrate.toml': 'target = [' });
    await commit(sandbox, '2026-10-03', { ...on('tofu', 'infra/a'), 'infra/tofu-migrate.toml': '' });
    await commit(sandbox, '2026-10-04', { 'README.md': '' });
    await commit(sandbox, '2026-10-05', { ...on('terraform', 'infra/c'), ...encrypting('infra/a', {}) });
    await sandbox.must('git', ['config', 'uploadpack.allowFilter', 'true']);
  });
  const clone = (name, ...flags) =>
    sandbox.must('git', ['clone', '-q', ...flags, `file://${sandbox.estate}`, `../${name}`]);

  it('counts an estate in a subdirectory at its own commits, and touches nothing', async () => {
    sandbox.write(on('tofu', 'infra/b'));
    const listing = () =>
      ['.', ...readdirSync(sandbox.estate, { recursive: true })].map((name) => {
        const { mtimeMs, size } = statSync(sandbox.path(name));
        return `${name} ${mtimeMs} ${size}`;
      });
    const before = listing();
    const { commits, reason } = await historyOf(sandbox, { path: 'infra' });
    assert.deepEqual(described(commits), ['2026-10-01 0/2 0', '2026-10-03 1/2 0', '2026-10-05 1/3 1']);
    assert.match(reason, /^1 commit could not be read, such as \w{7}: tofu-migrate\.toml/);
    assert.deepEqual(listing(), before);
  });

  it('says what a shallow clone lacks', async () => {
    await clone('shallow', '--depth=1');
    const { commits, reason } = await historyOf(sandbox, { path: '../shallow/infra' });
    assert.deepEqual(described(commits), ['2026-10-05 1/3 1']);
    assert.match(reason, /shallow.*git fetch --unshallow/);
  });

  it('fetches nothing into a partial clone', async () => {
    await clone('partial', '--filter=blob:none');
    const objects = async () => (await sandbox.must('git', ['count-objects', '-v'], { cwd: '../partial' })).stdout;
    const before = await objects();
    const { commits, reason } = await historyOf(sandbox, { path: '../partial/infra' });
    assert.equal(described(commits).at(-1), '2026-10-05 1/3 1');
    assert.match(reason, /partial clone/);
    assert.equal(await objects(), before);
  });

  it('says why there is none', async () => {
    assert.match((await historyOf(sandbox, { env: { PATH: sandbox.bin } })).reason, /git is not installed/);
    const bare = await Sandbox.create(on('tofu', 'a'));
    assert.match((await historyOf(bare)).reason, /not in a git repository/);
    await bare.must('git', ['init', '-q']);
    assert.match((await historyOf(bare)).reason, /no commit yet/);
  });

  it('finds the commits of a short migration in a long history', async () => {
    const long = await Sandbox.create();
    const changes = { 0: on('terraform', 'a', 'b'), 371: on('tofu', 'a'), 388: on('tofu', 'b') };
    const data = (text) => `data ${Buffer.byteLength(text)}\n${text}\n`;
    const day = (at) => Date.UTC(2025, 0, 1 + at);
    const input = Array.from({ length: 400 }, (_, at) => {
      const files = Object.entries({ 'a/notes.md': String(at), ...changes[at] });
      const edits = files.map(([path, text]) => `M 644 inline ${path}\n${data(text)}`).join('');
      return `commit refs/heads/main\ncommitter T <t@example.com> ${day(at) / 1000} +0000\n${data('Change')}${edits}`;
    }).join('');
    await long.must('git', ['init', '-q', '-b', 'main']);
    await long.must('git', ['fast-import', '--quiet'], { input });
    await long.must('git', ['reset', '-q', '--hard']);
    const history = await historyOf(long);
    assert.equal(history.commits.length, MAX_SAMPLED_COMMITS);
    assert.deepEqual(described(timelineOf([history])), [
      '2026-01-06 0/2 0',
      '2026-01-07 1/2 0',
      '2026-01-24 2/2 0',
      '2026-02-04 2/2 0',
    ]);
  });

  it('adds up the histories of several estates', () => {
    const at = (date, opentofu, workspaces) => ({
      date,
      opentofu,
      workspaces,
      terraform: workspaces - opentofu,
      mixed: 0,
      encrypted: 0,
    });
    const timeline = timelineOf([
      { commits: [at('2026-01-01', 0, 2), at('2026-01-03', 1, 2), at('2026-01-05', 2, 2)] },
      { commits: [at('2026-01-02', 0, 5), at('2026-01-04', 3, 5)] },
    ]);
    assert.deepEqual(described(timeline), [
      '2026-01-02 0/7 0',
      '2026-01-03 1/7 0',
      '2026-01-04 4/7 0',
      '2026-01-05 5/7 0',
    ]);
  });
});
