// What a CI system or tool gives to the pipelines step, and the helpers that its findings are made with.
import { memoize } from '../../core/collections.js';
import { spliceInto, type Edit, type Splice } from '../../core/edit.js';
import type { Finding, Fix, Rule } from '../../core/finding.js';
import type { Range } from '../../core/range.js';
import type { Automation, WorkspacesRun } from '../../estate/automation/index.js';
import type { AutomationReader, Job } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import { overwrite } from '../../formats/data-edit.js';
import { matchesIn, type Passage } from '../../formats/passage.js';
import type { RunnerPlace, StepContext } from '../step.js';

/** A CI system, or a tool such as Atlantis or Docker. Each is listed in `systems/index.ts`. */
export interface System {
  /** For its files that run commands. The shared checks then cover their scripts and images. */
  readonly readers?: readonly AutomationReader[];
  /** The rules that it declares. */
  readonly rules?: readonly Rule[];
  /** Finds the places where it selects Terraform in a way of its own. */
  readonly find?: (context: PipelineContext) => PipelineFinding[];
  /** The settings files in which `find` accounts for every mention of Terraform. They are not searched for others. */
  readonly settingsFiles?: readonly RegExp[];
  /** The settings that run workspaces with OpenTofu already, and so have no finding. */
  readonly switchedRunners?: (context: PipelineContext) => Omit<RunnerPlace, 'engine'>[];
  /** Its findings include settings that plan workspaces without a command, such as an action or a stack. */
  readonly runsWorkspaces?: boolean;
  /** The engines that its settings choose, where `find` and `switchedRunners` do not tell. */
  readonly choices?: (context: PipelineContext) => EngineChoice[];
}

/** A runner or a pin that chooses an engine for some workspaces. */
export interface EngineChoice extends RunnerPlace {
  readonly engine: 'terraform' | 'opentofu';
  /** It serves whichever workspace it is given, or none of them in particular. */
  readonly shared: boolean;
}

export function choiceFor(
  place: Pick<EngineChoice, 'file' | 'offset' | 'engine'>,
  { known, possible }: WorkspacesRun,
): EngineChoice {
  return { ...place, workspaces: known.length > 0 ? known : possible, shared: known.length === 0 };
}

export interface PipelineContext extends Pick<StepContext, 'estate' | 'settings'> {
  readonly automation: Automation;
  readonly stays: (workspace: string) => boolean;
  /** Terraform's pin or installer goes from beside OpenTofu's only when this holds for all that it serves. */
  readonly isOnOpenTofu?: (workspace: string) => boolean;
}

/** A place that selects Terraform. Without a fix, its message says what to change by hand. */
export interface PipelineFinding extends Finding {
  readonly offset: number;
  /** It is switched together with these jobs, and with every finding that lists the same string. */
  readonly changesWith: readonly (Job | string)[];
  /** It installs the engine, for its first job and everything that the job runs. */
  readonly installs?: boolean;
  /** For an installer: a fix that installs OpenTofu and keeps Terraform. */
  readonly beside?: Fix | undefined;
  /** It does not hold its job, provided that the installers in its `changesWith` keep Terraform. */
  readonly acceptsBothEngines?: boolean;
  /** The workspaces that it runs itself, as an action or an Atlantis project does. */
  readonly runs?: WorkspacesRun | undefined;
  /** It starts plans, even if nothing shows in which workspaces. */
  readonly plans?: boolean;
  /** Reported once its fix goes in. */
  readonly warnings?: readonly Finding[];
  /** Until it is fixed, the version files must keep their Terraform pin. */
  readonly needsPin?: boolean | undefined;
  /** For a runner that we cannot read: the engine that the evidence shows. */
  readonly engine?: RunnerPlace['engine'];
  /** Where such a runner gets its inputs. A version there is part of this finding. */
  readonly inputs?: Range | undefined;
  /** For an installer that keeps Terraform for now: the edits of its version, which a later run will make. */
  readonly postponed?: readonly Edit[] | undefined;
}

export type PipelineDetails = Partial<Omit<PipelineFinding, 'rule' | 'severity' | 'offset'>>;

/** A finding in a job changes together with that job. For a setting outside any job, give the file's path. */
export function jobFindingAt(
  where: Job | string,
  rule: Rule,
  offset: number,
  message: string,
  { changesWith = [], ...details }: PipelineDetails = {},
): PipelineFinding {
  const place =
    typeof where === 'string'
      ? { file: where, changesWith }
      : { file: where.file.path, changesWith: [where, ...changesWith] };
  return { rule, severity: rule.severity, offset, message, ...place, ...details };
}

export function fixIn(file: string, summary: string, splices: readonly Splice[], more: readonly Edit[] = []): Fix {
  return { safety: 'safe', summary, edits: [...spliceInto(file, splices), ...more] };
}

/** Replaces every match of a global pattern. */
export function overwriteAll(passages: readonly Passage[], pattern: RegExp, text: string): Splice[] {
  return passages.flatMap((passage) => matchesIn(passage, pattern)).map((match) => overwrite(match, text));
}

/** Whether workspaces that stay on Terraform keep working after its fix. */
export function suitsBothEngines({ fix }: Finding): boolean {
  return fix !== undefined && (fix.bothEngines === true || fix.edits.length === 0);
}

export const manualInstaller: Rule = {
  id: 'manual-installer',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  title: 'Terraform is installed in a way that you must change by hand',
  reason:
    'There is no safe rewrite for this installer. The commands that rely on it are not changed either, because they would not find tofu.',
  example: 'apt-get install terraform=1.5.7-1',
  remedy: 'Make the change that the message describes. Then migrate again to switch the commands.',
};

export function manualInstall(
  where: Job | string,
  offset: number,
  message: string,
  details?: PipelineDetails,
): PipelineFinding {
  return jobFindingAt(where, manualInstaller, offset, message, { installs: true, ...details });
}

export const manualCaller: Rule = {
  id: 'manual-caller',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  isAboutRunner: true,
  title: 'Terraform is run in a way that you must change by hand',
  reason:
    'There is no safe rewrite for this call. The rest of its job is not changed either, because the call would no longer find terraform.',
  example: 'with-credentials prod terraform apply',
  remedy:
    'Make the change that the message describes. Then migrate again to switch the rest of the job. If the line does not run Terraform, waive the finding.',
};

export function manualCall(where: Job | string, offset: number, message: string): PipelineFinding {
  return jobFindingAt(where, manualCaller, offset, message);
}

export const everyWorkspace = memoize(({ workspaces }: Estate): readonly string[] =>
  workspaces.map(({ path }) => path),
);

const workspaceSetOf = memoize((estate: Estate): ReadonlySet<string> => new Set(everyWorkspace(estate)));

/** For what concerns workspaces without being shown to plan them. */
export function mayRun(workspaces: readonly string[]): WorkspacesRun {
  return { known: [], possible: workspaces };
}

/** For a setting that names directories. If none of them is a workspace, it may mean any workspace. */
export function workspacesAt(estate: Estate, directories: readonly string[]): WorkspacesRun {
  const known = directories.filter((directory) => workspaceSetOf(estate).has(directory));
  return known.length > 0 ? { known, possible: known } : mayRun(everyWorkspace(estate));
}
