import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { moduleRepository } from '../support/modules.js';
import { Sandbox } from '../support/sandbox.js';
import { BACKEND, call, manifest, OT, planned, scanned, TF } from './estates.js';

const NET = `${TF}/acme/net/aws`;
const REPOSITORY = 'https://git.example/acme/net';
const COMMIT = 'ab12'.repeat(10);
const MANIFEST = '.terraform/modules/modules.json';
const MAPPING = { address: 'Acme/net/aws', repository: REPOSITORY, tag: 'net-{version}' };

/** An estate whose registries have acme/net/aws at three versions. */
async function estate(files, options) {
  const sandbox = await Sandbox.create(typeof files === 'string' ? { 'main.tf': BACKEND + files } : files);
  for (const version of ['1.2.0', '1.9.0', '2.0.0-rc1'])
    sandbox.registry.addModule('acme/net/aws', version, `git::${REPOSITORY}?ref=v${version}`, options);
  return sandbox;
}

const sourcesIn = (text) => [...text.matchAll(/source += "(.*)"/g)].map(([, source]) => source);
const sourceAfter = async (sandbox, choices) => sourcesIn((await planned(sandbox, choices)).after('main.tf'))[0];

describe('choosing the version', () => {
  it('takes the newest release that matches when nothing is installed, and warns', async () => {
    const result = await planned(await estate(call('a', NET, '>= 1.0') + call('b', NET, '2.0.0-rc1')));
    assert.deepEqual(sourcesIn(result.after('main.tf')), [
      `git::${REPOSITORY}?ref=v1.9.0`,
      `git::${REPOSITORY}?ref=v2.0.0-rc1`,
    ]);
    assert.deepEqual(
      result.of('module-range-pinned').map(({ severity, line }) => [severity, line]),
      [['warning', 5]],
    );
    assert.deepEqual(
      result.versions.map(({ before, after }) => [before, after]),
      [
        [undefined, '1.9.0'],
        ['2.0.0-rc1', '2.0.0-rc1'],
      ],
    );
  });

  it('ignores a record of another module, or of a version that the constraint no longer admits', async () => {
    for (const record of [
      ['a', `${TF}/acme/other/aws`, '1.2.0'],
      ['a', NET, '0.1.0'],
    ]) {
      const sandbox = await estate({ 'main.tf': BACKEND + call('a', NET, '~> 1.0'), [MANIFEST]: manifest(record) });
      assert.match(await sourceAfter(sandbox), /v1\.9\.0$/);
    }
  });

  it('says when the record is damaged', async () => {
    const result = await planned(await estate({ 'main.tf': BACKEND + call('a', NET, '~> 1.0'), [MANIFEST]: '{"Mod' }));
    assert.deepEqual(
      result.of('module-manifest').map(({ file }) => file),
      [MANIFEST],
    );
  });

  for (const sharing of ['a module', 'a symlink']) {
    it(`asks for review when workspaces that share ${sharing} have different versions`, async () => {
      const linked = sharing === 'a symlink';
      const files = { 'shared/net.tf': call('net', NET, '~> 1.0') };
      for (const [name, version] of Object.entries({ dev: '1.9.0', prod: '1.2.0' })) {
        files[`${name}/main.tf`] = BACKEND + (linked ? '' : call('s', '../shared'));
        files[`${name}/${MANIFEST}`] = manifest([linked ? 'net' : 's.net', NET, version]);
      }
      const sandbox = await estate(files);
      if (linked) for (const name of ['dev', 'prod']) symlinkSync('../shared/net.tf', sandbox.path(name, 'net.tf'));
      const offered = await planned(sandbox, { include: ['dev'] });
      assert.deepEqual(offered.changes, []);
      assert.equal(offered.of('module-source')[0].fix, 'review');
      assert.match(offered.of('module-source')[0].message, /1\.2\.0 in prod; 1\.9\.0 in dev/);
      const accepted = await planned(sandbox, { accept: ['module-source'] });
      assert.match(accepted.after('shared/net.tf'), /v1\.9\.0/);
      assert.deepEqual(accepted.versions.at(-1), {
        workspace: 'prod',
        kind: 'module',
        address: NET,
        before: '1.2.0',
        after: '1.9.0',
      });
    });
  }

  it('looks each module and version up once, however many workspaces call it', async () => {
    const text = BACKEND + call('a', NET, '1.2.0') + call('b', `${NET}//sub`, '~> 1.2.0');
    const sandbox = await estate(Object.fromEntries([1, 2, 3, 4].map((at) => [`w${at}/main.tf`, text])));
    assert.equal((await planned(sandbox)).changes.length, 4);
    assert.deepEqual(sandbox.registry.requests.map(({ path }) => path).sort(), [
      `/${OT}/modules/acme/net/aws/1.2.0/download`,
      `/${OT}/modules/acme/net/aws/versions`,
      `/${TF}/modules/acme/net/aws/versions`,
    ]);
  });
});

