// The title and the body of a wave's request. The same files give the same text, so that a later run changes nothing.
import { sha256 } from '../core/hash.js';
import { count, listOf, shellWord } from '../core/prose.js';
import type { Text } from '../forge/forge.js';
import type { Result } from '../plan/result.js';
import { paragraph, type Report, type ReportBlock, type Section } from './document.js';
import { markdownOf, plain } from './markdown.js';
import { outlineOf } from './outline.js';
import { driftOf } from './tables.js';

export interface RequestContext {
  /** Its name or number. Missing for the clean-up. */
  readonly wave: string | undefined;
  /** The estate's place in the repository. */
  readonly estate: string;
  /** The commit that the branch starts from. */
  readonly base: string;
  /** The temporary directory, which an engine's message may name. */
  readonly clone: string;
  readonly ownersOf: (workspace: string) => readonly string[];
  readonly limit: number;
  /** The repository's pipelines and scripts outside the estate that name an engine. */
  readonly unread?: readonly string[];
}

const MARKER = '<!-- tofu-migrate: request -->';
const VERIFIED = '<!-- tofu-migrate: verified -->';
const HOLD_END = '<!-- tofu-migrate: hold -->';
/** For the markers, and a warning that a later run may add. */
const RESERVE = 8000;
/** Reviewers are to see every workspace, if there is room. */
const LIST_LENGTHS = [500, 100, 25, 10, 3, 1];
const MOST_INCLUDES = 20;
/** The request shows its own diff, and the others are replaced here. */
const LEFT_OUT = ['verdict', 'inventory', 'hcp', 'deployments', 'diffs', 'undo', 'closing', 'notes'];

export function isOwnBody(body: string): boolean {
  return body.includes(MARKER);
}

/** What a body records for later runs, as hashes: its wave's workspaces, those that it moves, its files, and who was asked. */
type Note = 'workspaces' | 'moves' | 'files' | 'asked';

const HASH_LENGTH = 10;
/** More would crowd out the text. */
const MOST_NOTED = 1000;

function hashOf(value: string): string {
  return sha256(value).slice(0, HASH_LENGTH);
}

function notesIn(body: string, kind: Note): string {
  return body.match(new RegExp(`^<!-- tofu-migrate: ${kind} .*`, 'gm'))?.join() ?? '';
}

export function hasNote(body: string, kind: Note, value: string): boolean {
  return notesIn(body, kind).includes(hashOf(value));
}

export function withNotes(body: string, kind: Note, values: readonly string[]): string {
  const added = values.filter((each) => !hasNote(body, kind, each)).map(hashOf);
  return added.length > 0 ? `${body}\n<!-- tofu-migrate: ${kind} ${added.join(' ')} -->` : body;
}

/** Whether the request moves this workspace, or does not say. */
export function mayMove(body: string, workspace: string): boolean {
  return notesIn(body, 'moves') === '' || hasNote(body, 'moves', workspace);
}

export function unreadWarning(estate: string, files: readonly string[]): string {
  return `Only ${estate}/ was read, so nothing is switched in ${listOf(files, 5)}. If a workspace is run from there, switch that yourself, or run tofu-migrate at the top of the repository.`;
}

/** Whether `old` tells of a `--verify` that `next` lacks. For the same commit, that is still the better account. */
export function keepsProof(old: string, next: string): boolean {
  return old.includes(VERIFIED) && !next.includes(VERIFIED);
}

/** The body with a warning at its top, or without the one that it had. */
export function withHold(body: string, reason?: string): string {
  const end = body.indexOf(HOLD_END);
  const rest = end === -1 ? body : body.slice(end + HOLD_END.length).trimStart();
  return reason === undefined ? rest : `> ⚠️ **Do not merge this.** ${plain(reason)}\n\n${HOLD_END}\n\n${rest}`;
}

export function isHeldByVerify(body: string): boolean {
  return body.slice(0, Math.max(0, body.indexOf(HOLD_END))).includes('--verify');
}

/** A title cannot be escaped, and it is the commit's subject too, where "#1" or "[skip ci]" would act. */
function inTitle(name: string): string {
  return name.replace(/[^\p{L}\p{N} ./_-]+/gu, '-').slice(0, 80);
}

function versionsSentence({ versions }: Result): ReportBlock {
  const having = (drift: string): string[] => [
    ...new Set(versions.filter((each) => driftOf(each) === drift).map(({ address }) => address)),
  ];
  const [changed, unknown] = [having('changed'), having('unknown')];
  if (changed.length > 0) return paragraph(`Versions change, so look at these before you merge: ${listOf(changed)}.`);
  return paragraph(
    unknown.length > 0
      ? `No pinned version changes. Nothing shows which version runs of ${listOf(unknown)}.`
      : 'No provider or module version changes.',
  );
}

function goingBack(moving: readonly string[], { estate, base }: RequestContext): ReportBlock[] {
  const some = moving.length > MOST_INCLUDES ? ['WORKSPACE'] : moving;
  const words = [...(estate === '.' ? [] : [estate]), '--base', base, ...some.flatMap((path) => ['--include', path])];
  const command = `tofu-migrate rollback ${words.map(shellWord).join(' ')}`;
  return [
    paragraph('Before the merge, close this request. It is not opened again.'),
    paragraph(
      `After the merge, run this in any clone that has the history, and commit the result${some === moving ? '' : '. Repeat --include for each workspace above'}:`,
    ),
    {
      kind: 'commands',
      commands: [
        { command, purpose: 'restores the files, and keeps later edits' },
        { command: `${command} --state`, purpose: 'also the states, if tofu has applied' },
      ],
    },
  ];
}

