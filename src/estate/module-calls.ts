import { posix } from 'node:path';
import { parseModuleSource, type ModuleSource } from '../core/addresses.js';
import { memoize } from '../core/collections.js';
import { joinPath } from '../core/paths.js';
import type { Attribute, Block } from '../hcl/ast.js';
import { attributeOf, blocksOf, stringOf } from '../hcl/query.js';
import type { Tree } from '../tree/tree.js';
import type { Document } from './document.js';
import { configurationOf, type Module } from './module.js';

/** An argument of a module call and its file, which may be an override file. */
export interface Argument {
  readonly document: Document;
  readonly block: Block;
  readonly attribute: Attribute;
}

export interface ModuleCall {
  /** The block's label, or the `run` block's for a call in a test file. */
  readonly name: string;
  /** Its part of a key in `modules.json`. */
  readonly key: string;
  readonly document: Document;
  readonly block: Block;
  readonly source: Argument | undefined;
  readonly version: Argument | undefined;
  /** The `source` and `version` arguments that an override file hides. */
  readonly hidden: readonly Argument[];
  /** Undefined when the source is missing or built from an expression. */
  readonly target: ModuleSource | undefined;
}

function callOf(name: string, document: Document, block: Block, overridden?: ModuleCall): ModuleCall {
  const hidden = [...(overridden?.hidden ?? [])];
  const argument = (key: 'source' | 'version'): Argument | undefined => {
    const [attribute, earlier] = [attributeOf(block.body, key), overridden?.[key]];
    if (attribute && earlier) hidden.push(earlier);
    return attribute ? { document, block, attribute } : earlier;
  };
  const [source, version] = [argument('source'), argument('version')];
  const written = stringOf(source?.attribute.value);
  const target = written === undefined ? undefined : parseModuleSource(written);
  return { name, key: name, document, block, ...overridden, source, version, hidden, target };
}

/** The place to report a call at: its `source` line. */
export function placeOfCall(call: ModuleCall): { readonly file: string; readonly offset: number } {
  const { document, block } = call.source ?? call;
  return { file: document.path, offset: call.source?.attribute.start ?? block.start };
}

/** The `version` in effect, and those that an override file hides. */
export function versionArgumentsOf({ version, hidden }: ModuleCall): Argument[] {
  return version ? [version, ...hidden.filter(({ attribute }) => attribute.name === 'version')] : [];
}

/** A module's calls, with its override files merged in. */
export const callsOf = memoize((module: Module): readonly ModuleCall[] => {
  const calls = new Map<string, ModuleCall>();
  for (const document of configurationOf(module)) {
    for (const block of blocksOf(document.body, 'module', 1)) {
      const [name = ''] = block.labels;
      calls.set(name, callOf(name, document, block, calls.get(name)));
    }
  }
  return [...calls.values()];
});

/** The `module` blocks of `run` blocks. Their paths are relative to the module, not to the test file. */
export const testCallsOf = memoize((module: Module): readonly ModuleCall[] =>
  module.tests.flatMap((document) => {
    const file = posix.relative(module.directory, document.path).replace(/\.tftest\.hcl$/, '');
    return blocksOf(document.body, 'run', 1).flatMap(({ body, labels: [name = ''] }) => {
      const key = ['test', ...file.split('/'), name].join('.');
      return blocksOf(body, 'module').map((block) => ({ ...callOf(name, document, block), key }));
    });
  }),
);

// A file that does not parse still calls its modules, and they must keep working for it.
const LOCAL_SOURCE = /\bsource"?\s*[=:]\s*"(\.\.?\/[^"]*)"/g;

function directoriesOf(tree: Tree, module: Module, sources: readonly string[]): string[] {
  return sources.map((source) => tree.realPath(joinPath(module.directory, source)));
}

function localSources(calls: readonly ModuleCall[]): string[] {
  return calls.flatMap(({ target }) => (target?.kind === 'local' ? [target.path] : []));
}

export function directoriesCalledBy(tree: Tree, module: Module): string[] {
  const salvaged = module.broken.flatMap(({ text }) => [...text.matchAll(LOCAL_SOURCE)].map(([, path = '']) => path));
  return directoriesOf(tree, module, [...localSources(callsOf(module)), ...salvaged]);
}

export function directoriesTestedBy(tree: Tree, module: Module): string[] {
  return directoriesOf(tree, module, localSources(testCallsOf(module)));
}

/** The starting directories and all that they call, at any depth. */
export function reachableFrom(
  starts: readonly string[],
  called: (directory: string) => readonly string[],
): Set<string> {
  const reached = new Set(starts);
  for (const directory of reached) for (const next of called(directory)) reached.add(next);
  return reached;
}
