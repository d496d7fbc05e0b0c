import { isAbsolute, join, resolve } from 'node:path';
import type { ProviderAddress } from '../../core/addresses.js';
import { found } from '../../core/fact.js';
import { isDirectory } from '../../tree/walk.js';
import { serves, type InstallationMethod } from '../cli-config/installation.js';
import { impliedMirrors } from '../cli-config/locations.js';
import type { Lookup, Network } from '../network.js';
import { ociMirror } from '../oci/mirror.js';
import { registrySource } from './direct.js';
import { filesystemMirror, packagesIn } from './filesystem-mirror.js';
import { networkMirror } from './network-mirror.js';
import type { ProviderSource } from './source.js';

/** The mirror that tofu implies in the directory where it runs. */
export const LOCAL_PLUGINS = 'terraform.d/plugins';

/** Where `tofu init`, run in `directory` of the estate, would look for a provider, in order. */
export function sourcesFor(network: Network, provider: ProviderAddress, directory = '.'): ProviderSource[] {
  const { installation } = network.cliConfig();
  const start = join(network.root, directory);
  if (installation) {
    const methods = installation.methods.filter((method) => serves(method, provider));
    return methods.map((method) => sourceOf(network, method, provider, start));
  }
  const holding = [join(start, LOCAL_PLUGINS), ...impliedMirrors(network.env)].filter(
    (mirror) => packagesIn(mirror, provider).length > 0,
  );
  return holding.length > 0 ? holding.map(filesystemMirror) : [registrySource(network, provider.host)];
}

function sourceOf(
  network: Network,
  { kind, location, downloadRetries }: InstallationMethod,
  provider: ProviderAddress,
  start: string,
): ProviderSource {
  switch (kind) {
    case 'direct':
      return registrySource(network, provider.host, downloadRetries);
    case 'network_mirror':
      return networkMirror(network, location, downloadRetries);
    case 'oci_mirror':
      return ociMirror(network, location);
    case 'filesystem_mirror': {
      // tofu reads a relative path from where it runs, which for us may be the workspace, the estate or the shell's.
      const candidates = [start, network.root, '.'].map((base) => resolve(base, location));
      return filesystemMirror(candidates.find(isDirectory) ?? resolve(start, location));
    }
  }
}

/** Whether some filesystem mirror lies elsewhere for each directory that tofu runs in. */
export const mirrorsAreRelative: Lookup<boolean> = {
  key: 'relative mirrors',
  resolve(network) {
    const methods = network.cliConfig().installation?.methods ?? [];
    return Promise.resolve(
      found(methods.some(({ kind, location }) => kind === 'filesystem_mirror' && !isAbsolute(location))),
    );
  },
};
