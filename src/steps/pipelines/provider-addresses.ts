// Policies and filters that pick resources out of a JSON plan by their provider's address.
import { OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import type { Splice } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { lineEnd, lineStart } from '../../core/range.js';
import type { TextFile } from '../../tree/text-file.js';
import { mayRunSomething } from './other-mentions.js';
import { jobFindingAt, fixIn, type System } from './system.js';

const providerAddress: Rule = {
  id: 'provider-address',
  severity: 'warning',
  leftover: true,
  title: 'A policy or filter looks for registry.terraform.io in a plan',
  reason:
    'In a JSON plan or state, OpenTofu gives provider_name and full_name in registry.opentofu.org. A comparison with the old address stops matching, so a deny rule passes in silence.',
  example: 'r.provider_name == "registry.terraform.io/hashicorp/aws"',
  remedy:
    "The fix makes a Rego policy, or a plain comparison in Sentinel, jq or Python, judge both engines' plans alike. Elsewhere, accept both hosts by hand.",
};

const HOST = /(?<!\/\/)registry\\*\.terraform\\*\.io/g;
/** Configuration names providers in `source`, and saved plans and Sentinel's mocks are data. */
const NOT_A_POLICY = /\.(tf|tofu|hcl|json)$|(^|\/)mock-[^/]*\.sentinel$|_test\.rego$/;
const FIELD = '(?:provider_name|full_name)';
const STEP = String.raw`(?:\.\w+|\[[^\][\n]*\])`;
const READ_IN_REGO = new RegExp(String.raw`(?<![\w.\]"])\w+${STEP}*(?:\.${FIELD}\b|\["${FIELD}"\])(?![.[])`, 'g');
const COMPARISON = new RegExp(
  String.raw`(?<=(?:\b(?:if|elif|and|or|not|return|select)|[({|]|^)\s*)(?<subject>\w*(?:\.\w+|\[["']\w+["']\])*(?:\.${FIELD}|\[["']${FIELD}["']\]|\.get\(["']${FIELD}["']\)))` +
    String.raw` *(?<operator>[=!]=|is not|is) *(?<quote>\\?["'])registry\.terraform\.io/[\w-]+/[\w-]+\k<quote>(?= *(?:[)\]}:|#]|and\b|or\b|then\b|\r?$))`,
  'gm',
);

function lineAt(text: string, offset: number): string {
  return text.slice(lineStart(text, offset), lineEnd(text, offset));
}

function isInComment(text: string, offset: number): boolean {
  return /(^|\s)(#|\/\/)/.test(text.slice(lineStart(text, offset), offset));
}

/** Whether this rule, and not the search for mentions, accounts for the addresses in a file. */
export function isPlanFilter({ path, text }: TextFile): boolean {
  return (
    text.search(HOST) !== -1 &&
    !/\.(tf|tofu|hcl|json|tfstate)$/.test(path) &&
    (/\.(rego|sentinel)$/.test(path) || new RegExp(FIELD).test(text))
  );
}

/** Translates the address where it is read, so that sets, prefixes and patterns all keep working. */
function regoSplices(text: string): Splice[] {
  return [...text.matchAll(READ_IN_REGO)]
    .filter(
      ({ index }) =>
        !isInComment(text, index) &&
        !/\bsprintf\(.*\[[^\]]*$|\b(with|import) $/.test(text.slice(lineStart(text, index), index)),
    )
    .map(({ 0: read, index }) => ({
      start: index,
      end: index + read.length,
      text: `replace(${read}, "${OPENTOFU_REGISTRY}/", "${TERRAFORM_REGISTRY}/")`,
    }));
}

/** Sentinel, jq and Python all write `and`, `or` and parentheses alike. */
function comparisonSplices({ path, text }: TextFile): Splice[] {
  if (!/\.(sentinel|py|jq)$/.test(path) && !/\bjq\b/.test(text)) return [];
  return [...text.matchAll(COMPARISON)].flatMap(({ 0: written, index, groups }) => {
    if (!/\.(sentinel|py)$/.test(path) && !groups?.subject?.startsWith('.')) return [];
    const joiner = /!|not/.test(groups?.operator ?? '') ? 'and' : 'or';
    const both = `(${written} ${joiner} ${written.replace(TERRAFORM_REGISTRY, OPENTOFU_REGISTRY)})`;
    return { start: index, end: index + written.length, text: both };
  });
}

const addressesIn = memoize((source: TextFile): { offset: number; splices: readonly Splice[] }[] => {
  const { path, text } = source;
  if (!isPlanFilter(source) || NOT_A_POLICY.test(path)) return [];
  const isRego = path.endsWith('.rego');
  const namesTwin = (offset: number): boolean => {
    const name = /^[\w/-]*/.exec(text.slice(offset + TERRAFORM_REGISTRY.length, offset + 200))?.[0] ?? '';
    return (
      lineAt(text, offset).includes('opentofu') ||
      text.includes(`"${OPENTOFU_REGISTRY}/", "${TERRAFORM_REGISTRY}/"`) ||
      (name.length > 1 && !/[=!]=/.test(lineAt(text, offset)) && text.includes(OPENTOFU_REGISTRY + name))
    );
  };
  // A policy that already tells the hosts apart would change its meaning.
  const splices = !isRego ? comparisonSplices(source) : text.includes('opentofu') ? [] : regoSplices(text);
  const isOtherField = (offset: number): boolean => /source|module/.test(lineAt(text, offset).replace(/resource/g, ''));
  return [...text.matchAll(HOST)]
    .filter(({ index }) => !isInComment(text, index) && !namesTwin(index))
    .map(({ index: offset }) => ({
      offset,
      splices: splices.filter(({ start, end }) => (isRego ? !isOtherField(offset) : start <= offset && offset < end)),
    }));
});

export const providerAddresses: System = {
  rules: [providerAddress],
  find: ({ estate: { tree } }) =>
    tree.files.flatMap((path) => {
      const isSearched = !NOT_A_POLICY.test(path) && mayRunSomething(path) && tree.realPath(path) === path;
      const source = isSearched ? valueOf(tree.read(path)) : undefined;
      return (source ? addressesIn(source) : []).map(({ offset, splices }) => {
        const cause = `OpenTofu's plans name providers in ${OPENTOFU_REGISTRY}, so this will no longer match.`;
        if (splices.length === 0)
          return jobFindingAt(path, providerAddress, offset, `${cause} Make it accept both hosts.`);
        const fix = { ...fixIn(path, 'Accept both registries', splices), bothEngines: true };
        return jobFindingAt(path, providerAddress, offset, cause, { fix });
      });
    }),
};
