// Connects the jobs of all files: which runs which, where variables get their values, and which workspaces they run.
import { groupBy, memoize, remember, sortedUnique } from '../../core/collections.js';
import { directoryOf, isWithin } from '../../core/paths.js';
import type { Estate } from '../estate.js';
import { callsFrom, type JobCall } from './calls.js';
import { changeDirectories, ANYWHERE, expand, matcherOf, ROOT } from './directories.js';
import { automationFileAt, automationFilesIn } from './files.js';
import type { AutomationFile, Command, Job, Variable } from './model.js';

export interface WorkspacesRun {
  /** The workspaces that it is shown to run. */
  readonly known: readonly string[];
  /** Those, and any that it may run because its directory cannot be worked out. */
  readonly possible: readonly string[];
}

export interface VariableDefinition {
  readonly job: Job;
  readonly variable: Variable;
}

export interface Automation {
  /** The files that may run an engine or hand a workspace over, and the files that those run. */
  readonly files: readonly AutomationFile[];
  readonly jobs: readonly Job[];
  readonly commands: readonly Command[];
  readonly calls: readonly JobCall[];
  /** The jobs in which a value that was asked for passed a limit, and was taken as unknown. */
  readonly limitsPassed: ReadonlyMap<Job, string>;
  /** The job and all that it runs, at any depth. */
  reachOf(job: Job): Job[];
  /** Where a variable gets its values: in the job, or in those that run it. */
  definitionsOf(job: Job, key: string): VariableDefinition[];
  /** What a word may expand to. `*` stands for any part that cannot be known. */
  valuesOf(job: Job, text: string): string[];
  /** Where a command works, after `cd`, `-chdir` and `--working-dir`: paths in the estate, with `*` as above. */
  directoriesOf(command: Command): string[];
  workspacesRunBy(command: Command): WorkspacesRun;
  /** For a directory that a job names outside a command. With `recursive`, the workspaces below it count too. */
  workspacesRunAt(job: Job, route: readonly string[], recursive?: boolean): WorkspacesRun;
}

const DIRECTORY_FLAG = /^(?:-chdir|--(?:terragrunt-)?working-dir)(?:=(.*))?$/s;
const MAX_VARIABLES = 1000;

function routeOf({ route, words }: Command): readonly string[] {
  const index = words.findIndex(({ text }) => DIRECTORY_FLAG.test(text));
  const flag = words[index];
  return flag ? [...route, DIRECTORY_FLAG.exec(flag.text)?.[1] ?? words[index + 1]?.text ?? '.'] : route;
}

/** Most lists are the same object, often that of every workspace. Copying it each time would be quadratic. */
export function union(lists: readonly (readonly string[])[]): readonly string[] {
  const [only, ...others] = new Set(lists);
  return only && others.length === 0 ? only : sortedUnique([only ?? [], ...others].flat());
}

/** The latest result for an estate. Its list of workspaces is the key, because edits do not change that. */
const latest = new WeakMap<Estate['workspaces'], { named: readonly AutomationFile[]; automation: Automation }>();

const pathsOf = memoize((workspaces: Estate['workspaces']) => workspaces.map(({ path }) => path));

/** Returns the same object until an edit touches one of its files. */
export const automationOf = memoize((estate: Estate): Automation => {
  const named = automationFilesIn(estate, pathsOf(estate.workspaces));
  const earlier = latest.get(estate.workspaces);
  const isUnchanged =
    earlier?.named.length === named.length &&
    earlier.automation.files.every((file, index) => file === (named[index] ?? automationFileAt(estate, file.path)));
  const automation = isUnchanged ? earlier.automation : connect(estate, named);
  latest.set(estate.workspaces, { named, automation });
  return automation;
});

