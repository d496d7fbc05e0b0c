// Progress over time: the same count of moved workspaces, taken at a sample of the estate's commits.
import { ExplainedError } from '../../core/errors.js';
import { found, unknown, valueOf, type Fact } from '../../core/fact.js';
import { MAX_LISTED_COMMITS, MAX_SAMPLED_COMMITS } from '../../core/limits.js';
import type { Progress } from '../../core/progress.js';
import { count } from '../../core/prose.js';
import { askGit } from '../../engine/git-checkout.js';
import { enginesOf } from '../../plan/engines.js';
import type { HistoryResult } from '../../plan/result.js';
import { openEstateAt } from '../estate-at-commit.js';
import { selectionOf, type OpenedEstate } from '../open-estate.js';
import { countEngines, encryptionInUse } from './totals.js';

type Sample = HistoryResult['commits'][number];
type Commit = Pick<Sample, 'commit' | 'date'>;

/** A partial clone would otherwise fetch each old file from its remote. */
const NO_FETCH = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: 'none', LC_ALL: 'C' };

export async function historyOf(now: OpenedEstate, progress: Progress): Promise<HistoryResult> {
  const env = { ...now.invocation.env, ...NO_FETCH };
  const git = (...args: string[]): Promise<Fact<Buffer>> => askGit(now.snapshot.root, env, args);
  const listed = await git('rev-list', '--first-parent', '--timestamp', `-${MAX_LISTED_COMMITS}`, 'HEAD', '--', '.');
  if (listed.kind !== 'found') return { commits: [], reason: whyUnlisted(listed.reason) };
  const commits = commitsIn(listed.value.toString());
  if (commits.length === 0) return { commits: [], reason: 'No commit holds this directory yet.' };

  const samples = new Map<number, Fact<Sample>>();
  const total = Math.min(commits.length, MAX_SAMPLED_COMMITS);
  while (samples.size < total) {
    progress({ message: 'Reading commits', done: samples.size, total });
    const at = nextToSample(samples, commits.length);
    const commit = commits[at];
    if (!commit) break;
    samples.set(at, await sampleAt(now, env, commit));
  }
  const taken = [...samples].sort(([a], [b]) => a - b).map(([, sample]) => sample);
  const failures = taken.flatMap((sample) => (sample.kind === 'found' ? [] : sample.reason));
  const isShallow =
    valueOf(await git('rev-parse', '--is-shallow-repository'))
      ?.toString()
      .trim() === 'true';
  const isPartial =
    failures.length > 0 && (await git('config', '--get-regexp', '^remote\\..*\\.promisor$')).kind === 'found';
  const reasons = [
    isPartial && 'This is a partial clone, and status does not fetch the old files that it lacks.',
    isShallow && 'This clone is shallow, so earlier commits are missing; "git fetch --unshallow" gets them.',
    commits.length === MAX_LISTED_COMMITS && `Only the last ${MAX_LISTED_COMMITS} commits were considered.`,
    failures.length > 0 && `${count(failures.length, 'commit')} could not be read, such as ${failures.at(-1) ?? ''}`,
  ];
  return {
    commits: taken.flatMap((sample) => valueOf(sample) ?? []),
    reason: reasons.filter(Boolean).join(' ') || undefined,
  };
}

function whyUnlisted(complaint: string): string {
  if (complaint.includes('not a git repository')) return 'The directory is not in a git repository.';
  if (/bad revision|unknown revision/.test(complaint)) return 'The repository has no commit yet.';
  return `The commits cannot be listed: ${complaint.split('\n')[0] ?? ''}.`;
}

/** Oldest first. A commit from a machine with a wrong clock takes the date of the one after it, so time runs forward. */
function commitsIn(listing: string): Commit[] {
  let latest = Date.now();
  const commits = [...listing.matchAll(/^(\d+) (\w+)$/gm)].map(([, seconds, commit = '']) => {
    latest = Math.min(latest, Number(seconds) * 1000);
    return { commit, date: new Date(latest).toISOString().replace(/\.\d+/, '') };
  });
  return commits.reverse();
}

/**
 * A migration takes weeks of a history of years, so even samples would miss it. After the two ends, this halves the gap
 * that hides the most change, or else the longest.
 */
function nextToSample(samples: ReadonlyMap<number, Fact<Sample>>, length: number): number {
  const end = [length - 1, 0].find((at) => !samples.has(at));
  if (end !== undefined) return end;
  const sorted = [...samples].sort(([a], [b]) => a - b);
  const gaps = sorted.slice(1).flatMap(([to, later], index) => {
    const [from, earlier] = sorted[index] ?? [to, later];
    const differ = (key: 'opentofu' | 'mixed' | 'encrypted'): number =>
      Math.abs((valueOf(later)?.[key] ?? 0) - (valueOf(earlier)?.[key] ?? 0));
    const [width, change] = [to - from - 1, differ('opentofu') + differ('mixed') + differ('encrypted')];
    return width > 0 ? [{ middle: (from + to) >> 1, width, hidden: width * change }] : [];
  });
  return gaps.sort((a, b) => b.hidden - a.hidden || b.width - a.width)[0]?.middle ?? -1;
}

/** Today's selection applies at every commit, so that the samples count the same workspaces. */
async function sampleAt(
  { invocation, settings }: OpenedEstate,
  env: NodeJS.ProcessEnv,
  commit: Commit,
): Promise<Fact<Sample>> {
  try {
    const choices = { ...invocation.choices, target: settings.target };
    const then = await openEstateAt({ ...invocation, choices, env }, commit.commit);
    const engines = enginesOf(then);
    const selects = selectionOf(settings);
    const workspaces = then.estate.workspaces
      .filter(({ path }) => selects(path))
      .map((each) => {
        const engine = engines.get(each.path)?.engine;
        return { engine, encryption: encryptionInUse(then.estate, each, engine) };
      });
    return found({ ...commit, ...countEngines(workspaces) });
  } catch (error) {
    if (!(error instanceof ExplainedError)) throw error;
    return unknown(`${commit.commit.slice(0, 7)}: ${error.message.replaceAll('\n', ' ')}`);
  }
}
