import { readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { compareText, groupBy, memoize, remember, sortedUnique } from '../core/collections.js';
import { offsetBefore, type Edit, type Splice } from '../core/edit.js';
import { absent, found, valueOf, type Fact } from '../core/fact.js';
import { childOf, directoryOf, nameOf } from '../core/paths.js';
import { changeOf, contentOf, type Content, type FileChange } from './change.js';
import type { Snapshot } from './snapshot.js';
import { spliced, type TextFile } from './text-file.js';
import type { Tree } from './tree.js';

interface Edited {
  /** Undefined once deleted. */
  readonly file: TextFile | undefined;
  /** The splices of each round of edits, latest first. */
  readonly rounds: readonly (readonly Splice[])[];
}

const NEW_FILE = { text: '', bom: false, mode: 0o644 };

const filesOf = memoize(({ files }: Snapshot) => new Set(files));

const lastSpliced = new WeakMap<TextFile, { readonly splices: readonly Splice[]; readonly file: TextFile }>();

/** Each wave of a batch repeats the edits of those before it. Giving the same object keeps what was parsed from it. */
function splicedOnce(current: TextFile, splices: readonly Splice[]): TextFile {
  const last = lastSpliced.get(current);
  const isSame = ({ start, end, text }: Splice, at: number): boolean =>
    start === splices[at]?.start && end === splices[at].end && text === splices[at].text;
  if (last?.splices.length === splices.length && last.splices.every(isSame)) return last.file;
  const file = spliced(current, splices);
  lastSpliced.set(current, { splices, file });
  return file;
}

/** A snapshot with edits laid over it, in memory. It never changes: `with` gives a new one. */
export class Overlay implements Tree {
  readonly root: string;
  readonly unlisted: ReadonlyMap<string, string>;
  readonly repositories: readonly string[];
  readonly hardLinked: ReadonlySet<string>;
  private readonly editedIn: ReadonlyMap<string, readonly string[]>;
  private readonly reads = new Map<string, Fact<TextFile>>();
  private allFiles: readonly string[] | undefined;

  constructor(
    readonly base: Snapshot,
    private readonly edited: ReadonlyMap<string, Edited> = new Map(),
  ) {
    this.root = base.root;
    this.unlisted = base.unlisted;
    this.repositories = base.repositories;
    this.hardLinked = base.hardLinked;
    this.editedIn = groupBy(edited.keys(), directoryOf);
  }

  withRepositories(): Tree {
    return this.base.withRepositories();
  }

  get files(): readonly string[] {
    if (this.allFiles) return this.allFiles;
    const onDisk = filesOf(this.base);
    const addedOrDeleted = [...this.edited].flatMap(([path, { file }]) => (file && onDisk.has(path) ? [] : path));
    return (this.allFiles = this.merged(this.base.files, addedOrDeleted));
  }

  filesIn(directory: string): readonly string[] {
    return this.mergedNames(directory, this.base.filesIn(directory));
  }

  entriesIn(directory: string): readonly string[] {
    return this.mergedNames(directory, this.base.entriesIn(directory));
  }

  exists(path: string): boolean {
    const edited = this.editOf(path);
    return edited ? edited.file !== undefined : this.base.exists(path);
  }

  ignores(path: string): boolean {
    return this.base.ignores(path);
  }

  read(path: string): Fact<TextFile> {
    const edited = this.editOf(path);
    if (!edited) return this.base.read(path);
    const { file } = edited;
    if (!file) return absent('the plan deletes it');
    return remember(this.reads, path, () => found(file.path === path ? file : { ...file, path }));
  }

  realPath(path: string): string {
    return this.base.realPath(path);
  }

  isOutside(path: string): boolean {
    return this.base.isOutside(path);
  }

  aliasesOf(path: string): readonly string[] {
    return this.base.aliasesOf(path);
  }

  /** The path that an edit lands on: the file behind a symlink, except that deleting removes the link itself. */
  pathEditedBy(edit: Edit): string {
    return edit.kind === 'delete' && this.base.isLink(edit.file) ? edit.file : this.realPath(edit.file);
  }

  /** Applies edits that do not conflict. Their offsets refer to this overlay's text. */
  with(edits: readonly Edit[]): Overlay {
    if (edits.length === 0) return this;
    const edited = new Map(this.edited);
    for (const [path, group] of groupBy(edits, (edit) => this.pathEditedBy(edit))) {
      edited.set(path, this.applied(path, group));
    }
    return new Overlay(this.base, edited);
  }

  /** Where an offset of this overlay's text lies in the file on disk. */
  offsetOnDisk(path: string, offset: number): number {
    return (this.editOf(path)?.rounds ?? []).reduce((moved, splices) => offsetBefore(moved, splices), offset);
  }

  editedPaths(): string[] {
    return [...this.edited.keys()].sort(compareText);
  }

  changes(): FileChange[] {
    return [...this.edited]
      .flatMap(([path, { file }]) => changeOf(path, this.contentOnDisk(path), contentOf(file)) ?? [])
      .sort((a, b) => compareText(a.file, b.file));
  }

  private applied(path: string, edits: readonly Edit[]): Edited {
    const current = valueOf(this.read(path));
    const whole = edits.find((edit) => edit.kind !== 'splice');
    if (whole?.kind === 'delete') return { file: undefined, rounds: [] };
    if (whole) {
      const like = whole.like === undefined ? undefined : valueOf(this.read(whole.like));
      const model = { ...(like ?? NEW_FILE), path, mode: current?.mode ?? NEW_FILE.mode };
      return { file: spliced(model, [{ start: 0, end: model.text.length, text: whole.text }]), rounds: [] };
    }
    if (!current) throw new Error(`An edit refers to ${path}, which cannot be read`);
    const splices = edits.filter((edit) => edit.kind === 'splice');
    const rounds = [splices, ...(this.edited.get(path)?.rounds ?? [])];
    return { file: splicedOnce(current, splices), rounds };
  }

  private contentOnDisk(path: string): Content | undefined {
    if (!this.base.isLink(path)) return contentOf(valueOf(this.base.read(path)));
    return { bytes: Buffer.from(readlinkSync(join(this.root, path))), mode: 0o777, link: true };
  }

  private editOf(path: string): Edited | undefined {
    return this.edited.size === 0 ? undefined : (this.edited.get(path) ?? this.edited.get(this.realPath(path)));
  }

  private mergedNames(directory: string, names: readonly string[]): readonly string[] {
    const real = this.realPath(directory);
    const edited = this.editedIn.get(real);
    if (!edited || edited.every((path) => names.includes(nameOf(path)) && this.exists(path))) return names;
    const paths = names.map((name) => childOf(real, name));
    return this.merged(paths, edited).map(nameOf);
  }

  private merged(listed: readonly string[], edited: readonly string[]): readonly string[] {
    if (edited.length === 0) return listed;
    return sortedUnique([...listed, ...edited]).filter((path) => !this.edited.has(path) || this.exists(path));
  }
}
