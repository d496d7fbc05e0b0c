// A pipeline that other repositories call. It gets an `engine` input whose default is Terraform, so each caller can move alone.
import { applySplices, spliceInto, type Splice } from '../../core/edit.js';
import { finding, type Finding } from '../../core/finding.js';
import { pathMatcher } from '../../core/globs.js';
import { nameOf } from '../../core/paths.js';
import { indentationAt, lineEndingAt, positionOf, textOf } from '../../core/range.js';
import type { Settings } from '../../core/settings.js';
import { automationFileAt } from '../../estate/automation/files.js';
import { automationOf } from '../../estate/automation/index.js';
import { externalCallsIn, type AutomationFile, type Command, type Job } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import type { SharedPipeline } from '../../estate/fleet.js';
import { reachableFrom } from '../../estate/module-calls.js';
import { addEntries, overwrite, setEntries, type Pair } from '../../formats/data-edit.js';
import {
  entriesOf,
  entryOf,
  extentOf,
  isBlank,
  itemsAt,
  mappingsIn,
  nodeAt,
  scalarAt,
  scalarsAt,
  type DataNode,
  type Mapping,
  type Scalar,
} from '../../formats/data.js';
import { parseYaml } from '../../formats/yaml.js';
import { installsTofu } from './dependent-steps.js';
import { findRunners } from './find.js';
import { plansSomewhere } from './runners.js';
import { ENGINE_DESCRIPTION, ENGINE_OR_TERRAFORM, sharedPipeline } from './shared-callers.js';
import type { PipelineFinding } from './system.js';
import { linesOfStepAt, setupOpentofuLike } from './systems/github/setup-opentofu.js';
import { RUNS_NO_PLAN } from './unseen.js';

export interface PipelineReading extends Omit<SharedPipeline, 'repository'> {
  /** What gives it the choice, while it has none. */
  readonly change?: Finding | undefined;
}

/** A place that keeps the pipeline from being changed for the user. */
class NotSwitchable extends Error {
  constructor(
    readonly offset: number,
    cause: string,
  ) {
    super(cause);
  }
}

const SETUP_TERRAFORM = /^hashicorp\/setup-terraform@/i;
const TERRAFORM_IMAGE = /^(docker\.io\/)?hashicorp\/terraform([:@]|$)/;
const PLANS_WITH_CHOICE = /inputs\.engine\b.*\s(init|plan|apply)\b/;
/** These tie a job to Terraform in a way that the input would not reach. */
const BOUND = /terraform-bin|TERRAFORM_CLI_PATH|TG_TF_PATH|TERRAGRUNT_TFPATH|-tfpath|--tf-path/;

/** The jobs that a call to this file runs, in it and in the other files of its repository. */
function jobsRunBy(estate: Estate, path: string): Job[] {
  const automation = automationOf(estate);
  const files = [...withIncludes(estate, path)].flatMap((each) => automationFileAt(estate, each) ?? []);
  // GitLab's reader lends a job the defaults of every other file, but the templates of one repository are used apart.
  const isOfAnother = ({ file, names }: Job): boolean =>
    !files.includes(file) && file.kind === 'gitlab' && names.includes('default');
  const reached = files.flatMap(({ jobs }) => jobs).flatMap((job) => automation.reachOf(job));
  return [...new Set(reached)].filter((job) => !isOfAnother(job));
}

/** In a GitLab template, a local include is a file of the template's own repository. */
function withIncludes(estate: Estate, path: string): Set<string> {
  return reachableFrom([path], (each) => {
    const documents = each.startsWith('.github/') ? [] : (automationFileAt(estate, each)?.documents ?? []);
    const patterns = documents
      .flatMap((root) => itemsAt(root, 'include'))
      .flatMap((node) => (node.kind === 'scalar' ? node : (scalarAt(node, 'local') ?? [])))
      .map(({ text }) => text.replace(/^\.?\/+/, '').replace('**.', '**/*.'));
    return patterns.length > 0 ? estate.tree.files.filter(pathMatcher(patterns)) : [];
  });
}

export function filesRunBy(estate: Estate, path: string): string[] {
  return [...withIncludes(estate, path), ...jobsRunBy(estate, path).map(({ file }) => file.path)];
}

