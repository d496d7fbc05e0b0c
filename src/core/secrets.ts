// Recognises secrets by name and by shape, in text that no parser reads: messages, comments and the inside of strings.
// `plan/secrets.ts` finds them in files. Both err towards hiding.
import { applySplices, inTextOrder } from './edit.js';
import { lineEnd, type Range } from './range.js';

export const MASK = '********';

const SECRET_WORD =
  /passw(or)?d|pass[_-]?phrase|secret|token|credential|(api|access|private|account|encryption|license|master|shared|signing|ssh|app)[_-]?key|conn(ection)?[_-]?str|authorization|webhook|signature/i;
/** These are also parts of harmless words, so they count only as the last word of a name. */
const SHORT_WORDS = 'pass|pwd|pw|pat|auth|sig|dsn';
const SHORT_WORD = new RegExp(`(^|[_.-])(${SHORT_WORDS})$`, 'i');
const ANY_WORD = new RegExp(`${SECRET_WORD.source}|(${SHORT_WORDS})\\b`, 'i');
/** Names that say where a secret is kept, or how, and not what it is. */
const ABOUT_A_SECRET =
  /[_-](name|arn|path|file|dir|length|type|ttl|version|env|field|mount|hostname|helper|ref|suffix)s?$|^id-token$/i;

export function namesSecret(name: string): boolean {
  if (!ANY_WORD.test(name)) return false;
  const words = name.replace(/(?<=[a-z])(?=[A-Z])/g, '_');
  return (SECRET_WORD.test(name) || SHORT_WORD.test(words)) && !ABOUT_A_SECRET.test(words);
}

