// `required_version` constraints that reject the target, and how to rewrite them.
import { memoize, remember } from '../../core/collections.js';
import { replace, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import { childOf, directoryOf, nameOf } from '../../core/paths.js';
import { lineEndingAt } from '../../core/range.js';
import { firstRelease, seriesOf, supports } from '../../core/releases.js';
import {
  allows,
  compareVersions,
  parseVersionConstraint,
  type ConstraintTerm,
  type VersionConstraint,
} from '../../core/version.js';
import type { Document } from '../../estate/document.js';
import { configurationOf, isTofuFile, type Module } from '../../estate/module.js';
import type { Attribute } from '../../hcl/ast.js';
import { attributeOf, blocksOf, stringOf } from '../../hcl/query.js';
import type { Tree } from '../../tree/tree.js';
import type { StepContext } from '../step.js';

export const requiredVersion: Rule = {
  id: 'required-version',
  severity: 'error',
  title: 'required_version rejects the target',
  reason:
    'Up to 1.11, OpenTofu compares its own version number with every required_version, in called modules too, and stops when one does not match.',
  example: 'terraform {\n  required_version = "= 1.5.7"\n}',
  remedy:
    'A workspace gets the same kind of pin on the target, and a module gets a range that admits both engines. Where Terraform workspaces still read the file, it is left alone and a version_override.tofu is added (the range is widened before 1.8). The fix needs review for a pin in a .tofu file, and for one on Terraform 0.12 or older. For a remote module, choose a version of it that admits the target, or target 1.12.',
};

export const requiredVersionUnenforced: Rule = {
  id: 'required-version-unenforced',
  severity: 'note',
  title: 'required_version no longer guards the workspace',
  reason:
    'From 1.12, OpenTofu ignores required_version in .tf files, so any release may run the workspace. It is a warning when the constraint kept later 1.x releases out.',
  example: 'terraform {\n  required_version = "~> 1.5.0"\n}',
  remedy: '--accept required-version-unenforced adds opentofu_version.tofu, whose constraint is enforced.',
};

export interface VersionPin {
  readonly document: Document;
  readonly attribute: Attribute;
  readonly written: string;
  readonly constraint: VersionConstraint;
}

// An estate repeats a few constraints thousands of times, so each is parsed and judged once.
const CONSTRAINTS = new Map<string, VersionConstraint | undefined>();
const REJECTIONS = new Map<string, Rejection | undefined>();

export function pinsIn(document: Document): VersionPin[] {
  return blocksOf(document.body, 'terraform').flatMap(({ body }) => {
    const attribute = attributeOf(body, 'required_version');
    const value = attribute?.value;
    const written = value?.kind === 'literal' ? String(value.value) : stringOf(value);
    const constraint =
      written === undefined ? undefined : remember(CONSTRAINTS, written, () => parseVersionConstraint(written));
    return attribute && written !== undefined && constraint ? [{ document, attribute, written, constraint }] : [];
  });
}

/** The last override file that has constraints replaces all the others. */
export const pinsOf = memoize(
  ({ primary, overrides }: Module): readonly VersionPin[] =>
    overrides.map(pinsIn).findLast((pins) => pins.length > 0) ?? primary.flatMap(pinsIn),
);

export function pinAdmits({ document, constraint }: VersionPin, release: string): boolean {
  if (supports(release, 'requiredVersionIgnoredInTf') && !isTofuFile(document.path)) return true;
  return allows(constraint, release);
}

const OLD_STATE = ' It cannot read a state from before Terraform 0.13 either, so apply with 0.13 first.';

/** Whether the pin keeps the module on Terraform 0.12 or older. */
function predatesSources({ constraint }: VersionPin): boolean {
  return constraint.some(
    (term) =>
      compareVersions(term.version.parts.join('.'), '0.13.0') <= 0 &&
      !/^[>!]/.test(term.operator) &&
      !allows([term], '0.13.0'),
  );
}

/** What follows from a constraint that rejects the target. It is the same in every file. */
interface Rejection {
  readonly message: string;
  readonly clearedBy: string | undefined;
  readonly isOld: boolean;
  readonly moved: string;
  readonly widened: string;
}

/** Undefined when the pin admits the target. */
function rejectionBy(pin: VersionPin, target: string): Rejection | undefined {
  const { written, document } = pin;
  return remember(REJECTIONS, `${target} ${String(isTofuFile(document.path))} ${written}`, () => {
    if (pinAdmits(pin, target)) return undefined;
    const isOld = predatesSources(pin);
    return {
      message: `OpenTofu ${target} does not satisfy required_version "${written}".${isOld ? OLD_STATE : ''}`,
      clearedBy: firstRelease((release) => pinAdmits(pin, release), target),
      isOld,
      moved: movedConstraint(written, target),
      widened: widenedConstraint(written, target),
    };
  });
}

/** `editable` is false for a remote module. */
export function rejectedPins(context: StepContext, module: Module, editable: boolean): Finding[] {
  return pinsOf(module).flatMap((pin) => {
    const rejection = rejectionBy(pin, context.settings.target);
    if (!rejection) return [];
    const { message, clearedBy, isOld } = rejection;
    const fix = editable ? fixFor(context, module, pin, rejection) : undefined;
    return finding(requiredVersion, {
      file: pin.document.path,
      offset: pin.attribute.start,
      message,
      clearedBy,
      fix: fix && isOld ? { ...fix, safety: 'review' } : fix,
    });
  });
}

/** For the root module of a workspace. */
export function unenforcedPins({ estate, settings }: StepContext, module: Module): Finding[] {
  const [pin] = pinsOf(module);
  if (!pin || !supports(settings.target, 'requiredVersionIgnoredInTf')) return [];
  const guards = (document: Document): boolean =>
    blocksOf(document.body, 'language').length > 0 || (isTofuFile(document.path) && pinsIn(document).length > 0);
  if (configurationOf(module).some(guards)) return [];
  const file = childOf(module.directory, 'opentofu_version.tofu');
  const edits = [tofuConstraintFile(file, settings.target, pin.document)];
  const isFree = !estate.tree.exists(file) && !estate.tree.exists(file.replace(/tofu$/, 'tf'));
  return [
    finding(requiredVersionUnenforced, {
      file: pin.document.path,
      offset: pin.attribute.start,
      severity: allows(pin.constraint, '1.999.0') ? 'note' : 'warning',
      message: 'OpenTofu 1.12 and later ignore required_version in this file, so no version guard remains.',
      fix: isFree ? { safety: 'review', summary: 'Add opentofu_version.tofu.', edits, bothEngines: true } : undefined,
      workspaces: [module.directory],
    }),
  ];
}

const workspacePaths = memoize(
  ({ workspaces }: StepContext['original']) => new Set(workspaces.map(({ path }) => path)),
);

function fixFor(
  context: StepContext,
  module: Module,
  { document, attribute, written }: VersionPin,
  { moved, widened }: Rejection,
): Fix {
  const { estate } = context;
  const { path } = document;
  const inPlace = (constraint: string, bothEngines: boolean, note = ''): Fix => ({
    safety: 'safe',
    summary: `Change it to "${constraint}".`,
    edits: [replace(path, attribute.value, `"${constraint}"${note}`)],
    bothEngines,
  });
  // It was written for OpenTofu, so it may well mean what it says.
  if (isTofuFile(path)) return { ...inPlace(moved, true), safety: 'review' };
  if (estate.readersOf(path).some((reader) => context.stays(reader))) {
    const note = isInWorkspace(context, path)
      ? wideningNote(document, attribute, written, context.settings.target)
      : '';
    return overrideFix(context, module, document) ?? inPlace(widened, true, note);
  }
  return isInWorkspace(context, path) ? inPlace(moved, false) : inPlace(widened, true);
}

/** Every link to one file must arrive at the same edit. A module may have callers outside the estate. */
export function isInWorkspace({ estate, original }: StepContext, file: string): boolean {
  return estate.tree.aliasesOf(file).some((alias) => workspacePaths(original).has(directoryOf(alias)));
}

/**
 * The comment that goes behind a widened constraint. A range shows neither that we wrote it nor which kind of pin it
 * replaced, and the clean-up needs both.
 */
export function wideningNote(
  document: Document,
  attribute: Attribute | undefined,
  was: string,
  target: string,
): string {
  const isNeeded = widenedConstraint(was, target) !== movedConstraint(was, target);
  return isNeeded && document.body.syntax === 'native' && !(attribute && wideningNoteAt(document, attribute))
    ? ` /* tofu-migrate: widened from "${was}" */`
    : '';
}

export function wideningNoteAt({ text }: Document, { value }: Attribute): { was: string; end: number } | undefined {
  const pattern = /[ \t]*\/\* tofu-migrate: widened from "([^"]*)" \*\//y;
  pattern.lastIndex = value.end;
  const was = pattern.exec(text)?.[1];
  return was === undefined ? undefined : { was, end: pattern.lastIndex };
}

