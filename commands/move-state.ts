import { Flags } from '@oclif/core';
import { settleInterrupted } from '../src/app/migration.js';
import { withPreparedMove } from '../src/app/move-state/move.js';
import { readDestination } from '../src/app/move-state/plan.js';
import { openEstate } from '../src/app/open-estate.js';
import { BaseCommand } from '../src/cli/base-command.js';
import { splitEngineArguments } from '../src/cli/command-line.js';
import { generateKeyFlag, stateFlags } from '../src/cli/encrypt-command.js';
import { dryRunFlag, engineFlags, invocationOf, pathArgument, planFlags, waveSizeFlag } from '../src/cli/flags.js';
import { jsonText, outFlag, outputFlags, styleFor, styleOf, writeOutput } from '../src/cli/output.js';
import { hasTroubleMoving, renderMove } from '../src/report/move-state.js';
import { confirmMove } from '../src/ui/confirm-move.js';
import { withProgress } from '../src/ui/progress.js';
import { requireTerminal } from '../src/ui/terminal.js';

export default class MoveState extends BaseCommand {
  static override summary = 'Move states to another backend, from HCP Terraform or from any other';
  static override description =
    'It rehearses on copies, locks each source, backs it up, pushes it, reads it back and plans, and only then rewrites the backend and its readers. A workspace that leaves HCP also moves to OpenTofu. Nothing is deleted. Arguments after -- are passed to "plan".';
  static override examples = [
    '<%= config.bin %> move-state --to backend.hcl --dry-run',
    '<%= config.bin %> move-state --to backend.hcl --wave dev',
    '<%= config.bin %> move-state --to backend.hcl --include envs/dev --key env:PASSPHRASE --yes',
  ];
  static override args = pathArgument;
  static override flags = {
    to: Flags.string({
      summary:
        "The file with the new backend block; {workspace} stands for the HCP workspace's name, {path} for the directory",
      helpValue: 'FILE',
      required: true,
    }),
    ...dryRunFlag,
    wave: Flags.string({ summary: 'Move only this wave, given by its name or number', helpValue: 'NAME' }),
    ...waveSizeFlag,
    'tofu-only': Flags.boolean({
      summary: 'Leave HCP without Terraform here: check only that OpenTofu plans no change',
    }),
    'unverified-readers': Flags.boolean({
      summary: 'Go on although a workspace that reads a moving state cannot be planned from here',
    }),
    freeze: stateFlags.freeze,
    ...planFlags,
    ...generateKeyFlag,
    iterations: stateFlags.iterations,
    ...engineFlags,
    ...outFlag,
    verbose: outputFlags.verbose,
  };

  async run(): Promise<void> {
    const { own, engineArguments } = splitEngineArguments(this.argv);
    const { args, flags } = await this.parse(MoveState, own);
    const dryRun = flags['dry-run'];
    const destination = readDestination(flags.to);
    if (!dryRun && !flags.yes) requireTerminal();
    await settleInterrupted(args.path, dryRun);
    const opened = await openEstate(invocationOf(args.path, flags));
    const options = {
      destination,
      dryRun,
      engineArguments,
      // A key in tofu-migrate.toml says where it is, and not that states are to be encrypted now.
      encrypts: flags.key !== undefined || flags['generate-key'] || opened.settings.steps.includes('encryption'),
      freeze: flags.freeze,
      generateKey: flags['generate-key'],
      iterations: flags.iterations,
      tofuOnly: flags['tofu-only'],
      unverifiedReaders: flags['unverified-readers'],
      wave: flags.wave?.trim(),
    };
    const result = await withPreparedMove(opened, options, withProgress, async (prepared) => {
      if (dryRun || !prepared.carryOut) return prepared.preview;
      if (!flags.yes) await confirmMove(prepared, styleOf(process.stderr));
      return prepared.carryOut();
    });
    writeOutput(flags.json ? jsonText(result) : renderMove(result, styleFor(flags)), flags, result.run);
    if (hasTroubleMoving(result)) process.exitCode = 1;
  }
}
