// The scripts and pipelines that run a workspace must reach its new state. What can be edited is; the rest is refused.
import { groupBy, sortedUnique } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, isSecretSetting, type Deployment } from '../../core/deployment.js';
import { insert, replace, type Edit } from '../../core/edit.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { joinPath } from '../../core/paths.js';
import { shellWord } from '../../core/prose.js';
import { textOf } from '../../core/range.js';
import { automationOf, type Automation } from '../../estate/automation/index.js';
import type { Command } from '../../estate/automation/model.js';
import type { DeploymentCandidate } from '../../estate/deployments/candidates.js';
import { statedCandidates } from '../../estate/deployments/from-automation.js';
import { plansSomewhere } from '../pipelines/runners.js';
import type { StepContext } from '../step.js';
import { moveBackend } from './backend.js';
import type { Layout, StateMove } from './layout.js';

export const moveRunner: Rule = {
  id: 'move-runner',
  severity: 'error',
  title: 'A pipeline would not reach the new state',
  reason:
    "Its -backend-config options are for the old backend, or it lacks the state's new backend file, var file or CLI workspace. move-state removes the old options from a command, and adds the files to a job that sets TF_WORKSPACE.",
  example: 'terraform init -backend-config="key=app/terraform.tfstate"',
  remedy: 'Pass --ignore move-runner, and make the edit that the finding gives in the same commit as the move.',
};

function subcommandOf({ program, words }: Command): number {
  return /^(terraform|tofu)$/.test(program) ? words.findIndex(({ text }, at) => at > 0 && !text.startsWith('-')) : -1;
}

const PLANS = /^(plan|apply|destroy|refresh|import)$/;
const SHELL_WORD = /(?:\$\{\{.*?\}\}|\$\([^)\n]*\)|"[^"\n]*"|'[^'\n]*'|[^\s"';&|)])+/y;

