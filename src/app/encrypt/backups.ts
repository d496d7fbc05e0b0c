// .tofu-migrate/sealed/ holds the last backup of each state, encrypted, beside a record of its rewrite.
import fs from 'node:fs';
import { join, relative, sep } from 'node:path';
import { ownDirectory, ownEntries, readOwnFile, syncDirectory, writePrivate } from '../../apply/disk.js';
import { DEFAULT_CLI_WORKSPACE, isSecretSetting, nameOfState, type Deployment } from '../../core/deployment.js';
import { messageOf } from '../../core/errors.js';
import { absent, found, unknown, type Fact } from '../../core/fact.js';
import { sha256 } from '../../core/hash.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { nameOf } from '../../core/paths.js';
import type { PulledState } from '../../engine/pulled-state.js';
import type { StateOutline } from '../../engine/state-outline.js';
import { droppedFields } from '../../state/dropped-fields.js';
import { unseal, writeSealedCopy, type Seal } from '../../state/sealed-copy.js';
import { base64Of, chunksOf, type StateText } from '../../state/state-file.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';

const FOLDER = 'sealed';
const FORMAT_VERSION = 1;

export interface BackupRecord {
  /** The backup, relative to the estate. The record is beside it. */
  readonly file: string;
  readonly workspace: string;
  /** The state's name. The earliest records lack it, and are filed by `earlierNameOf`. */
  readonly state: string | undefined;
  readonly lineage: string;
  /** A local state, relative to the estate. */
  readonly stateFile: string | undefined;
  /** The rewrite began, and its result has not been proved. */
  readonly pending: boolean;
}

/** What tells apart the states that share a name. It goes into a hash that is printed, so it holds no credential. */
function distinctionsOf({ backendConfig, backendVariables, variables }: Deployment): string[] {
  return [...backendConfig.filter(isSecretSetting), ...(backendVariables ? variables : [])].flatMap((setting) => {
    if (!isSecretSetting(setting)) return setting;
    // A connection string or an address holds both a password and the place of the state, perhaps in its query.
    const [, place, query = ''] = /^(?:conn_str|\w*address)=\w+:\/\/(?:.*@)?([^?]*)\??(.*)/s.exec(setting) ?? [];
    if (place !== undefined) return [place, ...query.split('&').filter((pair) => pair && !isSecretSetting(pair))];
    return setting.startsWith('conn_str=') ? (setting.match(/\b(host|port|dbname)=\S+/g) ?? []) : [];
  });
}

function fileFor(name: string, distinctions: readonly string[] = []): string {
  const hint = name
    .replace(/[^\w-]+/g, '-')
    .replace(/^-|-$/g, '')
    .slice(-60);
  const hash = sha256(Buffer.from([name, ...distinctions].join('\0')));
  return `${OWN_DIRECTORY}/${FOLDER}/${hint || 'root'}-${hash.slice(0, 12)}.tfstate`;
}

/** How a record without `state` named it: by no variables, with `secret_suffix` hidden and a query shown. */
function earlierNameOf({ workspace, cliWorkspace, backendConfig }: Deployment): string {
  const settings = backendConfig.map((entry) =>
    isSecretSetting(entry.replace('secret_suffix', 'secret').replaceAll('?', ''))
      ? entry.replace(/=.*/s, '=(hidden)')
      : entry,
  );
  const details = cliWorkspace === DEFAULT_CLI_WORKSPACE ? settings : [cliWorkspace, ...settings];
  return details.length === 0 ? workspace : `${workspace} (${details.join(', ')})`;
}

function backupFileOf(deployment: Deployment): string {
  return fileFor(nameOfState(deployment), distinctionsOf(deployment));
}

const recordSchema = lazySchema((z) => {
  const optional = z.string().optional().catch(undefined);
  const pending = z.boolean().catch(false);
  return z.object({ workspace: z.string(), state: optional, lineage: z.string(), stateFile: optional, pending });
});

