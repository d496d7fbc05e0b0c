// Compares the plans of both engines before anything is written, and asks what to do with those that do not agree.
import { nameOfDeployment } from '../../core/deployment.js';
import { ExplainedError } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { count, listOf } from '../../core/prose.js';
import { Interrupted } from '../../engine/runner.js';
import type { DeploymentResult } from '../../plan/result.js';
import { renderVerification } from '../../report/deployments.js';
import { paint } from '../../report/layout.js';
import { printableLine } from '../../report/printable.js';
import { describer } from '../../ui/progress.js';
import { select, type Terminal } from '../../ui/prompts.js';
import type { PlanWithResult, RehearsalOptions } from '../prepare-migration.js';
import { movingIn } from './summary.js';

export type VerifyFlags = NonNullable<RehearsalOptions['verify']>;
type Rehearse = (verify: VerifyFlags, progress: Progress) => Promise<PlanWithResult>;

const MOST_LINES = 12;

/** Shows each state's result as it comes. The plan that it gives leaves out the workspaces that did not pass. */
export async function prove(terminal: Terminal, verify: VerifyFlags, rehearse: Rehearse): Promise<PlanWithResult> {
  const describe = describer();
  const onResult = (deployment: DeploymentResult): void => {
    const { result = 'unverified' } = deployment;
    const tone = result === 'identical' ? 'good' : result === 'different' ? 'bad' : 'caution';
    terminal.status('');
    terminal.show(
      `${paint(result.padEnd(10), tone, terminal.style)}  ${printableLine(nameOfDeployment(deployment))}\n`,
    );
  };
  terminal.status('Comparing the plans of both engines');
  try {
    return await rehearse({ ...verify, onResult }, (event) => {
      terminal.status(describe(event));
    });
  } finally {
    terminal.status('');
  }
}

/** The proof from the menu. `leavesOut` says whether the outcome is that of `--verify`. */
export async function proveAndAsk(
  terminal: Terminal,
  unproven: PlanWithResult,
  rehearse: Rehearse,
): Promise<PlanWithResult & { readonly leavesOut: boolean }> {
  let proven: PlanWithResult;
  try {
    proven = await prove(terminal, { tofuOnly: false, engineArguments: [] }, rehearse);
  } catch (error) {
    if (!(error instanceof ExplainedError) || error instanceof Interrupted) throw error;
    terminal.say(`Not verified. ${error.message}`, 'caution');
    return { ...unproven, leavesOut: false };
  }
  const { deployments, workspaces } = proven.result;
  const failed = workspaces.filter(({ status }) => status === 'failed').map(({ path }) => path);
  if (failed.length === 0) return { ...proven, leavesOut: true };

  const troubled = deployments.filter(({ result }) => result !== undefined && result !== 'identical');
  terminal.gap();
  terminal.showStart(renderVerification(troubled, terminal.style), MOST_LINES, 'the report has the rest');
  const others = movingIn(unproven.result).length - movingIn(proven.result).length - failed.length;
  const them = failed.length === 1 ? 'it' : 'them';
  const leavesOut = await select(printableLine(`What about ${listOf(failed, 2)}?`), [
    {
      name: `Leave ${them} out${others > 0 ? `, with ${others} more that cannot move without ${them}` : ''}`,
      value: true,
      description: `${count(movingIn(proven.result).length, 'workspace')} would move.`,
    },
    { name: `Move ${them} anyway`, value: false, description: 'The run will end with exit code 1.' },
  ]);
  return leavesOut ? { ...proven, leavesOut } : { ...unproven, result: { ...unproven.result, deployments }, leavesOut };
}
