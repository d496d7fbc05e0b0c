// The compat step: runs the rules over everything that the moving workspaces run.
import { groupBy, memoize, remember } from '../../core/collections.js';
import type { Finding } from '../../core/finding.js';
import { joinPath, nameOf } from '../../core/paths.js';
import { automationOf } from '../../estate/automation/index.js';
import { argumentFilesIn } from '../../estate/deployments/candidates.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { isTofuFile, type Module } from '../../estate/module.js';
import { generatedModuleOf } from '../../estate/terragrunt/generated-files.js';
import type { Workspace } from '../../estate/workspace.js';
import type { Body } from '../../hcl/ast.js';
import { attributeOf, isNull } from '../../hcl/query.js';
import { describeChain, callSiteOf, isRemoteFile, moduleTreeOf } from '../module-tree.js';
import type { Step, StepContext } from '../step.js';
import {
  pinsOf,
  rejectedPins,
  requiredVersion,
  requiredVersionUnenforced,
  unenforcedPins,
  type VersionPin,
} from './required-version.js';
import type { FileFinding, ModuleUse } from './rule-set.js';
import { providerVersionVariable } from './rules/features.js';
import { RULE_SETS } from './rules/index.js';
import { findingsForTarget, minimumVersionsOf } from './target.js';
import { configurationFindings, otherFileFindings, scriptFindings, testFindings } from './walk.js';

export const compat: Step = {
  name: 'compat',
  rules: [requiredVersion, requiredVersionUnenforced, ...RULE_SETS.flatMap(({ rules }) => rules)],
  run(context) {
    const { estate, original, moving, view } = context;
    const { local, remoteFindings, remotePins, bindingPins } = followCalls(context);
    const findings = [
      ...[...local].flatMap(([module, uses]) => localFindings(context, module, uses)),
      ...moving.flatMap((workspace) => generatedFindings(estate, workspace)),
      ...remoteFindings,
      ...RULE_SETS.flatMap((set) => set.estate?.(context, local) ?? []),
      ...otherFileFindings(context),
      ...scriptFindings(original),
    ];
    const pins = [...local.keys()].flatMap((module) => rejectedPins(context, module, true));
    const roots = moving.filter(({ kind }) => kind === 'terraform').map(({ path }) => estate.moduleAt(path, view));
    return {
      findings: [
        ...pins,
        ...remotePins,
        ...roots.flatMap((root) => unenforcedPins(context, root)),
        ...findingsForTarget(context, findings, pins),
      ],
      minimumVersions: minimumVersionsOf(context, findings, bindingPins),
    };
  },
};

function localFindings(context: StepContext, module: Module, uses: readonly ModuleUse[]): FileFinding[] {
  const callers = [...new Set(uses.filter(({ call }) => call).map(({ workspace }) => workspace.path))];
  const found = configurationFindings(module).flatMap((each) => {
    if (!each.whenCalled) return givenInputs(context, each, uses);
    return callers.length > 0 ? { ...each, workspaces: callers } : [];
  });
  if (module.tests.length === 0) return found;
  // An engine loads the tests of the root module alone, so those of a called one cannot stop its callers.
  const isRoot = (path: string): boolean => path === module.directory;
  const workspaces = callers.length > 0 ? context.estate.readersOf(module.directory).filter(isRoot) : undefined;
  return [...found, ...testFindings(context, module, workspaces)];
}

/** The files that a Terragrunt unit generates. Its source is checked once for all its units, and so without them. */
function generatedFindings(estate: Estate, { path }: Workspace): FileFinding[] {
  const unit = estate.unitAt(path);
  // In these files a reference stands for a value that Terragrunt fills in.
  return (unit ? configurationFindings(generatedModuleOf(unit)) : []).filter(
    ({ rule, needs, whenCalled }) => !whenCalled && rule !== providerVersionVariable && needs !== 'earlyEvaluation',
  );
}

interface FollowedCalls {
  /** The modules in the selected directories, and every other one on disk that a moving workspace runs. */
  readonly local: Map<Module, ModuleUse[]>;
  /** About remote modules, and placed at the call that leads to them. */
  readonly remoteFindings: FileFinding[];
  readonly remotePins: Finding[];
  /** By workspace: the pins of remote modules, and those written for OpenTofu in `.tofu` files. */
  readonly bindingPins: Map<string, VersionPin[]>;
}

