// Commands that both engines accept, and that fail on OpenTofu because of the state, the plan or the environment.
import type { Rule } from '../../../core/finding.js';
import type { Job, Variable } from '../../../estate/automation/model.js';
import type { Estate } from '../../../estate/estate.js';
import { configurationOf } from '../../../estate/module.js';
import { mappingsIn } from '../../../formats/data.js';
import type { Block } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, booleanOf } from '../../../hcl/query.js';
import { commandLinesOf, type CommandLine } from '../../command-lines.js';
import { findingAt, type CompatFinding, type RuleSet } from '../rule-set.js';
import { locksTerraformRegistry } from './files.js';

const showBeforeApply: Rule = {
  id: 'show-before-apply',
  severity: 'warning',
  title: 'show fails on a state that Terraform wrote last',
  reason:
    'OpenTofu 1.11.5 looks for the providers under the registry.terraform.io addresses in the state, and fails with "Failed to load plugin schemas". 1.9.1 does not. 1.10 was not run, and gets the warning too. Saved plans, output and state show are not affected.',
  example: 'terraform show -json > inventory.json',
  remedy: 'Run "tofu apply -refresh-only" once in each workspace after the move, which rewrites the addresses.',
};

const variableChangesAtApply: Rule = {
  id: 'variable-changes-at-apply',
  severity: 'warning',
  title: 'A TF_VAR_ may differ between a saved plan and its apply',
  reason:
    'From 1.11, OpenTofu refuses a saved plan when a TF_VAR_ variable has another value than the plan holds. Terraform and older OpenTofu releases apply the plan with the saved value.',
  example: 'TF_VAR_token=first terraform plan -out=tfplan\nTF_VAR_token=second terraform apply tfplan',
  remedy: 'Unset the variable for the apply, which takes its value from the plan, or give both the same value.',
};

const initNeedsKey: Rule = {
  id: 'init-needs-key',
  severity: 'warning',
  title: 'init -backend=false needs the encryption key before OpenTofu 1.9',
  reason:
    'Older releases set up every key provider during init, even without a backend. A job that only validates then needs access to the KMS, or the passphrase.',
  example: 'terraform init -backend=false',
  remedy: 'Target 1.9 or later, or give the job access to the key.',
};

export const commandBehaviourRules: RuleSet = {
  rules: [showBeforeApply, variableChangesAtApply, initNeedsKey],
  commandLine(line, estate) {
    if (!line.command) return [];
    if (line.subcommand === 'show') return showFindings(line, estate);
    if (line.subcommand === 'apply') return savedPlanFindings(line, estate);
    return line.subcommand === 'init' ? keyFindings(line, estate) : [];
  },
};

function offsetOf({ command }: CommandLine): number {
  return command?.offset ?? 0;
}

function linesBeside(line: CommandLine, subcommand: string, estate: Estate): CommandLine[] {
  return commandLinesOf(estate).filter(
    (other) =>
      other.command &&
      other.subcommand === subcommand &&
      other.workspaces.some((path) => line.workspaces.includes(path)),
  );
}

function rootBlocks({ workspaces }: CommandLine, estate: Estate, type: string, labels: number): Block[] {
  return estate.workspaces
    .filter(({ path }) => workspaces.includes(path))
    .map((workspace) => estate.rootModuleOf(workspace, 'tofu'))
    .flatMap((root) => (root.kind === 'found' ? configurationOf(root.value) : []))
    .flatMap(({ body }) => blocksOf(body, type, labels));
}

function showFindings(line: CommandLine, estate: Estate): CompatFinding[] {
  const { command, job, operands, flags, workspaces } = line;
  if (operands.some(({ text }) => !text.endsWith('.tfstate'))) return [];
  if (flags.some(({ name }) => /^(plan|config|module|help)$/.test(name))) return [];
  const isTerraforms =
    command?.program === 'terraform' ||
    estate.workspaces.some((each) => workspaces.includes(each.path) && locksTerraformRegistry(estate.tree, each));
  const isRewritten = linesBeside(line, 'apply', estate).some(
    (apply) => apply.job === job && offsetOf(apply) < offsetOf(line),
  );
  if (!isTerraforms || isRewritten) return [];
  const message = 'On OpenTofu, show fails until an apply has rewritten the provider addresses in the state.';
  return [findingAt(showBeforeApply, { start: offsetOf(line) }, message, { since: 'showNeedsRewrittenState' })];
}

