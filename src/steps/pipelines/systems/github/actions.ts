// The actions that install or run Terraform, and how each is switched.
import type { Splice } from '../../../../core/edit.js';
import { valueOf } from '../../../../core/fact.js';
import { asCleanUp, finding, type Finding, type Rule } from '../../../../core/finding.js';
import { nameOf } from '../../../../core/paths.js';
import { lineEnd, type Range } from '../../../../core/range.js';
import { atLeast } from '../../../../core/version.js';
import type { WorkspacesRun } from '../../../../estate/automation/index.js';
import { textOfJob, type Command, type Job } from '../../../../estate/automation/model.js';
import { untemplated } from '../../../../estate/automation/variables.js';
import { overwrite, setInSection } from '../../../../formats/data-edit.js';
import {
  entriesOf,
  entryOf,
  itemsAt,
  nodeAt,
  nodesIn,
  scalarAt,
  type Entry,
  type Mapping,
  type Scalar,
} from '../../../../formats/data.js';
import { groupsIn, matchesIn, passageAt } from '../../../../formats/passage.js';
import type { RunnerPlace } from '../../../step.js';
import { pipelineHeld } from '../../decide.js';
import { hasUnreadSteps } from '../../dependent-steps.js';
import {
  jobFindingAt,
  fixIn,
  manualInstall,
  mayRun,
  type PipelineContext,
  type PipelineDetails,
  type PipelineFinding,
} from '../../system.js';
import { isTerraform } from '../../terraform-commands.js';
import { mergeChanges, pinVersion, VERSION_FILE_NAME, type VersionChange } from '../../versions.js';
import {
  addSetupStep,
  BOTH_ENGINES,
  COMMIT,
  linesOfStepAt,
  SETUP_OPENTOFU,
  setupOpentofuLike,
} from './setup-opentofu.js';

export const terraformAction: Rule = {
  id: 'github-action',
  severity: 'warning',
  title: 'A GitHub action installs or runs Terraform',
  reason:
    'Its OpenTofu counterpart has different input names and releases, and installs the newest version unless you give one.',
  example: 'uses: hashicorp/setup-terraform@v3\nwith:\n  terraform_version: 1.5.7',
  remedy: 'The fix swaps the action, renames its inputs and sets the target wherever the version is defined.',
};

export const actionCaveat: Rule = {
  id: 'github-action-caveat',
  severity: 'warning',
  title: 'The OpenTofu action behaves differently from the one that it replaces',
  reason: 'This workflow may depend on the difference that the message names.',
  example: 'cli_config_credentials_token is written to .tofurc, which hides a .terraformrc',
  remedy: 'Check that difference before you merge.',
};

/** A step, or a job that calls a reusable workflow, with `uses: action@ref`. */
interface ActionStep {
  readonly context: PipelineContext;
  readonly job: Job;
  readonly node: Mapping;
  readonly uses: Scalar;
  readonly action: string;
  readonly ref: string;
}

type SwitchAction = (step: ActionStep) => PipelineFinding | undefined;

const DFLOOK =
  /^dflook\/terraform-(apply|check|destroy|destroy-workspace|fmt|fmt-check|new-workspace|output|plan|refresh|remote-state|test|unlock-state|validate|version)$/;

const ONLY_CHECKS = /fmt|validate|version|remote-state/;

const ACTIONS: readonly (readonly [RegExp, SwitchAction])[] = [
  [/^hashicorp\/setup-terraform$/, setupTerraform],
  [/^opentofu\/setup-opentofu$/, setupOpentofu],
  [DFLOOK, dflook],
  [/^gruntwork-io\/terragrunt-action$/, terragruntAction],
  [/^diggerhq\/digger$/, digger],
  [/^(jdx\/(mise|rtx)-action|asdf-vm\/actions\/install)$/, versionManager],
  [
    /^[^.].*((setup|install)-(terraform|tfenv|tfswitch)|terraform-(tools-)?(installer|setup|github-actions)|(tfenv|tfswitch)-action)$/,
    otherInstaller,
  ],
  [/^[^.][^/]*\/(?!.*(docs|lint|sec|scan|analysis|checkov|min-max|module-releaser)).*terraform/, otherAction],
];

