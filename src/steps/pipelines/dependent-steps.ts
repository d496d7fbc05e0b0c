// Steps that may rely on the Terraform which their job installs. Taking it away from under them would break the job.
import { groupBy, memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { lineStart } from '../../core/range.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { ENGINE_ARGUMENT } from '../../estate/automation/commands.js';
import { textOfJob, type Command, type Job } from '../../estate/automation/model.js';
import { entriesOf, nodeAt } from '../../formats/data.js';
import type { Tree } from '../../tree/tree.js';
import { launchedBy, unknownCommandsOf } from './known-programs.js';
import { workspacesNamedIn } from './named-workspaces.js';
import { jobFindingAt, fixIn, type PipelineContext, type PipelineFinding } from './system.js';
import { addSetupStep, BOTH_ENGINES, linesOfStepAt } from './systems/github/setup-opentofu.js';

export const stepMayNeedTerraform: Rule = {
  id: 'step-may-need-terraform',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  isAboutRunner: true,
  title: 'A step may need the Terraform that its job installs',
  reason:
    'A program, an action or a test suite that we cannot read may start terraform. Where both engines can be installed, Terraform is kept beside OpenTofu. Elsewhere the job is left on Terraform.',
  example: '- uses: hashicorp/setup-terraform@v3\n- run: terraform plan\n- run: acme-audit',
  remedy: `Make sure that the step does not start terraform. Then waive this finding, or give the file a [[runner]] table in ${CONFIG_FILE}, and migrate again to remove Terraform.`,
};

interface UnreadStep {
  readonly job: Job;
  readonly offset: number;
  readonly name: string;
  /** It runs in a workspace, names one, or looks like a tool for Terraform. */
  readonly isSuspect: boolean;
}

const TERRAFORM_TOOL = /^tf|terra(form|grunt)/;
/** Actions that are switched or followed elsewhere, and those of the platforms themselves. */
const UNDERSTOOD_ACTION =
  /^(actions|github|docker|aws-actions|azure|google-github-actions|hashicorp|opentofu|dflook|pre-commit|jdx|asdf-vm|terraform-docs|terraform-linters|aquasecurity|bridgecrewio|infracost|step-security|tailscale|1password|slackapi|codecov)\//;
const CHORE =
  /setup|install|lint|docs?\b|sec\b|security|scan|checkov|trivy|kics|snyk|sonar|label|release|changelog|notif|slack|teams|discord|comment|summary|report|cache|checkout|artifact|upload|download|filter|change|min-max|login|credential|auth|token|secret|vault|sops|ssh|vpn|wireguard|approv|pull-request|\bpr\b|commit|push|tag|branch|status|env|json|yaml|yq|file|string|replace|slug|wait|retry|disk|dispatch|issue|mail|publish|result|coverage|\bip\b/;
const NEEDS_NO_ENGINE = /setup|install|lint|docs?\b|sec\b|security|scan|checkov|trivy|min-max|cache/;

/** Test runners, with the files and the libraries that make their tests start Terraform. */
const TEST_SUITES = [
  {
    runs: /^(go test|gotestsum)\b/,
    files: /(^|\/)go\.mod$|_test\.go$/,
    library: /terratest|terraform-exec|terraform-plugin-testing|blueprint-test/,
  },
  {
    runs: /^((python[\d.]* -m|(uv|poetry|pipenv) run) )?(pytest|unittest)\b/,
    files: /(^|\/)(requirements[^/]*\.txt|pyproject\.toml|Pipfile|conftest\.py|test_[^/]*\.py)$/,
    library: /tftest|(python|pytest)[-_]terraform/,
  },
  {
    runs: /^(bundle exec|rake)\b/,
    files: /(^|\/)Gemfile$/,
    library: /(kitchen|ruby|rspec|rake)[-_]terraform|terraspace/,
  },
  { runs: /^(npm|pnpm|yarn) (run|test)\b|^npx cdktf/, files: /(^|\/)package\.json$/, library: /"cdktf/ },
];

function someFileHas(tree: Tree, files: RegExp, pattern: RegExp): boolean {
  return tree.files.some((path) => files.test(path) && pattern.test(valueOf(tree.read(path))?.text ?? ''));
}

const suitesIn = memoize((tree: Tree) =>
  memoize(({ files, library }: (typeof TEST_SUITES)[number]) => someFileHas(tree, files, library)),
);

const pinsTerraform = memoize(
  (tree: Tree) =>
    tree.files.some((path) => nameOf(path) === '.terraform-version') ||
    someFileHas(
      tree,
      /(^|\/)(\.tool-versions|\.?mise[^/]*\.toml|\.?mise\/config\.toml)$/,
      /^\s*\S*terraform["']?[ =]/m,
    ),
);

const externalCallsIn = memoize((file: Job['file']) => file.reader.externalCalls?.find(file) ?? []);

function externalCallsBy({ file, node }: Job): ReturnType<typeof externalCallsIn> {
  return externalCallsIn(file).filter(({ target }) => node && node.start <= target.start && target.start < node.end);
}

/** The estate's own scripts, which a job may put on its PATH, and the functions that one script sources from another. */
const ownProgramsIn = memoize((tree: Tree) => {
  const scripts = tree.files.filter((path) => /\.(sh|bash|rb|py|pl)$|(^|\/)(bin|lib|scripts?)\/[^/.]+$/.test(path));
  const functions = scripts
    .filter((path) => !/\.(rb|py|pl)$/.test(path))
    .flatMap((path) => [
      ...(valueOf(tree.read(path))?.text ?? '').matchAll(/^\s*(?:function +([\w.-]+)|([\w.-]+) *\(\))/gm),
    ])
    .map(([, a, b]) => a ?? b);
  return new Set([...scripts.map(nameOf), ...functions]);
});

/** Programs that are harmless in other uses. tf-summarize runs `terraform show` on a plan that is not JSON. */
function startsTerraformTool(tree: Tree, command: Command): boolean {
  const { program, words } = command;
  const operands = words.slice(1).flatMap(({ text }) => (text.startsWith('-') ? [] : text));
  if (program === 'tf-summarize') return operands.some((text) => !/\.(json|md|txt|html)$/.test(text));
  if (program === 'npx' && /terraform|\btf\b/.test(operands[0] ?? '')) return true;
  // A container or another pipeline does not see what this job installs.
  const [name = '', ...given] = /^(docker|podman|gh|glab|aws|az|gcloud)$/.test(program)
    ? []
    : launchedBy(tree, command);
  return /infra|drift|\biac\b/.test(name) || given.some((text) => /^(plan|apply)$/.test(text));
}

/** Without an ENTRYPOINT, the CMD of a Terraform image holds the engine's own arguments. */
function isEntryPoint({ job: { file }, offset, name }: UnreadStep): boolean {
  const before = file.text.slice(lineStart(file.text, offset), offset);
  return /^\s*(CMD|ENTRYPOINT)\b/i.test(before) && !new RegExp(`^(?:${ENGINE_ARGUMENT})`).test(name);
}

/** In `terramate script run -- deploy`, the last word names a script of the estate. */
function namesTerramateScript({ via, job, offset }: Command): boolean {
  const caller = job.commands.findLast((each) => each.program === 'terramate' && each.offset < offset);
  return via.includes('terramate') && caller?.words[1]?.text === 'script';
}

function unreadStepsOf({ estate, automation }: PipelineContext, job: Job): UnreadStep[] {
  const lineOf = ({ program, words }: Command): string =>
    [program, ...words.slice(1).map(({ text }) => text)].join(' ');
  const tests = job.commands.filter(
    (command) =>
      /^(go|py|uv|poetry|pipenv|bundle|rake|np|pnpm|yarn)/.test(command.program) &&
      TEST_SUITES.some((suite) => suite.runs.test(lineOf(command)) && suitesIn(estate.tree)(suite)),
  );
  const unknown = unknownCommandsOf(estate.tree, job).filter(
    (command) => !ownProgramsIn(estate.tree).has(command.program) && !namesTerramateScript(command),
  );
  const commands = [
    ...new Set([...unknown, ...tests, ...job.commands.filter((each) => startsTerraformTool(estate.tree, each))]),
  ].map((command) => ({
    job,
    offset: command.offset,
    name: tests.includes(command) ? `The test suite that ${command.program} runs` : command.program,
    isSuspect:
      TERRAFORM_TOOL.test(command.program) ||
      (tests.includes(command) && automation.workspacesRunBy(command).known.some((path) => path !== '.')) ||
      workspacesNamedIn(estate, lineOf(command).slice(command.program.length)).length > 0,
  }));
  const actions = externalCallsBy(job).flatMap(({ what, target, node, isStep }) => {
    const action = target.text.toLowerCase().replace(/[@#].*/, '');
    const ownName = action.replace(/^[^/]*\//, '');
    const namesEngine = /terra(form|grunt)|\btf/.test(ownName);
    if (!isStep || UNDERSTOOD_ACTION.test(action) || (namesEngine ? NEEDS_NO_ENGINE : CHORE).test(ownName)) return [];
    // An action that takes a version installs its own. Elsewhere, most tasks and plugins are the platform's own.
    const takesVersion = entriesOf(nodeAt(node, 'with')).some(({ key }) =>
      /^(terraform|tf)[-_]version$/i.test(key.text),
    );
    if (takesVersion || (!namesEngine && job.file.kind !== 'github')) return [];
    return { job, offset: target.start, name: `The ${what} ${target.text}`, isSuspect: false };
  });
  // A Dockerfile builds much besides the engine, and an action that is told to use tofu needs no Terraform.
  return [
    ...commands.filter((step) => step.isSuspect || job.file.kind !== 'dockerfile' || isEntryPoint(step)),
    ...actions.filter(({ name }) => !name.includes('tofu')),
  ];
}

/** Whether the job, or anything that it runs, has a step that we cannot read. */
export function hasUnreadSteps(context: PipelineContext, job: Job): boolean {
  return context.automation.reachOf(job).some((each) => unreadStepsOf(context, each).length > 0);
}

/** The name under which a finding is listed in the `changesWith` of others. */
export function offsetKeyOf({ file, offset }: { file: string; offset: number }): string {
  return `${file}:${offset}`;
}

export function installsTofu(job: Job): boolean {
  // As a shared action is told to.
  if (job.file.text.includes('engine: tofu') && /engine: tofu\s+tofu_version:/.test(textOfJob(job))) return true;
  if (!/opentofu/i.test(job.file.text)) return false;
  if (job.node && /opentofu/i.test(textOfJob(job))) return true;
  return [...job.images, ...job.commands.flatMap(({ words }) => words)].some(({ text }) => /opentofu/i.test(text));
}

/** A GitHub job that installs Terraform by a command can keep that command, and get OpenTofu from an action. */
function withSetupSteps({ settings }: PipelineContext, all: readonly PipelineFinding[]): PipelineFinding[] {
  const isCommand = ({ installs, rule, fix }: PipelineFinding): boolean =>
    installs === true && /^terraform-(download|install)$/.test(rule.id) && fix !== undefined;
  const commandsOf = groupBy(all.filter(isCommand), ({ changesWith }) => changesWith[0]);
  return all.map((found) => {
    const [job] = found.changesWith;
    if (!isCommand(found) || typeof job !== 'object' || job.file.kind !== 'github') return found;
    // The name of the version file is switched on its own, and would give Terraform the wrong number.
    if (job.images.length > 0 || job.file.text.includes('.terraform-version')) return found;
    const [lines] = (commandsOf.get(job) ?? []).flatMap(({ offset }) => linesOfStepAt(job, offset) ?? []);
    if (!lines) return found;
    const added = installsTofu(job) ? [] : [addSetupStep(job, lines, { version: settings.target, wrapper: 'false' })];
    return { ...found, beside: fixIn(job.file.path, BOTH_ENGINES, added) };
  });
}

/** Ties each step that we cannot read to the installers that it may rely on, with a new finding if it has none. */
export function withDependentSteps(context: PipelineContext, reported: readonly PipelineFinding[]): PipelineFinding[] {
  const { automation, estate } = context;
  const all = withSetupSteps(context, reported);
  const installersOf = groupBy(
    all.filter(({ installs }) => installs),
    ({ changesWith }) => changesWith[0],
  );
  // A version manager has no edit of its own, but loses Terraform when its pin is replaced.
  const removesTerraform = ({ fix, needsPin }: PipelineFinding): boolean =>
    fix !== undefined && (fix.edits.length > 0 ? !fix.bothEngines : needsPin === true && pinsTerraform(estate.tree));
  const stepsOf = memoize((job: Job) => unreadStepsOf(context, job));
  const relying = new Map<string, { step: UnreadStep; installers: Set<PipelineFinding> }>();
  const called = new Set(automation.calls.map(({ callee }) => callee));
  for (const job of automation.jobs) {
    const reach = automation.reachOf(job);
    const runsEngine = reach.some(({ commands }) => commands.some(({ program }) => /^(terra|tofu)/.test(program)));
    const installers = reach
      .flatMap((each) => installersOf.get(each) ?? [])
      .filter((found) => removesTerraform(found) && (runsEngine || found.fix?.edits.length !== 0));
    // With no installer in sight, the agent's own version manager may be reading the pin.
    const reliesOnPin =
      runsEngine &&
      !called.has(job) &&
      !job.file.reader.isRunByHand &&
      !job.isAtlantisWorkflow &&
      !reach.some((each) => installersOf.has(each) || installsTofu(each)) &&
      pinsTerraform(estate.tree);
    for (const step of installers.length > 0 || reliesOnPin ? reach.flatMap(stepsOf) : []) {
      if (job.file.reader.isRunByHand && !step.isSuspect) continue;
      const before = installers.filter((installer) => mayServe(installer, step));
      const place = offsetKeyOf({ file: step.job.file.path, offset: step.offset });
      const earlier = relying.get(place)?.installers ?? [];
      if (before.length > 0 || reliesOnPin) relying.set(place, { step, installers: new Set([...earlier, ...before]) });
    }
  }

  const tied = all.map((found) => {
    const installers = found.engine ? relying.get(offsetKeyOf(found))?.installers : undefined;
    return installers ? { ...found, changesWith: [...found.changesWith, ...[...installers].map(offsetKeyOf)] } : found;
  });
  const byFile = groupBy(all, ({ file }) => file);
  const isReported = ({ job, offset }: UnreadStep): boolean => {
    const end = job.commands.find((command) => command.offset === offset)?.words.at(-1)?.end ?? offset;
    return byFile.get(job.file.path)?.some((found) => offset <= found.offset && found.offset <= end) ?? false;
  };
  // One finding for each program in a job, however often it is called.
  const unreported = groupBy(
    [...relying.values()].filter(({ step }) => !isReported(step)),
    ({ step: { job, name } }) => `${job.file.path}:${job.offset} ${name}`,
  );
  const added = [...unreported.values()].flatMap((uses) => {
    if (!uses[0]) return [];
    const { job, offset, name } = uses[0].step;
    const isSuspect = uses.some(({ step }) => step.isSuspect);
    const installers = new Set(uses.flatMap((use) => [...use.installers]));
    const message = `${name} may need the Terraform that this job uses, so Terraform is not removed. If it does not start terraform, waive this with --ignore ${stepMayNeedTerraform.id}, or add a [[runner]] table for this file to ${CONFIG_FILE}.`;
    return jobFindingAt(job.file.path, stepMayNeedTerraform, offset, message, {
      changesWith: [...installers].map(offsetKeyOf),
      needsPin: true,
      acceptsBothEngines: !isSuspect && [...installers].every((each) => each.beside ?? each.fix?.edits.length === 0),
    });
  });
  return [...tied, ...added, ...findHookRunners(context, all, installersOf)];
}

/** The steps of a GitHub job run in the order of the text. An image is there for all of them. */
function mayServe({ changesWith: [owner], offset, file }: PipelineFinding, step: UnreadStep): boolean {
  if (typeof owner !== 'object') return false;
  // What is installed in an image that the job builds is not on the job's own PATH.
  if ((owner.file.kind === 'dockerfile') !== (step.job.file.kind === 'dockerfile')) return false;
  if (owner !== step.job || owner.file.kind !== 'github' || file !== owner.file.path) return true;
  return offset < step.offset || owner.images.length > 0;
}

/** A hook that is told to run tofu fails in a CI job that has only Terraform. */
function findHookRunners(
  { automation, settings }: PipelineContext,
  all: readonly PipelineFinding[],
  installersOf: ReadonlyMap<unknown, readonly PipelineFinding[]>,
): PipelineFinding[] {
  const hooks = all.filter(({ rule, fix }) => rule.id === 'pre-commit-hook' && fix);
  const called = new Set(automation.calls.map(({ callee }) => callee));
  const inCi = (job: Job): boolean => !job.file.reader.isRunByHand && !called.has(job);
  return (hooks.length > 0 ? automation.jobs.filter(inCi) : []).flatMap((job) => {
    const reach = automation.reachOf(job);
    const call = externalCallsBy(job).find(({ target }) => /pre[-_]?commit(?!\/action@)/i.test(target.text));
    if ((!call && !reach.some(({ file }) => file.kind === 'pre-commit')) || reach.some(installsTofu)) return [];
    const installers = reach.flatMap((each) => installersOf.get(each) ?? []);
    if (installers.length > 0 && !call) return [];
    const message = `This job runs the pre-commit hooks and may have only Terraform, so the hooks are not switched. Install OpenTofu ${settings.target} in it, or add a [[runner]] table for this file to ${CONFIG_FILE} if it has tofu.`;
    return jobFindingAt(job.file.path, stepMayNeedTerraform, call?.target.start ?? job.offset, message, {
      changesWith: hooks.map(offsetKeyOf),
      needsPin: true,
      unconfirms: false,
    });
  });
}
