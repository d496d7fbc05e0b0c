// Accounts for the mentions of Terraform that no reader and no pattern explains. No list of tools is complete, so a
// mention counts as harmless only when it is shown to be prose, a path or a name. Any other is listed.
import { memoize } from '../../core/collections.js';
import { indentationAt, lineEnd, lineStart, nextLineStart } from '../../core/range.js';
import { ENGINE_ARGUMENT } from '../../estate/automation/commands.js';
import type { TextFile } from '../../tree/text-file.js';

export interface OtherMention {
  readonly offset: number;
  readonly kind: 'command' | 'setting' | 'program' | 'package' | 'version' | 'address' | 'file';
  /** For a version: the number. */
  readonly version?: string | undefined;
  /** For a file: its name. It counts only if the estate has no such file. */
  readonly file?: string | undefined;
}

export const MENTION_MESSAGES: Record<OtherMention['kind'], string> = {
  command:
    'This looks like a Terraform or Terragrunt command, in a place that is not patched. Make sure that it runs tofu.',
  setting: 'This sets a program to Terraform, and nothing shows where it is used. Set it to tofu.',
  program: 'This seems to choose or install Terraform, for a tool that we do not know. Name OpenTofu there.',
  package: 'This names an image, action, template or plugin for Terraform or Terragrunt. Use one that runs OpenTofu.',
  version: 'This sets a Terraform version that was not changed. Whatever reads it may still run Terraform.',
  file: 'This names a script or a pipeline for Terraform that is not in this repository. Make sure that it runs tofu.',
  address:
    'This names a provider in registry.terraform.io. OpenTofu writes registry.opentofu.org in plans, states and paths, so this will no longer match.',
};

/** Documents, assets, lock files, states and plans, and settings for editors and git. They run nothing. */
const RUNS_NOTHING =
  /\.(mdx?|markdown|rst|adoc|txt|org|html?|erb|tex|csv|tsv|log|svg|drawio|puml|dot|css|scss|map|snap|golden|diff|patch|ipynb|pem|crt|lock|sum|tfstate|tfplan|sarif|backup|png|jpe?g|gif|ico|webp|pdf|zip|gz|tgz|jar|woff2?|ttf|eot|mp4|code-workspace|iml)$|(^|\/)(\.\w*ignore|\.git(attributes|modules|keep)|\.editorconfig|\.mailmap|CODEOWNERS|(package-lock|pnpm-lock|\.terraform\.lock|labele?r?s?|mkdocs|catalog-info|\.?cspell|\.terraform-docs|\.tflint|\.?release[\w.-]*|\.secrets)\.\w+|(README|CHANGELOG|LICEN[CS]E|NOTICE|AUTHORS)[^/]*)$|(^|\/)(ISSUE_TEMPLATE|vendor|node_modules|\.idea|\.vscode(?!\/tasks))\//i;

export function mayRunSomething(path: string): boolean {
  return !RUNS_NOTHING.test(path) || /(^|\/)(requirements|packages|CMakeLists)[^/]*\.txt$/.test(path);
}

const CANDIDATE = /terraform|terragrunt|\btf[-_]?version|\/tf-/gi;
/** In configuration, the word is everywhere. Only these can select an engine. */
const CANDIDATE_IN_CONFIGURATION =
  /terraform_version(?!_constraint)|TF_VERSION|TERRAFORM_VERSION|hashicorp\/terraform[:"]|terraform (?<=[[,]\s{0,40}"terraform )(?=init|plan|apply)/g;
const CONFIGURATION =
  /\.(tf|tofu|tfvars)([.-](json|jinja2?|j2|(\w+\.)?example|sample|template|dist))?$|(^|\/)(terragrunt[\w.]*|root)\.hcl$|\.tftest\.hcl$/;
const SOURCE_CODE =
  /\.(py|go|rb|[cm]?[jt]sx?|java|kts?|gradle|groovy|cs|rs|php|pl|scala|swift|exs?|lua|c|cpp|h|rego|sentinel)$/;

