// Finds the commands that a job's scripts really run: behind wrappers, in nested shells and in variables.
import { groupBy, uniqueBy } from '../../core/collections.js';
import type { Problem } from '../../formats/data.js';
import { slice, type Passage } from '../../formats/passage.js';
import { parseShell, type ShellScript, type SimpleCommand } from '../../formats/shell.js';
import { parseWindowsScript, type WindowsLanguage } from '../../formats/windows-scripts.js';
import type { Command, ContainerStart, JobDefinition, Unfollowed, Variable } from './model.js';
import { assignmentIn, fallbackIn, referenceIn } from './variables.js';

interface JobCommands {
  readonly commands: Omit<Command, 'job'>[];
  readonly variables: Variable[];
  readonly problem: Problem | undefined;
  readonly unfollowed: Unfollowed | undefined;
}

/** How we reached a command that stands inside another. */
interface Nesting {
  readonly offset?: number;
  readonly via: readonly string[];
  /** The variables being expanded, so that `X="$X -flag"` does not loop. */
  readonly expanding: readonly string[];
}

export const DOCKER = /^(docker|podman)$/;
const SHELL = /^(bash|sh|zsh|dash|ash|ksh|su|nix-shell)$/;
const WINDOWS_SHELL = /^(pwsh|powershell|cmd|import-module)$/i;
export const WINDOWS_SCRIPT = /\.(psm?1|bat|cmd)$/i;
const LOOKS_FOR = /^(which|type|hash|whereis|where|get-command|gcm)$/i;
/** An absolute path, which may stand for any directory of the estate. */
const INSIDE_CONTAINER = '/';
const MAX_DEPTH = 8;
/** Variables with several values that refer to each other expand exponentially. */
const MAX_EXPANSIONS = 20_000;

/** Programs that run the command in their arguments: the options that take a value, and the operands before it. */
const PREFIXES: Partial<Record<string, readonly [valued?: RegExp, operands?: number]>> = {
  sudo: [/^(-[ugCDhpRrTt]|--user|--group)$/],
  doas: [/^-u$/],
  env: [/^(-[uC]|--unset|--chdir)$/],
  timeout: [/^(-[sk]|--signal|--kill-after)$/, 1],
  xargs: [/^-[adEILnPs]$/],
  nice: [/^-n$/],
  watch: [/^-n$/],
  flock: [/^-[wE]$/, 1],
  gosu: [undefined, 1],
  'su-exec': [undefined, 1],
  time: [/^-[fo]$/],
  command: [],
  exec: [],
  nohup: [],
  stdbuf: [],
  chronic: [],
  unbuffer: [],
  'cross-env': [],
};

/** Wrappers whose arguments vary too much to count. The command starts at an engine's name. */
const LOOSE_WRAPPERS =
  /^(retry|aws-vault|awsume|assume|chamber|direnv|dotenv|envchain|doppler|summon|find|parallel|poetry|pipenv|uv|bundle|devbox|terramate|ssh|docker|docker-compose|podman)$/;

/** After `--`, these programs take paths or messages, not a command. */
const NO_COMMAND_AFTER_DASHES =
  /^(git|echo|printf|set|rm|ls|cd|pushd|cp|mv|grep|rg|tar|mkdir|npm|yarn|pnpm|atmos|terragrunt|terraform|tofu)$/;

const SUBCOMMANDS =
  'apply|console|destroy|fmt|force-unlock|get|graph|import|init|login|logout|metadata|modules|output|plan|providers|query|refresh|rpcapi|show|stacks|state|taint|test|untaint|validate|version|workspace';

/** The source of a pattern for what may follow the engine's name on a command line. */
export const ENGINE_ARGUMENT = `(?:${SUBCOMMANDS}|--?version|-v|--?help|-chdir)(?![\\w-])`;

const STARTS_ENGINE_ARGUMENT = new RegExp(`^${ENGINE_ARGUMENT}`);

/** A whole command line in one word. */
export const STARTS_COMMAND_LINE = new RegExp(`^\\s*(?:cd [^;&]+(?:&&|;)\\s*)?(?:terraform|tofu) +${ENGINE_ARGUMENT}`);

