// Shell scripts and task runners. They select Terraform only through commands, so they need no fixes of their own.
import { directoryOf, joinPath } from '../../../core/paths.js';
import { ANYWHERE } from '../../../estate/automation/directories.js';
import type { AutomationReader, JobDefinition, Variable } from '../../../estate/automation/model.js';
import { shellNameOf, untemplated, variablesIn } from '../../../estate/automation/variables.js';
import { entriesOf, mappingsIn, nodeAt, scalarAt, scalarsAt } from '../../../formats/data.js';
import { parseJsonData } from '../../../formats/json.js';
import { parseMakefile } from '../../../formats/makefile.js';
import { asLines, groupsIn, matchesIn, passageAt, replaced, slice } from '../../../formats/passage.js';
import { parseYaml } from '../../../formats/yaml.js';
import type { System } from '../system.js';

const shell: AutomationReader = {
  kind: 'shell',
  isScript: true,
  paths: /\.(?:sh|bash|zsh|ksh)$|(?:^|\/)\.envrc$/,
  lookalikes: { paths: /(?:^|\/)[^/.]+$/, text: /^#!.*\b(ba|z|k|da|a)?sh\b/ },
  jobsIn: ({ text }) => [{ names: [], offset: 0, scripts: [{ text: passageAt(text) }] }],
};

/** The first job is the top level, which Make runs as it reads the file. Every rule depends on it. */
const make: AutomationReader = {
  kind: 'make',
  taskRunner: {
    programs: ['make', '${MAKE}'],
    files: ['GNUmakefile', 'makefile', 'Makefile'],
    directoryFlag: /^(-C|--directory)$/,
    fileFlag: /^(-f|--file)$/,
    withoutTask: 'first task',
  },
  paths: /(?:^|\/)(?:GNUm|M|m)akefile(?:\.\w+)?$|\.(?:mk|make)$/,
  jobsIn({ path, text }) {
    const { variables: defined, rules, includes } = parseMakefile(text);
    const variables = defined.map((variable) => ({ ...variable, key: variable.name.text.replace(/\W/g, '_') }));
    // An included file runs wherever the including one is.
    const start = /akefile$/.test(path) ? directoryOf(path) : undefined;
    const oneShell = /^\.ONESHELL\b/m.test(text);
    const topLevel: JobDefinition = {
      names: ['.'],
      offset: 0,
      start,
      variables,
      scripts: variables
        .filter(({ value }) => value.text.includes('$('))
        .map(({ value }) => ({ text: replaced(value, /^/g, () => ': ') })),
      calls: includes.map((name) => ({ file: joinPath(directoryOf(path), name) })),
    };
    const jobs = rules
      .filter(({ targets }) => !targets.every((target) => /^\.[A-Z_]+$/.test(target)))
      .map(({ offset, targets, prerequisites, recipe }): JobDefinition => ({
        names: targets,
        offset,
        start,
        variables,
        scripts: (oneShell ? [asLines(recipe)] : recipe).map((line) => ({ text: line })),
        calls: ['.', ...prerequisites].map((name) => ({ name })),
      }));
    return [topLevel, ...jobs];
  },
};

const taskfile: AutomationReader = {
  kind: 'task',
  taskRunner: {
    programs: ['task'],
    files: ['Taskfile.yml', 'Taskfile.yaml', 'taskfile.yml', 'taskfile.yaml'],
    directoryFlag: /^(-d|--dir)$/,
    fileFlag: /^(-t|--taskfile)$/,
  },
  pathVariables: { TASKFILE_DIR: 'file', ROOT_DIR: 'file' },
  paths: /(?:^|\/)(?:[Tt]askfile[^/]*|\.taskfiles\/.*)\.ya?ml$/,
  parse: parseYaml,
  jobsIn: ({ path, documents: [root] }) =>
    entriesOf(nodeAt(root, 'tasks')).map(({ key, value: task }): JobDefinition => {
      const directory = scalarAt(task, 'dir');
      const nested = [...mappingsIn(task), ...mappingsIn(nodeAt(root, 'vars'))];
      const lines = [
        ...scalarsAt(task),
        ...nested.flatMap((owner) =>
          ['cmds', 'cmd', 'sh', 'defer', 'if', 'status', 'preconditions'].flatMap((field) => scalarsAt(owner, field)),
        ),
      ];
      return {
        names: [key.text, ...scalarsAt(task, 'aliases').map(({ text }) => text)],
        offset: key.start,
        start: /askfile[^/]*$/.test(path) && !path.includes('.taskfiles/') ? directoryOf(path) : undefined,
        scripts: lines.map((line) => ({
          text: untemplated(line, 'braces'),
          directory: directory && untemplated(directory, 'braces').text,
        })),
        variables: [root, task].flatMap((owner) =>
          ['vars', 'env'].flatMap((field) => variablesIn(nodeAt(owner, field), 'braces')),
        ),
        calls: [...scalarsAt(task, 'deps'), ...nested.flatMap((owner) => scalarsAt(owner, 'task'))].map(({ text }) => ({
          name: text,
        })),
      };
    }),
};

const JUST_VARIABLE = /^(?:export\s+)?(?<name>[\w-]+)\s*:=\s*(?:env\w*\([^,]*,\s*)?["'](?<value>[^"']*)["']/d;
const JUST_RECIPE = /^@?[\w-]+(?:[ \t][^\n]*?)?:(?!=).*(?:(?:\r?\n)+[ \t].*)*/gm;

const just: AutomationReader = {
  kind: 'just',
  taskRunner: {
    programs: ['just'],
    files: ['justfile', 'Justfile', '.justfile'],
    directoryFlag: /^-d$/,
    fileFlag: /^(-f|--justfile)$/,
  },
  paths: /(?:^|\/)\.?(?:[Jj]ust[Ff]ile|JUSTFILE)$|\.just$/,
  jobsIn({ path, text }) {
    const whole = passageAt(text);
    const variables = matchesIn(whole, /^\S.*:=.*/gm).flatMap((line): Variable[] => {
      const { name, value } = groupsIn(line, JUST_VARIABLE) ?? {};
      return name && value ? [{ key: shellNameOf(name.text), name, value, isDefault: /:=\s*env/.test(line.text) }] : [];
    });
    const topLevel = {
      names: [],
      offset: 0,
      scripts: matchesIn(whole, /(?<=^\S.*:=\s*`)[^`]+/gm).map((line) => ({ text: line })),
    };
    // A setting or an attribute can move recipes out of the file's directory.
    const start = /^(?:set\s+|\[.*)(?:working-directory|no-cd)\b/m.test(text) ? ANYWHERE : directoryOf(path);
    const recipes = matchesIn(whole, JUST_RECIPE).map((recipe): JobDefinition => {
      const [header, ...body] = matchesIn(recipe, /(?:\\\r?\n|[^\r\n])+/g);
      const [name = '', ...others] = header?.text.replace(/#.*/, '').match(/[\w-]+/g) ?? [];
      const shebang = body[0]?.text.trim().startsWith('#!') ? body[0].text : undefined;
      const lines = body.map((line) => untemplated(slice(line, /^[\s@-]*/.exec(line.text)?.[0].length ?? 0), 'braces'));
      const texts = shebang === undefined ? lines : /sh\b/.test(shebang) ? [asLines(lines)] : [];
      return {
        names: [name],
        offset: recipe.start,
        start,
        variables,
        scripts: texts.map((script) => ({ text: script })),
        calls: others.map((other) => ({ name: other })),
      };
    });
    return [topLevel, ...recipes];
  },
};

const packageJson: AutomationReader = {
  kind: 'package',
  taskRunner: {
    programs: ['npm', 'yarn', 'pnpm'],
    files: ['package.json'],
    directoryFlag: /^(--prefix|--cwd|-C)$/,
    withoutTask: 'nothing',
  },
  paths: /(?:^|\/)package\.json$/,
  parse: parseJsonData,
  jobsIn: ({ path, documents: [root] }) =>
    entriesOf(nodeAt(root, 'scripts')).map(({ key, value }) => ({
      names: [key.text],
      offset: key.start,
      start: directoryOf(path),
      scripts: scalarsAt(value).map((text) => ({ text })),
      calls: [{ name: `pre${key.text}` }, { name: `post${key.text}` }],
    })),
};

export const scripts: System = {
  readers: [make, taskfile, just, packageJson, shell].map((reader) => ({ ...reader, isRunByHand: true })),
};
