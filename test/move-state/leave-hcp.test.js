// A whole estate leaves HCP: every form of its backend, and both kinds of reader, with states that Terraform applied there.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { Hcp } from '../support/hcp.js';
import { Minio } from '../support/minio.js';
import { Postgres } from '../support/postgres.js';
import { describeInFull } from '../support/programs.js';
import { offerTfeProvider } from '../support/tfe-provider.js';
import { afresh, assertMoved, assertPlansEmpty, holding, moveTo, root, s3, sandboxWithEngines } from './estate.js';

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

  /** `runs` says how a user runs each deployment afterwards, and `stored` gives its state, both by its name in HCP. */
  async function leave(block, runs, stored) {
    Object.assign(sandbox.env, destination.env);
    const sources = NAMES.map((name) => hcp.state(name));
    const result = await sandbox.json([...moveTo(sandbox, block), '--yes']);
    assertMoved(result);
    assert.deepEqual(
      result.deployments.map((each) => each.result),
      NAMES.map(() => 'identical'),
    );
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
    for (const name of NAMES) await assertPlansEmpty(sandbox, 'tofu', name.split('-')[0], runs(name));

    // Both kinds of reader follow the new state.
    sandbox.write({ 'network/main.tf': sandbox.read('network/main.tf').replace('vpc-1', 'vpc-2') });
    assert.equal((await afresh(sandbox, 'tofu', 'network', ['apply', '-auto-approve'])).exitCode, 0);
    for (const [name, id] of Object.entries({ 'web-prod': 'web-prod in vpc-2', 'db-prod': 'large in vpc-2' })) {
      const { all } = await afresh(sandbox, 'tofu', name.split('-')[0], ['plan', '-no-color'], runs(name));
      assert.ok(all.includes(id), all);
    }
  }

  it('moves it to S3, where it plans empty', async function () {
    destination = await Minio.start(this);
    const runs = (name) => {
      const init = [`-backend-config=env/${name}.tfbackend`];
      if (name.startsWith('web')) return { init, env: { TF_WORKSPACE: name } };
      return name === 'network' ? {} : { init, more: [`-var-file=env/${name}.tfvars`] };
    };
    const stored = (name) => destination.get(`${name.startsWith('web') ? `env:/${name}/` : ''}${name}.tfstate`);
    await leave(s3(destination, '{workspace}.tfstate'), runs, stored);
  });

  it('moves it to PostgreSQL, where it plans empty', async function () {
    destination = await Postgres.start(this);
    const cliWorkspaceOf = (name) => (name === 'network' ? 'default' : name.replace('db-', ''));
    const runs = (name) => ({
      env: { TF_WORKSPACE: cliWorkspaceOf(name) },
      more: name.startsWith('db') ? [`-var-file=env/${cliWorkspaceOf(name)}.tfvars`] : [],
    });
    await leave(destination.backend('{path}'), runs, (name) => destination.get(name.split('-')[0], cliWorkspaceOf(name)));
  });
});
