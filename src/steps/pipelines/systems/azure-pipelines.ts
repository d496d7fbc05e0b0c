import type { Rule } from '../../../core/finding.js';
import { directoryOf, joinPath } from '../../../core/paths.js';
import { lineEnd, lineEndingAt, lineStart } from '../../../core/range.js';
import type { Job } from '../../../estate/automation/model.js';
import { shellNameOf, untemplated, variablesIn } from '../../../estate/automation/variables.js';
import { overwrite } from '../../../formats/data-edit.js';
import { entriesOf, entryOf, mappingsIn, nodeAt, scalarAt } from '../../../formats/data.js';
import { replaced, type Passage } from '../../../formats/passage.js';
import { YAML_FILE } from '../../../formats/yaml.js';
import { externalCallsAt, mappingsWith, valuesMatching, yamlCiSystem } from '../ci-system.js';
import { jobFindingAt, fixIn, type PipelineContext, type PipelineFinding } from '../system.js';
import { pinVersion } from '../versions.js';

const RUNS_OWN_SCRIPT =
  /^(Bash|CmdLine|PowerShell|Azure(CLI|PowerShell)|AWSShellScript|Copy|Publish|Download|Archive|Extract|Delete)/i;

const azureInstaller: Rule = {
  id: 'azure-installer',
  severity: 'warning',
  title: 'An Azure pipeline installs Terraform with a task',
  reason: "Microsoft's TerraformInstaller task cannot install OpenTofu.",
  example: '- task: TerraformInstaller@1',
  remedy: 'On a hosted Ubuntu agent, the fix is a bash step that downloads the release and checks its checksum.',
};

const INSTALL_SCRIPT = [
  'set -euo pipefail',
  'cd "$(mktemp -d)"',
  'release="https://github.com/opentofu/opentofu/releases/download/v${TOFU_VERSION}/tofu_${TOFU_VERSION}"',
  'curl -fsSL --retry 3 -O "${release}_linux_amd64.zip"',
  'curl -fsSL --retry 3 "${release}_SHA256SUMS" | sha256sum --check --ignore-missing',
  'unzip -q "tofu_${TOFU_VERSION}_linux_amd64.zip" tofu',
  'echo "##vso[task.prependpath]$PWD"',
];

/** `$(name)` is a pipeline variable here, not a command substitution. */
function toShell(passage: Passage): Passage {
  return replaced(passage, /\$\(([A-Za-z_][\w.]*)\)/g, ([, name = '']) => `\${${shellNameOf(name)}}`);
}

/** Only where we know the agent, and the task does nothing but put one version on the PATH. */
function replaceInstaller(context: PipelineContext, job: Job, found: Passage): PipelineFinding | undefined {
  const { path, text, documents } = job.file;
  const around = documents.flatMap(mappingsIn).filter(({ start, end }) => start <= found.start && found.start < end);
  const step = around.find((node) => scalarAt(node, 'task')?.start === found.start);
  const [pool] = around.sort((a, b) => b.start - a.start).flatMap((node) => nodeAt(node, 'pool') ?? []);
  const isUbuntu = /^ubuntu-(latest|[\d.]+)$/i.test(scalarAt(pool, 'vmImage')?.text ?? '') && !nodeAt(pool, 'name');
  const [task, inputs] = ['task', 'inputs'].map((key) => entryOf(step, key));
  const [version, ...others] = entriesOf(inputs?.value);
  if (!step || !task || !isUbuntu || !/(^|\.)TerraformInstaller@/i.test(found.text)) return undefined;
  if (step.flow || step.isAliased || step.entries.some(({ merged, alias }) => merged ?? alias)) return undefined;
  if (others.length > 0 || /terraformLocation/i.test(text)) return undefined;
  if (nodeAt(step, 'env') ?? nodeAt(step, 'target') ?? nodeAt(job.node, 'container')) return undefined;
  if (inputs && (version?.key.text !== 'terraformVersion' || version.value.kind !== 'scalar')) return undefined;

  const below = lineEndingAt(text, step.start) + ' '.repeat(task.key.start - lineStart(text, task.key.start));
  const lines = [
    ...INSTALL_SCRIPT.map((line) => `  ${line}`),
    ...(inputs ? [] : ['env:', `  TOFU_VERSION: ${context.settings.target}`]),
  ];
  // A comment after the task would become part of the script, so it moves up to the first line.
  const end = lineEnd(text, found.start);
  const comment = /\s+#.*/.exec(text.slice(found.end, end))?.[0] ?? '';
  const splices = [
    { start: task.key.start, end, text: [`bash: |${comment}`, ...lines].join(below) },
    ...(inputs && version ? [overwrite(inputs.key, 'env'), overwrite(version.key, 'TOFU_VERSION')] : []),
  ];
  const pinned =
    version?.value.kind === 'scalar'
      ? pinVersion(context, job, toShell(untemplated(version.value, 'dollar')))
      : undefined;
  return jobFindingAt(job, azureInstaller, found.start, 'This task installs Terraform.', {
    installs: true,
    fix: fixIn(path, `Install OpenTofu ${context.settings.target} with a script`, splices, pinned?.edits),
    changesWith: pinned?.changesWith ?? [],
  });
}

