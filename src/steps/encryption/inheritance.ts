// Decides where the encryption of Terragrunt units is written. What most units under a root file need goes into that
// file, so that a new unit is encrypted from its first apply. The others have a block of their own. Either way each unit
// generates the configuration that was worked out for it.
import { groupBy, memoize, remember, sortedUnique } from '../../core/collections.js';
import { spliceInto, type Edit } from '../../core/edit.js';
import { directoryOf, isWithin } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { textOf } from '../../core/range.js';
import { discoverEstate } from '../../estate/discover.js';
import { isParsed, parseDocument, type Document } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { editBody } from '../../hcl/edit.js';
import { attributeOf } from '../../hcl/query.js';
import { generatorIn, INHERITED, isEmpty, STEM, UNLESS_OWN, writeGenerator } from './generate-block.js';
import { encryptionIn, encrypts, keysOf, recordedName, encryptionTargetsOf } from './read-block.js';
import type { EstateAndSettings } from './state-readers.js';
import { encryptionConfigOf, type EncryptionConfig } from './workspace-config.js';
import { HEADER } from './write-block.js';

export const NO_SHORTCUT = 'disable_dependency_optimization';

/** With a cold cache, Terragrunt reads a dependency's outputs without its generated files, and so without its key. */
export function withoutShortcut({ remoteState }: Unit): Edit[] {
  if (!remoteState?.optimized || !remoteState.block) return [];
  const { document, block } = remoteState;
  return spliceInto(document.path, editBody(document, block.body, [{ set: NO_SHORTCUT, value: true }]));
}

interface UnitConfig {
  readonly unit: Unit;
  readonly config: EncryptionConfig;
}

/** A file that units include, with the units whose encryption it holds, or could. */
interface Root {
  readonly file: Document;
  readonly units: readonly UnitConfig[];
}

function rootFileOf({ documents, file, path, remoteState }: Unit): Document | undefined {
  const included = documents.filter((document) => document.path !== file);
  return (
    included.find((document) => generatorIn(document, INHERITED)) ??
    included.find((document) => document.path === remoteState?.document.path) ??
    included.find((document) => isWithin(directoryOf(document.path), path))
  );
}

const unitsIn = memoize((estate: Estate) =>
  estate.workspaces.flatMap((workspace): UnitConfig[] => {
    const unit = estate.unitAt(workspace.path);
    return unit ? [{ unit, config: encryptionConfigOf(estate, workspace) }] : [];
  }),
);

const rootsIn = memoize((estate: Estate): ReadonlyMap<string, Root> => {
  const groups = [...groupBy(unitsIn(estate), ({ unit }) => rootFileOf(unit)?.path).values()];
  return new Map(
    groups.flatMap((units) => {
      const file = units[0] && rootFileOf(units[0].unit);
      const root = file && { file, units };
      return root ? units.map(({ unit }) => [unit.path, root] as const) : [];
    }),
  );
});

function hasOwnBlock({ generator }: EncryptionConfig): boolean {
  return generator?.label === STEM;
}

export function inherits({ generator }: EncryptionConfig): boolean {
  return generator?.label === INHERITED;
}

/** The units that inherit from the same file as this one. */
export function unitsInheritingWith(estate: Estate, config: EncryptionConfig): string[] {
  const units = (inherits(config) && rootsIn(estate).get(config.workspace.path)?.units) || [];
  return units.flatMap((each) => (inherits(each.config) ? each.unit.path : []));
}

