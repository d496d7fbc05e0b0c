// Which questions a report answers, and in what order.
import { groupBy } from '../core/collections.js';
import { count, listOf, shellWord } from '../core/prose.js';
import type { Result } from '../plan/result-schema.js';
import type { FindingResult } from '../plan/result.js';
import { betterTargetFor, caveatsOf } from './caveats.js';
import { checkOutline } from './check.js';
import { deploymentBlocks } from './deployments.js';
import { paragraph, type Report, type ReportBlock, type Section, type Suggestion, type Verdict } from './document.js';
import { fleetSection } from './fleet.js';
import { causeOf, countCauses, groupFindings, isOffline, type Aspect } from './groups.js';
import { hcpBlocks } from './hcp.js';
import { keyDeliveryBlocks } from './key-delivery.js';
import { pathIn, workspacesOf } from './names.js';
import { requestsOutline } from './pull-requests.js';
import { inventory, notMovingTable, totalsTable, versionsTable, wavesTable } from './tables.js';
import {
  findingsToConfirm,
  hasTrouble,
  isMigration,
  tally,
  targetOriginOf,
  targetsOf,
  unguardedIn,
  verdictOf,
} from './verdict.js';
import { byWave, cutoverBlocks, waveLabel } from './waves.js';

type Topic = 'advice' | 'blocker' | 'confirm' | 'fixed' | 'held' | 'leftover' | 'manual' | 'note';

function topicOf({ blocks, outcome, leftover, advisory, severity }: FindingResult, migration: boolean): Topic {
  if (blocks) return 'blocker';
  if (outcome === 'fixed' || outcome === 'held') return outcome;
  if (leftover) return 'leftover';
  if (advisory && migration) return 'advice';
  return severity === 'note' && outcome === 'open' ? 'note' : 'manual';
}

