// Turns the encryption that some workspaces should have into fixes: edits to their own blocks, and to those of the
// workspaces that read their states.
import { memoize, remember } from '../../core/collections.js';
import type { Edit } from '../../core/edit.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { signInOf, type KeySource } from '../../state/key-source.js';
import type { StepContext } from '../step.js';
import {
  editedText,
  keyFor,
  methodFor,
  newFileText,
  UNENCRYPTED,
  type DesiredBlock,
  type BlockStyle,
} from './write-block.js';
import {
  distinctMethods,
  encrypts,
  isUnencrypted,
  keysOf,
  readsPlaintext,
  recordedName,
  encryptionTargetsOf,
  unencryptedLast,
  type EncryptionBlock,
  type EncryptionKey,
  type EncryptionMethod,
  type MethodChain,
} from './read-block.js';
import { NO_SHORTCUT, placeInRoots, unitsInheritingWith, withoutShortcut } from './inheritance.js';
import { lockOutsOf } from './lock-outs.js';
import { givenKeySource, encryptionConfigAt, encryptionConfigOf, type EncryptionConfig } from './workspace-config.js';
import { stateReadersOf, type EstateAndSettings } from './state-readers.js';
import { findingFor, notEditable } from './refusals.js';

export const encryptionConfiguration: Rule = {
  id: 'encryption-configuration',
  severity: 'note',
  title: 'State encryption is configured',
  reason:
    'States and saved plans hold secrets in clear. The configuration starts with an unencrypted fallback, so that states that are still plaintext keep opening.',
  example: 'tofu-migrate migrate --steps encryption --key vault:secret/tofu/2026#passphrase',
  remedy: 'Give runners the key ("encrypt env"), merge, then run "encrypt enable" and "encrypt finalize".',
};

export const ONE_WAY =
  'Terraform cannot read a state once OpenTofu has encrypted it, and restoring the files does not decrypt it. The only way back is "tofu-migrate encrypt disable", with the key.';

/** The methods that a workspace's own state and saved plans should have. */
export type DesiredEncryption = Pick<DesiredBlock, 'state' | 'plan'>;

interface WorkspaceChange {
  /** The new text of its own configuration, and of those that read its state. */
  readonly texts: ReadonlyMap<EncryptionConfig, string>;
  /** Any other edits. */
  readonly edits: readonly Edit[];
  /** A configuration that would have to change and cannot. */
  readonly obstacle?: { readonly config: EncryptionConfig; readonly reason: string } | undefined;
}

const NEEDS_WHOLE_UNIT = `the units that depend on it need ${NO_SHORTCUT} = true in its remote_state attribute`;

/** Returned in place of the new text of a block whose methods are not plain references. */
const UNREADABLE = '?';

export function unencryptedIn(encryption: EncryptionBlock | undefined): EncryptionMethod {
  return encryption?.methods.find(isUnencrypted) ?? UNENCRYPTED;
}

