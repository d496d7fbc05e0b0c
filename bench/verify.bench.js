// Verifies a migrated estate beside a two-lane loop of init, plan and show with both engines.
// --only=small or --only=aws runs one estate. The second takes minutes.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import yazl from 'yazl';
import { requiring } from '../test/locks/estate.js';
import { cached } from '../test/support/archives.js';
import { Moto } from '../test/support/moto.js';
import { THIS_PLATFORM } from '../test/support/registry.js';
import { Sandbox } from '../test/support/sandbox.js';
import { check, median, numberOptions, program, secondsOf } from './measure.js';

const LANES = 2;
const GOAL = 0.8;

const ESTATES = {
  small: {
    title: 'two small providers',
    workspaces: 16,
    runs: 3,
    async offer(sandbox) {
      await sandbox.offerProvider(undefined, 'random', '3.6.3');
      await sandbox.offerProvider(undefined, 'null', '3.2.4');
    },
    main: () => `${requiring({ 'hashicorp/random': '3.6.3', 'hashicorp/null': '3.2.4' })}
resource "random_pet" "name" {}
resource "null_resource" "service" {
  triggers = { name = random_pet.name.id }
}
output "name" {
  value = random_pet.name.id
}
`,
  },
  aws: {
    title: 'the AWS provider',
    workspaces: 4,
    runs: 1,
    async offer(sandbox) {
      const archive = await cached(`bench-terraform-provider-aws-6.9.0-${THIS_PLATFORM}.zip`, () => {
        const zip = new yazl.ZipFile();
        zip.addFile(program('terraform-provider-aws'), 'terraform-provider-aws_v6.9.0', { compressionLevel: 1 });
        zip.end();
        return buffer(zip.outputStream);
      });
      const archives = { [THIS_PLATFORM]: archive };
      await sandbox.registry.addProvider('hashicorp/aws', '6.9.0', { platforms: [THIS_PLATFORM], archives });
      const moto = await Moto.start();
      Object.assign(sandbox.env, moto.env);
      return moto;
    },
    main: (name, moto) => `${requiring({ 'hashicorp/aws': '6.9.0' })}
terraform {
${moto.backend(name)}
}
provider "aws" {
  skip_metadata_api_check = true
}
resource "aws_iam_user" "ci" {
  name = "${name}"
}
resource "aws_cloudwatch_log_group" "service" {
  name = "${name}"
}
`,
  },
};

/** Each lane takes the next workspace, and has a plugin cache that starts empty. */
async function inLanes(sandbox, paths, work) {
  const waiting = [...paths];
  const caches = mkdtempSync(join(sandbox.root, 'plugins-'));
  const lane = async (_, index) => {
    const env = { TF_PLUGIN_CACHE_DIR: join(caches, `${index}`) };
    mkdirSync(env.TF_PLUGIN_CACHE_DIR);
    while (waiting.length > 0) await work(waiting.shift(), env);
  };
  const seconds = await secondsOf(() => Promise.all(Array.from({ length: LANES }, lane)));
  rmSync(caches, { recursive: true });
  return seconds;
}

/** `trees` holds each engine's files. Gives the loop's wall time, and the share of it that the plans took. */
async function loop(sandbox, trees, paths) {
  let planning = 0;
  const seconds = await inLanes(sandbox, paths, async (path, env) => {
    for (const [engine, tree] of Object.entries(trees)) {
      const run = (...args) => sandbox.must(engine, [`-chdir=${join(tree, path)}`, ...args], { env });
      await run('init', '-input=false');
      const planned = await secondsOf(() => run('plan', '-input=false', '-lock=false', '-out=plan'));
      planning += planned;
      const { resource_changes: changes } = JSON.parse((await run('show', '-json', 'plan')).stdout);
      assert.deepEqual(
        changes.map(({ change }) => change.actions.join()),
        ['no-op', 'no-op'],
      );
    }
  });
  for (const tree of Object.values(trees))
    for (const path of paths) rmSync(join(tree, path, '.terraform'), { recursive: true });
  return { seconds, plans: planning / LANES };
}

async function measure({ title, offer, main, ...defaults }) {
  const { runs, workspaces } = numberOptions(defaults);
  const sandbox = await Sandbox.create();
  let server;
  try {
    for (const engine of ['terraform', 'tofu']) sandbox.install(undefined, engine);
    server = await offer(sandbox);
    const paths = Array.from({ length: workspaces }, (_, index) => `service-${index}`);
    sandbox.write(Object.fromEntries(paths.map((path) => [`${path}/main.tf`, main(path, server)])));
    await inLanes(sandbox, paths, async (cwd, env) => {
      // Without a lock file, the engine would unpack the provider again for each workspace.
      const reusing = { ...env, TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: '1' };
      await sandbox.must('terraform', ['init'], { cwd, env: reusing });
      await sandbox.must('terraform', ['apply', '-auto-approve'], { cwd, env });
      rmSync(sandbox.path(cwd, '.terraform'), { recursive: true });
    });
    const trees = { terraform: join(sandbox.root, 'before'), tofu: join(sandbox.root, 'after') };
    cpSync(sandbox.estate, trees.terraform, { recursive: true });
    const migrated = await sandbox.cli(['migrate', '--yes', '--platform', THIS_PLATFORM]);
    assert.equal(migrated.exitCode, 0, migrated.all);
    cpSync(sandbox.estate, trees.tofu, { recursive: true });

    const results = [];
    for (let run = 0; run < runs; run++) {
      const peer = await loop(sandbox, trees, paths);
      const ours = await secondsOf(async () => {
        const { deployments } = await sandbox.json(['verify', '--concurrency', `${LANES}`]);
        assert.deepEqual(
          deployments.map(({ result, claim, reason }) => reason ?? `${result} ${claim}`),
          paths.map(() => 'identical same-plan'),
        );
      });
      results.push({ ...peer, ours });
    }
    const [seconds, plans, ours] = ['seconds', 'plans', 'ours'].map((key) => median(results.map((each) => each[key])));
    const basis = runs > 1 ? `, median of ${runs}` : '';
    console.log(
      `the loop, ${workspaces} workspaces with ${title}: ${seconds.toFixed(1)} s${basis}, of which plans take ${plans.toFixed(1)} s`,
    );
    check(
      `verify: ${ours.toFixed(1)} s, ${(ours / seconds).toFixed(2)} times the loop, ${(ours / plans).toFixed(2)} times its plans`,
      `${GOAL} times the loop`,
      ours / seconds <= GOAL,
    );
  } finally {
    await server?.close();
    await sandbox.close();
  }
}

const { only } = parseArgs({ strict: false }).values;
if (only !== undefined && !Object.hasOwn(ESTATES, only)) throw new Error('Write --only=small or --only=aws');
for (const [name, estate] of Object.entries(ESTATES)) if (only === undefined || only === name) await measure(estate);