export function findActions(context: PipelineContext, job: Job): PipelineFinding[] {
  return actionStepsOf(context, job).flatMap((step) => {
    if (step.uses.text.startsWith('docker:')) return [];
    const unknown = !step.action.startsWith('.') && takesVersion(step) ? otherAction : undefined;
    return (switcherOf(step) ?? unknown)?.(step) ?? [];
  });
}

/** The actions that already run a workspace with OpenTofu. */
export function tofuActionsOf(context: PipelineContext): Omit<RunnerPlace, 'engine'>[] {
  return context.automation.jobs
    .filter(({ file }) => file.kind === 'github' && file.text.includes('dflook/tofu-'))
    .flatMap((job) => actionStepsOf(context, job))
    .filter(({ action }) => action.startsWith('dflook/tofu-') && !ONLY_CHECKS.test(action))
    .map((step) => ({
      file: step.job.file.path,
      offset: step.uses.start,
      workspaces: workspacesAtInput(step, 'path', false).possible,
    }));
}

function actionStepsOf(context: PipelineContext, job: Job): ActionStep[] {
  return [...itemsAt(job.node), ...itemsAt(job.node, 'steps')].flatMap((node) => {
    const uses = scalarAt(node, 'uses');
    if (!uses || node.kind !== 'mapping') return [];
    const [action = '', ref = ''] = uses.text.trim().toLowerCase().split('@');
    return { context, job, node, uses, action, ref };
  });
}

function switcherOf({ action }: ActionStep): SwitchAction | undefined {
  return ACTIONS.find(([pattern]) => pattern.test(action))?.[1];
}

function setupTerraform(step: ActionStep): PipelineFinding {
  const { context, job } = step;
  const beside = setupForTerragrunt(step);
  if (beside) return beside;
  const lines = linesOfStep(step);
  const runsTerraform = context.automation
    .reachOf(job)
    .some(({ commands }) => commands.some((command) => isTerraform(context, command)));
  // An earlier run kept this step for another one that may need it.
  if (installsOpenTofu(job) && lines && !runsTerraform && !isReferredTo(step) && isKeptForSteps(step))
    return stopInstalling(step, lines);
  if (installsOpenTofu(job))
    return byHand(
      step,
      'This job installs both engines, perhaps on purpose. Remove this step when it no longer needs Terraform.',
    );
  return swapSetup(step);
}

/**
 * For a job that installs both engines. If the step above is as we added it, that one goes and this one is swapped. The
 * job then ends as after one run, and keeps this step's name, condition and credentials.
 */
function stopInstalling(step: ActionStep, lines: Range): PipelineFinding {
  const { job, node } = step;
  const { path } = job.file;
  const details = { beside: fixIn(path, '', []), inputs: node };
  const added = addedStepAbove(step, lines);
  const found = added ? swapSetup(step) : switched(step, '', [{ ...lines, text: '' }], undefined);
  if (!found.fix) return found;
  const fix = fixIn(path, 'Stop installing Terraform', added ? [added] : [], found.fix.edits);
  return { ...found, ...details, rule: asCleanUp(terraformAction), fix };
}

/** The splice that removes what `setupOpentofuBefore` wrote, if nobody has edited it. */
function addedStepAbove(step: ActionStep, lines: Range): Splice | undefined {
  const { text } = setupOpentofuBefore(step, lines);
  const start = lines.start - text.length;
  return step.job.file.text.startsWith(text, start) ? { start, end: lines.start, text: '' } : undefined;
}

