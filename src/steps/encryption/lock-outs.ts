// Who else loses access to a state once it is encrypted: another folder with the same backend, a reader with another
// key or in another repository, a Terragrunt dependant, a script, or everyone if the state manages its own key.
import { backendType, type StateAddress } from '../../core/backends.js';
import { groupBy, memoize, remember, sortedUnique } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { joinPath, leavesEstate } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { textOf } from '../../core/range.js';
import { describeAddress, isKnown } from '../../estate/backend.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { stateLocationsOf, type StateLocation, type StateRead } from '../../estate/deployments/graph.js';
import { discoverEstate } from '../../estate/discover.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { configurationOf, type Module } from '../../estate/module.js';
import { outputSourcesOf } from '../../estate/terragrunt/graph.js';
import { attributeOf, blocksOf, stringAttribute } from '../../hcl/query.js';
import { kmsSchemeOf } from '../../state/key-source.js';
import type { StepContext } from '../step.js';
import {
  encrypts,
  keyAddress,
  keysOf,
  passphraseInCode,
  readerTargetsOf,
  readsPlaintext,
  readsWith,
  recordedName,
  type EncryptionKey,
  type MethodChain,
} from './read-block.js';
import { directReader, directReadersOf } from './direct-readers.js';
import { encryptionConfigAt, encryptionConfigOf, type EncryptionConfig } from './workspace-config.js';
import { modulesRunBy, stateReadersOf, type EstateAndSettings } from './state-readers.js';

type DesiredStates = ReadonlyMap<string, { readonly state: MethodChain | undefined }>;

const locationsIn = new WeakMap<Estate, StateLocation[]>();

/** What these changes would lock out. `enabling` says that plaintext states are about to be encrypted. */
export function lockOutsOf(
  scope: EstateAndSettings & Pick<StepContext, 'outcomeOf'>,
  changes: DesiredStates,
  enabling: boolean,
): Finding[] {
  if (changes.size === 0) return [];
  const { estate, settings } = scope;
  const locations = remember(locationsIn, estate, () => stateLocationsOf(estate, deploymentsOf(estate, settings)));
  // `finalize` and `disable` bring no new key.
  const keyed = new Map([...changes].filter(([, { state }]) => encrypts(state) && (enabling || keysOf(state)[1])));
  // Whatever reads a state directly has been failing since that state was first encrypted.
  const stillReadable = (path: string): boolean => enabling && readsPlaintext(changes.get(path)?.state);
  const reads = [...keyed.keys()].flatMap((path) => stateReadersOf(scope).readsOf(path));
  const searched = keyed.size > 0 && estate.tree.repositories.length > 0 ? estate.tree.withRepositories() : undefined;
  const whole = searched && discoverEstate(searched, settings, estate.automationReaders);
  return [
    ...sharedStates(estate, locations, changes),
    ...(keyed.size > 0
      ? directReadersOf(searched ?? estate.tree, locations, new Set(keyed.keys()), stillReadable)
      : []),
    ...(whole ? readersInRepositories({ estate: whole, settings }, keyed, stillReadable) : []),
    ...keyMismatchesIn(estate, reads),
    ...keysManagedByTheirStates(estate, locations, keyed),
  ].map((found) =>
    found.severity === 'error' && scope.outcomeOf(found) === 'waived' ? { ...found, severity: 'warning' } : found,
  );
}

const sharedState: Rule = {
  id: 'encryption-shared-state',
  severity: 'error',
  title: 'Another folder uses the same state',
  reason:
    'Two folders with one backend address store one state. Once one of them encrypts it, the other cannot open it without the same key. It is a warning where both get the key, or where the two may use different servers.',
  example: 'backend "s3" { bucket = "states", key = "network.tfstate" }, in both network/ and network-old/',
  remedy:
    'Select both folders in one run, or remove the one that is no longer used. If you know that they use different servers, waive this rule.',
};

