// Other tests trust the stand-in, so this one shows that the real engines do, and that it has the real service's traps.
import assert from 'node:assert/strict';
import { Hcp } from '../support/hcp.js';
import { describeInFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';

describeInFull('the stand-in for HCP Terraform', () => {
  for (const engine of ['terraform', 'tofu']) {
    it(`serves ${engine} a state, a lock and a module, and creates a workspace that init names`, async function () {
      const sandbox = await Sandbox.create();
      sandbox.install(this, engine);
      const hcp = await Hcp.start(this, sandbox);
      hcp.addWorkspace('app', { executionMode: 'local', tags: ['web'] });
      hcp.addModule('greeting', 'null', { '1.0.0': { 'main.tf': 'output "text" { value = "hello" }\n' } });
      const call = 'module "m" {\n  source = "localterraform.com/acme/greeting/null"\n  version = "1.0.0"\n}\n';
      sandbox.write({
        'app/main.tf': `terraform {\n${hcp.cloud({ tags: ['web'] })}\n}\n${call}output "text" { value = module.m.text }\n`,
        'new/main.tf': `terraform {\n${hcp.remote({ name: 'new' })}\n}\n`,
      });
      const inApp = { cwd: 'app', env: { TF_WORKSPACE: 'app' } };
      await sandbox.must(engine, ['init'], inApp);
      await sandbox.must(engine, ['apply', '-auto-approve'], inApp);
      assert.equal(hcp.state('app').outputs.text.value, 'hello');
      assert.equal(hcp.workspaces.get('app').lock, undefined);
      assert.equal((await sandbox.must(engine, ['output', '-raw', 'text'], inApp)).stdout, 'hello');
      await sandbox.must(engine, ['init'], { cwd: 'new' });
      assert.ok(hcp.workspaces.has('new'));
      await hcp.close();
    });
  }
});
