// `.terraform.lock.hcl`, read in any form that tofu reads and written in the one form that it writes.
import { formatProvider, parseProviderSource, TERRAFORM_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { compareText, remember, sortedUnique } from '../../core/collections.js';
import { absent, found, unknown, type Fact } from '../../core/fact.js';
import { positionOf } from '../../core/range.js';
import { isParsed, parseDocument } from '../../estate/document.js';
import { LOCK_FILE, lockFileOf, type Workspace } from '../../estate/workspace.js';
import type { Block } from '../../hcl/ast.js';
import { attributeOf, blocksOf, stringAttribute, stringOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import type { Tree } from '../../tree/tree.js';

const HEADER =
  '# This file is maintained automatically by "tofu init".\n# Manual edits may be lost in future updates.\n';

export interface LockEntry {
  readonly provider: ProviderAddress;
  readonly version: string;
  readonly constraints: string | undefined;
  readonly hashes: readonly string[];
  /** Of its block, for an entry that was read. */
  readonly offset?: number;
}

export interface Lock {
  readonly text: string;
  readonly entries: readonly LockEntry[];
  /** By its header, or without one by its hosts. */
  readonly writtenByTofu: boolean;
}

// The workspaces of an estate mostly have the same few lock files.
const PARSED = new Map<string, Fact<Lock>>();

export function readLock(tree: Tree, workspace: Workspace): Fact<Lock> {
  const path = lockFileOf(workspace);
  const file = tree.exists(path) ? tree.read(path) : absent('there is no lock file');
  return file.kind === 'found' ? remember(PARSED, file.value.text, () => parseLock(file.value.text)) : file;
}

function parseLock(text: string): Fact<Lock> {
  const fault = (offset: number | undefined, message: string): Fact<Lock> =>
    unknown(`at line ${positionOf(text, offset ?? 0).line}, ${message}`);
  // The header's comment would run to the end of the file, and hide every version.
  const loneReturn = text.search(/\r[^\r\n]/);
  if (loneReturn !== -1) return fault(loneReturn, 'a line ends in CR alone, where LF or CRLF is needed');
  const document = parseDocument(LOCK_FILE, text);
  if (!isParsed(document)) {
    const conflict = /^<{7} /m.exec(text);
    return conflict
      ? fault(conflict.index, 'a merge conflict is unresolved')
      : fault(document.problem.offset, `it does not parse (${document.problem.message})`);
  }
  const entries = new Map<string, LockEntry>();
  for (const block of blocksOf(document.body, 'provider', 1)) {
    const entry = entryOf(block);
    if (typeof entry === 'string') return fault(block.start, entry);
    const name = formatProvider(entry.provider);
    if (entries.has(name)) return fault(block.start, `${name} is locked a second time`);
    entries.set(name, entry);
  }
  const engine = /^#.*"(terraform|tofu) init"/m.exec(text)?.[1];
  const all = [...entries.values()];
  const writtenByTofu = engine ? engine === 'tofu' : all.every(({ provider }) => provider.host !== TERRAFORM_REGISTRY);
  return found({ text, entries: all, writtenByTofu });
}

/** The entry, or what is wrong with it. */
function entryOf({ labels: [source = ''], body, start }: Block): LockEntry | string {
  const provider = parseProviderSource(source, '');
  if (!provider) return 'a provider is not named as HOST/NAMESPACE/TYPE';
  const version = stringAttribute(body, 'version');
  if (version === undefined || !/^\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version)) return `${source} has no exact version`;
  const list = attributeOf(body, 'hashes')?.value;
  const hashes = list?.kind === 'tuple' ? list.items.map(stringOf) : list ? [undefined] : [];
  if (!hashes.every((hash) => hash !== undefined)) return `the hashes of ${source} are not a list of strings`;
  return { provider, version, constraints: stringAttribute(body, 'constraints'), hashes, offset: start };
}

function inAddressOrder({ provider: a }: LockEntry, { provider: b }: LockEntry): number {
  return compareText(a.host, b.host) || compareText(a.namespace, b.namespace) || compareText(a.type, b.type);
}

export function printLock(entries: readonly LockEntry[]): string {
  const blocks = entries
    .toSorted(inAddressOrder)
    .map(({ provider, version, constraints, hashes }) => [
      '',
      `provider "${formatProvider(provider)}" {`,
      ...(constraints
        ? [`  version     = "${version}"`, `  constraints = ${quote(constraints)}`]
        : [`  version = "${version}"`]),
      ...(hashes.length > 0
        ? ['  hashes = [', ...sortedUnique(hashes).map((hash) => `    ${quote(hash)},`), '  ]']
        : []),
      '}\n',
    ]);
  return HEADER + blocks.map((lines) => lines.join('\n')).join('');
}

/** A lock has one of these for each platform that it covers. */
export function isH1(hash: string): boolean {
  return hash.startsWith('h1:');
}

/** A registry's `zh:` hashes cover every platform. From a mirror, tofu records one beside each `h1:`, and Terraform none. */
export function listsEveryZip({ hashes }: LockEntry, lock: Lock | undefined): boolean {
  const platforms = hashes.filter(isH1).length;
  return hashes.length - platforms > (lock?.writtenByTofu ? platforms : 0);
}
