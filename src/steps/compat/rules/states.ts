// State files on disk. Nothing from them but addresses is ever shown, since they hold secrets.
import type { z as Zod } from 'zod';
import { TERRAFORM_REGISTRY } from '../../../core/addresses.js';
import { memoize } from '../../../core/collections.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { lazySchema } from '../../../core/lazy.js';
import { joinPath } from '../../../core/paths.js';
import { backendOf, localStateFilesOf } from '../../../estate/backend.js';
import type { Module } from '../../../estate/module.js';
import { lockFileOf, type Workspace } from '../../../estate/workspace.js';
import type { TextFile } from '../../../tree/text-file.js';
import type { Tree } from '../../../tree/tree.js';
import type { StepContext } from '../../step.js';
import { localStatesReadBy } from '../backends/index.js';
import { findingAt, inFile, type CompatFinding, type FileFinding, type RuleSet } from '../rule-set.js';
import { locksTerraformRegistry } from './files.js';

const stateEphemeralCheck: Rule = {
  id: 'state-ephemeral-check',
  severity: 'error',
  title: 'A state records a check of an ephemeral resource',
  reason: 'Before 1.11, OpenTofu cannot read such a state at all, not even through terraform_remote_state.',
  example: '"check_results": [{ "config_addr": "ephemeral.random_password.db" }]',
  remedy: 'Target 1.11 or later, or delete the ephemeral block and apply once with Terraform.',
};

const stateLegacyProvider: Rule = {
  id: 'state-legacy-provider',
  severity: 'error',
  title: 'A state was last written by Terraform 0.12 or older',
  reason: 'Its providers have no source address, and OpenTofu cannot work one out.',
  example: '"provider": "provider.aws"',
  remedy: 'Apply once with Terraform 0.13.',
};

const stateUnreadable: Rule = {
  id: 'state-unreadable',
  severity: 'warning',
  title: 'A state file could not be checked',
  reason: 'The file cannot be read, or is not JSON, so it is not known whether the target can use it.',
  example: '<<<<<<< HEAD\n{ "version": 4,',
  remedy: 'Check that "terraform state list" works there, or restore the file from terraform.tfstate.backup.',
};

const stateAddresses: Rule = {
  id: 'state-addresses',
  severity: 'note',
  title: 'The first apply rewrites provider addresses in the state',
  reason:
    'OpenTofu reads registry.terraform.io as registry.opentofu.org, and writes that back. Terraform would then look for the providers there.',
  example: '"provider": "provider[\\"registry.terraform.io/hashicorp/aws\\"]"',
  remedy: 'Nothing has to change. To go back, use rollback --state.',
};

const stateIdentity: Rule = {
  id: 'state-identity',
  severity: 'note',
  title: 'Resource identities are dropped from the state',
  reason: 'Before 1.12, OpenTofu loads a state that has them, and writes it back without. Plans do not change.',
  example: '"identity": { "bucket": "logs" }',
  remedy: 'Keep a backup of the state if anything else reads the identities.',
};

export const stateRules: RuleSet = {
  rules: [stateEphemeralCheck, stateLegacyProvider, stateUnreadable, stateAddresses, stateIdentity],
  estate(context, modules) {
    const { estate, moving } = context;
    // Nothing marks such a module as a workspace and nothing calls it, but it may be run all the same.
    const unused = [...modules].flatMap(([module, uses]) =>
      uses.length === 0 && estate.readersOf(module.directory).length === 0 ? [module] : [],
    );
    return [
      ...unused.flatMap((module) => localStateFindings(estate.tree, module.directory, module, [])),
      ...moving.flatMap((workspace) => workspaceFindings(context, workspace)),
    ];
  },
};

function workspaceFindings({ estate, view }: StepContext, workspace: Workspace): FileFinding[] {
  const { path, kind, backend = 'local' } = workspace;
  const root = kind === 'terraform' ? valueOf(estate.rootModuleOf(workspace, view)) : undefined;
  // We cannot see a remote state, but the lock file shows which addresses it holds.
  const isRewritten = backend !== 'local' && locksTerraformRegistry(estate.tree, workspace);
  return [
    ...(isRewritten ? inFile(lockFileOf(workspace), [ADDRESSES_REWRITTEN], [path]) : []),
    ...(root ? localStateFindings(estate.tree, path, root, [path]) : []),
  ];
}

