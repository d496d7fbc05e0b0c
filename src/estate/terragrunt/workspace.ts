import { valueOf } from '../../core/fact.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import { backendOf } from '../backend.js';
import type { Estate } from '../estate.js';
import { LOCK_FILE, type Workspace } from '../workspace.js';
import { generatedModuleOf } from './generated-files.js';
import { dependencyPathsOf } from './graph.js';
import { moduleDirectoryOf, rootModuleOfUnit } from './root-module.js';
import type { Unit } from './unit.js';

export function workspaceOfUnit(estate: Pick<Estate, 'tree' | 'moduleAt'>, unit: Unit): Workspace {
  const { path, file, stack, remoteState } = unit;
  const module = valueOf(rootModuleOfUnit(estate, unit, 'tofu')) ?? generatedModuleOf(unit);
  // Terragrunt copies the source with its lock, then a stack's files, and the unit's own lock over both.
  const lockFile = [directoryOf(file), path, moduleDirectoryOf(unit) ?? path]
    .map((directory) => childOf(directory, LOCK_FILE))
    .find((lock) => estate.tree.exists(lock));
  return {
    path,
    kind: 'terragrunt',
    evidence: [nameOf(stack ?? file)],
    backend: (remoteState && valueOf(remoteState.backend)) ?? backendOf(module)?.type,
    dependsOn: dependencyPathsOf(unit),
    ...(lockFile !== undefined && directoryOf(lockFile) !== path && { lockFile }),
  };
}
