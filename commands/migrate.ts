import { applyPlan, settleInterrupted } from '../src/app/migration.js';
import { openEstate } from '../src/app/open-estate.js';
import { prepareMigration } from '../src/app/prepare-migration.js';
import type { NextCommand } from '../src/app/wizard/questions.js';
import { BaseCommand } from '../src/cli/base-command.js';
import {
  argumentsOf,
  argvOf,
  commandLineOf,
  flagsOf,
  rehearsalOf,
  splitEngineArguments,
} from '../src/cli/command-line.js';
import {
  dryRunFlag,
  FLAG_OF,
  invocationOf,
  pathArgument,
  planFlags,
  rehearsalFlags,
  waveSizeFlag,
} from '../src/cli/flags.js';
import { jsonText, outputFlags, printResult, styleOf, writeOutput } from '../src/cli/output.js';
import { withInterruptsHeld } from '../src/engine/interrupts.js';
import { emptyResult } from '../src/plan/result.js';
import { hasTrouble } from '../src/report/verdict.js';
import { withProgress } from '../src/ui/progress.js';
import { notice, requireTerminal } from '../src/ui/terminal.js';

export default class Migrate extends BaseCommand {
  static override summary = 'Move workspaces from Terraform to OpenTofu';
  static override description =
    'In a terminal it asks a few questions, shows a summary from which you can compare the plans and read the diffs, and writes only once you agree. With --verify, arguments after -- are passed to "plan".';
  static override examples = [
    '<%= config.bin %> migrate',
    '<%= config.bin %> migrate --dry-run --out report.html',
    '<%= config.bin %> migrate --yes --verify --target 1.11 --include envs/dev',
    '<%= config.bin %> migrate --yes --steps encryption --key env:STATE_PASSPHRASE',
  ];
  static override args = pathArgument;
  static override flags = { ...dryRunFlag, ...planFlags, ...rehearsalFlags, ...waveSizeFlag, ...outputFlags };

  async run(): Promise<void> {
    const { own, engineArguments } = splitEngineArguments(this.argv);
    const { args, flags, raw } = await this.parse(Migrate, own);
    const dryRun = flags['dry-run'];
    const verify = rehearsalOf(flags, engineArguments);
    const asks = !dryRun && !flags.yes;
    if (asks) requireTerminal();
    await settleInterrupted(args.path, dryRun);
    const opened = await openEstate(invocationOf(args.path, flags));

    if (asks) {
      const { runWizard } = await import('../src/app/wizard/wizard.js');
      const outcome = await runWizard(opened, verify, styleOf(process.stderr));
      if (!outcome) {
        if (flags.json) writeOutput(jsonText(emptyResult('migrate', opened.settings)), flags);
        return;
      }
      if ('command' in outcome) {
        await this.goOnWith(outcome, args.path, flags, engineArguments);
        return;
      }
      const { plan, result, choices, wave, verified } = outcome;
      // The wizard has just shown a plan that was declined.
      if (result.applied || flags.json || (flags.out ?? flags.format)) await printResult(result, flags, plan);
      else notice('Nothing was written.');
      const answered = { wave, ...flags, ...flagsOf(choices), verify: verified === true || undefined };
      const same = result.savedWaves
        ? commandLineOf(
            'batch',
            args.path,
            { 'save-waves': true, ...answered, verify: undefined, 'tofu-only': undefined },
            [],
          )
        : commandLineOf(wave === undefined ? 'migrate' : 'batch', args.path, answered, engineArguments);
      notice(`\nThe same without questions:\n  ${same}`);
      if (!result.savedWaves && hasTrouble(result)) process.exitCode = 1;
      return;
    }
    const planned = await withProgress('Planning', (progress) => prepareMigration(opened, verify, progress));
    await withInterruptsHeld(async () => {
      const result = dryRun ? planned.result : await applyPlan('migrate', planned.plan, planned.result);
      await printResult({ ...result, arguments: argumentsOf({ raw, flags }, engineArguments) }, flags, planned.plan);
      if (hasTrouble(result)) process.exitCode = 1;
    });
  }

  /** Runs the command that the wizard chose, with those of our flags that it has too. */
  private async goOnWith(
    { command, choices, flags: own }: NextCommand,
    path: string,
    given: Readonly<Record<string, unknown>>,
    engineArguments: readonly string[],
  ): Promise<void> {
    const id = command.replace(' ', ':');
    const known = this.config.findCommand(id, { must: true }).flags;
    const answered = Object.entries(FLAG_OF).flatMap(([key, flag]) => (key in choices ? flag : []));
    const chosen = flagsOf(choices);
    const all = { ...own, ...given, ...Object.fromEntries(answered.map((flag) => [flag, chosen[flag]])) };
    const flags = Object.fromEntries(Object.entries(all).filter(([flag]) => flag in known));
    const passed = command === 'move-state' ? engineArguments : [];
    notice(`\nThe same without questions:\n  ${commandLineOf(command, path, flags, passed)}\n`);
    await this.config.runCommand(id, [path, ...argvOf(flags), ...(passed.length > 0 ? ['--', ...passed] : [])]);
  }
}
