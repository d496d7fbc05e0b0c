// OpenTofu lets a backend use variables. Var files then choose the state, as backend files otherwise do.
import { DEFAULT_CLI_WORKSPACE, type Doubt } from '../../core/deployment.js';
import { childOf, joinPath } from '../../core/paths.js';
import type { Expression } from '../../hcl/ast.js';
import { expressionsIn, referenceOf } from '../../hcl/walk.js';
import { backendOf, type Backend } from '../backend.js';
import { isParsed, readDocument } from '../document.js';
import type { Estate } from '../estate.js';
import type { Module } from '../module.js';
import type { Workspace } from '../workspace.js';
import { identifyingKeys, isWrittenOut } from './backend-settings.js';
import { constantOf, localsOf, rootScope } from './constants.js';
import { looseFilesIn } from './loose-files.js';
import { bareUsage, DECLARE, type Usage } from './usage.js';

function placingValues({ type, block }: Backend): Expression[] {
  const keys = Object.keys(identifyingKeys(type));
  return block.body.attributes.filter(({ name }) => keys.length === 0 || keys.includes(name)).map(({ value }) => value);
}

function variablesBehind(module: Module, values: readonly Expression[]): Set<string> {
  const variables = new Set<string>();
  const reached = new Set(values);
  for (const value of reached) {
    for (const [root, name] of expressionsIn(value).map((expression) => referenceOf(expression) ?? [])) {
      const local = root === 'local' ? localsOf(module).get(String(name)) : undefined;
      if (local) reached.add(local);
      if (root === 'var' && name !== undefined) variables.add(String(name));
    }
  }
  return variables;
}

/** Marks each usage with the state that its variables choose, and adds the states that only a var file tells of. */
export function withBackendVariables(
  estate: Estate,
  { path, kind, backend: type }: Workspace,
  usages: readonly Usage[],
  isDeclared: boolean,
): readonly Usage[] {
  if (kind !== 'terraform' || type === undefined) return usages;
  const module = estate.moduleAt(path, 'tofu');
  const backend = backendOf(module);
  if (!backend || isWrittenOut(backend)) return usages;
  const values = placingValues(backend);
  const used = variablesBehind(module, values);
  if (used.size === 0) return usages;

  const chooses = (file: string): boolean => {
    const document = readDocument(estate.tree, joinPath(path, file));
    // One that cannot be read may stand for a state, and the engine will say what is wrong with it.
    if (!isParsed(document)) return estate.tree.exists(document.path);
    return document.body.attributes.some(({ name }) => used.has(name));
  };
  const placeOf = (usage: Usage): (string | undefined)[] => {
    const scope = rootScope(estate.tree, module, { ...usage, cliWorkspace: DEFAULT_CLI_WORKSPACE });
    return values.map((expression) => constantOf({ expression, scope }));
  };
  const loose = isDeclared ? [] : (looseFilesIn(estate).get(path)?.varFiles ?? []).filter(chooses);
  const named = new Set(usages.flatMap(({ varFiles }) => varFiles));
  const unnamed = usages
    .slice(0, 1)
    .flatMap(({ backendConfig }) =>
      loose
        .filter((file) => !named.has(file))
        .map((file): Usage => ({ ...bareUsage(path, childOf(path, file), backendConfig), varFiles: [file] })),
    );
  // One that leaves the backend open can only be run with one of the files that close it.
  const kept = usages.filter(
    (usage) =>
      loose.length === 0 ||
      usage.varFiles.some(chooses) ||
      !placeOf(usage).includes(undefined) ||
      usage.variables.length > 0,
  );
  return [...kept, ...unnamed].map((usage) => {
    const { origin, varFiles, variables, openVariables = [] } = usage;
    const chosenBy = varFiles.filter(chooses);
    const place = placeOf(usage);
    const backendVariables = {
      files: chosenBy,
      identity: JSON.stringify(place.includes(undefined) ? [chosenBy, variables] : place),
    };
    const isOpen = openVariables.some((name) => used.has(name)) || (usage.doubt?.candidates ?? []).some(chooses);
    const reason = `${origin} sets the variables of the backend as it runs, so the state cannot be told. ${DECLARE}`;
    const doubt: Doubt | undefined = isOpen ? { about: 'backend', reason, candidates: [] } : usage.doubt;
    return { ...usage, backendVariables, doubt };
  });
}
