import { chmodSync, symlinkSync } from 'node:fs';
import { readJournals } from '#src/apply/journal.js';
import { undoableEntries, undoEntries } from '#src/apply/rollback.js';
import { insert } from '#src/core/edit.js';
import { Overlay } from '#src/tree/overlay.js';
import { Snapshot } from '#src/tree/snapshot.js';

const WINDOWS = process.platform === 'win32';

/** The files that `sampleChanges` starts from. */
export function layOut(sandbox) {
  sandbox.write({ 'a/main.tf': '# a\r\n', 'b/main.tf': '# b\n', 'b/input.tf': '# read only\n', gone: '1.5.7\n' });
  // Without a symlink, Windows can run these tests too.
  if (WINDOWS) sandbox.write({ link: 'a/main.tf' });
  else symlinkSync('a/main.tf', sandbox.path('link'));
  chmodSync(sandbox.path('a/main.tf'), 0o444);
  chmodSync(sandbox.path('gone'), 0o750);
}

export async function undoLastRun(root) {
  const journal = readJournals(root).at(-1);
  if (journal) await undoEntries(root, journal, undoableEntries(journal));
}

/** The arguments of `applyChanges` for two edits, a new file and two deletions. */
export function sampleChanges(root) {
  const snapshot = new Snapshot(root);
  snapshot.read('b/input.tf');
  const edits = [
    insert('a/main.tf', 0, '# new\r\n'),
    insert('b/main.tf', 0, '# new\n'),
    { kind: 'write', file: 'b/created', text: '1.11.5\n' },
    { kind: 'delete', file: 'gone' },
    { kind: 'delete', file: 'link' },
  ];
  const changes = new Overlay(snapshot).with(edits).changes();
  return [
    snapshot,
    changes.map((change) => ({ ...change, rules: [], workspaces: [] })),
    { command: 'migrate', target: '1.11.5' },
  ];
}
