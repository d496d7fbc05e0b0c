import { readFileSync } from 'node:fs';
import { domainToUnicode } from 'node:url';
import { messageOf, UsageError } from '../../core/errors.js';
import { positionOf } from '../../core/range.js';
import { decode } from '../../tree/text-file.js';
import { itemsNamed, itemsOf, parseHcl1, textIn, textsIn, type Hcl1Item, type Hcl1Value } from './hcl1.js';
import { ConfigFault, methodsIn, type InstallationMethod } from './installation.js';
import { configFiles, namedConfigFile } from './locations.js';

export interface ConfigFile {
  readonly path: string;
  readonly text: string;
  readonly root: Hcl1Value;
}

export interface HostBlock {
  readonly file: string;
  /** By service id, such as `providers.v1`. A URL may hold a token: show it through `redactUrl`. */
  readonly services: ReadonlyMap<string, string>;
}

export interface RegistryToken {
  readonly value: string;
  /** The variable or file that it comes from. */
  readonly origin: string;
}

/** The configuration that tofu itself would run with. */
export interface CliConfig {
  readonly files: readonly ConfigFile[];
  /** What `TF_CLI_CONFIG_FILE` names, when that does not exist. tofu warns and goes on without it. */
  readonly missingFile: string | undefined;
  readonly hosts: ReadonlyMap<string, HostBlock>;
  /** By host, with `TF_TOKEN_*` laid over the `credentials` blocks. */
  readonly tokens: ReadonlyMap<string, RegistryToken>;
  readonly credentialsHelper: { readonly name: string; readonly args: readonly string[] } | undefined;
  readonly installation: { readonly file: string; readonly methods: readonly InstallationMethod[] } | undefined;
}

/** Throws a UsageError that names the file and line when tofu would reject it. */
export function readCliConfig(env: NodeJS.ProcessEnv, engine?: 'tofu' | 'terraform'): CliConfig {
  return cliConfigOf(configFiles(env, engine).map(readCliConfigFile), env);
}

export function readCliConfigFile(path: string): ConfigFile {
  return parseConfigFile(path, readText(path));
}

export function cliConfigOf(files: readonly ConfigFile[], env: NodeJS.ProcessEnv): CliConfig {
  const hosts = new Map<string, HostBlock>();
  const tokens = new Map<string, RegistryToken>();
  for (const file of files) {
    for (const { key, value } of labelledBlocks(file, 'host')) {
      const entries = labelledBlocks({ root: value }, 'services');
      const services = entries.flatMap(({ key, value }) =>
        value.kind === 'scalar' ? [[key, value.text] as const] : [],
      );
      hosts.set(normalHost(key), { file: file.path, services: new Map(services) });
    }
    for (const { key, value } of labelledBlocks(file, 'credentials')) {
      const token = textIn(value, 'token');
      if (token !== undefined) tokens.set(normalHost(key), { value: token, origin: file.path });
    }
  }
  for (const [name, value] of Object.entries(env)) {
    const host = /^TF_TOKEN_(.+)/.exec(name)?.[1]?.replaceAll('__', '-').replaceAll('_', '.');
    if (host && value) tokens.set(normalHost(host), { value, origin: name });
  }
  const helper = files.flatMap((file) => labelledBlocks(file, 'credentials_helper')).at(-1);
  return {
    files,
    missingFile: files.length === 0 ? namedConfigFile(env) : undefined,
    hosts,
    tokens,
    credentialsHelper: helper && { name: helper.key, args: textsIn(helper.value, 'args').map(({ text }) => text) },
    installation: installationIn(files),
  };
}

/** Each block of a type, keyed by its label. */
export function labelledBlocks({ root }: Pick<ConfigFile, 'root'>, type: string): Hcl1Item[] {
  return itemsNamed(root, type).flatMap(({ value }) => itemsOf(value));
}

export function parseConfigFile(path: string, text: string): ConfigFile {
  const parsed = parseHcl1(text);
  if (!parsed.ok) throw faultIn({ path, text }, parsed.problem);
  return { path, text, root: parsed.root };
}

/** In the form of addresses: lower case, with Unicode in place of Punycode, and without the default port. */
export function normalHost(host: string): string {
  const [name = '', port = '443'] = host.toLowerCase().split(':');
  return (name.includes('xn--') ? domainToUnicode(name) : name) + (port === '443' ? '' : `:${port}`);
}

function installationIn(files: readonly ConfigFile[]): CliConfig['installation'] {
  const [first, second] = files.flatMap((file) =>
    itemsNamed(file.root, 'provider_installation').map((block) => ({ file, block })),
  );
  if (!first) return undefined;
  if (second) {
    const message = `Only one provider_installation block is allowed, and ${first.file.path} already has one`;
    throw faultIn(second.file, { offset: second.block.start, message });
  }
  try {
    return { file: first.file.path, methods: methodsIn(first.block.value) };
  } catch (error) {
    throw error instanceof ConfigFault ? faultIn(first.file, error) : error;
  }
}

function readText(path: string): string {
  try {
    const file = decode(path, readFileSync(path), 0);
    if (file.kind !== 'found') throw new Error(file.reason);
    return file.value.text;
  } catch (error) {
    throw new UsageError(
      `The CLI configuration ${path} cannot be read: ${messageOf(error)}. Correct it, or name another in TF_CLI_CONFIG_FILE.`,
    );
  }
}

function faultIn({ path, text }: Omit<ConfigFile, 'root'>, fault: { offset: number; message: string }): UsageError {
  const { line, column } = positionOf(text, fault.offset);
  return new UsageError(
    `${path}:${line}:${column}: ${fault.message}. Correct this CLI configuration, or name another in TF_CLI_CONFIG_FILE.`,
  );
}
