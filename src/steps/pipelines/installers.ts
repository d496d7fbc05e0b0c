// Commands of package managers and version managers that install Terraform, in the scripts of any system.
import type { Splice } from '../../core/edit.js';
import { finding, type Rule } from '../../core/finding.js';
import { lineStart, textOf, type Range } from '../../core/range.js';
import type { VariableDefinition } from '../../estate/automation/index.js';
import { declares, textOfJob, type AutomationFile, type Command, type Job } from '../../estate/automation/model.js';
import { overwrite } from '../../formats/data-edit.js';
import { itemsAt, nodeAt } from '../../formats/data.js';
import { groupsIn, matchesIn, passageAt, type Passage } from '../../formats/passage.js';
import { stepMayNeedTerraform } from './dependent-steps.js';
import {
  jobFindingAt,
  fixIn,
  manualInstall,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from './system.js';
import { oldTerraformPin, pinVersion, toolRequired, versionSettingUnused, type VersionChange } from './versions.js';

const terraformInstall: Rule = {
  id: 'terraform-install',
  severity: 'warning',
  title: 'A package manager or a version manager installs Terraform',
  reason:
    'tfenv cannot install OpenTofu. tenv can, but it installs a missing version only with TENV_AUTO_INSTALL=true. In other managers the package has another name.',
  example: 'tfenv install 1.5.7',
  remedy: 'The fix uses tenv or the opentofu package, with the target as the version.',
};

const TFENV_VARIABLES = /\bTFENV_(?:TERRAFORM_(?:DEFAULT_)?VERSION|AUTO_INSTALL)\b/g;
const PACKAGE =
  /^(?<name>(?:hashicorp\/tap\/|nixpkgs[#.])?terraform|tfenv|tfswitch|warrensbox\/tap\/tfswitch)(?<version>[=@-]=?[\d$~].*)?$/d;

const MANAGERS: readonly (readonly [RegExp, (context: PipelineContext, command: Command) => PipelineFinding[]])[] = [
  [/^(tfenv|tenv)$/, tenv],
  [/^(asdf|mise|rtx)$/, asdfOrMise],
  [/^tfswitch$/, tfswitch],
  [
    /^(brew|apk|apt|apt-get|yum|dnf|microdnf|zypper|pacman|snap|choco|scoop|conda|mamba|nix|nix-env|nix-shell)$/,
    packages,
  ],
  [/^(git|curl|wget)$/, fetchedManager],
];
const ANY_MANAGER = new RegExp(MANAGERS.map(([{ source }]) => source).join('|'));

export const installers: System = {
  rules: [terraformInstall, stepMayNeedTerraform, toolRequired, versionSettingUnused, oldTerraformPin],
  find: (context) => [
    ...context.automation.commands
      .filter(({ program }) => ANY_MANAGER.test(program))
      .flatMap((command) => MANAGERS.find(([pattern]) => pattern.test(command.program))?.[1](context, command) ?? []),
    ...context.automation.files
      .filter(({ text }) => text.includes('TFENV_'))
      .flatMap(({ jobs }) => jobs.flatMap((job) => findTfenvVariables(context, job))),
    ...context.automation.files.flatMap(findVersionFileNames),
  ],
};

function byHand(job: Job, offset: number, message: string): PipelineFinding[] {
  return [manualInstall(job, offset, message, { needsPin: true })];
}

function switched(
  job: Job,
  offset: number,
  message: string,
  splices: Splice[],
  version?: VersionChange,
): PipelineFinding[] {
  const fix = fixIn(job.file.path, 'Install OpenTofu', splices, version?.edits);
  const details = { installs: true, needsPin: true, fix, changesWith: version?.changesWith };
  return [jobFindingAt(job, terraformInstall, offset, message, details)];
}

function tenv(context: PipelineContext, { job, program, words, via }: Command): PipelineFinding[] {
  const [first, second, third] = words;
  const [tfenv] = matchesIn(first, /tfenv$/g);
  if (program === 'tenv' && !/^(tf|terraform)$/.test(second?.text ?? '')) return [];
  const refuse = (message: string): PipelineFinding[] => byHand(job, first.start, message);
  if (tfenv && tfenv.text !== first.text)
    return refuse('Install tenv, and run "tenv tofu" in place of this copy of tfenv.');
  const verb = (tfenv ? second : third)?.text ?? '';
  // Another program named tfenv takes no command, and prints TF_VAR_ variables.
  if (tfenv && verb === '' && !via.includes('which')) return [];
  if (verb === 'uninstall')
    return refuse('This removes a Terraform release. Delete it, or name the OpenTofu release to remove.');
  if (tfenv && !via.includes('which') && !/^(install|use|list|list-remote|pin|--version|-v)$/.test(verb))
    return refuse(`tenv has no "${verb}" command. Rewrite this with "tenv tofu".`);
  const operand = words.slice(tfenv ? 2 : 3).find(({ text }) => !text.startsWith('-'));
  const version = operand && /^(install|use)$/.test(verb) ? pinVersion(context, job, operand) : undefined;
  if (!tfenv)
    return switched(
      job,
      first.start,
      'This has tenv install Terraform.',
      second ? [overwrite(second, 'tofu')] : [],
      version,
    );
  const splices = [overwrite(tfenv, via.includes('which') || verb.startsWith('-') ? 'tenv' : 'tenv tofu')];
  if (second && verb === 'pin') splices.push(overwrite(second, `use -w ${context.settings.target}`));
  const found = switched(job, first.start, 'tfenv cannot install OpenTofu.', splices, version);
  const uses = job.commands.filter(({ words: given }) => given.some(({ text }) => /^(tfenv|tenv)$/.test(text)));
  // One warning for each job, and none where the job installs the manager itself.
  if (uses[0]?.words !== words || uses.some(({ program: other }) => other === 'brew')) return found;
  const warning = finding(toolRequired, {
    file: job.file.path,
    offset: first.start,
    message:
      'Install tenv on every machine that runs this. It takes the place of tfenv, which cannot install OpenTofu.',
    unconfirms: !job.file.reader.isRunByHand,
  });
  return found.map((each) => ({ ...each, warnings: [warning] }));
}

/** The definitions of an environment variable that reach a command: not those of another step or another command. */
export function environmentOf(
  { automation }: PipelineContext,
  { job, offset }: Command,
  name: string,
): VariableDefinition[] {
  const { text } = job.file;
  const otherSteps = itemsAt(job.node, 'steps').filter(({ start, end }) => offset < start || end <= offset);
  return automation.definitionsOf(job, name).filter(({ job: owner, variable: { name: written, value } }) => {
    if (owner !== job) return true;
    const isHere = ({ start, end }: Range): boolean => start <= written.start && written.start < end;
    if (otherSteps.flatMap((step) => nodeAt(step, 'env') ?? []).some(isHere)) return false;
    const prefixed = job.commands.find(
      (each) => value.end < each.offset && /^["']?( +\w+=\S*)* +$/.test(text.slice(value.end, each.offset)),
    );
    return prefixed === undefined || prefixed.offset === offset;
  });
}

/** Writes `NAME=value` before a command. Undefined where no POSIX shell would read it, or a wrapper comes first. */
export function setForCommand(
  { job, offset, via, through }: Command,
  name: string,
  value: string,
): Splice[] | undefined {
  const isInShell =
    job.scripts.some(({ text }) => text.start <= offset && offset < text.end) &&
    !/pwsh|powershell|windows|\bbat\b/i.test(`${job.file.kind} ${textOfJob(job)}`);
  const isPlain =
    via.length + through.length === 0 &&
    /(^|[\s(;&|@]|(sh|:|-) ["'])$/.test(job.file.text.slice(lineStart(job.file.text, offset), offset));
  return isInShell && isPlain ? [{ start: offset, end: offset, text: `${name}=${value} ` }] : undefined;
}

function tfswitch({ settings }: PipelineContext, { job, offset }: Command): PipelineFinding[] {
  return byHand(job, offset, `Replace tfswitch with tenv: tenv tofu install ${settings.target}.`);
}

function asdfOrMise(context: PipelineContext, { job, program, words }: Command): PipelineFinding[] {
  const end = words.findIndex(({ text }) => text === '--');
  const own = words.slice(0, end === -1 ? undefined : end);
  const index = own.findIndex(({ text }) => /^terraform(@|$)/.test(text));
  const [tool, next] = [own[index], own[index + 1]];
  const verb = words[1]?.text ?? '';
  // A bare `install` installs what the version files pin. It needs no edit, but it is the job's installer.
  if (!tool) return /^(install|i)$/.test(verb) && words.length === 2 ? switched(job, words[0].start, '', []) : [];
  if (/^(run|r|tasks?)$/.test(verb)) return [];
  const { name, version } = groupsIn(tool, /^(?<name>terraform)(@(?<version>.+))?/d) ?? {};
  const number = version ?? (program === 'asdf' && /^(install|global|local|shell|set)$/.test(verb) ? next : undefined);
  const splices = [overwrite(name ?? tool, 'opentofu')];
  if (verb.startsWith('plugin') && next?.text.includes('://'))
    splices.push(overwrite(next, 'https://github.com/virtualroot/asdf-opentofu.git'));
  const message = `This has ${program} install Terraform.`;
  return switched(job, tool.start, message, splices, number && pinVersion(context, job, number));
}

function packages({ settings: { target } }: PipelineContext, { job, program, words }: Command): PipelineFinding[] {
  if (!words.some(({ text }) => /^(install|add|upgrade|create|profile|shell|-S\w*|-i\w*|-p)$/.test(text))) return [];
  return words.flatMap((word) => {
    const { name, version } = groupsIn(word, PACKAGE) ?? {};
    if (!name) return [];
    const isManager = !name.text.endsWith('terraform');
    if (program === 'brew' && name.text === 'tfenv')
      return switched(job, word.start, 'This installs tfenv.', [overwrite(word, 'tenv')]);
    if (isManager) return byHand(job, word.start, `Install tenv in place of ${name.text}.`);
    if (/^(brew|apk)$/.test(program) && !version)
      return switched(job, word.start, 'This installs whichever Terraform the package index has.', [
        overwrite(word, 'opentofu'),
      ]);
    const how = /^(apt|apt-get|yum|dnf|microdnf|zypper)$/.test(program)
      ? `Add OpenTofu's package repository in place of HashiCorp's, and install tofu ${target}.`
      : `Install opentofu ${target} in its place, if the package index has that version.`;
    return byHand(job, word.start, `This installs Terraform with ${program}. ${how}`);
  });
}

function fetchedManager(_context: PipelineContext, { job, words }: Command): PipelineFinding[] {
  const url = words.find(({ text }) => /github(usercontent)?\.com[/:][\w-]+\/(tfenv|terraform-switcher)\b/.test(text));
  const message =
    'This fetches a version manager that cannot install OpenTofu. Install a release of tenv in its place.';
  return url ? byHand(job, url.start, message) : [];
}

function findTfenvVariables(context: PipelineContext, job: Job): PipelineFinding[] {
  const rename = (name: Passage, version?: VersionChange): PipelineFinding[] => {
    const splice = overwrite(name, name.text.replace('TFENV_TERRAFORM', 'TOFUENV_TOFU').replace('TFENV_', 'TENV_'));
    return switched(job, name.start, 'tenv does not read this variable for OpenTofu.', [splice], version);
  };
  const defined = job.variables.flatMap(({ key, name, value }) => {
    const message =
      "This mirror has HashiCorp's layout. Mirror OpenTofu's releases, set TOFUENV_REMOTE to them, and remove this variable.";
    if (key === 'TFENV_REMOTE') return byHand(job, name.start, message);
    if (!key.match(TFENV_VARIABLES)) return [];
    const isVersion = key.endsWith('VERSION') && !value.text.includes(key);
    return rename(name, isVersion ? pinVersion(context, job, value) : undefined);
  });
  const used = job.scripts.flatMap(({ text }) =>
    matchesIn(text, /(?<=\$\{?)TFENV_(?:TERRAFORM_(?:DEFAULT_)?VERSION|AUTO_INSTALL)\b/g),
  );
  // As an argument of tfenv, a variable that the job does not define is replaced by the number.
  const isKept = (name: Passage): boolean =>
    job.variables.some(({ key }) => key === name.text) || !job.commands.some(({ program }) => program === 'tfenv');
  const references = used.filter((name) => isKept(name) && textOf(job.file.text, name) === name.text);
  return [...defined, ...references.flatMap((name) => rename(name))];
}

/** Wherever automation names `.terraform-version`: to read it, as an input, in a path filter or in a cache key. */
function findVersionFileNames({ path, text, jobs }: AutomationFile): PipelineFinding[] {
  const message = 'This names .terraform-version, which is replaced by .opentofu-version.';
  const isProse = ({ start }: Passage): boolean =>
    /(^|\s)#|^\s*(- )?(name|description):|\becho\b[^(`<>|]*$/.test(text.slice(lineStart(text, start), start));
  return matchesIn(passageAt(text), /(?<![\w}])\.terraform-version(?![\w-])/g)
    .filter((name) => !isProse(name))
    .map((name) => {
      const contains = ({ start, end }: Passage): boolean => start <= name.start && name.start < end;
      const changesWith = jobs.filter(
        (job) =>
          declares(job, name) ||
          job.scripts.some((script) => contains(script.text)) ||
          job.variables.some(({ value }) => contains(value)),
      );
      const fix = fixIn(path, 'Name .opentofu-version', [overwrite(name, '.opentofu-version')]);
      return jobFindingAt(path, terraformInstall, name.start, message, { fix, needsPin: true, changesWith });
    });
}