/** `${{ secrets.X }}`, `{{.X}}`, `${X}` without a literal default, `$(command)` and a command in backticks. */
const EXPANSION = /\$?\{\{[^}]*\}\}|\$\{(?!\w+:?[-=][^}$])[^}"]*\}+|\$\(.*\)|`.*`/gs;
const BARE_VARIABLE = /\$(?:\w+|[@*])/g;
/** Outside a shell, `$ecret` is a password, while `$CI_JOB_TOKEN` is a variable that the CI system expands. */
const EVIDENT_VARIABLE = /\$[A-Z][A-Z\d]*(?:_[A-Z\d]+)*_(?:TOKEN|PASSWORD|PASSPHRASE|PASS|SECRET|KEY|ID)\b/g;
const NO_SECRET = /^(true|false|null|inherit|[|>][+-]?|[{[(]|<<-?['"]?\w+['"]?|[\s*;,)|&\\/:.]*)$/i;

/** Whether a value holds anything of its own, besides references. `inShell` says that `$X` is expanded there. */
export function isLiteral(value: string, inShell: boolean): boolean {
  return !NO_SECRET.test(value.replace(EXPANSION, '').replace(inShell ? BARE_VARIABLE : EVIDENT_VARIABLE, ''));
}

/** In each pattern, the group is the secret. An alternative without one skips text in which a search has just failed. */
const SHAPES = [
  /\b((?:AKIA|ASIA)[A-Z\d]{16})\b/dg,
  /\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hv[sbr]\.|sk_live_|npm_|AIza)[\w-]{20,})/dg,
  /\b([A-Za-z\d]{14}\.atlasv1\.[\w=-]{20,})/dg,
  /(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)/dg,
  /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?!-----END)([^"']+?)(?=-----END|["']|$)/dg,
  // People put "/" and "@" in a URL's password without escaping them. A port is not a password.
  /:\/\/[^\s/:"']*:(?!\d+\/)(?:([^\s"']+?)@(?![^\s/"'@]*@)|[^\s"']*)/dg,
  /https?:\/\/([^\s/:@"']{16,})@/dg,
  /hooks\.slack\.com\/services\/([\w/]+)/dg,
  // Whoever has the address of a download from HCP Terraform can read it, a state included.
  /\/v1\/object\/([\w=%-]{24,})/dg,
  // Nexus takes its token as the last segment of a service's address.
  /\/v1\/(?:providers|modules)\/([^\s/?#"'\\]+)(?=\/?\\?["'])/dg,
  /\b(?:Bearer|Basic) ((?=[a-z]*[A-Z\d])[\w+/.=~-]{12,})/dg,
  /\s(?:-u|--user)[ =]["']?[^\s:"']+:(?!\d+\s)([^\s"']+)/dg,
  /\s--(?:[a-z]+-){0,3}(?:password|passphrase|token|secret) +["']?((?!-|env:|file:|vault:)[^\s"']+)/dg,
  // Our own --key names a source such as `aws-kms:…`, and sentences mention the flag too.
  /\s--(?:[a-z]+-){0,3}key +["']?((?!-|[\w-]+:)[^\s"']{12,})/dg,
  /\b(?:docker|helm registry|oras|az) login\b(?:.*? -p +["']?([^\s"']+)|.*)/dg,
];

/** Tokens of a well-known form, private keys, and the credentials in a URL, a header or a flag. */
export function secretShapesIn(text: string, inShell: boolean): Range[] {
  return SHAPES.flatMap((pattern) =>
    text.search(pattern) === -1
      ? []
      : [...text.matchAll(pattern)].flatMap(({ 1: secret = '', indices }) => {
          const [start = 0, end = 0] = indices?.[1] ?? [];
          // The pattern may have stopped at a blank inside `${{ secrets.X }}` or `$(command)`.
          return isLiteral(secret, inShell) && !/^\$(\{\{|\()/.test(secret) ? [{ start, end }] : [];
        }),
  );
}

/** A quick test that spares most text a closer look. */
export function mayHoldSecret(text: string): boolean {
  return ANY_WORD.test(text) || SHAPES.some((pattern) => text.search(pattern) !== -1);
}

export interface TextKind {
  /** `$X` is a variable. */
  readonly inShell?: boolean;
  /** `name: value` and `name = value` need no quotes, as in a settings file. In a sentence or in HCL they do. */
  readonly unquotedValues?: boolean;
  readonly isSecretName?: (name: string) => boolean;
}

const ASSIGNMENT = /(?<![\w$-])([\w-]+)(\\?["'])?([ \t]*(?:[:?]?=(?!=)|:-|:(?![:/]))[ \t]*)/g;
const UNQUOTED_WORD = /^(?:\$?\{\{.*?\}\}|\$\(.*\)|[^\s"'])*/;
/** The quote that opens the argument which a name is part of, as in `"name=` or `'-var=name=`. */
const OPENING_QUOTE = /(?<![\w)}])(\\?["'])(?:--?[\w-]+[= ])?$/;

/** Where a string that begins at `start` is closed, or else where the line ends. */
function closingQuoteIn(line: string, quote: string, start: number): number {
  let at = line.indexOf(quote, start);
  while (quote === '"' && line[at - 1] === '\\') at = line.indexOf(quote, at + 1);
  return at === -1 ? line.length : at;
}

/** The values of `name=value`, `name: value` and `"name": "value"` whose names suggest a secret, and the shapes. */
export function secretsInText(text: string, kind: TextKind = {}): Range[] {
  const { inShell = false, unquotedValues = false, isSecretName = namesSecret } = kind;
  const found = secretShapesIn(text, inShell);
  let read = 0;
  for (const { 0: lead, 1: name = '', 2: quoteAfterName, 3: operator = '', index } of text.matchAll(ASSIGNMENT)) {
    if (index < read || !isSecretName(name)) continue;
    const at = index + lead.length;
    const [before, rest] = [text.slice(Math.max(0, index - 40), index), text.slice(at, lineEnd(text, at))];
    const around = quoteAfterName ? undefined : OPENING_QUOTE.exec(before)?.[1];
    const own = /^\\?["']/.exec(rest)?.[0];
    const quote = own === around ? undefined : own;
    const start = quote?.length ?? 0;
    let end = 0;
    if (quote) end = closingQuoteIn(rest, quote, start);
    else if (before.endsWith('${')) end = rest.search(/\}|$/);
    else if (operator === '=' && /[?&]$/.test(before)) end = rest.search(/[\s"'&]|$/);
    else if (around) end = closingQuoteIn(rest, around, 0);
    else if (operator === '=') end = UNQUOTED_WORD.exec(rest)?.[0].length ?? 0;
    else if (unquotedValues && operator.endsWith(' ')) end = rest.length;
    else if (/^(\w+\()*[["{]/.test(rest)) end = rest.length;
    const value = rest.slice(start, end);
    if (!isLiteral(value, inShell && (quote ?? around) !== "'")) continue;
    // A quote inside `$(…)` does not close the string.
    if (inShell && quote === '"' && value.startsWith('$(') && !value.includes(')')) continue;
    found.push({ start: at + start, end: (read = at + end) });
  }
  return found;
}

/** Replaces each range with a mask. Lines and their indentation stay, so that a diff still lines up. */
export function masked(text: string, ranges: readonly Range[]): string {
  const joined: { start: number; end: number }[] = [];
  for (const { start, end } of inTextOrder(ranges)) {
    const last = joined.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else joined.push({ start, end });
  }
  return applySplices(
    text,
    joined.map((range) => ({ ...range, text: text.slice(range.start, range.end).replace(/\S(?:.*\S)?/g, MASK) })),
  );
}

/** For messages, addresses and command-line arguments. */
export function maskSecrets(text: string): string {
  return mayHoldSecret(text) ? masked(text, secretsInText(text)) : text;
}
