// A partial backend becomes a block with variables. Workspaces that share a file or a caller change together.
import { compareText, groupBy, sortedUnique } from '../../../core/collections.js';
import type { Edit } from '../../../core/edit.js';
import { childOf } from '../../../core/paths.js';
import { listOf } from '../../../core/prose.js';
import { deploymentsOf } from '../../../estate/deployments/discover.js';
import type { Estate } from '../../../estate/estate.js';
import { printItems } from '../../../hcl/edit.js';
import type { StepContext } from '../../step.js';
import { Obstacle, type Opportunity, type Proposal, type Rewrite } from '../rewrite.js';
import { backendVariables } from '../rules.js';
import { patchesFor, type Patch } from './callers.js';
import { candidateAt, flawInVarFile, type Candidate } from './candidate.js';
import { backendEdits, moveToVarFile } from './configuration.js';
import { declaredPatches } from './declared.js';
import { settingOf, varFileFor, varFileForFlags, variableFor } from './naming.js';
import { strayCheck } from './strays.js';
import { unitBackends } from './units.js';

export const backendToVariables: Rewrite = {
  rule: backendVariables,
  needs: 'earlyEvaluation',
  find: (context) => [...partialBackends(context), ...unitBackends(context)],
};

function partialBackends(context: StepContext): Opportunity[] {
  const { estate, settings } = context;
  const deployments = groupBy(deploymentsOf(estate, settings), ({ workspace }) => workspace);
  const candidates = new Map(
    estate.workspaces.flatMap(({ path, kind }) => {
      const candidate = kind === 'terraform' ? candidateAt(context, path, deployments.get(path) ?? []) : undefined;
      return candidate ? [[path, candidate] as const] : [];
    }),
  );
  if (candidates.size === 0) return [];
  const patches = [...patchesFor(estate, candidates), ...declaredPatches(estate.tree)];
  const strayObstacle = strayCheck(estate, [...candidates.values()]);
  const sharing = groupBy(
    [...candidates.values()].flatMap(({ path, files }) => files.map((file) => ({ path, file: file.path }))),
    ({ file }) => file,
  );
  const groups = joined([
    ...[...candidates.values()].map(({ path, backend }) => [path, ...estate.readersOf(backend.document.path)]),
    ...[...sharing.values()].map((same) => same.map(({ path }) => path)),
    ...patches.map(({ workspaces }) => workspaces),
  ]);
  // A patch's workspaces all lie in one group.
  const groupOf = new Map(groups.flatMap((group) => [...group].map((path) => [path, group])));
  const patchesOf = groupBy(patches, ({ workspaces: [path] }) => path && groupOf.get(path));
  return groups.flatMap((group): Opportunity[] => {
    const workspaces = sortedUnique(group);
    const members = workspaces.flatMap((path) => candidates.get(path) ?? []);
    const [first] = members;
    if (!first) return [];
    const own = patchesOf.get(group) ?? [];
    const outsiders = workspaces.filter((path) => !candidates.has(path));
    const outcome =
      members.find(({ obstacle }) => obstacle)?.obstacle ??
      (outsiders.length > 0
        ? new Obstacle(`it shares its block or a caller with ${listOf(outsiders, 3)}, which the rewrite does not fit`)
        : (strayObstacle(members) ?? proposalFor(estate, members, own)));
    const { document, block } = first.backend;
    const message = 'This backend is completed with -backend-config.';
    return [{ file: document.path, offset: block.start, message, workspaces, outcome }];
  });
}

/** The sets that result from merging those that overlap. */
function joined(sets: readonly (readonly string[])[]): Set<string>[] {
  const groupOf = new Map<string, Set<string>>();
  for (const set of sets) {
    const [group = new Set<string>(), ...others] = new Set(set.flatMap((path) => groupOf.get(path) ?? []));
    for (const path of [...set, ...others.flatMap((other) => [...other])]) groupOf.set(path, group.add(path));
  }
  return [...new Set(groupOf.values())];
}

function proposalFor({ tree }: Estate, members: readonly Candidate[], patches: readonly Patch[]): Proposal | Obstacle {
  const edits: Edit[] = [];
  const written = new Map<string, string>();
  for (const { workspaces, edits: own, collected = [] } of patches) {
    if (own instanceof Obstacle) return own;
    edits.push(...own);
    if (collected.length === 0) continue;
    const settings = [...new Map(collected.map(settingOf))].sort(([a], [b]) => compareText(a, b));
    const text = printItems(settings.map(([name, value]) => ({ name: variableFor(name), value })));
    for (const file of workspaces.map((path) => childOf(path, varFileForFlags(collected)))) {
      const flaw =
        (written.get(file) ?? text) === text
          ? flawInVarFile(tree, file)
          : `two callers would need different values in ${file}`;
      if (flaw !== undefined) return new Obstacle(flaw);
      written.set(file, text);
    }
  }
  const sources = sortedUnique(members.flatMap(({ files }) => files.map(({ path }) => path)));
  const names = [...written.keys(), ...sources.map(varFileFor)];
  const contested = names.find((name, index) => names.indexOf(name) !== index);
  if (contested !== undefined) return new Obstacle(`two sets of settings would both become ${contested}`);
  for (const [file, text] of written) edits.push({ kind: 'write', file, text });
  for (const same of groupBy(members, ({ backend }) => tree.realPath(backend.document.path)).values()) {
    const inits = same.flatMap((each) => each.inits);
    if (same[0]) edits.push(...backendEdits(same[0].backend, inits));
  }
  edits.push(...members.flatMap(({ files }) => files).flatMap(moveToVarFile));
  return { summary: 'Use variables in the block, and pass their values to every command that opens the state', edits };
}
