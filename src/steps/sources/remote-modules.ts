// What the remote modules of a workspace call in turn, and which modules could not be read.
import { formatRegistryModule, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule, type Severity } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { compareVersions } from '../../core/version.js';
import { installationKeyOf, installedModulesOf, manifestOf } from '../../estate/installed-modules.js';
import { callsOf, type ModuleCall } from '../../estate/module-calls.js';
import type { Workspace } from '../../estate/workspace.js';
import {
  describeChain,
  callSiteOf,
  installationFor,
  isRemoteFile,
  MOST_PATHS,
  NOT_INSTALLED,
  remoteRootOf,
  type ModuleTree,
} from '../module-tree.js';
import { limitPassed } from '../limit-passed.js';
import type { StepContext } from '../step.js';
import { moduleDrift, moduleMissing, moduleUnchecked, pickedByTofu } from './in-registry.js';
import { isPublic } from './registry.js';
import { pinOf } from './source-lines.js';

export const moduleNestedRegistry: Rule = {
  id: 'module-nested-registry',
  severity: 'warning',
  title: "A remote module uses HashiCorp's registry",
  reason:
    'It names registry.terraform.io for a module or a provider, so tofu still contacts that host. Its files are not in the estate.',
  example: 'module "app" {\n  source = "git::https://example.com/app.git?ref=v1.0.0"\n}',
  remedy: "Migrate the module's own repository, release it, and move the ref to that release.",
};

export const moduleUnread: Rule = {
  id: 'module-unread',
  severity: 'warning',
  unconfirms: true,
  title: 'A called module was not read',
  reason:
    'Its required_version, providers and calls are unchecked. It is a note in scan, which reads only what is installed; a dry run also fetches git and HTTP sources.',
  example: 'module "app" {\n  source = "s3::https://s3.amazonaws.com/modules/app.zip"\n}',
  remedy: 'Correct the cause that the message names, or install the module with "terraform get".',
};

export const manifestDamaged: Rule = {
  id: 'module-manifest',
  severity: 'warning',
  title: 'The record of installed modules cannot be read',
  reason:
    'modules.json is the only record of which version was installed for a range. Without it, each range is taken to mean the newest match, as in a fresh init.',
  example: '.terraform/modules/modules.json is empty.',
  remedy:
    'Restore the file, delete the stale copies in .terragrunt-cache, or pin the versions that are in use. With a TF_DATA_DIR that workspaces share, run in one workspace at a time.',
};

/** `explained` are the calls whose own findings say why their modules cannot be read. */
export function nestedFindings(
  context: StepContext,
  workspace: Workspace,
  tree: ModuleTree,
  explained: ReadonlySet<ModuleCall>,
): Finding[] {
  const installed = installedModulesOf(context.estate, workspace.path);
  const findings: Finding[] = [];
  const reported = new Set<ModuleCall>();
  const report = (chain: readonly ModuleCall[], rule: Rule, predicate: string, severity?: Severity): void => {
    const message = `${describeChain(chain)} ${predicate}.`;
    findings.push(
      finding(rule, { ...callSiteOf(context, workspace, chain), message, severity, workspaces: [workspace.path] }),
    );
  };
  if (installed.kind === 'unknown') {
    const message = `The installed module versions are not known, because ${installed.reason}.`;
    findings.push(
      finding(manifestDamaged, {
        file: manifestOf(context.estate, workspace.path),
        message,
        workspaces: [workspace.path],
      }),
    );
  }

  for (const reached of tree.modules.filter(({ remote }) => remote)) {
    const { module, chain: above, installState } = reached;
    for (const { path, problem } of module.broken.filter((file) => !/test\.(hcl|json)$/.test(file.path))) {
      report(above, moduleUnread, `was read without its file ${nameOf(path)}: ${problem.message}`);
    }
    for (const call of callsOf(module)) {
      if (call.target?.kind !== 'registry' || !isRemoteFile(reached, call.document.path)) continue;
      const [chain, { address }] = [[...above, call], call.target];
      const name = formatRegistryModule(address);
      if (address.host === TERRAFORM_REGISTRY)
        report(chain, moduleNestedRegistry, `calls ${name}, which keeps tofu on HashiCorp's registry`);
      const record = installState === 'none' ? undefined : valueOf(installed)?.get(installationKeyOf(chain));
      const installation = installationFor(call, record);
      const changesRegistry = isPublic(address) && address.host !== TERRAFORM_REGISTRY;
      const picksAgain = installState === 'replaced' && installation && pinOf({ call }) === undefined;
      if (!context.facts.available || !(changesRegistry || picksAgain)) continue;
      const picked = pickedByTofu(context, { call, installation }, address, installState === 'replaced');
      if (picked.kind !== 'found') reported.add(call);
      if (picked.kind === 'absent')
        report(chain, moduleMissing, `calls ${name}, which tofu cannot install as it is used: ${picked.reason}`);
      else if (picked.kind === 'unknown')
        report(chain, moduleUnchecked, `calls ${name}, which could not be checked: ${picked.reason}`);
      else if (installation && compareVersions(installation.version, picked.value) !== 0)
        report(
          chain,
          moduleDrift,
          `calls ${name}, which "tofu init" would move from the installed ${installation.version} to ${picked.value}`,
        );
    }
  }

  for (const { chain, reason } of tree.unread) {
    const call = chain.at(-1);
    // The terragrunt step says why a unit cannot be followed, unless it is the fetch that failed.
    if (call ? explained.has(call) || reported.has(call) : !remoteRootOf(context, workspace)) continue;
    if (reason === NOT_INSTALLED)
      report(chain, moduleUnread, 'was not read: it is not installed, and scan fetches nothing', 'note');
    else report(chain, moduleUnread, `was not read: ${reason}`);
  }
  if (tree.pastLimit && (tree.unread.length > 0 || tree.modules.some(({ remote }) => remote))) {
    const predicate = `is reached along more than ${MOST_PATHS} paths of calls. All that it calls was checked, but findings there name only the first ${MOST_PATHS}`;
    report(tree.pastLimit, limitPassed, predicate, 'note');
  }
  return findings;
}
