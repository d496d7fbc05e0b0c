// A batch of many waves beside one `migrate` of the same estate. Both must leave the same bytes.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { MAIN, Sandbox } from '../test/support/sandbox.js';
import { fillEstate } from './estate.js';
import { check, median, numberOptions, secondsOf } from './measure.js';

const { workspaces, waves, runs } = numberOptions({ workspaces: 1000, waves: 20, runs: 3 });
const GOAL = 1.5;
const size = Math.ceil(workspaces / waves);
const COMMANDS = { migrate: ['migrate'], batch: ['batch', '--wave-size', String(size)] };

const sandbox = await Sandbox.create();
try {
  await fillEstate(sandbox, workspaces);
  const original = sandbox.files();
  // Neither command pays for filling the cache.
  await sandbox.must(process.execPath, [MAIN, 'migrate', '--dry-run'], { maxBuffer: 1e9 });

  const samples = { migrate: [], batch: [] };
  let migrated, written;
  // The commands take turns, so that a change in the machine's load meets them both.
  for (let round = 0; round < runs; round++) {
    for (const [name, command] of Object.entries(COMMANDS)) {
      const args = [
        '-c',
        '"$@" > ../result.json && times',
        'sh',
        process.execPath,
        MAIN,
        ...command,
        '--yes',
        '--json',
      ];
      let stdout;
      const wall = await secondsOf(async () => ({ stdout } = await sandbox.must('sh', args)));
      const spent = [...stdout.matchAll(/(\d+)m([\d.]+)s/g)].map(([, minutes, rest]) => 60 * minutes + Number(rest));
      samples[name].push({ wall, processor: spent.reduce((sum, seconds) => sum + seconds) });

      const result = JSON.parse(sandbox.read('../result.json'));
      assert.equal(result.workspaces.filter(({ status }) => status === 'migrated').length, workspaces);
      written = result.waveRuns?.length ?? written;
      rmSync(sandbox.path('.tofu-migrate'), { recursive: true });
      const files = sandbox.files();
      assert.deepEqual(files, (migrated ??= files));
      for (const file of Object.keys(files)) if (!(file in original)) rmSync(sandbox.path(file));
      sandbox.write(Object.fromEntries(Object.entries(original).filter(([file, text]) => files[file] !== text)));
    }
  }
  assert.ok(written >= waves, `The batch wrote only ${written} waves`);

  const seconds = (name, clock) => median(samples[name].map((sample) => sample[clock]));
  const ratio = (clock) => seconds('batch', clock) / seconds('migrate', clock);
  const beside = (clock) =>
    `${ratio(clock).toFixed(2)} times migrate's ${clock} time (${seconds('batch', clock).toFixed(2)} s and ${seconds('migrate', clock).toFixed(2)} s)`;
  const figure = `batch of ${written} waves, ${workspaces} workspaces: ${beside('wall')}, ${beside('processor')}`;
  check(figure, `at most ${GOAL} times the wall time`, ratio('wall') <= GOAL);
} finally {
  await sandbox.close();
}
