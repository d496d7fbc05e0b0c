// The constraint grammar of module versions and `required_version`. Providers have their own, and npm's differs from both.
import { compareParsed, compareParts, parseVersion, type Version } from './version.js';

export type Operator = '=' | '!=' | '>' | '>=' | '<' | '<=' | '~>';

export interface ConstraintTerm {
  readonly operator: Operator;
  readonly version: Version;
}

export type VersionConstraint = readonly ConstraintTerm[];

export function parseVersionConstraint(text: string): VersionConstraint | undefined {
  const terms: ConstraintTerm[] = [];
  for (const term of text.split(',')) {
    const [, operator = '=', written = ''] = /^(!=|>=|<=|~>|=|>|<)?\s*(\S+)$/.exec(term.trim()) ?? [];
    const version = parseVersion(written);
    if (!version) return undefined;
    terms.push({ operator: operator as Operator, version });
  }
  return terms;
}

export function allows(constraint: VersionConstraint, version: string): boolean {
  const candidate = parseVersion(version);
  return candidate !== undefined && constraint.every((term) => termAllows(term, candidate));
}

function termAllows({ operator, version }: ConstraintTerm, candidate: Version): boolean {
  const order = compareParsed(candidate, version);
  if (operator === '=') return order === 0;
  if (operator === '!=') return order !== 0;
  // A range admits a prerelease only when it names a prerelease of that same version.
  if (candidate.prerelease && (!version.prerelease || compareParts(candidate, version) !== 0)) return false;
  switch (operator) {
    case '>':
      return order > 0;
    case '>=':
      return order >= 0;
    case '<':
      return order < 0;
    case '<=':
      return order <= 0;
    case '~>':
      if (version.prerelease && !candidate.prerelease) return false;
      // The engines pad a version to three parts and no further, so `~> 1.2.3.0` does not admit 1.2.3.
      if (version.parts.length > Math.max(candidate.parts.length, 3)) return false;
      return order >= 0 && compareParts(candidate, version, version.parts.length - 1) === 0;
  }
}
