// `[[deployment]]` tables for the states that no other file would lead to once they have moved.
import { parseTOML, type AST } from 'toml-eslint-parser';
import { sortedUnique, uniqueBy } from '../../core/collections.js';
import { DEFAULT_CLI_WORKSPACE, type Deployment } from '../../core/deployment.js';
import { insert, replace, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding } from '../../core/finding.js';
import { lineEndingAt, nextLineStart } from '../../core/range.js';
import { CONFIG_FILE } from '../../core/settings.js';
import { deploymentsOf } from '../../estate/deployments/discover.js';
import type { StepContext } from '../step.js';
import { moveBackend } from './backend.js';
import type { Layout } from './layout.js';

function tableOf({ workspace, cliWorkspace, backendConfig, varFiles }: Deployment): string {
  const list = (key: string, values: readonly string[]): string[] =>
    values.length > 0 ? [`${key} = [${values.map((value) => JSON.stringify(value)).join(', ')}]`] : [];
  return [
    '[[deployment]]',
    `workspace = ${JSON.stringify(workspace)}`,
    ...(cliWorkspace === DEFAULT_CLI_WORKSPACE ? [] : [`cli_workspace = ${JSON.stringify(cliWorkspace)}`]),
    ...list('backend_config', backendConfig),
    ...list('var_files', varFiles),
    '',
  ].join('\n');
}

/** Undefined if the file is more than the strict parser takes. */
function tablesIn(text: string): AST.TOMLTable[] | undefined {
  try {
    const { body } = parseTOML(text).body[0];
    const isInline = body.some(
      (node) => node.type === 'TOMLKeyValue' && /^\W?deployment\b/.test(text.slice(node.range[0])),
    );
    return isInline
      ? undefined
      : body.filter((node): node is AST.TOMLTable => node.type === 'TOMLTable' && node.resolvedKey[0] === 'deployment');
  } catch {
    return undefined;
  }
}

/** It runs after the other edits, and asks discovery what it would find without tables. */
export function deploymentTables({ estate, settings, moving }: StepContext, { moves }: Layout): Finding[] {
  const found = deploymentsOf(estate, { deployments: [] });
  const text = valueOf(estate.tree.read(CONFIG_FILE))?.text;
  const ending = lineEndingAt(text ?? '', 0);
  const tables = tablesIn(text ?? '');
  const due = moving.flatMap(({ path }) => {
    const wanted = uniqueBy(
      (moves.get(path)?.states ?? []).map(({ after }) => tableOf(after)),
      String,
    );
    const seen = found.filter(({ workspace }) => workspace === path);
    const wasInDoubt = moves.get(path)?.states.some(({ after }) => after.doubt) === true;
    const isFound =
      (wasInDoubt || seen.every(({ doubt }) => !doubt)) &&
      sortedUnique(seen.map(tableOf)).join() === sortedUnique(wanted).join();
    const old = settings.deployments.flatMap(({ workspace }, at) => (workspace === path ? [at] : []));
    return isFound && old.length === 0 ? [] : [{ path, old, added: wanted.map((table) => `\n${table}`).join('') }];
  });
  const created = `version = 1\n${due.map(({ added }) => added).join('')}`;
  return due.map(({ path, old, added }, index) => {
    const details = {
      file: CONFIG_FILE,
      workspaces: [path],
      message: `Only [[deployment]] tables can say how the states of ${path} are run.`,
    };
    if (!tables || tables.length !== settings.deployments.length)
      return finding(moveBackend, {
        ...details,
        remedy: 'Write the deployments in that file as [[deployment]] tables, so that more can be added.',
      });
    const edits: Edit[] =
      text === undefined
        ? [{ kind: 'write', file: CONFIG_FILE, text: created }]
        : [
            ...tables
              .filter((_, at) => old.includes(at))
              .map(({ range: [start, end] }) => {
                const blank = /(?<=\n)\r?\n$/.exec(text.slice(0, start))?.[0].length ?? 0;
                return replace(CONFIG_FILE, { start: start - blank, end: nextLineStart(text, end) }, '');
              }),
            insert(
              CONFIG_FILE,
              text.length,
              ((index > 0 || text.endsWith('\n') ? '' : '\n') + added).replaceAll('\n', ending),
            ),
          ];
    return finding(moveBackend, { ...details, fix: { safety: 'safe', bothEngines: true, summary: 'Add them', edits } });
  });
}
