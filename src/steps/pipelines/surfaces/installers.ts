// Package managers and version managers.
import type { Splice } from '../../../core/edit.js';
import type { Rule } from '../../../core/finding.js';
import { lineStart } from '../../../core/range.js';
import { declares } from '../../../estate/automation/job-text.js';
import type { AutomationFile, Command, Job } from '../../../estate/automation/model.js';
import { overwrite } from '../../../formats/data-edit.js';
import { groupsIn, matchesIn, passageAt, type Passage } from '../../../formats/passage.js';
import { manualInstaller } from '../rules.js';
import { patchOf, siteIn, type Patcher, type Scope, type Site } from '../site.js';
import { pin, type Retargeted } from '../versions.js';

const terraformInstall: Rule = {
  id: 'terraform-install',
  severity: 'warning',
  title: 'A package manager or a version manager installs Terraform',
  reason:
    'tfenv cannot install OpenTofu; tenv can, and installs a missing version only with TENV_AUTO_INSTALL=true. Elsewhere the package has another name.',
  example: 'tfenv install 1.5.7',
  remedy: 'The fix names tenv or opentofu, with the target as the version.',
};

const TFENV_VARIABLES = /\bTFENV_(?:TERRAFORM_(?:DEFAULT_)?VERSION|AUTO_INSTALL)\b/g;
const PACKAGE =
  /^(?<name>(?:hashicorp\/tap\/|nixpkgs[#.])?terraform|tfenv|tfswitch|warrensbox\/tap\/tfswitch)(?<version>[=@-]=?[\d$~].*)?$/d;

type Handler = (scope: Scope, command: Command) => Site[];

const HANDLERS: readonly (readonly [RegExp, Handler])[] = [
  [/^(tfenv|tenv)$/, tenv],
  [/^(asdf|mise|rtx)$/, asdfOrMise],
  [
    /^tfswitch$/,
    ({ settings }, { job, offset }) =>
      byHand(job, offset, `Replace tfswitch with tenv: tenv tofu install ${settings.target}.`),
  ],
  [
    /^(brew|apk|apt|apt-get|yum|dnf|microdnf|zypper|pacman|snap|choco|scoop|conda|mamba|nix|nix-env|nix-shell)$/,
    packages,
  ],
  [/^(git|curl|wget)$/, fetchedManager],
];

const HANDLED = new RegExp(HANDLERS.map(([{ source }]) => source).join('|'));

export const installers: Patcher = {
  rules: [terraformInstall],
  sitesIn: (scope) => [
    ...scope.automation.commands
      .filter(({ program }) => HANDLED.test(program))
      .flatMap((command) => HANDLERS.find(([pattern]) => pattern.test(command.program))?.[1](scope, command) ?? []),
    ...scope.automation.files
      .filter(({ text }) => text.includes('TFENV_'))
      .flatMap(({ jobs }) => jobs.flatMap((job) => variableSites(scope, job))),
    ...scope.automation.files.flatMap(versionFileReaders),
  ],
};

function byHand(job: Job, offset: number, message: string): Site[] {
  return [siteIn(job, manualInstaller, offset, { installs: true, needsPin: true, message })];
}

function switched(job: Job, offset: number, message: string, splices: readonly Splice[], version?: Retargeted): Site[] {
  const patch = patchOf(job.file.path, 'Install OpenTofu', splices, version?.edits);
  return [
    siteIn(job, terraformInstall, offset, { installs: true, needsPin: true, message, patch, ties: version?.ties }),
  ];
}

function tenv(scope: Scope, { job, program, words, via }: Command): Site[] {
  const [first, second, third] = words;
  const name = matchesIn(first, /tfenv$/g)[0];
  if (program === 'tenv' && !/^(tf|terraform)$/.test(second?.text ?? '')) return [];
  if (name && name.text !== first.text)
    return byHand(job, first.start, 'Install tenv, and run "tenv tofu" in place of this copy of tfenv.');
  const verb = (name ? second : third)?.text ?? '';
  if (verb === 'uninstall')
    return byHand(
      job,
      first.start,
      'This removes a Terraform release. Delete it, or name the OpenTofu release to remove.',
    );
  if (name && !via.includes('which') && !/^(install|use|list|list-remote|pin|--version|-v)$/.test(verb)) {
    return byHand(job, first.start, `tenv has no "${verb}" command. Rewrite this with "tenv tofu".`);
  }
  const operand = words.slice(name ? 2 : 3).find(({ text }) => !text.startsWith('-'));
  const version = operand && /^(install|use)$/.test(verb) ? pin(scope, job, operand) : undefined;
  const splices = name
    ? [
        overwrite(name, via.includes('which') || verb.startsWith('-') ? 'tenv' : 'tenv tofu'),
        ...(second && verb === 'pin' ? [overwrite(second, `use -w ${scope.settings.target}`)] : []),
      ]
    : second
      ? [overwrite(second, 'tofu')]
      : [];
  return switched(
    job,
    first.start,
    name ? 'tfenv cannot install OpenTofu. This needs tenv on the machine.' : 'This has tenv install Terraform.',
    splices,
    version,
  );
}

function asdfOrMise(scope: Scope, { job, program, words }: Command): Site[] {
  const end = words.findIndex(({ text }) => text === '--');
  const own = words.slice(0, end === -1 ? undefined : end);
  const index = own.findIndex(({ text }) => /^terraform(@|$)/.test(text));
  const [tool, next] = [own[index], own[index + 1]];
  const verb = words[1]?.text ?? '';
  if (!tool) return /^(install|i)$/.test(verb) && words.length === 2 ? switched(job, words[0].start, '', []) : [];
  if (/^(run|r|tasks?)$/.test(verb)) return [];
  const { name, version } = groupsIn(tool, /^(?<name>terraform)(@(?<version>.+))?/d) ?? {};
  const isPlugin = verb.startsWith('plugin');
  const number =
    version ?? (program === 'asdf' && !isPlugin && /^(install|global|local|shell|set)$/.test(verb) ? next : undefined);
  const address =
    isPlugin && next?.text.includes('://') ? [overwrite(next, 'https://github.com/virtualroot/asdf-opentofu.git')] : [];
  return switched(
    job,
    tool.start,
    `This has ${program} install Terraform.`,
    [overwrite(name ?? tool, 'opentofu'), ...address],
    number && pin(scope, job, number),
  );
}

function packages({ settings: { target } }: Scope, { job, program, words }: Command): Site[] {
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

function fetchedManager(_scope: Scope, { job, words }: Command): Site[] {
  const address = words.find(({ text }) =>
    /github(usercontent)?\.com[/:][\w-]+\/(tfenv|terraform-switcher)\b/.test(text),
  );
  return address
    ? byHand(
        job,
        address.start,
        'This fetches a version manager that cannot install OpenTofu. Install a release of tenv in its place.',
      )
    : [];
}

function variableSites(scope: Scope, job: Job): Site[] {
  const renamed = (name: Passage): Splice =>
    overwrite(name, name.text.replace('TFENV_TERRAFORM', 'TOFUENV_TOFU').replace('TFENV_', 'TENV_'));
  const message = 'tenv does not read this variable for OpenTofu.';
  const defined = job.variables.flatMap(({ key, name, value }): Site[] => {
    if (key === 'TFENV_REMOTE')
      return byHand(
        job,
        name.start,
        "This mirror has HashiCorp's layout. Mirror OpenTofu's releases, set TOFUENV_REMOTE to them, and remove this variable.",
      );
    if (!key.match(TFENV_VARIABLES)) return [];
    return switched(
      job,
      name.start,
      message,
      [renamed(name)],
      key.endsWith('VERSION') && !value.text.includes(key) ? pin(scope, job, value) : undefined,
    );
  });
  const used = job.scripts.flatMap(({ text }) =>
    matchesIn(text, /(?<=\$\{?)TFENV_(?:TERRAFORM_(?:DEFAULT_)?VERSION|AUTO_INSTALL)\b/g),
  );
  // An argument of tfenv may be replaced whole, and its variable with it.
  const isFollowed = (name: Passage): boolean =>
    job.variables.some(({ key }) => key === name.text) || !job.commands.some(({ program }) => program === 'tfenv');
  const references = used.filter((name) => isFollowed(name) && job.file.text.slice(name.start, name.end) === name.text);
  return [...defined, ...references.flatMap((name) => switched(job, name.start, message, [renamed(name)]))];
}

/** Wherever automation names the file: to read it, as an input, in a path filter or in a cache key. */
function versionFileReaders({ path, text, jobs }: AutomationFile): Site[] {
  const message = 'This names .terraform-version, whose place .opentofu-version takes.';
  const isProse = ({ start }: Passage): boolean =>
    /(^|\s)#|^\s*(- )?(name|description):|\becho\b[^(`<>|]*$/.test(text.slice(lineStart(text, start), start));
  return matchesIn(passageAt(text), /(?<![\w}])\.terraform-version(?![\w-])/g)
    .filter((name) => !isProse(name))
    .map((name) => {
      const holds = (job: Job): boolean =>
        declares(job, name) ||
        [...job.scripts.map((script) => script.text), ...job.variables.map(({ value }) => value)].some(
          ({ start, end }) => start <= name.start && name.start < end,
        );
      const patch = patchOf(path, 'Name .opentofu-version', [overwrite(name, '.opentofu-version')]);
      return {
        rule: terraformInstall,
        file: path,
        offset: name.start,
        message,
        patch,
        needsPin: true,
        ties: jobs.filter(holds),
      };
    });
}
