import { memoize } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import type { Data } from '../../formats/data.js';
import { withoutAnchors, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { commandsIn } from './commands.js';
import type { AutomationFile, Command, Job, Surface } from './model.js';
import { SURFACES } from './surfaces/index.js';

const PATTERNS = SURFACES.flatMap(({ paths, lookalikes }) => (lookalikes ? [paths, lookalikes.paths] : [paths]));
const MAY_BE_AUTOMATION = new RegExp([...new Set(PATTERNS.map(({ source }) => source))].join('|'));
const NAMES_AN_ENGINE =
  /terraform|tofu|terragrunt|tfenv|tfswitch|atlantis|\bTG_|\bTF_VERSION|(org|repo)-?allowlist|default-?tf/i;

/** No shell reads such lines, and our ranges count by LF. */
const CR_LINES: Data = { documents: [], problem: { message: 'Its lines end in CR alone; save it with LF', offset: 0 } };

const surfaceOf = memoize(({ path, text }: TextFile): Surface | undefined => {
  const named = SURFACES.find(({ paths }) => paths.test(path));
  if (named) return named;
  const plain = YAML_FILE.test(path) ? withoutAnchors(text) : text;
  return SURFACES.find(({ lookalikes }) => lookalikes?.paths.test(path) && lookalikes.text.test(plain));
});

const isRelevant = memoize(
  (source: TextFile): boolean =>
    (NAMES_AN_ENGINE.test(source.text) || /atlantis/.test(source.path)) && surfaceOf(source) !== undefined,
);

const read = memoize((source: TextFile): AutomationFile | undefined => {
  const surface = surfaceOf(source);
  if (!surface) return undefined;
  const { path, text } = source;
  const hasCrLines = !text.includes('\n') && text.trimEnd().includes('\r');
  const { documents = [], problem } = hasCrLines ? CR_LINES : (surface.parse?.(text) ?? {});
  const jobs: Job[] = [];
  const file = { path, text, kind: surface.kind, documents, jobs, problem };
  for (const outline of problem ? [] : surface.jobsIn({ path, text, documents })) {
    const found = commandsIn(outline);
    const commands: Command[] = [];
    const { names, offset, scripts, start, isAtlantisWorkflow, node, images = [], calls = [] } = outline;
    // A script that says nothing of Terraform may be in any language, and we never edit it.
    const failure = scripts.some((script) => /terraform\s/.test(script.text.text)) ? found.problem : undefined;
    const job: Job = {
      names,
      offset,
      scripts,
      start,
      isAtlantisWorkflow,
      node,
      images,
      calls,
      file,
      commands,
      variables: found.variables,
      problem: failure,
    };
    for (const command of found.commands) commands.push(Object.assign(command, { job }));
    jobs.push(job);
    if (surface.kind === 'shell') file.problem ??= failure;
  }
  return file;
});

function sourceAt(tree: Tree, path: string): TextFile | undefined {
  return MAY_BE_AUTOMATION.test(path) ? valueOf(tree.read(path)) : undefined;
}

/** The automation file at a path, whatever it runs. */
export function automationFileAt(tree: Tree, path: string): AutomationFile | undefined {
  const readAt = (name: string): AutomationFile | undefined => {
    const source = sourceAt(tree, name);
    return source && read(source);
  };
  // A symlink's target may have a name that does not tell what it is.
  return tree.exists(path) ? (readAt(tree.realPath(path)) ?? readAt(path)) : undefined;
}

/** The automation files that name an engine. One that symlinks share is given once, unless it lies outside the tree. */
export function automationFilesIn(tree: Tree): AutomationFile[] {
  const files = tree.files.flatMap((path) => {
    const source = sourceAt(tree, path);
    return (source && isRelevant(source) && (automationFileAt(tree, path) ?? read(source))) || [];
  });
  return [...new Set(files)];
}