const PROSE =
  /^(:|echo|print\w*|say|log\w*|_?(info|warn\w*|error|err|debug|die|fail|fatal|msg|usage|success|notice|header|step)|Write-\w+|[ef]?grep|rg|sed|awk|git|gh|ls|cd|cp|mv|rm|mkdir|tar|zip|make|task|just|atmos|terragrunt|tofu|terraform|asdf|mise|tenv|tfenv|brew|apk|apt|apt-get|yum|dnf|npm|yarn|pnpm|az|gcloud|which|type|hash|command|docker|docker-compose|podman|export|local|declare|readonly|read|test|\[)$/;

export function commandsIn(job: JobDefinition): JobCommands {
  const commands: JobCommands['commands'] = [];
  const variables = [...(job.variables ?? [])];
  const parse = (text: Passage, route: readonly string[], language?: WindowsLanguage): ShellScript => {
    const script = language ? parseWindowsScript(text, language, route) : parseShell(text, route);
    for (const { name, value, written } of script.assignments)
      variables.push({ key: name.text, name, value, item: { list: name.start, written } });
    return script;
  };

  let route: readonly string[] = [];
  const scripts = job.scripts.map(({ text, directory, language }) => {
    const script = parse(text, directory === undefined ? route : [directory], language);
    if (job.oneShell) route = script.route;
    return script;
  });
  const written = scripts.flatMap((script) => script.commands);
  const definitions = groupBy(variables, ({ key }) => key);
  const functions = new Set(written.map(({ within }) => within));
  const runsArguments = functionsThatRun(written);

  let expansions = 0;
  let { unfollowed } = job;
  const isPastLimit = (depth: number, offset: number, at: readonly string[]): boolean => {
    if (depth <= MAX_DEPTH && expansions <= MAX_EXPANSIONS) return false;
    const limit = depth > MAX_DEPTH ? `${MAX_DEPTH} wrappers and variables` : `${MAX_EXPANSIONS} uses of variables`;
    unfollowed ??= { offset, route: at, limit };
    return true;
  };
  const nested = (text: Passage, outer: SimpleCommand, nesting: Nesting, rest: readonly Passage[] = []): void => {
    const inner = parse(text, outer.route).commands;
    for (const each of inner)
      follow(each === inner.at(-1) ? { ...each, words: [...each.words, ...rest] } : each, nesting);
  };

  const enginesOf = (image: Passage, depth = 0): string[] => {
    const reference = referenceIn(image.text);
    if (reference === undefined) return [engineOfImage(image.text) ?? []].flat();
    expansions++;
    if (isPastLimit(depth, image.start, [])) return [];
    const values = (definitions.get(reference) ?? []).map(({ value }) => value).concat(fallbackIn(image) ?? []);
    return values.flatMap((value) => enginesOf(value, depth + 1));
  };
  const start = ({ image, words, directory = INSIDE_CONTAINER }: ContainerStart, via: readonly string[]): void => {
    const [first] = words;
    const [program] = isEngineArgument(first) ? enginesOf(image) : [];
    if (!first || program === undefined) return;
    const place = { offset: first.start, via: [...via, 'image'], through: [], route: [directory] };
    commands.push({ program, words: [image, ...words], ...place });
  };

  const follow = (command: SimpleCommand, nesting: Nesting): void => {
    const { words, route: here, input } = command;
    const [first, ...rest] = words;
    const { via, expanding, offset = first?.start ?? 0 } = nesting;
    const depth = via.length + expanding.length;
    if (!first || (depth > MAX_DEPTH && isPastLimit(depth, offset, here))) return;
    const program = programOf(first);
    const inside = (wrapper: string): Nesting => ({ ...nesting, via: [...via, wrapper] });
    const reference = referenceIn(first.text);
    if (reference !== undefined && !expanding.includes(reference) && !isPastLimit(depth, offset, here)) {
      expansions++;
      const values = (definitions.get(reference) ?? []).map(({ value }) => value).concat(fallbackIn(first) ?? []);
      const before = commands.length;
      for (const value of values) nested(value, command, { offset, via, expanding: [...expanding, reference] }, rest);
      if (commands.length > before) return;
    }
    // In `TF=${TF:-terraform}` the variable stands for itself, and the fallback is its value.
    const fallback = reference !== undefined && expanding.includes(reference) ? fallbackIn(first) : undefined;
    if (fallback && !fallback.text.includes('$')) {
      nested(fallback, command, nesting, rest);
      return;
    }
    // A function named terraform hides the program, and only its body runs the real one.
    const isFunction = functions.has(first.text) && via.length === 0;
    if (!isFunction) commands.push({ program, words: [first, ...rest], offset, via, through: expanding, route: here });

    if (LOOKS_FOR.test(program) || (program === 'command' && /^-[vV]$/.test(rest[0]?.text ?? ''))) {
      for (const word of rest) if (!word.text.startsWith('-')) follow({ words: [word], route: here }, inside('which'));
    } else if (program === 'alias') {
      for (const { value } of rest.flatMap(assignmentIn)) nested(value, command, inside(program));
    } else if (program === 'eval' || program === 'trap') {
      if (rest[0]) nested(rest[0], command, inside(program), program === 'eval' ? rest.slice(1) : []);
    } else if (WINDOWS_SHELL.test(program) && rest.some(({ text }) => WINDOWS_SCRIPT.test(text))) {
      follow(
        { words: rest.slice(rest.findIndex(({ text }) => WINDOWS_SCRIPT.test(text))), route: here },
        inside(program),
      );
    } else if (SHELL.test(program)) {
      const flag = rest.findIndex(({ text }) => /^(-[a-z]*c|--run|--command)$/.test(text));
      const text = flag === -1 ? input : scriptAfter(rest, flag);
      const file = rest.findIndex(
        ({ text: word }, index) => !word.startsWith('-') && !/^-[a-z]*o$/.test(rest[index - 1]?.text ?? ''),
      );
      if (text) nested(text, command, inside(program));
      else if (file !== -1) follow({ words: rest.slice(file), route: here }, inside(program));
    } else {
      const at = wrappedAt(program, words, runsArguments.has(first.text));
      const isCommandLine = (word: Passage, index: number): boolean =>
        STARTS_COMMAND_LINE.test(word.text) &&
        (runsArguments.has(first.text) ||
          (!takesProse(program) && /^(-c|--cmd|--command)$/.test(words[index]?.text ?? '')));
      const line = program === 'ssh' ? (input ?? rest.at(-1)) : rest.find(isCommandLine);
      if (/^(env|cross-env|docker|podman|sudo)$/.test(program))
        variables.push(...rest.slice(0, at).flatMap(assignmentIn));
      if (/^(docker|podman)(-compose)?$/.test(program)) {
        const container = containerIn(words);
        if (container) start(container, [...via, program]);
        else follow({ words: entryPointIn(words), route: here }, inside(program));
      }
      if (at !== undefined) follow({ words: words.slice(at), route: here, input }, inside(program));
      else if (line && /\s/.test(line.text)) nested(line, command, inside(program));
    }
  };

  const lists = (job.argumentLists ?? []).map((words) => ({ words, route: [] }));
  for (const command of [...written, ...lists]) follow(command, { via: [], expanding: [] });
  for (const container of job.containers ?? []) start(container, []);
  // Variables that each have several values lead to the same command in many ways.
  const keyOf = (command: (typeof commands)[number]): unknown =>
    command.through.length === 0
      ? command
      : JSON.stringify({ ...command, words: command.words.map(({ start, text }) => [start, text]) });
  return {
    commands: uniqueBy(commands, keyOf),
    variables,
    unfollowed,
    problem: scripts.find(({ problem }) => problem)?.problem,
  };
}

/** The script of `sh -c`, which other options may come before. `flag` is the index of `-c`. */
export function scriptAfter(words: readonly Passage[], flag: number): Passage | undefined {
  return words.find(
    ({ text }, at) => at > flag && !/^[-+][\w-]+$/.test(text) && !/^[-+][a-z]*o$/.test(words[at - 1]?.text ?? ''),
  );
}

/** The script's own functions that run their arguments, as `retry` does. */
function functionsThatRun(commands: readonly SimpleCommand[]): Set<string | undefined> {
  const running = new Set<string | undefined>();
  for (const { within, words } of commands) {
    const [program = '', ...rest] = words.map(({ text }) => text);
    const runs = program === 'eval' || SHELL.test(program) || Object.hasOwn(PREFIXES, program) || running.has(program);
    if (
      within !== undefined &&
      (referenceIn(program) ?? (/^\$\{?[@*]/.test(program) || (runs && rest.some((text) => text.includes('$')))))
    )
      running.add(within);
  }
  return running;
}

/** Whether a program's arguments are prose, patterns, paths or its own subcommands. */
export function takesProse(program: string): boolean {
  return PROSE.test(program);
}

export function isEngineArgument(word: Passage | undefined): boolean {
  return word !== undefined && STARTS_ENGINE_ARGUMENT.test(word.text);
}

export function programOf({ text }: Passage): string {
  const name = text.slice(text.lastIndexOf('/') + 1).replace(/\.exe$/i, '');
  return /^(terraform|tofu)(?:\$\{?\w+\}?|[-_]?\d[\d.]*)$/.exec(name)?.[1] ?? name;
}

/** Where the wrapped command starts in `words`, if their first is a wrapper. `isOwn` marks a function that runs `"$@"`. */
function wrappedAt(program: string, words: readonly Passage[], isOwn: boolean): number | undefined {
  const prefix = PREFIXES[program];
  if (Object.hasOwn(PREFIXES, program) && prefix) return afterOptions(words, ...prefix);
  const dashes = NO_COMMAND_AFTER_DASHES.test(program) ? -1 : words.findIndex(({ text }) => text === '--');
  if (dashes > 0) return dashes + 1;
  if (!isOwn && !LOOSE_WRAPPERS.test(program)) return undefined;
  const engine = words.findIndex(
    (word, index) =>
      index > 0 &&
      (word.text === 'terragrunt' ||
        (/^(terraform|tofu)$/.test(word.text) && isEngineArgument(words[index + 1])) ||
        (/^(ba)?sh$/.test(word.text) && words[index + 1]?.text === '-c')),
  );
  // In `docker compose run terraform plan` the word names a service, and in `docker run terraform plan` an image.
  const names = /^(docker|podman)/.test(program) && containerAt(words) >= engine;
  return engine === -1 || names ? undefined : engine;
}

const DOCKER_VALUED =
  /^(-[acehlmpuvw]|--(add-host|attach|cap-(add|drop)|cpus|device|dns|entrypoint|env|env-file|group-add|hostname|label|link|log-(driver|opt)|memory|mount|name|net|network|platform|publish|pull|restart|security-opt|shm-size|tmpfs|ulimit|user|userns|volume|volumes-from|workdir))$/;

/** Where the image, service or container stands in a `docker` command. Past the end if it runs none. */
export function containerAt(words: readonly Passage[]): number {
  const verb = words.findIndex(({ text }) => text === 'run' || text === 'exec');
  return verb === -1 ? words.length : verb + afterOptions(words.slice(verb), DOCKER_VALUED);
}

/** The command that `docker run --entrypoint` gives, or no words. */
function entryPointIn(words: readonly Passage[]): Passage[] {
  const flag = words.findIndex(({ text }) => /^--entrypoint(=|$)/.test(text));
  const word = words[flag];
  const program = word?.text.includes('=') ? slice(word, '--entrypoint='.length) : word && words[flag + 1];
  return program?.text ? [program, ...words.slice(containerAt(words) + 1)] : [];
}

/** What `docker run` starts, unless it replaces the entry point. */
function containerIn(words: readonly Passage[]): ContainerStart | undefined {
  const at = containerAt(words);
  const own = words.slice(0, at).map(({ text }) => text);
  const image = words[at];
  const isPlain = own.includes('run') && !own.some((text) => /^--entrypoint(=|$)/.test(text));
  return image && isPlain ? { image, words: words.slice(at + 1) } : undefined;
}

/** The engine that an image or a compose service is named after, as both projects' images and their copies are. */
function engineOfImage(name: string): string | undefined {
  return /(?:^|\/)(?:open(?=tofu))?(terraform|tofu)(?:[:@][^/]*)?$/.exec(name.trim())?.[1];
}

function afterOptions(words: readonly Passage[], valued?: RegExp, operands = 0): number {
  let index = 1;
  for (let word = words[index]; word && /^(-|\w+=)/.test(word.text); word = words[index])
    index += valued?.test(word.text) ? 2 : 1;
  return index + operands;
}
