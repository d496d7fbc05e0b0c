// `migrate` in a terminal. It only collects choices and shows results: the flags reach the same use cases.
import { ExplainedError } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { SILENT, type Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { WorkTree } from '../../engine/work-tree.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import type { Result } from '../../plan/result.js';
import { table, type TextStyle } from '../../report/layout.js';
import { printableLine } from '../../report/printable.js';
import { renderText } from '../../report/text.js';
import { wasInterrupted, withInterruptsHeld } from '../../ui/interrupts.js';
import { withProgress } from '../../ui/progress.js';
import { Cancelled, confirm } from '../../ui/prompts.js';
import { applyPlan } from '../apply-plan.js';
import type { Choices } from '../choices.js';
import { readConfigFile } from '../config-file.js';
import { orderOf } from '../describe-plan.js';
import { selectionOf, withChoices, type OpenedEstate } from '../open-estate.js';
import { planMigration, scanEstate, withFacts } from '../plan-migration.js';
import { configLinesOf, saveChoices } from '../save-choices.js';
import { screenPlan, type Screened, type Screening } from '../screen-plan.js';
import { askTarget, askWorkspaces, DETAIL_QUESTIONS } from './questions.js';
import { nextRuleToReview, reviewRule } from './review.js';
import { Screen } from './screen.js';
import { openingLines, surveyOf } from './survey.js';
import { verifyMigrated } from './verify-migrated.js';

export interface WizardOutcome extends Screened {
  /** The flags that were given, with the answers. */
  readonly choices: Choices;
}

export async function runWizard(
  first: OpenedEstate,
  verify: Screening['verify'],
  style: TextStyle,
): Promise<WizardOutcome> {
  const screen = new Screen(style);
  const wizard = new Wizard(first, screen);
  await wizard.interview();
  const planned = await withFacts(
    first,
    (event) => {
      wizard.progress(event);
    },
    (facts) => wizard.plan(facts, verify),
  );
  const result = await wizard.apply(planned, verify !== undefined);
  await wizard.offerToSave();
  screen.gap();
  return { plan: planned.plan, result, choices: wizard.opened.invocation.choices };
}

/** Accepted and waived rules add up, where any other answer replaces what was there. */
function rulesAdded(earlier: Choices, { accept, ignore }: Choices): Choices {
  return {
    ...(accept && { accept: [...new Set([...(earlier.accept ?? []), ...accept])] }),
    ...(ignore && { ignore: [...new Set([...(earlier.ignore ?? []), ...ignore])] }),
  };
}

function withAnswer(earlier: Choices, answer: Choices): Choices {
  return { ...earlier, ...answer, ...rulesAdded(earlier, answer) };
}

class Wizard {
  /** Look-ups outlive any one spinner, so they report to whichever is showing. */
  progress: Progress = SILENT;
  /** Without the flags: those were given for this run alone. */
  private answers: Choices = {};
  private cancelled = false;

  constructor(
    public opened: OpenedEstate,
    private readonly screen: Screen,
  ) {}

  async interview(): Promise<void> {
    const { screen } = this;
    const flags = this.opened.invocation.choices;
    const scan = await scanEstate(this.opened);
    let survey = surveyOf(scan);
    const rows = openingLines(scan, survey).map(([text, found]) => [{ text, tone: 'strong' as const }, found]);
    screen.show(`${table(rows, screen.style).join('\n')}\n\n`);
    await this.warnOfUncommitted();
    const everyWorkspace = scan.workspaces.map(({ path }) => path);
    for (const question of [askTarget, askWorkspaces, ...DETAIL_QUESTIONS]) {
      const answer = await question({ screen, flags, settings: this.opened.settings, survey, everyWorkspace });
      await this.choose(answer);
      if (answer.include ?? (answer.target ?? scan.settings.target) !== scan.settings.target)
        survey = surveyOf(await scanEstate(this.opened));
    }
  }

  async plan(facts: FactStore, verify: Screening['verify']): Promise<Screened> {
    const replan = (): Promise<Plan> => this.working('Planning', () => planMigration(this.opened, facts));
    const reviewed = new Set<string>();
    let plan = await replan();
    for (let group = nextRuleToReview(plan, reviewed); group?.[0]; group = nextRuleToReview(plan, reviewed)) {
      const { rule } = group[0];
      reviewed.add(rule.id);
      const decision = await reviewRule(this.screen, plan, rule, group);
      if (decision === 'leave') continue;
      await this.choose({ [decision]: [rule.id] });
      plan = await replan();
    }
    const { opened } = this;
    const screening = { opened, facts, verify, order: orderOf(plan), selects: selectionOf(opened.settings) };
    const screen = (progress: Progress): Promise<Screened> => screenPlan('migrate', plan, { ...screening, progress });
    return verify ? withProgress('Comparing the plans of both engines', screen) : screen(SILENT);
  }

  async apply({ plan, result }: Screened, verified: boolean): Promise<Result> {
    const { screen } = this;
    if (plan.changes.length === 0) return applyPlan('migrate', plan, result);
    screen.show(`\n${renderText(result, { ...screen.style, part: 'wizard' })}\n`);
    // The diffs have pushed that section off the screen.
    const oneWay = new Set(
      result.findings.flatMap((each) => (each.outcome === 'fixed' && each.oneWay ? each.title : [])),
    );
    if (oneWay.size > 0) screen.say(`One-way, as told above: ${listOf([...oneWay])}.`, 'caution');
    screen.say('Only files are written, and "tofu-migrate rollback" restores them.', 'quiet');
    if (!(await confirm(`Write ${count(plan.changes.length, 'file')}?`))) return result;
    const applied = await withInterruptsHeld(() => withProgress('Writing', () => applyPlan('migrate', plan, result)));
    const migrated = applied.workspaces.filter(({ status }) => status === 'migrated').map(({ path }) => path);
    if (verified || migrated.length === 0 || this.isLeaving()) return applied;
    screen.say(
      'To verify, both engines plan each state and the plans are compared. That needs your credentials, and changes nothing.',
      'quiet',
    );
    if (!(await this.lastQuestion('Verify now?'))) return applied;
    try {
      const deployments = await withInterruptsHeld(() =>
        withProgress('Verifying', (progress) => verifyMigrated(this.opened.invocation, migrated, progress)),
      );
      return { ...applied, deployments };
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      screen.say(`Not verified. ${error.message}`, 'caution');
      return applied;
    }
  }

  async offerToSave(): Promise<void> {
    const { answers, screen } = this;
    const { snapshot, invocation } = this.opened;
    if (this.isLeaving() || Object.keys(answers).length === 0) return;
    const saved: Choices = {
      ...answers,
      ...rulesAdded(readConfigFile(snapshot), answers),
      key: answers.steps?.includes('encryption') ? invocation.choices.key : answers.key,
    };
    screen.gap();
    screen.say('Your answers:');
    for (const line of configLinesOf(saved)) screen.show(`  ${printableLine(line)}\n`);
    if (saved.include) screen.say('Once saved, "include" limits every later command, scan too.', 'caution');
    if (!(await this.lastQuestion(`Save these answers to ${CONFIG_FILE}?`))) return;
    try {
      await saveChoices(snapshot, saved);
    } catch (error) {
      // The closing report must still tell what was written.
      if (!(error instanceof ExplainedError)) throw error;
      screen.say(error.message, 'caution');
    }
  }

  private async choose(answer: Choices): Promise<void> {
    if (Object.keys(answer).length === 0) return;
    this.answers = withAnswer(this.answers, answer);
    this.opened = await withChoices(this.opened, withAnswer(this.opened.invocation.choices, answer));
  }

  /** Files may be written by now, so Ctrl-C only means no: the closing report must still tell how to undo them. */
  private async lastQuestion(question: string): Promise<boolean> {
    try {
      return await confirm(question);
    } catch (error) {
      if (!(error instanceof Cancelled)) throw error;
      this.cancelled = true;
      return false;
    }
  }

  private isLeaving(): boolean {
    return this.cancelled || wasInterrupted();
  }

  private working<T>(title: string, work: () => Promise<T>): Promise<T> {
    return withProgress(title, (progress) => {
      this.progress = progress;
      return work();
    });
  }

  private async warnOfUncommitted(): Promise<void> {
    const { snapshot, invocation } = this.opened;
    const files = valueOf(await new WorkTree(snapshot.root, invocation.env).uncommitted()) ?? [];
    if (files.length === 0) return;
    this.screen.say(
      `Uncommitted changes: ${listOf(files, 3)}. Commit or stash them to keep the migration's diff apart.`,
      'caution',
    );
    this.screen.gap();
  }
}
