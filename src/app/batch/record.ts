// .tofu-migrate/batch.json: how an unfinished batch was started, and what it has still to write.
import fs from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { ownDirectory, ownEntries, readOwnFile, writePrivate } from '../../apply/disk.js';
import { messageOf, Refusal } from '../../core/errors.js';
import { resultSchema } from '../../plan/result-schema.js';
import type { Result } from '../../plan/result.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';

const NAME = 'batch.json';

const bytes = z.codec(z.string(), z.custom<Buffer>(), {
  decode: (text) => Buffer.from(text, 'base64'),
  encode: (buffer) => buffer.toString('base64'),
});
const content = z
  .object({ bytes, mode: z.int().min(0).max(0o7777), link: z.boolean() })
  .readonly()
  .optional();
const names = z.array(z.string()).readonly();
const change = z.object({
  file: z.string(),
  action: z.enum(['create', 'modify', 'delete']),
  before: content,
  after: content,
  rules: names,
  workspaces: names,
});
const wave = z.object({
  number: z.int(),
  name: z.string().optional(),
  message: z.string(),
  changes: z.array(change).readonly(),
});

const record = z.object({
  formatVersion: z.literal(1),
  /** The flags that shape the batch, as they were typed. */
  flags: names,
  /** Present once everything has been planned and rehearsed. */
  decided: z
    .object({
      branch: z.string().optional(),
      /** Later runs are this batch's. */
      runsBefore: z.int(),
      /** The estate when it was planned. Missing in a record from the first release. */
      fingerprint: z
        .array(z.tuple([z.string(), z.string().nullable()]).readonly())
        .readonly()
        .optional(),
      waves: z.array(wave).readonly(),
      result: z.custom<Result>(),
    })
    .optional(),
});

export type BatchRecord = z.output<typeof record>;
export type PlannedBatch = NonNullable<BatchRecord['decided']>;
export type WaveToWrite = z.output<typeof wave>;

export function readBatchRecord(root: string): BatchRecord | undefined {
  const path = join(root, OWN_DIRECTORY, NAME);
  const stored = readOwnFile(root, NAME);
  if (!stored) return undefined;
  try {
    const batch = record.parse(JSON.parse(stored.toString()));
    // It is only checked, since parsing it would reorder the fields of the report.
    resultSchema.optional().parse(batch.decided?.result);
    return batch;
  } catch (error) {
    const cause = error instanceof z.ZodError ? 'it is damaged, or from another version' : messageOf(error);
    throw new Refusal(`${path} cannot be read (${cause}). Run without --resume to plan again from the files.`);
  }
}

export function saveBatchRecord(root: string, batch: BatchRecord): void {
  try {
    writePrivate(join(ownDirectory(root), NAME), JSON.stringify(record.encode(batch)));
  } catch (error) {
    throw new Refusal(
      `The batch's progress cannot be saved: ${messageOf(error)}. Clear the cause and run with --resume.`,
    );
  }
}

export function discardBatchRecord(root: string): void {
  if (ownEntries(root).includes(NAME)) fs.rmSync(join(ownDirectory(root), NAME), { force: true });
}
