// Scripts, CI files and Atlantis workflows, all described as jobs with commands and variables.
import { memoize } from '../../core/collections.js';
import { textOf, type Range } from '../../core/range.js';
import { nodesIn, type Data, type DataNode, type Problem } from '../../formats/data.js';
import type { Passage } from '../../formats/passage.js';
import type { WindowsLanguage } from '../../formats/windows-scripts.js';

/** An environment variable, or a variable of the shell, Make or the CI system. */
export interface Variable {
  /** The name that scripts use for it. GitHub's `matrix.dir` is `matrix__dir`, and its `env.X` is `X`. */
  readonly key: string;
  readonly name: Passage;
  readonly value: Passage;
  /** Whoever starts the job may give another value. */
  readonly isDefault?: boolean;
  /** The value is a script that prints the value, as in an Atlantis `env` step with `command`. */
  readonly isScript?: boolean;
  readonly item?: ListValue;
}

/** One of several values of a variable, as in a matrix or a loop. */
export interface ListValue {
  /** The offset of its list. */
  readonly list: number;
  /** Its range, with quotes, anchor and tag. */
  readonly written: Range;
  /** It has a YAML anchor that is used elsewhere, so it cannot be deleted. */
  readonly isNamed?: boolean;
}

export interface Command {
  /** The name that is run, without directory, `.exe` or version suffix: `terraform`, `terragrunt`, `make`. */
  readonly program: string;
  /**
   * The program and its arguments, without quotes and wrappers. Every template expression reads `${name}`. When a
   * variable is the command, the first words are located in its definition.
   */
  readonly words: readonly [Passage, ...Passage[]];
  /** The offset of the call itself. */
  readonly offset: number;
  /**
   * The wrappers around it, outermost first: `sudo`, `xargs`, `docker`. `which` means that it is only looked for.
   * `image` means that it is a container's entry point: the first word then names the image, and no program.
   */
  readonly via: readonly string[];
  /** The variables that stand for its program, outermost first. */
  readonly through: readonly string[];
  /** The directory changes that lead to it, as written. `Automation.directoriesOf` resolves them. */
  readonly route: readonly string[];
  readonly job: Job;
}

/** Another job that a job runs, other than by a command. */
export interface JobReference {
  /** Relative to the estate; the caller's own file if absent. */
  readonly file?: string | undefined;
  /** Every job of the file if absent. */
  readonly name?: string | undefined;
  /** The job is looked for in every other file of the caller's kind, as with GitLab's includes. */
  readonly elsewhere?: boolean;
  readonly passed?: readonly Variable[];
}

export interface Script {
  readonly text: Passage;
  /** If absent, it is a shell script. */
  readonly language?: WindowsLanguage | undefined;
  /** Where it starts, as written. If absent, where the job starts. */
  readonly directory?: string | undefined;
}

/** A container that is started with arguments for its image's own entry point. */
export interface ContainerStart {
  readonly image: Passage;
  readonly words: readonly Passage[];
  /** Where it works, as written. If absent, its mounts decide, so we do not know. */
  readonly directory?: string | undefined;
}

/** A job as a reader finds it, before its scripts are parsed. */
export interface JobDefinition {
  readonly names: readonly string[];
  readonly offset: number;
  readonly scripts: readonly Script[];
  /** Commands that are written as lists of words. */
  readonly argumentLists?: readonly (readonly Passage[])[];
  readonly containers?: readonly ContainerStart[];
  readonly variables?: readonly Variable[];
  readonly images?: readonly Passage[];
  readonly calls?: readonly JobReference[];
  /** The directory that it starts in, relative to the estate. If absent, it starts where its caller is. */
  readonly start?: string | undefined;
  /** The scripts run in one shell, so a `cd` carries over. */
  readonly oneShell?: boolean;
  /** An Atlantis workflow starts in the directories of the projects that use it. */
  readonly isAtlantisWorkflow?: boolean | undefined;
  readonly node?: DataNode | undefined;
  readonly unfollowed?: Unfollowed | undefined;
}

/** The first place at which a job passes a limit, so that some of its commands are not known. */
export interface Unfollowed {
  readonly offset: number;
  readonly route: readonly string[];
  readonly limit: string;
}

