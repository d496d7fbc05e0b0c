import { finding, type Finding } from '../../core/finding.js';
import type { Step } from '../step.js';
import { engineOf, guessedEngines, selectTofu, terragruntBinary } from './binary.js';
import { cacheFindings, staleCache, stateInCache } from './caches.js';
import { engineConstraints, generatedConstraints, terragruntConstraint } from './constraints.js';
import { defaultsTaken, terragruntDefault } from './defaults.js';
import { fleetOf, pathsOf, type Fleet } from './fleet.js';
import { hooksOnTerraform, terragruntHook } from './hooks.js';
import { mixedEngines, terragruntMixedEngines } from './mixed-engines.js';
import { mockOutputs, mocksApplied, mocksMissing } from './mock-outputs.js';
import { pipelineOverrides, terragruntOverride } from './overrides.js';
import { pinStayers, terragruntUnpinned } from './pins.js';
import { registrySources } from './registry-sources.js';
import { unreadable, UNREADABLE_RULES } from './unreadable.js';
import { terragruntVersion, versionFindings } from './version.js';

const CHECKS: readonly ((fleet: Fleet) => Finding[])[] = [
  unreadable,
  versionFindings,
  defaultsTaken,
  registrySources,
  engineConstraints,
  generatedConstraints,
  selectTofu,
  guessedEngines,
  pinStayers,
  mixedEngines,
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
    terragruntMixedEngines,
    terragruntConstraint,
    terragruntOverride,
    terragruntHook,
    mocksMissing,
    mocksApplied,
    staleCache,
    stateInCache,
    ...UNREADABLE_RULES,
    terragruntVersion,
    terragruntDefault,
  ],
  run(context) {
    const fleet = fleetOf(context);
    return { findings: (fleet.all.length > 0 ? CHECKS : [unreadable]).flatMap((check) => check(fleet)) };
  },
  whenSkipped(context) {
    if (!context.settings.steps.includes('locks')) return [];
    const units = fleetOf(context).moving.filter((unit) => engineOf(unit) === 'terraform');
    const message =
      'Terragrunt still runs Terraform here, which upgrades every provider when it meets the new lock file.';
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
