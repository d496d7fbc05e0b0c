import picomatch from 'picomatch';
import { directoryOf, joinPath } from '../core/paths.js';
import { itemsAt, scalarAt, type DataNode } from '../formats/data.js';
import type { Tree } from '../tree/tree.js';
import { automationFileAt } from './automation/files.js';
import { atlantis } from './automation/surfaces/atlantis.js';

export interface AtlantisProject {
  readonly file: string;
  readonly name: string | undefined;
  readonly directory: string;
  readonly cliWorkspace: string;
  readonly workflow: string | undefined;
}

export function isAtlantisFile(path: string): boolean {
  return atlantis.paths.test(path);
}

/** The projects of every `atlantis.yaml` that parses. */
export function atlantisProjectsIn(tree: Tree, directories: readonly string[]): AtlantisProject[] {
  return tree.files.filter(isAtlantisFile).flatMap((file) => {
    const [config] = automationFileAt(tree, file)?.documents ?? [];
    return itemsAt(config, 'projects').flatMap((project) => {
      const written = textField(project, 'dir');
      if (written === undefined) return [];
      return directoriesNamedBy(file, written, directories).map((directory) => ({
        file,
        name: textField(project, 'name'),
        directory,
        cliWorkspace: textField(project, 'workspace') ?? 'default',
        workflow: textField(project, 'workflow'),
      }));
    });
  });
}

/** A project's `dir`. A glob stands for each of `directories` that it matches, and not for those below them. */
export function directoriesNamedBy(file: string, written: string, directories: readonly string[]): string[] {
  const path = joinPath(directoryOf(file), written);
  if (!/[*?[]/.test(written) || directories.includes(path)) return [path];
  const matches = picomatch(path, { dot: true });
  return directories.filter((directory) => matches(directory));
}

function textField(project: DataNode, key: string): string | undefined {
  const text = scalarAt(project, key)?.text;
  return text === '' ? undefined : text;
}
