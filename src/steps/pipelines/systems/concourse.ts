// Concourse pipelines and task files. Each task runs in a container of its own, so each is a job.
import { memoize } from '../../../core/collections.js';
import { joinPath } from '../../../core/paths.js';
import { scriptAfter } from '../../../estate/automation/commands.js';
import type { AutomationFile, AutomationReader, Job, JobDefinition } from '../../../estate/automation/model.js';
import { shellNameOf, variablesIn } from '../../../estate/automation/variables.js';
import { overwrite, setEntries } from '../../../formats/data-edit.js';
import { entriesOf, itemsAt, mappingsIn, nodeAt, scalarAt, scalarsAt, type DataNode } from '../../../formats/data.js';
import { replaced, type Passage } from '../../../formats/passage.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import { workspacesNamedIn } from '../named-workspaces.js';
import {
  everyWorkspace,
  jobFindingAt,
  fixIn,
  manualInstall,
  mayRun,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from '../system.js';
import { unseenRunner } from '../unseen.js';
import { OPENTOFU_IMAGE, terraformImage } from './docker/images.js';

const reader: AutomationReader = {
  kind: 'concourse',
  paths: /(?:^|\/)\.concourse\/.*\.ya?ml$/,
  lookalikes: {
    paths: YAML_FILE,
    text: /^platform: ["']?(?:linux|darwin|windows)(?=[^]*^run:)|^run:(?=[^]*^platform:)|^jobs:(?=[^]*^[ -]+plan:\s*$[^]*^ *- (?:get|task):)/m,
  },
  parse: parseYaml,
  pathVariables: { CONCOURSE_INPUT: 'checkout' },
  jobsIn: ({ documents }) =>
    documents.flatMap((root) => {
      const steps = mappingsIn(nodeAt(root, 'jobs')).filter((node) => scalarAt(node, 'task'));
      return (nodeAt(root, 'run') ? [root] : steps).map((node) => readTask(root, node));
    }),
};

export const concourse: System = {
  readers: [reader],
  find: (context) =>
    context.automation.jobs
      .filter(({ file }) => file.kind === reader.kind)
      .flatMap((job) => [...findImage(context, job), ...findTaskElsewhere(context, job)]),
};

/** A task sees each input as a folder of that name. We take each for this repository. */
function withinInput(path: string): string {
  return joinPath('.', path.replace(/^(\.\/)?[^/]*\/?/, '') || '.');
}

function readTask(root: DataNode, node: DataNode): JobDefinition {
  const config = nodeAt(node, 'config') ?? node;
  const inputs = itemsAt(config, 'inputs').map((input) => (scalarAt(input, 'path') ?? scalarAt(input, 'name'))?.text);
  const directory = scalarAt(config, 'run', 'dir')?.text;
  const asShell = (passage: Passage): Passage =>
    replaced(
      passage,
      /(?<!\$)\(\(([\w.:/-]+)\)\)|(?<![\w/.$-])(?:\.\.?\/)*([\w-]+)(?=\/)|(?<=\bcd )([\w-]+)(?![\w/.-])/g,
      ([text, variable, folder, target]) => {
        if (variable !== undefined) return `\${concourse__${shellNameOf(variable)}}`;
        const isInput = inputs.includes(folder ?? target) && (directory === undefined || text.startsWith('..'));
        return isInput ? '${CONCOURSE_INPUT}' : text;
      },
    );
  const words = [...scalarsAt(config, 'run', 'path'), ...scalarsAt(config, 'run', 'args')].map(asShell);
  const program = words[0]?.text ?? '';
  const language = /(pwsh|powershell)(\.exe)?$/.test(program) ? 'powershell' : undefined;
  const flag = words.findIndex(({ text }) => /^-([a-z]*c|Command)$/.test(text));
  const script =
    flag > 0 && (language || /(^|\/)(ba|z|k|da|a)?sh$/.test(program)) ? scriptAfter(words, flag) : undefined;
  const file = scalarAt(node, 'file')?.text;
  const repository = scalarAt(imageOf(root, node), 'repository');
  return {
    names: scalarsAt(node, 'task').map(({ text }) => text),
    offset: node.start,
    node,
    start: directory === undefined ? '.' : directory.includes('((') ? undefined : withinInput(directory),
    scripts: script ? [{ text: script, language }] : [],
    argumentLists: script ? [] : [words],
    variables: [...new Set([config, node])]
      .flatMap((owner) => variablesIn(nodeAt(owner, 'params')))
      .map((variable) => ({ ...variable, value: asShell(variable.value), isDefault: node === root })),
    // The repository and the tag stand apart here, so `findImage` switches them. This only shows that tofu is there.
    images: repository && /tofu/.test(repository.text) ? [repository] : [],
    calls:
      file === undefined
        ? []
        : [
            {
              file: withinInput(file),
              passed: variablesIn(nodeAt(node, 'params')).map((each) => ({ ...each, value: asShell(each.value) })),
            },
          ],
  };
}

/** The `source` of the resource that a step names as its image, or of the task's own `image_resource`. */
function imageOf(root: DataNode | undefined, task: DataNode | undefined): DataNode | undefined {
  const name = scalarAt(task, 'image')?.text;
  if (name === undefined) return nodeAt(nodeAt(task, 'config') ?? task, 'image_resource', 'source');
  const fetched = root && renamingGetsIn(root).find((step) => scalarAt(step, 'get')?.text === name);
  const resource = scalarAt(fetched, 'resource')?.text ?? name;
  return nodeAt(
    itemsAt(root, 'resources').find((each) => scalarAt(each, 'name')?.text === resource),
    'source',
  );
}

// A pipeline may have hundreds of tasks, so it is walked once for all of them.
const renamingGetsIn = memoize((root: DataNode) =>
  mappingsIn(root).filter((step) => scalarAt(step, 'get') && scalarAt(step, 'resource')),
);
const pinnedSourcesIn = memoize(
  (root: DataNode) =>
    new Set(mappingsIn(root).flatMap((node) => (nodeAt(node, 'version') && nodeAt(node, 'source')) ?? [])),
);

function rootOf({ documents }: AutomationFile, { offset }: Job): DataNode | undefined {
  return documents.findLast(({ start }) => start <= offset);
}

function findImage({ settings: { target } }: PipelineContext, job: Job): PipelineFinding[] {
  const { path, text } = job.file;
  const root = rootOf(job.file, job);
  const source = imageOf(root, job.node);
  const [repository, tag] = [scalarAt(source, 'repository'), scalarAt(source, 'tag')];
  if (source?.kind !== 'mapping' || !repository || /tofu/.test(repository.text)) return [];
  if (!/terra(form|grunt)(?!-docs)[^/]*$/.test(repository.text)) return [];
  const isOfficial = /^((index\.)?docker\.io\/)?hashicorp\/terraform$/.test(repository.text);
  // Credentials, mirrors and pinned digests belong to the old registry, and a variable's value is set elsewhere.
  const isPinned = root !== undefined && pinnedSourcesIn(root).has(source);
  const isPlain =
    source.entries.every(({ key }) => /^(repository|tag)$/.test(key.text)) && !tag?.text.includes('((') && !isPinned;
  if (!isOfficial || !isPlain) {
    const message = `This task's image is for Terraform. Use ${OPENTOFU_IMAGE} with the tag ${target}, or an image of your own that has tofu and says so in its name.`;
    return [manualInstall(job, repository.start, message)];
  }
  const splices = [overwrite(repository, OPENTOFU_IMAGE), ...setEntries(text, source, [['tag', target]], 'repository')];
  const details = { installs: true, fix: fixIn(path, `Use ${OPENTOFU_IMAGE}`, splices) };
  return [jobFindingAt(job, terraformImage, repository.start, "This is HashiCorp's Terraform image.", details)];
}

/** A task file from another repository. Most do some chore, so only a sign of Terraform or of a workspace counts. */
function findTaskElsewhere({ estate }: PipelineContext, { node, file: { path } }: Job): PipelineFinding[] {
  const file = scalarAt(node, 'file');
  if (!file || estate.tree.exists(withinInput(file.text))) return [];
  const values = entriesOf(nodeAt(node, 'params')).flatMap(({ key, value }) =>
    /dir|path|root/i.test(key.text) ? scalarsAt(value) : [],
  );
  const named = workspacesNamedIn(estate, values.map(({ text }) => text).join(' '));
  if (
    named.length === 0 &&
    !/(terraform|terragrunt|\btf)\b(?![\w-]*(state|output|lint|docs|fmt))[^/]*$/.test(file.text)
  )
    return [];
  const message = `The task file ${file.text} is defined elsewhere, and might run Terraform. Find out, and record its engine in a [[runner]] table.`;
  const runs = mayRun(named.length > 0 ? named : everyWorkspace(estate));
  return [jobFindingAt(path, unseenRunner, file.start, message, { runs, needsPin: true, engine: 'unknown' })];
}
