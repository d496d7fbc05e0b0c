// Release archives fetched from releases.hashicorp.com, and the commands that unpack and install the binary.
import type { Splice } from '../../core/edit.js';
import type { Rule } from '../../core/finding.js';
import { lineEnd, lineStart, textOf } from '../../core/range.js';
import { textOfJob, type Command, type Job } from '../../estate/automation/model.js';
import { groupsIn, matchesIn, type Passage } from '../../formats/passage.js';
import {
  jobFindingAt,
  fixIn,
  manualInstall,
  overwriteAll,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from './system.js';
import { mergeChanges, pinVersion } from './versions.js';

const terraformDownload: Rule = {
  id: 'terraform-download',
  severity: 'warning',
  title: 'A script downloads a Terraform release',
  reason: "OpenTofu's releases are on GitHub, under other names, and their archives hold more than the binary.",
  example: 'curl -LO https://releases.hashicorp.com/terraform/1.5.7/terraform_1.5.7_linux_amd64.zip',
  remedy: 'The fix changes the address, the version and the file names, and unpacks only tofu.',
};

const MAY_DOWNLOAD = /releases\.hashicorp\.com|\.zip/;
const RELEASES = /(?:https?:\/\/)?releases\.hashicorp\.com\/terraform\//g;
const OPENTOFU_RELEASES = 'https://github.com/opentofu/opentofu/releases/download/v';
const VERSION = String.raw`(?:\d[\w.-]*?|\$\{[^}]+\}|\$\w+?|\$\([^)]*\)|\*)`;
const ARCHIVE = new RegExp(
  String.raw`(?<![\w-])terraform_${VERSION}(?=_(?:linux|darwin|windows|SHA256|\$|\*)|\.zip)`,
  'gi',
);
const READS_FIRST_MEMBER = /^(funzip|zcat|gunzip|gzip)$/;
const WRITES_BINARY = />\s*["']?(?!\S*bin\/)(\S*\/)?terraform(?![\w./-])/;
const IN_BIN_DIRECTORY = /(?<=(?:>\s*["']?\S*|^\S*)bin\/)terraform(?![\w./-])/g;
const PLACES_FILES = /^(mv|cp|install|chmod|chown|ln|rm|unzip|test|\[|ls|strip)$/;

export const downloads: System = {
  rules: [terraformDownload],
  find: (context) =>
    context.automation.files
      .filter(({ text }) => MAY_DOWNLOAD.test(text))
      .flatMap(({ jobs }) => jobs.flatMap((job) => findDownload(context, job) ?? [])),
};

function findDownload(context: PipelineContext, job: Job): PipelineFinding | undefined {
  const { path, text } = job.file;
  const source = textOfJob(job);
  const values = job.variables.filter(({ key }) => source.includes(key)).map(({ value }) => value);
  const words = [...job.commands.flatMap((command) => command.words), ...values];
  const addresses = words.flatMap((word) =>
    matchesIn(word, /(?:https?:\/\/)?releases\.hashicorp\.com\/terraform\/\S*/g),
  );
  const first =
    addresses[0] ??
    words.find((word) => /^(https?|s3|gs):\/\/.*\/terraform_[^/]+_(linux|darwin|\$)[^/]*\.zip$/.test(word.text));
  if (!first) return undefined;
  const { target } = context.settings;
  const byHand = (why: string): PipelineFinding => {
    const message = `This download of Terraform ${why}. Fetch ${OPENTOFU_RELEASES}${target}/tofu_${target}_linux_amd64.zip in its place, check it against tofu_${target}_SHA256SUMS, and unpack only tofu.`;
    return manualInstall(job, first.start, message);
  };
  if (addresses.length === 0) return byHand('comes from a mirror');
  if (isVerified(job, words)) return byHand('is checked against a pinned hash or key');
  if (job.commands.some(unpacksStream) || job.scripts.some((script) => WRITES_BINARY.test(script.text.text)))
    return byHand("is unpacked as a stream, and OpenTofu's archive holds more than the binary");
  if (job.commands.some(picksSumByPlatform))
    return byHand("picks its checksum by platform alone, and OpenTofu's list has several files for each");
  if (words.some((word) => /(^|\/)terraform[-_]?(\$\{?\w+\}?|\d[\d.]*)$/.test(word.text)))
    return byHand('keeps several versions side by side');

  const directories = addresses.map(
    (address) => groupsIn(address, /\/terraform\/(?<version>(?:\$\([^)]*\)|[^/])+)\//d)?.version,
  );
  const archives = words.flatMap((word) => matchesIn(word, ARCHIVE));
  const named = archives
    .map((archive) => groupsIn(archive, /_(?<version>.*)/d)?.version)
    .filter((version) => version?.text !== '*');
  const isWhole = (version: Passage): boolean => !/["']/.test(textOf(text, version).replace(/\$\(.*\)/, ''));
  const versions = [...directories, ...named].map((version) =>
    version && isWhole(version) ? pinVersion(context, job, version) : undefined,
  );
  if (versions.includes(undefined)) return byHand('builds its address in a way that cannot be followed');

  const splices = [
    ...overwriteAll(addresses, RELEASES, OPENTOFU_RELEASES),
    ...overwriteAll(archives, /^terraform/gi, 'tofu'),
    ...job.commands.flatMap((command) => [
      ...renameBinary(command),
      ...followRedirects(command),
      ...unpackOnlyTofu(command),
    ]),
    ...overwriteAll([...job.scripts.map((script) => script.text), ...values], IN_BIN_DIRECTORY, 'tofu'),
  ];
  if (splices.some((splice) => splice.text === 'tofu' && textOf(text, splice).toLowerCase() !== 'terraform'))
    return byHand('is written in a way that cannot be edited');
  const { edits, changesWith } = mergeChanges(versions);
  const fix = fixIn(path, `Download OpenTofu ${target}`, splices, edits);
  return jobFindingAt(job, terraformDownload, first.start, 'This downloads Terraform.', {
    installs: true,
    fix,
    changesWith,
  });
}

/** Whether a signature or a hash may be that of Terraform's archive. Those of other downloads do not count. */
function isVerified({ file: { text }, commands }: Job, words: readonly Passage[]): boolean {
  const savedAs = commands
    .filter((command) => command.words.some((word) => /releases\.hashicorp\.com\/terraform\/|^\$/.test(word.text)))
    .flatMap((command) => command.words.flatMap((word) => /[\w.-]+\.zip$/.exec(word.text) ?? []));
  return words
    .filter((word) => /^--verify$|^gpgv$|\.sig\b|\b[\da-f]{64}\b/.test(word.text))
    .some(({ start }) => {
      const line = text.slice(lineStart(text, start), lineEnd(text, start));
      if (/terraform|\btf|SHA256SUMS/i.test(line) || savedAs.some((name) => line.includes(name))) return true;
      const namesOtherFile = /[\w-]\.(zip|tar|tgz|deb|rpm)\b|bin\/\w/.test(line);
      const namesOtherTool = /\b(?!EXPECTED|ZIP|ARCHIVE|FILE|LINUX|AMD|ARM|ENGINE|BIN|CLI)[A-Z]+_(SHA|CHECKSUM)/.test(
        line,
      );
      return !namesOtherFile && !namesOtherTool;
    });
}

function unpacksStream({ program, words }: Command): boolean {
  const operands = words.slice(1).filter(({ text }) => !/^-./.test(text));
  return (
    (READS_FIRST_MEMBER.test(program) && operands.every(({ text }) => /^-$|\.zip$/.test(text))) ||
    (program === 'unzip' && operands[0]?.text === '-')
  );
}

function picksSumByPlatform({ program, words }: Command): boolean {
  const has = (pattern: RegExp): boolean => words.some(({ text }) => pattern.test(text));
  return program === 'grep' && has(/terraform_.*SHA256SUMS/) && !has(/zip|^\$\{?\w+\}?$/);
}

/** Renames the binary where it is moved, linked or made executable. Directories named terraform keep their name. */
function renameBinary({ program, words, job }: Command): Splice[] {
  if (!PLACES_FILES.test(program)) return [];
  const isRecursive = /^(cp|chmod|chown|rm)$/.test(program) && words.some(({ text }) => /^-\w*[rRa]/.test(text));
  const directories = job.commands.flatMap(({ program: other, words: given }) =>
    given
      .filter((_, index) => index > 0 && (/^(mkdir|cd|pushd)$/.test(other) || given[index - 1]?.text === '-d'))
      .map(({ text }) => text),
  );
  const isBinary = ({ text }: Passage, index: number): boolean =>
    text.endsWith('bin/terraform') ||
    (!isRecursive &&
      program !== 'ls' &&
      (!directories.includes(text) || (index === 0 && program === 'mv' && text === 'terraform')));
  return overwriteAll(words.slice(1).filter(isBinary), /(?<=^|\/)terraform(?=(\.exe)?$)/g, 'tofu');
}

/** GitHub answers with a redirect, which curl follows only when asked. */
function followRedirects({ program, words }: Command): Splice[] {
  const [curl] = words;
  const isRelevant = words.some(({ text }) => /releases\.hashicorp\.com\/terraform\/|^\$\{?\w*(URL|url)/.test(text));
  const follows = words.some(({ text }) => /^(-[a-zA-Z]*L|--location)/.test(text));
  return program === 'curl' && isRelevant && !follows ? [{ start: curl.end, end: curl.end, text: ' -L' }] : [];
}

/** The archive also holds a README and a LICENSE, which would land beside the binary or collide with the checkout's. */
function unpackOnlyTofu({ program, words, job }: Command): Splice[] {
  const { file, variables, commands } = job;
  const operands = words.filter(
    ({ text }, index) => index > 0 && !text.startsWith('-') && words[index - 1]?.text !== '-d',
  );
  const [archive] = operands;
  if (program !== 'unzip' || !archive || operands.length > 1) return [];
  const values = variables.filter(({ key }) => archive.text.includes(key)).map(({ value }) => value.text);
  const isSavedAs = commands.some(
    ({ words: given }) =>
      given.some(({ text }) => text.match(RELEASES)) && given.some(({ text }) => text === archive.text),
  );
  if (!isSavedAs && ![archive.text, ...values].some((name) => /terraform[^/]*$|(^|\/)tf[^/]*\.zip$/.test(name)))
    return [];
  const end =
    archive.end + (/^\\?["'](?=[\s;&)]|$)/.exec(file.text.slice(archive.end, archive.end + 3))?.[0].length ?? 0);
  const isQuoted = /["']/.test(file.text[archive.start - 1] ?? '');
  const at = isQuoted ? end : archive.end;
  return [{ start: at, end: at, text: ' tofu' }];
}
