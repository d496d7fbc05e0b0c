import type { Step, StepContext } from '../step.js';
import { decide, heldRunner } from './decide.js';
import { terraformMention } from './mentions.js';
import { manualCaller, manualInstaller, pipelineHeld, runnerHeld, unseenInstaller } from './rules.js';
import type { Scope } from './site.js';
import { PATCHERS } from './surfaces/index.js';
import { scopeOf, survey } from './survey.js';
import { versionFile, versionFileFindings } from './version-files.js';

function prepare(context: StepContext): { scope: Scope; moves: (workspace: string) => boolean } {
  const moving = new Set(context.moving.map(({ path }) => path));
  return {
    scope: scopeOf(context.estate, context.settings, (path) => context.stays(path)),
    moves: (path) => moving.has(path),
  };
}

export const pipelines: Step = {
  name: 'pipelines',
  rules: [
    ...new Set([
      ...PATCHERS.flatMap(({ rules }) => rules),
      versionFile,
      runnerHeld,
      pipelineHeld,
      manualInstaller,
      manualCaller,
      unseenInstaller,
      terraformMention,
    ]),
  ],
  run(context) {
    const { scope, moves } = prepare(context);
    const decisions = survey(scope).map((runner) => decide(context, moves, runner));
    const pinReader = decisions.flatMap(({ remaining }) => remaining).find(({ needsPin }) => needsPin);
    return {
      findings: [
        ...decisions.flatMap(({ findings }) => findings),
        ...versionFileFindings(scope, moves, pinReader?.file),
      ],
    };
  },
  whenSkipped(context) {
    if (!context.settings.steps.includes('locks')) return [];
    const { scope, moves } = prepare(context);
    return survey(scope).flatMap((runner) => {
      const site = runner.sites.find(({ patch }) => patch?.edits.length !== 0);
      return (site && heldRunner(context, moves, runner, site, 'still runs Terraform')) ?? [];
    });
  },
};
