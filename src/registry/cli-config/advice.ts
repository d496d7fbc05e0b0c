// CLI configurations that serve Terraform from a mirror, but that tofu would bypass.
import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { formatProvider, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { applySplices, type Splice } from '../../core/edit.js';
import { indentationAt, lineEndingAt, lineStart, textOf } from '../../core/range.js';
import { redactUrl } from '../../http/redact.js';
import { normalHost, parseConfigFile, readCliConfigFile, type CliConfig, type ConfigFile } from './config.js';
import { itemsNamed, itemsOf } from './hcl1.js';
import { methodsIn, serves, type InstallationMethod } from './installation.js';
import { impliedMirrors, namedConfigFile, namesIn } from './locations.js';

/** An insertion that leaves Terraform's behaviour as it is. */
export interface Correction extends Splice {
  readonly problem: string;
}

export interface MirrorAdvice {
  /** The absolute path of a file or folder. */
  readonly file: string;
  readonly problems: readonly string[];
  /** The blocks that change, as they should read, with any token hidden. Empty when the remedy is no edit. */
  readonly corrected: string;
}

function patternCorrections({ text }: ConfigFile, methods: readonly InstallationMethod[]): Correction[] {
  return methods.flatMap((method) =>
    (['include', 'exclude'] as const).flatMap((list) =>
      method[list].flatMap((pattern): Correction[] => {
        const twin = { ...pattern, host: OPENTOFU_REGISTRY };
        if (pattern.host !== TERRAFORM_REGISTRY || serves(method, twin) === (list === 'include')) return [];
        // A method that names OpenTofu's host is the user's own choice, and stays.
        const chosen = (list === 'include' ? methods : [method]).some(
          (other) => other.include.some(({ host }) => host === OPENTOFU_REGISTRY) && serves(other, twin),
        );
        const named = method[list].some((other) => formatProvider(other) === formatProvider(twin));
        if (chosen || named) return [];
        const ownLine = text.slice(lineStart(text, pattern.start), pattern.start).trim() === '';
        const gap = ownLine ? lineEndingAt(text, pattern.start) + indentationAt(text, pattern.start) : ' ';
        const effect = list === 'include' ? 'would not use it' : 'would still use it';
        const problem = `The ${method.kind} block ${list}s ${formatProvider(pattern)} but not ${formatProvider(twin)}, so tofu ${effect} for those providers.`;
        return [{ start: pattern.start, end: pattern.start, text: `"${formatProvider(twin)}",${gap}`, problem }];
      }),
    ),
  );
}

function hostCorrections({ text, root }: ConfigFile): Correction[] {
  return itemsNamed(root, 'host').flatMap((outer) =>
    itemsOf(outer.value)
      .filter(({ key }) => normalHost(key) === TERRAFORM_REGISTRY)
      .map((inner) => {
        const block = outer.value.start === inner.start ? outer : inner;
        const newline = lineEndingAt(text, block.end);
        const separator = (/^\s*\{/.test(text) ? ',' : newline) + newline + indentationAt(text, block.start);
        const copy = textOf(text, block).replace(/registry\.terraform\.io/i, OPENTOFU_REGISTRY);
        const problem = `A host block redirects ${TERRAFORM_REGISTRY} and none redirects ${OPENTOFU_REGISTRY}, so tofu would go to the public registry.`;
        return { start: block.end, end: block.end, text: separator + copy, problem };
      }),
  );
}

/** For one of `files`, which tofu reads together. Throws a ConfigFault if its `provider_installation` is invalid. */
export function correctionsTo(file: ConfigFile, files: readonly ConfigFile[] = [file]): Correction[] {
  const redirected = files
    .flatMap(({ root }) => itemsNamed(root, 'host').flatMap(({ value }) => itemsOf(value)))
    .some(({ key }) => normalHost(key) === OPENTOFU_REGISTRY);
  const methods = itemsNamed(file.root, 'provider_installation').flatMap(({ value }) => methodsIn(value));
  return [...(redirected ? [] : hostCorrections(file).slice(-1)), ...patternCorrections(file, methods)];
}

export function corrected(file: ConfigFile, files: readonly ConfigFile[]): ConfigFile {
  return parseConfigFile(file.path, applySplices(file.text, correctionsTo(file, files)));
}

/** Only the blocks that changed, without comments: the rest of the file holds credentials. */
function changedBlocks(before: ConfigFile, after: ConfigFile): string {
  const blocks = ({ root, text }: ConfigFile): string[] => itemsOf(root).map((item) => textOf(text, item));
  const old = blocks(before);
  return blocks(after)
    .filter((block) => !old.includes(block))
    .join('\n\n')
    .replace(/"(?:[^"\\\n]|\\.)*"|\s*(?:(?:#|\/\/).*|\/\*[^]*?\*\/)/g, (token) => (token.startsWith('"') ? token : ''))
    .replace(/https?:\/\/[^"\s]+/gi, (url) => redactUrl(url))
    .replaceAll('\r', '');
}

/** What is wrong with the configuration in effect. */
export function mirrorAdvice({ files, installation }: CliConfig, env: NodeJS.ProcessEnv): MirrorAdvice[] {
  const edits = files.flatMap((file): MirrorAdvice[] => {
    const problems = correctionsTo(file, files).map(({ problem }) => problem);
    return problems.length > 0
      ? [{ file: file.path, problems, corrected: changedBlocks(file, corrected(file, files)) }]
      : [];
  });
  if (installation) return edits;
  const folders = impliedMirrors(env).filter((mirror) => isTerraformsAlone(namesIn(mirror)));
  return [
    ...edits,
    ...hiddenMirror(files, env),
    ...folders.map((file) => ({ file, problems: [TERRAFORMS_FOLDER], corrected: '' })),
  ];
}

export const TERRAFORMS_FOLDER = `This plugin folder holds providers under ${TERRAFORM_REGISTRY} alone, so tofu would download them instead. Fill it with "tofu-migrate mirror --to".`;

export function isTerraformsAlone(hosts: readonly string[]): boolean {
  return hosts.includes(TERRAFORM_REGISTRY) && !hosts.includes(OPENTOFU_REGISTRY);
}

/** tofu reads Terraform's file only while it has none of its own. */
function hiddenMirror([main]: readonly ConfigFile[], env: NodeJS.ProcessEnv): MirrorAdvice[] {
  if (!main || namedConfigFile(env) || !/^(\.tofurc|tofu\.rc)$/.test(basename(main.path))) return [];
  const hidden = join(dirname(main.path), basename(main.path).replace('tofu', 'terraform'));
  if (!existsSync(hidden)) return [];
  const file = readCliConfigFile(hidden);
  const [block] = itemsNamed(file.root, 'provider_installation');
  if (!block) return [];
  const alone = parseConfigFile(hidden, textOf(file.text, block));
  const problems = [`It hides ${hidden} from tofu, and lacks that file's provider_installation block.`];
  return [{ file: main.path, problems, corrected: changedBlocks(main, corrected(alone, [alone])) }];
}
