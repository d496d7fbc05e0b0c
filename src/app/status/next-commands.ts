// What to run now in one estate, the most urgent first.
import { backendType } from '../../core/backends.js';
import { sortedUnique } from '../../core/collections.js';
import { unconfirms } from '../../core/finding.js';
import { count, shellWord } from '../../core/prose.js';
import type { Plan } from '../../plan/plan.js';
import type { Result, WorkspaceResult } from '../../plan/result.js';
import type { Suggestion } from '../../report/document.js';
import { runnerHeld } from '../../steps/pipelines/decide.js';
import { runnerGroupsOf } from '../../steps/pipelines/groups.js';

/** More `--include` flags would not fit a line. The next run of `status` names the rest. */
const MOST_INCLUDES = 3;

type Suggest = (command: string, flags: readonly string[], purpose: string) => Suggestion;

/** The fixes that `migrate` has left once everything has moved. Until then it would move workspaces too, also those that --include hides. */
function leftOver({ workspaces, findings }: Plan): Plan['findings'] {
  if (workspaces.some(({ status, engine }) => status !== 'skipped' && engine !== 'opentofu')) return [];
  return findings.filter(({ step, outcome }) => step !== 'encryption' && outcome === 'fixed');
}

export function isOnlyCleanUpLeft(plan: Plan): boolean {
  const left = leftOver(plan);
  return left.length > 0 && left.every(({ rule }) => rule.cleanUp);
}

/** The files that might still run Terraform in a workspace that has moved. */
export function unconfirmedRunnersOf({ workspaces }: Result, { findings }: Plan): string[] {
  const moved = new Set(workspaces.flatMap(({ engine, path }) => (engine === 'opentofu' ? path : [])));
  const unconfirmed = findings.filter(
    (found) =>
      found.step === 'pipelines' &&
      found.outcome === 'open' &&
      unconfirms(found) &&
      found.workspaces.some((path) => moved.has(path)),
  );
  return sortedUnique(unconfirmed.map(({ file }) => file));
}

/** `estate` is its path as the user gave it. Encryption waits for the `unconfirmed` runners, which it could lock out. */
export function nextCommands(
  estate: string,
  result: Result,
  plan: Plan,
  unconfirmed: readonly string[] = unconfirmedRunnersOf(result, plan),
): Suggestion[] {
  const path = estate === '.' ? [] : [estate.startsWith('-') ? `./${estate}` : estate];
  const target = result.targetOrigin === 'flag' ? ['--target', result.target] : [];
  const suggest: Suggest = (command, flags, purpose) => ({
    command: ['tofu-migrate', command, ...[...path, ...flags, ...target].map(shellWord)].join(' '),
    purpose,
  });
  const shown = result.workspaces.filter(({ status }) => status !== 'skipped');
  const only = (some: readonly WorkspaceResult[]): string[] =>
    some.slice(0, MOST_INCLUDES).flatMap((each) => {
      const hasOthersBelow = result.workspaces.some((other) => other.path.startsWith(`${each.path}/`));
      return ['--include', hasOthersBelow ? `${each.path}/.` : each.path];
    });
  const some = (workspaces: readonly WorkspaceResult[], noun: string): string =>
    (workspaces.length > MOST_INCLUDES ? `${MOST_INCLUDES} of ` : '') + count(workspaces.length, noun);

  const mixed = shown.filter(({ engine, status }) => engine === 'mixed' && status !== 'blocked');
  // With a runner that the plan leaves on Terraform, a plain `migrate` would change nothing, and be proposed for ever.
  const heldIn = ({ runners = [] }: WorkspaceResult): string[] =>
    runners.flatMap(({ engine, file }) => (engine === 'terraform' ? file : []));
  const offers = plan.findings.filter(({ outcome, rule }) => outcome === 'offered' && rule !== runnerHeld);
  const offersFor = (each: WorkspaceResult): string[] =>
    offers.flatMap(({ file, rule }) => (heldIn(each).includes(file) ? rule.id : []));
  const unmoved = new Set(result.workspaces.flatMap(({ engine, path }) => (engine === 'terraform' ? path : [])));
  const groups = mixed.length > 0 ? runnerGroupsOf(plan.estate, plan.settings) : [];
  const bound = new Set(groups.filter((group) => group.some((each) => unmoved.has(each))).flat());
  const byHand = mixed.filter(
    (each) => bound.has(each.path) || (heldIn(each).length > 0 && offersFor(each).length === 0),
  );
  const mendable = mixed.filter((each) => !byHand.includes(each));
  const accepting = sortedUnique(mendable.flatMap(offersFor)).flatMap((rule) => ['--accept', rule]);
  const blocked = shown.filter(({ status }) => status === 'blocked');
  const moved = shown.filter(({ engine }) => engine === 'opentofu');
  const appliedByTofu = new Set(
    result.deployments.flatMap((each) => (each.appliedBy === 'opentofu' ? each.workspace : [])),
  );
  const ahead = shown.filter((each) => each.engine === 'terraform' && appliedByTofu.has(each.path));
  const hosted = shown.filter(({ backend, status }) => backendType(backend).hosted && status !== 'blocked');
  const isAll = hosted.length === result.workspaces.length;
  const isDone = moved.length === shown.length && shown.length > 0;
  const lastRun = isOnlyCleanUpLeft(plan)
    ? 'cleans up what only a half-moved estate needed'
    : 'clears away what is left of Terraform';
  const narrowed = shown.length < plan.workspaces.length ? only : undefined;
  const encrypting = encryption(result, isDone ? moved : [], plan, suggest, narrowed);
  return [
    ...(mendable.length > 0
      ? [
          suggest(
            'migrate',
            [...only(mendable), ...accepting],
            `finishes the move of ${some(mendable, 'mixed workspace')}`,
          ),
        ]
      : []),
    ...(byHand.length > 0
      ? [suggest('check', only(byHand), `names what to change by hand in ${some(byHand, 'mixed workspace')}`)]
      : []),
    ...(ahead.length > 0
      ? [suggest('migrate', only(ahead), `moves ${some(ahead, 'workspace')} that tofu has applied already`)]
      : []),
    ...(hosted.length > 0
      ? [
          suggest(
            'move-state',
            ['--to', 'FILE', ...(isAll ? [] : only(hosted)), '--dry-run'],
            `rehearses moving ${isAll ? count(hosted.length, 'workspace') : some(hosted, 'workspace')} off HCP Terraform`,
          ),
        ]
      : []),
    ...nextWave(shown, result, plan, suggest),
    ...(blocked.length > 0 ? [suggest('scan', [], `says how to unblock ${count(blocked.length, 'workspace')}`)] : []),
    ...(leftOver(plan).length > 0 ? [suggest('migrate', [], lastRun)] : []),
    ...(encrypting.length > 0 && unconfirmed.length > 0
      ? [suggest('scan', [], `says how to confirm ${count(unconfirmed.length, 'runner')}, before you encrypt`)]
      : encrypting),
    ...(moved.length > 0 ? [suggest('check', [], 'in CI, keeps moved workspaces on OpenTofu')] : []),
  ];
}

