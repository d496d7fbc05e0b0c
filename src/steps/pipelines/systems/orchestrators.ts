// Digger, Atmos and Terramate. Each selects the engine with a setting or two, and they share one rule.
import type { Splice } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { directoryOf, isWithin, joinPath } from '../../../core/paths.js';
import { isEngineArgument } from '../../../estate/automation/commands.js';
import type { Job } from '../../../estate/automation/model.js';
import { setEntries } from '../../../formats/data-edit.js';
import { itemsAt, nodeAt, scalarAt, type DataNode } from '../../../formats/data.js';
import { passageAt } from '../../../formats/passage.js';
import { parseYamlFile } from '../../../formats/yaml.js';
import { keepAligned } from '../../../hcl/alignment.js';
import { parseNative } from '../../../hcl/native.js';
import { keyOf, stringOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';
import type { TextFile } from '../../../tree/text-file.js';
import { yamlCiSystem } from '../ci-system.js';
import type { RunnerPlace } from '../../step.js';
import {
  everyWorkspace,
  jobFindingAt,
  fixIn,
  workspacesAt,
  type PipelineContext,
  type PipelineDetails,
  type PipelineFinding,
  type System,
} from '../system.js';
import { findInFiles, findInYamlFiles, unparsedFile } from '../unreadable.js';

const platformSetting: Rule = {
  id: 'platform-setting',
  severity: 'warning',
  title: 'Digger, Atmos or Terramate runs Terraform',
  reason: 'Each runs terraform unless its own configuration says otherwise.',
  example: 'components:\n  terraform:\n    base_path: components/terraform',
  remedy: 'The fix sets opentofu: true for Digger, command: tofu for Atmos, and the commands of Terramate scripts.',
};

const DIGGER_FILE = /(?:^|\/)digger\.ya?ml$/;
const ATMOS_FILE = /(^|\/)\.?atmos\.ya?ml$/;
const TERRAMATE_FILE = /\.tm(\.hcl)?$/;

export const orchestrators: System = {
  ...yamlCiSystem({ kind: 'digger', paths: DIGGER_FILE, scriptKeys: /^run$/, startsAnywhere: true }),
  rules: [platformSetting],
  runsWorkspaces: true,
  settingsFiles: [DIGGER_FILE, ATMOS_FILE, TERRAMATE_FILE],
  switchedRunners: (context) => [...switchedDiggerProjects(context), ...switchedAtmosComponents(context)],
  find: (context) => [
    ...findInYamlFiles(context, DIGGER_FILE, digger),
    ...findInYamlFiles(context, ATMOS_FILE, atmos),
    ...findInFiles(context, TERRAMATE_FILE, (source) => terramate(context, source)),
  ],
};

/** Digger's GitHub action installs one engine for all projects, so they change together with it. */
function digger({ estate, automation }: PipelineContext, { path, text }: TextFile, root?: DataNode): PipelineFinding[] {
  const changesWith = ['digger', ...automation.jobs.filter((job) => job.file.path === path)];
  return [...itemsAt(root, 'projects'), ...itemsAt(root, 'generate_projects', 'blocks')].flatMap((project) => {
    const isOther = ['opentofu', 'terragrunt', 'pulumi'].some((key) => scalarAt(project, key)?.text === 'true');
    if (project.kind !== 'mapping' || isOther) return [];
    const directory = scalarAt(project, 'dir')?.text;
    return jobFindingAt(path, platformSetting, project.start, 'This Digger project runs Terraform.', {
      fix: fixIn(path, 'Run OpenTofu', setEntries(text, project, [['opentofu', 'true']], 'dir')),
      runs: workspacesAt(estate, directory === undefined ? [] : [joinPath(directoryOf(path), directory)]),
      changesWith,
    });
  });
}

function atmos(context: PipelineContext, { path, text }: TextFile, root?: DataNode): PipelineFinding[] {
  const settings = nodeAt(root, 'components', 'terraform');
  const command = scalarAt(settings, 'command')?.text ?? 'terraform';
  if (settings?.kind !== 'mapping' || !/(^|\/)terraform[^/]*$/.test(command)) return [];
  const fix = fixIn(path, 'Run tofu', setEntries(text, settings, [['command', 'tofu']], 'base_path'));
  const details = { fix, ...usesOf(context, 'atmos', componentsOf(path, root)) };
  return [jobFindingAt(path, platformSetting, settings.start, 'Atmos runs terraform for these components.', details)];
}

function componentsOf(path: string, root: DataNode | undefined): string {
  const base = joinPath(directoryOf(path), scalarAt(root, 'base_path')?.text ?? '.');
  return joinPath(base, scalarAt(root, 'components', 'terraform', 'base_path')?.text ?? 'components/terraform');
}

function settingsIn(
  { estate: { tree } }: PipelineContext,
  names: RegExp,
): { file: string; root?: DataNode | undefined }[] {
  return tree.files.flatMap((file) => {
    const source = names.test(file) ? valueOf(tree.read(file)) : undefined;
    return source ? { file, root: parseYamlFile(source).documents[0] } : [];
  });
}

function switchedDiggerProjects(context: PipelineContext): Omit<RunnerPlace, 'engine'>[] {
  return settingsIn(context, DIGGER_FILE).flatMap(({ file, root }) =>
    itemsAt(root, 'projects').flatMap((project) => {
      const [directory, chosen] = [scalarAt(project, 'dir'), scalarAt(project, 'opentofu')];
      if (!directory || chosen?.text !== 'true') return [];
      const { known } = workspacesAt(context.estate, [joinPath(directoryOf(file), directory.text)]);
      return { file, offset: project.start, workspaces: known };
    }),
  );
}

function switchedAtmosComponents(context: PipelineContext): Omit<RunnerPlace, 'engine'>[] {
  return settingsIn(context, ATMOS_FILE).flatMap(({ file, root }) => {
    const settings = nodeAt(root, 'components', 'terraform');
    if (!settings || !/(^|\/)tofu[^/]*$/.test(scalarAt(settings, 'command')?.text ?? '')) return [];
    const workspaces = everyWorkspace(context.estate).filter((path) => isWithin(componentsOf(file, root), path));
    return { file, offset: settings.start, workspaces };
  });
}

function terramate(context: PipelineContext, { path, text }: TextFile): PipelineFinding[] {
  if (!/"terraform"|terraform_plan_file/.test(text)) return [];
  const parsed = parseNative(text);
  if (!parsed.ok) return [unparsedFile(path, parsed.problem)];
  const splices = parsed.body.blocks
    .filter(({ type }) => type === 'script')
    .flatMap(({ body }) => expressionsIn(body))
    .flatMap((expression): Splice[] => {
      if (expression.kind === 'object')
        return expression.items
          .filter((item) => keyOf(item) === 'terraform_plan_file')
          .map(({ key }) => ({ start: key.start, end: key.end, text: 'tofu_plan_file' }));
      const [program, argument] = expression.kind === 'tuple' ? expression.items : [];
      const isCall =
        program && stringOf(program) === 'terraform' && isEngineArgument(passageAt(stringOf(argument) ?? ''));
      return isCall ? [{ start: program.start, end: program.end, text: '"tofu"' }] : [];
    });
  const [first] = splices;
  if (!first) return [];
  const fix = fixIn(path, 'Run tofu', keepAligned({ ...parsed, text }, splices));
  const details = { fix, ...usesOf(context, 'terramate', directoryOf(path)) };
  return [jobFindingAt(path, platformSetting, first.start, 'These Terramate scripts run terraform.', details)];
}

/** A tool's setting covers the workspaces below `directory`, and changes together with the jobs that run the tool. */
function usesOf({ estate, automation }: PipelineContext, tool: string, directory: string): PipelineDetails {
  const below = everyWorkspace(estate).filter((path) => isWithin(directory, path));
  const callers = new Set(automation.commands.filter(({ program }) => program === tool).map(({ job }) => job));
  const runsTool = (job: Job): boolean => callers.size > 0 && automation.reachOf(job).some((each) => callers.has(each));
  return { runs: workspacesAt(estate, below), changesWith: automation.jobs.filter(runsTool) };
}
