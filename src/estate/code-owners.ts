// Who owns a workspace, by the repository's CODEOWNERS. The forges share the file's name and little else.
import { existsSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ignore from 'ignore';
import type * as Re2 from 're2js';
import { remember } from '../core/collections.js';
import { lazyLibrary } from '../core/lazy.js';
import { childOf, joinPath } from '../core/paths.js';
import type { Tree } from '../tree/tree.js';

const loadRe2 = lazyLibrary<typeof Re2>('re2js');

export type Dialect = 'github' | 'gitlab' | 'gitea';

export interface CodeOwners {
  /** Relative to the estate, which the file may be above. Absent if the repository has none. */
  readonly file?: string;
  /** What was skipped and why, each naming the file and line. */
  readonly problems: readonly string[];
  readonly ownersOf: (workspace: string) => readonly string[];
}

/** Gives the owners of a file, by its path in the repository. */
type OwnersOfFile = (file: string) => readonly string[];
type Skip = (index: number, why: string) => void;

const PLACES: Record<Dialect, readonly string[]> = {
  github: ['.github', '.', 'docs'],
  gitlab: ['.', 'docs', '.gitlab'],
  gitea: ['.', 'docs', '.gitea', '.forgejo'],
};

const READERS: Record<Dialect, (lines: readonly string[], skip: Skip) => OwnersOfFile> = {
  github: readGitHub,
  gitlab: readGitLab,
  gitea: readGitea,
};

const SECTION = /^\^?\[([^\]]+)\](?:\[\d+\])?(?:\s+(.*))?$/;

/** The owners of each workspace, as CODEOWNERS spells them. Without `dialect`, the repository's files decide. */
export function codeOwnersOf(tree: Tree, dialect?: Dialect): (workspace: string) => readonly string[] {
  return readCodeOwners(tree, dialect).ownersOf;
}

