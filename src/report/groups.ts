// The same finding or edit in 140 workspaces is one entry with a count.
import { compareText, groupsOf } from '../core/collections.js';
import { nameOf } from '../core/paths.js';
import { count, listOf } from '../core/prose.js';
import { hunksOf } from '../plan/diff.js';
import type { ChangeResult, FindingResult, RuleResult } from '../plan/result.js';
import type { FindingEntry, FindingGroup, Tone } from './document.js';
import { pathIn, placeOf, workspacesOf } from './names.js';
import { printable } from './printable.js';

/** What to tell of a finding: what is wrong, what its fix does, or what its fix does for good. */
export type Aspect = 'problem' | 'fix' | 'one-way';

export const LABELS: Record<FindingGroup['label'], { readonly mark: string; readonly tone: Tone }> = {
  error: { mark: '✖', tone: 'bad' },
  warning: { mark: '▲', tone: 'caution' },
  note: { mark: '•', tone: 'info' },
  fix: { mark: '✔', tone: 'good' },
  passed: { mark: '✔', tone: 'good' },
  'one-way': { mark: '▲', tone: 'caution' },
};

const SEVERITIES: readonly string[] = ['error', 'warning', 'note'];

const TEXT_OF: Record<Aspect, (finding: FindingResult) => string> = {
  problem: ({ message }) => message,
  fix: ({ fixSummary, message }) => (fixSummary ? `Fix: ${fixSummary.replace(/\.$/, '')}` : message),
  'one-way': ({ oneWay = '', outcome }) => (outcome === 'offered' ? `If accepted: ${oneWay}` : oneWay),
};

/** By rule, the gravest and then the commonest first. */
export function groupFindings(
  findings: readonly FindingResult[],
  aspect: Aspect = 'problem',
  rules: readonly RuleResult[] = [],
): FindingGroup[] {
  const labelOf = ({ severity }: FindingResult): FindingGroup['label'] => (aspect === 'problem' ? severity : aspect);
  return groupsOf(findings, (finding) => `${labelOf(finding)} ${finding.rule}`)
    .sort((a, b) => b.length - a.length || compareText(a[0].rule, b[0].rule))
    .map((group): FindingGroup => ({
      rule: group[0].rule,
      title: group[0].title,
      label: labelOf(group[0]),
      extent: extentOf(group),
      entries: entriesOf(group, aspect),
      advice: aspect === 'problem' ? adviceOn(group, rules.find(({ id }) => id === group[0].rule)?.remedy) : [],
    }))
    .sort((a, b) => SEVERITIES.indexOf(a.label) - SEVERITIES.indexOf(b.label));
}

function extentOf(group: readonly FindingResult[]): string {
  const named = new Set<string>();
  for (const finding of group) for (const name of workspacesOf(finding)) named.add(name);
  const workspaces = named.size;
  const places = new Set(group.map(placeOf)).size;
  if (workspaces === 0) return count(places, 'place');
  return `${places === workspaces ? '' : `${count(places, 'place')}, `}${count(workspaces, 'workspace')}`;
}

/**
 * A message names its subject and then gives the reason, as in "module.a was not read: git is not run". Messages of
 * one rule that give the same reason have one cause.
 */
function reasonIn(message: string): string {
  const end = /[.:] |, because /.exec(message);
  return end && end[0] !== '. ' ? message.slice(end.index) : message;
}

export function causeOf({ rule, message }: FindingResult): string {
  return `${rule} ${reasonIn(message)}`;
}

/** What tells some messages apart: each without the words that all begin and end with. */
function subjectsOf(messages: readonly string[]): string[] {
  const all = messages.map((message) => message.split(' '));
  const [first = []] = all;
  const shortest = all.reduce((least, { length }) => Math.min(least, length), Infinity);
  const isShared = (at: number): boolean => all.every((words) => words.at(at) === first.at(at));
  let [start, end] = [0, 0];
  while (end < shortest - 1 && isShared(-1 - end)) end++;
  while (start + end < shortest - 1 && isShared(start)) start++;
  return all.map((words) =>
    words
      .slice(start, words.length - end)
      .join(' ')
      .replace(/[:,]$/, ''),
  );
}

export function countCauses(findings: readonly FindingResult[]): number {
  return new Set(findings.map(causeOf)).size;
}

/** A look-up that it needs was not made, so nothing in the files has to change. */
export function isOffline({ message }: FindingResult): boolean {
  return /because of --offline|--offline allows nothing else/.test(message);
}

