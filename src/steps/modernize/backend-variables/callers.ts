// The commands that open a state. Only `init` needed the backend settings, but every one of them needs the variables.
import { groupBy, groupsOf, remember } from '../../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, isSecretSetting } from '../../../core/deployment.js';
import { applySplices, insert, replace, spliceInto, type Edit, type Splice } from '../../../core/edit.js';
import { valueOf } from '../../../core/fact.js';
import { joinPath } from '../../../core/paths.js';
import { lineStart, positionOf, textOf, type Range } from '../../../core/range.js';
import { CONFIG_FILE } from '../../../core/settings.js';
import { automationOf } from '../../../estate/automation/index.js';
import type { Job } from '../../../estate/automation/model.js';
import type { Estate } from '../../../estate/estate.js';
import { addItem } from '../../../formats/data-edit.js';
import { entriesOf, itemsAt, nodeAt, scalarsAt, type DataNode, type Entry } from '../../../formats/data.js';
import { groupsIn, type Passage } from '../../../formats/passage.js';
import { parseToml } from '../../../formats/toml.js';
import type { Tree } from '../../../tree/tree.js';
import { commandLinesOf, isWordList, type CommandLine, type Flag } from '../../command-lines.js';
import { Obstacle, placeKeyOf } from '../rewrite.js';
import {
  BACKEND_EXTENSION,
  isFile,
  backendVarFileFor,
  varFileForFlags,
  variableForSetting,
  withBackendVariables,
  type PartialBackend,
} from './partial-backend.js';

/** One command, and what the rewrite means for it. */
export interface CallerEdits {
  /** These are rewritten together or not at all. */
  readonly workspaces: readonly string[];
  readonly edits: readonly Edit[] | Obstacle;
  readonly collected?: readonly string[];
}

const IS_LIST = 'gives its arguments as a list, and not to a shell';

const OPENS_STATE =
  /^(init|plan|apply|destroy|refresh|import|output|show|console|taint|untaint|force-unlock|graph|providers( schema)?|state .*|workspace (?!show).*)$|\$/;

