// The projects in atlantis.yaml.
import { memoize, remember, sortedUnique } from '../../../../core/collections.js';
import type { Splice } from '../../../../core/edit.js';
import { finding, type Finding, type Rule } from '../../../../core/finding.js';
import { subtreeMatcher } from '../../../../core/globs.js';
import { mayBeReleased } from '../../../../core/releases.js';
import { atLeast } from '../../../../core/version.js';
import { ATLANTIS_FILE, directoriesNamedBy } from '../../../../estate/atlantis-projects.js';
import type { WorkspacesRun } from '../../../../estate/automation/index.js';
import type { AutomationFile } from '../../../../estate/automation/model.js';
import type { Estate } from '../../../../estate/estate.js';
import { isGuardAt } from '../../../../estate/guards.js';
import { addItem, overwrite, setEntries, setInSection } from '../../../../formats/data-edit.js';
import {
  entryOf,
  isBlank,
  itemsAt,
  nodeAt,
  scalarAt,
  scalarsAt,
  type DataNode,
  type Mapping,
} from '../../../../formats/data.js';
import { isVersionOverride } from '../../../compat/required-version.js';
import type { RunnerPlace } from '../../../step.js';
import {
  everyWorkspace,
  jobFindingAt,
  fixIn,
  manualCall,
  mayRun,
  workspacesAt,
  type EngineChoice,
  type PipelineContext,
  type PipelineFinding,
} from '../../system.js';
import { isTerraform } from '../../terraform-commands.js';
import { renovateHintAt } from '../../versions.js';
import { atlantisTooOld, serverVersionOf, tooOld, warnOfServerVersion } from './server-version.js';

const atlantisProject: Rule = {
  id: 'atlantis-project',
  severity: 'warning',
  title: 'An Atlantis project runs Terraform',
  reason:
    'The distribution and the version only work together: with the distribution alone, Atlantis looks for an OpenTofu release with a Terraform number.',
  example: 'projects:\n  - dir: envs/dev\n    terraform_version: v1.5.7',
  remedy: 'The fix sets terraform_distribution: opentofu and pins the target.',
};

const atlantisAutoplan: Rule = {
  id: 'atlantis-autoplan',
  severity: 'warning',
  title: 'Atlantis would not plan when a .tofu file changes',
  reason: 'The usual pattern *.tf* does not match .tofu, and the default list covers it only from Atlantis 0.46.0.',
  example: 'autoplan:\n  when_modified: ["*.tf"]',
  remedy: 'The fix adds a .tofu pattern beside each .tf one.',
};

const atlantisCache: Rule = {
  id: 'atlantis-binary-cache',
  severity: 'warning',
  title: 'An Atlantis server with both engines may run the wrong one',
  reason:
    'Atlantis caches binaries by version number alone, so the engine that first asks for a number answers for both.',
  example: 'One project pins Terraform 1.9.1, and another OpenTofu 1.9.1.',
  remedy:
    'Choose a target whose number no Terraform project on the server uses, and restart the server after the switch.',
};

export const PROJECT_RULES = [atlantisProject, atlantisAutoplan, atlantisCache];

export const DISTRIBUTION = 'terraform_distribution';
export const VERSION = 'terraform_version';
const OLD_DEFAULT_PATTERNS = ['**/*.tf*', '**/terragrunt.hcl', '**/.terraform.lock.hcl'];

interface ProjectEntry {
  readonly node: Mapping;
  readonly runs: WorkspacesRun;
  readonly stays: boolean;
}

export function findProjects(context: PipelineContext): PipelineFinding[] {
  return context.automation.files
    .filter(({ path }) => ATLANTIS_FILE.test(path))
    .flatMap((file) => [...findProjectsIn(context, file), ...findGenerators(context, file)]);
}

export function switchedProjects({ estate, automation }: PipelineContext): Omit<RunnerPlace, 'engine'>[] {
  return automation.files
    .filter(({ path }) => ATLANTIS_FILE.test(path))
    .flatMap(({ path: file, documents }) =>
      itemsAt(documents[0], 'projects').flatMap((node) => {
        const directory = scalarAt(node, 'dir');
        if (!directory || node.kind !== 'mapping' || !isSwitched(node)) return [];
        return {
          file,
          offset: directory.start,
          workspaces: directoriesNamedBy(file, directory.text, everyWorkspace(estate)),
        };
      }),
    );
}

