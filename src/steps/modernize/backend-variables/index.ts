// A partial backend becomes a block with variables. Workspaces that share a file or a caller change together.
import { compareText, groupBy, groupsOf, sortedUnique } from '../../../core/collections.js';
import { applySplices, spliceInto, type Edit } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import { childOf } from '../../../core/paths.js';
import { listOf } from '../../../core/prose.js';
import { textOf } from '../../../core/range.js';
import { backendOf, type Backend } from '../../../estate/backend.js';
import { deploymentsOf } from '../../../estate/deployments/discover.js';
import type { Document } from '../../../estate/document.js';
import type { Estate } from '../../../estate/estate.js';
import { generatedFilesOf } from '../../../estate/terragrunt/generated-files.js';
import type { Workspace } from '../../../estate/workspace.js';
import type { Expression } from '../../../hcl/ast.js';
import { Code, editBody, printItems, type NewItem, type NewValue } from '../../../hcl/edit.js';
import { attributeOf, stringOf } from '../../../hcl/query.js';
import { backendVariables } from '../../compat/backends/index.js';
import { partialConfigurationsOf } from '../../compat/backends/partial.js';
import type { StepContext } from '../../step.js';
import { Obstacle, oncePerPlace, type Rewrite, type RewriteFinding, type RewriteFix } from '../rewrite.js';
import { callerEditsFor, declaredCallers, type CallerEdits } from './callers.js';
import {
  otherUseCheck,
  partialBackendAt,
  problemInVarFile,
  settingOf,
  backendVarFileFor,
  varFileForFlags,
  variableForSetting,
  type InitSettings,
  type PartialBackend,
} from './partial-backend.js';

export const backendToVariables: Rewrite = {
  rule: backendVariables,
  needs: 'earlyEvaluation',
  find: (context) => [...partialBackends(context), ...unitBackends(context)],
};

function partialBackends(context: StepContext): RewriteFinding[] {
  const { estate, settings } = context;
  const deployments = groupBy(deploymentsOf(estate, settings), ({ workspace }) => workspace);
  const candidates = new Map(
    estate.workspaces.flatMap(({ path, kind }) => {
      const candidate = kind === 'terraform' ? partialBackendAt(context, path, deployments.get(path) ?? []) : undefined;
      return candidate ? [[path, candidate] as const] : [];
    }),
  );
  if (candidates.size === 0) return [];
  const callers = [...callerEditsFor(estate, candidates), ...declaredCallers(estate.tree)];
  const otherUse = otherUseCheck(estate, [...candidates.values()]);
  const sharing = groupsOf(
    [...candidates.values()].flatMap(({ path, files }) => files.map((file) => ({ path, file: file.path }))),
    ({ file }) => file,
  );
  const groups = mergeOverlapping([
    ...[...candidates.values()].map(({ path, backend }) => [path, ...estate.readersOf(backend.document.path)]),
    ...sharing.map((same) => same.map(({ path }) => path)),
    ...callers.map(({ workspaces }) => workspaces),
  ]);
  // A caller's workspaces all lie in one group.
  const groupOf = new Map(groups.flatMap((group) => [...group].map((path) => [path, group])));
  const callersOf = groupBy(callers, ({ workspaces: [path] }) => path && groupOf.get(path));
  return groups.flatMap((group): RewriteFinding[] => {
    const workspaces = sortedUnique(group);
    const members = workspaces.flatMap((path) => candidates.get(path) ?? []);
    const [first] = members;
    if (!first) return [];
    const own = callersOf.get(group) ?? [];
    const outsiders = workspaces.filter((path) => !candidates.has(path));
    const fix =
      members.find(({ obstacle }) => obstacle)?.obstacle ??
      (outsiders.length > 0
        ? new Obstacle(`it shares its block or a caller with ${listOf(outsiders, 3)}, which the rewrite does not fit`)
        : (otherUse(members) ?? fixFor(estate, members, own)));
    const { document, block } = first.backend;
    const message = 'This backend is completed with -backend-config.';
    return [{ file: document.path, offset: block.start, message, workspaces, fix }];
  });
}

/** The sets that result from merging those that overlap. */
function mergeOverlapping(sets: readonly (readonly string[])[]): Set<string>[] {
  const groupOf = new Map<string, Set<string>>();
  for (const set of sets) {
    const [group = new Set<string>(), ...others] = new Set(set.flatMap((path) => groupOf.get(path) ?? []));
    for (const path of [...set, ...others.flatMap((other) => [...other])]) groupOf.set(path, group.add(path));
  }
  return [...new Set(groupOf.values())];
}

