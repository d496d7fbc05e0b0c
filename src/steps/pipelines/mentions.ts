// Searches for calls of Terraform that no reader sees. The patterns match calls only, not paths or prose.
import { groupBy, memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import { lineEnd, lineStart, nextLineStart, textOf, type Range } from '../../core/range.js';
import { DOCKER, ENGINE_ARGUMENT } from '../../estate/automation/commands.js';
import { union, type Automation } from '../../estate/automation/index.js';
import { declares, externalCallsIn, type AutomationFile, type Job } from '../../estate/automation/model.js';
import { withoutAnchors, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import { fileNamesIn } from './known-programs.js';
import { workspacesBelow, workspacesNamedIn } from './named-workspaces.js';
import { mayRunSomething, MENTION_MESSAGES, otherMentionsIn } from './other-mentions.js';
import { everyWorkspace, jobFindingAt, mayRun, type PipelineContext, type PipelineFinding } from './system.js';

export const terraformMention: Rule = {
  id: 'terraform-mention',
  severity: 'warning',
  leftover: true,
  unconfirms: true,
  isAboutRunner: true,
  title: 'A file that cannot be patched might run Terraform',
  reason:
    'Terraform is named as a program, image, action, template, plugin, version or provider address, in a place that is not patched. Only you can tell whether it is run.',
  example: 'subprocess.run(["terraform", "apply"])',
  remedy:
    'Change it to tofu by hand. Until then, a job that is shown to run it stays on Terraform. If it runs nothing, put "# tofu-migrate: ignore terraform-mention" on the line above, or give the file a [[runner]] table with engine = "none".',
};

interface MentionPattern {
  readonly pattern: RegExp;
  readonly message: string;
  /** Not reported inside a job's scripts, where the shell parser has already found the real commands. */
  readonly isCommandLine?: boolean;
  /** It would fail in a job that stopped installing Terraform. */
  readonly runs?: boolean;
  readonly needsPin?: boolean;
  /** Reported once for each file, because one change settles all its lines. */
  readonly once?: boolean;
  /** Not reported if this matches anywhere in the file. */
  readonly unless?: RegExp;
}

const PATTERNS: readonly MentionPattern[] = [
  {
    pattern: new RegExp(
      String.raw`\b(?:exec\w*|spawn\w*|system|[Pp]open|run|call|check_\w+|Command\w*|LookPath|which)\s*\((?:\w+,\s*)?\s*\[?\s*f?["'\x60]terraform(?:["'\x60]|\s)|["']terraform["'],\s*f?["']${ENGINE_ARGUMENT}`,
    ),
    message: 'This seems to start terraform as a subprocess. Make it start tofu.',
    runs: true,
  },
  {
    pattern: new RegExp(
      String.raw`(?:^\s*(?:- )?(?:sudo |& ?)?|(?:&&|[;|]|\$\()\s*|\b(?:\w*(?:cmd|command|shell|script(?!ion)|run))\w*["']?\s*[:=]\s*f?["'\x60]?)(?:\S*bin/)?terraform(?:\.exe)? +${ENGINE_ARGUMENT}`,
      'i',
    ),
    message: 'This looks like a terraform command line, in a file that is not patched. Make it run tofu.',
    isCommandLine: true,
  },
  {
    pattern: /\b(?:community\.general|cloud\.terraform)\.terraform:/,
    message: "Ansible's terraform module runs terraform. Set its binary_path to tofu.",
    runs: true,
    unless: /binary_path.*tofu/,
  },
  {
    pattern:
      /(?:^|[\s"'(@])(?:tflocal|cdktf|terraspace)\s+(?:init|plan|apply|destroy|deploy|diff|up|down|all|output|validate)\b/,
    message:
      'This wrapper runs terraform unless told otherwise: TF_CMD=tofu for tflocal, TERRAFORM_BINARY_NAME=tofu for cdktf.',
    runs: true,
    unless: /tofu/,
    once: true,
  },
  {
    pattern: /terratest\/modules\/terraform"|terraform-exec\/tfexec"|^\s*(?:import|from) (?:python_terraform|tftest)\b/,
    message: 'This library runs terraform when it finds it. Give it tofu as its binary.',
    unless: /tofu/,
    once: true,
  },
  {
    pattern:
      /releases\.hashicorp\.com\/terraform\/|(?<![\w.-]|com\/)hashicorp\/terraform[:@]|hashicorp\/setup-terraform@|features\/terraform[:"]|\bpkgs\.terraform\b|repository: ["']?hashicorp\/terraform(?![\w-])/,
    message: 'This seems to install Terraform, in a place that is not patched. Install OpenTofu there.',
  },
  {
    pattern: /ATLANTIS_DEFAULT_TF_VERSION/,
    message:
      'This sets the version that Atlantis runs by default. Set the target, with ATLANTIS_DEFAULT_TF_DISTRIBUTION=opentofu.',
    unless: /opentofu/,
  },
  {
    pattern: /\.terraform-version\b/,
    message: 'This names .terraform-version, which is replaced by .opentofu-version.',
    needsPin: true,
    once: true,
  },
];

const SEARCHED =
  /\.(py|go|rb|[cm]?[jt]s|java|kt|kts|gradle|groovy|cs|rs|php|pl|ps1|psm1|bat|cmd|fish|bats|nix|bzl|ya?ml|toml|ini|j2|tpl|tmpl|tftpl|jinja2?|jsonnet|tf|hcl|sh|bash|mk|service)$|(^|\/)([^/.]+|\.?devcontainer\.json|tasks\.json)$/;
const PROSE_FILE = /(^|\/)(README|CHANGELOG|LICENSE|NOTICE|CODEOWNERS|ISSUE_TEMPLATE\/|vendor\/)/i;
/** Spaces that come with text copied from a web page or a chat. They look like plain ones. */
export const UNICODE_SPACE = /[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g;
const CANDIDATE =
  /terraform(?:["'`:@]|[^\S\r\n\t]+[a-z-]|\.exe|\/[\d$]|-version|-exec|$)|\.terraform\b|tflocal|cdktf|terraspace|tftest|ATLANTIS_DEFAULT_TF_V/gm;
export const PROSE_LINE =
  /^\s*(#|\/\/|\/?\*|--|<!--|(?:- )?(?:name|description|title|summary|msg|error_message)\s*[:=]|(?:echo|print\w*|Write-\w+)\b)/i;

/** In YAML such a line is a name. In Python it may be a condition that runs something. */
const BARE_KEY = /(?<!\.terraform):\s*$/;

const INTERPRETER = /^(python[\d.]*|node|ruby|perl|pwsh|powershell|go|uv|poetry|ansible-playbook)$/;

/** Whether a file's name says that it is a script, a program or settings, so that failing to read it is worth a warning. */
export function isSearched(path: string): boolean {
  return SEARCHED.test(path) && !PROSE_FILE.test(path);
}

export const mentionsIn = memoize(({ path, text }: Pick<TextFile, 'path' | 'text'>) => {
  const isYaml = YAML_FILE.test(path);
  CANDIDATE.lastIndex = 0;
  const mentions: { offset: number; kind: MentionPattern }[] = [];
  for (let match = CANDIDATE.exec(text); match; match = CANDIDATE.exec(text)) {
    const start = lineStart(text, match.index);
    CANDIDATE.lastIndex = nextLineStart(text, match.index);
    const line = text.slice(start, Math.min(lineEnd(text, start), start + 1000)).replace(UNICODE_SPACE, ' ');
    const plain = isYaml ? withoutAnchors(line) : line;
    const isProse = PROSE_LINE.test(plain) || (!path.endsWith('.py') && BARE_KEY.test(plain));
    const kind = isProse ? undefined : PATTERNS.find(({ pattern }) => pattern.test(plain));
    if (kind && !kind.unless?.test(text) && !(kind.once && mentions.some((earlier) => earlier.kind === kind)))
      mentions.push({ offset: start + line.search(/\S/), kind });
  }
  return mentions;
});

/** By file name: the paths that jobs run, or give to an interpreter. */
const startedIn = memoize(({ commands }: Automation) => {
  const started = commands.flatMap(({ program, words, job }) =>
    (INTERPRETER.test(program) ? words : [words[0]]).map(({ text }) => ({
      job,
      path: text.replace(/^(\.\.?\/)+/, ''),
    })),
  );
  return groupBy(started, ({ path }) => nameOf(path));
});

/** The files in which a mention could hold a job: the automation files, and the files that their jobs run. */
export function filesRunIn({ estate, automation }: PipelineContext): string[] {
  const started = startedIn(automation);
  const own = new Set(automation.files.map(({ path }) => path));
  return estate.tree.files.filter((path) => own.has(path) || started.has(nameOf(path)));
}

/** A long list for one file would hide the other files. */
const MOST_IN_A_FILE = 5;

/**
 * Skips the lines that `reported` covers. A mention holds the jobs that are shown to run it. `settingsFiles` are
 * searched only for calls.
 */
export function findMentions(
  context: PipelineContext,
  reported: readonly PipelineFinding[],
  files: readonly string[],
  settingsFiles: RegExp,
): PipelineFinding[] {
  const { estate, automation } = context;
  const places = reported.flatMap(({ file, offset, fix, postponed = [] }) => [
    { file, offset },
    ...[...(fix?.edits ?? []), ...postponed].map((edit) => ({
      file: edit.file,
      offset: edit.kind === 'splice' ? edit.start : 0,
    })),
  ]);
  const covered = groupBy(places, ({ file }) => file);
  const parsed = new Map(automation.files.map((file) => [file.path, file]));
  const callersOf = (file: string): Job[] =>
    (startedIn(automation).get(nameOf(file)) ?? [])
      .filter(({ path }) => `/${file}`.endsWith(`/${path}`))
      .map(({ job }) => job);

  return files.flatMap((file) => {
    const known = parsed.get(file);
    const isWanted = known ? !known.problem || !covered.has(file) : mayRunSomething(file);
    const source = isWanted && estate.tree.realPath(file) === file ? valueOf(estate.tree.read(file)) : undefined;
    if (!source) return [];
    const { text } = source;
    const others = otherMentionsIn(source);
    // These patterns would take the text of a description, or one of Atmos's subcommands, for a command line.
    const isConfirmed = (offset: number): boolean =>
      !YAML_FILE.test(file) || others.some((other) => other.offset === offset);
    const calls = (known?.problem ? [] : mentionsIn(source)).filter(
      ({ kind, offset }) => !kind.isCommandLine || isConfirmed(offset),
    );
    if (calls.length + others.length === 0) return [];

    const lines = new Set(covered.get(file)?.map(({ offset }) => lineStart(text, offset)));
    const isNew = (offset: number): boolean => !lines.has(lineStart(text, offset));
    const lineAt = (offset: number): Range => ({ start: offset, end: lineEnd(text, offset) });
    const scriptsAt = (line: Range): Job[] =>
      known?.jobs.filter(({ scripts }) =>
        scripts.some(({ text: { start, end } }) => start <= line.end && line.start < end),
      ) ?? [];
    const runs = mayRun(workspacesConcerned(context, source));
    const callers = known || !calls.some(({ kind }) => kind.runs) ? [] : callersOf(file);

    const ofCalls = calls.flatMap(({ offset, kind }) => {
      const line = lineAt(offset);
      const inScript = scriptsAt(line);
      if (!isNew(offset) || (kind.isCommandLine && inScript.length > 0)) return [];
      const changesWith = kind.runs
        ? [...callers, ...inScript, ...(known?.jobs.filter((job) => declares(job, line)) ?? [])]
        : [];
      const details = { changesWith, runs: changesWith.length > 0 ? undefined : runs, needsPin: kind.needsPin ?? true };
      return jobFindingAt(file, terraformMention, offset, kind.message, details);
    });
    const explained = new Set(mentionsIn(source).map(({ offset }) => offset));
    const rest = (settingsFiles.test(file) ? [] : others).filter(({ offset, kind, version, file: named }) => {
      // The command that is switched on this line does not account for the filter behind it.
      if (kind === 'address' && /\|[^|]*registry/.test(textOf(text, lineAt(offset)))) return true;
      if (!isNew(offset) || (explained.has(offset) && !known?.problem)) return false;
      // The fix for a version keeps the variable's name.
      const isInput = (): boolean =>
        reported.some(
          (found) => found.file === file && found.inputs && found.inputs.start <= offset && offset < found.inputs.end,
        );
      if (kind === 'version') return version?.replace(/^v/, '') !== context.settings.target && !isInput();
      if (kind === 'file')
        return !fileNamesIn(estate.tree.files).has(named ?? '') && !(known && isExternalCall(known, lineAt(offset)));
      if (kind === 'address' || kind === 'setting' || !known || known.problem) return true;
      // A reader has seen the commands of this file, and the bare word there names a job, a stage or a folder.
      return kind === 'package'
        ? !isReadAsJob(known, lineAt(offset))
        : kind === 'command' && scriptsAt(lineAt(offset)).length === 0 && !isReadAsJob(known, lineAt(offset));
    });
    const ofRest = rest.slice(0, MOST_IN_A_FILE).map(({ offset, kind }, at) => {
      const more =
        at === MOST_IN_A_FILE - 1 && rest.length > MOST_IN_A_FILE
          ? ` The file has ${rest.length - MOST_IN_A_FILE} more such lines.`
          : '';
      const details = kind === 'address' ? { runs, unconfirms: false } : { runs, needsPin: true };
      return jobFindingAt(file, terraformMention, offset, MENTION_MESSAGES[kind] + more, details);
    });
    return [...ofCalls, ...ofRest];
  });
}

/** Whether a line holds a job's name, one of its commands or an external call, which have checks of their own. */
function isReadAsJob(file: AutomationFile, line: Range): boolean {
  const isHere = (offset: number): boolean => line.start <= offset && offset <= line.end;
  const text = file.text.slice(line.start, line.end);
  return (
    /:\s*(&\S+\s*)?$|^(- )?(uses|template): ["']?\.|^(- )?template: [^@]*$/.test(text) ||
    file.jobs.some(({ commands }) =>
      commands.some(({ words, program }) => isHere(words[0].start) && !DOCKER.test(program)),
    ) ||
    isExternalCall(file, line)
  );
}

function isExternalCall(file: AutomationFile, { start, end }: Range): boolean {
  return externalCallsIn(file).some(({ target }) => start <= target.start && target.start <= end);
}

/** The workspaces that read the file, that it names or that it lies among. With no such sign, it may run any. */
function workspacesConcerned({ estate }: PipelineContext, { path, text }: TextFile): readonly string[] {
  if (/\.(tf|hcl|tftpl)$/.test(path) && estate.readersOf(path).length > 0) return estate.readersOf(path);
  const beside = workspacesBelow(estate, directoryOf(path));
  // A bare word may be anything, such as the name of the program.
  const named = workspacesNamedIn(estate, text.match(/\S*\/\S*/g)?.join(' ') ?? '');
  return named.length + beside.length > 0 ? union([beside, named]) : everyWorkspace(estate);
}
