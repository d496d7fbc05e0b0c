import { BACKENDS } from './backends.js';
import type { HcpWorkspace } from './hcp.js';
import { maskSecrets } from './secrets.js';

export const DEFAULT_CLI_WORKSPACE = 'default';

/** Something about a deployment that the estate's files do not say. It is never guessed. */
export interface Doubt {
  /** With `backend` the state cannot be found; with `variables` it can be read, but not planned. */
  readonly about: 'backend' | 'variables';
  /** A whole sentence, with the way out. */
  readonly reason: string;
  /** The var files that it might be run with. */
  readonly candidates: readonly string[];
}

/** One state, and how it is run. Paths are relative to the workspace, as the engine is given them. */
export interface Deployment {
  readonly workspace: string;
  readonly cliWorkspace: string;
  /** As given to `-backend-config`: files, or `key=value`. It may hold secrets: show it through `shownBackendConfig`. */
  readonly backendConfig: readonly string[];
  readonly varFiles: readonly string[];
  /** As given to `-var`. Never shown. */
  readonly variables: readonly string[];
  /** Those that its pipeline sets to values that no file gives. */
  readonly openVariables?: readonly string[] | undefined;
  /** Where the backend uses variables: the var files that set them, and a text that is equal for the same state. */
  readonly backendVariables?: { readonly files: readonly string[]; readonly identity: string } | undefined;
  /** The file in which it was found, or `engine` for a CLI workspace that only the backend knows. */
  readonly origin: string;
  readonly doubt?: Doubt | undefined;
  /** Where HCP keeps its state, once the API has been asked. It holds the values of variables. */
  readonly hcp?: HcpWorkspace | undefined;
  /** The address that `move-state` reaches with it, while the workspace's files still name the source. */
  readonly destination?: string | undefined;
}

const SECRET_WORDS = [
  ...['secret(?!_suffix)', 'password', 'token', 'access_key', 'credential', 'certificate'],
  ...[...BACKENDS.values()].flatMap(({ secretArguments = [] }) => secretArguments),
];
/** By its name, or by a URL with a user or a query. The backend's type is often not at hand, so every type's words count. */
const SECRET_SETTING = new RegExp(`^[^=]*(${SECRET_WORDS.join('|')})[^=]*=|=.*://([^/]*@|.*\\?)`, 'i');

export function isSecretSetting(backendConfig: string): boolean {
  return SECRET_SETTING.test(backendConfig);
}

/** Wider than `isSecretSetting`: it also takes a setting that no backend knows, and a token under a harmless name. */
export function needsHiding(backendConfig: string): boolean {
  return isSecretSetting(backendConfig) || maskSecrets(backendConfig) !== backendConfig;
}

export function shownBackendConfig({ backendConfig }: Pick<Deployment, 'backendConfig'>): string[] {
  return backendConfig.map((entry) => (needsHiding(entry) ? entry.replace(/=.*/s, '=(hidden)') : entry));
}

/** Equal for deployments whose CLI workspaces one `init` can list. */
export function backendKeyOf({
  workspace,
  backendConfig,
  backendVariables,
}: Pick<Deployment, 'workspace' | 'backendConfig' | 'backendVariables'>): string {
  return JSON.stringify([workspace, ...backendConfig, backendVariables?.identity]);
}

/** Equal for deployments that differ in their variables alone, and so share a state. */
export function stateKeyOf(deployment: Deployment): string {
  return backendKeyOf(deployment) + deployment.cliWorkspace;
}

/** For messages: `envs/app`, or `envs/app (blue, prod.tfbackend, prod.tfvars)`. */
export function nameOfDeployment(deployment: {
  readonly workspace: string;
  readonly cliWorkspace: string;
  readonly backendConfig?: readonly string[] | undefined;
  readonly varFiles?: readonly string[] | undefined;
}): string {
  const { workspace, cliWorkspace, backendConfig = [], varFiles = [] } = deployment;
  const named = cliWorkspace === DEFAULT_CLI_WORKSPACE ? [] : [cliWorkspace];
  const details = [...named, ...shownBackendConfig({ backendConfig }), ...varFiles];
  return details.length === 0 ? workspace : `${workspace} (${details.join(', ')})`;
}

/** Like `nameOfDeployment`, but with var files only where they choose the backend. */
export function nameOfState(deployment: Deployment): string {
  return nameOfDeployment({ ...deployment, varFiles: deployment.backendVariables?.files });
}