/** A project without a distribution takes the server's, which is Terraform unless the estate shows otherwise. */
export function projectChoices(
  { estate, automation, settings }: PipelineContext,
  server: EngineChoice | undefined,
): EngineChoice[] {
  // A `[[runner]]` table may speak for a server that the estate does not describe. That shows no project's move.
  const isConfirmed = subtreeMatcher(
    settings.runners.flatMap(({ path, engine }) => (engine === 'opentofu' ? path : [])),
  );
  const projects = automation.files
    .filter(({ path }) => ATLANTIS_FILE.test(path))
    .flatMap(({ path: file, documents }) =>
      itemsAt(documents[0], 'projects').flatMap((node): EngineChoice | [] => {
        const directory = scalarAt(node, 'dir');
        if (!directory) return [];
        const named = scalarAt(node, DISTRIBUTION);
        if (!named && !server && isConfirmed(file)) return [];
        const engine = (named?.text ?? server?.engine) === 'opentofu' ? 'opentofu' : 'terraform';
        const workspaces = directoriesNamedBy(file, directory.text, everyWorkspace(estate));
        return { file, offset: (named ?? directory).start, engine, workspaces, shared: false };
      }),
    );
  const listed = new Set(projects.flatMap(({ workspaces }) => workspaces));
  return server
    ? [...projects, { ...server, workspaces: server.workspaces.filter((path) => !listed.has(path)) }]
    : projects;
}

export function isOpenTofuRelease(written: string): boolean {
  return mayBeReleased(written.replace(/^v/, ''));
}

export function workflowOf(project: Mapping): string {
  return scalarAt(project, 'workflow')?.text ?? 'default';
}

export function isSwitched(node: Mapping): boolean {
  return scalarAt(node, DISTRIBUTION)?.text === 'opentofu' && isOpenTofuRelease(scalarAt(node, VERSION)?.text ?? '');
}

function findProjectsIn(context: PipelineContext, file: AutomationFile): PipelineFinding[] {
  const { path, text, documents } = file;
  const {
    estate,
    settings: { target },
  } = context;
  const server = serverVersionOf(context);
  const refusal = tooOld(server);
  const projects = itemsAt(documents[0], 'projects').flatMap((node): ProjectEntry[] => {
    const written = scalarAt(node, 'dir')?.text;
    if (written === undefined || node.kind !== 'mapping') return [];
    const runs = workspacesAt(estate, directoriesNamedBy(path, written, everyWorkspace(estate)));
    return [{ node, runs, stays: runs.possible.some(context.stays) }];
  });
  const staying = projects.filter((project) => project.stays && !isSwitched(project.node));
  const inheritorsOf = inheritorsAmong(staying);
  // A workflow's `run` steps become tofu only when all its projects move, and those must then change together with it.
  const calling = file.jobs.filter(({ commands }) => commands.some((command) => isTerraform(context, command)));
  const switchedWorkflows = new Set(calling.flatMap(({ names }) => names));
  for (const { node } of staying) switchedWorkflows.delete(workflowOf(node));
  const warnings = [...warnOfServerVersion(server, path), ...warnOfBinaryCache(path, staying, target)];

  return projects.flatMap((project) => {
    const { node, runs } = project;
    const directory = scalarAt(node, 'dir')?.start ?? node.start;
    const offset = directory >= node.start && directory < node.end ? directory : node.start;
    const autoplan = findAutoplan(estate, file, project, server);
    if (isSwitched(node)) return autoplan;
    if (refusal) return jobFindingAt(path, atlantisTooOld, offset, refusal, { runs });

    const version = scalarAt(node, VERSION);
    const pinned = version?.text.startsWith('v') ? `v${target}` : target;
    const { splices, affected } = switchProject(text, project, pinned, inheritorsOf);
    // Projects that stay, and inherit from this one through an anchor, are pinned to what they run today.
    const pins = affected.flatMap((other) =>
      select(text, other.node, 'terraform', scalarAt(other.node, VERSION)?.text ?? ''),
    );
    const unpinnable = affected
      .filter((other) => !scalarAt(other.node, VERSION))
      .flatMap((other) => other.runs.possible);
    const possible = unpinnable.length > 0 ? sortedUnique([...runs.possible, ...unpinnable]) : runs.possible;
    const isOverwritten = version && splices.some(({ start }) => start === version.start);
    const hints = isOverwritten ? renovateHintAt(path, text, version.start) : [];
    const workflow = workflowOf(node);
    const found = jobFindingAt(
      path,
      atlantisProject,
      offset,
      'This Atlantis project does not pin an OpenTofu release.',
      {
        runs: { known: runs.known, possible },
        fix: fixIn(path, `Run OpenTofu ${target}`, [...splices, ...pins], hints),
        changesWith: switchedWorkflows.has(workflow) ? [`atlantis workflow ${workflow}`] : [],
        warnings,
      },
    );
    return [found, ...autoplan];
  });
}

/** Gives the projects that take their engine from any of these nodes, through a YAML merge or alias. */
type Inheritors = (...nodes: (DataNode | undefined)[]) => ProjectEntry[];

function inheritorsAmong(projects: readonly ProjectEntry[]): Inheritors {
  const inheritors = new Map<DataNode | undefined, ProjectEntry[]>();
  for (const project of projects) {
    const { node } = project;
    for (const source of [...(node.bases ?? []), nodeAt(node, VERSION), nodeAt(node, DISTRIBUTION)])
      if (source) remember(inheritors, source, () => []).push(project);
  }
  return (...nodes) => [...new Set(nodes.flatMap((node) => inheritors.get(node) ?? []))];
}

