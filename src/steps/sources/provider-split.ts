// Where the host stays in some modules of a workspace and not in others, a provider block no longer reaches them all.
import { formatProvider, OPENTOFU_REGISTRY, parseProviderSource, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { finding, type Finding } from '../../core/finding.js';
import { configurationOf, type Module } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import { blocksOf } from '../../hcl/query.js';
import { requirementsOf, sourceNamed } from '../locks/requirements.js';
import { describeChain, entryOf, isRemoteFile, type ModuleTree, type ReachedModule } from '../module-tree.js';
import type { StepContext } from '../step.js';
import { providerSplit } from './rules.js';

interface Configuration {
  readonly host: string;
  readonly file: string;
  readonly offset: number;
}

/** The first `provider` block for `name`, which is `NAMESPACE/TYPE`, that sets anything. */
function configurationIn(module: Module, name: string): Configuration | undefined {
  for (const document of configurationOf(module)) {
    for (const { labels, body, start } of blocksOf(document.body, 'provider', 1)) {
      const provider = parseProviderSource(sourceNamed(module, labels[0] ?? ''), OPENTOFU_REGISTRY);
      if (
        provider &&
        `${provider.namespace}/${provider.type}` === name &&
        body.attributes.length + body.blocks.length > 0
      )
        return { host: provider.host, file: document.path, offset: start };
    }
  }
  return undefined;
}

function isBelow({ chain }: ReachedModule, { chain: above }: ReachedModule): boolean {
  return chain.length > above.length && above.every((call, depth) => chain[depth] === call);
}

/** `name` is a provider whose host stays in some module of the tree. */
export function splitFindings(context: StepContext, workspace: Workspace, tree: ModuleTree, name: string): Finding[] {
  const modules = tree.modules.filter(({ forTests }) => !forTests);
  const configurations = new Map(modules.map((reached) => [reached, configurationIn(reached.module, name)]));
  return [...configurations].flatMap(([parent, configuration]) => {
    if (configuration?.host !== OPENTOFU_REGISTRY && configuration?.host !== TERRAFORM_REGISTRY) return [];
    const other = configuration.host === OPENTOFU_REGISTRY ? TERRAFORM_REGISTRY : OPENTOFU_REGISTRY;
    const servedByAnother = (child: ReachedModule): boolean =>
      modules.some((each) => configurations.get(each)?.host === other && (each === child || isBelow(child, each)));
    const cutOff = modules.find(
      (child) =>
        isBelow(child, parent) &&
        requirementsOf(child.module).some(
          (each) => 'provider' in each && formatProvider(each.provider) === `${other}/${name}`,
        ) &&
        !servedByAnother(child),
    );
    if (!cutOff) return [];
    const { file, offset } = configuration;
    const place = isRemoteFile(parent, file) ? entryOf(context, workspace, parent.chain) : { file, offset };
    const [here, there] =
      other === TERRAFORM_REGISTRY ? [name, `${other}/${name}`] : [`${TERRAFORM_REGISTRY}/${name}`, name];
    const message = `With tofu, the configuration of ${here} would not reach ${describeChain(cutOff.chain)}, which requires ${there}. Write the source the same way in both.`;
    return [finding(providerSplit, { ...place, message, workspaces: [workspace.path] })];
  });
}
