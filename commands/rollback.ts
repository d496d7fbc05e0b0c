import { Flags } from '@oclif/core';
import { strandedLocks } from '../src/app/move-state/records.js';
import { openEstate, readEstate } from '../src/app/open-estate.js';
import { decrypt } from '../src/app/rollback/decrypt.js';
import { unlockSources } from '../src/app/rollback/moved-states.js';
import {
  applyRollback,
  finishWayBack,
  isStopped,
  planRollback,
  rollbackResult,
  type RollbackPlan,
} from '../src/app/rollback/rollback.js';
import { BaseCommand } from '../src/cli/base-command.js';
import { rewritingFlags } from '../src/cli/encrypt-command.js';
import { dryRunFlag, engineFlags, invocationOf, keyFlags, pathArgument, selectionFlags } from '../src/cli/flags.js';
import { jsonText, outFlag, styleFor, styleOf, writeOutput } from '../src/cli/output.js';
import { listOf } from '../src/core/prose.js';
import { withInterruptsHeld } from '../src/engine/interrupts.js';
import { hasTroubleWithStates, renderEncryption } from '../src/report/encryption.js';
import { printable } from '../src/report/printable.js';
import { renderRollback, renderRuns, type RollbackResult } from '../src/report/rollback.js';
import { estateRoot } from '../src/tree/snapshot.js';
import { withProgress } from '../src/ui/progress.js';
import { Cancelled, confirm } from '../src/ui/prompts.js';
import { requireTerminal } from '../src/ui/terminal.js';

export default class Rollback extends BaseCommand {
  static override summary = 'Undo a run, or take workspaces back to Terraform';
  static override description =
    'It restores the files that the last run changed, and keeps your later edits. With --base it works from git, in any clone. States are changed only with --state, which also decrypts them.';
  static override examples = [
    '<%= config.bin %> rollback',
    '<%= config.bin %> rollback --list',
    '<%= config.bin %> rollback --include envs/dev --dry-run',
    '<%= config.bin %> rollback --base before-opentofu --state --yes',
  ];
  static override args = pathArgument;
  static override flags = {
    list: Flags.boolean({ summary: 'List the recorded runs, and change nothing', exclusive: ['run', 'state', 'base'] }),
    run: Flags.string({ summary: 'The run to undo, by id or number; the default is the last', helpValue: 'ID' }),
    base: Flags.string({
      summary: 'Undo what was migrated since this git commit, without the journal',
      helpValue: 'REF',
      exclusive: ['run'],
    }),
    state: Flags.boolean({
      summary: 'Also back up each state, decrypt it, and restore the provider addresses that tofu rewrote',
    }),
    ...selectionFlags,
    ...dryRunFlag,
    ...keyFlags,
    iterations: rewritingFlags.iterations,
    freeze: rewritingFlags.freeze,
    ...engineFlags,
    ...outFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(Rollback);
    const invocation = invocationOf(args.path, flags);
    const finished = flags.list || flags['dry-run'] ? undefined : await finishWayBack(estateRoot(args.path), flags);
    // Files can be restored even where the run left no configuration behind.
    let opened = await (flags.state || flags.include ? openEstate(invocation) : readEstate(invocation));
    const style = styleFor(flags);
    const print = (result: RollbackResult, text = renderRollback(result, style)): void => {
      writeOutput(flags.json ? jsonText(result) : text, flags, result.applied ? result.run : undefined);
      if (isStopped(result.deployments) || result.leftLocked) process.exitCode = 1;
    };
    if (flags.list) {
      const result = rollbackResult(opened, { states: [] });
      print(result, renderRuns(result.runs, style));
      return;
    }

    if (finished !== undefined) {
      const result = { ...rollbackResult(opened, { states: [] }), run: finished, applied: true };
      print(result, `Finished run ${finished}, a rollback that was interrupted.\n`);
      return;
    }

    // Going on would undo an earlier run, which is not what someone means whose move or rollback was cut short.
    const stranded = flags.run === undefined && flags.base === undefined ? strandedLocks(opened.snapshot.root) : [];
    if (stranded.length > 0) {
      const names = listOf(stranded.map(({ from }) => from.address));
      const result = rollbackResult(opened, { states: [] });
      const cause = 'A move or its rollback was cut short.';
      if (flags['dry-run']) {
        const note = `${cause} This would unlock ${names}, and change no file.`;
        print({ ...result, notes: [note] }, `${printable(note)}\n`);
        return;
      }
      if (!flags.yes) requireTerminal();
      if (!flags.yes && !(await confirm(`${cause} Unlock ${names}?`))) throw new Cancelled();
      const { unlocked, failures } = await withProgress('Unlocking', (progress) => unlockSources(opened, progress));
      const note = `${cause} ${unlocked.length > 0 ? `Unlocked ${listOf(unlocked)}` : 'Nothing was unlocked'}, and no file was changed.`;
      const leftLocked = failures.length > 0 ? failures : undefined;
      print({ ...result, applied: true, notes: [note], leftLocked }, `${printable([note, ...failures].join('\n'))}\n`);
      return;
    }

    const check = (): Promise<RollbackPlan> =>
      withProgress('Checking', (progress) => planRollback(opened, flags, progress));
    let plan = await check();
    const planned = rollbackResult(opened, plan);
    const ask = async (): Promise<void> => {
      if (flags.yes) return;
      requireTerminal();
      process.stderr.write(`${renderRollback(planned, styleOf(process.stderr))}\n`);
      if (!(await confirm(planned.decrypted ? 'Store these states in plaintext, and roll back?' : 'Roll back?')))
        throw new Cancelled();
    };
    const { decrypted } = planned;
    const options = { dryRun: flags['dry-run'], freeze: flags.freeze, iterations: flags.iterations };
    const decryption =
      decrypted && !isStopped(planned.deployments)
        ? await decrypt(opened, decrypted, options, withProgress, ask)
        : undefined;
    if (decryption && hasTroubleWithStates(decryption)) {
      const text = `${renderEncryption(decryption, style)}\nThe rollback stopped at its first step, the decryption. Clear the causes above and run it again.\n`;
      writeOutput(flags.json ? jsonText({ ...decryption, command: 'rollback' }) : text, flags);
      process.exitCode = 1;
      return;
    }
    if (flags['dry-run'] || isStopped(planned.deployments)) {
      print(planned);
      return;
    }

    if (decryption) {
      opened = await openEstate(invocation);
      plan = await check();
    } else await ask();
    await withInterruptsHeld(async () => {
      const checked = rollbackResult(opened, plan);
      const result = isStopped(checked.deployments)
        ? checked
        : await withProgress('Rolling back', (progress) => applyRollback(opened, plan, progress));
      const whole = { ...result, decrypted };
      print(whole, renderRollback({ ...whole, isDecrypted: decryption !== undefined }, style));
    });
  }
}
