// Files that are known by their name, and select the engine without running anything.
import type { DataNode } from '../../../formats/data.js';
import { parseYamlFile } from '../../../formats/yaml.js';
import type { TextFile } from '../../../tree/text-file.js';
import { unreadablePipeline } from '../rules.js';
import type { Scope, Site } from '../site.js';
import { undecodedSite } from './unreadable.js';

type Reader = (scope: Scope, source: TextFile) => Site[];

export function sitesInFiles(scope: Scope, readers: readonly (readonly [paths: RegExp, read: Reader])[]): Site[] {
  const { tree } = scope.estate;
  return readers.flatMap(([paths, read]) =>
    tree.files
      .filter((path) => paths.test(path))
      .flatMap((path) => {
        const source = tree.read(path);
        if (source.kind === 'unknown') return [undecodedSite(path, source.reason)];
        return source.kind === 'found' ? read(scope, source.value) : [];
      }),
  );
}

export function inYaml(read: (scope: Scope, source: TextFile, root: DataNode | undefined) => Site[]): Reader {
  return (scope, source) => {
    const { documents, problem } = parseYamlFile(source);
    return problem ? unparsed(source.path, problem) : read(scope, source, documents[0]);
  };
}

export function unparsed(file: string, problem: { offset?: number | undefined; message: string }): Site[] {
  const message = `This file may select Terraform, and is left as it is because it does not parse: ${problem.message.replace(/\.$/, '')}.`;
  return [{ rule: unreadablePipeline, file, offset: problem.offset ?? 0, ties: [], message }];
}
