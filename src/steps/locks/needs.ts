// Which providers the workspaces of one lock file need: those of their modules, their tests and their local states.
import {
  formatProvider,
  OPENTOFU_REGISTRY,
  parseProviderSource,
  TERRAFORM_REGISTRY,
  type ProviderAddress,
} from '../../core/addresses.js';
import { memoize, remember } from '../../core/collections.js';
import { PENDING, valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { backendOf, localStateFilesOf } from '../../estate/backend.js';
import type { ModuleCall } from '../../estate/module-calls.js';
import type { Module } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import type { TextFile } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { describeChain, callSiteOf, isRemoteFile, moduleTreeOf, type ReachedModule } from '../module-tree.js';
import type { StepContext } from '../step.js';
import type { Term } from './constraints.js';
import { isBuiltIn, requirementsOf, testRequirementsOf, type RequirementPosition } from './requirements.js';

export const providerInvalid: Rule = {
  id: 'provider-invalid',
  severity: 'error',
  title: 'A provider source or version constraint is invalid',
  reason:
    'tofu rejects it, so no lock file can be written. A provider constraint allows no "v", no "^", and at most three numbers in a version.',
  example: 'random = {\n  source  = "hashicorp/random"\n  version = "v3.6.3"\n}',
  remedy: 'Correct it at the position given.',
};

/** Where to report a provider: for one that a remote module asks for, the call that leads there. */
export interface RequirementOrigin {
  readonly file: string;
  readonly offset?: number;
  /** A sentence that names the remote module, or nothing. */
  readonly through: string;
}

export interface NeededProvider {
  readonly provider: ProviderAddress;
  readonly terms: Term[];
  readonly origin: RequirementOrigin;
}

export interface ProviderNeeds {
  /** By address. */
  readonly configured: ReadonlyMap<string, NeededProvider>;
  /** The providers that the states name. Undefined when some state is not a local file that we can read. */
  readonly inState: readonly ProviderAddress[] | undefined;
  /** The modules that could not be read, so `configured` may be incomplete. */
  readonly unread: readonly string[];
  /** Whether --offline is why some of them could not. */
  readonly offline: boolean;
  /** Whether some module is still being fetched. */
  readonly pending: boolean;
  readonly findings: readonly Finding[];
}

function nameOfModule(chain: readonly ModuleCall[]): string {
  return chain.length > 0 ? describeChain(chain) : 'the root module';
}

function originOf(
  context: StepContext,
  workspace: Workspace,
  reached: ReachedModule,
  { file, offset }: RequirementPosition,
): RequirementOrigin {
  if (!isRemoteFile(reached, file)) return { file, offset, through: '' };
  return {
    ...callSiteOf(context, workspace, reached.chain),
    through: ` It is required by ${describeChain(reached.chain)}.`,
  };
}

/**
 * In a scan, the only earlier edit that changes what a workspace needs is the dropping of a provider's host. So the
 * edited files are parsed again only where one is named, or where a finding needs a position in them.
 */
export function needsOf(context: StepContext, workspaces: readonly Workspace[]): ProviderNeeds {
  const { facts, estate, original } = context;
  if (facts.available || estate === original) return collectNeeds(context, workspaces);
  const needs = collectNeeds({ ...context, estate: original }, workspaces);
  const hosted = [...needs.configured.values()].some(({ provider }) => provider.host === TERRAFORM_REGISTRY);
  return hosted || needs.findings.length > 0 ? collectNeeds(context, workspaces) : needs;
}

function collectNeeds(context: StepContext, workspaces: readonly Workspace[]): ProviderNeeds {
  const configured = new Map<string, NeededProvider>();
  const findings: Finding[] = [];
  const unread = new Set<string>();
  const paths = workspaces.map(({ path }) => path);
  let inState: ProviderAddress[] | undefined = [];
  let [pending, offline] = [false, false];
  for (const workspace of workspaces) {
    const tree = moduleTreeOf(context, workspace);
    for (const { chain, reason } of tree.unread) {
      unread.add(nameOfModule(chain));
      pending ||= reason === PENDING.reason;
      offline ||= reason.includes('--offline');
    }
    for (const reached of tree.modules) {
      const { module, chain } = reached;
      if (module.broken.length > 0) unread.add(nameOfModule(chain));
      const tested = chain.length === 0 && module.tests.length > 0;
      for (const requirement of tested
        ? [...requirementsOf(module), ...testRequirementsOf(module)]
        : requirementsOf(module)) {
        if ('message' in requirement) {
          const { through, ...place } = originOf(context, workspace, reached, requirement);
          findings.push(
            finding(providerInvalid, { ...place, workspaces: paths, message: requirement.message + through }),
          );
          continue;
        }
        const { provider, terms } = requirement;
        const first = (): NeededProvider => ({
          provider,
          terms: [],
          origin: originOf(context, workspace, reached, requirement),
        });
        remember(configured, formatProvider(provider), first).terms.push(...terms);
      }
    }
    const root = tree.modules[0]?.module;
    const stated = root && stateProviders(context.estate.tree, workspace, root);
    inState = inState && stated && [...inState, ...stated];
  }
  return { configured, inState, unread: [...unread], offline, pending, findings };
}

const stateSchema = lazySchema((z) => z.object({ resources: z.array(z.object({ provider: z.string().catch('') })) }));

const providersIn = memoize(({ text }: TextFile): ProviderAddress[] | undefined => {
  if (text.trim() === '') return [];
  const state = parseJsonAs(stateSchema(), text);
  // An encrypted state has no list of resources.
  if (!state) return undefined;
  const sources = state.resources.flatMap(({ provider }) => /provider\["([^"]+)"\]/.exec(provider)?.[1] ?? []);
  return [...new Set(sources)]
    .flatMap((source) => parseProviderSource(source, OPENTOFU_REGISTRY) ?? [])
    .filter((provider) => !isBuiltIn(provider));
});

/** The providers of the workspace's states. Undefined unless every state is a readable file in its default place. */
function stateProviders(tree: Tree, { path, kind }: Workspace, root: Module): ProviderAddress[] | undefined {
  if (kind !== 'terraform' || backendOf(root)) return undefined;
  const lists = (localStateFilesOf(tree, path, undefined) ?? [])
    .filter((state) => tree.exists(state))
    .map((state) => {
      const file = valueOf(tree.read(state));
      return file && providersIn(file);
    });
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}
