import assert from 'node:assert/strict';
import { join } from 'node:path';
import { mirrorAdvice } from '#src/registry/cli-config/advice.js';
import { readCliConfig } from '#src/registry/cli-config/config.js';
import { zipOf } from '../support/archives.js';
import { writeFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { homeFile } from '../support/windows.js';
import { lock, PLATFORMS, workspace } from './estate.js';

const PINS = { 'acme/tiny': '1.0.0' };
const TERRAFORMS = '"registry.terraform.io/*/*"';
const TOFUS = '"registry.opentofu.org/*/*"';

function installation(mirror, patterns = TERRAFORMS) {
  return `provider_installation {\n  ${mirror}\n    include = [${patterns}]\n  }\n  direct {\n    exclude = [${patterns}]\n  }\n}\n`;
}

const NEXUS = 'network_mirror {\n    url     = "https://ci:s3cret@nexus.test/providers/" # or ci:0ther';

describe('CLI configurations that would let tofu bypass a mirror', () => {
  it('are patched in the estate, in their own form, once', async () => {
    const host = (name) => `host "${name}" {\n  services = { "providers.v1" = "https://nexus.test/v1/providers/" }\n}`;
    const json = (include) =>
      `{"provider_installation": {"network_mirror": {"url": "https://nexus.test/", "include": [${include}]}}}`;
    const separate = `provider_installation {\n  oci_mirror {\n    repository_template = "h.test/\${namespace}/\${type}"\n    include = [${TOFUS}]\n  }\n  ${NEXUS}\n    include = [${TERRAFORMS}]\n  }\n}\n`;
    const files = {
      'ci/.terraformrc': [installation(NEXUS), installation(NEXUS, `${TOFUS}, ${TERRAFORMS}`)],
      'ci/lines.tfrc': [`\n      ${TERRAFORMS},\n    `, `\n      ${TOFUS},\n      ${TERRAFORMS},\n    `].map((list) =>
        installation(NEXUS, list).replaceAll('\n', '\r\n'),
      ),
      'ci/hosts.tfrc': [
        `${host('registry.terraform.io')}\n`,
        `${host('registry.terraform.io')}\n\n${host('registry.opentofu.org')}\n`,
      ],
      'ci/cli.tfrc.json': [json(TERRAFORMS), json(`${TOFUS}, ${TERRAFORMS}`)],
      'ci/short.tfrc': Array(2).fill(installation(NEXUS, '"*/*"')),
      'ci/separate.tfrc': [separate, separate],
    };
    const sandbox = await Sandbox.create({
      'main.tf': '',
      ...Object.fromEntries(Object.entries(files).map(([path, [before]]) => [path, before])),
    });
    await lock(sandbox);
    for (const [path, [, after]] of Object.entries(files)) assert.equal(sandbox.read(path), after);
    assert.deepEqual((await lock(sandbox)).findings, []);
  });

  it('are used as patched, so that we and then tofu go to the mirror', async function () {
    const sandbox = await Sandbox.create(workspace('a', PINS));
    sandbox.install(this, 'tofu');
    const mirror = join(sandbox.root, 'mirror');
    for (const platform of PLATFORMS) {
      const archive = await zipOf({ 'terraform-provider-tiny': platform });
      writeFiles(mirror, {
        [`registry.opentofu.org/acme/tiny/terraform-provider-tiny_1.0.0_${platform}.zip`]: archive,
      });
    }
    sandbox.write({
      'cli.conf':
        sandbox.registry.cliConfig() + installation(`filesystem_mirror {\n    path = ${JSON.stringify(mirror)}`),
    });
    const env = { TF_CLI_CONFIG_FILE: sandbox.path('cli.conf') };
    assert.equal((await sandbox.cli(['lock', '--platform', PLATFORMS.join()], { env })).exitCode, 0);
    await sandbox.must('tofu', ['init', '-lockfile=readonly'], { cwd: 'a', env });
    assert.deepEqual(sandbox.registry.requests, []);
  });

  it("are printed corrected, without secrets, when they are the user's own", async () => {
    const sandbox = await Sandbox.create({ 'main.tf': '' });
    sandbox.cliConfig = `credentials "a.test" { token = "s3cret" }\n${installation(NEXUS)}`;
    const [{ message, excerpt, fix }] = (await lock(sandbox)).of('mirror-bypassed');
    assert.match(message, /cli\.tfrc: The network_mirror block includes/);
    const shown = 'network_mirror {\n    url     = "https://***@nexus.test/providers/"';
    assert.deepEqual([`${excerpt}\n`, fix], [installation(shown, `${TOFUS}, ${TERRAFORMS}`), null]);
  });

  it("include a .tofurc that hides .terraformrc, and a plugin folder of Terraform's alone", async () => {
    const { home, env: all } = await Sandbox.create();
    const env = { ...all, TF_CLI_CONFIG_FILE: undefined };
    writeFiles(home, {
      [homeFile('.tofurc')]: '',
      [homeFile('.terraformrc')]: installation(NEXUS),
      [homeFile('.terraform.d/plugins/registry.terraform.io/acme/x')]: '',
    });
    const [hiding, folder] = mirrorAdvice(readCliConfig(env), env);
    assert.match(hiding.problems[0], /hides .*terraform\.?rc/);
    assert.ok(hiding.corrected.includes(TOFUS));
    assert.equal(folder.file, join(home, homeFile('.terraform.d/plugins')));
  });

  it('are reported when they do not parse, or need a later target', async () => {
    const sandbox = await Sandbox.create({
      'main.tf': '',
      '.terraformrc': installation(NEXUS).slice(0, -3),
      'wide.tfrc': Buffer.from(installation(NEXUS), 'utf16le'),
    });
    sandbox.cliConfig = installation('oci_mirror {\n    repository_template = "h.test/${namespace}/${type}"', TOFUS);
    const messages = (await lock(sandbox, { target: '1.9.1' })).of('cli-config').map(({ message }) => message);
    assert.match(messages.join('\n'), /needs OpenTofu 1\.10.*\n.*not closed.*\n.*UTF-16/);
  });
});
