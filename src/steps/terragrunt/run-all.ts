// Some Terragrunt releases ignore `terraform_binary` under `run --all`, and take tofu wherever it is installed. So a
// unit that stays gets a file that only OpenTofu reads, and rejects.
import { groupBy } from '../../core/collections.js';
import { asCleanUp, finding, type Finding, type Rule } from '../../core/finding.js';
import { GUARD_MARK } from '../../core/guard-files.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { supports } from '../../core/releases.js';
import { guardPathIn, guardsIn, isLifted, showsMove, SIGNS_OF_A_MOVE } from '../../estate/guards.js';
import { outputSourcesOf } from '../../estate/terragrunt/graph.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import { quote } from '../../hcl/quote.js';
import { locksTerraformRegistry } from '../compat/rules/files.js';
import { engineOf, pinStayingUnits } from './binary.js';
import { hasTofuLock, pathsOf, type TerragruntContext } from './context.js';

export const terragruntRunAll: Rule = {
  id: 'terragrunt-run-all',
  severity: 'warning',
  title: '"run --all" would run OpenTofu in a unit that stays on Terraform',
  reason:
    'Terragrunt 1.0.0 to 1.1.0 ignore terraform_binary under "run --all", and take tofu if it is installed, which upgrades the providers of a unit that was to stay. An unknown version counts as one of these. It is an error where no guard can be written.',
  example: 'terraform_binary = "terraform"   # with Terragrunt 1.0.6',
  remedy:
    'The fix adds guard_terraform_only.tofu to each unit that stays, and deletes it when the unit moves. Terraform works there as before, and tofu fails at init. Upgrade Terragrunt to 1.1.1, or run the units that stay one by one or with TG_TF_PATH=terraform. If your version is not affected, name it with --terragrunt-version.',
};

const HEADER = `${GUARD_MARK}
# Only OpenTofu reads this file, and it stops here before it changes the lock file or the state.
# Terragrunt 1.0.0 to 1.1.0 ignore terraform_binary under "run --all". tofu-migrate deletes
# this file when the unit moves.
`;

const STOPS_EVERY_COMMAND = `${HEADER}terraform {
  terraform_only = "This unit stays on Terraform. Run it alone, or with TG_TF_PATH=terraform."
}
`;

// A dependant that has moved runs `tofu output` in this unit, which an unknown argument would stop too.
const STOPS_INIT = `${HEADER}module "terraform_only" {
  source = "./this-unit-stays-on-terraform" # It is missing on purpose. "tofu output" still works.
}
`;

// Another team's branch may move the unit, and git then merges this file into it. So it reads the unit's files, which
// Terragrunt copies with it. OpenTofu works out a provider's for_each before it installs anything, but not for "output".
const STOPS_UNTIL_MOVED = `${HEADER}provider "terraform" {
  alias = "terraform_only"
  for_each = (
${SIGNS_OF_A_MOVE.map(([file, sign]) => `    can(regex(${quote(`(?m)${sign.source}`)}, file("${file}")))`).join(' ||\n')}
  ) ? {} : file("this-unit-stays-on-terraform") # This unit stays on Terraform. Run it alone, or with TG_TF_PATH=terraform.
}
`;

const WAY_OUT = 'Upgrade Terragrunt to 1.1.1, or name an unaffected version with --terragrunt-version';

export function guardStayingUnits(context: TerragruntContext): Finding[] {
  const { estate, moving } = context;
  if (moving.length === 0) return [];
  const exposed = groupBy(exposedUnits(context), ({ file }) => directoryOf(file));
  const fetched = new Set(exposed.size > 0 ? context.units.flatMap(outputSourcesOf) : []);
  const findings = [...exposed].flatMap(([directory, units]) => {
    const always = units.some(({ path }) => fetched.has(path)) ? STOPS_INIT : STOPS_EVERY_COMMAND;
    const canTell = supports(context.settings.target, 'providerForEach') && !showsMove(estate.tree, directory);
    return guardFinding(context, directory, canTell ? STOPS_UNTIL_MOVED : always) ?? [];
  });
  const outdated = context.directories
    .filter((directory) => !exposed.has(directory))
    .flatMap((directory) => guardsIn(estate.tree, directory, 'terraform'));
  const removals = outdated.map((file) => removalOf(file, isLifted(context.original.tree, file)));
  return [...findings, ...removals, ...runAllWarning(context, [...exposed.values()].flat(), findings)];
}

