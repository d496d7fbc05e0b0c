// What keeps provider blocks of one shape from being merged.
import { groupBy, memoize } from '../../../core/collections.js';
import type { Edit } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import { directoryOf, nameOf } from '../../../core/paths.js';
import type { Document } from '../../../estate/document.js';
import type { Estate } from '../../../estate/estate.js';
import { configurationOf, isConfigurationFile, type Module } from '../../../estate/module.js';
import { stringAttribute } from '../../../hcl/query.js';
import type { StepContext } from '../../step.js';
import { editsOf, Obstacle, type Opportunity } from '../rewrite.js';
import { providerBlocksIn, type Aliased } from './blocks.js';
import { fixedAliasesIn, referencesIn } from './references.js';

const unitsByPath = memoize(
  ({ workspaces }: Estate) =>
    new Map(workspaces.filter(({ kind }) => kind === 'terragrunt').map((each) => [each.path, each])),
);

/** What Terragrunt lays over a module for the units that run it. */
export function foreignTo({ estate, view }: StepContext, module: Module, readers: readonly string[]): Document[] {
  const own = new Set(configurationOf(module).map(({ path }) => path));
  return readers
    .flatMap((path) => unitsByPath(estate).get(path) ?? [])
    .flatMap((unit) => valueOf(estate.rootModuleOf(unit, view)) ?? [])
    .filter(({ directory }) => directory === module.directory)
    .flatMap(configurationOf)
    .filter(({ path }) => !own.has(path));
}

export function obstacleTo(
  members: readonly [Aliased, ...Aliased[]],
  module: Module,
  foreign: readonly Document[],
): Obstacle | undefined {
  const [{ provider }] = members;
  const isMember = (alias: string | undefined): boolean => members.some((member) => member.alias === alias);
  const configures = (document: Document): boolean =>
    providerBlocksIn([document]).some(
      (each) => each.provider === provider && isMember(stringAttribute(each.block.body, 'alias')),
    );
  // Merged, they would be empty configurations in their own right, and the caller's would go unused.
  const { attributes, blocks } = members[0].block.body;
  if (blocks.length === 0 && attributes.every(({ name }) => name === 'alias' || name === 'version'))
    return new Obstacle('they have no settings, so they may stand for configurations that a caller passes in');
  const override = module.overrides.find(configures);
  if (override) return new Obstacle(`${nameOf(override.path)} overrides one of them`);
  const fixed = configurationOf(module).find((document) => fixedAliasesIn(document, provider).some(isMember));
  if (fixed)
    return new Obstacle(
      `${nameOf(fixed.path)} names one in configuration_aliases or in a function, which takes no key`,
    );
  const test = module.tests.find(({ text }) =>
    members.some(({ alias }) => text.includes(`${provider}.${alias}`) || text.includes(`"${alias}"`)),
  );
  if (test) return new Obstacle(`the test ${nameOf(test.path)} names one of them`);
  const added = foreign.find(
    (document) => configures(document) || referencesIn(document, provider).some(({ alias }) => isMember(alias)),
  );
  return added && new Obstacle(`a Terragrunt unit adds ${nameOf(added.path)}, which names one of them`);
}

/** Takes the edits away unless every module that has a file through a symlink needs the same ones in it. */
export function fittingEveryLink({ estate, view }: StepContext, opportunity: Opportunity): Opportunity {
  const byPath = groupBy(editsOf(opportunity), ({ file }) => file);
  const written = (path: string): string =>
    JSON.stringify(byPath.get(path)?.map((edit): Edit => ({ ...edit, file: '' })));
  // A directory that merely stores the file, with no reader and no provider of its own, is no module that could break.
  const isInModule = (path: string): boolean => {
    if (!isConfigurationFile(nameOf(path))) return false;
    const directory = directoryOf(path);
    const { primary } = estate.moduleAt(directory, view);
    return estate.readersOf(directory).length > 0 || providerBlocksIn(primary).length > 0;
  };
  for (const path of byPath.keys()) {
    const other = estate.tree.aliasesOf(path).find((alias) => written(alias) !== written(path) && isInModule(alias));
    if (other === undefined) continue;
    const outcome = new Obstacle(
      `${nameOf(path)} is shared with ${directoryOf(other)}, where the same edit does not fit`,
    );
    return { ...opportunity, outcome };
  }
  return opportunity;
}
