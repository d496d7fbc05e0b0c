// A source that an override file replaces is not in use, so no version of it is known and nothing is rewritten.
import { formatRegistryModule, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { finding, type Finding } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { placeOf, type ModuleCall } from '../../estate/module-calls.js';
import type { StepContext } from '../step.js';
import { isSameSource, registrySourceOf } from './call-edits.js';
import { isRewritten } from './mapping.js';
import { moduleHost } from './rules.js';
import { writtenAt, type Site } from './sites.js';

/** The replaced sources that name HashiCorp's registry, and that no finding at one of the `sites` covers. */
export function overriddenHosts(
  { estate, settings }: StepContext,
  calls: readonly ModuleCall[],
  sites: readonly Site[],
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
      const message = `${formatRegistryModule(hidden.address)} is left as it is, because ${nameOf(placeOf(call).file)} overrides this source. Without that file, tofu would contact HashiCorp's registry: drop the host, or write the override's source here.`;
      findings.set(writtenAt(estate, place), finding(moduleHost, { ...place, message }));
    }
  }
  // Through a symlink, the same line may be in use in another workspace.
  if (findings.size > 0) for (const { call } of sites) findings.delete(writtenAt(estate, placeOf(call)));
  return [...findings.values()];
}
