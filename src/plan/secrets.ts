// Hides what looks like a secret in text that people read and forward. It errs towards hiding.

const MASK = '********';

const SECRET_WORD =
  /passw(or)?d|passphrase|secret|token|credential|(api|access|private|account|encryption|license|master|shared|signing|ssh|app)[_-]?key|connection[_-]?string|authorization|webhook|signature|(^|[_-])(pass|pwd|pat|auth|sig|dsn)$/i;
/** Names that say where a secret is kept, or how, and not what it is. */
const ABOUT_A_SECRET =
  /[_-](name|arn|path|file|dir|length|type|ttl|version|env|field|mount|hostname|helper)s?$|^id-token$/i;
const NO_SECRET =
  /^(|true|false|null|inherit|[|>][+-]?|[{[(]|<<.*|\$\{\{[^}]*\}\}|\$\{(?!\w+:?[-=][^}$])[^}"]*\}|\$\(.*|\$\w+|\*+)$/i;

const TOKEN_SHAPES = new RegExp(
  [
    String.raw`\b(?:AKIA|ASIA)[A-Z\d]{16}\b`,
    String.raw`\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hv[sbr]\.|sk_live_|npm_|AIza)[\w-]{20,}`,
    String.raw`\b[A-Za-z\d]{14}\.atlasv1\.[\w=-]{20,}`,
    String.raw`(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`,
    String.raw`-----BEGIN [A-Z ]*PRIVATE KEY-----\\n[^"']*`,
  ].join('|'),
  'g',
);

/** Each has two groups: what stays, and the secret after it. */
const IN_CONTEXT = [
  /(:\/\/[^\s/:@"']*:)([^\s/"']+)(?=@)/g,
  /(https?:\/\/)([^\s/:@"']{16,})(?=@)/g,
  /(hooks\.slack\.com\/services\/)([\w/]+)/g,
  // Nexus takes its token as the last segment of a service's address.
  /(\/v1\/(?:providers|modules)\/)([^\s/?#"'\\]+)(?=\/?\\?["'])/g,
  /(\b(?:Bearer|Basic) )((?=[a-z]*[A-Z\d])[\w+/.=~-]{12,})/g,
  /(\s(?:-u|--user)[ =]["']?[^\s:"']+:)([^\s"']+)/g,
  /(\s--(?:[a-z]+-){0,3}(?:password|passphrase|token|secret|key) +["']?)((?!-|env:|file:|vault:)[^\s"']+)/g,
  /(\b(?:docker|helm registry|oras|az) login\b.{0,200}? -p +["']?)([^\s"']+)/g,
];

const ASSIGNMENT = /(?<![\w-])([\w-]+)(?:\\?["'])?([ \t]*(?:[:?]?=(?!=)|:(?![:/]))[ \t]*)/g;
const QUOTED = /^(\\?["'])((?:\\.|\$\{[^}]{0,200}\}|.)*?)(?:\1|$)/;
/** A list or a map of literals, or a literal in a function that only wraps it. */
const WRAPPED = /^(?:(?:sensitive|base64decode|jsonencode|to(?:list|set|map))\()+["[{]|^[[{]/;
/** A string, and what follows it if it is a key. */
const LITERAL = /"([^"\\]*(?:\\.[^"\\]*)*)"([ \t]*[:=])?/g;
/** A provider or a JSON variable can have a secret's name too. */
const DECLARATION = /^\s*"?(source|version|type|description)"?\s*[:=]/;
/** A BOM may stand before it. */
const VARIABLE = /^[^!-~]*variable\s+"?([\w-]+)"?\s*\{/;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*$/;
/** Most of the lines that a migration changes. */
const LOCKED_HASH = /^ +"(zh|h1):[\w+/=]+",\s*$/;
const HCL_FILE = /\.(tf|tofu|tfvars|hcl|tfbackend|tfrc)$/;

function namesSecret(name: string): boolean {
  return SECRET_WORD.test(name) && !ABOUT_A_SECRET.test(name);
}

function hidden(value: string): string {
  return NO_SECRET.test(value) ? value : MASK;
}

function maskLiterals(text: string): string {
  return text.replace(LITERAL, (whole, value: string, key?: string) => (key ? whole : `"${hidden(value)}"`));
}

/** `bare` says whether an unquoted value after a spaced `=` or a `:` is data. In HCL and in prose it is not. */
function maskAssignments(line: string, bare: boolean, alsoSecret?: string): string {
  let masked = '';
  let copied = 0;
  for (const { 0: lead, 1: name = '', 2: operator, index } of line.matchAll(ASSIGNMENT)) {
    if (index < copied || !(name === alsoSecret || namesSecret(name))) continue;
    const rest = line.slice(index + lead.length);
    if ((!bare || operator === ':') && WRAPPED.test(rest)) {
      return masked + line.slice(copied, index + lead.length) + maskLiterals(rest);
    }
    const [, quote = '', quoted] = QUOTED.exec(rest) ?? [];
    const unquoted = operator === '=' ? /^(?:\$\{\{.*?\}\}|[^\s"'&]*)/ : bare && operator !== ':' ? /^.*\S/ : /^/;
    const value = quoted ?? unquoted.exec(rest)?.[0] ?? '';
    const start = index + lead.length + quote.length;
    masked += line.slice(copied, start) + hidden(value);
    copied = start + value.length;
  }
  return masked + line.slice(copied);
}

function maskShapes(text: string): string {
  return IN_CONTEXT.reduce(
    (masked, pattern) => masked.replace(pattern, (_, kept: string, secret: string) => kept + hidden(secret)),
    text.replace(TOKEN_SHAPES, MASK),
  );
}

/** For messages, addresses and command-line arguments. */
export function maskSecrets(text: string): string {
  return maskShapes(maskAssignments(text, false));
}

/** A file's lines, one for one. It takes them all, since a secret's name may stand lines above its value. */
export function maskLines(file: string, lines: readonly string[]): string[] {
  const bare = !HCL_FILE.test(file);
  let endsSecret: ((line: string) => boolean) | undefined;
  let valueName: string | undefined;
  /** The indentation of the line that opened a secret's list or map. */
  let collection = Infinity;
  return lines.map((whole, index) => {
    if (!endsSecret && LOCKED_HASH.test(whole)) return whole;
    const line = whole.trimEnd();
    const ending = whole.slice(line.length);
    if (endsSecret && line !== '') {
      if (!endsSecret(line)) return ' '.repeat(indentOf(line)) + MASK + ending;
      endsSecret = undefined;
    }
    if (line !== '' && indentOf(line) <= collection) collection = Infinity;
    const inCollection = collection < Infinity && !DECLARATION.test(line);
    const variable = VARIABLE.exec(line)?.[1];
    if (variable) valueName = namesSecret(variable) || isSensitive(lines, index) ? 'default' : undefined;
    if (collection === Infinity && opensSecretCollection(line, valueName)) collection = indentOf(line);
    const named = /^[\s-]*"?name"?\s*[:=]\s*["']?([\w-]+)/.exec(line)?.[1];
    if (named !== undefined && valueName !== 'default') valueName = namesSecret(named) ? 'value' : undefined;
    endsSecret ??= endOfSecretOpenedBy(line, valueName);
    const spaced = /^(\s*ENV +(\w+) +)(.*)/.exec(line);
    const masked =
      spaced && namesSecret(spaced[2] ?? '')
        ? `${spaced[1] ?? ''}${hidden(spaced[3] ?? '')}`
        : maskShapes(maskAssignments(inCollection ? maskLiterals(line) : line, bare, valueName));
    if (line.startsWith('}')) valueName = undefined;
    return masked + ending;
  });
}

function indentOf(line: string): number {
  return line.search(/\S/);
}

/** Whether the variable that is declared at `start` is marked so. */
function isSensitive(lines: readonly string[], start: number): boolean {
  for (let index = start + 1; index < lines.length; index++) {
    const line = lines[index] ?? '';
    if (/^\s*sensitive\s*=\s*true/.test(line)) return true;
    if (line.startsWith('}') || VARIABLE.test(line)) break;
  }
  return false;
}

function opensSecretCollection(line: string, alsoSecret: string | undefined): boolean {
  const [, name = '', value = ''] = /^\s*"?([\w-]+)"?\s*[:=]\s*(\S*[[{])$/.exec(line) ?? [];
  return WRAPPED.test(value) && (name === alsoSecret || namesSecret(name));
}

/** For a line that opens a private key, or a secret's heredoc or YAML block: the test for the first line after it. */
function endOfSecretOpenedBy(line: string, alsoSecret: string | undefined): ((line: string) => boolean) | undefined {
  if (PRIVATE_KEY.test(line)) return (next) => next.includes('-----END');
  const [, name = '', marker] = /^[\s-]*"?(\w[\w-]*)"?\s*(?:=\s*<<-?(\w+)|:\s*[|>][+-]?)$/.exec(line) ?? [];
  if (name !== alsoSecret && !namesSecret(name)) return undefined;
  return marker === undefined ? (next) => indentOf(next) <= line.indexOf(name) : (next) => next.trim() === marker;
}
