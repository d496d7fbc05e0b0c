// S3-compatible stores that have only ever been written by Terraform 1.5 or older, which sent no checksum.
import { remember } from '../../../core/collections.js';
import { valueOf } from '../../../core/fact.js';
import type { Rule } from '../../../core/finding.js';
import { childOf, directoryOf } from '../../../core/paths.js';
import { seriesOf } from '../../../core/releases.js';
import { atLeast } from '../../../core/version.js';
import type { Backend } from '../../../estate/backend.js';
import { isGeneratedPath } from '../../../estate/terragrunt/generated-files.js';
import type { Workspace } from '../../../estate/workspace.js';
import { attributeOf, blocksOf, stringOf } from '../../../hcl/query.js';
import type { Tree } from '../../../tree/tree.js';
import type { StepContext } from '../../step.js';
import { pinsOf } from '../required-version.js';
import { findingAt, inFile, type CompatFix, type FileFinding } from '../rule-set.js';
import { backendSettingsIn, type BackendSetting } from './differences.js';
import type { PartialConfiguration } from './partial.js';

export const s3Checksum: Rule = {
  id: 's3-checksum',
  severity: 'warning',
  title: 'An S3-compatible store may refuse the states that OpenTofu writes',
  reason:
    'OpenTofu sends a SHA-256 checksum with every state, and Terraform before 1.6 sent none. Some S3-compatible stores refuse it. Reading is not affected, so verify passes, and the first apply changes the infrastructure and then cannot save its state.',
  example: 'terraform {\n  backend "s3" {\n    endpoint = "https://storage.example.com"\n  }\n}',
  remedy:
    'Run "tofu-migrate doctor --write-probe". If it passes, waive this finding. Otherwise --accept s3-checksum adds skip_s3_checksum = true; then run init -reconfigure. Terraform 1.5 rejects that argument, so workspaces that share the file then move together. A bucket with Object Lock may need the checksum.',
};

export interface S3Workspace {
  readonly workspace: Workspace;
  readonly backend: Backend | undefined;
  readonly partials: readonly PartialConfiguration[];
  /** A pipeline gives it an endpoint in AWS_S3_ENDPOINT. */
  readonly hasEndpointVariable: boolean;
}

/** Terraform 1.5 rejects each of these, so the store has had checksums already, or they are turned off. */
const NEWER_ARGUMENTS = /^(skip_s3_checksum|endpoints|use_path_style|skip_requesting_account_id|use_lockfile)$/;
const AWS_ENDPOINT = /^$|\.(amazonaws\.com(\.cn)?|api\.aws)(:\d+)?\/?$/;
const FIRST_WITH_CHECKSUMS = '1.6.0';

function pinnedIn(tree: Tree, directory: string): string | undefined {
  const file = childOf(directory, '.terraform-version');
  if (tree.exists(file)) return /\d+\.\d+\.\d+/.exec(valueOf(tree.read(file))?.text ?? '')?.[0];
  return directory === '.' ? undefined : pinnedIn(tree, directoryOf(directory));
}

function ranNewerTerraform({ original, settings }: StepContext, workspace: Workspace): boolean {
  const root = valueOf(original.rootModuleOf(workspace, 'terraform'));
  const floors = (root ? pinsOf(root) : [])
    .flatMap(({ constraint }) => constraint.filter(({ operator }) => !/^[<!]/.test(operator)))
    .map(({ version }) => version.parts.join('.'))
    // A constraint on the target's own series may be the one that an earlier migration wrote.
    .filter((version) => seriesOf(version) !== seriesOf(settings.target));
  const pinned = pinnedIn(original.tree, workspace.path);
  return (pinned === undefined ? floors : [pinned]).some((version) => atLeast(version, FIRST_WITH_CHECKSUMS));
}

function sourcesOf({ estate }: StepContext, { workspace, backend, partials }: S3Workspace): PartialConfiguration[] {
  const document = estate.unitAt(workspace.path)?.remoteState?.document;
  const [remoteState] = document ? blocksOf(document.body, 'remote_state') : [];
  const config = remoteState && attributeOf(remoteState.body, 'config')?.value;
  if (document && config?.kind === 'object')
    return [{ file: document.path, document, settings: backendSettingsIn(config) }];
  if (!backend) return [...partials];
  return [
    { file: backend.document.path, document: backend.document, settings: backendSettingsIn(backend.block.body) },
    ...partials,
  ];
}

function endpointIn({ settings }: PartialConfiguration): BackendSetting | undefined {
  return settings.find(({ name, value }) => name === 'endpoint' && !AWS_ENDPOINT.test(stringOf(value) ?? '?'));
}

export function checksumFindings(context: StepContext, all: readonly S3Workspace[]): FileFinding[] {
  const found = new Map<string, { source: PartialConfiguration; at: BackendSetting; workspaces: string[] }>();
  for (const each of all) {
    const { workspace, backend, partials, hasEndpointVariable } = each;
    const mayHaveEndpoint = hasEndpointVariable || partials.length > 0 || backend?.document.text.includes('endpoint');
    if (!mayHaveEndpoint) continue;
    const sources = sourcesOf(context, each);
    for (const source of sources) {
      const at = endpointIn(source) ?? (hasEndpointVariable && source === sources[0] ? source.settings[0] : undefined);
      // Another file with an endpoint of its own is about another store.
      const together = sources.filter((other) => other === source || other === sources[0] || !endpointIn(other));
      if (!at || together.some(({ settings }) => settings.some(({ name }) => NEWER_ARGUMENTS.test(name)))) continue;
      if (ranNewerTerraform(context, workspace)) break;
      const entry = remember(found, `${source.file}:${at.start}`, () => ({ source, at, workspaces: [] }));
      entry.workspaces.push(workspace.path);
    }
  }

  const { estate } = context;
  return [...found.values()].flatMap(({ source: { file, document }, at, workspaces }) => {
    const readers = estate.readersOf(file);
    // Nothing shows which workspaces that stay on Terraform are given a backend file outside their directories.
    const areUsersKnown = readers.length > 0 || !estate.workspaces.some(({ path }) => context.stays(path));
    const fix: CompatFix | undefined =
      at.place && areUsersKnown && !isGeneratedPath(file)
        ? {
            summary: 'Add skip_s3_checksum = true',
            safety: 'review',
            breaksTerraform: true,
            member: { of: at.place.of, change: { set: 'skip_s3_checksum', value: true } },
          }
        : undefined;
    const message =
      'This s3 backend has an endpoint of its own. Unlike Terraform 1.5, OpenTofu sends a checksum with each state, and a store that refuses it loses the result of the first apply. Test it with "doctor --write-probe", or set skip_s3_checksum = true.';
    const concerned = [...new Set([...workspaces, ...readers.filter((path) => context.stays(path))])];
    // To accept the fix is to say that the store needs it, so no workspace may move while the fix is held.
    const severity = fix && context.settings.accept.includes(s3Checksum.id) ? 'error' : 'warning';
    return inFile(document ?? file, [findingAt(s3Checksum, at, message, { fix, severity })], concerned);
  });
}
