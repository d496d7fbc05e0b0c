// Takes a migration's changes out of one file, and keeps what was edited since.
import { formatProvider, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { lineEndingAt } from '../../core/range.js';
import { LOCK_FILE } from '../../estate/workspace.js';
import { parseLock, printLock, type ParsedLock, type LockEntry } from '../../steps/locks/lock-file.js';
import { underTofu } from '../../steps/locks/versions.js';
import { sameContent, type Content } from '../../tree/change.js';
import { mergeThreeWay } from '../../tree/merge.js';

/** What one run or commit of a migration did to a file. */
export interface PastChange {
  readonly before: Content | undefined;
  readonly after: Content | undefined;
  readonly rules: readonly string[];
  readonly workspaces: readonly string[];
}

export interface UndoneFile {
  /** The file as it is now, if there are conflicts. */
  readonly content: Content | undefined;
  /** Each begins with the file and its lines. */
  readonly conflicts: readonly string[];
  readonly notes?: readonly string[];
}

/** Latin-1 keeps every byte. */
export const latin1Of = (content: Content | undefined): string => content?.bytes.toString('latin1') ?? '';

export function withText(content: Content, text: string): Content {
  return { ...content, bytes: Buffer.from(text, 'latin1') };
}

/** git may check a file out with other line endings than it stores. */
export function sameLines(a: Content | undefined, b: Content | undefined): boolean {
  const lines = (content: Content): string => latin1Of(content).replaceAll('\r\n', '\n');
  return sameContent(a, b) || (a !== undefined && a.link === b?.link && lines(a) === lines(b));
}

export const isLockFile = (file: string): boolean => nameOf(file) === LOCK_FILE;

/** `changes` are oldest first. */
export function undoFile(file: string, now: Content | undefined, changes: readonly PastChange[]): UndoneFile {
  let content = now;
  const conflict = (...places: string[]): UndoneFile => ({ content: now, conflicts: places });
  const standing = withoutCancelled(changes);
  // Someone has put the file back already.
  if (standing[0] && sameLines(now, standing[0].before)) return { content, conflicts: [] };
  for (const { before, after } of standing.reverse()) {
    if (sameContent(content, after)) content = before;
    else if (sameLines(content, before)) continue;
    else if (!content) return conflict(`${file}: it was deleted or renamed since`);
    else if (!after) return conflict(`${file}: the migration deleted it, and it is back with other content`);
    else if (content.link || after.link || before?.link) return conflict(`${file}: the symlink has changed since`);
    else if (!before) {
      if (!sameLines(content, after)) return conflict(`${file}: the migration added it, and it was edited since`);
      content = undefined;
    } else {
      const merge = mergeThreeWay(after.bytes, content.bytes, before.bytes);
      if (merge.kind === 'conflict') {
        // Undoing later changes may have shifted the lines.
        const onDisk = now && mergeThreeWay(after.bytes, now.bytes, before.bytes);
        const { conflicts } = onDisk?.kind === 'conflict' ? onDisk : merge;
        const lines = conflicts.map(({ start, end }) => (start === end ? start : `${start}-${end}`));
        return conflict(...lines.map((each) => `${file}:${each}: both the migration and a later edit changed this`));
      }
      content = { ...content, bytes: merge.content };
    }
  }
  return { content, conflicts: [] };
}

/** A change that restores an earlier content cancels everything since. */
function withoutCancelled(changes: readonly PastChange[]): PastChange[] {
  const standing: PastChange[] = [];
  for (const change of changes) {
    const first = standing.findIndex(({ before }) => sameContent(before, change.after));
    if (first === -1 || !sameContent(standing.at(-1)?.after, change.before)) standing.push(change);
    else standing.length = first;
  }
  return standing;
}

function lockIn(content: Content | undefined): ParsedLock | undefined {
  return content && valueOf(parseLock(new TextDecoder().decode(content.bytes)));
}

export const isTofuLock = (content: Content | undefined): boolean => lockIn(content)?.writtenByTofu === true;

const versionOf = ({ provider, version }: LockEntry): string => `${formatProvider(underTofu(provider))} ${version}`;

/**
 * A lock file is generated, so it goes back by meaning: Terraform gets the versions that are locked now. `changes` give
 * the hashes, since the two registries serve different builds of some providers.
 */
export function undoLock(file: string, now: Content | undefined, changes: readonly PastChange[]): UndoneFile {
  const move = changes.findLast(({ before, after }) => !isTofuLock(before) && isTofuLock(after));
  if (move && sameContent(now, move.after)) return { content: move.before, conflicts: [] };
  const lock = lockIn(now);
  if (now && !lock) return { content: now, conflicts: [`${file}: it cannot be read, so its versions are not known`] };
  if (!now || !lock?.writtenByTofu) return { content: now, conflicts: [] };

  const ending = lineEndingAt(lock.text, 0);
  const written = (text: string): Content => ({ ...now, bytes: Buffer.from(text.replace(/\r?\n/g, ending)) });
  const summary = (each: ParsedLock | undefined): string | undefined =>
    each?.entries.map((entry) => `${versionOf(entry)} ${entry.constraints ?? ''}`).join();
  if (move && summary(lockIn(move.after)) === summary(lock)) {
    return { content: move.before && written(move.before.bytes.toString()), conflicts: [] };
  }

  const old = new Map(lockIn(move?.before)?.entries.map((entry) => [versionOf(entry), entry]));
  const entries = new Map<string, LockEntry>();
  const unhashed: string[] = [];
  for (const entry of lock.entries) {
    const isPublic = entry.provider.host === OPENTOFU_REGISTRY;
    const provider = isPublic ? { ...entry.provider, host: TERRAFORM_REGISTRY } : entry.provider;
    const name = formatProvider(provider);
    const hashes = isPublic ? old.get(versionOf(entry))?.hashes : entry.hashes;
    if ((entries.get(name)?.version ?? entry.version) !== entry.version) {
      return { content: now, conflicts: [`${file}: it locks ${name} at two versions, and Terraform takes one`] };
    }
    if (!hashes) unhashed.push(`${provider.namespace}/${provider.type} ${entry.version}`);
    entries.set(name, { ...entry, provider, hashes: hashes ?? [] });
  }
  const note = `${file} keeps ${listOf(unhashed, 20)}, which Terraform never locked here. It has no hashes for that yet: run "terraform providers lock" with your -platform flags, and commit the file.`;
  return {
    content: written(printLock([...entries.values()]).replace('"tofu init"', '"terraform init"')),
    conflicts: [],
    notes: unhashed.length > 0 ? [note] : [],
  };
}

export function refuseConflicts(conflicts: readonly string[], oldText: string): void {
  if (conflicts.length === 0) return;
  throw new Refusal(
    [
      'These later edits would be lost, so nothing was changed:',
      ...conflicts.map((line) => `  ${line}`),
      `Put each place back as the migration left it, or as it was before (${oldText}). Run this again, and then redo the edits.`,
    ].join('\n'),
  );
}