const ADDRESSES_REWRITTEN = findingAt(
  stateAddresses,
  undefined,
  'The first apply with OpenTofu rewrites the provider addresses in the state to registry.opentofu.org.',
);

function unreadable(reason: string): CompatFinding {
  return findingAt(stateUnreadable, undefined, `This state was not checked, because ${reason}.`);
}

/** The parts of a state that the rules read. A part that has another shape counts as empty. */
const stateSchema = lazySchema((z) => {
  const text = z.string().catch('');
  const list = <T extends Zod.ZodType>(item: T): Zod.ZodCatch<Zod.ZodArray<T>> => z.array(item).catch([]);
  const resource = z.object({ provider: text, instances: list(z.object({ identity: z.unknown().optional() })) });
  return z.object({
    resources: list(resource),
    // Before 0.12, resources stood under their module.
    modules: list(z.object({ resources: z.record(z.string(), resource).catch({}) })),
    check_results: list(z.object({ config_addr: text })),
  });
});

const EPHEMERAL = /^(module\.[^.]+\.)*ephemeral\./;
// The built-in provider needs no source.
const LEGACY_PROVIDER = /^(module\.[^.]+\.)*provider(\.|\["[^/]+\/-\/)(?!terraform\b(?!-))/;

const findingsIn = memoize(({ text }: TextFile): readonly CompatFinding[] => {
  if (text.trim() === '') return [];
  let state: unknown;
  try {
    state = JSON.parse(text);
  } catch {
    // The parser's message would quote the state.
    return [unreadable('it is not valid JSON')];
  }
  const parsed = stateSchema().safeParse(state);
  if (!parsed.success) return [];
  const { resources, modules, check_results: checks } = parsed.data;
  const providers = [...resources, ...modules.flatMap((each) => Object.values(each.resources))].map(
    ({ provider }) => provider,
  );
  const found: CompatFinding[] = [];
  if (checks.some((check) => EPHEMERAL.test(check.config_addr))) {
    const message =
      'This state records a check of an ephemeral resource, so OpenTofu before 1.11 cannot read it. Raise the target, or delete the ephemeral block and apply once with Terraform.';
    found.push(findingAt(stateEphemeralCheck, undefined, message, { needs: 'ephemeralValues' }));
  }
  if (providers.some((provider) => LEGACY_PROVIDER.test(provider))) {
    const message = 'This state names providers as Terraform 0.12 did. Apply once with Terraform 0.13 first.';
    found.push(findingAt(stateLegacyProvider, undefined, message));
  } else if (providers.some((provider) => provider.includes(`"${TERRAFORM_REGISTRY}/`)))
    found.push(ADDRESSES_REWRITTEN);
  if (resources.some(({ instances }) => instances.some(({ identity }) => identity))) {
    const message = 'OpenTofu drops the resource identities in this state when it writes it.';
    found.push(findingAt(stateIdentity, undefined, message, { needs: 'resourceIdentity' }));
  }
  return found;
});

function localStateFindings(tree: Tree, workspace: string, root: Module, workspaces: readonly string[]): FileFinding[] {
  const check = (file: string, concerns: (each: CompatFinding) => boolean): FileFinding[] => {
    const read = tree.exists(file) ? tree.read(file) : undefined;
    if (!read || read.kind === 'absent') return [];
    const findings = read.kind === 'found' ? findingsIn(read.value) : [unreadable(read.reason)];
    return inFile(file, findings.filter(concerns), workspaces);
  };
  return [
    ...(localStateFilesOf(tree, workspace, backendOf(root)) ?? []).flatMap((file) => check(file, () => true)),
    // A reader takes only the outputs, so nothing matters to it but whether the state loads.
    ...localStatesReadBy(root).flatMap((path) =>
      check(joinPath(workspace, path), ({ rule }) => rule === stateEphemeralCheck),
    ),
  ];
}
