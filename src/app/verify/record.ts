// .tofu-migrate/verified/: one file for each deployment that `verify` has proved.
import { createHmac, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { ownDirectory, readOwnFile, writePrivate } from '../../apply/disk.js';
import { shownBackendConfig, type Deployment } from '../../core/deployment.js';
import { codeOf, messageOf } from '../../core/errors.js';
import { absent, found, unknown, type Fact } from '../../core/fact.js';
import { sha256 } from '../../core/hash.js';
import { parseJsonAs } from '../../core/json.js';
import { makeDirectory } from '../../core/make-directory.js';
import { cacheDirectoryOf } from '../../registry/cache.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';

const DIRECTORY = 'verified';
const KEY_BYTES = 32;

const names = z.array(z.string()).readonly();
const digest = z.string();

const inputsSchema = z.object({
  /** Files and directories, relative to the estate. */
  paths: names,
  /** The variables that the configuration asks the environment for. */
  variables: names,
  /** The deployments whose outputs the plans read through `terraform_remote_state`, by `idOf`. */
  reads: names,
  /** Terraform was given the edits that were made after the move. */
  laterEdits: z.boolean(),
});
const digestsSchema = z.object({
  state: digest,
  programs: digest,
  arguments: digest,
  files: digest,
  environment: digest,
  otherStates: digest,
});
const proofSchema = z.object({
  claim: z.enum(['same-plan', 'empty-plan']).optional(),
  pending: names.optional(),
  notes: names.optional(),
  inputs: inputsSchema,
  digests: digestsSchema,
  /** Names only, to say which one was set or unset since. */
  environment: names,
});
const entrySchema = z.object({
  deployment: z.string(),
  provedAt: z.iso.datetime(),
  /** A sentence says why the proof cannot be kept. */
  proof: z.union([proofSchema, z.string()]),
});
const fileSchema = z.object({ formatVersion: z.literal(1), entry: entrySchema, seal: digest });

export type ProofInputs = z.infer<typeof inputsSchema>;
export type Digests = z.infer<typeof digestsSchema>;
export type Proof = z.infer<typeof proofSchema>;
type RecordedProof = z.infer<typeof entrySchema>;

/** It leaves out every secret. Deployments that differ in those alone share an id, and their digests tell them apart. */
export function idOf(deployment: Deployment): string {
  const { workspace, cliWorkspace, varFiles } = deployment;
  const identity = [workspace, cliWorkspace, shownBackendConfig(deployment), varFiles];
  return sha256(Buffer.from(JSON.stringify(identity))).slice(0, 32);
}

/** It lies outside the estate, so that a record which is copied or committed reveals nothing, and proves nothing. */
function keyOf(env: NodeJS.ProcessEnv): Buffer {
  const directory = cacheDirectoryOf(env);
  const path = join(directory, 'verify.key');
  makeDirectory(directory);
  try {
    fs.writeFileSync(path, randomBytes(KEY_BYTES), { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  }
  if (fs.statSync(path).size !== KEY_BYTES) writePrivate(path, randomBytes(KEY_BYTES));
  return fs.readFileSync(path);
}

export class VerifyRecord {
  /** By the clock of the estate's file system. */
  readonly openedAt: number;
  private readonly directory: string;
  private readonly key: Buffer;

  /** Throws where the estate or the cache cannot be written. */
  constructor(
    private readonly root: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.key = keyOf(env);
    this.directory = ownDirectory(root, DIRECTORY);
    fs.utimesSync(this.directory, new Date(), new Date());
    this.openedAt = fs.statSync(this.directory).ctimeMs;
  }

  digestOf(value: unknown): string {
    return createHmac('sha256', this.key).update(JSON.stringify(value)).digest('hex');
  }

  read(deployment: Deployment): Fact<RecordedProof> {
    const name = `${idOf(deployment)}.json`;
    const unusable = (cause: string): Fact<RecordedProof> =>
      unknown(`Its record, ${OWN_DIRECTORY}/${DIRECTORY}/${name}, ${cause}.`);
    let bytes;
    try {
      bytes = readOwnFile(this.root, DIRECTORY, name);
    } catch (error) {
      return unknown(messageOf(error));
    }
    if (!bytes) return absent('it was not proved');
    const file = parseJsonAs(fileSchema, bytes);
    if (!file) {
      const isNewer = parseJsonAs(z.object({ formatVersion: z.number().gt(1) }), bytes);
      return unusable(isNewer ? 'is from a newer version of tofu-migrate' : 'is damaged');
    }
    return file.seal === this.digestOf(file.entry)
      ? found(file.entry)
      : unusable('was edited, or is from another user, machine or cache');
  }

  save(deployment: Deployment, unordered: RecordedProof): void {
    // Parsing puts the fields in the order in which `read` will see them.
    const entry = entrySchema.parse(unordered);
    const file = { formatVersion: 1, entry, seal: this.digestOf(entry) };
    writePrivate(this.pathOf(deployment), `${JSON.stringify(file, undefined, 2)}\n`);
  }

  discard(deployment: Deployment): void {
    fs.rmSync(this.pathOf(deployment), { force: true, recursive: true });
  }

  private pathOf(deployment: Deployment): string {
    return join(this.directory, `${idOf(deployment)}.json`);
  }
}
