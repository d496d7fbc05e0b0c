// The callers of a pipeline whose repository is migrated with this one. A caller that moves passes its choice of engine.
import { finding, type Rule } from '../../core/finding.js';
import type { Settings } from '../../core/settings.js';
import { externalCallsIn, type AutomationFile, type ExternalCall } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import type { SharedPipeline } from '../../estate/fleet.js';
import { setEntries, type Pair } from '../../formats/data-edit.js';
import { itemsAt, mappingsIn, nodeAt, scalarAt, scalarsAt, type Mapping } from '../../formats/data.js';
import { jobFindingAt, fixIn, type PipelineContext, type PipelineFinding } from './system.js';
import { OPENTOFU_IMAGE } from './systems/docker/images.js';

export const sharedPipeline: Rule = {
  id: 'shared-pipeline',
  severity: 'warning',
  title: 'A pipeline that several repositories share runs Terraform',
  reason:
    'Switching it would move all its callers at once. It is found when its repository and its callers are given to one command.',
  example: 'uses: acme/pipelines/.github/workflows/deploy.yml@main',
  remedy:
    'The fix gives the pipeline an engine input that defaults to terraform, and makes each caller that moves pass tofu. Merge the change to the pipeline first.',
};

/** It also marks a pipeline as shared for runs that are not given its callers. */
export const ENGINE_DESCRIPTION = 'The program to run, terraform or tofu';

/** The command in a workflow with another trigger, which leaves the inputs of workflow_call empty. */
export const ENGINE_OR_TERRAFORM = "${{ inputs.engine || 'terraform' }}";

/** A call that names a file in another repository. */
export interface RepositoryCall {
  readonly repository: string;
  /** Of a file, or of an action's directory. */
  readonly path: string;
  /** Undefined for the default branch. */
  readonly ref: string | undefined;
  /** The mapping that takes the inputs, and under which key. */
  readonly node: Mapping;
  readonly section: 'with' | 'inputs';
}

export function repositoryCallOf(file: AutomationFile, { target, node }: ExternalCall): RepositoryCall | undefined {
  if (file.kind === 'github') {
    const [, repository, path = '.', ref] = /^([\w.-]+\/[\w.-]+)(?:\/([^@]+))?@(\S+)$/.exec(target.text.trim()) ?? [];
    return repository && node?.kind === 'mapping' ? { repository, path, ref, node, section: 'with' } : undefined;
  }
  const include = (file.kind === 'gitlab' ? file.documents.flatMap(mappingsIn) : []).find((each) =>
    scalarsAt(each, 'file').some(({ start }) => start === target.start),
  );
  const repository = scalarAt(include, 'project')?.text;
  if (!include || !repository) return undefined;
  const ref = scalarAt(include, 'ref')?.text;
  return { repository, path: target.text.replace(/^\/+/, ''), ref, node: include, section: 'inputs' };
}

export function keyOfCall({ repository, path, ref = '' }: RepositoryCall): string {
  return `${repository.toLowerCase()}/${path}@${ref}`;
}

/** Whether a place lies in a call that passes `engine: tofu`. A Terraform version beside that is no longer read. */
export function isInSwitchedCall(file: AutomationFile | undefined, offset: number): boolean {
  if (!file?.text.includes('engine: tofu')) return false;
  return externalCallsIn(file).some((external) => {
    const call = repositoryCallOf(file, external);
    const inputs = call && nodeAt(call.node, call.section);
    return inputs && scalarAt(inputs, 'engine')?.text === 'tofu' && inputs.start <= offset && offset < inputs.end;
  });
}

export interface FollowedCall extends RepositoryCall {
  readonly pipeline: SharedPipeline;
  /** The one that runs, given what the caller passes. */
  readonly engine: 'terraform' | 'opentofu';
}

/** A caller that computes its choice is not followed. */
export function follow({ fleet }: Estate, file: AutomationFile, external: ExternalCall): FollowedCall | undefined {
  const call = fleet && repositoryCallOf(file, external);
  const pipeline = call && fleet.pipelines.get(keyOfCall(call));
  if (!call || !pipeline) return undefined;
  if (pipeline.engine !== 'choice') return { ...call, pipeline, engine: pipeline.engine };
  const chosen = scalarAt(call.node, call.section, 'engine')?.text ?? '';
  return chosen.includes('$') ? undefined : { ...call, pipeline, engine: chosen === 'tofu' ? 'opentofu' : 'terraform' };
}

interface CallerRules {
  /** The workspaces that a call which plans is given. */
  readonly workspacesOf: (call: ExternalCall) => readonly string[];
  readonly blocker: Rule;
  readonly unseenInstaller: Rule;
}

export function findSharedCallers(context: PipelineContext, rules: CallerRules): PipelineFinding[] {
  const { estate, automation, settings } = context;
  return automation.files.flatMap((file) =>
    externalCallsIn(file).flatMap((external): PipelineFinding | [] => {
      const call = follow(estate, file, external);
      if (call?.engine !== 'terraform') return [];
      const { what, target, node, isStep } = external;
      const { pipeline } = call;
      const workspaces = rules.workspacesOf(external);
      const job = isStep && file.jobs.find((each) => itemsAt(each.node, 'steps').includes(call.node));
      const where = job === false ? file.path : (job ?? file.path);
      const details = {
        inputs: node,
        installs: isStep === true && pipeline.installs,
        ...(pipeline.plans && { plans: true, runs: { known: workspaces, possible: workspaces } }),
      };
      const subject = `The ${what} ${target.text} runs Terraform`;
      const obstacle =
        pipeline.obstacle ??
        (scalarsAt(call.node, 'file').length > 1
          ? 'Its inputs would go to every file of this include. Give it an include of its own.'
          : nodeAt(call.node, call.section)?.isAliased && 'It shares its inputs through an anchor. Give it its own.');
      if (obstacle) {
        const more = { ...details, engine: 'terraform', needsPin: true } as const;
        return jobFindingAt(where, rules.blocker, target.start, `${subject}. ${obstacle}`, more);
      }
      const place = { file: file.path, offset: target.start };
      const message = `Nothing in ${pipeline.repository} installs the engine. Install OpenTofu ${settings.target} on its runners.`;
      const summary = `Pass engine: tofu, which needs the change to ${pipeline.repository} merged first`;
      return jobFindingAt(where, sharedPipeline, target.start, `${subject} unless it is told otherwise.`, {
        ...details,
        fix: fixIn(file.path, summary, passChoice(file, call, settings)),
        warnings: pipeline.installs ? [] : [finding(rules.unseenInstaller, { ...place, message })],
      });
    }),
  );
}

function passChoice(
  { text }: AutomationFile,
  { node, section, pipeline: { versionInput } }: FollowedCall,
  { target }: Settings,
): ReturnType<typeof setEntries> {
  const version = versionInput === 'engine_image' ? `${OPENTOFU_IMAGE}:${target}` : target;
  const pairs: Pair[] = [['engine', 'tofu'], ...(versionInput ? [[versionInput, version] as const] : [])];
  const inputs = nodeAt(node, section);
  return inputs?.kind === 'mapping' ? setEntries(text, inputs, pairs) : setEntries(text, node, [[section, pairs]]);
}
