// Runners that we cannot read. Seeing no Terraform in them proves nothing, so their workspaces are left unconfirmed.
import { groupBy, memoize, remember, sortedUnique } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { subtreeMatcher } from '../../core/globs.js';
import { directoryOf, joinPath, nameOf } from '../../core/paths.js';
import { textOf } from '../../core/range.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { DOCKER, takesProse } from '../../estate/automation/commands.js';
import { union, type Automation } from '../../estate/automation/index.js';
import {
  externalCallsIn,
  type AutomationFile,
  type Command,
  type ExternalCall,
  type Job,
} from '../../estate/automation/model.js';
import { referenceIn } from '../../estate/automation/variables.js';
import type { Estate } from '../../estate/estate.js';
import { isConfigurationFile } from '../../estate/module.js';
import { entriesOf, mappingsIn, nodeAt, scalarAt, scalarsAt } from '../../formats/data.js';
import { launchedBy, unknownCommandsOf } from './known-programs.js';
import { terraformMention } from './mentions.js';
import { workspacesBelow, workspacesNamedIn } from './named-workspaces.js';
import { plansSomewhere } from './runners.js';
import { follow } from './shared-callers.js';
import { everyWorkspace, jobFindingAt, mayRun, type PipelineContext, type PipelineFinding } from './system.js';

const RECORD_IT = `record its engine in a [[runner]] table of ${CONFIG_FILE}`;

export const unseenRunner: Rule = {
  id: 'runner-unseen',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  isAboutRunner: true,
  title: 'A workspace is handed to code that cannot be read from here',
  reason:
    'A reusable workflow, a template, a shared library or a program from elsewhere may go on running Terraform, which upgrades every provider when it meets an OpenTofu lock file.',
  example:
    'jobs:\n  deploy:\n    uses: acme/shared/.github/workflows/rollout.yml@v1\n    with:\n      folder: envs/prod',
  remedy: `Find out which engine it runs, make that OpenTofu, and ${RECORD_IT}. With --guard, Terraform stops at init in the workspaces that moved.`,
};

export const terraformRunner: Rule = {
  id: 'runner-terraform',
  severity: 'error',
  unconfirms: true,
  isAboutRunner: true,
  title: 'A runner outside the repository uses Terraform',
  reason: `It takes a Terraform version, or ${CONFIG_FILE} says so. Terraform would upgrade every provider of a workspace that moved. This is only a warning when the pipelines step is left out.`,
  example: 'uses: acme/shared/.github/workflows/deploy.yml@v1\nwith:\n  terraform-version: 1.9.8',
  remedy: `Make that runner use OpenTofu, and ${RECORD_IT}. Or replace it with steps of your own that run tofu.`,
};

/** Words, also inside camelCase and snake_case names. */
function wordsOf(text: string): string {
  return text
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .replaceAll('_', ' ')
    .toLowerCase();
}

const NAMES_ENGINE = /terraform|terragrunt|\btf[ce]?\b|\btg\b/;
const ABOUT_INFRASTRUCTURE = /\b(infra(structure)?|iac|plan|apply|provision(ing)?|drift|tfvars|tfstate)\b/;
const DEPLOYS = /\b(deploy\w*|apply|plan|rollout|ship|provision\w*|destroy|drift|cd)\b/;
/** Checks of the code, and chores. They may install Terraform, but they start no plan. */
export const RUNS_NO_PLAN =
  /\b(fmt|format\w*|\w*lint\w*|docs?|validat\w+|pre ?-?commit|static|analy\w+|sec(urity)?|tfsec|scan\w*|sast|secrets?|checkov|trivy|kics|snyk|sonar\w*|codeql|scorecards?|infracost|cost|label\w*|stale|releas\w+|changelog|depend\w+|renovate|notif\w+|slack|comment\w*|summary|report\w*|cache|checkout|artifacts?|filter|changed?|changes|min-max|login|credentials|auth|approval|pull-request|commit|script)\b/;