/** Undefined for a file that is missing, or in which no engine is seen to be run or installed. */
export function readSharedPipeline(estate: Estate, settings: Settings, path: string): PipelineReading | undefined {
  const file = automationFileAt(estate, path);
  if (!file || file.problem || !['github', 'gitlab'].includes(file.kind)) return undefined;
  const automation = automationOf(estate);
  const jobs = jobsRunBy(estate, path);
  const commands = jobs.flatMap((job) => job.commands);
  const inputs = nodeAt(inputsOwnerIn(file), 'inputs');
  const plans = commands.some(plansSomewhere) || PLANS_WITH_CHOICE.test(file.text) || /dflook\//.test(file.text);
  const versionName = file.kind === 'github' ? 'tofu_version' : 'engine_image';
  const isInstaller = nodeAt(file.documents[0], 'runs') !== undefined;

  const handOvers = [
    ...externalCallsIn(file).flatMap(({ target, isStep }) =>
      !isStep || (/terraform|terragrunt/i.test(target.text) && !isKnownStep(target.text)) ? target : [],
    ),
    ...usesIn(file).filter(({ text }) => /^(dflook\/terraform-|docker:.*terraform)/.test(text)),
    // It is looked up in whatever the job has checked out, which is the caller's repository by default.
    ...usesIn(file).filter(({ text }) => /^\.\/(?!.*\.ya?ml$)/.test(text) && !RUNS_NO_PLAN.test(nameOf(text))),
    ...usesIn(file).filter(({ text }) =>
      jobs.some((job) => `./${job.file.path}` === text && /terraform|tofu/.test(job.file.text)),
    ),
  ];

  const engine = nodeAt(inputs, 'engine');
  // One that takes "opentofu" would go on running Terraform when it is passed "tofu".
  if (engine && /\btofu\b/.test(textOf(file.text, engine))) {
    const installs = entryOf(inputs, versionName) !== undefined;
    const isChosen = ({ through }: Command): boolean => through.some((name) => /^inputs.+engine$/.test(name));
    const isBypassed = commands.some((each) => each.program === 'terraform' && !isChosen(each));
    // The step or job that hands over may pass the choice on, or depend on it.
    const isPassedOn = (offset: number): boolean =>
      file.documents
        .flatMap(mappingsIn)
        .some(
          (node) =>
            entriesOf(node).some(({ value }) => value.start === offset) &&
            /inputs\.engine\b/.test(textOf(file.text, node)),
        );
    const [unchosen] = handOvers.filter(({ start, text }) => !isPassedOn(start) && !RUNS_NO_PLAN.test(nameOf(text)));
    if (isBypassed || unchosen) {
      const how = unchosen ? `hands over to ${unchosen.text}` : 'runs terraform by name';
      const obstacle = `${path} has an engine input, but also ${how}. Make it use the input there.`;
      return { engine: 'terraform', plans, installs, obstacle };
    }
    const versionInput = installs ? versionName : undefined;
    return plans || isInstaller ? { engine: 'choice', plans, installs, versionInput } : undefined;
  }

  const own = new Set(jobs.map((job) => job.file.path));
  const context = { estate, settings, automation, stays: () => false };
  const places = findRunners(context, [...own])
    .flatMap(({ findings }) => findings)
    .filter((found) => own.has(found.file));
  const [nested] = handOvers;
  if (places.length === 0) {
    const runsTofu = !nested && commands.some((each) => plansSomewhere(each) && each.program.includes('tofu'));
    return runsTofu ? { engine: 'opentofu', plans, installs: jobs.some(installsTofu) } : undefined;
  }
  const installs = places.some((found) => found.installs);
  if (!plans && !(isInstaller && installs)) return undefined;
  try {
    if (nested) throw new NotSwitchable(nested.start, `it hands over to ${nested.text}`);
    const indirect = commands.find(({ program, through }) => program === 'terraform' && through.length > 0);
    if (indirect && own.size === 1) throw new NotSwitchable(indirect.offset, 'it runs Terraform through a variable');
    const splices = choiceIn(file, places, settings.target);
    const message = 'Other repositories call this pipeline, and it can only run Terraform.';
    const summary = 'Add an engine input. Its default is terraform, so callers that have not moved keep working';
    const fix = { safety: 'safe', summary, edits: spliceInto(path, splices), bothEngines: true } as const;
    const change = finding(sharedPipeline, { file: path, offset: places[0]?.offset, message, workspaces: [], fix });
    return { engine: 'choice', plans, installs, versionInput: installs ? versionName : undefined, change };
  } catch (error) {
    if (!(error instanceof NotSwitchable)) throw error;
    const obstacle = `${path}:${positionOf(file.text, error.offset).line} cannot be given a choice of engine for you, because ${error.message}. Add an input "engine" there that takes terraform or tofu.`;
    return { engine: 'terraform', plans, installs, obstacle };
  }
}

