import { createReadStream, statSync } from 'node:fs';
import { OPENTOFU_REGISTRY, type ProviderAddress } from '../../core/addresses.js';
import { remember } from '../../core/collections.js';
import { sha256 } from '../../core/hash.js';
import type { HttpRequest } from '../../http/client.js';
import { NetworkFailure } from '../../http/failure.js';
import type { Network } from '../network.js';
import {
  INDEX,
  isEntryFor,
  MANIFEST,
  PLATFORM_ARTIFACT,
  readIndex,
  RELEASE_ARTIFACT,
  repositoryAddress,
  tagOf,
  ZIP,
  zipDigest,
} from '../oci/mirror.js';
import { OciRepository } from '../oci/repository.js';
import { resolved } from '../providers/replies.js';
import { patternsOf, type MirrorDestination } from './destination.js';

const EMPTY_CONFIG = '{}';

interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

function describe(mediaType: string, text: string): Descriptor {
  return { mediaType, digest: `sha256:${sha256(text)}`, size: Buffer.byteLength(text) };
}

/** `prefix` is `HOST/PATH`. Providers of other registries go below their host's name, so that none can collide. */
export function ociDestination(network: Network, prefix: string): MirrorDestination {
  const templateFor = (host: string): string =>
    `${prefix}/${host === OPENTOFU_REGISTRY ? '' : `${host.replace(':', '-')}/`}\${namespace}/\${type}`;
  const addressOf = (provider: ProviderAddress): string => repositoryAddress(templateFor(provider.host), provider);
  const open = (provider: ProviderAddress): Promise<OciRepository> =>
    OciRepository.open(network, addressOf(provider), 'pull,push');

  const untagged = new Map<string, Map<string, object>>();
  /** By platform: the index entries of the manifests that this run has pushed. */
  const untaggedOf = (provider: ProviderAddress, version: string): Map<string, object> =>
    remember(untagged, `${addressOf(provider)} ${version}`, () => new Map<string, object>());

  async function write(repository: OciRepository, link: string | URL, request: HttpRequest): Promise<URL> {
    const reply = await repository.send(link, request);
    if (!reply)
      throw new NetworkFailure(`${prefix} answered 404 to a push; check the address, and create its project first`);
    return resolved(network, reply.header('location') ?? '', reply.url);
  }

  async function pushBlob(
    repository: OciRepository,
    { digest, size }: Descriptor,
    body: NonNullable<HttpRequest['body']>,
  ): Promise<void> {
    if (await repository.send(`blobs/${digest}`, { method: 'HEAD' })) return;
    const upload = await write(repository, 'blobs/uploads/', { method: 'POST' });
    upload.search += `${upload.search ? '&' : ''}digest=${digest}`;
    const headers = { 'content-type': 'application/octet-stream', 'content-length': String(size) };
    await write(repository, upload, { method: 'PUT', headers, body, archive: true });
  }

  async function pushManifest(
    repository: OciRepository,
    mediaType: string,
    fields: object,
    tag?: string,
  ): Promise<Descriptor> {
    const body = JSON.stringify({ schemaVersion: 2, mediaType, ...fields });
    const descriptor = describe(mediaType, body);
    await write(repository, `manifests/${tag ?? descriptor.digest}`, {
      method: 'PUT',
      headers: { 'content-type': mediaType },
      body,
    });
    return descriptor;
  }

  return {
    label: `oci://${prefix}`,
    is: ({ kind, identity }, provider) =>
      kind === 'oci_mirror' && repositoryAddress(identity, provider) === addressOf(provider),
    async hashesOf({ provider, version, platform }) {
      const repository = await open(provider);
      const digest = await zipDigest(repository, (await readIndex(repository, version)) ?? [], platform);
      return digest === undefined ? undefined : [`zh:${digest}`];
    },
    async put({ provider, version, platform }, { path, contents }) {
      if (contents.zh === undefined) {
        throw new NetworkFailure(
          `${path} is unpacked, and an OCI mirror needs the release's own zip; mirror from a source that has it`,
        );
      }
      const repository = await open(provider);
      const config = describe('application/vnd.oci.empty.v1+json', EMPTY_CONFIG);
      const layer = { mediaType: ZIP, digest: contents.zh.replace('zh:', 'sha256:'), size: statSync(path).size };
      await pushBlob(repository, config, EMPTY_CONFIG);
      await pushBlob(repository, layer, () => createReadStream(path));
      const manifest = await pushManifest(repository, MANIFEST, {
        artifactType: PLATFORM_ARTIFACT,
        config,
        layers: [layer],
      });
      const [os, architecture] = platform.split('_');
      const entry = { ...manifest, artifactType: PLATFORM_ARTIFACT, platform: { os, architecture } };
      untaggedOf(provider, version).set(platform, entry);
    },
    // The tag moves last and keeps its other platforms, so an interrupted run leaves a mirror that works.
    // It is written once, because a registry with immutable tags refuses a second push.
    async publish(provider, version) {
      const repository = await open(provider);
      const added = untaggedOf(provider, version);
      const others = ((await readIndex(repository, version)) ?? []).filter(
        (entry) => ![...added.keys()].some((platform) => isEntryFor(entry, platform)),
      );
      const manifests = [...others, ...added.values()];
      await pushManifest(repository, INDEX, { artifactType: RELEASE_ARTIFACT, manifests }, tagOf(version));
    },
    methodsFor: (hosts) =>
      hosts.map((host) => ({
        type: 'oci_mirror',
        values: { repository_template: `"${templateFor(host)}"`, include: patternsOf([host]) },
      })),
  };
}
