// docs/limits.md lists every bound. A bound is a constant whose name starts with MAX, MOST or LONGEST.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';

const ROOT = new URL('../../', import.meta.url);
const BOUND = /^(MAX|MOST|LONGEST|DEEPEST)(_|$)/;
/** The default of a flag, and the longest delay that Node's timers take. */
const NO_BOUNDS = new Set(['MAX_OPEN', 'LONGEST_TIMER']);

const sources = ['src/', 'commands/'].flatMap((folder) =>
  readdirSync(new URL(folder, ROOT), { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => folder + name.replaceAll('\\', '/'))
    .map((path) => ({ path, text: readFileSync(new URL(path, ROOT), 'utf8') })),
);
const rows = readFileSync(new URL('docs/limits.md', ROOT), 'utf8').split('\n');

const constants = sources.flatMap(({ path, text }) =>
  [...text.matchAll(/\bconst ([A-Z][A-Z\d_]*)(?:: \w+)? = (.*);/g)].map(([, name, written]) => ({
    path,
    name,
    written,
  })),
);

/** The numbers of a constant, which may be an object of them, or a product with an exported constant. */
function figuresOf({ written }) {
  const exported = (name) => sources.map(({ text }) => new RegExp(`export const ${name} = (.*);`).exec(text)?.[1]);
  const plain = written.replace(/\b[A-Z][A-Z_]+\b/g, (name) => `(${exported(name).find(Boolean)})`);
  const value = runInNewContext(`(${plain})`);
  return typeof value === 'object' ? Object.values(value) : [value];
}

function states(row, figure) {
  const units = Object.entries({ KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 });
  const forms = [figure.toLocaleString('en-US'), ...units.map(([unit, size]) => `${figure / size} ${unit}`)];
  return forms.some((form) => new RegExp(String.raw`(?<!\d,?)${form}(?!,?\d)`).test(row));
}

function isListed(constant) {
  const figures = figuresOf(constant);
  return rows.some((row) => row.includes(`\`${constant.name}\``) && figures.every((figure) => states(row, figure)));
}

describe('docs/limits.md', () => {
  it('has a row with the name and the figure of each bound in the source', () => {
    const bounds = constants.filter(({ name }) => BOUND.test(name) && !NO_BOUNDS.has(name));
    assert.ok(bounds.some(({ name }) => name === 'MAX_FILE_BYTES'));
    const missing = bounds.filter((bound) => !isListed(bound));
    assert.deepEqual(
      missing.map(({ path, name, written }) => `${path}: ${name} = ${written}`),
      [],
    );
  });

  it('names no constant that is gone, or has another figure', () => {
    const named = rows.flatMap((row) => [...row.matchAll(/`([A-Z][A-Z_]+)`/g)].map(([, name]) => ({ name, row })));
    const stale = named.filter(
      ({ name, row }) =>
        !name.startsWith('XDG_') &&
        !constants.some((each) => each.name === name && figuresOf(each).every((figure) => states(row, figure))),
    );
    assert.deepEqual(
      stale.map(({ name }) => name),
      [],
    );
  });

  it('misses no bound that is written as a bare number', () => {
    const bare =
      /\b(depth|level|attempts?|pages?|hops) [<>]=? ([3-9]|\d\d)|\.(length|size) [<>]=? \d{3}|\.slice\(0, \d{3}/;
    const lines = sources.flatMap(({ path, text }) => text.split('\n').map((line) => `${path}: ${line.trim()}`));
    assert.deepEqual(
      lines.filter((line) => bare.test(line) && !/: (example|remedy):/.test(line)),
      [],
    );
  });
});
