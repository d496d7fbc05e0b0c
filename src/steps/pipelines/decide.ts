// Decides whether a runner is switched to OpenTofu or held on Terraform. It is never switched in part.
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Outcome, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { positionOf } from '../../core/range.js';
import type { WorkspacesRun } from '../../estate/automation/index.js';
import type { StepContext } from '../step.js';
import { offsetKeyOf, stepMayNeedTerraform } from './dependent-steps.js';
import type { PipelineRunner } from './runners.js';
import { suitsBothEngines, type PipelineFinding } from './system.js';
import { findReplacedVersions } from './versions.js';
import { unseenInstallerIn } from './workspace-runners.js';

export const runnerHeld: Rule = {
  id: 'runner-held',
  severity: 'error',
  unconfirms: true,
  title: 'A workspace would move while the pipeline that runs it stays on Terraform',
  reason:
    'Terraform does not recognise an OpenTofu lock file, so it selects the newest version of every provider. This is only a warning when the pipeline is not shown to run the workspace, or when only one of the `locks` and `pipelines` steps runs.',
  example: 'One CI job plans envs/dev and envs/prod, and envs/prod is blocked.',
  remedy:
    'Fix the cause that the message names, or give each workspace its own job or Atlantis project. To switch the pipeline anyway, pass --accept runner-held. To move the workspace without it, pass --ignore runner-held.',
};

export const pipelineHeld: Rule = {
  id: 'pipeline-held',
  severity: 'warning',
  leftover: true,
  title: 'A pipeline is left on Terraform for now',
  reason:
    'An installer and the commands that use it are switched together, and only when every workspace that they run moves.',
  example: 'run: terraform plan   # in a job that also plans a workspace which stays',
  remedy: 'Fix the cause that the message names, then migrate again.',
};

/** `remaining` are the places that still select Terraform afterwards. */
export function decide(
  step: StepContext,
  moves: (workspace: string) => boolean,
  runner: PipelineRunner,
): { findings: Finding[]; remaining: PipelineFinding[] } {
  const all = withoutRepeats(runner.findings);
  // A runner may hold thousands of Atlantis projects, and the finding for each concerns only its own workspace.
  const ownWorkspacesOf = ({ runs, installs }: PipelineFinding): WorkspacesRun | undefined =>
    !installs && runs?.known.some(moves) ? runs : undefined;
  const report = (found: PipelineFinding, fix: Fix | undefined): Finding => {
    const { rule, file, offset, message } = found;
    const workspaces = (ownWorkspacesOf(found) ?? runner).possible;
    // Staying workspaces are weighed below for the whole runner, so the planner must not hold single fixes for them.
    const unconfirms = runner.onlyFormats ? false : found.unconfirms;
    return finding(rule, { file, offset, message, workspaces, unconfirms, fix: fix && { ...fix, bothEngines: true } });
  };
  const outcomes = new Map(all.map((found) => [found, step.outcomeOf(report(found, found.fix))]));
  const isWaived = (found: PipelineFinding): boolean => outcomes.get(found) === 'waived';
  const keptInstallers = new Set(
    all.flatMap((found) => (found.acceptsBothEngines && !isWaived(found) ? found.changesWith : [])),
  );
  const fixable = all
    .filter((found) => outcomes.get(found) === 'fixed')
    .map((found) =>
      found.beside && keptInstallers.has(offsetKeyOf(found)) ? { ...found, fix: found.beside, warnings: [] } : found,
    );
  const unfixed = all.filter((found) => outcomes.get(found) !== 'fixed');
  const hasInstaller = all.some(({ installs }) => installs);
  // Waiving a finding that only suspects Terraform says that the line does not run it after all.
  // Any other waived line can keep running Terraform beside the others, as long as no installer is taken away.
  const obstacle = unfixed.find(
    (found) =>
      (!isWaived(found) && !found.acceptsBothEngines) ||
      (!found.rule.isAboutRunner && (hasInstaller || fixable.length === 0 || ownWorkspacesOf(found) !== undefined)),
  );
  const staying = fixable.every(suitsBothEngines) ? [] : runner.possible.filter((path) => step.stays(path));

  const switched = (): Finding[] =>
    fixable.flatMap((found) => {
      const reported = report(found, found.fix);
      const warnings = [...(found.warnings ?? []), ...findReplacedVersions(step, found)].map((each) => ({
        ...each,
        workspaces: reported.workspaces,
      }));
      return hasEdits(found) ? [reported, ...warnings] : warnings;
    });
  const open = unfixed.map((found) =>
    report(found, found.fix?.safety === 'review' || outcomes.get(found) === 'held' ? found.fix : undefined),
  );
  if (!obstacle && staying.length === 0) {
    return runner.possible.length === 0 || runner.possible.some(moves)
      ? { findings: [...switched(), ...open, ...unseenInstallers(step, runner)], remaining: unfixed }
      : { findings: open, remaining: all };
  }

  const cause = obstacle
    ? describeObstacle(step, obstacle, outcomes.get(obstacle))
    : `${listOf(staying)} ${staying.length === 1 ? 'stays' : 'stay'} on Terraform`;
  const edits = fixable.flatMap(({ fix }) => fix?.edits ?? []);
  const anyway: Fix = { safety: 'review', summary: 'Switch the pipeline to OpenTofu anyway', edits, bothEngines: true };
  const blocker = heldRunner(
    step,
    moves,
    // A waived Atlantis project blocks only its own workspace. The next pass decides about the other projects.
    { ...runner, ...(obstacle && isWaived(obstacle) && ownWorkspacesOf(obstacle)) },
    obstacle ?? runner.findings[0],
    `is held on Terraform, because ${cause}`,
    edits.length > 0 ? anyway : undefined,
    obstacle ? instructionFor(obstacle, outcomes.get(obstacle)) : instructionForStaying(staying),
  );
  if (blocker && step.outcomeOf(blocker) === 'fixed')
    return { findings: [blocker, ...switched(), ...open], remaining: unfixed };
  const message = `This is held on Terraform, because ${cause}.`;
  const held = fixable
    .filter(hasEdits)
    .map((found) => report({ ...found, rule: pipelineHeld, message, unconfirms: runner.plans }, undefined));
  return { findings: [...(blocker ? [blocker] : []), ...open, ...held], remaining: all };
}

