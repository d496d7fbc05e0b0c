import type { ProviderAddress } from '../../core/addresses.js';
import { entriesAt, fieldAt, listAt, textAt } from '../json.js';
import type { Network } from '../network.js';
import { hashesAt, remoteArchive, replyAt, resolved } from './replies.js';
import { Untrusted, type ProviderSource } from './source.js';

export function networkMirror(network: Network, base: string, downloadRetries: number | undefined): ProviderSource {
  const label = `the network mirror ${network.http.show(base)}`;
  // Resolved as tofu does, so a base without a final slash loses its last segment.
  const ask = ({ host, namespace, type }: ProviderAddress, name: string): ReturnType<typeof replyAt> =>
    replyAt(network, new URL(`./${host}/${namespace}/${type}/${name}.json`, base), new URL(base).host);
  return {
    kind: 'network_mirror',
    label,
    identity: base,
    versions: async (provider) =>
      entriesAt((await ask(provider, 'index'))?.json, 'versions').map(([version]) => version),
    async locate({ provider, version, platform }) {
      const reply = await ask(provider, version);
      const entry = fieldAt(reply?.json, 'archives', platform);
      const link = textAt(entry, 'url');
      if (!reply || link === undefined) return undefined;
      const expected = hashesAt(entry);
      if (expected.length === 0 && listAt(entry, 'hashes').length > 0) {
        throw new Untrusted(`${label} gives checksums in no form that tofu knows; tell whoever runs it`);
      }
      const advertised = Object.fromEntries(
        entriesAt(reply.json, 'archives').map(([name, each]) => [name, hashesAt(each)]),
      );
      return {
        offer: { kind: 'network_mirror', label, expected, sums: [], advertised, stamp: expected.join() || undefined },
        archive: remoteArchive(network, resolved(network, link, reply.url), downloadRetries),
      };
    },
  };
}
