// Restoring files does not decrypt a state, so a rollback must not take away what opens one.
import type { Swap } from '../../apply/swap.js';
import { nameOfState } from '../../core/deployment.js';
import type { Edit } from '../../core/edit.js';
import { Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import type { Estate } from '../../estate/estate.js';
import {
  keysOf,
  readerTargetsOf,
  readsPlaintext,
  recordedName,
  type MethodChain,
} from '../../steps/encryption/read-block.js';
import { hasTerraformLock } from '../../steps/encryption/refusals.js';
import { stateReadersOf } from '../../steps/encryption/state-readers.js';
import { encryptionConfigAt, encryptionConfigOf } from '../../steps/encryption/workspace-config.js';
import { Overlay } from '../../tree/overlay.js';
import type { OpenedEstate } from '../open-estate.js';
import { withOperation } from './operation.js';
import { hidesCliWorkspaces, probeStates } from './probe-states.js';
import { accessesTo } from './state-access.js';

const PLAINTEXT = 'plaintext';

/** The forms of state that these blocks open: plaintext, and each key by its recorded name. */
function formsOpenedBy(targets: readonly (MethodChain | undefined)[]): string[] {
  return [...targets.flatMap(keysOf).map(recordedName), ...(targets.some(readsPlaintext) ? [PLAINTEXT] : [])];
}

/** By workspace, the forms of its state that it, or a reader of it, could no longer open. */
function formsLost(opened: OpenedEstate, after: Estate): Map<string, Set<string>> {
  const { estate } = opened;
  const lost = new Map<string, Set<string>>();
  const note = (path: string, before: readonly string[], later: readonly string[]): void => {
    const forms = before.filter((form) => !later.includes(form));
    if (forms.length > 0) lost.set(path, new Set([...(lost.get(path) ?? []), ...forms]));
  };
  for (const workspace of estate.workspaces) {
    const now = encryptionConfigOf(estate, workspace).encryption;
    const backToTerraform = hasTerraformLock(after.tree, workspace) && !hasTerraformLock(estate.tree, workspace);
    const then = backToTerraform ? undefined : encryptionConfigOf(after, workspace).encryption;
    note(workspace.path, formsOpenedBy([now?.state]), formsOpenedBy([then?.state]));
    if (!now && !then) continue;
    for (const producer of stateReadersOf(opened).producersOf(workspace.path))
      note(producer, formsOpenedBy(readerTargetsOf(now)), formsOpenedBy(readerTargetsOf(then)));
  }
  return lost;
}

/** Call it before any undo. It runs no engine unless the swaps would leave some form of state unreadable. */
export async function refuseToStrandStates(
  opened: OpenedEstate,
  swaps: readonly Swap[],
  progress: Progress,
  /** Their files will point at another copy of their state. */
  relocated: ReadonlySet<string> = new Set(),
): Promise<void> {
  const edits = swaps.flatMap(({ file, to }): Edit[] => {
    if (!to) return [{ kind: 'delete', file }];
    return to.link ? [] : [{ kind: 'write', file, text: to.bytes.toString().replace(/^\uFEFF/, '') }];
  });
  const lost = formsLost(opened, opened.estate.over(new Overlay(opened.snapshot).with(edits)));
  for (const path of relocated) lost.delete(path);
  if (lost.size === 0) return;
  const configs = [...lost.keys()].flatMap((path) => encryptionConfigAt(opened.estate, path) ?? []);
  const probes = await withOperation(
    opened,
    {},
    (_title, work) => work(progress),
    async (operation) => {
      // Telling plaintext from ciphertext takes no key, so one that cannot be read must not stand in the way.
      const keyless = { ...operation, given: undefined };
      return probeStates(keyless, await accessesTo(keyless, configs));
    },
  );
  const stranded = probes.filter((probe) => {
    const { deployment, result, key } = probe;
    if (hidesCliWorkspaces(probe)) return true;
    const form = key ? recordedName(key) : result === 'plaintext' ? PLAINTEXT : undefined;
    return result !== 'absent' && (form === undefined || lost.get(deployment.workspace)?.has(form));
  });
  if (stranded.length === 0) return;
  const lines = stranded.map(
    ({ deployment, result, reason }) => `  ${nameOfState(deployment)}: ${result}${reason ? `. ${reason}` : ''}`,
  );
  const way = stranded.some(hidesCliWorkspaces)
    ? 'The configuration rejects a plaintext state, so other CLI workspaces cannot be listed. Run "tofu-migrate encrypt enable" first.'
    : stranded.every(({ result }) => result === 'plaintext')
      ? 'The files that it would restore enforce encryption. Choose an earlier run, or use "tofu-migrate encrypt enable".'
      : 'Decrypt them first with "tofu-migrate encrypt disable". To go all the way back to Terraform, run "tofu-migrate rollback --state".';
  throw new Refusal(
    ['This rollback could leave these states unreadable, so nothing was changed:', ...lines, way].join('\n'),
  );
}
