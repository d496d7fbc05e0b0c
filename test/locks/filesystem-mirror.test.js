import assert from 'node:assert/strict';
import { join } from 'node:path';
import { zipOf } from '../support/archives.js';
import { writeFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { homeFile } from '../support/windows.js';
import { lock, LOCK, PLATFORMS, tofuLock, workspace } from './estate.js';

const PINS = { 'acme/packed': '1.0.0', 'acme/unpacked': '2.0.0' };
const mirrorBlock = (path) =>
  `provider_installation {\n  filesystem_mirror {\n    path = ${JSON.stringify(path)}\n  }\n}\n`;

async function fill(directory, host = 'registry.opentofu.org') {
  for (const platform of PLATFORMS) {
    // Directory entries do not count, and names sort by their bytes.
    const files = {
      'docs/': '',
      'docs/é.md': 'é',
      'docs/Z.md': 'z',
      'docs-old': '',
      'terraform-provider-packed': platform,
    };
    writeFiles(join(directory, host, 'acme'), {
      [`packed/terraform-provider-packed_1.0.0_${platform}.zip`]: await zipOf(files),
      [`packed/terraform-provider-packed_1.1.0_${platform}.zip`]: await zipOf({ 'terraform-provider-packed': 'newer' }),
      [`unpacked/2.0.0/${platform}/terraform-provider-unpacked`]: platform,
      [`unpacked/2.0.0/${platform}/docs/日本語.md`]: 'text',
    });
  }
}

describe('locking from a filesystem mirror', () => {
  it("gives tofu's bytes for packed and unpacked providers, offline", async function () {
    const sandbox = await Sandbox.create(workspace('app', PINS));
    sandbox.install(this, 'tofu');
    const mirror = join(sandbox.root, 'mirror');
    await fill(mirror);
    sandbox.cliConfig = mirrorBlock(mirror);

    const result = await sandbox.json(['lock', '--offline', '--platform', PLATFORMS.join()]);

    assert.equal(result.exitCode, 0, JSON.stringify(result.findings));
    assert.equal(sandbox.read(`app/${LOCK}`), await tofuLock(sandbox, 'app', PINS, [`-fs-mirror=${mirror}`]));
    assert.deepEqual(sandbox.registry.requests, []);
  });

  it('finds a mirror that is relative to the workspace', async () => {
    const sandbox = await Sandbox.create(workspace('envs/app', PINS));
    await fill(sandbox.path('vendor'));
    sandbox.cliConfig = mirrorBlock('../../vendor');
    assert.deepEqual((await lock(sandbox)).statuses, { 'envs/app': 'migrated' });
  });

  it('uses the mirrors that tofu implies, in the home directory and in one workspace', async () => {
    const sandbox = await Sandbox.create({ ...workspace('own', PINS), ...workspace('other', PINS) });
    await fill(sandbox.path('own/terraform.d/plugins'));
    assert.deepEqual((await lock(sandbox)).statuses, { own: 'migrated', other: 'blocked' });
    await fill(join(sandbox.home, homeFile('.terraform.d/plugins')));
    assert.deepEqual((await lock(sandbox)).statuses, { own: 'migrated', other: 'migrated' });
  });

  it("says so when the mirror holds only Terraform's host", async () => {
    const sandbox = await Sandbox.create(workspace('app', PINS));
    await fill(join(sandbox.root, 'mirror'), 'registry.terraform.io');
    sandbox.cliConfig = mirrorBlock(join(sandbox.root, 'mirror'));
    const [{ message }] = (await lock(sandbox)).of('provider-unavailable');
    assert.match(message, /under registry\.terraform\.io alone/);
  });

  it('refuses a damaged archive, and reads it again once it is replaced', async () => {
    const sandbox = await Sandbox.create(workspace('app', { 'acme/packed': '1.0.0' }));
    const mirror = join(sandbox.root, 'mirror');
    await fill(mirror);
    sandbox.cliConfig = mirrorBlock(mirror);
    const whole = await zipOf({ 'terraform-provider-packed': 'a provider, long enough to be damaged in the middle' });
    const name = 'registry.opentofu.org/acme/packed/terraform-provider-packed_1.0.0_linux_amd64.zip';
    for (const damaged of [whole.subarray(0, 60), Buffer.from(whole).fill(0x55, 70, 74)]) {
      writeFiles(mirror, { [name]: damaged });
      assert.match((await lock(sandbox)).of('provider-untrusted')[0].message, /truncated or damaged/);
    }
    writeFiles(mirror, { [name]: whole });
    assert.deepEqual((await lock(sandbox)).statuses, { app: 'migrated' });
  });
});
