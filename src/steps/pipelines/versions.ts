// A Terraform version number is never kept for OpenTofu. It becomes the target, at the place where it is defined.
import { groupBy } from '../../core/collections.js';
import { replace, spliceInto, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { lineEnd, lineStart, textOf } from '../../core/range.js';
import type { VariableDefinition } from '../../estate/automation/index.js';
import { textOfJob, type Job, type Variable } from '../../estate/automation/model.js';
import { fallbackIn, shellNameOf, referenceIn } from '../../estate/automation/variables.js';
import { keepOnly, overwrite } from '../../formats/data-edit.js';
import { entryOf, itemsAt } from '../../formats/data.js';
import { slice, type Passage } from '../../formats/passage.js';
import { unknownTerraform, unknownTerraformMessage } from '../compat/rules/unknown-releases.js';
import { hasUnreadSteps } from './dependent-steps.js';
import { everyWorkspace, type PipelineContext } from './system.js';

export const versionSettingUnused: Rule = {
  id: 'version-setting-unused',
  severity: 'warning',
  title: 'A setting no longer selects the version',
  reason:
    'The version came from an argument, an input or a variable that could not be changed, so the fix writes the target in its place.',
  example: 'tfenv install "$1"',
  remedy: 'Remove the setting, or give it an OpenTofu version and refer to it again.',
};

export const oldTerraformPin: Rule = {
  id: 'old-terraform-pin',
  severity: 'warning',
  unconfirms: true,
  title: 'A pin shows a Terraform older than 0.13',
  reason: 'States written before 0.13 name their providers without a namespace, and OpenTofu cannot read them.',
  example: '# .terraform-version\n0.12.31',
  remedy: 'Apply each workspace with Terraform 0.13 before you merge. If the states are already newer, waive this.',
};

export const toolRequired: Rule = {
  id: 'tool-required',
  severity: 'warning',
  isAboutRunner: true,
  title: 'A fix needs a tool that the machine may not have',
  reason: 'The changed file relies on a program or a plugin that nothing in the repository installs.',
  example: 'tfenv install   # becomes: tenv tofu install',
  remedy: 'Install what the message names on each agent and laptop that uses the file, before you merge.',
};

export interface VersionChange {
  readonly edits: readonly Edit[];
  /** The jobs that read a variable which changes. */
  readonly changesWith: readonly Job[];
}

export const VERSION_FILE_NAME = /\.terraform-version\b/;

const MAX_INDIRECTION = 6;

export function mergeChanges(changes: readonly (Partial<VersionChange> | undefined)[]): VersionChange {
  return {
    edits: changes.flatMap((change) => change?.edits ?? []),
    changesWith: changes.flatMap((change) => change?.changesWith ?? []),
  };
}

/** Follows variables to where `version` is defined, and sets the target there. Undefined if we cannot follow them. */
export function changeVersion(
  context: PipelineContext,
  job: Job,
  version: Passage,
  following: readonly string[] = [],
): VersionChange | undefined {
  const { path, text } = job.file;
  const written = version.text.trim();
  if (VERSION_FILE_NAME.test(written)) return mergeChanges([]);
  if (!/[$`]/.test(written)) {
    const pinned = overwrite(/^v\d/.test(written) ? slice(version, 1) : version, context.settings.target);
    return {
      edits: [replace(path, pinned, pinned.text), ...renovateHintAt(path, text, pinned.start)],
      changesWith: [],
    };
  }
  const key = referenceIn(written.replace(/^v/, ''));
  if (key === undefined) return undefined;
  const fallback = fallbackIn(version);
  const loops = following.includes(`${path} ${key}`) || following.length > MAX_INDIRECTION;
  const definitions = (loops ? [] : context.automation.definitionsOf(job, key)).filter(
    ({ variable }) => variable.value.text !== '',
  );
  const values = definitions.some(isCompared) ? undefined : shrinkLists(definitions);
  if (!values) return undefined;
  const parts = values.kept.map(({ job: owner, variable }) => {
    const inner = changeVersion(context, owner, variable.value, [...following, `${path} ${key}`]);
    return inner && mergeChanges([inner, { changesWith: jobsReading(owner, variable) }]);
  });
  if (fallback) parts.push(changeVersion(context, job, fallback, following));
  return parts.length === 0 || parts.includes(undefined) ? undefined : mergeChanges([values, ...parts]);
}

/** Like `changeVersion`, but an expression that cannot be followed, or must not change, is replaced by the number. */
export function pinVersion(context: PipelineContext, job: Job, version: Passage): VersionChange {
  const { text, ...range } = overwrite(version, context.settings.target);
  const followed = changeVersion(context, job, version);
  // Another job that reads the same variable may run a workspace that stays on Terraform, or keep Terraform for a step.
  const isShared = followed?.changesWith.some(
    (other) => other !== job && (everyWorkspace(context.estate).some(context.stays) || hasUnreadSteps(context, other)),
  );
  return followed && !isShared ? followed : { edits: [replace(job.file.path, range, text)], changesWith: [] };
}

/** The finding for a version or a pattern, such as `0.12.31` or `latest:^0.12`, before 0.13 or newer than we know. */
export function checkPin(file: string, offset: number, pin: string): Finding[] {
  const [, below, series = ''] = /(<=? *)?(\d+\\?\.\d+)/.exec(pin) ?? [];
  const unknown = !below && /^1\D/.test(series) && unknownTerraformMessage(series.replace('\\', ''));
  if (unknown) return [finding(unknownTerraform, { file, offset, message: unknown })];
  const version = /(?<![\d.]|>=? *)0\\?\.(\d|1[0-2])(?!\d)/.exec(pin)?.[0].replace('\\', '');
  if (version === undefined) return [];
  const message = `This pins Terraform ${version}, and OpenTofu cannot read the states that it writes. Apply each workspace with Terraform 0.13 before you merge.`;
  return [finding(oldTerraformPin, { file, offset, message })];
}

/** What to say about the versions that a fix overwrites with the target. It goes by the edits, so it covers every system. */
export function findReplacedVersions(
  { estate, settings: { target } }: Pick<PipelineContext, 'estate' | 'settings'>,
  { fix }: Finding,
): Finding[] {
  const splices = (fix?.edits ?? []).filter((edit) => edit.kind === 'splice');
  if (!splices.some(({ text }) => text.includes(target))) return [];
  return splices.flatMap(({ file, text, ...range }) => {
    const before = textOf(valueOf(estate.tree.read(file))?.text ?? '', range);
    const setting = /(\$|<<).*/.exec(before)?.[0];
    if (setting === undefined) return text.includes(target) ? checkPin(file, range.start, before) : [];
    if (text === '' || text.includes('$')) return [];
    const message = `The version is now written here as a number, so ${setting} no longer selects it. Remove that setting, or give it an OpenTofu version and use it here again.`;
    return finding(versionSettingUnused, { file, offset: range.start, message });
  });
}

/** Two equal values in a matrix are an error, so a list of versions shrinks to one. Undefined if it cannot. */
function shrinkLists(
  definitions: readonly VariableDefinition[],
): { kept: VariableDefinition[]; edits: Edit[] } | undefined {
  const kept: VariableDefinition[] = [];
  const edits: Edit[] = [];
  const lists = groupBy(definitions, ({ job, variable }) =>
    variable.item ? `${job.file.path} ${variable.item.list}` : variable,
  );
  for (const list of lists.values()) {
    const named = list.filter(({ variable }) => variable.item?.isNamed);
    const chosen = named[0] ?? list[0];
    if (!chosen || named.some(({ variable }) => variable.value.start !== chosen.variable.value.start)) return undefined;
    kept.push(chosen);
    const items = list.flatMap(({ variable }) => variable.item?.written ?? []);
    if (chosen.variable.item)
      edits.push(...spliceInto(chosen.job.file.path, keepOnly(items, chosen.variable.item.written)));
  }
  return { kept, edits };
}

/** Whether a condition or a matrix's `exclude` depends on the number, so that changing it would select other jobs. */
function isCompared({ job, variable: { key, name } }: VariableDefinition): boolean {
  const excluded = itemsAt(job.node, 'strategy', 'matrix', 'exclude');
  if (key.startsWith('matrix__') && excluded.some((entry) => entryOf(entry, name.text))) return true;
  const comparisons = job.file.text.matchAll(/\b(?:matrix|env|inputs)\.[\w.-]+(?=\s*(?:[!=]=|,)\s*'v?\d)/g);
  return Array.from(comparisons).some(([path]) => shellNameOf(path) === key);
}

function jobsReading({ file }: Job, { name, value }: Variable): Job[] {
  return file.jobs.filter(
    (job) =>
      job.variables.some((variable) => variable.value.start === value.start) && textOfJob(job).includes(name.text),
  );
}

/** Switches a `depName` comment on or above the line. Renovate would otherwise raise the number to Terraform's newest. */
export function renovateHintAt(file: string, text: string, offset: number): Edit[] {
  const line = lineStart(text, offset);
  const above = line === 0 ? 0 : lineStart(text, line - 1);
  const from = /^\s*(#|\/\/)/.test(text.slice(above, line)) ? above : line;
  const hints = text
    .slice(from, lineEnd(text, offset))
    .matchAll(/(?<=(?:depName|packageName)=)hashicorp\/terraform(?![\w-])/g);
  return Array.from(hints, ({ index, 0: name }) =>
    replace(file, { start: from + index, end: from + index + name.length }, 'opentofu/opentofu'),
  );
}
