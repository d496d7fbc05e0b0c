import { fileURLToPath } from 'node:url';
import { execute, settings } from '@oclif/core';
import { NO_SHELL } from './core/environment.js';

// oclif's own listener throws, which prints a stack trace when the disk is full. A closed pipe, as with `| head`, is no error.
process.stdout.removeAllListeners('error').on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return;
  if (!process.exitCode) process.stderr.write(`Error: Cannot write to stdout: ${error.message}.\n`);
  process.exitCode ||= 1;
});
// Progress that cannot be shown must not end a run half-way through its writes.
process.stderr.on('error', () => undefined);

if (process.platform === 'win32') process.env.SHELL ??= NO_SHELL;
settings.enableAutoTranspile = false;
// There are no plugins, so oclif need not look for any.
const root = fileURLToPath(new URL('../..', import.meta.url));
void execute({ loadOptions: { root, userPlugins: false, devPlugins: false } });
