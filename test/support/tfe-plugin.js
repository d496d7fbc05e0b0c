// The program behind tfe-provider.js: as much of plugin protocol 5 as one data source needs.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { get } from 'node:https';
import { buffer, json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { decode } from '@msgpack/msgpack';
import protobuf from 'protobufjs';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Value { bytes msgpack = 1; bytes json = 2; }
  message Diagnostic { int32 severity = 1; string summary = 2; }
  message Attribute { string name = 1; bytes type = 2; bool required = 4; bool optional = 5; bool computed = 6; bool sensitive = 7; }
  message Block { repeated Attribute attributes = 2; }
  message Schema { Block block = 2; }
  message Schemas { Schema provider = 1; map<string, Schema> dataSources = 3; }
  message Settings { Value config = 2; }
  message Reading { Value state = 1; repeated Diagnostic diagnostics = 2; }
`);
const encoded = (type, message) => root.lookupType(type).encode(message).finish();
const settingsIn = (request) => decode(root.lookupType('Settings').decode(request).config.msgpack);

const attribute = (name, type, flags) => ({ name, type: Buffer.from(JSON.stringify(type)), ...flags });
const optional = (name) => attribute(name, 'string', { optional: true });
const SCHEMAS = {
  provider: { block: { attributes: ['hostname', 'organization', 'token'].map(optional) } },
  dataSources: {
    tfe_outputs: {
      block: {
        attributes: [
          attribute('id', 'string', { computed: true }),
          attribute('workspace', 'string', { required: true }),
          attribute('organization', 'string', { optional: true, computed: true }),
          attribute('values', 'dynamic', { computed: true, sensitive: true }),
          attribute('nonsensitive_values', 'dynamic', { computed: true }),
        ],
      },
    },
  },
};

const { env } = process;
let provider = {};

function tokenFor(host) {
  const blocks = readFileSync(env.TF_CLI_CONFIG_FILE, 'utf8').matchAll(/credentials "(.*?)" {\s*token *= "(.*?)"/g);
  return provider.token ?? env.TFE_TOKEN ?? [...blocks].find(([, name]) => name === host)?.[2];
}

async function ask(path) {
  const host = provider.hostname ?? env.TFE_HOSTNAME ?? '';
  if (!/^(localhost|127\.0\.0\.1):\d+$/.test(host)) throw new Error(`The stand-in asks loopback alone, not "${host}"`);
  const options = { ca: readFileSync(env.SSL_CERT_FILE), headers: { authorization: `Bearer ${tokenFor(host)}` } };
  const [response] = await once(get(`https://${host}/api/v2/${path}`, options), 'response');
  const body = await json(response);
  if (response.statusCode === 429) return sleep(200).then(() => ask(path));
  if (response.statusCode !== 200) throw new Error(`Error reading ${path}: ${response.statusCode}`);
  return body;
}

/** The real provider, too, infers each type from the JSON value. */
function typeOf(value) {
  if (Array.isArray(value)) return ['tuple', value.map(typeOf)];
  if (value === null) return 'string';
  if (typeof value !== 'object') return typeof value === 'boolean' ? 'bool' : typeof value;
  return ['object', Object.fromEntries(Object.entries(value).map(([name, each]) => [name, typeOf(each)]))];
}

function objectOf(outputs) {
  const value = Object.fromEntries(outputs.map((output) => [output.name, output.value]));
  return { value, type: typeOf(value) };
}

async function readOutputs({ workspace, organization: given }) {
  const organization = given ?? provider.organization ?? env.TFE_ORGANIZATION;
  const { id } = (await ask(`organizations/${organization}/workspaces/${workspace}`)).data;
  const outputs = [];
  for (const output of (await ask(`workspaces/${id}/current-state-version-outputs`)).data) {
    // The list leaves out sensitive values.
    const whole = output.attributes.sensitive ? (await ask(`state-version-outputs/${output.id}`)).data : output;
    outputs.push(whole.attributes);
  }
  const values = { values: objectOf(outputs), nonsensitive_values: objectOf(outputs.filter((o) => !o.sensitive)) };
  return { id: `${organization}-${workspace}`, organization, workspace, ...values };
}

const NOTHING = Buffer.alloc(0);
const METHODS = {
  GetSchema: () => encoded('Schemas', SCHEMAS),
  PrepareProviderConfig: () => NOTHING,
  ValidateDataSourceConfig: () => NOTHING,
  Stop: () => NOTHING,
  Configure(request) {
    provider = settingsIn(request);
    return NOTHING;
  },
  ReadDataSource: (request) =>
    readOutputs(settingsIn(request)).then(
      (state) => encoded('Reading', { state: { json: Buffer.from(JSON.stringify(state)) } }),
      (error) => encoded('Reading', { diagnostics: [{ severity: 1, summary: error.message }] }),
    ),
  Shutdown: () => process.exit(0),
};

/** gRPC: each message has a flag and its length in front, and the status comes in a trailer. */
async function answer(request, response) {
  const method = METHODS[request.url.split('/').at(-1)];
  response.setHeader('content-type', 'application/grpc');
  response.addTrailers({ 'grpc-status': method ? '0' : '12' });
  if (!method) return response.end(NOTHING);
  const reply = await method((await buffer(request)).subarray(5));
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(reply.length, 1);
  response.end(Buffer.concat([prefix, reply]));
}

const [key, cert] = process.argv.slice(2).map((file) => readFileSync(file));
const server = createSecureServer({ key, cert }, answer).listen(0, '127.0.0.1');
await once(server, 'listening');
const identity = new X509Certificate(cert).raw.toString('base64').replace(/=+$/, '');
console.log(`1|5|tcp|127.0.0.1:${server.address().port}|grpc|${identity}`);
// A test may kill the engine, which then cannot end this process.
const parent = process.ppid;
setInterval(() => process.ppid === parent || process.exit(0), 500);
