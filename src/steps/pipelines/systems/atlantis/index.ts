// Reads Atlantis's files, and switches the `run` steps of its workflows.
import { ATLANTIS_FILE } from '../../../../estate/atlantis-projects.js';
import type { AutomationReader, Command, JobDefinition } from '../../../../estate/automation/model.js';
import { overwrite } from '../../../../formats/data-edit.js';
import { entriesOf, itemsAt, mappingsIn, nodeAt, scalarAt, type DataNode } from '../../../../formats/data.js';
import { parseYaml, YAML_FILE } from '../../../../formats/yaml.js';
import { jobFindingAt, fixIn, type PipelineContext, type PipelineFinding, type System } from '../../system.js';
import { isTerraform, switchCommand, terraformCommand } from '../../terraform-commands.js';
import { findProjects, PROJECT_RULES, projectChoices, switchedProjects } from './projects.js';
import {
  atlantisTooOld,
  atlantisVersion,
  serverVersionOf,
  tooOld,
  warnOfMissingTofu,
  warnOfServerVersion,
} from './server-version.js';
import { findServers, SERVER_RULES, serverChoiceOf, warnOfPlainBinary } from './server.js';

/** `atlantis.yaml`, and the server's `repos.yaml` under any name. Each workflow is a job. */
const reader: AutomationReader = {
  kind: 'atlantis',
  paths: ATLANTIS_FILE,
  lookalikes: {
    paths: YAML_FILE,
    text: /^repos:(?:\s|#[^\n]*\n)*[-[](?:[\s{,]|<<: \S+\s)*id:|^workflows:\s(?:(?!^[^\s#])[^])*?^[ \t]+(plan|apply):(?:[\s{]|#[^\n]*\n)*(?:steps:|<<:|\*)/m,
  },
  parse: parseYaml,
  jobsIn: ({ documents }) => documents.flatMap(workflowsIn),
};

export const atlantis: System = {
  readers: [reader],
  rules: [...PROJECT_RULES, atlantisVersion, atlantisTooOld, ...SERVER_RULES],
  settingsFiles: [ATLANTIS_FILE],
  switchedRunners: switchedProjects,
  choices: (context) => projectChoices(context, serverChoiceOf(context)),
  find: (context) => [
    ...findProjects(context),
    ...context.automation.commands
      .filter((command) => command.job.isAtlantisWorkflow && isTerraform(context, command))
      .map((command) => switchRunStep(context, command)),
    ...findServers(context),
  ],
};

export function workflowsIn(root: DataNode): JobDefinition[] {
  const hooks = itemsAt(root, 'repos')
    .flatMap(entriesOf)
    .filter(({ key }) => key.text.endsWith('_workflow_hooks'));
  return [...entriesOf(nodeAt(root, 'workflows')), ...hooks].map(({ key: name, value: node }) => {
    const steps = mappingsIn(node);
    const variables = steps.flatMap((step) => {
      const [key, given, command] = ['name', 'value', 'command'].map((field) => scalarAt(step, 'env', field));
      const value = given ?? command;
      return key && value ? [{ key: key.text, name: key, value, isScript: !given }] : [];
    });
    const scripts = steps.flatMap((step) =>
      ['run', 'multienv', 'command'].flatMap((field) => scalarAt(step, field) ?? []).map((text) => ({ text })),
    );
    return { names: [name.text], offset: node.start, node, scripts, variables, isAtlantisWorkflow: true };
  });
}

/** Built-in steps follow a project's distribution. `run` steps do not, and a bare `tofu` would ignore its pinned version. */
function switchRunStep(context: PipelineContext, { job, words: [word] }: Command): PipelineFinding {
  const [name = ''] = job.names;
  const { path } = job.file;
  const server = serverVersionOf(context);
  // Hooks run before a project is chosen, so Atlantis gives them no distribution or version.
  if (name.endsWith('_workflow_hooks')) {
    const found = switchCommand(job, word);
    return { ...found, warnings: [...(found.warnings ?? []), ...warnOfMissingTofu(server, path)] };
  }
  const refusal = tooOld(server);
  if (refusal) return jobFindingAt(job, atlantisTooOld, word.start, refusal);
  // The server's own workflows are also used by repositories that we do not see.
  const isShared =
    !ATLANTIS_FILE.test(path) || context.automation.workspacesRunAt(job, []).possible.some(context.stays);
  const inBraces = mappingsIn(job.node).some(({ flow, start, end }) => flow && start < word.start && word.start < end);
  const variable = (key: string): string => (inBraces ? `$ATLANTIS_TERRAFORM_${key}` : `\${ATLANTIS_TERRAFORM_${key}}`);
  const program = (isShared ? variable('DISTRIBUTION') : 'tofu') + variable('VERSION');
  const message = "This step runs terraform, whatever the project's distribution.";
  return jobFindingAt(job, terraformCommand, word.start, message, {
    fix: { ...fixIn(path, `Run ${program}`, [overwrite(word, program)]), bothEngines: isShared },
    changesWith: isShared ? [] : [`atlantis workflow ${name}`],
    warnings: [...warnOfServerVersion(server, path), ...warnOfPlainBinary(context)],
  });
}
