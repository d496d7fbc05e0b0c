// Which files a plan may have read, taken from the configuration that the engine really ran. Whatever cannot be told
// from files throws `Unpinned`, and such a plan is never kept.
import fs from 'node:fs';
import { dirname, isAbsolute, join, posix, relative, resolve, sep } from 'node:path';
import { OPENTOFU_REGISTRY, parseModuleSource, TERRAFORM_REGISTRY } from '../../core/addresses.js';
import { backendType } from '../../core/backends.js';
import { remember } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { directoryOf } from '../../core/paths.js';
import { moduleManifestIn } from '../../engine/module-manifest.js';
import type { Observation } from '../../engine/plans/observe.js';
import type { Session } from '../../engine/session.js';
import { isParsed, parseDocument, type Document } from '../../estate/document.js';
import type { Estate } from '../../estate/estate.js';
import { callsOf } from '../../estate/module-calls.js';
import { isConfigurationFile, moduleOf } from '../../estate/module.js';
import { dependencyPathsOf } from '../../estate/terragrunt/graph.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import type { Block, Body, Expression } from '../../hcl/ast.js';
import { attributeOf, blocksOf, stringOf, withoutParentheses } from '../../hcl/query.js';
import { HclObject, isList, piecesOf, type HclValue } from '../../hcl/value.js';
import { expressionsIn, referenceOf } from '../../hcl/walk.js';
import { parseLock } from '../../steps/locks/lock-file.js';

/** Its message completes "Its proof could not be kept, because …". */
export class Unpinned extends Error {}

const READERS = String.raw`file(?:base64|exists|set|md5|(?:base64)?sha\d+)?|templatefile|read_terragrunt_config|read_tfvars_file|sops_decrypt_file`;
const IS_READER = new RegExp(`^(?:core::)?(?:${READERS})$`);
const CALLS_READER = new RegExp(String.raw`\b(?:${READERS})\s*[(/#]`);
const TEMPLATE_TOKEN = new RegExp(String.raw`[$%]\{|\\["\\]|[{}"]|\b(?:${READERS})\s*\(`, 'g');

/** Whether a text, if it is used as a template, calls a function that reads a file. */
export function templateReads(text: string): boolean {
  if (!CALLS_READER.test(text)) return false;
  const open: ('{' | '"')[] = [];
  for (const [token] of text.matchAll(TEMPLATE_TOKEN)) {
    if (token === '${' || token === '%{') open.push('{');
    else if (open.at(-1) === '{') {
      if (token.endsWith('(')) return true;
      if (token === '}') open.pop();
      else if (token === '{' || token === '"') open.push(token);
    } else if (token === '"') open.pop();
  }
  return false;
}

/** The data sources that read files, and the arguments that name them. */
const READING_SOURCES: Readonly<Record<string, readonly string[]>> = {
  local_file: ['filename'],
  local_sensitive_file: ['filename'],
  archive_file: ['source_dir', 'source_file'],
  sops_file: ['source_file'],
};

/** These run a program, or read a state that we cannot. */
const OPAQUE_SOURCE = /^(external|local_command|tfe_outputs)$/;

const EXACT_VERSION = /^\s*=?\s*v?\d+\.\d+\.\d+[\w.+-]*\s*$/;
const FIXED_REF = /[?&]ref=([\da-f]{40,}|([\w./-]*[/_-])?v?\d+\.\d+\.\d+[\w.+-]*)(&|$)/;
const LEADS_UP = /(^|[/\\])\.\.([/\\]|$)/;

/** A path up to its first computed part. `isOpen` says that there is one, and then the path is a directory's. */
interface PathRead {
  readonly from: 'module' | 'root';
  readonly path: string;
  readonly isOpen: boolean;
  readonly isTemplate?: boolean;
}

function anchorOf(expression: Expression): PathRead['from'] | undefined {
  const [root, name] = referenceOf(expression) ?? [];
  return root !== 'path' ? undefined : name === 'module' ? 'module' : 'root';
}

