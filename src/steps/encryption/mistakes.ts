// Mistakes in existing encryption blocks that lock people out, or silently leave a state in plaintext.
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import type { Range } from '../../core/range.js';
import { backendOf, localStateFilesOf } from '../../estate/backend.js';
import type { Estate } from '../../estate/estate.js';
import { configurationOf } from '../../estate/module.js';
import { keysRecordedIn } from '../../state/ciphertext.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';
import { keyMismatchesIn, optimizedDependencies } from './lock-outs.js';
import {
  encryptionBlocksOf,
  encrypts,
  isUnencrypted,
  keysOf,
  passphraseInCode,
  readsPlaintext,
  readsWith,
  recordedName,
  encryptionTargetsOf,
  type EncryptionBlock,
} from './read-block.js';
import { hasTerraformLock } from './refusals.js';
import { stateReadersOf } from './state-readers.js';
import { encryptionConfigAt, encryptionConfigOf, type EncryptionConfig } from './workspace-config.js';

export function mistakesIn(context: StepContext): Finding[] {
  const { estate, moving } = context;
  const anyEncrypts = estate.workspaces.some((workspace) => encryptionConfigOf(estate, workspace).encryption);
  const configs = anyEncrypts ? moving.map((workspace) => encryptionConfigOf(estate, workspace)) : [];
  return [
    ...configs.flatMap((config) => (config.encryption ? mistakesOf(estate, config, config.encryption) : [])),
    ...readersWithoutKeys(context, configs),
    ...configs.flatMap(({ workspace }) => keyMismatchesIn(estate, stateReadersOf(context).readsBy(workspace.path))),
    ...(anyEncrypts ? optimizedDependencies(context) : []),
    ...inChildModules(context),
  ];
}

const duplicateBlock: Rule = {
  id: 'encryption-duplicate',
  severity: 'error',
  title: 'A module has two encryption blocks',
  reason: 'OpenTofu fails with "Duplicate encryption configuration".',
  example: 'main.tf and encryption.tofu each hold one',
  remedy: 'Merge them into one.',
};

const enforcedFallback: Rule = {
  id: 'encryption-enforced-fallback',
  severity: 'error',
  title: 'enforced is combined with an unencrypted method',
  reason: 'OpenTofu then fails with "Unencrypted method is forbidden", and validate does not notice.',
  example:
    'state {\n  enforced = true\n  method   = method.aes_gcm.main\n  fallback {\n    method = method.unencrypted.old\n  }\n}',
  remedy: 'Remove enforced until every state is encrypted; "encrypt finalize" then sets it.',
};

const fallbackLeft: Rule = {
  id: 'encryption-fallback-left',
  severity: 'warning',
  title: 'The unencrypted fallback is still in place',
  reason:
    'While it is there, a plaintext state is accepted: one that was never rewritten, or one that someone put in its place.',
  example: 'fallback {\n  method = method.unencrypted.old\n}',
  remedy: 'Run "encrypt enable", then "encrypt finalize", which removes it only when every state is encrypted.',
};

const noFallback: Rule = {
  id: 'encryption-no-fallback',
  severity: 'error',
  title: 'A plaintext state has no fallback',
  reason:
    'Without an unencrypted fallback, OpenTofu refuses a state that is still plaintext. It is a warning where the state is remote and only the lock file suggests that.',
  example: 'state {\n  method = method.aes_gcm.main\n}',
  remedy: 'Run "encrypt enable", which adds the fallback and rewrites the state.',
};

const renamedKey: Rule = {
  id: 'encryption-key-renamed',
  severity: 'error',
  title: 'The state was encrypted under another key provider name',
  reason: 'A state records the name of its key provider and opens under no other, even with the right passphrase.',
  example: 'key_provider "pbkdf2" "main" was renamed to "old"',
  remedy: 'Restore the name, or set encrypted_metadata_alias to the one that the state records.',
};

const exposedPassphrase: Rule = {
  id: 'encryption-passphrase-in-code',
  severity: 'warning',
  title: 'The passphrase stands in the code',
  reason: 'Everyone who can read the repository, or its history, can open the states.',
  example: 'key_provider "pbkdf2" "main" {\n  passphrase = "correct-horse-battery-staple"\n}',
  remedy: 'Treat it as leaked: move to a new key with "encrypt rotate", then "encrypt finalize".',
};

export const noStateTarget: Rule = {
  id: 'encryption-no-state',
  severity: 'warning',
  title: 'The encryption block does not cover the state',
  reason:
    'Keys and methods alone encrypt nothing. Without a state block, the state stays plaintext and no error says so.',
  example: 'encryption {\n  method "aes_gcm" "main" { … }\n}',
  remedy: 'Add a state block with that method and an unencrypted fallback, then run "encrypt enable".',
};

