export const TERRAFORM_REGISTRY = 'registry.terraform.io';
export const OPENTOFU_REGISTRY = 'registry.opentofu.org';
/** In an address, it stands for the host of the `cloud` block or the `remote` backend. */
export const LOCAL_REGISTRY = 'localterraform.com';

export interface ProviderAddress {
  readonly host: string;
  readonly namespace: string;
  readonly type: string;
}

const HOST = /^[\p{L}\p{N}]([\p{L}\p{N}.-]*[\p{L}\p{N}])?(:\d+)?$/u;
const PROVIDER_PART = /^[\p{L}\p{N}]([\p{L}\p{N}-]*[\p{L}\p{N}])?$/u;

function normalHost(host: string): string {
  return host.toLowerCase().replace(/:443$/, '');
}

/** Reads `[HOST/][NAMESPACE/]TYPE`. A source that names no host means the registry of whichever engine reads it. */
export function parseProviderSource(source: string, defaultHost: string): ProviderAddress | undefined {
  const parts = source.toLowerCase().split('/');
  const [type = '', namespace = 'hashicorp', host = defaultHost] = parts.toReversed();
  // Terraform 1.16 takes underscores in a namespace. The rule provider-namespace reports them, and can be waived.
  const dashed = namespace.replaceAll('_', '-');
  const valid = parts.length <= 3 && PROVIDER_PART.test(type) && PROVIDER_PART.test(dashed) && HOST.test(host);
  return valid ? { host: normalHost(host), namespace, type } : undefined;
}

export function formatProvider({ host, namespace, type }: ProviderAddress): string {
  return `${host}/${namespace}/${type}`;
}

export interface RegistryModule {
  /** Undefined when the source leaves the registry to the engine. */
  readonly host: string | undefined;
  readonly namespace: string;
  readonly name: string;
  readonly system: string;
}

export type ModuleSource =
  | { readonly kind: 'local'; readonly path: string }
  | { readonly kind: 'registry'; readonly address: RegistryModule; readonly subdirectory: string }
  /** Git, an archive, a bucket: anything that the engine downloads without a registry. */
  | { readonly kind: 'remote'; readonly url: string };

const REGISTRY_MODULE = /^(?:([^/]+)\/)?([a-zA-Z\d][\w-]*)\/([a-zA-Z\d][\w-]*)\/([a-z\d]+)(?:\/\/([^?]*))?$/;
const VERSION_CONTROL_HOSTS = new Set(['github.com', 'bitbucket.org']);

export function parseModuleSource(source: string): ModuleSource {
  if (/^\.\.?[/\\]/.test(source)) return { kind: 'local', path: source };
  const [, host, namespace, name, system, subdirectory = ''] = REGISTRY_MODULE.exec(source) ?? [];
  const hostFits =
    host === undefined || (HOST.test(host) && host.includes('.') && !VERSION_CONTROL_HOSTS.has(normalHost(host)));
  if (!namespace || !name || !system || !hostFits) return { kind: 'remote', url: source };
  return { kind: 'registry', address: { host: host && normalHost(host), namespace, name, system }, subdirectory };
}

export function formatRegistryModule({ host, namespace, name, system }: RegistryModule): string {
  return [host, namespace, name, system].filter((part) => part !== undefined).join('/');
}
