// The first thing that every command does: read the files and the settings, and find the selected workspaces.
import { normalize, sep } from 'node:path';
import { UsageError } from '../core/errors.js';
import { found, unknown, type Fact } from '../core/fact.js';
import { pathMatcher } from '../core/globs.js';
import { foldName, joinPath } from '../core/paths.js';
import { listOf } from '../core/prose.js';
import { CONFIG_FILE, type Programs, type Settings } from '../core/settings.js';
import { installedVersion } from '../engine/programs.js';
import { discoverEstate } from '../estate/discover.js';
import type { Estate } from '../estate/estate.js';
import { withFleet, type FleetView } from '../estate/fleet.js';
import { AUTOMATION_READERS } from '../steps/pipelines/systems/index.js';
import type { FileSystem } from '../tree/file-system.js';
import { estateRoot, Snapshot } from '../tree/snapshot.js';
import type { Tree } from '../tree/tree.js';
import { noticeOnce } from '../ui/terminal.js';
import { readConfigFile } from './config-file.js';
import { resolveSettings, withoutUnset, type Choices } from './settings.js';

/** What a command was asked to work on. */
export interface Invocation {
  readonly path: string;
  readonly choices: Choices;
  readonly programs: Programs;
  readonly env: NodeJS.ProcessEnv;
  /** What is known of the other estates that the command was given. */
  readonly fleet?: FleetView;
  /** By default the disk. */
  readonly fileSystem?: FileSystem;
}

/** How a result of several estates names this one. */
export function estateNameOf({ path }: Invocation): string {
  return joinPath(normalize(path).split(sep).join('/'));
}

export interface OpenedEstate {
  readonly invocation: Invocation;
  readonly snapshot: Snapshot;
  readonly settings: Settings;
  readonly estate: Estate;
}

const LARGE_ESTATE_FILES = 20_000;

/** With memory to spare, V8 lets the heap reach four times what is alive. Collecting sooner costs time, so small estates do not. */
async function keepHeapSmall(): Promise<void> {
  (await import('node:v8')).setFlagsFromString('--heap-growing-percent=30');
}

export async function settingsOf(
  { choices, env }: Invocation,
  snapshot: Snapshot,
  installed: () => Promise<Fact<string>>,
): Promise<Settings> {
  return withListsSplit(await resolveSettings(choices, readConfigFile(snapshot), installed, env), snapshot);
}

/** Reads the tree and the settings, and discovers the estate. It may turn out to be empty. */
export async function readEstate(
  invocation: Invocation,
  snapshot = new Snapshot(estateRoot(invocation.path), false, invocation.fileSystem),
): Promise<OpenedEstate> {
  const { path, programs, env } = invocation;
  if (snapshot.repositories.length > 0) {
    const names = listOf(snapshot.repositories.map((directory) => joinPath('', path, directory)));
    noticeOnce(`Other git repositories are left alone: ${names}. Run tofu-migrate on each one separately.`);
  }
  if (snapshot.files.length > LARGE_ESTATE_FILES) await keepHeapSmall();
  const settings = await settingsOf(invocation, snapshot, () => installedVersion('tofu', programs.tofu, env));
  const dataDirectory = env.TF_DATA_DIR === '' ? undefined : env.TF_DATA_DIR;
  const estate = discoverEstate(snapshot, settings, AUTOMATION_READERS, dataDirectory);
  return { invocation, snapshot, settings, estate: invocation.fleet ? withFleet(estate, invocation.fleet) : estate };
}

/** Like `readEstate`, but refuses an estate or a selection with nothing in it. */
export async function openEstate(invocation: Invocation): Promise<OpenedEstate> {
  const opened = await readEstate(invocation);
  const { estate, settings, snapshot } = opened;
  const workspaces = estate.workspaces.map(({ path }) => path);
  const paths = [...workspaces, ...estate.directories];
  if (paths.length === 0) {
    const others = snapshot.repositories.length > 0 ? ` and the repositories ${listOf(snapshot.repositories)}` : '';
    throw new UsageError(
      `${snapshot.root} holds no Terraform or Terragrunt configuration outside what git ignores${others}. Give the directory that does.`,
    );
  }
  const isMissing = (path: string): boolean => !workspaces.includes(path);
  const complaint = (key: string, path: string): string =>
    `${CONFIG_FILE}: ${key}: ${path} holds no configuration. Correct the path or remove it.`;
  const missing = settings.workspaces.find(isMissing);
  if (missing !== undefined) throw new UsageError(complaint('workspaces', missing));
  // The wizard saves deployments, so one may outlive its workspace.
  for (const path of settings.deployments.map(({ workspace }) => workspace).filter(isMissing)) {
    noticeOnce(complaint('deployment.workspace', path));
  }
  refuseWrongCase(settings, paths, snapshot);
  checkPatterns(settings, paths, snapshot);
  return opened;
}

