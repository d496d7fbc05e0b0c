// The wizard's questions. Each is asked only when it matters for this estate, and when no flag has answered it.
import { TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { sortedUnique } from '../../core/collections.js';
import { messageOf } from '../../core/errors.js';
import { pathMatcher } from '../../core/globs.js';
import { directoryOf, isWithin } from '../../core/paths.js';
import { count, listOf } from '../../core/prose.js';
import { KNOWN_SERIES, NEWEST_TESTED, parseTarget } from '../../core/releases.js';
import { CONFIG_FILE, type Settings } from '../../core/settings.js';
import { atLeast, compareVersions } from '../../core/version.js';
import { printableLine } from '../../report/printable.js';
import { problemWithKeySource } from '../../state/key-source.js';
import { ONE_WAY } from '../../steps/encryption/fixes.js';
import { DEFAULT_PLATFORMS } from '../../steps/locks/platforms.js';
import { atlantisVersion } from '../../steps/pipelines/systems/atlantis/server-version.js';
import { confirm, input, select, selectMany, type PromptOption, type Terminal } from '../../ui/prompts.js';
import { pickWorkspaces } from '../../ui/workspace-picker.js';
import type { OpenedEstate } from '../open-estate.js';
import { exactVersion, platformName, words, type Choices } from '../settings.js';
import type { Answer } from './answers.js';
import type { EstateOverview, Stage } from './overview.js';

export interface QuestionContext {
  readonly terminal: Terminal;
  readonly flags: Choices;
  /** With the answers so far. */
  readonly settings: Settings;
  readonly overview: EstateOverview;
  readonly stage: Stage;
  /** Selected or not. */
  readonly everyWorkspace: readonly string[];
}

/** Undefined when it was not asked. */
type Question = (asking: QuestionContext) => Promise<Answer | undefined>;

export function problemIn(check: (answer: string) => unknown): (answer: string) => string | undefined {
  return (answer) => {
    try {
      check(answer);
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  };
}

export const askTarget: Question = async ({ flags, stage, settings: { target, targetOrigin } }) => {
  if (flags.target !== undefined || (stage.hasBegun && targetOrigin === 'config')) return undefined;
  const origin = {
    flag: '',
    config: `from ${CONFIG_FILE}`,
    installed: 'the installed tofu',
    default: 'the newest tested release',
  };
  const noteOn = (version: string): string =>
    version === target
      ? origin[targetOrigin]
      : version === NEWEST_TESTED
        ? origin.default
        : 'the last known of its series';
  const versions = [...new Set([target, NEWEST_TESTED, ...KNOWN_SERIES.slice(-4)])].sort(compareVersions).reverse();
  const options = versions.map((value) => ({ value, name: `${value} (${noteOn(value)})`, short: value }));
  const picked = await select(
    'Which OpenTofu version will your runners use?',
    [...options, { name: 'Another…', value: '' }],
    target,
  );
  const read = (answer: string): string => parseTarget(answer, 'Version');
  const chosen = picked || read(await input('Version:', '', problemIn(read)));
  return { shown: chosen, choices: chosen === target && targetOrigin === 'config' ? {} : { target: chosen } };
};

/** An answer with `waves` asks for a plan of waves in place of a migration. */
const askWorkspaces: Question = async ({ flags, settings, everyWorkspace, stage, overview: { workspaces } }) => {
  const { left, mixed, nextWave, hasBegun } = stage;
  if (flags.include ?? flags.exclude ?? (workspaces.length < 2 || left.length === 0)) return undefined;
  const selected = workspaces.length < everyWorkspace.length ? ` that ${CONFIG_FILE} selects` : '';
  const all = hasBegun ? `All that are left (${left.length})` : `All ${workspaces.length}${selected}`;
  const listing = (name: string, value: string, paths: readonly string[]): PromptOption<string> => ({
    value,
    name: printableLine(`${name} (${count(paths.length, 'workspace')})`),
    description: printableLine(listOf(paths, 3)),
  });
  const isPlanned = settings.waves.length > 0 && stage.status.progress.waves.every(({ name }) => name !== null);
  const answer = await select('Which workspaces?', [
    ...(mixed.length > 0 ? [listing('Those that are on both engines', 'mixed', mixed)] : []),
    ...(nextWave ? [listing(`The next wave: ${nextWave.name}`, 'wave', nextWave.workspaces)] : []),
    { name: all, value: 'all' },
    { name: 'Let me choose', value: 'some' },
    ...(isPlanned ? [] : [{ name: 'None yet: plan waves, to move a few at a time', value: 'waves' }]),
  ]);
  if (answer === 'all') return { shown: 'all' };
  if (answer === 'wave') return { shown: `wave ${nextWave?.name ?? ''}`, wave: nextWave?.name };
  if (answer === 'waves') {
    const size = flags.waveSize === undefined && (await askWaveSize(settings));
    return { shown: 'none yet', choices: { waves: settings.waves, ...size } };
  }
  const chosen = answer === 'mixed' ? mixed : await pickWorkspaces('Workspaces:', left);
  if (chosen.length === left.length) return { shown: 'all' };
  const { include, exclude } = globsChoosing(chosen, everyWorkspace);
  const excluded = [...settings.exclude, ...exclude];
  return {
    shown: listOf(chosen, 2),
    once: answer === 'mixed',
    choices: { include, exclude: excluded.length > 0 ? excluded : undefined },
  };
};

async function askWaveSize({ waveSize }: Settings): Promise<Choices> {
  const problemWith = (answer: string): string | undefined =>
    /^\s*([1-9]\d{0,8})?\s*$/.test(answer) ? undefined : 'Write a whole number, such as 20.';
  const question = `The most workspaces in one wave${waveSize === undefined ? ', or Enter for no limit' : ''}:`;
  const size = Number(await input(question, String(waveSize ?? ''), problemWith));
  return size === 0 || size === waveSize ? {} : { waveSize: size };
}

const USUAL_PLATFORMS = ['linux_amd64', 'linux_arm64', 'darwin_arm64', 'darwin_amd64', 'windows_amd64'];

const askPlatforms: Question = async ({ flags, settings, overview }) => {
  if (flags.platforms ?? (!settings.steps.includes('locks') || (overview.locked === 0 && !settings.createLocks)))
    return undefined;
  const here = platformName(`${process.platform.replace('win32', 'windows')}_${process.arch}`, 'This machine');
  const proposed = new Set(settings.platforms.length > 0 ? settings.platforms : [...DEFAULT_PLATFORMS, here]);
  const options = [...new Set([...proposed, ...USUAL_PLATFORMS])].map((value): PromptOption<string> => ({
    value,
    name: value === here ? `${value} (this machine)` : value,
    short: value,
    checked: proposed.has(value),
  }));
  const picked = await selectMany('Where does tofu run?', [...options, { name: 'Others…', value: '' }], true);
  const read = (answer: string): string[] => words([answer]).map((name) => platformName(name, 'Platform'));
  const others = picked.includes('') ? read(await input('Other platforms:', '', problemIn(read))) : [];
  const platforms = [...picked.filter((name) => name !== ''), ...others];
  // Left unnamed, the defaults also keep the old lock's platforms, and one that a provider lacks does not block.
  const unchanged = settings.platforms.length > 0 ? settings.platforms : DEFAULT_PLATFORMS;
  return { shown: listOf(platforms), choices: platforms.join() === unchanged.join() ? {} : { platforms } };
};

const askLocks: Question = async ({ flags, settings, overview }) => {
  const unlocked = overview.workspaces.length - overview.locked;
  if (flags.createLocks !== undefined || !settings.steps.includes('locks') || unlocked === 0) return undefined;
  const createLocks = await confirm(
    `Create lock files for the ${count(unlocked, 'workspace')} without one?`,
    settings.createLocks,
  );
  return { shown: createLocks ? 'yes' : 'no', choices: createLocks === settings.createLocks ? {} : { createLocks } };
};

const askModules: Question = async ({ flags, settings, overview: { registryModules, hostPinnedModules } }) => {
  if (flags.modules ?? (!settings.steps.includes('sources') || registryModules === 0)) return undefined;
  const pinned = `Those that name ${TERRAFORM_REGISTRY} (${hostPinnedModules})`;
  const options: PromptOption<Settings['modules']>[] = [
    {
      value: 'explicit',
      name: pinned,
      short: `${hostPinnedModules} of ${registryModules}`,
      description: "The others come from OpenTofu's registry.",
    },
    { value: 'all', name: `All (${registryModules})`, description: 'No module needs a registry afterwards.' },
    { value: 'none', name: 'None', description: 'Every module source stays as it is.' },
  ];
  const modules = await select('Which registry modules become git sources?', options, settings.modules);
  return { shown: modules, choices: modules === settings.modules ? {} : { modules } };
};

const askPipelines: Question = async ({ flags, terminal, settings: { steps }, overview: { pipelineFiles } }) => {
  if (flags.steps ?? (!steps.includes('pipelines') || pipelineFiles.length === 0)) return undefined;
  terminal.say(
    `Terraform is run or pinned by ${listOf(pipelineFiles, 4)}. What a workspace that stays still needs is kept.`,
    'quiet',
  );
  if (await confirm(`Switch ${pipelineFiles.length === 1 ? 'it' : 'them'} to tofu?`, true)) return { shown: 'yes' };
  terminal.say(
    'Switch them yourself before they next run: Terraform upgrades every provider when it meets an OpenTofu lock file.',
    'caution',
  );
  return { shown: 'no', step: { name: 'pipelines', runs: false } };
};

const askAtlantis: Question = async ({ terminal, settings: { steps }, overview }) => {
  if (!steps.includes('pipelines') || !overview.needsAtlantisVersion) return undefined;
  terminal.say(atlantisVersion.reason, 'quiet');
  const read = (answer: string): string | undefined => (answer.trim() ? exactVersion(answer, 'Version') : undefined);
  const version = read(await input("Your Atlantis server's version, or Enter if unsure:", '', problemIn(read)));
  return version === undefined ? { shown: 'not known' } : { shown: version, choices: { atlantisVersion: version } };
};

/** Half-way, encryption is not proposed, because it ends the way back. */
const askEncryption: Question = async ({ flags, terminal, stage, settings: { steps, target, key }, overview }) => {
  const selected = steps.includes('encryption');
  const isDue = atLeast(target, '1.9.0') && overview.workspaces.length > 0 && (!stage.hasBegun || flags.key);
  if (!selected && (flags.steps ?? !isDue)) return undefined;
  const without: Answer = { shown: 'no', step: selected ? { name: 'encryption', runs: false } : undefined };
  if (
    !flags.steps &&
    !(await confirm('Also set up state encryption? It can be done later.', selected || flags.key !== undefined))
  )
    return without;
  if (!(await isEncryptionTyped(terminal))) return without;
  return {
    shown: 'yes',
    step: selected ? undefined : { name: 'encryption', runs: true },
    choices: flags.key === undefined ? { key: await askKey(terminal, key) } : undefined,
  };
};

export async function isEncryptionTyped(terminal: Terminal): Promise<boolean> {
  terminal.say(`This is one-way. ${ONE_WAY}`, 'caution');
  return (await input('Type "encrypt" to go on, or press Enter to leave it out:')).trim() === 'encrypt';
}

export function askKey(terminal: Terminal, key = 'env:TOFU_STATE_PASSPHRASE'): Promise<string> {
  terminal.say(
    'Name where the key is kept, not the key: env:NAME, file:PATH, vault:MOUNT/PATH#FIELD, openbao:KEY, aws-kms:…, gcp-kms:… or azure-vault:…',
    'quiet',
  );
  return input('Key source:', key, problemWithKeySource);
}

/** The clean-up writes pins, so it too must know the version. */
export const CLEAN_UP_QUESTIONS: Readonly<Record<string, Question>> = { 'OpenTofu version': askTarget };

/** By topic, in the order in which they are asked. */
export const QUESTIONS: Readonly<Record<string, Question>> = {
  ...CLEAN_UP_QUESTIONS,
  Workspaces: askWorkspaces,
  'New lock files': askLocks,
  Platforms: askPlatforms,
  'Modules to git': askModules,
  'Switch pipelines': askPipelines,
  'Atlantis version': askAtlantis,
  Encryption: askEncryption,
};

/** The command to go on with in place of a migration. It makes its own checks, and asks before it changes anything. */
export interface NextCommand {
  readonly command: 'encrypt enable' | 'encrypt finalize' | 'move-state';
  /** They replace the flags that the wizard was given. */
  readonly choices: Choices;
  /** The flags that are the command's own. */
  readonly flags?: Readonly<Record<string, string | undefined>>;
}

/** Proposes what `status` does. Undefined ends the wizard. */
export async function askAfterLastMove(
  terminal: Terminal,
  { settings, invocation }: OpenedEstate,
  { hasBegun, left, leftOut, hasEdits, status, unconfirmedRunners }: Stage,
): Promise<'questions' | 'clean-up' | NextCommand | undefined> {
  const isAnswered = invocation.choices.steps !== undefined || settings.steps.includes('encryption');
  if (!hasBegun || left.length > 0 || status.findings.length > 0 || isAnswered) return 'questions';
  const isNext = (verb: string): boolean =>
    status.progress.next.some(({ command }) => command.startsWith(`tofu-migrate encrypt ${verb}`));
  const quit = { value: 'quit', name: 'Nothing for now' } as const;
  // Encryption is no default while another workspace, or a runner, may still read these states with Terraform.
  const isTooEarly = leftOut > 0 || unconfirmedRunners.length > 0;
  const options: (PromptOption<'questions' | 'clean-up' | 'quit' | 'enable' | 'finalize'> | false)[] = [
    hasEdits && { value: 'clean-up', name: 'Clean up what is left of Terraform' },
    unconfirmedRunners.length > 0 && { value: 'questions', name: 'Go through the questions, and confirm the runners' },
    isTooEarly && quit,
    isNext('enable') && {
      value: 'enable',
      name: 'Encrypt the states',
      description: `This runs "encrypt enable", which shows its plan and asks first.${isTooEarly ? ' Whatever still runs Terraform could no longer read the states.' : ''}`,
    },
    isNext('finalize') && {
      value: 'finalize',
      name: 'Stop accepting plaintext states',
      description: 'This runs "encrypt finalize", which checks that every state is encrypted.',
    },
    !isTooEarly && quit,
    unconfirmedRunners.length === 0 && { value: 'questions', name: "Go through the migration's questions again" },
  ];
  const answer = await select(
    'What comes next?',
    options.filter((option) => option !== false),
  );
  if (answer === 'quit') return undefined;
  if (answer !== 'enable' && answer !== 'finalize') return answer;
  const needsKey = answer === 'enable' && settings.key === undefined;
  return { command: `encrypt ${answer}`, choices: needsKey ? { key: await askKey(terminal) } : {} };
}

interface Globs {
  readonly include: string[];
  readonly exclude: string[];
}

/** Short `--include` and `--exclude` lists that choose just these workspaces. */
export function globsChoosing(chosen: readonly string[], all: readonly string[]): Globs {
  const picked = new Set(chosen);
  const others = all.filter((path) => !picked.has(path));
  const include = widened(chosen, others);
  // A pattern covers what lies below it, so workspaces nested in a chosen one are named too.
  const nested = others.filter((path) => include.some((directory) => directory !== '.' && isWithin(directory, path)));
  const exclude = widened(nested, chosen).map((path) =>
    chosen.some((each) => isWithin(path, each)) ? alone(path) : path,
  );
  const [included, excluded] = [pathMatcher(include), pathMatcher(exclude)];
  // A name such as `[ab]` is also a glob, which matches other names.
  const exact = all.every((path) => (included(path) && !excluded(path)) === picked.has(path));
  return exact ? { include, exclude } : { include: chosen.map(alone), exclude: [] };
}

/** The pattern for a directory without what lies below it. */
function alone(path: string): string {
  return path === '.' ? path : `${path}/.`;
}

/** Each path, or the highest directory above it that holds none of `others`. */
function widened(paths: readonly string[], others: readonly string[]): string[] {
  const mixed = new Set(['.']);
  for (const other of others) for (let path = other; !mixed.has(path); path = directoryOf(path)) mixed.add(path);
  const highest = (path: string): string => (mixed.has(directoryOf(path)) ? path : highest(directoryOf(path)));
  return sortedUnique(paths.map(highest));
}
