// Runs an engine as a subprocess, and stops it in a way that lets it release its state lock.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type * as Execa from 'execa';
import { codeOf, messageOf } from '../core/errors.js';
import { lazyLibrary } from '../core/lazy.js';
import { MAX_STATE_BYTES } from '../core/limits.js';
import { launchOf } from './programs.js';

export interface ProcessResult {
  readonly ok: boolean;
  /** Undefined when it could not start, or a signal ended it. */
  readonly exitCode: number | undefined;
  readonly stdout: string;
  readonly stderr: string;
}

export interface SubprocessOptions {
  readonly program: string;
  readonly args: readonly string[];
  readonly cwd: string;
  /** The whole environment. */
  readonly env: NodeJS.ProcessEnv;
  readonly input?: string | Iterable<Buffer> | undefined;
  /** Takes standard output as it comes, however much there is. `stdout` is then empty. */
  readonly onOutput?: ((chunk: Buffer) => void) | undefined;
  /** Sends one interrupt. Its reason becomes the start of `stderr`. */
  readonly signal: AbortSignal;
  /** It may be holding a state lock or writing a state, so it is waited for however long it takes. */
  readonly neverKill: boolean;
  /**
   * A private directory in which to collect its output, in place of pipes. If we are killed, an engine that prints to
   * our closed pipe dies of SIGPIPE, without releasing its lock. The files have no name, and go when both have ended.
   */
  readonly outputDirectory?: string | undefined;
}

/** Ctrl-C, a termination and a closed terminal. */
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const loadExeca = lazyLibrary<typeof Execa>('execa');

const GRACE_MILLISECONDS = 30_000;
const WINDOWS = process.platform === 'win32';

export function failed(stderr: string): ProcessResult {
  return { ok: false, exitCode: undefined, stdout: '', stderr };
}

/** Only the code is shown: the error's message quotes the arguments, which may hold a secret. */
function notStarted(program: string, code = 'no code'): ProcessResult {
  return failed(
    `${program} cannot be run: ${code === 'ENOENT' ? 'it was not found' : `the system refused (${code})`}.`,
  );
}

function signalProcessGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  // Windows has no process groups and cannot send an interrupt. There the engine shares the console's Ctrl-C.
  if (pid === undefined || (WINDOWS && signal !== 'SIGKILL')) return;
  try {
    process.kill(WINDOWS ? pid : -pid, signal);
  } catch (error) {
    if (codeOf(error) !== 'ESRCH' && codeOf(error) !== 'EPERM') throw error;
  }
}

/** A file that is already deleted. It is opened twice, so that reading starts at its beginning. */
class OutputFile {
  readonly writer: number;
  private readonly reader: number;

  constructor(directory: string) {
    const path = join(directory, randomUUID());
    this.writer = fs.openSync(path, 'wx', 0o600);
    this.reader = fs.openSync(path, 'r');
    fs.unlinkSync(path);
  }

  read(): string {
    return fs.readFileSync(this.reader, 'utf8');
  }

  close(): void {
    for (const descriptor of [this.writer, this.reader]) fs.closeSync(descriptor);
  }
}

/** Runs a program to its end. It never rejects. */
export async function runSubprocess(options: SubprocessOptions): Promise<ProcessResult> {
  const { program, args, cwd, env, input = '', onOutput, signal, neverKill, outputDirectory } = options;
  const { execa } = loadExeca();
  if (signal.aborted) return failed(messageOf(signal.reason));
  const launch = launchOf(program, args, env);
  if (launch.kind !== 'found') return failed(`${program} cannot be run: ${launch.reason}.`);

  let pid: number | undefined;
  let grace: NodeJS.Timeout | undefined;
  const interrupt = (): void => {
    signalProcessGroup(pid, 'SIGINT');
    if (!neverKill) grace = setTimeout(signalProcessGroup, GRACE_MILLISECONDS, pid, 'SIGKILL');
  };
  signal.addEventListener('abort', interrupt, { once: true });
  const files: OutputFile[] = [];
  const output = (): 'pipe' | 3 => {
    if (outputDirectory === undefined) return 'pipe';
    const file = new OutputFile(outputDirectory);
    files.push(file);
    // execa takes any file descriptor, but its types list only the first ten.
    return file.writer as 3;
  };
  try {
    const subprocess = execa(launch.value.file, launch.value.args, {
      windowsVerbatimArguments: launch.value.windowsVerbatimArguments,
      cwd,
      env,
      extendEnv: false,
      input: typeof input === 'string' ? input : Readable.from(input, { objectMode: false }),
      stdout: output(),
      stderr: output(),
      buffer: { stdout: !onOutput },
      reject: false,
      stripFinalNewline: false,
      maxBuffer: MAX_STATE_BYTES,
      // An engine takes a second interrupt as the order to quit without unlocking. In a process group of its own it
      // gets ours alone, and not the terminal's too.
      detached: !WINDOWS,
      cleanup: false,
      // A hidden process would not share the console.
      windowsHide: false,
    });
    pid = subprocess.pid;
    if (onOutput) subprocess.stdout?.on('data', onOutput);
    const { exitCode, isMaxBuffer, code, ...piped } = await subprocess;
    if (pid === undefined) return notStarted(program, code);
    if (isMaxBuffer) return failed(`${program} printed more than the limit of ${MAX_STATE_BYTES / 2 ** 20} MiB.`);
    const [stdout = piped.stdout ?? '', stderr = piped.stderr ?? ''] = files.map((file) => file.read());
    const cause = signal.reason !== undefined && exitCode !== 0 ? `${messageOf(signal.reason)}\n` : '';
    return { ok: exitCode === 0, exitCode, stdout, stderr: cause + stderr };
  } catch (error) {
    return notStarted(program, codeOf(error));
  } finally {
    clearTimeout(grace);
    for (const file of files) file.close();
    signal.removeEventListener('abort', interrupt);
  }
}
