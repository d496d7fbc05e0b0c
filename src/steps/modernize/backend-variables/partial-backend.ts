// A workspace whose backend is completed with -backend-config: what its settings become, and what prevents the rewrite.
import { groupBy, groupsOf, sortedUnique } from '../../../core/collections.js';
import { backendKeyOf, isSecretSetting, type Deployment } from '../../../core/deployment.js';
import { isWithin, joinPath, nameOf } from '../../../core/paths.js';
import { textOf } from '../../../core/range.js';
import { CONFIG_FILE } from '../../../core/settings.js';
import { backendOf, type Backend } from '../../../estate/backend.js';
import { isParsed, readDocument, type Document } from '../../../estate/document.js';
import type { Estate } from '../../../estate/estate.js';
import { configurationOf } from '../../../estate/module.js';
import type { Expression } from '../../../hcl/ast.js';
import { attributeOf, blocksOf } from '../../../hcl/query.js';
import { expressionsIn } from '../../../hcl/walk.js';
import type { Tree } from '../../../tree/tree.js';
import { commandLinesOf, type Flag } from '../../command-lines.js';
import type { StepContext } from '../../step.js';
import { searchEstate, type TextMatch } from '../../text-search.js';
import { Obstacle } from '../rewrite.js';

/** What one `init` is given, by name. The value is undefined for a flag. */
export type InitSettings = ReadonlyMap<string, Expression | undefined>;

export interface PartialBackend {
  readonly path: string;
  readonly backend: Backend;
  readonly deployments: readonly Deployment[];
  readonly files: readonly Document[];
  /** What each distinct `init` is given, credentials aside. */
  readonly inits: readonly InitSettings[];
  readonly obstacle: Obstacle | undefined;
}

