// Terragrunt's own version, and the constraints on the engine's version that Terragrunt checks or generates.
import { groupBy } from '../../core/collections.js';
import { replace } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { finding, type Finding, type Fix, type Rule } from '../../core/finding.js';
import { allows, parseVersionConstraint } from '../../core/version.js';
import type { Document } from '../../estate/document.js';
import { moduleOf } from '../../estate/module.js';
import { atOrigin, generatedFileOf, generatedModuleOf } from '../../estate/terragrunt/generated-files.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { hasArrived, terragruntVersionOf } from '../../estate/terragrunt/version.js';
import type { Attribute } from '../../hcl/ast.js';
import { attributeOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import {
  pinAdmits,
  movedConstraint,
  pinsOf,
  requiredVersion,
  widenedConstraint,
  wideningNote,
} from '../compat/required-version.js';
import { filesToEdit, pathsOf, setTopLevel, type TerragruntContext } from './context.js';

const CONSTRAINT = 'terraform_version_constraint';

export const terragruntConstraint: Rule = {
  id: 'terragrunt-version-constraint',
  severity: 'error',
  title: 'terraform_version_constraint rejects the target',
  reason:
    "Terragrunt compares it with OpenTofu's version number, and stops when it does not match. A constraint that cannot be evaluated gives a warning.",
  example: `${CONSTRAINT} = "~> 1.5.0"`,
  remedy:
    'The fix writes the same kind of constraint for the target version. If some units that share it stay on Terraform, it writes a range that allows both engines.',
};

const writtenFor = ({ engineConstraint }: Unit): string | undefined =>
  engineConstraint && valueOf(engineConstraint.value);

export function rejectsTarget(unit: Unit, target: string): boolean {
  const constraint = parseVersionConstraint(writtenFor(unit) ?? '');
  return constraint !== undefined && !allows(constraint, target);
}

/** `file` holds the text. For a generated document, that is the file which generates it. */
function replacementIn(
  context: TerragruntContext,
  file: string,
  { document, attribute, written }: { document: Document; attribute: Attribute | undefined; written: string },
): { constraint: string; note: string } {
  const { target } = context.settings;
  return context.stayingReadersOf(file).length > 0
    ? { constraint: widenedConstraint(written, target), note: wideningNote(document, attribute, written, target) }
    : { constraint: movedConstraint(written, target), note: '' };
}

function changeTo(constraint: string, assumesDefault: boolean): Pick<Fix, 'safety' | 'summary'> {
  return assumesDefault
    ? { safety: 'review', summary: `Change it to "${constraint}", which no longer follows the environment.` }
    : { safety: 'safe', summary: `Change it to "${constraint}".` };
}

export function engineConstraints(context: TerragruntContext): Finding[] {
  const { target } = context.settings;
  const fileToEdit = filesToEdit(
    context,
    (unit) => unit.engineConstraint && { ...unit.engineConstraint, value: writtenFor(unit) },
  );
  const rejects = (unit: Unit): boolean => rejectsTarget(unit, target);
  const places = groupBy(context.movingUnits.filter(rejects), (unit) => fileToEdit(unit) ?? unit);
  const failing = [...places].flatMap(([place, units]) => {
    const [written] = units.map(writtenFor);
    const host = 'body' in place ? place : place.engineConstraint?.document;
    if (!host || written === undefined) return [];
    const attribute = attributeOf(host.body, CONSTRAINT);
    const { constraint, note } = replacementIn(context, host.path, { document: host, attribute, written });
    const edits = setTopLevel(host, CONSTRAINT, constraint, note);
    const assumesDefault = units.some(({ assumedDefaults }) => assumedDefaults.engineConstraint);
    return finding(terragruntConstraint, {
      file: host.path,
      offset: attribute?.start,
      message: `OpenTofu ${target} does not satisfy ${CONSTRAINT} "${written}".`,
      workspaces: pathsOf(units),
      fix: host === place ? { ...changeTo(constraint, assumesDefault), edits, bothEngines: true } : undefined,
    });
  });
  const unread = context.movingUnits.flatMap((unit) => {
    const { path, engineConstraint: setting } = unit;
    if (!setting || rejects(unit)) return [];
    const reason =
      setting.value.kind === 'found' ? unit.assumedDefaults.engineConstraint?.reason : setting.value.reason;
    if (reason === undefined) return [];
    return finding(terragruntConstraint, {
      severity: 'warning',
      file: setting.document.path,
      offset: setting.attribute.start,
      message: `It is not known whether ${CONSTRAINT} allows OpenTofu ${target}: ${reason}.`,
      workspaces: [path],
    });
  });
  return [...failing, ...unread];
}

function restsOnDefault(unit: Unit, written: string): boolean {
  if (!unit.generations.some(({ withoutDefaults }) => withoutDefaults)) return false;
  const documents = unit.generations.flatMap((generation) => {
    const file = generatedFileOf(unit, generation, generation.withoutDefaults ?? generation.contents);
    return (file && valueOf(file.document)) ?? [];
  });
  return !pinsOf(moduleOf(unit.path, documents)).some((pin) => pin.written === written);
}

export function generatedConstraints(context: TerragruntContext): Finding[] {
  const { estate, settings } = context;
  const { target } = settings;
  return context.movingUnits.flatMap((unit) =>
    pinsOf(generatedModuleOf(unit))
      .filter((pin) => !pinAdmits(pin, target))
      .map(({ document, attribute, written }) => {
        const found = finding(requiredVersion, {
          file: document.path,
          offset: attribute.start,
          message: `OpenTofu ${target} does not satisfy required_version "${written}".`,
        });
        const { constraint, note } = replacementIn(context, atOrigin(estate, found).file, {
          document,
          attribute,
          written,
        });
        const edits = [replace(document.path, attribute.value, quote(constraint) + note)];
        const assumesDefault = restsOnDefault(unit, written);
        const fix = { ...changeTo(constraint, assumesDefault), edits, bothEngines: true };
        return { ...atOrigin(estate, { ...found, fix }), workspaces: [unit.path] };
      }),
  );
}

export const terragruntVersion: Rule = {
  id: 'terragrunt-version',
  severity: 'warning',
  title: 'The Terragrunt version is not known, or too old',
  reason:
    'Variables, flags and validation differ between releases. When the version is not known, tofu-migrate writes only settings that every release accepts. Before 0.52.0, which cannot run OpenTofu, it is an error.',
  example: 'terragrunt_version_constraint = "< 0.50.0"',
  remedy: 'Pin it in .terragrunt-version, or give --terragrunt-version.',
};

export function versionFindings({ estate, settings, movingUnits }: TerragruntContext): Finding[] {
  const problemOf = ({ path }: Unit): string | undefined => {
    const known = terragruntVersionOf(estate, settings, path);
    if (known.kind !== 'found') return `The Terragrunt version is not known: ${known.reason}.`;
    const { constraint, origin } = known.value;
    return hasArrived(known, 'openTofu') === false
      ? `Terragrunt ${constraint} (from ${origin}) cannot run OpenTofu; upgrade to 0.52.0 or later first.`
      : undefined;
  };
  return [...groupBy(movingUnits, problemOf)].flatMap(([message, units]) => {
    const [first] = units;
    if (message === undefined || !first) return [];
    const isOld = terragruntVersionOf(estate, settings, first.path).kind === 'found';
    const file = first.documents[0]?.path ?? first.file;
    return finding(terragruntVersion, {
      file,
      message,
      severity: isOld ? 'error' : 'warning',
      workspaces: pathsOf(units),
    });
  });
}
