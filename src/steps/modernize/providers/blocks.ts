// A module's provider blocks, and those among them that have an alias.
import { listOf } from '../../../core/prose.js';
import type { Document } from '../../../estate/document.js';
import type { Attribute, Block } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, stringOf } from '../../../hcl/query.js';
import { shapeOf, type Shape } from './shape.js';

export interface ProviderBlock {
  readonly document: Document;
  readonly block: Block;
  readonly provider: string;
}

export interface Aliased extends ProviderBlock {
  readonly alias: string;
  readonly aliasAttribute: Attribute;
  readonly shape: Shape;
}

export function providerBlocksIn(documents: readonly Document[]): ProviderBlock[] {
  return documents.flatMap((document) =>
    blocksOf(document.body, 'provider', 1).map((block) => ({ document, block, provider: block.labels[0] ?? '' })),
  );
}

export function aliasedAmong(blocks: readonly ProviderBlock[]): Aliased[] {
  return blocks.flatMap((each) => {
    const aliasAttribute = attributeOf(each.block.body, 'alias');
    const alias = stringOf(aliasAttribute?.value);
    if (!aliasAttribute || alias === undefined || attributeOf(each.block.body, 'for_each')) return [];
    return { ...each, alias, aliasAttribute, shape: shapeOf(each.document.text, each.block.body) };
  });
}

export function addressesOf(blocks: readonly Aliased[]): string {
  return listOf(blocks.map(({ provider, alias }) => `${provider}.${alias}`));
}
