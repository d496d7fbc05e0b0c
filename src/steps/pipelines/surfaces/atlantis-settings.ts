// Where an Atlantis server gets its settings: Helm values, a configuration file, the environment or flags.
import type { Splice } from '../../../core/edit.js';
import { lineEndingAt, lineStart } from '../../../core/range.js';
import type { AutomationFile, Job } from '../../../estate/automation/model.js';
import { addEntries, addItem } from '../../../formats/data-edit.js';
import { entryOf, mappingsIn, nodeAt, scalarAt, type Mapping } from '../../../formats/data.js';
import { slice, type Passage } from '../../../formats/passage.js';
import { parseYamlIn } from '../../../formats/yaml.js';
import { chartVersionAt, isHelmValues } from './atlantis-version.js';

export const VERSION = 'default-tf-version';
const MARKERS = [VERSION, 'repo-allowlist', 'atlantis-url'];
const MAY_CONFIGURE = /(allow|white)list|atlantis[-_]?url|repoConfig|default[-_]?tf|chart/i;
const HELM_KEYS: Partial<Record<string, string>> = {
  [VERSION]: 'defaultTFVersion',
  'default-tf-distribution': 'defaultTFDistribution',
  'repo-allowlist': 'orgAllowlist',
};

/** One way of giving the server its settings, which are named as its flags are. */
interface Carrier {
  get(setting: string): Passage | undefined;
  /** Undefined where we cannot add one. */
  add(settings: readonly (readonly [string, string])[]): Splice[] | undefined;
}

export interface Server {
  readonly file: AutomationFile;
  readonly offset: number;
  /** The first takes what has to be added. */
  readonly carriers: readonly Carrier[];
  readonly job?: Job;
  readonly isHelm?: boolean;
  readonly chart?: string | undefined;
}

export const variableFor = (setting: string): string => `ATLANTIS_${setting.toUpperCase().replaceAll('-', '_')}`;

function inMapping(text: string, node: Mapping, keyFor: (setting: string) => string | undefined): Carrier {
  return {
    get: (setting) => scalarAt(node, keyFor(setting) ?? ''),
    add: (settings) =>
      addEntries(
        text,
        node,
        settings.map(([setting, value]) => [keyFor(setting) ?? setting, value]),
        keyFor(VERSION),
      ),
  };
}

export function configuredIn(file: AutomationFile): Server[] {
  if ((file.kind !== 'manifest' && file.kind !== 'atlantis') || !MAY_CONFIGURE.test(file.text)) return [];
  const outer = file.documents.flatMap(mappingsIn);
  const embedded = outer
    .flatMap(({ entries }) => entries)
    .flatMap(({ key, value }) =>
      value.kind === 'scalar' && value.style === 'block' && /^values$|\.ya?ml$/.test(key.text)
        ? parseYamlIn(value).documents
        : [],
    );
  const configMaps = new Set(outer.map((owner) => nodeAt(owner, 'data')));
  const chart = outer.map(chartVersionAt).find(Boolean);
  const released = outer
    .filter((node) => scalarAt(node, 'chart', 'spec', 'chart')?.text === 'atlantis')
    .map((node) => nodeAt(node, 'values'));
  return [...outer, ...embedded.flatMap(mappingsIn)].flatMap((node): Server[] => {
    if (isHelmValues(node) || released.includes(node)) {
      const environment = nodeAt(node, 'environment');
      const others = environment?.kind === 'mapping' ? [inMapping(file.text, environment, variableFor)] : [];
      return [
        {
          file,
          offset: node.start,
          isHelm: true,
          chart,
          carriers: [inMapping(file.text, node, (setting) => HELM_KEYS[setting]), ...others],
        },
      ];
    }

    const keyFor = configMaps.has(node) ? variableFor : (setting: string) => setting;
    return MARKERS.some((marker) => entryOf(node, keyFor(marker)))
      ? [{ file, offset: node.start, carriers: [inMapping(file.text, node, keyFor)] }]
      : [];
  });
}

export function startedBy(job: Job): Server[] {
  const carriers = [inEnvironment(job), inFlags(job)];
  const marked = MARKERS.flatMap((marker) =>
    carriers.filter((carrier) => carrier.get(marker)).map((carrier) => ({ carrier, marker })),
  );
  const [first] = marked;
  return first
    ? [
        {
          file: job.file,
          job,
          offset: first.carrier.get(first.marker)?.start ?? job.offset,
          carriers: [first.carrier, ...carriers],
        },
      ]
    : [];
}

function inEnvironment({ file: { text }, variables, node }: Job): Carrier {
  const variable = (setting: string): Job['variables'][number] | undefined =>
    variables.find(({ key }) => key === variableFor(setting));
  return {
    get: (setting) => variable(setting)?.value,
    add(settings) {
      const neighbour = MARKERS.map(variable).find(Boolean)?.name;
      const pairs = settings.map(([setting, value]) => [variableFor(setting), value] as const);
      const holder = nodeAt(node, 'env') ?? nodeAt(node, 'environment');
      if (holder?.kind === 'mapping') return addEntries(text, holder, pairs, variableFor(VERSION));
      if (holder?.kind === 'list') {
        const below = `${lineEndingAt(text, holder.start)}${' '.repeat(holder.start - lineStart(text, holder.start) + 2)}`;
        const named = ([name, value]: readonly [string, string]): string =>
          holder.flow ? `{ name: ${name}, value: ${value} }` : `name: ${name}${below}value: ${value}`;
        return pairs.map((pair) =>
          addItem(text, holder, holder.items[0]?.kind === 'mapping' ? named(pair) : pair.join('=')),
        );
      }
      if (!neighbour || text[neighbour.end] !== '=' || /["']/.test(text[neighbour.start - 1] ?? '')) return undefined;
      const flag = /(-e|--env) $/.exec(text.slice(lineStart(text, neighbour.start), neighbour.start))?.[0] ?? '';
      return [
        {
          start: neighbour.start,
          end: neighbour.start,
          text: pairs.map((pair) => `${pair.join('=')} ${flag}`).join(''),
        },
      ];
    },
  };
}

function inFlags({ file: { text }, commands, node }: Job): Carrier {
  const words = commands.flatMap((command) => command.words);
  const indexOf = (setting: string): number =>
    words.findIndex((word) => word.text === `--${setting}` || word.text.startsWith(`--${setting}=`));
  return {
    get(setting) {
      const word = words[indexOf(setting)];
      return word && (word.text.includes('=') ? slice(word, setting.length + 3) : words[indexOf(setting) + 1]);
    },
    add(settings) {
      const neighbour = MARKERS.map((marker) => words[indexOf(marker)]).find(Boolean);
      if (!neighbour) return undefined;
      const flags = settings.map(([setting, value]) => `--${setting}=${value}`);
      const list = ['command', 'args']
        .map((key) => nodeAt(node, key))
        .find((each) => each?.kind === 'list' && each.items.some(({ start }) => start === neighbour.start));
      if (list?.kind === 'list') return flags.map((flag) => addItem(text, list, list.flow ? `"${flag}"` : flag));
      const quote = /["']/.exec(text[neighbour.start - 1] ?? '')?.[0] ?? '';
      const gap = /,\s*"$/.test(text.slice(0, neighbour.start)) ? '", "' : `${quote} ${quote}`;
      return [{ start: neighbour.start, end: neighbour.start, text: flags.map((flag) => flag + gap).join('') }];
    },
  };
}
