import { directoryOf } from '../../../core/paths.js';
import type { AutomationReader, Script, Variable } from '../../../estate/automation/model.js';
import { shellNameOf } from '../../../estate/automation/variables.js';
import { matchesIn, passageAt, replaced, type Passage } from '../../../formats/passage.js';
import { pluginFinder } from '../ci-system.js';
import type { System } from '../system.js';

const TOKEN = /\/\/.*|\/\*[^]*?\*\/|('''|""")(?:\\[^]|[^\\])*?\1|(['"])(?:\\[^]|\$\{[^}\n]*\}|[^\\\n])*?\2|[{}]/g;
const BEFORE_SCRIPT = /\b(?:(?:sh|bat|pwsh|powershell)\s*\(?|script\s*:)\s*$/;
const BEFORE_IMAGE = /\b(?:image|docker)\s*[(:]?\s*$/;
const LIBRARY = /(?<=(?:@Library|\blibrary)\s*\(?\s*(?:(?:identifier|value)\s*[:=]\s*)?\[?\s*["'])[^"']+/g;
const FIRST_STEP = /^(?!(?:if|def|import|properties)\b)[a-z]\w*(?=\s*[({])/gm;
const TERRAFORM_STEP = /(?<=^\s*)(?:\w*[tT]erra(?:form|grunt)\w*)(?=\s*[({]|\.\w+\s*\()/gm;

/** Groovy is only split into strings, comments and braces: enough to find `sh` steps and the `dir` around them. */
const reader: AutomationReader = {
  kind: 'jenkins',
  paths: /(?:^|\/)Jenkinsfile[^/]*$|\.[Jj]enkinsfile$/,
  lookalikes: { paths: /\.groovy$/, text: /\bsh\b/ },
  externalCalls: {
    sign: /./,
    find({ path, text }) {
      const code = text.replace(/^\s*\/\/.*|\/\*[^]*?\*\//gm, (comment) => comment.replace(/./g, ' '));
      const [library] = matchesIn(passageAt(code), LIBRARY);
      // A controller can load a library by itself. The Jenkinsfile then only calls one of its steps.
      const isOwnPipeline = path.endsWith('.groovy') || /\b(pipeline|node|stage)\s*[({]/.test(code);
      const [step] = matchesIn(passageAt(code), isOwnPipeline ? TERRAFORM_STEP : FIRST_STEP);
      const target = library ?? step;
      return target ? [{ what: library ? 'shared library' : 'shared library step', target, text: code }] : [];
    },
  },
  jobsIn({ path, text }) {
    const scripts: Script[] = [];
    const images: Passage[] = [];
    const variables: Variable[] = [];
    const directories: (string | undefined)[] = [];
    let entering: string | undefined;
    for (const { 0: token, 1: triple, 2: single, index } of text.matchAll(TOKEN)) {
      const quote = triple ?? single;
      if (token === '{') directories.push(entering);
      if (token === '}') directories.pop();
      entering = undefined;
      if (quote === undefined) continue;
      const before = text.slice(Math.max(0, index - 80), index);
      const value = unescaped(passageAt(text, index + quote.length, index + token.length - quote.length));
      const assigned = /(\w+)\s*=\s*$/.exec(before);
      if (BEFORE_SCRIPT.test(before))
        scripts.push({ text: value, directory: directories.filter(Boolean).join('/') || undefined });
      else if (BEFORE_IMAGE.test(before)) images.push(value);
      else if (/\bdir\s*\(\s*$/.test(before)) entering = value.text;
      else if (assigned?.[1]) {
        const at = index - assigned[0].length;
        variables.push({ key: assigned[1], name: passageAt(text, at, at + assigned[1].length), value });
      }
    }
    const start = path.endsWith('.groovy') ? undefined : directoryOf(path);
    return [{ names: [], offset: 0, start, scripts, images, variables }];
  },
};

const TOOL = /(?<=\btools\s*\{[^}]*)\bterraform(?=\s*\(?["'])|\btool\b(?=[ (].*terraform)/gi;

export const jenkins: System = {
  readers: [reader],
  find: pluginFinder(reader.kind, [
    {
      find: ({ text }) => matchesIn(passageAt(text), TOOL),
      message: (target) =>
        `This names a Terraform installation on the Jenkins controller. Provide OpenTofu ${target} on the agent or as a custom tool, and remove this line.`,
    },
  ]),
};

function unescaped(string: Passage): Passage {
  return replaced(
    string,
    /\\([\\$'"])|\$\{([\w.]+)\}/g,
    ([, escaped, name = '']) => escaped ?? `\${${shellNameOf(name)}}`,
  );
}
