// The backends of Terragrunt units, which are reported and never rewritten.
import { valueOf } from '../../../core/fact.js';
import { backendOf } from '../../../estate/backend.js';
import { generatedFilesOf } from '../../../estate/terragrunt/generated-files.js';
import type { Workspace } from '../../../estate/workspace.js';
import { partialConfigurationsOf } from '../../compat/backends/partial.js';
import type { StepContext } from '../../step.js';
import { Obstacle, type Opportunity } from '../rewrite.js';
import { oncePerPlace } from '../shared-text.js';

const COMPUTED = new Obstacle('Terragrunt works out the settings for each unit, as variables would');
const PASSED = new Obstacle(
  "Terragrunt also runs the engine by itself, as for a dependency's outputs, and those runs would lack the variables",
);

export function unitBackends(context: StepContext): Opportunity[] {
  const { tree, workspaces } = context.estate;
  return oncePerPlace(
    tree,
    workspaces.flatMap((workspace) => backendOfUnit(context, workspace) ?? []),
  );
}

function backendOfUnit(context: StepContext, workspace: Workspace): Opportunity | undefined {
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
    return { file: document.path, offset, message: 'Terragrunt sets this backend.', workspaces, outcome: COMPUTED };
  }
  const message = 'The backend of a Terragrunt unit is completed with -backend-config.';
  const passing = unit.documents.find(({ text }) => text.includes('-backend-config'));
  if (passing)
    return {
      file: passing.path,
      offset: passing.text.indexOf('-backend-config'),
      message,
      workspaces,
      outcome: PASSED,
    };
  if (partialConfigurationsOf(context, workspace, false).length === 0) return undefined;
  return {
    file: backend?.document.path ?? unit.file,
    offset: backend?.block.start,
    message,
    workspaces,
    outcome: PASSED,
  };
}