function pathReadBy(written: Expression | undefined): PathRead | undefined {
  const expression = written && withoutParentheses(written);
  if (!expression) return undefined;
  if (expression.kind === 'call')
    return /^(abspath|pathexpand)$/.test(expression.name) ? pathReadBy(expression.args[0]) : undefined;
  const whole = anchorOf(expression);
  if (whole) return { from: whole, path: '.', isOpen: true };
  if (expression.kind !== 'template') return undefined;
  const [first] = expression.parts;
  const from = first?.kind === 'interpolation' ? anchorOf(first.expression) : undefined;
  if (!from && first?.kind !== 'text') return undefined;
  const parts = expression.parts.slice(from ? 1 : 0).map((part) => (part.kind === 'text' ? part.value : '\0'));
  const [known = '', ...rest] = ((from ? '.' : '') + parts.join('')).split('\0');
  if (rest.some((text) => LEADS_UP.test(text)) || (from && !/^\.([/\\]|$)/.test(known))) return undefined;
  const isOpen = rest.length > 0;
  return { from: from ?? 'root', path: isOpen ? posix.dirname(`${known}x`) : known, isOpen };
}

function readersIn(body: Body): { readonly path: Expression | undefined; readonly isTemplate: boolean }[] {
  return expressionsIn(body).flatMap((each) =>
    each.kind === 'call' && IS_READER.test(each.name)
      ? [{ path: each.args[0], isTemplate: each.name.endsWith('templatefile') }]
      : [],
  );
}

function dataSourcesIn(body: Body): Block[] {
  return [body, ...blocksOf(body, 'check', 1).map((check) => check.body)].flatMap((each) => blocksOf(each, 'data', 2));
}

function pathsReadIn({ text, body }: Document): (PathRead | undefined)[] {
  const inSources = dataSourcesIn(body).flatMap(({ labels: [type = ''], body: inner }) =>
    (Object.hasOwn(READING_SOURCES, type) ? (READING_SOURCES[type] ?? []) : []).flatMap(
      (name) => attributeOf(inner, name)?.value ?? [],
    ),
  );
  const mayCall = body.syntax === 'json' || CALLS_READER.test(text);
  const inCalls = (mayCall ? readersIn(body) : []).map(({ path, isTemplate }) => {
    const read = pathReadBy(path);
    return read && { ...read, isTemplate };
  });
  return [...inSources.map(pathReadBy), ...inCalls];
}

/** What one deployment's plans depended on. Paths are absolute, and those of the real files. */
export class PlanInputs {
  readonly paths = new Set<string>();
  /** Those of the paths that `templatefile` renders. A directory stands for any file in it. */
  readonly templates = new Set<string>();
  /** The directories from which a relative path may start. */
  readonly bases = new Set<string>();
  /** Configuration and values, in which any string may be a path that a provider reads. */
  readonly texts = new Set<string>();
  readonly variables = new Set<string>();
  /** Whether a module has a `terraform_remote_state` block. */
  readsStates = false;

  /** `documents` spares parsing a module again for each workspace that calls it. */
  constructor(
    private readonly estate: Estate,
    private readonly env: NodeJS.ProcessEnv,
    private readonly documents: Map<string, ReturnType<typeof parseDocument>>,
  ) {}

