import assert from 'node:assert/strict';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mirrorProviders } from '#src/app/mirror/mirror.js';
import { SILENT } from '#src/core/progress.js';
import { zipOf } from '../support/archives.js';
import { trustedCertificate } from '../support/certificate.js';
import { readFiles, writeFiles } from '../support/files.js';
import { open } from '../support/plan.js';
import { versionsToTest } from '../support/programs.js';
import { Registry, THIS_PLATFORM } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';
import { ACCOUNT, ENCODED_ACCOUNT, startDockerRegistry } from './docker-registry.js';
import { downloads, lock, LOCK, lockOf, PLATFORMS, tofuLock, workspace } from './estate.js';

const PINS = { 'acme/tiny': '1.0.0', 'corp.example/team/dns': '2.0.0+b1' };
const TINY = 'registry.opentofu.org/acme/tiny/terraform-provider-tiny_1.0.0_linux_amd64.zip';

async function estate(options) {
  const sandbox = await Sandbox.create({ ...workspace('a', PINS), ...workspace('b', PINS) });
  await sandbox.registry.addProvider('acme/tiny', '1.0.0', options);
  await sandbox.registry.addProvider('team/dns', '2.0.0+b1', { hosts: ['corp.example'] });
  return sandbox;
}

async function mirror(sandbox, to, { dryRun = false, ...choices } = {}) {
  const { mirror: result } = await mirrorProviders(
    await open(sandbox, { platforms: PLATFORMS, ...choices }),
    to,
    dryRun,
    SILENT,
  );
  return {
    ...result,
    printed: JSON.stringify(result),
    statuses: [...new Set(result.packages.map(({ status }) => status))],
  };
}