describe('choosing the location', () => {
  it('needs no network with a mapping', async () => {
    const sandbox = await estate(call('a', `${NET}//sub`, '1.2.0'));
    for (const offline of [true, false])
      assert.equal(
        await sourceAfter(sandbox, { moduleMappings: [MAPPING], offline }),
        `git::${REPOSITORY}//sub?ref=net-1.2.0`,
      );
    assert.deepEqual(sandbox.registry.requests, []);
  });

  it('reads a mapped range from the tags, refuses a missing tag, and converts refs', async () => {
    const sandbox = await estate(call('a', NET, '~> 1.0'));
    const net = await moduleRepository(sandbox, 'net', {
      'net-1.2.0': { 'main.tf': '' },
      'net-1.3.0': { 'a.tf': '' },
      'other-1.8.0': { 'b.tf': '' },
    });
    const moduleMappings = [{ ...MAPPING, repository: net.url }];
    const byCommit = await planned(sandbox, { moduleMappings, moduleRef: 'commit' });
    assert.ok(byCommit.after('main.tf').includes(`?ref=${net.commits['net-1.3.0']}" # 1.3.0\n`));

    sandbox.write({ 'main.tf': BACKEND + call('a', NET, '1.8.0') });
    assert.match(
      (await planned(sandbox, { moduleMappings })).of('module-unresolved')[0].message,
      /has no tag net-1\.8\.0/,
    );

    await net.git('tag', 'latest', net.commits['net-1.2.0']);
    sandbox.registry.addModule('acme/net/aws', '1.8.0', `git::${net.url}?ref=${net.commits['net-1.2.0']}`);
    assert.match(
      (await planned(sandbox, { moduleRef: 'tag' })).of('module-unresolved')[0].message,
      /only latest and net-1\.2\.0/,
    );
    sandbox.registry.addModule('acme/net/aws', '1.8.0', `git::${net.url}?ref=${net.commits['other-1.8.0']}`);
    assert.equal(await sourceAfter(sandbox, { moduleRef: 'tag' }), `git::${net.url}?ref=other-1.8.0`);
    sandbox.registry.addModule('acme/net/aws', '1.8.0', `git::${net.url}?ref=other-1.8.0&depth=1`);
    assert.equal(
      await sourceAfter(sandbox, { moduleRef: 'commit' }),
      `git::${net.url}?ref=${net.commits['other-1.8.0']}`,
    );
  });

  it('prefers the OpenTofu registry, and remembers its answer for --offline', async () => {
    const sandbox = await estate(call('a', NET, '1.2.0'));
    sandbox.registry.addModule('acme/net/aws', '1.2.0', `git::${REPOSITORY}?ref=${COMMIT}`, { hosts: [OT] });
    for (const offline of [false, true])
      assert.equal(await sourceAfter(sandbox, { offline }), `git::${REPOSITORY}?ref=${COMMIT}`);
  });

  it('rewrites URLs for a mirror, and to ssh', async () => {
    const sandbox = await estate(call('a', NET, '1.2.0'));
    const to = (url) => [{ from: 'https://git.example/', to: url }];
    assert.equal(await sourceAfter(sandbox, { gitSsh: true }), 'git::ssh://git@git.example/acme/net?ref=v1.2.0');
    assert.equal(
      await sourceAfter(sandbox, { gitRewrites: to('https://in.example/m/') }),
      'git::https://in.example/m/acme/net?ref=v1.2.0',
    );
    assert.equal(
      await sourceAfter(sandbox, { gitRewrites: to('git@in.example:m/') }),
      'git::ssh://git@in.example/m/acme/net?ref=v1.2.0',
    );
    assert.equal(await sourceAfter(sandbox, { gitRewrites: to('nonsense') }), NET);
  });

  it('follows --modules, and asks a private registry alone, with its token', async () => {
    const sandbox = await estate(
      call('a', NET, '1.2.0') +
        call('b', 'acme/net/aws', '1.2.0') +
        call('c', 'app.terraform.io/acme/net/aws', '1.2.0'),
    );
    sandbox.registry.addModule('acme/net/aws', '1.2.0', 'git::https://private.example/net?ref=1.2.0', {
      hosts: ['app.terraform.io'],
    });
    sandbox.env.TF_TOKEN_app_terraform_io = 'token';
    const rewrites = async (modules) =>
      sourcesIn((await planned(sandbox, { modules })).after('main.tf')).filter((source) => source.startsWith('git::'));
    assert.equal((await rewrites('none')).length, 0);
    assert.equal((await rewrites('explicit')).length, 1);
    assert.equal((await rewrites('all'))[2], 'git::https://private.example/net?ref=1.2.0');
    for (const { path, headers } of sandbox.registry.requests)
      assert.equal(headers.authorization, path.startsWith('/app.terraform.io/') ? 'Bearer token' : undefined);
  });

  it('leaves an archive-only module, and does not show its signed URL', async () => {
    const sandbox = await estate(call('a', 'app.terraform.io/acme/net/aws', '1.2.0'));
    sandbox.registry.addModule('acme/net/aws', '1.2.0', '/objects/SIGNED.tar.gz?token=SIGNED', {
      hosts: ['app.terraform.io'],
    });
    const result = await planned(sandbox, { modules: 'all' });
    assert.deepEqual([result.changes, result.status('.')], [[], 'ready']);
    assert.match(result.of('module-archive')[0].message, /archive from 127\.0\.0\.1/);
    assert.doesNotMatch(JSON.stringify(result.findings), /SIGNED/);
  });

  it('offers dropping the host where the OpenTofu registry lists the module', async () => {
    const text = BACKEND + call('a', `${NET}//sub`, '~> 1.0');
    const files = { 'main.tf': text, [MANIFEST]: manifest(['a', `${NET}//sub`, '1.2.0']) };
    const sandbox = await estate(files);
    assert.equal((await planned(sandbox)).of('module-host')[0].outcome, 'offered');
    for (const modules of ['explicit', 'none'])
      assert.equal(
        (await planned(sandbox, { modules, accept: ['module-host'] })).after('main.tf'),
        BACKEND + call('a', 'acme/net/aws//sub', '1.2.0'),
      );
    assert.match(await sourceAfter(await estate(files, { hosts: [TF] }), { accept: ['module-host'] }), /^git::/);
  });
});

