// Work is counted as calls of our own functions, which a busy machine does not change.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';
import { inventoryOf } from '#src/app/deployments/inventory.js';
import { planMigration } from '#src/app/migration.js';
import { deploymentsOf } from '#src/estate/deployments/discover.js';
import { stateReadsOf } from '#src/estate/deployments/graph.js';
import { workspace } from '../locks/estate.js';
import { zipOf } from '../support/archives.js';
import { open, plan, scan } from '../support/plan.js';
import { inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { call, DOUBLING, modules, read } from './doubling.js';

const [SHALLOW, DEEP] = [10, 16];

function callsIn({ result }, folder) {
  const functions = result.filter(({ url }) => url.includes(folder)).flatMap((script) => script.functions);
  return functions.reduce((sum, { ranges }) => sum + ranges[0].count, 0);
}

async function callsOf(work) {
  const session = new Session();
  session.connect();
  try {
    await session.post('Profiler.enable');
    await session.post('Profiler.startPreciseCoverage', { callCount: true });
    await work();
    return callsIn(await session.post('Profiler.takePreciseCoverage'), '/dist/src/');
  } finally {
    await session.post('Profiler.stopPreciseCoverage');
    session.disconnect();
  }
}

/** The deeper estate has 64 times the paths. */
async function assertGrowsWithSize(callsAt) {
  const [shallow, deep] = [await callsAt(SHALLOW), await callsAt(DEEP)];
  assert.ok(shallow > 1000 && deep < 4 * shallow, `${shallow} calls at depth ${SHALLOW}, and ${deep} at ${DEEP}`);
}

const findingsOf = ({ findings }, id) => findings.filter(({ rule }) => rule.id === id);

describe('an estate in which each level uses the next one twice', () => {
  for (const [kind, filesOf] of Object.entries(DOUBLING)) {
    it(`costs what its size does, with ${kind}`, () =>
      assertGrowsWithSize(async (depth) => {
        const sandbox = await Sandbox.create(filesOf(depth));
        return callsOf(async () => {
          const opened = await open(sandbox);
          await planMigration(opened);
          inventoryOf(opened.estate, opened.settings);
        });
      }));
  }

  it('costs what its size does when the modules are fetched, and locks the provider of the last', () =>
    assertGrowsWithSize(async (depth) => {
      const sandbox = await Sandbox.create(workspace('app', { 'acme/tiny': '1.0.0' }));
      for (const name of ['tiny', 'deep']) await sandbox.registry.addProvider(`acme/${name}`, '1.0.0');
      const last = 'terraform {\n  required_providers {\n    deep = { source = "acme/deep" }\n  }\n}\n';
      const archive = await zipOf(modules('all', depth, last));
      sandbox.registry.routes.set('/all.zip', (request, response) => response.end(archive));
      sandbox.write({ 'app/top.tf': call('top', `${sandbox.registry.url}/all.zip//all/m0`) });
      return callsOf(async () => {
        const { versions } = await plan(sandbox);
        assert.ok(versions.some(({ address }) => address.endsWith('acme/deep')));
      });
    }));

  for (const command of ['lock --dry-run', 'modernize --dry-run', 'check', 'status', 'batch --dry-run', 'doctor']) {
    inFull(`costs what its size does in ${command}`, () =>
      assertGrowsWithSize(async (depth) => {
        const sandbox = await Sandbox.create({
          ...DOUBLING['modules that end in a read of a state'](depth),
          '.opentofu-version': '1.11.5\n',
        });
        const folder = join(sandbox.root, 'coverage');
        const args = [...command.split(' '), '--target', '1.11.5'];
        const { exitCode, all } = await sandbox.cli(args, { env: { NODE_V8_COVERAGE: folder } });
        assert.ok(exitCode < 2, all);
        return callsIn(JSON.parse(readFileSync(join(folder, readdirSync(folder)[0]), 'utf8')), '/dist/cli/');
      }),
    );
  }

  it('says that findings name only the first paths, and reports the loop at its end', async () => {
    const result = await scan(await Sandbox.create(DOUBLING['modules that end in a loop'](9)));
    assert.match(findingsOf(result, 'module-unread')[0].message, /it calls itself/);
    assert.match(findingsOf(result, 'limit-passed')[0].message, /more than 100 paths/);
  });

  it('finds a provider block that is cut off only along a late path', async () => {
    const requires = (source) => `terraform {\n  required_providers {\n    tiny = { source = "${source}" }\n  }\n}\n`;
    const remote = 'git::https://git.invalid/m.git';
    const Modules = [{ Key: 'top', Source: remote, Dir: '.terraform/modules/top/all' }];
    const early = Array.from({ length: 120 }, (_, at) => call(`early${at}`, '../middle')).join('');
    const inPackage = Object.entries({
      all: early + call('late', '../late'),
      late: `${requires('acme/tiny')}provider "tiny" {\n  size = 1\n}\n${call('middle', '../middle')}`,
      middle: call('last', '../last'),
      last: requires('registry.terraform.io/acme/tiny'),
    }).map(([name, text]) => [`app/.terraform/modules/top/${name}/main.tf`, text]);
    const sandbox = await Sandbox.create({
      'app/main.tf': `terraform {\n  backend "local" {}\n}\n${call('top', remote)}`,
      'app/.terraform/modules/modules.json': JSON.stringify({ Modules }),
      ...Object.fromEntries(inPackage),
    });
    assert.equal(findingsOf(await scan(sandbox), 'provider-split').length, 1);
  });

  async function readsOf(depth, given) {
    const sandbox = await Sandbox.create({
      'app/main.tf': `terraform {\n  backend "local" {}\n}\n${call('top', '../modules/m0')}`,
      'net/main.tf': 'terraform {\n  backend "s3" {\n    bucket = "states"\n    key = "base"\n  }\n}\n',
      ...modules('modules', depth, read('var.key'), given),
    });
    const { estate, settings } = await open(sandbox);
    return stateReadsOf(estate, deploymentsOf(estate, settings));
  }

  it('resolves the read at its end, whatever other arguments differ', async () => {
    const reads = await readsOf(20, (name) => `  key = var.key\n  name = "\${var.name}${name}"\n`);
    assert.deepEqual(
      reads.map(({ resolution, producers }) => [resolution, producers]),
      [['resolved', ['net']]],
    );
  });

  it('lists a read with too many instances as unresolved', async () => {
    const resolutionsOf = async (count) => {
      const sandbox = await Sandbox.create({
        'app/main.tf': `terraform {\n  backend "local" {}\n}\ndata "terraform_remote_state" "all" {\n  count = ${count}\n  backend = "s3"\n  config = { bucket = "states", key = "base\${count.index}" }\n}\n`,
        'net/main.tf': 'terraform {\n  backend "s3" {\n    bucket = "states"\n    key = "base0"\n  }\n}\n',
      });
      const { estate, settings } = await open(sandbox);
      return stateReadsOf(estate, deploymentsOf(estate, settings))
        .filter(({ producers }) => producers.includes('net'))
        .map(({ resolution }) => resolution);
    };
    assert.deepEqual([await resolutionsOf(200), await resolutionsOf(201)], [['resolved'], ['unresolved']]);
  });

  it('lists each state that its paths read, and one unresolved read for those past the limit', async () => {
    const differing = (name) => `  key = "\${var.key}${name}"\n`;
    assert.deepEqual(
      (await readsOf(2, differing)).map(({ address }) => address),
      ['aa', 'ab', 'ba', 'bb'].map((end) => `s3:states/base${end}`),
    );
    const unresolved = (await readsOf(20, differing)).filter(({ resolution }) => resolution === 'unresolved');
    assert.deepEqual(
      unresolved.map(({ producers }) => producers),
      [['net']],
    );
  });
});