function readRecord(root: string, file: string): BackupRecord | undefined {
  const record = parseJsonAs(recordSchema(), readOwnFile(root, FOLDER, `${nameOf(file)}.json`) ?? '');
  return record && { file, state: undefined, stateFile: undefined, ...record };
}

export function recordOf(root: string, deployment: Deployment): BackupRecord | undefined {
  const own = readRecord(root, backupFileOf(deployment));
  if (own) return own;
  // This may also be the present name of another state of the workspace.
  const earlier = readRecord(root, fileFor(earlierNameOf(deployment)));
  return earlier?.state === undefined ? earlier : undefined;
}

export function allRecords(root: string): BackupRecord[] {
  return ownEntries(root, FOLDER)
    .sort()
    .filter((name) => name.endsWith('.tfstate.json'))
    .flatMap((name) => readRecord(root, `${OWN_DIRECTORY}/${FOLDER}/${name.slice(0, -'.json'.length)}`) ?? []);
}

export function pendingRecords(root: string): BackupRecord[] {
  return allRecords(root).filter(({ pending }) => pending);
}

export function saveRecord(root: string, { file, ...record }: BackupRecord): void {
  const directory = ownDirectory(root, FOLDER);
  writePrivate(
    join(root, `${file}.json`),
    `${JSON.stringify({ formatVersion: FORMAT_VERSION, ...record }, undefined, 2)}\n`,
  );
  syncDirectory(directory);
}

/** What the backup holds, once the engine has opened it. */
export async function readBackup(
  root: string,
  { file }: Pick<BackupRecord, 'file'>,
  seal: Seal,
): Promise<Fact<{ state: StateOutline }>> {
  if (!fs.lstatSync(join(root, file), { throwIfNoEntry: false })?.isFile())
    return absent(`The backup ${file} is missing.`);
  const state = await unseal(seal, pathOf(root, file));
  return state.kind === 'found'
    ? found({ state: state.value })
    : unknown(`The backup ${file} does not open.\n${state.reason}`);
}

function pathOf(root: string, file: string): string {
  return join(ownDirectory(root, FOLDER), nameOf(file));
}

/** The engine encrypts nothing but states, so a file's very bytes go in as the one output of a state. */
function stateHolding(path: string, { lineage }: PulledState): StateText {
  function* chunks(): Generator<Buffer> {
    const head = JSON.stringify({ version: 4, terraform_version: '1.9.0', serial: 1, lineage }).slice(0, -1);
    yield Buffer.from(`${head},"outputs":{"original":{"value":"`);
    for (const text of base64Of(chunksOf(path))) yield Buffer.from(text);
    yield Buffer.from('","type":"string","sensitive":true}},"resources":[],"check_results":null}');
  }
  return { serial: 1, lineage, chunks: { [Symbol.iterator]: chunks } };
}

/** Where the bytes of a local state are kept, if OpenTofu drops some of its fields. No later rewrite replaces them. */
export function originalOf(backup: string): string {
  return `${backup}.original`;
}

/** Found only when the backup is on disk, has been read back, and holds the very same content. */
export async function backUp(
  root: string,
  deployment: Deployment,
  state: PulledState,
  seal: Seal,
  localStateFile: string | undefined,
): Promise<Fact<{ record: BackupRecord; dropped: string[] }>> {
  const stateFile = localStateFile && relative(root, localStateFile).split(sep).join('/');
  const record = {
    file: backupFileOf(deployment),
    workspace: deployment.workspace,
    state: nameOfState(deployment),
    lineage: state.lineage,
    stateFile,
    pending: true,
  };
  try {
    const dropped = localStateFile === undefined ? [] : droppedFields(localStateFile, state);
    if (localStateFile !== undefined && dropped.length > 0) {
      const path = pathOf(root, originalOf(record.file));
      const original = await writeSealedCopy(seal, path, stateHolding(localStateFile, state));
      if (original.kind !== 'found') return original;
    }
    const kept = await writeSealedCopy(seal, pathOf(root, record.file), state);
    if (kept.kind !== 'found') return kept;
    saveRecord(root, record);
    return found({ record, dropped });
  } catch (error) {
    return unknown(messageOf(error));
  }
}
