import { valueOf } from '../../core/fact.js';
import { childOf, joinPath } from '../../core/paths.js';
import { backendOf } from '../../estate/backend.js';
import { stringAttribute } from '../../hcl/query.js';
import { keysRecordedIn } from '../../state/ciphertext.js';
import type { Tree } from '../../tree/tree.js';
import type { Placement } from './placement.js';

export interface LocalState {
  readonly file: string;
  /** Undefined for plaintext. */
  readonly recordedKeys: readonly string[] | undefined;
}

/** The states that can be seen without an engine. Undefined where the backend keeps them elsewhere. */
export function localStatesOf(tree: Tree, { workspace, module }: Placement): LocalState[] | undefined {
  const backend = module && backendOf(module);
  if (workspace.kind === 'terragrunt' || (backend && backend.type !== 'local')) return undefined;
  const setting = (name: string, byDefault: string): string =>
    joinPath(workspace.path, (backend && stringAttribute(backend.block.body, name)) ?? byDefault);
  const named = setting('workspace_dir', 'terraform.tfstate.d');
  const files = [
    setting('path', 'terraform.tfstate'),
    ...tree.entriesIn(named).map((name) => childOf(named, `${name}/terraform.tfstate`)),
  ];
  return files.flatMap((file) => {
    const text = valueOf(tree.read(file))?.text ?? '';
    const recordedKeys = keysRecordedIn(text);
    // Damaged ciphertext has a lineage too, and a fallback would not open it.
    const isPlaintext = text.includes('"lineage"') && !text.includes('"encrypted_data"');
    return recordedKeys || isPlaintext ? [{ file, recordedKeys }] : [];
  });
}
