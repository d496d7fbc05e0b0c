// Scripts and tools that open a state's file or object themselves. They get ciphertext once it is encrypted, and some
// do not fail on it: `jq .outputs` prints null and exits 0.
import { backendType } from '../../core/backends.js';
import { groupBy, sortedUnique, uniqueBy } from '../../core/collections.js';
import { finding, type Finding, type Rule } from '../../core/finding.js';
import { directoryOf, joinPath, nameOf } from '../../core/paths.js';
import { listOf } from '../../core/prose.js';
import { lineEnd, lineStart } from '../../core/range.js';
import { isKnown } from '../../estate/backend.js';
import type { StateLocation } from '../../estate/deployments/graph.js';
import type { Tree } from '../../tree/tree.js';
import { limitPassed } from '../limit-passed.js';
import { searchEstate, type TextMatch } from '../text-search.js';

/** A longer line is minified or generated. */
const LONGEST_SEARCHED_LINE = 2000;

export const directReader: Rule = {
  id: 'encryption-direct-reader',
  severity: 'error',
  title: 'A script or tool reads the state without OpenTofu',
  reason:
    'Only OpenTofu can decrypt a state. Anything else finds no outputs and no resources in it, and may carry on with empty values. It is an error where a command parses this very state, and a warning where a file only names it.',
  example: 'jq -r .outputs.address.value infra/terraform.tfstate',
  remedy:
    'Have it read what "tofu output -json" or "tofu state pull" prints. If it only copies the state, or is no longer used, waive this rule.',
};

/** A state as other programs would name it. */
interface StoredObject {
  readonly workspace: string;
  /** The bucket or the like, which a file must mention too. Undefined for a local file. */
  readonly store: string | undefined;
  /** The path in the store, or in the estate. */
  readonly path: string;
}

function storedObjectOf(tree: Tree, { deployment: { workspace }, address }: StateLocation): StoredObject[] {
  const [type = '', ...parts] = address;
  const [store, path] =
    type === 'local'
      ? [undefined, parts[0]?.replace(`${tree.root}/`, '')]
      : (backendType(type).storedAs?.(parts) ?? []);
  return path ? [{ workspace, store, path }] : [];
}

/** Programs and functions that take a state apart. */
const PARSES =
  /\b(jq|yq|gojq|jp|grep|awk|ConvertFrom-Json|tfstate-lookup|terraform-inventory|jsondecode|from_json|json\.loads?|JSON\.parse)\b/;

/** These fields stay in clear. */
const READS_ENVELOPE = /\b(encrypted_data|encryption_version|lineage|serial)\b/;

/** Tools that find a state without being given its file. Those that run Terraform for it have no key either. */
const FINDS_STATE =
  /\bcloud\.terraform\.terraform_(?:provider|state)\b|\bterraform-inventory\b|\btfstate-lookup\b|\bdriftctl scan\b|\binventory\S*terraform\.py\b/g;

