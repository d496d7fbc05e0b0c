import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { dirname, extname, join, relative, resolve, sep } from 'node:path';
import { Flags } from '@oclif/core';
import { messageOf, Refusal, UsageError } from '../core/errors.js';
import type { Plan } from '../plan/plan.js';
import { ownVersion } from '../core/own-version.js';
import type { Result } from '../plan/result.js';
import type { TextStyle } from '../report/layout.js';
import { notice } from '../ui/terminal.js';

const FORMATS = ['text', 'markdown', 'html', 'sarif', 'patch', 'json'] as const;
type Format = (typeof FORMATS)[number];

const FORMAT_OF_EXTENSION: Partial<Record<string, Format>> = {
  '.md': 'markdown',
  '.html': 'html',
  '.sarif': 'sarif',
  '.patch': 'patch',
  '.diff': 'patch',
  '.json': 'json',
};

const STDOUT = 1;
const PLAIN: TextStyle = { color: false, width: 100 };

/** For commands whose result is only text or JSON. */
export const outFlag = {
  out: Flags.string({
    summary: 'Write the result to this file',
    helpValue: 'FILE',
    parse: (file) => Promise.resolve(writable(file)),
  }),
};

export const outputFlags = {
  format: Flags.option({ options: FORMATS })({
    summary: "The report's format; the default follows the extension of --out, or is text",
  }),
  ...outFlag,
  verbose: Flags.boolean({ summary: 'Show every list in full in the text report' }),
};

export interface OutputChoice {
  readonly json?: boolean | undefined;
  readonly format?: Format | undefined;
  readonly out?: string | undefined;
  readonly verbose?: boolean | undefined;
}

/** Checked with the flags, so that a run does not end with nowhere to put its result. */
function writable(file: string): string {
  const refuse = (reason: string): UsageError => new UsageError(`Cannot write to "${file}": ${reason}.`);
  const directory = dirname(resolve(file));
  if (!existsSync(directory) || !statSync(directory).isDirectory()) throw refuse('its directory does not exist');
  if (statSync(resolve(file), { throwIfNoEntry: false })?.isDirectory()) throw refuse('it is a directory; name a file');
  try {
    accessSync(existsSync(file) ? file : directory, constants.W_OK);
  } catch {
    throw refuse('you may not write there');
  }
  return file;
}

export function styleOf(stream: NodeJS.WriteStream): TextStyle {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  const forced = FORCE_COLOR !== undefined && FORCE_COLOR !== '0';
  // A pipe has no isTTY at all, and a pseudo-terminal that was never sized has no columns.
  const terminal = (stream.isTTY as boolean | undefined) ?? false;
  return {
    color: !NO_COLOR && (forced || (terminal && TERM !== 'dumb')),
    width: terminal ? stream.columns || 80 : PLAIN.width,
  };
}

/** For text that goes to `--out`, or else to stdout. */
export function styleFor({ out, verbose }: OutputChoice): TextStyle {
  return { ...(out === undefined ? styleOf(process.stdout) : PLAIN), verbose };
}

export function formatOf({ json, format, out = '' }: OutputChoice): Format {
  return format ?? (json ? 'json' : (FORMAT_OF_EXTENSION[extname(out).toLowerCase()] ?? 'text'));
}

/** Like `formatOf`, except that `--json` wins stdout. */
export function formatToWrite(choice: OutputChoice): Format {
  const { json, format, out } = choice;
  const chosen = json && out === undefined ? 'json' : formatOf(choice);
  if (format && format !== chosen) notice(`--json takes stdout, so the ${format} report needs --out.`);
  return chosen;
}

/**
 * Prints a result in the chosen format. `plan` supplies the exact bytes that a patch needs, and `root` is the estate.
 * With `--json`, stdout holds JSON or nothing, so `--format` then applies only to `--out`.
 */
export async function printResult(
  found: Result,
  choice: OutputChoice,
  plan?: Plan,
  root = plan?.overlay.base.root ?? process.cwd(),
): Promise<void> {
  await printSavedResult(await toPassOn(found, choice, root), choice, plan, root);
}