export function partialBackendAt(
  context: StepContext,
  path: string,
  deployments: readonly Deployment[],
): PartialBackend | undefined {
  const { estate, view } = context;
  const module = estate.moduleAt(path, view);
  const backend = backendOf(module);
  const doubt = deployments.find((each) => each.doubt?.about === 'backend')?.doubt;
  const entries = deployments.flatMap(({ backendConfig }) => backendConfig).filter((entry) => !isSecretSetting(entry));
  // A cloud block takes no -backend-config.
  if (!backend || backend.type === 'cloud' || (entries.length === 0 && !doubt)) return undefined;

  const read = (entry: string): ReturnType<typeof readDocument> => readDocument(estate.tree, joinPath(path, entry));
  const documents = sortedUnique(entries.filter(isFile)).map(read);
  const inits = groupsOf(deployments, backendKeyOf).map(([first]): InitSettings => {
    const given = first.backendConfig.filter((entry) => !isSecretSetting(entry));
    return new Map(
      given.flatMap((entry): [string, Expression | undefined][] => {
        if (!isFile(entry)) return [[settingOf(entry)[0], undefined]];
        const document = read(entry);
        return isParsed(document) ? document.body.attributes.map(({ name, value }) => [name, value]) : [];
      }),
    );
  });
  const names = sortedUnique(inits.flatMap((settings) => [...settings.keys()]));
  const declared = configurationOf(module).flatMap(({ body }) =>
    blocksOf(body, 'variable', 1).map(({ labels }) => labels[0]),
  );
  const varFiles = deployments.flatMap((each) => each.varFiles.map((file) => joinPath(path, file)));
  const computed = (name: string): boolean => {
    const value = attributeOf(backend.block.body, name)?.value;
    return value !== undefined && expressionsIn(value).some(({ kind }) => kind === 'variable' || kind === 'call');
  };
  const taken = names.map(variableForSetting).find((name) => declared.includes(name));
  const structured = entries.find((entry) => !isFile(entry) && /^[{[]/.test(settingOf(entry)[1]));
  const reasons = [
    backend.type === 'remote' &&
      'plans on the remote backend are compared on a copy of the state, so nothing could prove that the state is the same',
    doubt && `not all of its states are known: ${doubt.reason.replace(/\.$/, '')}`,
    ...documents.map((document) =>
      isParsed(document)
        ? problemInBackendFile(estate.tree, document, varFiles)
        : `${document.path} is missing or does not parse`,
    ),
    taken && `a variable named ${taken} exists already`,
    structured && `${settingOf(structured)[0]} is given as a structure on a command line`,
    names.some(computed) && 'the block computes a setting that -backend-config then replaces',
    module.overrides.includes(backend.document) && 'the block is in an override file, which cannot declare variables',
    module.tests.length > 0 && 'its tests would have to set the new variables too',
  ];
  const reason = reasons.find((each) => typeof each === 'string');
  const obstacle = reason === undefined ? undefined : new Obstacle(reason);
  return { path, backend, deployments, files: documents.filter(isParsed), inits, obstacle };
}

function problemInBackendFile(
  tree: Tree,
  { path, text, body }: Document,
  varFiles: readonly string[],
): string | undefined {
  const secret = body.attributes.find(({ name, value }) =>
    [
      name,
      ...expressionsIn(value).flatMap((each) =>
        each.kind === 'object' ? each.items.map(({ key }) => textOf(text, key)) : [],
      ),
    ].some((key) => isSecretSetting(`${key}=${textOf(text, value)}`)),
  );
  if (secret)
    return `${path} holds a credential, ${secret.name}, and that never goes into a var file; pass it in the environment`;
  if (tree.isOutside(path) || tree.aliasesOf(path).length > 1)
    return `${path} is outside the estate, or shared by a symlink`;
  if (tree.ignores(path)) return `git ignores ${path}, so each machine may have its own`;
  if (!BACKEND_EXTENSION.test(path) || body.blocks.length > 0) return `${path} is not a plain file of backend settings`;
  if (varFiles.includes(path)) return `${path} is passed as a var file too`;
  return problemInVarFile(tree, backendVarFileFor(path));
}

export function problemInVarFile(tree: Tree, path: string): string | undefined {
  if (tree.exists(path)) return `${path} exists already`;
  const pattern = `!*${/\.\w+\.tfvars$/.exec(path)?.[0] ?? ''}`;
  return tree.ignores(path) ? `git would ignore ${path}; add "${pattern}" to .gitignore` : undefined;
}

/** Gives the obstacle for workspaces that change together, if there is one. */
type OtherUseCheck = (members: readonly PartialBackend[]) => Obstacle | undefined;

const escaped = (text: string): string => text.replace(/[^\w-]/g, '\\$&');

function variablesOf({ inits }: PartialBackend): string[] {
  return inits.flatMap((settings) => [...settings.keys()].map(variableForSetting));
}

/** Looks for anything else that sets or reads the backend's settings, and would not follow the rewrite. */
export function otherUseCheck(estate: Estate, candidates: readonly PartialBackend[]): OtherUseCheck {
  const files = sortedUnique(candidates.flatMap((each) => each.files.map(({ path }) => escaped(nameOf(path)))));
  const variables = sortedUnique(candidates.flatMap(variablesOf).map(escaped));
  const patterns = [
    // An action's input, or a script in another language.
    String.raw`\bbackend[-_]config|\.tfbackend\b`,
    // A script that writes a backend file before `init` would go on writing it, and nothing would read it.
    ...files.map((name) => String.raw`(?<![\w.-])${name}(?![\w-])`),
    ...variables.map((name) => String.raw`\bTF_VAR_${name}\b`),
  ];
  const { tree } = estate;
  // The search gives real paths, not symlinks.
  const lines = groupBy(commandLinesOf(estate), ({ job }) => tree.realPath(job.file.path));
  const isUnderstood = ({ file, start }: TextMatch): boolean => {
    const holds = ({ name, word, value }: Flag): boolean =>
      /^(backend-config|var-file)$/.test(name) && value !== undefined && word.start <= start && start < value.end;
    return file === tree.realPath(CONFIG_FILE) || (lines.get(file) ?? []).some(({ flags }) => flags.some(holds));
  };
  const unknownUses = searchEstate(tree, new RegExp(patterns.join('|'), 'g')).filter((each) => !isUnderstood(each));

  return (members) => {
    const unknownUse = unknownUses.find((mention) => members.some((member) => concerns(tree, mention, member)));
    if (unknownUse) return new Obstacle(`${unknownUse.file} mentions backend settings in a way that cannot be patched`);
    return members.map((member) => setAlready(estate, member)).find(Boolean);
  };
}

function concerns(tree: Tree, { file, text }: TextMatch, { path, files, deployments }: PartialBackend): boolean {
  const aliases = tree.aliasesOf(file);
  return (
    aliases.some((alias) => isWithin(path, alias)) ||
    text.includes(path) ||
    files.some((each) => text.includes(nameOf(each.path))) ||
    deployments.some(({ origin }) => aliases.includes(origin))
  );
}

/** A value for an undeclared variable is ignored. Once the variable exists, the value would choose the state. */
function setAlready({ tree }: Estate, candidate: PartialBackend): Obstacle | undefined {
  const { path, deployments } = candidate;
  const automatic = tree.entriesIn(path).filter((name) => /^(terraform|.*\.auto)\.tfvars(\.json)?$/.test(name));
  const names = variablesOf(candidate);
  for (const file of sortedUnique([...automatic, ...deployments.flatMap(({ varFiles }) => varFiles)])) {
    const read = tree.read(joinPath(path, file));
    const text = read.kind === 'found' ? read.value.text : '';
    const name = names.find((each) => new RegExp(String.raw`(?<![\w-])${escaped(each)}"?\s*[=:]`).test(text));
    if (name !== undefined) return new Obstacle(`${joinPath(path, file)} sets ${name} already`);
  }
  return undefined;
}

export const BACKEND_EXTENSION = /\.(tfbackend|hcl|conf|config|tfvars)$/;

export function variableForSetting(setting: string): string {
  return `backend_${setting}`;
}

export function isFile(entry: string): boolean {
  return !entry.includes('=');
}

export function settingOf(entry: string): readonly [name: string, value: string] {
  const split = entry.indexOf('=');
  return [entry.slice(0, split), entry.slice(split + 1)];
}

/** Only the extension changes, so a caller that computes the name finds the new file in the same way. */
export function backendVarFileFor(backendFile: string): string {
  return backendFile.replace(BACKEND_EXTENSION, (old) => (old === '.tfbackend' ? '.backend.tfvars' : '.state.tfvars'));
}

/** The file for settings that were all given as flags, named after the state that they choose. */
export function varFileForFlags(entries: readonly string[]): string {
  const settings = entries.map(settingOf);
  const identifying = settings.filter(([name]) => /^(bucket|storage_account_name|key|prefix|path)$/.test(name));
  const words = (identifying.length > 0 ? identifying : settings).map(([, value]) =>
    value.replace(/(terraform)?\.tfstate$/, ''),
  );
  const name = words
    .join('-')
    .replace(/[^A-Za-z\d]+/g, '-')
    .slice(-80)
    .replace(/^-|-$/g, '');
  return `${name || 'default'}.backend.tfvars`;
}

/** Credentials stay where they were. `exists` tells whether a var file was written. */
export function withBackendVariables(deployment: Deployment, exists: (varFile: string) => boolean): Deployment {
  const moved = deployment.backendConfig.filter((entry) => !isSecretSetting(entry));
  const flags = moved.filter((entry) => !isFile(entry));
  const hasFile = flags.length > 0 && flags.length === moved.length && exists(varFileForFlags(flags));
  return {
    ...deployment,
    backendConfig: deployment.backendConfig.filter(isSecretSetting),
    varFiles: [
      ...deployment.varFiles,
      ...(hasFile ? [varFileForFlags(flags)] : moved.filter(isFile).map(backendVarFileFor)),
    ],
    variables: [...deployment.variables, ...(hasFile ? [] : flags.map(variableForSetting))],
  };
}
