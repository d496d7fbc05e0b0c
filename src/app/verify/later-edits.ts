// Gives Terraform the edits that are no part of a workspace's move, so that both engines plan the same resources.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { readContent } from '../../apply/disk.js';
import { loadContent } from '../../apply/journal.js';
import { undoableEntries, workspacesChangedOnDisk } from '../../apply/rollback.js';
import { formatProvider } from '../../core/addresses.js';
import { groupBy, remember, sortedUnique } from '../../core/collections.js';
import { absent, found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { isGuardFile } from '../../core/guard-files.js';
import { nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { askGit, differencesFromCommit, type CommitDifferences } from '../../engine/git-checkout.js';
import type { Replacements } from '../../engine/private-copy.js';
import { isConfigurationFile } from '../../estate/module.js';
import { LOCK_FILE } from '../../estate/workspace.js';
import { enginesOf } from '../../plan/engines.js';
import { parseLock } from '../../steps/locks/lock-file.js';
import { sameContent, type Content, type FileChange } from '../../tree/change.js';
import { mergeThreeWay } from '../../tree/merge.js';
import type { OpenedEstate } from '../open-estate.js';
import { filesBeforeRuns, lackingOldLock, runsSinceMoves } from './old-files.js';

export interface CarriedEdits {
  /** The files on disk with the move taken out of them. */
  readonly files: Replacements;
  readonly edited: readonly string[];
}

/** Absent when nothing was edited. Unknown when an edit cannot be given to Terraform. */
export type LaterEdits = (workspace: string) => Promise<Fact<CarriedEdits>>;

type LaterEdit = Omit<FileChange, 'action'>;

interface Move {
  /** Oldest first. A file may be changed several times. */
  readonly changes: readonly LaterEdit[];
  isNewer(file: string): boolean;
}

const TOFU_FILE = /\.tofu(?=(\.json)?$)/;
const OVERRIDE = /(^|[/_])override\.tofu(\.json)?$/;

/** The move is what the journal holds. With `base`, a workspace that the journal lacks is looked for in git's history. */
export function laterEditsOf(opened: OpenedEstate, oldFiles: Replacements, base?: string): LaterEdits {
  const commits = new Map<string, Promise<Move>>();
  let journal: { move: Move; workspaces: ReadonlySet<string> } | undefined;
  return async (workspace) => {
    journal ??= moveInJournal(opened);
    if (base === undefined || journal.workspaces.has(workspace))
      return carry(opened, workspace, journal.move, oldFiles);
    const commit = await commitThatMoved(opened, workspace);
    if (commit.kind !== 'found') return commit;
    const move = await remember(commits, commit.value, () => moveInCommit(opened, commit.value, oldFiles));
    return carry(opened, workspace, move, oldFiles);
  };
}

function onDisk(root: string, file: string): Content | undefined {
  return readContent(join(root, file));
}

function moveInJournal({ estate, snapshot: { root } }: OpenedEstate): { move: Move; workspaces: ReadonlySet<string> } {
  const journals = runsSinceMoves(root);
  const changes = journals.flatMap((journal) =>
    undoableEntries(journal).map(({ file, before, after }) => ({
      file,
      before: loadContent(root, journal, before),
      after: loadContent(root, journal, after),
    })),
  );
  // The journal does not list the files that a run left alone.
  const first = journals.find((journal) => undoableEntries(journal).length > 0);
  const isNewer = (file: string): boolean =>
    first !== undefined &&
    (statSync(join(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0) > Date.parse(first.startedAt);
  // A run may have changed a workspace that moved in another clone.
  const changed = [...workspacesChangedOnDisk(root, journals)];
  const elsewhere = lackingOldLock(estate, changed, filesBeforeRuns(root));
  return { move: { changes, isNewer }, workspaces: new Set(changed.filter((path) => !elsewhere.has(path))) };
}

/** The commit that wrote the line which shows that the workspace has moved. Absent if that line is not committed. */
export async function commitThatMoved(opened: OpenedEstate, workspace: string): Promise<Fact<string>> {
  const { snapshot, invocation } = opened;
  const all =
    enginesOf(opened)
      .get(workspace)
      ?.evidence.filter(({ engine }) => engine === 'opentofu') ?? [];
  // Encryption and guards may come long after the move.
  const [evidence] = ['lock', 'pin', 'runner', 'guard'].flatMap((kind) => all.filter((each) => each.kind === kind));
  if (!evidence) return absent('nothing shows that it has moved');
  const { file, line } = evidence;
  const range = `${line ?? 1},${line ?? 1}`;
  const args = ['blame', '--porcelain', '--root', '-w', '--no-textconv', '-L', range, '--', snapshot.realPath(file)];
  const blame = valueOf(await askGit(snapshot.root, invocation.env, args))?.toString() ?? '';
  const commit = /^[\da-f]{40,}/.exec(blame)?.[0];
  if (commit === undefined || /^0+$/.test(commit)) return absent('its move is not committed');
  const parent = await askGit(snapshot.root, invocation.env, ['rev-parse', '--verify', `${commit}^`]);
  return parent.kind === 'found'
    ? found(commit)
    : unknown('This clone lacks the history that tells its move from later edits. Run "git fetch --unshallow".');
}

async function moveInCommit({ snapshot, invocation }: OpenedEstate, commit: string, base: Replacements): Promise<Move> {
  const { root } = snapshot;
  const [before, after] = await Promise.all([
    differencesFromCommit(root, `${commit}^`, invocation.env),
    differencesFromCommit(root, commit, invocation.env),
  ]);
  const contentIn = ({ changed }: CommitDifferences, file: string): Content | undefined =>
    changed.has(file) ? changed.get(file) : onDisk(root, file);
  const changes = sortedUnique([...before.changed.keys(), ...after.changed.keys()]).flatMap((file): LaterEdit | [] => {
    // A lock that was deleted before the move would let Terraform upgrade too, and so hide the upgrade.
    const old = contentIn(before, file) ?? (nameOf(file) === LOCK_FILE ? base.get(file) : undefined);
    const change = { file, before: old, after: contentIn(after, file) };
    return sameContent(change.before, change.after) || file.endsWith('.tfstate') ? [] : change;
  });
  return { changes, isNewer: (file) => after.changed.has(file) || !after.committed.has(file) };
}

function versionsIn(lock: Content | undefined): string[] {
  const entries = valueOf(parseLock(lock?.bytes.toString().replace(/^\uFEFF/, '') ?? ''))?.entries ?? [];
  return entries.map(({ provider, version }) => `${formatProvider(provider).replace(/^[^/]*\//, '')} ${version}`);
}

/** Takes one change of the move out of a file. A string says why that cannot be done. */
function without({ file, before, after }: LaterEdit, now: Content | undefined): Content | undefined | string {
  if (sameContent(now, after) || sameContent(now, before)) return before;
  if (nameOf(file) === LOCK_FILE) {
    if (!now) return `${file} is gone`;
    const earlier = new Set(versionsIn(after));
    const newer = versionsIn(now).filter((entry) => !earlier.has(entry));
    return newer.length === 0 ? before : `${file} now locks ${listOf(newer)}`;
  }
  if (TOFU_FILE.test(file) && now) return `Terraform does not read ${file}`;
  if (!before || !after || !now || [before, after, now].some(({ link }) => link)) return now;
  const merge = mergeThreeWay(after.bytes, now.bytes, before.bytes);
  if (merge.kind === 'merged') return { ...now, bytes: merge.content };
  return `the move changed ${file}:${merge.conflicts[0]?.start ?? 1} too`;
}

function carry(
  { estate, snapshot }: OpenedEstate,
  workspace: string,
  move: Move,
  old: Replacements,
): Fact<CarriedEdits> {
  const { root } = snapshot;
  const isOwn = (file: string): boolean => estate.readersOf(file).includes(workspace);
  const isPlanned = (file: string): boolean =>
    isConfigurationFile(nameOf(file)) || /\.(hcl|tfvars)(\.json)?$/.test(file);
  // Terragrunt may run Terraform in a unit's dependencies, so those keep their old files.
  const files = new Map([...old].filter(([file]) => estate.readersOf(file).length > 0 && !isOwn(file)));
  const obstacles: string[] = [];
  const changesByFile = groupBy(move.changes, ({ file }) => file);
  for (const [file, changes] of changesByFile) {
    if (files.has(file)) continue;
    let content = onDisk(root, file);
    for (const change of changes.toReversed()) {
      const earlier = without(change, content);
      if (typeof earlier !== 'string') content = earlier;
      else if (isOwn(file) && isPlanned(file)) obstacles.push(earlier);
    }
    files.set(file, content);
  }

  const edited = sortedUnique([...old.keys(), ...files.keys()]).filter((file) => {
    const [was, is] = [old, files].map((side) => (side.has(file) ? side.get(file) : onDisk(root, file)));
    return !sameContent(was, is) && (isOwn(file) || estate.readersOf(file).length === 0);
  });
  // An override makes the engines read one resource differently, which is what `verify` is there to report.
  const added = snapshot.files.filter(
    (file) =>
      TOFU_FILE.test(file) && !OVERRIDE.test(file) && !changesByFile.has(file) && isOwn(file) && move.isNewer(file),
  );
  for (const file of added) {
    if (isGuardFile(nameOf(file), () => valueOf(snapshot.read(file))?.text)) continue;
    const name = file.replace(TOFU_FILE, '.tf');
    if (snapshot.exists(name)) obstacles.push(`Terraform does not read ${file}`);
    else files.set(name, onDisk(root, file));
    edited.push(file);
  }
  if (obstacles.length > 0)
    return unknown(
      `It was edited after its move, and Terraform cannot be given the same edit: ${listOf(sortedUnique(obstacles), 3)}. Use --tofu-only to check that OpenTofu plans no change.`,
    );
  const own = sortedUnique(edited.filter(isOwn));
  return edited.length > 0 ? found({ files, edited: own.length > 0 ? own : edited }) : absent('nothing was edited');
}
