import { finding, type Finding, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { isKnownRelease, KNOWN_SERIES } from '../../core/releases.js';

export const unknownTarget: Rule = {
  id: 'unknown-target',
  severity: 'note',
  title: 'The target is newer than the table of releases',
  reason: 'It is taken to have all that earlier releases have. Anything else that changed in it is not known.',
  example: 'tofu-migrate scan --target 1.14.0',
  remedy: "Read that release's upgrade notes, run verify, and look for a newer tofu-migrate.",
};

export function targetFindings(target: string): Finding[] {
  if (isKnownRelease(target)) return [];
  const message = `OpenTofu ${target} is newer than the releases that we know (${listOf(KNOWN_SERIES.slice(-2))}), so changes in it may be missed.`;
  return [finding(unknownTarget, { file: '.', message, workspaces: [] })];
}
