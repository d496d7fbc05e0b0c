// Terragrunt fetches `tfr://` sources itself, over HTTPS, and pays no heed to `host` blocks.
import assert from 'node:assert/strict';
import { trustedCertificate } from '../support/certificate.js';
import { moduleRepository } from '../support/modules.js';
import { versionsToTest } from '../support/programs.js';
import { Registry } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';
import { migrated } from './planning.js';
import { terragruntIn } from './real.js';

const release = (version) => ({
  'sub/main.tf':
    'module "shared" {\n  source = "../shared"\n}\noutput "release" {\n  value = module.shared.release\n}\n',
  'shared/main.tf': `output "release" {\n  value = "${version}"\n}\n`,
});

for (const version of versionsToTest('terragrunt')) {
  describe(`a tfr:// source that Terragrunt ${version} downloads`, () => {
    let sandbox, registry, terragrunt, host, url;
    const unitWith = (name) => `terraform {\n  source = "tfr://${name}/acme/vpc/aws//sub?version=1.0.0"\n}\n`;
    const planOf = async (unit, env) => {
      registry.requests.length = 0;
      const { exitCode, all } = await terragrunt.engine(unit, ['plan', '-no-color'], env);
      assert.equal(exitCode, 0, all);
      return { release: /release = "(.*)"/.exec(all)[1], asked: registry.requests.at(-1)?.path };
    };
    const downloaded = () => ({ release: '1.0.0', asked: `/${host}/modules/acme/vpc/aws/1.0.0/download` });

    before(async function () {
      sandbox = await Sandbox.create();
      terragrunt = terragruntIn(sandbox, this, version);
      sandbox.install(this, 'tofu');
      registry = await Registry.start(await trustedCertificate(this, sandbox));
      ({ host } = new URL(registry.url));
      ({ url } = await moduleRepository(sandbox, 'vpc', { 'v1.0.0': release('1.0.0'), 'v2.0.0': release('2.0.0') }));
      registry.routes.set('/.well-known/terraform.json', { 'modules.v1': `/${host}/modules/` });
      for (const each of ['1.0.0', '2.0.0']) {
        for (const server of [registry, sandbox.registry]) {
          server.addModule('acme/vpc/aws', each, `git::${url}?ref=v${each}`, { hosts: [host] });
        }
      }
    });
    after(() => registry?.close());

    it('gives the same module once it is a git source', async () => {
      sandbox.write({ 'named/terragrunt.hcl': unitWith(host) });
      assert.deepEqual(await planOf('named'), downloaded());
      await migrated(sandbox, { modules: 'all' });
      assert.ok(sandbox.read('named/terragrunt.hcl').includes(`"git::${url}//sub?ref=v1.0.0"`));
      assert.deepEqual(await planOf('named'), { release: '1.0.0', asked: undefined });
    });

    it('is not taken for a public module when a pipeline names the default registry', async () => {
      sandbox.write({
        'bare/terragrunt.hcl': unitWith(''),
        Dockerfile: `FROM alpine\nENV TG_TF_DEFAULT_REGISTRY_HOST=${host}\n`,
      });
      const { blocked, of } = await migrated(sandbox, { modules: 'all' });
      assert.deepEqual(blocked, []);
      assert.match(of('module-unchecked')[0].message, /TG_TF_DEFAULT_REGISTRY_HOST/);
      assert.deepEqual(await planOf('bare', { TG_TF_DEFAULT_REGISTRY_HOST: host }), downloaded());
    });
  });
}
