// A module that stays a registry module: tofu must find the version in use, and should not ask HashiCorp for it.
import {
  formatRegistryModule,
  OPENTOFU_REGISTRY,
  TERRAFORM_REGISTRY,
  type RegistryModule,
} from '../../core/addresses.js';
import { found, PENDING, valueOf, type Fact } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule, type Severity } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { compareVersions } from '../../core/version.js';
import { placeOfCall, type ModuleCall } from '../../estate/module-calls.js';
import type { StepContext } from '../step.js';
import {
  ANY_VERSION,
  constraintOf,
  gitSourceOf,
  isPublic,
  isRewritten,
  newestAt,
  type RegistryContext,
  type RegistryModuleSource,
} from './registry.js';
import {
  findingOnLine,
  inRegistry,
  isSameSource,
  pinnedBy,
  registrySourceOf,
  toGitSource,
  versionInUse,
  writtenAt,
  type SourceLine,
  type SourceResult,
  type SourceUse,
} from './source-lines.js';

export const moduleHost: Rule = {
  id: 'module-host',
  severity: 'warning',
  title: "A module source names HashiCorp's registry",
  reason:
    'tofu contacts the host that a source names. Without the host, each engine asks its own registry. It is a note when it is only an alternative to the git source. A source that an override file replaces gets no fix.',
  example: 'module "vpc" {\n  source  = "registry.terraform.io/acme/vpc/aws"\n  version = "1.2.0"\n}',
  remedy: 'Drop the host with --accept module-host, which then takes the place of the git source.',
};

export const moduleMissing: Rule = {
  id: 'module-missing',
  severity: 'error',
  title: 'The OpenTofu registry lacks a module version',
  reason:
    'A source without a host means the registry of the engine that reads it, so "tofu init" would fail, or install other code.',
  example: 'module "vpc" {\n  source  = "acme/vpc/aws"\n  version = "~> 1.2"\n}',
  remedy: 'Use the git source with --accept module-missing, or submit the module at github.com/opentofu/registry.',
};

export const moduleUnchecked: Rule = {
  id: 'module-unchecked',
  severity: 'warning',
  unconfirms: true,
  title: 'A module could not be checked',
  reason:
    'It is not known whether tofu will find the module, which version it will install, or whether a git source has the code that is installed.',
  example: 'module "vpc" {\n  source  = "acme/vpc/aws"\n  version = "~> 1.2"\n}',
  remedy: 'Make the registry or repository reachable and run again, or check with "tofu get".',
};

export const moduleDrift: Rule = {
  id: 'module-drift',
  severity: 'warning',
  title: '"tofu init" would change a module\'s version',
  reason:
    "Lock files do not cover modules. tofu discards what Terraform installed, because the registry's host differs, and takes the newest match.",
  example: 'module "vpc" {\n  source  = "acme/vpc/aws"\n  version = "~> 1.2"\n}',
  remedy: 'Pin the installed version with --accept module-drift. Inside a remote module, pin it there.',
};

const NO_FINDINGS: SourceResult = { findings: [] };

/**
 * The version that `tofu init` would install. Absent when its registry lacks the one in use, or any that matches.
 * `reinstalls` says that it discards what is installed, whichever registry that came from.
 */
export function pickedByTofu(
  context: RegistryContext,
  { call, installation }: Omit<SourceUse, 'workspace'>,
  address: RegistryModule,
  reinstalls = false,
): Fact<string> {
  const constraint = constraintOf(call);
  if (constraint.kind !== 'found') return constraint;
  const host = address.host ?? OPENTOFU_REGISTRY;
  const listed = installation && newestAt(context, host, address, installation.version);
  if (listed && (listed.kind !== 'found' || (installation.host === host && !reinstalls))) return listed;
  return newestAt(context, host, address, constraint.value);
}

export function keepInRegistry(
  context: StepContext,
  line: SourceLine,
  source: RegistryModuleSource,
): Fact<SourceResult> {
  const { address } = source;
  const name = formatRegistryModule(address);
  if (address.host === TERRAFORM_REGISTRY) {
    const dropped = dropHost(context, line, source, 'warning');
    if (dropped.kind === 'found' || dropped === PENDING) return dropped;
    const message = `${name} keeps tofu on HashiCorp's registry, and the host cannot be dropped: ${dropped.reason}.`;
    return found({ findings: [findingOnLine(line, moduleHost, { message })] });
  }
  // A private registry is the same host for both engines.
  if (!isPublic(address) || !context.facts.available) return found(NO_FINDINGS);

  const picks = line.uses
    .filter(({ workspace }) => workspace === undefined || !context.stays(workspace))
    .map((use) => ({ use, picked: pickedByTofu(context, use, address) }));
  if (picks.some(({ picked }) => picked === PENDING)) return PENDING;
  let drift: { from: string; to: string } | undefined;
  for (const { use, picked } of picks) {
    if (picked.kind === 'absent') {
      const lacking = picks.flatMap((each) => (each.picked.kind === 'absent' ? (each.use.workspace ?? []) : []));
      return missing(context, line, source, picked.reason, lacking);
    }
    if (picked.kind === 'unknown') {
      const message = `${name} could not be checked against the OpenTofu registry: ${picked.reason}.`;
      return found({ findings: [findingOnLine(line, moduleUnchecked, { message })], unavailable: true });
    }
    const from = use.installation?.version;
    if (from !== undefined && compareVersions(from, picked.value) !== 0) drift ??= { from, to: picked.value };
  }
  if (!drift) return found(NO_FINDINGS);

  const inUse = versionInUse(context, line, address);
  if (inUse === PENDING) return PENDING;
  const { version = drift.from, disagreement, unanimous = false } = valueOf(inUse) ?? {};
  const moved = findingOnLine(line, moduleDrift, {
    message:
      `"tofu init" would move ${name} from the installed ${drift.from} to ${drift.to}. ${disagreement ?? ''}`.trim(),
    fix: {
      safety: 'review',
      summary: `Pin ${version}`,
      edits: inRegistry(line, { pin: version }),
      bothEngines: unanimous,
    },
  });
  return found({ findings: [moved], pinned: pinnedBy(context, moved, version) });
}

