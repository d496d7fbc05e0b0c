// Reads `encryption` blocks, ours and hand-written ones alike.
import { memoize, uniqueBy } from '../../core/collections.js';
import { textOf } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import { configurationOf, type Module } from '../../estate/module.js';
import type { Block, Body, Expression } from '../../hcl/ast.js';
import { attributeOf, blocksOf, booleanOf, stringAttribute, stringOf } from '../../hcl/query.js';
import { addressOf } from '../../hcl/walk.js';
import { keyNameOf, readKeySource, recordedTextOf, type KeySource } from '../../state/key-source.js';

export interface EncryptionKey {
  readonly type: string;
  readonly name: string;
  /** From the comment that we write. A hand-written key has none. */
  readonly source: KeySource | undefined;
  /** A rotation has added it as a fallback, and has yet to make it the first. From another comment of ours. */
  readonly upcoming: boolean;
  /** Undefined when the key provider travels in TF_ENCRYPTION. */
  readonly block: Block | undefined;
}

export interface EncryptionMethod {
  /** Such as `method.aes_gcm.main`. Undefined where an expression chooses it. */
  readonly address: string | undefined;
  readonly key: EncryptionKey | undefined;
}

/** How one kind of file is protected. The first method writes; all of them read. */
export interface MethodChain {
  readonly chain: readonly EncryptionMethod[];
  readonly enforced: boolean;
}

export interface EncryptionTarget extends MethodChain {
  readonly block: Block;
}

export interface EncryptionBlock {
  /** The last block that was merged in, and the file it stands in. */
  readonly document: Document;
  readonly block: Block;
  /** More than one means override files, or a mistake. */
  readonly blockCount: number;
  readonly methods: readonly EncryptionMethod[];
  readonly keys: readonly EncryptionKey[];
  readonly state: EncryptionTarget | undefined;
  readonly plan: EncryptionTarget | undefined;
  /** For `terraform_remote_state`: the default, and those for single data sources. */
  readonly readers: EncryptionTarget | undefined;
  readonly namedReaders: readonly EncryptionTarget[];
}

export const SOURCE_COMMENT = /^# Key (\S+) comes from (.+?)\s*$/;

export const UPCOMING_COMMENT = /^# Key (\S+) is next\b/;

export function upcomingComment(name: string): string {
  return `# Key ${name} is next. It only reads, until "encrypt rotate" makes it write.`;
}

export function sourceComment(name: string, source: KeySource): string {
  return `# Key ${name} comes from ${recordedTextOf(source)}`;
}

export function keyAddress({ type, name }: Pick<EncryptionKey, 'type' | 'name'>): string {
  return `key_provider.${type}.${name}`;
}

/** JSON syntax has no comment to record a source in, so there the name has to tell. */
export function comesFrom(key: EncryptionKey, source: KeySource): boolean {
  return key.source ? key.source.text === source.text : key.name === keyNameOf(source);
}

/** The name under which a state records this key. */
export function recordedName(key: EncryptionKey): string {
  return (key.block && stringAttribute(key.block.body, 'encrypted_metadata_alias')) ?? keyAddress(key);
}

export function isUnencrypted({ address }: EncryptionMethod): boolean {
  return address?.startsWith('method.unencrypted.') ?? false;
}

export function keysOf(methodChain: MethodChain | undefined): EncryptionKey[] {
  return (methodChain?.chain ?? []).flatMap(({ key }) => key ?? []);
}

export function distinctMethods(methods: readonly EncryptionMethod[]): EncryptionMethod[] {
  return uniqueBy(methods, ({ address }) => address);
}

export function unencryptedLast(chain: readonly EncryptionMethod[]): EncryptionMethod[] {
  return chain.toSorted((a, b) => Number(isUnencrypted(a)) - Number(isUnencrypted(b)));
}

/** Whether the next write would be ciphertext. */
export function encrypts(methodChain: MethodChain | undefined): boolean {
  const [first] = methodChain?.chain ?? [];
  return first !== undefined && !isUnencrypted(first);
}

export function readsPlaintext(methodChain: MethodChain | undefined): boolean {
  return methodChain === undefined || methodChain.chain.some(isUnencrypted);
}

/** The blocks that apply to `terraform_remote_state`. */
export function readerTargetsOf(encryption: EncryptionBlock | undefined): (EncryptionTarget | undefined)[] {
  return [encryption?.readers, ...(encryption?.namedReaders ?? [])];
}

/** Whether `terraform_remote_state` can open a state under this key. */
export function readsWith(encryption: EncryptionBlock | undefined, key: EncryptionKey): boolean {
  return readerTargetsOf(encryption).flatMap(keysOf).map(recordedName).includes(recordedName(key));
}

/** The last two names of `ROOT.TYPE.NAME`. JSON syntax may wrap the reference in `${}`. */
function referenceTo(root: string, expression: Expression | undefined): [string, string] | undefined {
  const [only, ...others] = expression?.kind === 'template' ? expression.parts : [];
  const bare = only?.kind === 'interpolation' && others.length === 0 ? only.expression : expression;
  const [first, second, third = '', ...rest] = (bare && addressOf(bare)) ?? [];
  return first === root && second !== undefined && rest.length === 0 ? [String(second), String(third)] : undefined;
}

