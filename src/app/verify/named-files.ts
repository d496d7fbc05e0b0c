// The files that a plan may have read without a call that says so: those that its arguments or its strings name, and
// those that choose and configure the engines.
import fs from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { remember, sortedUnique } from '../../core/collections.js';
import type { Deployment } from '../../core/deployment.js';
import type { PlanArguments } from '../../engine/plans/arguments.js';
import { moduleHomeOf } from '../../estate/installed-modules.js';
import { isConfigurationFile } from '../../estate/module.js';
import { lockFileOf } from '../../estate/workspace.js';
import { configFiles } from '../../registry/cli-config/locations.js';
import type { OpenedEstate } from '../open-estate.js';
import { kindOf, type FileDigests } from './file-digests.js';
import { templateReads, Unpinned, type PlanInputs } from './plan-inputs.js';

const VERSION_FILES = [
  ...['terraform', 'opentofu', 'terragrunt'].map((name) => `.${name}-version`),
  ...['.tool-versions', 'mise.toml', '.mise.toml', '.tfswitchrc'],
];

/** The paths that a text may name: those that lead up, and quoted absolute ones. Each ends before any computed part. */
export function pathsNamedIn(text: string): string[] {
  // The manifest says where the modules are.
  const code = text.replace(/^\s*(#|\/\/).*|\bmodule\s+"[^"]*"\s*\{[^{}]*?\bsource\s*=\s*"[^"]*"/gm, '');
  const named = code.matchAll(
    /(?<![\w.])(\.\.(?:[/\\][^"'\n$*?{]*|(?=["'])))([$*?{]?)|"((?:~|[A-Z]:)?[/\\][^"\n$*?{]+)([$*?{]?)/g,
  );
  return [...named].flatMap(([, up, isOpen, absolute, isAbsoluteOpen]) => {
    const path = (up ?? absolute ?? '').trim();
    if (isOpen || isAbsoluteOpen) return dirname(`${path}x`);
    // In YAML or a script, a path may end at a space.
    return [path, path.replace(/[\s,\]}].*/, '')];
  });
}

export class NamedFiles {
  private readonly root: string;
  private readonly named = new Map<string, readonly string[]>();

  constructor(
    private readonly opened: OpenedEstate,
    private readonly args: PlanArguments,
    private readonly files: FileDigests,
  ) {
    this.root = opened.snapshot.root;
  }

  /** Adds the files that the arguments name, those that choose the engines, and any that a string may name. */
  pathsOf({ workspace, varFiles, backendConfig, variables }: Deployment, inputs: PlanInputs): string[] {
    const { estate, invocation } = this.opened;
    const { paths, bases, texts } = inputs;
    const given = [...varFiles, ...this.args.varFiles, ...backendConfig.filter((entry) => !entry.includes('='))];
    const installed = join(moduleHomeOf(estate, workspace) ?? '.terraform', 'modules');
    for (const file of [...given, installed]) paths.add(inputs.absolute(workspace, file));
    for (const each of estate.workspaces) if (each.path === workspace) paths.add(join(this.root, lockFileOf(each)));
    for (let above = join(this.root, workspace); above !== dirname(above); above = dirname(above))
      for (const name of VERSION_FILES) paths.add(join(above, name));
    for (const file of [...configFiles(invocation.env), inputs.absolute('.', '~/.terraformrc')]) {
      if (kindOf(file) && fs.readFileSync(file, 'utf8').includes('dev_overrides'))
        throw new Unpinned('the CLI configuration has dev_overrides');
      if (!file.endsWith('credentials.tfrc.json')) paths.add(file);
    }

    for (const template of inputs.templates) {
      // Where the name is computed, it is not that of the configuration beside it.
      const isOpen = kindOf(template) === 'directory';
      for (const file of this.files.list([template]).files)
        if (!isOpen || !isConfigurationFile(basename(file))) this.checkTemplate(file);
    }
    // A var file may have any name.
    for (const file of [...varFiles, ...this.args.varFiles].map((each) => inputs.absolute(workspace, each)))
      if (kindOf(file) === 'file') texts.add(fs.readFileSync(file, 'utf8'));

    const values = [...variables, ...this.args.variables].map((setting) => setting.replace(/^(-var=)?[^=]*=/, ''));
    for (const value of [...values, ...[...inputs.variables].flatMap((name) => invocation.env[name] ?? [])])
      texts.add(`"${value}"`);
    const words = new Set([...texts].flatMap((text) => remember(this.named, text, () => pathsNamedIn(text))));
    for (let size = -1; size < paths.size + words.size;) {
      size = paths.size + words.size;
      for (const word of words) {
        const isRelative = !isAbsolute(word) && !word.startsWith('~');
        for (const path of isRelative ? [...bases].map((base) => join(base, word)) : [inputs.absolute('.', word)]) {
          // Most absolute paths are those of a server, a URL or a role.
          const kind = kindOf(path);
          if (kind === 'file' || (kind && (isRelative || path.startsWith(this.root + sep)))) paths.add(path);
        }
      }
      for (const file of this.files.list(paths).files) for (const word of this.pathsNamedInData(file)) words.add(word);
    }
    return sortedUnique([...paths].map((path) => relative(this.root, path).replaceAll(sep, '/') || '.'));
  }

  private checkTemplate(file: string, text = fs.readFileSync(file, 'utf8')): void {
    if (templateReads(text))
      throw new Unpinned(`${relative(this.root, file).replaceAll(sep, '/')} reads further files`);
  }

  /** Var files and data may hold paths that the configuration passes on. */
  private pathsNamedInData(file: string): readonly string[] {
    if (isConfigurationFile(file.slice(dirname(file).length + 1)) || /\.(md|hcl)$/.test(file)) return [];
    return remember(this.named, file, () => {
      const [text, name] = [fs.readFileSync(file, 'utf8'), relative(this.root, file).replaceAll(sep, '/')];
      this.checkTemplate(file, text);
      if (
        VERSION_FILES.some((each) => file.endsWith(sep + each)) &&
        /^((terraform|opentofu|terragrunt)\W+)?(latest|min-required)/m.test(text)
      )
        throw new Unpinned(`${name} does not fix a version`);
      const isData = /\.(tfvars|json|ya?ml)$/.test(file) && !name.split('/').includes('.terraform');
      return isData ? pathsNamedIn(text) : [];
    });
  }
}
