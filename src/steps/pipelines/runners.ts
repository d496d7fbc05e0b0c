// Sorts findings into runners. A runner is an installer with all the commands that rely on it, which must be
// switched together or not at all.
import { groupBy, remember } from '../../core/collections.js';
import { union, type WorkspacesRun } from '../../estate/automation/index.js';
import type { Command, Job } from '../../estate/automation/model.js';
import { installsTofu, offsetKeyOf, withDependentSteps } from './dependent-steps.js';
import { everyWorkspace, type PipelineContext, type PipelineFinding } from './system.js';

export interface PipelineRunner extends WorkspacesRun {
  readonly findings: readonly [PipelineFinding, ...PipelineFinding[]];
  /** It runs `init` or `plan` somewhere, as opposed to only formatting, validating or updating files. */
  readonly plans: boolean;
  /** Its commands are all seen, and none of them initialises or plans. */
  readonly onlyFormats: boolean;
  /** The outermost jobs that run it without a visible installer. */
  readonly withoutInstaller: readonly Job[];
}

const ENGINE = /^(terraform|terragrunt|gitlab-terraform)$/;
const NEEDS_NO_WORKSPACE = /^(version|--?version|-v|--?help|login|logout|-install-autocomplete)$/;
const ONLY_FORMATS = /^(fmt|hclfmt|hcl)$/;

/** `validate`, and `init` without a backend, reach no state. Terragrunt's `validate` initialises the backend first. */
function onlyValidates({ program, words, job }: Command): boolean {
  const given = words.slice(1).map(({ text }) => text);
  const verb = given.find((text) => !text.startsWith('-'));
  if (program === 'terragrunt') return verb === 'validate-inputs' || verb === 'hclvalidate';
  if (verb !== 'init') return verb === 'validate';
  const inherited = job.variables.filter(({ key }) => key === 'TF_CLI_ARGS_init').map(({ value }) => value.text);
  const flags = [...given, ...inherited].join(' ');
  // With -upgrade, the job may be there to commit a new lock file.
  return /-backend=["']?false/.test(flags) && !/-upgrade(?!=false)/.test(flags);
}

/** Whether a command plans some workspace or initialises its backend, with any engine. */
export function plansSomewhere(command: Command): boolean {
  const { program, words, via } = command;
  return (
    (ENGINE.test(program) || /^(gitlab-)?tofu/.test(program) || program.includes('ATLANTIS_TERRAFORM_DISTRIBUTION')) &&
    !via.includes('which') &&
    !NEEDS_NO_WORKSPACE.test(words[1]?.text ?? '') &&
    !words.some(({ text }) => ONLY_FORMATS.test(text)) &&
    !onlyValidates(command)
  );
}

function runsEngine({ program, via }: Command): boolean {
  return ENGINE.test(program) && !via.includes('which');
}

export function runnersOf(context: PipelineContext, reported: readonly PipelineFinding[]): PipelineRunner[] {
  const { estate, automation } = context;
  const all = withDependentSteps(context, reported);
  const { join, leaderOf } = disjointSets<PipelineFinding | Job | string>();
  const findingsOf = new Map<Job | string, PipelineFinding[]>();
  for (const found of all) {
    const { changesWith, fix, installs } = found;
    const edits = (fix?.edits ?? []).map((edit) => JSON.stringify(edit));
    for (const other of [...changesWith, ...edits, offsetKeyOf(found)]) join(found, other);
    for (const job of installs ? changesWith.slice(0, 1) : changesWith) remember(findingsOf, job, () => []).push(found);
  }

  const called = new Set(automation.calls.map(({ callee }) => callee));
  const withoutInstaller = new Map<Job, Job[]>();
  for (const job of automation.jobs) {
    const reached = automation.reachOf(job);
    const involved = reached.filter((each) => findingsOf.has(each) || each.commands.some(runsEngine));
    const installer = involved.find((each) => findingsOf.get(each)?.some(({ installs }) => installs));
    if (installer) for (const each of involved) join(installer, each);
    else if (!called.has(job) && !reached.some(installsTofu))
      for (const each of involved) remember(withoutInstaller, each, () => []).push(job);
  }

  const jobsOf = groupBy(automation.jobs, leaderOf);
  return [...groupBy(all, leaderOf)].flatMap(([leader, [first, ...others]]): PipelineRunner | [] => {
    if (!first) return [];
    const findings = [first, ...others] as const;
    const jobs = jobsOf.get(leader) ?? [];
    const commands = jobs.flatMap((job) => job.commands).filter(({ program }) => ENGINE.test(program));
    const planning = commands.filter(plansSomewhere);
    const declared = findings.flatMap(({ runs }) => runs ?? []);
    // A runner that only formats or prints the version concerns the workspaces where it runs, but plans none of them.
    const counted = planning.length + declared.length > 0 ? planning : commands;
    const runs = [...declared, ...counted.map((command) => automation.workspacesRunBy(command))];
    const known = counted === planning ? union(runs.map((each) => each.known)) : [];
    return {
      findings,
      known,
      possible: runs.length > 0 ? union(runs.map(({ possible }) => possible)) : everyWorkspace(estate),
      plans: planning.length > 0 || known.length > 0 || findings.some(({ plans }) => plans),
      onlyFormats:
        commands.length > 0 &&
        planning.length + declared.length === 0 &&
        !findings.some(({ plans, rule }) => plans === true || rule.isAboutRunner),
      withoutInstaller: [...new Set(jobs.flatMap((job) => withoutInstaller.get(job) ?? []))],
    };
  });
}

/** Union-find. `leaderOf` gives the same member for all that have been joined. */
export function disjointSets<T>(): { join: (a: T, b: T) => void; leaderOf: (member: T) => T } {
  const parents = new Map<T, T>();
  const sizes = new Map<T, number>();
  const leaderOf = (member: T): T => {
    const parent = parents.get(member);
    return parent === undefined ? member : leaderOf(parent);
  };
  const sizeOf = (leader: T): number => sizes.get(leader) ?? 1;
  const join = (a: T, b: T): void => {
    const [first, second] = [leaderOf(a), leaderOf(b)];
    if (first === second) return;
    // The smaller set joins the larger, which keeps the chains of parents short.
    const [smaller, larger] = sizeOf(first) < sizeOf(second) ? [first, second] : [second, first];
    parents.set(smaller, larger);
    sizes.set(larger, sizeOf(larger) + sizeOf(smaller));
  };
  return { join, leaderOf };
}
