import assert from 'node:assert/strict';
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseProviderSource } from '#src/core/addresses.js';
import { SILENT } from '#src/core/progress.js';
import { readCliConfig } from '#src/registry/cli-config/config.js';
import { serves } from '#src/registry/cli-config/installation.js';
import { openNetwork } from '#src/registry/network.js';
import { ociCredentials } from '#src/registry/oci/credentials.js';
import { lock, LOCK, workspace } from '../locks/estate.js';
import { writeFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { homeFile, skipOnWindows, WINDOWS } from '../support/windows.js';

async function home(files, env = {}) {
  const sandbox = await Sandbox.create();
  for (const [path, text] of Object.entries(files)) writeFiles(sandbox.home, { [homeFile(path)]: text });
  const environment = {
    ...sandbox.env,
    TF_CLI_CONFIG_FILE: undefined,
    XDG_CONFIG_HOME: join(sandbox.home, 'xdg'),
    ...env,
  };
  return { sandbox, env: environment, read: () => readCliConfig(environment) };
}

const token = (value) => `credentials "corp.example" {\n  token = "${value}"\n}\n`;

function program(directory, name, output) {
  skipOnWindows('shell');
  writeFiles(directory, { [name]: `#!/bin/sh\n${output}\n` });
  chmodSync(join(directory, name), 0o755);
}

describe('the CLI configuration', () => {
  it('takes a token from the first place that has one', async () => {
    const places = {
      '.terraform.d/credentials.tfrc.json': JSON.stringify({ credentials: { 'CORP.example:443': { token: 'saved' } } }),
      '.tofurc': token('tofurc'),
      '.terraformrc': token('terraformrc'),
      ...(!WINDOWS && { 'xdg/opentofu/tofurc': token('xdg') }),
    };
    const { sandbox, env, read } = await home(places, {
      TF_TOKEN_corp_example: 'variable',
      TF_TOKEN_a__b_example: 'dashed',
    });
    assert.deepEqual(read().tokens.get('a-b.example'), { value: 'dashed', origin: 'TF_TOKEN_a__b_example' });
    const seen = [read().tokens.get('corp.example').value];
    delete env.TF_TOKEN_corp_example;
    const named = readCliConfig({ ...env, TF_CLI_CONFIG_FILE: join(sandbox.home, homeFile('.terraformrc')) });
    assert.equal(named.tokens.get('corp.example').value, 'terraformrc');
    for (const path of Object.keys(places)) {
      seen.push(read().tokens.get('corp.example').value);
      rmSync(join(sandbox.home, homeFile(path)));
    }
    assert.deepEqual(seen, ['variable', 'saved', 'tofurc', 'terraformrc', ...(WINDOWS ? [] : ['xdg'])]);
  });

  it('reads the forms of HCL 1 that tofu reads, and sends a token where tofu sends it', async function () {
    const sandbox = await Sandbox.create(workspace('a', { 'corp.example/team/dns': '1.0.0' }));
    sandbox.install(this, 'tofu');
    const { registry } = sandbox;
    await registry.addProvider('team/dns', '1.0.0', { hosts: ['corp.example'] });
    registry.hosts.delete('corp.example');
    const url = `${registry.url}/corp.example/providers/`;
    const forms = [
      `host corp.example { services { "providers.v1" = "${url}", }, }\r\n/* note */ "credentials" "corp.example" { token = "a\\u0062c" } // end`,
      `plugin_cache_dir = ""\ndisable_checkpoint = true\nhost = { "corp.example" = { services = { "providers.v1" = "${url}lost" } } }\n${token('abc')}`,
    ];
    const tokens = () => {
      const asked = registry.requests.splice(0).filter(({ path }) => !path.endsWith('/versions'));
      return Object.fromEntries(asked.map(({ path, headers }) => [path, headers.authorization]));
    };
    for (const [index, form] of forms.entries()) {
      sandbox.cliConfig = form;
      sandbox.env.XDG_CACHE_HOME = join(sandbox.home, `cache${index}`);
      rmSync(sandbox.path('a', LOCK));
      await sandbox.must('tofu', ['providers', 'lock', '-platform=linux_amd64'], { cwd: 'a' });
      const tofus = tokens();
      assert.deepEqual((await lock(sandbox, { platforms: ['linux_amd64'] })).changes, []);
      assert.deepEqual(tokens(), tofus);
      assert.deepEqual(Object.values(tofus), ['Bearer abc', undefined, undefined, undefined]);
    }
  });

  it('applies include and exclude', async () => {
    const { read } = await home({
      '.tofurc': `provider_installation {
        dev_overrides { "acme/dev" = "/src" }
        filesystem_mirror {
          path    = "/mirror"
          include = ["Acme/*", "corp.example/*/*",]
          exclude = ["acme/other"]
        }
        direct { exclude = ["*/*"] }
      }`,
    });
    const kinds = (source) =>
      read()
        .installation.methods.filter((method) => serves(method, parseProviderSource(source, 'registry.opentofu.org')))
        .map(({ kind }) => kind);
    assert.deepEqual(['acme/x', 'acme/other', 'corp.example/a/b', 'registry.terraform.io/acme/x'].map(kinds), [
      ['filesystem_mirror'],
      [],
      ['filesystem_mirror', 'direct'],
      ['direct'],
    ]);
  });

  it('names the position of a mistake, and never the text', async () => {
    const mistakes = {
      'credentials "a.example" {\n  token = s3cret\n}': /:2:11: Expected a value/,
      'credentials "a.example" {\n  token = "s3cret\n}': /:2:18: A string is not closed/,
      'host "a.example" {': /not closed/,
      'provider_installation {\n  mirror {}\n}': /:2:3: Expected one of direct/,
      'provider_installation { network_mirror { url = "http://s3cret@127.0.0.1/" } }': /must start with https/,
      'provider_installation { filesystem_mirror {} }': /needs path/,
      'provider_installation { direct { include = ["*/acme/x"] } }': /only \* may follow/,
      'provider_installation {}\nprovider_installation {}': /:2:1: Only one/,
      [`a = ${'['.repeat(100_000)}`]: /nested too deeply/,
    };
    const { sandbox, read } = await home({});
    for (const [text, message] of Object.entries(mistakes)) {
      writeFiles(sandbox.home, { [homeFile('.tofurc')]: text });
      assert.throws(read, { exitCode: 2, message });
      assert.throws(read, { message: /^(?!.*s3cret).*tofu\.?rc:/ });
    }
  });

  it('finds no login in a null token or an empty Docker configuration', async () => {
    const { env, read } = await home({
      '.terraform.d/credentials.tfrc.json': '{"credentials": {"corp.example": {"token": null}}}',
      '.docker/config.json': '',
    });
    assert.deepEqual([read().tokens.size, await ociCredentials(read(), env, 'a.example', 'x')], [0, undefined]);
  });

  it('asks the credentials helper last', async () => {
    const { sandbox, env } = await home({
      '.tofurc': `${token('written')}credentials_helper "keys" { args = ["team"] }`,
    });
    program(
      join(sandbox.home, '.terraform.d/plugins'),
      'terraform-credentials-keys',
      `echo "{\\"token\\": \\"$1-$2-$3\\"}"`,
    );
    const network = await openNetwork({ root: sandbox.estate, env, offline: true, progress: SILENT });
    assert.equal((await network.authorized('corp.example')).credentials.authorization, 'Bearer written');
    assert.equal((await network.authorized('b.example')).credentials.authorization, 'Bearer team-get-b.example');
  });

  it('chooses the most specific OCI credentials', async () => {
    const auth = (pair) => ({ auth: Buffer.from(pair).toString('base64') });
    const { sandbox, env, read } = await home({
      '.tofurc': 'oci_credentials "a.example" {\n  username = "cli"\n  password = "p"\n}\n',
      '.docker/config.json': JSON.stringify({
        auths: { 'a.example': auth('host:p'), 'a.example/team': auth('team:p:q') },
        credsStore: 'ring',
      }),
    });
    program(sandbox.bin, 'docker-credential-ring', `echo "{\\"Username\\": \\"$(cat)\\", \\"Secret\\": \\"s\\"}"`);
    const account = async (host, path) => {
      const { username, password } = await ociCredentials(read(), env, host, path);
      return `${username} ${password}`;
    };
    assert.equal(await account('a.example', 'teams/x'), 'cli p');
    assert.equal(await account('a.example', 'team/x'), 'team p:q');
    assert.equal(await account('b.example', 'x'), 'https://b.example s');
  });
});
