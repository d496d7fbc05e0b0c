// What `move-state` does to files. Each part is a step, and sees the edits of those before it.
import { UsageError } from '../../core/errors.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { configurationOf } from '../../estate/module.js';
import type { Workspace } from '../../estate/workspace.js';
import { expressionsIn, referenceOf } from '../../hcl/walk.js';
import { encryptionConfigAt } from '../encryption/workspace-config.js';
import { moduleTreeOf } from '../module-tree.js';
import type { Step, StepContext, StepResult } from '../step.js';
import { offeredAtlantisFindings, moveAtlantis, type AtlantisOffers } from './atlantis.js';
import { backendFindings, moveBackend } from './backend.js';
import type { EstateState, Layout } from './layout.js';
import { LEFT_BEHIND_RULES, leftBehindFindings, unusedProviderFindings } from './left-behind.js';
import { hostsIn, localHostFindings, moveLocalHost, moveModule, privateModuleFindings } from './modules.js';
import { moveReader, moveReaderAccess, moveReaderUnseen, readerFindings } from './readers.js';
import { moveRunner, runnerChecks, runnerEdits } from './runners.js';
import { deploymentTables } from './tables.js';
import { moveSecret, moveVariableLost, moveVariables, placeOfBackend, variableFindings } from './variables.js';

const movePlaintext: Rule = {
  id: 'move-plaintext',
  severity: 'error',
  title: 'A state would arrive unencrypted, although --key is given',
  reason:
    'A workspace on an ordinary backend keeps its engine, and only OpenTofu encrypts. Or the fix that adds the encryption block was held or waived.',
  example: 'tofu-migrate move-state --to backend.hcl --key env:STATE_KEY, for a workspace on Terraform',
  remedy: 'Run "migrate" on the workspace first, or clear what holds the fix. It cannot be waived.',
};

export const MOVE_FILE_RULES: readonly Rule[] = [
  ...[
    moveBackend,
    moveReader,
    moveReaderAccess,
    moveReaderUnseen,
    moveRunner,
    moveVariables,
    moveVariableLost,
    moveSecret,
  ],
  ...[movePlaintext, moveLocalHost, moveModule, moveAtlantis, ...LEFT_BEHIND_RULES],
];

export function moveStep(find: (context: StepContext) => Finding[]): Step {
  const run = (context: StepContext): StepResult => {
    const findings = find(context);
    // The state would move, and the code would go on as before.
    const waived = findings.find(
      (each) => [moveBackend, moveVariables, movePlaintext].includes(each.rule) && context.outcomeOf(each) === 'waived',
    );
    if (!waived) return { findings };
    throw new UsageError(
      `${waived.rule.id} cannot be waived. To keep ${listOf(waived.workspaces ?? [])} in place, use --exclude.`,
    );
  };
  return { name: 'move-state', rules: MOVE_FILE_RULES, run };
}

/** It follows the encryption step, whose fix may be held or waived without blocking anything. */
export const encryptionCheck = moveStep((context) =>
  context.moving.flatMap(({ path }) => {
    const stays = context.stays(path);
    if (!stays && encryptionConfigAt(context.estate, path)?.encryption?.state) return [];
    const message = stays
      ? 'It runs on Terraform, which cannot read an encrypted state.'
      : 'Its encryption block was not written.';
    return finding(movePlaintext, { ...placeOfBackend(context, path), message });
  }),
);

/** It goes first, since no module at `localterraform.com` can be fetched and read. */
export function localHostStep(states: readonly EstateState[]): Step {
  const hostOf = hostsIn(states);
  return moveStep((context) => localHostFindings(context, hostOf));
}

/** The steps around `migration`, which sees the workspaces on their new backend. */
export function moveSteps(layout: Layout, migration: readonly Step[], offers: AtlantisOffers): Step[] {
  const stepOf = (part: (context: StepContext, layout: Layout) => Finding[]): Step =>
    moveStep((context) => part(context, layout));
  const before = [
    ...[privateModuleFindings, leftBehindFindings, readerFindings, unusedProviderFindings],
    ...[variableFindings, backendFindings, runnerEdits],
  ];
  return [
    localHostStep(layout.states),
    ...before.map(stepOf),
    moveStep((context) => offeredAtlantisFindings(context, layout, offers)),
    ...migration,
    ...[runnerChecks, deploymentTables].map(stepOf),
  ];
}

/** Whether its code uses `terraform.workspace`. A module that could not be read may. */
export function usesWorkspaceName(context: StepContext, workspace: Workspace): boolean {
  const { modules, unread } = moduleTreeOf(context, workspace);
  const documents = modules.flatMap(({ module, forTests }) => (forTests ? [] : configurationOf(module)));
  return (
    unread.length > 0 ||
    documents
      .filter(({ text }) => text.includes('workspace'))
      .flatMap(({ body }) => expressionsIn(body))
      .some((expression) => /^(terraform|tofu)\.workspace$/.test(referenceOf(expression)?.join('.') ?? ''))
  );
}
