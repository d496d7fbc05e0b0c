import { directoryOf, nameOf } from '../../../core/paths.js';
import { entriesOf, itemsAt, nodeAt, scalarAt, scalarsAt, type DataNode } from '../../../formats/data.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import type { JobOutline, Surface } from '../model.js';
import { untemplated, variablesIn } from '../variables.js';
import { referencesIn } from './gitlab-references.js';

const NOT_JOBS = /^(default|include|stages|variables|workflow|image|services|cache|spec|before_script|after_script)$/;
const PHASES = ['before_script', 'script', 'after_script'];

export const gitlab: Surface = {
  kind: 'gitlab',
  paths: /gitlab-ci\.ya?ml$|(?:^|\/)\.gitlab(?:-ci)?\/.*\.ya?ml$/,
  lookalikes: { paths: YAML_FILE, text: /^[^\s#-].*:.*\r?\n(?:(?: .*|#.*|)\r?\n){0,60}? {2}(?:before_)?script:/m },
  parse: parseYaml,
  jobsIn({ path, documents }) {
    const root = documents.at(-1);
    const start = nameOf(path) === '.gitlab-ci.yml' ? directoryOf(path) : '.';
    const jobs = entriesOf(root).filter(({ key, value }) => !NOT_JOBS.test(key.text) && value.kind !== 'scalar');

    /** The job, then what it extends, then the file's defaults: the first to give a key wins. */
    const lineageOf = (job: DataNode | undefined): (DataNode | undefined)[] => {
      const lineage = new Set([job]);
      for (const each of lineage)
        for (const { text } of scalarsAt(each, 'extends').reverse()) lineage.add(nodeAt(root, text));
      return [...lineage, nodeAt(root, 'default'), root];
    };
    const outline = (name: string, node: DataNode): JobOutline => {
      const lineage = lineageOf(node);
      const references = referencesIn(root);
      const inherited = (key: string): DataNode | undefined =>
        references.follow(lineage.map((each) => nodeAt(each, key)).find(Boolean));
      const lines = (node.kind === 'list' ? [node] : PHASES.map(inherited)).flatMap(references.linesOf);
      const image = scalarAt(inherited('image')) ?? scalarAt(references.follow(nodeAt(inherited('image'), 'name')));
      const levels = [...itemsAt(inherited('parallel'), 'matrix'), ...lineage.map((each) => nodeAt(each, 'variables'))];
      const variables = levels.map((level) => variablesIn(references.withValues(level), 'brackets'));
      const matrix = itemsAt(inherited('parallel'), 'matrix').length;
      const isShadowed = (key: string, level: number): boolean =>
        level >= matrix && variables.slice(0, level).some((nearer) => nearer.some((variable) => variable.key === key));
      return {
        names: [name],
        offset: node.start,
        node,
        start,
        oneShell: true,
        scripts: lines.map((line) => ({ text: untemplated(line, 'brackets') })),
        argumentLists: [scalarsAt(inherited('image'), 'entrypoint')],
        variables: variables.flatMap((level, index) => level.filter(({ key }) => !isShadowed(key, index))),
        images: image ? [untemplated(image, 'brackets')] : [],
        calls: [
          ...[...references.elsewhere].map((other) => ({ name: other, elsewhere: true })),
          ...lineage
            .flatMap((each) => scalarsAt(each, 'extends'))
            .flatMap(({ text }) => (nodeAt(root, text) ? [] : [{ name: text, elsewhere: true }])),
          ...(image || lines.length === 0 ? [] : [{ name: 'default', elsewhere: true }]),
        ],
      };
    };

    const outlines = jobs.map(({ key, value }) => outline(key.text, value));
    const isTemplate = ({ names: [name = ''] }: JobOutline): boolean => name.startsWith('.');
    const real = outlines.filter((job) => !isTemplate(job));
    const used = new Set(real.flatMap(({ scripts }) => scripts.map(({ text }) => text.start)));
    const usedImages = new Set(real.flatMap(({ images = [] }) => images.map((image) => image.start)));
    // A template runs only as part of the jobs that use it, unless they are in other files.
    const unused = outlines.filter(
      (job) =>
        isTemplate(job) &&
        (job.scripts.some(({ text }) => !used.has(text.start)) ||
          job.images?.some((image) => !usedImages.has(image.start))),
    );
    const all = [...real, ...unused.map((job) => ({ ...job, start: undefined }))];
    // The defaults are a job of their own, for the sake of jobs in included files.
    return root
      ? [...all, { ...outline('default', root), start: undefined, ...(real.length > 0 && { scripts: [] }) }]
      : all;
  },
};
