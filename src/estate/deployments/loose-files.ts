// Backend files and var files that lie in or below a workspace, whether or not anything names them.
import { memoize, remember } from '../../core/collections.js';
import { directoryOf, nameOf } from '../../core/paths.js';
import type { Estate } from '../estate.js';
import { LOCK_FILE } from '../workspace.js';

/** Relative to the workspace. */
export interface LooseFiles {
  readonly backendFiles: string[];
  readonly varFiles: string[];
}

const CANDIDATE = /\.(tfbackend|tfvars|tfvars\.json|hcl|conf|config)$/;
const BACKEND_FILE = /\.tfbackend$|backend/i;
const VAR_FILE = /\.tfvars(\.json)?$/;
const LOADED_UNASKED = /(^terraform|\.auto)\.tfvars(\.json)?$/;
const SAMPLE = /(^|[/._-])(examples?|samples?|templates?|tests|fixtures?)([/._-]|$)/i;
/** `test` is also the name of an environment, as in `env/test.tfvars`. Only this folder is taken for test suites. */
const TEST_SUITE = 'test/';

/** By directory. One that has none has no entry. */
export const looseFilesIn = memoize((estate: Estate): ReadonlyMap<string, LooseFiles> => {
  const modules = new Set([...estate.directories, ...estate.workspaces.map(({ path }) => path)]);
  const loose = new Map<string, LooseFiles>();
  for (const file of estate.tree.files) {
    if (!CANDIDATE.test(file) || file.endsWith(LOCK_FILE)) continue;
    let owner = directoryOf(file);
    while (owner !== '.' && !modules.has(owner)) owner = directoryOf(owner);
    const path = owner === '.' ? file : file.slice(owner.length + 1);
    if (SAMPLE.test(path)) continue;
    const own = (): LooseFiles => remember(loose, owner, () => ({ backendFiles: [], varFiles: [] }));
    if (BACKEND_FILE.test(path)) own().backendFiles.push(path);
    if (VAR_FILE.test(path) && !path.startsWith(TEST_SUITE) && !(path === nameOf(path) && LOADED_UNASKED.test(path)))
      own().varFiles.push(path);
  }
  return loose;
});