/** What each of these workspaces needs. Edits that several need are identical, and so merge. */
function changesFor(
  scope: EstateAndSettings,
  desired: ReadonlyMap<string, DesiredEncryption>,
): Map<string, WorkspaceChange> {
  const { estate, settings: style } = scope;
  const [stateReaders, given] = [stateReadersOf(scope), givenKeySource(scope)];
  const configsAt = (paths: readonly string[]): EncryptionConfig[] =>
    paths.flatMap((path) => encryptionConfigAt(estate, path) ?? []);
  const desiredFor = ({ workspace, encryption }: EncryptionConfig): DesiredEncryption =>
    desired.get(workspace.path) ?? { state: encryption?.state, plan: encryption?.plan };

  const inUse = new Set(
    estate.workspaces.flatMap((each) => keysOf(desiredFor(encryptionConfigOf(estate, each)).state)).map(recordedName),
  );
  // What a workspace may need beyond the states that it is known to read.
  const mayNeed = (path: string, { key }: EncryptionMethod): boolean =>
    stateReaders.readsElsewhere(path) || ((!key || inUse.has(recordedName(key))) && stateReaders.runsUnseenCode(path));

  // Units that inherit one block go on reading plaintext if one of them must, so that they can go on sharing it.
  const keepsReading = new Map<unknown, boolean>();
  const mayNeedPlaintext = (config: EncryptionConfig): boolean =>
    remember(keepsReading, config.generator, () =>
      unitsInheritingWith(estate, config).some((path) => mayNeed(path, UNENCRYPTED)),
    );

  const newTextOf = memoize((config: EncryptionConfig): string | undefined => {
    const { path } = config.workspace;
    const read = [
      ...configsAt(stateReaders.producersOf(path)).map((producer) => desiredFor(producer).state),
      ...(estate.fleet?.producersOf(path) ?? []).map(
        (producer) => encryptionConfigAt(producer.estate, producer.workspace)?.encryption?.state,
      ),
    ];
    const desiredBlock = desiredBlockOf(
      config,
      desiredFor(config),
      read,
      (method) => mayNeed(path, method) || (isUnencrypted(method) && mayNeedPlaintext(config)),
    );
    return changedText(config, withSignIn(desiredBlock, given), style);
  });
  const reasonAgainst = (config: EncryptionConfig): string | undefined => {
    if (config.fixed !== undefined) return config.fixed;
    // Through a symlink, or as the file that a Terragrunt stack copies for several units.
    const file = config.ownFile();
    const aliases = estate.tree.aliasesOf(file);
    const sharers = configsAt(estate.readersOf(file)).filter((other) => aliases.includes(other.ownFile()));
    const differing = sharers.filter((other) => newTextOf(other) !== newTextOf(config));
    return differing.length > 0
      ? `its file is shared with ${listOf(differing.map((other) => other.workspace.path))}`
      : undefined;
  };

  return new Map(
    [...desired.keys()].map((path): [string, WorkspaceChange] => {
      const texts = new Map<EncryptionConfig, string>();
      const refused = (config: EncryptionConfig, reason: string): [string, WorkspaceChange] => [
        path,
        { texts: new Map(), edits: [], obstacle: { config, reason } },
      ];
      for (const config of configsAt([...new Set([path, ...stateReaders.readersOf(path)])])) {
        const text = newTextOf(config);
        if (text === undefined) continue;
        const reason = text === UNREADABLE ? 'an expression chooses its method' : reasonAgainst(config);
        if (reason !== undefined) return refused(config, reason);
        texts.set(config, text);
      }
      const unit = estate.unitAt(path);
      const [own] = configsAt([path]);
      const isRead = own && encrypts(desiredFor(own).state) && stateReaders.dependantsOf(path).length > 0;
      if (!isRead || !unit?.remoteState?.optimized) return [path, { texts, edits: [] }];
      return unit.remoteState.block ? [path, { texts, edits: withoutShortcut(unit) }] : refused(own, NEEDS_WHOLE_UNIT);
    }),
  );
}

function desiredBlockOf(
  { encryption, ours }: EncryptionConfig,
  targets: DesiredEncryption,
  read: readonly (MethodChain | undefined)[],
  mayNeed: (method: EncryptionMethod) => boolean,
): DesiredBlock {
  // Our own files also get their own key, which covers the readers that the code does not reveal.
  const states = ours && targets.state ? [targets.state, ...read] : read;
  const needed = states.flatMap(keysOf).flatMap((key) => methodWith(key, encryption) ?? []);
  const plain =
    states.some(readsPlaintext) || (!encryption?.readers && mayNeed(UNENCRYPTED)) ? [unencryptedIn(encryption)] : [];
  const extended = (
    current: MethodChain | undefined,
    keep: (method: EncryptionMethod) => boolean,
  ): MethodChain | undefined => {
    const chain = distinctMethods([...(current?.chain.filter(keep) ?? []), ...needed, ...plain]);
    if (chain.every(isUnencrypted)) return ours ? undefined : current;
    return { enforced: false, chain: ours ? unencryptedLast(chain) : chain };
  };
  // A method goes only when we put it there ourselves, and nothing that the workspace may read needs it.
  const keep = (method: EncryptionMethod): boolean =>
    !ours || mayNeed(method) || (method.key !== undefined && !method.key.source);
  return {
    ...targets,
    readers: extended(encryption?.readers, keep),
    namedReaders: (encryption?.namedReaders ?? []).map((named) => extended(named, () => true) ?? named),
  };
}

/** Records the sign-in options that were given for a key, wherever the block uses that key. */
function withSignIn(desiredBlock: DesiredBlock, given: KeySource | undefined): DesiredBlock {
  if (!given || signInOf(given) === '') return desiredBlock;
  const signedIn = ({ address, key }: EncryptionMethod): EncryptionMethod => ({
    address,
    key: key?.source?.text === given.text ? { ...key, source: given } : key,
  });
  const update = (methodChain: MethodChain | undefined): MethodChain | undefined =>
    methodChain?.chain.some(({ key }) => key?.source?.text === given.text)
      ? { ...methodChain, chain: methodChain.chain.map(signedIn) }
      : methodChain;
  const { state, plan, readers, namedReaders } = desiredBlock;
  const named = namedReaders.flatMap((methodChain) => update(methodChain) ?? []);
  return { state: update(state), plan: update(plan), readers: update(readers), namedReaders: named };
}

/** How a workspace reaches a key. One with no recorded source cannot be handed on to a workspace that lacks it. */
function methodWith(key: EncryptionKey, encryption: EncryptionBlock | undefined): EncryptionMethod | undefined {
  const own = encryption?.methods.find((method) => method.key && recordedName(method.key) === recordedName(key));
  if (own?.key) return { ...own, key: { ...own.key, source: key.source ?? own.key.source } };
  return key.source && methodFor(keyFor(key.source, key.name));
}

