// Finds deployments in Atlantis projects, scripts and CI jobs. A job's engine commands are followed in order, to see
// which `init` and which CLI workspace each `plan` runs under.
import { groupBy, memoize } from '../../core/collections.js';
import { childOf, joinPath } from '../../core/paths.js';
import { CONFIG_FILE, type DeclaredDeployment } from '../../core/settings.js';
import { itemsAt, nodeAt, scalarsAt } from '../../formats/data.js';
import type { AtlantisProject } from '../atlantis-projects.js';
import { ANYWHERE } from '../automation/directories.js';
import { automationOf, type Automation } from '../automation/index.js';
import type { AutomationFile, Command, Job } from '../automation/model.js';
import type { Estate } from '../estate.js';
import { bareCandidate, type DeploymentCandidate } from './candidates.js';
import {
  candidatesOfSequence,
  optionValues,
  parametersIn,
  ScriptParameters,
  type CommandSequence,
} from './command-sequence.js';

/** An engine command without the program and the global options. */
interface EngineCall {
  readonly command: Command;
  readonly subcommand: string;
  readonly words: readonly string[];
  readonly route: readonly string[];
}

const PLANS = new Set(['plan', 'apply', 'destroy', 'refresh']);

function runsEngine({ program, via }: Command): boolean {
  return (program === 'terraform' || program === 'tofu') && !via.includes('which');
}

