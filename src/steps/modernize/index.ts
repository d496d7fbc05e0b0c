// The rewrites as steps. They are never among the steps of a migration.
import { sortedUnique } from '../../core/collections.js';
import { releasesWith, supports } from '../../core/features.js';
import { finding, type Finding } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { isConfigurationFile } from '../../estate/module.js';
import { parseError, parseErrorFinding } from '../readable.js';
import type { Step, StepContext } from '../step.js';
import { backendToVariables } from './backend/index.js';
import { longTargetLists } from './exclude-flag.js';
import { providersToForEach } from './providers/index.js';
import { editsOf, Obstacle, type Opportunity, type Rewrite } from './rewrite.js';
import { addLockfile } from './s3-lockfile.js';
import { currentCommandLines } from './terragrunt/cli.js';
import { renameRoot } from './terragrunt/root.js';

/** Each sees the edits of those before it. `use_lockfile` goes in before backend files become var files. */
const REWRITES: readonly Rewrite[] = [
  providersToForEach,
  addLockfile,
  backendToVariables,
  currentCommandLines,
  renameRoot,
  longTargetLists,
];

/** In a migration the terragrunt step reports these. */
const readableUnits: Step = {
  name: 'modernize',
  rules: [parseError],
  run: ({ estate, moving }) => ({
    findings: moving.flatMap(({ path }) =>
      (estate.unitAt(path)?.broken ?? []).map((document) => ({ ...parseErrorFinding(document), workspaces: [path] })),
    ),
  }),
};

export function modernizeSteps(onTerraform: ReadonlySet<string>): Step[] {
  const rewrites = REWRITES.map((rewrite): Step => ({
    name: 'modernize',
    rules: [rewrite.rule],
    run(context) {
      const chosen = new Set(context.moving.map(({ path }) => path));
      return { findings: rewrite.find(context).map((each) => judge(each, rewrite, context, { chosen, onTerraform })) };
    },
  }));
  return [readableUnits, ...rewrites];
}

interface Standing {
  readonly chosen: ReadonlySet<string>;
  readonly onTerraform: ReadonlySet<string>;
}

function judge(opportunity: Opportunity, rewrite: Rewrite, context: StepContext, standing: Standing): Finding {
  const { outcome, message, file, offset } = opportunity;
  const { rule, needs, oneWay } = rewrite;
  const edited = sortedUnique(editsOf(opportunity).map((edit) => edit.file));
  const readers = edited
    .filter((path) => isConfigurationFile(nameOf(path)))
    .flatMap((path) => context.estate.readersOf(path));
  const workspaces = sortedUnique([...opportunity.workspaces, ...readers]);
  const place = { file, offset, workspaces };
  if (!outcome) return finding(rule, { ...place, message });
  const verdict =
    outcome instanceof Obstacle ? outcome : (obstacleTo(rewrite, workspaces, context, standing) ?? outcome);
  if (verdict instanceof Obstacle)
    return finding(rule, { ...place, message: `${message} Left alone, because ${verdict.reason}.` });
  const fix = { ...verdict, safety: 'review', bothEngines: !needs, ...(oneWay && { oneWay }) } as const;
  return finding(rule, { ...place, message, fix });
}

function obstacleTo(
  { needs }: Rewrite,
  workspaces: readonly string[],
  { settings }: StepContext,
  { chosen, onTerraform }: Standing,
): Obstacle | undefined {
  const are = (paths: readonly string[]): string => `${listOf(paths, 3)} ${paths.length === 1 ? 'is' : 'are'}`;
  if (needs && !supports(settings.target, needs))
    return new Obstacle(`the rewrite needs OpenTofu ${releasesWith(needs)}, and the target is ${settings.target}`);
  const staying = needs ? workspaces.filter((path) => onTerraform.has(path)) : [];
  if (staying.length > 0) return new Obstacle(`${are(staying)} still on Terraform; run "migrate" first`);
  const others = workspaces.filter((path) => !chosen.has(path));
  return others.length > 0 ? new Obstacle(`${are(others)} affected too, and not part of this run`) : undefined;
}
