// What `move-state` does to files. Each part is a step, and sees the edits of those before it.
import type { Finding, Rule } from '../../core/finding.js';
import type { Step, StepContext } from '../step.js';
import { backendFindings, moveBackend } from './backend.js';
import type { Layout } from './layout.js';
import { deploymentTables } from './tables.js';
import { moveSecret, moveVariables, variableFindings } from './variables.js';

export const MOVE_FILE_RULES: readonly Rule[] = [moveBackend, moveVariables, moveSecret];

export function moveSteps(layout: Layout): Step[] {
  const parts: ((context: StepContext, layout: Layout) => Finding[])[] = [
    variableFindings,
    backendFindings,
    deploymentTables,
  ];
  return parts.map((part) => ({
    name: 'move-state',
    rules: MOVE_FILE_RULES,
    run: (context) => ({ findings: part(context, layout) }),
  }));
}
