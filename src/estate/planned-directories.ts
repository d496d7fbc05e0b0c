// The directories that scripts, Make targets and CI jobs plan or apply. Such a directory is a workspace even when
// nothing in its own files says so.
import { directoryOf } from '../core/paths.js';
import { entriesOf, mappingsIn, nodeAt, scalarAt, type DataNode } from '../formats/data.js';
import { changeDirectories, ANYWHERE } from './automation/directories.js';
import { automationOf, type Automation } from './automation/index.js';
import type { Command, Job } from './automation/model.js';
import { untemplated } from './automation/variables.js';
import type { Estate } from './estate.js';

/** A command or a CI step that plans or applies. */
interface PlanStep {
  readonly job: Job;
  /** The directory changes that lead to it, as written. */
  readonly route: readonly string[];
  /** Where it works, with `*` for what is not known. */
  readonly directories: readonly string[];
  /** False when its caller chooses the subcommand, as with `terraform "$@"`. */
  readonly isCertain: boolean;
}

/** `init`, `validate`, `fmt` and `test` are run in modules too. */
const USES_STATE = /^(plan|apply|destroy|refresh|import)$/;

function commandSteps(automation: Automation, command: Command): PlanStep[] {
  const { program, via, job } = command;
  if ((program !== 'terraform' && program !== 'tofu') || via.includes('which') || via.includes('alias')) return [];
  const words = command.words.slice(1).map(({ text }) => text);
  if (words.some((word) => /^--?h(elp)?$/.test(word))) return [];
  const subcommands = automation
    .valuesOf(job, words.find((word) => !word.startsWith('-')) ?? '')
    .map((value) => value.split(' ', 1).join());
  const isCertain = subcommands.some((subcommand) => USES_STATE.test(subcommand));
  if (!isCertain && !subcommands.includes(ANYWHERE)) return [];
  const route = [...command.route, ...words.flatMap((word) => /^-chdir=(.*)$/s.exec(word)?.[1] ?? [])];
  return [{ job, route, directories: automation.directoriesOf(command), isCertain }];
}

const NAMES_ENGINE = /terraform|tofu/i;
const NAMES_PLAN = /\b(plan|apply|destroy)\b/;
const COMMAND_INPUT = /^(tf_actions_)?(sub)?command$|^action$/i;
const DIRECTORY_INPUT = /^(path|(\w+[-_])?(working[-_]?)?dir(ectory)?)$/i;

/** An action, a task or an orb that takes the directory as an input, such as `dflook/terraform-apply` with `path`. */
function actionSteps(job: Job, step: DataNode): PlanStep[] {
  const [first] = entriesOf(step);
  const orb = first?.key.text.includes('/') ? first : undefined;
  const name = (scalarAt(step, 'uses') ?? scalarAt(step, 'task') ?? orb?.key)?.text;
  if (name === undefined || !NAMES_ENGINE.test(name)) return [];
  const inputs = entriesOf(nodeAt(step, 'with') ?? nodeAt(step, 'inputs') ?? orb?.value);
  const given = (pattern: RegExp): string[] =>
    inputs.flatMap(({ key, value }) =>
      pattern.test(key.text) && value.kind === 'scalar' ? untemplated(value, 'dollar').text : [],
    );
  if (![name, ...given(COMMAND_INPUT)].some((text) => NAMES_PLAN.test(text))) return [];
  return given(DIRECTORY_INPUT).map((path) => ({ job, route: [path], directories: [ANYWHERE], isCertain: true }));
}

/** Whether a step runs in a loop over `*`, which is every folder. Elsewhere a lone `*` is a value that is not known. */
function loopsOverFolders({ job, route }: PlanStep): boolean {
  return job.variables.some(
    ({ key, value }) => /^(\.\/)?\*[*/]*$/.test(value.text) && route.some((step) => step.includes(key)),
  );
}

/** As in a shell, `*` stays within one folder. In front of a path it may be a variable that holds any prefix. */
function globOf(pattern: string): RegExp {
  const [, prefix, rest = ''] = /^((?:\*\/)+(?=.*[^*/]))?(.*)$/s.exec(pattern) ?? [];
  const source = rest.replace(/[.+?^${}()|[\]\\]/g, '\\$&').replace(/\*+/g, '[^/]*');
  return new RegExp(`^${prefix ? '(?:.*/)?' : ''}${source}$`, 's');
}

export interface PlannedDirectories {
  /** Each directory, with a file that plans it. */
  readonly planned: ReadonlyMap<string, string>;
  /** A file that plans a directory which cannot be worked out. */
  readonly elsewhere: string | undefined;
}

/** A directory that `isModule` counts only where a step names it outright, and not through a pattern. */
export function plannedDirectoriesOf(estate: Estate, isModule: (directory: string) => boolean): PlannedDirectories {
  const automation = automationOf(estate);
  const configured = new Set(estate.directories);
  const steps = [
    ...automation.commands.flatMap((command) => commandSteps(automation, command)),
    ...automation.jobs.flatMap((job) => mappingsIn(job.node).flatMap((node) => actionSteps(job, node))),
  ];

  /** Where nothing says where a job starts, people run it from its own folder or from the root. */
  const patternsOf = ({ job, route, directories }: PlanStep): readonly string[] => {
    if (route.length === 0 || !directories.some((directory) => directory.startsWith(ANYWHERE))) return directories;
    const reached = [job.start ?? directoryOf(job.file.path), '.'].map((start) =>
      route.reduce((from, step) => changeDirectories(from, automation.valuesOf(job, step), () => [ANYWHERE]), [start]),
    );
    return (
      reached.find((paths) => paths.some((path) => configured.has(path))) ?? [...directories, ...(reached[1] ?? [])]
    );
  };

  const planned = new Map<string, string>();
  const searched = new Set<string>();
  let elsewhere: string | undefined;
  for (const step of steps) {
    const { path } = step.job.file;
    const add = (directory: string): unknown => planned.has(directory) || planned.set(directory, path);
    for (const pattern of patternsOf(step)) {
      if (!pattern.includes(ANYWHERE)) {
        const directory = configured.has(pattern) ? pattern : estate.tree.realPath(pattern);
        if (configured.has(directory) && (step.isCertain || (step.route.length > 0 && !isModule(directory))))
          add(directory);
      } else if (step.isCertain && !/[^*/]/.test(pattern) && !loopsOverFolders(step)) {
        elsewhere ??= path;
      } else if (step.isCertain && !searched.has(pattern)) {
        searched.add(pattern);
        const glob = globOf(pattern);
        for (const directory of configured)
          if (directory !== '.' && glob.test(directory) && !isModule(directory)) add(directory);
      }
    }
  }
  return { planned, elsewhere };
}
