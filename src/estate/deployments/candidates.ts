// What files say about how a workspace is run, before it is paired into deployments.
import { backendType } from '../../core/backends.js';
import { memoize, remember } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment, type Doubt } from '../../core/deployment.js';
import { childOf, directoryOf, joinPath, nameOf } from '../../core/paths.js';
import { CONFIG_FILE } from '../../core/settings.js';
import type { Expression } from '../../hcl/ast.js';
import { expressionsIn, referenceOf } from '../../hcl/walk.js';
import { backendOf, isWrittenOut, type Backend } from '../backend.js';
import { isParsed, readDocument } from '../document.js';
import type { Estate } from '../estate.js';
import { AUTO_LOADED, localsOf, rootScope, settingText } from '../module-scope.js';
import type { Module } from '../module.js';
import { LOCK_FILE, type Workspace } from '../workspace.js';

export const DECLARE_DEPLOYMENT = `Declare it in a [[deployment]] table in ${CONFIG_FILE}.`;

/** One way to run a workspace, as a script, an Atlantis project or a backend file gives it. */
export interface DeploymentCandidate extends Omit<Deployment, 'cliWorkspace'> {
  /** Undefined when it applies to every CLI workspace. */
  readonly cliWorkspace: string | undefined;
  /** The script could select this CLI workspace but does not name it, so it counts only if the backend lists it. */
  readonly tentative?: boolean;
  /** False when only the backend configuration is given, as by a script that only runs `init`. */
  readonly namesVarFiles: boolean;
  /** It stands for more deployments than can be listed. */
  readonly isPastLimit?: boolean;
}

/** A candidate that names no var files and no CLI workspace. */
export function bareCandidate(
  workspace: string,
  origin: string,
  backendConfig: readonly string[] = [],
): DeploymentCandidate {
  return {
    workspace,
    origin,
    backendConfig,
    cliWorkspace: undefined,
    varFiles: [],
    variables: [],
    namesVarFiles: false,
  };
}

/** Relative to the workspace. */
interface ArgumentFiles {
  readonly backendFiles: string[];
  readonly varFiles: string[];
}

const EXTENSION = /\.(tfbackend|tfvars|tfvars\.json|hcl|conf|config)$/;
const BACKEND_FILE = /\.tfbackend$|backend/i;
const VAR_FILE = /\.tfvars(\.json)?$/;
const SAMPLE = /(^|[/._-])(examples?|samples?|templates?|tests|fixtures?)([/._-]|$)/i;
/** `test` is also the name of an environment, as in `env/test.tfvars`. Only this folder is taken for test suites. */
const TEST_SUITE = 'test/';

/** The backend files and var files in or below each module directory, whether or not a script names them. */
export const argumentFilesIn = memoize((estate: Estate): ReadonlyMap<string, ArgumentFiles> => {
  const modules = new Set([...estate.directories, ...estate.workspaces.map(({ path }) => path)]);
  const loose = new Map<string, ArgumentFiles>();
  for (const file of estate.tree.files) {
    if (!EXTENSION.test(file) || file.endsWith(LOCK_FILE)) continue;
    let owner = directoryOf(file);
    while (owner !== '.' && !modules.has(owner)) owner = directoryOf(owner);
    const path = owner === '.' ? file : file.slice(owner.length + 1);
    if (SAMPLE.test(path)) continue;
    const own = (): ArgumentFiles => remember(loose, owner, () => ({ backendFiles: [], varFiles: [] }));
    if (BACKEND_FILE.test(path)) own().backendFiles.push(path);
    const isAutoLoaded = path === nameOf(path) && AUTO_LOADED.some((pattern) => pattern.test(path));
    if (VAR_FILE.test(path) && !path.startsWith(TEST_SUITE) && !isAutoLoaded) own().varFiles.push(path);
  }
  return loose;
});

function locationArguments({ type, block }: Backend): Expression[] {
  const keys = Object.keys(backendType(type).location);
  return block.body.attributes.filter(({ name }) => keys.length === 0 || keys.includes(name)).map(({ value }) => value);
}

function variablesBehind(module: Module, values: readonly Expression[]): Set<string> {
  const variables = new Set<string>();
  const reached = new Set(values);
  for (const value of reached) {
    for (const [root, name] of expressionsIn(value).map((expression) => referenceOf(expression) ?? [])) {
      const local = root === 'local' ? localsOf(module).get(String(name)) : undefined;
      if (local) reached.add(local.value);
      if (root === 'var' && name !== undefined) variables.add(String(name));
    }
  }
  return variables;
}

/**
 * OpenTofu allows variables in a backend block, and var files then choose the state. This marks each candidate with the
 * state that its variables choose, and adds a candidate for each such var file that no script names.
 */
export function withVarFileCandidates(
  estate: Estate,
  { path, kind, backend: type }: Workspace,
  candidates: readonly DeploymentCandidate[],
  isDeclared: boolean,
): readonly DeploymentCandidate[] {
  if (kind !== 'terraform' || type === undefined) return candidates;
  const module = estate.moduleAt(path, 'tofu');
  const backend = backendOf(module);
  if (!backend || isWrittenOut(backend)) return candidates;
  const values = locationArguments(backend);
  const used = variablesBehind(module, values);
  if (used.size === 0) return candidates;

  const chooses = (file: string): boolean => {
    const document = readDocument(estate.tree, joinPath(path, file));
    // An unreadable var file may choose a state too. Keep it, and the engine will report what is wrong with it.
    if (!isParsed(document)) return estate.tree.exists(document.path);
    return document.body.attributes.some(({ name }) => used.has(name));
  };
  const placeOf = (candidate: DeploymentCandidate): (string | undefined)[] => {
    const scope = rootScope(estate, module, { ...candidate, cliWorkspace: DEFAULT_CLI_WORKSPACE });
    return values.map((expression) => settingText(scope.evaluate(expression)));
  };
  const loose = isDeclared ? [] : (argumentFilesIn(estate).get(path)?.varFiles ?? []).filter(chooses);
  const realOf = (file: string): string => estate.tree.realPath(joinPath(path, file));
  const named = new Set(candidates.flatMap(({ varFiles }) => varFiles.map(realOf)));
  const unnamed = candidates.slice(0, 1).flatMap(({ backendConfig }) =>
    loose
      .filter((file) => !named.has(realOf(file)))
      .map((file): DeploymentCandidate => ({
        ...bareCandidate(path, childOf(path, file), backendConfig),
        varFiles: [file],
      })),
  );
  // Drop a candidate whose variables leave the state unknown: it only works with one of the var files added above.
  const kept = candidates.filter(
    (candidate) =>
      loose.length === 0 ||
      candidate.varFiles.some(chooses) ||
      !placeOf(candidate).includes(undefined) ||
      candidate.variables.length > 0,
  );
  return [...kept, ...unnamed].map((candidate) => {
    const { origin, varFiles, variables, openVariables = [] } = candidate;
    const chosenBy = varFiles.filter(chooses);
    const place = placeOf(candidate);
    const backendVariables = {
      files: chosenBy,
      identity: JSON.stringify(place.includes(undefined) ? [chosenBy, variables] : place),
    };
    const isOpen = openVariables.some((name) => used.has(name)) || (candidate.doubt?.candidates ?? []).some(chooses);
    const reason = `${origin} sets the variables of the backend when it runs, so it is not known which state it uses. ${DECLARE_DEPLOYMENT}`;
    const doubt: Doubt | undefined = isOpen ? { about: 'backend', reason, candidates: [] } : candidate.doubt;
    return { ...candidate, backendVariables, doubt };
  });
}
