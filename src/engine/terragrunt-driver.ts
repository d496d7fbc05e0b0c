// Runs a unit through the real Terragrunt, from a cold cache.
import fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { remember } from '../core/collections.js';
import type { Driver, RunOptions, Site } from './driver.js';
import { failed, type Ran } from './subprocess.js';
import { passToUnit, stopMergingMocks, workingDirectoryIn } from './terragrunt-copy.js';
import { dialectOf, terragruntEnvironment, type Choices, type Dialect } from './terragrunt-environment.js';

/** What must be known of a unit to run it. Paths are relative to the estate. */
export interface UnitOutline {
  /** The name of its file in its directory. */
  readonly fileName: string;
  readonly includes: readonly string[];
  /** The directory of the stack that generates it. */
  readonly stack: string | undefined;
  readonly subdirectory: string;
  readonly hasDependencies: boolean;
  /** Terragrunt gives the engine credentials or variables, so even a state command has to go through it. */
  readonly suppliesEnvironment: boolean;
  /** Left to itself, Terragrunt would put a cache outside the private copy. */
  readonly cachesOutside: boolean;
  /** A local state in the real cache, which a cold cache lacks. */
  readonly stateInCache: string | undefined;
}

interface Setup extends Choices {
  readonly dialect: Dialect;
}

const BRANDS = { terraform: 'Terraform', tofu: 'OpenTofu' };
/** The commands that only look at what `init` and `plan` left, and so need no inputs and no dependencies. */
const READS_RESULTS = new Set(['state', 'workspace', 'show', 'output', 'version']);
const NEEDS_INPUTS = /No value for required variable|Unable to compute static value|Failed to request input/;
const SUPPLIES_CREDENTIALS = /^(TG|TERRAGRUNT)_(IAM_|AUTH_PROVIDER_CMD)/;
const USED_MOCKS = /mock outputs provided|fallback to mock outputs/;

const dialects = new WeakMap<Site['programs'], Promise<Dialect>>();

export function terragruntDriver(unit: UnitOutline): Driver {
  const setups = new WeakMap<Site, Setup>();
  const cacheOf = (site: Site): string =>
    unit.cachesOutside ? join(dirname(site.scratch), '.terragrunt-cache') : join(site.directory, '.terragrunt-cache');
  const workingDirectory = (site: Site): string => workingDirectoryIn(cacheOf(site), site.directory, unit.subdirectory);

  const init = async (site: Site, args: readonly string[], options?: RunOptions): Promise<Ran> => {
    if (unit.stateInCache !== undefined) {
      return failed(`The state is ${unit.stateInCache}, and a cold cache lacks it. Move it to a backend first.`);
    }
    const dialect = await remember(dialects, site.programs, async () =>
      dialectOf((await site.execute(site.programs.terragrunt, ['--help'])).stdout),
    );
    // At the same place for each session, so that `path.cwd` is the same for both engines.
    if (unit.cachesOutside) fs.rmSync(cacheOf(site), { recursive: true, force: true });
    const setup: Setup = { dialect, downloadDirectory: unit.cachesOutside ? cacheOf(site) : undefined };
    if (unit.stack !== undefined) {
      const env = terragruntEnvironment(site, dialect, { workingDirectory: join(site.root, unit.stack) });
      const generated = await site.execute(site.programs.terragrunt, ['stack', 'generate'], { env });
      if (!generated.ok) return generated;
    }
    const files = [join(site.directory, unit.fileName), ...unit.includes.map((file) => join(site.root, file))];
    const merging = unit.hasDependencies ? files.find((file) => !stopMergingMocks(site, file)) : undefined;
    if (merging !== undefined) {
      return failed(
        `${relative(site.root, merging)} merges mock outputs into real ones, which cannot be turned off in a file that lies outside the estate or does not parse. Run on a directory that holds it.`,
      );
    }
    setups.set(site, setup);

    const ran = await forUnit(site, setup, args, options);
    if (!ran.ok || ran.stdout.includes(`${BRANDS[site.engine]} has been successfully initialized`)) return ran;
    return failed(
      `Terragrunt did not run ${BRANDS[site.engine]} here; the unit may be skipped or excluded.\n${ran.stderr}`,
    );
  };

  const forUnit = async (site: Site, setup: Setup, args: readonly string[], options: RunOptions = {}): Promise<Ran> => {
    if (!options.env || !unit.hasDependencies) return terragrunt(site, setup, args, options);
    const file = join(site.directory, unit.fileName);
    const before = fs.readFileSync(file);
    const env = passToUnit(site, file, args[0] ?? '', options.env);
    if (!env) return failed(`${unit.fileName} is not a file inside the estate that parses.`);
    try {
      return await terragrunt(site, setup, args, { ...options, env });
    } finally {
      fs.writeFileSync(file, before);
    }
  };

  return {
    needsFreshCopy: true,
    workingDirectory,
    flawIn: ({ stderr }) =>
      USED_MOCKS.test(stderr)
        ? 'The plan was made from the mock outputs of a dependency, so it proves nothing.'
        : undefined,
    async run(site, args, options) {
      const setup = setups.get(site);
      if (!setup) return init(site, args, options);
      const supplied =
        unit.suppliesEnvironment || Object.keys(site.env).some((name) => SUPPLIES_CREDENTIALS.test(name));
      // Terragrunt would fetch the outputs of every dependency again for each of these.
      if (READS_RESULTS.has(args[0] ?? '') && !supplied) {
        const ran = await site.execute(
          site.programs[site.engine],
          [`-chdir=${workingDirectory(site)}`, ...args],
          options,
        );
        if (ran.ok || !NEEDS_INPUTS.test(ran.stderr)) return ran;
      }
      return forUnit(site, setup, args, options);
    },
  };
}

function terragrunt(site: Site, setup: Setup, args: readonly string[], options: RunOptions = {}): Promise<Ran> {
  const env = { ...terragruntEnvironment(site, setup.dialect, setup), ...options.env };
  const words = setup.dialect === 'legacy' ? args : ['run', '--', ...args];
  return site.execute(site.programs.terragrunt, words, { ...options, env });
}
