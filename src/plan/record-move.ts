// Records the move of a workspace that would otherwise leave no trace: it has no lock file, and no runner of its own.
import { finding, type Rule } from '../core/finding.js';
import { childOf } from '../core/paths.js';
import type { Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import type { Workspace } from '../estate/workspace.js';
import type { Step } from '../steps/step.js';
import { enginesOf, UNTOUCHED, type WorkspaceEngine } from './engines.js';

export const moveUnrecorded: Rule = {
  id: 'move-unrecorded',
  severity: 'note',
  title: 'No file would show that a workspace has moved',
  reason:
    'A workspace counts as on Terraform until a lock file, a runner, a pin, a guard or encryption says otherwise. This is reported only when tofu-migrate.toml has [[wave]] tables, or with --accept move-unrecorded.',
  example: 'envs/dev has no lock file, and people run it by hand.',
  remedy:
    'The fix pins the target in an .opentofu-version file in the workspace, which tenv reads too. A [[runner]] table for the workspace does as well.',
};

/**
 * Those of `moving` of which nothing of their own will tell the engine, each with the engine that it will count as.
 * `after` is the estate with the plan's edits.
 */
export function unrecordedAmong(
  moving: readonly Workspace[],
  before: Estate,
  after: Estate,
  settings: Settings,
): Map<string, WorkspaceEngine> {
  if (!settings.steps.includes('compat') || !settings.steps.includes('pipelines')) return new Map();
  const old = enginesOf({ estate: before, settings });
  // A lock is rewritten, although a scan does not show that. This also spares most estates a second reading.
  const open = moving.filter(({ path }) => !old.get(path)?.evidence.some(({ kind }) => kind === 'lock'));
  const now = open.length > 0 ? enginesOf({ estate: after, settings }) : old;
  return new Map(
    open.flatMap(({ path }) => {
      const { engine, evidence } = now.get(path) ?? UNTOUCHED;
      return evidence.every(({ shared }) => shared) ? [[path, engine] as const] : [];
    }),
  );
}

/** It runs after every other step, and `--steps` does not select it. */
export const recordMove: Step = {
  name: 'general',
  rules: [moveUnrecorded],
  run({ estate, original, settings, moving }) {
    if (settings.waves.length === 0 && !settings.accept.includes(moveUnrecorded.id)) return { findings: [] };
    const findings = [...unrecordedAmong(moving, original, estate, settings).keys()].flatMap((path) => {
      const file = childOf(path, '.opentofu-version');
      if (estate.tree.exists(file)) return [];
      if (estate.tree.ignores(file)) {
        const message =
          'git ignores this file, so it cannot record the move. Add !.opentofu-version to .gitignore, and run this again.';
        return finding(moveUnrecorded, { file, workspaces: [path], message, severity: 'warning' });
      }
      const edits = [{ kind: 'write', file, text: `${settings.target}\n` } as const];
      return finding(moveUnrecorded, {
        file,
        workspaces: [path],
        message: 'This workspace has no lock file or runner that would show its move.',
        fix: { safety: 'safe', summary: `Pin OpenTofu ${settings.target} in the workspace.`, edits },
      });
    });
    return { findings };
  },
};
