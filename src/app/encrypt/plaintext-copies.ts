// The plaintext that encrypting a state leaves behind. It is listed, and never deleted.
import fs from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { compareText } from '../../core/collections.js';
import { parseJsonAs } from '../../core/json.js';
import { lazySchema } from '../../core/lazy.js';
import { MAX_FILE_BYTES } from '../../core/limits.js';
import { count } from '../../core/prose.js';
import { abandonedScratch } from '../../engine/runner.js';
import { cachedDirectoriesOf } from '../../estate/terragrunt/working-directory.js';
import type { PlaintextCopy } from '../../report/encryption.js';
import { oldVersionsOf } from '../../state/object-versions.js';
import { DISK } from '../../tree/file-system.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';
import type { EncryptOperation } from './operation.js';
import type { StateProbe } from './probe-states.js';

const HEAD_BYTES = 4096;
const TOO_LARGE = `Not checked: this JSON is over ${MAX_FILE_BYTES / 2 ** 20} MiB, and its start does not show whether it is a state or a plan.`;
const NEVER_A_COPY = /\.(tf|tofu|tfvars|hcl|md|ya?ml|sh)$/;
const NOT_ENTERED = new Set(['.terraform', '.terragrunt-cache', '.git', 'node_modules']);
/** The journals, which hold configuration files alone. */
const RUNS = `${OWN_DIRECTORY}/runs`;

/** By their content, since people give plans and copies any name. */
const KINDS: readonly (readonly [PlaintextCopy['kind'], RegExp])[] = [
  ['backup', /^\s*\{[^]*"lineage"\s*:[^]*"(outputs|resources|modules)"\s*:/],
  ['saved-plan', /^PK[^]{28}(tfplan|tfstate)/],
  [
    'saved-plan',
    /^\s*\{\s*"format_version"\s*:\s*"[\d.]+",\s*"terraform_version"[^]*"(planned_values|values|variables)"/,
  ],
];

const anyObject = lazySchema((z) => z.looseObject({}));

/** The same signs among the top-level keys, which a program such as `jq -S` may have put in any order. */
function kindByKeys(json: string): PlaintextCopy['kind'] | undefined {
  const object = parseJsonAs(anyObject(), json) ?? {};
  const has = (...keys: string[]): boolean => keys.some((key) => key in object);
  if (has('lineage') && has('outputs', 'resources', 'modules')) return 'backup';
  const isPlan = has('format_version') && has('terraform_version') && has('planned_values', 'values', 'variables');
  return isPlan ? 'saved-plan' : undefined;
}

/** Windows PowerShell saves what a command prints as UTF-16. Unlike TextDecoder, this obeys a byte order mark. */
const decode = (bytes: Uint8Array): string => legacyHookDecode(bytes, 'windows-1252');

function headOf(path: string): string {
  const descriptor = fs.openSync(path, 'r');
  try {
    const bytes = Buffer.alloc(HEAD_BYTES);
    return decode(bytes.subarray(0, fs.readSync(descriptor, bytes)));
  } finally {
    fs.closeSync(descriptor);
  }
}

function copyAt(path: string): Pick<PlaintextCopy, 'kind' | 'checked' | 'detail'> | undefined {
  try {
    const head = headOf(path);
    let kind = KINDS.find(([, pattern]) => pattern.test(head))?.[0];
    if (!kind && /^\s*\{/.test(head) && !/"encrypted_data"\s*:/.test(head)) {
      const whole = DISK.read(path, MAX_FILE_BYTES);
      if (whole.kind !== 'found') return { kind: 'backup', checked: false, detail: TOO_LARGE };
      kind = kindByKeys(decode(whole.value.bytes));
    }
    return kind && { kind, checked: true };
  } catch {
    return undefined;
  }
}

function entriesOf(directory: string): fs.Dirent[] {
  try {
    return fs.readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** `stops` are directories that belong to someone else. */
function filesBelow(directory: string, depth: number, stops: ReadonlySet<string>): string[] {
  return entriesOf(directory).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.isFile()) return NEVER_A_COPY.test(entry.name) ? [] : [path];
    const enters = entry.isDirectory() && depth > 1 && !NOT_ENTERED.has(entry.name) && !stops.has(path);
    return enters ? filesBelow(path, depth - 1, stops) : [];
  });
}

/** A killed run leaves its private copies, which hold local states. These are the ones that could not be deleted since. */
function abandonedCopies(): PlaintextCopy[] {
  const detail = 'A copy of an estate, from a run that was killed.';
  return abandonedScratch().map((place) => ({ workspace: '.', kind: 'backup', place, checked: false, detail }));
}

export async function plaintextCopiesOf(
  { opened, network }: EncryptOperation,
  probes: readonly StateProbe[],
): Promise<PlaintextCopy[]> {
  const { estate, snapshot } = opened;
  const { root } = snapshot;
  const stops = new Set(
    [...estate.workspaces.map(({ path }) => path), OWN_DIRECTORY, RUNS].map((path) => join(root, path)),
  );
  const live = new Set(probes.flatMap(({ localStateFile }) => localStateFile ?? []));
  // A session that never started has not said where its state is, so a file with the usual name may be the state itself.
  const unlocated = new Set(probes.filter(({ backend }) => !backend).map(({ deployment }) => deployment.workspace));
  const owners = new Map(filesBelow(join(root, OWN_DIRECTORY), Infinity, stops).map((file) => [file, '.']));
  for (const workspace of new Set(probes.map(({ deployment }) => deployment.workspace))) {
    const unit = estate.unitAt(workspace);
    for (const directory of [workspace, ...(unit ? cachedDirectoriesOf(snapshot, unit) : [])]) {
      const files = filesBelow(join(root, directory), Infinity, stops);
      for (const file of files)
        if (!(unlocated.has(workspace) && file.endsWith(`${sep}terraform.tfstate`))) owners.set(file, workspace);
    }
  }
  for (const { deployment, localStateFile } of probes) {
    const beside = localStateFile === undefined ? [] : filesBelow(dirname(localStateFile), 1, stops);
    for (const file of beside) if (file.startsWith(`${localStateFile ?? ''}.`)) owners.set(file, deployment.workspace);
  }

  const copies = [...owners].flatMap(([file, workspace]): PlaintextCopy[] => {
    const copy = live.has(file) ? undefined : copyAt(file);
    return copy ? [{ workspace, place: relative(root, file).split(sep).join('/'), ...copy }] : [];
  });
  for (const { deployment, backend, result } of probes) {
    const old = backend && (await oldVersionsOf(network, backend, deployment.cliWorkspace));
    if (!old) continue;
    const where = { workspace: deployment.workspace, kind: 'object-versions', place: old.place } as const;
    if (old.plaintext.kind !== 'found') copies.push({ ...where, checked: false, detail: old.plaintext.reason });
    else if (old.plaintext.value.length > 0) {
      const versions = old.plaintext.value;
      // Until the current version is known to open with its key, an earlier one may be the only usable state.
      const commands = result === 'encrypted' ? old.commands : undefined;
      const role = commands && old.role ? `; delete as ${old.role}` : '';
      copies.push({
        ...where,
        checked: true,
        versions,
        commands,
        detail: `${count(versions.length, 'earlier version')} in plaintext${role}`,
      });
    }
  }
  return [...copies, ...abandonedCopies()].sort(
    (a, b) => compareText(a.workspace, b.workspace) || compareText(a.place, b.place),
  );
}