/** `result` is the dry run of the wave. */
export function requestText(result: Result, context: RequestContext): Text {
  const { wave, estate, ownersOf, limit, unread = [] } = context;
  const place = estate === '.' ? '' : ` in ${inTitle(estate)}`;
  const what = wave === undefined ? 'Finish the move' : `Move wave ${inTitle(wave)}`;
  const title = `${what}${place} to OpenTofu ${result.target}`;
  const moving = wave === undefined ? [] : result.workspaces.filter(({ status }) => status === 'ready');
  const paths = moving.map(({ path }) => path);
  const isVerified = result.deployments.some((each) => each.result !== undefined);

  const outline = outlineOf(result, estate);
  const blocksOf = (id: string): readonly ReportBlock[] =>
    outline.sections.find((each) => each.id === id)?.blocks ?? [];
  const unconfirmed = moving.filter((each) => each.unconfirmed?.length).length;
  const lead =
    wave === undefined
      ? 'Every wave has moved. This removes what only Terraform needed.'
      : `This moves ${count(paths.length, 'workspace')} to OpenTofu${unconfirmed > 0 ? `; you must confirm something for ${unconfirmed}` : ''}.`;
  const rows = paths.map((path) => [path, ownersOf(path).join(' ') || 'none']);
  const first: Section[] = [
    {
      id: 'verdict',
      title: 'What moves?',
      blocks: [
        paragraph(lead),
        versionsSentence(result),
        ...(unread.length > 0 ? [paragraph(unreadWarning(estate, unread), 'caution')] : []),
        ...(rows.length > 0 ? [{ kind: 'table', head: ['Workspace', 'Owners'], rows } as const] : []),
        ...blocksOf('verdict').slice(1),
      ],
    },
    {
      id: 'deployments',
      title: 'Were the plans compared?',
      blocks: [
        ...(isVerified ? [] : [paragraph('No. This was made without --verify, so no engine has planned these files.')]),
        ...blocksOf('deployments'),
      ],
    },
    ...(blocksOf('confirm').length > 0 || unread.length > 0
      ? []
      : [{ id: 'confirm', title: 'What must you confirm?', blocks: [paragraph('Nothing is unconfirmed.')] }]),
  ];
  // A dry run answers every question, if only with "Nothing".
  const isEmpty = ({ blocks: [only, ...more] }: Section): boolean =>
    more.length === 0 && only?.kind === 'paragraph' && /^(Nothing|Only )/.test(only.text);
  const middle = outline.sections.filter((section) => !LEFT_OUT.includes(section.id) && !isEmpty(section));
  const last = { id: 'undo', title: 'How to go back', blocks: goingBack(paths, context) };
  const report: Report = {
    title,
    subtitle: `tofu-migrate made this branch, and makes it again when the base changes. Once you push to it, it is left alone.`,
    verdict: { text: lead, tone: unconfirmed + unread.length > 0 ? 'caution' : 'good' },
    sections: [...first, ...middle, last],
    next: [],
  };
  const noted = paths.length > MOST_NOTED ? [] : paths;
  const room = limit - RESERVE - noted.length * (HASH_LENGTH + 1);
  const textOf = (shown: Report): string => markdownOf(shown, room, LIST_LENGTHS).replaceAll(context.clone, '.');
  let text = textOf(report);
  // Some blocks, such as the instructions for keys, have no shorter form.
  for (let kept = middle.length - 1; kept >= 0 && Buffer.byteLength(text) > room; kept--) {
    const cut = {
      id: 'cut',
      title: 'More',
      blocks: [paragraph('There is no room for the rest; a dry run of the wave prints it.')],
    };
    text = textOf({ ...report, sections: [...first, ...middle.slice(0, kept), cut, last] });
  }
  return { title, body: withNotes([text, MARKER, ...(isVerified ? [VERIFIED] : [])].join('\n'), 'moves', noted) };
}

/** For the request that prepares a shared repository. `callers` are the repositories that wait for it. */
export function sharedRequestBody(result: Result, title: string, callers: readonly string[], limit: number): string {
  const lead =
    'This moves no workspace. Callers that are on Terraform keep working, and those that move can use OpenTofu.';
  const blocks = [
    paragraph(lead),
    paragraph(`Merge it first: the waves of ${listOf(callers, 20)} wait for it.`),
    paragraph('A caller that pins a tag or a commit does not get it until you release it and raise the pin.'),
  ];
  const back = paragraph('Revert this commit, but only once no caller passes "engine: tofu".');
  const sections = [
    { id: 'verdict', title: 'What does this do?', blocks },
    ...outlineOf(result).sections.filter(({ id }) => id === 'blockers' || id === 'changes'),
    { id: 'undo', title: 'How to go back', blocks: [back] },
  ];
  const subtitle = 'tofu-migrate made this branch. Once you push to it, it is left alone.';
  const report: Report = { title, subtitle, verdict: { text: lead, tone: 'good' }, sections, next: [] };
  return [markdownOf(report, limit - RESERVE, LIST_LENGTHS), MARKER].join('\n');
}
