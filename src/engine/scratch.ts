// The private directory that engines work in. It holds plan files, so one that a killed run left must not stay.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ownMark, processMarked } from './process-mark.js';

const PREFIX = 'tofu-migrate-';
const OWNER = 'owner';

function isAbandoned(directory: string): boolean {
  try {
    if (!fs.lstatSync(directory).isDirectory()) return false;
    return processMarked(fs.readFileSync(join(directory, OWNER), 'utf8'))?.state === 'ended';
  } catch {
    // It is another user's, or not a scratch directory at all.
    return false;
  }
}

/** The directories of runs that are known to be dead. */
export function abandonedScratch(): string[] {
  try {
    const ours = fs.readdirSync(tmpdir()).filter((name) => name.startsWith(PREFIX));
    return ours.map((name) => join(tmpdir(), name)).filter(isAbandoned);
  } catch {
    // A temporary directory may be writable and yet not be listed.
    return [];
  }
}

/** The mark of its owner goes last, so that a removal that is cut short is taken up again. */
export function removeScratch(directory: string): void {
  const names = fs.existsSync(directory) ? fs.readdirSync(directory).filter((name) => name !== OWNER) : [];
  for (const name of [...names, '']) fs.rmSync(join(directory, name), { recursive: true, force: true });
}

/** Gives its real path. */
export function createScratch(): string {
  for (const directory of abandonedScratch()) {
    try {
      removeScratch(directory);
    } catch {
      // It is no reason to stop this run, and `doctor` goes on naming it.
    }
  }
  const directory = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), PREFIX)));
  fs.writeFileSync(join(directory, OWNER), ownMark());
  return directory;
}
