// The programs that Terragrunt itself starts: hooks, and `run_cmd`.
import type { Expression } from '../../hcl/ast.js';
import { attributeOf, blocksOf, stringOf } from '../../hcl/query.js';
import { expressionsIn } from '../../hcl/walk.js';
import type { Document } from '../document.js';

const HOOKS = ['before_hook', 'after_hook', 'error_hook'];

/** Each command that is written out word by word, its program first. */
export function hookCommandsIn({ body, text }: Document): (readonly Expression[])[] {
  const hooks = (text.includes('execute') ? blocksOf(body, 'terraform') : [])
    .flatMap((block) => HOOKS.flatMap((type) => blocksOf(block.body, type, 1)))
    .map((hook) => attributeOf(hook.body, 'execute')?.value)
    .flatMap((value) => (value?.kind === 'tuple' ? [value.items] : []));
  const calls = (text.includes('run_cmd') ? expressionsIn(body) : []).flatMap((call) => {
    if (call.kind !== 'call' || call.name !== 'run_cmd') return [];
    // Those before the program are run_cmd's own options.
    const program = call.args.findIndex((argument) => !stringOf(argument)?.startsWith('--terragrunt-'));
    return program === -1 ? [] : [call.args.slice(program)];
  });
  return [...hooks, ...calls];
}