function usesIn({ kind, documents }: AutomationFile): Scalar[] {
  return kind === 'github' ? documents.flatMap(mappingsIn).flatMap((node) => scalarAt(node, 'uses') ?? []) : [];
}

function isKnownStep(uses: string): boolean {
  return SETUP_TERRAFORM.test(uses) || /^terraform-(docs|linters)\//.test(uses);
}

/** The mapping that has `inputs`, or would. */
function inputsOwnerIn({ kind, documents: [root, body] }: AutomationFile): DataNode | undefined {
  if (kind === 'gitlab') return body && nodeAt(root, 'spec');
  return nodeAt(root, 'runs') ? root : nodeAt(root, 'on', 'workflow_call');
}

function choiceIn(file: AutomationFile, places: readonly PipelineFinding[], target: string): Splice[] {
  const { text, kind, path, jobs, documents } = file;
  const bound = BOUND.exec(text);
  if (bound) throw new NotSwitchable(bound.index, `it uses ${bound[0]}`);
  const isGithub = kind === 'github';
  const on = nodeAt(documents[0], 'on');
  const hasOtherTriggers = isGithub && entriesOf(on).length + scalarsAt(on).length > 1;
  const engine = hasOtherTriggers ? ENGINE_OR_TERRAFORM : isGithub ? '${{ inputs.engine }}' : '$[[ inputs.engine ]]';

  const setups = jobs.flatMap((job) =>
    itemsAt(job.node, 'steps').flatMap((node) =>
      node.kind === 'mapping' && SETUP_TERRAFORM.test(scalarAt(node, 'uses')?.text ?? '') ? { job, node } : [],
    ),
  );
  const images = isGithub ? [] : jobs.flatMap((job) => job.images).filter((each) => TERRAFORM_IMAGE.test(each.text));
  const words = jobs
    .flatMap(({ commands }) => commands.map(({ words: [word] }) => word))
    .filter((word) => word.text === 'terraform' && textOf(text, word) === 'terraform');
  const handled = [...setups.map(({ node }) => node), ...images, ...words];
  for (const { file: at, offset } of places) {
    if (at !== path) throw new NotSwitchable(0, `it runs Terraform through ${at}`);
    if (!handled.some(({ start, end }) => start <= offset && offset <= end))
      throw new NotSwitchable(
        offset,
        'it installs or runs Terraform in another way than setup-terraform, its image or a command',
      );
  }
  const [image, other] = new Map(images.map((each) => [textOf(text, each), each]));
  if (other) throw new NotSwitchable(other[1].start, 'its jobs use different Terraform images');

  const input = (name: string, description: string, value: string): Pair => [
    name,
    [
      ['description', description],
      ...(isGithub && on ? [['type', 'string'] as const] : []),
      ['default', value],
      ...(!isGithub && name === 'engine' ? [['options', '[terraform, tofu]'] as const] : []),
    ],
  ];
  const inputs = [
    input('engine', ENGINE_DESCRIPTION, 'terraform'),
    ...(setups.length > 0 ? [input('tofu_version', 'The OpenTofu version to install', `"${target}"`)] : []),
    ...(image ? [input('engine_image', 'The image that holds the engine', JSON.stringify(image[0]))] : []),
  ];
  const all = [
    ...declare(file, inputs),
    ...setups.flatMap(({ job, node }) => setupByChoice(job, node)),
    ...images.map((each) => overwrite(each, '$[[ inputs.engine_image ]]')),
    ...words.map((word) => overwrite(word, engine)),
  ];
  // Jobs that share a script through an anchor or `extends` find the same place.
  const splices = [...new Map(all.map((splice) => [JSON.stringify(splice), splice])).values()];
  if (parseYaml(applySplices(text, splices)).problem)
    throw new NotSwitchable(words[0]?.start ?? 0, 'an expression does not fit the way in which its YAML is written');
  return splices;
}

