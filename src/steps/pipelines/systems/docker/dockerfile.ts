import type { Splice } from '../../../../core/edit.js';
import { directoryOf, joinPath } from '../../../../core/paths.js';
import { lineEndingAt } from '../../../../core/range.js';
import { atLeast } from '../../../../core/version.js';
import { isEngineArgument } from '../../../../estate/automation/commands.js';
import type { AutomationReader, Job, JobDefinition, Variable } from '../../../../estate/automation/model.js';
import { assignmentIn } from '../../../../estate/automation/variables.js';
import { overwrite } from '../../../../formats/data-edit.js';
import { parseDockerfile, type Instruction } from '../../../../formats/dockerfile.js';
import { groupsIn, matchesIn, replaced, slice, type Passage } from '../../../../formats/passage.js';
import { wordsIn } from '../../../../formats/shell.js';
import {
  jobFindingAt,
  fixIn,
  manualInstall,
  overwriteAll,
  type PipelineContext,
  type PipelineFinding,
} from '../../system.js';
import { changeVersion } from '../../versions.js';
import { OPENTOFU_IMAGE, switchImage, terraformImage } from './images.js';

const BINARY = '/usr/local/bin/tofu';
const MINIMAL_SINCE = '1.9.1';
const FROM = /^\s*(?<flags>(?:--\S+\s+)*)(?<image>\S+)(?:\s+as\s+(?<alias>\S+))?/di;

