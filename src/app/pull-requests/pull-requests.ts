// `batch --pull-requests` over one estate or several, each with its own origin.
import { UsageError } from '../../core/errors.js';
import { unknown } from '../../core/fact.js';
import type { Progress } from '../../core/progress.js';
import type { ForgeChoice } from '../../forge/origin.js';
import { mergeResults } from '../../plan/merge.js';
import type { Result } from '../../plan/result.js';
import type { Invocation } from '../open-estate.js';
import { resolveSettings } from '../settings.js';
import { advancePullRequests, type AdvanceOptions } from './advance.js';
import { locate, refuseSharedToken, withoutTokens, withRepository, type Located } from './repository.js';

export interface PullRequestOptions extends Omit<AdvanceOptions, 'waitsFor'> {
  readonly forge: ForgeChoice;
}

export async function openPullRequests(
  invocations: readonly [Invocation, ...Invocation[]],
  options: PullRequestOptions,
  progress: Progress,
): Promise<Result> {
  // Bad flags, origins and missing tokens stop the run before any forge is asked.
  const flagged = await resolveSettings(invocations[0].choices, {}, () => Promise.resolve(unknown('not asked')));
  const estates: Located[] = [];
  for (const invocation of invocations) estates.push(await locate(invocation, options.forge));
  const origins = estates.map(({ origin }) => origin);
  refuseSharedToken(origins);
  const without = options.dryRun ? undefined : origins.find(({ token }) => token === undefined);
  if (without)
    throw new UsageError(
      `Set ${without.tokenVariable} to a token that may push to ${without.site}/${without.repository} and open requests there.`,
    );

  const safe = estates.map((located) => withoutTokens(located, origins));
  const [only] = safe.length === 1 ? safe : [];
  const merged = only
    ? mergeResults([
        await withRepository(only, progress, (repository) => advancePullRequests(repository, options, progress)),
      ])
    : await (await import('../fleet/requests.js')).advanceFleet(safe, options, flagged, progress);
  if (options.wave !== undefined && merged.pullRequests?.every(({ branch }) => branch?.endsWith('/shared')))
    throw new UsageError(
      `--wave: the default branch has no wave ${options.wave}. Without --wave, --dry-run lists them.`,
    );
  return merged;
}
