import { directoryOf, nameOf } from '../../../core/paths.js';
import {
  textOfJob,
  type AutomationFile,
  type AutomationReader,
  type JobDefinition,
} from '../../../estate/automation/model.js';
import { untemplated, variablesIn } from '../../../estate/automation/variables.js';
import {
  entriesOf,
  itemsAt,
  mappingsIn,
  nodeAt,
  scalarAt,
  scalarsAt,
  type DataNode,
  type Scalar,
} from '../../../formats/data.js';
import { replaced } from '../../../formats/passage.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import { pluginFinder, valuesMatching } from '../ci-system.js';
import type { System } from '../system.js';

const NOT_JOBS = /^(default|include|stages|variables|workflow|image|services|cache|spec|before_script|after_script)$/;
const PHASES = ['before_script', 'script', 'after_script'];

/** GitLab's own limit on nested `!reference` tags. */
const MAX_NESTING = 10;
const GITLAB_STATE =
  'Set state_name, or GITLAB_TOFU_STATE_NAME, to the value of TF_STATE_NAME: without it the state "default" is selected. TF_ROOT becomes root_dir, or GITLAB_TOFU_ROOT_DIR.';

/** The other settings of gitlab-terraform, and what gitlab-tofu calls them. It ignores most of the old names. */
const RENAMED_VARIABLES: Readonly<Record<string, string>> = {
  TF_ADDRESS: 'GITLAB_TOFU_STATE_ADDRESS',
  TF_USERNAME: 'TF_HTTP_USERNAME',
  TF_PASSWORD: 'TF_HTTP_PASSWORD',
  TF_INIT_FLAGS: 'GITLAB_TOFU_INIT_FLAGS',
  TF_INIT_NO_RECONFIGURE: 'GITLAB_TOFU_INIT_NO_RECONFIGURE',
  TF_IMPLICIT_INIT: 'GITLAB_TOFU_IMPLICIT_INIT',
  TF_IGNORE_INIT_ERRORS: 'GITLAB_TOFU_IGNORE_INIT_ERRORS',
  TF_PLAN_CACHE: 'GITLAB_TOFU_PLAN_CACHE',
  TF_PLAN_JSON: 'GITLAB_TOFU_PLAN_JSON',
};

function variableAdvice({ text }: AutomationFile): string {
  const renames = Object.entries(RENAMED_VARIABLES)
    .filter(([name]) => new RegExp(`\\b${name}\\b`).test(text))
    .map(([name, renamed]) => ` ${name} becomes ${renamed}.`);
  return GITLAB_STATE + renames.join('');
}