/** Equal for two states with one address if they are certainly one state. Undefined if the code cannot tell. */
function serverOf(
  estate: Estate,
  { deployment, backend, address: [type = '', path = ''] }: StateLocation,
): string | undefined {
  const { workspace, backendConfig } = deployment;
  // Terragrunt runs the engine in its cache, so a relative path does not start at the unit.
  if (type === 'local') return estate.unitAt(workspace) && !path.startsWith('/') ? undefined : '';
  const { serverArguments, hasNoFixedServer } = backendType(type);
  const files = backendConfig.filter((entry) => !entry.includes('=')).map((file) => joinPath(workspace, file));
  const bodies = [
    ...(backend ? [{ text: backend.document.text, body: backend.block.body }] : []),
    ...files.map((file) => readDocument(estate.tree, file)).filter(isParsed),
  ];
  const settings = [
    ...bodies.flatMap(({ text, body }) => body.attributes.map(({ name, value }) => `${name}=${textOf(text, value)}`)),
    ...backendConfig,
  ].filter((setting) => serverArguments?.includes(setting.replace(/=.*/s, '')));
  if (settings.length === 0 && hasNoFixedServer) return undefined;
  return sortedUnique(settings.map((setting) => setting.replace(/[\s"]/g, ''))).join();
}

/** Whether a workspace with the protection `reader` opens what one with `writer` stores. */
function opens(reader: MethodChain | undefined, writer: MethodChain | undefined): boolean {
  if (!encrypts(writer)) return readsPlaintext(reader);
  const key = writer?.chain[0]?.key;
  return key !== undefined && keysOf(reader).map(recordedName).includes(recordedName(key));
}

function sharedStates(estate: Estate, locations: readonly StateLocation[], changes: DesiredStates): Finding[] {
  const { tree } = estate;
  const identityOf = ([type, path = '', ...rest]: StateAddress): string =>
    JSON.stringify([type, type === 'local' ? tree.realPath(path.replace(`${tree.root}/`, '')) : path, ...rest]);
  // The commands rewrite every CLI workspace that a backend lists, so two folders need not name the same one.
  const entries = locations.flatMap((location) =>
    [location.address, location.namedAddress].filter(isKnown).map((address) => ({ location, address })),
  );
  const after = (path: string): MethodChain | undefined =>
    (changes.get(path) ?? encryptionConfigAt(estate, path)?.encryption)?.state;

  const found = new Map<string, Finding>();
  for (const group of groupBy(entries, ({ address }) => identityOf(address)).values()) {
    for (const { location: own, address } of group) {
      const path = own.deployment.workspace;
      const others = group.map(({ location }) => location).filter(({ deployment }) => deployment.workspace !== path);
      const config = encryptionConfigAt(estate, path);
      if (!config || !changes.has(path) || others.length === 0) continue;
      const shut = others.filter(
        ({ deployment: { workspace } }) =>
          !opens(after(workspace), after(path)) || !opens(after(path), after(workspace)),
      );
      const server = serverOf(estate, own);
      const same = others.filter((other) => server !== undefined && serverOf(estate, other) === server);
      const certain = shut.filter((other) => same.includes(other));
      if (shut.length + same.length === 0) continue;
      const names = (some: readonly StateLocation[]): string =>
        listOf(sortedUnique(some.map(({ deployment }) => deployment.workspace)));
      const state = `The state of ${path}, ${describeAddress(address)},`;
      const message =
        certain.length > 0
          ? `${state} is also that of ${names(certain)}, which would be locked out. Select them together, with one key.`
          : shut.length > 0
            ? `${state} has the same address as that of ${names(shut)}. If they are one state, that folder will be locked out.`
            : `${state} is also that of ${names(same)}. Merge and change their encryption together.`;
      if (found.has(path) && (certain.length === 0 || found.get(path)?.severity === 'error')) continue;
      const block = config.workspace.kind === 'terraform' ? own.backend : undefined;
      const place = block ? { file: block.document.path, offset: block.block.start } : config.at();
      const severity = certain.length > 0 ? 'error' : 'warning';
      found.set(path, finding(sharedState, { ...place, message, severity, workspaces: [path] }));
    }
  }
  return [...found.values()];
}

const nestedReader: Rule = {
  id: 'encryption-nested-reader',
  severity: 'error',
  title: 'A workspace in a nested repository reads this state',
  reason:
    'A repository inside the estate is never edited with it, so its readers are not given the key, and fail once the state is under it. It is a warning where the address is not certain, or where that repository stores the state too, as a worktree does.',
  example: 'data "terraform_remote_state" "network" { … }, in a submodule',
  remedy:
    'Migrate that repository first, and give it the same key with "encrypt enable --config-only" or "encrypt rotate --fallback-only". If it is no longer run, waive this rule.',
};

/** `whole` is the estate with its nested repositories. */
function readersInRepositories(
  whole: EstateAndSettings,
  changes: DesiredStates,
  stillReadable: (path: string) => boolean,
): Finding[] {
  const { estate } = whole;
  const repositoryOf = (path: string): string | undefined =>
    estate.tree.repositories.find((directory) => `${path}/`.startsWith(`${directory}/`));
  return [...changes].flatMap(([path, { state }]) => {
    const [key] = keysOf(state);
    const [keyNow] = keysOf(encryptionConfigAt(estate, path)?.encryption?.state);
    return stateReadersOf(whole)
      .readsOf(path)
      .flatMap(({ reader, resolution, producers, file, offset }) => {
        const repository = repositoryOf(reader);
        const encryption = encryptionConfigAt(estate, reader)?.encryption;
        if (repository === undefined || !key || readsWith(encryption, key)) return [];
        const readsNow = stillReadable(path) || (keyNow !== undefined && readsWith(encryption, keyNow));
        const isResolved = resolution === 'resolved';
        const certain = readsNow && isResolved && !producers.some((each) => repositoryOf(each) === repository);
        const message = `${reader} ${isResolved ? 'reads' : 'may read'} the state of ${path}, and lacks the key "${key.name}". It is in the repository ${repository}, which is not edited from here.`;
        const severity = certain ? 'error' : 'warning';
        return [finding(nestedReader, { file, offset, message, severity, workspaces: [path] })];
      });
  });
}

const keyMismatch: Rule = {
  id: 'encryption-key-mismatch',
  severity: 'warning',
  title: 'A reader and its producer configure one key name differently',
  reason:
    "A state records only the name of its key provider. The reader opens it with its own provider of that name, and fails unless that gives the producer's key.",
  example: 'key_provider "pbkdf2" "main", with var.net_pass in the producer and var.app_pass in the reader',
  remedy:
    'Give both the same value. To keep two keys, move one workspace to a key of another name with "encrypt rotate".',
};

/** The arguments of a key provider that decide which key it gives. */
const KEY_ARGUMENTS =
  'passphrase chain kms_key_id kms_encryption_key vault_uri vault_key_name key_name transit_engine_path command'.split(
    ' ',
  );

/** An argument as it is written, the same in both syntaxes. For a passphrase that stands in the code, its value. */
function writtenArgument(
  { encryption, module }: EncryptionConfig,
  key: EncryptionKey,
  name: string,
): string | undefined {
  const inCode = name === 'passphrase' ? passphraseInCode(key, module) : undefined;
  const value = key.block && attributeOf(key.block.body, name)?.value;
  return inCode ?? (value && textOf(encryption?.document.text ?? '', value).replace(/\$\{|[\s"}]/g, ''));
}

export function keyMismatchesIn(estate: Estate, reads: readonly StateRead[]): Finding[] {
  return reads.flatMap(({ reader: path, resolution, producers: [producerPath = ''], file, offset }) => {
    const [reader, producer] = [encryptionConfigAt(estate, path), encryptionConfigAt(estate, producerPath)];
    const key = producer?.encryption?.state?.chain[0]?.key;
    if (resolution !== 'resolved' || !reader || !producer || !key?.block) return [];
    // With override files, a key provider's block may stand in another document.
    if ([reader, producer].some(({ encryption }) => encryption?.blockCount !== 1)) return [];
    const namesakes = readerTargetsOf(reader.encryption)
      .flatMap(keysOf)
      .filter((own) => recordedName(own) === recordedName(key));
    const differences = namesakes.map((own) =>
      KEY_ARGUMENTS.find(
        (name) => own.block && writtenArgument(reader, own, name) !== writtenArgument(producer, key, name),
      ),
    );
    const [argument] = differences;
    if (argument === undefined || differences.includes(undefined)) return [];
    const message = `This reads the state of ${producerPath} with ${keyAddress(key)}, whose ${argument} is written differently there. Unless both give the same value, ${path} cannot decrypt that state.`;
    return [finding(keyMismatch, { file, offset, message, workspaces: sortedUnique([path, producerPath]) })];
  });
}

const dependencyOptimization: Rule = {
  id: 'encryption-dependency-optimization',
  severity: 'warning',
  title: "Terragrunt reads this unit's outputs without its encryption block",
  reason:
    'With a cold cache, Terragrunt reads the outputs of a dependency in a directory that holds only its backend. An encrypted state does not open there, so the units that depend on it fail.',
  example: 'dependency "network" { … }, on a unit whose module has an encryption block',
  remedy: 'Set disable_dependency_optimization = true in remote_state. "encrypt enable" does that.',
};

export function optimizedDependencies({ estate }: StepContext): Finding[] {
  const edges = estate.workspaces.flatMap(({ path }) => {
    const unit = estate.unitAt(path);
    return unit ? outputSourcesOf(unit).map((producer) => ({ path, producer })) : [];
  });
  return [...groupBy(edges, ({ producer }) => producer)].flatMap(([producer, dependants]) => {
    const remoteState = estate.unitAt(producer)?.remoteState;
    if (!remoteState?.optimized || !encrypts(encryptionConfigAt(estate, producer)?.encryption?.state)) return [];
    const paths = sortedUnique(dependants.map(({ path }) => path));
    const message = `${listOf(paths)} cannot read the outputs of ${producer}, which encrypts its state, unless remote_state sets disable_dependency_optimization = true.`;
    const { document, offset } = remoteState;
    return [
      finding(dependencyOptimization, {
        file: document.path,
        offset,
        message,
        workspaces: sortedUnique([producer, ...paths]),
      }),
    ];
  });
}

const keyInOwnState: Rule = {
  id: 'encryption-key-in-own-state',
  severity: 'warning',
  title: 'The key is managed by the state that it would encrypt',
  reason:
    'An apply that destroys or replaces the key, or takes away access to it, cannot save its state, and no later run can open the state to repair that.',
  example: 'resource "aws_kms_alias" "state" { name = "alias/tofu" }, with --key aws-kms:eu-west-1/alias/tofu',
  remedy: 'Encrypt that workspace with another key, or move the key to a workspace that does not depend on it.',
};

const resourcesIn = memoize((module: Module) =>
  configurationOf(module).flatMap(({ path, body }) => blocksOf(body, 'resource', 2).map((block) => ({ path, block }))),
);

function keysManagedByTheirStates(
  estate: Estate,
  locations: readonly StateLocation[],
  changes: DesiredStates,
): Finding[] {
  const locationsOf = groupBy(locations, ({ deployment }) => deployment.workspace);
  return estate.workspaces.flatMap((workspace) => {
    const { path } = workspace;
    const state = changes.get(path)?.state;
    const key = keysOf(state).find(({ upcoming }) => upcoming) ?? keysOf(state)[0];
    const wanted = kmsSchemeOf(key?.type ?? '')?.resourceOf((name) => {
      const value = key?.source?.kind === 'service' ? key.source.settings[name] : undefined;
      return typeof value === 'string' ? value : ((key?.block && stringAttribute(key.block.body, name)) ?? '');
    });
    if (!key || !wanted) return [];
    // A key's id is not in the code. A local state that is still plaintext settles the question.
    const stored = (locationsOf.get(path) ?? []).map(({ address: [type, file] }) =>
      type === 'local' && file && !leavesEstate(file) ? valueOf(estate.tree.read(file))?.text : undefined,
    );
    const holdsId = stored.every((text) => text?.includes('"resources"'))
      ? stored.some((text) => wanted.id && [' ', ''].some((gap) => text?.includes(`"key_id":${gap}"${wanted.id}"`)))
      : undefined;
    const resources = modulesRunBy(estate, encryptionConfigOf(estate, workspace).module).flatMap(resourcesIn);
    return resources.flatMap(({ path: file, block }) => {
      if (block.labels[0] !== wanted.type) return [];
      const name = stringAttribute(block.body, 'name');
      const same = wanted.id ? holdsId : name === undefined || !wanted.name ? undefined : name === wanted.name;
      if (same === false) return [];
      const what = `the key ${key.source?.text ?? keyAddress(key)}`;
      const message = `${block.labels.join('.')} ${same && !wanted.id ? 'has the name of' : 'may be'} ${what}, which would encrypt the state that manages it. If an apply destroys or disables that key, the state cannot be opened to bring it back.`;
      return [finding(keyInOwnState, { file, offset: block.start, message, workspaces: [path] })];
    });
  });
}

export const LOCK_OUT_RULES: readonly Rule[] = [
  sharedState,
  directReader,
  nestedReader,
  keyMismatch,
  dependencyOptimization,
  keyInOwnState,
];
