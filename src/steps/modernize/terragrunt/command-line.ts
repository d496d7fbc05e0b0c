// One Terragrunt command line in its current form.
import type { Splice } from '../../../core/edit.js';
import type { Command, Variable } from '../../../estate/automation/model.js';
import { groupsIn, type Passage } from '../../../formats/passage.js';
import { Obstacle } from '../rewrite.js';
import { COMMANDS, FLAGS, FOR_ALL, FOR_ANY_COMMAND, NEEDS_RUN, SHORTCUT, takesValue } from './names.js';

const over = ({ start, end }: Passage, text: string): Splice => ({ start, end, text });

export function currentFlags(words: readonly Passage[]): Splice[] | Obstacle {
  const splices: Splice[] = [];
  for (const word of words) {
    const { flag, name } = groupsIn(word, /^(?<flag>--?terragrunt-(?<name>[\w-]+))/d) ?? {};
    if (!flag || !name) continue;
    const current = FLAGS.get(name.text);
    if (current === undefined) return new Obstacle(`${flag.text} has no successor that means the same`);
    splices.push(over(flag, `--${current}`));
  }
  return splices;
}

/** Empty when the command is current already. `variables` are those in its scope. */
export function currentCommand(
  { words: [program, ...all], offset }: Omit<Command, 'job'>,
  variables: readonly Variable[],
): Splice[] | Obstacle {
  const words = all.filter(
    (_, index) => !/^-[\w-]+$/.test(all[index - 1]?.text ?? '') || !takesValue(all[index - 1]?.text ?? ''),
  );
  const [name, next] = words.filter(({ text }) => !text.startsWith('-'));
  if (!name) return [];
  const splices = rewritten(name, next, words);
  const isShared =
    program.start !== offset && variables.some(({ value }) => value.start <= name.start && name.end <= value.end);
  return isShared && !(splices instanceof Obstacle) && splices.length > 0
    ? new Obstacle('the command stands in a variable, and its new form depends on the arguments of each use')
    : splices;
}

function rewritten(name: Passage, next: Passage | undefined, words: readonly Passage[]): Splice[] | Obstacle {
  const renamed = COMMANDS.get(name.text);
  if (renamed !== undefined) {
    const foreign = words.find(({ text }) => /^--?terragrunt-/.test(text) && !FOR_ANY_COMMAND.test(text));
    if (foreign && name.text !== 'render-json')
      return new Obstacle(`${renamed} may not take ${foreign.text.replace(/=.*/s, '')}`);
    const lacksFile =
      name.text === 'render-json' && !words.some(({ text }) => /^--(terragrunt-json-)?out(=|$)/.test(text));
    return [over(name, lacksFile ? `${renamed} --out terragrunt_rendered.json` : renamed)];
  }
  const implied = FOR_ALL.get(name.text);
  const isRunAll = name.text === 'run-all';
  if (implied === undefined && !isRunAll && !NEEDS_RUN.test(name.text)) return [];
  const verb = isRunAll ? next : name;
  if (!verb || COMMANDS.has(verb.text)) return new Obstacle('run-all is not followed by a command of the engine');

  if (/^\$\{?[@*]/.test(verb.text)) return new Obstacle('run-all passes on arguments that cannot be seen');

  // `run` refuses the engine's flags before `--`, and hands its own to the engine after it.
  const rest = words.slice(words.indexOf(verb) + 1).map(({ text }) => text);
  const hasOwn = rest.some((text) => /^(--|-terragrunt-|\$)/.test(text));
  const isOwn = (text: string): boolean =>
    /^--?terragrunt-/.test(text) || [...FLAGS.values()].includes(/^--([\w-]+)/.exec(text)?.[1] ?? '');
  const hasEngines = rest.some((text) => /^[-$]/.test(text) && !isOwn(text));
  const dashes = hasEngines || (!hasOwn && !SHORTCUT.test(implied ?? verb.text)) ? '-- ' : '';
  if (!hasOwn || !hasEngines) {
    if (!isRunAll) return [over(name, implied ? `run --all ${dashes}${implied}` : `run ${dashes}${name.text}`)];
    if (!dashes) return [over(name, 'run --all')];
    if (words[words.indexOf(name) + 1] === verb) return [over(name, 'run --all --')];
    if (!verb.text.includes('$')) return [over(name, 'run --all'), over(verb, dashes + verb.text)];
  }
  if (implied) return [over(name, `${implied} --all`)];
  if (isRunAll && SHORTCUT.test(verb.text)) return [over(name, verb.text), over(verb, '--all')];
  return new Obstacle("Terragrunt's arguments and the engine's are mixed; put the engine's after \"run --\" by hand");
}
