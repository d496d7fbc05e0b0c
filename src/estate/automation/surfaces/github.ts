import { childOf, joinPath } from '../../../core/paths.js';
import { entriesOf, itemsAt, nodeAt, scalarAt, scalarsAt, type DataNode } from '../../../formats/data.js';
import { matchesIn, replaced, slice, type Passage } from '../../../formats/passage.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import type { Call, JobOutline, Surface, Variable } from '../model.js';
import { argumentsIn, assignmentIn, untemplated, variablesIn } from '../variables.js';

const NOT_A_SHELL = /^(python|node|perl|ruby)/;
const SHELL = /(^|\/)(ba)?sh$/;
const WRITTEN_TO_ENV = /(?<=echo\s+["']?)\w+=[^"'\n>]*?(?=["']?\s*>>\s*"?\$\{?GITHUB_ENV)/g;

export const github: Surface = {
  kind: 'github',
  paths: /(?:^|\/)(?:\.(?:github|gitea|forgejo)\/workflows\/[^/]+|action)\.ya?ml$/,
  lookalikes: { paths: YAML_FILE, text: /^\s+runs-on:/m },
  parse: parseYaml,
  jobsIn({ path, documents: [root] }) {
    const checkout = /^(.*)\/\.(github|gitea|forgejo)\//.exec(path)?.[1] ?? '.';
    const declared = [
      nodeAt(root, 'inputs'),
      ...entriesOf(nodeAt(root, 'on')).map(({ value }) => nodeAt(value, 'inputs')),
    ];
    const shared = [
      ...declared.flatMap((inputs) => variablesIn(inputs, 'dollar', 'inputs.')),
      ...variablesIn(nodeAt(root, 'env'), 'dollar'),
    ];

    const outline = (name: string, node: DataNode): JobOutline => {
      const steps = itemsAt(node, 'steps');
      const setting = (step: DataNode, key: string): string | undefined => {
        const value =
          scalarAt(step, key) ?? scalarAt(node, 'defaults', 'run', key) ?? scalarAt(root, 'defaults', 'run', key);
        return value && untemplated(value, 'dollar').text;
      };
      const scripts = steps.flatMap((step) => {
        const run =
          scalarAt(step, 'run') ??
          scalarAt(step, 'with', 'command') ??
          scalarAt(step, 'with', 'inlineScript') ??
          shellStartedBy(step);
        if (!run || NOT_A_SHELL.test(setting(step, 'shell') ?? '')) return [];
        return [{ text: untemplated(run, 'dollar'), directory: setting(step, 'working-directory') }];
      });
      const container = scalarAt(node, 'container') ?? scalarAt(node, 'container', 'image');
      // A Docker action's own `runs` has the keys that a step has under `with`.
      const pulled = [
        ...steps.map((step) => ({ uses: scalarAt(step, 'uses'), settings: nodeAt(step, 'with') })),
        { uses: scalarAt(node, 'image'), settings: node },
      ].flatMap(({ uses, settings }) =>
        uses?.text.startsWith('docker://')
          ? [{ image: untemplated(slice(uses, 'docker://'.length), 'dollar'), settings }]
          : [],
      );
      return {
        names: [name],
        offset: node.start,
        node,
        start: checkout,
        scripts,
        argumentLists: [node, ...steps.map((step) => nodeAt(step, 'with'))].map(entryPointOf),
        containers: pulled
          .filter(({ settings }) => !nodeAt(settings, 'entrypoint'))
          .map(({ image, settings }) => ({
            image,
            words: argumentsIn(nodeAt(settings, 'args'), 'dollar'),
            directory: '.',
          })),
        variables: [
          ...shared,
          ...matrixOf(node),
          ...[node, nodeAt(node, 'container'), ...steps].flatMap((owner) =>
            variablesIn(nodeAt(owner, 'env'), 'dollar'),
          ),
          ...scripts.flatMap(({ text }) => matchesIn(text, WRITTEN_TO_ENV)).flatMap(assignmentIn),
        ],
        images: [...(container ? [untemplated(container, 'dollar')] : []), ...pulled.map(({ image }) => image)],
        calls: [node, ...steps].flatMap((user) => callsBy(user, checkout)),
      };
    };
    const runs = nodeAt(root, 'runs');
    return runs
      ? [outline('runs', runs)]
      : entriesOf(nodeAt(root, 'jobs')).map(({ key, value }) => outline(key.text, value));
  },
};

function entryPointOf(settings: DataNode | undefined): Passage[] {
  const program = scalarAt(settings, 'entrypoint');
  return program && !SHELL.test(program.text) ? [program, ...argumentsIn(nodeAt(settings, 'args'), 'dollar')] : [];
}

/** The command line of a container step whose entry point is a shell. */
function shellStartedBy(step: DataNode): Passage | undefined {
  const words = scalarAt(step, 'with', 'args');
  const isShell = SHELL.test(scalarAt(step, 'with', 'entrypoint')?.text ?? '');
  return words && isShell ? replaced(words, /^/g, () => 'sh ') : undefined;
}

function matrixOf(job: DataNode): Variable[] {
  const matrix = nodeAt(job, 'strategy', 'matrix');
  const ofObjects = entriesOf(matrix).flatMap(({ key, value }) => {
    if (key.text === 'exclude') return [];
    const prefix = key.text === 'include' ? 'matrix.' : `matrix.${key.text}.`;
    return itemsAt(value).flatMap((item) => variablesIn(item, 'dollar', prefix));
  });
  return [...variablesIn(matrix, 'dollar', 'matrix.'), ...ofObjects];
}

function callsBy(user: DataNode, checkout: string): Call[] {
  const uses = scalarAt(user, 'uses')?.text ?? '';
  if (uses.startsWith('pre-commit/action@')) return [{ file: childOf(checkout, '.pre-commit-config.yaml') }];
  if (uses.startsWith('docker/build-push-action@')) {
    const input = (name: string): string | undefined => scalarAt(user, 'with', name)?.text;
    const passed = scalarsAt(user, 'with', 'build-args')
      .flatMap((lines) => matchesIn(untemplated(lines, 'dollar'), /\w+=[^\r\n"]*/g))
      .flatMap(assignmentIn);
    return [{ file: joinPath(checkout, input('file') ?? `${input('context') ?? '.'}/Dockerfile`), passed }];
  }
  if (!uses.startsWith('./')) return [];
  const target = joinPath(checkout, uses);
  const files = YAML_FILE.test(target) ? [target] : ['action.yml', 'action.yaml'].map((name) => childOf(target, name));
  return files.map((file) => ({ file, passed: variablesIn(nodeAt(user, 'with'), 'dollar', 'inputs.') }));
}