/** What stands before a path that is written, removed, granted, or handed to the engine, and so not read by another tool. */
const NOT_A_READ =
  /(>\s*["']?|(-backend-config|-state(-out)?|-backup|TF_HTTP_\w+)[=:\s]+["']?\w*=?["']?|\b(rm|touch|find|git (add|rm)|state push)\s[^|;&]*|(\[|\btest)\s+(!\s+)?-[efs]\s+["']?)$/;

const HCL_FILE = /\.(tf|tofu|hcl|tfvars|tfbackend)(\.json)?$/;

/** `${NAME}`, `$(command)`, `{{ name }}`, `{name}`, `$NAME`, `%s` or a glob. */
const PLACEHOLDER = /\$?\{\{[^{}\n]*\}\}|\$\{[^{}\n]*\}|\{[\w.]*\}|\$\([^()\n]*\)|\$\w+|%s|\*+/g;
const PATH = new RegExp(`(?:${PLACEHOLDER.source}|[^\\s"'\`=,;|&<>()[\\]{}?])+`, 'g');

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** The line at an offset, with those that a backslash or a pipe joins to it. */
function commandAt(text: string, offset: number): string {
  const continues = (end: number): boolean => /[\\|`]\s*$/.test(text.slice(lineStart(text, end), end));
  let [start, end] = [lineStart(text, offset), lineEnd(text, offset)];
  while (start > 0 && continues(start - 1)) start = lineStart(text, start - 1);
  while (continues(end) && text.includes('\n', end)) end = lineEnd(text, text.indexOf('\n', end) + 1);
  return text.slice(start, end);
}

/** Terraform code names states all the time, for backends and policies. It reads one in a few ways only. */
function readsInHcl({ text, start }: TextMatch, command: string): boolean {
  const header = text.slice(0, start).match(/^\w.*/gm)?.at(-1) ?? '';
  return (
    PARSES.test(command) ||
    /\b(file|run_cmd|read_tfvars_file)\(/.test(command) ||
    /^data\s+"(?!terraform_remote_state|\w*iam_)/.test(header)
  );
}

/** The states that a path in a file may mean, and whether it can mean no other. */
function statesMeantBy(
  written: string,
  { file, text, start }: TextMatch,
  objects: readonly StoredObject[],
): { meant: StoredObject[]; exact: boolean } {
  const [, scheme, rest = ''] = /^(?:.*?(\w+):\/\/)?(.*)$/.exec(written.replaceAll('\\', '/')) ?? [];
  const isBucket = scheme === 's3' || scheme === 'gs' || scheme === 'oss';
  const local = scheme === undefined || scheme === 'file' ? objects.filter(({ store }) => store === undefined) : [];
  const remote = objects.filter(({ store }) => store !== undefined && text.includes(store));
  const inStore = ({ store, path }: StoredObject): string => joinPath(store ?? '', path);
  const tail = rest.replace(/^(\.\.?\/)+/, '');

  const pieces = tail.split(PLACEHOLDER);
  if (pieces.length > 1) {
    // `s3://$BUCKET/$KEY` could be any object, unless its variables say otherwise.
    if (!/\w/.test(pieces.join('')) && !/state.*\/|\/.*state/i.test(tail)) return { meant: [], exact: false };
    // A leading variable is a directory or a bucket of any depth, and may be the estate itself.
    const body = pieces
      .map(escaped)
      .join('.*')
      .replace(/^\.\*\/(\\\.\\\.\/)*/, '(.*/)?');
    const pattern = new RegExp(`${isBucket ? '^' : '(^|/)'}${body}$`);
    const candidates = isBucket ? objects.filter(({ store }) => store !== undefined) : [...local, ...remote];
    return { meant: candidates.filter((object) => pattern.test(inStore(object))), exact: false };
  }

  const endsWith = (path: string, end: string): boolean => path === end || path.endsWith(`/${end}`);
  const named = remote.filter((object) => (isBucket ? rest === inStore(object) : endsWith(rest, inStore(object))));
  if (named.length > 0) return { meant: named, exact: true };
  const similar = local.filter(({ path }) => endsWith(path, tail) || (rest.startsWith('/') && endsWith(rest, path)));
  const resolved = [directoryOf(file), '.']
    .map((directory) => local.filter(({ path }) => path === joinPath(directory, rest)))
    .find(({ length }) => length > 0);
  const changesDirectory = /\b(cd|pushd|chdir|working[-_]directory)\b/i.test(text);
  if (resolved && (!changesDirectory || similar.length <= 1)) return { meant: resolved, exact: true };
  // The bucket is given apart from the key, or the key has a CLI workspace's prefix.
  const keyed = remote.filter(({ store = '', path }) => {
    // A key that is one plain word needs its bucket on the same line.
    const isDistinct = /[./-]/.test(path) || commandAt(text, start).includes(store);
    return endsWith(rest, path) && (isBucket ? rest.startsWith(`${store}/`) : isDistinct);
  });
  const longest = Math.max(...keyed.map(({ path }) => path.length));
  const isWholeKey = keyed.every(({ path }) => path === rest) && similar.length === 0 && rest.includes('/');
  return {
    meant: [...similar, ...keyed.filter(({ path }) => path.length === longest)],
    exact: isWholeKey && keyed.length === 1,
  };
}

/** The places that read the states of `workspaces`. `mayRefuse` says whose states such a place can still read today. */
export function directReadersOf(
  tree: Tree,
  locations: readonly StateLocation[],
  workspaces: ReadonlySet<string>,
  mayRefuse: (workspace: string) => boolean,
): Finding[] {
  const objects = uniqueBy(
    locations.flatMap((location) => storedObjectOf(tree, location)),
    (object) => JSON.stringify(object),
  );
  const backendFiles = new Set(
    locations.flatMap(({ deployment }) => deployment.backendConfig.map((file) => joinPath(deployment.workspace, file))),
  );
  const unlocated = locations.flatMap(({ address, deployment }) => (isKnown(address) ? [] : deployment.workspace));
  const byName = groupBy(objects, ({ path }) => nameOf(path));
  const hints = sortedUnique(['.tfstate', 's3://', 'gs://', ...byName.keys()]);
  const lines = uniqueBy(
    searchEstate(tree, new RegExp(hints.map(escaped).join('|'), 'g')).filter(
      ({ file }) => !backendFiles.has(file) && !/\.tfstate\b|\.log$/.test(nameOf(file)),
    ),
    ({ file, text, start }) => `${lineStart(text, start)} ${file}`,
  );

  const [naming, unsearched] = [new Set<string>(), new Set<string>()];
  const found = lines.flatMap((match) => {
    const { file, text } = match;
    const start = lineStart(text, match.start);
    const [line, command] = [text.slice(start, lineEnd(text, start)), commandAt(text, start)];
    if (line.length > LONGEST_SEARCHED_LINE) {
      if (unsearched.has(file)) return [];
      unsearched.add(file);
      const message = `A line of more than ${LONGEST_SEARCHED_LINE} characters may name a state, and was not searched for reads of it.`;
      return [finding(limitPassed, { file, offset: start, message, severity: 'note', workspaces: [] })];
    }
    if (tree.aliasesOf(file).some((name) => HCL_FILE.test(name)) && !readsInHcl(match, command)) return [];
    return [...line.matchAll(PATH)].flatMap(({ 0: written, index }) => {
      const literal = written.replace(PLACEHOLDER, '');
      if (!hints.some((hint) => literal.includes(hint)) || written.startsWith('arn:')) return [];
      if (NOT_A_READ.test(line.slice(0, index))) return [];
      const { meant, exact } = statesMeantBy(written, match, byName.get(nameOf(written)) ?? objects);
      if (meant.length > 0) naming.add(file);
      // The code does not say where some states are, so a state that is fetched or parsed may be one of those.
      const isOtherState =
        meant.length === 0 && literal.endsWith('.tfstate') && (literal.includes('://') || PARSES.test(command));
      const owners = isOtherState ? unlocated : meant.map(({ workspace }) => workspace);
      const affected = sortedUnique(owners).filter((path) => workspaces.has(path));
      if (affected.length === 0) return [];
      const parses = exact && PARSES.test(command) && !READS_ENVELOPE.test(command);
      const states = `the state of ${listOf(affected)}`;
      const message = parses
        ? `This reads ${states} without OpenTofu, and finds nothing in it once it is encrypted. Use "tofu output -json" or "tofu state pull" there.`
        : `This ${exact ? 'names' : 'may name'} ${states}. A tool that reads it from there cannot decrypt it.`;
      const severity = parses && affected.some(mayRefuse) ? 'error' : 'warning';
      return [finding(directReader, { file, offset: start + index, message, severity, workspaces: affected })];
    });
  });
  const tools = uniqueBy(searchEstate(tree, FINDS_STATE), ({ file }) => file).filter(({ file }) => !naming.has(file));
  return [
    ...found,
    ...tools.map(({ file, text, start: offset, end }) => {
      const message = `${text.slice(offset, end)} reads a state itself or through Terraform, and cannot decrypt it. Check which state it reads.`;
      return finding(directReader, { file, offset, message, severity: 'warning', workspaces: [...workspaces] });
    }),
  ];
}