function followCalls(context: StepContext): FollowedCalls {
  const { estate, view, moving, directories } = context;
  const local = new Map(directories.map((directory): [Module, ModuleUse[]] => [estate.moduleAt(directory, view), []]));
  const result: FollowedCalls = { local, remoteFindings: [], remotePins: [], bindingPins: new Map() };
  const rejectedIn = new Map<Module, Finding[]>();

  for (const workspace of moving) {
    for (const reached of moduleTreeOf(context, workspace).modules) {
      const { module, chain, remote, forTests } = reached;
      // The module that a test's run block names is the root of that run.
      const use = { workspace, call: chain.length > (forTests ? 1 : 0) ? chain.at(-1) : undefined };
      // The files that a Terragrunt unit lays over a remote source are checked where they stand.
      const isRemote = (file: string): boolean => isRemoteFile(reached, file);
      const binding = pinsOf(module).filter(({ document }) => isRemote(document.path) || isTofuFile(document.path));
      if (binding.length > 0) remember(result.bindingPins, workspace.path, () => []).push(...binding);
      if (!remote) {
        remember(local, estate.moduleAt(module.directory, view), () => []).push(use);
        continue;
      }

      const { file, offset } = callSiteOf(context, workspace, chain);
      const atCall = <T extends FileFinding | Finding>(found: T): T => {
        const advice =
          found.severity === 'error'
            ? ' The module is not in this estate, so choose another version of it, or change it at its source.'
            : '';
        const message = `In ${describeChain(chain)} (${nameOf(found.file)}): ${found.message}${advice}`;
        return { ...found, file, offset, message, workspaces: [workspace.path], fix: undefined, document: undefined };
      };
      for (const found of configurationFindings(module)) {
        if (isRemote(found.file) && found.severity !== 'note' && (use.call || !found.whenCalled))
          result.remoteFindings.push(atCall(givenInputs(context, found, [use])));
      }
      for (const found of remember(rejectedIn, module, () => rejectedPins(context, module, false))) {
        if (isRemote(found.file)) result.remotePins.push(atCall(found));
      }
    }
  }
  return result;
}

function sets(body: Body, name: string): boolean {
  const value = attributeOf(body, name)?.value;
  return value !== undefined && !isNull(value);
}

const deploymentsIn = memoize(({ original, settings }: StepContext) =>
  groupBy(deploymentsOf(original, settings), ({ workspace }) => workspace),
);

const variablesOfJobs = memoize(
  (estate: Estate) => new Set(automationOf(estate).jobs.flatMap(({ variables }) => variables.map(({ key }) => key))),
);

function leavesUnset(context: StepContext, { workspace, call }: ModuleUse, name: string): boolean {
  const { estate, original } = context;
  if (call) return !sets(call.block.body, name);
  // Terragrunt's inputs are not evaluated, so any variable may be among them.
  if (workspace.kind === 'terragrunt' || variablesOfJobs(original).has(`TF_VAR_${name}`)) return false;
  const { path } = workspace;
  const deployments = deploymentsIn(context).get(path) ?? [];
  const passed = deployments.flatMap(({ variables, openVariables = [] }) => [...variables, ...openVariables]);
  if (passed.some((each) => each.split('=')[0] === name)) return false;
  const files = [
    ...estate.tree.entriesIn(path).filter((file) => /\.tfvars(\.json)?$/.test(file)),
    ...(argumentFilesIn(original).get(path)?.varFiles ?? []),
    ...deployments.flatMap(({ varFiles }) => varFiles),
  ];
  // A file that cannot be read, as one that is encrypted or written by the pipeline, may set anything.
  return files
    .map((file) => readDocument(estate.tree, joinPath(path, file)))
    .every((document) => isParsed(document) && !sets(document.body, name));
}

/** Turns an error into a warning where every known use gives the variable a value. */
function givenInputs(context: StepContext, found: FileFinding, uses: readonly ModuleUse[]): FileFinding {
  const { whenUnset } = found;
  if (whenUnset === undefined || uses.length === 0) return found;
  return uses.some((use) => leavesUnset(context, use, whenUnset)) ? found : { ...found, severity: 'warning' };
}
