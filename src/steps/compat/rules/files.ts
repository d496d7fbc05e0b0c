// Files that matter just by being there.
import { TERRAFORM_REGISTRY } from '../../../core/addresses.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { childOf, nameOf } from '../../../core/paths.js';
import { configurationOf, hiddenBy, isTofuFile, type Module } from '../../../estate/module.js';
import { lockFileOf, type Workspace } from '../../../estate/workspace.js';
import type { Tree } from '../../../tree/tree.js';
import { findingAt, inFile, type FileFinding, type RuleSet } from '../rule-set.js';

const stacks: Rule = {
  id: 'stacks',
  severity: 'error',
  title: 'OpenTofu has no Stacks',
  reason: 'OpenTofu ignores these files without a warning, so the deployments that they describe would not run.',
  example: '# app.tfcomponent.hcl\ncomponent "app" {\n  source = "./app"\n}',
  remedy: 'Restructure each deployment as a root module, or keep the stack on Terraform with --exclude.',
};

const queryFile: Rule = {
  id: 'query-file',
  severity: 'warning',
  title: 'OpenTofu ignores query files',
  reason: 'OpenTofu has no query command, and ignores these files. Plans are not affected.',
  example: '# find.tfquery.hcl\nlist "aws_instance" "all" {\n  provider = aws\n}',
  remedy: 'Run the queries with Terraform before the migration.',
};

const tofuTwin: Rule = {
  id: 'tofu-twin',
  severity: 'warning',
  advisory: true,
  title: 'A .tofu file hides its .tf twin',
  reason: 'From 1.8, OpenTofu reads x.tofu in place of x.tf, and Terraform does the opposite. The two can drift apart.',
  example: 'main.tf\nmain.tofu',
  remedy: 'Compare the two. Once nothing runs Terraform there, --accept twin-leftover joins them.',
};

const initAgain: Rule = {
  id: 'init-again',
  severity: 'note',
  title: 'Working directories need init again',
  reason:
    "OpenTofu does not use the providers that Terraform installed from its registry, nor Terraform's saved plans.",
  example: '.terraform/providers/registry.terraform.io/hashicorp/aws',
  remedy: 'Run tofu init in every checkout. Apply or discard pending plans before the switch.',
};

const savedPlan: Rule = {
  id: 'saved-plan',
  severity: 'warning',
  title: 'OpenTofu cannot apply a plan that Terraform saved',
  reason: 'A saved plan works only with the engine that wrote it.',
  example: 'terraform plan -out=tfplan',
  remedy: 'Apply it with Terraform before the migration, or plan again with OpenTofu.',
};

export const fileRules: RuleSet = {
  rules: [stacks, queryFile, tofuTwin, initAgain, savedPlan],
  files: [
    {
      pattern: /\.tf(stack|component|deploy)\.(hcl|json)$/,
      check: () => [
        findingAt(
          stacks,
          undefined,
          'OpenTofu has no Stacks, and would silently ignore this file. Restructure each deployment as a root module, or keep the stack on Terraform with --exclude.',
        ),
      ],
    },
    {
      pattern: /\.tfquery\.(hcl|json)$/,
      check: () => [findingAt(queryFile, undefined, 'OpenTofu has no queries, and ignores this file.')],
    },
  ],
  estate: ({ estate: { tree }, moving }, modules) => [
    ...[...modules.keys()].flatMap((module) => twinFindings(tree, module)),
    ...moving.flatMap((workspace) => workingDirectoryFindings(tree, workspace)),
  ],
};

function twinFindings(tree: Tree, module: Module): FileFinding[] {
  const twins = configurationOf(module)
    .concat(module.tests)
    .filter(({ path }) => isTofuFile(path));
  return twins.flatMap(({ path }) => {
    const hidden = hiddenBy(path);
    if (!tree.exists(hidden)) return [];
    const message = `${nameOf(hidden)} is hidden: OpenTofu reads the .tofu file in its place, and Terraform does not.`;
    return inFile(path, [findingAt(tofuTwin, undefined, message)]);
  });
}

const PLAN_FILE = /^(.*\.)?tfplan$|^plan\.out$/;

export function locksTerraformRegistry(tree: Tree, workspace: Workspace): boolean {
  const lock = lockFileOf(workspace);
  return tree.exists(lock) && valueOf(tree.read(lock))?.text.includes(`"${TERRAFORM_REGISTRY}/`) === true;
}

/** What Terraform has left in a workspace. */
function workingDirectoryFindings(tree: Tree, workspace: Workspace): FileFinding[] {
  const { path } = workspace;
  const plan = findingAt(savedPlan, undefined, 'If Terraform saved this plan, OpenTofu cannot apply it.');
  const init = findingAt(initAgain, undefined, 'Run "tofu init" in every checkout before the first plan.');
  return [
    ...tree
      .entriesIn(path)
      .flatMap((name) => (PLAN_FILE.test(name) ? inFile(childOf(path, name), [plan], [path]) : [])),
    ...(locksTerraformRegistry(tree, workspace) ? inFile(lockFileOf(workspace), [init], [path]) : []),
  ];
}