function missing(
  context: StepContext,
  line: SourceLine,
  source: RegistryModuleSource,
  reason: string,
  affected: readonly string[],
): Fact<SourceResult> {
  const inUse = versionInUse(context, line, source.address);
  const git = inUse.kind === 'found' ? gitSourceOf(context, source, inUse.value.version) : inUse;
  if (git === PENDING) return PENDING;
  const [known, written] = [valueOf(inUse), valueOf(git)];
  const fix: Fix | undefined =
    written?.kind === 'git'
      ? {
          safety: 'review',
          summary: `Use ${written.source}`,
          edits: toGitSource(line, source, written.source, written.comment),
          bothEngines: known?.unanimous ?? false,
        }
      : undefined;
  const advice =
    known?.disagreement ?? (fix ? 'Its git source can take its place.' : 'Check the source and the version.');
  const message = `tofu cannot install ${formatRegistryModule(source.address)} as it is used: ${reason}. ${advice}`;
  // An accepted fix reaches every workspace that shares the call; without one, only those that lack their version stop.
  const forAll = findingOnLine(line, moduleMissing, { message, fix });
  const reachesAll = affected.length === 0 || ['fixed', 'held'].includes(context.outcomeOf(forAll));
  const lacking = reachesAll ? forAll : { ...forAll, workspaces: affected };
  const pinned = known && pinnedBy(context, lacking, known.version);
  return found({ findings: [lacking], pinned, unavailable: pinned === undefined });
}

/** Drops `registry.terraform.io/` from the source, if the OpenTofu registry has the version in use. */
export function dropHost(
  context: StepContext,
  line: SourceLine,
  source: RegistryModuleSource,
  severity: Severity,
): Fact<SourceResult> {
  const name = formatRegistryModule(source.address);
  const summary = 'Drop the host';
  if (!context.facts.available) {
    const fix: Fix = { safety: 'review', summary, edits: [], bothEngines: true };
    return found({
      findings: [findingOnLine(line, moduleHost, { message: `${name} keeps tofu on HashiCorp's registry.`, fix })],
    });
  }
  const inUse = versionInUse(context, line, source.address);
  if (inUse.kind !== 'found') return inUse;
  const { version, disagreement, unanimous } = inUse.value;
  const listed = newestAt(context, OPENTOFU_REGISTRY, source.address, version);
  if (listed.kind !== 'found') return listed;
  // A new host makes `init` pick again, so a range that would move is pinned.
  const constraint = valueOf(constraintOf(line.call)) ?? ANY_VERSION;
  const moves = valueOf(newestAt(context, OPENTOFU_REGISTRY, source.address, constraint)) !== listed.value;
  const pin = moves ? version : undefined;
  const dropped = findingOnLine(line, moduleHost, {
    severity,
    message:
      `The OpenTofu registry has ${name} ${version} too, so it can be a registry module without the host. ${disagreement ?? ''}`.trim(),
    fix: {
      safety: 'review',
      summary: moves ? `${summary}, and pin ${version}` : summary,
      edits: inRegistry(line, { hostless: source, pin }),
      bothEngines: unanimous || !moves,
    },
  });
  return found({ findings: [dropped], pinned: pinnedBy(context, dropped, version) });
}

/** Sources that name HashiCorp's registry but that an override file replaces. No version is known, so there is no fix. */
export function overriddenHosts(
  { estate, settings }: StepContext,
  calls: readonly ModuleCall[],
  lines: readonly SourceLine[],
): Finding[] {
  const findings = new Map<string, Finding>();
  for (const call of calls) {
    const { target } = call;
    for (const argument of call.hidden) {
      const hidden = registrySourceOf(argument);
      if (hidden?.address.host !== TERRAFORM_REGISTRY) continue;
      const changesWithOverride =
        target?.kind === 'registry' &&
        isSameSource(target, hidden) &&
        (target.address.host === TERRAFORM_REGISTRY || isRewritten(settings, target.address));
      if (changesWithOverride) continue;
      const place = { file: argument.document.path, offset: argument.attribute.start };
      const message = `${formatRegistryModule(hidden.address)} is left as it is, because ${nameOf(placeOfCall(call).file)} overrides this source. Without that file, tofu would contact HashiCorp's registry: drop the host, or write the override's source here.`;
      findings.set(writtenAt(estate, place), finding(moduleHost, { ...place, message }));
    }
  }
  // Through a symlink, the same line may be in use in another workspace.
  if (findings.size > 0) for (const { call } of lines) findings.delete(writtenAt(estate, placeOfCall(call)));
  return [...findings.values()];
}
