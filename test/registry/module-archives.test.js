import assert from 'node:assert/strict';
import { join } from 'node:path';
import { SILENT } from '#src/core/progress.js';
import { netrcCredentials } from '#src/http/netrc.js';
import { downloadedPackage } from '#src/registry/modules/download.js';
import { moduleLocation } from '#src/registry/modules/protocol.js';
import { openNetwork } from '#src/registry/network.js';
import { zipOf } from '../support/archives.js';
import { writeFiles } from '../support/files.js';
import { open } from '../support/plan.js';
import { Registry } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';
import { homeFile } from '../support/windows.js';

describe('the login for a module archive', () => {
  let sandbox, store, host;
  const basic = (pair) => `Basic ${btoa(pair)}`;
  const sentTo = (server) =>
    server.requests.filter(({ path }) => path.endsWith('.zip')).map(({ headers }) => headers.authorization);

  async function resolved(lookup) {
    await open(sandbox);
    const network = await openNetwork({ root: sandbox.estate, env: sandbox.env, offline: false, progress: SILENT });
    return lookup.resolve(network).finally(() => network.close());
  }

  beforeEach(async () => {
    [sandbox, store] = [await Sandbox.create({ 'main.tf': '' }), await Registry.start()];
    host = new URL(store.url).host;
    store.routes.set('/m.zip', await zipOf({ 'main.tf': '' }));
  });

  afterEach(() => store.close());

  it('is the one that tofu takes from ~/.netrc', async function () {
    sandbox.install(this, 'tofu');
    const url = `${store.url}/m.zip`;
    sandbox.write({ 'main.tf': `module "m" {\n  source = "${url}"\n}\n` });
    const cases = [
      [
        `# mine\r\nmachine a.example login a password b\r\nmachine ${host}\r\n  login me \r\n  password p#w\r\n`,
        basic('me:p#w'),
      ],
      ['machine 127.0.0.1 login me password pw\n', undefined],
      [
        'macdef init\ncd pub\n\nmachine a.example login a password b\ndefault login any password one\n',
        basic('any:one'),
      ],
    ];
    for (const [text, expected] of cases) {
      writeFiles(sandbox.home, { [homeFile('.netrc')]: text });
      store.requests.length = 0;
      assert.equal((await resolved(downloadedPackage({ kind: 'other', url }))).kind, 'found');
      await sandbox.must('tofu', ['get', '-update']);
      assert.ok(store.requests.length > 1);
      assert.deepEqual([...new Set(sentTo(store))], [expected]);
    }
  });

  it('comes from the file that NETRC names, yields to a user in the URL, and follows no redirect', async () => {
    writeFiles(sandbox.home, { other: 'default login me password pw\n' });
    sandbox.env.NETRC = join(sandbox.home, 'other');
    const { registry } = sandbox;
    registry.routes.set('/m.zip', (request, response) =>
      response.writeHead(302, { location: `${store.url}/m.zip` }).end(),
    );
    for (const base of [registry.url, registry.url.replace('//', '//own:one@')])
      await resolved(downloadedPackage({ kind: 'other', url: `${base}/m.zip` }));
    assert.deepEqual(
      [sentTo(registry), sentTo(store)],
      [
        [basic('me:pw'), basic('own:one')],
        [undefined, undefined],
      ],
    );
  });

  it('is refused with the line of a mistake, and without its text', () => {
    const mistakes = {
      'machine a\nlogin me password "two words"\n': /netrc:2 has a word that is no keyword/,
      'default login a\nmachine b\n': /netrc:2 has an entry after "default"/,
      'login me\n': /netrc:1 has a login without a machine/,
      '\uFEFFmachine a\n': /netrc:1 starts with a byte order mark/,
    };
    for (const [text, expected] of Object.entries(mistakes)) {
      writeFiles(sandbox.home, { [homeFile('.netrc')]: text });
      assert.throws(
        () => netrcCredentials(sandbox.env, store.url),
        ({ message }) => expected.test(message) && !message.includes('words'),
      );
    }
  });

  it("is the registry's token only when the registry says so and the target obeys", async () => {
    writeFiles(sandbox.home, { [homeFile('.netrc')]: `machine ${host} login me password pw\n` });
    sandbox.env.TF_TOKEN_corp_example = 'secret';
    sandbox.registry.hosts.add('corp.example');
    const module = { namespace: 'team', name: 'vpc', system: 'aws' };
    const cases = [
      ['1.12.0', true, 'Bearer secret'],
      ['1.12.0', false, undefined],
      ['1.12.0', undefined, basic('me:pw')],
      ['1.11.5', true, basic('me:pw')],
    ];
    for (const [target, flag] of cases) {
      const reply = { location: `${store.url}/m.zip`, use_registry_credentials: flag };
      sandbox.registry.routes.set('/corp.example/modules/team/vpc/aws/1.0.0/download', reply);
      const { value } = await resolved(moduleLocation('corp.example', module, '1.0.0', target));
      assert.equal((await resolved(downloadedPackage(value))).kind, 'found');
    }
    assert.deepEqual(
      sentTo(store),
      cases.map(([, , expected]) => expected),
    );
  });
});
