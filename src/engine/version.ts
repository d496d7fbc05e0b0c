import { execFile } from 'node:child_process';
import { tmpdir } from 'node:os';
import { codeOf, UsageError } from '../core/errors.js';
import { absent, found, unknown, type Fact } from '../core/fact.js';
import type { Programs } from '../core/settings.js';
import { cleanEnvironment } from './environment.js';
import { fileToRun } from './search-path.js';

const BANNERS = { tofu: 'OpenTofu', terraform: 'Terraform', terragrunt: 'terragrunt version' } as const;

/** By default it runs outside the estate, where a version manager's shim finds no pin file to act on. */
export function installedVersion(
  name: keyof Programs,
  program: string,
  env: NodeJS.ProcessEnv,
  cwd = tmpdir(),
): Promise<Fact<string>> {
  const options = { cwd, env: cleanEnvironment(env), timeout: 60_000 };
  return new Promise((resolve) => {
    execFile(
      fileToRun(program, env),
      [name === 'terragrunt' ? '--version' : 'version'],
      options,
      (error, stdout, stderr) => {
        const version = new RegExp(`^${BANNERS[name]} v?(\\d+\\.\\d+\\.\\d+)`, 'm').exec(stdout)?.[1];
        const [said = ''] = (stdout.trim() || stderr.trim() || (error?.message ?? 'nothing')).split('\n');
        if (version) resolve(found(version));
        else
          resolve(
            codeOf(error) === 'ENOENT'
              ? absent('it was not found')
              : unknown(`asked for its version, it said "${said}"`),
          );
      },
    );
  });
}

/** Refuses a missing engine, and one that is the other under a false name: that would compare an engine with itself. */
export async function requireEngine(
  name: 'tofu' | 'terraform',
  { programs, env, path }: { readonly programs: Programs; readonly env: NodeJS.ProcessEnv; readonly path: string },
  alternative = '',
): Promise<string | undefined> {
  const version = await installedVersion(name, programs[name], env, path);
  if (version.kind === 'found') return version.value;
  // A version manager's shim may know which version to run only in a workspace.
  if (version.kind === 'unknown' && !/"(OpenTofu|Terraform) v|EACCES/.test(version.reason)) return undefined;
  throw new UsageError(
    `${programs[name]} cannot serve as ${BANNERS[name]}: ${version.reason}. Install it, or give its path with --${name}.${alternative}`,
  );
}
