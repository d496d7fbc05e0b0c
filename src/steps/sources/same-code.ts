// A registry's word that a ref holds a version is checked: tags move, mirrors lag, and a mapping may name a fork.
import { memoize } from '../../core/collections.js';
import { found, type Fact } from '../../core/fact.js';
import { nameOf } from '../../core/paths.js';
import { compareVersions } from '../../core/version.js';
import { configurationOf, type Module } from '../../estate/module.js';
import { downloadedPackage } from '../../registry/modules/download.js';
import { parseLocation } from '../../registry/modules/location.js';
import type { StepContext } from '../step.js';
import { fetchedModule } from './remote-module.js';
import type { Site } from './sites.js';

/** git may have converted the line endings of an installed copy. */
const contentsOf = memoize((module: Module): string =>
  JSON.stringify(configurationOf(module).map(({ path, text }) => [nameOf(path), text.replaceAll('\r\n', '\n')])),
);

/**
 * The workspaces whose installed configuration of `version` is not what `gitSource` has. Absent when the repository
 * lacks the tag or commit, and unknown when it cannot be read.
 */
export function differingFrom(
  context: StepContext,
  { uses }: Site,
  gitSource: string,
  version: string,
): Fact<string[]> {
  const location = parseLocation(gitSource);
  const downloaded = location.kind === 'found' ? context.facts.get(downloadedPackage(location.value)) : location;
  if (downloaded.kind !== 'found') return downloaded;
  const fetched = fetchedModule(context, location);
  return found(
    uses.flatMap(({ workspace, installation }) => {
      if (workspace === undefined || !installation || compareVersions(installation.version, version) !== 0) return [];
      const copy = context.estate.moduleAt(installation.directory, context.view);
      const same =
        copy.primary.length === 0 || (fetched.kind === 'found' && contentsOf(copy) === contentsOf(fetched.value));
      return same ? [] : [workspace];
    }),
  );
}
