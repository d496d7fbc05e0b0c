// The file changes of `move-state`, and what each state's deployment is afterwards.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { basename, relative, sep } from 'node:path';
import { groupsOf, memoize } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../../core/deployment.js';
import { codeOf, messageOf, UsageError } from '../../core/errors.js';
import type { Settings } from '../../core/settings.js';
import { atlantisProjectsIn } from '../../estate/atlantis-projects.js';
import { backendOf } from '../../estate/backend.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { stillOnTerraform } from '../../plan/engines.js';
import type { FactStore } from '../../plan/facts.js';
import { runPass } from '../../plan/pass.js';
import type { Plan } from '../../plan/plan.js';
import { makePlan } from '../../plan/planner.js';
import { moveUnrecorded, recordMove } from '../../plan/record-move.js';
import { backendVariables } from '../../steps/compat/backends/index.js';
import { MIGRATION_STEPS } from '../../steps/index.js';
import type { AtlantisOffer } from '../../steps/move-state/atlantis.js';
import { parseDestination, type Destination } from '../../steps/move-state/destination.js';
import {
  encryptionCheck,
  localHostStep,
  moveStep,
  moveSteps,
  usesWorkspaceName,
} from '../../steps/move-state/index.js';
import { layOut, type EstateState, type Layout, type StateMove } from '../../steps/move-state/layout.js';
import type { Step, StepContext } from '../../steps/step.js';
import { decode } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { earlierOffers } from './records.js';

export type { Destination, EstateState, StateMove };

/** Reads and checks the file given to `--to`. */
export function readDestination(file: string): Destination {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    const cause = { ENOENT: 'it does not exist', EISDIR: 'it is a directory' }[codeOf(error) ?? ''] ?? messageOf(error);
    throw new UsageError(`--to: ${file} cannot be read: ${cause}. Give a file that holds the new backend block.`);
  }
  const decoded = decode(file, bytes, 0);
  if (decoded.kind !== 'found') throw new UsageError(`--to: ${file} cannot be read: ${decoded.reason}.`);
  return parseDestination(file, decoded.value.text);
}

export interface MoveRequest {
  readonly destination: Destination;
  /**
   * Every deployment of the estate, selected or not, with its HCP workspace where that was read. Those that stay are
   * needed too: their variables say which states they read, and their addresses are taken.
   */
  readonly states: readonly EstateState[];
  /** The workspaces to move. By default, those of `--include` and `--exclude`. Narrow it to plan again for a subset. */
  readonly selects?: (path: string) => boolean;
  /** Adds the encryption step, with `settings.key`. */
  readonly encrypts?: boolean;
}

export interface MovePlan {
  /** Its `ready` workspaces move. Its changes may also touch readers that do not. */
  readonly plan: Plan;
  /** One for each given deployment of a `ready` workspace. */
  readonly moves: readonly StateMove[];
  /** The same for the `blocked` workspaces, whose findings say why. */
  readonly held: readonly StateMove[];
  /** Selected workspaces that are at the destination already. They are `skipped` in the plan. */
  readonly arrived: readonly string[];
  /**
   * Every `ready` workspace, in groups that cannot be parted: one reader or one file serves them all. All states of a
   * workspace move together too.
   */
  readonly together: readonly (readonly string[])[];
  /** The `ready` workspaces that leave HCP, and so run on OpenTofu afterwards. The others keep their engine. */
  readonly migrated: ReadonlySet<string>;
  /** By the id of the HCP workspace. */
  readonly atlantisOffers: ReadonlyMap<string, AtlantisOffer>;
  /** The estate and the settings once the plan is written. */
  readonly after: Pick<OpenedEstate, 'estate' | 'settings'>;
}

/**
 * The `tfe` provider stays in `required_providers` and in the lock file when its last reader goes, since `init` wants it
 * for as long as the state names it. So a state is pushed as it is.
 */
export async function planMove(opened: OpenedEstate, facts: FactStore, request: MoveRequest): Promise<MovePlan> {
  const { destination, states, selects = selectionOf(opened.settings), encrypts = false } = request;
  const { snapshot } = opened;
  refuseAsConfiguration(destination, opened);
  // OpenTofu writes the new state, so some file must show that it runs the workspace from now on.
  const settings = { ...opened.settings, accept: [...opened.settings.accept, moveUnrecorded.id] };
  const estate = withCurrentBackends(opened.estate);
  const hosted = new Set(states.flatMap(({ deployment, hcp }) => (hcp ? [deployment.workspace] : [])));
  const leaving = estate.workspaces.filter(({ path }) => hosted.has(path) && selects(path));
  let usingName = new Set<string>();
  const search = moveStep((context) => {
    usingName = new Set(leaving.filter((each) => usesWorkspaceName(context, each)).map(({ path }) => path));
    return [];
  });
  const common = { snapshot, estate, settings, facts, skipped: [] };
  await runPass({ ...common, steps: [localHostStep(states), search], moving: leaving, unused: [], staying: new Set() });
  const layout = layOut({ estate, destination, states, selects, usesName: (path) => usingName.has(path) });

  const wanted = new Set<string>([...settings.steps, 'clean-up', 'guard']);
  const migration = [...MIGRATION_STEPS, recordMove].flatMap((step) => {
    if (step.name === 'encryption') return encrypts ? [afterMove(step, layout, () => true), encryptionCheck] : [];
    return wanted.has(step.name) || step === recordMove ? [afterMove(step, layout, (path) => hosted.has(path))] : [];
  });
  const keeping = estate.workspaces.filter(({ path }) => !hosted.has(path) || !layout.moves.has(path));
  const offers = { earlier: earlierOffers(snapshot.root), made: new Map<string, AtlantisOffer>() };
  const plan = await makePlan({
    ...common,
    steps: moveSteps(layout, migration, offers),
    selects: (path) => layout.moves.has(path),
    leavesHcp: (path) => hosted.has(path),
    onTerraform: new Set([...(await stillOnTerraform(common, keeping)), ...runByHcp(layout)]),
    keepsEngine: (path) => !hosted.has(path),
  });
  const pathsWith = (status: string): string[] =>
    plan.workspaces.flatMap((each) => (each.status === status ? [each.path] : []));
  const movesOf = (paths: readonly string[]): StateMove[] =>
    paths.flatMap((path) => layout.moves.get(path)?.states ?? []);
  const ready = pathsWith('ready');
  return {
    plan,
    moves: movesOf(ready),
    held: movesOf(pathsWith('blocked')),
    arrived: layout.arrived,
    together: groupsAmong(ready, plan),
    migrated: new Set(ready.filter((path) => hosted.has(path))),
    atlantisOffers: offers.made,
    after: { estate: estate.over(plan.overlay), settings: settingsAfter(opened.settings, layout, ready) },
  };
}

