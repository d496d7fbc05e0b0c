// Terragrunt's old commands, flags and variables, in the forms that the pinned release takes.
import { groupBy } from '../../../core/collections.js';
import type { Splice } from '../../../core/edit.js';
import { directoryOf } from '../../../core/paths.js';
import { atLeast } from '../../../core/version.js';
import { terragruntVersionOf } from '../../../estate/terragrunt/version.js';
import { matchesIn } from '../../../formats/passage.js';
import type { StepContext } from '../../step.js';
import { Obstacle, type Opportunity, type Rewrite } from '../rewrite.js';
import { terragruntCli } from '../rules.js';
import { oncePerPlace } from '../shared-text.js';
import { callsIn, type Call } from './calls.js';
import { currentCommand, currentFlags } from './command-line.js';
import { NEGATED_VARIABLES, NEW_COMMANDS_SINCE, NEW_NAMES_SINCE, VARIABLES } from './names.js';
import { renamedVariables } from './variables.js';

const OLD_FLAGS = 'The --terragrunt-* flags have new names.';

export const currentCommandLines: Rewrite = {
  rule: terragruntCli,
  find(context) {
    const { estate } = context;
    const calls = callsIn(estate);
    const all = [
      ...calls.flatMap((call) => inCommand(context, call)),
      ...[...groupBy(calls, ({ variables }) => variables).values()].flatMap((same) => flagsInVariables(context, same)),
      ...calls.flatMap(variablesInHook),
      ...renamedVariables(estate).map((each) => onlyFrom(NEW_NAMES_SINCE, context, each)),
    ];
    // A command's name and its flags are two opportunities at one place.
    return [...groupBy(all, ({ message }) => message).values()].flatMap((same) => oncePerPlace(estate.tree, same));
  },
};

function proposing(call: Call, splices: readonly Splice[] | Obstacle, summary: string): Opportunity['outcome'] {
  const edits = splices instanceof Obstacle ? splices : call.edit(splices);
  return edits instanceof Obstacle ? edits : { summary, edits };
}

function inCommand(context: StepContext, call: Call): Opportunity[] {
  const { file, command, variables, units } = call;
  const [flags, name] = [currentFlags(command.words), currentCommand(command, variables)];
  const isDue = (splices: Splice[] | Obstacle): boolean => splices instanceof Obstacle || splices.length > 0;
  if (!isDue(flags) && !isDue(name)) return [];
  const place = { file, offset: command.offset, workspaces: units };
  const renamed = onlyFrom(NEW_COMMANDS_SINCE, context, {
    ...place,
    message: 'This Terragrunt command has a new form.',
    // The new command may not take a flag that has no new name.
    outcome: proposing(call, flags instanceof Obstacle ? flags : name, 'Use the current command'),
  });
  const reflagged = { ...place, message: OLD_FLAGS, outcome: proposing(call, flags, 'Use the current flags') };
  if (name instanceof Obstacle) return [renamed];
  return [...(isDue(name) ? [renamed] : []), ...(isDue(flags) ? [onlyFrom(NEW_NAMES_SINCE, context, reflagged)] : [])];
}

/** `ARGS="--terragrunt-non-interactive"`, where one of the calls, which share their variables, uses `$ARGS`. */
function flagsInVariables(context: StepContext, calls: readonly Call[]): Opportunity[] {
  return (calls[0]?.variables ?? []).flatMap(({ key, value }) => {
    const flags = matchesIn(value, /(?<![\w-])--terragrunt-[\w-]+/g);
    if (flags.length === 0) return [];
    const reference = new RegExp(`\\$\\{?${key.replace(/\W/g, '_')}\\b`);
    const users = calls.filter(({ command }) => command.words.some(({ text }) => reference.test(text)));
    const [first] = users;
    if (!first) return [];
    return onlyFrom(NEW_NAMES_SINCE, context, {
      file: first.file,
      offset: value.start,
      message: OLD_FLAGS,
      workspaces: users.flatMap(({ units }) => units),
      outcome: proposing(first, currentFlags(flags), 'Use the current flags'),
    });
  });
}

function variablesInHook({ isHook, file, variables, units }: Call): Opportunity[] {
  return (isHook ? variables : []).flatMap(({ key, name }) => {
    const current = VARIABLES.get(key) ?? NEGATED_VARIABLES.get(key);
    if (current === undefined) return [];
    const outcome = new Obstacle('a hook sets it, and the unit that the hook runs may read it by its old name');
    return { file, offset: name.start, message: `${key} is now ${current}.`, workspaces: units, outcome };
  });
}

/** Takes the edits away unless every Terragrunt that may run them is known to be new enough. */
function onlyFrom(release: string, { estate, settings }: StepContext, opportunity: Opportunity): Opportunity {
  const { workspaces, file } = opportunity;
  for (const directory of workspaces.length > 0 ? workspaces : [directoryOf(file)]) {
    const version = terragruntVersionOf(estate, settings, directory);
    if (version.kind === 'found' && atLeast(version.value.lowest, release)) continue;
    const standing =
      version.kind === 'found'
        ? `${version.value.origin} says ${version.value.constraint}`
        : `the version in use is not known (${version.reason}); pass --terragrunt-version`;
    return { ...opportunity, outcome: new Obstacle(`that takes Terragrunt ${release} or later, and ${standing}`) };
  }
  return opportunity;
}
