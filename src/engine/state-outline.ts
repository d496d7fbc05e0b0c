// Reads a state as a stream, and keeps only its addresses and digests. Parsed whole, it takes many times its size.
import { createHash } from 'node:crypto';
import type * as StreamParser from '@streamparser/json';
import { compareText } from '../core/collections.js';
import { lazyLibrary } from '../core/lazy.js';

export interface StateResource {
  readonly module: string | undefined;
  readonly mode: string;
  readonly type: string;
  readonly name: string;
  /** With provider `for_each`, OpenTofu records it on each instance instead. */
  readonly provider: string | undefined;
  readonly instances: readonly { readonly provider: string | undefined }[];
}

export interface StateOutline {
  /** Empty if it has none. */
  readonly lineage: string;
  readonly serial: number;
  /** Of its text, in bytes. */
  readonly size: number;
  readonly resources: readonly StateResource[];
  /** A digest of each. */
  readonly outputs: Readonly<Record<string, string>>;
  /** A digest of each top-level field. They leave out the order of keys and of checks, and a resource's `provider`. */
  readonly digests: Readonly<Record<string, string>>;
  /** The names of the fields that are not empty, in the state itself, its outputs, its resources and their instances. */
  readonly fields: ReadonlySet<string>;
}

/** An object whose values have each been replaced by a digest. That of a short value is its JSON, so it holds secrets. */
type PartDigests = Record<string, string>;

const library = lazyLibrary<typeof StreamParser>('@streamparser/json');

const LONGEST_STRING = 4096;
const LONGEST_COLLECTION = 256;
const EMPTY = new Set(['null', 'false', '0', '""', '[]', '{}']);
const WITHOUT_PROVIDER = { provider: undefined };

function hashOf(text: string): string {
  return `#${createHash('sha256').update(text).digest('base64')}`;
}

function digestOf(value: PartDigests | string[], unordered: boolean): string {
  const isArray = Array.isArray(value);
  const items = isArray ? value : Object.entries(value).map(([key, each]) => `${JSON.stringify(key)}:${each}`);
  if (unordered || !isArray) items.sort(compareText);
  const text = isArray ? `[${items.join()}]` : `{${items.join()}}`;
  return text.length > LONGEST_COLLECTION ? hashOf(text) : text;
}

function stringIn(digest: string | undefined): string | undefined {
  return digest?.startsWith('"') ? (JSON.parse(digest) as string) : undefined;
}

export class OutlineReader {
  private readonly decoder = new TextDecoder();
  private readonly tokenizer: StreamParser.Tokenizer;
  private readonly fields = new Set<string>();
  private readonly resources: StateResource[] = [];
  private instances: StateResource['instances'][number][] = [];
  private outputs: PartDigests = {};
  private digests: PartDigests | undefined;
  private size = 0;
  private isBroken = false;

  constructor() {
    const { Tokenizer, TokenParser } = library();
    // As it is written, since a large number would be rounded.
    let number = '';
    this.tokenizer = new (class extends Tokenizer {
      protected override parseNumber(text: string): number {
        number = text;
        return 0;
      }
    })({ stringBufferSize: 65_536 });
    const parser = new TokenParser();
    this.tokenizer.onToken = (token) => {
      parser.write(token);
    };
    parser.onValue = ({ value, key = '', parent, stack }) => {
      let digest: string;
      if (typeof value === 'number') digest = number;
      else if (typeof value === 'string' && value.length > LONGEST_STRING) digest = hashOf(`"${value}`);
      else if (typeof value !== 'object' || value === null) digest = JSON.stringify(value);
      else {
        const field = stack[1]?.key ?? key;
        if (!Array.isArray(value)) this.note(value as PartDigests, stack.length, field, stack[3]?.key);
        digest = digestOf(value as PartDigests | string[], field === 'check_results');
      }
      if (parent) (parent as PartDigests)[key] = digest;
    };
  }

  write(bytes: Uint8Array): void {
    this.size += bytes.length;
    // The engines pass on bytes that are not UTF-8, which the parser would refuse.
    this.parse(this.decoder.decode(bytes, { stream: true }));
  }

  /** Undefined unless it was one whole JSON object. */
  end(): StateOutline | undefined {
    this.parse(`${this.decoder.decode()}\n`);
    const { digests, size, resources, outputs, fields } = this;
    if (this.isBroken || !digests) return undefined;
    const [lineage, serial] = [stringIn(digests.lineage) ?? '', Number(digests.serial) || 0];
    return { lineage, serial, size, resources, outputs, digests, fields };
  }

  private parse(text: string): void {
    try {
      if (!this.isBroken) this.tokenizer.write(text);
    } catch {
      // The parser's message would quote the state.
      this.isBroken = true;
    }
  }

  /** `field` is the top-level one that holds the object, and `inner` its key three levels down. */
  private note(object: PartDigests, depth: number, field: unknown, inner: unknown): void {
    const isResource = depth === 2 && field === 'resources';
    const isInstance = depth === 4 && field === 'resources' && inner === 'instances';
    if (depth === 0 || isResource || isInstance || (depth === 2 && field === 'outputs'))
      for (const [name, digest] of Object.entries(object)) if (!EMPTY.has(digest)) this.fields.add(name);

    if (depth === 0) this.digests = object;
    else if (depth === 1 && field === 'outputs') this.outputs = object;
    else if (isInstance)
      this.instances.push(object.provider ? { provider: stringIn(object.provider) } : WITHOUT_PROVIDER);
    else if (isResource) {
      const [module, mode = '', type = '', name = '', provider] = ['module', 'mode', 'type', 'name', 'provider'].map(
        (each) => stringIn(object[each]),
      );
      this.resources.push({ module, mode, type, name, provider, instances: this.instances });
      this.instances = [];
      delete object.provider;
    }
  }
}

export function stateOutlineOf(chunks: Iterable<Uint8Array>): StateOutline | undefined {
  const reader = new OutlineReader();
  for (const chunk of chunks) reader.write(chunk);
  return reader.end();
}