/** `path` is the estate as the reader would name it in a command. */
export function outlineOf(result: Result, path = '.'): Report {
  if (result.pullRequests)
    return requestsOutline(result, outlineOf({ ...result, pullRequests: undefined, applied: false }, path));
  if (result.command === 'check') {
    const title = `Check for OpenTofu ${listOf(targetsOf(result))}`;
    return { title, subtitle: targetOriginOf(result), ...checkOutline(result, caveatsOf(result)) };
  }
  if (result.savedWaves) return savedWavesOutline(result, path);
  const { applied, command } = result;
  const [scan, migration] = [command === 'scan', isMigration(result)];
  const toConfirm = new Set(migration ? findingsToConfirm(result) : []);
  const causesToConfirm = new Set([...toConfirm].map(causeOf));
  const topics = groupBy(result.findings, (found) => {
    const topic = topicOf(found, migration);
    // A cause is listed once, even if some of its workspaces are blocked and so have nothing to confirm yet.
    return toConfirm.has(found) || (topic === 'manual' && causesToConfirm.has(causeOf(found))) ? 'confirm' : topic;
  });
  const on = (topic: Topic): FindingResult[] => topics.get(topic) ?? [];
  const listed = (findings: readonly FindingResult[], aspect?: Aspect): ReportBlock[] =>
    findings.length === 0 ? [] : [{ kind: 'findings', groups: groupFindings(findings, aspect, result.rules) }];
  // A dry run answers every question, if only with "Nothing". Other reports leave out what they have nothing on.
  const answer = (blocks: ReportBlock[], otherwise: string): ReportBlock[] =>
    blocks.length === 0 && migration && !applied && !scan ? [paragraph(otherwise)] : blocks;

  const verdict = verdictOf(result);
  const stuck = applied && command === 'batch' ? [] : notMovingTable(result);
  const held = countCauses(on('held'));
  const blocking = [...listed(on('blocker')), ...betterTargetFor(result), ...(scan ? [] : stuck)];
  const blockers = [
    ...(held > 0 && blocking.length === 0 ? [paragraph('Nothing.')] : answer(blocking, 'Nothing.')),
    ...(held > 0
      ? [
          paragraph(
            `${on('blocker').length > 0 ? count(held, 'other fix is', 'other fixes are') : count(held, 'fix is', 'fixes are')} held back until the workspaces concerned can move.`,
            'quiet',
          ),
        ]
      : []),
  ];
  const changes = [
    ...(scan ? [] : filesSentence(result)),
    ...listed(on('fixed'), 'fix'),
    ...(scan ? [] : versionsTable(result)),
    ...(applied ? [] : wavesTable(result)),
  ];
  const oneWay = result.findings.filter(
    (each) => each.oneWay && (each.outcome === 'fixed' || (each.outcome === 'offered' && !applied)),
  );
  const diffs: ReportBlock[] = result.changes.length > 0 ? [{ kind: 'diffs', changes: result.changes }] : [];
  const closing = applied && command === 'batch' ? [totalsTable(result), ...notMovingTable(result)] : [];

  const elsewhere = [
    ...(toConfirm.size > 0 ? ['what you must confirm, listed above'] : []),
    ...(on('leftover').length > 0 ? ['what still runs Terraform, listed below'] : []),
    ...(result.keyDelivery ? ['giving runners the key'] : []),
  ];

  const sections: Section[] = [
    {
      id: 'verdict',
      title: migration && !applied ? 'Can we move?' : 'Result',
      blocks: [paragraph(verdict.text, verdict.tone), ...caveatsOf(result)],
    },
    fleetSection(result),
    { id: 'inventory', title: 'What is here?', blocks: scan ? inventory(result) : [] },
    { id: 'blockers', title: applied ? 'What is blocked?' : 'What blocks us?', blocks: blockers },
    {
      id: 'confirm',
      title: 'What must you confirm?',
      blocks:
        toConfirm.size > 0 ? [...listed(on('confirm')), ...howToConfirm(on('confirm')), ...guardAdvice(result)] : [],
    },
    { id: 'hcp', title: 'What is in HCP Terraform?', blocks: applied ? [] : hcpBlocks(result) },
    {
      id: 'changes',
      title: applied ? 'What changed?' : scan ? 'What will migrate fix?' : 'What will change?',
      blocks: answer(changes, 'Nothing.'),
    },
    { id: 'deployments', title: 'Deployments', blocks: deploymentBlocks(result) },
    {
      id: 'one-way',
      title: 'What is one-way?',
      blocks: answer(
        listed(oneWay, 'one-way'),
        'Nothing. "rollback" restores every file; once tofu has written a state, going back takes "rollback --state".',
      ),
    },
    {
      id: 'manual',
      title: manualTitle(result),
      blocks: answer(
        listed(on('manual')),
        elsewhere.length > 0 ? `Only ${listOf(elsewhere)}.` : 'Nothing that was found.',
      ),
    },
    { id: 'notes', title: 'Good to know', blocks: listed(on('note')) },
    { id: 'advice', title: 'General advice, not needed for the move', blocks: listed(on('advice')) },
    { id: 'diffs', title: 'Diffs', blocks: diffs },
    { id: 'leftovers', title: 'What still runs Terraform?', blocks: listed(on('leftover')) },
    { id: 'keys', title: 'Before you merge: give runners the key', blocks: keyDeliveryBlocks(result) },
    { id: 'cutover', title: 'Cutover, in order', blocks: cutoverBlocks(result) },
    { id: 'undo', title: 'How to undo it', blocks: undoing(result, path) },
    { id: 'closing', title: 'Totals', blocks: closing },
  ];
  const kind = migration
    ? scan
      ? 'Scan for'
      : applied
        ? 'Migration to'
        : 'Dry run for'
    : `tofu-migrate ${command.replaceAll(':', ' ')} for`;
  return {
    title: `${kind} OpenTofu ${listOf(targetsOf(result))}`,
    subtitle: `${targetOriginOf(result)}${applied ? '' : ' Nothing was written.'}`,
    verdict,
    sections: sections.filter(({ blocks }) => blocks.length > 0),
    next: nextSteps(result, verdict, path),
  };
}

