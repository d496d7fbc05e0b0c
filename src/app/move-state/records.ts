// .tofu-migrate/moves/ says how far each state's move has got, so that another run can finish it or take it back.
import { join } from 'node:path';
import type { z } from 'zod';
import { ownDirectory, ownEntries, readOwnFile, syncDirectory, writePrivate } from '../../apply/disk.js';
import { readJournals, type Journal } from '../../apply/journal.js';
import { uniqueBy } from '../../core/collections.js';
import { Refusal } from '../../core/errors.js';
import { sha256 } from '../../core/hash.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import type { AtlantisOffer } from '../../steps/move-state/atlantis.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';

export const MOVE_STATE = 'move-state';

const FOLDER = 'moves';
const FORMAT_VERSION = 1;

const recordSchema = lazySchema((z) => {
  const texts = z.array(z.string()).readonly();
  const place = z.object({
    address: z.string(),
    engine: z.enum(['terraform', 'tofu']),
    cliWorkspace: z.string(),
    /** As it is shown, with secrets hidden. */
    backendConfig: texts,
    varFiles: texts,
    hcp: z.object({ host: z.string(), organization: z.string(), name: z.string() }).optional(),
  });
  const project = z.object({ name: z.string(), dir: z.string(), execution_order_group: z.int() });
  return z.object({
    formatVersion: z.literal(FORMAT_VERSION),
    workspace: z.string(),
    from: place,
    to: place,
    /** The lock that we put on the source and have not removed: its id, or on HCP its reason. */
    lock: z.string().optional(),
    /** That lock was there already, from a move to the same place in another checkout. So we never remove it. */
    lockedElsewhere: z.boolean().optional(),
    /** Of each content that we have pushed, or were about to. The last is the newest. */
    digests: texts,
    backup: z.string().optional(),
    /** The number of the run that writes the files. It is set just before that run. */
    run: z.int().optional(),
    atlantis: z
      .object({
        // The keys keep their order, which is that of the file.
        project: z.custom<AtlantisOffer['project']>((value) => project.safeParse(value).success),
        workflow: z.looseObject({}).optional(),
      })
      .optional(),
  });
});

export type MoveRecord = z.infer<ReturnType<typeof recordSchema>>;
export type RecordedPlace = MoveRecord['from'];
export type MoveIdentity = Pick<MoveRecord, 'workspace' | 'from' | 'to'>;

/** A file name for the record and the backup. */
export function nameOfMove({ workspace, from, to }: MoveIdentity): string {
  const hint = (from.hcp?.name ?? workspace).replace(/[^\w-]+/g, '-').replace(/^-|-$/g, '');
  const ends = [from, to].map(({ address, cliWorkspace, backendConfig }) => [address, cliWorkspace, backendConfig]);
  return `${hint.slice(-60) || 'root'}-${sha256(Buffer.from(JSON.stringify([workspace, ends]))).slice(0, 12)}`;
}

function read(root: string, name: string): MoveRecord | undefined {
  const bytes = readOwnFile(root, FOLDER, name);
  const record = bytes && parseJsonAs(recordSchema(), bytes);
  if (record || !bytes) return record;
  throw new Refusal(
    `${OWN_DIRECTORY}/${FOLDER}/${name} is damaged, or from a later tofu-migrate. Restore it, or move it away and unlock the old state yourself.`,
  );
}

export function readMoves(root: string): MoveRecord[] {
  return ownEntries(root, FOLDER)
    .filter((name) => /^[^.].*\.json$/.test(name))
    .sort()
    .flatMap((name) => read(root, name) ?? []);
}

/** What is recorded of this move, or else a record of nothing yet. */
export function moveRecordOf(root: string, { workspace, from, to }: MoveIdentity): MoveRecord {
  const earlier = read(root, `${nameOfMove({ workspace, from, to })}.json`);
  return { formatVersion: FORMAT_VERSION, digests: [], ...earlier, workspace, from, to };
}

export function updateRecord(root: string, move: MoveIdentity, change: Partial<MoveRecord>): MoveRecord {
  const record = { ...moveRecordOf(root, move), ...change };
  const directory = ownDirectory(root, FOLDER);
  writePrivate(join(directory, `${nameOfMove(move)}.json`), `${JSON.stringify(record, undefined, 2)}\n`);
  syncDirectory(directory);
  return record;
}

/** The run that pointed the workspace's files at the new place, unless it never began or was rolled back. */
export function runOf({ run, workspace }: MoveRecord, journals: readonly Journal[]): Journal | undefined {
  const journal = journals.find(({ id, command }) => parseInt(id) === run && command === MOVE_STATE);
  const own = journal?.entries.filter(({ workspaces }) => workspaces.includes(workspace)) ?? [];
  const isUndone = own.some(({ undone }) => undone) && journal?.status !== 'rolling-back';
  return own.length === 0 || isUndone ? undefined : journal;
}

/** The sources that we have locked, although the files still point at them: after a kill, or halfway through a rollback. */
export function strandedLocks(root: string): MoveRecord[] {
  const locked = readMoves(root).filter(({ lock }) => lock !== undefined);
  const journals = locked.length > 0 ? readJournals(root) : [];
  return locked.filter((record) => !runOf(record, journals));
}

/** The Atlantis projects that were offered for the states that have moved. */
export function earlierOffers(root: string): AtlantisOffer[] {
  const offered = readMoves(root).filter(({ atlantis }) => atlantis);
  const journals = offered.length > 0 ? readJournals(root) : [];
  const offers = offered.flatMap((record) => (runOf(record, journals) && record.atlantis) ?? []);
  return uniqueBy(offers, ({ project }) => JSON.stringify([project.name, project.dir]));
}
