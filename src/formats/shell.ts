// The one adapter over unbash, whose interface changes often.
import * as Unbash from 'unbash';
import type { Splice } from '../core/edit.js';
import { messageOf } from '../core/errors.js';
import { MAX_NESTING_DEPTH, TOO_DEEP } from '../core/limits.js';
import type { Range } from '../core/range.js';
import type { Problem } from './data.js';
import { replaced, rewritten, slice, type Passage } from './passage.js';

export interface SimpleCommand {
  /** Without quotes. Expansions stay as they are written. */
  readonly words: readonly Passage[];
  /** The arguments of the `cd` commands that lead here. */
  readonly route: readonly string[];
  /** The function whose body holds it. */
  readonly within?: string | undefined;
  /** A here-document that it reads. */
  readonly input?: Passage | undefined;
}

export interface Assignment {
  readonly name: Passage;
  readonly value: Passage;
  /** The value with its quotes. */
  readonly written: Range;
}

export interface ShellScript {
  readonly commands: readonly SimpleCommand[];
  /** An array, or a loop's variable, is assigned once for each of its words. */
  readonly assignments: readonly Assignment[];
  /** The route at its end. */
  readonly route: readonly string[];
  readonly problem: Problem | undefined;
}

/** The library reads a word's parts again when asked for them, and only these can hold a command. */
const MAY_HOLD_COMMAND = /[(`]|\$\{[\s|]/;
/** One pair of quotes around the whole word, and nothing to unescape. */
const SIMPLY_QUOTED = /^(?:"[^"\\]+"|'[^']+')$/;
const OWN_SCOPE = new Set(['Subshell', 'Function', 'CommandExpansion', 'ProcessSubstitution']);

export function parseShell(written: Passage, start: readonly string[] = []): ShellScript {
  const source = replaced(written, /\r(?=\n)/g, () => '');
  const commands: SimpleCommand[] = [];
  const assignments: Assignment[] = [];
  let problem: Problem | undefined;
  let route = start;
  let earlier: (readonly string[])[] = [];
  let within: string | undefined;

  const assignTo = (name: Passage, word: Unbash.Word): void => {
    assignments.push({ name, value: wordOf(source, word), written: source.rangeOf(word.pos, word.end) });
  };
  const assign = ({ name, pos, value }: Unbash.Assignment): void => {
    for (const word of value.type === 'Word' ? [value] : value.elements) {
      assignTo(slice(source, pos, pos + name.length), word);
    }
  };
  const run = ({ name, args, redirects }: Unbash.Command): void => {
    if (!name) return;
    const words = [name, ...args].map((word) =>
      word.type === 'Word' ? wordOf(source, word) : slice(source, word.pos, word.end),
    );
    const body = redirects.find((redirect) => redirect.type === 'HereDoc')?.body;
    commands.push({ words, route, within, input: body && slice(source, body.pos, body.end) });
    const program = words[0]?.text;
    if (program !== 'cd' && program !== 'pushd' && program !== 'popd') return;
    const target = words.slice(1).find(({ text }) => !/^-./.test(text))?.text;
    if (program === 'popd' || (program === 'cd' && target === '-')) {
      [route = start, ...earlier] = earlier;
    } else {
      earlier = [route, ...earlier];
      route = [...route, target ?? '~'];
    }
  };
  let depth = 0;
  const visit = (node: Unbash.SyntaxNode): void => {
    if (node.type === 'Word' && !MAY_HOLD_COMMAND.test(node.text)) return;
    if (depth > MAX_NESTING_DEPTH) throw new Error(TOO_DEEP);
    // Positions inside escaped backticks refer to a decoded copy.
    if (node.type === 'Script' && node.source !== undefined) return;
    const error = node.type === 'Script' ? node.errors?.[0] : undefined;
    if (error) problem ??= { message: error.message, offset: source.rangeOf(error.pos, error.pos).start };
    if (node.type === 'Assignment') assign(node);
    if (node.type === 'For' || node.type === 'Select') {
      for (const word of node.wordlist ?? []) assignTo(wordOf(source, node.name), word);
    }
    const outside = OWN_SCOPE.has(node.type) ? { route, earlier, within } : undefined;
    if (node.type === 'Function') within = node.name.value;
    depth++;
    Unbash.forEachChild(node, visit);
    depth--;
    if (node.type === 'Command') run(node);
    if (outside) ({ route, earlier, within } = outside);
  };

  try {
    visit(Unbash.parse(source.text));
  } catch (error) {
    problem = { message: messageOf(error), offset: source.start };
  }
  return { commands, assignments, route, problem };
}

/** A line that is split as a shell would, though none runs it. */
export function wordsIn(line: Passage): readonly Passage[] {
  return (
    parseShell(replaced(line, /^/g, () => ': '))
      .commands.findLast(({ words }) => words[0]?.text === ':')
      ?.words.slice(1) ?? []
  );
}

function wordOf(source: Passage, word: Unbash.Word): Passage {
  if (!/["'\\]/.test(word.text)) return slice(source, word.pos, word.end);
  if (SIMPLY_QUOTED.test(word.text)) return slice(source, word.pos + 1, word.end - 1);
  const drop = (start: number, end = start + 1): Splice => ({ start: start - word.pos, end: end - word.pos, text: '' });
  const escapesIn = ({ pos, text }: { pos: number; text: string }, pattern: RegExp): Splice[] =>
    Array.from(text.matchAll(pattern), ({ index, 0: escape }) =>
      drop(pos + index, pos + index + (escape === '\\\n' ? 2 : 1)),
    );
  const quotingOf = (part: Unbash.WordPart): Splice[] => {
    if (part.type === 'Literal') return escapesIn(part, /\\./gs);
    if (part.type === 'SingleQuoted') return [drop(part.pos), drop(part.end - 1)];
    if (part.type !== 'DoubleQuoted') return [];
    const inside = part.parts.flatMap((child) => (child.type === 'Literal' ? escapesIn(child, /\\["$`\\\n]/g) : []));
    return [drop(part.pos), ...inside, drop(part.end - 1)];
  };
  return rewritten(slice(source, word.pos, word.end), word.parts?.flatMap(quotingOf) ?? escapesIn(word, /\\./gs));
}