  /** Adds the modules that an engine is about to plan, with the files that they read. */
  addModules(session: Session): void {
    const { directory, deployment, backend } = session;
    if (backendType(backend.type).hosted) throw new Unpinned('its variables come from a remote service');
    const written = this.estate.unitAt(deployment.workspace)?.source;
    const source = written && valueOf(written.value);
    // Terragrunt runs in a copy of the unit's files, laid over those of its source.
    const homes = [deployment.workspace, ...(source?.kind === 'local' ? [source.directory] : [])];
    const originalsOf = (path: string): string[] => {
      // The engines follow links, and what lies outside the estate is linked into the copy.
      if (!path.startsWith(dirname(session.scratch) + sep)) return [path];
      const inside = relative(directory, path);
      return inside.split(sep)[0] === '.terraform' ? [] : homes.map((home) => this.absolute(home, inside));
    };
    const called = moduleManifestIn(directory).map(({ Dir }) => resolve(directory, Dir));
    for (const module of new Set([directory, ...called].filter((path) => fs.existsSync(path)))) {
      for (const path of originalsOf(module)) this.addDirectory(path);
      const documents = this.documentsIn(module, session);
      for (const document of documents) {
        this.texts.add(document.text);
        for (const { labels } of module === directory ? blocksOf(document.body, 'variable', 1) : [])
          this.variables.add(`TF_VAR_${labels.join()}`);
        for (const { labels } of dataSourcesIn(document.body)) {
          if (OPAQUE_SOURCE.test(labels[0] ?? ''))
            throw new Unpinned(`data.${labels.join('.')} may give another answer`);
          this.readsStates ||= labels[0] === 'terraform_remote_state';
        }
        for (const read of pathsReadIn(document)) {
          if (!read) throw new Unpinned(`${document.path} reads a file whose path is computed`);
          const start = read.from === 'module' ? module : directory;
          const isRelative = !isAbsolute(read.path) && !read.path.startsWith('~');
          for (const path of isRelative ? originalsOf(resolve(start, read.path)) : [this.absolute('.', read.path)]) {
            this.paths.add(path);
            if (read.isTemplate) this.templates.add(path);
            if (read.isOpen) this.bases.add(path);
          }
        }
      }
      for (const { name, source: from, version, target } of callsOf(moduleOf(module, documents))) {
        // The manifest has where a link led, and the link may be changed.
        if (target?.kind === 'local')
          for (const path of originalsOf(resolve(module, target.path))) this.paths.add(path);
        if (!isFixed(stringOf(from?.attribute.value) ?? '', stringOf(version?.attribute.value)))
          throw new Unpinned(`the version of module "${name}" is not fixed`);
      }
    }
  }

  /** Adds what Terragrunt reads for a unit and for all that it depends on. Gives those other units. */
  addUnits(workspace: string): string[] {
    const reached = new Set(this.estate.unitAt(workspace) ? [workspace] : []);
    for (const path of reached) {
      const unit = this.estate.unitAt(path);
      if (!unit) throw new Unpinned(`it depends on ${path}, which is no unit of this estate`);
      this.addUnit(unit);
      for (const next of dependencyPathsOf(unit)) reached.add(next);
    }
    return [...reached].slice(1);
  }

  /** A path as it is written in one of the estate's directories. */
  absolute(directory: string, path: string): string {
    const home = this.env.HOME ?? this.env.USERPROFILE ?? '';
    return resolve(this.estate.tree.root, directory, path.replace(/^~(?=[/\\]|$)/, home));
  }

  private addDirectory(path: string): void {
    this.paths.add(path);
    this.bases.add(path);
  }

  private documentsIn(directory: string, session: Session): Document[] {
    return fs
      .readdirSync(directory)
      .filter(isConfigurationFile)
      .map((name) => {
        // What Terragrunt generates may hold paths of the copy.
        const text = session.unmask(new TextDecoder().decode(fs.readFileSync(join(directory, name))));
        const document = remember(this.documents, `${name}\0${text}`, () => parseDocument(name, text));
        if (!isParsed(document)) throw new Unpinned(`${name} does not parse`);
        return document;
      });
  }

