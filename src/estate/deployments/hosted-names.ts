// Which directory an HCP workspace's name belongs to, as far as files tell. Behind tags, only the API knows for sure.
import type { StateAddress } from '../../core/backends.js';
import { sortedUnique } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { nameOf } from '../../core/paths.js';
import { attributeOf, blocksOf, stringOf } from '../../hcl/query.js';
import { piecesOf, type HclValue } from '../../hcl/value.js';
import { writtenSettings, type Backend, type BackendSettings } from '../backend.js';

/** The pieces of a name. Those that are not known are undefined. */
export type PartialName = readonly (string | undefined)[];

export function partialName(value: HclValue | undefined): PartialName {
  return piecesOf(value).map(({ text }) => (typeof text === 'string' ? text : undefined));
}

/** HCP finds a workspace whatever the case of its name. */
export function mayBeNamed(partial: PartialName, name: string): boolean {
  const pieces = partial.map((piece) => piece?.replace(/\W/g, '\\$&') ?? '.*');
  return new RegExp(`^${pieces.join('').replace(/(\.\*)+(?=\.\*)/g, '')}$`, 'is').test(name);
}

export interface HostedState {
  readonly workspace: string;
  readonly organization: string | undefined;
  /** Undefined where no file names the state. */
  readonly name: string | undefined;
  readonly prefix: string | undefined;
  /** Undefined where a name or a prefix chooses the states. */
  readonly tags: readonly string[] | undefined;
}

export function hostedStateOf(
  { workspace, cliWorkspace }: Deployment,
  backend: Backend,
  given: BackendSettings,
  [, organization, name]: StateAddress,
): HostedState {
  const settings = new Map([...writtenSettings(backend), ...given]);
  const prefix = settings.get('workspaces.prefix');
  const written = blocksOf(backend.block.body, 'workspaces').flatMap(
    ({ body }) => attributeOf(body, 'tags')?.value ?? [],
  );
  const tags = written.flatMap((value) =>
    value.kind === 'tuple' ? value.items : value.kind === 'object' ? value.items.map((item) => item.value) : [],
  );
  const hasName = settings.get('workspaces.name') !== undefined;
  return {
    workspace,
    organization,
    name: hasName || cliWorkspace !== DEFAULT_CLI_WORKSPACE ? name : undefined,
    prefix,
    tags: hasName || prefix !== undefined ? undefined : tags.flatMap((tag) => stringOf(tag) ?? []),
  };
}

/**
 * A name or a prefix decides. Behind tags, `network-prod` and `prod-network` are taken for states of the one directory
 * that is called `network`, or that alone has this tag.
 */
export function hostedProducersOf(
  all: readonly HostedState[],
  organization: string | undefined,
  partial: PartialName,
): { resolution: 'resolved' | 'outside' | 'unresolved'; producers: string[] } {
  const states = all.filter(
    (state) => !organization || (state.organization ?? organization).toLowerCase() === organization.toLowerCase(),
  );
  const pathsOf = (some: readonly HostedState[]): string[] => sortedUnique(some.map(({ workspace }) => workspace));
  const text = partial
    .map((piece) => piece ?? '?')
    .join('')
    .toLowerCase();
  const isWhole = !text.includes('?');
  const longest = (lengthIn: (state: HostedState) => number): HostedState[] => {
    const lengths = states.map(lengthIn);
    const most = lengths.reduce((a, b) => Math.max(a, b), 1);
    return states.filter((_, at) => lengths[at] === most);
  };
  const named = states.filter(({ name }) => name !== undefined && mayBeNamed(partial, name));
  const prefixed = longest(({ prefix = '' }) => (text.startsWith(prefix.toLowerCase()) ? prefix.length : 0));
  const stems = [text, text.replace(/[-_][^-_]*$/, ''), text.replace(/^[^-_]*[-_]/, '')];
  const labelled = longest(({ workspace, tags }) => {
    const isOwn = (tag: string): boolean =>
      !states.some((other) => other.workspace !== workspace && other.tags?.includes(tag));
    const fits = (label: string): boolean => stems.includes(label.toLowerCase());
    const labels = tags ? [...[nameOf(workspace)].filter(fits), ...tags.filter((tag) => fits(tag) && isOwn(tag))] : [];
    return Math.max(0, ...labels.map(({ length }) => length));
  });
  const certain = isWhole ? pathsOf(named) : [];
  const likely = certain.length > 0 ? certain : pathsOf([...named, ...(prefixed.length > 0 ? prefixed : labelled)]);
  if (certain.length > 0 || (likely.length === 1 && /[a-z\d]/.test(text)))
    return { resolution: 'resolved', producers: likely };
  const open = states.filter(
    ({ tags, prefix }) =>
      tags !== undefined || (!isWhole && prefix?.toLowerCase().startsWith(text.replace(/\?.*/, ''))),
  );
  const producers = sortedUnique([...likely, ...pathsOf(open)]);
  return { resolution: isWhole && producers.length === 0 ? 'outside' : 'unresolved', producers };
}