describe('mirror --to DIR', () => {
  it('copies each package once, skips it next time, and prints a block with which tofu needs no registry', async function () {
    const sandbox = await estate();
    sandbox.install(this, 'tofu');
    const directory = join(sandbox.root, 'my mirror');

    assert.deepEqual((await mirror(sandbox, directory, { dryRun: true })).statuses, ['missing']);
    assert.deepEqual(downloads(sandbox), []);
    const first = await mirror(sandbox, directory);
    assert.deepEqual([first.errors, first.statuses], [[], ['copied']]);
    assert.equal(downloads(sandbox).length, 2 * PLATFORMS.length);

    await lock(sandbox);
    sandbox.registry.requests.length = 0;
    sandbox.cliConfig = first.configuration;
    const second = await sandbox.cli(['mirror', '--to', directory]);
    assert.match(second.stdout, /4 already there/);
    assert.ok(second.stdout.includes(first.configuration.trim()));
    await sandbox.must('tofu', ['init', '-lockfile=readonly'], { cwd: 'a' });
    assert.deepEqual(sandbox.registry.requests, []);

    truncateSync(join(directory, TINY), 40);
    assert.deepEqual((await mirror(sandbox, directory)).statuses, ['present', 'copied']);
  });

  it('refuses a package that the lock would reject, and leaves another build where it is', async () => {
    const sandbox = await estate();
    await lock(sandbox);
    const rebuilt = await zipOf({ 'terraform-provider-tiny': 'rebuilt' });
    await sandbox.registry.addProvider('acme/tiny', '1.0.0', {
      platforms: ['linux_amd64'],
      archives: { linux_amd64: rebuilt },
    });
    const directory = join(sandbox.root, 'mirror');

    const refused = await mirror(sandbox, directory, { platforms: ['linux_amd64'] });
    assert.deepEqual(refused.statuses, ['copied', 'failed']);
    assert.match(refused.errors[0], /its hash is not in a\/\.terraform\.lock\.hcl and b/);
    assert.ok(!(TINY in readFiles(directory)));

    writeFiles(directory, { [TINY]: rebuilt });
    assert.match((await mirror(sandbox, directory, { platforms: ['linux_amd64'] })).errors[0], /holds another build/);
    assert.deepEqual(readFileSync(join(directory, TINY)), rebuilt);
  });

  it('adds the platforms that it recognises in the lock, and only warns of a default one that is not published', async () => {
    const platforms = ['linux_amd64', 'linux_arm64', 'windows_amd64'];
    const sandbox = await Sandbox.create(workspace('a', { 'acme/tiny': '1.0.0' }));
    await sandbox.registry.addProvider('acme/tiny', '1.0.0', { platforms, advertise: true });
    await lock(sandbox, { platforms });
    const { errors, packages, warnings } = await mirror(sandbox, join(sandbox.root, 'mirror'), { platforms: [] });
    assert.deepEqual(errors, []);
    assert.deepEqual(
      packages.filter(({ status }) => status === 'copied').map(({ platform }) => platform),
      platforms,
    );
    assert.match(warnings.join(), /no package for darwin_arm64/);
  });

  for (const target of ['1.11.5', '1.12.6']) {
    it(`adds the one platform of Terraform's lock for ${target}`, async () => {
      const sandbox = await Sandbox.create(workspace('a', { 'acme/tiny': '1.0.0' }));
      const platforms = ['linux_amd64', 'darwin_arm64', 'linux_arm64'];
      const built = await sandbox.registry.addProvider('acme/tiny', '1.0.0', {
        platforms: [...platforms, 'freebsd_386'],
        advertise: true,
      });
      sandbox.write({ [`a/${LOCK}`]: lockOf({ 'acme/tiny': { version: '1.0.0', hashes: [built.linux_arm64.h1] } }) });
      const { packages } = await mirror(sandbox, join(sandbox.root, 'mirror'), { platforms: [], target });
      assert.deepEqual(
        packages.map(({ platform }) => platform),
        platforms,
      );
    });
  }

  it('leaves a listing that does not parse as it is, and goes on once it is corrected', async () => {
    const sandbox = await estate();
    const to = join(sandbox.root, 'mirror');
    const index = 'registry.opentofu.org/acme/tiny/index.json';
    const damaged = '{"versions": {"0.9.0": {},}}';
    writeFiles(to, { [index]: damaged });
    const { statuses, printed } = await mirror(sandbox, to);
    assert.deepEqual(statuses.sort(), ['copied', 'failed']);
    assert.match(printed, /index\.json is not valid JSON/);
    assert.equal(readFiles(to)[index], damaged);

    writeFiles(to, { [index]: damaged.replace(',', '') });
    assert.deepEqual((await mirror(sandbox, to)).statuses.sort(), ['copied', 'present']);
    assert.deepEqual(Object.keys(JSON.parse(readFiles(to)[index]).versions), ['0.9.0', '1.0.0']);
  });

  it('explains a destination that it cannot use, without repeating a password', async () => {
    const sandbox = await estate();
    for (const to of ['oci://ci:s3cret@127.0.0.1/x', 'https://127.0.0.1/x', sandbox.path('a/main.tf')]) {
      await assert.rejects(mirror(sandbox, to), { exitCode: 2, message: /^--to: (?!.*s3cret)/ });
    }
  });
});

describe('a network mirror', () => {
  for (const target of versionsToTest('tofu')) {
    it(`gives the bytes of tofu ${target}, and gets the token for its JSON alone`, async function () {
      const sandbox = await estate();
      sandbox.install(this, 'tofu', target);
      const directory = join(sandbox.root, 'mirror');
      await mirror(sandbox, directory);
      const server = await Registry.start(await trustedCertificate(this, sandbox));
      try {
        for (const [path, text] of Object.entries(readFiles(directory))) {
          server.routes.set(
            `/providers/${path}`,
            path.endsWith('.json') ? JSON.parse(text) : Buffer.from(text, 'latin1'),
          );
        }
        const url = `${server.url}/providers/`;
        sandbox.cliConfig = `credentials "${new URL(url).host}" { token = "t0ken" }\nprovider_installation { network_mirror { url = "${url}" } }`;
        sandbox.registry.requests.length = 0;

        await lock(sandbox, { target, platforms: PLATFORMS });

        for (const { path, headers } of server.requests)
          assert.equal(headers.authorization, path.endsWith('.json') ? 'Bearer t0ken' : undefined);
        assert.deepEqual(sandbox.registry.requests, []);
        assert.equal(sandbox.read(`a/${LOCK}`), await tofuLock(sandbox, 'a', PINS, [`-net-mirror=${url}`]));

        sandbox.write(workspace('c', PINS));
        server.routes.get('/providers/registry.opentofu.org/acme/tiny/1.0.0.json').archives.linux_amd64.hashes = [
          `h1:${'A'.repeat(43)}=`,
        ];
        assert.match((await lock(sandbox, { target })).of('provider-untrusted')[0].message, /bad checksum/);
      } finally {
        await server.close();
      }
    });
  }
});

