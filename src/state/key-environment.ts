// The environment that gives tofu its keys. Nothing else carries one: no file, and no argument.
import { escapeTemplate } from '../hcl/quote.js';

export const ENCRYPTION_VARIABLE = 'TF_ENCRYPTION';

/** The fewest that OpenTofu accepts. */
export const LEAST_ITERATIONS = 200_000;

/** A passphrase has to fit in one environment variable on every system. */
export const MAX_PASSPHRASE_BYTES = 4096;

/** A key provider's arguments. Lists and objects come from sign-in options alone, whose patterns admit no template. */
export type ProviderSettings = Readonly<
  Record<string, string | number | boolean | readonly string[] | Readonly<Record<string, string>>> & {
    passphrase?: string;
  }
>;

/** A key provider, with all that we know of its settings. They hold its passphrase. */
export interface KeyProviderValues {
  readonly type: string;
  readonly name: string;
  readonly settings: ProviderSettings;
  /** Whether a block in the code says all that it needs. */
  readonly declared: boolean;
  /** The input variable that this block takes the passphrase from. */
  readonly variable: string | undefined;
}

/** Undefined removes a variable that would be inherited. */
export type Environment = Readonly<Record<string, string | undefined>>;

/** One line of JSON. Its strings are templates, so `${` in a passphrase would otherwise be evaluated. */
function encryptionValue(providers: readonly KeyProviderValues[], rest: object): Environment {
  const byType: Record<string, Record<string, ProviderSettings>> = {};
  for (const { type, name, settings } of providers) {
    const escaped = Object.entries(settings).map(
      ([key, value]) => [key, typeof value === 'string' ? escapeTemplate(value) : value] as const,
    );
    if (escaped.length > 0) (byType[type] ??= {})[name] = Object.fromEntries(escaped);
  }
  const value = JSON.stringify({ ...(Object.keys(byType).length > 0 ? { key_provider: byType } : {}), ...rest });
  return { [ENCRYPTION_VARIABLE]: value === '{}' ? undefined : value };
}

function variablesOf(keys: readonly KeyProviderValues[]): Environment {
  return Object.fromEntries(
    keys.flatMap(({ variable, settings: { passphrase } }) =>
      variable === undefined || passphrase === undefined ? [] : [[`TF_VAR_${variable}`, passphrase]],
    ),
  );
}

function tuned(key: KeyProviderValues, tuning: ProviderSettings): KeyProviderValues {
  return key.type === 'pbkdf2' ? { ...key, settings: { ...key.settings, ...tuning } } : key;
}

/** The engine derives a key to write with even where it only reads. Reading follows the state's own record. */
const CHEAPEST = { iterations: LEAST_ITERATIONS, hash_function: 'sha256' };

/** What a runner is given: all that the code leaves out, and no more. `onlyReading` are keys that will encrypt nothing. */
export function deliveredEnvironment(
  keys: readonly KeyProviderValues[],
  iterations: number | undefined,
  rest = {},
  onlyReading: readonly KeyProviderValues[] = [],
): Environment {
  const chosen: ProviderSettings = iterations ? { iterations } : {};
  const providers = keys.map((key) =>
    tuned(key.declared ? { ...key, settings: {} } : key, onlyReading.includes(key) ? CHEAPEST : chosen),
  );
  return { ...encryptionValue(providers, rest), ...variablesOf(keys) };
}

/** For runs that write nothing. Our settings win over the code's, so the key that is tested is the one that we hold. */
export function readingEnvironment(keys: readonly KeyProviderValues[], rest = {}): Environment {
  const providers = keys.map((key) => tuned(key, CHEAPEST));
  return { ...encryptionValue(providers, rest), ...variablesOf(keys) };
}

/** The same keys at their real cost, for an `init` that may store an empty state. A cheap one would help to guess them. */
export function initEnvironment(keys: readonly KeyProviderValues[], iterations: number | undefined): Environment {
  const providers = keys.map((key) => tuned(key, iterations ? { iterations } : {}));
  return encryptionValue(providers, {});
}