function overrideFix({ estate, settings }: StepContext, module: Module, beside: Document): Fix | undefined {
  if (!supports(settings.target, 'tofuFiles')) return undefined;
  const lastOverride = nameOf(module.overrides.at(-1)?.path ?? '');
  const isFree = (stem: string): boolean =>
    `${stem}.tofu` > lastOverride &&
    ['tf', 'tofu'].every((extension) => !estate.tree.exists(childOf(module.directory, `${stem}.${extension}`)));
  const stem = ['version_override', `${lastOverride.replace(/\.(tf|tofu)(\.json)?$/, '')}_version_override`].find(
    isFree,
  );
  if (stem === undefined) return undefined;
  // The usual .gitignore lists override files, and one that is never committed would not reach the pipelines.
  if (estate.tree.ignores(childOf(module.directory, `${stem}.tofu`))) return undefined;
  const edit = tofuConstraintFile(
    childOf(module.directory, `${stem}.tofu`),
    settings.target,
    module.primary[0] ?? beside,
  );
  return {
    safety: 'safe',
    summary: `Add ${stem}.tofu, which only OpenTofu reads, because Terraform still runs this file.`,
    edits: [edit],
    bothEngines: true,
  };
}

export const VERSION_OVERRIDE = /(^|[/_])version_override\.tofu$/;

