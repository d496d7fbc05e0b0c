// An OCI mirror. It stores a provider release as a tagged index with a manifest for each platform, whose layer is the zip.
import type { ProviderAddress } from '../../core/addresses.js';
import { sha256 } from '../../core/hash.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { NetworkFailure } from '../../http/failure.js';
import type { Network } from '../network.js';
import { resolved } from '../providers/replies.js';
import { UntrustedPackage, type ProviderSource } from '../providers/source.js';
import { OciRepository } from './repository.js';

const MAX_TAG_PAGES = 1000;

export const INDEX = 'application/vnd.oci.image.index.v1+json';
export const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
export const RELEASE_ARTIFACT = 'application/vnd.opentofu.provider';
export const PLATFORM_ARTIFACT = 'application/vnd.opentofu.provider-target';
export const ZIP = 'archive/zip';

// The entries stay as they are, since `mirror --to` pushes them again.
const indexSchema = lazySchema((z) =>
  z.object({ artifactType: z.literal(RELEASE_ARTIFACT), manifests: z.array(z.unknown()).catch([]) }),
);
const entrySchema = lazySchema((z) =>
  z.object({
    artifactType: z.literal(PLATFORM_ARTIFACT),
    platform: z.object({ os: z.string(), architecture: z.string() }),
  }),
);
const digestSchema = lazySchema((z) => z.object({ digest: z.string().regex(/^sha256:[\da-f]{64}$/) }));
const manifestSchema = lazySchema((z) => z.object({ layers: z.array(z.looseObject({ mediaType: z.string() })) }));
const tagsSchema = lazySchema((z) => z.object({ tags: z.array(z.string()).nullish() }));

export function tagOf(version: string): string {
  return version.replaceAll('+', '_');
}

/** The index's entries. Undefined when there is no such tag. */
export async function readIndex(repository: OciRepository, version: string): Promise<unknown[] | undefined> {
  const reply = await repository.send(`manifests/${tagOf(version)}`, { headers: { accept: `${INDEX}, ${MANIFEST}` } });
  if (!reply) return undefined;
  const index = parseJsonAs(indexSchema(), reply.body);
  if (index) return index.manifests;
  throw new NetworkFailure(
    `the tag ${tagOf(version)} holds something other than a provider; check the repository's address`,
  );
}

export function isEntryFor(entry: unknown, platform: string): boolean {
  const target = entrySchema().safeParse(entry).data?.platform;
  return target !== undefined && `${target.os}_${target.architecture}` === platform;
}

function digestIn(descriptor: unknown): string {
  const digest = digestSchema().safeParse(descriptor).data?.digest.slice('sha256:'.length);
  if (digest === undefined)
    throw new UntrustedPackage('its manifest lacks a SHA-256 digest or a zip layer; push it again');
  return digest;
}

/** The SHA-256 of a platform's zip, which is its `zh:`. */
export async function zipDigest(
  repository: OciRepository,
  entries: readonly unknown[],
  platform: string,
): Promise<string | undefined> {
  const entry = entries.find((each) => isEntryFor(each, platform));
  if (!entry) return undefined;
  const reply = await repository.send(`manifests/sha256:${digestIn(entry)}`, { headers: { accept: MANIFEST } });
  if (!reply) return undefined;
  if (sha256(reply.body) !== digestIn(entry))
    throw new UntrustedPackage('its manifest has a bad checksum; push it again');
  return digestIn(parseJsonAs(manifestSchema(), reply.body)?.layers.find(({ mediaType }) => mediaType === ZIP));
}

export function repositoryAddress(template: string, { host, namespace, type }: ProviderAddress): string {
  const values: Readonly<Record<string, string>> = { hostname: host, namespace, type };
  return template.replace(/\$\{\s*(hostname|namespace|type)\s*\}/g, (_, name: string) => values[name] ?? '');
}

/** All of them or a failure, since a short list would pass for a missing version or make an old one the newest. */
async function tagsOf(network: Network, repository: OciRepository, label: string): Promise<string[]> {
  const pages: string[][] = [];
  let link: string | URL = 'tags/list';
  // Harbor says NOT_FOUND, which is not one of the specification's codes. tofu then stops, and tries no other method.
  const refuseOtherCodes = (codes: readonly string[]): void => {
    if (codes.length > 0 && !codes.some((code) => /^NAME_(UNKNOWN|INVALID)$/.test(code)))
      throw new NetworkFailure(
        `${label} lacks it, and answers ${codes.join(', ')}, at which tofu stops; copy it there with "tofu-migrate mirror", or exclude it from that method`,
      );
  };
  while (pages.length < MAX_TAG_PAGES) {
    const reply = await repository.send(link, {}, refuseOtherCodes);
    if (!reply && pages.length === 0) return [];
    const json = reply && parseJsonAs(tagsSchema(), reply.body);
    if (!reply || !json) break;
    pages.push(json.tags ?? []);
    const next = /<([^>]+)>\s*;\s*rel="?next/.exec(reply.header('link') ?? '')?.[1];
    if (next === undefined) return pages.flat();
    link = resolved(network, next, reply.url);
  }
  throw new NetworkFailure(
    `${label} gave no whole list of tags; check the address, and that no login page is in the way`,
  );
}

export function ociMirror(network: Network, template: string): ProviderSource {
  const label = `the OCI mirror ${template}`;
  const open = (provider: ProviderAddress): Promise<OciRepository> =>
    OciRepository.open(network, repositoryAddress(template, provider), 'pull');
  return {
    kind: 'oci_mirror',
    label,
    identity: template,
    async versions(provider) {
      return (await tagsOf(network, await open(provider), label))
        .filter((tag) => /^\d/.test(tag))
        .map((tag) => tag.replaceAll('_', '+'));
    },
    async locate({ provider, version, platform }) {
      const repository = await open(provider);
      const key = `index ${repositoryAddress(template, provider)} ${version}`;
      const digest = await zipDigest(
        repository,
        (await network.once(key, () => readIndex(repository, version))) ?? [],
        platform,
      );
      if (digest === undefined) return undefined;
      return {
        offer: { kind: 'oci_mirror', label, expected: [`zh:${digest}`], sums: [], advertised: {}, stamp: digest },
        archive: {
          kind: 'remote',
          download: (consume) => repository.stream(`blobs/sha256:${digest}`, { archive: true }, consume),
        },
      };
    },
  };
}