function select(text: string, project: Mapping, distribution: string, version: string): Splice[] {
  const pairs = Object.entries({ [DISTRIBUTION]: distribution, [VERSION]: version });
  return setEntries(text, project, pairs, 'dir');
}

/** The splices that switch a project, and the staying projects that they would switch with it. */
function switchProject(
  text: string,
  { node, stays }: ProjectEntry,
  pinned: string,
  inheritorsOf: Inheritors,
): { splices: Splice[]; affected: ProjectEntry[] } {
  const holderOf = (key: string): Mapping | undefined => {
    const written = entryOf(node, key)?.key;
    return [node, ...(node.bases ?? [])].find(({ entries }) =>
      entries.some((entry) => entry.key === written && !entry.merged),
    );
  };
  const version = scalarAt(node, VERSION);
  const holder = holderOf(VERSION);
  if (version?.text && holder && inheritorsOf(holder, version, nodeAt(node, DISTRIBUTION)).length === 0) {
    // No staying project shares the version, so it changes where it is written, even if that is an anchor.
    const owner = (holderOf(DISTRIBUTION) ?? holder) === holder ? holder : node;
    const distribution = setEntries(text, owner, [[DISTRIBUTION, 'opentofu']], VERSION);
    return { splices: [overwrite(version, pinned), ...distribution], affected: [] };
  }
  const writtenHere = node.entries
    .filter(({ key, merged, alias }) => (key.text === VERSION || key.text === DISTRIBUTION) && !merged && !alias)
    .map(({ value }) => value);
  return { splices: select(text, node, 'opentofu', pinned), affected: stays ? [] : inheritorsOf(node, ...writtenHere) };
}

function warnOfBinaryCache(file: string, staying: readonly ProjectEntry[], target: string): Finding[] {
  if (staying.length === 0) return [];
  const collides = staying.some(({ node }) => scalarAt(node, VERSION)?.text.replace(/^v/, '') === target);
  const message = collides
    ? `A project that stays pins Terraform ${target}. Atlantis caches binaries by number alone, so one engine would run in place of the other. Choose another target.`
    : `This server will run both engines, and caches binaries by number alone. Make sure that none of its repositories uses Terraform ${target}.`;
  return [finding(atlantisCache, { file, message, severity: collides ? 'error' : 'warning' })];
}

/** Applies only once the workspace, or a module that it calls, has `.tofu` files. */
function findAutoplan(
  estate: Estate,
  { path, text }: AutomationFile,
  { node, runs }: ProjectEntry,
  server: string | undefined,
): PipelineFinding[] {
  if (!runs.known.some((workspace) => workspacesWithTofuFiles(estate).has(workspace))) return [];
  const given = nodeAt(node, 'autoplan', 'when_modified');
  const list = isBlank(given) ? undefined : given;
  const written = list ? scalarsAt(list).map((pattern) => pattern.text) : OLD_DEFAULT_PATTERNS;
  if (written.some((pattern) => pattern.includes('tofu'))) return [];
  if (!list && server !== undefined && atLeast(server, '0.46.0')) return [];
  const added = written
    .filter((pattern) => /\*\.tf\*?$/.test(pattern))
    .map((pattern) => pattern.replace(/\.tf(\*?)$/, '.tofu$1'));
  if (added.length === 0) return [];
  const whole = JSON.stringify([...OLD_DEFAULT_PATTERNS, ...added]).replaceAll(',', ', ');
  const splices =
    list?.kind === 'list'
      ? added.map((pattern) => addItem(text, list, JSON.stringify(pattern)))
      : setInSection(text, node, 'autoplan', ['when_modified', whole]);
  const fix = { ...fixIn(path, 'Plan when .tofu files change too', splices), bothEngines: true };
  const message = 'This project has .tofu files, and changing one would not start a plan.';
  return [jobFindingAt(path, atlantisAutoplan, (list ?? node).start, message, { fix, runs: mayRun(runs.known) })];
}

/** Guards and version overrides do not count: nobody edits them, and a pattern for them would outlive them. */
export const workspacesWithTofuFiles = memoize((estate: Estate): Set<string> => {
  const { tree } = estate;
  const files = tree.files.filter(
    (file) => /\.tofu(\.json)?$/.test(file) && !isGuardAt(tree, file) && !isVersionOverride(tree, file),
  );
  return new Set(files.flatMap((file) => estate.readersOf(file)));
});

function findGenerators({ automation }: PipelineContext, { path }: AutomationFile): PipelineFinding[] {
  const message = `This writes ${path} anew, without terraform_distribution. Set the server's default-tf-distribution to opentofu, or add the key after generating.`;
  return automation.commands
    .filter(({ program }) => program === 'terragrunt-atlantis-config')
    .filter(({ words }) => words.some(({ text }) => text === 'generate'))
    .map(({ job, offset }) => manualCall(job.file.path, offset, message));
}
