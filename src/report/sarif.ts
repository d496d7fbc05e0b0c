// SARIF 2.1.0, as GitHub code scanning reads it.
import { joinPath } from '../core/paths.js';
import { count } from '../core/prose.js';
import type { FindingResult, Result } from '../plan/result.js';
import { remarksOnDeployments } from './deployments.js';
import { pathIn } from './names.js';
import { printable } from './printable.js';

/** GitHub rejects a run with more. */
const MOST_RESULTS = 25_000;
const SEVERITIES = ['error', 'warning', 'note'];

/** In a message, square brackets make a link, and braces a placeholder. */
function messageText(text: string): string {
  return printable(text)
    .replace(/[\\[\]]/g, String.raw`\$&`)
    .replace(/[{}]/g, '$&$&');
}

/** `prefix` is the estate's place in its repository, since code scanning resolves paths from the repository's root. */
export function sarifOf(result: Result, version: string, prefix: string): object {
  const indexOf = new Map(result.rules.map(({ id }, index) => [id, index]));
  const resultOf = (finding: FindingResult): object => {
    const { rule, severity, file, line, column, message, fix, fixSummary, outcome, blocks, workspaces } = finding;
    const path = joinPath(finding.estate === undefined ? prefix : '.', pathIn(finding, file));
    const uri = path
      .split('/')
      .map((part) => encodeURIComponent(Buffer.from(part).toString()))
      .join('/');
    return {
      ruleId: rule,
      ruleIndex: indexOf.get(rule),
      level: severity,
      message: { text: messageText(fixSummary ? `${message}\nFix (${fix ?? ''}): ${fixSummary}` : message) },
      locations: [
        {
          physicalLocation: {
            artifactLocation: { uri },
            region: { startLine: line ?? 1, startColumn: column ?? undefined },
          },
        },
      ],
      properties: { outcome, blocks, workspaces },
    };
  };
  const rules = result.rules.map(({ id, severity, title, reason, remedy }) => ({
    id,
    shortDescription: { text: title },
    fullDescription: { text: reason },
    help: { text: remedy },
    defaultConfiguration: { level: severity },
  }));
  // What a finished run has fixed is no longer in the files. GitHub ignores `suppressions`, so a waived finding is left
  // out too, which closes its alert.
  const standing = result.findings.filter(({ outcome }) => !(result.applied && outcome === 'fixed'));
  const rankOf = ({ blocks, severity }: FindingResult): number => (blocks ? -1 : SEVERITIES.indexOf(severity));
  const left = standing.length - MOST_RESULTS;
  const kept = left > 0 ? standing.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, MOST_RESULTS) : standing;
  const text = `GitHub accepts ${MOST_RESULTS} results, so this file lacks the ${count(left, 'finding')} of the lowest severity. The JSON result has all.`;
  const notifications = [
    ...(left > 0 ? [{ level: 'warning', message: { text } }] : []),
    ...remarksOnDeployments(result).map((each) => ({ level: each.level, message: { text: messageText(each.text) } })),
  ];
  const toolExecutionNotifications = notifications.length > 0 ? notifications : undefined;
  return {
    $schema: 'https://json.schemastore.org/sarif-2.1.0.json',
    version: '2.1.0',
    runs: [
      {
        tool: { driver: { name: 'tofu-migrate', version, rules } },
        invocations: [{ executionSuccessful: result.missingShards === undefined, toolExecutionNotifications }],
        columnKind: 'unicodeCodePoints',
        results: kept.map(resultOf),
        properties: { target: result.target },
      },
    ],
  };
}