/** The name of the variable or local value that a key's passphrase is, when it is just that. */
export function passphraseFrom(root: 'var' | 'local', { block }: EncryptionKey): string | undefined {
  const [name, rest] = referenceTo(root, block && attributeOf(block.body, 'passphrase')?.value) ?? [];
  return rest === '' ? name : undefined;
}

/** The passphrase of a key, when the code holds it: in the block, a local value or a variable's default. */
export function passphraseInCode(key: EncryptionKey, module: Module | undefined): string | undefined {
  const bodies = module ? configurationOf(module).map(({ body }) => body) : [];
  const [variable, local] = [passphraseFrom('var', key), passphraseFrom('local', key)];
  const candidates: (Expression | undefined)[] = [
    key.block && attributeOf(key.block.body, 'passphrase')?.value,
    ...bodies.flatMap((body) => blocksOf(body, 'locals')).map(({ body }) => attributeOf(body, local ?? '')?.value),
    ...bodies
      .flatMap((body) => blocksOf(body, 'variable', 1))
      .map(({ labels, body }) => (labels[0] === variable ? attributeOf(body, 'default')?.value : undefined)),
  ];
  return candidates.map(stringOf).find((value) => value !== undefined && value !== '');
}

export const encryptionBlocksOf = memoize((document: Document): Block[] =>
  blocksOf(document.body, 'terraform').flatMap(({ body }) => blocksOf(body, 'encryption')),
);

/** The blocks of these files, merged in their order as the engine merges override files. */
export function encryptionIn(documents: readonly Document[]): EncryptionBlock | undefined {
  const found = documents.flatMap((document) => encryptionBlocksOf(document).map((block) => ({ document, block })));
  const last = found.at(-1);
  if (!last) return undefined;
  const bodies = found.map(({ block }) => block.body);
  const all = (type: string, labels = 0, within: readonly Body[] = bodies): Block[] =>
    within.flatMap((body) => blocksOf(body, type, labels));
  const sources = new Map(found.flatMap(({ document }) => recordedSources(document)));
  const upcoming = new Set(found.flatMap(({ document }) => upcomingKeys(document)));

  const keys = new Map<string, EncryptionKey>();
  const declare = ([type = '', name = '']: readonly string[], block?: Block): EncryptionKey => {
    const known = keys.get(keyAddress({ type, name }));
    const key =
      known && !block ? known : { type, name, source: sources.get(name), upcoming: upcoming.has(name), block };
    keys.set(keyAddress(key), key);
    return key;
  };
  for (const block of all('key_provider', 2)) declare(block.labels, block);

  const methods = new Map<string, EncryptionMethod>();
  for (const { labels, body } of all('method', 2)) {
    const address = ['method', ...labels].join('.');
    const key = referenceTo('key_provider', attributeOf(body, 'keys')?.value);
    methods.set(address, { address, key: key && declare(key) });
  }

  const chainOf = (blocks: readonly Block[]): EncryptionMethod[] => {
    const block = blocks.at(-1);
    if (!block) return [];
    const names = referenceTo('method', attributeOf(block.body, 'method')?.value);
    const address = names && ['method', ...names].join('.');
    const fallback = blocks.flatMap(({ body }) => blocksOf(body, 'fallback')).slice(-1);
    return [methods.get(address ?? '') ?? { address, key: undefined }, ...chainOf(fallback)];
  };
  const targetOf = (blocks: readonly Block[]): EncryptionTarget | undefined => {
    const block = blocks.at(-1);
    const enforced = blocks.some(({ body }) => booleanOf(attributeOf(body, 'enforced')?.value));
    return block && { block, chain: chainOf(blocks), enforced };
  };
  const remote = all('remote_state_data_sources').map(({ body }) => body);
  return {
    ...last,
    blockCount: found.length,
    methods: [...methods.values()],
    keys: [...keys.values()],
    state: targetOf(all('state')),
    plan: targetOf(all('plan')),
    readers: targetOf(all('default', 0, remote)),
    namedReaders: all('remote_state_data_source', 1, remote).flatMap((block) => targetOf([block]) ?? []),
  };
}

function recordedSources({ text, comments }: Document): [string, KeySource][] {
  return comments.flatMap((range): [string, KeySource][] => {
    const [, name, written = ''] = SOURCE_COMMENT.exec(textOf(text, range)) ?? [];
    const source = readKeySource(written);
    return name && source ? [[name, source]] : [];
  });
}

function upcomingKeys({ text, comments }: Document): string[] {
  return comments.flatMap((range) => UPCOMING_COMMENT.exec(textOf(text, range))?.[1] ?? []);
}

export function encryptionTargetsOf({ state, plan, readers, namedReaders }: EncryptionBlock): EncryptionTarget[] {
  return [state, plan, readers, ...namedReaders].filter((target) => target !== undefined);
}
