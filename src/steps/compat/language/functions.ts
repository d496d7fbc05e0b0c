import type { Feature } from '../../../core/features.js';
import type { Rule } from '../../../core/finding.js';
import { textOf } from '../../../core/range.js';
import type { Call } from '../../../hcl/ast.js';
import { isNull, withoutParentheses } from '../../../hcl/query.js';
import { expressionsIn, referenceOf } from '../../../hcl/walk.js';
import { lacking, sighting, type Sighting } from '../sighting.js';
import { ephemeralUse } from './ephemeral.js';
import { collectionCall } from './old-syntax.js';
import { experiment } from './settings.js';
import type { ExpressionSite } from './site.js';

const missingFunction: Rule = {
  id: 'missing-function',
  severity: 'error',
  title: 'A function that the target lacks',
  reason:
    'templatestring, issensitive and namespaced calls arrived in 1.7, and the functions of provider::terraform in 1.10. Provider functions work in the for_each of a dynamic block from 1.10.7, and in the id of an import from 1.10.10 and 1.11.6. convert is announced for 1.13.',
  example: 'output "vars" {\n  value = provider::terraform::encode_tfvars({ size = 1 })\n}',
  remedy: 'Raise the target. In place of convert, use tostring, tonumber, tolist and their relatives.',
};

const functionArgument: Rule = {
  id: 'function-argument',
  severity: 'error',
  title: 'A function argument that the target rejects',
  reason: 'element takes a negative index from 1.10. contains takes null as its value from 1.13.',
  example: 'locals {\n  last = element(var.zones, -1)\n}',
  remedy: 'The fix writes length(LIST) - 1 for an index of -1. In place of contains, filter with a for expression.',
};

const functionResult: Rule = {
  id: 'function-result',
  severity: 'warning',
  title: 'A function gives another result on the target',
  reason:
    'From 1.11, issensitive of a value that is unknown during the plan is unknown too, which count and for_each reject. From 1.13, base64gzip gives other bytes; in a resource, where that may force a replacement, it is an error.',
  example: 'resource "aws_instance" "web" {\n  user_data_base64 = base64gzip(file("boot.sh"))\n}',
  remedy: 'Compare the plans with verify. ignore_changes keeps existing objects from being replaced.',
};

const tofuOnlyFunction: Rule = {
  id: 'tofu-only-function',
  severity: 'note',
  title: 'A function that Terraform lacks',
  reason: 'Terraform cannot run a configuration that calls it, so it stands in the way of a rollback.',
  example: 'locals {\n  inside = cidrcontains("10.0.0.0/8", var.address)\n}',
  remedy: 'Keep such calls in .tofu files for as long as a way back matters.',
};

export const FUNCTION_RULES = [missingFunction, functionArgument, functionResult, tofuOnlyFunction];

function missing(call: Call, needs: Feature, where = ''): Sighting {
  return lacking(missingFunction, call, `${call.name}()${where}`, { needs });
}

export function callSightings(call: Call, site: ExpressionSite): Sighting[] {
  if (call.name.startsWith('provider::')) return [providerCall(call, site)];
  const name = call.name.replace(/^core::/, '');
  const found = builtInCall(name, call, site);
  return name === call.name ? found : [missing(call, 'providerFunctions'), ...found];
}

function providerCall(call: Call, { top, block, argument }: ExpressionSite): Sighting {
  if (block === 'dynamic' && argument === 'for_each') {
    return missing(call, 'providerFunctionsInDynamic', ' in the for_each of a dynamic block');
  }
  if (top === 'import' && argument === 'id')
    return missing(call, 'providerFunctionsInImport', ' in the id of an import');
  return missing(
    call,
    call.name.startsWith('provider::terraform::') ? 'builtinProviderFunctions' : 'providerFunctions',
  );
}

type CallCheck = (call: Call, site: ExpressionSite) => Sighting[];

