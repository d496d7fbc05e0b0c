// What people must do around the merge of one wave, in order.
import { sortedUnique } from '../../core/collections.js';
import { nameOf } from '../../core/paths.js';
import { count, listOf } from '../../core/prose.js';
import { ATLANTIS_FILE } from '../../estate/atlantis-projects.js';
import { automationOf } from '../../estate/automation/index.js';
import type { Plan } from '../../plan/plan.js';
import { remoteExecution } from '../../steps/compat/backends/hosted.js';
import { encryptionConfiguration } from '../../steps/encryption/fixes.js';
import { terragruntUnpinned } from '../../steps/terragrunt/binary.js';
import type { Order } from '../migration.js';

interface WrittenWave {
  /** Of this wave and those before it. */
  readonly plan: Plan;
  readonly moving: readonly string[];
  /** The files that this wave changes. */
  readonly files: ReadonlySet<string>;
}

const IMAGE_FILE = /(^|\.)(docker|container)file(\.|$)/i;

export function cutoverOf({ plan, moving, files }: WrittenWave, { dependencies }: Order): string[] {
  const { estate, settings, staying } = plan;
  const moves = new Set(moving);
  const fixes = plan.findings.filter(({ outcome, file }) => outcome === 'fixed' && files.has(file));
  const filesFixedBy = (id: string): string[] =>
    sortedUnique(fixes.filter(({ rule }) => rule.id === id).map(({ file }) => file));

  const defaults = filesFixedBy('atlantis-server');
  const serverWorkflows = sortedUnique(
    automationOf(estate).jobs.flatMap(({ isAtlantisWorkflow, file }) => (isAtlantisWorkflow ? file.path : [])),
  ).filter((path) => files.has(path) && !ATLANTIS_FILE.test(path) && !defaults.includes(path));
  const images = [...files].filter((file) => IMAGE_FILE.test(nameOf(file)));
  const byHand = sortedUnique(
    plan.workspaces
      .filter(({ path }) => moves.has(path))
      .flatMap(({ runners }) => runners.flatMap(({ engine, file }) => (engine === 'opentofu' ? [] : file))),
  );
  const units = moving.flatMap((path) => estate.unitAt(path) ?? []);
  const isUnpinned =
    filesFixedBy(terragruntUnpinned.id).length > 0 ||
    units.some(({ binary, documents }) => !binary && documents.slice(0, -1).some(({ path }) => files.has(path)));
  const encrypts = plan.findings.some(
    ({ rule, outcome, workspaces }) =>
      rule === encryptionConfiguration && outcome === 'fixed' && workspaces.some((path) => moves.has(path)),
  );
  const reads = dependencies.filter(({ resolved, from, to }) => resolved && staying.has(from) && moves.has(to));
  const [readers, read] = [sortedUnique(reads.map(({ from }) => from)), sortedUnique(reads.map(({ to }) => to))];
  const hosted = plan.workspaces
    .filter(({ path, unconfirmed }) => moves.has(path) && unconfirmed.some(({ rule }) => rule === remoteExecution.id))
    .map(({ path }) => path);
  const these = listOf(moving, 3);

  return [
    isUnpinned &&
      'Stop all Terragrunt runs until the merge. Without terraform_binary, a unit takes tofu as soon as it is installed.',
    `Install OpenTofu ${settings.target} on any server or machine that runs ${these} and does not fetch it by itself.` +
      (staying.size > 0 ? ` Keep Terraform for the ${count(staying.size, 'workspace')} still on it.` : ''),
    images.length > 0 && `Build and publish the image of ${listOf(images)}.`,
    serverWorkflows.length > 0 &&
      `Deploy ${listOf(serverWorkflows)} to the Atlantis server. A merge alone does not change the server.`,
    encrypts && 'Give every runner the encryption key.',
    `Let running applies finish in ${these}, and start no more.`,
    byHand.length > 0 && `Make sure that ${listOf(byHand)} will run tofu there. The wave's changes do not show it.`,
    hosted.length > 0 &&
      `Make sure that HCP Terraform no longer runs ${listOf(hosted, 3)}, since it would go on using Terraform. Switch to local execution, or leave with "move-state".`,
    defaults.length > 0 &&
      `Deploy ${listOf(defaults)}, which makes OpenTofu the Atlantis server's default. Let nothing else plan until the merge.`,
    'Merge the wave.',
    "Bring open pull requests up to date, and plan them again. tofu cannot apply Terraform's saved plans.",
    `Run "${units.length > 0 ? 'terragrunt' : 'tofu'} init" in checkouts that Terraform has initialised.`,
    'Plan each workspace, expect no change, and apply once. After that, going back takes "rollback --state".',
    readers.length > 0 &&
      `Leave ${listOf(read, 3)} unencrypted for as long as Terraform reads from there in ${listOf(readers, 3)}.`,
  ].filter((step) => step !== false);
}