describe('override files', () => {
  const overriding = (source) => `module "a" {\n  source = "${source}"\n}\n`;

  it("have a source that they replace reported, when it names HashiCorp's registry", async () => {
    const sandbox = await estate({
      'main.tf': BACKEND + call('a', NET),
      'dev_override.tf': overriding('./copy'),
      'copy/main.tf': '',
    });
    for (const result of [await scanned(sandbox), await planned(sandbox)]) {
      assert.deepEqual(
        result.findings.map(({ rule, file, line, fix }) => [rule, file, line, fix]),
        [['module-host', 'main.tf', 5, null]],
      );
      assert.match(result.findings[0].message, /dev_override\.tf overrides this source/);
    }
  });

  it('change together with a source of the same module', async () => {
    const sandbox = await estate({ 'main.tf': BACKEND + call('a', NET, '1.2.0'), 'override.tf': overriding(NET) });
    for (const [accept, source] of [
      [[], `git::${REPOSITORY}?ref=v1.2.0`],
      [['module-host'], 'acme/net/aws'],
    ]) {
      const { after, findings } = await planned(sandbox, { accept });
      assert.deepEqual(sourcesIn(after('main.tf') + after('override.tf')), [source, source]);
      assert.deepEqual([...new Set(findings.map(({ file }) => file))], ['override.tf']);
    }
  });

  it('keep a linked version that another source depends on', async () => {
    const sandbox = await estate({
      'a/main.tf': BACKEND,
      'a/net.tf': call('a', NET, '1.2.0'),
      'b/main.tf': BACKEND,
      'b/override.tf': overriding('acme/net/aws//fork'),
    });
    symlinkSync('../a/net.tf', sandbox.path('b/net.tf'));
    const result = await planned(sandbox);
    assert.deepEqual(result.changes, []);
    assert.match(result.of('module-unresolved')[0].message, /the source in b\/override\.tf depends on the same line/);
  });
});