/** The report of `batch --save-waves`, which migrates nothing. */
function savedWavesOutline(result: Result, path: string): Report {
  const verdict = verdictOf(result);
  const joined = (result.savedWaves ?? [])
    .filter(({ isNew, added }) => !isNew && added.length > 0)
    .map(({ name, added }) => paragraph(`Wave ${name} gains ${listOf(added)}.`, 'caution'));
  const [due] =
    byWave(result.workspaces.filter(({ status, engine }) => status !== 'skipped' && engine !== 'opentofu'))[0] ?? [];
  const isSaved = result.applied || result.changes.length === 0;
  const flags = due && isSaved && !result.estates ? ['--wave', shellWord(waveLabel(due)), '--dry-run'] : undefined;
  return {
    title: 'Waves of the move to OpenTofu',
    subtitle: result.applied ? 'No workspace was migrated.' : 'Nothing was written.',
    verdict,
    sections: [
      {
        id: 'verdict',
        title: 'Result',
        blocks: [paragraph(verdict.text, verdict.tone), ...joined, ...wavesTable(result)],
      },
    ],
    next: flags
      ? [{ command: commandLine('batch', path, ...flags), purpose: 'shows the next wave and its cutover' }]
      : [],
  };
}

function howToConfirm(findings: readonly FindingResult[]): ReportBlock[] {
  const runner = findings.find(({ step }) => step === 'pipelines');
  if (!runner) return [];
  const text = `Once you know that a runner uses OpenTofu, add a [[runner]] table to tofu-migrate.toml, with path = ${JSON.stringify(runner.file)}, engine = "opentofu" and your reason.`;
  return [paragraph(text, 'info')];
}

function guardAdvice(result: Result): ReportBlock[] {
  const unguarded = unguardedIn(result).length;
  if (unguarded === 0) return [];
  const text = `We recommend a guard for ${count(unguarded, 'unconfirmed workspace')}: "migrate --guard" adds files that make Terraform fail at init, so that a runner that was missed cannot upgrade providers.`;
  return [paragraph(text, 'info')];
}

/** What `modernize` leaves open is on offer, and no work by hand. */
function manualTitle({ command, applied }: Result): string {
  if (command === 'modernize') return applied ? 'What else can be rewritten?' : 'What can be rewritten?';
  return applied ? 'What remains by hand?' : 'What stays manual?';
}

function filesSentence(result: Result): ReportBlock[] {
  const { changes, applied } = result;
  if (changes.length === 0) {
    // What stays behind does need changes, and has not got them.
    const [past, future] = hasTrouble(result)
      ? ['No file was changed.', 'No file would change.']
      : ['No file needed a change.', 'No file needs a change.'];
    return isMigration(result) ? [paragraph(applied ? past : future)] : [];
  }
  const verbs = applied
    ? { modify: 'edited', create: 'created', delete: 'deleted' }
    : { modify: 'edits', create: 'creates', delete: 'deletes' };
  const parts = Object.entries(verbs)
    .map(([action, verb]) => ({ verb, amount: changes.filter((change) => change.action === action).length }))
    .filter(({ amount }) => amount > 0)
    .map(({ verb, amount }, index) => `${verb} ${index === 0 ? count(amount, 'file') : amount}`);
  return [paragraph(`The run ${listOf(parts)}.`)];
}

function commandLine(command: string, path: string, ...flags: string[]): string {
  return ['tofu-migrate', command, ...(path === '.' ? [] : [shellWord(path)]), ...flags].join(' ');
}

