import { formatRegistryModule, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { found, valueOf, type Fact } from '../../core/fact.js';
import type { ModuleCall } from '../../estate/module-calls.js';
import { moduleTreeOf } from '../module-tree.js';
import type { PinnedVersion, Step, StepContext } from '../step.js';
import { isPublic, isRewritten } from './mapping.js';
import { nestedFindings } from './nested.js';
import { overriddenHosts } from './overridden.js';
import { providerFindings } from './providers.js';
import { rewritten, unresolved } from './rewrite.js';
import { SOURCE_RULES } from './rules.js';
import { callsIn, sitesOf, type Site } from './sites.js';
import { pickedByTofu, staying } from './staying.js';
import type { Verdict } from './verdict.js';
import { pinOf, versionBefore } from './version-in-use.js';

export const sources: Step = {
  name: 'sources',
  rules: SOURCE_RULES,
  run(context) {
    const calls = callsIn(context);
    const sites = sitesOf(context, calls);
    const judged = sites.flatMap((site) => {
      const verdict = valueOf(verdictOn(context, site));
      return verdict ? [{ site, verdict }] : [];
    });
    // Until every version is settled, walking the trees would fetch the wrong ones.
    if (judged.length < sites.length) return { findings: [] };

    const pins = new Map<ModuleCall, string>();
    const explained = new Set<ModuleCall>();
    for (const { site, verdict } of judged) {
      for (const { call } of site.uses) {
        if (verdict.pinned !== undefined) pins.set(call, verdict.pinned);
        if (verdict.unavailable) explained.add(call);
      }
    }
    const trees = new Map(context.moving.map((workspace) => [workspace, moduleTreeOf(context, workspace, pins)]));
    const moving = new Set(context.moving.map(({ path }) => path));
    const versions = judged
      .flatMap(({ site, verdict }) => versionsAt(context, site, verdict))
      .filter(({ workspace }) => moving.has(workspace));
    return {
      findings: [
        ...judged.flatMap(({ verdict }) => verdict.findings),
        ...overriddenHosts(context, calls, sites),
        ...[...trees].flatMap(([workspace, tree]) => nestedFindings(context, workspace, tree, explained)),
        ...providerFindings(context, trees),
      ],
      versions: [...new Map(versions.map((version) => [Object.values(version).join(' '), version])).values()],
    };
  },
};

/** Not found while a look-up is pending. */
function verdictOn(context: StepContext, site: Site): Fact<Verdict> {
  const { target, source, version } = site.call;
  if (target?.kind === 'registry')
    return (isRewritten(context.settings, target.address) ? rewritten : staying)(context, site, target);
  const value = source?.attribute.value;
  const [start] = value?.kind === 'template' ? value.parts : [];
  const named = start?.kind === 'text' && start.value.toLowerCase().startsWith(`${TERRAFORM_REGISTRY}/`);
  // Only a registry module has a version.
  const selected =
    context.settings.modules === 'all' ? named || version : context.settings.modules === 'explicit' && named;
  if (!selected) return found({ findings: [] });
  return found(
    unresolved(site, 'This module', 'its source is built from an expression', 'Write the source as a constant string.'),
  );
}

function versionsAt(context: StepContext, { call: { target }, uses }: Site, { pinned }: Verdict): PinnedVersion[] {
  if (target?.kind !== 'registry') return [];
  const { address } = target;
  const picksAgain =
    isPublic(address) && address.host !== TERRAFORM_REGISTRY && !isRewritten(context.settings, address);
  return uses.flatMap((use): PinnedVersion[] => {
    if (use.workspace === undefined) return [];
    const before = versionBefore(use);
    const floats = picksAgain && use.installation && pinOf(use) === undefined;
    const after = pinned ?? (floats ? valueOf(pickedByTofu(context, use, address)) : before);
    return [{ workspace: use.workspace, kind: 'module', address: formatRegistryModule(address), before, after }];
  });
}
