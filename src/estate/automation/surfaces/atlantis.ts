import { entriesOf, itemsAt, mappingsIn, nodeAt, scalarAt, type DataNode } from '../../../formats/data.js';
import { parseYaml, YAML_FILE } from '../../../formats/yaml.js';
import type { JobOutline, Surface, Variable } from '../model.js';

/** `atlantis.yaml`, and the server's `repos.yaml` under any name. Each workflow is a job. */
export const atlantis: Surface = {
  kind: 'atlantis',
  paths: /(?:^|\/)\.?atlantis\.ya?ml$/,
  lookalikes: {
    paths: YAML_FILE,
    text: /^repos:(?:\s|#[^\n]*\n)*[-[](?:[\s{,]|<<: \S+\s)*id:|^workflows:\s[^]{0,2000}?^[ \t]+(plan|apply):(?:[\s{]|#[^\n]*\n)*(?:steps:|<<:|\*)/m,
  },
  parse: parseYaml,
  jobsIn: ({ documents }) => documents.flatMap(workflowsIn),
};

export function workflowsIn(root: DataNode): JobOutline[] {
  const workflows = entriesOf(nodeAt(root, 'workflows')).map(({ key, value }) => outline(key.text, value));
  const hooks = itemsAt(root, 'repos').flatMap((repo) =>
    entriesOf(repo).flatMap(({ key, value }) =>
      key.text.endsWith('_workflow_hooks') ? [outline(key.text, value)] : [],
    ),
  );
  return [...workflows, ...hooks];
}

function outline(name: string, node: DataNode): JobOutline {
  const steps = mappingsIn(node);
  const variables = steps.flatMap((step): Variable[] => {
    const [key, given, command] = ['name', 'value', 'command'].map((field) => scalarAt(step, 'env', field));
    const value = given ?? command;
    return key && value ? [{ key: key.text, name: key, value, isScript: !given }] : [];
  });
  const scripts = steps.flatMap((step) =>
    ['run', 'multienv', 'command'].flatMap((field) => scalarAt(step, field) ?? []).map((text) => ({ text })),
  );
  return { names: [name], offset: node.start, node, scripts, variables, isAtlantisWorkflow: true };
}
