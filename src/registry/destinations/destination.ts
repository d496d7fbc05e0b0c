import type { ProviderAddress } from '../../core/addresses.js';
import type { CheckedArchive } from '../providers/archive.js';
import type { PackageId, ProviderSource } from '../providers/source.js';

/** A mirror that can be filled. */
export interface MirrorDestination {
  readonly label: string;
  /** Whether a configured source is this very mirror, and so has nothing to give it. */
  is(source: ProviderSource, provider: ProviderAddress): boolean;
  /** The hashes of a package that it holds whole. */
  hashesOf(id: PackageId): Promise<readonly string[] | undefined>;
  /** Packages of one release must be put one after another. */
  put(id: PackageId, archive: CheckedArchive): Promise<void>;
  /** Makes the packages that were put for a release visible, where `put` does not. */
  publish?(provider: ProviderAddress, version: string): Promise<void>;
  /** The installation methods that serve these hosts from it. */
  methodsFor(hosts: readonly string[]): InstallationBlock[];
}

export interface InstallationBlock {
  readonly type: string;
  /** By argument: its value as HCL 1 text. */
  readonly values: Readonly<Record<string, string>>;
}

export function patternsOf(hosts: readonly string[]): string {
  return `[${hosts.map((host) => `"${host}/*/*"`).join(', ')}]`;
}

/** Without the exclusion, tofu would ask the public registry too, and fail when that is blocked. */
export function installationBlock(destination: MirrorDestination, hosts: readonly string[]): string {
  const methods = [...destination.methodsFor(hosts), { type: 'direct', values: { exclude: patternsOf(hosts) } }];
  const blocks = methods.map(({ type, values }: InstallationBlock) => {
    const width = Math.max(...Object.keys(values).map((name) => name.length));
    const lines = Object.entries(values).map(([name, value]) => `    ${name.padEnd(width)} = ${value}\n`);
    return `  ${type} {\n${lines.join('')}  }\n`;
  });
  return `provider_installation {\n${blocks.join('')}}\n`;
}
