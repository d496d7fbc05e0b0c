import { sortedUnique } from '../../../core/collections.js';
import type { Splice } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { directoryOf, joinPath } from '../../../core/paths.js';
import { configurationOf } from '../../../estate/module.js';
import { overwrite, setEntries } from '../../../formats/data-edit.js';
import { entriesOf, entryOf, nodeAt, scalarAt, type DataNode } from '../../../formats/data.js';
import { editBody } from '../../../hcl/edit.js';
import { attributeOf, blocksOf, stringAttribute, stringOf } from '../../../hcl/query.js';
import type { TextFile } from '../../../tree/text-file.js';
import { everyWorkspace, mayServe, patchOf, servedIn, type Patcher, type Scope, type Site } from '../site.js';
import { inYaml, sitesInFiles } from './settings-files.js';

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

export const spacelift: Patcher = {
  rules: [spaceliftStack],
  sitesIn: (scope) => [
    ...sitesInFiles(scope, [[/(^|\/)\.spacelift\/config\.ya?ml$/, inYaml(spaceliftConfig)]]),
    ...spaceliftResources(scope),
  ],
};

function spaceliftSite(
  scope: Scope,
  file: string,
  offset: number,
  splices: readonly Splice[],
  root: string | undefined,
): Site {
  const jobs = scope.automation.jobs.filter((job) => job.file.path === file);
  const { possible } =
    root === undefined ? mayServe(everyWorkspace(scope.estate)) : servedIn(scope.estate, [joinPath('.', root)]);
  const patch = { ...patchOf(file, `Run OpenTofu ${scope.settings.target}`, splices), review: true };
  return {
    rule: spaceliftStack,
    file,
    offset,
    message: 'This Spacelift stack runs Terraform.',
    patch,
    serves: mayServe(possible),
    plans: true,
    ties: jobs,
  };
}

/** Unlike the resource, this file has a version key for each engine, and without OpenTofu's the newest is run. */
function spaceliftConfig(scope: Scope, { path: file, text }: TextFile, root: DataNode | undefined): Site[] {
  const defaults = nodeAt(root, 'stack_defaults');
  return [defaults, ...entriesOf(nodeAt(root, 'stacks')).map(({ value }) => value)].flatMap((stack) => {
    const setting = (key: string): string | undefined => (scalarAt(stack, key) ?? scalarAt(defaults, key))?.text;
    const version = entryOf(stack, 'terraform_version');
    const directory = stack === defaults ? undefined : (setting('project_root') ?? '.');
    // A stack without a version may belong to another vendor, unless it runs a workspace.
    const isTerraform =
      version !== undefined ||
      (directory !== undefined && servedIn(scope.estate, [joinPath('.', directory)]).known.length > 0);
    if (stack?.kind !== 'mapping' || !isTerraform || /OPEN_TOFU|CUSTOM/.test(setting('terraform_workflow_tool') ?? ''))
      return [];
    const renamed = version?.merged || entryOf(stack, 'opentofu_version') ? undefined : version?.key;
    const splices = [
      ...(renamed ? [overwrite(renamed, 'opentofu_version')] : []),
      ...setEntries(text, stack, [
        [renamed?.text ?? 'opentofu_version', scope.settings.target],
        ['terraform_workflow_tool', 'OPEN_TOFU'],
      ]),
    ];
    const site = spaceliftSite(scope, file, stack.start, splices, setting('project_root'));
    // Stacks inherit from each other through anchors, so the file changes as one.
    return [{ ...site, ties: [...site.ties, file] }];
  });
}

function spaceliftResources(scope: Scope): Site[] {
  const { estate, settings } = scope;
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
        const tool = attributeOf(body, 'terraform_workflow_tool');
        const isOther = body.blocks.some((block) =>
          /^(pulumi|cloudformation|kubernetes|ansible|terragrunt|opentofu)$/.test(block.type),
        );
        if (type !== 'spacelift_stack' || isOther || (tool && stringOf(tool.value) !== 'TERRAFORM_FOSS')) return [];
        const splices = editBody(document, body, [
          { set: 'terraform_version', value: settings.target },
          { set: 'terraform_workflow_tool', value: 'OPEN_TOFU' },
        ]);
        return [spaceliftSite(scope, document.path, start, splices, stringAttribute(body, 'project_root'))];
      }),
    );
}
