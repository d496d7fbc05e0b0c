// `.terraform.lock.hcl`, found for each workspace, read in any form that tofu accepts, and written as tofu writes it.
import { formatProvider, parseProviderSource, TERRAFORM_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { compareText, groupBy, remember, sortedUnique } from '../../core/collections.js';
import { absent, found, PENDING, unknown, valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type FindingDetails, type Rule } from '../../core/finding.js';
import { childOf, leavesEstate } from '../../core/paths.js';
import { positionOf } from '../../core/range.js';
import { isParsed, parseDocument } from '../../estate/document.js';
import { LOCK_FILE, lockFileOf, type Workspace } from '../../estate/workspace.js';
import type { Block } from '../../hcl/ast.js';
import { attributeOf, blocksOf, stringAttribute, stringOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import { LOCAL_PLUGINS, mirrorsAreRelative } from '../../registry/providers/sources.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';

const HEADER =
  '# This file is maintained automatically by "tofu init".\n# Manual edits may be lost in future updates.\n';

export interface LockEntry {
  readonly provider: ProviderAddress;
  readonly version: string;
  readonly constraints: string | undefined;
  readonly hashes: readonly string[];
  /** Where its block starts, if the entry was read from a file. */
  readonly offset?: number;
}

export interface ParsedLock {
  readonly text: string;
  readonly entries: readonly LockEntry[];
  /** Judged by its header comment, or by its hosts if it has none. */
  readonly writtenByTofu: boolean;
}

/** One lock file, with every workspace that reads it: they may share it through symlinks. */
export interface LockFile {
  readonly context: StepContext;
  readonly file: string;
  readonly workspaces: readonly Workspace[];
  readonly lock: Fact<ParsedLock>;
  /** The directory that tofu runs in, if a mirror's path is relative to it. Without one, workspaces share their look-ups. */
  readonly directory: string | undefined;
  /** A finding about this file, and about all its workspaces. */
  finding(rule: Rule, details: Partial<FindingDetails> & Pick<FindingDetails, 'message'>): Finding;
}

/** The lock files, present or not, of the workspaces that move. None until the CLI configuration has been read. */
export function lockFilesOf(context: StepContext): LockFile[] {
  const { estate, original, moving, facts } = context;
  const { tree } = estate;
  if (moving.length === 0) return [];
  const relative = facts.get(mirrorsAreRelative);
  if (relative === PENDING) return [];
  const moves = new Set(moving.map(({ path }) => path));
  const byFile = groupBy(estate.workspaces, (workspace) => tree.realPath(lockFileOf(workspace)));
  return [...byFile].flatMap(([real, workspaces]): LockFile[] => {
    const first = workspaces.find(({ path }) => moves.has(path));
    if (!first) return [];
    const file = leavesEstate(real) ? lockFileOf(first) : real;
    const paths = workspaces.map(({ path }) => path);
    const ownMirror = valueOf(relative) === true || original.tree.exists(childOf(first.path, LOCAL_PLUGINS));
    return [
      {
        context,
        file,
        workspaces,
        lock: readLock(tree, first),
        directory: ownMirror ? first.path : undefined,
        finding: (rule, details) => finding(rule, { file, workspaces: paths, ...details }),
      },
    ];
  });
}

// The workspaces of an estate mostly have the same few lock files.
const PARSED = new Map<string, Fact<ParsedLock>>();

export function readLock(tree: Tree, workspace: Workspace): Fact<ParsedLock> {
  const path = lockFileOf(workspace);
  const file = tree.exists(path) ? tree.read(path) : absent('there is no lock file');
  return file.kind === 'found' ? remember(PARSED, file.value.text, () => parseLock(file.value.text)) : file;
}

export function parseLock(text: string): Fact<ParsedLock> {
  const fault = (offset: number | undefined, message: string): Fact<ParsedLock> =>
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
export function listsEveryZip({ hashes }: LockEntry, lock: ParsedLock | undefined): boolean {
  const platforms = hashes.filter(isH1).length;
  return hashes.length - platforms > (lock?.writtenByTofu ? platforms : 0);
}