/** The engines would read it with the files beside it, and discovery may have taken its directory for a workspace. */
function refuseAsConfiguration({ file }: Destination, { snapshot }: OpenedEstate): void {
  if (!isConfigurationFile(basename(file)) || !existsSync(file)) return;
  if (snapshot.files.includes(relative(snapshot.root, realpathSync(file)).replaceAll(sep, '/')))
    throw new UsageError(
      `--to: ${file} is in the estate, where the engines read it as configuration. Rename it to backend.hcl, or keep it outside.`,
    );
}

/** Discovery runs once, since no other command changes a backend's type or adds a project. */
function withCurrentBackends(original: Estate): Estate {
  const over = memoize((tree: Tree): Estate => {
    const edited = original.over(tree);
    const workspaces = edited.workspaces.map((workspace) => {
      const backend =
        workspace.kind === 'terraform' ? backendOf(edited.moduleAt(workspace.path, 'tofu'))?.type : workspace.backend;
      return backend === workspace.backend ? workspace : { ...workspace, backend };
    });
    return { ...edited, workspaces, atlantisProjects: atlantisProjectsIn(edited, edited.directories), over };
  });
  return { ...original, over };
}

function settingsAfter(settings: Settings, { moves }: Layout, moving: readonly string[]): Settings {
  const declared = moving
    .flatMap((path) => moves.get(path)?.states ?? [])
    .map(({ after: { workspace, cliWorkspace, backendConfig, varFiles } }) => ({
      workspace,
      cliWorkspace: cliWorkspace === DEFAULT_CLI_WORKSPACE ? undefined : cliWorkspace,
      backendConfig,
      varFiles,
    }));
  const others = settings.deployments.filter(({ workspace }) => !moving.includes(workspace));
  return { ...settings, deployments: [...others, ...declared] };
}

/** Until they move, these run on Terraform, whatever their files say. */
function runByHcp({ states }: Layout): string[] {
  return states.flatMap(({ deployment, hcp, from }) =>
    from[0] === 'remote' && hcp?.executionMode !== 'local' ? deployment.workspace : [],
  );
}

/** A step of the migration, for some of the workspaces that move, which it sees on their new backend. */
function afterMove(step: Step, layout: Layout, concerns: (path: string) => boolean): Step {
  const narrowed = memoize((context: StepContext): StepContext => {
    const { estate, original, settings } = context;
    const all = context.moving.map(({ path }) => path);
    const paths = new Set(all.filter(concerns));
    const others = new Set(all.filter((path) => !paths.has(path) && context.stays(path)));
    const left = new Set(runByHcp(layout).filter((path) => !all.includes(path)));
    return {
      ...context,
      settings: settingsAfter(settings, layout, all),
      moving: estate.workspaces.filter(({ path }) => paths.has(path)),
      directories: context.directories.filter((path) => original.readersOf(path).some((reader) => paths.has(reader))),
      stays: (path) => left.has(path) || context.stays(path),
      isOnOpenTofu: (path) => !others.has(path) && !left.has(path) && context.isOnOpenTofu(path),
    };
  });
  return {
    ...step,
    run(outer) {
      const context = narrowed(outer);
      if (context.moving.length === 0) return { findings: [] };
      const paths = new Set(context.moving.map(({ path }) => path));
      const result = step.run(context);
      const findings = result.findings.filter(({ workspaces, file, rule }) => {
        if (rule === backendVariables) return false;
        const concerned = workspaces ?? context.original.readersOf(file);
        return concerned.length === 0 || concerned.some((path) => paths.has(path));
      });
      return { ...result, findings };
    },
  };
}

function groupsAmong(ready: readonly string[], { findings }: Plan): string[][] {
  const leaders = new Map(ready.map((path) => [path, path]));
  for (const { outcome, severity, fix, step, workspaces } of findings) {
    const binds = outcome === 'fixed' && severity === 'error' && (step === 'move-state' || !fix?.bothEngines);
    const joined = new Set(binds ? workspaces.flatMap((path) => leaders.get(path) ?? []) : []);
    const [leader] = joined;
    if (leader === undefined || joined.size === 1) continue;
    for (const [path, old] of leaders) if (joined.has(old)) leaders.set(path, leader);
  }
  return groupsOf(ready, (path) => leaders.get(path));
}
