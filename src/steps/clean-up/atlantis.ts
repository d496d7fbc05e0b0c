// The anchors and workflows of atlantis.yaml that served projects on both engines.
import { groupBy } from '../../core/collections.js';
import { spliceInto, type Splice } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { lineEnd, lineStart } from '../../core/range.js';
import { ATLANTIS_FILE, directoriesNamedBy } from '../../estate/atlantis-projects.js';
import { overwrite, setEntries } from '../../formats/data-edit.js';
import { entriesOf, itemsAt, nodeAt, nodesIn, scalarAt, type Entry, type Mapping } from '../../formats/data.js';
import { matchesIn } from '../../formats/passage.js';
import { parseYamlFile } from '../../formats/yaml.js';
import { everyWorkspace } from '../pipelines/system.js';
import { DISTRIBUTION, isSwitched, VERSION, workflowOf } from '../pipelines/systems/atlantis/projects.js';
import { renovateHintAt } from '../pipelines/versions.js';
import type { CleanUpContext } from './context.js';

export const sharedAtlantisSetting: Rule = {
  id: 'atlantis-shared-setting',
  severity: 'note',
  cleanUp: true,
  title: 'An Atlantis anchor or workflow no longer has to serve both engines',
  reason:
    'While some projects stay on Terraform, an anchor keeps its Terraform version, and a workflow follows the distribution of each project. Once all have moved, the anchor only puts new projects on Terraform.',
  example: 'run: ${ATLANTIS_TERRAFORM_DISTRIBUTION}${ATLANTIS_TERRAFORM_VERSION} plan',
  remedy:
    "The fix selects OpenTofu in the anchor and removes the keys that were added to each project. A workflow in atlantis.yaml gets tofu; those of the server are never changed. Waive the rule if the workflow is to go on following each project's distribution.",
};

const FOLLOWS_PROJECT =
  /\$(\{ATLANTIS_TERRAFORM_DISTRIBUTION\}|ATLANTIS_TERRAFORM_DISTRIBUTION)(?=\$\{?(ATLANTIS|DEFAULT)_TERRAFORM_VERSION\b)/g;

export function atlantisFindings(context: CleanUpContext): Finding[] {
  const { estate } = context;
  return estate.tree.files.flatMap((file) => {
    const source = ATLANTIS_FILE.test(file) ? valueOf(estate.tree.read(file)) : undefined;
    if (!source || !/<<|ATLANTIS_TERRAFORM_DISTRIBUTION/.test(source.text)) return [];
    const [root] = parseYamlFile(source).documents;
    const projects = itemsAt(root, 'projects').filter((node) => node.kind === 'mapping');
    const report = (users: readonly Mapping[], offset: number, change: AtlantisEdit | undefined): Finding | [] => {
      if (!change || users.length === 0 || !users.every(isSwitched)) return [];
      const workspaces = users.flatMap((node) =>
        directoriesNamedBy(file, scalarAt(node, 'dir')?.text ?? '.', everyWorkspace(estate)),
      );
      if (workspaces.some(context.needsTerraform)) return [];
      const { summary, splices, version } = change;
      const hints = version === undefined ? [] : renovateHintAt(file, source.text, version);
      return finding(sharedAtlantisSetting, {
        file,
        offset,
        workspaces: [...new Set(workspaces)],
        message: 'Every project that uses this runs OpenTofu.',
        fix: { safety: 'safe', summary, edits: [...spliceInto(file, splices), ...hints], bothEngines: true },
      });
    };

    const anchors = groupBy(projects, ({ bases }) => bases?.find((base) => ownEntryOf(base, VERSION)));
    const ofAnchors = [...anchors].flatMap(([anchor, heirs]) =>
      anchor ? report(heirs, anchor.start, anchorChange(source.text, anchor, heirs)) : [],
    );
    // A project that Atlantis discovers may use any workflow that the server names.
    const discovers = scalarAt(root, 'autodiscover', 'mode')?.text === 'enabled';
    const workflows = discovers ? [] : entriesOf(nodeAt(root, 'workflows'));
    // Through an anchor, one step may be in several workflows.
    const steps = workflows.flatMap(({ key, value }) => nodesIn(value).map((node) => ({ name: key.text, node })));
    const ofSteps = [...groupBy(steps, ({ node }) => node)].flatMap(([node, uses]) => {
      const splices =
        node.kind === 'scalar' ? matchesIn(node, FOLLOWS_PROJECT).map((word) => overwrite(word, 'tofu')) : [];
      if (!splices[0]) return [];
      const users = uses.map(({ name }) => projects.filter((project) => workflowOf(project) === name));
      if (users.some(({ length }) => length === 0)) return [];
      return report(users.flat(), splices[0].start, { summary: 'Run tofu.', splices });
    });
    return [...ofAnchors, ...ofSteps];
  });
}

interface AtlantisEdit {
  readonly summary: string;
  readonly splices: readonly Splice[];
  /** Where a Terraform version is replaced. */
  readonly version?: number | undefined;
}

function ownEntryOf({ entries }: Mapping, name: string): Entry | undefined {
  return entries.find(({ key, merged, alias }) => key.text === name && !merged && !alias);
}

/** The two lines that a project was given because it could not take them from its anchor, if they are as written. */
function addedKeysIn(text: string, project: Mapping): Splice | undefined {
  const [distribution, version] = [ownEntryOf(project, DISTRIBUTION), ownEntryOf(project, VERSION)];
  if (!distribution || !version || project.flow || project.isAliased) return undefined;
  const start = lineStart(text, distribution.key.start) - 1;
  const range = { start: text[start - 1] === '\r' ? start - 1 : start, end: lineEnd(text, version.key.start) };
  const isAsWritten = /^\s+terraform_distribution: opentofu\s+terraform_version: v?[\d.]+\s*$/;
  return isAsWritten.test(text.slice(range.start, range.end)) ? { ...range, text: '' } : undefined;
}

function anchorChange(text: string, anchor: Mapping, heirs: readonly Mapping[]): AtlantisEdit | undefined {
  const version = scalarAt(anchor, VERSION);
  const added = heirs.flatMap((heir) => {
    const [removal, pinned] = [addedKeysIn(text, heir), scalarAt(heir, VERSION)?.text];
    // A distribution in a nearer anchor would decide once the project's own is gone.
    const isShadowed = heir.bases?.some((base) => base !== anchor && ownEntryOf(base, DISTRIBUTION));
    return removal && pinned !== undefined && !isShadowed ? { removal, pinned } : [];
  });
  const wanted = isSwitched(anchor) ? version?.text : added[0]?.pinned;
  const removals = added.filter(({ pinned }) => pinned === wanted).map(({ removal }) => removal);
  if (!version || wanted === undefined || removals.length === 0) return undefined;
  const summary = 'Select OpenTofu in the anchor alone.';
  if (isSwitched(anchor)) return { summary, splices: removals };
  // An anchor that is a project itself, or whose version is used elsewhere, is not only for these projects.
  if (scalarAt(anchor, 'dir') ?? version.isAliased) return undefined;
  const switches = [overwrite(version, wanted), ...setEntries(text, anchor, [[DISTRIBUTION, 'opentofu']], VERSION)];
  return { summary, splices: [...switches, ...removals], version: version.start };
}
