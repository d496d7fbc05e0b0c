import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { zipOf } from '../support/archives.js';
import { writeFiles } from '../support/files.js';
import { moduleRepository } from '../support/modules.js';
import { Sandbox } from '../support/sandbox.js';
import { skipOnWindows, WINDOWS } from '../support/windows.js';
import { BACKEND, call, manifest, planned, scanned, TF } from './estates.js';

const MODULES = '.terraform/modules';
const PINNED = call('deep', `${TF}/acme/none/aws`, '1.0.0');
const messages = (findings) => findings.map(({ message }) => message).join('\n');
const nestedIn = (result) => result.of('module-nested-registry').map(({ message }) => message.split(' ')[0]);

describe('the module tree', () => {
  it('reports what a fetched module needs, with the chain of calls, at the call in the estate', async () => {
    const sandbox = await Sandbox.create();
    const needs =
      'terraform {\n  required_version = "~> 1.5.0"\n  required_providers {\n    x = { source = "acme/unlisted" }\n  }\n}\n';
    const inner = await moduleRepository(sandbox, 'inner', { v1: { 'main.tf': needs } });
    sandbox.registry.addModule('acme/inner/aws', '1.0.0', `git::${inner.url}?ref=${inner.commits.v1}`);
    const outer = await moduleRepository(sandbox, 'outer', {
      v1: { 'a/main.tf': call('near', '../b'), 'b/main.tf': call('inner', `${TF}/acme/inner/aws`, '~> 1.0') },
    });
    sandbox.write({
      'live/main.tf': BACKEND + call('stack', '../stack'),
      'live/.terraform.lock.hcl': `provider "${TF}/acme/unlisted" {\n  version = "1.0.0"\n}\n`,
      'stack/main.tf': call('outer', `git::${outer.url}//a?ref=v1`),
    });
    const { findings } = await planned(sandbox, { steps: ['sources', 'compat', 'locks'] });
    for (const [step, subject] of [
      ['sources', /calls registry\.terraform\.io/],
      ['compat', /1\.5\.0/],
      ['locks', /acme\/unlisted/],
    ]) {
      const found = findings.find((each) => each.step === step && subject.test(each.message));
      assert.match(
        found?.message ?? `nothing from ${step}`,
        /module\.stack\.module\.outer\.module\.near\.module\.inner\b/,
      );
      if (step !== 'locks') assert.equal(found.file, 'stack/main.tf');
    }
  });

  it('uses an installed module only while it matches the call', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': BACKEND + call('a', 'github.com/acme/a?ref=v1') + call('b', 'github.com/acme/b?ref=v2'),
      [`${MODULES}/modules.json`]: manifest(
        ['a', 'git::https://github.com/acme/a.git?ref=v1'],
        ['b', 'git::https://github.com/acme/b.git?ref=v1'],
      ),
      [`${MODULES}/a/main.tf`]: PINNED,
      [`${MODULES}/b/main.tf`]: PINNED,
    });
    const result = await scanned(sandbox);
    assert.deepEqual(nestedIn(result), ['module.a.module.deep']);
    assert.match(messages(result.of('module-unread')), /^module\.b was not read: it is not installed/m);
  });

  it('keeps using the installed copy of a module that it rewrote, and warns of a range inside it', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': BACKEND + call('a', `${TF}/acme/a/aws`, '1.0.0'),
      [`${MODULES}/modules.json`]: manifest(['a', `${TF}/acme/a/aws`, '1.0.0'], ['a.b', `${TF}/acme/b/aws`, '1.0.0']),
      [`${MODULES}/a/main.tf`]: call('b', 'acme/b/aws', '~> 1.0'),
    });
    const b = await moduleRepository(sandbox, 'b', { v1: { 'main.tf': '' } });
    sandbox.registry.addModule('acme/a/aws', '1.0.0', 'git::https://git.example/a?ref=v1');
    for (const version of ['1.0.0', '1.1.0']) sandbox.registry.addModule('acme/b/aws', version, `git::${b.url}?ref=v1`);
    for (const run of ['first', 'second']) {
      const result = await planned(sandbox);
      assert.deepEqual(result.of('module-unread'), [], run);
      assert.match(messages(result.of('module-drift')), /^module\.a\.module\.b calls .* 1\.0\.0 to 1\.1\.0\.$/);
      sandbox.write({ 'main.tf': result.after('main.tf') });
    }
  });

  it('reads tags, branches, commits and symlinks, and then needs only the cache', async () => {
    const sandbox = await Sandbox.create();
    const repository = await moduleRepository(sandbox, 'net', { v0: { 'common/calls.txt': PINNED } });
    symlinkSync('common/calls.txt', join(repository.directory, 'main.tf'));
    symlinkSync('../../estate/main.tf', join(repository.directory, 'outside.tf'));
    const { url, commits } = await moduleRepository(sandbox, 'net', { v1: {}, v2: { 'b.tf': '' } });
    const refs = {
      branch: '?ref=main',
      commit: `?ref=${commits.v1}`,
      head: '',
      short: `?ref=${commits.v1.slice(0, 8)}`,
      tag: '?ref=v1',
    };
    sandbox.write({
      'main.tf':
        BACKEND +
        Object.entries(refs)
          .map(([name, ref]) => call(name, `git::${url}${ref}`))
          .join(''),
    });
    const expected = Object.keys(refs).map((name) => `module.${name}.module.deep`);
    assert.deepEqual(nestedIn(await planned(sandbox)), expected);
    renameSync(repository.directory, `${repository.directory}-gone`);
    assert.deepEqual(nestedIn(await planned(sandbox, { offline: true })), expected);
  });

  for (const place of ['home', 'estate']) {
    it(`sees what it has just fetched into a cache in the ${place}`, async () => {
      const sandbox = await Sandbox.create();
      sandbox.env.XDG_CACHE_HOME = join(sandbox[place], '.cache');
      const wrapped = async (name, text) => {
        const files = { 'main.tf': text, 'wrapper/main.tf': call('root', '../') };
        return call(name, `git::${(await moduleRepository(sandbox, name, { v1: files })).url}//wrapper?ref=v1`);
      };
      sandbox.write({ 'main.tf': BACKEND + (await wrapped('a', await wrapped('b', PINNED))) });
      assert.deepEqual(nestedIn(await planned(sandbox)), ['module.a.module.root.module.b.module.root.module.deep']);
    });
  }

  it('reads zip and tar archives, also at a relative location', async () => {
    const sandbox = await Sandbox.create();
    const long = 'd'.repeat(120);
    writeFiles(sandbox.tmp, { [`top/${long}/main.tf`]: PINNED });
    sandbox.registry.routes.set('/a.zip', await zipOf({ 'main.tf': PINNED }));
    sandbox.registry.addModule('acme/a/aws', '1.0.0', '../../../../../../a.zip', { hosts: ['private.example'] });
    let text = BACKEND + call('zip', 'private.example/acme/a/aws', '1.0.0');
    // Wine has no tar.
    const formats = WINDOWS ? [] : ['gnu', 'pax'];
    for (const format of formats) {
      await sandbox.must('tar', ['-C', sandbox.tmp, `--format=${format}`, '-czf', join(sandbox.tmp, format), 'top']);
      sandbox.registry.routes.set(`/${format}`, readFileSync(join(sandbox.tmp, format)));
      text += call(format, `${sandbox.registry.url}/${format}//*/${long}?archive=tar.gz`);
    }
    sandbox.write({ 'main.tf': text });
    assert.deepEqual(
      nestedIn(await planned(sandbox)),
      ['zip', ...formats].map((name) => `module.${name}.module.deep`),
    );
  });

  it('says why a module could not be read', async () => {
    const sandbox = await Sandbox.create();
    const { url } = await moduleRepository(sandbox, 'net', { v1: { 'main.tf': '', 'bad/main.tf': 'a = {' } });
    const loop = await moduleRepository(sandbox, 'loop', {
      v1: { 'main.tf': call('again', `git::${url.replace(/net$/, 'loop')}?ref=v1`) },
    });
    sandbox.registry.routes.set('/cut.tar.gz', Buffer.from([0x1f, 0x8b, 8, 0]));
    sandbox.registry.routes.set('/SIGNED/loop.zip', (request, response) =>
      response.writeHead(302, { location: 'loop.zip' }).end(),
    );
    const cases = [
      [`${sandbox.registry.url}/SIGNED/loop.zip`, /127\.0\.0\.1:\d+ redirects more than/],
      [`git::${url}?ref=v9`, /has no branch or tag v9/],
      [`git::${url}?ref=${'a'.repeat(40)}`, /has no commit a{40}/],
      [`git::${url}-none?ref=v1`, /git failed \(.*does not appear to be a git repository/],
      [`git::${url}//none?ref=v1`, /has no configuration in none/],
      [`git::${url}//bad?ref=v1`, /without its file main\.tf/],
      [`git::${loop.url}?ref=v1`, /calls itself/],
      [`${sandbox.registry.url}/cut.tar.gz`, /archive is damaged/],
      ['s3::https://s3.example/m.zip', /only git repositories and HTTP archives/],
    ];
    sandbox.write({ 'main.tf': BACKEND + cases.map(([source], at) => call(`m${at}`, source)).join('') });
    const result = await planned(sandbox);
    assert.equal(result.status('.'), 'ready');
    cases.forEach(([, reason], at) => assert.match(result.of('module-unread')[at].message, reason));
    assert.ok(readdirSync(join(sandbox.home, 'cache/tofu-migrate/modules-1')).every((name) => !name.includes('.part')));
  });

  it('lets git run nothing that the estate configures, even from a commit hook', async () => {
    skipOnWindows('shell');
    const sandbox = await Sandbox.create();
    const { url } = await moduleRepository(sandbox, 'net', { v1: { 'main.tf': PINNED } });
    const marker = join(sandbox.tmp, 'ran');
    sandbox.write({ 'main.tf': BACKEND + call('a', `git::${url}?ref=v1`) });
    await sandbox.must('git', ['init', '--quiet']);
    await sandbox.must('git', ['config', `url.ext::touch ${marker} .insteadOf`, url]);
    await sandbox.must('git', ['config', 'protocol.ext.allow', 'always']);
    const env = { GIT_DIR: sandbox.path('.git'), GIT_ALLOW_PROTOCOL: 'file:ext' };
    const { findings } = await sandbox.json(['migrate', '--dry-run', '--target', '1.11.5', '--steps', 'sources'], {
      env,
    });
    assert.ok(findings.some(({ rule }) => rule === 'module-nested-registry'));
    assert.ok(!existsSync(marker));
    await sandbox.run('git', ['ls-remote', url], { env });
    assert.ok(existsSync(marker));
  });

  it('fetches the remote source of a Terragrunt unit, and reports at that source', async () => {
    const sandbox = await Sandbox.create();
    const { url } = await moduleRepository(sandbox, 'net', { v1: { 'app/main.tf': PINNED } });
    sandbox.registry.addModule('acme/net/aws', '1.0.0', `git::${url}?ref=v1`);
    const unit = (source) => `terraform {\n  source = "${source}"\n}\n`;
    mkdirSync(sandbox.path('.git'));
    sandbox.write({
      'a/terragrunt.hcl': unit(`git::${url}//app?ref=v1`),
      'b/terragrunt.hcl': unit('tfr:///acme/net/aws//app?version=1.0.0'),
    });
    const places = (findings) => findings.map(({ file, line }) => `${file}:${line}`);
    assert.deepEqual(places((await planned(sandbox)).of('module-nested-registry')), [
      'a/terragrunt.hcl:2',
      'b/terragrunt.hcl:2',
    ]);
    assert.deepEqual(places((await scanned(sandbox)).of('module-unread')), [
      'a/terragrunt.hcl:2',
      'b/terragrunt.hcl:2',
    ]);
  });
});
