// The new backend block and backend files, and the `[[deployment]]` tables by which the states are found afterwards.
import { uniqueBy } from '../../core/collections.js';
import { replace, spliceInto, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { childOf, joinPath } from '../../core/paths.js';
import { indentationAt, lineEndingAt, lineStart, textOf } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { configurationOf } from '../../estate/module.js';
import type { Block, Body } from '../../hcl/ast.js';
import { editBody, indentStepOf, printItems, type NewBlock } from '../../hcl/edit.js';
import { isBlock, jsonItems } from '../../hcl/print.js';
import { blocksOf } from '../../hcl/query.js';
import type { StepContext } from '../step.js';
import type { Layout, WorkspaceMove } from './layout.js';
import { committable } from './variables.js';

export const moveBackend: Rule = {
  id: 'move-backend',
  severity: 'error',
  title: 'A workspace gets the new backend',
  reason:
    'move-state replaces the backend or cloud block with the one in the --to file. A directory with several states gets a CLI workspace or a .tfbackend file for each, and [[deployment]] tables that record them.',
  example: 'terraform {\n  cloud {\n    organization = "acme"\n  }\n}',
  remedy:
    'Where the block cannot be rewritten, the finding says why. It cannot be waived: leave the workspace out with --exclude.',
};

interface WrittenBackend {
  readonly document: Document;
  readonly owner: Body;
  readonly block: Block;
}

/** Also those that an override file or a `.tofu` twin hides: they would lead back to the old state. */
function backendsIn(estate: Estate, path: string): WrittenBackend[] {
  const documents = (['tofu', 'terraform'] as const).flatMap((view) => configurationOf(estate.moduleAt(path, view)));
  return uniqueBy(documents, (document) => document.path).flatMap((document) =>
    blocksOf(document.body, 'terraform').flatMap(({ body: owner }) =>
      [...blocksOf(owner, 'backend', 1), ...blocksOf(owner, 'cloud')].map((block) => ({ document, owner, block })),
    ),
  );
}

/** A block as `tofu fmt` would write it, for the place of another. */
function printedAt({ text }: Document, start: number, block: NewBlock, indent = indentationAt(text, start)): string {
  const step = indentStepOf(text);
  return printItems([block])
    .trimEnd()
    .replace(/\n((?: {2})*)(?=(.?))/g, (_line, lead: string, next: string) =>
      next === '' ? lineEndingAt(text, start) : lineEndingAt(text, start) + indent + step.repeat(lead.length / 2),
    );
}

function replacing({ document, owner, block }: WrittenBackend, next: NewBlock): Edit[] {
  const { path, text, body, comments } = document;
  if (body.syntax === 'json') {
    const member = owner.attributes.find(({ start, end }) => start <= block.start && block.end <= end);
    if (!member) return [];
    const spread = textOf(text, member).includes('\n');
    const value = JSON.stringify(
      jsonItems([next]).backend,
      undefined,
      spread ? /^[ \t]+(?=")/m.exec(text)?.[0] : undefined,
    );
    const lead = lineEndingAt(text, member.start) + indentationAt(text, member.start);
    return [replace(path, member, `"backend": ${value.replaceAll('\n', lead)}`)];
  }
  const kept = comments.filter(({ start }) => block.start < start && start < block.end);
  const lead = lineEndingAt(text, block.start) + indentationAt(text, block.start);
  const isAlone = text.slice(lineStart(text, block.start), block.start).trim() === '';
  const above = isAlone ? kept.map((comment) => textOf(text, comment).trimEnd() + lead).join('') : '';
  return [replace(path, block, above + printedAt(document, block.start, next))];
}

/** For a workspace without a block: beside its other settings, or in a new file. */
function adding(estate: Estate, path: string, next: NewBlock): Edit[] {
  const [old, current] = [estate.moduleAt(path, 'terraform'), estate.moduleAt(path, 'tofu')];
  const isOwn = (document: Document): boolean =>
    old.primary.includes(document) && estate.tree.aliasesOf(document.path).length === 1;
  for (const document of current.primary.filter(isOwn)) {
    const [settings] = blocksOf(document.body, 'terraform');
    if (settings) return spliceInto(document.path, editBody(document, settings.body, [{ add: next }]));
  }
  const extension = old.primary.length === 0 ? 'tofu' : 'tf';
  const isFree = (name: string): boolean =>
    ['tf', 'tofu'].every((end) => !estate.tree.exists(childOf(path, `${name}.${end}`)));
  let name = 'backend';
  while (!isFree(name)) name = `state-${name}`;
  const text = printItems([{ type: 'terraform', items: [next] }]);
  return [{ kind: 'write', file: childOf(path, `${name}.${extension}`), text }];
}

function backendFinding(
  context: StepContext,
  layout: Layout,
  { path, states, inFile, obstacle }: WorkspaceMove,
): Finding {
  const { estate, moving } = context;
  const { type } = layout.destination;
  const written = backendsIn(estate, path);
  const [first] = written;
  const place = { file: first?.document.path ?? path, offset: first?.block.start, workspaces: [path] };
  if (obstacle !== undefined) return finding(moveBackend, { ...place, message: obstacle, remedy: '' });
  const blockOf = (move: WorkspaceMove | undefined): NewBlock | undefined =>
    move && { type: 'backend', labels: [type], items: move.states[0]?.items.filter((_, at) => !move.inFile[at]) ?? [] };
  const next = blockOf(layout.moves.get(path)) ?? { type: 'backend', items: [] };

  for (const { document } of written) {
    const differs = (other: string): boolean =>
      !moving.some((each) => each.path === other) ||
      JSON.stringify(blockOf(layout.moves.get(other))) !== JSON.stringify(next);
    const other = estate.tree
      .aliasesOf(document.path)
      .map((alias) => joinPath(alias, '..'))
      .find((directory) => estate.workspaces.some((each) => each.path === directory) && differs(directory));
    if (other === undefined) continue;
    const message = `${other} reads this backend block through a link, and would not get the same one. Give each workspace a file of its own.`;
    return finding(moveBackend, { ...place, file: document.path, message, remedy: '' });
  }

  const files = uniqueBy(states, ({ backendFile }) => backendFile).flatMap(({ backendFile, items }): Edit[] => {
    if (backendFile === undefined) return [];
    const file = joinPath(path, backendFile);
    const own = items.filter((_, at) => inFile[at]);
    const plain = Object.fromEntries(own.flatMap((item) => (isBlock(item) ? [] : [[item.name, item.value]])));
    const text = file.endsWith('.json') ? `${JSON.stringify(plain, undefined, 2)}\n` : printItems(own);
    const ending = lineEndingAt(valueOf(estate.tree.read(file))?.text ?? '', 0);
    return [{ kind: 'write', file, text: text.replaceAll('\n', ending) }];
  });
  const created = files.map(({ file }) => file).filter((file) => !estate.tree.exists(file));
  return finding(moveBackend, {
    ...place,
    message: `Its ${states.length === 1 ? 'state moves' : 'states move'} to the ${type} backend.`,
    fix: {
      safety: 'safe',
      bothEngines: true,
      summary: `Use the ${type} backend`,
      edits: [
        ...(first ? written.flatMap((each) => replacing(each, next)) : adding(estate, path, next)),
        ...files,
        ...committable(estate.tree, path, created),
      ],
    },
  });
}

export function backendFindings(context: StepContext, layout: Layout): Finding[] {
  return context.moving.flatMap(({ path }) => {
    const move = layout.moves.get(path);
    return move ? [backendFinding(context, layout, move)] : [];
  });
}