/** Only JSON and HTML name the commit and the owners, so the other formats do not wait for git. */
export async function toPassOn<T extends Result>(result: T, choice: OutputChoice, root: string): Promise<T> {
  if (!choice.json && !['json', 'html'].includes(formatOf(choice))) return result;
  return (await import('../app/checkout.js')).withCheckouts(result, root);
}

/** Adds nothing of this checkout to the result, which may be from another. */
export async function printSavedResult(
  result: Result,
  choice: OutputChoice,
  plan?: Plan,
  root?: string,
): Promise<void> {
  const { json, out } = choice;
  const chosen = formatToWrite(choice);
  const run = result.run ?? result.waveRuns?.at(-1);
  writeOutput(await render(result, chosen, choice, root, plan), choice, run);
  if (out === undefined) return;
  if (json && chosen !== 'json') writeOutput(jsonText(result), {}, run);
  const { verdictOf } = await import('../report/verdict.js');
  notice(`${verdictOf(result).text}\nThe ${chosen} report is in ${out}.`);
}

async function render(
  result: Result,
  format: Format,
  choice: OutputChoice,
  estate: string | undefined,
  plan: Plan | undefined,
): Promise<string | Buffer> {
  const root = estate ?? process.cwd();
  const below = slashed(relative(process.cwd(), root));
  // A saved result names its estate from the repository's top, unless this is that directory.
  const [saved] = estate === undefined && !result.estates ? (result.checkouts ?? []) : [];
  const elsewhere = saved && saved.directory !== placeInRepository(root) ? saved.directory : undefined;
  const path = elsewhere ?? (below.startsWith('../..') ? root : below);
  switch (format) {
    case 'json':
      return jsonText(result);
    case 'text':
      return (await import('../report/text.js')).renderText(result, styleFor(choice), path);
    case 'markdown':
      return (await import('../report/markdown.js')).renderMarkdown(result, path);
    case 'html':
      return (await import('../report/html/report-page.js')).renderHtml(result, root);
    case 'sarif':
      return jsonText((await import('../report/sarif.js')).sarifOf(result, ownVersion(), placeInRepository(root)));
    case 'patch':
      return patchOf(result, placeInRepository(root), choice, plan);
  }
}

async function patchOf(result: Result, prefix: string, { out }: OutputChoice, plan?: Plan): Promise<string | Buffer> {
  if (result.command === 'scan') {
    throw new UsageError(
      'A scan does not compute edits. For a patch, run "tofu-migrate migrate --dry-run --format patch".',
    );
  }
  const { renderPatch, renderSavedPatch } = await import('../report/patch.js');
  const patch = plan ? renderPatch(plan.changes, prefix) : renderSavedPatch(result, prefix);
  if (result.changes.some(({ masked }) => masked)) {
    notice('A patch is exact, so this one shows the secrets that other formats mask. Do not forward it.');
  }
  if (out !== undefined || !process.stdout.isTTY) return patch;
  return (await import('../report/printable.js')).printable(patch.toString());
}

function slashed(path: string): string {
  return path.split(sep).join('/') || '.';
}

function placeInRepository(root: string): string {
  for (let directory = root; ; directory = dirname(directory)) {
    if (existsSync(join(directory, '.git'))) return slashed(relative(directory, root));
    if (directory === dirname(directory)) return '.';
  }
}

/** JSON leaves some characters as they are that a terminal would act on; these are escaped too. */
export function jsonText(document: object): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(document, undefined, 2).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, escape)}\n`;
}

/** `run` is the run that the result tells of, if it wrote files: the error must not suggest that nothing happened. */
export function writeOutput(content: string | Buffer, { out }: Pick<OutputChoice, 'out'>, run?: string): void {
  try {
    if (out !== undefined) writeFileSync(out, content);
    // Node's stream for a file reports an error later, and does not notice when only a part was written.
    else if (!(process.stdout instanceof Socket)) writeFileSync(STDOUT, content);
    else process.stdout.write(content);
  } catch (error) {
    const done =
      run === undefined
        ? ''
        : ` The command did change files: "tofu-migrate rollback --list" shows where run ${run} stands.`;
    throw new Refusal(`Cannot write the result to ${out ?? 'stdout'}: ${messageOf(error)}.${done}`);
  }
}