/** Arguments that a shell, or the engine itself, will split and unquote. */
function splitWords(text: string): string[] {
  return (text.match(/(?:[^\s"']|"[^"]*"|'[^']*')+/g) ?? []).map((word) =>
    word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'),
  );
}

/** The value of an environment variable that the job sets. */
function jobVariable(automation: Automation, parameters: ScriptParameters, job: Job, key: string): string | undefined {
  return automation.definitionsOf(job, key).length > 0 ? parameters.fill(job, `\${${key}}`) : undefined;
}

function engineCallsIn(automation: Automation, parameters: ScriptParameters, job: Job): EngineCall[] {
  return job.commands.filter(runsEngine).map((command) => {
    const all = command.words.slice(1).flatMap((word) => {
      const filled = parameters.fillWord(command, word);
      return word.text.startsWith('$') && filled.startsWith('-') ? splitWords(filled) : [filled];
    });
    const at = all.findIndex((word) => !word.startsWith('-'));
    const subcommand = all[at] ?? '';
    const implied = splitWords(
      jobVariable(automation, parameters, job, `TF_CLI_ARGS_${subcommand.replace(/\W/g, '')}`) ?? '',
    );
    const route = [
      ...command.route.map((step) => parameters.fill(job, step)),
      ...optionValues(all.slice(0, at), 'chdir'),
    ];
    return { command, subcommand, words: [...implied, ...all.slice(at + 1)], route };
  });
}

function selectionIn({ subcommand, words }: EngineCall): string | undefined {
  const [action, name] = words.filter((word) => !word.startsWith('-'));
  return subcommand === 'workspace' && (action === 'select' || action === 'new') ? name : undefined;
}

function isInit({ subcommand, words }: EngineCall): boolean {
  return subcommand === 'init' && !optionValues(words, 'backend').includes('false');
}

function soleOf<T>(values: readonly T[]): T | undefined {
  return new Set(values.map((value) => JSON.stringify(value))).size === 1 ? values[0] : undefined;
}

interface JobSequence {
  readonly command: Command;
  readonly sequence: CommandSequence;
}

/** `siblings` are the calls of the file's other jobs: a Makefile's `plan` relies on its `init`. */
function sequencesIn(
  calls: readonly EngineCall[],
  siblings: readonly EngineCall[],
  common: Pick<CommandSequence, 'origin' | 'parameters' | 'cliWorkspace'>,
): JobSequence[] {
  const placeOf = ({ route }: EngineCall): string => route.join('\0');
  return [...groupBy(calls, placeOf)].flatMap(([place, here]) => {
    const beside = siblings.filter((call) => placeOf(call) === place);
    const parametrized = beside
      .flatMap((call) => selectionIn(call) ?? [])
      .filter((name) => parametersIn(name).length > 0);
    // Several inits or selections with no plan between them are branches of a condition, and any of them may have run.
    let inits = [soleOf(beside.filter(isInit).map(({ words }) => words)) ?? []];
    let selections = [soleOf(parametrized)];
    let fresh = { inits: false, selections: false };
    const placed: JobSequence[] = [];
    const emit = ({ command, route }: EngineCall, plan: readonly string[]): void => {
      const backends = inits.map((init) => [
        ...optionValues(init, 'backend-config'),
        ...optionValues(init, 'var-file'),
      ]);
      const isCertain = soleOf(backends) !== undefined && new Set(selections).size === 1;
      for (const init of inits) {
        for (const selected of selections) {
          const cliWorkspace = common.cliWorkspace ?? selected;
          placed.push({ command, sequence: { ...common, init, cliWorkspace, route, plan: isCertain ? plan : [] } });
        }
      }
      fresh = { inits: false, selections: false };
    };
    for (const call of here) {
      const selected = selectionIn(call);
      if (isInit(call)) {
        inits = [...(fresh.inits ? inits : []), call.words];
        fresh.inits = true;
      } else if (selected !== undefined) {
        selections = [...(fresh.selections ? selections : []), selected];
        fresh.selections = true;
      } else if (PLANS.has(call.subcommand)) emit(call, call.words);
    }
    const last = here.at(-1);
    if (last && (fresh.inits || fresh.selections)) emit(last, []);
    return placed;
  });
}

function projectCandidates(
  { tree }: Estate,
  automation: Automation,
  project: AtlantisProject,
  workflow: Job | undefined,
): DeploymentCandidate[] {
  const { file: origin, directory, cliWorkspace, name = '' } = project;
  // Atlantis's own plan step passes this file when it exists.
  const varFile = `env/${cliWorkspace}.tfvars`;
  const hasVarFile = tree.entriesIn(directory).includes('env') && tree.exists(childOf(directory, varFile));
  if (!workflow && !hasVarFile) return [{ ...bareCandidate(directory, origin), cliWorkspace }];

  const given = { WORKSPACE: cliWorkspace, PROJECT_NAME: name, REPO_REL_DIR: directory, DIR: '.' };
  const parameters = new ScriptParameters(automation, new Map(Object.entries(given)));
  const steps = itemsAt(workflow?.node, 'plan', 'steps');
  const calls = workflow ? engineCallsIn(automation, parameters, workflow) : [];
  const own = (subcommand: string): readonly string[] | undefined =>
    calls.find((call) => call.subcommand === subcommand)?.words;
  const extra = (step: string): string[] => {
    const written = steps.flatMap((each) => scalarsAt(nodeAt(each, step), 'extra_args')).map(({ text }) => text);
    const implied = workflow && jobVariable(automation, parameters, workflow, `TF_CLI_ARGS_${step}`);
    return splitWords(`${implied ?? ''} ${parameters.fill(workflow, written.join(' '))}`);
  };
  const plan = own('plan') ?? [...extra('plan'), ...(hasVarFile ? [`-var-file=${varFile}`] : [])];
  const init = own('init') ?? extra('init');
  return candidatesOfSequence(tree, directory, { origin, init, cliWorkspace, plan, route: [], parameters });
}

function atlantisCandidates(estate: Estate, automation: Automation): DeploymentCandidate[] {
  const workflows = groupBy(
    automation.jobs.filter((job) => job.isAtlantisWorkflow),
    ({ names }) => names[0],
  );
  return estate.atlantisProjects.flatMap((project) => {
    const named = workflows.get(project.workflow ?? 'default') ?? [];
    return projectCandidates(
      estate,
      automation,
      project,
      named.find(({ file }) => file.path === project.file) ?? named[0],
    );
  });
}

function sequenceCandidates(
  { tree }: Estate,
  automation: Automation,
  { command, sequence }: JobSequence,
): DeploymentCandidate[] {
  const hasOptions = [...sequence.init, ...sequence.plan].some((word) => /^--?(backend-config|var)/.test(word));
  if (!hasOptions && sequence.cliWorkspace === undefined) return [];
  // It may run in any directory of a pattern, but the CLI workspace that it selects need not exist in each.
  const isPattern = automation.directoriesOf(command).some((directory) => directory.includes(ANYWHERE));
  if (isPattern && !hasOptions) return [];
  const candidatesIn = (workspace: string): DeploymentCandidate[] =>
    candidatesOfSequence(tree, workspace, sequence).map((candidate) =>
      isPattern ? { ...candidate, tentative: true } : candidate,
    );
  const { known, possible } = automation.workspacesRunBy(command);
  if (known.length > 0) return known.flatMap(candidatesIn);
  // Its directory is not known, so it counts only for workspaces that have all the files that it names.
  return possible.flatMap(candidatesIn).filter(({ workspace, backendConfig, varFiles, isPastLimit }) => {
    if (isPastLimit) return true;
    const files = [...backendConfig.filter((entry) => !entry.includes('=')), ...varFiles];
    return (
      files.some((path) => !path.startsWith('../')) && files.every((path) => tree.exists(joinPath(workspace, path)))
    );
  });
}

function scriptCandidates(estate: Estate, automation: Automation, file: AutomationFile): DeploymentCandidate[] {
  const jobs = file.jobs
    .filter((job) => !job.isAtlantisWorkflow)
    .map((job) => {
      const parameters = new ScriptParameters(automation);
      return { job, parameters, calls: engineCallsIn(automation, parameters, job) };
    });
  const siblings = jobs.flatMap(({ calls }) => calls);
  return jobs.flatMap(({ job, parameters, calls }) => {
    const cliWorkspace = jobVariable(automation, parameters, job, 'TF_WORKSPACE');
    const sequences = sequencesIn(calls, siblings, { origin: file.path, parameters, cliWorkspace });
    return sequences.flatMap((placed) => sequenceCandidates(estate, automation, placed));
  });
}

const automationCandidates = memoize((estate: Estate): DeploymentCandidate[] => {
  const automation = automationOf(estate);
  return [
    ...atlantisCandidates(estate, automation),
    ...automation.files.flatMap((file) => scriptCandidates(estate, automation, file)),
  ];
});

/** By workspace. A `[[deployment]]` table replaces whatever scripts and pipelines say about its workspace. */
export function statedCandidates(
  estate: Estate,
  declared: readonly DeclaredDeployment[],
): Map<string, DeploymentCandidate[]> {
  const fromConfig = declared.map(({ cliWorkspace, ...told }): DeploymentCandidate => {
    return { ...told, cliWorkspace, variables: [], origin: CONFIG_FILE, namesVarFiles: true };
  });
  const byWorkspace = (candidates: DeploymentCandidate[]): Map<string, DeploymentCandidate[]> =>
    groupBy(candidates, ({ workspace }) => workspace);
  return new Map([...byWorkspace(automationCandidates(estate)), ...byWorkspace(fromConfig)]);
}
