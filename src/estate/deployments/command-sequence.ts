// Turns one `init`, `workspace select` and `plan`, as a script writes them, into the deployments that they stand for.
import { posix } from 'node:path';
import { groupBy, sortedUnique } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, isSecretSetting, type Doubt } from '../../core/deployment.js';
import { joinPath } from '../../core/paths.js';
import { textOf } from '../../core/range.js';
import { slice, type Passage } from '../../formats/passage.js';
import type { Tree } from '../../tree/tree.js';
import { ROOT } from '../automation/directories.js';
import type { Automation } from '../automation/index.js';
import type { Command, Job } from '../automation/model.js';
import { bareCandidate, DECLARE_DEPLOYMENT, type DeploymentCandidate } from './candidates.js';

/** One run of a workspace. Every word has been through `ScriptParameters.fill`. */
export interface CommandSequence {
  readonly origin: string;
  readonly init: readonly string[];
  readonly cliWorkspace: string | undefined;
  readonly plan: readonly string[];
  /** The `cd` and `-chdir` arguments that lead to the workspace. */
  readonly route: readonly string[];
  readonly parameters: ScriptParameters;
}

export function optionValues(words: readonly string[], name: string): string[] {
  return words.flatMap((word, index) => {
    const [, written, value] = /^--?([\w-]+)(?:=(.*))?$/s.exec(word) ?? [];
    return written === name ? (value ?? words[index + 1] ?? []) : [];
  });
}

const MOST_BINDINGS = 2000;

const isFile = (backendConfig: string): boolean => !backendConfig.includes('=');
const isFilled = (word: string): boolean => parametersIn(word).length === 0;

/**
 * Gives parameters the values that the script lists, or else those that make its paths name real files. Undefined if
 * the parameters of `stateWords` and `files` have more than `MOST_BINDINGS` combinations.
 */
function bindingsFor(
  tree: Tree,
  workspace: string,
  [stateWords, otherWords]: readonly [readonly string[], readonly string[]],
  files: readonly string[],
  sequence: CommandSequence,
): ParameterValues[] | undefined {
  const inRoute = parametersIn(...sequence.route);
  let bindings: ParameterValues[] = [new Map()];
  for (const name of parametersIn(...stateWords, ...otherWords)) {
    const values = sequence.parameters.choices.get(name);
    if (!values) continue;
    if (bindings.length * values.length <= MOST_BINDINGS)
      bindings = bindings.flatMap((binding) => values.map((value) => new Map(binding).set(name, value)));
    else if (parametersIn(...stateWords).includes(name)) return undefined;
  }
  for (const file of files.filter((each) => !isFilled(each))) {
    const finding: ParameterValues[] = [];
    for (const binding of bindings) {
      const more = bindingsThatFind(tree, workspace, file, binding);
      if (!more || finding.push(...more) > MOST_BINDINGS) return undefined;
    }
    if (finding.length > 0) bindings = finding;
  }
  // A value that also chose the directory belongs to that directory alone.
  const leadsHere = ([name, value]: [string, string]): boolean =>
    !inRoute.includes(name) || `/${workspace}/`.includes(`/${relativeTo('.', value)}/`);
  return bindings.filter((binding) => [...binding].every(leadsHere));
}

