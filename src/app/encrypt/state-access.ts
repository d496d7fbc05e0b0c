// What an engine needs in order to open one workspace's states.
import { backendType } from '../../core/backends.js';
import { textOf } from '../../core/range.js';
import type { Replacements } from '../../engine/private-copy.js';
import type { SessionRequest } from '../../engine/session.js';
import type { Estate } from '../../estate/estate.js';
import { reachableFrom } from '../../estate/module-calls.js';
import { attributeOf, stringOf } from '../../hcl/query.js';
import { initEnvironment, readingEnvironment, type ProviderSettings } from '../../state/key-environment.js';
import type { KeySource } from '../../state/key-source.js';
import type { Seal } from '../../state/sealed-copy.js';
import { comesFrom, keyAddress, keysOf, recordedName, type EncryptionKey } from '../../steps/encryption/read-block.js';
import { encryptionConfigAt, type EncryptionConfig } from '../../steps/encryption/workspace-config.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import type { Keyring, ResolvedKey } from './keyring.js';
import type { EncryptOperation } from './operation.js';

/** The sources that the user named, by the names of the keys that they stand for. */
export type GivenSources = ReadonlyMap<string, KeySource>;

export interface StateAccess {
  readonly config: EncryptionConfig;
  readonly resolvedKeys: readonly ResolvedKey[];
  /** The key that its states are expected to be under. */
  readonly expected: EncryptionKey | undefined;
  readonly request: SessionRequest;
}

/** The key that a source stands for: the one recorded as coming from it, or else the first. */
export function keyMeantBy(source: KeySource | undefined, keys: readonly EncryptionKey[]): EncryptionKey | undefined {
  return keys.find((key) => source && comesFrom(key, source)) ?? keys[0];
}

export function givenSourceFor(source: KeySource | undefined, key: EncryptionKey | undefined): Map<string, KeySource> {
  return new Map(source && key ? [[key.name, source]] : []);
}

function withDependencies(estate: Estate, { workspace }: EncryptionConfig): EncryptionConfig[] {
  const paths = reachableFrom([workspace.path], (path) => encryptionConfigAt(estate, path)?.workspace.dependsOn ?? []);
  return [...paths].flatMap((path) => encryptionConfigAt(estate, path) ?? []);
}

/** Its own keys and, for a unit, those of all it depends on: Terragrunt reads their outputs. */
export async function resolveKeysOf(
  estate: Estate,
  keyring: Keyring,
  own: EncryptionConfig,
  sources: GivenSources,
): Promise<ResolvedKey[]> {
  const resolvedKeys = new Map<string, ResolvedKey>();
  for (const config of withDependencies(estate, own)) {
    for (const key of config.encryption?.keys ?? []) {
      if (!resolvedKeys.has(keyAddress(key)))
        resolvedKeys.set(keyAddress(key), await keyring.resolve(key, config, sources.get(key.name)));
    }
  }
  return [...resolvedKeys.values()];
}

function environmentsOf(
  { opened: { estate }, options }: EncryptOperation,
  config: EncryptionConfig,
  keys: readonly ResolvedKey[],
): Pick<SessionRequest, 'env' | 'initEnv'> {
  const env = readingEnvironment(keys);
  if (withDependencies(estate, config).every(({ workspace }) => backendType(workspace.backend).initOnlyReads))
    return { env };
  const initEnv = initEnvironment(keys, options.iterations);
  // Terragrunt runs `init` in a unit's dependencies too, with the session's environment.
  return config.workspace.kind === 'terraform' ? { env, initEnv } : { env: { ...env, ...initEnv } };
}

/** By default the given key stands for the one that `keyMeantBy` finds in the state block. `files` are edits that are in `estate`, but not on disk. */
export async function accessTo(
  operation: EncryptOperation,
  config: EncryptionConfig,
  sources?: GivenSources,
  files: Replacements = new Map(),
): Promise<StateAccess> {
  const {
    opened: { estate },
    keyring,
    given,
  } = operation;
  const keys = keysOf(config.encryption?.state);
  const expected = keyMeantBy(sources ? undefined : given, keys);
  const resolvedKeys = await resolveKeysOf(estate, keyring, config, sources ?? givenSourceFor(given, expected));
  const reaching = backendOnlyRequest(estate, config.workspace.path, { files, encryption: true });
  const request = { ...reaching, ...environmentsOf(operation, config, resolvedKeys) };
  return { config, resolvedKeys, expected, request };
}

/** The same access, with this value under the key's name. */
export function withKey(operation: EncryptOperation, access: StateAccess, key: ResolvedKey): StateAccess {
  const resolvedKeys = access.resolvedKeys.map((each) =>
    keyAddress(each) === keyAddress(key)
      ? { ...each, settings: { ...each.settings, ...key.settings }, missing: undefined }
      : each,
  );
  return {
    ...access,
    resolvedKeys,
    request: { ...access.request, ...environmentsOf(operation, access.config, resolvedKeys) },
  };
}

export function accessesTo(operation: EncryptOperation, configs: readonly EncryptionConfig[]): Promise<StateAccess[]> {
  return Promise.all(configs.map((config) => accessTo(operation, config)));
}

export function resolvedKeyOf({ resolvedKeys }: StateAccess, key: EncryptionKey | undefined): ResolvedKey | undefined {
  return resolvedKeys.find((resolved) => key && keyAddress(resolved) === keyAddress(key));
}

/** What a hand-written block says of how its key is derived. A weaker backup would be the place to guess the passphrase. */
function derivationOf({ type, block }: EncryptionKey): ProviderSettings {
  const names = ['key_length', ...(type === 'pbkdf2' ? ['iterations', 'hash_function', 'salt_length'] : [])];
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = block && attributeOf(block.body, name)?.value;
      const constant = value?.kind === 'literal' && typeof value.value === 'number' ? value.value : stringOf(value);
      return constant === undefined ? [] : [[name, constant]];
    }),
  );
}

/** A copy under this seal opens with the workspace's own configuration. */
export function sealOf(
  { opened: { invocation }, options }: EncryptOperation,
  { config }: StateAccess,
  resolved: ResolvedKey,
): Seal {
  const { key, settings } = resolved;
  const alias: ProviderSettings =
    recordedName(key) === keyAddress(key) ? {} : { encrypted_metadata_alias: recordedName(key) };
  const text = config.encryption?.document.text ?? '';
  const standsAlone = Object.keys(settings).length > 0 && (key.type === 'pbkdf2' || key.source !== undefined);
  return {
    tofu: invocation.programs.tofu,
    env: invocation.env,
    key: { ...resolved, settings: { ...derivationOf(key), ...settings, ...alias } },
    declaration: standsAlone || !key.block ? undefined : textOf(text, key.block),
    iterations: options.iterations,
  };
}
