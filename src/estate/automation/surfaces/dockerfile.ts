import { directoryOf, joinPath } from '../../../core/paths.js';
import { parseDockerfile, type Instruction } from '../../../formats/dockerfile.js';
import { groupsIn, matchesIn, replaced, slice, type Passage } from '../../../formats/passage.js';
import { wordsIn } from '../../../formats/shell.js';
import type { JobOutline, Surface, Variable } from '../model.js';
import { assignmentIn } from '../variables.js';
import { isEngineArgument } from '../wrappers.js';

/** One job for the whole file: its stages copy from each other, so they change together. */
export const dockerfile: Surface = {
  kind: 'dockerfile',
  paths: /(?:^|\/)(?:Dockerfile|Containerfile)(?:[.-][^/]*)?$|\.[Dd]ockerfile$/,
  jobsIn({ path, text }): JobOutline[] {
    const instructions = parseDockerfile(text);
    const running = instructions.filter(({ keyword }) => /^(RUN|CMD|ENTRYPOINT)$/.test(keyword)).map(commandOf);
    const { image, entryPoint, words } = startOf(instructions);
    return [
      {
        names: [],
        offset: 0,
        // The build context is not written here. It is usually the file's directory or the root.
        calls: instructions
          .filter(({ keyword }) => keyword === 'COPY')
          .flatMap(({ rest }) => rest.text.match(/[^\s"]+\.sh(?=["\s])/g) ?? [])
          .flatMap((script) =>
            [...new Set([directoryOf(path), '.'])].map((context) => ({ file: joinPath(context, script) })),
          ),
        scripts: running.filter((each) => !isList(each)).map((each) => ({ text: each })),
        argumentLists: [
          ...running
            .filter(isList)
            .map((list) => (list.start === entryPoint?.start ? [...wordsOf(list), ...words] : wordsOf(list))),
          // `ADD` with an address is a download like any other.
          ...instructions
            .filter(({ keyword, rest }) => keyword === 'ADD' && /:\/\/.*terraform/.test(rest.text))
            .map(({ rest }) => matchesIn(rest, /[^\s",[\]]+/g)),
        ],
        containers: image && !entryPoint ? [{ image, words }] : [],
        variables: instructions
          .filter(({ keyword }) => keyword === 'ARG' || keyword === 'ENV')
          .flatMap((each) => variablesOf(each).map((variable) => ({ ...variable, isDefault: each.keyword === 'ARG' }))),
      },
    ];
  },
};

function commandOf({ rest }: Instruction): Passage {
  const command = slice(rest, /^\s*(--\S+\s+)*/.exec(rest.text)?.[0].length ?? 0);
  return groupsIn(command, /^<<-?["']?(\w+)["']?\s*\n(?<body>.*\n)\s*\1\s*$/ds)?.body ?? command;
}

/** How the last stage starts. `words` are its `CMD`, if that is for the engine. */
function startOf(instructions: readonly Instruction[]): {
  image: Passage | undefined;
  entryPoint: Passage | undefined;
  words: Passage[];
} {
  const stage = instructions.slice(instructions.findLastIndex(({ keyword }) => keyword === 'FROM'));
  const [from, entryPoint, command] = ['FROM', 'ENTRYPOINT', 'CMD'].map((wanted) => {
    const instruction = stage.findLast(({ keyword }) => keyword === wanted);
    return instruction && commandOf(instruction);
  });
  const words = command && isList(command) ? wordsOf(command) : [];
  return { image: from && matchesIn(from, /\S+/g)[0], entryPoint, words: isEngineArgument(words[0]) ? words : [] };
}

function isList({ text }: Passage): boolean {
  return /^\[\s*"/.test(text);
}

function wordsOf(list: Passage): Passage[] {
  return matchesIn(list, /"(?:\\.|[^"\\])*"/g).map(unquoted);
}

function unquoted(string: Passage): Passage {
  return replaced(slice(string, 1, string.text.length - 1), /\\(["\\])/g, ([, escaped = '']) => escaped);
}

function variablesOf({ rest }: Instruction): Variable[] {
  const { name, value } = groupsIn(rest, /^\s*(?<name>\w+)\s+["']?(?<value>[^"']+?)["']?\s*$/d) ?? {};
  if (name && value) return [{ key: name.text, name, value }];
  return wordsIn(rest).flatMap(assignmentIn);
}
