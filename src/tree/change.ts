import { memoize } from '../core/collections.js';
import { encode, type TextFile } from './text-file.js';

/** What a path holds. A symlink's bytes are its target, as in git. */
export interface Content {
  readonly bytes: Buffer;
  readonly mode: number;
  readonly link: boolean;
}

export interface FileChange {
  readonly file: string;
  readonly action: 'create' | 'modify' | 'delete';
  readonly before: Content | undefined;
  readonly after: Content | undefined;
}

/** Modes are not compared: no plan changes one. */
export function sameContent(a: Content | undefined, b: Content | undefined): boolean {
  return a && b ? a.link === b.link && a.bytes.equals(b.bytes) : a === b;
}

/** Each wave of a batch asks for the same files again. */
const encoded = memoize((file: TextFile): Content => ({ bytes: encode(file), mode: file.mode, link: false }));

export function contentOf(file: TextFile | undefined): Content | undefined {
  return file && encoded(file);
}

/** Undefined when both sides hold the same. */
export function changeOf(
  file: string,
  before: Content | undefined,
  after: Content | undefined,
): FileChange | undefined {
  if (sameContent(before, after)) return undefined;
  return { file, action: before && after ? 'modify' : after ? 'create' : 'delete', before, after };
}
