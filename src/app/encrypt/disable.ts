import { listOf } from '../../core/prose.js';
import type { EncryptionResult } from '../../report/encryption.js';
import { isUnencrypted, keysOf } from '../../steps/encryption/configuration.js';
import { placementAt, type Placement } from '../../steps/encryption/placement.js';
import { changing, type Wording } from '../../steps/encryption/proposal.js';
import { unencryptedIn, type Intent } from '../../steps/encryption/reconcile.js';
import { runsRemotely } from '../deployments/engines.js';
import { applyPlan } from '../apply-plan.js';
import { accessesTo } from './access.js';
import { lockRefusals, planChange, stateRefusals } from './change.js';
import { foldEncryptionRuns } from './history.js';
import { refuseOverriddenState, selectedIn, type Operation } from './operation.js';
import type { Prepared } from './outcome.js';
import { byWorkspace, fitsNoKey, hidesOthers } from './sighting.js';
import { survey } from './survey.js';
import { prepareTransition, succeededIn } from './transition.js';

const COMMAND = 'encrypt disable';

const DECRYPTING: Wording = {
  message: 'States will be written in plaintext, and the key will only read.',
  summary: 'Write plaintext, with the key as a fallback',
};
const REMOVING: Wording = { message: 'Every state of this workspace is plaintext.', summary: 'Remove the encryption' };

const TWO_STAGES = 'Once every state of a workspace is plaintext, its encryption configuration is removed.';

const UNLISTED =
  'Its configuration rejects that, so other CLI workspaces cannot be listed, and may be encrypted. Run "encrypt enable" first.';

const NOTHING: Intent = { state: undefined, plan: undefined };

const NEXT = {
  merge: [
    'Commit and merge the changed files, so that no runner encrypts again.',
    'Then run "tofu-migrate encrypt disable".',
  ],
  done: [
    'Commit and merge the changed files before the next apply, which would otherwise encrypt again.',
    'Keep the key for as long as a backup or an old object version needs it.',
    'To go back to Terraform, run "tofu-migrate rollback --state".',
  ],
};

function decrypting(placement: Placement): Intent {
  return changing(placement, ({ chain }) => ({
    chain: [unencryptedIn(placement.encryption), ...chain.filter((method) => !isUnencrypted(method))],
    enforced: false,
  }));
}

export async function prepareDisable(operation: Operation): Promise<Prepared> {
  const { options } = operation;
  refuseOverriddenState(operation);
  const selected = selectedIn(operation).filter(
    ({ workspace, encryption }) => keysOf(encryption?.state).length > 0 || !runsRemotely(workspace),
  );
  const accesses = await accessesTo(operation, selected);
  const sightings = await survey(operation, accesses);
  const sightingsOf = byWorkspace(sightings);

  const configured = selected.filter(({ encryption }) => encryption?.state);
  const concerned = new Set(configured.map(({ workspace }) => workspace.path));
  const unreadable = sightings.filter(
    (sighting) =>
      fitsNoKey(sighting) || (sighting.result === 'unknown' && concerned.has(sighting.deployment.workspace)),
  );
  const due = options.configOnly ? [] : sightings.filter(({ key }) => key);
  const findings = [
    ...stateRefusals(operation, unreadable),
    ...stateRefusals(operation, sightings.filter(hidesOthers), () => UNLISTED),
    ...lockRefusals(operation, due),
  ];
  const needsKey = ({ workspace }: Placement): boolean => sightingsOf(workspace.path).some(({ key }) => key);
  const intents = new Map(
    configured.map((placement) => [placement.workspace.path, needsKey(placement) ? decrypting(placement) : NOTHING]),
  );
  const plan = await planChange(operation, {
    findings,
    intents,
    wording: configured.some(needsKey) ? DECRYPTING : REMOVING,
    whole: true,
  });
  return prepareTransition(operation, {
    command: COMMAND,
    plan,
    sightings,
    due,
    notes: due.length > 0 ? [TWO_STAGES] : [],
    conclude: (result, edited) =>
      options.configOnly ? { ...result, next: NEXT.merge } : removeConfiguration(edited, result),
  });
}

function stillReading(workspaces: readonly string[]): string {
  return `A key is kept in ${listOf(workspaces)}, for reading other states that are encrypted, or may be. OpenTofu still needs it there.`;
}

async function removeConfiguration(operation: Operation, result: EncryptionResult): Promise<EncryptionResult> {
  const { root } = operation.opened.snapshot;
  const plaintext = new Set(succeededIn(result));
  const due = selectedIn(operation).filter(
    ({ workspace, encryption }) => plaintext.has(workspace.path) && encryption?.state,
  );
  const intents = new Map(due.map(({ workspace }) => [workspace.path, NOTHING]));
  const plan = await planChange(operation, { findings: [], intents, wording: REMOVING });
  const removed = await applyPlan(COMMAND, plan);
  const after = plan.estate.over(plan.overlay);
  const readers = [...plaintext].filter((path) => placementAt(after, path)?.encryption?.readers);
  const finished = result.workspaces.every(({ status }) => status !== 'failed');
  if (finished)
    foldEncryptionRuns(
      root,
      [...result.changes, ...removed.changes].map(({ file }) => file),
      COMMAND,
    );
  return {
    ...result,
    run: removed.run ?? result.run,
    findings: [...result.findings, ...removed.findings],
    changes: [...result.changes, ...removed.changes],
    notes: [
      ...result.notes.filter((note) => note !== TWO_STAGES),
      ...(readers.length > 0 ? [stillReading(readers)] : []),
    ],
    next: finished && result.changes.length + removed.changes.length > 0 ? NEXT.done : [],
  };
}
