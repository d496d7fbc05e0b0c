// Migrates a temporary copy of fixtures/demo, with no network and no engine.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

const scratch = mkdtempSync(join(tmpdir(), 'tofu-migrate-demo-'));
const estate = join(scratch, 'estate');
cpSync(inProject('fixtures/demo'), estate, { recursive: true });

const cliConfig = join(scratch, 'mirror.tfrc');
const mirror = JSON.stringify(join(estate, 'provider-mirror'));
writeFileSync(cliConfig, `provider_installation {\n  filesystem_mirror {\n    path = ${mirror}\n  }\n}\n`);
const env = { ...process.env, TF_CLI_CONFIG_FILE: cliConfig, XDG_CACHE_HOME: join(scratch, 'cache') };

for (const mode of ['--dry-run', '--yes']) {
  const args = ['migrate', '--offline', mode];
  console.log(`\n$ tofu-migrate ${args.join(' ')}\n`);
  const { status } = spawnSync(process.execPath, [inProject('dist/cli/main.cjs'), ...args], {
    cwd: estate,
    env,
    stdio: 'inherit',
  });
  if (status !== 0) process.exit(status ?? 1);
}
console.log(`\nThe migrated copy is in ${estate}`);