function connect(estate: Estate, named: readonly AutomationFile[]): Automation {
  const incoming = new Map<Job, JobCall[]>();
  const workspaces = estate.workspaces.map(({ path }) => path);
  const configured = new Set([...workspaces, ...estate.directories]);
  const isWorkspace = new Set(workspaces);
  const pathVariables = new Map(
    estate.automationReaders.flatMap((reader) => Object.entries(reader.pathVariables ?? {})),
  );

  const limitsPassed = new Map<Job, string>();
  const unknownIn = (job: Job) => (limit: string) => {
    remember(limitsPassed, job, () => limit);
    return [ANYWHERE];
  };

  const definitionsOf = (job: Job, key: string, seen = new Set([job])): VariableDefinition[] => {
    const own = job.variables.filter((variable) => variable.key === key).map((variable) => ({ job, variable }));
    if (own.some(({ variable }) => !variable.isDefault) && job.file.kind !== 'make') return own;
    const inherited = (incoming.get(job) ?? []).flatMap(({ caller, passed }) => {
      const given = passed.filter((variable) => variable.key === key).map((variable) => ({ job: caller, variable }));
      if (given.length > 0 || own.length > 0 || /^(\d|inputs__)/.test(key) || seen.has(caller)) return given;
      return definitionsOf(caller, key, seen.add(caller));
    });
    return [...own, ...inherited];
  };
  const valuesOf = (job: Job, text: string, known = new Map<Variable, readonly string[]>()): string[] => {
    const lookUp = (key: string): string[] => {
      const values = definitionsOf(job, key).flatMap(({ job: owner, variable }) => {
        if (!known.has(variable)) {
          // In `X="$X/dir"`, the inner `$X` is unknown.
          known.set(variable, [ANYWHERE]);
          if (known.size > MAX_VARIABLES) unknownIn(job)(`${MAX_VARIABLES} variables`);
          else if (!variable.isScript) known.set(variable, valuesOf(owner, variable.value.text, known));
        }
        const isOpenEnded = variable.isDefault && !(key.startsWith('inputs__') && incoming.has(job));
        return [...(known.get(variable) ?? []), ...(isOpenEnded ? [ANYWHERE] : [])];
      });
      const builtIn = pathVariables.get(key);
      if (values.length > 0 || !builtIn) return values;
      return [builtIn === 'checkout' ? ROOT : `${ROOT}/${directoryOf(job.file.path)}`];
    };
    return expand(text, job.file.path, lookUp, unknownIn(job));
  };
  const startsOf = (job: Job, seen: Set<Job>): readonly string[] => {
    const { path, kind } = job.file;
    // A symlinked Makefile or script runs in the directory of the link, not of its target.
    const links = job.file.reader.isRunByHand ? estate.tree.aliasesOf(path).filter((alias) => alias !== path) : [];
    const home = directoryOf(path);
    const homes = [...(configured.has(home) ? [home] : []), ...links.map(directoryOf)];
    if (job.start !== undefined) return job.start === home && links.length > 0 ? homes : [job.start];
    if (job.isAtlantisWorkflow) return projectDirectoriesOf(estate, job);
    const callers = (incoming.get(job) ?? []).filter(({ caller }) => !seen.has(caller));
    if (callers.length > 0) return callers.flatMap(({ caller, route }) => resolve(caller, route, seen.add(job)));
    const runsAtHome = job.file.reader.isScript === true || (kind === 'make' && links.length > 0);
    return runsAtHome && homes.length > 0 && homes.every((each) => configured.has(each)) ? homes : [ANYWHERE];
  };
  const resolve = (job: Job, route: readonly string[], seen = new Set<Job>()): string[] =>
    route.reduce<string[]>(
      (from, step) => changeDirectories(from, valuesOf(job, step), unknownIn(job)),
      [...new Set(startsOf(job, seen))],
    );

  const files = new Set(named);
  const calls: JobCall[] = [];
  for (const file of files) {
    for (const call of file.jobs.flatMap((job) => callsFrom(estate, named, job, (route) => resolve(job, route)))) {
      calls.push(call);
      remember(incoming, call.callee, () => []).push(call);
      files.add(call.callee.file);
    }
  }

  const outgoing = groupBy(calls, ({ caller }) => caller);
  const placed = new Map<string, WorkspacesRun>();
  const workspacesMatching = (pattern: string, recursive: boolean): WorkspacesRun =>
    remember(placed, `${String(recursive)} ${pattern}`, () => {
      const isExact = !pattern.includes('*');
      const matches = isExact ? (path: string) => isWithin(pattern, path) : matcherOf(pattern);
      const matched =
        isExact && !recursive ? [pattern].filter((path) => isWorkspace.has(path)) : workspaces.filter(matches);
      if (matched.length > 0) return { known: /[^*/]/.test(pattern) ? matched : [], possible: matched };
      if (isExact && configured.has(pattern)) return { known: [], possible: [] };
      return { known: [], possible: workspaces };
    });
  const routes = new Map<Job, Map<string, WorkspacesRun>>();
  const workspacesRunAt = (job: Job, route: readonly string[], recursive = false): WorkspacesRun =>
    remember(
      remember(routes, job, () => new Map()),
      JSON.stringify([recursive, route]),
      () => workspacesAlong(job, route, recursive),
    );
  const workspacesAlong = (job: Job, route: readonly string[], recursive: boolean): WorkspacesRun => {
    const all = resolve(job, route).map((pattern) => workspacesMatching(pattern, recursive));
    return { known: union(all.map(({ known }) => known)), possible: union(all.map(({ possible }) => possible)) };
  };

  const jobs = [...files].flatMap((file) => file.jobs);
  const isRecursive = ({ words }: Command): boolean =>
    words.some(({ text }) => /^(run-all|--all|--?recursive)$/.test(text));
  return {
    files: [...files],
    jobs,
    commands: jobs.flatMap((job) => job.commands),
    calls,
    limitsPassed,
    reachOf(job) {
      const reached = new Set([job]);
      for (const each of reached) for (const { callee } of outgoing.get(each) ?? []) reached.add(callee);
      return [...reached];
    },
    definitionsOf: (job, key) => definitionsOf(job, key),
    valuesOf: (job, text) => valuesOf(job, text),
    directoriesOf: (command) => resolve(command.job, routeOf(command)),
    workspacesRunBy: memoize((command) => workspacesRunAt(command.job, routeOf(command), isRecursive(command))),
    workspacesRunAt,
  };
}

/** An Atlantis workflow runs in the projects that name it. The server may assign it to others. */
function projectDirectoriesOf({ atlantisProjects }: Estate, { names }: Job): string[] {
  const projects = atlantisProjects.filter(({ workflow }) => names.includes(workflow ?? 'default'));
  return projects.length > 0 ? projects.map(({ directory }) => directory) : [ANYWHERE];
}
