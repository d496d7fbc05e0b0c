// Guards against faulty fixes: edits may not overlap, and edited files must still parse.
import { groupBy, memoize } from '../core/collections.js';
import type { Edit } from '../core/edit.js';
import { valueOf } from '../core/fact.js';
import type { Finding } from '../core/finding.js';
import { parseToml } from '../formats/toml.js';
import { readYamlValues } from '../formats/yaml.js';
import { parseJson } from '../hcl/json.js';
import { parseNative } from '../hcl/native.js';
import type { Overlay } from '../tree/overlay.js';
import type { Snapshot } from '../tree/snapshot.js';
import type { PlannedChange } from './plan.js';

interface RuleEdit {
  readonly rule: string;
  readonly edit: Edit;
  readonly start: number;
  readonly end: number;
}

/** The edits of one step's fixes. Identical ones merge; any other overlap is a bug in the rules that it names. */
export function mergedEdits(tree: Overlay, findings: readonly Finding[]): Edit[] {
  const all = findings.flatMap(({ rule, fix }) =>
    (fix?.edits ?? []).map((edit): RuleEdit => {
      const { start, end } = edit.kind === 'splice' ? edit : { start: -1, end: Infinity };
      return { rule: rule.id, edit, start, end };
    }),
  );
  return [...groupBy(all, ({ edit }) => tree.pathEditedBy(edit))].flatMap(([file, edits]) => {
    const kept: RuleEdit[] = [];
    for (const next of edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
      const last = kept.at(-1);
      if (!last || next.start > last.end || (next.start === last.end && next.end > next.start)) kept.push(next);
      else if (isRepeat(next, kept)) continue;
      // Insertions at one place do not overlap: they follow each other in the order of their findings.
      else if (next.start === last.end) kept.push(next);
      else throw new Error(`The fixes of ${last.rule} and ${next.rule} overlap in ${file}`);
    }
    return kept.map(({ edit }) => edit);
  });
}

/** `kept` is sorted, so only its last edits can be in the same place. */
function isRepeat(next: RuleEdit, kept: readonly RuleEdit[]): boolean {
  const textOf = ({ edit }: RuleEdit): string | undefined => (edit.kind === 'delete' ? undefined : edit.text);
  const elsewhere = kept.findLastIndex(({ start, end }) => start !== next.start || end !== next.end);
  return kept.slice(elsewhere + 1).some((other) => textOf(other) === textOf(next));
}

function problemIn(file: string, text: string): string | undefined {
  if (/\.(tf|tofu|hcl|tfvars|tfbackend|json)$/.test(file)) {
    const parsed = file.endsWith('.json') ? parseJson(text) : parseNative(text);
    return parsed.ok ? undefined : parsed.problem.message;
  }
  if (/\.ya?ml$/.test(file)) {
    const values = readYamlValues(text);
    return values.kind === 'found' ? undefined : values.reason;
  }
  return file.endsWith('.toml') ? parseToml(text).problem?.message : undefined;
}

/** By file, the text that was last seen to parse. A batch plans most files the same in each wave. */
const parsedFrom = memoize((_snapshot: Snapshot) => new Map<string, string>());

/** The last defence before a write: no edit may break a file that parsed. */
export function assertEditsParse(overlay: Overlay, changes: readonly PlannedChange[]): void {
  const parsed = parsedFrom(overlay.base);
  for (const { file, rules } of changes) {
    const [before, after] = [valueOf(overlay.base.read(file)), valueOf(overlay.read(file))];
    if (!after || parsed.get(file) === after.text) continue;
    const problem = problemIn(file, after.text);
    if (problem === undefined) parsed.set(file, after.text);
    if (problem === undefined || (before && problemIn(file, before.text) !== undefined)) continue;
    throw new Error(`The fix of ${rules.join(', ')} would break ${file}: ${problem}`);
  }
}
