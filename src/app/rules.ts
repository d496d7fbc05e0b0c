// Every rule of every command, for `explain`, completion, and checking the ids that a user writes.
import { compareText } from '../core/collections.js';
import { UsageError } from '../core/errors.js';
import type { Rule } from '../core/finding.js';
import { fileHeld, generatedFile } from '../plan/outcome.js';
import { moveUnrecorded } from '../plan/record-move.js';
import type { RuleGroup } from '../report/rules.js';
import { rootNotWatched, runnerSecret } from '../steps/encryption/runner-fixes.js';
import { hardLinks } from '../steps/hard-links.js';
import { MIGRATION_STEPS } from '../steps/index.js';
import { limitPassed } from '../steps/limit-passed.js';
import { MODERNIZE_RULES } from '../steps/modernize/index.js';
import { MOVE_FILE_RULES } from '../steps/move-state/index.js';
import { readable } from '../steps/readable.js';
import { CHECK_RULES } from './check/check.js';
import { notChecked, unprovedKey, unusableKey } from './encrypt/key-check.js';
import { noLocking, stateSize } from './encrypt/preflight.js';
import { stateNotReady } from './encrypt/probe-states.js';
import { abruptRotation } from './encrypt/rotate.js';

export const RULE_GROUPS: readonly RuleGroup[] = [
  {
    name: 'general',
    rules: [...readable.rules, ...hardLinks.rules, limitPassed, fileHeld, generatedFile, moveUnrecorded],
  },
  // Only the encrypt commands raise these three, but `explain --json` has always given "encryption" as their step.
  ...MIGRATION_STEPS.map(({ name, rules }) => ({
    name,
    rules: name === 'encryption' ? [...rules, noLocking, stateNotReady, abruptRotation] : rules,
  })),
  {
    name: 'encrypt',
    rules: [unusableKey, unprovedKey, stateSize, notChecked, runnerSecret, rootNotWatched],
  },
  { name: 'check', rules: CHECK_RULES },
  { name: 'modernize', rules: MODERNIZE_RULES },
  { name: 'move-state', rules: MOVE_FILE_RULES },
];

export const ALL_RULES: readonly Rule[] = [...new Set(RULE_GROUPS.flatMap(({ rules }) => rules))].sort((a, b) =>
  compareText(a.id, b.id),
);

export function ruleId(written: string, origin: string): string {
  if (ALL_RULES.some(({ id }) => id === written)) return written;
  const similar = rulesResembling(written);
  const hint =
    similar.length > 0 ? `Did you mean ${similar.join(' or ')}?` : 'Reports give the id beside each finding.';
  throw new UsageError(`${origin}: there is no rule "${written}". ${hint}`);
}

/** The ids that share most words with a mistyped one. */
function rulesResembling(written: string): string[] {
  const words = written
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter((word) => word.length > 2);
  const likeness = ({ id }: Rule): number => words.filter((word) => id.includes(word.slice(0, 5))).length;
  const best = Math.max(1, ...ALL_RULES.map(likeness));
  return ALL_RULES.filter((rule) => likeness(rule) === best)
    .map(({ id }) => id)
    .slice(0, 3);
}
