// The walk through blockers and review fixes, one rule at a time.
import { groupBy, sortedUnique } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { asksForEngine, unconfirms, type Rule } from '../../core/finding.js';
import { count, listOf } from '../../core/prose.js';
import type { DeclaredRunner } from '../../core/settings.js';
import { mergedEdits } from '../../plan/edit-checks.js';
import type { Plan, PlannedChange, PlannedFinding } from '../../plan/plan.js';
import { resultOf } from '../../plan/result.js';
import type { TextStyle } from '../../report/layout.js';
import { printableLine } from '../../report/printable.js';
import { renderDiffs, renderFindings } from '../../report/text.js';
import { unguardedIn } from '../../report/verdict.js';
import { runnerHeld } from '../../steps/pipelines/decide.js';
import { parseError } from '../../steps/readable.js';
import { changeOf, contentOf } from '../../tree/change.js';
import { page } from '../../ui/pager.js';
import { confirm, input, select, type PromptOption, type Terminal } from '../../ui/prompts.js';

export type ReviewAnswer = 'accept' | 'ignore' | 'leave';

/** The most lines of findings, and again of diffs, above a question. */
const MOST_LINES = 16;

/**
 * The rule to ask about next. Blockers come first. Those of pipelines follow the review fixes of pipelines, because
 * clearing the others often clears them too. Then come the review fixes that block nothing.
 */
export function nextRuleToReview({ findings }: Plan, isDone: (rule: string) => boolean): PlannedFinding[] | undefined {
  const open = findings.filter(({ rule, blocks, outcome }) => !isDone(rule.id) && (blocks || outcome === 'offered'));
  const rank = (group: readonly PlannedFinding[]): number => {
    const blocks = group.some((each) => each.blocks);
    if (!group.some(({ step }) => step === 'pipelines')) return blocks ? 0 : 3;
    return blocks || group[0]?.rule === runnerHeld ? 2 : 1;
  };
  return [...groupBy(open, ({ rule }) => rule.id).values()].sort((a, b) => rank(a) - rank(b))[0];
}

function placeOf({ file, position }: PlannedFinding): string {
  return `${file}:${position?.line ?? ''}`;
}

/**
 * The offered fixes that accepting their rule would not merely hold back. `accepted` is the plan with that rule. The
 * fix of a blocker also counts if it only waits for another blocker to be cleared.
 */
export function fixesThatGoIn(findings: readonly PlannedFinding[], accepted: Plan): PlannedFinding[] {
  const after = groupBy(
    accepted.findings.filter(({ rule }) => rule === findings[0]?.rule),
    placeOf,
  );
  return findings.filter((found) => {
    const same = after.get(placeOf(found)) ?? [];
    const goesIn = same.some(({ outcome, blocks }) => outcome === 'fixed' || (found.blocks && !blocks));
    return found.outcome === 'offered' && goesIn;
  });
}

/** Undefined if there is nothing to choose, and so no question. */
export async function reviewRule(
  terminal: Terminal,
  plan: Plan,
  rule: Rule,
  findings: readonly PlannedFinding[],
  offered = findings,
): Promise<ReviewAnswer | undefined> {
  const blockers = findings.filter(({ blocks }) => blocks);
  const shown = [...new Set([...blockers, ...offered])];
  const result = resultOf('migrate', { ...plan, findings: shown, changes: previewOf(offered), versions: [] });
  const blocked = new Set(blockers.flatMap(({ workspaces }) => workspaces));
  const alsoBlocking = sortedUnique(
    plan.findings
      .filter((each) => each.blocks && each.rule !== rule && each.workspaces.some((path) => blocked.has(path)))
      .map((each) => each.rule.id),
  );
  const rest = alsoBlocking.length > 0 ? ` There is also ${listOf(alsoBlocking, 2)} to clear.` : '';
  const options: PromptOption<ReviewAnswer | 'read'>[] = [declining(plan, blocked, offered)];
  if (offered.length > 0)
    options.push({
      value: 'accept',
      name: `Apply ${offered.length === 1 ? 'this fix' : `these ${offered.length} fixes`}`,
      description: summaryOf(plan, offered) + rest,
    });
  // Nothing can be checked in a file that does not parse.
  if (blockers.length > 0 && rule !== parseError)
    options.push({
      value: 'ignore',
      name: rest === '' ? 'Waive it and move anyway' : 'Waive it',
      description: `You will have to fix the problem yourself.${rest}`,
    });
  if (options.length === 1) return undefined;

  const partsIn = (style: TextStyle): string[] => [
    renderFindings(result.findings, style, result.rules),
    ...(result.changes.length > 0 ? [renderDiffs(result.changes, style)] : []),
  ];
  const cuts = partsIn(terminal.style).map((part) => {
    terminal.gap();
    return terminal.showStart(part, MOST_LINES, 'the last answer shows them');
  });
  terminal.gap();
  if (cuts.includes(true)) options.push({ value: 'read', name: 'Read all of it first' });
  for (;;) {
    const answer = await select(`What about ${rule.id}?`, options);
    if (answer !== 'read') return answer;
    await page(partsIn({ ...terminal.style, verbose: true }).join('\n'));
  }
}

