// One Terragrunt file, evaluated on behalf of one unit: the same root file means something else for each of them.
import { memoize, remember } from '../../core/collections.js';
import { childOf, directoryOf } from '../../core/paths.js';
import type { Block, Body } from '../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import { isParsed, type BrokenDocument, type Document } from '../document.js';
import { evaluate, type Scope } from './evaluate.js';
import { PLACE_FUNCTIONS, UNIT_FILES } from './functions.js';
import { Reading } from './reading.js';
import { asString, attempt, Fields, Unknown, type Value } from './value.js';

/** The configuration that Terragrunt is parsing. An included file is parsed in its includer's place. */
export interface Place {
  readonly reading: Reading;
  readonly directory: string;
  /** The unit that it is all for. `read_terragrunt_config` changes `directory`, and leaves this. */
  readonly unit: string;
  /** The files that are being read, outermost first. */
  readonly chain: readonly string[];
  readonly configs: Map<string, Value>;
  readonly values?: StackValues | undefined;
}

/** What a stack gives to its unit. */
export interface StackValues {
  readonly byDefault: Value;
  /** Undefined when the stack took no default. */
  readonly withoutDefaults: Value | undefined;
}

export interface Include {
  /** Empty for a bare `include`. */
  readonly label: string;
  readonly block: Block;
  readonly path: string | Unknown;
  readonly strategy: string;
  readonly target: ConfigFile | BrokenDocument | Unknown;
}

const OUTPUTS = new Unknown('it comes from the outputs of a dependency');

/** Whether a file means the same to every unit, as most files of settings do. */
const isSelfContained = memoize(
  ({ text }: Document): boolean =>
    !text.match(/\w+/g)?.some((word) => PLACE_FUNCTIONS.has(word) || ['include', 'values', 'feature'].includes(word)),
);
const selfContainedValues = new WeakMap<Document, Value>();

export class ConfigFile {
  readonly scope: Scope;
  readonly locals: Fields;
  /** The directory that Terragrunt finds the file in. A stack copies its units' files elsewhere. */
  readonly home: string;
  readonly includes: readonly Include[] = [];
  private twin: ConfigFile | undefined;

  /** With `model`, it follows the includes that that one found. */
  constructor(
    readonly document: Document,
    readonly place: Place,
    readonly includedBy?: ConfigFile,
    model?: ConfigFile,
  ) {
    this.home = includedBy ? directoryOf(document.path) : place.directory;
    this.scope = {
      file: document.path,
      budget: place.reading.budget,
      variable: (name) => this.variable(name),
      call: (name, args) => PLACE_FUNCTIONS.get(name)?.(this, ...args),
    };
    this.locals = this.fieldsOf(blocksOf(document.body, 'locals').map(({ body }) => body));
    if (includedBy) return;
    this.includes = includeBlocksOf(document.body).map((block, at) => this.include(block, model?.includes[at]?.path));
  }

  /** The same file among the same includes, with every default unknown. What is unknown there alone is a guess. */
  get withoutDefaults(): ConfigFile {
    const { document, place, includedBy } = this;
    if (includedBy) {
      const at = includedBy.includes.findIndex(({ target }) => target === this);
      return includedBy.withoutDefaults.includes[at]?.target as ConfigFile;
    }
    return (this.twin ??= new ConfigFile(
      document,
      { ...place, reading: new Reading(place.reading.tree, false), configs: new Map() },
      undefined,
      this,
    ));
  }

  valueOf(body: Body, name: string): Value | undefined {
    const attribute = attributeOf(body, name);
    return attribute && evaluate(attribute.value, this.scope);
  }

  /** The files whose settings count, weakest first. */
  get layers(): ConfigFile[] {
    const merged = this.includes.filter(({ strategy }) => strategy !== 'no_merge').map(({ target }) => target);
    return [...merged.filter((target) => target instanceof ConfigFile), this];
  }

  /** The bodies' attributes, each evaluated on first use. */
  fieldsOf(bodies: readonly Body[]): Fields {
    const entries: [string, () => Value][] = [];
    for (const { attributes } of bodies) {
      for (const attribute of attributes) entries.push([attribute.name, () => evaluate(attribute.value, this.scope)]);
    }
    return new Fields(entries);
  }

  readConfig(written: string, fallback: Value | undefined): Value {
    const { reading, directory, chain, configs } = this.place;
    const named = reading.resolve(directory, written);
    const inside = UNIT_FILES.find((name) => !named.endsWith('.hcl') && reading.tree.exists(childOf(named, name)));
    const path = inside === undefined ? named : childOf(named, inside);
    if (!reading.tree.exists(path)) return fallback ?? new Unknown(`${path} does not exist`, 'missing');
    if (chain.includes(path)) {
      return new Unknown(`the files read each other (${[...chain, path].slice(1).join(' → ')})`, 'cycle');
    }
    return remember(configs, path, () => {
      const document = reading.document(path);
      if (!isParsed(document)) return new Unknown(`${path} does not parse`, 'invalid');
      const valueFor = (reader: Reading): Value => {
        const place = { ...this.place, reading: reader, directory: directoryOf(path), chain: [...chain, path] };
        const file = new ConfigFile(document, place);
        return file.failingLocal()?.value ?? file.asValue();
      };
      if (!isSelfContained(document)) return valueFor(reading);
      return remember(selfContainedValues, document, () => valueFor(new Reading(reading.tree)));
    });
  }

