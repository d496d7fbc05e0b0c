// Sessions on a copy of a state, under a local backend. No engine reaches the real one, so none can start a remote run.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_CLI_WORKSPACE } from '../../core/deployment.js';
import { unknown } from '../../core/fact.js';
import { childOf } from '../../core/paths.js';
import { variableArguments } from '../../engine/driver.js';
import { createScratch, removeScratch, type OpenSession } from '../../engine/runner.js';
import type { Session } from '../../engine/session.js';
import { quote } from '../../hcl/quote.js';
import type { RunInputs } from './run-inputs.js';

export interface StateCopy {
  /** Undefined plans from no state. */
  readonly state: Uint8Array | string | undefined;
  /** The value of `terraform.workspace`. By default the deployment's CLI workspace. */
  readonly cliWorkspace?: string | undefined;
  /** From `runInputsOf`. Without them, a plan has only the deployment's own variables. */
  readonly inputs?: RunInputs | undefined;
}

/** Override files are read in the order of their names, and the last backend replaces all others, `cloud` included. */
const OVERRIDE = 'zzzz_state_copy_override.tf';

/**
 * Gives an `open` that works as usual, with any engine and files, but on the copy. It serves any backend:
 * `onStateCopy(open, copy)(deployment, { engine, files }, (session) => observe(session, args))`.
 */
export function onStateCopy(open: OpenSession, copy: StateCopy): OpenSession {
  return async (deployment, request, use) => {
    const { state, inputs, cliWorkspace = deployment.cliWorkspace } = copy;
    if (!/^(?!\.+$)[\w.@+=~-]+$/.test(cliWorkspace))
      return unknown(`"${cliWorkspace}" cannot be the name of a CLI workspace.`);
    const scratch = createScratch();
    try {
      const write = (name: string, content: Uint8Array | string): string => {
        const path = join(scratch, name);
        fs.mkdirSync(dirname(path), { recursive: true });
        fs.writeFileSync(path, content, { mode: 0o600 });
        return path;
      };
      const isDefault = cliWorkspace === DEFAULT_CLI_WORKSPACE;
      write(isDefault ? 'default.tfstate' : join('states', cliWorkspace, 'terraform.tfstate'), state ?? '');
      const [path, others] = [quote(join(scratch, 'default.tfstate')), quote(join(scratch, 'states'))];
      const backend = `terraform {\n  backend "local" {\n    path = ${path}\n    workspace_dir = ${others}\n  }\n}\n`;
      const override = { bytes: Buffer.from(backend), mode: 0o600, link: false };
      const files = new Map(request.files).set(childOf(deployment.workspace, OVERRIDE), override);

      const argumentsOf = (layer: 'ordinary' | 'priority'): string[] => {
        const { file = '', settings = [] } = inputs?.[layer] ?? {};
        const varFile = file === '' ? [] : [`-var-file=${write(`${layer}-variables-from-hcp.tfvars`, file)}`];
        return [...varFile, ...settings.map((setting) => `-var=${setting}`)];
      };
      const [first, last] = [argumentsOf('ordinary'), argumentsOf('priority')];
      const withInputs = (session: Session): Session => ({
        ...session,
        async run(args, options) {
          const ran = await session.run(
            args[0] === 'plan' ? ['plan', ...first, ...args.slice(1), ...last] : args,
            options,
          );
          return { ...ran, secrets: [...(ran.secrets ?? []), ...(inputs?.secrets ?? [])] };
        },
      });
      // The session puts the deployment's own before these, so they are given again, to beat the ordinary ones.
      const again = first.length > 0 ? variableArguments(deployment) : [];
      const early = [...first, ...again, ...(request.variableArguments ?? []), ...last];
      return await open(
        { ...deployment, cliWorkspace, backendConfig: [] },
        { ...request, files, live: false, env: { ...inputs?.env, ...request.env }, variableArguments: early },
        async (session) =>
          session.backend.type === 'local'
            ? use(withInputs(session))
            : unknown(`An override file whose name sorts after ${OVERRIDE} sets the backend. Rename it.`),
      );
    } finally {
      removeScratch(scratch);
    }
  };
}
