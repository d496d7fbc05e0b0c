// What `verify` and `encrypt` saw of each deployment: as part of a report, and as the output of `verify`.
import { backendType } from '../core/backends.js';
import { groupBy, groupsOf } from '../core/collections.js';
import { nameOfDeployment } from '../core/deployment.js';
import { count, listOf } from '../core/prose.js';
import { maskSecrets } from '../core/secrets.js';
import type { Difference } from '../engine/plans/compare.js';
import type { Result } from '../plan/result-schema.js';
import type { DeploymentResult } from '../plan/result.js';
import { firstOf, type FindingEntry, type FindingGroup, type ReportBlock } from './document.js';
import { paint, wrap, type TextStyle } from './layout.js';
import { pathIn } from './names.js';
import { printable, printableLine } from './printable.js';

type DeploymentOutcome = NonNullable<DeploymentResult['result']> | 'ambiguous';

/** The worst first. */
const OUTCOMES: Record<DeploymentOutcome, Pick<FindingGroup, 'label' | 'title'>> = {
  different: { label: 'error', title: 'The engines would not do the same' },
  'other-key': { label: 'error', title: 'The state is encrypted with another key' },
  unverified: { label: 'warning', title: 'The plans could not be compared' },
  unknown: { label: 'warning', title: 'The state could not be read' },
  ambiguous: { label: 'warning', title: 'The files leave open how it is run' },
  plaintext: { label: 'note', title: 'The state is not encrypted' },
  absent: { label: 'note', title: 'There is no state yet' },
  identical: { label: 'passed', title: 'The check passed' },
  encrypted: { label: 'passed', title: 'The state is encrypted' },
};

const MOST_DIFFERENCES = 20;

function describeDifference({ kind, address, before, after, attributes }: Difference): string {
  const subject = kind === 'provider' || kind === 'state' ? `${kind} ${address}` : address;
  const change = before === after ? `${before}, with other values` : `${before} → ${after}`;
  return `${subject}: ${change}${attributes.length > 0 ? ` (${listOf(attributes, 8)})` : ''}`;
}

function describeProof(provedAt: string): string {
  return `proved on ${provedAt.slice(0, 10)} at ${provedAt.slice(11, 16)} UTC`;
}

/** Undefined where every result is fresh. */
export function describeKept(deployments: readonly DeploymentResult[]): string | undefined {
  const kept = deployments.filter(({ provedAt }) => provedAt !== undefined).length;
  if (kept === 0) return undefined;
  return `${count(kept, 'result was', 'results were')} kept from earlier. What has changed in the cloud since was not looked at.`;
}

/** For a format that has no place for deployments: one sentence about each that is not freshly proved. */
export function remarksOnDeployments({ command, deployments }: Result): { level: string; text: string }[] {
  return deployments.flatMap((each) => {
    const { result, provedAt } = each;
    if (result !== 'different' && result !== 'unverified' && provedAt === undefined) return [];
    const name = nameOfDeployment({ ...each, workspace: pathIn(each, each.workspace) });
    const text = `${name} is ${result ?? ''}. ${describeDeployment(each, command).text}`;
    return { level: provedAt === undefined ? 'error' : 'note', text };
  });
}

function describeRepeat({ repeated }: DeploymentResult): string[] {
  return repeated === undefined ? [] : [`Planned again. ${repeated}`];
}

function describeDeployment(deployment: DeploymentResult, command: Result['command']): Omit<FindingEntry, 'places'> {
  const { result, reason, claim, pending = [], notes = [], differences = [], detail, provedAt } = deployment;
  const samePlans =
    command === 'modernize' ? 'OpenTofu plans the same before and after.' : 'Both engines plan the same.';
  const proof = claim === 'empty-plan' ? 'OpenTofu plans no change; nothing was compared with Terraform.' : samePlans;
  const sentences = [
    reason ??
      (result === 'identical'
        ? proof
        : differences.length > 0
          ? `There ${differences.length === 1 ? 'is' : 'are'} ${count(differences.length, 'difference')}.`
          : ''),
    pending.length > 0 ? `Already pending: ${listOf(pending, 3)}.` : '',
    ...notes,
    provedAt === undefined ? '' : `Kept: it was ${describeProof(provedAt)}.`,
    ...describeRepeat(deployment),
  ];
  const [shown, left] = firstOf(differences, MOST_DIFFERENCES);
  const lines = [
    ...shown.map(describeDifference),
    ...(left > 0 ? [`… and ${left} more`] : []),
    ...(detail?.split('\n') ?? []),
  ];
  return {
    text: maskSecrets(sentences.filter(Boolean).join(' ')),
    excerpt: lines.map(maskSecrets).join('\n') || undefined,
  };
}

