// "Has this workspace moved?" Every command takes the answer from here. It rests on committed files alone, so it is the
// same in every clone, and it does not depend on what a run selects or accepts.
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../core/addresses.js';
import { compareText, groupBy, memoize, remember, uniqueBy } from '../core/collections.js';
import { valueOf } from '../core/fact.js';
import type { Finding } from '../core/finding.js';
import { childOf, directoryOf, isWithin } from '../core/paths.js';
import { positionOf } from '../core/range.js';
import { automationOf } from '../estate/automation/index.js';
import type { Estate } from '../estate/estate.js';
import { guardDirectoryOf, guardsIn, isLifted } from '../estate/guards.js';
import { isConfigurationFile } from '../estate/module.js';
import { lockFileOf, type Workspace } from '../estate/workspace.js';
import { inherits } from '../steps/encryption/inheritance.js';
import { encryptionConfigOf } from '../steps/encryption/workspace-config.js';
import { MIGRATION_STEPS } from '../steps/index.js';
import { recordedChoicesOf, runnerChoicesOf } from '../steps/pipelines/engine-choices.js';
import { findRunners } from '../steps/pipelines/find.js';
import type { EngineChoice, PipelineContext } from '../steps/pipelines/system.js';
import { enginePinsOf } from '../steps/pipelines/systems/version-files.js';
import { engineOf } from '../steps/terragrunt/binary.js';
import { overrideChoicesOf } from '../steps/terragrunt/overrides.js';
import { FactStore } from './facts.js';
import { waiverCheck } from './outcome.js';
import { runPass, type PassInput } from './pass.js';
import type { PlannedWorkspace } from './plan.js';

/** `mixed`: its files choose both engines, so the wrong one will run it. */
export type WorkspaceEngine = 'terraform' | 'opentofu' | 'mixed';

export interface EngineEvidence {
  readonly engine: 'terraform' | 'opentofu';
  readonly kind: 'lock' | 'runner' | 'pin' | 'guard' | 'encryption' | 'code';
  readonly file: string;
  readonly line: number | null;
  /** It does not single out this workspace. Such evidence counts only where there is no other, and never gives `mixed`. */
  readonly shared?: true;
}

export interface EngineReport {
  readonly engine: WorkspaceEngine;
  readonly evidence: readonly EngineEvidence[];
}

/** A workspace is on Terraform until the repository says otherwise. */
export const UNTOUCHED: EngineReport = { engine: 'terraform', evidence: [] };

type Opened = Pick<PassInput, 'estate' | 'settings'>;

/** A batch plans one estate many times. Only the settings in the key can change the answer. */
const reportsIn = memoize((_estate: Estate) => new Map<string, ReadonlyMap<string, EngineReport>>());

/** By the workspace's path. */
export function enginesOf({ estate, settings }: Opened): ReadonlyMap<string, EngineReport> {
  const key = JSON.stringify([settings.runners, settings.ignore, settings.waivers]);
  return remember(reportsIn(estate), key, () => weighEvidence({ estate, settings }));
}

function weighEvidence({ estate, settings }: Opened): Map<string, EngineReport> {
  const context: PipelineContext = { estate, settings, automation: automationOf(estate), stays: () => false };
  const waiver = waiverCheck(settings);
  const isWaived = (found: Finding): boolean => waiver(found, estate.tree);
  const runners = byWorkspace(estate, 'runner', [...runnerChoicesOf(context, isWaived), ...overrideChoicesOf(estate)]);
  const recorded = byWorkspace(estate, 'runner', recordedChoicesOf(context));
  const pins = byWorkspace(estate, 'pin', pinChoicesOf(context));
  return new Map(
    estate.workspaces.map((workspace) => {
      const { path } = workspace;
      const tables = recorded.get(path) ?? [];
      const all = [
        ...ownEvidenceOf(estate, workspace),
        ...tables,
        ...(runners.get(path) ?? []),
        ...(pins.get(path) ?? []),
      ];
      const direct = all.filter(({ shared }) => !shared);
      // What the user recorded outranks what is only inferred.
      return [path, weigh(direct.length > 0 ? direct : tables.length > 0 ? tables : all)];
    }),
  );
}

function weigh(all: readonly EngineEvidence[]): EngineReport {
  const evidence = uniqueBy(all, ({ engine, file, line }) => `${engine} ${line ?? ''} ${file}`).sort(
    (a, b) => compareText(a.file, b.file) || (a.line ?? 0) - (b.line ?? 0),
  );
  const old = evidence.filter(({ engine }) => engine === 'terraform');
  if (old.length === evidence.length) return { engine: 'terraform', evidence };
  if (old.length === 0) return { engine: 'opentofu', evidence };
  return old[0]?.shared ? { engine: 'terraform', evidence: old } : { engine: 'mixed', evidence };
}

