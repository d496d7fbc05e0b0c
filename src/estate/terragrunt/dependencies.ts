import { valueOf } from '../../core/fact.js';
import { directoryOf } from '../../core/paths.js';
import type { Block } from '../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import type { ConfigFile } from './config-file.js';
import { guessAmong, guessIn } from './guesses.js';
import { factOf, flagOf, settingOf, type Layer } from './settings.js';
import type { Dependency } from './unit.js';
import { asList, asString, attempt, Fields, Unknown, type Value } from './value.js';

interface BlockLayer extends Layer {
  readonly block: Block;
}

/** The `dependency` blocks and `dependencies` entries of a unit and its includes. */
export function dependenciesOf(unit: ConfigFile): Dependency[] {
  const { reading, directory } = unit.place;
  const pathOf = (value: Value | undefined): string => {
    const path = reading.resolve(directory, asString(value));
    return /\.hcl(\.json)?$/.test(path) ? directoryOf(path) : path;
  };
  const deep = new Set(unit.includes.filter(({ strategy }) => strategy === 'deep').map(({ target }) => target));
  const byName = new Map<string, BlockLayer[]>();
  const ordering: Dependency[] = [];
  for (const file of unit.layers) {
    const { document } = file;
    for (const block of blocksOf(document.body, 'dependency', 1)) {
      const [name = ''] = block.labels;
      // A block of the same name replaces an included one whole, unless the include merges deeply.
      const kept = (byName.get(name) ?? []).filter((layer) => deep.has(layer.file));
      byName.set(name, [...kept, { file, block, body: block.body }]);
    }
    for (const block of blocksOf(document.body, 'dependencies')) {
      const paths = attempt(() => asList(file.valueOf(block.body, 'paths')));
      const guess = guessIn(file, block.body, 'paths');
      for (const path of paths instanceof Unknown ? [paths] : paths) {
        ordering.push({ document, block, path: factOf(() => pathOf(path)), guess, ...ORDER_ONLY });
      }
    }
  }
  return [...[...byName].flatMap(([name, layers]) => merged(name, layers, pathOf)), ...ordering];
}

const ORDER_ONLY = {
  name: undefined,
  enabled: true,
  skipsOutputs: true,
  mocks: undefined,
  mockCommands: undefined,
  mergesMocks: false,
};

function merged(name: string, layers: readonly BlockLayer[], pathOf: (value: Value) => string): Dependency[] {
  const strongest = layers.at(-1);
  const path = settingOf(layers, 'config_path', pathOf);
  if (!strongest || !path) return [];
  const read = <T>(key: string, convert: (value: Value) => T): T | undefined => {
    const setting = settingOf(layers, key, convert);
    return setting && valueOf(setting.value);
  };
  const mocking = layers.filter(({ body }) => attributeOf(body, 'mock_outputs'));
  const mocked = mocking.at(-1);
  const mocks = mocking.map(({ file, body }) => file.valueOf(body, 'mock_outputs') ?? null);
  const strategy = read('mock_outputs_merge_strategy_with_state', asString);
  const [enabled, skipsOutputs] = [read('enabled', flagOf) ?? true, read('skip_outputs', flagOf) ?? false];
  const deciding = enabled ? ['config_path', ...(skipsOutputs ? ['skip_outputs'] : [])] : ['enabled'];
  return [
    {
      name,
      document: strongest.file.document,
      block: strongest.block,
      path: path.value,
      enabled,
      skipsOutputs,
      mocks: mocked && { document: mocked.file.document, block: mocked.block, value: mocks.reduce(mergeDeeply) },
      mockCommands: settingOf(layers, 'mock_outputs_allowed_terraform_commands', (list) => asList(list).map(asString)),
      mergesMocks: strategy ? strategy !== 'no_merge' : (read('mock_outputs_merge_with_state', flagOf) ?? false),
      guess: deciding.map((key) => guessAmong(layers, key)).find(Boolean),
    },
  ];
}

function mergeDeeply(weak: Value, strong: Value): Value {
  if (weak instanceof Unknown) return weak;
  if (!(weak instanceof Fields && strong instanceof Fields)) return strong;
  const stronger = strong.pairs().map(([name, value]) => [name, mergeDeeply(weak.get(name) ?? null, value)] as const);
  return new Fields([...weak.pairs(), ...stronger]);
}
