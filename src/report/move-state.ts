// What `move-state` did or would do, with the decision first.
import { groupsOf, sortedUnique } from '../core/collections.js';
import { DEFAULT_CLI_WORKSPACE } from '../core/deployment.js';
import { count, listOf, shellWord } from '../core/prose.js';
import type { Result } from '../plan/result.js';
import { renderVerification } from './deployments.js';
import type { Cell } from './document.js';
import { groupFindings } from './groups.js';
import { joined, paint, prose, spaced, table, type TextStyle } from './layout.js';
import { printable } from './printable.js';
import { blocksLines, renderDiffs, renderFindings } from './text.js';

export type StateMoveResult = NonNullable<Result['moves']>[number];

export interface MoveResult extends Result {
  readonly moves: readonly StateMoveResult[];
  readonly notes: readonly string[];
  /** What runners need for the key: sentences, and indented lines to copy. */
  readonly next: readonly string[];
}

const INDENT = '  ';

/** The workspaces that were selected, and do not move. */
function stayingIn({ workspaces, moves }: MoveResult): Result['workspaces'] {
  const held = new Set(moves.flatMap(({ status, workspace }) => (status === 'stays' ? workspace : [])));
  return workspaces.filter(({ status, path }) => status === 'blocked' || status === 'failed' || held.has(path));
}

function unprovedIn(result: MoveResult): string[] {
  const staying = new Set(stayingIn(result).map(({ path }) => path));
  const unproved = result.deployments.filter((each) => each.result !== 'identical' && !staying.has(each.workspace));
  return [...new Set(unproved.map(({ workspace }) => workspace))];
}

export function hasTroubleMoving(result: MoveResult): boolean {
  return stayingIn(result).length > 0 || result.leftLocked !== undefined;
}

function verdictOn(result: MoveResult): string {
  const { moves, applied, changes, leftLocked } = result;
  const going = moves.filter(({ status }) => status !== 'stays');
  const staying = stayingIn(result).map(({ path }) => path);
  const [states, files] = [count(going.length, 'state'), count(changes.length, 'file')];
  const open = going.filter(({ sourceLocked }) => sourceLocked === false);
  const unproved = going.length > 0 ? unprovedIn(result) : [];
  return [
    going.length === 0 &&
      (staying.length > 0 ? 'No state moves.' : 'Every selected state is at the destination already.'),
    going.length === 0 && changes.length > 0 && (applied ? `Changed ${files}.` : `${files} would change.`),
    going.length > 0 &&
      (applied ? `Moved ${states}, and changed ${files}.` : `${states} can move, with changes to ${files}.`),
    staying.length > 0 && `${listOf(staying)} ${staying.length === 1 ? 'stays where it is' : 'stay where they are'}.`,
    unproved.length > 0 && `The plan of ${listOf(unproved)} was not proved.`,
    applied &&
      going.length > 0 &&
      open.length === 0 &&
      `The old ${going.length === 1 ? 'copy is' : 'copies are'} kept, and locked.`,
    open.length > 0 &&
      `No lock stays on ${listOf(
        open.map(({ from }) => from),
        3,
      )}.`,
    leftLocked !== undefined && `${count(leftLocked.length, 'state')} that did not move could not be unlocked.`,
  ]
    .filter(Boolean)
    .join(' ');
}

function outcomeOf({ status, serial, encrypted }: StateMoveResult): Cell {
  if (status === 'stays') return { text: 'stays', tone: 'bad' };
  if (serial === undefined) return { text: 'no state yet', tone: 'quiet' };
  return { text: `${status === 'due' ? 'to move' : 'moved'}${encrypted ? ', encrypted' : ''}`, tone: 'good' };
}

type RunAs = Pick<StateMoveResult, 'engine' | 'cliWorkspace'> & { readonly backendConfig: readonly string[] };

export function commandAt({ engine, cliWorkspace }: RunAs, words: string): string {
  return `${cliWorkspace === DEFAULT_CLI_WORKSPACE ? '' : `TF_WORKSPACE=${shellWord(cliWorkspace)} `}${engine} ${words}`;
}

/** With other settings than last time, a plain `init` would want to copy the state that those name. */
export function initAt(place: RunAs): string {
  const settings = place.backendConfig.map((each) => shellWord(`-backend-config=${each}`));
  return commandAt(place, ['init', ...(settings.length > 0 ? ['-reconfigure'] : []), ...settings].join(' '));
}

/** For the states that a bare `init` and `plan` would not reach, or would plan without their variables. */
function commandLines({ moves }: MoveResult): string[] {
  return moves
    .filter(({ status }) => status === 'moved')
    .filter(
      (each) => each.cliWorkspace !== DEFAULT_CLI_WORKSPACE || each.backendConfig.length + each.varFiles.length > 0,
    )
    .flatMap((each) => {
      const plan = ['plan', ...each.varFiles.map((file) => shellWord(`-var-file=${file}`))].join(' ');
      return [`${each.from}, in ${each.workspace}:`, INDENT + initAt(each), INDENT + commandAt(each, plan)];
    })
    .map((line) => INDENT + printable(line));
}