function lineAt({ tree }: Estate, file: string, offset: number | undefined): number | null {
  const text = offset === undefined ? undefined : valueOf(tree.read(file))?.text;
  return text === undefined ? null : positionOf(text, offset ?? 0).line;
}

function byWorkspace(
  estate: Estate,
  kind: EngineEvidence['kind'],
  choices: readonly EngineChoice[],
): Map<string, EngineEvidence[]> {
  const lists = new Map<string, EngineEvidence[]>();
  // A thousand scripts may each run any of a thousand workspaces, so one of them stands for all.
  const widest = new Set<string>();
  for (const { engine, file, offset, workspaces, shared } of choices) {
    if (shared && workspaces.length === estate.workspaces.length) {
      if (widest.has(engine)) continue;
      widest.add(engine);
    }
    const evidence = { engine, kind, file, line: lineAt(estate, file, offset), ...(shared && { shared }) };
    for (const path of workspaces) remember(lists, path, () => []).push(evidence);
  }
  return lists;
}

/** What stands in the workspace's own files, or in those that its unit includes. */
function ownEvidenceOf(estate: Estate, workspace: Workspace): EngineEvidence[] {
  const { tree } = estate;
  const evidence: EngineEvidence[] = [];
  const lock = lockFileOf(workspace);
  // Another clone does not have a lock file that git ignores.
  const locked = tree.exists(lock) && !tree.ignores(lock) ? engineOfLock(valueOf(tree.read(lock))?.text) : undefined;
  if (locked) evidence.push({ engine: locked, kind: 'lock', file: lock, line: null });

  const unit = estate.unitAt(workspace.path);
  const named = unit && engineOf(unit);
  if (unit?.binary && named) {
    const file = unit.binary.document.path;
    const line = lineAt(estate, file, unit.binary.attribute.start);
    evidence.push({ engine: named === 'tofu' ? 'opentofu' : named, kind: 'runner', file, line });
  }

  const directory = guardDirectoryOf(estate, workspace);
  for (const engine of ['opentofu', 'terraform'] as const) {
    const file = guardsIn(tree, directory, engine).find((path) =>
      path.endsWith(engine === 'opentofu' ? '.tf' : '.tofu'),
    );
    if (file !== undefined && !isLifted(tree, file)) evidence.push({ engine, kind: 'guard', file, line: null });
  }

  const config = encryptionConfigOf(estate, workspace);
  if (config.encryption?.state) {
    const { file, offset } = config.at();
    // A new unit inherits it whichever engine runs it, and Terraform ignores the generated file.
    const shared = inherits(config) && ({ shared: true } as const);
    evidence.push({ engine: 'opentofu', kind: 'encryption', file, line: lineAt(estate, file, offset), ...shared });
  }

  // Beside `.tf` files, a `.tofu` file may be there so that both engines can read the module.
  const names = unit ? [] : tree.filesIn(directory).filter(isConfigurationFile);
  if (names[0] !== undefined && names.every((name) => /\.tofu(\.json)?$/.test(name)))
    evidence.push({ engine: 'opentofu', kind: 'code', file: childOf(directory, names[0]), line: null });
  return evidence;
}

/** By its header, or else by its registry. The text is not parsed, so that a damaged lock still tells. */
export function engineOfLock(text = ''): EngineEvidence['engine'] | undefined {
  const program = /^#.*"(terraform|tofu) init"/m.exec(text)?.[1];
  if (program !== undefined) return program === 'tofu' ? 'opentofu' : 'terraform';
  if (text.includes(`"${TERRAFORM_REGISTRY}/`)) return 'terraform';
  return text.includes(`"${OPENTOFU_REGISTRY}/`) ? 'opentofu' : undefined;
}

const READS_PINS = /\.opentofu-version|\b(tenv|tofuenv|mise|asdf)\b|dflook\/tofu-|terragrunt-action/;

