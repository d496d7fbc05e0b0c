import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { gitFile, installationsOf, launchOf } from '#src/engine/programs.js';
import { runSubprocess } from '#src/engine/subprocess.js';
import { Sandbox } from '../support/sandbox.js';

describe('starting a program', () => {
  let sandbox;
  before(async () => {
    sandbox = await Sandbox.create();
    for (const name of ['tofu', 'tofu.exe', 'terraform.exe'])
      writeFileSync(join(sandbox.bin, name), '', { mode: 0o755 });
  });

  it('finds the file that each system would run', () => {
    const env = { PATH: ['.', sandbox.bin].join(delimiter) };
    const inBin = (name) => [join(sandbox.bin, name)];
    assert.deepEqual(installationsOf('tofu', env, 'linux'), inBin('tofu'));
    assert.deepEqual(installationsOf('terraform', env, 'linux'), []);
    assert.deepEqual(installationsOf('tofu', { Path: `"${sandbox.bin}"` }, 'win32'), inBin('tofu.exe'));
    assert.deepEqual(installationsOf(join(sandbox.bin, 'terraform'), {}, 'win32'), inBin('terraform.exe'));
  });

  it('gives Windows no bare name to look for in the estate', () => {
    const env = { Path: sandbox.bin };
    const [present, missing] = ['tofu', 'terragrunt'].map((name) => launchOf(name, [], env, 'win32'));
    assert.deepEqual([present.value.file, missing.kind], [join(sandbox.bin, 'tofu.exe'), 'absent']);
    assert.equal(gitFile(env, 'win32'), undefined);
  });

  it('reports arguments that the system refuses, without quoting them', async () => {
    const launch = { program: process.execPath, cwd: sandbox.estate, env: {}, signal: new AbortController().signal };
    const { ok, stderr } = await runSubprocess({ ...launch, args: ['-var=token=hunter2\0'], neverKill: false });
    assert.deepEqual([ok, /cannot be run/.test(stderr), stderr.includes('hunter2')], [false, true, false]);
  });
});
