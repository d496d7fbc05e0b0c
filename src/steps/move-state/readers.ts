// A reader that is left behind goes on reading the frozen copy, so each is rewritten with its producer, or holds it.
import { posix } from 'node:path';
import { backendType } from '../../core/backends.js';
import { groupBy, groupsOf, memoize, sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../../core/deployment.js';
import { spliceInto, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { variablesInRuns } from '../../core/hcp.js';
import { leavesEstate } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { textOf } from '../../core/range.js';
import { isKnown, maySame } from '../../estate/backend.js';
import { READER_TYPES, readInstancesOf, type ReadInstance } from '../../estate/deployments/graph.js';
import { mayBeNamed } from '../../estate/deployments/hosted-names.js';
import type { Estate } from '../../estate/estate.js';
import { ModuleScope, rootScope, settingText, UNKNOWN } from '../../estate/module-scope.js';
import { configurationOf, isTofuFile, type View } from '../../estate/module.js';
import { isGeneratedPath } from '../../estate/terragrunt/generated-files.js';
import type { Expression } from '../../hcl/ast.js';
import { editBody, type BodyChange } from '../../hcl/edit.js';
import { evaluate } from '../../hcl/evaluate.js';
import { parseLoneExpression } from '../../hcl/native.js';
import { Code, isBlock, nativeValue, type NewItem, type NewValue } from '../../hcl/print.js';
import { attributeOf, blocksOf, itemOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import type { HclValue } from '../../hcl/value.js';
import { describeChain, callSiteOf, moduleTreeOf } from '../module-tree.js';
import type { StepContext } from '../step.js';
import { namesWorkspace, type Destination } from './destination.js';
import { nameOfSource, type EstateState, type Layout, type StateMove } from './layout.js';
import { outputsToRemoteState } from './tfe-outputs.js';
import { CONSTANTS, exportedVariables } from './variables.js';

export const moveReader: Rule = {
  id: 'move-reader',
  severity: 'error',
  title: 'A block reads a state that moves',
  reason:
    'The old state stays where it is, so a reader that is left behind would get its last outputs for ever, with no error. Each terraform_remote_state and tfe_outputs block is rewritten together with the state that it reads. One that cannot be rewritten, or that might read the state, keeps the state from moving.',
  example: 'data "tfe_outputs" "network" {\n  workspace = "network-${var.environment}"\n}',
  remedy:
    'Do what the finding says. If you know that the block does not read this state, or will rewrite it yourself, put "# tofu-migrate: ignore move-reader" on the line above it.',
};

export const moveReaderAccess: Rule = {
  id: 'move-reader-access',
  severity: 'warning',
  title: 'A reader needs access to another store',
  reason:
    "HCP Terraform let its runs read each other's outputs. After the move a reader opens the state in the backend itself, with its own credentials, and can see all of that state.",
  example: 'app still runs in HCP Terraform, and reads network, which moves to S3.',
  remedy: "Give the reader's runs the access that the finding names, before you merge the move.",
};

export const moveReaderUnseen: Rule = {
  id: 'move-reader-unseen',
  severity: 'warning',
  title: 'A state may have readers that were not seen',
  reason:
    'Only this estate is rewritten. A workspace in another repository, or a module that could not be fetched, would go on reading the old copy.',
  example: 'network shares its state with billing, whose code is in another repository.',
  remedy: 'Look there for terraform_remote_state and tfe_outputs, and point them at the new backend.',
};

type KnownState = Layout['states'][number];

function hasUnreadVariables({ hcp, from }: KnownState): boolean {
  return hcp ? variablesInRuns(hcp).kind !== 'found' : from[0] === 'remote';
}

/** What HCP gives a run. Where it was not asked, any variable may be set there. */
function suppliedTo(estate: Estate, state: KnownState): (name: string) => HclValue | undefined {
  const { deployment, hcp } = state;
  if (hasUnreadVariables(state)) return () => UNKNOWN;
  if (!hcp) return () => undefined;
  const { written, secret, broken } = exportedVariables(estate, deployment, hcp);
  return (name) => {
    const own = written.find((each) => each.name === name);
    if (!own) return secret.includes(name) || broken.includes(name) ? UNKNOWN : undefined;
    const parsed = parseLoneExpression(nativeValue(own.value, '', ' '));
    return parsed.ok ? evaluate(parsed.expression, { ...CONSTANTS }) : UNKNOWN;
  };
}

interface Read extends ReadInstance {
  readonly by: KnownState;
  /** The states that it reads, or might. */
  readonly targets: readonly KnownState[];
  readonly isCertain: boolean;
}

/** Of every workspace, whether it moves or not. */
function readsIn(context: StepContext, { states }: Layout): { reads: Read[]; unseen: Finding[] } {
  const { estate } = context;
  const views: View[] = estate.tree.files.some(isTofuFile) ? ['tofu', 'terraform'] : ['tofu'];
  const byPath = groupBy(states, ({ deployment }) => deployment.workspace);
  const byAddress = groupBy(states, ({ from }) => JSON.stringify(from));
  const match = ({ address, hosted }: ReadInstance): Pick<Read, 'targets' | 'isCertain'> => {
    const [type, organization] = address;
    if (hosted) {
      const fits = ({ hcp }: EstateState): boolean =>
        hcp !== undefined &&
        (organization ?? hcp.organization).toLowerCase() === hcp.organization.toLowerCase() &&
        (hosted.host ?? hcp.host).toLowerCase().replace(/:443$/, '') === hcp.host.toLowerCase() &&
        mayBeNamed(hosted.name, hcp.name);
      return { targets: states.filter(fits), isCertain: isKnown(address) };
    }
    const exact = byAddress.get(JSON.stringify(address));
    if (exact && (isKnown(address) || (type === 'pg' && isKnown(address.slice(2)))))
      return { targets: exact, isCertain: true };
    return { targets: states.filter(({ from }) => maySame(address, from)), isCertain: false };
  };
  const reads: Read[] = [];
  const unseen: Finding[] = [];
  for (const workspace of estate.workspaces) {
    const { modules, unread } = moduleTreeOf(context, workspace);
    const remote = new Map(
      modules.flatMap(({ remote: isRemote, chain, module }) =>
        isRemote ? [[chain.map(({ name }) => name).join('.'), module] as const] : [],
      ),
    );
    for (const { chain, reason } of unread) {
      const message = `${describeChain(chain)} was not searched for readers, because ${reason}.`;
      unseen.push(finding(moveReaderUnseen, { ...callSiteOf(context, workspace, chain), message, workspaces: [] }));
    }
    for (const view of views) {
      const module = valueOf(estate.rootModuleOf(workspace, view)) ?? remote.get('');
      if (!module) continue;
      for (const by of byPath.get(workspace.path) ?? []) {
        const cliWorkspace = by.hcp?.terraformWorkspace ?? by.deployment.cliWorkspace;
        const root = rootScope(estate, module, { ...by.deployment, cliWorkspace }, suppliedTo(context.original, by));
        for (const instance of readInstancesOf(estate, workspace.path, root, {
          view,
          fetched: (key) => remote.get(key),
        }))
          reads.push({ ...instance, by, ...match(instance) });
      }
    }
  }
  return { reads, unseen };
}

/** Each state with one that it is known to read. */
export function certainReads(context: StepContext, layout: Layout): [reader: EstateState, producer: EstateState][] {
  const reads = readsIn(context, layout).reads.filter(({ isCertain, isOff }) => isCertain && !isOff);
  return reads.flatMap(({ by, targets }) => targets.map((target): [EstateState, EstateState] => [by, target]));
}

/** An expression of the block that chooses among states, and its value for one instance. */
interface StateChoice {
  /** What stands between the quotes of a string with this value. */
  readonly inTemplate: string;
  readonly code: string;
  valueFor(read: Read): string | undefined;
}

/** The arguments that locate the state, and depend on variables, the instance or the CLI workspace. */
function selectorsOf({ document, block, module, address: [type] }: Read): StateChoice[] {
  const argument = (name: string): Expression | undefined => attributeOf(block.body, name)?.value;
  const paths =
    block.labels[0] === 'tfe_outputs'
      ? [['organization'], ['workspace']]
      : [...Object.keys(backendType(type).location).map((key) => ['config', ...key.split('.')]), ['workspace']];
  const anywhere = new ModuleScope(
    module,
    '\0',
    () => '\0',
    () => UNKNOWN,
  );
  return paths.flatMap(([name = '', ...keys]): StateChoice[] => {
    let expression = argument(name);
    while (expression?.kind === 'object' && keys.length > 0) expression = itemOf(expression, keys.shift() ?? '')?.value;
    if (!expression) return [];
    const text = textOf(document.text, expression);
    const written = document.body.syntax === 'json' ? `"${String(JSON.parse(text))}"` : text;
    const isSimple = /^[\w.-]+$/.test(written);
    const code = keys.length === 0 ? written : [isSimple ? written : `(${written})`, ...keys].join('.');
    const parsed = parseLoneExpression(`(${code}\n)`);
    if (!parsed.ok) return [];
    const { expression: selector } = parsed;
    if (!(settingText(anywhere.evaluate(selector)) ?? '\0').includes('\0')) return [];
    const isQuoted = keys.length === 0 && expression.kind === 'template' && expression.style !== 'heredoc';
    const inTemplate = isQuoted ? written.slice(1, -1) : `\${${code}}`;
    return [{ code, inTemplate, valueFor: ({ scope }) => settingText(evaluate(selector, scope)) }];
  });
}

function objectOf(items: readonly NewItem[]): Record<string, NewValue> {
  return Object.fromEntries(
    items.map((item) => (isBlock(item) ? [item.type, objectOf(item.items)] : [item.name, item.value])),
  );
}

/** The `config` and `workspace` with which `reader` finds a state after its move. */
function argumentsFor(type: string, { items, after, address }: StateMove, reader: string): Record<string, NewValue> {
  if (type === 'local') {
    const path = address[1] ?? '';
    const isAbsolute = leavesEstate(path) && !path.startsWith('..');
    // The depth keeps a path that climbs out of the estate from being cut off at the root.
    const base = '/_'.repeat(path.split('/').length);
    return {
      path: isAbsolute ? path : posix.relative(`${base}/${reader}`, `${base}/${path}`),
      '': DEFAULT_CLI_WORKSPACE,
    };
  }
  const { writerArguments = [] } = backendType(type);
  const config = Object.entries(objectOf(items)).filter(([name]) => !writerArguments.includes(name));
  return { ...Object.fromEntries(config), '': after.cliWorkspace };
}

/** The text around the key, if that gives each value. */
function aroundKey(cases: readonly (readonly [string, NewValue])[]): [string, string] | undefined {
  const [key, value] = cases[0] ?? [];
  if (!key || typeof value !== 'string') return undefined;
  for (let at = value.lastIndexOf(key); at !== -1; at = at === 0 ? -1 : value.lastIndexOf(key, at - 1)) {
    const [before, after] = [value.slice(0, at), value.slice(at + key.length)];
    // Either would make an escape of the `${` that follows.
    if (!/[$%]$/.test(before) && cases.every(([each, text]) => text === before + each + after)) return [before, after];
  }
  return undefined;
}

/**
 * The new arguments, or why there are none. A name that is computed stays computed. Where no string can be built from
 * it, it becomes the key of a map, so that a name that is not known today is an error and never another state.
 */
function newArguments(
  { type, items }: Destination,
  reads: readonly (readonly [Read, StateMove])[],
): Record<string, NewValue> | string {
  const [first] = reads;
  const selectors = (first ? selectorsOf(first[0]) : []).filter((each) =>
    reads.every(([read]) => each.valueFor(read) !== undefined),
  );
  const inTemplate = selectors.map((each) => each.inTemplate).join('/');
  const code = selectors.length === 1 ? (selectors[0]?.code ?? '') : `"${inTemplate}"`;
  const rows = uniqueBy(
    reads.map(
      ([read, move]) =>
        [selectors.map((each) => each.valueFor(read)).join('/'), argumentsFor(type, move, read.reader)] as const,
    ),
    (row) => JSON.stringify(row),
  );
  if (new Set(rows.map(([key]) => key)).size < rows.length)
    return 'the workspaces that share it would need different settings. Give each a block of its own';
  const sample = rows[0]?.[1] ?? {};
  if (selectors.length === 0) return sample;

  const casesOf = (name: string): (readonly [string, NewValue])[] => rows.map(([key, row]) => [key, row[name] ?? null]);
  const names = Object.keys(sample);
  const differing = names.filter((name) => new Set(casesOf(name).map(([, value]) => JSON.stringify(value))).size > 1);
  const locating = names.filter((name) => name === '' || name in backendType(type).location).reverse();
  // With one state to go by, nothing differs. Still the arguments that hold its name must follow it, or else some other.
  const named = Object.keys(objectOf(items.filter(namesWorkspace))).filter((name) => names.includes(name));
  const holding = sample[''] === DEFAULT_CLI_WORKSPACE ? named : [...named, ''];
  const other = locating.findLast((name) => aroundKey(casesOf(name))) ?? locating[1] ?? '';
  const following = [differing, holding].find(({ length }) => length > 0) ?? [other];
  const computed = following.map((name): [string, NewValue] => {
    const cases = casesOf(name);
    const around = aroundKey(cases)?.map((text) => quote(text).slice(1, -1));
    if (around) return [name, around.join('') === '' ? new Code(code) : new Code(`"${around.join(inTemplate)}"`)];
    return [
      name,
      new Code(`{ ${cases.map(([key, value]) => `${quote(key)} = ${inOneLine(value)}`).join(', ')} }[${code}]`),
    ];
  });
  return { ...sample, ...Object.fromEntries(computed) };
}

function inOneLine(value: NewValue): string {
  return typeof value === 'string' ? quote(value) : JSON.stringify(value);
}

function editsFor(type: string, reads: readonly [Read, ...Read[]], values: Record<string, NewValue>): Edit[] | string {
  const [{ document, block }] = reads;
  const { '': cliWorkspace = DEFAULT_CLI_WORKSPACE, ...config } = values;
  const isOutputs = block.labels[0] === 'tfe_outputs';
  const isDefault = cliWorkspace === DEFAULT_CLI_WORKSPACE;
  const gone = [...(isDefault ? ['workspace'] : []), ...(isOutputs ? ['organization', 'provider'] : [])];
  const changes: BodyChange[] = [
    ...gone.flatMap((name) => attributeOf(block.body, name) ?? []).map((remove) => ({ remove })),
    ...(isDefault ? [] : [{ set: 'workspace', value: cliWorkspace }]),
    { set: 'backend', value: type },
    { set: 'config', value: config },
  ];
  const modules = uniqueBy(reads, ({ module }) => module).map(({ module }) => module);
  const renames = isOutputs ? outputsToRemoteState(modules, document, block) : [];
  return typeof renames === 'string'
    ? renames
    : [...spliceInto(document.path, editBody(document, block.body, changes)), ...renames];
}

function obstacleAt(estate: Estate, reads: readonly [Read, ...Read[]]): string | undefined {
  const [{ document, block, module }] = reads;
  const [type, name] = block.labels;
  if (isGeneratedPath(document.path)) return 'Terragrunt generates it. Rewrite the generate block by hand';
  if (estate.tree.isOutside(document.path) || !estate.tree.files.includes(document.path))
    return 'it is in a module that this estate does not hold. Release a version of the module that takes the outputs as variables';
  if (new Set(reads.map(({ address }) => address[0])).size > 1)
    return 'its backend is computed. Write one block for each backend';
  const twins = configurationOf(module).flatMap(({ body }) => blocksOf(body, block.type, 2));
  return twins.filter(({ labels }) => labels[0] === type && labels[1] === name).length > 1
    ? 'an override file changes it. Merge the two blocks'
    : undefined;
}

function accessFindings(
  context: StepContext,
  { destination: { type } }: Layout,
  reads: readonly Read[],
  config: object,
  place: Pick<Finding, 'file' | 'offset' | 'workspaces'>,
): Finding[] {
  const { sinceTerraform16 = [] } = backendType(type);
  const newer = Object.keys(config).filter((name) => sinceTerraform16.includes(name));
  return uniqueBy(reads, ({ by }) => by.hcp?.id ?? by.deployment.workspace).flatMap(({ by, reader }) => {
    const moves = context.moving.some(({ path }) => path === reader);
    const staysHosted =
      !moves && (by.hcp ?? backendType(context.estate.workspaces.find(({ path }) => path === reader)?.backend).hosted);
    const onTerraform = staysHosted
      ? by.hcp?.executionMode !== 'local' || context.stays(reader)
      : context.stays(reader);
    const found: Finding[] = [];
    if (onTerraform && newer.length > 0) {
      const version = staysHosted && by.hcp?.executionMode !== 'local' ? by.hcp?.terraformVersion : undefined;
      const needs = `needs Terraform 1.6 or later to take ${listOf(newer)}`;
      if (/^[~= ]*(0|1\.[0-5])\./.test(version ?? ''))
        found.push(
          finding(moveReader, {
            ...place,
            message: `${nameOfSource(by)} runs Terraform ${version ?? ''}, and ${needs}.`,
            remedy: 'Move it too, or use the older arguments in the --to file.',
          }),
        );
      else if (version === undefined)
        found.push(finding(moveReaderAccess, { ...place, message: `${reader}: it stays on Terraform, and ${needs}.` }));
    }
    if (moves) return found;
    const needs =
      type === 'local'
        ? "its runs need the state's file on their own disk"
        : `its runs need read credentials for the ${type} backend, and a route to it`;
    const message = `${nameOfSource(by)}: ${staysHosted ? 'it stays in HCP Terraform, so ' : ''}${needs}.`;
    return [...found, finding(moveReaderAccess, { ...place, message })];
  });
}

const brokenReaders = memoize((estate: Estate) =>
  estate.directories
    .flatMap((directory) => estate.moduleAt(directory, 'tofu').broken)
    .filter(({ text, path }) => (text === '' || READER_TYPES.test(text)) && estate.readersOf(path).length > 0),
);

export function readerFindings(context: StepContext, layout: Layout): Finding[] {
  const { estate } = context;
  const { type } = layout.destination;
  const paths = context.moving.map(({ path }) => path).filter((path) => layout.moves.get(path)?.obstacle === undefined);
  if (paths.length === 0) return [];
  const moves = new Map(
    paths.flatMap((path) => layout.moves.get(path)?.states ?? []).map((move) => [move.deployment, move]),
  );
  const movesIn = ({ targets }: Read): StateMove[] => targets.flatMap(({ deployment }) => moves.get(deployment) ?? []);
  const { reads, unseen } = readsIn(context, layout);

  const rewrites = groupsOf(
    reads,
    ({ document, block }) => `${estate.tree.realPath(document.path)}\0${block.start}`,
  ).flatMap((all) => {
    const [{ document, block }] = all;
    const name = [block.type, ...block.labels].join('.');
    // An instance that is switched off reads nothing, so it need not be found anywhere.
    const live = all.filter((read) => !read.isOff || (read.isCertain && movesIn(read).length > 0));
    const workspaces = sortedUnique(live.flatMap(movesIn).map(({ deployment }) => deployment.workspace));
    const place = { file: document.path, offset: block.start, workspaces };
    const hold = (message: string): Finding[] => [finding(moveReader, { ...place, message: `${name}: ${message}.` })];
    if (workspaces.length === 0) return [];
    const vague =
      live.find(({ isCertain, targets }) => !isCertain && targets.length > 0) ??
      live.find(({ address }) => !isKnown(address.filter((_, at) => address[0] !== 'pg' || at !== 1)));
    if (vague) {
      const why = hasUnreadVariables(vague.by)
        ? 'is not known, because its variables could not be read from HCP Terraform. Use a token that may read that workspace'
        : 'is not known before a plan. Write the name as a constant, or take it from a variable that a file or HCP sets';
      return hold(
        `it may read the state of ${listOf(workspaces, 3)}, but which state it reads in ${nameOfSource(vague.by)} ${why}`,
      );
    }
    const left = live.find((read) => movesIn(read).length === 0);
    if (left) {
      const [other] = left.targets;
      return hold(
        other
          ? `it reads both ${listOf(workspaces, 3)} and ${other.deployment.workspace}, which does not move in this run. Move them together`
          : `it reads both ${listOf(workspaces, 3)} and, in ${nameOfSource(left.by)}, a state that is not among those that move. Write a block for each`,
      );
    }
    const values =
      obstacleAt(estate, all) ??
      newArguments(
        layout.destination,
        live.flatMap((read) =>
          movesIn(read)
            .slice(0, 1)
            .map((move) => [read, move] as const),
        ),
      );
    const edits = typeof values === 'string' ? values : editsFor(type, all, values);
    if (typeof edits === 'string' || typeof values === 'string')
      return hold(
        `it reads ${listOf(workspaces, 3)}, and cannot be rewritten, because ${typeof edits === 'string' ? edits : ''}`,
      );
    const fix = { safety: 'safe', bothEngines: true, summary: `Read from the ${type} backend`, edits } as const;
    return [
      finding(moveReader, { ...place, message: `${name}: it reads ${listOf(workspaces, 3)}.`, fix }),
      ...accessFindings(context, layout, live, values, place),
    ];
  });

  const stillHosted = uniqueBy(
    reads.filter(
      (read) => read.hosted && !read.isOff && paths.includes(read.reader) && read.by.hcp && movesIn(read).length === 0,
    ),
    ({ reader, document, block }) => `${reader}\0${document.path}\0${block.start}`,
  ).map(({ reader, document, block }) => {
    const variable = block.labels[0] === 'tfe_outputs' ? 'TFE_TOKEN' : 'TF_TOKEN_ and the host';
    const message = `${reader}: it leaves HCP Terraform and still reads a state there, so its runner needs a token, in ${variable}.`;
    return finding(moveReaderAccess, { file: document.path, offset: block.start, workspaces: [reader], message });
  });
  const broken = brokenReaders(estate).map(({ path, problem }) =>
    finding(moveReader, {
      file: path,
      offset: problem.offset,
      workspaces: paths,
      message: `This file may read a state that moves. ${problem.message}`,
      remedy: 'Correct the file.',
    }),
  );
  return [...rewrites, ...stillHosted, ...broken, ...unseen];
}
