// A registry module that `--modules` selects becomes a git source.
import { formatRegistryModule, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { memoize, sortedUnique } from '../../core/collections.js';
import { found, PENDING, valueOf, type Fact } from '../../core/fact.js';
import type { Finding, Fix, Rule } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { compareVersions } from '../../core/version.js';
import { placeOfCall } from '../../estate/module-calls.js';
import { configurationOf, type Module } from '../../estate/module.js';
import { downloadedPackage } from '../../registry/modules/download.js';
import { parseLocation } from '../../registry/modules/location.js';
import { fetchedModule } from '../module-tree.js';
import type { StepContext } from '../step.js';
import { dropHost, keepInRegistry, moduleHost, moduleUnchecked } from './in-registry.js';
import { ANY_VERSION, constraintOf, gitSourceOf, mappingFor, type RegistryModuleSource } from './registry.js';
import {
  findingOnLine,
  pinnedBy,
  sharingVersionWith,
  toGitSource,
  versionInUse,
  type SourceLine,
  type SourceResult,
  type VersionInUse,
} from './source-lines.js';

export const moduleSource: Rule = {
  id: 'module-source',
  severity: 'warning',
  title: 'A registry module becomes a git source',
  reason:
    "A source that names registry.terraform.io keeps tofu on HashiCorp's registry. The git source that a registry gives for the version in use has the same code, and works with both engines.",
  example: 'module "vpc" {\n  source  = "registry.terraform.io/acme/vpc/aws"\n  version = "1.2.0"\n}',
  remedy:
    'migrate writes the git source, for the modules that --modules selects. It needs --accept module-source when the workspaces that share a call use different versions, or when the installed module differs from what the git source has.',
};

export const moduleRangePinned: Rule = {
  id: 'module-range-pinned',
  severity: 'warning',
  title: 'A version range becomes a pin',
  reason:
    'A git source names one version. Without an installed module to go by, the newest match is taken, as a fresh "terraform init" would. It is a note when the installed version decided.',
  example: 'module "vpc" {\n  source  = "acme/vpc/aws"\n  version = "~> 1.2"\n}',
  remedy:
    'Check the version. For another, pin it, or run where the modules are installed. From now on, upgrade by changing the ref.',
};

export const moduleUnresolved: Rule = {
  id: 'module-unresolved',
  severity: 'error',
  title: "A module's git source cannot be worked out",
  reason: 'tofu-migrate does not guess a repository, tag or version, so the block is left as it is.',
  example: 'module "vpc" {\n  source  = "registry.terraform.io/acme/vpc/aws"\n  version = "99.0.0"\n}',
  remedy:
    'Correct the source or the version, make the registry reachable, or name the repository in a [[module]] table of tofu-migrate.toml. --modules none leaves every registry source alone.',
};

export const moduleArchive: Rule = {
  id: 'module-archive',
  severity: 'warning',
  title: 'A module has no git equivalent',
  reason:
    'Its registry serves an archive and names no repository, so it stays a registry module. tofu can install it as it is.',
  example: 'module "vpc" {\n  source  = "app.terraform.io/acme/vpc/aws"\n  version = "1.2.0"\n}',
  remedy: 'Keep the registry and its token, or name the repository in a [[module]] table of tofu-migrate.toml.',
};

// Terragrunt's `tfr://` sources are reported in the same words.
export const CHECK_THE_SOURCE = `Check the source and the version, or name its repository in a [[module]] table of ${CONFIG_FILE}.`;

export function archiveMessage(subject: string, origin: string): string {
  return `${subject} stays a registry module: it is served as an archive from ${origin}, which has no git equivalent.`;
}

export function unresolved(line: SourceLine, subject: string, reason: string, advice: string): SourceResult {
  const message = `${subject} cannot become a git source: ${reason}. ${advice}`;
  return { findings: [findingOnLine(line, moduleUnresolved, { message })], unavailable: true };
}

export function rewriteToGit(context: StepContext, line: SourceLine, source: RegistryModuleSource): Fact<SourceResult> {
  const { settings, facts } = context;
  const name = formatRegistryModule(source.address);
  for (const constraint of line.uses.map(({ call }) => constraintOf(call))) {
    if (constraint.kind !== 'found')
      return found(unresolved(line, name, constraint.reason, 'Write the version that is in use.'));
  }
  const inUse = versionInUse(context, line, source.address);
  const hostPinned = source.address.host === TERRAFORM_REGISTRY;
  // Accepting module-host chooses between two fixes. Whether the chosen one goes in is still the planner's decision.
  const prefersRegistry = hostPinned && settings.accept.includes(moduleHost.id);
  // Under `all`, the next run would rewrite a source whose host had been dropped.
  if (prefersRegistry && settings.modules !== 'all') {
    const dropped = dropHost(context, line, source, 'warning');
    if (dropped.kind === 'found' || dropped === PENDING) return dropped;
  }
  const git = inUse.kind === 'found' ? gitSourceOf(context, source, inUse.value.version) : inUse;
  if (git === PENDING) return PENDING;
  const known = valueOf(inUse);
  const subject = known ? `${name} ${known.version}` : name;

  if (git.kind === 'found' && git.value.kind === 'archive') {
    const message = `${archiveMessage(subject, git.value.origin)} To move it, name its repository in a [[module]] table of ${CONFIG_FILE}.`;
    const rest = keepInRegistry(context, line, source);
    if (rest.kind !== 'found') return rest;
    return found({
      ...rest.value,
      findings: [findingOnLine(line, moduleArchive, { message }), ...rest.value.findings],
    });
  }
  const other = sharingVersionWith(context, line);
  if (other) {
    const reason = `its version would go, and the source in ${placeOfCall(other).file} depends on the same line`;
    return found(
      unresolved(line, subject, reason, 'Give the workspace with the override file its own copy of the linked file.'),
    );
  }
  const written = git.kind === 'found' && git.value.kind === 'git' ? git.value : undefined;
  const compared = written && known && workspacesWithOtherCode(context, line, written.source, known.version);
  if (compared === PENDING) return PENDING;
  const failure = git.kind === 'found' ? compared?.kind === 'absent' && compared : facts.available && git;
  if (failure) {
    const advice = mappingFor(settings, source.address)
      ? `Check the version, and its [[module]] table in ${CONFIG_FILE}.`
      : CHECK_THE_SOURCE;
    return found(unresolved(line, subject, failure.reason, advice));
  }

  const differing = sortedUnique((compared && valueOf(compared)) ?? []);
  const fix: Fix = {
    safety: known?.disagreement || differing.length > 0 ? 'review' : 'safe',
    summary: written ? `Use ${written.source}` : 'Use the git source of the version in use',
    edits: written ? toGitSource(line, source, written.source, written.comment) : [],
    bothEngines: (known?.unanimous ?? true) && differing.length === 0,
  };
  const state = hostPinned ? "keeps tofu on HashiCorp's registry" : 'is a registry module';
  let message = known?.disagreement
    ? `${name} ${state}. ${known.disagreement} A git source would give all of them ${known.version}.`
    : `${subject} ${state}.`;
  if (differing.length > 0)
    message += ` Its git source has other code than is installed in ${listOf(differing, 3)}: the tag has moved, or the copy was edited.`;
  const rewrite = findingOnLine(line, moduleSource, {
    message,
    fix,
    severity: hostPinned || differing.length > 0 ? 'warning' : 'note',
  });
  // A user with a mapping may have no access to the registries, so they are not asked just to offer an alternative.
  const offers = hostPinned && facts.available && settings.modules !== 'all' && !mappingFor(settings, source.address);
  const alternative = offers ? dropHost(context, line, source, 'note') : undefined;
  if (alternative === PENDING) return PENDING;
  const pinned = known && pinnedBy(context, rewrite, known.version);
  const others = alternative?.kind === 'found' ? alternative.value.findings : [];
  const notices =
    known && pinned ? [...rangeNotice(line, name, known), ...uncheckedNotice(line, subject, compared)] : [];
  return found({ findings: [rewrite, ...notices, ...others], pinned });
}

/** Where nothing is installed, `module-unread` already says that the git source cannot be fetched. */
function uncheckedNotice(line: SourceLine, subject: string, compared: Fact<unknown> | undefined): Finding[] {
  if (compared?.kind !== 'unknown' || !line.uses.some(({ installation }) => installation)) return [];
  const message = `The git source of ${subject} could not be compared with the installed copy: ${compared.reason}.`;
  return [findingOnLine(line, moduleUnchecked, { message })];
}

function rangeNotice(
  line: SourceLine,
  name: string,
  { version, origin, unanimous, disagreement }: VersionInUse,
): Finding[] {
  if (origin === 'pin' || disagreement) return [];
  const constraint = valueOf(constraintOf(line.call)) ?? ANY_VERSION;
  const range = constraint === ANY_VERSION ? 'had no version, and' : `had the range ${constraint}, and`;
  const why =
    origin === 'newest'
      ? 'the newest match, since no installed version is on record'
      : `which is installed${unanimous ? '' : ' in some of its callers; the others have no version on record'}`;
  const message = `${name} ${range} is now pinned to ${version}, ${why}.`;
  return [
    findingOnLine(line, moduleRangePinned, {
      message,
      severity: origin === 'installed' && unanimous ? 'note' : 'warning',
    }),
  ];
}

/** git may have converted the line endings of an installed copy. */
const contentsOf = memoize((module: Module): string =>
  JSON.stringify(configurationOf(module).map(({ path, text }) => [nameOf(path), text.replaceAll('\r\n', '\n')])),
);

/**
 * The workspaces whose installed configuration of `version` is not what `gitSource` has. Absent when the repository
 * lacks the tag or commit, and unknown when it cannot be read. A registry can be wrong: tags move, mirrors lag, and a
 * mapping may name a fork.
 */
function workspacesWithOtherCode(
  context: StepContext,
  { uses }: SourceLine,
  gitSource: string,
  version: string,
): Fact<string[]> {
  const location = parseLocation(gitSource);
  const downloaded = location.kind === 'found' ? context.facts.get(downloadedPackage(location.value)) : location;
  if (downloaded.kind !== 'found') return downloaded;
  const fetched = fetchedModule(context, location);
  return found(
    uses.flatMap(({ workspace, installation }) => {
      if (workspace === undefined || !installation || compareVersions(installation.version, version) !== 0) return [];
      const copy = context.estate.moduleAt(installation.directory, context.view);
      const same =
        copy.primary.length === 0 || (fetched.kind === 'found' && contentsOf(copy) === contentsOf(fetched.value));
      return same ? [] : [workspace];
    }),
  );
}
