import fs from 'node:fs';
import { codeOf } from './errors.js';
import { MAX_RENAME_MILLISECONDS } from './limits.js';

const PAUSE_MILLISECONDS = 50;

/**
 * Renames a file or a directory. Windows refuses while another program has either name open, as virus scanners and
 * indexers do for a moment after each write, so there it tries again for a while.
 */
export function rename(from: string, to: string): void {
  for (let waited = 0; ; waited += PAUSE_MILLISECONDS) {
    try {
      fs.renameSync(from, to);
      return;
    } catch (error) {
      const isHeld = process.platform === 'win32' && ['EPERM', 'EACCES', 'EBUSY'].includes(codeOf(error) ?? '');
      // Windows gives the same codes for a directory that is in the way.
      if (!isHeld || fs.statSync(to, { throwIfNoEntry: false })?.isDirectory()) throw error;
      if (waited >= MAX_RENAME_MILLISECONDS) {
        const message = `${to} cannot be replaced: another program has it open, or its folder is read-only`;
        throw Object.assign(new Error(message), { code: codeOf(error) });
      }
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PAUSE_MILLISECONDS);
    }
  }
}
