import { valueOf } from '../../core/fact.js';
import type { Module } from '../../estate/module.js';
import { generatedModuleOf } from '../../estate/terragrunt/generated-files.js';
import type { Workspace } from '../../estate/workspace.js';
import type { Step, StepContext } from '../step.js';
import { backendObservations } from './backends/index.js';
import { namedFileObservations, twinObservations, workingDirectoryObservations } from './files.js';
import { findingsOf } from './findings.js';
import { givenInputs, type Use } from './inputs.js';
import { languageObservations } from './language/index.js';
import { calledModuleObservations } from './language/moves.js';
import { providerVersionVariable } from './language/settings.js';
import { minimumVersionsOf } from './minimum-versions.js';
import { reachOf } from './reach.js';
import { rejectedPins, unenforcedPins } from './required-version.js';
import { COMPAT_RULES } from './rules.js';
import { scriptObservations } from './scripts/index.js';
import type { Observation } from './sighting.js';
import { stateObservations } from './states.js';
import { testObservations } from './testing/index.js';
import { leakObservations } from './testing/prevent-destroy.js';
import { targetFindings } from './unknown-target.js';

export const compat: Step = {
  name: 'compat',
  rules: COMPAT_RULES,
  run(context) {
    const { estate, original, directories, moving, settings, view } = context;
    const reach = reachOf(context);
    const modules = [...new Set([...directories.map((each) => estate.moduleAt(each, view)), ...reach.local.keys()])];
    const observations = [
      ...modules.flatMap((module) => moduleObservations(context, module, reach.local.get(module) ?? [])),
      ...moving.flatMap((workspace) => workspaceObservations(context, workspace)),
      ...reach.observations,
      ...backendObservations(context, reach.local),
      ...namedFileObservations(context),
      ...scriptObservations(original),
    ];
    const pins = modules.flatMap((module) => rejectedPins(context, module, true));
    const roots = moving.filter(({ kind }) => kind === 'terraform').map(({ path }) => estate.moduleAt(path, view));
    return {
      findings: [
        ...targetFindings(settings.target),
        ...pins,
        ...reach.rejectedPins,
        ...roots.flatMap((root) => unenforcedPins(context, root)),
        ...findingsOf(context, observations, pins),
      ],
      minimumVersions: minimumVersionsOf(context, observations, reach.bindingPins),
    };
  },
};

function moduleObservations(context: StepContext, module: Module, uses: readonly Use[]): Observation[] {
  const { estate } = context;
  const callers = [...new Set(uses.filter(({ call }) => call).map(({ workspace }) => workspace.path))];
  const language = languageObservations(module).map((each) => givenInputs(context, each, uses));
  const found = [...language, ...twinObservations(estate.tree, module)];
  if (callers.length > 0)
    found.push(...calledModuleObservations(module).map((each) => ({ ...each, workspaces: callers })));
  // Nothing marks it as a workspace and nothing calls it, but it may be run all the same.
  if (uses.length === 0 && estate.readersOf(module.directory).length === 0)
    found.push(
      ...stateObservations(estate.tree, module.directory, module).map((each) => ({ ...each, workspaces: [] })),
    );
  if (module.tests.length === 0) return found;
  // An engine loads the tests of the root module alone, so those of a called one cannot stop its callers.
  const isRoot = (path: string): boolean => path === module.directory;
  const workspaces = callers.length > 0 ? estate.readersOf(module.directory).filter(isRoot) : undefined;
  const tests = [...testObservations(module), ...leakObservations(context, module)];
  return [...found, ...tests.map((each) => ({ ...each, workspaces }))];
}

function workspaceObservations({ estate, view }: StepContext, workspace: Workspace): Observation[] {
  const root = workspace.kind === 'terraform' ? valueOf(estate.rootModuleOf(workspace, view)) : undefined;
  // A unit's source is checked once for all its units, and so apart from what each generates.
  const unit = estate.unitAt(workspace.path);
  return [
    ...workingDirectoryObservations(estate.tree, workspace),
    ...(root ? stateObservations(estate.tree, workspace.path, root) : []),
    ...(unit ? languageObservations(generatedModuleOf(unit)) : []).map((each) => ({
      ...each,
      // There a reference stands for a value that Terragrunt fills in.
      sightings: each.sightings.filter(
        ({ rule, needs }) => rule !== providerVersionVariable && needs !== 'earlyEvaluation',
      ),
    })),
  ];
}