const BUILDS = /\b(build|image|docker|tests?|publish|package)\b/;
const VERSION_INPUT = /\b(terraform|tf)[ -]?(cli[ -]?)?(version|ver|release)\b(?![ -]?file)["']?\s*[:=]/;
const NAMES_DIRECTORY = /dir|path|folder|root|module|stack|project|workspace|component|layer|location|cwd/i;
/** These are as often a CLI workspace, a cloud project or a region, and may be named like a directory by chance. */
const NAMES_OTHER_THINGS = /(workspace|project|location)([-_]?(name|id))?$/i;
/** These inputs may hold anything, so only a path with a slash counts. */
const MAY_NAME_DIRECTORY = /^(target|args)$/i;
/** OpenTofu as the value of an input, or an input that turns it on or gives its version. */
const CHOOSES_TOFU =
  /[\s"'/=](open ?)?tofu(?=["':,)}\]]|\s|$)(?!\s*:\s)|tofu[\w -]*["']?\s*[:=]\s*["']?(true|yes|v?\d|latest)|tofu[ -]version/;

/** What can be told about an external call from its name and its inputs. */
export interface CallEvidence {
  readonly file: AutomationFile;
  readonly call: ExternalCall;
  readonly engine: 'terraform' | 'opentofu' | 'unknown';
  readonly workspaces: readonly string[];
  /** Its inputs name those workspaces. */
  readonly namesWorkspaces?: boolean;
  /** By its name it only formats or lints, with Terraform. It is a leftover, but it cannot upgrade a provider. */
  readonly onlyChecks?: boolean;
}

const evidenceIn = memoize((_automation: Automation) => new WeakMap<Estate, readonly CallEvidence[]>());

/** It does not depend on who moves, and a pass asks several times. */
export function externalCallsOf(context: PipelineContext): readonly CallEvidence[] {
  return remember(evidenceIn(context.automation), context.estate, () =>
    context.automation.files.flatMap((file) =>
      [...externalCallsIn(file), ...otherActionsIn(context, file)].flatMap(
        (call) => evidenceOf(context, file, call) ?? [],
      ),
    ),
  );
}

/** Actions that are images, and those in a directory that a submodule or a second checkout fills. */
function otherActionsIn({ estate }: PipelineContext, file: AutomationFile): ExternalCall[] {
  const checkout = /^(.*)\/\.(github|gitea|forgejo)\//.exec(file.path)?.[1] ?? '.';
  const isAbsent = (directory: string): boolean =>
    ['action.yml', 'action.yaml'].every((name) => !estate.tree.exists(joinPath(checkout, `${directory}/${name}`)));
  return (file.kind === 'github' ? file.documents.flatMap(mappingsIn) : []).flatMap((node) => {
    const target = scalarAt(node, 'uses');
    if (!target || /\.ya?ml$/.test(target.text)) return [];
    const isUnread = target.text.startsWith('./')
      ? isAbsent(target.text)
      : /^docker:(?!.*(terraform|tofu))/.test(target.text);
    return isUnread ? { what: 'action', target, node, isStep: true } : [];
  });
}

function evidenceOf(context: PipelineContext, file: AutomationFile, call: ExternalCall): CallEvidence | undefined {
  const { estate, automation } = context;
  const { target, node, isStep } = call;
  const name = wordsOf(target.text);
  // The last part names what is called. The owner and the repository may be named after anything.
  const ownName = name.replace(/[@#].*/, '').replace(isStep ? /^[^/]*\// : /.*\//, '');
  const inputs = mappingsIn(node).flatMap(({ entries }) => entries);
  const written = wordsOf(node ? textOf(file.text, node) : (call.text ?? '')).replace(
    /(^|\s)#.*|^[\s-]*(display ?)?name:.*tofu.*/gm,
    '',
  );
  const takesVersion = VERSION_INPUT.test(written);
  if (/terraform-(docs|linters)\//.test(name)) return undefined;
  const directories = inputs.flatMap(({ key, value }) =>
    scalarsAt(value).filter(
      ({ text }) => NAMES_DIRECTORY.test(key.text) || (MAY_NAME_DIRECTORY.test(key.text) && text.includes('/')),
    ),
  );
  const isRelease =
    !isStep &&
    /releas/.test(ownName) &&
    (NAMES_ENGINE.test(name + written) || directories.some(({ text }) => workspacesNamedIn(estate, text).length > 0));
  const followed = follow(estate, file, call);
  if (followed && !followed.pipeline.plans) return undefined;
  if (!followed && RUNS_NO_PLAN.test(ownName) && !DEPLOYS.test(ownName) && !isRelease)
    return takesVersion
      ? { file, call, engine: 'unknown', workspaces: everyWorkspace(estate), onlyChecks: true }
      : undefined;

  const job = file.jobs.find((each) => each.node && each.node.start <= target.start && target.start < each.node.end);
  const valuesOf = ({ text }: { text: string }): readonly string[] => {
    const plain = text.replace(
      /\$\{\{\s*(?:env\.)?([\w.-]+)\s*\}\}/g,
      (_, key: string) => `\${${key.replaceAll('.', '__')}}`,
    );
    return job && plain.includes('$') ? automation.valuesOf(job, plain) : [text];
  };
  const named = workspacesNamedIn(estate, node ? directories.flatMap(valuesOf).join(' ') : (call.text ?? ''));
  if (followed) {
    // Its engine is switched for all that it runs, so the inputs must leave room for no other workspace.
    const isNamed = (value: string): boolean => workspacesNamedIn(estate, value).length > 0;
    const given = inputs
      .filter(({ key }) => NAMES_DIRECTORY.test(key.text) && !NAMES_OTHER_THINGS.test(key.text))
      .map(({ key, value }) => ({ key: key.text, values: scalarsAt(value).flatMap(valuesOf) }));
    const isOpen = given.some(
      ({ key, values }) =>
        (/dir|folder|cwd/i.test(key) || values.some(isNamed)) &&
        values.some((value) => /[$*]/.test(value) && !isNamed(value)),
    );
    const isExact = !isOpen && given.some(({ values }) => values.some(isNamed));
    const workspaces = isExact ? named : everyWorkspace(estate);
    return { file, call, engine: followed.engine, workspaces, namesWorkspaces: isExact || workspaces.length === 1 };
  }
  const namesEngine = NAMES_ENGINE.test(
    isStep ? `${name} ${inputs.map(({ key }) => wordsOf(key.text)).join(' ')}` : `${name} ${written}`,
  );
  const usesTofu =
    (name.includes('tofu') && !/:\s*["']?terraform["']?\s*$/m.test(written)) ||
    CHOOSES_TOFU.test(written.replace(/\$\{\{.*?\}\}/g, '*'));
  // A step that reports on a plan with tofu is neither a runner nor a leftover.
  if (usesTofu && isStep && /\b(comment|summary|report)/.test(ownName)) return undefined;
  const isRelated =
    named.length > 0 ||
    namesEngine ||
    (usesTofu && !isStep) ||
    (/\b(infra(structure)?|iac)\b/.test(ownName) && DEPLOYS.test(ownName)) ||
    (!isStep && ABOUT_INFRASTRUCTURE.test(`${ownName} ${wordsOf(file.path)}`));
  if (!isRelated && (isStep || (BUILDS.test(ownName) && !DEPLOYS.test(ownName)))) return undefined;
  // Without any sign, it may still deploy what nothing else is seen to deploy.
  const workspaces = named.length > 0 ? named : isRelated ? everyWorkspace(estate) : withoutVisibleApply(context);
  // A step may only install it, and a check may never apply.
  const deploysWithVersion =
    takesVersion &&
    (isStep ? /\b(apply|deploy)\b/.test(ownName) : DEPLOYS.test(ownName) || !/\b(checks?|tests?)\b/.test(ownName));
  const engine = usesTofu ? 'opentofu' : deploysWithVersion ? 'terraform' : 'unknown';
  return workspaces.length > 0 ? { file, call, engine, workspaces, namesWorkspaces: named.length > 0 } : undefined;
}

function withoutVisibleApply({ estate, automation }: PipelineContext): readonly string[] {
  const applied = appliedIn(automation);
  for (const { directory } of estate.atlantisProjects) applied.add(directory);
  return everyWorkspace(estate).filter((path) => !applied.has(path));
}

/** The workspaces that a CI job is seen to apply. A script that only people run leaves room for a pipeline elsewhere. */
const appliedIn = memoize((automation: Automation): Set<string> => {
  const applies = ({ program, words }: Command): boolean =>
    /^(terraform|tofu|terragrunt)$/.test(program) && words.some(({ text }) => text === 'apply');
  const jobs = new Set(
    automation.jobs.filter(({ file }) => !file.reader.isRunByHand).flatMap((job) => automation.reachOf(job)),
  );
  const runs = [...jobs]
    .flatMap(({ commands }) => commands.filter(applies))
    .map((each) => automation.workspacesRunBy(each));
  return new Set(union(runs.map(({ known, possible }) => (known.length > 0 ? known : possible))));
});

/** `reported` are the findings of the systems, which know more about the calls that they have found. */
export function findUnseenRunners(context: PipelineContext, reported: readonly PipelineFinding[]): PipelineFinding[] {
  const byFile = groupBy(reported, ({ file }) => file);
  const isReported = (file: string, start: number, end: number): boolean =>
    byFile.get(file)?.some(({ offset }) => start <= offset && offset <= end) ?? false;
  const calls = externalCallsOf(context).flatMap(
    ({ file: { path, kind }, call: { what, target, node }, engine, workspaces, onlyChecks }) => {
      if (engine === 'opentofu' || isReported(path, target.start, target.end)) return [];
      const details = {
        runs: mayRun(workspaces),
        needsPin: true,
        inputs: node,
        ...(onlyChecks ? { unconfirms: false } : { engine }),
      };
      if (engine === 'terraform') {
        const message = `The ${what} ${target.text} is given a Terraform version, so it runs Terraform. Make it run OpenTofu and ${RECORD_IT}, or replace it with steps that run tofu.`;
        return jobFindingAt(path, terraformRunner, target.start, message, details);
      }
      const message = `The ${what} ${target.text} is defined elsewhere, and might run Terraform. Find out, and ${RECORD_IT}.`;
      // Users' waivers know a GitHub action or workflow that says "terraform" as a mention of it.
      const isMention =
        kind === 'github' &&
        (/\/.*terraform/i.test(target.text) ||
          entriesOf(nodeAt(node, 'with')).some(({ key }) => /^(terraform|tf)[-_]version$/i.test(key.text)));
      return jobFindingAt(path, isMention ? terraformMention : unseenRunner, target.start, message, details);
    },
  );
  const commands = findUnknownPrograms(context).filter(({ file, offset, end }) => !isReported(file, offset, end));
  return [...calls, ...commands, ...findServices(context)];
}

const ENGINE_VERB = /^(plan|apply)$/;
const NAMED_FOR_DEPLOYING = /deploy|rollout|provision|infra(?!cost)/i;

/** Code that we cannot read, which a command or a container starts. */
interface HandOver {
  readonly start: number;
  readonly end: number;
  readonly message: string;
  /** The workspaces that it may run. */
  readonly workspaces: readonly string[];
}

function handOversIn(context: PipelineContext, job: Job, isInCi: boolean): HandOver[] {
  const { estate, automation } = context;
  const unknown = new Set(unknownCommandsOf(estate.tree, job));
  const reach = memoize((each: Job) => automation.reachOf(each));
  const ofCommands = job.commands.flatMap((command, at): HandOver | [] => {
    const { program, words, offset, via, through } = command;
    const given = words.slice(1).map(({ text }) => text);
    const end = words.at(-1)?.end ?? offset;
    // `apply -f` is kubectl's.
    const plans = given.some((text, index) => ENGINE_VERB.test(text) && !/^-[fk]$/.test(given[index + 1] ?? ''));
    /** With no workspace in sight, `otherwise` are those that it may run. */
    const found = (what: string, otherwise: 'possible' | 'unapplied' | 'none'): HandOver => {
      const named = workspacesNamedIn(estate, given.join(' ').replace(/(^|\s)\/\w+\//g, ' '));
      const { known, possible } = automation.workspacesRunBy(command);
      const there = job.isAtlantisWorkflow ? [] : known.filter((path) => path !== '.');
      const others = otherwise === 'none' ? [] : otherwise === 'possible' ? possible : withoutVisibleApply(context);
      const workspaces = named.length > 0 ? named : there.length > 0 ? there : others;
      return { start: offset, end, message: `${what}, and it might run Terraform.`, workspaces };
    };
    const isTool = /^tf|terra(form|grunt)/.test(program);
    if (unknown.has(command)) {
      const what = `${program} is not a program that we know`;
      // The search for mentions knows these wrappers.
      const isExplained = via.includes('ssh') || takesProse(program) || /^(tflocal|cdktf|terraspace)$/.test(program);
      if (!isInCi) return plans && !isExplained ? found(what, isTool ? 'possible' : 'none') : [];
      // The word alone is an item of a list such as `[yarn, deploy]`.
      const deploys = NAMED_FOR_DEPLOYING.test(program) && (words[0].text !== 'deploy' || given.length > 0);
      return found(what, isTool || plans ? 'possible' : deploys ? 'unapplied' : 'none');
    }
    if (via.includes('which') || via.includes('image')) return [];

    const launched = launchedBy(estate.tree, command);
    const line = wordsOf(launched.join(' '));
    if (launched.length > 0) {
      const isFollowed = job.commands.some(
        (inner) => inner.via.includes(program) && offset <= inner.offset && inner.offset < end,
      );
      const isBuiltHere = DOCKER.test(program) && reach(job).some(({ file }) => file.kind === 'dockerfile');
      if (isFollowed || isBuiltHere || /tofu|migrations?\b/.test(line) || RUNS_NO_PLAN.test(wordsOf(launched[0] ?? '')))
        return [];
      const what = `What ${program} starts here cannot be read`;
      if (plans || /\bapply\b(?! -[fk])/.test(line)) return found(what, isInCi ? 'unapplied' : 'none');
      return isInCi && NAMED_FOR_DEPLOYING.test(line) ? found(what, 'none') : [];
    }
    const variable = through.length === 0 ? referenceIn(words[0].text) : undefined;
    if (variable !== undefined && plans && ENGINE_VERB.test(given.find((text) => !text.startsWith('-')) ?? '')) {
      const isSet = /^\d|^ATLANTIS_|tofu/i.test(variable) || automation.definitionsOf(job, variable).length > 0;
      return isSet || job.isAtlantisWorkflow ? [] : found(`The program in ${variable} is set elsewhere`, 'possible');
    }
    if (!isInCi) return [];
    if (/^(Invoke|Start)-(?!Web|Rest|Expression|Command|Process|Sleep|Pester|ScriptAnalyzer)/.test(program))
      return job.file.text.includes(`function ${program}`)
        ? []
        : found(`${program} is not a command that we know`, 'none');
    const download = job.commands[at - 1];
    if (/^(ba)?sh$/.test(program) && download && /^(curl|wget)$/.test(download.program)) {
      const address = download.words.map(({ text }) => text).find((text) => text.includes('://')) ?? '';
      const isPiped = job.file.text.slice(download.words.at(-1)?.end, offset).includes('|');
      const deploys = plans || NAMED_FOR_DEPLOYING.test(nameOf(address)) || /apply/.test(nameOf(address));
      return isPiped && deploys ? found('This script is downloaded', 'unapplied') : [];
    }
    const target = /^(make|task|just)$/.test(program) && given.find((text) => /(^|[-_/:])(plan|apply)$/.test(text));
    const isSeen = (each: Job): boolean =>
      each !== job && (each.names.includes(target || '') || each.commands.some(plansSomewhere));
    return target && !reach(job).some(isSeen) ? found(`The target ${target} is defined elsewhere`, 'unapplied') : [];
  });

  const ofContainers = (job.containers ?? []).flatMap(({ image, words: [verb, next], directory }): HandOver | [] => {
    const isEngine = job.commands.some(({ words }) => words[0].start === image.start);
    if (!verb || !ENGINE_VERB.test(verb.text) || /^-[fk]/.test(next?.text ?? '') || isEngine) return [];
    // A GitHub step that is an image counts as an action.
    if (/kube|helm|tofu|terraform/.test(image.text) || job.file.kind === 'github') return [];
    const { known } = automation.workspacesRunAt(job, [directory ?? '/']);
    const message = `The image ${image.text} cannot be read, and it might run Terraform.`;
    const workspaces = known.length > 0 ? known : withoutVisibleApply(context);
    return { start: image.start, end: image.end, message, workspaces };
  });
  return [...ofCommands, ...ofContainers].filter(({ workspaces }) => workspaces.length > 0);
}

/** Programs that we cannot read, which a job starts in a workspace, gives one as an argument, or tells to plan. */
function findUnknownPrograms(context: PipelineContext): (PipelineFinding & { end: number })[] {
  const { automation } = context;
  const jobs = automation.jobs.filter(({ file }) => file.kind !== 'dockerfile');
  const inCi = new Set(jobs.filter(({ file }) => !file.reader.isRunByHand).flatMap((job) => automation.reachOf(job)));
  return [...new Set([...inCi, ...jobs])].flatMap((job) =>
    handOversIn(context, job, inCi.has(job)).map(({ start, end, message, workspaces }) => ({
      ...jobFindingAt(job.file.path, unseenRunner, start, `${message} Find out, and ${RECORD_IT}.`, {
        runs: mayRun(workspaces),
        needsPin: true,
        engine: 'unknown',
      }),
      end,
    })),
  );
}

/** The settings of services that run plans. They run Terraform by default, so the file need not name it. */
const SERVICE_SETTINGS =
  /(?:^|\/)(?:\.(terrateam|gruntwork|terrakube|scalr)\/[^/]+|(env0)(?:-discovery)?)\.(?:ya?ml|hcl)$/;

function findServices({ estate }: PipelineContext): PipelineFinding[] {
  return estate.tree.files.flatMap((path) => {
    const match = SERVICE_SETTINGS.exec(path);
    const source = match ? valueOf(estate.tree.read(path)) : undefined;
    if (!match || !source || /^[^#\n]*tofu/im.test(source.text)) return [];
    const beside = workspacesBelow(estate, directoryOf(path));
    const message = `This configures ${match[1] ?? match[2] ?? ''}, which runs Terraform unless told otherwise. Find out, and ${RECORD_IT}.`;
    const runs = mayRun(beside.length > 0 ? beside : everyWorkspace(estate));
    return jobFindingAt(path, unseenRunner, 0, message, { runs, needsPin: true, engine: 'unknown' });
  });
}

/** A `[[runner]]` table, with the workspaces that it runs. */
export interface RecordedRunner {
  readonly file: string;
  readonly offset: number | undefined;
  readonly engine: 'terraform' | 'opentofu' | 'none';
  readonly workspaces: readonly string[];
  readonly path: string;
}

/** A table's `path` names the file that hands workspaces over or, for a runner with no such file, the workspaces. */
export function recordedRunners({ estate, settings }: PipelineContext, findings: readonly Finding[]): RecordedRunner[] {
  return settings.runners.flatMap(({ path, engine }): RecordedRunner[] => {
    const matches = subtreeMatcher([path]);
    const settled = findings
      .filter(({ rule, file }) => rule.isAboutRunner && matches(file))
      .map(({ file, offset, workspaces = [] }) => ({ file, offset, workspaces }));
    const below = everyWorkspace(estate).filter(matches);
    const files = settled.length > 0 || below.length > 0 ? [] : estate.tree.files.filter(matches);
    // The finding about a service that runs the plans names the file with the backend.
    const hosted = files.every((file) => isConfigurationFile(nameOf(file)))
      ? sortedUnique(files.flatMap((file) => estate.readersOf(file)))
      : [];
    const named = below.length > 0 ? below : hosted;
    // Where nothing shows which workspaces it runs, it may run any.
    const workspaces = settled.length === 0 && named.length === 0 ? everyWorkspace(estate) : named;
    const own = workspaces.length > 0 ? [{ file: files[0] ?? CONFIG_FILE, offset: undefined, workspaces }] : [];
    return [...settled, ...own].map((place) => ({ ...place, engine, path }));
  });
}

export function findRecordedTerraform(recorded: readonly RecordedRunner[]): Finding[] {
  return recorded
    .filter(({ engine }) => engine === 'terraform')
    .map(({ file, offset, workspaces, path }) => {
      const message = `${CONFIG_FILE} says that the runner at ${path} uses Terraform. Make it run OpenTofu, then set engine = "opentofu" in its [[runner]] table.`;
      return finding(terraformRunner, { file, offset, workspaces, message });
    });
}
