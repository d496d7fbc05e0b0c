import { resolve } from 'node:path';
import { Args, Flags, type Interfaces } from '@oclif/core';
import type { PreparedChange } from '../app/encrypt/change-states.js';
import { withOperation, type EncryptOperation, type EncryptOptions } from '../app/encrypt/operation.js';
import { recover } from '../app/encrypt/recovery.js';
import { openEstate, type Invocation, type OpenedEstate } from '../app/open-estate.js';
import { Refusal } from '../core/errors.js';
import { MAX_FILE_BYTES } from '../core/limits.js';
import { hasTroubleWithStates, renderEncryption, type EncryptionResult } from '../report/encryption.js';
import { LEAST_ITERATIONS } from '../state/key-environment.js';
import { DISK, type FileSystem } from '../tree/file-system.js';
import { withProgress } from '../ui/progress.js';
import { Cancelled, secretInput } from '../ui/prompts.js';
import { requireTerminal } from '../ui/terminal.js';
import { BaseCommand } from './base-command.js';
import { dryRunFlag, engineFlags, invocationOf, keyFlags, selectionFlags, type baseFlags } from './flags.js';
import { jsonText, outFlag, styleFor, styleOf, writeOutput } from './output.js';

/** Every `encrypt` command takes these, so that one set of flags serves the whole lifecycle. */
export const stateFlags = {
  ...keyFlags,
  ...selectionFlags,
  ...engineFlags,
  iterations: Flags.integer({
    summary: "How many PBKDF2 iterations to write with; by default OpenTofu's 600000",
    min: LEAST_ITERATIONS,
    helpValue: 'N',
  }),
  freeze: Flags.boolean({ summary: 'Declare that nothing else runs, and so allow a backend that does not lock' }),
};

export const pathsArgument = {
  'path...': Args.string({
    description:
      'The directories that hold your code, with those that read their states; the default is the current one',
  }),
};

export const writingFlags = {
  ...stateFlags,
  'from-file': Flags.string({ summary: 'Read the directories from this file, one on each line', helpValue: 'FILE' }),
  ...dryRunFlag,
  ...outFlag,
};

export const rewritingFlags = {
  ...writingFlags,
  'config-only': Flags.boolean({ summary: 'Change the files and rewrite no state, so that they can be merged first' }),
  'lock-timeout': Flags.integer({
    summary: 'How long to wait for a state lock; by default 60',
    min: 0,
    helpValue: 'SECONDS',
  }),
};

export const generateKeyFlag = {
  'generate-key': Flags.boolean({ summary: 'Create the new key in Vault, unless one is there' }),
};

export const fallbackOnlyFlag = {
  'fallback-only': Flags.boolean({
    summary: 'Add the new key as a fallback and rewrite no state, so that everyone can read with it before it writes',
  }),
};

type EncryptFlags = Partial<
  Interfaces.InferredFlags<typeof baseFlags & typeof rewritingFlags & typeof generateKeyFlag & typeof fallbackOnlyFlag>
>;

function optionsOf(flags: EncryptFlags): EncryptOptions {
  const { freeze, iterations } = flags;
  return {
    freeze,
    iterations,
    dryRun: flags['dry-run'],
    configOnly: flags['config-only'] === true || flags['fallback-only'],
    fallbackOnly: flags['fallback-only'],
    generateKey: flags['generate-key'],
    lockTimeout: flags['lock-timeout'],
  };
}

/** A snapshot holds whole files. A larger local state is left to the engine, which probes it as it does a remote one. */
const WITHOUT_LARGE_STATES: FileSystem = {
  ...DISK,
  read: (path, limit) => DISK.read(path, Math.min(limit, MAX_FILE_BYTES)),
};

export abstract class EncryptCommand extends BaseCommand {
  protected async operate<T>(
    path: string,
    flags: EncryptFlags,
    use: (operation: EncryptOperation) => Promise<T>,
  ): Promise<T> {
    return withOperation(await openEstate(invocationOf(path, flags)), optionsOf(flags), withProgress, use);
  }

  /** Shows what would be done, asks, and does it. Several estates take turns, and each is confirmed by itself. */
  protected async change(
    paths: readonly unknown[],
    flags: EncryptFlags,
    prepare: (operation: EncryptOperation) => Promise<PreparedChange>,
    agrees: () => Promise<boolean>,
  ): Promise<void> {
    const list = flags['from-file'];
    const listed = list === undefined ? [] : (await import('../app/batch/batch.js')).estatesListedIn(list);
    const given = [...new Map([...paths.map(String), ...listed].map((path) => [resolve(path), path])).values()];
    const invocationAt = (path: string): Invocation => ({
      ...invocationOf(path, flags),
      fileSystem: WITHOUT_LARGE_STATES,
    });
    if (given.length <= 1) {
      const opened = await openEstate(invocationAt(given[0] ?? '.'));
      this.print(await this.changeEstate(opened, flags, prepare, agrees), flags);
      return;
    }
    const { encryptEach, mergeEncryption } = await import('../app/fleet/encrypt.js');
    const done: EncryptionResult[] = [];
    try {
      const all = given.map(invocationAt);
      for await (const { opened, withReaders } of encryptEach(all))
        done.push(
          await this.changeEstate(opened, flags, async (each) => withReaders(each, await prepare(each)), agrees),
        );
    } catch (error) {
      // What was written before the failure must still be merged.
      if (done.length > 0) process.stderr.write(renderEncryption(mergeEncryption(done), styleOf(process.stderr)));
      throw error;
    }
    this.print(mergeEncryption(done), flags);
  }

  private changeEstate(
    opened: OpenedEstate,
    flags: EncryptFlags,
    prepare: (operation: EncryptOperation) => Promise<PreparedChange>,
    agrees: () => Promise<boolean>,
  ): Promise<EncryptionResult> {
    return withOperation(opened, optionsOf(flags), withProgress, async (first) => {
      if (!flags['dry-run'] && !flags.yes) requireTerminal();
      const { operation, notes } = await recover(first);
      const { preview, toConfirm, carryOut } = await prepare(operation);
      const noted = (each: EncryptionResult): EncryptionResult => ({ ...each, notes: [...notes, ...each.notes] });
      if (!carryOut || flags['dry-run']) return noted(preview);
      // A first use is recorded even when no file changes, and later runs trust that record.
      const writes =
        preview.changes.length + toConfirm.length > 0 || preview.deployments.some(({ rewrite }) => rewrite);
      if (!flags.yes && writes) {
        process.stderr.write(renderEncryption(noted(preview), styleOf(process.stderr)));
        for (const { origin, passphrase } of toConfirm) {
          if ((await secretInput(`Type or paste the passphrase in ${origin}, to confirm it:`)) !== passphrase)
            throw new Refusal(`That is not the passphrase in ${origin}. Nothing was changed.`);
        }
        if (!(await agrees())) throw new Cancelled();
      }
      return noted(await carryOut());
    });
  }

  protected print(result: EncryptionResult, flags: EncryptFlags): void {
    writeOutput(flags.json ? jsonText(result) : renderEncryption(result, styleFor(flags)), flags);
    if (hasTroubleWithStates(result)) process.exitCode = 1;
  }
}
