import assert from 'node:assert/strict';
import { pathMatcher } from '#src/core/globs.js';

const PATHS = ['.', 'a', 'a/b', 'a/b/c', 'ab', 'envs/(old)', 'envs/(old)/eu', 'envs/new'];

describe('path patterns', () => {
  for (const [glob, expected] of Object.entries({
    '.': ['.'],
    './': ['.'],
    '**': PATHS,
    './a/': ['a', 'a/b', 'a/b/c'],
    'a\\b': ['a/b', 'a/b/c'],
    'a/b/.': ['a/b'],
    'envs/(old)': ['envs/(old)', 'envs/(old)/eu'],
    'envs/*': ['envs/(old)', 'envs/(old)/eu', 'envs/new'],
  })) {
    it(`${glob} chooses ${expected.join(', ')}`, () => assert.deepEqual(PATHS.filter(pathMatcher([glob])), expected));
  }
});
