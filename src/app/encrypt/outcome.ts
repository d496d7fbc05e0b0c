// What an `encrypt` command has to report.
import { shownBackendConfig, stateKeyOf } from '../../core/deployment.js';
import type { Result } from '../../plan/result.js';
import type { EncryptionResult, StateResult } from '../../report/encryption.js';
import type { Rewritten } from './rewrite.js';
import { nameOfState, type Sighting } from './sighting.js';

/** What a command would do, and the means to do it. */
export interface Prepared {
  readonly preview: EncryptionResult;
  /** Undefined when there is nothing to write. */
  readonly carryOut: (() => Promise<EncryptionResult>) | undefined;
}

function stateResult({ deployment, result, reason, key }: Sighting): StateResult {
  const { workspace, cliWorkspace, backendVariables } = deployment;
  const chosenBy = backendVariables && { varFiles: backendVariables.files };
  return {
    workspace,
    cliWorkspace,
    backendConfig: shownBackendConfig(deployment),
    ...chosenBy,
    result,
    reason,
    key: key?.name,
  };
}

interface Account {
  readonly sightings: readonly Sighting[];
  /** Those that are to be rewritten. */
  readonly due?: readonly Sighting[];
  readonly rewritten?: readonly Rewritten[];
  readonly notes?: readonly string[];
  readonly next?: readonly string[];
}

export function encryptionResult(
  result: Result,
  { sightings, due = [], rewritten = [], notes = [], next = [] }: Account,
): EncryptionResult {
  const after = new Map(rewritten.map((each) => [stateKeyOf(each.deployment), each]));
  const failed = new Map(
    rewritten.filter(({ backup }) => backup === undefined).map(({ deployment }) => [deployment.workspace, deployment]),
  );
  const pending = new Set(due);
  return {
    ...result,
    workspaces: result.workspaces.map((workspace) => {
      const deployment = failed.get(workspace.path);
      return deployment
        ? { ...workspace, status: 'failed', reason: `The state of ${nameOfState(deployment)} was not rewritten.` }
        : workspace;
    }),
    deployments: sightings.map((before): StateResult => {
      const latest = after.get(stateKeyOf(before.deployment));
      if (!latest) return { ...stateResult(before), rewrite: pending.has(before) ? 'due' : undefined };
      return {
        ...stateResult(latest),
        rewrite: latest.backup === undefined ? 'failed' : 'done',
        backup: latest.backup,
      };
    }),
    plaintextCopies: [],
    notes,
    next,
  };
}
