import { Command, Errors } from '@oclif/core';
import { NO_SHELL } from '../core/environment.js';
import { ExplainedError, messageOf } from '../core/errors.js';
import { maskSecrets } from '../core/secrets.js';
import { SCHEMA_VERSION } from '../plan/result.js';
import { printable } from '../report/printable.js';
import { splitEngineArguments } from './command-line.js';
import { baseFlags } from './flags.js';

/** Turns whatever goes wrong into a message, an exit code and, with `--json`, still one document. */
export abstract class BaseCommand extends Command {
  protected override init(): Promise<unknown> {
    if (process.env.SHELL === NO_SHELL) delete process.env.SHELL;
    return super.init();
  }

  static override baseFlags = baseFlags;

  protected override catch(error: unknown): Promise<void> {
    const expected = error instanceof ExplainedError || error instanceof Errors.CLIError;
    const message = maskSecrets(
      expected ? error.message : `${messageOf(error)}\nThis is a fault in tofu-migrate; please report it.`,
    );
    process.exitCode = error instanceof ExplainedError ? error.exitCode : expected ? 2 : 1;
    process.stderr.write(`Error: ${printable(message)}\n`);
    if (!expected && error instanceof Error) process.stderr.write(`${maskSecrets(error.stack ?? '')}\n`);
    const { own } = splitEngineArguments(this.argv);
    if (own.includes('--json') || /--format[ =]json\b/.test(own.join(' '))) {
      const nothing = { target: null, workspaces: [], findings: [], changes: [], deployments: [] };
      const document = { schemaVersion: SCHEMA_VERSION, command: this.id, error: { message }, ...nothing };
      process.stdout.write(`${JSON.stringify(document, undefined, 2)}\n`);
    }
    this.parsed = true;
    return Promise.resolve();
  }
}
