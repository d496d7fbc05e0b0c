// What a verification costs, in engine starts, downloads and hashes, and that what it leaves out changes no result.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { withEngines } from '#src/app/deployments/engines.js';
import { found } from '#src/core/fact.js';
import { SILENT } from '#src/core/progress.js';
import { readSavedPlan } from '#src/engine/plans/saved-plan.js';
import { summarize } from '#src/engine/plans/summary.js';
import { deploymentsOf } from '#src/estate/deployments/discover.js';
import { downloads, LOCK, requiring } from '../locks/estate.js';
import { zipOf } from '../support/archives.js';
import { readFiles } from '../support/files.js';
import { open } from '../support/plan.js';
import { describeInFull, inFull, needProgram, versionsToTest } from '../support/programs.js';
import { OPENTOFU_HOST, TERRAFORM_HOST, THIS_PLATFORM } from '../support/registry.js';
import { Sandbox } from '../support/sandbox.js';

/** Notes each command, and whether the lock file that it meets has hashes. Gives a function that takes the notes. */
function noteStarts(test, sandbox) {
  const log = join(sandbox.home, 'starts');
  for (const engine of ['terraform', 'tofu']) {
    const real = sandbox.install(test, engine);
    const script = `#!/bin/sh
[ "$1" = version ] || echo "${engine} $1$(grep -qs h1: ${LOCK} && echo ' with hashes')" >> '${log}'
exec '${real}' "$@"\n`;
    fs.rmSync(join(sandbox.bin, engine));
    fs.writeFileSync(join(sandbox.bin, engine), script, { mode: 0o755 });
  }
  return () => {
    const lines = fs.readFileSync(log, 'utf8').trim().split('\n');
    fs.rmSync(log);
    return lines;
  };
}

describe('the cost of verifying', () => {
  const MAIN = 'resource "null_resource" "a" {}\n';
  let sandbox, takeStarts;

  before(async function () {
    sandbox = await Sandbox.create({ 'a/main.tf': MAIN });
    takeStarts = noteStarts(this, sandbox);
    await sandbox.offerProvider(this, 'null', '3.2.4');
    for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('terraform', args, { cwd: 'a' });
    fs.rmSync(sandbox.path('a/.terraform'), { recursive: true });
    fs.cpSync(sandbox.path('a'), sandbox.path('b'), { recursive: true });
    assert.equal((await sandbox.cli(['migrate', '--yes', '--platform', THIS_PLATFORM])).exitCode, 0);
  });

  beforeEach(() => {
    sandbox.cliConfig = '';
    sandbox.registry.requests.length = 0;
    fs.rmSync(join(sandbox.home, 'starts'), { force: true });
  });

  it('is one download for each engine, and an init and a plan for each side', async () => {
    const { deployments } = await sandbox.json(['verify', '--concurrency', '2']);
    assert.deepEqual(
      deployments.map(({ result }) => result),
      ['identical', 'identical'],
    );
    assert.deepEqual(
      downloads(sandbox)
        .map((path) => path.split('/')[1])
        .sort(),
      [OPENTOFU_HOST, TERRAFORM_HOST],
    );
    const each = ['terraform init with hashes', 'terraform plan', 'tofu init with hashes', 'tofu plan'];
    assert.deepEqual(takeStarts().sort(), [...each, ...each].sort());
  });

  it('adds a show for a plan with changes', async () => {
    const { deployments } = await sandbox.json(['verify', '--include', 'a', '--', '-replace=null_resource.a']);
    assert.deepEqual([deployments[0].result, deployments[0].pending], ['identical', ['null_resource.a']]);
    assert.deepEqual(
      takeStarts(),
      ['terraform', 'tofu'].flatMap((name) => [`${name} init with hashes`, `${name} plan`, `${name} show`]),
    );
  });

  inFull('is the same for each of two runs at once, which leave nothing behind', async () => {
    for (const { deployments } of await Promise.all([sandbox.json(['verify']), sandbox.json(['verify'])]))
      assert.deepEqual(
        deployments.map(({ result }) => result),
        ['identical', 'identical'],
      );
    const left = fs.readdirSync(sandbox.tmp).filter((name) => name.startsWith('tofu-migrate-'));
    assert.deepEqual([downloads(sandbox).length, takeStarts().length, left], [4, 16, []]);
  });

  inFull('does not spare a workspace with wrong hashes, though another has installed the provider', async () => {
    const lock = sandbox.read(`b/${LOCK}`);
    sandbox.write({ [`b/${LOCK}`]: lock.replace(/(h1|zh):.{4}/g, '$1:0000') });
    const { deployments, exitCode } = await sandbox.json(['verify', '--concurrency', '1']);
    sandbox.write({ [`b/${LOCK}`]: lock });
    assert.deepEqual(
      deployments.map(({ result }) => result),
      ['identical', 'unverified'],
    );
    assert.match(deployments[1].detail, /match\s+any\s+of\s+the\s+checksums/);
    assert.notEqual(exitCode, 0);
  });

  inFull('leaves dev_overrides to choose the provider that plans', async function () {
    const real = needProgram(this, 'terraform-provider-null', '3.2.4');
    const hosts = [TERRAFORM_HOST, OPENTOFU_HOST];
    const overrides = hosts.map((host) => {
      const directory = join(sandbox.home, host);
      const script = `#!/bin/sh\n: > '${directory}/ran'\nexec '${real}' "$@"\n`;
      fs.mkdirSync(directory);
      fs.writeFileSync(join(directory, 'terraform-provider-null'), script, { mode: 0o755 });
      return `"${host}/hashicorp/null" = "${directory}"\n`;
    });
    sandbox.cliConfig = `provider_installation {\ndev_overrides {\n${overrides.join('')}}\ndirect {}\n}\n`;
    const { deployments } = await sandbox.json(['verify']);
    assert.deepEqual(
      deployments.map(({ result, reason }) => reason ?? result),
      ['identical', 'identical'],
    );
    for (const host of hosts) assert.ok(fs.existsSync(join(sandbox.home, host, 'ran')), host);
  });
});

