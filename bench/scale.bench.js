// Start-up beside bare Node, scan beside `tofu fmt`, and larger and deeper trees beside small ones.
// --checkout=PATH, which may be repeated, adds a repository of your own. It is only read.
import assert from 'node:assert/strict';
import { basename, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { DOUBLING } from '../test/limits/doubling.js';
import { MAIN, Sandbox } from '../test/support/sandbox.js';
import { fillEstate } from './estate.js';
import { check, measureCli, median, numberOptions, program, secondsOf } from './measure.js';
import { fillTerragruntEstate } from './terragrunt-estate.js';
import { fillWorkflowEstate } from './workflow-estate.js';

const { workspaces, runs } = numberOptions({ workspaces: 1000, runs: 5 });
const { checkout = [] } = parseArgs({
  strict: false,
  options: { checkout: { type: 'string', multiple: true } },
}).values;
const COMMANDS = { scan: ['scan'], 'dry run': ['migrate', '--dry-run'] };

/** Runs each in turn, so that a change in the machine's load meets them all. Gives each one's median. */
async function medians(rounds, ...works) {
  const seconds = works.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [at, work] of works.entries()) seconds[at].push(await secondsOf(work));
  }
  return seconds.map(median);
}

async function inSandbox(fill, size, use) {
  const sandbox = await Sandbox.create();
  try {
    await fill(sandbox, size);
    return await use(sandbox, (...args) => sandbox.must(process.execPath, args));
  } finally {
    await sandbox.close();
  }
}

async function assertAllReady(sandbox, size = workspaces) {
  const found = (await sandbox.json(['scan'], { maxBuffer: 1e9 })).workspaces;
  assert.equal(found.filter(({ status }) => status === 'ready').length, size);
}

/** A checkout may have blockers and unformatted files, for which the two exit with 1 and 3. */
async function scanBesideFmt(sandbox, directory = '.') {
  const run = (allowed, name, args) => async () => {
    const { exitCode, all } = await sandbox.run(name, args, { maxBuffer: 1e9 });
    assert.ok(exitCode === 0 || exitCode === allowed, all);
  };
  const [fmt, scan] = await medians(
    runs,
    run(3, program('tofu'), ['fmt', '-check', '-recursive', directory]),
    run(1, process.execPath, [MAIN, 'scan', directory]),
  );
  const text = `${(scan / fmt).toFixed(2)} of the time of tofu fmt (${scan.toFixed(2)} s and ${fmt.toFixed(2)} s)`;
  return { ratio: scan / fmt, text };
}

function checkGrowth(small, fill, noun) {
  return inSandbox(fill, 10 * workspaces, async (large) => {
    for (const [name, args] of Object.entries(COMMANDS)) {
      const [base] = await medians(runs, () => measureCli(small, args));
      const { seconds, megabytes } = await measureCli(large, args);
      const label = `${name} of ${10 * workspaces} ${noun}`;
      const growth = `${(seconds / base).toFixed(1)} times that of ${workspaces} (${seconds.toFixed(1)} s and ${base.toFixed(1)} s)`;
      check(`${label}: ${growth}`, 'at most 12 times', seconds <= 12 * base);
      check(`${label}: ${megabytes.toFixed(0)} MB at the peak`, 'at most 1000 MB', megabytes <= 1000);
    }
  });
}

await inSandbox(fillEstate, 1, async (_, node) => {
  const [bare, started, scanned] = await medians(
    8 * runs,
    () => node('-e', '0'),
    () => node(MAIN, '--version'),
    () => node(MAIN, 'scan'),
  );
  const beside = (seconds) =>
    `${(seconds / bare).toFixed(1)} times bare Node (${(seconds * 1000).toFixed(0)} ms and ${(bare * 1000).toFixed(0)} ms)`;
  console.log(`        start-up: ${beside(started)}`);
  console.log(`        scan of one workspace: ${beside(scanned)}`);
});

await inSandbox(fillEstate, workspaces, async (small) => {
  await assertAllReady(small);
  const { ratio, text } = await scanBesideFmt(small);
  check(`scan of ${workspaces} workspaces: ${text}`, 'at most 0.5', ratio <= 0.5);
  await checkGrowth(small, fillEstate, 'workspaces');
});

// tofu fmt reads no workflow and no script, so these ratios have no goal.
const withWorkflows = Math.ceil(workspaces / 5);
await inSandbox(fillWorkflowEstate, withWorkflows, async (sandbox) => {
  await assertAllReady(sandbox, withWorkflows);
  console.log(
    `        scan of ${withWorkflows} workspaces with a workflow each: ${(await scanBesideFmt(sandbox)).text}`,
  );
  // npm runs its scripts in the project's root, wherever it was started.
  for (const directory of checkout.map((path) => resolve(process.env.INIT_CWD ?? '.', path)))
    console.log(`        scan of ${basename(directory)}: ${(await scanBesideFmt(sandbox, directory)).text}`);
});

const fillDoubling = (sandbox, depth) => sandbox.write(DOUBLING['modules that end in a read of a state'](depth));
await inSandbox(fillDoubling, 10, (shallow) =>
  inSandbox(fillDoubling, 20, async (deep) => {
    await assertAllReady(deep, 1);
    for (const [name, args] of Object.entries(COMMANDS)) {
      const [ten, twenty] = await medians(runs, ...[shallow, deep].map((each) => () => measureCli(each, args)));
      const growth = `${(twenty / ten).toFixed(1)} times that of 10 (${twenty.toFixed(2)} s and ${ten.toFixed(2)} s)`;
      check(`${name} of 20 modules that each call the next twice: ${growth}`, 'at most 2 times', twenty <= 2 * ten);
    }
  }),
);

await inSandbox(fillTerragruntEstate, workspaces, async (small) => {
  await assertAllReady(small);
  await checkGrowth(small, fillTerragruntEstate, 'Terragrunt units');
});
