// Runs a unit through the real Terragrunt, from a cold cache.
import fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Driver, RunOptions, WorkspaceCopy } from './driver.js';
import { installationsOf } from './programs.js';
import { failed, type ProcessResult } from './subprocess.js';
import { passToUnit, stopMergingMocks, workingDirectoryIn } from './terragrunt-copy.js';

/** What must be known of a unit to run it. Paths are relative to the estate. */
export interface UnitDetails {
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

/** `legacy` has `run-all` and `TERRAGRUNT_*`, and passes any command on. `current` has `run --` and `TG_*`. */
type TerragruntCli = 'legacy' | 'current';

// Each could run other units, write outside the copy, create a bucket, hide the warning about mocks, or garble output.
// They are named exactly, since people give their own variables these prefixes too, and read them with `get_env`.
const WITHHELD = new RegExp(
  `^(TG|TERRAGRUNT)_(${[
    'ALL|GRAPH|FILTER(S_FILE|_AFFECTED|_ALLOW_DESTROY)?',
    'WORKING_DIR|DOWNLOAD(_DIR)?|(JSON_)?OUT_DIR|REPORT_(FILE|FORMAT|SCHEMA_FILE)|DEBUG(_INPUTS)?|INPUTS_DEBUG',
    'TF_?PATH|BACKEND_BOOTSTRAP|(NO_)?AUTO_INIT|STRICT_(MODE|CONTROL)|PROVIDER_CACHE(_\\w+)?|\\w*OUTPUT_FROM_STATE',
    'LOG_(LEVEL|DISABLE|(CUSTOM_)?FORMAT|SHOW_ABS_PATHS)|(TF_)?JSON_LOG|DISABLE_LOG_FORMATTING',
  ].join('|')})$`,
  'i',
);

interface TerragruntOptions {
  readonly cli: TerragruntCli;
  readonly downloadDirectory?: string | undefined;
  readonly workingDirectory?: string | undefined;
}

/** Options are given as variables, because a release ignores a variable that it does not know, but rejects a flag. */
function terragruntEnvironment(workspace: WorkspaceCopy, options: TerragruntOptions): NodeJS.ProcessEnv {
  const settings: [current: string, legacy: string, value: string | undefined][] = [
    ['NON_INTERACTIVE', 'NON_INTERACTIVE', 'true'],
    ['NO_COLOR', 'NO_COLOR', 'true'],
    ['LOG_LEVEL', 'LOG_LEVEL', 'warn'],
    ['TF_FORWARD_STDOUT', 'FORWARD_TF_STDOUT', 'true'],
    // The first skips all setting up of the backend, lock tables included. The second is for releases that lack it.
    ['DISABLE_BUCKET_UPDATE', 'DISABLE_BUCKET_UPDATE', 'true'],
    ['BACKEND_REQUIRE_BOOTSTRAP', 'FAIL_ON_STATE_BUCKET_CREATION', 'true'],
    ['NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE', 'NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE', 'true'],
    // Before 0.83 a bare "tofu" counts as the default, which `terraform_binary` overrides. A full path always wins.
    [
      'TF_PATH',
      'TFPATH',
      installationsOf(workspace.programs[workspace.engine], workspace.env)[0] ?? workspace.programs[workspace.engine],
    ],
    ['DOWNLOAD_DIR', 'DOWNLOAD', options.downloadDirectory],
    ['WORKING_DIR', 'WORKING_DIR', options.workingDirectory],
  ];
  const env: NodeJS.ProcessEnv = {};
  for (const name of Object.keys(workspace.env)) if (WITHHELD.test(name)) env[name] = undefined;
  for (const [current, legacy, value] of settings)
    env[options.cli === 'legacy' ? `TERRAGRUNT_${legacy}` : `TG_${current}`] = value;
  return env;
}

const BRANDS = { terraform: 'Terraform', tofu: 'OpenTofu' };
/** The commands that only look at what `init` and `plan` left, and so need no inputs and no dependencies. */
const READS_RESULTS = new Set(['state', 'workspace', 'show', 'output', 'version']);
const NEEDS_INPUTS = /No value for required variable|Unable to compute static value|Failed to request input/;
const SUPPLIES_CREDENTIALS = /^(TG|TERRAGRUNT)_(IAM_|AUTH_PROVIDER_CMD)/;
const USED_MOCKS = /mock outputs provided|fallback to mock outputs/;

/**
 * Before 0.67.0 Terragrunt logs its use of mock outputs at debug level only, and before 0.66.7 nothing stops it from
 * creating a lock table. Some builds call themselves "latest", so the release is told from a flag that 0.67.0 added.
 */
function isTooOld(help: string): boolean {
  return help.includes('terragrunt-tfpath') && !/forward-tf-stdout|tf-forward-stdout/.test(help);
}

const TOO_OLD =
  'This Terragrunt is older than 0.67.0, so it was not run: it may use mock outputs without a warning, or create a lock table. Install 0.67.0 or later, or give its path with --terragrunt.';

export function asksForCredentials(env: NodeJS.ProcessEnv): boolean {
  return Object.keys(env).some((name) => SUPPLIES_CREDENTIALS.test(name));
}

export function terragruntDriver(unit: UnitDetails): Driver {
  const setups = new WeakMap<WorkspaceCopy, TerragruntOptions>();
  let help: ProcessResult | undefined;
  const cacheOf = (workspace: WorkspaceCopy): string =>
    unit.cachesOutside
      ? join(dirname(workspace.scratch), '.terragrunt-cache')
      : join(workspace.directory, '.terragrunt-cache');
  const workingDirectory = (workspace: WorkspaceCopy): string =>
    workingDirectoryIn(cacheOf(workspace), workspace.directory, unit.subdirectory);

  const init = async (
    workspace: WorkspaceCopy,
    args: readonly string[],
    options?: RunOptions,
  ): Promise<ProcessResult> => {
    if (unit.stateInCache !== undefined) {
      return failed(`The state is ${unit.stateInCache}, and a cold cache lacks it. Move it to a backend first.`);
    }
    // Asked for each unit, since a version manager may choose another release in each directory.
    if (!help?.ok) help = await workspace.execute(workspace.programs.terragrunt, ['--help']);
    if (!help.ok) return help;
    if (isTooOld(help.stdout + help.stderr)) return failed(TOO_OLD);
    const cli = /^\s+run-all\s/m.test(help.stdout) ? 'legacy' : 'current';
    // At the same place for each session, so that `path.cwd` is the same for both engines.
    if (unit.cachesOutside) fs.rmSync(cacheOf(workspace), { recursive: true, force: true });
    const setup: TerragruntOptions = { cli, downloadDirectory: unit.cachesOutside ? cacheOf(workspace) : undefined };
    if (unit.stack !== undefined) {
      const env = terragruntEnvironment(workspace, { cli, workingDirectory: join(workspace.root, unit.stack) });
      const generated = await workspace.execute(workspace.programs.terragrunt, ['stack', 'generate'], { env });
      if (!generated.ok) return generated;
    }
    const files = [
      join(workspace.directory, unit.fileName),
      ...unit.includes.map((file) => join(workspace.root, file)),
    ];
    const merging = unit.hasDependencies ? files.find((file) => !stopMergingMocks(workspace, file)) : undefined;
    if (merging !== undefined) {
      return failed(
        `${relative(workspace.root, merging)} merges mock outputs into real ones, which cannot be turned off in a file that lies outside the estate or does not parse. Run on a directory that holds it.`,
      );
    }
    setups.set(workspace, setup);

    const ran = await forUnit(workspace, setup, args, options);
    if (!ran.ok || ran.stdout.includes(`${BRANDS[workspace.engine]} has been successfully initialized`)) return ran;
    return failed(
      `Terragrunt did not run ${BRANDS[workspace.engine]} here; the unit may be skipped or excluded.\n${ran.stderr}`,
    );
  };

  const forUnit = async (
    workspace: WorkspaceCopy,
    setup: TerragruntOptions,
    args: readonly string[],
    options: RunOptions = {},
  ): Promise<ProcessResult> => {
    if (!options.env || !unit.hasDependencies) return terragrunt(workspace, setup, args, options);
    const file = join(workspace.directory, unit.fileName);
    const before = fs.readFileSync(file);
    const env = passToUnit(workspace, file, args[0] ?? '', options.env);
    if (!env) return failed(`${unit.fileName} is not a file inside the estate that parses.`);
    try {
      return await terragrunt(workspace, setup, args, { ...options, env });
    } finally {
      fs.writeFileSync(file, before);
    }
  };

  return {
    needsFreshCopy: true,
    fetchesModule: true,
    workingDirectory,
    flawIn: ({ stderr }) =>
      USED_MOCKS.test(stderr)
        ? 'The plan was made from the mock outputs of a dependency, so it proves nothing.'
        : undefined,
    async run(workspace, args, options) {
      const setup = setups.get(workspace);
      if (!setup) return init(workspace, args, options);
      const supplied = unit.suppliesEnvironment || asksForCredentials(workspace.env);
      // Terragrunt would fetch the outputs of every dependency again for each of these.
      if (READS_RESULTS.has(args[0] ?? '') && !supplied) {
        const ran = await workspace.execute(
          workspace.programs[workspace.engine],
          [`-chdir=${workingDirectory(workspace)}`, ...args],
          options,
        );
        if (ran.ok || !NEEDS_INPUTS.test(ran.stderr)) return ran;
      }
      return forUnit(workspace, setup, args, options);
    },
  };
}

function terragrunt(
  workspace: WorkspaceCopy,
  setup: TerragruntOptions,
  args: readonly string[],
  options: RunOptions = {},
): Promise<ProcessResult> {
  const env = { ...terragruntEnvironment(workspace, setup), ...options.env };
  const words = setup.cli === 'legacy' ? args : ['run', '--', ...args];
  return workspace.execute(workspace.programs.terragrunt, words, { ...options, env });
}
