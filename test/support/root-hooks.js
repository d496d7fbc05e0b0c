import { missingPrograms } from './programs.js';
import { closeSandboxes } from './sandbox.js';
import { recordSkips } from './windows.js';

export const mochaHooks = {
  async afterAll() {
    recordSkips(this.test.parent);
    await closeSandboxes();
    if (missingPrograms.size === 0) return;
    console.warn(`\n!!! TESTS WERE SKIPPED for lack of: ${[...missingPrograms].join(', ')} !!!\n`);
  },
};