/** Deployments with the same description are one entry. */
export function deploymentBlocks({ command, deployments }: Result): ReportBlock[] {
  const byOutcome = groupBy(deployments, ({ result, reason }): string | undefined => result ?? (reason && 'ambiguous'));
  const groups = Object.entries(OUTCOMES).flatMap(([outcome, heading]): FindingGroup[] => {
    const members = (byOutcome.get(outcome) ?? []).map((each) => ({
      ...describeDeployment(each, command),
      name: nameOfDeployment({ ...each, workspace: pathIn(each, each.workspace) }),
    }));
    const entries = groupsOf(members, ({ text, excerpt }) => `${text}\n${excerpt ?? ''}`).map((same) => {
      return { text: same[0].text, excerpt: same[0].excerpt, places: same.map(({ name }) => name) };
    });
    return members.length === 0
      ? []
      : [{ ...heading, rule: outcome, extent: count(members.length, 'deployment'), entries, advice: [] }];
  });
  return groups.length === 0 ? [] : [{ kind: 'findings', groups }];
}

const RESULTS = { identical: 'good', different: 'bad', unverified: 'caution' } as const;
const INDENT = '    ';

function linesOf(deployment: DeploymentResult, style: TextStyle): string[] {
  const { reason, detail, differences = [], pending = [], notes = [] } = deployment;
  const shown = style.verbose ? differences : differences.slice(0, MOST_DIFFERENCES);
  const sentences = [
    ...(reason === undefined ? [] : [reason]),
    ...shown.map(describeDifference),
    ...(shown.length < differences.length
      ? [`…and ${differences.length - shown.length} more; --verbose lists them.`]
      : []),
    ...(pending.length > 0
      ? [`Already pending, and planned by both: ${listOf(pending, style.verbose ? Infinity : 5)}.`]
      : []),
    ...notes,
    ...describeRepeat(deployment),
  ];
  return [
    ...sentences.flatMap((sentence) => wrap(sentence, style.width, INDENT, `${INDENT}  `)),
    ...(detail === undefined ? [] : printable(detail).split('\n')).map((line) =>
      paint(`${INDENT}| ${line}`, 'quiet', style),
    ),
  ];
}

/** Deployments with the same explanation are named together, and it is given once. */
function resultLines(members: readonly DeploymentResult[], result: keyof typeof RESULTS, style: TextStyle): string[] {
  const told = members.map((deployment) => ({ deployment, lines: linesOf(deployment, style) }));
  return groupsOf(told, ({ lines }) => lines.join('\n')).flatMap((same) => [
    ...same.map(
      ({ deployment }) =>
        `${paint(result.padEnd(10), RESULTS[result], style)}  ${printableLine(nameOfDeployment(deployment))}` +
        (deployment.provedAt === undefined
          ? ''
          : paint(`  kept, ${describeProof(deployment.provedAt)}`, 'quiet', style)),
    ),
    ...same[0].lines,
  ]);
}

/** What `verify` does not prove. It is said where a probe can show it: for states in a store that is probed. */
export function renderWriteCaveat({ workspaces, deployments }: Result, style: TextStyle): string {
  const passed = new Set(deployments.filter(({ result }) => result === 'identical').map(({ workspace }) => workspace));
  const canProbe = workspaces.some(
    ({ path, backend }) => passed.has(path) && typeof backendType(backend).writeProbe === 'function',
  );
  const caveat = 'This proves reading and planning, not saving a state. "doctor --write-probe" tests that.';
  return canProbe ? [...wrap(caveat, style.width), ''].join('\n') : '';
}

/** Those that need attention come last, where a long run leaves them on the screen. */
export function renderVerification(deployments: readonly DeploymentResult[], style: TextStyle): string {
  const groups = (['identical', 'unverified', 'different'] as const)
    .map((result) => ({ result, members: deployments.filter((deployment) => deployment.result === result) }))
    .filter(({ members }) => members.length > 0);
  const totals = groups.map(({ result, members }) => `${members.length} ${result}`);
  const pending = deployments.filter((deployment) => deployment.pending?.length).length;
  const kept = describeKept(deployments);
  const caveats = [
    ...(kept === undefined ? [] : [kept]),
    ...(pending > 0
      ? [`${count(pending, 'deployment has', 'deployments have')} changes that were pending already.`]
      : []),
    ...(deployments.some(({ claim }) => claim === 'empty-plan')
      ? [
          'This is the weaker claim: OpenTofu alone was asked for an empty plan. Nothing was compared with Terraform, provider and module versions included.',
        ]
      : []),
  ];
  return [
    ...groups.flatMap(({ result, members }) => resultLines(members, result, style)),
    '',
    paint(`${count(deployments.length, 'deployment')}: ${totals.join(', ')}.`, 'strong', style),
    ...caveats.flatMap((caveat) => wrap(caveat, style.width)),
    '',
  ].join('\n');
}
