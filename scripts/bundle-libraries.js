// Libraries that ship as one CommonJS file each, so that a run parses only those that it uses.
// package.json maps `#libraries/NAME` to them.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { build } from 'esbuild';

/** The large ones that ordinary runs reach, with the name of each one's file. */
const OURS = { '@oclif/core': 'oclif', diff: 'diff', unbash: 'unbash', yaml: 'yaml', zod: 'zod' };

/** oclif loads these as it starts, and uses them only for help, errors, plugins or a project without a manifest. */
const OCLIFS = [
  'cli-spinners',
  'ejs',
  'lilconfig',
  'minimatch',
  'semver',
  'string-width',
  'tinyglobby',
  'widest-line',
  'wrap-ansi',
];

/** A plugin that puts the source that `sourceOf` gives, if any, in the place of an import. */
function standIns(sourceOf) {
  const setup = ({ onResolve, onLoad }) => {
    onResolve({ filter: /^[^.]|locales/ }, ({ path, importer }) => {
      if (path.startsWith('#libraries/')) return { external: true };
      const contents = sourceOf(path, importer.replaceAll('\\', '/'));
      return contents === undefined ? undefined : { path, namespace: 'stand-in', pluginData: contents };
    });
    onLoad({ filter: /./, namespace: 'stand-in' }, ({ pluginData }) => ({ contents: pluginData }));
  };
  return { name: 'stand-ins', setup };
}

/** Loads a library when it is first called or looked into. */
const deferred = (name) => `module.exports = new Proxy(() => {}, {
  get: (_, key) => (key === '__esModule' ? false : require('#libraries/${name}')[key]),
  apply: (_, self, args) => require('#libraries/${name}')(...args),
});`;

/** oclif sorts the commands by locale as it starts. Loading a collation takes a tenth of the start-up. */
const plainSorting = {
  name: 'plain-sorting',
  setup: ({ onLoad }) =>
    onLoad({ filter: /@oclif[\\/]core[\\/]lib[\\/]config[\\/]plugin\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace('a.id.localeCompare(b.id)', '(a.id < b.id ? -1 : 1)'),
    })),
};

export function bundleLibraries(options) {
  const fromOclif = createRequire(createRequire(import.meta.url).resolve('@oclif/core'));
  return build({
    ...options,
    entryPoints: [
      ...Object.entries(OURS).map(([name, out]) => ({ in: name, out })),
      ...OCLIFS.map((out) => ({ in: fromOclif.resolve(out), out })),
    ],
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    minify: true,
    // oclif asks for TypeScript only to run uncompiled plugins.
    external: ['typescript'],
    // Its check of the Node version reads a package.json that is not beside the bundle. npm checks ours.
    define: { 'process.env.OCLIF_DISABLE_ENGINE_WARNING': '"true"' },
    plugins: [
      plainSorting,
      standIns((path, importer) => {
        if (importer.includes('/@oclif/core/lib/') && OCLIFS.includes(path)) return deferred(path);
        // Zod's translations are half of it. The English messages are imported apart from them.
        return importer.includes('/zod/') && path.endsWith('/locales/index.js') ? '' : undefined;
      }),
    ],
  });
}

/** Plugins that point our own code at those files. */
export const libraryFiles = [
  standIns((path) => (Object.hasOwn(OURS, path) ? `module.exports = require('#libraries/${OURS[path]}');` : undefined)),
  {
    name: 'lazy-libraries',
    setup: ({ onLoad }) =>
      onLoad({ filter: /dist[\\/]src[\\/].*\.js$/ }, ({ path }) => ({
        contents: readFileSync(path, 'utf8').replace(/lazyLibrary\('(.+?)'\)/g, (call, name) =>
          Object.hasOwn(OURS, name) ? `lazyLibrary('#libraries/${OURS[name]}')` : call,
        ),
      })),
  },
];
