// Brings a module package's configuration files into the cache, where each commit or archive is stored once.
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { absent, found, unknown, type Fact } from '../../core/fact.js';
import { sha256 } from '../../core/hash.js';
import { lazySchema } from '../../core/lazy.js';
import { makeDirectory } from '../../core/make-directory.js';
import { rename } from '../../core/rename.js';
import { readCommit } from '../../engine/git.js';
import { NetworkFailure } from '../../http/failure.js';
import { netrcCredentials } from '../../http/netrc.js';
import type { Lookup, Network } from '../network.js';
import { readArchive } from './archive.js';
import { isCommit, hostOfLocation, type GitLocation, type Location, type OtherLocation } from './location.js';
import { commitOf, refusedOffline, repositoryRefs } from './refs.js';

const PACKAGES = 'modules-1';
const CONTENTS = 'module-contents-1';

/** What the engines read as configuration, at a path that stays inside its package on every system. */
function isWanted(path: string): boolean {
  const safe = path.split('/').every((part) => !/^(\.*|\.git)$|[\\:]/i.test(part));
  return safe && /(\.(tf|tofu)(\.json)?|\.terraform\.lock\.hcl)$/.test(path);
}

/** The absolute path of the package's root. */
export function downloadedPackage(location: Location): Lookup<string> {
  const key = `module package ${location.kind === 'git' ? `${location.repository} ${location.ref ?? ''}` : location.url}`;
  return {
    key,
    resolve: (network) =>
      location.kind === 'git' ? fromGit(network, location, key) : fromHttp(network, location, key),
  };
}

function directoryOf(network: Network, contents: string): string {
  return join(network.cache.directory, PACKAGES, contents);
}

const recordSchema = lazySchema((z) => z.object({ contents: z.string(), ref: z.string().optional() }));

/** Where an earlier run stored what this address gave. */
function storedEarlier(network: Network, key: string): { directory: string; movable: boolean } | undefined {
  const record = network.cache.read(CONTENTS, key, recordSchema());
  const directory = record && directoryOf(network, record.contents);
  return directory && existsSync(directory) ? { directory, movable: record.ref !== 'tag' } : undefined;
}

async function fromGit(network: Network, location: GitLocation, key: string): Promise<Fact<string>> {
  const { repository, ref = 'HEAD' } = location;
  const earlier = storedEarlier(network, key);
  if (earlier && !earlier.movable) return found(earlier.directory);
  const refs = isCommit(ref) ? found(new Map<string, string>()) : await repositoryRefs(repository).resolve(network);
  if (refs.kind !== 'found') return earlier ? found(earlier.directory) : refs;
  const commit = commitOf(refs.value, ref) ?? /^[\da-f]{4,40}$/i.exec(ref)?.[0];
  if (commit === undefined) return absent(`${hostOfLocation(location)} has no branch or tag ${ref}`);

  const contents = sha256(`${repository} ${commit}`);
  const directory = directoryOf(network, contents);
  if (!existsSync(directory)) {
    const refusal = refusedOffline(network, repository);
    if (refusal !== undefined) return unknown(refusal);
    const files = await readCommit(network.env, { repository, commit }, isWanted);
    if (!files) return absent(`${hostOfLocation(location)} has no commit ${commit}`);
    await store(directory, files);
  }
  network.cache.write(CONTENTS, key, { contents, ref: refs.value.has(`refs/tags/${ref}`) ? 'tag' : 'other' });
  return found(directory);
}

async function fromHttp(network: Network, location: OtherLocation, key: string): Promise<Fact<string>> {
  const url = location.url.replace(/^https?::/, '');
  if (!/^https?:\/\//.test(url)) return unknown('only git repositories and HTTP archives can be fetched');
  const earlier = network.offline ? storedEarlier(network, key) : undefined;
  if (earlier) return found(earlier.directory);
  const { direct } = location;
  const login = direct
    ? direct.tokenOf !== undefined && (await network.authorized(direct.tokenOf))
    : { credentials: netrcCredentials(network.env, url) };
  const reply = await network.http
    .send(direct ? url : withoutEngineArguments(url), { ...login, archive: true })
    .catch((error: unknown) => {
      if (!(error instanceof NetworkFailure)) throw error;
      // The client's messages show the path, which some registries sign.
      throw new NetworkFailure(error.message.replace(/(https?:\/\/[^/\s]+)\/[^\s;]*/g, '$1'));
    });
  if (reply.status !== 200) {
    const advice = reply.status === 401 && !direct ? '; give a current login for that host in ~/.netrc' : '';
    return unknown(`${hostOfLocation(location)} answered ${reply.status} for its archive${advice}`);
  }
  const contents = sha256(reply.body);
  const directory = directoryOf(network, contents);
  if (!existsSync(directory)) await store(directory, await readArchive(reply.body, isWanted));
  network.cache.write(CONTENTS, key, { contents });
  return found(directory);
}

/** These arguments are for the engine, which does not send them. */
function withoutEngineArguments(url: string): string {
  const [base = '', query = ''] = url.split('?');
  const sent = query.split('&').filter((pair) => pair !== '' && !/^(archive|checksum)=/.test(pair));
  return sent.length > 0 ? `${base}?${sent.join('&')}` : base;
}

/** The directory appears whole or not at all. */
async function store(directory: string, files: ReadonlyMap<string, Buffer>): Promise<void> {
  makeDirectory(dirname(directory));
  // CI systems keep caches inside the checkout, where these modules would pass for the estate's own.
  await writeFile(join(dirname(directory), '.gitignore'), '*\n');
  const staging = await mkdtemp(`${directory}.part-`);
  try {
    for (const [path, content] of files) {
      makeDirectory(dirname(join(staging, path)));
      await writeFile(join(staging, path), content);
    }
    rename(staging, directory);
  } catch (error) {
    // Another run may have stored it meanwhile.
    if (!existsSync(directory)) throw error;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
