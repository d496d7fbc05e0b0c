// What runners need once workspaces encrypt: a reference to the key's secret, and plans when the new files change.
import { posix } from 'node:path';
import { sortedUnique } from '../../core/collections.js';
import { spliceInto, type Splice } from '../../core/edit.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { pathMatcher } from '../../core/globs.js';
import { directoryOf, joinPath, nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { textOf, type Range } from '../../core/range.js';
import { ATLANTIS_FILE } from '../../estate/atlantis-projects.js';
import { automationOf, union } from '../../estate/automation/index.js';
import { declares, textOfJob, type Job } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import { reachableFrom } from '../../estate/module-calls.js';
import { addItem, setEntries, type Pair } from '../../formats/data-edit.js';
import {
  entryOf,
  isBlank,
  itemsAt,
  mappingsIn,
  nodeAt,
  scalarAt,
  scalarsAt,
  type DataNode,
} from '../../formats/data.js';
import { ENCRYPTION_VARIABLE } from '../../state/key-environment.js';
import { plansSomewhere } from '../pipelines/runners.js';
import { everyWorkspace, type PipelineContext } from '../pipelines/system.js';
import { findProjects } from '../pipelines/systems/atlantis/projects.js';
import { tofuActionsOf } from '../pipelines/systems/github/actions.js';
import { externalCallsOf } from '../pipelines/unseen.js';
import type { StepContext } from '../step.js';
import { inherits } from './inheritance.js';
import { passphraseFrom } from './read-block.js';
import { encryptionConfigAt } from './workspace-config.js';

export const runnerSecret: Rule = {
  id: 'encryption-runner-secret',
  severity: 'warning',
  title: 'A job runs OpenTofu without the key',
  reason:
    'This CI system gives a secret only to the jobs that name it, and tofu stops without the key. The fix needs review, because whoever can change the code that a job runs can read its secrets.',
  example: 'steps:\n  - run: tofu plan',
  remedy: 'Accept the fix, which adds the reference. Store the secret in the CI system before you merge.',
};

export const rootNotWatched: Rule = {
  id: 'encryption-root-not-watched',
  severity: 'warning',
  title: 'Atlantis would not plan when the inherited encryption changes',
  reason:
    'The units inherit their encryption from a root file, and no pattern matches it. The fix needs review, because every later change to that file then plans all its units.',
  example: 'autoplan:\n  when_modified: ["*.hcl"]',
  remedy: 'Accept the fix, which adds the file to when_modified, or comment "atlantis plan -p PROJECT" yourself.',
};

/** The environment variables that carry these workspaces' keys. */
export function keyVariablesOf(estate: Estate, workspaces: Iterable<string>): string[] {
  const keys = [...workspaces].flatMap((path) => encryptionConfigAt(estate, path)?.encryption?.keys ?? []);
  return sortedUnique(
    keys.flatMap((key) => {
      const variable = passphraseFrom('var', key);
      return key.block ? (variable === undefined ? [] : [`TF_VAR_${variable}`]) : [ENCRYPTION_VARIABLE];
    }),
  );
}

/** Call it with the estate as the encryption edits leave it. */
export function runnerFixes({ estate, settings, moving }: StepContext): Finding[] {
  const context: PipelineContext = { estate, settings, automation: automationOf(estate), stays: () => false };
  const selected = moving.map(({ path }) => path);
  const isSelected = new Set(selected);
  // A workspace that only reads the selected ones is edited for their sake.
  const concerning = (paths: readonly string[] = []): readonly string[] =>
    paths.some((path) => isSelected.has(path)) ? paths.filter((path) => isSelected.has(path)) : selected;
  const autoplan = findProjects(context).flatMap((found) =>
    found.rule.id === 'atlantis-autoplan' &&
    found.runs?.possible.some((path) => encryptionConfigAt(estate, path)?.encryption)
      ? { ...found, workspaces: found.runs.possible }
      : [],
  );
  return [
    ...secretReferences({ ...context, wanted: keyVariablesOf(estate, selected) }),
    ...autoplan,
    ...unwatchedRoots(context),
  ].map((found) => ({ ...found, workspaces: concerning(found.workspaces) }));
}

interface SecretContext extends PipelineContext {
  /** The variables that carry the keys of the selected workspaces. */
  readonly wanted: readonly string[];
}

/** Gives a job these variables, unless it has them. Undefined where no faithful edit exists. */
type AddReferences = (context: SecretContext, job: Job, names: readonly string[]) => Splice[] | undefined;

/** By the kind of file. The other CI systems put every secret variable in the environment, or need its address. */
const SYSTEMS: Partial<Record<string, AddReferences>> = { github: inGitHub, azure: inAzure, drone: inDrone };

const RUNS_IN_ACTION = /^(gruntwork-io\/terragrunt-action|diggerhq\/digger)@/i;
const OWN_ENVIRONMENT = ['docker', 'podman', 'ssh', 'sudo'];

function secretReferences(context: SecretContext): Finding[] {
  const { estate, automation, wanted } = context;
  const actions = [
    ...tofuActionsOf(context),
    ...externalCallsOf(context).flatMap(({ engine, file, call, workspaces }) =>
      engine === 'opentofu' ? { file: file.path, offset: call.target.start, workspaces } : [],
    ),
  ];
  const runInActions = (job: Job): (readonly string[])[] => [
    ...actions
      .filter(({ file, offset = 0 }) => file === job.file.path && declares(job, { start: offset, end: offset + 1 }))
      .map(({ workspaces }) => workspaces),
    ...itemsAt(job.node, 'steps')
      .filter((step) => RUNS_IN_ACTION.test(scalarAt(step, 'uses')?.text ?? ''))
      .map(() => everyWorkspace(estate)),
  ];
  return automation.jobs.flatMap((job): Finding | [] => {
    const addReferences = SYSTEMS[job.file.kind];
    // A composite action has the environment of the job that uses it.
    if (!addReferences || nodeAt(job.file.documents[0], 'runs')) return [];
    const reach = automation.reachOf(job);
    const commands = reach
      .flatMap((each) => each.commands)
      .filter((each) => each.program !== 'terraform' && plansSomewhere(each));
    const workspaces = union([
      ...commands.map((command) => automation.workspacesRunBy(command).possible),
      ...reach.flatMap(runInActions),
    ]);
    // Terragrunt opens the states of a unit's dependencies too.
    const opened = reachableFrom(workspaces, (path) => encryptionConfigAt(estate, path)?.workspace.dependsOn ?? []);
    const setsItself = (name: string): boolean =>
      reach.some((each) =>
        each.scripts.some(({ text }) => text.text.includes(name) || /\bencrypt env\b/.test(text.text)),
      );
    const names = keyVariablesOf(estate, opened).filter((name) => wanted.includes(name) && !setsItself(name));
    const splices = names.length > 0 ? addReferences(context, job, names) : [];
    if (splices?.length === 0) return [];
    const wrapper = OWN_ENVIRONMENT.find((each) => commands.some(({ via }) => via.includes(each)));
    const message = [
      `This job opens encrypted states, and does not get the secret${names.length > 1 ? 's' : ''} ${listOf(names.map(secretFor))}.`,
      ...(splices ? [] : ['Add that by hand: the place for it is shared, computed or in another repository.']),
      ...(wrapper ? [`It runs tofu through ${wrapper}, which you must tell to pass the value on.`] : []),
    ].join(' ');
    const fix = splices && reviewed(job.file.path, "Refer to the key's secret", splices);
    return finding(runnerSecret, { file: job.file.path, offset: job.offset, workspaces, message, fix });
  });
}

export function secretFor(variable: string): string {
  return variable.toUpperCase();
}

function reviewed(file: string, summary: string, splices: readonly Splice[]): Finding['fix'] {
  return { safety: 'review', summary, bothEngines: true, edits: spliceInto(file, splices) };
}

/**
 * Adds entries to the mapping at `keys`, which may be missing. Undefined if it is no plain mapping of the owner's alone:
 * through an anchor, the secret would reach other jobs.
 */
function addAt(
  text: string,
  owner: DataNode | undefined,
  [key, ...keys]: readonly string[],
  pairs: readonly Pair[],
): Splice[] | undefined {
  if (pairs.length === 0) return [];
  if (owner?.kind !== 'mapping' || owner.isAliased) return undefined;
  const entry = key === undefined ? undefined : entryOf(owner, key);
  if (entry && !isBlank(entry.value)) return entry.merged ? undefined : addAt(text, entry.value, keys, pairs);
  // Between braces, an expression's own braces need quotes.
  const written = (all: readonly Pair[]): Pair[] =>
    all.map(([name, value]) => [
      name,
      typeof value !== 'string' ? written(value) : (owner.flow || entry) && value.includes('{') ? `'${value}'` : value,
    ]);
  const path = key === undefined ? [] : [key, ...keys];
  const nested = path.reduceRight((inner, name): Pair[] => [[name, inner]], written(pairs));
  return setEntries(text, owner, nested, key === 'env' && entryOf(owner, 'runs-on') ? 'runs-on' : undefined);
}

function inGitHub({ automation, wanted }: SecretContext, job: Job, names: readonly string[]): Splice[] | undefined {
  const { text, documents, jobs } = job.file;
  const [root] = documents;
  const reference = (name: string): string => `\${{ secrets.${secretFor(name)} }}`;
  const inherit = ({ node }: Job): boolean => scalarAt(node, 'secrets')?.text === 'inherit';
  const isCall = nodeAt(job.node, 'uses') !== undefined;
  const missing = names.filter((name) =>
    isCall
      ? !inherit(job) && !textOfJob(job).toUpperCase().includes(secretFor(name))
      : !textOfJob(job).includes(name) && !nodeAt(root, 'env', name),
  );
  // A call may pass only what the workflow declares, or is about to.
  const callees = automation.calls.flatMap(({ caller, callee }) => (caller === job ? callee.file : []));
  const hasOwnWay = (name: string): boolean =>
    callees.some((file) => file.text.includes(name) && !file.text.includes(`secrets.${secretFor(name)}`));
  const added = isCall ? missing.filter((name) => !hasOwnWay(name)) : missing;
  if (added.length === 0) return [];
  if (
    isCall &&
    (callees.length === 0 || !callees.every(({ documents: [each] }) => entryOf(nodeAt(each, 'on'), 'workflow_call')))
  )
    return undefined;
  const own = addAt(
    text,
    job.node,
    [isCall ? 'secrets' : 'env'],
    added.map((name) => [isCall ? secretFor(name) : name, reference(name)]),
  );

  const declared = nodeAt(root, 'on', 'workflow_call', 'secrets');
  const callers = automation.calls.flatMap(({ caller, callee }) => (jobs.includes(callee) ? caller : []));
  // A workflow that declares no secret may use all that it inherits.
  const mustDeclare =
    entryOf(nodeAt(root, 'on'), 'workflow_call') && (declared !== undefined || !callers.every(inherit));
  // Every job of the file declares the same secrets, so that their edits merge.
  const undeclared = (mustDeclare ? wanted : []).map(secretFor).filter((secret) => !nodeAt(declared, secret));
  const declarations = addAt(
    text,
    root,
    ['on', 'workflow_call', 'secrets'],
    undeclared.map((secret) => [secret, [['required', 'false']]]),
  );
  return own && declarations && [...own, ...declarations];
}

/** Only a step's own `env` can map a secret variable. */
function inAzure({ automation }: PipelineContext, job: Job, names: readonly string[]): Splice[] | undefined {
  const { text } = job.file;
  const started = automation.calls.flatMap(({ caller, callee }) =>
    caller === job && automation.reachOf(callee).some(({ commands }) => commands.some(plansSomewhere))
      ? callee.file
      : [],
  );
  const running = job.commands.filter(
    (command) =>
      plansSomewhere(command) ||
      started.some(
        ({ path, reader }) =>
          reader.taskRunner?.programs.includes(command.program) ??
          command.words.some((word) => nameOf(word.text) === nameOf(path)),
      ),
  );
  const holds = ({ start, end }: Range): boolean => running.some(({ offset }) => start <= offset && offset < end);
  const splices = mappingsIn(nodeAt(job.node, 'steps') ?? job.node)
    .filter(
      (step) => ['script', 'bash', 'pwsh', 'powershell', 'task'].some((key) => scalarAt(step, key)) && holds(step),
    )
    .map((step) => {
      const missing = names.filter((name) => !textOf(text, step).includes(name));
      return addAt(
        text,
        step,
        ['env'],
        missing.map((name) => [name, `$(${secretFor(name)})`]),
      );
    });
  return splices.every((each) => each !== undefined) ? splices.flat() : undefined;
}

function inDrone(_context: PipelineContext, job: Job, names: readonly string[]): Splice[] | undefined {
  const missing = names.filter((name) => !textOfJob(job).toUpperCase().includes(secretFor(name)));
  return addAt(
    job.file.text,
    job.node,
    ['environment'],
    missing.map((name) => [name, [['from_secret', secretFor(name)]]]),
  );
}

/** A project without a list of its own is left alone: a list would replace the server's default. */
function unwatchedRoots({ estate, automation }: PipelineContext): Finding[] {
  return automation.files
    .filter(({ path }) => ATLANTIS_FILE.test(path))
    .flatMap(({ path: file, text, documents }) =>
      itemsAt(documents[0], 'projects').flatMap((project) => {
        const directory = joinPath(directoryOf(file), scalarAt(project, 'dir')?.text ?? '.');
        const list = nodeAt(project, 'autoplan', 'when_modified');
        const config = encryptionConfigAt(estate, directory);
        if (list?.kind !== 'list' || !config?.encryption || !inherits(config)) return [];
        const root = config.at().file;
        const isOff = scalarAt(project, 'autoplan', 'enabled')?.text === 'false';
        if (isOff || pathMatcher(scalarsAt(list).map((each) => joinPath(directory, each.text)))(root)) return [];
        const pattern = JSON.stringify(posix.relative(directory, root));
        const fix = reviewed(file, `Plan when ${root} changes`, [addItem(text, list, pattern)]);
        const message = `This project inherits its encryption from ${root}, and changing that file would not start a plan.`;
        return finding(rootNotWatched, { file, offset: list.start, workspaces: [directory], message, fix });
      }),
    );
}
