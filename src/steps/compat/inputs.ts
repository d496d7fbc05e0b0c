// Whether an input variable keeps its default where a module is used.
import { childOf } from '../../core/paths.js';
import { looseFilesIn } from '../../estate/deployments/loose-files.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { ModuleCall } from '../../estate/module-calls.js';
import type { Workspace } from '../../estate/workspace.js';
import type { Body } from '../../hcl/ast.js';
import { attributeOf, isNull } from '../../hcl/query.js';
import type { StepContext } from '../step.js';
import type { Observation } from './sighting.js';

/** A workspace runs a module: through `call`, or as its root. */
export interface Use {
  readonly workspace: Workspace;
  readonly call: ModuleCall | undefined;
}

function sets(body: Body, name: string): boolean {
  const value = attributeOf(body, name)?.value;
  return value !== undefined && !isNull(value);
}

function leavesUnset({ estate, original }: StepContext, { workspace, call }: Use, name: string): boolean {
  if (call) return !sets(call.block.body, name);
  // Terragrunt's inputs are not evaluated, so any variable may be among them.
  if (workspace.kind === 'terragrunt') return false;
  const { path } = workspace;
  const beside = estate.tree.entriesIn(path).filter((file) => /\.tfvars(\.json)?$/.test(file));
  return ![...beside, ...(looseFilesIn(original).get(path)?.varFiles ?? [])]
    .map((file) => readDocument(estate.tree, childOf(path, file)))
    .some((document) => isParsed(document) && sets(document.body, name));
}

/** Turns an error into a warning where every known use gives the variable a value. */
export function givenInputs(context: StepContext, observation: Observation, uses: readonly Use[]): Observation {
  if (uses.length === 0 || observation.sightings.every(({ whenUnset }) => whenUnset === undefined)) return observation;
  const sightings = observation.sightings.map((each) => {
    const { whenUnset } = each;
    const stands = whenUnset === undefined || uses.some((use) => leavesUnset(context, use, whenUnset));
    return stands ? each : { ...each, severity: 'warning' as const };
  });
  return { ...observation, sightings };
}
