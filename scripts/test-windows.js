// Runs the tests that need no engine with Windows's Node under Wine. Arguments go to mocha, in place of all the files.
import { spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { findInstaller, installPackage } from './conda.js';
import { prefixOf } from './programs.js';

const NODE_VERSION = '20.20.0';
const COMPILER = 'x86_64-w64-mingw32-gcc';
const PACKAGES = 'wine wine64 gcc-mingw-w64-x86-64-win32';
const ALL = ['--parallel', '--jobs', '2', 'test/**/*.test.js'];

function fail(message) {
  console.error(message);
  process.exit(1);
}

function installNode() {
  const prefix = prefixOf('node-windows', NODE_VERSION);
  if (!fs.existsSync(join(prefix, 'node.exe'))) {
    const installer = findInstaller() ?? fail("Install micromamba, mamba or conda, which fetch Windows's Node.");
    const problem = installPackage(installer, `nodejs==${NODE_VERSION}`, prefix, ['--no-deps', '--platform', 'win-64']);
    if (problem) fail(problem);
  }
  return join(prefix, 'node.exe');
}

function installWine() {
  if (['wine', COMPILER].every((program) => spawnSync(program, ['--version']).status === 0)) return;
  const install = `apt-get install -y -qq --no-install-recommends ${PACKAGES}`;
  const options = { shell: true, stdio: 'inherit', env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
  if (process.getuid() === 0 && spawnSync(`apt-get update -qq && ${install}`, options).status === 0) return;
  fail(`These tests need Wine and MinGW's C compiler. On Debian: sudo ${install}`);
}

installWine();
const node = installNode();
const prefix = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'tofu-migrate-wine-')));
const [log, skips] = ['log', 'skips'].map((name) => join(prefix, name));
const env = {
  ...process.env,
  LC_ALL: 'C.UTF-8',
  WINEPREFIX: prefix,
  WINEDEBUG: '-all',
  // Wine would download Mono and Gecko, and add entries to the desktop's menu. Its drivers only slow files down.
  WINEDLLOVERRIDES: 'mscoree,mshtml,winemenubuilder.exe,winedevice.exe=',
  WINEPATH: 'C:\\git',
  NODE_OPTIONS: `--preserve-symlinks --require ${JSON.stringify(`Z:${resolve('test/support/wine.cjs')}`)}`,
  TOFU_MIGRATE_TESTS: 'unit',
  TOFU_MIGRATE_SKIPS: `Z:${skips}`,
};

function must(program, ...args) {
  if (spawnSync(program, args, { env, stdio: 'ignore' }).status !== 0) fail(`${program} ${args.join(' ')} failed.`);
}

/** The project is on Z: and temporary files are on C:. The tests also use D: and \\server\share. */
function makePrefix() {
  must('wine', 'wineboot', '--init');
  must('wine', 'winecfg', '-v', 'win10');
  for (const directory of ['drive_c/git', 'dosdevices/unc/server/share', 'drive_d']) {
    fs.mkdirSync(join(prefix, directory), { recursive: true });
  }
  fs.rmSync(join(prefix, 'dosdevices/d:'), { force: true });
  fs.symlinkSync('../drive_d', join(prefix, 'dosdevices/d:'));
  must(COMPILER, '-municode', '-o', join(prefix, 'drive_c/git/git.exe'), 'test/support/wine-git.c');
}

/** Windows's Node cannot write to a Unix pipe or terminal, so it writes to a file, which `tail` follows. */
async function runMocha(args) {
  const output = fs.openSync(log, 'a');
  const mocha = ['node_modules/mocha/bin/mocha.js', '--reporter', 'dot', '--exit', ...args];
  const wine = spawn('wine', [node, ...mocha], { env, stdio: ['ignore', output, output] });
  const tail = spawn('tail', ['-f', '-n', '+1', `--pid=${wine.pid}`, log], { stdio: 'inherit' });
  const [status] = await Promise.all([wine, tail].map((child) => new Promise((done) => child.on('exit', done))));
  return status ?? 1;
}

function printSkips() {
  const lines = fs.existsSync(skips) ? fs.readFileSync(skips, 'utf8').trim().split('\n') : [];
  const skipped = lines.map((line) => JSON.parse(line));
  for (const reason of new Set(skipped.map((each) => each.reason).sort())) {
    const titles = skipped.filter((each) => each.reason === reason).map(({ title }) => title);
    console.log(`${titles.length} skipped: ${reason ?? 'It needs an engine or another program, as on every system'}.`);
    if (reason) for (const title of titles.sort()) console.log(`  ${title}`);
  }
}

process.on('exit', () => {
  for (const flag of ['--kill', '--wait']) spawnSync('wineserver', [flag], { env });
  fs.rmSync(prefix, { recursive: true, force: true });
});
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

makePrefix();
process.exitCode = await runMocha(process.argv.length > 2 ? process.argv.slice(2) : ALL);
printSkips();
