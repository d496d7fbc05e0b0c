import { finding, type Finding, type Rule } from '../../core/finding.js';
import { isInitialisedByDependants, outputSourcesOf } from '../../estate/terragrunt/graph.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import { engineOf } from './binary.js';
import { rejectsTarget } from './constraints.js';
import type { TerragruntContext } from './context.js';

export const terragruntMixedEngines: Rule = {
  id: 'terragrunt-mixed-engines',
  severity: 'error',
  title: 'A unit and its dependency would run different engines',
  reason:
    "Terragrunt fetches a dependency's outputs with the dependant's engine. If the dependency has no remote_state block, Terragrunt runs init in it, which rewrites its lock file and can upgrade every provider. If it has one, the outputs are only read and the units can move in separate waves. That is a warning, since you may have to clear a cache that the other engine initialised.",
  example: 'dependency "network" {\n  config_path = "../network" # moves, while this unit stays\n}',
  remedy: 'Move both units in one run. For the warning, nothing has to change.',
};

const ONLY_READ =
  'They can move in separate waves. If fetching the outputs fails in the meantime with "Backend initialization required", clear the .terragrunt-cache of the dependency.';

export function mixedEngineFindings(context: TerragruntContext): Finding[] {
  const { estate, settings, units, movingUnits, onTofuByDefault } = context;
  // A unit that selects tofu already has nothing to gain from being blocked.
  const switching = new Set(movingUnits.filter((unit) => engineOf(unit) !== 'tofu'));
  const report = (mover: Unit, producer: Unit, message: string): Finding =>
    finding(terragruntMixedEngines, {
      file: mover.file,
      workspaces: [mover.path],
      ...(isInitialisedByDependants(producer)
        ? { message: `${message} and rewrite its lock file. Move them together.`, remedy: '' }
        : {
            severity: 'warning',
            message: `${message}: that only reads outputs, and changes no file or state.`,
            remedy: ONLY_READ,
          }),
    });
  const onTerraform = (unit: Unit): boolean =>
    context.stays(unit.path) && engineOf(unit) !== 'tofu' && !onTofuByDefault.has(unit);
  return units.flatMap((dependant) =>
    outputSourcesOf(dependant).flatMap((path) => {
      const producer = estate.unitAt(path);
      if (producer && switching.has(producer) && onTerraform(dependant)) {
        return report(producer, producer, `${dependant.path} stays, and would run Terraform on this unit`);
      }
      if (!producer || !switching.has(dependant) || !onTerraform(producer)) return [];
      // Older releases treat "tofu" as not set, and so use the dependency's own terraform_binary.
      const version = terragruntVersionOf(estate, settings, dependant.path);
      if (hasArrived(version, 'oneEngineForDependencies') !== false) {
        return report(dependant, producer, `${path} stays, and this unit would run OpenTofu on it`);
      }
      if (!isInitialisedByDependants(producer) || !rejectsTarget(producer, settings.target)) return [];
      return finding(terragruntMixedEngines, {
        severity: 'warning',
        file: dependant.file,
        message: `${path} stays, and Terragrunt may check OpenTofu's version against its terraform_version_constraint.`,
        remedy: 'If a plan fails on that constraint, widen it until the dependency has moved too.',
        workspaces: [dependant.path],
      });
    }),
  );
}