export function candidatesOfSequence(tree: Tree, workspace: string, sequence: CommandSequence): DeploymentCandidate[] {
  const { origin, init, plan, cliWorkspace: selected } = sequence;
  const local = (path: string): string => relativeTo(workspace, path);
  const backend = optionValues(init, 'backend-config')
    .map((entry) => (isFile(entry) ? local(entry) : entry))
    // A credential from the pipeline's secrets says nothing of where the state is; the environment can supply it.
    .filter((entry) => isFilled(entry) || !isSecretSetting(entry));
  // OpenTofu's init takes variables too, for a backend that uses them.
  const given = (name: string): string[] => {
    const forPlan = optionValues(plan, name);
    return [...optionValues(init, name).filter((value) => !forPlan.includes(value)), ...forPlan];
  };
  const [varFiles, variables] = [given('var-file').map(local), given('var')];
  const initFiles = optionValues(init, 'var-file').map(local);
  const stateWords = [...backend, ...initFiles, selected ?? ''];
  const bindings = bindingsFor(
    tree,
    workspace,
    [stateWords, [...varFiles, ...variables]],
    [...backend.filter(isFile), ...varFiles],
    sequence,
  );
  if (!bindings) {
    const reason = `${origin} passes the limit of ${MOST_BINDINGS} combinations of values and files, so it is not known which states it uses. ${DECLARE_DEPLOYMENT}`;
    const doubt: Doubt = { about: 'backend', reason, candidates: [] };
    return [{ ...bareCandidate(workspace, origin), doubt, isPastLimit: true }];
  }

  // Two lists of values, as in a matrix's `include`, do not say which goes with which.
  const varies = (name: string): boolean => new Set(bindings.map((binding) => binding.get(name))).size > 1;
  const inBackendFiles = parametersIn(...backend.filter(isFile), ...initFiles);
  const unpaired = parametersIn(...stateWords).filter((name) => varies(name) && !inBackendFiles.includes(name));
  const crossed = unpaired.length + Number(inBackendFiles.some(varies)) > 1;
  const backendCrossed = crossed && parametersIn(...backend).some((name) => unpaired.includes(name));

  const states = groupBy(bindings, (binding) => stateWords.map((word) => substitute(word, binding)).join('\0'));
  return [...states.values()].map((same): DeploymentCandidate => {
    const filled = (words: readonly string[]): string[][] =>
      same.map((binding) => words.map((word) => substitute(word, binding)));
    const [backendConfig = []] = filled(backend);
    const [[name = ''] = []] = filled([selected ?? DEFAULT_CLI_WORKSPACE]);
    const settled = (word: string): string | undefined => {
      const [only, other] = new Set(filled([word]).flat());
      return only !== undefined && other === undefined && isFilled(only) ? only : undefined;
    };
    const open = variables.filter((setting) => settled(setting) === undefined);
    const candidate = {
      workspace,
      origin,
      backendConfig,
      cliWorkspace: isFilled(name) && (selected !== undefined || varFiles.length > 0) ? name : undefined,
      tentative:
        crossed ||
        selected === undefined ||
        parametersIn(selected).some((each) => !sequence.parameters.choices.has(each)),
      varFiles: [],
      variables: variables.flatMap((setting) => settled(setting) ?? []),
      openVariables: open.map((setting) => /^[\w-]+(?==)/.exec(setting)?.[0] ?? 'a variable'),
      namesVarFiles: varFiles.length > 0,
    };
    if (backendCrossed || !backendConfig.every(isFilled)) {
      const reason = `${origin} computes the backend configuration when it runs, so it is not known which state it uses. ${DECLARE_DEPLOYMENT}`;
      return { ...candidate, backendConfig: [], doubt: { about: 'backend', reason, candidates: [] } };
    }
    const chosen = varFiles.flatMap((file) => settled(file) ?? []);
    if (chosen.length === varFiles.length) return { ...candidate, varFiles: chosen };
    const doubt: Doubt = {
      about: 'variables',
      reason: `${origin} chooses the var files of this state when it runs. ${DECLARE_DEPLOYMENT}`,
      candidates: sortedUnique(filled(varFiles).flat().filter(isFilled)),
    };
    return { ...candidate, doubt };
  });
}

// A script's variable that has several values, or none that is known, stays in a word as a parameter, between two
// private-use characters. It then takes the same value in every word.
type ParameterValues = ReadonlyMap<string, string>;

