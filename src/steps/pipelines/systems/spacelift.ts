import { memoize, sortedUnique } from '../../../core/collections.js';
import type { Splice } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { directoryOf, joinPath } from '../../../core/paths.js';
import { automationFileAt } from '../../../estate/automation/files.js';
import { configurationOf } from '../../../estate/module.js';
import { overwrite, setEntries } from '../../../formats/data-edit.js';
import { entriesOf, entryOf, nodeAt, scalarAt, type DataNode } from '../../../formats/data.js';
import { editBody } from '../../../hcl/edit.js';
import type { RunnerPlace } from '../../step.js';
import { attributeOf, blocksOf, stringAttribute, stringOf } from '../../../hcl/query.js';
import type { TextFile } from '../../../tree/text-file.js';
import { yamlCiSystem } from '../ci-system.js';
import {
  jobFindingAt,
  fixIn,
  manualCaller,
  mayRun,
  workspacesAt,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from '../system.js';
import { findInYamlFiles } from '../unreadable.js';

const spaceliftStack: Rule = {
  id: 'spacelift-stack',
  severity: 'warning',
  leftover: true,
  title: 'A Spacelift stack runs Terraform',
  reason:
    'The stack may run code from another repository, and changing its resource shows as a change in the next plan, so the fix needs review.',
  example: 'resource "spacelift_stack" "prod" {\n  terraform_version = "1.5.7"\n}',
  remedy: 'Accept the fix, which sets terraform_workflow_tool to OPEN_TOFU and the version to the target.',
};

const CONFIG = /(?:^|\/)\.spacelift\/config\.ya?ml$/;

export const spacelift: System = {
  ...yamlCiSystem({
    kind: 'spacelift',
    paths: CONFIG,
    scriptKeys: /^(before|after)_\w+$/,
    imageKeys: /^runner_image$/,
    startsAnywhere: true,
    providesEngine: true,
  }),
  rules: [spaceliftStack],
  runsWorkspaces: true,
  settingsFiles: [CONFIG],
  find: (context) => [...findInYamlFiles(context, CONFIG, findConfiguredStacks), ...findStackResources(context)],
  switchedRunners: (context) => [
    ...stackResourcesIn(context.estate)
      .filter(({ tool }) => tool === 'OPEN_TOFU')
      .map(({ document, start, root }) => stackAt(context, document.path, start, root)),
    ...context.estate.tree.files
      .filter((path) => CONFIG.test(path))
      .flatMap((path) => {
        const root = automationFileAt(context.estate, path)?.documents[0];
        const defaults = nodeAt(root, 'stack_defaults');
        const stacks = entriesOf(nodeAt(root, 'stacks')).map(({ value }) => value);
        return (stacks.length === 0 && defaults ? [defaults] : stacks).flatMap((stack) => {
          const setting = (key: string): string | undefined => (scalarAt(stack, key) ?? scalarAt(defaults, key))?.text;
          const isSwitched = setting('terraform_workflow_tool') === 'OPEN_TOFU';
          return isSwitched ? stackAt(context, path, stack.start, setting('project_root')) : [];
        });
      }),
  ],
};

function stackAt(
  { estate }: PipelineContext,
  file: string,
  offset: number,
  root: string | undefined,
): Omit<RunnerPlace, 'engine'> {
  return { file, offset, workspaces: workspacesAt(estate, root === undefined ? [] : [joinPath('.', root)]).possible };
}

function changeByHand(
  context: PipelineContext,
  file: string,
  offset: number,
  root: string | undefined,
  message: string,
): PipelineFinding {
  const runs = mayRun(stackAt(context, file, offset, root).workspaces);
  return jobFindingAt(file, manualCaller, offset, message, { runs, engine: 'unknown' });
}

function switchStack(
  context: PipelineContext,
  file: string,
  offset: number,
  splices: readonly Splice[],
  root: string | undefined,
): PipelineFinding {
  const { automation, settings } = context;
  return jobFindingAt(file, spaceliftStack, offset, 'This Spacelift stack runs Terraform.', {
    fix: { ...fixIn(file, `Run OpenTofu ${settings.target}`, splices), safety: 'review' },
    runs: mayRun(stackAt(context, file, offset, root).workspaces),
    plans: true,
    changesWith: automation.jobs.filter((job) => job.file.path === file && job.commands.length + job.images.length > 0),
  });
}

/** Unlike the resource, this file has a version key for each engine. Without OpenTofu's key, the newest release runs. */
function findConfiguredStacks(context: PipelineContext, { path, text }: TextFile, root?: DataNode): PipelineFinding[] {
  const defaults = nodeAt(root, 'stack_defaults');
  return [defaults, ...entriesOf(nodeAt(root, 'stacks')).map(({ value }) => value)].flatMap((stack) => {
    const setting = (key: string): string | undefined => (scalarAt(stack, key) ?? scalarAt(defaults, key))?.text;
    const terragrunt = nodeAt(stack, 'terragrunt');
    if (terragrunt?.kind === 'mapping') {
      const message = `Set the tool of this Terragrunt stack to OPEN_TOFU, and its version to ${context.settings.target}.`;
      const isSwitched = terragrunt.entries.some(({ value }) => scalarAt(value)?.text === 'OPEN_TOFU');
      return isSwitched ? [] : changeByHand(context, path, terragrunt.start, setting('project_root'), message);
    }
    const version = entryOf(stack, 'terraform_version');
    const directory = joinPath('.', setting('project_root') ?? '.');
    // A stack without a version may use another tool, such as Pulumi, unless its directory is a workspace.
    const isTerraform =
      version !== undefined || (stack !== defaults && workspacesAt(context.estate, [directory]).known.length > 0);
    if (stack?.kind !== 'mapping' || !isTerraform || /OPEN_TOFU|CUSTOM/.test(setting('terraform_workflow_tool') ?? ''))
      return [];
    const renamed = version?.merged || entryOf(stack, 'opentofu_version') ? undefined : version?.key;
    const splices = [
      ...(renamed ? [overwrite(renamed, 'opentofu_version')] : []),
      ...setEntries(text, stack, [
        [renamed?.text ?? 'opentofu_version', context.settings.target],
        ['terraform_workflow_tool', 'OPEN_TOFU'],
      ]),
    ];
    const found = switchStack(context, path, stack.start, splices, setting('project_root'));
    // Unlike a resource, this file configures only stacks of its own repository.
    const runs = stack === defaults ? found.runs : workspacesAt(context.estate, [directory]);
    // Where stacks inherit from each other or from the defaults, the whole file changes together.
    const inherits = entryOf(defaults, 'terraform_version') !== undefined || /[\s[,]\*[\w-]/.test(text);
    return { ...found, runs, changesWith: [...found.changesWith, ...(inherits ? [path] : [])] };
  });
}

function findStackResources(context: PipelineContext): PipelineFinding[] {
  return stackResourcesIn(context.estate).flatMap(({ document, start, root, body, toolKey, tool }) => {
    if (tool === undefined) {
      const message = `An expression chooses this stack's ${toolKey}. Make sure that it gives OPEN_TOFU, with version ${context.settings.target}.`;
      return changeByHand(context, document.path, start, root, message);
    }
    if (tool !== 'TERRAFORM_FOSS') return [];
    const splices = editBody(document, body, [
      { set: 'terraform_version', value: context.settings.target },
      { set: toolKey, value: 'OPEN_TOFU' },
    ]);
    return switchStack(context, document.path, start, splices, root);
  });
}

/** The stacks that run Terraform, OpenTofu or Terragrunt. `body` is the block that selects the engine. */
const stackResourcesIn = memoize((estate: PipelineContext['estate']) => {
  // Asking for a module would parse again every file that an earlier step edited.
  const naming = estate.tree.files.filter(
    (path) => /\.(tf|tofu)(\.json)?$/.test(path) && valueOf(estate.tree.read(path))?.text.includes('spacelift_stack'),
  );
  const documents = sortedUnique(naming.map(directoryOf)).flatMap((directory) =>
    configurationOf(estate.moduleAt(directory, 'tofu')),
  );
  return documents
    .filter(({ text }) => text.includes('spacelift_stack'))
    .flatMap((document) =>
      blocksOf(document.body, 'resource', 2).flatMap(({ labels: [type], body, start }) => {
        const isOther = body.blocks.some((block) => /^(pulumi|cloudformation|kubernetes|ansible)$/.test(block.type));
        if (type !== 'spacelift_stack' || isOther) return [];
        const [terragrunt] = blocksOf(body, 'terragrunt', 0);
        const toolKey = terragrunt ? 'tool' : 'terraform_workflow_tool';
        const given = attributeOf(terragrunt?.body ?? body, toolKey);
        const byDefault = body.blocks.some((block) => block.type === 'opentofu') ? 'OPEN_TOFU' : 'TERRAFORM_FOSS';
        const tool = given ? stringOf(given.value) : byDefault;
        const root = stringAttribute(body, 'project_root');
        return { document, start, root, body: terragrunt?.body ?? body, toolKey, tool };
      }),
    );
});