const LOGINS = {
  basic: (sandbox, host) => {
    sandbox.cliConfig = `oci_credentials "${host}" {\n  username = "${ACCOUNT.username}"\n  password = "${ACCOUNT.password}"\n}\n`;
  },
  token: (sandbox, host) =>
    writeFiles(sandbox.home, {
      '.docker/config.json': JSON.stringify({ auths: { [host]: { auth: ENCODED_ACCOUNT } } }),
    }),
};

for (const [auth, logIn] of Object.entries(LOGINS)) {
  describe(`mirror --to oci://, on docker-registry with ${auth} authentication`, () => {
    let sandbox, registry, to;

    before(async function () {
      sandbox = await estate();
      sandbox.install(this, 'tofu');
      await sandbox.offerProvider(this, 'null', '3.2.4');
      sandbox.write(workspace('real', { 'hashicorp/null': '3.2.4' }));
      sandbox.write({ 'real/it.tf': 'resource "null_resource" "it" {}\n' });
      registry = await startDockerRegistry(this, sandbox, auth);
      to = `oci://${registry.host}/tofu/providers`;
      await lock(sandbox, { platforms: PLATFORMS });
    });

    after(() => registry?.stop());

    it('asks for a login before it downloads anything', async () => {
      sandbox.registry.requests.length = 0;
      const {
        exitCode,
        mirror: { errors },
      } = await sandbox.json(['mirror', '--to', to]);
      assert.equal(exitCode, 1);
      assert.match(errors[0], /401 Unauthorized.*docker login/);
      assert.deepEqual(downloads(sandbox), []);
    });

    it('adds platforms to a release, and skips what is there', async () => {
      logIn(sandbox, registry.host);
      assert.deepEqual((await mirror(sandbox, to, { platforms: ['linux_amd64'] })).statuses, ['copied']);
      const second = await mirror(sandbox, to);
      assert.deepEqual(second.statuses, ['present', 'copied']);
      assert.ok(!second.printed.includes(ACCOUNT.password) && !second.printed.includes(ENCODED_ACCOUNT));
      assert.match(second.configuration, /tofu\/providers\/\$\{namespace\}\/\$\{type\}/);
      sandbox.cliConfig += second.configuration;
      sandbox.registry.requests.length = 0;
      assert.deepEqual((await mirror(sandbox, to)).statuses, ['present']);
    });

    it('serves a read-only init and a plan', async () => {
      for (const cwd of ['a', 'real']) await sandbox.must('tofu', ['init', '-lockfile=readonly'], { cwd });
      assert.match((await sandbox.must('tofu', ['plan'], { cwd: 'real' })).stdout, /1 to add/);
      assert.deepEqual(sandbox.registry.requests, []);
    });

    it('locks from it as init does', async () => {
      sandbox.write(workspace('c', PINS));
      await lock(sandbox, { include: ['c'], platforms: [THIS_PLATFORM] });
      const ours = sandbox.read(`c/${LOCK}`);
      writeFileSync(sandbox.path('c', LOCK), lockOf(PINS, 'tofu'));
      await sandbox.must('tofu', ['init'], { cwd: 'c' });
      assert.equal(ours, sandbox.read(`c/${LOCK}`));

      sandbox.write(workspace('d', { 'acme/tiny': '0.9.0' }));
      assert.match(
        (await lock(sandbox, { include: ['d'] })).of('provider-unavailable')[0].message,
        /OCI mirror.*the nearest is 1\.0\.0/,
      );
      assert.deepEqual(sandbox.registry.requests, []);
    });
  });
}
