// What an engine needs in order to open one workspace's states.
import { textOf } from '../../core/range.js';
import type { SessionRequest } from '../../engine/session.js';
import type { Estate } from '../../estate/estate.js';
import { reachableFrom } from '../../estate/module-graph.js';
import { attributeOf } from '../../hcl/query.js';
import { readingEnvironment, type ProviderSettings } from '../../state/key-environment.js';
import type { KeySource } from '../../state/key-source.js';
import type { Seal } from '../../state/sealed-copy.js';
import { comesFrom, keyAddress, keysOf, recordedName, type Key } from '../../steps/encryption/configuration.js';
import { placementAt, type Placement } from '../../steps/encryption/placement.js';
import { backendOnlyRequest } from '../deployments/backend-only.js';
import type { Holding, Keyring } from './keyring.js';
import type { Operation } from './operation.js';

/** The sources that the user named, by the names of the keys that they stand for. */
export type Bindings = ReadonlyMap<string, KeySource>;

export interface Access {
  readonly placement: Placement;
  readonly holdings: readonly Holding[];
  /** The key that its states are expected to be under. */
  readonly expected: Key | undefined;
  readonly request: SessionRequest;
}

/** The key that a source stands for: the one recorded as coming from it, or else the first. */
export function keyMeantBy(source: KeySource | undefined, keys: readonly Key[]): Key | undefined {
  return keys.find((key) => source && comesFrom(key, source)) ?? keys[0];
}

export function bindingOf(source: KeySource | undefined, key: Key | undefined): Map<string, KeySource> {
  return new Map(source && key ? [[key.name, source]] : []);
}

/** Its own keys and, for a unit, those of all it depends on: Terragrunt reads their outputs. */
export async function holdingsOf(
  estate: Estate,
  keyring: Keyring,
  { workspace }: Placement,
  bindings: Bindings,
): Promise<Holding[]> {
  const holdings = new Map<string, Holding>();
  const paths = reachableFrom([workspace.path], (path) => placementAt(estate, path)?.workspace.dependsOn ?? []);
  for (const placement of [...paths].flatMap((path) => placementAt(estate, path) ?? [])) {
    for (const key of placement.encryption?.keys ?? []) {
      if (!holdings.has(keyAddress(key)))
        holdings.set(keyAddress(key), await keyring.hold(key, placement, bindings.get(key.name)));
    }
  }
  return [...holdings.values()];
}

/** By default the given key stands for the one that `keyMeantBy` finds in the state block. */
export async function accessTo(
  { opened: { estate }, keyring, given }: Operation,
  placement: Placement,
  bindings?: Bindings,
): Promise<Access> {
  const keys = keysOf(placement.encryption?.state);
  const expected = keyMeantBy(bindings ? undefined : given, keys);
  const holdings = await holdingsOf(estate, keyring, placement, bindings ?? bindingOf(given, expected));
  const reaching = backendOnlyRequest(estate, placement.workspace.path, { files: new Map(), encryption: true });
  const request = { ...reaching, env: readingEnvironment(holdings) };
  return { placement, holdings, expected, request };
}

export function accessesTo(operation: Operation, placements: readonly Placement[]): Promise<Access[]> {
  return Promise.all(placements.map((placement) => accessTo(operation, placement)));
}

export function holdingOf({ holdings }: Access, key: Key | undefined): Holding | undefined {
  return holdings.find((holding) => key && keyAddress(holding) === keyAddress(key));
}

/** A copy under this seal opens with the workspace's own configuration. */
export function sealOf({ opened: { invocation }, options }: Operation, { placement }: Access, holding: Holding): Seal {
  const { key, settings } = holding;
  const alias: ProviderSettings =
    recordedName(key) === keyAddress(key) ? {} : { encrypted_metadata_alias: recordedName(key) };
  const text = placement.encryption?.document.text ?? '';
  const standsAlone = Object.keys(settings).length > 0 && (key.type === 'pbkdf2' || key.source !== undefined);
  const length = key.block && attributeOf(key.block.body, 'key_length')?.value;
  const keyLength: ProviderSettings =
    length?.kind === 'literal' && typeof length.value === 'number' ? { key_length: length.value } : {};
  return {
    tofu: invocation.programs.tofu,
    env: invocation.env,
    key: { ...holding, settings: { ...keyLength, ...settings, ...alias } },
    declaration: standsAlone || !key.block ? undefined : textOf(text, key.block),
    iterations: options.iterations,
  };
}