function stepsAfter(result: MoveResult): string[] {
  const { moves, applied } = result;
  const moved = moves.filter(({ status }) => status === 'moved');
  if (!applied || moved.length === 0) return [];
  const open = moved.filter(({ sourceLocked }) => !sourceLocked);
  const local = open.filter(({ from, serial }) => from.startsWith('local:') && serial !== undefined);
  const others = open.filter(({ from }) => !from.startsWith('local:'));
  const names = (some: readonly StateMoveResult[]): string =>
    listOf(some.map(({ from }) => from.replace(/^local:/, '')));
  return [
    'Commit and merge the changed files now. Until then, other checkouts and their readers use the old copies.',
    others.length > 0 &&
      `Take away write access to ${names(others)}. That backend keeps no lock once this command has ended, so a run with the old files could still write there.`,
    local.length > 0 &&
      `Once you no longer need a way back, move ${names(local)} out of the checkout. Nothing locks a file, and "init" would offer to copy it again.`,
    `In each workspace that moved, delete .terraform and run "init"${commandLines(result).length > 0 ? ', with the arguments above where it has some' : ''}.`,
    '"tofu-migrate rollback" goes back, until an apply changes a state at its new place.',
  ].filter((step) => step !== false);
}

export function renderMove(result: MoveResult, style: TextStyle): string {
  const { moves, findings, changes, deployments, notes, next, applied, rules, leftLocked = [] } = result;
  const plain = (text: string, indent = INDENT): string[] => prose(printable(text), undefined, style, indent);
  const linesOf = (text: string): string[] => (text.trim() === '' ? [] : text.trimEnd().split('\n'));
  const rows = moves.map((each): Cell[] => [each.workspace, each.from, each.to, outcomeOf(each)]);
  const failures = groupsOf(
    stayingIn(result).filter(({ reason }) => reason !== undefined),
    ({ reason }) => reason,
  ).flatMap((same) => {
    const [sentence = '', ...detail] = (same[0].reason ?? '').split('\n');
    return [
      ...plain(`${listOf(same.map(({ path }) => path))}:`),
      ...plain(sentence, INDENT.repeat(2)),
      ...detail.map((line) => paint(`${INDENT.repeat(2)}| ${printable(line)}`, 'quiet', style)),
    ];
  });
  const refusals = findings.filter(({ blocks }) => blocks);
  const offers = findings.filter(({ blocks, outcome }) => !blocks && outcome === 'offered');
  const waysToAccept = sortedUnique(
    (applied ? offers : []).map(({ rule, step }) =>
      step === 'move-state'
        ? `To take the offer of ${rule} now, run this command again in this checkout, with --accept ${rule}.`
        : `To take the offer of ${rule} now, run "tofu-migrate migrate --accept ${rule}".`,
    ),
  );
  const open = findings.filter(
    ({ blocks, outcome, severity, step }) =>
      !blocks && outcome === 'open' && (severity !== 'note' || step === 'move-state'),
  );
  const oneWay = new Set(findings.flatMap((found) => (found.outcome === 'fixed' ? (found.oneWay ?? []) : [])));
  const told = deployments.filter(
    (each) => style.verbose === true || each.result !== 'identical' || each.pending?.length || each.notes?.length,
  );
  const same = deployments.filter((each) => each.result === 'identical');
  const claim = same.some((each) => each.claim === 'empty-plan')
    ? 'no change, or the same as before the move'
    : 'the same as before the move';
  const sections: [string, string[]][] = [
    ['States', rows.length > 0 ? table([['Workspace', 'From', 'To', ''], ...rows], style, INDENT) : []],
    ['Not moved', spaced([failures, refusals.length > 0 ? linesOf(renderFindings(refusals, style, rules)) : []])],
    ['Still locked', leftLocked.flatMap((text) => plain(text))],
    [
      'Plans',
      [
        ...(same.length > 0 ? plain(`${count(same.length, 'deployment plans', 'deployments plan')} ${claim}.`) : []),
        ...(told.length > 0
          ? linesOf(renderVerification(told, style).replace(/\n\n[^]*$/, '')).map((line) => INDENT + line)
          : []),
      ],
    ],
    ['To do by hand', open.length > 0 ? linesOf(renderFindings(open, style, rules)) : []],
    [
      'On offer',
      offers.length > 0
        ? blocksLines([{ kind: 'findings', groups: groupFindings(offers, 'problem', rules) }], style)
        : [],
    ],
    [
      applied ? 'Files changed' : 'Files to change',
      applied
        ? changes.flatMap(({ action, file }) => plain(`${action} ${file}`))
        : linesOf(renderDiffs(changes, style)),
    ],
    ['Notes', [...waysToAccept, ...notes, ...oneWay].flatMap((note) => plain(note))],
    [
      'The key',
      next.flatMap((line) => (line.startsWith(' ') ? INDENT + paint(printable(line), 'info', style) : plain(line))),
    ],
    ['Arguments for init and plan', commandLines(result)],
    ['Next', applied ? blocksLines([{ kind: 'steps', steps: stepsAfter(result) }], style) : []],
  ];
  const verdict = prose(printable(verdictOn(result)), hasTroubleMoving(result) ? 'bad' : 'good', style);
  const body = sections.map(([title, lines]) => (lines.length > 0 ? [paint(title, 'strong', style), ...lines] : []));
  // The end is what stays on the screen.
  return joined(spaced([verdict, ...body, body.flat().length > 40 && !applied ? verdict : []]));
}
