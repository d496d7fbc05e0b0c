// The layout of `tofu providers mirror`: a filesystem mirror, which any HTTPS server also serves as a network mirror.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { cp, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { ZodType } from 'zod';
import { compareText } from '../../core/collections.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { makeDirectory } from '../../core/make-directory.js';
import { rename } from '../../core/rename.js';
import { writeAtomically } from '../cache.js';
import { hashesOf } from '../providers/archive.js';
import { archiveName, folderOf, packagesIn } from '../providers/filesystem-mirror.js';
import { digestOfFile, hashDirectory, hashZip, type PackageHashes } from '../providers/hash.js';
import { releaseSchema } from '../providers/network-mirror.js';
import { validHashes } from '../providers/replies.js';
import { UntrustedPackage, type PackageId } from '../providers/source.js';
import { patternsOf, type MirrorDestination } from './destination.js';

/** Undefined for a listing that is missing or empty. A damaged one is refused, since writing it anew would lose entries. */
function readListing<T>(path: string, schema: ZodType<T>): T | undefined {
  const text = existsSync(path) ? readFileSync(path, 'utf8').trim() : '';
  const listing = parseJsonAs(schema, text);
  if (text !== '' && listing === undefined)
    throw new Error(`${path} is not valid JSON for a mirror. Correct or delete it`);
  return listing;
}

/** The entries stay as they are, since another tool may have written them. */
const tablesSchema = lazySchema((z) => z.record(z.string(), z.record(z.string(), z.unknown()).catch({})));

function addEntry(path: string, table: string, key: string, value: object): void {
  const entries = new Map(Object.entries(readListing(path, tablesSchema())?.[table] ?? {})).set(key, value);
  const sorted = Object.fromEntries([...entries].sort(([a], [b]) => compareText(a, b)));
  writeAtomically(path, `${JSON.stringify({ [table]: sorted }, undefined, 2)}\n`);
}

export function directoryDestination(directory: string): MirrorDestination {
  const releaseFile = ({ provider, version }: PackageId): string =>
    join(folderOf(directory, provider), `${version}.json`);

  function list(id: PackageId, { h1, zh }: PackageHashes): void {
    addEntry(join(folderOf(directory, id.provider), 'index.json'), 'versions', id.version, {});
    addEntry(releaseFile(id), 'archives', id.platform, { hashes: [h1, zh], url: archiveName(id) });
  }

  async function stored(id: PackageId): Promise<readonly string[] | undefined> {
    const here = packagesIn(directory, id.provider).find(
      ({ version, platform }) => version === id.version && platform === id.platform,
    );
    if (!here) return undefined;
    if (here.kind === 'directory') return hashesOf(await hashDirectory(here.path));
    const digest = await digestOfFile(here.path);
    const listed = validHashes(readListing(releaseFile(id), releaseSchema())?.archives?.[id.platform]?.hashes);
    if (listed.includes(`zh:${digest}`)) return listed;
    // We list a zip before it is in place, so one that differs from our listing has been damaged since.
    return listed.some((hash) => hash.startsWith('zh:')) ? undefined : hashesOf(await hashZip(here.path, digest));
  }

  return {
    label: directory,
    is: ({ kind, identity }) => kind === 'filesystem_mirror' && identity === directory,
    hashesOf: (id) =>
      stored(id).catch((error: unknown) => {
        if (error instanceof UntrustedPackage) return undefined;
        throw error;
      }),
    async put(id, { kind, path, contents }) {
      const folder = folderOf(directory, id.provider);
      const target = kind === 'zip' ? join(folder, archiveName(id)) : join(folder, id.version, id.platform);
      const temporary = join(directory, `.${randomUUID()}.part`);
      makeDirectory(dirname(target));
      try {
        await cp(path, temporary, { recursive: true, dereference: true });
        if (kind === 'zip') list(id, contents);
        rename(temporary, target);
      } finally {
        await rm(temporary, { recursive: true, force: true });
      }
    },
    methodsFor: (hosts) => [
      { type: 'filesystem_mirror', values: { path: JSON.stringify(directory), include: patternsOf(hosts) } },
    ],
  };
}
