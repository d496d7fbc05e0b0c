// What the workspaces behind one lock file need from it.
import { formatProvider, TERRAFORM_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { remember } from '../../core/collections.js';
import { PENDING } from '../../core/fact.js';
import { finding, type Finding } from '../../core/finding.js';
import type { ModuleCall } from '../../estate/module-calls.js';
import type { Workspace } from '../../estate/workspace.js';
import { describeChain, entryOf, isRemoteFile, moduleTreeOf, type ReachedModule } from '../module-tree.js';
import type { StepContext } from '../step.js';
import type { Term } from './constraints.js';
import { requirementsOf, testRequirementsOf, type Place } from './requirements.js';
import { providerInvalid } from './rules.js';
import { stateProviders } from './state-providers.js';

/** Where to report a provider: for one that a remote module asks for, the call that leads there. */
export interface Origin {
  readonly file: string;
  readonly offset?: number;
  /** A sentence that names the remote module, or nothing. */
  readonly through: string;
}

export interface Need {
  readonly provider: ProviderAddress;
  readonly terms: Term[];
  readonly origin: Origin;
}

export interface Needs {
  /** By address. */
  readonly configured: ReadonlyMap<string, Need>;
  /** As the states spell them. Undefined when some state cannot be seen from here. */
  readonly inState: readonly ProviderAddress[] | undefined;
  /** The modules that could not be read, so that `configured` may be short. */
  readonly unread: readonly string[];
  /** Whether some module is still being fetched. */
  readonly pending: boolean;
  readonly findings: readonly Finding[];
}

function nameOfModule(chain: readonly ModuleCall[]): string {
  return chain.length > 0 ? describeChain(chain) : 'the root module';
}

function originOf(context: StepContext, workspace: Workspace, reached: ReachedModule, { file, offset }: Place): Origin {
  if (!isRemoteFile(reached, file)) return { file, offset, through: '' };
  return {
    ...entryOf(context, workspace, reached.chain),
    through: ` It is required by ${describeChain(reached.chain)}.`,
  };
}

/**
 * In a scan, the only earlier edit that changes what a workspace needs is the dropping of a provider's host. So the
 * edited files are parsed again only where one is named, or where a finding needs a position in them.
 */
export function needsOf(context: StepContext, sharers: readonly Workspace[]): Needs {
  const { facts, estate, original } = context;
  if (facts.available || estate === original) return gather(context, sharers);
  const needs = gather({ ...context, estate: original }, sharers);
  const hosted = [...needs.configured.values()].some(({ provider }) => provider.host === TERRAFORM_REGISTRY);
  return hosted || needs.findings.length > 0 ? gather(context, sharers) : needs;
}

function gather(context: StepContext, sharers: readonly Workspace[]): Needs {
  const configured = new Map<string, Need>();
  const findings: Finding[] = [];
  const unread = new Set<string>();
  const workspaces = sharers.map(({ path }) => path);
  let inState: ProviderAddress[] | undefined = [];
  let pending = false;
  for (const workspace of sharers) {
    const tree = moduleTreeOf(context, workspace);
    for (const { chain, reason } of tree.unread) {
      unread.add(nameOfModule(chain));
      pending ||= reason === PENDING.reason;
    }
    for (const reached of tree.modules) {
      const { module, chain } = reached;
      if (module.broken.length > 0) unread.add(nameOfModule(chain));
      const tested = chain.length === 0 && module.tests.length > 0;
      for (const mention of tested
        ? [...requirementsOf(module), ...testRequirementsOf(module)]
        : requirementsOf(module)) {
        if ('message' in mention) {
          const { through, ...place } = originOf(context, workspace, reached, mention);
          findings.push(finding(providerInvalid, { ...place, workspaces, message: mention.message + through }));
          continue;
        }
        const { provider, terms } = mention;
        const first = (): Need => ({ provider, terms: [], origin: originOf(context, workspace, reached, mention) });
        remember(configured, formatProvider(provider), first).terms.push(...terms);
      }
    }
    const root = tree.modules[0]?.module;
    const stated = root && stateProviders(context.estate.tree, workspace, root);
    inState = inState && stated && [...inState, ...stated];
  }
  return { configured, inState, unread: [...unread], pending, findings };
}