export function readCodeOwners(tree: Tree, dialect?: Dialect): CodeOwners {
  const repository = repositoryOf(tree.root);
  const top = relative(tree.root, repository).split(sep).join('/') || '.';
  const place = relative(repository, tree.root).split(sep).join('/') || '.';
  const has = (path: string): boolean => tree.exists(joinPath(top, path));
  const directory = (dialect ? PLACES[dialect] : Object.values(PLACES).flat()).find((each) =>
    has(`${each}/CODEOWNERS`),
  );
  if (directory === undefined) return { problems: [], ownersOf: () => [] };
  const file = joinPath(top, directory, 'CODEOWNERS');
  const read = tree.read(file);
  if (read.kind !== 'found') return { file, problems: [`${file} cannot be read: ${read.reason}.`], ownersOf: () => [] };
  const lines = read.value.text.split(/\r\n?|\n/).map((line) => (/^\s*#/.test(line) ? '' : line.trim()));
  const problems: string[] = [];
  const lookup = READERS[dialect ?? dialectOf(directory, lines, has)](lines, (index, why) =>
    problems.push(`${file}:${index + 1} is skipped: ${why}.`),
  );
  const known = new Map<string, readonly string[]>();
  const ownersOf = (workspace: string): readonly string[] =>
    remember(known, workspace, () => [
      ...new Set(lookup(childOf(joinPath(place, workspace), mainFile(tree, workspace)))),
    ]);
  return { file, problems, ownersOf };
}

/** Outside a repository, the estate stands for it. */
export function repositoryOf(root: string): string {
  for (let directory = root; ; directory = dirname(directory)) {
    if (existsSync(join(directory, '.git'))) return directory;
    if (directory === dirname(directory)) return root;
  }
}

/** Forges assign files, not directories. One file stands for the workspace, so a rule for every `backend.tf` does not. */
function mainFile(tree: Tree, workspace: string): string {
  const names = tree.filesIn(workspace);
  const usual = ['terragrunt.hcl', 'main.tf', 'main.tofu'].find((name) => names.includes(name));
  return usual ?? names.find((name) => /^[^.].*\.(tf|tofu|hcl)(\.json)?$/.test(name)) ?? 'main.tf';
}

/** All three forges read the root and `docs/`. There the syntax decides, and then the other files of the repository. */
function dialectOf(directory: string, lines: readonly string[], has: (path: string) => boolean): Dialect {
  if (directory === '.github') return 'github';
  if (directory === '.gitlab') return 'gitlab';
  if (directory === '.gitea' || directory === '.forgejo') return 'gitea';
  if (lines.some((line) => SECTION.test(line))) return 'gitlab';
  const patterns = lines.flatMap((line) => /^\S+/.exec(line) ?? []);
  // No Gitea pattern starts with `/` or `*`. In a glob, `/.*` would mean hidden files alone.
  if (!patterns.some((pattern) => /^[/*]/.test(pattern))) {
    if (patterns.some((pattern) => /(^!?|[/)])\.[*+]/.test(pattern)) || has('.gitea') || has('.forgejo'))
      return 'gitea';
  }
  return has('.gitlab-ci.yml') || has('.gitlab') ? 'gitlab' : 'github';
}

/** A backslash keeps a space in its word. */
function wordsOf(line: string): string[] {
  return line.match(/(?:\\.|[^\s\\])+/g) ?? [];
}

function beforeComment(words: readonly string[]): readonly string[] {
  const comment = words.findIndex((word) => word.startsWith('#'));
  return comment === -1 ? words : words.slice(0, comment);
}

function isOwner(word: string): boolean {
  return /@[^@]/.test(word);
}

/** As in `.gitignore`, except that `docs/*` does not reach into the directories of `docs`. */
function globMatcher(pattern: string): (file: string) => boolean {
  const rules = ignore({ ignorecase: false, allowRelativePaths: true }).add(pattern);
  // A large estate has a rule for each team's directory, and nearly all of them fail this cheaper test.
  const literals = pattern.split(/\[.*\]|\\.|[*?/]/).filter(Boolean);
  const oneLevel = pattern.endsWith('/*') && !pattern.endsWith('**/*');
  return (file) =>
    literals.every((literal) => file.includes(literal)) &&
    rules.ignores(file) &&
    !(oneLevel && file.includes('/') && rules.ignores(file.slice(0, file.lastIndexOf('/') + 1)));
}

/** The last rule that matches wins, even if it names nobody. */
function readGitHub(lines: readonly string[], skip: Skip): OwnersOfFile {
  const rules = lines.flatMap((line, index) => {
    const [pattern, ...owners] = beforeComment(wordsOf(line));
    if (pattern === undefined) return [];
    const stranger = owners.find((word) => !isOwner(word));
    if (/^!|^\\#|(?<!\\)\[/.test(pattern)) skip(index, 'GitHub does not support !, [ ] or \\# in a pattern');
    else if (stranger !== undefined) skip(index, `${stranger} is not an @name or an email address`);
    else return [{ matches: globMatcher(pattern), owners }];
    return [];
  });
  return (file) => rules.findLast(({ matches }) => matches(file))?.owners ?? [];
}

interface GitLabRule {
  readonly matches: (file: string) => boolean;
  readonly excludes: boolean;
  readonly owners: readonly string[];
}

/** The last rule that matches wins in each section, unless the section excludes the file. */
function readGitLab(lines: readonly string[]): OwnersOfFile {
  const sections = new Map<string, GitLabRule[]>();
  let [section, defaults]: [string, string[]] = ['', []];
  for (const line of lines) {
    const heading = SECTION.exec(line);
    if (heading) [section, defaults] = [(heading[1] ?? '').toLowerCase(), wordsOf(heading[2] ?? '').filter(isOwner)];
    const [written, ...words] = wordsOf(line);
    if (heading || written === undefined) continue;
    const pattern = written.replace(/^!/, '');
    const owners = words.filter(isOwner);
    remember(sections, section, () => []).push({
      matches: globMatcher(pattern.startsWith('/') || pattern === '*' ? pattern : `**/${pattern}`),
      excludes: pattern !== written,
      owners: owners.length > 0 ? owners : defaults,
    });
  }
  return (file) =>
    [...sections.values()].flatMap((rules) => {
      const matching = rules.filter(({ matches }) => matches(file));
      return matching.some(({ excludes }) => excludes) ? [] : (matching.at(-1)?.owners ?? []);
    });
}

/** Every rule that matches adds its owners. RE2 reads Go's syntax, and no pattern can make it backtrack for ever. */
function readGitea(lines: readonly string[], skip: Skip): OwnersOfFile {
  const { RE2JS } = loadRe2();
  const rules = lines.flatMap((line, index) => {
    const [written, ...owners] = beforeComment(wordsOf(line)).map((word) => word.replace(/\\(.)/g, '$1'));
    if (written === undefined) return [];
    const negated = written.startsWith('!');
    try {
      return [{ pattern: RE2JS.compile(`^${written.slice(negated ? 1 : 0)}$`), negated, owners }];
    } catch {
      skip(index, `Gitea needs a regular expression in Go's syntax, and ${written} is not one`);
      return [];
    }
  });
  return (file) => rules.flatMap(({ pattern, negated, owners }) => (pattern.test(file) === negated ? [] : owners));
}
