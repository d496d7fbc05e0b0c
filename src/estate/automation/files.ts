// Chooses the reader for each file, and keeps what it read until the file is edited.
import { memoize, sortedUnique } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import type { Data } from '../../formats/data.js';
import { withoutAnchors, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import type { Tree } from '../../tree/tree.js';
import { commandsIn } from './commands.js';
import type { AutomationFile, AutomationReader, Command, Job } from './model.js';

export interface AutomationSource {
  readonly tree: Tree;
  /** The first that matches a file reads it. */
  readonly automationReaders: readonly AutomationReader[];
}

const NAMES_AN_ENGINE =
  /terraform|tofu|terragrunt|tfenv|tfswitch|atlantis|\bTG_|\bTF_VERSION|(org|repo)-?allowlist|default-?tf/i;

/** A job that says this may hand a workspace to a program that we cannot read. */
const SPEAKS_OF_DEPLOYING = /apply|plan\b|deploy|rollout|provision|infra|\btfc-/i;

/** No shell accepts such lines, and our positions count lines by LF. */
const CR_LINES: Data = { documents: [], problem: { message: 'Its lines end in CR alone; save it with LF', offset: 0 } };

function readJobs(reader: AutomationReader, { path, text }: TextFile): AutomationFile {
  const hasCrLines = !text.includes('\n') && text.trimEnd().includes('\r');
  const { documents = [], problem } = hasCrLines ? CR_LINES : (reader.parse?.(text) ?? {});
  const jobs: Job[] = [];
  const file = { path, text, kind: reader.kind, reader, documents, jobs, problem };
  for (const definition of problem ? [] : reader.jobsIn(file)) {
    const found = commandsIn(definition);
    const commands: Command[] = [];
    const { scripts, images = [], calls = [] } = definition;
    // A script that does not name terraform may be in any language, and we never edit it.
    const failure = scripts.some((script) => /terraform\s/.test(script.text.text)) ? found.problem : undefined;
    const job: Job = { ...definition, ...found, images, calls, file, commands, problem: failure };
    for (const command of found.commands) commands.push(Object.assign(command, { job }));
    jobs.push(job);
    if (reader.isScript) file.problem ??= failure;
  }
  return file;
}

const cacheFor = memoize((readers: readonly AutomationReader[]) => {
  const patterns = readers.flatMap(({ paths, lookalikes }) => (lookalikes ? [paths, lookalikes.paths] : [paths]));
  const readerOf = ({ path, text }: Pick<TextFile, 'path' | 'text'>): AutomationReader | undefined => {
    const named = readers.find(({ paths }) => paths.test(path));
    const plain = !named && YAML_FILE.test(path) ? withoutAnchors(text) : text;
    return named ?? readers.find(({ lookalikes }) => lookalikes?.paths.test(path) && lookalikes.text.test(plain));
  };
  const read = memoize((source: TextFile): AutomationFile | undefined => {
    const reader = readerOf(source);
    return reader && readJobs(reader, source);
  });
  return {
    candidates: new RegExp([...new Set(patterns.map(({ source }) => source))].join('|')),
    namesAnEngine: memoize(({ path, text }: TextFile) => NAMES_AN_ENGINE.test(text) || path.includes('atlantis')),
    mayDeploy: memoize((source: TextFile) => {
      const { path, text } = source;
      const reader = readerOf({ path, text });
      const isCi = reader?.externalCalls !== undefined;
      const mayHandOver = reader?.isRunByHand
        ? /\s(apply|plan)(?![\w.-]| +-[fk]\b)/.test(text)
        : reader?.kind !== 'dockerfile' && SPEAKS_OF_DEPLOYING.test(text);
      // A file that does not parse would hold every workspace, which so weak a sign does not justify.
      const handsOver =
        reader !== undefined &&
        (reader.externalCalls?.sign.test(text) === true || (mayHandOver && !read(source)?.problem));
      return memoize(
        (folders: readonly string[]) => handsOver || (isCi && folders.some((folder) => text.includes(folder))),
      );
    }),
    read,
  };
});

/** Whether some reader might take a file, going by its path alone. */
export function mayBeAutomation({ automationReaders }: AutomationSource, path: string): boolean {
  return cacheFor(automationReaders).candidates.test(path);
}

function textAt(estate: AutomationSource, path: string): TextFile | undefined {
  return mayBeAutomation(estate, path) ? valueOf(estate.tree.read(path)) : undefined;
}

/** The automation file at a path, whether or not it names an engine. */
export function automationFileAt(estate: AutomationSource, path: string): AutomationFile | undefined {
  const readAt = (name: string): AutomationFile | undefined => {
    const source = textAt(estate, name);
    return source && cacheFor(estate.automationReaders).read(source);
  };
  // The name of a symlink's target may not tell what kind of file it is.
  return estate.tree.exists(path) ? (readAt(estate.tree.realPath(path)) ?? readAt(path)) : undefined;
}

/**
 * The automation files that name an engine, those that may start one of them, and the CI files that use code from
 * elsewhere, name a workspace or speak of deploying. A file with several symlinks to it is listed once.
 */
export function automationFilesIn(estate: AutomationSource, workspaces: readonly string[]): AutomationFile[] {
  const { namesAnEngine, read, mayDeploy } = cacheFor(estate.automationReaders);
  const sources = estate.tree.files.flatMap((path) => textAt(estate, path) ?? []);
  const chosen = new Set(sources.filter((source) => namesAnEngine(source) && read(source)));
  for (let added = [...chosen]; added.length > 0;) {
    const names = sortedUnique(added.flatMap((source) => callNamesOf(read(source))));
    added = sources.filter(
      (source) => !chosen.has(source) && names.some((name) => source.text.includes(name)) && read(source),
    );
    for (const source of added) chosen.add(source);
  }
  const folders = topFoldersOf(workspaces);
  const files = sources
    .filter((source) => chosen.has(source) || mayDeploy(source)(folders))
    .flatMap((source) => automationFileAt(estate, source.path) ?? read(source) ?? []);
  return [...new Set(files)];
}

const topFoldersOf = memoize((workspaces: readonly string[]) =>
  sortedUnique(workspaces.filter((path) => path !== '.').map((path) => path.split('/', 1).join())),
);

/** What another file must hold in order to start this one. */
function callNamesOf(file: AutomationFile | undefined): string[] {
  // Its hooks run an engine without a command in the file.
  if (file?.kind === 'pre-commit') return ['pre-commit'];
  if (!file?.jobs.some(({ commands }) => commands.length > 0)) return [];
  const { path, reader, kind } = file;
  if (reader.taskRunner) return reader.taskRunner.programs.map((program) => `${program} `);
  if (/(^|\/)action\.ya?ml$/.test(path)) return [`./${directoryOf(path)}`];
  return kind === 'dockerfile' ? [] : [nameOf(path)];
}
