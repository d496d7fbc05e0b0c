import type { Range } from '../../core/range.js';
import type { Data, DataNode, Problem } from '../../formats/data.js';
import type { Passage } from '../../formats/passage.js';

/** An environment variable, or a variable of the shell, Make or the CI system. */
export interface Variable {
  /** As scripts refer to it. GitHub's `matrix.dir` is `matrix__dir`, and its `env.X` is `X`. */
  readonly key: string;
  readonly name: Passage;
  readonly value: Passage;
  /** Whoever starts the job may give another value. */
  readonly isDefault?: boolean;
  /** The value is a script that prints the value, as in an Atlantis `env` step with `command`. */
  readonly isScript?: boolean;
  /** For one of several values, as in a matrix or a loop. */
  readonly item?: Item;
}

export interface Item {
  /** Where its list starts. */
  readonly list: number;
  /** With its quotes, anchor and tag. */
  readonly written: Range;
  /** It has an anchor that is used elsewhere, so it cannot be deleted. */
  readonly isNamed?: boolean;
}

export interface Command {
  /** The name that is run, without directory, `.exe` or version suffix: `terraform`, `terragrunt`, `make`. */
  readonly program: string;
  /**
   * The program and its arguments, without quotes and wrappers. Every template expression reads `${name}`. When a
   * variable is the command, the first words stand in its definition.
   */
  readonly words: readonly [Passage, ...Passage[]];
  /** Where the call stands. */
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
export interface Call {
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
  /** Where it starts, as written. If absent, where the job starts. */
  readonly directory?: string | undefined;
}

/** A container that is started with arguments for its image's own entry point. */
export interface Container {
  readonly image: Passage;
  readonly words: readonly Passage[];
  /** Where it works, as written. If absent, mounts decide. */
  readonly directory?: string | undefined;
}

/** What a surface finds. */
export interface JobOutline {
  readonly names: readonly string[];
  readonly offset: number;
  readonly scripts: readonly Script[];
  /** Commands that are given as lists of words. */
  readonly argumentLists?: readonly (readonly Passage[])[];
  readonly containers?: readonly Container[];
  readonly variables?: readonly Variable[];
  readonly images?: readonly Passage[];
  readonly calls?: readonly Call[];
  /** The directory that it starts in, relative to the estate. If absent, that of whoever runs it. */
  readonly start?: string | undefined;
  /** The scripts run in one shell, so a `cd` carries over. */
  readonly oneShell?: boolean;
  /** It starts in the projects that name it. */
  readonly isAtlantisWorkflow?: boolean | undefined;
  readonly node?: DataNode | undefined;
}

/** What runs in one environment: a CI job, an Atlantis workflow, a build stage, a Make rule or a whole script. */
export interface Job extends Pick<
  JobOutline,
  'names' | 'offset' | 'scripts' | 'start' | 'isAtlantisWorkflow' | 'node'
> {
  readonly file: AutomationFile;
  readonly commands: readonly Command[];
  /** All in its scope, so jobs share those of their file. */
  readonly variables: readonly Variable[];
  readonly images: readonly Passage[];
  readonly calls: readonly Call[];
  /** One of its scripts names terraform and does not parse as shell, so its commands may be incomplete. */
  readonly problem: Problem | undefined;
}

export interface AutomationFile {
  readonly path: string;
  readonly text: string;
  /** The name of its surface, such as `github`, `atlantis` or `shell`. */
  readonly kind: string;
  readonly documents: readonly DataNode[];
  readonly jobs: readonly Job[];
  /** It does not parse. Such a file is never written. */
  readonly problem: Problem | undefined;
}

export interface SurfaceInput {
  readonly path: string;
  readonly text: string;
  readonly documents: readonly DataNode[];
}

/** One kind of file that runs commands. */
export interface Surface {
  readonly kind: string;
  /** The paths that are of this kind. */
  readonly paths: RegExp;
  /** Other files are of this kind when both their path and their text match. */
  readonly lookalikes?: { readonly paths: RegExp; readonly text: RegExp };
  readonly parse?: (text: string) => Data;
  jobsIn(input: SurfaceInput): JobOutline[];
}
