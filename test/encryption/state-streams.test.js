// States are read, compared and sealed in pieces. No result may depend on where the pieces end.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { ifApplied, pullStored } from '#src/engine/pulled-state.js';
import { stateOutlineOf } from '#src/engine/state-outline.js';
import { droppedFields } from '#src/state/dropped-fields.js';
import { fingerprintOf, withNextSerial } from '#src/state/probe.js';
import { unseal, writeSealedCopy } from '#src/state/sealed-copy.js';
import { decrypted, encrypted, envelopeOf, isTruncated } from '#src/state/state-file.js';
import { inFull } from '../support/programs.js';
import { Sandbox } from '../support/sandbox.js';
import { CANARY, Lifecycle, SECRET } from './estate.js';

const PROVIDER = 'provider["terraform.io/builtin/terraform"]';

function piecesOf(text, size = 1) {
  const bytes = Buffer.from(text);
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
}

function stateWith(instance, resource) {
  const instances = [{ schema_version: 0, attributes: { id: 'a' }, ...instance }];
  const resources = [
    { mode: 'managed', type: 'terraform_data', name: 'a', provider: PROVIDER, instances, ...resource },
  ];
  return JSON.stringify({ version: 4, serial: 3, lineage: 'a', outputs: {}, resources, check_results: null });
}

const printOf = (text, size) => fingerprintOf(stateOutlineOf(piecesOf(text, size)));

describe('comparing states', () => {
  const text = (serial, checks, value) =>
    `{"version":4,"serial":${serial},"lineage":"a","outputs":{"n":{"value":${value}}},"check_results":[${checks}]}`;
  const printFor = (value) => printOf(text(1, '', value), 1000);

  it('ignores the serial and the order of checks, but not the last digit of a large number', () => {
    const print = printOf(text(1, '{"a":1},{"b":2}', '9007199254740993'));
    assert.equal(printOf(text(2, '{"b":2},{"a":1}', '9007199254740993')), print);
    assert.notEqual(printOf(text(1, '{"a":1},{"b":2}', '9007199254740992')), print);
    assert.notEqual(printOf(text(1, '{"a":1},{"b":2}', '"9007199254740993"')), print);
  });

  it('ignores layout, escapes, the order of keys and where the pieces end', () => {
    assert.equal(printOf(text(1, '', '{ "b" : "\\u003cü😀",\r\n "a": [] }')), printFor('{"a":[],"b":"<ü😀"}'));
  });

  it('tells apart any two values, however long', () => {
    const long = 'x'.repeat(5000);
    const values = ['[1,2]', '[2,1]', '["1,2"]', '[[1],2]', '{}', '[]', 'null', '"null"', '{"__proto__":1}']
      .concat(['{"__proto__":2}', '{"a":"b","c":"d"}', '{"a":"b\\",\\"c\\":\\"d"}', `"${long}a"`, `"${long}b"`])
      .flatMap((value) => [value, `{"before":"${long.slice(0, 300)}","inner":${value}}`]);
    assert.equal(new Set(values.map(printFor)).size, values.length);
  });

  it('notices a changed provider or attribute', () => {
    const states = [stateWith(), stateWith({}, { provider: 'other' }), stateWith({ attributes: { id: 'b' } })];
    assert.equal(new Set(states.map((state) => printOf(state))).size, 3);
  });

  it('takes nothing but one whole object for a state', () => {
    for (const broken of [stateWith().slice(0, -1), `${stateWith()}x`, `${stateWith()}{}`, '{"a":}', '[]', ''])
      assert.equal(stateOutlineOf(piecesOf(broken)), undefined, broken);
    assert.equal(stateOutlineOf([Buffer.from('{"lineage":"a","comment":"caf\xe9"}', 'latin1')]).lineage, 'a');
  });

  it('raises the serial and changes nothing else', () => {
    const next = withNextSerial({ chunks: piecesOf(text('9007199254740993', '', '{"serial":1,"ü":2}')) });
    assert.equal(Buffer.concat(next).toString(), text('9007199254740994', '', '{"serial":1,"ü":2}'));
  });

  it('takes a state that was never applied for one, also after a warning', async () => {
    const state = '{"version":4,"serial":0,"lineage":"a"}';
    for (const size of [1, 7, 1000]) {
      const run = async (_args, { onOutput }) => {
        for (const piece of piecesOf(`Warning: {Deprecated} Parameter\n${state}`, size)) onOutput(piece);
        return { ok: true };
      };
      const pulled = await pullStored({ engine: 'tofu', run });
      assert.equal(Buffer.concat(pulled.value.chunks).toString(), state);
      assert.equal(ifApplied(pulled).kind, 'absent');
    }
  });

  it('counts a field as dropped only when it says something', async () => {
    const stored = stateWith({ identity_schema_version: 0, identity: { encrypted_data: 'an attribute' } });
    const sandbox = await Sandbox.create({ stored });
    assert.deepEqual(droppedFields(sandbox.path('stored'), stateOutlineOf(piecesOf(stateWith()))), ['identity']);
  });
});