function changedText(
  { encryption }: EncryptionConfig,
  desiredBlock: DesiredBlock,
  style: BlockStyle,
): string | undefined {
  if (!encryption) return (desiredBlock.state ?? desiredBlock.readers) ? newFileText(desiredBlock, style) : undefined;
  if (encryptionTargetsOf(encryption).some(({ chain }) => chain.some(({ address }) => address === undefined))) {
    return desiredBlock.state === encryption.state ? undefined : UNREADABLE;
  }
  const text = editedText(encryption, desiredBlock, style);
  return text === encryption.document.text ? undefined : text;
}

export interface FixWording extends Pick<Fix, 'summary' | 'oneWay'> {
  readonly message: string;
}

export const ENABLING: FixWording = {
  message:
    'The state and saved plans will be encrypted. A fallback keeps a plaintext state readable until "encrypt finalize".',
  summary: 'Configure encryption, with an unencrypted fallback',
  oneWay: ONE_WAY,
};

const MOVED =
  'This unit will inherit its encryption configuration, as new units will. What it generates stays the same.';
const MOVING = { summary: 'Inherit the encryption configuration', safety: 'safe' } as const;

/** A fix for each workspace whose files must change, and a finding for everyone whom the change would lock out. */
export function encryptionFixes(
  scope: EstateAndSettings & Pick<StepContext, 'outcomeOf'>,
  desired: ReadonlyMap<string, DesiredEncryption>,
  { message, ...fix }: FixWording,
): Finding[] {
  const changes = [...changesFor(scope, desired)].flatMap(([path, change]) => {
    const config = encryptionConfigAt(scope.estate, path);
    return config ? { ...change, path, config } : [];
  });
  const fixFor = (config: EncryptionConfig, edits: readonly Edit[]): Finding => ({
    ...findingFor(config, encryptionConfiguration, message),
    fix: { ...fix, safety: 'safe', edits },
  });
  const goesIn = (found: Finding): boolean => scope.outcomeOf(found) === 'fixed';
  const editsOf = ({ texts, edits }: WorkspaceChange, placed = new Map<string, readonly Edit[]>()): Edit[] => [
    ...[...texts].flatMap(([config, text]) => placed.get(config.workspace.path) ?? config.write(text)),
    ...edits,
  ];
  // A root file changes for all its units at once, so a fix that is waived or held must not count.
  const settled = new Set(changes.filter((each) => !each.obstacle && goesIn(fixFor(each.config, editsOf(each)))));
  const placed = placeInRoots(scope, {
    texts: new Map(
      [...settled].flatMap(({ texts }) => [...texts].map(([{ workspace }, text]) => [workspace.path, text])),
    ),
    selected: new Set([...settled].map(({ path }) => path)),
    isAllowed: (config, edits) => goesIn({ ...fixFor(config, edits), workspaces: [] }),
  });
  const edited = changes.flatMap((change): Finding | [] => {
    const { path, config, obstacle, texts } = change;
    if (obstacle) {
      const refusal = `The encryption block of ${obstacle.config.workspace.path} cannot be written, because ${obstacle.reason}.`;
      return finding(notEditable, { ...obstacle.config.at(), message: refusal, workspaces: [path] });
    }
    const moved = texts.has(config) ? [] : (placed.get(path) ?? []);
    const edits = settled.has(change) ? [...editsOf(change, placed), ...moved] : editsOf(change);
    if (edits.length === 0) return [];
    const found = fixFor(config, edits);
    return texts.size === 0 && moved.length > 0 ? { ...found, message: MOVED, fix: { ...MOVING, edits } } : found;
  });
  return [...edited, ...lockOutsOf(scope, desired, fix.oneWay !== undefined)];
}

/** Encrypts the state and saved plans with a new key, and goes on reading plaintext. */
export function enabling({ encryption }: EncryptionConfig, source: KeySource): DesiredEncryption {
  const fresh: MethodChain = { chain: [methodFor(keyFor(source)), unencryptedIn(encryption)], enforced: false };
  return { state: fresh, plan: encrypts(encryption?.plan) ? encryption?.plan : fresh };
}

/** Applies a change to the state block, and to the plan block if there is one. */
export function changeTargets(
  { encryption }: EncryptionConfig,
  change: (current: MethodChain) => MethodChain | undefined,
): DesiredEncryption {
  return { state: encryption?.state && change(encryption.state), plan: encryption?.plan && change(encryption.plan) };
}

export function withFallback(config: EncryptionConfig): DesiredEncryption {
  return changeTargets(config, (current) => ({
    chain: readsPlaintext(current) ? current.chain : [...current.chain, unencryptedIn(config.encryption)],
    enforced: false,
  }));
}
