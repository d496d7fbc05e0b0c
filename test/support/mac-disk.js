// Preloaded with --import, it makes Linux look like macOS: a name opens whatever its case and Unicode form, as on APFS,
// and there is no /proc. Only this process is deceived, and not the programs that it starts.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';

const { existsSync, readdirSync, realpathSync, statSync } = fs;
const fold = (name) => name.normalize().toLowerCase();

/** The path as it is stored, as far as it exists. */
function stored(given) {
  if (typeof given !== 'string') return given;
  const path = resolve(given);
  if (/^\/proc(\/|$)/.test(path)) return `/no${path}`;
  if (existsSync(path)) return path;
  const directory = stored(dirname(path));
  const names = existsSync(directory) && statSync(directory).isDirectory() ? readdirSync(directory) : [];
  return join(directory, names.find((name) => fold(name) === fold(basename(path))) ?? basename(path));
}

const CALLS = 'access chmod chown exists lstat mkdir open readFile readdir readlink rm stat unlink writeFile';
for (const name of CALLS.split(' ')) {
  const real = fs[`${name}Sync`];
  fs[`${name}Sync`] = (path, ...rest) => real(stored(path), ...rest);
}
const [rename, open] = [fs.renameSync, fs.promises.open];
fs.renameSync = (from, to) => rename(stored(from), stored(to));
fs.promises.open = (path, ...rest) => open(stored(path), ...rest);
// Node's own function follows links and keeps the spelling that it was given. The system's gives the stored one.
fs.realpathSync = (path) => {
  const real = realpathSync(stored(path));
  return fold(real) === fold(resolve(path)) ? resolve(path) : real;
};
fs.realpathSync.native = (path) => realpathSync.native(stored(path));
syncBuiltinESMExports();