/** The whole file is one job, because its stages copy from each other and so change together. */
export const dockerfileReader: AutomationReader = {
  kind: 'dockerfile',
  paths: /(?:^|\/)(?:Dockerfile|Containerfile)(?:[.-][^/]*)?$|\.[Dd]ockerfile$/,
  jobsIn({ path, text }) {
    const instructions = parseDockerfile(text);
    const all = (...keywords: string[]): Instruction[] =>
      instructions.filter(({ keyword }) => keywords.includes(keyword));
    const running = all('RUN', 'CMD', 'ENTRYPOINT').map(commandOf);
    const lastStage = instructions.slice(instructions.findLastIndex(({ keyword }) => keyword === 'FROM'));
    const [from, entryPoint, command] = ['FROM', 'ENTRYPOINT', 'CMD'].map((wanted) =>
      lastStage
        .filter(({ keyword }) => keyword === wanted)
        .map(commandOf)
        .at(-1),
    );
    const image = from && matchesIn(from, /\S+/g)[0];
    const given = command && isList(command) ? wordsOf(command) : [];
    const words = isEngineArgument(given[0]) ? given : [];
    // The build context is not written in the file. It is usually the file's directory or the root.
    const contexts = [...new Set([directoryOf(path), '.'])];
    const job: JobDefinition = {
      names: [],
      offset: 0,
      calls: all('COPY')
        .flatMap(({ rest }) => rest.text.match(/[^\s"]+\.sh(?=["\s])/g) ?? [])
        .flatMap((script) => contexts.map((context) => ({ file: joinPath(context, script) }))),
      scripts: running.filter((each) => !isList(each)).map((each) => ({ text: each })),
      argumentLists: [
        ...running.filter(isList).map((list) => [...wordsOf(list), ...(list.start === entryPoint?.start ? words : [])]),
        // `ADD` with a URL is a download like any other.
        ...all('ADD')
          .filter(({ rest }) => /:\/\/.*terraform/.test(rest.text))
          .map(({ rest }) => matchesIn(rest, /[^\s",[\]]+/g)),
      ],
      containers: image && !entryPoint ? [{ image, words }] : [],
      variables: all('ARG', 'ENV').flatMap((each) =>
        variablesOf(each).map((variable) => ({ ...variable, isDefault: each.keyword === 'ARG' })),
      ),
    };
    return [job];
  },
};

function commandOf({ rest }: Instruction): Passage {
  const command = slice(rest, /^\s*(--\S+\s+)*/.exec(rest.text)?.[0].length ?? 0);
  return groupsIn(command, /^<<-?["']?(\w+)["']?\s*\n(?<body>.*\n)\s*\1\s*$/ds)?.body ?? command;
}

function isList({ text }: Passage): boolean {
  return /^\[\s*"/.test(text);
}

function wordsOf(list: Passage): Passage[] {
  return matchesIn(list, /"(?:\\.|[^"\\])*"/g).map(unquoted);
}

function unquoted(string: Passage): Passage {
  return replaced(slice(string, 1, string.text.length - 1), /\\(["\\])/g, ([, escaped = '']) => escaped);
}

function variablesOf({ rest }: Instruction): Variable[] {
  const { name, value } = groupsIn(rest, /^\s*(?<name>\w+)\s+["']?(?<value>[^"']+?)["']?\s*$/d) ?? {};
  if (name && value) return [{ key: name.text, name, value }];
  return wordsIn(rest).flatMap(assignmentIn);
}

interface BuildStage {
  readonly from: Instruction;
  readonly image: Passage;
  /** Its number, and its alias if it has one. */
  readonly names: readonly string[];
  readonly body: Instruction[];
}

export function findInDockerfiles(context: PipelineContext): PipelineFinding[] {
  return context.automation.jobs
    .filter(({ file }) => file.kind === dockerfileReader.kind && file.text.includes('terra'))
    .flatMap((job) => findInStages(context, job));
}

function findInStages(context: PipelineContext, job: Job): PipelineFinding[] {
  const instructions = parseDockerfile(job.file.text);
  const stages: BuildStage[] = [];
  for (const instruction of instructions) {
    const { image, alias } = (instruction.keyword === 'FROM' && groupsIn(instruction.rest, FROM)) || {};
    const names = [String(stages.length), ...(alias ? [alias.text.toLowerCase()] : [])];
    if (image) stages.push({ from: instruction, image, names, body: [] });
    else stages.at(-1)?.body.push(instruction);
  }
  const { target } = context.settings;
  const variant = atLeast(target, MINIMAL_SINCE) ? '-minimal' : '';
  const switchCopyFrom = (copy: Instruction, from: string, fromImage: boolean): PipelineFinding => {
    const base = stages.find(({ body }) => body.includes(copy))?.image.text;
    return switchCopy(job, copy, fromImage, base?.includes('runatlantis/atlantis') ? { from, target } : undefined);
  };
  const copies = instructions.flatMap((copy) => {
    const source = copy.keyword === 'COPY' && groupsIn(copy.rest, /--from=["']?(?<source>[^\s"']+)/d)?.source;
    return source ? [{ copy, source }] : [];
  });

  const fromImages = copies.flatMap(({ copy, source }) => {
    const findings = switchImage(context, job, source, variant);
    const from = `${OPENTOFU_IMAGE}:${target}${variant}`;
    return findings.some(({ fix }) => fix) ? [...findings, switchCopyFrom(copy, from, true)] : findings;
  });
  const fromStages = stages.flatMap((stage) => {
    const isStage = ({ text }: Passage): boolean => stage.names.includes(text.toLowerCase());
    const isBase = stage.body.length > 0 || stage === stages.at(-1) || stages.some(({ image }) => isStage(image));
    const findings = switchImage(context, job, stage.image, variant);
    const isOfficial = findings.some(({ fix }) => fix);
    const downloads = stage.body.some(({ rest }) =>
      /releases\.hashicorp\.com\/terraform\/|terraform_\S+\.zip/.test(rest.text),
    );
    // From a stage that does more than provide the binary, only a copy of the binary has to change.
    const mustChange = ({ rest: { text } }: Instruction): boolean =>
      isOfficial ? !isBase || /\s\/bin\/terraform\s/.test(text) : downloads && /\/terraform\s/.test(text);
    const copied = copies
      .filter(({ copy, source }) => isStage(source) && mustChange(copy))
      .map(({ copy, source }) => switchCopyFrom(copy, source.text, isOfficial));
    return [...(isOfficial && isBase && variant ? [switchBaseImage(context, job, stage)] : findings), ...copied];
  });
  return [...fromImages, ...fromStages];
}

/** `atlantis` is given for a copy into an Atlantis image, whose workflows call the binary by a name with its version. */
function switchCopy(
  job: Job,
  { rest, start, end }: Instruction,
  fromImage: boolean,
  atlantis: { from: string; target: string } | undefined,
): PipelineFinding {
  const [source, destination, ...more] = matchesIn(rest, /(?<![^\s"[])(?!--)[^\s",[\]]+/g);
  if (!source?.text.endsWith('/terraform') || !destination || more.length > 0) {
    const message = `Copy ${BINARY} from ${OPENTOFU_IMAGE}, which has none of the other files of HashiCorp's image.`;
    return manualInstall(job, start, message);
  }
  const rename = (path: Passage): Splice[] => overwriteAll([path], /(?<=^|\/)terraform$/g, 'tofu');
  const splices = [...(fromImage ? [overwrite(source, BINARY)] : rename(source)), ...rename(destination)];
  if (atlantis) {
    const versioned = [
      ...overwriteAll([destination], /(?<=\/)terraform\d[\d.]*$/g, `tofu${atlantis.target}`),
      ...overwriteAll([destination], /(?<=\/)terraform(?=\$)/g, 'tofu'),
    ];
    // Atlantis takes a plain tofu of the right version, and then does not download it under that name.
    const binary = fromImage ? BINARY : source.text.replace(/terraform$/, 'tofu');
    const line = `COPY --from=${atlantis.from} ${binary} ${BINARY}${atlantis.target}`;
    const added = { start: end, end, text: lineEndingAt(job.file.text, end) + line };
    splices.push(...(versioned.length > 0 ? versioned : [added]));
  }
  const fix = fixIn(job.file.path, 'Copy tofu', splices);
  return jobFindingAt(job, terraformImage, start, 'This copies the terraform binary.', { installs: true, fix });
}

/** HashiCorp's image is Alpine with git and ssh. Building the same keeps the instructions that follow working. */
function switchBaseImage(context: PipelineContext, job: Job, { from, image, body }: BuildStage): PipelineFinding {
  const { path, text } = job.file;
  // The argument that gave the tag may be used further down, in a label or a path.
  const tag = groupsIn(image, /:(?<tag>\$[^@]+)/d)?.tag;
  const version = tag && changeVersion(context, job, tag);
  const lines = [
    'RUN apk add --no-cache git bash openssh',
    `COPY --from=${OPENTOFU_IMAGE}:${context.settings.target}-minimal ${BINARY} ${BINARY}`,
    ...(body.some(({ keyword }) => keyword === 'ENTRYPOINT') ? [] : [`ENTRYPOINT ["${BINARY}"]`]),
  ];
  const added = {
    start: from.end,
    end: from.end,
    text: lines.map((line) => lineEndingAt(text, from.end) + line).join(''),
  };
  const fix = fixIn(path, 'Build on Alpine and copy tofu in', [overwrite(image, 'alpine:3.20'), added], version?.edits);
  const message = "This builds on HashiCorp's Terraform image, and OpenTofu's cannot be a base image.";
  return jobFindingAt(job, terraformImage, image.start, message, { installs: true, fix });
}