/** The nearest directory with a pin decides. A directory that pins both engines for several workspaces says nothing. */
function pinChoicesOf(context: PipelineContext): EngineChoice[] {
  const { estate } = context;
  const pins = groupBy(enginePinsOf(context), ({ directory }) => directory);
  const nearest = (path: string): string | undefined =>
    pins.has(path) ? path : path === '.' || !isWithin('.', path) ? undefined : nearest(directoryOf(path));
  const paths = pins.size > 0 ? estate.workspaces.map(({ path }) => path) : [];
  const isWorkspace = new Set(paths);
  // A migration keeps a Terraform pin while some job or unit may read it, and a run that switches the last such job
  // need not select the pin's workspace.
  let hasReader: boolean | undefined;
  const isKept = (file: string): boolean =>
    estate.readersOf(file).some((path) => estate.unitAt(path)?.reads.has(file)) ||
    (hasReader ??=
      context.automation.files.some(({ text }) => READS_PINS.test(text)) ||
      findRunners(context).some(({ findings }) => findings.some(({ needsPin }) => needsPin)));

  return [...groupBy(paths, nearest)].flatMap(([directory, served]): EngineChoice[] => {
    const here = directory === undefined ? [] : (pins.get(directory) ?? []);
    if (directory === undefined) return [];
    const [tofu, old] = [
      here.filter(({ engine }) => engine === 'opentofu'),
      here.filter(({ engine }) => engine === 'terraform'),
    ];
    const isOwn =
      isWorkspace.has(directory) &&
      served.length === 1 &&
      !here.some(({ file }) => estate.tree.aliasesOf(file).length > 1);
    if (isOwn) {
      const acting = tofu.length > 0 ? old.filter(({ file }) => !isKept(file)) : old;
      return [...tofu, ...acting].map((pin) => ({ ...pin, workspaces: served, shared: false }));
    }
    if (tofu.length > 0 && old.length > 0) return [];
    // A workspace's record of its own move says nothing about the workspaces below it.
    const isRecord = tofu.length > 0 && isWorkspace.has(directory);
    return here.map((pin) => ({ ...pin, workspaces: isRecord ? [directory] : served, shared: !isRecord }));
  });
}

/** Something in particular shows the move, and not only what the workspace shares with others. */
export function isShownToHaveMoved({ engine, engineEvidence }: PlannedWorkspace): boolean {
  return engine === 'opentofu' && engineEvidence.some(({ shared }) => !shared);
}

/** Those of `moving` that are `mixed` in `after`, the estate with a plan's edits, each with a place that chooses Terraform. */
export function leftMixedAmong(
  moving: readonly PlannedWorkspace[],
  after: Estate,
  settings: Opened['settings'],
): Map<string, Pick<EngineEvidence, 'file' | 'line'>> {
  const isWhole = ['terragrunt', 'locks', 'pipelines'].every((step) => settings.steps.some((each) => each === step));
  const suspects = moving.filter(
    ({ engine, runners }) => !isWhole || engine === 'mixed' || runners.some((each) => each.engine === 'terraform'),
  );
  return new Map(
    suspects.flatMap(({ path }) => {
      const { engine, evidence } = enginesOf({ estate: after, settings }).get(path) ?? UNTOUCHED;
      const fault = engine === 'mixed' ? evidence.find((each) => each.engine === 'terraform') : undefined;
      return fault ? [[path, { file: fault.file, line: fault.line }] as const] : [];
    }),
  );
}

/**
 * Whether a workspace that has not moved whole needs the shared files to go on suiting Terraform. Once its lock is
 * OpenTofu's, it has nothing to gain from holding a pipeline on Terraform.
 */
export function holdsSharedFiles({ engine, evidence }: EngineReport): boolean {
  if (engine !== 'mixed') return engine === 'terraform';
  const isRelocked = evidence.some((each) => each.kind === 'lock' && each.engine === 'opentofu');
  return (
    !isRelocked || evidence.some((each) => each.engine === 'terraform' && /\.(hcl(\.json)?|tofu)$/.test(each.file))
  );
}

/**
 * Those of `workspaces` that would break if they were given something that needs OpenTofu. These are the ones that
 * have not moved, except where nothing singles out an engine and a migration has nothing to change: such a workspace
 * runs with either.
 */
export async function stillOnTerraform(
  opened: Pick<PassInput, 'snapshot' | 'estate' | 'settings'>,
  workspaces: readonly Workspace[],
): Promise<Set<string>> {
  const { snapshot, estate, settings } = opened;
  const engines = enginesOf(opened);
  const unmoved = workspaces.filter(({ path }) => engines.get(path)?.engine !== 'opentofu');
  const unshown = unmoved.filter(({ path }) => engines.get(path)?.evidence.every(({ shared }) => shared));
  const staying = new Set(unmoved.map(({ path }) => path));
  if (unshown.length === 0) return staying;
  const { findings } = await runPass({
    snapshot,
    estate,
    settings: { ...settings, steps: ['compat', 'sources', 'terragrunt', 'locks', 'pipelines'] },
    facts: new FactStore(),
    steps: MIGRATION_STEPS.filter(({ name }) => name !== 'encryption' && name !== 'guard'),
    skipped: [],
    moving: unshown,
    unused: [],
    staying: new Set(),
  });
  const due = new Set(
    findings
      .filter(({ blocks, outcome, rule }) => blocks || (outcome === 'fixed' && !rule.cleanUp))
      .flatMap((found) => found.workspaces),
  );
  for (const { path } of unshown) if (!due.has(path)) staying.delete(path);
  return staying;
}
