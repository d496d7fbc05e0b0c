// Workspaces that were on OpenTofu at the base, and are wholly on Terraform now: rolled back, or overwritten.
import { formatProvider } from '../../core/addresses.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { askGit } from '../../engine/git-checkout.js';
import { filesOfCommit } from '../../engine/commit-files.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import { engineOfLock, enginesOf } from '../../plan/engines.js';
import { readLock, type ParsedLock } from '../../steps/locks/lock-file.js';
import { underTofu } from '../../steps/locks/versions.js';
import { Snapshot } from '../../tree/snapshot.js';
import type { Tree } from '../../tree/tree.js';
import { FETCH_HISTORY, isShallow, type Base } from './base.js';
import { placeOfLine, placeOfWorkspace, type Gate } from './gate.js';

export const backOnTerraform: Rule = {
  id: 'back-on-terraform',
  severity: 'error',
  title: 'A workspace that had moved is on Terraform again',
  reason:
    '"terraform init" replaces an OpenTofu lock file with its own, at the newest versions. A rollback gives only a note: its lock file is one that git had before the move, with the versions that OpenTofu used. A workspace with no lock file counts as rolled back if the files have every change that "rollback --base" makes for it.',
  example: '-provider "registry.opentofu.org/hashicorp/aws" {\n+provider "registry.terraform.io/hashicorp/aws" {',
  remedy:
    'Restore the lock file, pin or runner from git, and run tofu there. If you meant to go back, use "tofu-migrate rollback", or waive this rule for the workspace.',
};

interface Returned {
  readonly workspace: Workspace;
  readonly earlier: Workspace;
  readonly lock: string | undefined;
}

/** Line endings depend on the checkout. Another clone does not have a lock file that git ignores. */
function lockTextOf(tree: Tree, workspace: Workspace): string | undefined {
  const file = lockFileOf(workspace);
  return tree.ignores(file) ? undefined : valueOf(tree.read(file))?.text.replaceAll('\r\n', '\n');
}

export async function findBackOnTerraform(gate: Gate, base: Base): Promise<Finding[]> {
  const { estate } = gate;
  const candidates = gate.selected.flatMap((workspace): Returned[] => {
    const earlier = gate.hasMoved(workspace.path) ? undefined : base.earlier.get(workspace.path);
    return earlier ? [{ workspace, earlier, lock: lockTextOf(estate.tree, workspace) }] : [];
  });
  // A Terraform lock at the base shows that it had not moved, which spares most runs reading the base's pipelines.
  const open = candidates.filter(({ earlier }) => engineOfLock(lockTextOf(base.estate.tree, earlier)) !== 'terraform');
  if (open.length === 0) return [];
  const then = enginesOf(base);
  const returned = open.filter(({ earlier }) => then.get(earlier.path)?.engine === 'opentofu');
  const relocked = returned.filter(({ earlier, lock }) => lock !== lockTextOf(base.estate.tree, earlier));
  const restored = await restoredAmong(gate, base, relocked);
  const isSwitched = ({ workspace }: Returned): boolean =>
    gate.engineOf(workspace.path).evidence.some(({ file, shared }) => !shared || !base.estate.tree.exists(file));
  const switched = returned.filter((each) => !relocked.includes(each) && isSwitched(each));
  const unfinished =
    switched.length === 0
      ? new Map<string, string>()
      : await (
          await import('./unfinished-rollbacks.js')
        ).unfinishedRollbacks(
          gate,
          base,
          returned.map(({ earlier }) => earlier.path),
        );
  const lacksHistory =
    (restored.size < relocked.length || switched.some(({ earlier }) => unfinished?.has(earlier.path))) &&
    (await isShallow(gate));
  const fetch = lacksHistory ? ` ${FETCH_HISTORY}` : '';

  return returned.map((each) => {
    const { workspace, earlier, lock } = each;
    const { path } = workspace;
    const [sign] = gate.engineOf(path).evidence;
    const place =
      lock !== undefined
        ? { file: lockFileOf(workspace), offset: 0 }
        : sign && (!sign.shared || switched.includes(each))
          ? placeOfLine(estate, sign.file, sign.line)
          : placeOfWorkspace(estate, workspace);
    const report = (message: string, severity?: Finding['severity']): Finding =>
      finding(backOnTerraform, { ...place, workspaces: [path], message, severity });
    if (switched.includes(each)) {
      if (!unfinished)
        return report(`${path} was on OpenTofu, and later edits hide whether this is a rollback.`, 'warning');
      const reason = unfinished.get(earlier.path);
      return reason === undefined
        ? report('It is rolled back: nothing of its move is left.', 'note')
        : report(`${path} was on OpenTofu, and this is no rollback: ${reason}.${fetch}`);
    }
    if (!relocked.includes(each)) return report(`${path} was on OpenTofu, and no file shows that any more.`, 'warning');
    const drift = driftBetween(valueOf(readLock(base.estate.tree, earlier)), valueOf(readLock(estate.tree, workspace)));
    if (drift.length > 0) return report(`${path} was on OpenTofu, and Terraform's lock file changes ${listOf(drift)}.`);
    if (restored.has(each)) return report('It is rolled back: its lock file is as it was before the move.', 'note');
    const fault = lock === undefined ? 'its lock file is gone' : 'git never had this lock file before the move';
    return report(`${path} was on OpenTofu, and ${fault}.${fetch}`);
  });
}

function driftBetween(before: ParsedLock | undefined, after: ParsedLock | undefined): string[] {
  const versions = new Map(
    before?.entries.map(({ provider, version }) => [formatProvider(underTofu(provider)), version]),
  );
  return (after?.entries ?? []).flatMap(({ provider, version }) => {
    const old = versions.get(formatProvider(underTofu(provider))) ?? version;
    return old === version ? [] : `${provider.namespace}/${provider.type} from ${old} to ${version}`;
  });
}

/** Those whose lock file, or lack of one, is what git had before one of the commits that changed it. */
async function restoredAmong(gate: Gate, base: Base, relocked: readonly Returned[]): Promise<Set<Returned>> {
  const { snapshot, invocation } = gate;
  const restored = new Set<Returned>();
  if (relocked.length === 0) return restored;
  const paths = relocked.map(({ earlier }) => base.estate.tree.realPath(lockFileOf(earlier)));
  const args = ['--literal-pathspecs', 'rev-list', '--stdin'];
  const log = await askGit(snapshot.root, invocation.env, args, [base.commit, '--', ...paths, ''].join('\n'));
  const pending = new Set(relocked);
  for (const commit of valueOf(log)?.toString().split('\n').slice(0, -1) ?? []) {
    if (pending.size === 0) break;
    // The first commit of a repository, or of a shallow clone, has no parent.
    const files = await filesOfCommit(snapshot.root, `${commit}^`, invocation.env).catch(() => undefined);
    if (!files) continue;
    const tree = new Snapshot(snapshot.root, false, files);
    for (const each of pending) {
      const lock = lockTextOf(tree, each.earlier);
      if (lock === each.lock && tree.exists(each.earlier.path)) restored.add(each);
      // Where Terraform had a lock file, a rollback does not end with none.
      if (restored.has(each) || (each.lock === undefined && engineOfLock(lock) === 'terraform')) pending.delete(each);
    }
  }
  return restored;
}
