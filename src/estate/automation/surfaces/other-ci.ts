// CI systems whose files differ only in what they call a job, a script and an image.
import {
  entriesOf,
  entryOf,
  itemsAt,
  mappingsIn,
  nodeAt,
  scalarAt,
  scalarsAt,
  type DataNode,
} from '../../../formats/data.js';
import { replaced, type Passage } from '../../../formats/passage.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import type { JobOutline, Script, Surface } from '../model.js';
import { argumentsIn, keyOf, untemplated, variablesIn, type TemplateStyle } from '../variables.js';

interface Dialect extends Pick<Surface, 'kind' | 'paths' | 'lookalikes'> {
  /** If it finds none, the whole file is one job. */
  readonly jobs?: (root: DataNode) => readonly DataNode[];
  readonly scriptKeys: RegExp;
  readonly imageKeys?: RegExp;
  readonly template?: TemplateStyle;
  readonly oneShell?: boolean;
}

const having = (root: DataNode, ...keys: string[]): DataNode[] =>
  mappingsIn(root).filter((node) => keys.some((key) => entryOf(node, key)));
const valuesAt = (root: DataNode, key: string): DataNode[] => entriesOf(nodeAt(root, key)).map(({ value }) => value);

const DIALECTS: readonly Dialect[] = [
  {
    kind: 'circleci',
    paths: /(?:^|\/)\.circleci\/.*\.ya?ml$/,
    jobs: (root) => ['jobs', 'commands', 'executors'].flatMap((key) => valuesAt(root, key)),
    scriptKeys: /^(run|command)$/,
    template: 'angles',
  },
  {
    kind: 'azure',
    paths: /(?:^|\/)\.?azure-pipelines?[^/]*\.ya?ml$|(?:^|\/)\.(?:azure-pipelines|azuredevops|azdo)\/.*\.ya?ml$/,
    lookalikes: { paths: YAML_FILE, text: /^\s*- (?:task: [\w.-]+@\d|bash: |script: |pwsh: )|^\s+vmImage:/m },
    jobs: (root) => having(root, 'steps'),
    scriptKeys: /^(script|bash|pwsh|powershell|inlineScript)$/,
    imageKeys: /^(image|container)$/,
    template: 'dollar',
  },
  {
    kind: 'bitbucket',
    paths: /(?:^|\/)bitbucket-pipelines\.ya?ml$/,
    jobs: (root) => having(root, 'script'),
    scriptKeys: /^(after-)?script$/,
    oneShell: true,
  },
  {
    kind: 'buildkite',
    paths: /(?:^|\/)(?:\.buildkite\/.*|buildkite)\.ya?ml$/,
    jobs: (root) =>
      having(root, 'steps').flatMap((group) => itemsAt(group, 'steps').filter((step) => !nodeAt(step, 'steps'))),
    scriptKeys: /^commands?$/,
    oneShell: true,
  },
  {
    kind: 'codebuild',
    paths: /(?:^|\/)[^/]*buildspec[^/]*\.ya?ml$/,
    lookalikes: { paths: YAML_FILE, text: /^phases:/m },
    scriptKeys: /^(commands|finally)$/,
    oneShell: true,
  },
  {
    kind: 'cloudbuild',
    paths: /(?:^|\/)[^/]*cloudbuild[^/]*\.ya?ml$/,
    lookalikes: { paths: YAML_FILE, text: /^steps:[^]*?^[\s-]+name: ["']?(?:hashicorp\/terraform|gcr\.io\/)/m },
    jobs: (root) => itemsAt(root, 'steps'),
    scriptKeys: /^script$/,
    imageKeys: /^name$/,
  },
  {
    kind: 'drone',
    paths: /(?:^|\/)\.(?:drone|woodpecker(?:\/[^/]+)?)\.ya?ml$/,
    jobs: (root) => having(root, 'image'),
    scriptKeys: /^commands$/,
    oneShell: true,
  },
  {
    kind: 'travis',
    paths: /(?:^|\/)\.travis\.yml$/,
    scriptKeys: /^((before|after)_\w+|install|script)$/,
    oneShell: true,
  },
  {
    kind: 'spacelift',
    paths: /(?:^|\/)\.spacelift\/config\.ya?ml$/,
    scriptKeys: /^(before|after)_\w+$/,
    imageKeys: /^runner_image$/,
  },
  { kind: 'digger', paths: /(?:^|\/)digger\.ya?ml$/, scriptKeys: /^run$/ },
];

function jobOf(dialect: Dialect, root: DataNode, node: DataNode): JobOutline {
  const { kind, scriptKeys, imageKeys = /^image$/, template, oneShell } = dialect;
  const asShell = (passage: Passage): Passage => {
    const plain = untemplated(passage, template);
    if (kind === 'azure') return replaced(plain, /\$\(([A-Za-z_][\w.]*)\)/g, ([, name = '']) => `\${${keyOf(name)}}`);
    return /^(cloudbuild|buildkite|drone)$/.test(kind) ? replaced(plain, /\$\$/g, () => '$') : plain;
  };
  const directoryIn = (owner: DataNode): string | undefined => {
    const written = ['working_directory', 'workingDirectory', 'dir', 'directory']
      .map((key) => scalarAt(owner, key))
      .find(Boolean);
    return written && asShell(written).text.replace(/^~\/[^/]+/, '.');
  };
  const inside = mappingsIn(node);
  const scripts = inside.flatMap((owner) =>
    owner.entries.flatMap(({ key, value }): Script[] =>
      scriptKeys.test(key.text)
        ? scalarsAt(value).map((text) => ({ text: asShell(text), directory: directoryIn(owner) ?? directoryIn(node) }))
        : [],
    ),
  );
  const imagesIn = (owner: DataNode): Passage[] =>
    entriesOf(owner).flatMap(({ key, value }) =>
      imageKeys.test(key.text) ? (scalarAt(value) ?? scalarAt(value, 'name') ?? []) : [],
    );
  const images = inside.flatMap(imagesIn);
  const settings = [...new Set([root, ...inside])].flatMap((owner) => [
    ...['env', 'environment', 'variables', 'substitutions'].flatMap((key) => variablesIn(nodeAt(owner, key), template)),
    ...variablesIn(nodeAt(owner, 'env', 'global'), template),
    ...variablesIn(nodeAt(owner, 'parameters'), template, 'parameters.'),
  ]);
  const name = ['jobs', 'commands', 'executors']
    .flatMap((key) => entriesOf(nodeAt(root, key)))
    .find(({ value }) => value === node)?.key;
  // CircleCI jobs name their executor and the file's own commands.
  const used = [
    scalarAt(node, 'executor'),
    scalarAt(node, 'executor', 'name'),
    ...itemsAt(node, 'steps').map((step) => scalarAt(step) ?? entriesOf(step)[0]?.key),
  ];
  return {
    names: name ? [name.text] : [],
    offset: node.start,
    node,
    start: /^(codebuild|spacelift|digger)$/.test(kind) ? undefined : '.',
    oneShell,
    scripts: scripts.sort((a, b) => a.text.start - b.text.start),
    argumentLists: inside
      .filter((owner) => entryOf(owner, 'entrypoint'))
      .map((owner) => [...scalarsAt(owner, 'entrypoint'), ...scalarsAt(owner, 'args')].map(asShell)),
    containers: inside
      .filter((owner) => !entryOf(owner, 'entrypoint'))
      .flatMap((owner) =>
        imagesIn(owner).map((image) => ({
          image: asShell(image),
          words: argumentsIn(nodeAt(owner, 'args') ?? nodeAt(owner, 'command')).map(asShell),
          // Cloud Build mounts the checkout as the working directory.
          directory: kind === 'cloudbuild' ? (directoryIn(owner) ?? '.') : undefined,
        })),
      ),
    variables: settings,
    images: (images.length > 0 ? images : imagesIn(root)).map(asShell),
    calls: kind === 'circleci' ? used.flatMap((each) => (each ? [{ name: each.text }] : [])) : [],
  };
}

export const OTHER_CI: readonly Surface[] = DIALECTS.map((dialect) => ({
  ...dialect,
  parse: parseYaml,
  jobsIn: ({ documents }) =>
    documents.flatMap((root) => {
      const jobs = dialect.jobs?.(root) ?? [];
      return (jobs.length > 0 ? jobs : [root]).map((node) => jobOf(dialect, root, node));
    }),
}));