const reader: AutomationReader = {
  kind: 'gitlab',
  paths: /gitlab-ci\.ya?ml$|(?:^|\/)\.gitlab(?:-ci)?\/.*\.ya?ml$/,
  lookalikes: { paths: YAML_FILE, text: /^[^\s#-](?=.*:)(?:(?!^[^\s#])[^])*?^ {2}(?:before_)?script:/m },
  parse: parseYaml,
  pathVariables: { CI_PROJECT_DIR: 'checkout' },
  externalCalls: {
    sign: /\b(include|trigger):/,
    find: ({ documents }) =>
      documents.flatMap(mappingsIn).flatMap((owner) => [
        ...itemsAt(owner, 'include').flatMap((node) => {
          const isLocal =
            node.kind === 'scalar' ? !/^https?:/.test(node.text) : (nodeAt(node, 'local') ?? nodeAt(node, 'artifact'));
          const targets = isLocal
            ? []
            : [node, ...['file', 'component', 'remote', 'template'].map((key) => nodeAt(node, key))].flatMap((each) =>
                scalarsAt(each),
              );
          // The included jobs take their settings from the variables and the jobs of the whole file.
          return targets.map((target) => ({
            what: 'included file',
            target,
            node: nodeAt(node, 'inputs') ? node : owner,
          }));
        }),
        ...[scalarAt(owner, 'trigger') ?? scalarAt(owner, 'trigger', 'project') ?? []]
          .flat()
          .map((target) => ({ what: 'pipeline of', target, node: owner })),
      ]),
  },
  jobsIn({ path, documents }) {
    const root = documents.at(-1);
    if (!root) return [];
    const start = nameOf(path) === '.gitlab-ci.yml' ? directoryOf(path) : '.';
    const jobs = entriesOf(root)
      .filter(({ key, value }) => !NOT_JOBS.test(key.text) && value.kind !== 'scalar')
      .map(({ key, value }) => readJob(root, key.text, value));
    const isHidden = ({ names: [name = ''] }: JobDefinition): boolean => name.startsWith('.');
    const real = jobs.filter((job) => !isHidden(job)).map((job) => ({ ...job, start }));
    const offsetsIn = ({ scripts, images = [] }: JobDefinition): number[] =>
      [...scripts.map(({ text }) => text), ...images].map((passage) => passage.start);
    const used = new Set(real.flatMap(offsetsIn));
    // A hidden job runs only inside the jobs that extend it. If none here does, one in another file may.
    const unused = jobs.filter((job) => isHidden(job) && offsetsIn(job).some((offset) => !used.has(offset)));
    // The defaults count as a job, so that jobs in included files can call them.
    return [...real, ...unused, { ...readJob(root, 'default', root), ...(real.length > 0 && { scripts: [] }) }];
  },
};

export const gitlab: System = {
  readers: [reader],
  find: pluginFinder(reader.kind, [
    {
      find: (file) => valuesMatching(file, 'template', /^Terraform([./]|-Module)/),
      isUsedBy: (job) => /\.terraform|\bterraform /.test(textOfJob(job)),
      message: (target, file) =>
        `GitLab's Terraform templates only run Terraform. Include the component $CI_SERVER_FQDN/components/opentofu/job-templates at a release that supports opentofu_version ${target}, and extend .opentofu:plan and .opentofu:apply. A self-managed GitLab has to mirror the component first. ${variableAdvice(file)}`,
    },
    {
      find: ({ jobs }) =>
        jobs.flatMap(({ commands }) => commands.find(({ program }) => program === 'gitlab-terraform')?.words[0] ?? []),
      isUsedBy: ({ commands }, found) => commands.some(({ words }) => words[0].start === found.start),
      message: (_target, file) =>
        `Run gitlab-tofu in place of gitlab-terraform, in the image registry.gitlab.com/components/opentofu/gitlab-opentofu. ${variableAdvice(file)}`,
    },
  ]),
};

function readJob(root: DataNode, name: string, node: DataNode): JobDefinition {
  // The job, then what it extends, then the file's defaults. The first that has a key wins.
  const extended = new Set<DataNode | undefined>([node]);
  for (const each of extended)
    for (const { text } of scalarsAt(each, 'extends').reverse()) extended.add(nodeAt(root, text));
  const lineage = [...extended, nodeAt(root, 'default'), root];

  // `!reference [job, key]` is like an alias, but it may point forwards, or into an included file.
  const elsewhere = new Set<string>();
  let unfollowed: JobDefinition['unfollowed'];
  const follow: FollowReference = (from, depth = 0) => {
    if (from?.tag !== '!reference') return from;
    const [job = '', ...keys] = scalarsAt(from).map(({ text }) => text);
    if (!nodeAt(root, job)) elsewhere.add(job);
    if (depth < MAX_NESTING) return follow(nodeAt(root, job, ...keys), depth + 1);
    unfollowed ??= { offset: from.start, route: [], limit: `${MAX_NESTING} levels of !reference` };
    return undefined;
  };
  const inherited = (key: string): DataNode | undefined =>
    follow(lineage.map((each) => nodeAt(each, key)).find(Boolean));

  const lines = (node.kind === 'list' ? [node] : PHASES.map(inherited)).flatMap((script) => linesOf(script, follow));
  const image = scalarAt(inherited('image')) ?? scalarAt(follow(nodeAt(inherited('image'), 'name')));
  const matrix = itemsAt(inherited('parallel'), 'matrix');
  const levels = [...matrix, ...lineage.map((each) => nodeAt(each, 'variables'))];
  const variables = levels.map((level) => variablesIn(withValues(level, follow), 'brackets'));
  const isShadowed = (key: string, level: number): boolean =>
    level >= matrix.length && variables.slice(0, level).some((nearer) => nearer.some((each) => each.key === key));
  const parents = lineage.flatMap((each) => scalarsAt(each, 'extends')).map(({ text }) => text);
  const included = [...elsewhere, ...parents.filter((parent) => !nodeAt(root, parent))];
  return {
    names: [name],
    offset: node.start,
    node,
    oneShell: true,
    scripts: lines.map((line) => ({ text: untemplated(line, 'brackets') })),
    argumentLists: [scalarsAt(inherited('image'), 'entrypoint')],
    variables: variables.flatMap((level, index) => level.filter(({ key }) => !isShadowed(key, index))),
    images: image ? [untemplated(image, 'brackets')] : [],
    calls: [...included, ...(image || lines.length === 0 ? [] : ['default'])].map((other) => ({
      name: other,
      elsewhere: true,
    })),
    unfollowed,
  };
}

/** Gives the node that a `!reference` stands for, or undefined if it is in another file. */
type FollowReference = (node: DataNode | undefined, depth?: number) => DataNode | undefined;

/** The lines of a script. A list that is referred to twice counts once. */
function linesOf(script: DataNode | undefined, follow: FollowReference): Scalar[] {
  const lines: Scalar[] = [];
  const seen = new Set<DataNode>();
  for (const pending = [script]; pending.length > 0;) {
    const node = follow(pending.pop());
    if (node?.kind === 'scalar') lines.push(node);
    if (node?.kind !== 'list' || seen.has(node)) continue;
    seen.add(node);
    for (const item of node.items.toReversed()) pending.push(item);
  }
  return lines;
}

/** Follows the references in a mapping of variables. A value from another file becomes an unknown variable. */
function withValues(variables: DataNode | undefined, follow: FollowReference): DataNode | undefined {
  const node = follow(variables);
  if (node?.kind !== 'mapping') return node;
  const unknownAt = (reference: DataNode): DataNode => {
    const [job] = scalarsAt(reference);
    return job ? { ...job, ...replaced(job, /.+/g, () => '${_}') } : reference;
  };
  const entries = node.entries.map((entry) => ({ ...entry, value: follow(entry.value) ?? unknownAt(entry.value) }));
  return { ...node, entries };
}