function summaryOf(plan: Plan, findings: readonly PlannedFinding[]): string {
  const shown = resultOf('migrate', { ...plan, findings, changes: [], versions: [] }).findings;
  const summaries = sortedUnique(shown.flatMap(({ fixSummary }) => fixSummary?.replace(/\.$/, '') ?? []));
  return printableLine(`${listOf(summaries, 2)}.`);
}

/** An offered fix may be the alternative to one that is in the plan, and then declining it does not leave the line alone. */
function declining(
  plan: Plan,
  blocked: ReadonlySet<string>,
  offered: readonly PlannedFinding[],
): PromptOption<'leave'> {
  const haveMoved = plan.workspaces.some(({ path, engine }) => blocked.has(path) && engine !== 'terraform');
  if (blocked.size > 0)
    return {
      value: 'leave',
      name: `Leave ${count(blocked.size, 'workspace')} ${haveMoved ? 'blocked' : 'on Terraform'} for now`,
    };
  const keyOf = (found: PlannedFinding): string => `${found.step} ${placeOf(found)}`;
  const places = new Set(offered.filter(({ position }) => position).map(keyOf));
  const planned = plan.findings.filter((each) => each.outcome === 'fixed' && places.has(keyOf(each)));
  if (planned.length === 0) return { value: 'leave', name: 'Leave it as it is' };
  const rules = listOf(sortedUnique(planned.map(({ rule }) => rule.id)));
  return { value: 'leave', name: `Keep the fix of ${rules} instead`, description: summaryOf(plan, planned) };
}

/** The next file with a runner that only the user can know the engine of. */
export function nextRunnerToConfirm(
  { findings, workspaces }: Plan,
  isDone: (file: string) => boolean,
): PlannedFinding[] | undefined {
  const moving = new Set(workspaces.filter(({ status }) => status === 'ready').map(({ path }) => path));
  const open = findings.filter(
    (found) =>
      asksForEngine(found) &&
      unconfirms(found) &&
      found.outcome === 'open' &&
      !isDone(found.file) &&
      found.workspaces.some((path) => moving.has(path)),
  );
  return [...groupBy(open, ({ file }) => file).values()][0];
}

/** `later` leaves this file unconfirmed, and `all later` the files after it too. */
export async function confirmRunner(
  terminal: Terminal,
  plan: Plan,
  path: string,
  findings: readonly PlannedFinding[],
): Promise<DeclaredRunner | 'later' | 'all later'> {
  const result = resultOf('migrate', { ...plan, findings, changes: [], versions: [] });
  terminal.gap();
  terminal.show(renderFindings(result.findings, terminal.style, result.rules));
  terminal.gap();
  const engine = await select(printableLine(`Which engine does ${path} run?`), [
    { value: 'later', name: 'I do not know yet', description: 'Its workspaces move, and stay unconfirmed.' },
    { value: 'opentofu', name: 'OpenTofu', description: 'Its workspaces move.' },
    { value: 'terraform', name: 'Terraform', description: 'Its workspaces stay on Terraform for now.' },
    { value: 'none', name: 'Neither: it runs no plan', description: 'Its workspaces move.' },
    { value: 'all later', name: 'Skip this and the other runners' },
  ] as const);
  if (engine === 'later' || engine === 'all later') return engine;
  const reason = (await input('How do you know? This is saved for your colleagues:')).trim();
  return { path, engine, ...(reason === '' ? {} : { reason }) };
}

/** Asked only when a workspace is still unconfirmed, and has no guard. */
export async function offerGuard(terminal: Terminal, plan: Plan): Promise<boolean | undefined> {
  const unguarded = unguardedIn(resultOf('migrate', { ...plan, changes: [], versions: [] })).length;
  if (plan.settings.guard || unguarded === 0) return undefined;
  terminal.gap();
  terminal.say(
    `${count(unguarded, 'workspace is', 'workspaces are')} unconfirmed. A guard is two small files that make Terraform fail at init, so that a runner that was missed cannot upgrade providers.`,
    'quiet',
  );
  if (plan.findings.some(({ isAboutRunner, outcome }) => isAboutRunner === false && outcome === 'open'))
    terminal.say("HCP's own runs would fail at it too, until the workspace leaves HCP or runs locally.", 'caution');
  return confirm('Add a guard to each workspace that moves?', true);
}

/** What these fixes alone would change, in the files as their step saw them. */
function previewOf(findings: readonly PlannedFinding[]): PlannedChange[] {
  const firsts = new Map<string, PlannedChange>();
  for (const [tree, group] of groupBy(findings, ({ seenIn }) => seenIn)) {
    const edits = mergedEdits(tree, group);
    const edited = tree.with(edits);
    for (const file of new Set(edits.map((edit) => tree.pathEditedBy(edit)))) {
      const change = changeOf(file, contentOf(valueOf(tree.read(file))), contentOf(valueOf(edited.read(file))));
      if (change && !firsts.has(file)) firsts.set(file, { ...change, rules: [], workspaces: [] });
    }
  }
  return [...firsts.values()];
}