/** Why the root's block is neither written nor changed. Mostly, it might reach a unit that was not checked. */
function obstacleIn({ estate, settings }: EstateAndSettings, { file, units }: Root): string | undefined {
  const { tree } = estate;
  const { path, body, text } = file;
  const generator = generatorIn(file, INHERITED);
  const disable = generator && attributeOf(generator.block.body, 'disable');
  if (tree.isOutside(path)) return 'it is outside the estate';
  if (tree.realPath(path) !== path || tree.aliasesOf(path).length > 1) return 'it is shared through a symlink';
  if (body.syntax === 'json' || attributeOf(body, 'generate')) return 'it cannot take a generate block';
  if (generator && (!generator.document || (disable && textOf(text, disable.value)) !== UNLESS_OWN))
    return `generate "${INHERITED}" was changed by hand`;
  if (estate.stacks.unread.length > 0) return 'a stack has units that could not be read';

  const members = new Set(units.map(({ unit }) => unit));
  const ownFiles = new Set(units.map(({ unit }) => tree.realPath(unit.file)));
  const isUnsure = ({ unit, config }: UnitConfig): boolean => {
    const { problems, broken, assumedDefaults, documents, reads } = unit;
    if (problems.length + broken.length > 0 || assumedDefaults.include)
      return reads.has(path) || isWithin(directoryOf(path), unit.path);
    if (members.has(unit)) {
      if (hasOwnBlock(config)) return config.generator?.file.path !== unit.file;
      return config.fixed !== undefined || (generator !== undefined && !inherits(config));
    }
    // `generate = local.root.generate` takes the blocks of a file that is only read.
    const copies = reads.has(path) && documents.some((each) => attributeOf(each.body, 'generate'));
    return copies || documents.some((each) => each.path === path) || ownFiles.has(tree.realPath(unit.file));
  };
  const unsure = unitsIn(estate).flatMap((each) => (isUnsure(each) ? each.unit.path : []));
  if (unsure.length > 0) return `a block there might not suit ${listOf(unsure)}`;
  const whole =
    tree.repositories.length > 0 && discoverEstate(tree.withRepositories(), settings, estate.automationReaders);
  return whole && whole.readersOf(path).length > estate.readersOf(path).length
    ? 'units in a nested repository include it'
    : undefined;
}

/** A unit's configuration, as far as it decides the place. */
interface UnitEncryption {
  readonly text: string;
  /** Equal for texts that differ only in layout, as they do after the same edits in another order. */
  readonly meaning: string;
  /** The key that writes the state. */
  readonly key: string | undefined;
  /** It is ours, and so needs nothing from the unit's module. */
  readonly portable: boolean;
}

function contentsOf(text: string): UnitEncryption {
  const document = parseDocument(`${STEM}.tofu`, text);
  const encryption = isParsed(document) ? encryptionIn([document]) : undefined;
  if (!encryption || isEmpty(text)) return { text: '', meaning: '', key: undefined, portable: true };
  const chains = encryptionTargetsOf(encryption).map(({ chain, enforced }) => [
    chain.map(({ address }) => address),
    enforced,
  ]);
  const [key] = encrypts(encryption.state) ? keysOf(encryption.state) : [];
  return {
    text,
    meaning: JSON.stringify([chains, sortedUnique(text.split('\n').map((line) => line.replace(/\s+/g, '')))]),
    key: key && recordedName(key),
    portable: text.includes(HEADER) && encryption.keys.every(({ source }) => source),
  };
}

export interface PlacementRequest {
  /** By path, the new text of each workspace that gets one. */
  readonly texts: ReadonlyMap<string, string>;
  /** The workspaces that the command works on. No other unit's file is edited to make the root fit. */
  readonly selected: ReadonlySet<string>;
  /** Whether the planner would make these edits for this unit. */
  isAllowed(config: EncryptionConfig, edits: readonly Edit[]): boolean;
}

/** By unit, the edits that take the place of writing its own block. */
export function placeInRoots(scope: EstateAndSettings, request: PlacementRequest): Map<string, readonly Edit[]> {
  const roots = rootsIn(scope.estate);
  const concerned = new Set([...request.selected, ...request.texts.keys()].flatMap((path) => roots.get(path) ?? []));
  return new Map([...concerned].flatMap((root) => (obstacleIn(scope, root) ? [] : placeIn(root, request))));
}

