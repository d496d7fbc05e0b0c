import pMap from 'p-map';
import { ExplainedError, messageOf } from '../core/errors.js';
import { PENDING, unknown, type Fact } from '../core/fact.js';
import type { Lookup, Network } from '../registry/network.js';
import type { Facts } from '../steps/step.js';

const CONCURRENT_LOOKUPS = 16;
const NOT_LOOKED_UP = unknown('scan does not use the network');

/** Collects the look-ups that pure code asks for, and makes each of them once. */
export class FactStore implements Facts {
  readonly available: boolean;
  private readonly answers = new Map<string, Fact<unknown>>();
  private readonly asked = new Map<string, Lookup<unknown>>();

  /** Without a network, every answer is unknown. */
  constructor(private readonly network?: Network) {
    this.available = network !== undefined;
  }

  get<T>(lookup: Lookup<T>): Fact<T> {
    if (!this.network) return NOT_LOOKED_UP;
    const answer = this.answers.get(lookup.key) as Fact<T> | undefined;
    if (!answer) this.asked.set(lookup.key, lookup);
    return answer ?? PENDING;
  }

  /** False from the first `PENDING` answer until the look-ups are made. */
  get isSettled(): boolean {
    return this.asked.size === 0;
  }

  /** Runs `compute` until it asks for nothing new. */
  async settle<T>(compute: () => T): Promise<T> {
    for (;;) {
      const result = compute();
      if (!this.network || this.asked.size === 0) return result;
      await this.answerAll(this.network);
    }
  }

  private async answerAll(network: Network): Promise<void> {
    const lookups = [...this.asked.values()];
    this.asked.clear();
    let done = 0;
    const answer = async (lookup: Lookup<unknown>): Promise<void> => {
      try {
        this.answers.set(lookup.key, await lookup.resolve(network));
      } catch (error) {
        if (error instanceof ExplainedError) throw error;
        this.answers.set(lookup.key, unknown(messageOf(error)));
      }
      network.progress({ message: 'Looking up providers and modules', done: ++done, total: lookups.length });
    };
    await pMap(lookups, answer, { concurrency: CONCURRENT_LOOKUPS });
  }
}
