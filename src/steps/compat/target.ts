// What the findings of the rules mean for one target: which of them apply, their edits, and the minimum versions.
import { groupBy, remember } from '../../core/collections.js';
import { applySplices, spliceInto, type Edit, type Splice } from '../../core/edit.js';
import type { Finding } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { firstRelease, NEWEST_KNOWN, supports, type Feature } from '../../core/releases.js';
import type { Document } from '../../estate/document.js';
import { isTofuFile, twinOf } from '../../estate/module.js';
import { editBody } from '../../hcl/edit.js';
import type { StepContext } from '../step.js';
import { pinAdmits, type VersionPin } from './required-version.js';
import type { CompatFix, FileFinding } from './rule-set.js';

/** `pins` are the findings about `required_version`, whose edits a twin has to contain as well. */
export function findingsForTarget(
  context: StepContext,
  all: readonly FileFinding[],
  pins: readonly Finding[],
): Finding[] {
  const { target } = context.settings;
  const applying = all.filter(
    ({ needs, since }) => !(needs && supports(target, needs)) && (!since || supports(target, since)),
  );
  const pinsByFile = groupBy(pins, ({ file }) => file);
  return [...groupBy(applying, ({ file }) => file)].flatMap(([file, findings]) =>
    withEdits(context, file, findings, pinsByFile.get(file) ?? []),
  );
}

function withEdits(
  context: StepContext,
  path: string,
  findings: readonly FileFinding[],
  pins: readonly Finding[],
): Finding[] {
  const { target } = context.settings;
  const document = findings.find((each) => each.document)?.document;
  const drafts = findings.map((each) => {
    const { rule, severity, offset, message, remedy, workspaces, isAboutRunner, needs, fix: proposed } = each;
    const clearedBy =
      needs && severity === 'error' ? firstRelease((release) => supports(release, needs), target) : undefined;
    const fix = proposed && usableFix(context, path, proposed);
    const found: Finding = {
      rule,
      severity,
      file: path,
      offset,
      message,
      remedy,
      clearedBy,
      workspaces,
      isAboutRunner,
    };
    const editing = (edits: readonly Edit[]): Finding => {
      if (!fix) return found;
      const where = fix.twin ? ` in ${nameOf(twinOf(path))}, a copy that only OpenTofu reads` : '';
      return {
        ...found,
        fix: {
          safety: fix.safety ?? 'safe',
          summary: `${fix.summary}${where}.`,
          edits,
          bothEngines: !fix.breaksTerraform,
        },
      };
    };
    return { fix, editing };
  });
  const applied = new Set(
    drafts.flatMap(({ fix, editing }) => (fix && context.outcomeOf(editing([])) === 'fixed' ? [fix] : [])),
  );
  const sharingBody = groupBy(
    [...applied].filter(({ twin }) => !twin),
    ({ member }) => member?.of,
  );

  const twinWith = (fixes: readonly CompatFix[]): Edit => {
    const pinned = pins
      .flatMap((pin) => (pin.fix && context.outcomeOf(pin) === 'fixed' ? pin.fix.edits : []))
      .filter((edit) => edit.kind === 'splice');
    const text = applySplices(document?.text ?? '', [...splicesOf(document, fixes), ...pinned]);
    return { kind: 'write', file: twinOf(path), text, like: path };
  };
  let sharedTwin: Edit | undefined;
  const editsOf = (fix: CompatFix): Edit[] => {
    if (fix.twin) return [applied.has(fix) ? (sharedTwin ??= twinWith([...applied])) : twinWith([fix])];
    // Changes to one body share its alignment and commas. Each fix carries them all, and identical edits merge.
    const together = applied.has(fix) && fix.member ? sharingBody.get(fix.member.of) : undefined;
    return spliceInto(path, splicesOf(document, together ?? [fix]));
  };
  return drafts.map(({ fix, editing }) => editing(fix ? editsOf(fix) : []));
}

function usableFix({ estate, settings: { target } }: StepContext, path: string, fix: CompatFix): CompatFix | undefined {
  if (fix.needs && !supports(target, fix.needs)) return undefined;
  if (!fix.twin) return fix;
  if (isTofuFile(path)) return { ...fix, twin: false };
  // A twin that is never committed would not reach the pipelines.
  return supports(target, 'tofuFiles') && !estate.tree.ignores(twinOf(path)) ? fix : undefined;
}

function splicesOf(document: Document | undefined, fixes: readonly CompatFix[]): Splice[] {
  const members = fixes.flatMap(({ member }) => member ?? []);
  const structural = [...groupBy(members, ({ of }) => of)].flatMap(([body, group]) => {
    const changes = group.map(({ change }) => change);
    return document ? editBody(document, body, changes) : [];
  });
  return [...fixes.flatMap(({ splices }) => splices ?? []), ...structural];
}

/**
 * For each workspace, the first release that has every feature that it uses, whether or not a fix removes the use.
 * Features that no known release has are left out. Only `bindingPins` count, since we edit the other pins.
 */
export function minimumVersionsOf(
  { estate, moving }: StepContext,
  findings: readonly FileFinding[],
  bindingPins: ReadonlyMap<string, readonly VersionPin[]>,
): Map<string, string> {
  const used = new Map<string, Set<Feature>>();
  for (const { file, needs, severity, workspaces } of findings) {
    if (!needs || severity !== 'error') continue;
    for (const workspace of workspaces ?? estate.readersOf(file)) remember(used, workspace, () => new Set()).add(needs);
  }
  const known = new Map<string, string>();
  return new Map(
    moving.map(({ path }) => {
      const features = [...(used.get(path) ?? [])].sort();
      const pins = bindingPins.get(path) ?? [];
      const key = [
        ...features,
        ...new Set(pins.map(({ written, document }) => written + String(isTofuFile(document.path)))),
      ].join('\n');
      const minimum = remember(known, key, () => {
        const attainable = features.filter((feature) => supports(NEWEST_KNOWN, feature));
        const fits = (release: string): boolean =>
          attainable.every((feature) => supports(release, feature)) && pins.every((pin) => pinAdmits(pin, release));
        return firstRelease(fits) ?? NEWEST_KNOWN;
      });
      return [path, minimum];
    }),
  );
}