function opensState({ subcommand, operands, flags, job }: CommandLine): boolean {
  if (flags.some(({ name, word }) => /^(help|version)$/.test(name) || /^-+backend=false$/.test(word.text)))
    return false;
  // A saved plan carries its backend, and before 1.11 `apply` refuses variables beside it.
  const savesPlan = /\s"?-out[= ]/.test(job.file.text);
  const givesPlan = operands.some(({ text }) => !/^\$\{?[@*]/.test(text) && (savesPlan || !text.startsWith('$')));
  return OPENS_STATE.test(subcommand) && !(/^(apply|show)$/.test(subcommand) && givesPlan);
}

const configures = (line: CommandLine): boolean =>
  backendFlagsOf(line).some(({ value }) => !isSecretSetting(value.text));
const startOf = ({ command, words }: CommandLine): number => command?.offset ?? words[0]?.start ?? 0;
const spelling = (line: CommandLine): string => JSON.stringify(backendFlagsOf(line).map(({ value }) => value.text));

export function callerEditsFor(estate: Estate, candidates: ReadonlyMap<string, PartialBackend>): CallerEdits[] {
  const automation = automationOf(estate);
  const lines = commandLinesOf(estate).filter(({ command }) => command?.program !== 'terragrunt');
  const inits = groupBy(
    lines
      .filter(({ subcommand, command }) => subcommand === 'init' && command)
      .concat(lines.filter((line) => !line.command && configures(line))),
    ({ job }) => job.file,
  );
  const placeOf = ({ command, job }: CommandLine): string =>
    command && !job.isAtlantisWorkflow ? automation.directoriesOf(command).join('\0') : '';
  const isPlaced = ({ command, job }: CommandLine): boolean =>
    (command ? automation.workspacesRunBy(command) : automation.workspacesRunAt(job, [])).known.length > 0;
  const translations = new Map<CommandLine, NewArguments | Obstacle>();
  const translated = (init: CommandLine): NewArguments | Obstacle =>
    remember(translations, init, () => newArgumentsOf(init));

  /** Where an `init` runs is not always known, but it only succeeds where the files that it names are. */
  const servedBy = (init: CommandLine): readonly string[] =>
    isPlaced(init) || !backendFlagsOf(init).some(({ value }) => isFile(value.text))
      ? init.workspaces
      : init.workspaces.filter((path) => (candidates.get(path)?.files.length ?? 0) > 0);

  const initFor = (line: CommandLine): CommandLine | undefined => {
    const beside = (inits.get(line.job.file) ?? []).filter((init) => placeOf(init) === placeOf(line));
    const own = beside.filter(({ job }) => job === line.job);
    // Make's variables hold for the whole file, so a target may rely on another's `init`.
    const possible = own.length > 0 || line.job.file.kind !== 'make' ? own : beside;
    if (new Set(possible.map(spelling)).size <= 1) return possible[0];
    const last = own.findLast((init) => startOf(init) < startOf(line));
    const between = last && line.job.file.text.slice(startOf(last), startOf(line));
    return between === undefined || /\b(fi|else|elif|esac)\b|;;|^\s*(\}|-? ?if:)/m.test(between) ? undefined : last;
  };

  const editsOfCaller = (line: CommandLine): CallerEdits[] => {
    const { job, command, subcommand, words } = line;
    const { path, text } = job.file;
    const refuse = (workspaces: readonly string[], reason: string): CallerEdits[] => [
      { workspaces, edits: new Obstacle(`${path}:${positionOf(text, startOf(line)).line} ${reason}`) },
    ];
    if (configures(line)) {
      const workspaces = servedBy(line);
      if (job.file.problem) return refuse(workspaces, 'is in a file that does not parse');
      if (!command && !isExtraArguments(job, line))
        return refuse(workspaces, 'passes -backend-config through TF_CLI_ARGS');
      if (command && isWordList(command)) return refuse(workspaces, IS_LIST);
      const given = translated(line);
      if (given instanceof Obstacle) return [{ workspaces, edits: given }];
      const more = job.isAtlantisWorkflow ? atlantisEdits(estate, job, line, given) : [];
      const edits = more instanceof Obstacle ? more : [...spliceInto(path, given.splices), ...more];
      return [{ workspaces, edits, collected: given.collected }];
    }
    if (!command || !opensState(line)) return [];
    const init = subcommand === 'init' ? line : initFor(line);
    if (!init || !configures(init)) {
      const concerned = line.workspaces.filter((workspace) => candidates.has(workspace));
      const hidesSettings = init?.words.some((word) =>
        automation.valuesOf(job, word.text).join().includes('backend-config'),
      );
      // A bare `init` runs the state that the block names by itself, if there is one. Otherwise it runs elsewhere.
      const standsAlone = (workspace: string): boolean =>
        candidates.get(workspace)?.inits.some(({ size }) => size === 0) ?? false;
      const unfit =
        init && !hidesSettings ? concerned.filter((each) => isPlaced(line) && !standsAlone(each)) : concerned;
      return unfit.flatMap((workspace) =>
        refuse([workspace], 'opens the state, and does not show with which backend settings'),
      );
    }
    const workspaces = servedBy(init);
    const given = translated(init);
    if (given instanceof Obstacle) return [];
    if (isWordList(command)) return refuse(workspaces, IS_LIST);
    if (!sharesScope(init, line)) return refuse(workspaces, 'may not see the variables that its init uses');
    const last = words.find((word) => word.text === subcommand.split(' ').at(-1));
    const written = given.written.join(' ');
    if (
      !last ||
      subcommand.includes('$') ||
      last.start < command.offset ||
      (/["']/.test(text[last.end] ?? '') && /["']/.test(text[last.start - 1] ?? '')) ||
      !fitsAt(text, last.end, written)
    )
      return refuse(workspaces, 'is written in a way that leaves no safe place for -var-file');
    return [{ workspaces, edits: [insert(path, last.end, ` ${written}`)] }];
  };
  // Through symlinks one line may be a caller in several directories, and its edit reaches them all.
  const places = groupsOf(lines, (line) => placeKeyOf(estate.tree, line.job.file.path, startOf(line)));
  const callers = places.flatMap((same) => {
    const own = same.flatMap(editsOfCaller);
    const isLinked = new Set(same.map(({ job }) => job.file)).size > 1;
    return isLinked && own.length > 0 ? [...own, { workspaces: same.flatMap(servedBy), edits: [] }] : own;
  });
  return [...callers, ...unseenWorkflows(estate)];
}

/** Whether the variables in an `init`'s settings mean the same at a later command. */
function sharesScope(init: CommandLine, line: CommandLine): boolean {
  const { job } = init;
  const used = backendFlagsOf(init).flatMap(({ value }) => value.text.match(/(?<=\$[{(]?)(\w+|[@*<])/g) ?? []);
  const holds = ({ start, end }: Range, offset: number): boolean => start <= offset && offset <= end;
  const script = job.scripts.find(({ text }) => holds(text, startOf(init)))?.text;
  const [from, to] = [startOf(init), startOf(line)].sort((a, b) => a - b);
  if (script && holds(script, startOf(line))) {
    const crossesFunction = /\(\)\s*\{|^\s*(\}|function\s)/m.test(job.file.text.slice(from, to));
    const isLocal = (key: string): boolean =>
      /^[\d@*]/.test(key) || new RegExp(`\\blocal\\b.*\\b${key}\\b`).test(script.text);
    return !crossesFunction || !used.some(isLocal);
  }
  // What one step sets, in its script or its own `env`, ends with it. Atlantis's `env` steps last.
  const step = job.isAtlantisWorkflow
    ? undefined
    : itemsAt(job.node, 'steps').find((each) => holds(each, startOf(init)));
  const scope = step ?? (job.file.kind === 'gitlab' ? undefined : script);
  if (line.job !== job && used.some((key) => /^[@*<]/.test(key))) return false;
  return !job.variables.some(({ key, name }) => scope && used.includes(key) && holds(scope, name.start));
}

function isExtraArguments(job: Job, { words: [word] }: CommandLine): boolean {
  const inVariable = job.variables.some(({ value }) => word && value.start <= word.start && word.end <= value.end);
  return job.isAtlantisWorkflow === true && !inVariable;
}

/** What replaces the -backend-config arguments of one `init`. */
interface NewArguments {
  /** The changes to the `init` itself. */
  readonly splices: readonly Splice[];
  /** The same arguments as the file spells them, for the commands that follow. */
  readonly written: readonly string[];
  /** The `name=value` entries that move into a var file of their own. */
  readonly collected: readonly string[];
}

type BackendFlag = Flag & { readonly value: Passage };

function backendFlagsOf({ flags }: CommandLine): BackendFlag[] {
  return flags.filter((flag): flag is BackendFlag => flag.name === 'backend-config' && flag.value !== undefined);
}

/** A passage's range leaves out the quotes at its ends. */
function withQuotes(text: string, { start, end }: Range): Range {
  for (const mark of ['"', "'"]) {
    const isOpen = text.slice(start, end).split(mark).length % 2 === 0;
    const [before, after] = [text[start - 1] === mark, text[end] === mark];
    if (isOpen && before) return { start: start - 1, end };
    if (isOpen && after) return { start, end: end + 1 };
    if (before && after) return { start: start - 1, end: end + 1 };
  }
  return { start, end };
}

/** Whether something other than a variable completes the value: xargs, a pipeline's tokens, a sum of strings. */
function isCompletedLater({ command, job }: CommandLine, { value }: BackendFlag): boolean {
  const fixed = value.text.replace(/\$\{\{.*?\}\}|\$\{[^}]*\}|\$\([^)]*\)/g, '');
  return (
    command?.via.includes('xargs') === true ||
    /[{<]|%\w+%|__\w+__|@\w+@/.test(fixed) ||
    /^(\\?["'])+\s*\+/.test(job.file.text.slice(value.end, value.end + 200))
  );
}

function newArgumentsOf(line: CommandLine): NewArguments | Obstacle {
  const { text, path } = line.job.file;
  const flags = backendFlagsOf(line).filter(({ value }) => !isSecretSetting(value.text));
  if (flags.some((flag) => isCompletedLater(line, flag)))
    return new Obstacle(`${path} completes a -backend-config value by replacing or joining text`);
  const spanOf = ({ word, value }: BackendFlag): Range => withQuotes(text, { start: word.start, end: value.end });
  const entries = flags.map(({ value }) => value.text);
  const [first, ...others] = flags;
  if (first && line.command && entries.every((entry) => !isFile(entry) && !/[$`]/.test(entry))) {
    const written = `-var-file=${varFileForFlags(entries)}`;
    const removals = others.map(spanOf).map(({ start, end }) => {
      const gap = /(?:[ \t]*\\?\r?\n)?[ \t]*$/.exec(text.slice(Math.max(0, start - 200), start))?.[0] ?? '';
      return { start: start - gap.length, end, text: '' };
    });
    return { splices: [{ ...spanOf(first), text: written }, ...removals], written: [written], collected: entries };
  }

  const splices: Splice[] = [];
  const written: string[] = [];
  for (const flag of flags) {
    const { word, value } = flag;
    const option = groupsIn(word, /(?<option>backend-config)/d)?.option;
    const setting = groupsIn(value, /^(?<setting>\w+)=/d)?.setting;
    const extension = groupsIn(value, new RegExp(`(?<extension>${BACKEND_EXTENSION.source})`, 'd'))?.extension;
    const changed = setting ?? (isFile(value.text.replace(/\$\{[^}]*\}/g, '')) ? extension : undefined);
    const span = spanOf(flag);
    if (
      !option ||
      !changed ||
      /\\|\n/.test(
        text
          .slice(span.start - 1, span.end + 1)
          .trim()
          .replace(/\\$/, ''),
      )
    )
      return new Obstacle(`${path} works out a whole -backend-config argument as it runs, or escapes it`);
    const own = [
      { start: option.start, end: option.end, text: setting ? 'var' : 'var-file' },
      {
        start: changed.start,
        end: changed.end,
        text: setting ? variableForSetting(changed.text) : backendVarFileFor(changed.text),
      },
    ];
    splices.push(...own);
    const inSpan = own.map((each) => ({ ...each, start: each.start - span.start, end: each.end - span.start }));
    written.push(applySplices(textOf(text, span), inSpan));
  }
  return { splices, written, collected: [] };
}

/** Whether text with quotes of its own can go in here: it cannot inside a quoted YAML scalar or `sh -c "…"`. */
function fitsAt(text: string, offset: number, written: string): boolean {
  const lead = text.slice(lineStart(text, offset), offset).replace(/^.*\$\(/, '');
  return ['"', "'"].every((mark) => !written.includes(mark) || lead.split(mark).length % 2 === 1);
}

const ATLANTIS_STEP_OPENS_STATE = /^(plan|import|state_rm)$/;

function nameOfStep(step: DataNode): string {
  return step.kind === 'scalar' ? step.text : (entriesOf(step)[0]?.key.text ?? '');
}

/** Adds the arguments to the `extra_args` of Atlantis's built-in steps, in the stage that holds this `init`. */
function atlantisEdits(estate: Estate, job: Job, init: CommandLine, given: NewArguments): Edit[] | Obstacle {
  const { path, text } = job.file;
  const refuse = (reason: string): Obstacle => new Obstacle(`the workflow ${job.names.join()} in ${path} ${reason}`);
  const projects = estate.atlantisProjects.filter(({ workflow = 'default' }) => job.names.includes(workflow));
  const stages = entriesOf(job.node).map(({ value }) => itemsAt(value, 'steps'));
  const isBuiltIn = stages.flat().some((step) => ATLANTIS_STEP_OPENS_STATE.test(nameOfStep(step)));
  if (isBuiltIn && projects.some(({ cliWorkspace }) => cliWorkspace !== DEFAULT_CLI_WORKSPACE))
    return refuse('has Atlantis select a CLI workspace, and that command takes no arguments from the workflow');
  if (stages.flat().some((step) => step.kind === 'scalar' && step.text === 'init'))
    return refuse('also runs init with no arguments');

  const offset = init.words[0]?.start ?? 0;
  const holdsInit = (step: DataNode): boolean => step.start <= offset && offset < step.end;
  // An item's own quotes come with it; YAML reads the rest as a plain scalar, which braces would break.
  const items = given.written.map((each) => (/^(["']).*\1$/.test(each) ? each : JSON.stringify(each))).join(', ');
  if (given.written.some((each) => /\s/.test(each))) return refuse('gives -backend-config and its value as two items');
  const splices: Splice[] = [];
  for (const step of stages.find((steps) => steps.some(holdsInit)) ?? []) {
    const name = nameOfStep(step);
    if (!ATLANTIS_STEP_OPENS_STATE.test(name)) continue;
    const list = nodeAt(step, name, 'extra_args');
    if (step.kind === 'scalar' && step.style === 'plain')
      splices.push({ start: step.start, end: step.end, text: `${name}: { extra_args: [${items}] }` });
    else if (list?.kind === 'list')
      splices.push(...(list.flow ? [items] : items.split(', ')).map((item) => addItem(text, list, item)));
    else return refuse(`has a ${name} step with no list of extra_args`);
  }
  return spliceInto(path, splices);
}

/** A workflow that only the server has may be the one that passes the backend settings. */
function unseenWorkflows(estate: Estate): CallerEdits[] {
  const seen = new Set(automationOf(estate).jobs.flatMap((job) => (job.isAtlantisWorkflow ? job.names : [])));
  return estate.atlantisProjects
    .filter(({ workflow = 'default' }) => !seen.has(workflow))
    .map(({ directory, workflow = 'default' }) => ({
      workspaces: [directory],
      edits: new Obstacle(`Atlantis runs it with the workflow ${workflow}, which is not in the estate`),
    }));
}

/** The [[deployment]] tables of the configuration file are callers too. */
export function declaredCallers(tree: Tree): CallerEdits[] {
  const text = valueOf(tree.read(CONFIG_FILE))?.text;
  if (!text?.includes('backend_config')) return [];
  // The parser gives the entries of all the tables of one name in a row.
  const tables = itemsAt(parseToml(text).documents[0], 'deployment').flatMap((node) =>
    groupsOf(entriesOf(node), ({ key }) => text.lastIndexOf('[[', key.start)),
  );
  return tables.flatMap(editsOfTable);
}

function editsOfTable(entries: readonly Entry[]): CallerEdits[] {
  const [place, config, files] = ['workspace', 'backend_config', 'var_files'].map((name) =>
    entries.find(({ key }) => key.text === name),
  );
  const texts = (entry: Entry | undefined): string[] => scalarsAt(entry?.value).map(({ text }) => text);
  const workspace = joinPath('.', texts(place).join());
  const [backendConfig, varFiles] = [texts(config), texts(files)];
  const before = { workspace, cliWorkspace: '', origin: CONFIG_FILE, variables: [], backendConfig, varFiles };
  const after = withBackendVariables(before, () => true);
  if (!config || after.backendConfig.length === backendConfig.length) return [];
  const workspaces = [workspace];
  if (after.variables.length > 0 || [config, files].some((entry) => entry && entry.value.kind !== 'list')) {
    const reason = `a deployment in ${CONFIG_FILE} does not give backend_config as a list of files, or a list of settings`;
    return [{ workspaces, edits: new Obstacle(reason) }];
  }
  const list = (items: readonly string[]): string => `[${items.map((item) => JSON.stringify(item)).join(', ')}]`;
  if (!files && after.backendConfig.length > 0)
    return [{ workspaces, edits: new Obstacle(`a deployment in ${CONFIG_FILE} holds a credential`) }];
  const edits: Edit[] = files
    ? [
        replace(CONFIG_FILE, config.value, list(after.backendConfig)),
        replace(CONFIG_FILE, files.value, list(after.varFiles)),
      ]
    : [replace(CONFIG_FILE, config.key, 'var_files'), replace(CONFIG_FILE, config.value, list(after.varFiles))];
  const collected = backendConfig.filter((entry) => !isFile(entry) && !after.backendConfig.includes(entry));
  return [{ workspaces, edits, collected }];
}
