import type { Step } from '../step.js';
import {
  lockUnchecked,
  providerChanged,
  providerDownloaded,
  providerPlatform,
  providerSignature,
  providerUntrusted,
} from './hashes.js';
import { lockFilesOf } from './lock-file.js';
import { cliConfigProblem, mirrorBypassed, mirrorFindings } from './mirror-settings.js';
import { providerInvalid } from './needs.js';
import { lockPlatforms } from './platforms.js';
import { leftForTerraform, lockIgnored, lockMissing, lockModuleUnread, lockUnreadable, relock } from './relock.js';
import {
  lockConflict,
  lockEntryAdded,
  lockEntryUnused,
  lockReadOnly,
  lockTwoVersions,
  providerUnavailable,
} from './versions.js';

export const locks: Step = {
  name: 'locks',
  rules: [
    cliConfigProblem,
    lockConflict,
    lockEntryAdded,
    lockEntryUnused,
    lockIgnored,
    lockMissing,
    lockModuleUnread,
    lockPlatforms,
    lockReadOnly,
    lockTwoVersions,
    lockUnchecked,
    lockUnreadable,
    mirrorBypassed,
    providerChanged,
    providerDownloaded,
    providerInvalid,
    providerPlatform,
    providerSignature,
    providerUnavailable,
    providerUntrusted,
  ],
  run(context) {
    const aboutMirrors = mirrorFindings(context);
    const results = lockFilesOf(context).map((lockFile) => {
      const { file, directory = '', workspaces } = lockFile;
      return context.reuse(`relock ${file}\0${directory}`, workspaces, () => relock(lockFile));
    });
    return {
      findings: [...aboutMirrors, ...results.flatMap(({ findings }) => findings)],
      versions: results.flatMap(({ versions = [] }) => versions),
    };
  },
  whenSkipped: (context) => lockFilesOf(context).flatMap(leftForTerraform),
};
