// Writes the files that stop Terraform in a workspace that has moved.
import { groupBy, sortedUnique } from '../core/collections.js';
import type { Edit } from '../core/edit.js';
import { finding, type Finding, type Rule } from '../core/finding.js';
import { GUARD_MARK } from '../core/guard-files.js';
import { nameOf } from '../core/paths.js';
import { listOf } from '../core/prose.js';
import { ARRIVED, supports } from '../core/releases.js';
import { guardDirectoryOf, guardPathIn, guardsIn } from '../estate/guards.js';
import { outputSourcesOf } from '../estate/terragrunt/graph.js';
import type { Workspace } from '../estate/workspace.js';
import { locksTerraformRegistry } from './compat/rules/files.js';
import type { Step, StepContext } from './step.js';
import { engineOf } from './terragrunt/binary.js';

export const engineGuard: Rule = {
  id: 'guard',
  severity: 'note',
  title: 'Terraform can still run a workspace that has moved',
  reason:
    'A runner or a laptop that still runs Terraform there discards the OpenTofu lock file and upgrades every provider. This is reported only with --guard. It is a warning where no guard can be written, and an error where half of one is missing.',
  example: 'terraform init   # in a workspace that now runs on OpenTofu',
  remedy:
    'The fix adds guard_opentofu_only.tf, which Terraform rejects, and guard_opentofu_only.tofu, which hides it from OpenTofu 1.8 and later. Commit both.',
};

// An unknown argument, because an override file would replace a required_version, and version managers read one.
const STOPS_TERRAFORM = `${GUARD_MARK}
# Terraform stops at the argument below, before it changes the lock file or the state.
# OpenTofu reads the .tofu file of the same name instead. Keep or delete the two together.
terraform {
  opentofu_only = "This workspace has moved to OpenTofu. Run tofu, not terraform."
}
`;

const HIDES_IT = `${GUARD_MARK}
# This file hides the .tf file of the same name from OpenTofu. Keep or delete the two together.
`;

/** It is no step that `--steps` selects: it always runs, and writes new guards only when `guard` is set. */
export const guard: Step = {
  name: 'guard',
  rules: [engineGuard],
  run(context) {
    const { estate, moving } = context;
    const fetches = estate.workspaces
      .filter(({ path }) => context.settings.guard && context.stays(path))
      .flatMap(({ path }) => estate.unitAt(path) ?? [])
      .flatMap((unit) => outputSourcesOf(unit).map((source) => ({ reader: unit.path, source })));
    const fetchesBySource = groupBy(fetches, ({ source }) => source);
    const byDirectory = groupBy(moving, (workspace) => guardDirectoryOf(estate, workspace));
    return {
      findings: [...byDirectory].flatMap(([directory, workspaces]) => {
        const dependants = workspaces.flatMap(({ path }) => fetchesBySource.get(path) ?? []);
        return guardFinding(context, directory, workspaces, sortedUnique(dependants.map(({ reader }) => reader))) ?? [];
      }),
    };
  },
};

/** `dependants` are the units on Terraform that run `terraform output` in this directory. */
function guardFinding(
  context: StepContext,
  directory: string,
  workspaces: readonly Workspace[],
  dependants: readonly string[],
): Finding | undefined {
  const { estate, settings } = context;
  const present = guardsIn(estate.tree, directory, 'opentofu');
  const unhidden = present.find((path) => path.endsWith('.tf') && !estate.tree.exists(path.replace(/tf$/, 'tofu')));
  const paths = workspaces.map(({ path }) => path);
  if (unhidden !== undefined) {
    const twin = unhidden.replace(/tf$/, 'tofu');
    const edits: Edit[] = [{ kind: 'write', file: twin, text: HIDES_IT }];
    return finding(engineGuard, {
      severity: 'error',
      file: unhidden,
      message: `${nameOf(twin)} is missing, so this guard stops OpenTofu too.`,
      fix: { safety: 'safe', summary: `Add ${nameOf(twin)} again.`, edits, bothEngines: true },
    });
  }
  if (!settings.guard || present.some((path) => path.endsWith('.tf'))) return undefined;

  const stem = guardPathIn(estate, directory, 'opentofu');
  const [file, twin] = [`${stem}.tf`, `${stem}.tofu`];
  const readers = estate.readersOf(file);
  const broken = sortedUnique([...readers.filter((path) => context.stays(path)), ...dependants]);
  const obstacle = obstacleTo(context, workspaces, [file, twin], broken);
  if (obstacle !== undefined) {
    const message = `No guard is written, because ${obstacle}.`;
    return finding(engineGuard, { severity: 'warning', file, message, workspaces: paths });
  }
  const edits: Edit[] = [{ kind: 'write', file, text: STOPS_TERRAFORM }];
  if (!present.includes(twin)) edits.push({ kind: 'write', file: twin, text: HIDES_IT });
  return finding(engineGuard, {
    file,
    message: 'Nothing stops Terraform from running here.',
    // A workspace that calls this directory as a module cannot go back to Terraform while the guard is there.
    workspaces: sortedUnique([...paths, ...readers]),
    fix: { safety: 'safe', summary: 'Add a guard, so that Terraform fails at init.', edits },
  });
}

function obstacleTo(
  { estate, settings: { target, steps } }: StepContext,
  workspaces: readonly Workspace[],
  files: readonly string[],
  broken: readonly string[],
): string | undefined {
  if (!supports(target, 'tofuFiles'))
    return `it would stop OpenTofu ${target} too. A guard needs a target of ${ARRIVED.tofuFiles} or later`;
  if (broken.length > 0)
    return `it would break ${listOf(broken, 3)}, where Terraform still reads this directory. Pass --guard again when that has moved`;
  const ignored = files.find((file) => estate.tree.ignores(file));
  if (ignored !== undefined) return `git ignores ${nameOf(ignored)}, and runners need both files of a guard`;
  const isLeftOnTerraform = (workspace: Workspace): boolean => {
    const unit = estate.unitAt(workspace.path);
    if (unit && !steps.includes('terragrunt') && engineOf(unit) === 'terraform') return true;
    return !steps.includes('locks') && locksTerraformRegistry(estate.tree, workspace);
  };
  return workspaces.some(isLeftOnTerraform) ? 'the selected steps leave this workspace on Terraform' : undefined;
}