function hasEdits({ fix }: Finding): boolean {
  return fix !== undefined && fix.edits.length > 0;
}

function describeObstacle(
  { estate }: StepContext,
  { file, offset, rule, engine }: PipelineFinding,
  outcome?: Outcome,
): string {
  const place = `${file}:${positionOf(valueOf(estate.tree.read(file))?.text ?? '', offset).line}`;
  if (outcome === 'waived') return `${place} is waived`;
  if (engine === 'unknown' || rule === stepMayNeedTerraform) return `${place} may still need it`;
  return `${place} ${outcome === 'offered' ? `waits for --accept ${rule.id}` : 'has to be changed by hand'}`;
}

function instructionFor({ message, rule, fix }: PipelineFinding, outcome?: Outcome): string {
  if (outcome === 'waived') return `Remove the waiver of ${rule.id} there, or move that line to a job of its own.`;
  return outcome === 'offered' && fix ? `${message} Review its fix (${fix.summary}), and accept it.` : message;
}

function instructionForStaying(staying: readonly string[]): string {
  const them = staying.length === 1 ? 'it' : 'them';
  return `Clear whatever blocks ${them} and migrate ${them} in the same run, or use one job per workspace.`;
}

/** The finding for the workspaces that would move without this runner, if there are any. */
export function heldRunner(
  { settings: { steps } }: StepContext,
  moves: (workspace: string) => boolean,
  runner: PipelineRunner,
  { file, offset }: Finding,
  state: string,
  fix?: Fix,
  instruction?: string,
): Finding | undefined {
  const known = runner.known.filter(moves);
  const workspaces = known.length > 0 ? known : runner.possible.filter(moves);
  if (!runner.plans || workspaces.length === 0) return undefined;
  const severity = known.length > 0 && steps.includes('locks') && steps.includes('pipelines') ? 'error' : 'warning';
  const ways = steps.includes('pipelines')
    ? `You can also ${fix ? 'switch the pipeline anyway with --accept runner-held, or ' : ''}waive this with --ignore runner-held.`
    : 'Run the pipelines step before you merge, or waive this with --ignore runner-held.';
  const message = `This pipeline ${state}. ${instruction === undefined ? '' : `${instruction} `}The pipeline ${known.length > 0 ? 'runs' : 'may run'} workspaces that move, and Terraform upgrades every provider when it meets an OpenTofu lock file. ${ways}`;
  return finding(runnerHeld, { severity, file, offset, workspaces, fix, message });
}

function unseenInstallers(step: StepContext, runner: PipelineRunner): Finding[] {
  const jobs = runner.findings.some(hasEdits) ? runner.withoutInstaller : [];
  const found = jobs.flatMap((job) => unseenInstallerIn(step, job, runner.possible));
  return runner.onlyFormats ? found.map((each) => ({ ...each, unconfirms: false })) : found;
}

/** Through anchors and shared variables, several jobs find the same place. It has a fix only if they all have one. */
function withoutRepeats(findings: readonly PipelineFinding[]): PipelineFinding[] {
  const kept = new Map<string, PipelineFinding>();
  for (const found of findings) {
    const key = `${found.rule.id} ${found.file}:${found.offset}`;
    const earlier = kept.get(key);
    if (earlier?.fix && found.fix) {
      const bothEngines = suitsBothEngines(earlier) && suitsBothEngines(found);
      kept.set(key, {
        ...found,
        fix: { ...found.fix, edits: [...earlier.fix.edits, ...found.fix.edits], bothEngines },
      });
    } else if (!earlier || earlier.fix) kept.set(key, found);
  }
  return [...kept.values()];
}
