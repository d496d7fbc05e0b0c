// What a move must keep of a state. The engines print a state in their own way, so its bytes cannot be compared.
import { compareText } from '../../core/collections.js';
import { sha256 } from '../../core/hash.js';
import type { PulledState } from '../../engine/pulled-state.js';

/** A string, or a number as it is written: JSON.parse would round a large one. */
const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

interface ExactState {
  readonly outputs?: Record<string, { value?: unknown; type?: unknown; sensitive?: boolean }> | null;
  readonly resources?:
    | readonly {
        readonly module?: string;
        readonly mode: string;
        readonly type: string;
        readonly name: string;
        readonly instances?: readonly Record<string, unknown>[] | null;
      }[]
    | null;
}

function parseExactly(text: string): ExactState {
  const quoted = text.replace(SCALAR, (scalar) => (scalar.startsWith('"') ? scalar : `{"number":"${scalar}"}`));
  return JSON.parse(quoted.slice(0, quoted.lastIndexOf('}') + 1)) as ExactState;
}

function withSortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)));
}

const INSTANCE_FIELDS = ['index_key', 'deposed', 'status', 'attributes', 'attributes_flat', 'private'];

/**
 * Equal for states with the same lineage, outputs and managed resources. It leaves out what an apply that changes
 * nothing rewrites: the serial, the providers' addresses, and data sources, which every plan reads afresh.
 */
export function digestOf(state: PulledState): string {
  return sha256(Buffer.from([state.lineage, ...linesOf(state)].join('\n')));
}

/** Whatever their lineages: a backend that had no state gives the first one its own. */
export function holdTheSame(one: PulledState, other: PulledState): boolean {
  return linesOf(one).join('\n') === linesOf(other).join('\n');
}

function linesOf({ chunks }: PulledState): string[] {
  const { outputs, resources } = parseExactly(String(Buffer.concat(chunks)));
  const instances = (resources ?? [])
    .filter(({ mode }) => mode !== 'data')
    .flatMap(({ module = '', type, name, instances: all }) =>
      (all ?? []).map((each) => [module, type, name, ...INSTANCE_FIELDS.map((field) => each[field] ?? null)]),
    );
  const values = Object.entries(outputs ?? {}).map(([name, each]) => [name, each.value, each.type, !each.sensitive]);
  return [...instances, ...values].map((each) => JSON.stringify(each, withSortedKeys)).sort();
}

/** The state's text with another serial. Every engine writes the serial before anything that could hold the same word. */
export function withSerial({ chunks }: PulledState, serial: number): string {
  return String(Buffer.concat(chunks)).replace(/(?<="serial":\s*)\d+/, String(serial));
}