function fixFor(
  { tree }: Estate,
  members: readonly PartialBackend[],
  callers: readonly CallerEdits[],
): RewriteFix | Obstacle {
  const edits: Edit[] = [];
  const written = new Map<string, string>();
  for (const { workspaces, edits: own, collected = [] } of callers) {
    if (own instanceof Obstacle) return own;
    edits.push(...own);
    if (collected.length === 0) continue;
    const settings = [...new Map(collected.map(settingOf))].sort(([a], [b]) => compareText(a, b));
    const text = printItems(settings.map(([name, value]) => ({ name: variableForSetting(name), value })));
    for (const file of workspaces.map((path) => childOf(path, varFileForFlags(collected)))) {
      const problem =
        (written.get(file) ?? text) === text
          ? problemInVarFile(tree, file)
          : `two callers would need different values in ${file}`;
      if (problem !== undefined) return new Obstacle(problem);
      written.set(file, text);
    }
  }
  const sources = sortedUnique(members.flatMap(({ files }) => files.map(({ path }) => path)));
  const names = [...written.keys(), ...sources.map(backendVarFileFor)];
  const contested = names.find((name, index) => names.indexOf(name) !== index);
  if (contested !== undefined) return new Obstacle(`two sets of settings would both become ${contested}`);
  for (const [file, text] of written) edits.push({ kind: 'write', file, text });
  for (const same of groupsOf(members, ({ backend }) => tree.realPath(backend.document.path))) {
    const inits = same.flatMap((each) => each.inits);
    edits.push(...backendEdits(same[0].backend, inits));
  }
  edits.push(...members.flatMap(({ files }) => files).flatMap(moveToVarFile));
  return { summary: 'Use variables in the block, and pass their values to every command that opens the state', edits };
}

/** A flag's text goes through a string variable, which the backend converts as it did the flag. */
function typeOf(values: readonly (Expression | undefined)[]): string {
  if (values.some((value) => value?.kind === 'object' || value?.kind === 'tuple')) return 'any';
  if (values.every((value) => value?.kind === 'literal' && typeof value.value === 'boolean')) return 'bool';
  return values.every((value) => value?.kind === 'literal' && typeof value.value === 'number') ? 'number' : 'string';
}

/** A setting that every `init` gives has no default, so that a forgotten var file is an error and not another state. */
function backendEdits({ document, block }: Backend, inits: readonly InitSettings[]): Edit[] {
  const names = sortedUnique(inits.flatMap((settings) => [...settings.keys()]));
  const declarations = names.map((name) => {
    const giving = inits.filter((settings) => settings.has(name));
    const inBlock = attributeOf(block.body, name)?.value;
    const type = typeOf([...giving.map((settings) => settings.get(name)), ...(inBlock ? [inBlock] : [])]);
    const fallback: NewValue = inBlock
      ? (stringOf(inBlock) ?? new Code(textOf(document.text, inBlock), textOf(document.text, inBlock)))
      : null;
    const items: NewItem[] = [
      { name: 'description', value: `The backend's ${name}. Every command that opens the state needs it.` },
      { name: 'type', value: new Code(type, type) },
      ...(giving.length < inits.length ? [{ name: 'default', value: fallback }] : []),
    ];
    return { add: { type: 'variable', labels: [variableForSetting(name)], items } };
  });
  const settings = names.map((name) => ({ set: name, value: new Code(`var.${variableForSetting(name)}`) }));
  return spliceInto(document.path, [
    ...editBody(document, block.body, settings),
    ...editBody(document, document.body, declarations),
  ]);
}

/** The var file keeps the backend file's comments and layout. */
function moveToVarFile(document: Document): Edit[] {
  const { path, text, body } = document;
  const renames = body.attributes.map((attribute) => ({ rename: attribute, to: variableForSetting(attribute.name) }));
  return [
    {
      kind: 'write',
      file: backendVarFileFor(path),
      text: applySplices(text, editBody(document, body, renames)),
      like: path,
    },
    { kind: 'delete', file: path },
  ];
}

const COMPUTED = new Obstacle('Terragrunt works out the settings for each unit, as variables would');
const PASSED = new Obstacle(
  "Terragrunt also runs the engine by itself, as for a dependency's outputs, and those runs would lack the variables",
);

/** The backends of Terragrunt units are reported, and never rewritten. */
function unitBackends(context: StepContext): RewriteFinding[] {
  const { tree, workspaces } = context.estate;
  return oncePerPlace(
    tree,
    workspaces.flatMap((workspace) => backendOfUnit(context, workspace) ?? []),
  );
}

function backendOfUnit(context: StepContext, workspace: Workspace): RewriteFinding | undefined {
  const { estate, view } = context;
  const unit = estate.unitAt(workspace.path);
  if (!unit) return undefined;
  const workspaces = [unit.path];
  const root = valueOf(estate.rootModuleOf(workspace, view));
  const backend = root && backendOf(root);
  const declaration =
    unit.remoteState ??
    generatedFilesOf(unit).find(({ document }) => /\bbackend\s+"/.test(valueOf(document)?.text ?? ''))?.generation;
  if (declaration) {
    const { document, offset } = declaration;
    return { file: document.path, offset, message: 'Terragrunt sets this backend.', workspaces, fix: COMPUTED };
  }
  const message = 'The backend of a Terragrunt unit is completed with -backend-config.';
  const passing = unit.documents.find(({ text }) => text.includes('-backend-config'));
  if (!passing && partialConfigurationsOf(context, workspace, false).length === 0) return undefined;
  const place = passing
    ? { file: passing.path, offset: passing.text.indexOf('-backend-config') }
    : { file: backend?.document.path ?? unit.file, offset: backend?.block.start };
  return { ...place, message, workspaces, fix: PASSED };
}
