// From a job's scripts to the commands that really run: through wrappers, nested shells and variables.
import { groupBy } from '../../core/collections.js';
import type { Problem } from '../../formats/data.js';
import type { Passage } from '../../formats/passage.js';
import { parseShell, type ShellScript, type SimpleCommand } from '../../formats/shell.js';
import type { Command, Container, JobOutline, Variable } from './model.js';
import { assignmentIn, fallbackIn, referenceIn } from './variables.js';
import {
  containerIn,
  engineOfImage,
  entryPointIn,
  isEngineArgument,
  isPrefix,
  programOf,
  STARTS_COMMAND_LINE,
  takesProse,
  wrappedAt,
} from './wrappers.js';

export interface Found {
  readonly commands: Omit<Command, 'job'>[];
  readonly variables: Variable[];
  readonly problem: Problem | undefined;
}

interface Setting {
  readonly offset?: number;
  readonly via: readonly string[];
  /** The variables being expanded, so that `X="$X -flag"` ends. */
  readonly expanding: readonly string[];
}

const SHELL = /^(bash|sh|zsh|dash|ash|ksh|su|nix-shell)$/;
const LOOKS_FOR = /^(which|type|hash|whereis)$/;
/** An absolute path, which may stand for any directory of the estate. */
const INSIDE_CONTAINER = '/';
const MAX_DEPTH = 8;
/** Variables that each stand for several others multiply. */
const MAX_EXPANSIONS = 20_000;

export function commandsIn(outline: JobOutline): Found {
  const commands: Found['commands'] = [];
  const variables = [...(outline.variables ?? [])];
  const parse = (text: Passage, route: readonly string[]): ShellScript => {
    const script = parseShell(text, route);
    for (const { name, value, written } of script.assignments)
      variables.push({ key: name.text, name, value, item: { list: name.start, written } });
    return script;
  };

  let route: readonly string[] = [];
  const scripts = outline.scripts.map(({ text, directory }) => {
    const script = parse(text, directory === undefined ? route : [directory]);
    if (outline.oneShell) route = script.route;
    return script;
  });
  const written = scripts.flatMap((script) => script.commands);
  const definitions = groupBy(variables, ({ key }) => key);
  const functions = new Set(written.map(({ within }) => within));
  const runsArguments = functionsThatRun(written);

  let expansions = 0;
  const nested = (text: Passage, outer: SimpleCommand, setting: Setting, rest: readonly Passage[] = []): void => {
    const inner = parse(text, outer.route).commands;
    for (const each of inner)
      follow(each === inner.at(-1) ? { ...each, words: [...each.words, ...rest] } : each, setting);
  };

  const enginesOf = (image: Passage, depth = 0): string[] => {
    const reference = referenceIn(image.text);
    if (reference === undefined) return [engineOfImage(image.text) ?? []].flat();
    if (depth > MAX_DEPTH || ++expansions > MAX_EXPANSIONS) return [];
    const values = (definitions.get(reference) ?? []).map(({ value }) => value).concat(fallbackIn(image) ?? []);
    return values.flatMap((value) => enginesOf(value, depth + 1));
  };
  const start = ({ image, words, directory = INSIDE_CONTAINER }: Container, via: readonly string[]): void => {
    const [first] = words;
    const [program] = isEngineArgument(first) ? enginesOf(image) : [];
    if (!first || program === undefined) return;
    const place = { offset: first.start, via: [...via, 'image'], through: [], route: [directory] };
    commands.push({ program, words: [image, ...words], ...place });
  };

  const follow = (command: SimpleCommand, setting: Setting): void => {
    const { words, route: here, input } = command;
    const [first, ...rest] = words;
    const { via, expanding, offset = first?.start ?? 0 } = setting;
    if (!first || via.length + expanding.length > MAX_DEPTH) return;
    const program = programOf(first);
    const inside = (wrapper: string): Setting => ({ ...setting, via: [...via, wrapper] });
    const reference = referenceIn(first.text);
    if (reference !== undefined && !expanding.includes(reference) && ++expansions < MAX_EXPANSIONS) {
      const values = (definitions.get(reference) ?? []).map(({ value }) => value).concat(fallbackIn(first) ?? []);
      const before = commands.length;
      for (const value of values) nested(value, command, { offset, via, expanding: [...expanding, reference] }, rest);
      if (commands.length > before) return;
    }
    // A function named after a program stands in for it, and only its body runs the real one.
    const isFunction = functions.has(first.text) && via.length === 0;
    if (!isFunction) commands.push({ program, words: [first, ...rest], offset, via, through: expanding, route: here });

    if (LOOKS_FOR.test(program) || (program === 'command' && /^-[vV]$/.test(rest[0]?.text ?? ''))) {
      for (const word of rest) if (!word.text.startsWith('-')) follow({ words: [word], route: here }, inside('which'));
    } else if (program === 'alias') {
      for (const { value } of rest.flatMap(assignmentIn)) nested(value, command, inside(program));
    } else if (program === 'eval' || program === 'trap') {
      if (rest[0]) nested(rest[0], command, inside(program), program === 'eval' ? rest.slice(1) : []);
    } else if (SHELL.test(program)) {
      const flag = rest.findIndex(({ text }) => /^(-[a-z]*c|--run|--command)$/.test(text));
      const text = flag === -1 ? input : rest[flag + 1];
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

  const lists = (outline.argumentLists ?? []).map((words) => ({ words, route: [] }));
  for (const command of [...written, ...lists]) follow(command, { via: [], expanding: [] });
  for (const container of outline.containers ?? []) start(container, []);
  return { commands, variables, problem: scripts.find(({ problem }) => problem)?.problem };
}

/** The script's own functions that run their arguments, as `retry` does. */
function functionsThatRun(commands: readonly SimpleCommand[]): Set<string | undefined> {
  const running = new Set<string | undefined>();
  for (const { within, words } of commands) {
    const [program = '', ...rest] = words.map(({ text }) => text);
    const runs = program === 'eval' || SHELL.test(program) || isPrefix(program) || running.has(program);
    if (
      within !== undefined &&
      (referenceIn(program) ?? (/^\$\{?[@*]/.test(program) || (runs && rest.some((text) => text.includes('$')))))
    )
      running.add(within);
  }
  return running;
}
