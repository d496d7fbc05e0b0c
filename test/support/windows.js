// What differs when the tests run on Windows, as `npm run test:windows` has them do under Wine.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { Runnable } from 'mocha';

export const WINDOWS = process.platform === 'win32';

/** Tests of what only Windows does. Elsewhere they are not defined at all. */
export const describeOnWindows = (title, suite) => WINDOWS && describe(title, suite);

/** What `signal` says of a process that sent itself this one. Windows reports only an exit code. */
export const ownSignal = (name) => (WINDOWS ? undefined : name);

/** Where the engines look for a file that they keep in the home directory on Linux, relative to a sandbox's home. */
export function homeFile(path) {
  if (!WINDOWS) return path;
  return path
    .replace(/^\.netrc$/, '_netrc')
    .replace(/^\.(tofu|terraform)rc$/, 'AppData/Roaming/$1.rc')
    .replace(/^\.terraform\.d/, 'AppData/Roaming/terraform.d');
}

const REASONS = {
  symlinks: 'Wine cannot make symlinks',
  shell: 'It runs a POSIX shell script or tool',
  signals: 'Windows cannot send a signal that a process may handle',
  modes: 'Windows has no POSIX modes, owners or special files',
  names: 'Windows does not allow or tell apart these file names',
};

let running;
const reasons = new Map();

/**
 * Skips the running test on Windows, or from a `before` hook its suite. It works in an arrow function and in support
 * code. `reason` is a key of `REASONS`, or a sentence.
 */
export function skipOnWindows(reason) {
  if (!WINDOWS) return;
  const skipped = running.type === 'test' ? running : (running.ctx.currentTest ?? running.parent);
  reasons.set(running.title.startsWith('"before all"') ? running.parent : skipped, REASONS[reason] ?? reason);
  running.skip();
}

/** Hands each skipped test, with its reason, to `scripts/test-windows.js`. */
export function recordSkips(root) {
  const file = process.env.TOFU_MIGRATE_SKIPS;
  if (!file) return;
  const reasonOf = (test) => test && (reasons.get(test) ?? reasonOf(test.parent));
  root.eachTest((test) => {
    if (!test.isPending()) return;
    fs.appendFileSync(file, `${JSON.stringify({ reason: reasonOf(test), title: test.fullTitle() })}\n`);
  });
}

if (WINDOWS) {
  const { run } = Runnable.prototype;
  Runnable.prototype.run = function (...args) {
    running = this;
    return run.apply(this, args);
  };
  // A test that wants a symlink is skipped. The product gets what the system gives it.
  const { symlinkSync } = fs;
  fs.symlinkSync = (...args) => {
    if (!/[\\/]dist[\\/]/.test(new Error().stack.split('\n')[2])) skipOnWindows('symlinks');
    symlinkSync(...args);
  };
  syncBuiltinESMExports();
}