const ENGINE = '(?:terraform|terragrunt)';
const COMMENT = /^\s*(#|\/\/|\/?\*|--\s|<!--|;|::|@?rem\b|\{\{-? *\/\*|\{#)/i;
const CONFIGURATION_BLOCK = /^\s*terraform(_binary\b|_version_constraint\b|\s*=?\s*\{)/;
const PRINTS =
  /(^|[\s;&|(@])(echo|printf?|println|puts|Write-\w+|raise|throw|die|fail|usage|warn|error|info|debug|log\w*|console\.\w+|fmt\.\w+|(log\w*|t|click|parser)\.\w+|(it|describe)(?= *\(| +["'])|test|stage)\s*[("'\s]/i;
const PROSE_KEY =
  /^(\w*[-_ ]?name|id|\.PHONY|(short|long)?[-_]?desc\w*|title|summary|label|help|usage|msg|\w*message|comment|body|text|notes?|docs?|documentation|prompt|reason|subject|placeholder|when|if|condition)$/i;
const NAMING_KEY =
  /name|^id$|key|label|tag|topic|word|owner|team|manag|creat|provisioned|source|origin|dir|path|folder|root|stage|group|needs|requires|depend(s|encies)|after|environment|context|categor|language|lexer|user|role|branch|scope|prefix|suffix|space|app|service|component|project|repo|exclude|ignore|include|files?$|types|extends|bucket|account|profile|pool|queue|job|pipeline|resource|^(get|put|task|passed|input|output)s?$|framework|platform|match|filter/i;
const INSTALLING_KEY =
  /^(ansible\.builtin\.|community\.general\.)?(apt|yum|dnf|apk|snap|homebrew|brew|\w*choco\w*|packages?|pkgs?|tools?)$|(bin|binary|exe|executable|tf|terraform)[-_]?(path|name)$/i;

const ADDRESS =
  /(?<!https?:\/\/)registry\\*\.terraform\\*\.io\\*\/[\w*-]+\\*\/[\w*-]+(?![\w-]|\/[a-z][\w-]*(["']|\/\/|$))/;
const VERSION = new RegExp(
  String.raw`(?<![a-z])(?:terraform|tf)[-_. ]?(?:cli[-_]?)?ver(?:sion)?\w*["']?\s*(?:[:?]?=|:|>|\s)\s*["']?[~>=^v ]*(\d+\.\d+[\w.]*|latest)`,
  'i',
);
const COMMAND = new RegExp(
  String.raw`(?<![\w.-])${ENGINE}(?:\.exe)?["']?,?\s+["']?(?:${ENGINE_ARGUMENT}|(?:run-all|run|stack)(?![\w-])|["']?[$%{]|#\{)`,
);
/** `NAME@1.2`, `NAME:1.2` or `NAME#v1`, or a name under a key that chooses what runs. */
const PACKAGE = new RegExp(
  String.raw`(?<![\w./-])[\w./-]*${ENGINE}[\w./-]*(?:@[\w$]|#v?\d|(?<!/):(?:v?\d+\.\d|latest|light|\$))|(?:\b(?:\w*_)?(?:image|uses|template|plugin|orb|pipe|builder|type|class|kind)["']?\s*[:=]|^FROM|\bwinget\b.*)\s*["']?(?!\./)[\w./:-]*${ENGINE}`,
  'i',
);
/** Tools around the engine, modules, providers and the addresses of services. */
const NOT_AN_ENGINE =
  /terraform[-_.]?(docs?|lint|ls|lsp|provider|plugin|module|compliance|visual|graph|aws|google|azurerm|state|plan-?(comment|summ))|terraform\.io|\?ref=|gserviceaccount|arn:aws|terraform@[\w-]+\.[a-z]|pre-commit-terraform/i;
/** Plugins of build tools: Bazel, Gradle, Maven, Nx, Pants. Also Nix packages, and other Jenkins jobs. */
const BUILD_PLUGIN =
  /\b(?:load\(|bazel_dep\(name = )"@?[\w.-]*terraform|\bid[ (]+["'][\w.-]+\.terraform|<artifactId>[\w.-]*terraform|"executor"\s*:\s*"[^"]*terraform|pants\.backend[\w.]*terraform|\bbuild\W+job:\s*["'][^"']*terra(form|grunt)|(Inputs|packages)\s*=[^#]*\[[^\]]*(?<![\w"'./-])terraform(_\d+)?\s/;
const IMAGE_FOR_TF = /(?:^FROM|\bimage:)\s+\S*\/tf-(?:runner|cli|deploy|tool)/;
/** Under these keys, `name` chooses what runs. */
const CHOOSING_KEY = /^(\w*(task|template|pipeline)Ref|driver|provisioner|plugins?|engine|runner)$/i;
/** A list of arguments with one on each line. */
const ARGUMENT_LINES = new RegExp(String.raw`^\s*["']${ENGINE}["'],\s*\n\s*f?["']${ENGINE_ARGUMENT}`);
/** The name is the fallback for a setting, as in `TF = os.getenv("TF", "terraform")`. */
const PROGRAM_AS_DEFAULT =
  /(?<![a-z])(?:tf|terraform|bin(?:ary)?|cmd|exe(?:cutable)?|engine)["'\])]*\s*(?:,|\|\||\?\?|\bor\b)\s*["']terraform["']\)?;?\s*$|\barg[sv]\s*=\s*\[["']terraform["']/i;
const FILTERS_BY_HOST = /\b(?:[ef]?grep|rg|sed|awk)\s[^|]*(?<!:\/\/)registry\\*\.terraform\\*\.io/;
/** A message or a test that has ended, so that another command follows. */
const FINISHED_COMMAND = /\b(?:echo|printf|test)\s(?:[^"';&|]|"[^"]*"|'[^']*')*(?:&&|\|\||;)/g;
const SCRIPT_FILE = new RegExp(
  String.raw`(?:/|\b(?:include|source|import|load)\W+)([\w.-]*${ENGINE}[\w.-]*\.(?:ya?ml|sh|bash|mk|groovy|ps1|py))(?![\w.-])`,
  'i',
);
/** The terragrunt step accounts for Terragrunt's own variables. */
const PROGRAM_SETTING =
  /(?<![\w-])(?!TG_|TERRAGRUNT_)(?:(?:[\w-]*[-_])?(?:bin(?:ary)?|cmd|command|exe(?:c|cutable)?|engine|tool|cli|(?:exec|bin|tf)[-_]?path|terraform|tf)|alias \w+)["']?\s*(?:[:?]?=|:)\s*["']?(?:\$\{\w+:?-)?(?:\S*bin\/)?terraform["'},\s]*(?:\\n\\)?$/i;
const BARE_PROGRAM = new RegExp(
  String.raw`(?:^|[\s"'\x60[(,:=>])(?:\S*\bbin[/\\]|\./)?${ENGINE}(?:\.exe|_\d+|[=-]\d[\w.*-]*)?(?=$|[\s"'\x60\]),;<]|\s*=\s*["']\d)`,
);
const PROGRAM_IN_CODE = new RegExp(
  String.raw`(?:bin|binary|exe|executable|cmd|command|program|tool|engine|cli)\w*["']?\]?\s*(?::\s*\w+\s*)?(?::?=>?|[:,(])\s*\[?\s*["'](?:\S*bin/)?${ENGINE}["']|\bsh\.${ENGINE}\b`,
  'i',
);

function keyOf(line: string): string | undefined {
  // One line of JSON or XML may have several keys. The last before the word is the one that it belongs to.
  const before = line.slice(0, line.search(/terra(form|grunt)|$/i));
  const last = /^\s*[<{"[]/.test(line) ? [...before.matchAll(/"([\w .-]+)"\s*:|\s([\w.-]+)="/g)].at(-1) : undefined;
  if (last) return last[1] ?? last[2];
  return /^[\s{,-]*(?:export\s+|<)?["']?([\w .-]+?)["']?\s*(?::(?=\s|$|["'[])|:?=|>)/.exec(line)?.[1];
}

/** The key of the nearest line above that is indented less, or that starts the list which this line is an item of. */
function parentKeyAt(text: string, start: number): string | undefined {
  const depth = indentationAt(text, start).length;
  const isItem = text[start + depth] === '-';
  for (let at = start, lines = 0; at > 0 && lines < 200; lines++) {
    at = lineStart(text, at - 1);
    const line = text.slice(at, lineEnd(text, at));
    const indent = line.search(/\S/);
    if (indent !== -1 && (indent < depth || (isItem && indent === depth && line[indent] !== '-'))) return keyOf(line);
  }
  return undefined;
}

/** Several plain words in a row, which no command line has. */
function isSentence(before: string, after: string): boolean {
  return /(^|\s)[A-Za-z][a-z']*,? [a-z']+:? [`'"]?$/.test(before) || /^\S+ \S+[`'"]?,? [a-z]+ [a-z]+\b/.test(after);
}

function classify(path: string, text: string, start: number, whole: string): Omit<OtherMention, 'offset'> | undefined {
  if (COMMENT.test(whole) || CONFIGURATION_BLOCK.test(whole)) return undefined;
  const line = whole.replace(/(\s#|\s\/\/|##)\s.*/, '');
  const version = VERSION.exec(line)?.[1];
  const key = keyOf(line);
  const isProse = PROSE_KEY.test(key ?? parentKeyAt(text, start) ?? '');
  if (version !== undefined && !isProse && !PRINTS.test(line)) return { kind: 'version', version };
  // A list of commands, as in a buildspec that the configuration writes.
  if (CONFIGURATION.test(path) && /(^|[[,])\s*"terraform (init|plan|apply)( -[^"]*)?"/.test(line))
    return { kind: 'command' };
  if (CONFIGURATION.test(path))
    return line.includes('hashicorp/terraform') && /image/i.test(line) ? { kind: 'package' } : undefined;
  if ((ADDRESS.test(line) || FILTERS_BY_HOST.test(line)) && !/^\s*source\s*=/.test(line)) return { kind: 'address' };

  const isChosen = key === 'name' && CHOOSING_KEY.test(parentKeyAt(text, start) ?? '');
  if ((isChosen || BUILD_PLUGIN.test(line) || IMAGE_FOR_TF.test(line)) && !NOT_AN_ENGINE.test(line))
    return { kind: 'package' };
  if (!/terra(form|grunt)/i.test(line)) return undefined;
  const onwards = text.slice(start, start + 300);
  if (SOURCE_CODE.test(path) && ARGUMENT_LINES.test(onwards)) return { kind: 'command' };
  // Ansible's module, under its short name.
  if (key === 'terraform' && /\bproject_path\b/.test(onwards) && !/binary_path.*tofu/.test(text))
    return { kind: 'program' };

  const installs = [key, parentKeyAt(text, start)].some((each) => INSTALLING_KEY.test(each ?? ''));
  if (PACKAGE.test(line) && !NOT_AN_ENGINE.test(line) && !SOURCE_CODE.test(path) && (!isProse || /@v?\d/.test(line)))
    return { kind: 'package' };
  if (
    (isProse && !installs) ||
    PRINTS.test(line.slice(0, line.search(/terra(form|grunt)/i)).replace(FINISHED_COMMAND, ''))
  )
    return undefined;
  const command = COMMAND.exec(line);
  if (command) {
    const [before, after] = [line.slice(0, command.index), line.slice(command.index)];
    // Atmos names its own subcommand so, and its settings choose the engine.
    const isAtmos = /\batmos\s+$/.test(before) || (key === 'command' && /^workflows:/m.test(text));
    const isPathInCode = SOURCE_CODE.test(path) && /^\w+["'],/.test(after) && /(join|path|dir)\w*\(/i.test(before);
    return isAtmos || isPathInCode || isSentence(before, after) || /\bcd\s+$/.test(before)
      ? undefined
      : { kind: 'command' };
  }
  if (PROGRAM_SETTING.test(line) && !/^workflows:/m.test(text)) return { kind: 'setting' };
  const file = SCRIPT_FILE.exec(line)?.[1];
  if (file !== undefined && !SOURCE_CODE.test(path) && !NOT_AN_ENGINE.test(file)) return { kind: 'file', file };
  if (SOURCE_CODE.test(path))
    return PROGRAM_IN_CODE.test(line) || PROGRAM_AS_DEFAULT.test(line) ? { kind: 'program' } : undefined;
  // Terragrunt's own version stays as it is, and an editor's settings for a language run nothing.
  const bare = key === 'terragrunt' || line.includes('"[terraform]"') ? null : BARE_PROGRAM.exec(line);
  if (!bare || (key === 'terraform' && !/[:=]\s*["']?[v~>=]*\d/.test(line) && parentKeyAt(text, start) !== 'features'))
    return undefined;
  const before = line.slice(0, bare.index + 1);
  if (
    /\b(cd|pushd|mkdir|rm|cp|mv|ls|WORKDIR|COPY|ADD|git)\b/.test(before) ||
    isSentence(before, line.slice(bare.index + 1))
  )
    return undefined;
  const owner = key ?? parentKeyAt(text, start);
  return installs || /bin[/\\]/.test(bare[0]) || !NAMING_KEY.test(owner ?? '') ? { kind: 'program' } : undefined;
}

/** Of the start of a JSON file, which shows what wrote it. */
const MAX_HEAD_LENGTH = 2000;

/** At most one for each line. */
export const otherMentionsIn = memoize(({ path, text }: Pick<TextFile, 'path' | 'text'>): OtherMention[] => {
  // A saved state or plan, or one of our own results.
  if (
    /\.json$/.test(path) &&
    /"(format_version|lineage|schemaVersion": ?1,\s*"command)"\s*:/.test(text.slice(0, MAX_HEAD_LENGTH))
  )
    return [];
  const candidate = CONFIGURATION.test(path) ? CANDIDATE_IN_CONFIGURATION : CANDIDATE;
  const mentions: OtherMention[] = [];
  candidate.lastIndex = 0;
  for (let match = candidate.exec(text); match; match = candidate.exec(text)) {
    const start = lineStart(text, match.index);
    candidate.lastIndex = nextLineStart(text, match.index);
    // In a minified file, only the text around the word is of use.
    const from = Math.max(start, match.index - 300);
    const line = text.slice(from, Math.min(lineEnd(text, start), match.index + 300));
    const mention = classify(path, text, start, line);
    if (mention) mentions.push({ ...mention, offset: from + line.search(/\S/) });
  }
  return mentions;
});
