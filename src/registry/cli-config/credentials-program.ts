import { join } from 'node:path';
import type * as Execa from 'execa';
import type { ZodType } from 'zod';
import { parseJsonAs } from '../../core/json.js';
import { lazyLibrary, lazySchema } from '../../core/lazy.js';
import { launchOf } from '../../engine/programs.js';
import { NetworkFailure } from '../../http/failure.js';
import type { CliConfig } from './config.js';
import { namesIn, pluginDirectories } from './locations.js';

const loadExeca = lazyLibrary<typeof Execa>('execa');

const TIMEOUT_MILLISECONDS = 60_000;

/** Runs a program that prints credentials as JSON. Undefined when it fails; its output is never repeated. */
export async function askProgram<T>(
  schema: ZodType<T>,
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv,
  input = '',
): Promise<T | undefined> {
  const launch = launchOf(program, args, env);
  if (launch.kind !== 'found') return undefined;
  const { file, windowsVerbatimArguments } = launch.value;
  const options = { env, extendEnv: false, input, timeout: TIMEOUT_MILLISECONDS, windowsVerbatimArguments };
  try {
    return parseJsonAs(schema, (await loadExeca().execa(file, launch.value.args, options)).stdout);
  } catch {
    return undefined;
  }
}

const helperSchema = lazySchema((z) => z.object({ token: z.string().nullish() }).nullable());

/** The token that the `credentials_helper` has for a host. As in tofu, a helper that is not installed is skipped. */
export async function tokenFromHelper(
  config: CliConfig,
  host: string,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  if (!config.credentialsHelper) return undefined;
  const { name, args } = config.credentialsHelper;
  const platform = `${process.platform.replace('win32', 'windows')}_${process.arch.replace('x64', 'amd64')}`;
  const [program] = pluginDirectories(env)
    .flatMap((directory) => [directory, join(directory, platform)])
    .flatMap((directory) =>
      namesIn(directory)
        .filter((file) => file.replace(/(_v\d.*)?(\.exe)?$/, '') === `terraform-credentials-${name}`)
        .map((file) => join(directory, file)),
    );
  if (!program) return undefined;
  const answer = await askProgram(helperSchema(), program, [...args, 'get', host], env);
  if (answer === undefined)
    throw new NetworkFailure(`${program} failed to give credentials for ${host}; run it to see why`);
  return answer?.token ?? undefined;
}