describeInFull('a configuration that reads its own lock file', () => {
  it('is planned with the whole of it', async function () {
    const triggered = (value) => `resource "null_resource" "a" {\n  triggers = { lock = ${value} }\n}\n`;
    const sandbox = await Sandbox.create({
      'named/main.tf': triggered(`filesha1("${LOCK}")`),
      'listed/main.tf': 'module "m" { source = "../modules/m" }\n',
      'modules/m/main.tf': triggered('join("", [for name in fileset(path.root, "*.hcl") : filesha1(name)])'),
    });
    sandbox.install(this, 'tofu');
    await sandbox.offerProvider(this, 'null', '3.2.4');
    for (const cwd of ['named', 'listed'])
      for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must('tofu', args, { cwd });
    const { deployments } = await sandbox.json(['verify', '--tofu-only']);
    assert.deepEqual(
      deployments.map(({ result }) => result),
      ['identical', 'identical'],
    );
  });
});

for (const engine of ['terraform', 'tofu']) {
  describe(`a provider that ${engine} has installed for another workspace`, () => {
    const host = engine === 'tofu' ? OPENTOFU_HOST : TERRAFORM_HOST;
    const INSTALLED = `.terraform/providers/${host}/acme/tiny/1.0.0/${THIS_PLATFORM}/terraform-provider-tiny_v1.0.0`;
    const GENUINE = `acme/tiny 1.0.0 acme-${THIS_PLATFORM}`;
    const WORKSPACES = ['a', 'b', 'c'];
    let sandbox, lock;

    beforeEach(async function () {
      sandbox = await Sandbox.create();
      sandbox.install(this, engine);
      const { h1 } = (await sandbox.registry.addProvider('acme/tiny', '1.0.0'))[THIS_PLATFORM];
      lock = `provider "${host}/acme/tiny" {\n  version = "1.0.0"\n  hashes = ["${h1}"]\n}\n`;
      for (const path of WORKSPACES)
        sandbox.write({ [`${path}/main.tf`]: requiring({ 'acme/tiny': undefined }), [`${path}/${LOCK}`]: lock });
    });

    /** Opens a session in each workspace. Gives what `use` made of the provider's file, or why there was no session. */
    async function inSessions(use = (path) => fs.readFileSync(path, 'utf8'), choices = { concurrency: 1 }) {
      const opened = await open(sandbox, choices);
      const work = async (deployment, openSession) => {
        const outcome = await openSession(deployment, { engine }, async (session) =>
          found(await use(join(session.directory, INSTALLED), session)),
        );
        return outcome.value ?? outcome.reason;
      };
      return withEngines(opened, SILENT, (runner) =>
        runner.each(deploymentsOf(opened.estate, opened.settings), () => '', work),
      );
    }

    it('is shared read-only between lanes, and fetched again by the next run', async () => {
      const look = (path) => `${fs.realpathSync(path)} ${fs.statSync(path).mode & 0o222}`;
      const [first, ...others] = await inSessions(look, { concurrency: 3 });
      assert.match(first, / 0$/);
      assert.deepEqual([others, downloads(sandbox).length], [[first, first], 1]);

      sandbox.registry.routes.delete(downloads(sandbox)[0]);
      for (const reason of await inSessions()) assert.match(reason, /init failed[^]*404/);
    });

    it('is refused where the lock file names another package, and stays good for the rest', async () => {
      sandbox.write({ [`b/${LOCK}`]: lock.replace(/h1:.{4}/, 'h1:AAAA') });
      const [a, b, c] = await inSessions();
      assert.deepEqual([a, c], [GENUINE, GENUINE]);
      assert.match(b, /match\s+any\s+of\s+the\s+checksums/);
    });

    it('is installed anew once it has been changed', async () => {
      const readAndSpoil = (path) => {
        const text = fs.readFileSync(path, 'utf8');
        fs.chmodSync(path, 0o755);
        fs.writeFileSync(path, text.slice(0, 5));
        return text;
      };
      assert.deepEqual(await inSessions(readAndSpoil), [GENUINE, GENUINE, GENUINE]);
    });

    it('is checked again by plan if it changes after init', async () => {
      const spoilAndPlan = async (path, { run }) => {
        fs.chmodSync(path, 0o755);
        fs.writeFileSync(path, GENUINE.toUpperCase());
        return (await run(['plan', '-no-color'])).stderr;
      };
      for (const said of await inSessions(spoilAndPlan)) assert.match(said, /match\s+any\s+of\s+the\s+checksums/);
    });

    it('is left where it is, and as it is, in an unpacked mirror', async () => {
      const file = join(sandbox.home, INSTALLED);
      fs.mkdirSync(join(file, '..'), { recursive: true });
      fs.writeFileSync(file, GENUINE, { mode: 0o755 });
      sandbox.cliConfig = `provider_installation {\n  filesystem_mirror { path = "${sandbox.home}/.terraform/providers" }\n}\n`;
      assert.deepEqual(await inSessions((path) => fs.realpathSync(path)), [file, file, file]);
      assert.deepEqual([fs.statSync(file).mode & 0o200, downloads(sandbox)], [0o200, []]);
    });

    inFull('comes from the mirror alone, which fails every workspace if it holds another package', async () => {
      const archive = join(sandbox.home, host, 'acme/tiny', `terraform-provider-tiny_1.0.0_${THIS_PLATFORM}.zip`);
      const offer = async (text) => fs.writeFileSync(archive, await zipOf({ 'terraform-provider-tiny_v1.0.0': text }));
      fs.mkdirSync(join(archive, '..'), { recursive: true });
      sandbox.cliConfig = `provider_installation {\n  filesystem_mirror { path = "${sandbox.home}" }\n}\n`;
      await offer(GENUINE);
      assert.deepEqual(await inSessions(), [GENUINE, GENUINE, GENUINE]);
      await offer(GENUINE.toUpperCase());
      for (const reason of await inSessions()) assert.match(reason, /init failed[^]*checksums/);
      assert.deepEqual(downloads(sandbox), []);
    });

    inFull('is neither taken from plugin_cache_dir nor put there', async () => {
      const cache = join(sandbox.home, 'plugins');
      fs.mkdirSync(cache);
      sandbox.cliConfig = `plugin_cache_dir = "${cache}"\n`;
      assert.deepEqual([await inSessions(), fs.readdirSync(cache)], [[GENUINE, GENUINE, GENUINE], []]);
      await sandbox.must(engine, ['init'], { cwd: 'a' });
      const filled = readFiles(cache);
      for (const path of await inSessions((each) => fs.realpathSync(each))) assert.ok(!path.startsWith(cache), path);
      assert.deepEqual([readFiles(cache), downloads(sandbox).length], [filled, 3]);
    });

    inFull('is shared where only junctions are allowed, as on Windows', async () => {
      const real = fs.symlinkSync;
      fs.symlinkSync = (target, path, type) => {
        if (type !== 'junction') throw Object.assign(new Error('EPERM'), { code: 'EPERM' });
        real(target, path, type);
      };
      try {
        assert.deepEqual([await inSessions(), downloads(sandbox).length], [[GENUINE, GENUINE, GENUINE], 1]);
      } finally {
        fs.symlinkSync = real;
      }
    });

    it('has its hashes back in the lock file after a command that only reads', async () => {
      fs.renameSync(sandbox.path('c', LOCK), join(sandbox.home, LOCK));
      fs.symlinkSync(join(sandbox.home, LOCK), sandbox.path('c', LOCK));
      const afterPull = async (path, { run, directory }) => {
        const pulls = await Promise.all([run(['state', 'pull']), run(['state', 'pull'])]);
        return pulls.every(({ ok }) => ok) && fs.readFileSync(join(directory, LOCK), 'utf8').includes('h1:');
      };
      assert.deepEqual(await inSessions(afterPull), [true, true, true]);
      assert.equal(sandbox.read(`c/${LOCK}`), lock);
    });
  });
}

