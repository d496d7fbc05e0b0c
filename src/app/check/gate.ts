// What each part of `check` is given.
import { valueOf } from '../../core/fact.js';
import { childOf, nameOf } from '../../core/paths.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { backendOf } from '../../estate/backend.js';
import type { Workspace } from '../../estate/workspace.js';
import type { EngineReport } from '../../plan/engines.js';
import type { OpenedEstate } from '../open-estate.js';
import type { Base } from './base.js';

export interface Gate extends OpenedEstate {
  readonly base: Base | undefined;
  readonly selected: readonly Workspace[];
  engineOf(path: string): EngineReport;
  /** Whether anything puts it on OpenTofu. A workspace that has both engines has moved, and is at fault. */
  hasMoved(path: string): boolean;
}

export interface FilePosition {
  readonly file: string;
  readonly offset: number;
}

/** Where a finding about a whole workspace goes: its unit's file, its backend block, or its first file. */
export function placeOfWorkspace(estate: Estate, { path }: Workspace): FilePosition {
  const unit = estate.unitAt(path);
  if (unit) return { file: unit.file, offset: 0 };
  const backend = backendOf(estate.moduleAt(path, 'tofu'));
  if (backend) return { file: backend.document.path, offset: backend.block.start };
  const first = estate.tree.filesIn(path).find((name) => isConfigurationFile(nameOf(name)));
  return { file: first === undefined ? path : childOf(path, first), offset: 0 };
}

export function placeOfLine({ tree }: Estate, file: string, line: number | null): FilePosition {
  const above = (valueOf(tree.read(file))?.text ?? '').split('\n', (line ?? 1) - 1);
  return { file, offset: above.reduce((offset, { length }) => offset + length + 1, 0) };
}