function mistakesOf({ tree }: Estate, config: EncryptionConfig, encryption: EncryptionBlock): Finding[] {
  const { workspace, module } = config;
  const { state, plan } = encryption;
  const found: Finding[] = [];
  const report = (rule: Rule, range: Range | undefined, message: string, severity = rule.severity): void => {
    found.push(finding(rule, { ...config.at(range), message, severity, workspaces: [workspace.path] }));
  };
  if (workspace.kind === 'terraform' && (module?.primary.flatMap(encryptionBlocksOf).length ?? 0) > 1) {
    report(duplicateBlock, undefined, 'This is the second encryption block of its module.');
  }
  for (const key of encryption.keys) {
    if (passphraseInCode(key, module) === undefined) continue;
    report(exposedPassphrase, key.block, `The passphrase of the key provider "${key.name}" stands in the code.`);
  }
  for (const target of [state, plan]) {
    if (!target?.chain.some(isUnencrypted)) continue;
    const { block, enforced } = target;
    if (enforced) report(enforcedFallback, block, `The ${block.type} block is enforced and has an unencrypted method.`);
    else if (encrypts(target) && (target === state || !readsPlaintext(state))) {
      report(fallbackLeft, block, `The ${block.type} block still accepts plaintext.`);
    }
  }
  if (encryptionTargetsOf(encryption).every((target) => target === plan)) {
    report(noStateTarget, undefined, 'There is no state block, so the state stays plaintext.');
  }
  // An enforced block with no method takes the rest from TF_ENCRYPTION, which cannot be seen from here.
  if (!state?.chain.every((method) => method.key ?? isUnencrypted(method))) return found;

  const stored = localStatesOf(tree, config);
  const plaintext = (stored ?? []).filter(({ recordedKeys }) => !recordedKeys).map(({ file }) => file);
  if (!readsPlaintext(state) && plaintext.length > 0) {
    report(
      noFallback,
      state.block,
      `There is no unencrypted fallback, and plaintext is stored in ${listOf(plaintext)}.`,
    );
  } else if (!readsPlaintext(state) && !stored && hasTerraformLock(tree, workspace)) {
    const message =
      'There is no unencrypted fallback, and the lock file shows that Terraform, which writes plaintext, ran here last.';
    report(noFallback, state.block, message, 'warning');
  }
  const names = keysOf(state).map(recordedName);
  for (const { file, recordedKeys = [] } of stored ?? []) {
    if (recordedKeys.length === 0 || recordedKeys.some((name) => names.includes(name))) continue;
    report(renamedKey, state.block, `${file} records ${listOf(recordedKeys)}, which this state block does not use.`);
  }
  return found;
}

export const readerWithoutKey: Rule = {
  id: 'encryption-reader-without-key',
  severity: 'error',
  title: 'A reader lacks the key of the state that it reads',
  reason:
    "A workspace's state block does not apply to terraform_remote_state, and the key provider must have the name that the producer gave it.",
  example: 'data "terraform_remote_state" "network" { … }, with no remote_state_data_sources block',
  remedy: "Add remote_state_data_sources with the producer's key provider, under the same name.",
};

function readersWithoutKeys(context: StepContext, configs: readonly EncryptionConfig[]): Finding[] {
  return configs.flatMap((config) => {
    const { path } = config.workspace;
    return stateReadersOf(context)
      .readsBy(path)
      .flatMap(({ resolution, producers: [producer = ''], file, offset }) => {
        const key = encryptionConfigAt(context.estate, producer)?.encryption?.state?.chain[0]?.key;
        if (resolution !== 'resolved' || !key || readsWith(config.encryption, key)) return [];
        const message = `This reads the state of ${producer}, and remote_state_data_sources lacks its key, ${recordedName(key)}.`;
        return [finding(readerWithoutKey, { file, offset, message, workspaces: [path] })];
      });
  });
}

const inChildModule: Rule = {
  id: 'encryption-in-child-module',
  severity: 'warning',
  title: 'An encryption block in a child module does nothing',
  reason: 'OpenTofu reads encryption from the root module alone, and says nothing about the others.',
  example: 'modules/network/encryption.tf',
  remedy: 'Remove it, and encrypt the workspaces that call the module.',
};

function inChildModules({ estate, directories }: StepContext): Finding[] {
  const roots = new Set(estate.workspaces.map(({ path }) => path));
  const units = new Set(estate.workspaces.filter(({ kind }) => kind === 'terragrunt').map(({ path }) => path));
  return directories.flatMap((directory) => {
    if (roots.has(directory)) return [];
    return configurationOf(estate.moduleAt(directory, 'tofu')).flatMap((document) => {
      const blocks = encryptionBlocksOf(document);
      // A unit's source is a root module, and so is a directory whose file a workspace links to.
      const isChild = (): boolean =>
        estate.tree.aliasesOf(document.path).length === 1 &&
        estate.readersOf(document.path).some((reader) => !units.has(reader));
      const message = 'OpenTofu ignores this block, because it is not in the root module.';
      return blocks.length > 0 && isChild()
        ? blocks.map(({ start }) => finding(inChildModule, { file: document.path, offset: start, message }))
        : [];
    });
  });
}

interface LocalState {
  readonly file: string;
  /** Undefined for plaintext. */
  readonly recordedKeys: readonly string[] | undefined;
}

/** The states that can be seen without an engine. Undefined where the backend keeps them elsewhere. */
function localStatesOf(tree: Tree, { workspace, module }: EncryptionConfig): LocalState[] | undefined {
  if (workspace.kind === 'terragrunt') return undefined;
  return localStateFilesOf(tree, workspace.path, module && backendOf(module))?.flatMap((file) => {
    const text = valueOf(tree.read(file))?.text ?? '';
    const recordedKeys = keysRecordedIn(text);
    // Damaged ciphertext has a lineage too, and a fallback would not open it.
    const isPlaintext = text.includes('"lineage"') && !text.includes('"encrypted_data"');
    return recordedKeys || isPlaintext ? [{ file, recordedKeys }] : [];
  });
}

export const MISTAKE_RULES: readonly Rule[] = [
  noFallback,
  fallbackLeft,
  enforcedFallback,
  exposedPassphrase,
  inChildModule,
  noStateTarget,
  duplicateBlock,
  readerWithoutKey,
  renamedKey,
];
