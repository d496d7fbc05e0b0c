// Which workspaces of which service a `cloud` block or a `remote` backend names, as `init` would work it out.
import type { Deployment } from '../../core/deployment.js';
import { setting } from '../../core/environment.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { joinPath } from '../../core/paths.js';
import { backendOf, problemInBackendFiles } from '../../estate/backend.js';
import { DECLARE_DEPLOYMENT } from '../../estate/deployments/candidates.js';
import { isParsed, readDocument } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { rootScope, settingText } from '../../estate/module-scope.js';
import type { Workspace } from '../../estate/workspace.js';
import type { Body } from '../../hcl/ast.js';
import { blocksOf, isNull } from '../../hcl/query.js';
import { asData, factOf } from '../../hcl/value.js';
import { normalHost } from '../../registry/cli-config/config.js';

export interface Selector {
  readonly type: 'cloud' | 'remote';
  readonly host: string;
  readonly organization: string;
  /** The block's own, which wins over the CLI's. */
  readonly token?: string | undefined;
  readonly name?: string | undefined;
  readonly prefix?: string | undefined;
  /** One with a value is `key=value`. */
  readonly tags?: readonly string[] | undefined;
  readonly project?: string | undefined;
}

/** Terraform's default. OpenTofu has none. */
export const DEFAULT_HOST = 'app.terraform.io';

/** Undefined for anything but a host name with an optional port. */
export function hostOf(written = DEFAULT_HOST): string | undefined {
  return /^[\p{L}\p{N}_.-]+(:\d+)?$/u.test(written) ? normalHost(written) : undefined;
}

export function selectorOf(
  estate: Estate,
  workspace: Workspace,
  deployment: Deployment,
  env: NodeJS.ProcessEnv,
): Fact<Selector> {
  const module = valueOf(estate.rootModuleOf(workspace, 'terraform'));
  const backend = module && backendOf(module);
  if (!backend || (backend.type !== 'cloud' && backend.type !== 'remote'))
    return unknown(`no file that we can read holds its ${workspace.backend ?? ''} block`);
  const { type, document, block } = backend;
  const fault = problemInBackendFiles(estate.tree, workspace.path, deployment.backendConfig);
  if (fault !== undefined) return unknown(fault);

  const scope = rootScope(estate, module, deployment);
  const texts = new Map<string, string | undefined>();
  let tags: Fact<unknown> | undefined;
  const take = (body: Body, prefix = ''): void => {
    for (const { name, value } of body.attributes) {
      if (isNull(value) || name === 'workspaces') continue;
      if (name === 'tags') tags = factOf(() => asData(scope.evaluate(value)));
      else texts.set(prefix + name, settingText(scope.evaluate(value)));
    }
    for (const inner of prefix ? [] : blocksOf(body, 'workspaces')) {
      // The block of a later file replaces the earlier one whole.
      for (const key of texts.keys()) if (key.startsWith('workspaces.')) texts.delete(key);
      take(inner.body, 'workspaces.');
    }
  };
  take(block.body);
  for (const entry of type === 'remote' ? deployment.backendConfig : []) {
    const [key = '', value] = entry.split(/=(.*)/s);
    const file = value === undefined ? readDocument(estate.tree, joinPath(workspace.path, entry)) : undefined;
    if (!file) texts.set(key, value);
    else if (isParsed(file)) take(file.body);
  }
  const open = [...texts].find(([key, value]) => key !== '//' && value === undefined)?.[0];
  if (open !== undefined || tags?.kind === 'unknown')
    return unknown(`${document.path} does not say what ${open ?? 'workspaces.tags'} is until the engine runs`);

  const text = (key: string, variable?: string): string | undefined =>
    [texts.get(key), type === 'cloud' && variable ? setting(env, variable) : undefined].find(Boolean);
  const host = hostOf(text('hostname', 'TF_CLOUD_HOSTNAME'));
  if (host === undefined)
    return unknown(`the hostname for ${document.path} is not a host name; give it with no scheme`);
  const organization = text('organization', 'TF_CLOUD_ORGANIZATION');
  if (organization === undefined) {
    const way = type === 'cloud' ? 'Set TF_CLOUD_ORGANIZATION' : DECLARE_DEPLOYMENT.slice(0, -1);
    return unknown(`${document.path} names no organization. ${way}`);
  }
  return found({
    type,
    host,
    organization,
    token: text('token'),
    name: text('workspaces.name'),
    prefix: text('workspaces.prefix'),
    tags: tagsIn(tags && valueOf(tags)),
    project: text('workspaces.project', 'TF_CLOUD_PROJECT'),
  });
}

/** Terraform 1.10 also takes a map. */
function tagsIn(value: unknown): string[] | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const tags = Array.isArray(value) ? value.map(String) : Object.entries(value).map((pair) => pair.join('='));
  return tags.length > 0 ? tags : undefined;
}
