import { finding, type Finding } from '../../core/finding.js';
import { automationOf } from '../../estate/automation/index.js';
import { limitPassed } from '../limit-passed.js';
import type { Step, StepContext, StepResult } from '../step.js';
import { decide, heldRunner, pipelineHeld, runnerHeld } from './decide.js';
import { findRunners } from './find.js';
import { terraformMention } from './mentions.js';
import type { PipelineRunner } from './runners.js';
import { sharedPipeline } from './shared-callers.js';
import { manualCaller, manualInstaller, type PipelineContext, type PipelineFinding } from './system.js';
import { SYSTEMS } from './systems/index.js';
import { versionFileFindings } from './systems/version-files.js';
import { findRecordedTerraform, recordedRunners, terraformRunner, unseenRunner } from './unseen.js';
import { findUnseenInstallers, planningJobsOf, runnerPlacesOf, unseenInstaller } from './workspace-runners.js';

export const pipelines: Step = {
  name: 'pipelines',
  rules: [
    ...SYSTEMS.flatMap(({ rules = [] }) => rules),
    runnerHeld,
    pipelineHeld,
    manualInstaller,
    manualCaller,
    unseenInstaller,
    unseenRunner,
    terraformRunner,
    sharedPipeline,
    terraformMention,
  ],
  run(step) {
    const { context, moves } = prepare(step);
    const runners = findRunners(context);
    const decisions = runners.map((runner) => decide(step, moves, runner));
    const remaining = decisions.flatMap((decision) => decision.remaining);
    const isOpen = (found: Finding): boolean => !found.rule.isAboutRunner || step.outcomeOf(found) !== 'waived';
    const pinReader = remaining.find((found) => found.needsPin && isOpen(found));
    const findings = [
      ...decisions.flatMap((decision) => decision.findings),
      ...versionFileFindings(context, moves, pinReader?.file),
    ];
    return withRunners(step, context, runners, remaining, findings);
  },
  whenSkipped(step) {
    const { context, moves } = prepare(step);
    if (!step.settings.steps.includes('locks')) return [];
    const runners = findRunners(context);
    const held = runners.flatMap((runner) => {
      const place = runner.findings.find(({ fix }) => fix?.edits.length !== 0);
      return (place && heldRunner(step, moves, runner, place, 'still runs Terraform')) ?? [];
    });
    const remaining = runners.flatMap(({ findings }) => findings);
    const unseen = remaining
      .filter(({ engine }) => engine)
      .map((found) => ({ ...found, workspaces: found.runs?.possible }));
    const result = withRunners(step, context, runners, remaining, [...held, ...unseen]);
    return {
      ...result,
      findings: result.findings.map((found) =>
        found.severity === 'error' ? { ...found, severity: 'warning' } : found,
      ),
    };
  },
};

/** Adds who runs each workspace, and the findings that come from that list. */
function withRunners(
  step: StepContext,
  context: PipelineContext,
  runners: readonly PipelineRunner[],
  remaining: readonly PipelineFinding[],
  earlier: readonly Finding[],
): StepResult {
  const jobs = planningJobsOf(context);
  const findings = [...earlier, ...findUnseenInstallers(context, jobs, runners)];
  const recorded = recordedRunners(context, findings);
  const unseenInstallers = findings.filter(
    (found) => found.rule === unseenInstaller && step.outcomeOf(found) !== 'waived',
  );
  const places = runnerPlacesOf(context, SYSTEMS, { jobs, runners, remaining, unseenInstallers, recorded });
  return {
    findings: [...findings, ...findRecordedTerraform(recorded), ...findLimitsPassed(context)],
    runners: places,
  };
}

/** Comes last, since values are worked out when they are asked for. */
function findLimitsPassed({ automation }: PipelineContext): Finding[] {
  const unfollowed = automation.jobs.flatMap((job) => {
    if (!job.unfollowed) return [];
    const { offset, route, limit } = job.unfollowed;
    const message = `This is not followed past the limit of ${limit}, so it is not known whether it runs Terraform.`;
    const workspaces = automation.workspacesRunAt(job, route).possible;
    return finding(limitPassed, { file: job.file.path, offset, message, workspaces });
  });
  const unknown = [...automation.limitsPassed].map(([{ file, offset }, limit]) => {
    const message = `A word here passes the limit of ${limit}, so it is taken to stand for any directory or file.`;
    return finding(limitPassed, { file: file.path, offset, message, severity: 'note', workspaces: [] });
  });
  return [...unfollowed, ...unknown];
}

function prepare(step: StepContext): { context: PipelineContext; moves: (workspace: string) => boolean } {
  const { estate, settings } = step;
  const moving = new Set(step.moving.map(({ path }) => path));
  return {
    context: {
      estate,
      settings,
      automation: automationOf(estate),
      stays: (path) => step.stays(path),
      isOnOpenTofu: (path) => step.isOnOpenTofu(path),
    },
    moves: (path) => moving.has(path),
  };
}