function nextWave(shown: readonly WorkspaceResult[], result: Result, plan: Plan, suggest: Suggest): Suggestion[] {
  // The command moves the whole wave, also the part that --include hides.
  const ready = new Set(plan.workspaces.flatMap(({ path, status }) => (status === 'ready' ? path : [])));
  const waits = ({ engine, path }: WorkspaceResult): boolean => engine === 'terraform' && ready.has(path);
  const waves = new Set(shown.filter(waits).map(({ wave }) => wave ?? Infinity));
  if (waves.size === 0) return [];
  const first = Math.min(...waves);
  const members = result.workspaces.filter((each) => waits(each) && (each.wave ?? Infinity) === first);
  const amount = count(members.length, 'workspace');
  const strays = shown.filter((each) => waits(each) && each.wave === undefined).length;
  const place =
    strays > 0 ? [suggest('batch', ['--save-waves'], `gives a wave to ${count(strays, 'workspace')} in none`)] : [];
  if (first === Infinity) return place;
  const isPlanned = plan.settings.waves.length > 0;
  if (!isPlanned && plan.workspaces.length === 1) return [suggest('migrate', [], 'moves the workspace')];
  const { waveSize } = plan.settings;
  const size = isPlanned || waveSize === undefined ? [] : ['--wave-size', String(waveSize)];
  const isUntouched = !isPlanned && plan.workspaces.every(({ engine }) => engine === 'terraform');
  return [
    ...(isUntouched
      ? [suggest('batch', ['--save-waves'], 'proposes waves, and writes them to tofu-migrate.toml')]
      : []),
    suggest('batch', ['--wave', members[0]?.waveName ?? String(first), ...size], `moves the next wave: ${amount}`),
    ...place,
  ];
}

/** Encryption ends the way back, so it is proposed only once everything has moved. */
function encryption(
  { deployments }: Result,
  moved: readonly WorkspaceResult[],
  { settings }: Plan,
  suggest: Suggest,
  only?: (some: readonly WorkspaceResult[]) => string[],
): Suggestion[] {
  const storedPlain = new Set(
    deployments.flatMap(({ result, workspace }) => (result === 'plaintext' ? workspace : [])),
  );
  const able = moved.filter(({ backend }) => !backendType(backend).hosted);
  const plain = able.filter(({ encryption: mode, path }) => mode === 'none' || storedPlain.has(path));
  const open = able.filter(({ encryption: mode }) => mode === 'fallback');
  if (plain.length > 0) {
    const needsKey = settings.key === undefined && plain.some(({ encryption: mode }) => mode === 'none');
    const flags = [...(only?.(plain) ?? []), ...(needsKey ? ['--key', 'SOURCE'] : [])];
    return [suggest('encrypt enable', flags, 'encrypts the states that are plaintext')];
  }
  return open.length > 0 ? [suggest('encrypt finalize', only?.(open) ?? [], 'stops accepting plaintext states')] : [];
}
