// `migrate` in a terminal. It only collects choices and shows results; the flags reach the same code.
import { refuseStalePlan } from '../../apply/apply.js';
import { ExplainedError, Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { SILENT, type Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { WorkTree } from '../../engine/git-checkout.js';
import { wasInterrupted, withInterruptsHeld } from '../../engine/interrupts.js';
import type { FactStore } from '../../plan/facts.js';
import type { Plan } from '../../plan/plan.js';
import type { Result } from '../../plan/result.js';
import { table, type TextStyle } from '../../report/layout.js';
import { printableLine } from '../../report/printable.js';
import { renderText } from '../../report/text.js';
import { hasTrouble } from '../../report/verdict.js';
import { withProgress } from '../../ui/progress.js';
import { Cancelled, confirm, select, Terminal, type PromptOption } from '../../ui/prompts.js';
import { planWave } from '../batch/estate-batch.js';
import { proposalFor, withConfigChanges } from '../batch/save-waves.js';
import { readConfigFile } from '../config-file.js';
import { applyPlan, orderOf, planMigration, refuseIfStale, scanEstate, withFacts } from '../migration.js';
import { openEstate, selectionOf, type OpenedEstate } from '../open-estate.js';
import { excludeFailures, type PlanWithResult } from '../prepare-migration.js';
import type { Choices } from '../settings.js';
import { choicesOf, rulesAdded, waveIn, withAnswers, type Answer, type Answers } from './answers.js';
import { browseDiffs } from './diffs.js';
import { askToLeaveHcp } from './leave-hcp.js';
import { openingLines, overviewOf, stageOf, type Stage } from './overview.js';
import { prove, proveAndAsk, type VerifyFlags } from './proof.js';
import {
  askAfterLastMove,
  CLEAN_UP_QUESTIONS,
  QUESTIONS,
  type NextCommand,
  type QuestionContext,
} from './questions.js';
import {
  confirmRunner,
  fixesThatGoIn,
  nextRuleToReview,
  nextRunnerToConfirm,
  offerGuard,
  reviewRule,
} from './review.js';
import { configLinesOf, saveChoices } from './save-choices.js';
import { oneWayIn, renderSummary } from './summary.js';

export interface WizardOutcome extends PlanWithResult {
  /** The flags that were given, with the answers. */
  readonly choices: Choices;
  /** The one wave that was planned. */
  readonly wave?: string | undefined;
  /** The plans were compared, and what did not pass was left out. */
  readonly verified?: boolean;
}

type Action = 'prove' | 'read' | 'change' | 'write' | 'quit';

/** The question, its five answers, a description and the help, with the blank lines around them. */
const MENU_LINES = 10;
const OTHER_RUNNERS = 'Other runners';
const GUARD = 'Guard';

/** In place of a migration, the user may choose to leave HCP or, after the last move, to encrypt or to do nothing. */
export async function runWizard(
  first: OpenedEstate,
  verify: VerifyFlags | undefined,
  style: TextStyle,
): Promise<WizardOutcome | NextCommand | undefined> {
  const terminal = new Terminal(style);
  const scan = await scanEstate(first);
  const stage = stageOf(scan);
  const rows = openingLines(scan, stage).map(([text, found]) => [{ text, tone: 'strong' as const }, found]);
  terminal.show(`${table(rows, style).join('\n')}\n\n`);
  await warnOfUncommitted(first, terminal);
  const next =
    (await askToLeaveHcp(questionContext(terminal, first, scan, stage))) ??
    (await askAfterLastMove(terminal, first, stage));
  if (next !== 'questions' && next !== 'clean-up') return next;
  const wizard = new Wizard(
    first,
    terminal,
    verify,
    next === 'questions' ? QUESTIONS : CLEAN_UP_QUESTIONS,
    scan,
    stage,
  );
  const progress: Progress = (event) => {
    wizard.progress(event);
  };
  return withFacts(first, progress, (facts) => wizard.run(facts));
}

function questionContext(
  terminal: Terminal,
  { invocation, settings }: OpenedEstate,
  scan: Plan,
  stage: Stage,
  only?: readonly string[],
): QuestionContext {
  const everyWorkspace = scan.workspaces.map(({ path }) => path);
  return { terminal, stage, flags: invocation.choices, settings, overview: overviewOf(scan, only), everyWorkspace };
}

async function warnOfUncommitted({ snapshot, invocation }: OpenedEstate, terminal: Terminal): Promise<void> {
  const files = valueOf(await new WorkTree(snapshot.root, invocation.env).uncommitted()) ?? [];
  if (files.length === 0) return;
  terminal.say(
    `Uncommitted changes: ${listOf(files, 3)}. Commit or stash them to keep the migration's diff apart.`,
    'caution',
  );
  terminal.gap();
}

class Wizard {
  /** Look-ups outlive any one spinner, so they report to whichever is showing. */
  progress: Progress = SILENT;
  private readonly answers = new Map<string, Answer>();
  private verified = false;

  constructor(
    private first: OpenedEstate,
    private readonly terminal: Terminal,
    private readonly verify: VerifyFlags | undefined,
    private readonly questions: typeof QUESTIONS,
    private scan: Plan,
    private stage: Stage,
  ) {}

  /** Each round asks whatever has no answer, so taking an answer back is all that changing it needs. */
  async run(facts: FactStore): Promise<WizardOutcome> {
    for (;;) {
      await this.interview();
      const planned = await this.review(facts);
      const ended = choicesOf(this.first, this.answers).waves
        ? await this.saveWaves(planned.plan)
        : await this.decide(planned, facts);
      if (!ended) continue;
      if (!ended.result.savedWaves) await this.offerToSave();
      this.terminal.gap();
      const { choices } = (await withAnswers(this.first, this.answers)).invocation;
      return { ...ended, choices, wave: waveIn(this.answers), verified: this.verified };
    }
  }

  private async interview(): Promise<void> {
    const { terminal, answers, first } = this;
    const scope = ({ settings: { target, include, exclude, steps } }: Pick<Plan, 'settings'>): string =>
      JSON.stringify([target, include, exclude, steps.includes('pipelines')]);
    for (const [topic, question] of Object.entries(this.questions)) {
      if (answers.has(topic)) continue;
      const opened = await withAnswers(first, answers);
      if (scope(opened) !== scope(this.scan) || opened.estate !== this.scan.estate) {
        this.scan = await scanEstate(opened);
        this.stage = stageOf(this.scan);
      }
      const { scan, stage } = this;
      const only = waveIn(answers) === undefined ? undefined : stage.nextWave?.workspaces;
      const answer = await question({
        ...questionContext(terminal, first, scan, stage, only),
        settings: opened.settings,
      });
      if (answer) answers.set(topic, answer);
    }
  }

  /** Asks about blockers, review fixes, runners and the guard, and gives the plan that follows. */
  private async review(facts: FactStore): Promise<PlanWithResult> {
    const { terminal, answers } = this;
    const planWith = (given: Answers): Promise<PlanWithResult> =>
      withProgress('Planning', (progress) => this.plan(given, facts, progress), 'now and then', 'clear');
    let planned = await planWith(answers);
    // Rules with nothing to choose. Another answer may change that, by freeing a workspace.
    const passed = new Set<string>();
    const record = async (topic: string, answer: Answer, known?: PlanWithResult): Promise<void> => {
      answers.set(topic, answer);
      if (!answer.choices) return;
      passed.clear();
      planned = known ?? (await planWith(answers));
    };
    for (;;) {
      const { plan } = planned;
      const group = nextRuleToReview(plan, (id) => answers.has(id) || passed.has(id));
      const runners = answers.has(OTHER_RUNNERS) ? undefined : nextRunnerToConfirm(plan, (file) => answers.has(file));
      if (group?.[0]) {
        const { rule } = group[0];
        const accepting = { shown: 'fixed', choices: { accept: [rule.id] } };
        const trial = group.some(({ outcome }) => outcome === 'offered')
          ? await planWith(new Map(answers).set(rule.id, accepting))
          : undefined;
        const decision = await reviewRule(terminal, plan, rule, group, trial ? fixesThatGoIn(group, trial.plan) : []);
        if (decision === undefined) passed.add(rule.id);
        else if (decision === 'accept') await record(rule.id, accepting, trial);
        else if (decision === 'ignore') await record(rule.id, { shown: 'waived', choices: { ignore: [rule.id] } });
        else await record(rule.id, { shown: 'not accepted' });
      } else if (runners?.[0]) {
        const { file } = runners[0];
        const runner = await confirmRunner(terminal, plan, file, runners);
        if (typeof runner === 'string') await record(runner === 'later' ? file : OTHER_RUNNERS, { shown: 'not known' });
        else await record(file, { shown: runner.engine, choices: { runners: [runner] } });
      } else {
        const isAnswered = answers.has(GUARD) || this.first.invocation.choices.guard !== undefined;
        const guard = isAnswered ? undefined : await offerGuard(terminal, plan);
        if (guard === undefined) return planned;
        await record(GUARD, guard ? { shown: 'yes', choices: { guard } } : { shown: 'no' });
      }
    }
  }

  private async plan(
    answers: Answers,
    facts: FactStore,
    progress: Progress,
    verify?: VerifyFlags,
  ): Promise<PlanWithResult> {
    this.progress = progress;
    const [opened, wave] = [await withAnswers(this.first, answers), waveIn(answers)];
    if (wave !== undefined) {
      const { plan, result } = await planWave(opened, facts, wave, progress, verify);
      return { plan, result: { ...result, command: 'migrate' } };
    }
    const plan = await planMigration(opened, facts);
    const selects = selectionOf(opened.settings);
    return excludeFailures('migrate', plan, { opened, facts, verify, progress, selects, order: orderOf(plan) });
  }

  /** Shows the summary until the user writes or quits. Undefined asks for another round. */
  private async decide(unproven: PlanWithResult, facts: FactStore): Promise<PlanWithResult | undefined> {
    const { terminal, answers, verify } = this;
    const rehearse = (options: VerifyFlags, progress: Progress): Promise<PlanWithResult> =>
      this.plan(answers, facts, progress, options);
    this.verified = verify !== undefined;
    let planned = verify ? await prove(terminal, verify, rehearse) : unproven;
    if (planned.plan.changes.length === 0 && !hasTrouble(planned.result))
      return { ...planned, result: await applyPlan('migrate', planned.plan, planned.result) };
    for (;;) {
      const { plan, result } = planned;
      const summary = renderSummary(result, waveIn(answers), terminal.style, terminal.height - MENU_LINES);
      terminal.show(`\n${summary}\n`);
      const action = await select('What now?', this.actionsFor(result, unproven.result));
      if (action === 'quit') return planned;
      if (await this.reopenIfEdited(plan)) return undefined;
      if (action === 'read') await browseDiffs(terminal, planned);
      else if (action === 'change') {
        if (await this.takeAnswerBack()) return undefined;
      } else if (action === 'prove' && verify) planned = await prove(terminal, verify, rehearse);
      else if (action === 'prove') {
        const { leavesOut, ...proven } = await proveAndAsk(terminal, unproven, rehearse);
        [planned, this.verified] = [proven, leavesOut];
      } else if (await this.agreesToOneWay(result)) {
        const write = (): Promise<Result> => applyPlan('migrate', plan, result);
        return { plan, result: await withInterruptsHeld(() => withProgress('Writing', write)) };
      }
    }
  }

  private actionsFor({ changes, deployments }: Result, unproven: Result): PromptOption<Action>[] {
    const results = deployments.flatMap(({ result }) => result ?? []);
    const canProve = unproven.changes.length > 0 && unproven.workspaces.some(({ status }) => status === 'ready');
    const proof: PromptOption<Action> = {
      value: 'prove',
      name: results.length > 0 ? 'Compare the plans again' : 'Prove it first: compare the plans of both engines',
      description: 'This runs terraform and tofu with your credentials, and changes nothing.',
    };
    const options: (PromptOption<Action> | false)[] = [
      canProve && results.length === 0 && proof,
      { value: 'read', name: changes.length > 0 ? 'Read the diffs or the report' : 'Read the report' },
      canProve && results.some((result) => result !== 'identical') && proof,
      this.answers.size > 0 && { value: 'change', name: 'Change an answer' },
      changes.length > 0 && { value: 'write', name: `Write ${count(changes.length, 'file')}` },
      { value: 'quit', name: 'Quit without writing' },
    ];
    return options.filter((option) => option !== false);
  }

  private async takeAnswerBack(): Promise<boolean> {
    const options = [...this.answers].map(([topic, { shown }]) => ({
      name: printableLine(`${topic}: ${shown}`),
      value: topic,
    }));
    return this.answers.delete(await select('Which answer?', [...options, { name: 'Back', value: '' }]));
  }

  /** The summary invites the user to mend a blocker in another window. The answers outlast that. */
  private async reopenIfEdited(plan: Plan): Promise<boolean> {
    try {
      refuseStalePlan(plan.overlay.base.changedSinceRead());
      await refuseIfStale(plan);
      return false;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.terminal.say('Files have changed since this plan was made, so it is made again.', 'caution');
      this.first = await openEstate(this.first.invocation);
      return true;
    }
  }

  /** The summary may have cut these sentences short. */
  private async agreesToOneWay(result: Result): Promise<boolean> {
    const sentences = oneWayIn(result);
    for (const sentence of sentences) this.terminal.say(`One-way: ${sentence}`, 'caution');
    return sentences.length === 0 || confirm('Write it all the same?');
  }

  /** The answers are saved with the waves, because the batches that follow ask no questions. */
  private async saveWaves(plan: Plan): Promise<PlanWithResult> {
    const { terminal } = this;
    const { waves, result } = proposalFor(plan);
    terminal.show(`\n${renderText(result, { ...terminal.style, part: 'wizard' })}\n`);
    const saved = { ...this.showAnswers(), waves };
    const saving = withConfigChanges({ plan, result }, saved);
    if (saving.plan.changes.length > 0 && !(await confirm(`Save this to ${CONFIG_FILE}?`))) return saving;
    await saveChoices(this.first.snapshot, saved);
    return { ...saving, result: { ...saving.result, applied: true } };
  }

  private answersToSave(): Choices {
    return choicesOf(this.first, new Map([...this.answers].filter(([, { once }]) => !once)));
  }

  /** Gives the answers as they would be saved. */
  private showAnswers(): Choices {
    const { first, terminal } = this;
    const answers = this.answersToSave();
    const saved: Choices = {
      ...answers,
      ...rulesAdded(readConfigFile(first.snapshot), answers),
      key: answers.key ?? (answers.steps?.includes('encryption') ? first.invocation.choices.key : undefined),
    };
    const lines = configLinesOf(saved);
    terminal.gap();
    if (lines.length > 0) terminal.say('Your answers:');
    for (const line of lines) terminal.show(`  ${printableLine(line)}\n`);
    return saved;
  }

  /** Files may be written by now, so nothing here may keep the closing report from telling how to undo them. */
  private async offerToSave(): Promise<void> {
    const { first, terminal } = this;
    if (wasInterrupted() || Object.keys(this.answersToSave()).length === 0) return;
    const saved = this.showAnswers();
    if (saved.include) terminal.say('Once saved, "include" limits every later command, scan too.', 'caution');
    try {
      if (await confirm(`Save these answers to ${CONFIG_FILE}?`)) await saveChoices(first.snapshot, saved);
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      if (!(error instanceof Cancelled)) terminal.say(error.message, 'caution');
    }
  }
}
