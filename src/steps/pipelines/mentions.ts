// What might run Terraform in files that we cannot patch. The patterns ask for a call, so paths and prose stay out.
import { groupBy, memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Rule } from '../../core/finding.js';
import { nameOf } from '../../core/paths.js';
import { lineEnd, lineStart, nextLineStart, type Range } from '../../core/range.js';
import type { Automation } from '../../estate/automation/index.js';
import { declares } from '../../estate/automation/job-text.js';
import type { Job } from '../../estate/automation/model.js';
import { ENGINE_ARGUMENT } from '../../estate/automation/wrappers.js';
import { withoutAnchors, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import { everyWorkspace, mayServe, type Scope, type Site } from './site.js';

export const terraformMention: Rule = {
  id: 'terraform-mention',
  severity: 'warning',
  leftover: true,
  title: 'A file that cannot be patched might run Terraform',
  reason: 'Programs, playbooks, templates and wrappers start the engine in ways that only their authors can confirm.',
  example: 'subprocess.run(["terraform", "apply"])',
  remedy:
    'Switch it by hand; until then, a job that is shown to run it is held. If it runs nothing, put "# tofu-migrate: ignore terraform-mention" on the line above.',
};

interface Sign {
  readonly pattern: RegExp;
  readonly message: string;
  /** Shell commands in a parsed file are found properly, and what is left of them is prose. */
  readonly isCommandLine?: boolean;
  /** It would fail in a job that stopped installing Terraform. */
  readonly runs?: boolean;
  readonly needsPin?: boolean;
  /** It tends to be on many lines of a file, with one cure for all. */
  readonly once?: boolean;
  /** What shows, anywhere in the file, that it has been dealt with. */
  readonly unless?: RegExp;
}

const SIGNS: readonly Sign[] = [
  {
    pattern: new RegExp(
      String.raw`\b(?:exec\w*|spawn\w*|system|[Pp]open|run|call|check_\w+|Command\w*|LookPath|which)\s*\((?:\w+,\s*)?\s*\[?\s*f?["'\x60]terraform(?:["'\x60]|\s)|["']terraform["'],\s*f?["']${ENGINE_ARGUMENT}`,
    ),
    message: 'This seems to start terraform as a subprocess. Make it start tofu.',
    runs: true,
  },
  {
    pattern: new RegExp(
      String.raw`(?:^\s*(?:- )?(?:sudo |& ?)?|(?:&&|[;|]|\$\()\s*|\b(?:\w*(?:cmd|command|shell|script|run))\w*["']?\s*[:=]\s*f?["'\x60]?)(?:\S*bin/)?terraform(?:\.exe)? +${ENGINE_ARGUMENT}`,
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
    message: 'This names .terraform-version, whose place .opentofu-version takes.',
    needsPin: true,
    once: true,
  },
];

const SEARCHED =
  /\.(py|go|rb|[cm]?[jt]s|java|kt|kts|gradle|groovy|cs|rs|php|pl|ps1|psm1|bat|cmd|fish|bats|nix|bzl|ya?ml|toml|ini|j2|tpl|tmpl|tftpl|jinja2?|jsonnet|tf|hcl|sh|bash|mk|env|service|tfvars)$|(^|\/)([^/.]+|\.?devcontainer\.json|tasks\.json)$/;
const PROSE_FILE = /(^|\/)(README|CHANGELOG|LICENSE|NOTICE|CODEOWNERS|ISSUE_TEMPLATE\/|vendor\/)/i;
const CANDIDATE =
  /terraform(?:["'`:@]| +[a-z-]|\.exe|\/[\d$]|-version|-exec|$)|\.terraform\b|tflocal|cdktf|terraspace|tftest|ATLANTIS_DEFAULT_TF_V/gm;
const PROSE_LINE =
  /^\s*(#|\/\/|\/?\*|--|<!--|(?:- )?(?:name|description|title|summary|msg|error_message)\s*[:=]|(?:echo|print\w*|Write-\w+)\b)/i;

/** In YAML such a line is a name. In Python it may be a condition that runs something. */
const BARE_KEY = /(?<!\.terraform):\s*$/;

const INTERPRETER = /^(python[\d.]*|node|ruby|perl|pwsh|powershell|go|uv|poetry|ansible-playbook)$/;

interface Mention {
  readonly offset: number;
  readonly sign: Sign;
}

export const mentionsIn = memoize(({ path, text }: Pick<TextFile, 'path' | 'text'>): Mention[] => {
  const isYaml = YAML_FILE.test(path);
  CANDIDATE.lastIndex = 0;
  const mentions: Mention[] = [];
  for (let match = CANDIDATE.exec(text); match; match = CANDIDATE.exec(text)) {
    const start = lineStart(text, match.index);
    CANDIDATE.lastIndex = nextLineStart(text, match.index);
    const line = text.slice(start, Math.min(lineEnd(text, start), start + 1000));
    const plain = isYaml ? withoutAnchors(line) : line;
    const isProse = PROSE_LINE.test(plain) || (!path.endsWith('.py') && BARE_KEY.test(plain));
    const sign = isProse ? undefined : SIGNS.find(({ pattern }) => pattern.test(plain));
    if (sign && !sign.unless?.test(text) && !(sign.once && mentions.some((earlier) => earlier.sign === sign)))
      mentions.push({ offset: start + line.search(/\S/), sign });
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

/** The files in which a mention could hold a job. */
export function filesRunIn({ estate, automation }: Scope): string[] {
  const started = startedIn(automation);
  const own = new Set(automation.files.map(({ path }) => path));
  return estate.tree.files.filter((path) => own.has(path) || started.has(nameOf(path)));
}

/** `sites` are reported already, so their lines are not. A mention that a job is shown to run holds that job. */
export function mentionSites({ estate, automation }: Scope, sites: readonly Site[], files: readonly string[]): Site[] {
  const places = sites.flatMap(({ file, offset, patch }) => [
    { file, offset },
    ...(patch?.edits ?? []).map((edit) => ({ file: edit.file, offset: edit.kind === 'splice' ? edit.start : 0 })),
  ]);
  const covered = groupBy(places, ({ file }) => file);
  const parsed = new Map(automation.files.map((file) => [file.path, file]));
  const everywhere = mayServe(everyWorkspace(estate));
  const runnersOf = (file: string): Job[] =>
    (startedIn(automation).get(nameOf(file)) ?? [])
      .filter(({ path }) => `/${file}`.endsWith(`/${path}`))
      .map(({ job }) => job);

  return files.flatMap((file) => {
    const known = parsed.get(file);
    const isSearched = known ? !known.problem : SEARCHED.test(file) && !PROSE_FILE.test(file);
    const source = isSearched && estate.tree.realPath(file) === file ? valueOf(estate.tree.read(file)) : undefined;
    const mentions = source ? mentionsIn(source) : [];
    if (!source || mentions.length === 0) return [];
    const lines = new Set(covered.get(file)?.map(({ offset }) => lineStart(source.text, offset)));
    const serves = /\.(tf|hcl|tftpl)$/.test(file) ? mayServe(estate.readersOf(file)) : everywhere;
    const callers = known || !mentions.some(({ sign }) => sign.runs) ? [] : runnersOf(file);
    return mentions.flatMap(({ offset, sign }): Site[] => {
      const line = { start: offset, end: lineEnd(source.text, offset) };
      const isHere = ({ start, end }: Range): boolean => start <= line.end && line.start < end;
      const inScript = known?.jobs.filter(({ scripts }) => scripts.some(({ text }) => isHere(text))) ?? [];
      if (lines.has(lineStart(source.text, offset)) || (sign.isCommandLine && inScript.length > 0)) return [];
      const ties = sign.runs
        ? [...callers, ...inScript, ...(known?.jobs.filter((job) => declares(job, line)) ?? [])]
        : [];
      return [
        {
          rule: terraformMention,
          file,
          offset,
          message: sign.message,
          ties,
          needsPin: sign.needsPin,
          serves: ties.length > 0 ? undefined : serves,
        },
      ];
    });
  });
}
