// What a saved plan tells without starting the engine again. `show -json` starts every provider to load its schema,
// which only values need, and a plan without changes has none to compare.
// The file's format is the engines' own. Whatever is not as expected, such as an encrypted plan, is left to them.
import { buffer } from 'node:stream/consumers';
import type * as Yauzl from 'yauzl';
import { lazyLibrary } from '../../core/lazy.js';
import type { PlanJson } from './summary.js';

const yauzl = lazyLibrary<typeof Yauzl>('yauzl');

export interface SavedPlan {
  /** Of the state that the plan was made from. */
  readonly state: { readonly lineage: string; readonly serial: number } | undefined;
  /** As `show -json` would give it, without values or the prior state. Only when it changes nothing and no check fails. */
  readonly unchanged: PlanJson | undefined;
}

/** A protocol buffer's fields, by number. One that has its default value is absent. */
type Message = ReadonlyMap<number, readonly (number | Buffer)[]>;

const [VARINT, BYTES] = [0, 2];

function decodeMessage(bytes: number | Buffer | undefined): Message {
  if (!Buffer.isBuffer(bytes)) throw new Error('not a message');
  let offset = 0;
  const varint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes.readUInt8(offset++);
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  };
  const fields = new Map<number, (number | Buffer)[]>();
  while (offset < bytes.length) {
    const [tag, value] = [varint(), varint()];
    const [number, type] = [Math.floor(tag / 8), tag % 8];
    if (type !== VARINT && (type !== BYTES || offset + value > bytes.length)) throw new Error('not a known field');
    const values = fields.get(number) ?? [];
    values.push(type === VARINT ? value : bytes.subarray(offset, (offset += value)));
    fields.set(number, values);
  }
  return fields;
}

// The numbers of planfile.proto.
const FORMAT_VERSION = 3;
const PLAN = { version: 1, resources: 3, outputs: 4, engineVersion: 14, checks: 19, errored: 20 };
const RESOURCE = { deposed: 7, change: 9, address: 13, previousAddress: 14 };
const OUTPUT = { name: 1, change: 2, sensitive: 3 };
const CHANGE = { action: 1, importing: 5 };
const CHECK = { status: 3 };
const PASSED = 1;

/** The keys of modules may hold any text. */
const DATA_SOURCE = /^(module\.[^.[]+(\[(\d+|"(\\.|[^"\\])*")\])?\.)*(data|ephemeral)\./;

function unchangedPlanIn(bytes: Buffer): PlanJson | undefined {
  const plan = decodeMessage(bytes);
  const all = (field: number): Message[] => (plan.get(field) ?? []).map(decodeMessage);
  const text = (message: Message, field: number): string => message.get(field)?.[0]?.toString() ?? '';
  const isNoOp = (message: Message, field: number): boolean => {
    const change = decodeMessage(message.get(field)?.[0]);
    return !change.has(CHANGE.action) && !change.has(CHANGE.importing);
  };
  const stays = (resource: Message): boolean => {
    const address = text(resource, RESOURCE.address);
    const isMoved = (text(resource, RESOURCE.previousAddress) || address) !== address;
    const isManaged = address !== '' && !DATA_SOURCE.test(address);
    return isManaged && !isMoved && !resource.has(RESOURCE.deposed) && isNoOp(resource, RESOURCE.change);
  };
  const [resources, outputs] = [all(PLAN.resources), all(PLAN.outputs)];
  const isUnchanged =
    plan.get(PLAN.version)?.[0] === FORMAT_VERSION &&
    !plan.has(PLAN.errored) &&
    resources.length > 0 &&
    resources.every(stays) &&
    outputs.every((output) => isNoOp(output, OUTPUT.change)) &&
    all(PLAN.checks).every((check) => (check.get(CHECK.status)?.[0] ?? PASSED) === PASSED);
  if (!isUnchanged) return undefined;
  const actions = ['no-op'];
  return {
    format_version: '1.0',
    terraform_version: text(plan, PLAN.engineVersion),
    resource_changes: resources.map((each) => ({
      address: text(each, RESOURCE.address),
      mode: 'managed',
      change: { actions },
    })),
    output_changes: Object.fromEntries(
      outputs.map((each) => [text(each, OUTPUT.name), { actions, after_sensitive: each.has(OUTPUT.sensitive) }]),
    ),
  };
}

/** The engines write these first, so a large state is not read to its end. */
const STATE_HEAD = /^\{\s*"version": ?4,\s*"terraform_version": ?"[^"]*",\s*"serial": ?(\d+),\s*"lineage": ?"([\w-]+)"/;

async function stateIn(chunks: AsyncIterable<Buffer>): Promise<SavedPlan['state']> {
  for await (const chunk of chunks) {
    const [, serial, lineage] = STATE_HEAD.exec(chunk.toString()) ?? [];
    return lineage === undefined ? undefined : { lineage, serial: Number(serial) };
  }
  return undefined;
}

/** `printed` is the output of `plan`. The engine must say there too that nothing changes. */
export async function readSavedPlan(path: string, printed: string): Promise<SavedPlan> {
  const saysUnchanged = /^No changes\. Your infrastructure matches the configuration\./m.test(printed);
  let zip: Yauzl.ZipFile | undefined;
  let [state, unchanged]: [SavedPlan['state'], SavedPlan['unchanged']] = [undefined, undefined];
  try {
    zip = await yauzl().openPromise(path, { autoClose: false });
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName === 'tfstate') state = await stateIn(await zip.openReadStreamPromise(entry));
      if (entry.fileName === 'tfplan' && saysUnchanged)
        unchanged = unchangedPlanIn(await buffer(await zip.openReadStreamPromise(entry)));
    }
    return { state, unchanged };
  } catch {
    return { state: undefined, unchanged: undefined };
  } finally {
    zip?.close();
  }
}
