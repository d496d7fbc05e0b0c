// A comparison with Terraform's words changes together with the commands that print them, or holds them.
import { groupBy, memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { ATLANTIS_FILE } from '../../estate/atlantis-projects.js';
import { declares, type Job } from '../../estate/automation/model.js';
import { missingPlanKeysIn, outputMatchesIn, outputMatching, type OutputMatch } from '../output-matching.js';
import { jobsRunning } from './unreadable.js';
import {
  jobFindingAt,
  fixIn,
  manualCaller,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from './system.js';

/** Programs that a job may pipe the output into, and that no reader parses. */
const FILTER = /\.(py|rb|[cm]?[jt]s|pl|awk|sed|jq|go)$/;

const matchesInFile = memoize(({ text }: { readonly text: string }) => outputMatchesIn(text));

export const comparedOutput: System = {
  find(context) {
    const { estate, automation } = context;
    const inJobs = automation.files.flatMap((file) =>
      (file.problem ? [] : matchesInFile(file)).flatMap((match) => {
        const place = { start: match.offset, end: match.offset + 1 };
        const owners = file.jobs.filter(
          (job) =>
            declares(job, place) || job.scripts.some(({ text }) => text.start < place.end && place.start < text.end),
        );
        return report(context, file.path, owners.length > 0 ? owners : file.jobs, match);
      }),
    );
    const inFilters = estate.tree.files
      .filter((path) => FILTER.test(path))
      .flatMap((path) => {
        const jobs = jobsRunning(automation, path);
        const source = jobs.length > 0 ? valueOf(estate.tree.read(path)) : undefined;
        return (source ? matchesInFile(source) : []).flatMap((match) => report(context, path, jobs, match));
      });
    const keys = automation.commands.flatMap((command) =>
      missingPlanKeysIn(command).map(({ word, key }) => {
        const message = `This reads "${key}", which OpenTofu's JSON plan does not have. Use plan -detailed-exitcode, or read "errored" and "resource_changes".`;
        return jobFindingAt(command.job, manualCaller, word.start, message, {
          changesWith: sourcesOf(context, command.job),
        });
      }),
    );
    return [...inJobs, ...inFilters, ...keys];
  },
};

const callsTo = memoize(({ calls }: PipelineContext['automation']) => groupBy(calls, ({ callee }) => callee));

/** The jobs whose output a job may see: those that run with it or, if none runs an engine, the others of its file. */
function sourcesOf({ automation }: PipelineContext, job: Job): Job[] {
  const callers = new Set([job]);
  for (const each of callers) for (const { caller } of callsTo(automation).get(each) ?? []) callers.add(caller);
  const enginesFrom = (jobs: readonly Job[]): Job[] =>
    jobs
      .flatMap((each) => automation.reachOf(each))
      .filter(({ commands }) => commands.some(({ program }) => /^(terraform|terragrunt|tofu)$/.test(program)));
  const near = enginesFrom([...callers]);
  return near.length > 0 ? near : enginesFrom([...callers].flatMap(({ file }) => file.jobs));
}

function report(context: PipelineContext, file: string, jobs: readonly Job[], match: OutputMatch): PipelineFinding {
  const { offset, words, splice } = match;
  const workflow = jobs.find((job) => job.isAtlantisWorkflow);
  const sources = jobs.flatMap((job) => sourcesOf(context, job));
  const details = {
    changesWith: [...jobs, ...sources],
    runs: workflow && context.automation.workspacesRunAt(workflow, []),
  };
  // Output that comes from out of sight may stay Terraform's, as in the other repositories of an Atlantis server.
  if (splice && (workflow ? ATLANTIS_FILE.test(workflow.file.path) : sources.length > 0)) {
    const fix = fixIn(file, "Compare with OpenTofu's words", [splice]);
    return jobFindingAt(file, outputMatching, offset, `OpenTofu never prints "${words}".`, { ...details, fix });
  }
  const message = `This looks for "${words}" in the engine's output, which OpenTofu does not print. Make the line match OpenTofu's output too.`;
  return jobFindingAt(file, manualCaller, offset, message, details);
}
