// The functions that depend on where a file stands and on what lies around it.
import { memoize } from '../../core/collections.js';
import { directoryOf } from '../../core/paths.js';
import { attempt as attemptParse } from '../../hcl/cursor.js';
import { parseBareTemplate } from '../../hcl/templates.js';
import type { TextFile } from '../../tree/text-file.js';
import type { ConfigFile } from './config-file.js';
import { render, withVariables } from './evaluate.js';
import { asFields, asString, EnvironmentValue, invalid, stop, Text, Unknown, type Value } from './value.js';

export const UNIT_FILE = 'terragrunt.hcl';
/** In the order that Terragrunt prefers them. */
export const UNIT_FILES = [`${UNIT_FILE}.json`, UNIT_FILE];

type Implementation = (file: ConfigFile, ...args: (Value | undefined)[]) => Value;

const never = (reason: string): Implementation => {
  const value = new Unknown(reason);
  return () => value;
};

function findInParentFolders({ place }: ConfigFile, name?: Value, fallback?: Value): Value {
  const { reading, directory } = place;
  const names = name === undefined ? UNIT_FILES : [asString(name)];
  const path = reading.nearestAbove(directory, names);
  if (path !== undefined) return reading.absolute(path);
  return fallback ?? new Unknown(`no parent folder holds ${names.at(-1) ?? ''}`, 'missing');
}

function repositoryOf({ place: { reading, directory } }: ConfigFile): string {
  const git = reading.nearest(directory, ['.git']);
  if (git === undefined) stop(new Unknown('it asks for the root of the git repository, and there is none'));
  return directoryOf(git);
}

/** The directory of the included file that a path function speaks of. */
function includedDirectory(file: ConfigFile, label: Value | undefined): string {
  if (file.includedBy) return directoryOf(file.document.path);
  const { includes } = file;
  if (includes.length === 0) return file.place.directory;
  const include = includes.length === 1 ? includes[0] : includes.find((each) => each.label === asString(label));
  if (!include) return invalid(`there is no include named ${asString(label)}`);
  return include.path instanceof Unknown ? stop(include.path) : directoryOf(include.path);
}

/** `file()` and its kind start from the file that calls them, not from the unit. */
function besideFile({ place, home }: ConfigFile, path: Value | undefined): string {
  if (asString(path).startsWith('~')) stop(new Unknown('it reads a file in the home directory'));
  return place.reading.resolve(home, asString(path));
}

function readBeside(file: ConfigFile, written: Value | undefined): TextFile {
  const path = besideFile(file, written);
  const read = file.place.reading.read(path);
  if (read.kind === 'found') return read.value;
  return stop(new Unknown(`${path} cannot be read: ${read.reason}`, read.kind === 'absent' ? 'invalid' : 'opaque'));
}

const contentOf = memoize(
  (file: TextFile) =>
    new Text([
      { text: file.text, origin: { file: file.path, start: 0, end: file.text.length, form: 'raw', run: file } },
    ]),
);

const templateIn = memoize(({ text }: TextFile) =>
  attemptParse(text, (cursor) => ({ parts: parseBareTemplate(cursor) })),
);

function templateFile(file: ConfigFile, path?: Value, variables?: Value): Value {
  const source = readBeside(file, path);
  const parsed = templateIn(source);
  if (!parsed.ok) return invalid(`${source.path} is not a template: ${parsed.problem.message}`);
  const scope = withVariables(
    { ...file.scope, file: source.path, variable: () => undefined },
    new Map(asFields(variables).pairs()),
  );
  return render(parsed.parts, 'heredoc', scope);
}

function environmentValue({ place }: ConfigFile, name?: Value, fallback?: Value): Value {
  const actual = new EnvironmentValue(asString(name));
  return fallback === undefined ? actual : place.reading.assume(fallback, actual);
}

const CLOUD = never('it asks the cloud who is calling');
const COMMAND = never('it depends on the command that is run');

const FUNCTIONS: Record<string, Implementation> = {
  abspath: ({ place: { reading, directory } }, path) => reading.absolute(reading.resolve(directory, asString(path))),
  file: (file, path) => contentOf(readBeside(file, path)),
  fileexists: (file, path) => file.place.reading.tree.exists(besideFile(file, path)),
  find_in_parent_folders: findInParentFolders,
  get_aws_account_alias: CLOUD,
  get_aws_account_id: CLOUD,
  get_aws_caller_identity_arn: CLOUD,
  get_aws_caller_identity_user_id: CLOUD,
  get_env: environmentValue,
  get_original_terragrunt_dir: ({ place }) => place.reading.absolute(place.unit),
  get_parent_terragrunt_dir: (file, label) => file.place.reading.absolute(includedDirectory(file, label)),
  get_path_from_repo_root: (file) => file.place.reading.relative(repositoryOf(file), file.place.directory),
  get_path_to_repo_root: (file) => file.place.reading.relative(file.place.directory, repositoryOf(file)),
  get_platform: never('it depends on the machine that runs Terragrunt'),
  get_repo_root: (file) => file.place.reading.absolute(repositoryOf(file)),
  get_terraform_cli_args: COMMAND,
  get_terraform_command: COMMAND,
  get_terraform_commands_that_need_input: () => 'apply import init plan refresh'.split(' '),
  get_terraform_commands_that_need_locking: () => 'apply destroy import plan refresh taint untaint'.split(' '),
  get_terraform_commands_that_need_parallelism: () => 'apply plan destroy'.split(' '),
  get_terraform_commands_that_need_vars: () => 'apply console destroy import plan push refresh'.split(' '),
  get_terragrunt_dir: ({ place }) => place.reading.absolute(place.directory),
  get_working_dir: never('it names a directory in the Terragrunt cache'),
  mark_as_read: (_file, path) => asString(path),
  path_relative_from_include: (file, label) =>
    file.place.reading.relative(file.place.directory, includedDirectory(file, label)),
  path_relative_to_include: (file, label) =>
    file.place.reading.relative(includedDirectory(file, label), file.place.directory),
  read_terragrunt_config: (file, path, fallback) => file.readConfig(asString(path), fallback),
  run_cmd: never('it comes from run_cmd, which is never executed here'),
  sops_decrypt_file: never('it comes from sops_decrypt_file, which is never executed here'),
  templatefile: templateFile,
};

export const PLACE_FUNCTIONS: ReadonlyMap<string, Implementation> = new Map(Object.entries(FUNCTIONS));