describe('a saved plan', () => {
  const MAIN = `variable "size" { default = 1 }
variable "text" { default = "a" }
module "each" {
  source   = "./child"
  for_each = toset(["x\\"].data.é", "$\${y}"])
}
resource "terraform_data" "data" { count = 2 }
check "size" {
  assert {
    condition     = terraform_data.data[0].id != "" && var.size < 2
    error_message = "Too big."
  }
}
output "text" { value = var.text }
output "nothing" { value = null }
output "secret" {
  value     = "s"
  sensitive = true
}
`;
  const CHILD = 'resource "terraform_data" "a" {}\noutput "id" { value = terraform_data.a.id }\n';

  for (const engine of ['terraform', 'tofu']) {
    for (const version of versionsToTest(engine)) {
      it(`of ${engine} ${version} reads as show gives it when nothing changes, and is otherwise left to show`, async function () {
        const sandbox = await Sandbox.create({ 'main.tf': MAIN, 'child/main.tf': CHILD });
        sandbox.install(this, engine, version);
        for (const args of [['init'], ['apply', '-auto-approve']]) await sandbox.must(engine, args);
        const plan = async (...args) =>
          (await sandbox.must(engine, ['plan', '-no-color', '-out=plan', ...args])).stdout;

        const printed = await plan();
        const { state, unchanged } = await readSavedPlan(sandbox.path('plan'), printed);
        const shown = JSON.parse((await sandbox.must(engine, ['show', '-json', 'plan'])).stdout);
        const [ours, theirs] = [unchanged, shown].map((each) => summarize(each, (text) => text));
        assert.deepEqual([ours.entries, ours.failedChecks], [theirs.entries, theirs.failedChecks]);
        const { lineage, serial } = JSON.parse(sandbox.read('terraform.tfstate'));
        assert.deepEqual(state, { lineage, serial });
        assert.equal((await readSavedPlan(sandbox.path('plan'), '')).unchanged, undefined);

        // The file alone must show each of these, even where a hook has printed the words of an empty plan.
        const moved = 'moved {\n  from = terraform_data.a\n  to = terraform_data.b\n}\n';
        const imported = 'resource "terraform_data" "new" {}\nimport {\n  to = terraform_data.new\n  id = "i"\n}\n';
        for (const [files, ...args] of [
          [{}, '-var=size=2'],
          [{}, '-var=text=b'],
          [{}, '-replace=terraform_data.data[1]'],
          [{ 'child/main.tf': CHILD.replace('"a"', '"b"').replace('.a.', '.b.') + moved }],
          [{ 'child/main.tf': CHILD, 'main.tf': MAIN + imported }],
        ]) {
          sandbox.write(files);
          await plan(...args);
          const read = await readSavedPlan(sandbox.path('plan'), printed);
          assert.deepEqual(read, { state, unchanged: undefined }, JSON.stringify([files, args]));
        }
      });
    }
  }

  it('that is encrypted, cut short or in another format tells nothing', async () => {
    const sandbox = await Sandbox.create();
    const printed = 'No changes. Your infrastructure matches the configuration.\n';
    const resource = [0x1a, 7, 0x6a, 3, ...Buffer.from('a.b'), 0x4a, 0];
    const read = async (bytes) => {
      fs.writeFileSync(sandbox.path('plan'), bytes);
      return (await readSavedPlan(sandbox.path('plan'), printed)).unchanged?.resource_changes[0].address;
    };
    const planOf = (...bytes) => zipOf({ tfplan: Buffer.from(bytes), tfstate: '{}' });
    assert.equal(await read(await planOf(8, 3, ...resource)), 'a.b');
    assert.equal(await read(await planOf(8, 4, ...resource)), undefined);
    assert.equal(await read(await planOf(8, 3, ...resource, ...resource.slice(0, -1))), undefined);
    assert.equal(await read('{"encrypted_data":""}'), undefined);
  });
});