function swapSetup(step: ActionStep): PipelineFinding {
  const { context, job, uses, ref } = step;
  const { text } = job.file;
  const { target } = context.settings;
  const lines = linesOfStep(step);
  const comment = passageAt(text, uses.end, lineEnd(text, uses.end));
  const tag = groupsIn(comment, /^["']?\s*#.*?(?<tag>(hashicorp\/setup-terraform@)?v?\d+(\.\d+)*)/d)?.tag;
  const version = pinInput(step, 'terraform_version');
  const internals = job.scripts.flatMap((script) =>
    matchesIn(script.text, /\bterraform(?=-bin\b)|\bTERRAFORM(?=_CLI_PATH\b)/g),
  );
  const splices = [
    overwrite(uses, setupOpentofuLike(ref)),
    ...(tag && COMMIT.test(ref) ? [overwrite(tag, SETUP_OPENTOFU.release)] : []),
    ...renameInput(step, 'terraform_version', 'tofu_version'),
    ...renameInput(step, 'terraform_wrapper', 'tofu_wrapper'),
    ...(version ? [] : addSetting(step, 'with', 'tofu_version', target)),
    ...internals.map((name) => overwrite(name, name.text === 'terraform' ? 'tofu' : 'TOFU')),
  ];
  const warnings: Finding[] = [];
  if (inputOf(step, 'cli_config_credentials_token') && textOfJob(job).includes('.terraformrc')) {
    const message =
      'setup-opentofu writes its credentials to .tofurc, and tofu then ignores the .terraformrc that this job writes. Write to .tofurc there too.';
    warnings.push(caveat(step, message));
  }
  const isInput = /\binputs\./.test(inputOf(step, 'terraform_version')?.text ?? '');
  if (isInput && !context.automation.calls.some(({ callee }) => callee === job)) {
    const message = 'The version is an input, so whoever passes a Terraform version must now pass an OpenTofu one.';
    warnings.push(caveat(step, message));
  }
  // The wrapper's own names are about to be switched, and cannot serve both engines.
  const kept = lines && internals.length === 0 ? keepVersion(step) : undefined;
  return switched(step, `Use opentofu/setup-opentofu with ${target}`, splices, version, {
    warnings,
    beside: lines && kept && fixIn(job.file.path, BOTH_ENGINES, [setupOpentofuBefore(step, lines), ...kept]),
  });
}

/**
 * A job that reads .terraform-version will read .opentofu-version, so a Terraform that stays needs its number written
 * out. Undefined if the estate's files give no single number.
 */
function keepVersion(step: ActionStep): Splice[] | undefined {
  const { tree } = step.context.estate;
  const input = inputOf(step, 'terraform_version');
  if (!input?.text.includes('$') || !readsVersionFile(step.job)) return [];
  const files = tree.files.filter((path) => nameOf(path) === '.terraform-version');
  const [pin = '', ...others] = new Set(files.map((path) => valueOf(tree.read(path))?.text.trim()));
  return others.length === 0 && /^\d+\.\d+\.\d+$/.test(pin) ? [overwrite(input, pin)] : undefined;
}

function readsVersionFile(job: Job): boolean {
  return [textOfJob(job), ...job.variables.map(({ value }) => value.text)].some((text) => VERSION_FILE_NAME.test(text));
}

/** Whether the job, or one that calls it, has a step that may need Terraform. */
function isKeptForSteps({ context, job }: ActionStep): boolean {
  const { automation } = context;
  return automation.jobs.some((each) => automation.reachOf(each).includes(job) && hasUnreadSteps(context, each));
}

function isReferredTo({ job, node }: ActionStep): boolean {
  const id = scalarAt(node, 'id')?.text;
  return (
    (id !== undefined && textOfJob(job).includes(`steps.${id}.`)) || nodesIn(node).some(({ isAliased }) => isAliased)
  );
}

function linesOfStep({ job, node }: ActionStep): Range | undefined {
  return linesOfStepAt(job, node.start);
}

function setupOpentofuBefore(step: ActionStep, lines: Range): Splice {
  const wrapper = inputOf(step, 'terraform_wrapper')?.text;
  return addSetupStep(step.job, lines, { version: step.context.settings.target, ref: step.ref, wrapper });
}

/** After a change by hand, the action may still have setup-terraform's inputs. It ignores them and installs its newest release. */
function setupOpentofu(step: ActionStep): PipelineFinding | undefined {
  const { job, uses, context } = step;
  if (!inputOf(step, 'terraform_version') || inputOf(step, 'tofu_version')) return undefined;
  // The wrapper has been on in spite of its input, and later steps may read its outputs.
  const keepsWrapper = inputOf(step, 'tofu_wrapper') ?? /outputs\.(std|exitcode)/.test(textOfJob(job));
  const splices = [
    ...renameInput(step, 'terraform_version', 'tofu_version'),
    ...(keepsWrapper ? [] : renameInput(step, 'terraform_wrapper', 'tofu_wrapper')),
  ];
  if (actionSharingInputs(step, splices) !== undefined) return undefined;
  const version = pinInput(step, 'terraform_version');
  const fix = fixIn(job.file.path, `Set tofu_version to ${context.settings.target}`, splices, version?.edits);
  const message = 'setup-opentofu ignores terraform_version, and installs the newest OpenTofu.';
  return jobFindingAt(job.file.path, terraformAction, uses.start, message, { fix: { ...fix, bothEngines: true } });
}

/** Terragrunt selects the engine for each unit, so its job installs both for as long as a unit stays on Terraform. */
function setupForTerragrunt(step: ActionStep): PipelineFinding | undefined {
  const { context, job, node, uses } = step;
  const { automation, stays } = context;
  const commands = automation.reachOf(job).flatMap((each) => each.commands);
  const calls = commands.filter(({ program }) => program === 'terragrunt');
  const lines = linesOfStep(step);
  if (!lines || calls.length === 0 || commands.some(({ program }) => program === 'terraform')) return undefined;
  const { path } = job.file;
  const hasTofu = installsOpenTofu(job);
  const keepTerraform = (splices: readonly Splice[], message: string): PipelineFinding =>
    switched(step, '', [], undefined, {
      fix: { ...fixIn(path, BOTH_ENGINES, splices), bothEngines: true },
      postponed: pinInput(step, 'terraform_version')?.edits,
      warnings: [finding(pipelineHeld, { file: path, offset: uses.start, message })],
    });
  const needsTerraform = (unit: string): boolean => stays(unit) || (hasTofu && context.isOnOpenTofu?.(unit) === false);
  if (!calls.some((command) => automation.workspacesRunBy(command).possible.some(needsTerraform))) {
    if (!hasTofu) return undefined;
    const isNamed = entryOf(node, 'id') ?? nodesIn(node).find(({ isAliased }) => isAliased);
    return isNamed && !addedStepAbove(step, lines)
      ? keepTerraform([], 'No unit needs this Terraform. Remove the step, and what refers to its id or its anchors.')
      : stopInstalling(step, lines);
  }
  const splices = hasTofu ? [] : [setupOpentofuBefore(step, lines)];
  return keepTerraform(splices, 'Terraform is still installed here, for the units that stay on it.');
}

function installsOpenTofu({ node }: Job): boolean {
  return itemsAt(node, 'steps').some((step) => scalarAt(step, 'uses')?.text.startsWith('opentofu/setup-opentofu@'));
}

function dflook(step: ActionStep): PipelineFinding {
  const { context, job, uses, action, ref } = step;
  const counterpart = action.replace('terraform-', 'tofu-');
  const atPath = workspacesAtInput(step, 'path', action.includes('fmt'));
  const runs = ONLY_CHECKS.test(action) ? mayRun(atPath.possible) : atPath;
  if (COMMIT.test(ref) || isOlderThan(ref, '1.37.0')) {
    const message = `Use ${counterpart}, at release 1.37.0 or later. It is a separate repository, so a commit pin cannot be carried over.`;
    // It brings its own Terraform in a container. If it only checks, the rest of its job need not wait for it.
    return ONLY_CHECKS.test(action)
      ? manualInstall(job.file.path, uses.start, message, { runs, installs: false, needsPin: true, unconfirms: false })
      : byHand(step, message, runs);
  }
  const variables = job.variables.filter(({ key }) => key === 'TERRAFORM_VERSION');
  const version = mergeChanges(variables.map(({ value }) => pinVersion(context, job, value)));
  const isPinned = variables.length > 0 || job.variables.some(({ key }) => key === 'OPENTOFU_VERSION');
  const splices = [
    overwrite(uses, `${counterpart}@${uses.text.split('@')[1] ?? ref}`),
    ...(isPinned ? [] : addSetting(step, 'env', 'OPENTOFU_VERSION', context.settings.target)),
  ];
  const warnings = [
    'The dflook actions take their version from required_version first, and run Terraform when that is below 1.6. Check the version in the log of the first run.',
    ...(textOfJob(job).includes('junit') ? ['dflook/tofu-test has no JUnit output.'] : []),
  ].map((message) => caveat(step, message));
  return switched(step, `Use ${counterpart}`, splices, version, { runs, warnings, needsPin: true });
}

function terragruntAction(step: ActionStep): PipelineFinding | undefined {
  const runs = workspacesAtInput(step, 'tg_dir', /run-all|--all/.test(inputOf(step, 'tg_command')?.text ?? ''));
  const binary = inputOf(step, 'tf_path');
  const splices = renameInput(step, 'tf_version', 'tofu_version');
  const programs = binary ? step.context.automation.valuesOf(step.job, untemplated(binary, 'dollar').text) : [];
  if (programs.some((program) => /(^|\/)terraform[^/]*$/.test(program))) {
    if (!binary || programs.some((program) => program !== 'terraform'))
      return byHand(step, 'tf_path selects a Terraform binary. Install OpenTofu there, and set tf_path to tofu.', runs);
    splices.push(overwrite(binary, 'tofu'));
  }
  if (splices.length === 0) return undefined;
  if (isOlderThan(step.ref, '2.1.0'))
    return byHand(step, 'Raise this action to v2.1.0 or later, the first release that installs OpenTofu.', runs);
  if (inputOf(step, 'tofu_version') && inputOf(step, 'tf_version'))
    return byHand(step, 'Remove tf_version: the action fails when it has tofu_version too.', runs);
  const version = pinInput(step, 'tf_version');
  // With tf_path alone, the action relies on what the job or its runner has installed.
  const installs = (version ?? inputOf(step, 'tofu_version')) !== undefined;
  return switched(step, 'Install OpenTofu for Terragrunt', splices, version, { runs, needsPin: true, installs });
}

function digger(step: ActionStep): PipelineFinding | undefined {
  if (inputOf(step, 'setup-terraform')?.text !== 'true') return undefined;
  if (nodeAt(step.node, 'with', 'setup-opentofu'))
    return byHand(step, 'Set setup-opentofu to true and opentofu-version to the target, and remove setup-terraform.');
  const version = pinInput(step, 'terraform-version');
  const splices = [
    ...renameInput(step, 'setup-terraform', 'setup-opentofu'),
    ...renameInput(step, 'terraform-version', 'opentofu-version'),
    ...(version ? [] : addSetting(step, 'with', 'opentofu-version', `v${step.context.settings.target}`)),
  ];
  return switched(step, 'Have Digger install OpenTofu', splices, version, { changesWith: ['digger'] });
}

/** It installs what the version files pin. It needs no edit, but it is the job's installer. */
function versionManager(step: ActionStep): PipelineFinding {
  const inputs = ['tool_versions', 'mise_toml', 'install_args'].map((name) => inputOf(step, name)?.text ?? '');
  return inputs.some((text) => /\bterraform(?![\w-])/.test(text))
    ? byHand(step, `Name opentofu ${step.context.settings.target} in place of terraform in this action's inputs.`)
    : switched(step, '', [], undefined, { needsPin: true });
}

function otherInstaller(step: ActionStep): PipelineFinding {
  const message = `${step.action} has no known counterpart. Replace it with opentofu/setup-opentofu@${SETUP_OPENTOFU.major} and tofu_version: ${step.context.settings.target}.`;
  return byHand(step, message);
}

/** An unknown action holds its job only if it seems to be the job's installer. Any other is an unseen runner. */
function otherAction(step: ActionStep): PipelineFinding | undefined {
  const { context, job, node } = step;
  const isInstaller = (other: ActionStep): boolean =>
    other.action === 'opentofu/setup-opentofu' ||
    [setupTerraform, versionManager, otherInstaller].some((each) => each === switcherOf(other));
  const runsLater = (command: Command): boolean =>
    isTerraform(context, command) && (command.job !== job || command.offset > node.start);
  const seemsToInstall =
    takesVersion(step) &&
    !actionStepsOf(context, job).some(isInstaller) &&
    context.automation.reachOf(job).some(({ commands }) => commands.some(runsLater));
  return seemsToInstall ? otherInstaller(step) : undefined;
}

function takesVersion({ node }: ActionStep): boolean {
  return entriesOf(nodeAt(node, 'with')).some(({ key }) => /^(terraform|tf)[-_]version$/i.test(key.text));
}

function isOlderThan(ref: string, release: string): boolean {
  // A bare major follows the newest release of its series.
  return /^v?\d+(\.\d+)*$/.test(ref) && !atLeast(ref.includes('.') ? ref : `${ref}.999`, release);
}

function byHand({ job, uses }: ActionStep, message: string, runs?: WorkspacesRun): PipelineFinding {
  return manualInstall(job, uses.start, message, { runs });
}

function switched(
  step: ActionStep,
  summary: string,
  splices: readonly Splice[],
  version: VersionChange | undefined,
  details: PipelineDetails = {},
): PipelineFinding {
  const { job, uses, action } = step;
  const other = actionSharingInputs(step, splices);
  if (other !== undefined) {
    const message = `${action} shares its inputs with ${other} through an anchor. Give it inputs of its own.`;
    return byHand(step, message, details.runs);
  }
  return jobFindingAt(job, terraformAction, uses.start, `${action} selects Terraform.`, {
    installs: true,
    fix: fixIn(job.file.path, summary, splices, version?.edits),
    ...details,
    changesWith: [...(version?.changesWith ?? []), ...(details.changesWith ?? [])],
  });
}

/** Another action whose inputs the splices would rename too, because the two share them through a YAML anchor. */
function actionSharingInputs(
  { context, job, node, action }: ActionStep,
  splices: readonly Splice[],
): string | undefined {
  const inputs = nodeAt(node, 'with');
  if (inputs?.kind !== 'mapping' || (!inputs.isAliased && !inputs.bases)) return undefined;
  const isRenamed = ({ key }: Entry): boolean =>
    splices.some(({ start, end }) => start === key.start && end === key.end);
  return job.file.jobs
    .flatMap((each) => actionStepsOf(context, each))
    .find((other) => other.action !== action && entriesOf(nodeAt(other.node, 'with')).some(isRenamed))?.uses.text;
}

function caveat({ job, uses }: ActionStep, message: string): Finding {
  return finding(actionCaveat, { file: job.file.path, offset: uses.start, message });
}

function inputOf({ node }: ActionStep, name: string): Scalar | undefined {
  return scalarAt(node, 'with', name);
}

function workspacesAtInput(step: ActionStep, name: string, recursive: boolean): WorkspacesRun {
  const path = inputOf(step, name);
  return step.context.automation.workspacesRunAt(step.job, [path ? untemplated(path, 'dollar').text : '.'], recursive);
}

function renameInput({ node }: ActionStep, from: string, to: string): Splice[] {
  const input = entryOf(nodeAt(node, 'with'), from);
  return input ? [overwrite(input.key, to)] : [];
}

function addSetting({ job, node }: ActionStep, section: string, key: string, value: string): Splice[] {
  return setInSection(job.file.text, node, section, [key, value], 'uses');
}

function pinInput({ context, job, node }: ActionStep, name: string): VersionChange | undefined {
  const input = scalarAt(node, 'with', name);
  if (!input) return undefined;
  // An earlier step that reads .terraform-version will read .opentofu-version, so its output is already right.
  if (/\bsteps\./.test(input.text) && readsVersionFile(job)) return mergeChanges([]);
  return pinVersion(context, job, untemplated(input, 'dollar'));
}