  private addUnit(unit: Unit): void {
    const source = unit.source && valueOf(unit.source.value);
    const isUnresolved = unit.dependencies.some(({ path }) => path.kind !== 'found');
    const setting = Object.keys(this.env).find((name) => /^(TG|TERRAGRUNT)_(FEATURE|SOURCE(_MAP)?|CONFIG)$/.test(name));
    if (setting !== undefined) throw new Unpinned(`${setting} may change which files Terragrunt reads`);
    if (unit.stack !== undefined) throw new Unpinned(`a stack generates ${unit.path}`);
    if (unit.problems.length + unit.broken.length > 0 || isUnresolved || (unit.source && !source))
      throw new Unpinned(`${unit.file} cannot be followed without running Terragrunt`);
    if (source?.kind === 'local') this.addDirectory(this.absolute('.', source.directory));
    else if (
      source &&
      !(source.kind === 'registry' ? EXACT_VERSION.test(source.version ?? '') : FIXED_REF.test(source.written))
    )
      throw new Unpinned(`the version of the source of ${unit.path} is not fixed`);
    this.addDirectory(this.absolute('.', unit.path));

    const files = new Set([...unit.reads.keys(), ...unit.includes].map((file) => this.absolute('.', file)));
    for (const document of unit.documents) {
      const homes = [unit.path, directoryOf(document.path)];
      const needed = (value: HclValue | undefined, isTemplate = false): void => {
        const texts = piecesOf(value).map(({ text }) => text);
        if (!texts.every((text) => typeof text === 'string'))
          throw new Unpinned(`${document.path} reads a file whose path is computed`);
        const path = texts.join('').replace(/^--?var-file=/, '');
        for (const home of path.startsWith('-') ? [] : homes) {
          files.add(this.absolute(home, path));
          if (isTemplate) this.templates.add(this.absolute(home, path));
        }
      };
      for (const { path, isTemplate } of readersIn(document.body))
        needed(path && unit.evaluate(document, path), isTemplate);
      for (const { body } of blocksOf(document.body, 'terraform').flatMap((each) =>
        blocksOf(each.body, 'extra_arguments', 1),
      )) {
        for (const name of ['arguments', 'required_var_files', 'optional_var_files']) {
          const list = attributeOf(body, name)?.value;
          for (const value of list ? leavesOf(unit.evaluate(document, list)) : []) needed(value);
        }
      }
      const inputs = attributeOf(document.body, 'inputs')?.value;
      for (const value of inputs ? leavesOf(unit.evaluate(document, inputs)) : []) {
        const pieces = piecesOf(value).map(({ text }) => (typeof text === 'string' ? text : '*'));
        this.texts.add(`"${pieces.join('')}"`);
      }
    }
    const merged = new Set(unit.documents.map(({ path }) => this.absolute('.', path)));
    for (const path of files) {
      this.paths.add(path);
      const file = fs.statSync(path, { throwIfNoEntry: false })?.isDirectory() ? join(path, 'terragrunt.hcl') : path;
      if (/\.hcl(\.json)?$/.test(file) && fs.existsSync(file)) this.checkTerragruntFile(file, merged.has(file));
    }
  }

  /** Only the files that a unit merges were evaluated, and with the defaults of what the environment may set. */
  private checkTerragruntFile(file: string, isEvaluated: boolean): void {
    const text = fs.readFileSync(file, 'utf8').replace(/^\s*(#|\/\/).*/gm, '');
    const name = relative(this.estate.tree.root, file).replaceAll(sep, '/');
    if (/\b(run_cmd|before_hook|after_hook)\b/.test(text)) throw new Unpinned(`${name} runs a command`);
    if (!isEvaluated && CALLS_READER.test(text)) throw new Unpinned(`${name} reads further files`);
    for (const [, variable, end] of text.matchAll(/\bget_env\s*\(\s*(?:\\?"(\w+)\\?"\s*([,)]))?/g)) {
      if (variable === undefined || (end === ',' && this.env[variable] !== undefined))
        throw new Unpinned(`${variable ?? 'a variable'} may change which files ${name} reads`);
      this.variables.add(variable);
    }
  }
}

function leavesOf(value: HclValue): HclValue[] {
  if (value instanceof HclObject) return value.pairs().flatMap(([, each]) => leavesOf(each));
  return isList(value) ? value.flatMap(leavesOf) : [value];
}

function isFixed(source: string, version: string | undefined): boolean {
  const { kind } = parseModuleSource(source);
  return kind === 'local' || (kind === 'registry' ? EXACT_VERSION.test(version ?? '') : FIXED_REF.test(source));
}

/** An engine installs the newest release of any provider that its own entries in the lock file do not name. */
export function checkLocked({ engine }: Session, { providers }: Observation, lock: string): void {
  const own = engine === 'tofu' ? OPENTOFU_REGISTRY : TERRAFORM_REGISTRY;
  const locked = (valueOf(parseLock(lock))?.entries ?? []).map(
    ({ provider: { host, namespace, type }, version }) =>
      `${host === own ? '' : `${host}/`}${namespace}/${type} ${version}`,
  );
  for (const [address, version] of providers)
    if (!locked.includes(`${address} ${version}`)) throw new Unpinned(`no lock file fixes the version of ${address}`);
}