/** Takes an option out of a line of shell, with the space or the line continuation before it. */
function withoutOption({ job: { file } }: Command, at: number, wordCount: number): Edit[] {
  const { path, text } = file;
  const start = /["']/.test(text[at - 1] ?? '') ? at - 1 : at;
  const gap = /(?<=[^\s,\\-])(?:[ \t]*\\\r?\n)?[ \t]+$/.exec(text.slice(Math.max(0, start - 200), start))?.[0];
  if (gap === undefined || !/^--?backend-config/.test(text.slice(at, at + 16))) return [];
  let end = start;
  for (let left = wordCount; left > 0; left--) {
    while (text[end] === ' ') end++;
    SHELL_WORD.lastIndex = end;
    end += SHELL_WORD.exec(text)?.[0].length ?? 0;
  }
  return [replace(path, { start: start - gap.length, end }, '')];
}

function oldOptionsOf(command: Command, states: readonly StateMove[], type: string): Edit[] {
  const kept = states.flatMap(({ deployment, backendFile }) =>
    deployment.backendConfig.filter((entry) => entry === backendFile),
  );
  return command.words.flatMap((word, at) => {
    const [option, inline] = /^--?backend-config(?:=(.*))?$/s.exec(word.text) ?? [];
    if (option === undefined) return [];
    const value = inline ?? command.words[at + 1]?.text ?? '';
    const isFile = !value.includes('=');
    if (isFile && kept.length > 0 && (value.includes('$') || kept.includes(joinPath('.', value)))) return [];
    // The same kind of backend takes the same credentials.
    if (
      !isFile &&
      isSecretSetting(value) &&
      !value.startsWith('conn_str') &&
      states.every(({ from }) => from[0] === type)
    )
      return [];
    return withoutOption(command, word.start, inline === undefined ? 2 : 1);
  });
}

/** Where each state's files are named after its CLI workspace, a job that sets TF_WORKSPACE can build their names. */
function newOptionsOf(context: StepContext, command: Command, states: readonly StateMove[]): Edit[] {
  const { job, words } = command;
  const at = subcommandOf(command);
  const word = words[at];
  if (!word || !/^(shell|github|gitlab|circleci|bitbucket|codebuild|travis)$/.test(job.file.kind)) return [];
  const isPlain =
    job.scripts.every(({ language }) => !language) &&
    /[^\s,-] +$/.test(job.file.text.slice(Math.max(0, word.start - 20), word.start)) &&
    textOf(job.file.text, word) === word.text;
  if (!isPlain || automationOf(context.estate).definitionsOf(job, 'TF_WORKSPACE').length === 0) return [];
  const fits = (fileOf: (state: StateMove) => string | undefined, extension: string): boolean =>
    states.every((state) => state.hcp && fileOf(state) === `env/${state.deployment.cliWorkspace}.${extension}`);
  if (word.text === 'init' && fits(({ backendFile }) => backendFile, 'tfbackend'))
    return [insert(job.file.path, word.end, ' -backend-config=env/$TF_WORKSPACE.tfbackend')];
  const takesPlanFile =
    word.text === 'apply' && words.slice(at + 1).some(({ text }) => !text.startsWith('-') && !text.includes('='));
  return PLANS.test(word.text) && !takesPlanFile && fits(({ varFile }) => varFile, 'tfvars')
    ? [insert(job.file.path, word.end, ' -var-file=env/$TF_WORKSPACE.tfvars')]
    : [];
}

export function runnerEdits(context: StepContext, { moves, destination }: Layout): Finding[] {
  const automation = automationOf(context.estate);
  const moving = new Set(context.moving.map(({ path }) => path));
  return automation.commands.flatMap((command) => {
    const subcommand = command.words[subcommandOf(command)]?.text;
    const workspaces = subcommand === undefined ? [] : automation.workspacesRunBy(command).possible;
    if (workspaces.length === 0 || !workspaces.every((path) => moving.has(path))) return [];
    const states = workspaces.flatMap((path) => moves.get(path)?.states ?? []);
    const edits = [
      ...(subcommand === 'init' ? oldOptionsOf(command, states, destination.type) : []),
      ...newOptionsOf(context, command, states),
    ];
    if (edits.length === 0) return [];
    return finding(moveBackend, {
      file: command.job.file.path,
      offset: command.offset,
      workspaces,
      message: `This ${subcommand ?? ''} is written for the old backend.`,
      fix: { safety: 'safe', bothEngines: true, summary: 'Change its options', edits },
    });
  });
}

function commandsFor({ cliWorkspace, backendConfig, varFiles }: Deployment): string {
  const options = (name: string, values: readonly string[]): string =>
    values.map((value) => ` ${shellWord(`-${name}=${value}`)}`).join('');
  const selection = cliWorkspace === DEFAULT_CLI_WORKSPACE ? '' : ` with TF_WORKSPACE=${shellWord(cliWorkspace)}`;
  return `"init${options('backend-config', backendConfig)}" and "plan${options('var-file', varFiles)}"${selection}`;
}

/** A script with `output` or `show` alone uses the backend that its caller has initialized, whichever that is. */
function scriptsThatOnlyRead(automation: Automation): Set<string> {
  const reads = (command: Command): boolean => /^(output|show)$/.test(command.words[subcommandOf(command)]?.text ?? '');
  const byHand = automation.commands.filter(({ job }) => job.file.reader.isRunByHand);
  const scripts = [...groupBy(byHand, ({ job }) => job.file.path)].filter(([, commands]) =>
    [...new Set(commands.map(({ job }) => job))]
      .flatMap((job) => automation.reachOf(job))
      .flatMap((job) => job.commands.filter(plansSomewhere))
      .every(reads),
  );
  return new Set(scripts.map(([path]) => path));
}

/** It runs after every edit, and reads the pipelines again as discovery does. */
export function runnerChecks(context: StepContext, { moves }: Layout): Finding[] {
  const { estate, moving, runners } = context;
  const automation = automationOf(estate);
  const stated = statedCandidates(estate, []);
  const reading = scriptsThatOnlyRead(automation);
  return moving.flatMap(({ path }) => {
    const { states = [], obstacle } = moves.get(path) ?? {};
    if (obstacle !== undefined) return [];
    const isNew = (state: StateMove): boolean =>
      state.after.backendConfig.some((entry) => !state.deployment.backendConfig.includes(entry)) ||
      state.after.varFiles.length > state.deployment.varFiles.length ||
      ![DEFAULT_CLI_WORKSPACE, state.deployment.cliWorkspace].includes(state.after.cliWorkspace);
    const needsMore = states.some(isNew);
    const candidates = stated.get(path) ?? [];
    const reaches = ({ backendConfig, cliWorkspace, origin, doubt }: DeploymentCandidate): boolean =>
      doubt?.about !== 'backend' &&
      states.some(({ after, varFile }) => {
        const sameBackend =
          backendConfig.filter((entry) => !isSecretSetting(entry)).join('\0') === after.backendConfig.join('\0');
        // A command that names no backend file relies on an init before it.
        if (!needsMore) return sameBackend || backendConfig.length === 0;
        // Applying a saved plan takes no var file, so one command of the file that passes it is enough.
        const passes = (other: DeploymentCandidate): boolean =>
          other.origin === origin && other.varFiles.includes(varFile ?? '');
        const hasVariables = !after.varFiles.includes(varFile ?? '') || candidates.some(passes);
        return sameBackend && hasVariables && (cliWorkspace ?? DEFAULT_CLI_WORKSPACE) === after.cliWorkspace;
      });
    const planning = automation.commands.filter(
      (command) =>
        PLANS.test(command.words[subcommandOf(command)]?.text ?? '') &&
        automation.workspacesRunBy(command).known.includes(path),
    );
    const silent = [
      ...planning.filter(({ job }) => !job.isAtlantisWorkflow).map(({ job }) => job.file.path),
      ...runners.flatMap(({ file, workspaces, engine }) =>
        engine !== 'unknown' && !reading.has(file) && workspaces.includes(path) && planning.length === 0 ? [file] : [],
      ),
    ].filter((file) => needsMore && !candidates.some(({ origin }) => origin === file));
    const files = sortedUnique([...candidates.filter((each) => !reaches(each)).map(({ origin }) => origin), ...silent]);
    const wanted = sortedUnique(states.map(({ after }) => commandsFor(after))).join('; or ');
    return files.map((file) =>
      finding(moveRunner, {
        file,
        offset: planning.find(({ job }) => job.file.path === file)?.offset,
        workspaces: [path],
        message: `${path}: this file would not run it on its new state, and could not be edited. It must run ${wanted}.`,
      }),
    );
  });
}
