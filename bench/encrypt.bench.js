// Encrypts an estate beside a two-lane loop of `init` and a refresh-only apply, which makes no backup and no proof.
// Both use OpenTofu's default key derivation. The loop's block covers the state alone, which is the cheapest for it.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { groupBy } from '#src/core/collections.js';
import { backend, isEncrypted, Lifecycle, results } from '../test/encryption/estate.js';
import { requiring } from '../test/locks/estate.js';
import { check, median, numberOptions, secondsOf } from './measure.js';

const LANES = 2;
const GOAL = 1.5;
const KEY = 'a-passphrase-for-the-benchmark';
const { workspaces, runs } = numberOptions({ workspaces: 16, runs: 3 });

const MAIN = `${requiring({ 'hashicorp/random': '3.6.3', 'hashicorp/null': '3.2.4' })}${backend('local')}
resource "random_password" "database" {
  length = 20
}
resource "null_resource" "service" {}
`;

const BY_HAND = `key_provider "pbkdf2" "main" {
  passphrase = "${KEY}"
}
method "aes_gcm" "main" {
  keys = key_provider.pbkdf2.main
}
method "unencrypted" "plaintext" {}
state {
  method = method.aes_gcm.main
  fallback {
    method = method.unencrypted.plaintext
  }
}`;

const { sandbox, calls } = await Lifecycle.create(undefined, {});
const paths = Array.from({ length: workspaces }, (_, index) => `service-${index}`);
const stateOf = (path) => sandbox.read(`${path}/terraform.tfstate`);

/** Each lane takes the next workspace, and has a plugin cache that starts empty. */
async function loop(env, ...commands) {
  const waiting = [...paths];
  const caches = mkdtempSync(join(sandbox.root, 'plugins-'));
  const lane = async (_, index) => {
    const own = { ...env, TF_PLUGIN_CACHE_DIR: join(caches, `${index}`) };
    mkdirSync(own.TF_PLUGIN_CACHE_DIR);
    for (let cwd; (cwd = waiting.shift());)
      for (const args of commands) await sandbox.must('tofu', args, { cwd, env: own });
  };
  await Promise.all(Array.from({ length: LANES }, lane));
}

/** Times some work that must leave every state encrypted, or every state plaintext, and counts the engine's starts. */
async function measure(work, encrypted = true) {
  writeFileSync(calls, '');
  const seconds = await secondsOf(work);
  for (const path of paths) assert.equal(isEncrypted(stateOf(path)), encrypted, path);
  const started = readFileSync(calls, 'utf8').match(/^(state |workspace )?\w+/gm);
  const starts = [...groupBy(started, (command) => command)].map(([command, { length }]) => `${length} ${command}`);
  return {
    seconds,
    starts: `${(started.length / workspaces).toFixed(1)} starts for each state (${starts.join(', ')})`,
  };
}

function ours(words, form = 'encrypted') {
  return measure(async () => {
    const env = { KEY, NEXT: `${KEY}-2` };
    const result = await sandbox.json(['encrypt', ...words.split(' '), '--yes', '--concurrency', `${LANES}`], { env });
    assert.equal(result.exitCode, 0, JSON.stringify(result));
    assert.deepEqual(results(result), Object.fromEntries(paths.map((path) => [path, form])));
    if (words !== 'finalize') for (const { backup } of result.deployments) assert.ok(isEncrypted(sandbox.read(backup)));
  }, form === 'encrypted');
}

try {
  await sandbox.offerProvider(undefined, 'random', '3.6.3');
  await sandbox.offerProvider(undefined, 'null', '3.2.4');
  sandbox.write(Object.fromEntries(paths.map((path) => [`${path}/main.tf`, MAIN])));
  // Without a lock file, the engine would unpack the providers again for each workspace.
  await loop({ TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: '1' }, ['init'], ['apply', '-auto-approve']);
  for (const path of paths) rmSync(sandbox.path(path, '.terraform'), { recursive: true });
  const plaintext = join(sandbox.root, 'plaintext');
  cpSync(sandbox.estate, plaintext, { recursive: true });
  const reset = () => {
    rmSync(sandbox.estate, { recursive: true });
    cpSync(plaintext, sandbox.estate, { recursive: true });
  };

  const [loops, enables] = [[], []];
  for (let run = 0; run < runs; run++) {
    reset();
    loops.push(
      await measure(() => loop({ TF_ENCRYPTION: BY_HAND }, ['init'], ['apply', '-refresh-only', '-auto-approve'])),
    );
    reset();
    enables.push(await ours('enable --key env:KEY'));
  }
  const [peer, enable] = [loops, enables].map((each) => median(each.map(({ seconds }) => seconds)));
  const figure = (seconds) => `${seconds.toFixed(1)} s, ${(seconds / peer).toFixed(2)} times the loop`;
  console.log(`the loop, ${workspaces} workspaces: ${peer.toFixed(1)} s, median of ${runs}; ${loops[0].starts}`);
  check(`encrypt enable: ${figure(enable)}; ${enables[0].starts}`, `${GOAL} times`, enable / peer <= GOAL);
  for (const [words, form] of [['finalize'], ['rotate --new-key env:NEXT'], ['disable', 'plaintext']]) {
    const { seconds, starts } = await ours(words, form);
    console.log(`        encrypt ${words.split(' ')[0]}: ${figure(seconds)}; ${starts}`);
  }
} finally {
  await sandbox.close();
}
