// Programs that run the command in their arguments.
import { slice, type Passage } from '../../formats/passage.js';
import type { Container } from './model.js';

/** Their options that take a value, and how many operands come before the command. */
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

/** Their arguments vary too much to count, so the command starts at an engine's name. */
const LOOSE =
  /^(retry|aws-vault|awsume|assume|chamber|direnv|dotenv|envchain|doppler|summon|find|parallel|poetry|pipenv|uv|bundle|devbox|terramate|ssh|docker|docker-compose|podman)$/;

/** After `--`, these take paths or prose. */
const NO_COMMAND_AFTER_DASHES =
  /^(git|echo|printf|set|rm|ls|cd|pushd|cp|mv|grep|rg|tar|mkdir|npm|yarn|pnpm|atmos|terragrunt|terraform|tofu)$/;

const SUBCOMMANDS =
  'apply|console|destroy|fmt|force-unlock|get|graph|import|init|login|logout|metadata|modules|output|plan|providers|query|refresh|rpcapi|show|stacks|state|taint|test|untaint|validate|version|workspace';

/** What may follow the engine's name on a command line. As a pattern's source. */
export const ENGINE_ARGUMENT = `(?:${SUBCOMMANDS}|--?version|-v|--?help|-chdir)(?![\\w-])`;

const STARTS_ENGINE_ARGUMENT = new RegExp(`^${ENGINE_ARGUMENT}`);

/** A whole command line in one word. */
export const STARTS_COMMAND_LINE = new RegExp(`^\\s*(?:cd [^;&]+(?:&&|;)\\s*)?(?:terraform|tofu) +${ENGINE_ARGUMENT}`);

const PROSE =
  /^(:|echo|print\w*|say|log\w*|_?(info|warn\w*|error|err|debug|die|fail|fatal|msg|usage|success|notice|header|step)|Write-\w+|[ef]?grep|rg|sed|awk|git|gh|ls|cd|cp|mv|rm|mkdir|tar|zip|make|task|just|atmos|terragrunt|tofu|terraform|asdf|mise|tenv|tfenv|brew|apk|apt|apt-get|yum|dnf|npm|yarn|pnpm|az|gcloud|which|type|hash|command|docker|docker-compose|podman|export|local|declare|readonly|read|test|\[)$/;

/** Whether a program's arguments are prose, patterns, paths or its own subcommands. */
export function takesProse(program: string): boolean {
  return PROSE.test(program);
}

export function isPrefix(program: string): boolean {
  return Object.hasOwn(PREFIXES, program);
}

export function isEngineArgument(word: Passage | undefined): boolean {
  return word !== undefined && STARTS_ENGINE_ARGUMENT.test(word.text);
}

export function programOf({ text }: Passage): string {
  const name = text.slice(text.lastIndexOf('/') + 1).replace(/\.exe$/i, '');
  return /^(terraform|tofu)(?:\$\{?\w+\}?|[-_]?\d[\d.]*)$/.exec(name)?.[1] ?? name;
}

/** Where the wrapped command starts in `words`, if their first is a wrapper. `isOwn` marks a function that runs `"$@"`. */
export function wrappedAt(program: string, words: readonly Passage[], isOwn: boolean): number | undefined {
  const prefix = PREFIXES[program];
  if (isPrefix(program) && prefix) return afterOptions(words, ...prefix);
  const dashes = NO_COMMAND_AFTER_DASHES.test(program) ? -1 : words.findIndex(({ text }) => text === '--');
  if (dashes > 0) return dashes + 1;
  if (!isOwn && !LOOSE.test(program)) return undefined;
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
export function entryPointIn(words: readonly Passage[]): Passage[] {
  const flag = words.findIndex(({ text }) => /^--entrypoint(=|$)/.test(text));
  const word = words[flag];
  const program = word?.text.includes('=') ? slice(word, '--entrypoint='.length) : word && words[flag + 1];
  return program?.text ? [program, ...words.slice(containerAt(words) + 1)] : [];
}

/** What `docker run` starts, unless it replaces the entry point. */
export function containerIn(words: readonly Passage[]): Container | undefined {
  const at = containerAt(words);
  const own = words.slice(0, at).map(({ text }) => text);
  const image = words[at];
  const isPlain = own.includes('run') && !own.some((text) => /^--entrypoint(=|$)/.test(text));
  return image && isPlain ? { image, words: words.slice(at + 1) } : undefined;
}

/** The engine that an image or a compose service is named after, as both projects' images and their copies are. */
export function engineOfImage(name: string): string | undefined {
  return /(?:^|\/)(?:open(?=tofu))?(terraform|tofu)(?:[:@][^/]*)?$/.exec(name.trim())?.[1];
}

function afterOptions(words: readonly Passage[], valued?: RegExp, operands = 0): number {
  let index = 1;
  for (let word = words[index]; word && /^(-|\w+=)/.test(word.text); word = words[index])
    index += valued?.test(word.text) ? 2 : 1;
  return index + operands;
}
