// A list of hundreds of workspaces: typing filters it, and a directory's row switches all that is shown beneath it.
import {
  createPrompt,
  ExitPromptError,
  isEnterKey,
  isSpaceKey,
  useKeypress,
  usePagination,
  usePrefix,
  useState,
} from '@inquirer/core';
import picocolors from 'picocolors';
import { groupBy } from '../core/collections.js';
import { directoryOf, nameOf } from '../core/paths.js';
import { printableLine } from '../report/printable.js';
import { Cancelled } from './prompts.js';

interface PickerRow {
  readonly label: string;
  readonly indent: string;
  readonly paths: readonly string[];
}

function rowsOf(paths: readonly string[], search: string): PickerRow[] {
  const shown = paths.filter((path) => path.toLowerCase().includes(search.toLowerCase()));
  if (shown.length === 0) return [];
  const groups = [...groupBy(shown, directoryOf)].flatMap(([directory, members]): PickerRow[] => {
    if (directory === '.' || members.length === 1)
      return members.map((path) => ({ label: path, indent: '  ', paths: [path] }));
    const header = { label: `${directory}/ (${members.length})`, indent: '  ', paths: members };
    return [header, ...members.map((path) => ({ label: nameOf(path), indent: '    ', paths: [path] }))];
  });
  return [{ label: `${search ? 'All matches' : 'All'} (${shown.length})`, indent: '', paths: shown }, ...groups];
}

const picker = createPrompt<string[], { message: string; paths: readonly string[] }>(({ message, paths }, done) => {
  const { bold, cyan, dim, green } = picocolors;
  const [chosen, setChosen] = useState<ReadonlySet<string>>(new Set());
  const [search, setSearch] = useState('');
  const [active, setActive] = useState(0);
  const [finished, setFinished] = useState(false);
  const prefix = usePrefix({ status: finished ? 'done' : 'idle' });
  const rows = rowsOf(paths, search);

  useKeypress((key, readline) => {
    const step = { up: -1, down: 1, pageup: -10, pagedown: 10 }[key.name];
    if (!isEnterKey(key) && !isSpaceKey(key) && step === undefined) {
      setSearch(readline.line);
      setActive(0);
      return;
    }
    readline.clearLine(0);
    readline.write(search);
    const members = new Set(rows[active]?.paths);
    if (step !== undefined) setActive(Math.max(0, Math.min(rows.length - 1, active + step)));
    else if (isSpaceKey(key)) {
      const on = [...members].some((path) => !chosen.has(path));
      setChosen(new Set(paths.filter((path) => (members.has(path) ? on : chosen.has(path)))));
    } else if (chosen.size > 0) {
      setFinished(true);
      done([...chosen]);
    }
  });

  const page = usePagination({
    items: rows,
    active,
    pageSize: 12,
    loop: false,
    renderItem: ({ item, isActive }) => {
      const on = item.paths.filter((path) => chosen.has(path)).length;
      const box = on === 0 ? '[ ]' : green(on === item.paths.length ? '[x]' : '[-]');
      const label = printableLine(item.label);
      return `${isActive ? cyan('>') : ' '} ${item.indent}${box} ${isActive ? cyan(label) : label}`;
    },
  });
  const tally = `${chosen.size} of ${paths.length} chosen`;
  if (finished) return `${prefix} ${bold(message)} ${cyan(tally)}`;
  const help = dim(`${tally} · type to search · ↑↓ move · space choose${chosen.size > 0 ? ' · enter done' : ''}`);
  return [`${prefix} ${bold(message)} ${search}`, `${rows.length > 0 ? page : '  Nothing matches.'}\n${help}`];
});

export async function pickWorkspaces(message: string, paths: readonly string[]): Promise<string[]> {
  try {
    return await picker({ message, paths }, { output: process.stderr });
  } catch (error) {
    throw error instanceof ExitPromptError ? new Cancelled() : error;
  }
}
