// What HCP Terraform did for a workspace and no file can carry, each with what replaces it.
import { parseProviderSource, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { sortedUnique, uniqueBy } from '../../core/collections.js';
import { valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { runVariablesOf, variablesInRuns, type HcpWorkspace } from '../../core/hcp.js';
import { count, listOf } from '../../core/prose.js';
import { configurationOf, type Module } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import { blocksOf, itemOf, stringOf } from '../../hcl/query.js';
import { requiredProvidersIn } from '../locks/requirements.js';
import { callSiteOf, moduleTreeOf } from '../module-tree.js';
import type { StepContext } from '../step.js';
import { searchEstate } from '../text-search.js';
import { hasMovedEarlier, type Layout } from './layout.js';
import { LOCAL_HOST } from './modules.js';
import { moveReaderUnseen } from './readers.js';
import { placeOfBackend } from './variables.js';

const moveEnvironment: Rule = {
  id: 'move-environment',
  severity: 'warning',
  title: 'HCP Terraform sets environment variables for the runs',
  reason: 'They configure providers and the engine, and no var file can hold them.',
  example: 'The workspace app-prod sets AWS_REGION.',
  remedy: 'Set them in the new runner. Their values are on the Variables page of the workspace.',
};

const moveDynamicCredentials: Rule = {
  id: 'move-dynamic-credentials',
  severity: 'warning',
  title: 'The runs get dynamic credentials from HCP Terraform',
  reason: 'HCP signs a token for each run, and the cloud trusts its issuer. Anywhere else these settings do nothing.',
  example: 'TFC_AWS_PROVIDER_AUTH = true',
  remedy:
    "Add the new runner's identity to the role's trust policy, and sign in before the engine starts. Configure the providers without the tfc_*_dynamic_credentials variables.",
};

const moveRunVariable: Rule = {
  id: 'move-run-variable',
  severity: 'warning',
  title: 'The code uses a variable that HCP Terraform sets for each run',
  reason:
    'Nothing sets it after the move, so it takes its default or is asked for. The names of the workspace and its project do not change between runs, and go to the var file.',
  example: 'variable "TFC_RUN_ID" {}',
  remedy: "Set it as TF_VAR_NAME from the new runner's own run id or commit, or stop using it.",
};

const movePolicy: Rule = {
  id: 'move-policy',
  severity: 'warning',
  title: 'Policies and run tasks stop checking the plans',
  reason: 'HCP Terraform runs them between plan and apply. The new runner applies without them.',
  example: 'The Sentinel policy set "tagging" applies to app-prod.',
  remedy:
    'Check the output of "tofu show -json" with conftest, which Atlantis runs as its policy check. OPA policies need their input path changed, and Sentinel ones rewriting. Call the tool behind a run task from a workflow step.',
};

const moveTrigger: Rule = {
  id: 'move-trigger',
  severity: 'warning',
  title: 'A run trigger stops working',
  reason: 'An apply outside HCP Terraform starts no run there, and a run there cannot start the new runner.',
  example: 'An apply of network-prod starts a run of app-prod.',
  remedy:
    'Plan the later workspace after each apply of the earlier one. The offered atlantis.yaml keeps their order within a pull request; between repositories, use a pipeline trigger.',
};

const moveStillActive: Rule = {
  id: 'move-still-active',
  severity: 'warning',
  title: 'The old HCP workspace could still act',
  reason:
    'It stays locked, with the old state and its credentials. Whoever unlocks it starts the runs that have queued up, which may change or destroy the real resources.',
  example: 'app-prod is linked to a repository, and destroys its resources after 14 days without a run.',
  remedy: 'In HCP Terraform, discard the queued runs, disconnect the repository, and turn auto-destroy off.',
};

const movePrivateProvider: Rule = {
  id: 'move-private-provider',
  severity: 'warning',
  title: "A provider comes from HCP's private registry",
  reason:
    'Its address is in the state and the lock file, so it is left as it is. It installs only while the organization exists. It is an error for localterraform.com, which stops resolving at once.',
  example: 'source = "app.terraform.io/acme/internal"',
  remedy: 'Give the runners a token for that host, or copy the provider to a mirror with "tofu-migrate mirror".',
};

const moveTfeResource: Rule = {
  id: 'move-tfe-resource',
  severity: 'warning',
  title: 'The code manages or reads HCP Terraform itself',
  reason:
    'These blocks go on working with a token, for as long as the organization exists. Removing a tfe_workspace deletes the workspace, and the old state with it.',
  example: 'resource "tfe_workspace" "app" {\n  name = "app-prod"\n}',
  remedy: 'Give the runner TFE_TOKEN. When you leave for good, drop them from the state with "removed" blocks.',
};

const moveTfeProvider: Rule = {
  id: 'move-tfe-provider',
  severity: 'note',
  title: 'The tfe provider is no longer used',
  reason:
    'Its last tfe_outputs block was rewritten. The state names the provider until the next apply, and init installs what a state names. So its requirement and its lock entry stay, and keep it at its version.',
  example: 'required_providers {\n  tfe = { source = "hashicorp/tfe" }\n}',
  remedy:
    'After the next apply of each state, remove its provider block and its entry in required_providers, and run init.',
};

const moveCloudSetting: Rule = {
  id: 'move-cloud-setting',
  severity: 'warning',
  title: 'A pipeline still refers to HCP Terraform',
  reason:
    'TF_CLOUD_ variables do nothing without a cloud block, which makes them a note. A job that starts runs through the API would queue them on the old, locked workspace.',
  example: 'uses: hashicorp/tfc-workflows-github/actions/create-run@v1',
  remedy: 'Remove the variables when no workspace needs them. Replace the API calls with tofu plan and tofu apply.',
};

export const LEFT_BEHIND_RULES = [
  ...[moveEnvironment, moveDynamicCredentials, moveRunVariable, movePolicy, moveTrigger, moveStillActive],
  ...[movePrivateProvider, moveTfeResource, moveTfeProvider, moveCloudSetting],
];

const DYNAMIC = /^TFC_(AWS|GCP|AZURE|VAULT|KUBERNETES|HCP|DEFAULT|WORKLOAD_IDENTITY)_/;

function inService(hcp: HcpWorkspace, isInEstate: (name: string) => boolean): [Rule, string][] {
  const said: [Rule, string][] = [];
  const tell = <T>(
    rule: Rule,
    what: string,
    fact: Fact<readonly T[]>,
    name: (item: T) => string | [],
    say: (list: string) => string,
  ): void => {
    const names = (valueOf(fact) ?? []).flatMap((item) => name(item));
    if (fact.kind === 'unknown') said.push([rule, `its ${what} could not be read, because ${fact.reason}`]);
    else if (names.length > 0) said.push([rule, say(listOf(names, 50))]);
  };
  const environment = (valueOf(variablesInRuns(hcp)) ?? []).filter(
    ({ category, key }) => category === 'env' && !key.startsWith('TF_VAR_'),
  );
  const set = { kind: 'found', value: environment } as const;
  tell(
    moveEnvironment,
    '',
    set,
    ({ key, sensitive }) => (sensitive || DYNAMIC.test(key) ? [] : key),
    (list) => `the runner must set ${list}`,
  );
  tell(
    moveDynamicCredentials,
    '',
    set,
    ({ key }) => (DYNAMIC.test(key) ? key : []),
    (list) => `it sets ${list}`,
  );
  tell(
    movePolicy,
    'policies',
    hcp.policies,
    ({ name, kind }) => `${name} (${kind})`,
    (list) => `its policy sets are ${list}`,
  );
  tell(
    movePolicy,
    'run tasks',
    hcp.runTasks,
    ({ name }) => name,
    (list) => `its run tasks are ${list}`,
  );
  const placed = (name: string): string => (isInEstate(name) ? name : `${name} (not in this estate)`);
  tell(moveTrigger, 'inbound triggers', hcp.inboundTriggers, placed, (list) => `it runs after ${list}`);
  tell(moveTrigger, 'outbound triggers', hcp.outboundTriggers, placed, (list) => `it starts runs of ${list}`);
  tell(
    moveReaderUnseen,
    'consumers',
    hcp.consumers,
    (name) => (isInEstate(name) ? [] : name),
    (list) => `${list} may read its state, and no directory here was matched with that`,
  );
  if (hcp.sharedWith) said.push([moveReaderUnseen, `every workspace of its ${hcp.sharedWith} may read its state`]);
  tell(
    moveStillActive,
    'runs',
    hcp.queuedRuns,
    ({ id, status }) => `${id} (${status})`,
    (list) => `${list} would go on when it is unlocked`,
  );
  if (hcp.vcs)
    said.push([
      moveStillActive,
      `each push to ${hcp.vcs.identifier} queues a run${hcp.autoApply ? ', which applies by itself' : ''}`,
    ]);
  const { at, afterInactivity } = hcp.autoDestroy ?? {};
  const when = [...(at ? [`at ${at}`] : []), ...(afterInactivity ? [`after ${afterInactivity} without activity`] : [])];
  if (when.length > 0) said.push([moveStillActive, `it is set to destroy its resources ${when.join(' and ')}`]);
  return said;
}

function tfeBlocksIn(module: Module): { file: string; offset: number; type: string }[] {
  return configurationOf(module).flatMap(({ path, text, body }) =>
    (text.includes('tfe_') ? ['resource', 'data', 'ephemeral'] : [])
      .flatMap((kind) => blocksOf(body, kind, 2))
      .flatMap(({ start, labels: [type = ''] }) =>
        type.startsWith('tfe_') ? [{ file: path, offset: start, type }] : [],
      ),
  );
}

function inCode(context: StepContext, workspace: Workspace, hcp: HcpWorkspace): Finding[] {
  const workspaces = [workspace.path];
  const found: Finding[] = [];
  for (const { module, chain, remote } of moduleTreeOf(context, workspace).modules) {
    const at = (file: string, offset: number): Pick<Finding, 'file' | 'offset' | 'workspaces'> => ({
      ...(remote ? callSiteOf(context, workspace, chain) : { file, offset }),
      workspaces,
    });
    const blocks = tfeBlocksIn(module).filter(({ type }) => type !== 'tfe_outputs');
    const types = listOf(sortedUnique(blocks.map(({ type }) => type)));
    for (const { file, offset } of blocks.slice(0, 1))
      found.push(
        finding(moveTfeResource, {
          ...at(file, offset),
          message: `This module has ${count(blocks.length, 'block')} of ${types}.`,
        }),
      );
    for (const document of configurationOf(module)) {
      for (const { start, value } of requiredProvidersIn(document)) {
        const source = stringOf(itemOf(value, 'source')?.value) ?? '';
        const host = parseProviderSource(source, TERRAFORM_REGISTRY)?.host;
        if (host !== hcp.host && host !== LOCAL_HOST) continue;
        const lost = host === LOCAL_HOST && {
          severity: 'error' as const,
          remedy: `Name ${hcp.host} in the source, and run "state replace-provider", before the move.`,
        };
        found.push(
          finding(movePrivateProvider, {
            ...at(document.path, start),
            message: `${source}: it needs HCP's registry.`,
            ...lost,
          }),
        );
      }
      for (const {
        start,
        labels: [name = ''],
      } of chain.length === 0 ? blocksOf(document.body, 'variable', 1) : []) {
        const isRunVariable = /^(TFC|HCP_TERRAFORM|ATLAS)_/.test(name) && !runVariablesOf(hcp).has(name);
        const rule = /^tfc_\w+_dynamic_credentials$/.test(name)
          ? moveDynamicCredentials
          : isRunVariable && moveRunVariable;
        if (rule && hcp.executionMode !== 'local')
          found.push(
            finding(rule, { ...at(document.path, start), message: `var.${name}: HCP Terraform no longer sets it.` }),
          );
      }
    }
  }
  return found;
}

/** It runs before any edit, so that the findings about a workspace stand at its old block. */
export function leftBehindFindings(context: StepContext, layout: Layout): Finding[] {
  const { states, moves } = layout;
  const inEstate = new Set(states.flatMap(({ hcp }) => hcp?.name ?? []));
  for (const { name } of context.estate.atlantisProjects) if (name !== undefined) inEstate.add(name);
  const own = context.moving.flatMap((workspace) => {
    const hosted = uniqueBy(moves.get(workspace.path)?.states.flatMap(({ hcp }) => hcp ?? []) ?? [], ({ id }) => id);
    const place = placeOfBackend(context, workspace.path);
    return hosted.flatMap((hcp, at) => [
      ...inService(hcp, (name) => inEstate.has(name) || hasMovedEarlier(layout, name)).map(([rule, message]) =>
        finding(rule, { ...place, message: `${hcp.name}: ${message}.` }),
      ),
      ...(at === 0 ? inCode(context, workspace, hcp) : []),
    ]);
  });
  const isLeaving = context.moving.some(({ path }) => moves.get(path)?.states.some(({ hcp }) => hcp));
  const mentions = isLeaving
    ? searchEstate(context.estate.tree, /\bTF_CLOUD_[A-Z]+\b|hashicorp\/tfc-workflows-\w+|hashicorp\/tfci\b/g)
    : [];
  const settings = mentions.map(({ file, text, start, end }) => {
    const name = text.slice(start, end);
    const isVariable = name.startsWith('TF_');
    const message = `${name}: ${isVariable ? 'it does nothing for a workspace that has moved' : 'it starts runs in HCP Terraform'}.`;
    return finding(moveCloudSetting, {
      file,
      offset: start,
      workspaces: [],
      message,
      severity: isVariable ? 'note' : 'warning',
    });
  });
  return [...own, ...settings];
}

/** It runs after the readers are rewritten, for every workspace that had one. */
export function unusedProviderFindings(context: StepContext): Finding[] {
  const { estate, original } = context;
  const blocksIn = (source: StepContext['estate'], workspace: Workspace): ReturnType<typeof tfeBlocksIn> =>
    moduleTreeOf({ ...context, estate: source }, workspace).modules.flatMap(({ module }) => tfeBlocksIn(module));
  const freed = estate.workspaces.filter(
    (each) => blocksIn(original, each).length > 0 && blocksIn(estate, each).length === 0,
  );
  return freed.map(({ path }) =>
    finding(moveTfeProvider, {
      file: path,
      workspaces: [],
      message: `${path}: once its readers are rewritten, it needs the tfe provider only until its next apply.`,
    }),
  );
}
