import { Refusal } from '../core/errors.js';
import { count } from '../core/prose.js';
import type { TextStyle } from '../report/layout.js';
import { renderMove, type MoveResult } from '../report/move-state.js';
import { Cancelled, confirm, secretInput } from './prompts.js';

interface MoveToConfirm {
  readonly preview: MoveResult;
  readonly toConfirm: readonly { readonly origin: string; readonly passphrase: string }[];
}

/** Shows a rehearsed move on stderr, and throws `Cancelled` unless the user agrees to it. */
export async function confirmMove({ preview, toConfirm }: MoveToConfirm, style: TextStyle): Promise<void> {
  process.stderr.write(`${renderMove(preview, style)}\n`);
  for (const { origin, passphrase } of toConfirm) {
    if ((await secretInput(`Type or paste the passphrase in ${origin}, to confirm it:`)) !== passphrase)
      throw new Refusal(`That is not the passphrase in ${origin}. Nothing was changed.`);
  }
  const due = preview.moves.filter(({ status }) => status === 'due').length;
  const otherwise = preview.changes.length > 0 ? 'Write the files?' : 'Unlock those states?';
  const question =
    due > 0 ? `Lock ${count(due, 'state')}, copy each to its new place, and write the files?` : otherwise;
  if (!(await confirm(question))) throw new Cancelled();
}