const oldCollection: CallCheck = (call, { document }) =>
  call.name.includes('::') ? [] : [collectionCall(call, document)];
const tofuOnlySince17: CallCheck = (call) => [missing(call, 'tofuOnlyFunctions'), tofuOnly(call)];

const BUILT_IN = new Map<string, CallCheck>([
  ['list', oldCollection],
  ['map', oldCollection],
  ['defaults', (call) => [lacking(experiment, call, 'defaults()')]],
  ['convert', (call) => [missing(call, 'convertFunction')]],
  ['templatestring', (call) => [missing(call, 'templateAndSensitiveFunctions')]],
  ['issensitive', (call, site) => [missing(call, 'templateAndSensitiveFunctions'), ...unknownSensitivity(call, site)]],
  ['ephemeralasnull', (call) => [ephemeralUse(call, 'ephemeralasnull()')]],
  ['element', negativeIndex],
  ['contains', containsNull],
  ['base64gzip', changedGzip],
  ['cidrcontains', tofuOnlySince17],
  ['urldecode', tofuOnlySince17],
  ['base64gunzip', tofuOnlySince17],
]);

/** The start of the names of a family of functions that only OpenTofu has. */
const ASSUME = 'assume';

/** Native text that does not match holds no call of interest. A comment may stand before the parenthesis. */
export const MAY_CALL = new RegExp(
  String.raw`\b(?:(?:${[...BUILT_IN.keys()].join('|')}|${ASSUME}\w*)\s*[(/#]|(?:provider|core)\s*::)`,
);

function builtInCall(name: string, call: Call, site: ExpressionSite): Sighting[] {
  return BUILT_IN.get(name)?.(call, site) ?? (name.startsWith(ASSUME) ? [tofuOnly(call)] : []);
}

function changedGzip(call: Call, { top }: ExpressionSite): Sighting[] {
  const message = 'base64gzip() gives other bytes from OpenTofu 1.13.';
  return [
    sighting(functionResult, call, message, {
      since: 'gzipChanged',
      severity: top === 'resource' ? 'error' : 'warning',
    }),
  ];
}

function tofuOnly(call: Call): Sighting {
  const message = `Terraform has no ${call.name}(), so it cannot run this file after a rollback.`;
  return sighting(tofuOnlyFunction, call, message, { since: 'tofuOnlyFunctions' });
}

function unknownSensitivity(call: Call, { top, block, argument }: ExpressionSite): Sighting[] {
  const root = call.args[0] && referenceOf(call.args[0])?.[0];
  if (block !== top || !['count', 'for_each'].includes(argument) || root === 'var') return [];
  const message = `From OpenTofu 1.11, issensitive() in ${argument} fails while its argument is unknown.`;
  return [sighting(functionResult, call, message, { since: 'issensitiveMayBeUnknown' })];
}

function containsNull(call: Call): Sighting[] {
  if (!isNull(call.args[1])) return [];
  return [lacking(functionArgument, call, 'null as the value of contains()', { needs: 'containsNull' })];
}

function negativeIndex(call: Call, { document }: ExpressionSite): Sighting[] {
  const [list, written] = call.args;
  const index = written && withoutParentheses(written);
  if (!list || index?.kind !== 'unary' || index.operator !== '-') return [];
  if (index.operand.kind !== 'literal' || index.operand.value === 0) return [];
  const copy = textOf(document.text, list);
  // A copy of a call that needs a repair itself would be left unrepaired.
  const copyable =
    !copy.includes('\n') &&
    !expressionsIn(list).some((node) => node.kind === 'call' && ['list', 'map', 'element'].includes(node.name));
  const splices = [{ start: index.start, end: index.end, text: `length(${copy}) - 1` }];
  const repair = index.operand.value === 1 && copyable ? { summary: 'Count from the length', splices } : undefined;
  return [lacking(functionArgument, call, 'A negative index in element()', { needs: 'negativeElementIndex', repair })];
}