function declare(file: AutomationFile, inputs: readonly Pair[]): Splice[] {
  const { text, kind, documents } = file;
  const owner = inputsOwnerIn(file);
  const taken = entriesOf(nodeAt(owner, 'inputs')).find(({ key }) => inputs.some(([name]) => name === key.text));
  if (taken) throw new NotSwitchable(taken.key.start, `it already has an input "${taken.key.text}"`);
  const existing = entryOf(owner, 'inputs');
  if (existing?.value.kind === 'mapping') return addEntries(text, existing.value, inputs);
  if (owner?.kind === 'mapping' && !existing) return addEntries(text, owner, [['inputs', inputs]], 'description');

  const lines = (pairs: readonly Pair[], indent: string): string[] =>
    pairs.flatMap(([key, value]) =>
      typeof value === 'string' ? `${indent}${key}: ${value}` : [`${indent}${key}:`, ...lines(value, `${indent}  `)],
    );
  const newline = lineEndingAt(text, 0);
  if (kind === 'gitlab' && documents.length === 1) {
    const start = /^---[ \t]*$/m.exec(text.slice(0, documents[0]?.start).replaceAll('\r', ' '))?.index;
    const header = [...lines([['spec', [['inputs', inputs]]]], ''), ...(start === undefined ? ['---'] : [])];
    return [{ start: start ?? 0, end: start ?? 0, text: header.join(newline) + newline }];
  }
  const on = entryOf(documents[0], 'on');
  const isBare = on?.value.kind !== 'mapping' && itemsAt(on?.value).length === 1 && !on?.value.tag;
  const empty = existing ?? entryOf(on?.value, 'workflow_call');
  const under = (key: DataNode, pairs: readonly Pair[]): string =>
    lines(pairs, `${indentationAt(text, key.start)}  `)
      .map((line) => newline + line)
      .join('');
  if (empty && isBlank(empty.value)) {
    const at = text.indexOf(':', empty.key.end) + 1;
    return [{ start: at, end: at, text: under(empty.key, existing ? inputs : [['inputs', inputs]]) }];
  }
  if (on && isBare && scalarsAt(on.value)[0]?.text === 'workflow_call') {
    const [start, { end }] = [text.indexOf(':', on.key.end) + 1, extentOf(on.value)];
    return [{ start, end, text: under(on.key, [['workflow_call', [['inputs', inputs]]]]) }];
  }
  throw new NotSwitchable(on?.key.start ?? 0, 'it has no place for inputs');
}

/** The step stays for Terraform, and a twin with the same condition and credentials installs OpenTofu. */
function setupByChoice(job: Job, step: Mapping): Splice[] {
  const { text } = job.file;
  const lines = linesOfStepAt(job, step.start);
  const id = scalarAt(step, 'id')?.text;
  if (!lines || step.flow || step.isAliased || (id !== undefined && text.includes(`steps.${id}.`)))
    throw new NotSwitchable(step.start, 'its setup-terraform step is referred to, or is written in one line');
  const condition = scalarAt(step, 'if');
  if (condition && condition.style !== 'plain') throw new NotSwitchable(condition.start, 'its condition is quoted');
  const earlier = condition?.text.replace(/^\$\{\{\s*(.*?)\s*\}\}$/s, '$1');
  const when = (sign: string): string => `inputs.engine ${sign} 'tofu'${earlier ? ` && (${earlier})` : ''}`;
  const kept = entriesOf(nodeAt(step, 'with'))
    .filter(({ key }) => key.text !== 'terraform_version')
    .map(({ key, value }) => {
      const written = textOf(text, extentOf(value));
      if (written.includes('\n')) throw new NotSwitchable(value.start, 'an input of setup-terraform spans lines');
      return `    ${key.text.replace('terraform_', 'tofu_')}: ${written}`;
    });
  const twin = [
    `- uses: ${setupOpentofuLike(scalarAt(step, 'uses')?.text.split('@')[1] ?? '')}`,
    `  if: ${when('==')}`,
    '  with:',
    '    tofu_version: ${{ inputs.tofu_version }}',
    ...kept,
  ].map((line) => indentationAt(text, lines.start) + line + lineEndingAt(text, lines.start));
  // A unit that has moved may depend on one that Terraform still runs.
  const keepsTerraform = job.commands.some(({ program }) => program === 'terragrunt');
  return [
    { start: lines.start, end: lines.start, text: twin.join('') },
    ...(keepsTerraform ? [] : setEntries(text, step, [['if', when('!=')]], 'uses')),
  ];
}
