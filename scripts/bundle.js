// Joins the compiler's output into the few files that ship. Loading hundreds of modules one by one would take longer
// than scanning most estates.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { bundleLibraries, libraryFiles } from './bundle-libraries.js';

const OUT = 'dist/cli';
const MAIN = join(OUT, 'main.cjs');

// Small libraries that every scan loads. Those that are named neither here nor in bundle-libraries.js stay packages.
const BUNDLED = ['ignore', 'p-map', 'picocolors', 'picomatch', 'semver'];

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const commands = readdirSync('commands', { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => join('commands', name.slice(0, -'.ts'.length)));

const options = { bundle: true, platform: 'node', target: 'node20.19', metafile: true, logLevel: 'warning' };

rmSync(OUT, { recursive: true, force: true });
const builds = await Promise.all([
  bundleLibraries({ ...options, outdir: join(OUT, 'libraries') }),
  // As CommonJS, it gets as far as help without starting Node's module loader.
  build({
    ...options,
    entryPoints: ['dist/src/main.js'],
    outfile: MAIN,
    format: 'cjs',
    define: { 'import.meta.url': '__url' },
    banner: { js: "const __url = require('node:url').pathToFileURL(__filename);" },
    plugins: libraryFiles,
  }),
  build({
    ...options,
    entryPoints: commands.map((out) => ({ in: `dist/${out}.js`, out })),
    outdir: OUT,
    chunkNames: 'chunks/[hash]',
    splitting: true,
    minifyWhitespace: true,
    format: 'esm',
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    banner: {
      js: "import { createRequire as requireFrom } from 'node:module';\nconst require = requireFrom(import.meta.url);",
    },
    plugins: libraryFiles,
  }),
]);
chmodSync(MAIN, 0o755);

const packages = builds
  .flatMap(({ metafile }) => Object.keys(metafile.inputs))
  .flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
const notices = [...new Set(packages)].sort().map((directory) => {
  const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
  const file = readdirSync(directory).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(join(directory, file), 'utf8') : ''}`;
});
writeFileSync(join(OUT, 'THIRD-PARTY-NOTICES.txt'), notices.join(`\n${'-'.repeat(80)}\n`));
