// The addresses from which the engines download a module, in the grammar of their library, go-getter.
import { posix } from 'node:path';
import { unescape } from 'node:querystring';
import { found, unknown, type Fact } from '../../core/fact.js';

export interface GitLocation {
  readonly kind: 'git';
  /** A URL, never the `user@host:path` form. */
  readonly repository: string;
  readonly subdirectory: string;
  readonly ref: string | undefined;
  readonly depth: string | undefined;
  /** The address had a password, a token or a key in it, or an argument that might be one. */
  readonly secret: boolean;
}

/** An archive, a bucket or anything else that is not git. `url` may be signed, so show only `originOf` it. */
export interface OtherLocation {
  readonly kind: 'other';
  readonly url: string;
  readonly subdirectory: string;
  /** Its registry answered with `use_registry_credentials`, so `url` is a plain URL. `tokenOf` is that registry's host. */
  readonly direct?: { readonly tokenOf: string | undefined };
}

export type Location = GitLocation | OtherLocation;

// A host starts with a letter or a digit, so ssh cannot take it for an option, and no `helper::` can match.
const REPOSITORY =
  /^(?:(?:https?|ssh|git):\/\/(?:\w[\w.~%+:=-]*@)?(?:[a-z\d][\w.-]*|\[[\da-f:]+\])(?::\d+)?|file:\/\/)\/[\p{L}\p{N}_.~%+@:=,()/ -]+$/iu;
const REF = /^[\p{L}\p{N}_][\p{L}\p{N}_.+@/=,-]*$/u;
const SUBDIRECTORY = /^[\p{L}\p{N}_.+@=,*()/ -]*$/u;

const GITHUB_ARCHIVES = [
  /^https:\/\/api\.github\.com\/repos\/([^/]+\/[^/]+)\/(?:tar|zip)ball\/(.+)$/,
  /^https:\/\/github\.com\/([^/]+\/[^/]+)\/(?:tar|zip)ball\/(.+)$/,
  /^https:\/\/github\.com\/([^/]+\/[^/]+)\/archive\/(.+)\.(?:tar\.gz|zip)$/,
  /^https:\/\/codeload\.github\.com\/([^/]+\/[^/]+)\/(?:legacy\.)?(?:tar\.gz|zip)\/(.+)$/,
];

export function isCommit(ref: string | undefined): boolean {
  return ref !== undefined && /^[\da-f]{40}$/i.test(ref);
}

/** Unknown when it is malformed, or holds anything that HCL or git could read as more than an address. */
export function parseLocation(address: string): Fact<Location> {
  if (/[\p{Cc}"]|[$%]\{/u.test(address)) return unknown('it holds characters that no address has');
  const [, getter, path = '', query = ''] = /^(?:([a-z\d]+)::)?([^?]*)(?:\?(.*))?$/is.exec(address) ?? [];
  const split = path.indexOf('//', path.includes('://') ? path.indexOf('://') + 3 : 0);
  const [base, subdirectory] = split === -1 ? [path, ''] : [path.slice(0, split), path.slice(split + 2)];
  const parameters = new URLSearchParams(query);

  for (const pattern of getter === undefined ? GITHUB_ARCHIVES : []) {
    const [, project, ref] = pattern.exec(base) ?? [];
    if (project === undefined || ref === undefined) continue;
    // GitHub wraps the files in one directory, which the address steps into.
    const inside = subdirectory.split('/').slice(1).join('/');
    const name = unescape(ref).replace(/^refs\/(tags|heads)\//, '');
    return gitLocation(`https://github.com/${project}`, inside, new URLSearchParams({ ref: name }));
  }
  if (getter === undefined || getter === 'git') {
    const [, host, owner, name, deeper = ''] =
      /^(github\.com|bitbucket\.org)\/([^/]+)\/([^/]+?)(?:\.git)?(?:\/(.*))?$/.exec(base) ?? [];
    if (host && owner && name)
      return gitLocation(`https://${host}/${owner}/${name}.git`, posix.join(deeper, subdirectory), parameters);
    const [, login, project] = /^([\w.-]+@[^:/]+):\/?([^/].*)$/.exec(base) ?? [];
    if (login && project) return gitLocation(`ssh://${login}/${project}`, subdirectory, parameters);
    if (getter === 'git' || base.startsWith('git://')) return gitLocation(base, subdirectory, parameters);
  }
  if (!/^(([a-z\d]+:\/\/)|[\w.-]+\.\w+\/|\/|[a-z]:[/\\])/i.test(base)) return unknown('it is not an address');
  const url = `${getter === undefined ? '' : `${getter}::`}${base}${query === '' ? '' : `?${query}`}`;
  return within({ kind: 'other', url, subdirectory: '' }, subdirectory);
}

function gitLocation(repository: string, subdirectory: string, parameters: URLSearchParams): Fact<Location> {
  const ref = parameters.get('ref') ?? undefined;
  const depth = /^\d+$/.exec(parameters.get('depth') ?? '')?.[0];
  // git decodes a URL before it hands the host to ssh, and the engines read a second "//" as a subdirectory.
  if (!REPOSITORY.test(repository) || /%[01]|:\/\/.*\/\//.test(repository))
    return unknown('it is not a URL of a git repository');
  if (ref !== undefined && (!REF.test(ref) || ref.includes('..'))) return unknown('its ref is not a git ref');
  const secret =
    /^(https?:\/\/[^/]*|\w+:\/\/[^/]*:[^/]*)@/i.test(repository) ||
    [...parameters.keys()].some((key) => key !== 'ref' && key !== 'depth');
  return within({ kind: 'git', repository, subdirectory: '', ref, depth, secret }, subdirectory);
}

/** The location, further down its package. */
export function within<T extends Location>(location: T, subdirectory: string): Fact<T> {
  const joined = posix.join('.', location.subdirectory, subdirectory).replace(/\/$/, '');
  if (!SUBDIRECTORY.test(joined)) return unknown('its subdirectory holds characters that we do not write');
  if (/^\.\.(\/|$)/.test(joined)) return unknown('its subdirectory leads out of the package');
  return found({ ...location, subdirectory: joined === '.' ? '' : joined });
}

export function formatGitLocation({ repository, subdirectory, ref, depth }: GitLocation): string {
  const parameters = [
    ...(ref === undefined ? [] : [`ref=${encodeURIComponent(ref).replaceAll('%2F', '/')}`]),
    // A shallow clone can start at a branch or a tag only.
    ...(depth === undefined || isCommit(ref) ? [] : [`depth=${depth}`]),
  ].join('&');
  return `git::${repository}${subdirectory && `//${subdirectory}`}${parameters && `?${parameters}`}`;
}

/** Where a location is, without the parts that can hold a credential. */
export function hostOfLocation(location: Location): string {
  if (location.kind === 'git') return location.repository.replace(/\/\/(?!git@)[^/]*@/, '//');
  return /^(?:\w+::)?(?:\w+:\/\/)?(?:[^/?]*@)?([^/?]+)/.exec(location.url)?.[1] ?? 'this machine';
}
