// The version overrides and the widened constraints that let both engines read one file.
import { uniqueBy } from '../../core/collections.js';
import { replace, type Edit } from '../../core/edit.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import { seriesOf } from '../../core/releases.js';
import { compareVersions, parseVersionConstraint } from '../../core/version.js';
import { configurationOf, isTofuFile, twinOf, type Module } from '../../estate/module.js';
import { atOrigin, generatedModuleOf } from '../../estate/terragrunt/generated-files.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { stringOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import {
  pinAdmits,
  isInWorkspace,
  isVersionOverride,
  movedConstraint,
  nextSeries,
  pinsIn,
  pinsOf,
  rejectedPins,
  widenedConstraint,
  wideningNoteAt,
  type VersionPin,
} from '../compat/required-version.js';
import type { CleanUpContext } from './context.js';

export const versionOverride: Rule = {
  id: 'version-override',
  severity: 'note',
  cleanUp: true,
  title: 'A version override is no longer needed',
  reason:
    'It let OpenTofu past a required_version that Terraform workspaces still read. They have all moved, and the override hides every later change to that constraint.',
  example: '# Terraform does not read this file.\nterraform {\n  required_version = ">= 1.11.0"\n}',
  remedy:
    'The fix deletes version_override.tofu, and changes the required_version that it hid. An override that you wrote or edited is left alone.',
};

export const widenedPin: Rule = {
  id: 'constraint-widened',
  severity: 'note',
  cleanUp: true,
  title: 'A constraint no longer has to admit both engines',
  reason: 'It was widened while some of the workspaces that read it stayed on Terraform. They have all moved.',
  example: 'terraform_version_constraint = ">= 1.5.7, < 1.12.0" /* tofu-migrate: widened from "= 1.5.7" */',
  remedy:
    'The fix writes the original kind of pin for the target, and removes the comment. It needs review if the range was edited since, or was written for another target. To keep the range, delete the comment.',
};

export const wideConstraint: Rule = {
  id: 'constraint-wide',
  severity: 'note',
  title: 'A shared constraint still admits the old Terraform version',
  reason:
    'The range has the form that tofu-migrate writes while both engines read a file. No comment says that it did, as in a JSON file or after a run of an earlier release, so you may have written it on purpose.',
  example: 'terraform_version_constraint = ">= 1.5.7, < 1.12.0"',
  remedy: '--accept constraint-wide pins the target. Waive the rule to keep the range.',
};

type Constraint = Omit<VersionPin, 'constraint'>;

export function constraintFindings(context: CleanUpContext): Finding[] {
  const { estate, view, directories, units } = context;
  const modules = directories.map((directory) => estate.moduleAt(directory, view));
  const ofTerragrunt = uniqueBy(
    units.flatMap(({ engineConstraint }) => engineConstraint ?? []),
    ({ attribute }) => attribute,
  ).flatMap((setting): Constraint | [] => {
    const written = stringOf(setting.attribute.value);
    return written === undefined ? [] : { ...setting, written };
  });
  const constraints = [
    ...modules.flatMap(pinsOf).filter(({ document }) => isInWorkspace(context, document.path)),
    ...ofTerragrunt,
    ...units.filter(mayGenerateRange).flatMap((unit) => pinsOf(generatedModuleOf(unit))),
  ];
  return [
    ...modules.flatMap((module) => overrideFinding(context, module) ?? []),
    ...uniqueBy(
      constraints.flatMap((each) => widenedFinding(context, each) ?? []),
      ({ file, offset }) => `${offset ?? ''} ${file}`,
    ),
  ];
}

/** Spares a scan from parsing what every unit generates once more. */
function mayGenerateRange({ generations }: Unit): boolean {
  return generations.some(({ contents }) =>
    contents.some(({ text }) => typeof text === 'string' && /, < \d|widened from/.test(text)),
  );
}

