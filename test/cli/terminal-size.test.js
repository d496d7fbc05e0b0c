import assert from 'node:assert/strict';
import { Sandbox } from '../support/sandbox.js';
import { Terminal } from '../support/terminal.js';

describe('a terminal that reports no size', () => {
  let terminal;
  afterEach(() => terminal?.close());

  it('is not shown progress one letter to a line', async function () {
    const sandbox = await Sandbox.create({ 'app/main.tf': 'terraform {\n  backend "local" {}\n}\n' });
    terminal = await Terminal.start(this, sandbox, ['migrate', '--yes', '--offline'], 0);
    const { text, exitCode } = await terminal.finish();
    assert.equal(exitCode, 0, text);
    assert.doesNotMatch(text, /^\W*\w *\n *\w *$/m);
  });
});