function entriesOf(group: readonly FindingResult[], aspect: Aspect): FindingEntry[] {
  const textOf = TEXT_OF[aspect];
  const entryOf = (same: readonly [FindingResult, ...FindingResult[]]): FindingEntry => ({
    text: textOf(same[0]),
    places: [...new Set(same.map(placeOf))],
    excerpt: aspect === 'problem' ? same[0].excerpt : undefined,
    findings: same,
  });
  return groupsOf(group, aspect === 'problem' ? causeOf : textOf)
    .map((same) => {
      const [entry, parts] = [entryOf(same), groupsOf(same, textOf).map(entryOf)];
      if (parts.length === 1) return entry;
      const others = subjectsOf(parts.map(({ text }) => text)).slice(1);
      return { ...entry, text: `${entry.text} The same goes for ${listOf(others, others.length > 3 ? 2 : 3)}.`, parts };
    })
    .sort((a, b) => b.places.length - a.places.length);
}

const OFFLINE_REMEDY = 'Run again without --offline, so that this can be looked up.';

/** For a finding that has no fix, so what the rule says of its fix is left out. */
function remedyOf(found: FindingResult, ofRule: string): string {
  if (isOffline(found)) return OFFLINE_REMEDY;
  if (found.remedy !== undefined) return found.remedy;
  const sentences = ofRule.split(/(?<=\.) (?=[A-Z])/).filter((each) => !/\b(the|a review) fix\b/i.test(each));
  return sentences.join(' ').replace(/^(?:Or|Otherwise|Elsewhere,) (.)/, (_, letter: string) => letter.toUpperCase());
}

function adviceOn(group: readonly FindingResult[], remedy = ''): string[] {
  const offered = group.filter(({ outcome }) => outcome === 'offered');
  const summaries = new Set(offered.map(({ fixSummary }) => fixSummary?.replace(/\.$/, '')));
  const [summary] = summaries.size === 1 ? summaries : [];
  const offers = offered
    .slice(0, 1)
    .map(({ rule }) => `--accept ${rule} applies a fix that needs your review${summary ? `: ${summary}` : ''}.`);
  const open = group.filter(({ outcome, severity }) => outcome === 'open' && severity !== 'note');
  const held = group.some(({ outcome, blocks }) => outcome === 'held' && blocks);
  return [
    ...offers,
    ...(held ? ['Its fix is held back; file-held says why.'] : []),
    ...new Set(open.map((found) => remedyOf(found, remedy)).filter(Boolean)),
  ];
}

/** Files of one name that change in the same way. */
export interface DiffGroup {
  readonly file: string;
  readonly others: readonly string[];
  readonly action: ChangeResult['action'];
  readonly hunks: string;
}

/** Unless `whole`, it is enough that the same lines go and come, whatever stands around them. */
export function groupDiffs(changes: readonly ChangeResult[], whole: boolean): DiffGroup[] {
  const editOf = (hunks: string): string => (whole ? hunks : hunks.replace(/(?<=^|\n)[ @][^\n]*\n/g, ''));
  const groups = groupsOf(changes, ({ file, action, diff }) => `${nameOf(file)}/${action}/${editOf(hunksOf(diff))}`);
  return groups.map(([first, ...others]) => ({
    file: pathIn(first, first.file),
    others: others.map((other) => pathIn(other, other.file)),
    action: first.action,
    hunks: hunksOf(first.diff),
  }));
}

const HASH_RUN = /^([-+ ]) *"(?:zh|h1):.*\n(?:\1 *"(?:zh|h1):.*\n){3,}/gm;

/** Printable lines. Unless `whole`, a lock file's runs of hashes are folded, since they would bury its versions. */
export function diffLines({ file, hunks }: DiffGroup, whole: boolean): string[] {
  const fold = (run: string, sign: string): string => {
    const [first = '', ...rest] = run.trimEnd().split('\n');
    return `${first}\n${sign}    … ${rest.length} more hashes\n`;
  };
  const text = printable(hunks);
  return (whole || !file.endsWith('.lock.hcl') ? text : text.replace(HASH_RUN, fold)).split('\n').slice(0, -1);
}

export function tallyOf({ action, hunks }: DiffGroup): string {
  if (action !== 'modify') return action === 'create' ? 'new file' : 'deleted';
  return `+${hunks.split('\n+').length - 1} -${hunks.split('\n-').length - 1}`;
}
