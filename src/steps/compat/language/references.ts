import type { Expression } from '../../../hcl/ast.js';
import { stringOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';

/** The first reference in a value that Terraform wants constant. Nearly all are plain strings, which need no walk. */
export function referenceIn(value: Expression): Expression | undefined {
  return stringOf(value) === undefined ? expressionsIn(value).find(({ kind }) => kind === 'variable') : undefined;
}
