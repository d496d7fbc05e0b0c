// Runs every test that needs no engine on the newer Node releases that package.json admits.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findInstaller, installPackage } from './conda.js';
import { prefixOf } from './programs.js';

const VERSIONS = ['22.22.3', '24.16.0'];
const MOCHA = [
  'node_modules/mocha/bin/mocha.js',
  '--reporter',
  'dot',
  '--parallel',
  '--jobs',
  '2',
  'test/**/*.test.js',
];
const env = { ...process.env, TOFU_MIGRATE_TESTS: 'unit' };

function install(version) {
  const installer = findInstaller();
  if (!installer) return 'Install micromamba, mamba or conda, which fetch the other Node releases.';
  return installPackage(installer, `nodejs==${version}`, prefixOf('node', version));
}

for (const version of VERSIONS) {
  console.log(`Node ${version}`);
  const node = join(prefixOf('node', version), process.platform === 'win32' ? 'node.exe' : 'bin/node');
  const problem = existsSync(node) ? undefined : install(version);
  if (problem) console.error(problem);
  if (problem || spawnSync(node, MOCHA, { stdio: 'inherit', env }).status !== 0) process.exitCode = 1;
}
