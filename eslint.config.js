import { resolve } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

// Imports point down this list.
const LAYERS =
  'cli app ui report plan steps estate apply state hcp registry forge http engine tree hcl formats core'.split(' ');

const depthOf = (path) => LAYERS.indexOf(/.*\/src\/([^/]+)\//.exec(path.replaceAll('\\', '/'))?.[1]);

const pointDown = {
  create: (context) => ({
    'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration'(node) {
      if (!String(node.source?.value).startsWith('.')) return;
      const depth = depthOf(resolve(context.filename, '..', node.source.value));
      if (depth === -1 || depth >= depthOf(context.filename)) return;
      context.report({ node, message: `src/${LAYERS[depth]} is above this file's layer.` });
    },
  }),
};

export default defineConfig(
  { ignores: ['dist', '.engines', 'fixtures'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['test/**'], languageOptions: { globals: globals.mocha } },
  {
    files: ['**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { layers: { rules: { 'point-down': pointDown } } },
    rules: {
      'layers/point-down': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'ImportExpression[source.value=/^(?!\\.|node:)/]',
          message: 'Load a package on demand with lazyLibrary, from src/core/lazy.ts.',
        },
      ],
    },
  },
);
