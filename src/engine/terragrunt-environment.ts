// Terragrunt is set up through variables alone: a release ignores one that it does not know, but rejects a flag.
import type { Site } from './driver.js';
import { installationsOf } from './search-path.js';

/** `legacy` has `run-all` and `TERRAGRUNT_*`, and passes any command on. `current` has `run --` and `TG_*`. */
export type Dialect = 'legacy' | 'current';

export function dialectOf(help: string): Dialect {
  return /^\s+run-all\s/m.test(help) ? 'legacy' : 'current';
}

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

export interface Choices {
  readonly downloadDirectory?: string | undefined;
  readonly workingDirectory?: string | undefined;
}

export function terragruntEnvironment(site: Site, dialect: Dialect, choices: Choices): NodeJS.ProcessEnv {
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
    ['TF_PATH', 'TFPATH', installationsOf(site.programs[site.engine], site.env)[0] ?? site.programs[site.engine]],
    ['DOWNLOAD_DIR', 'DOWNLOAD', choices.downloadDirectory],
    ['WORKING_DIR', 'WORKING_DIR', choices.workingDirectory],
  ];
  const env: NodeJS.ProcessEnv = {};
  for (const name of Object.keys(site.env)) if (WITHHELD.test(name)) env[name] = undefined;
  for (const [current, legacy, value] of settings)
    env[dialect === 'legacy' ? `TERRAGRUNT_${legacy}` : `TG_${current}`] = value;
  return env;
}
