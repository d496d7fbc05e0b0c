// A whole estate leaves HCP: every form of its backend, and both kinds of reader, with states that Terraform applied there.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { Hcp } from '../support/hcp.js';
import { Minio } from '../support/minio.js';
import { Postgres } from '../support/postgres.js';
import { describeInFull } from '../support/programs.js';
import { offerTfeProvider } from '../support/tfe-provider.js';
import { afresh, holding, moveTo, root, s3, sandboxWithEngines } from './estate.js';

const SIZES = { dev: 'small', prod: 'large' };
const NAMES = ['db-dev', 'db-prod', 'network', 'web-dev', 'web-prod'];

describeInFull('move-state, with a whole estate on HCP', function () {
  this.timeout(900_000);
  let sandbox, hcp, destination;

  beforeEach(async function () {
    sandbox = await sandboxWithEngines(this);
    hcp = await Hcp.start(this, sandbox);
    await offerTfeProvider(this, sandbox);
    await sandbox.offerProvider(this, 'null', '3.2.4');
    const outputs = `provider "tfe" {\n  hostname = "${hcp.host}"\n}\n\ndata "tfe_outputs" "network" {\n  organization = "acme"\n  workspace    = "network"\n}\n\n`;
    sandbox.write({
      'network/main.tf': `${root(hcp.cloud({ name: 'network' }))}resource "null_resource" "vpc" {}\n${holding('"vpc-1"')}`,
      'web/main.tf':
        root(hcp.cloud({ tags: ['web'] })) +
        outputs +
        holding('"${terraform.workspace} in ${data.tfe_outputs.network.nonsensitive_values.id}"'),
      'db/main.tf': `${root(hcp.remote({ prefix: 'db-' }))}variable "size" {}\n${hcp.reader('network', '"network"')}${holding(
        '"${var.size} in ${data.terraform_remote_state.network.outputs.id}"',
      )}`,
    });
    const apply = async (path, settings) => {
      const env = { TF_FORCE_LOCAL_BACKEND: '1', ...settings };
      const { exitCode, all } = await afresh(sandbox, 'terraform', path, ['apply', '-auto-approve'], { env });
      assert.equal(exitCode, 0, all);
    };
    const terraformVersion = 'latest';
    hcp.addWorkspace('network', { terraformVersion, consumers: NAMES.filter((name) => name !== 'network') });
    await apply('network');
    for (const [stage, size] of Object.entries(SIZES)) {
      hcp.addWorkspace(`web-${stage}`, { terraformVersion, tags: ['web'] });
      hcp.addWorkspace(`db-${stage}`, { terraformVersion, variables: { size } });
      await apply('web', { TF_WORKSPACE: `web-${stage}` });
      await apply('db', { TF_WORKSPACE: stage, TF_VAR_size: size });
    }
    hcp.requests.length = 0;
    hcp.pageSize = 1;
    hcp.rateLimit = 30;
  });
  afterEach(() => Promise.all([hcp.close(), destination?.close()]));

  /** `stored` gives a state at the destination, by its name in HCP. */
  async function leave(block, stored) {
    Object.assign(sandbox.env, destination.env);
    const sources = NAMES.map((name) => hcp.state(name));
    const { exitCode, stdout, all } = await sandbox.cli([...moveTo(sandbox, block), '--yes']);
    assert.equal(exitCode, 0, all);
    assert.match(stdout, /^Moved 5 states[^]*5 deployments plan the same as before/);
    assert.deepEqual(
      hcp.writes().sort(),
      NAMES.map((name) => `POST /api/v2/workspaces/${hcp.workspaces.get(name).id}/actions/lock`).sort(),
    );
    assert.deepEqual(
      NAMES.map((name) => hcp.state(name)),
      sources,
    );
    for (const [at, name] of NAMES.entries()) {
      const { lineage, outputs } = JSON.parse(await stored(name));
      assert.deepEqual([lineage, outputs], [sources[at].lineage, sources[at].outputs]);
    }

    await hcp.close();
    rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
    const printed = (name) => new RegExp(`acme/${name}, in .*\\n(.*)\\n(.*)`).exec(stdout)?.slice(1);
    const plan = (name) => {
      const commands = printed(name) ?? ['tofu init', 'tofu plan'];
      return sandbox.run('sh', ['-c', `${commands.join(' && ')} -no-color`], { cwd: name.split('-')[0] });
    };
    for (const name of NAMES) assert.match((await plan(name)).all, /No changes\. Your infrastructure matches/);

    // Both kinds of reader follow the new state.
    sandbox.write({ 'network/main.tf': sandbox.read('network/main.tf').replace('vpc-1', 'vpc-2') });
    assert.equal((await afresh(sandbox, 'tofu', 'network', ['apply', '-auto-approve'])).exitCode, 0);
    for (const [name, id] of Object.entries({ 'web-prod': 'web-prod in vpc-2', 'db-prod': 'large in vpc-2' })) {
      const { all } = await plan(name);
      assert.ok(all.includes(id), all);
    }
  }

  it('moves it to S3, where it plans empty', async function () {
    destination = await Minio.start(this);
    const stored = (name) => destination.get(`${name.startsWith('web') ? `env:/${name}/` : ''}${name}.tfstate`);
    await leave(s3(destination, '{workspace}.tfstate'), stored);
  });

  it('moves it to PostgreSQL, where it plans empty', async function () {
    destination = await Postgres.start(this);
    const cliWorkspaceOf = (name) => (name === 'network' ? 'default' : name.replace('db-', ''));
    await leave(destination.backend('{path}'), (name) => destination.get(name.split('-')[0], cliWorkspaceOf(name)));
  });
});
