// Aliased provider blocks of one shape become one block with `for_each`.
import { groupBy } from '../../../core/collections.js';
import { configurationOf, type Module } from '../../../estate/module.js';
import { generatedFilesOf } from '../../../estate/terragrunt/generated-files.js';
import type { Unit } from '../../../estate/terragrunt/unit.js';
import { attributeOf, blocksOf, stringAttribute } from '../../../hcl/query.js';
import type { StepContext } from '../../step.js';
import { Obstacle, type Opportunity, type Rewrite } from '../rewrite.js';
import { providerForEach } from '../rules.js';
import { oncePerPlace } from '../shared-text.js';
import { addressesOf, aliasedAmong, providerBlocksIn, type Aliased, type ProviderBlock } from './blocks.js';
import { mergeEdits } from './merge.js';
import { fittingEveryLink, foreignTo, obstacleTo } from './obstacles.js';
import { referencesIn } from './references.js';

export const providersToForEach: Rewrite = {
  rule: providerForEach,
  needs: 'providerForEach',
  oneWay:
    'The next apply records provider instances in the state. Terraform then silently drops those resources from its view of the state, and plans to create them again.',
  find(context) {
    const { estate, directories, view } = context;
    const all = directories.flatMap((directory) => opportunitiesIn(context, estate.moduleAt(directory, view)));
    const units = estate.workspaces.flatMap(({ path }) => estate.unitAt(path) ?? []);
    return oncePerPlace(estate.tree, [...all, ...units.flatMap(generatedIn)]).map((each) =>
      fittingEveryLink(context, each),
    );
  },
};

/** One note for each `generate` block that writes several aliases of a provider. */
function generatedIn(unit: Unit): Opportunity[] {
  return generatedFilesOf(unit).flatMap(({ generation: { document, offset, label }, document: generated }) => {
    const aliased = aliasedAmong(providerBlocksIn(generated.kind === 'found' ? [generated.value] : []));
    const repeated = [...groupBy(aliased, ({ provider }) => provider).values()].filter(({ length }) => length > 1);
    if (repeated.length === 0) return [];
    return {
      file: document.path,
      offset,
      message: `generate "${label}" writes ${addressesOf(repeated.flat())}.`,
      workspaces: [unit.path],
      outcome: new Obstacle('the modules that name them may be remote, or run by other units with other blocks'),
    };
  });
}

function opportunitiesIn(context: StepContext, module: Module): Opportunity[] {
  const blocks = providerBlocksIn(module.primary);
  if (blocks.length < 2) return [];
  const documents = configurationOf(module);
  const workspaces = context.estate.readersOf(blocks[0]?.document.path ?? module.directory);
  const locals = new Set(
    documents
      .flatMap(({ body }) => blocksOf(body, 'locals'))
      .flatMap(({ body }) => body.attributes.map(({ name }) => name)),
  );
  const at = ({ document, block }: ProviderBlock, message: string, outcome: Opportunity['outcome']): Opportunity => {
    return { file: document.path, offset: block.start, workspaces, message, outcome };
  };

  return [...groupBy(blocks, ({ provider }) => provider)].flatMap(([provider, own]) => {
    const aliased = aliasedAmong(own);
    if (aliased.length === 0) return [];
    const aliases = new Set(own.flatMap(({ block }) => stringAttribute(block.body, 'alias') ?? []));
    const defaults = own
      .filter(({ block }) => !attributeOf(block.body, 'alias'))
      .map((each) => {
        const outcome = new Obstacle('for_each needs an alias, and whatever names no provider relies on this one');
        return at(each, `This is the default ${provider} configuration.`, outcome);
      });
    const isJson = ({ document }: Aliased): boolean => document.body.syntax === 'json';
    const inJson = (aliased.length > 1 ? aliased.filter(isJson) : []).map((each) =>
      at(
        each,
        `${addressesOf([each])} is written in JSON.`,
        new Obstacle('a program usually writes such a file, and would undo the change'),
      ),
    );
    const native = aliased.filter((each) => !isJson(each));
    const groups = [...groupBy(native, ({ shape }) => shape.signature).values()].flatMap(([first, ...others]) => {
      if (!first || native.length === 1) return [];
      const members = [first, ...others] as const;
      const addresses = addressesOf(members);
      if (others.length === 0) {
        const outcome = new Obstacle('only blocks that differ in literal values alone can be merged');
        return [at(first, `${addresses} has arguments or expressions that no other ${provider} block has.`, outcome)];
      }
      const message = `${addresses} differ in literal values alone.`;
      const obstacle = obstacleTo(members, module, foreignTo(context, module, workspaces));
      if (obstacle) return [at(first, message, obstacle)];
      const references = documents
        .flatMap((document) => referencesIn(document, provider))
        .filter(({ alias }) => members.some((member) => member.alias === alias));
      const { configuration, edits } = mergeEdits(members, references, { aliases, locals });
      return [at(first, message, { summary: `Merge them into ${configuration}, with for_each`, edits })];
    });
    return [...defaults, ...inJson, ...groups];
  });
}
