// The CI gate. It asks only about workspaces that have moved and about what a change adds, so any sound half-way state
// passes, whatever blocks the workspaces that are still on Terraform.
import { compareText, uniqueBy } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Finding, Rule } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import type { Progress } from '../../core/progress.js';
import { positionOf } from '../../core/range.js';
import { FIRST_RELEASE } from '../../core/releases.js';
import type { Estate } from '../../estate/estate.js';
import { hiddenBy } from '../../estate/module.js';
import { enginesOf, UNTOUCHED } from '../../plan/engines.js';
import { FactStore } from '../../plan/facts.js';
import { waiverCheck } from '../../plan/outcome.js';
import { runPass, type Pass } from '../../plan/pass.js';
import type { PlannedFinding, PlannedWorkspace } from '../../plan/plan.js';
import { resultOf, type Result } from '../../plan/result.js';
import { compat } from '../../steps/compat/index.js';
import { mistakesIn } from '../../steps/encryption/mistakes.js';
import { guard } from '../../steps/guard.js';
import type { Step } from '../../steps/step.js';
import { terragrunt } from '../../steps/terragrunt/index.js';
import { Overlay } from '../../tree/overlay.js';
import { withFacts } from '../migration.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { backOnTerraform, findBackOnTerraform } from './back-on-terraform.js';
import { openBase } from './base.js';
import { encryptionWeakened, findWeakenedEncryption } from './encryption-weakened.js';
import type { Gate } from './gate.js';
import { lockCoverage, lockCoverageStep } from './lock-coverage.js';
import { findMixedEngines, mixedEngines } from './mixed-engines.js';
import { findNewWorkspaces, newOnTerraform, newUnencrypted } from './new-workspaces.js';

export const CHECK_RULES: readonly Rule[] = [
  mixedEngines,
  backOnTerraform,
  lockCoverage,
  newOnTerraform,
  newUnencrypted,
  encryptionWeakened,
];

export interface CheckOptions {
  readonly base?: string | undefined;
  /** Whether to ask the registries, mirrors and the cache which platform each hash is for. */
  readonly lookups: boolean;
}

const CODE_STEPS: readonly Step[] = [
  compat,
  terragrunt,
  { name: 'encryption', rules: [], run: (context) => ({ findings: mistakesIn(context) }) },
  guard,
];

/** It warns those who come from Terraform of a change in meaning. OpenTofu accepts the code. */
const ONLY_BEFORE_A_MOVE = 'removed-default';

/** What the steps call the faults that `mixed-engines` reports. */
const ENGINE_RULES = ['lock-file', 'terragrunt-binary', 'terragrunt-override'];