describe('a sealed copy', () => {
  const key = { bytes: randomBytes(32), meta: { 'key_provider.pbkdf2.a': 'e30=' } };
  const sealed = (bytes) => [...encrypted(key, { serial: 1, lineage: 'ü', chunks: piecesOf(bytes, 9999) })].join('');

  it('reads back at any length, and not once a byte has changed', async () => {
    const path = (await Sandbox.create()).path('copy');
    // Around the end of a piece of the file, where the tag falls into two.
    for (const length of [0, 1, 2, 44_983, 44_984, 44_985, 44_992, 45_000, 45_001, 200_000]) {
      const bytes = randomBytes(length);
      const text = sealed(bytes);
      writeFileSync(path, text);
      assert.ok(Buffer.concat([...decrypted(key, path)]).equals(bytes), `${length} bytes`);
      const at = text.length - 40;
      writeFileSync(path, text.slice(0, at) + (text[at] === 'A' ? 'B' : 'A') + text.slice(at + 1));
      assert.throws(() => [...decrypted(key, path)], /unable to authenticate/);
    }
  });

  it('is known to be cut short wherever it ends, as is a plaintext state', async () => {
    const path = (await Sandbox.create()).path('state');
    for (const text of [sealed('a state'), stateWith()]) {
      for (let length = 0; length <= text.length; length++) {
        writeFileSync(path, text.slice(0, length));
        assert.equal(isTruncated(path), length < text.length, text.slice(0, length));
      }
    }
  });

  for (const [test, version] of [
    [it, '1.11.5'],
    [inFull, '1.9.1'],
  ])
    test(`opens with tofu ${version}, has its own strength, and starts it only for the first state`, async function () {
      const { sandbox, calls } = await Lifecycle.create(this, {}, version);
      const settings = { passphrase: `${CANARY} u\u0308` };
      const seal = { tofu: 'tofu', env: sandbox.env, key: { type: 'pbkdf2', name: 'a', settings } };
      const text = stateWith({ attributes: { id: SECRET.repeat(5000) } });
      for (const name of ['first', 'second']) {
        const state = { serial: 3, lineage: 'a', chunks: piecesOf(text, 9999) };
        assert.equal((await writeSealedCopy(seal, sandbox.path(name), state)).kind, 'found');
      }
      assert.equal(readFileSync(calls, 'utf8'), 'state push -\nstate pull\n');
      assert.notEqual(sandbox.read('first'), sandbox.read('second'));
      assert.ok(!sandbox.read('second').includes(SECRET));

      const { salt, ...cost } = JSON.parse(atob(envelopeOf(sandbox.path('second')).meta['key_provider.pbkdf2.a']));
      assert.deepEqual(
        [atob(salt).length, cost],
        [32, { iterations: 600_000, hash_function: 'sha512', key_length: 32 }],
      );
      const { outputs, resources, lineage } = (await unseal(seal, sandbox.path('second'))).value;
      assert.deepEqual([outputs, resources.map(({ name }) => name), lineage], [{}, ['a'], 'a']);
    });

  it('is left to the engine if that does not open what we encrypt', async function () {
    const estate = await Lifecycle.create(this, {});
    const { sandbox } = estate;
    estate.hook(`if [ "$2" = pull ] && grep -q '"lineage":"scratch"' terraform.tfstate; then exit 1; fi`);
    const key = { type: 'pbkdf2', name: 'a', settings: { passphrase: CANARY } };
    const seal = { tofu: 'tofu', env: sandbox.env, key, iterations: 200_000 };
    const state = { serial: 3, lineage: 'a', chunks: piecesOf(stateWith({ sensitive_attributes: [] }), 50) };
    assert.equal((await writeSealedCopy(seal, sandbox.path('copy'), state)).kind, 'found');
    assert.equal(readFileSync(estate.calls, 'utf8'), 'state push -\nstate pull\n'.repeat(2));
  });
});
