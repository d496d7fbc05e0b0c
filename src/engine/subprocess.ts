import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { codeOf, messageOf } from '../core/errors.js';
import { MAX_STATE_BYTES } from '../core/limits.js';
import { fileToRun } from './search-path.js';

export interface Ran {
  readonly ok: boolean;
  /** Undefined when it could not start, or a signal ended it. */
  readonly exitCode: number | undefined;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Launch {
  readonly program: string;
  readonly args: readonly string[];
  readonly cwd: string;
  /** The whole environment. */
  readonly env: NodeJS.ProcessEnv;
  readonly input?: string | undefined;
  /** Sends one interrupt. Its reason becomes the start of `stderr`. */
  readonly signal: AbortSignal;
  /** It may be holding a state lock or writing a state, so it is waited for however long it takes. */
  readonly neverKill: boolean;
}

/** Ctrl-C, a termination and a closed terminal. */
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const GRACE_MILLISECONDS = 30_000;
const WINDOWS = process.platform === 'win32';

export function failed(stderr: string): Ran {
  return { ok: false, exitCode: undefined, stdout: '', stderr };
}

function notStarted(program: string, error: unknown): Ran {
  // The message for a bad argument would quote it, and it may be a secret.
  return failed(
    `${program} cannot be run: ${codeOf(error) === 'ENOENT' ? 'it was not found' : `the system refused (${codeOf(error) ?? 'no code'})`}.`,
  );
}

/** Runs a program to its end. It never rejects. */
export function runSubprocess({ program, args, cwd, env, input, signal, neverKill }: Launch): Promise<Ran> {
  if (signal.aborted) return Promise.resolve(failed(messageOf(signal.reason)));
  return new Promise((resolve) => {
    let child: ChildProcessWithoutNullStreams;
    try {
      // An engine takes a second interrupt as the order to quit without unlocking. In a process group of its own it
      // gets ours alone, and not the terminal's too. Windows cannot send one, so there it shares the console's Ctrl-C.
      child = spawn(fileToRun(program, env), args, { cwd, env, detached: !WINDOWS });
    } catch (error) {
      resolve(notStarted(program, error));
      return;
    }
    const send = (name: NodeJS.Signals): void => {
      try {
        if (WINDOWS && name === 'SIGKILL') child.kill();
        else if (!WINDOWS && child.pid !== undefined) process.kill(-child.pid, name);
      } catch (error) {
        if (codeOf(error) !== 'ESRCH' && codeOf(error) !== 'EPERM') throw error;
      }
    };
    let grace: NodeJS.Timeout | undefined;
    const interrupt = (): void => {
      send('SIGINT');
      if (!neverKill) grace = setTimeout(send, GRACE_MILLISECONDS, 'SIGKILL');
    };
    signal.addEventListener('abort', interrupt, { once: true });

    const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    let size = 0;
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].on('data', (chunk: Buffer) => {
        if ((size += chunk.length) <= MAX_STATE_BYTES) output[stream].push(chunk);
      });
    }
    // A program that fails early does not read its input; its exit code tells the story.
    child.stdin.on('error', () => undefined).end(input);

    const finish = (ran: Ran): void => {
      clearTimeout(grace);
      signal.removeEventListener('abort', interrupt);
      resolve(ran);
    };
    child.on('error', (error) => {
      finish(notStarted(program, error));
    });
    child.on('close', (code) => {
      if (size > MAX_STATE_BYTES) {
        finish(failed(`${program} printed more than the limit of ${MAX_STATE_BYTES / 2 ** 20} MiB.`));
        return;
      }
      const cause = signal.aborted && code !== 0 ? `${messageOf(signal.reason)}\n` : '';
      const [stdout, stderr] = [Buffer.concat(output.stdout).toString(), Buffer.concat(output.stderr).toString()];
      finish({ ok: code === 0, exitCode: code ?? undefined, stdout, stderr: cause + stderr });
    });
  });
}
