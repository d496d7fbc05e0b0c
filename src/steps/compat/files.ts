// Files whose mere presence matters.
import { TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { pathMatcher } from '../../core/globs.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import { configurationOf, isTofuFile, type Module } from '../../estate/module.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';
import { remoteExecution } from './backends/types.js';
import { CLI_CONFIGURATION, cliConfiguration, cliConfigurationSightings } from './cli-configuration.js';
import { sighting, type Observation, type Sighting } from './sighting.js';
import { ADDRESSES_REWRITTEN } from './states.js';

const stacks: Rule = {
  id: 'stacks',
  severity: 'error',
  title: 'Terraform Stacks',
  reason: 'OpenTofu ignores these files without a word, so the deployments that they describe would not run.',
  example: '# app.tfcomponent.hcl\ncomponent "app" {\n  source = "./app"\n}',
  remedy: 'Restructure each deployment as a root module, or keep the stack on Terraform with --exclude.',
};

const queryFile: Rule = {
  id: 'query-file',
  severity: 'warning',
  title: 'A query file',
  reason: 'OpenTofu has no query command, and ignores these files. Plans are not affected.',
  example: '# find.tfquery.hcl\nlist "aws_instance" "all" {\n  provider = aws\n}',
  remedy: 'Run the queries with Terraform before the migration.',
};

const tofuTwin: Rule = {
  id: 'tofu-twin',
  severity: 'warning',
  title: 'A .tofu file hides its .tf twin',
  reason: 'From 1.8, OpenTofu reads x.tofu in place of x.tf, and Terraform does the opposite. The two can drift apart.',
  example: 'main.tf\nmain.tofu',
  remedy: 'Compare the two. Once nothing runs Terraform there, delete the .tf file.',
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
  title: 'A saved plan',
  reason: 'OpenTofu cannot apply a plan that Terraform saved.',
  example: 'terraform plan -out=tfplan',
  remedy: 'Apply it with Terraform before the migration, or plan again with OpenTofu.',
};

export const FILE_RULES = [stacks, queryFile, tofuTwin, initAgain, savedPlan, cliConfiguration];

const BY_NAME: readonly (readonly [RegExp, Sighting])[] = [
  [
    /\.tf(stack|component|deploy)\.(hcl|json)$/,
    sighting(stacks, undefined, 'OpenTofu has no Stacks, and would silently ignore this file.'),
  ],
  [/\.tfquery\.(hcl|json)$/, sighting(queryFile, undefined, 'OpenTofu has no queries, and ignores this file.')],
  [
    /\.sentinel$|(^|\/)sentinel\.hcl$/,
    sighting(
      remoteExecution,
      undefined,
      "Sentinel policies are enforced only by HashiCorp's service, not by OpenTofu.",
    ),
  ],
];
const TELLING = new RegExp([...BY_NAME.map(([pattern]) => pattern.source), CLI_CONFIGURATION.source].join('|'));

const tellingFiles = memoize((tree: Tree) => tree.files.filter((path) => TELLING.test(path)));

export function namedFileObservations({ original, settings }: StepContext): Observation[] {
  const { tree } = original;
  const files = tellingFiles(tree);
  if (files.length === 0) return [];
  const [included, excluded] = [pathMatcher(settings.include), pathMatcher(settings.exclude)];
  return files.flatMap((file): Observation[] => {
    const named = BY_NAME.find(([pattern]) => pattern.test(file));
    const sightings = named ? [named[1]] : cliConfigurationSightings(tree, file);
    if (original.directories.includes(directoryOf(file))) return [{ file, sightings }];
    // It belongs to no module, so it does not concern the one that happens to lie above it.
    const selected = (settings.include.length === 0 || included(file)) && !excluded(file);
    return selected ? [{ file, sightings, workspaces: [] }] : [];
  });
}

export function twinObservations(tree: Tree, module: Module): Observation[] {
  const twins = configurationOf(module)
    .concat(module.tests)
    .filter(({ path }) => isTofuFile(path));
  return twins.flatMap(({ path }) => {
    const hidden = path.replace(/\.tofu(\.json|test\.hcl|test\.json)?$/, '.tf$1');
    if (!tree.exists(hidden)) return [];
    const message = `OpenTofu reads this file in place of ${nameOf(hidden)}, which Terraform reads.`;
    return [{ file: path, sightings: [sighting(tofuTwin, undefined, message)] }];
  });
}

const INIT_AGAIN = sighting(initAgain, undefined, 'Run "tofu init" in every checkout before the first plan.');
const PLAN_FILE = /^(.*\.)?tfplan$|^plan\.out$/;

/** What Terraform has left in a workspace. */
export function workingDirectoryObservations(tree: Tree, workspace: Workspace): Observation[] {
  const { path, backend = 'local' } = workspace;
  const workspaces = [path];
  const lock = lockFileOf(workspace);
  const locked = tree.exists(lock) && valueOf(tree.read(lock))?.text.includes(`"${TERRAFORM_REGISTRY}/`) === true;
  const names = tree.entriesIn(path);
  const plans = names.filter((name) => PLAN_FILE.test(name));
  const message = 'If Terraform saved this plan, OpenTofu cannot apply it.';
  const found = plans.map((name): Observation => {
    return { file: childOf(path, name), sightings: [sighting(savedPlan, undefined, message)], workspaces };
  });
  // A local state speaks for itself.
  if (locked)
    found.push({
      file: lock,
      sightings: backend === 'local' ? [INIT_AGAIN] : [INIT_AGAIN, ADDRESSES_REWRITTEN],
      workspaces,
    });
  return found;
}