function undoing(result: Result, path: string): ReportBlock[] {
  if (!result.applied || result.changes.length === 0) return [];
  const estates = [...new Set(result.changes.map(({ estate }) => estate ?? path))];
  const where = estates.length === 1 ? (estates[0] ?? path) : 'ESTATE';
  const byWave = result.command === 'batch' && result.waveRuns?.length !== 1;
  const commands = [
    {
      command: commandLine('rollback', where),
      purpose: byWave ? "restores the last wave's files; repeat it for each wave" : "restores the last run's files",
    },
    ...(isMigration(result)
      ? [{ command: commandLine('rollback', where, '--state'), purpose: 'also the states, if tofu has written them' }]
      : []),
  ];
  return [{ kind: 'commands', commands }];
}

/**
 * The run's own command, without some switches and with others. Where the result does not record its flags, a
 * placeholder stands for them: a command that lacked them could migrate more than the report shows.
 */
function repeated(result: Result, path: string, without: readonly string[], ...added: string[]): string {
  const { command, estates, arguments: words = estates ? ['ESTATE', 'FLAGS'] : ['FLAGS'] } = result;
  const end = words.includes('--') ? words.indexOf('--') : words.length;
  const own = words.slice(0, end).filter((word) => !without.includes(word));
  return commandLine(command, estates ? '.' : path, ...[...own, ...added, ...words.slice(end)].map(shellWord));
}

function nextSteps(result: Result, { reason }: Verdict, path: string): Suggestion[] {
  if (!isMigration(result) || result.missingShards) return [];
  const { applied, changes, findings, estates, arguments: words } = result;
  const target = result.targetOrigin === 'flag' ? ['--target', shellWord(result.target)] : [];
  const blockers = findings.filter((found) => found.blocks && !isOffline(found));
  const explain = [blockers.find(({ rule }) => rule === reason?.rule) ?? blockers[0] ?? []]
    .flat()
    .map(({ rule }) => ({ command: `tofu-migrate explain ${shellWord(rule)}`, purpose: 'tells more of a rule' }));
  if (result.command === 'scan') {
    const command = commandLine('migrate', path, ...target, '--dry-run');
    return estates ? explain : [...explain, { command, purpose: 'checks everything, and shows the diffs' }];
  }

  const isUnverified = applied && tally(result).migrated > 0 && !result.deployments.some((each) => each.result);
  const steps = [...explain];
  if (findings.some(isOffline) && (words ?? !estates)) {
    // Without the flag, it was tofu-migrate.toml that said offline.
    const online = words?.includes('--offline') ? [] : ['--no-offline'];
    steps.push({
      command: words
        ? repeated(result, path, ['--offline'], ...online, '--dry-run')
        : commandLine(result.command, path, ...target, ...online, '--dry-run'),
      purpose: 'looks up what --offline left unchecked',
    });
  }
  const hosted = new Set(result.workspaces.flatMap((each) => (each.hcp ? pathIn(each, each.path) : [])));
  const isRemote = (found: FindingResult): boolean =>
    found.rule === 'remote-execution' && workspacesOf(found).some((each) => hosted.has(each));
  if (findings.some(isRemote)) {
    steps.push({
      command: commandLine('move-state', estates ? 'ESTATE' : path, ...target, '--to', 'BACKEND_FILE', '--dry-run'),
      purpose: 'shows how to leave HCP, which would go on running Terraform',
    });
  }
  if (!applied && changes.length > 0) {
    const purpose = `makes these changes${words ? '' : ', given the FLAGS of the dry run'}`;
    steps.push({ command: repeated(result, path, [], '--yes'), purpose });
  }
  if (estates || result.workspaces.length === 0) return steps;
  const selection = (words ?? []).flatMap((word, at, all) =>
    word === '--include' || word === '--exclude' ? [word, shellWord(all[at + 1] ?? '')] : [],
  );
  if (isUnverified)
    steps.push({
      command: commandLine('verify', path, ...target, ...selection),
      purpose: "compares Terraform's plans with OpenTofu's",
    });
  const isPartial = applied && result.workspaces.some((each) => each.stillOnTerraform);
  return steps.length > 0 && !isPartial
    ? steps
    : [...steps, { command: commandLine('status', path, ...target), purpose: 'shows what is left to do' }];
}