export async function checkEstate(opened: OpenedEstate, options: CheckOptions, progress: Progress): Promise<Result> {
  const { estate, settings, snapshot } = opened;
  const base = options.base === undefined ? undefined : await openBase(opened, options.base);
  const engines = enginesOf(opened);
  const selects = selectionOf(settings);
  const gate: Gate = {
    ...opened,
    base,
    selected: estate.workspaces.filter(({ path }) => selects(path)),
    engineOf: (path) => engines.get(path) ?? UNTOUCHED,
    hasMoved: (path) => gate.engineOf(path).engine !== 'terraform',
  };

  const moving = gate.selected.filter(({ path }) => gate.hasMoved(path));
  const staying = new Set(estate.workspaces.map(({ path }) => path).filter((path) => !gate.hasMoved(path)));
  const run = (steps: readonly Step[], facts = new FactStore()): Promise<Pass> =>
    runPass({ snapshot, estate, settings, facts, steps, skipped: [], moving, unused: [], staying });
  const code = await run(CODE_STEPS);
  const lockSteps = [lockCoverageStep(base)];
  const locks = await (options.lookups && moving.length > 0
    ? withFacts(opened, progress, (facts) => run(lockSteps, facts))
    : run(lockSteps));

  const overlay = new Overlay(snapshot);
  const isWaived = waiverCheck(settings);
  const own = [
    ...findMixedEngines(gate),
    ...findNewWorkspaces(gate),
    ...(base ? [...(await findBackOnTerraform(gate, base)), ...findWeakenedEncryption(gate, base)] : []),
  ].map((found: Finding): PlannedFinding => {
    const position = positionOf(valueOf(snapshot.read(found.file))?.text ?? '', found.offset ?? 0);
    const outcome = isWaived(found, snapshot) ? 'waived' : 'open';
    return {
      ...found,
      step: 'check',
      position,
      workspaces: found.workspaces ?? [],
      outcome,
      blocks: false,
      seenIn: overlay,
    };
  });

  const mixed = new Set(own.filter(({ rule }) => rule === mixedEngines).map(({ file }) => snapshot.realPath(file)));
  const fromSteps = [
    ...code.findings.filter(({ severity, rule }) => severity === 'error' && rule.id !== ONLY_BEFORE_A_MOVE),
    ...code.findings.flatMap((found) => unseenEdit(gate, found)),
    ...locks.findings.filter(({ step }) => step === 'locks'),
  ].flatMap((found): PlannedFinding[] => {
    const workspaces = found.workspaces.filter((path) => gate.hasMoved(path));
    // What concerns no workspace, such as a script, may be for those on Terraform as long as there are any.
    const concerns = found.workspaces.length > 0 ? workspaces.length > 0 : staying.size === 0;
    const isRepeat = ENGINE_RULES.includes(found.rule.id) && mixed.has(snapshot.realPath(found.file));
    return concerns && !isRepeat ? [{ ...found, workspaces }] : [];
  });

  const findings = uniqueBy(
    [...own, ...fromSteps].filter(({ workspaces }) => workspaces.length === 0 || workspaces.some(selects)),
    ({ rule, file, position, message, workspaces }) =>
      [rule.id, file, position?.line, message, ...workspaces].join('\0'),
  )
    .map(asItStands)
    .sort((a, b) => compareText(a.file, b.file) || (a.position?.line ?? 0) - (b.position?.line ?? 0));
  const failing = new Set(findings.filter(({ blocks }) => blocks).flatMap(({ workspaces }) => workspaces));
  const workspaces = estate.workspaces.map((workspace): PlannedWorkspace => ({
    ...workspace,
    status: !selects(workspace.path) ? 'skipped' : failing.has(workspace.path) ? 'blocked' : 'ready',
    engine: gate.engineOf(workspace.path).engine,
    engineEvidence: gate.engineOf(workspace.path).evidence,
    minimumVersion: code.minimumVersions.get(workspace.path) ?? FIRST_RELEASE,
    runners: [],
    unconfirmed: [],
  }));
  const result = resultOf('check', {
    settings,
    estate,
    overlay,
    workspaces,
    staying,
    findings,
    changes: [],
    versions: [],
  });
  return {
    ...result,
    // Runners are not listed here, and an empty list would say that there are none.
    workspaces: workspaces.map((workspace) => ({ ...workspace, runners: undefined, unconfirmed: undefined })),
    compared: { base: base?.commit, lookups: options.lookups },
  };
}

/** Warns of a change to a `.tf` file that leaves its twin as it was. */
function unseenEdit({ base, estate }: Gate, found: PlannedFinding): PlannedFinding | [] {
  if (!base || found.rule.id !== 'tofu-twin') return [];
  const textIn = ({ tree }: Estate, file: string): string | undefined =>
    valueOf(tree.read(file))?.text.replaceAll('\r\n', '\n');
  const isEdited = (file: string): boolean => textIn(base.estate, file) !== textIn(estate, file);
  const file = hiddenBy(found.file);
  const message = `OpenTofu does not see this edit, because it reads ${nameOf(found.file)} instead. Make the edit there too.`;
  const rule = { ...found.rule, advisory: false };
  return isEdited(file) && !isEdited(found.file) ? { ...found, rule, file, message } : [];
}

/** The gate writes nothing, so an error fails it even if `migrate` has a fix. */
function asItStands(found: PlannedFinding): PlannedFinding {
  const outcome = found.outcome === 'waived' ? 'waived' : 'open';
  const position = found.position ?? { line: 1, column: 1 };
  return { ...found, position, outcome, blocks: outcome === 'open' && found.severity === 'error' };
}
