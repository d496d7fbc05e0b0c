// npm run bench [-- NAME... --OPTION=VALUE...]: runs bench/NAME.bench.js, or all of them, one after another.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';

const SUFFIX = '.bench.js';
const directory = new URL('.', import.meta.url);
const known = readdirSync(directory)
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length))
  .sort();
const options = process.argv.slice(2).filter((word) => word.startsWith('-'));
const named = process.argv.slice(2).filter((word) => !options.includes(word));

const stranger = named.find((name) => !known.includes(name));
if (stranger !== undefined) {
  console.error(
    `There is no benchmark "${stranger}". Choose from ${known.join(', ')}, and write options as --name=value.`,
  );
  process.exit(2);
}

console.log(
  `${cpus()[0]?.model.trim()}, ${availableParallelism()} cores, ${process.platform}, Node ${process.version}`,
);
// The tests' support code keeps moto and the AWS provider to that tier.
const env = { ...process.env, TOFU_MIGRATE_TESTS: 'full' };
for (const name of named.length > 0 ? named : known) {
  console.log(`\n== ${name}`);
  const script = fileURLToPath(new URL(name + SUFFIX, directory));
  if (spawnSync(process.execPath, [script, ...options], { stdio: 'inherit', env }).status !== 0) process.exitCode = 1;
}
