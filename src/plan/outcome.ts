// Decides whether a finding's fix goes in. The planner and the steps both ask this one function.
import { valueOf } from '../core/fact.js';
import { asksForEngine, finding, type Finding, type Fix, type Outcome, type Rule } from '../core/finding.js';
import { subtreeMatcher } from '../core/globs.js';
import { directoryOf, leavesEstate } from '../core/paths.js';
import { listOf } from '../core/prose.js';
import { lineStart } from '../core/range.js';
import { CONFIG_FILE, type Settings } from '../core/settings.js';
import type { Estate } from '../estate/estate.js';
import type { Overlay } from '../tree/overlay.js';
import type { Tree } from '../tree/tree.js';
import { describeGenerator, isGenerated, stacksEditedBy, terramateEditsFor } from './generated-files.js';

export const fileHeld: Rule = {
  id: 'file-held',
  severity: 'warning',
  title: 'A fix is held back',
  reason:
    'A shared file is changed only in a way that keeps every workspace it serves working, and nothing outside the estate is ever written.',
  example: 'modules/network/main.tf is called by envs/dev, which moves, and by envs/prod, which is blocked.',
  remedy:
    'Move the workspaces that share the file together. For a file outside the estate, run on a directory that holds it too. For a file in a submodule, migrate that repository first.',
};

export const generatedFile: Rule = {
  id: 'generated-file',
  severity: 'warning',
  title: 'A fix would edit a generated file',
  reason:
    'The next run of the generator would undo the edit, or fail because the file is out of date. A file counts as generated when the comment at its head says so, or says not to edit it.',
  example: '// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT',
  remedy:
    'Make the change in the generator, generate the file again, and migrate again. A plain string or global of Terramate is changed for you. If nothing generates the file any more, waive this finding and the file is edited.',
};

interface Decision {
  readonly outcome: Outcome;
  /** Why a fix is held. */
  readonly notice?: Finding;
  /** Replaces parts of the finding, when its fix concerns a generated file. */
  readonly revised?: Partial<Pick<Finding, 'fix' | 'message'>>;
}

export type Decide = (found: Finding, tree: Overlay) => Decision;

/** `staying` are the workspaces that keep running Terraform. */
export function outcomeDecider(estate: Estate, settings: Settings, staying: ReadonlySet<string>): Decide {
  const isWaived = waiverCheck(settings);
  const moving = new Set(estate.workspaces.map(({ path }) => path).filter((path) => !staying.has(path)));

  const withGenerators = (found: Finding, fix: Fix, tree: Overlay): Decision => {
    const edits = [...fix.edits];
    for (const edit of fix.edits) {
      // A `.tofu` copy of a generated file would hide every later version of it.
      const source = valueOf(tree.read(edit.kind === 'write' ? (edit.like ?? edit.file) : edit.file));
      if (!source || !isGenerated(tree, source)) continue;
      const more = terramateEditsFor(tree, source, edit);
      const others = stacksEditedBy(more ?? []).filter((path) => !moving.has(path));
      if (more && others.length === 0) {
        edits.push(...more);
        continue;
      }
      const shared = others.length > 0 ? ` The same value serves ${listOf(others)}, which this run does not move.` : '';
      const advice = `${describeGenerator(tree, source)}.${shared}`;
      const message = `The fix for ${found.rule.id} (${fix.summary.replace(/\.$/, '')}) is held. ${advice}`;
      const offset = source.path === found.file ? found.offset : undefined;
      const notice = finding(generatedFile, { file: source.path, offset, workspaces: found.workspaces, message });
      if (isWaived(notice, tree)) continue;
      return {
        outcome: 'held',
        notice,
        revised: { message: `${found.message} ${fix.summary.replace(/\.?$/, '.')} ${advice}` },
      };
    }
    return { outcome: 'fixed', revised: edits.length > fix.edits.length ? { fix: { ...fix, edits } } : {} };
  };

  return (found, tree) => {
    const { rule, file, offset, fix, workspaces } = found;
    if (isWaived(found, tree)) return { outcome: 'waived' };
    if (!fix) return { outcome: 'open' };
    if (fix.safety === 'review' && !settings.accept.includes(rule.id)) return { outcome: 'offered' };
    const broken = fix.bothEngines ? [] : (workspaces ?? estate.readersOf(file)).filter((path) => staying.has(path));
    const elsewhere = fix.bothEngines ? [] : (estate.fleet?.usersOf(file) ?? []);
    const reason = reasonToHold(fix, [...broken, ...elsewhere], tree);
    if (!reason) return withGenerators(found, fix, tree);
    const message = `The fix for ${rule.id} is held, because ${reason}.`;
    return { outcome: 'held', notice: finding(fileHeld, { file, offset, workspaces, message }) };
  };
}

/** `broken` are the workspaces on Terraform that the fix would break. */
function reasonToHold(fix: Fix, broken: readonly string[], tree: Overlay): string | undefined {
  for (const edit of fix.edits) {
    const path = tree.pathEditedBy(edit);
    if (leavesEstate(path)) return `it would write ${path}, which is outside the estate`;
    if (!tree.base.ownsDirectory(directoryOf(path))) return `it would write ${path}, which is in another repository`;
    const current = edit.kind === 'write' ? tree.read(path) : undefined;
    if (current?.kind === 'unknown') return `it would replace ${path}, and ${current.reason}`;
    if (current?.kind === 'absent' && tree.base.isLink(path)) return `it would write ${path}, and ${current.reason}`;
  }
  if (broken.length === 0) return undefined;
  return `${listOf(broken)} ${broken.length === 1 ? 'stays' : 'stay'} on Terraform and would be affected`;
}

const WAIVING_COMMENT = /^\s*(?:#|\/\/|\/\*)\s*tofu-migrate:\s*ignore\s+([\w-]+(?:\s*,\s*[\w-]+)*)/;

/** A finding is waived by `--ignore`, by rule and path in the configuration file, by a `[[runner]]` table that rules Terraform out, or by a comment on the line above. */
export function waiverCheck({ ignore, waivers, runners }: Settings): (finding: Finding, tree: Tree) => boolean {
  const byPath = waivers.map(({ rule, path }) => ({ rule, matches: subtreeMatcher([path]) }));
  const matcherOf = (onTerraform: boolean): ((file: string) => boolean) =>
    subtreeMatcher(runners.filter(({ engine }) => (engine === 'terraform') === onTerraform).map(({ path }) => path));
  const [isConfirmed, isOnTerraform] = [matcherOf(false), matcherOf(true)];
  return (finding, tree) =>
    ignore.includes(finding.rule.id) ||
    (asksForEngine(finding) &&
      runners.length > 0 &&
      finding.file !== CONFIG_FILE &&
      isConfirmed(finding.file) &&
      !isOnTerraform(finding.file)) ||
    byPath.some(({ rule, matches }) => rule === finding.rule.id && matches(finding.file)) ||
    rulesWaivedAbove(finding, tree).includes(finding.rule.id);
}

function rulesWaivedAbove({ file, offset }: Finding, tree: Tree): string[] {
  const read = offset === undefined ? undefined : tree.read(file);
  if (offset === undefined || read?.kind !== 'found') return [];
  const { text } = read.value;
  const end = lineStart(text, offset);
  const above = end === 0 ? '' : text.slice(lineStart(text, end - 1), end);
  return WAIVING_COMMENT.exec(above)?.[1]?.split(/\s*,\s*/) ?? [];
}
