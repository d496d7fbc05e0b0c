// The one walk of a module's configuration files.
import { memoize } from '../../../core/collections.js';
import { textOf, type Range } from '../../../core/range.js';
import type { Document } from '../../../estate/document.js';
import { configurationOf, type Module } from '../../../estate/module.js';
import type { Block, Body, Expression } from '../../../hcl/ast.js';
import { blocksOf, bodyOfObject } from '../../../hcl/query.js';
import { childrenOf } from '../../../hcl/walk.js';
import { remoteStateSightings } from '../backends/remote-state.js';
import { observed, type Observation, type Sighting } from '../sighting.js';
import { applyingSightings, ephemeralBlock } from './ephemeral.js';
import { callSightings, MAY_CALL } from './functions.js';
import { moduleCallSightings, outputSightings, variableSightings } from './interface.js';
import { importSightings, movedSightings } from './moves.js';
import { removedSightings } from './removed.js';
import { actionBlock, resourceSightings } from './resources.js';
import { languageBlock, providerSightings, terraformSightings } from './settings.js';
import { chainOf, shortCircuitSightings } from './short-circuit.js';
import type { ExpressionSite, Site } from './site.js';

interface BlockType {
  readonly labels: number;
  readonly check?: (block: Block, site: Site) => Sighting[];
  /** The bodies that hold ordinary expressions, where that is not the whole block. */
  readonly evaluated?: (body: Body) => Body[];
}

const NOTHING = (): Body[] => [];

const BLOCK_TYPES: Readonly<Record<string, BlockType>> = {
  terraform: { labels: 0, check: terraformSightings, evaluated: NOTHING },
  language: { labels: 0, check: languageBlock, evaluated: NOTHING },
  provider: { labels: 1, check: providerSightings },
  variable: {
    labels: 1,
    check: variableSightings,
    evaluated: (body) => blocksOf(body, 'validation').map((validation) => validation.body),
  },
  output: { labels: 1, check: outputSightings },
  locals: { labels: 0 },
  module: { labels: 1, check: moduleCallSightings },
  resource: { labels: 2, check: resourceSightings },
  data: { labels: 2, check: remoteStateSightings },
  ephemeral: { labels: 2, check: ephemeralBlock },
  action: { labels: 2, check: actionBlock, evaluated: NOTHING },
  check: { labels: 1 },
  import: { labels: 0, check: importSightings },
  moved: { labels: 0, check: movedSightings, evaluated: NOTHING },
  removed: { labels: 0, check: removedSightings },
};

const TYPES = new Map(Object.entries(BLOCK_TYPES));

function topBlocks(body: Body): readonly Block[] {
  return body.syntax === 'native'
    ? body.blocks
    : [...TYPES].flatMap(([type, { labels }]) => blocksOf(body, type, labels));
}

export const languageObservations = memoize((module: Module): readonly Observation[] =>
  configurationOf(module).flatMap((document) => observed(document, documentSightings({ module, document }))),
);

function documentSightings(site: Site): Sighting[] {
  const { document } = site;
  const sightings: Sighting[] = [];
  let hasExpressions: boolean | undefined;
  for (const block of topBlocks(document.body)) {
    const type = TYPES.get(block.type);
    const found = type?.check?.(block, site);
    if (found?.length) sightings.push(...found);
    if (!type || hasExpressions === false) continue;
    for (const body of type.evaluated?.(block.body) ?? [block.body]) {
      if ((hasExpressions ??= mayMatter(document, document.body)))
        walkBody(body, site, block.type, block.type, sightings);
    }
  }
  return sightings;
}

/** For a block outside the configuration files whose arguments are ordinary expressions. */
export function expressionSightings(body: Body, site: Site, block: string): Sighting[] {
  const found: Sighting[] = [];
  walkBody(body, site, block, block, found);
  return found;
}

/**
 * Whether the text could hold an expression that a rule looks for. A value is parsed when it is first read, and then
 * kept, so most are better left unread. Escapes in JSON can hide anything.
 */
function mayMatter({ text, body }: Document, range: Range): boolean {
  if (body.syntax === 'json') return true;
  const written = textOf(text, range);
  return (
    MAY_CALL.test(written) || written.includes('applying') || (written.includes('null') && /&&|\|\|/.test(written))
  );
}

function walkBody(body: Body, site: Site, top: string, block: string, found: Sighting[]): void {
  const json = body.syntax === 'json';
  for (const attribute of body.attributes) {
    const { name } = attribute;
    // In a type, `list(string)` is no function call.
    if (block === 'output' && name === 'type') continue;
    if ((json && name === 'dynamic') || !mayMatter(site.document, attribute)) continue;
    const { value } = attribute;
    if (json && value.kind === 'object') walkBody(bodyOfObject(value), site, top, name, found);
    else if (value.kind !== 'literal') {
      walkExpression(value, { module: site.module, document: site.document, top, block, argument: name }, found);
    }
  }
  for (const inner of json ? blocksOf(body, 'dynamic', 1) : body.blocks) {
    walkBody(inner.body, site, top, inner.type, found);
  }
}

function walkExpression(root: Expression, site: ExpressionSite, found: Sighting[]): void {
  const pending = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    if (node.kind === 'call') found.push(...callSightings(node, site));
    else if (node.kind === 'get' && node.name === 'applying') found.push(...applyingSightings(node));
    const chain = node.kind === 'binary' ? chainOf(node) : undefined;
    if (chain && node.kind === 'binary') found.push(...shortCircuitSightings(node, chain, site));
    // The second argument of `convert` is a type.
    const children =
      node.kind === 'call' && node.name === 'convert' ? node.args.slice(0, 1) : (chain ?? childrenOf(node));
    for (const child of children) pending.push(child);
  }
}