/** Whether a file is an override just as `overrideFix` wrote it, for any target. */
export function isVersionOverride(tree: Tree, path: string): boolean {
  const text = VERSION_OVERRIDE.test(path) ? valueOf(tree.read(path))?.text : undefined;
  const series = text && /">= (\d+\.\d+)\.0"/.exec(text)?.[1];
  return !!series && text.trimEnd().replace(/[ \t]*\r?\n/g, '\n') === tofuConstraintLines(series).join('\n');
}

function tofuConstraintLines(series: string): string[] {
  return ['# Terraform does not read this file.', 'terraform {', `  required_version = ">= ${series}.0"`, '}'];
}

/** A new file that asks for the target's series or later, with the line endings of `like`. */
function tofuConstraintFile(file: string, target: string, like: Document): Edit {
  const lines = [...tofuConstraintLines(seriesOf(target)), ''];
  return { kind: 'write', file, text: lines.join(lineEndingAt(like.text, 0)) };
}

/** The same kind of pin, on the target: `= 1.5.7` gives `= 1.11.5`, and `~> 1.5.0` gives `~> 1.11.5`. */
export function movedConstraint(written: string, target: string): string {
  return rewriteTerms(written, target, `>= ${target}`, (term, text) =>
    term.operator === '=' || term.operator === '~>'
      ? text.replace(/v?\d.*$/, term.operator === '=' ? target : samePrecision(term, target))
      : boundAdmitting(term, target),
  );
}

/** Admits the target, and every version that it admitted before. */
export function widenedConstraint(written: string, target: string): string {
  return rewriteTerms(written, target, '>= 0.0.0', (term) => {
    if (term.operator !== '=' && term.operator !== '~>') return boundAdmitting(term, target);
    const pinned = term.version.parts.join('.');
    if (compareVersions(pinned, target) < 0) return `>= ${pinned}, < ${nextSeries(target)}`;
    const ceiling = term.operator === '=' ? `<= ${pinned}` : `< ${pessimisticCeiling(term)}`;
    return `>= ${target}, ${ceiling}`;
  });
}

/** Terms that admit the target keep their text. `otherwise` is the result when no term is left. */
function rewriteTerms(
  written: string,
  target: string,
  otherwise: string,
  replaced: (term: ConstraintTerm, text: string) => string | undefined,
): string {
  const terms = written.split(',').flatMap((text) => {
    const [term] = parseVersionConstraint(text) ?? [];
    if (!term || allows([term], target)) return [text];
    const replacement = replaced(term, text.trim());
    return replacement === undefined ? [] : [text.replace(text.trim(), replacement)];
  });
  return terms.join(',').trimStart() || otherwise;
}

/** Undefined for `!=`, which only goes away. */
function boundAdmitting({ operator }: ConstraintTerm, target: string): string | undefined {
  if (operator === '!=') return undefined;
  return operator.startsWith('>') ? `>= ${target}` : `< ${nextSeries(target)}`;
}

function samePrecision({ version }: ConstraintTerm, target: string): string {
  return version.parts.length > 2 ? target : target.split('.').slice(0, 2).join('.');
}

export function nextSeries(version: string): string {
  const [major = 1, minor = 0] = version.split('.').map(Number);
  return `${major}.${minor + 1}.0`;
}

function pessimisticCeiling({ version }: ConstraintTerm): string {
  const [major = 1, minor = 0] = version.parts;
  return version.parts.length > 2 ? `${major}.${minor + 1}.0` : `${major + 1}.0.0`;
}