/** The units that are meant to run Terraform, under a Terragrunt that may not keep to that. */
function exposedUnits(context: TerragruntContext): Unit[] {
  const { estate, original, settings } = context;
  const affected = context.stayingUnits.filter(({ path }) => {
    const version = terragruntVersionOf(estate, settings, path);
    return hasArrived(version, 'runAllIgnoresBinary') !== false && hasArrived(version, 'runAllHonoursBinary') !== true;
  });
  if (affected.length === 0) return [];
  const pins = pinStayingUnits(context).filter((found) => context.outcomeOf(found) === 'fixed');
  const pinned = new Set(pins.map(({ file }) => file));
  const workspaces = new Map(estate.workspaces.map((workspace) => [workspace.path, workspace]));
  return affected.filter((unit) => {
    const workspace = workspaces.get(unit.path);
    if (!workspace || hasTofuLock(original.tree, workspace)) return false;
    if (!unit.binary) return unit.documents.some(({ path }) => pinned.has(path));
    // Behind a wrapper, only the lock file shows which engine runs.
    return engineOf(unit) ? engineOf(unit) === 'terraform' : locksTerraformRegistry(original.tree, workspace);
  });
}

function guardFinding(context: TerragruntContext, directory: string, text: string): Finding | undefined {
  const { estate, settings } = context;
  const file = `${guardPathIn(estate, directory, 'terraform')}.tofu`;
  const refusal = (reason: string, blocked: readonly string[]): Finding =>
    finding(terragruntRunAll, {
      severity: blocked.length > 0 ? 'error' : 'warning',
      file,
      message: `${directory} stays on Terraform, and "run --all" may run tofu there. No guard can stop that, because ${reason}. ${WAY_OUT}, or move the units together.`,
      workspaces: blocked,
    });
  const onTofu = estate.readersOf(file).filter((path) => !context.stays(path));
  if (onTofu.length > 0) {
    const moving = onTofu.filter((path) => context.moving.some((workspace) => workspace.path === path));
    return refusal(`it would stop OpenTofu in ${listOf(onTofu, 3)} too`, moving);
  }
  if (estate.tree.exists(file)) return undefined;
  const switching = (): string[] => pathsOf(context.movingUnits.filter((unit) => engineOf(unit) !== 'tofu'));
  if (!supports(settings.target, 'tofuFiles'))
    return refusal(`OpenTofu ${settings.target} does not read .tofu files`, switching());
  if (estate.tree.ignores(file)) return refusal(`git ignores ${nameOf(file)}`, switching());
  if (context.isOutside(file)) return refusal('the unit lies outside the estate', switching());
  return finding(terragruntRunAll, {
    file,
    message: 'This unit stays on Terraform, but "run --all" may run tofu in it and upgrade its providers.',
    workspaces: [],
    fix: {
      safety: 'safe',
      summary: 'Add a guard to each unit that stays, so that tofu fails there at init.',
      edits: [{ kind: 'write', file, text }],
      bothEngines: true,
    },
  });
}

function removalOf(file: string, lifted: boolean): Finding {
  return finding(lifted ? asCleanUp(terragruntRunAll) : terragruntRunAll, {
    severity: lifted ? 'note' : 'error',
    file,
    message: `This guard kept the unit on Terraform, ${lifted ? 'and does nothing now that the unit has moved' : 'and stops OpenTofu'}.`,
    fix: {
      safety: 'safe',
      summary: 'Delete the guard that kept the unit on Terraform.',
      edits: [{ kind: 'delete', file }],
      bothEngines: true,
    },
  });
}

/** What the guards mean for those who use `run --all`. It is said once, for as long as the estate is split. */
function runAllWarning(context: TerragruntContext, exposed: readonly Unit[], findings: readonly Finding[]): Finding[] {
  const unguarded = new Set(
    findings.filter((found) => context.outcomeOf(found) !== 'fixed').map(({ file }) => directoryOf(file)),
  );
  const guarded = exposed.filter(({ file }) => !unguarded.has(directoryOf(file)));
  if (!guarded[0]) return [];
  const message = `Where tofu is installed, "run --all" with Terragrunt 1.0.0 to 1.1.0 fails in ${listOf(pathsOf(guarded), 3)}, and skips their dependants. Run them one by one or with TG_TF_PATH=terraform, or upgrade Terragrunt to 1.1.1.`;
  return [finding(terragruntRunAll, { file: guarded[0].file, message, workspaces: [] })];
}