describe('modules that stay', () => {
  it('blocks one that the OpenTofu registry lacks, and offers its git source', async () => {
    const sandbox = await estate(call('a', 'acme/net/aws', '1.2.0'), { hosts: [TF] });
    const result = await planned(sandbox);
    assert.deepEqual([result.status('.'), result.of('module-missing')[0].fix], ['blocked', 'review']);
    assert.equal(await sourceAfter(sandbox, { accept: ['module-missing'] }), `git::${REPOSITORY}?ref=v1.2.0`);
  });

  it('blocks only the callers of a shared module whose version is missing', async () => {
    const files = { 'shared/net.tf': call('net', 'acme/net/aws', '~> 1.0') };
    for (const [name, version] of Object.entries({ dev: '1.9.0', prod: '1.1.0' })) {
      files[`${name}/main.tf`] = BACKEND + call('s', '../shared');
      files[`${name}/${MANIFEST}`] = manifest(['s.net', NET, version]);
    }
    const result = await planned(await estate(files));
    assert.deepEqual(['dev', 'prod'].map(result.status), ['ready', 'blocked']);
  });

  it('only warns when the registry refuses', async () => {
    const sandbox = await estate(call('a', 'acme/net/aws', '1.2.0'));
    sandbox.registry.interceptors.push((request, response) => response.writeHead(403).end());
    const result = await planned(sandbox);
    assert.deepEqual(
      result.findings.map(({ rule, severity }) => [rule, severity]),
      [['module-unchecked', 'warning']],
    );
  });
});

describe('bad input', () => {
  const download = (reply) => (registry) => {
    for (const host of [TF, OT]) registry.routes.set(`/${host}/modules/acme/net/aws/1.2.0/download`, reply);
  };
  const location = (text) => [call('a', NET, '1.2.0'), download({ location: text })];
  const cases = {
    'a missing version': [/does not have that version/, call('a', NET, '1.3.0')],
    'a missing module': [/does not list it/, call('a', `${TF}/acme/none/aws`, '1.2.0')],
    'a range without a match': [/no version that matches > 5/, call('a', NET, '> 5')],
    'a constraint that is none': [/"\^1\.2" is not a version constraint/, call('a', NET, '^1.2')],
    'a version from an expression': [/version is built from an expression/, call('a', NET, '${var.v}')],
    'a source from an expression': [
      /source is built from an expression/,
      call('a', `${TF}/acme/\${var.n}/aws`, '1.2.0'),
    ],
    'a 403': [/403/, call('a', NET, '1.2.0'), download((request, response) => response.writeHead(403).end())],
    'a reply that is not JSON': [/gives no location/, call('a', NET, '1.2.0'), download(Buffer.from('<html>'))],
    'a location without a ref': [/names no tag or commit/, ...location(`git::${REPOSITORY}`)],
    'a location with a token': [/holds a credential/, ...location('git::https://SECRET@git.example/net?ref=v1')],
    'a location with a key': [/holds a credential/, ...location(`git::${REPOSITORY}?ref=v1&sshkey=SECRET`)],
    'a location with a quote': [/refused/, ...location(`git::${REPOSITORY}?ref=v1"\nx = "`)],
  };
  for (const [name, [reason, text, prepare]] of Object.entries(cases)) {
    it(`reports ${name} at the source line, and leaves the block`, async () => {
      const sandbox = await estate(text);
      prepare?.(sandbox.registry);
      const result = await planned(sandbox);
      assert.deepEqual(
        result.findings.map(({ rule, line, blocks }) => [rule, line, blocks]),
        [['module-unresolved', 5, true]],
      );
      assert.match(result.findings[0].message, reason);
      assert.doesNotMatch(result.findings[0].message, /SECRET/);
      assert.deepEqual(result.changes, []);
    });
  }

  it('only warns of an expression in a source that stays', async () => {
    const result = await planned(await estate(call('a', '${var.source}')));
    assert.deepEqual(
      result.findings.map(({ rule, severity, line }) => [rule, severity, line]),
      [['module-unread', 'warning', 5]],
    );
  });
});

describe('scan', () => {
  it('announces the fix, says what it could not see, and asks nobody', async () => {
    const sandbox = await estate(call('a', NET, '~> 1.0') + call('b', 'acme/net/aws', '9.0.0'));
    const { findings } = await scanned(sandbox);
    assert.deepEqual(
      findings.map(({ rule, severity, fix }) => [rule, severity, fix]),
      [
        ['module-source', 'warning', 'safe'],
        ['module-unread', 'note', null],
        ['module-unread', 'note', null],
      ],
    );
    assert.deepEqual(sandbox.registry.requests, []);
  });
});