export const azurePipelines = yamlCiSystem({
  rules: [azureInstaller],
  kind: 'azure',
  paths: /(?:^|\/)\.?azure-pipelines?[^/]*\.ya?ml$|(?:^|\/)\.(?:azure-pipelines|azuredevops|azdo)\/.*\.ya?ml$/,
  lookalikes: {
    paths: YAML_FILE,
    text: /^\s*- (?:task: [\w.-]+@\d|bash: |script: |pwsh: )|^\s+vmImage:|^[\s-]+template: \S+\.ya?ml/m,
  },
  jobs: (root) => mappingsWith(root, 'steps'),
  scriptKeys: /^(script|bash|pwsh|powershell|inlineScript|filePath|scriptPath)$/,
  imageKeys: /^(image|container)$/,
  template: 'dollar',
  shellOf(key, script, owner, job) {
    if (key.endsWith('Path')) return script;
    const step = mappingsIn(job).find((each) => nodeAt(each, 'inputs') === owner);
    const chosen = scalarAt(owner, 'scriptType')?.text ?? scalarAt(step, 'task')?.text ?? key;
    return /^ps(core)?$|^(Azure)?PowerShell/i.test(chosen) ? 'pwsh' : chosen.replace(/^batch$/, 'cmd');
  },
  toShell,
  pathVariables: { System__DefaultWorkingDirectory: 'checkout', Build__SourcesDirectory: 'checkout' },
  // A template of steps runs inside the job that names it, and so shares its installer.
  references: (_root, job, path) => ({
    names: [],
    calls: mappingsIn(nodeAt(job, 'steps')).flatMap((step) => {
      const written = scalarAt(step, 'template')?.text.replace(/@self$/, '');
      if (written === undefined || written.includes('@')) return [];
      const file = written.startsWith('/') ? joinPath('.', `.${written}`) : joinPath(directoryOf(path), written);
      return { file, passed: variablesIn(nodeAt(step, 'parameters'), 'dollar', 'parameters.') };
    }),
  }),
  externalCalls: {
    sign: /template:.*@/,
    find: (file) => [
      ...externalCallsAt(file, 'template', /@(?!self\b)/, { what: 'template' }),
      ...externalCallsAt(file, 'task', /./, { what: 'task', isStep: true }).filter(
        ({ target }) => !RUNS_OWN_SCRIPT.test(target.text),
      ),
    ],
  },
  plugins: [
    {
      find: (file) => valuesMatching(file, 'task', /(^|\.)Terraform(Installer|Task(V\d)?|CLI)@/i),
      replace: replaceInstaller,
      message: (target) =>
        `This task only supports Terraform. Replace it with script steps that install and run OpenTofu ${target}. Run them inside AzureCLI@2 with addSpnToEnvironment to keep the service connection, and pass the backend inputs as -backend-config.`,
    },
  ],
});