/** What runs in one environment: a CI job, an Atlantis workflow, a Dockerfile, a Make rule or a whole script. */
export interface Job extends JobDefinition {
  readonly file: AutomationFile;
  readonly commands: readonly Command[];
  /** Includes those that its scripts assign, and those that its file gives to every job. */
  readonly variables: readonly Variable[];
  readonly images: readonly Passage[];
  readonly calls: readonly JobReference[];
  /** One of its scripts names terraform and does not parse as shell, so its commands may be incomplete. */
  readonly problem: Problem | undefined;
}

export interface AutomationFile {
  readonly path: string;
  readonly text: string;
  /** The `kind` of its reader. */
  readonly kind: string;
  readonly reader: AutomationReader;
  readonly documents: readonly DataNode[];
  readonly jobs: readonly Job[];
  /** Why it does not parse. Such a file is never written. */
  readonly problem: Problem | undefined;
}

/** A use of code that lies outside the repository: a reusable workflow, a template, a shared library, an action. */
export interface ExternalCall {
  /** What the CI system calls it, such as `reusable workflow`. */
  readonly what: string;
  /** The name of what is used. */
  readonly target: Passage;
  /** The call with its inputs. A file that is not YAML gives `text` in its place. */
  readonly node?: DataNode | undefined;
  readonly text?: string;
  /** It is one step of a job that we can read. Most steps do some small chore, so only a sign of the engine counts. */
  readonly isStep?: boolean;
}

/** Finds the jobs in one kind of file. The readers are in `src/steps/pipelines/systems/`, beside their fixes. */
export interface AutomationReader {
  /** A unique name, such as `github`, `atlantis` or `shell`. */
  readonly kind: string;
  /** The paths that are always of this kind. */
  readonly paths: RegExp;
  /** Other files are of this kind when both their path and their text match. */
  readonly lookalikes?: { readonly paths: RegExp; readonly text: RegExp };
  readonly parse?: (text: string) => Data;
  jobsIn(file: Pick<AutomationFile, 'path' | 'text' | 'documents'>): JobDefinition[];
  /** A file whose text matches `sign` is read even if it names no engine. */
  readonly externalCalls?: { readonly sign: RegExp; find(file: AutomationFile): ExternalCall[] };
  /** Built-in variables that hold the root of the checkout, or the directory of the file that uses them. */
  readonly pathVariables?: Readonly<Record<string, 'checkout' | 'file'>>;
  readonly taskRunner?: TaskRunner;
  /** The whole file is one script, which a job starts by its path. */
  readonly isScript?: boolean;
  /** People run these files on their own machines, so no installer is expected in them. */
  readonly isRunByHand?: boolean;
  /** The platform installs the engine itself, so no installer is expected either. */
  readonly providesEngine?: boolean;
  /** The step to suggest for a job that will need tofu and has no installer. */
  readonly setupStep?: string;
}

/** How a command such as `make -C envs plan` leads to the jobs of a file. */
export interface TaskRunner {
  readonly programs: readonly string[];
  /** The names of the files that it looks for. */
  readonly files: readonly string[];
  readonly directoryFlag?: RegExp;
  readonly fileFlag?: RegExp;
  /** What it runs when the command names none of the file's tasks. If absent, it may run any. */
  readonly withoutTask?: 'nothing' | 'first task';
}

export const externalCallsIn = memoize((file: AutomationFile) => file.reader.externalCalls?.find(file) ?? []);

/** The job's own part of its file, and the parts that it takes in through YAML aliases. */
const rangesOf = memoize(({ file, node }: Job): Range[] => {
  if (!node) return [];
  if (!/[\s[{,]\*\w/.test(file.text)) return [node];
  const borrowed = (each: DataNode): Range[] => [
    ...(each.isAliased ? [each] : []),
    ...(each.kind === 'mapping' ? (each.bases ?? []) : []),
  ];
  return [...new Set([node, ...nodesIn(node).flatMap(borrowed)])];
});

/** All the text of a job, for plain searches. */
export const textOfJob = memoize((job: Job): string => {
  const passages = [...job.scripts.map(({ text }) => text), ...job.images];
  return [...rangesOf(job).map((range) => textOf(job.file.text, range)), ...passages.map(({ text }) => text)].join(
    '\n',
  );
});

/** Whether a range of the file overlaps the job's own text. */
export function declares(job: Job, { start, end }: Range): boolean {
  return rangesOf(job).some((range) => range.start < end && start < range.end);
}