/** The definition that a command sees: one in its own step, or else the last before it. */
function definitionAt(job: Job, offset: number, key: string): Variable | undefined {
  const all = job.variables.filter((each) => each.key === key).sort((a, b) => a.name.start - b.name.start);
  const step = (job.node ? mappingsIn(job.node) : [])
    .filter((node) => node !== job.node && node.start <= offset && offset < node.end)
    .sort((a, b) => b.start - a.start)[0];
  const own = all.filter(({ name }) => step && step.start <= name.start && name.start < step.end);
  const candidates = own.length > 0 ? own : all;
  return candidates.findLast(({ name }) => name.start <= offset) ?? (job.node ? candidates[0] : undefined);
}

/** A command's output, or something that a CI system gives each job or attempt anew. */
const COMPUTED = /\$\(|`|\b(RANDOM|CI_JOB_(ID|TOKEN|JWT\w*)|GITHUB_TOKEN)\b|github[._]+token|run_attempt|\bsteps[._]/;

function mayDiffer(plan: CommandLine, apply: CommandLine, atApply: Variable): boolean {
  const prefix = `${atApply.key.slice('TF_VAR_'.length)}=`;
  const flag = plan.flags.findLast(({ name, value }) => name === 'var' && value?.text.startsWith(prefix));
  const given = flag?.value?.text.slice(prefix.length);
  if (given !== undefined) return !given.includes('$') && given !== atApply.value.text;
  const atPlan = definitionAt(plan.job, offsetOf(plan), atApply.key);
  if (!atPlan) return false;
  const isSetAgain = plan.job !== apply.job || atPlan !== atApply;
  return isSetAgain && (atPlan.value.text !== atApply.value.text || COMPUTED.test(atApply.value.text));
}

function savedPlanFindings(line: CommandLine, estate: Estate): CompatFinding[] {
  const { job, operands } = line;
  const keys = new Set(job.variables.map(({ key }) => key).filter((key) => key.startsWith('TF_VAR_')));
  if (operands.length === 0 || keys.size === 0) return [];
  const saving = linesBeside(line, 'plan', estate).filter(({ flags }) => flags.some(({ name }) => name === 'out'));
  const own = saving.findLast((plan) => plan.job === job && offsetOf(plan) < offsetOf(line));
  const inFile = saving.filter((plan) => plan.job.file === job.file);
  const plans = own ? [own] : inFile.length > 0 ? inFile : saving;
  if (plans.length === 0) return [];
  // A plan does not hold the value of an ephemeral variable.
  const saved = rootBlocks(line, estate, 'variable', 1)
    .filter(({ body }) => !booleanOf(attributeOf(body, 'ephemeral')?.value))
    .map(({ labels }) => `TF_VAR_${labels[0] ?? ''}`);
  return [...keys].flatMap((key) => {
    const atApply = saved.includes(key) ? definitionAt(job, offsetOf(line), key) : undefined;
    if (!atApply || !plans.every((plan) => mayDiffer(plan, line, atApply))) return [];
    const message = `${key} may have another value here than when the plan was saved, and OpenTofu then refuses the plan.`;
    return findingAt(variableChangesAtApply, { start: offsetOf(line) }, message, { since: 'varsWithSavedPlan' });
  });
}

function keyFindings(line: CommandLine, estate: Estate): CompatFinding[] {
  const flag = line.flags.find(({ name, value }) => name === 'backend' && value?.text === 'false');
  if (!flag) return [];
  const provider = rootBlocks(line, estate, 'terraform', 0)
    .flatMap(({ body }) => blocksOf(body, 'encryption'))
    .flatMap(({ body }) => blocksOf(body, 'key_provider', 2))[0]?.labels[0];
  if (provider === undefined) return [];
  const needed = provider === 'pbkdf2' ? 'the passphrase' : `access to the ${provider} key`;
  const message = `Before OpenTofu 1.9, this job needs ${needed} despite -backend=false.`;
  return [findingAt(initNeedsKey, flag.word, message, { needs: 'initWithoutKeys' })];
}
