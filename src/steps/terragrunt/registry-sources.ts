// `tfr://` sources follow the same rules as the registry modules of `module` blocks.
import { formatRegistryModule, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { groupsOf } from '../../core/collections.js';
import { spliceInto, type Edit } from '../../core/edit.js';
import { PENDING, unknown, valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import type { Document } from '../../estate/document.js';
import { pipelineSettingsOf } from '../../estate/terragrunt/pipeline-settings.js';
import type { Unit, UnitSource } from '../../estate/terragrunt/unit.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import { cachedStatesOf } from '../../estate/terragrunt/working-directory.js';
import { editBody } from '../../hcl/edit.js';
import { attributeOf, blocksOf } from '../../hcl/query.js';
import { moduleHost, moduleMissing, moduleUnchecked } from '../sources/in-registry.js';
import {
  ANY_VERSION,
  pinnedVersionIn,
  gitSourceOf,
  isPublic,
  isRewritten,
  newestAt,
  type GitSource,
} from '../sources/registry.js';
import { archiveMessage, CHECK_THE_SOURCE, moduleArchive, moduleSource, moduleUnresolved } from '../sources/to-git.js';
import { filesToEdit, pathsOf, type TerragruntContext } from './context.js';

type TfrSource = Extract<UnitSource, { kind: 'registry' }>;

/** One place to write a source, and the units that would take it from there. */
interface SourceLocation {
  readonly host: Document;
  readonly source: TfrSource;
  readonly units: readonly Unit[];
  /** Why it cannot be rewritten, whatever the registry says. */
  readonly obstacle: string | undefined;
}

const DEFAULT_HOST = 'TG_TF_DEFAULT_REGISTRY_HOST';

function registryOf({ source }: Unit): TfrSource | undefined {
  const value = source && valueOf(source.value);
  return value?.kind === 'registry' ? value : undefined;
}

/** Before it knew OpenTofu's registry, Terragrunt took `tfr:///` for HashiCorp's, whatever the engine. */
function withDefaultHost({ estate, settings }: TerragruntContext, unit: Unit, source: TfrSource): TfrSource {
  const isOld = hasArrived(terragruntVersionOf(estate, settings, unit.path), 'openTofuRegistry') === false;
  return isOld
    ? { ...source, address: { ...source.address, host: source.address.host ?? TERRAFORM_REGISTRY } }
    : source;
}

export function registrySources(context: TerragruntContext): Finding[] {
  const units = context.movingUnits.filter(registryOf);
  if (units.length === 0) return [];
  const fileToEdit = filesToEdit(
    context,
    ({ source }) => source && { ...source, value: valueOf(source.value)?.written },
  );
  const redirectedUnits = new Set(pipelineSettingsOf(context.estate, [DEFAULT_HOST]).flatMap((each) => each.units));
  const placed = units.flatMap((unit) => {
    const [host, source] = [fileToEdit(unit) ?? unit.source?.document, registryOf(unit)];
    return host && source ? { unit, host, source: withDefaultHost(context, unit, source) } : [];
  });
  return groupsOf(placed, ({ host }) => host)
    .flatMap((inFile) => groupsOf(inFile, ({ source }) => `${source.written} ${subjectOf(source)}`))
    .flatMap((group) => {
      const [{ unit: first, host, source }] = group;
      const same = group.map(({ unit }) => unit);
      const [state] = same.flatMap((unit) => cachedStatesOf(context.original.tree, unit));
      const [doubt] = same.flatMap((unit) => unit.assumedDefaults.source?.reason ?? []);
      const stranded =
        state && `a new source gets a new cache directory, and the state would be left behind in ${state}`;
      const obstacle = fileToEdit(first) ? (doubt ?? stranded) : 'units that share this file give it different sources';
      const location = { host, source, units: same, obstacle };
      if (source.address.host === undefined && same.some(({ path }) => redirectedUnits.has(path))) {
        const message = `${subjectOf(source)} is left as it is, and was not checked: a pipeline chooses its registry with ${DEFAULT_HOST}.`;
        return findingAt(location, moduleUnchecked, message);
      }
      if (!isRewritten(context.settings, source.address)) return staying(context, location);
      if (!source.hasVersionAttribute) return rewriteFindings(context, location);
      const message = `${subjectOf(source)} stays a registry source, because terraform.version works with no other.`;
      return [...findingAt(location, moduleSource, message, { severity: 'note' }), ...staying(context, location)];
    });
}

function findingAt(
  { host, units }: SourceLocation,
  rule: Rule,
  message: string,
  more: Partial<Finding> = {},
): Finding[] {
  const [attribute] = blocksOf(host.body, 'terraform').flatMap(({ body }) => attributeOf(body, 'source') ?? []);
  return [finding(rule, { file: host.path, offset: attribute?.start, message, workspaces: pathsOf(units), ...more })];
}

function gitSourceAt(context: TerragruntContext, { source, obstacle }: SourceLocation): ReturnType<typeof gitSourceOf> {
  const version = source.hasVersionAttribute ? undefined : pinnedVersionIn(source.version ?? '');
  if (version === undefined) return unknown('its URL names no exact version');
  return obstacle === undefined ? gitSourceOf(context, source, version) : unknown(obstacle);
}

function gitFix({ host }: SourceLocation, git: GitSource | undefined, safety: Fix['safety']): Fix {
  if (git?.kind !== 'git')
    return { safety, summary: 'Use the git source of this version', edits: [], bothEngines: true };
  const [terraform] = blocksOf(host.body, 'terraform');
  const splices = terraform
    ? editBody(host, terraform.body, [{ set: 'source', value: git.source, comment: git.comment }])
    : editBody(host, host.body, [{ add: { type: 'terraform', items: [{ name: 'source', value: git.source }] } }]);
  const edits: Edit[] = spliceInto(host.path, splices);
  return { safety, summary: `Use ${git.source}`, edits, bothEngines: true };
}

function subjectOf({ address, version }: TfrSource): string {
  return [formatRegistryModule(address), version ?? []].flat().join(' ');
}

function rewriteFindings(context: TerragruntContext, location: SourceLocation): Finding[] {
  const git = gitSourceAt(context, location);
  if (git === PENDING) return [];
  const { source, obstacle } = location;
  const subject = subjectOf(source);
  if (git.kind === 'found' && git.value.kind === 'archive') {
    const message = archiveMessage(subject, git.value.origin);
    return [...findingAt(location, moduleArchive, message), ...staying(context, location)];
  }
  const hopeless = obstacle !== undefined || pinnedVersionIn(source.version ?? '') === undefined;
  if (git.kind !== 'found' && (context.facts.available || hopeless)) {
    const advice = hopeless ? 'Change that first, or leave the source with --modules none.' : CHECK_THE_SOURCE;
    return findingAt(location, moduleUnresolved, `${subject} cannot become a git source: ${git.reason}. ${advice}`);
  }
  const pinned = source.address.host === TERRAFORM_REGISTRY;
  const message = `${subject} ${pinned ? "keeps Terragrunt on HashiCorp's registry" : 'is a registry module'}.`;
  const fix = gitFix(location, valueOf(git), 'safe');
  return findingAt(location, moduleSource, message, { fix, severity: pinned ? 'warning' : 'note' });
}

/** `tfr:///` means the registry of whichever engine runs, so OpenTofu's must have the version. */
function staying(context: TerragruntContext, location: SourceLocation): Finding[] {
  const { address, version } = location.source;
  const subject = subjectOf(location.source);
  if (address.host === TERRAFORM_REGISTRY) {
    return findingAt(location, moduleHost, `${subject} keeps Terragrunt on HashiCorp's registry.`);
  }
  if (!isPublic(address) || !context.facts.available) return [];
  const listed = newestAt(context, OPENTOFU_REGISTRY, address, version ?? ANY_VERSION);
  if (listed.kind === 'found' || listed === PENDING) return [];
  if (listed.kind === 'unknown') {
    const message = `${subject} could not be checked against the OpenTofu registry: ${listed.reason}.`;
    return findingAt(location, moduleUnchecked, message);
  }
  const git = valueOf(gitSourceAt(context, location));
  const fix = git?.kind === 'git' ? gitFix(location, git, 'review') : undefined;
  return findingAt(location, moduleMissing, `Terragrunt would not find ${subject} for tofu: ${listed.reason}.`, {
    fix,
  });
}
