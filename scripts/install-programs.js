// Installs the pinned programs that the tests run. With --full, also the other versions and the backends' servers.
// A program that is named is installed as with --full.
import { existsSync } from 'node:fs';
import { findInstaller, installPackage } from './conda.js';
import { GITHUB_DESCRIPTION, installGithubDescription } from './github-description.js';
import { installedBinary, prefixOf, PROGRAMS, versionsOf } from './programs.js';

const full = process.argv.includes('--full');
const missing = Object.keys(PROGRAMS)
  .flatMap((name) => versionsOf(name, full || process.argv.includes(name)).map((version) => ({ name, version })))
  .filter(({ name, version }) => !installedBinary(name, version));

if (missing.length > 0) {
  const installer = findInstaller();
  if (installer) missing.forEach((program) => install(installer, program));
  else console.warn('WARNING: no micromamba, mamba or conda found. The tests use what is on PATH and skip the rest.');
}

if (!existsSync(GITHUB_DESCRIPTION)) {
  console.log("Installing GitHub's API description");
  const problem = installGithubDescription();
  if (problem) console.warn(`WARNING: the checks against GitHub's API description will be skipped: ${problem}`);
}

function install(installer, { name, version }) {
  console.log(`Installing ${name} ${version}`);
  const spec = `${PROGRAMS[name].package}==${version}`;
  const flags = PROGRAMS[name].withDependencies ? [] : ['--no-deps'];
  const problem = installPackage(installer, spec, prefixOf(name, version), flags);
  if (problem) console.warn(`WARNING: the tests that need ${name} will be skipped: ${problem}`);
}
