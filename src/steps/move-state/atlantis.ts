// HCP Terraform was the runner too. This offers Atlantis projects in its place.
import { stringify } from 'yaml';
import { posix } from 'node:path';
import { sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../../core/deployment.js';
import { insert, spliceInto, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { directoryOf, isWithin } from '../../core/paths.js';
import { count, shellWord } from '../../core/prose.js';
import { lineEndingAt, lineStart } from '../../core/range.js';
import { ATLANTIS_FILE } from '../../estate/atlantis-projects.js';
import { directoriesCalledBy, reachableFrom } from '../../estate/module-calls.js';
import { addEntries, addItem } from '../../formats/data-edit.js';
import { entryOf, itemsAt, scalarAt, type DataNode } from '../../formats/data.js';
import { parseYaml } from '../../formats/yaml.js';
import type { StepContext } from '../step.js';
import type { EstateState, Layout, StateMove } from './layout.js';
import { certainReads } from './readers.js';

export const moveAtlantis: Rule = {
  id: 'move-atlantis',
  severity: 'warning',
  title: 'Nothing runs a workspace once it has left HCP Terraform',
  reason: 'HCP Terraform planned and applied it, as well as storing its state.',
  example: 'app-prod has remote execution, and no Atlantis project.',
  remedy:
    '--accept move-atlantis writes a project on OpenTofu for each HCP workspace, with its backend file, var files and order, and adds to an atlantis.yaml that exists. It also works after the move, in the checkout where that ran. The file belongs at the top of the repository. For a project with a workflow, the server must set allow_custom_workflows, and have workflow in allowed_overrides.',
};

/** What is offered for one HCP workspace. It outlasts the move, after which HCP's settings are no longer read. */
export interface AtlantisOffer {
  readonly project: {
    readonly name: string;
    readonly dir: string;
    readonly execution_order_group: number;
    readonly [key: string]: unknown;
  };
  readonly workflow?: Record<string, unknown> | undefined;
}

export interface AtlantisOffers {
  /** Those of earlier moves, taken or not. */
  readonly earlier: readonly AtlantisOffer[];
  /** Those of this move are put here, by the id of the HCP workspace. */
  readonly made: Map<string, AtlantisOffer>;
}

type Ordered = AtlantisOffer['project'];

function orderedIn(project: DataNode): Ordered {
  const text = (key: string): string => scalarAt(project, key)?.text ?? '';
  return { name: text('name'), dir: text('dir'), execution_order_group: Number(text('execution_order_group')) || 0 };
}

/** A state comes after those that it reads, and those that trigger it. Projects of earlier waves keep their numbers. */
function orderOf(context: StepContext, layout: Layout, projects: readonly Ordered[]): (state: EstateState) => number {
  const nameOf = ({ hcp, deployment }: EstateState): string => hcp?.name ?? `./${deployment.workspace}`;
  const earlier = new Map<string, string[]>();
  const add = (name: string, others: readonly string[]): unknown =>
    earlier.set(name, [...(earlier.get(name) ?? []), ...others]);
  for (const state of layout.states) add(nameOf(state), (state.hcp && valueOf(state.hcp.inboundTriggers)) ?? []);
  for (const [reader, producer] of certainReads({ ...context, estate: context.original }, layout))
    add(nameOf(reader), [nameOf(producer)]);
  const groups = new Map<string, number>();
  for (const { name, dir, execution_order_group: group } of projects)
    for (const key of [name, `./${dir}`]) groups.set(key, Math.max(group, groups.get(key) ?? 0));
  const groupOf = (name: string): number => {
    const known = groups.get(name);
    if (known !== undefined) return known;
    // A cycle ends here.
    groups.set(name, -1);
    const before = (earlier.get(name) ?? []).filter((other) => earlier.has(other) || groups.has(other));
    const group = Math.max(-1, ...before.map(groupOf)) + 1;
    groups.set(name, group);
    return group;
  };
  return (state) => groupOf(nameOf(state));
}

function offerFor(
  { estate, settings }: StepContext,
  { after, name, hcp }: StateMove,
  top: string,
  group: number,
): AtlantisOffer {
  const { workspace, cliWorkspace, backendConfig, varFiles } = after;
  const called = reachableFrom([workspace], (path) => directoriesCalledBy(estate.tree, estate.moduleAt(path, 'tofu')));
  const from = (directory: string, path: string): string => posix.relative(`/${directory}`, `/${path}`);
  const modules = [...called].filter((path) => !isWithin(workspace, path)).map((path) => from(workspace, path));
  const triggers = (hcp?.vcs?.triggerPatterns ?? []).map((pattern) => from(hcp?.workingDirectory ?? '', pattern));
  // As in HCP, any file of the directory starts a plan, since templates and policies are inputs too.
  const patterns = ['**/*', ...[...backendConfig, ...varFiles].filter((file) => file.startsWith('../'))];
  const option = (flag: string) => (file: string) => shellWord(`-${flag}=${file}`);
  // Projects of one directory share its .terraform, and so must each set the backend anew.
  const init =
    backendConfig.length > 0
      ? { init: { extra_args: ['-reconfigure', ...backendConfig.map(option('backend-config'))] } }
      : 'init';
  const plan = varFiles.length > 0 ? { plan: { extra_args: varFiles.map(option('var-file')) } } : 'plan';
  const hasWorkflow = backendConfig.length + varFiles.length > 0;
  return {
    project: {
      name,
      dir: from(top, workspace) || '.',
      ...(cliWorkspace !== DEFAULT_CLI_WORKSPACE && { workspace: cliWorkspace }),
      terraform_distribution: 'opentofu',
      terraform_version: settings.target,
      execution_order_group: group,
      ...(hasWorkflow && { workflow: name }),
      autoplan: { when_modified: [...new Set([...patterns, ...modules.map((path) => `${path}/**`), ...triggers])] },
    },
    workflow: hasWorkflow ? { plan: { steps: [init, plan] } } : undefined,
  };
}

/** Atlantis reads YAML 1.1, in which a name such as `no` or `1_000` is not text unless it is quoted. */
function printed(value: unknown, flow = false): string {
  return flow
    ? JSON.stringify(value)
    : stringify(value, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false }).trimEnd();
}

/** Undefined where the file's shape leaves no place to add to. */
function additions(
  file: string,
  text: string,
  root: DataNode | undefined,
  projects: readonly object[],
  workflows: readonly [string, object][],
): Edit[] | undefined {
  if (root?.kind !== 'mapping' || root.flow) return undefined;
  const ending = lineEndingAt(text, 0);
  const indented = (value: string, start: number, more = 0): string =>
    value.replaceAll('\n', ending + ' '.repeat(start - lineStart(text, start) + more));
  const [list, mapping] = [entryOf(root, 'projects')?.value, entryOf(root, 'workflows')?.value];
  if ((list && list.kind !== 'list') || (workflows.length > 0 && mapping && mapping.kind !== 'mapping'))
    return undefined;
  const edits: Edit[] = [];
  if (list?.flow && list.items.length === 0) {
    const start = text.slice(0, list.start).trimEnd().length;
    edits.push(
      ...spliceInto(file, [{ start, end: list.end, text: `\n${printed(projects)}`.replaceAll('\n', `${ending}  `) }]),
    );
  } else if (list) {
    const items = projects.map((project) =>
      addItem(text, list, list.flow ? printed(project, true) : indented(printed(project), list.start, 2)),
    );
    edits.push(...spliceInto(file, items));
  }
  if (mapping?.kind === 'mapping') {
    const pairs = workflows.map(([name, workflow]) => [printed(name), printed(workflow, true)] as const);
    edits.push(...spliceInto(file, addEntries(text, mapping, pairs)));
  }
  const rest = {
    ...(!list && { projects }),
    ...(!mapping && workflows.length > 0 && { workflows: Object.fromEntries(workflows) }),
  };
  if (Object.keys(rest).length === 0) return edits;
  const last = addEntries(text, root, [['', '']])[0]?.start ?? text.length;
  return [...edits, insert(file, last, ending + indented(printed(rest), root.start))];
}

export function offeredAtlantisFindings(
  context: StepContext,
  layout: Layout,
  { earlier, made }: AtlantisOffers,
): Finding[] {
  const { estate, moving } = context;
  const listed = new Set(estate.atlantisProjects.map(({ directory }) => directory));
  const due = uniqueBy(
    moving
      .flatMap(({ path }) => (listed.has(path) ? [] : (layout.moves.get(path)?.states ?? [])))
      .filter(({ hcp }) => hcp && hcp.executionMode !== 'local'),
    ({ hcp }) => hcp?.id,
  );
  const unlisted = new Set(estate.workspaces.map(({ path }) => path).filter((path) => !listed.has(path)));
  for (const { path } of moving) unlisted.delete(path);
  const missed = earlier.filter(({ project }) => unlisted.has(project.dir));
  if (due.length + missed.length === 0) return [];
  const workspaces = sortedUnique(due.map(({ deployment }) => deployment.workspace));
  const file =
    estate.tree.files.find((path) => ATLANTIS_FILE.test(path) && directoryOf(path) === '.') ?? 'atlantis.yaml';
  const text = valueOf(estate.tree.read(file))?.text;
  const { documents: [root] = [], problem } = text === undefined ? {} : parseYaml(text);
  const existing = itemsAt(root, 'projects');
  const groupOf = orderOf(context, layout, [...existing.map(orderedIn), ...missed.map(({ project }) => project)]);
  const offers = [...missed];
  for (const state of due) {
    const offer = offerFor(context, state, '.', groupOf(state));
    made.set(state.hcp?.id ?? '', offer);
    offers.push(offer);
  }
  offers.sort((a, b) => a.project.execution_order_group - b.project.execution_order_group);
  const projects = offers.map(({ project }) => project);
  const workflows = offers.flatMap(({ project, workflow }): [string, object][] =>
    workflow ? [[project.name, workflow]] : [],
  );
  const isTaken = (name: string): boolean =>
    existing.some((project) => scalarAt(project, 'name')?.text === name) ||
    entryOf(entryOf(root, 'workflows')?.value, name) !== undefined;
  const taken = projects.find(
    ({ name }, at) => isTaken(name) || projects.findIndex((other) => other.name === name) < at,
  );
  const whole = { version: 3, projects, ...(workflows.length > 0 && { workflows: Object.fromEntries(workflows) }) };
  let edits: Edit[] | undefined = [{ kind: 'write', file, text: `${printed(whole)}\n` }];
  if (estate.tree.exists(file))
    edits = problem || text === undefined ? undefined : additions(file, text, root, projects, workflows);
  const states = [
    ...(due.length > 0 ? [`${count(due.length, 'state')} of this move`] : []),
    ...(missed.length > 0 ? [`${count(missed.length, 'state')} that moved earlier`] : []),
  ];
  const message = `HCP Terraform ran ${states.join(', and ')}.`;
  if (!edits || taken) {
    const why = taken
      ? `the name ${taken.name} is in use`
      : 'it does not parse, or its projects or workflows are not a plain list and mapping';
    return [
      finding(moveAtlantis, {
        file,
        workspaces,
        message,
        remedy: `Nothing can be added to this file, because ${why}. Correct it, or add the projects by hand.`,
      }),
    ];
  }
  const fix = {
    safety: 'review',
    bothEngines: true,
    summary: `Add ${count(projects.length, 'Atlantis project')}`,
    edits,
  } as const;
  return [finding(moveAtlantis, { file, workspaces, message, fix })];
}