  /** Terragrunt evaluates every local, used or not, so one that needs a missing file fails the whole unit. */
  failingLocal(): { name: string; value: Unknown } | undefined {
    for (const [name, value] of this.locals.pairs()) {
      if (value instanceof Unknown && (value.cause === 'missing' || value.cause === 'cycle')) return { name, value };
    }
    return undefined;
  }

  /** What `read_terragrunt_config` and an exposed `include` give. */
  private asValue(): Fields {
    const entries = new Map<string, Value | (() => Value)>([['dependency', OUTPUTS]]);
    const inputs: (() => Value | undefined)[] = [];
    for (const layer of this.layers) {
      const { body } = layer.document;
      const labelled = new Map<string, [string, Value][]>();
      for (const { name, value } of body.attributes) entries.set(name, () => evaluate(value, layer.scope));
      for (const { type, labels, body: inner } of body.blocks) {
        const fields = layer.fieldsOf([inner]);
        if (labels[0] === undefined) entries.set(type, fields);
        else if (type !== 'dependency') remember(labelled, type, () => []).push([labels[0], fields]);
      }
      for (const [type, blocks] of labelled) entries.set(type, new Fields(blocks));
      if (attributeOf(body, 'inputs')) inputs.push(() => layer.valueOf(body, 'inputs'));
    }
    if (inputs.length > 1) entries.set('inputs', () => this.mergedInputs(inputs.map((each) => each())));
    return new Fields(entries.set('locals', this.locals));
  }

  private mergedInputs(inputs: readonly (Value | undefined)[]): Value {
    const plain = this.includes.every(({ strategy }) => strategy !== 'deep');
    if (plain && inputs.every((each) => each instanceof Fields))
      return new Fields(inputs.flatMap((each) => each.pairs()));
    return new Unknown('it comes from merged inputs');
  }

  private variable(name: string): Value | undefined {
    switch (name) {
      case 'local':
        return this.locals;
      case 'values':
        return this.stackValues();
      case 'dependency':
        return OUTPUTS;
      case 'include':
        return this.exposed();
      case 'feature':
        return new Fields(
          (this.includedBy ? [this] : this.layers).flatMap((layer) =>
            blocksOf(layer.document.body, 'feature', 1).map(({ labels, body }) => [
              labels[0] ?? '',
              new Fields([['value', () => layer.featureValue(labels[0] ?? '', body)]]),
            ]),
          ),
        );
      default:
        return undefined;
    }
  }

  private stackValues(): Value {
    const { values, reading } = this.place;
    if (!values) return new Unknown('it comes from the values of a stack');
    const { byDefault, withoutDefaults } = values;
    return withoutDefaults === undefined ? byDefault : reading.assume(byDefault, withoutDefaults);
  }

  private featureValue(name: string, body: Body): Value {
    const actual = new Unknown(`it depends on the feature flag ${name}`);
    return this.place.reading.assume(this.valueOf(body, 'default') ?? null, actual);
  }

  private exposed(): Value {
    const valueOf = ({ target }: Include): Value => {
      if (target instanceof ConfigFile) return target.asValue();
      return target instanceof Unknown ? target : new Unknown(`${target.path} does not parse`, 'invalid');
    };
    const [only, ...others] = this.includes;
    if (only?.label === '' && others.length === 0) return valueOf(only);
    return new Fields(this.includes.map((include) => [include.label, () => valueOf(include)]));
  }

  private include(block: Block, assumed: string | Unknown | undefined): Include {
    const { reading, directory } = this.place;
    const path = attempt(() => reading.resolve(directory, asString(this.valueOf(block.body, 'path'))));
    const strategy = attempt(() => asString(this.valueOf(block.body, 'merge_strategy') ?? 'shallow'));
    const followed = assumed ?? path;
    return {
      label: block.labels[0] ?? '',
      block,
      path,
      strategy: strategy instanceof Unknown ? 'shallow' : strategy,
      target: followed instanceof Unknown ? followed : this.included(followed),
    };
  }

  private included(path: string): Include['target'] {
    const { reading } = this.place;
    if (!reading.tree.exists(path)) return new Unknown(`${path} does not exist`, 'missing');
    const document = reading.document(path);
    if (!isParsed(document)) return document;
    if (includeBlocksOf(document.body).length === 0) return new ConfigFile(document, this.place, this);
    const what = path === this.document.path ? 'the file includes itself' : `${path} has an include of its own`;
    return new Unknown(`${what}, and Terragrunt allows one level of includes`, 'cycle');
  }
}

export function includeBlocksOf(body: Body): Block[] {
  const bare = blocksOf(body, 'include');
  const isBare = body.syntax === 'native' || bare.every((block) => attributeOf(block.body, 'path'));
  return isBare ? bare : blocksOf(body, 'include', 1);
}
