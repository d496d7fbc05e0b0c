// A state as `state pull` prints it.
import { absent, found, unknown, type Fact } from '../core/fact.js';
import { MAX_PULLED_BYTES } from '../core/limits.js';
import { engineMessage } from './engine-message.js';
import type { Session } from './session.js';
import { OutlineReader, type StateOutline } from './state-outline.js';

export interface PulledState extends StateOutline {
  /** As the engine printed it, in pieces, since joining them would take its size again. It holds secrets. */
  readonly chunks: readonly Buffer[];
}

type Puller = Pick<Session, 'engine' | 'run'>;

const NO_STATE = absent('No state is stored there.');
const NEWLINE = 0x0a;

async function pull(
  session: Puller,
  env: NodeJS.ProcessEnv | undefined,
  keep?: (chunk: Buffer) => void,
): Promise<Fact<StateOutline>> {
  let reader: OutlineReader | undefined;
  let previous = NEWLINE;
  const onOutput = (printed: Buffer): void => {
    // A warning, or a Terragrunt hook's output, may come first.
    const start = reader ? 0 : Buffer.concat([Buffer.of(previous), printed]).indexOf('\n{');
    previous = printed.at(-1) ?? previous;
    if (start === -1) return;
    (reader ??= new OutlineReader()).write(printed.subarray(start));
    keep?.(printed.subarray(start));
  };
  const ran = await session.run(['state', 'pull'], { env, onOutput });
  if (!ran.ok) return unknown(`${session.engine} state pull failed:\n${engineMessage(ran)}`);
  // Without a state, the local backend prints nothing, and the others a skeleton with no lineage or serial.
  if (!reader) return NO_STATE;
  const outline = reader.end();
  if (!outline) return unknown(`${session.engine} state pull printed something other than a state.`);
  return outline.lineage ? found(outline) : NO_STATE;
}

/** Whatever state is stored, even one that was created and never applied. Its text is not kept, so it may be of any size. */
export function pullOutline(session: Puller, env?: NodeJS.ProcessEnv): Promise<Fact<StateOutline>> {
  return pull(session, env);
}

/** Like `pullOutline`, with the text. */
export async function pullStored(session: Puller, env?: NodeJS.ProcessEnv): Promise<Fact<PulledState>> {
  const chunks: Buffer[] = [];
  let size = 0;
  const pulled = await pull(session, env, (chunk) => {
    size += chunk.length;
    if (size <= MAX_PULLED_BYTES) chunks.push(chunk);
  });
  if (pulled.kind !== 'found') return pulled;
  if (size > MAX_PULLED_BYTES) return unknown(`The state is larger than the limit of ${MAX_PULLED_BYTES >> 20} MiB.`);
  return found({ ...pulled.value, chunks });
}

/** A state that was created and never applied counts as absent. */
export function ifApplied<State extends StateOutline>(pulled: Fact<State>): Fact<State> {
  return pulled.kind === 'found' && pulled.value.serial === 0 && pulled.value.resources.length === 0
    ? NO_STATE
    : pulled;
}

export async function pullState(session: Puller): Promise<Fact<PulledState>> {
  return ifApplied(await pullStored(session));
}
