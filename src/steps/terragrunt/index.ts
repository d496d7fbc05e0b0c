import { finding, type Finding } from '../../core/finding.js';
import type { Step } from '../step.js';
import {
  defaultEngineFindings,
  engineOf,
  pinStayingUnits,
  selectTofu,
  terragruntBinary,
  terragruntUnpinned,
} from './binary.js';
import { cacheFindings, staleCache, stateInCache } from './caches.js';
import {
  engineConstraints,
  generatedConstraints,
  terragruntConstraint,
  terragruntVersion,
  versionFindings,
} from './constraints.js';
import { pathsOf, terragruntContextOf, type TerragruntContext } from './context.js';
import { hooksOnTerraform, terragruntHook } from './hooks.js';
import { mixedEngineFindings, terragruntMixedEngines } from './mixed-engines.js';
import { mockOutputs, mocksApplied, mocksMissing } from './mock-outputs.js';
import { pipelineOverrides, terragruntOverride } from './overrides.js';
import { registrySources } from './registry-sources.js';
import { guardStayingUnits, terragruntRunAll } from './run-all.js';
import { defaultsTaken, terragruntDefault, UNRESOLVED_RULES, unresolvedFindings } from './unresolved.js';

const CHECKS: readonly ((context: TerragruntContext) => Finding[])[] = [
  unresolvedFindings,
  versionFindings,
  defaultsTaken,
  registrySources,
  engineConstraints,
  generatedConstraints,
  selectTofu,
  defaultEngineFindings,
  pinStayingUnits,
  guardStayingUnits,
  mixedEngineFindings,
  pipelineOverrides,
  hooksOnTerraform,
  mockOutputs,
  cacheFindings,
];

export const terragrunt: Step = {
  name: 'terragrunt',
  rules: [
    terragruntBinary,
    terragruntUnpinned,
    terragruntRunAll,
    terragruntMixedEngines,
    terragruntConstraint,
    terragruntOverride,
    terragruntHook,
    mocksMissing,
    mocksApplied,
    staleCache,
    stateInCache,
    ...UNRESOLVED_RULES,
    terragruntVersion,
    terragruntDefault,
  ],
  run(context) {
    const extended = terragruntContextOf(context);
    return {
      findings: (extended.units.length > 0 ? CHECKS : [unresolvedFindings]).flatMap((check) => check(extended)),
    };
  },
  whenSkipped(context) {
    if (!context.settings.steps.includes('locks')) return [];
    const units = terragruntContextOf(context).movingUnits.filter((unit) => engineOf(unit) === 'terraform');
    const message =
      'Terragrunt still runs Terraform here, which upgrades every provider when it finds the new lock file.';
    return units.map((unit) =>
      finding(terragruntBinary, {
        severity: 'warning',
        file: unit.binary?.document.path ?? unit.file,
        offset: unit.binary?.attribute.start,
        message,
        workspaces: pathsOf([unit]),
      }),
    );
  },
};
