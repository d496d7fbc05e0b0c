import { directoryOf, joinPath } from '../../../core/paths.js';
import { entryOf, mappingsIn, nodeAt, scalarAt, scalarsAt, type DataNode } from '../../../formats/data.js';
import { parseYaml, parseYamlIn, YAML_FILE } from '../../../formats/yaml.js';
import type { JobOutline, Surface } from '../model.js';
import { variablesIn } from '../variables.js';
import { workflowsIn } from './atlantis.js';

/** Compose files, Kubernetes manifests, Helm values and the Atlantis server's configuration. Each container is a job. */
export const manifest: Surface = {
  kind: 'manifest',
  paths: /(?:^|\/)(?:docker-)?compose[^/]*\.ya?ml$/,
  lookalikes: {
    paths: YAML_FILE,
    text: /hashicorp\/terraform(?![\w-])|opentofu\/opentofu|runatlantis|ATLANTIS_|chart: ["']?atlantis|^\s*(?:(?:org|repo)[-_]?[Aa]llowlist|default-tf-\w+|defaultTF\w+|atlantis-url|atlantisUrl|repoConfig):|^[\s-]*containers:/m,
  },
  parse: parseYaml,
  jobsIn({ path, documents }) {
    const mappings = documents.flatMap(mappingsIn);
    const embedded = mappings.flatMap((owner) =>
      ['repoConfig', 'repos.yaml'].flatMap((key) => scalarAt(owner, key) ?? []),
    );
    return [
      ...mappings
        .filter((node) => scalarAt(node, 'image') ?? (entryOf(node, 'build') && /compose/.test(path)))
        .map((node) => containerOf(path, node)),
      ...embedded.flatMap((config) => parseYamlIn(config).documents.flatMap(workflowsIn)),
    ];
  },
};

function containerOf(path: string, node: DataNode): JobOutline {
  const context = scalarAt(node, 'build') ?? scalarAt(node, 'build', 'context');
  const dockerfile = scalarAt(node, 'build', 'dockerfile')?.text ?? 'Dockerfile';
  const given = ['entrypoint', 'command', 'args'].flatMap((key) => nodeAt(node, key) ?? []);
  const [first] = given;
  return {
    names: [],
    offset: node.start,
    node,
    images: scalarsAt(node, 'image'),
    calls: context
      ? [
          {
            file: joinPath(directoryOf(path), context.text, dockerfile),
            passed: variablesIn(nodeAt(node, 'build', 'args')),
          },
        ]
      : [],
    scripts: first?.kind === 'scalar' ? [{ text: first }] : [],
    argumentLists: first?.kind === 'list' ? [given.flatMap((each) => scalarsAt(each))] : [],
    variables: ['env', 'environment'].flatMap((key) => variablesIn(nodeAt(node, key))),
  };
}
