// An estate as its origin has it: the forge, and a temporary clone of the default branch.
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ExplainedError, Refusal, UsageError } from '../../core/errors.js';
import { sha256 } from '../../core/hash.js';
import type { Progress } from '../../core/progress.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { Clone, readCheckout, type Checkout, type RemoteBranch } from '../../engine/git-clone.js';
import { NEEDS_LOGIN } from '../../engine/git.js';
import { ATLANTIS_FILE } from '../../estate/atlantis-projects.js';
import { withForge } from '../../forge/connect.js';
import type { Forge } from '../../forge/forge.js';
import { originOf, type ForgeChoice, type Origin } from '../../forge/origin.js';
import { unreadWarning } from '../../report/pull-request-body.js';
import { AUTOMATION_READERS } from '../../steps/pipelines/systems/index.js';
import { estateRoot } from '../../tree/snapshot.js';
import { notice } from '../../ui/terminal.js';
import type { Invocation } from '../open-estate.js';

/** An estate in the user's checkout, and where its requests go. Finding that out needs no network. */
export interface Located {
  readonly invocation: Invocation;
  readonly checkout: Checkout;
  readonly origin: Origin;
}

export interface ForgeRepository extends Located {
  /** For the estate in the clone. */
  readonly invocation: Invocation;
  readonly forge: Forge;
  readonly clone: Clone;
  /** What the names of this estate's branches start with. */
  readonly branchPrefix: string;
  readonly branches: ReadonlyMap<string, RemoteBranch>;
  /** The pipelines and scripts outside the estate that name an engine. No plan sees them. */
  readonly unread: readonly string[];
}

/** A name as part of a branch's name. Where it must be changed, a hash keeps two names apart. */
export function slugOf(name: string): string {
  if (/^[a-z\d][a-z\d_-]{0,59}$/.test(name)) return name;
  const words = name.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return [words.join('-').slice(0, 50), sha256(Buffer.from(name)).slice(0, 6)].filter(Boolean).join('-');
}

export async function locate(invocation: Invocation, choice: ForgeChoice): Promise<Located> {
  const checkout = await readCheckout(estateRoot(invocation.path), invocation.env);
  return { invocation, checkout, origin: originOf(checkout.fetchUrl, checkout.pushUrl, choice, invocation.env) };
}

/** No child process gets a token. A provider would send it to a host of its own choice, and plan as the wrong account. */
export function withoutTokens(located: Located, origins: readonly Origin[]): Located {
  const { invocation } = located;
  const hidden = origins.map(({ tokenVariable }) => tokenVariable);
  const kept = Object.entries(invocation.env).filter(([name]) => !hidden.includes(name.toUpperCase()));
  return { ...located, invocation: { ...invocation, env: Object.fromEntries(kept) } };
}

/** A token was issued by one forge, and any other would only learn it. */
export function refuseSharedToken(origins: readonly Origin[]): void {
  for (const { tokenVariable, token, site } of origins) {
    const other = origins.find((each) => each.tokenVariable === tokenVariable && each.site !== site);
    if (token === undefined || !other) continue;
    throw new UsageError(`${tokenVariable} would go to both ${site} and ${other.site}. Run the command once for each.`);
  }
}

/** Adds the next step to what git said of a fetch or a push. */
export function explainGit({ tokenVariable, token, kind }: Origin, { message }: Error): string {
  const workflow = /refusing to allow .*? to create or update workflow `?([^`\s]+)/.exec(message)?.[1];
  if (kind === 'github' && workflow !== undefined) {
    return `${tokenVariable} may not edit workflows, and this wave changes ${workflow}. A workflow's own token never may. Use an app's or a fine-grained token with write access to Workflows, or a classic one with the scope "workflow".`;
  }
  if (message.includes('stale info'))
    return 'Its branch changed during this run, and was left alone. Run the command again.';
  if (!NEEDS_LOGIN.test(message)) return message;
  return `${message} ${token === undefined ? `Set ${tokenVariable}.` : `Check that ${tokenVariable} may read and write the repository's contents.`}`;
}

export function withRepository<T>(
  located: Located,
  progress: Progress,
  use: (repository: ForgeRepository) => Promise<T>,
): Promise<T> {
  const { invocation, checkout, origin } = located;
  const { token, kind } = origin;
  const onWait = (message: string): void => {
    progress({ message });
  };
  return withForge(origin, invocation.env, onWait, async (forge) => {
    const user = kind === 'gitlab' ? 'oauth2' : 'x-access-token';
    const login = token === undefined ? undefined : { user, password: token };
    const clone = new Clone(checkout, { fetchUrl: origin.fetchUrl, pushUrl: origin.pushUrl, login }, invocation.env);
    try {
      const base = `${forge.defaultBranch} of ${origin.repository}`;
      const place = checkout.prefix.slice(0, -1);
      const branchPrefix = `tofu-migrate/${place && `${slugOf(place)}/`}`;
      progress({ message: `Fetching ${base}` });
      const branches = await clone.fetch(forge.defaultBranch, branchPrefix).catch((error: unknown) => {
        throw error instanceof ExplainedError
          ? new Refusal(`Cannot fetch ${base}. ${explainGit(origin, error)}`)
          : error;
      });
      const path = join(clone.top, place);
      if (!existsSync(path)) throw new UsageError(`${place} is not on ${base}. Merge it first.`);
      if (configIn(path) !== configIn(invocation.path))
        notice(`Your ${CONFIG_FILE} differs from the one on ${base}. Requests follow that one.`);
      const unread = (await clone.filesOutside()).filter((file) => mayRunEngine(clone.top, file));
      if (unread.length > 0) notice(unreadWarning(place, unread));
      const fetched = { forge, clone, branchPrefix, branches, unread };
      return await use({ ...located, ...fetched, invocation: { ...invocation, path } });
    } finally {
      clone.remove();
    }
  });
}

function mayRunEngine(top: string, file: string): boolean {
  if (ATLANTIS_FILE.test(file)) return true;
  const path = join(top, file);
  if (!AUTOMATION_READERS.some(({ paths }) => paths.test(file)) || !lstatSync(path).isFile()) return false;
  return /terraform|terragrunt/i.test(readFileSync(path, 'utf8'));
}

function configIn(root: string): string | undefined {
  try {
    return readFileSync(join(root, CONFIG_FILE), 'utf8').replaceAll('\r\n', '\n');
  } catch {
    return undefined;
  }
}
