// Encrypts one large local state, beside a bare `tofu state pull` and `state push`, which make no backup and no proof.
// --megabytes=N sets its size. Node itself takes about 100 MB, so a small state misses the goal.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { copyFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { envelopeOf, writeChunks } from '#src/state/state-file.js';
import { Sandbox } from '../test/support/sandbox.js';
import { check, measureCli, numberOptions, secondsOf } from './measure.js';

const GOAL = 3;
const STATE = 'terraform.tfstate';
const { megabytes } = numberOptions({ megabytes: 200 });

/** About 5 KB, with many short values and a document in a string, as a cloud's resources have. */
function instance(index) {
  const hash = (word) => createHash('sha256').update(`${index} ${word}`).digest('hex');
  const times = (length, make) => Array.from({ length }, (_, at) => make(at));
  const attributes = {
    id: hash('id'),
    policy: JSON.stringify({ Statement: times(20, (at) => ({ Effect: 'Allow', Resource: hash(at) })) }),
    rules: times(20, (at) => ({ port: 8000 + at, description: `rule ${at} für ${index}`, open: at % 2 === 0 })),
    tags: Object.fromEntries(times(20, (at) => [`tag-${at}`, hash(at)])),
  };
  return { index_key: index, schema_version: 0, attributes, sensitive_attributes: [] };
}

/** Without indentation, as OpenTofu writes it, so that all of its size is content. */
function* stateText() {
  yield '{"version":4,"terraform_version":"1.5.7","serial":3,"lineage":"large","outputs":{},"resources":[';
  const provider = 'provider["registry.terraform.io/hashicorp/aws"]';
  for (let [index, size] = [0, 0]; size < megabytes * 1e6; index++) {
    const instances = [0, 1, 2, 3].map((at) => instance(index * 4 + at));
    const name = `r${String(index).padStart(7, '0')}`;
    const text = JSON.stringify({ mode: 'managed', type: 'aws_service', name, provider, instances });
    size += Buffer.byteLength(text);
    yield index === 0 ? text : `,${text}`;
  }
  yield '],"check_results":null}\n';
}

const sandbox = await Sandbox.create({ 'main.tf': '' });
try {
  sandbox.install(undefined, 'tofu');
  sandbox.env.KEY = 'a-passphrase-for-the-benchmark';
  const [state, plaintext] = [sandbox.path(STATE), join(sandbox.root, 'plaintext')];
  writeChunks(plaintext, stateText());
  copyFileSync(plaintext, state);
  const size = statSync(state).size / 1e6;

  const ours = await measureCli(sandbox, ['encrypt', 'enable', '--key', 'env:KEY', '--yes']);
  assert.ok(envelopeOf(state), 'the state is not encrypted');

  // The engine alone says what each file holds, from the lineage on.
  const { env } = await sandbox.json(['encrypt', 'env']);
  const shell = async (script) => (await sandbox.must('bash', ['-o', 'pipefail', '-c', script], { env })).stdout;
  const contentOf = (file) => shell(`cp ${file} ${STATE}; tofu state pull | cut -d, -f4- | cksum`);
  const stored = await shell(`tofu state pull | cut -d, -f4- | cksum`);
  assert.equal(await contentOf('.tofu-migrate/sealed/*.tfstate'), stored, 'the backup differs from the state');
  assert.equal(await contentOf('../plaintext'), stored, 'the state has changed');

  const peer = await secondsOf(() =>
    shell(`tofu state pull | sed '1s/"serial":3/"serial":4/' > ../next && tofu state push ../next`),
  );
  assert.ok(envelopeOf(state), 'the peer did not encrypt the state');
  console.log(`tofu state pull and push, ${size.toFixed(0)} MB: ${peer.toFixed(1)} s`);
  console.log(`encrypt enable: ${ours.seconds.toFixed(1)} s, ${(ours.seconds / peer).toFixed(1)} times as long`);
  check(
    `encrypt enable: our process peaks at ${ours.megabytes.toFixed(0)} MB, ${(ours.megabytes / size).toFixed(2)} times the state`,
    `under ${GOAL} times`,
    ours.megabytes / size < GOAL,
  );
} finally {
  await sandbox.close();
}
