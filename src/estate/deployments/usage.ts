import type { Deployment } from '../../core/deployment.js';
import { CONFIG_FILE } from '../../core/settings.js';

export const DECLARE = `Declare it in a [[deployment]] table in ${CONFIG_FILE}.`;

/** One way in which a file says that a workspace is run. */
export interface Usage extends Omit<Deployment, 'cliWorkspace'> {
  /** Undefined when it holds for whichever CLI workspaces there are. */
  readonly cliWorkspace: string | undefined;
  /** The file allows this CLI workspace without naming it, so the backend decides whether it exists. */
  readonly tentative?: boolean;
  /** False when the file tells of the backend alone, as a script that only runs `init` does. */
  readonly tellsVariables: boolean;
}

/** One that tells of a backend configuration at most. */
export function bareUsage(workspace: string, origin: string, backendConfig: readonly string[] = []): Usage {
  return {
    workspace,
    origin,
    backendConfig,
    cliWorkspace: undefined,
    varFiles: [],
    variables: [],
    tellsVariables: false,
  };
}
