// Joins the compiler's output, and the libraries that it imports, into the few files that ship. Loading hundreds of
// modules one by one would take longer than scanning most estates. A library behind `lazyLibrary` stays a package.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const OUT = 'dist/cli';

const commands = readdirSync('commands', { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => join('commands', name.slice(0, -'.ts'.length)));

rmSync(OUT, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: [{ in: 'dist/src/main.js', out: 'main' }, ...commands.map((out) => ({ in: `dist/${out}.js`, out }))],
  outdir: OUT,
  chunkNames: 'chunks/[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  minifyWhitespace: true,
  // oclif asks for TypeScript only to run uncompiled plugins.
  external: ['typescript'],
  // The same parser as yaml's build for Node, which reads process.env for every token.
  alias: { yaml: './node_modules/yaml/browser/index.js' },
  // CommonJS libraries expect these two, which ES modules lack.
  banner: {
    js: `import { createRequire as requireFrom } from 'node:module';
const require = requireFrom(import.meta.url), __dirname = import.meta.dirname;`,
  },
  metafile: true,
  logLevel: 'warning',
});
// The command's name is fixed, since the Action and users' scripts call it.
writeFileSync(join(OUT, 'main.cjs'), "#!/usr/bin/env node\nimport('./main.js');\n", { mode: 0o755 });

const packages = Object.keys(metafile.inputs).flatMap(
  (path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const notices = [...new Set(packages)].sort().map((directory) => {
  const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
  const file = readdirSync(directory).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(join(directory, file), 'utf8') : ''}`;
});
writeFileSync(join(OUT, 'THIRD-PARTY-NOTICES.txt'), notices.join(`\n${'-'.repeat(80)}\n`));
