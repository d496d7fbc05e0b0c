// A real pseudo-terminal, from a tmux server of the sandbox's own.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { MAIN } from './sandbox.js';

const PATIENCE_MILLISECONDS = 120_000;

export class Terminal {
  /** Starts the product with `args`. `test` is mocha's `this`. With 0 columns, the terminal reports no size. */
  static async start(test, sandbox, args, columns = 80, rows = 40) {
    const terminal = new Terminal();
    sandbox.install(test, 'tmux');
    terminal.tmux = (...words) =>
      sandbox.run('tmux', ['-u', '-f', '/dev/null', '-S', join(sandbox.root, 'tmux'), ...words]);
    const unsized = columns === 0 ? 'stty cols 0 rows 0; ' : '';
    const script = `${unsized}trap : INT; "$@"; echo "exit code $?"; read -r _`;
    await terminal.tmux(
      'new-session',
      '-d',
      '-x',
      String(columns || 80),
      '-y',
      String(rows),
      'sh',
      '-c',
      script,
      'sh',
      process.execPath,
      MAIN,
      ...args,
    );
    return terminal;
  }

  /** The screen and its history. */
  async text() {
    return (await this.tmux('capture-pane', '-p', '-J', '-S', '-')).stdout;
  }

  /** What can be seen without scrolling. */
  async screen() {
    return (await this.tmux('capture-pane', '-p')).stdout;
  }

  async waitFor(pattern) {
    for (const began = Date.now(); ; await pause(50)) {
      const text = await this.text();
      if (pattern.test(text)) return text;
      if (/^exit code/m.test(text) || Date.now() - began > PATIENCE_MILLISECONDS)
        assert.fail(`No ${pattern} in:\n${text}`);
    }
  }

  /** Waits for a question, and presses keys as tmux names them; any other word is typed. */
  async answer(question, ...keys) {
    await this.waitFor(question);
    for (const key of keys) await this.tmux('send-keys', key);
  }

  /** Waits for the open list whose question begins so, and presses Enter on the answer that begins so. */
  async pick(question, answer) {
    const listIn = (text) => text.split(`? ${question}`)[1] ?? '';
    const text = await this.waitFor({ test: (seen) => listIn(seen).includes('navigate'), toString: () => question });
    const rows = listIn(text).split('\n');
    const [from, to] = [
      rows.findIndex((row) => row.startsWith('❯')),
      rows.findIndex((row) => row.startsWith(answer, 2)),
    ];
    assert.ok(to >= 0, `No answer "${answer}" in:\n${text}`);
    await this.tmux('send-keys', ...Array(Math.abs(to - from)).fill(to > from ? 'Down' : 'Up'), 'Enter');
    return text;
  }

  /** Like `pick`, and waits until the answer is taken, since the same question may follow. */
  async choose(question, answer) {
    const answered = (text) => text.split(`✔ ${question}`).length;
    const before = answered(await this.pick(question, answer));
    await this.waitFor({ test: (text) => answered(text) > before, toString: () => `answer to ${question}` });
  }

  async finish() {
    const text = await this.waitFor(/^exit code \d+/m);
    await this.close();
    return { text, exitCode: Number(/^exit code (\d+)/m.exec(text)[1]) };
  }

  close() {
    return this.tmux('kill-server');
  }
}
