// One `uses:` step, and the edits that every action's patch is made of.
import type { Splice } from '../../../core/edit.js';
import { finding, type Rule } from '../../../core/finding.js';
import { sourceOf } from '../../../estate/automation/job-text.js';
import type { Job } from '../../../estate/automation/model.js';
import { untemplated } from '../../../estate/automation/variables.js';
import { overwrite, setInSection } from '../../../formats/data-edit.js';
import {
  entriesOf,
  entryOf,
  itemsAt,
  nodeAt,
  scalarAt,
  type Entry,
  type Mapping,
  type Scalar,
} from '../../../formats/data.js';
import { manualInstaller } from '../rules.js';
import { patchOf, siteIn, type Scope, type Site } from '../site.js';
import { pin, VERSION_FILE_NAME, type Retargeted } from '../versions.js';

export const terraformAction: Rule = {
  id: 'github-action',
  severity: 'warning',
  title: 'A GitHub action installs or runs Terraform',
  reason:
    'Its OpenTofu counterpart has other input names and other releases, and installs the newest version unless told.',
  example: 'uses: hashicorp/setup-terraform@v3\nwith:\n  terraform_version: 1.5.7',
  remedy: 'The fix swaps the action, renames its inputs and sets the target wherever the version is defined.',
};

export const actionCaveat: Rule = {
  id: 'github-action-caveat',
  severity: 'warning',
  title: 'A switched action behaves differently',
  reason: 'The counterpart differs in a way that this workflow may depend on.',
  example: 'cli_config_credentials_token is written to .tofurc, which hides a .terraformrc',
  remedy: 'Check what the message names before you merge.',
};

export interface Use {
  readonly scope: Scope;
  readonly job: Job;
  readonly step: Mapping;
  readonly uses: Scalar;
  readonly action: string;
  readonly ref: string;
}

export function byHand({ job, uses }: Use, message: string, serves?: Site['serves']): Site[] {
  return [siteIn(job, manualInstaller, uses.start, { installs: true, message, serves })];
}

export function switched(
  use: Use,
  summary: string,
  splices: readonly Splice[],
  version: Retargeted | undefined,
  more: Partial<Site> = {},
): Site[] {
  const sharer = sharerOfInputs(use, splices);
  if (sharer !== undefined)
    return byHand(
      use,
      `${use.action} shares its inputs with ${sharer} through an anchor. Give it inputs of its own.`,
      more.serves,
    );
  const patch = patchOf(use.job.file.path, summary, splices, version?.edits);
  const ties = [...(version?.ties ?? []), ...(more.ties ?? [])];
  return [
    siteIn(use.job, terraformAction, use.uses.start, {
      installs: true,
      message: `${use.action} selects Terraform.`,
      patch,
      ...more,
      ties,
    }),
  ];
}

/** Another action whose inputs the splices would rename too. */
function sharerOfInputs({ job, step, action }: Use, splices: readonly Splice[]): string | undefined {
  const inputs = nodeAt(step, 'with');
  if (inputs?.kind !== 'mapping' || (!inputs.isAliased && !inputs.bases)) return undefined;
  const isRenamed = ({ key }: Entry): boolean =>
    splices.some(({ start, end }) => start === key.start && end === key.end);
  return job.file.jobs
    .flatMap(usersIn)
    .filter((other) => entriesOf(nodeAt(other, 'with')).some(isRenamed))
    .map((other) => scalarAt(other, 'uses')?.text.split('@')[0])
    .find((name) => name !== undefined && name.toLowerCase() !== action);
}

/** What may have a `uses` key: the job itself, and its steps. */
export function usersIn({ node }: Job): Mapping[] {
  return [...itemsAt(node), ...itemsAt(node, 'steps')].filter((each) => each.kind === 'mapping');
}

export function renamedInput({ step }: Use, from: string, to: string): Splice[] {
  const input = entryOf(nodeAt(step, 'with'), from);
  return input ? [overwrite(input.key, to)] : [];
}

export function added({ job, step }: Use, section: string, key: string, value: string): Splice[] {
  return setInSection(job.file.text, step, section, [key, value], 'uses');
}

export function pinnedInput({ scope, job, step }: Use, name: string): Retargeted | undefined {
  const input = scalarAt(step, 'with', name);
  if (!input) return undefined;
  // A step that reads the version file hands on whatever its successor holds.
  const readsPin = [sourceOf(job), ...job.variables.map(({ value }) => value.text)].some((text) =>
    VERSION_FILE_NAME.test(text),
  );
  if (/\bsteps\./.test(input.text) && readsPin) return { edits: [], ties: [] };
  return pin(scope, job, untemplated(input, 'dollar'));
}

export function caveat({ job, uses }: Use, applies: boolean, message: string): NonNullable<Site['advice']> {
  return applies ? [finding(actionCaveat, { file: job.file.path, offset: uses.start, message })] : [];
}

export const COMMIT = /^[\da-f]{40}$/;
