// Picks up after a run that was killed. The engine empties a local state file before it writes it, and keeps no copy.
import fs from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { commitStaged, stage, syncDirectory } from '../../apply/disk.js';
import { isInterrupted, readJournals } from '../../apply/journal.js';
import { finishInterrupted } from '../../apply/rollback.js';
import { withRunLock } from '../../apply/run-lock.js';
import { nameOfState } from '../../core/deployment.js';
import { messageOf, Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import { rename } from '../../core/rename.js';
import { fingerprintOf } from '../../state/probe.js';
import type { Seal } from '../../state/sealed-copy.js';
import { envelopeOf, isTruncated } from '../../state/state-file.js';
import { keysOf, recordedName } from '../../steps/encryption/read-block.js';
import { encryptionConfigAt } from '../../steps/encryption/workspace-config.js';
import { pendingRecords, readBackup, recordOf, saveRecord, type BackupRecord } from './backups.js';
import { reopen, type EncryptOperation } from './operation.js';
import type { StateProbe } from './probe-states.js';
import { accessTo, resolvedKeyOf, sealOf } from './state-access.js';

function isTorn(root: string, { stateFile }: BackupRecord): boolean {
  const path = stateFile === undefined ? undefined : join(root, stateFile);
  return path !== undefined && fs.statSync(path, { throwIfNoEntry: false })?.isFile() === true && isTruncated(path);
}

/**
 * A local backend may keep its state outside the estate. But a record may come from an untrusted checkout, so it cannot
 * aim at a hidden file, such as one of git's or a shell's.
 */
function pathToRestore(root: string, stateFile: string): string {
  const path = fs.realpathSync(join(root, stateFile));
  const isHidden = relative(root, path)
    .split(sep)
    .some((name) => name.startsWith('.') && name !== '..');
  if (isHidden && !path.endsWith('.tfstate')) throw new Refusal('It is a hidden file, and not named as a state is.');
  return path;
}

/** Puts the backup in place of a local state that a rewrite left torn, and says whether it did. */
export async function restoreIfTorn(root: string, record: BackupRecord, seal: Seal | undefined): Promise<boolean> {
  const { stateFile = '', file, lineage } = record;
  if (!isTorn(root, record)) return false;
  const refusal = (cause: string): Refusal =>
    new Refusal(`${stateFile} was cut short while it was being rewritten, and has not been restored. ${cause}`);
  if (!seal)
    throw refusal(
      fs.existsSync(join(root, file))
        ? `Give the key of its backup, ${file}, with --key.`
        : `The backup ${file} is missing.`,
    );
  const backup = await readBackup(root, record, seal);
  if (backup.kind !== 'found') throw refusal(backup.reason);
  if (backup.value.state.lineage !== lineage) throw refusal(`The backup ${file} is of another state.`);
  try {
    const path = pathToRestore(root, stateFile);
    stage(path, { bytes: fs.readFileSync(join(root, file)), mode: fs.statSync(path).mode & 0o777, link: false });
    commitStaged(path);
    syncDirectory(dirname(path));
  } catch (error) {
    throw refusal(`${messageOf(error)} Copy ${file} over it: that backup opens with the workspace's configuration.`);
  }
  saveRecord(root, { ...record, pending: false });
  return true;
}

async function sealOfBackup(operation: EncryptOperation, { workspace, file }: BackupRecord): Promise<Seal | undefined> {
  const { estate, snapshot } = operation.opened;
  const config = encryptionConfigAt(estate, workspace);
  const path = join(snapshot.root, file);
  if (!config || !fs.statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
  const recorded = Object.keys(envelopeOf(path)?.meta ?? {});
  const access = await accessTo(operation, config);
  const resolved = resolvedKeyOf(
    access,
    keysOf(config.encryption?.state).find((key) => recorded.includes(recordedName(key))),
  );
  return resolved && resolved.missing === undefined ? sealOf(operation, access, resolved) : undefined;
}

/** Finishes the file edits of an interrupted run and restores torn states. The rest is found again by probing. */
export async function recover(operation: EncryptOperation): Promise<{ operation: EncryptOperation; notes: string[] }> {
  const { root } = operation.opened.snapshot;
  const halfWritten = readJournals(root).some(
    (journal) => isInterrupted(journal) && journal.command.startsWith('encrypt'),
  );
  const torn = pendingRecords(root).filter((record) => isTorn(root, record));
  if (operation.options.dryRun || (!halfWritten && torn.length === 0)) return { operation, notes: [] };
  return withRunLock(root, async () => {
    const notes: string[] = [];
    if (halfWritten) await finishInterrupted(root);
    const current = await reopen(operation);
    for (const record of operation.options.configOnly ? [] : torn) {
      if (!(await restoreIfTorn(root, record, await sealOfBackup(current, record)))) continue;
      notes.push(
        `${record.stateFile ?? ''} was cut short by an interrupted run, and has been restored from ${record.file}.`,
      );
    }
    return { operation: await reopen(operation), notes };
  });
}

/** Completes the proof of each rewrite that a killed run began, and says which states differ from their backups. */
export async function settleUnproved(operation: EncryptOperation, probes: readonly StateProbe[]): Promise<string[]> {
  const { root } = operation.opened.snapshot;
  const notes: string[] = [];
  for (const { deployment, fingerprint } of probes) {
    const record = fingerprint === undefined ? undefined : recordOf(root, deployment);
    if (!record) continue;
    const seal = await sealOfBackup(operation, record);
    const backup = seal && valueOf(await readBackup(root, record, seal));
    if (!backup)
      notes.push(`The last rewrite of ${nameOfState(deployment)} was never proved, and its backup cannot be read.`);
    else if (fingerprintOf(backup.state) !== fingerprint) {
      // The next rewrite would replace it.
      const kept = `${record.file}.serial-${backup.state.serial}`;
      rename(join(root, record.file), join(root, kept));
      notes.push(
        `The state of ${nameOfState(deployment)} differs from the backup of an unfinished rewrite. Unless it has been applied since, compare it with ${kept}.`,
      );
    }
    // The state opens, so this backup must never be put in its place.
    saveRecord(root, { ...record, pending: false });
  }
  return notes;
}