/** The pin in the `.tf` file that a twin was copied from. The two must go on saying the same. */
function originalOf({ estate }: CleanUpContext, { document: { path }, written }: Constraint): VersionPin | undefined {
  if (!isTofuFile(path)) return undefined;
  return configurationOf(estate.moduleAt(directoryOf(path), 'terraform'))
    .filter((document) => twinOf(document.path) === path)
    .flatMap(pinsIn)
    .find((pin) => pin.written === written);
}

function overrideFinding(context: CleanUpContext, module: Module): Finding | undefined {
  const { estate, settings } = context;
  const override = module.overrides.find(({ path }) => isVersionOverride(estate.tree, path));
  if (!override || !context.isFinished(override.path)) return undefined;
  const without = { ...module, overrides: module.overrides.filter((each) => each !== override) };
  const edits: Edit[] = [{ kind: 'delete', file: override.path }];
  for (const pin of pinsOf(without).filter((each) => !pinAdmits(each, settings.target))) {
    const { document, attribute } = originalOf(context, pin) ?? pin;
    const rejected = rejectedPins(context, { ...without, primary: [document], overrides: [] }, true);
    const found = rejected.find(({ offset }) => offset === attribute.start);
    const [edit] = found?.fix?.edits ?? [];
    if (!found || edit?.kind !== 'splice' || !context.isFinished(document.path) || context.outcomeOf(found) !== 'fixed')
      return undefined;
    edits.push(edit, replace(pin.document.path, pin.attribute.value, edit.text));
  }
  const summary = `Delete ${nameOf(override.path)}${edits.length > 1 ? ', and change the required_version that it hid' : ''}.`;
  return finding(versionOverride, {
    file: override.path,
    message: 'No workspace that reads this directory is on Terraform any more.',
    fix: { safety: 'safe', summary, edits, bothEngines: true },
  });
}

function widenedFinding(context: CleanUpContext, constraint: Constraint): Finding | undefined {
  const { estate, settings } = context;
  const { target } = settings;
  const { document, attribute, written } = constraint;
  const note = wideningNoteAt(document, attribute);
  const was = note?.was ?? pinBehind(written, target);
  if (was === undefined || !parseVersionConstraint(was)) return undefined;
  const pin = movedConstraint(was, target);
  const edits = [constraint, originalOf(context, constraint) ?? []].flat().map((each) => {
    const { start, end } = each.attribute.value;
    const range = { start, end: wideningNoteAt(each.document, each.attribute)?.end ?? end };
    return replace(each.document.path, range, quote(pin, each.document.body.syntax));
  });
  const isUntouched = note && widenedConstraint(was, target) === written;
  const message = !note
    ? `"${written}" still admits the Terraform version that these workspaces have left.`
    : isUntouched
      ? 'This was widened for workspaces on Terraform, and they have all moved.'
      : `This was widened from "${was}", and has been edited since or was written for another target. To keep it, delete the comment.`;
  const found = atOrigin(
    estate,
    finding(note ? widenedPin : wideConstraint, {
      file: document.path,
      offset: attribute.start,
      message,
      fix: { safety: isUntouched ? 'safe' : 'review', summary: `Change it to "${pin}".`, edits, bothEngines: true },
    }),
  );
  // Only a file that several workspaces read is ever widened.
  const isOurs = note ?? estate.readersOf(found.file).length > 1;
  return isOurs && context.isFinished(found.file) ? found : undefined;
}

/** The pin that `widenedConstraint` would have turned into this range. `~> 1.5.0` is likelier than `= 1.5.0`. */
function pinBehind(range: string, target: string): string | undefined {
  const [, from, below] = /^>= (\d+\.\d+\.\d+), < ([\d.]+)$/.exec(range) ?? [];
  if (from === undefined || below !== nextSeries(target) || compareVersions(from, seriesOf(target)) >= 0)
    return undefined;
  return `${from.endsWith('.0') ? '~>' : '='} ${from}`;
}