function placeIn({ file, units }: Root, { texts, selected, ...request }: PlacementRequest): [string, Edit[]][] {
  const read = new Map<string, UnitEncryption>();
  const contents = (text = ''): UnitEncryption => remember(read, text, () => contentsOf(text));
  const generator = generatorIn(file, INHERITED);
  const current = contents(generator?.document?.text);
  const members = units.map(({ unit, config }) => {
    const wanted = contents(texts.get(unit.path) ?? config.encryption?.document.text);
    const isConditional =
      hasOwnBlock(config) && config.generator && attributeOf(config.generator.block.body, 'disable');
    const movable = wanted.portable && config.fixed === undefined && !isConditional;
    return { unit, config, wanted, movable, isDue: texts.has(unit.path) || selected.has(unit.path) };
  });

  // The most common configuration wins, and one that encrypts wins over any that does not.
  const movable = members.flatMap((member) => (member.movable ? member.wanted : []));
  const candidates = movable.some(({ key }) => key) ? movable.filter(({ key }) => key) : movable;
  const votes = (same: readonly UnitEncryption[]): number =>
    same.length + (same[0]?.meaning === current.meaning ? 0.5 : 0);
  const [[best = current] = []] = [...groupBy(candidates, ({ meaning }) => meaning).values()].sort(
    (a, b) => votes(b) - votes(a),
  );
  const shareKey = members.every((member) => member.movable && best.key && member.wanted.key === best.key);
  const isHeld = members.some(({ config, isDue }) => inherits(config) && !isDue) || (current.text === '' && !shareKey);
  if (isHeld && !generator) return [];
  const next = isHeld || best.meaning === current.meaning ? current : best;

  const fits = (member: (typeof members)[number]): boolean => member.movable && member.wanted.meaning === next.meaning;
  // These go into every fix, because the root must not change without them.
  const shared = [
    ...(next === current ? [] : [writeGenerator(file, INHERITED, next.text)]),
    ...members.flatMap((member) =>
      next === current || hasOwnBlock(member.config) || fits(member) ? [] : member.config.write(member.wanted.text),
    ),
    // A new unit may depend on any of these, and others on it.
    ...(next.key ? members.filter(({ unit }) => unit.remoteState?.document.path === file.path) : [])
      .slice(0, 1)
      .flatMap(({ unit }) => withoutShortcut(unit)),
  ];
  const placed = members.flatMap((member): [EncryptionConfig, Edit[]][] => {
    const { config, isDue, unit, wanted } = member;
    const own = hasOwnBlock(config) ? config.generator : undefined;
    if (own && isDue && fits(member)) {
      const removal = editBody(own.file, own.file.body, [{ remove: own.block }]);
      return [[config, [...spliceInto(own.file.path, removal), ...shared]]];
    }
    return texts.has(unit.path) ? [[config, [...(fits(member) ? [] : config.write(wanted.text)), ...shared]]] : [];
  });
  return placed.every(([config, edits]) => request.isAllowed(config, edits))
    ? placed.map(([{ workspace }, edits]) => [workspace.path, edits])
    : [];
}

/** A sentence for each root file whose new units would store plaintext, although some of these units encrypt. */
export function notInheritedNotes(scope: EstateAndSettings, paths: readonly string[]): string[] {
  const roots = rootsIn(scope.estate);
  return [...new Set(paths.flatMap((path) => roots.get(path) ?? []))].flatMap((root) => {
    const { document } = generatorIn(root.file, INHERITED) ?? {};
    const keys = root.units.map(({ config }) => contentsOf(config.encryption?.document.text ?? '').key);
    if (contentsOf(document?.text ?? '').key || !keys.some(Boolean)) return [];
    const cause = obstacleIn(scope, root) ?? (new Set(keys).size > 1 ? 'its units do not all use one key' : undefined);
    const start = `A new unit that includes ${root.file.path} would not be encrypted`;
    return cause
      ? `${start}, because ${cause}.`
      : `${start}. "tofu-migrate encrypt enable" moves the configuration there.`;
  });
}
