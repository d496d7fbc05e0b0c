import type { Rule } from '../core/finding.js';

/** Any step raises it, for a bound of docs/limits.md that no other finding would show. */
export const limitPassed: Rule = {
  id: 'limit-passed',
  severity: 'warning',
  unconfirms: true,
  title: 'Something was too large to follow in full',
  reason:
    'The message names the limit, and what was left out. It is a note where everything was still checked, and only the report is less exact.',
  example: 'sudo env timeout 60 nice nohup time command exec stdbuf terraform plan',
  remedy: 'Check that place yourself and waive the finding, or write it more simply.',
};