const REFERENCE = /\$\{(\w+)(?::?[-=?][^}]*)?\}|\$(\w+)|\$\{[^}]*\}|\$\([^)]*\)+|`[^`]*`|\$[@*]/g;
const PARAMETER = /\uE000([^\uE001]*)\uE001/g;
const MOST_DEPTH = 8;
/** More parameters in the name of one file make matching slow. */
const MOST_IN_A_NAME = 3;

export function parametersIn(...words: readonly string[]): string[] {
  return [...new Set(words.flatMap((word) => [...word.matchAll(PARAMETER)].map(([, name = '']) => name)))];
}

function substitute(word: string, binding: ParameterValues): string {
  return word.replace(PARAMETER, (whole, name: string) => binding.get(name) ?? whole);
}

/** Other systems, such as Make, Jenkins and Buildkite, fill in `${name}` themselves before a shell sees the quotes. */
const LEFT_TO_THE_SHELL = /^(shell|github|gitlab|azure|circleci|bitbucket|codebuild|travis|atlantis)$/;
/** These wrappers are given the command as a string, so an outer shell has expanded it already. */
const TAKES_A_STRING = /sh(ell)?$|^(eval|su|alias|trap)$/;
const ENDS_QUOTED = /^(?:[^'"\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')*(?:'[^']*|(?:"(?:[^"\\]|\\.)*)?\\)$/s;

function isLiteral({ job: { file }, offset, via, through }: Command, reference: Passage): boolean {
  if (!LEFT_TO_THE_SHELL.test(file.kind) || through.length > 0 || via.some((name) => TAKES_A_STRING.test(name)))
    return false;
  // A CI system's own `${{ name }}`, or Azure's `$(name)`, is filled in whatever the quotes.
  const isTemplate =
    textOf(file.text, reference) !== reference.text || (file.kind === 'azure' && reference.text.startsWith('$('));
  return !isTemplate && ENDS_QUOTED.test(file.text.slice(offset, reference.start));
}

export class ScriptParameters {
  /** The possible values of each parameter, where the script lists them all. */
  readonly choices = new Map<string, readonly string[]>();

  constructor(
    private readonly automation: Automation,
    private readonly given: ParameterValues = new Map(),
  ) {}

  /** A word of a command, in which the shell leaves a quoted or escaped `$` as it is. */
  fillWord(command: Command, word: Passage): string {
    return word.text.replace(REFERENCE, (whole: string, _braced, _bare, at: number) =>
      isLiteral(command, slice(word, at, at + whole.length)) ? whole : this.fill(command.job, whole),
    );
  }

  fill(job: Job | undefined, text: string, depth = 0): string {
    return text.replace(REFERENCE, (whole, braced: string | undefined, bare: string | undefined) => {
      const key = braced ?? bare ?? whole;
      const definitions = job ? this.automation.definitionsOf(job, key) : [];
      const [only, other] = definitions;
      const given = definitions.length === 0 ? this.given.get(key) : undefined;
      if (given !== undefined) return given;
      if (only && !other && !only.variable.isDefault && !only.variable.isScript && depth < MOST_DEPTH) {
        return this.fill(only.job, only.variable.value.text, depth + 1);
      }
      const values = job ? this.automation.valuesOf(job, whole) : ['*'];
      const isClosed = values.every((value) => !value.includes('*'));
      if (isClosed && values.length === 1) return values.join();
      const name = key.replace(/[\uE000\uE001\s=/]/g, '_');
      if (isClosed) this.choices.set(name, values);
      return `\uE000${name}\uE001`;
    });
  }
}

/** A path as the engine is given it in `workspace`. */
function relativeTo(workspace: string, path: string): string {
  return path.startsWith(ROOT) ? posix.relative(`/${workspace}`, `/${path.slice(1)}`) : joinPath('.', path);
}

/** The parameter values for which a path names a file that exists. Undefined past `MOST_BINDINGS` of them. */
function bindingsThatFind(
  tree: Tree,
  directory: string,
  path: string,
  binding: ParameterValues,
): ParameterValues[] | undefined {
  let reached = [{ directory, binding }];
  for (const segment of path.split('/')) {
    reached = reached.flatMap((from) => {
      const pieces = substitute(segment, from.binding).split(PARAMETER);
      if (pieces.length === 1) return [{ ...from, directory: joinPath(from.directory, pieces.join()) }];
      const names = pieces.filter((_, index) => index % 2 === 1);
      // A path that is only a parameter would match any file.
      if (
        names.length > MOST_IN_A_NAME ||
        (segment === path && pieces.every((piece, index) => index % 2 === 1 || piece === ''))
      )
        return [];
      const source = pieces.map((piece, index) => (index % 2 === 1 ? '(.+)' : piece.replace(/\W/g, '\\$&')));
      const pattern = new RegExp(`^${source.join('')}$`);
      return tree.entriesIn(from.directory).flatMap((entry) => {
        const values = entry.startsWith('.') ? undefined : pattern.exec(entry)?.slice(1);
        const more = names.map((name, index) => [name, values?.[index] ?? ''] as const);
        return values
          ? [{ directory: joinPath(from.directory, entry), binding: new Map([...from.binding, ...more]) }]
          : [];
      });
    });
    if (reached.length > MOST_BINDINGS) return undefined;
  }
  return reached.filter((end) => tree.exists(end.directory)).map((end) => end.binding);
}
