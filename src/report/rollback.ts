import { nameOfDeployment } from '../core/deployment.js';
import { count, listOf } from '../core/prose.js';
import type { DeploymentResult, Result } from '../plan/result.js';
import { joined, paint, spaced, table, wrap, type TextStyle } from './layout.js';

export interface StateRollback extends DeploymentResult {
  /** `due` is what a dry run says of a state that a real run would restore. */
  readonly state: NonNullable<DeploymentResult['state']>;
  readonly providers: readonly string[];
}

export type RunSummary = NonNullable<Result['runs']>[number];

export interface RollbackResult extends Result {
  readonly deployments: readonly StateRollback[];
  readonly held: NonNullable<Result['held']>;
  /** The runs that stand afterwards, in whole or in part, with the workspaces that they stand for. */
  readonly remaining: readonly {
    readonly run: string;
    readonly command: string;
    readonly workspaces: readonly string[];
  }[];
  /** Oldest first. */
  readonly runs: readonly RunSummary[];
}

interface RollbackView extends RollbackResult {
  /** The first step is done, even if a later one stopped. */
  readonly isDecrypted?: boolean;
}

export function renderRuns(runs: readonly RunSummary[], style: TextStyle): string {
  if (runs.length === 0) return 'No run is recorded in this estate.\n';
  const rows = runs.map(({ id, command, status, files, revertedFiles, workspaces }) => [
    id,
    command,
    revertedFiles === undefined ? status : `${status}; ${revertedFiles} not on disk`,
    String(files),
    listOf(workspaces, 3),
  ]);
  return `${table([['Run', 'Command', 'Status', 'Files', 'Workspaces'], ...rows], style).join('\n')}\n`;
}

const VERBS = { create: 'bring back', modify: 'restore', delete: 'delete' } as const;

function stateLines(state: StateRollback, style: TextStyle): string[] {
  const said = {
    due: `needs Terraform's address for ${listOf(state.providers)}`,
    restored: `has Terraform's address for ${listOf(state.providers)} again`,
    unchanged: 'is fit for Terraform as it is',
    absent: 'has no state',
    refused: 'cannot go back',
    failed: 'did not finish going back',
  }[state.state];
  const tone = state.reason === undefined ? undefined : 'bad';
  return [
    ...wrap(`${nameOfDeployment(state)} ${said}.`, style.width, '  ', '    ').map((line) => paint(line, tone, style)),
    ...[state.reason, state.detail, state.backup && `Backup: ${state.backup}`].flatMap((text) =>
      text ? wrap(text, style.width, '    ') : [],
    ),
  ];
}

function closing({
  applied,
  deployments,
  changes,
  run,
  remaining,
  goingBack,
  decrypted,
  isDecrypted,
  movedBack,
  leftLocked,
}: RollbackView): string[] {
  const has = (wanted: StateRollback['state']): boolean => deployments.some(({ state }) => state === wanted);
  if (has('refused'))
    return isDecrypted
      ? ['The encryption is off, and the workspaces still run on OpenTofu. Clear the causes above and run this again.']
      : ['Nothing was changed. Clear the causes above, or leave those workspaces out with --exclude.'];
  if (has('failed'))
    return ['No file was changed. Clear the causes above and run this again; restored states work with both engines.'];
  if (!applied) return [];
  if (movedBack)
    return [
      ...(leftLocked ?? ['The old states are unlocked. The copies are kept, and a later "move-state" replaces them.']),
      'If the move was merged, merge this before the next apply. Delete .terraform in each workspace, and run "init".',
    ];
  // Without --run, it would go on to undo the files of the next run.
  const forStates = goingBack
    ? 'this command again with --state'
    : run !== undefined && remaining.length > 0
      ? `this command again with "--state --run ${run}"`
      : '"tofu-migrate rollback --state"';
  return [
    ...(goingBack ? ['Commit and merge the changed files before the next apply.'] : []),
    ...(decrypted ? ['Keep the key for as long as a backup or an old object version needs it.'] : []),
    ...(changes.length > 0 || has('restored') ? ['Run "init" again in each workspace before its next plan.'] : []),
    ...(deployments.length === 0
      ? [`If tofu has applied anything since the migration, run ${forStates} before you use Terraform.`]
      : []),
    ...(has('restored') ? ['The backups hold secrets in clear: delete them once Terraform plans as you expect.'] : []),
  ];
}

function stepsOf({ decrypted = [], goingBack = [], changes }: RollbackResult): string[] {
  return [
    `1. Decrypt the states of ${listOf(decrypted)}, and remove their encryption configuration.`,
    `2. Give the states of ${listOf(goingBack)} Terraform's provider addresses.`,
    `3. Restore ${count(changes.length, 'file')}.`,
  ];
}

function titleOf({ applied, run, goingBack, changes }: RollbackResult): string | undefined {
  const files = count(changes.length, 'file');
  if (goingBack) {
    const who = `${listOf(goingBack)} back to Terraform`;
    return applied ? `Took ${who}: ${files}` : `Taking ${who} would change ${files}`;
  }
  return run && (applied ? `Rolled back run ${run}: ${files}` : `Rolling back run ${run} would change ${files}`);
}

export function renderRollback(result: RollbackView, style: TextStyle): string {
  const { applied, changes, held, reverted, deployments, remaining, decrypted, notes = [] } = result;
  const text = (sentence: string): string[] => wrap(sentence, style.width);
  const heading = (title: string): string[] => text(title).map((line) => paint(line, 'strong', style));
  const title = titleOf(result);
  const verbs = result.goingBack ? { ...VERBS, create: 'create', modify: 'change' } : VERBS;
  const sections = [
    decrypted && !result.isDecrypted
      ? [
          ...heading('The way back has three steps'),
          ...stepsOf(result).flatMap((step) => wrap(step, style.width, '  ', '     ')),
          ...text('Stop your pipelines from applying until the files are merged. If a step fails, run this again.'),
        ]
      : decrypted
        ? heading(`Decrypted the states of ${listOf(decrypted)}`)
        : [],
    title === undefined
      ? text('No run has files left to restore.')
      : [
          ...heading(title),
          ...changes.flatMap(({ file, action }) => wrap(`${verbs[action].padEnd(10)} ${file}`, Infinity, '  ')),
        ],
    reverted
      ? text(
          `Already as before the run: ${listOf(reverted)}. If a stash or another branch has the run's changes, "rollback" can still undo them there.`,
        )
      : [],
    held.flatMap(({ file, workspaces }) =>
      text(
        `${file} stays as it is, because ${listOf(workspaces)} did not go back with it. Check that it still suits Terraform, or include them.`,
      ).map((line) => paint(line, 'caution', style)),
    ),
    notes.flatMap(text).map((line) => paint(line, 'caution', style)),
    (result.movedBack ?? []).flatMap(({ workspace, from, to }) =>
      text(`${workspace} ${applied ? 'uses' : 'would use'} ${from} again. It holds the same as ${to}.`),
    ),
    deployments.length === 0 ? [] : [...heading('States'), ...deployments.flatMap((state) => stateLines(state, style))],
    remaining.length === 0
      ? []
      : [
          ...heading(applied ? 'Still in place' : 'These would stay in place'),
          ...remaining.flatMap(({ run: id, command, workspaces }) =>
            wrap(`${id} (${command}): ${listOf(workspaces) || 'files of no workspace'}`, style.width, '  ', '    '),
          ),
          ...(result.goingBack
            ? []
            : text('A rollback undoes one run, and each wave of a batch is a run. Run it again for the next.')),
        ],
    closing(result).flatMap(text),
  ];
  return joined(spaced(sections));
}