/** The same estate, with more choices laid over the flags. */
export async function withChoices(opened: OpenedEstate, more: Choices): Promise<OpenedEstate> {
  const { invocation, snapshot, settings } = opened;
  const choices = { ...withoutUnset(invocation.choices), ...withoutUnset(more) };
  const installed = settings.targetOrigin === 'installed' ? found(settings.target) : unknown('it is not needed');
  const chosen = { ...invocation, choices };
  const resolved = await settingsOf(chosen, snapshot, () => Promise.resolve(installed));
  return { ...opened, invocation: chosen, settings: resolved };
}

/** Whether `--include` and `--exclude` choose a path. */
export function selectionOf({ include, exclude }: Settings): (path: string) => boolean {
  const included = include.length > 0 ? pathMatcher(include) : (): boolean => true;
  const excluded = exclude.length > 0 ? pathMatcher(exclude) : (): boolean => false;
  return (path) => included(path) && !excluded(path);
}

type Patterns = Pick<Settings, 'include' | 'exclude'>;

const COMMA_OUTSIDE_BRACES = /,(?![^{]*\})/;

/** `a, b` is a list of two, unless the estate really has such a name. */
function withListsSplit<T extends Patterns>(settings: T, tree: Tree): T {
  const split = (glob: string): string[] => {
    const parts = glob.split(COMMA_OUTSIDE_BRACES).flatMap((part) => part.trim() || []);
    const whole = parts.length === 0 || parts[0] === glob;
    return whole || tree.exists(joinPath('.', glob)) || tree.files.some(pathMatcher([glob])) ? [glob] : parts;
  };
  return { ...settings, include: settings.include.flatMap(split), exclude: settings.exclude.flatMap(split) };
}

/** Patterns heed case on every system. One that misses by case alone would move a workspace that was meant to stay. */
function refuseWrongCase({ include, exclude, runners, waves }: Settings, paths: readonly string[], tree: Tree): void {
  const known = new Set(paths);
  const patterns = {
    'include pattern': include,
    'exclude pattern': exclude,
    '[[runner]] path': runners.map(({ path }) => path),
    '[[wave]] pattern': waves.flatMap((wave) => wave.include),
  };
  for (const [kind, globs] of Object.entries(patterns)) {
    for (const glob of globs.filter((each) => !known.has(each))) {
      const matches = pathMatcher([glob]);
      if (paths.some(matches) || tree.files.some(matches)) continue;
      const matchesFolded = pathMatcher([foldName(glob)]);
      const meant = paths.find((path) => matchesFolded(foldName(path)));
      if (meant !== undefined)
        throw new UsageError(`The ${kind} "${glob}" matches nothing, because of its case. Spell it as in ${meant}.`);
    }
  }
}

/** An exclusion that matches nothing is only pointed out, since one pattern may serve several estates. */
function checkPatterns({ include, exclude }: Patterns, paths: readonly string[], tree: Tree): void {
  const matchesNothing = (glob: string): boolean => !paths.some(pathMatcher([glob]));
  const hint = (): string => `Paths are relative to the estate: ${listOf([...new Set(paths)], 3)}.`;
  const unmatched = include.find(matchesNothing);
  if (unmatched !== undefined) throw new UsageError(`The include pattern "${unmatched}" matches nothing. ${hint()}`);
  for (const glob of exclude) {
    if (!matchesNothing(glob) || tree.files.some(pathMatcher([glob]))) continue;
    noticeOnce(`The exclude pattern "${glob}" matches nothing, so it leaves nothing out. ${hint()}`);
  }
}
